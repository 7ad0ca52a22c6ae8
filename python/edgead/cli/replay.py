"""`edgead replay`."""

import logging
from itertools import chain, islice
from typing import Annotated

import typer

from edgead.cli.flags import DataArgument, with_flags
from edgead.data.errors import ConfigError
from edgead.data.options import ReadOptions
from edgead.gateway.mqtt import BrokerOptions

app = typer.Typer()
log = logging.getLogger(__name__)


@app.command()
@with_flags
def replay(
    data: DataArgument,
    topic: Annotated[str, typer.Option(help="Where to publish.")] = "plant/{device}/data",
    rate: Annotated[float, typer.Option(help="Messages a second; 0 is full speed.")] = 200,
    name: Annotated[
        str | None,
        typer.Option(help="The device, if no column names it. Default: the file's stem."),
    ] = None,
    *,
    broker: BrokerOptions,
    parsing: ReadOptions,
) -> None:
    """Publish a table's rows to a broker as flat JSON, each with its time."""
    from edgead.mqtt.connection import Connection
    from edgead.tools.replay import messages, send

    if not rate >= 0:
        raise ConfigError(f"--rate is {rate:g}; give messages a second, or 0 for full speed")
    connection = Connection(broker.endpoint())
    queue = messages(data, parsing, topic, name)
    first = list(islice(queue, 1))  # a slow file must not leave the connection idle
    with connection:
        count = send(connection, chain(first, queue), rate)
    log.info("%s confirmed %s messages", connection.endpoint.name, f"{count:,}")
