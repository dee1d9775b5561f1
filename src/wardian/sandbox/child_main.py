"""What runs inside a confined Python child, and the messages that it exchanges with its parent."""

import gc
import os
import struct
import sys
import threading
import time
from importlib import import_module
from typing import Any

from msgspec import Struct, msgpack

from wardian.core.failures import Category, Failure

MAX_MESSAGE = 256 << 20
SIZE = struct.Struct(">I")
"""What comes before each message."""


class _Message(Struct, tag=True, array_like=True):
    pass


class Returned(_Message):
    value: Any


class Raised(_Message):
    message: str
    category: Category


class Exhausted(_Message):
    """Memory ran out, so the process is not to be used again."""


class Ask(_Message):
    """A host call. It is answered with `Returned` or `Raised`."""

    args: list[Any]


def frame(message: object) -> bytes:
    data = msgpack.encode(message)
    if len(data) > MAX_MESSAGE:
        raise too_large(len(data))
    return SIZE.pack(len(data)) + data


def too_large(size: int) -> Failure:
    message = f"{size >> 20} MB is too much to pass at once: the limit is {MAX_MESSAGE >> 20} MB. Do it in parts."
    return Failure(message, "resource_exhausted")


class _Parent:
    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # A library that prints, or that reads standard input, must not disturb the messages.
        os.dup2(2, 1)
        empty, unused = os.pipe()
        os.close(unused)
        os.dup2(empty, 0)
        self._turn = threading.Lock()

    def exchange(self, outgoing: bytes) -> bytes:
        with self._turn:
            self._output.write(outgoing)
            self._output.flush()
            if len(prefix := self._input.read(SIZE.size)) < SIZE.size:
                os._exit(0)
            return self._input.read(SIZE.unpack(prefix)[0])

    def host(self, *args: Any) -> Any:
        reply: Returned | Raised = _replies.decode(self.exchange(frame(Ask(list(args)))))
        if isinstance(reply, Raised):
            raise Failure(reply.message, reply.category)
        return reply.value

    def perform(self, request: bytes) -> bytes:
        try:
            target, args, has_host = msgpack.decode(request)
            module, _, name = target.partition(":")
            function = getattr(import_module(module), name)
            return frame(Returned(function(*args, host=self.host) if has_host else function(*args)))
        except MemoryError:
            return _EXHAUSTED
        except Failure as failure:
            return _raised(str(failure), failure.category)
        except BaseException as error:  # A Rust panic is no Exception.
            return _raised(f"{type(error).__name__}: {error}"[:2000], "unknown")


_replies: msgpack.Decoder[Returned | Raised] = msgpack.Decoder(Returned | Raised)
_EXHAUSTED = frame(Exhausted())


def _raised(message: str, category: Category) -> bytes:
    return frame(Raised(message.encode(errors="replace").decode(), category))


def load(*modules: str) -> None:
    for module in modules:
        import_module(module)


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def main() -> None:
    if sys.platform != "linux":  # There the kernel ends it with its parent.
        threading.Thread(target=_follow, args=[os.getppid()], daemon=True).start()
    gc.set_threshold(10_000)  # Its work makes many objects and few cycles.
    parent = _Parent()
    reply = frame(Returned(None))
    while True:
        reply = parent.perform(parent.exchange(reply))
