"""ggml on agents with empty disks, for storage.py and distance.py.

Bare glslc's results and the cache that fills the services are kept in bench/work, as they take
longer than all the rest.
"""

import hashlib
import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import WORK, Cache, children_cpu_seconds, fresh_cache, run_all
from farm import GLSLC, ggml_lines, results

JOBS = 2


def digests(cache: Cache) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in results(cache).items()}


@dataclass
class Build:
    seconds: float
    stats: dict[str, Any]


class Ggml:
    """Every `every`-th command."""

    def __init__(self, every: int) -> None:
        self.every = every
        compiler = hashlib.sha256(Path(GLSLC).read_bytes()).hexdigest()[:16]
        saved = WORK / f"ggml-baseline-{compiler}-{every}.json"
        if not saved.exists():
            with fresh_cache() as cache:
                lines, before = self.lines(cache), children_cpu_seconds()
                run_all([line[1:] for line in lines], cache.env, JOBS)
                # No two jobs can be faster, and other load hardly changes it.
                took = (children_cpu_seconds() - before) / JOBS
                saved.write_text(json.dumps([took, digests(cache)]))
        self.bare_seconds, self.expected = json.loads(saved.read_text())

    def lines(self, cache: Cache) -> list[list[str]]:
        return ggml_lines(cache)[:: self.every]

    def fill(self, variables: dict[str, str]) -> None:
        """After the first time these are local hits, which are uploaded too."""
        with fresh_cache(**variables, SHADERCACHE_DIR=str(WORK / "ggml-writer")) as writer:
            run_all(self.lines(writer), writer.env, JOBS)
            writer.run("flush")

    def build(self, variables: dict[str, str]) -> Build:
        with fresh_cache(**variables) as agent:
            took = self.time(agent)
            if digests(agent) != self.expected:
                raise SystemExit("the results differ from those of bare glslc")
            return Build(took, agent.stats())

    def time(self, agent: Cache) -> float:
        return run_all(self.lines(agent), agent.env, JOBS)

    def row(self, name: str, builds: list[Build]) -> list[str]:
        """The fewest hits, and the median time."""
        hits = min(build.stats["hits"] for build in builds) / len(self.expected)
        times = sorted(build.seconds for build in builds)
        took = statistics.median(times)
        spread = f"{times[0]:.2f} to {times[-1]:.2f}"
        return [name, f"{hits:.1%}", f"{took:.2f}", spread, f"{self.bare_seconds / took:.1f}"]

    def head(self) -> list[str]:
        size = f"{len(self.expected)} commands, {self.bare_seconds:.1f} s bare"
        return [size, "Hits", "Seconds", "Range", "Times faster"]
