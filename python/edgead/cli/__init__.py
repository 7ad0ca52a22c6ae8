"""The `edgead` command. Commands are thin, and import what is heavy only when they run."""

import io
import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from edgead import __version__
from edgead.data.errors import EdgeadError
from edgead.data.text import printable

# Each module has a Typer `app`. They are listed in the order of `edgead --help`.
_MODULES = (
    "demo",
    "train",
    "calibrate",
    "score",
    "audit",
    "backtest",
    "compare",
    "evaluate",
    "inspect",
    "report",
    "simulate",
    "run",
    "control",
    "history",
    "models",
    "record",
    "replay",
    "bridge",
)
_EXTRAS = {
    **dict.fromkeys(("torch", "onnx", "onnxscript", "sklearn", "scipy", "matplotlib"), "train"),
    "amqtt": "demo",
    "apprise": "notify",
    "distributed": "dask",
}


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"edgead {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Anomaly detection for IoT gateways that explains itself."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in _MODULES:
        app.add_typer(import_module(f"edgead.cli.{name}").app)
    return app


def main(args: list[str] | None = None) -> None:
    """Results go to stdout and logs to stderr. Bad input exits with status 2 and one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the terminal's codec
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logging.basicConfig(handlers=[handler])
    for package in ("edgead", "edgead_export"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        build_app()(args, prog_name="edgead")
    except (EdgeadError, OSError) as error:
        message = str(error)
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        message = f"this command needs the {extra} extra: pip install 'edgead[{extra}]'"
    print(f"edgead: {printable(message)}", file=sys.stderr)
    sys.exit(2)
