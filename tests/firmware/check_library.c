// What firmware sees of the library: its statuses, its limits and the sizes that it promises.
#include <assert.h>
#include <string.h>

#include "edgead.h"

static const char longest_name[] = "a name of exactly thirty-two ...";
static uint8_t buffer[EDGEAD_READINGS_SIZE(EDGEAD_MAX_COLUMNS)];
static edgead_node_t node;

static size_t pack_fullest(uint8_t columns, size_t capacity) {
  assert(edgead_init(&node, longest_name, 7, columns, buffer, capacity) == EDGEAD_OK);
  edgead_begin_at(&node, 1, 2);
  for (uint8_t column = 0; column < columns; ++column) edgead_put_decimal(&node, column, -1, 9);
  return edgead_finish(&node);
}

static void buffer_sizes_are_exact(void) {
  for (size_t columns = 0; columns <= EDGEAD_MAX_COLUMNS; ++columns) {
    const size_t size = EDGEAD_READINGS_SIZE(columns);
    assert(pack_fullest((uint8_t)columns, size) == size);
    assert(pack_fullest((uint8_t)columns, size - 1) == 0);
  }
  const edgead_alert_t alert = {0};
  assert(edgead_pack_alert(&node, &alert) == EDGEAD_ALERT_SIZE);
}

static void order_of_puts_does_not_matter(void) {
  uint8_t in_order[sizeof buffer];
  edgead_init(&node, "a", 7, 6, in_order, sizeof in_order);
  edgead_begin(&node);
  edgead_put_float(&node, 0, 1.5f);
  edgead_put_state(&node, 2, 3);
  edgead_put_decimal(&node, 5, -215, 1);
  const size_t length = edgead_finish(&node);

  edgead_init(&node, "a", 7, 6, buffer, sizeof buffer);
  edgead_begin(&node);
  edgead_put_state(&node, 0, 9);
  edgead_put_decimal(&node, 5, -215, 1);
  edgead_put_decimal(&node, 2, 1, 1);
  edgead_put_float(&node, 0, 1.5f);
  edgead_put_state(&node, 2, 3);
  assert(length && edgead_finish(&node) == length && memcmp(buffer, in_order, length) == 0);
}

static void a_failed_put_abandons_only_its_frame(void) {
  edgead_init(&node, "a", 7, 2, buffer, 21);
  assert(edgead_put_float(&node, 0, 1) == EDGEAD_BAD_ARGUMENT);  // before edgead_begin
  edgead_begin(&node);
  assert(edgead_put_float(&node, 2, 1) == EDGEAD_BAD_ARGUMENT && edgead_finish(&node) == 0);
  edgead_begin(&node);
  assert(edgead_put_decimal(&node, 0, 1, 10) == EDGEAD_BAD_ARGUMENT && edgead_finish(&node) == 0);
  edgead_begin(&node);
  assert(edgead_put_float(&node, 0, 1) == EDGEAD_OK);
  assert(edgead_put_float(&node, 1, 1) == EDGEAD_NO_ROOM && edgead_finish(&node) == 0);
  edgead_begin(&node);
  assert(edgead_put_float(&node, 1, 1) == EDGEAD_OK && edgead_finish(&node) == 20);
  assert(edgead_finish(&node) == 0);
}

static void a_bad_name_packs_nothing(void) {
  const char* const names[] = {"", "a name of all of thirty-three ..."};
  for (size_t i = 0; i < 2; ++i) {
    assert(edgead_init(&node, names[i], 7, 1, buffer, sizeof buffer) == EDGEAD_BAD_ARGUMENT);
    edgead_begin(&node);
    assert(edgead_finish(&node) == 0);
  }
}

static void only_the_first_frame_is_number_zero(void) {
  edgead_frame_t frame;
  edgead_init(&node, "a", 7, 0, buffer, sizeof buffer);
  for (uint32_t sent = 0; sent <= 65537; ++sent) {
    edgead_begin(&node);
    assert(edgead_unpack(buffer, edgead_finish(&node), &frame) == EDGEAD_OK);
    assert(frame.sequence == (sent <= 65535 ? sent : sent - 65535));
  }
}

static edgead_status_t unpack_as(const char* device, uint32_t schema, size_t length) {
  edgead_node_t listener;
  edgead_alert_t alert;
  edgead_init(&listener, device, schema, 1, NULL, 0);
  const edgead_status_t status = edgead_unpack_alert(&listener, buffer, length, &alert);
  if (status == EDGEAD_OK) {
    assert(alert.event == EDGEAD_RAISED && alert.kind == EDGEAD_DRIFT && alert.open == 3);
    assert(alert.cause == 0xCAFEF00D && alert.score == 3.5f);
  }
  return status;
}

static void an_alert_is_for_one_device(void) {
  const edgead_alert_t alert = {EDGEAD_RAISED, EDGEAD_DRIFT, 3, 0xCAFEF00D, 3.5f};
  edgead_init(&node, "pump1", 7, 1, buffer, sizeof buffer);
  const size_t length = edgead_pack_alert(&node, &alert);
  assert(unpack_as("pump1", 7, length) == EDGEAD_OK);
  assert(unpack_as("pump1", 7, length - 1) == EDGEAD_DAMAGED);
  assert(unpack_as("pump1", 8, length) == EDGEAD_NOT_MINE);
  assert(unpack_as("pump2", 7, length) == EDGEAD_NOT_MINE);
  assert(unpack_as("pump", 7, length) == EDGEAD_NOT_MINE);
  assert(unpack_as("pump10", 7, length) == EDGEAD_NOT_MINE);
  edgead_begin(&node);
  assert(unpack_as("pump1", 7, edgead_finish(&node)) == EDGEAD_NOT_MINE);  // its own echo
}

int main(void) {
  buffer_sizes_are_exact();
  order_of_puts_does_not_matter();
  a_failed_put_abandons_only_its_frame();
  a_bad_name_packs_nothing();
  only_the_first_frame_is_number_zero();
  an_alert_is_for_one_device();
}
