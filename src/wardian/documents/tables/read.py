"""`readTable`, as it runs in a confined child."""

import gc
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.documents.formats import WORKBOOKS, identify, refusal
from wardian.documents.tables import delimited, layout, records
from wardian.documents.tables.columns import convert, text_of
from wardian.documents.tables.options import MAX_JSON_BYTES, Cell, Options, quote
from wardian.documents.text import decode

_JSON = re.compile(r'\s*(?:(?://|#).*\n\s*)*(?:\[\s*(?:[\[{"]|-?[\d.]+\s*,|\]\s*\Z)|\{\s*["}])')
_FENCED = re.compile(r"\s*```\w*(?=[\r\n])")


def read(data: bytes, given: dict[str, Any]) -> bytes:
    """The rows as JSON."""
    gc.disable()  # Millions of new objects and no cycles: collecting would double the time.
    try:
        return _encode(*_columns(data, msgspec.convert(given, Options)))
    finally:
        gc.enable()


def _columns(data: bytes, options: Options) -> tuple[list[str], list[Sequence[Any]]]:
    kind = identify(data)
    if kind in WORKBOOKS:
        from wardian.documents.tables.workbook import Workbook

        return _table(Workbook(data, kind).table(options.sheet, options.totals), options)
    if kind not in ("text", "empty"):
        raise refusal(kind)

    text = decode(data, options.encoding, 'Name the encoding, as in {encoding: "%s"}, or use readFileBinary.')[
        0
    ].rstrip("\x1a")
    if fence := _FENCED.match(text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    if _JSON.match(text):
        return records.read(text, options)
    rows, delimiter = delimited.split(text, options)
    return _table(rows, options, delimiter)


def _table(rows: list[list[Cell]], options: Options, delimiter: str = "") -> tuple[list[str], list[Sequence[Any]]]:
    """A doubt about totals is told with any about the rest, so that one more call settles all."""
    table, doubt = layout.find(rows, options, delimiter), ""
    if table.totals and options.totals is None:
        shown = [f"{at + 1} ({quote(' '.join(filter(None, map(text_of, rows[at][:3]))))})" for at in table.totals[:8]]
        doubt = (
            f"These rows may be totals of others: {', '.join(shown + ['…'] * (len(table.totals) > 8))}. "
            "Pass {totals: false} to leave them out, or {totals: true} to keep them."
        )
    try:
        columns = convert(table, options, delimiter)
    except Failure as failure:
        raise Failure(f"{doubt}\n{failure}".strip()) from None
    if doubt:
        raise Failure(doubt)
    return table.names, columns


def _encode(names: list[str], columns: list[Sequence[Any]]) -> bytes:
    if not columns:
        return b"[]"
    too_large = Failure(f"Its rows come to over {MAX_JSON_BYTES >> 20} MB of JSON, which is the limit. Split it.")
    if len(columns[0]) * sum(map(len, names)) > MAX_JSON_BYTES:
        raise too_large
    if any(re.search(r'["\\\x00-\x1f]', name) for name in names):
        rows: list[Any] = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    else:  # Four times as fast, but a struct cannot have keys that need escaping.
        fields = {f"c{index}": name for index, name in enumerate(names)}
        rows = list(map(msgspec.defstruct("Row", list(fields), rename=fields, gc=False), *columns))
    data = encode(rows)
    if len(data) > MAX_JSON_BYTES:
        raise too_large
    return data
