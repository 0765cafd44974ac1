"""What the benchmarks share: the programs under test, scratch caches, timing and tables."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "bench" / "work"
TOOLS = Path(os.environ.get("TEST_TOOLS", ROOT / ".tools"))


@cache
def programs() -> Path:
    """The folder of the programs under test: $BENCH_PROGRAMS, or a fresh release build."""
    if chosen := os.environ.get("BENCH_PROGRAMS"):
        return Path(chosen).resolve()
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return ROOT / "target" / "release"


@dataclass
class Cache:
    """A scratch folder with a cache of its own."""

    folder: Path
    env: dict[str, str]

    def run(self, *args: str | Path) -> bytes:
        command = [programs() / "shadercache", *args]
        return subprocess.run(command, env=self.env, check=True, stdout=subprocess.PIPE).stdout

    def stats(self) -> dict[str, Any]:
        return dict(json.loads(self.run("stats", "--json")))


@contextmanager
def fresh_cache(**variables: str) -> Iterator[Cache]:
    """An empty cache whose daemon is stopped at the end."""
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        env = {name: value for name, value in os.environ.items() if "SHADERCACHE" not in name}
        env |= {"SHADERCACHE_DIR": f"{folder}/cache", "XDG_CONFIG_HOME": folder, **variables}
        scratch = Cache(Path(folder), env)
        try:
            yield scratch
        finally:
            scratch.run("stop")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_table(head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def run_all(commands: Sequence[Sequence[str | Path]], env: dict[str, str], jobs: int = 2) -> float:
    """Runs the commands as `make -j` would, and returns the seconds taken. All must succeed."""
    lines = [[str(shutil.which(command[0])), *map(str, command[1:])] for command in commands]
    variables = {name.encode(): value.encode() for name, value in env.items()}
    running: dict[int, list[str]] = {}

    def finish_one() -> None:
        pid, status = os.wait()
        if (line := running.pop(pid, None)) and status != 0:
            raise SystemExit(f"failed: {line}")

    start = time.perf_counter()
    for line in lines:
        while len(running) == jobs:
            finish_one()
        running[os.posix_spawn(line[0], line, variables)] = line
    while running:
        finish_one()
    return time.perf_counter() - start


def resident_megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6
