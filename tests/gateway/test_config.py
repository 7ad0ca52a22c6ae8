import re
import shutil
from pathlib import Path

import pytest

from edgead.gateway.config import Config, FeedConfig, read_config

ROOT = Path(__file__).parents[2]
BROKER = '[broker]\nurl = "mqtt://127.0.0.1:1883"\n'
FEED = '[[feed]]\ntopic = "plant/+/data"\nmodel = "plant.edgead"\n'
OTHER_FEED = FEED.replace("plant/", "yard/")
ALARM = '[[alarm]]\ncolumn = "t"\n'


@pytest.fixture
def check(cli, tmp_path, stream_model):
    shutil.copy(stream_model, tmp_path / "plant.edgead")

    def run(text, *flags):
        (tmp_path / "edgead.toml").write_text(text, newline="")
        return cli("run", "--config", tmp_path / "edgead.toml", "--check", *flags)

    return run


def test_the_shipped_file_passes_and_the_check_writes_nothing(check, tmp_path):
    outcome = check((ROOT / "deploy/edgead.toml").read_text(), "--state", tmp_path / "state")
    assert outcome.status == 0
    assert "plant/+/data: no model" in outcome.out
    assert not (tmp_path / "state").exists()


def test_a_file_saved_on_windows_reads_the_same(check):
    assert check("\ufeff" + (BROKER + FEED).replace("\n", "\r\n")) == check(BROKER + FEED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FEED, "broker is missing"),
        (BROKER, "feed is missing"),
        ("[broker]\n" + FEED, "broker.url is missing"),
        ("[broker]\nurl = 1883\n" + FEED, "broker.url: Expected `str`, got `int`"),
        (BROKER + 'user = "me"\n' + FEED, "broker.user is not a setting; did you mean username?"),
        (BROKER + 'ca_file = "ca.pem"\n' + FEED, "ca_file is given, but the URL has no TLS"),
        (BROKER + FEED + OTHER_FEED + "modle = 1", "feed[2].modle is not a setting; did you mean"),
        (BROKER + FEED + "silent_after = -1", "feed[1].silent_after: Expected `float` > 0"),
        (BROKER + FEED + 'false_alarms = "few"', "feed[1]: false_alarms: cannot read 'few'"),
        (BROKER + FEED + 'dialect = "morse"', "there is no dialect 'morse'"),
        (BROKER + FEED + OTHER_FEED.replace("plant.", "gone."), "feed[2]: cannot read the model"),
        (BROKER + FEED.replace("+", "pump+"), "feed[1]: 'plant/pump+/data' is not a topic filter"),
        (BROKER + FEED + FEED.replace("+/data", "#"), "'plant/+/data' and 'plant/#' overlap"),
        (BROKER + FEED + "[limits]\ndevices = 0", "limits.devices: Expected `int` >= 1"),
        (BROKER + FEED + ALARM, "alarm[1]: give above, below or both, or else equals"),
        (BROKER + FEED + ALARM + "abov = 1", "alarm[1].abov is not a setting; did you mean above"),
        (BROKER + FEED + ALARM + 'above = 1\nfor = "long"', "alarm[1]: cannot read for = 'long'"),
        (BROKER + FEED + ALARM + "above = 1\nbelow = 2", "alarm[1]: no reading is under above"),
        (BROKER + FEED + ALARM + "above = nan", "alarm[1]: give finite numbers"),
        (BROKER + FEED + ALARM + 'above = 1\nseverity = "dire"', "alarm[1].severity: Invalid"),
        (BROKER + FEED + '[[sensor]]\ncolumn = "t"', "sensor[1].direction is missing"),
        (BROKER + FEED + "[history]\ndays = 0", "history.days: Expected `int` >= 1"),
        ('prefix = "a/#"\n' + BROKER + FEED, "prefix is 'a/#'"),
        ('http = "everywhere"\n' + BROKER + FEED, "http is 'everywhere'"),
        (BROKER + FEED + "topic", "is not TOML"),
    ],
)
def test_a_mistake_is_named_by_its_key(check, text, message):
    outcome = check(text)
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    "broker", [BROKER + 'password = "hunter2"\n', BROKER.replace("//", "//me:hunter2@")]
)
def test_a_password_in_the_file_is_refused_and_not_repeated(check, broker):
    outcome = check(broker + FEED)
    assert outcome.status == 2
    assert "password" in outcome.err
    assert "hunter2" not in outcome.err


def test_flags_are_never_silently_outranked_by_the_file(check):
    outcome = check(BROKER + FEED, "--topic", "other/#")
    assert outcome.status == 2
    assert "--topic cannot be given with --config" in outcome.err


def test_a_missing_flag_is_named(cli):
    assert "--topic is missing" in cli("run", "plant.edgead", "--broker", "127.0.0.1").err


def test_the_manual_lists_every_key_and_its_example_reads(tmp_path):
    manual = (ROOT / "docs/config.md").read_text()
    keys = {*Config.__struct_encode_fields__, *FeedConfig.__struct_encode_fields__}
    assert not [key for key in keys if not re.search(rf"`\[*{key}\]*`", manual)]
    (tmp_path / "edgead.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert len(read_config(tmp_path / "edgead.toml").feeds) == 2
