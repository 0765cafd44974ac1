"""A short form of each benchmark, with our programs and with those of another release, in turns.

usage: releases.py FOLDER [--rounds N] [GROUP...]
"""

import argparse
import os
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import batch
import farm
import ggml
import harness
import hit
import kernel_speed
import million
from build import build, small_commands
from common import ROOT, WORK, c_program, fresh_cache, print_table, programs, run_all, seconds
from farm_parts import Farm
from kernel_sources import Kernel

Times = dict[str, float]


def hits() -> Times:
    with fresh_cache() as cache:
        commands = {}
        for headers in (5, 200):
            hit.write_sources(cache.folder / str(headers), headers)
            commands[f"One hit, {headers} headers"] = hit.ours(cache.folder / str(headers))
        source, out = f"{cache.folder}/5/a.frag", f"{cache.folder}/occ.spv"
        flags = ["--target", "spirv", "--sub-target", "vulkan", "--src", source, "--out", out]
        commands["One hit, occ's command line"] = [str(programs() / "shadercache"), *flags]
        return hit.medians(cache, commands, 200)


def two_builds(name: str, lines_in: Callable[[Path], list[list[str]]]) -> Times:
    with fresh_cache() as cache:
        client = str(programs() / "shadercache")
        commands = [[client, "glslc", *line] for line in lines_in(cache.folder)]
        empty, *again = (build(cache, commands, cache.folder / "out")[0] for _ in range(4))
    return {f"{name}, empty cache": empty, f"{name}, all hits": statistics.median(again)}


def whole_ggml() -> Times:
    return two_builds("ggml", lambda top: ggml.commands(top / "out"))


def small() -> Times:
    return two_builds("Small shaders", lambda top: small_commands(top / "src", top / "out"))


def batches() -> Times:
    cold, warm = batch.matrix(20)
    return {"A batch of 2,000, empty cache": cold.seconds, "The batch, all hits": warm.seconds}


def harnesses() -> Times:
    with fresh_cache() as cache:
        cache.stats()
        return {
            "A stream of 1,000 misses": harness.load(cache, "stream", harness.SMALL, 1000, 1000)[0],
            "Streamed hits": harness.load(cache, "stream", harness.SMALL, 1000, 100_000)[0],
            "One blocking hit": harness.load(cache, "calls", harness.SMALL, 1000, 5000)[0],
        }


def kernels() -> Times:
    opencl, cuda = (ROOT / "examples/kernels" / name for name in ("sum.cl", "saxpy.cu"))
    routes = {
        "OpenCL to SPIR-V": (opencl, "--target spirv --sub-target opencl", 20),
        "OpenCL to PTX": (opencl, "--target ptx", 8),
        "CUDA to PTX": (cuda, "--target ptx", 20),
        "A CUDA archive": (cuda, "--lang cuda --fubar minimal", 4),
    }
    times = {}
    with fresh_cache() as cache:
        for name, (source, flags, count) in routes.items():
            variants = (Kernel(source, [f"-D{source.stem}=kernel{n}"]) for n in range(count))
            runs = (
                run_all(kernel_speed.ours(it, cache.folder, flags), cache.env) for it in variants
            )
            times[f"{name}, a miss"] = statistics.median(runs)
    return times


def store() -> Times:
    with fresh_cache() as cache:
        return {
            "Importing 100,000 entries": million.fill(cache, 100_000),
            "Start and first hit among them": statistics.median(
                million.first_hit_after_stop(cache) for _ in range(25)
            ),
            "Verifying them": seconds(lambda: cache.run("verify")),
        }


def from_a_farm() -> Times:
    with tempfile.TemporaryDirectory(dir=WORK) as folder, ExitStack() as stack:
        running = Farm(Path(folder), stack, str(shutil.which("glslc")))
        times = []
        for role in ("write", "read", "read", "read", "read"):
            # The balancer probes /readyz, which a replica of 0.1.0 lacks.
            agent = running.workstation(role, running.replicas[0].port, server_timeout="30s")
            times.append(run_all(farm.ggml_lines(agent)[::4], agent.env))
            agent.run("flush")
        return {"A quarter of ggml from a farm": statistics.median(times[2:])}


GROUPS = [hits, whole_ggml, small, batches, harnesses, kernels, store, from_a_farm]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*", help=" ".join(group.__name__ for group in GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    # Both daemons are called through our C library.
    c_program(ROOT / "bench/harness_load.c")
    folders = [options.folder, programs()]
    ratios: dict[str, list[float]] = defaultdict(list)

    def measure(group: Callable[[], Times], folder: Path) -> Times:
        os.environ["BENCH_PROGRAMS"] = str(folder)
        programs.cache_clear()
        return group()

    for group in GROUPS:
        if group.__name__ in options.groups or not options.groups:
            for _ in range(options.rounds):
                theirs, ours = (measure(group, folder) for folder in folders)
                for name, took in ours.items():
                    ratios[name].append(took / theirs[name])
    rows = [
        [name, *(f"{pick(shares):.2f}" for pick in (statistics.median, min, max))]
        for name, shares in ratios.items()
    ]
    print_table(["Our time as a share of theirs", "Median", "Least", "Most"], rows)


if __name__ == "__main__":
    main()
