#include "edgead_layout.h"

static uint32_t load(const uint8_t* at, uint8_t size) {
  uint32_t value = 0;
  while (size--) value = value << 8 | at[size];
  return value;
}

static float load_float(const uint8_t* at) {
  const float_bits_t pun = {.bits = load(at, 4)};
  return pun.number;
}

// Checks what all layouts share, and that an alert has its size. Leaves `body` after the name.
static edgead_status_t unpack_header(const uint8_t* bytes, size_t length, edgead_frame_t* frame) {
  if (length <= AT_VERSION + CRC_SIZE || bytes[0] != EDGEAD_MAGIC) return EDGEAD_DAMAGED;
  length -= CRC_SIZE;
  if (edgead_crc32(bytes, length) != load(bytes + length, CRC_SIZE)) return EDGEAD_DAMAGED;
  const uint8_t layout = bytes[AT_VERSION] & 15;
  if (bytes[AT_VERSION] >> 4 != EDGEAD_VERSION || layout > EDGEAD_ALERT) {
    return EDGEAD_OTHER_VERSION;
  }
  if (length <= AT_DEVICE) return EDGEAD_DAMAGED;
  const uint8_t device_length = bytes[AT_DEVICE_LENGTH];
  const size_t header_size = (size_t)AT_DEVICE + device_length;
  if (device_length == 0 || device_length > EDGEAD_MAX_DEVICE || length <= header_size ||
      (layout == EDGEAD_ALERT && length != header_size + ALERT_BODY_SIZE)) {
    return EDGEAD_DAMAGED;
  }
  for (uint8_t i = 0; i < device_length; ++i) {
    if (bytes[AT_DEVICE + i] == 0) return EDGEAD_DAMAGED;
  }
  frame->layout = (edgead_layout_t)layout;
  frame->schema = load(bytes + AT_SCHEMA, 4);
  frame->sequence = (uint16_t)load(bytes + AT_SEQUENCE, 2);
  frame->device = bytes + AT_DEVICE;
  frame->device_length = device_length;
  frame->body = bytes + header_size;
  return EDGEAD_OK;
}

// Whether the values that the type map announces are valid and fill exactly `size` bytes.
static bool values_fill(const edgead_frame_t* frame, size_t size) {
  size_t used = 0;
  for (uint8_t column = 0; column < frame->columns; ++column) {
    const edgead_type_t type = type_of(frame->types, column);
    used += size_of(type);
    if (used > size) return false;
    if (type == EDGEAD_DECIMAL && frame->body[used - 1] > EDGEAD_MAX_PLACES) return false;
  }
  return used == size;
}

edgead_status_t edgead_unpack(const uint8_t* bytes, size_t length, edgead_frame_t* frame) {
  const edgead_status_t status = unpack_header(bytes, length, frame);
  frame->columns = frame->next_column = 0;
  if (status != EDGEAD_OK || frame->layout == EDGEAD_ALERT) return status;

  const uint8_t* const end = bytes + length - CRC_SIZE;
  if (frame->layout == EDGEAD_TIMED_READINGS) {
    if (end - frame->body <= TIME_SIZE) return EDGEAD_DAMAGED;
    frame->seconds = load(frame->body, 4);
    frame->milliseconds = (uint16_t)load(frame->body + 4, 2);
    frame->body += TIME_SIZE;
  }
  frame->columns = *frame->body;
  frame->types = frame->body + 1;
  if (end - frame->types >= type_map_size(frame->columns)) {
    frame->body = frame->types + type_map_size(frame->columns);
    if (values_fill(frame, (size_t)(end - frame->body))) return EDGEAD_OK;
  }
  frame->columns = 0;
  return EDGEAD_DAMAGED;
}

bool edgead_next_value(edgead_frame_t* frame, edgead_value_t* value) {
  if (frame->next_column == frame->columns) return false;
  value->type = type_of(frame->types, frame->next_column++);
  if (value->type == EDGEAD_STATE) value->state = (uint16_t)load(frame->body, 2);
  if (value->type == EDGEAD_FLOAT) value->number = load_float(frame->body);
  if (value->type == EDGEAD_DECIMAL) {
    value->digits = (int32_t)load(frame->body, 4);
    value->places = frame->body[4];
  }
  frame->body += size_of(value->type);
  return true;
}

static bool is_for(const edgead_frame_t* frame, const edgead_node_t* node) {
  // A frame's name holds no zero, so this stops at the end of a shorter name of the node.
  for (uint8_t i = 0; i < frame->device_length; ++i) {
    if (frame->device[i] != (uint8_t)node->device[i]) return false;
  }
  return node->device[frame->device_length] == 0 && frame->schema == node->schema;
}

edgead_status_t edgead_unpack_alert(const edgead_node_t* node, const uint8_t* bytes, size_t length,
                                    edgead_alert_t* alert) {
  edgead_frame_t frame;
  const edgead_status_t status = unpack_header(bytes, length, &frame);
  if (status != EDGEAD_OK) return status;
  if (frame.layout != EDGEAD_ALERT || !is_for(&frame, node)) return EDGEAD_NOT_MINE;
  alert->event = frame.body[0];
  alert->kind = frame.body[1];
  alert->open = frame.body[2];
  alert->cause = load(frame.body + 3, 4);
  alert->score = load_float(frame.body + 7);
  return EDGEAD_OK;
}
