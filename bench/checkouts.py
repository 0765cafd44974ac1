"""Builds ggml's shaders with CMake in two checkouts, and checks what the second one gets."""

import re
import shutil
import subprocess
from pathlib import Path

import ggml
from common import ROOT, Cache, fresh_cache, print_table, programs, run_all, seconds

DEBUG_SHADERS = 20


def make_checkout(top: Path, cache: Cache) -> list[list[str]]:
    """Configures it, and returns glslc's arguments. The last few ask for debug information."""
    shutil.copytree(ggml.shaders(), top / "shaders")
    lines = ggml.commands(top / "build", top / "shaders")
    for line in lines[:: len(lines) // DEBUG_SHADERS][:DEBUG_SHADERS]:
        lines.append([re.sub(r"\.(spv|d)$", r"-debug.\1", word) for word in line] + ["-g"])
    text = "cmake_minimum_required(VERSION 3.24)\nproject(ggml C)\n"
    text += "find_package(Vulkan REQUIRED COMPONENTS glslc)\n"
    text += f'include("{ROOT}/cmake/Shadercache.cmake")\n'
    for line in lines:
        words = " ".join(f"[==[{word}]==]" for word in line)
        text += f'add_custom_command(OUTPUT "{output(line)}" VERBATIM\n'
        text += f"  COMMAND Vulkan::glslc {words})\n"
    for target, chosen in (("plain", lines[:-DEBUG_SHADERS]), ("debug", lines[-DEBUG_SHADERS:])):
        outputs = " ".join(f'"{output(line)}"' for line in chosen)
        text += f"add_custom_target({target} DEPENDS {outputs})\n"
    (top / "CMakeLists.txt").write_text(text)
    launcher = f"-DSHADERCACHE_EXECUTABLE={programs() / 'shadercache'}"
    configure = ["cmake", "-GNinja", "-S", str(top), "-B", str(top / "build"), launcher]
    subprocess.run(configure, env=cache.env, check=True, stdout=subprocess.DEVNULL)
    return lines


def output(line: list[str]) -> Path:
    return Path(line[line.index("-o") + 1])


def build(top: Path, target: str, cache: Cache) -> list[object]:
    cache.run("stats", "--zero")
    ninja = ["ninja", "-j2", "-C", str(top / "build"), target]
    took = seconds(lambda: subprocess.run(ninja, env=cache.env, check=True, capture_output=True))
    stats = cache.stats()
    return [top.name, target, stats["hits"], stats["misses"], f"{took:.1f}"]


def files(top: Path, pattern: str) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (top / "build").glob(pattern)}


def main() -> None:
    with fresh_cache() as cache:
        first, second = cache.folder / "first", cache.folder / "elsewhere/second"
        make_checkout(first, cache)
        lines = make_checkout(second, cache)
        rows = [
            build(top, target, cache) for target in ("plain", "debug") for top in (first, second)
        ]
        print_table(["Checkout", "Target", "Hits", "Misses", "Seconds"], rows)

        # Bare glslc writes over every depfile and every result with debug information.
        cached = files(second, "*.spv") | files(second, "*.d")
        again = [line for line in lines if "-MD" in line or "-g" in line]
        run_all([["glslc", *line] for line in again], cache.env)
        bare = files(second, "*.spv") | files(second, "*.d")
        differing = {name for name, content in bare.items() if cached.get(name) != content}
        if differing:
            raise SystemExit(f"these differ from those of bare glslc: {differing}")
        print(f"{len(again)} commands with a depfile or debug information equal bare glslc.")
        if rows[1][3] != 0:
            raise SystemExit("the second checkout missed")


if __name__ == "__main__":
    main()
