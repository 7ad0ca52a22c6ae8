"""The C library as firmware builds it: on the host with sanitizers, and for microcontrollers."""

from pathlib import Path

import pytest

from tests.support.firmware import EXAMPLES, LIBRARY, STRICT_C, build_example, need, run

HERE = Path(__file__).parent
SOURCES = [f"-I{LIBRARY / 'src'}", *sorted(LIBRARY.glob("src/*.c"))]
FLASH_LIMIT, RAM_LIMIT = 2048, 256

# Every call that firmware makes, and the state that it keeps for 16 columns.
STATE_FOR_16_COLUMNS = """
#include "edgead.h"
struct {
  uint8_t outgoing[EDGEAD_READINGS_SIZE(16)], incoming[EDGEAD_ALERT_SIZE];
  edgead_node_t node;
  edgead_receiver_t receiver;
} state;
"""
FIRMWARE_CALLS = (
    *("init", "begin", "begin_at", "put_float", "put_state", "put_decimal", "finish"),
    *("send", "receiver_init", "receive", "unpack_alert"),
)


def footprint(program):
    text, data, bss = map(int, run("arm-none-eabi-size", program).splitlines()[1].split()[:3])
    return text + data, data + bss


def test_statuses_and_limits_under_sanitizers(tmp_path):
    sanitizers = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    program = tmp_path / "check"
    run(need("cc"), *STRICT_C, *sanitizers, *SOURCES, HERE / "check_library.c", "-o", program)
    assert run(program) == ""


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4"])
def test_the_library_fits_and_needs_no_libc(core, tmp_path):
    (tmp_path / "state.c").write_text(STATE_FOR_16_COLUMNS)
    kept = [f"-Wl,--require-defined=edgead_{name}" for name in FIRMWARE_CALLS]
    run(
        *(need("arm-none-eabi-gcc"), *STRICT_C, f"-mcpu={core}", "-Os", "-ffreestanding"),
        *("-nostdlib", "-ffunction-sections", "-Wl,--gc-sections,--entry=state", *kept),
        *(*SOURCES, tmp_path / "state.c", "-o", tmp_path / "library.elf"),
    )
    flash, ram = footprint(tmp_path / "library.elf")
    print(f"{core}: {flash} bytes of flash, {ram} of RAM")
    assert flash < FLASH_LIMIT
    assert ram < RAM_LIMIT


def test_the_whole_example_fits_too(tmp_path):
    assert "#define EDGEAD_COLUMNS 16\n" in (EXAMPLES / "cortex_m/pump_model.h").read_text()
    flash, ram = footprint(build_example(tmp_path, "pump.elf"))
    print(f"example: {flash} bytes of flash, {ram} of RAM")
    assert flash < FLASH_LIMIT
    assert ram < RAM_LIMIT


def test_a_cmake_project_can_use_it(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.18)
        project(firmware C)
        add_subdirectory("{LIBRARY}" edgead)
        add_executable(firmware "{HERE}/check_library.c")
        target_link_libraries(firmware PRIVATE edgead::frame)"""
    )
    run(need("cmake"), "-S", tmp_path, "-B", tmp_path / "build")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/firmware") == ""


def test_the_sketch_builds_for_an_uno(tmp_path):
    output = run(
        *(need("arduino-builder"), "-compile", "-fqbn", "arduino:avr:uno", "-warnings", "all"),
        *("-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"),
        *("-tools", "/usr/bin", "-libraries", LIBRARY.parent, "-build-path", tmp_path),
        # Debian's AVR core uses this macro, which Debian's avr-gcc hides from C++.
        *("-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=9"),
        EXAMPLES / "Greenhouse/Greenhouse.ino",
    )
    assert (tmp_path / "Greenhouse.ino.hex").exists()
    assert not [line for line in output.splitlines() if "warning" in line and str(LIBRARY) in line]
