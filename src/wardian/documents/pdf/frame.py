"""The room and the style that an element inherits, and text as the template takes it."""

import re
import unicodedata
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from wardian.core.failures import Failure
from wardian.documents import fonts
from wardian.documents.blocks import Run, is_right_to_left, plain, stray_markdown
from wardian.documents.pdf.typefaces import Typeface, typeface
from wardian.documents.theme import LARGE_CONTRAST, Theme, contrast, mix, readable

Node = dict[str, Any]

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")
_NEW_LINE = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_WORD = re.compile(rf"(?:[^ \n{fonts.UNSPACED}]|[\u3001-\u303f\uff01-\uff0f])+")
_OWN_WORD = re.compile(rf"([{fonts.UNSPACED}]|[^ \n{fonts.UNSPACED}]+)")
_LINK = re.compile(r"(https?://|mailto:|tel:)\S{1,7000}\Z", re.I)
_WIDEST_EM = 1.1


def clean(text: str) -> str:
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub("", _NEW_LINE.sub("\n", text)).expandtabs(4)


class Book:
    """What the whole document shares."""

    def __init__(self, own_fonts: dict[str, bytes]) -> None:
        self.styles: dict[tuple[str, float, str, bool, bool, float], int] = {}
        self.pictures: dict[bytes, tuple[int, str, float, float]] = {}
        self.findings: list[str] = []
        self.characters: dict[str, str] = {}
        """Those of text that is not ASCII, alone and with their accents, and where each first stands."""
        self._own_fonts = own_fonts
        self._typefaces: dict[str, Typeface] = {}

    def line_height(self, style: int) -> float:
        _, size, *_, ratio = next(islice(self.styles, style, None))
        return size * ratio

    def typeface(self, name: str) -> Typeface:
        if name not in self._typefaces:
            self._typefaces[name] = typeface(name, self._own_fonts)
            if name in ("Symbol", "ZapfDingbats"):
                self.findings.append(f"{name} does not turn letters into signs. Write the signs themselves: α, ✓.")
        return self._typefaces[name]


class Frame(Struct, frozen=True):
    """`height` is that of a page's content. `scale` applies to lengths of the description, and is in `size` already."""

    book: Book
    theme: Theme
    place: str
    width: float
    height: float
    background: str
    font: str
    size: float = 11
    scale: float = 1
    color: str = "fg"
    line_height: float = 1.45
    bold: bool = False
    italic: bool = False

    def but(self, **changes: Any) -> "Frame":
        """None leaves a field as it is."""
        changes = {name: value for name, value in changes.items() if value is not None}
        return replace(self, **changes) if changes else self

    def narrowed(self, width: float) -> "Frame":
        if width < 8:
            raise Failure("There is no room for the content. Use fewer columns or smaller margins.")
        return replace(self, width=width)

    def paint(self, color: str) -> str:
        theme = self.theme
        match color:
            case "fg" | "muted" | "surface" | "rule":
                return str(getattr(theme, color))
            case "accent":
                return theme.accent1
            case "highlight":
                return theme.accent1 if theme.is_dark else theme.bg
            case "tint":
                return mix(theme.bg, theme.accent1, 0.16 if theme.is_dark else 0.08)
            case "panel":
                return mix(theme.bg, theme.accent1, 0.28) if theme.is_dark else theme.accent1
        return color

    def ink(self, color: str) -> str:
        """For text. On a fill that is far from the page's colour, plain text is the page's opposite or the page's."""
        if color == "fg" and contrast(self.theme.fg, self.background) < LARGE_CONTRAST * 2:
            return max("FFFFFF", "111111", key=lambda ink: contrast(ink, self.background))
        if color in ("good", "bad"):
            return readable("1E8E4E" if color == "good" else "D93636", self.background)
        painted = self.paint(color)
        return color if painted == color else readable(painted, self.background)

    def metrics(self) -> fonts.Metrics:
        return self.book.typeface(self.font).metrics(self.bold)

    def measure(self, text: str) -> float:
        return self.metrics().width(text, self.size)

    def style(self) -> int:
        face, styles = self.book.typeface(self.font), self.book.styles
        bold, italic = self.bold or face.bold, self.italic or face.italic
        return styles.setdefault(
            (face.family, self.size, self.ink(self.color), bold, italic, self.line_height), len(styles)
        )

    def of_run(self, run: Run) -> "Frame":
        return self.but(
            bold=run.bold or None,
            italic=run.italic or None,
            color=run.color or ("accent" if run.link and _LINK.match(run.link) else None),
            font="Courier" if run.code else None,
            size=run.font_size * self.scale if run.font_size else self.size * 0.92 if run.code else None,
        )

    def runs(self, runs: list[Run]) -> list[Any]:
        nodes = [self._run(run) for run in runs]
        if len(runs) > 1 and len(self._cut_long_words(plain(runs))) > 1:  # A long word may span runs.
            return [each for node in nodes for each in (node, ["", ""])][:-1]
        return nodes

    def _run(self, run: Run) -> Any:
        frame = self.of_run(run)
        link = run.link if run.link and _LINK.match(run.link) else None
        words = frame.words(run.text)
        if frame is self and not (run.underline or run.strike):
            return words
        marks = {"link": link, "underline": run.underline or bool(link), "strike": run.strike}
        return {"words": words, "style": frame.style()} | {mark: value for mark, value in marks.items() if value}

    def words(self, text: str) -> str | list[Any]:
        """A string, or pieces between which a line may break: typst would let a long word run out of its box."""
        text = clean(text)
        if self.font != "Courier":
            self.book.findings += (f"{self.place} {finding}" for finding in stray_markdown(text))
        pieces = [text]
        if len(text) * self.size * _WIDEST_EM > self.width:
            pieces = self._cut_long_words(text)
        if own := self.book.typeface(self.font).own:
            ink = self.ink(self.color)
            parts = [part for piece in pieces for part in _OWN_WORD.split(piece) if part]
            return [
                (part.strip() and own.outline(part, ink, self.bold, self.italic)) or self._noted(part) for part in parts
            ]
        self._noted(text)
        return text if len(pieces) == 1 else pieces

    def label(self, text: str, x: float, y: float, align: str = "left", **more: Any) -> Node:
        """One line that never wraps, with its baseline at `y`."""
        room = self.measure(text) * 2 + 50
        words = self.but(width=room).words(text)
        node = {"is": "label", "words": words, "style": self.style(), "x": x, "y": y, "align": align, "room": room}
        return node | {"rtl": is_right_to_left(text), "angle": 0} | more

    def _noted(self, text: str) -> str:
        if not text.isascii():
            found = set(text)
            if marks := "".join(sorted(each for each in found if unicodedata.category(each)[0] == "M")):
                found.update(re.findall(f".[{marks}]+", text))
            self.book.characters.update(dict.fromkeys(found.difference(self.book.characters), self.place))
        return text

    def _cut_long_words(self, text: str) -> list[str]:
        safe = self.width / self.size / _WIDEST_EM
        if max(map(len, text.split(" "))) <= safe:
            return [text]
        pieces, start, metrics = [], 0, self.metrics()
        for word in _WORD.finditer(text):
            if len(word[0]) > safe and metrics.width(word[0], self.size) > self.width:
                end = word.start()
                for part in list(metrics.split(word[0], self.size, self.width * 0.98))[:-1]:
                    end += len(part)
                    pieces.append(text[start:end])
                    start = end
        return [*pieces, text[start:]]
