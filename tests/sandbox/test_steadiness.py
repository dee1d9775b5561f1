"""The guest says truly whether a result owes anything to the clock or to chance."""

import pytest

VARYING = [
    "Date.now()",
    "Date()",
    "new Date()",
    "new (class extends Date {})()",
    "new (new Date(0).constructor)()",
    "new Intl.DateTimeFormat('en').format()",
    "new Intl.DateTimeFormat('en').formatToParts()",
    "Math.random()",
    "crypto.randomUUID()",
    "crypto.getRandomValues(new Uint8Array(1))[0]",
    "({ toJSON: () => Date.now() })",
]


@pytest.mark.parametrize("expression", VARYING)
def test_each_way_to_the_clock_or_to_chance_is_noticed(box, expression):
    outcome = box.run(f"export default () => {expression}")
    assert (outcome.error, outcome.steady) == (None, False)


def test_it_is_noticed_at_import_and_forgotten_by_the_next_call(box):
    assert not box.run("const began = Date.now(); export default () => 1").steady
    code = """import { echo } from "host:test";
    export default () => [new Date(0).toString(), new Date(2020, 1), Date.parse("2020-01-01"), echo("Date.now()")]"""
    assert box.run(code).steady
