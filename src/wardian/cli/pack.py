"""`wardian pack`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wardian.cli import show
from wardian.cli.options import paths
from wardian.core.failures import UsageError, suggest

if TYPE_CHECKING:
    from wardian.packs.load import Loaded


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


def _packs(file: str, overlays: tuple[str, ...], name: str | None) -> list["Loaded"]:
    from wardian.packs.load import open_all, open_pack

    return [open_pack(file, overlays, name)] if name else list(open_all(file, overlays).values())


@pack.command()
@source
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def check(file: str, overlays: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Find a pack's mistakes, and list what it needs from outside."""
    from wardian.packs.checks import needs, waste

    reports = []
    for loaded in _packs(file, overlays, name):
        loaded.refuse(waste(loaded.pack))
        wanted = needs(loaded.pack)
        reports.append({"id": loaded.pack.id, "version": loaded.pack.version, "needs": wanted})
        if not as_json:
            show.out(f"{loaded.pack.id}@{loaded.pack.version} is valid. It needs{':' if wanted else ' nothing else.'}")
            for kind, names in wanted.items():
                show.out(f"  {kind}: {', '.join(names)}")
    if as_json:
        show.out(show.as_json(reports))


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

    found = load(file, overlays, name)
    workflows = {each.id: each for each in found.workflows}
    chosen = workflow or found.task_schemas[0].default_workflow_ref or found.default_workflow or found.workflows[0].id
    if chosen not in workflows:
        raise UsageError(f"There is no workflow {chosen}. {suggest(chosen, workflows)}")
    show.out(mermaid(workflows[chosen]))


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
