// From `edgead inspect MODEL --c-header`. Print it again after training again.
// clang-format off
#pragma once

#define EDGEAD_SCHEMA 0xA41C3C96UL
#define EDGEAD_COLUMNS 16

// The `column` of edgead_put_float, edgead_put_decimal and edgead_put_state.
#define EDGEAD_COLUMN_FLOW 0  // 'flow', a measurement
#define EDGEAD_COLUMN_PRESSURE 1  // 'pressure', a measurement
#define EDGEAD_COLUMN_SUCTION 2  // 'suction', a measurement
#define EDGEAD_COLUMN_CURRENT 3  // 'current', a measurement
#define EDGEAD_COLUMN_VOLTAGE 4  // 'voltage', a measurement
#define EDGEAD_COLUMN_SPEED 5  // 'speed', a measurement
#define EDGEAD_COLUMN_TORQUE 6  // 'torque', a measurement
#define EDGEAD_COLUMN_WINDING_TEMP 7  // 'winding_temp', a measurement
#define EDGEAD_COLUMN_BEARING_TEMP 8  // 'bearing_temp', a measurement
#define EDGEAD_COLUMN_OIL_TEMP 9  // 'oil_temp', a measurement
#define EDGEAD_COLUMN_OIL_PRESSURE 10  // 'oil_pressure', a measurement
#define EDGEAD_COLUMN_VIBRATION_X 11  // 'vibration_x', a measurement
#define EDGEAD_COLUMN_VIBRATION_Y 12  // 'vibration_y', a measurement
#define EDGEAD_COLUMN_VIBRATION_Z 13  // 'vibration_z', a measurement
#define EDGEAD_COLUMN_BYPASS 14  // 'bypass', a state
#define EDGEAD_COLUMN_LITRES 15  // 'litres', a counter

// The `state` of edgead_put_state.
#define EDGEAD_STATE_BYPASS_CLOSED 0  // 'CLOSED'
#define EDGEAD_STATE_BYPASS_OPEN 1  // 'OPEN'

// The `cause` of an alert.
#define EDGEAD_CAUSE_FLOW 0x52C0D670UL
#define EDGEAD_CAUSE_PRESSURE 0x5FAFA067UL
#define EDGEAD_CAUSE_SUCTION 0x2EA57874UL
#define EDGEAD_CAUSE_CURRENT 0xDCF3340BUL
#define EDGEAD_CAUSE_VOLTAGE 0x0D98E3C7UL
#define EDGEAD_CAUSE_SPEED 0x0F26FEF6UL
#define EDGEAD_CAUSE_TORQUE 0xC1867CFCUL
#define EDGEAD_CAUSE_WINDING_TEMP 0x5FB753C4UL
#define EDGEAD_CAUSE_BEARING_TEMP 0xEFC73B99UL
#define EDGEAD_CAUSE_OIL_TEMP 0x9DA5A9A5UL
#define EDGEAD_CAUSE_OIL_PRESSURE 0x563788FCUL
#define EDGEAD_CAUSE_VIBRATION_X 0xA7A39D79UL
#define EDGEAD_CAUSE_VIBRATION_Y 0xD0A4ADEFUL
#define EDGEAD_CAUSE_VIBRATION_Z 0x49ADFC55UL
#define EDGEAD_CAUSE_BYPASS 0xEF088674UL
#define EDGEAD_CAUSE_LITRES 0x38784F2FUL
