import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
from packs.commands import wardian_pack

from wardian.core.failures import UsageError
from wardian.packs import reader
from wardian.packs.graph import mermaid
from wardian.packs.load import load, open_all

ROOT = Path(__file__).parents[2]
PACK = """\
id: desk
version: 1.10
name: Desk
taskSchemas:
  - {id: ask, version: 1, taskType: question, inputSchema: {type: object}, outputContractRef: answer}
outputContracts:
  - {id: answer, version: 1, schema: {type: object}}
workflows:
  - id: main
    version: 1
    initialState: Work
    terminalStates: [Done, Failed]
    states:
      - id: Work
        goal: Answer it.
        allowedToolRefs: [{id: search, version: 1.0}]
        policyRefs: [careful]
      - {id: Done, goal: Stop.}
      - {id: Failed, goal: Give up.}
    transitions:
      - from: Work
        to: Done
        guard: ready
tools:
  - {id: search, version: 1.0, description: Find., inputSchema: {}, sideEffectLevel: read, permissionScope: [web]}
policies:
  - {id: careful, version: 1, rules: []}
"""
VALUES = json.loads(json.dumps(reader.read(PACK.replace("1.10", "'1.10'").encode(), "pack").plain()))
STATE = "        policyRefs: [careful]\n"


def saved(text, name="desk.domain.yaml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def refusal(*args, **named):
    with pytest.raises(UsageError) as error:
        load(*args, **named)
    return str(error.value)


@pytest.mark.parametrize(
    "data",
    [
        PACK.replace("\n", "\r\n").encode("utf-8-sig"),
        PACK.encode("utf-16"),
        f"%YAML 1.2\n---\n{PACK}---\n",
        f"$schema: pack.schema.json\ndescription:\n{PACK}",
        PACK.replace("{id: Done, goal: Stop.}", "&end {id: Done, goal: Stop.}").replace(
            "{id: Failed,", "{<<: *end, id: Failed,"
        ),
        json.dumps(VALUES),
    ],
    ids=["windows", "utf-16", "markers", "blanks", "merge", "json"],
)
def test_yaml_loads_the_same_however_it_is_saved(data):
    assert load(saved(data)) == load(PACK.encode()) == load(VALUES)


def test_scalars_follow_yaml_1_2_and_text_stays_as_typed():
    extra = "createdAt: 2024-01-02\ntags: [on, no, 007, true]\nmetadata: {on: off, n: 010, t: 1:30, e: 1e3, 200: ~}\n"
    pack = load((PACK + extra).replace("permissionScope", "enabled: no, permissionScope").encode())
    assert (pack.version, pack.created_at, pack.tags) == ("1.10", "2024-01-02", ("on", "no", "007", "true"))
    assert pack.metadata == {"on": "off", "n": 10, "t": "1:30", "e": 1000.0, "200": None}
    assert pack.tools[0].enabled is False


def test_json_keeps_what_yaml_would_change_and_still_has_lines():
    name = "a\u2028b \U0001f600 \x7f"
    for escaped in True, False:
        text = json.dumps(VALUES | {"name": name}, indent="\t", ensure_ascii=escaped)
        assert load(saved(text, "desk.json")).name == name
    line = text.split("\n").index('\t"policies": [') + 1
    assert refusal(saved(text.replace('"policies"', '"polices"'), "desk.json")).startswith(f"desk.json:{line}: polices")
    assert refusal(saved('{\n"id": 1,\n"id": 2}', "desk.json")).startswith("desk.json:3: The key id is here twice")
    assert refusal(saved('{\n// mine\n"id": 1}', "desk.json")).startswith("desk.json:2: This is not JSON")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("policies:", "polices:", 26, "Did you mean policies?"),
        ("goal: Answer it.", "gaol: Answer it.", 15, "Did you mean goal?"),
        ("        goal: Answer it.\n", "", 14, "The key goal is missing"),
        ("goal: Stop.", "goal: Stop, at last.", 18, "holds a comma in quotes"),
        ("version: 1.10", "version:\xa01.10", 3, "no-break space"),
        ("id: desk", "```yaml\nid: desk", 1, "Markdown fence"),
        ("Level: read", "Level: reed", 25, "Did you mean read?"),
        ("[careful]", "careful", 17, "Expected a list"),
        ("[careful]", "[carful]", 17, "Did you mean careful?"),
        ("{id: search, version: 1.0}]", "search]", 16, "a mapping such as {id: …}"),
        ("{id: search, version: 1.0}]", "{id: search, version: 1}]", 16, "version 1.0 in tools, not 1"),
        ("Ref: answer", "Ref: answers", 5, "Did you mean answer?"),
        ("to: Done", "to: Dome", 22, "Did you mean Done?"),
        ("to: Done", "to: Work", 14, "Work is a dead end"),
        ("guard: ready", "guard: ready = 1", 23, "column 7"),
        ("guard: ready", "guard: !ready", 23, "in quotes"),
        ("guard: ready", "guard: else: ready", 23, "in quotes"),
        ("schema: {type: object}", "schema: {type: objekt}", 7, "schema cannot be used"),
        ("schema: {type: object}", "schema: {$ref: 'other.json'}", 7, "schema cannot be used"),
        ("schema: {type: object}", "schema: {properties: {a: {requierd: [b]}}}", 7, "Did you mean required?"),
        ("      - {id: Failed", "      - {id: Done, goal: Again.}\n      - {id: Failed", 19, "Done is in states twice"),
        ("name: Desk", "name: Desk\nname: Counter", 4, "first on line 3"),
        ("    version: 1\n", "\tversion: 1\n", 10, "spaces, not tabs"),
        (STATE, STATE + "        timeoutMs: 30s\n", 18, "a whole number from 1"),
        (STATE, STATE + "        permissionScopes: [files]\n", 18, "search needs web"),
        (STATE, STATE + "        allowedSkills: [a]\n        requiredSkills: [b]\n", 19, "state's allowedSkills"),
        ("tools:", "allowedSkills: [{id: terse}]\ndefaultSkills: [{id: tersee}]\ntools:", 25, "Did you mean terse?"),
        ("tools:", "---\ntools:", 25, "second document"),
    ],
)
def test_one_mistake_is_one_problem_with_its_line_and_cure(old, new, line, words):
    [problem] = refusal(saved(PACK.replace(old, new))).splitlines()
    assert problem.startswith(f"desk.domain.yaml:{line}: ")
    assert words in problem


def test_every_mistake_is_reported_at_once_in_order():
    text = PACK.replace("name:", "nmae:").replace("[careful]", "[reckless]").replace("ready", "(ready")
    assert re.findall(r"yaml:(\d+):", refusal(saved(text))) == ["3", "17", "23"]


def test_no_value_in_any_place_escapes_as_a_crash():
    def changed(value, junk):
        yield junk
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for inner in changed(value[key], junk):
                copy = value.copy()
                copy[key] = inner
                yield copy

    refused = 0
    for junk in None, [[]], {"id": 1}, -1:
        for values in changed(VALUES, junk):
            try:
                load(json.dumps(values).encode(), [{"tools": [junk]}] if junk is None else [])
            except UsageError:
                refused += 1
    assert refused > 200


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        (BOMB, "a.yaml", "aliases written out"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "a.yaml", "aliases written out"),
        ("a: &a [*a]", "a.yaml", "cannot hold itself"),
        ("[" * 100_000, "a.yaml", "nest"),
        ("[" * 100_000, "a.json", "nest more than 64"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "a.yaml", "nest more than 64"),
        ("#" * 5_000_000, "a.yaml", "over 4 MB"),
        ("# nothing\n", "a.yaml", "is empty"),
        ("id: a\nname: café".encode("cp1252"), "a.yaml", "a.yaml:2: This is not UTF-8"),
        ("id: a\nname: \x1b[2J", "a.yaml", "a.yaml:2: YAML does not allow the control character U+001B"),
        ("".join(f"key{n}: 1\n" for n in range(5000)), "a.yaml", "There are more problems."),
    ],
    ids=lambda text: repr(text[:12]),
)
def test_a_hostile_or_broken_file_is_refused(text, name, words):
    assert words in refusal(saved(text, name))


def test_values_that_hold_themselves_are_refused():
    values = {}
    values["metadata"] = values
    assert "Circular" in refusal(values)


def test_overlays_replace_add_and_remove_by_id():
    first = {"metadata": {"a": 1}, "policies": [{"id": "more", "version": "1", "rules": []}]}
    second = saved(
        "name: Night\nmetadata: {b: 2}\ntools:\npolicies: [{id: careful, version: 2, rules: []}]", "night.yaml"
    )
    pack = load(VALUES, [first, second])
    assert [(policy.id, policy.version) for policy in pack.policies] == [("careful", "2"), ("more", "1")]
    assert (pack.name, pack.metadata, len(pack.tools)) == ("Night", {"a": 1, "b": 2}, 1)
    assert len(load(VALUES, [first, {"remove": {"policies": ["more"]}}]).policies) == 1


@pytest.mark.parametrize(
    ("overlay", "start"),
    [
        ("remove: {policies: [careful]}", "desk.domain.yaml:17:"),
        ("\nremove: {policies: [carful]}", "night.yaml:2: carful is not in policies. Did you mean careful?"),
        ("remove: {polices: [careful]}", "night.yaml:1: The pack has no list polices"),
        ("policies:\n- {id: careful, version: 2, rules: [], efect: deny}", "night.yaml:2: policies[0].efect"),
        ("policies:\n" + "- {id: careful, version: 2, rules: []}\n" * 2, "night.yaml:3: policies[1].id"),
    ],
)
def test_an_overlaid_pack_is_checked_again_and_the_right_file_is_named(overlay, start):
    assert refusal(saved(PACK), [saved(overlay, "night.yaml")]).startswith(start)


def test_a_folder_registers_its_packs_by_id_and_version():
    saved(PACK, "packs/a.domain.yml")
    saved("not: [a pack", "packs/notes.yaml")
    assert load("packs").version == "1.10"
    saved(json.dumps(VALUES | {"version": "2"}), "packs/new/b.domain.json")
    assert list(open_all("packs")) == ["desk@1.10", "desk@2"]
    assert [load("packs", name=name).version for name in ("desk", "desk@1.10")] == ["2", "1.10"]
    assert "desk@1.10, desk@2" in refusal("packs")
    assert "Did you mean desk@2?" in refusal("packs", name="desk@3")
    saved(PACK, "packs/copy.domain.yaml")
    assert "are both desk@1.10" in refusal("packs", name="desk")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("to: Done", "to: Failed", ":18: workflows[0].states[1]: Done is unreachable"),
        (
            "guard: ready",
            "guard: always\n      - {from: Work, to: Work}",
            ":24: workflows[0].transitions[1]: An earlier",
        ),
        ("guard: ready", "guard: ready\n      - {from: Done, to: Work}", "A run ends at Done"),
    ],
)
def test_check_also_finds_what_no_run_can_reach(old, new, words):
    load(name := saved(PACK.replace(old, new)))
    with pytest.raises(UsageError, match=re.escape(words)):
        wardian_pack("check", name)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version: 1.0}]", "revision: abc}]", "search declares no revision"),
        ("goal: Stop.", "goal: Stop., timeoutMs: 5", "Done is terminal"),
        ("tools:", "deploymentProfile: {id: d, version: 1, mode: local, configRefs: [a]}\ntools:", ":24: deploymentP"),
        ("tools:", "evaluationProfiles: [{id: e, version: 1, type: human}]\ntools:", "Nobody is ever asked for e"),
        (
            "tools:",
            "mcpProfiles: [{id: m, version: 1, servers: [{id: s, mode: remote, command: x}]}]\ntools:",
            "endpoint",
        ),
    ],
)
def test_check_refuses_a_value_that_would_have_no_effect(old, new, words):
    with pytest.raises(UsageError, match=words):
        wardian_pack("check", saved(PACK.replace(old, new)))


def test_check_lists_what_comes_from_outside():
    text = PACK.replace(STATE, STATE + "        requiredSkills: [terse]\n") + "defaultPromptRefs: [{id: tone}]\n"
    [report] = json.loads(wardian_pack("check", saved(text), "--json"))
    assert report["needs"] == {"skills": ["terse"], "prompts": ["tone"], "tools": ["search"]}


def test_the_published_schema_is_current_and_agrees_with_the_loader():
    schema = json.loads((ROOT / "docs/pack.schema.json").read_text())
    assert schema == json.loads(wardian_pack("schema")), "Run: wardian pack schema > docs/pack.schema.json"
    validator = jsonschema_rs.validator_for(schema)
    validator.validate(VALUES | {"$schema": "pack.schema.json"})
    assert not any(validator.is_valid(VALUES | change) for change in ({"polices": []}, {"workflows": []}))


def test_names_and_guards_stay_text_in_a_graph():
    text = PACK.replace("Work", """'end"] --> x <b>%%{init}%%'""").replace("ready", "a || b > 1")
    assert mermaid(load(text.encode()).workflows[0]).splitlines()[2:] == [
        '  s0["end#34;#93; --#62; x #60;b#62;#37;#37;#123;init#125;#37;#37;"]',
        '  s1(["Done"])',
        '  s2(["Failed"])',
        '  s0 -->|"a #124;#124; b #62; 1"| s1',
    ]


def test_init_writes_a_valid_pack_and_overwrites_nothing():
    wardian_pack("init", "my: desk")
    assert "my: desk@0.1.0 is valid" in wardian_pack("check", "my: desk.domain.yaml")
    with pytest.raises(UsageError, match="exists"):
        wardian_pack("init", "my: desk")
