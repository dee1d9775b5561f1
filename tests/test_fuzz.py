"""Our own parsers give a result or their own error for any input, in time that grows as the input does.

Each is wrapped as a function of bytes, so a coverage-guided fuzzer can take the same functions and samples.
"""

import asyncio
import json
import random
import re
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import loopback
import msgspec
import pytest
from loopback import block, chunk, item, stop
from yarl import URL

from wardian.core.failures import Failure, UsageError
from wardian.core.limits import Limits
from wardian.core.values import encode
from wardian.core.workflow import guards
from wardian.models.anthropic import Messages
from wardian.models.assembly import Assembly
from wardian.models.draft import Draft
from wardian.models.endpoint import Endpoint
from wardian.models.model import Reply
from wardian.models.ollama import OllamaChat
from wardian.models.openai import ChatCompletions
from wardian.models.responses import Responses
from wardian.packs import load, reader
from wardian.runtime import script
from wardian.sandbox import child_main, link, protocol, reference
from wardian.sandbox.child import Child
from wardian.sandbox.execution import Execution
from wardian.sandbox.job import HostReply, Job
from wardian.sandbox.microvm.bundle import Bundle, Refused
from wardian.sandbox.process import Process
from wardian.sandbox.worker import Worker
from wardian.skills import front_matter

ENDPOINT = Endpoint(URL("http://127.0.0.1:1"), "", "KEY", "URL")
MODULE = """\
import d, { a as b, "x y" as c } from "ha:m"; import * as all from "host:h";
export { b as e }; export * from "ha:m"; export * as n from "ha:m"; export const { p, q: [r = 1, ...s] } = import.meta;
/** Is it.
 * @typedef {object} T
 * @param {import("ha:m").T} [o.a=1] - so
 * @returns {{a: T}} it */
export function doc(o = {}) {}
export class K { async m(x) { await x; } }
export default async function (event) { return all.f(async (x) => x, Math.max(1, ...event)); }
"""


def guard(data):
    scope = {"variables": {"a": [1, "2", [None]], "s": "text", "n": 10**400}, "input": {"a": {"b": 1.5}}}
    with suppress(UsageError):
        assert isinstance(guards.parse.__wrapped__(data.decode(errors="replace"))(scope), bool)


def skill(data):
    with suppress(Failure):
        msgspec.json.encode(front_matter.split(data.decode(errors="replace")))


def script_header(data):
    with suppress(UsageError):
        for call in script.calls_of(data.decode(errors="replace"), {}):
            assert isinstance(json.loads(call.arguments), dict)


def pack(data):
    with suppress(UsageError):
        msgspec.json.encode(load.load(data))


def pack_json(data):
    with suppress(UsageError):
        msgspec.json.encode(reader.read(data, "p.json").plain())


def assembled(wire, pieces):
    deltas = []
    assembly = Assembly(wire, ENDPOINT, draft := Draft(lambda *delta: deltas.append(delta)))
    try:
        for piece in (*pieces, b""):
            assembly.feed(piece)
        reply = draft.finish(wire.name)
    except Failure as failure:
        return str(failure).encode(), failure.category
    assert "".join(text for kind, text in deltas if kind == "text") == reply.message.text
    return reply


def stream(protocol, data):
    """However the bytes are split, the reply is the same, can be stored, and can be sent back."""
    wire, size = protocol("test:m"), len(data) % 7 + 1 if len(data) < 2000 else 1000
    reply = assembled(wire, [data] if data else [])
    assert reply == assembled(wire, (data[at : at + size] for at in range(0, len(data), size)))
    if isinstance(reply, Reply):
        assert msgspec.json.decode(msgspec.json.encode(reply), type=Reply) == reply
        assert all(0 <= count < 2**48 for count in msgspec.structs.astuple(reply.usage))
        assert all(isinstance(msgspec.json.decode(call.arguments), dict) for call in reply.message.calls)
        msgspec.json.decode(msgspec.json.encode(wire.encode(reply.message)))


class Played:
    """A process that has written `data` and ended."""

    def __init__(self, data):
        Process.__init__(self)
        self._output.feed_data(data)
        self._output.feed_eof()
        self._allowance = self._idle_rss = self._memory_mb = 1
        self._over_memory = False

    def _write(self, data):
        pass

    async def stop(self):
        return 1, ""


class PlayedWorker(Played, Worker):
    pass


class PlayedChild(Played, Child):
    async def _start(self):
        pass


class NoLocales:
    async def close(self):
        pass


@cache
def loop():
    return asyncio.new_event_loop()


def guest_frames(data):
    """A line is a header, a tab and a body; or `!` and bytes that are sent as they are."""

    async def host(calls):
        return [HostReply(error="no") if call.args else HostReply(encode(call.function)) for call in calls]

    async def play():
        lines = data.split(b"\n")
        frames = (line[1:] if line[:1] == b"!" else protocol.frame(*line.split(b"\t", 1)) for line in lines)
        job = Job(MODULE, limits=Limits(engine="process"), host_modules={"h": ["f"]}, user_modules={"m": MODULE})
        return await Execution(PlayedWorker(b"".join(frames)), job, host, NoLocales()).outcome()

    outcome = loop().run_until_complete(play())
    msgspec.json.encode([outcome, msgspec.Raw(outcome.result)])


def child_frames(data):
    async def host(*args):
        return args

    async def play():
        frames = (
            part[1:] if part[:1] == b"!" else child_main.SIZE.pack(len(part)) + part for part in data.split(b"\n")
        )
        await PlayedChild(b"".join(frames)).call("m:f", (), host, 60)

    with suppress(Failure):
        loop().run_until_complete(play())


def microvm_pieces(data):
    """What is cut into pieces for a micro-VM, and pushed back as its guest would, arrives whole."""
    monitor = pytest.importorskip("wardian.sandbox.microvm.monitor")
    header, body = encode(data.decode(errors="replace") * 90), data * 270
    pieces, relay = list(monitor._pieces(header, body)), monitor.Monitor.__new__(monitor.Monitor)
    assert all(len(encode(encode(piece).decode())) < 16_000 for piece in pieces)
    relay._header, relay._body = [], bytearray()
    for piece in pieces:
        relay._push(piece)
    assert ("".join(relay._header).encode(), relay._body) == (header, body)


def module(data):
    """As `module_info` describes it, and as `runs export` and the micro-VM link it."""
    source = data.decode(errors="replace")
    reference.describe(source, {})
    with suppress(ValueError):
        link.inline(source, json.dumps)
    with suppress(Refused):
        Bundle(lambda *_: "export const a = 1, f = 2; export { a as default, a as 'x y' }", {}).add("handler", source)


def sse(*events):
    return loopback.raw(*events).body


def called(**piece):
    return chunk(tool_calls=[piece])


def failed(kind="thrown", **fields):
    return json.dumps({"type": "failed", "kind": kind, **fields}).encode()


TURN = loopback.Turn(text="hi 🌿", reasoning="so", calls=(("look", {"a": [1.5, "é"]}),))
ERRORS = [sse({"type": "error", "error": {"code": 429, "message": "m"}}), b"error: no\r\n\r\n", b"<title>Gate</title>"]
DETAIL = {"type": "reasoning.text", "text": "t", "id": "c", "index": 0, "signature": "s"}
SIGNED = called(index=0, id="c", function={"name": "f", "arguments": {"a": 1}}, extra_content={"google": {"s": "x"}})
CALLS = b'{"type":"calls","calls":[{"module":"h","function":"f","args":[1,null],"binary":[[1,2]]}]}\tab\n'
IMPORTS = b'{"type":"import","specifier":"ha:m","referrer":"handler"}\n'
STACK = "Error\n    at f (ha:m:2:3)\n    at g (handler:4:50)"
EXAMPLE = (Path(__file__).parents[1] / "examples/packs/refunds/refunds.domain.yaml").read_bytes()
ASK = msgspec.msgpack.encode(child_main.Ask(["read", {"a": b"b"}, 1.5, 2**40]))

PARSERS = {
    "guard": (guard, [b"else: !(a.0 || variables.a.1 >= 2e1) && exists(input.a) || matches(s, '^[a-t]+(x)') && n<1"]),
    "skill": (skill, [b"---\nname: 'a''b' # c\nd: >-\n  x\nt: [a, \"b\\n\"]\nu:\n  - a\n  - \"b\"\n---\nBody"]),
    "script": (
        script_header,
        [b'// @enable limits {"a": 1}\n// @enable f {"a": ["b"]}\n// @enable mcp-a\n1'],
    ),
    "pack": (pack, [EXAMPLE, b'a: &x {b: [1, 0x1f, "c\\n", ~]}\nd:\n  <<: *x\n  e: |\n    f\n  ? g\n  : !!str 1.0\n']),
    "pack-json": (pack_json, [b'{"a": [1, -2.5e3, true, null, {"b\\n": "\\u00e9"}],\n "<<": {"c": []}}']),
    "chat": (
        partial(stream, ChatCompletions),
        [
            loopback._chat_stream(TURN, 9).body,
            sse(chunk(reasoning_details=[DETAIL]), SIGNED, chunk("length")),
            b'{"choices": [{"message": {"content": "a"}}], "usage": {"total_tokens": 3}}',
            *ERRORS,
        ],
    ),
    "messages": (
        partial(stream, Messages),
        [
            loopback._messages_stream(TURN, 9).body,
            b'{"content": [{"type": "tool_use", "name": "f", "input": {"a": 1}}], "stop_reason": "max_tokens"}',
        ],
    ),
    "responses": (
        partial(stream, Responses),
        [
            loopback._responses_stream(TURN, 9).body,
            b'{"status": "incomplete", "output": [{"type": "message", "phase": "p", "content": [{"text": "a"}]}]}',
        ],
    ),
    "ollama": (partial(stream, OllamaChat), [loopback._ollama_stream(TURN, 9).body, b'{\n"done": true}', *ERRORS]),
    "guest": (
        guest_frames,
        [
            b'{"type":"console","text":"a"}\n' + CALLS + b'{"type":"done","steady":true}\t[1]',
            IMPORTS + CALLS + failed(message="TypeError: all.g is not a function", stack=STACK),
            IMPORTS + failed("link", message="module 'ha:m' does not provide an export named 'z'"),
            failed("syntax", message="Illegal return", module="ha:m", line=2),
            failed(message="ReferenceError: K is not defined"),
            IMPORTS.replace(b"ha:m", b"fs") + failed("import") + b"\n!\0\0\0\2\0\0\0\0{}",
        ],
    ),
    "child": (child_frames, [ASK + b"\n" + child_main.frame(child_main.Raised("no", "timeout"))[4:], b"!\0\0\0\1\x90"]),
    "microvm": (microvm_pieces, ['a"\\\n é 🌿'.encode() * 4]),
    "module": (module, [MODULE.encode()]),
}
AWKWARD = [
    *(b"null", b"true", b"-1", b"[]", b"{}", b'""', b"[1]", b'{"a":{}}', b"NaN", b"1e999", b"9" * 30, b"9" * 5000),
    *(b'"\\ud83d"', b"\\udc00", b"\\u0000", b"\0", b"\xff", b"\r", b"\r\n", b"\n", b"\t", b"\\", b"'", b'"'),
    *(
        "\ufeff".encode(),
        "\u2028".encode(),
        "٣".encode(),
        "²".encode(),
        *(b"[" * n + b"]" * n for n in (190, 940, 3000)),
    ),
]
TOKEN = re.compile(rb'"[\w .-]*"|\w+|.', re.DOTALL)


def mutated(data, samples, rng):
    tokens = TOKEN.findall(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randint(0, len(tokens)), TOKEN.findall(rng.choice(samples))
        start, size = rng.randrange(len(other)), rng.choice((1, 1, 1, 4, 40))
        new = rng.choice(([], [rng.choice(AWKWARD)], [rng.choice(AWKWARD)], other[start : start + size]))
        tokens[at : at + rng.choice((0, size))] = new
    return b"".join(tokens)


@pytest.mark.parametrize("rounds", [100, pytest.param(3_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_gets_a_result_or_the_parsers_own_error(name, rounds):
    (parse, samples), rng = PARSERS[name], random.Random(name)
    for data in (*samples, *(mutated(rng.choice(samples), samples, rng) for _ in range(rounds))):
        parse(data)


def thrown(message):
    return IMPORTS + b'{"type":"failed","kind":"thrown","message":"' + message


END = sse(chunk("stop"))
OPEN = sse(called(index=0, function={"name": "f", "arguments": '{"a": ['}))
LONG = "x" * 400
THOUGHT, SAID = {"type": "thinking", "thinking": "t"}, {"type": "text", "text": LONG}
# What leads, what is repeated (with its number for each NTH), and what ends.
GROWTH = {
    "script: blank lines": (b"// a", b"\n", b"x"),
    "script: grants": (b"", b"// @enable a {}\n", b""),
    "skill: keys": (b"---\n", b"kNTH: v\n", b"---"),
    "skill: lines": (b"---\na:\n", b" - x\n", b"---"),
    "skill: brackets": (b"---\na: [", b"] ", b"x\n---"),
    "skill: open quotes": (b"---\na: [", b'"a\\",', b"]\n---"),
    "pack: keys": (b"", b"kNTH: v\n", b""),
    "pack: aliases": (b"a: &a [1]\nb: [", b"*a, ", b"]"),
    "pack: brackets": (b"a: ", b"[", b""),
    "pack-json: open quotes": (b"[" * 2000, b'"\\', b""),
    "chat: text": (b"", sse(chunk(content="a")), END),
    "chat: one line": (b"data: ", b"x", b""),
    "chat: page": (b"", b"<title>", b""),
    "chat: arguments": (OPEN, sse(called(index=0, function={"arguments": "{},"})), END),
    "chat: named again": (OPEN, sse(called(index=0, function={"name": "f", "arguments": "{}," * 50})), END),
    "chat: signed calls": (b"", sse(called(id="NTH", function={"name": "f"}, extra_content={"a": 1})), END),
    "chat: details": (b"", sse(chunk(reasoning_details=[DETAIL])), END),
    "chat: detail fields": (b"", sse(chunk(reasoning_details=[{"type": "reasoning.text", "NTH": 1}])), END),
    "messages: blocks": (b"", sse(block(0, THOUGHT)[0], block(0, SAID)[0]), sse(*stop("end_turn"))),
    "messages: signature": (sse(block(0, THOUGHT)[0]), sse(block(0, {}, {"signature": LONG})[1]), b""),
    "responses: items": (b"", sse(*item({"type": "message", "content": [SAID]})), b""),
    "ollama: calls": (b"", b'{"done": false, "message": {"tool_calls": [{"function": {}}]}}\n', b'{"done": true}'),
    "guest: imports": (b"", IMPORTS.replace(b"ha:m", b"ha:NTH"), b""),
    "guest: long import": (b'{"type":"import","referrer":"","specifier":"', b"pdf", b'"}'),
    "guest: calls": (b"", CALLS, b""),
    "guest: no export": (failed("link")[:-1] + b',"message":"', b"module '", b'"}'),
    "guest: stack": (failed()[:-1] + b',"stack":"', b" ", b'"}'),
    "guest: stack line": (failed()[:-1] + b',"stack":" at ', b" (ha:a", b'"}'),
    "guest: name": (thrown(b""), b"Error", b'"}'),
    "guest: callee": (thrown(b"TypeError: a."), b"pdf", b' is not a function"}'),
    "child: questions": (b"", ASK + b"\n", b""),
    "module: exports": (b"", b"export const aNTH = async () => 1;\n", b""),
    "module: imports": (b"", b'import "ha:mNTH";\n', b""),
    "module: comment": (b"/**", b"\n ", b"x */ export function f() {}"),
    "module: tags": (b"/**", b" @param {T} [aNTH=1]", b" */ export function f(a) {}"),
    "module: examples": (b"/**", b" @example " + b"x" * 20, b" */ export function f() {}"),
    "module: types": (b"", b"/** @typedef {T0} TNTH */\n/** @type {TNTH} */\nexport let aNTH;\n", b""),
    "module: broken": (b"", b"import a\n", b"("),
    "module: nested": (b"const a = ", b"async () => ", b"1"),
    "module: chain": (b"const a = [async () => 1]", b".f(1)", b""),
}


def cpu_seconds(shape, size):
    head, unit, tail = GROWTH[shape]
    data = head + b"".join(unit.replace(b"NTH", b"%d" % number) for number in range(size // len(unit))) + tail
    began = time.process_time()
    PARSERS[shape.partition(":")[0]][0](data)
    return time.process_time() - began


# The sizes at which quadratic work would show soonest.
QUICK = {"chat: named again": 12_000, "chat: details": 24_000, "guest: no export": 2_000, "module: broken": 1_500}

SLOW = [pytest.param(shape, 30_000 if "module" in shape else 250_000, marks=pytest.mark.slow) for shape in GROWTH]


@pytest.mark.parametrize(("shape", "size"), [*QUICK.items(), *SLOW])
def test_time_grows_as_the_input_does(shape, size):
    """Sixteen times the input takes 256 times as long if the work is quadratic. A busy machine gets three tries."""
    cpu_seconds(shape, 1000)
    assert any(cpu_seconds(shape, 16 * size) < 48 * cpu_seconds(shape, size) + 0.02 for _ in range(3))


def test_a_byte_order_mark_does_not_cost_the_first_event():
    assert assembled(ChatCompletions("test:m"), [b"\xef\xbb\xbf", sse(chunk(content="a")), END]).message.text == "a"


@pytest.mark.parametrize("count", [-1, 10**30])
def test_an_impossible_token_count_is_taken_for_none(count):
    reply = assembled(ChatCompletions("test:m"), [sse({"usage": {"prompt_tokens": count}}), END])
    assert reply.usage.input_tokens == 0


@pytest.mark.parametrize(("depth", "problem"), [(198, ""), (200, "nest 200 deep"), (5000, "nest 200 deep")])
def test_the_model_is_told_of_arguments_that_nest_too_deep(depth, problem):
    piece = called(function={"name": "f", "arguments": '{"a":' + "[" * depth + "]" * depth + "}"})
    (call,) = assembled(ChatCompletions("test:m"), [sse(piece), END]).message.calls
    assert problem in call.problem if problem else not call.problem


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("chat", sse({"\ud83d": 1})),
        ("chat", sse(chunk("stop", reasoning_details=[{"type": []}]))),
        ("script", b"// @enable limits 1"),
        ("module", b"const " + b"[" * 2000 + b"a" + b"]" * 2000 + b" = 1"),
    ],
    ids=["a lone surrogate in a key", "a list for a type", "a number for a config", "a deep pattern"],
)
def test_inputs_that_chance_seldom_makes(name, data):
    PARSERS[name][0](data)
