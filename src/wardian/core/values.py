"""Between Python types and JSON: schemas, checking and encoding. Pydantic models work without importing pydantic."""

import json
from collections.abc import Collection
from typing import Any

import msgspec


def well_formed(text: str) -> str:
    """Lone surrogates cannot be stored or sent, so they become U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    keys = list(value.keys()) if hasattr(value, "keys") and hasattr(value, "__getitem__") else []
    if keys and len(set(keys)) == len(keys):  # Such as a row of sqlite3 or a table of pandas.
        return {str(key): value[key] for key in keys}
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Collection) else str(value)


_encoder = msgspec.json.Encoder(enc_hook=_plain)


def encode(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value, enc_hook=_plain), ensure_ascii=False)
        return _encoder.encode(json.loads(well_formed(text)))


def _build(kind: Any, value: Any) -> Any:
    # Through JSON, since that is where the value came from: a strict model takes a date as text only there.
    return kind.model_validate_json(encode(value))


def convert(value: Any, kind: Any) -> Any:
    """Raises `msgspec.ValidationError`. Models often quote numbers, so `"5"` passes for 5."""
    return msgspec.convert(value, kind, strict=False, dec_hook=_build, str_keys=True, builtin_types=(bytes,))


def schema_of(kind: Any) -> dict[str, Any]:
    """A JSON Schema with the type itself at the top, as providers want it, and without titles, which cost tokens."""
    definitions: dict[str, Any] = {}

    def describe(model: Any) -> dict[str, Any]:
        if not hasattr(model, "model_json_schema"):
            raise NotImplementedError
        schema: dict[str, Any] = model.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema

    schema = msgspec.json.schema(kind, schema_hook=describe)
    definitions |= schema.pop("$defs", {})
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema |= definitions[name]
        if f'"{reference}"'.encode() not in encode(definitions):
            del definitions[name]
    schema.pop("title", None)
    return schema | ({"$defs": definitions} if definitions else {})
