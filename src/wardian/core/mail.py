"""Commands for a session. Only its owner may append to its log, so everyone else posts one of these."""

from typing import Any

from msgspec import Struct

from wardian.core.events import Brief, Decision, LateOutcome, RunKind, SourceRead, WorkReused
from wardian.core.messages import ToolCall
from wardian.core.options import AgentSpec, Options


class _Mail(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    run: str


class Start(_Mail, frozen=True, tag="start_run"):
    """`grant` is a folder that the user opens to the session. `offers` tells the model what else it may ask for.

    `data` holds the bytes of the brief's blobs. A `patient` request stays in line behind a run that is waiting.
    `recall` is what came of finding the brief's memories.
    """

    prompt: str
    agent: AgentSpec
    options: Options
    kind: RunKind = "prompt"
    calls: tuple[ToolCall, ...] = ()
    grant: str | None = None
    offers: str = ""
    brief: Brief | None = None
    data: tuple[bytes, ...] = ()
    patient: bool = False
    recall: tuple[SourceRead | WorkReused, ...] = ()


class Decide(_Mail, frozen=True, tag="decide"):
    """It names the wait that its sender saw, so that it can never settle a later one."""

    address: str
    subject: str
    decision: Decision
    text: str = ""
    by: str = ""


class Signal(_Mail, frozen=True, tag="signal"):
    key: str
    payload: Any = None


class Cancel(_Mail, frozen=True, tag="cancel"):
    pass


class Pause(_Mail, frozen=True, tag="pause"):
    paused: bool


class Late(_Mail, frozen=True, tag="late_outcome"):
    outcome: LateOutcome


Mail = Start | Decide | Signal | Cancel | Pause | Late
