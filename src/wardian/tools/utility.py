"""hypha's three utilities: exact work on JSON, text and hashes, with no code to write."""

import json
import re
from hashlib import sha256
from itertools import islice
from typing import Annotated, Any, Literal

from msgspec import Meta

from wardian.core.failures import Failure
from wardian.core.schemas import misfits, validator_for
from wardian.gate.tool import builtin

MAX_DEPTH, MAX_NODES, MAX_SEGMENTS, MAX_ITEMS, MAX_ERRORS = 64, 100_000, 128, 1000, 100
SECONDS = 10
Text = Annotated[str, Meta(max_length=1_000_000)]
Query = Annotated[str, Meta(min_length=1, max_length=4096)]
Index = Annotated[int, Meta(ge=0)]


def _checked(value: Any) -> Any:
    level, nodes = [value], 0
    for _ in range(MAX_DEPTH + 1):
        if (nodes := nodes + len(level)) > MAX_NODES:
            raise Failure(f"The value has over {MAX_NODES:,} parts. Work on it in code.")
        objects = [item for item in level if isinstance(item, dict)]
        for key in {"__proto__", "prototype", "constructor"} & {key for item in objects for key in item}:
            raise Failure(f"The key {key!r} is refused. Rename it, or work on the value in code.")
        lists = [item for item in level if isinstance(item, list)]
        if not (level := [part for parts in (*lists, *map(dict.values, objects)) for part in parts]):
            return value
    raise Failure(f"The value is nested over {MAX_DEPTH} deep. Work on it in code.")


def _canonical(value: Any, pretty: bool = False) -> str:
    layout: dict[str, Any] = {"indent": 2} if pretty else {"separators": (",", ":")}
    return json.dumps(_checked(value), sort_keys=True, ensure_ascii=False, allow_nan=False, **layout)


def _needs(operation: str, **arguments: Any) -> Any:
    ((name, value),) = arguments.items()
    if value is None:
        raise Failure(f"{operation} needs `{name}`.")
    return value


def _follow(value: Any, pointer: str) -> dict[str, Any]:
    start, *segments = pointer.split("/")
    if start or len(segments) > MAX_SEGMENTS or re.search("~(?![01])", pointer):
        raise Failure(f"A pointer is empty, or up to {MAX_SEGMENTS} parts that each start with /, as in RFC 6901.")
    for segment in segments:
        key = segment.replace("~1", "/").replace("~0", "~")
        if isinstance(value, list) and re.fullmatch("0|[1-9][0-9]{0,8}", key) and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            return {"found": False}
    return {"found": True, "value": value}


@builtin("read", timeout=SECONDS)
def utility_json(
    operation: Literal["parse", "stringify", "get", "keys", "validate"],
    text: Text | None = None,
    value: Any = None,
    pretty: bool = False,
    pointer: str | None = None,
    schema: Any = None,
) -> dict[str, Any]:
    """Parse, stringify, get, keys or validate."""
    match operation:
        case "parse":
            parsed = json.loads(_needs(operation, text=text))
            _canonical(parsed)
            return {"value": parsed}
        case "stringify":
            return {"text": _canonical(value, pretty)}
        case "get":
            return _follow(_checked(value), _needs(operation, pointer=pointer))
        case "keys":
            if not isinstance(_checked(value), dict):
                raise Failure("keys needs an object as `value`.")
            return {"keys": sorted(value), "count": len(value)}
        case "validate":
            errors = misfits(validator_for(_needs(operation, schema=schema)), _checked(value), MAX_ERRORS)
            return {"valid": not errors, "errors": errors}


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _span(start: int, end: int | None, size: int) -> dict[str, int]:
    end = size if end is None else end
    if not start <= end <= size:
        raise Failure(f"{start} to {end} is not a range within 0 to {size}. The end is not included.")
    return {"start": start, "end": end}


@builtin("read", timeout=SECONDS)
def utility_text(
    operation: Literal[
        "length", "line_select", "slice", "literal_find", "literal_replace", "normalize_whitespace", "split", "join"
    ],
    text: Text = "",
    start: Index = 0,
    end: Index | None = None,
    query: Query | None = None,
    case_sensitive: bool = True,
    max_results: Annotated[int, Meta(ge=1, le=MAX_ITEMS)] = MAX_ITEMS,
    replacement: Annotated[str, Meta(max_length=4096)] = "",
    mode: Literal["spaces", "lines"] = "spaces",
    separator: Annotated[str, Meta(max_length=4096)] = "",
    parts: Annotated[list[Text], Meta(max_length=MAX_ITEMS)] | None = None,
) -> dict[str, Any]:
    """Measure, cut, search, tidy, split or join text."""
    lines = re.split("\r?\n", text)
    match operation:
        case "length":
            sizes = {"codeUnits": _units(text), "codePoints": len(text), "utf8Bytes": len(text.encode())}
            return sizes | {"lines": len(lines)}
        case "line_select":
            span = _span(start, end, len(lines))
            chosen = lines[start : span["end"]]
            return {"text": "\n".join(chosen), **span, "selectedLines": len(chosen), "totalLines": len(lines)}
        case "slice":
            return {"text": text[start:end], **_span(start, end, len(text))}
        case "literal_find" | "literal_replace":
            pattern = re.compile(re.escape(_needs(operation, query=query)), 0 if case_sensitive else re.IGNORECASE)
            found = [match.start() for match in islice(pattern.finditer(text), max_results + 1)]
            truncated, found = len(found) > max_results, found[:max_results]
            if operation == "literal_find":
                return {"indexes": [_units(text[:at]) for at in found], "count": len(found), "truncated": truncated}
            replaced = pattern.sub(lambda _: replacement, text, max_results)
            return {"text": replaced, "replacements": len(found), "truncated": truncated}
        case "normalize_whitespace":
            by_line = re.sub("\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines))
            return {"text": (by_line if mode == "lines" else re.sub("[ \t]+", " ", text)).strip(), "mode": mode}
        case "split":
            pieces = text.split(separator) if separator else list(text)
            kept = pieces[:max_results]
            return {"parts": kept, "count": len(kept), "truncated": len(pieces) > len(kept)}
        case "join":
            return {"text": separator.join(_needs(operation, parts=parts)), "count": len(parts or ())}


@builtin("read", timeout=SECONDS)
def utility_hash(
    operation: Literal["sha256_text", "sha256_json"], text: Text | None = None, value: Any = None
) -> dict[str, Any]:
    """SHA-256 of text, or of a value as compact JSON with sorted keys."""
    data = (_canonical(value) if operation == "sha256_json" else _needs(operation, text=text)).encode()
    return {"algorithm": "sha256", "encoding": "hex", "digest": sha256(data).hexdigest(), "inputBytes": len(data)}
