"""`wardian serve` under load: python benchmarks/server.py [chats] [peers] [turns] [steps] [waiting] [listing]

The model and the clients are bare sockets in this process, so that they take as little as can be of the two cores.
Peers run under PEERS_PYTHON, or this interpreter.
"""

import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path

import apsw
import psutil

KEY = "benchmark-key-0123456789"
SESSIONS, TURNS, PIECES = int(os.environ.get("SESSIONS", 500)), 5, 5
PEERS = "openai_agents", "langgraph"
LOADS = {
    "a few": (SESSIONS // 25, 1, 0),
    "pausing 3 s": (SESSIONS, 4, 3),
    "never pausing": (SESSIONS, 1, 0),
    "all at once": (SESSIONS, 0, 0),
}
"""How many sessions, the seconds over which they begin, and those between turns."""
APP = '''
from wardian import Agent, tool

@tool(effect="read")
async def stock(sku: str) -> int:
    """Units in the warehouse."""
    return 7

agent = Agent(tools=[stock])
'''


def chunk(delta, finish=None):
    usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}} if finish else {}
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}
    event = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "bench", "choices": [choice], **usage}
    data = (f"data: {json.dumps(event)}\n\n" + "data: [DONE]\n\n" * bool(finish)).encode()
    return b"%x\r\n%b\r\n" % (len(data), data) + b"0\r\n\r\n" * bool(finish)


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return chunk({"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}]}, "tool_calls")


async def model(reader, writer):
    """What it does is in the request: `slow;` writes for a second, `steps=N;` calls a tool, `ask;` asks."""
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            began = time.monotonic()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
            if b"slow;" in body:
                for piece in range(1, PIECES + 1):
                    await asyncio.sleep(began + piece / PIECES - time.monotonic())
                    writer.write(chunk({"content": "word "}, "stop" if piece == PIECES else None))
            elif b"ask;" in body:
                writer.write(calling("ask_user", question="Which?"))
            elif (done := body.count(b'"role":"tool"')) < int(re.search(rb"steps=(\d+);", body)[1]):
                writer.write(calling("stock", sku=f"A-{done}"))
            else:
                writer.write(chunk({"content": "done"}, "stop"))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


class Connection:
    def __init__(self, port):
        self.port, self.writer = port, None

    async def ask(self, path, body=None):
        """The seconds that it took, and the reply."""
        if not self.writer:
            self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port, limit=1 << 24)
        data = b"" if body is None else json.dumps(body).encode()
        head = f"{'POST' if data else 'GET'} /api/v1{path} HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {KEY}\r\n"
        began = time.monotonic()
        self.writer.write(
            f"{head}Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data
        )
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head)
        reply = await (self.reader.readexactly(int(length[1])) if length else self.reader.readuntil(b"\r\n0\r\n\r\n"))
        assert head.startswith(b"HTTP/1.1 20"), reply
        return time.monotonic() - began, reply


def wardian(home, model_port):
    (home / "shop.py").write_text(APP)
    launcher = os.environ.get("LAUNCHER", "").split()  # Such as: python -m cProfile -o FILE
    command = *launcher, Path(sys.executable).with_name("wardian"), "serve", "--port", "0", "--app", home / "shop.py"
    return serving(command, home, model_port)


def peer(name, home, model_port):
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    return serving((python, Path(__file__).with_name("peers") / "server.py", name, home), home, model_port)


@asynccontextmanager
async def serving(command, home, model_port):
    env = os.environ | {"WARDIAN_HOME": str(home), "WARDIAN_API_KEY": KEY, "WARDIAN_MODEL": "openai:bench"}
    env |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{model_port}/v1", "OPENAI_API_KEY": "bench"}
    process = await asyncio.create_subprocess_exec(*command, env=env, stderr=asyncio.subprocess.PIPE)
    try:
        yield int(re.search(rb"1:(\d+)", await process.stderr.readline())[1]), psutil.Process(process.pid)
    finally:
        process.terminate()
        sys.stderr.write((await process.communicate())[1].decode().partition("\n")[2])


def cpu(process):
    return sum(process.cpu_times()[:2])


async def talk(port, name, sessions, spread, pause):
    """The milliseconds that a turn takes beyond the model's second, at p50 and p99."""

    async def session(number):
        connection, added = Connection(port), []
        await asyncio.sleep(spread * number / sessions)
        for turn in range(TURNS):
            await asyncio.sleep(pause * bool(turn))
            took, reply = await connection.ask("/chat/stream", {"message": "slow;", "sessionId": f"{name}-{number}"})
            assert reply.count(b"word ") >= PIECES, reply
            assert b'"type":"done"' in reply or b"[DONE]" in reply, reply
            added.append((took - 1) * 1000)
        connection.writer.close()
        return added

    added = [ms for turns in await asyncio.gather(*map(session, range(sessions))) for ms in turns]
    return statistics.median(added), statistics.quantiles(added, n=100, method="inclusive")[98]


async def under_loads(title, server, names):
    """Under each, the milliseconds added at p50 and p99, and those of CPU for a chat."""
    figures = {}
    async with server as (port, process):
        await talk(port, "first", 1, 0, 0)  # What is imported at first use is not counted.
        for name in names:
            before = cpu(process)
            p50, p99 = await talk(port, name, *LOADS[name])
            each = (cpu(process) - before) * 1000 / LOADS[name][0] / TURNS
            figures[name], memory = (p50, p99, each), process.memory_info().rss >> 20
            print(f"  {title}, {name}: p50 {p50:.0f} ms, p99 {p99:.0f} ms, {each:.2f} ms of CPU a chat, {memory} MB")
    return figures


async def chats(home, model_port):
    print(f"Added to {SESSIONS} streaming sessions of {TURNS} turns. Target: p99 100 ms, 500 MB")
    p50, p99 = await talk(model_port, "direct", *LOADS["never pausing"])
    print(f"  straight to the model: p50 {p50:.0f} ms, p99 {p99:.0f} ms")
    await under_loads("wardian", wardian(home, model_port), [*LOADS][1:])


async def peers(home, model_port):
    names = [*LOADS][:2]
    print(f"Added to {LOADS[names[0]][0]} sessions, then to {SESSIONS}. Target: half the best peer's CPU")
    ours = await under_loads("wardian", wardian(home, model_port), names)
    for title in PEERS:
        (folder := home / title).mkdir()
        for name, theirs in (await under_loads(title, peer(title, folder, model_port), names)).items():
            p50, p99, each = (their / our for their, our in zip(theirs, ours[name], strict=True))
            print(f"    against wardian, {name}: p50 {p50:.1f} x, p99 {p99:.1f} x, CPU {each:.1f} x")


async def turns(home, model_port, sessions=6, block=50):
    async with wardian(home, model_port) as (port, process):
        await talk(port, "first", 1, 0, 0)
        connections, message, costs = [Connection(port) for _ in range(sessions)], "steps=0;" + " some words" * 30, []
        for _ in range(6):
            before = cpu(process)
            for _ in range(block):
                bodies = ({"message": message, "sessionId": f"s{n}"} for n in range(sessions))
                await asyncio.gather(*map(Connection.ask, connections, ["/chat/stream"] * sessions, bodies))
            costs.append(f"{(cpu(process) - before) * 1000 / sessions / block:.1f}")
    print(f"ms of CPU a chat, for each {block} turns of a conversation: {', '.join(costs)}")


async def steps(home, model_port, sessions=50, length=40):
    async with wardian(home, model_port) as (port, process):
        await Connection(port).ask("/chat", {"message": "steps=1;"})
        before, began, message = cpu(process), time.monotonic(), {"message": f"steps={length - 1};"}
        await asyncio.gather(*(Connection(port).ask("/chat", message) for _ in range(sessions)))
        rate, each = sessions * length / (time.monotonic() - began), (cpu(process) - before) * 1000 / sessions / length
    print(f"{rate:.0f} durable steps a second, {each:.2f} ms of CPU each. Target: 500")


async def fill(port, count, message):
    async def some(connection):
        for _ in range(count // 50):
            await connection.ask("/chat", {"message": message})

    await asyncio.gather(*(some(Connection(port)) for _ in range(50)))


async def waiting(home, model_port, seconds=35):
    for count in 0, 10_000:
        async with wardian(home, model_port) as (port, _):
            await fill(port, count, "ask;")
        async with wardian(home, model_port) as (port, process):
            await asyncio.sleep(15)  # It is still counting the usage of the last ones.
            before = cpu(process)
            await asyncio.sleep(seconds)
            share = (cpu(process) - before) / seconds
            print(f"{count:,} waiting runs: {share:.2%} of a core, {process.memory_info().rss >> 20} MB")


async def listing(home, model_port):
    """A thousand real runs, whose rows are then copied."""
    async with wardian(home, model_port) as (port, _):
        await fill(port, 1000, "steps=0;")
        for copies in 0, 99:
            with closing(apsw.Connection(str(home / "wardian.db"))) as db, db:
                db.set_busy_timeout(10_000)
                names = [row[1] for row in db.execute("PRAGMA table_info(runs)") if row[1] != "n"]
                for n in range(1, copies + 1):
                    new = {"id": f"id || {n}", "session": f"session || {n}", "started": f"started - {n}000000"}
                    values = ", ".join(new.get(name, name) for name in names)
                    db.execute(f"INSERT INTO runs ({', '.join(names)}) SELECT {values} FROM runs WHERE n <= 1000")
                deep = db.execute("SELECT id FROM runs ORDER BY started LIMIT 1 OFFSET 100").get
            paths = {"first page": "/runtime/runs", "deep page": f"/runtime/runs?before={deep}"}
            paths |= {"inbox": "/runtime/runs?status=waiting_human", "sessions": "/memory/permanent"}
            connection, times = Connection(port), []
            for name, path in paths.items():
                times.append(f"{name} {min([(await connection.ask(path))[0] for _ in range(30)]) * 1000:.2f} ms")
            print(f"{1000 * (copies + 1):,} runs: {', '.join(times)}")


async def main():
    async with await asyncio.start_server(model, "127.0.0.1", 0, backlog=2048) as server:
        for part in chats, peers, turns, steps, waiting, listing:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                with tempfile.TemporaryDirectory() as home:
                    await part(Path(home), server.sockets[0].getsockname()[1])


if __name__ == "__main__":
    asyncio.run(main())
