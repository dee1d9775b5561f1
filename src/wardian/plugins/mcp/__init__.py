"""MCP servers as `host:mcp-NAME` modules. The SDK is imported only once a server is likely to be used."""

import asyncio
import logging
import sys
import threading
from contextlib import suppress
from importlib import import_module

_CLIENT = "wardian.plugins.mcp.connection"

for _name in "mcp", "client":  # Or a server's banner would be printed with a traceback.
    logging.getLogger(_name).addHandler(logging.NullHandler())


def _load() -> None:
    with suppress(Exception):  # Whatever needs it will import it again, and report the fault.
        import_module(_CLIENT)


def warm() -> None:
    """The SDK takes most of a second to import. That can pass while the model thinks, once its request has left."""
    if _CLIENT not in sys.modules:
        asyncio.get_running_loop().call_later(0.1, threading.Thread(target=_load).start)
