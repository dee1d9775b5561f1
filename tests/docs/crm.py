"""The MCP server that docs/mcp.md imagines. It speaks stdio, or HTTP on the socket that `--fd N` names."""

import os
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("crm", log_level="ERROR")
READ = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ, structured_output=False)
def list_deals(stage: str) -> str:
    return '[{"id": 1}, {"id": 2}]' if stage == "won" else "[]"


@server.tool()
def close_deal(id: int) -> str:
    return f"Closed {id}."


@server.tool()
def delete_account() -> None:
    pass


@server.tool(annotations=READ)
def started_with() -> str:
    return f"{sys.argv[1:]} and a token of {len(os.environ.get('GITHUB_PERSONAL_ACCESS_TOKEN', ''))}"


if "--fd" in sys.argv:
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[-1]), log_level="error")
else:
    server.run()
