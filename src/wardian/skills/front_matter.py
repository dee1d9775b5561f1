"""The `---` block that leads a SKILL.md. It is read by line, since many are not valid YAML: `description: Use: now`."""

import json
import re
from contextlib import suppress

from wardian.core.failures import Failure
from wardian.core.values import well_formed

Fields = dict[str, str | list[str]]
_KEY = re.compile(r"""["']?([\w-]+)["']?[ \t]*:(.*)""")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'"""
_WHOLE = re.compile(rf"({_QUOTED})(?:\s+#.*)?")
_ITEM = re.compile(rf"{_QUOTED}|[^,\s][^,]*")
_FLOW = re.compile(r"\[(.*)\](?:\s+#.*)?")


def split(text: str) -> tuple[Fields, str]:
    """The fields and the body. Keys lose their case and dashes, so `allowed-tools` is also `allowedTools`."""
    lines = [line.rstrip() for line in text.strip().splitlines()]
    if lines[:1] != ["---"]:
        raise Failure("It must begin with a line of ---, then `description: …`, then another line of ---.")
    if "---" not in lines[1:]:
        raise Failure("Its front matter never ends. Close it with a line of ---.")
    end = lines.index("---", 1)
    head = [line for line in lines[1:end] if line and not line.startswith("#")]
    blocks: dict[str, list[str]] = {}
    block, indent = None, head[0][: -len(head[0].lstrip())] if head else ""
    for line in head:
        if key := _KEY.fullmatch(line.removeprefix(indent)):
            if (name := re.sub("[-_]", "", key[1].lower())) in blocks:
                raise Failure(f"It has `{key[1]}` twice. Keep one.")
            block = blocks[name] = [key[2].strip()]
        elif block and (line[0].isspace() or line[0] in "-]"):
            block.append(line.strip())
        else:
            raise Failure(f"The line {line[:60]!r} is neither `key: value` nor an indented part of one.")
    return {name: _value(*block) for name, block in blocks.items()}, "\n".join(lines[end + 1 :]).strip()


def _value(first: str, *rest: str) -> str | list[str]:
    if re.fullmatch(r"[|>][-+\d]*", first):
        return " ".join(rest)
    text = "\n".join(line for line in (first, *rest) if line and not line.startswith("#"))
    if text.startswith("-") and not first.startswith("-"):
        return [_scalar(item) for item in re.split(r"(?m)^-", text) if item.strip()]
    if flow := _FLOW.fullmatch(text.replace("\n", " ")):
        return [_scalar(item) for item in _ITEM.findall(flow[1])]
    return _scalar(text)


def _scalar(text: str) -> str:
    text = text.replace("\n", " ").strip()
    if not (quoted := _WHOLE.fullmatch(text)):
        return text.partition(" # ")[0].rstrip()
    with suppress(ValueError):
        return well_formed(json.loads(quoted[1]))
    return quoted[1][1:-1].replace("''", "'")


def items(fields: Fields, key: str, separator: str = ",") -> tuple[str, ...]:
    value = fields.get(key, "")
    return tuple(filter(None, map(str.strip, re.split(separator, value) if isinstance(value, str) else value)))


def joined(fields: Fields, body: str) -> str:
    """As JSON, every value is valid YAML and stays on its line."""
    lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items() if value)
    return "\n".join(["---", *(" ".join(line.splitlines()) for line in lines), "---", body.strip(), ""])
