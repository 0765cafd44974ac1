"""Turns a request into the C library's, and its result back."""

import ctypes
import itertools
import math
import os
from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import Any
from weakref import WeakValueDictionary

from . import _native
from ._native import library
from ._types import Error, InvalidRequest, Request, Result, Text, TimedOut, content_of, encoded

_ERRORS = {
    _native.INVALID: InvalidRequest,
    _native.CANCELLED: CancelledError,
    _native.TIMED_OUT: TimedOut,
}
_MAX_MILLIS = 2**32 - 1


class Call:
    """One request as C takes it. C's callbacks find it by its number."""

    def __init__(self, request: Request) -> None:
        options = request.options
        self.number = next(_numbers)
        self.options = options
        self.include_error: BaseException | None = None
        self.native = native = _native.Request(
            ctypes.sizeof(_native.Request),
            _list_of(request.command),
            priority=options.get("priority", 0),
        )
        if request.files:
            contents = map(content_of, request.files.values())
            files = zip(map(encoded, request.files), contents, strict=True)
            # ctypes takes a tuple for a structure, which its stubs do not know.
            entries: list[Any] = [(path, content, len(content)) for path, content in files]
            native.files = (_native.File * len(entries))(*entries)
            native.file_count = len(entries)
        if table := options.get("table"):
            native.table = table._handle
        if options.get("include"):
            _including[self.number] = self
            native.include = _include
            native.include_user = self.number
        if folders := options.get("folders"):
            native.folders = _list_of(folders)
        if cwd := options.get("cwd"):
            native.working_folder = encoded(cwd)
        if (timeout := options.get("timeout")) is not None:
            native.timeout_millis = math.ceil(min(max(timeout * 1000, 1), _MAX_MILLIS))

    def take(self, address: int) -> Result:
        """Frees the C library's result."""
        try:
            result = _native.Result.from_address(address)
            if self.include_error:
                raise self.include_error
            message = result.message.decode(errors="replace")
            if result.verdict not in (_native.OK, _native.REJECTED):
                raise _ERRORS.get(result.verdict, Error)(message)
            outputs = result.outputs[: result.output_count]
            return Result(
                result.status,
                result.hit,
                _bytes_of(result.standard_output),
                _bytes_of(result.standard_error),
                {os.fsdecode(file.path): _bytes_of(file) for file in outputs},
                list(map(os.fsdecode, result.inputs[: result.input_count])),
                os.fsdecode(result.program),
                result.toolchain_digest.decode(),
                message,
            )
        finally:
            library.shadercache_result_free(address)


_numbers = itertools.count(1)
_including: WeakValueDictionary[int, Call] = WeakValueDictionary()


def _answer(number: int, path: bytes, answer: int) -> None:
    call = _including[number]
    include = call.options["include"]
    if not include or call.include_error:
        return
    try:
        if (given := include(os.fsdecode(path))) is not None:
            content = content_of(given)
            library.shadercache_answer_set(answer, content, len(content))
    except BaseException as error:  # noqa: BLE001, since it cannot pass through C
        call.include_error = error


_include = _native.Include(_answer)


def _list_of(words: Sequence[Text]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * (len(words) + 1))(*map(encoded, words))


def _bytes_of(file: _native.ResultFile) -> bytes:
    return ctypes.string_at(file.data, file.size)
