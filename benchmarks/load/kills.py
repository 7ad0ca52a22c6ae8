"""kill -9 of gateway and broker, and changes of model, at random: is all that was told true?"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.load.forked import ForkedGateway
from benchmarks.load.rig import FALSE_ALARMS, arguments, report, trained
from tests.support.brokers import Mosquitto
from tests.support.gateways import TOPIC
from tests.support.ordeal import ordeal

DEPLOY = Path(__file__).parents[2] / "deploy"
SETTINGS = """
checkpoint_every = 0.075  # as often as it will, which is twice a second, or every 100 rows

[broker]
url = "{url}"
protocol = "{protocol}"

[[feed]]
topic = "{topic}"
model = "{model}"
false_alarms = "{false_alarms}"
"""


def main() -> None:
    options = arguments(__doc__, kills=1000, broker=50, models=50, seed=0)
    blows = ["kill"] * options.kills + ["kill broker"] * options.broker
    blows += ["change model"] * options.models
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        first = trained(options.model or folder / "plant.edgead")
        models = [first, trained(first.with_stem(f"{first.stem}-next"), seed=9)]
        in_use = Path(shutil.copy(first, folder / "in-use.edgead"))
        broker, config = Mosquitto(folder / "broker", f"include_dir {DEPLOY}"), folder / "e.toml"
        feed = {"topic": TOPIC, "model": in_use, "false_alarms": FALSE_ALARMS}
        config.write_text(SETTINGS.format(url=broker.url, protocol=options.protocol, **feed))
        gateway = ForkedGateway(folder, in_use, broker)
        gateway.arguments = ["run", "--config", config, "--state", gateway.state, "--http", "0"]
        with broker, gateway:
            found = ordeal(gateway, broker, blows, models, options.seed, false_alarms=FALSE_ALARMS)
    live, allowed = found.live, [len(each.stray) for each in found.backtests]
    report("kills of the gateway, and of the broker", f"{options.kills}, {options.broker}")
    report("changes of model", options.models)
    report("alerts committed", found.committed)
    report("of them lost", len(found.lost), "0", not found.lost)
    report("repeated under the same id", found.repeats)
    report("faults of 20 to 40 samples", live.faults)
    report("still under the id of the fault before", live.merged)
    report("lost with the queue of a killed broker", live.dropped)
    report("without their raised and cleared", len(live.missed), "0", not live.missed)
    report("under more than one id", len(live.split), "0", not live.split)
    report("retained states that are wrong at the end", len(found.untrue), "0", not found.untrue)
    report("false incidents in a backtest of each model", allowed)
    is_quiet = len(live.stray) <= max(allowed)
    report("false incidents", len(live.stray), "no more than in a backtest", is_quiet)
    if found.lost or found.untrue or live.missed or live.split or not is_quiet:
        strays = [f"{a['device']} {a['time']} {a['kind']}: {a['summary']}" for a in live.stray]
        details = (found.lost, found.untrue, live.missed, live.split, *strays[:20])
        sys.exit("\n".join(map(str, details)))


if __name__ == "__main__":
    main()
