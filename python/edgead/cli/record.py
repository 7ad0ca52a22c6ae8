"""`edgead record`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.flags import with_flags
from edgead.cli.stopping import stop_signal
from edgead.data.errors import ConfigError
from edgead.gateway.mqtt import BrokerOptions
from edgead.payloads.options import FeedOptions

app = typer.Typer()


@app.command()
@with_flags
def record(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DATA", help="A .jsonl or .csv to append to.")
    ],
    topic: Annotated[
        list[str] | None, typer.Option(metavar="FILTER", help="What to record. Repeatable.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option(help="Seconds to record for. Default: until interrupted.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A gateway's edgead.toml, in place of --broker and --topic.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A model, to name the columns of binary frames.")
    ] = None,
    rebirth: Annotated[
        bool, typer.Option("--rebirth", help="Ask Sparkplug nodes for births that were missed.")
    ] = False,
    *,
    broker: BrokerOptions,
    feed: FeedOptions,
) -> None:
    """Append what devices report to a file that training can read."""
    from edgead.gateway.config import Config, read_config
    from edgead.model.bundle import Bundle
    from edgead.tables.formats.recording import RecordingWriter
    from edgead.tools.recorder import Recorder

    if duration is not None and not duration > 0:
        raise ConfigError(f"--duration is {duration:g}; give a positive number of seconds")
    if config and not (topic or rebirth or broker != BrokerOptions() or feed != FeedOptions()):
        settings = read_config(config)
    elif topic and not config:
        settings = Config.single(model or "", broker, topic, rebirth=rebirth, **vars(feed))
    else:
        raise ConfigError("say what to record, with either --broker and --topic or --config")
    schemas = [group.schema for group in Bundle.read(model).groups] if model else []
    recorder = Recorder(settings, RecordingWriter(output), schemas)
    with stop_signal() as stop:
        recorder.run(stop, duration or math.inf)
    print("\n".join(recorder.findings()))
