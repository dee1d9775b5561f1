"""What MCP costs through Wardian: time beside the bare SDK, and bytes sent to the model beside direct tool calling.

Time is CPU, of this process and all its children, the server included. Exits 1 if a target is missed.
"""

import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time

import psutil
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

from wardian import Agent
from wardian.core.values import encode
from wardian.testing import ScriptedModel, call, js

TIME_TARGET, BYTES_TARGET = 1.5, 0.02
ROUNDS, RECORDS, PAGE = 7, 500, 50
"""There are as many customers as orders, so 1,000 records in all."""
SERVER = {"command": sys.executable, "args": [__file__, "serve"]}
TASK = "Which three countries have the most revenue from orders that were paid?"
JOIN = f"""import {{ customers, orders }} from "host:mcp-shop";
const all = (list) => Array.from({{ length: {RECORDS // PAGE} }}, (_, page) => list({{ page }}).data).flat();
export default () => {{
  const country = new Map(all(customers).map((c) => [c.id, c.country])), totals = {{}};
  for (const o of all(orders).filter((o) => o.status === "paid"))
    totals[country.get(o.customer)] = (totals[country.get(o.customer)] ?? 0) + o.cents;
  return Object.entries(totals).sort((a, b) => b[1] - a[1]).slice(0, 3);
}}"""


def serve() -> None:
    pick, server = random.Random(1), MCPServer("shop", log_level="ERROR")
    people = [
        {
            "id": f"cus_{n:06}",
            "name": f"Customer Number {n}",
            "email": f"customer{n}@shop.example",
            "country": pick.choice(["DE", "FR", "JP", "PL", "US", "BR"]),
            "address": f"{pick.randrange(999)} Market Street",
            "created": f"2025-{pick.randint(1, 12):02}-11T09:30:00Z",
        }
        for n in range(RECORDS)
    ]
    sales = [
        {
            "id": f"ord_{n:06}",
            "customer": pick.choice(people)["id"],
            "status": pick.choice(["paid", "paid", "open", "refunded"]),
            "cents": pick.randrange(100_000),
            "items": [{"sku": f"sku_{pick.randrange(9999)}", "quantity": pick.randint(1, 5)}],
            "created": f"2026-{pick.randint(1, 12):02}-17T14:05:00Z",
        }
        for n in range(RECORDS)
    ]
    read = server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)

    @read
    async def customers(page: int, size: int = PAGE) -> str:
        """One of ten pages of customers."""
        return json.dumps(people[page * size :][:size], separators=(",", ":"))

    @read
    async def orders(page: int, size: int = PAGE) -> str:
        """One of ten pages of orders."""
        return json.dumps(sales[page * size :][:size], separators=(",", ":"))

    server.run()


def cpu() -> float:
    return time.process_time() + sum(sum(c.cpu_times()[:2]) for c in psutil.Process().children(recursive=True))


async def time_ratio(client: Client, size: int, times: int) -> float:
    """Both sides end with parsed records. A whole run is timed, with its start and its last commit."""
    source = f"""// @enable mcp-shop
      import {{ orders }} from "host:mcp-shop";
      export default () => {{
        let n = 0;
        for (let i = 0; i < {times}; i++) n += orders({{ page: 0, size: {size} }}).data.length;
        return n;
      }}"""

    async def bare() -> int:
        count = 0
        for _ in range(times):
            count += len(json.loads((await client.call_tool("orders", {"page": 0, "size": size})).content[0].text))
        return count

    async def ours() -> int:
        async with Agent(mcp={"shop": SERVER}, auto_approve=True, cpu_timeout=60_000).runs() as runs:
            return (await runs.execute(source, None, "benchmark")).output

    costs: dict[object, list[float]] = {bare: [], ours: []}
    for work in [bare, ours] * (ROUNDS + 1):
        began = cpu()
        assert await work() == size * times
        costs[work].append((cpu() - began) / times * 1000)
    theirs, mine = (statistics.median(each[1:]) for each in costs.values())
    ratio = statistics.median(a / b for a, b in zip(costs[ours][1:], costs[bare][1:], strict=True))
    print(f"{size:4} records a call: SDK {theirs:.2f} ms, from a handler {mine:.2f} ms, ratio {ratio:.2f}")
    return ratio


async def bytes_ratio(client: Client) -> float:
    """Every request counts whole. The direct model has no system prompt, and reads a page of each list at a step."""
    requests: list[tuple[int, int]] = []

    def counted(step):
        def reply(prompt):
            requests.append((len(encode([prompt.system, prompt.tools])), len(encode(prompt.messages))))
            return step

        return reply

    connect = call("use_tool", name="manage_mcp", arguments={"action": "connect", "name": "shop"})
    model = ScriptedModel(*map(counted, (connect, js(JOIN), "Done.")))
    await Agent(model, mcp={"shop": SERVER}, auto_approve=True).arun(TASK)

    front = len(encode([[t.name, t.description, t.input_schema] for t in (await client.list_tools()).tools]))
    history, sizes, records = [TASK], [front + len(TASK)], {"customers": [], "orders": []}
    for page in range(RECORDS // PAGE):
        for name, found in records.items():
            text = (await client.call_tool(name, {"page": page})).content[0].text
            found += json.loads(text)
            history += [f'{name} {{"page": {page}}}', text]
        sizes.append(front + len(encode(history)))
    country, totals = {customer["id"]: customer["country"] for customer in records["customers"]}, {}
    for order in records["orders"]:
        key = country[order["customer"]]
        totals[key] = totals.get(key, 0) + order["cents"] * (order["status"] == "paid")
    assert json.loads(model.results[-1])["result"] == sorted(map(list, totals.items()), key=lambda row: -row[1])[:3]

    sent = sum(map(sum, requests))
    for what, ours, theirs in (
        ("all requests", sent, sum(sizes)),
        ("all requests, if the direct model asks for every page at once", sent, sizes[0] + sizes[-1]),
        ("the conversation, once", requests[-1][1], sizes[-1] - front),
    ):
        print(f"Bytes of {what}: direct {theirs:,}, Wardian {ours:,}, {ours / theirs:.1%}")
    return sent / sum(sizes)


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WARDIAN_HOME"] = folder
        async with Client(StdioServerParameters(**SERVER)) as client:
            share = await bytes_ratio(client)
            worst = max([await time_ratio(client, *shape) for shape in ((1, 500), (PAGE, 300), (RECORDS, 60))])
    print(f"Time: {worst:.2f} (target {TIME_TARGET}). Bytes: {share:.1%} (target {BYTES_TARGET:.0%})")
    sys.exit(worst > TIME_TARGET or share > BYTES_TARGET)


if __name__ == "__main__":
    serve() if sys.argv[1:] else asyncio.run(main())
