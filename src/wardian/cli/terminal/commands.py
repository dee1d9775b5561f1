"""Slash commands: finding and running them, their help, and those for skills."""

import inspect
import shlex
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import click

from wardian.cli import show
from wardian.core.failures import UsageError
from wardian.skills.library import Library, load, save_request

if TYPE_CHECKING:
    from wardian.cli.terminal.conversation import Conversation

F = TypeVar("F", bound=Callable[..., None])
Names = Callable[["Conversation"], Iterable[str]]


class Command(NamedTuple):
    usage: str
    help: str
    function: Callable[..., None]
    names: Names | None


COMMANDS: dict[str, Command] = {}
_ALIASES = {"/plugins": "/plugin", "/md": "/markdown", "/modules": "/module", "/profiles": "/profile"}
_REMOTE = (
    "/help", "/exit", "/history", "/detach", "/new", "/clear", "/sessions", "/resume", "/cancel", "/undo", "/export",
    "/tokens", "/files", "/memory", "/model", "/models", "/verbose", "/markdown", "/transcript", "/show-code",
    "/show-timing", "/plugin list", "/plugin info", "/plugin enable", "/plugin disable", "/profile list", "/mcp list",
    "/mcp info", "/mcp disable", "/module list", "/module info", "/module delete",
)  # fmt: skip
"""Those that work with --server. The others read or change this machine's files and settings."""


def command(name: str, takes: str = "", names: Names | None = None, help: str = "") -> Callable[[F], F]:
    """The function's docstring is its help, and its parameters are the command's words. `names` completes them."""

    def add(function: F) -> F:
        COMMANDS[name] = Command(f"{name} {takes}".strip(), help or function.__doc__ or "", function, names)
        return function

    return add


def _group(talk: "Conversation", first: str) -> dict[str, Command]:
    return {name: each for name, each in _offered(talk).items() if name.split()[0] == first}


def _offered(talk: "Conversation") -> dict[str, Command]:
    here = not talk.client.remote
    return {name: each for name, each in COMMANDS.items() if here or name in _REMOTE or name.split()[0] in _REMOTE}


def _unknown(name: str, known: Iterable[str]) -> UsageError:
    near = get_close_matches(name, set(known))
    advice = f"Did you mean {' or '.join(near)}?" if near else "/help lists them."
    return UsageError(f"There is no command {name}. {advice}")


def run(talk: "Conversation", line: str) -> None:
    first, rest = [*line.split(None, 1), ""][:2]
    first = _ALIASES.get(first, first)
    group, named = _group(talk, first), " ".join([first, *rest.split()[:1]])
    if (named in COMMANDS and named not in group) or (not group and any(n.split()[0] == first for n in COMMANDS)):
        raise UsageError(f"{named if named in COMMANDS else first} does not work with --server. /help lists what does.")
    if not group:
        known = library(talk)
        if first[1:] not in (*known.skills, *known.broken):
            raise _unknown(
                first, [*(name.split()[0] for name in _offered(talk)), *(f"/{name}" for name in known.skills)]
            )
        return use_skill(talk, first[1:], rest)
    if first == "/skills" and len(words := rest.split(None, 1)) == 2 and f"{first} {words[0]}" not in group:
        return use_skill(talk, *words)  # A request keeps its quotes and lines.
    try:
        as_typed = first == "/memory" and rest.startswith(("add", "search"))  # Prose has apostrophes.
        words = rest.split(None, 1) if as_typed else shlex.split(rest)
    except ValueError as error:
        raise UsageError(f"Cannot read that command: {error}.") from None
    if words and f"{first} {words[0]}" in group:
        found = group[f"{first} {words.pop(0)}"]
    elif first in group:
        found = group[first]
    elif words:
        raise _unknown(f"{first} {words[0]}", group)
    elif f"{first} list" in group:
        found = group[f"{first} list"]
    else:
        return explain(talk, first)
    try:
        inspect.signature(found.function).bind(talk, *words)
    except TypeError:
        raise UsageError(f"Write it as: {found.usage}") from None
    return found.function(talk, *words)


def choices(talk: "Conversation", words: list[str]) -> Iterable[tuple[str, str]]:
    if not words:
        firsts = dict.fromkeys(name.split()[0] for name in _offered(talk))
        for first in sorted(firsts):
            subcommands = ", ".join(name.partition(" ")[2] for name in _group(talk, first))
            yield first, COMMANDS[first].help if first in COMMANDS else subcommands
        yield from ((f"/{name}", skill.description) for name, skill in library(talk).skills.items())
        return
    first = _ALIASES.get(words[0], words[0])
    if len(words) == 1:
        yield from ((name.split()[1], each.help) for name, each in _group(talk, first).items() if " " in name)
    if (found := _offered(talk).get(" ".join([first, *words[1:]]))) and found.names:
        yield from ((name, "") for name in found.names(talk))


@command("/help", "[TOPIC]", lambda talk: sorted({name.split()[0][1:] for name in _offered(talk)}))
def explain(talk: "Conversation", topic: str = "") -> None:
    """List the commands, or those about a topic."""
    word = topic.removeprefix("/").lower()
    found = _group(talk, _ALIASES.get(f"/{word}", f"/{word}")) or {
        name: each for name, each in _offered(talk).items() if word in f"{name} {each.help}".lower()
    }
    if not found:
        raise _unknown(f"/{word}", (name.split()[0] for name in COMMANDS))
    rows = [(each.usage, each.help) for _, each in sorted(found.items())]
    if not topic:  # A line for each family keeps the list short.
        families = {name.split()[0] for name in found if " " in name}
        rows = [row for row in rows if row[0].split()[0] not in families]
        rows += [
            (first, ", ".join(name.split()[1] for name in _group(talk, first) if " " in name)) for first in families
        ]
        rows = sorted(rows) + [("/SKILL [TEXT]", "Make a request with a skill.")] * (not talk.client.remote)
    talk.table(rows)
    if not topic:
        talk.say("\n/help plugin, and so on, says more. Tab completes. @PATH attaches a file.")
        talk.say("Alt-Enter starts a new line. Ctrl-C cancels a run.")


command("/exit", help="Leave. So do `exit` and Ctrl-D.")(lambda talk: None)


@command("/history", "[N]")
def history(talk: "Conversation", count: str = "20") -> None:
    """Show the last lines that you typed."""
    if not (count.isdecimal() and len(count) < 10 and int(count)):
        raise UsageError("Write it as: /history 50")
    lines = talk.prompt.history() if talk.prompt else talk.lines
    talk.table([(str(number), show.one_line(line, 200)) for number, line in enumerate(lines, 1)][-int(count) :])


def library(talk: "Conversation") -> Library:
    """A server has skills of its own, which --skill names."""
    return Library(Path(), {}, {}) if talk.client.remote else load(talk.settings["skills_dir"])


def _skills(talk: "Conversation") -> Iterable[str]:
    return library(talk).skills


def use_skill(talk: "Conversation", name: str, text: str) -> None:
    talk.skills = [*dict.fromkeys([*talk.skills, library(talk).find(name).name])]
    if text:
        talk.request(text)
    else:
        talk.say(f"Your next request will use {' and '.join(talk.skills)}.")


@command("/detach")
def detach(talk: "Conversation") -> None:
    """Drop the files and skills that wait for the next request."""
    talk.say(f"Dropped {', '.join(talk.pending)}." if talk.pending else "Nothing waits for the next request.")
    talk.attached, talk.skills = [], []


@command("/skills reload", help="Read the skills again, and list them.")
@command("/skills list", help="List the skills.")
@command("/skills", "[NAME [TEXT]]", _skills)
def skills(talk: "Conversation", name: str = "") -> None:
    """List the skills, or use one."""
    if name:
        return use_skill(talk, name, "")
    found = library(talk)
    talk.table([(f"/{key}", "bundled" if s.bundled else "yours", s.description) for key, s in found.skills.items()])
    talk.client.name_broken_skills()
    return None


@command("/skills info", "NAME", _skills)
def skill_info(talk: "Conversation", name: str) -> None:
    """Show a skill."""
    skill = library(talk).find(name)
    tools = ", ".join(skill.allowed_tools or ["all"])
    talk.table([("file", str(skill.path)), ("triggers", ", ".join(skill.triggers)), ("tools", tools)])
    talk.say(f"\n{skill.body}")


@command("/skills edit", "NAME", _skills)
def skill_edit(talk: "Conversation", name: str) -> None:
    """Open a skill in your editor. A bundled one is copied first."""
    path = library(talk).editable(name)
    talk.say(str(path))
    if talk.prompt:
        try:
            click.edit(filename=str(path))
        except click.ClickException as error:
            raise UsageError(f"{error.message}. Set EDITOR.") from error


@command("/skills delete", "NAME", _skills)
def skill_delete(talk: "Conversation", name: str) -> None:
    """Delete a skill of yours."""
    if not talk.prompt or click.confirm(f"Delete the skill {show.harmless(name)}? It cannot be undone.", err=True):
        library(talk).delete(name)
        talk.say(f"Deleted {name}.")


@command("/save-skill", "[NAME]")
def save_skill(talk: "Conversation", name: str = "") -> None:
    """Have the model write down what worked here as a skill."""
    chosen = talk.settings.chosen
    chosen["skill"], followed = None, chosen.get("skill")  # Its allowed-tools would keep generate_skill out.
    try:
        talk.carry(lambda runs: runs.start(save_request(name), talk.session))
    finally:
        chosen["skill"] = followed
