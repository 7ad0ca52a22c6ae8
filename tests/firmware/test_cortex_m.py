"""The Cortex-M example in QEMU, through the bridge, Mosquitto and the gateway, and back."""

import re
import subprocess
from contextlib import contextmanager

from tests.support.brokers import Peer, wait_until
from tests.support.commands import Command, running
from tests.support.firmware import EXAMPLES, build_example, need

HEALTHY_FRAMES = 200
TRAINING = ("--device", "device", "--false-alarms", "0.0001%", "--steps", 60)


@contextmanager
def emulating(firmware):
    """Gives the pty of the firmware's serial line, and its console."""
    line = [need("qemu-system-arm"), "-machine", "mps2-an386", "-nodefaults", "-display", "none"]
    line += ["-serial", "pty", "-serial", "stdio", "-kernel", firmware]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(line, text=True, **pipes) as process:
        try:
            console = Command(process)
            console.wait_for("/dev/pts/")
            yield re.search(r"/dev/pts/\d+", console.output)[0], console
        finally:
            process.kill()


def press_key(console):
    print(file=console.process.stdin, flush=True)


def test_a_fault_in_its_readings_comes_back_as_an_alert(cli, mosquitto, tmp_path):
    firmware, log = build_example(tmp_path, "pump.elf"), build_example(tmp_path, "log.csv")
    broker, model = mosquitto(), tmp_path / "pump.edgead"
    with emulating(firmware) as (port, console), Peer(broker, "plant/#", "edgead/#") as peer:
        trained = cli("train", "stream", log, *TRAINING, "-o", model)
        assert trained.status == 0, trained.err
        header = (EXAMPLES / "cortex_m/pump_model.h").read_text()
        assert cli("inspect", model, "--c-header").out == header

        gateway = ("run", model, "--topic", "plant/+/data", "--state", tmp_path / "state")
        with running(*gateway, "--broker", broker.url):
            peer.wait_for("edgead/status/+", status="online")
            with running("bridge", port, "--broker", broker.url) as bridge:
                wait_until(lambda: len(peer.received("plant/pump1/data")) >= HEALTHY_FRAMES)
                assert "lamp on" not in console.output

                press_key(console)
                console.wait_for("lamp on: flow")
                assert "lamp off" not in console.output
                press_key(console)
                console.wait_for("lamp off")
                assert bridge.stop() == 0

        (raised,) = peer.wait_for("edgead/alerts/pump1", kind="anomaly", event="raised")
    assert raised["causes"][0]["column"] == "flow"
    assert 2 < raised["causes"][0]["observed"] < 4
    assert "lost frames" not in bridge.output
