"""Three etcd nodes, and puts through their gRPC port.

The load comes from nghttp2's h2load, which sends one prepared request over and over, and so takes little CPU from the
nodes. Every put is therefore to the same key, which spares etcd a growing index.
"""

import contextlib
import json
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from failover import wait_until
from measure import CONNECTIONS
from servers import BenchError, free_ports

VERSION = "3.4.16"
KEY, VALUE = b"key:000000000000", b"v" * 32


def install(prefix: Path) -> Path:
    """The folder of etcd's programs."""
    if not shutil.which("h2load"):
        raise BenchError("the load on etcd needs h2load, which Debian has in nghttp2-client")
    if not (prefix / "bin/etcd").exists():
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix", str(prefix)]
        subprocess.run(["micromamba", "create", *options, f"etcd={VERSION}"], check=True)
    return prefix / "bin"


def put_request() -> bytes:
    """A PutRequest, whose fields 1 and 2 are the key and the value, in gRPC's frame."""
    message = bytes([0x0A, len(KEY)]) + KEY + bytes([0x12, len(VALUE)]) + VALUE
    return b"\0" + len(message).to_bytes(4, "big") + message


@dataclass
class Etcd:
    programs: Path
    folder: Path
    urls: list[str]
    # The share of a core that h2load took in each round.
    client_loads: list[float] = field(default_factory=list)

    def leader(self) -> tuple[str, int]:
        """Its URL, and its revision, which each put raises by one."""
        command = [str(self.programs / "etcdctl"), "--endpoints", ",".join(self.urls), "endpoint", "status", "-w=json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        for node in json.loads(result.stdout) if result.returncode == 0 else []:
            status = node["Status"]
            if status["header"]["member_id"] == status.get("leader"):
                return node["Endpoint"], status["header"]["revision"]
        raise BenchError(f"etcd has no leader: {result.stderr}")

    def puts_per_second(self, seconds: float) -> float:
        url, before = self.leader()
        body = self.folder / "put"
        body.write_bytes(put_request())
        load = ["-c", str(CONNECTIONS), "-m", "1", "-D", f"{round(seconds * 1000)}ms", "-d", str(body)]
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        began, cpu_before = time.monotonic(), children_cpu_seconds()
        subprocess.run(["h2load", *load, *headers, f"{url}/etcdserverpb.KV/Put"], capture_output=True, check=True)
        self.client_loads.append((children_cpu_seconds() - cpu_before) / (time.monotonic() - began))
        # gRPC reports an error with status 200, so h2load's own count would include those.
        puts = self.leader()[1] - before
        if puts == 0:
            raise BenchError("etcd took no put")
        return puts / seconds


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextlib.contextmanager
def running_etcd(programs: Path) -> Iterator[Etcd]:
    urls = [f"http://127.0.0.1:{port}" for port in free_ports(6)]
    client_urls, peer_urls = urls[:3], urls[3:]
    cluster = ",".join(f"node{number}={url}" for number, url in enumerate(peer_urls))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for number, (client, peer) in enumerate(zip(client_urls, peer_urls, strict=True)):
            command = [str(programs / "etcd"), "--name", f"node{number}", "--initial-cluster", cluster]
            command += ["--listen-client-urls", client, "--advertise-client-urls", client]
            command += ["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        etcd = Etcd(programs, folder, client_urls)
        wait_until("etcd has a leader", lambda: bool(etcd.leader()))
        yield etcd
