"""How soon the prompt appears, beside `import asyncio`, and how the cost of drawing an answer grows with its length."""

import io
import os
import sys
import tempfile
import time
from pathlib import Path

import pexpect
from rich.console import Console

from wardian.cli.terminal.screen import Screen

ROUNDS = 9
PROMPT_TARGET, GROWTH_TARGET = 5, 1.5
SHAPES = {
    "mixed": "## Part\n\n**Bold** words, `code`, a [link](https://a.org).\n\n- one\n- two\n\n```js\nf(1)\n```\n\n",
    "one paragraph": "Some **bold** words and `code`. ",
    "one code block": "const total = rows.map((row) => row.amount * 2);\n",
    "one list": "- an item with a few *words* in it\n",
    "one table": "| North | 1,234.50 | up |\n",
}
OPENINGS = {"one code block": "```js\n", "one table": "| a | b | c |\n|-|-|-|\n"}


def until(pattern, command, *args):
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"WARDIAN_HOME": home, "WARDIAN_MODEL": "openai:unused", "TERM": "xterm"}
        began = time.perf_counter()
        child = pexpect.spawn(str(command), list(args), env=env)
        child.expect(pattern)
        seconds = time.perf_counter() - began
        child.close(force=True)
    return seconds


def draw(text):
    """CPU seconds, in pieces of 4 characters, with a redraw for every 200: a model that writes 500 tokens a second."""
    console = Console(file=io.StringIO(), force_terminal=True, width=100, height=40)
    screen, began = Screen(console), time.process_time()
    for at in range(0, len(text), 4):
        screen.markdown(text[at : at + 4])
        if at % 200 == 0:
            console.print(screen.coming())
    screen.flush()
    return time.process_time() - began


def main():
    wardian = Path(sys.executable).with_name("wardian")
    pairs = [
        (until(pexpect.EOF, sys.executable, "-c", "import asyncio"), until("leaves.*>", wardian)) for _ in range(ROUNDS)
    ]
    bare, prompt = map(min, zip(*pairs, strict=True))
    print(f"prompt: {prompt * 1000:.0f} ms, {prompt / bare:.1f} times `import asyncio` (target: {PROMPT_TARGET})")
    met = prompt / bare <= PROMPT_TARGET
    draw(SHAPES["mixed"])
    for name, unit in SHAPES.items():
        small, large = (draw(OPENINGS.get(name, "") + unit * (size // len(unit))) for size in (25_000, 100_000))
        growth = large / small / 4
        print(
            f"{name}: 100 KB in {large:.2f} s, {growth:.2f} times the cost per byte of 25 KB (target: {GROWTH_TARGET})"
        )
        met &= growth <= GROWTH_TARGET
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
