"""Builds shaders while daemons and workers are killed and the cache's files are damaged.

Every result is compared with that of an uncached run. The seed fixes the faults and the builds, but not how
they interleave.
"""

import argparse
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

from common import Cache, fresh_cache, print_table, programs

SOURCE = """#version 310 es
precision highp float;
#include "tint.h"
layout(location = 0) out vec4 colour;
void main() { colour = vec4(TINT, SHADE, 0.0, 1.0); }
"""
TINTS, SHADES, BUILDERS = 2, 2, 2
PATIENCE = 60


@dataclass
class Run:
    cache: Cache
    right: dict["Shader", bytes] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    built: threading.Semaphore = field(default_factory=threading.Semaphore)
    over: threading.Event = field(default_factory=threading.Event)

    @property
    def dir(self) -> Path:
        return Path(self.cache.env["SHADERCACHE_DIR"])


class Shader(NamedTuple):
    """The tints share a key and differ in a header, so a mixed-up trace would show."""

    is_launched: bool
    tint: int
    shade: int

    def command(self, out: Path, *flags: str) -> list[str]:
        source, shade = f"{self.tint}/a.frag", f"-DSHADE={self.shade}.0"
        launched = ["glslc", source, "-o", str(out)]
        built = ["--src", source, "--target", "spirv", "--out", str(out), "--"]
        words = launched if self.is_launched else built
        return [str(programs() / "shadercache"), *words, shade, *flags]


SHADERS = [Shader(True, *pair) for pair in product(range(TINTS), range(SHADES))]
SHADERS += [Shader(False, tint, 0) for tint in range(TINTS)]


def prepare(run: Run) -> None:
    folder = run.cache.folder
    for name in ("out", "tmp", *map(str, range(TINTS))):
        (folder / name).mkdir()
    run.cache.env["TMPDIR"] = str(folder / "tmp")
    for tint in range(TINTS):
        (folder / f"{tint}/a.frag").write_text(SOURCE)
        (folder / f"{tint}/tint.h").write_text(f"#define TINT {tint}.0\n")
    uncached = run.cache.env | {"SHADERCACHE_DISABLE": "1"}
    for shader in SHADERS:
        subprocess.run(shader.command(folder / "right"), cwd=folder, env=uncached, check=True)
        run.right[shader] = (folder / "right").read_bytes()


def build(run: Run, name: str, chance: random.Random) -> None:
    shader, out = chance.choice(SHADERS), run.cache.folder / "out" / name
    # An unused macro makes a new key for a known result: some hits, some misses.
    command = shader.command(out, f"-DUNUSED={chance.randrange(chance.choice([3, 1 << 30]))}")
    env = run.cache.env | {"SHADERCACHE_COLD": str(int(chance.random() < 0.03))}
    done = subprocess.run(
        command, cwd=run.cache.folder, env=env, capture_output=True, timeout=PATIENCE, check=False
    )
    run.counts["builds"] += 1
    if done.returncode != 0 or done.stderr or done.stdout:
        run.counts["failed builds"] += 1
        run.problems.append(f"{command}: status {done.returncode}, {done.stderr!r}")
    elif out.read_bytes() != run.right[shader]:
        run.counts["wrong results"] += 1
        run.problems.append(f"{command}: wrong result")
    out.unlink(missing_ok=True)


def keep_building(run: Run, name: str, seed: int) -> None:
    chance = random.Random(f"{seed} {name}")
    while not run.over.is_set():
        build(run, name, chance)
        run.built.release()


def daemons(run: Run) -> list[int]:
    """Those of this run's own cache folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().split(b"\0")
            if words[0].endswith(b"/shadercached") and bytes(run.dir) in words:
                found.append(int(process.name))
    return found


def children(pid: int) -> list[int]:
    found = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            found += [int(child) for child in listing.read_text().split()]
    return found


def is_running(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def wait_until(is_so: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def kill(run: Run, chance: random.Random) -> bool:
    for daemon in daemons(run):
        workers = children(daemon)
        victim = chance.choice(workers) if workers and chance.random() < 0.5 else daemon
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
            run.counts["daemons killed" if victim == daemon else "workers killed"] += 1
            orphans = workers if victim == daemon else []
            if not wait_until(lambda: not any(map(is_running, orphans))):  # noqa: B023
                run.problems.append(f"the workers {orphans} outlived their daemon")
            return True
    return False


def damage(run: Run, chance: random.Random) -> bool:
    """Flips, cuts, zeroes or deletes any file of the cache folder, most often one of the store."""
    within = run.dir / "store" if chance.random() < 0.7 else run.dir
    files = sorted(Path(top, name) for top, _, names in os.walk(within) for name in names)
    how = chance.choice(["flipped", "flipped", "cut", "zeroed", "deleted"])
    with suppress(OSError, IndexError, ValueError):
        path = chance.choice(files)
        if how == "deleted":
            path.unlink()
        else:
            with path.open("r+b") as file:
                # sled's file and the table of digests are mostly zeros.
                at = chance.randrange(len(file.read().rstrip(b"\0")))
                old = os.pread(file.fileno(), 4096 if how == "zeroed" else 1, at)
                new = bytes(len(old)) if how == "zeroed" else bytes([old[0] ^ 1 << at % 8])
                file.truncate(at) if how == "cut" else os.pwrite(file.fileno(), new, at)
        run.counts[f"files {how}"] += 1
        return True
    return False


def inflict(run: Run, faults: Sequence[Callable[[Run, random.Random], bool]], seed: int) -> None:
    chance = random.Random(seed)
    for fault in chance.sample(faults, len(faults)):
        while run.built.acquire(blocking=False):
            pass
        for _ in range(chance.choice([0, 1, 2, 6])):
            run.built.acquire(timeout=PATIENCE)
        time.sleep(chance.random() * 0.01)
        if not wait_until(lambda: fault(run, chance)):  # noqa: B023
            raise SystemExit(f"found nothing to {fault.__name__}")
        if chance.random() < 0.02:
            # The small cap makes for eviction, and the large one for an index.
            run.cache.env["SHADERCACHE_MAX_SIZE"] = chance.choice(["200K", "10G", "10G"])
        if chance.random() < 0.1:
            # This writes the index, and the next daemon reads what has become of the files.
            stop = [str(programs() / "shadercache"), "stop"]
            subprocess.run(stop, env=run.cache.env, check=False, timeout=PATIENCE)


def check_recovery(run: Run, seed: int) -> None:
    run.cache.env["SHADERCACHE_MAX_SIZE"] = "10G"
    run.cache.run("stop")
    wait_until(lambda: not daemons(run))
    run.cache.run("verify")
    if b"no damage" not in run.cache.run("verify"):
        run.problems.append("verify left damage behind")
    for _ in range(2):
        run.cache.run("stats", "--zero")
        chance = random.Random(seed)
        for _ in range(10):
            build(run, "last", chance)
        hits = run.cache.stats()["hits"]
        run.cache.run("stop")
    if hits != 10:
        run.problems.append(f"caching did not go on: {hits} hits of 10")
    folders = [run.cache.folder / "out", run.cache.folder / "tmp"]
    left = [*daemons(run), *(file for folder in folders for file in folder.iterdir())]
    if left := [*left, *run.dir.rglob(".tmp*")]:
        run.problems.append(f"left behind: {left}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--damage", type=int, default=1000, help="files to damage")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with fresh_cache() as cache, ThreadPoolExecutor(BUILDERS) as pool:
        run = Run(cache)
        prepare(run)
        builders = [pool.submit(keep_building, run, f"{n}", options.seed) for n in range(BUILDERS)]
        try:
            inflict(run, [kill] * options.kills + [damage] * options.damage, options.seed)
        finally:
            run.over.set()
        for builder in builders:
            builder.result()
        check_recovery(run, options.seed)
    run.counts.update({"failed builds": 0, "wrong results": 0})
    print_table(["", "Count"], sorted(run.counts.items()))
    if run.problems:
        raise SystemExit("\n".join(run.problems))


if __name__ == "__main__":
    main()
