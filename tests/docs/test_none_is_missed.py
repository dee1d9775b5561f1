from importlib import import_module
from pathlib import Path

from docs.pages import NOT_RUN, PAGES, SHOWN, blocks, matching

for path in Path(__file__).parent.glob("test_*.py"):
    if path != Path(__file__):
        import_module(f"docs.{path.stem}")


def test_every_block_is_run_or_has_a_reason():
    named = [block for name in (*SHOWN, *NOT_RUN) for block in matching(*name)]
    missed = [f"{page}:{block.map[0] + 1}" for page in PAGES for block in blocks(page) if block not in named]
    assert missed == [], "Give each a test in tests/docs, or a reason in NOT_RUN."


def test_every_name_stands_for_one_block():
    assert {name: count for name in (*SHOWN, *NOT_RUN) if (count := len(matching(*name))) != 1} == {}


def test_no_block_with_a_test_keeps_a_reason():
    run = [block for name in SHOWN for block in matching(*name)]
    assert [name for name in NOT_RUN if any(block in run for block in matching(*name))] == []
