"""The disk blocks that ggml's results take in the store, beside their raw size."""

from collections.abc import Iterable
from pathlib import Path

import ggml
from common import fresh_cache, print_table, programs, run_all


def blocks(files: Iterable[Path]) -> int:
    return sum(file.stat().st_blocks * 512 for file in files)


def main() -> None:
    with fresh_cache() as cache:
        (out := cache.folder / "out").mkdir()
        lines = ggml.commands(out)
        run_all([[programs() / "shadercache", "glslc", *line] for line in lines], cache.env)
        cache.run("stop")
        raw = sum(Path(line[line.index("-o") + 1]).stat().st_size for line in lines)
        folder = Path(cache.env["SHADERCACHE_DIR"])
        sizes = {
            f"{len(lines):,} results, raw": raw,
            "Results and traces in the store": blocks(folder.rglob("*.seg")),
            "Index": blocks(folder.glob("store/*/index-*/**/*")),
            "The whole cache folder": blocks(folder.rglob("*")),
        }
    rows = [[name, f"{size / 1e6:.1f}", f"{size / raw:.0%}"] for name, size in sizes.items()]
    print_table(["", "MB", "Of raw"], rows)


if __name__ == "__main__":
    main()
