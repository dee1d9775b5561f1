"""Commands and flags of HyperAgent and hypha that go by another name here."""

from itertools import takewhile
from pathlib import Path

import click

_HYPHA = {
    "chat": "`wardian --prompt TEXT`, or `wardian` alone",
    "history": "`wardian sessions show ID`",
    "models": "`wardian --list-models`",
    "health": "`wardian doctor`, or GET /api/v1/health",
    "switch": "`--model`, `/model` in a conversation, or POST /api/v1/models/switch",
    "defaults": "`/config` in a conversation, or GET /api/v1/models/defaults/current",
    "exec -p": "`wardian tools run NAME --input JSON`",
    "skills": "`/skills` in a conversation, or GET /api/v1/skills",
    "skill": "`/skills` in a conversation, or POST /api/v1/skills/install",
    "workflow-run": "`wardian pack run FILE --input JSON`",
    "pricing": "`wardian usage`, or GET /api/v1/usage/pricing",
    "config": "`/config` in a conversation; config.json in the home folder holds the settings",
    "memory health": "`wardian store verify`",
    "memory profile": "`wardian pack check FILE`",
    "memory migration": "`wardian store copy`",
    "memory dlq": "`wardian memory reindex`",
}
_HYPERAGENT = {
    **dict.fromkeys(
        ("--mcp-setup-workiq", "--mcp-setup-fabric-rti", "--mcp-setup-m365", "--mcp-m365-refresh-servers"),
        "`wardian mcp add`, with the server's own command or URL",
    ),
    "--mcp-m365-create-app": "`wardian mcp add NAME URL --client-id ID --tenant-id ID`, with an app of your own",
    "--mcp-m365-show": "`wardian mcp list`",
}
SIGNPOSTS = _HYPHA | _HYPERAGENT
_SETUP = {
    "--mcp-show-config": "",
    "--mcp-add-http": "NAME URL [CLIENT_ID [TENANT_ID [SCOPES [browser|device-code]]]]",
    "--mcp-setup-everything": "",
    "--mcp-setup-filesystem": "[FOLDER]",
    "--mcp-setup-github": "",
}


def signpost(error: click.ClickException) -> str | None:
    if not (isinstance(error, click.NoSuchCommand | click.NoSuchOption) and error.ctx):
        return None
    word = error.option_name if isinstance(error, click.NoSuchOption) else error.command_name
    typed = " ".join([*error.ctx.command_path.split()[1:], word])
    origin = "hypha" if typed in _HYPHA else "HyperAgent"
    return f"`{typed}` is {origin}'s. Here, use {SIGNPOSTS[typed]}." if typed in SIGNPOSTS else None


def respelled(args: list[str], flag: str) -> list[str] | None:
    """The `wardian mcp` command that one of HyperAgent's setup flags stands for."""
    at = args.index(flag) if flag in args else len(args)
    words = list(takewhile(lambda word: not word.startswith("-"), args[at + 1 :]))
    others = [*args[:at], *args[at + 1 + len(words) :]]
    npx = ["--", "npx", "-y"]
    match args[at : at + 1] + words:
        case ["--mcp-show-config"]:
            command = ["list"]
        case ["--mcp-add-http", name, url, *auth] if "://" in url and len(auth) <= 4:
            flags = zip(("--client-id", "--tenant-id", "--scopes", "--flow"), auth, strict=False)
            command = ["add", name, url, *(f"{flag}={value}" for flag, value in flags if value)]
        case ["--mcp-setup-everything"]:
            command = ["add", "everything", *npx, "@modelcontextprotocol/server-everything"]
        case ["--mcp-setup-filesystem", *named] if len(named) <= 1:
            folder = Path(named[0] if named else "~/mcp-files").expanduser().resolve()
            folder.mkdir(parents=True, exist_ok=True)
            command = ["add", "filesystem", *npx, "@modelcontextprotocol/server-filesystem", str(folder)]
        case ["--mcp-setup-github"]:
            token = "Authorization: Bearer ${GITHUB_TOKEN}"
            command = ["add", "github", "https://api.githubcopilot.com/mcp/readonly", "--header", token]
        case _ if flag in _SETUP:
            raise click.UsageError(f"Write it as: wardian {flag} {_SETUP[flag]}".strip())
        case _:
            return None
    return ["mcp", command[0], *others, *command[1:]]
