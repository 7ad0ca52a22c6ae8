"""A serial port that is opened again after it has been unplugged."""

import errno
import logging
import os
import termios

import serial
from serial.tools.list_ports import comports

from edgead.data.cells import listing
from edgead.data.errors import ConfigError

log = logging.getLogger(__name__)

_READ_BYTES = 1 << 16
_WRITE_SECONDS = 0.1
_RETRY_SECONDS = 0.25
# pyserial's own errors are OSErrors, but it lets those of termios through.
_FAILURES = (OSError, termios.error)


class Port:
    def __init__(self, name: str, baud: int) -> None:
        """Open it now, so that a wrong name is an error and not an endless wait."""
        self.name = name
        # Exclusive, because two readers would each get a part of the bytes.
        self._serial = serial.Serial(
            baudrate=baud, timeout=0, write_timeout=_WRITE_SECONDS, exclusive=True
        )
        self._serial.port = name
        self._retry_at = 0.0
        try:
            self._serial.open()
        except (*_FAILURES, ValueError) as error:
            raise ConfigError(f"cannot open the serial port {name}: {_explain(error)}") from None

    def reopen(self, now: float) -> bool:
        """If the port is closed, try now and then to open it. True when that has just worked."""
        if self._serial.is_open or now < self._retry_at:
            return False
        self._retry_at = now + _RETRY_SECONDS
        try:
            self._serial.open()
        except (*_FAILURES, ValueError):
            return False
        log.info("%s is back", self.name)
        return True

    def read(self) -> bytes:
        """All that has arrived, without waiting."""
        try:
            return self._serial.read(_READ_BYTES) if self._serial.is_open else b""
        except _FAILURES:
            self._lose()
            return b""

    def write(self, data: bytes) -> bool:
        try:
            return self._serial.write(data) == len(data) if self._serial.is_open else False
        except serial.SerialTimeoutException:
            # The device does not read. Old alerts are of no use to it when it starts to.
            self._discard_output()
        except _FAILURES:
            self._lose()
        return False

    def close(self) -> None:
        self._serial.close()

    def _discard_output(self) -> None:
        try:
            self._serial.reset_output_buffer()
        except _FAILURES:
            self._lose()

    def _lose(self) -> None:
        # While we held it open, the system would give the returning device another name.
        self.close()
        log.warning("lost %s; waiting for it to come back", self.name)


def _explain(error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code in (errno.EAGAIN, errno.EBUSY):
        return "another program has it open; close the serial monitor or the other bridge"
    if code == errno.EACCES:
        return "permission denied; add this user to the port's group, usually dialout"
    if isinstance(error, ValueError):
        return "it cannot run at that speed; give another --baud"
    cause = os.strerror(code).lower() if code else "it is not a serial port"
    return f"{cause}; the ports here are: {listing(port.device for port in comports()) or 'none'}"
