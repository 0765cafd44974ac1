"""Small GLSL shaders on an empty cache, on all cores: the time, and the memory of the workers.

usage: cores.py [SHADERS]     300
"""

import os
import statistics
import sys
from pathlib import Path

from build import SMALL_SHADERS, small_commands
from common import descendants, fresh_cache, print_table, programs, run_all

ROUNDS = 5


def megabytes(pid: int) -> float:
    """A page that several processes share is divided among them."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def measure(count: int, cores: int) -> tuple[float, float, float]:
    with fresh_cache() as cache:
        out = cache.folder / "out"
        lines = small_commands(cache.folder / "src", out, count)
        times, results = [], []
        for start in (["glslc"], [str(programs() / "shadercache"), "glslc"]):
            out.mkdir()
            times.append(run_all([[*start, *line] for line in lines], cache.env, cores))
            results.append({file.name: file.read_bytes() for file in out.iterdir()})
            out.rename(f"{out}{len(times)}")
        stats = cache.stats()
        assert results[0] == results[1], "the results differ"
        assert stats["resident_compiles"] == count, stats
        return times[0], times[1], sum(map(megabytes, descendants(stats["daemon_pid"])))


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else SMALL_SHADERS
    cores = len(os.sched_getaffinity(0))
    rounds = [measure(count, cores) for _ in range(ROUNDS)]
    bare, ours, memory = (statistics.median(column) for column in zip(*rounds, strict=True))
    head = ["Cores", "Shaders", "Bare glslc, s", "Empty cache, s", "Times faster", "Workers, MB"]
    row = [cores, count, f"{bare:.2f}", f"{ours:.3f}", f"{bare / ours:.1f}", f"{memory:.0f}"]
    print_table(head, [row])


if __name__ == "__main__":
    main()
