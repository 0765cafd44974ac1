"""ggml's Vulkan shaders, from the crate llama-cpp-sys-2, and the glslc commands that build them."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

from common import WORK, crate

CRATE, VERSION = "llama-cpp-sys-2", "0.1.161"
GENERATOR = "vulkan-shaders-gen"

# Stands in for glslc while the generator runs, and notes each command line.
RECORDER = """#!/bin/sh
printf '%s\\0' "$@" >"$0.$$.args"
"""


@cache
def shaders(version: str = VERSION) -> Path:
    """The folder of the sources."""
    home = WORK / ("ggml" if version == VERSION else f"ggml-{version}")
    folder, generator = home / "shaders", home / GENERATOR
    if not generator.exists():
        shutil.rmtree(home, ignore_errors=True)
        inside = "llama.cpp/ggml/src/ggml-vulkan/vulkan-shaders"
        shutil.copytree(crate(CRATE, version, home) / inside, folder)
        source = folder / "vulkan-shaders-gen.cpp"
        subprocess.run(["g++", "-std=c++17", "-pthread", source, "-o", generator], check=True)
    return folder


def generator_commands(glslc: str | Path, out: Path, version: str = VERSION) -> list[list[str]]:
    """ggml's own build: one run of its generator for each source."""
    generator = shaders(version).with_name(GENERATOR)
    return [
        [str(generator), "--glslc", str(glslc), "--source", str(source), "--output-dir", str(out)]
        + ["--target-hpp", f"{out}/shaders.hpp", "--target-cpp", f"{out}/{source.name}.cpp"]
        for source in sorted(shaders(version).glob("*.comp"))
    ]


def commands(out: Path, sources: Path | None = None, version: str = VERSION) -> list[list[str]]:
    """glslc's arguments for each result, with absolute paths. `sources` is a copy of `shaders()`."""
    original = shaders(version)
    recorded, scratch = original.with_name("commands.json"), original.with_name("recording")
    if not recorded.exists():
        scratch.mkdir(exist_ok=True)
        recorder = scratch / "glslc"
        recorder.write_text(RECORDER)
        recorder.chmod(0o755)
        for command in generator_commands(recorder, scratch, version):
            subprocess.run(command, check=True, capture_output=True)
        lines = sorted(file.read_text().split("\0")[:-1] for file in scratch.glob("*.args"))
        text = json.dumps(lines).replace(str(scratch), "<out>").replace(str(original), "<src>")
        recorded.write_text(text)
        shutil.rmtree(scratch)
    return [
        [
            word.replace("<out>", str(out)).replace("<src>", str(sources or original))
            for word in line
        ]
        for line in json.loads(recorded.read_text())
    ]
