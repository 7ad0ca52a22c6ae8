"""Commands that run until they are stopped, as processes of their own."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

from tests.support.brokers import PATIENCE, wait_until


class Command:
    def __init__(self, process):
        self.process = process
        self.output = ""
        """Standard output and standard error so far."""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait_for(self, text):
        wait_until(lambda: text in self.output or not self._reader.is_alive(), what=text)
        assert text in self.output, self.output

    def stop(self, how=signal.SIGINT):
        """Returns the exit status."""
        self.process.send_signal(how)
        self._reader.join(PATIENCE)
        return self.process.wait(PATIENCE)

    def _read(self):
        for line in self.process.stdout:
            self.output += line


@contextmanager
def running(*arguments, python=sys.executable):
    """`edgead ARGUMENTS...`, killed at the end of the block if it still runs."""
    line = [python, "-m", "edgead", *map(str, arguments)]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        command = Command(process)
        try:
            yield command
        finally:
            command.stop(signal.SIGKILL)
