"""The OpenCL kernels of piglit and hashcat, from Debian's packages."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import piglit
from common import WORK

# What hashcat passes for a generic GPU and a straight attack.
HASHCAT_MACROS = (
    "KERNEL_STATIC XM2S(x)=#x M2S(x)=XM2S(x) LOCAL_MEM_TYPE=1 VENDOR_ID=0 CUDA_ARCH=0 VECT_SIZE=1 "
    "DEVICE_TYPE=4 DGST_R0=0 DGST_R1=3 DGST_R2=2 DGST_R3=1 DGST_ELEM=4 KERN_TYPE=0 ATTACK_EXEC=11 "
    "ATTACK_KERN=0 ATTACK_MODE=0 FIXED_LOCAL_SIZE=8 FIXED_LOCAL_SIZE_COMP=8 INCLUDE_PATH=."
)


@dataclass
class Kernel:
    path: Path
    options: list[str]


def unpacked(package: str, *patterns: str, name: str = "") -> Path:
    folder = WORK / (name or package)
    if not (folder / "usr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        (archive,) = folder.glob("*.deb")
        with subprocess.Popen(
            ["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE
        ) as deb:
            tar = ["tar", "x", "--wildcards", *patterns]
            subprocess.run(tar, stdin=deb.stdout, cwd=folder, check=True)
        archive.unlink()
    return folder


def piglit_kernels() -> list[Kernel]:
    paths = sorted(unpacked("piglit", "*tests/cl/*").rglob("*.cl"))
    paths = [path for path in paths if path.name != "template_program.cl"]
    return [Kernel(path, piglit.build_options(path.read_text())) for path in paths]


def hashcat_kernels() -> list[Kernel]:
    options = ["-w", *(f"-D{macro}" for macro in HASHCAT_MACROS.split())]
    paths = sorted(unpacked("hashcat-data", "*/OpenCL/*").rglob("m[0-9]*.cl"))
    return [Kernel(path, options) for path in paths]
