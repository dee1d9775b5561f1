import json

from wardian import Agent
from wardian.testing import ScriptedModel, call

BROKEN = call("execute_javascript", code="export default () => 6 * sevn")


def mend(name):
    return call("edit_handler", name=name, oldString="sevn", newString="7")


def test_code_that_failed_is_mended_without_being_sent_again():
    model = ScriptedModel(BROKEN, mend("sum"), call("execute_javascript", handler="sum"), mend("smu"), "ok")
    Agent(model).run("go")
    failed, _, mended, misspelt = map(json.loads, model.results)
    assert ("sevn" in failed["error"], mended) == (True, {"result": 42})
    assert 'Handler "smu" not registered' in misspelt["error"]
