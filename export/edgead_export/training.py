"""The training loop that every encoder shares."""

import copy
import math
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

import edgead
from edgead.data.errors import ConfigError

_CHECKS = 16
_PATIENCE = 4
_WEIGHTS_FOR_THREADS = 500_000
_WARM_UP_SHARE = 0.05


def as_sources(tables: object) -> list[object]:
    """One table or several. A list of mappings is one table, whose rows they are."""
    several = isinstance(tables, list | tuple) and not any(map(_is_row, tables[:1]))
    return list(tables) if several else [tables]  # type: ignore[call-overload]


def _is_row(item: object) -> bool:
    return isinstance(item, Mapping) and not any(np.ndim(cell) for cell in item.values())


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make torch's randomness repeatable, and leave the caller's as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def provenance(settings: Any) -> dict[str, Any]:
    """What made a model. It holds no date or path, so equal runs give equal files."""
    return {
        "edgead": edgead.__version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "trained_on": best_device().type,
        "settings": asdict(settings),
    }


def train(
    model: torch.nn.Module,
    batch_loss: Callable[[], torch.Tensor],
    validation_loss: Callable[[], torch.Tensor | float],
    *,
    steps: int,
    learning_rate: float,
    title: str,
    weight_decay: float = 0.01,
) -> float:
    """Train until validation stops improving. Keeps the best weights and returns their loss."""
    optimiser = torch.optim.AdamW(
        model.parameters(), learning_rate, weight_decay=weight_decay, fused=True
    )
    interval = math.ceil(steps / _CHECKS)
    best_loss, best_step, best_weights = math.inf, 0, None
    with _threads_for(model), _progress() as progress:
        task = progress.add_task(title, total=steps, loss=math.nan)
        for step in range(1, steps + 1):
            model.train()
            optimiser.param_groups[0]["lr"] = learning_rate * _schedule(step, steps)
            optimiser.zero_grad()
            torch.autograd.backward(batch_loss())
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            progress.advance(task)
            if step % interval and step < steps:
                continue
            model.eval()
            with torch.no_grad():
                loss = float(validation_loss())
            if loss < best_loss:
                best_loss, best_step, best_weights = loss, step, copy.deepcopy(model.state_dict())
                progress.update(task, loss=loss)
            elif step - best_step >= _PATIENCE * interval:
                progress.update(task, total=step)
                break
    if best_weights is None:
        raise ConfigError(f"training diverged at learning rate {learning_rate}; use a lower one")
    model.load_state_dict(best_weights)
    return best_loss


@contextmanager
def _threads_for(model: torch.nn.Module) -> Iterator[None]:
    """A small model gains nothing from threads, and on a busy machine they stall one another."""
    before = torch.get_num_threads()
    if sum(weights.numel() for weights in model.parameters()) < _WEIGHTS_FOR_THREADS:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _schedule(step: int, steps: int) -> float:
    warm_up = min(1.0, step / (_WARM_UP_SHARE * steps))
    return warm_up * (0.02 + 0.49 * (1 + math.cos(math.pi * step / steps)))


def _progress() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("loss {task.fields[loss]:.3f}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
    )
