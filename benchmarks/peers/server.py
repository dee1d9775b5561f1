"""A contestant of benchmarks/server.py: `server.py NAME FOLDER` streams chats, and keeps their sessions in SQLite.

Each has its cheapest set-up: Starlette alone, aiohttp under the OpenAI client, no tracing, no keys and no limits.
"""

import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager

import uvicorn
from openai import AsyncOpenAI, DefaultAioHttpClient
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route


async def stock(sku: str) -> int:
    """Units in the warehouse."""
    return 7


@asynccontextmanager
async def openai_agents(path, http):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("bench", AsyncOpenAI(http_client=http))
    agent, sessions = Agent("bench", model=model, tools=[function_tool(stock)]), {}

    async def chat(session, message):
        if session not in sessions:
            sessions[session] = SQLiteSession(session, path)
        async for event in Runner.run_streamed(agent, message, session=sessions[session]).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta

    yield chat


@asynccontextmanager
async def langgraph(path, http):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async with AsyncSqliteSaver.from_conn_string(path) as saver:
        graph = create_agent(ChatOpenAI(model="bench", http_async_client=http), [stock], checkpointer=saver)

        async def chat(session, message):
            asked, config = {"messages": [("user", message)]}, {"configurable": {"thread_id": session}}
            async for piece, _ in graph.astream(asked, config, stream_mode="messages", durability="exit"):
                if piece.content:
                    yield piece.content

        yield chat


async def main(name, folder):
    async def frames(body):
        async for text in chat(body["sessionId"], body["message"]):
            yield f"data: {json.dumps({'type': 'content', 'content': text})}\n\n"
        yield 'data: {"type":"done"}\n\n'

    async def stream(request):
        return StreamingResponse(frames(await request.json()), media_type="text/event-stream")

    app = Starlette(routes=[Route("/api/v1/chat/stream", stream, methods=["POST"])])
    async with DefaultAioHttpClient() as http, globals()[name](f"{folder}/peer.db", http) as chat:
        with socket.create_server(("127.0.0.1", 0), backlog=2048) as door:
            door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            print(f"127.0.0.1:{door.getsockname()[1]}", file=sys.stderr, flush=True)
            config = uvicorn.Config(app, lifespan="off", log_level="warning", timeout_keep_alive=300)
            await uvicorn.Server(config).serve([door])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
