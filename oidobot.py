"""oidobot reads public concert agendas once a day and writes them out as one static feed.

Part I is all that a site ever sees of it. Part II opens no connection itself. Each section has one
job and uses only what stands above it; `grep '^# =='` lists them. To audit it, start at "The
gate": every request passes through it, and it uses the five sections before it.

    Part I              Part II
    Roles and limits    Records                    Messages and files    Reports
    Addresses           Documents                  The store             Outputs
    The one request     Dates                      Entries               Source tools
    robots.txt          Titles and places          The pass              Why
    The ledger          Two entries of one show    Merge                 Site tools
    The gate            Extract functions          Ids and edits         Command line
                        Settings

The promises, and the code that keeps each. No setting or flag loosens them, and a "request" is
any request: robots.txt, redirect hops and retries too.

In every role
 1. Each request carries its role's user agent, exactly as configured.  Gate.headers
 2. It only reads: GET, no cookies, no credentials. A webhook POSTs.    Gate.headers, send
 3. One request at a time per server, then at least a second of rest.   Ledger.turn, Gate.pace
 4. A 429 or 503 rests the server as asked; at most two more tries.     Gate.ask, retry_after
 5. At most three redirects, each hop checked anew.                     Gate.follow
 6. Only http(s), no internal address, no proxy; it sends from `bind`.  normalise, resolve, send
 7. Nothing under `never` is requested.                                 Gate.check

In the daily pass
 8. It comes once a day.                                                sources_due (in Part II)
 9. robots.txt first; both the bot's group and `*` must allow a page.   Gate.check, read_robots
10. Without a clear answer for robots.txt, the site is left alone.      Gate.rules
11. A daily cap per source; each request is logged before it is sent.   Gate.attempt
12. A 401 or 403 stops the source for the rest of the day.              Gate.ask, Gate.attempt
13. Requests are conditional and accept gzip.                           Gate.headers
14. It keeps to the source's hosts, out of sign-in, shops and queues.   Gate.check, is_private

Afterwards
15. What was read is deleted `retention_days` after it was confirmed.   Store.expire (in Part II)

Part II also helps to keep three of them
    For 3, one process at a time uses a state folder.                   locked
    For 9, stored pages that robots.txt now forbids are deleted.        Pass.run
    For 14, no link marked `nofollow` is taken,                         followed_links
    and session ids are cut from addresses.                             without_tracking
"""

from __future__ import annotations

import argparse
import base64
import codecs
import copy
import difflib
import fcntl
import gzip
import hashlib
import heapq
import hmac
import html
import http.client
import io
import json
import math
import os
import queue
import re
import signal
import socket
import ssl
import sys
import textwrap
import threading
import time
import unicodedata
import urllib.error
import urllib.request
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, timezone
from email.message import Message
from email.utils import parsedate_to_datetime
from enum import Enum, IntEnum, auto
from functools import cache, cached_property, lru_cache, partial
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import (
    chain,
    combinations,
    islice,
    pairwise,
    permutations,
    product,
    starmap,
    takewhile,
    zip_longest,
)
from operator import attrgetter, itemgetter
from pathlib import Path
from string import Template, punctuation
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit, urlunsplit
from zoneinfo import ZoneInfo

from lxml import etree
from protego import Protego

__all__ = ["main"]
__version__ = "0.3.0"

# ==================================================================================================
# PART I. WHAT A SITE SEES
# ==================================================================================================

# == Roles and limits

MIN_REST = 1  # seconds from the end of a reply to the next request
CLOCK_SKEW = 1  # by how much an earlier process's clock may have been behind this one's
BUSY_REST = 10  # after a 429 or 503 that does not say how long
LONG_WAIT = 600  # a longer rest is not sat out: the job ends, and the rest is saved
LONGEST_REST = 1e10  # three centuries: still a date that can be written
DAY = 24 * 3600
YEAR_SECONDS = 366 * DAY
TRIES = 3
REDIRECTS = 3
SOURCE_SECONDS = 2 * 3600
PAGE_BYTES = 10_000_000
SITEMAP_BYTES = 50_000_000
ROBOTS_BYTES = 500 * 1024
SITEMAP_FILES = 10  # for one `links` or `llms` job
LLMS_PAGES = 8
WATCH_DAYS = 30

REFUSED = (401, 403)
BUSY = (429, 503)
MOVED = (301, 302, 303, 307, 308)
NOT_MODIFIED = 304

Json = dict[str, Any]
Headers = Mapping[str, str]


@dataclass(frozen=True)
class Role:
    obeys_robots: bool
    redirects: int


ROLES = {
    "bot": Role(obeys_robots=True, redirects=REDIRECTS),  # the daily pass
    "reader": Role(obeys_robots=False, redirects=REDIRECTS),  # read, watch, links
    "check": Role(obeys_robots=True, redirects=REDIRECTS),  # llms
    "webhook": Role(obeys_robots=False, redirects=0),
}


@dataclass(frozen=True)
class Policy:
    """All that the settings may tell the gate."""

    agents: Mapping[str, str]  # by role
    delays: Mapping[str, float]  # by host: the longest `delay` of an enabled source there
    never: Sequence[str]
    allow_networks: Sequence[IPv4Network | IPv6Network]
    bind: str | None
    timeout: float
    zone: ZoneInfo

    def robots_name(self, role: str) -> str:
        return self.agents[role].split("/")[0].strip()


class PageError(Exception):
    """One page could not be had. `status` is set where the server refused it in a whole reply."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class NoAnswer(PageError):
    """The server gave no whole reply."""


class Forbidden(PageError):
    """robots.txt or `never` forbids `url`."""

    def __init__(self, message: str, url: str) -> None:
        super().__init__(message)
        self.url = url


class OffSite(PageError):
    def __init__(self, url: str) -> None:
        super().__init__(f"{url} is on another site")
        self.url = url


class StopSource(Exception):
    """Nothing more may be requested in this job. `status` is set where a reply said so."""

    def __init__(self, state: str, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.state = state
        self.status = status
        self.robots_host = ""  # whose robots.txt was being asked for, if that is where it stopped


class Clock:
    """The time of day, read once and counted on from there, so that no reset shortens a rest."""

    def __init__(self) -> None:
        self.origin = time.time() - time.monotonic()
        self.stopping = threading.Event()

    def now(self) -> float:
        return self.origin + time.monotonic()

    def day(self, zone: ZoneInfo) -> str:
        return datetime.fromtimestamp(self.now(), zone).date().isoformat()

    def sleep(self, seconds: float) -> None:
        self.stopping.wait(seconds)
        self.stop_if_asked()

    def stop_if_asked(self) -> None:
        if self.stopping.is_set():
            raise KeyboardInterrupt


def stamp(moment: float, precision: str = "seconds") -> str:
    """A Unix time as in 2027-03-01T11:15:00Z."""
    text = datetime.fromtimestamp(moment, UTC).isoformat(timespec=precision)
    return text.replace("+00:00", "Z")


def digest(data: str | bytes) -> str:
    if isinstance(data, str):
        data = data.encode()
    return hashlib.sha256(data).hexdigest()[:24]


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# == Addresses

PORTS = {"http": 80, "https": 443}
PRIVATE_AREAS = words("""
    login log-in signin sign-in signup sign-up logout register registro registrarse ingresar auth
    oauth iniciar-sesion inicio-sesion account accounts my-account myaccount cuenta mi-cuenta
    cart carrito basket checkout buy comprar compra finalizar-compra pago pagar payment
    wp-admin wp-login queue queue-it waitingroom waiting-room sala-de-espera captcha challenge
    cdn-cgi""")
GLOBAL_IPV6 = IPv6Network("2000::/3")
NOT_PUBLIC: list[IPv4Network | IPv6Network] = [  # which Python may take for global
    IPv4Network("192.0.0.0/24"),  # protocol assignments
    IPv6Network("2002::/16"),  # 6to4 tunnels
    IPv6Network("3fff::/20"),  # documentation
]


def normalise(url: str, base: str = "") -> str:
    """The one spelling of an http(s) URL that is checked, logged and sent."""
    try:
        parts = urlsplit(urljoin(base, url.strip()))
        if parts.scheme not in PORTS or "@" in parts.netloc or "%" in parts.netloc:
            raise ValueError("only http(s) addresses without credentials are used")
        server = normalise_host(parts.hostname or "")
        if parts.port == 0:
            raise ValueError("it has no valid host name and port")
        if parts.port not in (None, PORTS[parts.scheme]):
            server += f":{parts.port}"
        path = without_dots(escape(parts.path))
        query = escape(parts.query)
    except ValueError as error:
        raise PageError(f"bad address {url[:200]!r}: {error}") from None
    return urlunsplit((parts.scheme, server, path, query, ""))


def normalise_host(name: str) -> str:
    host = name.encode("idna").decode().rstrip(".")
    if ":" in host:
        return f"[{IPv6Address(host)}]"
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", host):
        raise ValueError("it has no valid host name and port")
    return host


def escape(text: str) -> str:
    """Percent-encode what needs it, and decode what does not, so that `%2e` hides no dot."""

    def respell(match: re.Match[str]) -> str:
        if match[0] == "%":
            return "%25"
        character = unquote(match[0])
        if re.fullmatch(r"[\w.~-]", character):
            return character
        return match[0]

    quoted = quote(text, safe="%/:?@!$&'(),;=[]*+", errors="surrogateescape")
    return re.sub(r"%([0-9A-Fa-f]{2})?", respell, quoted)


def without_dots(path: str) -> str:
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if path.endswith(("/.", "/..")):
        kept.append("")
    return "/" + "/".join(kept)


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def bare_host(url: str) -> str:
    return host_of(url).removeprefix("www.")


def bare_address(url: str) -> str:
    """What two addresses of one page have in common, whatever their scheme, port or `www.`."""
    parts = urlsplit(url)
    target = parts.path
    if parts.query:
        target += f"?{parts.query}"
    return bare_host(url) + unquote(target)


def is_under(url: str, places: Iterable[str]) -> bool:
    """Whether `url` is in one of `places`: hosts, with those below them, or URL prefixes."""
    for place in places:
        if "/" in place:
            if bare_address(url).startswith(bare_address(place)):
                return True
        elif f".{host_of(url)}".endswith(f".{place}") or place == f"www.{host_of(url)}":
            return True
    return False


def is_private(url: str) -> bool:
    """Whether `url` belongs to a sign-in, a purchase, a queue or a challenge."""
    parts = urlsplit(url)
    if re.search(r"add[-_]to[-_]cart", unquote(parts.query), re.IGNORECASE):
        return True
    names = host_of(url).split(".")[:-1]
    path = unquote(parts.path).lower().replace("_", "-").replace("ó", "o")
    for segment in re.split(r"[/\\]", path):
        names.append(re.split(r"[.;]", segment)[0])  # login.php is login
    return not PRIVATE_AREAS.isdisjoint(names)


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip.ipv4_mapped:
            return is_public(str(ip.ipv4_mapped))
        if ip not in GLOBAL_IPV6:
            return False
    if any(ip in network for network in NOT_PUBLIC):
        return False
    return ip.is_global and not ip.is_multicast


def resolve(host: str, policy: Policy) -> list[str]:
    """Look a host up once. A single internal answer refuses them all."""
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError) as error:
        raise PageError(f"cannot look up {host}: {error}") from None
    addresses = []
    for *_, socket_address in answers:
        address = str(socket_address[0])
        excepted = any(ip_address(address) in network for network in policy.allow_networks)
        if not (excepted or is_public(address)):
            raise PageError(f"{host} is at an internal address, {address}")
        if address not in addresses:
            addresses.append(address)
    return addresses


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def has_address(address: str) -> bool:
    """Whether this machine can send from `address`. Nothing is sent."""
    try:
        with socket.socket(family_of(address)) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True


# == The one request

CHUNK_BYTES = 65536
GZIP_MAGIC = b"\x1f\x8b"
HEAD_BYTES = 256 * 1024
USED_HEADER = re.compile(  # its name, then the rest, with the lines that continue it
    rb"""^( content-(?:length|type|encoding) | transfer-encoding | location | retry-after | date
        | etag | last-modified | x-robots-tag ) [ \t]* ( : .*\n (?: [ \t].*\n )* )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Reply:
    url: str
    status: int  # 0 where none came
    headers: Message
    body: bytes  # unpacked; more than the limit only by the byte that shows it
    size: int  # bytes as they came
    seconds: float
    fault: str  # why the reply is not whole
    route: tuple[str, ...] = ()  # the addresses that redirected here

    @cached_property
    def body_hash(self) -> str:
        return digest(self.body)


class Deadline:
    """One time limit for a whole request. A socket's own starts again with each byte."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.began = time.monotonic()

    def spent(self) -> float:
        return time.monotonic() - self.began

    def left(self) -> float:
        left = self.seconds - self.spent()
        if left <= 0:
            raise TimeoutError
        return left


class DeadlineReader(io.RawIOBase):
    """A socket's incoming bytes, until the deadline, however slowly they drip."""

    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self.sock = sock
        self.stream = sock.makefile("rb", buffering=0)  # it stays open when urllib closes `sock`
        self.deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.sock.settimeout(self.deadline.left())
        return self.stream.readinto(buffer) or 0

    def close(self) -> None:
        self.stream.close()
        super().close()


class Response(http.client.HTTPResponse):
    """A response that keeps to a deadline, and does not take a cut reply for a whole one."""

    def __init__(self, sock: socket.socket, method: str, deadline: Deadline) -> None:
        super().__init__(sock, method=method)
        self.stream: Any = io.BufferedReader(DeadlineReader(sock, deadline), CHUNK_BYTES)
        self.fault: Exception | None = None  # why its head is not whole
        self.fp.close()
        self.fp = self.stream

    def begin(self) -> None:
        """Hand http.client only the headers that are used: at an odd one it loses all the rest."""
        head = self.read_head()
        while re.match(rb"\r?\n|HTTP/\S+ +1", head):  # a blank line or 103 Early Hints is no answer
            head = self.read_head()
        status_line, newline, headers = head.partition(b"\n")
        used = b"".join(name + rest for name, rest in USED_HEADER.findall(headers))
        used = re.sub(rb"(?im)^(transfer-encoding:).*\bchunked\b.*", rb"\1chunked", used)
        self.fp = io.BufferedReader(io.BytesIO(status_line + newline + used))
        super().begin()
        self.fp = self.stream

    def read_head(self) -> bytes:
        """As much as comes of the status line and the headers: a cut refusal is still a refusal."""
        head = bytearray()
        try:
            while line := self.stream.readline(HEAD_BYTES - len(head)):
                head += line
                if line in (b"\r\n", b"\n"):
                    return bytes(head)
            self.fault = ValueError(f"its headers are cut short, or over {HEAD_BYTES // 1024} KiB")
        except OSError as error:
            if not head:
                raise
            self.fault = error
        return bytes(head)

    def body_pieces(self) -> Iterator[bytes]:
        if self.fault:
            raise self.fault
        if self.status in (204, NOT_MODIFIED):  # they have no body, whatever their headers say
            return
        while piece := self.read1(CHUNK_BYTES):
            yield piece
        if self.length:
            raise http.client.IncompleteRead(b"")


@cache
def tls() -> ssl.SSLContext:
    return ssl.create_default_context()


class PinnedHandler(urllib.request.AbstractHTTPHandler):
    """Opens http and https at addresses that were vetted, never by looking the name up again."""

    def __init__(self, addresses: Sequence[str], bind: str | None, deadline: Deadline) -> None:
        super().__init__()
        reachable = [one for one in addresses if not bind or family_of(one) == family_of(bind)]
        self.addresses = reachable or addresses
        self.source_address = (bind, 0) if bind else None
        self.deadline = deadline

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        connection: Any = http.client.HTTPConnection(request.host)
        connection.response_class = partial(Response, deadline=self.deadline)
        connection.sock = self.open_socket(request.full_url)
        return self.do_open(lambda *_, **__: connection, request)

    https_open = http_open
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def open_socket(self, url: str) -> socket.socket:
        parts = urlsplit(url)
        sock = self.connect(self.addresses, parts.port or PORTS[parts.scheme])
        sock.settimeout(self.deadline.left())
        if parts.scheme == "https":
            return tls().wrap_socket(sock, server_hostname=parts.hostname)
        return sock

    def connect(self, addresses: Sequence[str], port: int) -> socket.socket:
        """The first address that answers. Each leaves half of the time to those after it."""
        address, *others = addresses
        seconds = self.deadline.left()
        if others:
            seconds /= 2
        try:
            return socket.create_connection((address, port), seconds, self.source_address)
        except OSError:
            if not others:
                raise
            return self.connect(others, port)


def send(
    url: str, addresses: Sequence[str], headers: Headers, notice: bytes, limit: int, policy: Policy
) -> Reply:
    """Make one request. Nothing else in this file connects to anything.

    The opener has our one handler, so it follows no redirect, keeps no cookie and knows no proxy.
    """
    deadline = Deadline(policy.timeout)
    opener = urllib.request.OpenerDirector()
    opener.add_handler(PinnedHandler(addresses, policy.bind, deadline))
    method = "POST" if notice else "GET"
    request = urllib.request.Request(url, notice or None, dict(headers), method=method)
    status = 0
    reply_headers = Message()
    raw = bytearray()
    body = b""
    fault = ""
    try:
        with opener.open(request) as response:
            status = response.status
            reply_headers = response.headers
            for piece in response.body_pieces():
                raw += piece
                if len(raw) > limit:
                    break
        if status < 300:
            body = unpack(bytes(raw), limit, reply_headers.get("Content-Encoding", ""))
    except (OSError, EOFError, ValueError, http.client.HTTPException, zlib.error) as error:
        fault = describe_fault(error, deadline)
    return Reply(url, status, reply_headers, body, len(raw), deadline.spent(), fault)


def describe_fault(error: object, deadline: Deadline) -> str:
    if isinstance(error, urllib.error.URLError):
        error = error.reason
    if isinstance(error, TimeoutError):
        return f"timed out: no whole reply within {deadline.seconds:g} s"
    if isinstance(error, http.client.IncompleteRead | EOFError):
        return "the reply was cut short"
    if isinstance(error, zlib.error):
        return f"the reply is not valid gzip: {error}"
    if isinstance(error, OSError):
        return f"the connection failed: {error}"
    return f"malformed reply: {str(error)[:100]!r}"


def unpack(data: bytes, limit: int, encoding: str = "") -> bytes:
    """Undo gzip, known by its bytes (a `.gz` file may be packed again), up to the limit."""
    says_packed = re.search("gzip|deflate|compress|br|zstd", encoding.lower())
    if says_packed and data and not data.startswith(GZIP_MAGIC):
        raise ValueError(f"it is marked as {encoding}, and is not gzip")
    for _ in range(2):
        if data.startswith(GZIP_MAGIC):
            data = gunzip(data, limit)
    return data[: limit + 1]


def gunzip(data: bytes, limit: int) -> bytes:
    """Every gzip member in `data`. Other bytes after them are ignored, as a browser does."""
    unpacked = bytearray()
    rest = io.BytesIO(data)
    while data.startswith(GZIP_MAGIC, rest.tell()) and len(unpacked) <= limit:
        member = zlib.decompressobj(wbits=31)
        while not member.eof and len(unpacked) <= limit:
            piece = rest.read(4096)
            if not piece:
                raise EOFError("the gzip data stops early")
            unpacked += member.decompress(piece)
        rest.seek(-len(member.unused_data), io.SEEK_CUR)
    return bytes(unpacked)


def read_stray_bytes(error: Any) -> tuple[str, int]:
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace"), error.end


codecs.register_error("oidobot-windows-1252", read_stray_bytes)


def decode(data: bytes) -> str:
    """Any file as text: by its BOM, else as UTF-8 with each stray byte read as Windows-1252."""
    return data.decode(json.detect_encoding(data), "oidobot-windows-1252")


def http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def retry_after(headers: Message, now: float) -> float:
    """The seconds that a busy server asks for. A date is measured on the server's own clock."""
    server_now = http_date(headers.get("Date", "")) or now
    waits = []
    for header in headers.get_all("Retry-After", []):
        for text in re.split(r"(?<=\d), ", header):  # a proxy may have joined two headers
            waits.append(seconds_asked(text.strip(), server_now))
    return min(max(waits, default=BUSY_REST), LONGEST_REST)


def seconds_asked(text: str, now: float) -> float:
    moment = http_date(text)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        number = float(text)
        if abs(number - now) > YEAR_SECONDS:
            return max(number, BUSY_REST) if "." in text else number
        moment = number  # a Unix time
    if moment and moment > now:
        return moment - now
    return BUSY_REST


def conditions(headers: Message) -> Headers:
    """The headers that ask whether a reply has changed. Only plain text is ever sent back."""
    tag = headers.get("ETag", "").strip()
    modified = headers.get("Last-Modified", "").strip()
    if tag.endswith('-gzip"'):
        # Apache does not know the tag that it gives a packed reply, and a cache in front of it
        # knows no other. Both answer a date that comes alone.
        plain_tag = tag.removesuffix('-gzip"') + '"'
        tag = "" if modified else f"{tag}, {plain_tag}"
    both = {"If-None-Match": tag, "If-Modified-Since": modified}
    return {name: value for name, value in both.items() if re.fullmatch(r"[ -~]{1,500}", value)}


# == robots.txt

ROBOTS_LINE = re.compile(
    r"""[\ufeffï»¿]* \ ?                              # a BOM, or what is left of one
    (?: (?P<agent> user[-\ _]?agent )
      | (?P<rule> allow | dis+al+[oa]w | diasllow )   # with the slips that Google accepts
      | (?P<pace> crawl[-\ ]delay | request[-\ ]rate )
      | (?P<sitemap> site-?maps? ) )
    (?: \s*: | \s | $ ) (?P<value> .* )""",
    re.IGNORECASE | re.VERBOSE,
)
ROBOTS_PACE = re.compile(
    r"(?:(?P<requests>[1-9][0-9]{0,8}) ?/ ?)?(?P<period>[0-9]*[.,]?[0-9]+) ?(?P<unit>[mhd]?)"
)
UNIT_SECONDS = {"": 1, "m": 60, "h": 3600, "d": DAY}


class Rank(NamedTuple):
    """Of the rules that match, the longest wins, and `Allow` wins a tie."""

    length: int
    allows: bool


class RobotsGroup:
    """One group's rules. protego says which match, but it miscounts their lengths."""

    def __init__(self, lines: Iterable[re.Match[str]]) -> None:
        paths: defaultdict[Rank, list[str]] = defaultdict(list)
        for line in lines:
            path = line["value"].strip()
            allows = line["rule"].lower() == "allow"
            paths[Rank(len(quote(path, safe=punctuation)), allows)].append(path)
            if allows and path.endswith("/index.html"):  # which allows its folder too
                folder = path.removesuffix("index.html") + "$"
                paths[Rank(len(folder), allows)].append(folder)
        self.matchers = {}
        for rank in sorted(paths, reverse=True):
            rules = "".join(f"Disallow: {path}\n" for path in paths[rank])
            self.matchers[rank] = Protego.parse(f"User-agent: *\n{rules}")

    def allows(self, url: str) -> bool:
        for rank, matcher in self.matchers.items():
            if not matcher.can_fetch(url=url, user_agent="*"):
                return rank.allows
        return True


@dataclass(frozen=True)
class Rules:
    groups: Sequence[RobotsGroup] = ()  # the bot's own and `*`
    delay: float = 0
    sitemaps: Sequence[str] = ()

    def allow(self, url: str) -> bool:
        return all(group.allows(url) for group in self.groups)


def robots_address(url: str) -> str:
    return urljoin(url, "/robots.txt")


def robots_lines(data: bytes) -> Iterator[re.Match[str]]:
    """The known lines among the first ROBOTS_BYTES."""
    lines = re.split(r"[\r\n]", decode(data[:ROBOTS_BYTES]))
    if len(data) > ROBOTS_BYTES:
        lines.pop()  # half a rule could allow more than the whole one
    for line in lines:
        without_comment = line.split("#")[0]
        if match := ROBOTS_LINE.match(" ".join(without_comment.split())):
            yield match


def agent_names(value: str) -> set[str]:
    """The names that a `User-agent` line may mean: "Bot/1.0", "Bot, Other", "Bot (ours)"."""
    whole = value.lower().split("/")[0].strip()
    names = {whole, whole.split(" ")[0], *re.split(r"[,;] ?", whole)}
    return {name if name == "*" else name.strip("*") for name in names}


def read_robots(data: bytes, name: str) -> Rules:
    """Pick the groups of `name` and `*` by exact name."""
    groups: dict[str, list[re.Match[str]]] = {name.lower(): [], "*": []}
    addressed: set[str] = set()  # those of the two that the lines now speak to
    follows_agent = False
    delay = 0.0
    sitemaps = []
    for line in robots_lines(data):
        value = line["value"].strip()
        if line["sitemap"]:
            sitemaps.append(value)
            continue
        if line["agent"]:
            if not follows_agent:
                addressed = set()
            addressed |= groups.keys() & agent_names(value)
        elif line["rule"]:
            for group in addressed:
                groups[group].append(line)
        elif addressed:
            delay = max(delay, robots_delay(value))
        follows_agent = bool(line["agent"])
    return Rules([RobotsGroup(lines) for lines in groups.values()], delay, sitemaps)


def is_page_without_rules(data: bytes) -> bool:
    """Whether what came as robots.txt is an HTML page, such as a challenge, that names no agent."""
    is_html = decode(data[:1024]).lstrip().startswith("<") or b"<html" in data.lower()
    return is_html and not any(line["agent"] for line in robots_lines(data))


def robots_delay(value: str) -> float:
    """The seconds between requests in a `Crawl-delay: 2.5` or a `Request-rate: 1/10m`."""
    match = ROBOTS_PACE.match(value.lower())
    if not match:
        return 0
    period = float(match["period"].replace(",", ".")) * UNIT_SECONDS[match["unit"]]
    return period / int(match["requests"] or 1)


# == The ledger


class Rest(NamedTuple):
    since: float
    seconds: float


class Version(NamedTuple):
    """One body of one address, which a 304 can confirm."""

    body_hash: str
    url: str


@dataclass(frozen=True)
class LogEntry:
    """A line of the day's log. A request makes two: one before it is sent, and one after."""

    moment: float
    server: Sequence[str]  # a host name and its addresses,
    rest: float  # which rest this long from that moment
    source: str = ""
    url: str = ""
    role: str | None = None  # only before
    status: int | None = None  # only after, as are the rest
    size: int = 0
    fault: str = ""
    validators: Mapping[Version, Headers] = field(default_factory=dict)
    crawl_delays: Mapping[str, float] = field(default_factory=dict)  # in a line of its own


def dump_validators(validators: Mapping[Version, Headers]) -> Json:
    return {f"{key.body_hash} {key.url}": headers for key, headers in validators.items()}


def load_validators(saved: Json) -> dict[Version, Headers]:
    return {Version(*key.split(" ", 1)): headers for key, headers in saved.items()}


def dump_log_entry(entry: LogEntry) -> bytes:
    line: Json = {"time": stamp(entry.moment, "microseconds")}
    if entry.role:
        line["role"] = entry.role
    if entry.url:
        line |= {"source": entry.source, "url": entry.url}
    if entry.status is not None:
        line |= {"status": entry.status, "bytes": entry.size, "fault": entry.fault}
    if entry.validators:
        line["validators"] = dump_validators(entry.validators)
    if entry.crawl_delays:
        line["crawl_delays"] = entry.crawl_delays
    line |= {"server": entry.server, "rest": entry.rest}
    return json.dumps(line).encode() + b"\n"


def load_log_entry(data: bytes) -> LogEntry:
    line = json.loads(data)
    return LogEntry(
        moment=datetime.fromisoformat(line["time"]).timestamp(),
        server=list(line["server"]),
        rest=float(line["rest"]),
        source=line.get("source", ""),
        url=line.get("url", ""),
        role=line.get("role"),
        status=line.get("status"),
        size=line.get("bytes", 0),
        fault=line.get("fault", ""),
        validators=load_validators(line.get("validators", {})),
        crawl_delays=dict(line.get("crawl_delays", {})),
    )


def log_files(folder: Path) -> list[Path]:
    """The log of each day, oldest first. A file's stem is its day."""
    return sorted(folder.glob("????-??-??.jsonl"))


def read_log(file: Path) -> Iterator[LogEntry]:
    """A day's entries. A torn line is skipped: its request was not sent, as it was not logged."""
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, KeyError, TypeError):
            yield load_log_entry(line)


@dataclass(frozen=True)
class Checkpoint:
    """What the ledger knew when it was last saved."""

    day: str = ""
    counts: Mapping[str, int] = field(default_factory=dict)  # by source
    refused: Mapping[str, str] = field(default_factory=dict)  # by source: who answered what
    rests: Mapping[str, Rest] = field(default_factory=dict)  # by host name or address
    validators: Mapping[Version, Headers] = field(default_factory=dict)
    crawl_delays: Mapping[str, Rest] = field(default_factory=dict)  # by role and host, as last read


class Ledger:
    """Rests, counts and stops. Each is first a line in the day's log, which outlives any kill."""

    def __init__(
        self, folder: Path, saved: Checkpoint, policy: Policy, clock: Clock, must_log: bool = True
    ) -> None:
        self.folder = folder
        self.policy = policy
        self.clock = clock
        self.opened = clock.now()
        self.lock = threading.RLock()
        self.turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self.logs: dict[str, io.FileIO] = {}  # by day
        self.day = ""
        self.counts: Counter[str] = Counter()
        self.refused: dict[str, str] = {}
        self.rests = dict(saved.rests)
        self.validators = dict(saved.validators)
        self.crawl_delays = dict(saved.crawl_delays)
        self.must_log = must_log  # all but a notice, which may have to tell of a failing disk
        with self.disk_access():
            self.replay(saved)

    def disk_access(self) -> AbstractContextManager[None]:
        return nullcontext() if self.must_log else suppress(OSError)

    def replay(self, saved: Checkpoint) -> None:
        """Bring a checkpoint up to date with the log from its day on."""
        files = log_files(self.folder)
        if files:
            self.day = files[-1].stem
        first_day = min(saved.day, self.today())
        for file in files:
            if file.stem < first_day:
                continue
            for entry in read_log(file):
                latest_end = entry.moment + CLOCK_SKEW
                if entry.role:  # until its reply is read, it lasted as long as it could
                    latest_end += self.policy.timeout
                self.apply(replace(entry, moment=min(latest_end, self.opened)), file.stem)
        if saved.day == self.day:
            self.counts |= Counter(saved.counts)  # the greater of each
            self.refused |= saved.refused

    def today(self) -> str:
        """The day that requests count against. A clock set back does not bring a new one."""
        with self.lock:
            day = self.clock.day(self.policy.zone)
            if day > self.day:
                self.day = day
                self.counts = Counter()
                self.refused = {}
            return self.day

    def apply(self, entry: LogEntry, day: str) -> None:
        for name in entry.server:
            self.rests[name] = Rest(entry.moment, entry.rest)
        self.validators.update(entry.validators)
        for key, seconds in entry.crawl_delays.items():
            self.crawl_delays[key] = Rest(entry.moment, seconds)
        if day == self.day and entry.source:
            if entry.role:
                self.counts[entry.source] += 1
            if entry.status in REFUSED:
                self.refused[entry.source] = f"{entry.url} answered {entry.status}"

    def write(self, server: Sequence[str], rest: float, **facts: Any) -> None:
        """Log an entry, and rest `server` from now. A request is on the disk when this returns."""
        entry = LogEntry(self.clock.now(), server, rest, **facts)
        with self.disk_access():
            with self.lock:
                day = self.today()
                self.apply(entry, day)
                log = self.append(dump_log_entry(entry), day)
            if entry.role or rest > LONG_WAIT:
                os.fsync(log.fileno())

    def append(self, line: bytes, day: str) -> io.FileIO:
        log = self.logs.pop(day, None) or self.open_log(day)
        while line:  # a full disk takes a part, then raises, and the file is opened anew
            line = line[log.write(line) :]
        self.logs[day] = log
        return log

    def open_log(self, day: str) -> io.FileIO:
        """A day's log, to append to. A line that was left torn is ended first."""
        log = io.FileIO(self.folder / f"{day}.jsonl", "a+")
        size = log.tell()
        if size and os.pread(log.fileno(), 1, size - 1) != b"\n":
            log.write(b"\n")
        return log

    def crawl_delay(self, key: str) -> float:
        """The last one known. It is a day at most: then robots.txt alone may be read again."""
        known = self.crawl_delays.get(key)
        return known.seconds if known else 0

    def note_crawl_delay(self, key: str, server: Sequence[str], delay: float, pace: float) -> None:
        """Remember what robots.txt now asks for, and fit the rest that `server` is in to `pace`."""
        with self.lock:
            before = self.crawl_delay(key)
            names = [name for name in server if self.rests[name].seconds < pace]
            if before > LONG_WAIT:  # that rest would end the job, and may no longer be asked for
                names = list(server)
            if delay or before:
                self.write(names, min(pace, DAY), crawl_delays={key: min(delay, DAY)})

    def wait(self, server: Sequence[str], pace: float = 0) -> float:
        """The seconds of rest still owed. A rest dated in the future starts again with this run."""
        now = self.clock.now()
        end = now
        for name in server:
            if rest := self.rests.get(name):
                since = rest.since if rest.since <= now else self.opened
                end = max(end, since + max(rest.seconds, pace))
        return end - now

    @contextmanager
    def turn(self, server: Sequence[str], pace: float) -> Iterator[None]:
        """Hold a server, which is a host name and all its addresses, once its rest is over."""
        with self.lock:
            turns = [self.turns[name] for name in sorted(server)]
        with ExitStack() as stack:
            for turn in turns:
                stack.enter_context(turn)
            while (wait := self.wait(server, pace)) > 0:
                if wait > LONG_WAIT:
                    until = stamp(self.clock.now() + min(wait, LONGEST_REST))
                    raise StopSource("waiting", f"{server[0]} asked for a rest until {until}")
                self.clock.sleep(wait)
            yield

    def checkpoint(self) -> Checkpoint:
        with self.lock:
            return Checkpoint(
                day=self.today(),
                counts=dict(self.counts),
                refused=dict(self.refused),
                rests={name: rest for name, rest in self.rests.items() if self.wait([name]) > 0},
                validators=dict(self.validators),
                crawl_delays=dict(self.crawl_delays),
            )


# == The gate


class Purpose(Enum):
    PAGE = auto()  # an address that the bot found, or that a source starts from
    ROBOTS = auto()
    TYPED = auto()  # an address that a person typed


@dataclass(frozen=True)
class RequestOptions:
    """What a request is for, through all its hops."""

    purpose: Purpose = Purpose.PAGE
    limit: int = PAGE_BYTES
    stored_hash: str = ""  # of the body that a 304 would confirm
    notice: bytes = b""  # a webhook's body,
    notice_headers: Callable[[], Headers] = dict  # and its signature, made anew for each try


@dataclass
class Gate:
    """One job's only way to the network: every hop and retry goes through `check` and `attempt`."""

    policy: Policy
    ledger: Ledger
    role: str
    hosts: Collection[str] = ()  # where it may go beyond an address that someone typed
    source: str = ""  # in the daily pass: the source's id, cap and delay
    cap: float = math.inf
    delay: float = MIN_REST
    robots_copies: dict[str, bytes] = field(default_factory=dict)  # as last seen, by URL

    def __post_init__(self) -> None:
        self.clock = self.ledger.clock
        self.obeys_robots = ROLES[self.role].obeys_robots
        self.deadline = self.clock.now() + SOURCE_SECONDS
        self.robots: dict[str, Rules] = {}  # those read in this job, by URL
        self.closed: dict[str, str] = {}  # by host: why its robots.txt is unknown
        self.crawl_delays: dict[str, float] = {}  # those read in this job, by host
        self.servers: dict[str, list[str]] = {}  # those asked so far, by host

    def get(self, url: str, options: RequestOptions) -> Reply:
        """A whole page, or a 304 where it is still the stored one."""
        reply = self.follow(url, options)
        if reply.status not in (200, 203, NOT_MODIFIED):
            raise PageError(f"HTTP {reply.status} instead of a page", reply.status)
        if len(reply.body) > options.limit:
            raise PageError(f"too large: over the limit of {options.limit // 1_000_000} MB")
        return reply

    def follow(self, url: str, options: RequestOptions) -> Reply:
        """Go from `url` through its redirects to a 2xx, or to a 304 that was asked for."""
        url = normalise(url)
        route: list[str] = []
        while True:
            self.check(url, options.purpose)
            reply = self.ask(url, options)
            is_confirmed = reply.status == NOT_MODIFIED and self.validators(url, options)
            if reply.status < 300 or is_confirmed:
                return replace(reply, route=tuple(route)) if route else reply
            if reply.status not in MOVED or "Location" not in reply.headers:
                raise PageError(f"HTTP {reply.status}", reply.status)
            if len(route) == ROLES[self.role].redirects:
                raise PageError(f"too many redirects: at most {len(route)} are followed")
            route.append(url)
            location = reply.headers["Location"].encode("latin-1")  # the bytes that were sent
            url = normalise(location.decode(errors="surrogateescape"), url)

    def check(self, url: str, purpose: Purpose) -> None:
        """Refuse a URL that may not be requested."""
        if purpose is not Purpose.TYPED and is_private(url):
            raise PageError(f"{url} is a sign-in, a purchase or a queue")
        if purpose is Purpose.PAGE and host_of(url) not in self.hosts:
            raise OffSite(url)
        if is_under(url, self.policy.never):
            raise Forbidden(f"{url} is listed under `never`", url)
        if purpose is Purpose.PAGE and self.obeys_robots and not self.rules(url).allow(url):
            raise Forbidden(f"robots.txt forbids {url}", url)

    def forbids(self, url: str) -> bool:
        """Whether `never`, or a robots.txt already read in this job, forbids `url`."""
        rules = self.robots.get(robots_address(url), Rules())
        return is_under(url, self.policy.never) or not rules.allow(url)

    def rules(self, url: str) -> Rules:
        """The robots.txt over `url`, asked for once in each job."""
        address = robots_address(url)
        host = host_of(url)
        if address not in self.robots and host not in self.closed:
            try:
                self.adopt_rules(address, self.fetch_robots(address))
            except PageError as error:
                self.closed[host] = f"{address} gave no clear answer ({error})"
            except StopSource as stop:
                stop.robots_host = host
                raise
        if host in self.closed:
            raise PageError(self.closed[host])
        return self.robots[address]

    def fetch_robots(self, address: str) -> bytes:
        last_seen = self.robots_copies.get(address, b"")
        try:
            reply = self.follow(
                address, RequestOptions(Purpose.ROBOTS, ROBOTS_BYTES, digest(last_seen))
            )
        except PageError as error:
            if 400 <= error.status < 500:  # never 401, 403 or 429: they raise StopSource
                return b""
            raise
        if reply.status not in (200, 203, 204, NOT_MODIFIED):
            raise PageError(f"HTTP {reply.status}")
        if reply.status == NOT_MODIFIED or (last_seen and is_page_without_rules(reply.body)):
            return last_seen
        return reply.body

    def adopt_rules(self, address: str, data: bytes) -> None:
        host = host_of(address)
        rules = read_robots(data, self.policy.robots_name(self.role))
        self.robots_copies[address] = data
        self.robots[address] = rules
        if self.obeys_robots:
            delay = max(rules.delay, self.crawl_delays.get(host, 0))
            self.crawl_delays[host] = delay
            key = f"{self.role} {host}"
            self.ledger.note_crawl_delay(key, self.servers[host], delay, self.pace(host))

    def validators(self, url: str, options: RequestOptions) -> Headers:
        return self.ledger.validators.get(Version(options.stored_hash, url), {})

    def headers(self, url: str, options: RequestOptions) -> Headers:
        return {
            "User-Agent": self.policy.agents[self.role],
            "Accept": "*/*",
            "Accept-Encoding": "gzip",
            **self.validators(url, options),
            **options.notice_headers(),
        }

    def pace(self, host: str) -> float:
        last_crawl_delay = self.ledger.crawl_delay(f"{self.role} {host}")
        return max(
            MIN_REST,
            self.delay,
            self.policy.delays.get(host, 0),
            self.crawl_delays.get(host, last_crawl_delay),
        )

    def ask(self, url: str, options: RequestOptions) -> Reply:
        """A whole reply from one URL, asked for again while the server says that it is busy."""
        for _ in range(TRIES):
            reply = self.attempt(url, options)
            answer = f"{url} answered {reply.status}"
            if reply.status in REFUSED and self.obeys_robots:
                raise StopSource("refused", answer, reply.status)
            if reply.status not in BUSY:
                if reply.fault:
                    raise NoAnswer(reply.fault)
                return reply
            wait = self.ledger.wait([host_of(url)])
            if wait > LONG_WAIT:
                until = stamp(self.clock.now() + wait)
                raise StopSource("waiting", f"{answer}: rest until {until}", reply.status)
        raise StopSource("failed", f"{answer} {TRIES} times", reply.status)

    def attempt(self, url: str, options: RequestOptions) -> Reply:
        """One request: refusal, cap, address, rest, log, send, log."""
        self.ledger.today()  # a new day lifts the refusals and the counts
        if self.source in self.ledger.refused:
            raise StopSource("refused", self.ledger.refused[self.source])
        if self.ledger.counts[self.source] >= self.cap:
            raise StopSource("capped", f"the daily cap of {self.cap} requests is used up")
        host = host_of(url)
        addresses = resolve(host, self.policy)
        server = list(dict.fromkeys([host, *addresses]))
        rest = self.pace(host)
        with self.ledger.turn(server, rest):
            self.clock.stop_if_asked()
            if self.clock.now() > self.deadline:
                hours = SOURCE_SECONDS // 3600
                raise StopSource("capped", f"the limit of {hours} hours is reached")
            self.servers[host] = server
            self.ledger.write(server, rest, role=self.role, source=self.source, url=url)
            headers = self.headers(url, options)
            reply = send(url, addresses, headers, options.notice, options.limit, self.policy)
            self.log_reply(reply, server, rest)
        self.clock.stop_if_asked()
        return reply

    def log_reply(self, reply: Reply, server: Sequence[str], rest: float) -> None:
        if reply.status in BUSY:
            rest = max(rest, retry_after(reply.headers, self.clock.now()))
        validators = {}
        if self.source and reply.status == 200 and not reply.fault:
            validators[Version(reply.body_hash, reply.url)] = conditions(reply.headers)
        self.ledger.write(
            server,
            rest,
            source=self.source,
            url=reply.url,
            status=reply.status,
            size=reply.size,
            fault=reply.fault,
            validators=validators,
        )


# ==================================================================================================
# END OF PART I. Nothing below opens a connection: it can only ask a Gate.
# ==================================================================================================

# == Records
# Data goes one way: Source -> Page -> Extraction of Entries -> Event -> files. Days are ISO text.

T = TypeVar("T")
Element = etree._Element


class CommandError(Exception):
    """The command cannot go on. The message names the cause and the mend."""


class BadUsage(CommandError):
    """The settings or the arguments are wrong, and nothing was requested."""


@dataclass(frozen=True)
class Source:
    id: str
    name: str
    start: Sequence[str]
    extract: str
    cap: int
    delay: float = 2
    follow: Sequence[str] = ()
    hosts: Sequence[str] = ()
    select: Mapping[str, str] = field(default_factory=dict)
    page: Mapping[str, str] = field(default_factory=dict)
    venue: str | None = None
    city: str | None = None
    times: str = "offset"
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    revisit_days: int = 1
    enabled: bool = True
    note: str = ""

    def may_read(self, url: str) -> bool:
        return host_of(url) in self.hosts and not is_private(url)

    def start_urls(self, today: str) -> tuple[str, ...]:
        return unique(fill_years(url, today) for url in self.start)

    def may_be_missing(self, url: str, today: str) -> bool:
        """Whether `url` is next year's page, which a site may not have made yet."""
        return any("{next_year}" in one and fill_years(one, today) == url for one in self.start)


def fill_years(url: str, today: str) -> str:
    year = int(today[:4])
    url = url.replace("{year}", str(year))
    url = url.replace("{next_year}", str(year + 1))
    return normalise(url)


def blank_source(source_id: str) -> Source:
    """Stands in for one that the settings do not have."""
    return Source(source_id, name="", start=[], extract="schema", cap=0)


@dataclass(frozen=True)
class Entry:
    """One source's record of one show. Unknown is None."""

    name: str
    url: str  # where a reader goes
    found_on: str
    printed: str = ""  # the date as the page has it
    page: str = ""  # the page that tells more, mostly `url`; ids are remembered under it
    date: str | None = None
    time: str | None = None
    end_date: str | None = None
    venue: str | None = None
    city: str | None = None
    artists: tuple[str, ...] = ()  # from the markup only
    pulep: str | None = None
    status: str | None = None
    categories: tuple[str, ...] = ()
    tickets: tuple[str, ...] = ()
    unfit: str | None = None  # why the markup itself rules it out
    is_part: bool = False  # of a larger event on the same page
    # The rest is never loaded from the store. It is filled in on the way to the feed.
    is_card: bool = False  # it stands on a listing
    source: str = ""
    seen: str = ""  # the last day that its source vouched for it
    card_name: str = ""  # the name and link of the card that it replaced
    card_url: str = ""
    is_known_venue: bool = False
    is_year_guessed: bool = False  # from the day of the download alone
    title_artists: tuple[str, ...] = ()
    added_links: tuple[SellerLink, ...] = ()  # of a show that the operator added

    @property
    def has_own_page(self) -> bool:
        return self.page != self.found_on

    @property
    def last_day(self) -> str:
        return self.end_date or self.date or ""

    def spans(self, day: str | None) -> bool:
        """Whether `day` is one of its days. Without a date, any day may be."""
        return not self.date or self.date <= (day or "") <= self.last_day

    def overlaps(self, other: Entry) -> bool:
        return self.spans(other.date) or other.spans(self.date)


@dataclass(frozen=True)
class Extraction:
    """What one page gave."""

    entries: Sequence[Entry] = ()
    pages: Sequence[str] = ()  # links to shows
    listings: Sequence[str] = ()  # links to more listings
    warnings: Sequence[str] = ()
    matches: Mapping[str, int] = field(default_factory=dict)  # how often each selector matched


@dataclass(frozen=True)
class ListedShow:
    """What the listings say of one show: its page and its cards."""

    url: str
    seen: str
    cards: tuple[Entry, ...] = ()
    is_followed: bool = False

    @property
    def cards_hash(self) -> str:
        """Changes when the cards do, but not when the settings that read them do."""
        texts = set()
        for card in self.cards:
            texts.add(str([card.name, card.printed, card.venue, card.city, card.status]))
        return digest("".join(sorted(texts))) if texts else ""


class Failure(NamedTuple):
    """Why a page's last request failed."""

    message: str
    status: int = 0
    moved_to: str = ""  # the other site that it redirects to
    refusals: int = 0  # how many times running it was refused
    cards_hash: str = ""  # how its cards stood then

    @property
    def is_missing(self) -> bool:
        return self.status in (404, 410)


@dataclass(frozen=True)
class CachedPage:
    """What is known of one page. It is stored beside its newest body."""

    url: str
    is_listing: bool = False  # a start page, or named by a pager or a sitemap index
    route: Sequence[str] = ()  # through its redirects, to where the body is
    content_type: str = ""
    body_hash: str = ""
    file_hash: str = ""  # of the body as it is packed on the disk
    downloaded: str = ""  # the day that this body first came
    confirmed: str = ""  # the day of its last 200 or 304
    tried_day: str = ""  # its last request
    tried_at: str = ""
    failure: Failure | None = None
    extractor_hash: str = ""  # of the program and settings that last read the body
    pager: Sequence[str] = ()  # the listings that the body names, whether or not it gives a show
    is_index: bool = False  # the body is a sitemap, so what it names is no pager's
    has_end: bool = False  # the body has its </html>
    last_end_day: str = ""  # the last day that it had
    is_blank: bool = False  # the body gave nothing
    last_good_day: str = ""  # the last day that it gave something,
    last_result: Extraction = field(default_factory=Extraction)  # what that was,
    cards_hash: str = ""  # and how its cards stood on that day
    held_over: Mapping[str, ListedShow] = field(default_factory=dict)  # gone, and not ruled out

    @property
    def addresses(self) -> tuple[str, ...]:
        return unique([self.url, *self.route])

    @property
    def is_broken(self) -> bool:
        return bool(self.failure or (self.is_blank and self.last_good_day))

    @property
    def lists_shows(self) -> bool:
        """A page without a card lists shows too, if it is about no one show and leads on."""
        leads_on = self.last_result.pages or self.last_result.listings
        return self.is_listing or bool(leads_on and not self.cards_hash)


class SellerLink(NamedTuple):
    seller: str
    url: str


class Drop(NamedTuple):
    """Why the feed leaves an entry out, and the setting or rule behind that."""

    reason: str
    rule: str


class History(NamedTuple):
    """What is remembered of an event from one feed to the next."""

    seen: str = ""
    sellers_date: str | None = None  # as they were before any `set`
    sellers_status: str | None = None
    first_seen: str | None = None
    updated: str | None = None
    facts_hash: str = ""  # of its facts and links,
    changed_at: str = ""  # when that last changed,
    changes: int = 0  # and how often it has


@dataclass(frozen=True)
class Event:
    """One concert, and the entries that it was made from."""

    facts: Entry
    origins: Mapping[str, Entry]  # for each known fact, the entry that gave it
    entries: Sequence[Entry]
    lenders: Sequence[Entry] = ()  # ranges that lend it their links
    id: str = ""
    links: Sequence[SellerLink] = ()
    history: History = History()
    dropped: Drop | None = None  # why an edit keeps it out of the feed

    @property
    def sources(self) -> set[str]:
        return {entry.source for entry in chain(self.entries, self.lenders)}


class Venue(NamedTuple):
    name: str
    city: str | None = None
    aliases: Sequence[str] = ()


class Identity(NamedTuple):
    """Who runs the bot, for `bot.html` and the timer."""

    name: str | None = None
    operator: str | None = None
    contact: str | None = None
    url: str | None = None
    addresses: Sequence[str] = ()
    location: str | None = None
    schedule: str = "11:15"


EDIT = "(edit)"  # stands for a source in what the operator has typed


@dataclass(frozen=True)
class Edit:
    """One of the operator's corrections: a `set`, a `hide`, a `same`, an `apart` or an `add`."""

    position: int  # in `edits`
    event: str = ""  # the id that `facts` or `hide` is for
    facts: Mapping[str, Any] = field(default_factory=dict)
    hide: bool = False
    same: Sequence[str] = ()
    apart: Sequence[str] = ()
    added: Entry | None = None

    @property
    def place(self) -> str:
        return f"edits[{self.position}]"


@dataclass(frozen=True)
class Settings:
    policy: Policy
    identity: Identity
    sources: Mapping[str, Source]  # by id
    venues: Mapping[str, Sequence[Venue]]  # by the `venue_keys` of each spelling
    artists: Mapping[str, str]  # their spellings, by `artist_key`
    exclude: Sequence[str]  # which every source already has among its own
    never_link: Sequence[str]
    retention_days: int
    webhook: str | None
    watch: Sequence[str]
    edits: Sequence[Edit]

    @property
    def enabled(self) -> list[Source]:
        return [source for source in self.sources.values() if source.enabled]


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def map_values(function: Callable[[Any], T], values: Mapping[str, Any]) -> dict[str, T]:
    return {key: function(value) for key, value in values.items()}


def unique(items: Iterable[T | None]) -> tuple[T, ...]:
    """The items that are not blank, each once, in order."""
    return tuple(dict.fromkeys(filter(None, items)))


def first(items: Iterable[T | None]) -> T | None:
    """The first item that is not blank."""
    return next(filter(None, items), None)


def mean(numbers: Iterable[float]) -> float:
    values = list(numbers)
    return sum(values) / len(values)


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def differ(one: object, other: object) -> bool:
    """Whether two facts are both known, and not the same."""
    return bool(one and other and one != other)


def nested(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether one set is within the other, and neither is empty."""
    return bool(one and other) and (one <= other or other <= one)


def days_between(first_day: str, last_day: str) -> int:
    return (date.fromisoformat(last_day) - date.fromisoformat(first_day)).days


def add_days(day: str, count: int) -> str:
    return (date.fromisoformat(day) + timedelta(days=count)).isoformat()


# == Documents

# -- Text and HTML

UNPRINTABLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufffe\uffff]"
)
TERM = re.compile(r"[^\W_]+")
INSIDE_TERM = re.compile("['’.]")
UNSEEN_TAGS = words("script style template noscript")
INLINE_TAGS = words("a abbr b bdi cite em font i mark s small span strong sub sup time u wbr")
HAS_CLASS = "contains(concat(' ', normalize-space(@class), ' '), ' {} ')"


def clean(text: str) -> str:
    """One line of printable text, safe for a terminal, a log and a calendar."""
    return " ".join(UNPRINTABLE.sub("", text).split())


def composed(text: str) -> str:
    """With each accented letter as one character. Not for an address, whose bytes matter."""
    return unicodedata.normalize("NFC", text)


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """Lower case without accents, for comparing."""
    if text.isascii():
        return text.lower()
    letters_and_accents = unicodedata.normalize("NFKD", text.replace("´", "'"))
    return re.sub("[\u0300-\u036f]", "", letters_and_accents.casefold())


def terms(text: str | None) -> list[str]:
    """The folded words of a text. "D'Aquí" and "D.C." are one word each."""
    return TERM.findall(INSIDE_TERM.sub("", fold(text or "")))


def without_tags(text: str, gap: str = " ") -> str:
    return re.sub("<[^<>]*>", gap, text)


def parse_html(text: str, warnings: list[str] | None = None) -> Element:
    options: Json = {"remove_comments": True, "remove_pis": True, "huge_tree": True}
    parser = etree.HTMLParser(encoding="utf-8", **options)
    data = text.encode(errors="replace").replace(b"\0", b"")
    root = etree.fromstring(data or b" ", parser)
    fatal = parser.error_log.filter_from_fatals()
    if fatal and warnings is not None:
        warnings.append(
            f"the rest of the page is lost from line {fatal[0].line}: {fatal[0].message}"
        )
    if root is None:
        return etree.Element("html")
    return root


@cache
def xpath(path: str) -> etree.XPath:
    """Compile an XPath, with `has-class('a', 'b')` written out in plain XPath."""

    def spell_out(call: re.Match[str]) -> str:
        names = re.findall(r"""[^\s,'"]+""", call[1])
        tests = " and ".join(HAS_CLASS.format(name) for name in names)
        return f"({tests})"

    return etree.XPath(re.sub(r"has-class\(([^()]*)\)", spell_out, path))


def find(node: Element, path: str) -> list[Any]:
    """The elements or texts that a path selects."""
    result = xpath(path)(node)
    if isinstance(result, list):
        return result
    return [str(result)]


def text_of(node: Element | str, between: str = "") -> str:
    """What a reader sees: no scripts, a space between blocks, `between` between inline tags."""
    if isinstance(node, str):
        return clean(node)
    pieces = []
    for action, element in etree.iterwalk(node, events=("start", "end")):
        pieces.append(between if element.tag in INLINE_TAGS else " ")
        if action == "start" and element.tag not in UNSEEN_TAGS:
            pieces.append(element.text or "")
        elif action == "end" and element is not node:
            pieces.append(element.tail or "")
    return clean("".join(pieces))


def texts(node: Element, path: str, between: str = "") -> list[str]:
    """The text of each match that has any."""
    every_text = [text_of(match, between) for match in find(node, path)]
    return list(filter(None, every_text))


def first_text(node: Element, path: str, between: str = "") -> str:
    """The first match that has text. The pieces that `text()` selects count as one."""
    matches = find(node, path)
    if all(map(is_text_node, matches)):
        return clean(" ".join(matches))
    return first(text_of(match, between) for match in matches) or ""


def page_text(root: Element) -> str:
    """A whole page's text as it comes, for finding one label: `text_of` takes much longer."""
    unseen: set[str | None] = set()
    for top in find(root, "/*"):  # markup after </html> makes a second one
        unseen.update(element.text for element in top.iter(*UNSEEN_TAGS))
    pieces = as_list(root.xpath("/descendant::text()", smart_strings=False))
    return " ".join([piece for piece in pieces if piece not in unseen])


def is_text_node(match: object) -> bool:
    return getattr(match, "is_text", False) or getattr(match, "is_tail", False)


def element_of(match: Any) -> Element | None:
    """The element that an XPath's match is, or is a text or an attribute of."""
    if isinstance(match, Element):
        return match
    return match.getparent() if hasattr(match, "getparent") else None


# -- Links

SESSION_KEY = (
    r"(j|php|asp|asp\.net_)sess(ion)?id\w*|cfid|cftoken|oscsid|zenid|cakephp|(ci|laravel)_session"
    r"|sess(ion)?[_-]?id(?!=\d{1,9}\b)"  # a small number may name a sitting
)
TRACKING = re.compile(
    r"(amp;)?"  # what is left of an & that was escaped twice
    r"(utm_\w*|mc_[ce]id|_ga|_gl|_hs\w+|(fb|g|d|ms|tt|tw|y)clid|[gw]braid|gad_\w+|igshid|srsltid"
    rf"|{SESSION_KEY})(=|$)",
    re.IGNORECASE,
)
SESSION_IN_PATH = re.compile(rf";({SESSION_KEY})=[^/;]*|/\(S\(\w+\)\)(?=/)", re.IGNORECASE)
PLAIN_PATH = re.compile(r"(/[A-Za-z0-9_-]++)+/?")
LINK_LENGTH = 2000


def without_tracking(url: str) -> str:
    """An address without its tracking parameters and session ids."""
    address, _, query = url.partition("?")
    address = SESSION_IN_PATH.sub("", address)
    kept = "&".join(pair for pair in query.split("&") if not TRACKING.match(pair))
    return f"{address}?{kept}" if kept else address


def read_link(href: object, base: str) -> str | None:
    """An http(s) address without its tracking parameters, or None. `base` is normalised."""
    if not isinstance(href, str) or not href.strip() or len(href) >= LINK_LENGTH:
        return None
    if PLAIN_PATH.fullmatch(href):  # most links, and nothing to mend
        site = base[: base.index("/", len("https://"))]
        return site + href
    try:
        return without_tracking(normalise(href, base))
    except PageError:
        return None


def read_links(hrefs: Iterable[object], base: str) -> tuple[str, ...]:
    return unique(read_link(href, base) for href in hrefs)


def page_key(url: str) -> str:
    """The same for every spelling of one page's address."""
    return bare_address(url).rstrip("/")


def is_at(entry: Entry, url: str) -> bool:
    return page_key(url) in map(page_key, unique([entry.url, entry.page, entry.card_url]))


def site_hosts(url: str) -> list[str]:
    return [bare_host(url), f"www.{bare_host(url)}"]


# -- JSON, JSON-LD and microdata

JSON_PIECE = re.compile(
    r"""
      " (?P<string> (?: [^"\\]++ | \\.? | "(?!     # A quote ends a string only where JSON goes on:
            \s*+ : \s*+ (?: ["{\[},\d-] | \w++\s*+[,}] )          # with a value,
          | \s*+ (?: [}\]] | /[/*] | $ )                          # an end or a comment,
          | \s*+ [,;] \s*+ (?: ["{\[\]},/\d-] | \w++[,\]] | $ )   # a comma and more,
          | [ \t\r]*+ \n \s*+ " ) )* )                            # or a string on the next line.
      "? (?P<lacks_comma> (?=\s*+") )?
    | (?P<comment> /\*.*?(?:\*/|$) | //[^\n]* )
    | (?P<last_comma> [,;][\s,;]*+ (?=[}\]]) )
    | (?P<lacks_value> :\s*+ (?=[,}]) )
    | (?P<commas> [,;][\s,;]*+ )
    """,
    re.DOTALL | re.VERBOSE,
)
JSON_ESCAPE = re.compile(r"""(?P<valid>\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\'?|\"""")
MENDED_ESCAPES = {'"': '\\"', "\\'": "'", "\\": ""}
JSON_START = re.compile(r"[{\[]")
MICRODATA_DEPTH = 8
MICRODATA_VALUES = 100  # of one property
MICRODATA_REFERENCES = 10


def mend_json(text: str) -> str:
    """Repair what sites really serve: wrappers, comments, stray commas, quotes and backslashes."""
    if '"' not in text:
        text = html.unescape(text)
    text = re.sub(r"<!\[CDATA\[|<!--", "", text)
    text = JSON_PIECE.sub(mend_json_piece, text)
    return JSON_PIECE.sub(mend_json_piece, text)  # a comment may have hidden a stray comma


def mend_json_piece(piece: re.Match[str]) -> str:
    if piece["comment"] or piece["last_comma"]:
        return ""
    if piece["lacks_value"]:
        return ":null"
    if piece["commas"]:
        return ","
    string = JSON_ESCAPE.sub(mend_json_escape, piece["string"])
    if piece["lacks_comma"] is None:
        return f'"{string}"'
    return f'"{string}",'


def mend_json_escape(match: re.Match[str]) -> str:
    return match["valid"] or MENDED_ESCAPES[match[0]]


def read_json_ld(text: str) -> list[Any]:
    """The values in one block, whatever junk stands around them. Raises ValueError for none."""
    decoder = json.JSONDecoder(strict=False)
    with suppress(ValueError, RecursionError):
        return [decoder.decode(text)]
    text = mend_json(text)
    values = []
    position = 0
    try:
        while start := JSON_START.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        if not values:
            raise ValueError(str(error)) from None
    if not values and text.strip():
        raise ValueError("it holds no JSON")
    return values


def unescape(text: str) -> str:
    """Decode the entities left in JSON text, even doubled. `R&reggae` holds none."""
    return re.sub(r"&(?:amp;)*(#?\w{1,30};)", lambda match: html.unescape(f"&{match[1]}"), text)


def json_text(value: Any, key: str = "name") -> str:
    """The first text in a JSON value, which may be a list or an object with `key`."""
    for item in as_list(value):
        if isinstance(item, dict):
            item = json_text(item.get(key) or item.get("@value"), key)
        if type(item) in (str, int) and (text := clean(unescape(str(item)))):
            return text
    return ""


def json_texts(values: Any) -> tuple[str, ...]:
    return unique(map(json_text, as_list(values)))


def json_objects(value: Any) -> Iterator[Json]:
    """Every object in a JSON value, however nested."""
    todo = [value]
    while todo:
        item = todo.pop()
        if isinstance(item, dict):
            yield item
            todo += reversed(item.values())
        elif isinstance(item, list):
            todo += reversed(item)


def json_as_elements(values: Iterable[Any]) -> Element:
    """JSON for XPath to read: a key is a child element, and a list repeats its key's element."""
    root = etree.Element("json")
    todo = deque((root, value) for value in values)
    while todo:
        element, value = todo.popleft()
        if isinstance(value, list):
            value = {"item": value}
        if isinstance(value, dict):
            for key, item in value.items():
                tag = element_name(key)
                todo += [(etree.SubElement(element, tag), one) for one in as_list(item)]
        elif isinstance(value, str):
            element.text = clean(unescape(value))
        elif value is not None:
            element.text = json.dumps(value)
    return root


def is_data(element: Element) -> bool:
    """Whether an element stands for JSON."""
    return element.getroottree().getroot().tag == "json"


def element_name(key: str) -> str:
    """`@type` is `_type`, and `2nd day` is `_2nd_day`."""
    name = re.sub(r"[^A-Za-z0-9À-ÖØ-öø-ÿ_.-]", "_", key)
    return name if re.match(r"[^\d.-]", name) else f"_{name}"


def read_microdata(scope: Element, warnings: list[str], depth: int = 0) -> Json:
    """An `itemscope` in the shape of JSON-LD, so that one mapper serves both."""
    item: Json = {"@type": scope.get("itemtype", "").split()}
    if scope.get("itemid"):
        item["@id"] = scope.get("itemid")
    if depth == MICRODATA_DEPTH:
        warnings.append(f"microdata nested over {MICRODATA_DEPTH} deep is skipped")
        return item
    for element in scope_members(scope, warnings, with_references=depth < 2):
        names = element.get("itemprop", "").split()
        if "itemscope" in element.attrib:
            inner = read_microdata(element, warnings, depth + 1)
            if not names and "/Place" in element.get("itemtype", ""):
                names = ["location"]
            for name in names:
                item.setdefault(name.lstrip("@"), []).append(inner)
            continue
        for name in names:
            values = item.setdefault(name.lstrip("@"), [])
            if len(values) < MICRODATA_VALUES:
                values.append(property_value(element, name))
            else:
                warnings.append(f"only {MICRODATA_VALUES} values of a microdata property are read")
    return item


def scope_members(scope: Element, warnings: list[str], with_references: bool) -> Iterator[Element]:
    """The elements that can hold an item's properties: not those inside another item."""
    todo = deque(scope)
    if with_references:
        referred = find(scope, "id(@itemref)")
        todo.extend(referred[:MICRODATA_REFERENCES])
        if len(referred) > MICRODATA_REFERENCES:
            warnings.append(f"only {MICRODATA_REFERENCES} references of an item are followed")
    while todo:
        element = todo.popleft()
        yield element
        if "itemscope" not in element.attrib:
            todo.extendleft(reversed(element))


def property_value(element: Element, name: str) -> str:
    attributes = ["content", "datetime"]
    if element.tag == "data":
        attributes.append("value")
    if name in ("url", "availability", "eventStatus") or element.tag == "link":
        attributes.append("href")
    return first(map(element.get, attributes)) or text_of(element)


# -- Calendars

CALENDAR_LINE = re.compile(  # a zone may lack its quotes: TZID=(UTC-05:00) Bogota
    r"""(?P<name> [\w-]+ )
    (?P<parameters> (?: ; (?> (?: "[^"]*" | \((?:UTC|GMT)[^()]{0,9}\) | [^:;"] )* ) )* )
    : (?P<value> .* )""",
    re.VERBOSE,
)
CALENDAR_ZONE = re.compile(r';TZID="?([^;"]+)', re.IGNORECASE)
CALENDAR_MOMENT = re.compile(r"(?P<day>\d{8})(?:T(?P<time>\d{4})(?:\d\d)?(?P<utc>Z)?)?")
CALENDAR_DURATION = re.compile(
    r"\+?P(?:(?P<weeks>\d+)W)?(?:(?P<days>\d+)D)?(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?.*)?"
)


class Property(NamedTuple):
    value: str  # as it is written
    zone: str

    @property
    def text(self) -> str:
        return re.sub(r"\\(.)", lambda match: "\n" if match[1] in "nN" else match[1], self.value)

    @property
    def items(self) -> list[Property]:
        return [Property(item, self.zone) for item in re.split(r"(?<!\\),", self.value)]

    def moment(self) -> date:
        """A date or a datetime. One whose zone has no IANA name is left without a zone."""
        match = CALENDAR_MOMENT.fullmatch(re.sub(r"[-:\s]", "", self.value.upper()))
        if not match:
            raise ValueError(f"{self.value[:40]!r} is no date")
        if not match["time"]:
            return date.fromisoformat(match["day"])
        moment = datetime.fromisoformat(f"{match['day']}T{match['time']}")
        with suppress(ValueError, KeyError, OSError):
            return moment.replace(tzinfo=UTC if match["utc"] else ZoneInfo(self.zone))
        return moment


CalendarEvent = dict[str, list[Property]]  # by name


def is_calendar(data: bytes) -> bool:
    return "BEGIN:VCALENDAR" in decode(data[:200]).upper()


def calendar_lines(data: bytes) -> Iterator[re.Match[str]]:
    text = decode(re.sub(rb"\r?\n[ \t]", b"", data))  # a fold may fall inside a character
    text = re.sub(r"(?<![\r\n])[\r\n]++[ \t]", "", text)
    for line in re.split(r"[\r\n]+", text):
        if match := CALENDAR_LINE.fullmatch(line):
            yield match


def calendar_events(data: bytes, warnings: list[str]) -> Iterator[CalendarEvent]:
    event: CalendarEvent | None = None
    is_inside_alarm = False
    for line in calendar_lines(data):
        name = line["name"].upper()
        component = line["value"].strip().upper() if name in ("BEGIN", "END") else None
        if component in ("VEVENT", "VCALENDAR"):
            if event:  # even if its own END is missing
                yield event
            event = {} if (name, component) == ("BEGIN", "VEVENT") else None
            is_inside_alarm = False
        elif component:
            is_inside_alarm = name == "BEGIN"
        elif event is not None and not is_inside_alarm:
            zone = CALENDAR_ZONE.search(line["parameters"])
            event.setdefault(name, []).append(Property(line["value"], zone[1] if zone else ""))
    if event is not None:
        warnings.append("the calendar is cut short, and its last event is skipped")


def calendar_duration(text: str) -> timedelta:
    match = CALENDAR_DURATION.fullmatch(text.strip().upper())
    parts = match.groupdict(default="0") if match else {}
    return timedelta(**{unit: int(count) for unit, count in parts.items()})


# -- Sitemaps

SITEMAP_URLS = 50_000
XML_PROLOGUE = re.compile(r"<[?!](?:--.*?--|[^>[]*\[.*?\]|[^>]*)>", re.DOTALL)
SITEMAP_START = re.compile(r"<(\w+:)?(urlset|sitemapindex|rss|feed|RDF)\b|https?://")
SITEMAP_TAGS = ["{*}url", "{*}sitemap", "{*}item", "{*}entry"]
SITEMAP_PIECE = re.compile(r".{1,65536}.*?(?:</(?:url|sitemap|item|entry)>|\Z)", re.DOTALL)
BARE_AMPERSAND = re.compile(
    r"(?P<cdata><!\[CDATA\[.*?(?:\]\]>|$))|&(?!#|(?:amp|lt|gt|quot|apos);)", re.DOTALL
)


class Link(NamedTuple):
    url: str
    is_listing: bool = False


def is_sitemap(data: bytes) -> bool:
    """Whether this is a sitemap, an index of them, an RSS or Atom feed, or a list of URLs."""
    start = XML_PROLOGUE.sub("", decode(data[:8192]))
    return bool(SITEMAP_START.match(start.lstrip()))


def read_sitemap(data: bytes) -> Extraction:
    """The pages and the further sitemaps that a sitemap names, as written and in its order."""
    if not is_sitemap(data):
        is_html = re.search(rb"(?i)<(!doctype )?html", data[:8192])
        raise PageError(f"it is not a sitemap but {'an HTML page' if is_html else 'other text'}")
    pages: list[str] = []
    sitemaps: list[str] = []
    for link in sitemap_links(decode(data).lstrip()):
        url = clean(link.url)
        urls = sitemaps if link.is_listing else pages
        if url.lower().startswith(("http://", "https://", "/")):
            urls.append(url)
        if len(urls) > SITEMAP_URLS:
            raise PageError(f"too large: over the limit of {SITEMAP_URLS:,} URLs in one sitemap")
    return Extraction(pages=pages, listings=sitemaps)


def sitemap_links(text: str) -> Iterator[Link]:
    if "<!DOCTYPE" in text[:16384]:
        raise PageError("a sitemap with a DOCTYPE is refused")
    if not text.startswith("<"):
        for line in re.finditer(r"[^\r\n]+", text):
            yield Link(line[0])
        return
    for element in sitemap_elements(text):
        for child in chain(element.iterchildren("{*}loc"), element.iterchildren("{*}link")):
            if child.get("rel", "alternate") == "alternate":
                yield Link(child.text or child.get("href", ""), element.tag.endswith("sitemap"))
                break


def sitemap_elements(text: str) -> Iterator[Element]:
    """Each element that names a URL. The file is read in pieces, to keep no tree."""
    parser: Any = etree.XMLPullParser(tag=SITEMAP_TAGS, encoding="utf-8", resolve_entities=False)
    for piece in SITEMAP_PIECE.finditer(text):
        mended = BARE_AMPERSAND.sub(lambda match: match["cdata"] or "&amp;", piece[0])
        try:
            parser.feed(mended.encode(errors="replace"))
            if piece.end() == len(text):
                parser.close()
        except etree.XMLSyntaxError as error:
            raise PageError(f"the sitemap is not well-formed XML: {error}") from None
        for _, element in parser.read_events():
            yield element
            element.clear()


# == Dates
# A text becomes tokens. Each kind of token is a letter, so the grammar is patterns over letters:
# "vie 5 y 6 de marzo, 8 pm" is WD&DM,T. The days that they name then get their years and times.

DAY_NUMBER = "D"
MONTH = "M"
YEAR = "Y"
WEEKDAY = "W"
TIME = "T"
DASH = "~"
UNTIL = ">"
AND = "&"
PAUSE = ","
BETWEEN = "b"
DOORS = "d"  # a label for the time at which the doors open,
SHOWTIME = "s"  # for the show's own,
END = "e"  # and for its end
NEW_DATE = "n"  # the date that follows replaces those before it
OTHER_DATE = "o"  # the date that follows is not the show's
MAR = "m"  # martes or marzo, until its neighbours tell
UNKNOWN = "x"
SKIPPED = ""

LEAD_IN = f"[{DASH}{PAUSE}]"
JOINER = f"[{DASH}{PAUSE}{UNTIL}{AND}]"
MONTH_NAMES = """enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre
    diciembre""".split()
WEEKDAY_NAMES = "lunes martes miércoles jueves viernes sábado domingo".split()


def numbered(spellings: str) -> dict[str, int]:
    """From "uno one, dos two": uno and one are 1, dos and two are 2."""
    numbers = {}
    for number, group in enumerate(spellings.split(","), start=1):
        for word in group.split():
            numbers[word] = number
    return numbers


MONTHS = numbered("""enero ene january jan, febrero feb febr february, marzo mar mzo march,
    abril abr april apr, mayo may, junio jun june, julio jul july, agosto ago agto august aug,
    septiembre setiembre sept sep set september, octubre oct october, noviembre nov november,
    diciembre dic december dec""")
WEEKDAYS = numbered("""lunes lun monday mon, martes mar tuesday tue tues, miercoles mie mier mierc
    wednesday wed, jueves jue juev thursday thu thur thurs, viernes vie vier friday fri,
    sabado sab saturday sat, domingo dom sunday sun""")
HOUR_WORDS = numbered("una, dos, tres, cuatro, cinco, seis, siete, ocho, nueve, diez, once, doce")
MINUTE_WORDS = {"cuarto": 15, "media": 30}
WORDS_OF_KIND = {
    SKIPPED: words("de del el la las los dia dias of the at on desde from ano proximo este")
    | words("hora h hrs"),
    UNTIL: words("al a hasta to until till through"),
    AND: words("y e o and &"),
    DASH: words("- – — ‒ − → ~"),
    PAUSE: words(", / | · • ;"),
    BETWEEN: words("entre between"),
    DOORS: words("puertas puerta apertura abre abren ingreso acceso doors"),
    SHOWTIME: words("show concierto funcion funciones inicio inicia empieza comienza artista")
    | words("evento start"),
    END: words("cierre cierra fin finaliza finalizacion termina duracion ends"),
    NEW_DATE: words("nueva ahora reprogramado reprogramada"),
    OTHER_DATE: words("preventa preventas venta ventas antes original anterior publicado")
    | words("actualizado"),
}
ANY_MONTH = f"(?:{'|'.join(MONTHS)})"
DATE_TEXT_LENGTH = 2000
NOON = 12 * 60
DAWN = 6 * 60
AFTERNOON = 14 * 60


class Show(NamedTuple):
    date: str
    time: str | None = None
    end_date: str | None = None
    is_year_guessed: bool = False


class Dial(Enum):
    """How a time was written, which says how sure its half of the day is."""

    TWELVE = auto()  # "8 pm"
    TWENTY_FOUR = auto()  # "20:00"
    BARE = auto()  # "8:00"
    UNTRUSTED = auto()  # machine-readable, under `times: none`


class Hour(NamedTuple):
    minutes: int  # since midnight
    dial: Dial

    def text(self) -> str | None:
        """Midnight is a filler, and a bare "8:00" could be in either half of the day."""
        if self.minutes == 0 or self.dial in (Dial.BARE, Dial.UNTRUSTED):
            return None
        return f"{self.minutes // 60:02}:{self.minutes % 60:02}"


class Token(NamedTuple):
    kind: str
    value: Any = None  # an Hour for a time, a number for the parts of a date


def kinds_of(tokens: Iterable[Token]) -> str:
    return "".join(token.kind for token in tokens)


# -- From text to tokens

MACHINE_DATE = r"""
    (?: \d{4}[-/.]\d\d?[-/.]\d\d? | \d{8}(?=t\d) ) (?!\d)                # 2027-03-05
    (?: (?: t | \ (?=\d\d?:\d\d(?![\d:]*\ ?[ap]\.?\ ?m)) ) \d[\d:.]*     # T20:00, not " 8:00 pm"
        (?: \ ?z\b | \ ?utc\b | [+-][\d:.-]+ | \ [+-]\d\d:?\d\d\b )?     # and its zone
      | -[\d:]+:\d\d )?
"""
NOT_A_DATE = r"""
      santo\ domingo
    | \$\ ?[\d.,]+                                                       # $50.000
    | [#+]\ ?\d+\w?(?:\ ?-\ ?\d+)?                                       # # 5-32, +18
    | \d++\ ?(?:anos|min|%)
    | (?:sala|salon|piso|calle|cll?|carrera|cra|kr|km|vol|no|local|etapa|edad)\W{1,2}\d+\b
    | (?<!al\ ) (?:plaza|parque|barrio|estadio|coliseo|avenida)          # named for a national day
      \ (?:20\ de\ julio | 7\ de\ agosto | 12\ de\ octubre | 11\ de\ noviembre)
"""
NUMERIC_DATE = rf"""
    (?P<day> \d\d? )
    (?: (?P<slash> [/.-] | \ [/.]\  ) (?P<month> \d\d? | {ANY_MONTH} )   # 5/3/27, 5-mar-2027
        (?P=slash) (?P<year> \d{{4}} | \d\d )
      | (?: / | \.(?=(?:0[1-9]|1[0-2])(?!\ ?(?:[ap]\.?\ ?m|h))) )        # 5/3, 5.03, not 8.10 pm
        (?P<month_alone> \d\d? ) )
    (?! [\d:] | (?<!\d{{4}}) (?:/\d\d?)? \ (?:de\ )? {ANY_MONTH}\b )     # not "5/6 de marzo"
"""
WORD_OR_SIGN = rf"""
      2\.0\d\d | \d{{3,}}
    | hasta\ las?\b | medio\ dia
    | (?! (?:{"|".join(HOUR_WORDS)})\b ) [a-z]+
    | [-–—‒−→~,/|·•;&]
"""
DAY_OR_HOUR = r"""
    (?P<number> \d\d? | [a-z]+ )
    (?: (?P<colon> [:.h] ) (?P<minute> \d\d ) (?::\d\d)? (?!\d)          # 20:30, 20h30
      | \ y\ (?P<minute_word> media | cuarto ) )?
    (?P<unit> \ ?(?:h|hs|hrs?|horas)\b\.? )?
    (?: \ ?(?P<half> [ap]\.?\ ?m | md? | del\ (?:medio\ ?)?dia
                   | (?:de|en|por)\ la\ (?:manana|tarde|noche|madrugada) )\b
      | (?:e?ro|er|do|to|mo|vo|no|st|nd|rd|th|\.?o)\b )?                 # 1ro, 12th
"""
SALE_OPENS = r"(?:boletas|entradas|inscripciones) \ (?:desde\ el | hasta\ el | a\ partir\ del)\b"
DATE_TOKEN = re.compile(
    f"""(?P<machine>{MACHINE_DATE}) | (?P<sale>{SALE_OPENS}) | {NOT_A_DATE} | {NUMERIC_DATE}
    | {WORD_OR_SIGN} | {DAY_OR_HOUR}""",
    re.VERBOSE | re.ASCII,
)
MACHINE_PARTS = re.compile(
    r"""(?P<year>\d{4}) \W? (?P<month>\d\d?) \W? (?P<day>\d\d?)
    (?: [t\ ] (?P<hour>[01]?\d|2[0-4]) :? (?P<minute>[0-5]\d) (?::?\d\d(?:\.\d+)?)? \ ?
        (?: (?P<utc>z|utc)
          | (?P<sign>[+-]) (?P<offset_hours>0?\d|1[0-4]) :? (?P<offset_minutes>[0-5]\d)?
          | -\d\d:\d\d )? $ )?                                           # 20:00-22:00 has no zone
    """,
    re.VERBOSE,
)
UNIX_TIME = re.compile(r"(?P<seconds>[1-4][0-9]{9})([0-9]{3})?(\.[0-9]+)?")  # or milliseconds
EMAIL_DATE = re.compile(r"[\w, ]{8,20} \d\d:\d\d:\d\d (GMT|UTC|[+-]\d{4})")
MOVED_FROM = re.compile(  # "aplazado del 5 de marzo al 13 de mayo" is no range
    rf"""\b (?: aplaza | pospuest | pospon | posterga | reprograma | traslada ) \w*
    \ del\ [^;]{{0,20}}? \b{ANY_MONTH}\b .{{0,20}}? \ (?: al | para\ el ) \b""",
    re.VERBOSE,
)
DATE_AFTER_MAR = re.compile(
    rf"""{PAUSE}? [{MONTH}{MAR}]                                         # "mar, abr 6"
    | {LEAD_IN}? {DAY_NUMBER} (?: {JOINER} [{WEEKDAY}{MAR}]? {DAY_NUMBER} ){{0,31}} [{MONTH}{MAR}]
    """,
    re.VERBOSE,
)


def date_tokens(text: str, times: str, zone: ZoneInfo) -> list[Token]:
    if unix_time := UNIX_TIME.fullmatch(text.strip()):
        text = datetime.fromtimestamp(int(unix_time["seconds"]), zone).isoformat()
    elif re.fullmatch("20[0-9]{6}", text.strip()):  # 20270305, as WordPress's fields keep a day
        text = re.sub("(....)(..)(..)", r"\1-\2-\3", text.strip())
    elif EMAIL_DATE.fullmatch(text):
        with suppress(ValueError, OverflowError):
            text = parsedate_to_datetime(text).isoformat()
    folded = fold(clean(text[:DATE_TEXT_LENGTH]))[:DATE_TEXT_LENGTH]
    folded = MOVED_FROM.sub("nueva", folded)
    tokens = []
    for match in DATE_TOKEN.finditer(folded):
        if match["machine"]:
            tokens += machine_tokens(match[0], times, zone)
        elif match["sale"]:
            tokens.append(Token(OTHER_DATE))
        elif match["day"]:
            tokens += numeric_tokens(match)
        elif match["number"]:
            tokens.append(number_token(match))
        else:
            tokens.append(word_token(match[0]))
    return settle_mar([token for token in tokens if token.kind != SKIPPED])


def machine_tokens(text: str, times: str, zone: ZoneInfo) -> list[Token]:
    """An ISO-like date and time, as a local one. A time in an unknown form is left out."""
    match = MACHINE_PARTS.match(text)
    if not match:
        return [Token(UNKNOWN)]
    try:
        moment = local_moment(match, times, zone)
    except (ValueError, OverflowError):
        return [Token(UNKNOWN)]
    tokens = [Token(DAY_NUMBER, moment.day), Token(MONTH, moment.month), Token(YEAR, moment.year)]
    if match["hour"]:
        dial = Dial.UNTRUSTED if times == "none" else Dial.TWENTY_FOUR
        tokens.append(Token(TIME, Hour(moment.hour * 60 + moment.minute, dial)))
    return tokens


def local_moment(match: re.Match[str], times: str, zone: ZoneInfo) -> datetime:
    """What a machine-readable time means under the source's `times`."""

    def number(part: str) -> int:
        return int(match[part] or 0)

    day = datetime(number("year"), number("month"), number("day"))
    written = day.replace(hour=number("hour") % 24, minute=number("minute"))
    if times == "offset":
        has_zone = bool(match["utc"] or match["sign"])
        is_converted = has_zone and written != day  # a written midnight keeps its written date
    else:
        is_converted = times == "utc" and bool(match["hour"])
    if not is_converted:
        return written
    offset = timedelta(hours=number("offset_hours"), minutes=number("offset_minutes"))
    if match["sign"] == "-":
        offset = -offset
    return written.replace(tzinfo=timezone(offset)).astimezone(zone)


def numeric_tokens(match: re.Match[str]) -> list[Token]:
    month = match["month"] or match["month_alone"]
    tokens = [Token(DAY_NUMBER, int(match["day"])), Token(MONTH, MONTHS.get(month) or int(month))]
    if year := match["year"]:
        century = 2000 if len(year) == 2 else 0
        tokens.append(Token(YEAR, century + int(year)))
    return tokens


def number_token(match: re.Match[str]) -> Token:
    """A small number is a time where something says so, and otherwise a day."""
    number = HOUR_WORDS.get(match["number"]) or int(match["number"])
    before = match.string[: match.start()][-8:]
    has_month = re.match(rf" (de )?{ANY_MONTH}\b", match.string[match.end() :])  # "Hora 1 de mayo"
    is_announced = re.search(r"\b(las|hora:?) $", before) and not has_month
    has_colon = match["colon"] and (match["colon"] != "." or number > 12)
    if match["half"] or match["unit"] or is_announced or has_colon:
        return time_token(match, number)
    if match["number"].isdigit() and not match["colon"]:
        return Token(DAY_NUMBER, number)
    return Token(UNKNOWN)


def time_token(match: re.Match[str], hour: int) -> Token:
    minute = int(match["minute"] or MINUTE_WORDS.get(match["minute_word"], 0))
    half = match["half"]
    if hour > 23 or minute > 59 or (half in ("m", "md") and hour != 12):
        return Token(UNKNOWN)
    minutes = hour * 60 + minute
    if not 1 <= hour <= 12:
        return Token(TIME, Hour(minutes, Dial.TWENTY_FOUR))
    if half:
        start_of_half = 0 if is_morning(hour, half) else NOON
        return Token(TIME, Hour(start_of_half + minutes % NOON, Dial.TWELVE))
    if match["minute"] and len(match["number"]) == 2:  # "08:00" and "10:30"
        return Token(TIME, Hour(minutes, Dial.TWENTY_FOUR))
    return Token(TIME, Hour(minutes, Dial.BARE))


def is_morning(hour: int, half: str) -> bool:
    if half.endswith("noche"):
        return hour % 12 < 5  # "2 de la noche"
    if half.endswith("dia"):
        return 5 < hour < 12  # "11 del día"
    return half.startswith("a") or half.endswith(("manana", "madrugada"))


def word_token(word: str) -> Token:
    if re.fullmatch(r"(19|2\.?0|21)\d\d", word):
        return Token(YEAR, int(word.replace(".", "")))
    if word in ("mediodia", "medio dia", "noon"):
        return Token(TIME, Hour(NOON, Dial.TWENTY_FOUR))
    if word == "medianoche":
        return Token(TIME, Hour(0, Dial.TWENTY_FOUR))
    if word == "mar":
        return Token(MAR)
    if word in MONTHS:
        return Token(MONTH, MONTHS[word])
    if word in WEEKDAYS:
        return Token(WEEKDAY, WEEKDAYS[word])
    if word == "primero":
        return Token(DAY_NUMBER, 1)
    if word.startswith("hasta la"):
        return Token(END)
    for kind, spellings in WORDS_OF_KIND.items():
        if word in spellings:
            return Token(kind)
    return Token(UNKNOWN)


def settle_mar(tokens: Sequence[Token]) -> list[Token]:
    """`Mar` is martes after a whole date ("9 Abr Mar") or before one ("Mar 6 de abril")."""
    settled = list(tokens)
    for position, token in enumerate(tokens):
        if token.kind != MAR:
            continue
        before = kinds_of(settled[:position])
        after = kinds_of(tokens[position + 1 :])
        follows_date = before.endswith((MONTH, MONTH + DAY_NUMBER, MONTH + YEAR))
        leads_date = DATE_AFTER_MAR.match(after) and not before.endswith(DAY_NUMBER)
        if follows_date or leads_date:
            settled[position] = Token(WEEKDAY, WEEKDAYS["martes"])
        else:
            settled[position] = Token(MONTH, MONTHS["marzo"])
    return settled


# -- From tokens to days

DAY_WITH_TIMES = f"{DAY_NUMBER} (?: [{DASH}{PAUSE}{UNTIL}]? {TIME} ){{0,6}}"
DAYS_THEN_MONTH = f"""
    {DAY_WITH_TIMES} {WEEKDAY}?                                          # 5, 8 pm
    (?: {PAUSE}? {JOINER} (?:{WEEKDAY}{PAUSE}?)? {DAY_WITH_TIMES} ){{0,31}}  # y sábado 6, 6 pm
    (?: {LEAD_IN} (?={MONTH}(?!{DAY_NUMBER})) )? {MONTH}                 # de marzo
"""
MONTH_THEN_DAYS = f"""
    {MONTH} {LEAD_IN}? {DAY_NUMBER}                                      # marzo 5
    (?: {PAUSE}? {JOINER} {WEEKDAY}? {DAY_NUMBER} (?!{MONTH}) ){{0,31}}  # y 6
"""
PLAIN_DATE = f"{DAY_NUMBER}{MONTH}{YEAR}?"
WEEKDAY_AFTER = f"""
      {WEEKDAY} (?! [{DASH}{UNTIL}{AND}] {WEEKDAY} )                     # not "viernes y sábados"
        (?! (?:{PLAIN_DATE}{WEEKDAY})* {PLAIN_DATE} (?![{YEAR}{WEEKDAY}]) )  # nor "2/6 jue 3/6"
    | {LEAD_IN} {WEEKDAY} (?! {JOINER}? [{WEEKDAY}{DAY_NUMBER}{MONTH}] ) # nor the next date's
"""
# "Viernes 8 pm, sábado 6 pm", whose first weekday is not the weekday of the date before it
TIMETABLE = f"""
    {LEAD_IN}? {WEEKDAY} [^{DAY_NUMBER}{MONTH}]* {WEEKDAY} {LEAD_IN}? {TIME}
"""
DATE_CLAUSE = re.compile(  # some days that share a month
    f"""(?: ^{YEAR} {LEAD_IN}? )?
    (?P<weekday_before> (?<!{WEEKDAY}[{DASH}{UNTIL}{AND}])               # not "jueves a sábado"
        {WEEKDAY} {LEAD_IN}? )?
    (?: {DAYS_THEN_MONTH} | {MONTH_THEN_DAYS} )
    (?: {LEAD_IN}? {YEAR} )?
    (?(weekday_before) | (?: (?!{TIMETABLE}) (?:{WEEKDAY_AFTER}) )? )
    (?: {PAUSE}? {YEAR} )?
    """,
    re.VERBOSE,
)
RANGE_JOINER = re.compile(
    f"(?: [{DASH}{UNTIL}] {PAUSE}? | {END} {UNKNOWN}? ) (?: {WEEKDAY} {PAUSE}? )? $", re.VERBOSE
)


@dataclass
class Mention:
    """A day that a text names, and where among its tokens."""

    start: int
    end: int
    day: int
    month: int
    year: int | None = None
    weekday: int | None = None


def find_mentions(tokens: Sequence[Token]) -> list[Mention]:
    """The show's days in a text: not a presale's, nor those that a new date replaces."""
    kinds = kinds_of(tokens)
    days: list[Mention] = []
    for clause in DATE_CLAUSE.finditer(kinds):
        for day in read_clause(clause, tokens):
            if days and is_printed_twice(days[-1], day):
                days[-1].end = day.end
                days[-1].year = days[-1].year or day.year
                days[-1].weekday = days[-1].weekday or day.weekday
            else:
                days.append(day)
    if not days:
        return []
    replaced_until = kinds.rfind(NEW_DATE, 0, days[-1].start)
    current = [day for day in days if day.start > replaced_until]
    return [day for day in current if not is_other_date(kinds[: day.start])]


def is_printed_twice(one: Mention, following: Mention) -> bool:
    is_same_day = (one.day, one.month) == (following.day, following.month)
    return is_same_day and one.end == following.start


def is_other_date(kinds_before: str) -> bool:
    last_own_label = max(kinds_before.rfind(SHOWTIME), kinds_before.rfind(NEW_DATE))
    return kinds_before.rfind(OTHER_DATE) > last_own_label


def read_clause(clause: re.Match[str], tokens: Sequence[Token]) -> list[Mention]:
    """The days that share a month, each with the weekday that stands by it."""
    positions = grouped(range(clause.start(), clause.end()), lambda n: tokens[n].kind)
    [month_position] = positions[MONTH]
    month = tokens[month_position].value
    days = [Mention(n, n + 1, tokens[n].value, month) for n in positions[DAY_NUMBER]]
    for position in positions.get(WEEKDAY, []):
        day_beside(position, days).weekday = tokens[position].value
    cross_month_ends(days, month_leads=month_position < days[0].start)
    days[0].start = clause.start()
    if TIME not in kinds_of(tokens[days[-1].end : clause.end()]):
        days[-1].end = clause.end()
    if YEAR in positions:
        days[-1].year = tokens[positions[YEAR][-1]].value
    return days


def day_beside(position: int, days: Sequence[Mention]) -> Mention:
    """The day that a weekday belongs to: the one that it touches, else the next, else the last."""
    for day in days:
        if day.end == position or day.start > position:
            return day
    return days[-1]


def cross_month_ends(days: Sequence[Mention], month_leads: bool) -> None:
    """ "Del 30 al 2 de mayo" starts in April, and "mayo 30 al 2" ends in June."""
    for n in range(1, len(days)):
        if days[n].day >= days[n - 1].day:
            continue
        step = 1 if month_leads else -1
        for day in days[n:] if month_leads else days[:n]:
            day.month = (day.month - 1 + step) % 12 + 1


def range_starts(kinds: str, days: Sequence[Mention]) -> set[int]:
    """Which days open a range: "del 3 al 5", "entre el 3 y el 5", but not "3 - 4 - 5"."""
    gaps = [kinds[day.end : following.start] for day, following in pairwise(days)]
    joined = set()
    for n, gap in enumerate(gaps):
        if RANGE_JOINER.search(gap) or kinds[: days[n].start].endswith(BETWEEN):
            joined.add(n)
    starts = set()
    for n in joined:
        is_in_chain = n - 1 in joined or n + 1 in joined
        if UNTIL in gaps[n] or not is_in_chain:
            starts.add(n)
    return starts


# -- Years

DAYS_BACK = 30  # how far past a date without a year may be,
DAYS_BACK_WITH_WEEKDAY = 366
DAYS_AHEAD = 458  # and how far ahead: fifteen months


def choose_dates(days: Sequence[Mention], ranges: set[int], today: date) -> list[date | None]:
    """Date the last day that is surest of its year, and the others from their neighbours."""

    def sureness(n: int) -> tuple[bool, bool, int]:
        return days[n].year is not None, days[n].weekday is not None, n

    def years_after(n: int) -> int:
        """1 if the next day is in a new year. A list may step back a few months within one."""
        months_back = days[n].month - days[n + 1].month
        return int(months_back > (0 if n in ranges else 3))

    anchor = max(range(len(days)), key=sureness)
    year = days[anchor].year
    years = {anchor: guess_year(days[anchor], today) if year is None else year}
    for n in reversed(range(anchor)):
        years[n] = days[n].year or years[n + 1] - years_after(n)
    for n in range(anchor + 1, len(days)):
        years[n] = days[n].year or years[n - 1] + years_after(n - 1)
    return [date_in(years[n], day, must_fit_weekday=year is None) for n, day in enumerate(days)]


def guess_year(mention: Mention, today: date) -> int:
    """The first year in which a day is neither long past nor far off. 0 if there is none."""
    earliest = today - timedelta(DAYS_BACK_WITH_WEEKDAY if mention.weekday else DAYS_BACK)
    latest = today + timedelta(DAYS_AHEAD)
    for year in range(earliest.year, latest.year + 1):
        day = date_in(year, mention, must_fit_weekday=True)
        if day and earliest <= day <= latest:
            return year
    return 0


def date_in(year: int, mention: Mention, must_fit_weekday: bool) -> date | None:
    if not 1900 <= year < 2200:
        return None
    try:
        day = date(year, mention.month, mention.day)
    except ValueError:
        return None
    if must_fit_weekday and differ(mention.weekday, day.isoweekday()):
        return None
    return day


# -- Times

UNLABELLED = ""


def with_halves(tokens: Sequence[Token]) -> dict[int, Hour]:
    """The times by position. In "de 7 a 9 pm" the first takes its half of the day from the next."""
    hours = {n: token.value for n, token in enumerate(tokens) if token.kind == TIME}
    pairs = re.finditer(f"(?=[{DAY_NUMBER}{TIME}]{JOINER}{TIME})", kinds_of(tokens))
    for position in reversed([pair.start() for pair in pairs]):
        hour = hours.get(position) or Hour(tokens[position].value * 60, Dial.BARE)
        later = hours[position + 2]
        is_open = hour.dial in (Dial.BARE, Dial.TWENTY_FOUR) and 60 <= hour.minutes < 13 * 60
        if is_open and later.dial is Dial.TWELVE:
            earlier_by = (later.minutes - hour.minutes) % NOON
            hours[position] = Hour((later.minutes - earlier_by) % (2 * NOON), Dial.TWELVE)
    return hours


class WrittenTime(NamedTuple):
    """A time, and what the words beside it say of it."""

    hour: Hour
    label: str  # "puertas 7 pm"
    is_end: bool  # the second in "de 7 a 9 pm"
    continues_list: bool  # the second in "5 pm y 8 pm"


def written_times(tokens: Sequence[Token]) -> Iterator[WrittenTime]:
    kinds = kinds_of(tokens)
    times_and_labels = re.sub(f"[^{TIME}{DOORS}{SHOWTIME}]", "", kinds)
    labels_follow = re.fullmatch(f"{TIME}.*[{DOORS}{SHOWTIME}]", times_and_labels)  # "8 pm show"
    previous = -1
    for position, hour in sorted(with_halves(tokens).items()):
        before = kinds[previous + 1 : position]
        after = kinds[position + 1 :].split(TIME)[0]
        joiner = before if previous >= 0 else ""
        closes_between = previous > 0 and kinds[previous - 1] == BETWEEN  # "entre 7 y 9 pm"
        is_end = joiner in (DASH, UNTIL) or closes_between
        continues_list = joiner in (AND, PAUSE, PAUSE + AND) and not is_end
        yield WrittenTime(
            hour, label_in(after if labels_follow else before), is_end, continues_list
        )
        previous = position


def find_hours(tokens: Sequence[Token]) -> list[Hour]:
    """The starting times in a stretch of tokens: the show's, else unlabelled, else the doors'."""
    by_label: defaultdict[str, list[Hour]] = defaultdict(list)
    label = UNLABELLED
    for written in written_times(tokens):
        if written.label or not written.continues_list:  # a list keeps its first time's label
            label = written.label
        if written.is_end and not label:
            continue
        if written.continues_list or not by_label[label]:  # only a label's first list counts
            by_label[label].append(written.hour)
    return by_label[SHOWTIME] or by_label[UNLABELLED] or by_label[DOORS]


def label_in(kinds: str) -> str:
    for label in (END, DOORS, SHOWTIME):
        if label in kinds:
            return label
    return UNLABELLED


def hours_by_day(tokens: Sequence[Token], days: Sequence[Mention]) -> list[list[Hour]]:
    """The times that stand by each day: after it, unless the text puts times before dates."""

    def hours_between(start: int, end: int) -> list[Hour]:
        own_kinds = kinds[start:end].split(OTHER_DATE)[0]
        return find_hours(tokens[start : start + len(own_kinds)])

    kinds = kinds_of(tokens)
    ends = [day.start for day in days[1:]] + [len(tokens)]
    following = [hours_between(day.end, end) for day, end in zip(days, ends, strict=True)]
    after_replaced_dates = kinds.rfind(MONTH, 0, days[0].start) + 1
    leading = hours_between(after_replaced_dates, days[0].start)
    if leading and not following[-1]:
        return [leading] + [hours or leading for hours in following[:-1]]
    return following


NAMED_DAYS = re.compile(  # "1 de mayo", "sábado 2", "jueves a sábado", but not "sábado 5 y 8 pm"
    f"""(?: (?:{DAY_NUMBER}{JOINER})* {DAY_NUMBER} {MONTH} | {MONTH} {DAY_NUMBER} | {WEEKDAY} )
    (?: {JOINER}? (?: [{WEEKDAY}{MONTH}{YEAR}] | {DAY_NUMBER} (?![{AND}{UNTIL}]{TIME}) ) )*""",
    re.VERBOSE,
)


def hours_on(day: date, tokens: Sequence[Token]) -> list[Hour]:
    """The times in some tokens that are for `day`. A time that names its day belongs to it."""
    spans = [match.span() for match in NAMED_DAYS.finditer(kinds_of(tokens))]
    labels = [Mention(start, end, day=0, month=0) for start, end in spans]
    hours = hours_by_day(tokens, labels) if labels else []
    if not any(hours):
        return find_hours(tokens)
    for label, own_hours in zip(labels, hours, strict=True):
        if own_hours and names_day(tokens[label.start : label.end], day):
            return own_hours
    return []


def names_day(tokens: Sequence[Token], day: date) -> bool:
    kinds = kinds_of(tokens)
    kind = DAY_NUMBER if DAY_NUMBER in kinds else WEEKDAY
    number = day.day if kind == DAY_NUMBER else day.isoweekday()
    named = [token.value for token in tokens if token.kind == kind]
    months = [token.value for token in tokens if token.kind == MONTH]
    if months and day.month not in months:
        return False
    if len(named) == 2 and (UNTIL in kinds or DASH in kinds):
        return bool(named[0] <= number <= named[1])
    return number in named


# -- From days to shows

RELATIVE_DAY = re.compile(r"\W*(?:(?:hoy|esta noche)|(?P<tomorrow>manana))\b")
NEW_DATE_NOTICE = re.compile(rf"\b(nueva|reprogramad[oa]|ahora|para el)\b.*(\d|\b{ANY_MONTH}\b)")


class Day(NamedTuple):
    """A day that a text names, or a range."""

    start: date
    hours: list[Hour]  # those that stand by it
    end: date | None = None
    closing_hours: list[Hour] = []

    def last_day(self) -> date | None:
        """Its end, unless that is only the morning after."""
        if not self.end or self.end <= self.start:
            return None
        if self.end - self.start > timedelta(days=1) or not self.closing_hours:
            return self.end
        closing = self.closing_hours[0].minutes
        is_evening = bool(self.hours) and self.hours[0].minutes >= AFTERNOON
        return None if closing < DAWN or (is_evening and closing <= NOON) else self.end


def read_dates(text: str, today: date, zone: ZoneInfo, times: str, hour: str = "") -> list[Show]:
    """One show for each listed day and sitting, or for a range. `hour` is a field for the time."""
    tokens = date_tokens(text, times, zone)
    mentions = find_mentions(tokens)
    if not mentions and (relative := RELATIVE_DAY.match(fold(text))):
        meant = today + timedelta(days=1 if relative["tomorrow"] else 0)
        return read_dates(f"{meant} , {fold(text)[relative.end() :]}", today, zone, times, hour)
    if not mentions or re.search(f"(?<!{TIME}){UNTIL}$", kinds_of(tokens[: mentions[0].start])):
        return []  # "hasta el 5 de marzo" does not say when it starts
    is_year_guessed = not any(mention.year or mention.weekday for mention in mentions)
    days = read_days(tokens, mentions, today)
    time_field = date_tokens(hour, times, zone) if hour else []
    shows = []
    for day, own_hours in zip(days, shared_hours(days, tokens[mentions[-1].end :]), strict=True):
        if own_hours is None:
            continue
        end = day.last_day()
        clocks = clock_times(hours_on(day.start, time_field)) or clock_times(own_hours)
        for clock in clocks or [None]:
            shows.append(Show(str(day.start), clock, str(end) if end else None, is_year_guessed))
    return list(unique(shows))


def read_days(tokens: Sequence[Token], mentions: Sequence[Mention], today: date) -> list[Day]:
    ranges = range_starts(kinds_of(tokens), mentions)
    dates = choose_dates(mentions, ranges, today)
    hours = hours_by_day(tokens, mentions)
    days = []
    for n, start in enumerate(dates):
        if start and n in ranges:
            days.append(Day(start, hours[n], dates[n + 1], hours[n + 1]))
        elif start and n - 1 not in ranges:
            days.append(Day(start, hours[n]))
    return days


def shared_hours(days: Sequence[Day], tail: Sequence[Token]) -> Iterator[list[Hour] | None]:
    """Each day's times: in "5 y 6 de marzo, 8 pm" they are for both.

    None for a day that is named again with times of its own. `tail` follows the last date.
    """
    tail_kinds = kinds_of(tail)
    is_timetable = (
        re.search(f"{WEEKDAY}.*{TIME}", tail_kinds) and DAY_NUMBER + MONTH not in tail_kinds
    )
    for n, day in enumerate(days):
        later = days[n + 1 :]
        if is_timetable and not any(one.hours for one in days[n:-1]):
            yield hours_on(day.start, tail)
        elif day.hours or (day.end and ends_overnight(day)):
            yield day.hours
        elif any(one.start == day.start and one.hours for one in later):
            yield None
        else:
            yield day.closing_hours or next_hours(later, listed=days[: n + 1])


def next_hours(later: Sequence[Day], listed: Sequence[Day]) -> list[Hour]:
    """The first times after a day, unless they come after a listed day is named again."""
    for day in later:
        if day.start in [one.start for one in listed]:
            break
        if day.hours or day.closing_hours:
            return day.hours or day.closing_hours
    return []


def ends_overnight(day: Day) -> bool:
    return bool(day.closing_hours) and day.closing_hours[0].minutes < DAWN


def clock_times(hours: Iterable[Hour]) -> Sequence[str | None]:
    return unique(hour.text() for hour in hours)


# == Titles and places

# -- PULEP codes

PULEP_LABEL = re.compile(r"p\.?\s*+u\.?\s*+l\.?\s*+e\.?\s*+p")
PULEP = re.compile(
    rf"""\b {PULEP_LABEL.pattern} \b
    (?> (?: [\W_º] | (?:c[oó]digo|cod|n[uú]mero|nro|no?|del?|evento|es)\b ){{0,12}} )
    (?P<letters> [a-z]{{3}} ) [ .-]{{0,3}} (?P<digits> [0-9]{{3}} ) (?!\w)""",
    re.VERBOSE,
)


def read_pulep(text: str) -> str | None:
    """The one labelled code in a text. With two, either could be another show's."""
    text = text.lower()
    label = PULEP_LABEL.search(text)
    if not label:
        return None
    from_label = clean(text[max(0, label.start() - 1) :])
    codes = {match["letters"] + match["digits"] for match in PULEP.finditer(from_label)}
    return codes.pop().upper() if len(codes) == 1 else None


# -- Status

CANCELLED = r"cancelad[oa]s?|cancell?ed"
POSTPONED = r"aplazad[oa]s?|pospuest[oa]s?|postergad[oa]s?|suspendid[oa]s?|postponed"
SOLD_OUT = r"agotad[oa]s?|sold[ -]?out"
BAD_NEWS = f"{CANCELLED}|{POSTPONED}|{SOLD_OUT}"
STATUS_WORDS = {  # the gravest first
    "cancelled": CANCELLED,
    "postponed": POSTPONED,
    "sold_out": SOLD_OUT,
    "scheduled": r"comprar?|(?<!no )disponibles?",
}
ANY_STATUS = re.compile(rf"\b({'|'.join(STATUS_WORDS.values())})\b", re.IGNORECASE)
CALLED_OFF = ("cancelled", "postponed")
PARTIAL_STATUS = re.compile(r"preventa|etapa|localidad |palco|\bvip\b|\bcasi\b|en caso|\bsi el\b")


def read_status(label: str) -> str | None:
    """The status in a field that is meant for one. Data may have SOLD_OUT or EventCancelled."""
    label = fold(re.sub("_|(?<=[a-z])(?=[A-Z])", " ", label))
    if PARTIAL_STATUS.search(label):
        return None
    said = []
    for status, pattern in STATUS_WORDS.items():
        if re.search(rf"\b({pattern})\b", label):
            said.append(status)
    return agreed_status(said)


def gravest(statuses: Iterable[str | None]) -> str | None:
    return min(unique(statuses), key=list(STATUS_WORDS).index, default=None)


def agreed_status(statuses: Collection[str | None]) -> str | None:
    """The gravest, but a show is not sold out while someone still sells it."""
    status = gravest(statuses)
    if status == "sold_out" and "scheduled" in statuses:
        return "scheduled"
    return status


def date_field_status(text: str, shows: Sequence[Show]) -> str | None:
    """A notice beside a date counts if it can only be about that date."""
    folded = fold(text)
    has_new_date = NEW_DATE_NOTICE.search(folded) or MOVED_FROM.search(folded)
    if has_new_date or not re.search(BAD_NEWS, folded):
        return None
    status = read_status(text)
    about = shows if status == "sold_out" else {show.date for show in shows}
    return status if len(about) <= 1 else None


# -- Places

AREAS = [  # the venues of a metropolitan area are often sold under its first city
    "Bogotá, Cota, Chía, Cajicá, Sopó, Tocancipá, Soacha, La Calera, Mosquera, Funza",
    "Medellín, Sabaneta, Envigado, Itagüí, Bello, La Estrella, Rionegro",
    "Pereira, Dosquebradas",
    "Cali, Yumbo, Palmira, Jamundí",
    "Barranquilla, Puerto Colombia",
    "Manizales, Villamaría",
    "Bucaramanga, Floridablanca, Girón, Piedecuesta",
    "Cúcuta, Los Patios",
]
OTHER_CITIES = """Cartagena, Armenia, Ibagué, Ipiales, Neiva, Pasto, Popayán, Tunja, Villavicencio,
    Montería, Santa Marta, Valledupar, Sincelejo, Riohacha, Quibdó, Yopal, Buenaventura,
    Barrancabermeja, Villa de Leyva, Zipaquirá, Mompox, Tuluá, Buga, Girardot, Duitama, Sogamoso,
    Paipa"""


class City(NamedTuple):
    name: str
    area: str


def known_cities() -> dict[str, City]:
    cities = {}
    for area in AREAS + clean(OTHER_CITIES).split(", "):
        names = area.split(", ")
        for name in names:
            cities[fold(name)] = City(name, area=names[0])
    return cities


CITIES = known_cities()  # by folded name
CITY = (
    r"(?:santa ?fe de |santiago de |san jose de |san juan de )?"
    rf"({'|'.join(CITIES)})"
    r"(?: de indias|,? ?d\.? ?c\b\.?)?"
)
COUNTRIES = (
    "alemania|argentina|australia|austria|belgica|bolivia|brasil|canada|chile|china|corea"
    "|corea del sur|costa rica|cuba|dinamarca|ecuador|el salvador|espana|estados unidos|finlandia"
    "|francia|grecia|guatemala|honduras|hungria|india|inglaterra|irlanda|israel|italia|japon|mexico"
    "|nicaragua|noruega|paises bajos|panama|paraguay|peru|polonia|portugal|puerto rico|reino unido"
    "|republica checa|republica dominicana|rusia|suecia|suiza|ucrania|uruguay|venezuela"
    r"|usa|ee\.? ?uu\.?|spain|united states"
)
FOREIGN_CITIES = (
    "buenos aires|caracas|cdmx|ciudad de mexico|ciudad de panama|guayaquil|lima|londres|miami"
    "|new york|nueva york|orlando|quito|santiago de chile|sao paulo"
)
HALL_WORDS = words("""teatro sala salon auditorio estadio coliseo arena parque plaza centro club bar
    biblioteca museo catedral capilla iglesia pabellon carpa foyer terraza escenario planetario""")
CAR_PARKS = words("parqueadero parqueaderos estacionamiento parking")
ONLINE_WORDS = words("""
    online virtual streaming livestream transmision youtube facebook instagram twitch zoom meet
    teams""")
BESIDE_ONLINE = words("""
    evento event concierto show plataforma modalidad reunion canal via solo live vivo google
    microsoft""")
CONNECTORS = words("a al and con de del e el en la las los of para por the un una x y")
STREET = r"\W(?:calle|cll?|carrera|cra|kr|av|avenida|auto|autopista|km|diagonal|transversal)"
STREET += r"(?![a-z])\D{0,12}\d.*"
UNSAID = r"(\w+ )?por (confirmar|definir|anunciar)|tb[adc]|n/?a|null|undefined|colombia|\W*"
NO_VENUE = rf"{CITY}(, ?\w+)?|{UNSAID}|https?://\S+"


def read_city(text: str | None, lead: str = "^|[,(|/] ?|[-–] ") -> str | None:
    """A known city that stands by itself in a text, after `lead`, in its usual spelling."""
    if not text:
        return None
    alone = rf"(?:{lead}){CITY}(?= ?(?:[-–,(|/).]|20\d\d$|colombia$|$))"
    names = re.findall(alone, fold(text))
    return CITIES[names[-1]].name if names else None


def area_name(city: str | None) -> str | None:
    """The first city of its metropolitan area, else the city itself."""
    known = CITIES.get(fold(city or ""))
    return known.area if known else city


def area_of(city: str | None) -> str | None:
    """What the cities of one area have in common, however they are spelled."""
    return fold(area_name(city) or "") or None


@lru_cache(maxsize=4096)
def venue_terms(name: str | None) -> tuple[str, ...]:
    """A venue's name without the street address and the city that sellers append to it."""
    bare = re.sub(STREET, "", fold(name or ""))
    bare = re.sub(rf"\W{CITY}(?:[ ,]{{1,2}}colombia)?\W{{0,3}}$", "", bare)
    return tuple(term for term in terms(bare) if term not in CONNECTORS)


def venue_keys(name: str) -> tuple[str, ...]:
    """The same for a venue's name however it is spaced, and in any word order."""
    name_terms = venue_terms(name)
    return unique(["".join(name_terms), " ".join(sorted(name_terms))])


def find_venue(
    text: str | None, city: str | None, venues: Mapping[str, Sequence[Venue]]
) -> Venue | None:
    """The known venue that a text names, whole or in one of its parts. Not a namesake elsewhere."""

    def called(name: str) -> Venue | None:
        namesakes = chain(*(venues.get(key, ()) for key in venue_keys(name)))
        fitting = [one for one in namesakes if not differ(area_of(city), area_of(one.city))]
        areas = {area_of(one.city) for one in fitting}
        return first(fitting) if city or len(areas) == 1 else None

    if not text or not venues:
        return None
    if whole := called(text):
        return whole
    named = {}
    for part in re.split(r" [-–—] ?|[-–—] |[,|()\[\]]", text):
        if venue := called(part):
            named[venue.name] = venue
        elif (HALL_WORDS | CAR_PARKS).intersection(terms(part)):
            return None
    return first(named.values()) if len(named) == 1 else None


def is_online(place: str) -> bool:
    """ "Transmisión por YouTube" and a link to Zoom are. "Sala Ceiba y online" is not."""
    if link := re.fullmatch(r"https?://([^/\s]+)\S*", place):
        return not ONLINE_WORDS.isdisjoint(link[1].split("."))
    telling = set(terms(fold(place).replace("en linea", "online"))) - CONNECTORS - BESIDE_ONLINE
    return bool(telling) and telling <= ONLINE_WORDS


def ends_abroad(place: str) -> bool:
    """ "Cartagena, España" does. "Plaza España" does not."""
    return bool(re.search(rf"(?:, ?| [-–] |\()(?:{COUNTRIES}|{FOREIGN_CITIES})[).]?$", fold(place)))


# -- Titles: what their words are

FILLER = CONNECTORS | words("""
    concierto conciertos concert vivo live tour gira world mundial latam latinoamerica colombia
    presenta presentan llega regresa boletas entradas invitados invitado especiales show evento""")
GENRES = frozenset(WEEKDAYS) | words("""
    festival fest feria fiesta fiestas noche noches gala ciclo temporada serie gran super musica
    musical recital apertura inaugural clausura cierre aniversario anos edicion vol dia dias
    navidad navideno navidenos navidena novena halloween carnaval rumba parranda serenata viejoteca
    acustico sinfonico sinfonica filarmonica filarmonico clasicos jazz salsa rock pop metal tango
    boleros bolero vallenato reggaeton plancha electronica blues cumbia rap flamenco gospel opera
    zarzuela ballet sinfonia requiem obra teatro experience experiencia party sessions sesiones
    folclor techno trance reggae merengue bachata champeta ranchera rancheras
    candlelight karaoke cumpleanos lanzamiento encuentro verano amor amistad ano madres abono
    combo vip taller funcion vs ft feat""")
TRIBUTE = words("tributo homenaje tribute homage imitador homenajea")
ENSEMBLES = words("""
    orquesta orchestra orchester orchestre philharmoniker philharmonic filarmonica filarmonia
    sinfonica camerata banda band coro choir duo dueto trio cuarteto quinteto sexteto septeto
    octeto quartet quintet ensamble ensemble grupo conjunto sonora""")
COMMON = GENRES | TRIBUTE | ENSEMBLES | {"coral"}
COMPOSERS = words("""
    bach bartok beethoven berlioz bizet brahms bruckner chaikovski chopin debussy donizetti dvorak
    gershwin ghibli haendel handel haydn liszt mahler mendelssohn monteverdi morricone mozart orff
    paganini piazzolla prokofiev puccini rachmaninoff rachmaninov ravel rossini schubert schumann
    shostakovich sibelius strauss stravinski stravinsky tchaikovsky verdi vivaldi wagner zimmer""")
FRANCHISES = re.compile(  # whose music is played "en concierto" by someone else
    r"\b(disney|pixar|marvel|harry potter|star wars|senor de los anillos|game of thrones|anime"
    r"|dragon ball|caballeros del zodiaco|final fantasy|zelda|videojuegos|paw patrol|peppa pig"
    r"|los [6-9]0'?s?)\b"
)
OCCASIONS = words("""
    mejor mejores exitos canciones recordando historia leyenda leyendas legado voces llamo sonidos
    ritmos velada tarde especial estreno version programa ensayo audicion muestra concurso premios
    conferencia conversatorio charla clase clases curso cine danza sonoras vacaciones despedida
    preventa gratis entrada libre general hecho hecha""")
STAGE_WORKS = words("opera zarzuela ballet musical obra opereta oratorio")
MEMORIALS = words("""
    legado leyenda historia recordando centenario memoria memoriam vive eterno eterna siempre
    experience candlelight sinfonico filarmonico""")
INSTRUMENTS = """piano violin viola violonchelo chelo cello contrabajo guitarra bandola tiple cuatro
    arpa flauta oboe clarinete fagot saxofon trompeta trombon corno tuba percusion marimba bateria
    organo clavecin acordeon bandoneon laud voz canto soprano mezzosoprano contralto tenor
    contratenor baritono bajo pianista violinista guitarrista cantante director directora""".split()
GIVEN_NAMES = words("""
    adrian adriana alberto alejandra alejandro alejo alex alfonso alfredo alicia alvaro amparo ana
    andrea andres angela antonio armando arturo beatriz bernardo camila camilo carla carlos carolina
    catalina cecilia cesar christian clara claudia cristian cristina daniel daniela dario david
    diana diego edgar edson eduardo elena eliana elkin emilio enrique ernesto esteban fabian fabio
    federico felipe fernanda fernando francisco fredy gabriel gabriela german gerardo gilberto
    gloria gonzalo guillermo gustavo hector helena hernan hernando hugo ignacio isabel ismael ivan
    jaime jairo javier jessica jhon jhonny jimena joan joaquin john johnny jon jonathan jordi jorge
    jose juan juana julian juliana julieta julio laura leonardo lina lorena lucas lucia luis luisa
    manuel manuela marcela marco marcos margarita maria mariana mario marta martha martin mateo
    mauricio miguel monica natalia nelson nestor nicolas omar orlando oscar pablo paola patricia
    paula pedro rafael ramon raul ricardo roberto rodolfo rodrigo ruben samuel sandra santiago sara
    sebastian sergio silvana silvia silvio simon sofia susana tatiana teresa tomas valentina
    valeria vicente victor victoria william wilson ximena yeison""")
ORDINALS = words("primer primera segundo segunda tercer tercera matine ii iii iv")
ADD_ON = re.compile(
    r"(?:^|[|:(] ?| [-–] )(?:servicio de |cupo de |reserva de )?(?:parqueaderos?|parqueo|parking"
    r"|estacionamientos?|transporte|tren turistico|upgrade|meet (?:&|and) greet|fast pass"
    r"|merch(?:andising)?|(?:bono|tarjeta) (?:de )?regalo|gift card|lockers?|guardarropa"
    r"|recarga cashless|seguro de boletas?|no incluye (?:la )?(?:entrada|boleta|ingreso))\b"
)
TEST_RECORD = re.compile(r"\b(evento de pruebas?|test event|no comprar|no publicar)\b|\[test\]")
NO_ONE = re.compile(  # what stands where an artist has yet to be named
    r"""organi[sz]ation | performer | amigos | friends | proximamente | boletas,\ .*
    | n/?a | tb[adc] | null | undefined | \W*
    | (.*\ )? por\ (confirmar|definir|anunciar|revelar)
    | ( (artistas?|artists|varios|various|bandas?|djs?|grandes|otros|muchos|invitad[oa]s?|sorpresas?
        |especial(es)?|secret[oa]s?|locales|residentes?|special|surprise|guests?|teloneros?|set
        |un|y|mas)
        \b\ ? )+""",
    re.VERBOSE,
)


# -- Titles: cutting one into parts


class Kind(Enum):
    NAME = auto()  # of an act or of a show: its neighbours may tell which
    NUMBERING = auto()  # "02 - "
    TOUR = auto()  # "Gira Ceniza", "10 años"
    APPEARS = auto()  # "en concierto", "llega al Teatro Colón", "presenta su disco"
    INTRODUCES = auto()  # "con", "presenta a", "Solista"
    COUNTRY = auto()
    INSTRUMENT = auto()
    CITY = auto()
    YEAR = auto()
    DATE = auto()
    SALE_PHASE = auto()
    NOTICE = auto()
    ONLINE = auto()
    OTHER = auto()


class Part(NamedTuple):
    kind: Kind
    lead: str  # the separator before it
    written: str  # with its brackets

    @property
    def text(self) -> str:
        return self.written.strip(WRAPPERS)


WRAPPERS = " ()[]*¡!"
PRINTED_DATE = (
    rf"(?:(?:{'|'.join(WEEKDAYS)}),? )?"
    rf"(?:\d\d?(?:(?:, | y | al |-)\d\d?)* (?:de )?{ANY_MONTH}|{ANY_MONTH} \d\d?)\b\.?"
    r"(?:,? (?:del? )?20\d\d)?|\d\d?[./]\d\d?[./]\d{2,4}|\d\d?(?::\d\d)? ?[ap]\.? ?m\b\.?"
)
SALE_PHASE = (
    r"(?:nueva|primera|segunda|tercera|cuarta|ultima|unica|\d(?:da|ra|a)) fecha|nueva funcion"
    r"|(?:fecha|funcion) (?:adicional|extra|unica)|venta general|preventa\b.*|(?:etapa|fase) \d"
    r"|early bird|ultimas (?:boletas|entradas)"
)
STATUS_NOTICE = (
    rf"(?:(?:evento|concierto|show|funcion|fecha|boleteria|boletas|entradas) )?(?:{BAD_NEWS})"
)
MOVE_NOTICE = (
    r"(?:se (?:traslada|muda)|trasladad[oa])\b.*"
    r"|(?:cambi[oa] de|nuev[oa]) (?:lugar|sede|escenario|recinto|venue|sala|locacion|teatro)\b.*"
)
LABEL_NOTICE = r"(?:reprogramad[oa]|pulep)\b.*"
NATIONALITY = rf"(?:colombia|{COUNTRIES})(?:(?: ?[/,-]| y )[\w /,-]+)?"
INSTRUMENT = rf"(?:{'|'.join(INSTRUMENTS)})"
WHOLE_PARTS = {  # what a part is, if it is all this
    Kind.NOTICE: rf"{STATUS_NOTICE}(?: (?:por|hasta) .*)?|{MOVE_NOTICE}|{LABEL_NOTICE}",
    Kind.ONLINE: r"(?:(?:evento|concierto|funcion) )?(?:online|en linea|virtual|streaming)",
    Kind.SALE_PHASE: SALE_PHASE,
    Kind.DATE: rf"(?:{PRINTED_DATE})(?:,? (?:{PRINTED_DATE}))?",
    Kind.CITY: rf"{CITY}(?:,? colombia| 20\d\d)?",
    Kind.COUNTRY: NATIONALITY,
    Kind.INSTRUMENT: rf"{INSTRUMENT}(?: y {INSTRUMENT})?",
    Kind.YEAR: r"20\d\d",
    Kind.APPEARS: r"en (?:concierto|vivo)|live(?: in concert)?",
    Kind.INTRODUCES: r"(?:directora?|direccion|solistas?)(?: titular| invitad[oa]| musical)?",
}
LAST_WORDS = {  # what a part's ending is, if it is this
    Kind.NOTICE: rf"{MOVE_NOTICE}|pulep\W*\w+",
    Kind.SALE_PHASE: SALE_PHASE,
    Kind.DATE: rf"(?<!del )(?<!de )(?:{PRINTED_DATE})",
    Kind.CITY: rf"en {CITY}(?: 20\d\d)?",
    Kind.YEAR: r"20\d\d",
    Kind.APPEARS: r"(?:acustico )?en (?:concierto|vivo|colombia)|acustico|live in concert",
    Kind.OTHER: rf"(?<! de )(?<! del )(?<! en )(?<! a ){CITY}|presentan?",
}
ENDINGS = {
    kind: re.compile(rf"(?<=[^\s,])(?P<gap>,? )(?:{pattern})!?$")
    for kind, pattern in LAST_WORDS.items()
}
AFTER_COMMA = (
    rf"(?:{INSTRUMENT}|colombia|{COUNTRIES}|{CITY}|{PRINTED_DATE})(?:[.,:]| [-–y|] | \(|$)"
)
SEPARATOR = re.compile(
    r" ?[|•·] ?| [-–—]+ ?|[-–—]+ | // "
    rf"| [/@li] (?={CITY}$)"  # a letter may be typed for a bar
    r"|(?<=^\d)\. |(?<=^\d\d)\. "  # after numbering
    r"| ?:(?!\d\d) ?"  # not in a time
    r"|(?<=\w{4})\.(?: |$)"  # not after an abbreviation
    r"| ?(?=[(\[])|(?<=[)\]]),? ?"  # brackets stay with their part
    rf"|, (?={AFTER_COMMA})"  # another comma may stand between acts
)
CALLED_OFF_FIRST = re.compile(r"(cancelad|aplazad|pospuest)[oa] (?!(por|en|de|y) )")
APPEARING = re.compile(
    r"(?P<gap> )(?:(?:llegan?|regresan?|vuelven?) (?:al?|con) |en (?:concierto|vivo) "
    rf"|en (?:el |la )?(?:{'|'.join(HALL_WORDS)})\b"
    r"|(?:presentan?|lanzan?|celebran?) (?:sus? |['\"‘“«]))"
)


def title_parts(title: str, venue: str = "") -> tuple[Part, ...]:
    """A title is cut once for all its uses: its venue can only matter after an "en"."""
    return cut_title(title, venue if " en " in fold_in_place(title) else "")


@lru_cache(maxsize=65_536)
def cut_title(title: str, venue: str) -> tuple[Part, ...]:
    """Cut a title at its separators, then each piece at the phrases in it."""
    parts: list[Part] = []
    for piece in title_pieces(title):
        kind = kind_of_piece(piece, parts)
        if kind is Kind.NAME:
            parts += split_piece(piece, venue, has_case=not title.isupper())
        else:
            parts.append(piece._replace(kind=kind))
    return tuple(parts)


def fold_in_place(text: str) -> str:
    """Folded, and of the same length, so that a match can be cut from the text itself."""
    if text.isascii():
        return text.lower()
    return "".join(fold(letter)[:1] or " " for letter in text)


def title_pieces(title: str) -> Iterator[Part]:
    lead = ""
    start = 0
    for separator in SEPARATOR.finditer(fold_in_place(title)):
        if written := title[start : separator.start()]:
            yield Part(Kind.NAME, lead, written)
            lead = ""
        lead += title[separator.start() : separator.end()]
        start = separator.end()
    if title[start:]:
        yield Part(Kind.NAME, lead, title[start:])


def kind_of_piece(piece: Part, before: Sequence[Part]) -> Kind:
    folded = fold(piece.text)
    if not before and re.fullmatch(r"0\d\d?|\d\d?", folded):
        return Kind.NUMBERING
    if before and ":" in piece.lead and re.match(f"{MOVE_NOTICE}|pulep", fold(before[-1].text)):
        return Kind.NOTICE  # "Nuevo lugar: Sala Ceiba"
    if before and before[-1].kind is Kind.COUNTRY and piece.lead.startswith(","):
        return Kind.INSTRUMENT  # "(Perú), cuarteto de cuerdas"
    for kind, pattern in WHOLE_PARTS.items():
        if re.fullmatch(pattern, folded):
            return kind
    return Kind.OTHER if piece.written.startswith(("(", "[")) else Kind.NAME


def split_at(part: Part, match: re.Match[str], kinds: tuple[Kind, Kind]) -> tuple[Part, Part]:
    """The part before and after the gap that a match names."""
    start, end = match.span("gap")
    return (
        Part(kinds[0], part.lead, part.written[:start]),
        Part(kinds[1], part.written[start:end], part.written[end:]),
    )


def split_piece(piece: Part, venue: str, has_case: bool) -> list[Part]:
    """A piece as its opening words, the phrases at its heart, and its endings."""
    openings = []
    endings: list[Part] = []
    while opening := find_opening(piece, has_case):
        label, piece = opening
        openings.append(label)
    while ending := find_ending(piece, has_case):
        piece, label = ending
        endings.insert(0, label)
    return [*openings, *split_phrases(piece, venue), *endings]


def find_opening(piece: Part, has_case: bool) -> tuple[Part, Part] | None:
    folded = fold_in_place(piece.written)
    match = re.match(r"(?:boletas|entradas)(?: para)?(?P<gap> )(?!(?:de|del|y|al?) )\w", folded)
    if match:
        return split_at(piece, match, (Kind.SALE_PHASE, Kind.NAME))
    match = re.match(rf"[¡*]*{STATUS_NOTICE}[!*/]*(?P<gap> )\S", folded)
    if not match:
        return None
    is_no_name = CALLED_OFF_FIRST.match(folded)  # "CANCELADO LUNA BRAVA"
    if is_no_name or stands_out(piece.written[: match.end("gap")], has_case):
        return split_at(piece, match, (Kind.NOTICE, Kind.NAME))
    return None


def find_ending(piece: Part, has_case: bool) -> tuple[Part, Part] | None:
    folded = fold_in_place(piece.written)
    match = re.search(rf"(?<=\S)(?P<gap> )[¡*/ ]*{STATUS_NOTICE}[!*]*$", folded)
    if match and stands_out(piece.written[match.start() :], has_case):
        return split_at(piece, match, (Kind.NAME, Kind.NOTICE))
    for kind, ending in ENDINGS.items():
        if match := ending.search(folded):
            return split_at(piece, match, (Kind.NAME, kind))
    return None


def stands_out(notice: str, has_case: bool) -> bool:
    """By its signs, its capitals or its noun. In "Amor cancelado" the word is part of a name."""
    has_noun = re.search(r"(?i)(evento|concierto|boleter[ií]a|boletas|entradas) ", notice)
    has_signs = re.search("[¡!*/]", notice)
    return bool(has_noun or has_signs) or (has_case and notice.isupper())


def split_phrases(piece: Part, venue: str) -> list[Part]:
    """ "X llega a Cali", "Noche de jazz con X", "X Tour Ceniza"."""
    folded = fold_in_place(piece.written)
    is_tribute = bool(TRIBUTE.intersection(terms(folded)))
    introduces = "por|con" if is_tribute else "con|presentan?(?: a)?"
    if match := APPEARING.search(folded) or at_own_hall(folded, venue):
        subject, rest = split_at(piece, match, (Kind.NAME, Kind.APPEARS))
        return [*split_phrases(subject, venue), rest]
    match = re.search(rf"(?P<gap> )(?P<word>{introduces}) (?=\S)", folded)
    if match and introduces_act(piece.written[: match.start()], match["word"]):
        occasion, rest = split_at(piece, match, (Kind.OTHER, Kind.NAME))
        word = Part(Kind.INTRODUCES, " ", rest.written[: len(match["word"])])
        return [occasion, word, Part(Kind.NAME, " ", piece.written[match.end() :])]
    if re.search(r"\b(tour|gira)\b|^[1-6]?\d anos$", folded):
        match = re.search(r"(?P<gap> )(?:tour|gira) (?P<name>[a-z]\w*)", folded)
        if match and match["name"] not in FILLER - CONNECTORS:  # not "Ceniza Tour Latam"
            return list(split_at(piece, match, (Kind.NAME, Kind.TOUR)))
        return [piece._replace(kind=Kind.TOUR)]
    return [piece]


def at_own_hall(folded: str, venue: str) -> re.Match[str] | None:
    """The "en" before the entry's own venue, as in "X en Casa Ceiba"."""
    hall = venue_terms(venue)[:2]
    for match in re.finditer("(?P<gap> )en ", folded):
        if hall and venue_terms(folded[match.end() :])[: len(hall)] == hall:
            return match
    return None


def introduces_act(before: str, word: str) -> bool:
    """ "Concierto con X" names an act. "Café con leche" does not, nor "X presenta Ceniza"."""
    occasion = set(terms(before))
    if word.startswith("presenta"):
        return word.endswith(" a") or bool(occasion & {"festival", "fest", "ciclo"})
    return bool(occasion & (GENRES | TRIBUTE | {"concierto", "tour", "gira"}) - {"amor", "dia"})


# -- Titles: what their parts say

NOT_FOR_DISPLAY = (Kind.NUMBERING, Kind.DATE, Kind.SALE_PHASE, Kind.NOTICE)
NOT_FOR_COMPARING = (*NOT_FOR_DISPLAY, Kind.CITY)


def title_status(title: str) -> str | None:
    if not re.search(BAD_NEWS, fold(title)):
        return None
    notices = [part.text for part in title_parts(title) if part.kind is Kind.NOTICE]
    status = gravest(map(read_status, notices))
    if status == "sold_out" and PARTIAL_STATUS.search(fold(title)):
        return None
    return status


def title_city(title: str) -> str | None:
    """The city that ends a title, after a separator or "en"."""
    for part in reversed(title_parts(title)[1:]):
        if part.kind is Kind.CITY:
            return city_of(part)
        if part.kind not in (*NOT_FOR_DISPLAY, Kind.YEAR, Kind.COUNTRY):
            break
    return None


def city_of(part: Part) -> str | None:
    return read_city(fold(part.text).removeprefix("en "))


def has_left(title: str, venue: str | None) -> bool:
    """Whether a title announces a change of hall, and not to `venue`."""
    notices = " ".join(fold(part.text) for part in title_parts(title) if part.kind is Kind.NOTICE)
    if not re.search(MOVE_NOTICE, notices):
        return False
    destination = re.split(r" al? ", notices)[-1]
    hall = set(venue_terms(venue))
    return not (hall - HALL_WORDS or hall) <= set(terms(destination))


def display_title(title: str, city: str | None) -> str:
    """A title without its numbering, appended city, date, sale phase or notice."""
    parts = title_parts(title)
    kept: list[Part] = []
    is_appended = False
    for part in parts:
        if fold(part.text) != "colombia":  # which goes as the city before it does
            is_appended = part.kind is Kind.CITY and is_appended_city(part, kept, city)
        if part.kind not in NOT_FOR_DISPLAY and not is_appended:
            kept.append(part)
    if not kept or len(kept) == len(parts):
        return title
    return kept[0].written + "".join(part.lead + part.written for part in kept[1:])


def is_appended_city(part: Part, before: Sequence[Part], city: str | None) -> bool:
    """In "Una noche en Cartagena" the city is part of the name."""
    if not before or differ(area_of(city_of(part)), area_of(city)):
        return False
    follows_en = fold(part.text).startswith("en ")
    return not follows_en or before[-1].kind is not Kind.NAME or bool(read_bill(before[-1].text))


def title_terms(title: str, entry: Entry) -> list[str]:
    """A title's distinctive words, in order: not its entry's date or place, nor filler."""
    parts = title_parts(title)
    telling = [part for part in parts if part.kind not in NOT_FOR_COMPARING] or parts
    every_term = terms(" ".join(part.text for part in telling))
    kept = []
    for term in every_term:
        is_last_letter = len(term) == 1 and term == every_term[-1]  # "Grupo A"
        if term not in FILLER or is_last_letter:
            kept.append(term)
    year = int((entry.date or "0")[:4])
    known = {"dc", str(year - 1), str(year), str(year + 1)}
    for place in (entry.city, area_of(entry.city), entry.venue):
        known.update(terms(place))
    return [term for term in kept if term not in known] or kept


# -- Titles: the artists. A wrong one is worse than none.

ALWAYS_BETWEEN_ACTS = re.compile(r"(?i) ?\+ | ?/ |(?<=\w{3})/(?=\w{3})|, (?!the )| (?:ft|feat)\.? ")
CAPITALISED_SENTENCE = re.compile(r" (Con|Llegan?|Regresan?|Vuelven?) ")  # its capitals say nothing
MAYBE_BETWEEN_ACTS = re.compile(r"(?i) (?:y|&|and) ")


def artist_key(name: str) -> str:
    return "".join(terms(name))


def is_someone(name: str) -> bool:
    return not NO_ONE.fullmatch(fold(name))


def performs(name: str, title: str) -> bool:
    """Whether one whom a page names as an artist is one, and not the subject of a tribute."""
    subject = rf"\b({'|'.join(TRIBUTE)}) (al?|to) {' '.join(terms(name))}\b"
    is_tribute = not TRIBUTE.isdisjoint(terms(title))
    return is_someone(name) and not (is_tribute and re.search(subject, " ".join(terms(title))))


def title_artists(title: str, venue: str = "", known: Mapping[str, str] = {}) -> tuple[str, ...]:
    """The parts that are surely acts, or are among the `known` artists (by `artist_key`)."""
    parts = [part for part in title_parts(title, venue) if part.kind not in NOT_FOR_DISPLAY]
    title_words = set(terms(title))
    artists: list[str] = []
    for position, part in enumerate(parts):
        if part.kind is Kind.NAME:
            artists += acts_in_part(parts, position, title_words, known)
    if CAPITALISED_SENTENCE.search(title):
        artists = [act for act in artists if is_surely_act(act, known)]
    return unique(known.get(artist_key(name), name) for name in artists)


def acts_in_part(
    parts: Sequence[Part], position: int, title_words: set[str], known: Mapping[str, str]
) -> Sequence[str]:
    """The acts in one name, as far as the rest of its title vouches for them."""
    part = parts[position]
    if position > 0 and is_introduced(part, parts[position - 1]):
        return introduced_acts(part.text, known)
    if title_words & TRIBUTE:
        return []  # the name may be of the one who is honoured
    acts = read_bill(part.text, known)
    may_be_subject = title_words & (STAGE_WORKS | MEMORIALS)  # "Luisa Fernanda, zarzuela"
    if is_billed(parts, position) or (is_lineup(part.text, acts) and not may_be_subject):
        return acts
    return [act for act in acts if artist_key(act) in known or is_ensemble(act)]


def is_surely_act(name: str, known: Mapping[str, str]) -> bool:
    return artist_key(name) in known or is_person(name) or is_ensemble(name)


def is_introduced(name: Part, before: Part) -> bool:
    """ "con Ana Sol", "Piano: Ana Sol". But "Ana Sol, piano: Nocturnos" goes on to the works."""
    is_label = before.kind is Kind.INSTRUMENT and ":" in name.lead and "," not in before.lead
    return before.kind is Kind.INTRODUCES or (is_label and " " in name.text)


def introduced_acts(text: str, known: Mapping[str, str]) -> list[str]:
    """After "con" come acts if they are written as names: "la Orquesta Ceiba", not "los éxitos"."""
    without_article = re.sub("^(el|la) ", "", text)
    if is_ensemble(without_article):
        return [without_article]
    acts = read_bill(text, known)
    are_names = not text[:1].islower() and all(map(is_capitalised, acts))
    return [act for act in acts if are_names or artist_key(act) in known]


def is_billed(parts: Sequence[Part], position: int) -> bool:
    """Whether what follows a name says that it is an act's."""
    name = parts[position].text
    following = first(part for part in parts[position + 1 :] if part.kind is not Kind.YEAR)
    if not following:
        return False
    if following.kind in (Kind.COUNTRY, Kind.INSTRUMENT):
        return following.lead.startswith(",") or following.written.startswith("(")
    if re.match(f"en (concierto|vivo|{CITY})", fold(following.text)):
        return following.kind in (Kind.APPEARS, Kind.CITY)
    if following.kind is Kind.APPEARS:
        return is_capitalised(name)  # not "El arte urbano llega al parque"
    return position == 0 and is_headliner(name, following)


def is_headliner(name: str, following: Part) -> bool:
    """Sellers write "Act - Tour", "Act | City" and "ACT | SHOW"."""
    show = set(terms(following.text))
    if show & STAGE_WORKS:
        return False
    if following.kind is Kind.TOUR:
        return True
    if "|" not in following.lead or show & ENSEMBLES or "festival" in show:
        return False
    is_own_name = show - FILLER - GENRES and not is_person(following.text)  # not "| EL CONCIERTO"
    return following.kind is Kind.CITY or (name.isupper() and bool(is_own_name))


def is_lineup(text: str, acts: Sequence[str]) -> bool:
    """Whether some names are acts by their shape alone: "A + B", "A / B", or a person's."""
    if not acts or not all(map(is_capitalised, acts)):
        return False
    if re.search(r"\+ |/", text) and not re.fullmatch(r"\w+/\w+", text):
        return True
    are_full_names = "&" in text and len(acts) > 1 and all(" " in act for act in acts)
    return are_full_names or any(is_person(act) or is_ensemble(act) for act in acts)


def read_bill(text: str, known: Mapping[str, str] = {}) -> list[str]:
    """The acts that a text would name. None at all if one of them cannot be an act."""
    if artist_key(text) in known:
        return [text]
    acts: list[str] = []
    for item in ALWAYS_BETWEEN_ACTS.split(text):
        acts += [item] if artist_key(item) in known else split_pair(item.strip())
    acts = [act for act in acts if is_someone(act)]
    return acts if all(artist_key(act) in known or is_name(act) for act in acts) else []


def split_pair(text: str) -> list[str]:
    """ "Ana Sol y Yarumo" are two acts; "Ana Sol y Los Yarumos" and "Sol & Luna" are one."""
    halves = MAYBE_BETWEEN_ACTS.split(text)
    if len(halves) != 2:
        return [text]
    lead, other = halves
    if not is_someone(other):
        return [lead]
    if re.match(r"(?:el|la|los|las) [A-Z]", other):
        return [lead, other.split(" ", 1)[1]]
    is_backing_band = re.match(r"(?:el|la|los|las|sus?|the) ", fold(other))
    is_phrase = " and " in text.lower() and " " not in other  # "Of Monsters and Men"
    if is_backing_band or is_phrase or " " not in lead + other:
        return [text]
    return [lead, other]


def is_name(text: str) -> bool:
    """Whether `text` can be one act's name: no sentence, no word of the trade, no composer."""
    folded = fold(text)
    if re.search(rf"[()!?¿¡\"“«#]|\d{{4}}|fest\b|^{CITY}$|^\w+ y \w+$| (?:x|con|en|para) ", folded):
        return False
    if FRANCHISES.search(folded):
        return False
    if is_ensemble(text):
        return True
    telling = set(terms(text)) - CONNECTORS
    of_the_trade = telling & (FILLER | GENRES | TRIBUTE | OCCASIONS | COMPOSERS | HALL_WORDS)
    return 0 < len(telling) <= 4 and not of_the_trade and not telling <= ENSEMBLES


def is_capitalised(name: str) -> bool:
    return not any(word.islower() and len(word) > 3 for word in name.split()) and not name.islower()


def is_person(name: str) -> bool:
    given, *others = terms(name) or [""]
    is_plain = 1 <= len(others) <= 3 and not CONNECTORS.intersection(others)
    return given in GIVEN_NAMES and is_plain and not re.search(r"\d", name)


def is_ensemble(name: str) -> bool:
    """ "Cuarteto Nogal" is. "Cuarteto para el fin del invierno" and "Trío de Piano" are not."""
    telling = [term for term in terms(name) if term not in CONNECTORS]
    if not 2 <= len(telling) <= 5 or not is_capitalised(name) or {"para", "en"} & set(terms(name)):
        return False
    is_named_so = telling[0] in ENSEMBLES or telling[-1] in ENSEMBLES - {"sonora", "banda"}
    own = set(telling) - ENSEMBLES - {"filarmonico", "sinfonico", "jazz", "colombia"}
    odd = own & (FILLER | GENRES | TRIBUTE | OCCASIONS | COMPOSERS | {*INSTRUMENTS, "cuerdas"})
    return is_named_so and bool(own) and not odd and "bandasonora" not in "".join(telling)


# -- An entry's place and artists


def complete(entry: Entry, source: Source, settings: Settings) -> Entry:
    """An entry with what its title, its source and the settings add to it."""
    entry = locate(entry, source, settings.venues)
    known = settings.artists
    return replace(
        entry,
        artists=unique(known.get(artist_key(name), name) for name in entry.artists),
        title_artists=title_artists(entry.name, entry.venue or "", known),
    )


def locate(entry: Entry, source: Source, venues: Mapping[str, Sequence[Venue]]) -> Entry:
    """Settle venue and city: the page's, as the table spells them, else the source's."""
    if unfit := why_not_here(entry, source):
        return replace(entry, unfit=unfit)
    city = stated_city(entry) or source.city or title_city(entry.name)
    venue = stated_venue(entry) or source.venue
    known = find_venue(venue, city, venues)
    spellings = [venue, known.name, *known.aliases] if known else [venue]
    if all(has_left(entry.name, spelling) for spelling in spellings):
        return replace(entry, venue=None, city=city)
    if known:
        return replace(entry, venue=known.name, city=known.city or city, is_known_venue=True)
    return replace(entry, venue=venue, city=city)


def stated_venue(entry: Entry) -> str | None:
    venue = re.sub(r"(?i)^(lugar|sede|ubicaci[oó]n) ?: ?", "", entry.venue or "")
    return None if re.fullmatch(NO_VENUE, fold(venue)) else venue


def stated_city(entry: Entry) -> str | None:
    """A town that is not known stays as it is written, less its department: "Guatapé"."""
    town = (entry.city or "").split(",")[0].strip()
    if re.fullmatch(UNSAID, fold(town)):
        town = ""
    return read_city(entry.city) or town or read_city(entry.venue)


def why_not_here(entry: Entry, source: Source) -> str | None:
    """The title speaks only where the page names no place."""
    title_says_online = any(part.kind is Kind.ONLINE for part in title_parts(entry.name)[1:])
    if entry.unfit == "online" or (is_online(entry.venue) if entry.venue else title_says_online):
        return "online"
    if ends_abroad(f", {entry.city}" if entry.city else entry.venue or ""):
        return "abroad"
    is_namesake = ends_abroad(entry.name) and title_city(entry.name)  # "Sol - Cartagena, España"
    return "abroad" if is_namesake and not (stated_city(entry) or source.city) else None


# == Two entries of one show
# Wherever two entries meet (on a page, as a card and its page, from two sellers), `same_show` says
# whether they are one show, and `choose_facts` says whose facts count.

CROWD = 100  # more look-alikes than this are not each compared with each


class Profile:
    """An entry, with what it is compared by. Each part is worked out when it is first wanted."""

    def __init__(self, entry: Entry, is_code_telling: bool = True) -> None:
        self.entry = entry
        self.code = entry.pulep if is_code_telling else None
        self.name = fold(entry.name)
        self.addresses_apart: frozenset[str] = frozenset()  # in `apart` edits: its own addresses,
        self.kept_from: frozenset[str] = frozenset()  # and those that it is kept from

    @cached_property
    def title_terms(self) -> list[str]:
        return title_terms(self.entry.name, self.entry)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(self.title_terms)

    @cached_property
    def title(self) -> str:
        """Its distinctive words run together, so that "LunaBrava" is "Luna Brava"."""
        return "".join(self.title_terms) or self.name

    @cached_property
    def numbers(self) -> frozenset[str]:
        return frozenset(word for word in self.words if word.isdigit() or word in ORDINALS)

    @cached_property
    def artists(self) -> tuple[str, ...]:
        return self.entry.artists or self.entry.title_artists

    @cached_property
    def acts(self) -> frozenset[str]:
        """Its artists, each written as `title` is."""
        return frozenset(unique("".join(title_terms(name, self.entry)) for name in self.artists))

    @cached_property
    def area(self) -> str | None:
        return area_of(self.entry.city)

    @cached_property
    def venue(self) -> tuple[str, ...]:
        return venue_terms(self.entry.venue)

    @cached_property
    def minutes(self) -> int | None:
        if not self.entry.time:
            return None
        hour, minute = self.entry.time.split(":")
        return int(hour) * 60 + int(minute)

    @property
    def slot(self) -> str | None:
        """Its hall and minute, where both are known. Two shows can hardly share them."""
        entry = self.entry
        return f"{entry.venue} {entry.time}" if entry.is_known_venue and entry.time else None


class Match(Enum):
    """What two entries have to share. It depends on how much their finding place already says."""

    NAME = auto()  # the very name: rows side by side on a page, where a like name is another show
    WORDS = auto()  # one title's words within the other's: two tellings of one page's show
    BILLING = auto()  # a code, or else a bill and a place: entries from anywhere


def same_show(a: Profile, b: Profile, by: Match) -> bool:
    """Whether two entries are of one show, dates and times aside."""
    if by is Match.NAME:
        return a.name == b.name
    if by is Match.WORDS:
        return a.name == b.name or nested(a.words, b.words)
    if differ(a.entry.pulep, b.entry.pulep):
        return False
    if same_code(a, b):
        return True
    return same_bill(a, b) and not places_conflict(a, b)


def same_code(a: Profile, b: Profile) -> bool:
    return a.code is not None and a.code == b.code


def all_one_show(entries: Sequence[Entry]) -> bool:
    """Whether there are entries, and they are all dates of one show."""
    profiles = list(map(Profile, entries))
    return bool(profiles) and all(same_show(profiles[0], one, Match.NAME) for one in profiles)


def same_bill(a: Profile, b: Profile) -> bool:
    """Whether two titles name one show. The less they share, the more else has to agree."""
    if a.title == b.title or (a.words and a.words == b.words):
        return bool(a.words - COMMON) or same_venue(a, b) or a.name == b.name
    if differ(a.numbers, b.numbers) or is_tribute(a) != is_tribute(b):
        return False
    is_within = nested(a.words, b.words)
    if a.entry.source == b.entry.source:  # a seller's two pages are mostly two shows
        return is_within and same_acts(a, b)
    if a.slot and a.slot == b.slot and (is_within or a.acts & b.acts or is_slip(a.title, b.title)):
        return True
    return same_acts(a, b) or (is_within and shares_enough(a, b))


def same_acts(a: Profile, b: Profile) -> bool:
    return nested(a.acts, b.acts) or a.title in b.acts or b.title in a.acts


def shares_enough(a: Profile, b: Profile) -> bool:
    """For one title within another: two telling words, or one in the same hall or with a tour."""
    shorter, longer = sorted((a, b), key=lambda profile: len(profile.words))
    is_on_tour = bool({"tour", "gira"}.intersection(terms(longer.name)))
    return len(shorter.words - COMMON) >= (1 if same_venue(a, b) or is_on_tour else 2)


def is_slip(title: str, other: str) -> bool:
    """Whether two titles differ by at most two letters, one in five, and in no number."""
    if re.findall(r"\d+", title) != re.findall(r"\d+", other):
        return False
    return within_edits(title, other, min(2, min(len(title), len(other)) // 5))


def within_edits(text: str, other: str, edits: int) -> bool:
    same = len(os.path.commonprefix([text, other]))
    text = text[same:]
    other = other[same:]
    if edits == 0 or not text or not other:
        return max(len(text), len(other)) <= edits
    choices = [(text[1:], other[1:]), (text[1:], other), (text, other[1:])]
    return any(within_edits(one, another, edits - 1) for one, another in choices)


def is_tribute(profile: Profile) -> bool:
    return bool(profile.words & TRIBUTE)


def same_venue(a: Profile, b: Profile) -> bool:
    if not (a.venue and b.venue):
        return False
    if a.entry.is_known_venue and b.entry.is_known_venue:
        return a.entry.venue == b.entry.venue
    return "".join(a.venue) == "".join(b.venue) or nested(frozenset(a.venue), frozenset(b.venue))


def places_conflict(a: Profile, b: Profile) -> bool:
    if differ(a.area, b.area):
        return True
    return bool(a.venue and b.venue) and not same_venue(a, b)


# -- Whose facts count

Ranks = Sequence[Sequence[Entry]]  # entries in order of trust; those of one rank are equals


class Choice(NamedTuple):
    facts: Entry
    origins: dict[str, Entry]  # for each known fact, the entry that gave it


def choose_facts(ranks: Ranks) -> Choice:
    """One entry from several. Each fact comes from the most trusted that states it."""
    dated = min(ranks[0], key=lambda entry: entry.date or "")
    that_day = [[entry for entry in rank if entry.date == dated.date] for rank in ranks]
    hall = max(stating("venue", ranks), key=attrgetter("is_known_venue"), default=None)
    origins = {
        "date": dated,
        "end_date": max(ranks[0], key=lambda entry: entry.end_date or ""),
        "time": min(stating("time", that_day), key=attrgetter("time"), default=None),
        "is_part": first(stating("is_part", that_day)),
        "venue": hall,
        "is_known_venue": hall,
        "city": hall if hall and hall.city else first(stating("city", ranks)),
        "artists": max(stating("artists", ranks), key=lambda one: len(one.artists), default=None),
        "status": status_giver(stating("status", ranks)),
    }
    for fact in ("name", "pulep", "tickets", "unfit"):
        origins[fact] = first(stating(fact, ranks))
    known = {fact: entry for fact, entry in origins.items() if entry and getattr(entry, fact)}
    facts = {fact: getattr(entry, fact) for fact, entry in known.items()}
    facts["categories"] = unique(chain(*(entry.categories for entry in chain(*ranks))))
    return Choice(replace(ranks[0][0], **facts), known)


def stating(fact: str, ranks: Ranks) -> list[Entry]:
    """The entries that state a fact, in the first rank that has any."""
    for rank in ranks:
        entries = [entry for entry in rank if getattr(entry, fact)]
        if entries:
            return entries
    return []


def status_giver(entries: Sequence[Entry]) -> Entry | None:
    status = agreed_status([entry.status for entry in entries])
    return first(entry for entry in entries if entry.status == status)


def filled(entry: Entry, other: Entry) -> Entry:
    """An entry, with what it lacks taken from a less trusted one of the same show."""
    return choose_facts([[entry], [other]]).facts


def with_status(entry: Entry, status: str | None) -> Entry:
    return replace(entry, status=gravest([entry.status, status]))


def without_repeats(entries: Iterable[Entry]) -> list[Entry]:
    """Entries with the repeats folded, each into the record with the plainest link of its own."""

    def directness(entry: Entry) -> tuple[bool, int, str]:
        return entry.url == entry.found_on, len(entry.url), entry.url

    sittings: defaultdict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        kept = sittings[fold(entry.name), entry.date, entry.time]
        for position, earlier in enumerate(kept[:CROWD]):
            if not contradict(entry, earlier):
                kept[position] = filled(*sorted([earlier, entry], key=directness))
                break
        else:
            kept.append(entry)
    return list(chain(*sittings.values()))


def contradict(entry: Entry, other: Entry) -> bool:
    facts = ("venue", "city", "pulep", "status", "end_date")
    return any(differ(getattr(entry, fact), getattr(other, fact)) for fact in facts)


# == Extract functions
# An extract function is pure: it takes a Page and yields entries, links to read, and warnings.


class Matched(NamedTuple):
    """How often one of the source's selectors matched."""

    key: str
    total: int


Findings = Iterator[Entry | Link | Matched | str]
Extractor = TypeVar("Extractor", bound=Callable[..., Findings])
EXTRACTORS: dict[str, Callable[[Page], Findings]] = {}
GENERIC_EXTRACTORS = ("schema", "cards", "tribe", "ical")
NAME_LENGTH = 300
LIST_LENGTH = 200
ORDERED_CARDS = 4  # fewer say nothing by their order
FAR_AHEAD_DAYS = 183
LEAD_DAYS = 60  # the most from a listing's last past card to its next one
NUMBERED_PAGE = re.compile(r"[?&/]pag(e|ed|ina)?[=/]\d")
NOFOLLOW = "contains(translate(@rel, 'NOFLW', 'noflw'), 'nofollow')"
FOLLOWABLE_LINKS = f"//a[not({NOFOLLOW})]/@href"
NEXT = "contains(concat(' ', @rel, ' '), ' next ')"


def extractor(function: Extractor) -> Extractor:
    """Let a source name this function in its `extract` setting."""
    EXTRACTORS[function.__name__] = function
    return function


@dataclass(frozen=True)
class Page:
    url: str
    body: bytes
    source: Source
    today: date  # the day that it was downloaded
    zone: ZoneInfo
    is_listing: bool = False
    warnings: list[str] = field(default_factory=list)  # what was cut or skipped for its size

    @cached_property
    def text(self) -> str:
        return decode(self.body)

    @cached_property
    def root(self) -> Element:
        return parse_html(self.text, self.warnings)

    @cached_property
    def base(self) -> str:
        return read_link(first_text(self.root, "/html/head/base/@href"), self.url) or self.url

    def links(self, node: Element, path: str) -> tuple[str, ...]:
        """The addresses that a path selects, as attributes or as elements that hold links."""
        hrefs = []
        for match in find(node, path):
            if isinstance(match, str):
                hrefs.append(match)
            elif is_data(match):
                hrefs.append(text_of(match))
            else:
                hrefs += find(match, "descendant-or-self::*/@href")
        if any(len(href) >= LINK_LENGTH and href.startswith(("http", "/")) for href in hrefs):
            self.warnings.append(f"a link of over {LINK_LENGTH:,} characters is skipped")
        return read_links(unique(hrefs), self.base)

    def cut(self, text: str, what: str, length: int = NAME_LENGTH) -> str:
        text = re.sub(r"""\\+(?=['"’])""", "", composed(clean(text)))  # escaped once too often
        if len(text) > length:
            self.warnings.append(f"the {what} {text[:40]!r}... is cut at {length:,} characters")
        return text[:length]

    def shows(self, name: str, when: str, **more: Any) -> Findings:
        """An entry for each show in the date text `when`, or one without a date."""
        if clean(name):
            yield from self.entries(name, when, **more)
        elif clean(when):
            yield f"an event has no name (its date is {clean(when)[:80]!r})"

    def entries(
        self,
        name: str,
        when: str,
        until: str = "",
        hour: str = "",
        times: str = "",
        url: str | None = None,
        **facts: Any,
    ) -> Iterator[Entry]:
        name = self.cut(name, "name")
        printed = self.cut(f"{when} {until} {hour}", "date text", DATE_TEXT_LENGTH)
        if not url or page_key(url) == page_key(self.url):
            url = self.url
        facts = {fact: self.bounded(fact, value) for fact, value in facts.items() if value}
        shows = self.read_dates(when, until, hour, times)
        notices = [title_status(name), date_field_status(printed, shows)]
        facts["status"] = gravest([facts.get("status"), *notices])
        facts["artists"] = unique(act for act in facts.get("artists", ()) if performs(act, name))
        facts.setdefault("page", url)
        facts.setdefault("pulep", read_pulep(name))
        for show in shows:
            yield Entry(name, url, self.url, printed, **show._asdict(), **facts)
        if not shows:
            yield Entry(name, url, self.url, printed, **facts)

    def bounded(self, fact: str, value: Any) -> Any:
        if fact in ("venue", "city"):
            return self.cut(value, fact)
        if fact not in ("artists", "categories", "tickets"):
            return value
        if len(value) > LIST_LENGTH:
            self.warnings.append(f"only the first {LIST_LENGTH} {fact} of a show are kept")
        length = LINK_LENGTH if fact == "tickets" else NAME_LENGTH
        return tuple(self.cut(text, "name", length) for text in value[:LIST_LENGTH])

    def read_dates(self, when: str, until: str = "", hour: str = "", times: str = "") -> list[Show]:
        """The shows in a date text, with the end that a field of its own may give."""
        times = times or self.source.times
        shows = read_dates(when, self.today, self.zone, times, hour)
        if len(shows) > LIST_LENGTH:
            self.warnings.append(f"only the first {LIST_LENGTH} dates of a show are kept")
        ends_another_day = until and until[:10] != when[:10]
        if len(shows) == 1 and ends_another_day:
            whole = first(read_dates(f"{when} hasta {until}", self.today, self.zone, times))
            if whole:
                return [shows[0]._replace(end_date=whole.end_date)]
        return shows[:LIST_LENGTH]


def each(items: Iterable[T], read: Callable[[T], Findings]) -> Findings:
    """Read items so that a bad one costs only itself."""
    for item in items:
        try:
            yield from list(read(item))
        except Exception as error:
            yield f"cannot read an item ({type(error).__name__}: {str(error)[:200]})"


def only(kind: type[T], findings: Iterable[object]) -> list[T]:
    return [finding for finding in findings if isinstance(finding, kind)]


def matches(patterns: Iterable[str], texts: Sequence[str], flags: int = 0) -> bool:
    return any(re.search(pattern, text, flags) for pattern, text in product(patterns, texts))


def extract(page: Page) -> Extraction:
    """All that a page gives: its extract function's findings, and the links that `follow` names."""
    if is_sitemap(page.body):
        return extract_sitemap(page)
    findings = unique(each([page], EXTRACTORS[page.source.extract]))
    entries = with_listing_years(only(Entry, findings), page.today)
    links = only(Link, findings)
    if is_about_one_show(entries, page):
        entries = with_page_pulep(entries, page)
    on_page = page_matches(page)
    if any(on_page.values()):
        entries = with_page_selectors(entries, page)
    if page.is_listing or not all_one_show(entries):
        links += followed_links(page, entries)
    links = [link for link in links if link.url != page.url]
    warnings = [*date_warnings(entries), *only(str, findings), *page.warnings]
    return Extraction(
        entries=entries,
        pages=unique(link.url for link in links if not link.is_listing),
        listings=unique(link.url for link in links if link.is_listing),
        warnings=unique(map(clean, warnings)),
        matches=dict(only(Matched, findings)) | on_page,
    )


def extract_sitemap(page: Page) -> Extraction:
    sitemap = read_sitemap(page.body)
    pages = read_links(sitemap.pages, page.url)
    if page.source.follow:
        pages = tuple(url for url in pages if is_followed(url, page.source))
    return Extraction(pages=pages, listings=read_links(sitemap.listings, page.url))


def with_listing_years(entries: list[Entry], today: date) -> list[Entry]:
    """A listing in date order may start with past shows, which must not become next year's."""
    cards = list(grouped((one for one in entries if one.date), card_key).values())
    far_ahead = str(today + timedelta(days=FAR_AHEAD_DAYS))
    for order in (cards, cards[::-1]):
        early = order[: count_last_years([card[0] for card in order], str(today), far_ahead)]
        past = {entry for entry in chain(*early) if (entry.date or "") > far_ahead}
        if past:
            return [a_year_earlier(entry) if entry in past else entry for entry in entries]
    return entries


def card_key(entry: Entry) -> tuple[str, str, str]:
    return entry.name, entry.page, entry.printed


def count_last_years(cards: Sequence[Entry], today: str, far_ahead: str) -> int:
    """How many cards stand before the place where a listing's dates seem to step a year back."""
    days = [card.date or "" for card in cards]
    steps = [days_between(day, following) for day, following in pairwise(days)]
    turn = first(n for n, step in enumerate(steps, start=1) if step <= LEAD_DAYS - 365)
    if len(cards) < ORDERED_CARDS or not turn or steps[turn - 1] < -366:
        return 0
    out_of_place = sum(step < 0 for step in steps) - 1
    is_ordered = out_of_place <= len(cards) // 10
    are_yearless = all(card.is_year_guessed for card in cards[:turn])
    is_far_ahead = days[turn - 1] > far_ahead
    return turn if is_ordered and are_yearless and is_far_ahead and max(days[turn:]) >= today else 0


def a_year_earlier(entry: Entry) -> Entry:
    def earlier(day: str | None) -> str | None:
        return day and f"{int(day[:4]) - 1}{day[4:]}".replace("-02-29", "-02-28")

    return replace(
        entry, date=earlier(entry.date), end_date=earlier(entry.end_date), is_year_guessed=False
    )


def is_about_one_show(entries: Sequence[Entry], page: Page) -> bool:
    """A listing with one card is still a listing."""
    if not all_one_show(entries):
        return False
    return entries[0].page == page.url or not (page.is_listing or entries[0].is_card)


def with_page_pulep(entries: list[Entry], page: Page) -> list[Entry]:
    if any(entry.pulep for entry in entries):
        return entries
    code = read_pulep(page_text(page.root))
    return [replace(entry, pulep=code) for entry in entries]


def is_followed(url: str, source: Source) -> bool:
    return matches(source.follow, [url, unquote(url)])


def followed_links(page: Page, entries: Sequence[Entry]) -> Iterator[Link]:
    """The links that `follow` names, but for those that the page only has as `nofollow`."""
    if not page.source.follow:
        return
    anchors = page.links(page.root, FOLLOWABLE_LINKS)
    unwanted = set(page.links(page.root, f"//*[@rel][{NOFOLLOW}]/@href")).difference(anchors)
    next_pages = page.links(page.root, f"(//a | //link)[@rel][{NEXT}]/@href")
    for url in chain(anchors, next_pages, (entry.page for entry in entries)):
        if is_followed(url, page.source) and url not in unwanted:
            yield Link(url, is_listing=url in next_pages or is_numbered_page(url))


def is_numbered_page(url: str) -> bool:
    return bool(NUMBERED_PAGE.search(fold(unquote(url))))


def date_warnings(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if entry.name and not entry.date and entry.status in (None, "scheduled"):
            yield f"cannot read the date {entry.printed[:120]!r} of {entry.name!r}"


# -- schema.org, as JSON-LD or microdata

NOT_MUSIC_TYPES = words("""
    BroadcastEvent BusinessEvent ComedyEvent ConferenceEvent CourseInstance DeliveryEvent
    EducationEvent ExhibitionEvent FoodEvent Hackathon LiteraryEvent OnDemandEvent PublicationEvent
    SaleEvent ScreeningEvent SportsEvent TheaterEvent VisualArtsEvent""")
EVENT_TYPE = re.compile(r"(?i)\w*Event|Festival|EventSeries|Hackathon|CourseInstance")
TOP_ITEMS = "//@itemscope/parent::*[not(@itemprop and ancestor::*/@itemscope)]"


class Place(NamedTuple):
    venue: str
    city: str
    is_abroad: bool
    is_virtual: bool


def schema_term(value: Any) -> str:
    """`https://schema.org/Event` and `schema:Event` are `Event`."""
    return re.split("[/:#]", json_text(value, "@id").rstrip("/"))[-1]


def types_of(node: Json) -> list[str]:
    return [schema_term(kind) for kind in as_list(node.get("@type") or node.get("type"))]


def is_foreign(country: str) -> bool:
    return not re.fullmatch(r"|col?|co-\w+|170|.*col[ou]mbia.*", fold(country))


class Graph:
    """The one mapper from schema.org's shape to entries."""

    def __init__(self, page: Page, data: Any, times: str) -> None:
        self.page = page
        self.times = times
        nodes = list(json_objects(data))
        self.by_id: dict[str, Json] = {}
        for node in sorted(nodes, key=len):  # of several with one id, the fullest is kept
            if node_id := json_text(node.get("@id")):
                self.by_id[node_id] = node
        events = [node for node in nodes if any(map(EVENT_TYPE.fullmatch, types_of(node)))]
        self.parents: dict[int, Json] = {}  # these three go by each node's `id()`
        self.parts: defaultdict[int, list[Json]] = defaultdict(list)
        only_named: set[int] = set()  # the wholes that stand only in a `superEvent`
        for event in events:
            for part in self.get(event, "subEvent"):
                self.relate(event, part)
            for whole in self.get(event, "superEvent"):
                self.relate(whole, event)
            only_named.update(map(id, as_list(event.get("superEvent"))))
        self.events = [event for event in events if id(event) not in only_named]
        self.shown = set(map(id, self.events))

    def relate(self, whole: Json, part: Json) -> None:
        self.parents[id(part)] = whole
        self.parts[id(whole)].append(part)

    def get(self, node: Json, key: str) -> list[Json]:
        """A property's values as objects: references are followed, and a bare text is a name."""
        objects = []
        for value in as_list(node.get(key)):
            if isinstance(value, str):
                objects.append(self.by_id.get(value, {"name": value}))
            elif isinstance(value, dict):
                fullest = self.by_id.get(json_text(value.get("@id")), value)
                objects.append(fullest if value.keys() < fullest.keys() else value)
        return objects

    def findings(self) -> Findings:
        return each(self.events, self.read_event)

    def read_event(self, node: Json) -> Findings:
        parent = self.parents.get(id(node), {})
        name = json_text(node.get("name")) or json_text(parent)
        if self.only_holds_dates(node, name):
            return
        place = self.place(node if node.get("location") else parent)
        same_name = parent if fold(json_text(parent)) == fold(name) else {}
        offers = self.offers(node) or self.offers(same_name)
        tickets = read_links((json_text(offer.get("url")) for offer in offers), self.page.base)
        for start, end in self.schedule(node):
            yield from self.page.shows(
                name,
                when=start,
                until=end,
                times=self.times,
                url=read_link(json_text(node.get("url"), "@id"), self.page.base),
                venue=place.venue,
                city=place.city,
                artists=self.artists(node, place) or self.artists(same_name, place),
                pulep=read_pulep(own_text(node)),
                status=gravest([schema_status(node, offers), self.inherited_status(node)]),
                categories=unique([*types_of(node), *json_texts(node.get("genre"))]),
                tickets=tickets,
                unfit=why_unfit(node, place),
                is_part=id(parent) in self.shown,
            )

    def schedule(self, node: Json) -> Iterator[tuple[str, str]]:
        """The start and the end of each of an event's dates."""
        schedules = self.get(node, "eventSchedule")
        if json_text(node.get("startDate")) or not schedules:
            yield json_text(node.get("startDate")), json_text(node.get("endDate"))
            return
        for schedule in schedules:
            if schedule.get("repeatFrequency"):
                self.page.warnings.append(f"only the first date of {json_text(node)!r} is read")
            yield f"{json_text(schedule, 'startDate')} {json_text(schedule, 'startTime')}", ""

    def inherited_status(self, node: Json) -> str | None:
        """Cancelled or postponed, where a whole that it belongs to is."""
        statuses = []
        for _ in range(MICRODATA_DEPTH):
            node = self.parents.get(id(node), {})
            if node:
                statuses.append(schema_status(node, offers=[]))
        return gravest(status for status in statuses if status != "scheduled")

    def only_holds_dates(self, node: Json, name: str) -> bool:
        """Whether an event is no show itself, but what holds its parts together."""
        parts = self.parts.get(id(node))
        if not parts:
            return False
        if "EventSeries" in types_of(node) or not json_text(node.get("startDate")):
            return True
        return any(json_text(part) in ("", name) for part in parts)

    def place(self, node: Json) -> Place:
        places = self.get(node, "location")
        place = first(one for one in places if types_of(one) != ["VirtualLocation"]) or {}
        address = first(self.get(place, "address")) or place
        venue = json_text(place)
        city = address_city(address)
        if "City" in types_of(place):
            city = venue or city
            venue = ""
        country = json_text(self.get(address, "addressCountry"))
        line = json_text(address.get("streetAddress") or address.get("name"))
        is_abroad = is_foreign(country) if country else ends_abroad(line)
        return Place(venue, city, is_abroad, is_virtual=bool(places) and not place)

    def artists(self, node: Json, place: Place) -> tuple[str, ...]:
        """Templates fill `performer` with the hall, the seller or the show's own title."""
        performers = self.get(node, "performer") + self.get(node, "performers")
        if not performers:
            return ()
        title = json_text(node.get("name"))
        fillers = {place.venue}
        if len(title_parts(title)) > 1 or re.search(r"\b(fest(ival)?|tour|gira)\b", fold(title)):
            fillers.add(title)
        companies = json_texts([one for one in performers if types_of(one) == ["Organization"]])
        for organiser in json_texts(self.get(node, "organizer")):
            if organiser in companies and fold(organiser) not in fold(title):
                fillers.add(organiser)
        return unique(name for name in json_texts(performers) if name not in fillers)

    def offers(self, node: Json) -> list[Json]:
        offers = []
        for offer in self.get(node, "offers"):
            offers += self.get(offer, "offers") or [offer]  # an AggregateOffer holds the real ones
        return offers


def address_city(address: Json) -> str:
    """Its locality, else a known city in its other lines. Bogotá's localities are districts."""
    locality = json_text(address.get("addressLocality"))
    region = read_city(json_text(address.get("addressRegion")))
    if region == "Bogotá" and not read_city(locality):
        return region
    in_lines = first(read_city(json_text(address.get(key))) for key in ("streetAddress", "name"))
    return locality or in_lines or region or ""


def schema_status(node: Json, offers: Sequence[Json]) -> str | None:
    stated = schema_term(node.get("eventStatus")).lower().removeprefix("event")
    stock = {schema_term(offer.get("availability")).lower() for offer in offers}
    sale = None
    if stock and stock <= {"soldout", "outofstock"}:
        sale = "sold_out"
    elif any(stock) or stated.endswith("scheduled"):
        sale = "scheduled"
    return gravest([read_status(stated), sale])


def why_unfit(node: Json, place: Place) -> str | None:
    types = types_of(node)
    if "MusicEvent" not in types and NOT_MUSIC_TYPES.intersection(types):
        return "not music"
    mode = schema_term(node.get("eventAttendanceMode")).lower()
    if schema_term(node.get("eventStatus")).lower() == "eventmovedonline":
        return "online"
    if mode.startswith("online") or (place.is_virtual and not mode.startswith(("mixed", "off"))):
        return "online"
    return "abroad" if place.is_abroad else None


def own_text(node: Json) -> str:
    """An event's own texts, without those of its venue, parts or offers."""
    pieces = []
    for value in chain(*map(as_list, node.values())):
        if isinstance(value, dict) and "value" in value:  # a PropertyValue
            label = json_text(value) or json_text(value, "propertyID")
            pieces.append(f"{label} {json_text(value, 'value')}")
        elif isinstance(value, str):
            pieces.append(json_text(value))
    return without_tags(" ; ".join(pieces))


def json_ld_scripts(page: Page) -> list[Element]:
    scripts = find(page.root, "/descendant::script")
    return [script for script in scripts if "ld+json" in script.get("type", "").lower()]


@extractor
def schema(page: Page, times: str = "") -> Findings:
    """Any schema.org Event. One that is marked up in both syntaxes counts once."""
    blocks = []
    for script in json_ld_scripts(page):
        try:
            blocks.append(read_json_ld(script.text or ""))
        except ValueError as error:
            yield f"the JSON-LD on line {script.sourceline} is broken: {error}"
    items = [read_microdata(scope, page.warnings) for scope in find(page.root, TOP_ITEMS)]
    json_ld = list(Graph(page, blocks, times).findings())
    microdata = list(Graph(page, items, times).findings())
    yield from only(str, json_ld + microdata)
    entries = join_syntaxes(
        without_repeats(only(Entry, json_ld)),
        without_repeats(only(Entry, microdata)),
    )
    dated_names = {entry.name for entry in entries if entry.date}
    for entry in entries:
        if entry.printed or entry.name not in dated_names:  # else it only mentions a show
            yield entry


def join_syntaxes(json_ld: list[Entry], microdata: list[Entry]) -> list[Entry]:
    """Pair each microdata entry with its JSON-LD twin, whose facts come first."""
    is_only_event = len(json_ld) == len(microdata) == 1

    def are_twins(entry: Entry, other: Entry) -> bool:
        if entry.url == other.url and (entry.url != entry.found_on or is_only_event):
            return True
        return same_show(Profile(entry), Profile(other), Match.WORDS)

    unpaired = grouped(microdata, written_day)
    twins: dict[Entry, Entry] = {}
    for needs_same_time in (True, False):
        for entry in json_ld:
            others = unpaired.get(written_day(entry), [])
            fitting = others
            if needs_same_time:
                fitting = [other for other in others if not differ(entry.time, other.time)]
            twin = first(other for other in fitting if are_twins(entry, other))
            if twin and entry not in twins:
                twins[entry] = twin
                others.remove(twin)
    joined = [filled(entry, twins[entry]) if entry in twins else entry for entry in json_ld]
    return joined + list(chain(*unpaired.values()))


def written_day(entry: Entry) -> tuple[int, ...]:
    """The day before any change of zone, as one syntax may state a zone that the other lacks."""
    match = MACHINE_PARTS.match(entry.printed) or MACHINE_PARTS.match(entry.date or "")
    return tuple(map(int, match.group("year", "month", "day"))) if match else ()


# -- Cards, as the source's `select` describes them

NOTHING = "/.."  # an XPath that selects nothing
HIDING_STYLE = re.compile(r"(?i)(^|;)\s*+(display\s*:\s*none|visibility\s*:\s*(hidden|collapse))")
MAY_BE_HIDDEN = ".//*[@hidden or @style or @class][not(self::body)] | .//template | .//noscript"
HIDING_CLASSES = words("hidden hide d-none w-condition-invisible")
BREAKPOINT = re.compile(
    r"\b(d-(sm|md|lg|x+l)-(?!none)|(sm|md|lg|2?xl):(block|flex|inline|grid|table)|show-)"
)


@extractor
def cards(page: Page) -> Findings:
    """A listing's cards. A show's own page, which may have cards of others, reads as `schema`."""
    select = page.source.select
    is_followed_page = not page.is_listing and is_followed(page.url, page.source)
    root = page.root
    if "json" in select and not is_followed_page:
        root = json_root(page, select["json"])
        yield Matched("json", int(len(root) > 0))
    elements = only(Element, find(root, select["card"]))
    marked_up = [] if elements and page.is_listing else list(schema(page))
    if not page.is_listing and all_one_show(shows_of_this_page(marked_up)):
        yield from marked_up
        return
    tidy_cards(elements, select["name"])
    if elements:
        yield from each(elements, partial(read_card, page))
    else:
        yield from marked_up
    yield from count_matches(select, root, elements)
    for url in page.links(root, select.get("next", NOTHING)):
        yield Link(url, is_listing=True)


def shows_of_this_page(findings: Iterable[object]) -> list[Entry]:
    return [entry for entry in only(Entry, findings) if not entry.has_own_page]


def tidy_cards(cards: Sequence[Element], name_path: str) -> None:
    """Make each card what a visitor sees of it: not the cards that a missing end tag put inside."""
    outermost: dict[Element, Element] = {}
    for card in cards:
        around = (outermost[one] for one in card.iterancestors() if one in outermost)
        outermost[card] = next(around, card)
    for card in reversed(cards):
        if outermost[card] is not card and has_match(card, name_path):
            outermost[card].addnext(card)
        drop_hidden_statuses(card)


def drop_hidden_statuses(card: Element) -> None:
    """A template may print every badge on every card, and hide those that do not apply."""
    for element in filter(is_invisible, find(card, MAY_BE_HIDDEN)):
        for inner in element.iter():
            inner.text = without_status(inner.text)
            for child in inner:
                child.tail = without_status(child.tail)
            for name in {"alt", "title"}.intersection(inner.keys()):
                inner.set(name, without_status(inner.get(name)))


def without_status(text: str | None) -> str:
    printable = UNPRINTABLE.sub("", re.sub(r"\s", " ", text or ""))  # lxml takes nothing else
    return ANY_STATUS.sub("", printable)


def is_invisible(element: Element) -> bool:
    """`d-none d-md-block` hides an element on some screens only."""
    if element.tag in ("template", "noscript") or "hidden" in element.attrib:
        return True
    if HIDING_STYLE.search(element.get("style", "")):
        return True
    classes = element.get("class", "")
    return not HIDING_CLASSES.isdisjoint(classes.split()) and not BREAKPOINT.search(classes)


def count_matches(select: Mapping[str, str], root: Element, cards: Sequence[Element]) -> Findings:
    """The cards found, and in how many of them each other selector matches."""
    for key, path in select.items():
        if key in ("card", "next"):
            yield Matched(key, len(find(root, path)))
        elif key != "json":
            yield Matched(key, sum(has_match(card, path) for card in cards))


def has_match(node: Element, path: str) -> bool:
    return any(not isinstance(match, str) or match.strip() for match in find(node, path))


def read_card(page: Page, card: Element) -> Findings:
    select = defaultdict(lambda: NOTHING, page.source.select)
    days = date_texts(card, select["date"])
    hours = texts(card, select["time"], " ")
    if len(days) == len(hours) > 1:  # each date has its own time
        days = [f"{day} , {hour}" for day, hour in zip(days, hours, strict=True)]
        hours = []
    yield from page.shows(
        name=re.sub("^[-–—|·•:] | [-–—|·•]$", "", first_text(card, select["name"])),
        when=without_struck_dates(" ".join(unique(days)), card, page),
        hour=" , ".join(unique(hours)),
        url=first(page.links(card, select["url"])),
        venue=first_text(card, select["venue"]),
        city=first_text(card, select["city"]),
        pulep=read_pulep(text_of(card, " ")),
        status=read_status(" ".join(texts(card, select["status"]))),
        categories=unique(texts(card, select["category"])),
        tickets=page.links(card, select["tickets"]),
        artists=listed_names(texts(card, select["artists"])),
        is_card=True,
    )


def date_texts(card: Element, path: str) -> list[str]:
    """A card's dates. One that its markup calls an end closes a range."""
    days: list[str] = []
    for match in find(card, path):
        element = element_of(match)
        text = text_of(match, " ")
        if text and days and is_end_of_range(element):
            days[-1] += f" hasta {text}"
        elif text:
            days.append(text)
    return days


def without_struck_dates(when: str, card: Element, page: Page) -> str:
    """A date that is struck out gives way to another, if there is one."""
    standing = when
    for struck in card.iter("del", "s", "strike"):
        if page.read_dates(text := text_of(struck, " ")):
            standing = standing.replace(text, "")
    return standing if standing != when and page.read_dates(standing) else when


def is_end_of_range(element: Element | None) -> bool:
    labels = "" if element is None else f"{element.get('class')} {element.get('itemprop')}"
    return bool(re.search(r"(?i)date[\w-]*end\b|\bend-?date|\bdtend", labels))


def listed_names(lists: Iterable[str]) -> tuple[str, ...]:
    """The artists in a field that is meant for them: "Artistas: A, B y C"."""
    names = []
    for text in lists:
        items = ALWAYS_BETWEEN_ACTS.split(re.sub(r"(?i)^artistas?( \w+)?: ?", "", text))
        if len(items) > 1:
            items[-1:] = re.split(" y (?![Ll][ao]s? |[Ss]us? )", items[-1])
        names += [item.strip() for item in items]
    return unique(names)


def json_root(page: Page, path: str) -> Element:
    """The data in the scripts that `path` selects, or in the whole reply."""
    scripts = [page.text] if path.strip() == "." else find(page.root, path)
    values = []
    for script in scripts:
        try:
            values += read_json_ld(script if isinstance(script, str) else script.text or "")
        except ValueError as error:
            page.warnings.append(f"the JSON that `json` selects is broken: {error}")
    if not scripts:
        page.warnings.append("the `json` selector matches no script")
    return json_as_elements(values)


# -- An event's own page, as the source's `page` describes it

PAGE_FACTS = ("venue", "city", "artists", "pulep", "status", "categories", "tickets", "unfit")


def page_matches(page: Page) -> dict[str, int]:
    selectors = {} if page.is_listing else page.source.page
    return {f"page.{key}": int(has_match(page.root, path)) for key, path in selectors.items()}


def with_page_selectors(entries: Sequence[Entry], page: Page) -> list[Entry]:
    """What the selectors find comes before the markup, except the markup's own times."""
    marked_up = [entry for entry in entries if not entry.is_card]
    own = [entry for entry in marked_up if not entry.has_own_page] or marked_up
    selected = selected_entries(page)
    if not own:
        has_other_shows = bool(entries)
        return selected if has_other_shows else with_page_pulep(selected, page)
    if not all_one_show(own):
        return marked_up  # the page is about several shows, and the selectors may mean any
    others = [entry for entry in marked_up if entry not in own]
    return [*unique(over_markup(selected, own)), *others]


def over_markup(selected: Sequence[Entry], marked_up: Sequence[Entry]) -> Iterator[Entry]:
    if not selected[0].date:
        for entry in marked_up:
            yield from over_dates(selected[0], entry, keeps_time=True)
        return
    for entry in selected:
        own_times = unique(one.time for one in marked_up if one.date == entry.date)
        for clock in own_times or [entry.time]:
            yield filled(replace(entry, time=clock), marked_up[0])


def selected_entries(page: Page) -> list[Entry]:
    """Entries with no name. Without a date, `printed` is the text of the time."""
    select = defaultdict(lambda: NOTHING, page.source.page)
    root = page.root
    drop_hidden_statuses(root)
    when = first(date_texts(root, select["date"])) or ""
    hour = first_text(root, select["time"], " ")
    if not when and page.read_dates(hour):
        when = hour
    code = first_text(root, select["pulep"], " ")
    entries = page.entries(
        name="",
        when=when,
        hour="" if hour == when else hour,
        venue=first_text(root, select["venue"]),
        city=first_text(root, select["city"]),
        artists=listed_names(texts(root, select["artists"])),
        pulep=read_pulep(code) or read_pulep(f"PULEP {code}"),
        status=read_status(first_text(root, select["status"])),
        categories=unique([first_text(root, select["category"], " ")]),
        tickets=page.links(root, select["tickets"])[:1],
    )
    return list(entries)


def over_dates(undated: Entry, dated: Entry, keeps_time: bool) -> Iterator[Entry]:
    """A show with the facts and the times of a page that gives no date."""
    times: Sequence[str | None] = []
    if dated.date and not (keeps_time and dated.time):
        tokens = date_tokens(undated.printed, "none", ZoneInfo("UTC"))
        times = clock_times(hours_on(date.fromisoformat(dated.date), tokens))
    page_facts = {fact: getattr(undated, fact) for fact in PAGE_FACTS}
    show = with_status(filled(replace(dated, **page_facts), dated), dated.status)
    for clock in times or [dated.time]:
        yield replace(show, time=clock)


# -- Calendars and data interfaces

LABELLED_VENUE = re.compile(r"(?i)\blugar\s*:\s*([^\n|.,]{3,80})")


def is_event_page(page: Page) -> bool:
    """An HTML page that a calendar or a data interface has led to."""
    return not page.is_listing and page.text.lstrip().startswith("<")


def labelled_venue(description: str) -> str:
    """The hall in a description that says "Lugar: Sala Ceiba"."""
    lines = re.sub(r"(?i)<br|</(p|li|div|h\d)\b", r"\n\g<0>", description)
    match = LABELLED_VENUE.search(html.unescape(without_tags(lines, gap="")))
    return match[1] if match else ""


@extractor
def ical(page: Page) -> Findings:
    """An iCalendar file."""
    if is_event_page(page):
        yield from schema(page)
        return
    if not is_calendar(page.body):
        yield "it is not an iCalendar file"
        return
    events = list(calendar_events(page.body, page.warnings))
    changes = grouped((event for event in events if "RECURRENCE-ID" in event), uid_of)
    yield from each(events, lambda event: read_calendar_event(page, event, changes))


def property_text(event: CalendarEvent, name: str) -> str:
    return event[name][0].text if name in event else ""


def uid_of(event: CalendarEvent) -> str:
    return property_text(event, "UID")


def read_calendar_event(
    page: Page, event: CalendarEvent, changes: Mapping[str, Sequence[CalendarEvent]]
) -> Findings:
    name = unescape(property_text(event, "SUMMARY"))
    if "DTSTART" not in event:
        yield f"the event {name[:80]!r} has no start"
        return
    if property_text(event, "CLASS").strip().upper() in ("PRIVATE", "CONFIDENTIAL"):
        yield "an event that is marked as private is skipped"
        return
    start = event["DTSTART"][0].moment()
    if "RRULE" in event or "RDATE" in event:
        yield f"{name[:80]!r} repeats, and only its first date is read"
        if any(is_same_start(start, other, page) for other in exceptions(event, changes)):
            return
    location = unescape(property_text(event, "LOCATION"))
    description = property_text(event, "DESCRIPTION")
    categories = chain(*(line.items for line in event.get("CATEGORIES", [])))
    yield from page.shows(
        name,
        when=moment_text(start, page),
        until=moment_text(calendar_end(event, start), page),
        url=read_link(property_text(event, "URL"), page.url),
        venue=calendar_hall(location) or labelled_venue(description),
        city=read_city(clean(location.replace("\n", ", "))),
        pulep=read_pulep(without_tags(description)),
        status="cancelled" if "CANCELLED" in property_text(event, "STATUS").upper() else None,
        categories=unique(clean(unescape(category.text)) for category in categories),
        unfit="abroad" if ends_abroad(clean(location)) else None,
    )


def exceptions(
    event: CalendarEvent, changes: Mapping[str, Sequence[CalendarEvent]]
) -> Iterator[date]:
    """The dates of a repeating event that were moved, or taken back."""
    for change in changes.get(uid_of(event), []):
        yield change["RECURRENCE-ID"][0].moment()
    for line in event.get("EXDATE", []):
        for item in line.items:
            yield item.moment()


def calendar_hall(location: str) -> str:
    hall = re.split(r"[,\n]", location)[0].strip()
    is_map = "://" in hall and not is_online(hall)
    return "" if is_map else hall


def is_same_start(start: date, other: date, page: Page) -> bool:
    written = moment_text(start, page)
    return moment_text(other, page)[:16] in (written[:10], written[:16])


def calendar_end(event: CalendarEvent, start: date) -> date:
    """An end that cannot be read is left out. That of whole days is the day after the last."""
    with suppress(ValueError, OverflowError):
        end = start + calendar_duration(property_text(event, "DURATION"))
        if "DTEND" in event:
            end = event["DTEND"][0].moment()
        is_whole_days = f"{start:%H%M} {end:%H%M}" == "0000 0000"  # as Outlook may write them
        if isinstance(end, datetime) and (end.tzinfo is UTC or not is_whole_days):
            return end
        return date.fromordinal(end.toordinal() - 1)
    return start


def moment_text(moment: date, page: Page) -> str:
    """In the guide's zone, where a midnight in UTC is a true time."""
    if isinstance(moment, datetime) and moment.tzinfo and page.source.times != "local":
        return moment.astimezone(page.zone).isoformat()
    return moment.isoformat()


@extractor
def tribe(page: Page) -> Findings:
    """A page of The Events Calendar's REST interface."""
    if is_event_page(page):
        yield from schema(page)
        return
    data = json.loads(page.text, strict=False)
    yield from each(data.get("events", [data]), partial(read_tribe_event, page))
    if next_page := read_link(data.get("next_rest_url"), page.url):
        yield Link(next_page, is_listing=True)


def read_tribe_event(page: Page, event: Json) -> Findings:
    venue = first(as_list(event.get("venue"))) or {}
    start = json_text(event, "start_date")
    end = json_text(event, "end_date")
    if event.get("all_day"):
        start = start[:10]
        end = end[:10]
    description = parse_html(json_text(event, "description"))
    yield from page.shows(
        name=json_text(event["title"]),
        when=start,
        until=end,
        times="none" if page.source.times == "none" else "local",
        url=read_link(event.get("url"), page.url),
        venue=json_text(venue, "venue") or labelled_venue(json_text(event, "description")),
        city=json_text(venue, "city"),
        pulep=read_pulep(text_of(description, " ")),
        categories=json_texts(event.get("categories")),
        unfit="abroad" if is_foreign(json_text(venue, "country")) else None,
    )


TICKETSHOP_CITIES = {"176": "Cartagena", "773": "Cúcuta"}


@extractor
def ticketshop(page: Page) -> Findings:
    """Ticketshop's back end: a numbered list of events, and a record for each with its venue."""
    data = json.loads(page.text, strict=False)["data"]
    yield from each(data.get("data", [data]), partial(read_ticketshop_event, page))
    number = int(data.get("current_page", 1))
    if number < int(data.get("last_page", 1)):
        yield Link(normalise(f"?page={number + 1}", page.url), is_listing=True)


def read_ticketshop_event(page: Page, event: Json) -> Findings:
    def moment(day_key: str, time_key: str) -> str:
        return f"{json_text(event, day_key)[:10]} {json_text(event, time_key)}"

    slug = quote(event["slug"], safe="")
    record = normalise(f"/api/evento/{slug}", page.url)
    hall = event.get("auditorio")
    yield from page.shows(
        name=json_text(event["nombre"]),
        when=moment("fecha_evento", "hora_inicio"),
        until=moment("fecha_finalizacion_evento", "hora_finalizacion"),
        url=f"https://ticketshop.com.co/eventos/{slug}",
        page=record,
        venue=json_text(hall, "nombre"),
        city=TICKETSHOP_CITIES.get(json_text(hall, "id_ciudad")),
        pulep=read_pulep(f"PULEP {json_text(event, 'codigo_pulep')}"),
        categories=unique([json_text(event.get("tipoevento"), "nombre")]),
    )
    yield Link(record)


# -- Sellers whose markup needs more


def classed(name: str) -> str:
    return f".//*[has-class('{name}')]"


NEXT_JS_EVENTS = {
    "json": "//script[@id='__NEXT_DATA__']",
    "card": "props/pageProps/events",
    "name": "name",
    "date": "start",
    "url": "concat('/event/', url)",
    "venue": "locationName",
    "city": "locationCity",
    "category": "category",
}


@extractor
def eticketablanca(page: Page) -> Findings:
    """For settings that name it. The shipped source has the same `select` in its own."""
    return cards(replace(page, source=replace(page.source, select=NEXT_JS_EVENTS)))


@extractor
def tuboleta(page: Page) -> Findings:
    """TuBoleta's cards and performances. Its JSON-LD has a false time, except on `eventos.`."""
    has_true_times = host_of(page.url).startswith("eventos.")
    marked_up = list(schema(page, page.source.times if has_true_times else "none"))
    show = first(only(Entry, marked_up)) or Entry(first_text(page.root, "//h1"), page.url, page.url)
    blocks = find(page.root, classed("paragraph-performance-design") + "[@data-date]")
    tidy_cards(blocks, ".")
    if blocks:
        performances = each(blocks, partial(read_tuboleta_performance, page, show))
        yield from without_repeats(only(Entry, performances))  # each is there for desk and phone
    elif show.printed and not page.is_listing:
        yield from marked_up
    else:
        anchors = find(page.root, "//a[has-class('content-link-container')]")
        yield from each(anchors, partial(read_tuboleta_card, page))


def read_tuboleta_card(page: Page, card: Element) -> Findings:
    lines = classed("content-info") + "/div"
    url = page.links(card, "@href")[0]
    yield from page.shows(
        name=first_text(card, f"({lines})[1]"),
        when=" hasta ".join(texts(card, classed("content-date"), " ")),
        url=url,
        venue=first_text(card, f"({lines})[2]"),
        city=first_text(card, f"({lines})[3]"),
    )
    yield Link(url)


def read_tuboleta_performance(page: Page, show: Entry, block: Element) -> Findings:
    lines = classed("location") + "/div"
    button = first_text(block, classed("buy-button"))
    yield from page.shows(
        name=show.name,
        when=block.get("data-date", ""),
        city=first_text(block, f"({lines})[1]") or show.city,
        venue=first_text(block, f"({lines})[2]"),
        artists=show.artists,
        status=gravest([show.status, read_status(button)]),
    )


@extractor
def latiquetera(page: Page) -> Findings:
    """La Tiquetera's cards and dates. Its JSON-LD covers only an event's first day."""
    title = first_text(page.root, classed("event-header") + "//h2")
    show = first(only(Entry, schema(page))) or Entry(title, page.url, page.url, page=page.url)
    is_cancelled = "/events/view_canceled/" in page.url
    if is_cancelled:
        show = replace(show, status="cancelled")
    blocks = find(page.root, classed("event-date-details"))
    if not blocks and find(page.root, classed("event-tip-date")):
        blocks = [page.root]
    if blocks and show.name:
        yield from each(blocks, partial(read_latiquetera_date, page, show, len(blocks) == 1))
    elif is_cancelled or (show.date and not page.is_listing):
        yield show  # a cancelled event's page may say no more than that; its card has the rest
    else:
        boxes = find(page.root, f"{classed('item-box-event')} | {classed('item-big-box-event')}")
        tidy_cards(boxes, classed("item-box-content-title"))
        yield from each(boxes, partial(read_latiquetera_card, page))


def read_latiquetera_card(page: Page, card: Element) -> Findings:
    kind = first_text(card, classed("item-box-balloon-extra"))
    may_be_music = not kind or re.search("concierto|festival|ticketmaster", fold(kind))
    cities = unique(texts(card, classed("item-box-tags") + "/span"))
    url = page.links(card, ".//a")[-1]
    yield from page.shows(
        name=first_text(card, classed("item-box-content-title")),
        when=first_text(card, classed("item-box-content-subtitle")),
        url=url,
        venue=first_text(card, classed("event-legend")),
        city=cities[0].split(",")[0] if len(cities) == 1 else None,
        categories=unique([kind]),
        unfit=None if may_be_music else "not music",
    )
    yield Link(url)


def read_latiquetera_date(page: Page, show: Entry, is_only_date: bool, block: Element) -> Findings:
    own_class = re.search(r"event-date-\d+", block.get("class", ""))
    if is_only_date:
        sections = [page.root]
    elif own_class:
        sections = find(page.root, classed(own_class[0]))
    else:
        sections = [block]
    is_sold_out = any(map(shows_sold_out_badge, sections))
    acts = texts(page.root, classed("event-main-artists") + "//text()[not(ancestor::strong)]")
    tips = " , ".join(unique(texts(block, classed("event-tip-date"))))
    hours = texts(block, f"{classed('event-tips-hour')} | {classed('event-tips-open')}")
    yield from page.shows(
        name=show.name,
        when=first_text(block, classed("event-date-details-date")) or tips or show.date or "",
        hour=" , ".join(hours),
        venue=first_text(page.root, classed("event-tips-place")) or show.venue,
        city=show.city,
        artists=listed_names(acts) or show.artists,
        pulep=read_pulep(text_of(block, " ")),
        status=gravest([show.status, "sold_out" if is_sold_out else None]),
        categories=unique(texts(page.root, classed("event-category") + "/strong")),
    )


def shows_sold_out_badge(section: Element) -> bool:
    """A date's section may be a closed tab, so only what is hidden within it is unseen."""
    for badge in find(section, "descendant-or-self::*[has-class('event-date-sold-out')]"):
        around = takewhile(lambda element: element is not section, badge.iterancestors())
        if not is_invisible(badge) and (badge is section or not any(map(is_invisible, around))):
            return True
    return False


# == Settings

# -- Checks. Each takes a value and its place in the file, and returns the value as it is used.

Check = Callable[[Any, str], Any]


def nearest(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"use one of: {', '.join(choices)}"


def scalar(kind: Any, expected: str, read: Callable[[Any], Any] = lambda value: value) -> Check:
    """A value of one JSON type. `read` converts it, and refuses it by raising or with None."""

    def check(value: Any, place: str) -> Any:
        has_type = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
        cause = ""
        try:
            if has_type and (result := read(value)) is not None:
                return result
        except Exception as error:  # re, lxml and zoneinfo each have their own
            cause = f" ({error})"
        shown = json.dumps(value, ensure_ascii=False)[:80]
        raise BadUsage(f"{place} must be {expected}, not {shown}{cause}")

    return check


def shaped(pattern: str, expected: str) -> Check:
    return scalar(str, expected, lambda text: text if re.fullmatch(pattern, text) else None)


def between(low: float, high: float, expected: str, kind: Any = int) -> Check:
    expected += f" from {low:g} to {high:g}"
    return scalar(kind, expected, lambda number: number if low <= number <= high else None)


def one_of(choices: Collection[str]) -> Check:
    def check(value: Any, place: str) -> Any:
        if scalar(str, "a text")(value, place) not in choices:
            raise BadUsage(f"{place}: {value!r} is unknown; {nearest(value, choices)}")
        return value

    return check


def or_null(check: Check, empty: object = None) -> Check:
    return lambda value, place: empty if value is None else check(value, place)


def list_of(check_item: Check, may_be_empty: bool = True) -> Check:
    def check(value: Any, place: str) -> Any:
        if may_be_empty:
            scalar(list, "a list in [ ]")(value, place)
        else:
            scalar(list, "a list in [ ] that is not empty", lambda one: one or None)(value, place)
        return [check_item(item, f"{place}[{n}]") for n, item in enumerate(value)]

    return check


def table(required: Iterable[str], keeps_null: bool = False, **fields: Check) -> Check:
    """An object with these keys. A null counts as left out, unless its check is to see it."""

    def check(value: Any, place: str) -> Any:
        given = scalar(dict, "an object in { }")(value, place or "the file")
        if place and isinstance(given.get("id"), str):
            place += f" ({given['id']})"
        where = place or "the file"
        for key in given:
            if key not in fields:
                raise BadUsage(f"{where}: unknown key {key!r}; {nearest(key, fields)}")
        for key in required:
            if given.get(key) is None:
                raise BadUsage(f"{where} lacks {key!r}: add it")
        checked = {}
        for key, item in given.items():
            if item is not None or keeps_null:
                checked[key] = fields[key](item, f"{place}.{key}".lstrip("."))
        return checked

    return check


# -- What the values mean


def typed_url(text: str) -> str:
    """An address as a person types it. Without a scheme: https, unless it names another port."""
    text = text.strip().strip("<>\"'")
    has_scheme = re.match(r"[A-Za-z][\w+.-]*:(?!\d+(/|\?|$))", text)
    if has_scheme:
        return normalise(text)
    has_plain_port = re.match(r"(//)?[^/]*:(?!8?443\b)\d+(/|\?|$)", text)
    scheme = "http" if has_plain_port else "https"
    return normalise(f"{scheme}://{text.removeprefix('//')}")


def read_text(text: str) -> str | None:
    return composed(clean(text)) or None


def read_place(text: str) -> str:
    """A host, or a URL prefix where it has a path."""
    url = typed_url(text.strip().removeprefix("*").removeprefix("."))
    _, _, path = bare_address(url).partition("/")
    return url if path else host_of(url)


def read_start(url: str) -> str:
    without_years = re.sub(r"\{(year|next_year)\}", "2000", url)
    if "{" in without_years:
        raise ValueError("only {year} and {next_year} are filled in")
    normalise(without_years)
    return url


def read_xpath(path: str) -> str:
    """lxml finds an unknown name only when it gets there, so each is tried by itself."""
    empty_page = etree.Element("html")
    xpath(path)(empty_page)
    without_strings = re.sub("'[^']*'|\"[^\"]*\"", "''", path)
    for name in re.findall(r"(?<![\w-])[\w-]++(?: ?\(|:\w+)|\$\w+", without_strings):
        if re.match(r"has-class|and\b|or\b", name):
            continue
        try:
            empty_page.xpath(f"self::*[{name.replace('(', '()')}]")
        except etree.XPathError as error:
            if "number of arg" not in str(error):
                raise ValueError(f"{name.rstrip('(')} is unknown") from None
    return path


def read_pattern(text: str) -> str:
    """JSON makes a backspace of a `\\b` that is typed with one backslash."""
    return re.compile(composed(text).replace("\b", r"\b")).pattern


def read_day(text: str) -> str | None:
    is_shaped = re.fullmatch(r"(19|20|21)[0-9]{2}-[0-9]{2}-[0-9]{2}", text)
    return date.fromisoformat(text).isoformat() if is_shaped else None


def read_loopback(text: str) -> IPv4Network | IPv6Network | None:
    network = ip_network(text, strict=False)
    return network if network[0].is_loopback and network[-1].is_loopback else None


# -- The file

TEXT = scalar(str, "a text that is not blank", read_text)
URL = scalar(str, "an http(s) address", typed_url)
HOST = scalar(str, "a host name", lambda text: host_of(typed_url(text)))
ADDRESS = scalar(str, "an IP address", lambda text: str(ip_address(text)))
PLACES = list_of(scalar(str, "a host or a URL prefix", read_place))
PATTERNS = list_of(scalar(str, "a regular expression", read_pattern))
AGENT = shaped(r"[A-Za-z0-9][ -~]*(?<! )", "a user agent in plain ASCII, as in MyBot/1.0 (contact)")
XPATH = scalar(str, "an XPath", read_xpath)
CLOCK_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]"
SELECT_KEYS = "json card name date url time venue city artists status category tickets next".split()
PAGE_KEYS = "date time venue city artists pulep status category tickets".split()
SOURCE = table(
    required=["id", "name", "start", "extract", "cap"],
    id=shaped(r"\w[\w.-]{0,63}", "a short name of letters, digits, - and _"),
    name=TEXT,
    start=list_of(scalar(str, "an http(s) address", read_start), may_be_empty=False),
    extract=one_of(EXTRACTORS),
    cap=between(1, 999_999, "a whole number of requests"),
    delay=between(MIN_REST, LONG_WAIT, "a number of seconds", int | float),
    follow=PATTERNS,
    hosts=list_of(HOST),
    select=table(
        required=["card", "name", "date"], keeps_null=False, **dict.fromkeys(SELECT_KEYS, XPATH)
    ),
    page=table(required=[], keeps_null=False, **dict.fromkeys(PAGE_KEYS, XPATH)),
    venue=TEXT,
    city=TEXT,
    times=one_of(["offset", "local", "utc", "none"]),
    include=PATTERNS,
    exclude=PATTERNS,
    revisit_days=between(1, 365, "a whole number of days"),
    enabled=scalar(bool, "true or false"),
    note=scalar(str, "a text"),
)
IDENTITY = table(
    required=["agents"],
    agents=table(required=ROLES, keeps_null=False, **dict.fromkeys(ROLES, AGENT)),
    name=TEXT,
    operator=TEXT,
    contact=TEXT,
    location=TEXT,
    url=URL,
    addresses=list_of(ADDRESS),
    schedule=shaped(CLOCK_TIME, 'a UTC time such as "11:15"'),
)
EVENT_ID = shaped("[0-9a-f]{12}", "an event's id of 12 characters, as `why` shows it")
DATE = scalar(str, 'a day such as "2027-03-05"', read_day)
LINK = scalar(str, "an http(s) address", normalise)
CITY_NAME = scalar(str, "a city's name", lambda text: read_city(text) or read_text(text))
FACTS = {
    "name": TEXT,
    "date": DATE,
    "time": or_null(shaped(CLOCK_TIME, 'a time such as "20:00"')),
    "end_date": or_null(DATE),
    "venue": or_null(TEXT),
    "city": or_null(CITY_NAME),
    "artists": or_null(list_of(TEXT), empty=[]),
    "pulep": or_null(
        scalar(str, 'a code such as "ABC123"', lambda code: read_pulep(f"PULEP {code}"))
    ),
    "status": one_of(STATUS_WORDS),
}
EDIT_KINDS = {
    "set": table(required=[], keeps_null=True, **FACTS),
    "hide": scalar(bool, "true, or the edit taken away", lambda value: value or None),
    "same": list_of(EVENT_ID),
    "apart": list_of(LINK),
    "add": table(
        required=["name", "date"],
        keeps_null=False,
        **FACTS,
        links=list_of(table(required=["seller", "url"], seller=TEXT, url=LINK)),
    ),
}
SETTINGS = table(
    required=["identity", "sources"],
    identity=IDENTITY,
    sources=list_of(SOURCE),
    timezone=scalar(str, 'a time zone that this machine knows, as in "America/Bogota"', ZoneInfo),
    timeout=between(0.1, LONG_WAIT, "a number of seconds", int | float),
    retention_days=between(1, 3650, "a whole number of days"),
    bind=ADDRESS,
    allow_networks=list_of(scalar(str, "a loopback range such as 127.0.0.0/8", read_loopback)),
    never=PLACES,
    never_link=PLACES,
    webhook=URL,
    watch=list_of(URL),
    artists=list_of(TEXT),
    exclude=PATTERNS,
    edits=list_of(
        table(
            required=[], keeps_null=False, event=EVENT_ID, note=scalar(str, "a text"), **EDIT_KINDS
        )
    ),
    venues=list_of(table(required=["name"], name=TEXT, city=TEXT, aliases=list_of(TEXT))),
)
INSTALLED_SETTINGS = "oidobot-sources.json"  # what a wheel calls the shipped ones


def shipped_settings() -> Path:
    installed = Path(__file__).resolve().with_name(INSTALLED_SETTINGS)
    return installed if installed.exists() else installed.with_name("sources.json")


def load_settings(file: Path) -> Settings:
    try:
        return parse_settings(file.read_bytes())
    except OSError as error:
        raise BadUsage(f"cannot read {file}: {error.strerror}. `init` writes settings") from None
    except BadUsage as error:
        raise BadUsage(f"{file}: {error}") from None


def parse_settings(data: bytes) -> Settings:
    try:
        given = SETTINGS(json.loads(decode(data), object_pairs_hook=refuse_repeated_keys), "")
    except (ValueError, RecursionError) as error:
        raise BadUsage(f"it is not valid JSON: {error}") from None
    sources = read_sources(given["sources"], given.get("exclude", ()))
    policy = Policy(
        agents=given["identity"].pop("agents"),
        delays=host_delays(sources.values()),
        never=given.get("never", ()),
        allow_networks=given.get("allow_networks", ()),
        bind=given.get("bind"),
        timeout=given.get("timeout", 30),
        zone=given.get("timezone") or ZoneInfo("America/Bogota"),
    )
    return Settings(
        policy=policy,
        identity=Identity(**given["identity"]),
        sources=sources,
        venues=index_venues(Venue(**values) for values in given.get("venues", ())),
        artists={artist_key(name): name for name in given.get("artists", ()) if artist_key(name)},
        exclude=given.get("exclude", ()),
        never_link=given.get("never_link", ()),
        retention_days=given.get("retention_days", 45),
        webhook=given.get("webhook"),
        watch=unique(given.get("watch", ())),
        edits=[read_edit(n, row) for n, row in enumerate(given.get("edits", ()))],
    )


def refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> Json:
    values: Json = {}
    for key, value in pairs:
        if key in values:
            raise BadUsage(f"the key {key!r} stands twice in one object: keep one")
        values[key] = value
    return values


def read_sources(rows: Sequence[Json], shared_exclude: Sequence[str]) -> dict[str, Source]:
    sources = {}
    for n, row in enumerate(rows):
        source = Source(**row)
        if source.id in sources:
            raise BadUsage(f"sources[{n}]: the id {source.id!r} is repeated: give it another")
        if source.extract == "cards" and not source.select:
            raise BadUsage(f"sources[{n}] ({source.id}): `cards` needs `select`: add it")
        if source.page and not source.follow and source.extract in GENERIC_EXTRACTORS:
            raise BadUsage(f"sources[{n}] ({source.id}): `page` needs `follow`, to reach the pages")
        start_hosts = chain(*map(site_hosts, source.start_urls("2000-01-01")))
        sources[source.id] = replace(
            source,
            hosts=unique([*start_hosts, *source.hosts]),
            exclude=unique([*shared_exclude, *source.exclude]),
        )
    return sources


def read_edit(position: int, row: Json) -> Edit:
    edit = Edit(
        position,
        event=row.get("event", ""),
        facts=with_tuple_of_artists(row.get("set", {})),
        hide="hide" in row,
        same=unique(row.get("same", ())),
        apart=list(map(without_tracking, row.get("apart", ()))),
        added=added_entry(row["add"]) if "add" in row else None,
    )
    kinds = row.keys() & EDIT_KINDS.keys()
    if len(kinds) != 1:
        raise BadUsage(f"{edit.place} needs just one of {', '.join(EDIT_KINDS)}: an edit for each")
    if bool(edit.event) != bool(kinds & {"set", "hide"}):
        raise BadUsage(f"{edit.place}: `event` goes with `set` and `hide`, and with nothing else")
    if "set" in row and not edit.facts:
        raise BadUsage(f"{edit.place}.set is empty: name one of {', '.join(FACTS)}")
    if "same" in row and len(edit.same) < 2:
        raise BadUsage(f"{edit.place}.same needs two different ids or more")
    if "apart" in row and not len(edit.apart) == len(set(map(page_key, edit.apart))) == 2:
        raise BadUsage(f"{edit.place}.apart needs two different addresses, as `why` shows them")
    return edit


def with_tuple_of_artists(facts: Json) -> Json:
    return facts | {"artists": unique(facts["artists"])} if "artists" in facts else facts


def added_entry(row: Json) -> Entry:
    links = tuple(SellerLink(link["seller"], link["url"]) for link in row.pop("links", ()))
    url = links[0].url if links else ""
    facts = with_tuple_of_artists(row)
    return without_early_end(Entry(url=url, found_on="", source=EDIT, added_links=links, **facts))


def without_early_end(entry: Entry) -> Entry:
    return entry if entry.last_day > (entry.date or "") else replace(entry, end_date=None)


def host_delays(sources: Iterable[Source]) -> dict[str, float]:
    delays: dict[str, float] = {}
    for source in sources:
        if source.enabled:
            for host in source.hosts:
                delays[host] = max(source.delay, delays.get(host, 0))
    return delays


def index_venues(venues: Iterable[Venue]) -> dict[str, list[Venue]]:
    index: dict[str, list[Venue]] = {}
    for venue in venues:
        for key in unique(chain(*map(venue_keys, [venue.name, *venue.aliases]))):
            index.setdefault(key, []).append(venue)
    return index


# == Messages and files

CONSOLE = ThreadPoolExecutor(1)  # so that a reader who has stopped reading holds up no job


def write_stderr(text: str) -> None:
    """Write over the progress line, where there is one."""

    def write(stream: Any) -> None:
        with suppress(OSError):
            stream.write("\r\x1b[K" + text if stream.isatty() else text)
            stream.flush()

    CONSOLE.submit(write, sys.stderr)


def say(message: str) -> None:
    write_stderr(clean(message) + "\n")


def finish_saying() -> None:
    CONSOLE.submit(lambda: None).result()


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def write_file(path: Path, data: bytes, mode: int = 0o600, sync: bool = True) -> None:
    """Replace a file whole or not at all. With `sync`, that holds through a power cut too."""
    draft = f"{path.parent}/.{path.name}.tmp"
    try:
        with io.FileIO(draft, "w") as file:
            os.fchmod(file.fileno(), mode)
            while data:
                data = data[file.write(data) :]
            if sync:
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(draft)
        raise OSError(error.errno, error.strerror, str(path)) from None


# == The store
# The state folder holds `state.json`, the request log in `log/` and each source's pages in
# `pages/`. Only the load and dump functions know the format's keys, which never change.

STATE_VERSION = 1


@dataclass(frozen=True)
class Report:
    """How a source is doing."""

    state: str
    detail: str
    since: str  # the day that this state began
    seen: str  # the day that it was last noted
    ended: str | None = None  # the day of the last pass that came to its end
    last_ok: str | None = None
    events: int = 0
    last_show: str | None = None  # the last day of the latest show that it gave
    scope_hash: str | None = None  # of `start` and `follow`, when its listings were last all read
    waiting_since: str | None = None
    starved_since: str | None = None  # capped with a listing or a page still unread
    lost_to_robots: bool = False  # it had events until robots.txt blocked it
    was_cautious: bool = False  # its last pass put the pages that had answered well first
    refused_hosts: Mapping[str, str] = field(default_factory=dict)  # when robots.txt was refused


class RobotsCopies(NamedTuple):
    seen: str
    copies: Mapping[str, bytes]  # by URL
    asked: Mapping[str, str]  # the last day that each was asked for


class RememberedShow(NamedTuple):
    date: str | None
    time: str | None
    name_hash: str
    created: str = ""  # the day that its id was made, then the moment
    id: str = ""


class RememberedPage(NamedTuple):
    seen: str
    shows: Sequence[RememberedShow]


class Baseline(NamedTuple):
    """What the sellers said when a correction was made. Their later news ends it."""

    date: str | None = None
    status: str | None = None
    has_lapsed: bool = False


@dataclass(frozen=True)
class Memory:
    """What one feed hands on to the next."""

    ids: Mapping[str, RememberedPage] = field(default_factory=dict)  # by source and URL
    events: Mapping[str, History] = field(default_factory=dict)  # by id
    baselines: Mapping[str, Baseline] = field(default_factory=dict)  # by a hash of the correction
    is_lost: bool = False  # state.json had to be rebuilt, so no event's age is known


class Summary(NamedTuple):
    """What `watch` keeps of a page."""

    status: int | None
    title: str | None
    description: str | None
    findings: list[str]
    excerpt: str = ""  # the start of its text
    word_hashes: Sequence[str] | None = None  # a sample of its words; the first release kept none


class WatchVisit(NamedTuple):
    visited: str  # the last visit,
    status: int | None  # and its HTTP status
    seen: str  # the last good one,
    summary: Summary | None  # and what it saw


@dataclass(frozen=True)
class State:
    """All of `state.json` but the ledger's checkpoint."""

    reports: Mapping[str, Report] = field(default_factory=dict)  # by source
    robots: Mapping[str, RobotsCopies] = field(default_factory=dict)  # by source
    memory: Memory = field(default_factory=Memory)
    watch: Mapping[str, WatchVisit] = field(default_factory=dict)  # by URL
    last_run: float | None = None  # when a plain `run` last finished
    log_from: str | None = None  # the first day that the log still covers


# -- Format 1: state.json


def dump_state(state: State, checkpoint: Checkpoint) -> bytes:
    parts = {
        "ledger": dump_checkpoint(checkpoint),
        "sources": map_values(dump_report, state.reports),
        "robots": map_values(dump_robots, state.robots),
        "ids": map_values(dump_remembered, state.memory.ids),
        "events": map_values(dump_history, state.memory.events),
        "edits": map_values(dump_baseline, state.memory.baselines),
        "lost": state.memory.is_lost,
        "watch": map_values(dump_visit, state.watch),
        "last_run": state.last_run,
        "log_from": state.log_from,
    }
    text = json.dumps(parts, sort_keys=True)
    return f'{{"version": {STATE_VERSION}, "check": "{digest(text)}", {text[1:]}'.encode()


def load_state(data: bytes, file: Path) -> tuple[State, Checkpoint]:
    try:
        parts = json.loads(data)
        if parts["version"] > STATE_VERSION:
            raise CommandError(
                f"{file} has format version {parts['version']}, from a newer oidobot; "
                f"this one reads {STATE_VERSION}. Upgrade oidobot. Nothing was changed."
            )
        del parts["version"]
        if parts.pop("check") != digest(json.dumps(parts, sort_keys=True)):
            raise ValueError("its checksum does not match")
        state = State(
            reports=map_values(load_report, parts["sources"]),
            robots=map_values(load_robots, parts["robots"]),
            memory=Memory(
                ids=map_values(load_remembered, parts["ids"]),
                events=map_values(load_history, parts.get("events", {})),
                baselines=map_values(load_baseline, parts.get("edits", {})),
                is_lost=parts.get("lost", False),
            ),
            watch=map_values(load_visit, parts["watch"]),
            last_run=parts.get("last_run", guess_last_run(parts["sources"])),
            log_from=parts.get("log_from"),
        )
        return state, load_checkpoint(parts["ledger"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise CommandError(
            f"{file} is damaged ({type(error).__name__}: {error}), and is left as it is. "
            "Restore it from a backup, or move it aside and run again: counts and rests are "
            "then rebuilt from the request log, and events from the stored pages."
        ) from None


def guess_last_run(reports: Json) -> float | None:
    """The first release kept only the day of each source's last pass."""
    last_day = max((row["ended"] for row in reports.values() if "ended" in row), default=None)
    return last_day and datetime.fromisoformat(f"{last_day}T23:59Z").timestamp()


def dump_rest(rest: Rest) -> list[float]:
    return [rest.since, rest.seconds]


def load_rest(pair: Sequence[float]) -> Rest:
    since, seconds = pair
    return Rest(since=since, seconds=seconds)


def dump_checkpoint(checkpoint: Checkpoint) -> Json:
    return {
        "day": checkpoint.day,
        "counts": checkpoint.counts,
        "refused": checkpoint.refused,
        "rests": map_values(dump_rest, checkpoint.rests),
        "crawl_delays": map_values(dump_rest, checkpoint.crawl_delays),
        "validators": dump_validators(checkpoint.validators),
    }


def load_checkpoint(row: Json) -> Checkpoint:
    return Checkpoint(
        day=row["day"],
        counts=row["counts"],
        refused=row["refused"],
        rests=map_values(load_rest, row["rests"]),
        crawl_delays=map_values(load_rest, row.get("crawl_delays", {})),
        validators=load_validators(row["validators"]),
    )


def dump_report(report: Report) -> Json:
    row = {
        "state": report.state,
        "detail": report.detail,
        "since": report.since,
        "seen": report.seen,
        "ended": report.ended,
        "last_ok": report.last_ok,
        "events": report.events,
        "last_show": report.last_show,
        "scope": report.scope_hash,
        "waiting_since": report.waiting_since,
        "starved_since": report.starved_since,
        "lost_to_robots": report.lost_to_robots,
        "cautious": report.was_cautious,
        "refused_hosts": report.refused_hosts,
    }
    return {key: value for key, value in row.items() if value is not None}


def load_report(row: Json) -> Report:
    return Report(
        state=row["state"],
        detail=row["detail"],
        since=row["since"],
        seen=row["seen"],
        ended=row.get("ended"),
        last_ok=row.get("last_ok"),
        events=row.get("events", 0),
        last_show=row.get("last_show"),
        scope_hash=row.get("scope"),
        waiting_since=row.get("waiting_since", row["since"] if row["state"] == "waiting" else None),
        starved_since=row.get("starved_since"),
        lost_to_robots=row.get("lost_to_robots", False),
        was_cautious=row.get("cautious", False),
        refused_hosts=row.get("refused_hosts", {}),
    )


def dump_robots(robots: RobotsCopies) -> Json:
    copies = map_values(lambda text: text.decode("latin-1"), robots.copies)  # byte for byte
    return {"seen": robots.seen, "copies": copies, "asked": robots.asked}


def load_robots(row: Json) -> RobotsCopies:
    copies = map_values(lambda text: text.encode("latin-1"), row["copies"])
    asked: Any = row.get("asked", dict.fromkeys(copies, row["seen"]))
    return RobotsCopies(seen=row["seen"], copies=copies, asked=asked)


def dump_remembered(page: RememberedPage) -> Json:
    shows = [[one.date, one.time, one.name_hash, one.created, one.id] for one in page.shows]
    return {"seen": page.seen, "shows": shows}


def load_remembered(row: Json) -> RememberedPage:
    shows = []
    for day, hour, name_hash, created, event_id in row["shows"]:
        shows.append(RememberedShow(day, hour, name_hash, created, event_id))
    return RememberedPage(seen=row["seen"], shows=shows)


def dump_history(history: History) -> Json:
    return {
        "seen": history.seen,
        "date": history.sellers_date,
        "status": history.sellers_status,
        "first_seen": history.first_seen,
        "updated": history.updated,
        "facts": history.facts_hash,
        "changed_at": history.changed_at,
        "changes": history.changes,
    }


def load_history(row: Json) -> History:
    return History(
        seen=row["seen"],
        sellers_date=row["date"],
        sellers_status=row["status"],
        first_seen=row["first_seen"],
        updated=row["updated"],
        facts_hash=row["facts"],
        changed_at=row["changed_at"],
        changes=row["changes"],
    )


def dump_baseline(baseline: Baseline) -> Json:
    return {"date": baseline.date, "status": baseline.status, "lapsed": baseline.has_lapsed}


def load_baseline(row: Json) -> Baseline:
    return Baseline(date=row["date"], status=row["status"], has_lapsed=row["lapsed"])


def dump_visit(visit: WatchVisit) -> Json:
    return {
        "visited": visit.visited,
        "status": visit.status,
        "seen": visit.seen,
        "summary": visit.summary and dump_summary(visit.summary),
    }


def load_visit(row: Json) -> WatchVisit:
    return WatchVisit(
        visited=row["visited"],
        status=row["status"],
        seen=row["seen"],
        summary=row["summary"] and load_summary(row["summary"]),
    )


def dump_summary(summary: Summary) -> Json:
    return {
        "status": summary.status,
        "title": summary.title,
        "description": summary.description,
        "findings": summary.findings,
        "excerpt": summary.excerpt,
        "words": summary.word_hashes,
    }


def load_summary(row: Json) -> Summary:
    return Summary(
        status=row["status"],
        title=row["title"],
        description=row["description"],
        findings=row["findings"],
        excerpt=row.get("excerpt", ""),
        word_hashes=row.get("words"),
    )


# -- Format 1: a page's record

RECORD_CHECK = b', "check": "'


def dump_record(page: CachedPage) -> bytes:
    """With a checksum of what stands before it, as damage may leave the JSON valid."""
    text = to_json(dump_page(page)).removesuffix("}").encode()
    return text + RECORD_CHECK + f'{digest(text)}"}}'.encode()


def load_record(data: bytes) -> CachedPage:
    """The first release wrote no checksum."""
    row = json.loads(data)
    text, _, _ = data.rpartition(RECORD_CHECK)
    if "check" in row and row["check"] != digest(text):
        raise ValueError("its checksum does not match")
    return load_page(row)


def dump_page(page: CachedPage) -> Json:
    return {
        "url": page.url,
        "is_listing": page.is_listing,
        "route": page.route,
        "content_type": page.content_type,
        "body": page.body_hash,
        "packed": page.file_hash,
        "downloaded": page.downloaded,
        "confirmed": page.confirmed,
        "tried": f"{page.tried_day} {page.tried_at}",
        **dump_failure(page.failure),
        "pager": page.pager,
        "is_index": page.is_index,
        "has_end": page.has_end,
        "last_end": page.last_end_day,
        "recipe": page.extractor_hash,
        "blank": page.is_blank,
        "good": page.last_good_day,
        "gave": dump_extraction(page.last_result),
        "mark": page.cards_hash,
        "former": map_values(dump_listed_show, page.held_over),
    }


def load_page(row: Json) -> CachedPage:
    tried_day, _, tried_at = row["tried"].partition(" ")
    return CachedPage(
        url=row["url"],
        is_listing=row["is_listing"],
        route=tuple(row["route"]),
        content_type=row["content_type"],
        body_hash=row["body"],
        file_hash=row["packed"],
        downloaded=row["downloaded"],
        confirmed=row["confirmed"],
        tried_day=tried_day,
        tried_at=tried_at,
        failure=load_failure(row),
        pager=row.get("pager", row["gave"]["listings"]),
        is_index=row.get("is_index", False),
        has_end=row.get("has_end", False),
        last_end_day=row.get("last_end", ""),
        extractor_hash=row["recipe"],
        is_blank=row["blank"],
        last_good_day=row["good"],
        last_result=load_extraction(row["gave"]),
        cards_hash=row["mark"],
        held_over=map_values(load_listed_show, row["former"]),
    )


def dump_failure(failure: Failure | None) -> Json:
    if not failure:
        return {"fault": ""}
    return {
        "fault": failure.message,
        "fault_status": failure.status,
        "moved_to": failure.moved_to,
        "refusals": failure.refusals,
        "fault_mark": failure.cards_hash,
    }


def load_failure(row: Json) -> Failure | None:
    if not row["fault"]:
        return None
    return Failure(
        message=row["fault"],
        status=row.get("fault_status", 0),
        moved_to=row.get("moved_to", ""),
        refusals=row.get("refusals", 0),
        cards_hash=row.get("fault_mark", ""),
    )


def dump_extraction(extraction: Extraction) -> Json:
    return {
        "entries": list(map(dump_entry, extraction.entries)),
        "pages": extraction.pages,
        "listings": extraction.listings,
        "warnings": extraction.warnings,
        "matches": extraction.matches,
    }


def load_extraction(row: Json) -> Extraction:
    return Extraction(
        entries=list(map(load_entry, row["entries"])),
        pages=row["pages"],
        listings=row["listings"],
        warnings=row["warnings"],
        matches=row.get("matches", {}),
    )


def dump_listed_show(show: ListedShow) -> Json:
    return {
        "url": show.url,
        "seen": show.seen,
        "cards": list(map(dump_entry, show.cards)),
        "followed": show.is_followed,
    }


def load_listed_show(row: Json) -> ListedShow:
    return ListedShow(
        url=row["url"],
        seen=row["seen"],
        cards=tuple(map(load_entry, row["cards"])),
        is_followed=row["followed"],
    )


def dump_entry(entry: Entry) -> Json:
    return {
        "name": entry.name,
        "url": entry.url,
        "found_on": entry.found_on,
        "printed": entry.printed,
        "page": entry.page,
        "date": entry.date,
        "time": entry.time,
        "end_date": entry.end_date,
        "venue": entry.venue,
        "city": entry.city,
        "artists": entry.artists,
        "pulep": entry.pulep,
        "status": entry.status,
        "categories": entry.categories,
        "tickets": entry.tickets,
        "unfit": entry.unfit,
        "is_part": entry.is_part,
        "is_card": entry.is_card,
        "source": entry.source,
        "seen": entry.seen,
    }


def load_entry(row: Json) -> Entry:
    return Entry(
        name=row["name"],
        url=row["url"],
        found_on=row["found_on"],
        printed=row["printed"],
        page=row["page"],
        date=row["date"],
        time=row["time"],
        end_date=row["end_date"],
        venue=row["venue"],
        city=row["city"],
        artists=tuple(row["artists"]),
        pulep=row["pulep"],
        status=row["status"],
        categories=tuple(row["categories"]),
        tickets=tuple(row["tickets"]),
        unfit=row["unfit"],
        is_part=row["is_part"],
    )


# -- The folder


class PageCache:
    """One source's stored pages. Only that source's thread uses it during a pass."""

    def __init__(self, folder: Path, is_read_only: bool) -> None:
        self.folder = folder
        self.is_read_only = is_read_only  # then what is saved or removed is so in memory alone
        self.pages: dict[str, CachedPage] = {}  # by URL
        for file in folder.glob("*.json"):
            try:
                page = load_record(file.read_bytes())
                self.pages[page.url] = page
            except FileNotFoundError:
                pass  # a pass that is under way has just removed it
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                say(f"warning: the stored page {file} is damaged: the next pass reads it anew")

    def file(self, url: str, suffix: str) -> Path:
        return self.folder / f"{digest(url)}{suffix}"

    def packed_body(self, page: CachedPage) -> bytes | None:
        """The stored body in gzip, unless it is missing or damaged."""
        try:
            packed = self.file(page.url, ".gz").read_bytes()
        except OSError:
            return None
        return packed if digest(packed) == page.file_hash else None

    def body(self, page: CachedPage) -> bytes | None:
        packed = self.packed_body(page)
        return packed and gzip.decompress(packed)

    def save(self, page: CachedPage, body: bytes | None = None) -> None:
        """Neither file is synced: if a power cut damages one, the page is downloaded again."""
        if self.is_read_only:
            self.pages[page.url] = page
            return
        if not self.pages:
            self.folder.mkdir(parents=True, exist_ok=True)
        if body is not None:
            packed = gzip.compress(body, compresslevel=1, mtime=0)
            write_file(self.file(page.url, ".gz"), packed, sync=False)
            page = replace(page, file_hash=digest(packed))
        write_file(self.file(page.url, ".json"), dump_record(page), sync=False)
        self.pages[page.url] = page

    def remove(self, is_unwanted: Callable[[CachedPage], bool]) -> None:
        for page in list(filter(is_unwanted, self.pages.values())):
            del self.pages[page.url]
            if not self.is_read_only:
                self.file(page.url, ".json").unlink(missing_ok=True)
                self.file(page.url, ".gz").unlink(missing_ok=True)

    def tidy(self) -> None:
        """Delete what belongs to no page: damaged records, and the leavings of a kill."""
        wanted = set(map(digest, self.pages))
        for file in self.folder.glob("*"):
            if file.stem not in wanted:
                file.unlink()


class Store:
    """The state folder. `state` is never changed in place: a step returns the next one."""

    def __init__(
        self, folder: Path, settings: Settings, clock: Clock, is_read_only: bool = False
    ) -> None:
        self.folder = folder
        self.is_read_only = is_read_only
        self.settings = settings
        self.clock = clock
        self.file = folder / "state.json"
        self.caches: dict[str, PageCache] = {}
        self.state = State()
        checkpoint = Checkpoint()
        with suppress(FileNotFoundError):
            self.state, checkpoint = load_state(self.file.read_bytes(), self.file)
        self.ledger = Ledger(folder / "log", checkpoint, settings.policy, clock)
        self.today = self.ledger.today()

    def save(self, state: State) -> None:
        self.state = state
        write_file(self.file, dump_state(state, self.ledger.checkpoint()))

    def cache(self, source_id: str) -> PageCache:
        if source_id not in self.caches:
            self.caches[source_id] = PageCache(self.folder / "pages" / source_id, self.is_read_only)
        return self.caches[source_id]

    def moment(self) -> str:
        return stamp(self.clock.now(), "microseconds")

    def is_clock_behind(self) -> bool:
        return self.clock.day(self.settings.policy.zone) < self.today

    def expire(self) -> None:
        """Delete what has not been confirmed for `retention_days`, and what `never` forbids."""
        too_old = add_days(self.today, -self.settings.retention_days)
        for folder in self.folder.glob("pages/*/"):
            pages = self.cache(folder.name)
            pages.remove(lambda page: last_confirmed(page) <= too_old)
            pages.remove(lambda page: is_under_never(page, self.settings))
        log_from = max(self.log_from() or self.today, add_days(too_old, 1))
        self.state = replace(
            without_expired(self.state, too_old, self.today, self.settings.watch), log_from=log_from
        )
        if self.is_read_only:
            return
        for pages in self.caches.values():
            pages.tidy()
        for file in log_files(self.ledger.folder):
            if file.stem <= too_old:
                file.unlink()
        self.ledger.validators = self.useful_validators()
        for key, delay in list(self.ledger.crawl_delays.items()):
            if stamp(delay.since)[:10] <= too_old:
                del self.ledger.crawl_delays[key]

    def log_from(self) -> str | None:
        """The first day for which the log has every request."""
        days = [self.state.log_from, *(file.stem for file in log_files(self.ledger.folder))]
        return min(unique(days), default=None)

    def useful_validators(self) -> dict[Version, Headers]:
        """Those of the bodies that are still stored."""
        pages = chain(*(cached.pages.values() for cached in self.caches.values()))
        stored = {Version(page.body_hash, page.route[-1]) for page in pages if page.route}
        copies = chain(*(robots.copies.values() for robots in self.state.robots.values()))
        robots_hashes = set(map(digest, copies))  # a redirect may have given them any address
        return {
            version: headers
            for version, headers in self.ledger.validators.items()
            if version in stored or version.body_hash in robots_hashes
        }


def last_confirmed(page: CachedPage) -> str:
    return page.last_good_day or page.confirmed or page.tried_day


def is_under_never(page: CachedPage, settings: Settings) -> bool:
    return any(is_under(url, settings.policy.never) for url in page.addresses)


def without_expired(state: State, too_old: str, today: str, watched: Collection[str]) -> State:
    def recent(records: Mapping[str, Any]) -> Json:
        return {key: record for key, record in records.items() if record.seen > too_old}

    watch = {}
    for url, visit in state.watch.items():
        if visit.seen > too_old:
            watch[url] = visit
        elif url in watched or days_between(visit.visited, today) < WATCH_DAYS:
            watch[url] = visit._replace(summary=None)  # it still says when the next is due
    robots = {}
    for source_id, known in recent(state.robots).items():
        asked = {url: day for url, day in known.asked.items() if day > too_old}
        copies = {url: known.copies[url] for url in asked}
        robots[source_id] = RobotsCopies(known.seen, copies, asked)
    reports = recent(state.reports)
    memory = replace(state.memory, ids=recent(state.memory.ids), events=recent(state.memory.events))
    return replace(state, reports=reports, robots=robots, memory=memory, watch=watch)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the state folder, which one process uses at a time."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for the lock: another oidobot is using {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def prepare_folder(store: Store) -> None:
    """Make what the folder lacks, and say what bears on its counts."""
    log = store.ledger.folder
    if not store.file.exists():
        if log.exists():
            say(f"{store.file} is missing: rebuilding it from the request log and stored pages")
        else:
            say(
                f"Starting a new state folder, {store.folder}: "
                "counts and rests start from nothing here"
            )
        memory = Memory(is_lost=any(store.folder.glob("pages/*/*.json")))
        store.save(State(memory=memory, log_from=store.log_from() or store.today))
    log.mkdir(exist_ok=True)
    if store.is_clock_behind():
        say(
            f"The clock is behind the request log, so it is still {store.today} here. Set the "
            f"clock; if it is the log that is wrong, remove its future days from {log}"
        )


# == Entries
# From a source's cached pages to its entries. Nothing here requests or writes anything.

KEEP_DAYS = 7  # how long an event stays after a listing last gave it, while its source is broken

# -- What the listings say


def show_key(entry: Entry) -> str:
    """A card with no page of its own goes by its name."""
    return entry.page if entry.has_own_page else f"{entry.found_on} {fold(entry.name)}"


def listed_shows(page: CachedPage) -> dict[str, ListedShow]:
    """What a page listed when it was last good. By `show_key`."""
    if not page.lists_shows:
        return {}
    seen = page.last_good_day
    shows = {url: ListedShow(url, seen, is_followed=True) for url in page.last_result.pages}
    for key, cards in grouped(page.last_result.entries, show_key).items():
        shows[key] = ListedShow(cards[0].page, seen, tuple(cards), is_followed=key in shows)
    return shows


def newest_shows(listings: Iterable[Mapping[str, ListedShow]]) -> list[ListedShow]:
    """What some listings have, each show as those that gave it last have it."""
    shows: dict[str, ListedShow] = {}
    for listing in listings:
        for key, show in listing.items():
            known = shows.get(key)
            if not known or known.seen < show.seen:
                shows[key] = show
            elif known.seen == show.seen:
                is_followed = known.is_followed or show.is_followed
                shows[key] = ListedShow(show.url, show.seen, known.cards + show.cards, is_followed)
    return list(shows.values())


def is_recent(show: ListedShow, today: str) -> bool:
    return days_between(show.seen, today) <= KEEP_DAYS


# -- Reading a body

PARSER = ThreadPoolExecutor(1)  # one page's tree in memory at a time, however many sources are read


class Reading(NamedTuple):
    page: CachedPage
    warnings: Sequence[str]


@cache
def program_hash() -> str:
    return digest(Path(__file__).read_bytes())


def open_cached(page: CachedPage, body: bytes, source: Source, zone: ZoneInfo) -> Page:
    day = date.fromisoformat(page.downloaded)
    return Page(without_tracking(page.route[-1]), body, source, day, zone, page.is_listing)


def with_earlier_dates(cards: Sequence[Entry], earlier: Sequence[Entry]) -> Iterator[Entry]:
    """One show's cards, with the dates that they had where their own texts are less sure."""
    dated = [one for one in earlier if one.date]
    texts_now = {card.printed for card in cards}
    for card in cards:
        sources: list[Entry] = []
        if not card.date and card.status not in (None, "scheduled"):  # a notice took its place
            sources = dated
        elif card.date and RELATIVE_DAY.match(fold(card.printed)):
            sources = stale_today(card, dated, texts_now)
        elif card.is_year_guessed:  # it lingers after its date
            sources = [one for one in dated if yearless(one) == yearless(card)][:1]
        for one in sources:
            time = card.time if card.date else one.time
            yield replace(card, date=one.date, end_date=one.end_date, time=time)
        if not sources:
            yield card


def yearless(entry: Entry) -> tuple[str, ...]:
    return entry.printed, (entry.date or "")[5:], (entry.end_date or "")[5:]


def stale_today(card: Entry, earlier: Sequence[Entry], texts_now: Collection[str]) -> list[Entry]:
    """The entry whose date a "Hoy" keeps, as a cache may serve yesterday's page."""
    if re.search(rf"\b{ANY_MONTH}\b|\d/\d", fold(card.printed)):
        return []  # it has a date of its own too
    if any(one.date == card.date and one.printed not in texts_now for one in earlier):
        return []
    unchanged = [one for one in earlier if one.printed == card.printed]
    day_before = [one for one in earlier if one.date == add_days(card.date or "", -1)]
    return (unchanged or day_before)[:1]


def redirects_home(page: CachedPage, source: Source, today: str) -> bool:
    """Whether a show's address now leads to its site's front page or listing."""
    final = page.route[-1]
    if page.is_listing or page_key(final) == page_key(page.url):
        return False
    is_front = re.fullmatch(r"(/[a-z]{2})?/?(index\.\w+|home|inicio)?", urlsplit(final).path)
    if is_front and not urlsplit(final).query and bare_host(final) == bare_host(page.url):
        return True
    return page_key(final) in map(page_key, source.start_urls(today))


def gives_nothing(page: CachedPage, result: Extraction) -> bool:
    """Whether a body is no use. An event's page that loses its show is none, whatever its links."""
    if page.is_listing:
        return not (any(entry.date for entry in result.entries) or result.pages or page.is_index)
    had_show = any(not entry.has_own_page for entry in page.last_result.entries)
    names = {fold(entry.name) for entry in page.last_result.entries}
    if had_show:
        return all(one.has_own_page and fold(one.name) not in names for one in result.entries)
    return not (result.entries or (result.pages and not names))


class PageReader:
    """Reads one source's bodies with today's program and settings."""

    def __init__(self, source: Source, store: Store) -> None:
        self.source = source
        self.today = store.today
        self.zone = store.settings.policy.zone
        self.cache = store.cache(source.id)
        how = (
            source.extract,
            source.follow,
            source.select,
            source.page,
            source.times,
            self.zone.key,
        )
        self.extractor_hash = digest(program_hash() + repr(how))
        entries = chain(*(page.last_result.entries for page in self.cache.pages.values()))
        self.earlier = grouped(entries, show_key)

    def read(self, page: CachedPage, body: bytes, before: Mapping[str, ListedShow]) -> Reading:
        """The page as its body now reads. Where that gives nothing, what it last gave stays."""
        result = PARSER.submit(self.extract, page, body).result()
        warnings = [f"{page.url}: {warning}" for warning in result.warnings]
        has_end = any(body.rfind(end) >= 0 for end in (b"</html", b"</HTML", b"END:VCALENDAR"))
        page = replace(
            page,
            extractor_hash=self.extractor_hash,
            pager=result.listings,
            is_index=bool(result.listings) and is_sitemap(body),
            has_end=has_end,
            last_end_day=page.confirmed if has_end else page.last_end_day,
        )
        page = replace(page, is_blank=gives_nothing(page, result))
        if page.is_blank:
            return Reading(page, warnings)
        result = replace(result, entries=self.with_known_dates(result.entries))
        page = replace(page, last_result=result, last_good_day=page.confirmed)
        return Reading(replace(page, held_over=self.held_over(page, before)), warnings)

    def extract(self, page: CachedPage, body: bytes) -> Extraction:
        if redirects_home(page, self.source, self.today):
            return Extraction(
                warnings=[f"it redirects to {page.route[-1]}, which is no show's page"]
            )
        try:
            return extract(open_cached(page, body, self.source, self.zone))
        except PageError as error:
            return Extraction(warnings=[str(error)])
        except (MemoryError, etree.LxmlError):
            return Extraction(warnings=["there is not enough memory to read it"])

    def with_known_dates(self, entries: Sequence[Entry]) -> list[Entry]:
        dated: list[Entry] = []
        for key, cards in grouped(entries, show_key).items():
            dated += with_earlier_dates(cards, self.earlier.get(key, []))
        return dated

    def held_over(
        self, page: CachedPage, before: Mapping[str, ListedShow]
    ) -> dict[str, ListedShow]:
        """The shows that a listing had in the last days, and has no more."""
        listed = listed_shows(page)
        has_cards = any(card.date for card in page.last_result.entries)
        earlier = {**before, **page.held_over}
        held = {}
        for key, show in sorted(earlier.items()):
            is_gone = key not in listed or (bool(show.cards) and not has_cards)
            if is_gone and is_recent(show, self.today):
                held[key] = show
        return held

    def outdated(self) -> Iterator[Reading]:
        """The stored pages that another program or other settings read last, read anew."""
        for page in list(self.cache.pages.values()):
            if not page.body_hash or page.extractor_hash == self.extractor_hash:
                continue
            body = self.cache.body(page)
            if body is None:
                damage = f"the stored copy of {page.url} is damaged: a pass will read it anew"
                yield Reading(page, [damage])
            else:
                yield self.read(page, body, before={})


# -- A card and its page


def combine(
    cards: Sequence[Entry], entries: Sequence[Entry], url: str, cards_are_newer: bool
) -> list[Entry]:
    """The shows at `url`, from the cards that link to it and the entries on it."""
    own, others = own_entries(cards, entries, url)
    dated = [entry for entry in own if entry.date]
    if not cards:
        shows = own
    elif not own:
        shows = list(cards)
    elif not dated and cards_are_newer:
        shows = [filled(card, own[0]) for card in cards]
    elif not dated:
        has_sittings = len({card.date for card in cards}) < len(cards)
        shows = list(chain(*(over_dates(own[0], card, has_sittings) for card in cards)))
    elif cards_are_newer:
        shows = list(chain(*(card_over_page(card, dated) for card in cards)))
    else:
        shows = page_over_cards(dated, cards)
    return shows + others


def own_entries(
    cards: Sequence[Entry], entries: Sequence[Entry], url: str
) -> tuple[list[Entry], list[Entry]]:
    """A page's entries of its cards' show, then its other shows. Not those that it advertises."""
    here = [entry for entry in entries if not entry.has_own_page or is_at(entry, url)]
    own = here or list(entries)
    if cards and not all_one_show(here):
        own = named_like(cards[0], own)
    elif cards and not any(starmap(has_in_common, product(cards, own))):
        return [], []
    parts = filter(attrgetter("is_part"), entries)
    taken = set(own)
    others = [entry for entry in unique([*here, *parts]) if entry not in taken]
    return [replace(entry, page=url) for entry in own], others


def named_like(card: Entry, entries: Iterable[Entry]) -> list[Entry]:
    title = Profile(card)
    return [entry for entry in entries if same_show(title, Profile(entry), Match.WORDS)]


def has_in_common(card: Entry, entry: Entry) -> bool:
    """A date or a distinctive word. A page with neither is about another show."""
    if not entry.name or (card.date and entry.date and card.overlaps(entry)):
        return True
    a = Profile(card)
    b = Profile(entry)
    page_words = b.words.union(*map(terms, entry.artists))
    return same_show(a, b, Match.WORDS) or bool(a.words & page_words - COMMON)


def page_over_cards(entries: Sequence[Entry], cards: Sequence[Entry]) -> list[Entry]:
    """A page replaces its cards. With only one of their dates, it improves only that one."""
    shows = [over_its_card(entry, cards) for entry in entries]
    fitting = [card for card in cards if card.date and card.spans(entries[0].date)]
    days = {(entry.date, entry.end_date) for entry in entries}
    if len(days) > 1 or not fitting:
        return shows
    if len(shows) > 1:  # the day's sittings
        return shows + [card for card in cards if card.date and card not in fitting]
    [show] = shows
    card = nearest_card(entries[0], cards)
    if card.date == show.date:
        show = replace(show, end_date=show.end_date or card.end_date)
    return [*other_dates(cards, card, show), show]


def nearest_card(entry: Entry, cards: Sequence[Entry]) -> Entry:
    return min(cards, key=lambda card: (not card.spans(entry.date), card.time != entry.time))


def over_its_card(entry: Entry, cards: Sequence[Entry]) -> Entry:
    """An entry inherits what it lacks from its card, and a card's bad news always stands."""
    card = nearest_card(entry, cards)
    if not card.spans(entry.date) and len({one.status for one in cards}) > 1:
        card = replace(card, status=None)  # it is about another date
    show = with_status(filled(entry, card), card.status)
    return replace(show, card_name=card.name, card_url=card.url)


def other_dates(cards: Sequence[Entry], replaced: Entry, show: Entry) -> Iterator[Entry]:
    """The cards that stay when a page tells of only one of their dates."""
    for card in cards:
        if show.end_date:
            is_told = card is replaced or show.spans(card.date)
        else:
            is_told = card is replaced and not card.end_date
        if not is_told:
            yield replace(card, categories=unique(show.categories + card.categories))


def card_over_page(card: Entry, entries: Sequence[Entry]) -> Iterator[Entry]:
    """A card that is newer than its page wins, and keeps the page's sittings that still fit."""
    sittings = [one for one in entries if card.spans(one.date) and card.time in (None, one.time)]
    sittings_needed = 2 if card.end_date else 1  # one night does not stand for a range
    if len(sittings) < sittings_needed:
        yield filled(card, replace(entries[0], time=None, status=None))
        return
    for sitting in sittings:
        yield filled(replace(card, date=sitting.date, end_date=sitting.end_date), sitting)


# -- Kept or dropped


UNFIT = {  # by `Entry.unfit`
    "not music": Drop("not music", "the page gives it a type that is not music"),
    "online": Drop("not music", "it is online only"),
    "abroad": Drop("abroad", "its place is not in Colombia"),
}


def why_unwanted(entry: Entry, source: Source) -> Drop | None:
    """Why an entry is no concert for the guide, whatever its date."""
    labels = unique([entry.name, entry.url, *entry.categories, entry.card_name, entry.card_url])
    labels = unique([*labels, *map(fold, labels)])
    if add_on := ADD_ON.search(fold(entry.name)) or ADD_ON.match(fold(entry.venue or "")):
        return Drop("not music", f"it is an add-on: {add_on[0].strip(' |:(-–')}")
    if TEST_RECORD.search(fold(entry.name)):
        return Drop("not music", "it is a seller's test record")
    for pattern in source.exclude:
        if matches([pattern], labels, re.IGNORECASE):
            return Drop("not music", f"exclude: {pattern}")
    if source.include and not matches(source.include, labels, re.IGNORECASE):
        return Drop("not music", f"include: it matches none of {', '.join(source.include)}")
    return UNFIT.get(entry.unfit or "")


def why_dropped(entry: Entry, source: Source, today: str) -> Drop | None:
    if not entry.name:
        return Drop("no date", "it has no name of its own, so it can only improve its card")
    if not entry.date:
        return Drop("no date", f"no date can be read in {entry.printed[:80]!r}")
    return why_past(entry, today) or why_unwanted(entry, source)


def why_past(entry: Entry, today: str) -> Drop | None:
    if entry.last_day < today:
        return Drop("past", f"its last day was {entry.last_day}")
    return None


def is_worth_reading(show: ListedShow, source: Source) -> bool:
    """Whether to read a show's page. `include` waits for the page where a card has no category."""
    if not show.is_followed:
        return False
    for card in show.cards:
        judge = source if card.categories else replace(source, include=())
        if not why_unwanted(locate(card, source, venues={}), judge):
            return True
    return not show.cards


class Row(NamedTuple):
    entry: Entry
    dropped: Drop | None

    @property
    def reason(self) -> str | None:
        return self.dropped.reason if self.dropped else None


@dataclass(frozen=True)
class Catalogue:
    """One source's cached pages as they stood when it was made, as entries."""

    source: Source
    pages: Mapping[str, CachedPage]
    settings: Settings
    today: str

    @cached_property
    def listed(self) -> list[ListedShow]:
        """The shows that its listings have, or had in the last days."""
        listings = []
        for _, page in sorted(self.pages.items()):
            listings.append({**listed_shows(page), **page.held_over})
        return [show for show in newest_shows(listings) if is_recent(show, self.today)]

    def entries_of(self, show: ListedShow) -> list[Entry]:
        """A listed show's entries: its cards, as far as its page does not know better."""
        source_id = self.source.id
        cards = [
            replace(card, source=source_id, seen=show.seen, is_card=True) for card in show.cards
        ]
        page = self.pages.get(show.url)
        if not (show.is_followed and page and page.last_good_day) or page.lists_shows:
            return cards
        seen = show.seen
        if page.is_broken or not cards:  # then nothing says that the page's facts still hold
            seen = min(seen, page.last_good_day)
        entries = [
            replace(entry, source=source_id, seen=seen, is_card=False)
            for entry in page.last_result.entries
        ]
        cards_are_newer = show.cards_hash != page.cards_hash
        cards.sort(key=repr)  # so that nothing depends on the order of the listings
        return combine(without_repeats(cards), entries, show.url, cards_are_newer)

    def rows_of(self, shows: Iterable[ListedShow]) -> Iterator[Row]:
        for show in shows:
            for entry in self.entries_of(show):
                entry = complete(entry, self.source, self.settings)
                yield Row(entry, why_dropped(entry, self.source, self.today))

    @cached_property
    def rows(self) -> list[Row]:
        return list(self.rows_of(self.listed))

    def gives_event(self, *shows: ListedShow) -> bool:
        return any(not row.dropped for row in self.rows_of(shows))


def catalogue_of(source: Source, store: Store) -> Catalogue:
    return Catalogue(source, dict(store.cache(source.id).pages), store.settings, store.today)


# -- Withdrawn or broken

LINK_DEPTH = 3  # no page is further from a listing
COLLAPSE_SHOWS = 3  # a listing has collapsed if it has lost over half, and at least this many


def is_cut(listing: CachedPage, today: str) -> bool:
    """Whether a listing lacks the </html> that it had. No header tells of some cuts."""
    had_end = listing.last_end_day and days_between(listing.last_end_day, today) <= KEEP_DAYS
    return bool(had_end) and not listing.has_end


class Survey:
    """Holds the listings of one pass against the shows that their source had."""

    def __init__(self, catalogue: Catalogue, listings: Sequence[CachedPage]) -> None:
        self.catalogue = catalogue
        self.listings = listings
        self.today = catalogue.today
        self.current_pages = self.reach([page for page in listings if not page.is_broken])
        self.current: dict[str, ListedShow] = {}  # what they list
        for page in self.current_pages.values():
            self.current |= listed_shows(page)

    def reach(self, listings: Sequence[CachedPage]) -> dict[str, CachedPage]:
        """Some listings, and the stored pages that they lead to and that list shows themselves."""
        reached = {page.url: page for page in listings}
        for _ in range(LINK_DEPTH):
            for page in list(reached.values()):
                for url in page.last_result.pages:
                    linked = self.catalogue.pages.get(url)
                    if linked and linked.lists_shows and not linked.is_listing:
                        reached[url] = linked
        return reached

    def has_events(self) -> bool:
        recent = [show for show in self.current.values() if is_recent(show, self.today)]
        return self.catalogue.gives_event(*recent)

    def last_show(self) -> str | None:
        """The last day of the latest concert that is listed, past or coming."""
        source = self.catalogue.source
        entries = chain(*map(self.catalogue.entries_of, self.current.values()))
        for entry in sorted(entries, key=attrgetter("last_day"), reverse=True):
            if not why_unwanted(locate(entry, source, venues={}), source):
                return entry.last_day or None
        return None

    def lost_by(self, page: CachedPage) -> list[ListedShow]:
        """The coming shows that a page had in the last days, and that no listing has now."""
        had = dict(page.held_over)
        if page.url not in self.current_pages:
            had = listed_shows(page) | had
        lost = []
        for key, show in had.items():
            now = self.current.get(key)
            is_listed = now is not None and (
                now.cards or not show.cards or self.catalogue.entries_of(now)
            )
            if not is_listed and is_recent(show, self.today) and self.catalogue.gives_event(show):
                lost.append(show)
        return lost

    def silent_listing(self) -> CachedPage | None:
        """One that gives no show, where it last gave a coming one that no other has."""
        for listing in self.listings:
            lost = self.lost_by(listing)
            if lost and not self.gives_shows(listing, by_cards=any(show.cards for show in lost)):
                return listing
        return None

    def gives_shows(self, listing: CachedPage, by_cards: bool) -> bool:
        """Where a listing had cards, its links do not count: they may be its menu's."""
        if listing.is_broken:
            return False
        if any(card.date for card in listing.last_result.entries) or listing.is_index:
            return True
        return not by_cards and any(map(self.may_be_show, listed_shows(listing).values()))

    def may_be_show(self, show: ListedShow) -> bool:
        page = self.catalogue.pages.get(show.url)
        return not page or bool(page.last_result.entries) or page.lists_shows

    def collapse(self) -> str | None:
        """What to say, if the listings have lost over half of the source's shows at once."""
        if not any(map(self.lost_by, self.catalogue.pages.values())):
            return None
        listed = self.shows_after_today(self.current.values())
        held = listed | self.shows_after_today(self.catalogue.listed)
        if len(listed) < len(held) / 2 and len(held) - len(listed) >= COLLAPSE_SHOWS:
            return f"its listings give only {len(listed)} of its {len(held)} shows"
        return None

    def shows_after_today(self, shows: Iterable[ListedShow]) -> set[object]:
        """A card counts once, a show at two addresses too, and so does a page not yet read."""
        counted: set[object] = set()
        for show in shows:
            coming = [one for one in self.catalogue.entries_of(show) if one.last_day > self.today]
            if coming:
                counted.add(min((one.last_day, fold(one.name)) for one in coming))
            elif not show.cards and show.url not in self.catalogue.pages:
                counted.add(show.url)
        return counted

    def trouble(self, may_collapse: bool) -> str | None:
        """Why listings that answered cannot be believed."""
        if listing := self.silent_listing():
            return f"{listing.url} suddenly gives nothing"
        return self.collapse() if may_collapse else None


# == The pass

NEAR_DAYS = 14  # the page of a show this close is read every day
REVISITS = 40  # a day's share of unchanged pages is at least this; the others wait, and spread out
IDLE_PAGES = 3  # in a row that add nothing, to end a pager
TROUBLE_SIGNS = 3  # in a row, to end a source's pass
REFUSALS = 2  # running, to leave a page alone
ALONE_DAYS = 7  # for this long
PATIENCE_DAYS = 7  # a source that has waited longer has failed
QUIET_DAYS = 45  # a source whose last show has passed is not empty for this long
STOP_SECONDS = 2  # after a signal to stop, a request under way is abandoned
THREAD_STACK_BYTES = 1024 * 1024  # the usual 8 MB for each source soon fills a `ulimit -v`
MAY_BE_SITEMAP = re.compile(r"sitemap|feed|rss|\.(xml|gz|txt)\b")
BAD_STATES = ("refused", "failed", "empty")
MENDS = {
    "capped": "The rest is read tomorrow; if this lasts, raise `cap` or `revisit_days`.",
    "blocked": "The site or `never` asks not to be read: leave it, or ask its owner.",
    "waiting": "It is left alone until then, as its Retry-After or Crawl-delay asks.",
    "refused": "It is tried again tomorrow; if this lasts, ask the site's owner or disable it.",
    "failed": "It is tried again tomorrow; `log {id}` shows what was asked.",
    "empty": "See what the page holds with `extract --source {id} --url {url}`.",
}


class Outcome(NamedTuple):
    state: str
    cause: str
    mend: str = ""  # where the state's usual one does not fit


def in_state(report: Report | None, state: str, detail: str, today: str) -> Report:
    """A source's report with a state that may be new."""
    if not report:
        return Report(state, clean(detail), since=today, seen=today)
    since = report.since if report.state == state else today
    return replace(report, state=state, detail=clean(detail), since=since, seen=today)


def warn(source: Source, message: str) -> None:
    say(f"{source.id}: warning: {message}")


def refresh(reader: PageReader) -> list[str]:
    """Apply a changed program or setting to a source's stored pages. Returns the warnings."""
    warnings: list[str] = []
    for reading in reader.outdated():
        reader.cache.save(reading.page)
        warnings += reading.warnings
    return warnings


def scope_hash(source: Source) -> str:
    return digest(to_json([source.start, source.follow]))


# -- Which listing is next


class Trail(NamedTuple):
    """How a pager came to a listing."""

    idle_pages: int = 0  # in a row before it, that added nothing
    latest_date: str = ""  # on the pages before it


class Listings:
    """The listings that are still to be read: the start addresses, and what pagers name."""

    def __init__(self, starts: Sequence[str], today: str) -> None:
        self.starts = starts
        self.today = today
        self.waiting = dict.fromkeys(starts, Trail())
        self.taken: set[str] = set()
        self.shows_seen: set[str] = set()

    def due(self) -> list[str]:
        return [url for url, trail in self.waiting.items() if trail.idle_pages < IDLE_PAGES]

    def pass_over(self, url: str) -> Trail:
        self.taken.add(url)
        return self.waiting.pop(url, Trail())

    def go_on_from(self, page: CachedPage, may_read: Callable[[str], bool]) -> None:
        trail = self.pass_over(page.url)
        shows = {} if page.is_blank else listed_shows(page)
        cards = chain(*(show.cards for show in shows.values()))
        latest = max((card.last_day for card in cards), default="")
        has_news = any(self.is_news(key, show) for key, show in shows.items())
        self.shows_seen.update(shows)
        if has_news or latest > trail.latest_date or page.is_index:
            trail = Trail(idle_pages=0, latest_date=max(latest, trail.latest_date))
        else:
            trail = trail._replace(idle_pages=trail.idle_pages + 1)
        for url in filter(may_read, page.pager):
            if url not in self.taken and url not in self.starts:
                self.waiting[url] = trail

    def is_news(self, key: str, show: ListedShow) -> bool:
        """A coming show, music or not, or a link without a past card."""
        if key in self.shows_seen:
            return False
        days = [card.last_day for card in show.cards if card.date]
        return max(days) >= self.today if days else show.is_followed


# -- Which page is next


class Standing(IntEnum):
    """Pages are read in this order, and within it the longest unread first."""

    TRUSTED = auto()  # it has answered well, and yesterday ended in a refusal
    NEVER_READ = auto()
    READ = auto()
    FAILED = auto()


class Turn(NamedTuple):
    standing: Standing
    tried_at: str
    position: int  # in the listings
    depth: int  # in links from a listing
    show: ListedShow


def is_left_alone(page: CachedPage, show: ListedShow, today: str) -> bool:
    failure = page.failure
    if not failure or failure.refusals < REFUSALS or failure.cards_hash != show.cards_hash:
        return False
    return days_between(page.tried_day, today) < ALONE_DAYS


def may_rest(page: CachedPage, show: ListedShow, catalogue: Catalogue) -> bool:
    """Whether `revisit_days` applies: the cards are unchanged, and no show is near."""
    if catalogue.source.revisit_days == 1 or not page.confirmed or page.is_broken:
        return False
    dated = [entry for entry in catalogue.entries_of(show) if entry.date]
    horizon = add_days(catalogue.today, NEAR_DAYS)
    is_near = any(catalogue.today <= one.last_day and (one.date or "") <= horizon for one in dated)
    return bool(dated) and page.cards_hash == show.cards_hash and not is_near


def due_shows(shows: Iterable[ListedShow], catalogue: Catalogue) -> list[ListedShow]:
    """The shows whose pages are to be asked for today."""
    source = catalogue.source
    due = []
    resting = []
    for show in shows:
        page = catalogue.pages.get(show.url) or CachedPage(show.url)
        if not source.may_read(show.url) or not is_worth_reading(show, source):
            continue
        if may_rest(page, show, catalogue):
            resting.append(show)
        elif not is_left_alone(page, show, catalogue.today):
            due.append(show)
    return due + rested_share(resting, catalogue)


def rested_share(resting: Sequence[ListedShow], catalogue: Catalogue) -> list[ListedShow]:
    days = catalogue.source.revisit_days
    rested = []
    for show in sorted(resting, key=lambda show: catalogue.pages[show.url].tried_at):
        age = days_between(catalogue.pages[show.url].confirmed, catalogue.today)
        if not 0 <= age < days:
            rested.append(show)
    return rested[: max(REVISITS, math.ceil(len(resting) / days))]


# -- One source


class Downloader:
    """Brings one source's stored pages up to date. The only caller of the gate in the daily job."""

    def __init__(self, source: Source, store: Store, is_pass: bool = True) -> None:
        self.source = source
        self.store = store
        self.is_pass = is_pass  # else the day's pass still owes each page its visit
        self.today = store.today
        self.cache = store.cache(source.id)
        self.reader = PageReader(source, store)
        self.warnings: list[str] = []
        robots = store.state.robots.get(source.id)
        self.gate = Gate(
            store.settings.policy,
            store.ledger,
            role="bot",
            hosts=source.hosts,
            source=source.id,
            cap=source.cap,
            delay=source.delay,
            robots_copies=dict(robots.copies) if robots else {},
        )

    def warn(self, *messages: str) -> None:
        for message in messages:
            self.warnings.append(message)
            warn(self.source, message)

    def update(self, page: CachedPage, is_listing: bool, cards_hash: str) -> None:
        """Download a page and store it, or store why that failed and raise."""
        try:
            self.download(page, is_listing, cards_hash)
        except Forbidden as error:
            if error.url not in page.addresses:  # only a new redirect leads there
                self.save_failure(page, error, is_listing, cards_hash)
                raise PageError(f"it redirects, and {error}") from None
            self.cache.remove(lambda cached: cached.url == page.url)
            raise
        except PageError as error:
            self.save_failure(page, error, is_listing, cards_hash)
            raise
        except StopSource as stop:
            if stop.status and not stop.robots_host:
                self.save_failure(page, stop, is_listing, cards_hash)
            raise

    def download(self, before: CachedPage, is_listing: bool, cards_hash: str) -> None:
        stored_hash = self.whole_copy_hash(before)
        reply = self.request(before.url, is_listing, stored_hash)
        is_new = reply.status != NOT_MODIFIED and reply.body_hash != stored_hash
        page = replace(
            self.tried_now(before, is_listing),
            route=(*reply.route, reply.url),
            confirmed=self.today,
            failure=None,
        )
        if is_new:
            page = replace(
                page,
                body_hash=reply.body_hash,
                downloaded=self.today,
                content_type=clean(reply.headers.get("Content-Type", "")),
            )
            page = self.read(page, reply.body, before)
        elif page.route != before.route or is_listing != before.is_listing:
            page = self.read(page, self.cache.body(before) or b"", before)
        page = replace(
            page,
            cards_hash=page.cards_hash if page.is_broken else cards_hash,
            last_good_day=page.last_good_day if page.is_blank else self.today,
            last_end_day=self.today if page.has_end else page.last_end_day,
        )
        self.cache.save(page, reply.body if is_new else None)

    def whole_copy_hash(self, page: CachedPage) -> str:
        if page.body_hash and not self.cache.packed_body(page):
            self.warn(f"the stored copy of {page.url} is damaged, so it is read anew")
            return ""
        return page.body_hash

    def request(self, url: str, is_listing: bool, stored_hash: str) -> Reply:
        limit = SITEMAP_BYTES if is_listing and MAY_BE_SITEMAP.search(url) else PAGE_BYTES
        reply = self.gate.get(url, RequestOptions(limit=limit, stored_hash=stored_hash))
        if len(reply.body) > PAGE_BYTES and not is_sitemap(reply.body):
            raise PageError(f"too large: over the limit of {PAGE_BYTES // 1_000_000} MB")
        return reply

    def read(self, page: CachedPage, body: bytes, before: CachedPage) -> CachedPage:
        reading = self.reader.read(page, body, listed_shows(before))
        self.warn(*reading.warnings)
        return reading.page

    def tried_now(self, page: CachedPage, is_listing: bool) -> CachedPage:
        day = self.today if self.is_pass else page.tried_day
        return replace(page, is_listing=is_listing, tried_day=day, tried_at=self.store.moment())

    def save_failure(
        self, page: CachedPage, error: PageError | StopSource, is_listing: bool, cards_hash: str
    ) -> None:
        refusals_before = page.failure.refusals if page.failure else 0
        failure = Failure(
            message=clean(str(error)),
            status=error.status,
            moved_to=error.url if isinstance(error, OffSite) else "",
            refusals=refusals_before + 1 if error.status in REFUSED else 0,
            cards_hash=cards_hash,
        )
        self.cache.save(replace(self.tried_now(page, is_listing), failure=failure))

    def remove_forbidden(self) -> None:
        self.cache.remove(lambda page: any(map(self.gate.forbids, page.addresses)))

    def with_robots(self, state: State) -> State:
        """The state with the copies of robots.txt that this job has."""
        known = state.robots.get(self.source.id) or RobotsCopies("", {}, {})
        asked = {**known.asked, **dict.fromkeys(list(self.gate.robots), self.today)}
        copies = {url: self.gate.robots_copies[url] for url in asked}
        robots = RobotsCopies(self.today, copies, asked)
        return replace(state, robots={**state.robots, self.source.id: robots})


class Pass:
    """One source's visit: its listings, then the pages that they lead to."""

    def __init__(self, source: Source, store: Store, again: bool) -> None:
        self.source = source
        self.store = store
        self.again = again  # whether to read what was already read today
        self.today = store.today
        self.downloader = Downloader(source, store)
        self.pages = self.downloader.cache.pages
        self.before = store.state.reports.get(source.id) or Report("", "", self.today, self.today)
        self.is_cautious = self.before.state == "refused" and not self.before.was_cautious
        if self.before.ended == self.today:  # a second pass is not the day after
            self.is_cautious = self.before.was_cautious
        self.refused_hosts = {}
        for host, day in self.before.refused_hosts.items():
            if days_between(day, self.today) < ALONE_DAYS:
                self.refused_hosts[host] = day
        self.listings = Listings(source.start_urls(self.today), self.today)
        self.listings_read: list[CachedPage] = []
        self.blocks: list[Forbidden] = []  # of listings
        self.turns: list[Turn] = []  # a heap
        self.queued: set[str] = set()
        self.in_trouble: list[CachedPage] = []  # in a row, as they stood before

    def run(self) -> Report:
        self.downloader.warn(*refresh(self.downloader.reader))
        start_hosts = set(map(host_of, self.listings.starts))
        for host in self.refused_hosts.keys() - start_hosts:
            self.downloader.gate.closed[host] = f"{host} refused its robots.txt, and is left alone"
        stop = None
        try:
            self.visit_listings()
            while self.turns:
                self.visit_page(self.turns[0])
                self.visit_listings()  # a page may have had a pager
        except StopSource as error:
            stop = error
        finally:
            self.downloader.remove_forbidden()
        return Conclusion(self, stop).settle()

    def visit_listings(self) -> None:
        already_read = len(self.listings_read)
        while url := first(self.listings.due()):
            page = self.visit(url, is_listing=True, cards_hash="")
            if page:
                self.listings_read.append(page)
            if page and not page.failure:
                self.listings.go_on_from(page, self.source.may_read)
            else:
                self.listings.pass_over(url)
        if new_listings := self.listings_read[already_read:]:
            self.queue_pages(new_listings, depth=1)

    def visit_page(self, turn: Turn) -> None:
        url = turn.show.url
        is_listing = url in self.listings.taken
        page = None if is_listing else self.visit(url, False, turn.show.cards_hash)
        heapq.heappop(self.turns)
        if not page or page.failure:
            return
        if page.is_broken:
            self.downloader.warn(f"{url} suddenly gives nothing, so what it last gave stays")
        elif page.lists_shows:
            self.listings.go_on_from(page, self.source.may_read)
            if turn.depth < LINK_DEPTH:
                self.queue_pages([page], turn.depth + 1)

    def queue_pages(self, listings: Sequence[CachedPage], depth: int) -> None:
        listed = newest_shows(listed_shows(page) for page in listings if not page.is_broken)
        new = [show for show in listed if show.url not in self.queued]
        for show in due_shows(new, catalogue_of(self.source, self.store)):
            if host_of(show.url) not in self.refused_hosts:
                page = self.pages.get(show.url) or CachedPage(show.url)
                turn = Turn(self.standing(page), page.tried_at, len(self.queued), depth, show)
                heapq.heappush(self.turns, turn)
            self.queued.add(show.url)
        self.queued.update(show.url for show in new)

    def standing(self, page: CachedPage) -> Standing:
        if page.is_broken:
            return Standing.FAILED
        if not page.confirmed:
            return Standing.NEVER_READ
        return Standing.TRUSTED if self.is_cautious else Standing.READ

    def visit(self, url: str, is_listing: bool, cards_hash: str) -> CachedPage | None:
        """Bring a page up to date, unless today's interrupted pass did. None if it is forbidden."""
        page = self.pages.get(url) or CachedPage(url, is_listing)
        if page.tried_day == self.today and page.is_listing == is_listing and not self.again:
            return page
        try:
            self.downloader.update(page, is_listing, cards_hash)
            self.in_trouble.clear()
        except Forbidden as error:
            if is_listing:
                self.blocks.append(error)
            return None
        except PageError as error:
            if not self.is_not_there_yet(self.pages[url]):
                self.downloader.warn(f"{url}: {error}")
            self.watch_for_trouble(page, error)
        return self.pages[url]

    def watch_for_trouble(self, page: CachedPage, error: PageError) -> None:
        """End the pass where the server is in trouble. A dead link is no sign of that."""
        if isinstance(error, NoAnswer) or error.status >= 500:
            self.in_trouble.append(page)
        elif error.status:
            self.in_trouble.clear()
        if len(self.in_trouble) == TROUBLE_SIGNS:
            is_old_news = all(one.is_broken and not one.is_listing for one in self.in_trouble)
            cause = f"{TROUBLE_SIGNS} failures in a row, last at {page.url}: {error}"
            raise StopSource("ok" if is_old_news else "failed", cause)

    def is_not_there_yet(self, page: CachedPage) -> bool:
        is_missing = page.failure is not None and page.failure.is_missing
        return is_missing and self.source.may_be_missing(page.url, self.today)


def listed_page(url: str, catalogue: Catalogue) -> ListedShow:
    """The show whose page is at `url`, or was last found there."""
    for show in catalogue.listed:
        page = catalogue.pages.get(show.url) or CachedPage(show.url)
        is_readable = show.is_followed and catalogue.source.may_read(show.url)
        if is_readable and not page.lists_shows and page_key(url) in map(page_key, page.addresses):
            return show
    raise BadUsage(
        f"--page: {catalogue.source.id}'s stored listings lead to no event page at {url}. "
        f"`why` shows the addresses, and `run --source {catalogue.source.id}` reads the listings."
    )


def read_one_page(source: Source, url: str, store: Store) -> bool:
    """Read an event's page now, outside any pass. Returns whether it was read."""
    downloader = Downloader(source, store, is_pass=False)
    downloader.warn(*refresh(downloader.reader))
    show = listed_page(url, catalogue_of(source, store))
    page = downloader.cache.pages.get(show.url) or CachedPage(show.url)
    try:
        downloader.update(page, is_listing=False, cards_hash=show.cards_hash)
    except (PageError, StopSource) as error:
        say(f"{source.id}: {show.url} was not read: {error}")
        return False
    finally:
        downloader.remove_forbidden()
        store.state = downloader.with_robots(store.state)
    page = downloader.cache.pages.get(show.url, page)
    say(f"{source.id}: {show.url} was read" + (", and gives nothing" if page.is_blank else ""))
    return True


# -- How a pass went


class Conclusion:
    """Judges a pass that has ended, and withdraws what its listings no longer have."""

    def __init__(self, visit: Pass, stop: StopSource | None) -> None:
        self.visit = visit
        self.stop = stop
        self.source = visit.source
        self.today = visit.today
        self.before = visit.before
        listings = [page for page in visit.listings_read if page.url in visit.pages]
        self.failed = [one for one in listings if one.failure and not visit.is_not_there_yet(one)]
        self.cut = [page for page in listings if is_cut(page, self.today) and not page.failure]
        self.all_answered = not (visit.listings.due() or self.failed)
        self.survey = Survey(catalogue_of(visit.source, visit.store), listings)
        is_same_scope = self.before.scope_hash in (None, scope_hash(self.source))
        self.trouble = self.survey.trouble(may_collapse=self.all_answered and is_same_scope)
        self.last_show = self.survey.last_show()

    def settle(self) -> Report:
        self.warn_of_cuts()
        report = self.report(self.outcome())
        if self.all_answered and not (self.cut or self.trouble):
            self.withdraw()
            return replace(report, scope_hash=scope_hash(self.source))
        self.forget_old_shows()
        return report

    def report(self, outcome: Outcome) -> Report:
        waiting_since = None
        if outcome.state == "waiting":
            waiting_since = self.before.waiting_since or self.today
            if days_between(waiting_since, self.today) > PATIENCE_DAYS:
                cause = f"it has been waiting since {waiting_since}: {outcome.cause}"
                outcome = Outcome("failed", cause, "Ask the site's owner, or disable it.")
        report = in_state(self.before, outcome.state, self.detail(outcome), self.today)
        is_good = outcome.state == "ok" or (outcome.state == "capped" and self.survey.current)
        return replace(
            report,
            ended=self.today,
            last_ok=self.today if is_good else report.last_ok,
            last_show=self.last_show if self.survey.has_events() else report.last_show,
            waiting_since=waiting_since,
            starved_since=(report.starved_since or self.today) if self.is_starved() else None,
            lost_to_robots=outcome.state == "blocked" and self.has_lost_to_robots(),
            was_cautious=self.visit.is_cautious,
            refused_hosts=self.refused_hosts(),
        )

    def warn_of_cuts(self) -> None:
        downloader = self.visit.downloader
        for page in self.cut:
            downloader.warn(f"{page.url} lacks its </html>, so nothing is taken as withdrawn")
        for url, text in downloader.gate.robots_copies.items():
            if len(text) > ROBOTS_BYTES:
                downloader.warn(f"only the first {ROBOTS_BYTES // 1024} KiB of {url} are read")

    def outcome(self) -> Outcome:
        stop = self.stop
        if stop and stop.state in BAD_STATES:
            return Outcome(stop.state, str(stop))
        if failure := self.failure():
            return failure
        if self.trouble:
            return Outcome("empty", self.with_warnings(self.trouble))
        if stop and stop.state != "ok":
            return self.stopped_early(stop)
        if self.survey.has_events():
            return Outcome("ok", self.with_warnings(""))
        if self.visit.blocks:
            return Outcome("blocked", str(self.visit.blocks[0]))
        if self.is_quiet():
            return Outcome("ok", self.with_warnings("its last show has passed"))
        return Outcome("empty", self.with_warnings("today's listings led to no event"))

    def failure(self) -> Outcome | None:
        for host, cause in self.visit.downloader.gate.closed.items():
            if host not in self.visit.refused_hosts:
                return Outcome("failed", cause)
        page = first(self.failed)
        if not page or not page.failure:
            return None
        cause = f"the listing {page.url} failed: {page.failure.message}"
        if page.failure.moved_to:
            return Outcome(
                "failed", cause, f"If it has moved, set `start` to {page.failure.moved_to}"
            )
        if page.failure.is_missing and page.url not in self.visit.listings.starts:
            return Outcome("failed", cause, "If this lasts, keep `next` or `follow` off that link.")
        if page.failure.is_missing:
            return Outcome("failed", cause, "Find its new address on the site, and mend `start`.")
        return Outcome("failed", cause)

    def stopped_early(self, stop: StopSource) -> Outcome:
        """A second pass that could read nothing leaves the day's bad news standing."""
        is_bad_today = self.before.ended == self.today and self.before.state in BAD_STATES
        if is_bad_today and not self.all_answered:
            return Outcome(self.before.state, cause="", mend=self.before.detail)
        return Outcome(stop.state, str(stop))

    def is_quiet(self) -> bool:
        """Whether the source's last show has simply passed."""
        remembered = self.before.last_show if self.before.state != "empty" else None
        last_show = max(unique([self.last_show, remembered]), default=None)
        return last_show is not None and 0 < days_between(last_show, self.today) <= QUIET_DAYS

    def with_warnings(self, cause: str) -> str:
        warnings = self.visit.downloader.warnings
        summary = warnings and f"{len(warnings)} warning(s), first: {warnings[0]}"
        return "; ".join(unique([cause, summary or ""]))

    def detail(self, outcome: Outcome) -> str:
        listing = self.survey.silent_listing()
        url = listing.url if listing else self.visit.listings.starts[0]
        mend = outcome.mend or MENDS.get(outcome.state, "").format(id=self.source.id, url=url)
        return f"{outcome.cause}. {mend}" if outcome.cause else mend

    def is_starved(self) -> bool:
        """Whether the cap left a listing unread today, or a page that was never read."""
        if not self.stop or self.stop.state != "capped":
            return False
        listings = [self.visit.pages.get(url) for url in self.visit.listings.due()]
        if any(not page or page.tried_day != self.today for page in listings):
            return True
        if listings:  # a second pass today, which did not get as far as the first
            return self.before.starved_since is not None
        return any(turn.standing is Standing.NEVER_READ for turn in self.visit.turns)

    def has_lost_to_robots(self) -> bool:
        if is_under(self.visit.blocks[0].url, self.visit.store.settings.policy.never):
            return False
        return self.before.lost_to_robots or self.before.events > 0

    def refused_hosts(self) -> dict[str, str]:
        """The hosts with no listing whose robots.txt was refused in the last days."""
        hosts = dict(self.visit.refused_hosts)
        stop = self.stop
        if stop and stop.robots_host and stop.status in REFUSED and not self.visit.listings.due():
            hosts[stop.robots_host] = self.today
        return hosts

    def withdraw(self) -> None:
        """Every listing was read well, so what none of them has is gone."""
        cache = self.visit.downloader.cache
        current = self.survey.current_pages.keys() | self.visit.listings.taken
        cache.remove(lambda page: page.lists_shows and page.url not in current)
        for page in list(cache.pages.values()):
            if page.is_listing and page.is_broken and page.last_good_day:
                cache.save(replace(page, last_result=Extraction(), last_good_day="", held_over={}))
            elif page.held_over:
                cache.save(replace(page, held_over={}))

    def forget_old_shows(self) -> None:
        cache = self.visit.downloader.cache
        for page in list(cache.pages.values()):
            held = {key: one for key, one in page.held_over.items() if is_recent(one, self.today)}
            if held != page.held_over:
                cache.save(replace(page, held_over=held))


# -- All the sources, side by side


class Finished(NamedTuple):
    visit: Pass
    result: Report | KeyboardInterrupt | OSError  # a signal or the disk stops them all


def sources_due(store: Store, sources: Iterable[Source]) -> Iterator[Source]:
    """Those whose pass has not ended today."""
    for source in sources:
        report = store.state.reports.get(source.id)
        if report and report.ended == store.today:
            say(f"{source.id}: already read today; `--source {source.id}` reads it again")
        else:
            yield source


def run_passes(store: Store, sources: Iterable[Source], again: bool) -> None:
    running = [Pass(source, store, again) for source in sources]
    finished: queue.SimpleQueue[Finished] = queue.SimpleQueue()
    start_threads(running, finished, store.clock)
    saved = store.state
    give_up_at = math.inf
    disk_fault = None
    while running and store.clock.now() < give_up_at:
        try:
            any_ended = collect_pass(store, running, finished)
            if not any_ended and store.state is not saved:  # those that end together cost one write
                saved = store.state
                store.save(saved)
        except (KeyboardInterrupt, OSError) as error:
            if isinstance(error, OSError):
                disk_fault = error
            store.clock.stopping.set()
            give_up_at = min(give_up_at, store.clock.now() + STOP_SECONDS)
    if disk_fault:
        raise disk_fault


def start_threads(
    passes: Iterable[Pass], finished: queue.SimpleQueue[Finished], clock: Clock
) -> None:
    usual_size = threading.stack_size(THREAD_STACK_BYTES)
    try:
        for visit in passes:
            threading.Thread(target=run_pass, args=(visit, finished), daemon=True).start()
    except RuntimeError:
        clock.stopping.set()
        raise CommandError(
            "there is no room for a thread for each source: raise the limit on memory or "
            "processes, or set MALLOC_ARENA_MAX=2"
        ) from None
    finally:
        threading.stack_size(usual_size)


def run_pass(visit: Pass, finished: queue.SimpleQueue[Finished]) -> None:
    try:
        finished.put(Finished(visit, visit.run()))
    except (KeyboardInterrupt, OSError) as error:
        finished.put(Finished(visit, error))
    except Exception as error:
        detail = f"unexpected {type(error).__name__}: {error}. Please report it."
        crash = in_state(visit.before, "failed", detail, visit.today)
        finished.put(Finished(visit, replace(crash, ended=visit.today)))


def collect_pass(store: Store, running: list[Pass], finished: queue.SimpleQueue[Finished]) -> bool:
    """Wait a moment for a pass to end, and note how it went. False if none has ended."""
    try:
        visit, result = finished.get(timeout=0.5)
    except queue.Empty:
        show_progress(running, store.ledger)
        for visit in running:
            state = visit.downloader.with_robots(store.state)
            if rules_differ(state, store.state, visit.source):
                store.state = state
        return False
    running.remove(visit)
    store.state = visit.downloader.with_robots(store.state)
    if not isinstance(result, Report):
        raise result
    source_id = visit.source.id
    store.state = replace(store.state, reports={**store.state.reports, source_id: result})
    say(f"{source_id}: {result.state} after {store.ledger.counts[source_id]} request(s) today")
    return True


def show_progress(running: Sequence[Pass], ledger: Ledger) -> None:
    if not sys.stderr.isatty():
        return
    counts = ", ".join(f"{one.source.id} {ledger.counts[one.source.id]}" for one in running)
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    write_stderr(f"Reading (requests so far): {counts}"[: width - 1])


def rules_differ(state: State, other: State, source: Source) -> bool:
    """New rules are saved during a pass, so that a kill does not lose them."""
    known = other.robots.get(source.id)
    return state.robots[source.id].copies != (known.copies if known else {})


# == Merge
# From every source's entries to one event for each concert, whatever order they come in.

NAME_MINUTES = 120  # how far apart two sellers' times may be, for one name
CODE_MINUTES = 240  # and for one PULEP code

Group = list[Profile]


class Pair(NamedTuple):
    a: Profile
    b: Profile


@dataclass
class Span:
    """One range of days, as its sellers have it."""

    group: Group
    first_day: str  # from today on
    last_day: str
    days_lent: set[str] = field(default_factory=set)  # those that have an event of their own


def merge(entries: Iterable[Entry], edits: Sequence[Edit], today: str) -> list[Event]:
    entries = sorted(set(entries), key=repr)
    shared = festival_codes(entries)
    profiles = [Profile(entry, is_code_telling=entry.pulep not in shared) for entry in entries]
    mark_apart(profiles, edits)
    spans = find_spans([profile for profile in profiles if profile.entry.end_date], today)
    singles = [profile for profile in profiles if not profile.entry.end_date]
    events = []
    for day, same_day in grouped(singles, lambda profile: profile.entry.date).items():
        running = [span for span in spans if span.first_day <= day <= span.last_day]
        lending = spans_by_profile(same_day, running)
        for group in group_day(same_day):
            lenders: Group = []
            for span in chain(*(lending.get(profile, []) for profile in group)):
                if not are_kept_apart(group + lenders, span.group):
                    span.days_lent.add(day)
                    lenders += span.group
            events.append(make_event(group, lenders))
    for span in spans:
        if len(span.days_lent) <= days_between(span.first_day, span.last_day):
            events.append(make_event(span.group, lenders=[]))  # a day has no event of its own
    return events


def festival_codes(entries: Iterable[Entry]) -> set[str]:
    """The codes that one source gives to differently named shows, not at one hall and minute."""
    coded = (entry for entry in entries if entry.pulep)
    codes = set()
    for (_, code), sharing in grouped(coded, attrgetter("source", "pulep")).items():
        if len(sharing) == 1:
            continue
        by_length = sorted(map(Profile, sharing), key=lambda profile: len(profile.words))
        has_other_name = not all(same_show(a, b, Match.WORDS) for a, b in pairwise(by_length))
        minutes = {(entry.date, entry.time) for entry in sharing}
        halls = unique(entry.venue for entry in sharing)
        if has_other_name and (len(minutes) > 1 or len(halls) > 1 or not sharing[0].time):
            codes.add(code)
    return codes


def mark_apart(profiles: Sequence[Profile], edits: Iterable[Edit]) -> None:
    for edit in edits:
        for (url, other), profile in product(permutations(edit.apart, 2), profiles):
            if is_at(profile.entry, url):
                profile.addresses_apart |= {url}
                profile.kept_from |= {other}


def are_kept_apart(group: Group, other: Group) -> bool:
    kept_from = frozenset().union(*(profile.kept_from for profile in group))
    return any(kept_from & profile.addresses_apart for profile in other)


def find_spans(ranges: Sequence[Profile], today: str) -> list[Span]:
    def first_coming_day(profile: Profile) -> str:
        return min(max(profile.entry.date or "", today), profile.entry.last_day)

    spans = []
    for first_day, starting in grouped(ranges, first_coming_day).items():
        for group in group_day(starting):
            last_day = max(profile.entry.last_day for profile in group)
            spans.append(Span(group, first_day, last_day))
    return spans


def spans_by_profile(
    singles: Sequence[Profile], spans: Sequence[Span]
) -> dict[Profile, list[Span]]:
    """For each of a day's entries, the ranges that are of its show."""
    span_of = {}
    for span in spans:
        span_of.update(dict.fromkeys(span.group, span))
    lending: dict[Profile, list[Span]] = {}
    if spans:
        for pair in matching_pairs([*singles, *span_of]):
            if pair.b in span_of:
                lending.setdefault(pair.a, []).append(span_of[pair.b])
    return lending


def make_event(group: Group, lenders: Group) -> Event:
    """An added show's facts come first, then the newest entries', then what titles say."""

    def plainness(profile: Profile) -> tuple[bool, bool, int, str]:
        name = profile.entry.name
        return not profile.artists, name.isupper(), len(name), repr(profile.entry)

    plainest_first = sorted(group, key=plainness) if len(group) > 1 else group
    entries = [profile.entry for profile in plainest_first]
    by_trust = grouped(entries, lambda entry: (entry.source == EDIT, entry.seen))
    ranks = [by_trust[trust] for trust in sorted(by_trust, reverse=True)]
    ranks.append([replace(profile.entry, artists=profile.artists) for profile in plainest_first])
    choice = choose_facts(ranks)
    event = Event(
        facts=replace(choice.facts, status=choice.facts.status or "scheduled"),
        origins=choice.origins,
        entries=[profile.entry for profile in group],
        lenders=[profile.entry for profile in lenders],
    )
    if ranks[0][0].source == EDIT:
        return with_bad_news(event, stating("status", ranks[1:]))
    return event


def with_bad_news(event: Event, entries: Iterable[Entry]) -> Event:
    """Cancelled or postponed from any of these entries stands."""
    for entry in entries:
        is_graver = gravest([entry.status, event.facts.status]) != event.facts.status
        if entry.status in CALLED_OFF and is_graver:
            facts = replace(event.facts, status=entry.status)
            event = replace(event, facts=facts, origins={**event.origins, "status": entry})
    return event


# -- One day's entries


def group_day(profiles: Sequence[Profile]) -> list[Group]:
    """One day's entries as shows. Those that compare alike in every way are paired as one."""
    if len(profiles) == 1:
        return [list(profiles)]
    copies = {equals[0]: equals for equals in grouped(profiles, likeness).values()}
    groups = group_distinct(list(copies))
    return [list(chain(*(copies[profile] for profile in group))) for group in groups]


def likeness(profile: Profile) -> tuple[object, ...]:
    entry = profile.entry
    title = profile.words if profile.words - COMMON else profile.name
    place = (profile.area, profile.venue, entry.is_known_venue)
    bill = (title, profile.title, profile.acts)
    return entry.source, bill, place, entry.time, entry.pulep, profile.addresses_apart


def group_distinct(profiles: Sequence[Profile]) -> list[Group]:
    """Codes join first, then the nearest times, then the untimed."""
    pairs = sorted(matching_pairs(profiles), key=doubt)
    undecided = between_two_places(pairs)
    sure = [pair for pair in pairs if undecided.isdisjoint(pair) or same_code(*pair)]
    group_of = {profile: [profile] for profile in profiles}
    half_timed = []
    for a, b in sure:
        if (a.minutes is None) != (b.minutes is None):
            half_timed.append(Pair(a, b) if a.minutes is None else Pair(b, a))
        elif group_of[a] is not group_of[b] and can_join(group_of[a], group_of[b]):
            group_of[a] += group_of[b]
            group_of.update(dict.fromkeys(group_of[b], group_of[a]))
    absorbed = join_sittings(half_timed, group_of)
    leaders = [profile for profile in profiles if group_of[profile][0] is profile]
    return [group_of[leader] for leader in leaders if leader not in absorbed]


def matching_pairs(profiles: Sequence[Profile]) -> list[Pair]:
    """Only entries that share a code, a name, a slot or one's rarest word can match."""

    def names(profile: Profile) -> tuple[str, ...]:
        """Marked, so that a crowd with one word does not hide two that have it as their name."""
        whole = unique([profile.code, profile.title, profile.slot, *profile.acts])
        return tuple(f"={name}" for name in whole)

    holders: defaultdict[str, list[int]] = defaultdict(list)
    for n, profile in enumerate(profiles):
        for name in profile.words.union(names(profile)):
            for key in narrowings(name, profile):
                holders[key].append(n)
    candidates: set[tuple[int, int]] = set()
    for n, profile in enumerate(profiles):
        rarest_word = min(sorted(profile.words), key=lambda word: len(holders[word]), default=None)
        for name in unique([*names(profile), rarest_word]):
            others = (holders[key] for key in narrowings(name, profile))
            few = first(numbers for numbers in others if len(numbers) <= CROWD) or []
            candidates.update((min(n, m), max(n, m)) for m in few if m != n)
    pairs = (Pair(profiles[n], profiles[m]) for n, m in sorted(candidates))
    return [pair for pair in pairs if same_show(pair.a, pair.b, Match.BILLING)]


def narrowings(name: str, profile: Profile) -> tuple[str, str, str]:
    """Where a crowd shares a name, only those at one venue are compared, or at one time too."""
    at_venue = f"{name} @{''.join(profile.venue)}"
    return name, at_venue, f"{at_venue} {profile.minutes}"


def doubt(pair: Pair) -> tuple[bool, int, bool]:
    a, b = pair
    return not same_code(a, b), minutes_apart(a, b), a.title != b.title


def minutes_apart(a: Profile, b: Profile) -> int:
    if a.minutes is None or b.minutes is None:
        return 0
    return abs(a.minutes - b.minutes)


def between_two_places(pairs: Sequence[Pair]) -> set[Profile]:
    """The entries with no venue that fit shows in two places, and so neither for sure."""
    fits: defaultdict[Profile, dict[object, Profile]] = defaultdict(dict)  # one for each place
    for a, b in chain(pairs, map(reversed, pairs)):
        if not a.venue and minutes_apart(a, b) <= NAME_MINUTES:
            fits[a][b.area, b.venue] = b
    undecided = set()
    for profile, others in fits.items():
        for a, b in combinations(others.values(), 2):
            if places_conflict(a, b) and not same_code(a, b):
                undecided.add(profile)
                break
    return undecided


def can_join(group: Group, other: Group) -> bool:
    """Whether each entry agrees with each of the other group, itself or through its code."""
    if are_kept_apart(group, other):
        return False
    for a, b in product(group, other):
        if differ(a.entry.pulep, b.entry.pulep) or minutes_apart(a, b) > leeway(a, b):
            return False
        stand_ins = product(with_same_code(a, group), with_same_code(b, other))
        if not any(same_show(one, another, Match.BILLING) for one, another in stand_ins):
            return False
    return True


def leeway(a: Profile, b: Profile) -> int:
    if a.entry.source == b.entry.source:
        return 0  # its other time is another sitting
    return CODE_MINUTES if same_code(a, b) else NAME_MINUTES


def with_same_code(profile: Profile, group: Group) -> Group:
    return [member for member in group if member is profile or same_code(member, profile)]


def join_sittings(pairs: Iterable[Pair], group_of: Mapping[Profile, Group]) -> set[Profile]:
    """Add each untimed group to every sitting of its show. Returns the leaders of those added."""
    joined: dict[Profile, list[Profile]] = {}
    for untimed, timed in pairs:
        leader = group_of[untimed][0]
        sittings = joined.get(leader, [])
        if any(group_of[timed] is group_of[sitting] for sitting in sittings):
            continue
        if any(not same_bill(timed, one) or places_conflict(timed, one) for one in sittings):
            continue
        if can_join(group_of[untimed], group_of[timed]):
            group_of[timed].extend(group_of[untimed])
            joined[leader] = [*sittings, timed]
    return set(joined)


# -- Links


class Directness(Enum):
    """How near a link is to the seller's own page for the event."""

    OWN_PAGE = 0
    POINTED_TO = 1
    LISTING = 2


class Offer(NamedTuple):
    directness: Directness
    seller: str
    url: str


def links_of(event: Event, settings: Settings) -> list[SellerLink]:
    """One link per seller, in an order that favours none."""

    def usefulness(entry: Entry) -> tuple[str, bool, bool]:
        return entry.seen, bool(entry.time), entry.status != "sold_out"

    offers: list[Offer] = []
    for entry in chain(sorted(event.entries, key=usefulness, reverse=True), event.lenders):
        offers += offers_of(entry, settings)
    best: dict[str, str] = {}
    for offer in sorted(offers, key=lambda offer: offer.directness.value):
        if is_linkable(offer.url, settings):
            best.setdefault(offer.seller, without_tracking(offer.url))
    sellers = sorted(best, key=lambda seller: digest(f"{event.id} {seller}"))
    return [SellerLink(seller, best[seller]) for seller in sellers]


def offers_of(entry: Entry, settings: Settings) -> Iterator[Offer]:
    if entry.source == EDIT:
        for link in entry.added_links:
            yield Offer(Directness.OWN_PAGE, link.seller, link.url)
        return
    source = settings.sources[entry.source]
    url = entry.url if is_linkable(entry.url, settings) else entry.found_on
    seller = owner_of(url, source, settings) or source.name
    if entry.is_card and url == entry.found_on:
        yield Offer(Directness.LISTING, seller, url)
    elif seller == source.name:
        yield Offer(Directness.OWN_PAGE, seller, url)
    else:
        yield Offer(Directness.POINTED_TO, seller, url)
    for url in entry.tickets:
        seller = owner_of(url, source, settings) or bare_host(url)
        if seller != source.name:
            yield Offer(Directness.POINTED_TO, seller, url)


def is_linkable(url: str, settings: Settings) -> bool:
    """Not under `never_link`, and not an internal address that a site has let slip."""
    host = host_of(url)
    if is_under(url, settings.never_link):
        return False
    return not is_internal(host) or any(host in one.hosts for one in settings.sources.values())


@lru_cache(maxsize=1024)
def is_internal(host: str) -> bool:
    with suppress(ValueError):
        return not is_public(host)
    return "." not in host or bool(re.search(r"\.(local(host|domain)?|internal|lan|\d+)$", host))


def owner_of(url: str, finder: Source, settings: Settings) -> str | None:
    """The name of the source on whose hosts `url` is."""
    if is_under(url, finder.hosts):
        return finder.name
    owners = [source.name for source in settings.sources.values() if is_under(url, source.hosts)]
    return min(owners, default=None)


# == Ids and edits
# Pure steps from events and what is remembered to the feed and what to remember.

# -- Ids. One is remembered under each source and page that had its event.


class Sighting(NamedTuple):
    """A show on a page today."""

    show: RememberedShow  # as yet without an id
    event: int  # its position in the feed
    entry: Entry


class Claim(NamedTuple):
    """A remembered id that an event may keep. They are granted in this order."""

    precedence: int  # an id with a `set` comes first, and a hidden one last
    created: str
    id: str
    doubt: int
    event: int


def page_of(entry: Entry) -> str:
    """What an entry's id is remembered under. All added shows share one."""
    return f"{entry.source} {entry.page}"


def hash_of_name(entry: Entry) -> str:
    return digest(fold(entry.name))[:8]


def sightings_by_page(events: Sequence[Event]) -> dict[str, list[Sighting]]:
    pages: defaultdict[str, dict[object, Sighting]] = defaultdict(dict)
    for n, event in enumerate(events):
        for entry in event.entries:
            time = entry.time if entry.source == EDIT else entry.time or event.facts.time
            show = RememberedShow(entry.date, time, hash_of_name(entry))
            pages[page_of(entry)][show, n] = Sighting(show, n, entry)
    return map_values(lambda sightings: list(sightings.values()), pages)


def find_claims(
    events: Sequence[Event], memory: Memory, edits: Sequence[Edit], today: str
) -> list[Claim]:
    precedence = {edit.event: 1 for edit in edits if edit.hide}
    precedence |= {edit.event: -1 for edit in edits if edit.facts}
    claims = []
    for key, sightings in sightings_by_page(events).items():
        if key in memory.ids:
            for claim in recall(sightings, memory.ids[key].shows, today):
                claims.append(claim._replace(precedence=precedence.get(claim.id, 0)))
    return sorted(claims)


def grant_ids(events: Sequence[Event], claims: Iterable[Claim], created: str) -> dict[int, Claim]:
    """Give each event the first id that it claims and that is free, else a new one."""
    granted: dict[int, Claim] = {}
    taken = set()
    for claim in claims:
        if claim.event not in granted and claim.id not in taken:
            granted[claim.event] = claim
            taken.add(claim.id)
    for n, event in enumerate(events):
        if n not in granted:
            granted[n] = Claim(0, created, new_id(event.facts, taken), doubt=0, event=n)
            taken.add(granted[n].id)
    return granted


def pages_to_remember(
    events: Sequence[Event], granted: Mapping[int, Claim], today: str
) -> dict[str, RememberedPage]:
    pages = {}
    for key, sightings in sightings_by_page(events).items():
        shows = []
        for sighting in sightings:
            claim = granted[sighting.event]
            shows.append(sighting.show._replace(created=claim.created, id=claim.id))
        pages[key] = RememberedPage(today, shows)
    return pages


def recall(
    sightings: Sequence[Sighting], known: Sequence[RememberedShow], today: str
) -> Iterator[Claim]:
    """Match one page's shows to those remembered for it, the surest matches first."""
    names = {sighting.show.name_hash for sighting in sightings}
    dates = {sighting.show.date for sighting in sightings}  # a range may have begun
    known = [
        show
        for show in known
        if (show.date or "") >= today or show.name_hash in names or show.date in dates
    ]
    tests = identity_tests(sightings[0].entry, is_only_show=len(sightings) == len(known) == 1)
    for doubt, facts in enumerate(tests):
        free = grouped(known, partial(facts_of, facts))
        unmatched = []
        for sighting in sightings:
            if fitting := free.get(facts_of(facts, sighting.show)):
                show = fitting.pop(0)
                yield Claim(0, show.created, show.id, doubt, sighting.event)
            else:
                unmatched.append(sighting)
        if not unmatched:
            return
        sightings = unmatched
        known = list(chain(*free.values()))


def identity_tests(entry: Entry, is_only_show: bool) -> list[tuple[str, ...]]:
    """The sets of facts of which one has to be unchanged, for a show to keep its id."""
    usual = [("date", "time", "name_hash"), ("date", "name_hash"), ("date", "time")]
    if entry.source == EDIT:
        return [*usual, ("name_hash",)]
    if not is_only_show:
        return usual
    if entry.is_card and not entry.has_own_page:
        return [*usual, ("date",), ("name_hash",)]
    return [*usual, ()]  # a page's only show is still itself


def facts_of(facts: Iterable[str], show: RememberedShow) -> tuple[str, ...]:
    return tuple(getattr(show, fact) for fact in facts)


def new_id(facts: Entry, taken: Collection[str]) -> str:
    event_id = digest(fold(f"{facts.date} {facts.time} {facts.name} {facts.venue} {facts.city}"))
    while event_id[:12] in taken:
        event_id = digest(event_id[:12])
    return event_id[:12]


# -- Edits

DATED_FACTS = ("date", "time", "end_date", "status")  # a seller's new date ends a `set` of these
NO_MATCH = "it matches no coming event"


class Feed(NamedTuple):
    events: Sequence[Event]  # sorted by date and time
    withheld: Sequence[Event]  # those that an edit keeps out
    unused_edits: Mapping[int, str]  # why, by position
    memory: Memory  # from now on


class Editor:
    """Builds one feed: `add` and `apart` in merging, then `same`, `set` and `hide`."""

    def __init__(self, settings: Settings, memory: Memory, today: str) -> None:
        self.settings = settings
        self.edits = settings.edits
        self.memory = memory
        self.today = today
        self.baselines: dict[str, Baseline] = {}  # to remember
        self.unused: dict[int, str] = {}
        self.events: dict[str, Event] = {}  # by id
        self.joined_to: dict[str, str] = {}  # where `same` has put an id

    def build(self, rows: Iterable[Row], moment: str) -> Feed:
        entries = [row.entry for row in rows if not row.dropped or self.is_put_off(row)]
        merged, claims = self.merge(entries)
        created = "" if self.memory.is_lost else f"{self.today} {moment}"
        granted = grant_ids(merged, claims, created)
        for n, event in enumerate(merged):
            history = self.history_of(granted[n], is_new=granted[n].created == created)
            self.events[granted[n].id] = replace(event, id=granted[n].id, history=history)
        for edit in self.edits:
            if edit.same:
                self.join(edit)
        sellers = dict(self.events)
        self.correct_and_hide(sellers)
        events = []
        for event in sorted(self.events.values(), key=feed_order):
            event = replace(event, links=links_of(event, self.settings))
            history = next_history(event, sellers[event.id].facts, self.today, moment)
            events.append(replace(event, history=history))
        memory = Memory(
            ids={**self.memory.ids, **pages_to_remember(merged, granted, self.today)},
            events={**self.memory.events, **{one.id: one.history for one in events}},
            baselines=self.baselines,
        )
        return Feed(
            events=[event for event in events if not event.dropped],
            withheld=[event for event in events if event.dropped],
            unused_edits=dict(sorted(self.unused.items())),
            memory=memory,
        )

    def history_of(self, claim: Claim, is_new: bool) -> History:
        """What is known of an id so far. The first release kept only the day that it was made."""
        if claim.id in self.memory.events:
            return self.memory.events[claim.id]
        first_seen = claim.created[:10] or None
        if is_new:
            return History(first_seen=first_seen, updated=first_seen)
        return History(first_seen=first_seen, updated=self.today if claim.doubt else None)

    @cached_property
    def put_off(self) -> set[str]:
        """The ids whose corrected date is still to come."""
        ids = set()
        for edit in self.edits:
            days = [edit.facts.get("date") or "", edit.facts.get("end_date") or ""]
            if max(days) >= self.today:
                ids.add(edit.event)
        for edit in self.edits:
            if edit.same and edit.same[0] in ids:
                ids.update(edit.same)
        return ids

    def is_put_off(self, row: Row) -> bool:
        """Whether an entry is past only by a date that a `set` has corrected."""
        page = self.memory.ids.get(page_of(row.entry))
        if row.reason != "past" or not page:
            return False
        return any(show.id in self.put_off and show.date == row.entry.date for show in page.shows)

    # -- add and apart

    def merge(self, entries: list[Entry]) -> tuple[list[Event], list[Claim]]:
        """The events and their claims, with the added shows that no seller has moved."""
        added = list(self.added_entries())
        events = merge([*entries, *added], self.edits, self.today)
        claims = find_claims(events, self.memory, self.edits, self.today)
        moved = moved_additions(events, claims) if added else set()
        for entry in moved:
            self.baselines[addition_key(entry)] = Baseline(has_lapsed=True)
        if moved:
            return self.merge(entries)
        for edit in self.edits:
            for url in edit.apart:
                if not any(is_at(entry, url) for entry in chain(entries, added)):
                    self.unused[edit.position] = f"no coming show has the address {url}"
        return events, claims

    def added_entries(self) -> Iterator[Entry]:
        for edit in self.edits:
            if not edit.added:
                continue
            key = addition_key(edit.added)
            baseline = self.baselines.get(key) or self.memory.baselines.get(key)
            entry = complete(edit.added, blank_source(EDIT), self.settings)
            past = why_past(entry, self.today)
            if baseline:
                self.baselines[key] = baseline
                self.unused[edit.position] = "it has lapsed: its seller has moved the show"
            elif past and not self.is_put_off(Row(entry, past)):
                self.unused[edit.position] = "its date has passed"
            else:
                yield entry

    # -- same

    def join(self, edit: Edit) -> None:
        ids = unique(map(self.current_id, edit.same))
        listed = [self.events[event_id] for event_id in ids if event_id in self.events]
        if not listed:
            self.unused[edit.position] = NO_MATCH
            return
        together = [event for event in listed if event.facts.overlaps(listed[0].facts)]
        if len(together) < len(listed):
            self.unused[edit.position] = "it has lapsed: the sellers give them different dates"
        for event in together:
            del self.events[event.id]
            if event.id != ids[0]:
                self.joined_to[event.id] = ids[0]
        history = self.memory.events.get(ids[0], together[0].history)
        self.events[ids[0]] = replace(as_one(together, ids[0]), history=history)

    def current_id(self, event_id: str) -> str:
        while event_id in self.joined_to:
            event_id = self.joined_to[event_id]
        return event_id

    # -- set and hide

    def correct_and_hide(self, sellers: Mapping[str, Event]) -> None:
        for edit in self.edits:
            if edit.facts:
                self.correct(edit, sellers.get(edit.event))
        for event in list(self.events.values()):
            facts = without_early_end(event.facts)
            dropped = why_past(facts, self.today)
            self.events[event.id] = replace(event, facts=facts, dropped=dropped)
        for edit in self.edits:
            target = self.events.get(edit.event)
            if edit.event in self.joined_to:
                joined = self.current_id(edit.event)
                self.unused[edit.position] = f"`same` has joined its event to {joined}: use that id"
            elif edit.event and (not target or target.facts.last_day < self.today):
                self.unused[edit.position] = NO_MATCH
            elif target and edit.hide:
                self.events[target.id] = replace(target, dropped=Drop("hidden", edit.place))

    def correct(self, edit: Edit, sellers: Event | None) -> None:
        holding = {
            fact: value for fact, value in edit.facts.items() if self.holds(edit, fact, sellers)
        }
        if lapsed := [fact for fact in edit.facts if fact not in holding]:
            self.unused[edit.position] = f"a seller's later news has ended its {', '.join(lapsed)}"
        if sellers:
            event = self.events[edit.event]
            facts = replace(event.facts, **holding)
            origins = {**event.origins, **dict.fromkeys(holding, replace(facts, source=EDIT))}
            self.events[edit.event] = replace(event, facts=facts, origins=origins)

    def holds(self, edit: Edit, fact: str, sellers: Event | None) -> bool:
        """Whether no seller has had news since a fact was corrected."""
        if fact not in DATED_FACTS:
            return True
        key = digest(to_json([edit.event, fact, edit.facts[fact]]))
        baseline = self.memory.baselines.get(key)
        if not baseline and (history := self.memory.events.get(edit.event)):
            baseline = Baseline(history.sellers_date, history.sellers_status)  # as last published
        if sellers:
            baseline = after_news(baseline, sellers.facts, fact)
        if baseline:
            self.baselines[key] = baseline
        return not (baseline and baseline.has_lapsed)


def feed_order(event: Event) -> tuple[str | None, ...]:
    return event.facts.date, event.facts.time or "", event.facts.name, event.id


def next_history(event: Event, sellers: Entry, today: str, moment: str) -> History:
    facts = [getattr(event.facts, fact) for fact in FACTS]
    facts_hash = digest(to_json([facts, sorted(event.links)]))
    history = event.history._replace(
        seen=today, sellers_date=sellers.date, sellers_status=sellers.status
    )
    if facts_hash == history.facts_hash:
        return history
    if history.facts_hash:
        history = history._replace(updated=today, changes=history.changes + 1)
    return history._replace(facts_hash=facts_hash, changed_at=moment)


def addition_key(entry: Entry) -> str:
    return digest(to_json([entry.name, entry.date, entry.time]))


def moved_additions(events: Sequence[Event], claims: Sequence[Claim]) -> set[Entry]:
    """The added shows that stand as they did, while a seller has taken their id to another date."""
    moved: set[Entry] = set()
    for rivals in grouped(claims, attrgetter("id")).values():
        for ours, theirs in permutations(rivals, 2):
            added = events[ours.event]
            sold = events[theirs.event]
            is_unchanged = ours.doubt == 0 and all(one.source == EDIT for one in added.entries)
            if is_unchanged and not added.facts.overlaps(sold.facts):
                moved.update(added.entries)
    return moved


def as_one(events: Sequence[Event], event_id: str) -> Event:
    """The first gives the facts, and the others what it lacks."""
    choice = choose_facts([[event.facts] for event in events])
    origins = {}
    for fact, giver in choice.origins.items():
        origin = first(event.origins.get(fact) for event in events if event.facts is giver)
        if origin:
            origins[fact] = origin
    whole = Event(
        facts=choice.facts,
        origins=origins,
        entries=list(chain(*(event.entries for event in events))),
        lenders=list(chain(*(event.lenders for event in events))),
        id=event_id,
    )
    return with_bad_news(whole, unique(event.origins.get("status") for event in events))


def after_news(baseline: Baseline | None, sellers: Entry, fact: str) -> Baseline:
    now = Baseline(sellers.date, sellers.status)
    if not baseline:
        return now
    is_called_off = sellers.status in CALLED_OFF and sellers.status != baseline.status
    has_news = sellers.date != baseline.date or (fact == "status" and is_called_off)
    return now._replace(has_lapsed=baseline.has_lapsed or has_news)


# == Reports
# The feed as the store and the settings now make it, and what the operator is told of it.

SILENCE_HOURS = 26  # with no plain run, until that is a problem
STARVED_DAYS = 3
BAD_PAGES = 3  # of a source's shows, and over half of them, to be a problem


class SourceRow(NamedTuple):
    """A source in `status` and `status.json`, field for field."""

    id: str
    state: str
    detail: str
    requests: int
    cap: int
    events: int
    dropped: int
    last_ok: str | None
    since: str | None


class Problem(NamedTuple):
    headline: str  # with nothing from a site in it, so that a chat can show it
    detail: str  # the cause and the mend

    @property
    def line(self) -> str:
        return f"{self.headline}: {self.detail}"


class Review(NamedTuple):
    feed: Feed
    reports: Mapping[str, Report]
    rows: Sequence[SourceRow]
    problems: Sequence[Problem]

    def status(self) -> Json:
        return {
            "ok": not self.problems,
            "problems": [problem.line for problem in self.problems],
            "sources": [row._asdict() for row in self.rows],
            "unused_edits": list(self.feed.unused_edits),
        }


def review(store: Store) -> Review:
    settings = store.settings
    catalogues = {source.id: catalogue_of(source, store) for source in settings.enabled}
    every_row = chain(*(catalogue.rows for catalogue in catalogues.values()))
    feed = Editor(settings, store.state.memory, store.today).build(every_row, store.moment())
    counts = Counter(chain(*(event.sources for event in feed.events)))
    reports = dict(store.state.reports)
    rows = []
    problems = list(timer_problems(store))
    for source in settings.sources.values():
        catalogue = catalogues.get(source.id)
        report = current_report(source, reports.get(source.id), catalogue, store.today)
        if report:
            reports[source.id] = report = replace(report, events=counts[source.id])
        rows.append(source_row(source, report, catalogue, store.ledger.counts[source.id]))
        if report and catalogue:
            problems += source_problems(report, catalogue)
    return Review(feed, reports, rows, problems)


def source_row(
    source: Source, report: Report | None, catalogue: Catalogue | None, requests: int
) -> SourceRow:
    report = report or Report("waiting", NOT_READ_YET, since="", seen="")
    rows = catalogue.rows if catalogue else []
    return SourceRow(
        id=source.id,
        state=report.state,
        detail=report.detail,
        requests=requests,
        cap=source.cap,
        events=report.events,
        dropped=sum(row.reason not in (None, "past") for row in rows),
        last_ok=report.last_ok,
        since=report.since or None,
    )


# -- A source's state between passes

NOT_READ_YET = "not read yet; `run` reads it."


def current_report(
    source: Source, report: Report | None, catalogue: Catalogue | None, today: str
) -> Report | None:
    """A source's report under the settings as they are now."""
    if not catalogue:
        return in_state(report, "disabled", source.note, today)
    if all(is_under(url, catalogue.settings.policy.never) for url in source.start_urls(today)):
        report = in_state(report, "blocked", "its listings are under `never`.", today)
        return replace(report, lost_to_robots=False)
    if report and report.state == "disabled":
        return in_state(report, "waiting", NOT_READ_YET, today)
    if report and report.state == "empty" and is_mended(report, catalogue):
        return replace(in_state(report, "ok", "", today), last_ok=report.ended)
    return report


def last_listings(report: Report, catalogue: Catalogue) -> list[CachedPage]:
    """The listings that the source's last pass read."""
    listings = (page for page in catalogue.pages.values() if page.is_listing)
    return [page for page in listings if page.tried_day >= (report.ended or "")]


def is_mended(report: Report, catalogue: Catalogue) -> bool:
    """Whether the listings of an empty pass now give events, and can be believed."""
    survey = Survey(catalogue, last_listings(report, catalogue))
    return survey.has_events() and not survey.trouble(may_collapse=True)


# -- Problems


def timer_problems(store: Store) -> Iterator[Problem]:
    last_run = store.state.last_run
    is_overdue = not last_run or store.clock.now() - last_run > SILENCE_HOURS * 3600
    if store.settings.enabled and is_overdue:
        since = f"since {stamp(last_run)}" if last_run else "yet"
        yield Problem(
            f"no daily run has finished {since}",
            "see `systemctl status oidobot.timer oidobot.service`, or start one with `run`.",
        )


def source_problems(report: Report, catalogue: Catalogue) -> Iterator[Problem]:
    source = catalogue.source
    if report.state in BAD_STATES:
        yield Problem(f"{source.id} is {report.state}", report.detail)
    is_new = days_between(report.since, catalogue.today) < KEEP_DAYS
    if report.state == "blocked" and report.lost_to_robots and is_new:
        yield Problem(f"{source.id} is newly blocked, and its events have left", report.detail)
    if report.starved_since and report.state == "capped":
        days = days_between(report.starved_since, report.ended or catalogue.today) + 1
        if days >= STARVED_DAYS:
            yield Problem(
                f"{source.id} has been capped with pages unread for {days} days",
                "raise its `cap` or `revisit_days`, or narrow its `follow`.",
            )
    yield from page_problems(catalogue)
    yield from selector_problems(source, last_listings(report, catalogue))
    yield from page_selector_problems(catalogue)


def show_pages(catalogue: Catalogue) -> Iterator[CachedPage]:
    """The pages that were asked for, of the shows that are coming or may be."""
    for show in catalogue.listed:
        page = catalogue.pages.get(show.url)
        if not page or page.lists_shows or not show.is_followed:
            continue
        reasons = [row.reason for row in catalogue.rows_of([show])]
        if not reasons or any(reason in (None, "no date") for reason in reasons):
            yield page


def page_problems(catalogue: Catalogue) -> Iterator[Problem]:
    def is_bad(page: CachedPage) -> bool:
        return page.is_broken or not page.last_result.entries

    source_id = catalogue.source.id
    if sum(is_bad(page) and not page.is_listing for page in catalogue.pages.values()) < BAD_PAGES:
        return
    pages = list(show_pages(catalogue))
    bad = list(filter(is_bad, pages))
    if len(bad) >= BAD_PAGES and len(bad) > len(pages) / 2:
        yield Problem(
            f"{len(bad)} of {source_id}'s {len(pages)} event pages fail or give nothing",
            f"see `log {source_id}` and `extract --source {source_id} --url {bad[0].url}`.",
        )


def selector_problems(source: Source, listings: Sequence[CachedPage]) -> Iterator[Problem]:
    matches: Counter[str] = Counter()
    for listing in listings:
        matches.update(listing.last_result.matches)
    defaults = {"url": None, "category": None, "venue": source.venue, "city": source.city}
    for key, default in defaults.items():
        if key in source.select and not default and matches["card"] and not matches[key]:
            yield Problem(
                f"{source.id}'s `{key}` selector matches in none of its {matches['card']} cards",
                f"mend it with `extract --source {source.id} --url {listings[0].url}`.",
            )


def page_selector_problems(catalogue: Catalogue) -> Iterator[Problem]:
    source = catalogue.source
    pages = [page for page in show_pages(catalogue) if page.confirmed] if source.page else []
    for page in pages:
        counts = {} if page.is_blank else page.last_result.matches
        if any(counts.get(f"page.{key}") for key in source.page):
            return
    if pages:
        yield Problem(
            f"{source.id}'s `page` selectors match on none of its {len(pages)} event pages",
            f"mend them with `extract --source {source.id} --url {pages[0].url}`.",
        )


# == Outputs

STATUS_LABELS = {"sold_out": "Agotado", "postponed": "Aplazado", "cancelled": "Cancelado"}


def publish(store: Store, review: Review, folder: Path) -> None:
    """The feed is written last, so that it is never newer than the rest."""
    events = review.feed.events
    settings = store.settings
    head = {"version": 1, "generated": stamp(store.clock.now())}
    make_public_folder(folder)
    publish_calendars(events, settings, folder)
    write_public(folder / "index.html", index_page(events, settings, store.today))
    write_public(folder / "bot.html", bot_page(settings, review.rows, store.today))
    write_public(folder / "status.json", to_json(head | review.status(), indent=1) + "\n")
    write_public(folder / "events.json", feed_file(events, settings, head))


def write_public(file: Path, text: str) -> None:
    write_file(file, text.encode(), 0o644)


def make_public_folder(folder: Path) -> None:
    if not folder.exists():
        make_public_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)  # whatever the umask, the web server has to get in


def site_name(settings: Settings) -> str:
    return settings.identity.name or settings.policy.robots_name("bot")


def title_of(facts: Entry) -> str:
    return display_title(facts.name, facts.city)


def spanish_day(day: str) -> str:
    when = date.fromisoformat(day)
    weekday = WEEKDAY_NAMES[when.weekday()]
    return f"{weekday} {when.day} de {MONTH_NAMES[when.month - 1]} de {when.year}"


def spanish_time(clock: str) -> str:
    hour, minute = clock.split(":")
    half = "a" if int(hour) < 12 else "p"
    return f"{int(hour) % 12 or 12}:{minute}\xa0{half}.\xa0m."


# -- JSON


def billboard(entry: Entry) -> Json:
    """The facts that are published of a show."""
    return {
        "name": entry.name,
        "title": title_of(entry),
        "date": entry.date,
        "time": entry.time,
        "end_date": entry.end_date,
        "venue": entry.venue,
        "city": entry.city,
        "area": area_name(entry.city),
        "artists": entry.artists,
        "pulep": entry.pulep,
        "status": entry.status,
    }


def feed_row(event: Event) -> Json:
    return {
        "id": event.id,
        **billboard(event.facts),
        "first_seen": event.history.first_seen,
        "updated": event.history.updated,
        "links": [{"seller": link.seller, "url": link.url} for link in event.links],
    }


def feed_file(events: Sequence[Event], settings: Settings, head: Json) -> str:
    feed = head | {"timezone": settings.policy.zone.key, "events": list(map(feed_row, events))}
    return to_json(feed).replace('{"id": ', '\n{"id": ') + "\n"  # an event a line


# -- Calendars

CALENDAR_STATUS = {"cancelled": "CANCELLED", "postponed": "TENTATIVE"}
CALENDAR_PIECE = re.compile(rb".{1,74}(?![\x80-\xbf])")  # never cut inside a character
CALENDAR_MAKER = "PRODID:-//oidobot//"
SHOW_LENGTH = timedelta(hours=2)  # sellers do not say, and an event with no end lasts no time


def area_file_name(area: str | None) -> str:
    return "-".join(re.findall("[a-z0-9]+", fold(area or "")))[:60].rstrip("-")


def events_by_area(events: Iterable[Event]) -> dict[str, list[Event]]:
    """By the name of the area's calendar. An area with no such name has none."""
    areas = grouped(events, lambda event: area_file_name(area_name(event.facts.city)))
    return {name: areas[name] for name in sorted(areas) if name}


def publish_calendars(events: Sequence[Event], settings: Settings, folder: Path) -> None:
    """One of everything, one for each area, and one for each concert."""
    entries = {event.id: calendar_entry(event, settings.policy.zone) for event in events}

    def calendar_of(chosen: Iterable[Event], area: str | None) -> str:
        name = ": ".join(unique([site_name(settings), area]))
        heading = [f"X-WR-CALNAME:{calendar_text(name)}", "REFRESH-INTERVAL;VALUE=DURATION:PT12H"]
        return calendar([entries[event.id] for event in chosen], heading)

    write_public(folder / "events.ics", calendar_of(events, area=None))
    areas = events_by_area(events)
    for file in own_calendars(folder / "calendars", but_for=areas):
        areas[file.stem] = []  # someone may be subscribed to it
    for name, shows in areas.items():
        city = shows[0].facts.city if shows else name.replace("-", " ").title()
        write_public(folder / "calendars" / f"{name}.ics", calendar_of(shows, area_name(city)))
    for file in own_calendars(folder / "events", but_for=entries):
        file.unlink()
    for event_id, entry in entries.items():
        write_if_changed(folder / "events" / f"{event_id}.ics", calendar([entry]))


def own_calendars(folder: Path, but_for: Collection[str]) -> list[Path]:
    """The other calendars that an earlier run has left in a folder."""
    make_public_folder(folder)
    others = [file for file in folder.glob("*.ics") if file.stem not in but_for]
    return [file for file in others if CALENDAR_MAKER.encode() in file.read_bytes()[:200]]


def write_if_changed(file: Path, text: str) -> None:
    """For the many small files, which the next run mends if a power cut damages one."""
    with suppress(FileNotFoundError):
        if file.read_bytes() == text.encode():
            return
    write_file(file, text.encode(), 0o644, sync=False)


def calendar(entries: Iterable[str], heading: Iterable[str] = ()) -> str:
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", f"{CALENDAR_MAKER}{__version__}//ES", *heading]
    return "".join([*map(calendar_line, lines), *entries, "END:VCALENDAR\r\n"])


def calendar_entry(event: Event, zone: ZoneInfo) -> str:
    facts = event.facts
    changed_at = re.sub(r"[-:]|\.\d+", "", event.history.changed_at)
    label = STATUS_LABELS.get(facts.status or "")
    properties = {
        "UID": f"{event.id}@oidobot",
        "DTSTAMP": changed_at,
        "LAST-MODIFIED": changed_at,
        "SEQUENCE": str(event.history.changes),
        **calendar_times(facts, zone),
        "SUMMARY": calendar_text(": ".join(filter(None, [label, title_of(facts)]))),
        "LOCATION": calendar_text(", ".join(unique([facts.venue, facts.city]))),
        "DESCRIPTION": calendar_text("\n".join(calendar_notes(event))),
        "URL": event.links[0].url if event.links else "",
        "STATUS": CALENDAR_STATUS.get(facts.status or "", "CONFIRMED"),
    }
    lines = [f"{name}:{value}" for name, value in properties.items() if value]
    return "".join(map(calendar_line, ["BEGIN:VEVENT", *lines, "END:VEVENT"]))


def calendar_notes(event: Event) -> Iterator[str]:
    facts = event.facts
    if facts.time:
        yield f"Hora: {spanish_time(facts.time)}"
    if facts.artists:
        yield f"Artistas: {', '.join(facts.artists)}"
    if facts.pulep:
        yield f"PULEP: {facts.pulep}"
    for link in event.links:
        yield f"{link.seller}: {link.url}"


def calendar_times(facts: Entry, zone: ZoneInfo) -> dict[str, str]:
    start = datetime.fromisoformat(f"{facts.date}T{facts.time or '00:00'}")
    if facts.time and not facts.end_date:
        start = start.replace(tzinfo=zone).astimezone(UTC)
        end = start + SHOW_LENGTH
        return {"DTSTART": f"{start:%Y%m%dT%H%M%SZ}", "DTEND": f"{end:%Y%m%dT%H%M%SZ}"}
    day_after = add_days(facts.last_day, 1)
    return {"DTSTART;VALUE=DATE": f"{start:%Y%m%d}", "DTEND;VALUE=DATE": day_after.replace("-", "")}


def calendar_text(text: str) -> str:
    return re.sub(r"[\\;,]", r"\\\g<0>", text).replace("\n", "\\n")


def calendar_line(line: str) -> str:
    """Folded at 75 octets."""
    if len(line) < 75 and line.isascii():
        return line + "\r\n"
    return b"\r\n ".join(CALENDAR_PIECE.findall(line.encode())).decode() + "\r\n"


# -- What the two web pages share

PAGE = Template("""<!doctype html>
<html lang="es-CO">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>$title</title>
<meta name="description" content="$description">
<meta property="og:title" content="$title">
<meta property="og:description" content="$description">
<meta property="og:type" content="website">
$head
<style>
:root {
  color-scheme: light dark;
  --paper: #fffdf9; --ink: #211d1a; --soft: #625a53; --accent: #a8321a;
  --line: #e4ddd3; --edge: #8c837a; --tint: #f8efe2;
}
@media (prefers-color-scheme: dark) {
  :root {
    --paper: #181513; --ink: #f2ece5; --soft: #b8aea4; --accent: #ffa08c;
    --line: #37312c; --edge: #857b72; --tint: #2a231e;
  }
}
* { box-sizing: border-box }
[hidden] { display: none !important }
body {
  max-width: 46rem; margin: auto; padding: 0 1rem 3rem; overflow-wrap: anywhere;
  font: 1rem/1.45 system-ui, sans-serif; background: var(--paper); color: var(--ink);
}
h1 { margin: 1.5rem 0 .25rem; font: 700 2rem/1.1 Georgia, serif }
h2 { margin: 2rem 0 0; font-size: 1.05rem; color: var(--accent) }
a { color: var(--accent); text-underline-offset: .15em }
:focus-visible { outline: 3px solid var(--accent); outline-offset: 2px }
pre { padding: .75rem; white-space: pre-wrap; background: var(--tint) }
$style
</style>
</head>
<body>
$body
</body>
</html>
""")


def web_page(title: str, description: str, body: str, style: str = "", head: str = "") -> str:
    texts = {"title": html.escape(title), "description": html.escape(description)}
    return PAGE.substitute(texts, body=body, style=style, head=head)


def tag(name: str, text: str | None, **attributes: str | None) -> str:
    """An element around plain text, or nothing if there is none. `data_id` is `data-id`."""
    return f"{start_tag(name, **attributes)}{html.escape(text)}</{name}>" if text else ""


def start_tag(name: str, /, **attributes: str | None) -> str:
    written = ""
    for key, value in attributes.items():
        if value:
            written += f' {key.strip("_").replace("_", "-")}="{html.escape(value)}"'
    return f"<{name}{written}>"


# -- The guide

NEW_DAYS = 7  # a concert is marked as new for this long
FESTIVAL_DAYS = 14  # a range up to this long is listed under each of its days
GUIDE_STYLE = """
header p, footer, #count { margin: .25rem 0; color: var(--soft) }
summary { padding: .4rem 0; cursor: pointer; color: var(--accent) }
details li { padding: .3rem 0 }
#stale, #gone { margin: .75rem 0; padding: .6rem .8rem; background: var(--tint); color: var(--ink) }
form {
  position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; gap: .4rem;
  margin: 0 -1rem .5rem; padding: .6rem 1rem;
  background: var(--paper); border-bottom: 1px solid var(--line);
}
@media (max-height: 26rem) { form { position: static } }
input, select, button {
  flex: 1 1 8rem; min-width: 0; min-height: 2.75rem; padding: 0 .6rem; font: inherit;
  color: inherit; background: var(--paper); border: 1px solid var(--edge); border-radius: .4rem;
}
[type=search] { flex: 2 1 18rem }
::placeholder { color: var(--soft) }
#none { padding: 2rem 0; text-align: center }
section h2 { padding-bottom: .3rem; border-bottom: 2px solid }
section ul { margin: 0; padding: 0; list-style: none }
section li { position: relative; padding: .7rem 0 .25rem; border-bottom: 1px solid var(--line) }
section li.chosen { background: var(--tint); box-shadow: 0 0 0 .5rem var(--tint) }
section h3 { margin: 0; font-size: 1.05rem; line-height: 1.3 }
section p { margin: .1rem 0 0; color: var(--soft); font-size: .95rem }
section time { display: block; font-size: .9rem; font-weight: 600 }
@media (min-width: 36rem) {
  section li { padding-left: 6.75rem }
  section time { position: absolute; left: 0; top: .75rem }
}
.links a { display: inline-block; margin-right: .9rem; padding: .4rem 0; font-weight: 600 }
.links .quiet { color: var(--soft); font-size: .85rem; font-weight: 400 }
.badge { padding: .05rem .45rem; font-size: .8rem; white-space: nowrap; border-radius: 1rem }
.badge.new { color: var(--accent); background: var(--tint) }
.badge.sold_out { color: var(--ink); border: 1px solid }
.badge.postponed { color: var(--ink); border: 1px dashed; border-radius: 0 }
.badge.cancelled { color: var(--paper); background: var(--ink); border-radius: 0 }
li.cancelled .title, li.cancelled time { color: var(--soft); text-decoration: line-through }
footer { margin-top: 2.5rem; font-size: .9rem }"""
GUIDE = Template("""<header>
<h1>$name</h1>
<p>Música en vivo en Colombia. Actualizada el $made.</p>
<p id="stale" hidden>Esta agenda lleva días sin actualizarse: puede haber cambios.</p>
<details>
<summary>Llévela a su calendario</summary>
<p>Suscríbase, y los cambios le llegarán solos. En Google Calendar, copie el enlace de una ciudad y
péguelo en «Otros calendarios», «Desde URL».</p>
<ul>
$calendars
</ul>
</details>
</header>
<form role="search" hidden>
<input type="search" name="q" aria-label="Buscar" placeholder="Artista, lugar, día o PULEP">
<select name="ciudad" aria-label="Ciudad">
<option value="">Todo el país</option>
$areas
</select>
<select name="fecha" aria-label="Fecha">
<option value="">Toda fecha</option>
<option value="hoy">Hoy</option>
<option value="manana">Mañana</option>
<option value="finde">Este fin de semana</option>
<option value="semana">Próximos 7 días</option>
<option value="dia">Elegir un día</option>
</select>
<input type="date" name="dia" aria-label="Día" hidden>
</form>
<main data-made="$today" data-zone="$zone">
<p id="count" role="status">$count</p>
<p id="gone" hidden>El concierto de ese enlace ya no está en la agenda.</p>
<div id="none" hidden>
<p>Ningún concierto coincide con su búsqueda.</p>
<button type="button">Quitar los filtros</button>
</div>
$days
</main>
<footer>
<p>No vendemos boletas ni preferimos ninguna boletería: confirme los datos antes de comprar.
<a href="bot.html">Cómo leemos las agendas</a>.</p>
</footer>
<script>$script</script>""")
GUIDE_SCRIPT = r"""
const form = document.forms[0];
const main = document.querySelector("main");
const SEARCHED = ".title, .fact, .badge:not(.new)";  // and not the sellers' names
const byId = (id) => document.getElementById(id);

const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = (text) => fold(text).match(/[\p{L}\p{N}]+/gu) ?? [];
const unpunctuated = (text) => text.replace(/[^\p{L}\p{M}\p{N}\s]/gu, "");

// A row is one concert on one day. "AC/DC" is found as "ac dc" and as "acdc".
const rows = [...main.querySelectorAll("section li")].map((element) => {
  const section = element.closest("section");
  const facts = [...element.querySelectorAll(SEARCHED)].map((fact) => fact.textContent);
  const text = [...facts, element.dataset.also, section.dataset.words].join(" ");
  const words = ` ${wordsOf(`${text} ${unpunctuated(text)}`).join(" ")} `;
  const from = element.dataset.from ?? section.dataset.day;
  const to = element.dataset.to ?? from;
  return { element, section, words, from, to, id: element.dataset.id, area: element.dataset.area };
});

function today() {
  return new Date().toLocaleDateString("sv", { timeZone: main.dataset.zone });
}

function addDays(day, count) {
  return new Date(Date.parse(day) + count * 86400000).toISOString().slice(0, 10);
}

function chosenDays() {
  const now = today();
  const sunday = addDays(now, (7 - new Date(now).getUTCDay()) % 7);
  const choices = {
    hoy: [now, now],
    manana: [addDays(now, 1), addDays(now, 1)],
    finde: [addDays(sunday, -2), sunday],
    semana: [now, addDays(now, 6)],
    dia: [form.dia.value, form.dia.value || "9999"],
  };
  const [first, last] = choices[form.fecha.value] ?? [now, "9999"];
  return { first: first > now ? first : now, last };
}

// A word may be the start of one. A day's number has to be whole.
function hasWords(row, words) {
  const has = (word) => row.words.includes(/^\d\d?$/.test(word) ? ` ${word} ` : ` ${word}`);
  return words.every(has) || has(words.join(""));
}

function linkedRow() {
  const own = rows.filter((row) => `#c-${row.id}` === location.hash);
  return own.find((row) => row.to >= today()) ?? own[0];
}

function show() {
  const days = chosenDays();
  const words = wordsOf(form.q.value);
  const area = form.ciudad.value;
  const linked = linkedRow();
  const fitting = rows.filter((row) =>
    row.from <= days.last && row.to >= days.first && days.first <= days.last
    && (!area || row.area === area) && hasWords(row, words));

  // A long season stands under its first day. Where that is not shown, it stands apart.
  const dated = new Set(fitting.filter((row) => row.from === row.to).map((row) => row.id));
  const shown = new Set(fitting.filter((row) => row.from === row.to || !dated.has(row.id)));
  if (linked) shown.add(linked);

  const sections = new Set([...shown].map((row) => row.section));
  for (const row of rows) {
    row.element.hidden = !shown.has(row);
    row.element.classList.toggle("chosen", row === linked);
    row.section.hidden = !sections.has(row.section);
  }
  const count = new Set([...shown].map((row) => row.id)).size;
  byId("count").textContent = count === 1 ? "1 concierto" : `${count} conciertos`;
  byId("none").hidden = count > 0 || !(words.length || area || form.fecha.value);
  byId("gone").hidden = Boolean(linked) || !location.hash.startsWith("#c-");
  byId("stale").hidden = addDays(main.dataset.made, 1) >= today();
  form.dia.hidden = form.fecha.value !== "dia";
}

function scrollUnderBar(element) {
  scrollBy(0, element.getBoundingClientRect().top - form.offsetHeight - 40);
}

function readAddress() {
  const filters = new URLSearchParams(location.search);
  const area = filters.get("ciudad");
  if (area && ![...form.ciudad.options].some((option) => option.value === area)) {
    form.ciudad.add(new Option(area, area));  // its last concert has passed
  }
  for (const control of form.elements) control.value = filters.get(control.name) ?? "";
  if (form.fecha.selectedIndex < 0) form.fecha.value = "";
  show();
  const linked = linkedRow();
  if (linked) scrollUnderBar(linked.element);
}

// Each choice is a step in the browser's history, but not each letter of a search.
let lastChanged = null;
function writeAddress(control) {
  const filters = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  const address = location.pathname + (String(filters) && `?${filters}`);
  const isTyping = control === form.q && lastChanged === form.q;
  history[isTyping ? "replaceState" : "pushState"](null, "", address);
  lastChanged = control;
  show();
  if (main.getBoundingClientRect().top < form.offsetHeight) scrollUnderBar(main);
}

form.addEventListener("input", (event) => writeAddress(event.target));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  form.q.blur();  // which closes a phone's keyboard
});
byId("none").querySelector("button").addEventListener("click", () => {
  form.reset();
  writeAddress(null);
  form.q.focus();
});
main.addEventListener("focusin", ({ target }) => {
  const isUnderBar = target.getBoundingClientRect().top < form.getBoundingClientRect().bottom;
  if (isUnderBar && target.matches(":focus-visible")) scrollUnderBar(target);
});
addEventListener("popstate", () => {
  lastChanged = null;
  setTimeout(readAddress);  // after the browser has restored its own scroll and form
});
addEventListener("pageshow", readAddress);
for (const link of document.querySelectorAll(".subscribe")) {
  link.href = link.href.replace(/^https?:/, "webcal:");
  link.hidden = false;
}
form.hidden = false;
readAddress();
"""


def index_page(events: Sequence[Event], settings: Settings, today: str) -> str:
    name = site_name(settings)
    areas = {area_key(event.facts): area_name(event.facts.city) for event in events}
    calendars = [calendar_item("Todo el país", "events.ics")]
    for file_name in events_by_area(events):
        calendars.append(calendar_item(areas[file_name], f"calendars/{file_name}.ics"))
    body = GUIDE.substitute(
        name=html.escape(name),
        made=spanish_day(today),
        today=today,
        zone=html.escape(settings.policy.zone.key),
        calendars="\n".join(calendars),
        areas="\n".join(tag("option", areas[key], value=key) for key in sorted(areas)),
        count="1 concierto" if len(events) == 1 else f"{len(events)} conciertos",
        days=GuideDays(events, settings, today).html() or "<p>Por ahora no hay conciertos.</p>",
        script=GUIDE_SCRIPT,
    )
    description = (
        "Guía gratuita de música en vivo en Colombia: cada concierto con su fecha, su lugar y "
        "el enlace a todas sus boleterías."
    )
    return web_page(f"{name}: agenda de conciertos", description, body, GUIDE_STYLE)


def area_key(facts: Entry) -> str:
    area = area_name(facts.city)
    return area_file_name(area) or area or ""


def calendar_item(area: str | None, path: str) -> str:
    subscribe = tag(
        "a",
        "Suscribirse",
        href=path,
        class_="subscribe",
        hidden="hidden",
        aria_label=f"Suscribirse: {area}",
    )
    return f"<li>{tag('a', area, href=path)} &nbsp; {subscribe}</li>"


class GuideDays:
    """The guide's list: a section for each day, with a row for each concert."""

    def __init__(self, events: Sequence[Event], settings: Settings, today: str) -> None:
        self.events = events
        self.today = today
        self.aliases = {venue.name: venue.aliases for venue in chain(*settings.venues.values())}
        first_day = min((event.history.first_seen or "" for event in events), default="")
        self.new_after = max(first_day, add_days(today, -NEW_DAYS))  # at first, all would be new

    def html(self) -> str:
        rows: defaultdict[str, list[str]] = defaultdict(list)
        seasons = []
        for event in self.events:
            first_day = max(event.facts.date or "", self.today)
            length = days_between(first_day, event.facts.last_day) + 1
            rows[first_day].append(self.row(event, has_anchor=True))
            if length > FESTIVAL_DAYS:
                seasons.append(self.season_row(event, first_day, length))
                continue
            for n in range(1, length):
                rows[add_days(first_day, n)].append(self.row(event))
        sections = []
        if seasons:
            sections.append(self.section("En temporada", seasons, hidden="hidden"))
        for day in sorted(rows):
            heading = spanish_day(day).capitalize()
            sections.append(self.section(heading, rows[day], data_day=day, data_words=heading))
        return "\n".join(sections)

    def section(self, heading: str, rows: Iterable[str], **attributes: str) -> str:
        items = "\n".join(rows)
        return (
            f"{start_tag('section', **attributes)}<h2>{heading}</h2><ul>\n{items}\n</ul></section>"
        )

    def season_row(self, event: Event, first_day: str, length: int) -> str:
        days = (spanish_day(add_days(first_day, n)) for n in range(min(length, 366)))
        day_words = " ".join(unique(" ".join(days).split()))
        return self.row(event, day_words, data_from=first_day, data_to=event.facts.last_day)

    def row(
        self, event: Event, more_words: str = "", *, has_anchor: bool = False, **attributes: str
    ) -> str:
        facts = event.facts
        title = title_of(facts)
        area = area_name(facts.city)
        unseen = [*self.aliases.get(facts.venue or "", ()), area if area != facts.city else ""]
        opening = start_tag(
            "li",
            class_="cancelled" if facts.status == "cancelled" else None,
            data_id=event.id,
            data_area=area_key(facts),
            data_also=" ".join(unique([*unseen, more_words])),
            id=f"c-{event.id}" if has_anchor else None,
            **attributes,
        )
        is_first_day = has_anchor and (facts.date or "") >= self.today
        clock = spanish_time(facts.time) if facts.time and is_first_day else ""
        guests = [name for name in facts.artists if artist_key(name) not in artist_key(title)]
        lines = [
            f"<h3>{tag('span', title, class_='title')} {self.badge(event)}</h3>",
            tag("time", clock, datetime=facts.time),
            tag("p", ", ".join(guests), class_="fact"),
            tag("p", " · ".join(unique([facts.venue, facts.city])), class_="fact"),
            tag("p", range_text(facts, with_time=not is_first_day)),
            tag("p", facts.pulep and f"PULEP {facts.pulep}", class_="fact"),
            f'<p class="links">{" ".join(self.links(event))}</p>',
        ]
        return f"{opening}{' '.join(filter(None, lines))}</li>"

    def badge(self, event: Event) -> str:
        status = event.facts.status or ""
        if status in STATUS_LABELS:
            return tag("span", STATUS_LABELS[status], class_=f"badge {status}")
        is_new = (event.history.first_seen or "") > self.new_after
        return tag("span", "Nuevo" if is_new else "", class_="badge new")

    def links(self, event: Event) -> Iterator[str]:
        for link in event.links:
            yield tag("a", link.seller, href=link.url)
        if event.facts.status != "cancelled":
            yield tag("a", "Agendar", href=f"events/{event.id}.ics", class_="quiet")
        yield tag("a", "Enlace", href=f"#c-{event.id}", class_="quiet")


def range_text(facts: Entry, with_time: bool) -> str:
    if not (facts.date and facts.end_date):
        return ""
    start = spanish_day(facts.date)
    end = spanish_day(facts.end_date)
    if facts.date[:4] == facts.end_date[:4]:
        start, end = (day.rsplit(" de ", 1)[0] for day in (start, end))
    hour = f" ({spanish_time(facts.time)})" if facts.time and with_time else ""
    return f"Del {start}{hour} al {end}"


# -- The bot's own page. It is made from the settings and the code's own limits.

BOT = Template("""<main>
<h1>$bot_name</h1>
<p>$purpose Lo opera $operator.$address</p>
<h2>Cómo se identifica y qué lee</h2>
$daily_agent
<p><code>$reader</code><br>Una sola página, cuya dirección escribió una persona; si esta lo pide,
también robots.txt y hasta $sitemaps mapas del sitio. Cada $watch días revisa las páginas de quien
lo opera.</p>
<p><code>$check</code><br>A pedido de una persona, para redactar un llms.txt: robots.txt, los mapas
del sitio y hasta $llms páginas, incluida la portada.</p>
<p><code>$webhook</code><br>No lee nada: envía un aviso (POST) a una dirección que escribió una
persona. Todas las demás solicitudes son GET, sin cookies, credenciales ni formularios.</p>
<h2>Cuándo y desde dónde</h2>
<p>$when$origin</p>
<h2>A qué ritmo</h2>
<p>Hace una solicitud a la vez por servidor, con una pausa mínima de $rest s, y sigue hasta
$redirects redirecciones. Ante un 429 o un 503 espera lo que indique <code>Retry-After</code>
($busy s si no lo dice) y reintenta máximo $retries veces.</p>
$daily_pace
<h2>Cómo frenarlo o bloquearlo</h2>
$daily_robots
<p>La herramienta de llms.txt obedece a su grupo de robots.txt y al grupo <code>*</code>, aunque
siempre lee la portada que escribió la persona. Para bloquearla:</p>
<pre>User-agent: $check_name
Disallow: /</pre>
<p>Al igual que un navegador, $reader_name no le pide permiso a robots.txt, y $webhook_name tampoco.
Para detenerlos, bloquee esos nombres en su servidor o escríbanos y excluiremos su sitio.</p>
<h2>Qué guarda</h2>
<p>$kept se borran $retention días después de su última confirmación. Las herramientas a pedido no
guardan páginas.</p>
<h2>Contacto</h2>
<p>Para pedir que vaya más despacio, que use otra ruta o que no vuelva, escriba a $contact. Indique
su sitio y la hora aproximada de la visita.</p>
</main>""")
WITH_SOURCES = {
    "purpose": """
Este robot lee agendas públicas de conciertos para <a href="index.html">$name</a>, una guía gratuita
de música en vivo. No vende boletas: publica solo los datos de cartelera (nombre, fecha, hora,
lugar, artistas y código PULEP) y enlaza a cada boletería, sin preferir ninguna.""",
    "daily_agent": """
<p><code>$bot</code><br>La visita diaria: las agendas de la lista y las páginas de sus eventos. No
entra a inicios de sesión ni a compras, y no evade filas ni desafíos.</p>""",
    "when": """
Una vez al día, a las $utc UTC ($local, hora de $zone). También puede ejecutarse a mano, dentro del
mismo tope diario.""",
    "daily_pace": """
<p>La visita diaria pide las páginas comprimidas y solo si cambiaron. Un 401 o un 403 la detiene por
el resto del día. Estas son las agendas que visita:</p>
<ul>
$sources
</ul>""",
    "daily_robots": """
<p>La visita diaria consulta primero robots.txt y pide una página solo si la permiten tanto su grupo
como el grupo <code>*</code>. Si robots.txt no responde con claridad, no pide nada más. Lo que haya
leído en una página que usted prohíba se borra en la visita siguiente. Para que vaya más
despacio:</p>
<pre>User-agent: $bot_name
Crawl-delay: 10</pre>
<p>Para bloquearla:</p>
<pre>User-agent: $bot_name
Disallow: /</pre>""",
    "kept": "Las páginas de la visita diaria, el registro de solicitudes y los resúmenes",
}
WITHOUT_SOURCES = dict.fromkeys(WITH_SOURCES, "") | {
    "purpose": "$name revisa sitios web a pedido de una persona. No recorre sitios ni vende nada.",
    "when": "Solo cuando una persona lo pide, y cada $watch días en las páginas de quien lo opera.",
    "kept": "El registro de solicitudes y los resúmenes de páginas",
}
CONTACT = re.compile(r"([\w.+-]+@|https?://)?[\w-]+(\.[\w-]+)+(/[!-'*-~]*)?", re.ASCII)


def bot_page(settings: Settings, reports: Sequence[SourceRow], today: str) -> str:
    identity = settings.identity
    visited = [
        settings.sources[row.id] for row in reports if row.state not in ("disabled", "blocked")
    ]
    facts = map_values(lambda fact: html.escape(str(fact)), bot_facts(settings, today))
    facts["sources"] = "\n".join(source_item(source, settings) for source in visited)
    facts["contact"] = contact_link(identity.contact)
    own_link = tag("a", identity.url, href=identity.url)
    facts["address"] = f" La dirección de esta página es {own_link}." if own_link else ""
    passages = WITH_SOURCES if settings.enabled else WITHOUT_SOURCES
    body = BOT.substitute(
        facts | map_values(lambda text: Template(text).substitute(facts), passages)
    )
    name = settings.policy.robots_name("bot")
    description = f"Qué lee {name}, a qué ritmo, y cómo frenarlo o bloquearlo."
    canonical = start_tag("link", rel="canonical", href=identity.url) if identity.url else ""
    return web_page(name, description, body, head=canonical)


def source_item(source: Source, settings: Settings) -> str:
    visited = [host for host in source.hosts if not is_under(f"//{host}", settings.policy.never)]
    hosts = ", ".join(unique(host.removeprefix("www.") for host in visited))
    pace = f"pausa de {source.delay:g}\xa0s y máximo {source.cap} solicitudes al día"
    return f"<li>{tag('b', source.name)} ({html.escape(hosts)}): {pace}.</li>"


def contact_link(contact: str | None) -> str:
    if not contact or not CONTACT.fullmatch(contact):
        return html.escape(contact or "la dirección que aparece en su agente de usuario")
    is_email = "@" in contact.split("/")[0]
    return tag("a", contact, href=f"mailto:{contact}" if is_email else typed_url(contact))


def bot_facts(settings: Settings, today: str) -> Json:
    """What the bot's page says, from the settings and the code's own limits."""
    identity = settings.identity
    policy = settings.policy
    start = datetime.fromisoformat(f"{today}T{identity.schedule}Z").astimezone(policy.zone)
    origin = ", ".join(unique([*identity.addresses, policy.bind, identity.location]))
    zone_city = policy.zone.key.split("/")[-1].replace("_", " ")
    return {
        **policy.agents,
        **{f"{role}_name": policy.robots_name(role) for role in ROLES},
        "sitemaps": SITEMAP_FILES,
        "watch": WATCH_DAYS,
        "llms": LLMS_PAGES,
        "rest": MIN_REST,
        "redirects": REDIRECTS,
        "busy": BUSY_REST,
        "retries": TRIES - 1,
        "retention": settings.retention_days,
        "name": site_name(settings),
        "operator": (identity.operator or "el responsable de este sitio").rstrip("."),
        "utc": identity.schedule,
        "local": f"{start:%H:%M}",
        "zone": read_city(zone_city) or zone_city,
        "origin": f" Sus solicitudes salen de {origin}." if origin else "",
    }


# -- systemd

SERVICE = Template("""[Unit]
Description=oidobot $job
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
User=oidobot
Group=oidobot
ExecStart=$command
Environment=MALLOC_ARENA_MAX=2
EnvironmentFile=-/etc/oidobot.env
TimeoutStartSec=$seconds
ReadWritePaths=$folders
UMask=0077
ProtectSystem=strict
ProtectHome=$home
ProtectProc=invisible
ProcSubset=pid
CapabilityBoundingSet=
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallFilter=~@privileged @resources
SystemCallErrorNumber=EPERM
$safeguards""")
SAFEGUARDS = """NoNewPrivileges PrivateTmp PrivateDevices PrivateUsers ProtectClock ProtectHostname
    ProtectControlGroups ProtectKernelLogs ProtectKernelModules ProtectKernelTunables RemoveIPC
    RestrictNamespaces RestrictRealtime RestrictSUIDSGID LockPersonality MemoryDenyWriteExecute"""
TIMER = Template("""[Unit]
Description=oidobot $job, daily

[Timer]
OnCalendar=*-*-* $time:00 UTC

[Install]
WantedBy=timers.target
""")  # not Persistent: a missed pass is not made up at another hour


def systemd_units(settings: Settings, config: Path, state: Path, out: Path) -> dict[str, str]:
    """A service and a timer for the pass, and a pair for `watch`, which reads only what is due."""
    program = [sys.executable, Path(__file__).resolve()]
    options = ["--config", config, "--state", state, "--out", out]
    paths = [*program, config, state, out, sys.base_prefix]
    needs_home = any(str(path).startswith(("/home/", "/root/")) for path in paths)

    def service(job: str) -> str:
        return SERVICE.substitute(
            job=job,
            command=unit_words(*program, job, *options).replace("$", "$$"),
            seconds=SOURCE_SECONDS + 3600,
            folders=unit_words(state, out),
            home="read-only" if needs_home else "yes",
            safeguards="".join(f"{safeguard}=yes\n" for safeguard in SAFEGUARDS.split()),
        )

    start = datetime.strptime(settings.identity.schedule, "%H:%M")
    after_the_pass = start + timedelta(hours=3)
    return {
        "oidobot.timer": TIMER.substitute(job="run", time=f"{start:%H:%M}"),
        "oidobot.service": service("run"),
        "oidobot-watch.timer": TIMER.substitute(job="watch", time=f"{after_the_pass:%H:%M}"),
        "oidobot-watch.service": service("watch"),
    }


def unit_words(*parts: object) -> str:
    """Words of a unit file, quoted where they need it."""
    quoted = []
    for part in parts:
        word = str(part).replace("%", "%%")
        quoted.append(word if re.fullmatch(r"[\w/.%-]+", word) else to_json(word))
    return " ".join(quoted)


# == Source tools
# For whoever adds or mends a source. They make no request.

# -- extract


def plain_source(url: str, using: str = "schema", exclude: Sequence[str] = ()) -> Source:
    """Stands in where a page belongs to no source."""
    return replace(blank_source(""), start=[url], extract=using, exclude=exclude)


def preview(page: Page, settings: Settings, today: str) -> Json:
    """What the pass would make of a page."""
    source = page.source
    result = extract(page)
    events = []
    for entry in result.entries:
        entry = complete(entry, source, settings)
        shown = replace(entry, artists=Profile(entry).artists, status=entry.status or "scheduled")
        dropped = why_dropped(entry, source, today)
        events.append(
            {
                **billboard(shown),
                "url": entry.url,
                "printed": entry.printed,
                "categories": entry.categories,
                "dropped": dropped.reason if dropped else None,
                "rule": dropped.rule if dropped else None,
            }
        )
    follow = list(result.listings)
    for show in listed_shows(CachedPage(page.url, is_listing=True, last_result=result)).values():
        if is_worth_reading(show, source):
            follow.append(show.url)
    if source.id:
        follow = list(filter(source.may_read, follow))
    return {
        "events": events,
        "follow": follow,
        "warnings": list(result.warnings),
        "matches": result.matches,
    }


def stored_copy(store: Store, source_ids: Iterable[str], url: str) -> tuple[CachedPage, bytes]:
    for source_id in source_ids:
        cache = store.cache(source_id)
        for page in cache.pages.values():
            if url in page.addresses and (body := cache.body(page)) is not None:
                return page, body
    raise CommandError(
        f"{store.folder} holds no whole copy of {url}: save the page and name its FILE"
    )


def read_saved_page(file: Path) -> bytes:
    try:
        return unpack(file.read_bytes(), SITEMAP_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise BadUsage(f"cannot read {file}: {error}") from None


# -- suggest: the paths that a person would write

UNFIT_CLASS = re.compile(
    r"""\d{3} | \d[a-z]+\d | ^(css|sc|jsx|svelte|astro)- | [^\w-] | ^_          # generated
    | (?=[a-z]*[A-Z][A-Za-z]*\d) ^\w{5,7}$ | ^(?=([a-z]+[A-Z]+){2}) [A-Za-z]{5,6}$
    | ^(is-|has-)? (active|current|first|last|odd|even|visible|hidden|loaded)$  # of the moment
    | ^(category|tag)-""",
    re.VERBOSE,
)
MODULE_CLASS = re.compile(  # a name that lasts, then a hash: Card_title__a1B2c
    r"(?P<stem>[A-Za-z][\w-]*__)(?=.*[\d_-])(?=.*[A-Z])[\w-]{5}"
)
LAYOUT_CLASS = re.compile(
    r"^(col|row|grid|flex|d|[mp][trblxyse]?|[wh]|text|font|bg|gap|align|justify|clearfix)(-|$)"
)
NAMING_ATTRIBUTES = ("itemprop", "data-testid", "data-hook")
DATE_ATTRIBUTE = re.compile(r"datetime|content|title|data-[\w-]*(date|start|time|day|fecha)[\w-]*")
ISO_DAY = re.compile(r"20\d\d-\d\d-\d\d")
POSITIONS = 8  # of like elements in a card; more are a list, and not its fields


def steps_to(element: Element) -> Iterator[str]:
    """The XPath steps for an element: its tag, by itself or with one thing that names it."""
    tag = element.tag
    if not re.fullmatch(r"[^\W\d][\w.-]*", tag):
        return
    yield tag
    for name in element.get("class", "").split():
        if module := MODULE_CLASS.fullmatch(name):
            yield f"{tag}[contains(@class, '{module['stem']}')]"
        elif not UNFIT_CLASS.search(name):
            yield f"{tag}[has-class('{name}')]"
    for attribute in NAMING_ATTRIBUTES:
        value = element.get(attribute, "")
        if re.fullmatch(r"[A-Za-z_-]+", value):
            yield f"{tag}[@{attribute}='{value}']"


def paths_to(element: Element) -> Iterator[str]:
    """The paths to an element and its like: by its name, its parent's, or else by a child."""
    steps = list(steps_to(element))
    parent = element.getparent()
    for step in steps:
        yield f"//{step}"
    if steps and parent is not None:
        for step in steps_to(parent):
            yield f"//{step}/{element.tag}"
    if len(steps) == 1:
        for child in element.iterchildren("a", "img", "time", "h2", "h3", "h4"):
            yield f"//{element.tag}[{child.tag}]"


def is_positional(path: str) -> bool:
    return path.startswith("(")


def is_attribute(path: str) -> bool:
    return bool(re.search(r"(^|/)@[\w-]+$", path))


def plainness(path: str) -> float:
    """A name with a meaning lasts longer than a bare tag, a class for layout or a position."""
    names = re.findall(r"'([\w-]+)'", path)
    score = -len(path) / 1000 - is_positional(path)
    if names:
        score += -0.5 if any(map(LAYOUT_CLASS.search, names)) else 0.5
    return score


def field_paths(cards: Sequence[Element]) -> list[str]:
    """The paths that lead from most of the cards to something."""
    counts: Counter[str] = Counter()
    for card in cards[:: max(1, len(cards) // 12)]:
        counts.update({*paths_in(card), *positions_in(card)})
    return sorted(path for path, count in counts.items() if count >= counts["."] / 2)


def paths_in(card: Element) -> Iterator[str]:
    yield "."
    yield from parts_of(card)
    for element in card.iterdescendants():
        for step in steps_to(element):
            yield f".//{step}"
            for part in parts_of(element):
                yield f".//{step}/{part}"
        parent = element.getparent()
        is_bare = not element.get("class") and ":" not in element.tag
        if is_bare and parent is not None and parent is not card:
            for step in steps_to(parent):
                yield f".//{step}/{element.tag}"


def positions_in(card: Element) -> Iterator[str]:
    """For fields that only their order tells apart, as a table's cells."""
    for tag, elements in grouped(card.iterdescendants(), attrgetter("tag")).items():
        if not 1 < len(elements) <= POSITIONS or not first(steps_to(elements[0])):
            continue
        for position, element in enumerate(elements, start=1):
            yield f"(.//{tag})[{position}]"
            if has_own_text(element):
                yield f"(.//{tag})[{position}]/text()"


def parts_of(element: Element) -> Iterator[str]:
    """The steps to an element's attributes that may hold a field, and to its own text."""
    for name in useful_attributes(element):
        yield f"@{name}"
    if has_own_text(element):
        yield "text()"


def useful_attributes(element: Element) -> Iterator[str]:
    for name in map(str, element.attrib):
        is_dated_link = name == "href" and ISO_DAY.search(element.get(name, ""))
        if name == "alt" or is_dated_link or DATE_ATTRIBUTE.fullmatch(name):
            yield name


def has_own_text(element: Element) -> bool:
    """Whether it has text beside that of its children: <p><b>Fecha:</b> 5 de marzo</p>."""
    return len(element) > 0 and has_match(element, "text()")


def outer_paths(cards: Sequence[Element], is_wanted: Callable[[str], object]) -> list[str]:
    """The paths to a text that stands outside the cards: above, beside or around them."""
    paths: set[str] = set()
    for card in (cards[0], cards[len(cards) // 2]):
        axes: dict[Element, str] = {}
        for axis in ("preceding", "preceding-sibling", "following-sibling"):
            axes |= dict.fromkeys(find(card, f"{axis}::*[position() <= 12]"), axis)
        for element, axis in axes.items():
            if is_small(element) and is_wanted(text_of(element, " ")):
                step = max(steps_to(element), key=plainness, default="*")
                paths.add(f"{axis}::{step}[1]")
        for element in islice(card.iterancestors(), 4):
            for name, step in product(useful_attributes(element), steps_to(element)):
                if is_wanted(element.get(name, "")):
                    paths.add(f"ancestor::{step}[1]/@{name}")
    return sorted(paths)


def is_small(element: Element) -> bool:
    """Whether it may be one field."""
    return len(element) <= 8 and len(list(islice(element.iter(), 30))) < 30


# -- suggest: how much a path looks like a name or a date

DATE_LENGTH = 160
END_HINT = re.compile(r"(?i)end-?date|date[\w-]*end\b|\bend$|created|updated|publish|modified")
DATE_HINT = re.compile("date|fecha|time|when|datum")
NAME_HINT = re.compile(r"\bh[1-6]\b|tit(le|ul|ol|el)|name|nombre|head|summary")
NOT_NAME_HINT = re.compile(
    r"sub|desc|excerpt|categor|genre|venue|locat|lugar|price|precio|btn|button"
)
ANY_WEEKDAY = f"(?:{'|'.join(WEEKDAYS)})"
DAY_ALONE = re.compile(rf"({ANY_WEEKDAY}\W*)?[0-3]?\d(\W*{ANY_WEEKDAY})?\W?")
MONTH_ALONE = re.compile(rf"{ANY_MONTH}\W*((del? )?20\d\d)?")


def is_day_alone(text: str) -> bool:
    return len(text) < 20 and bool(DAY_ALONE.fullmatch(fold(text)))


def is_month_alone(text: str) -> bool:
    return len(text) < 20 and bool(MONTH_ALONE.fullmatch(fold(text)))


def date_likeness(text: str, shows: Sequence[Show]) -> float:
    """The best has little text besides its date, and has a year and a time."""
    likeness = 1 - min(0.3, len(text) / len(shows) / 700)
    if any(show.time for show in shows):
        likeness += 0.05
    if not shows[0].is_year_guessed:
        likeness += 0.05
    return likeness


def date_path_likeness(path: str) -> float:
    likeness = 1.03 if DATE_HINT.search(path.lower()) else 1
    if END_HINT.search(path):
        likeness *= 0.7
    if is_positional(path) or path.endswith(("@href", "text()", ".")):
        likeness *= 0.9
    return likeness


def heading_likeness(cards: Sequence[Element], path: str) -> float:
    """How far a date that stands outside the cards is theirs.

    What shares one date counts as little more than one show, as it may be one show's paragraphs.
    """
    holders = []  # the element with the date, for each card that has one
    depths = []
    for card in cards:
        for holder in find(card, path.partition("/@")[0]):
            holders.append(holder)
            depths.append(depth_beside(holder, card))
    is_around = path.startswith("ancestor")
    if not is_around and holds_a_card(set(holders), cards):
        return 0  # it is the date of the card before
    near_share = depths.count(min(depths)) / len(depths)  # a deeper one is another block's
    own_share = len(set(holders)) / len(holders)
    return 0.92 * near_share**2 * (own_share + (1 - own_share) / 10)


def depth_beside(element: Element, card: Element) -> int:
    """How many of an element's ancestors are not the card's too."""
    return len(set(element.iterancestors()).difference(card.iterancestors()))


def holds_a_card(elements: Iterable[Element], cards: Iterable[Element]) -> bool:
    inside = chain.from_iterable(element.iter() for element in elements)
    return not set(cards).isdisjoint(inside)


def name_likeness(text: str, has_date: bool) -> float:
    telling = [word for word in terms(text) if word not in MONTHS and word not in WEEKDAYS]
    if sum(map(len, filter(str.isalpha, telling))) < 3 or fold(text) in CITIES:
        return 0.1
    if len(text) > 120:
        return 0.3
    return 0.5 if has_date or re.search(r"\b\d\d?:\d\d\b", text) else 1


def name_path_likeness(path: str) -> float:
    likeness = 1 if NAME_HINT.search(path.lower()) else 0.75
    if NOT_NAME_HINT.search(path.lower()) or is_attribute(path):
        likeness *= 0.7
    if is_positional(path):
        likeness *= 0.9
    if path.endswith("text()"):
        likeness *= 0.9
    elif path == ".":
        likeness *= 0.95
    return likeness


def variety(names: Sequence[str]) -> float:
    """ "Comprar" is on every card, and so is a label such as "Evento: "."""
    _, repeats = Counter(names).most_common(1)[0]
    likeness = 1 - (repeats - 1) / len(names)
    return likeness * 0.7 if ":" in os.path.commonprefix(names) else likeness


def singleness(texts_by_card: Iterable[Sequence[str]]) -> float:
    """Only a card's first match is read. Where their number varies, the others may be shows."""
    counts = {len(set(own)) for own in texts_by_card if own}
    if len(counts) > 1:
        return 0.8
    return 1 if counts == {1} else 0.9


# -- suggest: the name and the date of some cards


class Example(NamedTuple):
    """One show that the page lists. Either part may be blank."""

    name: str
    date: str

    def fits(self, name: str, shows: Iterable[Show | Entry]) -> bool:
        has_date = not self.date or any(show.date == self.date for show in shows)
        return has_date and self.is_named_in(name)

    def is_named_in(self, text: str) -> bool:
        return artist_key(self.name) in artist_key(text)


class Field(NamedTuple):
    path: str
    values: Sequence[Any]  # for each card
    quality: float

    @property
    def merit(self) -> float:
        return self.quality * sum(map(bool, self.values)) + plainness(self.path) / 100


def best_fields(fields: Iterable[Field]) -> list[Field]:
    """The few best, and of those that read the same, only the first."""
    best: list[Field] = []
    for one in sorted(fields, key=attrgetter("merit"), reverse=True):
        if one.merit > 0.5 and len(best) < 4 and all(one.values != other.values for other in best):
            best.append(one)
    return best


class FieldFinder:
    """Tries paths on cards. The same texts come up again and again, so each is read once."""

    def __init__(self, page: Page, example: Example) -> None:
        self.page = page
        self.example = example
        self.text = cache(text_of)
        self.shows = cache(self.read_shows)

    def read_shows(self, text: str) -> list[Show]:
        if len(text) > DATE_TEXT_LENGTH or not re.search(r"\d", text):
            return []
        return read_dates(text, self.page.today, self.page.zone, "offset")

    def is_date(self, text: str) -> bool:
        return len(text) <= DATE_LENGTH and bool(self.shows(text))

    def texts(self, card: Element, path: str, between: str = "") -> list[str]:
        if path.endswith("text()"):
            return list(unique([first_text(card, path)]))
        return list(filter(None, (self.text(match, between) for match in find(card, path))))

    def dates(self, cards: Sequence[Element], paths: Sequence[str]) -> list[Field]:
        """The best dates in the cards. Where most have none, those in pieces or outside too."""
        fields = [self.date_field(cards, path) for path in with_ranges(paths, cards)]
        most_dated = max(sum(map(bool, one.values)) for one in fields)
        if most_dated < len(cards) / 2 and not is_data(cards[0]):
            fields += [self.date_field(cards, path) for path in self.pieced_paths(cards, paths)]
            fields += [self.outer_date(cards, path) for path in outer_paths(cards, self.is_date)]
        return best_fields(fields)

    def pieced_paths(self, cards: Sequence[Element], paths: Sequence[str]) -> Iterator[str]:
        """A day's number in the card, with the month that stands in it or above it."""

        def mostly(is_wanted: Callable[[str], bool], path: str) -> bool:
            return mean(is_wanted(first_text(card, path, " ")) for card in cards) > 0.5

        days = list(filter(partial(mostly, is_day_alone), paths))
        month_paths = [*paths, *outer_paths(cards, is_month_alone)] if days else []
        for day, month in product(days, filter(partial(mostly, is_month_alone), month_paths)):
            yield f"concat({day}, ' ', {month})"

    def date_field(self, cards: Sequence[Element], path: str) -> Field:
        printed = [" ".join(unique(self.texts(card, path, " "))) for card in cards]
        shows = [self.shows(text) for text in printed]
        dated = {text: own for text, own in zip(printed, shows, strict=True) if own}
        if not dated:
            return Field(path, [], 0)
        quality = mean(starmap(date_likeness, dated.items())) * date_path_likeness(path)
        if len({own[0].date for own in dated.values()}) == 1:
            quality *= 0.7
        if mean(len({show.date for show in own}) == 2 for own in dated.values()) > 0.5:
            quality *= 0.9  # a start and an end, most likely
        return Field(path, shows, quality)

    def outer_date(self, cards: Sequence[Element], path: str) -> Field:
        dates = self.date_field(cards, path)
        if len({shows[0].date for shows in dates.values if shows}) < 2:
            return Field(path, [], 0)  # whatever stands after an agenda has its last date above it
        return dates._replace(quality=dates.quality * heading_likeness(cards, path))

    def names(self, cards: Sequence[Element], paths: Sequence[str]) -> list[Field]:
        """The best names in the cards. With an example, those that have its name."""
        fields = best_fields(self.name_field(cards, path) for path in paths)
        return [one for one in fields if any(map(self.example.is_named_in, one.values))]

    def name_field(self, cards: Sequence[Element], path: str) -> Field:
        found = [self.texts(card, path) for card in cards]
        names = [own[0] if own and re.search(r"[^\W\d]", own[0]) else "" for own in found]
        given = list(filter(None, names))
        if not given:
            return Field(path, [], 0)
        quality = name_path_likeness(path) * variety(given) * singleness(found)
        quality *= mean(name_likeness(name, bool(self.shows(name))) for name in given)
        quality *= 1 - 0.3 * math.sqrt(mean(self.holds_blocks(card, path) for card in cards[:12]))
        if self.example.name and artist_key(self.example.name) in map(artist_key, given):
            quality *= 3
        return Field(path, names, quality)

    def holds_blocks(self, card: Element, path: str) -> bool:
        """Whether what a path selects has other fields in it."""
        for element in only(Element, find(card, path))[:1]:
            blocks = (one for one in element.iterdescendants() if one.tag not in INLINE_TAGS)
            return any(self.text(block) not in ("", self.text(element)) for block in blocks)
        return False


def with_ranges(paths: Iterable[str], cards: Sequence[Element]) -> Iterator[str]:
    """The paths, and as a start and an end those that look like dates and match twice at most."""
    for path in paths:
        yield path
        if DATE_HINT.search(path.lower()) and max(len(find(card, path)) for card in cards) == 2:
            yield f"concat(({path})[1], ' hasta ', ({path})[2])"


# -- suggest: the cards

CARD_ELEMENTS = 500  # an element that holds more is no card
SAMPLE_CARDS = 150
CARD_LINKS = "(ancestor-or-self::a | .//a)/@href"
NEIGHBOURS = "preceding-sibling::*[1] | following-sibling::*[1] | ../following-sibling::*[1]"


class Columns(NamedTuple):
    """One way to read some cards."""

    names: Field
    dates: Field

    @property
    def rows(self) -> list[tuple[str, list[Show]]]:
        return [row for row in zip(self.names.values, self.dates.values, strict=True) if all(row)]

    def score(self) -> float:
        """How many shows they give, and how much they look like an agenda."""
        rows = self.rows
        listed = {(name, shows[0].date) for name, shows in rows}
        count = len({name for name, _ in listed})
        amount = count + (len(listed) - count) / 2
        fullness = len(rows) / len(self.names.values)
        score = amount * math.sqrt(fullness) * self.names.quality * self.dates.quality
        _, on_one_day = Counter(day for _, day in listed).most_common(1)[0]
        has_decoy = 1 < on_one_day == len(listed) / 2  # each show is there again, with one date
        return score / 2 if has_decoy else score


class Proposal(NamedTuple):
    score: float
    select: dict[str, str]


class CardFinder:
    """Looks for the repeated element that holds a date and a name."""

    def __init__(self, page: Page, root: Element, example: Example) -> None:
        self.page = page
        self.root = root
        self.example = example
        self.fields = FieldFinder(page, example)

    def dated_elements(self) -> Iterator[Element]:
        """Those that have a date, or a day's number below a month's name."""
        is_below_month = False
        for element in self.root.iter():
            if element.tag in UNSEEN_TAGS:
                continue
            text = self.fields.text(element, " ") if is_small(element) else ""
            is_below_month = is_below_month or is_month_alone(text)
            attributes = [element.get(name, "") for name in useful_attributes(element)]
            is_day = is_below_month and is_day_alone(text)
            if is_day or any(map(self.fields.is_date, [text, *attributes])):
                yield element

    def card_paths(self) -> list[str]:
        """One path for each set of elements that may be the cards: those near a date."""
        near: set[Element] = set()
        for element in self.dated_elements():
            near.update([element, *element, *islice(element.iterancestors(), 8)])
            for sibling in find(element, NEIGHBOURS):
                near.update([sibling, *sibling])
        paths = set(chain(*map(paths_to, near)))
        plainest: dict[tuple[Element, ...], str] = {}
        for path in sorted(paths, key=lambda path: (-plainness(path), path)):
            plainest.setdefault(tuple(find(self.root, path)), path)
        return [path for elements, path in plainest.items() if are_cards(elements)]

    def proposals(self) -> Iterator[Proposal]:
        for path in self.card_paths():
            cards = find(self.root, path)
            sample = self.sample(cards)
            if proposal := self.propose(path, sample):
                yield proposal._replace(score=proposal.score * len(cards) / len(sample))

    def sample(self, cards: Sequence[Element]) -> Sequence[Element]:
        """Some of a long list's cards, and those that may be the example's."""
        spread = cards[:: math.ceil(len(cards) / SAMPLE_CARDS)]
        if len(spread) == len(cards) or not any(self.example):
            return spread
        named = [card for card in cards if self.example.is_named_in(self.fields.text(card))]
        return list(dict.fromkeys([*spread, *named])) if named else cards

    def propose(self, card_path: str, cards: Sequence[Element]) -> Proposal | None:
        paths = field_paths(cards)
        names = self.fields.names(cards, paths)
        dates = self.fields.dates(cards, paths) if names else []
        readings = filter(self.is_agenda, starmap(Columns, product(names, dates)))
        best = max(readings, key=Columns.score, default=None)
        if not best:
            return None
        linked_share = mean(has_match(card, CARD_LINKS) for card in cards)
        score = best.score() * (1 + plainness(card_path) / 10 + linked_share / 20)
        if "'" not in card_path:  # a bare tag also holds the site's news, whose dates are past
            score *= max(0.1, len(self.coming(best)) / len({name for name, _ in best.rows}))
        select = {"card": card_path, "name": best.names.path, "date": best.dates.path}
        return Proposal(score, select)

    def is_agenda(self, columns: Columns) -> bool:
        """Whether two fields give the example, or else some coming shows."""
        if not any(self.example):
            return len(self.coming(columns)) >= 2
        return any(starmap(self.example.fits, columns.rows))

    def coming(self, columns: Columns) -> set[str]:
        today = str(self.page.today)
        last_shows = ((name, shows[-1]) for name, shows in columns.rows)
        return {name for name, show in last_shows if (show.end_date or show.date) > today}


def are_cards(elements: Sequence[Element]) -> bool:
    if len(elements) < 2:
        return False
    every = set(elements)
    inner = sum(not every.isdisjoint(element.iterancestors()) for element in elements)
    sizes = (len(list(islice(element.iter(), CARD_ELEMENTS))) for element in elements)
    return mean(sizes) < CARD_ELEMENTS and inner <= len(elements) / 10


# -- suggest: a source

FIELD_HINTS = {
    "category": re.compile(r"categor|genre|genero"),
    "city": re.compile(r"(?i)(?<!opa)city|ciudad"),
    "venue": re.compile(r"venue|lugar|location(?!/)|location/name|\bsala\b|recinto|escenario"),
    "status": re.compile(r"status|estado|sold.?out|agotad"),
}
CALENDAR_LINKS = "//*[@type='text/calendar' or contains(@href, '.ics') or contains(@href, 'ical=')]"
ASSIGNMENT = re.compile(r"""(?P<variable>[\w$.]{3,60}) \s*=\s* [\[{]+ \s* \"\w""", re.VERBOSE)


def suggest(page: Page, example: Example, settings: Settings) -> Json | None:
    """A source for a listing: by its markup or as a calendar, unless cards give clearly more."""

    def shows_of(how: Json) -> int:
        trial = replace(page, source=replace(page.source, **how), warnings=[])
        entries = [entry for entry in extract(trial).entries if entry.date]
        if not any(example.fits(entry.name, [entry]) for entry in entries):
            return 0
        return len({(one.name, one.date) for one in entries if one.last_day >= str(page.today)})

    if is_calendar(page.body):
        return new_source(page, {"extract": "ical"}, settings)
    is_tribe = page.text.lstrip().startswith("{") and "rest_url" in page.text
    how: Json = {"extract": "tribe" if is_tribe else "schema"}
    marked_up = shows_of(how)
    if select := suggest_select(page, example):
        by_cards = {"extract": "cards", "select": select}
        if not marked_up or shows_of(by_cards) >= 1.5 * marked_up + 2:
            return new_source(page, by_cards, settings)
    return new_source(page, how, settings) if marked_up else None


def suggest_select(page: Page, example: Example) -> dict[str, str] | None:
    """From the page's own elements, or else from the JSON that it is or holds."""
    is_json = page.text.lstrip().startswith(("{", "["))
    for json_path in ["."] if is_json else ["", *unique(json_paths(page.root))]:
        root = json_root(page, json_path) if json_path else page.root
        finder = CardFinder(page, root, example)
        if best := max(finder.proposals(), key=attrgetter("score"), default=None):
            where = {"json": json_path} if json_path else {}
            return where | best.select | more_selectors(finder, best.select)
    return None


def json_paths(root: Element) -> Iterator[str]:
    """The paths to a page's data: in a script of its own, a variable or an attribute."""
    for script in find(root, "//script[not(contains(@type, 'ld+json'))]"):
        name = script.get("id", "")
        if script.get("type") == "application/json":
            test = f"@id='{name}'" if re.fullmatch(r"[\w-]+", name) else "@type='application/json'"
            yield f"//script[{test}]"
        elif assignment := ASSIGNMENT.search((script.text or "")[:200]):
            yield f"//script[contains(., '{assignment['variable']}')]"
    for value in find(root, "//@*[starts-with(., '{\"') or starts-with(., '[{\"')]"):
        if ISO_DAY.search(value) and re.fullmatch(r"[\w-]+", value.attrname):
            yield f"//@{value.attrname}"


def more_selectors(finder: CardFinder, select: Mapping[str, str]) -> dict[str, str]:
    """The link, the time and the pager, and the fields that their classes name."""
    fields = finder.fields
    cards = find(finder.root, select["card"])[:SAMPLE_CARDS]
    paths = [path for path in field_paths(cards) if path not in (*select.values(), ".")]
    paths.sort(key=plainness, reverse=True)
    more = {"url": link_path(finder.page, cards, select["name"], paths)}
    shows = chain(*fields.date_field(cards, select["date"]).values)
    if not any(show.time for show in shows):
        more["time"] = first(path for path in paths if holds_times(fields, cards, path))
    for key in FIELD_HINTS:
        free = [path for path in paths if path not in more.values()]
        more[key] = hinted_path(key, fields, cards, free)
    if find(finder.root, "//a[@rel='next']"):
        more["next"] = "//a[@rel='next']/@href"
    return {key: path for key, path in more.items() if path}


def hinted_path(
    key: str, fields: FieldFinder, cards: Sequence[Element], paths: Iterable[str]
) -> str | None:
    """The first path whose names say that it is `key`, and whose texts may be."""
    for path in filter(FIELD_HINTS[key].search, paths):
        values = unique(first(fields.texts(card, path)) for card in cards)
        if not is_attribute(path) and suits(key, values):
            return path
    return None


def suits(key: str, values: Sequence[str]) -> bool:
    if key == "status":
        return any(map(read_status, values))
    return bool(values) and all(re.fullmatch(r"(?=.*[^\W\d]).{3,80}", value) for value in values)


def link_path(
    page: Page, cards: Sequence[Element], name_path: str, paths: Sequence[str]
) -> str | None:
    """The path that gives most cards a link of their own. The name's comes first."""

    def distinct_links(path: str) -> int:
        return len(unique(first(page.links(card, path)) for card in cards))

    options = ["@href", ".//a/@href", "ancestor::a/@href"]
    if name_path != "." and not is_attribute(name_path):
        options[:0] = [
            f"{name_path}/{axis}::a/@href" for axis in ("descendant-or-self", "ancestor")
        ]
    options += [f"{path}/@href" for path in paths if re.fullmatch(r"\.//a\[[^/]*\]", path)]
    if is_data(cards[0]):
        options = [path for path in paths if re.search(r"(?i)/(url|link|href)$", path)]
    best = max(options, key=distinct_links, default=None)
    if not best or distinct_links(best) < 2:
        return None
    return min((path for path in options if same_links(page, cards, path, best)), key=len)


def same_links(page: Page, cards: Sequence[Element], path: str, other: str) -> bool:
    return all(page.links(card, path)[:1] == page.links(card, other)[:1] for card in cards)


def holds_times(fields: FieldFinder, cards: Sequence[Element], path: str) -> bool:
    def is_time(text: str) -> bool:
        tokens = date_tokens(text, "offset", fields.page.zone)
        has_time = bool(clock_times(find_hours(tokens)))
        return has_time and kinds_of(tokens).count(UNKNOWN) <= 1 and not find_mentions(tokens)

    return mean(is_time(" , ".join(fields.texts(card, path, " "))) for card in cards) > 0.6


def new_source(page: Page, how: Json, settings: Settings) -> Json:
    host = bare_host(page.url)
    label = host.split(".")[0] if re.search("[a-z]", host) else "sala"
    label = re.sub(r"\W", "", label)[:50] or "sala"
    ids = (label if n == 1 else f"{label}{n}" for n in range(1, len(settings.sources) + 2))
    name = first_text(page.root, "//meta[@property='og:site_name']/@content")[:80]
    return {
        "id": first(one for one in ids if one not in settings.sources),
        "name": name or host,
        "start": [page.url],
        **how,
        "cap": 20,
    }


# == Why
# What became of a show, told from the same review as the feed.


def stored_events(store: Store, feed: Feed) -> Iterator[Event]:
    """The feed's events, then each stored entry that is in none, as an event that was dropped."""
    events = [*feed.events, *feed.withheld]
    yield from events
    used = set(chain(*(chain(event.entries, event.lenders) for event in events)))
    for folder in sorted(store.folder.glob("pages/*/")):
        for entry, drop in unique(left_out(folder.name, store)):
            if entry not in used:
                origins = choose_facts([[entry]]).origins
                yield Event(entry, origins, [entry], dropped=drop)


def left_out(source_id: str, store: Store) -> Iterator[Row]:
    source = store.settings.sources.get(source_id)
    catalogue = catalogue_of(source or blank_source(source_id), store)
    if source and source.enabled:
        yield from (row for row in catalogue.rows if row.dropped)
        yield from withdrawn_rows(catalogue)
        return
    rule = f"{source_id} has `enabled: false`" if source else f"{source_id} is not in `sources`"
    for row in chain(catalogue.rows, withdrawn_rows(catalogue)):
        yield Row(row.entry, Drop("disabled", rule))


def withdrawn_rows(catalogue: Catalogue) -> Iterator[Row]:
    """The entries on pages that are still stored, of shows that no listing has."""
    withdrawn = Drop("withdrawn", f"no listing of {catalogue.source.id} has it any more")
    shows: dict[str, ListedShow] = {}
    for page in catalogue.pages.values():
        if page.lists_shows:
            shows |= {**listed_shows(page), **page.held_over}
        else:
            shows.setdefault(page.url, ListedShow(page.url, page.last_good_day, is_followed=True))
    listed = {show.url for show in catalogue.listed}
    for row in catalogue.rows_of(show for show in shows.values() if show.url not in listed):
        yield row if row.reason == "past" else Row(row.entry, withdrawn)


def fits(text: str, event: Event, memory: Memory) -> bool:
    """Whether `text` is an event's id, one of its addresses, or words of one of its names."""
    entries = [*event.entries, *event.lenders]
    if re.fullmatch("[0-9a-f]{12}", text):
        return text == event.id or any(text in ids_of(one, memory) for one in event.entries)
    if url := as_address(text):
        addresses = chain(*((one.url, one.page, one.card_url, *one.tickets) for one in entries))
        if page_key(url) in map(page_key, filter(None, addresses)):
            return True
    names = [event.facts.name, *event.facts.artists]
    names += chain(*((entry.name, entry.card_name) for entry in entries))
    words_of_names = " " + " ".join(terms(" ".join(names)))
    return bool(terms(text)) and all(f" {word}" in words_of_names for word in terms(text))


def as_address(text: str) -> str | None:
    with suppress(PageError):
        return without_tracking(typed_url(text)) if "/" in text else None
    return None


def ids_of(entry: Entry, memory: Memory) -> list[str]:
    page = memory.ids.get(page_of(entry))
    name_hash = hash_of_name(entry)
    shows = page.shows if page else []
    return [show.id for show in shows if (show.date, show.name_hash) == (entry.date, name_hash)]


def explain_event(event: Event) -> Json:
    def source_of(entry: Entry) -> str:
        return "edit" if entry.source == EDIT else entry.source

    facts = {fact: getattr(event.facts, fact) for fact in FACTS}
    known = [fact for fact in FACTS if facts[fact] and fact in event.origins]
    entries = []
    for entry in unique([*event.entries, *event.lenders]):
        entries.append(
            {
                "source": source_of(entry),
                "url": entry.url or None,
                "name": entry.name,
                "printed": entry.printed or entry.date,
                "confirmed": entry.seen or None,
            }
        )
    return {
        **facts,
        "event": None if event.dropped else event.id,
        "dropped": event.dropped.reason if event.dropped else None,
        "rule": event.dropped.rule if event.dropped else None,
        "entries": entries,
        "origins": {fact: source_of(event.origins[fact]) for fact in known},
    }


# == Site tools
# They read only addresses that someone typed, and store no page.

# -- One page

NOINDEX = re.compile(r"(?i)noindex|(?<![:\w])none")
TITLE_SEPARATOR = re.compile(r" [-–—|·»:]+ ")  # between a page's name and its site's


class Visit(NamedTuple):
    reply: Reply
    page: Page


class PageHead(NamedTuple):
    url: str
    title: str | None
    description: str | None


class Finding(NamedTuple):
    rule: str
    message: str
    element: Element | None = None


def open_page(gate: Gate, url: str, settings: Settings, purpose: Purpose = Purpose.TYPED) -> Visit:
    """One HTML page, to be read as the source that owns its host would read it."""
    reply = gate.get(url, RequestOptions(purpose))
    content_type = clean(reply.headers.get("Content-Type", ""))
    if reply.body.startswith(b"%PDF"):
        raise PageError("it is not HTML but a PDF")
    if content_type and "html" not in content_type.lower():
        raise PageError(f"it is not HTML but {content_type}")
    today = gate.ledger.today()
    owner = first(source for source in settings.enabled if source.may_read(reply.url))
    page = Page(
        url=reply.url,
        body=reply.body,
        source=owner or plain_source(reply.url, exclude=settings.exclude),
        today=date.fromisoformat(today),
        zone=settings.policy.zone,
        is_listing=owner is not None and reply.url in owner.start_urls(today),
    )
    return Visit(reply, page)


def metas(root: Element, name: str, key: str = "name") -> list[Element]:
    return [meta for meta in find(root, "//meta") if meta.get(key, "").strip().lower() == name]


def titles(root: Element) -> list[Element]:
    return find(root, "//title[not(ancestor::svg or ancestor::template)]")


def first_content(tags: Sequence[Element]) -> str:
    """What the first of some <title> or <meta> tags says."""
    return clean(tags[0].get("content") or text_of(tags[0])) if tags else ""


def head_of(page: Page) -> PageHead:
    return PageHead(
        url=page.url,
        title=first_content(titles(page.root)) or None,
        description=first_content(metas(page.root, "description")) or None,
    )


def noindex_tags(root: Element) -> list[Element]:
    return [meta for meta in metas(root, "robots") if NOINDEX.search(meta.get("content", ""))]


def has_noindex_header(reply: Reply) -> bool:
    return any(map(NOINDEX.search, reply.headers.get_all("X-Robots-Tag", [])))


def is_noindex(visit: Visit) -> bool:
    return bool(noindex_tags(visit.page.root)) or has_noindex_header(visit.reply)


def canonical_tags(root: Element) -> list[Element]:
    return [link for link in find(root, "//link") if link.get("rel", "").lower() == "canonical"]


def own_site_name(root: Element) -> str:
    return first_content(metas(root, "og:site_name", key="property"))


# -- Accessibility, by axe-core's rule names

GLOBAL_ARIA = re.compile("aria-(label|labelledby|describedby|controls|current|details|live|owns)")
TAG_ROLES = {
    **dict.fromkeys(["h1", "h2", "h3", "h4", "h5", "h6"], "heading"),
    "button": "button",
    "textarea": "textbox",
    "select": "combobox",
    "img": "img",
    "iframe": "iframe",
    "frame": "iframe",
}
INPUT_ROLES = {
    "submit": "button",
    "reset": "button",
    "button": "button",
    "image": "input image",
    "hidden": "",
}
CONTROLS = words("button input select textarea")
TEXT_BOXES = words("textbox searchbox combobox listbox slider spinbutton")
FIELDS = TEXT_BOXES | words("checkbox radio switch menuitemcheckbox menuitemradio")
GRAPHICS = words("img graphics-document graphics-symbol")
LINKS = words("link doc-backlink doc-biblioref doc-glossref doc-noteref")
UNDECIDED = (
    "Static HTML decides nothing about colour contrast, keyboard use, or what scripts and style "
    "sheets add or hide: check those in a browser."
)


class NameRule(NamedTuple):
    rule: str
    roles: Collection[str]  # which need a name
    noun: str
    mend: str


SVG_RULE = NameRule("svg-img-alt", GRAPHICS, "graphic", "a <title>")
NAME_RULES = [
    NameRule("image-alt", {"img"}, "image", 'an alt text, or alt="" if it is decoration'),
    NameRule(
        "input-image-alt", {"input image"}, "image button", "an alt text that says what it does"
    ),
    NameRule("link-name", LINKS, "link", "a text, or an alt text on its image"),
    NameRule("button-name", {"button"}, "button", "a text or an aria-label"),
    NameRule("label", FIELDS, "form field", "a <label for> or an aria-label"),
    NameRule("frame-title", {"iframe"}, "frame", "a title that says what it shows"),
    NameRule("empty-heading", {"heading"}, "heading", "a text, or remove it"),
]


def is_hidden(element: Element) -> bool:
    """Whether a screen reader skips an element."""
    if element.tag in UNSEEN_TAGS or "hidden" in element.attrib:
        return True
    if element.get("aria-hidden", "").strip().lower() == "true":
        return True
    return bool(HIDING_STYLE.search(element.get("style", "")))


def native_role(element: Element) -> str:
    if element.tag in ("a", "area") and "href" in element.attrib:
        return "link"
    if element.tag == "input":
        return INPUT_ROLES.get(element.get("type", "").lower(), "textbox")
    return TAG_ROLES.get(element.tag, "")


def role_of(element: Element) -> str:
    native = native_role(element)
    stated = first(element.get("role", "").lower().replace("presentation", "none").split())
    if native == "iframe":
        is_skipped = stated == "none" or element.get("tabindex", "").startswith("-")
        return "" if is_skipped else native
    has_aria = any(GLOBAL_ARIA.fullmatch(str(name)) for name in element.attrib)
    if stated == "none":
        return native if has_aria or is_focusable(element) else "none"
    if not stated and element.tag == "img" and element.get("alt") == "":
        return native if has_aria else "none"
    return stated or native


def is_focusable(element: Element) -> bool:
    if "tabindex" in element.attrib or native_role(element) == "link":
        return True
    return element.tag in CONTROLS and "disabled" not in element.attrib


class Names:
    """The accessible names of one page's elements."""

    def __init__(self, root: Element) -> None:
        self.by_id = {element.get("id"): element for element in reversed(find(root, "//*[@id]"))}
        self.labels = grouped(find(root, "//label[@for]"), lambda label: label.get("for"))
        self.known: dict[tuple[Element, bool], str] = {}

    def of(self, element: Element, is_referred: bool = False) -> str:
        """The first source that is not blank. `is_referred`: a label led here."""
        if (element, is_referred) not in self.known:
            try:
                name = first(map(str.strip, self.sources(element, is_referred))) or ""
            except RecursionError:
                name = "?"  # too deep to work out, which is not the same as missing
            self.known[element, is_referred] = name
        return self.known[element, is_referred]

    def sources(self, element: Element, is_referred: bool) -> Iterator[str]:
        role = role_of(element)
        if not is_referred:
            for label in self.labels_of(element):
                yield self.of(label, is_referred=True)
        yield element.get("aria-label", "")
        yield native_name(element, role)
        yield from map(text_of, element.iterchildren("title"))
        has_no_text = element.tag in ("svg", "select", "textarea", "iframe")
        if not has_no_text and role not in TEXT_BOXES | GRAPHICS:
            yield from self.contents(element, is_referred)
        if role != "none":
            yield element.get("title", "")
        yield element.get("placeholder", "")

    def labels_of(self, element: Element) -> Iterator[Element]:
        for name in element.get("aria-labelledby", "").split():
            if name in self.by_id:
                yield self.by_id[name]
        if element.tag in CONTROLS:
            around = find(element, "ancestor::label[1][not(@for)]")
            for label in self.labels.get(element.get("id"), []) + around:
                if not is_hidden(label):
                    yield label

    def contents(self, element: Element, is_referred: bool) -> Iterator[str]:
        yield element.text or ""
        for child in element:
            if not is_hidden(child) or (is_referred and is_hidden(element)):
                yield self.of(child, is_referred)
            yield child.tail or ""


def native_name(element: Element, role: str) -> str:
    kind = element.get("type", "").lower() if element.tag == "input" else None
    if element.tag in ("img", "area") or kind == "image":
        return "" if role == "none" else element.get("alt", "")
    if kind is not None and role == "button":
        return element.get("value", kind if kind in ("submit", "reset") else "")
    return ""


def accessibility(root: Element) -> Iterator[Finding]:
    if not first_content(titles(root)):
        yield Finding("document-title", "The page has no title: add a <title>.", root)
    if not root.get("lang", "").strip():
        yield Finding("html-has-lang", 'The page names no language: add lang="es" to <html>.', root)
    for meta in metas(root, "viewport"):
        if forbids_zoom(meta.get("content", "")):
            message = "Zoom is limited: drop user-scalable, maximum-scale."
            yield Finding("meta-viewport", message, meta)
    for meta in metas(root, "refresh", "http-equiv"):
        delay = re.match(r"\s*([0-9]{1,9})[0-9.]*+(?:$|[\s;,])", meta.get("content", ""))
        if delay and 1 <= int(delay[1]) <= 72000:
            yield Finding("meta-refresh", "The page reloads by itself: drop the refresh.", meta)
        if delay:
            break  # a browser obeys the first that is valid
    yield from missing_names(root)


def forbids_zoom(viewport: str) -> bool:
    given = dict(re.findall(r"([\w-]++)\s*=\s*([^\s,;]+)", viewport[:500].lower()))
    if abs(viewport_number(given.get("user-scalable", "yes"))) < 1:
        return True
    return 0 <= viewport_number(given.get("maximum-scale", "2")) < 2


def viewport_number(value: str) -> float:
    if number := re.match(r"-?\d*\.?\d+", value):
        return float(number[0])
    if value.startswith("device-"):
        return 10
    return 1 if value == "yes" else 0


def missing_names(root: Element) -> Iterator[Finding]:
    names = Names(root)
    todo = [(top, NAME_RULES) for top in reversed(find(root, "/*"))]
    while todo:
        element, rules = todo.pop()
        if is_hidden(element):
            continue
        if element.tag == "svg":
            rules = [SVG_RULE, *NAME_RULES]
        todo += [(child, rules) for child in reversed(element)]
        role = role_of(element)
        rule = first(rule for rule in rules if role in rule.roles)
        if rule and not names.of(element):
            message = f"This {rule.noun} has no name: give it {rule.mend}."
            yield Finding(rule.rule, message, element)


# -- read

RULES = """noindex https document-title title-missing meta-refresh meta-viewport label button-name
    link-name input-image-alt image-alt svg-img-alt frame-title html-has-lang json-ld viewport
    canonical empty-heading headings description-missing title-repeated description-repeated slow
    size compression redirects validators title-too-short title-too-long description-too-short
    description-too-long""".split()  # the gravest first
SOURCE_TAG = re.compile(
    r"<!--.*?(?:-->|$)|<(?P<tag>[a-z][\w:-]*+)(?:(?<=<script)\b.*?(?:</script|$))?",
    re.IGNORECASE | re.DOTALL,
)
QUOTE_LENGTH = 110


def quotations(page: Page) -> dict[Element, str]:
    """Each element's start as the page's source has it, so that it can be searched for."""
    starts = defaultdict(list)
    for match in SOURCE_TAG.finditer(page.text):
        if match["tag"]:
            starts[match["tag"].lower()].append(match.start())
    quoted = {}
    for name, elements in grouped(find(page.root, "//*"), attrgetter("tag")).items():
        if len(elements) == len(starts[name]):  # else the parser has added or dropped one
            for element, start in zip(elements, starts[name], strict=True):
                quoted[element] = page.text[start : start + QUOTE_LENGTH]
    return quoted


def quotation(element: Element, quoted: Mapping[Element, str]) -> str:
    """Its start tag, with what follows on its line where the tag alone would not tell it apart."""
    source = quoted.get(element)
    if source is None:
        source = etree.tostring(element, method="html", encoding="unicode")[:QUOTE_LENGTH]
    if start := re.match(r"<[^>]*\b(src|href|id|name|content|lang)=[^>]*>", source):
        return clean(start[0])
    line = source.splitlines()[0]
    return clean(line if len(line) > 15 else source)


def read_page(gate: Gate, url: str, settings: Settings) -> Json:
    reply, page = open_page(gate, url, settings)
    quoted = quotations(page)
    findings = []
    for rule, message, element in check_page(reply, page):
        where: Json = {"line": None, "element": None}
        if element is not None:
            where = {"line": element.sourceline, "element": quotation(element, quoted)}
        findings.append({"rule": rule, "message": message, **where})
    extracted = preview(page, settings, str(page.today))
    return {
        **head_of(page)._asdict(),
        "status": reply.status,
        "redirects": list(reply.route),
        "seconds": round(reply.seconds, 3),
        "bytes": len(reply.body),
        "findings": findings,
        "undecided": UNDECIDED,
        "events": extracted["events"],
        "warnings": extracted["warnings"],
    }


def check_page(reply: Reply, page: Page) -> Iterator[Finding]:
    root = page.root
    yield from check_text("title", titles(root), root, least=10, most=60)
    yield from check_text("description", metas(root, "description"), root, least=50, most=160)
    yield from check_delivery(reply)
    yield from check_indexing(reply, page)
    yield from check_headings(root)
    if not metas(root, "viewport"):
        yield Finding("viewport", "It has no viewport: add one, for phones.")
    for script in json_ld_scripts(page):
        try:
            json.loads(script.text or "")
        except (ValueError, RecursionError) as error:
            yield Finding("json-ld", f"This JSON-LD is not valid JSON ({error}): mend it.", script)
    yield from accessibility(root)


def check_text(
    name: str, tags: Sequence[Element], root: Element, least: int, most: int
) -> Iterator[Finding]:
    length = len(first_content(tags))
    if not length:
        yield Finding(f"{name}-missing", f"The {name} is missing: add one.", root)
    elif not least <= length <= most:
        fault = "short" if length < least else "long"
        message = f"The {name} is too {fault}, {length} characters: aim at {least} to {most}."
        yield Finding(f"{name}-too-{fault}", message, tags[0])
    for extra in tags[1:]:
        yield Finding(f"{name}-repeated", f"The {name} is repeated: keep one.", extra)


def check_delivery(reply: Reply) -> Iterator[Finding]:
    if reply.route:
        yield Finding("redirects", f"It redirects {len(reply.route)} time(s): link to {reply.url}.")
    if reply.url.startswith("http:"):
        yield Finding("https", "It is not served over https: add a certificate.")
    if reply.seconds > 2:
        yield Finding("slow", f"It took {reply.seconds:.1f} s: cache it, aiming under 2 s.")
    if len(reply.body) > 1_000_000:
        yield Finding("size", "Its HTML is over 1 MB: trim it or split it.")
    if reply.size >= len(reply.body) > 1000:
        yield Finding("compression", "It is not compressed: turn on gzip.")
    if not conditions(reply.headers):
        yield Finding("validators", "It has no ETag or Last-Modified: send one.")


def check_indexing(reply: Reply, page: Page) -> Iterator[Finding]:
    links = canonical_tags(page.root)
    if not links:
        yield Finding("canonical", 'It names no canonical address: add <link rel="canonical">.')
    for link in links:
        address = read_link(link.get("href"), page.base)
        if address != without_tracking(page.url):
            other = address or repr(clean(link.get("href", ""))[:80])
            message = f"Its canonical address is another, {other}: check that this is meant."
            yield Finding("canonical", message, link)
    for meta in noindex_tags(page.root):
        message = "It asks search engines not to list it: drop noindex unless meant."
        yield Finding("noindex", message, meta)
    if has_noindex_header(reply):
        yield Finding("noindex", "Its X-Robots-Tag header says noindex: drop it unless meant.")


def check_headings(root: Element) -> Iterator[Finding]:
    main_headings = find(root, "//h1")
    if not main_headings:
        yield Finding("headings", "It has no <h1>: add one that names the page.")
    for extra in main_headings[1:]:
        yield Finding("headings", "It has more than one <h1>: keep one.", extra)
    for before, heading in pairwise(find(root, "//h1 | //h2 | //h3 | //h4 | //h5 | //h6")):
        if int(heading.tag[1]) > int(before.tag[1]) + 1:
            message = "This heading skips a level: use the next one down."
            yield Finding("headings", message, heading)


# -- A site's pages, for links and llms

NOT_A_PAGE = re.compile(  # a file, a feed, a search or a page's copy
    r"\.(jpe?g|png|gif|webp|svg|pdf|zip|gz|xml|txt|json|ics|mp[34]|docx?|css|js|rss)(\?|$)"
    r"|/(feed|rss|amp|search|buscar)/?(\?|$)|[?&](s|ical|replytocom)="
)
USUAL_SITEMAPS = ["/sitemap.xml", "/sitemap_index.xml", "/sitemap-index.xml", "/wp-sitemap.xml"]


class Sitemaps:
    """Reads a site's sitemaps: those that robots.txt names, else the first at a usual address."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.urls: list[str] = []
        self.warnings: list[str] = []
        self.errors: list[str] = []
        self.asked: list[str] = []
        self.is_found = False
        self.is_whole = True  # nothing that was named went unread

    def read(self, base: str) -> None:
        try:
            self.read_named(read_links(self.gate.rules(base).sitemaps, base))
        except PageError as error:
            self.warnings.append(str(error))
        for url in read_links(USUAL_SITEMAPS, base):
            if not self.is_found and url not in self.asked and len(self.asked) < SITEMAP_FILES:
                self.read_named(self.read_file(url, is_guess=True))
        if not self.is_found and self.is_whole:
            self.warnings.append("there is no sitemap in robots.txt or at the usual addresses")

    def read_named(self, urls: Sequence[str]) -> None:
        waiting = list(urls)
        while waiting and len(self.asked) < SITEMAP_FILES:
            more = self.read_file(waiting.pop(0), is_guess=False)
            waiting = [url for url in unique([*waiting, *more]) if url not in self.asked]
        if waiting:
            self.is_whole = False
            limit = f"the limit of {SITEMAP_FILES} sitemap files"
            self.warnings.append(f"{limit} left {len(waiting)} unread")

    def read_file(self, url: str, is_guess: bool) -> Sequence[str]:
        """Read one, and return the further sitemaps that it names."""
        self.asked.append(url)
        try:
            body = self.gate.get(url, RequestOptions(limit=SITEMAP_BYTES)).body
            if is_guess and not is_sitemap(body):  # many sites answer any address with a page
                return []
            sitemap = read_sitemap(body)
        except PageError as error:
            self.note_unread(url, error, is_guess)
            return []
        self.is_found = True
        self.urls += sitemap.pages
        return read_links(sitemap.listings, url)

    def note_unread(self, url: str, error: PageError, is_guess: bool) -> None:
        is_off_limits = isinstance(error, Forbidden | OffSite)
        if is_guess and (is_off_limits or 400 <= error.status < 500):
            return
        self.is_whole = False
        notes = self.warnings if is_off_limits else self.errors
        notes.append(f"the sitemap {url} was not read: {error}")


def folder_key(url: str) -> str:
    """As `page_key`, and a folder is its index.html too."""
    return page_key(re.sub(r"/(index|default)\.(html?|php|aspx?)$", "/", url))


def own_pages(urls: Iterable[str], base: str) -> dict[str, str]:
    """The other public pages of `base`'s site among some addresses, by `folder_key`."""
    hosts = site_hosts(base)
    pages: dict[str, str] = {}
    for url in urls:
        is_page = not NOT_A_PAGE.search(url.lower(), url.index("/", len("https://")))
        if is_page and host_of(url) in hosts and not is_private(url):
            pages.setdefault(folder_key(url), url)
    pages.pop(folder_key(base), None)
    return pages


def linked_pages(page: Page) -> dict[str, str]:
    """Those that a page links to, but not as `nofollow`, and not its own reply or sort links."""
    pages = own_pages(page.links(page.root, FOLLOWABLE_LINKS), page.url)
    here = folder_key(page.url)
    is_front = "/" not in here  # whose queries are often pages: /?p=12
    return {key: url for key, url in pages.items() if is_front or without_query(url) != here}


def is_later_page(url: str) -> bool:
    """Of a pager, as /agenda/page/2/. In /?page=2 the number may name a page of its own."""
    return is_numbered_page(urlsplit(url).path)


def without_query(url: str) -> str:
    return folder_key(url.partition("?")[0])


# -- links

SUGGESTIONS = 10
STOP_WORDS = words("html php index que sus como mas sin sobre for with from how you your our")


def check_links(gate: Gate, url: str, settings: Settings) -> Json:
    page = open_page(gate, url, settings).page
    gate.hosts = site_hosts(page.url)
    sitemaps = Sitemaps(gate)
    sitemaps.read(page.url)
    if sitemaps.errors and not sitemaps.urls:
        raise PageError(sitemaps.errors[0])
    sitemap_urls = read_links(sitemaps.urls, page.url)
    if sitemaps.is_found and set(gate.hosts).isdisjoint(map(host_of, sitemap_urls)):
        sitemaps.is_whole = False
        sitemaps.warnings.append(f"the sitemaps that were read list no page of {host_of(page.url)}")
    listed = own_pages(sitemap_urls, page.url)
    absent = list(unlisted_links(page, listed)) if sitemaps.is_found else []
    already = own_pages(page.links(page.root, "//a/@href"), page.url)
    related = [listed[key] for key in related_pages(page, listed) if key not in already]
    return {
        "url": page.url,
        "warnings": sitemaps.warnings,
        "errors": sitemaps.errors,
        "sitemap": sitemaps.urls,
        "suggestions": related[:SUGGESTIONS],
        "not_in_sitemap": absent if sitemaps.is_whole else [],
        "unchecked": [] if sitemaps.is_whole else absent,
    }


def unlisted_links(page: Page, listed: Collection[str]) -> Iterator[str]:
    for key, link in linked_pages(page).items():
        is_variant = "/" in without_query(link) and without_query(link) in listed  # ?orden=fecha
        if key not in listed and not is_variant and not is_later_page(link):
            yield link


def related_pages(page: Page, keys: Collection[str]) -> list[str]:
    """The pages whose addresses share words with a page. A word that few have tells more."""
    own_topics = page_topics(page)
    shared = {key: own_topics & path_topics(key) for key in keys}
    counts = Counter(chain(*shared.values()))
    everywhere = {word for word, count in counts.items() if count > max(10, len(keys) / 2)}
    weights = {
        key: sum(1 / counts[word] for word in sorted(shared[key] - everywhere)) for key in keys
    }
    return sorted(filter(weights.get, keys), key=lambda key: -weights[key])


def page_topics(page: Page) -> set[str]:
    """The words of its address, title and heading, less those of its site's name."""
    heading = " ".join(texts(page.root, "//h1"))
    in_path = path_topics(folder_key(page.url))
    pieces = TITLE_SEPARATOR.split(first_content(titles(page.root)))
    own_part = max(pieces, key=lambda part: len(topics(part) & (in_path | topics(heading))))
    site = [own_site_name(page.root), bare_host(page.url)]
    site += [part for part in pieces if part != own_part]
    return in_path | topics(f"{own_part} {heading}") - topics(" ".join(site))


def topics(text: str) -> set[str]:
    return set(re.findall("[a-z]{3,}", fold(text))) - CONNECTORS - STOP_WORDS


def path_topics(key: str) -> set[str]:
    _, _, path = key.partition("/")
    return topics(path)


# -- llms

LANGUAGES = "ar|ca|cs|da|de|el|en|es|eu|fi|fr|gl|hu|it|ja|ko|nb|nl|no|pl|pt|ro|ru|sv|tr|uk|zh"
LANGUAGE_FOLDER = re.compile(rf"^/(?P<code>{LANGUAGES})([-_][A-Za-z]{{2,4}})?(/|$)")
LANGUAGE_QUERY = re.compile(rf"\b(lang|hl|locale)=(?P<code>{LANGUAGES})\b")
MINOR_PAGE = re.compile(  # a blog's archives, and the small print
    r"/(tags?|etiquetas?|categor(y|ias?)|author|autor)/[^/]+|^/20\d\d(/\d\d){0,2}/?$"
    r"|/([\w-]+-)?(privacy|privacidad|cookies|terms|terminos|aviso-legal)(-[\w-]+)?/?$"
)


class Wording(NamedTuple):
    introduction: str
    general_section: str


WORDINGS = {
    "es": Wording("Lo esencial de {host}.", "Páginas"),
    "en": Wording("The main pages of {host}.", "Pages"),
}
WORDLESS = Wording("{url}", "")  # for any other language


class SitePage(NamedTuple):
    section: str  # the first folder of its path, or none
    url: str


class Outline:
    """Reads the few pages that an llms.txt is made from."""

    def __init__(self, gate: Gate, url: str, settings: Settings) -> None:
        self.gate = gate
        self.settings = settings
        self.front = open_page(gate, url, settings)
        self.pages_left = LLMS_PAGES - 1
        self.sitemaps = Sitemaps(gate)
        self.warnings: list[str] = []
        self.heads: dict[SitePage, PageHead] = {}
        self.known = {folder_key(self.front.page.url)}
        gate.hosts = site_hosts(self.front.page.url)

    def read(self) -> None:
        try:
            self.gate.rules(self.front.page.url)  # without them, nothing more is read
            if target := refresh_target(self.front.page):
                self.front = self.visit(target) or self.front
            self.sitemaps.read(self.front.page.url)
            for page in by_section(self.candidates()):
                if self.pages_left and folder_key(page.url) not in self.known:
                    self.add(page)
        except (PageError, StopSource) as error:
            self.warnings.append(f"nothing more was read: {error}")
        if is_noindex(self.front):
            self.warnings.append("the front page asks search engines not to list it (noindex)")

    def candidates(self) -> list[str]:
        """The pages that may be read, in the front page's language if any are."""
        front = self.front.page
        found = [*linked_pages(front).values(), *read_links(self.sitemaps.urls, front.url)]
        allowed = [
            url for url in own_pages(found, front.url).values() if not self.gate.forbids(url)
        ]
        allowed = list(filter(is_main_page, allowed)) or allowed
        language = language_in(front.url) or language_of(front)
        own = [url for url in allowed if language_in(url) in ("", language)]
        return own or max(grouped(allowed, language_in).values(), key=len, default=[])

    def visit(self, url: str) -> Visit | None:
        """A page that has not been read under another address."""
        self.pages_left -= 1
        known_before = set(self.known)
        self.known.add(folder_key(url))
        try:
            visit = open_page(self.gate, url, self.settings, Purpose.PAGE)
        except PageError as error:
            self.warnings.append(f"{url}: {error}")
            return None
        self.known.add(folder_key(visit.page.url))
        return None if folder_key(visit.page.url) in known_before else visit

    def add(self, page: SitePage) -> None:
        visit = self.visit(page.url)
        if not visit or is_noindex(visit) or refresh_target(visit.page):
            return
        head = head_of(visit.page)._replace(url=self.usual_address(visit.page))
        key = folder_key(head.url)
        if key != folder_key(visit.page.url) and key in self.known:
            return  # it is a copy of a page that has been read
        self.known.add(key)
        heading = first_text(visit.page.root, "//h1")
        if heading and head.title in (None, head_of(self.front.page).title):
            head = head._replace(title=heading)
        self.heads[page] = head

    def usual_address(self, page: Page) -> str:
        """Its canonical one. Some sites wrongly give every page that of the front page."""
        stated = read_links((link.get("href") for link in canonical_tags(page.root)), page.base)
        others = own_pages(stated, self.front.page.url).values()
        return first(url for url in others if not self.gate.forbids(url)) or page.url


def is_main_page(url: str) -> bool:
    return not (is_later_page(url) or MINOR_PAGE.search(fold(unquote(urlsplit(url).path))))


def write_llms(gate: Gate, url: str, settings: Settings) -> Json:
    outline = Outline(gate, url, settings)
    outline.read()
    return {
        "url": outline.front.page.url,
        "warnings": outline.sitemaps.warnings + outline.warnings,
        "errors": outline.sitemaps.errors,
        "text": llms_text(outline.front.page, outline.heads),
    }


def refresh_target(page: Page) -> str | None:
    """Where a page that only sends its reader on leads."""
    content = first_content(metas(page.root, "refresh", key="http-equiv"))
    match = re.fullmatch(r"""(?i)\d(?:\.\d*)? ?[;,] ?(?:url ?= ?)?['"]?([^'"]+)['"]?""", content)
    return read_link(match[1], page.base) if match else None


def language_of(page: Page) -> str:
    return re.split("[-_]", page.root.get("lang", "").strip().lower())[0]


def language_in(url: str) -> str:
    parts = urlsplit(url)
    match = LANGUAGE_FOLDER.match(parts.path) or LANGUAGE_QUERY.search(parts.query)
    return match["code"] if match else ""


def by_section(urls: Sequence[str]) -> list[SitePage]:
    """A page of each section in turn: the largest sections and their shallowest pages first."""
    paths = {
        url: LANGUAGE_FOLDER.sub("/", urlsplit(url).path).strip("/").split("/") for url in urls
    }
    folders = {path[0] for path in paths.values() if len(path) > 1 and not path[0].isdigit()}
    pages = []
    for url in sorted(urls, key=lambda url: ("?" in url, len(paths[url]))):
        folder = paths[url][0]
        pages.append(SitePage(folder if folder in folders else "", url))
    sections = sorted(grouped(pages, attrgetter("section")).values(), key=len, reverse=True)
    return list(unique(chain(*zip_longest(*sections))))


def llms_text(front: Page, heads: Mapping[SitePage, PageHead]) -> str:
    home = head_of(front)
    if refresh_target(front) or "://" in (home.title or ""):  # that is no title of the site's
        home = home._replace(title=host_of(front.url))
    pages = {SitePage("", front.url): home, **heads}
    repeated = repeated_title_part(list(pages.values()))
    name = llms_inline(own_site_name(front.root) or repeated or home.title or host_of(front.url))
    wording = WORDINGS.get(language_of(front), WORDLESS)
    introduction = wording.introduction.format(host=host_of(front.url), url=front.url)
    lines = [f"# {name}", "", f"> {llms_inline(site_summary(front)) or name}", "", introduction]
    notes = own_descriptions(home, heads.values())
    for section, in_section in grouped(pages, attrgetter("section")).items():
        heading = " ".join(re.findall(r"[^\W_]+", unquote(section))).capitalize()
        lines += ["", f"## {heading or wording.general_section or name}", ""]
        for page in in_section:
            lines.append(llms_item(pages[page], repeated, notes.get(pages[page].url)))
    return "\n".join(lines)


def site_summary(front: Page) -> str:
    """Its description, else its first real paragraph."""
    paragraphs = texts(front.root, "(//p)[position() < 30]")
    return head_of(front).description or first(one for one in paragraphs if len(one) > 60) or ""


def own_descriptions(home: PageHead, heads: Collection[PageHead]) -> dict[str, str | None]:
    """By URL, those that a page shares neither with the site nor with another page."""
    counts = Counter(head.description for head in [home, *heads])
    return {head.url: head.description for head in heads if counts[head.description] == 1}


def repeated_title_part(heads: Sequence[PageHead]) -> str:
    """The site's name, where most titles carry it beside their own."""
    counts: Counter[str] = Counter()
    for head in heads:
        pieces = TITLE_SEPARATOR.split(head.title or "")
        if len(pieces) > 1:
            counts.update(unique([pieces[-1], pieces[0]]))
    for part, count in counts.most_common(1):
        if count >= max(2, len(heads) / 2):
            return part
    return ""


def llms_item(head: PageHead, repeated: str, note: str | None) -> str:
    address = head.url.replace("(", "%28").replace(")", "%29")
    title = head.title or address
    if repeated:
        title = " - ".join(one for one in TITLE_SEPARATOR.split(title) if one != repeated) or title
    item = f"- [{llms_inline(title)}]({address})"
    return f"{item}: {llms_inline(note)}" if note else item


def llms_inline(text: str) -> str:
    """A site's text as Markdown that holds no link and no tag."""
    text = textwrap.shorten(text[:1000], NAME_LENGTH, placeholder="…")
    return text.translate(str.maketrans("[]<>", "()‹›"))


# -- watch

WORD_SAMPLE = 300  # how many of a page's words are remembered, as hashes


def watch_page(store: Store, url: str) -> Json:
    """Visit a page if it is due, and hold what it is now against its last good summary."""
    last = store.state.watch.get(url) or WatchVisit("", None, "", None)
    report: Json = {
        "url": url,
        "due": not last.visited or not 0 <= days_between(last.visited, store.today) < WATCH_DAYS,
        "first": False,
        "expired": False,
        "noindex": False,
        "changes": [],
        "error": None,
    }
    if not report["due"]:
        return report
    if last.seen and days_between(last.seen, store.today) > store.settings.retention_days:
        last = last._replace(summary=None)
    gate = Gate(store.settings.policy, store.ledger, "reader")
    try:
        page = open_page(gate, url, store.settings)
        report["noindex"] = is_noindex(page)
        visit = WatchVisit(store.today, page.reply.status, store.today, summarise(page))
    except (PageError, StopSource) as error:
        report["error"] = clean(str(error))
        visit = last._replace(visited=store.today, status=error.status or None)
    if gate.servers:  # a request was made
        store.save(replace(store.state, watch={**store.state.watch, url: visit}))
    report["first"] = not last.summary
    report["expired"] = bool(last.seen) and not last.summary
    report["changes"] = list(changes(last, visit))
    return report


def summarise(visit: Visit) -> Summary:
    head = head_of(visit.page)
    counts = Counter(finding.rule for finding in check_page(visit.reply, visit.page))
    del counts["slow"]  # it comes and goes
    text = first_text(visit.page.root, "//main") or first_text(visit.page.root, "//body")
    return Summary(
        status=visit.reply.status,
        title=head.title,
        description=head.description,
        findings=[f"{rule} ({count})" for rule, count in sorted(counts.items())],
        excerpt=textwrap.shorten(text[:1000], 160, placeholder="…"),
        word_hashes=sorted({digest(word)[:6] for word in set(terms(text))})[:WORD_SAMPLE],
    )


def changes(before: WatchVisit, after: WatchVisit) -> Iterator[Json]:
    if not (before.summary and after.summary):
        return
    old = before.summary._replace(status=before.status)
    new = after.summary._replace(status=after.status)
    for name in ("status", "title", "description", "findings"):
        if getattr(old, name) != getattr(new, name):
            yield {"field": name, "old": getattr(old, name), "new": getattr(new, name)}
    if old.word_hashes is not None and most_words_differ(old.word_hashes, new.word_hashes or []):
        yield {"field": "text", "old": old.excerpt, "new": new.excerpt}


def most_words_differ(sample: Sequence[str], other: Sequence[str]) -> bool:
    """A sample is a page's lowest hashes, so two are compared as far as the full ones reach."""
    reach = min((one[-1] for one in (sample, other) if len(one) == WORD_SAMPLE), default="~")
    old = {word for word in sample if word <= reach}
    new = {word for word in other if word <= reach}
    return len(old & new) < max(len(old), len(new)) / 2


# -- Notices

NOTICE_BYTES = 500_000
SECRET_VARIABLE = "OIDOBOT_WEBHOOK_SECRET"


class Notice(NamedTuple):
    ok: bool
    text: str  # nothing from a site goes in it, so nothing can mention, link or format in a chat
    data: Json


def notify(ledger: Ledger, url: str, command: str, notice: Notice) -> None:
    """Send one notice, signed as Standard Webhooks. Its failure is reported and costs nothing."""
    try:
        key = signing_key()
    except ValueError:
        say(f"warning: the webhook was not sent: {SECRET_VARIABLE} is not `whsec_` and base64")
        return
    if key is None:
        say(f"warning: the webhook is unsigned, as {SECRET_VARIABLE} is not set")
    message = {
        "type": f"{command}.finished",
        "timestamp": stamp(ledger.clock.now()),
        "text": clean(f"oidobot {command}: {notice.text}").replace("`", ""),
        "data": {**notice.data, "ok": notice.ok, "truncated": False},
    }
    body = notice_body(message)
    headers = partial(notice_headers, f"msg_{os.urandom(12).hex()}", body, key, ledger.clock)
    gate = Gate(ledger.policy, ledger, "webhook")
    try:
        gate.follow(url, RequestOptions(Purpose.TYPED, notice=body, notice_headers=headers))
    except (PageError, StopSource) as error:
        say(f"warning: the webhook to {host_of(url)} failed: {error}")


def notice_body(message: Json) -> bytes:
    """The message, with its longest lists and texts cut until it fits."""
    length = SITEMAP_URLS
    while len(body := to_json(message).encode(errors="replace")) > NOTICE_BYTES and length > 1:
        message = message | {"data": shortened(message["data"], length) | {"truncated": True}}
        length = length * 2 // 3
    return body


def shortened(value: Any, length: int) -> Any:
    if isinstance(value, dict):
        return map_values(lambda item: shortened(item, length), value)
    if isinstance(value, list | tuple):
        return [shortened(item, length) for item in value[:length]]
    return value[: max(length, LINK_LENGTH)] if isinstance(value, str) else value


def signing_key() -> bytes | None:
    secret = os.environ.get(SECRET_VARIABLE, "").strip()
    if not secret:
        return None
    encoded = secret.removeprefix("whsec_").rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def notice_headers(notice_id: str, body: bytes, key: bytes | None, clock: Clock) -> Headers:
    now = int(clock.now())
    headers = {
        "Content-Type": "application/json",
        "webhook-id": notice_id,
        "webhook-timestamp": str(now),
    }
    if key is not None:
        signature = hmac.digest(key, f"{notice_id}.{now}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return headers


# == Command line

# -- What every command shares


@dataclass
class Job:
    """A command's locked store, and the notice that is sent when it has ended."""

    store: Store
    notice: Notice | None = None


def explain(error: BaseException) -> str:
    """Why a command could not go on, and what to do."""
    if isinstance(error, CommandError | PageError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "stopped. What was read is kept, and the next run goes on from there."
    if isinstance(error, OSError):
        return (
            f"cannot use {error.filename or 'the state folder'}: {error.strerror}. Free some "
            "disk space or mend the permissions, and run again: the old feed is still whole."
        )
    return f"unexpected {type(error).__name__}: {error}. Please report it."


def failure_notice(error: Exception) -> Notice:
    cause = clean(explain(error))
    is_local = isinstance(error, CommandError | OSError)  # other causes may quote a site
    text = f"could not go on. {cause}" if is_local else "failed. Its output says why."
    return Notice(ok=False, text=text, data={"error": cause})


class Call:
    """One command's arguments, and the files that they name."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.clock = Clock()
        local = Path("sources.json")
        usual = local if local.exists() else shipped_settings()
        self.config = Path(args.config or usual).resolve()
        home = Path.cwd() if self.config.name == INSTALLED_SETTINGS else self.config.parent
        self.state = Path(args.state or home / "state").resolve()
        self.out = Path(args.out or home / "public").resolve()

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config)

    def source(self, source_id: str) -> Source:
        one_of(self.settings.sources)(source_id, "--source")
        return self.settings.sources[source_id]

    def today(self) -> str:
        return str(self.args.today or self.clock.day(self.settings.policy.zone))

    def read_only_store(self) -> Store:
        """The store as it lies, with no lock, for commands that change nothing."""
        return Store(self.state, self.settings, self.clock, is_read_only=True)

    def check_bind(self) -> None:
        bind = self.settings.policy.bind
        if bind and not has_address(bind):
            raise BadUsage(
                f"`bind` in {self.config} is {bind}, which this machine does not have, so nothing "
                "was requested. To run a bot of your own, start with `init NAME CONTACT`."
            )

    @contextmanager
    def job(self, requests: bool = True) -> Iterator[Job]:
        """Hold the store. Results are printed afterwards, as their reader may take its time."""
        webhook = self.settings.webhook
        if self.args.webhook:
            webhook = URL(self.args.webhook, "--webhook")
        if requests:
            self.check_bind()
        job = None
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.state))
                job = Job(Store(self.state, self.settings, self.clock))
                prepare_folder(job.store)
                yield job
            except BadUsage:
                raise
            except Exception as error:
                self.tell(webhook, failure_notice(error), job)
                raise
            self.tell(webhook, job.notice, job)

    def tell(self, webhook: str | None, notice: Notice | None, job: Job | None) -> None:
        """Send a notice, on a ledger and a clock of its own: the job's may be what failed."""
        if webhook and notice:
            checkpoint = job.store.ledger.checkpoint() if job else Checkpoint()
            clock = copy.copy(self.clock)
            clock.stopping = threading.Event()
            ledger = Ledger(
                self.state / "log", checkpoint, self.settings.policy, clock, must_log=False
            )
            notify(ledger, webhook, self.args.command, notice)

    def show(self, report: Json, lines: Iterable[str]) -> None:
        """Print a result, as JSON or in words."""
        finish_saying()
        if getattr(self.args, "json", False):
            is_utf8 = str(sys.stdout.encoding).lower() == "utf-8"
            print(json.dumps(report, indent=1, ensure_ascii=not is_utf8))
        else:
            print("\n".join(UNPRINTABLE.sub("", line).rstrip() for line in lines))


def columns(keys: str, items: Sequence[Json]) -> list[str]:
    """A table with a column for each key."""
    header = keys.split()
    rows = [header]
    for item in items:
        rows.append([cell(item[key]) for key in header])
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]


def cell(value: Any) -> str:
    if value in (None, "", ()):
        return "-"
    return clean(", ".join(value) if isinstance(value, tuple) else str(value))


def status_lines(review: Review) -> Iterator[str]:
    """The table of sources, what there is to say of them, then the problems."""
    table = [row._asdict() | {"requests": f"{row.requests}/{row.cap}"} for row in review.rows]
    yield from columns("id state requests events dropped last_ok", table)
    told = {problem.detail for problem in review.problems}
    notes = [
        row for row in review.rows if row.detail not in ("", *told) and row.state != "disabled"
    ]
    if notes:
        yield ""
    for detail, sharing in grouped(notes, attrgetter("detail")).items():
        yield f"{', '.join(row.id for row in sharing)}: {detail}"
    yield ""
    yield f"{len(review.problems)} problem(s):" if review.problems else "No problems."
    for problem in review.problems:
        yield f"- {problem.line}"
    if review.feed.unused_edits:
        yield ""
        yield "Edits to look at:"
    for position, cause in review.feed.unused_edits.items():
        yield f"- edits[{position}]: {cause}."


NO_MARKUP = "No event was found. The bot reads schema.org Event markup with a name and a startDate."


def event_lines(events: Sequence[Json]) -> list[str]:
    """A table of rows, without the columns that none of them fills."""
    keys = "date time end_date printed name venue city artists pulep status dropped rule".split()
    filled_keys = [key for key in keys if any(event[key] for event in events)]
    return columns(" ".join(filled_keys), events) if events else []


# -- The daily job


def command_run(call: Call) -> int:
    """read the sources, then write the feed (the default)"""
    named = named_sources(call)
    if call.args.page:
        return run_one_page(call, named)
    with call.job(requests=not call.args.offline) as job:
        if named and not call.args.offline:
            run_passes(job.store, named, again=True)
        elif not call.args.offline:
            run_daily_pass(job.store)
        result = write_feed(call, job)
    show_feed(call, result)
    failed = {row.id for row in result.rows if row.state in BAD_STATES}
    chosen = {source.id for source in named or call.settings.enabled}
    return int(job.store.is_clock_behind() or bool(failed & chosen))


def run_one_page(call: Call, named: Sequence[Source]) -> int:
    url = URL(call.args.page, "--page")
    if len(named) != 1 or call.args.offline:
        raise BadUsage("--page needs one --source ID, and does not go with --offline")
    with call.job() as job:
        is_read = read_one_page(named[0], url, job.store)
        result = write_feed(call, job)
        if not is_read:
            job.notice = run_notice(result)._replace(ok=False, text=f"{url} was not read.")
    show_feed(call, result)
    return 0 if is_read else 1


def write_feed(call: Call, job: Job) -> Review:
    result = update_feed(job.store)
    publish(job.store, result, call.out)
    call.clock.stop_if_asked()
    job.notice = run_notice(result)
    return result


def show_feed(call: Call, result: Review) -> None:
    summary = f"{len(result.feed.events)} event(s) in {call.out / 'events.json'}"
    call.show(result.status(), [summary, "", *status_lines(result)])


def named_sources(call: Call) -> list[Source]:
    sources = [call.source(source_id) for source_id in unique(call.args.source)]
    for source in sources:
        if not source.enabled:
            raise BadUsage(f"{source.id} is disabled: set `enabled` to true in {call.config}")
    return sources


def run_daily_pass(store: Store) -> None:
    run_passes(store, sources_due(store, store.settings.enabled), again=False)
    if not store.clock.stopping.is_set():
        store.state = replace(store.state, last_run=store.clock.now())


def current_review(store: Store) -> Review:
    """Bring the store up to the day and the settings, and review it."""
    store.expire()
    for source in store.settings.enabled:
        for warning in refresh(PageReader(source, store)):
            if not store.is_read_only:
                warn(source, warning)
    return review(store)


def update_feed(store: Store) -> Review:
    """The one place that saves what the feed has to remember."""
    try:
        result = current_review(store)
        store.state = replace(store.state, memory=result.feed.memory, reports=result.reports)
    finally:
        store.save(store.state)
    return result


def run_notice(result: Review) -> Notice:
    events = len(result.feed.events)
    headlines = "; ".join(problem.headline for problem in result.problems)
    text = f"all is well, {events} event(s)."
    if result.problems:
        text = f"{len(result.problems)} problem(s): {headlines}. Run status for the mend."
    return Notice(not result.problems, text, {"events": events, **result.status()})


# -- The operator's commands


def command_init(call: Call) -> int:
    """write settings with the shipped sources and your own bot name"""
    file = call.args.config or Path("sources.json")
    identity = own_identity(clean(call.args.name), clean(call.args.contact))
    if os.path.lexists(file):
        raise BadUsage(f"{file} exists, and is never overwritten: name another with --config")
    settings = json.loads(shipped_settings().read_bytes())
    settings["identity"] = identity
    for key in ("bind", "webhook", "watch"):
        settings.pop(key, None)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, to_json(settings, indent=2).encode() + b"\n", 0o644)
    print(f"Wrote {file}. Sites will see: {identity['agents']['bot']}")
    return 0


def own_identity(name: str, contact: str) -> Json:
    token = re.sub(r"[^A-Za-z0-9_-]", "", unicodedata.normalize("NFKD", name))
    if not token[:1].isalpha() or "oidoenvivo" in "".join(terms(token)):
        raise BadUsage(f"NAME must be a bot name of your own, such as MiAgendaBot, not {name!r}")
    if not CONTACT.fullmatch(contact):
        raise BadUsage(f"CONTACT must be an e-mail or web address in plain ASCII, not {contact!r}")
    version, _ = __version__.rsplit(".", 1)
    comment = contact if "@" in contact else f"+{contact}"
    agents = {}
    for role in ROLES:
        robots_name = token if role == "bot" else f"{token}-{role.title()}"
        agents[role] = f"{robots_name}/{version} ({comment})"
    return {"name": name, "contact": contact, "schedule": Identity().schedule, "agents": agents}


def command_extract(call: Call) -> int:
    """show what an extractor makes of a saved page, with no request"""
    args = call.args
    url = URL(args.url, "--url")
    if len(args.source) + bool(args.using) != 1 or args.using == "cards":
        raise BadUsage("extract needs one --source ID or --using NAME, and `cards` needs a source")
    if args.using:
        using = one_of(EXTRACTORS)(args.using, "--using")
        source = plain_source(url, using, call.settings.exclude)
    else:
        source = call.source(args.source[0])
    page = saved_page(call, url, source)
    if args.body:
        print(UNPRINTABLE.sub("", page.text) if sys.stdout.isatty() else page.text)
        return 0
    report = preview(page, call.settings, call.today())
    call.show(report, extract_lines(report, page))
    return 0


def saved_page(call: Call, url: str, source: Source) -> Page:
    """The page in FILE, or else the stored copy of `url`."""
    if call.args.file:
        is_start = bool(source.id) and url in source.start_urls(call.today())
        cached = CachedPage(url, is_start, route=[url], downloaded=call.today())
        body = read_saved_page(call.args.file)
    else:
        source_ids = [source.id] if source.id else call.settings.sources
        cached, body = stored_copy(call.read_only_store(), source_ids, url)
        cached = replace(cached, downloaded=call.args.today or cached.downloaded)
    return open_cached(cached, body, source, call.settings.policy.zone)


def extract_lines(report: Json, page: Page) -> Iterator[str]:
    counts = report["matches"]
    if counts:
        yield "Matches: " + ", ".join(f"{key} {count}" for key, count in counts.items())
    yield from event_lines(report["events"])
    if not report["events"] and counts.get("card") == 0:
        yield "The `card` selector matches nothing. `suggest` proposes others for this page."
    elif not report["events"]:
        yield NO_MARKUP if page.source.extract == "schema" else "No event was found."
    for url in report["follow"]:
        yield f"follow: {url}"
    for warning in report["warnings"]:
        yield f"warning: {warning}"


def command_suggest(call: Call) -> int:
    """propose a source for a saved listing, with no request"""
    url = URL(call.args.url, "--url")
    page = replace(saved_page(call, url, plain_source(url)), is_listing=True)
    example = Example(call.args.name or "", call.args.date or "")
    source = suggest(page, example, call.settings)
    if not source:
        call.show({"source": None, "events": []}, no_agenda_lines(page, example))
        return 1
    proposed = read_sources([source], call.settings.exclude)[source["id"]]
    events = preview(replace(page, source=proposed), call.settings, call.today())["events"]
    lines = [*to_json(source, indent=2).splitlines(), "", *event_lines(events)]
    call.show({"source": source, "events": events}, lines)
    return 0


def no_agenda_lines(page: Page, example: Example) -> Iterator[str]:
    if any(example):
        yield "No agenda with that show was found. Give its name and day as the page has them."
    else:
        yield "No agenda was found: no markup, calendar or repeated card gives coming shows."
        yield "If the page lists some, name one with --name and --date."
    for url in page.links(page.root, CALENDAR_LINKS)[:1]:
        yield f"It links to a calendar, which may serve as a source: {url}"


def command_why(call: Call) -> int:
    """say why a show is in the feed or not, and where each fact came from"""
    text = " ".join(call.args.text).strip()
    store = call.read_only_store()
    result = current_review(store)
    events = stored_events(store, result.feed)
    matches = [explain_event(one) for one in events if fits(text, one, result.feed.memory)]
    if matches:
        call.show({"matches": matches}, list(chain(*map(why_lines, matches)))[1:])
        return 0
    ailing = [row for row in result.rows if row.state != "ok"]
    lines = [f"Nothing that is stored fits {clean(text)!r}."]
    lines += [f"{row.id} is {row.state}: {row.detail}" for row in ailing]
    call.show({"matches": [], "sources": [row._asdict() for row in ailing]}, lines)
    return 1


def why_lines(match: Json) -> Iterator[str]:
    yield ""
    yield match["name"]
    if match["dropped"]:
        yield f"  left out  {match['dropped']} ({match['rule']})"
    else:
        yield f"  id        {match['event']}"
    facts = {fact: cell(match[fact]) for fact in match["origins"] if fact != "name"}
    width = min(60, max(map(len, facts.values()), default=0))
    for fact, value in facts.items():
        yield f"  {fact:8}  {value:{width}}  from {match['origins'][fact]}"
    for entry in match["entries"]:
        yield f"  {entry['source']:8}  {entry['url'] or ''}"
        confirmed = f", confirmed {entry['confirmed']}" if entry["confirmed"] else ""
        yield f"{'':12}{entry['name']!r}, dated {entry['printed']!r}{confirmed}"


def command_status(call: Call) -> int:
    """check the settings, and show how each source is doing and what the problems are"""
    result = current_review(call.read_only_store())
    call.show(result.status(), [f"{call.config} is valid.", "", *status_lines(result)])
    return int(call.args.check and bool(result.problems))


def command_log(call: Call) -> int:
    """list every request made to a host and those below it, or for a source"""
    name = call.args.host
    source_id = name if name in call.settings.sources else None
    host = "" if source_id else HOST(name, "HOST").removeprefix("www.")
    files = log_files(call.state / "log")
    first_day = files[0].stem if files else None
    with suppress(CommandError):  # a complaint is answered even if state.json is damaged
        first_day = call.read_only_store().log_from()
    if not first_day:
        raise CommandError(f"{call.state} has no request log, so it cannot say what was asked")
    last_day = max([call.clock.day(call.settings.policy.zone), *(file.stem for file in files)])
    covers = f"The log covers {first_day} to {last_day}."
    day = call.args.date
    if day and not first_day <= day <= last_day:
        raise CommandError(f"what was asked on {day} is not known. {covers}")

    def is_wanted(entry: LogEntry) -> bool:
        is_to_host = bool(host) and (host in entry.server or is_under(entry.url, [host]))
        return is_to_host or entry.source == name

    requests = logged_requests([file for file in files if day in (None, file.stem)], is_wanted)
    lines = columns("time role status bytes url fault", requests)
    if not requests:
        lines = [f"It has no request for {source_id or host}" + (f" on {day}." if day else ".")]
    call.show({"requests": requests, "from": first_day, "to": last_day}, [covers, *lines])
    return 0


def logged_requests(files: Iterable[Path], is_wanted: Callable[[LogEntry], bool]) -> list[Json]:
    """Each request that is wanted, with its reply where one was logged."""
    requests = []
    unanswered: dict[str, Json] = {}
    for entry in chain(*map(read_log, files)):
        if entry.role and is_wanted(entry):
            unanswered[entry.url] = {
                "time": stamp(entry.moment),
                "role": entry.role,
                "source": entry.source,
                "url": entry.url,
                "status": None,
                "bytes": None,
                "fault": "no reply was logged",
            }
            requests.append(unanswered[entry.url])
        elif entry.status is not None and entry.url in unanswered:
            request = unanswered.pop(entry.url)
            request.update(status=entry.status or None, bytes=entry.size, fault=entry.fault or None)
    return requests


def command_systemd(call: Call) -> int:
    """write systemd services and timers for this installation"""
    units = systemd_units(call.settings, call.config, call.state, call.out)
    call.args.dir.mkdir(parents=True, exist_ok=True)
    for name, text in units.items():
        write_file(call.args.dir / name, text.encode(), 0o644)
        print(call.args.dir / name)
    say(f"They run as the user oidobot, who must own {call.state} and {call.out}.")
    return 0


# -- The site tools' commands

SHOWN_ELEMENTS = 25  # for one piece of advice
Tool = Callable[[Gate, str, Settings], Json]


def run_tool(call: Call, role: str, tool: Tool, lines: Callable[[Json], Iterable[str]]) -> int:
    """Run a site tool on the typed address. `lines` puts its report into words."""
    url = URL(call.args.url, "URL")
    with call.job() as job:
        job.store.expire()
        job.store.save(job.store.state)
        gate = Gate(call.settings.policy, job.store.ledger, role)
        try:
            report = tool(gate, url, call.settings)
        except (PageError, StopSource) as error:
            raise PageError(f"{url}: {error}") from None
        errors = report.get("errors", [])
        text = f"{url} was read, with {len(errors)} error(s)." if errors else f"{url} was read."
        job.notice = Notice(not errors, text, report)
    call.show(report, lines(report))
    for warning in report["warnings"]:
        say(f"warning: {warning}")
    for fault in errors:
        say(f"error: {fault}")
    return 1 if errors else 0


def command_read(call: Call) -> int:
    """read one page: title, description, site check, accessibility and events"""
    typed = chain(*(rules.split(",") for rules in call.args.fail_on))
    fatal = unique(one_of(RULES)(rule.strip(), "--fail-on") for rule in typed)

    def read_and_judge(gate: Gate, url: str, settings: Settings) -> Json:
        report = read_page(gate, url, settings)
        broken = {finding["rule"] for finding in report["findings"]}
        return report | {"errors": [f"it fails on {rule}" for rule in fatal if rule in broken]}

    return run_tool(call, "reader", read_and_judge, read_lines)


def read_lines(page: Json) -> Iterator[str]:
    yield f"{page['url']}: HTTP {page['status']}, {page['bytes']:,} bytes, {page['seconds']} s"
    yield f"Title: {page['title'] or '(none)'}"
    yield f"Description: {page['description'] or '(none)'}"
    yield ""
    yield from finding_lines(page["findings"]) or ["No findings.", ""]
    yield UNDECIDED
    yield ""
    yield from event_lines(page["events"]) or [NO_MARKUP]


def finding_lines(findings: Sequence[Json]) -> list[str]:
    """By rule, the gravest first, with each piece of advice once."""
    lines = []
    by_rule = grouped(findings, itemgetter("rule"))
    for rule in sorted(by_rule, key=RULES.index):
        lines.append(f"{rule} ({len(by_rule[rule])})")
        for message, alike in grouped(by_rule[rule], itemgetter("message")).items():
            lines.append(f"  {message}")
            lines += element_lines(alike)
        lines.append("")
    return lines


def element_lines(findings: Sequence[Json]) -> Iterator[str]:
    """Where some findings are, unless they are about the whole page."""
    places = [one for one in findings if one["element"] and one["element"][:5].lower() != "<html"]
    for place in places[:SHOWN_ELEMENTS]:
        yield f"    line {place['line']}: {place['element']}"
    if len(places) > SHOWN_ELEMENTS:
        yield f"    and {len(places) - SHOWN_ELEMENTS} more, which --json lists"


def command_links(call: Call) -> int:
    """hold a page's internal links against the site's sitemaps"""
    return run_tool(call, "reader", check_links, links_lines)


def links_lines(report: Json) -> Iterator[str]:
    if not report["sitemap"]:
        yield "No sitemap with pages was read, so there is nothing to hold the links against."
        return
    yield f"The sitemaps list {len(report['sitemap']):,} URL(s)."
    if report["unchecked"]:
        yield from list_lines(
            "Links that may be in a sitemap that was not read:", report["unchecked"]
        )
    else:
        yield from list_lines("Links that they lack:", report["not_in_sitemap"])
    yield from list_lines("Related, not linked:", report["suggestions"])


def list_lines(heading: str, items: Sequence[str]) -> Iterator[str]:
    yield ""
    yield heading
    for item in items or ["(none)"]:
        yield f"  {item}"


def command_llms(call: Call) -> int:
    """print an llms.txt for a site"""
    return run_tool(call, "check", write_llms, lambda report: report["text"].split("\n"))


def command_watch(call: Call) -> int:
    """read the `watch` pages that are due, and report what changed"""
    settings = call.settings
    if settings.watch and settings.retention_days < WATCH_DAYS:
        say(f"warning: `retention_days` is under {WATCH_DAYS}, so there will be nothing to compare")
    with call.job(requests=bool(settings.watch)) as job:
        pages = [watch_page(job.store, url) for url in settings.watch]
        job.store.expire()
        job.store.save(job.store.state)
        if any(page["due"] for page in pages):
            job.notice = watch_notice(pages)
    call.show({"pages": pages}, list(chain(*map(watch_lines, pages))) or ["`watch` lists no page."])
    return int(any(page["error"] for page in pages))


def watch_notice(pages: Sequence[Json]) -> Notice:
    due = [page for page in pages if page["due"]]
    labels = {
        "changes": "changed",
        "noindex": "noindex",
        "expired": "not compared",
        "error": "failed",
    }
    counts = {label: sum(bool(page[key]) for page in due) for key, label in labels.items()}
    news = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
    return Notice(
        not counts["failed"],
        f"{len(due)} page(s) visited: {news or 'no change'}.",
        {"pages": pages},
    )


def watch_lines(page: Json) -> Iterator[str]:
    if page["error"]:
        news = f"failed: {page['error']}"
    elif not page["due"]:
        news = "not due"
    elif page["expired"]:
        news = "nothing to compare with, as its last summary was older than `retention_days`"
    elif page["first"]:
        news = "first visit, so nothing to compare with"
    else:
        news = "changed" if page["changes"] else "no change"
    yield f"{page['url']}: {news}"
    if page["noindex"]:
        yield "  It asks search engines not to list it (noindex)."
    for change in page["changes"]:
        old = change["old"]
        new = change["new"]
        if change["field"] == "findings":
            yield from (f"  no longer: {finding}" for finding in old if finding not in new)
            yield from (f"  now: {finding}" for finding in new if finding not in old)
        else:
            yield f"  {change['field']}: {to_json(old)} -> {to_json(new)}"


# -- Arguments


class Command(NamedTuple):
    function: Callable[[Call], int]
    arguments: str


def typed_day(text: str) -> str:
    with suppress(ValueError):
        if read_day(text):
            return text
    raise argparse.ArgumentTypeError(f"write a real day, as in 2027-03-05, not {text!r}")


ARGUMENTS: dict[str, Json] = {
    "--config": {"type": Path, "metavar": "FILE", "help": "./sources.json, else the shipped one"},
    "--state": {"type": Path, "metavar": "DIR", "help": "state/ beside the settings"},
    "--out": {"type": Path, "metavar": "DIR", "help": "public/ beside the settings"},
    "--json": {"action": "store_true", "help": "print one JSON object"},
    "--webhook": {"metavar": "URL", "help": "send a notice there when the job has ended"},
    "--source": {"action": "append", "default": [], "metavar": "ID", "help": "only this source"},
    "--offline": {"action": "store_true", "help": "rebuild from stored pages, with no request"},
    "--page": {"metavar": "URL", "help": "only this event page of that source, now"},
    "--fail-on": {
        "action": "append",
        "default": [],
        "metavar": "RULE",
        "help": "exit 1 on this rule",
    },
    "--check": {"action": "store_true", "help": "exit 1 if there is a problem"},
    "--url": {"required": True, "help": "the address of the page"},
    "--using": {"metavar": "NAME", "help": f"or this extractor: {', '.join(EXTRACTORS)}"},
    "--today": {"type": typed_day, "metavar": "DATE", "help": "the day that it was saved"},
    "--date": {"type": typed_day, "metavar": "DATE", "help": "that day, as in 2027-03-05"},
    "--name": {"metavar": "TEXT", "help": "the name of one show that the page lists"},
    "--body": {"action": "store_true", "help": "print the page itself"},
    "file": {"type": Path, "nargs": "?", "metavar": "FILE", "help": "else the stored copy"},
    "dir": {"type": Path, "metavar": "DIR", "help": "such as /etc/systemd/system"},
    "name": {"metavar": "NAME", "help": "your bot's name, as robots.txt would name it"},
    "contact": {"metavar": "CONTACT", "help": "an e-mail or web address for site owners"},
    "host": {"metavar": "HOST", "help": "a host name or a source's id"},
    "text": {"nargs": "+", "metavar": "TEXT", "help": "an event's id, a URL or words of a name"},
    "url": {"metavar": "URL"},
}
COMMANDS = {
    "run": Command(command_run, "--source --page --offline --webhook"),
    "init": Command(command_init, "name contact"),
    "extract": Command(command_extract, "file --url --source --using --today --body --json"),
    "suggest": Command(command_suggest, "file --url --name --date --today --json"),
    "why": Command(command_why, "text --json"),
    "status": Command(command_status, "--check --json"),
    "log": Command(command_log, "host --date --json"),
    "systemd": Command(command_systemd, "dir"),
    "read": Command(command_read, "url --fail-on --json --webhook"),
    "links": Command(command_links, "url --json --webhook"),
    "llms": Command(command_llms, "url --webhook"),
    "watch": Command(command_watch, "--json --webhook"),
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "oidobot",
        description="A polite crawler of concert agendas.",
        epilog="Exit status: 0 fine, 1 a source or job failed, 2 bad usage or settings.",
    )
    parser.add_argument("--version", action="version", version=f"oidobot {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.function.__doc__
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        for argument in [*command.arguments.split(), "--config", "--state", "--out"]:
            subparser.add_argument(argument, **ARGUMENTS[argument])
    return parser


def takes_value(word: str) -> bool:
    is_option = word.startswith("--") and word in ARGUMENTS
    return is_option and ARGUMENTS[word].get("action") != "store_true"


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """The command may stand after the options, or be left out."""
    parser = make_parser()
    for position, (before, word) in enumerate(pairwise(["", *argv])):
        if word in ("-h", "--help", "--version"):
            return parser.parse_args([word])
        if word.startswith("-") or takes_value(before):
            continue
        if word not in COMMANDS:
            parser.error(f"unknown command {word!r}; {nearest(word, COMMANDS)}")
        return parser.parse_args([word, *argv[:position], *argv[position + 1 :]])
    return parser.parse_args(["run", *argv])


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = parse_arguments(sys.argv[1:] if argv is None else argv)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = COMMANDS[args.command].function(Call(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        say(f"oidobot: {explain(error)}")
        return 2 if isinstance(error, BadUsage) else 1
    finally:
        finish_saying()


if __name__ == "__main__":
    sys.exit(main())
