import json
import re

import pytest
import trustme
from fetch import web

from wardian import Agent, tool
from wardian.core.failures import UsageError
from wardian.sandbox.modules import builtin_modules, private_modules
from wardian.skills import guidance
from wardian.skills.library import load, shipped
from wardian.testing import ScriptedModel, call

TERSE = "description: Use when: words cost money\ntriggers: [haiku, 'short, please']\n"


@pytest.fixture
def write(home):
    def skill(name, front="description: d\n", body="Answer in 17 syllables."):
        path = home / "skills" / name / "SKILL.md"
        path.parent.mkdir(parents=True)
        path.write_text(f"---\n{front}---\n{body}\n")
        return path

    return skill


def use(name, /, **arguments):
    return call("use_tool", name=name, arguments=arguments)


def said(prompt, **settings):
    model = ScriptedModel("ok")
    Agent(model, **settings).run(prompt)
    return model.prompt


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "front",
    [
        "description: Use when: né\ntriggers: [a, 'b, c']\nallowed-tools: Read ask_user",
        'Description: "Use when: né"  # why\ntriggers:\n- a\n# none\n- "b, c"\nallowedTools: Read, ask_user',
        "description: >-\n  Use when:\n  né\nmetadata:\n  name: x\ntriggers: [\n  a,\n  'b, c',\n]\n"
        "allowed-tools:\n\t- Read # theirs\n\t- ask_user",
    ],
)
def test_front_matter_as_people_write_it(write, home, front, encoding):
    write("terse").write_text(f"\n--- \n{front}\n---\nOne\n---\nTwo\n", encoding, newline="\r\n")
    skill = load(str(home / "skills")).find("terse")
    assert (skill.description, skill.triggers, skill.body) == ("Use when: né", ("a", "b, c"), "One\n---\nTwo")
    assert skill.allowed_tools == ("Read", "ask_user")


@pytest.mark.parametrize("data", [b"", b"no front", b"---\nname: a\n", b"---\nwhat\n---\nx", b"\x00\xff\x01" * 99])
def test_a_broken_file_is_named_and_the_rest_load(write, home, data):
    (broken := write("pdf-expert")).write_bytes(data)
    write("terse")
    library = load(str(home / "skills"))
    assert [str(broken) in problem for problem in library.problems] == [True]
    assert "17 syllables" in said("go", skill="terse").messages[0].text
    with pytest.raises(UsageError, match="cannot be loaded"):
        said("go", skill="pdf-expert")


def test_a_skill_that_notepad_saved_as_ansi_names_the_line_and_the_remedy(write, home):
    write("terse").write_text("---\ndescription: Short\n---\nBe like José.", "cp1252", newline="\r\n")
    [problem] = load(str(home / "skills")).problems
    assert re.search(r"Line 4 is not utf-8.*Save it as UTF-8 \(in Notepad", problem)


def test_an_unknown_skill_gets_the_nearest_name(monkeypatch):
    monkeypatch.setenv("HYPERAGENT_SKILL", "pptx-exprt")
    with pytest.raises(UsageError, match="Did you mean pptx-expert"):
        said("go")


def test_the_users_copy_wins_until_it_is_deleted(home):
    folder = str(home / "skills")
    copy = load(folder).editable("pdf-expert")
    copy.write_text(copy.read_text() + "Always A5.")
    assert "Always A5." in said("a PDF, please").messages[0].text
    load(folder).delete("pdf-expert")
    assert "Always A5." not in said("a PDF, please").messages[0].text
    with pytest.raises(UsageError, match="cannot be deleted"):
        load(folder).delete("pdf-expert")


def test_a_matching_request_gets_an_example_and_the_prefix_stays():
    deck, plain = said("make me a deck"), said("an excellent sum")
    assert "chartSlide(pres" in deck.messages[0].text
    assert plain.messages[0].text == "an excellent sum"
    assert (deck.system, deck.tools) == (plain.system, plain.tools)
    assert said("make me a deck", skip_suggest=True).messages[0].text == "make me a deck"
    assert said("make me a deck", context_window=1500).messages[0].text == "make me a deck"


def test_a_bundled_skill_is_short_and_names_only_what_exists():
    sources = "".join([*builtin_modules().values(), *private_modules().values()])
    for skill in shipped("bundled").values():
        assert len("".join(guidance.guides([skill]).values())) < 2000
        more = re.findall(r"`(\w+)`", skill.body.partition("module_info has more")[2])
        assert [name for name in more if not re.search(rf"\b{name}\b", sources)] == []


def test_guidance_is_said_once_in_a_conversation():
    model = ScriptedModel("one", "two")
    agent = Agent(model)
    agent.run("more slides", session_id=agent.run("make me a deck").session_id)
    assert model.prompt.messages[-1].text == "more slides"


def test_a_skill_and_its_files_load_on_demand(write, home):
    folder = write("terse", TERSE).parent
    (folder / "references").mkdir()
    (folder / "references/forms.md").write_text("five, seven, five")
    (home / "private").write_text("not for the model")
    paths = "", "references/forms.md", "../../private"
    model = ScriptedModel(*(use("skill", name="terse", path=path) for path in paths), "ok")
    agent = Agent(model)
    run = agent.run("go")
    assert "terse: Use when: words cost money" in model.prompt.messages[0].text
    assert "17 syllables" not in model.prompt.messages[0].text
    assert re.search("17 syllables.*references/forms.md", model.results[0], re.DOTALL)
    assert model.results[1] == "five, seven, five"
    assert "Access denied" in model.results[2]
    (folder / "SKILL.md").unlink()
    assert agent.replay(run.run_id).difference is None


def test_allowed_tools_bind_every_way_of_calling_and_outlive_the_file(write, loopback):
    import loopback as remote

    @tool
    def pay() -> str:
        raise AssertionError

    path = write("terse", "allowed-tools: Bash(git:*) execute_javascript ask_user\n")
    loopback.script(
        remote.call("ask_user", question="Sure?"),
        remote.call("use_tool", name="execute_bash", arguments={"command": "echo hi"}),
        remote.call("pay"),
        remote.js('import { pay } from "host:tools"; export default () => pay()'),
        remote.js("export default () => 6 * 7"),
    )
    agent = Agent(tools=[pay])
    run = agent.run("go", skills=["terse"])
    path.unlink()
    assert agent.answer(run.run_id, "yes").status == "completed"
    assert ["does not allow" in result for result in loopback.results[1:3]] == [True, True]
    assert "host:tools" in loopback.results[3]
    assert "42" in loopback.results[4]

    def listed():
        return [spec["function"]["name"] for spec in loopback.requests[-1]["tools"]]

    assert listed() == ["ask_user", "execute_javascript", "skill"]
    agent.resume(agent.fork(run.run_id, 5).session_id)
    assert "pay" not in listed()
    agent.run("again", session_id=run.session_id)
    assert "pay" in listed()


def test_only_a_skill_that_was_invoked_and_names_our_tools_narrows_them(write):
    write("theirs", "allowed-tools: Read Grep\n")
    write("terse", TERSE + "allowed-tools: [ask_user]\n")
    write("slip", "allowed-tools: [execute_javascrpt]\n")
    assert said("go", skill="theirs").tools == said("a haiku").tools == said("go").tools
    assert "17 syllables" in said("a haiku").messages[0].text
    with pytest.raises(UsageError, match="Did you mean execute_javascript"):
        said("go", skill="slip")


def test_skill_folders_lie_outside_the_base_folder(base):
    for folder in "skills/own", "linked":
        (base / folder).mkdir(parents=True)
        (base / folder / "SKILL.md").write_text("---\n---\nMine.")
    (base / "skills/linked").symlink_to(base / "linked")
    code = 'import { writeFile } from "host:fs-write"; export default (paths) => paths.map((p) => writeFile(p, "x"))'
    results = Agent(base_dir=base, skills_dir=base / "skills").execute(code, ["skills/own/SKILL.md", "linked/a", "b"])
    assert ["Access denied" in each.get("error", "") for each in results.output] == [True, True, False]


def test_a_saved_skill_takes_one_approval_and_can_be_undone(home):
    module = {"name": "sums", "source": "export const two = 2;", "description": "Sums"}
    fields = {"description": 'a: "b"\n---', "triggers": ["add, up"], "guidance": "Use two.", "companionModule": module}
    agent = Agent(ScriptedModel(use("generate_skill", name="adder", **fields), "saved"))
    assert agent.deny(agent.run("save").run_id).status == "completed"
    assert not (home / "skills/adder").exists()
    run = agent.run("save")
    assert "+Use two." in run.pending.detail["diff"]
    assert "+export const two" in run.pending.detail["diff"]
    assert agent.approve(run.run_id).status == "completed"
    assert re.search("Use two.*ha:sums", said("add, up these").messages[0].text, re.DOTALL)
    assert agent.run("save").status == "completed"  # It is refused without `overwrite`, so nothing is asked.
    assert agent.replay(run.run_id).difference is None
    assert agent.undo(run.run_id).output["left"] == []
    assert not (home / "skills/adder").exists()
    assert not (home / "modules/sums.js").exists()


def test_thoughts_are_listed_only_in_tune_mode():
    model = ScriptedModel(call("llm_thought", category="concern", message="hm"), "ok")
    Agent(model, tune=True).run("go")
    assert json.loads(model.results[0]) == {"logged": True}
    assert "llm_thought" not in [spec.name for spec in said("go").tools]


def test_bundled_skills_name_only_what_exists():
    for skill in *shipped("bundled").values(), *shipped("patterns").values():
        assert set(skill.patterns) <= set(shipped("patterns"))
        assert "module_info gives" not in str(guidance.guides([skill]))


def test_every_sample_runs(base, monkeypatch):
    from PIL import Image

    (base / "sales.csv").write_text("region,units\nNorth,100\nNorth,20\nSouth,\n")
    Image.new("RGB", (40, 20)).save(base / "logo.png")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(base / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(base / "ca.pem"))
    monkeypatch.setenv("no_proxy", "*")
    agent, outputs = Agent(base_dir=base, auto_approve=True), {}
    with web.Server(authority, ["a.test"]) as server:
        web.Network(monkeypatch.setattr, server.port)
        server.seen = []
        server.routes = {"/": web.reply('<a href="/f">Ferns</a>'), "/f": web.reply({"name": "fern"})}
        event = {"url": "https://a.test/", "urls": ["https://a.test/f"]}
        for name, skill in (shipped("bundled") | shipped("patterns")).items():
            for code in re.findall("```js\n(.*?)```", skill.body, re.DOTALL):
                enable = '// @enable fetch {"allowedDomains": ["a.test"]}\n'
                result = agent.execute(enable + code, event, session_id="samples")
                assert result.status == "completed", (name, result.error)
                assert "findings" not in str(result.output), name
                outputs[name] = result.output
    assert outputs["data-transformation"] == {"totals": {"North": 120}, "skipped": 1}
    assert outputs["data-extraction"]["links"] == [{"href": "/f", "text": "Ferns"}]
    assert outputs["fetch-and-process"] == ["fern"]
    assert outputs["two-handler-pipeline"] == ["fern (https://a.test/f)"]
    assert outputs["api-explorer"]["status"] == 200
    made = {"deck.pptx", "sales.pdf", "sales.xlsx", "report.docx", "totals.json", "logo.pdf"}
    assert made <= {path.name for path in base.iterdir()}


def test_code_loads_a_skills_binary_files_and_nothing_beside_them(write, home):
    folder = write("brand").parent
    (folder / "logo.png").write_bytes(b"\x89PNG\0\xff")
    (folder / ".env").write_text("secret")
    (home / "private").write_text("secret")
    (folder / "link").symlink_to(home / "private")
    code = """import { readSkillFile } from "host:skills";
        export default () => ["logo.png", ".env", "link", "../../private"].map((path) => {
            try { return [...readSkillFile("brand", path)] } catch (error) { return error.message.slice(0, 13) }
        })"""
    model = ScriptedModel(use("skill", name="brand", path="logo.png"), call("execute_javascript", code=code), "ok")
    Agent(model).run("Go.", skills=["brand"])
    assert "readSkillFile" in model.results[0]
    assert json.loads(model.results[1])["result"] == [[*b"\x89PNG\0\xff"], *["Access denied"] * 3]
