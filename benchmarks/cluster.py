"""Steps a second in a cluster, beside the same agent with one Temporal activity for each model and tool call.

A step is one reply of a model that takes a second, and its tool call. Clients keep a fixed number of runs in flight,
Wardian's through `wardian serve`. Everything shares this machine; the CPU of the model and the clients is not counted.
It needs .ci/services. Name `scaling` or `saturated` to run only that part.
"""

import asyncio
import json
import os
import re
import socket
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web
from temporalio.client import Client

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))
from services import PostgreSQL, Temporal  # noqa: E402

LATENCY, STEPS, WINDOW = 1.0, 10, 20
KEY = "the-key-of-the-benchmark"
WARDIAN = Path(sys.executable).with_name("wardian")


class InMemory(Temporal):
    """With a file, the development server's one SQLite connection is all that is measured, most of all for the peer."""

    def prepare(self):
        super().prepare()
        self.arguments = [word for word in self.arguments if word not in ("--db-filename", "data.db")]


class Model:
    replies = 0

    async def answer(self, request):
        body = await request.read()
        step = len(re.findall(rb'"role": ?"tool"', body))
        function = {"name": "stock", "arguments": json.dumps({"sku": f"A-{step}"})}
        call = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
        more = step + 1 < int(re.search(rb"steps=(\d+);", body)[1])
        message = {"role": "assistant", **({"content": None, "tool_calls": [call]} if more else {"content": "done"})}
        streamed = re.search(rb'"stream": ?true', body)
        choice = {"delta" if streamed else "message": message, "finish_reason": "tool_calls" if more else "stop"}
        reply = {"choices": [{"index": 0, **choice}], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
        await asyncio.sleep(LATENCY)
        self.replies += 1
        if streamed:
            return web.Response(text=f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")
        return web.json_response(reply)


def cpu_seconds(pids):
    total = 0
    for process in map(psutil.Process, pids):
        for each in process, *process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                total += sum(each.cpu_times()[:4])
    return total


async def launch(stack, env, *argv):
    """Its process id and first line, once it is ready."""
    env = env | {"WARDIAN_HOME": stack.enter_context(tempfile.TemporaryDirectory())}
    process = await asyncio.create_subprocess_exec(*map(str, argv), env=env, stderr=asyncio.subprocess.PIPE)
    stack.push_async_callback(process.communicate)
    stack.callback(process.kill)
    line = (await process.stderr.readline()).decode()
    assert line.startswith(("Working", "Wardian is at")), line
    return process.pid, line


async def wardian(stack, env, temporal, workers, slots):
    postgres = stack.enter_context(closing(PostgreSQL()))
    env |= {"WARDIAN_STORE": postgres.url(), "WARDIAN_TEMPORAL": temporal.address, "WARDIAN_API_KEY": KEY}
    flags = "--app", f"{HERE}/peers/cluster_wardian.py:agent", "--sandbox", "process"
    server, line = await launch(stack, env, WARDIAN, "serve", "--port", 0, *flags)
    pids = [
        (await launch(stack, env, WARDIAN, "worker", "--worker-sessions", slots, *flags))[0] for _ in range(workers)
    ]
    url = re.search(r"http://[\d.]+:\d+", line)[0]
    http = aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0), headers={"X-API-Key": KEY})
    await stack.enter_async_context(http)

    async def run(prompt):
        async with http.post("/api/v1/chat", json={"message": prompt}) as response:
            assert response.ok, await response.text()
            return (await response.json())["data"]["content"]

    return run, {"workers": pids, "server": [server], "PostgreSQL": [postgres.process.pid]}


async def per_call(stack, env, temporal, workers, slots):
    argv = sys.executable, HERE / "peers/cluster_temporal.py", temporal.address, slots
    pids = [(await launch(stack, env, *argv))[0] for _ in range(workers)]
    client = await Client.connect(temporal.address)

    def run(prompt):
        return client.execute_workflow("agent", prompt, id=os.urandom(8).hex(), task_queue="peer")

    return run, {"workers": pids}


async def measure(design, workers, slots, clients):
    """Steps a second, and CPU milliseconds a step."""
    async with AsyncExitStack() as stack:
        model, door = Model(), socket.create_server(("127.0.0.1", 0))
        site = web.Application()
        site.router.add_post("/v1/chat/completions", model.answer)
        await (runner := web.AppRunner(site, access_log=None, handler_cancellation=True)).setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, door, backlog=2048).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith(("WARDIAN_", "TEMPORAL_"))}
        env |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{door.getsockname()[1]}/v1", "OPENAI_API_KEY": "bench"}
        env |= {"TEMPORAL_CONFIG_FILE": os.devnull}
        temporal = stack.enter_context(closing(InMemory()))
        run, parts = await design(stack, env, temporal, workers, slots)
        parts["Temporal"] = [temporal.process.pid]

        async def keep_asking(number):
            await asyncio.sleep(number / clients * STEPS * LATENCY)  # So that runs do not begin and end together.
            while True:
                assert await run(f"steps={STEPS};") == "done"

        def reading():
            return time.monotonic(), model.replies, {name: cpu_seconds(pids) for name, pids in parts.items()}

        tasks = [asyncio.create_task(keep_asking(number)) for number in range(clients)]
        await asyncio.sleep(STEPS * LATENCY)
        while model.replies < 2 * workers * slots and not any(task.done() for task in tasks):
            await asyncio.sleep(0.5)
        began, before, used = reading()
        psutil.cpu_percent()
        await asyncio.sleep(WINDOW)
        busy = psutil.cpu_percent()
        ended, after, now = reading()
        memory = max(psutil.Process(pid).memory_info().rss for pid in parts["workers"]) >> 20
        for task in tasks:
            task.cancel() or task.result()
        await asyncio.wait(tasks)
    rate, cpu = (after - before) / (ended - began), {k: (now[k] - used[k]) * 1000 / (after - before) for k in parts}
    shares = ", ".join(f"{name} {ms:.1f}" for name, ms in cpu.items())
    print(f"  {design.__name__:8} {workers} x {slots:3}  {rate:6.1f} steps/s  ", end="")
    print(
        f"{sum(cpu.values()):5.1f} CPU ms a step ({shares})  {memory} MB a worker, machine {busy:.0f}% busy", flush=True
    )
    return rate, sum(cpu.values())


async def scaling():
    print("Workers of 15 sessions each, and 90 clients")
    for design in wardian, per_call:
        rates = {workers: (await measure(design, workers, 15, 90))[0] for workers in (1, 2, 4)}
        linear = ", ".join(f"{rates[n] / rates[1] / n:.0%} with {n}" for n in (2, 4))
        print(f"  {design.__name__} of linear: {linear}{' (target 80%)' * (design is wardian)}")


async def saturated():
    print("Two workers of 200 sessions each, and 400 clients")
    ours, theirs = [await measure(design, 2, 200, 400) for design in (wardian, per_call)]
    print(f"  {ours[0] / theirs[0]:.1f} times the rate (target 2), on {theirs[1] / ours[1]:.1f} times less CPU a step")


if __name__ == "__main__":
    for part in scaling, saturated:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            asyncio.run(part())
