"""The utility modules through gate and log, beside Python's own libraries doing the same work in this process.

Times are CPU milliseconds of this process and its children. The cost of the handler without the call is taken off.
"""

import base64
import io
import os
import random
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from html.parser import HTMLParser
from xml.sax.saxutils import escape

import psutil
from markdown_it import MarkdownIt

from wardian import Agent

SIZES = {"1 KB": 1_000, "2 MB": 2_000_000}
ENOUGH_MS = 150
"""A child's CPU time comes in ticks of 10 ms, so calls are repeated until they take this long."""
ROW = "<div><p>{0} &amp; <b>{1}</b> grow in the <a href='/{2}'>shade</a> of older trees, by the river.</p></div>\n"
NOTE = "## {0}\n\nSome *{1}* grow in the [shade](/{2}) of older trees, by the river.\n\n- damp\n- dark\n\n"
HANDLER = """
import {{ encode, decode }} from "ha:base64"; import {{ crc32 }} from "ha:crc32"; import * as s from "ha:str-bytes";
import {{ escapeXml }} from "ha:xml-escape"; import {{ deflate, inflate }} from "ha:ziplib";
import {{ createZip, readZip }} from "ha:zip-format"; import * as h from "ha:html"; import * as m from "ha:markdown";
import {{ detectImageDimensions }} from "ha:image";
export default ({{ text, calls }}) => {{
  const input = {prepare};
  for (let i = 0; i < calls; i++) {call};
}};"""


def sample(template: str, size: int) -> str:
    draw = random.Random(0).randrange
    return "".join(template.format(*(f"{draw(1 << 16):x}" for _ in "abc")) for _ in range(size // 80))[:size]


def pack(data: bytes) -> bytes:
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data)
    return output.getvalue()


def cases(html: str, markdown: str) -> list[tuple[str, str, str, Callable[[], object] | None]]:
    """Each is a call, the expression for its input, the text that goes in, and the peer."""
    data, as_bytes, zipping = html.encode(), "s.strToBytes(text)", 'createZip([{name: "a", data: input}])'
    encoded, deflated, packed = base64.b64encode(data), zlib.compress(data, wbits=-15), pack(data)
    return [
        ("encode(input)", as_bytes, html, lambda: base64.b64encode(data)),
        ("decode(input)", "text", encoded.decode(), lambda: base64.b64decode(encoded)),
        ("crc32(input)", as_bytes, html, lambda: zlib.crc32(data)),
        ("s.strToBytes(input)", "text", html, None),
        ("s.strToUtf8Bytes(input)", "text", html, None),
        ("s.bytesToStr(input)", as_bytes, html, None),
        ("escapeXml(input)", "text", html, lambda: escape(html)),
        ("deflate(input)", as_bytes, html, lambda: zlib.compress(data)),
        ("inflate(input)", "decode(text)", base64.b64encode(deflated).decode(), lambda: zlib.decompress(deflated, -15)),
        (zipping, as_bytes, html, lambda: pack(data)),
        (
            "readZip(input)",
            "decode(text)",
            base64.b64encode(packed).decode(),
            lambda: zipfile.ZipFile(io.BytesIO(packed)).read("a"),
        ),
        ("h.htmlToText(input)", "text", html, lambda: HTMLParser().feed(html)),
        ("h.extractLinks(input)", "text", html, lambda: HTMLParser().feed(html)),
        ("m.markdownToHtml(input)", "text", markdown, partial(MarkdownIt().render, markdown)),
        ("m.markdownToText(input)", "text", markdown, None),
        ("detectImageDimensions(input)", as_bytes, "GIF89a" + html, None),
    ]


def cpu_ms(work: Callable[[], object]) -> float:
    def used() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in [psutil.Process(), *psutil.Process().children(True)])

    before = used()
    work()
    return (used() - before) * 1000


def per_call(run: Callable[[int], object]) -> float:
    idle, calls = cpu_ms(partial(run, 0)), 1
    while (spent := cpu_ms(partial(run, calls)) - idle) < ENOUGH_MS:
        calls *= 3
    return spent / calls


def repeat(work: Callable[[], object], calls: int) -> None:
    for _ in range(calls):
        work()


def execute(agent: Agent, code: str, text: str, calls: int) -> None:
    result = agent.execute(code, {"text": text, "calls": calls})
    assert result.status == "completed", result.error


def main() -> None:
    agent = Agent()
    print(f"{'':40}{'input':>8}{'ms':>10}{'peer':>10}{'ratio':>8}")
    for label, size in SIZES.items():
        for call, prepare, text, peer in cases(sample(ROW, size), sample(NOTE, size)):
            code = HANDLER.format(prepare=prepare, call=call)
            run = partial(execute, agent, code, text)
            run(1)
            ours = per_call(run)
            line = f"{call:40}{label:>8}{ours:10.3f}"
            if peer:
                theirs = per_call(partial(repeat, peer))
                line += f"{theirs:10.3f}{ours / theirs:8.2f}"
            print(line, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"WARDIAN_HOME": home, "WARDIAN_WORKCACHE": "off"}
        main()
