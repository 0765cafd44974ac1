"""The parts of a farm on loopback, for farm.py: replicas, HAProxy, SeaweedFS and a slow link."""

import asyncio
import os
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from common import ROOT, TOOLS, Cache, fresh_cache, programs

KEYS = {
    "AWS_ACCESS_KEY_ID": "bench-key",
    "AWS_SECRET_ACCESS_KEY": "bench-secret",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not is_so():
        if time.monotonic() > deadline:
            raise SystemExit("a part of the farm does not come up")
        time.sleep(0.1)


@dataclass
class Service:
    process: subprocess.Popen[bytes]
    port: int

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(") ")[-1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Farm:
    """Three replicas with TLS on one object store, behind a balancer. `stack` ends them."""

    def __init__(self, folder: Path, stack: ExitStack, glslc: str) -> None:
        self.folder, self.stack, self.glslc = folder, stack, glslc
        self.secrets = folder / "secrets"
        subprocess.run([ROOT / "deploy/make-secrets", self.secrets, "127.0.0.1"], check=True)
        # Version 0.1.0, which releases.py runs, knows no options after a token's name.
        text = (self.secrets / "tokens").read_text()
        lines = [" ".join(line.split()[:4]) for line in text.splitlines()[1:]]
        (self.secrets / "tokens").write_text("\n".join(lines))
        self.tokens = {words[0]: words[1] for words in map(str.split, lines)}
        self.store = self.start_store()
        self.replicas = [self.start_replica() for _ in range(3)]
        self.balancer = self.start_balancer()

    def start(self, command: Sequence[str | Path], port: int, env: dict[str, str]) -> Service:
        home = self.folder / str(port)
        home.mkdir()
        log = self.stack.enter_context((home / "log").open("w"))
        env = env | {"HOME": str(home)}
        # In a session of its own, like every daemon, or the scheduler would starve it among them.
        process = subprocess.Popen(
            command, env=env, cwd=home, stdout=log, stderr=log, start_new_session=True
        )
        service = Service(process, port)
        self.stack.callback(service.kill)
        wait_until(service.is_listening)
        return service

    def start_store(self) -> Service:
        options = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        options += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100"]
        options += ["-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3", "-filer.localSocket=filer"]
        for part in ("master", "volume", "filer", "s3"):
            port, grpc = free_port(), free_port()
            options += [f"-{part}.port={port}", f"-{part}.port.grpc={grpc}"]
            self.stack.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{grpc}.sock").unlink, True)
        return self.start([TOOLS / "farm/bin/weed", "server", *options], port, KEYS)

    def start_replica(self) -> Service:
        port, endpoint = free_port(), f"http://127.0.0.1:{self.store.port}"
        options = {
            "listen": f"127.0.0.1:{port}",
            "token-file": self.secrets / "tokens",
            "tls-cert": self.secrets / "farm.pem",
            "tls-key": self.secrets / "farm.pem.key",
            "toolchain": self.glslc,
            "shared-store": f"s3://bench?endpoint={endpoint}&region=x&disable_ec2_metadata=true",
        }
        words = [f"--{name}={value}" for name, value in options.items()]
        replica = self.start([programs() / "shadercached", *words], port, KEYS)
        wait_until(lambda: self.metric("object_store_up", [replica]) == 1)
        return replica

    def start_balancer(self) -> Service:
        port = free_port()
        env = {f"FARM_REPLICA_{n}": f"127.0.0.1:{it.port}" for n, it in enumerate(self.replicas, 1)}
        env |= {"FARM_BIND": f"127.0.0.1:{port}", "FARM_SECRETS": str(self.secrets)}
        config = ROOT / "deploy/haproxy.cfg"
        return self.start(["/usr/sbin/haproxy", "-db", "-n", "480", "-f", config], port, env)

    def metric(self, name: str, replicas: Sequence[Service] = ()) -> float:
        """The sum over the replicas."""
        trust = ssl.create_default_context(cafile=self.secrets / "ca.pem")
        direct = urllib.request.ProxyHandler({})
        opener = urllib.request.build_opener(direct, urllib.request.HTTPSHandler(context=trust))
        opener.addheaders = [("Authorization", f"Bearer {self.tokens['read']}")]
        total = 0.0
        for replica in replicas or self.replicas:
            page = opener.open(f"https://127.0.0.1:{replica.port}/metrics").read().decode()
            total += float(page.split(f"\nshadercache_{name} ")[1].split()[0])
        return total

    def workstation(self, role: str, port: int = 0, **settings: str) -> Cache:
        """With an empty cache."""
        return self.stack.enter_context(fresh_cache(**self.variables(role, port, **settings)))

    def variables(self, role: str, port: int = 0, **settings: str) -> dict[str, str]:
        """They lead to the balancer, unless `port` says otherwise."""
        settings |= {
            "server": f"https://127.0.0.1:{port or self.balancer.port}",
            "token": self.tokens[role],
            "tls_ca": str(self.secrets / "ca.pem"),
        }
        return {f"SHADERCACHE_{name.upper()}": value for name, value in settings.items()}


class SlowLink:
    """A TCP relay that holds everything back for half of a round trip in each direction."""

    def __init__(self, to_port: int, round_trip: float) -> None:
        self.to_port, self.delay, self.port, self.bytes = to_port, round_trip / 2, free_port(), 0
        self.loop = asyncio.new_event_loop()
        server = asyncio.start_server(self.join, "127.0.0.1", self.port, backlog=1024)
        self.loop.run_until_complete(server)
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def join(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(2 * self.delay)  # TCP's own handshake
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.to_port)
            await asyncio.gather(self.pump(reader, far_writer), self.pump(far_reader, writer))

    async def pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(1 << 20):
            self.bytes += len(data)
            self.loop.call_later(self.delay, writer.write, data)
        self.loop.call_later(self.delay, writer.close)
