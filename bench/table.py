"""Each compiler through each interface, beside the bare compiler in the same run.

Every set is built on an empty cache, after an edit that changes nothing, after one that changes
every result, and once more. The bare compiler runs a sample of the jobs, and its time is scaled up.
"""

import argparse
import json
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from common import (
    ROOT,
    Cache,
    c_program,
    children_cpu_seconds,
    fresh_cache,
    print_table,
    programs,
    run_all,
)
from workloads import WORKLOADS, Compiler, Job, Workload, spread

STATES = ["Empty cache", "No-op edit", "Real edit", "All hits"]

Commands = list[list[str]]
# By the number of the job.
Results = dict[int, bytes]
Jobs = dict[int, Job]


def bare(compiler: Compiler, jobs: Jobs, out: Path) -> Commands:
    start = [compiler.program, *compiler.flags.split()]
    return [
        [*start, *job.flags, str(job.source), compiler.output_flag, f"{out}/{number}.out"]
        for number, job in jobs.items()
    ]


def launcher(compiler: Compiler, jobs: Jobs, out: Path) -> Commands:
    return [[str(programs() / "shadercache"), *line] for line in bare(compiler, jobs, out)]


def occ(compiler: Compiler, jobs: Jobs, out: Path) -> Commands:
    start = [str(programs() / "shadercache"), *compiler.occ.split()]
    return [
        [*start, "--src", str(job.source), "--out", f"{out}/{number}.out", "--", "-w", *job.flags]
        for number, job in jobs.items()
    ]


def batch(compiler: Compiler, jobs: Jobs, out: Path) -> Commands:
    def table(head: str, **keys: object) -> str:
        return head + "".join(f"\n{key} = {json.dumps(value)}" for key, value in keys.items())

    tables = [table("[defaults]", compiler=compiler.program, **compiler.batch)]
    for number, job in jobs.items():
        output = f"{number}.out"
        tables.append(table("[[shader]]", source=str(job.source), args=job.flags, output=output))
    manifest = out.with_name("shaders.toml")
    manifest.write_text("\n".join(tables))
    return [[str(programs() / "shadercache"), "batch", str(manifest), "-o", str(out)]]


def library(_: Compiler, jobs: Jobs, out: Path) -> Commands:
    """A shader from memory has no includes, so its header is pasted in."""
    line = [c_program(ROOT / "bench/build_files.c")]
    for number, job in jobs.items():
        header = job.source.with_name("common.h").read_text()
        whole = out.with_name(f"{number}.comp")
        whole.write_text(job.source.read_text().replace('#include "common.h"', header))
        line += [str(whole), f"{out}/{number}.out"]
    return [line]


INTERFACES = {interface.__name__: interface for interface in (launcher, occ, batch, library)}


class Builder:
    """Builds into an emptied folder, with a cache of its own."""

    def __init__(self, cache: Cache, options: argparse.Namespace) -> None:
        self.cache = cache
        self.options = options
        self.out = cache.folder / "out"
        self.daemon_seconds = 0.0

    def build(self, commands: Commands, has_daemon: bool = True) -> tuple[float, Results]:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        before = children_cpu_seconds()
        took = run_all(commands, self.cache.env, self.options.jobs, quiet=True)
        if self.options.cpu:
            took = children_cpu_seconds() - before
            if has_daemon:
                earlier, self.daemon_seconds = self.daemon_seconds, self.cache.daemon_cpu_seconds()
                took += self.daemon_seconds - earlier
        return took, {int(file.stem): file.read_bytes() for file in self.out.glob("*.out")}


def measure(workload: Workload, options: argparse.Namespace, stack: ExitStack) -> list[list[str]]:
    compiler = workload.compiler
    path = f"{programs()}:{os.environ['PATH']}"
    plain = Builder(stack.enter_context(fresh_cache(SHADERCACHE_DISABLE="1")), options)
    (plain.cache.folder / "src").mkdir()
    sources = workload.write(plain.cache.folder / "src", workload.jobs * options.scale)
    jobs = dict(enumerate(sources.jobs))
    sample = jobs if options.all else dict(spread(list(jobs.items()), workload.sample))
    names = [name for name in workload.interfaces.split() if name not in options.without]
    builders = {n: Builder(stack.enter_context(fresh_cache(PATH=path)), options) for n in names}
    rows = {name: [compiler.name, f"{len(jobs)} {workload.name}", name] for name in names}
    # Whoever runs first would otherwise load the compiler from the disk.
    plain.build(bare(compiler, {0: jobs[0]}, plain.out), has_daemon=False)
    edits = {"No-op edit": sources.edit_nothing, "Real edit": sources.edit_really}
    for state in STATES:
        edits.get(state, lambda: None)()
        if state != "All hits":
            base, expected = plain.build(bare(compiler, sample, plain.out), has_daemon=False)
            base *= len(jobs) / len(sample)
            # occ's kernels have macros and metadata of their own, so clang alone is no oracle.
            expected_of_occ = expected
            if compiler.name == "clang" and "occ" in names:
                few = jobs if options.all else dict(spread(list(jobs.items()), 2))
                expected_of_occ = plain.build(occ(compiler, few, plain.out), has_daemon=False)[1]
        for name, builder in builders.items():
            took, results = builder.build(INTERFACES[name](compiler, jobs, builder.out))
            known = expected_of_occ if name == "occ" else expected
            if results.keys() != jobs.keys() or any(results[n] != known[n] for n in known):
                raise SystemExit(f"{' '.join(rows[name][:3])}, {state}: the results differ")
            # What the sample lacks is compared with what an interface gave first.
            known.update(results)
            stats = builder.cache.stats()
            if stats["uncacheable"] or (state == "All hits" and stats["misses"]):
                raise SystemExit(f"{' '.join(rows[name][:3])}, {state}: not cached: {stats}")
            builder.cache.run("stats", "--zero")
            if state == STATES[0]:
                at_once = 1 if options.cpu else options.jobs
                rows[name].append(f"{1000 * base * at_once / len(jobs):.0f}")
            rows[name].append(f"{base / took:.1f}×")
    return list(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only these compilers and sets, as `dxc large`")
    parser.add_argument("--all", action="store_true", help="the bare compiler runs every job")
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, on a busy machine")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at a time")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the size of each set")
    parser.add_argument("--without", action="append", default=[], choices=INTERFACES)
    options = parser.parse_args()
    rows = []
    for workload in WORKLOADS:
        if set(options.words) <= {workload.compiler.name, workload.name}:
            with ExitStack() as stack:
                measured = measure(workload, options, stack)
            print(*map(" ".join, measured), sep="\n", file=sys.stderr)
            rows += measured
    print_table(["Compiler", "Inputs", "Through", "Bare, ms a job", *STATES], rows)


if __name__ == "__main__":
    main()
