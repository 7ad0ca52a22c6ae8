"""The real sites through a gateway that starts with no model, and with a retraining each month."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import pandas as pd

from benchmarks.quality import sites
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.site_peers import Raised
from benchmarks.quality.streams import PARTS, QUICK_STEPS, Stream
from edgead.gateway.config import Config
from edgead.gateway.model_swap import follow_models
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from edgead.incidents.alerts import Alert
from edgead.model.bundle import Bundle
from edgead.model.shelf import Shelf
from edgead.mqtt.client import Message
from edgead_export.retraining import retrain

TOPIC = "plant/+/data"
MONTH = pd.Timedelta(days=30)
_BATCH = 100


class Offline:
    """The gateway's own loop, handed its messages and the time in place of a broker."""

    def __init__(self, state: Path, model: Path | None, history: bool) -> None:
        options = {"state": state, "http": "off", "history": history, "silent_after": False}
        self._config = Config.single(model, BrokerOptions(broker="127.0.0.1"), TOPIC, **options)
        self.alerts: list[Alert] = []
        self._start()

    def play(self, log: pd.DataFrame) -> None:
        site, rows = self._gateway.view.site, log.to_dict("records")
        follow_models(site, asked=False)
        for first in range(0, len(rows), _BATCH):
            batch = rows[first : first + _BATCH]
            now = pd.Timestamp(batch[-1]["time"]).timestamp()
            site.take(
                [Message("plant/site/data", msgspec.json.encode(r), False) for r in batch], now
            )
            follow_models(site, asked=False)
            if site.history:
                site.history.write(now)

    def restart(self, meanwhile: Callable[[], object]) -> None:
        self.stop()
        meanwhile()
        self._start()

    def stop(self) -> None:
        self._gateway.stop()
        self._gateway.run()

    def use(self, model: Path) -> None:
        Shelf(self._config.state_folder).add(TOPIC, "a benchmark", model.read_bytes())
        follow_models(self._gateway.view.site, asked=True)

    def _start(self) -> None:
        self._gateway = Gateway(self._config)
        self._gateway.view.site.ledger.on_alert = self.alerts.append


def tables(run: Run) -> dict[str, str]:
    chosen = run.some(sites.sites())
    measured = run.map(_measure, [(site,) for site in chosen])
    rows = []
    for name in measured[0][0]:
        for part in ("all", *PARTS.values()):
            pairs = zip(chosen, measured, strict=True)
            if own := [m[name] for s, (m, *_) in pairs if part in ("all", PARTS[s.is_held_out])]:
                rows.append([name, part, *sites.mean(own).cells()])
    promoted, tried = (sum(each[n] for each in measured) for n in (1, 2))
    note = f"Of {tried} retrained models, {promoted} were promoted."
    return {"unaided": f"{markdown(['', 'Part', *sites.HEADER], rows)}\n\n{note}"}


def _measure(run: Run, site: Stream) -> tuple[dict[str, sites.Figures], int, int]:
    with tempfile.TemporaryDirectory() as scratch:
        site.model(run).bundle.save(first := Path(scratch, "first.edgead"))
        monthly = run.ours(f"{site.key} monthly", partial(_retrained, run, site, first))
        later: list[Path | None] = []
        for number, content in enumerate(monthly):
            later.append(Path(scratch, str(number)) if content else None)
            if content:
                Bundle.from_bytes(content).save(Path(scratch, str(number)))
        detectors = {
            "No model at all": partial(_incidents, site.train(), None, []),
            "The first model": partial(_incidents, None, first, []),
            "Retrained each month": partial(_incidents, None, first, later),
        }
        figures = {name: sites.measure(site, each) for name, each in detectors.items()}
    return figures, sum(map(bool, monthly)), len(monthly)


def _months(log: pd.DataFrame) -> list[pd.DataFrame]:
    times = pd.to_datetime(log.time, utc=True)
    stamped = log.assign(time=times.dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    return [part for _, part in stamped.groupby((times - times.iloc[0]) // MONTH)]


def _retrained(run: Run, site: Stream, first: Path) -> list[bytes | None]:
    """The model that came in after each month of the real log but the last, if one did."""
    found: list[bytes | None] = []
    with tempfile.TemporaryDirectory() as scratch:
        gateway = Offline(state := Path(scratch), first, history=True)

        def train() -> None:
            ((_, outcome),) = retrain(state, **{"steps": QUICK_STEPS} if run.quick else {})
            found.append(outcome.entry and (Shelf(state).folder / outcome.entry.file).read_bytes())

        for month in run.some(_months(pd.read_csv(site.folder / "test.csv.gz"))[:-1]):
            gateway.play(month)
            gateway.restart(train)
        gateway.stop()
    return found


def _incidents(
    before: pd.DataFrame | None, first: Path | None, later: list[Path | None], log: pd.DataFrame
) -> list[Raised]:
    """`before` is what the gateway hears first, and is not measured."""
    state = Path(tempfile.mkdtemp())
    gateway = Offline(state, first, history=False)
    for month in _months(before) if before is not None else ():
        gateway.play(month)
    gateway.alerts.clear()
    for number, month in enumerate(_months(log)):
        gateway.play(month)
        if number < len(later) and (model := later[number]):
            gateway.use(model)
    gateway.stop()
    shutil.rmtree(state)
    return sites.raised_in(gateway.alerts, log)
