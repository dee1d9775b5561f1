"""What a handler can import, and the source of each module."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from wardian.sandbox.job import HostCall, Job

GUEST = Path(__file__).parent / "guest"
_LONGEST_NAME = 200


class ImportRefused(Exception):
    """The message says what to import instead."""


@cache
def _folder(name: str, scheme: str) -> Mapping[str, str]:
    return {f"{scheme}:{path.stem}": path.read_text("utf-8") for path in sorted(GUEST.glob(f"{name}/*.js"))}


def core_modules() -> Mapping[str, str]:
    """The guest's runtime, which is loaded for every call."""
    return _folder("core", "wardian")


def builtin_modules() -> Mapping[str, str]:
    return _folder("ha", "ha")


@cache
def private_modules() -> Mapping[str, str]:
    """The runtime, and the helpers that are loaded on demand. Users' code cannot import them."""
    return {**core_modules(), **_folder("lib", "wardian")}


def importable(job: Job) -> list[str]:
    names = {*builtin_modules(), *(f"ha:{name}" for name in job.user_modules)}
    return sorted(names | {f"host:{name}" for name in job.host_modules})


def source_of(job: Job, specifier: str, referrer: str = "handler") -> str:
    """Raises `ImportRefused`. A user's module never hides a built-in one."""
    scheme, _, name = specifier.partition(":")
    if specifier in builtin_modules():
        return builtin_modules()[specifier]
    if scheme == "ha" and name in job.user_modules:
        return job.user_modules[name]
    if scheme == "host" and name in job.host_modules:
        return _host_module(name, job.host_modules[name])
    if specifier in private_modules() and (referrer in builtin_modules() or referrer.startswith(("wardian:", "host:"))):
        return private_modules()[specifier]
    if scheme == "host" and name in job.unavailable:
        raise ImportRefused(f'"{specifier}" is switched off. {job.unavailable[name]}')
    raise ImportRefused(_unknown(job, specifier))


def allows(job: Job, call: HostCall) -> bool:
    """A module of ours may call the host under its own name; the host knows which functions it has."""
    own = f"ha:{call.module}" in builtin_modules() or f"wardian:{call.module}" in private_modules()
    return own or call.function in job.host_modules.get(call.module, ())


def nearest(name: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name[:_LONGEST_NAME].lower(), by_lower, n=1, cutoff=0.5)
    return by_lower[matches[0]] if matches else None


def _unknown(job: Job, specifier: str) -> str:
    known = importable(job)
    by_name = {choice.partition(":")[2]: choice for choice in [*(f"host:{name}" for name in job.unavailable), *known]}
    match = nearest(specifier.rpartition(":")[2].partition("/")[0], by_name)
    guess = f' Did you mean "{by_name[match]}"?' if match else ""
    if match and by_name[match] not in known:
        guess += f" {job.unavailable[match]}"
    packages = "" if specifier.startswith(("ha:", "host:")) else " Node, npm and file imports do not exist here."
    return f'There is no module "{specifier}".{packages}{guess} Available: {", ".join(known)}.'


def _host_module(module: str, functions: Sequence[str]) -> str:
    """Names are quoted, since a host function may be called `delete` or `list-issues`.

    What guest/lib/host-MODULE.js exports wraps the function of the same name.
    """
    names = [json.dumps(name) for name in dict.fromkeys(functions)]
    lines = ['import { hostFunction } from "wardian:host";']
    if wrapped := f"wardian:host-{module}" in private_modules():
        lines.append(f'import * as wrappers from "wardian:host-{module}";')
    for index, name in enumerate(names):
        wrapper = f"(wrappers[{name}] ?? ((f) => f))" if wrapped else ""
        lines.append(f"const f{index} = {wrapper}(hostFunction({json.dumps(module)}, {name}));")
        if name != '"default"':
            lines.append(f"export {{ f{index} as {name} }};")
    members = ", ".join(f"[{name}]: f{index}" for index, name in enumerate(names))
    return "\n".join([*lines, f"export default {{ {members} }};"])
