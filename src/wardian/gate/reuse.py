"""The WorkCache, for tools."""

from collections.abc import Awaitable, Callable
from hashlib import sha256

from wardian.cache.caches import Caches
from wardian.cache.guard import CacheFailure
from wardian.cache.policy import Tree
from wardian.cache.work import NoWorkCache, WorkCache
from wardian.core.values import encode
from wardian.gate.context import Context


def work_cache(ctx: Context) -> WorkCache | NoWorkCache:
    """A replay does the work again, and so is a check on what was reused."""
    gate = ctx.gate
    if gate.replaying or ctx.state.options.no_cache:
        return NoWorkCache()
    return gate.services[Caches].work(gate.config, ctx.state.user, ctx.session_id, ctx.run_id)


async def reused(
    ctx: Context,
    tree: Tree,
    parts: object,
    produce: Callable[[], Awaitable[bytes]],
    keep: Callable[[bytes], bool] = lambda _: True,
) -> bytes:
    """`parts` must name everything that the result depends on."""
    try:
        value, hit = await work_cache(ctx).reuse(tree, parts, produce, keep)
    except CacheFailure:
        ctx.frame.unrepeatable = True
        raise
    if hit:
        ctx.gate.log.append(hit)
    return value


async def parsed(ctx: Context, tree: Tree, function: str, data: bytes, option: object) -> bytes:
    """What a confined child makes of a file's bytes."""
    parts = function, sha256(data).digest(), encode(option)
    return await reused(ctx, tree, parts, lambda: ctx.gate.children.call(ctx.state.user, function, data, option))
