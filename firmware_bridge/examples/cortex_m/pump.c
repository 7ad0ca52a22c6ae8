#include "pump.h"

enum { DEMAND_CYCLE = 80, BYPASS_CYCLE = 50 };

// Each sensor reads idle + span * load, give or take 2% of its span.
static const struct {
  float idle, span;
} response[SENSORS] = {
    [FLOW] = {24, 12},         [PRESSURE] = {3.1f, 1.4f},     [SUCTION] = {1.2f, -0.4f},
    [CURRENT] = {8, 5},        [VOLTAGE] = {402, -6},         [SPEED] = {1100, 380},
    [TORQUE] = {31, 17},       [WINDING_TEMP] = {58, 9},      [BEARING_TEMP] = {44, 5},
    [OIL_TEMP] = {39, 4},      [OIL_PRESSURE] = {2.2f, 0.7f}, [VIBRATION_X] = {1.1f, 0.9f},
    [VIBRATION_Y] = {0.9f, 1}, [VIBRATION_Z] = {0.6f, 0.5f},
};

static uint32_t sample;
static int32_t decilitres;

// From -1 to 1 and bell-shaped: the sum of the bytes of a xorshift generator.
static float noise(void) {
  static uint32_t bits = 1;
  bits ^= bits << 13;
  bits ^= bits >> 17;
  bits ^= bits << 5;
  return (float)((bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)) / 510 - 1;
}

void pump_read(pump_reading_t* reading, bool blocked) {
  const float phase = (float)(++sample % DEMAND_CYCLE) / DEMAND_CYCLE;
  const float load = 4 * phase * (1 - phase);
  for (int i = 0; i < SENSORS; ++i) {
    reading->sensors[i] = response[i].idle + response[i].span * (load + 0.02f * noise());
  }
  reading->bypass_open = sample % BYPASS_CYCLE < BYPASS_CYCLE / 2;
  reading->decilitres = decilitres += (int32_t)(10 * reading->sensors[FLOW]);
  if (blocked) reading->sensors[FLOW] /= 10;
}
