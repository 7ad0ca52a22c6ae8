// From `edgead inspect MODEL --c-header`. Print it again after training again.
// clang-format off
#pragma once

#define EDGEAD_SCHEMA 0x4885A37FUL
#define EDGEAD_COLUMNS 3

// The `column` of edgead_put_float, edgead_put_decimal and edgead_put_state.
#define EDGEAD_COLUMN_TEMPERATURE 0  // 'temperature', a measurement
#define EDGEAD_COLUMN_SOIL 1  // 'soil', a measurement
#define EDGEAD_COLUMN_DOOR 2  // 'door', a state

// The `state` of edgead_put_state.
#define EDGEAD_STATE_DOOR_OPEN 0  // 'OPEN'
#define EDGEAD_STATE_DOOR_SHUT 1  // 'SHUT'

// The `cause` of an alert.
#define EDGEAD_CAUSE_TEMPERATURE 0xBE4E2A6CUL
#define EDGEAD_CAUSE_SOIL 0xEB7EA1EEUL
#define EDGEAD_CAUSE_DOOR 0x8AE5542DUL
