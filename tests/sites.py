"""Loopback web sites that keep an access log."""

import itertools
import socket
import socketserver
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import parse_headers

NUMBERS = itertools.count()


def next_address():
    """Each site is a server of its own, where the system has more than one loopback address."""
    high, low = divmod(next(NUMBERS) % 60_000, 250)
    address = f"127.31.{high}.{low + 1}"
    with suppress(OSError), socket.socket() as probe:
        probe.bind((address, 0))
        return address
    return "127.0.0.1"


@dataclass
class Answer:
    status: int = 200
    body: str | bytes = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    headers: object
    body: bytes
    peer: str
    began: float
    ended: float
    status: int = 0
    size: int = 0


def moved(to, status=302):
    return Answer(status, headers={"Location": to})


class Handler(socketserver.StreamRequestHandler):
    """A page is text or bytes, an Answer, or a function that returns one or writes by itself."""

    def handle(self):
        site, line = self.server.site, self.rfile.readline().decode("latin-1")
        if not line:
            return
        began, (method, path, _) = site.now(), line.split(" ")
        headers = parse_headers(self.rfile)
        sent = self.rfile.read(int(headers.get("Content-Length", 0)))
        self.seen = Request(method, path, headers, sent, self.client_address[0], began, began)
        site.log.append(self.seen)
        time.sleep(site.latency)
        page = site.pages.get(path, Answer(404))
        page = page(self) if callable(page) else page
        if page is not None:
            self.answer(page if isinstance(page, Answer) else Answer(body=page))

    def answer(self, page):
        status, body = page.status, page.body.encode() if isinstance(page.body, str) else page.body
        headers = {"Content-Type": "text/html", "Connection": "close"}
        if status == 200:
            headers["ETag"] = f'"{zlib.crc32(body)}"'
            headers["Last-Modified"] = "Tue, 05 Jan 2027 10:00:00 GMT"
            headers["Cache-Control"] = "max-age=0"
            if self.seen.headers.get("If-None-Match") == headers["ETag"]:
                status, body = 304, b""
        headers |= {"Content-Length": len(body), **page.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.seen.status, self.seen.size, self.seen.ended = (
            status,
            len(body),
            self.server.site.now(),
        )
        self.wfile.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def handle_error(self, *_):
        """The bot hangs up on replies that it refuses."""


class Site:
    def __init__(self, pages=(), now=time.monotonic, latency=0.0, address=None, port=0, tls=None):
        self.pages = {"/robots.txt": "User-agent: *\nAllow: /\n", **dict(pages)}
        self.now, self.latency, self.log = now, latency, []
        self.server = Server((address or next_address(), port), Handler)
        self.server.site = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.address, self.port = self.server.server_address
        self.url = f"http://{self.address}:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(60,), daemon=True).start()

    def close(self):
        with suppress(OSError):
            self.server.socket.shutdown(socket.SHUT_RDWR)  # wakes the serving thread
        self.server.shutdown()
        self.server.server_close()

    @property
    def paths(self):
        return [request.path for request in self.log]

    @property
    def rests(self):
        return [later.began - earlier.ended for earlier, later in itertools.pairwise(self.log)]

    def source(self, id="sala", **settings):
        usual = {"start": [f"{self.url}/"], "extract": "schema", "follow": ["/e/"], "cap": 100}
        return {"id": id, "name": id.title(), "delay": 1, **usual, **settings}
