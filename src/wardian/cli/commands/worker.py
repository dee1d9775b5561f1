"""`wardian worker`."""

from typing import TYPE_CHECKING

import click

from wardian.cli import show
from wardian.cli.commands import serve
from wardian.cli.options import client, store_flags, with_settings
from wardian.runtime.settings import SETTINGS

if TYPE_CHECKING:
    import asyncio

_OWN = "temporal", "worker_sessions", "drain_time", "share", "user_tokens", "sandbox"


def _flags(command: click.decorators.FC) -> click.decorators.FC:
    return with_settings(store_flags(command), (SETTINGS[name] for name in _OWN))


@click.command()
@_flags
def worker() -> None:
    """Advance a cluster's runs. Each keeps the model and limits that its server gave it."""
    from wardian.cluster.worker import working

    cli = client()
    cli.name_broken_skills()

    async def work(stop: "asyncio.Event") -> None:
        async with working(cli.settings, cli.app, stop) as queue:
            show.note(f"Working on the queue {queue} at {cli.settings['temporal']}.")
            await stop.wait()
            show.note("Stopping. Runs that do not finish will move to another worker.")

    serve.until_stopped(work)
