"""Changing the sandbox's limits for the rest of a session."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from wardian.core.events import LimitsSet
from wardian.core.failures import Failure
from wardian.core.profiles import stacked
from wardian.gate.context import Context
from wardian.gate.tool import builtin
from wardian.tools.grants import enable

MOST_MB, MOST_MS, MOST_KB = 4096, 600_000, 131_072
"""What the model may ask for. Flags go higher."""
_NAMES = {
    "heap_mb": "heapMb",
    "scratch_mb": "scratchMb",
    "cpu_ms": "cpuTimeoutMs",
    "wall_ms": "wallTimeoutMs",
    "host_ms": "hostTimeoutMs",
    "input_kb": "inputBufferKb",
    "output_kb": "outputBufferKb",
}
Time = Annotated[int, Meta(ge=1, le=MOST_MS)]
Buffer = Annotated[int, Meta(ge=8, le=MOST_KB)]


async def _describe(ctx: Context, limits: dict[str, int]) -> dict[str, Any] | None:
    """Each setting is confirmed once in a session."""
    if limits.keys() <= ctx.state.holdings.limits.keys():
        return None
    now = asdict(ctx.state.limits)
    changes = ", ".join(f"{_NAMES[key]} from {now[key]} to {value}" for key, value in limits.items())
    risk = f"The model may then change these again, up to {MOST_MB} MB and {MOST_MS // 60_000} minutes a call."
    return {"message": f"Change {changes}?", "tool": "configure_sandbox", "risk": risk}


@builtin("read", "configure_sandbox", approval=_describe)
async def _confirm(limits: dict[str, int]) -> None:
    pass


async def _change(ctx: Context, wanted: dict[str, int]) -> dict[str, Any]:
    now = asdict(ctx.state.limits)
    changed = {key: value for key, value in wanted.items() if value != now[key]}
    for key in changed if ctx.gate.config.get("guest") else ():
        if changed[key] > (most := getattr(ctx.state.options.limits, key)):
            raise Failure(f"This server allows {_NAMES[key]} up to {most}. Split the work into smaller calls.")
    if changed:
        await ctx.call(_confirm, limits=changed)
        ctx.frame.changes.append(LimitsSet(changed))
    return {
        "effective": {name: (now | changed)[key] for key, name in _NAMES.items()},
        "sandboxRebuilt": any(not key.endswith("_ms") for key in changed),
    }


@builtin("composite", success_key=True)
async def configure_sandbox(
    ctx: Context,
    heap: Annotated[int, Meta(ge=1, le=MOST_MB)] | None = None,
    scratch: Annotated[int, Meta(ge=3, le=MOST_MB)] | None = None,
    cpu_timeout: Time | None = None,
    wall_timeout: Time | None = None,
    host_timeout: Time | None = None,
    input_buffer: Buffer | None = None,
    output_buffer: Buffer | None = None,
) -> dict[str, Any]:
    """Change limits, in MB, ms and KB."""
    if cpu_timeout and not wall_timeout:  # More CPU time is no use without the wall time to spend it in.
        wall_timeout = max(ctx.state.limits.wall_ms, min(cpu_timeout * 3 // 2, MOST_MS))
    values = (heap, scratch, cpu_timeout, wall_timeout, host_timeout, input_buffer, output_buffer)
    wanted = {key: value for key, value in zip(_NAMES, values, strict=True) if value}
    return {"message": "These limits hold for the rest of the session."} | await _change(ctx, wanted)


def arguments_for(limits: dict[str, int]) -> dict[str, int]:
    """Those with which `configure_sandbox` would set these limits."""
    names = dict(zip(_NAMES, configure_sandbox.parameters, strict=True))
    return {names[key]: value for key, value in limits.items()}


@builtin("composite", success_key=True)
async def apply_profile(
    ctx: Context, profiles: str | list[str], plugin_config: dict[str, dict[str, Any]] | None = None
) -> dict[str, Any]:
    """Raise limits and enable plugins for file-builder, web-research, heavy-compute or mcp-network."""
    profile, now = stacked(profiles), asdict(ctx.state.limits)
    for name in (plugin_config or {}).keys() - profile.plugins.keys():
        raise Failure(f"{profile.use} does not bring the plugin {name}. Enable that with manage_plugin.")
    outcome = await _change(ctx, {key: value for key, value in profile.limits.items() if value > now[key]})
    lists: dict[str, list[str]] = {"enabledPlugins": [], "alreadyEnabled": [], "failedPlugins": []}
    for name, preset in profile.plugins.items():
        given, was_on = (plugin_config or {}).get(name, {}), name in ctx.state.holdings.plugins
        try:
            if given or not was_on:
                await enable(ctx, name, preset | given)
            lists["alreadyEnabled" if was_on else "enabledPlugins"].append(name)
        except Failure as failure:
            lists["failedPlugins"].append(f"{name}: {failure}")
    return {"profiles": profile.use.split()} | outcome | {key: names for key, names in lists.items() if names}
