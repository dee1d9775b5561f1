"""Gives bashkit a file system that is written in Python, through version 1 of its C interface for extensions."""

import ctypes
import errno
import struct
from collections.abc import Callable
from ctypes import POINTER, Structure, c_bool, c_char_p, c_size_t, c_uint32, c_void_p
from itertools import accumulate
from operator import add
from typing import Any

import bashkit

from wardian.sandbox.shell import Status
from wardian.sandbox.shell.overlay import Overlay

_CAPSULE = b"bashkit.FileSystem.v1"
_KINDS = {"file": 0, "folder": 1, "link": 2}
_ERRORS = {
    errno.ENOENT: 1,
    errno.EEXIST: 2,
    errno.EACCES: 3,
    errno.EINVAL: 4,
    errno.EISDIR: 5,
    errno.ENOTDIR: 6,
    errno.ENOTEMPTY: 7,
    errno.ENOTSUP: 8,
}
_SLICE = struct.Struct("PN")
_ERROR = struct.Struct("IPN")
_METADATA = struct.Struct("B7xQIqIqI0q")
"""Kind, size and mode; then when it was modified and created, each in seconds and nanoseconds."""


class _Slice(Structure):
    _fields_ = (("address", c_void_p), ("size", c_size_t))


class _Handle(Structure):
    _fields_ = (
        ("version", c_uint32),
        ("reserved", c_uint32),
        ("instance", c_void_p),
        ("retain", c_void_p),
        ("release", c_void_p),
        ("functions", POINTER(c_void_p)),
    )


def _metadata(status: Status) -> bytes:
    time = divmod(status.modified_ns, 10**9)
    return _METADATA.pack(_KINDS[status.kind], status.size, status.mode, *time, *time)


class Mount:
    """`filesystem` passes each operation to `overlay`.

    An exception cannot cross bashkit, so one that is not an `OSError` is kept in `crash` for the caller to raise.
    """

    overlay: Overlay

    def __init__(self) -> None:
        self.crash: BaseException | None = None
        self._lent: list[bytes] = []
        self._callbacks = [
            self._operation("read", _Slice, result=self._slice),
            self._operation("write", _Slice, _Slice),
            self._operation("append", _Slice, _Slice),
            self._operation("mkdir", _Slice, c_bool),
            self._operation("remove", _Slice, c_bool),
            self._operation("status", _Slice, result=_metadata),
            self._operation("entries", _Slice, result=self._entries),
            self._operation("exists", _Slice, result=struct.Struct("?").pack),
            self._operation("rename", _Slice, _Slice),
            self._operation("copy", _Slice, _Slice),
            self._operation("symlink", _Slice, _Slice),
            self._operation("read_link", _Slice, result=self._slice),
            self._operation("chmod", _Slice, c_uint32),
            # bashkit copies what it is lent, and then frees bytes or entries with these.
            *[ctypes.CFUNCTYPE(None, c_void_p, _Slice)(lambda *_: self._lent.clear())] * 2,
            ctypes.CFUNCTYPE(None, c_void_p)(lambda _: None),
        ]
        *functions, nothing = (ctypes.cast(callback, c_void_p) for callback in self._callbacks)
        self._handle = _Handle(1, 0, id(self), nothing, nothing, (c_void_p * len(functions))(*functions))
        capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
        self.filesystem = bashkit.FileSystem.from_capsule(capsule(ctypes.addressof(self._handle), _CAPSULE, None))

    def _operation(self, name: str, *types: Any, result: Callable[[Any], bytes] | None = None) -> Any:
        def perform(_: int, *arguments: Any) -> int:
            try:
                given = arguments[: len(types)]
                values = (ctypes.string_at(a.address, a.size) if isinstance(a, _Slice) else a for a in given)
                value = getattr(self.overlay, name)(*values)
                if result:
                    packed = result(value)
                    ctypes.memmove(arguments[-2], packed, len(packed))
                return 0
            except OSError as error:
                packed = _ERROR.pack(_ERRORS.get(error.errno or 0, 0), *self._lend(str(error.strerror).encode()))
                ctypes.memmove(arguments[-1], packed, len(packed))
            except BaseException as error:
                self.crash = self.crash or error
            return 1

        outputs = (c_void_p, c_void_p) if result else (c_void_p,)
        return ctypes.CFUNCTYPE(c_uint32, c_void_p, *types, *outputs)(perform)

    def _lend(self, data: bytes) -> tuple[int, int]:
        self._lent.append(data)
        # Not ctypes.cast, whose reference cycle would keep a whole file alive until the next collection.
        return c_void_p.from_buffer(c_char_p(data)).value or 0, len(data)

    def _slice(self, data: bytes) -> bytes:
        return _SLICE.pack(*self._lend(data))

    def _entries(self, entries: dict[str, Status]) -> bytes:
        names = [name.encode() for name in entries]
        sizes = [*map(len, names)]
        slices = map(_SLICE.pack, accumulate(sizes, initial=self._lend(b"".join(names))[0]), sizes)
        array = b"".join(map(add, slices, map(_metadata, entries.values())))
        return _SLICE.pack(self._lend(array)[0], len(entries))
