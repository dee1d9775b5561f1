"""Users' JSON Schemas."""

from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from wardian.core.failures import Failure
from wardian.core.schema_effort import Effort, levels

SHOWN_ERRORS = 5
MIN_DEPTH, MAX_DEPTH = 2, 255
"""Every schema must be quick on values of the first depth. None is applied beyond the second."""


class Validator(NamedTuple):
    compiled: Any
    effort: Effort | None


def validator_for(schema: Any) -> Validator:
    """Raises `Failure` for a schema that is invalid or refers to another document: nothing is ever fetched."""
    import jsonschema_rs

    def refuse(uri: str) -> Any:
        raise ValueError(f"it refers to {uri}")

    try:
        if effort := Effort.of(schema):
            effort.allow(MIN_DEPTH)
        return Validator(jsonschema_rs.validator_for(schema, retriever=refuse), effort)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise Failure(f"The schema cannot be used: {str(error).splitlines()[0]}") from error


def misfits(validator: Validator, value: Any, most: int) -> list[str]:
    try:
        if validator.effort:
            validator.effort.allow(sum(1 for _ in islice(levels(value), 1, MAX_DEPTH + 1)))
    except ValueError as error:
        return [f"/: the schema cannot check it: {error}"]
    errors = islice(validator.compiled.iter_errors(value), most)
    return [f"/{'/'.join(map(str, error.instance_path))}: {error.message[:300]}" for error in errors]


@lru_cache(1024)
def _compiled(schema: str) -> Validator:
    return validator_for(msgspec.json.decode(schema))


def misfit(schema: str, value: Any) -> str:
    """What is wrong with `value`, or nothing. The schema is JSON text; an empty one accepts anything."""
    try:
        return schema and "; ".join(misfits(_compiled(schema), value, SHOWN_ERRORS))
    except ValueError as error:  # Bytes, which no schema describes.
        return str(error)
