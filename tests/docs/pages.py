"""Finds the fenced blocks of the docs. Each belongs to a test, through `shows`, or is in `NOT_RUN`.

A block is named by its page and by some words that no other block of that page has.
"""

import re
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
NOT_RUN = {
    ("README.md", "uv run pytest"): "It is this suite.",
    ("architecture.md", "sequenceDiagram"): "It is a drawing.",
    ("conversation.md", "Approve? [y]es"): "It is a picture of a terminal. tests/terminal drives a real one.",
    ("deployment.md", "docker compose up"): "It needs a Docker engine.",
    ("performance.md", "benchmarks/all.py"): "It takes many minutes, and needs the peers.",
    ("sandbox.md", "pytest tests/sandbox"): "It runs tests, as .ci/run does, and a benchmark.",
    ("web.md", "pytest -m slow tests/web"): "It runs tests, as .ci/run does, and rewrites docs/web.png.",
}
SHOWN = set()


@cache
def blocks(page):
    return [token for token in MarkdownIt().parse(PAGES[page].read_text("utf-8")) if token.type == "fence"]


def matching(page, words):
    return [block for block in blocks(page) if words in block.content] if page in PAGES else []


def case(page, *names, then=(), marks=()):
    """The arguments of one test: the text of each named block, and `then` any others."""
    SHOWN.update((page, words) for words in names)
    found = [matching(page, words) for words in names]
    if any(len(each) != 1 for each in found):
        marks = pytest.mark.skip("test_every_name_stands_for_one_block says why")
    return pytest.param(*(each and each[0].content for each in found), *then, id=page, marks=marks)


def shows(page, **names):
    """Gives a test each named block as the argument of that name."""
    return pytest.mark.parametrize(tuple(names), [case(page, *names.values())])


def quotes(shown, text):
    """Whether a block is found in the text, with … for whatever it leaves out."""
    return bool(re.search(".*".join(map(re.escape, shown.strip().split("…"))), text))


def swap(text, changes):
    for old, new in changes.items():
        assert old in text, f"The example no longer has {old!r}."
        text = text.replace(old, str(new))
    return text
