"""Checks the rules of docs/contributing.md that no linter knows."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

MAX_LINES = 400
SYSTEM = re.compile(
    r'\b(libc|rustix|windows_sys)::|\bos::(unix|linux|windows|fd)\b|target_os|"/proc/'
)
# Beside platform/, the recorders and executors of one system, and the programs' entry points.
MAY_USE_SYSTEM = (
    "platform/",
    "backends/observe/src/injected/",
    "backends/observe/src/lib.rs",
    "backends/observe/src/seccomp/",
    "backends/recorder-dll/",
    "client/hook/src/lib.rs",
    "backends/run/src/lib.rs",
    "backends/run/src/linux/",
    "programs/",
)
# What proto/ offers that takes and gives only the model's types and bytes: the stored formats.
STORED_FORMATS = {"Stored", "encode_toolchain", "journal", "micros"}
# Beside proto/, the services and what calls them.
MAY_USE_WIRE = (
    "proto/",
    "server/src/services/",
    "server/farm/",
    *(f"client/src/{name}.rs" for name in ("connection", "direct", "grpc", "liveness", "uncached")),
    *(f"client/src/{name}/" for name in ("cli", "cts", "harness")),
)


def without_tests(text: str) -> str:
    code = text.split("#[cfg(test)]\nmod tests {")[0].split("#[cfg(test)]\npub")[0]
    return re.sub(r"^\s*//.*$", "", code, flags=re.MULTILINE)


def leaves(tree: str) -> list[list[str]]:
    """The paths of a `use` tree such as `a::{b, c::d}`."""
    paths: list[list[str]] = []
    starts, path = [0], list[str]()
    for token in re.findall(r"\w+|[{},*]", re.sub(r"\s+as\s+\w+", "", tree)) + [","]:
        if token == "{":
            starts.append(len(path))
        elif token in ",}":
            if len(path) > starts[-1]:
                paths.append(path)
            if token == "}":
                starts.pop()
            path = path[: starts[-1]]
        else:
            path = [*path, token]
    return paths


def uses_wire(code: str) -> bool:
    trees = re.findall(r"\bshadercache_proto\b(?:::(\w+|\{[^;]+)|)", code)
    named = {path[0] for tree in trees for path in leaves(tree or "*")}
    return bool(named - STORED_FORMATS or re.search(r"\b(prost|tonic)::", code))


class Crate:
    def __init__(self, source: Path, texts: dict[Path, str]) -> None:
        self.texts = texts
        self.files = {self.module_of(source, file): file for file in texts}

    @staticmethod
    def module_of(source: Path, file: Path) -> tuple[str, ...]:
        parts = file.relative_to(source).with_suffix("").parts
        return parts[:-1] if parts[-1] in ("mod", "lib") else parts

    def resolve(self, module: tuple[str, ...], path: list[str]) -> Path | None:
        """The file that defines what `path` names in `module`, behind any re-exports."""
        if path[0] == "crate":
            module, path = (), path[1:]
        elif path[0] != "super" and (*module, path[0]) not in self.files:
            return None
        while path and path[0] == "super":
            module, path = module[:-1], path[1:]
        while path and (*module, path[0]) in self.files:
            module, path = (*module, path[0]), path[1:]
        file = self.files[module]
        for tree in re.findall(r"^(?:pub\S* )?use ([^;]+);", self.texts[file], flags=re.MULTILINE):
            for exported in leaves(tree):
                if path and exported[-1] == path[0]:
                    return self.resolve(module, exported)
        return file

    def imports(self) -> dict[Path, set[Path]]:
        graph = {}
        for module, file in self.files.items():
            text = self.texts[file]
            trees = re.findall(r"^\s*use ([^;]+);", text, flags=re.MULTILINE)
            code = re.sub(r"^\s*(pub\S* )?use [^;]+;", "", text, flags=re.MULTILINE)
            trees += re.findall(r"\b(?:crate|super)(?:::\w+)+", code)
            found = {self.resolve(module, path) for tree in trees for path in leaves(tree)}
            graph[file] = {other for other in found if other and other != file}
        return graph


def problems() -> list[str]:
    listed = subprocess.check_output(["git", "ls-files", "*.rs"], text=True).splitlines()
    found = []
    crates: dict[Path, dict[Path, str]] = {}
    for name in listed:
        file, text = Path(name), Path(name).read_text()
        if len(text.splitlines()) > MAX_LINES:
            found.append(f"{name} has more than {MAX_LINES} lines")
        if "src" not in file.parts or "tests" in file.parts or file.stem == "tests":
            continue
        code = without_tests(text)
        if SYSTEM.search(code) and not name.startswith(MAY_USE_SYSTEM):
            found.append(f"{name} reaches the system without platform/")
        if uses_wire(code) and not name.startswith(MAY_USE_WIRE):
            found.append(f"{name} uses prost, tonic or a wire type")
        crates.setdefault(Path(*file.parts[: file.parts.index("src") + 1]), {})[file] = code
    for source, texts in crates.items():
        try:
            graphlib.TopologicalSorter(Crate(source, texts).imports()).prepare()
        except graphlib.CycleError as error:
            found.append("these import each other: " + ", ".join(map(str, error.args[1][1:])))
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
