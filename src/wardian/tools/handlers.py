"""Handlers: code that is kept under a name for the rest of the session."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from wardian.core.events import HandlerSet
from wardian.core.failures import Failure
from wardian.core.messages import AssistantMessage
from wardian.gate.context import CallFailure, Context
from wardian.gate.tool import builtin
from wardian.tools.execute import job_for, source_of
from wardian.tools.reuse import check_handler

MAX_HANDLERS = 500
Line = Annotated[int, Meta(ge=1)]


async def validate(ctx: Context, code: str, unsaved: Mapping[str, str] = {}) -> None:
    if problems := await check_handler(ctx, await job_for(ctx, code, unsaved=unsaved)):
        raise CallFailure(f"Nothing was changed: {problems[0].message}", validationErrors=problems)


def _save(ctx: Context, name: str, code: str | None, message: str) -> dict[str, Any]:
    handlers = ctx.state.holdings.handlers
    if handlers.get(name) != code:
        ctx.frame.changes.append(HandlerSet(name, code))
    if code is None:
        return {"message": message, "handlers": [other for other in handlers if other != name]}
    return {"message": message, "handlers": list({**handlers, name: code}), "codeSize": len(code)}


def _last_code(ctx: Context) -> str | None:
    """That of the latest `execute_javascript` before this call, unless it ran a handler."""
    replies = (message for message in reversed(ctx.state.messages) if isinstance(message, AssistantMessage))
    for call in (call for reply in replies for call in reversed(reply.calls)):
        if call.name == "execute_javascript" and call.id < ctx.frame.call.request.id:
            return code if isinstance(code := msgspec.json.decode(call.arguments).get("code"), str) else None
    return None


def _numbered(lines: list[str], first: int, last: int) -> str:
    return "\n".join(f"{number} | {line}" for number, line in enumerate(lines[first - 1 : last], first))


def _range(lines: list[str], first: int, last: int) -> None:
    if not first <= last <= len(lines):
        raise Failure(f"Lines {first} to {last} are not a range within the handler's {len(lines)} lines.")


@builtin("composite", success_key=True)
async def register_handler(ctx: Context, name: str, code: str) -> dict[str, Any]:
    """Check code and keep it under a name, to run it again or edit it."""
    handlers = ctx.state.holdings.handlers
    if not 0 < len(name) <= 64 or name.startswith("_"):
        raise Failure("A handler's name has 1 to 64 characters and does not start with `_`.")
    if name not in handlers and len(handlers) >= MAX_HANDLERS:
        raise Failure(f"A session keeps up to {MAX_HANDLERS} handlers. Delete some.")
    for other, source in handlers.items():
        if source == code and other != name:
            raise Failure(f'That code is registered as "{other}" already. Run it under that name.')
    await validate(ctx, code)
    return _save(ctx, name, code, f'Registered "{name}".') | {"mode": "module"}


@builtin("composite", success_key=True)
async def edit_handler(
    ctx: Context,
    name: str,
    old_string: str | None = None,
    new_string: str | None = None,
    start_line: Line | None = None,
    end_line: Line | None = None,
    replacement: str | None = None,
) -> dict[str, Any]:
    """Change a handler: either oldString (found once) and newString, or startLine, endLine and replacement.
    A new name starts from the last `code` run, so mend that here and never resend it."""
    source = ctx.state.holdings.handlers.get(name) or _last_code(ctx) or source_of(ctx, name)
    if old_string and new_string is not None and (start_line, end_line, replacement) == (None, None, None):
        if (count := source.count(old_string)) != 1:
            raise Failure(f"oldString occurs {count} times, and must occur once. get_handler_source shows the code.")
        code = source.replace(old_string, new_string)
        first, added = source[: source.index(old_string)].count("\n") + 1, new_string.count("\n")
    elif start_line and replacement is not None and (old_string, new_string) == (None, None):
        lines, last = source.split("\n"), end_line or start_line
        _range(lines, start_line, last)
        lines[start_line - 1 : last] = [replacement.removesuffix("\n")] if replacement else []
        code, first, added = "\n".join(lines), start_line, replacement.count("\n")
    else:
        raise Failure("Give either oldString and newString, or startLine and replacement, and not both.")
    await validate(ctx, code)
    context = _numbered(code.split("\n"), max(1, first - 2), first + min(added, 20) + 2)
    return _save(ctx, name, code, f'Edited "{name}".') | {"contextAfter": context}


@builtin("composite", success_key=True)
async def get_handler_source(ctx: Context, name: str, start_line: Line = 1, end_line: Line | None = None) -> Any:
    """A handler's code, with line numbers."""
    lines = source_of(ctx, name).split("\n")
    last = min(end_line or len(lines), len(lines))
    _range(lines, start_line, last)
    return {
        "code": _numbered(lines, start_line, last),
        "totalLines": len(lines),
        "startLine": start_line,
        "endLine": last,
        "handlers": list(ctx.state.holdings.handlers),
    }


@builtin("composite", success_key=True)
async def delete_handler(ctx: Context, name: str) -> dict[str, Any]:
    """Forget a handler."""
    source_of(ctx, name)
    return _save(ctx, name, None, f'Deleted "{name}".')


@builtin("composite", success_key=True)
async def delete_handlers(ctx: Context, names: tuple[str, ...] = (), all: bool = False) -> dict[str, Any]:
    """Forget several handlers, or all."""
    handlers = ctx.state.holdings.handlers
    deleted = [name for name in handlers if all or name in names]
    ctx.frame.changes += [HandlerSet(name, None) for name in deleted]
    errors = [f'Handler "{name}" not registered.' for name in names if name not in handlers]
    remaining = [name for name in handlers if name not in deleted]
    return {"deleted": deleted, "remaining": remaining} | ({"errors": errors} if errors else {})


@builtin("composite", success_key=True)
async def list_handlers(ctx: Context) -> dict[str, Any]:
    """The registered handlers."""
    handlers = ctx.state.holdings.handlers
    return {"handlers": [{"name": name, "lines": code.count("\n") + 1} for name, code in handlers.items()]}


@builtin("composite", success_key=True)
async def reset_sandbox(ctx: Context) -> dict[str, Any]:
    """Never needed: every call starts afresh."""
    message = "Every call starts with fresh modules already. Handlers and shared state are kept."
    return {"message": message, "handlers": list(ctx.state.holdings.handlers)}
