"""What to write instead: the nearest real module, export or method, with its signature."""

import re
from collections.abc import Collection, Iterable
from itertools import islice

from wardian.core.values import well_formed
from wardian.sandbox import modules, reference
from wardian.sandbox.job import Job

FORM = "Write the code as: export default function (event) { return ...; }"
STACK = "The recursion is too deep or never ends: use a loop."
_SPREAD = "A call such as Math.max(...array) or push(...array) cannot take a long array: use reduce or a loop."
_SPREADS = re.compile(r"[\w$]\((?:[^()\[{]*,)?\s*\.\.\.|\.apply\(")
NO_TIMERS = 'There are no timers: use sleep(ms) from "ha:runtime".'
_IMPORTS = 'Use a static import at the top: import { name } from "ha:module";'
_MISSING_GLOBALS = {
    "require": _IMPORTS,
    "module": FORM,
    "exports": FORM,
    "setTimeout": NO_TIMERS,
    "setInterval": NO_TIMERS,
    "fetch": 'There is no global fetch: use the "host:fetch" module.',
    "print": "Use console.log, or return the value.",
    "Buffer": "Use Uint8Array, TextEncoder, TextDecoder, atob and btoa.",
    "process": "This is not Node: input arrives as the handler's argument.",
    "performance": "Use Date.now().",
    "Temporal": "There is no Temporal: use Date.",
    "URL": "There is no URL class: build the text, with encodeURIComponent.",
    "URLSearchParams": "There is no URLSearchParams: build the text, with encodeURIComponent.",
}
_ABSENT_INTL = re.compile(r"Intl\.(Segmenter|Locale)")
_MOST_LISTED = 60
_METHOD = re.compile(r"^  (?:static )?((?!constructor\b)[\w$]+)(\(.*?)(?: // .*)?$", re.M)

_Classes = dict[str, dict[str, str]]
"""By class and method, what follows the method's name in its signature."""


def source(job: Job, module: str) -> str:
    try:
        return well_formed(job.code if module == "handler" else modules.source_of(job, module))
    except modules.ImportRefused:
        return ""


def signatures(job: Job, specifier: str) -> dict[str, str]:
    """Each of a module's named exports."""
    scheme, _, name = specifier.partition(":")
    if scheme == "host":
        known = job.signatures.get(name, {})
        return {function: known.get(function, function) for function in job.host_modules.get(name, ())}
    return {export.name: export.signature for export in _exports(job, specifier) if export.name != "default"}


def no_export(job: Job, specifier: str, name: str) -> str:
    exports = signatures(job, specifier)
    if name == "default":
        guess = f'Use import {{ name }} from "{specifier}", or import * as name.'
    else:
        guess = _import_for(job, name) or _nearest(name, exports)
    listed = f"It exports: {_some(exports) or 'nothing'}."
    return " ".join(filter(None, [f'"{specifier}" has no export "{name}".', guess, listed]))


def for_error(job: Job, message: str, imported: list[str]) -> str:
    if "Maximum call stack" in message or "too many arguments" in message:
        return f"{_SPREAD} Otherwise: {STACK}" if _SPREADS.search(job.code) else STACK
    if "dynamic import" in message or "Error resolving module" in message:
        return f"import() is not available. {_IMPORTS}"
    if undefined := re.fullmatch(r"ReferenceError: (\S+) is not defined", message):
        return _import_for(job, undefined[1]) or _MISSING_GLOBALS.get(undefined[1], "")
    if (
        job.limits.engine == "microvm"
        and re.search("not a (function|constructor)", message)
        and _ABSENT_INTL.search(job.code)
    ):
        return "The micro-VM has no Intl.Segmenter or Intl.Locale: use [...text] or a regular expression."
    called = re.match(r"TypeError: (.*) is not a (?:function|constructor)", message)
    members = (callee.rpartition(".") for callee in (called[1].split(" or ")[:5] if called else ()))
    return " ".join(filter(None, (_for_member(job, owner, name, imported) for owner, _, name in members if owner)))


def _for_member(job: Job, owner: str, name: str, imported: list[str]) -> str:
    whole = re.search(rf"""import\s*(?:\*\s*as\s+)?{re.escape(owner)}\b[^"']*["']([^"']+)""", job.code)
    if whole and whole[1] in imported:
        return no_export(job, whole[1], name)
    return _for_method(job, name, imported)


def signature_of(job: Job, name: str, imported: list[str]) -> str:
    """Of the functions and methods with this name, in the imported modules."""
    functions, classes = _callables(job, imported)
    return " or ".join([functions[name]] if name in functions else _methods(name, classes).values())


def host_signatures(job: Job, called: Iterable[tuple[str, str]]) -> str:
    """What the host functions return, for code that has taken a result for something else."""
    return "\n".join(filter(None, (job.signatures.get(module, {}).get(function) for module, function in called)))


def _for_method(job: Job, name: str, imported: list[str]) -> str:
    """The object's class is not known, so every class and function of the imported modules is a candidate."""
    functions, classes = _callables(job, imported)
    match = modules.nearest(name, [*functions, *(method for methods in classes.values() for method in methods)])
    if match and (found := _methods(match, classes)):
        members = (f"{owner} has: {_some(classes[owner])}." for owner in found)
        return " ".join([f"Did you mean {' or '.join(found.values())}?", *members])
    return f"Did you mean the function {functions[match]}?" if match else ""


def _callables(job: Job, imported: list[str]) -> tuple[dict[str, str], _Classes]:
    exports = [export for specifier in imported if specifier.startswith("ha:") for export in _exports(job, specifier)]
    declarations = (text for export in exports for text in export.types if text.startswith("class "))
    classes = {text.split()[1]: dict(_METHOD.findall(text)) for text in dict.fromkeys(declarations)}
    return {export.name: export.signature for export in exports if export.params is not None}, classes


def _methods(name: str, classes: _Classes) -> dict[str, str]:
    return {owner: f"{owner}.{name}{methods[name]}" for owner, methods in classes.items() if name in methods}


def _import_for(job: Job, name: str) -> str:
    for specifier in modules.importable(job):
        if name in source(job, specifier) and (signature := signatures(job, specifier).get(name)):
            return f'Add: import {{ {name} }} from "{specifier}";' + f" // {signature}" * (signature != name)
    return ""


def _some(names: Collection[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(islice(names, _MOST_LISTED)) + f" and {more} more" * (more > 0)


def _nearest(name: str, choices: dict[str, str]) -> str:
    match = modules.nearest(name, choices)
    return f"Did you mean {choices[match]}?" if match else ""


def _exports(job: Job, specifier: str) -> Iterable[reference.Export]:
    return reference.describe(source(job, specifier), job.user_modules).exports.values()
