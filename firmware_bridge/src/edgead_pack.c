#include "edgead_layout.h"

static void store(uint8_t* at, uint32_t value, uint8_t size) {
  for (; size; --size, value >>= 8) *at++ = (uint8_t)value;
}

static void append(edgead_node_t* node, uint32_t value, uint8_t size) {
  store(node->buffer + node->length, value, size);
  node->length = (uint16_t)(node->length + size);
}

// Stops one past the limit.
static uint8_t name_length(const char* name) {
  uint8_t length = 0;
  while (length <= EDGEAD_MAX_DEVICE && name[length]) ++length;
  return length;
}

// Writes the header, if it fits along with `body_size` more bytes and the checksum.
static bool start(edgead_node_t* node, edgead_layout_t layout, uint8_t body_size) {
  const uint8_t device_length = name_length(node->device);
  node->types_at = 0;
  if (node->capacity < (uint16_t)(AT_DEVICE + device_length + body_size + CRC_SIZE)) return false;
  node->length = 0;
  append(node, EDGEAD_MAGIC, 1);
  append(node, EDGEAD_VERSION << 4 | layout, 1);
  append(node, node->schema, 4);
  append(node, node->sequence, 2);
  append(node, device_length, 1);
  for (uint8_t i = 0; i < device_length; ++i) append(node, (uint8_t)node->device[i], 1);
  return true;
}

static size_t seal(edgead_node_t* node) {
  append(node, edgead_crc32(node->buffer, node->length), CRC_SIZE);
  node->types_at = 0;
  // Only the first frame has number 0, so that a restart is not taken for lost frames.
  if (++node->sequence == 0) node->sequence = 1;
  return node->length;
}

edgead_status_t edgead_init(edgead_node_t* node, const char* device, uint32_t schema,
                            uint8_t columns, uint8_t* buffer, size_t capacity) {
  const uint8_t device_length = name_length(device);
  const bool named = device_length > 0 && device_length <= EDGEAD_MAX_DEVICE;
  node->device = device;
  node->buffer = buffer;
  node->schema = schema;
  node->capacity = named ? usable(capacity) : 0;  // so a badly named node never packs a frame
  node->sequence = 0;
  node->columns = columns;
  node->types_at = 0;
  return named ? EDGEAD_OK : EDGEAD_BAD_ARGUMENT;
}

static void open_columns(edgead_node_t* node) {
  append(node, node->columns, 1);
  node->types_at = (uint8_t)node->length;
  node->end = 0;
  for (uint8_t i = type_map_size(node->columns); i; --i) append(node, EDGEAD_ABSENT, 1);
}

void edgead_begin(edgead_node_t* node) {
  if (start(node, EDGEAD_READINGS, (uint8_t)(1 + type_map_size(node->columns)))) open_columns(node);
}

void edgead_begin_at(edgead_node_t* node, uint32_t seconds, uint16_t milliseconds) {
  const uint8_t body_size = (uint8_t)(TIME_SIZE + 1 + type_map_size(node->columns));
  if (!start(node, EDGEAD_TIMED_READINGS, body_size)) return;
  append(node, seconds, 4);
  append(node, milliseconds, 2);
  open_columns(node);
}

static edgead_status_t abandon(edgead_node_t* node, edgead_status_t why) {
  node->types_at = 0;
  return why;
}

static void move(uint8_t* to, const uint8_t* from, uint16_t count) {
  if (to < from) {
    while (count--) *to++ = *from++;
  } else {
    while (count--) to[count] = from[count];
  }
}

static edgead_status_t put(edgead_node_t* node, uint8_t column, edgead_type_t type, uint32_t bits,
                           uint8_t places) {
  if (!node->types_at || column >= node->columns || places > EDGEAD_MAX_PLACES) {
    return abandon(node, EDGEAD_BAD_ARGUMENT);
  }
  uint8_t* const types = node->buffer + node->types_at;
  const edgead_type_t old_type = type_of(types, column);
  const uint8_t size = size_of(type), old_size = size_of(old_type);
  const uint16_t length = (uint16_t)(node->length - old_size + size);
  if (length > node->capacity - CRC_SIZE) return abandon(node, EDGEAD_NO_ROOM);

  // Values lie in column order, so those of later columns make way.
  uint16_t later = 0;
  if (column >= node->end) node->end = (uint8_t)(column + 1);
  for (uint8_t other = (uint8_t)(column + 1); other < node->end; ++other) {
    later = (uint16_t)(later + size_of(type_of(types, other)));
  }
  uint8_t* const at = node->buffer + length - later - size;
  move(at + size, at + old_size, later);
  store(at, bits, size);
  if (type == EDGEAD_DECIMAL) at[4] = places;
  types[column / 4] ^= (uint8_t)((old_type ^ type) << (column % 4 * 2));
  node->length = length;
  return EDGEAD_OK;
}

edgead_status_t edgead_put_float(edgead_node_t* node, uint8_t column, float value) {
  const float_bits_t pun = {.number = value};
  return put(node, column, EDGEAD_FLOAT, pun.bits, 0);
}

edgead_status_t edgead_put_state(edgead_node_t* node, uint8_t column, uint16_t state) {
  return put(node, column, EDGEAD_STATE, state, 0);
}

edgead_status_t edgead_put_decimal(edgead_node_t* node, uint8_t column, int32_t digits,
                                   uint8_t places) {
  return put(node, column, EDGEAD_DECIMAL, (uint32_t)digits, places);
}

size_t edgead_finish(edgead_node_t* node) { return node->types_at ? seal(node) : 0; }

size_t edgead_pack_alert(edgead_node_t* node, const edgead_alert_t* alert) {
  const float_bits_t score = {.number = alert->score};
  if (!start(node, EDGEAD_ALERT, ALERT_BODY_SIZE)) return 0;
  append(node, alert->event, 1);
  append(node, alert->kind, 1);
  append(node, alert->open, 1);
  append(node, alert->cause, 4);
  append(node, score.bits, 4);
  return seal(node);
}
