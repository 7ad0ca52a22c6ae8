"""Independent tasks, run here, on several cores, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from edgead.data.errors import ConfigError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_CONNECT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class ParallelOptions:
    """Where independent tasks run."""

    jobs: Annotated[int, "How many tasks to run at once; -1 for one on each core."] = 1
    scheduler: Annotated[str | None, "The address of a Dask scheduler to run them on."] = None

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise ConfigError(f"jobs is {self.jobs}; use 1 or more, or -1 for every core")


def run_tasks(
    function: Callable[[Item], Outcome], items: Sequence[Item], options: ParallelOptions
) -> list[Outcome]:
    """`function` of each item, in order. Both must pickle, unless one job runs them here."""
    if options.scheduler is None and (options.jobs == 1 or len(items) < 2):
        return [function(item) for item in items]

    from joblib import Parallel, delayed, parallel_config

    tasks = [delayed(function)(item) for item in items]
    if options.scheduler is None:
        return list(Parallel(n_jobs=min(options.jobs, len(items)))(tasks))

    from distributed import Client

    try:
        client = Client(options.scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"cannot reach the Dask scheduler at {options.scheduler} ({error}); "
            "check its address, such as tcp://host:8786, and that it is running"
        ) from None
    with client, parallel_config(backend="dask"):
        return list(Parallel(n_jobs=-1)(tasks))
