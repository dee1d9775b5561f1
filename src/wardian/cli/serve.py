"""`wardian serve`."""

import os
import sys
from urllib.parse import quote

import click

from wardian.cli import show
from wardian.cli.options import client, store_flags, with_settings
from wardian.runtime.settings import RUN_SETTINGS, SERVER_SETTINGS


def _flags(command: click.decorators.FC) -> click.decorators.FC:
    return with_settings(store_flags(command), (*SERVER_SETTINGS, *RUN_SETTINGS))


@click.command()
@_flags
def serve() -> None:
    """Serve the HTTP API and the web page. The run flags apply to every run."""
    import asyncio
    import logging
    import signal

    from wardian.runtime.resources import close_all
    from wardian.server.app import serving

    cli = client()
    cli.name_broken_skills()
    logging.basicConfig(format="%(asctime)s %(message)s")

    async def until_stopped() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def stopping(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # A second one does not wait.
            loop.call_soon_threadsafe(stop.set)

        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, stopping)
        try:
            async with serving(cli.settings, cli.app) as server:
                if sys.stderr.isatty():
                    show.note(f"Wardian is at {server.url}/#key={quote(server.accounts.owner_key, safe='')}")
                else:
                    where = "WARDIAN_API_KEY" if os.environ.get("WARDIAN_API_KEY") else cli.settings.home / "server.key"
                    show.note(f"Wardian is at {server.url}. The owner's key is in {where}.")
                await stop.wait()
                show.note("Stopping. Runs that do not finish will carry on at the next start.")
        finally:
            await close_all()

    asyncio.run(until_stopped())
