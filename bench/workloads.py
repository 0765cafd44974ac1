"""The sets of shaders and kernels that bench/table.py builds, and the edits that it makes to them."""

import random
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import ggml
from common import TOOLS
from kernel_sources import piglit_kernels, unpacked

DXC = str(TOOLS / "dxc/bin/dxc")
SLANGC = str(TOOLS / "slang/slangtorch/bin/slangc")
SPIR = "--target=spir64 -c -emit-llvm -O2 -Xclang -disable-llvm-passes -w"
NO_OP = "\n// A remark.\n#define NOBODY_USES_THIS 1\n"

# The main part of a generated source, by its extension.
MAINS = {
    "comp": "layout(binding = 0) buffer B { float o[]; };\n"
    "void main() { uint i = gl_GlobalInvocationID.x; BODY }\n",
    "hlsl": 'RWStructuredBuffer<float> o;\n[shader("compute")] [numthreads(64, 1, 1)]\n'
    "void main(uint3 id : SV_DispatchThreadID) { uint i = id.x; BODY }\n",
    "cl": "kernel void k(global float *o) { uint i = get_global_id(0); BODY }\n",
}
MAINS["slang"] = MAINS["hlsl"]
GLSL_HEAD = "#version 450\n#extension GL_GOOGLE_include_directive : enable\n"


@dataclass
class Job:
    source: Path
    flags: list[str] = field(default_factory=list)


@dataclass
class Sources:
    jobs: list[Job]
    # The files to which the no-op edit adds a comment and a macro.
    edited: list[Path]
    # The real edit, as a pattern and its replacement in every file. It changes every result.
    real_edit: tuple[str, str]
    # Makes the jobs' sources from the edited files, for a tool that takes binaries.
    prepare: Callable[[], object] = lambda: None

    def edit_nothing(self) -> None:
        for path in self.edited:
            path.write_bytes(path.read_bytes() + NO_OP.encode())
        self.prepare()

    def edit_really(self) -> None:
        pattern, replacement = (text.encode() for text in self.real_edit)
        for path in self.edited[0].parent.iterdir():
            if path.is_file() and path.suffix != ".spv":
                path.write_bytes(re.sub(pattern, replacement, path.read_bytes(), count=1))
        self.prepare()


Writer = Callable[[Path, int], Sources]
T = TypeVar("T")


def generated(extension: str, functions: int, flags: str = "") -> Writer:
    """Different programs that each call all the random functions of one header."""

    def write(folder: Path, count: int) -> Sources:
        choose = random.Random(functions)
        header = "#define SCALE 1.5f\n"
        for number in range(functions):
            first, second = choose.choices(["sin", "cos", "exp2", "floor", "sqrt"], k=2)
            header += (
                f"float f{number}(float x) {{\n"
                f"    for (int n = 0; n < {choose.randrange(2, 5)}; n++)\n"
                f"        x = x > {choose.random():.3f}f ? {first}(x) * SCALE : {second}(x + 2.0f);\n"
                "    return x;\n}\n"
            )
        (folder / "common.h").write_text(header)
        jobs = [Job(folder / f"{number}.{extension}", flags.split()) for number in range(count)]
        for number, job in enumerate(jobs):
            order = choose.sample(range(functions), functions)
            body = "".join(f"\n    o[i] = f{n}(o[i] + {number}.5f);" for n in order)
            head = (GLSL_HEAD if extension == "comp" else "") + '#include "common.h"\n'
            job.source.write_text(head + MAINS[extension].replace("BODY", body))
        return Sources(jobs, [folder / "common.h"], ("SCALE 1.5f", "SCALE 2.5f"))

    return write


def modules(functions: int) -> Writer:
    """The SPIR-V of generated shaders."""

    def write(folder: Path, count: int) -> Sources:
        sources = generated("comp", functions)(folder, count)
        line = ["glslc", "-c", *(job.source.name for job in sources.jobs)]
        sources.jobs = [Job(Path(f"{job.source}.spv")) for job in sources.jobs]
        sources.prepare = lambda: subprocess.run(line, cwd=folder, check=True)
        sources.prepare()
        return sources

    return write


def spread(items: list[T], count: int) -> list[T]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def ggml_shaders(folder: Path, count: int) -> Sources:
    shutil.copytree(ggml.shaders(), folder, dirs_exist_ok=True)
    jobs = []
    for line in spread(ggml.commands(folder, folder), count):
        [source] = [word for word in line if word.endswith(".comp")]
        paths = [word for word in line if word.startswith(str(folder))]
        flags = [word for word in line if word not in [*paths, "-o", "-MD", "-MF"]]
        jobs.append(Job(Path(source), flags))
    early_return = r"\g<0> if (gl_WorkGroupID.z == 54321u) return;"
    return Sources(jobs, [folder / "types.glsl"], (r"void main\(\)\s*\{", early_return))


def piglit_shaders(folder: Path, count: int) -> Sources:
    """Those of piglit's compiler tests that glslc accepts, in many versions and stages."""
    flags = ["--target-env=opengl", "-fauto-map-locations", "-fauto-bind-uniforms", "-w"]
    tests = unpacked("piglit", "*tests/spec/*/compiler/*", name="piglit-glsl")
    paths = sorted(path for path in tests.rglob("*") if path.suffix in (".vert", ".frag", ".comp"))
    wanted = re.compile(rb"expect_result: pass.*\n#version (330|4\d0).*void main\(", re.DOTALL)
    paths = [path for path in paths if wanted.search(path.read_bytes())]
    copies = [folder / f"{number}{path.suffix}" for number, path in enumerate(paths)]
    for path, copy in zip(paths, copies, strict=True):
        shutil.copy(path, copy)
    line = ["glslc", "-c", *flags, *(copy.name for copy in copies)]
    subprocess.run(line, cwd=folder, check=False, capture_output=True)
    accepted = spread([copy for copy in copies if Path(f"{copy}.spv").exists()], count)
    added = r"float added() { return 2.0; }\n\g<0> added();"
    return Sources(
        [Job(copy, flags) for copy in accepted], accepted, (r"void main\([^{]*\{", added)
    )


def piglit_opencl(folder: Path, count: int) -> Sources:
    paths = [kernel.path for kernel in piglit_kernels() if kernel.path.parent.name == "int"]
    copies = [Path(shutil.copy(path, folder)) for path in spread(paths, count)]
    added = r"\nkernel void added(global int *o) { *o = 1; }\n"
    return Sources([Job(copy) for copy in copies], copies, (r"\Z", added))


@dataclass
class Compiler:
    name: str
    program: str
    # A job's own flags, its source and its output's path come after these.
    flags: str
    output_flag: str = "-o"
    # The keys of a batch's manifest that stand for those flags.
    batch: dict[str, str | list[str]] = field(default_factory=dict)
    # The flags of occ's command line that ask for the same work.
    occ: str = ""


GLSLC = Compiler(
    "glslc",
    "glslc",
    "--target-env=vulkan1.2",
    batch={"target": "vulkan1.2"},
    occ="--vulkan-std 1.2",
)
PLAIN_GLSLC = Compiler("glslc", "glslc", "")
GLSLANG = Compiler("glslang", "glslangValidator", "-V --quiet", batch={"args": ["--quiet"]})
DXC_SPIRV = Compiler("dxc", DXC, "-T cs_6_0 -spirv", "-Fo", {"stage": "cs_6_0", "target": "spirv"})
DXC_DXIL = Compiler("dxc", DXC, "-T cs_6_0", "-Fo", {"stage": "cs_6_0", "target": "dxil"})
SLANG = Compiler("slangc", SLANGC, "-O0 -target spirv", batch={"target": "spirv", "args": ["-O0"]})
CLANG = Compiler(
    "clang",
    "clang-15",
    SPIR,
    batch={"target": "spir64", "args": SPIR.split()[3:]},
    occ="--target spir",
)
SPIRV_OPT = Compiler("spirv-opt", "spirv-opt", "-O", batch={"args": ["-O"]})
SPIRV_CROSS = Compiler("spirv-cross", "spirv-cross", "--msl", "--output", {"target": "msl"})


@dataclass
class Workload:
    compiler: Compiler
    name: str
    write: Writer
    jobs: int
    # How many of the jobs the bare compiler runs.
    sample: int
    interfaces: str = "launcher batch"


WORKLOADS = [
    Workload(GLSLC, "small", generated("comp", 3), 200, 12, "launcher occ batch library"),
    Workload(GLSLC, "large", generated("comp", 40, "-O"), 16, 4, "launcher occ batch"),
    Workload(PLAIN_GLSLC, "ggml", ggml_shaders, 60, 20),
    Workload(PLAIN_GLSLC, "piglit", piglit_shaders, 100, 16),
    Workload(GLSLANG, "small", generated("comp", 3), 200, 12),
    Workload(GLSLANG, "large", generated("comp", 40, "-Os"), 16, 4),
    Workload(DXC_SPIRV, "small", generated("hlsl", 3), 100, 50),
    Workload(DXC_DXIL, "large", generated("hlsl", 100), 16, 8),
    Workload(SLANG, "small", generated("slang", 3), 50, 6),
    Workload(SLANG, "large", generated("slang", 100), 10, 4),
    Workload(CLANG, "small", generated("cl", 3), 60, 20, "launcher occ batch"),
    Workload(CLANG, "large", generated("cl", 1000), 16, 8, "launcher occ batch"),
    Workload(CLANG, "piglit", piglit_opencl, 40, 20, "launcher occ batch"),
    Workload(SPIRV_OPT, "small", modules(3), 100, 50),
    Workload(SPIRV_OPT, "large", modules(40), 16, 8),
    Workload(SPIRV_CROSS, "small", modules(3), 100, 50),
    Workload(SPIRV_CROSS, "large", modules(200), 16, 8),
]
