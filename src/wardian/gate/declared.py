"""Tools that are described by a JSON Schema instead of a Python signature."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wardian.core.failures import Failure
from wardian.core.options import Contract
from wardian.core.schemas import SHOWN_ERRORS, Validator, misfits, validator_for
from wardian.gate.tool import Tool


@dataclass(frozen=True)
class Declared(Tool[..., Any]):
    """Its function and hooks take `arguments`, the one object that the caller gave."""

    description: str = ""
    schema: dict[str, Any] = field(default_factory=dict)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.schema.get("properties", ()))

    @cached_property
    def contract(self) -> Contract:
        return Contract(self.name, self.description, self.schema, self.effect)

    @cached_property
    def _validator(self) -> Validator:
        return validator_for(self.schema)

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            problems = misfits(self._validator, arguments, SHOWN_ERRORS)
        except ValueError as error:  # Bytes, which no schema describes.
            problems = [str(error)]
        if problems:
            raise Failure(f"Invalid arguments: {'; '.join(problems)}. It is {self.signature}.")
        return {"arguments": arguments}

    def shown(self, values: dict[str, Any]) -> Any:
        return values["arguments"]
