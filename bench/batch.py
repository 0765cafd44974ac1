"""`shadercache batch`: ggml as one manifest, and how time and memory grow with the jobs.

usage: batch.py [ggml|growth]
"""

import json
import re
import select
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import ggml
from common import Cache, fresh_cache, print_table, programs, run_all

PERMUTED = """#version 450
#extension GL_GOOGLE_include_directive : require
#include "scale.h"
layout(location = 0) out vec4 colour;
void main() { colour = vec4(A, B, SCALE, 1.0); }
"""
# Bare glslc runs on every so many of ggml's commands.
SAMPLE_STEP = 8


@dataclass
class Round:
    seconds: float
    megabytes: float


def batch(scratch: Cache, manifest: Path, expected: str) -> Round:
    """Runs a batch in which every job must count as `expected`."""
    command = [str(programs() / "shadercache"), "batch", "--json", str(manifest)]
    peak, start = 0, time.perf_counter()
    with subprocess.Popen(command, env=scratch.env, stdout=subprocess.PIPE) as client:
        assert client.stdout
        # The kernel's own figure for a child would include this process's memory.
        while not select.select([client.stdout], [], [], 0.05)[0]:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{client.pid}/status").read_text())
            peak = int(found[1]) if found else peak
        summary = json.load(client.stdout)
    took = time.perf_counter() - start
    assert client.returncode == 0 and (not expected or summary[expected] == summary["jobs"]), (
        summary
    )
    return Round(took, peak / 1000)


def median_round(rounds: list[Round]) -> Round:
    return sorted(rounds, key=lambda one: one.seconds)[len(rounds) // 2]


def as_table(arguments: list[str]) -> str:
    [source] = [word for word in arguments if word.endswith(".comp")]
    at = arguments.index("-o")
    flags = [word for word in arguments[:at] + arguments[at + 2 :] if word != source]
    keys = {"source": source, "output": arguments[at + 1], "compiler": "glslc", "args": flags}
    return "[[shader]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def whole_ggml() -> None:
    with fresh_cache() as scratch:
        out, manifest = scratch.folder / "out", scratch.folder / "ggml.toml"
        out.mkdir()
        commands = ggml.commands(out)
        manifest.write_text("".join(map(as_table, commands)))
        sample = [["glslc", *line] for line in commands[::SAMPLE_STEP]]
        bare = run_all(sample, scratch.env) / len(sample) * len(commands)
        shutil.rmtree(out)
        times = {f"Bare glslc, two at a time (from {len(sample)})": bare}
        times["Empty cache"] = batch(scratch, manifest, "").seconds
        rounds = [batch(scratch, manifest, "unchanged").seconds for _ in range(7)]
        times["All hits, outputs up to date"] = statistics.median(rounds)
        rounds = []
        for _ in range(7):
            shutil.rmtree(out)
            rounds.append(batch(scratch, manifest, "hits").seconds)
        times["All hits, outputs deleted"] = statistics.median(rounds)
    rows = [[name, f"{took:.3f}", f"{bare / took:.1f}"] for name, took in times.items()]
    print_table([f"ggml, {len(commands):,} jobs", "Seconds", "Times faster"], rows)


def matrix(values: int) -> list[Round]:
    """A cold and a warm run of 100 times `values` permutations."""
    with fresh_cache() as scratch:
        (scratch.folder / "a.frag").write_text(PERMUTED)
        (scratch.folder / "scale.h").write_text("#define SCALE 0.5\n")
        manifest = scratch.folder / "matrix.toml"
        axes = f"matrix.A = {list(range(100))}\nmatrix.B = {list(range(values))}\n"
        manifest.write_text(f"[[shader]]\nsource = 'a.frag'\ncompiler = 'glslc'\n{axes}")
        cold = batch(scratch, manifest, "compiled")
        return [cold, median_round([batch(scratch, manifest, "hits") for _ in range(5)])]


def growth() -> None:
    """The daemon keeps some 25,000 of these in memory. The last run is far past that."""
    rows = [
        [f"{100 * values:,} and {1000 * values:,}", name]
        + [f"{few.seconds:.2f}, {many.seconds:.2f}", f"{many.seconds / few.seconds:.1f}"]
        + [f"{few.megabytes:.1f}, {many.megabytes:.1f}"]
        for values in (20, 200)
        for name, few, many in zip(
            ("Empty cache", "All hits"), matrix(values), matrix(10 * values), strict=True
        )
    ]
    print_table(["Permutations", "", "Seconds", "Ratio", "Client's peak memory, MB"], rows)


if __name__ == "__main__":
    for part, measure in {"ggml": whole_ggml, "growth": growth}.items():
        if sys.argv[1:] in ([], [part]):
            measure()
