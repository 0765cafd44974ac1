"""How many real kernels reach each target, and whether piglit's then give their expected results.

    python3 bench/kernels.py [--piglit EVERY] [--hashcat EVERY]

Each result is judged by another tool: spirv-val, ptxas, or a linker that allows nothing undefined.
"""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import ROOT, TOOLS, WORK, Cache, fresh_cache, print_table, programs
from kernel_sources import Kernel, hashcat_kernels, piglit_kernels

RESULTS = WORK / "kernels"
OPENCL = "--target spirv --sub-target opencl --64-bit-atomics --ext-64-bit-atomics"
TARGETS = {
    "SPIR-V": (OPENCL, ".spv"),
    "PTX": ("--target ptx --sub-target sm_50", ".ptx"),
    "x86-3": ("--target host --sub-target x86-3", ".o"),
    "arm-1": ("--target host --sub-target arm-1", ".arm"),
}
# What an ARM object may take from the C library and the compiler's, neither of which is here.
ARM_LIBRARY = ("printf", "puts", "mem", "sin", "cos", "tan", "exp", "log", "pow", "fma", "__tls")


def run(*command: str | Path, env: dict[str, str] | None = None) -> tuple[bool, str]:
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    return done.returncode == 0, done.stdout if done.returncode == 0 else done.stderr


def judge(result: Path) -> tuple[bool, str]:
    if result.suffix == ".spv":
        return run("spirv-val", result)
    if result.suffix == ".ptx":
        return run(TOOLS / "cuda/bin/ptxas", "-O0", "-arch=sm_50", result, "-o", "/dev/null")
    if result.suffix == ".o":
        return run("cc", "-shared", "-Wl,-z,defs", result, "-lm", "-o", result.with_suffix(".so"))
    links, message = run("ld.lld-22", "-shared", result, "-o", "/dev/null")
    undefined = run("llvm-nm-22", "-uj", result)[1].split()
    foreign = [name for name in undefined if not name.startswith(ARM_LIBRARY)]
    return links and not foreign, message + " ".join(foreign)


def attempt(cache: Cache, kernel: Kernel, folder: Path) -> dict[str, str]:
    """The outcome for each target; none if clang does not accept the kernel."""
    check = ["clang-15", "--target=spir64", "-fsyntax-only", "-cl-std=CL1.2", *kernel.options]
    if not run(*check, kernel.path)[0]:
        return {}
    stem = folder / kernel.path.stem.replace(".", "_")
    shutil.copy(kernel.path, stem.with_suffix(".cl"))
    outcomes = {}
    for target, (flags, extension) in TARGETS.items():
        result = stem.with_suffix(extension)
        line = [*flags.split(), "-vv", "--src", str(kernel.path), "--out", str(result), "--"]
        built, text = run(programs() / "shadercache", *line, *kernel.options, env=cache.env)
        if built:
            stem.with_suffix(".txt").write_text(text)
            accepted, text = judge(result)
        outcomes[target] = "refused" if not built else "good" if accepted else "bad"
        if outcomes[target] != "good":
            cause = next((line for line in text.splitlines() if "error" in line), text)
            print(f"  {kernel.path.name}, {target}, {outcomes[target]}: {cause[:200]}", flush=True)
    return outcomes


def survey(name: str, kernels: list[Kernel], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with fresh_cache() as cache, ThreadPoolExecutor(2) as pool:
        attempts = [each for each in pool.map(lambda k: attempt(cache, k, folder), kernels) if each]
    counts = [
        [target, *(sum(a[target] == kind for a in attempts) for kind in ("good", "refused", "bad"))]
        for target in TARGETS
    ]
    head = f"{name}: clang accepts {len(attempts)} of {len(kernels)}"
    print_table([head, "Good", "Refused with an error", "Bad, with status 0"], counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--piglit", type=int, default=2, help="take every Nth kernel; 0 for none")
    parser.add_argument(
        "--hashcat", type=int, default=200, help="take every Nth kernel; 0 for none"
    )
    every = parser.parse_args()
    if every.hashcat:
        survey("hashcat", hashcat_kernels()[:: every.hashcat], WORK / "hashcat-results")
    if every.piglit:
        survey("piglit", piglit_kernels()[:: every.piglit], RESULTS)
        launcher = ROOT / "examples/kernels/shadercache_host.c"
        subprocess.run(["cc", "-shared", "-fPIC", launcher, "-o", RESULTS / "launcher"], check=True)
        runner = [sys.executable, str(ROOT / "bench/run_kernels.py")]
        subprocess.run([*runner, "host", RESULTS], check=True)
        # PoCL takes seconds for each kernel.
        pocl = {"LD_LIBRARY_PATH": f"{TOOLS}/pocl/lib", "POCL_CACHE_DIR": f"{RESULTS}/pocl"}
        pocl["OCL_ICD_VENDORS"] = f"{TOOLS}/pocl/etc/OpenCL/vendors"
        subprocess.run(
            [*runner, "opencl", RESULTS, str(max(1, 32 // every.piglit))],
            env=os.environ | pocl,
            check=True,
        )


if __name__ == "__main__":
    main()
