"""An edit of a common header that changes nothing, in AMD's FSR 2 through dxc, under Ninja.

The shaders come from the crate fsr-sys, with the flags of their own build. Every output is compared
with bare dxc's. The permutations differ in defines that many passes do not use.
"""

import itertools
import shlex
import shutil
import subprocess
from functools import partial
from pathlib import Path

from common import TOOLS, WORK, Cache, crate, fresh_cache, print_table, programs, seconds

CRATE, VERSION = "fsr-sys", "0.1.11"
HOME = WORK / "fsr"
FLAGS = (
    "-E CS -T cs_6_2 -HV 2018 -Wno-for-redefinition -Wno-ambig-lit-shift -DFFX_GPU=1 -DFFX_HLSL=1"
    " -DFFX_HLSL_6_2=1 -DFFX_FSR2_OPTION_UPSAMPLE_USE_LANCZOS_TYPE=2"
)
PRECISIONS = ["-DFFX_HALF=0", "-DFFX_HALF=1 -enable-16bit-types"]
OPTIONS = ["HDR_COLOR_INPUT", "INVERTED_DEPTH", "APPLY_SHARPENING"]
EDITS = {
    "empty cache": "",
    "a comment": "// A new comment.\n",
    "an unused macro": "#define FFX_UNUSED 1\n",
    "an unused function": "#ifndef FFX_IDLE\n#define FFX_IDLE\nint idle() { return 1; }\n#endif\n",
}


def shaders() -> Path:
    """The folder of the sources. Cargo downloads them."""
    folder = HOME / "shaders"
    if not folder.exists():
        inside = "FidelityFX-FSR2/src/ffx-fsr2-api/shaders"
        shutil.copytree(crate(CRATE, VERSION, HOME) / inside, folder)
    return folder


def write_build(folder: Path, launcher: list[str]) -> None:
    dxc = shlex.join([*launcher, str(TOOLS / "dxc/bin/dxc")])
    lines = ["rule dxc", f"  command = {dxc} {FLAGS} $flags -Fo $out $in"]
    sources = sorted(source.name for source in shaders().glob("*.hlsl"))
    jobs = itertools.product(sources, PRECISIONS, itertools.product("01", repeat=len(OPTIONS)))
    for number, (source, precision, values) in enumerate(jobs):
        if "luminance" in source and "16bit" in precision:
            continue  # FSR 2 has no such permutation.
        defines = [f"-DFFX_FSR2_OPTION_{n}={v}" for n, v in zip(OPTIONS, values, strict=True)]
        lines.append(f"build {number}.dxil: dxc ../shaders/{source} | ../shaders/ffx_core.h")
        lines.append(f"  flags = {precision} {' '.join(defines)}")
    folder.mkdir()
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")


def build(cache: Cache, name: str) -> None:
    command = ["ninja", "-j2", "-C", str(cache.folder / name)]
    subprocess.run(command, env=cache.env, check=True, stdout=subprocess.DEVNULL)


def outputs(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.glob("*.dxil")}


def main() -> None:
    rows = []
    with fresh_cache() as cache:
        header = shutil.copytree(shaders(), cache.folder / "shaders") / "ffx_core.h"
        write_build(cache.folder / "bare", [])
        write_build(cache.folder / "cached", [str(programs() / "shadercache")])
        cutoffs = 0
        for name, text in EDITS.items():
            header.write_bytes(text.encode() + header.read_bytes())
            bare = seconds(partial(build, cache, "bare"))
            cached = seconds(partial(build, cache, "cached"))
            built = outputs(cache.folder / "cached")
            if built != outputs(cache.folder / "bare"):
                raise SystemExit(f"{name}: an output differs from bare dxc's")
            before, cutoffs = cutoffs, cache.stats()["cutoffs"]
            figures = [f"{bare:.2f} s", f"{cached:.2f} s", f"{bare / cached:.1f}×"]
            rows.append([name, *figures, f"{cutoffs - before} of {len(built)}"])
    print_table(["After", "Bare dxc", "shadercache", "Speed", "Cut off"], rows)


if __name__ == "__main__":
    main()
