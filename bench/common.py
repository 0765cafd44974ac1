"""What the benchmarks share: the programs under test, scratch caches, timing and tables."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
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


@cache
def c_program(source: Path, *flags: str) -> str:
    """Builds a program against the C library that lies beside the programs under test."""
    if "BENCH_PROGRAMS" not in os.environ:
        packages = ["-p", "shadercache", "-p", "shadercache-c"]
        subprocess.run(["cargo", "build", "--release", "--quiet", *packages], cwd=ROOT, check=True)
    program, include = str(WORK / source.stem), f"-I{ROOT}/client/c/include"
    inputs = [str(source), str(programs() / "libshadercache.a")]
    subprocess.run(["cc", "-O2", include, *inputs, *flags, "-lm", "-o", program], check=True)
    return program


def crate(name: str, version: str, home: Path) -> Path:
    """The folder of a whole crate. Cargo downloads it, for a package in `home`."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "Cargo.toml").write_text(
        '[package]\nname = "download"\nedition = "2024"\n[lib]\npath = "none"\n[workspace]\n'
        f'[dependencies]\n{name} = {{ version = "={version}", default-features = false }}\n'
    )
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=home)
    package = next(p for p in json.loads(metadata)["packages"] if p["name"] == name)
    return Path(package["manifest_path"]).parent


def descendants(pid: int) -> list[int]:
    children: list[int] = []
    for listed in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listed.read_text().split())
    return children + [further for child in children for further in descendants(child)]


def children_cpu_seconds() -> float:
    """Of the commands that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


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

    def daemon_cpu_seconds(self) -> float:
        """Of the daemon and its workers, the ended ones too."""
        daemon = self.stats()["daemon_pid"]
        ticks = 0
        for pid in [daemon, *descendants(daemon)]:
            with suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")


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


def run_all(
    commands: Sequence[Sequence[str | Path]],
    env: dict[str, str],
    jobs: int = 2,
    quiet: bool = False,
) -> float:
    """Runs the commands as `make -j` would, and returns the seconds taken. All must succeed."""
    lines = [[str(shutil.which(command[0])), *map(str, command[1:])] for command in commands]
    variables = {name.encode(): value.encode() for name, value in env.items()}
    actions = [
        (os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2) if quiet
    ]
    running: dict[int, list[str]] = {}

    def finish_one() -> None:
        pid, status = os.wait()
        if (line := running.pop(pid, None)) and status != 0:
            raise SystemExit(f"failed: {line}")

    start = time.perf_counter()
    for line in lines:
        while len(running) == jobs:
            finish_one()
        running[os.posix_spawn(line[0], line, variables, file_actions=actions)] = line
    while running:
        finish_one()
    return time.perf_counter() - start


def resident_megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6
