"""Building firmware, and standing at the far end of its serial line."""

import os
import select
import shutil
import subprocess
import tty
from pathlib import Path

import pytest

from edgead import _core

LIBRARY = Path(__file__).parents[2] / "firmware_bridge"
EXAMPLES = LIBRARY / "examples"
STRICT_C = ("-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")

ESP32_BOOT = (
    b"\xfc\x1c\x00\x9e\xe0\x00\x8c\xfa\r\nets Jul 29 2019 12:21:46\r\n\r\n"
    b"rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\r\nconfigsip: 0, SPIWP:0xee\r\n"
    b"mode:DIO, clock div:1\r\nload:0x3fff0030,len:1184\r\nentry 0x400805e4\r\n"
)


def need(tool):
    return shutil.which(tool) or pytest.skip(f"needs {tool}")


def run(*command):
    """The output of a command that must succeed."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def build_example(folder, target):
    need("arm-none-eabi-gcc")
    run(need("make"), "-C", EXAMPLES / "cortex_m", f"BUILD={folder}", folder / target)
    return folder / target


def alerts_in(wire, node):
    """Each alert on the wire as (event, kind, open, cause, score)."""
    return [node.unpack_alert(_core.frame_from_wire(each)) for each in wire.split(b"\0") if each]


class Cable:
    """A pseudo-terminal under a lasting name, as udev gives a USB adapter."""

    def __init__(self, path):
        self.path = path
        self.plug()

    def plug(self):
        self._board, self._host = os.openpty()
        tty.setraw(self._host)
        self.path.symlink_to(os.ttyname(self._host))
        self._received = b""

    def unplug(self):
        self.path.unlink()
        os.close(self._board)
        os.close(self._host)

    def send(self, data):
        os.write(self._board, data)

    def received(self):
        """All that the board has been sent since it was plugged in."""
        while select.select([self._board], [], [], 0)[0]:
            self._received += os.read(self._board, 4096)
        return self._received
