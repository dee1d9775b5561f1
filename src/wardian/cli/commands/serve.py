"""`wardian serve`."""

import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING
from urllib.parse import quote

import click

from wardian.cli import show
from wardian.cli.options import client, store_flags, with_settings
from wardian.runtime.settings import RUN_SETTINGS, SERVER_SETTINGS

if TYPE_CHECKING:
    import asyncio


def _flags(command: click.decorators.FC) -> click.decorators.FC:
    return with_settings(store_flags(command), (*SERVER_SETTINGS, *RUN_SETTINGS))


def until_stopped(work: Callable[["asyncio.Event"], Awaitable[None]]) -> None:
    """The event is set at the first SIGINT or SIGTERM. A second one does not wait."""
    import asyncio
    import gc
    import logging
    import signal

    from wardian.runtime.resources import close_all

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def stopping(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(stop.set)

        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, stopping)
        try:
            await work(stop)
        finally:
            await close_all()

    logging.basicConfig(format="%(asctime)s %(message)s")
    # A run under way holds some 250 objects and leaves no cycles, so a lower threshold would only pause it for nothing.
    gc.set_threshold(250_000, 10, 10)
    gc.freeze()
    asyncio.run(main())


@click.command()
@_flags
def serve() -> None:
    """Serve the HTTP API and the web page. The run flags apply to every run."""
    from wardian.server.app import serving

    cli = client()
    cli.name_broken_skills()
    cluster: AbstractAsyncContextManager[Callable[[str, str], None] | None] = nullcontext()
    if cli.settings["temporal"]:
        from wardian.cluster.relay import relaying

        cluster = relaying(cli.settings)

    async def work(stop: "asyncio.Event") -> None:
        async with cluster as hand_over, serving(cli.settings, cli.app, hand_over) as server:
            if sys.stderr.isatty():
                show.note(f"Wardian is at {server.url}/#key={quote(server.accounts.owner_key, safe='')}")
            else:
                where = "WARDIAN_API_KEY" if os.environ.get("WARDIAN_API_KEY") else cli.settings.home / "server.key"
                show.note(f"Wardian is at {server.url}. The owner's key is in {where}.")
            await stop.wait()
            show.note(
                "Stopping." if hand_over else "Stopping. Runs that do not finish will carry on at the next start."
            )

    until_stopped(work)
