"""A glslc miss and a hit with many search folders, headers or defines, beside bare glslc.

usage: inputs.py [--cpu]     with --cpu, CPU time is compared, which suits a busy machine
"""

import statistics
import sys
from pathlib import Path

from common import Cache, children_cpu_seconds, fresh_cache, print_table, programs, run_all

# Folders, headers and defines.
CASES = [(1, 1, 0), (40, 200, 0), (100, 400, 0), (1, 1, 5000), (1, 1, 50_000)]
ROUNDS = 7


def write_shader(folder: Path, folders: int, headers: int, defines: int) -> list[str]:
    """The headers are spread evenly, so the compiler looks in half of the folders for each."""
    source = "#version 450\n#extension GL_GOOGLE_include_directive : enable\n"
    for number in range(headers):
        header = folder / f"include{number % folders}/h{number}.h"
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(f"const float h{number} = {number}.0;\n")
        source += f'#include "{header.name}"\n'
    (folder / "src").mkdir()
    (folder / "src/a.frag").write_text(
        source + "layout(location = 0) out float o;\nvoid main() { o = h0 + ROUND; }\n"
    )
    line = ["glslc", f"{folder}/src/a.frag", *(f"-DD{number}=1" for number in range(defines))]
    return line + [f"-I{folder}/include{number}" for number in range(folders)]


def timed(cache: Cache, line: list[str]) -> tuple[float, bytes]:
    output = cache.folder / "a.spv"
    daemon = cache.daemon_cpu_seconds()
    children = children_cpu_seconds()
    took = run_all([[*line, "-o", output]], cache.env)
    if "--cpu" in sys.argv:
        took = children_cpu_seconds() - children + cache.daemon_cpu_seconds() - daemon
    result = output.read_bytes()
    output.unlink()
    return 1000 * took, result


def main() -> None:
    rows: list[list[object]] = []
    with fresh_cache() as cache:
        for case in CASES:
            line = write_shader(cache.folder / str(len(rows)), *case)
            rounds = []
            for number in range(ROUNDS):
                bare = [*line, f"-DROUND={len(rows)}{number}.0"]
                ours = [str(programs() / "shadercache"), *bare]
                times, results = zip(*(timed(cache, it) for it in (bare, ours, ours)), strict=True)
                assert len(set(results)) == 1, "the results differ"
                rounds.append(times)
            base, miss, hit = (statistics.median(times) for times in zip(*rounds, strict=True))
            rows.append([*case, f"{base:.0f}", f"{miss:.1f}", f"{hit:.1f}", f"{base / miss:.1f}×"])
        stats = cache.stats()
        assert stats["hits"] == stats["misses"] == len(CASES) * ROUNDS, stats
    head = ["-I folders", "Headers", "Defines", "Bare, ms", "Miss, ms", "Hit, ms"]
    print_table([*head, "A miss is faster by"], rows)


if __name__ == "__main__":
    main()
