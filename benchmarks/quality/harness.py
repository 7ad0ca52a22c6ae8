"""What every section is handed: a cache, and a way to work on several things at once."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import joblib

from edgead.data.atomic import replacing
from edgead.data.parallel import ParallelOptions, run_tasks
from edgead.model.bundle import Bundle

ROOT = Path(__file__).parents[2]

T = TypeVar("T")
log = logging.getLogger(__name__)


class Trained(NamedTuple):
    bundle: Bundle
    seconds: float


@dataclass(frozen=True)
class Run:
    cache: Path = ROOT / ".quality_cache"
    jobs: int = 1
    retrain: bool = False
    quick: bool = False
    """A check that the sections work, on little data and training. Its figures mean nothing."""
    started: float = field(default_factory=time.time)

    def map(self, work: Callable[..., T], cases: Iterable[tuple[Any, ...]]) -> list[T]:
        """`work(self, *case)` for each case, in `jobs` processes."""
        return run_tasks(lambda case: work(self, *case), [*cases], ParallelOptions(jobs=self.jobs))

    def some(self, items: Sequence[T]) -> Sequence[T]:
        """All of `items`, or the first in a quick run."""
        return items[:1] if self.quick else items

    def peer(self, key: str, compute: Callable[[], T]) -> T:
        """What a peer gives, computed once. Delete its file to compute it again."""
        return self._kept(f"peers/{key}", compute, since=0)

    def ours(self, key: str, compute: Callable[[], T]) -> T:
        """What changes with edgead: computed if it is absent, or once a run under `retrain`."""
        return self._kept(f"models/{key}", compute, since=self.started if self.retrain else 0)

    def model(self, key: str, fit: Callable[[], Bundle]) -> Trained:
        def train() -> tuple[bytes, float]:
            bundle, seconds = timed(fit)
            return bundle.to_bytes(), seconds

        data, seconds = self.ours(key, train)
        return Trained(Bundle.from_bytes(data), seconds)

    def _kept(self, key: str, compute: Callable[[], T], since: float) -> T:
        path = self.cache / ("quick" if self.quick else "") / f"{key}.joblib"
        if not path.exists() or path.stat().st_mtime < since:
            log.info("computing %s", key)
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as scratch:
                joblib.dump(compute(), scratch, compress=3)
        return cast(T, joblib.load(path))


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """The result and its CPU seconds, which other jobs on the machine disturb little."""
    before = time.process_time()
    return work(), time.process_time() - before


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table. Floats get three decimals; None and NaN, a dash."""

    def cell(value: object) -> str:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return "-"
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
