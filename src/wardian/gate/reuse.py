"""The WorkCache, for tools."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from wardian.cache.caches import Caches
from wardian.cache.guard import CacheFailure
from wardian.cache.policy import Tree
from wardian.cache.work import NoWorkCache, WorkCache, hit_on, since
from wardian.core.failures import StoreError
from wardian.core.values import encode
from wardian.gate.context import Context
from wardian.store.log import INLINE_BYTES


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
    with unrepeatable_if_strict(ctx):
        value, hit = await work_cache(ctx).reuse(tree, parts, produce, keep)
    if hit:
        ctx.gate.log.append(hit)
    return value


@contextmanager
def unrepeatable_if_strict(ctx: Context) -> Iterator[None]:
    """A replay, which has no cache, would not meet its failure."""
    try:
        yield
    except CacheFailure:
        ctx.frame.unrepeatable = True
        raise


async def parsed(ctx: Context, tree: Tree, function: str, data: bytes, option: object) -> bytes:
    """What a confined child makes of a file's bytes, for a read to return as it is.

    The journal keeps a large result as a blob anyway, so the block only names that, however large it is.
    """
    work, log = work_cache(ctx), ctx.gate.log
    parse: Callable[[], Awaitable[bytes]] = partial(ctx.gate.children.call, ctx.state.user, function, data, option)
    if not isinstance(work, WorkCache):
        return await parse()
    key = work.key(tree, (function, log.digest(data), encode(option), work.installation))
    if block := await work.get(key, tuple[bytes, str]):
        small, blob = block.value
        with suppress(StoreError):  # That journal has expired.
            result = await log.get(blob) if blob else small
            log.append(hit_on(key, block))
            return result
    began = time.monotonic()
    result = await parse()
    blob = log.digest(result) if len(result) > INLINE_BYTES else ""
    await work.put(key, (b"" if blob else result, blob), since(began))
    return result
