"""What the commands that we supply have in common."""

import getopt
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from bashkit import BuiltinContext, BuiltinResult

from wardian.sandbox.shell import Status
from wardian.sandbox.shell.overlay import Overlay


class Invocation:
    """`options` holds each option by its letter, or by its long name if it has none."""

    def __init__(self, ctx: BuiltinContext, files: Overlay, trouble: int) -> None:
        self.files = files
        self.env = ctx.env
        self.options: dict[str, str] = {}
        self.operands: list[str] = []
        self.lines: list[str] = []
        self.errors: list[str] = []
        self.exit_code = 0
        self._ctx = ctx
        self._trouble = trouble

    def has(self, *options: str) -> bool:
        return not self.options.keys().isdisjoint(options)

    def path(self, name: str, follow: bool = True) -> bytes:
        """As in POSIX, a name that ends in a slash can only be a folder's."""
        if not name:
            raise FileNotFoundError(0, "No such file or directory")
        path = self.files.resolve(os.path.join(self._ctx.cwd, name).encode(), follow or name.endswith("/"))
        if name.endswith("/") and self.files.exists(path) and self.files.status(path).kind != "folder":
            raise NotADirectoryError(0, "Not a directory")
        return path

    def status(self, name: str, follow: bool = True) -> Status:
        return self.files.status(self.path(name, follow))

    def exists(self, name: str, follow: bool = True) -> bool:
        """A path that is out of reach is an error, so that `rm -f` does not pass over it."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return bool(self.status(name, follow))
        return False

    def is_folder(self, name: str) -> bool:
        return self.exists(name) and self.status(name).kind == "folder"

    def read(self, name: str) -> bytes:
        if name in ("-", "/dev/stdin"):
            return (self._ctx.stdin or "").encode()
        return self._ctx.fs.read_file(name) if name.startswith("/dev/fd/") else self.files.read(self.path(name))

    def tell(self, line: str) -> None:
        if self.has("v"):
            self.lines.append(line)

    def warn(self, message: str) -> None:
        self.errors.append(f"{self._ctx.name}: {message}")

    def fail(self, message: str) -> None:
        self.warn(message)
        self.exit_code = self._trouble

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure is reported, and the command goes on to its next operand."""
        try:
            yield
        except OSError as error:
            self.fail(f"{what}: {error.strerror}")


Body = Callable[[Invocation], None]
Command = Callable[[Overlay, BuiltinContext], BuiltinResult]


def command(letters: str, words: str = "", operands: int = 0, trouble: int = 1) -> Callable[[Body], Command]:
    """`letters` are as for getopt. `words` are the long options, each followed by `:letter` if it has one.

    Any other option is refused. `operands` is the least number of them, and `trouble` the exit status of a failure.
    """
    longs = [word.partition(":") for word in words.split()]
    letter_of = {long.rstrip("="): letter for long, _, letter in longs if letter}
    known = [f"-{letter}" for letter in letters if letter != ":"]

    def declare(body: Body) -> Command:
        def run(files: Overlay, ctx: BuiltinContext) -> BuiltinResult:
            call = Invocation(ctx, files, trouble)
            try:
                given, call.operands = getopt.gnu_getopt(ctx.argv, letters, [long for long, _, _ in longs])
            except getopt.GetoptError as error:
                call.fail(f"{error}. Here it takes {' '.join(known) or 'no options'}.")
            else:
                call.options = {letter_of.get(name.lstrip("-"), name.lstrip("-")): value for name, value in given}
                if len(call.operands) < operands:
                    call.fail("missing operand")
                else:
                    body(call)
            stdout, stderr = ("".join(f"{line}\n" for line in lines) for lines in (call.lines, call.errors))
            return BuiltinResult(stdout, stderr, call.exit_code)

        return run

    return declare
