"""The `wardian` command."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from wardian.cli import show
from wardian.cli.commands.account import login, logout, whoami
from wardian.cli.commands.artifacts import artifacts, workspaces
from wardian.cli.commands.catalogue import tools, usage, workflows
from wardian.cli.commands.doctor import doctor
from wardian.cli.commands.mcp import mcp
from wardian.cli.commands.memory import memory
from wardian.cli.commands.pack import pack
from wardian.cli.commands.plugins import plugins
from wardian.cli.commands.runs import runs
from wardian.cli.commands.serve import serve
from wardian.cli.commands.storage import sessions, store
from wardian.cli.commands.worker import worker
from wardian.cli.options import client, parse_json, paths, read_bytes, read_text, run_flags
from wardian.cli.signposts import respelled, signpost
from wardian.core.failures import UsageError, WardianError
from wardian.runtime.settings import SWITCH, Setting

if TYPE_CHECKING:
    from wardian.runtime.updates import Update

LATEST = "__last__"


def _variable(name: str) -> str | None:
    return os.environ.get(f"WARDIAN_{name}") or os.environ.get(f"HYPERAGENT_{name}") or None


def _attached(names: tuple[str, ...]) -> list[str | tuple[str, bytes]]:
    return [("stdin", read_bytes(name)) if name == "-" else name for name in dict.fromkeys(names)]


attach_flag = click.option(
    "--attach",
    metavar="PATH",
    multiple=True,
    shell_complete=paths,
    help="Grant this file for reading, or piped data for -.",
)


@click.group(
    invoke_without_command=True,
    commands=[
        artifacts,
        workspaces,
        doctor,
        mcp,
        memory,
        pack,
        plugins,
        runs,
        serve,
        sessions,
        store,
        tools,
        usage,
        workflows,
        worker,
        login,
        logout,
        whoami,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.option("--prompt", metavar="TEXT", help="Do this one task, and print the answer.")
@click.option(
    "--prompt-file", metavar="PATH", shell_complete=paths, help="Take the task from a file, or from stdin for -."
)
@attach_flag
@click.option(
    "--resume", metavar="[ID]", is_flag=False, flag_value=LATEST, help="Carry on a session. Default: the latest."
)
@click.option("--list-models", is_flag=True, help="List the models of the providers that are set up.")
@run_flags
@click.version_option(None, "-v", "--version", package_name="wardian", message="%(prog)s %(version)s")
@click.pass_context
def wardian(
    ctx: click.Context,
    prompt: str | None,
    prompt_file: str | None,
    attach: tuple[str, ...],
    resume: str | None,
    list_models: bool,
) -> int:
    """A model writes JavaScript, a sandbox runs it, and every effect goes into one log.

    With no task, it holds a conversation. Exit codes: 0 completed, 1 failed or cancelled, 2 bad usage, 3 needs a
    person.
    """
    if ctx.invoked_subcommand:
        if prompt or prompt_file or attach or resume:
            raise UsageError(
                f"--prompt, --prompt-file, --attach and --resume do not go with `{ctx.invoked_subcommand}`."
            )
        return 0
    cli = client()
    if list_models or Setting("", SWITCH, "").parse(_variable("LIST_MODELS") or False, "WARDIAN_LIST_MODELS"):
        names = list(cli.models())
        show.out(show.as_json(names) if cli.json else "\n".join(names))
        return 0
    if prompt is None and prompt_file is None:
        prompt, prompt_file = _variable("PROMPT"), _variable("PROMPT_FILE")
    if "-" in attach and prompt is None and prompt_file in (None, "-"):
        raise UsageError("With --attach -, standard input is the data. Give the task with --prompt.")
    attached = _attached(attach)
    task = read_text(prompt_file) if prompt is None and prompt_file is not None else prompt
    session, code = None, 0
    if resume := resume or _variable("RESUME_SESSION"):
        before = cli.latest(None if resume == LATEST else resume)
        session = before.session_id
        last = cli.carry(lambda runs: runs.resume(session))
        # A slash command is a run too, but has no answer to report.
        slash = last.kind == "exec" and cli.do(lambda runs: runs.find(last.run_id)).title.startswith("/")
        stuck = last.status in ("running", "waiting", "quarantined")
        if (task is None and not slash) or stuck:
            code = cli.view.result(last)
        if stuck and task is not None:
            show.note("The new request was not started. Send it again once this run has ended.", fg="red")
        if stuck and task is None:
            from wardian.cli.terminal.conversation import Conversation

            seen = before.pending if before.pending == last.pending else None
            return Conversation(cli, session, code, attached).unstick(seen)
        if stuck or (task is None and last.kind != "prompt" and not slash):
            return code
    else:
        cli.offer_download()
    if task is not None:
        cli.name_broken_skills()
        cli.view.logs.open()
        cli.view.logs.write("transcript", f"You: {task}\n", bold=True)
        return cli.report(lambda runs: runs.start(task, session, attach=attached))
    from wardian.cli.terminal.conversation import Conversation

    return Conversation(cli, session, code, attached).hold()


@wardian.command("exec")
@click.argument("file")
@click.option("--event", metavar="JSON", help="The handler's argument.")
@attach_flag
@run_flags
def execute(file: str, event: str | None, attach: tuple[str, ...]) -> int:
    """Run a handler with no model, and print its result as JSON."""
    code, argument, cli = read_text(file), parse_json(event, "--event"), client()
    if file == "-" and "-" in attach:
        raise UsageError("Standard input cannot be both the code and the data. Put one of them in a file.")
    attached = _attached(attach)
    if not code.strip():
        raise UsageError(f"{file} is empty. It should hold a handler, such as: export default (event) => 1")

    def watch(update: "Update") -> None:
        cli.view.watch(update, quietly=True)
        if update.kind in ("result", "error"):
            outcome: dict[str, Any] = parse_json(update.text, "The outcome")
            for name in "consoleOutput", "failedWrites":
                for line in outcome.get(name, ()):
                    show.note(line)

    return cli.report(lambda runs: runs.execute(code, argument, f"exec {file}", attach=attached), watch)


@wardian.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that makes Tab complete this command."""
    from click.shell_completion import shell_complete

    shell_complete(wardian, {}, "wardian", "_WARDIAN_COMPLETE", f"{shell}_source")


def _run(args: list[str]) -> Any:
    try:
        return wardian.main(args, standalone_mode=False, prog_name="wardian")
    except click.NoSuchOption as error:
        if error.ctx and not error.ctx.parent and (ours := respelled(args, error.option_name)):
            return _run(ours)
        raise


def main() -> None:
    for stream in sys.stdin, sys.stdout, sys.stderr:
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="replace")
    try:
        code = _run(sys.argv[1:])
    except click.ClickException as error:
        if instead := signpost(error):
            show.note(instead, fg="red")
        else:
            error.show()
        code = error.exit_code
    except click.Abort:
        show.note("Interrupted. `wardian runs list` shows how things stand.", fg="red")
        code = 1
    except (WardianError, OSError) as error:
        show.note(str(error), fg="red")
        code = 2 if isinstance(error, UsageError) else 1
    sys.exit(code)
