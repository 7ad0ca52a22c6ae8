"""Twice the load that the gateway can carry, then a normal one: does it report lag, and recover?

Mosquitto cannot deliver twice what a gateway takes on the same machine, so the gateway is made
slower: it is paused for all but `--share` percent of the time.
"""

import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.load.rig import DEVICES, Meter, Publisher, arguments, plant_traffic, report, rig

TRIAL = 60_000
MOST_ROUNDS = 5_000
RECOVERY_SECONDS = 180
CYCLE = 0.2


@contextmanager
def slowed(process: subprocess.Popen, share: float) -> Iterator[None]:
    done = threading.Event()

    def pause_in_turns() -> None:
        while not done.wait(CYCLE * share):
            process.send_signal(signal.SIGSTOP)
            time.sleep(CYCLE * (1 - share))
            process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=pause_in_turns)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def main() -> None:
    options = arguments(__doc__, seconds=20, share=20)
    with rig(options) as (_, broker, gateway, _):
        publisher, meter = Publisher(broker), Meter(gateway.process.pid)
        traffic = plant_traffic(DEVICES, MOST_ROUNDS)
        publisher.send(traffic, TRIAL)
        gateway.wait_for_messages(TRIAL)
        capacity = TRIAL / meter.cpu * options.share / 100
        report(f"capacity with {options.share}% of a core", f"{capacity:,.0f} messages a second")
        with slowed(gateway.process, options.share / 100):
            publisher.pace(traffic, 2 * capacity, options.seconds)
            peak, eased = gateway.status(), time.monotonic()
            behind, megabytes = publisher.sent - peak["messages"], meter.megabytes
            while gateway.status()["lag"] > 1 and time.monotonic() - eased < RECOVERY_SECONDS:
                publisher.pace(traffic, DEVICES, 1)
            recovery = time.monotonic() - eased
        final = gateway.wait_for_messages(publisher.sent)
    warnings, silent = peak["health"]["warnings"], final["open_incidents"].get("silent", 0)
    report("behind at the end of the overload", f"{behind:,} messages")
    report("lag reported", f"{peak['lag']:.1f} s, {warnings}", "a warning", bool(warnings))
    report("resident memory", f"{megabytes:.0f} MB")
    report("recovered after", f"{recovery:.0f} s", "at all", recovery < RECOVERY_SECONDS)
    report("rows scored", f"{final['rows']:,}", "all", final["rows"] == publisher.sent)
    report("silent incidents", silent, "0", not silent)


if __name__ == "__main__":
    main()
