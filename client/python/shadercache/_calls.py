"""The calls, and the one client of the C library that they share."""

import atexit
import ctypes
import os
import queue
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import islice
from typing import Unpack

from . import _native
from ._convert import Call
from ._native import library
from ._types import Content, Options, Request, Result, Text

_WINDOW = 64


class _Client:
    """It is opened on entry if need be, and is not closed while a thread is inside."""

    def __init__(self) -> None:
        self.handle: int | None = None
        self.users = 0
        self.lock = threading.Lock()
        self.started: dict[int, tuple[Call, Future[Result]]] = {}

    def __enter__(self) -> int:
        with self.lock:
            if self.handle is None:
                daemon = os.fsencode(_native.FOLDER / "shadercached")
                options = _native.Options(ctypes.sizeof(_native.Options), True, daemon)
                self.handle = int(library.shadercache_open_with(options))
            self.users += 1
            return self.handle

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1


_client = _Client()


def compile(
    command: Sequence[Text], files: Mapping[str, Content] | None = None, **options: Unpack[Options]
) -> Result:
    """Runs the command on these files. Other threads run meanwhile."""
    call = Call(Request(command, files, **options))
    with _client as handle:
        return call.take(library.shadercache_compile(handle, call.native))


def submit(
    command: Sequence[Text], files: Mapping[str, Content] | None = None, **options: Unpack[Options]
) -> Future[Result]:
    """Returns at once. Cancelling the future ends the compile, also one that has begun."""
    call = Call(Request(command, files, **options))
    future: Future[Result] = Future()
    with _client as handle:
        _client.started[call.number] = (call, future)
        job = library.shadercache_start(handle, call.native, _done, call.number)
    future.add_done_callback(lambda _: library.shadercache_job_free(job))
    return future


async def compile_async(
    command: Sequence[Text], files: Mapping[str, Content] | None = None, **options: Unpack[Options]
) -> Result:
    """For asyncio. Cancelling the task ends the compile. `include` is called on another thread."""
    # Importing it takes longer than a hundred hits.
    import asyncio

    return await asyncio.wrap_future(submit(command, files, **options))


def compile_many(requests: Iterable[Request]) -> Iterator[tuple[int, Result]]:
    """Gives each result with its request's position, as they finish.

    Requests are taken only as fast as results are read. An error, or closing the iterator, cancels
    the rest.
    """
    numbered = enumerate(requests)
    running: dict[Future[Result], int] = {}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    try:
        while True:
            for position, request in islice(numbered, _WINDOW - len(running)):
                future = submit(request.command, request.files, **request.options)
                running[future] = position
                future.add_done_callback(finished.put)
            if not running:
                return
            future = finished.get()
            yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()


@atexit.register
def close() -> None:
    """Cancels what was submitted, and disconnects. The next call reads the settings again."""
    for _, future in list(_client.started.values()):
        future.cancel()
    with _client.lock:
        handle, _client.handle = _client.handle, None
        is_in_use = _client.users > 0
    if not is_in_use:
        library.shadercache_close(handle)


def _finish(number: int, address: int) -> None:
    call, future = _client.started.pop(number)
    # The future may have been cancelled.
    with suppress(InvalidStateError):
        try:
            result = call.take(address)
        except BaseException as error:  # noqa: BLE001, since the future raises it again
            future.set_exception(error)
        else:
            future.set_result(result)


def _forget_parents_client() -> None:
    global _client
    _client = _Client()


_done = _native.Done(_finish)
os.register_at_fork(after_in_child=_forget_parents_client)
