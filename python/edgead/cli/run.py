"""`edgead run`."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGTERM, Signals, signal
from typing import TYPE_CHECKING, Annotated

import typer

from edgead.cli.flags import with_flags
from edgead.data.errors import ConfigError
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.options import GatewayOptions
from edgead.payloads.options import FeedOptions

if TYPE_CHECKING:
    from edgead.gateway.config import Config

app = typer.Typer()
log = logging.getLogger(__name__)


@app.command()
@with_flags
def run(
    model: Annotated[
        Path | None,
        typer.Argument(
            metavar="[MODEL]", help="A model file. Without one, the gateway learns by itself."
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="An edgead.toml, instead of flags.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Check the settings and models, then exit.")
    ] = False,
    send_test: Annotated[
        bool, typer.Option("--send-test", help="With --check, send a test to each [[notify]].")
    ] = False,
    *,
    broker: BrokerOptions,
    gateway: GatewayOptions,
    feed: FeedOptions,
) -> None:
    """Score a broker's sensor messages as they come, and publish explained alerts."""
    settings = _settings(model, config, broker, gateway, feed)
    if send_test and not (check and settings.notify):
        raise ConfigError("--send-test needs --check, and a --config that has a [[notify]] table")
    if check:
        from edgead.gateway.service import load_feeds

        for each in load_feeds(settings, settings.state_folder):
            filters, loaded = ", ".join(each.config.filters), each.model
            groups = ", ".join(group.name for group in loaded.groups)
            found = f"{loaded.kind} model {loaded.id}, with the groups {groups}"
            print(f"{filters}: {found if groups else 'no model, so each device is learned'}")
        _check_destinations(settings, send_test)
        print(f"The settings are usable. State is kept in {settings.state_folder}.")
        return
    with _without_scipy():
        from edgead.gateway.service import Gateway

        service = Gateway(settings)
    gc.freeze()  # or each full collection would walk all of numba, and hold up an alert
    if service.http_url:
        log.info("serving HTTP on %s", service.http_url)
    actions = {SIGTERM: service.stop, SIGINT: service.stop, SIGHUP: service.reload}
    with ExitStack() as handlers:
        for number in actions:
            previous = signal(number, lambda caught, _frame: actions[Signals(caught)]())
            handlers.callback(signal, number, previous)
        service.run()


def _check_destinations(settings: "Config", send_test: bool) -> None:
    from edgead.gateway.notifications import Note, load_destinations

    note = Note(f"{settings.name or 'edgead'}: test", "Alerts will arrive like this.", "info")
    failed = []
    for each in load_destinations(settings.notify):
        if send_test and not each.send(note):
            failed.append(each.label)
        elif send_test:
            print(f"{each.label}: the test was delivered")
    if failed:
        raise ConfigError(f"the test did not get through to {', '.join(failed)}; check the URL")


@contextmanager
def _without_scipy() -> Iterator[None]:
    """Where SciPy is installed, numba loads 15 MB of it for linear algebra that no kernel uses."""
    is_hidden = sys.modules.setdefault("scipy", None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules["scipy"]


def _settings(
    model: Path | None,
    path: Path | None,
    broker: BrokerOptions,
    gateway: GatewayOptions,
    feed: FeedOptions,
) -> "Config":
    from msgspec.structs import replace

    from edgead.gateway.config import Config, read_config

    given = {
        key: value
        for options in (broker, gateway, feed)
        for key, value in vars(options).items()
        if value != getattr(type(options), key)
    }
    if path is not None:
        # Where it runs is the service manager's to say. What it does is the file's alone.
        placing = {key: given.pop(key) for key in ("state", "http", "name") if key in given}
        if model or given:
            extra = "MODEL" if model else f"--{min(given).replace('_', '-')}"
            raise ConfigError(f"{extra} cannot be given with --config; set it in {path}")
        return replace(read_config(path), **placing)
    if not gateway.topic or not broker.broker:
        raise ConfigError(
            f"{'--broker' if gateway.topic else '--topic'} is missing; use edgead run "
            "--broker mqtt://HOST --topic '#', or edgead run --config edgead.toml"
        )
    given["history"] = not given.pop("no_history", False)
    return Config.single(model, broker, **{k: v for k, v in given.items() if k not in vars(broker)})
