"""`wardian plugins`."""

import os
from typing import TYPE_CHECKING

import click

from wardian.cli import show
from wardian.cli.options import client, run_flags, store_flags
from wardian.core.failures import Failure, UsageError, suggest

if TYPE_CHECKING:
    from wardian.cli.client import Client
    from wardian.plugins.custom.audit import Audit
    from wardian.plugins.custom.package import Package
    from wardian.runtime.runs import Runs


@click.group()
def plugins() -> None:
    """List, audit and approve custom plugins. None of these runs a plugin's code."""


@plugins.command("list")
@store_flags
def list_plugins() -> None:
    """The custom plugins. An approved one shows its risk, and a broken one what is wrong."""
    from wardian.plugins.catalog import custom_names
    from wardian.plugins.custom.enabling import entry

    cli = client()
    config = cli.settings.chosen
    entries = [entry(config, cli.settings.home, name) for name in custom_names(config)]
    if cli.json:
        show.out(show.as_json(entries))
    elif not entries:
        show.note(f"There are no plugins in {config['plugins_dir']}. Each is a folder with a plugin.json.")
    for each in () if cli.json else entries:
        state = "not approved" if each.get("riskLevel") == "unaudited" else f"approved, {each.get('riskLevel')}"
        about = each.get("error") or f"{each['version']:8}  {state:18}  {show.one_line(each['description'], 80)}"
        show.out(f"{each['name']:{max(len(other['name']) for other in entries)}}  {about}")


def _built_in(cli: "Client", name: str) -> bool:
    """If so, it prints what stands in for an audit."""
    from wardian.plugins.catalog import PLUGINS

    if plugin := PLUGINS.get(name):
        facts = {"name": name, "builtIn": True, "description": plugin.description, "risk": plugin.risk}
        text = (
            f"{name} is part of Wardian, so its code is always approved. {plugin.description}\n  risk: {plugin.risk}\n"
            f"It is off in each session until you grant it: /plugin enable {name}"
        )
        show.out(show.as_json(facts) if cli.json else text)
    return bool(plugin)


def audit(cli: "Client", name: str, session: str | None = None) -> None:
    if not _built_in(cli, name):
        _audited(cli, name, session)


def _audited(cli: "Client", name: str, session: str | None) -> "tuple[Package, Audit]":
    """It prints the audit, and raises if the plugin would be refused. The source goes to the `session`'s model."""
    from wardian.core.messages import UserMessage
    from wardian.models.model import Prompt
    from wardian.models.providers import pending_download, resolve
    from wardian.plugins.custom.audit import audit
    from wardian.plugins.custom.enabling import terms
    from wardian.plugins.custom.package import load

    package = load(cli.settings.chosen, name)

    async def judge(runs: "Runs") -> "Audit":
        async def consult(system: str, text: str) -> str:
            own = (await runs.store.fold(session))[0].options.model if session else ""
            named = cli.settings["model"] or (own if ":" in own else None)  # An app's own model has no provider.
            if pending_download(model := resolve(named, os.environ)):
                raise Failure("No model is set.")
            silence, effort = cli.settings["send_timeout"], cli.settings["audit_effort"]
            prompt = Prompt(system, (), [UserMessage(text)], inactivity_ms=silence, reasoning_effort=effort)
            return (await runs.resources.models.open(model).reply(prompt, lambda *_: None)).message.text

        return await audit(package, consult)

    result = cli.here(judge)
    if cli.json:
        facts = {"name": name, "contentHash": package.hash, "permissions": package.manifest.permissions}
        show.out(show.as_json(facts | {"audit": result}))
    else:
        show.out(f"{name} {package.manifest.version}")
        for key, value in terms(package, result, package.manifest.permissions).items():
            show.out(f"  {key.replace('_', ' ')}: {value if isinstance(value, str) else show.as_json(value)}")
    result.enforce(name, cli.settings["max_risk_level"])
    return package, result


@plugins.command("audit")
@click.argument("name")
@run_flags
def audit_plugin(name: str) -> None:
    """Scan a plugin and have the model read it. Exits 1 if it would be refused."""
    audit(client(), name)


@plugins.command("approve")
@click.argument("name")
@run_flags
def approve_plugin(name: str) -> None:
    """Audit a plugin and record the result.

    Until it changes it needs no audit, and --auto-approve can start a plugin.py.
    """
    approve(client(), name)


def approve(cli: "Client", name: str, session: str | None = None) -> None:
    from wardian.cli.client import at_a_terminal
    from wardian.plugins.custom.audit import set_approval

    if _built_in(cli, name):
        return
    result = _audited(cli, name, session)
    if at_a_terminal() and not (cli.json or cli.settings["auto_approve"]):
        click.confirm("Approve?", err=True, abort=True)
    set_approval(cli.settings.home, name, result)
    show.note(f"Approved {name}.")


@plugins.command("unapprove")
@click.argument("name")
@store_flags
def unapprove_plugin(name: str) -> None:
    """Forget an approval. The plugin is audited again when it is next enabled."""
    unapprove(client(), name)


def unapprove(cli: "Client", name: str) -> None:
    from wardian.plugins.custom.audit import approvals, set_approval

    if _built_in(cli, name):
        return
    home = cli.settings.home
    if name not in (known := approvals(home)):
        raise UsageError(f"No plugin {name!r} is approved. {suggest(name, known)}")
    set_approval(home, name, None)
    show.note(f"{name} is no longer approved.")
