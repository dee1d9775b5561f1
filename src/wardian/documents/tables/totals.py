"""Subtotals among a table's rows. Taken for data, they would double every sum."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate, compress, islice
from typing import Any

from wardian.documents.tables.columns import kind_of, text_of
from wardian.documents.tables.options import Cell

LABEL_COLUMNS = 3
MAX_GROUP = 200
_STEMS = ("tota", "summe", "gesamt", "razem", "итого", "計", "计")
_TOTAL = "(?:total[se]?|totaal|summe|gesamt|razem|итого)"
_LABEL = re.compile(
    rf"(?P<sure>.+ {_TOTAL}|sub-?totals?\b.*|zwischensumme.*|.*小[計计]):?"
    rf"|(?P<bare>{_TOTAL}|合[計计]):?|{_TOTAL}[ :].+",
    re.IGNORECASE,
)


def find(rows: list[list[Cell]], columns: Sequence[Sequence[Any]], start: int = 0) -> list[int]:
    """The indexes of the rows that hold such a label, and after it only figures. `columns` begin at row `start`."""
    found = set()
    for column, cells in enumerate(columns[:LABEL_COLUMNS]):
        joined = "\n".join(filter(str.__instancecheck__, cells)).lower()
        if any(stem in joined for stem in _STEMS):
            labelled = compress(range(start, len(rows)), map(_LABEL.fullmatch, map(text_of, cells)))
            found |= {index for index in labelled if _sums_up(rows, index, column)}
    return sorted(found)


def _sums_up(rows: list[list[Cell]], index: int, column: int) -> bool:
    texts = list(map(text_of, rows[index]))
    if any(kind_of(text) not in ("number", "missing") for text in texts[column + 1 :]):
        return False
    label = _LABEL.fullmatch(texts[column])
    if label and label["sure"]:
        return True
    before = [list(map(text_of, row)) for row in rows[max(0, index - 4) : index]]
    # "Total" may be one category among others, and "Total Wine" a shop. Then the row is as full as the others.
    above = [row for row in before if "number" in map(kind_of, row) and not any(map(_LABEL.fullmatch, row))]
    worded = [{at for at, text in enumerate(row) if kind_of(text) in ("", "date")} for row in above]
    if worded and any(not any(texts[at : at + 1]) for at in set.intersection(*worded)):
        return True
    group = rows[max(0, index - MAX_GROUP) : index][::-1]
    return not (label and label["bare"]) and any(
        math.isclose(total, _amount(rows[index], at))
        for at in range(column + 1, len(texts))[:3]
        if _amount(rows[index], at)
        for total in islice(accumulate(_amount(row, at) for row in group), 1, None)
    )


def _amount(row: list[Cell], at: int) -> float:
    try:
        return float(re.sub(r"[^\d.-]", "", text_of(row[at]).replace("(", "-")))
    except (IndexError, ValueError):
        return 0
