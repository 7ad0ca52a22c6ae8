#include "edgead_layout.h"

// Bit by bit: a table would take flash, and on AVR also RAM, to outrun a line that is slower still.
uint32_t edgead_crc32(const uint8_t* bytes, size_t length) {
  uint32_t crc = UINT32_MAX;
  while (length--) {
    crc ^= *bytes++;
    for (uint8_t bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? UINT32_C(0xEDB88320) : 0);
  }
  return ~crc;
}
