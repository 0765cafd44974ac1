"""The declarations of shadercache.h. The wheel holds the library and the programs."""

from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int32,
    c_size_t,
    c_uint32,
    c_void_p,
)
from pathlib import Path

FOLDER = Path(__file__).absolute().with_name("native")

OK, REJECTED, INVALID, CANCELLED, TIMED_OUT = 1, 2, 4, 7, 8


class Options(Structure):
    _fields_ = (("struct_size", c_size_t), ("start", c_bool), ("daemon", c_char_p))


class File(Structure):
    _fields_ = (("path", c_char_p), ("data", c_char_p), ("size", c_size_t))


class ResultFile(Structure):
    """ctypes would read a `c_char_p` only up to its first NUL."""

    _fields_ = (("path", c_char_p), ("data", c_void_p), ("size", c_size_t))


class Result(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("verdict", c_int32),
        ("status", c_int32),
        ("hit", c_bool),
        ("message", c_char_p),
        ("standard_output", ResultFile),
        ("standard_error", ResultFile),
        ("outputs", POINTER(ResultFile)),
        ("output_count", c_size_t),
        ("inputs", POINTER(c_char_p)),
        ("input_count", c_size_t),
        ("program", c_char_p),
        ("toolchain_digest", c_char_p),
    )


Include = CFUNCTYPE(None, c_void_p, c_char_p, c_void_p)
Done = CFUNCTYPE(None, c_void_p, c_void_p)


class Request(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("command", POINTER(c_char_p)),
        ("files", POINTER(File)),
        ("file_count", c_size_t),
        ("table", c_void_p),
        ("include", Include),
        ("include_user", c_void_p),
        ("folders", POINTER(c_char_p)),
        ("working_folder", c_char_p),
        ("priority", c_int32),
        ("timeout_millis", c_uint32),
    )


library = CDLL(str(FOLDER / "libshadercache.so"))

for _name, _result, *_arguments in (
    ("open_with", c_void_p, POINTER(Options)),
    ("close", None, c_void_p),
    ("table_new", c_void_p),
    ("table_add", c_bool, c_void_p, c_char_p, c_char_p, c_size_t),
    ("table_free", None, c_void_p),
    ("answer_set", None, c_void_p, c_char_p, c_size_t),
    ("compile", c_void_p, c_void_p, POINTER(Request)),
    ("result_free", None, c_void_p),
    ("start", c_void_p, c_void_p, POINTER(Request), Done, c_void_p),
    ("job_free", None, c_void_p),
):
    _function = getattr(library, f"shadercache_{_name}")
    _function.restype = _result
    _function.argtypes = _arguments
