from contextlib import contextmanager

import pytest

from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from tests.support.gateways import TOPIC


@pytest.fixture
def running(stream_model, broker, tmp_path):
    @contextmanager
    def start(**settings):
        settings = {"state": tmp_path / "the state", "http": "0"} | settings
        config = Config.single(stream_model, BrokerOptions(broker=broker.url), TOPIC, **settings)
        with Gateway(config).running() as gateway:
            yield gateway

    return start
