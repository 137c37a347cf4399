import re
from itertools import takewhile
from pathlib import Path

import click
import pytest

from forewarn.cli.main import main

ROOT = Path(__file__).parent.parent
CODE_BLOCK_PATTERN = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)

parametrize_pages = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def extract_commands(page):
    blocks = "\n".join(CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))).replace("\\\n", " ")
    return re.findall(r"^ *forewarn ([^#|\n]*)", blocks, re.MULTILINE) + re.findall(
        r"`forewarn ([^`]*)`", read_prose(page)
    )


def is_valid_command(line):
    command, context = main, click.Context(main)
    for word in takewhile(lambda word: word[0].isalpha() and word.islower(), line.split()):
        if isinstance(command, click.Group) and not (command := command.get_command(context, word)):
            return False
    options = {
        name for parameter in command.get_params(context) for name in (*parameter.opts, *parameter.secondary_opts)
    }
    return set(re.findall(r"--[\w-]+", line)) <= options


@parametrize_pages
def test_every_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page))
    assert [link for link in links if not is_valid_link(page, link)] == []


@parametrize_pages
def test_every_command_and_its_options_exist(page):
    assert [line for line in extract_commands(page) if not is_valid_command(line)] == []
