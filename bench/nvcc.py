"""`nvcc -c` on small files of ggml's CUDA back end, beside bare nvcc, ccache and sccache.

The contenders take turns. A miss starts from a cache that knows the toolchain and not the file.
After a comment is added to the file's end, the caches may still spare some of nvcc's steps.

Usage: bench/nvcc.py [--files N] [--rounds N] [--nvcc PROGRAM] [--sources FOLDER]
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


def measure(cache: Cache, nvcc: list[str], names: list[str], rounds: int) -> None:
    launchers = {
        "bare": [],
        "shadercache": [str(programs() / "shadercache")],
        "ccache": [str(TOOLS / "peers/bin/ccache")],
        "sccache": [SCCACHE],
    }
    output = cache.folder / "out.o"

    def take_turns(source: Path, contenders: list[str]) -> dict[str, float]:
        seconds = {}
        for name in contenders:
            output.unlink(missing_ok=True)
            command = [*launchers[name], *nvcc, *FLAGS, str(source), "-o", str(output)]
            seconds[name] = run_all([command], cache.env)
        return seconds

    caches = list(launchers)[1:]
    empty = cache.folder / "empty.cu"
    empty.write_text("void nothing() {}\n")
    take_turns(empty, caches)
    rows = []
    for name in names:
        source = cache.folder / f"ggml/src/ggml-cuda/{name}.cu"
        miss = take_turns(source, list(launchers))
        samples = [take_turns(source, caches) for _ in range(rounds)]
        hit = {who: statistics.median(sample[who] for sample in samples) for who in caches}
        source.write_text(source.read_text() + "// A comment.\n")
        edit = take_turns(source, caches)
        rows += [
            [name, "miss, share of bare", *(f"{miss[who] / miss['bare']:.3f}" for who in caches)],
            [
                name,
                "comment, share of bare",
                *(f"{edit[who] / miss['bare']:.3f}" for who in caches),
            ],
            [name, "hit, ms", *(f"{1000 * hit[who]:.1f}" for who in caches)],
            [name, "bare, s", f"{miss['bare']:.2f}", "", ""],
        ]
    print_table(["File", "", *caches], rows)
    if cache.stats()["hits"] < rounds * len(names):
        raise SystemExit(f"the hits were none: {cache.stats()}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=11)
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
            measure(cache, nvcc, list(FILES[: options.files]), options.rounds)
        finally:
            stop = [SCCACHE, "--stop-server"]
            subprocess.run(stop, env=cache.env, check=False, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
