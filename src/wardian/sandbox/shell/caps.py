"""Hearing that a command stopped at one of bashkit's caps, which would give the rest of its pipeline a wrong answer.

Such a command only says so on stderr, and bashkit's Python package has no hook or setting for it. So wherever stderr
could go astray, each command that has a cap runs inside a function that reads its stderr first. A child shell starts
without functions, so whatever starts one is a function too, which hands them on.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterable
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
_NEEDS_A_FILE = re.compile(r"BASH_SOURCE|\$\{\w+:?\?|\bset\s.*(?:-\w*u|nounset)")
"""Under -c there is no BASH_SOURCE, and an unset variable ends a script with 127 instead of 1."""
_RETURNS = re.compile(r"\(\s*return\b")
_SHEBANG = re.compile(r"#!\s*(?:\S*/env\s+(?:-S\s+)?)?(\S+)(.*)")

# Under `command` bashkit does not stream, and `seq 1e9 | head` would reach the cap. So a subshell drops the function.
# A child that has listeners keeps its stderr, since holding that back would put a script's log out of order.
_LISTEN = (
    '_listen() { trap - ERR; unset -f "$1" cat; _listened=0; '
    'case $1 in bash|sh|*/*) eval "$(_child "$@" </dev/null)"; esac; '
    'case ${_LISTENERS+set} in set) "$@" || exit; exit 0; esac; '
    f'"$@" 2>>"{HELD}$BASHPID" || _listened=$?; cat "{HELD}$BASHPID" >&2 || :; exit "$_listened"; }}'
)
_UNTRACED = "{ set +x; } 2>/dev/null"


def stops(stderr: str) -> list[str]:
    """The lines that tell of a cap."""
    return _MESSAGE.findall(stderr)


def strayed(command: str, outputs: Iterable[bytes], inputs: Collection[bytes]) -> list[str]:
    """Those that no listener heard, and that were redirected into the output. One that was only copied is none."""
    found = {line for data in outputs for line in stops(data.decode(errors="replace"))}
    return sorted(line for line in found if line not in command and not any(line.encode() in data for data in inputs))


def may_hide(command: str, shell: bashkit.Bash) -> bool:
    """Whether it redirects stderr, or runs code that cannot be seen in it."""
    with suppress(bashkit.BashError):
        if not _MAY_HIDE.search(command) and not (found := shell.analyze(command)).is_opaque:
            return any("/" in name for name in found.command_names)
    return True


def listeners(text: str) -> str:
    """The functions for a shell that runs `text`. Any path in it may be a script's."""
    paths = dict.fromkeys(path for path in _PATH.findall(text) if not path.startswith("/dev/"))
    names = ["bash", "sh", *_CAPPED.split(), *list(paths)[:300]]
    if re.search("/dev/(zero|u?random)", text):
        names += _DEVICE_READERS.split()
    started = _following("exec", text)
    if re.search(r"(?<!-)\bexec\b.*<", text):  # `exec sed <file` would lose its input if sed were a function.
        names = [name for name in names if name not in started]
    functions = [f'{name}() {{ ( {_UNTRACED}; _listen {name} "$@" ) || return; }}' for name in names]
    unwrapped = f"{_UNTRACED}; unset -f {' '.join(names)}; builtin"  # Or a missing script would seem to be there.
    if _following("type", text):
        functions.append(f'type() {{ ( {unwrapped} type "$@" ) || return; }}')
    if any(word in names or "$" in word for word in _following(r"command(?:\s+-[vV])?", text)):
        cases = f'{"|".join(names)}) (_listen "$@");; -[vV]) ({unwrapped} command "$@");; *) builtin command "$@"'
        functions.append(f"command() {{ case $1 in {cases};; esac || return; }}")
    # In a function, `exec 3>file` would not last. Sourced code may do that too.
    if started and started <= {*names} and not _following(r"(?:source|\.)", text):
        functions.append('exec() { trap - EXIT; "$@" || exit; exit 0; }')
    return "\n".join([_LISTEN, *functions])


def _following(word: str, text: str) -> set[str]:
    return set(re.findall(rf"""(?<![^\s;|&(`'"]){word}\s+["']?([^\s"';|)]+)""", text))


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
            sourced = _NEEDS_A_FILE.search(text) and not (re.search("[nvx]", letters) or _RETURNS.search(text))
            code = '(. "$0")' if sourced else text
            if re.search(r"FUNCNAME\[[^0]", text) or (not sourced and "BASH_SOURCE" in text):
                return ""  # It could tell that it was not started as a file.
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
