"""oidobot reads public concert agendas once a day and writes them out as one static feed.

Part I is all that a site ever sees of it. Part II opens no connection itself.

    Part I                  Part II
    1 This summary           8 Records              13 Settings
    2 Roles and limits       9 Documents            14 The store and the daily pass
    3 Addresses             10 Spanish              15 Outputs
    4 The one request       11 Extract functions    16 Site tools
    5 robots.txt            12 Merging              17 Command line
    6 The ledger
    7 The gate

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
 8. It comes once a day.                                                run (in Part II)
 9. robots.txt first; both the bot's group and `*` must allow a page.   Gate.check, read_robots
10. Without a clear answer for robots.txt, the site is left alone.      Gate.rules
11. A daily cap per source; each request is logged before it is sent.   Gate.attempt
12. A 401 or 403 stops the source for the rest of the day.              Gate.ask, Gate.attempt
13. Requests are conditional and accept gzip.                           Gate.headers
14. It keeps to the source's hosts, out of sign-in, shops and queues.   Gate.check, is_private

Afterwards
15. What was read is deleted `retention_days` after it was confirmed.   Store.expire (in Part II)

Part II also keeps two halves: the lock that extends 3 across processes is in `open_store`, and
`Pass.run` deletes the stored pages that 9 newly forbids.
"""

from __future__ import annotations

import argparse
import base64
import codecs
import difflib
import fcntl
import gzip
import hashlib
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
import threading
import time
import unicodedata
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, timezone
from email.message import Message
from email.utils import parsedate_to_datetime
from functools import cache, cached_property, lru_cache
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import chain, combinations, islice, pairwise, product, zip_longest
from pathlib import Path
from string import Template
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit, urlunsplit
from zoneinfo import ZoneInfo

from lxml import etree
from protego import Protego

__all__ = ["main"]
__version__ = "0.3.0"

# ==================================================================================================
# PART I. WHAT A SITE SEES
# ==================================================================================================

# == 2. Roles and limits ===========================================================================

MIN_REST = 1  # seconds from the end of a reply to the next request
BUSY_REST = 10  # after a 429 or 503 that does not say how long
LONG_WAIT = 600  # a longer rest is not sat out: the job ends, and the rest is saved
TRIES = 3
REDIRECTS = 3
SOURCE_SECONDS = 2 * 3600
PAGE_BYTES = 10_000_000
SITEMAP_BYTES = 50_000_000
ROBOTS_BYTES = 500 * 1024
SITEMAP_FILES = 10  # for one `links` or `llms` job
LLMS_PAGES = 8
WATCH_DAYS = 30

Json = dict[str, Any]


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


class Failure(Exception):
    """One page could not be had. `status` is set where the server refused it in a whole reply."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Forbidden(Failure):
    """robots.txt or `never` forbids the page."""


class Halt(Exception):
    """Nothing more may be requested in this job. `answered` is the URL whose reply caused it."""

    def __init__(self, state: str, message: str, answered: str = "") -> None:
        super().__init__(message)
        self.state, self.answered = state, answered


class Clock:
    """The time of day, read once and counted on from there, so that no reset shortens a rest."""

    def __init__(self) -> None:
        self.origin = time.time() - time.monotonic()
        self.stopping = threading.Event()

    def now(self) -> float:
        return self.origin + time.monotonic()

    def sleep(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise KeyboardInterrupt


def stamp(moment: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat("T", precision).replace("+00:00", "Z")


def digest(data: str | bytes) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:24]


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# == 3. Addresses ==================================================================================

PORTS = {"http": 80, "https": 443}
PRIVATE_AREAS = words("""
    login log-in signin sign-in signup sign-up logout register registro registrarse ingresar auth
    oauth iniciar-sesion inicio-sesion account accounts my-account myaccount cuenta mi-cuenta
    cart carrito basket checkout buy comprar compra finalizar-compra pago pagar payment
    wp-admin wp-login queue queue-it waitingroom waiting-room sala-de-espera captcha challenge
    cdn-cgi""")


def normalise(url: str, base: str = "") -> str:
    """The one spelling of an http(s) URL that is checked, logged and sent."""
    try:
        parts = urlsplit(urljoin(base, url.strip()))
        if parts.scheme not in PORTS or "@" in parts.netloc or "%" in parts.netloc:
            raise ValueError("only http(s) addresses without credentials are used")
        host = (parts.hostname or "").encode("idna").decode().rstrip(".")
        if ":" in host:
            host = f"[{IPv6Address(host)}]"
        elif not re.fullmatch(r"[\w-]+(\.[\w-]+)*", host) or parts.port == 0:
            raise ValueError("it has no valid host name and port")
        port = "" if parts.port in (None, PORTS[parts.scheme]) else f":{parts.port}"
        path, query = without_dots(escape(parts.path)), escape(parts.query)
    except ValueError as error:
        raise Failure(f"bad address {url[:200]!r}: {error}") from None
    return urlunsplit((parts.scheme, host + port, path, query, ""))


def escape(text: str) -> str:
    """Percent-encode what needs it, and decode what does not, so that `%2e` hides no dot."""

    def respell(found: re.Match[str]) -> str:
        if not found[1]:
            return "%25"
        decoded = unquote(found[0])
        return decoded if re.fullmatch(r"[\w.~-]", decoded) else found[0]

    quoted = quote(text, safe="%/:?@!$&'(),;=[]*+", errors="surrogateescape")
    return re.sub(r"%([0-9A-Fa-f]{2})?", respell, quoted)


def without_dots(path: str) -> str:
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if path.endswith(("/.", "/..")) else kept)


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def spelling(url: str) -> str:
    """What two addresses of one page have in common, whatever their scheme, port or `www.`."""
    parts = urlsplit(url)
    query = f"?{parts.query}" if parts.query else ""
    return host_of(url).removeprefix("www.") + unquote(parts.path + query)


def is_under(url: str, places: Iterable[str]) -> bool:
    """Whether `url` is in one of `places`: hosts, with those below them, or URL prefixes."""
    return any(
        spelling(url).startswith(spelling(place))
        if "/" in place
        else f".{host_of(url)}".endswith(f".{place}") or place == f"www.{host_of(url)}"
        for place in places
    )


def is_private(url: str) -> bool:
    """Whether `url` belongs to a sign-in, a purchase, a queue or a challenge."""
    parts = urlsplit(url)
    path = unquote(parts.path).lower().replace("_", "-").replace("ó", "o")
    segments = [re.split(r"[.;]", segment)[0] for segment in re.split(r"[/\\]", path)]
    buys = re.search(r"add[-_]to[-_]cart", unquote(parts.query), re.IGNORECASE)
    return bool(buys) or not PRIVATE_AREAS.isdisjoint(segments + host_of(url).split(".")[:-1])


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip.ipv4_mapped:
            return is_public(str(ip.ipv4_mapped))
        tunnel_or_example = ip in IPv6Network("2002::/16") or ip in IPv6Network("3fff::/20")
        if tunnel_or_example or ip not in IPv6Network("2000::/3"):
            return False
    return ip.is_global and not ip.is_multicast and ip not in IPv4Network("192.0.0.0/24")


def resolve(host: str, policy: Policy) -> list[str]:
    """Look a host up once. A single internal answer refuses them all."""
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError) as error:
        raise Failure(f"cannot look up {host}: {error}") from None
    addresses = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
    for address in addresses:
        excepted = any(ip_address(address) in network for network in policy.allow_networks)
        if not (excepted or is_public(address)):
            raise Failure(f"{host} is at an internal address, {address}")
    return addresses


# == 4. The one request ============================================================================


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


class Wire(io.RawIOBase):
    """A socket's incoming bytes, with one deadline for them all, however slowly they drip."""

    def __init__(self, connection: socket.socket, time_left: Callable[[], float]) -> None:
        self.connection, self.time_left, self.ended = connection, time_left, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.connection.settimeout(self.time_left())
        count = self.connection.recv_into(buffer)
        self.ended = count == 0
        return count

    def makefile(self, mode: str) -> io.BufferedReader[Wire]:
        return io.BufferedReader(self, 65536)


@cache
def tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def send(
    url: str, addresses: Sequence[str], headers: Json, notice: bytes, limit: int, policy: Policy
) -> Reply:
    """Make one request to a vetted address. Nothing else in this file connects to anything."""
    parts, began = urlsplit(url), time.monotonic()
    target = url.removeprefix(f"{parts.scheme}://{parts.netloc}")
    lines = [f"{'POST' if notice else 'GET'} {target} HTTP/1.1", f"Host: {parts.netloc}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    status, answered, body, raw, fault = 0, Message(), b"", bytearray(), ""

    def time_left() -> float:
        if (left := began + policy.timeout - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def connect(address: str, *others: str) -> socket.socket:
        peer = address, parts.port or PORTS[parts.scheme]
        source = (policy.bind, 0) if policy.bind else None
        try:
            return socket.create_connection(peer, time_left() / (2 if others else 1), source)
        except OSError:
            if not others:
                raise
            return connect(*others)

    try:
        with ExitStack() as stack:
            connection = stack.enter_context(connect(*addresses))
            connection.settimeout(time_left())
            if parts.scheme == "https":
                connection = tls().wrap_socket(connection, server_hostname=parts.hostname)
                stack.enter_context(connection)
            connection.sendall("\r\n".join([*lines, "", ""]).encode("latin-1") + notice)
            wire: Any = Wire(connection, time_left)
            response: Any = http.client.HTTPResponse(wire)
            while status < 200:  # 103 Early Hints and its like are not the answer
                response.headers = None
                response.begin()
                status, answered = response.status, response.headers
            if wire.ended or answered.get_payload():
                raise ValueError("its headers are cut short or malformed")
            while len(raw) <= limit and (chunk := response.read1(65536)):
                raw += chunk
            if len(raw) <= limit and response.length:
                raise http.client.IncompleteRead(b"")
        if status < 300:
            body = unpack(bytes(raw), limit, answered.get("Content-Encoding", ""))
    except TimeoutError:
        fault = f"timed out: no whole reply within {policy.timeout:g} s"
    except (http.client.IncompleteRead, EOFError):
        fault = "the reply was cut short"
    except (gzip.BadGzipFile, zlib.error) as error:
        fault = f"the reply is not valid gzip: {error}"
    except OSError as error:
        fault = f"the connection failed: {error}"
    except (http.client.HTTPException, ValueError) as error:
        fault = f"malformed reply: {str(error)[:100]!r}"
    return Reply(url, status, answered, body, len(raw), time.monotonic() - began, fault)


def unpack(data: bytes, limit: int, encoding: str = "") -> bytes:
    """Undo gzip, known by its bytes (a `.gz` file may be packed again), up to the limit."""
    is_packed = re.search("gzip|deflate|compress|br|zstd", encoding.lower())
    if is_packed and data and not data.startswith(b"\x1f\x8b"):
        raise ValueError(f"it is marked as {encoding}, and is not gzip")
    for _ in range(2):
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    return data[: limit + 1]


def has_address(address: str) -> bool:
    """Whether this machine can send from `address`. Nothing is sent."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((address, 0))
        return True
    return False


def retry_after(headers: Message, now: float) -> float:
    """The seconds that a busy server asks for. A date is measured on the server's own clock."""

    def moment(text: str) -> float | None:
        with suppress(ValueError, OverflowError):
            parsed = parsedate_to_datetime(text)
            return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        return None

    def seconds(text: str) -> float:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            return max(float(text), BUSY_REST if "." in text else 0)
        wait = (moment(text) or 0) - (moment(headers.get("Date", "")) or now)
        return wait if wait > 0 else BUSY_REST

    asked = [seconds(text.strip()) for text in headers.get_all("Retry-After", [""])]
    return min(max(asked), 1e10)  # three centuries: still a date that can be written


# == 5. robots.txt =================================================================================

ROBOTS_LINE = re.compile(
    r"(?:(?P<agent>user[- _]?agent)|(?P<rule>allow|dis+al+[oa]w|diasllow)"
    r"|(?P<pace>crawl[- ]delay|request[- ]rate)|(?P<sitemap>site-?maps?))"
    r"(?:\s*:|\s|$)(?P<value>.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Rules:
    groups: Sequence[Protego] = ()  # the bot's own and `*`, each handed over as if it were `*`
    delay: float = 0
    sitemaps: Sequence[str] = ()

    def allow(self, url: str) -> bool:
        return all(group.can_fetch(url=url, user_agent="*") for group in self.groups)


def robots_lines(data: bytes) -> Iterator[re.Match[str]]:
    """The known lines among the first ROBOTS_BYTES, however the file was saved."""
    whole, data = len(data) <= ROBOTS_BYTES, data[:ROBOTS_BYTES]
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    lines = re.split(rb"[\r\n]", data)
    for line in lines if whole else lines[:-1]:
        line = line.lstrip(codecs.BOM_UTF8).split(b"#")[0]
        try:
            text = line.decode()
        except UnicodeDecodeError:
            text = line.decode("cp1252", "replace")
        if found := ROBOTS_LINE.match(" ".join(text.split())):
            yield found


def read_robots(data: bytes, name: str) -> Rules:
    """Pick the groups of `name` and `*` by exact name. protego only matches their paths."""
    groups: dict[str, list[str]] = {name.lower(): [], "*": []}
    current: set[str] = set()
    naming, delay, sitemaps = False, 0.0, []
    for line in robots_lines(data):
        value = line["value"].strip()
        if line["sitemap"]:
            sitemaps.append(value)
            continue
        if line["agent"]:
            product_name = value.lower().split("/")[0].strip()
            names = [product_name, *re.split(r"[,;] ?", product_name), product_name.split(" ")[0]]
            named = groups.keys() & {one if one == "*" else one.strip("*") for one in names}
            current = (current if naming else set()) | named
        elif line["rule"]:
            for group in current:
                groups[group].append(f"{line['rule']}: {value}")
        elif current:
            delay = max(delay, robots_delay(value))
        naming = bool(line["agent"])
    parsed = [Protego.parse("\n".join(["User-agent: *", *rules])) for rules in groups.values()]
    return Rules(parsed, delay, sitemaps)


def robots_delay(value: str) -> float:
    """The seconds between requests in a `Crawl-delay: 2.5` or a `Request-rate: 1/10m`."""
    found = re.match(r"(?:([1-9][0-9]{0,8}) ?/ ?)?([0-9]*[.,]?[0-9]+) ?([mhd]?)", value.lower())
    if not found:
        return 0
    unit = {"": 1, "m": 60, "h": 3600, "d": 86400}[found[3]]
    return float(found[2].replace(",", ".")) * unit / int(found[1] or 1)


# == 6. The ledger =================================================================================


def read_log(file: Path) -> Iterator[Json]:
    """A day's entries. A torn line is skipped: its request was not sent, as it was not logged."""
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            moment = datetime.fromisoformat(entry["time"]).timestamp()
            yield entry | {"at": moment, "rest": float(entry["rest"]), "server": [*entry["server"]]}


class Ledger:
    """Rests, counts and stops. Each is first a line in the day's log, which outlives any kill.

    A request makes two lines: one with its `role` before it is sent, one with its `status` after.
    `saved` is the last checkpoint, and the log from that day on is replayed over it.
    """

    def __init__(self, folder: Path, saved: Json, policy: Policy, clock: Clock) -> None:
        self.folder, self.zone, self.clock, self.opened = folder, policy.zone, clock, clock.now()
        self.lock = threading.RLock()
        self.turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self.rests: dict[str, list[float]] = dict(saved.get("rests", {}))  # [since, seconds]
        self.validators: dict[str, Json] = dict(saved.get("validators", {}))
        self.counts: Counter[str] = Counter()
        self.refused: dict[str, str] = {}
        self.files: dict[str, io.FileIO] = {}
        files = sorted(folder.glob("????-??-??.jsonl"))
        self.day = files[-1].stem if files else ""
        self.today()
        for file in (file for file in files if file.stem >= min(saved.get("day", ""), self.day)):
            for entry in read_log(file):
                if "role" in entry:  # until its reply is read, it lasted as long as it could
                    entry["at"] = min(entry["at"] + policy.timeout, self.opened)
                self.apply(entry, file.stem)
        if saved.get("day") == self.day:
            self.counts |= Counter(saved["counts"])
            self.refused |= saved["refused"]

    def calendar_day(self) -> str:
        return str(datetime.fromtimestamp(self.clock.now(), self.zone).date())

    def today(self) -> str:
        """The day that requests count against. A clock set back does not bring a new one."""
        with self.lock:
            if (day := self.calendar_day()) > self.day:
                self.day, self.counts, self.refused = day, Counter(), {}
            return self.day

    def apply(self, entry: Json, day: str) -> None:
        for name in entry["server"]:
            self.rests[name] = [entry["at"], entry["rest"]]
        if "validators" in entry:
            self.validators |= entry["validators"]
        if day == self.day and (source := entry.get("source")):
            self.counts[source] += "role" in entry
            if entry.get("status") in (401, 403):
                self.refused[source] = f"{entry['url']} answered {entry['status']}"

    def write(self, server: Sequence[str], rest: float, **facts: Any) -> None:
        """Log an entry, and rest `server` from now. A request is on the disk when this returns."""
        moment = self.clock.now()
        entry = {"time": stamp(moment, "microseconds"), **facts, "server": server, "rest": rest}
        line = json.dumps(entry).encode() + b"\n"
        with self.lock:
            log = self.files.pop(day := self.today(), None) or self.open(day)
            self.apply(entry | {"at": moment}, day)
            while line:  # a full disk takes a part, then raises, and the file is opened anew
                line = line[log.write(line) :]
            self.files[day] = log
        if "role" in facts or rest > LONG_WAIT:
            os.fsync(log.fileno())

    def open(self, day: str) -> io.FileIO:
        """A day's log, to append to. A line that was left torn is ended first."""
        log = io.FileIO(self.folder / f"{day}.jsonl", "a+")
        if log.tell() and os.pread(log.fileno(), 1, log.tell() - 1) != b"\n":
            log.write(b"\n")
        return log

    def slow(self, server: Sequence[str], rest: float) -> None:
        """Lengthen the rest that `server` is in, once its robots.txt has asked for that."""
        with self.lock:
            if names := [name for name in server if self.rests[name][1] < rest]:
                self.write(names, rest)

    def wait(self, server: Sequence[str], pace: float) -> float:
        """The seconds of rest still owed. A rest dated in the future starts again with this run."""
        now = self.clock.now()
        rests = [self.rests[name] for name in server if name in self.rests]
        ends = [(at if at <= now else self.opened) + max(rest, pace) for at, rest in rests]
        return max(ends, default=now) - now

    @contextmanager
    def turn(self, server: Sequence[str], pace: float) -> Iterator[None]:
        """Hold a server, which is a host name and all its addresses, once its rest is over."""
        with self.lock:
            turns = [self.turns[name] for name in sorted(set(server))]
        with ExitStack() as stack:
            for turn in turns:
                stack.enter_context(turn)
            while (wait := self.wait(server, pace)) > 0:
                if wait > LONG_WAIT:
                    until = stamp(self.clock.now() + min(wait, 1e10))
                    raise Halt("waiting", f"{server[0]} asked for a rest until {until}")
                self.clock.sleep(wait)
            yield

    def checkpoint(self) -> Json:
        with self.lock:
            return {
                "day": self.today(),
                "counts": dict(self.counts),
                "refused": dict(self.refused),
                "rests": {key: rest for key, rest in self.rests.items() if self.wait([key], 0) > 0},
                "validators": dict(self.validators),
            }


# == 7. The gate ===================================================================================


@dataclass(frozen=True)
class Errand:
    """What a request is for, through all its hops."""

    kind: str  # "page", "robots", or "typed" for an address that a person typed
    limit: int = PAGE_BYTES
    held: str = ""  # the digest of a stored body, which a 304 would confirm
    notice: bytes = b""  # a webhook's body and headers
    headers: Mapping[str, str] = field(default_factory=dict)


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
    copies: dict[str, str] = field(default_factory=dict)  # robots.txt as last seen, for a 304

    def __post_init__(self) -> None:
        self.deadline = self.ledger.clock.now() + SOURCE_SECONDS
        self.robots: dict[str, Rules] = {}  # by its URL
        self.closed: dict[str, str] = {}  # by host: why its robots.txt is unknown
        self.crawl_delays: dict[str, float] = {}
        self.servers: dict[str, list[str]] = {}  # those asked so far, by host

    def get(self, url: str, kind: str = "page", limit: int = PAGE_BYTES, held: str = "") -> Reply:
        """A whole page, or a 304 where it is still the body whose digest is `held`."""
        reply = self.follow(url, Errand(kind, limit, held))
        if reply.status not in (200, 203, 304):
            raise Failure(f"HTTP {reply.status} instead of a page", reply.status)
        if len(reply.body) > limit:
            raise Failure(f"too large: over the limit of {limit // 1_000_000} MB")
        return reply

    def follow(self, url: str, errand: Errand) -> Reply:
        """Go from `url` through its redirects to a 2xx, or to a 304 that was asked for."""
        url, route = normalise(url), list[str]()
        while True:
            self.check(url, errand.kind)
            reply = self.ask(url, errand)
            conditional = self.ledger.validators.get(f"{errand.held} {url}")
            if reply.status < 300 or (reply.status == 304 and conditional):
                return replace(reply, route=tuple(route))
            if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                raise Failure(f"HTTP {reply.status}", reply.status)
            if len(route) == ROLES[self.role].redirects:
                raise Failure(f"too many redirects: at most {len(route)} are followed")
            route.append(url)
            location = reply.headers["Location"].encode("latin-1")  # the bytes that were sent
            url = normalise(location.decode(errors="surrogateescape"), url)

    def check(self, url: str, kind: str) -> None:
        """Refuse a URL that may not be requested."""
        if kind != "typed" and is_private(url):
            raise Failure(f"{url} is a sign-in, a purchase or a queue")
        if kind == "page" and host_of(url) not in self.hosts:
            raise Failure(f"{url} is on another site")
        if is_under(url, self.policy.never):
            raise Forbidden(f"{url} is listed under `never`")
        if kind == "page" and ROLES[self.role].obeys_robots and not self.rules(url).allow(url):
            raise Forbidden(f"robots.txt forbids {url}")

    def forbids(self, url: str) -> bool:
        """Whether `never`, or a robots.txt already read in this job, forbids `url`."""
        rules = self.robots.get(urljoin(url, "/robots.txt"), Rules())
        return is_under(url, self.policy.never) or not rules.allow(url)

    def rules(self, url: str) -> Rules:
        """The robots.txt over `url`, asked for once in each job."""
        address, host = urljoin(url, "/robots.txt"), host_of(url)
        if address not in self.robots and host not in self.closed:
            try:
                self.robots[address] = self.fetch_rules(address)
            except Failure as failure:
                if 400 <= failure.status < 500:  # never 401, 403 or 429: they raise Halt
                    self.robots[address] = Rules()
                else:
                    self.closed[host] = f"{address} gave no clear answer ({failure})"
        if host in self.closed:
            raise Failure(self.closed[host])
        return self.robots[address]

    def fetch_rules(self, address: str) -> Rules:
        host, copy = host_of(address), self.copies.get(address, "").encode("latin-1")
        reply = self.follow(address, Errand("robots", ROBOTS_BYTES, digest(copy)))
        if reply.status not in (200, 203, 204, 304):
            raise Failure(f"HTTP {reply.status}")
        data = copy if reply.status == 304 else reply.body
        self.copies[address] = data.decode("latin-1")
        rules = read_robots(data, self.policy.robots_name(self.role))
        if ROLES[self.role].obeys_robots:
            self.crawl_delays[host] = max(rules.delay, self.crawl_delays.get(host, 0))
            rest = min(rules.delay, 86400)  # after a day, robots.txt alone may be read again
            self.ledger.slow(self.servers[host], rest)
        return rules

    def headers(self, url: str, errand: Errand) -> Json:
        return {
            "User-Agent": self.policy.agents[self.role],
            "Accept": "*/*",
            "Accept-Encoding": "gzip",
            "Connection": "close",
            **self.ledger.validators.get(f"{errand.held} {url}", {}),
            **errand.headers,
        }

    def pace(self, host: str) -> float:
        delays = self.delay, self.policy.delays.get(host, 0), self.crawl_delays.get(host, 0)
        return max(MIN_REST, *delays)

    def ask(self, url: str, errand: Errand) -> Reply:
        """A whole reply from one URL, asked for again while the server says that it is busy."""
        for _ in range(TRIES):
            reply = self.attempt(url, errand)
            if reply.status in (401, 403) and ROLES[self.role].obeys_robots:
                raise Halt("refused", f"{url} answered {reply.status}", url)
            if reply.status not in (429, 503):
                if reply.fault:
                    raise Failure(reply.fault)
                return reply
            if (wait := self.ledger.wait([host_of(url)], 0)) > LONG_WAIT:
                until = stamp(self.ledger.clock.now() + wait)
                raise Halt("waiting", f"{url} answered {reply.status}: rest until {until}", url)
        raise Halt("failed", f"{url} answered {reply.status} {TRIES} times", url)

    def attempt(self, url: str, errand: Errand) -> Reply:
        """One request: stop, cap, address, rest, log, send, log."""
        ledger, host = self.ledger, host_of(url)
        ledger.today()
        if self.source in ledger.refused:
            raise Halt("refused", ledger.refused[self.source])
        if ledger.counts[self.source] >= self.cap:
            raise Halt("capped", f"the daily cap of {self.cap} requests is used up")
        addresses = resolve(host, self.policy)
        server, rest = list(dict.fromkeys([host, *addresses])), self.pace(host)
        with ledger.turn(server, rest):
            ledger.clock.sleep(0)  # here, and again below, a signal to stop takes effect
            if ledger.clock.now() > self.deadline:
                raise Halt("capped", f"the limit of {SOURCE_SECONDS // 3600} hours is reached")
            self.servers[host] = server
            ledger.write(server, rest, role=self.role, source=self.source, url=url)
            headers = self.headers(url, errand)
            reply = send(url, addresses, headers, errand.notice, errand.limit, self.policy)
            if reply.status in (429, 503):
                rest = max(rest, retry_after(reply.headers, ledger.clock.now()))
            facts: Json = {"status": reply.status, "bytes": reply.size, "fault": reply.fault}
            if self.source and reply.status == 200 and not reply.fault:
                facts["validators"] = {f"{digest(reply.body)} {url}": conditions(reply.headers)}
            ledger.write(server, rest, source=self.source, url=url, **facts)
        ledger.clock.sleep(0)
        return reply


def conditions(headers: Message) -> Json:
    """The headers that ask whether a reply has changed. Only plain text is ever sent back."""
    tag, modified = headers.get("ETag", "").strip(), headers.get("Last-Modified", "").strip()
    if tag.endswith('-gzip"'):  # Apache does not know the tag that it gives a packed reply
        tag += ", " + tag.removesuffix('-gzip"') + '"'
    both = {"If-None-Match": tag, "If-Modified-Since": modified}
    return {name: value for name, value in both.items() if re.fullmatch(r"[ -~]{1,500}", value)}


# ==================================================================================================
# END OF PART I. Nothing below opens a connection: it can only ask a Gate.
# ==================================================================================================

# == 8. Records ====================================================================================
# Data goes one way: Source -> Page -> Listing of Entries -> Event -> files. Days are ISO text.

T = TypeVar("T")
Element = etree._Element


class Trouble(Exception):
    """The command cannot go on. The message names the cause and the mend."""


class BadUsage(Trouble):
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
    venue: str | None = None
    city: str | None = None
    times: str = "offset"
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    revisit_days: int = 1
    enabled: bool = True
    note: str = ""

    def owns(self, url: str) -> bool:
        return host_of(url) in self.hosts and not is_private(url)

    def starts(self, today: str) -> dict[str, bool]:
        """The start addresses, each with whether it may be missing, as next year's may."""
        this, following = today[:4], str(int(today[:4]) + 1)
        urls = (url.replace("{year}", this) for url in self.start)
        return {normalise(url.replace("{next_year}", following)): "{" in url for url in urls}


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
    is_card: bool = False  # it stands on a listing
    source: str = ""
    seen: str = ""  # the last day that its source vouched for it

    @property
    def has_own_page(self) -> bool:
        return self.page != self.found_on

    def filled(self, other: Entry) -> Entry:
        """This entry, with what it lacks taken from another record of the same show."""
        facts = ["name", "venue", "city", "artists", "pulep", "status", "tickets", "unfit"]
        facts += ["is_part", "time"] if self.date == other.date else []
        taken = {fact: getattr(self, fact) or getattr(other, fact) for fact in facts}
        return replace(self, **taken, categories=unique(self.categories + other.categories))


@dataclass(frozen=True)
class Link:
    url: str
    is_listing: bool = False


@dataclass(frozen=True)
class Listing:
    """What one page gave."""

    entries: Sequence[Entry] = ()
    pages: Sequence[str] = ()
    listings: Sequence[str] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Event:
    """A concert as the feed has it, field for field."""

    id: str
    name: str
    date: str
    time: str | None
    end_date: str | None
    venue: str | None
    city: str | None
    artists: Sequence[str]
    pulep: str | None
    status: str
    links: Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Venue:
    name: str
    city: str | None = None
    aliases: Sequence[str] = ()


@dataclass(frozen=True)
class Settings:
    policy: Policy
    identity: Json
    sources: Mapping[str, Source]  # by id
    venues: Mapping[str, Sequence[Venue]]  # by `venue_key` of each spelling
    never_link: Sequence[str]
    retention_days: int
    webhook: str | None
    watch: Sequence[str]

    @property
    def enabled(self) -> list[Source]:
        return [source for source in self.sources.values() if source.enabled]


def unique(items: Iterable[T | None]) -> tuple[T, ...]:
    """The items that are not blank, each once, in order."""
    return tuple(dict.fromkeys(item for item in items if item))


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def differ(one: object, other: object) -> bool:
    """Whether two facts are both known, and not the same."""
    return bool(one and other and one != other)


def nested(one: frozenset[str], other: frozenset[str]) -> bool:
    return bool(one and other) and (one <= other or other <= one)


def days_between(first: str, last: str) -> int:
    return (date.fromisoformat(last) - date.fromisoformat(first)).days


# == 9. Documents ==================================================================================

UNPRINTABLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufffe\uffff]"
)
STRAY_BYTES = {0xDC00 + n: bytes([n]).decode("cp1252", "replace") for n in range(128, 256)}
UNSEEN_TAGS = words("script style template noscript")
INLINE_TAGS = words("a abbr b bdi cite em font i mark s small span strong sub sup time u wbr")
TRACKING = re.compile(
    r"(utm_\w*|mc_[ce]id|_ga|_gl|_hs\w+|(fb|g|d|ms|tt|tw|y)clid|[gw]braid|gad_\w+|igshid|srsltid)"
    r"(=|$)",
    re.IGNORECASE,
)
SITEMAP_URLS = 50_000


def clean(text: str) -> str:
    """One line of printable text, safe for a terminal, a log and a calendar."""
    return " ".join(UNPRINTABLE.sub("", text).split())


def decode(data: bytes, content_type: str = "") -> str:
    """By BOM, else as UTF-8 if it is valid, else as declared, else stray bytes as Windows-1252."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    with suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig")
    labels = f"{content_type} {data[:4096].decode('latin-1')}"
    if declared := re.search(r"""charset\s*=\s*["']?([\w-]+)""", labels, re.IGNORECASE):
        with suppress(LookupError, ValueError):
            codec = codecs.lookup(declared[1]).name
            if not codec.startswith(("utf", "ascii")):
                return data.decode("cp1252" if codec == "iso8859-1" else codec, "replace")
    return data.decode("utf-8-sig", "surrogateescape").translate(STRAY_BYTES)


def parse_html(text: str) -> Element:
    options: Json = {"remove_comments": True, "remove_pis": True, "huge_tree": True}
    parser = etree.HTMLParser(encoding="utf-8", **options)
    root = etree.fromstring(text.encode(errors="replace").replace(b"\0", b"") or b" ", parser)
    return etree.Element("html") if root is None else root


@cache
def xpath(path: str) -> etree.XPath:
    """Compile an XPath, with `has-class('a', 'b')` written out in plain XPath."""

    def spell_out(call: re.Match[str]) -> str:
        names = re.findall(r"""[^\s,'"]+""", call[1])
        test = "contains(concat(' ', normalize-space(@class), ' '), ' {} ')"
        return f"({' and '.join(map(test.format, names))})"

    return etree.XPath(re.sub(r"has-class\(([^()]*)\)", spell_out, path))


def find(node: Element, path: str) -> list[Any]:
    found = xpath(path)(node)
    return found if isinstance(found, list) else [str(found)]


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
    return [text for found in find(node, path) if (text := text_of(found, between))]


def first_text(node: Element, path: str) -> str:
    """The first match that has text. The pieces that `text()` selects count as one."""
    found = find(node, path)
    if all(getattr(one, "is_text", False) or getattr(one, "is_tail", False) for one in found):
        return clean(" ".join(found))
    return next(filter(None, map(text_of, found)), "")


def without_tracking(url: str) -> str:
    address, _, query = url.partition("?")
    kept = "&".join(pair for pair in query.split("&") if not TRACKING.match(pair))
    return f"{address}?{kept}" if kept else address


def link(href: Any, base: str) -> str | None:
    """An http(s) address without its tracking parameters, or None. `base` is normalised."""
    if isinstance(href, str) and href.strip() and len(href) < 2000:
        if re.fullmatch(r"(/[A-Za-z0-9_-]++)+/?", href):  # most links, and nothing to mend
            return base[: base.index("/", len("https://"))] + href
        with suppress(Failure):
            return without_tracking(normalise(href, base))
    return None


def page_key(url: str) -> str:
    return spelling(url).rstrip("/")


def site_hosts(url: str) -> list[str]:
    bare = host_of(url).removeprefix("www.")
    return [bare, f"www.{bare}"]


def unescape(text: str) -> str:
    """Decode the entities left in JSON text, even doubled. `R&reggae` holds none."""
    return re.sub(r"&(?:amp;)*(#?\w{1,30};)", lambda found: html.unescape(f"&{found[1]}"), text)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


JSON_PIECE = re.compile(
    r"""  "(?P<inside> (?: [^"\\]++ | \\.? | "(?!  # a quote ends a string only where JSON goes on
                \s*+ (?: :\s*+(?:["{\[},\d-]|\w++\s*+[,}]) | [}\]] | /[/*] | $ )
                | \s*+ [,;] \s*+ (?:["{\[\]},/\d-]|\w++[,\]]|$) | [ \t\r]*+\n\s*+" ) )* )
            "? (?P<lacks_comma> (?=\s*+") )?
        | (?P<dropped> /\*.*?(?:\*/|$) | //[^\n]* | [,;][\s,;]*+(?=[}\]]) )
        | (?P<lacks_value> :\s*+(?=[,}]) ) | [,;][\s,;]*+""",
    re.DOTALL | re.VERBOSE,
)
JSON_ESCAPE = re.compile(r"""(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\'?|\"""")


def mend_json(text: str) -> str:
    """Repair what sites really serve: wrappers, comments, stray commas, quotes and backslashes."""

    def mend_escape(found: re.Match[str]) -> str:
        return found[1] or {'"': '\\"', "\\'": "'"}.get(found[0], "")

    def mend(piece: re.Match[str]) -> str:
        if piece["inside"] is None:
            return "" if piece["dropped"] else ":null" if piece["lacks_value"] else ","
        comma = "" if piece["lacks_comma"] is None else ","
        return f'"{JSON_ESCAPE.sub(mend_escape, piece["inside"])}"{comma}'

    text = re.sub(r"<!\[CDATA\[|<!--", "", text if '"' in text else html.unescape(text))
    return JSON_PIECE.sub(mend, JSON_PIECE.sub(mend, text))  # a comment may hide a stray comma


def read_json_ld(text: str) -> list[Any]:
    """The values in one block, whatever junk stands around them. Raises ValueError for none."""
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    with suppress(ValueError, RecursionError):
        return [decoder.decode(text)]
    text = mend_json(text)
    try:
        while start := re.compile(r"[{\[]").search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        if not values:
            raise ValueError(str(error)) from None
    if not values and text.strip():
        raise ValueError("it holds no JSON")
    return values


def read_microdata(scope: Element, depth: int = 0) -> Json:
    """An `itemscope` in the shape of JSON-LD, so that one mapper serves both."""
    item: Json = {"@type": scope.get("itemtype", "").split()}
    if scope.get("itemid"):
        item["@id"] = scope.get("itemid")
    todo = deque(scope)
    for name in scope.get("itemref", "").split()[:10] if depth < 2 else ():
        todo.extend(listed(scope.xpath("//*[@id=$name]", name=name))[:1])
    while todo and depth < 8:
        element = todo.popleft()
        names, value = element.get("itemprop", "").split(), None
        if element.get("itemscope") is None:
            todo.extendleft(reversed(element))
        else:
            value = read_microdata(element, depth + 1)
            names = names or (["location"] if "/Place" in element.get("itemtype", "") else [])
        for name in (name for name in names if value or len(item.get(name, ())) < 100):
            is_address = name in ("url", "availability", "eventStatus") or element.tag == "link"
            sources = ["content", "datetime", *["href"] * is_address]
            given = value or next(filter(None, map(element.get, sources)), None)
            item.setdefault(name.lstrip("@"), []).append(given or text_of(element))
    return item


def is_sitemap(data: bytes) -> bool:
    """Whether this is a sitemap, an index of them, an RSS or Atom feed, or a list of URLs."""
    head = re.sub(r"(?s)<[?!](?:--.*?--|[^>[]*\[.*?\]|[^>]*)>", "", decode(data[:8192])).lstrip()
    return bool(re.match(r"<(\w+:)?(urlset|sitemapindex|rss|feed|RDF)\b|https?://", head))


def read_sitemap(data: bytes) -> tuple[list[str], list[str]]:
    """The pages and the further sitemaps that a sitemap names, in its order."""
    if not is_sitemap(data):
        kind = "an HTML page" if re.search(rb"(?i)<(!doctype )?html", data[:8192]) else "other text"
        raise Failure(f"it is not a sitemap but {kind}")
    found: dict[bool, list[str]] = {False: [], True: []}
    for url, is_index in sitemap_entries(data):
        if (url := clean(url)).lower().startswith(("http://", "https://", "/")):
            found[is_index].append(url)
        if len(found[is_index]) > SITEMAP_URLS:
            raise Failure(f"too large: over the limit of {SITEMAP_URLS:,} URLs in one sitemap")
    return found[False], found[True]


def sitemap_entries(data: bytes) -> Iterator[tuple[str, bool]]:
    """Each URL, and whether it is a sitemap's. The file is read in pieces, to keep no tree."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = decode(data).encode()
    if b"<!DOCTYPE" in data[:16384]:
        raise Failure("a sitemap with a DOCTYPE is refused")
    data = data.lstrip(codecs.BOM_UTF8 + b" \t\r\n")
    if not data.startswith(b"<"):
        yield from ((decode(line), False) for line in io.BytesIO(data.replace(b"\r", b"\n")))
        return
    tags = ["{*}url", "{*}sitemap", "{*}item", "{*}entry"]
    parser: Any = etree.XMLPullParser(tag=tags, encoding="utf-8", resolve_entities=False)
    bare_ampersand = re.compile(r"(?s)(<!\[CDATA\[.*?(?:\]\]>|$))|&(?!#|(?:amp|lt|gt|quot|apos);)")
    for piece in re.finditer(rb"(?s).{1,65536}.*?(?:</(?:url|sitemap|item|entry)>|\Z)", data):
        try:
            parser.feed(bare_ampersand.sub(lambda it: it[1] or "&amp;", decode(piece[0])).encode())
            if piece.end() == len(data):
                parser.close()
        except etree.XMLSyntaxError as error:
            raise Failure(f"the sitemap is not well-formed XML: {error}") from None
        for _, element in parser.read_events():
            for child in chain(element.iterchildren("{*}loc"), element.iterchildren("{*}link")):
                if child.get("rel", "alternate") == "alternate":
                    yield child.text or child.get("href", ""), element.tag.endswith("sitemap")
                    break
            element.clear()


# == 10. Spanish ===================================================================================


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """Lower case without accents, for comparing."""
    parts = unicodedata.normalize("NFKD", text.replace("´", "'")).casefold()
    return re.sub("[\u0300-\u036f]", "", parts)


def terms(text: str | None) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("['’.]", "", fold(text or "")))


def numbered(lines: str) -> dict[str, int]:
    return {word: n for n, line in enumerate(lines.split(","), 1) for word in line.split()}


# -- Dates and times. A text becomes tokens, a letter each, and the grammar is patterns over those:
#    D day   M month   Y year   W weekday   T time   - dash   > "until"   & "and"   , other pause
#    b "between"   d doors   s show   e end   n a new date follows   o not the show's date   x other

MONTHS = numbered("""enero ene january jan, febrero feb febr february, marzo mar mzo march,
    abril abr april apr, mayo may, junio jun june, julio jul july, agosto ago agto august aug,
    septiembre setiembre sept sep set september, octubre oct october, noviembre nov november,
    diciembre dic december dec""")
WEEKDAYS = numbered("""lunes lun monday mon, martes mar tuesday tue tues, miercoles mie mier mierc
    wednesday wed, jueves jue juev thursday thu thur thurs, viernes vie vier friday fri,
    sabado sab saturday sat, domingo dom sunday sun""")
HOURS = numbered("una, dos, tres, cuatro, cinco, seis, siete, ocho, nueve, diez, once, doce")
SIGNS = {
    "": "de del el la las los dia dias of the at on desde from ano proximo este hora h hrs",
    ">": "al a hasta to until till through",
    "&": "y e o and &",
    "-": "- – — ‒ − → ~",
    ",": ", / | · • ;",
    "b": "entre between",
    "d": "puertas puerta apertura abre abren ingreso acceso doors",
    "s": "show concierto funcion funciones inicio inicia empieza comienza artista evento start",
    "e": "cierre cierra fin finaliza finalizacion termina duracion ends",
    "n": "nueva ahora reprogramado reprogramada",
    "o": "preventa preventas venta ventas antes original anterior publicado actualizado",
}
LETTERS = {word: letter for letter, spellings in SIGNS.items() for word in spellings.split()}
MONTH = f"(?:{'|'.join(MONTHS)})"
DATE_TOKEN = re.compile(
    rf"""(?P<machine> (?:\d{{4}}[-/.]\d\d?[-/.]\d\d? | \d{{8}}(?=t\d)) (?!\d)  # an ISO date, then
        (?: (?:t|\ (?=\d\d?:\d\d(?![\d:]*\ ?[ap]\.?\ ?m))) \d[\d:.]*           # a time and its zone
            (?:\ ?z\b | \ ?utc\b | [+-][\d:.-]+ | \ [+-]\d\d:?\d\d\b)? | -[\d:]+:\d\d )? )
    | (?P<other> santo\ domingo | \$\ ?[\d.,]+ | [#+]\ ?\d+\w?(?:\ ?-\ ?\d+)?
        | \d++\ ?(?:anos|min|%)                                # numbers that are not days
        | (?:sala|salon|piso|calle|cll?|carrera|cra|kr|km|vol|no|local|etapa|edad)\W{{1,2}}\d+\b )
    | (?P<day>\d\d?) (?: (?P<by>[/.-]|\ /\ )(?P<month>\d\d?|{MONTH})(?P=by)(?P<year>\d{{4}}|\d\d)
        | (?:/ | \.(?=(?:0[1-9]|1[0-2])(?!\ ?(?:[ap]\.?\ ?m|h)))) (?P<month_alone>\d\d?) )
        (?![\d:] | (?<!\d{{4}})(?:/\d\d?)?\ (?:de\ )?{MONTH}\b)
    | (?P<word> 2\.0\d\d | \d{{3,}} | hasta\ las?\b | medio\ dia | (?!(?:{"|".join(HOURS)})\b)[a-z]+
        | [-–—‒−→~,/|·•;&] )
    | (?P<hour>\d\d?|[a-z]+)                                                   # a day or an hour
        (?: (?P<mark>[:.h])(?P<minute>\d\d)(?::\d\d)?(?!\d) | \ y\ (?P<part>media|cuarto) )?
        (?P<unit> \ ?(?:h|hs|hrs?|horas)\b\.? )?
        (?: \ ?(?P<half> [ap]\.?\ ?m | md? | (?:de|en|por)\ la\ (?:manana|tarde|noche|madrugada)
            | del\ (?:medio\ ?)?dia )\b | (?:e?ro|er|do|to|mo|vo|no|st|nd|rd|th|\.?o)\b )?""",
    re.VERBOSE | re.ASCII,
)
MACHINE_TIME = re.compile(
    r"(\d{4})\W?(\d\d?)\W?(\d\d?)(?:[t ]([01]?\d|2[0-4]):?([0-5]\d)(?::?\d\d(?:\.\d+)?)?"
    r" ?(?:(z|utc)|([+-])(0?\d|1[0-4]):?([0-5]\d)?|-\d\d:\d\d)?$)?"
)
DATE_CLAUSE = re.compile(
    r"""(?: ^Y[-,]? )? (?P<weekday> W[-,]? )?
    (?: D (?:[-,>]?T){0,6} W? (?: ,?[-,>&] (?:W,?)? D (?:[-,>]?T){0,6} ){0,31}  # the days,
        (?:[-,](?=M(?!D)))? M                                                   # then their month;
      | M [-,]? D (?: ,?[-,>&] W? D (?!M) ){0,31} )                             # or the other way
    (?:[-,]?Y)? (?(weekday) | (?: W(?![->&]W) | [-,]W(?![-,>&]?[WDM]) )? ) (?:,?Y)?""",
    re.VERBOSE,
)
Token = tuple[str, Any]


@dataclass(frozen=True)
class Show:
    date: str
    time: str | None = None
    end_date: str | None = None


@dataclass(frozen=True)
class Hour:
    minutes: int
    half: str  # "12" with a half of the day, "24" where none is needed, "" or "hidden" if unsure

    def text(self) -> str | None:
        """Midnight is a filler, and a bare "8:00" could be in either half of the day."""
        known = self.minutes and self.half in ("12", "24")
        return f"{self.minutes // 60:02}:{self.minutes % 60:02}" if known else None


@dataclass
class Mention:
    """A day that a text names, and where among its tokens."""

    start: int
    end: int
    day: int
    month: int
    year: int | None = None
    weekday: int | None = None


def machine_tokens(text: str, times: str, zone: ZoneInfo) -> list[Token]:
    """An ISO-like date and time, as a local one. A time in an unknown form is left out."""
    if not (found := MACHINE_TIME.match(text)):
        return [("x", None)]
    year, month, day, hour, minute, utc, sign, hours, minutes = found.groups()
    try:
        moment = datetime(int(year), int(month), int(day), int(hour or 0) % 24, int(minute or 0))
        trusted = times == "offset" and (utc or sign) and (moment.hour or moment.minute)
        if hour and (trusted or times == "utc"):
            offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
            stated = timezone(-offset if sign == "-" else offset)
            moment = moment.replace(tzinfo=stated).astimezone(zone)
    except (ValueError, OverflowError):
        return [("x", None)]
    tokens: list[Token] = [("D", moment.day), ("M", moment.month), ("Y", moment.year)]
    clock = Hour(moment.hour * 60 + moment.minute, "hidden" if times == "none" else "24")
    return [*tokens, ("T", clock)] if hour else tokens


def number_token(found: re.Match[str]) -> Token:
    """A small number is a time where something says so, and otherwise a day."""
    hour, half = HOURS.get(found["hour"]) or int(found["hour"]), found["half"] or ""
    minute = int(found["minute"] or {"media": 30, "cuarto": 15}.get(found["part"], 0))
    announced = re.search(r"\b(las|hora:?) $", found.string[: found.start()][-8:])
    marked = found["mark"] and (found["mark"] != "." or hour > 12)
    if not (half or found["unit"] or announced or marked):
        return ("D", hour) if found["hour"].isdigit() and not found["mark"] else ("x", None)
    if hour > 23 or minute > 59 or (half in ("m", "md") and hour != 12):
        return "x", None
    if not 0 < hour <= 12 or (not half and found["minute"] and len(found["hour"]) == 2):
        return "T", Hour(hour * 60 + minute, "24")
    if not half:
        return "T", Hour(hour * 60 + minute, "")
    morning = half[0] == "a" or half.endswith(("manana", "madrugada"))
    morning |= hour % 12 < 5 if half.endswith("noche") else half.endswith("dia") and 5 < hour < 12
    return "T", Hour((hour % 12 + (0 if morning else 12)) * 60 + minute, "12")


def word_token(word: str) -> Token:
    if re.fullmatch(r"(19|2\.?0|21)\d\d", word):
        return "Y", int(word.replace(".", ""))
    if word in ("mediodia", "medio dia", "noon", "medianoche"):
        return "T", Hour(0 if word == "medianoche" else 12 * 60, "24")
    if word in MONTHS or word in WEEKDAYS:
        return "?" if word == "mar" else "M" if word in MONTHS else "W", word
    if word == "primero":
        return "D", 1
    return "e" if word.startswith("hasta la") else LETTERS.get(word, "x"), None


def date_tokens(text: str, times: str, zone: ZoneInfo) -> tuple[str, list[Any]]:
    """The letters of a text's tokens, and their values."""
    if re.fullmatch(r"[\w, ]{8,20} \d\d:\d\d:\d\d (GMT|UTC|[+-]\d{4})", text):
        with suppress(ValueError, OverflowError):
            text = parsedate_to_datetime(text).isoformat()
    tokens: list[Token] = []
    for found in DATE_TOKEN.finditer(fold(clean(text[:2000]))[:2000]):
        if found["machine"]:
            tokens += machine_tokens(found[0], times, zone)
        elif found["day"]:
            month = found["month"] or found["month_alone"]
            tokens += [("D", int(found["day"])), ("M", MONTHS.get(month) or int(month))]
            tokens += [("Y", int(f"20{found['year']}"[-4:]) or -1)] if found["year"] else []
        else:
            tokens.append(number_token(found) if found["hour"] else word_token(found[0]))
    letters, values = "".join(token[0] for token in tokens), [value for it, value in tokens if it]
    while "?" in letters:  # is `mar` martes or marzo?
        before, _, after = letters.partition("?")
        leads_a_date = re.match(r",?[M?]|[-,]?D([-,>&][W?]?D){0,31}[M?]", after)
        is_weekday = before.endswith(("M", "MD", "MY")) or (leads_a_date and before[-1:] != "D")
        letters = before + ("W" if is_weekday else "M") + after
    names = {"M": MONTHS, "W": WEEKDAYS}
    return letters, [names.get(letters[n], {}).get(one, one) for n, one in enumerate(values)]


def read_clause(clause: re.Match[str], values: list[Any]) -> list[Mention]:
    """The days that share a month, each with the weekday that stands by it."""
    where = grouped(range(*clause.span()), clause.string.__getitem__)
    days = [Mention(n, n + 1, values[n], values[where["M"][0]]) for n in where["D"]]
    for n in where.get("W", []):
        before = [day for day in days if day.start < n]
        trails = len(before) == len(days) or (before and before[-1].end == n)
        (before[-1] if trails else days[len(before)]).weekday = values[n]
    for n in (n for n in range(1, len(days)) if days[n].day < days[n - 1].day):
        others, step = (days[n:], 1) if where["M"] < where["D"] else (days[:n], -1)
        for day in others:  # "del 30 al 2 de mayo" starts in April
            day.month = (day.month - 1 + step) % 12 + 1
    days[0].start = clause.start()
    if "T" not in clause.string[days[-1].end : clause.end()]:
        days[-1].end = clause.end()
    days[-1].year = values[where["Y"][-1]] if "Y" in where else None
    return days


def find_mentions(letters: str, values: list[Any]) -> list[Mention]:
    """The show's days in a text: not a presale's, nor those that a new date replaces."""
    days: list[Mention] = []
    for day in chain(*(read_clause(clause, values) for clause in DATE_CLAUSE.finditer(letters))):
        last = days[-1] if days and days[-1].end == day.start else None
        if last and (last.day, last.month) == (day.day, day.month):  # printed twice
            last.end, last.year = day.end, last.year or day.year
            last.weekday = last.weekday or day.weekday
        else:
            days.append(day)
    newest = letters.rfind("n", 0, days[-1].start) if days else 0
    return [day for day in days if day.start > newest and not is_other_date(letters[: day.start])]


def is_other_date(before: str) -> bool:
    return before.rfind("o") > max(before.rfind("s"), before.rfind("n"))


def choose_years(days: list[Mention], ranges: Collection[int], today: date) -> list[date | None]:
    """Date the last day that is surest of its year, and the others from their neighbours."""
    anchor = max(range(len(days)), key=lambda n: (bool(days[n].year), bool(days[n].weekday), n))
    sure = days[anchor]

    def dated(one: Mention, year: int) -> date | None:
        with suppress(ValueError):
            day = date(year, one.month, one.day)
            if 1900 <= year < 2200 and (sure.year or one.weekday in (None, day.isoweekday())):
                return day
        return None

    earliest, latest = today - timedelta(366 if sure.weekday else 30), today + timedelta(458)
    options = (dated(sure, year) for year in range(earliest.year, latest.year + 1))
    year = sure.year or next((day.year for day in options if day and earliest <= day <= latest), -9)
    years = {anchor: year}
    for n in [*range(anchor - 1, -1, -1), *range(anchor + 1, len(days))]:
        step, left = (-1, n) if n < anchor else (1, n - 1)
        new_year = days[left].month - days[left + 1].month > (0 if left in ranges else 3)
        years[n] = days[n].year or years[n - step] + step * new_year
    return [dated(one, years[n]) for n, one in enumerate(days)]


def find_hours(letters: str, values: list[Any]) -> list[Hour]:
    """The starting times in a stretch of tokens: the show's, else unlabelled, else the doors'."""
    hours = {n: values[n] for n, letter in enumerate(letters) if letter == "T"}
    for n in reversed([pair.start() for pair in re.finditer("(?=[DT][-,>&]T)", letters)]):
        hour, later = hours.get(n) or Hour(values[n] * 60, ""), hours[n + 2]
        if later.half == "12" and hour.half in ("", "24") and 60 <= hour.minutes < 13 * 60:
            minutes = later.minutes - (later.minutes - hour.minutes) % 720  # "de 7 a 9 pm"
            hours[n] = Hour(minutes % 1440, "12")
    labels_follow = re.fullmatch("T.*[ds]", re.sub("[^Tds]", "", letters))
    ranked: defaultdict[str, list[Hour]] = defaultdict(list)
    label, previous = "", -1
    for n in sorted(hours):
        between = letters[previous + 1 : n] if previous >= 0 else ""
        nearby = letters[n + 1 :].split("T")[0] if labels_follow else letters[previous + 1 : n]
        is_end = between in ("-", ">") or (previous > 0 and letters[previous - 1] == "b")
        goes_on = between in ("&", ",", ",&") and not is_end
        label = next((one for one in "eds" if one in nearby), label if goes_on else "")
        if (label or not is_end) and (goes_on or not ranked[label]):
            ranked[label].append(hours[n])
        previous = n
    return ranked["s"] or ranked[""] or ranked["d"]


def read_dates(text: str, today: date, zone: ZoneInfo, times: str, hour: str = "") -> list[Show]:
    """One show for each listed day and sitting, or for a range. `hour` is a field for the time."""
    letters, values = date_tokens(text, times, zone)
    days = find_mentions(letters, values)
    if not days or re.search("(^|[^T])>$", letters[: days[0].start]):
        return []  # "hasta el 5 de marzo" does not say when it starts
    gaps = [letters[one.end : other.start] for one, other in pairwise(days)]
    ranges = {n for n, gap in enumerate(gaps) if re.search("([->],?|ex?)(W,?)?$", gap)}
    ranges |= {n for n in range(len(gaps)) if letters[: days[n].start].endswith("b")}
    ranges -= {m for n in ranges if n + 1 in ranges for m in (n, n + 1) if ">" not in gaps[m]}
    starts = [letters.rfind("M", 0, days[0].start) + 1, *(day.end for day in days)]
    stretches = zip(starts, [*(day.start for day in days), len(letters)], strict=True)
    leading, *hours = (find_hours(letters[a:b].split("o")[0], values[a:b]) for a, b in stretches)
    if leading and not hours[-1]:  # each time stands before its date
        hours = [own or leading for own in [leading, *hours[:-1]]]
    dates, shows = choose_years(days, ranges, today), []
    given = find_hours(*date_tokens(hour, times, zone))
    for n, start in enumerate(dates):
        if start and n - 1 not in ranges:
            end = dates[n + 1] if n in ranges else None
            overnight = bool(end and hours[n + 1] and hours[n + 1][0].minutes < 6 * 60)
            last = str(end) if end and (end - start).days > overnight else None
            own = hours[n] if overnight else next(filter(None, hours[n:]), [])
            clocks = unique(map(Hour.text, given)) or unique(map(Hour.text, own))
            shows += [Show(str(start), clock, last) for clock in clocks or [None]]
    return list(unique(shows))


# -- PULEP codes and status

PULEP = re.compile(
    r"\bp\.? ?u\.? ?l\.? ?e\.? ?p\b"
    r"(?>(?:[\W_º]|(?:c[oó]digo|cod|n[uú]mero|nro|no?|del?|evento|es)\b){0,12})"
    r"([a-z]{3})[ .-]{0,3}([0-9]{3})(?!\w)",
    re.IGNORECASE,
)
STATUS_WORDS = {  # the gravest first
    "cancelled": r"cancelad[oa]s?|cancell?ed",
    "postponed": r"aplazad[oa]s?|pospuest[oa]s?|postergad[oa]s?|suspendid[oa]s?|postponed",
    "sold_out": r"agotad[oa]s?|sold[ -]?out",
    "scheduled": r"comprar?|(?<!no )disponibles?",
}
BAD_NEWS = "|".join(list(STATUS_WORDS.values())[:3])
PARTIAL_STATUS = re.compile(r"preventa|etapa|localidad |palco|\bvip\b|\bcasi\b|en caso|\bsi el\b")
ADD_ON = re.compile(
    r"(?:^|[|:(] ?| [-–] )(?:servicio de |cupo de |reserva de )?(?:parqueaderos?|parqueo|parking"
    r"|estacionamientos?|transporte|tren turistico|upgrade|meet (?:&|and) greet|fast pass"
    r"|merch(?:andising)?|bono de regalo|gift card|lockers?|guardarropa|recarga cashless)\b"
)


def read_pulep(text: str) -> str | None:
    """The one labelled code in a text. With two, either could be another show's."""
    codes = {"".join(code).upper() for code in PULEP.findall(text)}
    return codes.pop() if len(codes) == 1 else None


def read_status(label: str) -> str | None:
    """The status in a field that is meant for one."""
    label = fold(label)
    said = [key for key, pattern in STATUS_WORDS.items() if re.search(rf"\b({pattern})\b", label)]
    if not said or PARTIAL_STATUS.search(label):
        return None
    return "scheduled" if said == ["sold_out", "scheduled"] else said[0]


def title_status(title: str) -> str | None:
    """A status that stands apart in a title, by punctuation or capitals: not "Amor cancelado"."""
    parts = re.split(r"[][()|:!¡*/.]|[-–—] | [-–—]", title)
    if not title.isupper():
        parts += re.findall(r"^[A-Z ]{7,}\b|\b[A-Z ]{7,20}$", title)
    subject = "evento|concierto|show|funcion|fecha|boleteria|boletas|entradas"
    notice = rf" ?(({subject}) )?({BAD_NEWS}) ?"
    status = gravest(read_status(part) for part in parts if re.fullmatch(notice, fold(part)))
    return None if status == "sold_out" and PARTIAL_STATUS.search(fold(title)) else status


def gravest(statuses: Iterable[str | None]) -> str | None:
    return min(unique(statuses), key=list(STATUS_WORDS).index, default=None)


# -- Places. The venues of a metropolitan area are often sold under its first city.

AREAS = """Bogotá, Cota, Chía, Cajicá, Sopó, Tocancipá, Soacha, La Calera, Mosquera, Funza;
    Medellín, Sabaneta, Envigado, Itagüí, Bello, La Estrella, Rionegro; Pereira, Dosquebradas;
    Cali, Yumbo, Palmira, Jamundí; Barranquilla, Puerto Colombia; Manizales, Villamaría;
    Bucaramanga, Floridablanca, Girón, Piedecuesta; Cúcuta, Los Patios; Cartagena; Armenia; Ibagué;
    Ipiales; Neiva; Pasto; Popayán; Tunja; Villavicencio; Montería; Santa Marta; Valledupar;
    Sincelejo; Riohacha; Quibdó; Yopal; Buenaventura; Barrancabermeja; Villa de Leyva; Zipaquirá;
    Mompox; Tuluá; Buga; Girardot; Duitama; Sogamoso; Paipa"""
CITIES = {
    fold(city): (city, area.split(", ")[0])
    for area in clean(AREAS).split("; ")
    for city in area.split(", ")
}
CITY = rf"(?:santa ?fe de |santiago de |san jose de |san juan de )?({'|'.join(CITIES)})"
CITY += r"(?: de indias|,? ?d\.? ?c\b\.?)?"
ABROAD = (
    "alemania|argentina|austria|belgica|bolivia|brasil|canada|chile|china|corea|costa rica|cuba"
    "|ecuador|espana|estados unidos|francia|guatemala|italia|japon|mexico|paises bajos|panama"
    "|paraguay|peru|polonia|portugal|puerto rico|reino unido|republica dominicana|rusia|suiza"
    "|uruguay|venezuela|usa|buenos aires|caracas|cdmx|ciudad de mexico|ciudad de panama|guayaquil"
    "|lima|londres|miami|new york|nueva york|orlando|quito|santiago de chile|sao paulo"
)
CONNECTORS = words("a al and con de del e el en la las los of para por the un una x y")


def read_city(text: str | None, lead: str = "^|[,(|/] ?|[-–] ") -> str | None:
    """A known city that stands by itself in a text, after `lead`, in its usual spelling."""
    alone = rf"(?:{lead}){CITY}(?= ?(?:[-–,(|/).]|20\d\d$|colombia$|$))"
    found = re.findall(alone, fold(text or ""))
    return CITIES[found[-1]][0] if found else None


def area_of(city: str | None) -> str | None:
    return CITIES.get(fold(city), (city, fold(city)))[1] if city else None


def venue_terms(name: str | None) -> list[str]:
    """A venue's name without the street address and the city that sellers append to it."""
    street = r"\W(?:calle|cll?|carrera|cra|kr|av|avenida|auto|autopista|km)(?![a-z])\D{0,12}\d.*"
    bare = re.sub(street, "", fold(name or ""))
    bare = re.sub(rf"\W{CITY}(?:[ ,]{{1,2}}colombia)?\W{{0,3}}$", "", bare)
    return [term for term in terms(bare) if term not in CONNECTORS]


def venue_key(name: str | None) -> str:
    return "".join(venue_terms(name))


def locate(entry: Entry, source: Source, venues: Mapping[str, Sequence[Venue]]) -> Entry:
    """Settle venue and city: the page's, as the table spells them, else the source's."""
    venue, city = entry.venue, read_city(entry.city) or entry.city or read_city(entry.venue)
    if venue and re.fullmatch(rf"{CITY}(, ?\w+)?|por (confirmar|definir)|tb[ad]", fold(venue)):
        venue = None
    venue = venue or source.venue
    for known in venues.get(venue_key(venue), ()):
        if not differ(area_of(city or source.city), area_of(known.city)):
            return replace(entry, venue=known.name, city=known.city or city or source.city)
    city = city or source.city or read_city(entry.name, r"[-–|,] | en ")
    return replace(entry, venue=venue, city=city)


# -- Titles

FILLER = CONNECTORS | words("""
    concierto conciertos concert vivo live tour gira world mundial latam latinoamerica colombia
    presenta presentan llega regresa boletas entradas invitados invitado especiales show evento""")
NOISE = re.compile(  # dates, times, sale phases and notices
    rf"\b(?:\d\d? (?:de )?{MONTH}|\d\d?[./]\d\d?[./]\d+|\d\d?(?::\d\d)? ?[ap]\.? ?m"
    rf"|(?:nueva|primera|segunda|tercera|unica) fecha|venta general|preventa[^-–|()]*|{BAD_NEWS}"
    r"|pulep\W*\w+)\b"
)
GENRES = frozenset(WEEKDAYS) | words("""
    festival fest feria fiesta fiestas noche noches gala ciclo temporada serie gran super musica
    musical recital apertura inaugural clausura cierre aniversario anos edicion vol dia dias
    navidad navideno navidenos navidena novena halloween carnaval rumba parranda serenata viejoteca
    acustico sinfonico sinfonica filarmonica filarmonico clasicos jazz salsa rock pop metal tango
    boleros bolero vallenato reggaeton plancha electronica blues cumbia rap flamenco gospel opera
    zarzuela ballet sinfonia requiem obra teatro experience experiencia party sessions sesiones
    candlelight karaoke cumpleanos lanzamiento encuentro verano amor amistad ano madres abono
    combo vip taller funcion vs ft feat""")
TRIBUTE = words("tributo homenaje tribute homage imitador")
COMMON = GENRES | TRIBUTE | words("banda grupo orquesta coro coral duo trio cuarteto ensamble")
REPERTOIRE = words("""mejor exitos canciones recordando historia leyenda leyendas legado voces llamo
    sonidos ritmos bach beethoven brahms chopin mahler mozart piazzolla tchaikovsky vivaldi""")
ORDINALS = words("primer primera segundo segunda tercer tercera matine ii iii iv")
ARTIST_SHAPES = [  # on the folded title; the first group is the artist
    rf"([^(]+) \((?:(?:colombia|{ABROAD})[^)]*\)$|[^)\d]+\), \w)",
    r"(.+?) (?:llegan?|regresan?|vuelven?) al? \w",
    rf"(.+?) en (?:concierto|vivo|{CITY})(?: ?[-–:|,!]| en | 20\d\d$|$)",
    rf"([^|]+?) ?\| ?(?:{CITY}$|en (?:concierto|vivo))",
    r"(.+?)(?: ?[|:]| [-–]) (?:[^|:–-]* )?(?:tour|gira)\b",
]
ARTIST_IN_CAPITALS = r"([^|]+?) ?\|(?!.*\b(?:opera|ballet|musical|orquesta|filarmonica|festival)\b)"


def title_artists(title: str) -> tuple[str, ...]:
    """The artists of a title whose shape is unmistakable, as it spells them."""
    title = re.sub(r"(?i)^(?:boletas|entradas)(?: para)? |^\d\d - ", "", title[:300])
    folded = "".join(fold(letter)[:1] or " " for letter in title)  # of the same length
    shapes = [*ARTIST_SHAPES, ARTIST_IN_CAPITALS] if title.isupper() else ARTIST_SHAPES
    for shape in shapes if TRIBUTE.isdisjoint(terms(title)) else ():
        if found := re.match(shape, folded):
            whole = title[: found.end(1)].strip()
            is_pair = shape == shapes[0] and all(" " in name for name in whole.split(" y "))
            if all(map(is_name, names := whole.split(" y ") if is_pair else [whole])):
                return tuple(names)
    return ()


def is_name(text: str) -> bool:
    """Whether `text` can be one artist's name: no list, no sentence, no word of the trade."""
    parts, folded = set(terms(text)) - CONNECTORS, fold(text)
    odd = re.search(rf"[|:,/+&()!?¿¡\"“#–—]| - | (?:y|e|x|con|en|and) |\d{{4}}|^{CITY}$", folded)
    of_the_trade = parts & (FILLER | GENRES | REPERTOIRE) or parts <= COMMON or NOISE.search(folded)
    return len(parts) <= 4 and not odd and not of_the_trade


def title_terms(title: str, entry: Entry) -> list[str]:
    """A title's distinctive words, in order: not its entry's date or place, nor filler."""
    found = terms(NOISE.sub(" ", fold(title)))
    kept = [term for term in found if term not in FILLER or (len(term) == 1 and term == found[-1])]
    year = int((entry.date or "0")[:4])
    place = terms(" ".join(unique([entry.city, area_of(entry.city), "dc", entry.venue])))
    given = {*place, *map(str, range(year - 1, year + 2))}
    return [term for term in kept if term not in given] or kept


# == 11. Extract functions =========================================================================
# An extract function is pure: it takes a Page and yields entries, links to read, and warnings.

Found = Iterator[Entry | Link | str]
Extract = TypeVar("Extract", bound=Callable[..., Found])
EXTRACTORS: dict[str, Callable[[Page], Found]] = {}


def extractor(function: Extract) -> Extract:
    """Let a source name this function in its `extract` setting."""
    EXTRACTORS[function.__name__] = function
    return function


@dataclass(frozen=True)
class Page:
    url: str
    body: bytes
    content_type: str
    source: Source
    today: date  # the day that it was downloaded
    zone: ZoneInfo
    is_listing: bool = False

    @cached_property
    def text(self) -> str:
        return decode(self.body, self.content_type)

    @cached_property
    def root(self) -> Element:
        return parse_html(self.text)

    @cached_property
    def lowered(self) -> bytes:
        """For a quick look at what the page holds, before the cost of parsing it."""
        return self.text.encode(errors="replace").lower()

    @cached_property
    def mentions_pulep(self) -> bool:
        return b"pulep" in self.lowered or bool(re.search(rb"u[. ]{1,2}l[. ]{1,2}e", self.lowered))

    @cached_property
    def markup(self) -> Element:
        """As much of the page as holds its schema.org markup: often little more than its head."""
        needs_all = self.is_listing or self.mentions_pulep or b"itemscope" in self.lowered
        end = self.lowered.find(b"</script", self.lowered.rfind(b"ld+json"))
        if needs_all or end < 0 or "root" in vars(self):
            return self.root
        end = max(end + len(b"</script"), self.lowered.find(b"<body"))  # the head holds <base>
        return parse_html(self.text.encode(errors="replace")[:end].decode() + ">")

    @cached_property
    def base(self) -> str:
        return link(first_text(self.markup, "/html/head/base/@href"), self.url) or self.url

    def links(self, node: Element, path: str) -> tuple[str, ...]:
        """The addresses that a path selects, as attributes or as elements that hold links."""
        inside = "descendant-or-self::*/@href"
        found = ([one] if isinstance(one, str) else find(one, inside) for one in find(node, path))
        return unique(link(href, self.base) for href in unique(chain(*found)))

    def shows(self, name: str, when: str, until: str = "", hour: str = "", **facts: Any) -> Found:
        """An entry for each show in the date text `when`, or one without a date."""
        name, printed = clean(name)[:300], clean(f"{when} {until} {hour}")[:2000]
        facts = {fact: value for fact, value in facts.items() if value}
        url, times = facts.pop("url", self.url), facts.pop("times", self.source.times)
        url = self.url if page_key(url) == page_key(self.url) else url
        facts["status"] = gravest([facts.get("status"), title_status(name)])
        facts = {"page": url, "pulep": read_pulep(name), **facts}
        entry = Entry(name, url, self.url, printed, **facts)
        shows = read_dates(when, self.today, self.zone, times, hour)
        if len(shows) == 1 and until[:10] not in ("", when[:10]):
            whole = read_dates(f"{when} hasta {until}", self.today, self.zone, times)
            shows = [replace(shows[0], end_date=show.end_date) for show in whole[:1]] or shows
        if name:
            yield from [replace(entry, **vars(show)) for show in shows] or [entry]
        elif printed:
            yield f"an event has no name (its date is {printed[:80]!r})"


def each(items: Iterable[T], read: Callable[[T], Found]) -> Found:
    """Read items so that a bad one costs only itself."""
    for item in items:
        try:
            yield from list(read(item))
        except Exception as error:
            yield f"cannot read an item ({type(error).__name__}: {str(error)[:200]})"


def entries_in(found: Iterable[object]) -> list[Entry]:
    return [one for one in found if isinstance(one, Entry)]


def is_one_show(entries: Iterable[Entry]) -> bool:
    return len({fold(entry.name) for entry in entries}) == 1


def matches(patterns: Iterable[str], candidates: Sequence[str], flags: int = 0) -> bool:
    return any(re.search(pattern, text, flags) for pattern in patterns for text in candidates)


def extract(page: Page) -> Listing:
    """All that a page gives: its extract function's findings, and the links that `follow` names."""
    follow = page.source.follow
    if is_sitemap(page.body):
        urls, more = (unique(link(url, page.url) for url in it) for it in read_sitemap(page.body))
        return Listing((), [url for url in urls if not follow or matches(follow, [url])], more)
    found = unique(each([page], EXTRACTORS[page.source.extract]))
    entries, links = entries_in(found), [one for one in found if isinstance(one, Link)]
    one_show = is_one_show(entries) and (not page.is_listing or entries[0].page == page.url)
    if one_show and page.mentions_pulep and not any(entry.pulep for entry in entries):
        code = read_pulep(" ".join(texts(page.root, "/*", " ")))
        entries = [replace(entry, pulep=code) for entry in entries]
    if follow and (page.is_listing or not one_show):
        nexts = page.links(page.root, "//a[@rel='next'] | //link[@rel='next']")
        for url in chain(page.links(page.root, "//a/@href"), nexts, (one.page for one in entries)):
            if matches(follow, [url]):
                is_numbered = re.search(r"[?&/]pag(e|ed|ina)?[=/]\d", url)
                links.append(Link(url, is_listing=url in nexts or bool(is_numbered)))
    listings = unique(one.url for one in links if one.is_listing and one.url != page.url)
    pages = unique(one.url for one in links if not one.is_listing and one.url != page.url)
    undated = (entry for entry in entries if entry.name and not entry.date)
    warnings = [f"cannot read the date {one.printed[:120]!r} of {one.name!r}" for one in undated]
    warnings += [clean(one) for one in found if isinstance(one, str)]
    return Listing(entries, pages, listings, warnings)


def without_repeats(entries: Iterable[Entry]) -> list[Entry]:
    """Entries with each repeat folded into its first record."""
    shows: defaultdict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        twins = shows[fold(entry.name), entry.date, entry.time]
        facts = "venue", "city", "pulep", "status", "end_date"
        for n, twin in enumerate(twins):
            if not any(differ(getattr(entry, fact), getattr(twin, fact)) for fact in facts):
                twins[n] = entry.filled(twin) if twin.url == twin.found_on else twin.filled(entry)
                break
        else:
            twins.append(entry)
    return list(chain(*shows.values()))


# -- schema.org, as JSON-LD or microdata

NOT_MUSIC_TYPES = words("""
    BroadcastEvent BusinessEvent ComedyEvent ConferenceEvent CourseInstance DeliveryEvent
    EducationEvent ExhibitionEvent FoodEvent Hackathon LiteraryEvent OnDemandEvent PublicationEvent
    SaleEvent ScreeningEvent SportsEvent TheaterEvent VisualArtsEvent""")
EVENT_TYPE = re.compile(r"(?i)\w*Event|Festival|EventSeries|Hackathon|CourseInstance")
NO_ONE = re.compile(r"organi[sz]ation|performer|n/?a|tb[ad]|(artistas? ?|varios ?)+|por \w+ar")


def plain(value: Any, key: str = "name") -> str:
    """The first text in a JSON value, which may be a list or an object with `key`."""
    for one in listed(value):
        one = plain(one.get(key) or one.get("@value"), key) if isinstance(one, dict) else one
        if type(one) in (str, int) and (text := clean(unescape(str(one)))):
            return text
    return ""


def term(value: Any) -> str:
    """`https://schema.org/Event` and `schema:Event` are `Event`."""
    return re.split("[/:#]", plain(value, "@id").rstrip("/"))[-1]


def types_of(node: Json) -> list[str]:
    return [term(kind) for kind in listed(node.get("@type") or node.get("type"))]


def abroad(country: str) -> str | None:
    at_home = re.fullmatch(r"|col?|co-\w+|170|.*col[ou]mbia.*", fold(country))
    return None if at_home else "abroad"


def objects_in(value: Any) -> Iterator[Json]:
    """Every object in a JSON value, however nested."""
    todo = [value]
    while todo:
        if isinstance(one := todo.pop(), dict):
            yield one
            todo += reversed(one.values())
        elif isinstance(one, list):
            todo += reversed(one)


class Graph:
    """The one mapper from schema.org's shape to entries."""

    def __init__(self, page: Page, data: Any, times: str) -> None:
        self.page, self.times, nodes = page, times, list(objects_in(data))
        self.by_id = {plain(node.get("@id")): node for node in sorted(nodes, key=len)}
        self.by_id.pop("", None)  # of several nodes with one id, the fullest is kept
        self.events = [node for node in nodes if any(map(EVENT_TYPE.fullmatch, types_of(node)))]
        self.wholes = {id(part): one for one in self.events for part in self.get(one, "subEvent")}

    def get(self, node: Json, key: str) -> list[Json]:
        """A property's values as objects: references are followed, and a bare text is a name."""
        found = []
        for value in listed(node.get(key)):
            if isinstance(value, str):
                found.append(self.by_id.get(value, {"name": value}))
            elif isinstance(value, dict):
                known = self.by_id.get(plain(value.get("@id")), value)
                found.append(known if value.keys() < known.keys() else value)
        return found

    def entries(self, node: Json) -> Found:
        whole = self.wholes.get(id(node), {})
        name, start = plain(node.get("name")) or plain(whole), plain(node.get("startDate"))
        kinds, parts = types_of(node), self.get(node, "subEvent")
        same_name = any(plain(part) in ("", name) for part in parts)
        if parts and (not start or same_name or "EventSeries" in kinds):
            return  # it only holds its dates together
        facts = self.place(node if node.get("location") else whole) | self.sale(node)
        if "MusicEvent" not in kinds and not NOT_MUSIC_TYPES.isdisjoint(kinds):
            facts["unfit"] = "not music"
        acts = unique(map(plain, self.get(node, "performer") + self.get(node, "performers")))
        yield from self.page.shows(
            name,
            start,
            plain(node.get("endDate")),
            url=link(plain(node.get("url"), "@id"), self.page.base),
            artists=tuple(a for a in acts if a != facts["venue"] and not NO_ONE.fullmatch(fold(a))),
            pulep=read_pulep(re.sub("<[^<>]*>", " ", " ; ".join(self.own_texts(node)))),
            categories=unique([*kinds, *map(plain, listed(node.get("genre")))]),
            is_part=bool(whole),
            times=self.times,
            **facts,
        )

    def place(self, node: Json) -> Json:
        places = (one for one in self.get(node, "location") if types_of(one) != ["VirtualLocation"])
        place: Json = next(places, {})
        address = [*self.get(place, "address"), place][0]
        venue, city = plain(place), plain(address.get("addressLocality"))
        if "City" in types_of(place):
            venue, city = "", venue
        lines = (plain(address.get(key)) for key in ("streetAddress", "name", "addressRegion"))
        city = city or next(filter(None, map(read_city, lines)), "")
        country = plain(self.get(address, "addressCountry"))
        return {"venue": venue[:300], "city": city[:300], "unfit": abroad(country)}

    def sale(self, node: Json) -> Json:
        offers = [one for it in self.get(node, "offers") for one in self.get(it, "offers") or [it]]
        stock = {term(offer.get("availability")).lower() for offer in offers}
        gone = stock and stock <= {"soldout", "outofstock"}
        said = term(node.get("eventStatus")).lower().removeprefix("event")
        status = "scheduled" if said.endswith("scheduled") or any(stock) else None
        tickets = unique(link(plain(offer.get("url")), self.page.base) for offer in offers)
        status = gravest([read_status(said), "sold_out" if gone else status])
        return {"status": status, "tickets": tickets}

    @staticmethod
    def own_texts(node: Json) -> Iterator[str]:
        for value in chain(*map(listed, node.values())):
            if isinstance(value, dict) and "value" in value:  # a PropertyValue
                yield f"{plain(value) or plain(value, 'propertyID')} {plain(value, 'value')}"
            elif isinstance(value, str):
                yield plain(value)


def json_ld_scripts(page: Page) -> list[Element]:
    scripts = find(page.markup, "//script")
    return [script for script in scripts if "ld+json" in script.get("type", "").lower()]


@extractor
def schema(page: Page, times: str = "") -> Found:
    """Any schema.org Event. One that is marked up in both syntaxes counts once."""
    blocks = []
    for script in json_ld_scripts(page):
        try:
            blocks.append(read_json_ld(script.text or ""))
        except ValueError as error:
            yield f"the JSON-LD on line {script.sourceline} is broken: {error}"
    scopes = find(page.markup, "//@itemscope/parent::*[not(@itemprop and ancestor::*/@itemscope)]")
    graphs = [Graph(page, data, times) for data in (blocks, list(map(read_microdata, scopes)))]
    found = [list(each(graph.events, graph.entries)) for graph in graphs]
    yield from (one for one in chain(*found) if isinstance(one, str))
    entries = join_syntaxes(*(without_repeats(entries_in(part)) for part in found))
    dated = {entry.name for entry in entries if entry.date}
    yield from (entry for entry in entries if entry.printed or entry.name not in dated)


def join_syntaxes(json_ld: list[Entry], microdata: list[Entry]) -> list[Entry]:
    """Pair each microdata entry with its JSON-LD twin, whose facts come first."""

    def written_day(entry: Entry) -> object:
        found = MACHINE_TIME.match(entry.printed) or MACHINE_TIME.match(entry.date or "")
        return found and tuple(map(int, found.groups()[:3]))

    def are_twins(one: Entry, other: Entry) -> bool:
        own_page = one.url != one.found_on or len(json_ld) == len(microdata) == 1
        names = frozenset(terms(one.name)), frozenset(terms(other.name))
        return nested(*names) or (one.url == other.url and own_page)

    unpaired, joined = grouped(microdata, written_day), dict.fromkeys(json_ld)
    for by_time, entry in product((True, False), json_ld):  # equal times pair up first
        pool = [] if joined[entry] else unpaired.get(written_day(entry), [])
        for other in pool:
            if are_twins(entry, other) and not (by_time and differ(entry.time, other.time)):
                joined[entry] = entry.filled(other)
                pool.remove(other)
                break
    return [both or entry for entry, both in joined.items()] + list(chain(*unpaired.values()))


# -- Cards, as the source's `select` describes them


@extractor
def cards(page: Page) -> Found:
    """A listing's cards. A show's own page, which may have cards of others, reads as `schema`."""
    select = defaultdict(lambda: "/..", page.source.select)  # which selects nothing

    def read(card: Element) -> Found:
        days, hours = texts(card, select["date"], " "), texts(card, select["time"], " ")
        if len(days) == len(hours) > 1:
            days, hours = [f"{day} , {hour}" for day, hour in zip(days, hours, strict=True)], []
        yield from page.shows(
            first_text(card, select["name"]),
            " ".join(unique(days)),
            hour=" , ".join(unique(hours)),
            url=next(iter(page.links(card, select["url"])), None),
            venue=first_text(card, select["venue"]),
            city=first_text(card, select["city"]),
            pulep=read_pulep(text_of(card, " ")),
            status=read_status(" ".join(texts(card, select["status"]))),
            categories=unique(texts(card, select["category"])),
            tickets=page.links(card, select["tickets"]),
        )

    found = find(page.root, select["card"])
    marked_up = [] if found and page.is_listing else list(schema(page))
    if found and not is_one_show(one for one in entries_in(marked_up) if one.page == page.url):
        yield from each(found, read)
        yield from (Link(url, is_listing=True) for url in page.links(page.root, select["next"]))
    else:
        yield from marked_up


# -- Data interfaces


@extractor
def tribe(page: Page) -> Found:
    """A page of The Events Calendar's REST interface."""

    def read(event: Json) -> Found:
        venue: Json = next(filter(None, listed(event.get("venue"))), {})
        length = 10 if event.get("all_day") else None
        yield from page.shows(
            plain(event["title"]),
            plain(event, "start_date")[:length],
            plain(event, "end_date")[:length],
            times="none" if page.source.times == "none" else "local",
            url=link(event.get("url"), page.url),
            venue=plain(venue, "venue"),
            city=plain(venue, "city"),
            pulep=read_pulep(text_of(parse_html(plain(event, "description")), " ")),
            categories=unique(map(plain, listed(event.get("categories")))),
            unfit=abroad(plain(venue, "country")),
        )

    data = json.loads(page.text, strict=False)
    yield from each(data.get("events", [data]), read)
    if following := link(data.get("next_rest_url"), page.url):
        yield Link(following, is_listing=True)


@extractor
def ticketshop(page: Page) -> Found:
    """Ticketshop's back end: a numbered list of events, and a record for each with its venue."""

    def read(event: Json) -> Found:
        slug, hall = quote(event["slug"], safe=""), event.get("auditorio")
        record = normalise(f"/api/evento/{slug}", page.url)
        yield from page.shows(
            plain(event["nombre"]),
            f"{plain(event, 'fecha_evento')[:10]} {plain(event, 'hora_inicio')}",
            f"{plain(event, 'fecha_finalizacion_evento')[:10]} {plain(event, 'hora_finalizacion')}",
            url=f"https://ticketshop.com.co/eventos/{slug}",
            page=record,
            venue=plain(hall, "nombre"),
            city={"176": "Cartagena", "773": "Cúcuta"}.get(plain(hall, "id_ciudad")),
            pulep=read_pulep(f"PULEP {plain(event, 'codigo_pulep')}"),
            categories=unique([plain(event.get("tipoevento"), "nombre")]),
        )
        yield Link(record)

    data = json.loads(page.text, strict=False)["data"]
    yield from each(data.get("data", [data]), read)
    if (number := int(data.get("current_page", 1))) < int(data.get("last_page", 1)):
        yield Link(normalise(f"?page={number + 1}", page.url), is_listing=True)


# -- Sellers whose markup needs more


def classed(name: str) -> str:
    return f".//*[has-class('{name}')]"


@extractor
def eticketablanca(page: Page) -> Found:
    """A seller's page on eTicketaBlanca, whose events are in the data that Next.js embeds."""

    def read(event: Json) -> Found:
        yield from page.shows(
            plain(event["name"]),
            plain(event, "start"),
            url=link(f"/event/{event['url']}", page.url),
            venue=plain(event, "locationName"),
            city=plain(event, "locationCity"),
            categories=unique(map(plain, listed(event.get("category")))),
        )

    for data in find(page.root, "//script[@id='__NEXT_DATA__']/text()"):
        yield from each(json.loads(data)["props"]["pageProps"]["events"], read)


@extractor
def tuboleta(page: Page) -> Found:
    """TuBoleta's cards and performances. Its JSON-LD has a false time, except on `eventos.`."""

    def read_card(card: Element) -> Found:
        name, venue, city, *_ = *map(text_of, find(card, classed("content-info") + "/div")), "", ""
        days = " hasta ".join(texts(card, classed("content-date"), " "))
        url = page.links(card, "@href")[0]
        yield from page.shows(name, days, url=url, venue=venue, city=city)
        yield Link(url)

    def read_performance(block: Element) -> Found:
        city, venue, *_ = *map(text_of, find(block, classed("location") + "/div")), "", ""
        status = gravest([own.status, read_status(first_text(block, classed("buy-button")))])
        facts: Json = {"venue": venue, "city": city or own.city, "status": status}
        yield from page.shows(own.name, block.get("data-date", ""), artists=own.artists, **facts)

    blocks = find(page.root, classed("paragraph-performance-design") + "[@data-date]")
    times = page.source.times if host_of(page.url).startswith("eventos.") else "none"
    marked_up = list(schema(page, times))
    own = [*entries_in(marked_up), Entry(first_text(page.root, "//h1"), page.url, page.url)][0]
    if blocks:
        yield from without_repeats(entries_in(each(blocks, read_performance)))
    elif own.printed and not page.is_listing:
        yield from marked_up
    else:
        yield from each(find(page.root, "//a[has-class('content-link-container')]"), read_card)


@extractor
def latiquetera(page: Page) -> Found:
    """La Tiquetera's cards and dates. Its JSON-LD covers only an event's first day."""

    def part(node: Element, name: str) -> str:
        return first_text(node, classed(name))

    def read_card(card: Element) -> Found:
        kind, url = part(card, "item-box-balloon-extra"), page.links(card, ".//a")[-1]
        wanted = re.search("concierto|festival|ticketmaster|^$", fold(kind))
        cities = unique(texts(card, classed("item-box-tags") + "/span"))
        yield from page.shows(
            part(card, "item-box-content-title"),
            part(card, "item-box-content-subtitle"),
            url=url,
            venue=part(card, "event-legend"),
            city=cities[0].split(",")[0] if len(cities) == 1 else None,
            categories=unique([kind]),
            unfit=None if wanted else "not music",
        )
        yield Link(url)

    def read_date(block: Element) -> Found:
        number = re.search(r"event-date-\d+", block.get("class", ""))
        areas = find(page.root, classed(number[0])) if number else [block]
        mark = "descendant-or-self::*[has-class('event-date-sold-out')]"
        gone = any(find(area, mark) for area in (areas if len(blocks) > 1 else [page.root]))
        tips = " , ".join(unique(texts(block, classed("event-tip-date"))))
        yield from page.shows(
            own.name,
            part(block, "event-date-details-date") or tips or own.date or "",
            hour=part(block, "event-tips-hour"),
            venue=part(page.root, "event-tips-place") or own.venue,
            city=own.city,
            artists=own.artists,
            pulep=read_pulep(text_of(block, " ")),
            status=gravest([own.status, "sold_out" if gone else None]),
            categories=unique(texts(page.root, classed("event-category") + "/strong")),
        )

    title = first_text(page.root, classed("event-header") + "//h2")
    own = [*entries_in(schema(page)), Entry(title, page.url, page.url, page=page.url)][0]
    if cancelled := "/events/view_canceled/" in page.url:
        own = replace(own, status="cancelled")
    blocks = find(page.root, classed("event-date-details"))
    blocks = blocks or find(page.root, f"/*[{classed('event-tip-date')}]")
    if blocks and own.name:
        yield from each(blocks, read_date)
    elif cancelled or (own.date and not page.is_listing):
        yield own  # a cancelled event's page may say no more than that; its card has the rest
    else:
        boxes = f"{classed('item-box-event')} | {classed('item-big-box-event')}"
        yield from each(find(page.root, boxes), read_card)


# == 12. Merging ===================================================================================

# -- A card and its page


def covers(card: Entry, entry: Entry) -> bool:
    """Whether the entry's day is one of the card's. A card without a date covers any."""
    return not card.date or card.date <= (entry.date or "") <= (card.end_date or card.date)


def page_over_cards(entries: Sequence[Entry], cards: Sequence[Entry]) -> Iterator[Entry]:
    """A page replaces its cards and inherits what it lacks. A card's bad news always stands."""
    for entry in entries:
        fitting = [card for card in cards if covers(card, entry)]
        card = min(fitting or cards, key=lambda one: one.time != entry.time)
        if not fitting and len({one.status for one in cards}) > 1:
            card = replace(card, status=None)  # it is about another date
        labels = unique([*entry.categories, card.name, card.url])  # for `include` and `exclude`
        show = replace(entry, status=gravest([entry.status, card.status]), categories=labels)
        if len(entries) == 1 and card.date and fitting:  # the cards' other dates stay
            if card.date == entry.date:
                show = replace(show, end_date=entry.end_date or card.end_date)
            for other in cards:
                is_told = other is card or (show.end_date and covers(show, other))
                if not is_told or (other.end_date and not show.end_date):
                    yield replace(other, categories=show.filled(other).categories)
        yield show.filled(card)


def card_over_page(card: Entry, entries: Sequence[Entry]) -> Iterator[Entry]:
    """A card that is newer than its page wins, and keeps the page's sittings that still fit."""
    fitting = [one for one in entries if covers(card, one) and card.time in (None, one.time)]
    if len(fitting) <= bool(card.end_date):
        yield card.filled(replace(entries[0], time=None, status=None))
    else:
        for one in fitting:
            yield replace(card, date=one.date, end_date=one.end_date).filled(one)


def combine(cards: Sequence[Entry], entries: Sequence[Entry], url: str, new: bool) -> list[Entry]:
    """The shows at `url`, from its cards and its own entries. `new`: the cards have changed."""
    here = [one for one in entries if page_key(one.page) in map(page_key, (one.found_on, url))]
    own = here or list(entries)  # and not the other shows that the page advertises
    if cards and not is_one_show(here):
        title = frozenset(title_terms(cards[0].name, cards[0]))
        own = [one for one in own if nested(title, frozenset(title_terms(one.name, one)))]
    taken = set(own)
    parts = [one for one in unique([*here, *(e for e in entries if e.is_part)]) if one not in taken]
    own = [replace(one, page=url) for one in own]
    if not cards:
        return own + parts
    if not (dated := [one for one in own if one.date]):
        shows = [card.filled(own[0]) if own else card for card in cards]
        news = own[0].status if own and not new else None
        return [replace(show, status=gravest([show.status, news])) for show in shows] + parts
    if new:
        return [show for card in cards for show in card_over_page(card, dated)] + parts
    return [*page_over_cards(dated, cards), *parts]


def why_unwanted(entry: Entry, source: Source) -> str | None:
    labels = [entry.name, entry.url, *entry.categories]
    labels += [fold(label) for label in labels]
    is_add_on = ADD_ON.search(fold(entry.name)) or ADD_ON.match(fold(entry.venue or ""))
    included = not source.include or matches(source.include, labels, re.IGNORECASE)
    if is_add_on or not included or matches(source.exclude, labels, re.IGNORECASE):
        return "not music"
    return "abroad" if re.fullmatch(f"(.*, )?({ABROAD})", fold(entry.city or "")) else entry.unfit


def why_dropped(entry: Entry, source: Source, today: str) -> str | None:
    """Why the feed leaves an entry out, or None."""
    if not entry.date:
        return "no date"
    return "past" if (entry.end_date or entry.date) < today else why_unwanted(entry, source)


# -- One event, every seller

NAME_MINUTES = 120  # how far apart two sellers' times may be, for one name
CODE_MINUTES = 240  # and for one PULEP code


class Record:
    """An entry, with what it is compared by worked out once."""

    def __init__(self, entry: Entry, known_venues: Collection[str]) -> None:
        self.entry, self.code = entry, entry.pulep
        self.artists = entry.artists or title_artists(entry.name)
        title = title_terms(entry.name, entry)
        self.words, self.title = frozenset(title), "".join(title) or fold(entry.name)
        self.acts = frozenset(unique("".join(title_terms(name, entry)) for name in self.artists))
        self.numbers = frozenset(word for word in title if word.isdigit() or word in ORDINALS)
        self.area, self.venue = area_of(entry.city), venue_terms(entry.venue)
        self.is_known_venue = entry.venue in known_venues
        self.minutes = int(entry.time[:2]) * 60 + int(entry.time[3:]) if entry.time else None


Group = list[Record]
Feed = list[tuple[Event, set[str]]]  # each event with the ids of its sources


def same_venue(a: Record, b: Record) -> bool:
    if a.is_known_venue and b.is_known_venue:
        return a.entry.venue == b.entry.venue
    same_letters = "" != "".join(a.venue) == "".join(b.venue)
    return same_letters or nested(frozenset(a.venue), frozenset(b.venue))


def places_conflict(a: Record, b: Record) -> bool:
    return differ(a.area, b.area) or (bool(a.venue and b.venue) and not same_venue(a, b))


def names_match(a: Record, b: Record) -> bool:
    """Whether two titles name one show. The less they share, the more else has to agree."""
    less, more = sorted((a, b), key=lambda one: len(one.words))
    telling, within = less.words - COMMON, nested(a.words, b.words)
    if a.title == b.title or (within and a.words == b.words):
        return bool(telling) or same_venue(a, b) or fold(a.entry.name) == fold(b.entry.name)
    if differ(a.numbers, b.numbers) or TRIBUTE.isdisjoint(a.words) != TRIBUTE.isdisjoint(b.words):
        return False
    same_acts = nested(a.acts, b.acts) or a.title in b.acts or b.title in a.acts
    if a.entry.source == b.entry.source:  # a seller's two pages are mostly two shows
        return within and same_acts
    on_tour = not {"tour", "gira"}.isdisjoint(terms(more.entry.name))
    return same_acts or (within and len(telling) >= (1 if same_venue(a, b) or on_tour else 2))


def same_code(a: Record, b: Record) -> bool:
    return a.code is not None and a.code == b.code


def same_billing(a: Record, b: Record) -> bool:
    return names_match(a, b) and not places_conflict(a, b)


def alike(a: Record, b: Record) -> bool:
    """Whether two records are of one show, times aside."""
    return a.code == b.code if a.code and b.code else same_billing(a, b)


def gap(a: Record, b: Record) -> int:
    return 0 if a.minutes is None or b.minutes is None else abs(a.minutes - b.minutes)


def can_join(one: Group, other: Group) -> bool:
    """Whether each record agrees with each of the other group, itself or through its code."""

    def kin(record: Record, group: Group) -> Group:
        return [member for member in group if member is record or same_code(member, record)]

    def leeway(a: Record, b: Record) -> int:
        if a.entry.source == b.entry.source:
            return 0  # its other time is another sitting
        return CODE_MINUTES if same_code(a, b) else NAME_MINUTES

    return not any(
        differ(a.code, b.code)
        or gap(a, b) > leeway(a, b)
        or not any(alike(*pair) for pair in product(kin(a, one), kin(b, other)))
        for a, b in product(one, other)
    )


def alike_pairs(records: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Only records that share a code, a name or one's rarest word can be alike, or are compared."""
    names = [unique([record.code, record.title, *record.acts]) for record in records]
    index: defaultdict[str, list[int]] = defaultdict(list)
    for n, record in enumerate(records):
        for key in {*names[n], *record.words}:
            index[key].append(n)
    candidates = set()
    for n, record in enumerate(records):
        rarest = sorted(record.words, key=lambda word: len(index[word]))[:1]
        sharing = {m for key in [*names[n], *rarest] for m in index[key]} - {n}
        candidates |= {(min(n, m), max(n, m)) for m in sharing}
    pairs = ((records[n], records[m]) for n, m in sorted(candidates))
    return [pair for pair in pairs if alike(*pair)]


def group_day(records: Sequence[Record]) -> list[Group]:
    """One day's records as shows. Codes join first, then the nearest times, then the untimed."""
    pairs = alike_pairs(records)
    pairs.sort(key=lambda two: (not same_code(*two), gap(*two), two[0].title != two[1].title))
    places: defaultdict[Record, dict[object, Record]] = defaultdict(dict)
    for a, b in chain(pairs, (pair[::-1] for pair in pairs)):
        if not a.venue and gap(a, b) <= NAME_MINUTES:
            places[a][b.area, *b.venue] = b
    torn = {  # with no venue, and fitting shows in two places: it belongs to neither for sure
        record
        for record, found in places.items()
        if any(places_conflict(*two) and not alike(*two) for two in combinations(found.values(), 2))
    }
    home, mixed = {record: [record] for record in records}, []
    for a, b in (pair for pair in pairs if same_code(*pair) or torn.isdisjoint(pair)):
        if (a.minutes is None) != (b.minutes is None):
            mixed.append((a, b) if a.minutes is None else (b, a))
        elif home[a] is not home[b] and can_join(home[a], home[b]):
            home[a] += home[b]
            home.update(dict.fromkeys(home[b], home[a]))
    sittings: dict[Record, Group] = {}  # the timed records that each untimed group has joined
    for untimed, timed in mixed:
        joined = sittings.get(home[untimed][0], [])
        is_new = all(home[timed] is not home[one] and same_billing(timed, one) for one in joined)
        if is_new and can_join(home[untimed], home[timed]):
            home[timed] += home[untimed]
            sittings[home[untimed][0]] = [*joined, timed]
    return [group for first, group in home.items() if group[0] is first and first not in sittings]


def group_all(records: Sequence[Record], today: str) -> Iterator[tuple[Group, Group]]:
    """Every show's records, with those of the ranges that lend it their links."""
    ranges = [record for record in records if record.entry.end_date]
    spans = [
        (first, max(record.entry.end_date or "" for record in span), span, set[str]())
        for first, found in grouped(ranges, lambda one: max(one.entry.date or "", today)).items()
        for span in group_day(found)
    ]
    singles = (record for record in records if not record.entry.end_date)
    for day, found in grouped(singles, lambda record: record.entry.date).items():
        active = ((span, lent) for first, last, span, lent in spans if first <= day <= last)
        running = {record: (span, lent) for span, lent in active for record in span}
        pairs = alike_pairs([*found, *running]) if running else []
        offers = grouped((pair for pair in pairs if pair[1] in running), lambda pair: pair[0])
        for group in group_day(found):
            lenders = [running[lender] for one in group for _, lender in offers.get(one, ())]
            for _, lent in lenders:
                lent.add(day)
            yield group, [record for span, _ in lenders for record in span]
    for first, last, span, lent in spans:
        if len(lent) <= days_between(first, last):  # one of its days has no event of its own
            yield span, []


def settle(group: Group) -> Event:
    """One event's facts. Records kept from an earlier day give only what the newer ones lack."""

    def plainness(record: Record) -> tuple[Any, ...]:
        name = record.entry.name
        return not record.artists, name.isupper(), len(name), repr(record.entry)

    def stating(fact: str) -> Group:
        found = [record for record in group if getattr(record.entry, fact)]
        newest = max((record.entry.seen for record in found), default="")
        return [record for record in found if record.entry.seen == newest]

    def said(fact: str) -> list[Any]:
        return [getattr(record.entry, fact) for record in stating(fact)] or [None]

    group, statuses = sorted(group, key=plainness), said("status")
    if "scheduled" in statuses:
        statuses = [status for status in statuses if status != "sold_out"]
    place = max(stating("venue") or group, key=lambda record: record.is_known_venue).entry
    return Event(
        id="",
        name=said("name")[0],
        date=min(said("date")),
        time=min(said("time")),
        end_date=max(said("end_date")),
        venue=place.venue,
        city=place.city or said("city")[0],
        artists=max(unique(said("artists")) or [record.artists for record in group], key=len),
        pulep=said("pulep")[0],
        status=gravest(statuses) or "scheduled",
        links=[],
    )


def offered_links(entry: Entry, settings: Settings) -> Iterator[tuple[int, str, str]]:
    """An entry's links, each with how far it is from the seller's own page for the event."""
    source = settings.sources[entry.source]

    def owner(url: str) -> str | None:
        if is_under(url, source.hosts):
            return source.name
        owners = (one.name for one in settings.sources.values() if is_under(url, one.hosts))
        return min(owners, default=None)

    url = entry.found_on if is_under(entry.url, settings.never_link) else entry.url
    seller = owner(url) or source.name
    yield 2 if entry.is_card and url == entry.found_on else int(seller != source.name), seller, url
    for url in entry.tickets:
        if (seller := owner(url) or host_of(url).removeprefix("www.")) != source.name:
            yield 1, seller, url


def links_of(event_id: str, entries: Sequence[Entry], settings: Settings) -> list[dict[str, str]]:
    """One link per seller, in an order that favours none. `entries` come best first."""
    offers = (offer for entry in entries for offer in offered_links(entry, settings))
    best: dict[str, str] = {}
    for _, seller, url in sorted(offers, key=lambda offer: offer[0]):
        if not is_under(url, settings.never_link):
            best.setdefault(seller, without_tracking(url))
    sellers = sorted(best, key=lambda seller: digest(f"{event_id} {seller}"))
    return [{"seller": seller, "url": best[seller]} for seller in sellers]


# -- Ids. Each page's shows are remembered as [date, time, name's digest, when the id was made, id].


def recall(shows: Sequence[list[Any]], known: Sequence[list[Any]], shared: bool) -> Iterator[Any]:
    """Match one page's shows, each with its event's number last, to those remembered for it."""
    tests: list[tuple[int, ...]] = [(0, 1, 2), (0, 2), (0, 1)]
    if len(known) == len(shows) == 1:  # an only show is still itself, unless on a listing
        tests += [(0,), (2,)] if shared else [()]
    for rank, test in enumerate(tests):
        free, left = defaultdict(list), []
        for slot in known:
            free[tuple(slot[n] for n in test)].append(slot)
        for show in shows:
            if slots := free[tuple(show[n] for n in test)]:
                yield *slots.pop(0)[3:], rank, show[3]
            else:
                left.append(show)
        shows, known = left, list(chain(*free.values()))


def choose_ids(shows: Sequence[tuple[Event, Group]], memory: Json, now: str) -> dict[int, str]:
    """Give each event the oldest id that its pages had, else a new one, and remember them all."""
    pages: defaultdict[str, list[list[Any]]] = defaultdict(list)
    listings = set()
    for n, (event, group) in enumerate(shows):
        for entry in (record.entry for record in group):
            key = f"{entry.source} {entry.page}"
            show = [entry.date, entry.time or event.time, digest(fold(entry.name))[:8], n]
            pages[key] += [show] if show not in pages[key][-5:] else []
            if entry.is_card and not entry.has_own_page:
                listings.add(key)
    remembered = (key for key in pages if key in memory)
    claims = (recall(pages[key], memory[key]["shows"], key in listings) for key in remembered)
    ids: dict[int, str] = {}
    made: dict[str, str] = {}
    for moment, name, _, n in sorted(chain(*claims)):
        if n not in ids and name not in made:
            ids[n], made[name] = name, moment
    for n, (event, _) in enumerate(shows):
        name = fold(f"{event.date} {event.time} {event.name} {event.venue} {event.city}")
        while n not in ids:
            if (name := digest(name)[:12]) not in made:
                ids[n], made[name] = name, now
    for key, found in pages.items():
        slots = [[*marks, made[ids[n]], ids[n]] for *marks, n in found]
        memory[key] = {"seen": now[:10], "shows": slots}
    return ids


def merge(entries: Iterable[Entry], settings: Settings, memory: Json, now: str) -> Feed:
    """The feed, whatever order the entries come in. `now` is the day, then the moment."""
    known = {venue.name for venues in settings.venues.values() for venue in venues}
    records = [Record(entry, known) for entry in sorted(set(entries), key=repr)]
    groups = list(group_all(records, now[:10]))
    shows = [(settle(group), group) for group, _ in groups]
    ids, events = choose_ids(shows, memory, now), []
    for n, (group, lenders) in enumerate(groups):
        best = [record.entry for record in group]
        best.sort(key=lambda it: (it.seen, bool(it.time), it.status != "sold_out"), reverse=True)
        best += [record.entry for record in lenders]
        event = replace(shows[n][0], id=ids[n], links=links_of(ids[n], best, settings))
        events.append((event, {entry.source for entry in best}))
    return sorted(events, key=lambda it: (it[0].date, it[0].time or "", it[0].name, it[0].id))


# == 13. Settings ==================================================================================
# A check takes a value and its place in the file, and returns the value as the program uses it.

Check = Callable[[Any, str], Any]


def nearest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices := sorted(choices), n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(choices)}"


def scalar(kind: Any, expected: str, read: Callable[[Any], Any] = lambda value: value) -> Check:
    """A value of one JSON type. `read` converts it, and refuses it by raising or with None."""

    def check(value: Any, place: str) -> Any:
        cause = ""
        try:
            right_type = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
            if right_type and (result := read(value)) is not None:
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


def list_of(item: Check, least: int = 0) -> Check:
    expected = "a list in [ ] that is not empty" if least else "a list in [ ]"
    whole = scalar(list, expected, lambda values: values if len(values) >= least else None)
    return lambda value, at: [item(one, f"{at}[{n}]") for n, one in enumerate(whole(value, at))]


def table(required: str, **fields: Check) -> Check:
    def check(value: Any, place: str) -> Any:
        given = scalar(dict, "an object in { }")(value, place or "the file")
        place += f" ({given['id']})" if isinstance(given.get("id"), str) and place else ""
        for key in (key for key in given if key not in fields):
            raise BadUsage(f"{place or 'the file'}: unknown key {key!r}; {nearest(key, fields)}")
        for key in (key for key in required.split() if given.get(key) is None):
            raise BadUsage(f"{place or 'the file'} lacks {key!r}: add it")
        kept = {key: one for key, one in given.items() if one is not None}
        return {key: fields[key](one, f"{place}.{key}".lstrip(".")) for key, one in kept.items()}

    return check


def typed_url(text: str) -> str:
    """An address as a person types it. Without a scheme: https, unless it names another port."""
    text = text.strip().strip("<>\"'")
    if not re.match(r"[A-Za-z][\w+.-]*:(?!\d+(/|\?|$))", text):
        plain_port = re.match(r"(//)?[^/]*:(?!8?443\b)\d+(/|\?|$)", text)
        text = f"{'http' if plain_port else 'https'}://{text.removeprefix('//')}"
    return normalise(text)


def read_place(text: str) -> str:
    """A host, or a URL prefix where it has a path."""
    url = typed_url(text.strip().removeprefix("*").removeprefix("."))
    return url if spelling(url).partition("/")[2] else host_of(url)


def read_start(url: str) -> str:
    if "{" in (bare := url.replace("{year}", "2000").replace("{next_year}", "2001")):
        raise ValueError("only {year} and {next_year} are filled in")
    normalise(bare)
    return url


def read_xpath(path: str) -> str:
    """lxml finds an unknown name only when it gets there, so each is tried by itself."""
    nothing, bare = etree.Element("html"), re.sub("'[^']*'|\"[^\"]*\"", "''", path)
    xpath(path)(nothing)
    for name in re.findall(r"(?<![\w-])[\w-]++(?: ?\(|:\w+)|\$\w+", bare):
        try:
            nothing.xpath(f"self::*[{name.replace('(', '()')}]")
        except etree.XPathError as error:
            if not re.match(r"has-class|and\b|or\b", name) and "number of arg" not in str(error):
                raise ValueError(f"{name.rstrip('(')} is unknown") from None
    return path


def read_loopback(text: str) -> IPv4Network | IPv6Network | None:
    network = ip_network(text, strict=False)
    return network if network[0].is_loopback and network[-1].is_loopback else None


TEXT = scalar(str, "a text that is not blank", lambda text: clean(text) or None)
URL = scalar(str, "an http(s) address", typed_url)
HOST = scalar(str, "a host name", lambda text: host_of(typed_url(text)))
ADDRESS = scalar(str, "an IP address", lambda text: str(ip_address(text)))
PLACES = list_of(scalar(str, "a host or a URL prefix", read_place))
PATTERNS = list_of(scalar(str, "a regular expression", lambda text: re.compile(text).pattern))
AGENT = shaped(r"[A-Za-z0-9][ -~]*(?<! )", "a user agent in plain ASCII, as in MyBot/1.0 (contact)")
XPATH = scalar(str, "an XPath", read_xpath)
SELECT = words("card name date url time venue city status category tickets next")
SOURCE = table(
    "id name start extract cap",
    id=shaped(r"\w[\w.-]{0,63}", "a short name of letters, digits, - and _"),
    name=TEXT,
    start=list_of(scalar(str, "an http(s) address", read_start), least=1),
    extract=one_of(EXTRACTORS),
    cap=between(1, 999_999, "a whole number of requests"),
    delay=between(MIN_REST, LONG_WAIT, "a number of seconds", int | float),
    follow=PATTERNS,
    hosts=list_of(HOST),
    select=table("card name date", **dict.fromkeys(SELECT, XPATH)),
    venue=TEXT,
    city=TEXT,
    times=one_of(["offset", "local", "utc", "none"]),
    include=PATTERNS,
    exclude=PATTERNS,
    revisit_days=between(1, 365, "a whole number of days"),
    enabled=scalar(bool, "true or false"),
    note=scalar(str, "a text"),
)
SETTINGS = table(
    "identity sources",
    identity=table(
        "agents",
        agents=table(" ".join(ROLES), **dict.fromkeys(ROLES, AGENT)),
        **dict.fromkeys(["name", "operator", "contact", "location"], TEXT),
        url=URL,
        addresses=list_of(ADDRESS),
        schedule=shaped(r"([01][0-9]|2[0-3]):[0-5][0-9]", 'a UTC time such as "11:15"'),
    ),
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
    venues=list_of(table("name", name=TEXT, city=TEXT, aliases=list_of(TEXT))),
)
SCHEDULE = "11:15"
INSTALLED_SETTINGS = "oidobot-sources.json"  # what a wheel calls the shipped ones


def shipped_settings() -> Path:
    installed = Path(__file__).resolve().with_name(INSTALLED_SETTINGS)
    return installed if installed.exists() else installed.with_name("sources.json")


def parse_settings(data: bytes) -> Settings:
    def without_twins(pairs: list[tuple[str, Any]]) -> Json:
        for key in (key for key, n in Counter(key for key, _ in pairs).items() if n > 1):
            raise BadUsage(f"the key {key!r} stands twice in one object: keep one")
        return dict(pairs)

    try:
        encoding = json.detect_encoding(data)
        text = decode(data) if encoding.startswith("utf-8") else data.decode(encoding)
        given = SETTINGS(json.loads(text, object_pairs_hook=without_twins), "")
    except (ValueError, RecursionError) as error:
        raise BadUsage(f"it is not valid JSON: {error}") from None
    sources: dict[str, Source] = {}
    delays: dict[str, float] = {}
    for n, source in enumerate(Source(**values) for values in given["sources"]):
        if source.id in sources:
            raise BadUsage(f"sources[{n}]: the id {source.id!r} is repeated: give it another")
        if source.extract == "cards" and not source.select:
            raise BadUsage(f"sources[{n}] ({source.id}): `cards` needs `select`: add it")
        hosts = unique(chain(*map(site_hosts, source.starts("2000")), source.hosts))
        sources[source.id] = replace(source, hosts=hosts)
        for host in hosts if source.enabled else ():
            delays[host] = max(source.delay, delays.get(host, 0))
    venues: dict[str, list[Venue]] = {}
    for venue in (Venue(**values) for values in given.get("venues", ())):
        for key in unique(map(venue_key, [venue.name, *venue.aliases])):
            venues.setdefault(key, []).append(venue)
    policy = Policy(
        agents=given["identity"]["agents"],
        delays=delays,
        never=given.get("never", ()),
        allow_networks=given.get("allow_networks", ()),
        bind=given.get("bind"),
        timeout=given.get("timeout", 30),
        zone=given.get("timezone") or ZoneInfo("America/Bogota"),
    )
    identity, watch = {"schedule": SCHEDULE} | given["identity"], unique(given.get("watch", ()))
    others = given.get("never_link", ()), given.get("retention_days", 45), given.get("webhook")
    return Settings(policy, identity, sources, venues, *others, watch)


def load_settings(file: Path) -> Settings:
    try:
        return parse_settings(file.read_bytes())
    except OSError as error:
        raise BadUsage(f"cannot read {file}: {error.strerror}. `init` writes settings") from None
    except BadUsage as error:
        raise BadUsage(f"{file}: {error}") from None


# == 14. The store and the daily pass ==============================================================

STATE_VERSION = 1
KEEP_DAYS = 7  # how long an event stays after a listing last gave it, while its source is broken
NEAR_DAYS = 14  # the page of a show this close is read every day
FAILURES = 3  # in a row, to end a source's pass
REVISITS = 40  # a day's share of unchanged pages is at least this; the others wait, and spread out
BAD_STATES = ("refused", "failed", "empty")
NEXT_STEPS = {
    "capped": "The rest is read tomorrow; if this lasts, raise `cap` or `revisit_days`.",
    "blocked": "The site or `never` asks not to be read: leave it, or ask its owner.",
    "waiting": "It is left alone until then, as its Retry-After or Crawl-delay asks.",
    "refused": "It is tried again tomorrow; if this lasts, ask the site's owner or disable it.",
    "failed": "It is tried again tomorrow; `log {host}` shows what was asked.",
    "empty": "See what the page holds with `extract --source {id} --url {url}`.",
}


def say(message: str) -> None:
    """One plain line on stderr, over the progress line where there is one."""
    with suppress(OSError):
        sys.stderr.write(("\r\x1b[K" if sys.stderr.isatty() else "") + clean(message) + "\n")


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, default=vars, ensure_ascii=False, indent=indent)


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


# -- The store


@dataclass
class Lead:
    """What the listings say of one show: its page and its cards."""

    url: str
    seen: str
    cards: list[Entry] = field(default_factory=list)
    followed: bool = False

    def mark(self) -> str:
        """Changes when the cards do, but not when the settings that read them do."""
        facts = {str([it.name, it.printed, it.venue, it.city, it.status]) for it in self.cards}
        return digest("".join(sorted(facts))) if facts else ""

    def is_wanted(self, source: Source) -> bool:
        """Whether to read its page. `include` waits for the page where a card has no category."""
        judges = (source if card.categories else replace(source, include=()) for card in self.cards)
        return not (self.cards and all(map(why_unwanted, self.cards, judges)))


@dataclass
class Stored:
    """What is known of one page. It lies in `pages/<source>/`, beside its newest body."""

    url: str
    is_listing: bool = False  # a start page, or named as a listing by another
    route: list[str] = field(default_factory=list)  # through its redirects, to where the body is
    content_type: str = ""
    body: str = ""  # its digest,
    packed: str = ""  # and that of its file
    downloaded: str = ""
    confirmed: str = ""  # the day of its last 200 or 304
    tried: str = ""  # the day of its last request, then the moment
    fault: str = ""  # why that failed
    recipe: str = ""  # the digest of the program and settings that last read the body
    blank: bool = False  # the body gave nothing
    good: str = ""  # the last day that it gave something,
    gave: Listing = field(default_factory=Listing)  # what that was,
    mark: str = ""  # and its cards' mark on that day
    former: dict[str, Lead] = field(default_factory=dict)  # listed before, and not yet ruled out

    def open(self, body: bytes, source: Source, zone: ZoneInfo) -> Page:
        day = date.fromisoformat(self.downloaded)
        return Page(self.route[-1], body, self.content_type, source, day, zone, self.is_listing)

    def is_broken(self) -> bool:
        return bool(self.fault or (self.blank and self.good))

    def lists(self) -> bool:
        """A page without a card is a listing too, if it is about no one show and leads on."""
        return self.is_listing or bool(not self.mark and (self.gave.pages or self.gave.listings))

    def leads(self) -> dict[str, Lead]:
        """What it listed when it was last good. Cards with no page of their own go by name."""
        if not self.lists():
            return {}
        leads = {url: Lead(url, self.good, followed=True) for url in self.gave.pages}
        for card in self.gave.entries:
            key = card.page if card.has_own_page else f"{self.url} {fold(card.name)}"
            leads.setdefault(key, Lead(card.page, self.good)).cards.append(card)
        return leads


def revive(row: Json) -> object:
    """Turn the objects in a stored page's JSON back into its records."""
    for key, kind in ("found_on", Entry), ("warnings", Listing), ("cards", Lead), ("gave", Stored):
        if key in row:
            for name in row.keys() & {"artists", "categories", "tickets"}:
                row[name] = tuple(row[name])
            return kind(**row)
    return row


def newest_leads(listings: Iterable[dict[str, Lead]]) -> list[Lead]:
    """What some listings have, each show as those that gave it last have it."""
    leads: dict[str, Lead] = {}
    for key, lead in chain(*(listing.items() for listing in listings)):
        if (known := leads.get(key)) and known.seen == lead.seen:
            followed = known.followed or lead.followed
            leads[key] = Lead(lead.url, lead.seen, known.cards + lead.cards, followed)
        elif not known or known.seen < lead.seen:
            leads[key] = lead
    return list(leads.values())


class Shelf:
    """One source's stored pages. Only that source's thread uses it during a pass."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pages: dict[str, Stored] = {}
        self.damaged: list[Path] = []
        for file in folder.glob("*.json"):
            try:
                page = json.loads(file.read_bytes(), object_hook=revive)
                self.pages[page.url] = page
            except (ValueError, TypeError, AttributeError):
                self.damaged.append(file)

    def file(self, url: str, suffix: str) -> Path:
        return self.folder / f"{digest(url)}{suffix}"

    def packed(self, page: Stored) -> bytes | None:
        """The stored body in gzip, unless it is missing or damaged."""
        with suppress(OSError), io.FileIO(self.file(page.url, ".gz")) as file:
            packed = file.readall()
            return packed if digest(packed) == page.packed else None
        return None

    def save(self, page: Stored, body: bytes | None = None) -> None:
        """Neither file is synced: if a power cut damages one, the page is downloaded again."""
        if not self.pages:
            self.folder.mkdir(parents=True, exist_ok=True)
        if body is not None:
            packed = gzip.compress(body, 1, mtime=0)
            write_file(self.file(page.url, ".gz"), packed, sync=False)
            page.packed = digest(packed)
        write_file(self.file(page.url, ".json"), to_json(page).encode(), sync=False)
        self.pages[page.url] = page

    def remove(self, unwanted: Callable[[Stored], bool]) -> None:
        for page in list(filter(unwanted, self.pages.values())):
            del self.pages[page.url]
            for suffix in (".json", ".gz"):
                self.file(page.url, suffix).unlink(missing_ok=True)

    def tidy(self) -> None:
        """Delete what belongs to no page: damaged records, and the leavings of a kill."""
        kept, self.damaged = set(map(digest, self.pages)), []
        for file in (file for file in self.folder.glob("*") if file.stem not in kept):
            file.unlink()


class Store:
    """The state folder: `state.json`, the request log and the stored pages."""

    def __init__(self, folder: Path, settings: Settings, clock: Clock) -> None:
        self.folder, self.settings, self.clock = folder, settings, clock
        self.file = folder / "state.json"
        self.state: Json = {key: {} for key in ("ledger", "sources", "robots", "ids", "watch")}
        self.shelves: dict[str, Shelf] = {}
        with suppress(FileNotFoundError):
            self.load(self.file.read_bytes())
        self.ledger = Ledger(folder / "log", self.state["ledger"], settings.policy, clock)
        self.today = self.ledger.today()

    def load(self, data: bytes) -> None:
        try:
            saved = json.loads(data)
            if saved["version"] > STATE_VERSION:
                raise Trouble(
                    f"{self.file} has format version {saved['version']}, from a newer oidobot; "
                    f"this one reads {STATE_VERSION}. Upgrade oidobot. Nothing was changed."
                )
            self.state = {key: saved[key] for key in self.state}
            if saved["check"] != digest(json.dumps(self.state, sort_keys=True)):
                raise ValueError("its checksum does not match")
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise Trouble(
                f"{self.file} is damaged ({type(error).__name__}: {error}), and is left as it is. "
                "Restore it from a backup, or move it aside and run again: counts and rests are "
                "then rebuilt from the request log, and events from the stored pages."
            ) from None

    def save(self) -> None:
        text = json.dumps(self.state | {"ledger": self.ledger.checkpoint()}, sort_keys=True)
        head = f'{{"version": {STATE_VERSION}, "check": "{digest(text)}", '
        write_file(self.file, (head + text[1:]).encode())

    def shelf(self, source_id: str) -> Shelf:
        if source_id not in self.shelves:
            self.shelves[source_id] = Shelf(self.folder / "pages" / source_id)
        return self.shelves[source_id]

    def now(self) -> str:
        """The day, then the moment: it sorts by time, and starts with the day that counts."""
        return f"{self.today} {stamp(self.clock.now(), 'microseconds')}"

    def expire(self) -> None:
        """Delete what has not been confirmed for `retention_days`, and what `never` forbids."""
        oldest = str(date.fromisoformat(self.today) - timedelta(self.settings.retention_days))
        never, enabled = self.settings.policy.never, [source.id for source in self.settings.enabled]
        for shelf in (self.shelf(folder.name) for folder in self.folder.glob("pages/*/")):
            shelf.remove(lambda page: (page.good or page.confirmed or page.tried[:10]) <= oldest)
            shelf.remove(lambda page: any(is_under(url, never) for url in [page.url, *page.route]))
            if shelf.folder.name not in enabled:  # the others are tidied by their pass
                shelf.tidy()
        for part in (self.state[name] for name in ("sources", "robots", "ids")):
            for key in [key for key in part if part[key]["seen"] <= oldest]:
                del part[key]
        for url, visit in list(self.state["watch"].items()):
            visit["summary"] = visit["summary"] if visit["seen"] > oldest else None
            if not visit["summary"] and days_between(visit["visited"], self.today) >= WATCH_DAYS:
                del self.state["watch"][url]
        held = {page.body for shelf in self.shelves.values() for page in shelf.pages.values()}
        for robots in self.state["robots"].values():
            held |= {digest(copy.encode("latin-1")) for copy in robots["copies"].values()}
        validators = self.ledger.validators.items()
        self.ledger.validators = {key: one for key, one in validators if key.split()[0] in held}
        for file in (file for file in self.ledger.folder.glob("*.jsonl") if file.stem <= oldest):
            file.unlink()


@contextmanager
def open_store(folder: Path, settings: Settings, clock: Clock) -> Iterator[Store]:
    """The store, for one process at a time."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for the lock: another oidobot is using {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        store, log = Store(folder, settings, clock), folder / "log"
        if not store.file.exists():
            lost = f"{store.file} is missing: rebuilding it from the request log and stored pages"
            new = f"Starting a new state folder, {folder}: counts and rests start from nothing here"
            say(lost if log.exists() else new)
            store.save()
        log.mkdir(exist_ok=True)
        if store.today > store.ledger.calendar_day():
            say(
                f"The clock is behind the request log, so it is still {store.today} here. Set the "
                f"clock; if it is the log that is wrong, remove its future days from {log}"
            )
        yield store


# -- From stored pages to entries

PARSER = ThreadPoolExecutor(1)  # one page's tree in memory at a time, however many sources are read


@cache
def program_digest() -> str:
    return digest(Path(__file__).read_bytes())


class Reading:
    """One source's stored pages, read by today's program and settings. It makes no request."""

    def __init__(self, source: Source, store: Store) -> None:
        self.source, self.store, self.today = source, store, store.today
        self.shelf, self.zone = store.shelf(source.id), store.settings.policy.zone
        how = source.extract, source.follow, source.select, source.times, self.zone.key
        self.recipe = digest(program_digest() + repr(how))
        self.warnings: list[str] = []
        known = (entry for page in self.shelf.pages.values() for entry in page.gave.entries)
        self.first_seen = {self.yearless(entry): entry for entry in known}

    @staticmethod
    def yearless(entry: Entry) -> tuple[str, ...]:
        page = entry.page if entry.has_own_page else entry.name
        return page, entry.printed, (entry.date or "")[5:], (entry.end_date or "")[5:]

    def with_first_year(self, entry: Entry) -> Entry:
        """A card that lingers after its date keeps the year that it was first given."""
        first = self.first_seen.get(self.yearless(entry), entry)
        return replace(entry, date=first.date, end_date=first.end_date)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        say(f"{self.source.id}: warning: {message}")

    def is_recent(self, lead: Lead) -> bool:
        return days_between(lead.seen, self.today) <= KEEP_DAYS

    def read(self, page: Stored, body: bytes, listed_before: dict[str, Lead]) -> None:
        """Extract a body. Where it gives nothing, what the page last gave stays."""
        try:
            gave = PARSER.submit(lambda: extract(page.open(body, self.source, self.zone))).result()
        except Failure as failure:
            gave = Listing(warnings=[str(failure)])
        for warning in gave.warnings:
            self.warn(f"{page.url}: {warning}")
        shows = any(entry.date or not page.is_listing for entry in gave.entries)
        page.blank = not (shows or gave.pages or (gave.listings and is_sitemap(body)))
        page.recipe = self.recipe
        if not page.blank:
            page.gave = replace(gave, entries=list(map(self.with_first_year, gave.entries)))
            page.good, before = page.confirmed, page.former | listed_before
            gone = before.keys() - page.leads().keys()
            page.former = {key: before[key] for key in sorted(gone) if self.is_recent(before[key])}

    def refresh(self) -> None:
        """Apply a changed program or setting to the pages that are stored."""
        for page in self.shelf.pages.values():
            if page.body and page.recipe != self.recipe:
                if not (packed := self.shelf.packed(page)):
                    self.warn(f"the stored copy of {page.url} is damaged: a pass will read it anew")
                else:
                    self.read(page, gzip.decompress(packed), {})
                    self.shelf.save(page)

    def shows(self, lead: Lead) -> list[Entry]:
        """A lead's entries: its cards, as far as its page does not know better."""
        page, source = self.shelf.pages.get(lead.url), self.source.id
        cards = [replace(one, source=source, seen=lead.seen, is_card=True) for one in lead.cards]
        if not (lead.followed and page and page.good) or page.lists():
            return cards
        seen = lead.seen if cards and not page.is_broken() else min(lead.seen, page.good)
        entries = [replace(one, source=source, seen=seen) for one in page.gave.entries]
        return combine(without_repeats(cards), entries, lead.url, new=lead.mark() != page.mark)

    def entries(self, since: str = "") -> Iterator[Entry]:
        """What the source gives the feed."""
        pages = (page for _, page in sorted(self.shelf.pages.items()))
        leads = newest_leads(page.former | page.leads() for page in pages)
        for lead in (lead for lead in leads if self.is_recent(lead) and lead.seen >= since):
            for entry in self.shows(lead):
                entry = locate(entry, self.source, self.store.settings.venues)
                if not why_dropped(entry, self.source, self.today):
                    yield entry


# -- The pass


class Pass(Reading):
    """One source's visit: its listings, then the pages that they lead to."""

    def __init__(self, source: Source, store: Store, again: bool) -> None:
        super().__init__(source, store)
        copies = dict(store.state["robots"].get(source.id, {}).get("copies", {}))
        limits = source.id, source.cap, source.delay
        self.gate = Gate(store.settings.policy, store.ledger, "bot", source.hosts, *limits, copies)
        self.again, self.starts = again, source.starts(self.today)
        self.queue = deque((url, True) for url in self.starts)  # listings, and if named as such
        self.visited: set[str] = set()
        self.listings: list[Stored] = []  # those read well today,
        self.blank: list[Stored] = []  # those that gave nothing,
        self.broken: list[str] = []  # and why the others failed
        self.blocked: list[str] = []
        self.failures = 0  # in a row

    def run(self) -> tuple[str, str]:
        """Read the source, and return its state and the cause."""
        halt = None
        self.shelf.tidy()
        self.refresh()
        try:
            while self.queue:  # a page may turn out to be one more listing
                while self.queue:
                    self.visit_listing(*self.queue[0])
                    self.queue.popleft()
                while due := self.due():
                    for lead in due:
                        self.visit_page(lead)
        except Halt as error:
            halt = error
        finally:
            self.shelf.remove(lambda page: any(map(self.gate.forbids, [page.url, *page.route])))
        return self.conclude(halt)

    def conclude(self, halt: Halt | None) -> tuple[str, str]:
        alive = any(self.entries(since=self.today))
        silent = list(filter(self.is_silent, self.blank))
        if not (self.queue or self.broken or silent) and (alive or self.blocked):
            self.withdraw()
        faults = [*self.gate.closed.values(), *self.broken]
        warned = [f"{len(self.warnings)} warning(s), first: {one}" for one in self.warnings[:1]]
        if halt and (halt.state in BAD_STATES or not (faults or silent)):
            return halt.state, str(halt)
        if faults:
            return "failed", faults[0]
        if silent:
            return "empty", "; ".join([f"{silent[0].url} suddenly gives nothing", *warned])
        if alive:
            return "ok", "".join(warned)
        if self.blocked:
            return "blocked", self.blocked[0]
        return "empty", "; ".join(["today's listings led to no event", *warned])

    def is_silent(self, listing: Stored) -> bool:
        """Whether a listing that gives nothing last gave a coming show that no other has today."""
        elsewhere = {key for page in self.listings for key in page.leads()}
        leads = (lead for key, lead in listing.leads().items() if key not in elsewhere)
        shows = chain(*map(self.shows, filter(self.is_recent, leads)))
        return not all(why_dropped(entry, self.source, self.today) for entry in shows)

    def withdraw(self) -> None:
        """Every listing was read well, so what none of them has is gone."""
        self.shelf.remove(lambda page: page.lists() and page.url not in self.visited)
        for page in (page for page in self.shelf.pages.values() if page.former):
            page.former = {}
            self.shelf.save(page)

    def due(self) -> list[Lead]:
        """The pages to ask for: never read, then the longest unread, then those that failed."""
        due: list[tuple[Stored, Lead]] = []
        resting: list[tuple[Stored, Lead]] = []
        for lead in newest_leads(map(Stored.leads, self.listings)):
            page = self.shelf.pages.get(lead.url) or Stored(lead.url)
            current = lead.followed and lead.url not in self.visited
            if current and self.source.owns(lead.url) and lead.is_wanted(self.source):
                if page.lists() and not lead.cards:
                    self.queue.append((page.url, page.is_listing))
                else:
                    (resting if self.may_rest(lead, page) else due).append((page, lead))
        if self.queue:
            return []  # listings come first
        self.visited |= {lead.url for _, lead in resting}
        days = self.source.revisit_days
        ripe = [it for it in resting if not 0 <= days_between(it[0].confirmed, self.today) < days]
        ripe.sort(key=lambda pair: pair[0].tried)
        due += ripe[: max(REVISITS, math.ceil(len(resting) / days))]
        return [lead for _, lead in sorted(due, key=lambda it: (it[0].is_broken(), it[0].tried))]

    def may_rest(self, lead: Lead, page: Stored) -> bool:
        """Whether `revisit_days` applies: the cards are unchanged, and no show is near."""
        if self.source.revisit_days == 1 or not page.confirmed or page.is_broken():
            return False
        days = [(one.date, one.end_date or one.date) for one in self.shows(lead) if one.date]
        ahead = [days_between(self.today, first) for first, last in days if last >= self.today]
        return bool(days) and page.mark == lead.mark() and all(n > NEAR_DAYS for n in ahead)

    def is_not_there_yet(self, page: Stored) -> bool:
        return self.starts.get(page.url, False) and page.fault in ("HTTP 404", "HTTP 410")

    def visit_listing(self, url: str, is_named: bool) -> None:
        if url in self.visited or not (page := self.visit(url, is_named, "")):
            return
        if page.fault and not self.is_not_there_yet(page):
            self.broken.append(f"the listing {url} failed: {page.fault}")
        elif page.is_broken():
            self.blank.append(page)

    def visit_page(self, lead: Lead) -> None:
        page = self.visit(lead.url, False, lead.mark())
        if page and page.is_broken() and not page.fault:
            self.warn(f"{page.url} suddenly gives nothing, so what it last gave stays")

    def visit(self, url: str, is_listing: bool, mark: str) -> Stored | None:
        """Bring a page up to date, unless today's interrupted pass did. None if it is forbidden."""
        self.visited.add(url)
        page = self.shelf.pages.get(url) or Stored(url, is_listing)
        if self.again or not page.tried.startswith(self.today) or page.is_listing != is_listing:
            try:
                self.download(page, is_listing, mark)
                self.failures = 0
            except Forbidden as refusal:
                self.blocked.append(str(refusal))
                self.shelf.remove(lambda stored: stored is page)
                return None
            except Failure as failure:
                self.note_fault(page, failure)
            except Halt as halt:
                if halt.answered and not halt.answered.endswith("/robots.txt"):
                    self.note_fault(page, halt)  # so that it goes last tomorrow
                raise
        if page.lists() and not (page.fault or page.blank):
            self.listings.append(page)
            self.queue.extend((url, True) for url in page.gave.listings if self.source.owns(url))
        return page

    def note_fault(self, page: Stored, error: Failure | Halt) -> None:
        page.tried, page.fault = self.store.now(), clean(str(error))
        self.shelf.save(page)
        if isinstance(error, Failure) and not self.is_not_there_yet(page):
            self.warn(f"{page.url}: {error}")
            self.failures += 1
            if self.failures == FAILURES:
                raise Halt("failed", f"{FAILURES} failures in a row, last at {page.url}: {error}")

    def download(self, page: Stored, is_listing: bool, mark: str) -> None:
        packed = self.shelf.packed(page) if page.body else None
        if page.body and not packed:
            self.warn(f"the stored copy of {page.url} is damaged, so it is read anew")
        may_be_sitemap = is_listing and re.search(r"sitemap|feed|rss|\.(xml|gz|txt)\b", page.url)
        limit = SITEMAP_BYTES if may_be_sitemap else PAGE_BYTES
        reply = self.gate.get(page.url, "page", limit, page.body if packed else "")
        if len(reply.body) > PAGE_BYTES and not is_sitemap(reply.body):
            raise Failure(f"too large: over the limit of {PAGE_BYTES // 1_000_000} MB")
        newest = page.body if reply.status == 304 else digest(reply.body)
        is_new = not packed or newest != page.body
        before, route = page.leads(), [*reply.route, reply.url]
        moved = (route, is_listing) != (page.route, page.is_listing)
        page.tried, page.fault, page.confirmed = self.store.now(), "", self.today
        page.route, page.is_listing = route, is_listing
        if is_new:
            page.body, page.downloaded = newest, self.today
            page.content_type = clean(reply.headers.get("Content-Type", ""))
            self.read(page, reply.body, before)
        elif moved and packed:
            self.read(page, gzip.decompress(packed), before)
        page.mark = page.mark if page.is_broken() else mark
        page.good = page.good if page.blank else self.today
        self.shelf.save(page, reply.body if is_new else None)


def run(store: Store, chosen: Sequence[Source], again: bool) -> None:
    """Read the sources side by side: once a day, unless `again`."""
    passes, clock = [], store.clock
    for source in chosen:
        if again or store.state["sources"].get(source.id, {}).get("ended") != store.today:
            passes.append(Pass(source, store, again))
        else:
            say(f"{source.id}: already read today; `--source {source.id}` reads it again")
    results: queue.SimpleQueue[tuple[Pass, Any]] = queue.SimpleQueue()

    def work(visit: Pass) -> None:
        try:
            results.put((visit, visit.run()))
        except (KeyboardInterrupt, OSError) as error:  # a signal or the disk stops them all
            results.put((visit, error))
        except Exception as error:
            results.put((visit, ("failed", f"unexpected {type(error).__name__}: {error}")))

    for visit in passes:
        threading.Thread(target=work, args=(visit,), daemon=True).start()
    unsaved, last_call, disk_fault = False, math.inf, None
    while passes and clock.now() < last_call:
        try:
            with suppress(queue.Empty):
                visit, result = results.get(timeout=0.5)
                passes.remove(visit)
                if isinstance(result, BaseException):
                    raise result
                end_pass(visit, *result)
                unsaved = True
                continue
            show_progress(passes)
            if unsaved:  # in a quiet moment, so that sources that end together cost one write
                unsaved = False
                store.save()
        except (KeyboardInterrupt, OSError) as error:
            disk_fault = error if isinstance(error, OSError) else disk_fault
            clock.stopping.set()
            last_call = min(last_call, clock.now() + 2)  # then a request under way is abandoned
    if disk_fault:
        raise disk_fault


def show_progress(passes: Sequence[Pass]) -> None:
    if sys.stderr.isatty():
        counts = (f"{one.source.id} {one.gate.ledger.counts[one.source.id]}" for one in passes)
        width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        sys.stderr.write("\r\x1b[K" + f"Reading (requests so far): {', '.join(counts)}"[:width])
        sys.stderr.flush()


def note_state(store: Store, source: Source, state: str, detail: str) -> Json:
    report: Json = store.state["sources"].setdefault(source.id, {})
    since = report["since"] if report.get("state") == state else store.today
    report |= {"state": state, "detail": clean(detail), "since": since, "seen": store.today}
    return report


def end_pass(visit: Pass, state: str, cause: str) -> None:
    store, source, url = visit.store, visit.source, next(iter(visit.starts))
    step = NEXT_STEPS.get(state, "").format(id=source.id, url=url, host=host_of(url))
    report = note_state(store, source, state, cause and f"{cause}. {step}")
    report["ended"] = store.today
    if state == "ok" or (state == "capped" and visit.listings):
        report["last_ok"] = store.today
    store.state["robots"][source.id] = {"seen": store.today, "copies": visit.gate.copies}
    say(f"{source.id}: {state} after {store.ledger.counts[source.id]} request(s) today")


def build_feed(store: Store) -> list[Event]:
    """The feed from what is stored, with each source's count noted in its report."""
    entries: list[Entry] = []
    reports = store.state["sources"]
    for source in store.settings.sources.values():
        if not source.enabled:
            note_state(store, source, "disabled", source.note)
            continue
        reading, report = Reading(source, store), reports.get(source.id, {})
        for file in reading.shelf.damaged:
            raise Trouble(
                f"the stored page {file} is damaged, so the feed is left as it was. "
                f"`run --source {source.id}` reads it anew, and so does tomorrow's pass."
            )
        reading.refresh()
        entries += reading.entries()
        whole = not any(page.lists() and page.is_broken() for page in reading.shelf.pages.values())
        if report.get("state") == "empty" and whole and any(reading.entries(report["ended"])):
            note_state(store, source, "ok", "")["last_ok"] = report["ended"]  # mended offline
    feed = merge(entries, store.settings, store.state["ids"], store.now())
    counts = Counter(chain(*(sources for _, sources in feed)))
    for source_id, report in reports.items():
        before, report["events"] = report.get("events", 0), counts[source_id]
        if report["state"] == "ok" and before >= 4 and 0 < counts[source_id] <= before / 2:
            fall = f"its events fell from {before} to {counts[source_id]}: check its listing."
            report["detail"] = f"{fall} {report['detail']}".strip()
            say(f"{source_id}: warning: {fall}")
    return [event for event, _ in feed]


# == 15. Outputs ===================================================================================

STATUS_LABELS = {"sold_out": "Agotado", "postponed": "Aplazado", "cancelled": "Cancelado"}


def source_reports(store: Store) -> list[Json]:
    rows = []
    for source in store.settings.sources.values():
        row: Json = {"id": source.id, "state": "waiting", "detail": "not read yet; `run` reads it."}
        row |= {"requests": store.ledger.counts[source.id], "cap": source.cap}
        row |= {"events": 0, "last_ok": None, "since": None}
        saved = store.state["sources"].get(source.id, {})
        if source.enabled != (saved.get("state") == "disabled"):  # else it was just switched
            row |= {key: saved[key] for key in row if key in saved}
        if not source.enabled:
            row |= {"state": "disabled", "detail": clean(source.note)}
        rows.append(row)
    return rows


def publish(store: Store, events: Sequence[Event], folder: Path) -> None:
    settings, now = store.settings, stamp(store.clock.now())
    head = {"version": 1, "generated": now}
    feed = head | {"timezone": settings.policy.zone.key, "events": events}
    files = {
        "events.ics": calendar(events, settings, now),
        "index.html": index_page(events, settings, store.today),
        "bot.html": bot_page(settings, store.today),
        "status.json": to_json(head | {"sources": source_reports(store)}, indent=1) + "\n",
        "events.json": to_json(feed).replace('{"id": ', '\n{"id": ') + "\n",  # an event a line
    }
    for path in (path for path in reversed([folder, *folder.parents]) if not path.exists()):
        path.mkdir()
        path.chmod(0o755)  # whatever the umask, the web server has to get in
    for name, text in files.items():
        write_file(folder / name, text.encode(), 0o644)


def site_name(settings: Settings) -> str:
    return str(settings.identity.get("name") or settings.policy.robots_name("bot"))


def calendar(events: Sequence[Event], settings: Settings, now: str) -> str:
    def text(*parts: str | None, between: str = ", ") -> str:
        return re.sub(r"[\\;,]", r"\\\g<0>", between.join(unique(parts))).replace("\n", "\\n")

    def folded(line: str) -> bytes:  # at 75 octets, never inside a character
        return b"\r\n ".join(re.findall(rb".{1,74}(?![\x80-\xbf])", line.encode())) + b"\r\n"

    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", f"PRODID:-//oidobot//{__version__}//ES"]
    lines += [f"X-WR-CALNAME:{text(site_name(settings))}"]
    states = {"cancelled": "CANCELLED", "postponed": "TENTATIVE"}
    for event in events:
        facts = {"UID": f"{event.id}@oidobot", "DTSTAMP": re.sub("[-:]", "", now)}
        start = datetime.fromisoformat(f"{event.date}T{event.time or '00:00'}")
        if event.time and not event.end_date:
            start = start.replace(tzinfo=settings.policy.zone).astimezone(UTC)
            facts["DTSTART"] = f"{start:%Y%m%dT%H%M%SZ}"
        else:
            after = date.fromisoformat(event.end_date or event.date) + timedelta(1)
            facts["DTSTART;VALUE=DATE"] = f"{start:%Y%m%d}"
            facts["DTEND;VALUE=DATE"] = f"{after:%Y%m%d}"
        sellers = (f"{one['seller']}: {one['url']}" for one in event.links)
        facts |= {"SUMMARY": text(event.name), "LOCATION": text(event.venue, event.city)}
        facts["DESCRIPTION"] = text(STATUS_LABELS.get(event.status), *sellers, between="\n")
        facts["URL"] = event.links[0]["url"] if event.links else ""
        facts["STATUS"] = states.get(event.status, "CONFIRMED")
        lines += ["BEGIN:VEVENT", *(f"{key}:{it}" for key, it in facts.items() if it), "END:VEVENT"]
    return b"".join(map(folded, [*lines, "END:VCALENDAR"])).decode()


# -- The two web pages

PAGE = Template("""<!doctype html>
<html lang="es-CO"><head><meta charset="utf-8"><title>$title</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><style>
:root{color-scheme:light dark;--paper:#fffdf9;--ink:#211d1a;--soft:#665e57;--mark:#a8321a}
@media(prefers-color-scheme:dark){:root{--paper:#181513;--ink:#f2ece5;--soft:#b3a99f;--mark:#f98}}
body{font:1rem/1.45 system-ui,sans-serif;max-width:46rem;margin:auto;padding:0 1rem 3rem;
background:var(--paper);color:var(--ink);overflow-wrap:anywhere}
[hidden]{display:none!important} a{color:var(--mark)} h1{margin-bottom:0}
::placeholder{color:var(--soft)}
h2{font-size:1.1rem;margin:2rem 0 0;padding-bottom:.3rem;border-bottom:2px solid var(--mark)}
form{display:flex;gap:.5rem;position:sticky;top:0;padding:.6rem 0;background:var(--paper)}
input,select{font:inherit;padding:.5rem;min-width:0} input{flex:1} select{max-width:48%}
section ul{list-style:none;margin:0;padding:0} section p{margin:0;color:var(--soft)}
section li{padding:.7rem 0 .3rem;border-bottom:1px solid #8884} h3{font-size:1rem;margin:0}
section a{display:inline-block;padding:.4rem 1rem .4rem 0} pre{white-space:pre-wrap}
mark{background:var(--mark);color:var(--paper);padding:0 .4rem;white-space:nowrap}
th,td{text-align:left;vertical-align:top;padding:.3rem .8rem .3rem 0} th{overflow-wrap:normal}
</style></head><body><main><h1>$title</h1>
$body
</main></body></html>
""")
INDEX = Template(r"""<p>Agenda al $today. No vendemos boletas: confirme los datos con la boletería.
<a href="events.ics">Calendario</a> · <a href="bot.html">Cómo leemos las agendas</a></p>
<form hidden role="search"><select aria-label="Ciudad"><option value="">Todo el país</option>$cities
</select><input type="search" aria-label="Buscar" placeholder="Artista o lugar"></form>
<p role="status">$count</p>
$days<script>
const one = (tag) => document.querySelector(tag), form = one("form");
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const days = [...document.querySelectorAll("section")].map((day) =>
  [day, [...day.querySelectorAll("li")].map((li) => [li, fold(li.textContent)])]);
onpageshow = form.oninput = form.onchange = () => {
  const city = one("select").value, words = fold(one("input").value).split(/\s+/);
  let count = 0;
  for (const [day, shows] of days) {
    const before = count;
    for (const [li, text] of shows) {
      const there = !city || li.dataset.city.split("|").includes(city);
      li.hidden = !(there && words.every((word) => text.includes(word)));
      count += !li.hidden;
    }
    day.hidden = count == before;
  }
  one("[role=status]").textContent = count + (count == 1 ? " concierto" : " conciertos");
};
form.onsubmit = () => false;
form.hidden = false;
</script>""")
BOT = Template("""<p>Este robot lee agendas públicas de conciertos para $name, una guía gratuita de
música en vivo. Lo opera $operator. No vende boletas: publica solo los datos de cartelera (nombre,
fecha, hora, lugar, artistas y código PULEP) y enlaza a cada boletería, sin preferir ninguna.</p>
<h2>Cómo se identifica y qué lee</h2>
<p><code>$bot</code><br>La visita diaria: las agendas de la tabla y las páginas de sus eventos. No
entra a inicios de sesión ni a compras, y no evade filas ni desafíos.</p>
<p><code>$reader</code><br>Una sola página, cuya dirección escribió una persona; si esta lo pide,
también robots.txt y hasta $sitemaps mapas del sitio. Cada $watch días revisa las páginas de quien
lo opera.</p>
<p><code>$check</code><br>A pedido de una persona, para redactar un llms.txt: robots.txt, los mapas
del sitio y hasta $llms páginas, incluida la portada.</p>
<p><code>$webhook</code><br>No lee nada: envía un aviso (POST) a una dirección que escribió una
persona. Todas las demás solicitudes son GET, sin cookies, credenciales ni formularios.</p>
<h2>Cuándo y desde dónde</h2>
<p>Una vez al día, a las $utc UTC ($local, hora de $zone). También puede ejecutarse a mano, dentro
del mismo tope diario.$origin</p>
<h2>A qué ritmo</h2>
<p>Hace una solicitud a la vez por servidor, con una pausa mínima de $rest s, y sigue hasta
$redirects redirecciones. Pide las páginas comprimidas y solo si cambiaron. Ante un 429 o un 503
espera lo que indique <code>Retry-After</code> ($busy s si no lo dice) y reintenta máximo $retries
veces. Un 401 o un 403 detiene la visita por el resto del día.</p>
<table><tr><th>Agenda<th>Pausa<th>Solicitudes al día, máximo
$sources</table>
<h2>Cómo frenarlo o bloquearlo</h2>
<p>Consulta robots.txt al comienzo de cada visita y pide una página solo si la permiten tanto su
grupo como el grupo <code>*</code>. Si robots.txt no responde con claridad, no pide nada más. Lo que
haya leído en una página que usted prohíba se borra en la visita siguiente. Para que vaya más
despacio:</p>
<pre>User-agent: $bot_name\nCrawl-delay: 10</pre>
<p>Para bloquear la visita diaria y la herramienta de llms.txt (que aun así lee la portada que
escribió la persona):</p>
<pre>User-agent: $bot_name\nDisallow: /\n\nUser-agent: $check_name\nDisallow: /</pre>
<p>Al igual que un navegador, $reader_name no le pide permiso a robots.txt, y $webhook_name tampoco.
Para detenerlos, bloquee esos nombres en su servidor o escríbanos y excluiremos su sitio.</p>
<h2>Qué guarda</h2>
<p>Las páginas de la visita diaria y el registro de solicitudes se borran $retention días después de
su última confirmación. Las demás herramientas no guardan páginas.</p>
<h2>Contacto</h2>
<p>Para pedir que vaya más despacio, que use otra ruta o que no vuelva, escriba a $contact. Indique
su sitio y la hora aproximada de la visita.</p>""")


def spanish_day(day: str) -> str:
    when = date.fromisoformat(day)
    weekday = ("lunes", "martes", "miércoles", "jueves", "viernes", "sábado", "domingo")
    month = next(name for name, n in MONTHS.items() if n == when.month)
    return f"{weekday[when.weekday()]} {when.day} de {month} de {when.year}"


def spanish_time(clock: str) -> str:
    hour = int(clock[:2])
    return f"{hour % 12 or 12}{clock[2:]}\xa0{'a' if hour < 12 else 'p'}.\xa0m."


def index_page(events: Sequence[Event], settings: Settings, today: str) -> str:
    def cities(event: Event) -> tuple[str, ...]:  # a show in Sabaneta is found under Medellín too
        return unique([event.city, CITIES.get(fold(event.city or ""), ("", ""))[1]])

    def item(event: Event) -> str:
        until = event.end_date and f"hasta el {spanish_day(event.end_date)}"
        guests = ", ".join(name for name in event.artists if fold(name) not in fold(event.name))
        facts = [event.time and spanish_time(event.time), until, guests, event.venue, event.city]
        label = STATUS_LABELS.get(event.status)
        links = (f'<a href="{safe(one["url"])}">{safe(one["seller"])}</a>' for one in event.links)
        return (
            f'<li data-city="{safe("|".join(map(fold, cities(event))))}">'
            f"<h3>{safe(event.name)}{f' <mark>{label}</mark>' if label else ''}</h3> "
            f"<p>{safe(' · '.join(unique(facts)))}</p> {' '.join(links)}</li>\n"
        )

    def section(day: str, shows: Sequence[Event]) -> str:
        heading = spanish_day(day).capitalize()
        return f"<section><h2>{heading}</h2><ul>\n{''.join(map(item, shows))}</ul></section>\n"

    safe, days = html.escape, grouped(events, lambda event: max(event.date, today))
    names = sorted({fold(city): city for event in events for city in cities(event)}.items())
    body = INDEX.substitute(
        today=spanish_day(today),
        count=f"{len(events)} concierto{'' if len(events) == 1 else 's'}",
        cities="".join(f'<option value="{safe(key)}">{safe(name)}</option>' for key, name in names),
        days="".join(map(section, days, days.values())),
    )
    return PAGE.substitute(title=safe(site_name(settings)), body=body)


def bot_page(settings: Settings, today: str) -> str:
    who, policy = settings.identity, settings.policy
    start = datetime.fromisoformat(f"{today}T{who['schedule']}Z").astimezone(policy.zone)
    origin = ", ".join(unique([*who.get("addresses", ()), policy.bind, who.get("location")]))
    facts: Json = {
        **policy.agents,
        **{f"{role}_name": policy.robots_name(role) for role in ROLES},
        **{"sitemaps": SITEMAP_FILES, "watch": WATCH_DAYS, "llms": LLMS_PAGES, "rest": MIN_REST},
        **{"redirects": REDIRECTS, "busy": BUSY_REST, "retries": TRIES - 1},
        "retention": settings.retention_days,
        "name": site_name(settings),
        "operator": who.get("operator", "el responsable de este sitio").rstrip("."),
        "contact": who.get("contact", "la dirección que aparece en su agente de usuario"),
        "utc": who["schedule"],
        "local": f"{start:%H:%M}",
        "zone": policy.zone.key.split("/")[-1].replace("_", " ").replace("Bogota", "Bogotá"),
        "origin": f" Sus solicitudes salen de {origin}." if origin else "",
    }
    facts = {key: html.escape(str(value)) for key, value in facts.items()} | {"sources": ""}
    for source in settings.enabled:
        hosts = ", ".join(unique(host.removeprefix("www.") for host in source.hosts))
        facts["sources"] += f"<tr><td>{html.escape(source.name)}<br><small>{hosts}</small>"
        facts["sources"] += f"<td>{source.delay:g}\xa0s<td>{source.cap}\n"
    return PAGE.substitute(title=facts["bot_name"], body=BOT.substitute(facts))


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


def units(settings: Settings, config: Path, state: Path, out: Path) -> dict[str, str]:
    """A service and a timer for the pass, and a pair for `watch`, which reads only what is due."""

    def quoted(*parts: object) -> str:
        pieces = (str(part).replace("%", "%%") for part in parts)
        return " ".join(one if re.fullmatch(r"[\w/.%-]+", one) else to_json(one) for one in pieces)

    program = sys.executable, Path(__file__).resolve()
    places = "--config", config, "--state", state, "--out", out
    homes = [re.match("/(home|root)/", str(path)) for path in [*program, *places, sys.base_prefix]]
    files, start = {}, settings.identity["schedule"]
    later = f"{(int(start[:2]) + 3) % 24:02}{start[2:]}"
    for name, job, hour in ("oidobot", "run", start), ("oidobot-watch", "watch", later):
        files[f"{name}.timer"] = TIMER.substitute(job=job, time=hour)
        files[f"{name}.service"] = SERVICE.substitute(
            job=job,
            command=quoted(*program, job, *places).replace("$", "$$"),
            seconds=SOURCE_SECONDS + 3600,
            folders=quoted(state, out),
            home="read-only" if any(homes) else "yes",
            safeguards="".join(f"{safeguard}=yes\n" for safeguard in SAFEGUARDS.split()),
        )
    return files


# == 16. Site tools ================================================================================

# -- Accessibility, by axe-core's rule names

HIDING_STYLE = re.compile(r"(?i)(^|;)\s*+(display\s*:\s*none|visibility\s*:\s*(hidden|collapse))")
NATIVE_ROLES = {
    **dict.fromkeys(["h1", "h2", "h3", "h4", "h5", "h6"], "heading"),
    **dict.fromkeys(["input submit", "input reset", "input button", "button"], "button"),
    **{"input image": "input image", "input hidden": "", "input": "textbox", "textarea": "textbox"},
    **{"select": "combobox", "img": "img", "iframe": "iframe", "frame": "iframe"},
}
CONTROLS = words("button input select textarea")
TEXT_BOXES = words("textbox searchbox combobox listbox slider spinbutton")
FIELDS = TEXT_BOXES | words("checkbox radio switch menuitemcheckbox menuitemradio")
GRAPHICS = words("img graphics-document graphics-symbol")
LINKS = words("link doc-backlink doc-biblioref doc-glossref doc-noteref")
GLOBAL_ARIA = re.compile("aria-(label|labelledby|describedby|controls|current|details|live|owns)")
NAME_RULES = [  # the rule, the roles that need a name, what they are called, and the mend
    ("svg-img-alt", GRAPHICS, "graphic", "a <title>"),  # only inside <svg>
    ("image-alt", {"img"}, "image", 'an alt text, or alt="" if it is decoration'),
    ("input-image-alt", {"input image"}, "image button", "an alt text that says what it does"),
    ("link-name", LINKS, "link", "a text, or an alt text on its image"),
    ("button-name", {"button"}, "button", "a text or an aria-label"),
    ("label", FIELDS, "form field", "a <label for> or an aria-label"),
    ("frame-title", {"iframe"}, "frame", "a title that says what it shows"),
    ("empty-heading", {"heading"}, "heading", "a text, or remove it"),
]
UNDECIDED = (
    "Static HTML decides nothing about colour contrast, keyboard use, or what scripts and style "
    "sheets add or hide: check those in a browser."
)


def finding(rule: str, message: str, where: Element | None = None) -> Json:
    return {"rule": rule, "message": message, "line": None if where is None else where.sourceline}


def metas(root: Element, name: str, key: str = "name") -> list[Element]:
    return [meta for meta in find(root, "//meta") if meta.get(key, "").strip().lower() == name]


def titles(root: Element) -> list[Element]:
    return find(root, "//title[not(ancestor::svg or ancestor::template)]")


def is_hidden(element: Element) -> bool:
    muted = element.get("aria-hidden", "").strip().lower() == "true" or element.tag in UNSEEN_TAGS
    styled = HIDING_STYLE.search(element.get("style", ""))
    return muted or bool(styled) or "hidden" in element.attrib


def role_of(element: Element) -> str:
    tag, given = element.tag, element.attrib
    native = NATIVE_ROLES.get(f"{tag} {element.get('type', '').lower()}", NATIVE_ROLES.get(tag, ""))
    native = "link" if tag in ("a", "area") and "href" in given else native
    stated = [*element.get("role", "").lower().replace("presentation", "none").split(), ""][0]
    if native == "iframe":
        return "" if stated == "none" or element.get("tabindex", "").startswith("-") else native
    if stated == "none" or (tag == "img" and not stated and element.get("alt") == ""):
        focusable = native == "link" or (tag in CONTROLS and "disabled" not in given)
        labelled = any(GLOBAL_ARIA.fullmatch(str(name)) for name in given)
        return native if labelled or (stated and (focusable or "tabindex" in given)) else "none"
    return stated or native


class Names:
    """The accessible names of one page's elements."""

    def __init__(self, root: Element) -> None:
        self.ids = {element.get("id"): element for element in reversed(find(root, "//*[@id]"))}
        self.labels = grouped(find(root, "//label[@for]"), lambda label: label.get("for"))
        self.known: dict[tuple[Element, bool], str] = {}

    def of(self, element: Element, referred: bool = False) -> str:
        """The first source that is not blank. `referred`: aria-labelledby or a label led here."""
        if (element, referred) not in self.known:
            try:
                name = next(filter(str.strip, self.sources(element, referred)), "")
            except RecursionError:
                name = "?"  # too deep to work out, which is not the same as missing
            self.known[element, referred] = name
        return self.known[element, referred]

    def sources(self, element: Element, referred: bool) -> Iterator[str]:
        tag, role, kind = element.tag, role_of(element), element.get("type", "").lower()
        targets = [] if referred else element.get("aria-labelledby", "").split()
        yield from (self.of(self.ids[name], True) for name in targets if name in self.ids)
        yield element.get("aria-label", "")
        if tag in CONTROLS and not referred:
            around = find(element, "ancestor::label[1][not(@for)]")
            labels = self.labels.get(element.get("id"), []) + around
            yield from (self.of(label, True) for label in labels if not is_hidden(label))
        if tag in ("img", "area") or (tag == "input" and kind == "image"):
            yield "" if role == "none" else element.get("alt", "")
        elif tag == "input" and role == "button":
            yield element.get("value", kind if kind in ("submit", "reset") else "")
        yield from map(text_of, element.iterchildren("title"))
        if role not in TEXT_BOXES | GRAPHICS and tag not in ("svg", "select", "textarea", "iframe"):
            yield element.text or ""
            for child in element:
                shown = not is_hidden(child) or (referred and is_hidden(element))
                yield (self.of(child, referred) if shown else "") + (child.tail or "")
        yield "" if role == "none" else element.get("title", "")
        yield element.get("placeholder", "")


def forbids_zoom(viewport: str) -> bool:
    def number(value: str) -> float:
        found, named = re.match(r"-?\d*\.?\d+", value), 10 if value.startswith("device-") else 0
        return float(found[0]) if found else 1 if value == "yes" else named

    given = dict(re.findall(r"([\w-]++)\s*=\s*([^\s,;]+)", viewport[:500].lower()))
    fixed = abs(number(given.get("user-scalable", "yes"))) < 1
    return fixed or 0 <= number(given.get("maximum-scale", "2")) < 2


def accessibility(root: Element) -> Iterator[Json]:
    if not any(map(text_of, titles(root)[:1])):
        yield finding("document-title", "The page has no title: add a <title>.", root)
    if not root.get("lang", "").strip():
        yield finding("html-has-lang", 'The page names no language: add lang="es" to <html>.', root)
    for meta in (meta for meta in metas(root, "viewport") if forbids_zoom(meta.get("content", ""))):
        yield finding("meta-viewport", "Zoom is limited: drop user-scalable, maximum-scale.", meta)
    for meta in metas(root, "refresh", "http-equiv"):
        if delay := re.match(r"\s*([0-9]{1,9})[0-9.]*+(?:$|[\s;,])", meta.get("content", "")):
            if 1 <= int(delay[1]) <= 72000:
                yield finding("meta-refresh", "The page reloads by itself: drop the refresh.", meta)
            break
    names, todo = Names(root), [(one, False) for one in reversed(find(root, "/*"))]
    while todo:
        element, in_svg = todo.pop()
        if is_hidden(element):
            continue
        in_svg, role = in_svg or element.tag == "svg", role_of(element)
        todo += [(child, in_svg) for child in reversed(element)]
        rules = (rule for rule in NAME_RULES[0 if in_svg else 1 :] if role in rule[1])
        if (rule := next(rules, None)) and not names.of(element):
            yield finding(rule[0], f"This {rule[2]} has no name: give it {rule[3]}.", element)


# -- read


def check_texts(root: Element) -> Iterator[Json]:
    rules = ("title", titles(root), 10, 60), ("description", metas(root, "description"), 50, 160)
    for name, tags, least, most in rules:
        length = len(clean(tags[0].get("content") or text_of(tags[0]))) if tags else 0
        if not length:
            yield finding(f"{name}-missing", f"The {name} is missing: add one.", root)
        elif not least <= length <= most:
            fault = "short" if length < least else "long"
            message = f"The {name} is too {fault}, {length} characters: aim at {least} to {most}."
            yield finding(f"{name}-too-{fault}", message, tags[0])
        for extra in tags[1:]:
            yield finding(f"{name}-repeated", f"The {name} is repeated: keep one.", extra)


def check_site(reply: Reply, page: Page) -> Iterator[Json]:
    root, size = page.root, len(reply.body)
    canonical = [one for one in find(root, "//link") if one.get("rel", "").lower() == "canonical"]
    here = without_tracking(page.url)
    elsewhere = [one for one in canonical if link(one.get("href"), page.base) != here]
    closed = re.compile(r"(?i)noindex|(?<![:\w])none").search
    noindex = [one for one in metas(root, "robots") if closed(one.get("content", ""))]
    headings = find(root, "//h1 | //h2 | //h3 | //h4 | //h5 | //h6")
    tops = [one for one in headings if one.tag == "h1"]
    skips = [b for a, b in pairwise(headings) if int(b.tag[1]) > int(a.tag[1]) + 1]
    checks: list[tuple[str, Any, str]] = [  # the rule, its faulty elements or a truth, and the mend
        ("redirects", reply.route, f"It redirects {len(reply.route)} time(s): link to {page.url}."),
        ("https", page.url.startswith("http:"), "It is not served over https: add a certificate."),
        ("slow", reply.seconds > 2, f"It took {reply.seconds:.1f} s: cache it, aiming under 2 s."),
        ("size", size > 1_000_000, "Its HTML is over 1 MB: trim it or split it."),
        ("compression", reply.size >= size > 1000, "It is not compressed: turn on gzip."),
        ("validators", not conditions(reply.headers), "It has no ETag or Last-Modified: send one."),
        ("canonical", not canonical, 'It names no canonical address: add <link rel="canonical">.'),
        ("canonical", elsewhere, "Its canonical address is another: check that this is meant."),
        ("noindex", noindex, "It asks search engines not to list it: drop noindex unless meant."),
        ("noindex", closed(reply.headers.get("X-Robots-Tag", "")), "X-Robots-Tag says noindex."),
        ("headings", not tops, "It has no <h1>: add one that names the page."),
        ("headings", tops[1:], "It has more than one <h1>: keep one."),
        ("headings", skips, "This heading skips a level: use the next one down."),
        ("viewport", not metas(root, "viewport"), "It has no viewport: add one, for phones."),
    ]
    for rule, fault, message in checks:
        places = fault if isinstance(fault, list) else [None] if fault else []
        yield from (finding(rule, message, place) for place in places)
    for script in json_ld_scripts(page):
        try:
            json.loads(script.text or "")
        except (ValueError, RecursionError) as error:
            yield finding("json-ld", f"This JSON-LD is not valid JSON ({error}): mend it.", script)


def plain_source(url: str, using: str = "schema") -> Source:
    return Source("", host_of(url), [url], using, cap=0)


def preview(page: Page, settings: Settings, today: str) -> Json:
    """What the pass would make of a page."""
    source, listing, events = page.source, extract(page), []
    for entry in (locate(one, source, settings.venues) for one in listing.entries):
        facts = {key: getattr(entry, key) for key in Event.__annotations__ if hasattr(entry, key)}
        facts["artists"] = entry.artists or title_artists(entry.name)
        facts["status"] = entry.status or "scheduled"
        events.append(facts | {"url": entry.url, "dropped": why_dropped(entry, source, today)})
    leads = Stored(page.url, True, gave=listing).leads().values()
    pages = [lead.url for lead in leads if lead.followed and lead.is_wanted(source)]
    follow = [url for url in [*listing.listings, *pages] if not source.id or source.owns(url)]
    return {"events": events, "follow": follow, "warnings": list(listing.warnings)}


def open_page(gate: Gate, url: str, settings: Settings, kind: str = "typed") -> tuple[Reply, Page]:
    """One HTML page, to be read as the source that owns its host would read it."""
    reply = gate.get(url, kind)
    url, label = reply.url, clean(reply.headers.get("Content-Type", ""))
    if reply.body.startswith(b"%PDF") or "html" not in (label.lower() or "html"):
        raise Failure(f"it is not HTML but {'a PDF' if reply.body[:4] == b'%PDF' else label}")
    source = next((one for one in settings.enabled if one.owns(url)), plain_source(url))
    today, zone = date.fromisoformat(gate.ledger.today()), settings.policy.zone
    is_listing = bool(source.id) and url in source.starts(str(today))
    return reply, Page(url, reply.body, label, source, today, zone, is_listing)


def summary(page: Page) -> Json:
    title = next(map(text_of, titles(page.root)), "")
    described = (clean(one.get("content", "")) for one in metas(page.root, "description"))
    return {"url": page.url, "title": title or None, "description": next(described, "") or None}


def read_page(gate: Gate, url: str, settings: Settings) -> Json:
    reply, page = open_page(gate, url, settings)
    report, found = summary(page), preview(page, settings, str(page.today))
    return report | {
        "status": reply.status,
        "redirects": list(reply.route),
        "seconds": round(reply.seconds, 3),
        "bytes": len(reply.body),
        "findings": [*check_texts(page.root), *check_site(reply, page), *accessibility(page.root)],
        "undecided": UNDECIDED,
        "events": found["events"],
        "warnings": found["warnings"],
    }


# -- links and llms

NOT_A_PAGE = re.compile(r"\.(jpe?g|png|gif|webp|svg|pdf|zip|gz|xml|txt|json|ics|mp[34]|docx?)$")


def own_pages(urls: Iterable[str], base: str) -> dict[str, str]:
    """The other public pages of `base`'s site among some addresses, by `page_key`."""
    hosts, pages = site_hosts(base), dict[str, str]()
    for url in filter(None, (link(url, base) for url in urls)):
        if host_of(url) in hosts and not NOT_A_PAGE.search(url.split("?")[0].lower()):
            pages.setdefault(page_key(url), url)
    pages.pop(page_key(base), None)
    return {key: url for key, url in pages.items() if not is_private(url)}


def read_sitemaps(gate: Gate, base: str, report: Json) -> list[str]:
    """The URLs in a site's sitemaps. What goes wrong joins the report's `warnings` or `errors`."""
    usual, named = normalise("/sitemap.xml", base), tuple[str, ...]()
    try:
        named = unique(link(url, base) for url in gate.rules(base).sitemaps)
    except Failure as failure:
        report["warnings"].append(str(failure))
    todo, urls = list(named or [usual]), []
    for url in islice(todo, SITEMAP_FILES):  # an index adds to the list while it is walked
        try:
            pages, more = read_sitemap(gate.get(url, "page", SITEMAP_BYTES).body)
            urls += pages
            todo[:] = unique([*todo, *(link(one, url) for one in more)])
        except Failure as failure:
            absent = url == usual and not named and failure.status in (404, 410)
            kind = "warnings" if absent or isinstance(failure, Forbidden) else "errors"
            report[kind].append(f"{'no sitemap at' if absent else 'the sitemap'} {url}: {failure}")
    if len(todo) > SITEMAP_FILES:
        left = len(todo) - SITEMAP_FILES
        report["warnings"].append(f"the limit of {SITEMAP_FILES} sitemap files left {left} unread")
    return urls


def check_links(gate: Gate, url: str, settings: Settings) -> Json:
    def topics(text: str) -> set[str]:
        return set(re.findall("[a-z]{3,}", fold(text))) - CONNECTORS - {"html", "php"}

    _, page = open_page(gate, url, settings)
    report: Json = {"url": page.url, "warnings": [], "errors": []}
    gate.hosts = site_hosts(page.url)
    urls = read_sitemaps(gate, page.url, report)
    if report["errors"] and not urls:
        raise Trouble(report["errors"][0])
    linked = own_pages(page.links(page.root, "//a/@href"), page.url)
    known, heads = own_pages(urls, page.url), texts(page.root, "//title | //h1")
    about = topics(" ".join([page_key(page.url).partition("/")[2], *heads]))
    shared = {key: sorted(about & topics(key.partition("/")[2])) for key in known}
    counts = Counter(chain(*shared.values()))  # a word that few addresses have tells more
    related = [key for key in known if shared[key] and key not in linked]
    related.sort(key=lambda key: -sum(1 / counts[word] for word in shared[key]))
    report |= {"sitemap": urls, "suggestions": [known[key] for key in related[:10]]}
    return report | {"not_in_sitemap": [one for key, one in linked.items() if key not in known]}


def by_section(urls: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A page of each section in turn: the largest sections and their shallowest pages first."""
    language = re.compile("^/[a-z]{2}(-[A-Za-z]{2})?/")
    paths = {url: language.sub("/", urlsplit(url).path).strip("/").split("/") for url in urls}
    deep = {path[0] for path in paths.values() if len(path) > 1 and not path[0].isdigit()}
    ordered = sorted(urls, key=lambda url: ("?" in url, len(paths[url])))
    sections = grouped(ordered, lambda url: paths[url][0] if paths[url][0] in deep else "")
    names = sorted(sections, key=lambda name: -len(sections[name]))
    for turn in zip_longest(*(sections[name] for name in names)):
        yield from ((name, url) for name, url in zip(names, turn, strict=True) if url)


def write_llms(gate: Gate, url: str, settings: Settings) -> Json:
    def inline(text: str) -> str:
        return text.replace("[", "(").replace("]", ")")[:300]

    def item(page: Json) -> str:
        address = page["url"].replace("(", "%28").replace(")", "%29")
        note = f": {inline(page['description'])}" if page["description"] else ""
        return f"- [{inline(page['title'] or address)}]({address}){note}"

    _, front = open_page(gate, url, settings)
    report: Json = {"url": front.url, "warnings": [], "errors": []}
    gate.hosts, home, host = site_hosts(front.url), summary(front), host_of(front.url)
    pages = {front.url: ("", item(home))}
    try:
        gate.rules(front.url)  # without them, nothing more is read
        urls = [*front.links(front.root, "//a/@href"), *read_sitemaps(gate, front.url, report)]
        allowed = [one for one in own_pages(urls, front.url).values() if not gate.forbids(one)]
        for section, one in islice(by_section(allowed), LLMS_PAGES - 1):
            try:
                page = summary(open_page(gate, one, settings, "page")[1])
                pages.setdefault(page["url"], (section, item(page)))
            except Failure as failure:
                report["warnings"].append(f"{one}: {failure}")
    except (Failure, Halt) as error:
        report["warnings"].append(f"nothing more was read: {error}")
    english = front.root.get("lang", "").lower().startswith("en")
    intro, general = ("The main pages of", "Pages") if english else ("Lo esencial de", "Páginas")
    lines = [f"# {inline(home['title'] or host)}", "", f"> {home['description'] or host}", ""]
    lines += [f"{intro} {host}."]
    for section, items in grouped(pages.values(), lambda pair: pair[0]).items():
        heading = " ".join(re.findall(r"[^\W_]+", unquote(section))).capitalize() or general
        lines += ["", f"## {heading}", "", *(line for _, line in items)]
    return report | {"text": "\n".join(lines)}


# -- watch and webhooks


def watch_page(store: Store, url: str) -> Json:
    """Visit a page if it is due, and hold what it is now against its last good summary."""
    visit = store.state["watch"].get(url, {"visited": "", "seen": "", "summary": None})
    report: Json = {"url": url, "due": True, "first": False, "changes": [], "error": None}
    if visit["visited"] and 0 <= days_between(visit["visited"], store.today) < WATCH_DAYS:
        return report | {"due": False}
    gate = Gate(store.settings.policy, store.ledger, "reader")
    old = visit["summary"] and visit["summary"] | {"status": visit["status"]}
    try:
        page = read_page(gate, url, store.settings)
        rules = Counter(one["rule"] for one in page["findings"] if one["rule"] != "slow")
        new = {key: page[key] for key in ("status", "title", "description")}
        new["findings"] = [f"{rule} ({count})" for rule, count in sorted(rules.items())]
        visit = {"seen": store.today, "summary": new}
    except (Failure, Halt) as error:
        new, report["error"] = {"status": getattr(error, "status", 0) or None}, clean(str(error))
    if gate.servers:  # a request was made
        store.state["watch"][url] = visit | {"visited": store.today, "status": new["status"]}
        store.save()
    changed = [key for key in new if old and old[key] != new[key]]
    changes = [{"field": key, "old": old[key], "new": new[key]} for key in changed]
    return report | {"first": not old, "changes": changes}


def notify(store: Store, url: str, command: str, data: Json) -> None:
    """Send one notice, signed as Standard Webhooks. Its failure is reported and costs nothing."""
    now, name = int(store.clock.now()), f"msg_{os.urandom(12).hex()}"
    body = to_json({"type": f"{command}.finished", "timestamp": stamp(now), "data": data}).encode()
    headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
    headers |= {"webhook-id": name, "webhook-timestamp": str(now)}
    try:
        if secret := os.environ.get("OIDOBOT_WEBHOOK_SECRET", "").strip():
            encoded = secret.removeprefix("whsec_").rstrip("=")
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
            signature = hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        else:
            say("warning: the webhook is unsigned, as OIDOBOT_WEBHOOK_SECRET is not set")
        gate = Gate(store.settings.policy, store.ledger, "webhook")
        gate.follow(url, Errand("typed", notice=body, headers=headers))
    except ValueError:
        say("warning: the webhook was not sent: OIDOBOT_WEBHOOK_SECRET is not `whsec_` and base64")
    except (Failure, Halt, OSError) as error:
        say(f"warning: the webhook to {host_of(url)} failed: {error}")


# == 17. Command line ==============================================================================


class Call:
    """One command's arguments, and the files that they name."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.clock, local = args, Clock(), Path("sources.json")
        usual = local if local.exists() else shipped_settings()
        self.config = Path(args.config or usual).resolve()
        home = Path.cwd() if self.config.name == INSTALLED_SETTINGS else self.config.parent
        self.state = Path(args.state or home / "state").resolve()
        self.out = Path(args.out or home / "public").resolve()

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config)

    def source(self, source_id: str) -> Source:
        return self.settings.sources[one_of(self.settings.sources)(source_id, "--source")]

    def look(self) -> Store:
        """The store as it lies, with no lock, for commands that change nothing."""
        return Store(self.state, self.settings, self.clock)

    @contextmanager
    def job(self, requests: bool = True) -> Iterator[tuple[Store, Json]]:
        """The locked store, and the data for the webhook that is sent once the job has ended."""
        webhook = self.args.webhook or self.settings.webhook
        webhook = webhook and URL(webhook, "--webhook")
        bind, data = self.settings.policy.bind, dict[str, Any]()
        if requests and bind and not has_address(bind):
            raise BadUsage(
                f"`bind` in {self.config} is {bind}, which this machine does not have, so nothing "
                "was requested. To run a bot of your own, start with `init NAME CONTACT`."
            )
        with open_store(self.state, self.settings, self.clock) as store:
            try:
                yield store, data
            except Trouble as trouble:
                data["error"] = clean(str(trouble))
                raise
            finally:
                if webhook and data and not self.clock.stopping.is_set():
                    notify(store, webhook, self.args.command, data)

    def tool(self, role: str, work: Callable[..., Json], lines: Callable[[Json], Any]) -> int:
        """Run a site tool on the typed address. `lines` puts its report into words."""
        url = URL(self.args.url, "URL")
        with self.job() as (store, data):
            store.expire()
            store.save()
            try:
                data |= work(Gate(self.settings.policy, store.ledger, role), url, self.settings)
            except (Failure, Halt) as error:
                raise Trouble(f"{url}: {error}") from None
            self.show(data, lines(data))
            for note in data["warnings"] + data.get("errors", []):
                say(f"warning: {note}")
        return 1 if data.get("errors") else 0

    def show(self, report: Json, lines: Iterable[str]) -> None:
        if getattr(self.args, "json", False):
            is_utf8 = str(sys.stdout.encoding).lower() == "utf-8"
            print(json.dumps(report, indent=1, ensure_ascii=not is_utf8))
        else:
            print("\n".join(UNPRINTABLE.sub("", line).rstrip() for line in lines))


def columns(keys: str, items: Sequence[Json]) -> list[str]:
    """A table with a column for each key."""

    def cell(value: Any) -> str:
        text = ", ".join(value) if isinstance(value, tuple) else str(value)
        return "-" if value in (None, "", ()) else clean(text)

    rows = [keys.split(), *([cell(item[key]) for key in keys.split()] for item in items)]
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]


def source_lines(reports: Sequence[Json]) -> list[str]:
    rows = [one | {"requests": f"{one['requests']}/{one['cap']}"} for one in reports]
    explained = (one for one in reports if one["detail"] and one["state"] != "disabled")
    causes = grouped(explained, lambda one: one["detail"]).items()
    details = [f"{', '.join(one['id'] for one in found)}: {cause}" for cause, found in causes]
    return columns("id state requests events last_ok", rows) + (["", *details] if details else [])


def event_lines(events: Sequence[Json]) -> list[str]:
    keys = "date time end_date name venue city artists pulep status dropped"
    none = "No event was found. The bot reads schema.org Event markup with a name and a startDate."
    return columns(keys, events) if events else [none]


def command_run(call: Call) -> int:
    """read the sources, then write the feed (the default)"""
    named = [call.source(source_id) for source_id in unique(call.args.source)]
    for source in (source for source in named if not source.enabled):
        raise BadUsage(f"{source.id} is disabled: set `enabled` to true in {call.config}")
    chosen = named or call.settings.enabled
    with call.job(requests=not call.args.offline) as (store, data):
        if not call.args.offline:
            run(store, chosen, again=bool(named))
        try:
            store.expire()
            events = build_feed(store)
        finally:
            store.save()
        publish(store, events, call.out)
        data |= {"events": len(events), "sources": source_reports(store)}
        feed = f"{len(events)} event(s) in {call.out / 'events.json'}"
        call.show(data, [*source_lines(data["sources"]), "", feed])
    if call.clock.stopping.is_set():
        raise KeyboardInterrupt
    failed = {one["id"] for one in data["sources"] if one["state"] in BAD_STATES}
    clock_is_behind = store.today > store.ledger.calendar_day()
    return int(clock_is_behind or any(source.id in failed for source in chosen))


def command_init(call: Call) -> int:
    """write settings with the shipped sources and your own bot name"""
    name, contact = clean(call.args.name), clean(call.args.contact)
    token = re.sub(r"[^A-Za-z0-9_-]", "", unicodedata.normalize("NFKD", name))
    if not token[:1].isalpha() or "oidoenvivo" in "".join(terms(token)):
        raise BadUsage(f"NAME must be a bot name of your own, such as MiAgendaBot, not {name!r}")
    if not re.fullmatch(r"(?a)([\w.+-]+@|https?://)?[\w-]+(\.[\w-]+)+(/[!-'*-~]*)?", contact):
        raise BadUsage(f"CONTACT must be an e-mail or web address in plain ASCII, not {contact!r}")
    if os.path.lexists(file := call.args.config or Path("sources.json")):
        raise BadUsage(f"{file} exists, and is never overwritten: name another with --config")
    ending = f"/{__version__.rsplit('.', 1)[0]} ({'' if '@' in contact else '+'}{contact})"
    agents = {role: f"{token}-{role.title()}{ending}" for role in ROLES} | {"bot": token + ending}
    given = json.loads(shipped_settings().read_bytes())
    given["identity"] = {"name": name, "contact": contact, "schedule": SCHEDULE, "agents": agents}
    given = {key: value for key, value in given.items() if key not in ("bind", "webhook", "watch")}
    file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, to_json(given, indent=2).encode() + b"\n", 0o644)
    print(f"Wrote {file}. Sites will see: {agents['bot']}")
    return 0


def stored_copy(store: Store, sources: Iterable[str], url: str) -> tuple[Stored, bytes]:
    for shelf in map(store.shelf, sources):
        for page in (page for page in shelf.pages.values() if url in (page.url, *page.route)):
            if packed := shelf.packed(page):
                return page, gzip.decompress(packed)
    raise Trouble(f"{store.folder} holds no whole copy of {url}: save the page and name its FILE")


def command_extract(call: Call) -> int:
    """show what an extractor makes of a saved page, with no request"""
    args, settings, url = call.args, call.settings, URL(call.args.url, "--url")
    if len(args.source) + bool(args.using) != 1 or args.using == "cards":
        raise BadUsage("extract needs one --source ID or --using NAME, and `cards` needs a source")
    if args.using:
        source = plain_source(url, one_of(EXTRACTORS)(args.using, "--using"))
    else:
        source = call.source(args.source[0])
    today = args.today or datetime.fromtimestamp(call.clock.now(), settings.policy.zone).date()
    if args.file:
        is_start = not args.using and url in source.starts(str(today))
        copy = Stored(url, is_start, [url], downloaded=str(today))
        try:
            body = unpack(args.file.read_bytes(), SITEMAP_BYTES)
        except (OSError, EOFError, zlib.error) as error:
            raise BadUsage(f"cannot read {args.file}: {error}") from None
    else:
        copy, body = stored_copy(call.look(), args.source or settings.sources, url)
    copy.downloaded = str(args.today or copy.downloaded)
    report = preview(copy.open(body, source, settings.policy.zone), settings, str(today))
    notes = [f"follow: {one}" for one in report["follow"]]
    notes += [f"warning: {one}" for one in report["warnings"]]
    call.show(report, event_lines(report["events"]) + notes)
    return 0


def command_status(call: Call) -> int:
    """check the settings, and show how each source is doing"""
    reports = source_reports(call.look())
    call.show({"sources": reports}, [f"{call.config} is valid.", "", *source_lines(reports)])
    return 0


def command_log(call: Call) -> int:
    """list every request made to a host, or to one below it"""
    host, folder = HOST(call.args.host, "HOST").removeprefix("www."), call.state / "log"
    requests: list[Json] = []
    unanswered: Json = {}
    for entry in chain(*map(read_log, sorted(folder.glob(f"{call.args.date or '*'}.jsonl")))):
        if "role" in entry and (host in entry["server"] or is_under(entry["url"], [host])):
            request = {key: entry[key] for key in ("role", "source", "url")}
            request |= {"status": None, "bytes": None, "fault": "no reply was logged"}
            requests.append({"time": stamp(entry["at"])} | request)
            unanswered[entry["url"]] = requests[-1]
        elif "status" in entry and entry["url"] in unanswered:
            reply = {key: entry[key] or None for key in ("status", "fault")}
            unanswered.pop(entry["url"]).update(reply, bytes=entry["bytes"])
    table = columns("time role status bytes url fault", requests)
    call.show({"requests": requests}, table if requests else [f"No request to {host} in {folder}."])
    return 0


def command_systemd(call: Call) -> int:
    """write systemd services and timers for this installation"""
    files = units(call.settings, call.config, call.state, call.out)
    call.args.dir.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_file(call.args.dir / name, text.encode(), 0o644)
        print(call.args.dir / name)
    say(f"They run as the user oidobot, who must own {call.state} and {call.out}.")
    return 0


def command_read(call: Call) -> int:
    """read one page: title, description, site check, accessibility and events"""

    def lines(page: Json) -> Iterator[str]:
        yield f"{page['url']}: HTTP {page['status']}, {page['bytes']:,} bytes, {page['seconds']} s"
        yield from (f"{key.title()}: {page[key] or '(none)'}" for key in ("title", "description"))
        findings = columns("line rule message", page["findings"])
        yield from ["", *(findings if page["findings"] else ["No findings."]), UNDECIDED]
        yield from ["", *event_lines(page["events"])]

    return call.tool("reader", read_page, lines)


def command_links(call: Call) -> int:
    """hold a page's internal links against the site's sitemaps"""

    def lines(report: Json) -> Iterator[str]:
        yield f"The sitemaps list {len(report['sitemap']):,} URL(s)."
        parts = {"not_in_sitemap": "Links that they lack:", "suggestions": "Related, not linked:"}
        for key, heading in parts.items():
            yield from ["", heading, *(f"  {url}" for url in report[key] or ["(none)"])]

    return call.tool("reader", check_links, lines)


def command_llms(call: Call) -> int:
    """print an llms.txt for a site"""
    return call.tool("check", write_llms, lambda report: report["text"].split("\n"))


def command_watch(call: Call) -> int:
    """read the `watch` pages that are due, and report what changed"""

    def lines(page: Json) -> Iterator[str]:
        news = "first visit" if page["first"] else "changed" if page["changes"] else "no change"
        news = f"failed: {page['error']}" if page["error"] else news if page["due"] else "not due"
        yield f"{page['url']}: {news}"
        for change in page["changes"]:
            yield f"  {change['field']}: {to_json(change['old'])} -> {to_json(change['new'])}"

    with call.job(requests=bool(call.settings.watch)) as (store, data):
        pages = [watch_page(store, url) for url in call.settings.watch]
        store.expire()
        store.save()
        data["pages"] = pages
        call.show(data, [*chain(*map(lines, pages))] or ["`watch` lists no page."])
    return int(any(page["error"] for page in pages))


def day(text: str) -> date:
    if not re.fullmatch(r"(19|20|21)\d\d-\d\d-\d\d", text):
        raise argparse.ArgumentTypeError(f"write the day as 2027-03-05, not {text!r}")
    return date.fromisoformat(text)


ARGUMENTS: dict[str, Json] = {
    "--config": {"type": Path, "metavar": "FILE", "help": "./sources.json, else the shipped one"},
    "--state": {"type": Path, "metavar": "DIR", "help": "state/ beside the settings"},
    "--out": {"type": Path, "metavar": "DIR", "help": "public/ beside the settings"},
    "--json": {"action": "store_true", "help": "print one JSON object"},
    "--webhook": {"metavar": "URL", "help": "send a notice there when the job has ended"},
    "--source": {"action": "append", "default": [], "metavar": "ID", "help": "only this source"},
    "--offline": {"action": "store_true", "help": "rebuild from stored pages, with no request"},
    "--url": {"required": True, "help": "the address of the page"},
    "--using": {"metavar": "NAME", "help": f"or this extractor: {', '.join(EXTRACTORS)}"},
    "--today": {"type": day, "metavar": "DATE", "help": "the day that it was saved"},
    "--date": {"type": day, "metavar": "DATE", "help": "only this local day"},
    "file": {"type": Path, "nargs": "?", "metavar": "FILE", "help": "else the stored copy"},
    "dir": {"type": Path, "metavar": "DIR", "help": "such as /etc/systemd/system"},
    "name": {"metavar": "NAME", "help": "your bot's name, as robots.txt would name it"},
    "contact": {"metavar": "CONTACT", "help": "an e-mail or web address for site owners"},
    "host": {"metavar": "HOST"},
    "url": {"metavar": "URL"},
}
COMMANDS = {
    "run": (command_run, "--source --offline --webhook"),
    "init": (command_init, "name contact"),
    "extract": (command_extract, "file --url --source --using --today --json"),
    "status": (command_status, "--json"),
    "log": (command_log, "host --date --json"),
    "systemd": (command_systemd, "dir"),
    "read": (command_read, "url --json --webhook"),
    "links": (command_links, "url --json --webhook"),
    "llms": (command_llms, "url --webhook"),
    "watch": (command_watch, "--json --webhook"),
}


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    """The command may stand after the options, or be left out."""
    parser = argparse.ArgumentParser("oidobot", description="A polite crawler of concert agendas.")
    parser.epilog = "Exit status: 0 fine, 1 a source or job failed, 2 bad usage or settings."
    parser.add_argument("--version", action="version", version=f"oidobot {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (function, arguments) in COMMANDS.items():
        command = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        for argument in [*arguments.split(), "--config", "--state", "--out"]:
            command.add_argument(argument, **ARGUMENTS[argument])
    valued = [name for name in ARGUMENTS if re.match("--(?!json|offline)", name)]
    for n, (before, word) in enumerate(pairwise(["", *argv])):
        if word in ("-h", "--help", "--version"):
            return parser.parse_args([word])
        if not word.startswith("-") and before not in valued:
            if word not in COMMANDS:
                parser.error(f"unknown command {word!r}; {nearest(word, COMMANDS)}")
            return parser.parse_args([argv.pop(n), *argv])
    return parser.parse_args(["run", *argv])


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = parse_arguments(list(sys.argv[1:] if argv is None else argv))
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = COMMANDS[args.command][0](Call(args))
        sys.stdout.flush()
        return status
    except (Trouble, Failure) as error:
        say(f"oidobot: {error}")
        return 2 if isinstance(error, BadUsage) else 1
    except KeyboardInterrupt:
        say("oidobot: stopped. What was read is kept, and the next run goes on from there.")
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(
            f"oidobot: cannot use {error.filename or 'the state folder'}: {error.strerror}. Free "
            "some disk space or mend the permissions, and run again: the old feed is still whole."
        )
    except Exception as error:
        say(f"oidobot: unexpected {type(error).__name__}: {error}. Please report it.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
