"""Everything on a sheet besides its cells, in XlsxWriter's terms. guest/lib/sheet-options.js lists the options."""

import re
from collections.abc import Callable
from typing import Any

from xlsxwriter.utility import quote_sheetname, xl_rowcol_to_cell  # type: ignore[import-untyped]

from wardian.core.failures import Failure
from wardian.documents.xlsx.book import Book, Options, Sheet, at, cells_in
from wardian.documents.xlsx.styles import colours, properties
from wardian.documents.xlsx.syntax import parse

PAPER = 600
"""About the pixels that fit across an upright page."""
_OPERATORS = {
    "between": "between",
    "notBetween": "not between",
    "equal": "==",
    "notEqual": "!=",
    "greaterThan": ">",
    "lessThan": "<",
    "greaterThanOrEqual": ">=",
    "lessThanOrEqual": "<=",
}
_ICONS = {
    "3Arrows": "3_arrows",
    "3ArrowsGray": "3_arrows_gray",
    "3Flags": "3_flags",
    "3Signs": "3_signs",
    "3TrafficLights1": "3_traffic_lights",
    "3TrafficLights2": "3_traffic_lights_rimmed",
    "3Stars": "3_stars",
    "3Symbols": "3_symbols_circled",
    "3Symbols2": "3_symbols",
    "4Arrows": "4_arrows",
    "4Rating": "4_ratings",
    "4ArrowsGray": "4_arrows_gray",
    "4RedToBlack": "4_red_to_black",
    "4TrafficLights": "4_traffic_lights",
    "5Arrows": "5_arrows",
    "5ArrowsGray": "5_arrows_gray",
    "5Rating": "5_ratings",
    "5Quarters": "5_quarters",
}
_MESSAGES = {
    "errorTitle": "error_title",
    "error": "error_message",
    "promptTitle": "input_title",
    "prompt": "input_message",
}
_HIGHLIGHT = {"fill": "FFEB9C", "color": "7F4F00"}
_POINTS = {
    "high": "high_point",
    "low": "low_point",
    "first": "first_point",
    "last": "last_point",
    "negative": "negative_points",
}


def conditional_format(book: Book, workbook: Any, worksheet: Any, given: Options) -> None:
    rule: Options
    match given["type"]:
        case "dataBar":
            rule = {"type": "data_bar", "bar_solid": True, "bar_color": f"#{given.get('color', '9FB6E8')}"}
        case "colorScale":
            ends = {"minColor": "F8696B", "maxColor": "63BE7B"} | given
            rule = colours(ends, {f"{end}Color": f"{end}_color" for end in ("min", "mid", "max")})
            rule["type"] = f"{len(rule)}_color_scale"
        case "iconSet":
            icons = given.get("iconSet", "3TrafficLights1")
            if icons not in _ICONS:
                raise Failure(f"There is no iconSet {icons!r}. Use one of {', '.join(_ICONS)}.")
            rule = {"type": "icon_set", "icon_style": _ICONS[icons]}
        case "cellIs":
            rule = {"type": "cell", **_comparison(book, given)}
        case "expression":
            rule = {"type": "formula", "criteria": parse(given["formula"]).text}
        case "top10":
            rule = {"type": "bottom" if given.get("bottom") else "top", "value": given.get("rank", 10)}
            rule |= {"criteria": "%"} if given.get("percent") else {}
        case "aboveAverage":
            rule = {"type": "average", "criteria": "below" if given.get("below") else "above"}
        case _:
            rule = {"type": "duplicate"}
    if given["type"] not in ("dataBar", "colorScale", "iconSet"):
        rule["format"] = workbook.add_format(properties(given.get("style", _HIGHLIGHT)))
    worksheet.conditional_format(*given["area"], rule)


def validation(book: Book, worksheet: Any, given: Options, stash: Callable[[list[Any]], str]) -> None:
    rule = {theirs: given[ours] for ours, theirs in _MESSAGES.items() if ours in given}
    rule |= {"validate": given["type"].replace("textL", "l"), "ignore_blank": given.get("allowBlank", True)}
    if values := given.get("values"):
        # A list within the rule is 255 characters at most, split at commas.
        inline = len(",".join(values).encode("utf-16-le")) <= 510 and not re.search('[,"\n]', "".join(values))
        rule["value"] = values if inline else stash(values)
    else:
        rule |= _comparison(book, given) if "operands" in given else {"value": parse(given["formula"]).text}
    worksheet.data_validation(*given["area"], rule)


def _comparison(book: Book, given: Options) -> Options:
    operands = [_operand(book, value) for value in given["operands"]]
    names = ("minimum", "maximum") if len(operands) == 2 else ("value",)
    return {"criteria": _OPERATORS[given["operator"]], **dict(zip(names, operands, strict=True))}


def _operand(book: Book, value: str | float) -> str | float:
    """Bare words are meant as text. Excel would take them for a name, and the rule would never match."""
    if not isinstance(value, str):
        return value
    names = {"TRUE", "FALSE", *(name.name.upper() for name in book.names)}
    words = re.fullmatch(r"(?![A-Z]{1,3}\d+$)[^\W\d][\w ]*", value) and value.upper() not in names
    return f'"{value}"' if words else parse(value).text


def sparklines(book: Book, sheet: Sheet, worksheet: Any, given: Options) -> None:
    source = book.sheet(given["dataRange"].get("sheet", sheet.name))
    top, left, bottom, right = given["dataRange"]["area"]
    by_row = [(row, left, row, right) for row in range(top, bottom + 1)]
    by_column = [(top, col, bottom, col) for col in range(left, right + 1)]
    area = given["locationRange"]
    count = (area[2] - area[0] + 1) * (area[3] - area[1] + 1)
    ways = (by_row, by_column) if area[1] == area[3] else (by_column, by_row)
    lines = next((way for way in ways if len(way) == count), None)
    if not lines:
        raise Failure(f"locationRange has {count} cells. It needs one for each row, or each column, of dataRange.")
    options: Options = {
        "location": [xl_rowcol_to_cell(*cell) for cell in cells_in(area)],
        "range": [source.reference(line) for line in lines],
        "type": given.get("type", "line").replace("winLoss", "win_loss"),
        "series_color": f"#{given.get('color', book.theme.accent1)}",
        "markers": given.get("markers"),
        "weight": given.get("lineWeight"),
    }
    for point, theirs in _POINTS.items():
        options[theirs] = given.get(f"show{point.title()}", f"{point}Color" in given)
        options |= colours(given, {f"{point}Color": f"{point}_color"})
    worksheet.add_sparkline(*area[:2], options)


def hyperlink(book: Book, worksheet: Any, given: Options) -> None:
    if "sheet" in given:
        cell = given.get("cell", {"row": 1, "col": 1})
        target = f"internal:{quote_sheetname(book.sheet(given['sheet']).name)}!"
        target += xl_rowcol_to_cell(cell["row"] - 1, cell["col"] - 1)
    elif scheme := re.match(r"https?://|ftps?://|mailto:", given["url"], re.I):
        target = scheme[0].lower() + given["url"][scheme.end() :]
    else:
        raise Failure(f"{given['url'][:80]!r} is not an http, https, ftp or mailto address, nor {{sheet, cell}}.")
    worksheet.write_url(*given["area"][:2], target, tip=given.get("tooltip"))


def protect(worksheet: Any, given: Options) -> None:
    names = {key: re.sub("(?=[A-Z])", "_", key).lower().removeprefix("allow_") for key in given if key != "password"}
    allowed = {name.replace("filter", "autofilter"): given[key] for key, name in names.items()}
    worksheet.protect(given.get("password", ""), allowed)


def apply_settings(worksheet: Any, given: Options) -> None:
    rows, columns = given.get("freezeRows", 0), given.get("freezeColumns", 0)
    if rows or columns:
        worksheet.freeze_panes(rows, columns)
    if rows:
        worksheet.repeat_rows(0, rows - 1)
    if given.get("fitToWidth") or given.get("fitToHeight"):
        worksheet.fit_to_pages(given.get("fitToWidth", 0), given.get("fitToHeight", 0))
    margins = dict(given.get("margins", {}))
    for name, write in ("header", worksheet.set_header), ("footer", worksheet.set_footer):
        if name in given or name in margins:
            with at("setHeaderFooter"):
                write(_codes(given.get(name, "")), {"margin": margins.pop(name, 0.3)})
    worksheet.set_margins(**margins)
    setters: dict[str, Callable[[Any], None]] = {
        "autoFilter": lambda area: worksheet.autofilter(*area),
        "printArea": lambda area: worksheet.print_area(*area),
        "tabColor": lambda colour: worksheet.set_tab_color(f"#{colour}"),
        "orientation": lambda way: worksheet.set_landscape() if way == "landscape" else worksheet.set_portrait(),
        "paperSize": worksheet.set_paper,
        "scale": worksheet.set_print_scale,
    }
    for name, setter in setters.items():
        if name in given:
            setter(given[name])


def fit_paper(worksheet: Any, given: Options, pixels: float) -> None:
    """By default a sheet is printed one page wide, so that no chart is cut in two, if that stays legible."""
    if PAPER < pixels < PAPER * 3 and given.keys().isdisjoint(("fitToWidth", "fitToHeight", "scale", "printArea")):
        worksheet.fit_to_pages(1, 0)
        if pixels > PAPER * 1.3 and "orientation" not in given:
            worksheet.set_landscape()


def _codes(text: str) -> str:
    """The & of "R&D" or "Q & A" is text, unless the whole is written in sections, as "&LLeft&RRight" is."""
    if text and not text.startswith(("&L", "&C", "&R")):
        text = "&C" + re.sub(r"&&|(?<=[^\W\d_])(?<!&.)&", "&&", text)
    return re.sub(r'&&|&(?![A-Z\d"\[])', "&&", text)
