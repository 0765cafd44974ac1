"""Compiles permutations of one shader from memory, with the package that scripts/build-wheel makes."""

import shadercache

FILES = shadercache.Table(
    {
        "size.h": "layout(local_size_x = SIZE) in;\n",
        "a.comp": '#version 450\n#include "size.h"\nvoid main() {}\n',
    }
)

requests = (
    shadercache.Request(["glslc", f"-DSIZE={size}", "a.comp", "-o", "a.spv"], table=FILES)
    for size in range(4)
)
# A size of 0 does not compile, and fails alone.
for size, result in shadercache.compile_many(requests):
    print(f"size {size}: status {result.status}, hit: {result.hit}, read {result.inputs}")
    print(result.stderr.decode(), end="")
