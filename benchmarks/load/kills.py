"""kill -9 and broker restarts at random moments: does each fault have one raised and cleared id?"""

import sys

from benchmarks.load.rig import arguments, report, rig
from tests.support.gateways import ordeal


def main() -> None:
    options = arguments(__doc__, kills=50, restarts=10, seed=0)
    with rig(options) as (_, broker, gateway, _):
        outcome = ordeal(gateway, broker, options.kills, options.restarts, options.seed)
    report("kills, broker restarts", f"{options.kills}, {options.restarts}")
    report("faults of 20 to 40 samples", outcome.faults)
    report("without their raised and cleared", len(outcome.missed), "0", not outcome.missed)
    report("under more than one id", len(outcome.split), "0", not outcome.split)
    report("anomalies raised outside a fault", len(outcome.stray))
    report("alerts repeated under the same id", outcome.repeats)
    if outcome.missed or outcome.split:
        sys.exit(f"missed: {outcome.missed}\nsplit: {outcome.split}")


if __name__ == "__main__":
    main()
