"""What a miss costs over the bare compiler: in a new process, and warm."""

import statistics
import subprocess
import sys
from pathlib import Path

from common import TOOLS, WORK, Cache, fresh_cache, print_table, programs, run_all

HEADERS = 5
INCLUDES = "".join(f'#include "h{n}.h"\n' for n in range(HEADERS))
HLSL = f"""{INCLUDES}RWStructuredBuffer<float> o;
[shader("compute")] [numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {{ o[id.x] = sin(o[id.x]) * H0 + H4; }}
"""
GLSL = f"""#version 450
#extension GL_GOOGLE_include_directive : enable
{INCLUDES}layout(binding = 0) buffer B {{ float o[]; }};
void main() {{ uint i = gl_GlobalInvocationID.x; o[i] = sin(o[i]) * H0 + H4; }}
"""
OPENCL = f"{INCLUDES}kernel void k(global float *o) {{ o[get_global_id(0)] *= H0 + H4; }}\n"
SPIR = "-c -emit-llvm --target=spir64"
WRAPPER = WORK / "script" / "glslc"

# The program, its flags, its input, and how many pairs of runs to time.
CASES: list[tuple[str | Path, str, str, int]] = [
    ("spirv-as", "-o OUT", "a.spvasm", 200),
    ("spirv-cross", "--msl --output OUT", "a.spv", 200),
    ("spirv-opt", "-O -o OUT", "a.spv", 200),
    (TOOLS / "dxc/bin/dxc", "-T cs_6_0 -spirv -IINC -Fo OUT", "a.hlsl", 200),
    ("llvm-spirv-15", "-o OUT", "a.bc", 100),
    ("clang-15", f"{SPIR} -IINC -o OUT", "a.cl", 100),
    ("clang-22", f"{SPIR} -IINC -o OUT", "a.cl", 100),
    ("glslangValidator", "-V --quiet -IINC -o OUT", "a.comp", 60),
    ("glslc", "-IINC -o OUT", "a.comp", 60),
    (WRAPPER, "-IINC -o OUT", "a.comp", 60),
    (TOOLS / "slang/slangtorch/bin/slangc", "-O0 -target spirv -IINC -o OUT", "a.slang", 20),
]


def make_inputs(folder: Path) -> None:
    (folder / "inc").mkdir()
    WRAPPER.parent.mkdir(exist_ok=True)
    WRAPPER.write_text('#!/bin/sh\nexec /usr/bin/glslc "$@"\n')
    WRAPPER.chmod(0o755)
    for n in range(HEADERS):
        (folder / f"inc/h{n}.h").write_text(f"#define H{n} {n + 2}\n")
    for name, text in {"a.hlsl": HLSL, "a.slang": HLSL, "a.comp": GLSL, "a.cl": OPENCL}.items():
        (folder / name).write_text(text)
    for line in [
        "glslc -Iinc a.comp",
        "spirv-dis a.spv -o a.spvasm",
        f"clang-15 {SPIR} -Xclang -no-opaque-pointers -Iinc a.cl",
    ]:
        subprocess.run(line.split(), cwd=folder, check=True)


def extra_milliseconds(cache: Cache, case: int, cold: bool) -> tuple[float, float]:
    """The median time of a bare run, and the median of what a miss adds to it."""
    program, flags, name, rounds = CASES[case]
    env = cache.env | {"SHADERCACHE_COLD": str(int(cold))}
    # A source's name is keyed, so each copy misses. The first also probes the toolchain.
    copies = [cache.folder / f"{case}-{cold}-{n}-{name}" for n in range(rounds + 1)]
    for copy in copies:
        copy.write_bytes((cache.folder / name).read_bytes())
    cache.run("stats", "--zero")
    bare: list[float] = []
    missed: list[float] = []
    for copy in copies:
        for times, launcher in ((bare, []), (missed, [programs() / "shadercache"])):
            out, inc = f"{copy}.{len(launcher)}.spv", str(cache.folder / "inc")
            words = flags.replace("INC", inc).replace("OUT", out).split()
            times.append(1000 * run_all([[*launcher, program, *words, copy]], env))
    stats = cache.stats()
    if stats["misses"] != len(copies) or stats["not_stored_reasons"]:
        raise SystemExit(f"{program} did not miss and store each time: {stats}")
    extras = [miss - base for miss, base in zip(missed, bare, strict=True)]
    return statistics.median(bare[1:]), statistics.median(extras[1:])


def main() -> None:
    rows = []
    with fresh_cache() as cache:
        make_inputs(cache.folder)
        for case, (program, *_) in enumerate(CASES):
            name = "script" if program == WRAPPER else Path(program).name
            if sys.argv[1:] and name not in sys.argv[1:]:
                continue
            base, cold = extra_milliseconds(cache, case, cold=True)
            is_warm = name != "script"
            warm = f"{extra_milliseconds(cache, case, cold=False)[1]:+.1f}" if is_warm else ""
            rows.append([name, f"{base:.1f}", f"{cold:+.1f}", f"{max(3, base / 20):.1f}", warm])
    print_table(["Compiler", "Bare, ms", "Cold miss, ms", "Its target", "Warm miss, ms"], rows)


if __name__ == "__main__":
    main()
