"""Hits, start-up and memory with a million entries in the store, beside a store of a thousand.

Both stores get the same compiled shaders, and are then filled up through `cts import`. They take
turns, so that a slow moment of the machine falls on both.
"""

import argparse
import os
import random
import shutil
import signal
import statistics
import struct
import time
from functools import partial, reduce
from pathlib import Path

from common import Cache, fresh_cache, print_table, programs, run_all, seconds

SOURCE = "#version 450\nlayout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(N); }\n"
SHADERS = 300
SPIRV_HEADER = struct.pack("<5I", 0x07230203, 0x10000, 0, 1, 0)
KEY_START = b"GLSL:a\nSpir-v Tools:a\nSpir-v Headers:a\nTarget Spir-V 1.0\ncompute"


def compile_command(cache: Cache, number: int) -> list[str]:
    files = [f"{cache.folder}/a.frag", "-o", f"{cache.folder}/{number}.spv"]
    return [str(programs() / "shadercache"), "glslc", f"-DN={number}", *files]


def fnv1(data: bytes, start: int = 0x811C9DC5) -> int:
    return reduce(lambda value, byte: (value * 16777619 & 0xFFFFFFFF) ^ byte, data, start)


def fill(cache: Cache, entries: int) -> float:
    """Returns the seconds that the import took. Every entry has a result of its own."""
    (cache.folder / "a.frag").write_text(SOURCE)
    run_all([compile_command(cache, number) for number in range(SHADERS)], cache.env)
    chance, start, path = random.Random(1), fnv1(KEY_START), cache.folder / "cts.bin"
    with path.open("wb") as file:
        for number in range(entries - SHADERS):
            source, binary = b"%d" % number, SPIRV_HEADER + chance.randbytes(200)
            size = 20 + len(binary) + len(KEY_START + source)
            file.write(struct.pack("<4I", size, fnv1(source, start), 0, len(binary)) + binary)
            file.write(struct.pack("<I", len(KEY_START + source)) + KEY_START + source)
    took = seconds(lambda: cache.run("cts", "import", path))
    if (found := cache.stats()["entries"]) != entries:
        raise SystemExit(f"{found} entries instead of {entries}")
    return took


def hit(cache: Cache, number: int) -> float:
    """In milliseconds."""
    (cache.folder / f"{number}.spv").unlink()
    return 1000 * run_all([compile_command(cache, number)], cache.env)


def peak_megabytes(cache: Cache) -> float:
    status = Path(f"/proc/{cache.stats()['daemon_pid']}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def first_hit_after_kill(cache: Cache) -> float:
    os.kill(cache.stats()["daemon_pid"], signal.SIGKILL)
    time.sleep(0.5)
    return hit(cache, 0)


def first_hit_after_stop(cache: Cache) -> float:
    cache.run("stop")
    return hit(cache, 0)


def hit_medians(caches: list[Cache]) -> list[float]:
    rounds = [[hit(cache, number) for cache in caches] for number in range(1, SHADERS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def rebuild(cache: Cache) -> float:
    """The seconds until a deleted index has every entry again."""
    entries = cache.stats()["entries"]
    cache.run("stop")
    for index in Path(cache.env["SHADERCACHE_DIR"]).glob("store/*/index-*"):
        shutil.rmtree(index)
    start = time.perf_counter()
    while cache.stats()["entries"] < entries:
        if time.perf_counter() - start > 600:
            raise SystemExit("the rebuilt index lacks entries")
        time.sleep(0.2)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    sizes = [1000, parser.parse_args().entries]
    with fresh_cache() as small, fresh_cache() as large:
        caches = [small, large]
        figures = {"Import, s": list(map(fill, caches, sizes))}
        figures["Peak memory while filling, MB"] = list(map(peak_megabytes, caches))
        figures["Start and first hit after kill -9, ms"] = list(map(first_hit_after_kill, caches))
        figures["Start and first hit after stop, ms"] = list(map(first_hit_after_stop, caches))
        time.sleep(3)
        figures["Hit from the store, ms"] = hit_medians(caches)
        figures["Hit from memory, ms"] = hit_medians(caches)
        figures["Peak memory since the start, MB"] = list(map(peak_megabytes, caches))
        if any(cache.stats()["compiles"] > SHADERS for cache in caches):
            raise SystemExit("a hit was a miss")
        figures["Disk, MB"] = [cache.stats()["bytes"] / 1e6 for cache in caches]
        figures["verify, s"] = [seconds(partial(cache.run, "verify")) for cache in caches]
        figures["Rebuilding a deleted index, s"] = list(map(rebuild, caches))
        figures["Peak memory of the rebuild, MB"] = list(map(peak_megabytes, caches))
    rows = [[name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.2f}"] for name, (a, b) in figures.items()]
    print_table(["", *(f"{size:,} entries" for size in sizes), "Ratio"], rows)


if __name__ == "__main__":
    main()
