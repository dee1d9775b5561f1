import pytest

from wardian import Agent
from wardian.tools.execute import _CHILD_NEEDS

LOADED = "[name for name in {!r} if name in __import__('sys').modules]"


async def loaded_after(code):
    async with Agent().runs() as runs:
        assert (await runs.execute(code, None, "test")).status == "completed"
        question = LOADED.format(list(_CHILD_NEEDS.values()))
        return await runs.resources.children.call(runs.user, "builtins:eval", question, {})


async def test_a_child_loads_ahead_what_the_code_will_need():
    assert await loaded_after('import "ha:xlsx"; export default () => 1') == ["wardian.documents.xlsx.render"]


@pytest.mark.slow
async def test_every_module_that_is_loaded_ahead_exists():
    """A failure to load one is otherwise silent."""
    assert await loaded_after(f"export default () => {list(_CHILD_NEEDS)}") == list(_CHILD_NEEDS.values())
