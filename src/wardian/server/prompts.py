"""`promptRefs`: prompt files that a request adds to the agent's instructions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from wardian.core.failures import UsageError
from wardian.core.places import OWNER
from wardian.runtime.binding import filled, find_prompt
from wardian.runtime.users import own_folder
from wardian.server.callers import Caller
from wardian.server.http import Body, Line, Refusal


class PromptRef(Body):
    id: Line = Field(description="The file prompts/ID.md in WARDIAN_HOME.")
    version: Line | None = Field(None, description="Only a label.")
    required: bool = Field(False, description="Otherwise one that is missing is left out.")
    priority: int = Field(0, description="The lowest comes first.")
    variables: dict[str, Any] = Field({}, description="For each {{name}} in the file.")


PromptRefs = Annotated[Sequence[PromptRef], Field(max_length=20)]


def prompt_home(caller: Caller) -> Path:
    """The folder that has this caller's `prompts`."""
    settings = caller.server.settings
    shared = "prompts" in (settings["share"] or "").replace(",", " ").split()
    return settings.home if shared or caller.user == OWNER else own_folder(settings, caller.user)


def instructions(caller: Caller, refs: Sequence[PromptRef], *more: str | None) -> str:
    """The prompts, and then the rest."""
    texts = {}
    for ref in sorted(refs, key=lambda ref: ref.priority):
        try:
            text = find_prompt([prompt_home(caller)], ref.id)
        except UsageError as error:
            why = str(error) if caller.user == OWNER else f"The prompt {ref.id} cannot be loaded. Tell the owner."
            raise Refusal(409, why) from None
        if ref.required and text is None:
            remedy = "Put it in WARDIAN_HOME/prompts" if caller.user == OWNER else "The owner can --share prompts"
            raise Refusal(404, f"There is no prompt {ref.id}.md. {remedy}.", "PROMPT_NOT_FOUND")
        texts[ref.id] = text and filled(ref.id, text, ref.variables)
    return "\n\n".join(filter(None, [*texts.values(), *more]))
