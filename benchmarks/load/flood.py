"""Bad payloads and made-up device names among good traffic: is memory bounded, and all counted?"""

from collections.abc import Iterator
from itertools import islice

from benchmarks.load.rig import (
    DEVICES,
    SETTLING_ROUNDS,
    Meter,
    Publisher,
    arguments,
    plant_traffic,
    report,
    rig,
)
from edgead.payloads.options import Limits
from tests.support.brokers import Peer
from tests.support.gateways import ALERTS, on_topic, plant_rows

OVERSIZED = b'{"flow": "' + b"9" * Limits().payload_bytes + b'"}'
BAD = (b'{"flow": 3', b"\xff\xfe\x00", b"[" * 5_000, b'{"a":' * 100 + b"1" + b"}" * 100, b"")
AHEAD = 9_000
NEWCOMER_REASONS = ("unconfirmed_device", "evicted", "too_many_devices")


def mixed(good: Iterator[tuple[str, bytes]], count: int) -> Iterator[tuple[str, bytes]]:
    for number, (topic, payload) in enumerate(islice(good, count)):
        yield topic, payload
        yield topic, OVERSIZED if number % 500 == 0 else BAD[number % len(BAD)]
        yield f"plant/made-up-{number}/data", payload


def main() -> None:
    options = arguments(__doc__, count=100_000)
    with rig(options) as (_, broker, gateway, _), Peer(broker, ALERTS) as peer:
        publisher, meter = Publisher(broker), Meter(gateway.process.pid)
        good = plant_traffic(DEVICES, SETTLING_ROUNDS + options.count // DEVICES + 1)
        publisher.send(good, SETTLING_ROUNDS * DEVICES)
        before = gateway.wait_for_messages(publisher.sent)
        sizes, traffic = [meter.megabytes], mixed(good, options.count)
        for _ in range(0, 3 * options.count, AHEAD):
            publisher.send(traffic, AHEAD)
            after = gateway.wait_for_messages(publisher.sent)
            sizes.append(meter.megabytes)
        for device in ("station0", "newcomer"):
            peer.publish_all(on_topic(device, plant_rows(60, 2, [range(50, 60)], stamped=False)))
            peer.wait_for(f"edgead/alerts/{device}", event="raised")
    dropped, admitted = after["dropped"], after["devices"] - DEVICES
    refused = sum(dropped.get(reason, 0) for reason in NEWCOMER_REASONS)
    bad = sum(dropped.values()) - refused
    scored = after["rows"] - before["rows"] - admitted
    waiting = options.count - admitted - refused
    report("dropped, by reason", dropped)
    report("bad payloads counted", f"{bad:,}", f"{options.count:,}", bad == options.count)
    report("made-up names: on trial, waiting, dropped", f"{admitted:,}, {waiting:,}, {refused:,}")
    report("good readings scored", f"{scored:,}", f"{options.count:,}", scored == options.count)
    report("a known and a new device alert afterwards", True)
    figures = f"{sizes[0]:.0f}, {sizes[len(sizes) // 2]:.0f}, {max(sizes):.0f} MB"
    report("resident before, half way, at most", figures)


if __name__ == "__main__":
    main()
