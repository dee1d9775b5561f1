"""Flags that several commands share. Wherever on the line they stand, they end up in one place."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TypeVar, get_args, get_origin

import click

from wardian.core.failures import UsageError
from wardian.core.profiles import PROFILES
from wardian.runtime.settings import (
    DISPLAY_SETTINGS,
    MODEL,
    NAMES,
    PATH,
    RUN_SETTINGS,
    STORE_SETTINGS,
    SWITCH,
    Setting,
)

if TYPE_CHECKING:
    from wardian.cli.client import Client

F = TypeVar("F", bound=Callable[..., Any])
MAX_FILE_BYTES = 32 << 20
_REMOTE = (
    "exec", "runs", "memory", "artifacts list", "artifacts show", "artifacts get", "artifacts delete", "pack run",
    "sessions list", "sessions show", "sessions delete", "login", "logout", "whoami", "tools", "usage", "workflows",
)  # fmt: skip
_HERE = ("serve", "worker", "doctor", "pack check", "pack test")
"""These are about this machine, so a variable that names a server does not concern them."""
_ALIASES = {"auto_approve": ("--yolo",), "very_verbose": ("-vv",)}


def _keep(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    flags = ctx.meta.setdefault("flags", {})
    if isinstance(value, tuple):  # Lists of names add up.
        value = " ".join((*flags.get(option.name, "").split(), *value)) if value else None
    if value is not None and (value is not False or option.name == "markdown"):
        flags[option.name] = value


def _shared(*names: str, **traits: Any) -> Callable[[F], F]:
    return click.option(*names, expose_value=False, callback=_keep, **traits)


def paths(ctx: click.Context, option: click.Parameter, typed: str) -> list[Any]:
    return click.Path().shell_complete(ctx, option, typed)


def _complete(setting: Setting, ctx: click.Context, option: click.Parameter, typed: str) -> list[Any]:
    from wardian.models.providers import PREFIXES

    if setting.kind is PATH:
        return paths(ctx, option, typed)
    words = get_args(setting.kind.type) if get_origin(setting.kind.type) is Literal else ()
    if setting.kind is MODEL:
        words = tuple(f"{prefix}:" for prefix in PREFIXES)
    named = PROFILES if setting.name == "profile" else words
    return [word for word in named if word.startswith(typed)]


def with_settings(command: F, settings: Iterable[Setting]) -> F:
    for setting in reversed(list(settings)):
        default = "" if setting.default in (None, "", False) else f" Default: {setting.default}."
        names: tuple[str, ...] = (setting.flag, *_ALIASES.get(setting.name, ()))
        shape: dict[str, Any] = {"metavar": setting.kind.metavar, "shell_complete": partial(_complete, setting)}
        if setting.name == "markdown":
            names, shape = ("--markdown/--no-markdown", "--md/--no-md"), {"default": None}
        elif setting.name == "reasoning_effort":
            shape, default = shape | {"metavar": "[LEVEL]", "is_flag": False, "flag_value": "high"}, " Alone: high."
        elif setting.kind is SWITCH:
            shape = {"is_flag": True}
        elif setting.kind is NAMES:
            shape["multiple"] = True
        command = _shared(*names, setting.name, help=setting.help + default, **shape)(command)
    return command


def store_flags(command: F) -> F:
    command = with_settings(command, STORE_SETTINGS)
    for flag in (
        _shared(
            "--env-file",
            metavar="PATH",
            shell_complete=paths,
            help="Take variables from this file, unless they are set already.",
        ),
        _shared(
            "--config", metavar="PATH", shell_complete=paths, help="JSON, or config.yaml. Default: WARDIAN_HOME's."
        ),
        _shared("--app", metavar="MODULE:AGENT", help="Use this Agent's tools and settings."),
        _shared(
            "--server", metavar="URL", help="Do it on this `wardian serve`. The key is WARDIAN_API_KEY, or `login`."
        ),
        _shared("--json", is_flag=True, help="Print JSON."),
    ):
        command = flag(command)
    return command


def run_flags(command: F) -> F:
    return with_settings(store_flags(command), (*RUN_SETTINGS, *DISPLAY_SETTINGS))


def client() -> "Client":
    ctx = click.get_current_context()
    flags = dict(ctx.meta.get("flags", {}))
    hyphas = os.environ.get("HYPHA_BASE_URL")  # Its stock .env sets this, whether or not a server runs.
    if env_file := flags.get("env_file"):
        from dotenv import load_dotenv

        load_dotenv(stream=StringIO(read_text(env_file)))
    command = ctx.command_path.removeprefix(ctx.find_root().command_path).strip()
    names = {command, command.partition(" ")[0]}
    variables = {"WARDIAN_SERVER": os.environ.get("WARDIAN_SERVER"), "HYPHA_BASE_URL": hyphas}
    sources = {"--server": flags.pop("server")} if "server" in flags else {} if names.intersection(_HERE) else variables
    for source, server in sources.items():
        if server:
            from wardian.cli.remote.runs import RemoteClient

            if command and not names.intersection(_REMOTE):
                raise UsageError(
                    f"`wardian {command}` does not work on a server, and {source} names one. "
                    "Run it on the server's machine, or pass --server '' to mean this one."
                )
            return RemoteClient(server, **flags)
    from wardian.cli.client import Client

    return Client(**flags)


def read_bytes(path: str) -> bytes:
    """A file that the user names, or standard input for `-`."""
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Put the data in a file under --base-dir.")
    return data


def read_text(path: str) -> str:
    data = read_bytes(path)
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def parse_json(text: str | None, name: str) -> Any:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a JSON number")

    try:
        return None if text is None else json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"""{name} is not JSON: {error}. Write it like '{{"n": 1}}'.""") from error


@contextmanager
def new_file(path: str, force: bool) -> Iterator[BinaryIO]:
    """It appears whole or not at all, and only its owner can read it. `-` is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        return
    target = Path(path).resolve()
    if target.exists() and not (force and target.is_file()):
        raise UsageError(f"{path} exists. Name another file, or pass --force to replace a regular one.")
    temporary = target.with_name(f".wardian-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
