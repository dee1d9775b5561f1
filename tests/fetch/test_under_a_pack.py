from fetch.web import redirect, reply
from packs.building import pack, policy, spec, stage

from wardian import Agent
from wardian.runtime.records.fixtures import play, record
from wardian.testing import ScriptedModel, call, js


def test_a_rule_about_an_address_holds_for_redirects_and_other_spellings(web):
    web.routes = {"/go": redirect("/admin"), "/on": redirect("/open"), "/admin": reply("SECRET"), "/open": reply("hi")}
    rule = {"effect": "deny", "expression": r'matches(input.address, "^https://a\.test/admin")'}
    tools = [spec("execute_javascript", "none"), spec("manage_plugin")]
    given = pack(stage(policyRefs=["p"]), tools=tools, policies=[policy("p", rule, default="allow")])
    addresses = [f"https://a.test/{end}" for end in ("on", "go", "x/../admin", "%61dmin")] + [
        "https://A.test:443/admin"
    ]
    code = 'import { fetchText } from "host:fetch"; export default (event) => fetchText(event.address)'
    enable = call("manage_plugin", action="enable", name="fetch", config={"allowedDomains": ["a.test"]})
    model = ScriptedModel(enable, *(js(code, {"address": address}) for address in addresses), "end")
    agent = Agent(model, pack=given, auto_approve=True)
    result, process = agent.run({}), agent.app.spec.process
    assert ["TOOL_POLICY_DENIED" in text for text in model.results[1:]] == [False, True, True, True, True]

    async def recorded(runs):
        return await play(runs, (await record(runs, result.run_id, "test", {}, process))[0], process)

    assert agent._wait(recorded).summary.difference is None
    assert [seen.path for seen in web.seen] == ["/on", "/open", "/go"]
