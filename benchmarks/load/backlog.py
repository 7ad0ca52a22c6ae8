"""CPU per message on a backlog at QoS 1, against a paho subscriber that does nothing."""

import signal
import subprocess
import sys
from statistics import median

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
from edgead_export.embedded_broker import HOST
from tests.support.brokers import Mosquitto

# It says so once subscribed, and after each `every` messages.
BARE_SUBSCRIBER = """
import itertools, sys
import paho.mqtt.client as mqtt
host, port, protocol, every = sys.argv[1], *map(int, sys.argv[2:])
counter = itertools.count(1)
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=protocol)
client.on_connect = lambda *_: client.subscribe("plant/+/data", 1)
client.on_subscribe = lambda *_: print(flush=True)
client.on_message = lambda *_: next(counter) % every or print(flush=True)
client.connect(host, port, keepalive=600)
client.loop_forever()
"""


def bare_cost(broker: Mosquitto, protocol: int, count: int) -> float:
    command = [sys.executable, "-c", BARE_SUBSCRIBER, HOST, broker.port, protocol, count]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as bare:
        try:
            bare.stdout.readline()
            traffic = plant_traffic(DEVICES, count // DEVICES + 1)
            meter = queue_up(bare, Publisher(broker), traffic, count)
            bare.stdout.readline()
            return meter.cpu / count
        finally:
            bare.kill()


def queue_up(subscriber, publisher: Publisher, traffic, count: int) -> Meter:
    """Build a backlog behind a paused subscriber, and meter it from the moment that it goes on."""
    subscriber.send_signal(signal.SIGSTOP)
    publisher.send(traffic, count)
    publisher.wait_for_broker()
    meter = Meter(subscriber.pid)
    subscriber.send_signal(signal.SIGCONT)
    return meter


def main() -> None:
    options = arguments(__doc__, messages=100_000, repeats=3)
    count = options.messages
    ours, peers = [], {"3.1.1": [], "5": []}
    with rig(options) as (folder, broker, gateway, _), Mosquitto(folder / "other") as other:
        publisher = Publisher(broker)
        traffic = plant_traffic(DEVICES, SETTLING_ROUNDS + options.repeats * count // DEVICES + 1)
        publisher.send(traffic, SETTLING_ROUNDS * DEVICES)
        gateway.wait_for_messages(publisher.sent)
        for _ in range(options.repeats):
            meter = queue_up(gateway.process, publisher, traffic, count)
            gateway.wait_for_messages(publisher.sent)
            ours.append(meter.cpu / count)
            peers["3.1.1"].append(bare_cost(other, 4, count))
            peers["5"].append(bare_cost(other, 5, count))
    report(f"edgead, MQTT {options.protocol}", f"{1e6 * median(ours):.1f} µs")
    for version, costs in peers.items():
        ratio = median(ours) / median(costs)
        report(f"bare paho, MQTT {version}", f"{1e6 * median(costs):.1f} µs")
        report("  edgead takes", f"{ratio:.2f} times that", "at most 2", ratio <= 2)


if __name__ == "__main__":
    main()
