"""Rewrites programs/hot-code.txt, the code that a hit runs. build.rs has the linker put it together.

A stale list costs only speed. The programs must have their symbols, so call it through
`CARGO_PROFILE_RELEASE_STRIP=false bench/run hot_code`.
"""

import re
import subprocess
import time
from bisect import bisect
from collections import Counter
from pathlib import Path

import hit
from common import ROOT, Cache, fresh_cache, programs

# What differs between builds in Rust's two ways to spell a symbol.
HASHES = re.compile(r"17h[0-9a-f]{16}E.*|Cs[0-9A-Za-z]{8,11}_|B[0-9A-Za-z]{0,2}_|\.llvm\..*")


def functions_of(command: list[str], cache: Cache) -> set[str]:
    """Those that run when the command is a hit."""
    stepper = cache.folder / "step"
    subprocess.run(["cc", "-O2", ROOT / "bench/step.c", "-o", stepper], check=True)
    for start in ([], [], [str(stepper)]):
        addresses = subprocess.check_output([*start, *command], env=cache.env).split()
    listed = subprocess.check_output(["nm", "-n", command[0]], text=True)
    symbols = re.findall(r"^(\w+) [TtWi] (\S+)", listed, re.MULTILINE)
    starts = [int(start, 16) for start, _ in symbols]
    return {symbols[bisect(starts, int(at, 16)) - 1][1] for at in set(addresses)}


def parts_of_libc(functions: set[str]) -> set[str]:
    """glibc has a variant of each string function for each processor, so all of those count."""
    archive = subprocess.check_output(["cc", "-print-file-name=libc.a"], text=True).strip()
    listed = subprocess.run(["nm", "-A", archive], capture_output=True, text=True, check=True)
    defined = re.findall(r":([^:]+)\.o:\w+ [TtWi] (\S+)", listed.stdout)
    counts = Counter(function for _, function in defined)
    parts = (part for part, name in defined if name in functions and counts[name] == 1)
    return {re.sub(r"-(sse|ssse|avx|evex).*", "-*", part) + ".o" for part in parts}


def commands(folder: Path) -> list[list[str]]:
    hit.write_sources(folder, 20)
    # Until then no digest is remembered.
    time.sleep(2.1)
    occ = ["--target", "spirv", "--sub-target", "vulkan", "--src", f"{folder}/a.frag", "--out"]
    return [
        [*hit.ours(folder), "-O", "-DA=1", f"-I{folder}", "-MD", "-MF", f"{folder}/a.d"],
        [str(programs() / "shadercache"), *occ, f"{folder}/occ.spv"],
    ]


def names_of(functions: set[str]) -> list[str]:
    rust = {HASHES.sub("*", name) for name in functions if name.startswith(("_ZN", "_R"))}
    if not rust:
        raise SystemExit("the client has no symbols")
    return sorted(parts_of_libc(functions)) + sorted(rust)


def main() -> None:
    with fresh_cache() as cache:
        lines = commands(cache.folder / "src")
        # The launcher's code comes first, and then what occ's command line adds.
        listed = dict.fromkeys(name for it in lines for name in names_of(functions_of(it, cache)))
    (ROOT / "programs/hot-code.txt").write_text("\n".join(listed) + "\n")


if __name__ == "__main__":
    main()
