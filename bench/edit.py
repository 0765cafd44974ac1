"""The everyday rebuild of ggml's shaders under Ninja, two jobs at a time, beside bare glslc.

The builds are: into an empty cache; after types.glsl gains an unused function, structure and macro;
and of the crate's later versions, each on the one before. Every output is compared with bare glslc's.

Usage: bench/edit.py [--glslc PROGRAM] [--every N] [--baseline FOLDER]
"""

import argparse
import os
import shlex
import shutil
import subprocess
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import ggml
from common import Cache, fresh_cache, print_table, programs, seconds

VERSIONS = ["0.1.154", "0.1.158", ggml.VERSION]
UNUSED = """
#ifndef BENCH_UNUSED
#define BENCH_UNUSED 3
struct bench_unused_t { uint a; float b; };
uint bench_unused(uint x) { return x * BENCH_UNUSED; }
#endif
"""
RULE = "rule glslc\n  command = $line -MD -MF $out.d\n  depfile = $out.d\n  deps = gcc\n"


@dataclass
class Checkout:
    """A source folder and a build folder. `compiler` starts each command."""

    cache: Cache
    compiler: list[str]

    def update(self, version: str, every: int) -> None:
        """Touches only the files that differ, as a pull does."""
        sources, out = self.cache.folder / "src", self.cache.folder / "out"
        for file in filter(Path.is_file, ggml.shaders(version).rglob("*")):
            copy = sources / file.relative_to(ggml.shaders(version))
            if not copy.exists() or copy.read_bytes() != file.read_bytes():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        edges = [RULE]
        for line in ggml.commands(out, sources, version):
            output = line[line.index("-o") + 1]
            if "-MD" in line:
                del line[line.index("-MF") : line.index("-MF") + 2]
                line.remove("-MD")
            # By name, so that every version has the same sample.
            if zlib.crc32(Path(output).name.encode()) % every == 0:
                command = shlex.join([*self.compiler, *line]).replace("$", "$$")
                edges.append(f"build out/{Path(output).name}: glslc\n  line = {command}\n")
        text = "".join(edges).replace(f"-o {out}/", "-o out/")
        (self.cache.folder / "build.ninja").write_text(text)

    def edit(self) -> None:
        with (self.cache.folder / "src/types.glsl").open("a") as header:
            header.write(UNUSED)

    def build(self) -> float:
        def ninja() -> None:
            command = ["ninja", "-j2", "-C", str(self.cache.folder)]
            subprocess.run(command, env=self.cache.env, check=True, stdout=subprocess.DEVNULL)

        return seconds(ninja)

    def outputs(self) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in self.cache.folder.glob("out/*.spv")}


@contextmanager
def checkouts(compilers: list[list[str]]) -> Iterator[list[Checkout]]:
    with ExitStack() as stack:
        yield [Checkout(stack.enter_context(fresh_cache()), compiler) for compiler in compilers]


def measure(name: str, copies: list[Checkout]) -> list[str]:
    """The checkouts are the bare compiler's, ours, and perhaps the baseline's."""
    bare, ours, *baseline = (copy.build() for copy in copies)
    if any(copy.outputs() != copies[0].outputs() for copy in copies):
        raise SystemExit(f"{name}: the files differ from those of bare glslc")
    stats = copies[1].cache.stats()
    copies[1].cache.run("stats", "--zero")
    counts = [str(stats[counter]) for counter in ("hits", "misses", "cutoffs")]
    ratios = [f"{other / ours:.2f}" for other in (bare, *baseline)]
    return [name, *counts, f"{bare:.2f}", f"{ours:.2f}", *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glslc", default="glslc")
    parser.add_argument("--every", type=int, default=8, help="build one shader in this many")
    parser.add_argument("--baseline", type=Path, help="the programs of another release")
    options = parser.parse_args()
    glslc = os.path.abspath(shutil.which(options.glslc) or options.glslc)
    folders = [programs(), *([options.baseline.resolve()] if options.baseline else [])]
    compilers = [[glslc], *([str(folder / "shadercache"), glslc] for folder in folders)]
    with checkouts(compilers) as copies:
        for copy in copies:
            copy.update(ggml.VERSION, options.every)
        rows = [measure("empty cache, daemon start included", copies)]
        for copy in copies:
            copy.edit()
        rows.append(measure("types.glsl gains unused code", copies))
    with checkouts(compilers) as copies:
        for before, version in zip(["empty cache", *VERSIONS], VERSIONS, strict=False):
            for copy in copies:
                copy.update(version, options.every)
            rows.append(measure(f"{before} to {version}", copies))
    head = ["Build", "Hits", "Misses", "Cutoffs", "Bare, s", "Ours, s", "Times faster than bare"]
    print_table(head + ["Than the baseline"] * bool(options.baseline), rows)


if __name__ == "__main__":
    main()
