"""Made-up device names at a gateway that has no model: are memory and disk bounded?"""

import json
import tempfile
from pathlib import Path

from benchmarks.load.rig import MEGABYTE, Meter, Publisher, arguments, report
from edgead import warm_up
from tests.support.brokers import Mosquitto
from tests.support.gateways import GatewayProcess, plant_rows

AHEAD = 9_000


def main() -> None:
    options = arguments(__doc__, count=100_000, repeats=3)
    payloads = [json.dumps(row).encode() for row in plant_rows(options.repeats, stamped=False)]
    traffic = ((f"plant/n{n}/data", each) for n in range(options.count) for each in payloads)
    warm_up()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto(Path(scratch, "broker")) as broker,
        GatewayProcess(Path(scratch), None, broker) as gateway,
    ):
        publisher, meter, sizes, disks = Publisher(broker), Meter(gateway.process.pid), [], []
        while publisher.sent < options.count * options.repeats:
            publisher.send(traffic, AHEAD)
            status = gateway.wait_for_messages(publisher.sent)
            files = (path for path in Path(scratch, "state").rglob("*") if path.is_file())
            sizes.append(meter.megabytes)
            disks.append(sum(path.stat().st_size for path in files) / MEGABYTE)
    report("devices followed at the end", f"{status['devices']:,}")
    for what, found in (("resident", sizes), ("on disk", disks)):
        report(
            f"{what} half way, and at most", f"{found[len(found) // 2]:.0f}, {max(found):.0f} MB"
        )


if __name__ == "__main__":
    main()
