"""Runs to crash. A program is a list of (runner, operations), and a runner is a handler, a composite or the model."""

import asyncio
import os
from itertools import count
from typing import Any

from hypothesis import strategies as st

from wardian import Context, Failure, tool
from wardian.plugins import fs_read, fs_write
from wardian.testing import call, js, together

FILES = {"a": (0o644, b"first\n"), "b": (0o755, b"second\n" * 900), "d": (0o775, None), "d/c": (0o600, b"third\n")}
OUTSIDE = ("pay", "sign", "book", "ship")

HANDLER = """
import * as fs from "host:fs-write";
import { readFile, listDir } from "host:fs-read";
import * as tools from "host:tools";
import { all, sleep } from "ha:runtime";
import * as state from "ha:shared-state";

const direct = {
  write: fs.writeFile, append: fs.appendFile, mkdir: fs.mkdir, remove: fs.remove, rename: fs.rename,
  read: readFile, list: listDir, sleep,
};
const resolve = ([name, ...args]) => (direct[name] ? [direct[name], ...args] : [tools[name], { tag: args[0] }]);
const special = {
  all: (...items) => all(items.map(resolve)).filter((_, index) => direct[items[index][0]]),
  measure: (path) => fs.appendFile("sizes", `${readFile(path).content?.length}\\n`),
  draw() {
    const drawn = `<${Math.random()} ${crypto.randomUUID()} ${Date.now()}>\\n`;
    fs.appendFile("drawn", drawn);
    fs.appendFile("drawn again", drawn);
  },
  count() {
    state.set("count", (state.get("count") ?? 0) + 1);
    return fs.appendFile("counts", `${state.get("count")}\\n`);
  },
  throw() {
    throw new Error("a slip");
  },
};
export default ({ operations }) =>
  operations.map(([name, ...args]) => {
    if (special[name]) return special[name](...args);
    const [host, ...given] = resolve([name, ...args]);
    const result = host(...given);
    return direct[name] ? result : null;
  });
"""


@tool
async def pay(ctx: Context, tag: str) -> str:
    return await ctx.context.send(f"pay {tag}")


@tool(approval=True)
async def sign(ctx: Context, tag: str) -> str:
    return await ctx.context.send(f"sign {tag}")


@tool(effect="idempotent")
async def book(ctx: Context, tag: str) -> str:
    return await ctx.context.send(f"book {tag}", ctx.idempotency_key)


async def was_shipped(ctx: Context, tag: str):
    return f"ship {tag}" in ctx.context.received and f"ship {tag} done"


async def recall(ctx: Context, tag: str):
    await ctx.context.send(f"recall {tag}")


@tool(reconcile=was_shipped, compensate=recall)
async def ship(ctx: Context, tag: str) -> str:
    return await ctx.context.send(f"ship {tag}")


@tool(effect="read")
async def roll() -> str:
    return f"<{os.urandom(8).hex()}>\n"


_TOOLS = {
    "write": fs_write.write_file,
    "append": fs_write.append_file,
    "mkdir": fs_write.mkdir,
    "remove": fs_write.remove,
    "rename": fs_write.rename,
    "read": fs_read.read_file,
    "list": fs_read.list_dir,
    "pay": pay,
    "sign": sign,
    "book": book,
    "ship": ship,
}


@tool(effect="composite")
async def compose(ctx: Context, operations: list[Any]) -> list[Any]:
    async def perform(name, *args):
        match name:
            case "throw":
                raise ValueError("a slip")
            case "all":
                return await asyncio.gather(*(perform(*item) for item in args))
            case "draw" | "count":
                drawn = await ctx.call(roll)
                return [await perform("append", path, drawn) for path in ("drawn", "drawn again")]
            case "measure":
                return await perform("append", "sizes", f"{len(str(await perform('read', *args)))}\n")
        try:
            result = await ctx.call(_TOOLS[name], **dict(zip(_TOOLS[name].parameters, args, strict=False)))
        except Failure as failure:
            return str(failure)
        return None if name in OUTSIDE else result

    return [await perform(*operation) for operation in operations]


TOOLS = [pay, sign, book, ship, roll, compose]


def script(program):
    """The model's replies. After code that throws, it sends the same code without the slip."""
    for runner, operations in program:
        if runner == "model":
            yield together(*(_model_call(*operation) for operation in operations))
            continue
        while True:
            event = {"operations": operations}
            yield js(HANDLER, event) if runner == "handler" else call("compose", **event)
            if ["throw"] not in operations:
                break
            slip = operations.index(["throw"])
            operations = operations[:slip] + operations[slip + 1 :]
    yield "done"


def _model_call(name, *args):
    if name == "bash":
        return call("execute_bash", command=args[0])
    if name == "write":
        return call("write_output", path=args[0], content=args[1])
    return call("read_input", path=args[0]) if name == "read" else call(name, tag=args[0])


def outside_writes(program):
    flat = (item for _, steps in program for step in steps for item in (step[1:] if step[0] == "all" else [step]))
    return sorted(f"{item[0]} {item[1]}" for item in flat if item[0] in OUTSIDE)


@st.composite
def programs(draw, outside=True, size=6):
    tags = count()
    path = st.sampled_from(["a", "b", "n", "d/c", "d/n", "e/n"])
    folder = st.sampled_from(["d", "e", "d/f"])
    tag = st.builds(lambda: f"t{next(tags)}")
    text = st.builds(lambda tag, times: f"[{tag}]{'é' * times}\n", tag, st.sampled_from([0, 0, 100, 3000]))
    text |= st.sampled_from(["same\n", "first\n", ""])

    def operation(name, *arguments):
        return st.tuples(st.just(name), *arguments).map(list)

    write, read = operation("write", path, text), operation("read", path)
    sent = [operation(name, tag) for name in OUTSIDE if outside]
    plain = st.one_of(
        operation("append", path, text),
        write,
        *sent,
        operation("rename", path, path),
        operation("mkdir", folder),
        operation("remove", path | folder),
        read,
        operation("list", st.just(".") | folder),
    )
    batch = st.lists(plain, min_size=2, max_size=4).map(lambda items: ["all", *items])
    step = st.one_of(plain, plain, batch, operation("measure", path), *map(operation, ("draw", "count", "throw")))
    code = st.tuples(st.sampled_from(["handler", "handler", "composite"]), st.lists(step, min_size=2, max_size=size))
    model = st.tuples(st.just("model"), st.lists(st.one_of(write, read, *sent), min_size=1, max_size=3))
    return draw(st.lists(st.one_of(code, code, model), min_size=1, max_size=3))
