"""Whether the daemon's memory, descriptors and disk use stay level over a long day of requests.

Each request is a process. One in twenty is a new shader, and the cap is small enough for eviction.
"""

import argparse
import os
import random
import subprocess
from pathlib import Path

from common import Cache, fresh_cache, print_table, programs, resident_megabytes, run_all

SOURCE = """#version 450
#include "tint.h"
layout(location = 0) out vec4 colour;
void main() { colour = TINT * N; }
"""
STEPS, REQUESTS_PER_COMPILE, RECENT = 10, 20, 200
CAP_KILOBYTES = 2048


def command(cache: Cache, request: int, shader: int) -> list[str | Path]:
    files = [cache.folder / "a.frag", "-o", cache.folder / f"{request % 8}.spv"]
    return [programs() / "shadercache", "glslc", f"-DN={shader}", *map(str, files)]


def measure(cache: Cache) -> list[object]:
    stats = cache.stats()
    process = Path(f"/proc/{stats['daemon_pid']}")
    workers = [pid for task in process.glob("task/*/children") for pid in task.read_text().split()]
    disk = subprocess.check_output(["du", "-sk", cache.env["SHADERCACHE_DIR"]]).split()[0]
    return [
        stats["hits"] + stats["misses"],
        stats["compiles"],
        f"{resident_megabytes(stats['daemon_pid']):.1f}",
        len(os.listdir(process / "fd")),
        len(os.listdir(process / "task")),
        f"{sum(resident_megabytes(int(pid)) for pid in workers):.0f} in {len(workers)}",
        f"{100 * int(disk) / CAP_KILOBYTES:.0f}%",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    per_step, chance, rows = parser.parse_args().requests // STEPS, random.Random(1), []
    with fresh_cache(SHADERCACHE_MAX_SIZE=f"{CAP_KILOBYTES}K") as cache:
        (cache.folder / "a.frag").write_text(SOURCE)
        (cache.folder / "tint.h").write_text("#define TINT vec4(0.5)\n")
        for step in range(STEPS):
            commands = []
            for request in range(step * per_step, (step + 1) * per_step):
                newest, is_repeat = divmod(request, REQUESTS_PER_COMPILE)
                age = chance.randrange(min(newest + 1, RECENT)) if is_repeat else 0
                commands.append(command(cache, request, newest - age))
            run_all(commands, cache.env)
            rows.append(measure(cache))
    head = ["Requests", "Compiles", "Daemon, MB", "Descriptors", "Threads", "Workers, MB"]
    print_table([*head, "Disk, of the cap"], rows)


if __name__ == "__main__":
    main()
