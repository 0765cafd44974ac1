"""`nvcc -c` on small files of ggml's CUDA back end, beside bare nvcc, ccache and sccache.

The contenders take turns, in an order that changes with each round, and every figure is a median.
For each miss the file gets one more kernel, so that none of nvcc's steps can hit. After a comment
is then added to the file's end, the caches may spare some of those steps.

Usage: bench/nvcc.py [--files N] [--rounds N] [--misses N] [--peers [NAME ...]]
                     [--nvcc PROGRAM] [--sources FOLDER]
"""

import argparse
import shutil
import statistics
import subprocess
from pathlib import Path

import ggml
from common import TOOLS, WORK, Cache, crate, fresh_cache, print_table, programs, run_all

FILES = ("scale", "clamp", "arange", "acc", "diagmask")
FLAGS = ["-O3", "-std=c++17", "-use_fast_math", "-gencode", "arch=compute_80,code=sm_80", "-c"]
SCCACHE = str(TOOLS / "sccache/bin/sccache")
PEERS = {"ccache": str(TOOLS / "peers/bin/ccache"), "sccache": SCCACHE}


def measure(cache: Cache, nvcc: list[str], options: argparse.Namespace) -> None:
    launchers = {"bare": [], "shadercache": [str(programs() / "shadercache")]}
    launchers |= {name: [PEERS[name]] for name in options.peers}
    caches = list(launchers)[1:]
    output = cache.folder / "out.o"

    def take_turns(source: Path, contenders: list[str], first: int = 0) -> dict[str, float]:
        seconds = {}
        first %= len(contenders)
        for name in contenders[first:] + contenders[:first]:
            output.unlink(missing_ok=True)
            command = [*launchers[name], *nvcc, *FLAGS, str(source), "-o", str(output)]
            seconds[name] = run_all([command], cache.env, quiet=True)
        return seconds

    def medians(samples: list[dict[str, float]], form: str, factor: int = 1) -> list[str]:
        middles = (statistics.median(sample[who] for sample in samples) for who in caches)
        return [format(factor * middle, form) for middle in middles]

    rows = []
    for name in FILES[: options.files]:
        source = cache.folder / f"ggml/src/ggml-cuda/{name}.cu"
        take_turns(source, caches)
        cache.run("stats", "--zero")
        take_turns(source, caches)
        if cache.stats()["misses"]:
            raise SystemExit(f"the second compile missed: {cache.run('explain').decode()}")
        hits = [take_turns(source, caches, turn) for turn in range(options.rounds)]
        rows.append([name, "hit, ms", *medians(hits, ".2f", 1000)])
        bare, misses, edits = [], [], []
        for turn in range(options.misses):
            source.write_text(source.read_text() + f"__global__ void added_{turn}() {{}}\n")
            miss = take_turns(source, list(launchers), turn)
            source.write_text(source.read_text() + "// A comment.\n")
            edit = take_turns(source, caches, turn)
            bare.append(miss["bare"])
            misses.append({who: miss[who] / miss["bare"] for who in caches})
            edits.append({who: edit[who] / miss["bare"] for who in caches})
        if bare:
            label = f"{name}, {statistics.median(bare):.2f} s bare"
            rows.append([label, "miss, share of bare", *medians(misses, ".3f")])
            rows.append([label, "comment, share of bare", *medians(edits, ".3f")])
    print_table(["File", "", *caches], rows)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--misses", type=int, default=7)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--nvcc", default=str(TOOLS / "nvcc/bin/nvcc"))
    parser.add_argument("--sources", type=Path, help="a copy of ggml's top folder")
    options = parser.parse_args()
    top = options.sources or crate(ggml.CRATE, ggml.VERSION, WORK / "ggml") / "llama.cpp/ggml"
    with fresh_cache() as cache:
        here = cache.folder
        # The copies keep their times, since ccache distrusts files that are only seconds old.
        for part in ("include", "src"):
            shutil.copytree(top / part, here / "ggml" / part)
        folders = [
            here / "ggml/include",
            here / "ggml/src",
            *TOOLS.glob("cublas/targets/*/include"),
        ]
        nvcc = [options.nvcc, *(f"-I{folder}" for folder in folders)]
        cache.env |= {
            "CCACHE_DIR": f"{here}/ccache",
            "SCCACHE_DIR": f"{here}/sccache",
            "SCCACHE_SERVER_UDS": f"{here}/sccache.socket",
        }
        try:
            measure(cache, nvcc, options)
        finally:
            stop = [SCCACHE, "--stop-server"]
            subprocess.run(stop, env=cache.env, check=False, capture_output=True)


if __name__ == "__main__":
    main()
