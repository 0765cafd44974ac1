"""Shaders from memory, through the C library: streamed hits, one blocking hit, and misses.

usage: harness.py [SHADERS]     the number of different shaders to compile; 20000
"""

import os
import statistics
import subprocess
import sys

from common import ROOT, Cache, c_program, fresh_cache, print_table, run_all

SMALL = """#version 450
layout(location = 0) in vec2 at;
layout(location = 0) out vec4 colour;
layout(binding = 0) uniform sampler2D image;
void main() {
    vec4 sum = texture(image, at) * float(@@@@@@);
    colour = vec4(normalize(sum.rgb), 1.0);
}
"""
# Compiles to 4 KB.
LARGER = SMALL.replace("    colour =", "    sum += sin(sum.yzwx) * at.x;\n" * 16 + "    colour =")
SAMPLE = 100


def load(scratch: Cache, mode: str, template: str, distinct: int, count: int) -> list[float]:
    command = [c_program(ROOT / "bench/harness_load.c"), mode, template, str(distinct), str(count)]
    return [float(word) for word in subprocess.check_output(command, env=scratch.env).split()]


def write_shaders(scratch: Cache, template: str, count: int) -> list[str]:
    paths = [scratch.folder / f"{number}.frag" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_text(template.replace("@@@@@@", f"{number:6}"))
    return [str(path) for path in paths]


def hits(many: int) -> None:
    with fresh_cache() as scratch:
        scratch.stats()
        [source] = write_shaders(scratch, LARGER, 1)
        size = len(subprocess.check_output(["glslc", source, "-o", "-"]))
        load(scratch, "stream", LARGER, many, many)
        rows = []
        for distinct in (1000, many):
            modes, count = ("stream", "refused"), 100_000
            runs = [[load(scratch, m, LARGER, distinct, count)[0] for m in modes] for _ in range(5)]
            real, idle = (count / statistics.median(times) for times in zip(*runs, strict=True))
            rows.append([distinct, f"{real:,.0f}", f"{idle:,.0f}", f"{real / idle:.0%}"])
        head = [f"Different shaders, {size} bytes each", "Hits a second", "No work", "Share"]
        print_table(head, rows)
        hit, empty = load(scratch, "calls", LARGER, 1000, 20_000)
        row = [f"{hit / 1000:.1f} µs", f"{empty / 1000:.1f} µs", f"{hit / empty:.2f}"]
        print_table(["One blocking hit", "An empty call", "Ratio"], [row])
        assert scratch.stats()["misses"] == max(many, 1000)


def misses(count: int) -> None:
    with fresh_cache() as scratch:
        sources = write_shaders(scratch, SMALL, count)
        sample = [["glslc", source, "-o", f"{source}.spv"] for source in sources[:SAMPLE]]
        each = run_all(sample, scratch.env) / len(sample) * count
        times = {f"A glslc process for each, two at a time (from {len(sample)})": each}
        os.chdir(scratch.folder)
        names = [os.path.basename(source) for source in sources]
        times["One glslc call for all"] = run_all([["glslc", "-c", *names]], scratch.env)
        os.chdir(ROOT)
    for mode, name in (("stream", "One stream"), ("checked", "One stream, stripped and validated")):
        with fresh_cache() as scratch:
            scratch.stats()
            [times[name]] = load(scratch, mode, SMALL, count, count)
            assert scratch.stats()["compiles"] == count
    rows = [[name, f"{time:.1f}", f"{each / time:.1f}"] for name, time in times.items()]
    print_table([f"{count:,} small shaders, empty cache", "Seconds", "Times faster"], rows)


if __name__ == "__main__":
    shaders = int(sys.argv[1]) if sys.argv[1:] else 20_000
    hits(shaders)
    misses(shaders)
