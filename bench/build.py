"""Whole builds beside bare glslc, two jobs at a time: ggml's shaders, and small graphics shaders.

Usage: bench/build.py [--glslc PROGRAM] [--skip-generator]
"""

import argparse
import os
import shutil
import signal
import time
from collections.abc import Sequence
from pathlib import Path

import ggml
from common import ROOT, Cache, fresh_cache, print_table, programs, resident_megabytes, run_all

SMALL_SHADERS = 300

Commands = Sequence[Sequence[str]]


def small_commands(sources: Path, out: Path, count: int = SMALL_SHADERS) -> list[list[str]]:
    """Different vertex and fragment shaders with one header; every other one is optimised."""
    sources.mkdir()
    shutil.copy(ROOT / "examples/shaders/brdf.glsl", sources)
    fragment = (ROOT / "examples/shaders/lighting.frag").read_text()
    vertex = (ROOT / "examples/shaders/transform.vert").read_text()
    commands = []
    for number in range(count):
        name, text = (f"{number}.frag", fragment) if number % 3 else (f"{number}.vert", vertex)
        (sources / name).write_text(text.replace("1.0", f"1.{number}"))
        optimise = ["-O"] if number % 2 else []
        commands.append([*optimise, str(sources / name), "-o", f"{out}/{name}.spv"])
    return commands


def build(cache: Cache, commands: Commands, out: Path) -> tuple[float, dict[str, bytes]]:
    """The seconds that a build into an empty folder takes, and what it writes."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    took = run_all(commands, cache.env)
    return took, {file.name: file.read_bytes() for file in out.iterdir()}


def compare(name: str, cache: Cache, glslc: str, lines: Commands, out: Path) -> list[list[str]]:
    bare, expected = build(cache, [[glslc, *line] for line in lines], out)
    rows = [[name, "bare glslc", f"{bare:.2f}", "", "", ""]]
    for state in ("empty cache, daemon start included", "second build"):
        ours = [[str(programs() / "shadercache"), glslc, *line] for line in lines]
        took, written = build(cache, ours, out)
        if written != expected:
            raise SystemExit(f"{name}, {state}: the files differ from those of bare glslc")
        stats = dict(cache.stats())
        cache.run("stats", "--zero")
        hits = f"{stats['hits']} of {len(lines)}"
        rows.append([name, state, f"{took:.2f}", f"{bare / took:.1f}", hits, f"all {len(written)}"])
    return rows


def idle_memory(cache: Cache) -> float:
    """Of the daemon that has just served the builds, once its workers are gone."""
    daemon = cache.stats()["daemon_pid"]
    for children in Path(f"/proc/{daemon}/task").glob("*/children"):
        for worker in children.read_text().split():
            os.kill(int(worker), signal.SIGKILL)
    time.sleep(3)
    return resident_megabytes(daemon)


def generator(glslc: str) -> None:
    """ggml's own generator, with --glslc pointing at the compiler and then at a link to us."""
    with fresh_cache(PATH=f"{Path(glslc).parent}:{os.environ['PATH']}") as cache:
        link, out = cache.folder / "glslc", cache.folder / "out"
        link.symlink_to(programs() / "shadercache")
        bare, expected = build(cache, ggml.generator_commands(glslc, out), out)
        rows = [["bare glslc", f"{bare:.2f}", "", ""]]
        for state in ("empty cache", "second build"):
            took, written = build(cache, ggml.generator_commands(link, out), out)
            if written != expected:
                raise SystemExit(f"the generator, {state}: the files differ")
            rows.append([state, f"{took:.2f}", f"{bare / took:.1f}", f"all {len(written)}"])
        print_table(["ggml's generator", "Seconds", "Times faster", "Identical files"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glslc", default="glslc")
    parser.add_argument("--skip-generator", action="store_true")
    options = parser.parse_args()
    glslc = str(Path(shutil.which(options.glslc) or options.glslc).absolute())
    with fresh_cache() as cache:
        out = cache.folder / "out"
        rows = compare("ggml", cache, glslc, ggml.commands(out), out)
        memory = idle_memory(cache)
    with fresh_cache() as cache:
        out = cache.folder / "out"
        rows += compare("small", cache, glslc, small_commands(cache.folder / "src", out), out)
    print_table(["Shaders", "Build", "Seconds", "Times faster", "Hits", "Identical files"], rows)
    print(f"Idle daemon after ggml, without workers: {memory:.0f} MB\n")
    if not options.skip_generator:
        generator(glslc)


if __name__ == "__main__":
    main()
