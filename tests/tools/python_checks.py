"""Uses the installed package with threads, asyncio and forks. The argument is a faulty glslc."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import shadercache

SOURCE = '#version 450\n#include "size.h"\nvoid main() {}\n'
HEADER = b"layout(local_size_x = SIZE) in;\n"
FILES = {"a.comp": SOURCE, "size.h": HEADER}
HANGS = ([sys.argv[1], "a.frag", "-o", "a.spv"], {"a.frag": "hang"})


def line(size):
    return ["glslc", f"-DSIZE={size}", "a.comp", "-o", "a.spv"]


def raises(kind, *arguments, **options):
    try:
        shadercache.compile(*arguments, **options)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")


Path("disk").mkdir()
Path("disk/a.comp").write_text(SOURCE)
Path("disk/size.h").write_bytes(HEADER)
subprocess.run(line(16), cwd="disk", check=True)
bare = {"a.spv": Path("disk/a.spv").read_bytes()}

first = shadercache.compile(line(16), files=FILES)
assert (first.status, first.hit, first.stderr, first.outputs) == (0, False, b"", bare), first
for options in [
    {"include": FILES.get},
    {"table": shadercache.Table(FILES)},
    {"folders": ["."], "cwd": Path("disk")},
    {"files": {"a.comp": bytearray(SOURCE.encode())}, "include": {"size.h": HEADER}.get},
]:
    again = shadercache.compile(line(16), **options)
    assert again.hit and again.outputs == bare and again.inputs == ["a.comp", "size.h"], options

assert b"local_size_x" in shadercache.compile(line(0), FILES).stderr
assert "size.h" in raises(KeyError, line(16), {"a.comp": SOURCE}, include={}.__getitem__)
assert "not among the files" in raises(shadercache.InvalidRequest, line(16))
assert "NUL" in raises(ValueError, ["glslc", "a\0"])
assert "no such compiler" in raises(shadercache.Error, ["no-compiler"])
raises(TypeError, "glslc a.comp")
raises(TypeError, line(16), FILES, timeot=1)
raises(TimeoutError, *HANGS, timeout=0.2)

with ThreadPoolExecutor(8) as threads:
    results = list(threads.map(lambda n: shadercache.compile(line(20 + n % 4), FILES), range(80)))
assert sum(not result.hit for result in results) == 4
assert all(result.outputs == results[n % 4].outputs for n, result in enumerate(results))


async def together():
    hanging = asyncio.create_task(shadercache.compile_async(*HANGS))
    hits = [shadercache.compile_async(line(16), include=FILES.get) for _ in range(100)]
    assert all(hit.outputs == bare for hit in await asyncio.gather(*hits))
    hanging.cancel()
    await asyncio.wait([hanging])
    assert hanging.cancelled()


asyncio.run(together())

if (child := os.fork()) == 0:
    sys.exit(shadercache.submit(line(16), FILES).result().outputs != bare)
assert shadercache.compile(line(16), FILES).hit and os.waitpid(child, 0)[1] == 0

# The interpreter ends although this never would.
shadercache.submit(*HANGS, priority=shadercache.Priority.BACKGROUND)
print("done")
