"""`wardian tools`, `usage` and `workflows`."""

import time
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from wardian.cli import show
from wardian.cli.commands.account import remote
from wardian.cli.options import client, parse_json, run_flags, store_flags
from wardian.core.failures import UsageError, suggest

if TYPE_CHECKING:
    from wardian.runtime.updates import Update


@click.group(invoke_without_command=True)
@store_flags
@click.pass_context
def tools(ctx: click.Context) -> None:
    """List the agent's tools, or run one. With --json, each has its schema."""
    if not ctx.invoked_subcommand:
        found = client().do(lambda runs: runs.tools())
        show.listing(found, [(tool["name"], show.one_line(tool["description"], 100)) for tool in found], "No tools.")


@tools.command("run")
@click.argument("name")
@click.option("--input", "-p", "given", metavar="JSON", default="{}", help="Its arguments, as an object.")
@run_flags
def run_tool(name: str, given: str) -> int:
    """Run one tool with no model, and print its result as JSON. NAME may be an MCP server's SERVER.TOOL."""
    if not isinstance(arguments := parse_json(given, "--input"), dict):
        raise UsageError("""--input is an object of the tool's arguments, such as '{"path": "a.txt"}'.""")
    cli, tool = client(), name.replace(".", "_")
    sources = {each["name"]: each["source"] for each in cli.do(lambda runs: runs.tools())}
    if tool not in sources:
        server, dot, theirs = name.partition(".")
        if not dot:
            raise UsageError(f"There is no tool {name!r}. {suggest(name, sources)}")
        tool, arguments = "call_mcp", {"server": server, "name": theirs, "arguments": arguments}
    heard: list[Update] = []
    run = cli.carry(lambda runs: runs.call(tool, arguments, name, None), heard.append)
    if run.status == "completed" and sources.get(tool) == "local":  # Ours answer with more than a `result`.
        run = replace(run, output=parse_json([each.text for each in heard if each.kind == "result"][-1], "The result"))
    return cli.view.result(run)


def _spent(name: str, amounts: dict[str, Any]) -> list[str]:
    counts = (f"{amounts[key]:,}" for key in ("requests", "inputTokens", "cacheHitTokens", "outputTokens"))
    unknown = amounts["unpricedRequests"]
    cost = "unknown" if unknown == amounts["requests"] else f"${amounts['cost']:,.4f}{' or more' * bool(unknown)}"
    rates = amounts.get("inputPerMillion"), amounts.get("outputPerMillion")
    return [show.one_line(name, 200), *counts, cost, "" if None in rates else "${:g} in, ${:g} out".format(*rates)]


@click.command()
@click.option("--days", type=click.IntRange(1, 10_000), default=30, show_default=True, help="How far to look back.")
@store_flags
def usage(days: int) -> None:
    """Tokens and cost by model, at list prices."""
    found = client().do(lambda runs: runs.usage(round((time.time() - days * 86_400) * 1000)))
    head = ["Model", "Requests", "In", "Cached", "Out", "Cost", "Price of a million"]
    rows = [_spent(*each) for each in found["byModel"].items()]
    show.listing(
        found, rows and [head, *rows, _spent("Total", found)], "No model was asked. --days looks further back."
    )


@click.command()
@store_flags
def workflows() -> None:
    """List the packs that a server offers. `pack run ID` starts one."""
    found = remote().link.get("/workflows")
    rows = [(f"{pack['name']}@{pack['version']}", pack["description"] or pack["title"]) for pack in found]
    show.listing(found, rows, "The server offers none. Its owner can add them with --packs.")
