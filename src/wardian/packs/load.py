"""From a file to a checked pack."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from wardian.core.failures import UsageError
from wardian.packs.format import Pack

Source = str | PathLike[str] | Mapping[str, Any]


def load(source: Source, overlays: Iterable[Source] = ()) -> Pack:
    if tuple(overlays):
        raise UsageError("Overlays cannot be read yet.")
    try:
        data = source if isinstance(source, Mapping) else msgspec.yaml.decode(Path(source).read_bytes())
        return msgspec.convert(data, Pack)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{source}: {error}") from error
