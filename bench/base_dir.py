"""Debug builds of real shaders with absolute paths: what a second checkout hits, by `base_dir`.

The shaders are ggml's and those of AMD's FSR 2. Each output of the second checkout is compared with
what the bare compiler gives for the relative command line. Debian 12's glslang crashes at random
under `-gV` on some of them, or gives other bytes each time, so equal outputs are only counted.
"""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import edit_hlsl
import ggml
from common import TOOLS, fresh_cache, print_table, programs

EVERY = 20
# glslc turns this on by itself, and glslang does not.
INCLUDES = r"\g<0>\n#extension GL_GOOGLE_include_directive : enable"


def commands(top: Path) -> dict[str, list[list[str]]]:
    """For each kind of debug build, the lines of a checkout. Each ends with its output."""
    kinds: dict[str, list[list[str]]] = {}

    def add(name: str, words: list[str]) -> None:
        output = top / f"build/{sum(map(len, kinds.values()))}.out"
        kinds.setdefault(name, []).append([*words, str(output)])

    for line in ggml.commands(top / "build", top / "ggml")[::EVERY]:
        source = next(word for word in line if word.endswith(".comp"))
        target = next(word for word in line if word.startswith("--target-env")).split("=")[1]
        words = [source, *(word for word in line if word.startswith("-D")), "-o"]
        add("glslc -g", ["glslc", "-g", "-fshader-stage=compute", f"--target-env={target}", *words])
        for flag in ("-g", "-gV"):
            glslang = ["glslangValidator", flag, "--quiet", "--target-env", target]
            add(f"glslang {flag}", [*glslang, *words])
    dxc = [str(TOOLS / "dxc/bin/dxc"), *edit_hlsl.FLAGS.split(), "-Zi", "-Qembed_debug"]
    for shader in sorted(edit_hlsl.shaders().glob("*.hlsl")):
        flags = edit_hlsl.PRECISIONS[0].split()
        add("dxc -Zi", [*dxc, *flags, str(top / "fsr" / shader.name), "-Fo"])
    return kinds


def outputs(top: Path, lines: list[list[str]], env: dict[str, str]) -> list[bytes | None]:
    def run(line: list[str]) -> bytes | None:
        ran = subprocess.run(line, cwd=top / "build", env=env, check=False, capture_output=True)
        return (top / "build" / line[-1]).read_bytes() if ran.returncode == 0 else None

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, lines))


def main() -> None:
    rows = []
    with fresh_cache() as cache:
        first, second = cache.folder / "first", cache.folder / "elsewhere/second"
        for top in (first, second):
            for source in shutil.copytree(ggml.shaders(), top / "ggml").glob("*.comp"):
                source.write_text(re.sub("#version.*", INCLUDES, source.read_text()))
            shutil.copytree(edit_hlsl.shaders(), top / "fsr")
            (top / "build").mkdir()

        client = str(programs() / "shadercache")
        for name, lines in commands(second).items():
            row: list[object] = [name, len(lines)]
            for has_base in (False, True):
                for top in (first, second):
                    cache.run("stats", "--zero")
                    env = cache.env | ({"SHADERCACHE_BASE_DIR": str(top)} if has_base else {})
                    cached = outputs(top, [[client, *line] for line in commands(top)[name]], env)
                row.append(cache.stats()["hits"])
            relative = [[word.replace(str(second), "..") for word in line] for line in lines]
            relative = [[word.removeprefix("../build/") for word in line] for line in relative]
            pairs = zip(cached, outputs(second, relative, cache.env), strict=True)
            rows.append([*row, sum(ours is not None and ours == bare for ours, bare in pairs)])
    head = ["Debug build", "Commands", "Hits without base_dir", "Hits with it", "Equal to bare"]
    print_table(head, rows)


if __name__ == "__main__":
    main()
