"""The time of one hit, as a whole process, beside ccache, sccache and a program that only copies.

ccache and sccache get a C file with the same headers. The programs take turns, so that a slow
moment of the machine falls on all of them.

The chart is left in bench/work/hit.svg.

Usage: bench/hit.py [--rounds N]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from chart import bar_chart
from common import ROOT, TOOLS, WORK, Cache, fresh_cache, print_table, programs

SHADER = "layout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(VALUE_0_0); }\n"
C_PROGRAM = "int value(void) { return VALUE_0_0; }\n"
HEADER_BYTES = 12_000
TRACES = 100

Contenders = dict[str, list[str]]


def write_header(folder: Path, number: int, first_value: int = 0) -> None:
    lines = [f"#define VALUE_{number}_0 {first_value}\n"]
    lines += [f"#define VALUE_{number}_{n} {n}\n" for n in range(1, 10)]
    comment = "// " + "x" * 76 + "\n"
    (folder / f"h{number}.h").write_text("".join(lines) + comment * (HEADER_BYTES // 80 - 3))


def write_sources(folder: Path, headers: int) -> None:
    folder.mkdir()
    for number in range(headers):
        write_header(folder, number)
    includes = "".join(f'#include "h{number}.h"\n' for number in range(headers))
    (folder / "a.frag").write_text(f"#version 450\n{includes}{SHADER}// {folder.name}\n")
    (folder / "a.c").write_text(includes + C_PROGRAM)


def ours(folder: Path) -> list[str]:
    return [str(programs() / "shadercache"), "glslc", f"{folder}/a.frag", "-o", f"{folder}/a.spv"]


def contenders(folder: Path, copier: Path) -> Contenders:
    compile_c = ["gcc", "-c", f"{folder}/a.c", "-o", f"{folder}/a.o"]
    return {
        "shadercache": ours(folder),
        "ccache, Debian": ["/usr/bin/ccache", *compile_c],
        "ccache, conda-forge": [f"{TOOLS}/peers/bin/ccache", *compile_c],
        "sccache": [f"{TOOLS}/peers/bin/sccache", *compile_c],
        "copy (the floor)": [str(copier), f"{folder}/a.spv", f"{folder}/copy.spv"],
    }


def medians(cache: Cache, commands: Contenders, rounds: int) -> dict[str, float]:
    """In milliseconds. Each run writes a new output, as in a clean build."""
    env = {name.encode(): value.encode() for name, value in cache.env.items()}
    # Caches distrust files that are only seconds old.
    time.sleep(2.1)
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(3 + rounds):
        for name, command in commands.items():
            Path(command[-1]).unlink(missing_ok=True)
            start = time.perf_counter()
            _, status = os.waitpid(os.posix_spawn(command[0], command, env), 0)
            samples[name].append(1000 * (time.perf_counter() - start))
            if status != 0:
                raise SystemExit(f"failed: {command}")
    return {name: statistics.median(times[3:]) for name, times in samples.items()}


def by_headers(cache: Cache, rounds: int) -> None:
    copier = cache.folder / "copy"
    subprocess.run(["cc", "-O2", "-static", ROOT / "bench/copy.c", "-o", copier], check=True)
    rows, charted = [], {}
    for headers in (5, 200, 2000):
        folder = cache.folder / f"headers-{headers}"
        write_sources(folder, headers)
        times = medians(cache, contenders(folder, copier), rounds)
        if headers <= 200:
            charted[f"{headers} headers"] = dict(times)
        bare = [str(shutil.which("glslc")), *ours(folder)[2:]]
        times |= medians(cache, {"bare glslc": bare}, 3)
        ccache = min(times["ccache, Debian"], times["ccache, conda-forge"])
        ratio = times["shadercache"] / ccache
        rows.append([headers, *(f"{took:.2f}" for took in times.values()), f"{ratio:.2f}"])
    print_table(["Headers", *(f"{name}, ms" for name in times), "Share of ccache"], rows)
    (WORK / "hit.svg").write_text(bar_chart("One hit, whole process, median", charted, "ms"))


def by_traces(cache: Cache, rounds: int) -> None:
    """One shader on many branches. The branch that is asked for is the oldest."""
    rows = []
    for headers in (5, 200):
        one, many = cache.folder / f"one-{headers}", cache.folder / f"many-{headers}"
        write_sources(one, headers)
        write_sources(many, headers)
        for branch in range(TRACES):
            write_header(many, headers - 1, branch)
            subprocess.run(ours(many), env=cache.env, check=True)
        write_header(many, headers - 1)
        alone, among = medians(cache, {"one": ours(one), "many": ours(many)}, rounds).values()
        rows.append([headers, f"{alone:.2f}", f"{among:.2f}", f"{among / alone:.2f}"])
    print_table(["Headers", "One trace, ms", f"Among {TRACES}, ms", "Ratio"], rows)


def check_hits(cache: Cache) -> None:
    """Each cache must have missed only on what it had not seen."""
    if (misses := cache.stats()["misses"]) != 3 + 2 * (1 + TRACES):
        raise SystemExit(f"shadercache missed {misses} times")
    printed = subprocess.check_output(["/usr/bin/ccache", "--print-stats"], env=cache.env)
    counters = dict(line.split("\t") for line in printed.decode().splitlines())
    if int(counters["cache_miss"]) + int(counters["preprocessed_cache_hit"]) > 6:
        raise SystemExit(f"ccache did not hit directly: {counters}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    with fresh_cache() as cache:
        cache.env |= {
            "CCACHE_DIR": f"{cache.folder}/ccache",
            "SCCACHE_DIR": f"{cache.folder}/sccache",
            "SCCACHE_SERVER_UDS": f"{cache.folder}/sccache.socket",
        }
        try:
            by_headers(cache, rounds)
            by_traces(cache, rounds)
            check_hits(cache)
        finally:
            stop = [f"{TOOLS}/peers/bin/sccache", "--stop-server"]
            subprocess.run(stop, env=cache.env, capture_output=True, check=False)


if __name__ == "__main__":
    main()
