"""Compiles shaders from memory through the cache, with any compiler's own command line.

    import shadercache
    result = shadercache.compile(["glslc", "a.frag", "-o", "a.spv"], files={"a.frag": source})
    spirv = result.outputs["a.spv"]

Any number of threads may call these functions at once. The first call starts the daemon.
"""

import pkgutil

from ._calls import close, compile, compile_async, compile_many, submit
from ._types import Error, InvalidRequest, Options, Priority, Request, Result, Table, TimedOut

# Stubs that protoc generates are in `shadercache.v1`, which may lie in another folder.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Error",
    "InvalidRequest",
    "Options",
    "Priority",
    "Request",
    "Result",
    "Table",
    "TimedOut",
    "close",
    "compile",
    "compile_async",
    "compile_many",
    "submit",
]
