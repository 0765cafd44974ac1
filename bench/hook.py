"""Programs that call libshaderc and libdxcompiler, with `shadercache hook` and without.

usage: hook.py [STEP]     compiles every STEP-th of ggml's shaders; 1
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ggml
from common import ROOT, TOOLS, WORK, fresh_cache, print_table, programs
from harness import SMALL

ROUNDS = 2
SMALL_SHADERS = 500
DXC_SHADERS = 200

# compushady's extension, which makes a new compiler for each shader.
DXC_PROGRAM = """
import ctypes, glob, sys, zlib, importlib.util as util
ctypes.CDLL(sys.argv[1] + "/libdxcompiler_x86_64.so", ctypes.RTLD_GLOBAL)
dxc = util.module_from_spec(util.spec_from_file_location("dxc", *glob.glob(sys.argv[1] + "/dxc.*.so")))
print([zlib.crc32(dxc.compile(source, "main", 1, "cs_6_0")) for source in sys.stdin])
"""


def shaderc_program() -> str:
    program, home = str(WORK / "hook_program"), TOOLS / "shaderc"
    flags = [f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lshaderc"]
    subprocess.run(["cc", "-O2", ROOT / "bench/hook_program.c", *flags, "-o", program], check=True)
    return program


def measure(name: str, command: list[str], lines: list[str], folder: Path) -> list[str]:
    """Times whole processes. All runs must print the same."""
    printed = set()

    def run(command: list[str], env: dict[str, str]) -> float:
        start, text = time.perf_counter(), "\n".join(lines).encode()
        printed.add(subprocess.check_output(command, input=text, cwd=folder, env=env))
        return (time.perf_counter() - start) * 1000 / len(lines)

    hooked = [str(programs() / "shadercache"), "hook", *command]
    rounds = []
    for _ in range(ROUNDS):
        with fresh_cache() as scratch:
            scratch.stats()
            bare, miss = run(command, scratch.env), run(hooked, scratch.env)
            hit = min(run(hooked, scratch.env) for _ in range(3))
            stats = scratch.stats()
            assert stats["misses"] == len(set(lines)) and stats["uncacheable"] == 0, stats
            rounds.append((bare, miss, hit))
    assert len(printed) == 1
    bare, miss, hit = (min(times) for times in zip(*rounds, strict=True))
    slower = f"{miss:.2f} ({miss - bare:+.2f}, {miss / bare - 1:+.0%})"
    return [f"{len(lines):,} {name}", f"{bare:.2f}", slower, f"{hit:.3f}", f"{bare / hit:.1f}"]


def main(step: int) -> None:
    of_ggml = [
        "\t".join([Path(words[2]).name, *(word for word in words if word[:2] in ("-O", "-D"))])
        for words in ggml.commands(Path("out"))
    ]
    shaderc = [shaderc_program()]
    rows = [measure("of ggml's, libshaderc", shaderc, sorted(set(of_ggml))[::step], ggml.shaders())]
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        Path(folder, "small.frag").write_text(SMALL.replace("@@@@@@", "N"))
        small = [f"small.frag\t-DN={number}" for number in range(SMALL_SHADERS)]
        rows.append(measure("small ones, libshaderc", shaderc, small, Path(folder)))
    dxc = [sys.executable, "-c", DXC_PROGRAM, str(TOOLS / "dxc/compushady/backends")]
    source = "RWBuffer<float> b; [numthreads(8, 1, 1)] void main() { b[0] = sin(b[1] * %d); }"
    sources = [source % number for number in range(DXC_SHADERS)]
    rows.append(measure("small ones, libdxcompiler", dxc, sources, WORK))
    print_table(["Shaders", "Unhooked, ms each", "Miss", "Hit", "Times faster"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
