// Arm's MPS2 board with the AN386 image, a Cortex-M4F, which QEMU emulates as mps2-an386.
#include "board.h"

#define REGISTER(address) (*(volatile uint32_t*)(address))
#define LEDS REGISTER(0x40028000)
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define INTERRUPT_ENABLE REGISTER(0xE000E100)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define LINE ((volatile uart_t*)0x40004000)
#define CONSOLE ((volatile uart_t*)0x40005000)

typedef struct {
  uint32_t data, state, control, interrupts, divider;
} uart_t;

enum { CLOCK_HZ = 25000000, BAUD = 115200 };
enum { UART_TX = 1, UART_RX = 2, UART_RX_INTERRUPT = 8 };
enum { SYSTICK_RUN = 7, SYSTICK_WRAPPED = 1 << 16, FPU_ACCESS = 15 << 20 };

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];
int main(void);

static void write_byte(volatile uart_t* uart, uint8_t byte) {
  while (uart->state & UART_TX) continue;
  uart->data = byte;
}

void board_start(uint32_t samples_per_second) {
  LINE->divider = CONSOLE->divider = CLOCK_HZ / BAUD;
  LINE->control = UART_TX | UART_RX | UART_RX_INTERRUPT;
  CONSOLE->control = UART_TX | UART_RX;
  INTERRUPT_ENABLE = 1;
  SYSTICK_RELOAD = CLOCK_HZ / samples_per_second - 1;
  SYSTICK_CONTROL = SYSTICK_RUN;
}

void board_await_sample(void) {
  while (!(SYSTICK_CONTROL & SYSTICK_WRAPPED)) __asm__ volatile("wfi");
}

void board_write_line(void* unused, uint8_t byte) {
  (void)unused;
  write_byte(LINE, byte);
}

void board_set_lamp(bool lit) { LEDS = lit; }

void board_print(const char* text) {
  while (*text) write_byte(CONSOLE, (uint8_t)*text++);
}

bool board_key_pressed(void) { return (CONSOLE->state & UART_RX) && CONSOLE->data; }

void on_reset(void) {
  COPROCESSOR_ACCESS = FPU_ACCESS;
  __asm__ volatile("dsb; isb");
  const uint32_t* image = data_image;
  for (uint32_t* word = data_start; word < bss_end; ++word) *word = word < data_end ? *image++ : 0;
  main();
}

static void on_fault(void) {
  for (;;) continue;
}

static void on_tick(void) {}  // only wakes the core

static void on_line_interrupt(void) {
  LINE->interrupts = UART_RX;
  while (LINE->state & UART_RX) on_line_byte((uint8_t)LINE->data);
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*handlers[16])(void);
} vectors = {stack_top, {on_reset, on_fault, on_fault, [14] = on_tick, on_line_interrupt}};
