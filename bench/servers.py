"""Server processes pinned to one core, and what the kernel knows about them."""

import contextlib
import ctypes
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

START_LIMIT_SECONDS = 20

# One core, or a list as taskset takes it.
Cores = int | str


class BenchError(Exception):
    """The run cannot give a trustworthy figure."""


@dataclass(frozen=True)
class Program:
    name: str
    path: Path
    arguments: tuple[str, ...] = ()
    # Whether it runs as the only node of a cluster.
    is_cluster_node: bool = False


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    pid: int
    folder: Path

    def cpu_ns(self) -> int:
        """User and system time of all its threads, including those that have ended."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) != 0:
            raise BenchError(f"{self.name} is gone")
        return time.clock_gettime_ns(clock.value)

    def resident_bytes(self) -> int:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")

    def family_bytes(self) -> int:
        """The memory of the server and of the processes it forked, counting shared pages once."""
        total = 0
        for pid in [self.pid, *Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
                total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
        return total

    def used_bytes(self) -> int:
        return int(self.ask("INFO memory").partition("used_memory:")[2].split()[0])

    def ask(self, command: str) -> str:
        """The reply to a command that gives a line or a string."""
        with socket.create_connection(("127.0.0.1", self.port)) as connection, connection.makefile("rb") as replies:
            connection.sendall(f"{command}\r\n".encode())
            line = replies.readline()
            if line.startswith(b"-"):
                raise BenchError(f"{self.name}, {command}: {line.decode()}")
            return (replies.read(int(line[1:])) if line.startswith(b"$") else line).decode()


def pinned(core: Cores, *command: str | Path) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


def take_all_slots(server: Server) -> None:
    server.ask("CLUSTER ADDSLOTSRANGE 0 16383")
    deadline = time.monotonic() + START_LIMIT_SECONDS
    while "cluster_state:ok" not in server.ask("CLUSTER INFO"):
        if time.monotonic() > deadline:
            raise BenchError(f"the cluster of {server.name} did not come up")
        time.sleep(0.01)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(
    program: Program, core: Cores, data: Path | None = None, config: Path | None = None, port: int | None = None
) -> Iterator[Server]:
    """A server that is ready, having loaded the files in the folder `data` if one is given."""
    free_port, bus_port = free_ports(2)
    port = port or free_port
    directives = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", *program.arguments]
    if program.is_cluster_node:
        directives += ["--cluster-enabled", "yes", "--cluster-port", str(bus_port)]
    command = pinned(core, program.path, *([config] if config else []), *directives)
    ready = " ID is " if "--sentinel" in directives else "Ready to accept connections"
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        data = data or Path(folder)
        with log.open("w") as output, subprocess.Popen(command, cwd=data, stdout=output, stderr=output) as process:
            try:
                deadline = time.monotonic() + START_LIMIT_SECONDS
                while ready not in log.read_text():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise BenchError(f"{program.name} did not start:\n{log.read_text()}")
                    time.sleep(0.01)
                server = Server(program.name, port, process.pid, data)
                if program.is_cluster_node:
                    take_all_slots(server)
                yield server
            finally:
                process.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running_floor(path: Path, core: Cores) -> Iterator[Server]:
    """A program that is started as `PROGRAM PORT`, and answers each request with a string of 32 bytes."""
    [port] = free_ports(1)
    with subprocess.Popen(pinned(core, path, str(port))) as process:
        try:
            deadline = time.monotonic() + START_LIMIT_SECONDS
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"{path} did not listen on port {port}")
                time.sleep(0.01)
            yield Server("floor", port, process.pid, Path.cwd())
        finally:
            process.kill()
