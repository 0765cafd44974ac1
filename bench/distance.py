"""ggml on an agent with an empty disk and default settings, from a farm and from S3 far away.

Usage: python3 bench/distance.py [--millis 100] [--every N] [--runs 3] [farm] [s3]
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from agents import Ggml
from common import WORK, print_table
from farm import GLSLC
from farm_parts import KEYS, Farm, SlowLink


def variables(farm: Farm, service: str, port: int, role: str) -> dict[str, str]:
    if service == "farm":
        return farm.variables(role, port)
    options = f"endpoint=http://127.0.0.1:{port}&region=x&disable_ec2_metadata=true"
    return {"SHADERCACHE_STORAGE": f"s3://bench/agents?{options}", **KEYS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millis", type=int, default=100, help="the round trip")
    parser.add_argument("--every", type=int, default=1, help="build only every Nth command")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("services", nargs="*", default=["farm", "s3"])
    options = parser.parse_args()
    work, rows = Ggml(options.every), []
    with tempfile.TemporaryDirectory(dir=WORK) as folder, ExitStack() as stack:
        farm = Farm(Path(folder), stack, GLSLC)
        for service in options.services:
            port = {"farm": farm.balancer.port, "s3": farm.store.port}[service]
            work.fill(variables(farm, service, port, "write"))
            far = variables(farm, service, SlowLink(port, options.millis / 1000).port, "read")
            builds = [work.build(far) for _ in range(options.runs)]
            rows.append(work.row(f"{service}, {options.millis} ms away", builds))
    print_table(work.head(), rows)


if __name__ == "__main__":
    main()
