"""Runs one command in a fresh shell."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import bashkit
import msgspec
from bashkit import BuiltinResult

from wardian.core.code_pages import readings
from wardian.core.failures import Failure
from wardian.sandbox.shell import Outcome, Setup, Step, caps
from wardian.sandbox.shell.changing import cp, mkdir, mv, rm, touch
from wardian.sandbox.shell.command import Command
from wardian.sandbox.shell.curl import Curl
from wardian.sandbox.shell.diff import diff
from wardian.sandbox.shell.ls import ls
from wardian.sandbox.shell.mount import Mount
from wardian.sandbox.shell.overlay import HOME, Overlay

VARIABLES_MB = 256
_REMEDY = "Do it in parts, or with execute_javascript."
_REPLACEMENT = "\ufffd".encode()


def _absent(advice: str) -> Command:
    return lambda _, ctx: BuiltinResult(stderr=f"bash: {ctx.name}: command not found. {advice}\n", exit_code=127)


_COMMANDS: dict[str, Command] = {
    "cp": cp,
    "diff": diff,
    "ls": ls,
    "mkdir": mkdir,
    "mv": mv,
    "rm": rm,
    "touch": touch,
    "xan": _absent("Use `csv select|count|headers|filter|sort`, or readTable in execute_javascript."),
    **dict.fromkeys(("wget", "http"), _absent("Use curl.")),
    "_child": lambda _, ctx: BuiltinResult(caps.child(ctx)),
}
_FUNCTIONS = 'zcat() { gunzip -c "$@"; }; commands() { compgen -c | grep -v -e ^_ -e /; }'
_PRINTF = r'printf() { builtin printf "${1//\\x00/\\000}" "${@:2}"; }'
"""bashkit's printf drops a NUL that is spelt in hexadecimal."""


async def _yes(ctx: bashkit.CommandContext) -> bashkit.CommandStatus:
    """bashkit's own stops after 10,000 lines."""
    line = f"{' '.join(ctx.argv) or 'y'}\n".encode()
    with suppress(BrokenPipeError):
        while True:
            await ctx.stdout.write(line * (1 + 65_536 // len(line)))
    return bashkit.CommandStatus(141)


def _is_utf8(data: bytes | bytearray) -> bool:
    with suppress(UnicodeDecodeError):
        data.decode()
        return True
    return False


def _other_encoding(files: Overlay) -> str:
    """About the first text file that was read and is not UTF-8, if there is one."""
    for path, data in files.originals():
        wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        if wide or (b"\0" not in data and not _is_utf8(data)):
            convert = f"`iconv -f {'utf-16' if wide else 'cp1252'} -t utf8`"
            return f"{path} is not UTF-8. {readings(data)}Convert it first from its encoding, as with {convert}."
    return ""


def _refuse_damage(steps: list[Step], files: Overlay) -> None:
    """sed, awk, rg and variables put U+FFFD for each byte that is not UTF-8."""
    if any(_REPLACEMENT in step.data and _is_utf8(step.data) for step in steps) and (cause := _other_encoding(files)):
        raise Failure(f"Some characters would have been lost: {cause}")


@cache
def _shell() -> tuple[bashkit.Bash, Mount, Curl]:
    """Resetting a shell builds it anew from these settings, in a fifth of the time."""
    mount, curl = Mount(), Curl()
    shell = bashkit.Bash(
        username="user",
        hostname="sandbox",
        cwd=HOME,
        env={"HOME": HOME, "USER": "user"},
        profile=bashkit.ExecutionProfile.Interactive,  # Commands and loop iterations are bounded by time alone.
        max_memory=VARIABLES_MB << 20,
        custom_builtins=dict.fromkeys(_COMMANDS, lambda ctx: _COMMANDS[ctx.name](mount.overlay, ctx)),
    )
    shell.add_command("yes", _yes)
    shell.add_command("curl", curl.run)
    shell.mount("/", mount.filesystem)
    return shell, mount, curl


def run(command: str, settings: dict[str, Any], *, host: Callable[..., Any]) -> Outcome:
    setup = msgspec.convert(settings, Setup)
    shell, mount, curl = _shell()
    curl.host = host if setup.can_fetch else None
    stops: list[str] = []
    files = mount.overlay = Overlay(setup, host, lambda data: stops.extend(caps.stops(data.decode(errors="replace"))))
    mount.crash = None
    try:
        prelude = [f"export TZ={shlex.quote(setup.timezone)}", _FUNCTIONS]
        prelude += [_PRINTF] if r"\x00" in command else []
        prelude += [caps.listeners(command)] if caps.may_hide(command, shell) else []
        shell.execute_sync_or_throw("\n".join(prelude))
        result = shell.execute_sync(caps.audible(command, shell))
    finally:
        shell.reset()
        del mount.overlay
    if mount.crash:
        raise mount.crash
    if result.error and result.error.startswith("parse error"):
        return Outcome("", f"bash: {result.error}\n", 2, [])
    if result.stdout_truncated or result.stderr_truncated:
        raise Failure("Output buffer overflow: the command printed over 10 MB. Print less, or write to a file.")
    steps, stops = files.steps(), stops + caps.stops(result.stderr)
    if not stops and re.search(r"2>|&>|\|&", command):
        outputs = result.stdout.encode(), *(bytes(step.data) for step in steps)
        stops = caps.strayed(command, outputs, [data for _, data in files.originals()])
    if reason := result.error or next(iter(stops), None):
        raise Failure(f"The shell stopped: {reason.removesuffix('; output truncated')}. {_REMEDY}")
    _refuse_damage(steps, files)
    note = "bash: changes of file mode last for this call only\n" * (files.changed_modes and bool(setup.folder))
    # Such a file shows damaged, and a search finds nothing in it.
    if ("\ufffd" in result.stdout or result.exit_code) and (cause := _other_encoding(files)):
        note += f"bash: {cause}\n"
    return Outcome(result.stdout, result.stderr + note, result.exit_code, steps)
