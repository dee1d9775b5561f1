"""Why a tool's invocation did not complete, in hypha's codes."""

import re
from collections.abc import Sequence

from fastapi import Response

from wardian.core.journal import Entry
from wardian.core.recovery import RETRYABLE
from wardian.core.values import encode
from wardian.server.http import Refusal
from wardian.server.views import View

_STATUSES = {
    "TOOL_SCHEMA_INVALID": 400, "TOOL_APPROVAL_REJECTED": 403, "TOOL_NOT_FOUND": 404,
    "TOOL_DISABLED": 409, "TOOL_CANCELLED": 409,
}  # fmt: skip
_BY_STATUS = {"cancelled": "TOOL_CANCELLED", "denied": "TOOL_APPROVAL_REJECTED", "approval": "TOOL_APPROVAL_REQUIRED"}
# The journal keeps a failure's words, and these are how the gate's own begin.
_BY_WORDS = {
    "TOOL_SCHEMA_INVALID": r"Invalid arguments: ",
    "TOOL_OUTPUT_INVALID": r"\S+ returned something that ",
    "TOOL_NOT_FOUND": r"The MCP server \S+ has no .* that may be used",
    "TOOL_DISABLED": r"The operator has (disconnected|quarantined) |The MCP server \S+ is disabled",
    "TOOL_TIMEOUT": r"\S+ did not finish in |The MCP server \S+ did not answer in ",
}
_PASSING = r"fetch failed: HTTP (408|429|5)|The MCP server \S+ cannot be reached"


class ToolRefusal(Refusal):
    def __init__(self, code: str, message: str, retryable: bool = False, ids: View | None = None) -> None:
        super().__init__(_STATUSES.get(code, 422), message, code, ids)
        self.retryable = retryable

    def response(self) -> Response:
        error = {"code": self.code, "message": self.detail, "retryable": self.retryable}
        error |= {"details": self.details} if self.details else {}
        return Response(encode({"success": False, "error": error}), self.status_code, media_type="application/json")


def error_of(status: str, message: str, journal: Sequence[Entry]) -> View:
    """`status` is how it ended, or what it waits for.

    It is `retryable` if the fault may pass, and a second call could not repeat a write.
    """
    if status in _BY_STATUS:
        return {"code": _BY_STATUS[status], "message": message, "retryable": False}
    failed = next((entry for entry in reversed(journal) if entry.fault and entry.fault.message in message), None)
    cause = failed.fault.message if failed and failed.fault else message
    code = next((code for code, words in _BY_WORDS.items() if re.match(words, cause)), "TOOL_EXECUTION_FAILED")
    passing = code == "TOOL_TIMEOUT" or bool(re.match(_PASSING, cause))
    if failed and failed.fault and failed.fault.category in RETRYABLE:
        passing, code = True, "TOOL_RETRY_EXHAUSTED" if failed.attempts > 1 else code
    wrote = any(entry.committed or entry.in_doubt for entry in journal)
    return {"code": code, "message": message, "retryable": passing and status == "failed" and not wrote}
