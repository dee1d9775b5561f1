"""The libraries that write documents are an optional install."""

from importlib.util import find_spec

from wardian.core.failures import Failure, needs_extra


def require(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise Failure(needs_extra("This", "documents"))
