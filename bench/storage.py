"""ggml from each storage service on an empty disk, with a service in trouble, and a hit beside sccache's.

Usage: storage.py [EVERY]. It builds all of ggml, or every EVERY-th command.
"""

import asyncio
import random
import statistics
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from agents import Ggml
from common import ROOT, TOOLS, fresh_cache, print_table, programs, seconds
from farm import GLSLC
from farm_parts import KEYS, Farm, Service, free_port, wait_until

HITS = 100
RUNS = 3


class Servers(Farm):
    """Only the means to start servers, and no farm."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack

    def start_kind(self, kind: str) -> Service:
        port, env = free_port(), {"PATH": "/usr/bin:/bin", "TEST_TOOLS": str(TOOLS)}
        server = self.start([ROOT / "tests/tools/storage-server", kind, str(port)], port, env)
        wait_until((self.folder / str(port) / "ready").exists)
        return server


class BadLink:
    """A relay to an HTTP server. `is_lost` picks requests: half are reset, and half never answered."""

    def __init__(self, to_port: int, is_lost: Callable[[], bool]) -> None:
        self.to_port, self.is_lost, self.port, self.lost = to_port, is_lost, free_port(), 0
        loop = asyncio.new_event_loop()
        loop.run_until_complete(asyncio.start_server(self.join, "127.0.0.1", self.port))
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def join(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.to_port)
            await asyncio.gather(self.pump(reader, far_writer), self.pump(far_reader, writer))

    async def pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(1 << 20):
            if data.startswith((b"GET ", b"PUT ")) and self.is_lost():
                self.lost += 1
                if self.lost % 2:
                    await reader.read()
                break
            writer.write(data)
        writer.close()


def s3(port: int) -> dict[str, str]:
    url = f"s3://bench?endpoint=http://127.0.0.1:{port}&region=x&disable_ec2_metadata=true"
    return {"SHADERCACHE_STORAGE": url, **KEYS}


def start_services(servers: Servers, store: Service, redis: Service) -> dict[str, dict[str, str]]:
    """The variables that lead to each."""

    def at(url: str, **more: str) -> dict[str, str]:
        return {"SHADERCACHE_STORAGE": url, "SHADERCACHE_STORAGE_TOKEN": "write-secret", **more}

    def host(kind: str) -> str:
        return f"127.0.0.1:{servers.start_kind(kind).port}"

    return {
        "S3 (SeaweedFS)": s3(store.port),
        "Redis (Valkey)": at(f"redis://127.0.0.1:{redis.port}"),
        "WebDAV (nginx)": at(f"webdav://writer@{host('nginx')}"),
        "Azure (Azurite)": at(
            f"azblob://shaders?endpoint=http://{host('azurite')}/account",
            AZURE_STORAGE_ACCOUNT_NAME="account",
            AZURE_STORAGE_ACCOUNT_KEY="YXp1cmUtc2VjcmV0",
        ),
        "GCS (emulator)": at(
            f"gcs://shaders?endpoint=http://{host('gcs')}&disable_vm_metadata=true"
        ),
        "Remote Execution API (buildbox-casd)": at(f"grpc://{host('casd')}"),
        "A folder": at(f"file://{servers.folder}/folder"),
    }


def measure_builds(work: Ggml, services: dict[str, dict[str, str]], store: Service) -> None:
    for variables in services.values():
        work.fill(variables)

    def row(name: str, variables: dict[str, str], runs: int = RUNS) -> list[str]:
        builds = [work.build(variables) for _ in range(runs)]
        keys = ("retries", "late_calls")
        counts = [str(max(build.stats["storage"][key] for build in builds)) for key in keys]
        return work.row(name, builds) + counts

    rows = [row(name, variables) for name, variables in services.items()]
    chance = random.Random(1)
    lossy = BadLink(store.port, lambda: chance.random() < 0.05)
    rows.append(row("S3, 5% of requests lost", s3(lossy.port)))
    answers = iter(range(len(work.expected) // 2))
    dying = BadLink(store.port, lambda: next(answers, None) is None)
    print("The next service dies, so `stop` will warn of uploads that still wait.", flush=True)
    rows.append(row("S3, dead after half of the build", s3(dying.port), runs=1))
    print_table([*work.head(), "Retries", "Waits in vain"], rows)


def write_sources(folder: Path) -> None:
    """A shader and a C file that include the same ten headers."""
    for number in range(10):
        macros = (f"#define H{number}_{line} {line}\n" for line in range(100))
        (folder / f"h{number}.h").write_text("".join(macros))
    includes = "".join(f'#include "h{number}.h"\n' for number in range(10))
    shader = "layout(location = 0) out vec4 c;\nvoid main() { c = vec4(N); }\n"
    (folder / "a.frag").write_text(f"#version 450\n{includes}{shader}")
    (folder / "a.c").write_text(f"{includes}int f(void) {{ return N; }}\n")


def measure_hit(name: str, ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    """Each command is new to the reader's disk, and both servers are running already."""
    with fresh_cache(**ours) as writer, fresh_cache(**ours) as reader:
        folder, sccache = writer.folder, TOOLS / "peers/bin/sccache"
        write_sources(folder)
        peer = writer.env | theirs | {"HOME": str(folder), "SCCACHE_SERVER_UDS": f"{folder}/s"}

        def run(env: dict[str, str], *command: str | Path) -> bytes:
            return subprocess.check_output(command, env=env, cwd=folder)

        def shader(env: dict[str, str], n: int) -> float:
            line = [GLSLC, f"-DN={n}", "a.frag", "-o", "a.spv"]
            return seconds(lambda: run(env, programs() / "shadercache", *line))

        def c_file(n: int) -> float:
            return seconds(lambda: run(peer, sccache, "gcc", f"-DN={n}", "-c", "a.c", "-o", "a.o"))

        run(peer, sccache, "--start-server")
        try:
            for n in range(HITS):
                shader(writer.env, n)
                c_file(n)
            # No flush of the writer's list of results, which the reader would prefetch.
            wait_until(lambda: writer.stats()["storage"]["waiting_uploads"] == 0)
            run(peer, sccache, "--zero-stats")
            pairs = [(shader(reader.env, n), c_file(n)) for n in range(HITS)]
            report = run(peer, sccache, "--show-stats").decode()
        finally:
            run(peer, sccache, "--stop-server")
        their_hits = next(line for line in report.splitlines() if line.startswith("Cache hits "))
        if int(their_hits.split()[-1]) != HITS or reader.stats()["storage"]["hits"] != HITS:
            raise SystemExit(f"{name}: not all were hits\n{reader.stats()}\n{report}")
    mine, peers = (statistics.median(times) for times in zip(*pairs, strict=True))
    return [name, f"{mine * 1e3:.2f} ms", f"{peers * 1e3:.2f} ms", f"{mine / peers:.2f}"]


def main() -> None:
    every = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    with fresh_cache() as scratch, ExitStack() as stack:
        servers = Servers(scratch.folder, stack)
        store, redis = servers.start_store(), servers.start_kind("valkey")
        services = start_services(servers, store, redis)
        measure_builds(Ggml(every), services, store)
        endpoint = f"http://127.0.0.1:{store.port}"
        peers = {
            "S3 (SeaweedFS)": {
                "SCCACHE_BUCKET": "bench",
                "SCCACHE_ENDPOINT": endpoint,
                "SCCACHE_REGION": "x",
                "SCCACHE_S3_USE_SSL": "false",
            },
            "Redis (Valkey)": {
                "SCCACHE_REDIS_ENDPOINT": f"redis://127.0.0.1:{redis.port}",
                "SCCACHE_REDIS_PASSWORD": "write-secret",
            },
        }
        rows = [measure_hit(name, services[name], KEYS | theirs) for name, theirs in peers.items()]
        print_table(["A hit from", "shadercache", "sccache", "Ratio"], rows)


if __name__ == "__main__":
    main()
