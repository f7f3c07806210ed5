"""Holds the manual's links and commands to what exists."""

import re

import pytest
import typer

from fairfront.cli import build_app
from tests.support.manual import PAGES, anchors, code_blocks, prose

COMMANDS = typer.main.get_command(build_app()).commands

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def broken_links(text, page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(text)):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text("utf-8"))):
            broken.append(link)
    return broken


def unknown_words(text):
    """The commands and flags that a page gives to `fairfront`, and that it does not have."""
    lines = "".join(code_blocks(text, "sh", "")).replace("\\\n", " ").splitlines()
    lines += [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose(text))]
    unknown = []
    for line in lines:
        for name, rest in re.findall(r"(?:^|&&|[|;(])\s*fairfront ([a-z][\w-]*)([^#|;&]*)", line):
            if name not in COMMANDS:
                unknown.append(name)
                continue
            flags = {flag for option in COMMANDS[name].params for flag in option.opts + option.secondary_opts}
            unknown += [flag for flag in re.findall(r"--[\w-]+", rest) if flag not in flags | {"--help"}]
    return unknown


@every_page
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page.read_text("utf-8"), page) == []


@every_page
def test_every_command_and_flag_exists(page):
    assert unknown_words(page.read_text("utf-8")) == []


def test_a_broken_link_is_noticed():
    text = "[a](docs/studies.md#the-front) [b](docs/none.md) [c](docs/studies.md#none) [d](#none)"
    assert broken_links(text, PAGES[0]) == ["docs/none.md", "docs/studies.md#none", "#none"]


def test_a_wrong_command_or_flag_is_noticed():
    text = "```sh\nfairfront run a.csv --label y \\\n  --lable y  # --remark\n```\nOr `fairfront train DIR`."
    assert unknown_words(text) == ["--lable", "train"]


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert [page.name for page in others if f"(docs/{page.name})" not in readme.read_text("utf-8")] == []
