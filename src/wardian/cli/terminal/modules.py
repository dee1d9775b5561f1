"""Slash commands for `ha:` modules."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from wardian.cli import show
from wardian.cli.options import new_file
from wardian.cli.terminal.commands import command
from wardian.core.failures import UsageError, suggest
from wardian.core.places import MODULES, in_workspace

if TYPE_CHECKING:
    from wardian.cli.terminal.conversation import Conversation
    from wardian.store.workspaces import Workspace

T = TypeVar("T")


def _in_store(talk: "Conversation") -> bool:
    """A session that works in a workspace keeps its modules in one too."""
    return in_workspace(talk.settings["base_dir"] or talk.state().options.base_dir)


def _stored(talk: "Conversation", work: "Callable[[Workspace], Awaitable[T]]") -> T:
    from wardian.store.workspaces import Workspace

    return talk.client.here(lambda runs: work(Workspace(runs.store, runs.user, MODULES)))


def _modules(talk: "Conversation") -> list[str]:
    if talk.client.remote:
        return []
    from wardian.tools import user_modules

    if not _in_store(talk):
        return user_modules.names(talk.settings.home)
    paths = (node.path for node in _stored(talk, lambda modules: modules.files()) if not node.is_folder)
    return [path[:-3] for path in paths if path.endswith(".js") and user_modules.NAME.fullmatch(path[:-3])]


@command("/module list")
def module_list(talk: "Conversation") -> None:
    """List the ha: modules."""
    rows = []
    for each in talk.call("list_modules")["modules"]:
        owner = "built in" if each.get("author") == "system" else "yours" if each.get("mutable", True) else "locked"
        if not each.get("importAs", "").startswith("host:"):
            rows.append((each["name"], owner, show.one_line(each.get("error") or each["description"], 200)))
    talk.table(rows)


@command("/module info", "NAME", _modules)
def module_info(talk: "Conversation", name: str) -> None:
    """Show a module's exports."""
    info = talk.call("module_info", name=name)
    talk.say(f"{info['importAs']}: {info['description']}\n\n{info['exports']}")


@command("/module delete", "NAME", _modules)
def module_delete(talk: "Conversation", name: str) -> None:
    """Delete a module of yours. /undo brings it back."""
    talk.say(talk.call("delete_module", 1, name=name)["message"])


@command("/module lock", "NAME", _modules)
def module_lock(talk: "Conversation", name: str) -> None:
    """Keep the model from changing a module."""
    _lock(talk, name, locked=True)


@command("/module unlock", "NAME", _modules)
def module_unlock(talk: "Conversation", name: str) -> None:
    """Let the model change it again."""
    _lock(talk, name, locked=False)


def _lock(talk: "Conversation", name: str, locked: bool) -> None:
    from wardian.documents.text import as_utf8
    from wardian.tools import user_modules

    if name not in _modules(talk):
        raise UsageError(f"You have no module {name!r}. {suggest(name, _modules(talk))}")

    def marked(text: str) -> bytes:
        header, source = user_modules.split(text)
        return user_modules.joined(header | {"mutable": str(not locked).lower()}, source).encode()

    path = user_modules.path_of(talk.settings.home, name)
    if _in_store(talk):
        if (text := as_utf8(_stored(talk, lambda modules: modules.read(path.name)))) is None:
            raise UsageError(f"The module {name} is not UTF-8 text. Store it again.")
        data = marked(text.removeprefix("\ufeff").replace("\r\n", "\n"))
        _stored(talk, lambda modules: modules.write(path.name, data))
    else:
        with new_file(str(path), force=True) as file:
            file.write(marked(user_modules.read(talk.settings.home, name)))
    talk.say(f"ha:{name} is {'locked' if locked else 'unlocked'}.")
