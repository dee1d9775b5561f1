import json

import pytest

from wardian.core.failures import Failure
from wardian.core.schemas import misfit, validator_for


def doubling(link, wrap=lambda twice: twice, label=lambda n: {}):
    steps = {f"d{n}": label(n) | wrap({"allOf": [{"$ref": link(n + 1)}] * 2}) for n in range(40)}
    return {"$ref": link(0), "$defs": steps | {"d40": label(40) | {"type": "string"}}}


def nested(depth, wrap):
    return wrap(nested(depth - 1, wrap)) if depth else 1


@pytest.mark.parametrize(
    "schema",
    [
        doubling("#/$defs/d{}".format),
        doubling("#a{}".format, label=lambda n: {"$anchor": f"a{n}"}),
        doubling("urn:x:{}".format, label=lambda n: {"$id": f"urn:x:{n}"}),
        nested(40, lambda inner: {"allOf": [{} if inner == 1 else inner], "unevaluatedProperties": False}),
        {"anyOf": [{"$ref": "#"}]},
        {
            "allOf": [{"$ref": "#/$defs/a"} for _ in range(900)],
            "$defs": {"a": {"properties": dict.fromkeys(map(str, range(900)), True)}},
        },
    ],
)
def test_a_schema_that_multiplies_its_work_is_refused(schema):
    with pytest.raises(Failure, match="cannot be used: it"):
        validator_for(schema)


@pytest.mark.parametrize(
    "schema",
    [
        doubling("#/$defs/d{}".format, wrap=lambda twice: {"items": twice}),
        {"allOf": [{"items": {"$ref": "#"}}] * 2},
    ],
)
def test_one_that_multiplies_with_depth_checks_only_shallow_values(schema):
    assert misfit(json.dumps(schema), nested(3, lambda inner: [inner])) == ""
    assert "multiply" in misfit(json.dumps(schema), nested(39, lambda inner: [inner]))


def test_trees_and_wide_schemas_are_checked_as_usual():
    tree = {"type": ["object", "integer"], "properties": {side: {"$ref": "#"} for side in "lr"}}
    assert misfit(json.dumps(tree), nested(100, lambda inner: {"l": inner, "r": 1})) == ""
    assert misfit(json.dumps(tree), {"l": {"r": "x"}}).startswith("/l/r")
    layers = {f"d{n}": {"properties": {f"p{m}": {"$ref": f"#/$defs/d{n + 1}"} for m in range(30)}} for n in range(9)}
    wide = {"$ref": "#/$defs/d0", "$defs": layers | {"d9": {"type": "string"}}}
    assert "string" in misfit(json.dumps(wide), nested(9, lambda inner: {"p1": inner}))
