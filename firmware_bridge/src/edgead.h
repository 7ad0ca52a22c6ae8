// Readings out to an edgead gateway, and alerts back. docs/frame.md specifies the bytes.
//
// C99 with no allocation, no libc calls and no global state: the caller owns every buffer. The
// fields of edgead_node_t and edgead_receiver_t are private.
#ifndef EDGEAD_H
#define EDGEAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EDGEAD_MAGIC 0xFA  // starts every frame, and no UTF-8 text
#define EDGEAD_VERSION 1
#define EDGEAD_MAX_DEVICE 32  // bytes in a device's name
#define EDGEAD_MAX_COLUMNS 255
#define EDGEAD_MAX_PLACES 9  // digits after the point of a decimal

// Buffer sizes that hold any frame of their kind.
#define EDGEAD_READINGS_SIZE(columns) (20 + EDGEAD_MAX_DEVICE + ((columns) + 3) / 4 + 5 * (columns))
#define EDGEAD_ALERT_SIZE (24 + EDGEAD_MAX_DEVICE)

typedef enum {
  EDGEAD_OK,
  EDGEAD_BAD_ARGUMENT,   // a name, column or number of places is out of range
  EDGEAD_NO_ROOM,        // the buffer is too small
  EDGEAD_DAMAGED,        // not a frame, cut short, or fails its checksum
  EDGEAD_OTHER_VERSION,  // intact, but of a version that this library does not read
  EDGEAD_NOT_MINE        // intact, but not an alert for this device and schema
} edgead_status_t;

// ---- Packing readings ----

typedef struct {
  const char* device;
  uint8_t* buffer;
  uint32_t schema;
  uint16_t capacity, length, sequence;
  uint8_t columns;
  uint8_t types_at;  // where the open frame's type map starts; 0 when no frame is open
  uint8_t end;       // one past the highest column put
} edgead_node_t;

// `device` (UTF-8) and `buffer` must outlive the node. `schema` and `columns` are EDGEAD_SCHEMA and
// EDGEAD_COLUMNS from the header that `edgead inspect MODEL --c-header` prints.
edgead_status_t edgead_init(edgead_node_t* node, const char* device, uint32_t schema,
                            uint8_t columns, uint8_t* buffer, size_t capacity);

// Starts a frame, which the gateway stamps on arrival.
void edgead_begin(edgead_node_t* node);
// Starts a frame with the node's own time: seconds since 1970, UTC, and 0 to 999 milliseconds.
void edgead_begin_at(edgead_node_t* node, uint32_t seconds, uint16_t milliseconds);

// Columns may be put in any order; the last value of each counts. One never put is missing. A put
// that fails abandons the frame, so it is enough to check edgead_finish.
edgead_status_t edgead_put_float(edgead_node_t* node, uint8_t column, float value);
edgead_status_t edgead_put_state(edgead_node_t* node, uint8_t column, uint16_t state);
// The exact value digits / 10^places: for totals, which outgrow a float, and chips with no FPU.
edgead_status_t edgead_put_decimal(edgead_node_t* node, uint8_t column, int32_t digits,
                                   uint8_t places);

// Returns the length of the frame, now in the node's buffer, or 0 if it was abandoned. Publish
// those bytes as an MQTT payload, or hand them to edgead_send.
size_t edgead_finish(edgead_node_t* node);

// ---- Alerts ----

typedef enum { EDGEAD_STATUS, EDGEAD_RAISED, EDGEAD_CLEARED } edgead_event_t;
enum {
  EDGEAD_ANOMALY = 1,
  EDGEAD_DRIFT = 2,
  EDGEAD_STUCK = 4,
  EDGEAD_SILENT = 8,
  EDGEAD_LIMIT = 16
};

typedef struct {
  uint8_t event;   // an edgead_event_t; EDGEAD_STATUS repeats what is open, in case of a loss
  uint8_t kind;    // of the incident: EDGEAD_ANOMALY and so on, or 0 if there is none
  uint8_t open;    // the kinds of all open incidents, or-ed. Drive lamps and motors from this.
  uint32_t cause;  // the EDGEAD_CAUSE_ constant of the column most to blame, or 0
  float score;     // 1.0 is the threshold; 0 if the incident has no score
} edgead_alert_t;

// Reads only what edgead_init set, so an interrupt may call it while a frame is being packed.
edgead_status_t edgead_unpack_alert(const edgead_node_t* node, const uint8_t* bytes, size_t length,
                                    edgead_alert_t* alert);

// ---- Serial lines ----

typedef void (*edgead_write_t)(void* context, uint8_t byte);

// Writes a frame COBS-encoded between two zero bytes. An empty frame writes nothing.
void edgead_send(const uint8_t* frame, size_t length, edgead_write_t write, void* context);

typedef struct {
  uint8_t* buffer;
  uint16_t capacity, length;
  uint8_t left;  // bytes still to come in this COBS block
  bool zero_due, overflowed;
} edgead_receiver_t;

void edgead_receiver_init(edgead_receiver_t* receiver, uint8_t* buffer, size_t capacity);

// Takes the line's next byte. If that ends a frame, returns its length, and the frame is in the
// receiver's buffer until the next call. Otherwise returns 0. Unpacking checks the frame.
size_t edgead_receive(edgead_receiver_t* receiver, uint8_t byte);

// ---- The gateway's side, which firmware does not need ----

typedef enum { EDGEAD_READINGS, EDGEAD_TIMED_READINGS, EDGEAD_ALERT } edgead_layout_t;
typedef enum { EDGEAD_ABSENT, EDGEAD_STATE, EDGEAD_FLOAT, EDGEAD_DECIMAL } edgead_type_t;

// A checked frame. Its pointers lead into the bytes that were unpacked.
typedef struct {
  edgead_layout_t layout;
  uint32_t schema, seconds;
  uint16_t sequence, milliseconds;
  const uint8_t *device, *types, *body;
  uint8_t device_length, columns, next_column;
} edgead_frame_t;

typedef struct {
  edgead_type_t type;
  uint16_t state;
  float number;
  int32_t digits;
  uint8_t places;
} edgead_value_t;

edgead_status_t edgead_unpack(const uint8_t* bytes, size_t length, edgead_frame_t* frame);

// Gives the columns in order, absent ones too. Returns false after the last.
bool edgead_next_value(edgead_frame_t* frame, edgead_value_t* value);

// Packs an alert for the node into its buffer. Returns the length, or 0 if it does not fit.
size_t edgead_pack_alert(edgead_node_t* node, const edgead_alert_t* alert);

#ifdef __cplusplus
}
#endif

#endif
