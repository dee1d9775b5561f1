"""The tables. The files in `formats/n` take a store from format n - 1 to format n; a released folder never changes.

A file is for both databases, unless it is named like `search.sqlite.sql` or `search.postgresql.sql`.
"""

from pathlib import Path

APPLICATION_ID = 0x57524449
FORMAT = 1


def migration(start: int, dialect: str) -> str:
    """The statements that take a store from format `start` to `FORMAT`."""
    folders = (Path(__file__).with_name("formats") / str(number) for number in range(start + 1, FORMAT + 1))
    files = (file for folder in folders for file in sorted(folder.glob("*.sql"), key=lambda f: (len(f.suffixes), f)))
    return "".join(file.read_text() for file in files if file.suffixes[:-1] in ([], [f".{dialect}"]))
