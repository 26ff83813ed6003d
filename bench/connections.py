"""What idle connections cost."""

import contextlib
import resource
import socket
import time

from measure import SETTLE_SECONDS, Bench
from scenarios import repeated
from servers import BenchError, Program, running

IDLE_CONNECTIONS = 10_000
SPARE_DESCRIPTORS = 100


def idle_kilobytes(bench: Bench, program: Program) -> float:
    """Resident memory per connection that has sent one command and fallen silent."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < IDLE_CONNECTIONS + SPARE_DESCRIPTORS:
        raise BenchError(f"{IDLE_CONNECTIONS} connections need a higher 'ulimit -Hn' than {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with running(program, bench.server_core) as server, contextlib.ExitStack() as stack:
        before = server.resident_bytes()
        for _ in range(IDLE_CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            connection.sendall(b"PING\r\n")
            if (reply := connection.recv(100)) != b"+PONG\r\n":
                raise BenchError(f"{server.name} answered {reply!r}")
        time.sleep(SETTLE_SECONDS)
        return (server.resident_bytes() - before) / IDLE_CONNECTIONS / 1000


CONNECTIONS_CAPTION = "Connections, without the kernel's memory for their sockets. Medians."
CONNECTIONS = (repeated("idle", f"resident per idle connection, at {IDLE_CONNECTIONS:,}, KB", idle_kilobytes),)
