"""What settles an ambiguous table, and the limits on any table."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from wardian.core.failures import Failure

MAX_CELLS = 10_000_000
MAX_JSON_BYTES = 250 << 20

Cell = str | float
"""Text, or a number that the file stores as one. An empty cell is the empty string."""
RowNumber = Annotated[int, Meta(ge=1)]


class Options(Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    sheet: str | int | None = None
    header: bool | RowNumber | Annotated[list[RowNumber], Meta(min_length=1)] | None = None
    footer: Annotated[int, Meta(ge=0)] | None = None
    totals: bool | None = None
    delimiter: Annotated[str, Meta(pattern=r'\A[^"\r\n]\Z')] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    text: bool | tuple[str, ...] = False
    missing: tuple[str, ...] = ()


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Failure(
            f"It has about {cells:,} cells, over the limit of {MAX_CELLS:,}. Split it, or use readFileChunk on text."
        )


def quote(cell: object) -> str:
    text = str(cell).strip().replace("\n", " ")
    return f'"{text[:60]}{"…" * (len(text) > 60)}"'
