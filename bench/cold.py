"""What a miss costs over the bare compiler, where the compiler runs cold."""

import statistics
import subprocess
import sys
from pathlib import Path

from common import TOOLS, fresh_cache, print_table, programs, run_all

HEADERS = 5
INCLUDES = "".join(f'#include "h{n}.h"\n' for n in range(HEADERS))
HLSL = f"""{INCLUDES}RWStructuredBuffer<float> o;
[shader("compute")] [numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {{ o[id.x] = sin(o[id.x]) * H0 + H4; }}
"""
GLSL = f"""#version 450
{INCLUDES}layout(binding = 0) buffer B {{ float o[]; }};
void main() {{ uint i = gl_GlobalInvocationID.x; o[i] = sin(o[i]) * H0 + H4; }}
"""
OPENCL = f"{INCLUDES}kernel void k(global float *o) {{ o[get_global_id(0)] *= H0 + H4; }}\n"
SPIR = "-c -emit-llvm --target=spir64"

# The program, its flags, its input, and how many pairs of runs to time.
CASES: list[tuple[str | Path, str, str, int]] = [
    ("spirv-as", "-o OUT", "a.spvasm", 200),
    ("spirv-cross", "--msl --output OUT", "a.spv", 200),
    ("spirv-opt", "-O -o OUT", "a.spv", 200),
    (TOOLS / "dxc/bin/dxc", "-T cs_6_0 -spirv -IINC -Fo OUT", "a.hlsl", 200),
    ("llvm-spirv-15", "-o OUT", "a.bc", 100),
    ("clang-15", f"{SPIR} -IINC -o OUT", "a.cl", 100),
    ("clang-22", f"{SPIR} -IINC -o OUT", "a.cl", 100),
    ("glslc", "-IINC -o OUT", "a.comp", 40),
    (TOOLS / "slang/slangtorch/bin/slangc", "-O0 -target spirv -IINC -o OUT", "a.slang", 20),
]


def make_inputs(folder: Path) -> None:
    (folder / "inc").mkdir()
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


def main() -> None:
    rows = []
    with fresh_cache(SHADERCACHE_COLD="1") as cache:
        folder = cache.folder
        make_inputs(folder)
        for case, (program, flags, name, rounds) in enumerate(CASES):
            if sys.argv[1:] and Path(program).name not in sys.argv[1:]:
                continue
            # A source's name is keyed, so each copy misses. The first also probes the toolchain.
            copies = [folder / f"{case}-{n}-{name}" for n in range(rounds + 1)]
            for copy in copies:
                copy.write_bytes((folder / name).read_bytes())
            cache.run("stats", "--zero")
            bare: list[float] = []
            missed: list[float] = []
            for copy in copies:
                for times, launcher in ((bare, []), (missed, [programs() / "shadercache"])):
                    out = f"{copy}.{len(launcher)}.spv"
                    words = flags.replace("INC", str(folder / "inc")).replace("OUT", out).split()
                    times.append(1000 * run_all([[*launcher, program, *words, copy]], cache.env))
            stats = cache.stats()
            if stats["misses"] != len(copies) or stats["not_stored_reasons"]:
                raise SystemExit(f"{program} did not miss and store each time: {stats}")
            base = statistics.median(bare[1:])
            extra = statistics.median(m - b for m, b in zip(missed[1:], bare[1:], strict=True))
            allowed = max(3, base / 20)
            rows.append([Path(program).name, f"{base:.1f}", f"{extra:+.1f}", f"{allowed:.1f}"])
    print_table(["Compiler", "Bare, ms", "A miss, ms more", "Target, ms"], rows)


if __name__ == "__main__":
    main()
