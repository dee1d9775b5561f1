"""Puts a failure into words that let a model fix its code in one try."""

import re

from wardian.core.limits import Limits
from wardian.sandbox import hints, link, modules
from wardian.sandbox.job import HostCall, Job, Problem
from wardian.sandbox.protocol import Failed

_OUT_OF_MEMORY = re.compile(r"out of memory|\bOOM\b|allocation (of \d+ bytes )?failed|failed to allocate", re.I)
_FRAME = re.compile(r"^ +at (.*) \((handler|ha:[\w-]+):(\d{1,9}):(\d{1,9})\)$", re.M)
_NO_EXPORT = re.compile(r"module '(.+)' does not provide an export named '(.+)'")
_COMPLAINT = re.compile(r"\w*Error: (\w+): ")
"""A built-in module starts its complaint about an argument with the function's name."""
_EXCERPT = 160
_HINTED = 2000
"""How much of a message is searched for a hint. The code chooses its length, and the search blocks the host."""
_MOST_SIGNATURES = 3


def cpu_limit(limits: Limits) -> str:
    return (
        f"Execution timed out: the CPU limit of {limits.cpu_ms} ms was reached. "
        f"Look for an endless loop, do less in one call, or {_raise('cpuTimeout', 'cpu-timeout')}"
    )


def wall_limit(limits: Limits) -> str:
    return (
        f"Execution timed out: the wall-clock limit of {limits.wall_ms} ms was reached. "
        f"Do less in one call, or {_raise('wallTimeout', 'wall-timeout')}"
    )


def heap_limit(limits: Limits) -> str:
    return (
        f"Memory error: the heap limit of {limits.heap_mb} MB was reached. "
        f"Work on the data in pieces, or {_raise('heap', 'heap-size')}"
    )


def input_limit(size: int, limits: Limits) -> str:
    return (
        f"Runtime error: the event is {_kb(size)} KB, over the input limit of {limits.input_kb} KB. "
        f"Pass large data in a file, or {_raise('inputBuffer', 'input-buffer')}"
    )


def output_limit(size: int, limits: Limits) -> str:
    return (
        f"Output buffer overflow: the result is {_kb(size)} KB, over the limit of {limits.output_kb} KB. "
        f"Return less, write the data to a file, or {_raise('outputBuffer', 'output-buffer')}"
    )


def message_limit(size: int, most: int) -> str:
    return (
        f"Output buffer overflow: a host call or batch of {_kb(size)} KB is over the limit of {_kb(most)} KB. "
        "Send the data in pieces."
    )


def crash(status: int, stderr: str, limits: Limits) -> str:
    """Why a worker ended by itself."""
    if _OUT_OF_MEMORY.search(stderr):
        return heap_limit(limits)
    if "Maximum call stack" in stderr:
        return f"Runtime error: RangeError: Maximum call stack size exceeded\n{hints.STACK}"
    said = f": {stderr.strip()[-300:]}" if stderr.strip() else ""
    return (
        f"Runtime error: the sandbox stopped with status {status}{said}. "
        f"If the handler needs a lot of memory, {_raise('heap', 'heap-size')}"
    )


def is_out_of_memory(failed: Failed) -> bool:
    return failed.message.startswith("RangeError") and bool(_OUT_OF_MEMORY.search(failed.message[:_HINTED]))


def refused_import(job: Job, specifier: str, referrer: str, reason: str) -> Problem:
    return _problem(job, "import", reason, referrer, link.import_line(hints.source(job, referrer), specifier))


def compile_problem(job: Job, failed: Failed, imported: list[str]) -> Problem:
    if failed.kind == "no-handler":
        return Problem("structure", f"The code has no handler function. {hints.FORM}")
    if failed.kind == "syntax":
        if "Illegal return" in failed.message:
            message = f"`return` is only valid inside a function. {hints.FORM}"
            return _problem(job, "structure", message, failed.module, failed.line)
        return _problem(job, "syntax", failed.message, failed.module, failed.line)
    if not (missing := _NO_EXPORT.search(failed.message[:_HINTED])):
        return Problem("import", failed.message)
    specifier, name = missing.groups()
    message = hints.no_export(job, specifier, name)
    for referrer in ("handler", *imported):
        if line := link.import_line(hints.source(job, referrer), specifier, name):
            return _problem(job, "import", message, referrer, line)
    return Problem("import", message)


def runtime_error(
    job: Job, failed: Failed, imported: list[str], refused: HostCall | None, used: list[tuple[str, str]]
) -> str:
    """`refused` is the host call whose error was thrown, if one was. `used` are the host functions that were called."""
    if failed.kind == "unsettled":
        return (
            "Runtime error: the handler waits for a promise that never settles. "
            f"Resolve or reject every promise that it awaits. {hints.NO_TIMERS}"
        )
    # The innermost place in each module that the model can edit, out to the handler, and the function called there.
    places: dict[str, str] = {}
    called = named[1] if (named := _COMPLAINT.match(failed.message)) else ""
    for function, module, line, column in _FRAME.findall(failed.stack):
        if module in modules.builtin_modules():
            called = called if places else function
        elif "handler" not in places:
            places.setdefault(module, _place(job, module, int(line), int(column)))
    if refused and refused.module in job.signatures:
        signature = job.signatures[refused.module].get(refused.function, "")
    else:
        signature = called and hints.signature_of(job, called, imported)
    if not signature and failed.message.startswith(("TypeError", "SyntaxError")):
        signature = hints.host_signatures(job, used[-_MOST_SIGNATURES:])
    headline = heap_limit(job.limits) if is_out_of_memory(failed) else f"Runtime error: {failed.message}"
    hint = hints.for_error(job, failed.message[:_HINTED], imported) or (signature and f"Signature: {signature}")
    return "\n".join(filter(None, [headline, *places.values(), hint]))


def _raise(argument: str, flag: str) -> str:
    return f"raise the limit with configure_sandbox({{{argument}}}) or --{flag}."


def _problem(job: Job, kind: str, message: str, module: str, line: int | None) -> Problem:
    place = _place(job, module, line) if line else ""
    return Problem(kind, f"{message}\n{place}".rstrip(), line if module == "handler" else None)


def _place(job: Job, module: str, line: int, column: int = 1) -> str:
    lines = hints.source(job, module).split("\n")
    if not 1 <= line <= len(lines):
        return ""
    text = lines[line - 1].rstrip()
    start = max(0, min(column - _EXCERPT // 2, len(text) - _EXCERPT))
    excerpt = "…" * (start > 0) + text[start : start + _EXCERPT].strip() + "…" * (start + _EXCERPT < len(text))
    return f"at line {line}{'' if module == 'handler' else f' of {module}'}: {excerpt}"


def _kb(size: int) -> int:
    return -(-size // 1024)
