"""Flags made from option classes, so that each is declared once for Python and every command."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from edgead.data.options import split_options

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="A table, a recording, or - for standard input.")
]
GroupOption = Annotated[str | None, typer.Option(help="Use only this device group of the model.")]
RateOption = Annotated[
    str | None, typer.Option(help="The false alarms to allow, such as 1/week. Default: as trained.")
]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each keyword-only parameter that is an option class by a flag per field."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    flags = [
        _flag(field.name, field.type, field.default)
        for kind in groups.values()
        for field in fields(kind)
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        values = {flag.name: given.pop(flag.name) for flag in flags}
        command(**given, **dict(zip(groups, split_options(values, *groups.values()), strict=True)))

    expanded = [*(p for p in parameters if p.name not in groups), *flags]
    run.__signature__ = inspect.Signature(expanded)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in expanded}
    return run


def _flag(name: str, annotation: Any, default: object) -> inspect.Parameter:
    kind, help_text = get_args(annotation)
    if kind == Sequence[str]:
        kind, default, help_text = list[str] | None, None, f"{help_text} Repeatable."
    option = typer.Option(f"--{name.replace('_', '-')}", help=help_text)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )
