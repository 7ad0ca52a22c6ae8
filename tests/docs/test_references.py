"""What the manual points to and lists is really there."""

import json
import re
import zipfile

import pytest

import edgead
from tests.support.manual import (
    COMMANDS,
    PAGES,
    ROOT,
    anchor,
    parse_command,
    prose,
    sections,
    shell_commands,
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def table_rows(text):
    return [line.strip("| ").split("|") for line in text.splitlines() if line.startswith("| `")]


def keys_in(text):
    return {key for first, *_ in table_rows(text) for key in re.findall(r"`(\w+)`", first)}


@each_page
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, fragment = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not fragment or fragment in sections(target), link


@each_page
def test_named_source_files_exist(page):
    folders = "python|export|cpp|tests|benchmarks|firmware_bridge|deploy|scripts"
    named = re.findall(rf"`((?:{folders})/[\w./-]*)`", prose(page))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\w[\w-]*\.md)\)", sections("README.md")["documentation"]))
    assert listed == {page.name for page in PAGES[1:]}


@each_page
def test_every_command_shown_parses(page):
    for program, *words in shell_commands(page):
        if program == "edgead":
            parse_command(words)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_reference_has_each_option_and_its_default(name):
    page = sections("docs/cli.md")
    own = page[anchor(name)]
    shared = re.findall(r"\(#([\w-]+)\)", own.partition("Also takes:")[2].partition("\n")[0])
    documented = {
        flag: default.strip()
        for flags, default, _ in table_rows("".join([own, *(page[each] for each in shared)]))
        for flag in re.findall(r"`(-[\w-]+)", flags)
    }
    defaults = {
        flag: option.default
        for option in COMMANDS[name].params
        for flag in option.opts
        if flag.startswith("-")
    }
    assert documented.keys() == defaults.keys()
    for flag, default in defaults.items():
        if default or documented[flag].startswith("`"):
            assert documented[flag] == f"`{default}`", flag


def test_the_python_reference_has_each_field_of_a_result():
    assert keys_in(sections("docs/python.md")["result"]) == set(edgead.Result.__struct_fields__)


def test_the_model_file_reference_has_each_key_of_a_manifest(stream_model):
    with zipfile.ZipFile(stream_model) as model:
        manifest = json.loads(model.read("manifest.json"))
    group = manifest["groups"][0]
    assert keys_in(sections("docs/model-file.md")["manifest"]) == {
        *manifest,
        *group,
        *group["schema"],
    }


@pytest.mark.parametrize(
    ("headline", "table", "column", "best"),
    [
        ("Faults caught", "sites", 1, max),
        ("Normal rows flagged", "normal rows flagged", -1, min),
        ("F1c", "f1c", -1, max),
        ("Average precision", "average precision", -1, max),
        ("ROC AUC", "records without labels", 1, max),
    ],
)
def test_a_headline_gives_the_measured_figure_and_the_strongest_peer(headline, table, column, best):
    def cells(line):
        return [cell.strip() for cell in line.strip("|").split("|")]

    text = prose("docs/quality.md").partition(f"<!-- {table} -->")[2].partition("<!-- end")[0]
    figures = {row[0]: row[column] for row in map(cells, text.strip().splitlines()[2:])}
    ours = figures.pop("edgead")
    peer = best(figures, key=lambda name: float(figures[name].rstrip("%")))
    (line,) = (row for row in prose("README.md").splitlines() if row.startswith(f"| {headline}"))
    _, shown, beside = cells(line)
    assert shown == ours
    assert sorted(re.split(",? ", beside.lower())) == sorted(
        re.split(",? ", f"{figures[peer]} {peer}".lower())
    )
