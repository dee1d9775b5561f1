"""Rewrites a formula so that the engine gives Excel's answer, or none. The file keeps the formula as it was typed."""

import re
from collections.abc import Collection
from typing import NamedTuple

import formualizer

from wardian.documents.xlsx.functions import MAKE_ARRAYS, OF_ARRAYS, SIGNATURES, WHOLE, kinds, takes_range

ONE, MAYBE_MORE, ARRAY = range(3)
_COMPARISONS = {"=": "k", "<>": "k", "<": "o", ">": "o", "<=": "o", ">=": "o"}
_HIDES_ERRORS = re.compile(r"\b(?:IFERROR|ISERR|ISERROR|ISNUMBER|COUNT|AGGREGATE|LOOKUP|MATCH)\(")
_ENDLESS = re.compile(r"(?:[^(]*!|'.*'!)?(?:[$A-Z]+:[$A-Z]+|[$\d]+:[$\d]+)", re.I)
_COLUMNS = re.compile(r"([^(]*!|'.*'!|)\$?([A-Z]+):\$?([A-Z]+)", re.I)
_END = "\0"
"""Stands for the last row of a whole column that has been cut short. No formula holds it."""
_ENDLESS_DOUBT = "it works on each cell of a whole column (give its first and last rows)"
_SUM_UP = ("SUM", "SUMPRODUCT", "COUNT", "AVERAGE", "MAX", "MIN", "FILTER", "MATCH", "XLOOKUP")
"""If a second empty row does not change what these give, neither do a million."""
_QUOTED = '"[^"]*"'
_NEED_NO_READING = {
    **dict.fromkeys("ndazo", r"\d+\.?\d*"),
    **dict.fromkeys("tj", _QUOTED),
    "i": r"\d+|\(-\d+\)",
    "h": r"\d+",
    "p": r"[1-9]\d*",
    "b": "TRUE|FALSE",
    "k": r"\d+\.?\d*|TRUE|FALSE",
}


class _Piece(NamedTuple):
    """`kind` is the letter of an argument that it is sure to suit."""

    text: str
    size: int = ONE
    kind: str = ""


class Rewriter:
    """`text` is for the engine, and `doubt` says why its result cannot be trusted, if it cannot.

    `columns` are those that it reads, by sheet, or None if it may read or fill any. Reading every operand and tested
    cell takes long and is seldom needed, so it is done only when asked to be `careful`. Whole columns are thought
    to be empty below `height`, which is None if working on each of their cells would take too long.
    """

    def __init__(
        self, formula: str, sheet: int, single_cells: Collection[str], careful: bool, height: int | None
    ) -> None:
        self.doubt, self._height = "", height
        self._all_there: dict[str, None] = {}
        self.columns: set[tuple[str | None, int]] | None = set()
        self._place, self._single_cells, self._careful = f"{sheet},ROW(),COLUMN()", single_cells, careful
        self._reads_operands = careful or bool(_HIDES_ERRORS.search(formula))
        root = formualizer.parse(f"={formula}")
        self.text, size, _ = self._write(root)
        if root.node_type() == "BinaryOp" and (sign := root.get_operator()) in ("+", "-"):
            # When the last step cancels two numbers that agree to 15 digits, Excel gives exactly 0.
            left, right = (self._as(self._write(each), "d").text for each in root.children())
            self.text += f"*({left}<>{'-' * (sign == '+')}{right})"
        if _END in self.text:
            self.text, self.doubt = self.text.replace(_END, "1"), _ENDLESS_DOUBT
        if size != ONE:
            self.columns = None

    def _write(self, node: formualizer.ASTNode) -> _Piece:
        kind, pieces = node.node_type(), [self._write(child) for child in node.children()]
        if kind == "Reference":
            return self._reference(node)
        if kind == "Function":
            return self._call((node.get_function_name() or "").removeprefix("_XLFN.").removeprefix("_XLWS."), *pieces)
        if kind in ("UnaryOp", "BinaryOp"):
            return self._operate(node.get_operator() or "", *pieces)
        if kind == "Call":
            self.doubt = "LAMBDA is unknown here"
        text = node.to_formula()[1:]
        return _Piece(text.upper() if text.isalpha() else text, ARRAY if kind == "Array" else ONE)

    def _reference(self, node: formualizer.ASTNode) -> _Piece:
        text, to = node.get_reference_string() or "", node.get_reference()
        if self.columns is not None and isinstance(to, formualizer.CellRef):
            self.columns.add((to.sheet, to.col - 1))
        elif self.columns is not None and isinstance(to, formualizer.RangeRef) and to.start and to.end:
            first, last = sorted((to.start.col, to.end.col))
            self.columns |= {(to.sheet, col) for col in range(first - 1, last)}
        else:
            self.columns = None
        return _Piece(text, ONE if isinstance(to, formualizer.CellRef) or text.upper() in self._single_cells else ARRAY)

    def _operate(self, operator: str, *sides: _Piece) -> _Piece:
        size = max(side.size for side in sides)
        sides = tuple(map(self._cut, sides))
        if operator in (":", ",", " "):
            self.doubt = _ENDLESS_DOUBT if any(_END in side.text for side in sides) else self.doubt
            self.columns, size, kind, result = None, ARRAY, "r", ""
        elif operator in _COMPARISONS:
            plain = any(side.text.isascii() and re.fullmatch(_QUOTED, side.text) for side in sides)
            kind, result = "r" if plain and operator in ("=", "<>") else _COMPARISONS[operator], "b"
        elif operator == "+" and len(sides) == 1:
            return sides[0]
        else:
            kind, result = ("t", "t") if operator == "&" else ("n" if self._reads_operands else "r", "n")
        texts = [self._as(side._replace(size=size and ARRAY), kind).text for side in sides]
        text = operator.join(texts) if len(texts) > 1 else texts[0] + "%" if operator == "%" else operator + texts[0]
        return _Piece(f"({text})", size, result)

    def _cut(self, piece: _Piece) -> _Piece:
        """The engine ends each whole column at its own last cell, so two may not line up."""
        if self._height is not None and (whole := _COLUMNS.fullmatch(piece.text)):
            start = f"{whole[1]}${whole[2]}$1:${whole[3]}$"
            self._all_there[f"COUNTA({piece.text})=COUNTA({start}{self._height})"] = None  # Nothing spills below.
            return piece._replace(text=start + _END)
        if _ENDLESS.fullmatch(piece.text):
            self.doubt = _ENDLESS_DOUBT
        return piece

    def _sum_up(self, name: str, piece: _Piece) -> _Piece:
        """Trusts a result over columns that were cut short if their empty rows add nothing to it."""
        one, two = (piece.text.replace(_END, str((self._height or 0) + empty)) for empty in (1, 2))
        same = {"FILTER": f"ROWS({one})=ROWS({two})", "XLOOKUP": "TRUE"}.get(name, f"{one}={two}")
        doubt = f'WARDIAN.DOUBT("{_ENDLESS_DOUBT}",{self._place})'
        return piece._replace(text=f"IF(AND({','.join(self._all_there)}),IF({same},{one},{doubt}),{doubt})")

    def _as(self, piece: _Piece, kind: str) -> _Piece:
        suits = kind == piece.kind or (kind, piece.kind) in (("z", "n"), ("a", "n"), ("j", "t"))
        if suits or kind == "r" or (kind == "m" and not self._careful) or (kind == "v" and piece.size != MAYBE_MORE):
            return piece
        if not piece.text or re.fullmatch(_NEED_NO_READING.get(kind, ""), piece.text):
            return piece
        size = ARRAY if piece.size == ARRAY or kind in WHOLE else ONE
        text = self._as(piece, "k").text if kind == "c" and self._careful else piece.text
        read = f'WARDIAN.AS({text},"{kind.upper() if size else kind}",{self._place})'
        if kind == "z" and "(" not in text:  # A range of only numbers need not leave the engine.
            read = f"IF(COUNT({text})=COUNTA({text}),{text},{read})"
        return _Piece(read, size, kind)

    def _call(self, name: str, *given: _Piece) -> _Piece:
        letters = kinds(name, len(given))
        if name not in SIGNATURES:
            self.doubt = f"the function {name} is unknown here, or misspelt"
        elif len(letters) < len(given):
            self.doubt = f"{name} with {len(given)} arguments is unknown here"
        if self.doubt:  # The engine need only know what it depends on.
            return _Piece(f"SUM({','.join(each.text or '0' for each in given) or 0})")
        if name in ("INDIRECT", "OFFSET"):
            self.columns = None
        if name == "SWITCH":
            letters = "".join("k" if at == 0 or (at % 2 and at < len(given) - 1) else "v" for at in range(len(given)))
        if given and (other := self._in_other_words(name, *given)):
            return other
        is_cut = name == "XLOOKUP" and any(_END in each.text for each in given[1:])
        given = tuple(
            each if name == "OFFSET" or (takes_range(name, at) and letter != "z" and not is_cut) else self._cut(each)
            for at, (each, letter) in enumerate(zip(given, letters, strict=True))
        )
        is_cut = any(_END in each.text for each, letter in zip(given, letters, strict=True) if letter in WHOLE)
        if is_cut and name not in ("IF", "IFERROR", *_SUM_UP):
            self.doubt = _ENDLESS_DOUBT
        pieces = list(map(self._as, given, letters))
        texts = ",".join(piece.text for piece in pieces)
        if name == "VALUE" and pieces:
            return self._call("IF", self._call("ISLOGICAL", given[0]), _Piece("#VALUE!"), pieces[0])
        if name in ("UPPER", "LOWER", "PROPER") and pieces:
            return pieces[0]
        if any(piece.size == ARRAY and letter not in WHOLE for piece, letter in zip(pieces, letters, strict=True)):
            piece = _Piece(f'WARDIAN.EACH("{name}",{texts})', ARRAY)
        else:
            piece = _Piece(f"{name}({texts})", _size(name, given))
            if is_cut and name in _SUM_UP:
                return self._sum_up(name, piece)
        if name in ("FIND", "SEARCH") and len(pieces) == 3:  # The engine finds empty text before the start.
            return self._call("IF", self._operate("=", pieces[0], _Piece('""')), pieces[2], piece)
        if name in ("RATE", "IRR", "XIRR"):
            return piece._replace(
                text=f'IFERROR({piece.text},WARDIAN.DOUBT("{name} finds no rate here",{self._place}))'
            )
        ranges = [each.text for each, letter in zip(given, letters, strict=True) if letter in WHOLE]
        if "m" not in letters or len(ranges) < 2:
            return piece
        # The engine passes over both of these faults.
        tests = [f"{side}({ranges[0]})<>{side}({other})" for other in ranges[1:] for side in ("ROWS", "COLUMNS")]
        tests += [f"ISERROR(SUM({given[letters.index('r')].text}))"] if "r" in letters else []
        doubt = f'WARDIAN.DOUBT("the ranges of {name} differ in size, or hold an error",{self._place})'
        return piece._replace(text=f"IF(OR({','.join(tests)}),{doubt},{piece.text})")

    def _in_other_words(self, name: str, first: _Piece, *rest: _Piece) -> _Piece | None:
        call, zero, one = self._call, _Piece("0"), _Piece("1")
        match name, rest:
            case "ROW" | "COLUMN", () if first.size == ARRAY:
                if name == "ROW" and _ENDLESS.fullmatch(first.text):
                    self.doubt = _ENDLESS_DOUBT
                shape = f"ROWS({first.text}),1" if name == "ROW" else f"1,COLUMNS({first.text})"
                return _Piece(f"SEQUENCE({shape},{name}({first.text}))", ARRAY)
            case "GCD" | "LCM", _ if any(each.size == ARRAY for each in (first, *rest)):
                self.doubt = f"{name} of a range is unknown here"
            case "HYPERLINK", _:
                return (first, *rest)[-1]
            case "DAYS", (start,):
                return self._operate("-", self._as(first, "i"), self._as(start, "i"))
            case "CEILING" | "FLOOR" | "CEILING.MATH" | "FLOOR.MATH", _:
                step = self._as(rest[0], "p") if rest else one
                steps = self._operate("/", self._as(first, "n"), step)
                if name.startswith("FLOOR"):
                    return self._operate("*", call("INT", steps), step)
                return self._operate("-", zero, self._operate("*", call("INT", self._operate("-", steps)), step))
            case "SORT", _ if len(rest) < 3 and all(each.size == ONE for each in rest):
                by = call("INDEX", first, zero, rest[0] if rest and rest[0].text else one)
                return call("SORTBY", first, by, *rest[1:])
            case "SORT", _:
                self.doubt = "SORT by several columns, or across, is unknown here"
            case "LOOKUP", (keys, *results):
                return call("INDEX", (keys, *results)[-1], self._band(first, keys, one))
            case "MATCH", (keys, *mode) if not _is_exact(mode):
                return self._band(first, keys, *mode or [one])
            case "VLOOKUP", (table, col, *mode) if not _is_exact(mode):
                row = self._band(first, call("INDEX", table, zero, one), *mode or [one])
                return call("INDEX", table, row, self._as(col, "p"))
            case "HLOOKUP", (table, row, *mode) if not _is_exact(mode):
                col = self._band(first, call("INDEX", table, one, zero), *mode or [one])
                return call("INDEX", table, self._as(row, "p"), col)
            case "XLOOKUP" | "XMATCH", (keys, *more) if len(more) > (at := 2 * (name == "XLOOKUP")):
                if more[at].text in ("1", "(-1)"):
                    nearest = _Piece(f"WARDIAN.NEAREST({first.text},{keys.text},{more[at].text},{self._place})")
                    return call(name, nearest, keys, *more[:at], zero, *more[at + 1 :])
                if more[at].text not in ("", "0", "2"):
                    self.doubt = "a lookup's mode is not a plain number"
        return None

    def _band(self, key: _Piece, keys: _Piece, mode: _Piece) -> _Piece:
        if mode.text not in ("1", "TRUE", "TRUE()", "(-1)"):
            self.doubt = "a lookup's last argument is not plainly 0 or 1"
        if _END in keys.text:
            self.doubt = _ENDLESS_DOUBT
        text = f"WARDIAN.BAND({key.text},{keys.text},{mode.text},{self._place})"
        if key.size == ONE and mode.text != "(-1)" and re.fullmatch(r"(INDEX\()?[^(){}]+\)?", keys.text):
            # The engine is quicker, finds nothing among unsorted cells, and is right if it finds a number for one.
            found = f"MATCH({key.text},{keys.text},1)"
            text = f"IF(AND(ISNUMBER({key.text}),ISNUMBER(INDEX({keys.text},{found}))),{found},{text})"
        return _Piece(text, key.size, "i")


def _is_exact(mode: list[_Piece]) -> bool:
    return bool(mode) and mode[0].text in ("", "0", "FALSE", "FALSE()")


def _size(name: str, given: tuple[_Piece, ...]) -> int:
    if name in MAKE_ARRAYS or (name == "INDEX" and any(each.text in ("", "0") for each in given)):
        return ARRAY
    if name in OF_ARRAYS:
        return max((each.size for each in given), default=ONE)
    return MAYBE_MORE if name in ("INDEX", "XLOOKUP") else ONE
