"""Sets the text of boxes: styles it, shrinks it until it fits, and continues what still does not."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from wardian.documents.pptx.canvas import Canvas
from wardian.documents.pptx.deck import Box, Frame, Paragraph, Run
from wardian.documents.pptx.measure import Ruler, paginate, scaled
from wardian.documents.pptx.template import Slot, Style

_SCALES = [step / 20 for step in range(20, 7, -1)]
_LEAST_TO_FLOW = 0.75
_TOO_LONG_TO_SHRINK = 30_000
_WIDER_FONT = 1.25
"""A figure must not break even where its font is missing, and one as wide as Verdana stands in."""
_TOKENS = {"Comment": "muted", "Keyword": "accent1", "String": "accent2", "Number": "accent3", "Function": "accent3"}


def slot_of(box: Box, canvas: Canvas) -> Slot | None:
    """The placeholder whose place and style it takes."""
    return canvas.layout.slots.get(box.role) if box.inherit else None


def style_of(box: Box, paragraph: Paragraph, canvas: Canvas) -> Style:
    if slot := slot_of(box, canvas):
        return slot.styles[min(paragraph.level, len(slot.styles) - 1)]
    listed = paragraph.bullet in ("dot", "number")
    hang = box.size / 72
    size = max(box.size - 2 * paragraph.level, min(box.size, 12))
    before = box.size * (0.2 if paragraph.level else 0.5) if listed else box.gap
    return Style(size, box.font, box.bold, False, hang * (paragraph.level + 1), hang, before, 0, box.leading)


def typeset(box: Box, canvas: Canvas) -> None:
    """Gives every paragraph its indents and spacing, and every run its size and font."""
    if slot := slot_of(box, canvas):
        box.x, box.y, box.w, box.h = slot.frame.x, slot.frame.y, slot.frame.w, slot.frame.h
        box.padding, box.leading, box.color = slot.padding, slot.styles[0].leading, None
        box.valign = "top" if slot.anchor == "t" else "bottom" if slot.anchor == "b" else "middle"
        box.align = "center" if slot.align == "ctr" else "right" if slot.align == "r" else "left"
        if slot.loose:
            box.size, box.font, box.bold = slot.styles[0].size, slot.styles[0].font, slot.styles[0].bold
            box.inherit, box.leading, box.force = False, 1, True
            box.color = slot.colour if canvas.theme.bg == canvas.layout.background else None
    elif box.form and not box.padding:
        box.padding = [0, 0]
    if box.language:
        _highlight(box, canvas)
    counts: dict[int, Paragraph] = {}
    for paragraph in box.paragraphs:
        style = style_of(box, paragraph, canvas)
        paragraph.runs = paragraph.runs or [Run("")]
        for run in paragraph.runs:
            run.size, run.font, run.italic = run.size or style.size, run.font or style.font, run.italic or box.italic
            run.bold = style.bold if run.bold is None else run.bold
            run.color = run.color or box.color or ("accent1" if run.url else None)
        paragraph.before, paragraph.after = style.before, paragraph.after or style.after
        ems = {"number": 1.7, "line": 1.2 + 0.6 * len(str(len(box.paragraphs)))}.get(paragraph.bullet, 0)
        paragraph.hang = style.hang if paragraph.bullet == "dot" else ems * style.size / 72
        paragraph.margin = max(style.margin - style.hang, 0) + paragraph.hang
        if paragraph.bullet == "number" and paragraph.level:
            paragraph.margin += 0.5 * style.size / 72
        last = counts.get(paragraph.level)
        counts = {level: each for level, each in counts.items() if level < paragraph.level}
        if paragraph.bullet in ("number", "line"):
            paragraph.ordinal = last.ordinal + 1 if last and last.start == paragraph.start else paragraph.start
            counts[paragraph.level] = paragraph
    if box.paragraphs and not slot:
        box.paragraphs[0].before = box.paragraphs[-1].after = 0


def _highlight(box: Box, canvas: Canvas) -> None:
    from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]
    from pygments.util import ClassNotFound  # type: ignore[import-untyped]

    try:
        lexer = get_lexer_by_name(box.language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        canvas.note(box, f"is not coloured: there is no language {box.language!r}.")
        return
    rows = [paragraph for paragraph in box.paragraphs if paragraph.bullet]
    lines: list[list[Run]] = [[]]
    for kind, words in lexer.get_tokens("\n".join(row.text for row in rows)):
        colour = next((_TOKENS[name] for name in kind if name in _TOKENS), None)
        for index, part in enumerate(words.split("\n")):
            lines += [[]] * bool(index)
            if lines[-1] and (lines[-1][-1].color == colour or not part.strip()):
                lines[-1][-1].text += part
            elif part:
                lines[-1].append(Run(part, color=colour))
    for row, runs in zip(rows, lines, strict=False):
        if "".join(run.text for run in runs) == row.text:  # Some lexers drop or rewrite text.
            row.runs = runs


class _Fitting:
    def __init__(self, box: Box, canvas: Canvas) -> None:
        slot = slot_of(box, canvas)
        left, top, right, bottom = box.insets
        inner = 0.72 if box.form and not box.outline else 1  # Text is set in the rectangle inside a round shape.
        self.box, self.ruler = box, Ruler(canvas.theme, box.spacing, box.leading, bool(slot and slot.styles[0].caps))
        self.width = box.w * inner - left - right
        self.wrap_at = self.width if box.wrap else float("inf")
        self.margins = box.h * (1 - inner) + top + bottom
        # The white above and below a line's letters may jut out, as may all padding if there is no edge to see.
        self.slack = 0.25 * self.ruler.pitch(box.paragraphs[0]) * (not box.flow)
        self.slack += 0 if box.fill or box.flow else top + bottom

    def height(self, paragraphs: Sequence[Paragraph]) -> float:
        return sum(self.ruler.height(each, self.wrap_at) for each in paragraphs) + self.margins

    def excess(self, paragraphs: Sequence[Paragraph]) -> float:
        return self.height(paragraphs) - self.slack - self.box.h

    def unbroken(self) -> float:
        """The scale at which no word or line of code has to be broken."""
        ruler, paragraphs = self.ruler, self.box.paragraphs
        widest = max(ruler.width(p) if p.bullet in ("code", "line") else ruler.widest_word(p) for p in paragraphs)
        return self.width / (widest + 0.01) if self.box.wrap else 1

    def scale(self) -> float:
        box = self.box
        if not box.shrink:
            return 1
        least = _LEAST_TO_FLOW if box.flow else _SCALES[-1]
        if sum(len(each.text) + 50 for each in box.paragraphs) > _TOO_LONG_TO_SHRINK:
            return least
        most = max(self.unbroken(), least)
        scales = (scale for scale in _SCALES if least <= scale <= most)
        # What must be continued anyway is set as large as its number of slides allows.
        slides = math.ceil(self.height([scaled(each, least) for each in box.paragraphs]) / box.h) if box.flow else 1
        spare = box.h * (0.85 * slides - 1) if slides > 1 else 0
        return next((s for s in scales if self.excess([scaled(each, s) for each in box.paragraphs]) <= spare), least)


def fit(group: Sequence[Box], later: Frame | None, canvas: Canvas) -> list[list[Box]]:
    """Each box's pieces, one for each slide that it takes. `later` is the height and place on further slides."""
    fittings = [_Fitting(box, canvas) for box in group]
    wholes = [(each, at) for each in fittings for at, p in enumerate(each.box.paragraphs) if p.whole]
    ratios = (each.width / (each.ruler.width(each.box.paragraphs[at]) * _WIDER_FONT + 0.01) for each, at in wholes)
    narrowing = max(min([1, *ratios]), 0.35)
    for each, at in wholes:
        each.box.paragraphs[at] = scaled(each.box.paragraphs[at], narrowing)
    scale = min(each.scale() for each in fittings)
    if scale < _LEAST_TO_FLOW and group[0].role not in ("ftr", "sldNum"):
        tightest = min(fittings, key=_Fitting.scale).box
        canvas.note(tightest, f"was shrunk to {scale:.0%} to fit. Shorten it or give it more room.")
    pieces = [_pieces(each, scale, later or each.box, canvas) for each in fittings]
    hugging = [
        (each, piece) for each, own in zip(fittings, pieces, strict=True) for piece in own if each.box.hug is not None
    ]
    tallest = max((max(each.height(piece.paragraphs), each.box.hug or 0) for each, piece in hugging), default=0)
    for each, piece in hugging:
        spare = max(piece.h - (tallest if len(group) > 1 else max(each.height(piece.paragraphs), piece.hug or 0)), 0)
        piece.y += spare / 2 if piece.stay and piece.valign == "middle" else 0
        piece.h -= spare
    return pieces


def _pieces(fitting: _Fitting, scale: float, later: Frame, canvas: Canvas) -> list[Box]:
    box, ruler, width = fitting.box, fitting.ruler, fitting.wrap_at
    paragraphs = [scaled(each, scale) for each in box.paragraphs]
    if (excess := fitting.excess(paragraphs)) > 0 and box.flow:
        rooms = box.h - fitting.margins, later.h - fitting.margins
        parts = (part for each in paragraphs for part in ruler.cut(each, width, min(rooms)))
        first, *others = paginate(parts, lambda each: ruler.height(each, width), *rooms)
        return [replace(box, paragraphs=first), *(replace(box, paragraphs=p, y=later.y, h=later.h) for p in others)]
    if excess <= 0.02 and max(map(ruler.widest_word, paragraphs)) > width + 0.01 and not box.flow:
        canvas.note(box, "is too narrow, so a word is broken. Make it wider.")
    elif excess > 0.02:
        canvas.note(box, f"overflows its box by {excess:.2f} in. Shorten it or give it more room.")
    return [replace(box, paragraphs=paragraphs)]


def inked(box: Box, canvas: Canvas) -> Frame:
    """Where its letters are."""
    fitting, (left, top, right, bottom) = _Fitting(box, canvas), box.insets
    w = min(max(map(fitting.ruler.width, box.paragraphs)), fitting.wrap_at)
    h = fitting.height(box.paragraphs) - fitting.margins
    across = {"center": 0.5, "right": 1}.get(box.align, 0) * (box.w - left - right - w)
    down = {"middle": 0.5, "bottom": 1}.get(box.valign, 0) * (box.h - top - bottom - h)
    white = 0.15 * min(fitting.ruler.pitch(box.paragraphs[0]), fitting.ruler.pitch(box.paragraphs[-1]))
    return Frame(box.x + left + across, box.y + top + down + white, w, h - 2 * white)
