"""Where the table is among a file's rows. A row is left out only if it cannot be data; in doubt, we ask."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice, zip_longest

from wardian.core.failures import Failure
from wardian.documents.tables import totals
from wardian.documents.tables.columns import Table, kind_of, text_of
from wardian.documents.tables.options import Cell, Options, check_size, quote

HEAD_ROWS = 200
MAX_DETAILS = 15
"""More rows than this of the kind "Account, 123" above a table are a table themselves."""
_COMMENT = re.compile(r"(#+|//) ")
_NOTE = re.compile(
    r"(#+|//|\*+) |\*+\w+ \w+ \w|[†‡©]|\(\d+ rows?\b|\d+ rows? (selected|affected)|end of (report|file)|"
    r"(data )?(sources?|notes?|footnotes?|quelle|fuente|generated|exported|downloaded|printed)( on| at| by)?\s*:|"
    r"(generated|exported|downloaded|printed) (on|at|by|from) .*\d",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|razem|итого|合計|合计):?", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d(\.0)?")


@dataclass
class Row:
    """A row that is not blank. `cells` maps each filled column to its text."""

    index: int
    cells: dict[int, str]
    length: int

    @property
    def first(self) -> str:
        return next(iter(self.cells.values()))

    def __str__(self) -> str:
        return f"{self.index + 1} ({quote(', '.join(islice(self.cells.values(), 6)))})"


def _row(rows: list[list[Cell]], index: int) -> Row:
    cells = {column: text for column, cell in enumerate(rows[index]) if (text := text_of(cell))}
    return Row(index, cells, len(rows[index]))


def _filled(rows: list[list[Cell]], indexes: range, count: int) -> list[Row]:
    return list(islice((row for index in indexes if rows[index] and (row := _row(rows, index)).cells), count))


def find(rows: list[list[Cell]], options: Options, delimiter: str = "") -> Table:
    head = _filled(rows, range(len(rows)), max(3, min(HEAD_ROWS, 20_000 // (max(map(len, rows), default=0) + 1))))
    if not head:
        return Table([], [], [])
    header = _header(rows, head, options)
    start = header[-1].index + 1 if header else 0
    end = _end(rows, start, max((len(row.cells) for row in header or head), default=0), options)
    body = rows[start:end]
    width = max(map(len, body), default=0)
    check_size(width * len(body))
    numbers: Sequence[int] = range(start + 1, end + 1)
    for at in compress(range(len(body)), map(width.__gt__, map(len, body))):
        body[at] = body[at] + [""] * (width - len(body[at]))
    flat = list(chain.from_iterable(body))
    columns: list[Sequence[Cell]] = [flat[index::width] for index in range(width)]
    if not columns:
        return Table([], [], [])

    labels = _labels(header)
    sums = [] if options.totals else totals.find(rows, columns, start)
    if options.totals is None and options.footer is not None and sums == [end - 1]:
        sums = []  # The footer has settled it.
    if skipped := _not_data(rows, start, columns, header).union(sums):
        kept = [index not in skipped for index in range(start, end)]
        numbers, columns = list(compress(numbers, kept)), [list(compress(column, kept)) for column in columns]
    columns += [[""] * len(numbers)] * (max(labels, default=0) + 1 - len(columns))
    used = [index for index, column in enumerate(columns) if index in labels or any(map(text_of, column))]
    if delimiter and header and used and used[-1] >= (named := max(row.length for row in header)):
        number = next(number for number in numbers if any(map(text_of, rows[number - 1][named:])))
        raise Failure(
            f"Row {_row(rows, number - 1)} has {len(rows[number - 1])} cells, but the header in row {header[-1]} has "
            f"{named}. If a cell holds an unquoted {delimiter!r}, pass {{header: false, text: true}} and mend the "
            "rows; if the header or the delimiter is another, pass {header} or {delimiter}."
        )
    names = _unique([labels.get(index) or f"column{place}" for place, index in enumerate(used, 1)])
    return Table(names, [columns[index] for index in used], numbers, sums)


def _not_data(rows: list[list[Cell]], start: int, columns: list[Sequence[Cell]], header: list[Row]) -> set[int]:
    """Blank rows, comments, and the header again, as in files that were joined. One cell rules out most rows."""
    names = header[-1].cells if header and len(header[-1].cells) > 1 else {}
    key = min(names, default=0)
    texts = list(map(str.strip, map(str, columns[min(key, len(columns) - 1)])))
    name, indexes = names.get(key, ""), range(start, len(rows))
    # Only blanks and a few signs, # among them, sort before $.
    suspects = [*compress(indexes, map("$".__gt__, texts))] if min(texts) < "$" else []
    if name in texts or f"\ufeff{name}" in texts:
        suspects += compress(indexes, map({name, f"\ufeff{name}"}.__contains__, texts))
    skipped = set()
    for index in suspects:
        if any(map(text_of, rows[index])):
            row = _row(rows, index)
            again = {at: text.lstrip("\ufeff") for at, text in row.cells.items()} == names
            if not again and not (names and row.length == 1 and _COMMENT.match(row.first)):
                continue
        skipped.add(index)
    return skipped


def _header(rows: list[list[Cell]], head: list[Row], options: Options) -> list[Row]:
    if options.header is False:
        return []
    if options.header is True:
        return head[:1]
    if options.header is not None:
        numbers = sorted([options.header] if isinstance(options.header, int) else options.header)
        if numbers[-1] > len(rows) or not _row(rows, numbers[-1] - 1).cells:
            raise Failure(f"Row {numbers[-1]} is blank, so it is not the header. Rows count from 1, blank ones too.")
        return [_row(rows, number - 1) for number in numbers]
    return _guess_header(head)


def _guess_header(head: list[Row]) -> list[Row]:
    """The first row that is as full as most are, if it reads as names; else the row of names above that one."""
    plain = [row for row in head if not _COMMENT.match(row.first)] or head
    counts = Counter(len(row.cells) for row in plain)
    full = max(counts, key=lambda count: (counts[count] * (count - 0.99), count))
    at = next(at for at, row in enumerate(plain) if len(row.cells) >= full)
    if _is_header(plain[at], plain[at + 1 :]):
        head = plain
    else:  # The names may themselves follow a #.
        head = [row for row in head if len(row.cells) >= full or not _COMMENT.match(row.first)]
        at = next(at for at, row in enumerate(head) if len(row.cells) >= full)
    if full == 1 and len(head) > 2 and head[1].index > head[0].index + 1 and _is_header(head[1], head[2:]):
        at = 1

    first_full = at
    while (is_header := _is_header(head[at], head[at + 1 :])) is False and at and len(head[at - 1].cells) * 2 >= full:
        at -= 1
    row, above = head[at], head[at - 1] if at else None
    unnamed_index = 0 not in row.cells and len(row.cells) == full - 1
    if is_header is False or (is_header is None and at < first_full and not unnamed_index):
        raise Failure(
            f"Row {row if is_header is False else head[at + 1]} looks like data, and no row above is clearly a header. "
            f"If there is none, pass {{header: false}}; otherwise give its row, as in {{header: {row.index + 1}}}."
        )
    if above is None:
        return [row]
    # Text above text: a header with gaps cannot be told from a title.
    touching = above.index + 1 == row.index and not above.first.endswith(":")
    if is_header is None and (touching or len(above.cells) > max(2, full / 2)):
        raise Failure(
            f"The header could be row {above} or row {row}. Pass {{header: {above.index + 1}}} or "
            f"{{header: {row.index + 1}}}, and {{delimiter}} if the cells are split wrongly."
        )
    details = [each for each in head[:at] if len(each.cells) > 1]
    if data := details[MAX_DETAILS:] or [each for each in details if _is_data(each, head[at + 1 :], full)]:
        raise Failure(f"Row {data[0]} looks like data, but lies above the header in row {row}. Pass {{header}}.")
    incomplete = len(set(row.cells.values())) < len(row.cells.keys() | above.cells.keys())
    return [above, row] if incomplete and _adjoins(above, row) else [row]


def _adjoins(above: Row, row: Row) -> bool:
    """Whether it could be the upper row of a header of two."""
    return above.index + 1 == row.index and (len(above.cells) > 1 or 0 not in above.cells)


def _is_header(row: Row, below: list[Row]) -> bool | None:
    """None when there is only text to go by."""
    alike = unlike = 0
    for column, text in islice(row.cells.items(), 50):
        own = kind_of(text)
        beneath = [each.cells[column] for each in below[:10] if column in each.cells]
        kinds = Counter(kind for kind in map(kind_of, beneath) if kind != "missing") or Counter([own])
        if own != "missing" and (usual := max(kinds, key=lambda kind: (kinds[kind], kind))):
            names_a_year = _YEAR.fullmatch(text) and not (beneath and all(map(_YEAR.fullmatch, beneath)))
            if own == usual and not names_a_year:
                alike += 1
            else:
                unlike += 1
    return unlike >= alike if alike or unlike else None


def _is_data(row: Row, below: list[Row], full: int) -> bool:
    return len(row.cells) > max(2, full / 2) and _is_header(row, below) is False


def _labels(header: list[Row]) -> dict[int, str]:
    """An upper row names groups of columns, as merged cells do: each name reaches to the next."""
    parts: dict[int, list[str]] = {}
    for row in header:
        spans, label = row is not header[-1], ""
        for column in range(max(each.length for each in header)):
            label = row.cells.get(column, label if spans and column in header[-1].cells else "")
            if label:
                parts.setdefault(column, []).append(" ".join(unicodedata.normalize("NFC", label).split()))
    return {column: " ".join(dict.fromkeys(labels)) for column, labels in parts.items()}


def _unique(names: list[str]) -> list[str]:
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
        taken.add(result[-1])
    return result


def _end(rows: list[list[Cell]], start: int, width: int, options: Options) -> int:
    """Where the data stops, and footnotes begin."""
    footer = options.footer
    tail = _filled(rows, range(len(rows) - 1, start - 1, -1), footer or HEAD_ROWS // 4)
    if footer is not None or not tail:
        return tail[-1].index if footer and tail else len(rows)

    labels = zip_longest(*(row[: totals.LABEL_COLUMNS] for row in rows[tail[-1].index :]), fillvalue="")
    sums = totals.find(rows, list(labels), tail[-1].index)
    loose = next((count for count, row in enumerate(tail) if row.index in sums or not _could_be_note(row, width)), 0)
    words = max(len(row.first.split()) for row in tail[loose:])
    notes, doubt = 0, None
    for count in range(loose, 0, -1):
        row = tail[count - 1]
        apart = not any(map(text_of, rows[row.index - 1]))
        marked, prose = _NOTE.match(row.first), len(row.first.split()) > max(words + 1, 3)
        if (marked and (apart or width > 1)) or (apart and prose):
            notes = count
            break
        if apart or prose:
            doubt = doubt or (row, count, "a footnote")
    last, *above = tail[notes:]
    if not doubt and above and not options.totals and _is_total(last, above):
        if options.totals is False:
            return last.index
        if set(sums) <= {last.index}:  # Or else all are asked about together.
            doubt = (last, notes + 1, "a total of the rows above")
    if (
        not doubt
        and last.index not in sums
        and len(above) > 5
        and last.length < min(width, *(row.length for row in above))
    ):
        doubt = (last, notes + 1, "a footnote or cut short")
    if doubt:
        row, count, guess = doubt
        raise Failure(
            f"Row {row} may be {guess}. Pass {{footer: {count}}} to leave it out, or {{footer: {notes}}} to keep it."
        )
    return tail[notes - 1].index if notes else len(rows)


def _could_be_note(row: Row, width: int) -> bool:
    if _NOTE.match(row.first):
        return row.length < width or len(row.cells) == 1 or (len(row.cells) == 2 and row.first.endswith(":"))
    return len(row.cells) == 1 and width > 1 and not kind_of(row.first)


def _is_total(row: Row, above: list[Row]) -> bool:
    labelled = [column for column, text in row.cells.items() if _TOTAL.fullmatch(text)]
    if not labelled or not any(kind_of(text) == "number" for text in row.cells.values()):
        return False
    # In a long table of figures, "Total" may be one category among others.
    return all(each.cells.get(labelled[0]) != row.cells[labelled[0]] for each in above)
