"""The same agent with one Temporal activity for each model call and each tool call.

It is as lean as that design gets: plain HTTP with no provider's SDK, no workflow sandbox, and every workflow cached.
"""

import asyncio
import json
import os
import sys
from datetime import timedelta

import aiohttp
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

QUEUE = "peer"
PARAMETERS = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "stock", "description": "Units in the warehouse.", "parameters": PARAMETERS},
    }
]


@workflow.defn(name="agent", sandboxed=False)
class Loop:
    @workflow.run
    async def run(self, prompt: str) -> str:
        messages, limit = [{"role": "user", "content": prompt}], timedelta(minutes=5)
        while True:
            messages.append(reply := await workflow.execute_activity("ask", messages, start_to_close_timeout=limit))
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                sku = json.loads(call["function"]["arguments"])["sku"]
                units = await workflow.execute_activity("stock", sku, start_to_close_timeout=limit)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(units)})


async def main(address, slots):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

        @activity.defn
        async def ask(messages: list) -> dict:
            body = {"model": "bench", "messages": messages, "tools": TOOLS}
            async with http.post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json=body) as response:
                return (await response.json())["choices"][0]["message"]

        @activity.defn
        async def stock(sku: str) -> int:
            return len(sku)

        client, parts = await Client.connect(address), {"workflows": [Loop], "activities": [ask, stock]}
        worker = Worker(client, task_queue=QUEUE, max_concurrent_activities=slots, max_cached_workflows=5000, **parts)
        print("Working", file=sys.stderr, flush=True)
        await worker.run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
