// Sends a pump's 16 columns to the gateway, and lights a lamp while it reports an anomaly.
// A key on the console blocks the pipe, and the next one frees it.
#include "board.h"
#include "edgead.h"
#include "pump.h"
#include "pump_model.h"

static const uint8_t column_of[SENSORS] = {
    [FLOW] = EDGEAD_COLUMN_FLOW,
    [PRESSURE] = EDGEAD_COLUMN_PRESSURE,
    [SUCTION] = EDGEAD_COLUMN_SUCTION,
    [CURRENT] = EDGEAD_COLUMN_CURRENT,
    [VOLTAGE] = EDGEAD_COLUMN_VOLTAGE,
    [SPEED] = EDGEAD_COLUMN_SPEED,
    [TORQUE] = EDGEAD_COLUMN_TORQUE,
    [WINDING_TEMP] = EDGEAD_COLUMN_WINDING_TEMP,
    [BEARING_TEMP] = EDGEAD_COLUMN_BEARING_TEMP,
    [OIL_TEMP] = EDGEAD_COLUMN_OIL_TEMP,
    [OIL_PRESSURE] = EDGEAD_COLUMN_OIL_PRESSURE,
    [VIBRATION_X] = EDGEAD_COLUMN_VIBRATION_X,
    [VIBRATION_Y] = EDGEAD_COLUMN_VIBRATION_Y,
    [VIBRATION_Z] = EDGEAD_COLUMN_VIBRATION_Z,
};

static uint8_t outgoing[EDGEAD_READINGS_SIZE(EDGEAD_COLUMNS)], incoming[EDGEAD_ALERT_SIZE];
static edgead_node_t node;
static edgead_receiver_t receiver;
static const char* volatile alarm;  // what is wrong, or NULL

void on_line_byte(uint8_t byte) {
  const size_t length = edgead_receive(&receiver, byte);
  edgead_alert_t alert;
  if (!length || edgead_unpack_alert(&node, incoming, length, &alert) != EDGEAD_OK) return;
  if (!(alert.open & EDGEAD_ANOMALY)) {
    alarm = NULL;
  } else if (alert.kind == EDGEAD_ANOMALY) {
    alarm = alert.cause == EDGEAD_CAUSE_FLOW ? "lamp on: flow\n" : "lamp on\n";
  }
  board_set_lamp(alert.open & EDGEAD_ANOMALY);
}

static void send(const pump_reading_t* reading) {
  edgead_begin(&node);
  for (int i = 0; i < SENSORS; ++i) edgead_put_float(&node, column_of[i], reading->sensors[i]);
  edgead_put_state(&node, EDGEAD_COLUMN_BYPASS,
                   reading->bypass_open ? EDGEAD_STATE_BYPASS_OPEN : EDGEAD_STATE_BYPASS_CLOSED);
  edgead_put_decimal(&node, EDGEAD_COLUMN_LITRES, reading->decilitres, 1);
  edgead_send(outgoing, edgead_finish(&node), board_write_line, NULL);
}

int main(void) {
  edgead_init(&node, "pump1", EDGEAD_SCHEMA, EDGEAD_COLUMNS, outgoing, sizeof outgoing);
  edgead_receiver_init(&receiver, incoming, sizeof incoming);
  board_start(50);
  const char* shown = NULL;
  for (bool blocked = false;; blocked ^= board_key_pressed()) {
    pump_reading_t reading;
    board_await_sample();
    pump_read(&reading, blocked);
    send(&reading);
    if (shown != alarm) {
      shown = alarm;
      board_print(shown ? shown : "lamp off\n");
    }
  }
}
