"""Commands and flags of HyperAgent and hypha that go by another name here."""

import click

_HYPHA = {
    "chat": "`wardian --prompt TEXT`, or `wardian` alone",
    "history": "`wardian sessions show ID`",
    "models": "`wardian --list-models`",
    "health": "`wardian doctor`, or GET /api/v1/health",
    "switch": "`--model`, `/model` in a conversation, or POST /api/v1/models/switch",
    "defaults": "`/config` in a conversation, or GET /api/v1/models/defaults/current",
    "tools": "GET /api/v1/tools",
    "exec -p": "POST /api/v1/tools/execute",
    "skills": "`/skills` in a conversation, or GET /api/v1/skills",
    "skill": "`/skills` in a conversation, or POST /api/v1/skills/install",
    "workflows": "`wardian pack check FILE`, or GET /api/v1/workflows",
    "workflow-run": "`wardian pack run FILE --input JSON`",
    "usage": "`wardian sessions show ID`, or GET /api/v1/usage/stats",
    "pricing": "GET /api/v1/usage/pricing",
    "config": "`/config` in a conversation; config.json in the home folder holds the settings",
    "memory health": "`wardian store verify`",
    "memory profile": "`wardian pack check FILE`",
    "memory migration": "`wardian store copy`",
    "memory dlq": "`wardian memory reindex`",
}
_SERVERS = "filesystem", "everything", "github", "workiq", "fabric-rti", "m365"
_HYPERAGENT = {
    "--mcp-show-config": "`wardian mcp list`",
    "--mcp-add-http": "`wardian mcp add NAME URL`",
    **{f"--mcp-setup-{name}": "`wardian mcp add`, with the server's own command or URL" for name in _SERVERS},
    **{f"--mcp-m365-{name}": "`wardian mcp add` and `wardian mcp login`" for name in ("create-app", "refresh-servers")},
    "--mcp-m365-show": "`wardian mcp list`",
}
SIGNPOSTS = _HYPHA | _HYPERAGENT


def signpost(error: click.ClickException) -> str | None:
    if not (isinstance(error, click.NoSuchCommand | click.NoSuchOption) and error.ctx):
        return None
    word = error.option_name if isinstance(error, click.NoSuchOption) else error.command_name
    typed = " ".join([*error.ctx.command_path.split()[1:], word])
    origin = "hypha" if typed in _HYPHA else "HyperAgent"
    return f"`{typed}` is {origin}'s. Here, use {SIGNPOSTS[typed]}." if typed in SIGNPOSTS else None
