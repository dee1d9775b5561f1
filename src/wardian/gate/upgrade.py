"""Whether code that leaves its record may do so because its engine is no longer the same."""

import msgspec

from wardian.gate.context import Context


async def engine_change(ctx: Context) -> str:
    """A clause for the message, or nothing. A change alone stops no run, since most code behaves as before."""
    log, call = ctx.gate.log, ctx.frame.call.request.id
    for entry in await log.store.journal(log.session, call, call):
        if entry.tool == "begin" and entry.done and not entry.binary:
            now = await ctx.gate.pool.version(ctx.state.limits.engine)
            match msgspec.json.decode(await log.get(entry.blob) if entry.blob else entry.data):
                case {"engine": then, "seed": _} if then != now:
                    return f"; the engine has changed since, from {then} to {now}"
    return ""
