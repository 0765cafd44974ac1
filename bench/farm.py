"""A farm on one machine: three replicas with TLS, HAProxy and SeaweedFS, all on loopback.

Usage: python3 bench/farm.py [ggml] [crowd] [outage]
"""

import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import ggml
from common import (
    WORK,
    Cache,
    fresh_cache,
    print_table,
    programs,
    resident_megabytes,
    run_all,
)
from farm_parts import Farm, SlowLink, wait_until

GLSLC = str(shutil.which("glslc"))
ROUND_TRIP = 0.020
Rows = list[Sequence[object]]


def ggml_lines(cache: Cache) -> list[list[str]]:
    """For a checkout of the machine's own."""
    sources = shutil.copytree(ggml.shaders(), cache.folder / "checkout")
    (cache.folder / "out").mkdir()
    client = str(programs() / "shadercache")
    return [[client, GLSLC, *line] for line in ggml.commands(cache.folder / "out", sources)]


def results(cache: Cache) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (cache.folder / "out").glob("*.spv")}


def verdict(cache: Cache, expected: dict[str, bytes]) -> str:
    stats, got = cache.stats(), results(cache)
    wrong = sum(got.get(name) != content for name, content in expected.items())
    counts = f"{stats['hits']} hits, {stats['farm']['remote_compiles']} remote compiles"
    return f"{counts}, {stats['compiles']} local, {wrong} wrong"


def on_ggml(farm: Farm) -> Rows:
    bare = farm.workstation("read")
    lines = ggml_lines(bare)
    count, bare_time = len(lines), run_all([line[1:] for line in lines], bare.env)
    expected = results(bare)
    rows: Rows = [(f"Bare glslc, {count} commands", f"{bare_time:.1f} s")]

    first = farm.workstation("write", server_timeout="30s")
    run_all(ggml_lines(first), first.env)
    first.run("flush")
    size = farm.metric("store_bytes") / farm.metric("store_entries")
    rows += [("Disk for each entry", f"{size / 1e3:.1f} kB")]

    second = farm.workstation("read")
    lines, parts = ggml_lines(second), [*farm.replicas, farm.balancer]
    before = [part.cpu_seconds() for part in parts]
    took = run_all(lines, second.env)
    *replicas, balancer = [
        (part.cpu_seconds() - start) / count * 1e3
        for part, start in zip(parts, before, strict=True)
    ]
    speed = f"{took:.2f} s, {bare_time / took:.1f} times faster"
    rows += [("Second workstation", f"{speed}; {verdict(second, expected)}")]
    rows += [("CPU for each hit", f"replica {sum(replicas):.2f} ms, HAProxy {balancer:.2f} ms")]
    return rows + over_a_slow_link(farm, expected) + with_losses(farm, expected)


def over_a_slow_link(farm: Farm, expected: dict[str, bytes]) -> Rows:
    """One command at a time, through the same relay with and without the delay."""
    times = []
    for round_trip in (0, ROUND_TRIP):
        link = SlowLink(farm.balancer.port, round_trip)
        far = farm.workstation("read", link.port)
        far.stats()
        times.append([run_all([line], far.env) for line in ggml_lines(far)])
    trips = [(slow - fast) / ROUND_TRIP for fast, slow in zip(*times, strict=True)]
    mean, high = statistics.mean(trips), statistics.quantiles(trips, n=100)[-1]
    figure = f"{mean:.2f} round trips a hit (99th percentile {high:.2f}); {verdict(far, expected)}"
    traffic = f"{link.bytes / len(trips) / 1e3:.1f} kB"
    return [("With 20 ms of round-trip delay", figure), ("Traffic for each hit", traffic)]


def with_losses(farm: Farm, expected: dict[str, bytes]) -> Rows:
    newcomer = farm.workstation("read", farm.start_replica().port)
    took = run_all(ggml_lines(newcomer), newcomer.env)
    rows: Rows = [("A new replica, empty disk", f"{took:.2f} s; {verdict(newcomer, expected)}")]
    for name, victim in (("A replica", farm.replicas[0]), ("The object store too", farm.store)):
        agent = farm.workstation("compile", remote_compile="always")
        if victim is farm.store:
            # Or the replicas would have everything on their own disks by now.
            farm.workstation("write").run("purge", "--producer", "ci")
            time.sleep(5)
        lines = ggml_lines(agent)
        killer = threading.Timer(0.5, victim.process.kill)
        killer.start()
        took = run_all(lines, agent.env)
        assert not killer.is_alive(), "the build was over before the kill"
        rows += [(f"{name} is killed mid-build", f"{took:.1f} s; {verdict(agent, expected)}")]
    return rows


def small_shader(cache: Cache, number: int) -> list[str]:
    source = cache.folder / f"{number}.frag"
    source.write_text(
        "#version 450\nlayout(location = 0) out vec4 colour;\n"
        f"void main() {{ colour = vec4({number}.0); }}\n"
    )
    return [str(programs() / "shadercache"), GLSLC, str(source), "-o", f"{source}.spv"]


def crowd(farm: Farm) -> Rows:
    """Each client has a daemon and a cache of its own."""
    clients, shaders = 200, 100
    # With 200 daemons on the same cores, 250 ms says nothing about the farm.
    settings = {"remote_compile": "always", "server_timeout": "2m"}
    idle = sum(resident_megabytes(part.process.pid) for part in (*farm.replicas, farm.balancer))
    agents = [farm.workstation("compile", 0, **settings) for _ in range(clients)]
    assert all(agent.stats()["farm"]["up"] for agent in agents)
    busy = sum(resident_megabytes(part.process.pid) for part in (*farm.replicas, farm.balancer))

    def build(agent: Cache) -> tuple[bytes, ...]:
        lines = [small_shader(agent, number) for number in range(shaders)]
        for line in lines:
            subprocess.run(line, env=agent.env, check=True)
        return tuple(Path(line[-1]).read_bytes() for line in lines)

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        distinct = set(pool.map(build, agents))
    took = time.perf_counter() - started
    assert len(distinct) == 1 and len(set(distinct.pop())) == shaders
    each = [int(farm.metric("compiles_total", [replica])) for replica in farm.replicas]
    all_stats = [agent.stats() for agent in agents]
    local = sum(stats["compiles"] for stats in all_stats)
    for reason in {why for stats in all_stats for why in stats["farm"]["not_remote_reasons"]}:
        print("not remote:", reason)
    figure = f"{sum(each)} compiles on the farm {each}, {local} local, in {took:.0f} s"
    return [
        (f"{clients} clients want the same {shaders} shaders", figure),
        ("Farm memory for each connected daemon", f"{(busy - idle) / clients * 1e3:.0f} kB"),
    ]


def outage(farm: Farm) -> Rows:
    """What 100 misses in a row cost over the same misses with no farm."""

    def build(cache: Cache) -> float:
        return run_all([small_shader(cache, number) for number in range(100)], cache.env, jobs=1)

    def warmed(cache: Cache) -> Cache:
        """With a resident compiler, and without having tried the farm."""
        alone = {name: value for name, value in cache.env.items() if "SERVER" not in name}
        run_all([small_shader(cache, 1000)], alone)
        return cache

    with fresh_cache() as alone:
        baseline = build(warmed(alone))
    replica, rows = farm.replicas[0], Rows()

    def add(name: str, cache: Cache) -> None:
        extra = build(cache) - baseline
        late = cache.stats()["farm"]["late_calls"]
        rows.append((f"A farm that {name}", f"{extra * 1e3:+.0f} ms in all, {late} late calls"))

    refused = farm.workstation("read", replica.port)
    refused.env["SHADERCACHE_TOKEN"] = "wrong"
    add("refuses the token", warmed(refused))
    add(
        "takes 200 ms to answer", warmed(farm.workstation("read", SlowLink(replica.port, 0.2).port))
    )
    connected, fresh = (warmed(farm.workstation("read", replica.port)) for _ in range(2))
    wait_until(lambda: bool(connected.stats()["farm"]["up"]))
    replica.process.send_signal(signal.SIGSTOP)
    add("starts to hang", connected)
    add("hangs from the start", fresh)
    replica.kill()
    add("is down", warmed(farm.workstation("read", replica.port)))
    return rows


def main() -> None:
    parts = {"ggml": on_ggml, "crowd": crowd, "outage": outage}
    WORK.mkdir(exist_ok=True)
    for name in sys.argv[1:] or parts:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=WORK)))
            print_table((name, "Result"), parts[name](Farm(folder, stack, GLSLC)))


if __name__ == "__main__":
    main()
