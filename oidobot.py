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
 1. Each request carries its role's user agent, exactly as configured.   Gate.headers
 2. It only reads: GET, no cookies, no credentials. A webhook is a POST. Gate.headers, send
 3. One request at a time per server, then at least a second of rest.    Ledger.turn, Gate.pace
 4. A 429 or 503 rests the server as asked; at most two more tries.      Gate.ask, retry_after
 5. At most three redirects, each hop checked anew.                      Gate.follow
 6. Only http(s), no internal address, no proxy; `bind` is the source.   normalise, resolve, send
 7. Nothing under `never` is requested.                                  Gate.check

In the daily pass
 8. It comes once a day.                                                 run (Part II)
 9. robots.txt first; both the bot's group and `*` must allow a page.    Gate.check, read_robots
10. Without a clear answer for robots.txt, the site is left alone.       Gate.rules
11. A daily cap for each source; a request is logged before it is sent.  Gate.attempt
12. A 401 or 403 stops the source for the rest of the day.               Gate.ask, Gate.attempt
13. Requests are conditional and accept gzip.                            Gate.headers
14. It stays on the source's hosts, out of sign-in, purchase and queues. Gate.check, is_private

Afterwards
15. What was read is deleted `retention_days` after it was confirmed.    Store.expire (Part II)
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
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, timezone
from email.message import Message
from email.utils import parsedate_to_datetime
from functools import cache, cached_property, lru_cache
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import chain, combinations, pairwise, product, zip_longest
from pathlib import Path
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

MIN_REST = 1.0  # seconds from the end of a reply to the next request
BUSY_REST = 10.0  # after a 429 or 503 that does not say how long
LONG_WAIT = 600.0  # a longer rest is not sat out: the job ends, and the rest is saved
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
        elif not re.fullmatch(r"[\w-]+(\.[\w-]+)*", host):
            raise ValueError("it has no valid host name")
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
        return plain if re.fullmatch(r"[\w.~-]", plain := unquote(found[0])) else found[0]

    quoted = quote(text, safe="%/:?@!$&'()*+,;=[]", errors="surrogateescape")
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
        else f".{host_of(url)}".endswith(f".{place}")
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
    return ip.is_global and not ip.is_multicast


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
    if encoding.strip().lower() not in ("", "identity") and not data.startswith(b"\x1f\x8b"):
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
        with ExitStack() as stack:
            with self.lock:
                log = stack.enter_context(open(self.folder / f"{self.today()}.jsonl", "a+b"))
                self.apply(entry | {"at": moment}, self.day)
                torn = log.tell() and os.pread(log.fileno(), 1, log.tell() - 1) != b"\n"
                log.write(b"\n" * torn + json.dumps(entry).encode() + b"\n")
                log.flush()
            if "role" in facts or rest > LONG_WAIT:
                os.fsync(log.fileno())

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
        url, route = normalise(url), []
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
            self.ledger.slow(self.servers[host], min(rules.delay, 86400))  # to see a mended file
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

    exit_status = 1


class BadUsage(Trouble):
    """The settings or the arguments are wrong, and nothing was requested."""

    exit_status = 2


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

    def starts(self, today: str) -> dict[str, bool]:
        """The start addresses, each with whether it may be missing, as next year's may."""
        year = int(today[:4])
        return {
            normalise(url.replace("{year}", f"{year}").replace("{next_year}", f"{year + 1}")): (
                "{next_year}" in url
            )
            for url in self.start
        }


@dataclass(frozen=True)
class Entry:
    """One source's record of one show. Unknown is None."""

    name: str
    url: str  # where a reader goes
    page: str  # the page that tells more, mostly the same; ids are remembered under it
    found_on: str
    printed: str = ""  # the date as the page has it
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

    def filled(self, other: Entry) -> Entry:
        """This entry, with what it lacks taken from another record of the same show."""
        facts = ["name", "venue", "city", "artists", "pulep", "status", "tickets", "unfit"]
        facts += ["time"] if self.date == other.date else []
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
    sources: Sequence[Source]
    venues: Mapping[str, Sequence[Venue]]  # by `venue_key` of each spelling
    never_link: Sequence[str]
    retention_days: int
    webhook: str | None
    watch: Sequence[str]


def unique(items: Iterable[T | None]) -> tuple[T, ...]:
    """The items that are not blank, each once, in order."""
    return tuple(dict.fromkeys(item for item in items if item))


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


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
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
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


def hrefs(node: Element, path: str) -> list[str]:
    """The addresses that a path selects, as attributes or as the links that hold them."""
    inside = "descendant-or-self::*/@href"
    found = [[one] if isinstance(one, str) else find(one, inside) for one in find(node, path)]
    return list(chain(*found))


def link(href: Any, base: str) -> str | None:
    """An http(s) address without its tracking parameters, or None."""
    if isinstance(href, str) and href.strip() and len(href) < 2000:
        with suppress(Failure):
            address, _, query = normalise(href, base).partition("?")
            kept = "&".join(pair for pair in query.split("&") if not TRACKING.match(pair))
            return f"{address}?{kept}" if kept else address
    return None


def same_page(one: str, other: str) -> bool:
    return one == other or spelling(one).rstrip("/") == spelling(other).rstrip("/")


def unescape(text: str) -> str:
    """Decode the entities left in JSON text, even doubled. `R&reggae` holds none."""
    return re.sub(r"&(?:amp;)*(#?\w{1,30};)", lambda found: html.unescape(f"&{found[1]}"), text)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


JSON_PIECE = re.compile(
    r"""(?P<string>"(?P<inside>(?:[^"\\]|\\.|"(?!  # a quote ends a string only where JSON goes on:
            \s*+(?::\s*+(?:["{\[\d-]|true|false|null)|[}\]]|/[/*]|$)
            | \s*+[,;]\s*+(?:["{\[\]},/\d-]|true|false|null|$) | [ \t\r]*+\n\s*+"
        ))*+)"?(?P<lacks_comma>(?=\s*+"))?)
    | (?P<comment>/\*.*?(?:\*/|$)|//[^\n]*)
    | [,;][\s,;]*+""",
    re.DOTALL | re.VERBOSE,
)


def mend_json(text: str) -> str:
    """Repair what sites really serve: wrappers, comments, stray commas, quotes and backslashes."""

    def mend_escape(found: re.Match[str]) -> str:
        return found[1] or {'"': '\\"', "\\'": "'"}.get(found[0], "")

    def mend(piece: re.Match[str]) -> str:
        if piece["string"]:
            inside = re.sub(r"""(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\'?|\"""", mend_escape, piece[2])
            return f'"{inside}"' + ("" if piece["lacks_comma"] is None else ",")
        return "" if piece["comment"] else ","

    text = re.sub(r"<!\[CDATA\[|<!--", "", text)
    text = text if '"' in text else html.unescape(text)
    text = JSON_PIECE.sub(mend, text)
    return re.sub(r'("(?:[^"\\]|\\.)*+")|,[\s,]*+(?=[}\]])|(,)[\s,]*+', r"\1\2", text, flags=re.S)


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
        todo.extend(listed(scope.xpath("id($name)", name=name)))
    while todo and depth < 8:
        element = todo.popleft()
        names, value = element.get("itemprop", "").split(), None
        if element.get("itemscope") is None:
            todo.extendleft(reversed(element))
        else:
            value = read_microdata(element, depth + 1)
            names = names or (["location"] if "/Place" in element.get("itemtype", "") else [])
        for name in names:
            is_address = name in ("url", "availability", "eventStatus") or element.tag == "link"
            sources = ["content", "datetime", *["href"] * is_address]
            given = value or next(filter(None, map(element.get, sources)), None)
            item[name] = [*listed(item.get(name)), given or text_of(element)]
    return item


def is_sitemap(data: bytes) -> bool:
    """Whether this is a sitemap, an index of them, an RSS or Atom feed, or a list of URLs."""
    head = re.sub(r"(?s)<[?!](?:--.*?--|[^>]*)>", "", decode(data[:8192])).lstrip()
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


def numbered(lines: str, start: int = 1) -> dict[str, int]:
    return {word: n for n, line in enumerate(lines.split(","), start) for word in line.split()}


# -- Dates and times. A text becomes tokens, one letter each, and the grammar is a pattern on those:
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
DATE_WORDS = {
    word: letter
    for letter, spellings in {
        "": "de del el la las los dia dias of the at on desde from ano proximo este hora h hrs",
        ">": "al a hasta to until till through",
        "&": "y e and &",
        "-": "- – — ‒ − → ~",
        ",": ", / | · • ;",
        "b": "entre between",
        "d": "puertas puerta apertura abre abren ingreso acceso doors",
        "s": "show concierto funcion funciones inicio inicia empieza comienza artista evento start",
        "e": "cierre cierra fin finaliza finalizacion termina ends",
        "n": "nueva ahora reprogramado reprogramada",
        "o": "preventa preventas venta ventas antes original anterior publicado actualizado",
    }.items()
    for word in spellings.split()
}
DATE_TOKEN = re.compile(
    rf"""(?P<machine>\d{{4}}[-/.]\d\d?[-/.]\d\d?(?!\d)(?:(?:t|\ (?=\d\d?:\d\d(?![\d:]*\ ?[ap]\.?\ ?m)))
        \d[\d:.]*(?:\ ?z\b|\ ?utc\b|[+-][\d:.-]+|\ [+-]\d\d:?\d\d\b)?|-[\d:]+:\d\d)?)
    | (?P<other>santo\ domingo|\$\ ?[\d.,]+|[#+]\ ?\d+\w?(?:\ ?-\ ?\d+)?|\d+\ ?(?:anos|min|%)
        | (?:sala|salon|piso|calle|cll?|carrera|cra|kr|km|vol|no|local|etapa|edad)\b\W{{0,2}}\d+\b)
    | (?P<day>\d\d?)(?:(?P<by>[/.-])(?P<month>\d\d?|{"|".join(MONTHS)})(?P=by)(?P<year>\d{{4}}|\d\d)
        (?![\d:]|\ (?:de\ )?(?:{"|".join(MONTHS)})\b)
        | /(?P<month_only>\d\d?)(?![\d:]|(?:/\d\d?)?\ (?:de\ )?(?:{"|".join(MONTHS)})\b))
    | (?P<hour>\d\d?|{"|".join(HOURS)})
        (?:[:.h](?P<minute>\d\d)(?::\d\d)?|\ y\ (?P<part>media|cuarto))?(?!\d)
        (?P<unit>\ ?(?:h|hs|hrs?|horas)\b\.?)?
        (?:\ ?(?P<half>[ap]\.?\ ?m|m|md|(?:de|en|por)\ la\ (?:manana|tarde|noche|madrugada)
            |del\ (?:medio\ ?)?dia)\b)?
        (?:(?:ro|ero|er|do|to|mo|vo|no|st|nd|rd|th|\.?o)\b|(?<=\d)|\b)
    | (?P<word>\d+|medio\ dia|[a-z]+|[-–—‒−→~,/|·•;&])""",
    re.VERBOSE | re.ASCII,
)
MACHINE_TIME = re.compile(
    r"(\d+)\W(\d+)\W(\d+)(?:[t ](\d\d?):(\d\d)(?::\d\d(?:\.\d+)?)?"
    r" ?(?:(z|utc)|([+-])(\d\d?):?(\d\d)?)?$)?"
)
DAYS = "D(?:[-,>]?T)*W?(?:,?[-,>&](?:W,?)?D(?:[-,>]?T)*){0,31}"
DATE_CLAUSE = re.compile(  # the days, then their month; or the month, then its days
    rf"(?P<weekday>W[-,]?)?(?:{DAYS}(?:[-,](?=M(?!D)))?M|M[-,]?D(?:,?[-,>&]W?D(?!M)){{0,31}})"
    r"(?:[-,]?Y)?(?(weekday)|(?:W(?![->&]W)|[-,]W(?![-,>&]?[WDM]))?)(?:,?Y)?"
)


@dataclass(frozen=True)
class Hour:
    minutes: int
    half: str = ""  # "am" or "pm" as printed, "24" where none is needed, "" where it is missing

    def text(self) -> str | None:
        """Midnight is a filler, and a bare "8:00" could be in either half of the day."""
        known = self.minutes and self.half in ("am", "pm", "24")
        return f"{self.minutes // 60:02}:{self.minutes % 60:02}" if known else None


@dataclass(frozen=True)
class Show:
    date: str
    time: str | None = None
    end_date: str | None = None


@dataclass
class Mention:
    """A day that a text names, and where among its tokens."""

    start: int
    end: int
    day: int
    month: int
    year: int | None = None
    weekday: int | None = None
    date: date | None = None


Token = tuple[str, Any]


def machine_tokens(text: str, times: str, zone: ZoneInfo) -> list[Token]:
    """An ISO-like date and time, as a local one. A time in an unknown form is left out."""
    found = MACHINE_TIME.match(text)
    year, month, day, hour, minute, utc, sign, hours, minutes = (
        found.groups() if found else [""] * 9
    )
    try:
        moment = datetime(int(year), int(month), int(day), int(hour or 0) % 24, int(minute or 0))
        offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        trusted = times == "offset" and (utc or sign) and (moment.hour or moment.minute)
        if hour and (trusted or times == "utc"):
            stated = timezone(-offset if sign == "-" else offset)
            moment = moment.replace(tzinfo=stated).astimezone(zone)
    except (ValueError, OverflowError):
        return [("x", None)]
    clock = Hour(moment.hour * 60 + moment.minute, "hidden" if times == "none" else "24")
    return [
        ("D", moment.day),
        ("M", moment.month),
        ("Y", moment.year),
        *[("T", clock)] * bool(hour),
    ]


def number_token(found: re.Match[str]) -> Token:
    """A small number is a time where it has minutes, a unit or a half of the day; else a day."""
    hour, half = HOURS.get(found["hour"]) or int(found["hour"]), found["half"] or ""
    minute = int(found["minute"] or {"media": 30, "cuarto": 15}.get(found["part"], 0))
    announced = found.string.endswith(("las ", "hora ", "hora: "), 0, found.start())
    if not (half or found["minute"] or found["unit"] or announced):
        return ("D", hour) if found["hour"].isdigit() else ("x", None)
    if hour > 23 or minute > 59 or not (half or found["unit"] or announced or ":" in found[0]):
        return "x", None
    if not half or hour > 12 or hour == 0:
        plain = hour > 12 or (bool(found["minute"]) and len(found["hour"]) == 2) or hour == 0
        return "T", Hour(hour * 60 + minute, "24" if plain else "")
    if half in ("m", "md") and hour != 12:
        return "x", None
    small_hours = half.endswith("noche") and hour % 12 < 5
    morning = half[0] == "a" or half.endswith(("manana", "madrugada")) or small_hours
    morning |= half.endswith("dia") and 5 < hour < 12
    return "T", Hour((hour % 12 + 12 * (not morning)) * 60 + minute, "am" if morning else "pm")


def word_token(word: str) -> Token:
    if word.isdigit():
        return ("Y", int(word)) if re.fullmatch(r"(19|20|21)\d\d", word) else ("x", None)
    if word in ("mediodia", "medio dia", "medianoche", "noon"):
        return "T", Hour(0 if word == "medianoche" else 720, "24")
    if word in MONTHS or word in WEEKDAYS:
        return "?" if word == "mar" else "M" if word in MONTHS else "W", word
    return ("D", 1) if word == "primero" else (DATE_WORDS.get(word, "x"), None)


def date_tokens(text: str, times: str, zone: ZoneInfo) -> tuple[str, list[Any]]:
    """The letters of a text's tokens, and their values."""
    if re.fullmatch(r"[\w, ]{8,20} \d\d:\d\d:\d\d (GMT|UTC|[+-]\d{4})", text):
        with suppress(ValueError, OverflowError):
            text = parsedate_to_datetime(text).isoformat()
    tokens: list[Token] = []
    for found in DATE_TOKEN.finditer(fold(clean(text[:2000]))):
        if found["machine"]:
            tokens += machine_tokens(found[0], times, zone)
        elif found["day"]:
            month = found["month"] or found["month_only"]
            tokens += [("D", int(found["day"])), ("M", MONTHS.get(month) or int(month))]
            tokens += [("Y", int(f"20{found['year']}"[-4:]))] if found["year"] else []
        else:
            tokens.append(
                number_token(found) if found["hour"] else word_token(found["word"] or "?")
            )
    tokens = [token for token in tokens if token[0]]
    letters = "".join(letter for letter, _ in tokens)
    for n in (n for n, letter in enumerate(letters) if letter == "?"):  # martes, or marzo
        before, after = letters[max(n - 2, 0) : n], letters[n + 1 :]
        leads_a_date = re.match(r",?[M?]|[-,]?D([-,>&][W?]?D)*[M?]", after)
        is_weekday = before.endswith(("M", "MD", "MY")) or (leads_a_date and before[-1:] != "D")
        letters = letters[:n] + "MW"[bool(is_weekday)] + after
    names = {"M": MONTHS, "W": WEEKDAYS}
    pairs = zip(letters, tokens, strict=True)
    return letters, [names.get(letter, {}).get(value, value) for letter, (_, value) in pairs]


def find_mentions(letters: str, values: list[Any]) -> list[Mention]:
    """The days in a text, each with the month, year and weekday that its clause gives it."""
    mentions: list[Mention] = []
    for clause in DATE_CLAUSE.finditer(letters):
        where = grouped(range(*clause.span()), letters.__getitem__)
        month, found = values[where["M"][0]], []
        for n in where["D"]:
            found.append(Mention(n, n + 1, values[n], month))
        for n in where.get("W", []):
            following = [one for one in found if one.start > n and letters[n - 1 : n] != "D"]
            (following or [one for one in found if one.start < n][-1:] or found)[
                0
            ].weekday = values[n]
        found[0].start, found[-1].end = clause.start(), max(where["M"][0] + 1, found[-1].end)
        month_first = where["M"] < where["D"]
        for earlier, later in pairwise(found):  # "30 y 2 de mayo" starts in April
            if later.day < earlier.day:
                for one in found:
                    if (one.start >= later.start) == month_first:
                        one.month = (one.month - 1 + (1 if month_first else -1)) % 12 + 1
        found[-1].year = values[where["Y"][0]] if "Y" in where else None
        last, this = (mentions or [None])[-1], found[0]
        if last and (last.day, last.month) == (this.day, this.month) and len(found) == 1:
            if not letters[last.end : this.start].strip("WY") and this.year in (None, last.year):
                last.weekday, last.end = last.weekday or this.weekday, this.end  # printed twice
                continue
        mentions += found
    labels = [re.sub("[^ons]", "", letters[: one.start]) for one in mentions]
    newest = max((label.count("n") for label in labels), default=0)
    pairs = zip(mentions, labels, strict=True)
    return [one for one, label in pairs if label[-1:] != "o" and label.count("n") == newest]


def choose_years(mentions: list[Mention], ranges: Collection[int], today: date) -> None:
    """Date the last mention that is sure of its year, and the others from their neighbours."""

    def on(one: Mention, year: int) -> date | None:
        with suppress(ValueError):
            day = date(one.year or year, one.month, one.day)
            return day if printed or one.weekday in (None, day.isoweekday()) else None
        return None

    printed = [n for n, one in enumerate(mentions) if one.year]
    anchor = (printed or [n for n, one in enumerate(mentions) if one.weekday] or [-1])[-1]
    anchor %= len(mentions)
    sure = mentions[anchor]
    earliest = today - timedelta(366 if sure.weekday else 30)
    days = [day for year in range(today.year - 1, today.year + 3) if (day := on(sure, year))]
    fitting = [day.year for day in days if earliest <= day <= today + timedelta(458)]
    if not (sure.year or fitting):
        return
    years = {anchor: sure.year or fitting[0]}
    for n in [*range(anchor - 1, -1, -1), *range(anchor + 1, len(mentions))]:
        step = -1 if n < anchor else 1
        first, second = mentions[min(n, n - step)], mentions[max(n, n - step)]
        wraps = first.month - second.month > (0 if min(n, n - step) in ranges else 3)
        years[n] = mentions[n].year or years[n - step] + step * wraps
    for n, one in enumerate(mentions):
        one.date = on(one, years[n])


def find_hours(letters: str, values: list[Any]) -> list[Hour]:
    """The starting times in a stretch of tokens: the show's, else unlabelled, else the doors'."""
    hours = {n: values[n] for n, letter in enumerate(letters) if letter == "T"}
    for pair in reversed(list(re.finditer(r"(?=[DT][-,>&]T)", letters))):  # "7 a 9 pm"
        n, later = pair.start(), hours[pair.start() + 2]
        hour = hours.get(n) or Hour(values[n] * 60)
        if later.half in ("am", "pm") and hour.half in ("", "24") and 60 <= hour.minutes < 780:
            minutes = later.minutes - (later.minutes - hour.minutes) % 720
            hours[n] = Hour(minutes % 1440, later.half)
    marks = re.sub("[^Tds]", "", letters)
    labels_follow = marks.startswith("T") and not marks.endswith("T")
    ranked: dict[str, list[Hour]] = {"s": [], "": [], "d": [], "e": []}
    label, previous = "", -1
    for n in sorted(hours):
        between = letters[previous + 1 : n]
        nearby = letters[n + 1 :].split("T")[0][::-1] if labels_follow else between
        continues = previous >= 0 and between in ("&", ",", ",&")
        label = re.sub("[^dse]", "", nearby)[-1:] or (label if continues else "")
        ends = previous >= 0 and (between in ("-", ">") or "b" in letters[:previous][-1:])
        if not (ends and label == "") and (continues or not ranked[label]):
            ranked[label].append(hours[n])
        previous = n
    return ranked["s"] or ranked[""] or ranked["d"]


def read_dates(text: str, today: date, zone: ZoneInfo, times: str = "offset") -> list[Show]:
    """The shows in a date text: one for each listed day and sitting, one for a whole range."""
    letters, values = date_tokens(text, times, zone)
    mentions = find_mentions(letters, values)
    if not mentions or re.search("(^|[^T])>$", letters[: mentions[0].start]):
        return []  # "hasta el 5 de marzo" does not say when it starts
    gaps = [letters[one.end : other.start] for one, other in pairwise(mentions)]
    ranges = {n for n, gap in enumerate(gaps) if re.search("([->],?|ex?)W?,?$", gap)}
    ranges |= {n for n in range(len(gaps)) if letters[: mentions[n].start].endswith("b")}
    ranges -= {m for n in ranges if n + 1 in ranges for m in (n, n + 1) if ">" not in gaps[m]}
    choose_years(mentions, ranges, today)
    first = mentions[0].start
    stretches = [(letters.rfind("M", 0, first) + 1, first)]
    stretches += [(one.end, other.start) for one, other in pairwise(mentions)]
    stretches += [(mentions[-1].end, len(letters))]
    leading, *hours = (find_hours(letters[a:b].split("o")[0], values[a:b]) for a, b in stretches)
    if leading and not hours[-1]:  # each time stands before its date
        hours = [own or leading for own in [leading, *hours[:-1]]]
    shows = []
    for n, one in enumerate(mentions):
        if one.date and n - 1 not in ranges:
            end = mentions[n + 1].date if n in ranges else None
            overnight = end and hours[n + 1] and hours[n + 1][0].minutes < 6 * 60
            last = str(end) if end and (end - one.date).days > bool(overnight) else None
            own = next(filter(None, hours[n : n + 1 if overnight else None]), [Hour(0)])
            shows += [Show(str(one.date), hour.text(), last) for hour in own]
    return list(unique(shows))


# -- PULEP codes and status

PULEP = re.compile(
    r"\bp\.? ?u\.? ?l\.? ?e\.? ?p\b"
    r"(?:[\W_º]|(?:c[oó]digo|cod|n[uú]mero|nro|no?|del?|evento|es)\b){0,12}+"
    r"([a-z]{3})[ .-]{0,3}([0-9]{3})(?!\w)",
    re.IGNORECASE,
)
STATUS_WORDS = {  # the gravest first
    "cancelled": r"cancelad[oa]s?|cancell?ed",
    "postponed": r"aplazad[oa]s?|pospuest[oa]s?|postergad[oa]s?|suspendid[oa]s?|postponed",
    "sold_out": r"agotad[oa]s?|sold[ -]?out",
    "scheduled": r"comprar?|(?<!no )disponibles?",
}
STATUS_FRAME = r"(?:(?:evento|concierto|show|funcion|fecha|boleteria|boletas|entradas) )?"
PARTIAL_STATUS = re.compile(r"preventa|etapa|localidad|palco|\bvip\b|\bcasi\b|en caso|\bsi el\b")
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
    for status, pattern in list(STATUS_WORDS.items())[:3]:
        if any(re.fullmatch(f"{STATUS_FRAME}(?:{pattern})", fold(part).strip()) for part in parts):
            return None if status == "sold_out" and PARTIAL_STATUS.search(fold(title)) else status
    return None


def gravest(statuses: Iterable[str | None]) -> str | None:
    return min(unique(statuses), key=list(STATUS_WORDS).index, default=None)


# -- Places. Each line is one metropolitan area, whose venues are often sold under its first city.

AREAS = """
    Bogotá, Cota, Chía, Cajicá, Sopó, Tocancipá, Soacha, La Calera, Mosquera, Funza
    Medellín, Sabaneta, Envigado, Itagüí, Bello, La Estrella, Rionegro
    Cali, Yumbo, Palmira, Jamundí; Barranquilla, Puerto Colombia; Pereira, Dosquebradas
    Bucaramanga, Floridablanca, Girón, Piedecuesta; Manizales, Villamaría; Cúcuta, Los Patios
    Cartagena; Armenia; Ibagué; Ipiales; Neiva; Pasto; Popayán; Tunja; Villavicencio; Montería
    Santa Marta; Valledupar; Sincelejo; Riohacha; Quibdó; Yopal; Buenaventura; Barrancabermeja
    Villa de Leyva; Zipaquirá; Mompox; Tuluá; Buga; Girardot; Duitama; Sogamoso; Paipa"""
CITIES = {
    fold(city): (city, area.split(", ")[0])
    for area in re.split(r"; |\n +", AREAS)[1:]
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
    found = re.findall(
        rf"(?:{lead}){CITY}(?= ?(?:[-–,(|/).]|20\d\d$|colombia$|$))", fold(text or "")
    )
    return CITIES[found[-1]][0] if found else None


def area_of(city: str | None) -> str | None:
    return CITIES.get(fold(city), (city, fold(city)))[1] if city else None


def venue_terms(name: str | None) -> list[str]:
    """A venue's name without the street address and the city that sellers append to it."""
    street = r"\W(?:calle|cll?|carrera|cra|kr|av|avenida|auto|autopista|km)\b\D{0,12}\d.*"
    bare = re.sub(rf"{street}|\W{CITY}(?:[ ,]+colombia)?\W{{0,3}}$", "", fold(name or ""))
    return [term for term in terms(bare) if term not in CONNECTORS]


def venue_key(name: str | None) -> str:
    return "".join(venue_terms(name))


def locate(entry: Entry, source: Source, venues: Mapping[str, Sequence[Venue]]) -> Entry:
    """Settle an entry's venue and city: the page's, as the table spells them, else the source's."""
    venue, city = entry.venue, read_city(entry.city) or entry.city or read_city(entry.venue)
    if venue and re.fullmatch(rf"{CITY}(, ?\w+)?|por (confirmar|definir)|tb[ad]", fold(venue)):
        venue = None
    venue = venue or source.venue
    for known in venues.get(venue_key(venue), ()):
        if None in (area := area_of(city or source.city), known.city) or area == area_of(
            known.city
        ):
            venue, city = known.name, known.city or city
            break
    city = city or source.city or read_city(entry.name, r"[-–|,] | en ")
    return replace(entry, venue=venue, city=city)


# -- Titles

FILLER = CONNECTORS | words("""
    concierto conciertos concert vivo live tour gira world mundial latam latinoamerica colombia
    presenta presentan llega regresa boletas entradas boleteria venta preventa general fecha nueva
    oficial invitados invitado especial especiales show evento cancelado cancelada aplazado
    aplazada agotado agotada agotadas sold out reprogramado pulep""")
COMMON = words("""
    festival fest feria fiesta fiestas noche noches gala ciclo temporada serie gran super musica
    musical recital apertura inaugural clausura cierre aniversario anos edicion vol dia dias
    navidad navideno navidenos navidena novena halloween carnaval rumba parranda serenata viejoteca
    acustico sinfonico sinfonica filarmonica filarmonico orquesta banda coro coral clasicos
    jazz salsa rock pop metal tango boleros bolero vallenato reggaeton plancha electronica blues
    cumbia rap flamenco gospel opera zarzuela ballet sinfonia requiem obra teatro experience
    experiencia party sessions sesiones candlelight karaoke cumpleanos lanzamiento encuentro
    verano amor amistad ano madres abono combo vip taller""") | set(WEEKDAYS)
TRIBUTE = words("tributo homenaje tribute homage imitador")
ORDINALS = words("primer primera segundo segunda tercer tercera matine ii iii iv")
NOT_A_NAME = (
    (FILLER - CONNECTORS - {"nueva", "general"}) | (COMMON - {"banda"}) | {"vs", "ft", "feat"}
)
ARTIST_SHAPES = [  # on the folded title; the group is the artist
    rf"([^(]+) \((?:(?:colombia|{ABROAD})[^)]*\)$|[^)\d]+\), \w)",
    r"(.+?) (?:llegan?|regresan?|vuelven?) al? \w",
    rf"(.+?) en (?:concierto|vivo|{CITY})(?: ?[-–:|,!]| en | 20\d\d$|$)",
    rf"([^|]+?) ?\| ?(?:{CITY}$|en (?:concierto|vivo))",
    r"(.+?)(?: ?[|:]| [-–]) (?:[^|:–-]* )?(?:tour|gira)\b",
]
WORK = re.compile(r"\b(?:opera|ballet|musical|zarzuela|orquesta|filarmonica|obra|festival|vs)\b")


def title_artists(title: str) -> tuple[str, ...]:
    """The artists of a title whose shape is unmistakable, as it spells them."""
    title = re.sub(r"(?i)^(?:boletas|entradas)(?: para)? |^\d\d - ", "", title[:300])
    folded = "".join(fold(letter)[:1] or " " for letter in title)  # of the same length
    shapes = ARTIST_SHAPES + [r"([^|]+?) ?\| ?\S"] * (title.isupper() and not WORK.search(folded))
    for shape in shapes if TRIBUTE.isdisjoint(terms(title)) else ():
        if found := re.match(shape, folded):
            names = [title[: found.end(1)].strip()]
            if shape == shapes[0] and all(" " in name for name in names[0].split(" y ")):
                names = names[0].split(" y ")
            if all(map(is_name, names)):
                return tuple(names)
    return ()


def is_name(text: str) -> bool:
    """Whether `text` can be one artist's name: no list, no sentence, no word of the trade."""
    parts, folded = terms(text), fold(text)
    odd = re.search(rf"[|:,/+&()!?¿¡\"“#–—]| - | (?:y|e|x|con|en|and) |\b20\d\d\b|^{CITY}$", folded)
    return 0 < len(parts) <= 5 and not odd and NOT_A_NAME.isdisjoint(parts)


def title_terms(title: str, city: str | None = None, venue: str | None = None) -> list[str]:
    """A title's distinctive words, in order: not its date, its place or the trade's filler."""
    bare = re.sub(rf"\b\d\d? (?:de )?(?:{'|'.join(MONTHS)})\b|\b20\d\d\b", " ", fold(title))
    bare = re.sub(r"\b\d\d?[./]\d\d?[./]|\b\d\d?(?::\d\d)? ?[ap]\.? ?m\b", " ", bare)
    place = {*terms(city), *terms(area_of(city)), *terms(venue), "dc"}
    kept = [term for term in terms(bare) if term not in FILLER]
    return [term for term in kept if term not in place] or kept


# == 11. Extract functions =========================================================================
# An extract function is pure: it takes a Page and yields entries, links to read, and warnings.

Found = Iterator[Entry | Link | str]
EXTRACTORS: dict[str, Callable[["Page"], Found]] = {}


def extractor(function: Callable[[Page], Found]) -> Callable[[Page], Found]:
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
    def base(self) -> str:
        return link(first_text(self.root, "/html/head/base/@href"), self.url) or self.url

    def links(self, node: Element, path: str) -> tuple[str, ...]:
        return unique(link(href, self.base) for href in unique(hrefs(node, path)))

    def shows(self, name: str, when: str, until: str = "", times: str = "", **facts: Any) -> Found:
        """An entry for each show in the date text `when`, or one without a date."""
        name, when, times = clean(name)[:300], clean(when), times or self.source.times
        facts = {fact: value for fact, value in facts.items() if value}
        url = facts.pop("url", self.url)
        url = self.url if same_page(url, self.url) else url
        facts["status"] = gravest([facts.get("status"), title_status(name)])
        facts = {"page": url, "pulep": read_pulep(name), **facts}
        entry = Entry(name, url, found_on=self.url, printed=f"{when} {until}".strip(), **facts)
        shows = read_dates(when, self.today, self.zone, times)
        if len(shows) == 1 and until and until[:10] != when[:10]:
            whole = read_dates(f"{when} hasta {until}", self.today, self.zone, times)
            shows = [replace(shows[0], end_date=show.end_date) for show in whole[:1]] or shows
        if not name:
            yield f"an event has no name (its date is {when[:80]!r})"
        else:
            yield from [replace(entry, **vars(show)) for show in shows] or [entry]


def each(items: Iterable[T], read: Callable[[T], Found]) -> Found:
    """Read items so that a bad one costs only itself."""
    for item in items:
        try:
            yield from list(read(item))
        except Exception as error:
            cause = error if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
            yield f"cannot read an item: {cause}"[:200]


def is_one_show(entries: Iterable[Entry]) -> bool:
    return len({fold(entry.name) for entry in entries}) == 1


def matches(patterns: Iterable[str], candidates: Sequence[str]) -> bool:
    return any(re.search(pattern, text) for pattern in patterns for text in candidates)


def extract(page: Page) -> Listing:
    """All that a page gives: its extract function's findings, and the links that `follow` names."""
    follow = page.source.follow
    if is_sitemap(page.body):
        pages, sitemaps = (
            unique(link(url, page.url) for url in urls) for urls in read_sitemap(page.body)
        )
        return Listing((), [url for url in pages if not follow or matches(follow, [url])], sitemaps)
    found: dict[type, list[Any]] = grouped(each([page], EXTRACTORS[page.source.extract]), type)
    entries, links = list(unique(found.get(Entry, []))), found.get(Link, [])
    labelled = b"pulep" in page.body.lower().translate(None, b". \0")  # a quick look first
    if labelled and is_one_show(entries) and not any(entry.pulep for entry in entries):
        code = read_pulep(" ".join(texts(page.root, "/*", " ")))
        entries = [replace(entry, pulep=code) for entry in entries]
    if follow and (page.is_listing or not is_one_show(entries)):
        nexts = page.links(page.root, "//a[@rel='next'] | //link[@rel='next']")
        for url in unique(
            [*page.links(page.root, "//a/@href"), *nexts, *(e.page for e in entries)]
        ):
            if matches(follow, [url]):
                numbered_page = re.search(r"[?&/]pag(e|ed|ina)?[=/]\d", url)
                links.append(Link(url, url in nexts or bool(numbered_page)))
    listings = unique(one.url for one in links if one.is_listing and one.url != page.url)
    pages = unique(one.url for one in links if not one.is_listing and one.url != page.url)
    undated = (entry for entry in entries if entry.name and not entry.date)
    warnings = [f"cannot read the date {one.printed[:120]!r} of {one.name!r}" for one in undated]
    return Listing(entries, pages, listings, unique(map(clean, found.get(str, []) + warnings)))


# -- schema.org, as JSON-LD or microdata

NOT_MUSIC_TYPES = words("""
    BroadcastEvent BusinessEvent ComedyEvent ConferenceEvent CourseInstance DeliveryEvent
    EducationEvent ExhibitionEvent FoodEvent Hackathon LiteraryEvent OnDemandEvent PublicationEvent
    SaleEvent ScreeningEvent SportsEvent TheaterEvent VisualArtsEvent""")
SCHEMA_STATUS = {
    "eventcancelled": "cancelled",
    "eventcanceled": "cancelled",
    "eventpostponed": "postponed",
    "eventscheduled": "scheduled",
    "eventrescheduled": "scheduled",
}
NO_ONE = re.compile(
    r"organi[sz]ation|performer|n/?a|tb[ad]|(artistas? ?|varios ?|invitados?)+|por .*"
)


def last_word(term: str) -> str:
    """`https://schema.org/Event` and `schema:Event` are `Event`."""
    return re.split("[/:#]", term.strip().rstrip("/"))[-1]


def plain(value: Any, key: str = "name") -> str:
    """The first text in a JSON value, which may be a list or an object with `key`."""
    for one in listed(value):
        if isinstance(one, dict):
            one = plain(one.get(key) or one.get("@value"), key)
        if isinstance(one, str | int) and not isinstance(one, bool):
            if text := clean(unescape(str(one))):
                return text
    return ""


def types_of(node: Json) -> list[str]:
    return [last_word(plain(kind)) for kind in listed(node.get("@type") or node.get("type"))]


def is_event(node: Json) -> bool:
    others = "festival", "eventseries", "hackathon", "courseinstance"
    return any(kind.lower().endswith("event") or kind.lower() in others for kind in types_of(node))


def walk_json(value: Any, parent: Json | None = None) -> Iterator[tuple[Json, Json | None]]:
    """Every object in a JSON value, with the object that holds it."""
    for one in listed(value):
        if isinstance(one, dict):
            yield one, parent
            for inner in one.values():
                if isinstance(inner, dict | list):
                    yield from walk_json(inner, one)
        elif isinstance(one, list):
            yield from walk_json(one, parent)


def is_abroad(country: str) -> bool:
    return bool(country) and not re.fullmatch(r"col?|co-\w+|170|.*col[ou]mbia.*", fold(country))


def schema_events(page: Page, data: Any) -> Found:
    """The one mapper from schema.org's shape to entries."""
    nodes = list(walk_json(data))
    by_id: dict[str, Json] = {}
    for node, _ in nodes:
        if name := plain(node.get("@id")):
            by_id[name] = node | by_id.get(name, {})

    def get(node: Json, key: str) -> list[Json]:
        """A property's values as objects, with references followed and a bare text as a name."""
        values = [
            {"@id": one, "name": one} if isinstance(one, str) else one
            for one in listed(node.get(key))
        ]
        return [
            by_id.get(plain(one.get("@id")), {}) | one
            if one.get("@id") != one.get("name")
            else by_id.get(plain(one.get("@id")), one)
            for one in values
            if isinstance(one, dict)
        ]

    wholes = {plain(part.get("@id")): node for node, _ in nodes for part in get(node, "subEvent")}

    def read(pair: tuple[Json, Json | None]) -> Found:
        node, holder = pair
        name = plain(node.get("@id"))
        node = by_id[name] | node if name else node
        candidates = [holder, wholes.get(name) if name else None, *get(node, "superEvent")]
        whole = next((one for one in candidates if one and is_event(one) and "subEvent" in one), {})
        parts = [part for part in get(node, "subEvent") if part.get("startDate")]
        name, start = (
            plain(node.get("name")) or plain(whole.get("name")),
            plain(node.get("startDate")),
        )
        same_name = any(plain(part.get("name")) in ("", name) for part in parts)
        if parts and (not start or same_name or "EventSeries" in types_of(node)):
            return  # it only holds its dates together
        places = get(node, "location") or get(whole, "location")
        place = next((one for one in places if "VirtualLocation" not in types_of(one)), {})
        address = next(iter(get(place, "address")), {})
        venue, town = plain(place.get("name")), plain(address.get("addressLocality"))
        if "City" in types_of(place):
            venue, town = "", venue
        lines = [plain(address.get(key)) for key in ("addressRegion", "streetAddress", "name")]
        offers = get(node, "offers")
        offers = [inner for offer in offers for inner in get(offer, "offers") or [offer]]
        stock = [last_word(plain(offer.get("availability"), "@id")).lower() for offer in offers]
        sold_out = stock and all(word in ("soldout", "outofstock") for word in stock)
        said = SCHEMA_STATUS.get(last_word(plain(node.get("eventStatus"), "@id")).lower())
        performers = (plain(one) for one in get(node, "performer") + get(node, "performers"))
        kinds = types_of(node)
        not_music = "MusicEvent" not in kinds and not NOT_MUSIC_TYPES.isdisjoint(kinds)
        abroad = is_abroad(plain(get(address, "addressCountry")))
        yield from page.shows(
            name,
            start,
            plain(node.get("endDate")),
            url=link(plain(node.get("url"), "@id"), page.base),
            venue=venue,
            city=town or next(filter(None, map(read_city, lines)), None),
            artists=unique(
                one for one in performers if one != venue and not NO_ONE.fullmatch(fold(one))
            ),
            pulep=read_pulep(re.sub("<[^<>]*>", " ", " ; ".join(own_texts(node)))),
            status=gravest([said, "sold_out" if sold_out else "scheduled" * any(stock)]),
            categories=unique([*kinds, *map(plain, listed(node.get("genre")))]),
            tickets=unique(link(plain(offer.get("url")), page.base) for offer in offers),
            unfit="not music" if not_music else "abroad" if abroad else None,
            is_part=bool(whole),
        )

    yield from each([pair for pair in nodes if is_event(pair[0])], read)


def own_texts(node: Json) -> Iterator[str]:
    """An event's own texts, in which to look for a PULEP code; a property is `name value`."""
    for value in chain.from_iterable(map(listed, node.values())):
        if isinstance(value, str):
            yield clean(unescape(value))
        elif isinstance(value, dict) and "value" in value:
            yield f"{plain(value.get('name') or value.get('propertyID'))} {plain(value['value'])}"


def json_ld(page: Page) -> Iterator[tuple[Element, list[Any] | ValueError]]:
    for script in find(
        page.root, "//script[contains(translate(@type, 'LDJSON', 'ldjson'), 'ld+json')]"
    ):
        try:
            yield script, read_json_ld(script.text or "")
        except ValueError as error:
            yield script, error


@extractor
def schema(page: Page) -> Found:
    """Any schema.org Event. One that is marked up in both syntaxes counts once."""
    blocks = []
    for script, block in json_ld(page):
        if isinstance(block, ValueError):
            yield f"the JSON-LD on line {script.sourceline} is broken: {block}"
        else:
            blocks.append(block)
    outermost = "//@itemscope/parent::*[not(@itemprop and ancestor::*/@itemscope)]"
    marked = re.search("itemscope|itemScope|ITEMSCOPE", page.text)
    items = [read_microdata(scope) for scope in (find(page.root, outermost) if marked else [])]
    found = [list(schema_events(page, data)) for data in (blocks, items)]
    yield from (one for one in chain(*found) if isinstance(one, str))
    entries = join_syntaxes(*(without_repeats(one) for one in found))
    dated = {entry.name for entry in entries if entry.date}
    yield from (
        entry for entry in entries if entry.date or entry.printed or entry.name not in dated
    )


def nested(one: frozenset[str], other: frozenset[str]) -> bool:
    return bool(one and other) and (one <= other or other <= one)


def without_repeats(found: Iterable[object]) -> list[Entry]:
    """The entries of one syntax, with a repeated one folded into its first record."""
    shows: defaultdict[object, list[Entry]] = defaultdict(list)
    for entry in (one for one in found if isinstance(one, Entry)):
        twins = shows[fold(entry.name), entry.date, entry.time]
        for n, twin in enumerate(twins):
            facts = [(one.venue, one.city, one.pulep) for one in (entry, twin)]
            same_facts = all(len(unique(pair)) < 2 for pair in zip(*facts, strict=True))
            if same_facts and entry.url in (twin.url, entry.found_on):
                twins[n] = twin.filled(entry)
                break
        else:
            twins.append(entry)
    return list(chain(*shows.values()))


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
    for times_must_agree, entry in product((True, False), json_ld if microdata else ()):
        pool = [] if joined[entry] else unpaired.get(written_day(entry), [])
        for other in pool:
            differ = len(unique([entry.time, other.time])) == 2
            if are_twins(entry, other) and not (differ and times_must_agree):
                joined[entry] = entry.filled(other)
                pool.remove(other)
                break
    return [both or entry for entry, both in joined.items()] + list(chain(*unpaired.values()))


# -- Cards, as the source's `select` describes them


@extractor
def cards(page: Page) -> Found:
    """A listing's cards. A show's own page, which may have cards of others, reads as `schema`."""
    select = page.source.select

    def read(card: Element) -> Found:
        def every(key: str) -> list[str]:
            return texts(card, select[key], " ") if key in select else []

        def one(key: str) -> str:
            return first_text(card, select[key]) if key in select else ""

        def addresses(key: str) -> tuple[str, ...]:
            return page.links(card, select[key]) if key in select else ()

        when = " ".join(unique(every("date")))
        for hour in unique(every("time")):
            when += f" , {hour}"
        yield from page.shows(
            one("name"),
            when,
            url=next(iter(addresses("url")), None),
            venue=one("venue"),
            city=one("city"),
            pulep=read_pulep(text_of(card, " ")),
            status=read_status(" ".join(every("status"))),
            categories=unique(every("category")),
            tickets=addresses("tickets"),
        )

    found = find(page.root, select["card"])
    marked_up = [] if found and page.is_listing else list(schema(page))
    own = [one for one in marked_up if isinstance(one, Entry) and one.page == page.url]
    if not found or is_one_show(own):
        yield from marked_up
        return
    yield from each(found, read)
    if "next" in select:
        yield from (Link(url, is_listing=True) for url in page.links(page.root, select["next"]))


# -- Data interfaces


def json_of(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError as error:
        raise Failure(f"it is not JSON ({error})") from None


@extractor
def tribe(page: Page) -> Found:
    """A page of The Events Calendar's REST interface."""

    def read(event: Json) -> Found:
        venue = next(filter(None, listed(event.get("venue"))), {})
        length = 10 if event.get("all_day") else None
        yield from page.shows(
            plain(event["title"]),
            plain(event.get("start_date"))[:length],
            plain(event.get("end_date"))[:length],
            "none" if page.source.times == "none" else "local",
            url=link(event.get("url"), page.url),
            venue=plain(venue, "venue"),
            city=plain(venue.get("city")),
            pulep=read_pulep(text_of(parse_html(plain(event.get("description"))), " ")),
            categories=unique(map(plain, listed(event.get("categories")))),
            unfit="abroad" if is_abroad(plain(venue.get("country"))) else None,
        )

    data = json_of(page.text)
    yield from each(data.get("events", [data]), read)
    if following := link(data.get("next_rest_url"), page.url):
        yield Link(following, is_listing=True)


@extractor
def ticketshop(page: Page) -> Found:
    """Ticketshop's back end: a numbered list of events, and a record for each with its venue."""

    def read(event: Json) -> Found:
        def moment(day: str, hour: str) -> str:
            return f"{plain(event.get(day))[:10]} {plain(event.get(hour))}".strip()

        slug, hall = quote(event["slug"], safe=""), event.get("auditorio") or {}
        record = normalise(f"/api/evento/{slug}", page.url)
        yield from page.shows(
            plain(event["nombre"]),
            moment("fecha_evento", "hora_inicio"),
            moment("fecha_finalizacion_evento", "hora_finalizacion"),
            url=f"https://ticketshop.com.co/eventos/{slug}",
            page=record,
            venue=plain(hall, "nombre"),
            city={"176": "Cartagena", "773": "Cúcuta"}.get(plain(hall, "id_ciudad")),
            pulep=read_pulep(f"PULEP {plain(event.get('codigo_pulep'))}"),
            categories=unique([plain(event.get("tipoevento"), "nombre")]),
        )
        yield Link(record)

    data = json_of(page.text)["data"]
    yield from each(data.get("data", [data]), read)
    if (number := int(data.get("current_page", 1))) < int(data.get("last_page", 1)):
        yield Link(normalise(f"?page={number + 1}", page.url), is_listing=True)


# -- Sellers whose markup needs more


@extractor
def eticketablanca(page: Page) -> Found:
    """A seller's page on eTicketaBlanca, whose events are in the data that Next.js embeds."""

    def read(event: Json) -> Found:
        yield from page.shows(
            plain(event["name"]),
            plain(event.get("start")),
            url=link(f"/event/{event['url']}", page.url),
            venue=plain(event.get("locationName")),
            city=plain(event.get("locationCity")),
            categories=unique(map(plain, listed(event.get("category")))),
        )

    for data in find(page.root, "//script[@id='__NEXT_DATA__']/text()"):
        yield from each(json_of(data)["props"]["pageProps"]["events"], read)


@extractor
def tuboleta(page: Page) -> Found:
    """TuBoleta's cards and performances. Its JSON-LD has a false time, except on `eventos.`."""

    def read_card(card: Element) -> Found:
        name, venue, city, *_ = map(text_of, find(card, ".//*[has-class('content-info')]/div"))
        url = page.links(card, "@href")[0]
        days = texts(card, ".//*[has-class('content-date')]", " ")
        tags = read_status(first_text(card, "preceding-sibling::*[has-class('tags-container')]"))
        yield from page.shows(
            name, " hasta ".join(days), url=url, venue=venue, city=city, status=tags
        )
        yield Link(url)

    def read_performance(block: Element) -> Found:
        city, venue, *_ = *map(text_of, find(block, ".//*[has-class('location')]/div")), "", ""
        button = read_status(first_text(block, ".//*[has-class('buy-button')]"))
        yield from page.shows(
            title, block.get("data-date", ""), venue=venue, city=city, status=button
        )

    marked_up = list(schema(page))
    own = next((one for one in marked_up if isinstance(one, Entry)), None)
    title = own.name if own else first_text(page.root, "//h1")
    if blocks := find(page.root, "//*[has-class('paragraph-performance-design')][@data-date]"):
        for one in without_repeats(found := list(each(blocks, read_performance))):
            status = gravest([one.status, own and own.status])
            yield replace(one, status=status, artists=own.artists if own else ())
        yield from (one for one in found if isinstance(one, str))
    elif own and not page.is_listing:
        dates_only = replace(page, source=replace(page.source, times="none"))
        yield from marked_up if host_of(page.url).startswith("eventos.") else schema(dates_only)
    else:
        yield from each(find(page.root, "//a[has-class('content-link-container')]"), read_card)


@extractor
def latiquetera(page: Page) -> Found:
    """La Tiquetera's cards and dates. Its JSON-LD covers only an event's first day."""

    def part(node: Element, name: str) -> str:
        return first_text(node, f"descendant-or-self::*[has-class('{name}')]")

    def read_card(card: Element) -> Found:
        kind = part(card, "item-box-balloon-extra")
        url = (page.links(card, ".//a[has-class('cover')]") or page.links(card, ".//a"))[0]
        wanted = re.search("concierto|festival|ticketmaster|^$", fold(kind))
        tags = texts(card, ".//*[has-class('item-box-tags')]/span")
        yield from page.shows(
            part(card, "item-box-content-title"),
            part(card, "item-box-content-subtitle"),
            url=url,
            venue=part(card, "event-legend"),
            city=next(iter(tags), "").split(",")[0] if len(unique(tags)) == 1 else None,
            status="sold_out" if find(card, sold_out) else None,
            categories=unique([kind]),
            unfit=None if wanted else "not music",
        )
        if wanted:
            yield Link(url)

    def read_date(block: Element) -> Found:
        number = re.search(r"event-date-\d+", block.get("class", ""))
        areas = find(page.root, f"//*[has-class('{number[0]}')]") if number else [block]
        gone = any(find(area, sold_out) for area in (areas if len(blocks) > 1 else [page.root]))
        hour = part(block, "event-tips-hour")
        days = " , ".join(unique(texts(block, ".//*[has-class('event-tip-date')]")))
        yield from page.shows(
            own.name if own else first_text(page.root, "//*[has-class('event-header')]//h2"),
            part(block, "event-date-details-date") or f"{days} , {hour}",
            venue=part(page.root, "event-tips-place") or (own and own.venue),
            city=own and own.city,
            artists=own and own.artists,
            pulep=read_pulep(text_of(block, " ")),
            status=gravest([cancelled, own and own.status, "sold_out" if gone else None]),
            categories=unique(texts(page.root, "//*[has-class('event-category')]/strong")),
        )

    sold_out = "descendant-or-self::*[has-class('event-date-sold-out')]"
    cancelled = "cancelled" if "/events/view_canceled/" in page.url else None
    own = next((one for one in schema(page) if isinstance(one, Entry)), None)
    blocks = find(page.root, "//*[has-class('event-date-details')]")
    blocks = blocks or find(page.root, "/*[.//*[has-class('event-tip-date')]]")
    if blocks:
        yield from each(blocks, read_date)
    elif cancelled:  # the page may say no more than that; its card has the rest
        yield replace(own or Entry("", page.url, page.url, page.url), status=cancelled)
    elif own and not page.is_listing:
        yield own
    else:
        boxes = "//*[has-class('item-box-event') or has-class('item-big-box-event')]"
        yield from each(find(page.root, boxes), read_card)


# == 12. Merging ===================================================================================

# -- A card and its page


def covers(card: Entry, entry: Entry) -> bool:
    """Whether the entry's day is one of the card's. A card without a date covers any."""
    return not card.date or card.date <= (entry.date or "") <= (card.end_date or card.date)


def improved(entry: Entry, card: Entry) -> Entry:
    """A page's entry with what it lacks from its card, whose bad news always stands."""
    news = None if card.status == "scheduled" else card.status
    unfit = card.unfit or entry.unfit
    return replace(
        entry.filled(card), status=gravest([entry.status, news]) or card.status, unfit=unfit
    )


def combine(cards: Sequence[Entry], entries: Sequence[Entry], changed: bool) -> list[Entry]:
    """One page's shows, from its cards and from itself. `changed`: the cards are the newer."""
    dated = [entry for entry in entries if entry.date]
    if not dated:
        bare = [replace(entries[0], name="", printed="")] if entries and not changed else []
        return [
            replace(card.filled(one), status=gravest([card.status, one.status]))
            for card in cards
            for one in bare or [card]
        ]
    if changed:
        shows = []
        for card in cards:
            same = [one for one in dated if covers(card, one) and card.time in (None, one.time)]
            if card.end_date and len(same) < 2:
                same = []
            own = [
                replace(card, date=one.date, end_date=None if card.date else one.end_date)
                for one in same
            ]
            pairs = zip(own or [card], same or dated, strict=False)
            shows += [new.filled(replace(old, status=None)) for new, old in pairs]
        return shows
    shows, spare = [], list(cards)
    for entry in dated:
        fitting = [card for card in cards if covers(card, entry)]
        card = min(fitting or cards, key=lambda one: one.time != entry.time)
        one_of_several = not fitting and len(cards) > 1 and len({one.status for one in cards}) > 1
        show = improved(entry, replace(card, status=None) if one_of_several else card)
        if len(dated) == 1 and fitting:
            spare.remove(card)
            if card.end_date and not entry.end_date and card.date == entry.date:
                show = replace(show, end_date=card.end_date)
            elif card.end_date and not entry.end_date:
                spare.append(card)
            shows += [
                other.filled(replace(show, time=None, status=None, pulep=None)) for other in spare
            ]
        shows.append(show)
    return shows


def why_dropped(entry: Entry, source: Source, today: str) -> str | None:
    """Why the feed leaves an entry out, or None."""
    if not (entry.date and entry.name):
        return "no date"
    return why_unwanted(entry, source) or (
        "past" if (entry.end_date or entry.date) < today else None
    )


def why_unwanted(entry: Entry, source: Source) -> str | None:
    labels = [entry.name, entry.url, *entry.categories]
    labels += [fold(label) for label in labels]
    include, exclude = ([f"(?i){one}" for one in side] for side in (source.include, source.exclude))
    if ADD_ON.search(fold(entry.name)) or ADD_ON.match(fold(entry.venue or "")):
        return "not music"
    if matches(exclude, labels) or (include and not matches(include, labels)):
        return "not music"
    if re.fullmatch(f"(?:.*, )?({ABROAD})", fold(entry.city or "")):
        return "abroad"
    return entry.unfit


# -- One event, every seller


class Record:
    """An entry, with what it is compared by worked out once."""

    def __init__(self, entry: Entry, known_venues: Collection[str]) -> None:
        self.entry = entry
        self.artists = entry.artists or title_artists(entry.name)
        title = title_terms(entry.name, entry.city, entry.venue)
        self.words, self.title = frozenset(title), "".join(title) or "".join(terms(entry.name))
        self.acts = frozenset(unique("".join(title_terms(name)) for name in self.artists))
        self.numbers = frozenset(word for word in title if word.isdigit() or word in ORDINALS)
        self.area, self.venue = area_of(entry.city), frozenset(venue_terms(entry.venue))
        self.is_known_venue = entry.venue in known_venues
        self.minutes = int(entry.time[:2]) * 60 + int(entry.time[3:]) if entry.time else None


Group = list[Record]


def same_venue(a: Record, b: Record) -> bool:
    if a.is_known_venue and b.is_known_venue:
        return a.entry.venue == b.entry.venue
    return nested(a.venue, b.venue) or "" != venue_key(a.entry.venue) == venue_key(b.entry.venue)


def places_conflict(a: Record, b: Record) -> bool:
    return len(unique([a.area, b.area])) == 2 or (
        bool(a.venue and b.venue) and not same_venue(a, b)
    )


def same_code(a: Record, b: Record) -> bool:
    return a.entry.pulep is not None and a.entry.pulep == b.entry.pulep


def names_match(a: Record, b: Record) -> bool:
    """Whether two titles name one show. The less they share, the more else has to agree."""
    less, more = sorted((a, b), key=lambda one: len(one.words))
    telling, within = less.words - COMMON - TRIBUTE, nested(a.words, b.words)
    if a.title == b.title or (within and a.words == b.words):
        return bool(telling) or same_venue(a, b) or a.entry.name == b.entry.name
    if (a.numbers and b.numbers and a.numbers != b.numbers) or (
        TRIBUTE.isdisjoint(a.words) != TRIBUTE.isdisjoint(b.words)
    ):
        return False
    acts = nested(a.acts, b.acts) or a.title in b.acts or b.title in a.acts
    if (
        a.entry.source == b.entry.source
    ):  # a seller gives a show two pages less often than two shows
        return within and (
            acts or (bool(telling) and same_venue(a, b) and None is not a.minutes == b.minutes)
        )
    on_tour = not {"tour", "gira"}.isdisjoint(terms(more.entry.name))
    return acts or (within and len(telling) >= (1 if same_venue(a, b) or on_tour else 2))


def gap(a: Record, b: Record) -> int:
    return 0 if a.minutes is None or b.minutes is None else abs(a.minutes - b.minutes)


def alike(a: Record, b: Record) -> bool:
    """Whether two records are of one show, times aside."""
    if a.entry.pulep and b.entry.pulep:
        return same_code(a, b)
    return names_match(a, b) and not places_conflict(a, b)


def can_join(one: Group, other: Group) -> bool:
    """Whether each record agrees with each of the other group, itself or through its code."""

    def kin(record: Record, group: Group) -> Group:
        return [member for member in group if member is record or same_code(member, record)]

    return len(unique(record.entry.pulep for record in one + other)) < 2 and all(
        gap(a, b) <= (0 if a.entry.source == b.entry.source else 240 if same_code(a, b) else 120)
        and any(alike(*pair) for pair in product(kin(a, one), kin(b, other)))
        for a, b in product(one, other)
    )


def alike_pairs(records: Sequence[Record]) -> list[tuple[Record, Record]]:
    """The pairs that are alike. Only records with a name, a code or a rarest word in common can be."""
    index: defaultdict[str | None, list[int]] = defaultdict(list)
    names = [unique([record.entry.pulep, record.title, *record.acts]) for record in records]
    for n, record in enumerate(records):
        for key in {*names[n], *record.words}:
            index[key].append(n)
    candidates = set()
    for n, record in enumerate(records):
        rarest = min(record.words, key=lambda word: len(index[word]), default=None)
        candidates |= {
            (min(n, m), max(n, m)) for key in (*names[n], rarest) for m in index[key] if m != n
        }
    pairs = [
        (records[n], records[m]) for n, m in sorted(candidates) if alike(records[n], records[m])
    ]
    # A record without a venue that fits shows in two places belongs to neither for sure.
    partners = grouped(chain(pairs, (pair[::-1] for pair in pairs)), lambda pair: pair[0])
    torn = {
        record
        for record, found in partners.items()
        if not record.venue
        and any(
            places_conflict(a, b) and not same_code(a, b)
            for a, b in combinations([b for _, b in found if gap(record, b) <= 120], 2)
        )
    }
    return [(a, b) for a, b in pairs if same_code(a, b) or torn.isdisjoint((a, b))]


def group_day(records: Sequence[Record]) -> list[Group]:
    """One day's records as shows. Codes join first, then the nearest times, then the untimed."""
    home = {record: [record] for record in records}
    pairs = sorted(alike_pairs(records), key=lambda pair: (not same_code(*pair), gap(*pair)))
    mixed = []
    for a, b in pairs:
        if (a.minutes is None) != (b.minutes is None):
            mixed.append((a, b) if a.minutes is None else (b, a))
        elif home[a] is not home[b] and can_join(home[a], home[b]):
            home[a] += home[b]
            home.update(dict.fromkeys(home[b], home[a]))
    groups = {id(group): group for group in home.values()}
    taken: dict[int, list[Group]] = {}
    for untimed, timed in mixed:  # with no time, it joins each sitting of its show
        sittings = taken.get(id(home[untimed]), [])
        new = all(home[timed] is not one and alike(timed, one[0]) for one in sittings)
        if new and can_join(home[untimed], home[timed]):
            home[timed] += home[untimed]
            taken[id(home[untimed])] = [*sittings, home[timed]]
    return [group for key, group in groups.items() if key not in taken]


def group_all(records: Sequence[Record], today: str) -> list[tuple[Group, Group]]:
    """Every show's records, with those of the ranges that lend it their links."""
    days = grouped((one for one in records if not one.entry.end_date), lambda one: one.entry.date)
    starts = grouped(
        (one for one in records if one.entry.end_date), lambda one: max(one.entry.date or "", today)
    )
    spans = [(start, span) for start, found in starts.items() for span in group_day(found)]
    shows, lent = [], defaultdict(set)
    for day, found in days.items():
        running = {
            one: span for start, span in spans if start <= day <= last_day(span) for one in span
        }
        pairs = alike_pairs([*found, *running]) if running else []
        offers = grouped(((a, running[b]) for a, b in pairs if b in running), lambda pair: pair[0])
        for group in group_day(found):
            lenders = [span for one in group for _, span in offers.get(one, ())]
            shows.append((group, list(chain(*lenders))))
            for span in lenders:
                lent[id(span)].add(day)
    return shows + [
        (span, [])
        for start, span in spans
        if len(lent[id(span)]) <= days_between(start, last_day(span))
    ]


def last_day(group: Group) -> str:
    return max(record.entry.end_date or "" for record in group)


def settle(group: Group) -> Event:
    """One event's facts. Records kept from an earlier day give only what the newer ones lack."""
    group = sorted(
        group,
        key=lambda one: (
            not one.artists,
            one.entry.name.isupper(),
            len(one.entry.name),
            repr(one.entry),
        ),
    )

    def said(fact: str) -> list[Any]:
        stating = [record.entry for record in group if getattr(record.entry, fact)]
        newest = max((entry.seen for entry in stating), default="")
        return [getattr(entry, fact) for entry in stating if entry.seen == newest]

    statuses, guessed = said("status"), [record.artists for record in group]
    if "scheduled" in statuses:
        statuses = [status for status in statuses if status != "sold_out"]
    known = [
        record.entry
        for record in group
        if record.is_known_venue and record.entry.venue in said("venue")
    ]
    return Event(
        id="",
        name=said("name")[0],
        date=min(said("date")),
        time=min(said("time"), default=None),
        end_date=max(said("end_date"), default=None),
        venue=known[0].venue
        if known
        else max(said("venue"), key=lambda name: not name.isupper(), default=None),
        city=(known and known[0].city) or next(iter(said("city")), None),
        artists=max(said("artists") or guessed, key=len),
        pulep=next(iter(said("pulep")), None),
        status=gravest(statuses) or "scheduled",
        links=[],
    )


def links_of(event_id: str, entries: Sequence[Entry], settings: Settings) -> list[dict[str, str]]:
    """One link per seller, in an order that favours none. `entries` come best first."""
    sources = {source.id: source for source in settings.sources}

    def owner(url: str, source: Source) -> str | None:
        named = chain([source], sorted(settings.sources, key=lambda other: other.name))
        return next((one.name for one in named if is_under(url, one.hosts)), None)

    best: dict[str, tuple[int, str]] = {}
    for entry in entries:
        source = sources[entry.source]
        page = entry.found_on if is_under(entry.url, settings.never_link) else entry.url
        seller = source.name if page == entry.found_on else owner(page, source) or source.name
        offered = [
            (
                2 if page == entry.found_on and entry.is_card else int(seller != source.name),
                seller,
                page,
            )
        ]
        for url in entry.tickets:
            seller = owner(url, source) or host_of(url).removeprefix("www.")
            offered += [(1, seller, url)] * (seller != source.name)
        for rank, seller, url in offered:
            if not is_under(url, settings.never_link) and rank < best.get(seller, (3, ""))[0]:
                best[seller] = rank, link(url, "") or url
    sellers = sorted(best, key=lambda seller: digest(f"{event_id} {seller}"))
    return [{"seller": seller, "url": best[seller][1]} for seller in sellers]


def choose_ids(
    events: Sequence[Event], groups: Sequence[Group], memory: Json, now: str
) -> list[str]:
    """Give each event the oldest id that its pages had, else a new one, and remember them all."""
    pages: defaultdict[str, dict[tuple[int, Any], bool]] = defaultdict(dict)
    for n, group in enumerate(groups):
        for entry in (record.entry for record in group):
            marks = entry.date, entry.time or events[n].time, digest(fold(entry.name))[:8]
            pages[f"{entry.source} {entry.page}"][n, marks] = (
                entry.is_card and entry.page == entry.found_on
            )
    claims = []
    for key, shows in pages.items():
        known, waiting = list(memory.get(key, {}).get("shows", [])), list(shows)
        tests: list[tuple[int, ...]] = [(0, 1, 2), (0, 2), (0, 1)]  # of date, time and name
        if len(known) == len(shows) == 1:
            tests += [(0,), (2,)] if any(shows.values()) else [()]
        for rank, test in enumerate(tests):
            free = grouped(known, lambda slot, test=test: tuple(slot[i] for i in test))  # type: ignore[misc]
            left = []
            for n, marks in waiting:
                if slots := free.get(tuple(marks[i] for i in test)):
                    *_, born, name = slots.pop(0)
                    claims.append((born, name, rank, n))
                else:
                    left.append((n, marks))
            known, waiting = list(chain(*free.values())), left
    chosen: dict[int, str] = {}
    births: dict[str, str] = {}
    for born, name, _, n in sorted(claims):
        if n not in chosen and name not in births:
            chosen[n], births[name] = name, born
    for n, event in enumerate(events):
        name = fold(f"{event.date} {event.time} {event.name} {event.venue} {event.city}")
        while n not in chosen:
            if (name := digest(name)[:12]) not in births:
                chosen[n], births[name] = name, now
    for key, shows in pages.items():
        slots = [[*marks, births[chosen[n]], chosen[n]] for n, marks in shows]
        memory[key] = {"seen": now[:10], "shows": slots}
    return [chosen[n] for n in range(len(events))]


def merge(
    entries: Iterable[Entry], settings: Settings, memory: Json, today: str, now: str
) -> tuple[list[Event], Counter[str]]:
    """The feed, whatever order the entries come in, and how many of its events each source has."""
    known = {venue.name for venues in settings.venues.values() for venue in venues}
    shows = group_all([Record(entry, known) for entry in sorted(set(entries), key=repr)], today)
    events, counts = [settle(group) for group, _ in shows], Counter[str]()
    ids = choose_ids(events, [group for group, _ in shows], memory, now)
    for n, (group, lenders) in enumerate(shows):
        best = sorted(
            (one.entry for one in group),
            key=lambda one: (one.seen, bool(one.time), one.status != "sold_out"),
            reverse=True,
        )
        best += [record.entry for record in lenders]
        events[n] = replace(events[n], id=ids[n], links=links_of(ids[n], best, settings))
        counts.update({entry.source for entry in best})
    return sorted(events, key=lambda one: (one.date, one.time or "", one.name, one.id)), counts


# == 13. Settings ==================================================================================
# A check takes a value and its place in the file, and returns the value as the program uses it.

Check = Callable[[Any, str], Any]


def nearest(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return (
        f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(choices) or '(none)'}"
    )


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


def between(low: int, high: int, unit: str, kind: Any = int) -> Check:
    expected = f"a {'whole ' * (kind is int)}number of {unit} from {low} to {high:,}"
    return scalar(kind, expected, lambda number: number if low <= number <= high else None)


def one_of(choices: Collection[str]) -> Check:
    def check(value: Any, place: str) -> Any:
        if TEXT(value, place) not in choices or value not in choices:
            raise BadUsage(f"{place}: {value!r} is unknown; {nearest(value, choices)}")
        return value

    return check


def list_of(item: Check, least: int = 0) -> Check:
    def check(value: Any, place: str) -> Any:
        expected = "a list in [ ]" + " that is not empty" * least
        values = scalar(list, expected, lambda given: given if len(given) >= least else None)
        return tuple(item(one, f"{place}[{n}]") for n, one in enumerate(values(value, place)))

    return check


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
    """An address as a person types it. Without a scheme, https, unless it names another port."""
    text = text.strip().strip("<>\"'")
    if not re.match(r"[A-Za-z][\w+.-]*:(?!\d+(/|\?|$))", text):
        plain_port = re.match(r"(//)?[^/]*:(?!8?443\b)\d+(/|\?|$)", text)
        text = f"{'http' if plain_port else 'https'}://{text.removeprefix('//')}"
    return normalise(text)


def read_place(text: str) -> str:
    """A host, or a URL prefix where it has a path."""
    url = typed_url(text.strip().removeprefix("*").removeprefix("."))
    return host_of(url) if spelling(url).split("/", 1)[1] == "" else url


def read_start(url: str) -> str | None:
    bare = url.replace("{year}", "1").replace("{next_year}", "1")
    if "{" in bare or is_private(normalise(bare)):
        raise ValueError(
            "only {year} and {next_year} are filled in, and no shop or sign-in is read"
        )
    return url


def read_pattern(pattern: str) -> str:
    re.compile(pattern, re.IGNORECASE)
    return pattern


def read_xpath(path: str) -> str:
    """lxml finds an unknown name only when it gets there, so each is tried by itself."""
    nothing, names = etree.Element("html"), re.sub(r"""'[^']*'|"[^"]*\"""", "''", path)
    xpath(path)(nothing)
    for name in re.findall(r"\$?[\w-]++(?::[\w-]++)?(?= ?\()|\$\w+|(?<![\w-])[\w-]++:\w+", names):
        try:
            nothing.xpath(f"{name}()" if re.fullmatch(r"[\w-]+", name) else name)
        except etree.XPathError as error:
            if name not in ("has-class", "and", "or") and "number of arg" not in str(error):
                raise ValueError(f"{name} is unknown") from None
    return path


def read_loopback(text: str) -> IPv4Network | IPv6Network | None:
    network = ip_network(text, strict=False)
    return network if network[0].is_loopback and network[-1].is_loopback else None


TEXT = scalar(str, "a text that is not blank", lambda text: clean(text) or None)
URL = scalar(str, "an http(s) address", typed_url)
PLACES = list_of(scalar(str, "a host or a URL prefix", read_place))
HOST = scalar(str, "a host name", lambda text: host_of(typed_url(text)))
ADDRESS = scalar(str, "an IP address", lambda text: str(ip_address(text)))
PATTERNS = list_of(scalar(str, "a regular expression", read_pattern))
AGENT = shaped(
    r"[A-Za-z0-9][ -~]*(?<! )", "a user agent in plain ASCII, such as MyBot/1.0 (contact)"
)
SELECT_KEYS = "card name date url time venue city status category tickets next"
SOURCE = table(
    "id name start extract cap",
    id=shaped(r"\w[\w.-]{0,63}", "a short name of letters, digits, - and _"),
    name=TEXT,
    start=list_of(scalar(str, "an http(s) address", read_start), least=1),
    extract=one_of(EXTRACTORS),
    cap=between(1, 1_000_000, "requests"),
    delay=between(int(MIN_REST), int(LONG_WAIT), "seconds", int | float),
    follow=PATTERNS,
    hosts=list_of(HOST),
    select=table(
        "card name date", **dict.fromkeys(SELECT_KEYS.split(), scalar(str, "an XPath", read_xpath))
    ),
    venue=TEXT,
    city=TEXT,
    times=one_of(["offset", "local", "utc", "none"]),
    include=PATTERNS,
    exclude=PATTERNS,
    revisit_days=between(1, 365, "days"),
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
    timezone=scalar(str, 'a time zone that this machine knows, such as "America/Bogota"', ZoneInfo),
    timeout=scalar(int | float, "seconds, up to 600", lambda n: n if 0 < n <= 600 else None),
    retention_days=between(1, 3650, "days"),
    bind=ADDRESS,
    allow_networks=list_of(scalar(str, "a loopback range such as 127.0.0.0/8", read_loopback)),
    never=PLACES,
    never_link=PLACES,
    webhook=URL,
    watch=list_of(URL),
    venues=list_of(table("name", name=TEXT, city=TEXT, aliases=list_of(TEXT))),
)


def shipped_settings() -> Path:
    """An installed copy has them beside the module, under a name that is its own."""
    installed = Path(__file__).resolve().with_name("oidobot-sources.json")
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
    for n, values in enumerate(given["sources"]):
        source = Source(**values)
        if source.id in sources:
            raise BadUsage(f"sources[{n}]: the id {source.id!r} is repeated: give it another")
        if source.extract == "cards" and not source.select:
            raise BadUsage(f"sources[{n}] ({source.id}): `cards` needs `select`: add it")
        hosts = [*chain(*map(site_hosts, source.starts("2000"))), *source.hosts]
        sources[source.id] = replace(source, hosts=unique(hosts))
        for host in hosts if source.enabled else ():
            delays[host] = max(source.delay, delays.get(host, 0))
    venues: defaultdict[str, list[Venue]] = defaultdict(list)
    for venue in (Venue(**values) for values in given.get("venues", ())):
        for key in unique(map(venue_key, [venue.name, *venue.aliases])):
            venues[key].append(venue)
    return Settings(
        Policy(
            given["identity"]["agents"],
            delays,
            given.get("never", ()),
            given.get("allow_networks", ()),
            given.get("bind"),
            given.get("timeout", 30),
            given.get("timezone") or ZoneInfo("America/Bogota"),
        ),
        {"schedule": "11:15", **given["identity"]},
        list(sources.values()),
        dict(venues),
        given.get("never_link", ()),
        given.get("retention_days", 45),
        given.get("webhook"),
        unique(given.get("watch", ())),
    )


def site_hosts(url: str) -> list[str]:
    bare = host_of(url).removeprefix("www.")
    return [bare, f"www.{bare}"]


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
NEAR_DAYS = 14  # a show this close is read every day
FAILURES = 3  # in a row, to end a source's pass
REVISITS = 40  # unchanged pages a day, at the least; more wait a day, so that they spread out
BAD_STATES = ("refused", "failed", "empty")


def say(message: str) -> None:
    """One plain line on stderr, over the progress line where there is one."""
    with suppress(OSError):
        sys.stderr.write("\r\x1b[K" * sys.stderr.isatty() + clean(message) + "\n")


def write_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Replace a file whole or not at all."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, default=vars, ensure_ascii=False, indent=indent)


@dataclass
class Lead:
    """What the listings say of one show: its page and its cards."""

    url: str
    seen: str
    cards: list[Entry] = field(default_factory=list)
    followed: bool = False

    def mark(self) -> str:
        """Changes when the cards do, but not when the settings that read them do."""
        facts = {
            f"{one.name}|{one.printed}|{one.venue}|{one.city}|{one.status}" for one in self.cards
        }
        return digest("\n".join(sorted(facts))) if facts else ""


@dataclass
class Stored:
    """What is known of one page. It lies in `pages/<source>/`, beside its newest body."""

    url: str
    is_listing: bool = False
    route: list[str] = field(default_factory=list)  # through its redirects, to where the body is
    content_type: str = ""
    body: str = ""  # the digest
    downloaded: str = ""
    confirmed: str = ""  # the day of its last 200 or 304
    tried: str = ""  # the day of its last request, then the moment
    fault: str = ""  # why that failed
    recipe: str = ""  # of the program and settings that last read the body
    blank: bool = False  # the body gave nothing
    good: str = ""  # the last day that it gave something, and what
    gave: Listing = field(default_factory=Listing)
    mark: str = ""  # of its cards on that day
    former: dict[str, Lead] = field(
        default_factory=dict
    )  # what it listed before, not yet ruled out

    def lists(self) -> bool:
        """A page without a card is a listing too, if it is about no one show and leads on."""
        return self.is_listing or bool(not self.mark and (self.gave.pages or self.gave.listings))

    def leads(self) -> dict[str, Lead]:
        """What it listed when it was last good. Cards with no page of their own go by name."""
        if not self.lists():
            return {}
        leads = {url: Lead(url, self.good, followed=True) for url in self.gave.pages}
        for card in self.gave.entries:
            key = card.page if card.page != card.found_on else f"{self.url} {fold(card.name)}"
            leads.setdefault(key, Lead(card.page, self.good)).cards.append(card)
        return leads

    @staticmethod
    def parse(data: bytes) -> Stored:
        def entries(rows: list[Json]) -> list[Entry]:
            lists = "artists", "categories", "tickets"
            return [Entry(**row | {key: tuple(row[key]) for key in lists}) for row in rows]

        given = json.loads(data)
        gave = Listing(**given["gave"] | {"entries": entries(given["gave"]["entries"])})
        former = {
            key: Lead(**one | {"cards": entries(one["cards"])})
            for key, one in given["former"].items()
        }
        return Stored(**given | {"gave": gave, "former": former})


@cache
def program_digest() -> str:
    return digest(Path(__file__).read_bytes())


class Shelf:
    """One source's stored pages. Only that source's thread uses it during a pass."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pages: dict[str, Stored] = {}
        self.damaged: list[Path] = []
        for file in sorted(folder.glob("*.json")):
            try:
                page = Stored.parse(file.read_bytes())
                self.pages[page.url] = page
            except (ValueError, KeyError, TypeError, AttributeError):
                self.damaged.append(file)

    def file(self, url: str, suffix: str) -> Path:
        return self.folder / f"{digest(url)}{suffix}"

    def body(self, page: Stored) -> bytes | None:
        """The stored body, unless it is missing or damaged."""
        with suppress(OSError, EOFError, zlib.error):
            body = gzip.decompress(self.file(page.url, ".gz").read_bytes())
            return body if digest(body) == page.body else None
        return None

    def save(self, page: Stored, body: bytes | None = None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if body is not None:
            write_file(self.file(page.url, ".gz"), gzip.compress(body, 3))
        write_file(self.file(page.url, ".json"), to_json(page).encode())
        self.pages[page.url] = page

    def remove(self, unwanted: Callable[[Stored], bool]) -> None:
        for page in [page for page in self.pages.values() if unwanted(page)]:
            del self.pages[page.url]
            for suffix in (".json", ".gz"):
                self.file(page.url, suffix).unlink(missing_ok=True)

    def tidy(self) -> None:
        """Delete what belongs to no page: damaged records, and the leavings of a kill."""
        kept = set(map(digest, self.pages))
        for file in self.folder.glob("*"):
            if file.stem not in kept:
                file.unlink()
        self.damaged = []

    def leads(self, listings: Iterable[Stored] | None = None) -> dict[str, Lead]:
        """What the listings have, each show as the one that gave it last has it."""
        leads: dict[str, Lead] = {}
        for page in listings or sorted(self.pages.values(), key=lambda page: page.url):
            for key, lead in (page.former | page.leads()).items():
                known = leads.get(key)
                if known and known.seen == lead.seen:
                    both = list(unique(known.cards + lead.cards))
                    leads[key] = Lead(lead.url, lead.seen, both, known.followed or lead.followed)
                elif not known or known.seen < lead.seen:
                    leads[key] = lead
        return leads


class Store:
    """The state folder: `state.json`, the request log and the stored pages."""

    def __init__(self, folder: Path, settings: Settings, clock: Clock) -> None:
        self.folder, self.settings, self.clock = folder, settings, clock
        self.file = folder / "state.json"
        self.state: Json = {key: {} for key in ("ledger", "sources", "robots", "ids", "watch")}
        self.shelves: dict[str, Shelf] = {}
        try:
            saved = json.loads(self.file.read_bytes()) if self.file.exists() else None
            if self.file.exists():
                self.state = self.checked(saved)
            self.ledger = Ledger(folder / "log", self.state["ledger"], settings.policy, clock)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise Trouble(
                f"{self.file} is damaged ({type(error).__name__}: {error}), and is left as it is. "
                "Restore it from a backup, or move it aside and run again: counts and rests are "
                "then rebuilt from the request log, and events from the stored pages."
            ) from None
        self.today = self.ledger.today()

    def checked(self, saved: Any) -> Json:
        if saved["version"] > STATE_VERSION:
            raise Trouble(
                f"{self.file} was written by a newer oidobot (format version {saved['version']}; "
                f"this one reads {STATE_VERSION}). Upgrade oidobot; nothing was changed."
            )
        state = {key: dict(saved[key]) for key in self.state}
        if saved["check"] != digest(json.dumps(state, sort_keys=True)):
            raise ValueError("its checksum does not match")
        return state

    def shelf(self, source_id: str) -> Shelf:
        if source_id not in self.shelves:
            self.shelves[source_id] = Shelf(self.folder / "pages" / source_id)
        return self.shelves[source_id]

    def save(self) -> None:
        state = self.state | {"ledger": self.ledger.checkpoint()}
        whole = {
            "version": STATE_VERSION,
            "check": digest(json.dumps(state, sort_keys=True)),
            **state,
        }
        write_file(self.file, json.dumps(whole).encode())

    def expire(self) -> None:
        """Delete what has not been confirmed for `retention_days`, and what `never` forbids."""
        oldest = str(date.fromisoformat(self.today) - timedelta(self.settings.retention_days))
        never, held = self.settings.policy.never, set()
        for folder in self.folder.glob("pages/*/"):
            shelf = self.shelf(folder.name)
            shelf.remove(lambda page: (page.good or page.confirmed or page.tried[:10]) <= oldest)
            shelf.remove(lambda page: any(is_under(url, never) for url in [page.url, *page.route]))
            held |= {page.body for page in shelf.pages.values()}
            if not shelf.damaged or folder.name not in (
                one.id for one in self.settings.sources if one.enabled
            ):
                shelf.tidy()
        for name in ("robots", "ids", "sources"):
            self.state[name] = {
                key: one for key, one in self.state[name].items() if one["seen"] > oldest
            }
        for visit in self.state["watch"].values():
            if visit["confirmed"] <= oldest:
                visit["summary"] = None
        watched = self.state["watch"].items()
        self.state["watch"] = {
            url: one
            for url, one in watched
            if one["summary"] or days_between(one["visited"], self.today) < WATCH_DAYS
        }
        for robots in self.state["robots"].values():
            held |= {digest(copy.encode("latin-1")) for copy in robots["copies"].values()}
        validators = self.ledger.validators.items()
        self.ledger.validators = {key: one for key, one in validators if key.split()[0] in held}
        for file in self.ledger.folder.glob("*.jsonl"):
            if file.stem <= oldest:
                file.unlink()


@contextmanager
def open_store(folder: Path, settings: Settings, clock: Clock) -> Iterator[Store]:
    """The store, for one process at a time."""
    is_new = not (folder / "log").exists() and not (folder / "state.json").exists()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for the lock: another oidobot is using {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        store = Store(folder, settings, clock)
        store.ledger.folder.mkdir(exist_ok=True)
        if is_new:
            say(
                f"Starting a new state folder, {folder}: counts and rests kept elsewhere are unknown here"
            )
        elif not store.file.exists():
            say(f"{store.file} is missing: rebuilding it from the request log and the stored pages")
        if store.today > store.ledger.calendar_day():
            say(
                f"The clock is behind the request log, so it is still {store.today} here. Set the "
                f"clock; if it is the log that is wrong, remove its future days from {store.ledger.folder}"
            )
        if not store.file.exists():
            store.save()
        yield store


class Reading:
    """One source's stored pages, read by today's program and settings. It makes no request."""

    def __init__(self, source: Source, store: Store) -> None:
        self.source, self.settings, self.today = source, store.settings, store.today
        self.shelf, self.zone = store.shelf(source.id), store.settings.policy.zone
        how = source.extract, source.follow, source.select, source.times, self.zone.key
        self.recipe = digest(program_digest() + repr(how))
        known = (entry for page in self.shelf.pages.values() for entry in page.gave.entries)
        self.first_years = {self.show_key(entry): entry for entry in known if entry.date}

    @staticmethod
    def show_key(entry: Entry) -> tuple[str, ...]:
        page = entry.name if entry.page == entry.found_on else entry.page
        return page, entry.printed, (entry.date or "")[5:], (entry.end_date or "")[5:]

    def read(self, page: Stored, body: bytes, is_new: bool) -> None:
        """Extract a body. Where it gives nothing, what the page last gave stays."""
        day = date.fromisoformat(page.downloaded)
        try:
            gave = extract(
                Page(
                    page.route[-1],
                    body,
                    page.content_type,
                    self.source,
                    day,
                    self.zone,
                    page.is_listing,
                )
            )
        except Failure as failure:
            gave = Listing(warnings=[str(failure)])
        for warning in gave.warnings:
            self.warn(f"{page.url}: {warning}")
        page.recipe = self.recipe
        page.blank = not (
            gave.pages
            or any(entry.date or not page.is_listing for entry in gave.entries)
            or (gave.listings and is_sitemap(body))
        )
        if page.blank:
            return
        entries = []
        for entry in gave.entries:  # a card that lingers keeps the year that it was first given
            first = self.first_years.get(self.show_key(entry), entry)
            entries.append(replace(entry, date=first.date, end_date=first.end_date))
        before = page.former | page.leads() if is_new else page.former
        page.gave, page.good = replace(gave, entries=entries), page.confirmed
        now = page.leads()
        page.former = {
            key: lead for key, lead in before.items() if key not in now and self.is_recent(lead)
        }

    def warn(self, message: str) -> None:
        say(f"{self.source.id}: warning: {message}")

    def is_recent(self, lead: Lead) -> bool:
        return days_between(lead.seen, self.today) <= KEEP_DAYS

    def refresh(self) -> None:
        """Apply a changed program or setting to the pages that are stored."""
        for page in self.shelf.pages.values():
            if page.body and page.recipe != self.recipe:
                if (body := self.shelf.body(page)) is None:
                    self.warn(
                        f"the stored copy of {page.url} is damaged; the next pass reads it anew"
                    )
                else:
                    self.read(page, body, is_new=False)
                    self.shelf.save(page)

    def shows(self, lead: Lead) -> list[Entry]:
        """A lead's entries: its cards, as far as its page does not know better."""
        page, cards = (
            self.shelf.pages.get(lead.url),
            [replace(one, seen=lead.seen, is_card=True) for one in lead.cards],
        )
        if not (lead.followed and page and page.good and not page.lists()):
            return cards
        vouched = cards and not (page.fault or page.blank)
        entries = [
            replace(one, seen=lead.seen if vouched else min(lead.seen, page.good))
            for one in page.gave.entries
        ]
        here = [one for one in entries if same_page(one.page, page.url) or one.page == one.found_on]
        own = here if here and is_one_show(here) else entries if not cards and not here else here
        if cards and not is_one_show(here):
            title = frozenset(title_terms(cards[0].name))
            own = [
                one for one in here or entries if nested(title, frozenset(title_terms(one.name)))
            ]
        others = [one for one in entries if one not in own and (one.is_part or one in here)]
        own = [replace(one, page=lead.url) for one in own]
        return (combine(cards, own, lead.mark() != page.mark) if cards else own) + others

    def entries(self, since: str = "") -> list[Entry]:
        """What the source gives the feed."""
        leads = [
            lead
            for lead in self.shelf.leads().values()
            if self.is_recent(lead) and lead.seen >= since
        ]
        shows = (
            replace(entry, source=self.source.id) for lead in leads for entry in self.shows(lead)
        )
        located = (locate(entry, self.source, self.settings.venues) for entry in shows)
        return [entry for entry in located if not why_dropped(entry, self.source, self.today)]


class Pass(Reading):
    """One source's visit: its listings, then the pages that they lead to."""

    def __init__(self, source: Source, store: Store, again: bool) -> None:
        super().__init__(source, store)
        copies = dict(store.state["robots"].get(source.id, {}).get("copies", {}))
        self.gate = Gate(
            self.settings.policy,
            store.ledger,
            "bot",
            source.hosts,
            source.id,
            source.cap,
            source.delay,
            copies,
        )
        self.again, self.clock = again, store.clock
        self.starts = source.starts(self.today)
        self.queue = deque((url, True) for url in self.starts)  # listings, and if named as such
        self.visited: set[str] = set()
        self.listings: list[Stored] = []  # read well today
        self.broken: list[str] = []
        self.blocked: list[str] = []
        self.warnings: list[str] = []
        self.whole, self.failures = True, 0

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        super().warn(message)

    def run(self) -> tuple[str, str]:
        """Read the source, and return its state and the cause."""
        self.shelf.tidy()
        self.refresh()
        halt = None
        try:
            while self.queue:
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
        alive = bool(self.entries(since=self.today))
        if self.whole and not self.queue and (alive or self.blocked):
            self.withdraw()
        if halt and halt.state in BAD_STATES:
            return halt.state, str(halt)
        if causes := [*self.gate.closed.values(), *self.broken]:
            return "failed", causes[0]
        if halt:
            return halt.state, str(halt)
        if self.blocked and not alive:
            return "blocked", self.blocked[0]
        if not alive:
            return "empty", "today's listings led to no event" + "".join(
                f" ({one})" for one in self.warnings[:1]
            )
        return (
            "ok",
            f"{len(self.warnings)} warning(s), the first: {self.warnings[0]}"
            if self.warnings
            else "",
        )

    def withdraw(self) -> None:
        """Every listing was read well, so what none of them has is gone."""
        self.shelf.remove(lambda page: page.lists() and page.url not in self.visited)
        for page in self.shelf.pages.values():
            if page.former:
                page.former = {}
                self.shelf.save(page)

    def visit(self, url: str, is_listing: bool, mark: str = "") -> Stored:
        """Request a page, unless this day's interrupted pass already did, and store the outcome."""
        self.visited.add(url)
        page = self.shelf.pages.get(url) or Stored(url, is_listing)
        if page.tried.startswith(self.today) and not self.again and page.is_listing == is_listing:
            return page
        held = self.shelf.body(page) if page.body else None
        if page.body and held is None:
            self.warn(f"the stored copy of {url} is damaged, so it is read anew")
        tried = f"{self.today} {stamp(self.clock.now(), 'microseconds')}"
        may_be_sitemap = is_listing and re.search(r"sitemap|feed|rss|\.(xml|gz|txt)\b", url)
        try:
            reply = self.gate.get(
                url,
                "page",
                SITEMAP_BYTES if may_be_sitemap else PAGE_BYTES,
                "" if held is None else page.body,
            )
            if len(reply.body) > PAGE_BYTES and not is_sitemap(reply.body):
                raise Failure(f"too large: over the limit of {PAGE_BYTES // 1_000_000} MB")
        except Forbidden:
            self.shelf.remove(lambda stored: stored is page)
            raise
        except (Failure, Halt) as error:
            if isinstance(error, Failure) or (
                error.answered and not error.answered.endswith("/robots.txt")
            ):
                page.tried, page.fault = tried, clean(str(error))
                self.shelf.save(page)
            raise
        body = reply.body if held is None or reply.status != 304 else held
        route, changed = [*reply.route, reply.url], body != held
        stale = changed or route != page.route or is_listing != page.is_listing
        page.tried, page.fault, page.confirmed, page.route = tried, "", self.today, route
        page.is_listing = is_listing
        if changed:
            page.body, page.downloaded = digest(body), self.today
            page.content_type = clean(reply.headers.get("Content-Type", ""))
        if stale:
            self.read(page, body, is_new=True)
        page.mark = page.mark if page.blank and page.good else mark
        page.good = page.good if page.blank else self.today
        self.shelf.save(page, body if changed else None)
        return page

    def attempt(self, url: str, is_listing: bool, mark: str = "") -> Stored | None:
        """Visit a page so that its failure costs only itself, until there are too many in a row."""
        try:
            page = self.visit(url, is_listing, mark)
        except Forbidden as refusal:
            self.blocked.append(str(refusal))
            return None
        except Failure as failure:
            if not self.is_not_yet_there(url):
                self.warn(f"{url}: {failure}")
                self.failures += 1
            if self.failures == FAILURES:
                raise Halt(
                    "failed", f"{FAILURES} failures in a row, the last at {url}: {failure}"
                ) from None
            return self.shelf.pages[url]
        self.failures = 0
        return page

    def is_not_yet_there(self, url: str) -> bool:
        return self.starts.get(url, False) and self.shelf.pages[url].fault in (
            "HTTP 404",
            "HTTP 410",
        )

    def visit_listing(self, url: str, is_named: bool) -> None:
        if url in self.visited or not self.is_own(url) or not (page := self.attempt(url, is_named)):
            return
        if page.fault and not self.is_not_yet_there(url):
            self.whole = False
            self.broken.append(f"the listing {url} failed: {page.fault}")
        elif not (page.fault or page.blank):
            self.accept(page)
        elif any(self.is_recent(lead) and not self.is_over(lead) for lead in page.leads().values()):
            self.whole = False
            self.warn(f"the listing {url} suddenly gives nothing")

    def visit_page(self, lead: Lead) -> None:
        page = self.attempt(lead.url, False, lead.mark())
        if page and not page.fault and not page.blank:
            self.accept(page)
        elif page and not page.fault and page.good:
            self.warn(f"{page.url} suddenly gives nothing, so what it last gave stays")

    def accept(self, page: Stored) -> None:
        if page.lists():
            self.listings.append(page)
            self.queue.extend((url, True) for url in page.gave.listings)

    def is_own(self, url: str) -> bool:
        return host_of(url) in self.source.hosts and not is_private(url)

    def is_over(self, lead: Lead) -> bool:
        return bool(lead.cards) and all(
            why_dropped(card, self.source, self.today) == "past" for card in lead.cards
        )

    def is_wanted(self, lead: Lead) -> bool:
        """A page is spared where its cards rule it out. `include` waits for the page's category."""
        lenient = replace(self.source, include=())
        return not lead.cards or not all(
            why_unwanted(card, self.source if card.categories else lenient) for card in lead.cards
        )

    def may_wait(self, lead: Lead, page: Stored) -> bool:
        """Whether the page's cards are unchanged, and none of its shows is near."""
        if self.source.revisit_days == 1 or page.fault or page.mark != lead.mark():
            return False
        shows = [(one.date, one.end_date or one.date) for one in self.shows(lead) if one.date]
        near = any(
            last >= self.today and days_between(self.today, first) <= NEAR_DAYS
            for first, last in shows
        )
        return bool(shows) and not near and not (page.blank and page.good)

    def due(self) -> list[Lead]:
        """The pages to ask for: never read, then the longest unread, then those that failed."""
        leads = self.shelf.leads(self.listings).values() if self.listings else ()
        due, waiting = [], []
        for lead in leads:
            if (
                lead.followed
                and lead.seen == self.today
                and lead.url not in self.visited
                and self.is_own(lead.url)
                and self.is_wanted(lead)
            ):
                page = self.shelf.pages.get(lead.url) or Stored(lead.url)
                if page.lists() and not lead.cards:
                    self.queue.append((page.url, page.is_listing))
                else:
                    (waiting if page.tried and self.may_wait(lead, page) else due).append(
                        (page, lead)
                    )
        if self.queue:
            return []  # listings first
        self.visited |= {lead.url for _, lead in waiting}
        share = max(REVISITS, math.ceil(len(waiting) / self.source.revisit_days))
        ripe = [
            pair
            for pair in waiting
            if days_between(pair[0].confirmed, self.today) >= self.source.revisit_days
        ]
        due += sorted(ripe, key=lambda pair: pair[0].tried)[:share]
        due.sort(
            key=lambda pair: (
                bool(pair[0].fault or (pair[0].blank and pair[0].good)),
                pair[0].tried,
            )
        )
        return [lead for _, lead in due]


def run(store: Store, chosen: Sequence[Source], again: bool) -> bool:
    """Read the sources side by side, once a day unless `again`. False if a signal cut it short."""
    reports, clock = store.state["sources"], store.clock
    due = [one for one in chosen if again or reports.get(one.id, {}).get("seen") != store.today]
    for source in (source for source in chosen if source not in due):
        say(f"{source.id}: already read today; `--source {source.id}` reads it again")
    passes = [Pass(source, store, again) for source in due]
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
            visit, result = results.get(timeout=0.5)
            passes.remove(visit)
            if isinstance(result, BaseException):
                disk_fault = result if isinstance(result, OSError) else disk_fault
                raise KeyboardInterrupt
            note_result(store, visit, *result)
            unsaved = True
        except queue.Empty:
            if unsaved:
                store.save()
            unsaved = False
            show_progress(passes)
        except KeyboardInterrupt:  # a request still under way after two seconds is abandoned
            clock.stopping.set()
            last_call = min(last_call, clock.now() + 2)
    if disk_fault:
        raise disk_fault
    return not clock.stopping.is_set()


def show_progress(passes: Sequence[Pass]) -> None:
    if sys.stderr.isatty():
        counts = (f"{one.source.id} {one.gate.ledger.counts[one.source.id]}" for one in passes)
        width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        sys.stderr.write("\r\x1b[K" + f"Reading (requests): {', '.join(counts)}"[:width])
        sys.stderr.flush()


NEXT_STEPS = {
    "capped": "The rest is read tomorrow; if this lasts, raise `cap` or `revisit_days`.",
    "blocked": "The site or `never` asks not to be read: leave it, or ask its owner.",
    "waiting": "It is left alone until then; there is nothing to do.",
    "refused": "It is tried again tomorrow; if this lasts, ask the site's owner or disable it.",
    "failed": "It is tried again tomorrow; `log {host}` shows what was asked.",
    "empty": "See what the page holds with `extract --source {id} --url {url}`.",
}


def note_result(store: Store, visit: Pass, state: str, cause: str) -> None:
    """Record that a source's pass has ended today."""
    source, today, url = visit.source, store.today, next(iter(visit.starts))
    before = store.state["sources"].get(source.id, {})
    step = NEXT_STEPS.get(state, "").format(id=source.id, url=url, host=host_of(url))
    went_well = state == "ok" or (state == "capped" and visit.listings)
    store.state["sources"][source.id] = before | {
        "seen": today,
        "state": state,
        "detail": clean(f"{cause[:1].upper()}{cause[1:]}. {step}" if cause else ""),
        "since": before["since"] if before.get("state") == state else today,
        "last_ok": today if went_well else before.get("last_ok"),
    }
    store.state["robots"][source.id] = {"seen": today, "copies": visit.gate.copies}
    say(f"{source.id}: {state} after {store.ledger.counts[source.id]} request(s) today")


def build_feed(store: Store) -> list[Event]:
    """The feed from what is stored, with each source's count noted in its report."""
    entries, reports = [], store.state["sources"]
    for source in (source for source in store.settings.sources if source.enabled):
        reading, report = Reading(source, store), reports.get(source.id, {})
        if reading.shelf.damaged:
            raise Trouble(
                f"the stored page {reading.shelf.damaged[0]} is damaged, so the feed is left as it "
                f"was. `run --source {source.id}` reads it anew, and so does tomorrow's pass."
            )
        reading.refresh()
        entries += reading.entries()
        if report.get("state") == "empty" and reading.entries(since=report["seen"]):  # mended
            report |= {"state": "ok", "detail": "", "since": store.today, "last_ok": report["seen"]}
    now = f"{store.today} {stamp(store.clock.now(), 'microseconds')}"
    events, counts = merge(entries, store.settings, store.state["ids"], store.today, now)
    for source_id, report in reports.items():
        before, report["events"] = report.get("events", 0), counts[source_id]
        if report["state"] == "ok" and before >= 4 and 0 < counts[source_id] <= before / 2:
            fall = f"Its events fell from {before} to {counts[source_id]}: check its listing."
            report["detail"] = f"{fall} {report['detail']}".strip()
            say(f"{source_id}: warning: {fall}")
    return events


# == 15. Outputs ===================================================================================


def source_reports(store: Store) -> list[Json]:
    rows = []
    for source in store.settings.sources:
        unread = {"state": "waiting", "detail": "No pass has ended yet: `run` reads it."}
        report = store.state["sources"].get(source.id, unread)
        if not source.enabled:
            report = report | {
                "state": "disabled",
                "detail": clean(source.note),
                "events": 0,
                "since": None,
            }
        rows.append(
            {"id": source.id, "state": report["state"], "detail": report["detail"]}
            | {"requests": store.ledger.counts[source.id], "cap": source.cap}
            | {
                "events": report.get("events", 0),
                "last_ok": report.get("last_ok"),
                "since": report.get("since"),
            }
        )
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
    for path in reversed([folder, *folder.parents]):
        if not path.exists():
            path.mkdir()
            path.chmod(0o755)
    for name, text in files.items():
        write_file(folder / name, text.encode(), 0o644)


def site_name(settings: Settings) -> str:
    return str(settings.identity.get("name") or settings.policy.robots_name("bot"))


# -- iCalendar

STATUS_LABELS = {"sold_out": "Agotado", "postponed": "Aplazado", "cancelled": "Cancelado"}


def calendar(events: Sequence[Event], settings: Settings, now: str) -> str:
    def text(value: str) -> str:
        return re.sub(r"[\\;,]", r"\\\g<0>", value).replace("\n", "\\n")

    def folded(line: str) -> str:  # at 75 octets, never inside a character
        pieces = re.findall(rb".{1,74}(?![\x80-\xbf])", line.encode())
        return b"\r\n ".join(pieces).decode() + "\r\n"

    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", f"PRODID:-//oidobot//{__version__}//ES"]
    lines += [f"X-WR-CALNAME:{text(site_name(settings))}"]
    for event in events:
        lines += ["BEGIN:VEVENT", f"UID:{event.id}@oidobot", f"DTSTAMP:{re.sub('[-:]', '', now)}"]
        if event.time and not event.end_date:
            local = datetime.fromisoformat(f"{event.date}T{event.time}")
            lines += [
                f"DTSTART:{local.replace(tzinfo=settings.policy.zone).astimezone(UTC):%Y%m%dT%H%M%SZ}"
            ]
        else:
            after = date.fromisoformat(event.end_date or event.date) + timedelta(1)
            lines += [
                f"DTSTART;VALUE=DATE:{event.date.replace('-', '')}",
                f"DTEND;VALUE=DATE:{after:%Y%m%d}",
            ]
        notes = [
            STATUS_LABELS.get(event.status),
            *(f"{one['seller']}: {one['url']}" for one in event.links),
        ]
        facts = {
            "SUMMARY": text(event.name),
            "LOCATION": text(", ".join(unique([event.venue, event.city]))),
            "DESCRIPTION": text("\n".join(unique(notes))),
            "URL": event.links[0]["url"] if event.links else "",
            "STATUS": {"cancelled": "CANCELLED", "postponed": "TENTATIVE"}.get(
                event.status, "CONFIRMED"
            ),
        }
        lines += [*(f"{name}:{value}" for name, value in facts.items() if value), "END:VEVENT"]
    return "".join(map(folded, [*lines, "END:VCALENDAR"]))


# -- The two web pages

PAGE = """<!doctype html>
<html lang="es-CO"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><style>
:root{{color-scheme:light dark;--paper:#fffdf9;--ink:#211d1a;--soft:#665e57;--mark:#a8321a}}
@media(prefers-color-scheme:dark){{:root{{--paper:#181513;--ink:#f2ece5;--soft:#b3a99f;--mark:#ff9d80}}}}
body{{font:1rem/1.45 system-ui,sans-serif;max-width:46rem;margin:auto;padding:0 1rem 3rem;
background:var(--paper);color:var(--ink);overflow-wrap:anywhere}}
[hidden]{{display:none!important}} a{{color:var(--mark)}} h1{{margin-bottom:0}}
h2{{font-size:1.1rem;margin:2rem 0 0;padding-bottom:.3rem;border-bottom:2px solid var(--mark)}}
form{{display:flex;gap:.5rem;position:sticky;top:0;padding:.6rem 0;background:var(--paper)}}
input,select{{font:inherit;padding:.5rem;min-width:0}} input{{flex:1}} select{{max-width:48%}}
section ul{{list-style:none;margin:0;padding:0}} section p{{margin:0;color:var(--soft)}}
section li{{padding:.7rem 0 .3rem;border-bottom:1px solid #8884}} h3{{font-size:1rem;margin:0}}
section a{{display:inline-block;padding:.4rem 1rem .4rem 0}} pre{{white-space:pre-wrap}}
mark{{background:var(--mark);color:var(--paper);padding:0 .4rem;border-radius:.3rem}}
th,td{{text-align:left;vertical-align:top;padding:.3rem .8rem .3rem 0}} th{{overflow-wrap:normal}}
</style></head><body><main><h1>{title}</h1>
{body}
</main></body></html>
"""
INDEX = """<p>Conciertos al {today}. No vendemos boletas: confirme los datos con la boletería.
<a href="events.ics">Calendario</a> · <a href="bot.html">Cómo leemos las agendas</a></p>
<form hidden role="search"><select aria-label="Ciudad"><option value="">Toda ciudad</option>{cities}
</select><input type="search" aria-label="Buscar" placeholder="Artista o lugar"></form>
<p role="status">{count}</p>
{days}
<script>
const one = (tag) => document.querySelector(tag), form = one("form");
const fold = (text) => text.normalize("NFD").replace(/\\p{{M}}/gu, "").toLowerCase();
const days = [...document.querySelectorAll("section")].map((day) => [day,
  [...day.querySelectorAll("li")].map((li) => [li, fold(li.textContent)])]);
form.oninput = () => {{
  const city = one("select").value, words = fold(one("input").value).split(/\\s+/);
  let count = 0;
  for (const [day, shows] of days) {{
    const before = count;
    for (const [li, text] of shows) {{
      li.hidden = !((!city || li.dataset.city.split("|").includes(city))
        && words.every((word) => text.includes(word)));
      count += !li.hidden;
    }}
    day.hidden = count == before;
  }}
  one("[role=status]").textContent = count + (count == 1 ? " concierto" : " conciertos");
}};
form.onsubmit = () => false;
form.hidden = false;
onpageshow = form.oninput;
</script>"""


def spanish_day(day: str) -> str:
    when = date.fromisoformat(day)
    weekday = next(name for name, n in WEEKDAYS.items() if n == when.isoweekday())
    month = next(name for name, n in MONTHS.items() if n == when.month)
    weekday = weekday.replace("mie", "mié").replace("sab", "sáb")
    return f"{weekday} {when.day} de {month} de {when.year}"


def spanish_time(clock: str) -> str:
    hour, minute = int(clock[:2]), clock[3:5]
    return f"{hour % 12 or 12}:{minute}\xa0{'a' if hour < 12 else 'p'}.\xa0m."


def index_page(events: Sequence[Event], settings: Settings, today: str) -> str:
    def cities(event: Event) -> tuple[str, ...]:
        return unique([event.city, event.city and CITIES.get(fold(event.city), ("", ""))[1]])

    def item(event: Event) -> str:
        until = event.end_date and f"hasta el {spanish_day(event.end_date)}"
        guests = ", ".join(name for name in event.artists if fold(name) not in fold(event.name))
        facts = [event.time and spanish_time(event.time), until, guests, event.venue, event.city]
        label = (
            f" <mark>{STATUS_LABELS[event.status]}</mark>" if event.status in STATUS_LABELS else ""
        )
        links = (
            f'<a href="{html.escape(one["url"])}">{html.escape(one["seller"])}</a>'
            for one in event.links
        )
        return (
            f'<li data-city="{html.escape("|".join(map(fold, cities(event))))}">'
            f"<h3>{html.escape(event.name)}{label}</h3> "
            f"<p>{html.escape(' · '.join(unique(facts)))}</p> {' '.join(links)}</li>\n"
        )

    days = grouped(events, lambda event: max(event.date, today))
    names = {fold(city): city for event in events for city in cities(event)}
    body = INDEX.format(
        today=spanish_day(today),
        count=f"{len(events)} concierto{'s' * (len(events) != 1)}",
        cities="".join(
            f'<option value="{html.escape(key)}">{html.escape(names[key])}</option>'
            for key in sorted(names)
        ),
        days="".join(
            f"<section><h2>{spanish_day(day).capitalize()}</h2><ul>\n{''.join(map(item, shows))}</ul></section>\n"
            for day, shows in days.items()
        ),
    )
    return PAGE.format(title=html.escape(site_name(settings)), body=body)


BOT = """<p>Este robot lee agendas públicas de conciertos para {name}, una guía gratuita de música en
vivo. Lo opera {operator}. No vende boletas: publica solo los datos de cartelera (nombre, fecha, hora,
lugar, artistas y código PULEP) y enlaza a cada boletería, sin preferir ninguna.</p>
<h2>Cómo se identifica y qué lee</h2>
<p><code>{bot}</code><br>La visita diaria: las agendas de la tabla y las páginas de sus eventos. No
entra a inicios de sesión ni a compras, y no evade filas ni desafíos.</p>
<p><code>{reader}</code><br>Una sola página, cuya dirección escribió una persona; si esta lo pide,
también robots.txt y hasta {sitemaps} mapas del sitio. Revisa páginas propias cada {watch} días.</p>
<p><code>{check}</code><br>A pedido de una persona, para redactar un llms.txt: robots.txt, los mapas
del sitio y hasta {llms} páginas, incluida la portada.</p>
<p><code>{webhook}</code><br>No lee nada: envía un aviso (POST) a una dirección que escribió una
persona. Todas las demás solicitudes son GET, sin cookies, credenciales ni formularios.</p>
<h2>Cuándo y desde dónde</h2>
<p>Una vez al día, a las {utc} UTC ({local}, hora de {zone}). También puede ejecutarse a mano, dentro
del mismo tope diario.{origin}</p>
<h2>A qué ritmo</h2>
<p>Hace una solicitud a la vez por servidor, con una pausa mínima de {rest:g} s, y sigue hasta
{redirects} redirecciones. Pide las páginas comprimidas y solo si cambiaron. Ante un 429 o un 503
espera lo que indique <code>Retry-After</code> ({busy:g} s si no lo dice) y reintenta máximo {retries}
veces. Un 401 o un 403 detiene la visita por el resto del día.</p>
<table><tr><th>Agenda<th>Pausa<th>Tope diario de solicitudes
{sources}</table>
<h2>Cómo frenarlo o bloquearlo</h2>
<p>Consulta robots.txt al comienzo de cada visita y pide una página solo si la permiten tanto su grupo
como el grupo <code>*</code>. Si robots.txt no responde con claridad, no pide nada más. Una página que
usted prohíba sale de la guía en la visita siguiente. Para que vaya más despacio:</p>
<pre>User-agent: {bot_name}\nCrawl-delay: 10</pre>
<p>Para bloquear la visita diaria y la herramienta de llms.txt (que aun así lee la portada que escribió
la persona):</p>
<pre>User-agent: {bot_name}\nDisallow: /\n\nUser-agent: {check_name}\nDisallow: /</pre>
<p>Al igual que un navegador, {reader_name} no le pide permiso a robots.txt, y {webhook_name} tampoco.
Para detenerlos, bloquee esos nombres en su servidor o escríbanos y excluiremos su sitio.</p>
<h2>Qué guarda</h2>
<p>Las páginas de la visita diaria y el registro de solicitudes se borran {retention} días después de
su última confirmación. Las demás herramientas no guardan páginas.</p>
<h2>Contacto</h2>
<p>Para pedir que vaya más despacio, que use otra ruta o que no vuelva, escriba a {contact}. Indique
su sitio y la hora aproximada de la visita.</p>"""


def bot_page(settings: Settings, today: str) -> str:
    who, policy = settings.identity, settings.policy
    start = datetime.fromisoformat(f"{today}T{who['schedule']}Z").astimezone(policy.zone)
    origin = ", ".join(unique([*who.get("addresses", ()), policy.bind, who.get("location")]))
    facts = {
        **policy.agents,
        **{f"{role}_name": policy.robots_name(role) for role in ROLES},
        "name": site_name(settings),
        "operator": who.get("operator", "el responsable de este sitio").rstrip("."),
        "contact": who.get("contact", "la dirección que aparece en su agente de usuario"),
        "utc": who["schedule"],
        "local": f"{start:%H:%M}",
        "zone": policy.zone.key.split("/")[-1].replace("_", " ").replace("Bogota", "Bogotá"),
        "origin": f" Sus solicitudes salen de {origin}." if origin else "",
    }
    rows = (
        f"<tr><td>{html.escape(one.name)}<br><small>{', '.join(unique(host.removeprefix('www.') for host in one.hosts))}</small><td>{one.delay:g}\xa0s<td>{one.cap}\n"
        for one in settings.sources
        if one.enabled
    )
    body = BOT.format(
        **{key: html.escape(value) for key, value in facts.items()},
        sources="".join(rows),
        sitemaps=SITEMAP_FILES,
        watch=WATCH_DAYS,
        llms=LLMS_PAGES,
        rest=MIN_REST,
        redirects=REDIRECTS,
        busy=BUSY_REST,
        retries=TRIES - 1,
        retention=settings.retention_days,
    )
    return PAGE.format(title=html.escape(policy.robots_name("bot")), body=body)


# -- systemd

SERVICE = """[Unit]
Description=oidobot {job}
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
User=oidobot
Group=oidobot
ExecStart={command}
EnvironmentFile=-/etc/oidobot.env
TimeoutStartSec={seconds}
ReadWritePaths={folders}
UMask=0077
ProtectSystem=strict
ProtectHome={home}
ProtectProc=invisible
ProcSubset=pid
CapabilityBoundingSet=
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallFilter=~@privileged @resources
SystemCallErrorNumber=EPERM
"""
SAFEGUARDS = """NoNewPrivileges PrivateTmp PrivateDevices PrivateUsers ProtectClock ProtectHostname
    ProtectControlGroups ProtectKernelLogs ProtectKernelModules ProtectKernelTunables RemoveIPC
    RestrictNamespaces RestrictRealtime RestrictSUIDSGID LockPersonality MemoryDenyWriteExecute"""
TIMER = """[Unit]
Description=oidobot {job}, daily

[Timer]
OnCalendar=*-*-* {time}:00 UTC
Persistent=false

[Install]
WantedBy=timers.target
"""


def units(settings: Settings, config: Path, state: Path, out: Path) -> dict[str, str]:
    """A service and a timer for the pass, and a pair for `watch`, which reads only what is due."""

    def quoted(*parts: object) -> str:
        pieces = (str(part).replace("%", "%%") for part in parts)
        return " ".join(one if re.fullmatch(r"[\w/.%-]+", one) else to_json(one) for one in pieces)

    program = [sys.executable, Path(__file__).resolve()]
    in_a_home = any(
        re.match("/(home|root)/", str(path))
        for path in [*program, config, state, out, Path(sys.base_prefix)]
    )
    files, start = {}, settings.identity["schedule"]
    later = f"{(int(start[:2]) + 3) % 24:02}{start[2:]}"
    for name, job, hour in ("oidobot", "run", start), ("oidobot-watch", "watch", later):
        command = quoted(*program, job, "--config", config, "--state", state, "--out", out)
        files[f"{name}.timer"] = TIMER.format(job=job, time=hour)
        files[f"{name}.service"] = SERVICE.format(
            job=job,
            command=command.replace("$", "$$"),
            seconds=SOURCE_SECONDS + 3600,
            folders=quoted(state, out),
            home="read-only" if in_a_home else "yes",
        ) + "".join(f"{safeguard}=yes\n" for safeguard in SAFEGUARDS.split())
    return files


# == 16. Site tools ================================================================================

# -- Accessibility, by axe-core's rule names

HIDING_STYLE = re.compile(r"(?i)(^|;)\s*(display\s*:\s*none|visibility\s*:\s*(hidden|collapse))")
NATIVE_ROLES = {
    **dict.fromkeys(["h1", "h2", "h3", "h4", "h5", "h6"], "heading"),
    **dict.fromkeys(["input submit", "input reset", "input button", "button"], "button"),
    **{"input image": "input image", "input hidden": "", "input": "textbox", "textarea": "textbox"},
    **{"select": "combobox", "img": "img", "iframe": "iframe", "frame": "iframe"},
}
TEXT_BOXES = words("textbox searchbox combobox listbox slider spinbutton")
FIELDS = TEXT_BOXES | words("checkbox radio switch menuitemcheckbox menuitemradio")
LINKS = words("link doc-backlink doc-biblioref doc-glossref doc-noteref")
GLOBAL_ARIA = re.compile("aria-(label|labelledby|describedby|controls|current|details|live|owns)")
NAME_RULES = [  # the rule, the roles that need a name, in SVG or not, and the mend
    ("svg-img-alt", words("img graphics-document graphics-symbol"), "graphic", "a <title>"),
    ("image-alt", words("img"), "image", 'an alt text, or alt="" if it is decoration'),
    ("input-image-alt", {"input image"}, "image button", "an alt text that says what it does"),
    ("link-name", LINKS, "link", "a text, or an alt text on its image"),
    ("button-name", words("button"), "button", "a text or an aria-label"),
    ("label", FIELDS, "form field", "a <label for> or an aria-label"),
    ("frame-title", words("iframe"), "frame", "a title that says what it shows"),
    ("empty-heading", words("heading"), "heading", "a text, or remove it"),
]
UNDECIDED = (
    "Static HTML decides nothing about colour contrast, keyboard use, or what scripts and style "
    "sheets add or hide: check those in a browser."
)


def finding(rule: str, message: str, where: Element | None = None) -> Json:
    return {"rule": rule, "message": message, "line": None if where is None else where.sourceline}


def is_hidden(element: Element) -> bool:
    muted = element.get("aria-hidden", "").strip().lower() == "true" or element.tag in UNSEEN_TAGS
    styled = HIDING_STYLE.search(element.get("style", ""))
    return muted or bool(styled) or element.get("hidden") is not None


def role_of(element: Element) -> str:
    kind = f"{element.tag} {element.get('type', '').strip().lower()}"
    is_link = element.tag in ("a", "area") and element.get("href") is not None
    native = "link" if is_link else NATIVE_ROLES.get(kind, NATIVE_ROLES.get(element.tag, ""))
    stated = [*element.get("role", "").lower().split(), ""][0]
    if native == "iframe":
        return (
            ""
            if stated in ("none", "presentation") or element.get("tabindex", "").startswith("-")
            else native
        )
    if stated in ("none", "presentation") or (
        native == "img" and not stated and element.get("alt") == ""
    ):
        control = (
            element.tag in ("button", "input", "select", "textarea")
            and element.get("disabled") is None
        )
        focusable = is_link or control or element.get("tabindex") is not None
        labelled = any(GLOBAL_ARIA.fullmatch(str(name)) for name in element.attrib)
        return native if (focusable and stated) or labelled else "none"
    return stated or native


class Names:
    """The accessible names of one page's elements."""

    def __init__(self, root: Element) -> None:
        self.ids = {element.get("id"): element for element in reversed(find(root, "//*[@id]"))}
        self.labels = grouped(find(root, "//label[@for]"), lambda label: label.get("for"))

    def of(self, element: Element, referred: bool = False) -> str:
        """The first source that is not blank. `referred`: aria-labelledby or a label led here."""
        return next((text for text in self.sources(element, referred) if text.strip()), "")

    def sources(self, element: Element, referred: bool) -> Iterator[str]:
        tag, role, kind = element.tag, role_of(element), element.get("type", "").lower()
        targets = [] if referred else element.get("aria-labelledby", "").split()
        yield from (self.of(self.ids[name], True) for name in targets if name in self.ids)
        yield element.get("aria-label", "")
        if tag in ("input", "select", "textarea", "button") and not referred:
            around = [one for one in element.iterancestors("label") if one.get("for") is None]
            labels = self.labels.get(element.get("id"), []) + around
            yield from (self.of(label, True) for label in labels if not is_hidden(label))
        if tag in ("img", "area") or (tag == "input" and kind == "image"):
            yield "" if role == "none" else element.get("alt", "")
        elif tag == "input" and role == "button":
            yield element.get("value", kind if kind in ("submit", "reset") else "")
        yield from (text_of(title) for title in element.iterchildren("title"))
        if not (
            role in TEXT_BOXES
            or role.startswith("graphics")
            or role in ("img", "iframe")
            or tag in ("svg", "select", "textarea")
        ):
            yield element.text or ""
            for child in element:
                shown = not is_hidden(child) or (referred and is_hidden(element))
                yield (self.of(child, referred) if shown else "") + (child.tail or "")
        if role != "none":
            yield element.get("title", "")
        yield element.get("placeholder", "")


def metas(root: Element, name: str, key: str = "name") -> list[Element]:
    return [meta for meta in find(root, "//meta") if meta.get(key, "").strip().lower() == name]


def titles(root: Element) -> list[Element]:
    return find(root, "//title[not(ancestor::svg or ancestor::template)]")


def forbids_zoom(viewport: str) -> bool:
    def number(value: str) -> float:
        found = re.match(r"-?\d*\.?\d+", value)
        return (
            float(found[0])
            if found
            else {"yes": 1, "device-width": 10, "device-height": 10}.get(value, 0)
        )

    given = dict(re.findall(r"([\w-]++)\s*=\s*([^\s,;]+)", viewport[:500].lower()))
    fixed = abs(number(given.get("user-scalable", "yes"))) < 1
    return fixed or 0 <= number(given.get("maximum-scale", "2")) < 2


def accessibility(root: Element) -> Iterator[Json]:
    if not any(map(text_of, titles(root)[:1])):
        yield finding("document-title", "The page has no title: add a <title>.", root)
    if not root.get("lang", "").strip():
        yield finding("html-has-lang", 'The page names no language: add lang="es" to <html>.', root)
    for meta in metas(root, "viewport"):
        if forbids_zoom(meta.get("content", "")):
            yield finding(
                "meta-viewport", "Zoom is limited: remove user-scalable and maximum-scale.", meta
            )
    for meta in metas(root, "refresh", "http-equiv"):
        if delay := re.match(r"\s*([0-9]{1,9})[0-9.]*(?:$|[\s;,])", meta.get("content", "")):
            if 1 <= int(delay[1]) <= 72000:
                yield finding(
                    "meta-refresh", "The page reloads or moves by itself: remove the refresh.", meta
                )
            break
    names, todo = Names(root), [(one, False) for one in reversed(find(root, "/*"))]
    while todo:
        element, in_svg = todo.pop()
        if is_hidden(element):
            continue
        in_svg, role = in_svg or element.tag == "svg", role_of(element)
        todo += [(child, in_svg) for child in reversed(element)]
        rules = (rule for rule in NAME_RULES[0 if in_svg else 1 :] if role in rule[1])
        with suppress(RecursionError):  # a name too deep to work out is not a missing one
            if (rule := next(rules, None)) and not names.of(element):
                yield finding(rule[0], f"This {rule[2]} has no name: give it {rule[3]}.", element)


# -- read


def site_check(reply: Reply, page: Page) -> Iterator[Json]:
    root, header = page.root, reply.headers.get
    for name, tags, shortest, longest in (
        ("title", titles(root), 10, 60),
        ("description", metas(root, "description"), 50, 160),
    ):
        length = len(clean(tags[0].get("content") or text_of(tags[0]))) if tags else 0
        if not length:
            yield finding(f"{name}-missing", f"The {name} is missing: add one.", root)
        elif not shortest <= length <= longest:
            fault = "short" if length < shortest else "long"
            message = (
                f"The {name} is too {fault}, {length} characters: aim at {shortest} to {longest}."
            )
            yield finding(f"{name}-too-{fault}", message, tags[0])
        for extra in tags[1:]:
            yield finding(f"{name}-repeated", f"The {name} is repeated: keep one.", extra)
    canonical = find(root, "//link[translate(@rel, 'CANOIL', 'canoil') = 'canonical']")
    targets = unique(link(one.get("href"), page.base) for one in canonical)
    noindex = [
        one
        for one in metas(root, "robots")
        if re.search(r"(?i)noindex|none", one.get("content", ""))
    ]
    headings = find(root, "//h1 | //h2 | //h3 | //h4 | //h5 | //h6")
    tops = [one for one in headings if one.tag == "h1"]
    skips = [b for a, b in pairwise(headings) if int(b.tag[1]) > int(a.tag[1]) + 1]
    checks: list[tuple[str, Any, str]] = [  # the rule, its faulty elements or a truth, and the mend
        (
            "redirects",
            reply.route,
            f"It redirects {len(reply.route)} time(s): link to {reply.url}.",
        ),
        ("https", reply.url.startswith("http:"), "It is not served over https: add a certificate."),
        ("slow", reply.seconds > 2, f"It took {reply.seconds:.1f} s: cache it, aiming under 2 s."),
        ("size", len(reply.body) > 1_000_000, "Its HTML is over 1 MB: trim it or split it."),
        (
            "compression",
            reply.size >= len(reply.body) > 1000,
            "It is not compressed: turn on gzip.",
        ),
        ("validators", not conditions(reply.headers), "It has no ETag or Last-Modified: send one."),
        ("canonical", not targets, 'It names no canonical address: add <link rel="canonical">.'),
        (
            "canonical",
            set(targets) - {reply.url} and canonical,
            f"Its canonical address is {', '.join(targets)}: check that this is meant.",
        ),
        (
            "noindex",
            noindex or "noindex" in header("X-Robots-Tag", "").lower(),
            "`noindex` keeps it out of search engines: remove it unless that is meant.",
        ),
        ("headings", not tops, "It has no <h1>: add one that names the page."),
        ("headings", tops[1:], "It has more than one <h1>: keep one."),
        ("headings", skips, "This heading skips a level: use the next one down."),
        (
            "viewport",
            not metas(root, "viewport"),
            "It has no viewport for phones: add one with width=device-width.",
        ),
    ]
    for rule, fault, message in checks:
        places = fault if isinstance(fault, list) else [None] * bool(fault)
        yield from (finding(rule, message, place) for place in places)
    for script, _ in json_ld(page):
        try:
            json.loads(script.text or "")
        except (ValueError, RecursionError) as error:
            yield finding("json-ld", f"This JSON-LD is not valid JSON ({error}): mend it.", script)


def plain_source(url: str, using: str = "schema") -> Source:
    return Source("", host_of(url), [url], using, cap=0)


def preview(page: Page, settings: Settings, today: str) -> Json:
    """What the pass would make of a page."""
    listing, events = extract(page), []
    for entry in (locate(one, page.source, settings.venues) for one in listing.entries):
        facts = {key: getattr(entry, key) for key in Event.__annotations__ if hasattr(entry, key)}
        facts |= {
            "artists": entry.artists or title_artists(entry.name),
            "status": entry.status or "scheduled",
        }
        events.append(facts | {"url": entry.url, "dropped": why_dropped(entry, page.source, today)})
    follow = [url for url in [*listing.listings, *listing.pages] if not is_private(url)]
    return {"events": events, "follow": follow, "warnings": list(listing.warnings)}


def open_page(gate: Gate, url: str, settings: Settings, kind: str = "typed") -> tuple[Reply, Page]:
    """One HTML page, to be read as the source that owns its host would read it."""
    reply = gate.get(url, kind)
    content_type = clean(reply.headers.get("Content-Type", ""))
    if reply.body.startswith(b"%PDF") or "html" not in (content_type.lower() or "html"):
        what = "a PDF" if reply.body.startswith(b"%PDF") else content_type
        raise Failure(f"it is not an HTML page but {what}")
    owners = (one for one in settings.sources if one.enabled and host_of(reply.url) in one.hosts)
    source, today = next(owners, plain_source(reply.url)), gate.ledger.today()
    is_listing = any(same_page(start, reply.url) for start in source.starts(today))
    day = date.fromisoformat(today)
    return reply, Page(
        reply.url, reply.body, content_type, source, day, settings.policy.zone, is_listing
    )


def summary(page: Page) -> Json:
    title = [text_of(one) for one in titles(page.root)]
    described = [clean(one.get("content", "")) for one in metas(page.root, "description")]
    return {
        "url": page.url,
        "title": [*title, ""][0] or None,
        "description": [*described, ""][0] or None,
    }


def read_page(gate: Gate, url: str, settings: Settings) -> Json:
    reply, page = open_page(gate, url, settings)
    found = preview(page, settings, str(page.today))
    return summary(page) | {
        "status": reply.status,
        "redirects": list(reply.route),
        "seconds": round(reply.seconds, 3),
        "bytes": len(reply.body),
        "findings": [*site_check(reply, page), *accessibility(page.root)],
        "events": found["events"],
        "warnings": found["warnings"],
        "undecided": UNDECIDED,
    }


# -- links and llms

NOT_A_PAGE = re.compile(
    r"(?i)\.(jpe?g|png|gif|webp|svg|ico|pdf|zip|gz|xml|txt|css|js|json|ics|mp[34]|docx?|xlsx?)$"
)


def page_key(url: str) -> str:
    return spelling(url).rstrip("/")


def own_pages(urls: Iterable[str], base: str) -> Iterator[str]:
    """The pages of `base`'s site among some addresses, each once, without `base` itself."""
    hosts, seen = site_hosts(base), {page_key(base)}
    for url in filter(None, (link(url, base) for url in urls)):
        if (
            host_of(url) in hosts
            and not NOT_A_PAGE.search(url.split("?")[0])
            and (key := page_key(url)) not in seen
        ):
            seen.add(key)
            yield url


def read_sitemaps(gate: Gate, base: str) -> tuple[list[str], list[str], list[str]]:
    """The URLs in a site's sitemaps, notes on the reading, and the sitemaps that failed."""
    named, notes, faults = [], [], []
    try:
        named = list(unique(link(url, base) for url in gate.rules(base).sitemaps))
    except Failure as failure:
        notes.append(str(failure))
    usual = normalise("/sitemap.xml", base)
    todo, urls, asked = deque(named or [usual]), [], set[str]()
    while todo:
        if (url := todo.popleft()) in asked:
            continue
        if len(asked) == SITEMAP_FILES:
            notes.append(
                f"The limit of {SITEMAP_FILES} sitemap files was reached; the rest were not read."
            )
            break
        asked.add(url)
        try:
            pages, more = read_sitemap(gate.get(url, "page", SITEMAP_BYTES).body)
            urls += pages
            todo += unique(link(one, url) for one in more)
        except Failure as failure:
            if failure.status in (404, 410) and url == usual and not named:
                notes.append(
                    f"The site has no sitemap: robots.txt names none, and {url} is missing."
                )
            else:
                faults.append(f"sitemap {url}: {failure}")
    return urls, notes, faults


def check_links(gate: Gate, url: str, settings: Settings) -> Json:
    _, page = open_page(gate, url, settings)
    gate.hosts = site_hosts(page.url)
    urls, notes, faults = read_sitemaps(gate, page.url)
    if faults and not urls:
        raise Trouble(faults[0])
    linked = {page_key(one): one for one in own_pages(page.links(page.root, "//a/@href"), page.url)}
    known = {page_key(one): one for one in own_pages(urls, page.url)}

    def topics(text: str) -> set[str]:
        return {word for word in re.findall("[a-z]{3,}", fold(text))} - CONNECTORS - {"html", "php"}

    about = topics(
        " ".join([page_key(page.url).partition("/")[2], *texts(page.root, "//title | //h1")])
    )
    shared = {key: about & topics(key.partition("/")[2]) for key in known}
    counts = Counter(chain(*shared.values()))  # a word that few addresses have tells more
    scores = {
        key: sum(1 / counts[word] for word in sorted(found))
        for key, found in shared.items()
        if found and key not in linked
    }
    return {
        "url": page.url,
        "sitemap": urls,
        "not_in_sitemap": [
            one for key, one in linked.items() if key not in known and not is_private(one)
        ],
        "suggestions": [known[key] for key in sorted(scores, key=lambda key: -scores[key])[:10]],
        "warnings": notes,
        "errors": faults,
    }


def by_section(urls: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A page of each section in turn: the largest sections and their shallowest pages first."""
    paths = {
        url: re.sub("^/[a-z]{2}(-[A-Za-z]{2})?/", "/", urlsplit(url).path).strip("/").split("/")
        for url in urls
    }
    deep = {path[0] for path in paths.values() if len(path) > 1 and not path[0].isdigit()}
    ordered = sorted(urls, key=lambda url: ("?" in url, len(paths[url])))
    sections = grouped(ordered, lambda url: paths[url][0] if paths[url][0] in deep else "")
    names = sorted(sections, key=lambda name: -len(sections[name]))
    for turn in zip_longest(*(sections[name] for name in names)):
        yield from ((name, url) for name, url in zip(names, turn, strict=True) if url)


def write_llms(gate: Gate, url: str, settings: Settings) -> Json:
    def inline(text: str) -> str:
        return text.replace("[", "(").replace("]", ")")[:300]

    def item(found: Json) -> str:
        address = found["url"].replace("(", "%28").replace(")", "%29")
        note = f": {inline(found['description'])}" if found["description"] else ""
        return f"- [{inline(found['title'] or address)}]({address}){note}"

    _, front = open_page(gate, url, settings)
    gate.hosts, home = site_hosts(front.url), summary(front)
    sections, notes, faults = {"": {front.url: item(home)}}, [], []
    try:
        urls, notes, faults = (
            read_sitemaps(gate, front.url) if gate.rules(front.url) else ([], [], [])
        )
        near = own_pages(chain(front.links(front.root, "//a/@href"), urls), front.url)
        allowed = [one for one in near if not is_private(one) and not gate.forbids(one)]
        for _, (section, one) in zip(range(LLMS_PAGES - 1), by_section(allowed), strict=False):
            try:
                found = summary(open_page(gate, one, settings, "page")[1])
                if not any(found["url"] in items for items in sections.values()):
                    sections.setdefault(section, {})[found["url"]] = item(found)
            except Failure as failure:
                notes.append(f"{one}: {failure}")
    except (Failure, Halt) as error:
        notes.append(f"Nothing more was read: {error}")
    spanish, host = not front.root.get("lang", "").lower().startswith("en"), host_of(front.url)
    lines = [f"# {inline(home['title'] or host)}", "", f"> {home['description'] or host}", ""]
    lines += [
        f"Páginas principales de {host}, por sección."
        if spanish
        else f"The main pages of {host}, by section."
    ]
    for section, items in sections.items():
        heading = " ".join(re.findall(r"[^\W_]+", unquote(section))).capitalize()
        lines += ["", f"## {heading or ('Páginas' if spanish else 'Pages')}", "", *items.values()]
    refused = [fault for fault in faults if "forbids" in fault]
    return {
        "url": front.url,
        "text": "\n".join(lines),
        "warnings": notes + refused,
        "errors": [one for one in faults if one not in refused],
    }


# -- watch


def watch_page(store: Store, url: str) -> Json:
    """Visit a page if it is due, and hold what it is now against its last good summary."""
    visit = store.state["watch"].get(url, {"visited": "", "confirmed": "", "summary": None})
    report: Json = {"url": url, "due": True, "first": False, "changes": [], "error": None}
    if visit["visited"] and days_between(visit["visited"], store.today) < WATCH_DAYS:
        return report | {"due": False}
    gate, old = Gate(store.settings.policy, store.ledger, "reader"), visit["summary"]
    try:
        page = read_page(gate, url, store.settings)
        rules = Counter(one["rule"] for one in page["findings"] if one["rule"] != "slow")
        new = {key: page[key] for key in ("status", "title", "description")}
        new["findings"] = [f"{rule} ({count})" for rule, count in sorted(rules.items())]
        old = old and old | {"status": visit.get("status", old["status"])}
        visit = {"confirmed": store.today, "summary": new}
    except (Failure, Halt) as error:
        new, report["error"] = {"status": getattr(error, "status", 0) or None}, str(error)
        visit = visit | new
    if gate.servers:  # a request was made
        store.state["watch"][url] = visit | {"visited": store.today}
        store.save()
    changes = [
        {"field": key, "old": old[key], "new": new[key]}
        for key in new
        if old and old[key] != new[key]
    ]
    return report | {"first": not old, "changes": changes}


# -- Webhooks


def notify(store: Store, url: str, command: str, data: Json) -> None:
    """Send one notice, signed as Standard Webhooks. Its failure is reported and costs nothing."""
    now, secret = store.clock.now(), os.environ.get("OIDOBOT_WEBHOOK_SECRET", "").strip()
    body = to_json({"type": f"{command}.finished", "timestamp": stamp(now), "data": data}).encode()
    name = f"msg_{os.urandom(12).hex()}"
    headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
    headers |= {"webhook-id": name, "webhook-timestamp": str(int(now))}
    try:
        if secret:
            key = base64.b64decode(secret.removeprefix("whsec_").rstrip("=").encode() + b"==")
            if not re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]+=*", secret):
                raise ValueError
            signature = hmac.digest(key, f"{name}.{int(now)}.".encode() + body, "sha256")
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


class Invocation:
    """One command's arguments, and the files that they name."""

    def __init__(self, args: argparse.Namespace, clock: Clock) -> None:
        self.args, self.clock = args, clock
        local = Path("sources.json")
        self.config: Path = (
            args.config or (local if local.exists() else shipped_settings())
        ).resolve()
        home = Path.cwd() if self.config.name == "oidobot-sources.json" else self.config.parent
        self.state: Path = (args.state or home / "state").resolve()
        self.out: Path = (args.out or home / "public").resolve()

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config)

    def source(self, source_id: str) -> Source:
        sources = {source.id: source for source in self.settings.sources}
        return sources[one_of(sources)(source_id, "--source")]

    def look(self) -> Store:
        """The store as it lies, with no lock, for commands that change nothing."""
        return Store(self.state, self.settings, self.clock)

    @contextmanager
    def job(self, requests: bool = True) -> Iterator[tuple[Store, Json]]:
        """The locked store, and the data for the webhook that is sent once the job has ended."""
        webhook = (
            URL(self.args.webhook, "--webhook") if self.args.webhook else self.settings.webhook
        )
        bind, data = self.settings.policy.bind, dict[str, Any]()
        if bind and (requests or webhook) and not has_address(bind):
            if requests:
                raise BadUsage(
                    f"`bind` in {self.config} is {bind}, which this machine does not have, so "
                    "nothing was requested. To run a bot of your own, start with `init NAME CONTACT`."
                )
            say(f"warning: no webhook is sent, as this machine does not have the address {bind}")
            webhook = None
        with open_store(self.state, self.settings, self.clock) as store:
            try:
                yield store, data
            except Trouble as trouble:
                data["error"] = str(trouble)
                raise
            finally:
                if webhook and data and not self.clock.stopping.is_set():
                    notify(store, webhook, self.args.command, data)

    def show(self, report: Json, lines: Iterable[str]) -> None:
        if getattr(self.args, "json", False):
            print(json.dumps(report, indent=1, ensure_ascii=sys.stdout.encoding.lower() != "utf-8"))
        else:
            print("\n".join(UNPRINTABLE.sub("", line).rstrip() for line in lines))

    def tool(
        self,
        role: str,
        work: Callable[[Gate, str, Settings], Json],
        lines: Callable[[Json], Iterable[str]],
    ) -> int:
        try:
            url = typed_url(self.args.url)
        except Failure as failure:
            raise BadUsage(str(failure)) from None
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


def columns(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [["-" if cell is None else clean(str(cell)) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in cells]


def source_lines(reports: Sequence[Json]) -> list[str]:
    rows = [
        [one["id"], one["state"], f"{one['requests']}/{one['cap']}", one["events"], one["last_ok"]]
        for one in reports
    ]
    details = [
        f"{one['id']}: {one['detail']}"
        for one in reports
        if one["detail"] and one["state"] != "disabled"
    ]
    return (
        columns([["source", "state", "requests", "events", "last good pass"], *rows])
        + [""] * bool(details)
        + details
    )


def event_lines(events: Sequence[Json]) -> list[str]:
    keys = "date", "time", "end_date", "name", "venue", "city", "pulep", "status", "dropped"
    rows = [[*(one[key] for key in keys), ", ".join(one["artists"]) or None] for one in events]
    none = "No event was found. The bot reads schema.org Event markup with a name and a startDate."
    return columns([[*keys, "artists"], *rows]) if rows else [none]


def command_run(call: Invocation) -> int:
    """read the sources, then write the feed (the default)"""
    named = [call.source(source_id) for source_id in unique(call.args.source)]
    for source in (source for source in named if not source.enabled):
        raise BadUsage(f"{source.id} is disabled: set `enabled` to true in {call.config}")
    chosen = named or [source for source in call.settings.sources if source.enabled]
    with call.job(requests=not call.args.offline) as (store, data):
        finished = call.args.offline or run(store, chosen, again=bool(named))
        store.expire()
        try:
            events = build_feed(store)
        finally:
            store.save()
        publish(store, events, call.out)
        data |= {"events": len(events), "sources": source_reports(store)}
        call.show(
            data,
            [
                *source_lines(data["sources"]),
                "",
                f"{len(events)} event(s) in {call.out / 'events.json'}",
            ],
        )
    if not finished:
        raise KeyboardInterrupt
    failed = {one["id"] for one in data["sources"] if one["state"] in BAD_STATES}
    return int(
        any(source.id in failed for source in chosen) or store.today > store.ledger.calendar_day()
    )


def command_init(call: Invocation) -> int:
    """write settings with the shipped sources and your own bot name"""
    name, contact = clean(call.args.name), clean(call.args.contact)
    token = re.sub(r"[^A-Za-z0-9_-]", "", unicodedata.normalize("NFKD", name))
    given = json.loads(shipped_settings().read_bytes())
    if not token[:1].isalpha() or fold(token).startswith("oidoenvivo"):
        raise BadUsage(f"NAME must be a bot name of your own, such as MiAgendaBot, not {name!r}")
    is_mail = re.fullmatch(r"[\w.+-]+@[\w-]+(\.[\w-]+)+", contact, re.ASCII)
    if not (
        is_mail or re.fullmatch(r"(https?://)?[\w-]+(\.[\w-]+)+(/[!-'*-~]*)?", contact, re.ASCII)
    ):
        raise BadUsage(f"CONTACT must be an e-mail or web address in plain ASCII, not {contact!r}")
    ending = f"/{__version__.rsplit('.', 1)[0]} ({'+' * (not is_mail)}{contact})"
    agents = {role: token + f"-{role.title()}" * (role != "bot") + ending for role in ROLES}
    given["identity"] = {"name": name, "contact": contact, "schedule": "11:15", "agents": agents}
    given.pop("bind", None)
    file = call.args.config or Path("sources.json")
    if file.exists() or file.is_symlink():
        raise BadUsage(f"{file} exists, and is never overwritten: name another with --config")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, to_json(given, indent=2).encode() + b"\n", 0o644)
    print(f"Wrote {file}. Sites will see: {agents['bot']}")
    return 0


def command_extract(call: Invocation) -> int:
    """show what an extractor makes of a saved page, with no request"""
    args, settings, url = call.args, call.settings, URL(call.args.url, "--url")
    if args.using == "cards":
        raise BadUsage("`cards` needs a source's `select`: use --source ID")
    source = (
        call.source(args.source)
        if args.source
        else plain_source(url, one_of(EXTRACTORS)(args.using, "--using"))
    )
    today = str(args.today or datetime.fromtimestamp(call.clock.now(), settings.policy.zone).date())
    stored = Stored(url, url in source.starts(today) and bool(args.source), [url], downloaded=today)
    try:
        if args.file:
            body: bytes | None = unpack(args.file.read_bytes(), SITEMAP_BYTES)
        else:
            store = call.look()
            shelves = [
                store.shelf(one.id) for one in ([source] if args.source else settings.sources)
            ]
            copies = (
                (shelf.body(page), page)
                for shelf in shelves
                for page in shelf.pages.values()
                if url in (page.url, *page.route)
            )
            body, stored = next(copies, (None, stored))
        if body is None:
            raise Trouble(
                f"{call.state} holds no whole copy of {url}: save the page and name its FILE"
            )
        day = args.today or date.fromisoformat(stored.downloaded)
        page = Page(
            stored.route[-1],
            body,
            stored.content_type,
            source,
            day,
            settings.policy.zone,
            stored.is_listing,
        )
        report = preview(page, settings, today)
    except (OSError, EOFError, zlib.error) as error:
        raise BadUsage(f"cannot read {args.file or url}: {error}") from None
    except Failure as failure:
        raise Trouble(f"{args.file or url}: {failure}") from None
    notes = [f"follow: {url}" for url in report["follow"]] + [
        f"warning: {one}" for one in report["warnings"]
    ]
    call.show(report, event_lines(report["events"]) + notes)
    return 0


def command_status(call: Invocation) -> int:
    """check the settings, and show how each source is doing"""
    reports = source_reports(call.look())
    call.show({"sources": reports}, [f"{call.config} is valid.", "", *source_lines(reports)])
    return 0


def command_log(call: Invocation) -> int:
    """list every request made to a host and to those below it"""
    host, requests, sent = HOST(call.args.host, "HOST").removeprefix("www."), [], {}
    for file in sorted((call.state / "log").glob(f"{call.args.date or '*'}.jsonl")):
        for entry in read_log(file):
            if "role" in entry and (host in entry["server"] or is_under(entry["url"], [host])):
                facts = {key: entry[key] for key in ("role", "source", "url")}
                sent[entry["url"]] = {
                    "time": stamp(entry["at"]),
                    **facts,
                    "status": None,
                    "bytes": None,
                    "fault": "no reply was logged",
                }
                requests.append(sent[entry["url"]])
            elif "status" in entry and entry["url"] in sent:
                sent.pop(entry["url"]).update(
                    status=entry["status"] or None,
                    bytes=entry["bytes"],
                    fault=entry["fault"] or None,
                )
    keys = "time", "role", "status", "bytes", "url", "fault"
    rows = [[one[key] for key in keys] for one in requests]
    none = f"No request to {host} is in {call.state / 'log'}."
    call.show({"requests": requests}, columns([keys, *rows]) if rows else [none])
    return 0


def command_systemd(call: Invocation) -> int:
    """write systemd services and timers for this installation"""
    files = units(call.settings, call.config, call.state, call.out)
    call.args.dir.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_file(call.args.dir / name, text.encode(), 0o644)
        print(call.args.dir / name)
    say(f"They run as the user oidobot, who must own {call.state} and {call.out}.")
    return 0


def command_read(call: Invocation) -> int:
    """read one page: title, description, site check, accessibility and events"""

    def lines(page: Json) -> Iterator[str]:
        yield f"{page['url']}: HTTP {page['status']}, {page['bytes']:,} bytes in {page['seconds']} s"
        yield from columns([["Title:", page["title"]], ["Description:", page["description"]]])
        rows = [[one["line"], one["rule"], one["message"]] for one in page["findings"]]
        yield from [
            "",
            *(columns([["line", "rule", "finding"], *rows]) if rows else ["No findings."]),
        ]
        yield from [UNDECIDED, "", *event_lines(page["events"])]

    return call.tool("reader", read_page, lines)


def command_links(call: Invocation) -> int:
    """hold a page's internal links against the site's sitemaps"""

    def lines(report: Json) -> Iterator[str]:
        yield f"The sitemaps list {len(report['sitemap']):,} URL(s)."
        headings = {
            "not_in_sitemap": "Links that they lack:",
            "suggestions": "Related pages to link to:",
        }
        for key, heading in headings.items():
            yield from ["", heading, *(f"  {url}" for url in report[key] or ["(none)"])]

    return call.tool("reader", check_links, lines)


def command_llms(call: Invocation) -> int:
    """print an llms.txt for a site"""
    return call.tool("check", write_llms, lambda report: report["text"].split("\n"))


def command_watch(call: Invocation) -> int:
    """read the `watch` pages that are due, and report what changed"""

    def lines(pages: Sequence[Json]) -> Iterator[str]:
        for page in pages:
            news = "first visit" if page["first"] else "changed" if page["changes"] else "no change"
            news = (
                f"failed: {page['error']}" if page["error"] else news if page["due"] else "not due"
            )
            yield f"{page['url']}: {news}"
            for change in page["changes"]:
                yield f"  {change['field']}: {to_json(change['old'])} -> {to_json(change['new'])}"
        yield from [] if pages else ["No page is listed under `watch` in the settings."]

    with call.job(requests=bool(call.settings.watch)) as (store, data):
        pages = [watch_page(store, url) for url in call.settings.watch]
        store.expire()
        store.save()
        data["pages"] = pages
        call.show(data, lines(pages))
    return int(any(page["error"] for page in pages))


ARGUMENTS: dict[str, Json] = {
    "--config": {
        "type": Path,
        "metavar": "FILE",
        "help": "settings (./sources.json, else the shipped)",
    },
    "--state": {
        "type": Path,
        "metavar": "DIR",
        "help": "state folder (state/ beside the settings)",
    },
    "--out": {
        "type": Path,
        "metavar": "DIR",
        "help": "output folder (public/ beside the settings)",
    },
    "--json": {"action": "store_true", "help": "print one JSON object"},
    "--webhook": {"metavar": "URL", "help": "send a notice there when the job has ended"},
    "--source": {"action": "append", "default": [], "metavar": "ID", "help": "only this source"},
    "--offline": {"action": "store_true", "help": "rebuild from stored pages, with no request"},
    "--url": {"required": True, "help": "the address of the page"},
    "--using": {"metavar": "NAME", "help": f"or this extractor: {', '.join(EXTRACTORS)}"},
    "--today": {"type": date.fromisoformat, "metavar": "DATE", "help": "the day it was saved"},
    "--date": {"type": date.fromisoformat, "metavar": "DATE", "help": "only this local day"},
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
    epilog = "Exit status: 0 fine, 1 a source or job failed, 2 bad usage or settings."
    parser = argparse.ArgumentParser(
        prog="oidobot", description="A polite crawler of concert agendas.", epilog=epilog
    )
    parser.add_argument("--version", action="version", version=f"oidobot {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (function, arguments) in COMMANDS.items():
        command = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        for argument in [*arguments.split(), "--config", "--state", "--out"]:
            command.add_argument(argument, **ARGUMENTS[argument])
    valued = [
        name
        for name, how in ARGUMENTS.items()
        if name[0] == "-" and "store_true" not in how.values()
    ]
    bare = [
        n
        for n, word in enumerate(argv)
        if word[:1] != "-" and (n == 0 or argv[n - 1] not in valued)
    ]
    if bare and argv[bare[0]] not in COMMANDS:
        parser.error(f"unknown command {argv[bare[0]]!r}; {nearest(argv[bare[0]], COMMANDS)}")
    first = (
        [argv.pop(bare[0])] if bare else [] if {"-h", "--help", "--version"} & {*argv} else ["run"]
    )
    args = parser.parse_args(
        first
        + sorted(argv, key=lambda word: not first and word not in ("-h", "--help", "--version"))
    )
    if args.command == "extract":
        if len(args.source) + bool(args.using) != 1:
            parser.error("extract needs either one --source ID or --using NAME")
        args.source = "".join(args.source)
    return args


def main(argv: Sequence[str] | None = None, *, _clock: Clock | None = None) -> int:
    """Run one command, and return its exit status."""
    args = parse_arguments(list(sys.argv[1:] if argv is None else argv))
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = COMMANDS[args.command][0](Invocation(args, _clock or Clock()))
        sys.stdout.flush()
        return status
    except Trouble as trouble:
        say(f"oidobot: {trouble}")
        return trouble.exit_status
    except KeyboardInterrupt:
        say("oidobot: stopped. What was read is kept, and the next run goes on from there.")
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(
            f"oidobot: cannot use {error.filename or 'the state folder'}: {error.strerror}. Free "
            "some disk space or mend the permissions, and run again: nothing is lost."
        )
    except Exception as error:
        say(
            f"oidobot: unexpected {type(error).__name__}: {error}. Please report it, with the command."
        )
    return 1


if __name__ == "__main__":
    sys.exit(main())
