// A simulated pump, where real firmware would read its converters.
#ifndef PUMP_H
#define PUMP_H

#include <stdbool.h>
#include <stdint.h>

// clang-format off
enum {
  FLOW, PRESSURE, SUCTION, CURRENT, VOLTAGE, SPEED, TORQUE, WINDING_TEMP, BEARING_TEMP, OIL_TEMP,
  OIL_PRESSURE, VIBRATION_X, VIBRATION_Y, VIBRATION_Z, SENSORS
};
// clang-format on

typedef struct {
  float sensors[SENSORS];
  bool bypass_open;
  int32_t decilitres;  // pumped in all
} pump_reading_t;

// Advances the pump by one sample. Flow collapses while the pipe is `blocked`.
void pump_read(pump_reading_t* reading, bool blocked);

#endif
