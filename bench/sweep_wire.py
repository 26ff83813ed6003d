"""A client that is cheap enough for replies of millions of elements, because it parses only what is asked for."""

import io
import re
import socket
import ssl
from collections.abc import Iterable

from client import encode
from servers import BenchError

Reply = bytes | list["Reply"] | None

END = b"the end of the replies"
ERROR = re.compile(rb"\r\n-([A-Z][ -~]{4,})\r\n")
TIMEOUT_SECONDS = 120


def bulk(word: bytes) -> bytes:
    return b"$%d\r\n%b\r\n" % (len(word), word)


def parse(stream: io.BytesIO) -> Reply:
    line = stream.readline()
    kind, rest = line[:1], line[1:-2]
    if kind in b"$*" and rest == b"-1":
        return None
    if kind == b"$":
        return stream.read(int(rest) + 2)[:-2]
    return [parse(stream) for _ in range(int(rest))] if kind == b"*" else rest


def items(reply: Reply) -> list[Reply]:
    if not isinstance(reply, list):
        raise BenchError(f"{reply!r} is no array")
    return reply


def last_string(reply: Reply) -> bytes:
    return reply if isinstance(reply, bytes) else last_string(items(reply)[-1])


class Connection:
    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        plain = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = tls.wrap_socket(plain) if tls else plain

    def close(self) -> None:
        self.socket.close()

    def pipeline(self, requests: Iterable[bytes]) -> bytes:
        """The replies to requests that are sent all at once."""
        self.socket.sendall(b"".join(requests) + encode(("ECHO", END)))
        end = bulk(END)
        replies = bytearray()
        while not replies.endswith(end):
            replies += self._receive()
        return bytes(replies[: -len(end)])

    def single(self, request: bytes) -> bytes:
        """The reply to one request, which must be a line or a string."""
        self.socket.sendall(request)
        reply = self._receive()
        while b"\n" not in reply:
            reply += self._receive()
        head = reply[: reply.index(b"\n") + 1]
        while head.startswith(b"$") and head[1:2] != b"-" and len(reply) < len(head) + int(head[1:]) + 2:
            reply += self._receive()
        return reply

    def ask(self, *words: str | bytes) -> Reply:
        return parse(io.BytesIO(checked(self.pipeline([encode(words)]))))

    def _receive(self) -> bytes:
        if not (piece := self.socket.recv(1 << 16)):
            raise BenchError("the server closed the connection")
        return piece


def checked(replies: bytes) -> bytes:
    if error := ERROR.search(b"\r\n" + replies):
        raise BenchError(error[1].decode())
    return replies
