"""What a caller asks for, and what it gets."""

import enum
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict, Unpack

from ._native import library

Text = str | bytes | os.PathLike[str]
Content = bytes | bytearray | memoryview | str


class Error(Exception):
    """There is no result, as when the compiler is missing. A compile that fails is a result."""


class InvalidRequest(Error, ValueError):
    """The request is malformed, or past a limit."""


class TimedOut(Error, TimeoutError):
    """The compile took longer than its `timeout`."""


class Priority(enum.IntEnum):
    """Which compile gets the next free core."""

    NORMAL = 0
    BACKGROUND = 1
    INTERACTIVE = 2


def encoded(text: Text) -> bytes:
    word = os.fsencode(text)
    if b"\0" in word:
        raise InvalidRequest(f"{text!r} holds a NUL")
    return word


def content_of(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    return content.encode() if isinstance(content, str) else memoryview(content).tobytes()


class Table:
    """Files that many compiles share. They are copied and hashed once, and never change."""

    def __init__(self, files: Mapping[str, Content]) -> None:
        self._handle: int = library.shadercache_table_new()
        weakref.finalize(self, library.shadercache_table_free, self._handle).atexit = False
        for path, given in files.items():
            content = content_of(given)
            if not library.shadercache_table_add(
                self._handle, encoded(path), content, len(content)
            ):
                raise InvalidRequest(f"{path} is too large")

    def __reduce__(self) -> str:
        raise TypeError("a Table belongs to its process; pass the files, and make another")


class Options(TypedDict, total=False):
    """A path is looked for in `files`, in `table`, by `include` and in `folders`, in that order."""

    table: Table | None
    include: Callable[[str], Content | None] | None
    """Gives the content at a path, or None. It may be asked for paths that are then not read."""
    folders: Sequence[Text]
    """What is on the disk under these may be read."""
    cwd: Text | None
    """Where relative paths start, if not in this process's working folder. It need not exist."""
    priority: Priority
    timeout: float | None
    """In seconds."""


class Request:
    """The arguments of `compile`, for `compile_many`."""

    def __init__(
        self,
        command: Sequence[Text],
        files: Mapping[str, Content] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"{min(unknown)} is not an option")
        if isinstance(command, str | bytes) or isinstance(options.get("folders"), str | bytes):
            raise TypeError("the command and the folders are lists")
        self.command = command
        self.files = files or {}
        self.options = options


@dataclass(frozen=True, slots=True)
class Result:
    """What the compiler did, now or earlier, whether or not it succeeded."""

    status: int
    hit: bool
    stdout: bytes
    stderr: bytes
    outputs: dict[str, bytes]
    """What it wrote, by the paths of the command line."""
    inputs: list[str]
    """The caller's files that it read, in that order."""
    program: str
    toolchain_digest: str
    """That of the program and of all that it loads, or empty if it is not known."""
    notice: str
    """A line for the user, such as why the compile was not cached."""
