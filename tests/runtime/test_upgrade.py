import pytest

from wardian import Agent, Context, tool
from wardian.sandbox import pool
from wardian.testing import ScriptedModel, js

CODE = 'import { order } from "host:tools"; export default () => order({})'


@pytest.mark.parametrize(("upgraded", "strays"), [(True, True), (False, True), (True, False)])
def test_a_divergence_says_whether_the_engine_has_changed(monkeypatch, upgraded, strays):
    items = ["fern"]

    @tool(effect="read")
    def price(item: str) -> int:
        return 3

    @tool(effect="composite")
    async def order(ctx: Context) -> str:
        await ctx.call(price, item=items[0])
        return await ctx.wait_for_signal("go")

    agent = Agent(ScriptedModel(js(CODE), "Done."), tools=[price, order])
    run, before = agent.run("Order.").run_id, pool._version("process")
    if upgraded:
        monkeypatch.setattr(pool, "_version", lambda engine: "the next")
    if strays:
        items[0] = "moss"
    result = agent.signal(run, "go", "now")
    assert result.status == ("quarantined" if strays else "completed")
    if strays:
        assert (f"the engine has changed since, from {before} to the next" in result.pending.message) == upgraded
