// All that the example needs of its hardware. Rewrite board.c to port it.
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stdint.h>

void board_start(uint32_t samples_per_second);
void board_await_sample(void);

// The line to the gateway. The board calls on_line_byte from an interrupt.
void board_write_line(void* unused, uint8_t byte);
void on_line_byte(uint8_t byte);

void board_set_lamp(bool lit);
void board_print(const char* text);
bool board_key_pressed(void);

#endif
