"""`wardian pack`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wardian.cli import show
from wardian.cli.options import client, new_file, parse_json, paths, read_text, run_flags, store_flags
from wardian.core.failures import UsageError

if TYPE_CHECKING:
    from wardian.packs.load import Loaded
    from wardian.runtime.runs import Runs


@click.group()
def pack() -> None:
    """Check, run and test domain packs."""


def source(command: Callable[..., Any]) -> Callable[..., Any]:
    for parameter in (
        click.option("--pack", "name", metavar="ID[@VERSION]", help="Which pack, if FILE is a folder."),
        click.option(
            "--overlay", "overlays", metavar="PATH", multiple=True, shell_complete=paths, help="Changes to lay over it."
        ),
        click.argument("file", shell_complete=paths),
    ):
        command = parameter(command)
    return command


def choices(command: Callable[..., Any]) -> Callable[..., Any]:
    profiles = (f"{kind}-profile" for kind in ("mcp", "tool", "reasoning", "context", "memory", "session"))
    for part in (*profiles, "workflow", "task"):
        command = click.option(f"--{part}", metavar="ID", help="In place of the pack's default.")(command)
    return command


def _packs(file: str, overlays: tuple[str, ...], name: str | None) -> list["Loaded"]:
    from wardian.packs.load import open_all, open_pack

    return [open_pack(file, overlays, name)] if name else list(open_all(file, overlays).values())


@pack.command()
@source
@store_flags
def check(file: str, overlays: tuple[str, ...], name: str | None) -> None:
    """Find a pack's mistakes, and list what it needs from outside."""
    from wardian.packs.checks import needs, waste
    from wardian.packs.compile import compiled
    from wardian.packs.refusals import refusals
    from wardian.packs.selection import Choice
    from wardian.packs.stages import Guide
    from wardian.runtime.binding import process_of
    from wardian.tools.catalog import BUILT_IN

    cli, reports = client(), []
    for loaded in _packs(file, overlays, name):
        found, wanted = loaded.pack, needs(loaded.pack)
        loaded.refuse([*waste(found), *refusals(found)])
        for choice in (
            *(Choice(task=each.id) for each in found.task_schemas),
            *(Choice(workflow=each.id) for each in found.workflows),
            *(Choice(session_profile=each.id) for each in found.session_profiles[1:]),
        ):
            compiled(found, choice, lambda *_: Guide(""))
        wanted["tools"] = [tool for tool in wanted.get("tools", ()) if tool.replace(".", "_") not in BUILT_IN]
        wanted = {kind: names for kind, names in wanted.items() if names}
        try:
            digest, lacking = process_of(loaded, cli.settings).hash, None
        except UsageError as error:
            digest, lacking = None, str(error)
        reports.append({"id": found.id, "version": found.version, "processHash": digest, "needs": wanted})
        if not cli.json:
            show.out(f"{found.id}@{found.version} is valid. {f'Its process is {digest}.' if digest else lacking}")
            for kind, names in wanted.items():
                show.out(f"  needs {kind}: {', '.join(names)}")
    if cli.json:
        show.out(show.as_json(reports))


@pack.command()
@source
@choices
@click.option("--input", "given", metavar="JSON", help="The task's input. Default: {}.")
@click.option("--input-file", metavar="PATH", shell_complete=paths, help="Take it from a file, or from stdin for -.")
@click.option("--metadata", metavar="JSON", help="An object, for guards and policies to read.")
@click.option("--idempotency-key", metavar="KEY", help="A request sent again under this key gets the first one's run.")
@run_flags
def run(
    file: str,
    overlays: tuple[str, ...],
    name: str | None,
    given: str | None,
    input_file: str | None,
    metadata: str | None,
    idempotency_key: str | None,
    **choose: str | None,
) -> int:
    """Run one of a pack's tasks, and print its output as JSON."""
    if given is not None and input_file:
        raise UsageError("Give either --input or --input-file.")
    text = read_text(input_file) if input_file else "{}" if given is None else given
    parse_json(text, input_file or "--input")
    if not isinstance(extra := parse_json(metadata or "{}", "--metadata"), dict):
        raise UsageError("""--metadata must be an object, like '{"team": "north"}'.""")
    cli = client()
    cli.use_pack(file, overlays, name, choose)
    cli.offer_download()
    cli.view.logs.open()
    return cli.report(lambda runs: runs.start(text, key=idempotency_key, metadata=extra))


@pack.command()
@source
@click.argument("run_id", metavar="RUN")
@click.argument("case")
@choices
@click.option("--force", is_flag=True, help="Replace an earlier recording.")
@store_flags
def record(
    file: str, overlays: tuple[str, ...], name: str | None, run_id: str, case: str, force: bool, **choose: str | None
) -> None:
    """Turn a finished run into a regression case, fixtures/CASE.json beside the pack."""
    from wardian.packs.load import open_pack
    from wardian.runtime.records.regression import Suite

    loaded = open_pack(file, overlays, name)

    async def save(runs: "Runs") -> None:
        suite = Suite(runs, loaded)
        path = suite.file(case)
        fixture, has_paths = await suite.record(run_id, {key: value for key, value in choose.items() if value})
        refs = (ref for each in loaded.pack.regression_cases for ref in each.fixture_refs if ref.id == case)
        fixture.version = next((ref.version for ref in refs if ref.version), fixture.version)
        path.parent.mkdir(exist_ok=True)
        with new_file(str(path), force) as target:
            target.write(fixture.text().encode())
        also = " It also names folders of this machine, as the run's calls did." * has_paths
        show.out(
            f"Wrote {path}. It holds the conversation and all that the tools read: look before you share it.{also}"
        )

    client().here(save)


@pack.command()
@source
@click.option("--junit", "report", metavar="PATH", shell_complete=paths, help="Also write JUnit XML.")
@store_flags
def test(file: str, overlays: tuple[str, ...], name: str | None, report: str | None) -> int:
    """Replay the recorded cases under today's pack, with no model and no effects. Exits 1 if one fails."""
    from wardian.runtime.records.regression import Outcome, Suite, junit

    cli, packs = client(), _packs(file, overlays, name)

    async def replay(runs: "Runs") -> list[Outcome]:
        return [outcome for loaded in packs for outcome in await Suite(runs, loaded).test()]

    if not (outcomes := cli.here(replay)):
        raise UsageError(f"{file} has no cases. `wardian pack record` makes one from a run.")
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    if cli.json:
        show.out(show.as_json(outcomes))
    else:
        for outcome in outcomes:
            prefix, reused = f"{outcome.pack}: " * (len(packs) > 1), " (reused)" * outcome.reused
            show.out(f"{'FAIL' if outcome.failure else 'ok  '} {prefix}{outcome.name}{reused}")
            for line in outcome.failure.splitlines():
                show.out(f"     {line}")
        show.out(f"{len(outcomes) - failed} passed, {failed} failed.")
    if report:
        Path(report).parent.mkdir(parents=True, exist_ok=True)
        Path(report).write_bytes(junit(outcomes))
    return int(bool(failed))


@pack.command()
def schema() -> None:
    """Print the format's JSON Schema, for editors."""
    from wardian.packs.shape import json_schema

    show.out(json.dumps(json_schema(), indent=2))


@pack.command()
@source
@click.option("--workflow", metavar="ID", help="Default: the one that a run would take.")
def graph(file: str, overlays: tuple[str, ...], name: str | None, workflow: str | None) -> None:
    """Print a workflow as a Mermaid flowchart."""
    from wardian.packs.graph import mermaid
    from wardian.packs.load import load
    from wardian.packs.selection import Choice, Selection

    show.out(mermaid(Selection(load(file, overlays, name), Choice(workflow=workflow)).workflow))


@pack.command()
@click.argument("name", default="starter")
def init(name: str) -> None:
    """Write NAME.domain.yaml, a small pack that runs as it is."""
    from importlib.resources import files
    from shlex import quote

    path = Path(name if name.endswith((".yaml", ".yml")) else f"{name}.domain.yaml")
    text = (files("wardian.packs") / "starter.yaml").read_text(encoding="utf-8")
    comments, _, body = text.partition("id: ID")
    comments = comments.replace("FILE", show.one_line(quote(str(path)), 500))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(f"{comments}id: {json.dumps(path.stem.removesuffix('.domain'), ensure_ascii=False)}{body}")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Give another name.") from error
    show.out(f"Wrote {path}\n{comments.replace('# ', '').strip()}")
