// COBS: each block is a code, then code - 1 bytes that are not zero. A zero is implied between
// blocks, except after a full one. That leaves the byte 0 free to mark where frames end.
#include "edgead_layout.h"

enum { FULL_BLOCK = 255 };

void edgead_send(const uint8_t* frame, size_t length, edgead_write_t write, void* context) {
  if (length == 0) return;
  const uint8_t* const end = frame + length;
  write(context, 0);  // cuts off any noise or text that came before
  for (;;) {
    uint8_t code = 1;
    for (const uint8_t* at = frame; code < FULL_BLOCK && at < end && *at; ++at) ++code;
    write(context, code);
    for (uint8_t i = 1; i < code; ++i) write(context, *frame++);
    if (frame == end) break;
    if (code < FULL_BLOCK) ++frame;
  }
  write(context, 0);
}

static void reset(edgead_receiver_t* receiver) {
  receiver->length = 0;
  receiver->left = 0;
  receiver->zero_due = receiver->overflowed = false;
}

static void keep(edgead_receiver_t* receiver, uint8_t byte) {
  if (receiver->length < receiver->capacity) {
    receiver->buffer[receiver->length++] = byte;
  } else {
    receiver->overflowed = true;
  }
}

void edgead_receiver_init(edgead_receiver_t* receiver, uint8_t* buffer, size_t capacity) {
  receiver->buffer = buffer;
  receiver->capacity = usable(capacity);
  reset(receiver);
}

size_t edgead_receive(edgead_receiver_t* receiver, uint8_t byte) {
  if (byte == 0) {
    const size_t length = receiver->left || receiver->overflowed ? 0 : receiver->length;
    reset(receiver);
    return length;
  }
  if (receiver->left) {
    --receiver->left;
    keep(receiver, byte);
  } else {
    if (receiver->zero_due) keep(receiver, 0);
    receiver->left = (uint8_t)(byte - 1);
    receiver->zero_due = byte < FULL_BLOCK;
  }
  return 0;
}
