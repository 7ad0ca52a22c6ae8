// A libFuzzer target for every function that reads bytes from outside, and for the packer.
// Buffers are on the heap at their exact size, so that ASan sees any access past their end.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "edgead_layout.h"

static uint8_t* copy(const uint8_t* bytes, size_t length, size_t spare) {
  return memcpy(malloc(length + spare), bytes, length);
}

static void put(edgead_node_t* node, uint8_t column, const edgead_value_t* value) {
  if (value->type == EDGEAD_STATE) edgead_put_state(node, column, value->state);
  if (value->type == EDGEAD_FLOAT) edgead_put_float(node, column, value->number);
  if (value->type == EDGEAD_DECIMAL) edgead_put_decimal(node, column, value->digits, value->places);
}

// Whatever is accepted must pack again to the same values, even with its columns put backwards.
static void check_repacking(edgead_frame_t* frame, edgead_node_t* node, const uint8_t* end) {
  edgead_value_t values[EDGEAD_MAX_COLUMNS + 1];
  const uint8_t* const body = frame->body;
  uint8_t count = 0;
  while (edgead_next_value(frame, &values[count])) ++count;
  assert(count == frame->columns && frame->body + CRC_SIZE == end);
  if (frame->layout == EDGEAD_TIMED_READINGS) {
    edgead_begin_at(node, frame->seconds, frame->milliseconds);
  } else {
    edgead_begin(node);
  }
  while (count--) put(node, count, &values[count]);
  const size_t length = edgead_finish(node), size = (size_t)(frame->body - body);
  assert(length == node->capacity);
  assert(memcmp(node->buffer + length - CRC_SIZE - size, body, size) == 0);
}

static void check_frame(const uint8_t* bytes, size_t length) {
  edgead_frame_t frame;
  edgead_node_t node;
  edgead_alert_t alert;
  edgead_init(&node, "pump1", 0, 0, NULL, 0);
  const edgead_status_t as_alert = edgead_unpack_alert(&node, bytes, length, &alert);
  if (edgead_unpack(bytes, length, &frame) != EDGEAD_OK) {
    assert(as_alert != EDGEAD_OK);
    return;
  }
  uint8_t *device = copy(frame.device, frame.device_length, 1), *buffer = malloc(length);
  device[frame.device_length] = 0;
  edgead_init(&node, (const char*)device, frame.schema, frame.columns, buffer, length);
  node.sequence = frame.sequence;
  if (frame.layout == EDGEAD_ALERT) {
    assert(edgead_unpack_alert(&node, bytes, length, &alert) == EDGEAD_OK);
    assert(edgead_pack_alert(&node, &alert) == length && memcmp(buffer, bytes, length) == 0);
  } else {
    check_repacking(&frame, &node, bytes + length);
  }
  free(device);
  free(buffer);
}

// Mutation alone would seldom get past the checksum.
static void check_with_right_checksum(const uint8_t* data, size_t size) {
  uint8_t* frame = copy(data, size, CRC_SIZE);
  const uint32_t crc = edgead_crc32(data, size);
  for (size_t i = 0; i < CRC_SIZE; ++i) frame[size + i] = (uint8_t)(crc >> 8 * i);
  check_frame(frame, size + CRC_SIZE);
  free(frame);
}

typedef struct {
  edgead_receiver_t receiver;
  size_t received;
} loopback_t;

static void loop_back(void* context, uint8_t byte) {
  loopback_t* loop = context;
  loop->received = edgead_receive(&loop->receiver, byte);
}

// After any noise, the next frame arrives whole if it fits, and otherwise not at all.
static void check_line(const uint8_t* data, size_t size, size_t capacity) {
  loopback_t loop = {.received = 0};
  uint8_t* buffer = malloc(capacity);
  edgead_receiver_init(&loop.receiver, buffer, capacity);
  for (size_t i = 0; i < size; ++i) {
    const size_t length = edgead_receive(&loop.receiver, data[i]);
    if (length) check_frame(buffer, length);
  }
  edgead_send(data, size, loop_back, &loop);
  assert(loop.received == (size <= usable(capacity) ? size : 0));
  assert(memcmp(buffer, data, loop.received) == 0);
  free(buffer);
}

// The data as a script of puts, in any order and into any room. What is finished must unpack.
static void check_packer(const uint8_t* data, size_t size) {
  if (size < 2) return;
  edgead_node_t node;
  edgead_frame_t frame;
  uint8_t* buffer = malloc(data[0]);
  edgead_init(&node, "pump1", 0, data[1], buffer, data[0]);
  edgead_begin(&node);
  for (size_t i = 2; i + 1 < size; i += 2) {
    const edgead_value_t value = {.type = data[i + 1] & 3, .places = data[i + 1] >> 4};
    put(&node, data[i], &value);
  }
  const size_t length = edgead_finish(&node);
  assert(length == 0 || edgead_unpack(buffer, length, &frame) == EDGEAD_OK);
  free(buffer);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  check_frame(data, size);
  check_with_right_checksum(data, size);
  check_line(data, size, size % 2 ? size : EDGEAD_ALERT_SIZE);
  check_packer(data, size);
  return 0;
}
