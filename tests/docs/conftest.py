"""Running a manual's examples as written, but for short training."""

import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest

import edgead_export
from tests.support.manual import blocks, commands

STEPS = 60


def expanded(word):
    """As a shell does it."""
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def edgead_command(cli):
    def run(*words):
        words = [each for word in words for each in expanded(word)]
        outcome = cli(
            *words, *(("--steps", STEPS) if words[0] in ("train", "retrain", "audit") else ())
        )
        assert outcome.status == 0, f"edgead {shlex.join(words)}: {outcome.out}{outcome.err}"

    return run


@pytest.fixture
def follow(edgead_command, stream_model, monkeypatch):
    """Run a page's commands and Python in order. `names` are what its examples take as given.

    The session's model of the simulated plant serves for each `train stream`, which the
    tutorial's test really runs.
    """
    for name in ("fit_stream", "fit_records", "RecordOutlierDetector"):
        monkeypatch.setattr(edgead_export, name, partial(getattr(edgead_export, name), steps=STEPS))

    def run(page, **names):
        for language, text in blocks(page):
            if language == "python":
                exec(compile(text, page, "exec"), names)  # noqa: S102
            for program, *words in commands(text) if language == "sh" else ():
                if words[:2] == ["train", "stream"]:
                    assert Path(words[2]).exists()
                    shutil.copy(stream_model, words[words.index("-o") + 1])
                elif program == "edgead" and "mqtt://HOST" not in words:
                    edgead_command(*words)
        return names

    return run
