"""The manual's pages, taken apart."""

import re
import shlex
from pathlib import Path

import typer.main

from edgead.cli import build_app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each fenced block of a page, as (language, text)."""
    return _FENCED.findall((ROOT / page).read_text())


def prose(page):
    return _FENCED.sub("", (ROOT / page).read_text())


def commands(shell_text):
    """The words of each line, without comments, redirection or a last &."""
    lines = (re.sub(r" (>.*|&)$", "", line) for line in shell_text.splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def shell_commands(page):
    return [words for kind, text in blocks(page) if kind == "sh" for words in commands(text)]


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def sections(page):
    """The text under each heading, by its anchor."""
    _, *parts = re.split(r"^#+ (.*)$", prose(page), flags=re.MULTILINE)
    return dict(zip(map(anchor, parts[::2]), parts[1::2], strict=True))


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        return {" ".join(words): command}
    inner = (leaves(each, (*words, name)) for name, each in command.commands.items())
    return {name: leaf for found in inner for name, leaf in found.items()}


COMMANDS = leaves(typer.main.get_command(build_app()))


def parse_command(words):
    """Raises on words that `edgead` would not take."""
    length = 1 if words[0] in COMMANDS else 2
    name = " ".join(words[:length])
    COMMANDS[name].make_context(name, words[length:])
