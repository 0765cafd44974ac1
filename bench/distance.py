"""ggml on an agent with an empty disk and default settings, from a farm and from S3 far away.

Usage: python3 bench/distance.py [--millis 100] [--every N] [farm] [s3]

Bare glslc's results and time are kept in bench/work, as they take longer than all the rest.
"""

import argparse
import hashlib
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from common import WORK, Cache, fresh_cache, print_table, run_all
from farm import GLSLC, ggml_lines, results
from farm_parts import KEYS, Farm, SlowLink


def digests(cache: Cache) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in results(cache).items()}


def bare_build(every: int) -> tuple[float, dict[str, str]]:
    compiler = hashlib.sha256(Path(GLSLC).read_bytes()).hexdigest()[:16]
    saved = WORK / f"ggml-bare-{compiler}-{every}.json"
    if not saved.exists():
        with fresh_cache() as cache:
            took = run_all([line[1:] for line in ggml_lines(cache)[::every]], cache.env)
            saved.write_text(json.dumps([took, digests(cache)]))
    took, expected = json.loads(saved.read_text())
    return took, expected


def agent(farm: Farm, service: str, port: int, role: str) -> Cache:
    if service == "farm":
        return farm.workstation(role, port)
    options = f"endpoint=http://127.0.0.1:{port}&region=x&disable_ec2_metadata=true"
    storage = f"s3://bench/agents?{options}"
    return farm.stack.enter_context(fresh_cache(SHADERCACHE_STORAGE=storage, **KEYS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millis", type=int, default=100, help="the round trip")
    parser.add_argument("--every", type=int, default=1, help="build only every Nth command")
    parser.add_argument("services", nargs="*", default=["farm", "s3"])
    options = parser.parse_args()
    bare, expected = bare_build(options.every)
    rows = [["Bare glslc", f"{bare:.2f}", "", "", ""]]
    with tempfile.TemporaryDirectory(dir=WORK) as folder, ExitStack() as stack:
        farm = Farm(Path(folder), stack, GLSLC)
        for service in options.services:
            port = {"farm": farm.balancer.port, "s3": farm.store.port}[service]
            first = agent(farm, service, port, "write")
            run_all(ggml_lines(first)[:: options.every], first.env)
            first.run("stop")
            far = agent(farm, service, SlowLink(port, options.millis / 1000).port, "read")
            lines = ggml_lines(far)[:: options.every]
            took = run_all(lines, far.env)
            if digests(far) != expected:
                raise SystemExit(f"{service}: the files differ from those of bare glslc")
            hits = f"{far.stats()['hits']} of {len(lines)}"
            name = f"{service}, {options.millis} ms away"
            rows.append([name, f"{took:.2f}", f"{bare / took:.1f}", hits, f"all {len(expected)}"])
    print_table(["ggml", "Seconds", "Times faster", "Hits", "Identical files"], rows)


if __name__ == "__main__":
    main()
