"""A broker outage with alerts pending, and a kill -9 in the middle: are all delivered, in order?"""

import re
import signal
import time

from benchmarks.load.rig import arguments, report, rig
from tests.support.brokers import Peer, wait_until
from tests.support.gateways import ALERTS, alerts, on_topic, plant_rows, strand_alerts


def main() -> None:
    options = arguments(__doc__, seconds=20)
    rows = plant_rows(90, faults=[range(40, 43)], stamped=False)
    names = [f"station{number}" for number in range(10)]
    with (
        rig(options, "max_inflight_messages 1000") as (_, broker, gateway, _),
        Peer(broker, ALERTS) as listener,
    ):
        strand_alerts(gateway, broker, [each for name in names for each in on_topic(name, rows)])
        time.sleep(options.seconds)
        pending = re.findall(r"^(raised|cleared) (\w+): ([^:]+):", gateway.log, re.MULTILINE)
        report("alerts pending in the outage", len(pending))
        gateway.stop(signal.SIGKILL)
        broker.start()
        gateway.start()
        wait_until(lambda: len(alerts(listener)) >= len(pending))
        time.sleep(1)  # for any that should not come
        after = [(each["event"], each["kind"], each["device"]) for each in alerts(listener)]
    in_order = after[: len(pending)] == pending
    report("delivered afterwards, in order", in_order, "all", in_order and bool(pending))
    report("further alerts", after[len(pending) :])


if __name__ == "__main__":
    main()
