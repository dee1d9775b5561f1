"""Users' JSON Schemas."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from wardian.core.failures import Failure

if TYPE_CHECKING:
    from jsonschema_rs import Validator

SHOWN_ERRORS = 5


def validator_for(schema: Any) -> "Validator":
    """Raises `Failure` for a schema that is invalid or refers to another document: nothing is ever fetched."""
    import jsonschema_rs

    def refuse(uri: str) -> Any:
        raise ValueError(f"it refers to {uri}")

    try:
        return jsonschema_rs.validator_for(schema, retriever=refuse)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise Failure(f"The schema cannot be used: {str(error).splitlines()[0]}") from error


def misfits(validator: "Validator", value: Any, most: int) -> list[str]:
    errors = zip(range(most), validator.iter_errors(value), strict=False)
    return [f"/{'/'.join(map(str, error.instance_path))}: {error.message[:300]}" for _, error in errors]


@lru_cache(1024)
def _compiled(schema: str) -> "Validator":
    return validator_for(msgspec.json.decode(schema))


def misfit(schema: str, value: Any) -> str:
    """What is wrong with `value`, or nothing. The schema is JSON text; an empty one accepts anything."""
    try:
        return schema and "; ".join(misfits(_compiled(schema), value, SHOWN_ERRORS))
    except ValueError as error:  # Bytes, which no schema describes.
        return str(error)
