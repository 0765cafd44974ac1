"""occ's command line beside the same tools run by hand: misses, hits and a cold CUDA archive.

python3 bench/kernel_speed.py
"""

import statistics
from collections.abc import Callable
from pathlib import Path

from common import ROOT, Cache, fresh_cache, print_table, programs, run_all
from kernel_sources import Kernel, hashcat_kernels, piglit_kernels

BUILTINS = ROOT / "backends/pipeline/builtins"
NVPTX = "--target=nvptx64-nvidia-cuda"
# The CUDA targets of the set `minimal`, with their PTX versions.
SMS = dict.fromkeys(["50", "52", "60", "61", "70", "75", "80", "86", "87", "89", "90a"], 80)
SMS |= {"100a": 86, "101a": 86, "120a": 87}

# hashcat's macros for CUDA. The last is what -default-device stands for, which clang would not take.
FOR_NVIDIA = "VENDOR_ID=32 HAS_PRMT HAS_MOV64 HAS_BFE HAS_LOP3 __SHADERCACHE_DEFAULT_DEVICE"

Commands = list[list[str]]
Route = Callable[[Kernel, Path], Commands]


def lines(kernel: Kernel, first: str, *rest: str) -> Commands:
    """The first command gets the source and its options."""
    return [[*first.split(), *kernel.options, str(kernel.path)], *(line.split() for line in rest)]


def spir(kernel: Kernel, out: Path) -> Commands:
    clang = "clang-15 --target=spir64 -cl-std=CL1.2 -fgnu89-inline -O2 -Xclang -disable-llvm-passes"
    return lines(kernel, f"{clang} -c -emit-llvm -o {out}/k.bc")


def spirv(kernel: Kernel, out: Path) -> Commands:
    translate = f"llvm-spirv-15 --spirv-max-version=1.0 --spirv-mem2reg {out}/k.bc -o {out}/k.spv"
    return [*spir(kernel, out), translate.split(), ["spirv-val", f"{out}/k.spv"]]


def ptx(kernel: Kernel, out: Path) -> Commands:
    libraries = f"{out}/builtins.bc /usr/lib/clc/nvptx64--.bc {out}/builtins.bc"
    return lines(
        kernel,
        f"clang-22 {NVPTX} -O2 -Xclang -disable-llvm-passes -c -emit-llvm -o {out}/k.bc",
        f"llvm-link-22 --suppress-warnings --only-needed --internalize {out}/k.bc {libraries} "
        f"-o {out}/linked.bc",
        f"opt-22 -O2 {out}/linked.bc -o {out}/optimised.bc",
        f"llc-22 -mcpu=sm_50 -mattr=+ptx80 {out}/optimised.bc -o {out}/k.ptx",
    )


def cuda(kernel: Kernel, out: Path, sm: str = "50") -> Commands:
    clang = "clang-22 -x cuda --cuda-device-only -nocudainc -nocudalib -O2 -S"
    target = f"--cuda-gpu-arch=sm_{sm} --cuda-feature=+ptx{SMS[sm]}"
    return lines(kernel, f"{clang} {target} -include {BUILTINS}/cuda_runtime.h -o {out}/{sm}.ptx")


def ours(kernel: Kernel, out: Path, flags: str) -> Commands:
    line = [*flags.split(), "--src", str(kernel.path), "--out", f"{out}/ours", "--"]
    return [[str(programs() / "shadercache"), *line, *kernel.options]]


def compare(name: str, kernels: list[Kernel], route: Route, flags: str) -> list[object]:
    """The first kernel only warms both sides up."""
    with fresh_cache() as cache:
        out, env = cache.folder, cache.env
        library = (
            f"clang-22 {NVPTX} -march=sm_50 -cl-std=CL2.0 -O2 -w -c -emit-llvm {BUILTINS}/ptx.cl"
        )
        run_all([[*library.split(), "-o", f"{out}/builtins.bc"]], env)
        times = [
            (
                run_all(route(kernel, out), env, jobs=1),
                run_all(ours(kernel, out, flags), env),
                statistics.median(run_all(ours(kernel, out, flags), env) for _ in range(5)),
            )
            for kernel in kernels
        ]
    by_hand, miss, hit = (statistics.mean(column) for column in zip(*times[1:], strict=True))
    milliseconds = [f"{1000 * time:.1f}" for time in (by_hand, miss, hit)]
    return [name, *milliseconds, f"{by_hand / miss:.2f}×", f"{by_hand / hit:.0f}×"]


def archive(name: str, kernel: Kernel, function: str) -> list[object]:
    """With an empty cache and no daemon, and then for another kernel once the daemon is up."""

    def by_hand(cache: Cache, jobs: int) -> float:
        return run_all([cuda(kernel, cache.folder, sm)[0] for sm in SMS], cache.env, jobs)

    flags = "--lang cuda --fubar minimal"
    with fresh_cache() as cache:
        in_turn, in_pairs = by_hand(cache, 1), by_hand(cache, 2)
        cold = run_all(ours(kernel, cache.folder, flags), cache.env)
        renamed = Kernel(kernel.path, [*kernel.options, f"-D{function}=renamed"])
        warm = run_all(ours(renamed, cache.folder, flags), cache.env)
    seconds = [f"{time:.2f}" for time in (in_turn, in_pairs, cold, warm)]
    return [name, *seconds, f"{in_pairs / cold:.2f}×", f"{in_pairs / warm:.2f}×"]


def variants(kernel: Kernel, count: int) -> list[Kernel]:
    """Each differs from the others in every stage."""
    return [Kernel(kernel.path, [*kernel.options, f"-Dsaxpy=saxpy{n}"]) for n in range(count)]


def main() -> None:
    # Those that need no more than ptx.cl and libclc, which is all that the route by hand links.
    piglit = [k for k in piglit_kernels() if k.path.parent.name in ("int", "math", "common")]
    options = ["-w", "-Wno-incompatible-pointer-types"]
    piglit = [Kernel(k.path, options) for k in piglit if "native" not in k.path.name][::16]
    saxpy = Kernel(ROOT / "examples/kernels/saxpy.cu", [])
    md5 = next(k for k in hashcat_kernels() if k.path.name == "m00000_a3-pure.cl")
    md5.options = [*md5.options, *(f"-D{macro}" for macro in FOR_NVIDIA.split())]
    print_table(
        ["Mean, ms", "By hand", "Miss", "Hit", "Miss is faster by", "Hit is faster by"],
        [
            compare("piglit to SPIR", piglit, spir, "--target spir"),
            compare("piglit to SPIR-V", piglit, spirv, "--target spirv --sub-target opencl"),
            compare("piglit to PTX", piglit, ptx, "--target ptx"),
            compare("saxpy.cu to PTX", variants(saxpy, 20), cuda, "--target ptx"),
        ],
    )
    print_table(
        [
            "14 CUDA targets, s",
            "By hand",
            "Two at a time",
            "Cold",
            "Daemon up",
            "Cold, times faster",
            "Daemon up, times faster",
        ],
        [archive("hashcat's MD5", md5, "m00000_mxx"), archive("saxpy.cu", saxpy, "saxpy")],
    )


if __name__ == "__main__":
    main()
