"""A hit and a miss beside the bare tool, for `exec` and the compilers that it comes with.

usage: tools.py [ROUNDS]     9
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from common import TOOLS, Cache, children_cpu_seconds, fresh_cache, print_table, programs, seconds

WGSL = "@compute @workgroup_size(@@) fn main() {}\n"
GLSL = "#version 440\nlayout(location = 0) out vec4 c;\nvoid main() { c = vec4(@@); }\n"
KERNEL = "kernel void k(global int *o) { *o = @@; }\n"
MATERIAL = """material { name : "a", shadingModel : unlit }
fragment {
void material(inout MaterialInputs m) { prepareMaterial(m); m.baseColor = vec4(@@); }
}
"""
SCRIPT = "open('out', 'w').write(open('a.txt').read().upper())"
NAGA = str(TOOLS / "naga/bin/naga")
OCLOC = str(TOOLS / "ocloc/usr/bin/ocloc")

# The name, the input with its text, and the command.
CASES = [
    ("naga", "a.wgsl", WGSL, [NAGA, "a.wgsl", "out.spv"]),
    ("qsb", "a.frag", GLSL, ["/usr/lib/qt6/bin/qsb", "--glsl", "330", "a.frag", "-o", "out"]),
    ("matc", "a.mat", MATERIAL, ["matc", "-p", "mobile", "-o", "out", "a.mat"]),
    ("ocloc", "a.cl", KERNEL, [OCLOC, "-q", "-file", "a.cl", "-device", "tgllp"]),
    ("glslc on standard input", "input", GLSL, ["glslc", "-fshader-stage=frag", "-", "-o", "out"]),
    ("exec naga", "a.wgsl", WGSL, [NAGA, "a.wgsl", "out.spv"]),
    ("exec glslc", "a.frag", GLSL, ["glslc", "a.frag", "-o", "out"]),
    ("exec python3", "a.txt", "@@", ["/usr/bin/python3", "-I", "-c", SCRIPT]),
]


def measure(cache: Cache, command: list[str], folder: Path) -> tuple[float, float]:
    """Milliseconds on the clock, and of CPU time without the daemon's."""
    before = children_cpu_seconds()
    with open(folder / "input" if "-" in command else os.devnull, "rb") as stdin:
        took = seconds(
            lambda: subprocess.run(command, cwd=folder, env=cache.env, stdin=stdin, check=True)
        )
    return took * 1e3, (children_cpu_seconds() - before) * 1e3


def row(name: str, file: str, text: str, bare: list[str], rounds: int) -> list[str]:
    ours = [str(programs() / "shadercache"), *(["exec"] if name.startswith("exec") else []), *bare]
    with fresh_cache(LANG="C.UTF-8") as cache:
        folder = cache.folder / "project"
        folder.mkdir()
        times = []
        for number in range(rounds + 1):
            (folder / file).write_text(text.replace("@@", str(number + 1)))
            times.append([measure(cache, command, folder) for command in (bare, ours, ours)])
        stats = cache.stats()
        assert stats["hits"] == stats["misses"] == rounds + 1, stats
    # The first round starts the daemon and identifies the tool.
    columns = [list(zip(*runs, strict=True)) for runs in zip(*times[1:], strict=True)]
    return [name] + [
        f"{statistics.median(clock):.1f} ({statistics.median(cpu):.1f})" for clock, cpu in columns
    ]


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 9
    head = ["Tool", "Bare, ms (CPU)", "Miss, ms (CPU)", "Hit, ms (CPU)"]
    print_table(head, [row(*case, rounds) for case in CASES])


if __name__ == "__main__":
    main()
