"""5 million messages from 1,000 devices, as fast as the gateway takes them: is memory flat?"""

from benchmarks.load.rig import DEVICES, Meter, Publisher, arguments, plant_traffic, report, rig

AHEAD = 20_000
STAGES = 10


def main() -> None:
    options = arguments(__doc__, messages=5_000_000)
    sizes = []
    with rig(options) as (_, broker, gateway, _):
        publisher, meter = Publisher(broker), Meter(gateway.process.pid)
        traffic = plant_traffic(DEVICES, options.messages // DEVICES + 1)
        for stage in range(1, STAGES + 1):
            while (left := options.messages * stage // STAGES - publisher.sent) > 0:
                publisher.send(traffic, min(left, AHEAD))
                gateway.wait_for_messages(publisher.sent - AHEAD)
            sizes.append(meter.megabytes)
            report(f"resident after {publisher.sent:,} messages", f"{sizes[-1]:.1f} MB")
        status = gateway.wait_for_messages(publisher.sent)
        report("rows scored", f"{status['rows']:,}")
        report("CPU per message", f"{1e6 * meter.cpu / publisher.sent:.1f} µs")
        on_disk = sum(path.stat().st_size for path in gateway.state.iterdir())
    growth = sizes[-1] - sizes[1]
    report("state on disk", f"{on_disk / 1e6:.1f} MB")
    report("most resident", f"{max(sizes):.0f} MB", "under 230 MB", max(sizes) < 230)
    report("growth after the first fifth", f"{growth:.1f} MB", "under 2%", growth < sizes[1] / 50)


if __name__ == "__main__":
    main()
