// What packing and unpacking must agree on. Private to the library.
#ifndef EDGEAD_LAYOUT_H
#define EDGEAD_LAYOUT_H

#include "edgead.h"

enum { AT_VERSION = 1, AT_SCHEMA = 2, AT_SEQUENCE = 6, AT_DEVICE_LENGTH = 8, AT_DEVICE = 9 };
enum { TIME_SIZE = 6, ALERT_BODY_SIZE = 11, CRC_SIZE = 4 };

// C99 allows reading a union through its other member. No float arithmetic is ever linked.
typedef union {
  float number;
  uint32_t bits;
} float_bits_t;

static inline uint8_t type_map_size(uint8_t columns) { return (uint8_t)((columns + 3) / 4); }

static inline edgead_type_t type_of(const uint8_t* types, uint8_t column) {
  return (edgead_type_t)(types[column / 4] >> (column % 4 * 2) & 3);
}

static inline uint8_t size_of(edgead_type_t type) {
  return type == EDGEAD_DECIMAL ? 5 : (uint8_t)(2 * type);
}

// No frame needs more of a buffer than this, which fits 16 bits.
static inline uint16_t usable(size_t capacity) {
  const size_t most = EDGEAD_READINGS_SIZE(EDGEAD_MAX_COLUMNS);
  return (uint16_t)(capacity < most ? capacity : most);
}

// The CRC-32 of zlib and Ethernet.
uint32_t edgead_crc32(const uint8_t* bytes, size_t length);

#endif
