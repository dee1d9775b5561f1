"""Where a store is: a SQLite file, or a PostgreSQL URL that is shown without its password."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from wardian.core.failures import UsageError

_URL = re.compile(r"(postgres(?:ql)?://)(?:([^:@/?]*)(?::[^@/?]*)?@)?([^@?]*)(?:\?[^@]*)?")
_NO_FILE = re.compile(r"://|^postgres(ql)?:|^:memory:$|(^|\s)(host|dbname|password)\s*=")


@dataclass(frozen=True, repr=False)
class Url:
    secret: str

    def __repr__(self) -> str:
        parts = _URL.fullmatch(self.secret)
        assert parts
        return f"{parts[1]}{parts[2] + '@' if parts[2] else ''}{parts[3]}"


Location = Path | Url


def locate(text: str) -> Location:
    """No message repeats the text: in a malformed URL the password could be anywhere."""
    if _URL.fullmatch(text.strip()):
        return Url(text.strip())
    if _NO_FILE.search(text):
        raise UsageError(
            "The store must be the path of a SQLite file, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
            "In a password write @ as %40, / as %2F, ? as %3F and % as %25."
        )
    return Path(os.path.realpath(os.path.expanduser(text)))
