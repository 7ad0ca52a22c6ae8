from contextlib import ExitStack

import pytest

from edgead.gateway.config import Config, FeedConfig
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from tests.support.gateways import TOPIC
from tests.support.plant import Plant


@pytest.fixture
def start(stream_model, tmp_path):
    """Runs a gateway on a thread."""

    def running(broker, topic=TOPIC, model=stream_model, protocol="auto", **settings):
        settings = {"state": tmp_path / "state", "http": "0", "name": "hall"} | settings
        options = BrokerOptions(broker=broker.url, protocol=protocol)
        return Gateway(Config.single(model, options, topic, **settings)).running()

    return running


@pytest.fixture
def plant(stream_model, tmp_path):
    """Builds a `Plant`. A second is the first one restarted."""
    with ExitStack() as cleanup:

        def build(*feeds, **settings):
            cleanup.close()
            made = Plant(
                Config(
                    broker=BrokerOptions(broker="127.0.0.1"),
                    feeds=[
                        FeedConfig(**{"topic": "plant/+/+", "model": str(stream_model)} | feed)
                        for feed in feeds or [{}]
                    ],
                    name="hall",
                    state=str(tmp_path),
                    http="off",
                    **settings,
                )
            )
            cleanup.callback(made.close)
            return made

        yield build
