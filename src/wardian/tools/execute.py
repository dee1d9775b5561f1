"""Running code."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Raw

from wardian.core.failures import Failure, suggest
from wardian.core.values import encode
from wardian.gate.context import CallFailure, Context
from wardian.gate.tool import builtin
from wardian.plugins.bridge import Bridge, host_modules
from wardian.plugins.catalog import PLUGINS, custom_names
from wardian.sandbox.job import Job
from wardian.tools import user_modules
from wardian.tools.reuse import run_handler

AnyEvent = Annotated[Any, Meta(extra_json_schema={"type": "object"})]
_HOST_IMPORT = re.compile(r"""(?:from|import)\s*["'](?!ha:)(?:host:)?([^"'\n]*)""")
_CHILD_NEEDS = {
    **{f"ha:{kind}": f"wardian.documents.{kind}.render" for kind in ("xlsx", "pptx", "pdf", "docx")},
    "readTable": "wardian.documents.tables.read",
    "readDocument": "wardian.documents.reading.read",
}
"""What a confined child will have to import for code that has these words. It can do so while the worker starts."""


@builtin("read")
async def begin(ctx: Context, modules: list[str], missing: bool) -> dict[str, Any]:
    """What a handler depends on besides its code, its event and its host calls. The journal keeps it for next time."""
    return {
        "seed": os.urandom(32).hex(),
        "timezone": local_timezone(),
        "engine": await ctx.gate.pool.version(ctx.state.limits.engine),
        "modules": await user_modules.sources(ctx, modules),
        "off": _switched_off(ctx) if missing else {},
    }


def _switched_off(ctx: Context) -> dict[str, str]:
    plugins = dict.fromkeys([*PLUGINS, *custom_names(ctx.gate.config)], "Enable it with manage_plugin.")
    files = dict.fromkeys(("fs-read", "fs-write"), "Enable it with manage_plugin, or start Wardian with --base-dir.")
    servers = {f"mcp-{name}": "Connect it with manage_mcp." for name in ctx.gate.config.get("mcp_servers", ())}
    return plugins | files | servers


def local_timezone() -> str:
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name() or "UTC"
    except (LookupError, ValueError):  # The system's settings name no zone, or several.
        return "UTC"


async def job_for(ctx: Context, code: str, event: Any = None, unsaved: Mapping[str, str] = {}) -> Job:
    """`unsaved` are modules that stand in for those in the home folder."""
    modules, text = host_modules(ctx), "\n".join([code, *unsaved.values()])
    own = user_modules.mentioned(text)
    missing = bool(own) or any(name not in modules for name in _HOST_IMPORT.findall(text))
    start = await ctx.call(begin, modules=own, missing=missing)
    return Job(
        code,
        encode({} if event is None else event),
        ctx.state.limits,
        host_modules={module: list(tools) for module, tools in modules.items()},
        signatures={
            module: {name: tool.signature for name, tool in tools.items()} for module, tools in modules.items()
        },
        unavailable={name: hint for name, hint in start["off"].items() if name not in modules},
        user_modules={**start["modules"], **unsaved},
        seed=bytes.fromhex(start["seed"]),
        now_ms=ctx.frame.now,
        timezone=start["timezone"],
    )


def source_of(ctx: Context, name: str) -> str:
    handlers = ctx.state.holdings.handlers
    if name not in handlers:
        raise Failure(f'Handler "{name}" not registered. {suggest(name, handlers)}')
    return handlers[name]


@builtin("composite")
async def execute_javascript(
    ctx: Context, code: str | None = None, handler: str | None = None, event: AnyEvent = None
) -> dict[str, Any]:
    """Run `code`, or a registered `handler`, in the sandbox. `event` is its argument."""
    if bool(code) == bool(handler):
        raise Failure("Give either `code` or the name of a registered `handler`.")
    if isinstance(event, str) and event.lstrip().startswith("{") and ctx.run.kind == "prompt":
        raise Failure("Give `event` as an object, not as JSON text.")
    job = await job_for(ctx, code or source_of(ctx, handler or ""), event)
    if not ctx.gate.replaying and (needs := [module for word, module in _CHILD_NEEDS.items() if word in job.code]):
        ctx.gate.children.warm(ctx.state.user, needs)
    bridge = Bridge(ctx)
    outcome = await run_handler(ctx, job, bridge)
    extras = {"consoleOutput": outcome.console, "failedWrites": bridge.failed_writes}
    fields = {key: value for key, value in extras.items() if value}
    if outcome.error is not None:
        ctx.frame.unrepeatable = outcome.exhausted
        raise CallFailure(outcome.error, **fields)
    return {"result": Raw(outcome.result), **fields}
