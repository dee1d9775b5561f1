"""Hearing that a command stopped at one of bashkit's caps, which would give the rest of its pipeline a wrong answer.

Such a command only says so on stderr, and bashkit's Python package has no hook or setting for it. So wherever stderr
could go astray, each command that has a cap runs inside a function that reads its stderr first. A child shell starts
without functions, so whatever starts one is a function too, which hands them on.
"""

import os
import re
import shlex
from contextlib import suppress

import bashkit

from wardian.sandbox.shell.overlay import DISCARD, HELD

_CAPPED = "awk bc bunzip2 bzcat bzip2 dd gawk gunzip gzip jq mawk nawk numfmt pr rg sed seq shuf tar tree unzip yq"
_DEVICE_READERS = "cat head tr"
_MESSAGE = re.compile(
    rf"^(?:.+: line \d+: )?(?:{'|'.join(f'{_CAPPED} {_DEVICE_READERS} find grep printf'.split())}): "
    r".*(?:limit\b.{0,200}exceeded|exceed(?:s|ed) .{0,200}(?:limit|maximum|bomb|bytes)"
    r"|output too large|output capped|dd limit|read limit of|too many output).*"
    r"|^.+: line \d+: resource limit exceeded.*",
    re.MULTILINE,
)
_MAY_HIDE = re.compile(r"2>|&>|\|&|\b(?:ba)?sh\b|\./")
_SILENCED = re.compile(r"""(?:2|&)>>?\s*["']?/dev/null(?![\w./-])|/dev/null(?=["']?\s+2>&1)""")
_PATH = re.compile(r"(?<![\w./$}:-])(?!-)[\w.-]*/[\w./-]+", re.ASCII)
_SHEBANG = re.compile(r"#!\s*(?:\S*/env\s+(?:-S\s+)?)?(\S+)(.*)")

# Under `command` bashkit does not stream, and `seq 1e9 | head` would reach the cap. So a subshell drops the function.
_LISTEN = f"""_listen() {{
    trap - ERR; unset -f "$1" cat; _status=0
    case $1 in bash|sh|*/*) eval "$(_child "$@" </dev/null)"; esac
    "$@" 2>>"{HELD}$BASHPID" || _status=$?
    cat "{HELD}$BASHPID" >&2 || :; exit "$_status"
}}"""


def stops(stderr: str) -> list[str]:
    """The lines that tell of a cap."""
    return _MESSAGE.findall(stderr)


def may_hide(command: str, shell: bashkit.Bash) -> bool:
    """Whether it redirects stderr, or runs code that cannot be seen in it."""
    with suppress(bashkit.BashError):
        if not _MAY_HIDE.search(command) and not (found := shell.analyze(command)).is_opaque:
            return any("/" in name for name in found.command_names)
    return True


def listeners(text: str) -> str:
    """The functions for a shell that runs `text`. Any path in it may be a script's."""
    names = ["bash", "sh", *_CAPPED.split(), *list(dict.fromkeys(_PATH.findall(text)))[:300]]
    if re.search("/dev/(zero|u?random)", text):
        names += _DEVICE_READERS.split()
    functions = [f'{name}() ( {{ set +x; }} 2>/dev/null; _listen {name} "$@" )' for name in names]
    if any(name in names for name in re.findall(r"\bcommand\s+(\S+)", text)):
        choice = f'case $1 in {"|".join(names)}) (_listen "$@") || return;; *) builtin command "$@";; esac'
        functions.append(f"command() {{ {choice}; }}")
    return "\n".join([_LISTEN, *functions])


def child(ctx: bashkit.BuiltinContext) -> str:
    """Code that makes the shell or shell script in "$@" begin with the listeners."""
    try:
        if not (words := _interpreted(ctx) if "/" in ctx.argv[0] else ctx.argv):
            return ""
        shell, *operands = words
        options, letters = _take_options(operands)
        if "c" in letters:
            text = code = operands.pop(0)
        elif "s" in letters or not operands:
            text, code, operands = "", 'eval "$(cat)"', [shell, *operands]
        elif operands[0].startswith("/dev/"):  # It can be read only once.
            text, code = "", '. "$0"'
        else:
            text = _read(ctx, operands[0])
            code = '. "$0"' if "BASH_SOURCE" in text else text
    except (RuntimeError, OSError, IndexError):  # The shell itself will say what is wrong.
        return ""
    code = f'{{ eval "$_LISTENERS"; unset _LISTENERS; }} 2>/dev/null; {code}'
    arguments = shlex.join([shell, *options, "-c", code, *operands])
    return f"unset -f {shell}; export _LISTENERS={shlex.quote(listeners(text))}; set -- {arguments}"


def _read(ctx: bashkit.BuiltinContext, name: str) -> str:
    return ctx.fs.read_file(os.path.join(ctx.cwd, name)).decode(errors="replace")


def _interpreted(ctx: bashkit.BuiltinContext) -> list[str]:
    """The shell's command line for running a file by its path. Empty unless that is an executable shell script."""
    if not ctx.fs.stat(os.path.join(ctx.cwd, ctx.argv[0]))["mode"] & 0o111:
        return []
    shebang = _SHEBANG.match(_read(ctx, ctx.argv[0]))
    shell, options = (os.path.basename(shebang[1]), shebang[2].split()) if shebang else ("bash", [])
    return [shell, *options, *ctx.argv] if shell in ("bash", "sh") else []


def _take_options(words: list[str]) -> tuple[list[str], str]:
    """Removes a shell's options from the front. Returns them without -c and -s, and all their letters."""
    options, letters = [], ""
    while words and re.fullmatch(r"[-+]\w+|--[\w-]*|-", words[0]) and (option := words.pop(0)) not in ("-", "--"):
        if not option.startswith("--"):
            letters, option = letters + option, re.sub("[cs]", "", option)
        if len(option) > 1:
            options.append(option)
        if re.match(r".\w*[oO]", option):
            options.append(words.pop(0))
    return options, letters


def audible(command: str, shell: bashkit.Bash) -> str:
    """Sends to `DISCARD` the errors that the command silences, for the limits that the shell itself reports.

    bashkit's parser tells a redirect from mere text.
    """

    def moved(found: re.Match[str]) -> str:
        return found[0].replace("/dev/null", f"{DISCARD}{found.start()}")

    if not _SILENCED.search(command):
        return command
    try:
        written = {each.path for each in shell.analyze(_SILENCED.sub(moved, command)).redirects if each.is_write}
    except bashkit.BashError:
        return command
    return _SILENCED.sub(
        lambda found: found[0].replace("/dev/null", DISCARD) if f"{DISCARD}{found.start()}" in written else found[0],
        command,
    )
