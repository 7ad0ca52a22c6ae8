import re

import edgead
from edgead_export.evaluation.summary import as_text
from tests.support.commands import running
from tests.support.tables import HEADER, csv_text, pump_rows


def test_a_table_s_columns_are_shown_with_roles_and_reasons(cli, tmp_path):
    rows = [[*row, 0] for row in pump_rows()]
    (path := tmp_path / "log.csv").write_text(csv_text(rows, [*HEADER, "anomaly"]))
    shown = re.sub(" +", " ", cli("inspect", path, "--state", "rpm").out)
    for line in (
        "rows: 30",
        "span: 2026-03-11 22:00:00 to 2026-03-15 13:00:00 UTC",
        "a row every 3 h",
        "flow measurement holds numbers -499.75 to",
        "valve state holds words 'CLOSED', 'OPEN'",
        "rpm state by option",
        "anomaly ignored named like a label",
    ):
        assert line in shown
    assert re.search(r"time +measurement +holds dates", cli("inspect", path, "--records").out)


def test_a_name_cannot_command_the_terminal(cli, tmp_path):
    name = "\x1b[2Jflow"
    (path := tmp_path / f"{name}.csv").write_text(
        f"title\n{csv_text(pump_rows(), ['time', name, 'a', 'b'])}"
    )
    with running("inspect", path, "--time", "absent") as command:
        command.wait_for("has no column")
    assert "above the header" in command.output
    printed = command.output + cli("inspect", path).out + as_text({"rmse_by_column": {name: 1.0}})
    assert "\x1b" not in printed
    assert "\\x1b[2Jflow" in printed


def test_a_model_is_known_by_its_contents(cli, stream_model, tmp_path):
    (path := tmp_path / "model.bin").write_bytes(stream_model.read_bytes())
    shown, detector = cli("inspect", path).out, edgead.load(path)
    assert shown.startswith("stream model")
    assert all(text in shown for text in [*detector.columns, *detector.describe()])


def test_a_header_for_firmware(cli, stream_model):
    header = cli("inspect", stream_model, "--c-header").out
    assert "#define" in header
    assert "PRESSURE" in header


def test_a_damaged_model_is_not_read_as_a_table(cli, stream_model, tmp_path):
    (path := tmp_path / "cut.edgead").write_bytes(stream_model.read_bytes()[:20])
    outcome = cli("inspect", path)
    assert (outcome.status, "cut short or damaged" in outcome.err) == (2, True)
