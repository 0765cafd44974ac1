"""Compiles from memory in C and in Python, beside libshaderc called in the same process.

usage: library.py [EVERY]     libshaderc and the timed misses take one in EVERY of ggml's commands; 4
"""

import json
import subprocess
import sys
from pathlib import Path

import ggml
from common import ROOT, TOOLS, Cache, c_program, fresh_cache, print_table, programs

SHADERC = (TOOLS / "shaderc").resolve()
GLSLC = str(SHADERC / "bin/glslc")

# It prints the mean microseconds of a hit, for each way to give the files.
PYTHON_LOAD = """
import json, pathlib, statistics, sys, time
import shadercache
names, commands = json.load(sys.stdin)
files = {name: pathlib.Path(name).read_bytes() for name in names}
def one_round(**options):
    start = time.perf_counter()
    for command in commands:
        assert shadercache.compile(command, cwd="/memory", **options).hit
    return (time.perf_counter() - start) / len(commands) * 1e6
for options in {"table": shadercache.Table(files)}, {"include": files.get}, {"files": files}:
    print(statistics.median(one_round(**options) for _ in range(3)))
"""

Commands = list[list[str]]


def names_in(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.suffix in (".comp", ".glsl"))
    return sorted(str(path.relative_to(folder)) for path in paths)


def in_c(scratch: Cache, folder: Path, commands: Commands, every: int) -> dict[str, list[float]]:
    """The mean and the median of each measure, in microseconds."""
    library = (f"-I{SHADERC}/include", f"{SHADERC}/lib/libshaderc.so", f"-Wl,-rpath,{SHADERC}/lib")
    program = c_program(ROOT / "bench/library_load.c", *library)
    scratch.stats()
    printed = subprocess.check_output(
        [program, str(every), *names_in(folder)],
        input="".join("\t".join(command) + "\n" for command in commands),
        text=True,
        cwd=folder,
        env=scratch.env,
    )
    return {name: list(map(float, rest)) for name, *rest in map(str.split, printed.splitlines())}


def in_python(scratch: Cache, folder: Path, commands: Commands) -> list[float]:
    build = [ROOT / "scripts/build-wheel", scratch.folder, programs()]
    wheel = subprocess.check_output(build, text=True, stderr=subprocess.DEVNULL).strip()
    site = str(scratch.folder / "site")
    install = ["/usr/bin/python3", "-m", "pip", "install", "--no-index", "--target", site, wheel]
    subprocess.run(install, check=True, capture_output=True)
    printed = subprocess.check_output(
        ["/usr/bin/python3", "-c", PYTHON_LOAD],
        input=json.dumps([names_in(folder), commands]),
        text=True,
        cwd=folder,
        env=scratch.env | {"PYTHONPATH": site},
    )
    return list(map(float, printed.split()))


def whole_set(every: int) -> None:
    folder = ggml.shaders()
    lines = ggml.commands(Path("out"))
    commands = [[GLSLC, *(word.removeprefix(f"{folder}/") for word in line)] for line in lines]
    # The C program takes the last output for the module, and they come sorted.
    commands = [
        [word.replace("out/", "a/") if word.endswith(".d") else word for word in command]
        for command in commands
    ]
    with fresh_cache() as scratch:
        times = in_c(scratch, folder, commands, every)
        hits = {f"C, {way}": times[way][0] for way in ("table", "callback", "stream")}
        ways = [f"Python, {way}" for way in ("table", "callback", "dict")]
        hits |= zip(ways, in_python(scratch, folder, commands), strict=True)
    library, miss = times["library"][0], times["miss"][0]
    rows = [
        ["libshaderc", f"{library:,.0f}", ""],
        ["A miss", f"{miss:,.0f}", f"{library / miss:.2f}"],
    ]
    rows += [[f"A hit: {way}", f"{hit:,.0f}", f"{library / hit:.0f}"] for way, hit in hits.items()]
    print_table([f"ggml, {len(commands):,} commands", "Mean µs", "Times faster"], rows)


def small_shader(flags: list[str]) -> dict[str, float]:
    """The medians."""
    with fresh_cache() as scratch:
        folder = scratch.folder / "sources"
        folder.mkdir()
        for n in range(5):
            (folder / f"{n}.glsl").write_text(f"float f{n}(float x) {{ return sin(x) + {n}.0; }}\n")
        (folder / "a.comp").write_text(
            "#version 450\n"
            + "".join(f'#include "{n}.glsl"\n' for n in range(5))
            + "layout(binding = 0) buffer B { float o; };\n"
            + "void main() { o = f0(f1(f2(f3(f4(o * N))))); }\n"
        )
        commands = [[GLSLC, *flags, f"-DN={n}", "a.comp", "-o", "a.spv"] for n in range(1000)]
        return {name: pair[1] for name, pair in in_c(scratch, folder, commands, 1).items()}


def small_shaders() -> None:
    # libshaderc is always told the stage. If glslc is not, it preprocesses once more to find it.
    named, unnamed = small_shader(["-fshader-stage=compute"]), small_shader([])
    rows = [["libshaderc", f"{named['library']:.0f}", ""]]
    for name, median in {"A miss": named, "A miss, stage not named": unnamed}.items():
        rows.append(
            [name, f"{median['miss']:.0f}", f"{median['miss'] - median['library']:+.0f} µs"]
        )
    for way in ("table", "callback"):
        ratio = f"{named[way] / named[f'empty-{way}']:.1f} times an empty call"
        rows.append([f"A hit: C, {way}", f"{named[way]:.0f}", ratio])
    print_table(["A small shader with five headers", "Median µs", "Beside"], rows)


if __name__ == "__main__":
    small_shaders()
    whole_set(int(sys.argv[1]) if sys.argv[1:] else 4)
