# make          builds the firmware and prints its size
# make model    trains on a log of the healthy pump, and writes pump_model.h again
# make run      starts it in QEMU, which names the pty to give to `edgead bridge`
BUILD ?= build
LIBRARY = ../../src
WARNINGS = -std=c99 -Wall -Wextra -Wconversion -pedantic -Werror
TARGET = -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16
SMALL = -Os -flto -ffreestanding -nostdlib -ffunction-sections -fdata-sections -Wl,--gc-sections

$(BUILD)/pump.elf: main.c board.c pump.c board.ld $(wildcard *.h $(LIBRARY)/*)
	mkdir -p $(BUILD)
	arm-none-eabi-gcc $(WARNINGS) $(TARGET) $(SMALL) -I$(LIBRARY) -T board.ld $(filter %.c,$^) -o $@
	arm-none-eabi-size $@

$(BUILD)/log.csv: print_log.c pump.c pump.h
	mkdir -p $(BUILD)
	$(CC) $(WARNINGS) $(filter %.c,$^) -o $(BUILD)/print_log
	$(BUILD)/print_log > $@

# At 50 rows a second, the default of 0.5% would be a false alarm every few seconds.
model: $(BUILD)/log.csv
	edgead train stream $< --device device --false-alarms 0.0001% -o $(BUILD)/pump.edgead
	edgead inspect $(BUILD)/pump.edgead --c-header > $(BUILD)/pump_model.h
	cp $(BUILD)/pump_model.h .

run: $(BUILD)/pump.elf
	qemu-system-arm -machine mps2-an386 -nodefaults -display none -serial pty -serial stdio -kernel $<

.PHONY: model run
