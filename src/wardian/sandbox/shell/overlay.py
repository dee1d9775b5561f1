"""The files as a command sees them: the base folder, read as needed, under the changes that the command has made."""

import errno
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from wardian.core.failures import Failure
from wardian.sandbox.shell import Listing, Setup, Status, Step

HOME = "/home/user"
DISCARD = "/dev/discard"
"""Like /dev/null, whose writes never leave bashkit, but `hear` gets what is written."""
HELD = "/dev/held-"
"""With a number, a file that keeps what is written until it is read. `hear` gets that too."""
_DEVICES: dict[str, Callable[[int], bytes]] = {
    "dev/null": lambda _: b"",
    "dev/zero": bytes,
    "dev/urandom": os.urandom,
}
_DEVICE_BYTES = 1 << 20
"""What an endless device gives a command that reads it whole. bashkit itself serves those that name an amount."""
_SCRATCH = ".bashkit-"
"""How the name of the temporary file of `sed -i` begins. It is renamed at once, so it never reaches the folder."""


@dataclass(eq=False, slots=True)
class _Node:
    """`origin` is where its content or entries lie in the base folder; a file goes on with `added`.

    `children` has the entries that have been used, and `listing` all that the base folder has, once it is listed.
    `step` is the latest one that writes it at its present path. Dropping that leaves no trace of a `fresh` node.
    """

    status: Status
    origin: str | None = None
    added: bytearray = field(default_factory=bytearray)
    children: "dict[str, _Node | None]" = field(default_factory=dict)
    listing: Listing | None = None
    step: Step | None = None
    fresh: bool = False

    @property
    def partial(self) -> bool:
        return bool(self.listing and self.listing.partial)


def _error(number: int, message: str = "") -> OSError:
    return OSError(number, message or os.strerror(number))


def _new(kind: Any) -> _Node:
    return _Node(Status(kind, 0, 0o700 if kind == "folder" else 0o600, time.time_ns()), fresh=True)


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _places(setup: Setup) -> dict[str, str]:
    """From each path that the shell has for an attached file to its real one. None may stand for two files."""
    names = Counter(map(os.path.basename, setup.attached))
    places = {f"/attached/{name}": real for real in setup.attached if names[name := os.path.basename(real)] == 1}
    for real in setup.attached:
        if not setup.folder and real.startswith(f"{setup.cwd}/"):
            places.setdefault(HOME + real.removeprefix(setup.cwd), real)
        if not (setup.folder and real.startswith((f"{setup.folder}/", f"{HOME}/"))):
            places[real] = real
    return places


class Overlay:
    """Public methods take the shell's absolute paths, and private ones take paths relative to the base folder.

    Only `resolve` follows links. bashkit follows them for itself, and asks again.
    """

    def __init__(self, setup: Setup, host: Callable[..., Any], hear: Callable[[bytes], None]) -> None:
        self._setup = setup
        self._host = host
        self._hear = hear
        self._held: defaultdict[bytes, bytearray] = defaultdict(bytearray)
        self._steps: dict[Step, None] = {}
        self._root = _new("folder")
        self._root.origin = "" if setup.folder else None
        self._originals: dict[str, bytes] = {}
        self.changed_modes = False
        # The model is told the folder's real path, so that works too, unless it could be read in two ways.
        unambiguous = setup.folder.count("/") > 1 and not setup.folder.startswith(f"{HOME}/")
        self._aliases = [f"{setup.folder}/", f"{HOME}/"] if unambiguous else [f"{HOME}/"]
        self._implied: _Node | None = None
        self._places = _places(setup)
        self._attached: dict[str, _Node | None] = {}

    def steps(self) -> list[Step]:
        if self._implied and self._implied.fresh and not any(self._implied.children.values()):
            self._drop_step(self._implied)
        return list(self._steps) if self._setup.folder else []

    def originals(self) -> Iterable[tuple[str, bytes]]:
        """The files that have been read from the base folder."""
        return self._originals.items()

    def resolve(self, path: bytes, follow_last: bool) -> bytes:
        """The path without links. One step is enough for each, since a link's target is a real path."""
        done, names = b"/", os.path.normpath(path).split(b"/")
        for count, name in enumerate(names, 1):
            done = os.path.join(done, name)
            if (follow_last or count < len(names)) and self.exists(done) and self.status(done).kind == "link":
                done = os.path.normpath(self.read_link(done))
        return done

    def hides(self, path: bytes) -> bool:
        """Whether a folder that has been listed holds more than its entries."""
        return self._get(path).partial

    def status(self, path: bytes) -> Status:
        return self._get(path).status

    def exists(self, path: bytes) -> bool:
        with suppress(OSError):
            return bool(self._get(path))
        return False

    def read_link(self, path: bytes) -> bytes:
        if (status := self.status(path)).kind != "link":
            raise _error(errno.EINVAL)
        return f"{HOME}/{status.target}".encode()

    def read(self, path: bytes) -> bytes:
        if path.startswith(HELD.encode()):
            self._hear(held := bytes(self._held.pop(path, b"")))
            return held
        if device := _DEVICES.get(self._relative(path)):
            return device(_DEVICE_BYTES)
        node = self._file(self._get(path))
        if node.origin is None:
            return bytes(node.added)
        if node.origin not in self._originals:
            self._originals[node.origin] = self._ask("read", node.origin)
        return self._originals[node.origin] + node.added if node.added else self._originals[node.origin]

    def entries(self, path: bytes) -> dict[str, Status]:
        found = self._list(self._get(path)) | self._attached_in(path)
        return {name: found[name] for name in sorted(found)}

    def names(self, path: bytes) -> list[str]:
        """The names of `entries`, in any order, without the cost of looking at each file."""
        if (node := self._folder(self._get(path))).listing or node.origin is None:
            return [*self.entries(path)]
        listing = msgspec.convert(self._ask("names", node.origin), Listing)
        there = dict.fromkeys([*listing.names, *listing.entries], True) | node.children | self._attached_in(path)
        return [name for name, entry in there.items() if entry]

    def write(self, path: bytes, data: bytes) -> None:
        self._put(self._changeable(path), data, "write")

    def append(self, path: bytes, data: bytes) -> None:
        self._put(self._changeable(path), data, "append")

    def copy(self, path: bytes, to: bytes) -> None:
        self.write(to, self.read(path))

    def symlink(self, target: bytes, path: bytes) -> None:
        raise _error(errno.ENOTSUP, "Links cannot be made here; use cp")

    def chmod(self, path: bytes, mode: int) -> None:
        status = self.status(path)
        self.changed_modes |= status.mode != mode and _SCRATCH.encode() not in path
        status.mode = mode

    def mkdir(self, path: bytes, recursive: bool) -> None:
        if self.exists(path):
            if recursive and self.status(path).kind == "folder":
                return
            raise _error(errno.EEXIST)
        if recursive:
            self.mkdir(os.path.dirname(path), True)
        self._create(self._relative(path), "folder")

    def remove(self, path: bytes, recursive: bool) -> None:
        relative, node = self._changeable(path), self._get(path)
        if not recursive and node.status.kind == "folder" and self._list(node):
            raise _error(errno.ENOTEMPTY)
        for below, _ in self._removable(relative)[::-1]:
            self._delete(below)

    def rename(self, path: bytes, to: bytes) -> None:
        source, target = self._changeable(path), self._changeable(to)
        node, replaced = self._get(path), self._find(target)
        if source == target:
            return
        moved = self._removable(source)
        if node.status.kind == "folder":
            if target.startswith(f"{source}/"):
                raise _error(errno.EINVAL)
            if replaced:
                self._folder(replaced)
                self.remove(to, False)
        for below, each in moved:
            if each.status.kind == "folder":
                self._create(target + below[len(source) :], "folder")
            else:
                self._move(below, each, target + below[len(source) :])
        for below, each in moved[::-1]:
            if each.status.kind == "folder":
                self._delete(below)

    def _ask(self, question: str, origin: str) -> Any:
        try:
            return self._host(question, origin)
        except Failure as failure:
            raise _error(errno.EACCES, str(failure)) from None

    def _relative(self, path: bytes) -> str:
        text = f"{os.path.normpath(path.decode())}/"
        alias = next((alias for alias in self._aliases if text.startswith(alias)), "")
        return text.removeprefix(alias).strip("/")

    def _changeable(self, path: bytes) -> str:
        if os.path.normpath(path.decode()) in self._places:
            raise _error(errno.EACCES, "Access denied: an attached file can only be read")
        return self._relative(path)

    def _attachment(self, place: str) -> _Node | None:
        if (real := self._places[place]) not in self._attached:
            status = self._ask("look", real)
            self._attached[real] = status and _Node(msgspec.convert(status, Status), real)
        return self._attached[real]

    def _attached_in(self, path: bytes) -> dict[str, Status]:
        folder = os.path.normpath(path.decode())
        here = (place for place in self._places if os.path.dirname(place) == folder)
        return {os.path.basename(place): node.status for place in here if (node := self._attachment(place))}

    def _get(self, path: bytes) -> _Node:
        relative, place = self._relative(path), os.path.normpath(path.decode())
        if relative in _DEVICES or place.startswith(HELD):
            return _new("file")
        if place == DISCARD:  # Or `set -C` would refuse to write to it.
            raise _error(errno.ENOENT)
        text = f"{place.rstrip('/')}/"
        on_the_way = any(each.startswith(text) for each in self._places)
        with suppress(*[OSError] * on_the_way):  # An attached file may lie in a hidden folder.
            if node := self._attachment(place) if place in self._places else self._find(relative):
                return node
        if on_the_way or text == "/tmp/" or any(alias.startswith(text) for alias in self._aliases):
            return _new("folder")
        raise _error(errno.ENOENT)

    def _find(self, path: str) -> _Node | None:
        node: _Node | None = self._root
        for name in filter(None, path.split("/")):
            if node is None:
                break
            if name not in self._folder(node).children:
                origin = None if node.origin is None or name.startswith(_SCRATCH) else _join(node.origin, name)
                status = (node.listing and node.listing.entries.get(name)) or (origin and self._ask("look", origin))
                if not origin and name.startswith(".") and not name.startswith(_SCRATCH) and self._setup.folder:
                    self._ask("look", path)  # For the jail's refusal.
                node.children[name] = _Node(msgspec.convert(status, Status), origin) if status else None
            node = node.children[name]
        return node

    def _file(self, node: _Node) -> _Node:
        if node.status.kind == "link":
            raise _error(errno.EINVAL, f"It is a link; use {node.status.target}")
        if node.status.kind == "folder":
            raise _error(errno.EISDIR)
        return node

    def _folder(self, node: _Node) -> _Node:
        if node.status.kind != "folder":
            raise _error(errno.ENOTDIR)
        return node

    def _list(self, node: _Node) -> dict[str, Status]:
        if (origin := self._folder(node).origin) is not None and not node.listing:
            node.listing = msgspec.convert(self._ask("list", origin), Listing)
        used = {name: child.status for name, child in node.children.items() if child}
        listed = node.listing.entries if node.listing else {}
        return {name: status for name, status in listed.items() if name not in node.children} | used

    def _walk(self, path: str) -> Iterator[tuple[str, _Node]]:
        if node := self._find(path):
            yield path, node
            for name in sorted(self._list(node)) if node.status.kind == "folder" else ():
                yield from self._walk(_join(path, name))

    def _removable(self, path: str) -> list[tuple[str, _Node]]:
        """Everything at and below a path, folders first. It is all or nothing, so that no folder is left in halves."""
        if not path or not (nodes := list(self._walk(path))):
            raise _error(errno.EACCES, "Access denied: this cannot be removed or renamed")
        for below, node in nodes:
            self._parent(below)
            if node.status.kind == "link":
                raise _error(errno.EACCES, f"Access denied: {below} is a link, which cannot be removed or renamed")
            if node.partial:
                raise _error(errno.EACCES, f"Access denied: {below} holds hidden files, which are out of reach")
        return nodes

    def _parent(self, path: str) -> tuple[dict[str, _Node | None], str]:
        """The entries of the folder that holds a path, if they may be changed, and its name there."""
        if self._setup.read_only:
            raise _error(errno.EACCES, self._setup.read_only)
        folder, _, name = path.rpartition("/")
        node = self._find(folder)
        if not node and folder == "tmp":
            node = self._implied = self._create(folder, "folder")
        if not node:
            raise _error(errno.ENOENT)
        if not self._folder(node).status.writable:
            raise _error(errno.EACCES)
        return node.children, name

    def _create(self, path: str, kind: str) -> _Node:
        self._find(path)
        siblings, name = self._parent(path)
        node = siblings[name] = _new(kind)
        if kind == "folder":
            self._add_step(node, Step("mkdir", path))
        return node

    def _put(self, path: str, data: bytes, action: Any) -> None:
        if f"/{path}" == DISCARD:
            self._hear(data)
        elif (key := f"/{path}".encode()).startswith(HELD.encode()):
            self._held[key] += data
        elif path not in _DEVICES:
            self._put_in_file(path, data, action)

    def _put_in_file(self, path: str, data: bytes, action: Any) -> None:
        name = self._parent(path)[1]
        node = self._file(self._find(path) or self._create(path, "file"))
        if not node.status.writable:
            raise _error(errno.EACCES, "Access denied: the file is read-only")
        if action == "write":
            self._drop_step(node)
            node.origin, node.added, node.status.size = None, bytearray(), 0
        if not node.step and not name.startswith(_SCRATCH):
            self._add_step(node, Step(action, path))
        if node.step:
            node.step.data += data
        node.added += data
        node.status.size += len(data)
        node.status.modified_ns = time.time_ns()

    def _move(self, path: str, node: _Node, to: str) -> None:
        if node.fresh:
            self._put(to, bytes(node.added), "write")
            self._delete(path)
            return
        if replaced := self._find(to):
            self._file(replaced)
        siblings, name = self._parent(to)
        if replaced:
            self._drop_step(replaced)
        old_siblings, old_name = self._parent(path)
        siblings[name], old_siblings[old_name], node.step = node, None, None
        self._steps[Step("rename", path, to=to)] = None
        while to := to.rpartition("/")[0]:
            if folder := self._find(to):
                folder.fresh, folder.step = False, None

    def _delete(self, path: str) -> None:
        siblings, name = self._parent(path)
        if node := siblings[name]:
            siblings[name] = None
            self._drop_step(node)
            if not node.fresh:
                self._steps[Step("remove", path)] = None

    def _add_step(self, node: _Node, step: Step) -> None:
        node.step = step
        self._steps[step] = None

    def _drop_step(self, node: _Node) -> None:
        if node.step:
            del self._steps[node.step]
            node.step = None
