"""`edgead bridge`."""

from typing import Annotated

import typer

from edgead.cli.flags import with_flags
from edgead.cli.stopping import stop_signal
from edgead.gateway.mqtt import BrokerOptions
from edgead.tools.bridge.options import BridgeOptions

app = typer.Typer()


@app.command()
@with_flags
def bridge(
    port: Annotated[str, typer.Argument(metavar="PORT", help="Such as /dev/ttyUSB0.")],
    *,
    broker: BrokerOptions,
    options: BridgeOptions,
) -> None:
    """Carry a serial line's frames, JSON or CSV to MQTT, and alerts back."""
    from edgead.tools.bridge.service import Bridge

    with stop_signal() as stop:
        Bridge(port, broker, options).run(stop)
