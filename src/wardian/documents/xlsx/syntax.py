"""A formula as typed into Excel, turned into the form that the file holds. A wrong one makes Excel refuse the file."""

import re
from collections.abc import Collection

import formualizer
from formualizer import TokenSubType, TokenType
from msgspec import Struct

from wardian.core.failures import Failure
from wardian.documents.xlsx.functions import takes_range

MAX_LENGTH = 8192
_CELL = re.compile(r"(?:.*!)?\$?[A-Z]{1,3}\$?\d+", re.I)


class Parsed(Struct):
    """Unless marked as working on `arrays`, SUM(A1:A9*2) would use just one cell of the range in Excel."""

    text: str
    arrays: bool


def parse(typed: str, single_cells: Collection[str] = ()) -> Parsed:
    """`single_cells` are the workbook's names for one cell, in upper case."""
    text = typed.strip()
    text = (text[1:-1] if text.startswith("{=") else text).removeprefix("=")
    if len(text) > MAX_LENGTH:
        raise Failure(f"The formula has {len(text):,} characters, and Excel allows {MAX_LENGTH:,}. Split it.")
    try:
        formualizer.parse(f"={text}")
        tokens = [(token.value, token.token_type, token.subtype) for token in formualizer.tokenize(f"={text}").tokens()]
    except (formualizer.ParserError, formualizer.TokenizerError) as error:
        cause = str(error).partition(", got")[0].partition(": TokenSpan")[0].rpartition(": ")[2]
        raise Failure(
            f"The formula {text[:200]!r} cannot be read ({cause}). Use English function names, commas between "
            "arguments, \"double quotes\" around text and 'single quotes' around a sheet's name."
        ) from None

    parsed, parts = Parsed("", False), list[str]()
    calls: list[tuple[str, int]] = [("", 0)]
    variables: set[str] = set()
    for index, (value, kind, side) in enumerate(tokens):
        function, position = calls[-1]
        if side == TokenSubType.Open:
            name = value[:-1].upper().removeprefix("_XLFN.").removeprefix("_XLWS.")
            calls.append((name, 0))
            parsed.arrays |= kind == TokenType.Array or name in ("TRANSPOSE", "MMULT", "FREQUENCY")
            if name in variables:
                value = f"_xlpm.{value}"
            elif kind == TokenType.Func:
                value = f"{name}("
        elif side == TokenSubType.Close:
            calls.pop()
        elif kind == TokenType.Sep:
            calls[-1] = function, position + 1
        elif value == "#" and kind == TokenType.OpPostfix:
            value, parsed.arrays = f"ANCHORARRAY({parts.pop()})", True
        elif value == "@" or (side == TokenSubType.Range and "[" in value):
            raise Failure(f"The formula {text[:200]!r} refers to a table or another file. Use plain ranges.")
        elif side == TokenSubType.Range and not _CELL.fullmatch(value.rpartition("!")[2]):
            before = next((token for token in reversed(tokens[:index]) if token[0].strip()), ("",))[0]
            after = next((token for token in tokens[index + 1 :] if token[0].strip()), ("",))[0]
            alone = before.endswith(("(", ",")) and after in (",", ")")
            if alone and after == "," and (function == "LAMBDA" or (function == "LET" and position % 2 == 0)):
                variables.add(value.upper())
            if value.upper() in variables:
                value = f"_xlpm.{value}"
            elif value.upper() not in single_cells:
                parsed.arrays |= not alone or not takes_range(function, position)
        parts.append(value)
    parsed.text = "".join(parts)
    return parsed
