"""A workstation of two cores, with a replica or a Remote Execution API service on the other cores.

Each build runs under Ninja with 64 jobs, on empty caches and a new service, and its files are
compared with those of bare glslc.

usage: remote.py [--rounds N] [--every N] [--only WORD]
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ggml
from build import Commands, small_commands
from common import ROOT, TOOLS, Cache, fresh_cache, print_table, programs, seconds
from farm_parts import Service, free_port, wait_until

GLSLC = str(shutil.which("glslc"))
CORES = sorted(os.sched_getaffinity(0))
WORKSTATION, OTHERS = CORES[:2], CORES[2:] or CORES
JOBS = 64
SMALL_SHADERS = 20
KILL_SECONDS = 1.5


@dataclass
class Case:
    name: str
    service: str
    is_killed: bool = False


def on(cores: Sequence[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores))]


@contextmanager
def service(kind: str) -> Iterator[tuple[Service | None, dict[str, str]]]:
    """Also gives the variables that lead to it."""
    if not kind:
        yield None, {}
        return
    port = free_port()
    with fresh_cache(JOBS=str(len(OTHERS)), TEST_TOOLS=str(TOOLS)) as home:
        if kind == "replica":
            (home.folder / "tokens").write_text("compile bench-token\n")
            command = [f"{programs()}/shadercached", f"--listen=127.0.0.1:{port}"]
            command += ["--token-file=tokens", f"--toolchain={GLSLC}"]
            settings = {"SERVER": f"http://127.0.0.1:{port}", "TOKEN": "bench-token"}
            settings["REMOTE_COMPILE"] = "true"
        else:
            command = [f"{ROOT}/tests/tools/storage-server", "executor", str(port)]
            settings = {"EXECUTOR": f"grpc://127.0.0.1:{port}"}
        with (home.folder / "log").open("w") as log:
            process = subprocess.Popen(
                on(OTHERS) + command, env=home.env, cwd=home.folder, stdout=log, stderr=log
            )
        started = Service(process, port)
        try:
            wait_until(started.is_listening)
            yield started, {f"SHADERCACHE_{name}": value for name, value in settings.items()}
        finally:
            started.kill()


@contextmanager
def workstation(variables: dict[str, str]) -> Iterator[Cache]:
    """Its daemon is started by hand, as one that a client starts would take all cores."""
    with fresh_cache(**variables) as cache, (cache.folder / "log").open("w") as log:
        command = [*on(WORKSTATION), f"{programs()}/shadercached"]
        with subprocess.Popen(command, env=cache.env, stderr=log) as daemon:
            try:
                wait_until((cache.folder / "cache/local/socket").exists)
                yield cache
            finally:
                daemon.terminate()


def ninja(start: list[str], lines: Commands, out: Path) -> list[str]:
    """The command that builds into `out`, which is emptied."""
    shutil.rmtree(out, ignore_errors=True)
    (out / "ninja").mkdir(parents=True)
    steps = [
        f"build {line[line.index('-o') + 1]}: run\n  line = {shlex.join([*start, *line])}\n"
        for line in lines
    ]
    (out / "ninja/build.ninja").write_text("rule run\n  command = $line\n" + "".join(steps))
    return ["ninja", "-C", str(out / "ninja"), f"-j{JOBS}"]


def files(out: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in out.iterdir() if file.is_file()}


def measure(case: Case, lines: Commands, out: Path) -> tuple[float, int]:
    """The seconds, and the number of remote compiles."""
    with service(case.service) as (started, variables), workstation(variables) as cache:
        command = on(WORKSTATION) + ninja([f"{programs()}/shadercache", GLSLC], lines, out)
        if started and case.is_killed:
            threading.Timer(KILL_SECONDS, started.process.kill).start()
        took = seconds(lambda: subprocess.check_output(command, env=cache.env))
        stats = cache.stats()
        remote = stats["farm"] or stats["executor"] or {"remote_compiles": 0}
        for reason, count in remote.get("not_remote_reasons", {}).items():
            print(f"{case.name}: {count} not remote: {reason}")
        return took, remote["remote_compiles"]


def compare(name: str, cases: list[Case], lines: Commands, out: Path, rounds: int) -> None:
    subprocess.check_output(ninja([GLSLC], lines, out))
    expected = files(out)
    runs: list[list[tuple[float, int]]] = [[] for _ in cases]
    for _ in range(rounds):
        for case, done in zip(cases, runs, strict=True):
            done.append(measure(case, lines, out))
            if files(out) != expected:
                raise SystemExit(f"{name}, {case.name}: the files differ from those of bare glslc")
    rows, alone = [], statistics.median(took for took, _ in runs[0])
    for case, done in zip(cases, runs, strict=True):
        times, remote = zip(*done, strict=True)
        median, spread = statistics.median(times), f"{min(times):.3f} to {max(times):.3f}"
        faster = f"{alone / median:.2f}"
        rows.append([case.name, f"{median:.3f}", spread, faster, statistics.median_low(remote)])
    print_table([name, "Seconds", "Range", "Times faster", "Remote compiles"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    cases = [Case("A replica", "replica"), Case("buildbox-casd", "casd")]
    cases += [Case(f"{case.name}, killed", case.service, True) for case in cases]
    cases = [Case("No service", ""), *(case for case in cases if options.only in case.name)]
    with fresh_cache() as home:
        out = home.folder / "out"
        compare("ggml", cases, ggml.commands(out)[:: options.every], out, options.rounds)
        lines = small_commands(home.folder / "src", out, SMALL_SHADERS)
        cases = [case for case in cases if not case.is_killed]
        compare(f"{SMALL_SHADERS} small shaders", cases, lines, out, options.rounds * 5)


if __name__ == "__main__":
    main()
