"""Twice the load that the gateway can carry, then a normal one: does it report lag, and recover?"""

import time

from benchmarks.load.rig import DEVICES, Meter, Publisher, arguments, plant_traffic, report, rig

TRIAL = 60_000
MOST_ROUNDS = 5_000
RECOVERY_SECONDS = 180


def main() -> None:
    options = arguments(__doc__, seconds=10)
    with rig(options) as (_, broker, gateway, _):
        publisher, meter = Publisher(broker), Meter(gateway.process.pid)
        traffic = plant_traffic(DEVICES, MOST_ROUNDS)
        publisher.send(traffic, TRIAL)
        gateway.wait_for_messages(TRIAL)
        capacity = TRIAL / meter.cpu
        report("capacity of one core", f"{capacity:,.0f} messages a second")

        publisher.pace(traffic, 2 * capacity, options.seconds)
        peak, eased = gateway.status(), time.monotonic()
        warnings = peak["health"]["warnings"]
        report("behind at the end of the overload", f"{publisher.sent - peak['messages']:,}")
        report("lag reported", f"{peak['lag']:.1f} s, {warnings}", "a warning", bool(warnings))
        report("resident memory", f"{meter.megabytes:.0f} MB")
        while gateway.status()["lag"] > 0.1 and time.monotonic() - eased < RECOVERY_SECONDS:
            publisher.pace(traffic, DEVICES, 1)
        recovery = time.monotonic() - eased
        final = gateway.wait_for_messages(publisher.sent)
    report("recovered after", f"{recovery:.0f} s", "at all", recovery < RECOVERY_SECONDS)
    report("rows scored", f"{final['rows']:,}", "all", final["rows"] == publisher.sent)
    silent = final["open_incidents"].get("silent", 0)
    report("silent incidents", silent, "0", not silent)


if __name__ == "__main__":
    main()
