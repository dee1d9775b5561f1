"""An async object's methods, with their signatures, for code that is not async."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from wardian.runtime.python import background

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Each call enters `opened`, and has `make` turn what that gives into the object."""

    def __init__(self, opened: Callable[[], AbstractAsyncContextManager[T]], make: Callable[[T], Any]) -> None:
        self._opened, self._make = opened, make


def blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Blocking, P], T]:
    @wraps(method)
    def call(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def work() -> T:
            async with self._opened() as held:
                return await method(self._make(held), *args, **kwargs)

        return background.wait(work())

    return call
