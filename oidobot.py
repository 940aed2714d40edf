"""oidobot reads public concert agendas once a day and writes them out as one static feed.

These are its promises to the sites that it reads. No setting or flag loosens them, except that the
operator can ask for another visit on the same day, within the cap. A "request" is any request,
including robots.txt, each redirect and each retry.

To check a promise, search this file for the names under it. Every request goes through the class
Gate, which comes first. The helpers that it relies on stand below the banner "HELPERS".

In every role
 1. Each request carries its role's user agent, exactly as configured. `Host` is its first header.
        Gate.send
 2. It only reads. It uses GET, with no cookies or credentials. The one POST is a webhook.
        Gate.send, normalise
 3. It makes one request at a time to a server, and then rests for at least a second.
        Gate.attempt, rested_server, least_rest, locked, Ledger.wait
 4. After a 429 or 503 it waits as long as the server asks, and tries at most twice more.
        Gate.ask, Gate.attempt, retry_after, Ledger
 5. It follows at most three redirects, and checks each new address like the first.
        Gate.follow
 6. It uses only http(s), and no internal address or proxy. It sends from the address in `bind`.
        resolve, Gate.send, PinnedHandler
 7. It requests nothing that the operator has listed under `never`.
        check_address

In the daily pass
 8. It comes once a day, in the configured time zone, unless the operator asks for another visit.
        Gate.is_due, Clock.day
 9. It reads robots.txt first. Both the bot's own group and the `*` group must allow a page.
        Gate.follow, Gate.pace, Rules, read_robots, Policy.robots_name
10. If robots.txt gives no clear answer, it requests nothing more from that site.
        Gate.rules, Gate.read_rules
11. Each source has a daily cap. A request is written to the log before it is sent.
        Gate.attempt, Ledger.append
12. After a 401 or 403, that source stops, and no source asks that host again that day.
        Gate.ask, Gate.attempt, Ledger.apply
13. It asks the server to send a page only if that has changed, and accepts gzip.
        Gate.send, conditions
14. It stays on the source's hosts, and out of sign-in pages, carts, checkouts and queues.
        check_address, PRIVATE_AREAS

Part II opens no connection: it can only ask the gate. It keeps these parts of the promises:
 9. It deletes the stored pages that robots.txt now forbids, and the names that only they gave.
        Pass.remove_forbidden, erased_ids, without_forbidden, without_forgotten, without_old_texts
10. It keeps the last robots.txt of each site, and gives it to the gate on the next visit.
        Store.robots_copies, Pass
14. It takes no link that is marked `nofollow`, and cuts session ids from every link.
        Page.anchors, followable, without_tracking
15. It deletes what it read `retention_days` after the site last confirmed it.
        Store.expire, unexpired_pages, without_expired, without_old_texts, Ledger.forget
"""

from __future__ import annotations

import codecs
import fcntl
import hashlib
import http.client
import io
import json
import math
import os
import re
import socket
import ssl
import threading
import time
import urllib.error
import urllib.request
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from enum import Enum, IntEnum, auto
from functools import cache, cached_property, lru_cache, partial
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from string import punctuation
from typing import IO, Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit, urlunsplit
from zoneinfo import ZoneInfo

from protego import Protego

# ==================================================================================================
# PART I. WHAT A SITE SEES
# ==================================================================================================

# == Limits

MIN_REST = 1  # seconds from the end of a reply to the next request
BUSY_REST = 10  # after a 429 or 503 that does not say how long
LONG_WAIT = 600  # if a server asks for a longer rest, the job ends and the rest is saved
TRIES = 3
REDIRECTS = 3
SOURCE_SECONDS = 2 * 3600
PAGE_BYTES = 10_000_000
SITEMAP_BYTES = 50 * 1024 * 1024
ROBOTS_BYTES = 500 * 1024
SITEMAP_FILES = 10
LLMS_PAGES = 8
WATCH_DAYS = 30
REFUSED = (401, 403)
BUSY = (429, 503)
MISSING = (404, 410)
TIMED_OUT = 408


class Purpose(Enum):
    PAGE = auto()  # an address that the bot found, or that a source starts from
    SITEMAP = auto()
    ROBOTS = auto()
    TYPED = auto()  # an address that a person typed, which is opened as a browser would


ROLES: dict[str, dict[Purpose, float]] = {  # how many of each one job may ask for
    "bot": {Purpose.PAGE: math.inf, Purpose.SITEMAP: math.inf},  # the daily pass, within its cap
    "reader": {Purpose.TYPED: 1, Purpose.SITEMAP: SITEMAP_FILES},  # read, watch and links
    "check": {Purpose.TYPED: 1, Purpose.SITEMAP: SITEMAP_FILES, Purpose.PAGE: LLMS_PAGES - 1},
    "webhook": {Purpose.TYPED: 1},
}
ROBOTS_ROLES = ("bot", "check")  # the daily pass and the llms.txt tool obey robots.txt

# == The gate


@dataclass
class Gate:
    """The only way to the network. Each job has one: a source's daily pass, or one site tool.

    A request goes down these methods in order: `get`, `follow` (once for each redirect), `ask`
    (once for each retry), `attempt` and `send`. Each of them can refuse it.
    """

    ledger: Ledger
    role: str
    source: str = ""  # the id of the source, if this job is a daily pass
    # The day of this job's last visit. It is None if a person has asked for another visit.
    last_day: str | None = None
    robots_copies: dict[str, bytes] = field(default_factory=dict)  # each as last seen, by URL
    closed: dict[str, str] = field(default_factory=dict)  # by host: why its robots.txt is unknown

    def __post_init__(self) -> None:
        self.policy = self.ledger.policy
        self.clock = self.ledger.clock
        self.bounds = self.policy.sources.get(self.source, Bounds())
        self.deadline = self.clock.now() + SOURCE_SECONDS
        self.left = dict(ROLES[self.role])
        self.robots: dict[str, Rules] = {}  # the robots.txt files read in this job, by URL
        self.crawl_delays: dict[str, float] = {}  # the delays that they ask for, by host
        self.servers: dict[str, list[str]] = {}  # each host asked so far, with its addresses

    def is_due(self) -> bool:
        """Promise 8: a pass comes once a day. `watch` visits a page once in 30 days."""
        days = 1 if self.source else WATCH_DAYS
        return not self.last_day or not 0 <= days_between(self.last_day, self.ledger.today()) < days

    def may_ask(self, purpose: Purpose) -> bool:
        return self.left.get(purpose, 0) > 0 and self.is_due()

    def get(self, request: Request) -> Reply:
        """Fetch one page, or send one notice. A 304 means that the stored copy is still right."""
        if not self.may_ask(request.purpose):
            raise StopSource("capped", "this job may ask for no more")
        self.left[request.purpose] -= 1
        reply = self.follow(request)
        if reply.status not in (200, 203, NOT_MODIFIED) and not request.notice:
            raise PageError(f"HTTP {reply.status} instead of a page", reply.status)
        if len(reply.body) > request.limit:
            raise PageError(TOO_LARGE[request.limit])
        if request.purpose is Purpose.TYPED:  # from here, a tool stays on this site
            self.bounds = Bounds(site_hosts(reply.url))
        return reply

    def follow(self, request: Request) -> Reply:
        """Request an address, and follow its redirects. Each new address is checked again."""
        url = normalise(request.url)  # promises 2 and 6: only http(s), and no credentials
        route: list[str] = []
        while True:
            check_address(url, request.purpose, self.bounds.hosts, self.policy)
            if self.role in ROBOTS_ROLES and request.purpose in (Purpose.PAGE, Purpose.SITEMAP):
                self.rules(url).check(url)  # promise 9
            reply = self.ask(request._replace(url=url))
            is_confirmed = reply.status == NOT_MODIFIED and self.ledger.conditions(
                request.stored_hash, url
            )
            if reply.status < 300 or is_confirmed:
                return replace(reply, route=tuple(route)) if route else reply
            if reply.status not in MOVED or "Location" not in reply.headers:
                raise PageError(f"HTTP {reply.status}", reply.status)
            if len(route) == REDIRECTS or request.notice:  # promise 5
                raise PageError(f"too many redirects: at most {len(route)} are followed")
            route.append(url)
            url = normalise(reply.location, url)

    def rules(self, url: str) -> Rules:
        """The rules in the robots.txt that covers `url`. It is requested once in each job.

        Promise 10: if it gives no clear answer, the host is closed for the rest of the job.
        """
        address = robots_address(url)
        host = host_of(url)
        if address not in self.robots and host not in self.closed:
            try:
                self.read_rules(address, host)
            except PageError as error:
                self.closed[host] = f"{address} gave no clear answer ({error})"
            except StopSource as stop:
                stop.robots_host = host
                raise
        if host in self.closed:
            raise PageError(self.closed[host])
        return self.robots[address]

    def read_rules(self, address: str, host: str) -> None:
        """Request a robots.txt, and remember its rules and its delay."""
        data = self.robots_copies.get(address, b"")
        try:
            reply = self.follow(Request(address, Purpose.ROBOTS, digest(data)))
            if reply.status not in (200, 203, 204, NOT_MODIFIED):
                raise PageError(f"HTTP {reply.status}")
            if reply.status != NOT_MODIFIED and not (data and is_page_without_rules(reply.body)):
                data = reply.body
        except PageError as error:
            # A 401, 403 or 429 does not come here: `ask` has already stopped the whole job.
            if not 400 <= error.status < 500 or error.status == TIMED_OUT:
                raise
            if error.status in MISSING:  # after any other 4xx, the rules last seen still bind
                data = b""
        self.robots_copies[address] = data
        self.robots[address] = read_robots(data, self.policy.robots_name(self.role))
        if self.role in ROBOTS_ROLES:
            delay = max(self.robots[address].delay, self.crawl_delays.get(host, 0))
            self.crawl_delays[host] = delay
            self.ledger.note_crawl_delay(
                f"{self.role} {host}", self.servers[host], delay, self.pace(host)
            )

    def forbids(self, url: str) -> bool:
        """Whether `never`, or a robots.txt already read in this job, forbids `url`."""
        rules = self.robots.get(robots_address(url), Rules())
        return is_under(url, self.policy.never) or bool(rules.objection(url))

    def pace(self, host: str) -> float:
        """The seconds to rest between requests to a host.

        Promise 9: robots.txt can only lengthen the rest. Until today's robots.txt has been read,
        the delay in the last one applies.
        """
        crawl_delay = self.crawl_delays.get(host, self.ledger.crawl_delay(f"{self.role} {host}"))
        return max(least_rest(host, self.policy), self.bounds.delay, crawl_delay)

    def ask(self, request: Request) -> Reply:
        """Request one address. If the server says that it is busy, wait and try again."""
        for _ in range(TRIES):  # promise 4
            reply = self.attempt(request)
            answer = f"{request.shown} answered {reply.status}"
            if reply.status in REFUSED and self.role in ROBOTS_ROLES:  # promise 12
                raise StopSource("refused", answer, reply.status)
            if reply.status not in BUSY:
                if reply.fault:
                    raise NoAnswer(reply.fault)
                return reply
            wait = self.ledger.wait([host_of(request.url)])
            if wait > LONG_WAIT:
                until = stamp(self.clock.now() + wait)
                raise StopSource("waiting", f"{answer}: rest until {until}", reply.status)
        raise StopSource("failed", f"{answer} {TRIES} times", reply.status)

    def attempt(self, request: Request) -> Reply:
        """Make one request, unless a refusal, the cap or the time limit forbids it.

        It waits for the server's rest, logs the request, sends it and logs the reply.
        """
        ledger = self.ledger
        ledger.today()  # a new day lifts the refusals and the counts
        if not (ledger.lock_file or request.notice):  # promise 3
            raise StopSource("failed", "this job does not have the state folder's lock")
        if self.source in ledger.refused:  # promise 12
            raise StopSource("refused", ledger.refused[self.source])
        if ledger.counts[self.source] >= self.bounds.cap:  # promise 11
            raise StopSource("capped", f"the daily cap of {self.bounds.cap} requests is used up")
        host = host_of(request.url)
        addresses = resolve(host, self.policy)
        server = list(dict.fromkeys([host, *addresses]))
        rest = self.pace(host)
        with rested_server(ledger, server, rest):
            if self.source and (refusal := ledger.refusal_by(request.url)):  # promise 12
                raise StopSource("refused", refusal)
            if self.clock.now() > self.deadline:
                raise StopSource(
                    "capped", f"the limit of {SOURCE_SECONDS // 3600} hours is reached"
                )
            self.servers[host] = server
            ledger.write(server, rest, role=self.role, source=self.source, url=request.shown)
            reply = self.send(request, addresses)  # promise 11: it is logged first
            if reply.status in BUSY:  # promise 4
                rest = max(rest, retry_after(reply.headers, self.clock.now()))
            ledger.write_reply(server, rest, self.source, request.shown, reply)
        self.clock.stop_if_asked()
        return reply

    def send(self, request: Request, addresses: Sequence[str]) -> Reply:
        """Send the request. Every connection that this file makes starts here."""
        headers = {
            "User-Agent": self.policy.agents[self.role],  # promise 1
            "Accept": "*/*",
            "Accept-Encoding": "gzip",  # promise 13
            **self.ledger.conditions(request.stored_hash, request.url),  # promise 13
        }
        message = urllib.request.Request(request.url, headers=headers)  # promise 2: a GET
        if self.role == "webhook":  # the one POST
            headers |= {"Content-Type": "application/json", **request.sign()}
            message = urllib.request.Request(request.url, request.notice, headers)
        message.add_unredirected_header("Host", message.host)  # promise 1: this is sent first
        # Promises 2 and 6: urllib's usual handlers follow redirects, keep cookies and use proxies.
        # This opener has only ours, which connects to a vetted address and sends from `bind`.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(PinnedHandler(addresses, self.policy.bind, self.policy.timeout))
        return read_reply(partial(opener.open, message), request, self.policy.timeout)


# == What it asks of an address

PRIVATE_AREAS = frozenset(
    """
    login log-in signin sign-in signup sign-up logout register auth oauth wp-admin wp-login
    acceder ingresar iniciar-sesion inicio-sesion inicio-de-sesion cerrar-sesion
    registro registrarse registrate crear-cuenta
    account accounts my-account myaccount cuenta mi-cuenta mi-perfil
    cart shopping-cart basket carrito mi-carrito carrito-de-compra carrito-de-compras
    carro-de-compras checkout buy comprar compra mis-compras finalizar-compra
    payment payments pago pagos pagar pasarela-de-pago pasarela-de-pagos
    queue queue-it waitingroom waiting-room sala-de-espera fila-virtual cola-virtual
    captcha challenge cdn-cgi""".split()
)


def check_address(url: str, purpose: Purpose, hosts: Collection[str], policy: Policy) -> None:
    """Raise an error if an address may not be requested, whatever robots.txt says."""
    if purpose is not Purpose.TYPED and is_private(url):  # promise 14
        raise PageError(f"{url} is a sign-in, a purchase or a queue")
    if purpose in (Purpose.PAGE, Purpose.SITEMAP) and host_of(url) not in hosts:  # promise 14
        raise OffSite(f"{url} is on another site", url=url)
    if is_under(url, policy.never):  # promise 7
        shown = "it" if purpose is Purpose.TYPED else url  # a webhook's address is secret
        raise Forbidden(f"{shown} is listed under `never`", url=url)


def is_under(url: str, places: Iterable[str]) -> bool:
    """Whether `url` is under one of `places`. A place is a URL prefix, or a host.

    A host also covers its subdomains.
    """
    host = host_of(url)
    for place in places:
        if "/" in place:
            if bare_address(url).startswith(bare_address(place)):
                return True
        elif host.endswith(f".{place}") or place in (host, f"www.{host}"):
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


def resolve(host: str, policy: Policy) -> list[str]:
    """Promise 6: look a host up once, and refuse it if any of its addresses is internal."""
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError) as error:
        raise PageError(f"cannot look up {host}: {error}") from None
    addresses = [str(socket_address[0]) for *_, socket_address in answers]
    for ip in map(ip_address, addresses):
        is_excepted = ip.is_loopback and any(ip in network for network in policy.allow_networks)
        if not (is_excepted or is_public(str(ip))):
            raise PageError(f"{host} is at an internal address, {ip}. {INTERNAL_REMEDY}")
    return list(dict.fromkeys(addresses))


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


# == What it asks of robots.txt


class Rules(NamedTuple):
    groups: Sequence[RobotsGroup] = ()  # the group with the bot's name, and the `*` group
    delay: float = 0  # the longest rest that either group asks for
    sitemaps: Sequence[str] = ()

    def objection(self, url: str) -> str | None:
        """Promise 9: the line that forbids a page, in either group. None if both allow it."""
        return next(filter(None, (group.objection(url) for group in self.groups)), None)

    def check(self, url: str) -> None:
        if line := self.objection(url):
            raise Forbidden(f"robots.txt forbids {url}, by {line}", url=url)


# == What it asks of the clock


def least_rest(host: str, policy: Policy) -> float:
    """Promise 3: the rest is a second, or the longest `delay` of any source on the host."""
    delays = [source.delay for source in policy.sources.values() if host in source.hosts]
    return max([MIN_REST, *delays])


@contextmanager
def rested_server(ledger: Ledger, server: Sequence[str], pace: float) -> Iterator[None]:
    """Promise 3: wait until a server has rested, and let no other request reach it meanwhile.

    A server is a host name and all its addresses. So names that share an address share a rest.
    """
    with ExitStack() as stack:
        for lock in ledger.locks_of(server):
            stack.enter_context(lock)
        while (wait := ledger.wait(server, pace)) > 0:
            if wait > LONG_WAIT:  # promise 4: a long rest is never shortened
                until = stamp(ledger.clock.now() + min(wait, LONGEST_REST))
                raise StopSource("waiting", f"{server[0]} asked for a rest until {until}")
            ledger.clock.sleep(wait)
        ledger.clock.stop_if_asked()
        yield


@contextmanager
def locked(folder: Path, on_wait: Callable[[str], None]) -> Iterator[IO[str]]:
    """Promise 3: only one process at a time may use a state folder's counts and rests."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait(f"Waiting for the lock: another oidobot is using {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock


# ==================================================================================================
# HELPERS. They spell addresses, connect, read replies and robots.txt, and keep the request log.
# Some of them keep a promise. The summary at the top names those under the promise's number.
# ==================================================================================================

# == The gate's records and errors

MOVED = (301, 302, 303, 307, 308)
NOT_MODIFIED = 304
TOO_LARGE = {
    PAGE_BYTES: "too large: over the limit of 10 MB",
    SITEMAP_BYTES: "too large: over the limit of 50 MiB",
}
INTERNAL_REMEDY = "To read a build on this machine, list its loopback range in `allow_networks`"
Json = dict[str, Any]
Headers = Mapping[str, str]


class Bounds(NamedTuple):
    """The hosts that a job may visit, its daily cap, and its rest between requests."""

    hosts: Collection[str] = ()
    cap: float = math.inf
    delay: float = MIN_REST


@dataclass(frozen=True)
class Policy:
    """The only settings that the gate sees."""

    agents: Mapping[str, str]  # by role
    sources: Mapping[str, Bounds]  # the enabled ones, by id
    never: Sequence[str]
    allow_networks: Sequence[IPv4Network | IPv6Network]
    bind: str | None
    timeout: float
    zone: ZoneInfo

    def robots_name(self, role: str) -> str:
        """The first word of a role's user agent, without its version."""
        return re.split(r"[ /(;,]", self.agents[role])[0]


class Request(NamedTuple):
    url: str
    purpose: Purpose
    stored_hash: str = ""  # the hash of the stored copy, which a 304 would confirm
    notice: bytes = b""  # the body, if this is a webhook
    sign: Callable[[], dict[str, str]] = dict  # makes a webhook's headers, anew for each try

    @property
    def limit(self) -> int:
        limits = {Purpose.ROBOTS: ROBOTS_BYTES, Purpose.SITEMAP: SITEMAP_BYTES}
        return limits.get(self.purpose, PAGE_BYTES)

    @property
    def shown(self) -> str:
        """The address as it is logged and printed. A webhook's is cut to its host."""
        return urljoin(self.url, "/") if self.notice else self.url


@dataclass(frozen=True)
class Reply:
    url: str
    status: int  # 0 if no reply came
    headers: Message
    body: bytes  # unpacked, and cut one byte after the limit
    size: int  # in bytes, before unpacking
    seconds: float
    fault: str  # why the reply is incomplete, if it is
    route: tuple[str, ...] = ()  # the addresses that redirected here

    @cached_property
    def body_hash(self) -> str:
        return digest(self.body)

    @property
    def location(self) -> str:
        sent = self.headers["Location"].encode("latin-1")
        return sent.decode(errors="surrogateescape")


class GateError(Exception):
    """A request was refused or failed. `status` is set if the server's reply caused that."""

    def __init__(self, message: str, status: int = 0, url: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.url = url  # the address that may not be requested, if that is the cause


class PageError(GateError):
    """One page could not be read."""


class NoAnswer(PageError):
    """The server gave no complete reply."""


class Forbidden(PageError):
    """robots.txt or `never` forbids `url`."""


class OffSite(PageError):
    """`url` is on another site."""


class StopSource(GateError):
    """Nothing more may be requested in this job."""

    def __init__(self, state: str, message: str, status: int = 0) -> None:
        super().__init__(message, status)
        self.state = state
        self.robots_host = ""  # set if the job stopped while asking for this host's robots.txt


class Clock:
    """Reads the time of day once, and then counts on, so that no clock change shortens a rest."""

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


def days_between(first_day: str, last_day: str) -> int:
    return (date.fromisoformat(last_day) - date.fromisoformat(first_day)).days


def digest(data: str | bytes) -> str:
    if isinstance(data, str):
        data = data.encode()
    return hashlib.sha256(data).hexdigest()[:24]


# == Spelling an address

PORTS = {"http": 80, "https": 443}
GLOBAL_IPV6 = IPv6Network("2000::/3")
NOT_PUBLIC: list[IPv4Network | IPv6Network] = [  # ranges that Python may wrongly call global
    IPv4Network("192.0.0.0/24"),  # protocol assignments
    IPv6Network("2002::/16"),  # 6to4 tunnels
    IPv6Network("3fff::/20"),  # documentation
]


def normalise(url: str, base: str = "") -> str:
    """Spell an http(s) URL in the one way that is checked, logged and sent."""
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
        return character if re.fullmatch(r"[\w.~-]", character) else match[0]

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


@lru_cache(maxsize=4096)
def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def site_of(url: str) -> str:
    """The scheme, host and port of a normalised address: all that stands before its path."""
    return "/".join(url.split("/")[:3])


def bare_host(url: str) -> str:
    return host_of(url).removeprefix("www.")


def site_hosts(url: str) -> list[str]:
    return [bare_host(url), f"www.{bare_host(url)}"]


def bare_address(url: str) -> str:
    """What two addresses of one page have in common, whatever their scheme, port or `www.`."""
    parts = urlsplit(url)
    return bare_host(url) + unquote(f"{parts.path}?{parts.query}".removesuffix("?"))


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


# == Reading a reply

DAY = 24 * 3600
YEAR_SECONDS = 366 * DAY
LONGEST_REST = 1e10  # three centuries: still a date that can be written
UNKNOWN_ISSUER = 20  # OpenSSL's code
CERTIFICATE_REMEDY = (
    "the site's certificate may lack its intermediate, which browsers fetch: ask its owner to send "
    "it, or set SSL_CERT_FILE to a file with the system's bundle and that certificate"
)
CHUNK_BYTES = 65536
GZIP_MAGIC = b"\x1f\x8b"
HEAD_BYTES = 256 * 1024
USED_HEADER = re.compile(  # the name, then the value with any continuation lines
    rb"""^( content-(?:length|type|encoding) | transfer-encoding | location | retry-after | date
        | etag | last-modified | x-robots-tag ) [ \t]* ( : .*\n (?: [ \t].*\n )* )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def time_left(deadline: float) -> float:
    """The seconds left for a request. A socket's own timeout would restart with each byte."""
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


class DeadlineReader(io.RawIOBase):
    """Reads a socket until a deadline, however slowly its bytes arrive."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self.sock = sock
        self.stream = sock.makefile("rb", buffering=0)  # it stays open when urllib closes `sock`
        self.deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.sock.settimeout(time_left(self.deadline))
        return self.stream.readinto(buffer) or 0

    def close(self) -> None:
        self.stream.close()
        super().close()


class Response(http.client.HTTPResponse):
    """A response that keeps to a deadline, and does not take a cut reply for a whole one."""

    def __init__(self, sock: socket.socket, method: str, deadline: float) -> None:
        super().__init__(sock, method=method)
        self.stream: Any = io.BufferedReader(DeadlineReader(sock, deadline), CHUNK_BYTES)
        self.fault: Exception | None = None  # why its headers are incomplete, if they are
        self.fp.close()
        self.fp = self.stream

    def begin(self) -> None:
        """Give http.client only the headers that we use. An odd one would make it lose the rest."""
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
        """Read the status line and the headers, even if they are cut short.

        A 403 or a 429 must be obeyed even when its reply is incomplete.
        """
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
    """Connects to addresses that `resolve` has checked. It never looks the name up again."""

    def __init__(self, addresses: Sequence[str], bind: str | None, timeout: float) -> None:
        super().__init__()
        reachable = [one for one in addresses if not bind or family_of(one) == family_of(bind)]
        self.addresses = reachable or addresses
        self.source_address = (bind, 0) if bind else None
        self.deadline = time.monotonic() + timeout

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        connection: Any = http.client.HTTPConnection(request.host)
        connection.response_class = partial(Response, deadline=self.deadline)
        parts = urlsplit(request.full_url)
        connection.sock = self.connect(self.addresses, parts.port or PORTS[parts.scheme])
        connection.sock.settimeout(time_left(self.deadline))
        if parts.scheme == "https":
            connection.sock = tls().wrap_socket(connection.sock, server_hostname=parts.hostname)
        return self.do_open(lambda *_, **__: connection, request)

    https_open = http_open
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def connect(self, addresses: Sequence[str], port: int) -> socket.socket:
        """Connect to the first address that answers. Each may use half of the time left."""
        address, *others = addresses
        seconds = time_left(self.deadline)
        if others:
            seconds /= 2
        try:
            return socket.create_connection((address, port), seconds, self.source_address)
        except OSError:
            if not others:
                raise
            return self.connect(others, port)


def read_reply(open_response: Callable[[], Any], request: Request, timeout: float) -> Reply:
    """Read a reply up to the request's size limit. If it is incomplete, `fault` says why."""
    began = time.monotonic()
    status = 0
    headers = Message()
    raw = bytearray()
    body = b""
    fault = ""
    try:
        with open_response() as response:
            status = response.status
            headers = response.headers
            for piece in response.body_pieces():
                raw += piece
                if len(raw) > request.limit:
                    break
        if status < 300:
            body = unpack(bytes(raw), request.limit, headers.get("Content-Encoding", ""))
    except (OSError, EOFError, ValueError, http.client.HTTPException, zlib.error) as error:
        fault = describe_fault(error, timeout)
    return Reply(
        url=request.url,
        status=status,
        headers=headers,
        body=body,
        size=len(raw),
        seconds=time.monotonic() - began,
        fault=fault,
    )


def describe_fault(error: object, timeout: float) -> str:
    match error:
        case urllib.error.URLError():
            return describe_fault(error.reason, timeout)
        case ssl.SSLCertVerificationError() if error.verify_code == UNKNOWN_ISSUER:
            return CERTIFICATE_REMEDY
        case TimeoutError():
            return f"timed out: no whole reply within {timeout:g} s"
        case http.client.IncompleteRead() | EOFError():
            return "the reply was cut short"
        case zlib.error():
            return f"the reply is not valid gzip: {error}"
        case OSError():
            return f"the connection failed: {error}"
    return f"malformed reply: {str(error)[:100]!r}"


def unpack(data: bytes, limit: int, encoding: str = "") -> bytes:
    """Unpack data that starts like gzip, up to the limit. A `.gz` file may be packed twice."""
    says_packed = re.search("gzip|deflate|compress|br|zstd", encoding.lower())
    if says_packed and data and not data.startswith(GZIP_MAGIC):
        raise ValueError(f"it is marked as {encoding}, and is not gzip")
    for _ in range(2):
        if data.startswith(GZIP_MAGIC):
            data = gunzip(data, limit)
    return data[: limit + 1]


def gunzip(data: bytes, limit: int) -> bytes:
    """Unpack each gzip member in `data`. Other bytes after them are ignored, as in a browser."""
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
    """Decode a file by its BOM, or else as UTF-8. A stray byte is read as Windows-1252."""
    return data.decode(json.detect_encoding(data), "oidobot-windows-1252")


def http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def retry_after(headers: Message, now: float) -> float:
    """The seconds that a busy server asks us to wait. A date is read on the server's clock."""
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
    etag = headers.get("ETag", "").strip()
    modified = headers.get("Last-Modified", "").strip()
    if etag.endswith('-gzip"'):
        # Apache adds "-gzip" to a packed reply's tag, and then does not recognise that tag. A cache
        # in front of it recognises only that one. Both understand a date, if it is sent alone.
        plain_tag = etag.removesuffix('-gzip"') + '"'
        etag = "" if modified else f"{etag}, {plain_tag}"
    both = {"If-None-Match": etag, "If-Modified-Since": modified}
    return {name: value for name, value in both.items() if re.fullmatch(r"[ -~]{1,500}", value)}


# == Reading a robots.txt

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
    r"""(?: (?P<requests> [1-9][0-9]{0,8} ) \ ?/\ ? )?
    (?P<period> [0-9]* [.,]? [0-9]+ ) \ ? (?P<unit> ms | mil | [mhd]? )""",
    re.VERBOSE,
)
UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "": 1, "m": 60, "h": 3600, "d": DAY}


class RobotsGroup:
    """One group's rules. Of the rules that match, the longest wins, and `Allow` wins a tie.

    protego decides which rules match. We rank them here, because it miscounts their lengths.
    """

    def __init__(self) -> None:
        self.ranks: defaultdict[tuple[int, bool], dict[str, str]] = defaultdict(dict)

    def add(self, line: re.Match[str], agent_line: str) -> None:
        """File a rule under its length and its verdict, with the text that messages quote."""
        path = line["value"].strip()
        allows = line["rule"].lower() == "allow"
        quoted = f'"{line.string[:200]}" under "{agent_line[:200]}"'
        self.ranks[len(quote(path, safe=punctuation)), allows][path] = quoted
        if allows and path.endswith("/index.html"):  # this also allows its folder
            folder = path.removesuffix("index.html") + "$"
            self.ranks[len(folder), allows][folder] = quoted

    def objection(self, url: str) -> str | None:
        """The line that forbids an address, if one does."""
        for (_, allows), rules in sorted(self.ranks.items(), reverse=True):
            if not forbidding(*rules).can_fetch(url=url, user_agent="*"):
                matching = (path for path in rules if not forbidding(path).can_fetch(url, "*"))
                return None if allows else rules[next(matching)]
        return None


@cache
def forbidding(*paths: str) -> Protego:
    return Protego.parse("\nDisallow: ".join(["User-agent: *", *paths]))


def robots_address(url: str) -> str:
    return f"{site_of(url)}/robots.txt"


def robots_lines(data: bytes) -> Iterator[re.Match[str]]:
    """The lines that we understand, within the first ROBOTS_BYTES of a robots.txt."""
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
    """Read the group for `name` and the `*` group. A name must match exactly."""
    groups = {name.lower(): RobotsGroup(), "*": RobotsGroup()}
    # The groups that the next rules are for, each with its agent line.
    addressed: dict[str, str] = {}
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
                addressed = {}
            addressed |= dict.fromkeys(groups.keys() & agent_names(value), line.string)
        elif line["rule"]:
            for group, agent_line in addressed.items():
                groups[group].add(line, agent_line)
        elif addressed:
            delay = max(delay, robots_delay(value))
        follows_agent = bool(line["agent"])
    return Rules(list(groups.values()), delay, sitemaps)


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

CLOCK_SKEW = 1  # seconds by which an earlier process's clock may have been behind this one's


class Rest(NamedTuple):
    since: float
    seconds: float


class LogEntry(NamedTuple):
    """A line of the day's log. A request writes two: one before it is sent, and one after."""

    time: float
    server: Sequence[str]  # a host name and its addresses
    rest: float  # how long that server rests, counted from `time`
    source: str = ""
    url: str = ""
    role: str = ""  # only in the line before a request
    status: int | None = None  # this and the next three are only in the line after it
    bytes: int = 0
    fault: str = ""
    validators: Mapping[str, Headers] = {}
    crawl_delays: Mapping[str, float] = {}  # these are written in a line of their own

    def line(self) -> str:
        blanks = LogEntry._field_defaults
        fields = {key: value for key, value in self._asdict().items() if value != blanks.get(key)}
        return json.dumps(fields | {"time": stamp(self.time, "microseconds")}) + "\n"


def log_files(folder: Path) -> list[Path]:
    """The log of each day, oldest first. A file's stem is its day."""
    return sorted(folder.glob("????-??-??.jsonl"))


def read_log(file: Path) -> Iterator[LogEntry]:
    """Read a day's log. A torn line is skipped: a request is sent only once it is fully logged."""
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, TypeError):
            entry = LogEntry(**json.loads(line))
            yield entry._replace(time=datetime.fromisoformat(str(entry.time)).timestamp())


class Checkpoint(NamedTuple):
    """What the ledger knew when it was last saved."""

    day: str = ""
    counts: Mapping[str, int] = {}  # by source
    refused: Mapping[str, str] = {}  # today's 401s and 403s, by source and by host
    rests: Mapping[str, Rest] = {}  # by host name or address
    validators: Mapping[str, Headers] = {}  # by a body's hash and URL
    crawl_delays: Mapping[str, Rest] = {}  # by role and host, as last read


class Ledger:
    """Keeps the rests, the counts and the refusals.

    Each is first written to the day's log, so it survives even if the program is killed.
    """

    def __init__(
        self,
        folder: Path,
        saved: Checkpoint,
        policy: Policy,
        clock: Clock,
        lock_file: IO[str] | None,
    ) -> None:
        self.folder = folder
        self.policy = policy
        self.clock = clock
        self.lock_file = lock_file  # without the lock, only a notice may be sent
        # A notice may have to report a failing disk, so it is sent even if it cannot be logged.
        self.excused = () if lock_file else (OSError,)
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
        with suppress(*self.excused):
            self.replay(saved)

    def replay(self, saved: Checkpoint) -> None:
        """Apply the log entries that were written since a checkpoint's day began."""
        files = log_files(self.folder)
        if files:
            self.day = files[-1].stem
        first_day = min(saved.day, self.today())
        for file in files:
            if file.stem < first_day:
                continue
            for entry in read_log(file):
                latest_end = entry.time + CLOCK_SKEW
                if entry.role:  # assume that it took the whole timeout, until its reply is read
                    latest_end += self.policy.timeout
                self.apply(entry._replace(time=min(latest_end, self.opened)), file.stem)
        if saved.day == self.day:
            self.counts |= Counter(saved.counts)  # the greater of each
            self.refused |= saved.refused

    def today(self) -> str:
        """The day that requests count against. Setting the clock back starts no new day."""
        with self.lock:
            day = self.clock.day(self.policy.zone)
            if day > self.day:
                self.day = day
                self.counts = Counter()
                self.refused = {}
            return self.day

    def apply(self, entry: LogEntry, day: str) -> None:
        for name in entry.server:
            self.rests[name] = Rest(entry.time, entry.rest)
        self.validators.update(entry.validators)
        for key, seconds in entry.crawl_delays.items():
            self.crawl_delays[key] = Rest(entry.time, seconds)
        if day == self.day and entry.source:
            if entry.role:
                self.counts[entry.source] += 1
            if entry.status in REFUSED:
                self.refused[entry.source] = f"{entry.url} answered {entry.status}"
                answer = f"{host_of(entry.url)} answered {entry.status} to {entry.source} today"
                self.refused[f"host {bare_host(entry.url)}"] = answer

    def refusal_by(self, url: str) -> str | None:
        """How the host of `url` has refused a source today, if it has."""
        return self.refused.get(f"host {bare_host(url)}")

    def write(self, server: Sequence[str], rest: float, **facts: Any) -> None:
        """Log an entry, and start `server`'s rest. A request is on the disk when this returns."""
        entry = LogEntry(self.clock.now(), server, rest, **facts)
        with suppress(*self.excused):
            with self.lock:
                day = self.today()
                self.apply(entry, day)
                log = self.append(entry.line().encode(), day)
            if entry.role or rest > LONG_WAIT:
                os.fsync(log.fileno())

    def write_reply(
        self, server: Sequence[str], rest: float, source: str, url: str, reply: Reply
    ) -> None:
        validators = {}
        if source and reply.status == 200 and not reply.fault:
            validators[f"{reply.body_hash} {url}"] = conditions(reply.headers)
        self.write(
            server,
            rest,
            source=source,
            url=url,
            status=reply.status,
            bytes=reply.size,
            fault=reply.fault,
            validators=validators,
        )

    def conditions(self, body_hash: str, url: str) -> Headers:
        return self.validators.get(f"{body_hash} {url}", {})

    def locks_of(self, server: Iterable[str]) -> list[threading.Lock]:
        with self.lock:
            return [self.turns[name] for name in sorted(server)]

    def append(self, line: bytes, day: str) -> io.FileIO:
        log = self.logs.pop(day, None)
        if not log:
            log = io.FileIO(self.folder / f"{day}.jsonl", "a+")
            size = log.tell()
            if size and os.pread(log.fileno(), 1, size - 1) != b"\n":
                # The last line was left unfinished, so end it first.
                line = b"\n" + line
        while line:  # a full disk may take only a part, and raises an error on the next write
            line = line[log.write(line) :]
        self.logs[day] = log
        return log

    def crawl_delay(self, key: str) -> float:
        """The last known delay. It is a day at most, so that robots.txt can be read again."""
        known = self.crawl_delays.get(key)
        return known.seconds if known else 0

    def note_crawl_delay(self, key: str, server: Sequence[str], delay: float, pace: float) -> None:
        """Remember the delay that robots.txt now asks for, and apply it to the current rest."""
        with self.lock:
            before = self.crawl_delay(key)
            names = [name for name in server if self.rests[name].seconds < pace]
            if before > LONG_WAIT:  # the site may have withdrawn a long delay, so replace the rest
                names = list(server)
            if delay or before:
                self.write(names, min(pace, DAY), crawl_delays={key: min(delay, DAY)})

    def wait(self, server: Sequence[str], pace: float = 0) -> float:
        """The seconds of rest that are still owed. A rest dated in the future restarts now."""
        now = self.clock.now()
        end = now
        for name in server:
            if rest := self.rests.get(name):
                since = rest.since if rest.since <= now else self.opened
                end = max(end, since + max(rest.seconds, pace))
        return end - now

    def forget(self, last_day: str, bodies: Collection[str]) -> None:
        """Delete the log up to a day, and the validators of all but some stored bodies."""
        for file in log_files(self.folder):
            if file.stem <= last_day:
                file.unlink()
        for key, delay in list(self.crawl_delays.items()):
            if stamp(delay.since)[:10] <= last_day:
                del self.crawl_delays[key]
        for key in list(self.validators):
            body_hash, _ = key.split()
            if key not in bodies and body_hash not in bodies:
                del self.validators[key]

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


# ==================================================================================================
# END OF PART I. Nothing in Part II opens a connection: it can only ask a Gate.
# ==================================================================================================

# PART II. Each section has one job, and uses only what stands above it. `grep '^# =='` lists them.
# Start reading at `daily_job`, which is the outline of a run. Data goes one way: a source's pages
# give entries, the entries are merged into events, and the events are written to files.
# A day is always ISO text, such as "2027-03-05".
#
# Glossary. Each of these words has only this meaning here:
#
# source     One seller or venue in the settings, with the addresses to read and how to read them.
# listing    A page or file that lists a source's shows, such as its agenda or its sitemap.
# card       The part of a listing that describes one show.
# show       A performance in the real world, which the sites describe.
# sitting    One of a show's starting times on one day, such as its 5 pm and its 8 pm.
# entry      What one source says of one sitting, on a card or on the show's own page.
# row        An entry, with the reason why the feed leaves it out, if it does.
# guide row  One concert on one day, as the front page shows it.
# event      One item of the feed: the merged entries of every source that has that sitting.
# concert    The stored record of an event. It keeps the event's id from day to day.
# statement  What one source last said of a concert, as that record has it.
# pass       One source's daily visit: its robots.txt, its listings, then its shows' pages.
# build      Making the feed from the stored pages. It requests nothing.
# withdraw   A source withdraws a show when its listings were read well and none of them has it.
# hold       To keep a show in the feed for up to seven days, while its source cannot be read.
# edit       A correction that the operator has typed in the settings.
# lapse      An edit lapses when a seller later changes the fact that it corrected.
# lag        A source lags when it still gives a concert's old date.
# mend       New selectors for a source whose site has changed, as the `mend` command finds them.
#
# The sections, from the top:
#
#   Records                    Sellers' own functions    Ids                   The daily job
#   Documents                  All that a page gives     Concerts over time    The search for cards
#   Dates                      Settings                  Edits                 The search for fields
#   Titles and places          Messages and files        The feed              extract and suggest
#   Two entries of one show    The store                 Changes               mend
#   Extract functions          Entries                   Reports               Why
#   schema.org markup          The pass                  Templates             Site tools
#   Cards and selectors        Withdrawn or held         Outputs               Command line
#   Calendars and JSON         Merge

import argparse
import base64
import copy
import difflib
import gc
import gzip
import heapq
import hmac
import html
import shutil
import signal
import sys
import textwrap
import unicodedata
from calendar import monthrange
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta, timezone, tzinfo
from itertools import (
    chain,
    combinations,
    filterfalse,
    islice,
    pairwise,
    permutations,
    product,
    starmap,
    takewhile,
    zip_longest,
)
from operator import attrgetter, itemgetter
from string import Template
from types import UnionType
from typing import TypeVar, get_args, get_type_hints

from lxml import etree

__all__ = ["main"]
__version__ = "0.5.0"

# == Records

T = TypeVar("T")
Element = etree._Element


class CommandError(Exception):
    """The command cannot go on. The message names the cause and what to do."""


class BadUsage(CommandError):
    """The settings or the arguments are wrong, and nothing was requested."""


class Unread(str):
    """A warning that a part of a page was not read. A missing show may be in that part."""


class Source(NamedTuple):
    """One source's settings. With none, it reads a page that belongs to no source."""

    id: str = ""
    name: str = ""
    start: Sequence[str] = ()
    extract: str = "schema"
    cap: int = 0
    delay: float = 2
    follow: Sequence[str] = ()
    hosts: Sequence[str] = ()
    home: str = ""  # the link for readers, if a calendar or a JSON reply gives a show none
    select: Mapping[str, str] = {}
    page: Mapping[str, str] = {}
    venue: str | None = None
    city: str | None = None
    times: str = "offset"
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    revisit_days: int = 1
    enabled: bool = True
    note: str = ""

    @property
    def reads_files(self) -> bool:
        """Whether its listings are calendars or JSON replies, whose addresses may be secret."""
        is_json = self.select.get("json", "").strip() == "."
        return is_json or self.extract in ("ical", "tribe", "ticketshop")

    def may_read(self, url: str) -> bool:
        return host_of(url) in self.hosts and not is_private(url)

    def start_urls(self, today: str) -> tuple[str, ...]:
        return unique(fill_years(url, today) for url in self.start)


@lru_cache(maxsize=1024)
def fill_years(url: str, today: str) -> str:
    year = int(today[:4])
    url = url.replace("{year}", str(year))
    url = url.replace("{next_year}", str(year + 1))
    return normalise(url)


class Notes(NamedTuple):
    """What is added to an entry on its way from its page to the feed."""

    source: str = ""
    seen: str = ""  # the last day that its source confirmed its facts
    listed: str = ""  # the last day that a listing led to it, and its date could be read
    read: str | None = None  # the day that its own page was last read
    lost_after: str = ""  # if its date can no longer be read: the last day that it could
    addresses: tuple[str, ...] = ()  # of the stored pages that gave it, redirects included
    card_name: str = ""  # the name of the card that this entry replaced
    card_url: str = ""  # that card's link
    is_known_venue: bool = False
    title_artists: tuple[str, ...] = ()
    site_names: tuple[str, ...] = ()  # its source's name and its hall's aliases
    added_links: tuple[SellerLink, ...] = ()  # of a show that the operator added
    kept_from: tuple[str, ...] = ()  # each `page_key` that an `apart` edit keeps it from


class Entry(NamedTuple):
    """What a page says of one show. A fact that is not known is None."""

    name: str
    url: str  # where a reader goes
    found_on: str
    printed: str = ""  # the date as the page has it
    page: str = ""  # the show's own page, usually `url`; its id is remembered under this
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
    unfit: str | None = None  # "online", "abroad" or "not music", if its page says so
    is_part: bool = False  # it is part of a larger event on the same page
    is_card: bool = False  # it is on a listing
    uid: str = ""  # its identifier in a calendar
    is_from_file: bool = False  # it was found in a calendar or a JSON reply
    is_year_guessed: bool = False  # its year was chosen only by the day of the download
    notes: Notes = Notes()  # an extract function leaves these alone

    def noting(self, **notes: Any) -> Entry:
        return self._replace(notes=self.notes._replace(**notes))

    @property
    def source(self) -> str:
        return self.notes.source

    @property
    def is_typed(self) -> bool:
        """Whether the operator typed it in an edit."""
        return self.notes.source == EDIT

    @property
    def has_own_page(self) -> bool:
        return self.page != self.found_on

    @property
    def is_only_listed(self) -> bool:
        """Whether it is on a listing and has no page of its own."""
        return self.is_card and not self.has_own_page

    @property
    def first_day(self) -> str:
        """Its date, or a blank. A blank compares as earlier than any day."""
        return self.date or ""

    @property
    def last_day(self) -> str:
        return self.end_date or self.first_day

    def spans(self, day: str | None) -> bool:
        """Whether `day` is one of its days. An entry with no date may be on any day."""
        return not self.date or self.date <= (day or "") <= self.last_day

    def overlaps(self, other: Entry) -> bool:
        return self.spans(other.date) or other.spans(self.date)


BLANK_ENTRY = Entry(name="", url="", found_on="")


class Extraction(NamedTuple):
    """What one page gave."""

    entries: Sequence[Entry] = ()
    pages: Sequence[str] = ()  # links to shows
    listings: Sequence[str] = ()  # links to more listings
    warnings: Sequence[str] = ()
    matches: Mapping[str, int] = {}  # how often each selector matched
    spanish: Sequence[str] = ()  # the other pages that it names as its Spanish version
    repeats: bool = False  # it has a repeating show, so it is read again each day
    unread_items: int = 0  # how many of its items could not be read
    missed_pager: str = ""  # its next page, if the source's `next` selector does not take that


class ListedShow(NamedTuple):
    """What the listings say of one show: its page and its cards."""

    url: str
    seen: str
    cards: tuple[Entry, ...] = ()
    is_followed: bool = False
    cards_hash: str = ""  # a hash of all the cards that link to its page
    shares_page: bool = False  # other shows' cards link to the same page
    # It is missing from a listing, but may be in an item that was not read, or past its end.
    may_be_unread: bool = False


class CachedPage(NamedTuple):
    """What is known of one page. It is stored beside its newest body."""

    url: str
    is_listing: bool = False  # a start page, or named by a pager or a sitemap index
    route: Sequence[str] = ()  # the addresses that its redirects lead through
    body_hash: str = ""
    file_hash: str = ""  # a hash of the packed body on the disk
    downloaded: str = ""  # the day that this body first came
    confirmed: str = ""  # the day of its last 200 or 304
    tried_day: str = ""  # the day of its last request
    tried_at: str = ""
    fault: str = ""  # why that request failed, if it did
    fault_status: int = 0
    moved_to: str = ""  # the other site that it redirects to
    refusals: int = 0  # how many times in a row it was refused
    refused_cards_hash: str = ""  # the hash of its cards at the last refusal
    extractor_hash: str = ""  # a hash of the program and the settings that last read the body
    warnings: Sequence[str] = ()  # the warnings of that reading
    pager: Sequence[str] = ()  # the listings that the body names, whether or not it gives a show
    is_index: bool = False  # the body is a sitemap index, and not a page with a pager
    has_end: bool = False  # the body has its </html>
    last_end_day: str = ""  # the last day that it had its </html> and gave something
    is_blank: bool = False  # the body gave nothing
    row_count: int = 0  # the body's entries, with or without a date
    read_error: str = ""  # why the body was refused as a whole, if it was
    last_good_day: str = ""  # the last day that it gave something
    last_result: Extraction = Extraction()  # what it gave on that day
    cards_hash: str = ""  # the hash of its cards on that day
    # The shows that it no longer lists. They are kept until a complete pass confirms that.
    held_over: Mapping[str, ListedShow] = {}

    @property
    def addresses(self) -> tuple[str, ...]:
        return unique([self.url, *self.route])

    @property
    def is_broken(self) -> bool:
        return bool(self.fault or (self.is_blank and self.last_good_day))

    @property
    def lists_shows(self) -> bool:
        """Whether it is a listing, or works as one: no card led to it, and it links onwards."""
        leads_on = self.last_result.pages or self.last_result.listings
        return self.is_listing or bool(leads_on and not self.cards_hash)


class SellerLink(NamedTuple):
    seller: str
    url: str
    source: str | None = None  # the id of the source that owns its host
    # The rest is what that seller's own entry says, if it has one.
    date: str | None = None
    time: str | None = None
    venue: str | None = None
    status: str | None = None


class Drop(NamedTuple):
    """Why the feed leaves an entry out, and the setting or rule behind that."""

    reason: str
    rule: str


def drop_fields(drop: Drop | None) -> Json:
    return {"dropped": drop and drop.reason, "rule": drop and drop.rule}


class OldValue(NamedTuple):
    """A value that a source gave before its last change of a fact."""

    value: str
    since: str  # the day that it changed to this value, or a blank if this was its first


LONG_AGO = str(date.min)
FAR_OFF = str(date.max)


class Statement(NamedTuple):
    """What one source last said of a concert. A fact that goes blank keeps its last value."""

    source: str
    date: str
    # These recognise the show later. They are hashes, so they can stay if its texts are erased.
    name_hash: str
    page_hash: str
    uid_hash: str = ""
    is_only_listed: bool = False  # the page is a listing, so the show may move to another listing
    # Its own time, or else the time of the event that it was merged into.
    sitting: str | None = None
    # These are the source's facts.
    name: str = ""
    time: str | None = None
    end_date: str | None = None
    venue: str | None = None
    city: str | None = None
    url: str = ""  # its own page, if it has one. This and the next three are examples for `mend`.
    artists: Sequence[str] = ()
    pulep: str | None = None
    categories: Sequence[str] = ()
    changed_on: Mapping[str, str] = {}  # by fact: the day that the source last changed it
    replaced: Mapping[str, OldValue] = {}  # by fact: what that change replaced
    addresses: Sequence[str] = ()  # of the stored pages that gave these facts
    seen: str = ""  # the last day that a listing had the show
    is_given: bool = True  # the source gave the show to the last build
    withdrawn_on: str = ""  # the day that the source took the show off, if that was before its date

    @property
    def last_day(self) -> str:
        return self.end_date or self.date

    @property
    def place(self) -> str:
        """Where its source shows it. One with no page of its own may move between listings."""
        return "any listing" if self.is_only_listed else self.page_hash


class Move(NamedTuple):
    """On `day`, the feed moved a concert away from `old_date`."""

    day: str
    old_date: str


class Concert(NamedTuple):
    """The one record of a concert: what its sources last said, and how it was last published."""

    statements: Sequence[Statement] = ()
    created: str = ""  # the day and the moment that its id was made
    seen: str = ""  # the last day that a build had it, published or not
    sellers_date: str | None = None  # its date in that build, before any `set` edit
    sellers_status: str | None = None  # likewise its status
    is_published: bool = False  # it is in the last feed
    published: Json = {}  # its facts, title and sources in the last feed that had it
    first_seen: str | None = None
    updated: str | None = None
    facts_hash: str = ""  # of its facts and links
    changed_at: str = ""  # the moment that this hash last changed
    revision: int = 0  # how often it has changed, for calendars
    moves: Sequence[Move] = ()  # the last two, so that the last one can be undone
    former_ids: Sequence[str] = ()  # of published events that were merged into it
    old_values: Mapping[str, str] = {}  # its time and its venue before they last changed
    has_notice: bool = False  # it has left the feed, and a short page says what became of it

    @property
    def previous_date(self) -> str | None:
        return self.moves[-1].old_date if self.moves else None


def statements_in(concerts: Iterable[Concert]) -> list[Statement]:
    return flat(concert.statements for concert in concerts)


class Claim(NamedTuple):
    """One of today's entries, with the id of the concert that had it. A new entry has no id."""

    entry: Entry
    statement: Statement  # what to remember of the entry
    id: str = ""
    before: Statement | None = None  # what was remembered of it
    doubt: int = 0  # 0 if the show is unchanged, and higher the less it has in common with before
    news: tuple[str, ...] = ()  # the facts that its source has changed since the last build

    @property
    def has_moved(self) -> bool:
        return "date" in self.news


class Event(NamedTuple):
    """One concert, and the entries that it was made from."""

    facts: Entry
    origins: Mapping[str, Entry]  # for each known fact, the entry that gave it
    entries: Sequence[Entry]
    lenders: Sequence[Entry] = ()  # entries for a range of days, which add their links to it
    id: str = ""
    links: Sequence[SellerLink] = ()
    genres: Sequence[str] = ()
    claims: Sequence[Claim] = ()  # one for each of its entries
    absorbed: Sequence[str] = ()  # the other ids that its entries had until this build
    concert: Concert = Concert()  # its record
    disputed: Sequence[str] = ()  # the facts on which its sources differ
    is_joined: bool = False  # it was joined by a `same` edit
    dropped: Drop | None = None  # why an edit keeps it out of the feed

    @property
    def all_entries(self) -> list[Entry]:
        return [*self.entries, *self.lenders]

    @property
    def sellers_entries(self) -> list[Entry]:
        """Its entries, less one that the operator added."""
        return [entry for entry in self.entries if not entry.is_typed]

    @property
    def sources(self) -> set[str]:
        return {entry.source for entry in self.all_entries}

    @property
    def edited(self) -> set[str]:
        """The facts that an edit gave."""
        return {fact for fact, origin in self.origins.items() if origin.is_typed}

    def taking(self, facts: Collection[str], origin: Entry) -> Event:
        """The event with some of its facts taken from an entry."""
        return self._replace(
            facts=self.facts._replace(**values_of(origin, facts)),
            origins={**self.origins, **dict.fromkeys(facts, origin)},
        )


class Venue(NamedTuple):
    name: str
    city: str | None = None
    aliases: Sequence[str] = ()


class Genre(NamedTuple):
    words: Sequence[str] = ()  # patterns without accents
    artists: Collection[str] = ()  # by `artist_key`


class Identity(NamedTuple):
    """Who runs the bot, for `bot.html` and the timer."""

    name: str | None = None
    operator: str | None = None
    contact: str | None = None
    url: str | None = None
    addresses: Sequence[str] = ()
    location: str | None = None
    schedule: str = "11:15"


EDIT = "(edit)"  # the `source` of a fact or a show that the operator has typed


class Edit(NamedTuple):
    """One of the operator's corrections: a `set`, a `hide`, a `same`, an `apart` or an `add`."""

    position: int  # in `edits`
    event: str = ""  # the id that `facts` or `hide` is for
    facts: Mapping[str, Any] = {}
    hide: bool = False
    same: Sequence[str] = ()
    apart: Sequence[str] = ()
    added: Entry | None = None

    @property
    def place(self) -> str:
        return f"edits[{self.position}]"


class Settings(NamedTuple):
    policy: Policy
    identity: Identity
    sources: Mapping[str, Source]  # by id
    venues: Mapping[str, Sequence[Venue]]  # by the `venue_keys` of each spelling
    artists: Mapping[str, str]  # their spellings, by `artist_key`
    genres: Mapping[str, Genre]  # by name
    exclude: Sequence[str]  # each source's own `exclude` already includes these
    never_link: Sequence[str]
    retention_days: int
    webhook: str | None
    watch: Sequence[str]
    edits: Sequence[Edit]

    @property
    def zone(self) -> ZoneInfo:
        return self.policy.zone

    @property
    def enabled(self) -> list[Source]:
        return [source for source in self.sources.values() if source.enabled]


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def map_values(function: Callable[[Any], T], values: Mapping[str, Any]) -> dict[str, T]:
    return {key: function(value) for key, value in values.items()}


def without(keys: Collection[str], fields: Mapping[str, Any]) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def without_blanks(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def flat(groups: Iterable[Iterable[T]]) -> list[T]:
    """The items of all the groups, in one list."""
    return list(chain.from_iterable(groups))


def values_of(record: object, names: Iterable[str]) -> Json:
    """Some of a record's fields, by name."""
    return {name: getattr(record, name) for name in names}


def unique(items: Iterable[T | None]) -> tuple[T, ...]:
    """The items that are not blank, each once, in order."""
    return tuple(dict.fromkeys(filter(None, items)))


def first(items: Iterable[T | None]) -> T | None:
    """The first item that is not blank."""
    return next(filter(None, items), None)


def joined(separator: str, *parts: str | None) -> str:
    """The parts that are not blank, each once."""
    return separator.join(unique(parts))


def mean(numbers: Iterable[float]) -> float:
    values = list(numbers)
    return sum(values) / (len(values) or 1)


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def highest(items: Iterable[T], key: Callable[[T], Any]) -> list[T]:
    """All the items that share the highest key, in order."""
    groups = grouped(items, key)
    return groups[max(groups)] if groups else []


def differ(one: object, other: object) -> bool:
    """Whether two facts are both known, and not the same."""
    return bool(one and other and one != other)


def any_match(patterns: Iterable[str], texts: Iterable[str], flags: int = 0) -> bool:
    return any(re.search(pattern, text, flags) for pattern, text in product(patterns, texts))


def nested(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether one set contains the other, and neither is empty."""
    return bool(one and other) and (one <= other or other <= one)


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
COMMON_TAG = re.compile(  # but not the "<3" of "Te <3 Salsa", nor the "<I Love>" of a title
    rf"""(?i)</?({"|".join(INLINE_TAGS)}|br|p|div|h[1-6]|ul|li)(?:\s+[\w-]+=[^<>]*)?\s*/?>"""
)
HAS_CLASS = "contains(concat(' ', normalize-space(@class), ' '), ' {} ')"
HIDING_STYLE = re.compile(r"(?i)(^|;)\s*+(display\s*:\s*none|visibility\s*:\s*(hidden|collapse))")
ALL_TEXTS = etree.XPath("/descendant::text()", smart_strings=False)
MASKED_EMAIL = re.compile(r"\[email(?:&#160;|&nbsp;|\s)protected\]")  # by Cloudflare


def clean(text: str) -> str:
    """One line of printable text, safe for a terminal, a log and a calendar."""
    return " ".join(UNPRINTABLE.sub("", text).split())


def composed(text: str) -> str:
    """Make each accented letter one character. Do not use it on an address, whose bytes matter."""
    return unicodedata.normalize("NFC", text)


def without_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """Lower case without accents, for comparing."""
    if text.isascii():
        return text.lower()
    return without_accents(text.replace("´", "'")).casefold()


def terms(text: str | None) -> list[str]:
    """The folded words of a text. "D'Aquí" and "D.C." are one word each."""
    return TERM.findall(INSIDE_TERM.sub("", fold(text or "")))


def without_tags(text: str, gap: str = " ") -> str:
    return re.sub("<[^<>]*>", gap, text)


def without_common_tags(text: str) -> str:
    """A name without the HTML that a site has left in it. A block's tag ends a line."""
    return COMMON_TAG.sub(lambda tag: "" if tag[1].lower() in INLINE_TAGS else "\n", text).strip()


def parse_html(text: str, warnings: list[str] | None = None) -> Element:
    options: Json = {"remove_comments": True, "remove_pis": True, "huge_tree": True}
    parser = etree.HTMLParser(encoding="utf-8", **options)
    if "[email" in text:  # this test is much quicker than the pattern
        text = MASKED_EMAIL.sub("", text)
    data = text.encode(errors="replace").replace(b"\0", b"")
    root = etree.fromstring(data or b" ", parser)
    fatal = parser.error_log.filter_from_fatals()
    if fatal and warnings is not None:
        lost = f"the rest of the page is lost from line {fatal[0].line}: {fatal[0].message}"
        warnings.append(Unread(lost))
    return etree.Element("html") if root is None else root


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
    return result if isinstance(result, list) else [str(result)]


def text_of(node: Element | str, between: str = "") -> str:
    """What a reader sees: no scripts, a space between blocks, `between` between inline tags."""
    return clean(node if isinstance(node, str) else raw_text(node, between, " "))


def raw_text(node: Element, between_inline: str, between_blocks: str) -> str:
    pieces = []
    for action, element in etree.iterwalk(node, events=("start", "end")):
        pieces.append(between_inline if element.tag in INLINE_TAGS else between_blocks)
        if action == "start" and (element.tag not in UNSEEN_TAGS or is_data(element)):
            pieces.append(element.text or "")
        elif action == "end" and element is not node:
            pieces.append(element.tail or "")
    return "".join(pieces)


def texts_at(node: Element, path: str, between: str = "") -> list[str]:
    """The text of each match that has any."""
    return list(filter(None, (text_of(match, between) for match in find(node, path))))


def first_text(node: Element, path: str, between: str = "") -> str:
    """The text of the first match that has any. The pieces that `text()` selects are joined."""
    matches = find(node, path)
    if all(getattr(match, "is_attribute", True) is False for match in matches):
        return clean(" ".join(matches))
    return first(text_of(match, between) for match in matches) or ""


def page_text(root: Element) -> str:
    """All the text of a page, untidied. It is for finding a label, and faster than `text_of`."""
    unseen: set[str | None] = set()
    for top in find(root, "/*"):  # markup after </html> makes a second top element
        unseen.update(element.text for element in top.iter(*UNSEEN_TAGS))
    return " ".join(filterfalse(unseen.__contains__, as_list(ALL_TEXTS(root))))


def is_hidden(element: Element) -> bool:
    """Whether its own markup keeps an element from every visitor."""
    is_unseen = (element.tag in UNSEEN_TAGS and not is_data(element)) or "hidden" in element.attrib
    return is_unseen or bool(HIDING_STYLE.search(element.get("style", "")))


# -- Links

SESSION_KEY = (
    r"(j|php|asp|asp\.net_)sess(ion)?id\w*|cfid|cftoken|oscsid|zenid|cakephp|(ci|laravel)_session"
    r"|sess(ion)?[_-]?id(?!=\d{1,9}\b)"  # but "session_id=12" may name a sitting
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
    if not isinstance(href, str) or not href.strip():
        return None
    if len(href) >= LINK_LENGTH or "/cdn-cgi/" in href:
        return None
    if PLAIN_PATH.fullmatch(href):  # most links are like this, and need no normalising
        return site_of(base) + href
    try:
        return without_tracking(normalise(href, base))
    except PageError:
        return None


def read_links(hrefs: Iterable[object], base: str) -> tuple[str, ...]:
    return unique(read_link(href, base) for href in hrefs)


@lru_cache(maxsize=4096)
def page_key(url: str) -> str:
    """A key that is the same for every spelling of a page's address, with or without index.html."""
    return re.sub(r"(/(index|default)\.(html?|php|aspx?)|/+)$", "", bare_address(url))


def addresses_of(entry: Entry) -> set[str]:
    return set(map(page_key, unique([entry.url, entry.page, entry.notes.card_url])))


def is_at(page: CachedPage, url: str) -> bool:
    return page_key(url) in map(page_key, page.addresses)


def hash_of_name(name: str) -> str:
    return digest(fold(name))[:8]


def hash_of_page(url: str) -> str:
    return digest(page_key(url))[:12]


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
REPAIRED_ESCAPES = {'"': '\\"', "\\'": "'", "\\": ""}
ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")
JSON_START = re.compile(r"[{\[]")
MICRODATA_DEPTH = 8
MICRODATA_VALUES = 100  # of one property
MICRODATA_REFERENCES = 10


def repair_json(text: str) -> str:
    """Repair what sites really serve: wrappers, comments, stray commas, quotes and backslashes."""
    if '"' not in text:
        text = html.unescape(text)
    text = re.sub(r"<!\[CDATA\[|<!--", "", text)
    text = JSON_PIECE.sub(repair_json_piece, text)
    return JSON_PIECE.sub(repair_json_piece, text)  # a comment may have hidden a stray comma


def repair_json_piece(piece: re.Match[str]) -> str:
    if piece["comment"] or piece["last_comma"]:
        return ""
    if piece["lacks_value"]:
        return ":null"
    if piece["commas"]:
        return ","
    string = JSON_ESCAPE.sub(lambda one: one["valid"] or REPAIRED_ESCAPES[one[0]], piece["string"])
    return f'"{string}"' if piece["lacks_comma"] is None else f'"{string}",'


def read_json_ld(text: str) -> list[Any]:
    """The JSON values in one block, ignoring junk around them. Raises ValueError if it has none."""
    decoder = json.JSONDecoder(strict=False)
    with suppress(ValueError, RecursionError):
        return [decoder.decode(text)]
    text = repair_json(text)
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
        raise ValueError("it contains no JSON")
    return values


def unescape(text: str) -> str:
    """Decode the HTML entities left in JSON text, even doubled ones. `R&reggae` has none."""
    return ENTITY.sub(lambda match: html.unescape(f"&{match[1]}"), text)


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
        match todo.pop():
            case dict(members):
                yield members
                todo += reversed(members.values())
            case list(items):
                todo += reversed(items)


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
                # "@type" becomes _type, and "2nd day" becomes _2nd_day.
                name = re.sub(r"[^A-Za-z0-9À-ÖØ-öø-ÿ_.-]|^(?=[\d.-]|$)", "_", key)
                todo += [(etree.SubElement(element, name), one) for one in as_list(item)]
        elif isinstance(value, str):
            element.text = clean(unescape(value))
        elif value is not None:
            element.text = json.dumps(value)
    return root


def is_data(element: Element) -> bool:
    """Whether an element was made from JSON by `json_as_elements`."""
    return element.getroottree().getroot().tag == "json"


def read_microdata(scope: Element, warnings: list[str], depth: int = 0) -> Json:
    """An `itemscope` in the shape of JSON-LD, so that one mapper serves both."""
    item: Json = {"@type": scope.get("itemtype", "").split(), "@id": scope.get("itemid")}
    if depth == MICRODATA_DEPTH:
        warnings.append(f"microdata nested over {MICRODATA_DEPTH} deep is skipped")
        return item
    for element in scope_members(scope, warnings, with_references=depth < 2):
        names = element.get("itemprop", "").split()
        inner = "itemscope" in element.attrib and read_microdata(element, warnings, depth + 1)
        if inner and not names and "/Place" in element.get("itemtype", ""):
            names = ["location"]
        for name in names:
            values = item.setdefault(name.lstrip("@"), [])
            if inner or len(values) < MICRODATA_VALUES:
                values.append(inner or property_value(element, name))
            else:
                warnings.append(f"only {MICRODATA_VALUES} values of a microdata property are read")
    return item


def scope_members(scope: Element, warnings: list[str], with_references: bool) -> Iterator[Element]:
    """The elements that can be an item's properties: not those inside another item."""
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
CALENDAR_MOMENT = re.compile(r"(?P<day>\d{8})(?:T(?P<time>\d{4})(?:\d\d)?(?P<utc>Z)?)?(?:/.*)?")
CALENDAR_DURATION = re.compile(
    r"\+?P(?:(?P<weeks>\d+)W)?(?:(?P<days>\d+)D)?(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?.*)?"
)


class Property(NamedTuple):
    value: str  # as it is written
    zone: str

    @property
    def text(self) -> str:
        return re.sub(r"\\(.)", lambda match: "\n" if match[1] in "nN" else match[1], self.value)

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


def calendar_events(data: bytes, warnings: list[str]) -> Iterator[CalendarEvent]:
    text = decode(re.sub(rb"\r?\n[ \t]", b"", data))  # a fold may fall inside a character
    text = re.sub(r"(?<![\r\n])[\r\n]++[ \t]", "", text)
    event: CalendarEvent | None = None
    is_inside_alarm = False
    for line in filter(None, map(CALENDAR_LINE.fullmatch, re.split(r"[\r\n]+", text))):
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
        warnings.append(Unread("the calendar is cut short, and its last event is skipped"))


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
    text = decode(data).lstrip()
    if "<!DOCTYPE" in text[:16384]:
        raise PageError("a sitemap with a DOCTYPE is refused")
    lines = (Link(line[0]) for line in re.finditer(r"[^\r\n]+", text))
    pages: list[str] = []
    sitemaps: list[str] = []
    for link in sitemap_links(text) if text.startswith("<") else lines:
        url = clean(link.url)
        urls = sitemaps if link.is_listing else pages
        if url.lower().startswith(("http://", "https://", "/")):
            urls.append(url)
        if len(urls) > SITEMAP_URLS:
            raise PageError(f"too large: over the limit of {SITEMAP_URLS:,} URLs in one sitemap")
    return Extraction(pages=pages, listings=sitemaps)


def sitemap_links(text: str) -> Iterator[Link]:
    """The links in an XML sitemap. It is parsed in pieces, so that no whole tree is kept."""
    parser: Any = etree.XMLPullParser(
        tag=SITEMAP_TAGS,
        encoding="utf-8",
        resolve_entities=False,
    )
    for piece in SITEMAP_PIECE.finditer(text):
        repaired = BARE_AMPERSAND.sub(lambda match: match["cdata"] or "&amp;", piece[0])
        try:
            parser.feed(repaired.encode(errors="replace"))
            if piece.end() == len(text):
                parser.close()
        except etree.XMLSyntaxError as error:
            raise PageError(f"the sitemap is not well-formed XML: {error}") from None
        for _, element in parser.read_events():
            for child in chain(element.iterchildren("{*}loc"), element.iterchildren("{*}link")):
                if child.get("rel", "alternate") == "alternate":
                    yield Link(child.text or child.get("href", ""), element.tag.endswith("sitemap"))
                    break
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
DOORS = "d"  # a label for the time at which the doors open
SHOWTIME = "s"  # a label for the time at which the show starts
END = "e"  # a label for the time at which it ends
NEW_DATE = "n"  # the date that follows replaces those before it
OTHER_DATE = "o"  # the date that follows is not the show's
CHANGE = "c"  # a word of change that introduces no date
HOUSE = "h"  # the time that follows is the box office's or the restaurant's, and not the show's
FULL_STOP = "f"  # the end of the sentence that an OTHER_DATE or a HOUSE stands in
MAR = "m"  # "mar", which is martes or marzo: `settle_mar` decides
UNKNOWN = "x"
SKIPPED = ""

LEAD_IN = f"[{DASH}{PAUSE}]"
JOINER = f"[{DASH}{PAUSE}{UNTIL}{AND}]"
MONTH_NAMES = """enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre
    diciembre""".split()
WEEKDAY_NAMES = "lunes martes miércoles jueves viernes sábado domingo".split()


def number_words(spellings: str) -> dict[str, int]:
    """From "uno one, dos two": uno and one are 1, dos and two are 2."""
    groups = enumerate(spellings.split(","), start=1)
    return {word: number for number, group in groups for word in group.split()}


MONTHS = number_words("""enero ene january jan, febrero feb febr february, marzo mar mzo march,
    abril abr april apr, mayo may, junio jun june, julio jul july, agosto ago agto august aug,
    septiembre setiembre sept sep set september, octubre oct october, noviembre nov november,
    diciembre dic december dec""")
WEEKDAYS = number_words("""lunes lun monday mon, martes mar tuesday tue tues,
    miercoles mie mier mierc wednesday wed, jueves jue juev thursday thu thur thurs,
    viernes vie vier friday fri, sabado sab saturday sat, domingo dom sunday sun""")
HOUR_WORDS = number_words(
    "una, dos, tres, cuatro, cinco, seis, siete, ocho, nueve, diez, once, doce"
)
MINUTE_WORDS = {"cuarto": 15, "media": 30}
ANY_MONTH = f"(?:{'|'.join(MONTHS)})"
DATE_TEXT_LENGTH = 2000
NOON = 12 * 60
DAWN = 6 * 60
AFTERNOON = 14 * 60


class When(NamedTuple):
    """A date that a text gives: one sitting, or a range of days."""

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


class Token(NamedTuple):
    kind: str
    value: Any = None  # an Hour for a time, a number for the parts of a date


WORDS_BY_KIND = {
    SKIPPED: "de del el la las los dia dias of the at on desde from ano proximo este hora h hrs",
    UNTIL: "al a hasta to until till through",
    AND: "y e o and &",
    DASH: "- – — ‒ − → ~",
    PAUSE: ", / | · • ;",
    BETWEEN: "entre between",
    DOORS: "puertas puerta apertura abre abren ingreso acceso doors abrimos",
    HOUSE: "atencion taquilla taquillas boleteria restaurante cocina",
    SHOWTIME: """show concierto funcion funciones inicio inicia empieza comienza artista evento
        start""",
    END: "cierre cierra fin finaliza finalizacion termina duracion ends hastala hastalas",
    NEW_DATE: "nueva ahora",
    CHANGE: "cambiodefecha",
    OTHER_DATE: """preventa preventas venta ventas antes original originalmente inicialmente
        anterior publicado actualizado""",
}
WORD_TOKENS = {
    **{word: Token(kind) for kind, text in WORDS_BY_KIND.items() for word in text.split()},
    **{word: Token(WEEKDAY, number) for word, number in WEEKDAYS.items()},
    **{word: Token(MONTH, number) for word, number in MONTHS.items()},
    **dict.fromkeys(["mediodia", "noon"], Token(TIME, Hour(NOON, Dial.TWENTY_FOUR))),
    "medianoche": Token(TIME, Hour(0, Dial.TWENTY_FOUR)),
    "primero": Token(DAY_NUMBER, 1),
    "mar": Token(MAR),
}


def clock_times(hours: Iterable[Hour]) -> Sequence[str | None]:
    """The times that are certain. Sites use midnight as a filler, and a bare "8:00" is unclear."""
    return unique(
        f"{minutes // 60:02}:{minutes % 60:02}"
        for minutes, dial in hours
        if minutes and dial not in (Dial.BARE, Dial.UNTRUSTED)
    )


def kinds_of(tokens: Iterable[Token]) -> str:
    return "".join(token.kind for token in tokens)


# -- From text to tokens

MACHINE_DATE = r"""
    (?: \d{4}[-/.]\d\d?[-/.]\d\d? | \d{8}(?=t\d) | ^20\d{6}$ ) (?!\d)  # 2027-03-05
    (?: (?: t | \ (?=\d\d?:\d\d(?![\d:]*\ ?[ap]\.?\ ?m)) ) \d[\d:.]*     # T20:00, not " 8:00 pm"
        (?: \ ?z\b | \ ?utc\b | [+-][\d:.-]+ | \ [+-]\d\d:?\d\d\b )?     # and its zone
      | -[\d:]+:\d\d )?
"""
NOT_A_DATE = rf"""
      santo\ domingo
    | (?:avenida|avda|av|calle|cll?) \.?\ ? (?:\d\d?(?:ro|\.?[o°])?|primero)
      \ (?:de\ )? {ANY_MONTH}\b
    | con\ (?:la\ )? (?:1|primero)\ de\ mayo                             # Av. 68 con 1 de Mayo
    | \$\ ?[\d.,]+                                                       # $50.000
    | [#+]\ ?\d+\w?(?:\ ?-\ ?\d+)?                                       # # 5-32, +18
    | \d++\ ?(?:anos|min|%)
    | \d(?:e?ro|er|do|to|st|nd|rd|th|\.?[o°])\.?\ set\b                  # 1er set
    | (?<!\d\ ) set\ [1-4]\b                                             # set 2
    | (?:sala|salon|piso|calle|cll?|carrera|cra|kr|km|vol|no|local|etapa|edad)\W\W?\d+\b
    | (?<!al\ ) (?:plaza|parque|barrio|estadio|coliseo)                  # named for a national day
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
      (?P<whole_year> (?: 19 | 2\.?0 | 21 ) \d\d (?!\d) ) | \d{{3,}}
    | hasta\ las?\b | medio\ dia | cambio\ de\ fecha | (?P<stop> [.!] (?=\ ) )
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
ISO_DAY = re.compile(r"20\d\d-\d\d-\d\d")
UNIX_TIME = re.compile(r"(?P<seconds>[1-4][0-9]{9})([0-9]{3})?(\.[0-9]+)?")  # or milliseconds
EMAIL_DATE = re.compile(r"[\w, ]{8,20} \d\d:\d\d:\d\d (GMT|UTC|[+-]\d{4})")
ANY_WEEKDAY = f"(?:{'|'.join(WEEKDAYS)})"
CHANGE_WORD = r"\b(?:(?:aplaza|pospuest|pospon|posterga|reprograma|traslada)\w*|cambio de fecha)"
THEN_DATE = rf"(?=(?: el| dia| proximo)*(?: {ANY_WEEKDAY}\W?)? (?:\d|{ANY_MONTH}\b))"
REWORDINGS = {  # "nueva" labels a new date, and "antes" an old one
    rf"{CHANGE_WORD} del [^;]{{0,20}}?\b{ANY_MONTH}\b.{{0,20}}? (?:al|para el)\b": "nueva",
    rf"{CHANGE_WORD}:? (?:del?|desde){THEN_DATE}": "antes",
    rf"{CHANGE_WORD}(?: [a-z ]{{1,30}}?)? (?:para|al?|hasta):?{THEN_DATE}": "nueva",
    rf"\breprogramad[oa]:?{THEN_DATE}(?!.*{ANY_MONTH}.* [/|–-] .*{ANY_MONTH})": "nueva",
}
ABBREVIATION = re.compile(
    r"\b(?:[a-z]{1,3}|sept|febr|agto|mierc?|juev|vier|aprox|dcto)(?<!\bhoy)(?<!\bya)$"
)
OPEN_SENTENCE = re.compile(f"[{OTHER_DATE}{HOUSE}][^{SHOWTIME}{NEW_DATE}{FULL_STOP}]*$")
HOUSE_HOURS = re.compile(  # "taquilla de 10 a 1 pm y 2 pm a 6 pm", within one sentence
    f"""{HOUSE} [^{TIME}{SHOWTIME}{FULL_STOP}]*?
    (?P<hours> (?:{DAY_NUMBER}{UNTIL})? {TIME}
        (?: [{DASH}{UNTIL}{END}{AND}] (?:{DAY_NUMBER}{UNTIL})? {TIME} )* )""",
    re.VERBOSE,
)
SPAN_START = re.compile(  # the 19 of "de 19 a 22 h", which only the end of the span marks as a time
    rf"""(?: \b(?:de|desde|entre)
      | \d (?: \ (?:de\ )?{ANY_MONTH} | /\d\d? ) (?: (?:,?\ (?:del?\ )?|/)20\d\d )?  # after a date
        (?: , | \ [-–|·] )? )
    \ (?: [01]?\d | 2[0-3] )
    (?= (?: \ (?:a|y|hasta)\  | \ ?[-–]\ ? ) \d\d? (?: :\d\d | \ ?(?:h|hs|hrs?|horas)\b ) )""",
    re.VERBOSE,
)
SHORT_YEAR = re.compile(  # the 26 of "20 Nov 26"
    f"""(?<!{MONTH}) {DAY_NUMBER} {MONTH} {DAY_NUMBER}
    (?= $ | {JOINER}? [{DOORS}{SHOWTIME}]? (?:{DAY_NUMBER}{JOINER})? {TIME}   # before a time,
      | {LEAD_IN} (?![{DAY_NUMBER}{WEEKDAY}{MONTH}])                         # a separator,
      | {JOINER} {WEEKDAY}? {DAY_NUMBER} {MONTH} {DAY_NUMBER} )              # or another like it
    """,
    re.VERBOSE,
)
DATE_AFTER_MAR = re.compile(
    rf"""{PAUSE}? [{MONTH}{MAR}]                                         # "mar, abr 6"
    | {LEAD_IN}? {DAY_NUMBER} (?: {JOINER} [{WEEKDAY}{MAR}]? {DAY_NUMBER} ){{0,31}} [{MONTH}{MAR}]
    """,
    re.VERBOSE,
)


def with_plain_labels(text: str) -> str:
    """Fold a text, and shorten "aplazado para el" to "nueva" and "reprogramado del" to "antes"."""
    folded = fold(clean(text[:DATE_TEXT_LENGTH]))[:DATE_TEXT_LENGTH]
    if re.search(CHANGE_WORD, folded):
        for wording, label in REWORDINGS.items():
            folded = re.sub(wording, label, folded)
    return folded


def date_tokens(text: str, times: str = "none", zone: tzinfo = UTC) -> list[Token]:
    """The tokens of a text. `times` and `zone` say how to read a machine-readable time in it."""
    folded = re.sub(CHANGE_WORD, "cambio de fecha", with_plain_labels(as_written(text, zone)))
    tokens: list[Token] = []
    for match in DATE_TOKEN.finditer(SPAN_START.sub(r"\g<0> h", folded)):
        if match["machine"]:
            tokens += machine_tokens(match[0], times, zone)
        elif match["day"]:
            tokens += numeric_tokens(match)
        elif (token := single_token(match, tokens)).kind != SKIPPED:
            tokens.append(token)
    return with_short_years(settle_mar(without_house_hours(tokens)))


def as_written(text: str, zone: tzinfo) -> str:
    """A text that the tokens can be read from.

    A Unix time or an e-mail's date becomes ISO. A link's other numbers are no part of its date.
    """
    if re.fullmatch(r"(?!\d)\S*/\S*", text):
        path = unquote(text)
        return " ".join(re.findall(rf"{ISO_DAY.pattern}(?:T[\d:+Z-]+)?", path)) or path
    if unix_time := UNIX_TIME.fullmatch(text.strip()):
        return datetime.fromtimestamp(int(unix_time["seconds"]), zone).isoformat()
    if EMAIL_DATE.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(text).isoformat()
    return text


def single_token(match: re.Match[str], before: Sequence[Token]) -> Token:
    """The token for a word, a sign or a number, given the tokens before it."""
    if match["sale"]:
        return Token(OTHER_DATE)
    if match["stop"]:
        is_awaited = OPEN_SENTENCE.search(kinds_of(before))
        is_end = is_awaited and not ABBREVIATION.search(match.string, 0, match.start())
        return Token(FULL_STOP if is_end else SKIPPED)
    if match[0] in "|·•;" and re.search(f"{HOUSE}[^{TIME}{FULL_STOP}]*$", kinds_of(before)):
        return Token(FULL_STOP)
    if match["whole_year"]:
        return Token(YEAR, int(match[0].replace(".", "")))
    if match["number"]:
        return number_token(match)
    if match[0] in ("sabados", "domingos") and TIME in kinds_of(before):  # "8 pm (domingos, 5 pm)"
        return WORD_TOKENS[match[0].removesuffix("s")]
    return WORD_TOKENS.get(match[0].replace(" ", ""), Token(UNKNOWN))


def without_house_hours(tokens: list[Token]) -> list[Token]:
    for hours in HOUSE_HOURS.finditer(kinds_of(tokens)):
        start, end = hours.span("hours")
        tokens[start:end] = [Token(UNKNOWN)] * (end - start)
    return [Token(UNKNOWN) if token.kind == HOUSE else token for token in tokens]


def with_short_years(tokens: list[Token]) -> list[Token]:
    for match in SHORT_YEAR.finditer(kinds_of(tokens)):
        number = tokens[match.end() - 1].value
        if number > 12:  # a smaller one may be an hour: "5 Mar 10 - 11 pm"
            tokens[match.end() - 1] = Token(YEAR, 2000 + number)
    return tokens


def machine_tokens(text: str, times: str, zone: tzinfo) -> list[Token]:
    """An ISO-like date and time, as a local one. A time in an unknown form is left out."""
    with suppress(ValueError, OverflowError):
        if match := MACHINE_PARTS.match(text):
            moment = local_moment(match, times, zone)
            tokens = [
                Token(DAY_NUMBER, moment.day),
                Token(MONTH, moment.month),
                Token(YEAR, moment.year),
            ]
            if match["hour"]:
                dial = Dial.UNTRUSTED if times == "none" else Dial.TWENTY_FOUR
                tokens.append(Token(TIME, Hour(moment.hour * 60 + moment.minute, dial)))
            return tokens
    return [Token(UNKNOWN)]


def local_moment(match: re.Match[str], times: str, zone: tzinfo) -> datetime:
    """What a machine-readable time means under the source's `times`."""
    numbers = match.group("year", "month", "day", "hour", "minute")
    year, month, day, hour, minute = (int(number or 0) for number in numbers)
    written = datetime(year, month, day, hour % 24, minute)
    if times == "offset":  # a written midnight keeps its written date
        has_zone = match["utc"] or match["sign"]
        is_converted = has_zone and (written.hour or minute)
    else:
        is_converted = times == "utc" and match["hour"]
    if not is_converted:
        return written
    offset = timedelta(
        hours=int(match["offset_hours"] or 0),
        minutes=int(match["offset_minutes"] or 0),
    )
    if match["sign"] == "-":
        offset = -offset
    return written.replace(tzinfo=timezone(offset)).astimezone(zone)


def numeric_tokens(match: re.Match[str]) -> list[Token]:
    month = match["month"] or match["month_alone"]
    tokens = [
        Token(DAY_NUMBER, int(match["day"])),
        Token(MONTH, MONTHS.get(month) or int(month)),
    ]
    if year := match["year"]:
        century = 2000 if len(year) == 2 else 0
        tokens.append(Token(YEAR, century + int(year)))
    return tokens


def number_token(match: re.Match[str]) -> Token:
    """A small number is a time if a word or a sign beside it says so. Otherwise it is a day."""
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
    is_twelve = 1 <= hour <= 12
    if is_twelve and half:
        start_of_half = 0 if is_morning(hour, half) else NOON
        return Token(TIME, Hour(start_of_half + minutes % NOON, Dial.TWELVE))
    is_padded = match["minute"] and len(match["number"]) == 2  # "08:00" and "10:30"
    dial = Dial.BARE if is_twelve and not is_padded else Dial.TWENTY_FOUR
    return Token(TIME, Hour(minutes, dial))


def is_morning(hour: int, half: str) -> bool:
    if half.endswith("noche"):
        return hour % 12 < 5  # "2 de la noche"
    if half.endswith("dia"):
        return 5 < hour < 12  # "11 del día"
    return half.startswith("a") or half.endswith(("manana", "madrugada"))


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
        settled[position] = WORD_TOKENS["martes" if follows_date or leads_date else "marzo"]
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
DISOWNED = re.compile(f"{OTHER_DATE}[^{SHOWTIME}{NEW_DATE}{FULL_STOP}]*$")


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
    """The show's days in a text, without a presale's days or those that a new date replaces."""
    kinds = kinds_of(tokens)
    days: list[Mention] = []
    for clause in DATE_CLAUSE.finditer(kinds):
        for day in read_clause(clause, tokens):
            last = days[-1] if days else None
            if last and (last.end, last.day, last.month) == (day.start, day.day, day.month):
                last.end = day.end  # it is printed twice in a row
                last.year = last.year or day.year
                last.weekday = last.weekday or day.weekday
            else:
                days.append(day)
    if not days:
        return []
    replaced_until = kinds.rfind(NEW_DATE, 0, days[-1].start)
    current = [day for day in days if day.start > replaced_until]
    return [day for day in current if not DISOWNED.search(kinds, 0, day.start)]


def read_clause(clause: re.Match[str], tokens: Sequence[Token]) -> list[Mention]:
    """The days that share a month, each with the weekday that stands by it."""
    positions = grouped(range(clause.start(), clause.end()), lambda n: tokens[n].kind)
    [month_position] = positions[MONTH]
    month = tokens[month_position].value
    days = [
        Mention(start=n, end=n + 1, day=tokens[n].value, month=month) for n in positions[DAY_NUMBER]
    ]
    for position in positions.get(WEEKDAY, []):
        # A weekday belongs to the day just before it, or else to the next day.
        beside = first(day for day in days if day.end == position or day.start > position)
        (beside or days[-1]).weekday = tokens[position].value
    cross_month_ends(days, month_leads=month_position < days[0].start)
    days[0].start = clause.start()
    if TIME not in kinds_of(tokens[days[-1].end : clause.end()]):
        days[-1].end = clause.end()
    if YEAR in positions:
        days[-1].year = tokens[positions[YEAR][-1]].value
    return days


def cross_month_ends(days: Sequence[Mention], month_leads: bool) -> None:
    """ "Del 30 al 2 de mayo" starts in April, and "mayo 30 al 2" ends in June."""
    for n in range(1, len(days)):
        if days[n].day >= days[n - 1].day:
            continue
        step = 1 if month_leads else -1
        for day in days[n:] if month_leads else days[:n]:
            day.month = (day.month - 1 + step) % 12 + 1


def range_starts(kinds: str, days: Sequence[Mention]) -> set[int]:
    """Which days open a range: "del 3 al 5", "entre el 3 y el 5", but not "3 - 4 - 5".

    A dash between the lists of two months is no range: "26 y 27 de febrero - 3 y 4 de marzo".
    """
    linked = {}  # the gap after each day that may open a range
    listed = set()  # the days that the next one follows in one month's list: "26 y 27 de febrero"
    for n, (day, following) in enumerate(pairwise(days)):
        gap = kinds[day.end : following.start]
        if RANGE_JOINER.search(gap) or kinds[: day.start].endswith(BETWEEN):
            linked[n] = gap
        if day.month == following.month and re.fullmatch(f"[{AND}{PAUSE}]+", gap):
            listed.add(n)
    starts = set()
    for n, gap in linked.items():
        neighbours = listed.union(linked) if days[n].month != days[n + 1].month else set(linked)
        if UNTIL in gap or neighbours.isdisjoint([n - 1, n + 1]):
            starts.add(n)
    return starts


# -- Years
# A printed year is always used. A missing one is chosen in five steps, and a later step wins:
# 1. `guess_year` goes by the day of the download, and by a weekday if one is printed.
# 2. `choose_dates` goes by the other days in the same text.
# 3. `with_listing_years` goes by the order of the listing's cards.
# 4. `lingering` keeps the year that the card was given on an earlier day.
# 5. `with_archive_years` goes by the page before it in a pager.

DAYS_BACK = 30  # a date without a year may be this far in the past
DAYS_BACK_WITH_WEEKDAY = 366
DAYS_AHEAD = 458  # it may be up to fifteen months ahead
SLIP_DAYS = 1096  # a printed year that puts a show further ahead than three years is a slip
ORDERED_CARDS = 4  # the order of fewer cards says nothing about their years
FAR_AHEAD_DAYS = 183
LEAD_DAYS = 60  # the largest gap between a listing's last past card and the card after it


def choose_dates(days: Sequence[Mention], ranges: set[int], today: date) -> list[date | None]:
    """Give a year to the day whose year is surest, and date the others from their neighbours."""

    def years_after(n: int) -> int:
        """1 if the next day is in a new year. A list may step back a few months within one."""
        months_back = days[n].month - days[n + 1].month
        return int(months_back > (0 if n in ranges else 3))

    def sureness(n: int) -> tuple[int, ...]:
        return bool(days[n].year), bool(days[n].weekday), n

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
    with suppress(ValueError):
        day = date(year, mention.month, mention.day)
        is_other_weekday = must_fit_weekday and differ(mention.weekday, day.isoweekday())
        if 1900 <= year < 2200 and not is_other_weekday:
            return day
    return None


def dated_cards(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The entries of each card that has a date, in the listing's order."""
    dated = filter(attrgetter("date"), entries)
    return list(grouped(dated, attrgetter("name", "page", "printed")).values())


def with_listing_years(entries: list[Entry], today: str) -> list[Entry]:
    """A listing in date order may start with past shows, which must not become next year's."""
    cards = dated_cards(entries)
    far_ahead = add_days(today, FAR_AHEAD_DAYS)
    for order in (cards, cards[::-1]):
        early = order[: count_last_years([card[0] for card in order], today, far_ahead)]
        past = {entry for entry in flat(early) if entry.first_day > far_ahead}
        if past:
            return [a_year_earlier(entry) if entry in past else entry for entry in entries]
    return entries


def count_last_years(cards: Sequence[Entry], today: str, far_ahead: str) -> int:
    """How many cards at a listing's start are last year's.

    They are those before the place where the guessed dates jump back by about a year.
    """
    days = [card.first_day for card in cards]
    steps = list(starmap(days_between, pairwise(days)))
    turn = first(n for n, step in enumerate(steps, start=1) if step <= LEAD_DAYS - 365)
    if len(cards) < ORDERED_CARDS or not turn or steps[turn - 1] < -366:
        return 0
    out_of_place = sum(step < 0 for step in steps) - 1
    is_ordered = out_of_place <= len(cards) // 10
    are_yearless = all(card.is_year_guessed for card in cards[:turn])
    is_far_ahead = min(days[:turn]) > far_ahead
    return turn if is_ordered and are_yearless and is_far_ahead and max(days[turn:]) >= today else 0


def a_year_earlier(entry: Entry) -> Entry:
    def earlier(day: str | None) -> str | None:
        return day and f"{int(day[:4]) - 1}{day[4:]}".replace("-02-29", "-02-28")

    return entry._replace(
        date=earlier(entry.date),
        end_date=earlier(entry.end_date),
        is_year_guessed=False,
    )


def lingering(card: Entry, earlier: Iterable[Entry]) -> list[Entry]:
    """The earlier entry whose year a card keeps. A card may stay listed long after its date."""

    def yearless(entry: Entry) -> tuple[str, ...]:
        return entry.printed, entry.first_day[5:], entry.last_day[5:]

    return [one for one in earlier if yearless(one) == yearless(card)][:1]


# -- Dates in figures, which may put the month first

FIGURES = re.compile(r"(?<![\d/.-])(\d\d?)[/.-](\d\d?)(?:[/.-]\d\d|(?<=/\d\d)(?![\d:]))")


def figures_in(text: str) -> list[tuple[int, int]]:
    """The first two numbers of each date in figures. "12/13 de marzo" has none."""
    pairs = [(int(one), int(other)) for one, other in FIGURES.findall(text)]
    return [] if pairs and re.search(rf"\b{ANY_MONTH}\b(?<!mar)", fold(text)) else pairs


def without_unsure_dates(entries: Sequence[Entry]) -> list[Entry]:
    """A page's entries, less each date that reads both ways where the month may come first."""
    figures = flat(figures_in(entry.printed) for entry in entries)
    has_day_first = any(day > 12 >= month for day, month in figures)
    is_month_first = not has_day_first and any(month <= 12 < day for month, day in figures)
    kept = []
    for entry in entries:
        reads_both_ways = any(12 >= max(pair) > min(pair) for pair in figures_in(entry.printed))
        if reads_both_ways and (is_month_first or has_other_weekday(entry)):
            entry = entry._replace(date=None, time=None, end_date=None, is_year_guessed=False)
        kept.append(entry)
    return list(unique(kept))


def has_other_weekday(entry: Entry) -> bool:
    """Whether an entry's text has one date, beside a weekday that the date does not fall on."""
    days = find_mentions(date_tokens(entry.printed))
    if len(days) != 1 or not entry.date:
        return False
    return differ(days[0].weekday, date.fromisoformat(entry.date).isoweekday())


# -- Times


def with_halves(tokens: Sequence[Token]) -> dict[int, Hour]:
    """The times in some tokens, by position. In "de 7 a 9 pm", the 7 is also pm."""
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


def find_hours(tokens: Sequence[Token]) -> list[Hour]:
    """The starting times in some tokens.

    Times labelled as the show's are preferred, then times with no label, then those of the doors.
    """
    kinds = kinds_of(tokens)
    times_and_labels = re.sub(f"[^{TIME}{DOORS}{SHOWTIME}]", "", kinds)
    labels_follow = re.fullmatch(f"{TIME}.*[{DOORS}{SHOWTIME}]", times_and_labels)  # "8 pm show"
    by_label: defaultdict[str | None, list[Hour]] = defaultdict(list)
    label = None
    previous = -1
    for position, hour in sorted(with_halves(tokens).items()):
        before = kinds[previous + 1 : position]
        beside = kinds[position + 1 :].split(TIME)[0] if labels_follow else before
        joiner = before if previous >= 0 else ""
        follows_between = previous > 0 and kinds[previous - 1] == BETWEEN
        is_end = joiner in (DASH, UNTIL) or follows_between
        continues_list = joiner in (AND, PAUSE, PAUSE + AND) and not is_end  # "5 pm y 8 pm"
        own_label = label_among(beside)
        if own_label or not continues_list:  # a list keeps its first time's label
            label = own_label
        # Take only each label's first list of times, and never the 9 of "de 7 a 9 pm".
        if (label or not is_end) and (continues_list or not by_label[label]):
            by_label[label].append(hour)
        previous = position
    return by_label[SHOWTIME] or by_label[None] or by_label[DOORS]


def label_among(kinds: str) -> str | None:
    """What the words beside a time call it. An end's label counts first, and the show's last."""
    return first(kind for kind in (END, DOORS, SHOWTIME) if kind in kinds)


def hours_by_day(tokens: Sequence[Token], days: Sequence[Mention]) -> list[list[Hour]]:
    """The times that belong to each day. They follow it, unless the text puts times first."""

    def hours_between(start: int, end: int) -> list[Hour]:
        own_kinds = kinds[start:end].split(OTHER_DATE)[0]
        return find_hours(tokens[start : start + len(own_kinds)])

    kinds = kinds_of(tokens)
    ends = [day.start for day in days[1:]] + [len(tokens)]
    following = [hours_between(day.end, end) for day, end in zip(days, ends, strict=True)]
    last_replaced = max(kinds.rfind(kind, 0, days[0].start) for kind in (MONTH, FULL_STOP))
    leading = hours_between(last_replaced + 1, days[0].start)
    if leading and not following[-1]:
        return [leading] + [hours or leading for hours in following[:-1]]
    return following


NAMED_DAYS = re.compile(  # "1 de mayo", "sábado 2", "jueves a sábado", but not "sábado 5 y 8 pm"
    f"""(?: (?:{DAY_NUMBER}{JOINER})* {DAY_NUMBER} {MONTH} | {MONTH} {DAY_NUMBER} | {WEEKDAY} )
    (?: {JOINER}? (?: [{WEEKDAY}{MONTH}{YEAR}] | {DAY_NUMBER} (?![{AND}{UNTIL}]{TIME}) ) )*""",
    re.VERBOSE,
)


def hours_on(day: date, tokens: Sequence[Token]) -> list[Hour]:
    """The times in some tokens that apply to `day`. A time that names a day applies only to it."""
    spans = [match.span() for match in NAMED_DAYS.finditer(kinds_of(tokens))]
    labels = [Mention(start, end, day=0, month=0) for start, end in spans]
    hours = hours_by_day(tokens, labels) if labels else []
    if not any(hours):
        return find_hours(tokens)
    for label, own_hours in zip(labels, hours, strict=True):
        if own_hours and names_day(tokens[label.start : label.end], day):
            return own_hours
    hours_after_last = find_hours(tokens[labels[-1].end :])
    # In "8 pm (domingos, 5 pm)", the first time is for every other day.
    return find_hours(tokens[: labels[0].start]) if hours_after_last else []


def names_day(tokens: Sequence[Token], day: date) -> bool:
    kinds = kinds_of(tokens)
    kind = DAY_NUMBER if DAY_NUMBER in kinds else WEEKDAY
    number = day.day if kind == DAY_NUMBER else day.isoweekday()
    named = [token.value for token in tokens if token.kind == kind]
    months = [token.value for token in tokens if token.kind == MONTH]
    if months and day.month not in months:
        return False
    if len(named) == 2 and (UNTIL in kinds or DASH in kinds):
        start, end = named  # the span may pass a Sunday or a month's end, hence the modulo
        return bool((number - start) % 32 <= (end - start) % 32)
    return number in named


# -- From days to shows

RELATIVE_DAY = re.compile(r"\W*(?:(?:hoy|esta noche)|(?P<tomorrow>manana))\b")
NEW_DATE_NOTICE = re.compile(rf"\b(nueva|ahora|para el)\b.*(\d|\b{ANY_MONTH}\b)")


class Day(NamedTuple):
    """A day that a text names, or a range."""

    start: date
    hours: list[Hour]  # the times printed beside it
    end: date | None = None
    closing_hours: list[Hour] = []

    def last_day(self) -> date | None:
        """The last day of a range. None if the show only ends on the morning after it starts."""
        if not self.end or self.end <= self.start:
            return None
        if self.end - self.start > timedelta(days=1) or not self.closing_hours:
            return self.end
        closing = self.closing_hours[0].minutes
        is_evening = bool(self.hours) and self.hours[0].minutes >= AFTERNOON
        return None if closing < DAWN or (is_evening and closing <= NOON) else self.end


def read_dates(text: str, today: date, zone: ZoneInfo, times: str, hour: str = "") -> list[When]:
    """One show for each listed day and sitting, or for a range. `hour` is a field for the time."""
    tokens = date_tokens(text, times, zone)
    mentions = find_mentions(tokens)
    if not mentions and (relative := RELATIVE_DAY.match(fold(text))):
        meant = today + timedelta(days=1 if relative["tomorrow"] else 0)
        text = f"{meant} , {fold(text)[relative.end() :]}"
        return read_dates(text, today, zone, times, hour)
    if not mentions:
        return []
    is_year_guessed = not any(mention.year or mention.weekday for mention in mentions)
    days = read_days(tokens, mentions, today)
    time_field = date_tokens(hour, times, zone) if hour else []
    shows = []
    hours = shared_hours(days, tail=tokens[mentions[-1].end :])
    for day, own_hours in zip(days, hours, strict=True):
        if own_hours is None:
            continue
        end = day.last_day()
        clocks = clock_times(hours_on(day.start, time_field)) or clock_times(own_hours)
        for clock in clocks or [None]:
            show = When(
                date=str(day.start),
                time=clock,
                end_date=str(end) if end else None,
                is_year_guessed=is_year_guessed,
            )
            shows.append(show)
    return list(unique(shows))


def read_days(tokens: Sequence[Token], mentions: Sequence[Mention], today: date) -> list[Day]:
    """The days and the ranges that a text names. It gives none if their start is unclear."""
    kinds = kinds_of(tokens)
    if re.search(f"(?<!{TIME}){UNTIL}$", kinds[: mentions[0].start]):
        return []  # "hasta el 5 de marzo" does not say when it starts
    ranges = range_starts(kinds, mentions)
    dates = choose_dates(mentions, ranges, today)
    hours = hours_by_day(tokens, mentions)
    days = []
    for n, start in enumerate(dates):
        if start and n in ranges:
            days.append(Day(start, hours[n], end=dates[n + 1], closing_hours=hours[n + 1]))
        elif start and n - 1 not in ranges:
            days.append(Day(start, hours[n]))
    if CHANGE in kinds and NEW_DATE not in kinds and len({day.start for day in days}) > 1:
        return []  # the text speaks of a change, and either date may be the old one
    return days


def shared_hours(days: Sequence[Day], tail: Sequence[Token]) -> Iterator[list[Hour] | None]:
    """The times of each day. In "5 y 6 de marzo, 8 pm", the time applies to both days.

    It gives None for a day that is named again later, with times of its own. `tail` is the tokens
    after the last date.
    """
    kinds = kinds_of(tail)
    is_timetable = re.search(f"{WEEKDAY}.*{TIME}", kinds) and DAY_NUMBER + MONTH not in kinds
    for n, day in enumerate(days):
        later = days[n + 1 :]
        if is_timetable and not any(one.hours for one in days[n:-1]):
            yield hours_on(day.start, tail)
        elif day.hours or (day.end and day.closing_hours and day.closing_hours[0].minutes < DAWN):
            yield day.hours
        elif any(one.start == day.start and one.hours for one in later):
            yield None
        else:
            listed = {one.start for one in days[: n + 1]}
            yield day.closing_hours or next_hours(later, listed)


def next_hours(later: Sequence[Day], listed: Collection[date]) -> list[Hour]:
    """The times of the next day that has any. The search stops at a day that is named again."""
    new = takewhile(lambda day: day.start not in listed, later)
    return first(day.hours or day.closing_hours for day in new) or []


# -- Days that a text takes out

A_DAY = rf"""(?: (?:el\ )?{ANY_WEEKDAY},?\  | (?:el\ |los\ )? (?:dias?\ )? (?:{ANY_WEEKDAY}s?\ )? )
    (?: \d{{4}}-\d\d-\d\d | (?:{ANY_MONTH}\ )? \d\d? (?:/\d\d?(?:/\d+)?)? )
    (?! [\d:] | \.\d | \ ?(?:[ap]\.?\ ?m|h|hrs?|horas|min\w*|anos)\b )   # not a time or an age
    (?: (?:\ de)?\ {ANY_MONTH}\b )? (?: (?:\ del?)?\ 20\d\d )?"""
SOME_WEEKDAY = rf"(?:todos\ |el\ |los\ |dias?\ )* {ANY_WEEKDAY}s?\b"
NEXT_IN_LIST = r"(?: , | ,?\ (?:y|e|ni|al?|-) ) \ "
TAKEN_OUT = re.compile(
    rf"""\b (?: excepto | exceptuando | salvo | (?<!al\ )(?<!lo\ )menos | cerrad[oa]s?
              | suspenden? (?:\ las?\ funcion(?:es)?)?
              | (?:no\ (?:hay|habra)|sin)\ (?:funcion|funciones|show|concierto) )
    :?\ (?:del?\ )?
    (?P<days> {A_DAY} (?:{NEXT_IN_LIST}{A_DAY})*
            | {SOME_WEEKDAY} (?:{NEXT_IN_LIST}{SOME_WEEKDAY})* )""",
    re.VERBOSE,
)


def weekday_tokens(text: str) -> list[Token]:
    """The tokens of a folded text in which a weekday may be plural: "viernes y sábados"."""
    return date_tokens(re.sub(r"(?<=sabado|omingo)s\b", "", text))


def without_days(text: str, shows: list[When], zone: ZoneInfo) -> list[When]:
    """Some shows, less those on days such as "el 8 de marzo" or "los lunes".

    No day is taken out of a range, and a list is never emptied.
    """
    left = []
    for show in shows:
        day = date.fromisoformat(show.date)
        if named := read_dates(text, day, zone, "none"):
            is_out = any(one.date <= show.date <= (one.end_date or one.date) for one in named)
        else:
            is_out = names_day(weekday_tokens(text), day)
        if show.end_date or not is_out:
            left.append(show)
    return left or shows


# -- Shows that repeat

HORIZON_DAYS = 90
WEEKDAY_CODES = "MO TU WE TH FR SA SU".split()
KNOWN_RULE = re.compile(  # the RRULEs that are understood; other repeats are rewritten as one
    r"""(?=.*FREQ) (?: (?: FREQ=(?:DAILY|WEEKLY|MONTHLY) | (?:INTERVAL|COUNT)=[1-9]\d{0,11}
      | BYDAY=(?:[+-]?[1-5]?(?:MO|TU|WE|TH|FR|SA|SU),?)+ | BY(?:MONTHDAY|SETPOS)=[-+,\d]+
      | UNTIL=[\dTZ]+ | WKST=(?:MO|TU|WE|TH|FR|SA|SU) ) (?:;|$) )+""",
    re.VERBOSE,
)
EVERY_WEEK = re.compile(rf"\b(?:todos los|cada)((?:(?:,| y| a)? (?:los )?{ANY_WEEKDAY}s?\b)+)")


def repeated_days(first_day: date, rule: str, today: date) -> Iterator[date]:
    """The days of a KNOWN_RULE, from a week ago to the horizon. The caller applies UNTIL."""
    parts = dict(re.findall(r"(\w+)=([^;]+)", rule.replace("+", "")))
    frequency = parts["FREQ"]
    if not parts.keys() & {"BYDAY", "BYMONTHDAY"} and frequency == "MONTHLY":
        parts["BYMONTHDAY"] = str(first_day.day)
    if frequency == "WEEKLY":
        parts.setdefault("BYDAY", WEEKDAY_CODES[first_day.weekday()])
    earliest = max(first_day, today - timedelta(7))
    last = max(first_day, today) + timedelta(HORIZON_DAYS)
    left = float(parts.get("COUNT", math.inf))
    # Only a rule with a COUNT has to be followed from its first day.
    day = first_day if left <= (last - first_day).days else earliest
    while day <= last and left:
        periods = {
            "DAILY": (day - first_day).days,
            "WEEKLY": ((day - first_day).days + days_into_week(parts, first_day)) // 7,
            "MONTHLY": (day.year - first_day.year) * 12 + day.month - first_day.month,
        }
        is_its_turn = periods[frequency] % int(parts.get("INTERVAL", 1)) == 0
        if is_its_turn and is_named_by(parts, day) and has_its_position(parts, day):
            left -= 1
            if day >= earliest:
                yield day
        day += timedelta(1)


def days_into_week(parts: Mapping[str, str], day: date) -> int:
    """How far a day is from the start of its week, which is Monday unless WKST says otherwise."""
    return (day.weekday() - WEEKDAY_CODES.index(parts.get("WKST", "MO"))) % 7


def is_named_by(parts: Mapping[str, str], day: date) -> bool:
    """Whether a rule's BYDAY and BYMONTHDAY name a day. -1FR is the month's last Friday."""
    from_end = day.day - monthrange(day.year, day.month)[1] - 1
    code = WEEKDAY_CODES[day.weekday()]
    names = {
        "BYDAY": {code, f"{(day.day + 6) // 7}{code}", f"{from_end // 7}{code}"},
        "BYMONTHDAY": {str(day.day), str(from_end)},
    }
    given = names.keys() & parts
    return all(names[key].intersection(parts[key].split(",")) for key in given)


def has_its_position(parts: Mapping[str, str], day: date) -> bool:
    """BYSETPOS picks among the days that a rule names in one month or week: -1 is the last."""
    if "BYSETPOS" not in parts:
        return True
    before, length = {
        "DAILY": (0, 1),
        "WEEKLY": (days_into_week(parts, day), 7),
        "MONTHLY": (day.day - 1, monthrange(day.year, day.month)[1]),
    }[parts["FREQ"]]
    named = [n for n in range(length) if is_named_by(parts, day + timedelta(n - before))]
    position = named.index(before)
    spellings = {str(position + 1), str(position - len(named))}  # from the start, and from the end
    return not spellings.isdisjoint(parts["BYSETPOS"].split(","))


# == Titles and places

# -- PULEP codes

PULEP_LABEL = r"p\.?[\s\xa0]*+u\.?[\s\xa0]*+l\.?[\s\xa0]*+e\.?[\s\xa0]*+p"
PULEP = re.compile(
    rf"""\b {PULEP_LABEL} \b
    (?> (?: [\W_º] | (?:c[oó]digo|cod|n[uú]mero|nro|no?|del?|evento|es)\b ){{0,12}} )
    (?P<letters> [a-z]{{3}} ) [ .-]{{0,3}} (?P<digits> [0-9]{{3}} ) (?!\w)""",
    re.VERBOSE,
)


def read_pulep(text: str) -> str | None:
    """The labelled code in a text. None if there are two, as either could be another show's."""
    # The text may be a whole page's, and bytes are much quicker to put in lower case.
    label = re.search(PULEP_LABEL.encode(), text.encode("latin-1", "replace").lower())
    if not label:
        return None
    from_label = clean(text[max(0, label.start() - 1) :]).lower()
    codes = {match["letters"] + match["digits"] for match in PULEP.finditer(from_label)}
    return codes.pop().upper() if len(codes) == 1 else None


def pulep_in_field(text: str) -> str | None:
    """The code in a field that is meant for one, and so needs no label."""
    return read_pulep(text) or read_pulep(f"PULEP {text}")


# -- Status
# A page may give a status in its markup (`schema_status`), a status field (`read_status`), a badge
# (`badge_statuses`), its title (`title_status`) or its date (`date_field_status`). The gravest of
# these is used.
# The gravest also wins between a card and its page, unless the card is newer (`overlay`).
# Between sellers, `agreed_status` decides among those read last. A `set` edit overrules them all.

CANCELLED = r"cancelad[oa]s?|cancell?ed"
POSTPONED = r"aplazad[oa]s?|pospuest[oa]s?|postergad[oa]s?|suspendid[oa]s?|postponed"
SOLD_OUT = r"agotad[oa]s?|sold[ -]?out"
BAD_NEWS = f"{CANCELLED}|{POSTPONED}|{SOLD_OUT}"
STATUS_WORDS = {  # the gravest first
    "cancelled": CANCELLED,
    "postponed": POSTPONED,
    "sold_out": SOLD_OUT,
    "scheduled": r"comprar?|disponibles?",
}
ANY_STATUS = re.compile(rf"\b({'|'.join(STATUS_WORDS.values())})\b", re.IGNORECASE)
CALLED_OFF = ("cancelled", "postponed")
PARTIAL_STATUS = re.compile(r"preventa|etapa|localidad |palco|\bvip\b|\bcasi\b|en caso|\bsi el\b")
CLAUSE_END = re.compile(r"[.,;|()!·]| [-–—/] |(?<=ad[oa]):")


def read_status(label: str) -> str | None:
    """The status in a field that is meant for one. Data may spell it SOLD_OUT or EventCancelled.

    "Preventa agotada" does not mean that the show is sold out. Such a word about a sale phase, a
    section or a condition rules out "sold out" anywhere in the field. It rules out "cancelled" and
    "postponed" only in its own clause.
    """
    label = fold(re.sub("_|(?<=[a-z])(?=[A-Z])", " ", label))
    said = []
    for clause, (status, word) in product(CLAUSE_END.split(label), STATUS_WORDS.items()):
        is_partial = PARTIAL_STATUS.search(clause if status in CALLED_OFF else label)
        if not is_partial and re.search(rf"(?<!\bno )(?<!\bno esta )\b({word})\b", clause):
            said.append(status)
    return agreed_status(said)


def gravest(statuses: Iterable[str | None]) -> str | None:
    return min(unique(statuses), key=list(STATUS_WORDS).index, default=None)


def agreed_status(statuses: Collection[str | None]) -> str | None:
    """The gravest status, except that a show is not sold out while someone still sells it."""
    status = gravest(statuses)
    if status == "sold_out" and "scheduled" in statuses:
        return "scheduled"
    return status


def date_field_status(text: str, shows: Sequence[When]) -> str | None:
    """The status in a date text. It counts only if the text has no new date, and only one date."""
    folded = with_plain_labels(text)
    if NEW_DATE_NOTICE.search(folded) or not re.search(BAD_NEWS, folded):
        return None
    status = read_status(folded)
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


AREA_NAMES = {city: area.split(", ")[0] for area in AREAS for city in area.split(", ")}
CITIES = {fold(city): city for city in [*AREA_NAMES, *clean(OTHER_CITIES).split(", ")]}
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
CITY_ABROAD = re.compile(  # a known city, or a plain name after the hall's, and then its country
    rf"(?:\b(?:{FOREIGN_CITIES}|madrid|barcelona|cartagena|la habana|paris|santiago)"
    rf"|(?:,| [-–]) (?!barrio|sector|{'|'.join(HALL_WORDS)})[a-z ]+)"
    rf"(?:, | [-–] | \()(?:{COUNTRIES})[).]?$"
)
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
HOUR_DAY_OR_PRICE = re.compile(
    rf"\d[:/.-]\d|\d ?([ap]\.? ?m\b|h|mil)|\d (de )?{ANY_MONTH}\b|\b{ANY_MONTH} \d|[$€£]|libre|grat"
)
TIME_AND_PRICE_WORDS = words("""am pm a p m horas hs cop usd mil precio valor cover boleta boletas
    entrada entradas general vip libre gratis gratuita gratuito completar aforo""").union(
    WORD_TOKENS
)


@lru_cache(maxsize=4096)
def read_city(text: str | None) -> str | None:
    """The known city that a text names on its own, in the city's usual spelling."""
    alone = rf"(?:^|[,(|/] ?|[-–] ){CITY}(?= ?(?:[-–,(|/).]|20\d\d$|colombia$|$))"
    names = re.findall(alone, fold(text or ""))
    return CITIES[names[-1]] if names else None


def area_name(city: str | None) -> str | None:
    """The first city of its metropolitan area, else the city itself."""
    known = CITIES.get(fold(city or ""), "")
    return AREA_NAMES.get(known, known or city)


def area_of(city: str | None) -> str | None:
    """A key that is the same for all the cities of one area, however they are spelled."""
    return fold(area_name(city) or "") or None


@lru_cache(maxsize=4096)
def venue_terms(name: str | None) -> tuple[str, ...]:
    """A venue's name without the street address and the city that sellers append to it."""
    bare = re.sub(STREET, "", fold(name or ""))
    bare = re.sub(rf"\W{CITY}(?:[ ,]{{1,2}}colombia)?\W{{0,3}}$", "", bare)
    return tuple(term for term in terms(bare) if term not in CONNECTORS)


def venue_keys(name: str) -> tuple[str, ...]:
    """Keys that are the same for a venue's name however it is spaced, and in any word order."""
    name_terms = venue_terms(name)
    return unique(["".join(name_terms), " ".join(sorted(name_terms))])


def find_venue(
    text: str | None, city: str | None, venues: Mapping[str, Sequence[Venue]]
) -> Venue | None:
    """The known venue that a text, or one part of it, names. It must be in the city's area."""

    def called(name: str) -> Venue | None:
        namesakes = flat(venues.get(key, ()) for key in venue_keys(name))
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


@lru_cache(maxsize=4096)
def is_no_venue(text: str) -> bool:
    """Whether a venue's field holds something else: a city, a placeholder, a time or a price."""
    folded = fold(text)
    has_only_labels = TIME_AND_PRICE_WORDS.issuperset(re.findall(r"[^\W\d]+", folded))
    is_other_fact = has_only_labels and HOUR_DAY_OR_PRICE.search(folded)
    return bool(is_other_fact or re.fullmatch(NO_VENUE, folded))


def is_online(place: str) -> bool:
    """Whether a place is only online: "Transmisión por YouTube", but not "Sala Ceiba y online"."""
    if link := re.fullmatch(r"https?://([^/\s]+)\S*", place):
        return not ONLINE_WORDS.isdisjoint(link[1].split("."))
    telling = set(terms(fold(place).replace("en linea", "online"))) - CONNECTORS - BESIDE_ONLINE
    return bool(telling) and telling <= ONLINE_WORDS


def ends_abroad(place: str, home: str | None = None) -> bool:
    """Whether a place ends with somewhere abroad: "Cartagena, España", but not "Plaza España".

    If the source has a `home` city, one foreign name is taken for a district of that city, as in
    "Parque del Guadual, Cuba".
    """
    folded = fold(place)
    if home:
        return fold(home) not in folded and bool(CITY_ABROAD.search(folded))
    return bool(re.search(rf"(?:, ?| [-–] |\()(?:{COUNTRIES}|{FOREIGN_CITIES})[).]?$", folded))


# -- Titles: what their words are

FILLER = CONNECTORS | words("""
    concierto conciertos concert vivo live tour gira world mundial latam latinoamerica colombia
    presenta presentan llega regresa boletas entradas invitados invitado especiales show evento""")
GENERIC_WORDS = frozenset(WEEKDAYS) | words("""
    festival fest feria fiesta fiestas noche noches gala ciclo temporada serie gran super musica
    musical recital apertura inaugural clausura cierre aniversario anos edicion vol dia dias
    navidad navideno navidenos navidena novena halloween carnaval rumba parranda serenata viejoteca
    acustico sinfonico sinfonica filarmonica filarmonico clasicos jazz salsa rock pop metal tango
    boleros bolero vallenato reggaeton plancha electronica blues cumbia rap flamenco gospel opera
    zarzuela ballet sinfonia requiem obra teatro experience experiencia party sessions sesiones
    folclor techno trance reggae merengue bachata champeta ranchera rancheras
    candlelight karaoke cumpleanos lanzamiento encuentro verano amor amistad ano madres abono
    combo vip taller funcion vs ft feat""")
TRIBUTE = words("tributo tributos homenaje tribute homage imitador homenajea candlelight")
ENSEMBLES = words("""
    orquesta orchestra orchester orchestre philharmoniker philharmonic filarmonica filarmonia
    sinfonica camerata banda band coro choir duo dueto trio cuarteto quinteto sexteto septeto
    octeto quartet quintet ensamble ensemble grupo conjunto sonora""")
COMMON = GENERIC_WORDS | TRIBUTE | ENSEMBLES | {"coral"}
NO_ACT = FILLER | GENERIC_WORDS | TRIBUTE  # words of the trade, occasions and composers
NO_ACT |= words("""
    mejor mejores exitos canciones recordando historia leyenda leyendas legado voces llamo sonidos
    ritmos velada tarde especial estreno version programa ensayo audicion muestra concurso premios
    conferencia conversatorio charla clase clases curso cine danza sonoras vacaciones despedida
    preventa gratis entrada libre general hecho hecha disney pixar marvel anime videojuegos potter
    bach bartok beethoven berlioz bizet brahms bruckner chaikovski chopin debussy donizetti dvorak
    gershwin ghibli haendel handel haydn liszt mahler mendelssohn monteverdi morricone mozart orff
    paganini piazzolla prokofiev puccini rachmaninoff rachmaninov ravel rossini schubert schumann
    shostakovich sibelius strauss stravinski stravinsky tchaikovsky verdi vivaldi wagner zimmer""")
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
    r"(?! (?:gratis|gratuit|incluid|sin costo|de cortesia|disponible))"  # the show only has it
)
TEST_RECORD = re.compile(r"\b(evento de pruebas?|test event|no comprar|no publicar)\b|\[test\]")
PROGRAMME = words("programacion cartelera agenda calendario programa")
PERIOD_WORDS = PROGRAMME.union(MONTHS) | words("""musical cultural artistica eventos actividades
    mes mensual semana semanal semestre trimestre temporada primer segundo nuestra""")
NO_SHOW = re.compile(  # a place's own calendar says that it is shut, hired out or busy
    r"""(hoy\ )? ( (bar|sala|teatro|local|estamos|estaremos)\ )?
    ( cerrad[oa]s? | closed | no\ abrimos | no\ hay\ (servicio|atencion|funcion|show|evento)
      | (evento|fiesta|funcion|reserva|alquiler)\ privad[oa] | private\ (event|party|hire)
      | busy | ocupad[oa] | reservad[oa] | alquilad[oa] | no\ disponible )
    ( \ (por|para|for|al\ publico|hoy|hasta|el|los)\b .* )?""",
    re.VERBOSE,
)
NO_ONE = re.compile(  # placeholders for an artist who has not been named yet
    r"""organi[sz]ation | performer | amigos | friends | proximamente | boletas,\ .*
    | n/?a | tb[adc] | null | undefined | \W*
    | (.*\ )? por\ (confirmar|definir|anunciar|revelar)
    | (la\ |el\ )? ((big|brass|jazz)\ band | banda|orquesta|coro|trio|cuarteto|quinteto|ensamble)
      (\ (sinfonic[oa]|filarmonic[oa]|de\ (camara|cuerdas|vientos|jazz)))?    # a kind of ensemble
    | ( (artistas?|artists|varios|various|bandas?|djs?|grandes|otros|muchos|invitad[oa]s?|sorpresas?
        |especial(es)?|secret[oa]s?|locales|residentes?|special|surprise|guests?|teloneros?|set
        |un|y|mas)
        \b\ ? )+""",
    re.VERBOSE,
)


# -- Titles: cutting one into parts


class Kind(Enum):
    NAME = auto()  # of an act or of a show; the parts beside it may tell which
    NUMBERING = auto()  # "02 - "
    TOUR = auto()  # "Gira Ceniza", "10 años"
    APPEARS = auto()  # "en concierto", "llega al Teatro Colón", "presenta su disco"
    INTRODUCES = auto()  # "con", "presenta a", "Solista"
    COUNTRY = auto()
    INSTRUMENT = auto()
    CITY = auto()
    YEAR = auto()
    DATE = auto()
    SALE_PHASE = auto()  # "Segunda fecha", "Boletas"
    TICKET = auto()  # "Palco 10 personas", "Preventa": what is on sale, and not the show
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

    @property
    def city(self) -> str | None:
        return read_city(fold(self.text).removeprefix("en ")) if self.kind is Kind.CITY else None


WRAPPERS = " ()[]*¡!"
PRINTED_DATE = (
    rf"(?:(?:{'|'.join(WEEKDAYS)}),? )?"
    rf"(?:\d\d?(?:(?:, | y | al |-)\d\d?)* (?:de )?{ANY_MONTH}|{ANY_MONTH} \d\d?)\b\.?"
    r"(?:,? (?:del? )?20\d\d)?|\d\d?[./]\d\d?[./]\d{2,4}|\d\d?(?::\d\d)? ?[ap]\.? ?m\b\.?"
)
SALE_PHASE = (
    r"(?:nueva|primera|segunda|tercera|cuarta|ultima|unica|\d(?:da|ra|a)) fecha|nueva funcion"
    r"|(?:fecha|funcion) (?:adicional|extra|unica)|ultimas (?:boletas|entradas)"
)
TICKET_PHASE = r"venta general|preventa\b.*|(?:etapa|fase) \d|early bird"
TICKET_KIND = r"(?:abono|combo|palco|platea|balcon|mesa)s?|general|vip|preferencial"
TICKET_WORD = (
    rf"{TICKET_KIND}|(?:entrada|boleta|ticket|tiquete|pase|persona|puesto|dia|noche|pareja)s?"
    r"|localidad|zona|individual|doble|completo|full|pax|oro|plata|dos|tres|de|para|x|x?\d+"
)
WHOLE_SHOW = "evento?|concierto|show|funcion|fecha|boleteria|boletas|entradas|localidades|tickets"
STATUS_NOTICE = rf"(?:(?:{WHOLE_SHOW}) )?(?:{BAD_NEWS})"
STATUS_AND_REASON = rf"{STATUS_NOTICE}(?: (?:por|hasta) .*)?"  # "Cancelado por lluvia"
MOVE_NOTICE = (
    r"(?:se (?:traslada|muda)|trasladad[oa])\b.*"
    r"|(?:cambi[oa] de|nuev[oa]) (?:lugar|sede|escenario|recinto|venue|sala|locacion|teatro)\b.*"
)
LABEL_NOTICE = r"(?:reprogramad[oa]|pulep)\b.*"
NATIONALITY = rf"(?:colombia|{COUNTRIES})(?:(?: ?[/,-]| y )[\w /,-]+)?"
INSTRUMENT = rf"(?:{'|'.join(INSTRUMENTS)})"
WHOLE_PARTS = {  # a part is of this kind if the pattern matches all of it
    Kind.NOTICE: f"{STATUS_AND_REASON}|{MOVE_NOTICE}|{LABEL_NOTICE}",
    Kind.ONLINE: r"(?:(?:evento|concierto|funcion) )?(?:online|en linea|virtual|streaming)",
    Kind.SALE_PHASE: SALE_PHASE,
    Kind.TICKET: rf"{TICKET_PHASE}|(?=.*\b(?:{TICKET_KIND})\b)(?:(?:{TICKET_WORD})(?: |$))+",
    Kind.DATE: rf"(?:{PRINTED_DATE})(?:,? (?:{PRINTED_DATE}))?",
    Kind.CITY: rf"{CITY}(?:,? colombia| 20\d\d)?",
    Kind.COUNTRY: NATIONALITY,
    Kind.INSTRUMENT: rf"{INSTRUMENT}(?: y {INSTRUMENT})?",
    Kind.YEAR: r"20\d\d",
    Kind.APPEARS: r"en (?:concierto|vivo)|live(?: in concert)?",
    Kind.INTRODUCES: r"(?:directora?|direccion|solistas?)(?: titular| invitad[oa]| musical)?",
}
LAST_WORDS = {  # an ending of this kind is cut off a part
    Kind.NOTICE: rf"{MOVE_NOTICE}|pulep\W*\w+",
    Kind.SALE_PHASE: SALE_PHASE,
    Kind.TICKET: TICKET_PHASE,
    Kind.DATE: rf"(?<!del )(?<!de )(?:(?:desde|hasta|el|este|proximo|a las) )*(?:{PRINTED_DATE})",
    Kind.CITY: rf"en {CITY}(?: 20\d\d)?",
    Kind.YEAR: r"20\d\d",
    Kind.APPEARS: r"(?:acustico )?en (?:concierto|vivo|colombia)|(?:en )?acustico|live in concert",
    Kind.OTHER: rf"(?<! de )(?<! del )(?<! en )(?<! a ){CITY}|presentan?",
}
ENDINGS = {
    kind: re.compile(rf"(?<=[^\s,])(?P<gap>(?:,| [/@~*>]+)? )(?:{pattern})!?$")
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


@lru_cache(maxsize=65_536)
def title_parts(title: str, venue: str = "") -> tuple[Part, ...]:
    """Cut a title at its separators, then each piece at the phrases in it."""
    parts: list[Part] = []
    lead = ""
    start = 0
    gaps = map(re.Match.span, SEPARATOR.finditer(fold_in_place(title)))
    for end, following in [*gaps, (len(title), 0)]:
        if start < end:
            piece = Part(Kind.NAME, lead, title[start:end])
            kind = kind_of_piece(piece, parts)
            if kind is Kind.NAME:
                parts += split_piece(piece, venue, has_case=not title.isupper())
            else:
                parts.append(piece._replace(kind=kind))
            lead = ""
        lead += title[end:following]
        start = following
    return tuple(parts)


def fold_in_place(text: str) -> str:
    """Fold a text without changing its length, so that a match's position fits the original."""
    if text.isascii():
        return text.lower()
    return "".join(fold(letter)[:1] or " " for letter in text)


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


def split_at(part: Part, match: re.Match[str], before: Kind, after: Kind) -> list[Part]:
    """Split a part in two at the match's `gap` group, and give each half its kind."""
    start, end = match.span("gap")
    return [
        Part(before, part.lead, part.written[:start]),
        Part(after, part.written[start:end], part.written[end:]),
    ]


def split_piece(piece: Part, venue: str, has_case: bool) -> Iterator[Part]:
    """Split a piece of a title into its opening words, its main phrases and its endings."""
    halves = find_opening(piece, has_case) or find_ending(piece, has_case)
    if not halves:
        yield from split_phrases(piece, venue)
    for half in halves:
        if half.kind is Kind.NAME:
            yield from split_piece(half, venue, has_case)
        else:
            yield half


def find_opening(piece: Part, has_case: bool) -> list[Part]:
    folded = fold_in_place(piece.written)
    match = re.match(r"(?:boletas|entradas)(?: para)?(?P<gap> )(?!(?:de|del|y|al?) )\w", folded)
    if match:
        return split_at(piece, match, Kind.SALE_PHASE, Kind.NAME)
    match = re.match(rf"[¡*]*{STATUS_NOTICE}[!*/]*(?P<gap> )\S", folded)
    is_no_name = CALLED_OFF_FIRST.match(folded)  # "CANCELADO LUNA BRAVA"
    if match and (is_no_name or stands_out(piece.written[: match.end("gap")], has_case)):
        return split_at(piece, match, Kind.NOTICE, Kind.NAME)
    return []


def find_ending(piece: Part, has_case: bool) -> list[Part]:
    folded = fold_in_place(piece.written)
    match = re.search(rf"(?<=\S)(?P<gap> )[¡*/ ]*{STATUS_NOTICE}[!*]*$", folded)
    if match and stands_out(piece.written[match.start() :], has_case):
        return split_at(piece, match, Kind.NAME, Kind.NOTICE)
    for kind, ending in ENDINGS.items():
        if match := ending.search(folded):
            return split_at(piece, match, Kind.NAME, kind)
    return []


def stands_out(notice: str, has_case: bool) -> bool:
    """Whether signs, capitals or a noun mark a notice as one. "Amor cancelado" is only a name."""
    has_noun = re.search(r"(?i)(evento|concierto|boleter[ií]a|boletas|entradas) ", notice)
    has_signs = re.search("[¡!*/]", notice)
    return bool(has_noun or has_signs) or (has_case and notice.isupper())


def split_phrases(piece: Part, venue: str) -> list[Part]:
    """Split phrases such as "X llega a Cali", "Noche de jazz con X" and "X Tour Ceniza"."""
    folded = fold_in_place(piece.written)
    is_tribute = bool(TRIBUTE.intersection(terms(folded)))
    introduces = "por|con" if is_tribute else "con|presentan?(?: a)?"
    if match := APPEARING.search(folded) or at_own_hall(folded, venue):
        subject, rest = split_at(piece, match, Kind.NAME, Kind.APPEARS)
        return [*split_phrases(subject, venue), rest]
    match = re.search(rf"(?P<gap> )(?P<word>{introduces}) (?=\S)", folded)
    if match and introduces_act(piece.written[: match.start()], match["word"]):
        occasion, rest = split_at(piece, match, Kind.OTHER, Kind.NAME)
        word = Part(Kind.INTRODUCES, " ", rest.written[: len(match["word"])])
        return [occasion, word, Part(Kind.NAME, " ", piece.written[match.end() :])]
    if re.search(r"\b(tour|gira)\b|^[1-6]?\d anos$", folded):
        match = re.search(r"(?P<gap> )(?:tour|gira) (?P<name>[a-z]\w*)", folded)
        if match and match["name"] not in FILLER - CONNECTORS:  # not "Ceniza Tour Latam"
            return split_at(piece, match, Kind.NAME, Kind.TOUR)
        return [piece._replace(kind=Kind.TOUR)]
    return [piece]


def at_own_hall(folded: str, venue: str) -> re.Match[str] | None:
    """Find the "en" before the entry's own venue, as in "X en Casa Ceiba"."""
    hall = venue_terms(venue)[:2]
    for match in re.finditer("(?P<gap> )en ", folded):
        if hall and venue_terms(folded[match.end() :])[: len(hall)] == hall:
            return match
    return None


def introduces_act(before: str, word: str) -> bool:
    """Whether an act follows the word: "Concierto con X", but not "Café con leche"."""
    occasion = set(terms(before))
    if word.startswith("presenta"):
        return word.endswith(" a") or bool(occasion & {"festival", "fest", "ciclo"})
    kinds_of_show = GENERIC_WORDS | TRIBUTE | {"concierto", "tour", "gira"}
    return bool(occasion & kinds_of_show - {"amor", "dia"})


# -- Titles: what their parts say

NOT_FOR_DISPLAY = (Kind.NUMBERING, Kind.DATE, Kind.SALE_PHASE, Kind.TICKET, Kind.NOTICE)
NOT_FOR_COMPARING = (*NOT_FOR_DISPLAY, Kind.CITY)


def texts_of_kind(kind: Kind, title: str) -> list[str]:
    return [part.text for part in title_parts(title) if part.kind is kind]


def title_status(title: str) -> str | None:
    if not re.search(BAD_NEWS, fold(title)):
        return None
    status = gravest(map(read_status, texts_of_kind(Kind.NOTICE, title)))
    if status == "sold_out" and PARTIAL_STATUS.search(fold(title)):
        return None
    return status


def is_cut_short(title: str) -> bool:
    return title.rstrip("])").endswith(("…", "..."))


def is_start_of(cut: str, title: str) -> bool:
    """Whether a name ends in an ellipsis, and a longer title begins with it."""
    start, whole = artist_key(cut), artist_key(title)
    return is_cut_short(cut) and "" < start < whole and whole.startswith(start)


def title_city(title: str) -> str | None:
    """The city that ends a title, after a separator or "en"."""
    for part in reversed(title_parts(title)[1:]):
        if part.kind not in (*NOT_FOR_DISPLAY, Kind.YEAR, Kind.COUNTRY):
            return part.city
    return None


def has_left(title: str, venue: str | None) -> bool:
    """Whether a title announces a change of hall, and not to `venue`."""
    notices = fold(" ".join(texts_of_kind(Kind.NOTICE, title)))
    if not re.search(MOVE_NOTICE, notices):
        return False
    destination = re.split(r" al? ", notices)[-1]
    hall = set(venue_terms(venue))
    return not (hall - HALL_WORDS or hall) <= set(terms(destination))


@lru_cache(maxsize=4096)
def display_title(title: str, city: str | None, *site_names: str) -> str:
    """A title without its numbering, appended city, date, sale phase, ticket, notice or site."""
    parts = title_parts(title)
    kept: list[Part] = []
    is_appended = False
    for part in parts:
        if fold(part.text) != "colombia":  # "Colombia" is dropped if the city before it is
            is_appended = bool(kept) and is_appended_city(part, kept[-1], city)
        if is_part_of_name(part, kept) and not is_appended:
            kept.append(part)
    if kept and len(kept) < len(parts):
        title = kept[0].written
        for part in kept[1:]:
            title += part.lead + part.written
    if len(kept) <= 1:
        return title
    for separator in SEPARATOR.finditer(fold_in_place(title)):
        rest = title[separator.end() :]
        is_site = set(venue_keys(rest)).intersection(flat(map(venue_keys, site_names)))
        may_play = (ENSEMBLES | {"festival", "fest"}).intersection(terms(rest))
        if is_site and separator.start() and not may_play:
            return title[: separator.start()]
    return title


def is_part_of_name(part: Part, before: Sequence[Part]) -> bool:
    """Whether to display a part. A date may be part of a name, as in "Festival 7 de Agosto"."""
    if part.kind is Kind.DATE and before and part.lead.isspace():
        return NO_ACT.issuperset(terms(" ".join(one.text for one in before)))
    return part.kind not in NOT_FOR_DISPLAY


def is_appended_city(part: Part, before: Part, city: str | None) -> bool:
    """Whether a part is a city that the seller appended. In "Una noche en Cartagena" it is not."""
    if not part.city or differ(area_of(part.city), area_of(city)):
        return False
    follows_en = fold(part.text).startswith("en ")
    return not follows_en or before.kind is not Kind.NAME or bool(read_bill(before.text))


def title_terms(title: str, entry: Entry) -> list[str]:
    """A title's distinctive words, in order. Filler and the entry's own date and place are not."""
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
MAYBE_BETWEEN_ACTS = re.compile(r"(?i) (?:y|&|and) ")
BETWEEN_KNOWN_ACTS = re.compile(r"(?i)[+/,]| (?:x|vs|con|ft|feat|b2b|junto a)\.? ")
NOT_A_NAME = re.compile(
    rf"""[()!?¿¡"“«#]|\d{{4}}|fest\b|^{CITY}$|^\w+ y \w+$| (?:x|a|con|en|para) """
)
# Titles with these words name the artist whose songs are played, and not who plays them.
NOT_LIVE = TRIBUTE | words("karaoke party afterparty fiesta recordando")
FAMILIAR = (
    NO_ACT
    - NOT_LIVE
    - words("""
    sinfonico sinfonica filarmonico filarmonica experience experiencia fest festival musical legado
    historia leyenda leyendas""")
)  # words that may follow a known artist's name, and leave no doubt that the artist plays


@lru_cache(maxsize=4096)
def artist_key(name: str) -> str:
    return "".join(terms(name))


def is_someone(name: str) -> bool:
    return not NO_ONE.fullmatch(fold(name))


def performs(name: str, title: str) -> bool:
    """Whether an artist that a page names really plays, and is not a tribute's subject."""
    subject = rf"\b({'|'.join(TRIBUTE)}) (al?|to) {' '.join(terms(name))}\b"
    is_tribute = not TRIBUTE.isdisjoint(terms(title))
    return is_someone(name) and not (is_tribute and re.search(subject, " ".join(terms(title))))


def title_artists(title: str, venue: str = "", known: Mapping[str, str] = {}) -> tuple[str, ...]:
    """The artists in a title: the `known` ones, and others that are surely acts."""
    # The venue matters only after an "en", so most titles are cut once.
    every_part = title_parts(title, venue) if " en " in fold(title) else title_parts(title)
    parts = [part for part in every_part if part.kind not in NOT_FOR_DISPLAY]
    is_live = NOT_LIVE.isdisjoint(terms(title))
    artists: list[str] = []
    for position, (before, part) in enumerate(pairwise([Part(Kind.OTHER, "", ""), *parts])):
        is_subject = re.search(r"^especial$| (de|al?)$", fold(before.text))  # "Lo mejor de: X"
        if is_introduced(part, before) or (is_live and not is_subject):
            artists += acts_in(part, before, is_billed(parts, position), known)
    letters = artist_key(title)
    if is_cut_short(title):  # its last name may go on
        artists = [act for act in artists if not letters.endswith(artist_key(act))]
    return unique(sorted(artists, key=lambda act: letters.find(artist_key(act))))


def acts_in(part: Part, before: Part, is_on_bill: bool, known: Mapping[str, str]) -> list[str]:
    """The known artists in one part of a title, and its other names that are surely acts."""
    if part.kind is not Kind.NAME:
        return known_acts(part.text, known) if part.kind is Kind.TOUR else []
    has_introduction = is_introduced(part, before)
    acts = introduced_acts(part.text) if has_introduction else read_bill(part.text)
    is_announced = has_introduction and fold(before.text) != "con"
    is_sure = is_announced or is_on_bill or is_lineup(part.text, acts)
    sure = known_acts(part.text, known)
    for act in acts:
        is_new = not any(nested(frozenset(terms(act)), frozenset(terms(one))) for one in sure)
        if is_new and (is_sure or is_ensemble(act)):
            sure.append(act)
    return sure


def known_acts(text: str, known: Mapping[str, str]) -> list[str]:
    """The known artist that opens a text, or else the known artists in a list of names."""
    if name := known_opening(text, known):
        return [name]
    items = []
    for item in map(str.strip, BETWEEN_KNOWN_ACTS.split(text)):
        halves = MAYBE_BETWEEN_ACTS.split(item)
        if artist_key(item) in known:
            items.append(item)
        elif all(artist_key(half) in known for half in halves):
            items += halves
        else:
            items += split_pair(item)
    unknown = [item for item in items if artist_key(item) not in known and is_someone(item)]
    if not all(is_name(item) and is_capitalised(item) for item in unknown):
        return []
    return [known[key] for key in map(artist_key, items) if key in known]


def known_opening(text: str, known: Mapping[str, str]) -> str | None:
    """The known name that opens a text, if only familiar words follow it: "Yarumo 20 años"."""
    name = terms(text)
    rest: list[str] = []
    while name and "".join(name) not in known:
        rest.insert(0, name.pop())
    goes_on = rest and rest[0] in CONNECTORS - {"en"}  # "Marea Alta de Verano"
    is_familiar = all(word.isdigit() or word in FAMILIAR or word in CITIES for word in rest)
    return known["".join(name)] if name and is_familiar and not goes_on else None


def is_introduced(name: Part, before: Part) -> bool:
    """Whether the part before a name introduces it: "con Ana Sol", "Piano: Ana Sol".

    In "Ana Sol, piano: Nocturnos", what follows the instrument is a work, and not a name.
    """
    is_label = before.kind is Kind.INSTRUMENT and ":" in name.lead and "," not in before.lead
    return before.kind is Kind.INTRODUCES or (is_label and " " in name.text)


def introduced_acts(text: str) -> list[str]:
    """The acts after "con", if they look like names: "la Orquesta Ceiba", but not "los éxitos"."""
    without_article = re.sub("^(el|la) ", "", text)
    if is_ensemble(without_article):
        return [without_article]
    acts = read_bill(text)
    return acts if not text[:1].islower() and all(map(is_capitalised, acts)) else []


def is_billed(parts: Sequence[Part], position: int) -> bool:
    """Whether the parts after a name show that it is an act's name."""
    for following in parts[position + 1 :]:
        text = fold(following.text)
        if following.kind in (Kind.COUNTRY, Kind.INSTRUMENT):
            return following.lead.startswith(",") or following.written.startswith("(")
        if re.match(f"en (concierto|colombia|{CITY})|presentan? sus? ", text):
            return following.kind in (Kind.APPEARS, Kind.CITY)
        # Any show may be "en vivo", arrive somewhere or be in a hall, so those say nothing.
        if following.kind not in (Kind.YEAR, Kind.APPEARS):
            is_next = position == 0 and parts[1].kind is not Kind.APPEARS
            return is_next and is_headliner(parts[0].text, following)
    return False


def is_headliner(name: str, following: Part) -> bool:
    """Whether a title is "Act - Tour" or "ACT | SHOW".

    "Name | City" says nothing about the name.
    """
    show = set(terms(following.text))
    if following.kind is Kind.TOUR:
        return True
    if "|" not in following.lead or show & ENSEMBLES or "festival" in show:
        return False
    # The show needs a name of its own, which "| EL CONCIERTO" is not.
    is_own_name = show - FILLER - GENERIC_WORDS and not is_person(following.text)
    return following.kind is not Kind.CITY and name.isupper() and bool(is_own_name)


def is_lineup(text: str, acts: Sequence[str]) -> bool:
    """Whether some names are acts by their shape alone: "A + B", "A / B", or a person's."""
    if not acts or not all(map(is_capitalised, acts)):
        return False
    if re.search(r"\+ |/", text) and not re.fullmatch(r"\w+/\w+", text):
        return True
    are_full_names = "&" in text and len(acts) > 1 and all(" " in act for act in acts)
    return are_full_names or any(is_person(act) or is_ensemble(act) for act in acts)


def read_bill(text: str) -> list[str]:
    """The acts in a text that may be a line-up. It gives none if any of them cannot be an act."""
    items = (split_pair(item.strip()) for item in ALWAYS_BETWEEN_ACTS.split(text))
    acts = list(filter(is_someone, flat(items)))
    return acts if all(map(is_name, acts)) else []


def split_pair(text: str) -> list[str]:
    """Split "Ana Sol y Yarumo" into two acts. "Ana Sol y Los Yarumos" and "Sol & Luna" are one."""
    halves = MAYBE_BETWEEN_ACTS.split(text)
    if len(halves) != 2:
        return [text]
    lead, other = halves
    if not is_someone(other):
        return [lead]
    if re.match(r"(?:el|la) [A-Z]", other) and is_ensemble(other[3:]):
        return [lead, other[3:]]
    is_backing_band = re.match(r"(?:el|la|los|las|sus?|the|her|his) ", fold(other))
    is_phrase = " and " in text.lower() and " " not in other  # "Of Monsters and Men"
    if is_backing_band or is_phrase or " " not in lead + other:
        return [text]
    return [lead, other]


def is_name(text: str) -> bool:
    """Whether `text` can be one act's name: no sentence, no word of the trade, no composer."""
    folded = fold(text)
    if NOT_A_NAME.search(folded):
        return False
    if folded.rpartition(" ")[2] in CONNECTORS:  # it was cut from a longer phrase
        return False
    if is_ensemble(text):
        return True
    telling = set(terms(text)) - CONNECTORS
    of_the_trade = telling & NO_ACT or telling & HALL_WORDS
    return 0 < len(telling) <= 4 and not of_the_trade and not telling <= ENSEMBLES


def is_capitalised(name: str) -> bool:
    if name.islower():
        return False
    return not any(word.islower() and len(word) > 3 for word in name.split())


def is_person(name: str) -> bool:
    given, *others = terms(name) or [""]
    is_plain = 1 <= len(others) <= 3 and not CONNECTORS.intersection(others)
    return given in GIVEN_NAMES and is_plain and not re.search(r"\d", name)


@lru_cache(maxsize=4096)
def is_ensemble(name: str) -> bool:
    """Whether a name is an ensemble's: "Cuarteto Nogal", but not "Trío de Piano"."""
    telling = [term for term in terms(name) if term not in CONNECTORS]
    if not 2 <= len(telling) <= 5 or not is_capitalised(name):
        return False
    if re.search(r"\b(la|el|una?) \w+$", fold(name)) and telling[0] not in ENSEMBLES:
        return False  # a phrase about one: "Descubriendo la orquesta"
    if {"para", "en"} & set(terms(name)) or not is_someone(name):
        return False
    is_named_so = telling[0] in ENSEMBLES or telling[-1] in ENSEMBLES - {"sonora", "banda"}
    own = set(telling) - ENSEMBLES - {"filarmonico", "sinfonico", "jazz", "colombia"}
    odd = own & NO_ACT or own.intersection([*INSTRUMENTS, "cuerdas"])
    return is_named_so and bool(own) and not odd and "bandasonora" not in "".join(telling)


# -- An entry's place, artists and genres

AROUND_SUBJECT = re.compile(  # what stands before or after the X of "Tributo a X" or "X Sinfónico"
    r"^.*\b(?:tributo|homenaje)(?: sinfonico)?(?: al?)? (?!sinfonico$)"
    r"|(?: (?:tributo|sinfonico|filarmonico))+$"
)


def complete(entry: Entry, source: Source, settings: Settings) -> Entry:
    """An entry with what its title, its source and the settings add to it."""
    located = locate(entry, source, settings.venues)
    known = settings.artists
    is_ticket = entry.status == "sold_out" and texts_of_kind(Kind.TICKET, entry.name)
    return located._replace(
        # Only this kind of ticket is sold out, and the show may have others.
        status=None if is_ticket else entry.status,
        artists=unique(known.get(artist_key(name), name) for name in entry.artists),
    ).noting(
        title_artists=title_artists(entry.name, located.venue or "", known),
        site_names=(source.name, *located.notes.site_names),
        kept_from=kept_from(entry, settings.edits),
    )


def kept_from(entry: Entry, edits: Iterable[Edit]) -> tuple[str, ...]:
    """The `page_key` of each address that an `apart` edit names beside one of this entry's."""
    pairs = flat(permutations(map(page_key, edit.apart)) for edit in edits if edit.apart)
    return unique(other for own, other in pairs if own in addresses_of(entry))


def genres_of(facts: Entry, genres: Mapping[str, Genre]) -> list[str]:
    """The genres whose words or artists fit a show. A tribute has the genre of its subject."""
    labels = list(map(fold, [facts.name, *facts.categories]))
    artists = set(map(artist_key, facts.artists))
    for part in title_parts(facts.name):
        subject, is_tribute = AROUND_SUBJECT.subn("", fold(part.text))
        if is_tribute:
            artists.update(map(artist_key, [subject, *re.split(" y |[&+,/]", subject)]))
    return [
        name
        for name, genre in genres.items()
        if not artists.isdisjoint(genre.artists) or any_match(genre.words, labels, re.IGNORECASE)
    ]


def locate(entry: Entry, source: Source, venues: Mapping[str, Sequence[Venue]]) -> Entry:
    """Settle an entry's venue and city. The page's come first, and then the source's defaults.

    A venue that is in the `venues` setting takes its spelling and its city from there.
    """
    if unfit := why_not_here(entry, source):
        return entry._replace(unfit=unfit)
    city = stated_city(entry) or source.city or title_city(entry.name)
    stated = re.sub(r"(?i)^(lugar|sede|ubicaci[oó]n) ?: ?", "", entry.venue or "")
    repeats_name = terms(stated) == terms(entry.name)
    venue = source.venue if repeats_name or is_no_venue(stated) else stated
    known = find_venue(venue, city, venues)
    spellings = [venue, known.name, *known.aliases] if known else [venue]
    if all(has_left(entry.name, spelling) for spelling in spellings):
        return entry._replace(venue=None, city=city)
    if known:
        entry = entry.noting(is_known_venue=True, site_names=tuple(known.aliases))
        return entry._replace(venue=known.name, city=known.city or city)
    return entry._replace(venue=venue, city=city)


def stated_city(entry: Entry) -> str | None:
    """The city that an entry states. An unknown town stays as written, without its department."""
    town = (entry.city or "").split(",")[0].strip()
    if re.fullmatch(UNSAID, fold(town)):
        town = ""
    return read_city(entry.city) or town or read_city(entry.venue)


def why_not_here(entry: Entry, source: Source) -> str | None:
    """Whether a show is "online" or "abroad". Its title counts only if its page names no place."""
    title_says_online = any(part.kind is Kind.ONLINE for part in title_parts(entry.name)[1:])
    if entry.unfit == "online" or (is_online(entry.venue) if entry.venue else title_says_online):
        return "online"
    if entry.city and ends_abroad(f", {entry.city}"):
        return "abroad"
    if not entry.city and ends_abroad(entry.venue or "", source.city):
        return "abroad"
    is_namesake = ends_abroad(entry.name) and title_city(entry.name)  # "Sol - Cartagena, España"
    return "abroad" if is_namesake and not (stated_city(entry) or source.city) else None


# == Two entries of one show
# Merge and Ids ask `same_show` whether two entries are one show. On one page, and between a card
# and its page, the looser `same_name` decides. `choose_facts` then says whose facts count.

CROWD = 100  # if more entries than this look alike, not every pair of them is compared


def pairs_sharing(marks: Iterable[Iterable[object]]) -> set[tuple[int, int]]:
    """Given each item's marks: the positions of every two items that share one.

    A mark that a whole crowd has says too little, and pairs nothing.
    """
    by_mark = defaultdict(list)
    for n, own in enumerate(marks):
        for mark in unique(own):
            by_mark[mark].append(n)
    return set(flat(combinations(alike, 2) for alike in by_mark.values() if len(alike) <= CROWD))


class Profile:
    """An entry, with what it is compared by. The costly parts are worked out when first wanted."""

    def __init__(self, entry: Entry, is_code_telling: bool = True) -> None:
        self.entry = entry
        # Entries that share a code are one show. `mark_ticket_links` adds a seller's page as one.
        self.codes = unique([entry.pulep] if is_code_telling else [])
        self.name = fold(entry.name)
        self.artists = entry.artists or entry.notes.title_artists
        self.area = area_of(entry.city)
        self.venue = venue_terms(entry.venue)
        self.is_known_venue = entry.notes.is_known_venue
        self.minutes = None
        if entry.time:
            hour, minute = map(int, entry.time.split(":"))
            self.minutes = hour * 60 + minute
        self.slot = f"{entry.venue} {entry.time}" if self.is_known_venue and entry.time else None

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
    def numbers(self) -> set[str]:
        return {word for word in self.words if word.isdigit() or word in ORDINALS}

    @cached_property
    def acts(self) -> frozenset[str]:
        """Its artists, each written as `title` is."""
        return frozenset(unique("".join(title_terms(name, self.entry)) for name in self.artists))


def same_name(a: Profile, b: Profile) -> bool:
    """On one page, a title that contains the other's words is the same show."""
    return a.name == b.name or nested(a.words, b.words)


def same_show(a: Profile, b: Profile) -> bool:
    """Whether two entries from anywhere are of one show, dates and times aside."""
    if differ(a.entry.pulep, b.entry.pulep):
        return False
    return same_code(a, b) or (same_bill(a, b) and not places_conflict(a, b))


def same_code(a: Profile, b: Profile) -> bool:
    return any(code in b.codes for code in a.codes)


def all_one_show(entries: Iterable[Entry]) -> bool:
    """Whether a page's entries are all dates of one show. Their names must be equal for that."""
    return len({fold(entry.name) for entry in entries}) == 1


def same_bill(a: Profile, b: Profile) -> bool:
    """Whether two titles name one show. The less they share, the more else has to agree."""
    for cut, other in (a, b), (b, a):
        if is_cut_short(cut.name) and other.words - cut.words:
            return is_start_of(cut.name, other.name) and bool(cut.words - COMMON)
    if a.title == b.title or (a.words and a.words == b.words):
        return bool(a.words - COMMON) or same_venue(a, b) or a.name == b.name
    is_one_a_tribute = TRIBUTE.isdisjoint(a.words) != TRIBUTE.isdisjoint(b.words)
    return not (differ(a.numbers, b.numbers) or is_one_a_tribute) and are_alike(a, b)


def are_alike(a: Profile, b: Profile) -> bool:
    """Whether two different titles share enough to name one show."""
    is_within = nested(a.words, b.words)
    # Two pages of one seller are usually two shows, so more has to agree.
    if a.entry.source == b.entry.source:
        return is_within and same_acts(a, b)
    is_same_slot = a.slot and a.slot == b.slot
    if is_same_slot and (is_within or a.acts & b.acts or is_slip(a.title, b.title)):
        return True
    return same_acts(a, b) or (is_within and shares_enough(a, b))


def same_acts(a: Profile, b: Profile) -> bool:
    return nested(a.acts, b.acts) or a.title in b.acts or b.title in a.acts


def shares_enough(a: Profile, b: Profile) -> bool:
    """Whether a title that is within another is long enough to mean the same show.

    It needs two distinctive words. One is enough in the same hall, or if the other adds a tour.
    """
    shorter, longer = sorted((a, b), key=lambda profile: len(profile.words))
    is_on_tour = bool({"tour", "gira"}.intersection(terms(longer.name)))
    return len(shorter.words - COMMON) >= (1 if same_venue(a, b) or is_on_tour else 2)


def is_slip(title: str, other: str) -> bool:
    """Whether two titles differ by at most two letters, one in five, and in no number."""
    if re.findall(r"\d+", title) != re.findall(r"\d+", other):
        return False
    steps = difflib.SequenceMatcher(None, min(title, other), max(title, other)).get_opcodes()
    letters = sum(
        max(end - start, other_end - other_start)
        for change, start, end, other_start, other_end in steps
        if change != "equal"
    )
    return letters <= min(2, len(title) // 5, len(other) // 5)


def same_venue(a: Profile, b: Profile) -> bool:
    if not (a.venue and b.venue):
        return False
    if a.is_known_venue and b.is_known_venue:
        return a.entry.venue == b.entry.venue
    if "".join(a.venue) == "".join(b.venue):
        return True
    return nested(frozenset(a.venue), frozenset(b.venue))


def places_conflict(a: Profile, b: Profile) -> bool:
    if differ(a.area, b.area):
        return True
    return bool(a.venue and b.venue) and not same_venue(a, b)


# -- Whose facts count

Ranks = Sequence[Sequence[Entry]]  # groups of entries, the most trusted group first
PAGE_FACTS = ("venue", "city", "artists", "pulep", "status", "categories", "tickets", "unfit")


def choose_facts(ranks: Ranks) -> Event:
    """Make one entry from several. Each fact comes from the most trusted entry that states it."""
    hall = max(stating("venue", ranks), key=attrgetter("notes.is_known_venue"), default=None)
    statuses = stating("status", ranks)
    status = agreed_status([entry.status for entry in statuses])
    origins = {
        **date_origins(ranks),
        "name": name_origin(ranks),
        "venue": hall,
        "city": hall if hall and hall.city else first(stating("city", ranks)),
        "artists": max(stating("artists", ranks), key=lambda one: len(one.artists), default=None),
        "status": first(entry for entry in statuses if entry.status == status),
    }
    for fact in ("pulep", "tickets", "unfit"):
        origins[fact] = first(stating(fact, ranks))
    known = {fact: entry for fact, entry in origins.items() if entry and getattr(entry, fact)}
    facts = {fact: getattr(entry, fact) for fact, entry in known.items()}
    facts["categories"] = unique(flat(entry.categories for entry in flat(ranks)))
    if hall and hall.notes.is_known_venue:
        facts["notes"] = ranks[0][0].notes._replace(is_known_venue=True)
    return Event(facts=ranks[0][0]._replace(**facts), origins=known, entries=ranks[0])


def date_origins(ranks: Ranks) -> dict[str, Entry | None]:
    """The entries that give the earliest date, the latest end, and that day's earliest time."""
    dated = min(ranks[0], key=lambda entry: entry.first_day)
    that_day = [[entry for entry in rank if entry.date == dated.date] for rank in ranks]
    return {
        "date": dated,
        "end_date": max(ranks[0], key=lambda entry: entry.end_date or ""),
        "time": min(stating("time", that_day), key=attrgetter("time"), default=None),
        "is_part": first(stating("is_part", that_day)),
    }


def name_origin(ranks: Ranks) -> Entry | None:
    """The most trusted entry that has a name, unless that was cut and another has it whole."""
    named = first(stating("name", ranks))
    if named and is_cut_short(named.name):
        return first(one for one in flat(ranks) if is_start_of(named.name, one.name)) or named
    return named


def stating(fact: str, ranks: Ranks) -> list[Entry]:
    """The entries that state a fact, in the first rank that has any."""
    return first(list(filter(attrgetter(fact), rank)) for rank in ranks) or []


def filled(entry: Entry, other: Entry) -> Entry:
    """An entry, with what it lacks taken from a less trusted one of the same show."""
    return choose_facts([[entry], [other]]).facts


def overlay(trusted: Iterable[Entry], others: Sequence[Entry]) -> list[Entry]:
    """Combine two descriptions of one show, such as its page's and its card's.

    Each trusted entry takes what it lacks from the other entry of its date. If that one says
    cancelled, postponed or sold out, so does the result. The exception is a trusted card: it is
    trusted because it is newer, so its status is used.
    """
    shows = []
    for entry in trusted:
        other = nearest_in_time(entry, others)
        if entry.is_card and other.date:
            shows += sittings_under(entry, others)
            continue
        if not other.spans(entry.date) and len({one.status for one in others}) > 1:
            # The other entry's status is about another of the show's dates.
            other = other._replace(status=None)
        if not entry.is_card:
            entry = entry._replace(status=gravest([entry.status, other.status]))
        if other.is_card:
            entry = entry.noting(card_name=other.name, card_url=other.url)
        shows.append(filled(entry, other))
    return shows


def nearest_in_time(entry: Entry, others: Sequence[Entry]) -> Entry:
    def distance(other: Entry) -> tuple[bool, ...]:
        return not other.date, not other.spans(entry.date), other.time != entry.time

    return min(others, key=distance)


def sittings_under(card: Entry, others: Sequence[Entry]) -> list[Entry]:
    """A card filled from each sitting that fits it. A range stays whole if only one night fits."""
    fitting = [one for one in others if card.spans(one.date) and card.time in (None, one.time)]
    if len(fitting) < (2 if card.end_date else 1):
        return [filled(card, others[0]._replace(time=None, status=None))]
    return [filled(card._replace(date=one.date, end_date=one.end_date), one) for one in fitting]


def on_dates(undated: Entry, others: Iterable[Entry], keeps_times: bool) -> Iterator[Entry]:
    """Put the facts and times of a page that gives no date on each of the other entries' dates."""
    tokens = date_tokens(undated.printed)
    page_facts = values_of(undated, PAGE_FACTS)
    for other in others:
        times: Sequence[str | None] = []
        if other.date and not (keeps_times and other.time):
            times = clock_times(hours_on(date.fromisoformat(other.date), tokens))
        for clock in times or [other.time]:
            yield other._replace(**page_facts, time=clock, is_card=False)


def without_repeats(entries: Iterable[Entry]) -> list[Entry]:
    """Merge entries that repeat each other. The one with the shortest link of its own is kept."""
    telling = ("venue", "city", "pulep", "status", "end_date")
    sittings: defaultdict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        kept = sittings[fold(entry.name), entry.date, entry.time]
        for position, earlier in enumerate(kept[:CROWD]):
            if not any(differ(getattr(entry, fact), getattr(earlier, fact)) for fact in telling):
                both = sorted(
                    [earlier, entry],
                    key=lambda one: (one.url == one.found_on, len(one.url), one.url),
                )
                kept[position] = filled(*both)
                break
        else:
            kept.append(entry)
    return flat(sittings.values())


# == Extract functions
# An extract function is pure: it takes a Page and yields entries, links to read, and warnings.
# This section has what they share, and the next four have the functions themselves.


Findings = Iterator[Entry | Link | str]
Extractor = TypeVar("Extractor", bound=Callable[..., Findings])
EXTRACTORS: dict[str, Callable[[Page], Findings]] = {}
GENERIC_EXTRACTORS = ("schema", "cards", "tribe", "ical")
NAME_LENGTH = 300
LIST_LENGTH = 200
PAGE_NIGHTS = 5000  # the most that one page's repeating shows may give
POST_MONTH = re.compile(r"/(?P<year>20\d\d)/(?P<month>0[1-9]|1[0-2])/")
REDIRECTOR = re.compile(r"(?i)[?&](?:u|url|q)=(?P<address>https?(?:://|%3A(?:%2F%2F|//))[^&]+)")
# This tests the `rel` attribute itself, which is quicker than testing every element.
NOFOLLOW = "@rel[contains(translate(., 'NOFLW', 'noflw'), 'nofollow')]"


class TooManyNights(PageError):
    """A page's repeating shows give too many nights. It is refused before they fill the memory."""


def extractor(function: Extractor) -> Extractor:
    """Let a source use this function: `"extract": "ical"` names `extract_ical`."""
    EXTRACTORS[function.__name__.removeprefix("extract_")] = function
    return function


@dataclass(frozen=True)
class Page:
    url: str
    body: bytes
    source: Source
    today: str  # the day that it was downloaded
    zone: ZoneInfo
    is_listing: bool = False
    now: str = ""  # the day that it is read on, if that is a later one
    repeats: Counter[str] = field(default_factory=Counter)  # counts of "rules" and "nights"
    warnings: list[str] = field(default_factory=list)  # what was cut or skipped for its size
    matches: dict[str, int] = field(default_factory=dict)  # how often each selector matched

    @cached_property
    def text(self) -> str:
        return decode(self.body)

    @cached_property
    def root(self) -> Element:
        return parse_html(self.text, self.warnings)

    @cached_property
    def base(self) -> str:
        return read_link(first_text(self.root, "/html/head/base/@href"), self.url) or self.url

    @cached_property
    def anchors(self) -> tuple[str, ...]:
        """The page's links, except those marked `nofollow`."""
        return self.links(f"/descendant::a[not({NOFOLLOW})]/@href")

    @cached_property
    def nofollow_links(self) -> set[str]:
        """The addresses that the page only links to as `nofollow`."""
        marked = set(self.links(f"/descendant::*/{NOFOLLOW}/../@href"))
        return marked.difference(self.anchors) if marked else marked

    def links(self, path: str, within: Element | None = None) -> tuple[str, ...]:
        """The addresses that a path selects, as attributes or as elements that contain links."""
        hrefs = []
        for match in find(self.root if within is None else within, path):
            if isinstance(match, str):
                hrefs.append(match)
            elif is_data(match):
                hrefs.append(text_of(match))
            else:
                hrefs += find(match, "descendant-or-self::*/@href")
        if any(len(href) >= LINK_LENGTH and href.startswith(("http", "/")) for href in hrefs):
            self.warnings.append(f"a link of over {LINK_LENGTH:,} characters is skipped")
        return read_links(unique(hrefs), self.base) if hrefs else ()

    def cut(self, text: str, what: str, length: int = NAME_LENGTH) -> str:
        text = composed(clean(without_common_tags(text)))
        text = re.sub(r"""\\+(?=['"’])""", "", text)  # escaped once too often
        if len(text) > length:
            self.warnings.append(f"the {what} {text[:40]!r}... is cut at {length:,} characters")
        return text[:length]

    def shows(self, name: str, when: str, **more: Any) -> Findings:
        """An entry for each show in the date text `when`, or one without a date."""
        if clean(without_common_tags(name)):
            yield from self.entries(name, when, **more)
        elif clean(when):
            yield Unread(f"an event has no name (its date is {clean(when)[:80]!r})")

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
        url = url and self.unwrapped(url)
        if not url or page_key(url) == page_key(self.url):
            url = self.url
        facts = {fact: self.bounded(fact, value) for fact, value in facts.items() if value}
        facts["tickets"] = unique(map(self.unwrapped, facts.get("tickets", ())))
        posted = self.posted_on(url)
        shows = self.read_dates(when, until, hour, times, posted)
        if posted:
            shows = [show._replace(is_year_guessed=False) for show in shows]
        notices = [title_status(name), date_field_status(printed, shows)]
        facts["status"] = gravest([facts.get("status"), *notices])
        facts["artists"] = unique(act for act in facts.get("artists", ()) if performs(act, name))
        facts.setdefault("page", url)
        facts.setdefault("pulep", read_pulep(name))
        for dates in [show._asdict() for show in shows] or [{}]:
            yield Entry(
                name=name,
                url=url,
                found_on=self.url,
                printed=printed,
                is_from_file=self.is_file,
                **dates,
                **facts,
            )

    def bounded(self, fact: str, value: Any) -> Any:
        match fact:
            case "venue" | "city":
                return self.cut(value, fact)
            case "artists" | "categories" | "tickets":
                length = LINK_LENGTH if fact == "tickets" else NAME_LENGTH
                return tuple(self.cut(text, "name", length) for text in self.first_few(value, fact))
        return value

    def first_few(self, items: list[T], what: str) -> list[T]:
        if len(items) > LIST_LENGTH:
            self.warnings.append(f"only the first {LIST_LENGTH} {what} of a show are kept")
        return items[:LIST_LENGTH]

    @cached_property
    def is_file(self) -> bool:
        """Whether it is a calendar or a JSON reply, and not a web page."""
        return is_calendar(self.body) or self.text[:200].lstrip().startswith(("{", "["))

    def repeated(self, first_day: date, rule: str) -> Iterator[date]:
        return repeated_days(first_day, rule, date.fromisoformat(self.now or self.today))

    def counted(self, nights: Sequence[T]) -> Sequence[T]:
        """Count one repeating show's nights against the page's limit, and return them."""
        today = self.now or self.today
        self.repeats.update(rules=1, nights=sum(str(night) >= today for night in nights))
        if self.repeats["nights"] > PAGE_NIGHTS:
            raise TooManyNights(f"its repeating shows give over {PAGE_NIGHTS:,} nights, the limit")
        return nights

    def nights(self, show: When, weekdays: Sequence[Token]) -> list[When]:
        """The nights of a range that is on "todos los jueves"."""
        if not show.end_date:
            return [show]
        days = self.repeated(date.fromisoformat(show.date), "FREQ=DAILY")
        nights = [day for day in days if names_day(weekdays, day) and str(day) <= show.end_date]
        return [show._replace(date=str(day), end_date=None) for day in self.counted(nights)]

    def read_dates(
        self,
        when: str,
        until: str = "",
        hour: str = "",
        times: str = "",
        posted: str = "",
    ) -> list[When]:
        """The shows in a date text. `until` is the text of a separate field for the end, if any.

        A missing year is chosen as on the day that the text was `posted`, or else downloaded.
        """
        today = date.fromisoformat(posted or self.today)
        read = partial(read_dates, today=today, zone=self.zone, times=times or self.source.times)
        taken_out = TAKEN_OUT.findall(fold(f"{when} ; {hour}"))
        if taken_out:
            when = TAKEN_OUT.sub("", fold(when))
            hour = TAKEN_OUT.sub("", fold(hour))
        weekly = EVERY_WEEK.search(fold(f"{when} {hour}"))
        latest = add_days(self.today, SLIP_DAYS)
        shows = read(EVERY_WEEK.sub("", fold(when)) if weekly else when, hour=hour)
        shows = [show for show in shows if show.date <= latest]
        if weekly:
            shows = flat(self.nights(show, weekday_tokens(weekly[1])) for show in shows)
        for days in taken_out:
            shows = without_days(days, shows, self.zone)
        ends_another_day = len(shows) == 1 and until[:10] not in ("", when[:10])
        if ends_another_day and (whole := first(read(f"{when} hasta {until}"))):
            return [shows[0]._replace(end_date=whole.end_date)]
        return self.first_few(shows, "dates")

    def first_show(self, text: str, times: str = "") -> When:
        """The first show in a date text. Its date is blank if there is none."""
        return first(self.read_dates(text, times=times)) or When("")

    def posted_on(self, url: str) -> str:
        """The first of the month in a blog post's address (/2027/01/), if that month is past."""
        match = POST_MONTH.search(url)
        if not match:
            return ""
        month = match.expand(r"\g<year>-\g<month>")
        return f"{month}-01" if month < self.today[:7] else ""

    def unwrapped(self, url: str) -> str:
        """The address inside a link to another site's redirector, or else the link itself."""
        match = REDIRECTOR.search(url)
        if not match or is_under(url, [bare_host(self.url), *self.source.hosts]):
            return url
        inner = read_link(unquote(match["address"]), self.url)
        return self.unwrapped(inner) if inner else url


def each(items: Iterable[T], read: Callable[[T], Findings]) -> Findings:
    """Read each item. One that raises an error gives a warning, and the others are still read."""
    for item in items:
        try:
            yield from list(read(item))
        except (TooManyNights, MemoryError):
            raise
        except Exception as error:
            yield Unread(f"cannot read an item ({type(error).__name__}: {str(error)[:200]})")


def only(kind: type[T], findings: Iterable[object]) -> list[T]:
    return [finding for finding in findings if isinstance(finding, kind)]


def with_page_pulep(entries: list[Entry], page: Page) -> list[Entry]:
    if any(entry.pulep for entry in entries):
        return entries
    code = read_pulep(page_text(page.root))
    return [entry._replace(pulep=code) for entry in entries]


def is_followed(url: str, source: Source) -> bool:
    return any_match(source.follow, {url, unquote(url)})


# == schema.org markup
# Any Event, as JSON-LD or as microdata.

NOT_MUSIC_TYPES = words("""
    BroadcastEvent BusinessEvent ComedyEvent ConferenceEvent CourseInstance DeliveryEvent
    EducationEvent ExhibitionEvent FoodEvent Hackathon LiteraryEvent OnDemandEvent PublicationEvent
    SaleEvent ScreeningEvent SportsEvent TheaterEvent VisualArtsEvent""")
EVENT_TYPE = re.compile(r"(?i)\w*Event|Festival|EventSeries|Hackathon|CourseInstance")
TOP_ITEMS = "/descendant::*/@itemscope/parent::*[not(@itemprop and ancestor::*/@itemscope)]"
JSON_LD = "/descendant::script[contains(translate(@type, 'LDJSON', 'ldjson'), 'ld+json')]"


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
        self.by_id = {
            node_id: node
            for node in sorted(nodes, key=len)  # if several nodes have one id, the fullest is kept
            if (node_id := json_text(node.get("@id")))
        }
        events = [node for node in nodes if any(map(EVENT_TYPE.fullmatch, types_of(node)))]
        # The next three collections know each node by its `id()`.
        self.parents: dict[int, Json] = {}
        self.parts: defaultdict[int, list[Json]] = defaultdict(list)
        only_named: set[int] = set()  # the events that are only named in a `superEvent`
        for event in events:
            relations = [(event, part) for part in self.get(event, "subEvent")]
            relations += [(whole, event) for whole in self.get(event, "superEvent")]
            for whole, part in relations:
                self.parents[id(part)] = whole
                self.parts[id(whole)].append(part)
            only_named.update(map(id, as_list(event.get("superEvent"))))
        shown = [event for event in events if id(event) not in only_named]
        self.shown = set(map(id, shown))
        self.findings = list(each(shown, self.read_event))

    def get(self, node: Json, key: str) -> list[Json]:
        """A property's values as objects: references are followed, and a bare text is a name."""
        objects = []
        for value in as_list(node.get(key)):
            match value:
                case str():
                    objects.append(self.by_id.get(value, {"name": value}))
                case dict():
                    fullest = self.by_id.get(json_text(value.get("@id")), value)
                    objects.append(fullest if value.keys() < fullest.keys() else value)
        return objects

    def read_event(self, node: Json) -> Findings:
        parent = self.parents.get(id(node), {})
        name = json_text(node) or json_text(parent)
        if self.only_groups_dates(node, name):
            return
        place = self.place(node if node.get("location") else parent)
        namesake = parent if fold(json_text(parent)) == fold(name) else {}
        offers = flat(
            self.get(offer, "offers") or [offer]  # an AggregateOffer has the real ones
            for offer in self.get(node, "offers") or self.get(namesake, "offers")
        )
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
                artists=self.artists(node, place) or self.artists(namesake, place),
                pulep=read_pulep(own_text(node)),
                status=gravest([schema_status(node, offers), *self.called_off_above(node)]),
                categories=unique([*types_of(node), *json_texts(node.get("genre"))]),
                tickets=tickets,
                unfit=why_unfit(node, place),
                is_part=id(parent) in self.shown,
            )

    def schedule(self, node: Json) -> Iterator[tuple[str, str]]:
        """The start and the end of each of an event's dates.

        A weekly schedule overrules `startDate`.
        """
        start = json_text(node.get("startDate"))
        schedules = self.get(node, "eventSchedule")
        exceptions = flat(json_texts(schedule.get("exceptDate")) for schedule in schedules)
        taken_back = {self.page.first_show(text, self.times).date for text in exceptions}
        weekly = [one for one in schedules if KNOWN_RULE.fullmatch(weekly_rule(one))]
        for schedule in schedules:
            opening = f"{json_text(schedule, 'startDate')} {json_text(schedule, 'startTime')}"
            if schedule in weekly:
                yield from ((night, "") for night in self.nights(node, schedule, taken_back))
            elif any(key.startswith(("repeat", "by")) for key in schedule):
                warning = f"only the first date of {json_text(node)!r} is read"
                self.page.warnings.append(Unread(warning))
            elif not start:
                yield opening, ""  # it does not repeat, so its start is the show's
        is_taken_back = taken_back and self.page.first_show(start, self.times).date in taken_back
        if not weekly and not is_taken_back:
            yield start, json_text(node.get("endDate"))

    def nights(self, node: Json, schedule: Json, taken_back: Collection[str]) -> Sequence[str]:
        """A date text for each night of a weekly schedule. Its weekdays are local ones."""
        read = partial(self.page.first_show, times=self.times)
        start = read(json_text(schedule, "startDate") or json_text(node, "startDate"))
        end = read(json_text(schedule, "endDate") or json_text(node, "endDate"))
        first_day = start.date or self.page.today
        last_day = end.date or FAR_OFF
        clock = start.time or read(json_text(node, "startDate")).time
        if hour := json_text(schedule, "startTime"):
            clock = read(hour if ISO_DAY.match(hour) else f"{first_day} {hour}").time
        days = map(str, self.page.repeated(date.fromisoformat(first_day), weekly_rule(schedule)))
        nights = [
            f"{day}, {clock or ''}" for day in days if day <= last_day and day not in taken_back
        ]
        return self.page.counted(nights)

    def called_off_above(self, node: Json) -> Iterator[str | None]:
        """The status of each larger event that this one is part of, if cancelled or postponed."""
        for _ in range(MICRODATA_DEPTH):
            node = self.parents.get(id(node), {})
            if node and (status := schema_status(node, offers=[])) != "scheduled":
                yield status

    def only_groups_dates(self, node: Json, name: str) -> bool:
        """Whether an event only groups its parts, as a series does, and is no show itself."""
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
        is_abroad = is_foreign(country) if country else ends_abroad(line, self.page.source.city)
        return Place(
            venue=venue,
            city=city,
            is_abroad=is_abroad,
            is_virtual=bool(places) and not place,
        )

    def artists(self, node: Json, place: Place) -> tuple[str, ...]:
        """The real performers.

        Site templates fill that field with the hall, seller or title too.
        """
        performers = self.get(node, "performer") + self.get(node, "performers")
        if not performers:
            return ()
        title = json_text(node)
        fillers = {place.venue}
        if len(title_parts(title)) > 1 or re.search(r"\b(fest(ival)?|tour|gira)\b", fold(title)):
            fillers.add(title)
        companies = json_texts([one for one in performers if types_of(one) == ["Organization"]])
        for organiser in json_texts(self.get(node, "organizer")):
            if organiser in companies and fold(organiser) not in fold(title):
                fillers.add(organiser)
        return unique(name for name in json_texts(performers) if name not in fillers)


def weekly_rule(schedule: Json) -> str:
    """A Schedule as an RRULE, which is a KNOWN_RULE only if it is weekly and names its days."""
    weeks = re.fullmatch(r"p(\d+)w|p7d|p1d|weekly|", json_text(schedule, "repeatFrequency").lower())
    days = ",".join(schema_term(day)[:2].upper() for day in as_list(schedule.get("byDay")))
    count = json_text(schedule, "repeatCount") or 10**9
    if not weeks or schedule.keys() & {"byMonth", "byMonthDay", "byMonthWeek"}:
        return ""
    return f"FREQ=WEEKLY;INTERVAL={weeks[1] or 1};BYDAY={days};COUNT={count}"


def address_city(address: Json) -> str:
    """An address's city: its locality, or else a known city in its other lines.

    In Bogotá, a locality is a district.
    """
    locality = json_text(address.get("addressLocality"))
    region = read_city(json_text(address.get("addressRegion")))
    if region == "Bogotá" and not read_city(locality):
        return region
    in_lines = first(read_city(json_text(address.get(key))) for key in ("streetAddress", "name"))
    return locality or in_lines or region or ""


def stated_statuses(node: Json) -> list[str]:
    return [schema_term(status).lower() for status in as_list(node.get("eventStatus"))]


def schema_status(node: Json, offers: Sequence[Json]) -> str | None:
    stated = [term.removeprefix("event") for term in stated_statuses(node)]
    stock = {schema_term(offer.get("availability")).lower() for offer in offers}
    sale = None
    if stock and stock <= {"soldout", "outofstock"}:
        sale = "sold_out"
    elif any(stock) or any(term.endswith("scheduled") for term in stated):
        sale = "scheduled"
    return gravest([*map(read_status, stated), sale])


def why_unfit(node: Json, place: Place) -> str | None:
    types = types_of(node)
    if "MusicEvent" not in types and NOT_MUSIC_TYPES.intersection(types):
        return "not music"
    mode = schema_term(node.get("eventAttendanceMode")).lower()
    has_moved = "eventmovedonline" in stated_statuses(node)
    is_only_virtual = place.is_virtual and not mode.startswith(("mixed", "off"))
    if has_moved or mode.startswith("online") or is_only_virtual:
        return "online"
    return "abroad" if place.is_abroad else None


def own_text(node: Json) -> str:
    """An event's own texts, without those of its venue, parts or offers."""
    pieces = []
    for value in flat(map(as_list, node.values())):
        match value:
            case {"value": _}:  # a PropertyValue
                label = json_text(value) or json_text(value, "propertyID")
                pieces.append(f"{label} {json_text(value, 'value')}")
            case str():
                pieces.append(json_text(value))
    return without_tags(" ; ".join(pieces))


@extractor
def extract_schema(page: Page, times: str = "") -> Findings:
    """Any schema.org Event. One that is marked up in both syntaxes counts once."""
    blocks = []
    for script in find(page.root, JSON_LD):
        try:
            blocks.append(read_json_ld(script.text or ""))
        except ValueError as error:
            yield Unread(f"the JSON-LD on line {script.sourceline} is broken: {error}")
    items = [read_microdata(scope, page.warnings) for scope in find(page.root, TOP_ITEMS)]
    json_ld = Graph(page, blocks, times).findings
    microdata = Graph(page, items, times).findings
    yield from only(str, json_ld + microdata)
    entries = join_syntaxes(
        without_repeats(only(Entry, json_ld)),
        without_repeats(only(Entry, microdata)),
    )
    dated_names = {entry.name for entry in entries if entry.date}
    for entry in entries:
        # An undated entry with a dated one's name only mentions that show.
        if entry.printed or entry.name not in dated_names:
            yield entry


def join_syntaxes(json_ld: list[Entry], microdata: list[Entry]) -> list[Entry]:
    """Merge each JSON-LD entry with the same show's microdata, and keep the other microdata too."""
    is_only_event = len(json_ld) == len(microdata) == 1

    def are_twins(entry: Entry, other: Entry) -> bool:
        has_same_link = entry.url == other.url and (entry.has_own_page or is_only_event)
        return has_same_link or same_name(Profile(entry), Profile(other))

    unpaired = grouped(microdata, written_day)
    sittings = {(entry.date, entry.time) for entry in json_ld}
    shows = []
    for entry in json_ld:
        others = unpaired.get(written_day(entry), [])
        counterparts = []
        for other in others:
            is_free = other.time == entry.time or (other.date, other.time) not in sittings
            if is_free and are_twins(entry, other):
                counterparts.append(other)
        if counterparts:
            others.remove(nearest_in_time(entry, counterparts))
        shows += overlay([entry], counterparts) if counterparts else [entry]
    return shows + flat(unpaired.values())


def written_day(entry: Entry) -> tuple[int, ...]:
    """An entry's day before any change of time zone. One syntax may lack the other's zone."""
    match = MACHINE_PARTS.match(entry.printed) or MACHINE_PARTS.match(entry.first_day)
    return tuple(map(int, match.group("year", "month", "day"))) if match else ()


# == Cards and selectors

# -- A listing's cards, as the source's `select` describes them

NOTHING = "/.."  # an XPath that selects nothing
END_LABEL = re.compile(r"(?i)date[\w-]*end\b|\bend-?date|\bdtend")
STRUCK = """(.//del | .//s | .//strike | .//*[contains(@style, 'line-through')])"""
STRUCK += f" | {STRUCK}//@datetime | {STRUCK}//@content"
MAY_BE_HIDDEN = ".//*[@hidden or @style or @class][not(self::body)] | .//template | .//noscript"
HIDING_CLASSES = words("hidden hide d-none w-condition-invisible")
BREAKPOINT = re.compile(
    r"\b(d-(sm|md|lg|x+l)-(?!none)|(sm|md|lg|2?xl):(block|flex|inline|grid|table)|show-)"
)


@extractor
def extract_cards(page: Page) -> Findings:
    """Read a listing's cards. A show's own page is read as `schema`, even if it has other cards."""
    select = page.source.select
    is_followed_page = not page.is_listing and is_followed(page.url, page.source)
    root = page.root
    if "json" in select and not is_followed_page:
        root = json_root(page, select["json"])
        page.matches["json"] = int(len(root) > 0)
    cards = only(Element, find(root, select["card"]))
    marked_up = [] if cards and page.is_listing else list(extract_schema(page))
    own = (entry for entry in only(Entry, marked_up) if not entry.has_own_page)
    if not page.is_listing and all_one_show(own):
        yield from marked_up
        return
    tidy_cards(cards, select["name"])
    if cards:
        yield from each(cards, partial(read_card, page, badge_statuses(cards, select)))
    else:
        yield from marked_up
    page.matches.update(selector_matches(root, cards, select))
    for url in page.links(select.get("next", NOTHING), root):
        yield Link(url, is_listing=True)


def selector_matches(
    root: Element, cards: Sequence[Element], select: Mapping[str, str]
) -> Iterator[tuple[str, int]]:
    """Count the cards and the pager's links, and the cards in which each other path matches."""
    for key, path in select.items():
        if key in ("card", "next"):
            yield key, len(find(root, path))
        elif key != "json":
            yield key, sum(has_match(card, path) for card in cards)


def linked_cards(page: Page) -> Findings:
    """A seller's listing as `select` reads it. The seller's own function reads the linked pages."""
    for finding in extract_cards(page):
        yield finding
        if isinstance(finding, Entry):
            yield Link(finding.page)


def tidy_cards(cards: Sequence[Element], name_path: str) -> None:
    """Move out the cards that a missing end tag put inside another, and drop hidden statuses."""
    outermost: dict[Element, Element] = {}
    for card in cards:
        around = (outermost[one] for one in card.iterancestors() if one in outermost)
        outermost[card] = next(around, card)
    for card in reversed(cards):
        if outermost[card] is not card and has_match(card, name_path):
            outermost[card].addnext(card)
        drop_hidden_statuses(card)


def drop_hidden_statuses(card: Element) -> None:
    """Remove hidden status words. A template may print every badge, and hide those not in use."""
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
    """Whether an element is hidden, by its markup or a class. `d-none d-md-block` is visible."""
    classes = element.get("class", "")
    has_class = not HIDING_CLASSES.isdisjoint(classes.split()) and not BREAKPOINT.search(classes)
    return has_class or is_hidden(element)


def has_match(node: Element, path: str) -> bool:
    return any(not isinstance(match, str) or match.strip() for match in find(node, path))


def read_card(page: Page, badges: Mapping[Element, str | None], card: Element) -> Findings:
    select = defaultdict(lambda: NOTHING, page.source.select)
    days, hours = standing_texts(card, select, page)
    if len(days) == len(hours) > 1:  # each date has its own time
        days = [f"{day} , {hour}" for day, hour in zip(days, hours, strict=True)]
        hours = []
    if is_tour(card, days, select, page):
        select["venue"] = select["city"] = NOTHING
    stated = read_status(" | ".join(texts_at(card, select["status"])))
    yield from page.shows(
        name=re.sub("^[-–—|·•:] | [-–—|·•]$", "", first_text(card, select["name"])),
        when=" ".join(unique(days)),
        hour=" , ".join(unique(hours)),
        url=first(page.links(select["url"], card)),
        venue=first_text(card, select["venue"]),
        city=first_text(card, select["city"]),
        pulep=read_pulep(text_of(card, " ")),
        status=agreed_status([stated, badges.get(card)]),
        categories=unique(texts_at(card, select["category"])),
        tickets=page.links(select["tickets"], card),
        artists=listed_names(texts_at(card, select["artists"])),
        is_card=True,
    )


def is_tour(card: Element, days: Sequence[str], select: Mapping[str, str], page: Page) -> bool:
    """Whether a card has several dates and different places. It may pair them in any way."""
    places = (
        texts_at(card, select[key]) for key in ("venue", "city") if "text()" not in select[key]
    )
    if len(days) < 2 or all(len(set(texts)) < 2 for texts in places):
        return False
    return len(unique(page.first_show(day).date for day in days)) > 1


def element_of(match: Any) -> Any:
    """The element that a selected attribute or text belongs to, or else the match itself."""
    return match.getparent() if hasattr(match, "is_attribute") else match


def date_texts(card: Element, path: str) -> list[str]:
    """The texts of a card's dates. One that the markup calls an end is joined to the one before."""
    days: list[str] = []
    for match in find(card, path):
        element = element_of(match)
        labels = ""
        if isinstance(element, Element):
            labels = f"{element.get('class')} {element.get('itemprop')}"
        text = text_of(match, " ")
        if text and days and END_LABEL.search(labels):
            days[-1] += f" hasta {text}"
        elif text:
            days.append(text)
    return days


def standing_texts(
    node: Element, select: Mapping[str, str], page: Page
) -> tuple[list[str], list[str]]:
    """The texts of the dates and the times.

    One that is struck out is dropped if another is left.
    """

    def has_time(*parts: str) -> bool:
        return bool(find_hours(date_tokens(" , ".join(parts))))

    def less(parts: list[str], struck: Iterable[str]) -> list[str]:
        for text in struck:
            parts = [re.sub(rf"(?<!\d){re.escape(text)}", "", part, count=1) for part in parts]
        return [part for part in parts if part.strip()]

    days = date_texts(node, select["date"])
    hours = texts_at(node, select["time"], " ")
    struck = unique(texts_at(node, STRUCK, " "))
    old_dates = list(filter(page.read_dates, struck))
    has_moved = old_dates and page.read_dates(" ".join(less(days + hours, old_dates)))
    if has_moved:
        days = less(days, old_dates)
        hours = less(hours, old_dates)
    old_times = [text for text in struck if text not in old_dates and has_time(text)]
    if old_times and (has_moved or has_time(*less(days + hours, old_times))):
        return less(days, old_times), less(hours, old_times)
    return days, hours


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
            page.warnings.append(Unread(f"the JSON that `json` selects is broken: {error}"))
    if not scripts:
        page.warnings.append("the `json` selector matches no script")
    return json_as_elements(values)


# -- Badges: a "Cancelado" or an "Agotado" on a card, which needs no selector

LABEL_WORDS = 4  # a badge or a category has no more words than this
TEMPLATE_CARDS = 3  # a "sold out" on this many cards, and over half of them, is the template's
MAY_HAVE_BADGE = re.compile(BAD_NEWS, re.IGNORECASE)
BADGE_FILLER = words("el la las los este esta fue ha sido aforo cupos boletas entradas tiquetes")
PART_OF_SHOW = re.compile(rf"{PARTIAL_STATUS.pattern}|\b(?:{TICKET_KIND}|{TICKET_PHASE})\b")
NEXT_TO = "preceding-sibling::node()[normalize-space()][1]"
NEXT_TO += " | following-sibling::node()[normalize-space()][1]"


def boxes_of(cards: Sequence[Element]) -> list[Element]:
    """The box of each card: the largest element around it that holds no other card.

    No box stands higher above its card than most do, or a lone card's would take in the page.
    """
    if len(cards) < 2:
        return list(cards)
    ladders = [[card, *card.iterancestors()] for card in cards]
    cards_inside = Counter(flat(ladders))
    heights = [sum(cards_inside[one] == 1 for one in ladder[1:]) for ladder in ladders]
    usual = sorted(heights)[(len(heights) - 1) // 2]
    return [ladder[min(height, usual)] for ladder, height in zip(ladders, heights, strict=True)]


def badge_statuses(
    cards: Sequence[Element], select: Mapping[str, str]
) -> dict[Element, str | None]:
    """What each card's badge says. A template may print one on every card, and hide it by CSS."""
    named = [card for card in cards if has_match(card, select["name"]) and not is_data(card)]
    said = {}
    for card, box in zip(named, boxes_of(named), strict=True):
        badges = (one for one in notices_in(box) if is_badge(one, card, select))
        said[card] = {read_status(text_of(badge)) for badge in badges}
    counts = Counter(flat(said.values()))
    template = {status for status, count in counts.items() if count == len(said) > 1}
    if counts["sold_out"] >= max(TEMPLATE_CARDS, len(said) // 2 + 1):
        template.add("sold_out")
    return {card: gravest(statuses - template) for card, statuses in said.items()}


def notices_in(element: Element) -> Iterator[Element]:
    """The outermost elements in this one that say a status and nothing else."""
    for child in element:
        text = text_of(child, " ")
        if not MAY_HAVE_BADGE.search(text):
            continue
        own_words = terms(text)
        telling = " ".join(word for word in own_words if word not in BADGE_FILLER)
        if len(own_words) <= LABEL_WORDS and re.fullmatch(STATUS_AND_REASON, telling):
            yield child
        else:
            yield from notices_in(child)


def is_badge(notice: Element, card: Element, select: Mapping[str, str]) -> bool:
    """Whether a visitor sees a notice, and would take it to be about the card's whole show."""
    # The elements that hold the notice, and do not hold the whole card.
    wrappers = set(notice.iterancestors()).difference([card, *card.iterancestors()])
    if is_out_of_sight(notice, wrappers) or is_in_sentence(notice):
        return False
    beside = find(notice, ".." if wrappers else NEXT_TO)
    label = fold(" ".join(text_of(one, " ") for one in beside))
    if (
        PART_OF_SHOW.search(label)
        or ADD_ON.match(label)
        or (wrappers and is_one_of_several(notice))
    ):
        return False
    is_name = text_of(notice) == first_text(card, select["name"])
    return not is_name and not is_about_a_date(notice, find(card, select["date"]))


def is_out_of_sight(notice: Element, wrappers: Iterable[Element]) -> bool:
    """Whether a notice's words are hidden, or are only one of a menu's options."""
    holders = [one for one in notice.iter() if MAY_HAVE_BADGE.search(text_of(one))]
    is_option = has_match(notice, "descendant-or-self::option")
    return is_option or any(map(is_invisible, [*wrappers, *holders]))


def is_one_of_several(notice: Element) -> bool:
    """Whether a notice is in one of some like rows that each have a status, as sections do."""
    [row] = find(notice, "..")
    others = find(row, "preceding-sibling::* | following-sibling::*")
    alike = (one for one in others if [cell.tag for cell in one] == [cell.tag for cell in row])
    return any(read_status(text_of(one, " ")) for one in alike)


def is_in_sentence(element: Element) -> bool:
    """Whether words run on into an element, as in "tras haber <b>agotado</b> dos fechas"."""
    before = first_text(element, "preceding-sibling::node()[1]/self::text()")
    after = clean(element.tail or "")
    return element.tag in INLINE_TAGS and (before[-1:].isalpha() or after[:1].isalpha())


def is_about_a_date(notice: Element, date_field: Sequence[Any]) -> bool:
    """Whether a notice is in a card's date field, or in the row of one of its several dates."""
    ladder = [notice, *notice.iterancestors()]
    if set(ladder).intersection(date_field):
        return True
    dates = {
        element_of(match): text_of(match)
        for match in date_field
        if find_mentions(date_tokens(text_of(match, " ")))
    }
    nearest = first(dates.keys() & one.iter() for one in ladder) or set()
    row = nearest.intersection(find(notice, NEXT_TO)) or nearest
    return len(set(map(dates.get, row))) < len(set(dates.values()))


# -- An event's own page, as the source's `page` describes it


def with_page_selectors(entries: list[Entry], page: Page) -> list[Entry]:
    """Apply the source's `page` selectors. They overrule the markup, except for its times."""
    matches = {
        f"page.{key}": int(has_match(page.root, path)) for key, path in page.source.page.items()
    }
    page.matches.update(matches)
    if not any(matches.values()):
        return entries
    marked_up = [entry for entry in entries if not entry.is_card]
    own = [entry for entry in marked_up if not entry.has_own_page] or marked_up
    selected = selected_entries(page)
    if not own:
        has_other_shows = bool(entries)
        return selected if has_other_shows else with_page_pulep(selected, page)
    if not all_one_show(own):
        return marked_up  # the page is about several shows, and the selectors may mean any
    others = [entry for entry in marked_up if entry not in own]
    return [*unique(overlay(with_marked_up_times(selected, own), own)), *others]


def with_marked_up_times(selected: Sequence[Entry], own: Sequence[Entry]) -> Iterator[Entry]:
    if not selected[0].date:
        yield from on_dates(selected[0], own, keeps_times=True)
        return
    for entry in selected:
        for clock in unique(one.time for one in own if one.date == entry.date) or [entry.time]:
            yield entry._replace(time=clock)


def selected_entries(page: Page) -> list[Entry]:
    """What the `page` selectors find, as entries with no name.

    If they find no date, the entry's `printed` is the text of the time.
    """
    select = defaultdict(lambda: NOTHING, page.source.page)
    root = page.root
    drop_hidden_statuses(root)
    days, hours = standing_texts(root, select, page)
    when = first(days) or ""
    hour = first(hours) or ""
    if select["time"].endswith("text()"):  # it selects the pieces of one text
        hour = " ".join(hours)
    if not when and page.read_dates(hour):
        when = hour
    entries = page.entries(
        name="",
        when=when,
        hour="" if hour == when else hour,
        venue=first_text(root, select["venue"]),
        city=first_text(root, select["city"]),
        artists=listed_names(texts_at(root, select["artists"])),
        pulep=pulep_in_field(first_text(root, select["pulep"], " ")),
        status=read_status(first_text(root, select["status"])),
        categories=unique([first_text(root, select["category"], " ")]),
        tickets=page.links(select["tickets"])[:1],
    )
    return list(entries)


# == Calendars and JSON
# iCalendar files, and the two data interfaces that have a function.

EXPORT_EVENTS = 30
STREET_ADDRESS = re.compile(rf"(?={STREET}).*(#|\d\D+\d)")  # "Cra. 7 #22-47", but not "Calle 13"
LABELLED_VENUE = re.compile(  # an export may run the next line's label into it: "Sala CeibaHora:"
    r"(?i:lugar)\s*:\s*([^\n|.,]{3,80}?)(?=[\n|.,]|$|[A-ZÁÉÍÓÚ][a-záéíóúñ]+:)"
)


def labelled_venue(description: str) -> str:
    """The hall in a description that says "Lugar: Sala Ceiba"."""
    match = LABELLED_VENUE.search(html.unescape(without_tags(without_common_tags(description), "")))
    return match[1] if match else ""


@extractor
def extract_ical(page: Page) -> Findings:
    """An iCalendar file."""
    if not is_calendar(page.body):
        yield "it is not an iCalendar file"
        return
    events = list(calendar_events(page.body, page.warnings))
    if len(events) == EXPORT_EVENTS and is_tribe_export(page):
        yield f"its export is cut at {EXPORT_EVENTS} events, so later ones are not read"
    events = list(latest_versions(events))
    moved = (event for event in events if "RECURRENCE-ID" in event)
    changes = grouped(moved, partial(property_text, name="UID"))
    yield from each(events, partial(read_calendar_event, page, changes=changes))


def is_tribe_export(page: Page) -> bool:
    """Whether a page is a calendar that The Events Calendar has exported."""
    return is_calendar(page.body) and b"ECPv" in page.body[:1000]


def latest_versions(events: Iterable[CalendarEvent]) -> Iterator[CalendarEvent]:
    """Of several versions of one UID and RECURRENCE-ID, those with the highest SEQUENCE."""

    def identity(event: CalendarEvent) -> object:
        return property_text(event, "UID") or id(event), property_text(event, "RECURRENCE-ID")

    def sequence(event: CalendarEvent) -> int:
        return int(re.sub(r"[^0-9]", "", property_text(event, "SEQUENCE"))[:9] or 0)

    for versions in grouped(events, identity).values():
        yield from highest(versions, sequence)


def property_text(event: CalendarEvent, name: str) -> str:
    return event[name][0].text if name in event else ""


def read_calendar_event(
    page: Page, event: CalendarEvent, changes: Mapping[str, Sequence[CalendarEvent]]
) -> Findings:
    name = unescape(property_text(event, "SUMMARY"))
    if "DTSTART" not in event:
        yield Unread(f"the event {name[:80]!r} has no start")
        return
    if property_text(event, "CLASS").strip().upper() in ("PRIVATE", "CONFIDENTIAL"):
        yield "an event that is marked as private is skipped"
        return
    start = event["DTSTART"][0].moment()
    rule = "" if "RECURRENCE-ID" in event else property_text(event, "RRULE").strip().upper()
    if rule and not KNOWN_RULE.fullmatch(rule):
        yield Unread(f"only the first date of {name[:80]!r} is read: it repeats by an unknown rule")
        rule = ""
    location = without_common_tags(unescape(property_text(event, "LOCATION")))
    hall = re.split(r"[,\n(\[]", location)[0].strip()
    is_map_link = "://" in hall and not is_online(hall)
    if is_map_link or STREET_ADDRESS.match(f" {fold(hall)}"):
        hall = ""
    description = property_text(event, "DESCRIPTION")
    last_day = calendar_end(event, start)
    categories = unique(clean(unescape(one.text)) for one in property_items(event, "CATEGORIES"))
    for moment in calendar_starts(page, event, rule, changes):
        yield from page.shows(
            name,
            when=moment_text(moment, page),
            until=moment_text(last_day + timedelta(moment.toordinal() - start.toordinal()), page),
            url=read_link(property_text(event, "URL"), page.url),
            venue=hall or labelled_venue(description),
            city=read_city(clean(location.replace("\n", ", "))),
            pulep=read_pulep(without_tags(description)),
            status="cancelled" if "CANCELLED" in property_text(event, "STATUS").upper() else None,
            categories=categories,
            unfit="abroad" if ends_abroad(clean(location), page.source.city) else None,
            uid=property_text(event, "UID"),
        )


def calendar_starts(
    page: Page, event: CalendarEvent, rule: str, changes: Mapping[str, Sequence[CalendarEvent]]
) -> Sequence[date]:
    """Each start of an event, less those that were taken back or moved."""

    def minute(line: Property) -> str:
        return moment_text(line.moment(), page)[:16]

    start = event["DTSTART"][0].moment()
    first_day = date.fromordinal(start.toordinal())
    starts = [start, *map(Property.moment, property_items(event, "RDATE"))]
    limit = re.search(r"UNTIL=(\w+)", rule)
    last = limit[1] if limit else "99991230"
    if not isinstance(start, datetime) and not last.endswith("5959Z"):
        last = last[:8]  # the day as it is written, unless UNTIL is the last second of a local day
    until = minute(Property(last, zone=""))
    for day in page.repeated(first_day, rule) if rule else []:
        night = start + (day - first_day)
        if moment_text(night, page)[: len(until)] <= until:
            starts.append(night)
    gone = property_items(event, "EXDATE")
    if "RECURRENCE-ID" not in event:
        gone += [one["RECURRENCE-ID"][0] for one in changes.get(property_text(event, "UID"), [])]
    taken_back = tuple(map(minute, gone))
    if not isinstance(start, datetime):  # Outlook gives a whole day's exceptions a time and a zone
        taken_back = tuple(f"{line.moment():%Y-%m-%d}" for line in gone)
    nights = [one for one in unique(starts) if not moment_text(one, page).startswith(taken_back)]
    return page.counted(nights) if rule or "RDATE" in event else nights


def property_items(event: CalendarEvent, name: str) -> list[Property]:
    """The comma-separated items in all the lines that have this name."""
    return [
        Property(item, line.zone)
        for line in event.get(name, [])
        for item in re.split(r"(?<!\\),", line.value)
    ]


def calendar_end(event: CalendarEvent, start: date) -> date:
    """When an event ends, or its start if the end cannot be read.

    A calendar ends a whole-day event on the day after its last, so a day is taken off.
    """
    with suppress(ValueError, OverflowError):
        end = start
        if lasts := CALENDAR_DURATION.fullmatch(property_text(event, "DURATION").strip().upper()):
            end += timedelta(**map_values(int, lasts.groupdict(default="0")))
        if "DTEND" in event:
            end = event["DTEND"][0].moment()
        is_whole_days = f"{start:%H%M} {end:%H%M}" == "0000 0000"  # as Outlook may write them
        if isinstance(end, datetime) and (end.tzinfo is UTC or not is_whole_days):
            return end
        return date.fromordinal(end.toordinal() - 1)
    return start


def moment_text(moment: date, page: Page) -> str:
    """A moment as text, in the guide's time zone. Midnight in UTC is a real time there."""
    if isinstance(moment, datetime) and moment.tzinfo and page.source.times != "local":
        return moment.astimezone(page.zone).isoformat()
    return moment.isoformat()


@extractor
def extract_tribe(page: Page) -> Findings:
    """A page of The Events Calendar's REST interface."""
    data = json.loads(page.text, strict=False)
    yield from each(data.get("events", [data]), partial(read_tribe_event, page))
    if following := read_link(data.get("next_rest_url"), page.url):
        yield Link(following, is_listing=True)


def read_tribe_event(page: Page, event: Json) -> Findings:
    venue = first(as_list(event.get("venue"))) or {}
    start = json_text(event, "start_date")
    end = json_text(event, "end_date")
    if event.get("all_day"):
        start = start[:10]
        end = end[:10]
    description = json_text(event, "description")
    yield from page.shows(
        name=json_text(event["title"]),
        when=start,
        until=end,
        times="none" if page.source.times == "none" else "local",
        url=read_link(event.get("url"), page.url),
        venue=json_text(venue, "venue") or labelled_venue(description),
        city=json_text(venue, "city"),
        pulep=read_pulep(without_tags(description)),
        categories=json_texts(event.get("categories")),
        unfit="abroad" if is_foreign(json_text(venue, "country")) else None,
    )


TICKETSHOP_CITIES = {"176": "Cartagena", "773": "Cúcuta"}


@extractor
def extract_ticketshop(page: Page) -> Findings:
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


# == Sellers' own functions
# For the sellers whose markup needs more than selectors.


def classed(name: str) -> str:
    return f".//*[has-class('{name}')]"


def class_text(node: Element, name: str) -> str:
    """The first text in an element of this class."""
    return first_text(node, classed(name))


@extractor
def extract_tuboleta(page: Page) -> Findings:
    """TuBoleta's cards and performances. Its JSON-LD has a false time, except on `eventos.`."""
    has_true_times = host_of(page.url).startswith("eventos.")
    marked_up = list(extract_schema(page, page.source.times if has_true_times else "none"))
    title = first_text(page.root, "//h1")
    show = first(only(Entry, marked_up)) or Entry(title, url=page.url, found_on=page.url)
    blocks = find(page.root, classed("paragraph-performance-design") + "[@data-date]")
    tidy_cards(blocks, ".")
    if blocks:
        performances = list(each(blocks, partial(read_tuboleta_performance, page, show)))
        yield from only(str, performances)
        # The page prints each performance twice, for phones and for desktops.
        yield from without_repeats(only(Entry, performances))
    elif show.printed and not page.is_listing:
        yield from marked_up
    else:
        anchors = find(page.root, "//a[has-class('content-link-container')]")
        yield from each(anchors, partial(read_tuboleta_card, page))


def read_tuboleta_card(page: Page, card: Element) -> Findings:
    lines = classed("content-info") + "/div"
    url = page.links("@href", card)[0]
    yield from page.shows(
        name=first_text(card, f"({lines})[1]"),
        when=" hasta ".join(texts_at(card, classed("content-date"), " ")),
        url=url,
        venue=first_text(card, f"({lines})[2]"),
        city=first_text(card, f"({lines})[3]"),
    )
    yield Link(url)


def read_tuboleta_performance(page: Page, show: Entry, block: Element) -> Findings:
    lines = classed("location") + "/div"
    button = class_text(block, "buy-button")
    yield from page.shows(
        name=show.name,
        when=block.get("data-date", ""),
        city=first_text(block, f"({lines})[1]") or show.city,
        venue=first_text(block, f"({lines})[2]"),
        artists=show.artists,
        status=gravest([show.status, read_status(button)]),
    )


@extractor
def extract_latiquetera(page: Page) -> Findings:
    """La Tiquetera's cards and dates. Its JSON-LD covers only an event's first day."""
    title = first_text(page.root, classed("event-header") + "//h2")
    unmarked = Entry(title, url=page.url, found_on=page.url, page=page.url)
    show = first(only(Entry, extract_schema(page))) or unmarked
    is_cancelled = "/events/view_canceled/" in page.url
    if is_cancelled:
        show = show._replace(status="cancelled")
    blocks = find(page.root, classed("event-date-details"))
    if not blocks and find(page.root, classed("event-tip-date")):
        blocks = [page.root]
    if blocks and show.name:
        yield from each(blocks, partial(read_latiquetera_date, page, show, len(blocks) == 1))
    elif is_cancelled or (show.date and not page.is_listing):
        yield show  # the page may only say that it is cancelled; its card gives the other facts
    else:
        boxes = find(page.root, f"{classed('item-box-event')} | {classed('item-big-box-event')}")
        tidy_cards(boxes, classed("item-box-content-title"))
        yield from each(boxes, partial(read_latiquetera_card, page))


def read_latiquetera_card(page: Page, card: Element) -> Findings:
    kind = class_text(card, "item-box-balloon-extra")
    may_be_music = not kind or re.search("concierto|festival|ticketmaster", fold(kind))
    cities = unique(texts_at(card, classed("item-box-tags") + "/span"))
    url = page.links(".//a", card)[-1]
    yield from page.shows(
        name=class_text(card, "item-box-content-title"),
        when=class_text(card, "item-box-content-subtitle"),
        url=url,
        venue=class_text(card, "event-legend"),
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
    acts = texts_at(page.root, classed("event-main-artists") + "//text()[not(ancestor::strong)]")
    tips = " , ".join(unique(texts_at(block, classed("event-tip-date"))))
    hours = texts_at(block, f"{classed('event-tips-hour')} | {classed('event-tips-open')}")
    yield from page.shows(
        name=show.name,
        when=class_text(block, "event-date-details-date") or tips or show.date or "",
        hour=" , ".join(hours),
        venue=class_text(page.root, "event-tips-place") or show.venue,
        city=show.city,
        artists=listed_names(acts) or show.artists,
        pulep=read_pulep(text_of(block, " ")),
        status=gravest([show.status, "sold_out" if is_sold_out else None]),
        categories=unique(texts_at(page.root, classed("event-category") + "/strong")),
    )


def shows_sold_out_badge(section: Element) -> bool:
    """Whether a date's section shows "sold out". The section itself may be a closed tab."""
    for badge in find(section, "descendant-or-self::*[has-class('event-date-sold-out')]"):
        around = set(badge.iterancestors()).intersection(section.iterdescendants())
        if not any(map(is_invisible, [badge, *around])):
            return True
    return False


# == All that a page gives
# `extract` runs a page's extract function, and adds the links that lead on from the page.

NUMBERED_PAGE = re.compile(r"[?&/]pag(e|ed|ina)?[=/]\d")
PAGE_NUMBER = re.compile(r"[?&/](?:p|pg|pag|paged?|pagina)[=/-](?:0,)*(\d{1,3})\b")
NEXT_LINKS = """/descendant::*/@rel[contains(concat(' ', ., ' '), ' next ')]
    /parent::*[self::a or self::link]/@href"""
MAY_BE_NUMBERED = "//a/@href[contains(., '=') or contains(concat('/', .), '/p')]"
SPANISH_VERSIONS = "/descendant::link[starts-with(translate(@hreflang, 'ES', 'es'), 'es')]/@href"


def extract(page: Page) -> Extraction:
    """All that a page gives: its extract function's findings, and the links that `follow` names."""
    if is_sitemap(page.body):
        return sitemap_extraction(page)
    findings = unique(each([page], function_for(page)))
    entries = with_listing_years(without_unsure_dates(only(Entry, findings)), page.today)
    if is_about_one_show(entries, page):
        entries = with_page_pulep(entries, page)
    if not page.is_listing:
        entries = with_page_selectors(entries, page)
    links = links_from(page, entries, only(Link, findings))
    warnings = [*only(str, findings), *page.warnings, *date_warnings(entries)]
    return links._replace(
        entries=entries,
        warnings=unique(map(clean, warnings)),
        matches=page.matches,
        spanish=spanish_versions(page) if entries else (),
        repeats=bool(page.repeats),
        unread_items=len(only(Unread, warnings)),
    )


def sitemap_extraction(page: Page) -> Extraction:
    sitemap = read_sitemap(page.body)
    pages = read_links(sitemap.pages, page.url)
    wanted = [url for url in pages if not page.source.follow or is_followed(url, page.source)]
    return Extraction(pages=wanted, listings=read_links(sitemap.listings, page.url))


def function_for(page: Page) -> Callable[[Page], Findings]:
    """The extract function that reads a page. It is its source's, with two exceptions."""
    name = page.source.extract
    if name in ("ical", "tribe") and not page.is_listing and page.text.lstrip().startswith("<"):
        return extract_schema  # an event's page that a calendar or a data interface has led to
    if page.is_listing and page.source.select and name not in GENERIC_EXTRACTORS:
        return linked_cards
    return EXTRACTORS[name]


def links_from(page: Page, entries: Sequence[Entry], links: list[Link]) -> Extraction:
    """The pages and listings to read next: `links`, those that `follow` names, and the pager."""
    if page.is_listing or not all_one_show(entries):
        links += followed_links(page, entries)
    following = next_page(page) if page.is_listing and not page.is_file else ""
    if following and "next" not in page.source.select:
        links.append(Link(following, is_listing=True))
    listings = followable(page, [link.url for link in links if link.is_listing])
    pages = followable(page, [link.url for link in links if link.url not in listings])
    return Extraction(pages=pages, listings=listings, missed_pager="" if listings else following)


def date_warnings(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if entry.name and not entry.date and entry.status in (None, "scheduled"):
            yield f"cannot read the date {entry.printed[:120]!r} of {entry.name!r}"


def spanish_versions(page: Page) -> Sequence[str]:
    """The pages that an event's page names as its Spanish version, unless it names itself too."""
    versions = () if page.is_listing else page.links(SPANISH_VERSIONS)
    return () if page_key(page.url) in map(page_key, versions) else versions


def is_about_one_show(entries: Sequence[Entry], page: Page) -> bool:
    """Whether a page is one show's own page. A listing with only one card is not."""
    if not all_one_show(entries):
        return False
    return entries[0].page == page.url or not (page.is_listing or entries[0].is_card)


def followed_links(page: Page, entries: Sequence[Entry]) -> Iterator[Link]:
    """The links that `follow` names."""
    if not page.source.follow:
        return
    next_pages = page.links(NEXT_LINKS)
    for url in chain(page.anchors, next_pages, (entry.page for entry in entries)):
        if is_followed(url, page.source):
            yield Link(url, is_listing=url in next_pages or is_numbered_page(url))


def followable(page: Page, urls: Sequence[str]) -> tuple[str, ...]:
    """Some addresses, less the page's own and those that it only links to as `nofollow`."""
    return unique(url for url in urls if url not in page.nofollow_links and url != page.url)


def next_page(page: Page) -> str:
    """A listing's link to its next page: `rel=next`, or its own address with the next number."""
    address, number = pager_position(page.url)
    following = [1, 2] if number is None else [number + 1]  # a pager may count from 0 or from 1
    numbered = page.links(MAY_BE_NUMBERED)
    by_position = {pager_position(url): url for url in reversed(numbered)}
    next_numbered = (by_position.get((address, n)) for n in following)
    links = unique([*page.links(NEXT_LINKS), *next_numbered])
    return first(followable(page, links)) or ""


def pager_position(url: str) -> tuple[str, int | None]:
    """An address without its page number, and that number."""
    address = fold(page_key(url))
    match = PAGE_NUMBER.search(address)
    number = int(match[1]) if match else None
    return " ".join(terms(PAGE_NUMBER.sub("", address))), number


def is_numbered_page(url: str) -> bool:
    return bool(NUMBERED_PAGE.search(fold(unquote(url))))


# == Settings

# -- Checks. Each takes a value and its place in the file, and returns the value as it is used.

Check = Callable[[Any, str], Any]


def suggestion_for(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"use one of: {', '.join(choices)}"


def scalar(kind: Any, expected: str, read: Callable[[Any], Any] = lambda value: value) -> Check:
    """A check for one JSON type.

    `read` converts the value, and raises or gives None to refuse it.
    """

    def check(value: Any, place: str) -> Any:
        has_type = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
        cause = ""
        try:
            if has_type and (result := read(value)) is not None:
                return result
        except Exception as error:  # re, lxml and zoneinfo each have errors of their own
            cause = f" ({error})"
        shown = json.dumps(value, ensure_ascii=False)[:80]
        raise BadUsage(f"{place} must be {expected}, not {shown}{cause}")

    return check


def shaped(pattern: str, expected: str) -> Check:
    return scalar(str, expected, lambda text: text if re.fullmatch(pattern, text) else None)


def number_between(low: float, high: float, expected: str, kind: Any = int) -> Check:
    expected += f" from {low:g} to {high:g}"
    return scalar(kind, expected, lambda number: number if low <= number <= high else None)


def one_of(choices: Collection[str]) -> Check:
    def check(value: Any, place: str) -> Any:
        if scalar(str, "a text")(value, place) not in choices:
            raise BadUsage(f"{place}: {value!r} is unknown; {suggestion_for(value, choices)}")
        return value

    return check


def or_null(check: Check, empty: object = None) -> Check:
    return lambda value, place: empty if value is None else check(value, place)


def list_of(check_item: Check, least: int = 0) -> Check:
    expected = "a list in [ ] that is not empty" if least else "a list in [ ]"

    def check(value: Any, place: str) -> Any:
        scalar(list, expected, lambda items: items if len(items) >= least else None)(value, place)
        return tuple(check_item(item, f"{place}[{n}]") for n, item in enumerate(value))

    return check


def named_items(check_item: Check) -> Check:
    """An object whose keys are names of the operator's own choosing."""

    def check(value: Any, place: str) -> Any:
        given = scalar(dict, "an object in { }")(value, place)
        return {TEXT(key, place): check_item(item, f"{place}.{key}") for key, item in given.items()}

    return check


def object_with(
    required: Iterable[str] = (), keeps_null: bool = False, /, **fields: Check
) -> Check:
    """A check for an object with these keys.

    A null counts as a missing key, unless `keeps_null`.
    """

    def check(value: Any, place: str) -> Any:
        given = scalar(dict, "an object in { }")(value, place)
        if isinstance(given.get("id"), str):
            place += f" ({given['id']})"
        for key in given:
            if key not in fields:
                raise BadUsage(f"{place}: unknown key {key!r}; {suggestion_for(key, fields)}")
        for key in required:
            if given.get(key) is None:
                raise BadUsage(f"{place} lacks {key!r}: add it")
        return {
            key: fields[key](item, f"{place}.{key}".removeprefix("the file."))
            for key, item in given.items()
            if item is not None or keeps_null
        }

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
    """Check an XPath. lxml notices an unknown function only when it runs it, so try each alone."""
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
    """Check a pattern. JSON turns a typed \\b into a backspace, so that is turned back."""
    return re.compile(composed(text).replace("\b", r"\b")).pattern


def read_day(text: str) -> str | None:
    is_shaped = re.fullmatch(r"(19|20|21)[0-9]{2}-[0-9]{2}-[0-9]{2}", text)
    return date.fromisoformat(text).isoformat() if is_shaped else None


def read_loopback(text: str) -> IPv4Network | IPv6Network | None:
    network = ip_network(text, strict=False)
    return network if network[0].is_loopback and network[-1].is_loopback else None


def secret_url(value: Any, place: str) -> str:
    """Check an address that may be a secret. The error message does not repeat it."""
    with suppress(PageError, AttributeError):
        return typed_url(value)
    raise BadUsage(f"{place} must be an http(s) address without a user name or password")


# -- The file

TEXT = scalar(str, "a text that is not blank", lambda text: composed(clean(text)) or None)
URL = scalar(str, "an http(s) address", typed_url)
HOST = scalar(str, "a host name", lambda text: host_of(typed_url(text)))
ADDRESS = scalar(str, "an IP address", lambda text: str(ip_address(text)))
PLACES = list_of(scalar(str, "a host or a URL prefix", read_place))
PATTERNS = list_of(scalar(str, "a regular expression", read_pattern))
GENRE = object_with(
    words=list_of(
        scalar(str, "a regular expression", lambda text: read_pattern(without_accents(text)))
    ),
    artists=list_of(TEXT),
)
AGENT = shaped(r"[A-Za-z0-9][ -~]*(?<! )", "a user agent in plain ASCII, as in MyBot/1.0 (contact)")
XPATH = scalar(str, "an XPath", read_xpath)
CLOCK_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]"
SELECT_KEYS = "json card name date url time venue city artists status category tickets next".split()
PAGE_KEYS = "date time venue city artists pulep status category tickets".split()
SOURCE = object_with(
    ["id", "name", "start", "extract", "cap"],
    id=shaped(r"\w[\w.-]{0,63}", "a short name of letters, digits, - and _"),
    name=TEXT,
    start=list_of(scalar(str, "an http(s) address", read_start), least=1),
    extract=one_of(EXTRACTORS),
    cap=number_between(1, 999_999, "a whole number of requests"),
    delay=number_between(MIN_REST, LONG_WAIT, "a number of seconds", int | float),
    follow=PATTERNS,
    hosts=list_of(HOST),
    home=URL,
    select=object_with(["card", "name", "date"], **dict.fromkeys(SELECT_KEYS, XPATH)),
    page=object_with(**dict.fromkeys(PAGE_KEYS, XPATH)),
    venue=TEXT,
    city=TEXT,
    times=one_of(["offset", "local", "utc", "none"]),
    include=PATTERNS,
    exclude=PATTERNS,
    revisit_days=number_between(1, 365, "a whole number of days"),
    enabled=scalar(bool, "true or false"),
    note=scalar(str, "a text"),
)
IDENTITY = object_with(
    ["agents"],
    agents=object_with(ROLES, **dict.fromkeys(ROLES, AGENT)),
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
CITY_NAME = scalar(str, "a city's name", lambda text: read_city(text) or TEXT(text, "it"))
CODE = scalar(str, 'a code such as "ABC123"', lambda code: read_pulep(f"PULEP {code}"))
FACTS = {
    "name": TEXT,
    "date": DATE,
    "time": or_null(shaped(CLOCK_TIME, 'a time such as "20:00"')),
    "end_date": or_null(DATE),
    "venue": or_null(TEXT),
    "city": or_null(CITY_NAME),
    "artists": or_null(list_of(TEXT), empty=()),
    "pulep": or_null(CODE),
    "status": one_of(STATUS_WORDS),
}
EDIT_KINDS = {
    "set": object_with([], True, **FACTS),  # where a null clears a fact
    "hide": scalar(bool, "true, or the edit taken away", lambda value: value or None),
    "same": list_of(EVENT_ID),
    "apart": list_of(LINK),
    "add": object_with(
        ["name", "date"],
        **FACTS,
        links=list_of(object_with(["seller", "url"], seller=TEXT, url=LINK)),
    ),
}
SETTINGS = object_with(
    ["identity", "sources"],
    identity=IDENTITY,
    sources=list_of(SOURCE),
    timezone=scalar(str, 'a time zone that this machine knows, as in "America/Bogota"', ZoneInfo),
    timeout=number_between(0.1, LONG_WAIT, "a number of seconds", int | float),
    retention_days=number_between(1, 3650, "a whole number of days"),
    bind=ADDRESS,
    allow_networks=list_of(scalar(str, "a loopback range such as 127.0.0.0/8", read_loopback)),
    never=PLACES,
    never_link=PLACES,
    webhook=secret_url,
    watch=list_of(URL),
    artists=list_of(TEXT),
    genres=named_items(GENRE),
    exclude=PATTERNS,
    edits=list_of(object_with(event=EVENT_ID, note=scalar(str, "a text"), **EDIT_KINDS)),
    venues=list_of(object_with(["name"], name=TEXT, city=TEXT, aliases=list_of(TEXT))),
)
LISTS = words("never never_link allow_networks watch venues artists exclude edits")
DEFAULTS: Json = {
    "timeout": 30,
    "retention_days": 45,
    **dict.fromkeys(LISTS, ()),
}
INSTALLED_SETTINGS = "oidobot-sources.json"  # what a wheel calls the shipped ones


def shipped_settings() -> Path:
    installed = Path(__file__).resolve().with_name(INSTALLED_SETTINGS)
    return installed if installed.exists() else installed.with_name("sources.json")


def load_settings(file: Path) -> Settings:
    try:
        return parse_settings(typed_settings(file.read_bytes()))
    except OSError as error:
        raise BadUsage(f"cannot read {file}: {error.strerror}. `init` writes settings") from None
    except (ValueError, RecursionError) as error:
        raise BadUsage(f"{file}: it is not valid JSON: {error}") from None
    except BadUsage as error:
        raise BadUsage(f"{file}: {error}") from None


def typed_settings(data: bytes) -> Any:
    return json.loads(decode(data), object_pairs_hook=refuse_repeated_keys)


def parse_settings(typed: Any) -> Settings:
    given = DEFAULTS | SETTINGS(typed, "the file")
    sources = read_sources(given["sources"], given["exclude"])
    enabled = filter(attrgetter("enabled"), sources.values())
    policy = Policy(
        agents=given["identity"].pop("agents"),
        sources={one.id: Bounds(one.hosts, one.cap, one.delay) for one in enabled},
        never=given["never"],
        allow_networks=given["allow_networks"],
        bind=given.get("bind"),
        timeout=given["timeout"],
        zone=given.get("timezone") or ZoneInfo("America/Bogota"),
    )
    artists = {artist_key(name): name for name in given["artists"]}
    genres = {}
    for name, genre in given.get("genres", {}).items():
        own_artists = {artist_key(artist): artist for artist in genre.get("artists", ())}
        genres[name] = Genre(genre.get("words", ()), own_artists.keys() - {""})
        artists = own_artists | artists
    return Settings(
        policy=policy,
        identity=Identity(**given["identity"]),
        sources=sources,
        venues=index_venues(Venue(**values) for values in given["venues"]),
        artists=without([""], artists),
        genres=genres,
        exclude=given["exclude"],
        never_link=given["never_link"],
        retention_days=given["retention_days"],
        webhook=given.get("webhook"),
        watch=unique(given["watch"]),
        edits=list(starmap(read_edit, enumerate(given["edits"]))),
    )


def refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> Json:
    values: Json = {}
    for key, value in pairs:
        if key in values:
            raise BadUsage(f"the key {key!r} appears twice in one object: keep one")
        values[key] = value
    return values


def read_sources(typed_sources: Sequence[Json], shared_exclude: Sequence[str]) -> dict[str, Source]:
    sources = {}
    for n, typed in enumerate(typed_sources):
        source = Source(**typed)
        if source.id in sources:
            raise BadUsage(f"sources[{n}]: the id {source.id!r} is repeated: give it another")
        if source.extract == "cards" and not source.select:
            raise BadUsage(f"sources[{n}] ({source.id}): `cards` needs `select`: add it")
        if source.page and not source.follow and source.extract in GENERIC_EXTRACTORS:
            raise BadUsage(f"sources[{n}] ({source.id}): `page` needs `follow`, to reach the pages")
        starts = source.start_urls("2000-01-01")
        sources[source.id] = source._replace(
            hosts=unique(chain(*map(site_hosts, starts), source.hosts)),
            home=source.home or urljoin(starts[0], "/"),
            exclude=unique([*shared_exclude, *source.exclude]),
        )
    return sources


def read_edit(position: int, typed: Json) -> Edit:
    added = None
    if "add" in typed:
        links = tuple(SellerLink(**link) for link in typed["add"].pop("links", ()))
        url = links[0].url if links else ""
        show = BLANK_ENTRY._replace(url=url, notes=Notes(EDIT, added_links=links), **typed["add"])
        added = without_early_end(show)
    edit = Edit(
        position,
        event=typed.get("event", ""),
        facts=typed.get("set", {}),
        hide="hide" in typed,
        same=unique(typed.get("same", ())),
        apart=list(map(without_tracking, typed.get("apart", ()))),
        added=added,
    )
    kinds = typed.keys() & EDIT_KINDS.keys()
    if len(kinds) != 1:
        raise BadUsage(
            f"{edit.place} needs just one of {', '.join(EDIT_KINDS)}; make an edit for each"
        )
    if bool(edit.event) != bool(kinds & {"set", "hide"}):
        raise BadUsage(f"{edit.place}: `event` goes with `set` and `hide`, and with nothing else")
    if "set" in typed and not edit.facts:
        raise BadUsage(f"{edit.place}.set is empty: name one of {', '.join(FACTS)}")
    if "same" in typed and len(edit.same) < 2:
        raise BadUsage(f"{edit.place}.same needs two different ids or more")
    pages = set(map(page_key, edit.apart))
    if "apart" in typed and not len(edit.apart) == len(pages) == 2:
        raise BadUsage(f"{edit.place}.apart needs two different addresses, as `why` shows them")
    return edit


def without_early_end(entry: Entry) -> Entry:
    return entry if entry.last_day > entry.first_day else entry._replace(end_date=None)


def index_venues(venues: Iterable[Venue]) -> dict[str, list[Venue]]:
    index = defaultdict(list)
    for venue in venues:
        for key in unique(flat(map(venue_keys, [venue.name, *venue.aliases]))):
            index[key].append(venue)
    return index


# == Messages and files

CONSOLE = ThreadPoolExecutor(1)  # a thread, so that a blocked terminal or pipe stops no job


def write_stderr(text: str) -> None:
    """Write to stderr. On a terminal, the text replaces the progress line."""

    def write(stream: Any) -> None:
        with suppress(OSError):
            stream.write("\r\x1b[K" + text if stream.isatty() else text)
            stream.flush()

    CONSOLE.submit(write, sys.stderr)


def say(message: str) -> None:
    write_stderr(clean(message) + "\n")


def explain(error: BaseException) -> str:
    """Why a command could not go on, and what to do."""
    match error:
        case CommandError() | PageError():
            return str(error)
        case KeyboardInterrupt():
            return "stopped. What was read is kept, and the next run goes on from there."
        case OSError():
            return (
                f"cannot use {error.filename or 'the state folder'}: {error.strerror}. Free some "
                "disk space or correct the permissions, and run again: the old feed is still whole."
            )
    return f"unexpected {type(error).__name__}: {error}. Please report it."


def finish_saying() -> None:
    CONSOLE.submit(lambda: None).result()


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def contents(path: Path) -> bytes | None:
    """A file's bytes, or None if it is missing or cannot be read."""
    try:
        with io.FileIO(path) as file:
            return file.readall()
    except OSError:
        return None


def write_file(
    path: Path,
    data: bytes,
    mode: int = 0o600,
    sync: bool = True,
    owner: tuple[int, int] | None = None,  # a user and a group, if not the program's own
) -> None:
    """Replace a file whole or not at all. With `sync`, that is so even after a power cut."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.tmp")
    try:
        with io.FileIO(draft, "w") as file:
            if owner:
                os.fchown(file.fileno(), *owner)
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
# The state folder has `state.json`, the request log in `log/` and each source's pages in
# `pages/`. Only STORED_KEYS and the functions below it know the format's keys. Only `upgrade` and
# `watch` know of the older format. If you rename a field, keep its stored key.

STATE_VERSION = 2
CHANGE_DAYS = 30  # how long a change to the feed is kept


class PassRecord(NamedTuple):
    """What a source's last pass read, and what stopped it. `judge` says what that means."""

    listings: Sequence[str]  # the listings that it asked for, in order
    ended_at: str
    scope_hash: str | None  # a hash of the source's `start` and `follow`
    stop: str = ""  # if the gate or a failing server stopped it: the source's state
    stop_cause: str = ""  # why it stopped
    is_whole: bool = True  # no listing was left unread
    is_starved: bool = False  # the cap left a listing unread, or a page that was never read
    forbidden: Sequence[str] = ()  # the reason for each listing that may not be read
    warnings: Sequence[str] = ()  # the warnings that belong to no stored page


class Report(NamedTuple):
    """How a source is doing."""

    state: str = "waiting"
    detail: str = "not read yet; `run` reads it."
    since: str = ""  # the day that this state began
    seen: str = ""  # the last day that this report was brought up to date
    ended: str | None = None  # the day of the last pass that came to its end
    last_pass: PassRecord | None = None
    last_ok: str | None = None
    events: int = 0
    last_show: str | None = None  # the last day of the latest show that it gave
    scope_hash: str | None = None  # from the last pass that read all its listings well
    recipe_hash: str | None = None  # a hash of the settings that its pages were last read with
    waiting_since: str | None = None
    starved_since: str | None = None
    moved_on: str | None = None  # the day that a pass moved most of its events
    lost_on: str | None = None  # the day that robots.txt took all its events, or several
    expired_on: str | None = None  # the day that it last lost a show that it was only holding
    was_cautious: bool = False  # its last pass put the pages that had answered well first
    # By host: the day that it refused to give its robots.txt.
    refused_hosts: Mapping[str, str] = {}


class RobotsCopies(NamedTuple):
    seen: str = ""
    copies: Mapping[str, bytes] = {}  # by URL
    asked: Mapping[str, str] = {}  # the last day that each was asked for


class Summary(NamedTuple):
    """What `watch` keeps of a page. The last three may be None if version 0.3 stored it."""

    status: int | None
    title: str | None
    description: str | None
    findings: tuple[str, ...]
    excerpt: str = ""  # the start of its text, which version 0.3 kept in place of `line_hashes`
    address: str | None = None  # where its redirects end
    canonical: str | None = None  # the address that it names as canonical, or a blank
    line_hashes: Sequence[str] | None = None  # one for each line of its text, in order


class Watched(NamedTuple):
    visited: str = ""  # the day of the last visit
    status: int | None = None  # the HTTP status of that visit
    seen: str = ""  # the day of the last visit that succeeded
    summary: Summary | None = None  # what that visit saw


class Unsent(NamedTuple):
    """A change to a watched page, kept until a notice has brought it to one receiver."""

    receiver: str  # "webhook" or "chat"
    day: str
    url: str
    change: Json


class State(NamedTuple):
    """All of `state.json`."""

    ledger: Checkpoint = Checkpoint()
    reports: Mapping[str, Report] = {}  # by source
    robots: Mapping[str, RobotsCopies] = {}  # by source
    concerts: Mapping[str, Concert] = {}  # by id
    lapses: Sequence[str] = ()  # a hash of each correction that a seller's news has ended
    lost_on: str | None = None  # the day that state.json was found missing, and was rebuilt
    watch: Mapping[str, Watched] = {}  # by URL
    unsent: Sequence[Unsent] = ()
    changes: Sequence[Json] = ()  # as `compare` gives them, oldest first
    built_at: str = ""  # the moment of the last build, which never goes back
    written_at: str = ""  # the moment of the last build whose outputs were written
    last_run: float | None = None  # when a plain `run` last wrote the feed
    log_from: str | None = None  # the first day that the log still covers


# -- The format


def key_names(plain: str, **others: str) -> dict[str, str]:
    """A record's stored keys, by field. The `plain` fields are stored under their own names."""
    return {name: name for name in plain.split()} | others


STORED_KEYS: dict[type, dict[str, str]] = {  # any other record is stored as a list
    State: key_names(
        "ledger robots concerts lapses lost_on watch unsent built_at written_at last_run log_from",
        changes="feed_changes",
        reports="sources",
    ),
    Checkpoint: key_names("day counts refused rests crawl_delays validators"),
    Report: key_names(
        """state detail since seen ended last_pass last_ok events last_show waiting_since
        starved_since moved_on lost_on expired_on refused_hosts recipe_hash""",
        scope_hash="scope",
        was_cautious="cautious",
    ),
    PassRecord: key_names(
        "listings ended_at stop stop_cause forbidden warnings",
        scope_hash="pass_scope",
        is_whole="whole",
        is_starved="starved",
    ),
    RobotsCopies: key_names("seen copies asked"),
    Concert: key_names(
        """statements created seen is_published published first_seen updated changed_at moves
        former_ids old_values has_notice""",
        sellers_date="date",
        sellers_status="status",
        facts_hash="facts",
        revision="changes",
    ),
    Statement: key_names("""source date name_hash page_hash uid_hash is_only_listed sitting name
        time end_date venue city url artists pulep categories changed_on addresses seen is_given
        withdrawn_on replaced"""),
    Watched: key_names("visited status seen summary"),
    Summary: key_names("status title description findings excerpt address canonical line_hashes"),
    CachedPage: key_names(
        """url is_listing route downloaded confirmed tried_day tried_at fault
        fault_status moved_to refusals pager is_index has_end row_count read_error""",
        body_hash="body",
        file_hash="packed",
        refused_cards_hash="fault_mark",
        extractor_hash="recipe",
        warnings="body_warnings",
        last_end_day="last_end",
        is_blank="blank",
        last_good_day="good",
        last_result="gave",
        cards_hash="mark",
        held_over="former",
    ),
    Extraction: key_names(
        "entries pages listings warnings matches spanish unread_items missed_pager"
    ),
    ListedShow: key_names("url seen cards may_be_unread", is_followed="followed"),
    Entry: key_names("""name url found_on printed page date time end_date venue city artists pulep
        status categories tickets unfit is_part is_card uid is_from_file is_year_guessed notes"""),
    Notes: key_names("lost_after"),
}
VISIT_FIELDS = ("tried_day", "tried_at", "confirmed", "last_good_day", "last_end_day")
RECORD_CHECK = b', "check": "'
# A value of one of these types is stored as it is.
PLAIN_TYPES = {str, str | None, int, float, bool, Any, Json, Mapping[str, str]}
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class StoredField(NamedTuple):
    name: str
    key: str
    kind: Any  # its declared type
    is_plain: bool


@cache
def stored_fields(record: type) -> list[StoredField]:
    types = get_type_hints(record)
    return [
        StoredField(name, key, types[name], is_plain=types[name] in PLAIN_TYPES)
        for name, key in STORED_KEYS[record].items()
    ]


def dump(value: Any) -> Any:
    """For `json.dumps`: a record, or whatever contains records."""
    if value is None or type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, bytes):
        return value.decode("latin-1")  # byte for byte
    if isinstance(value, dict):
        return map_values(dump, value)
    if type(value) not in STORED_KEYS:
        return list(map(dump, value))
    stored = {}
    for name, key, _, is_plain in stored_fields(value.__class__):
        item = getattr(value, name)
        if item or item != value._field_defaults.get(name, ...):  # a blank default is left out
            stored[key] = item if is_plain else dump(item)
    return stored


def load(kind: Any, stored: Any) -> Any:
    """The reverse of `dump`, guided by the declared type. A missing key takes its default."""
    if stored is None or kind in PLAIN_TYPES:
        return stored
    if kind is bytes:
        return stored.encode("latin-1")
    if kind is Entry:
        stored = {"notes": stored} | stored  # until version 0.5, the notes stood among the facts
    if kind in STORED_KEYS:
        fields = {
            name: stored[key] if is_plain else load(field_kind, stored[key])
            for name, key, field_kind, is_plain in stored_fields(kind)
            if key in stored
        }
        return kind(**fields)
    inner = get_args(kind)
    if not inner:
        return kind(*stored)
    if isinstance(kind, UnionType):
        return load(inner[0], stored)
    if isinstance(stored, dict):
        return map_values(partial(load, inner[1]), stored)
    return tuple(load(inner[0], item) for item in stored)


def sorted_json(value: Any, depth: int = 2) -> str:
    """JSON with sorted keys. The outer objects are encoded member by member, to use less memory."""
    if not depth or not isinstance(value, dict):
        return json.dumps(value, sort_keys=True, check_circular=False)
    members = (f"{json.dumps(key)}: {sorted_json(value[key], depth - 1)}" for key in sorted(value))
    return f"{{{', '.join(members)}}}"


def dump_state(state: State) -> bytes:
    text = sorted_json(dump(state))
    return f'{{"version": {STATE_VERSION}, "check": "{digest(text)}", {text[1:]}'.encode()


def load_state(file: Path, pages_of: Callable[[str], PageCache]) -> State:
    """`pages_of` gives a source's stored pages, which an upgrade needs."""
    try:
        parts = json.loads(file.read_bytes())
        version = parts.pop("version")
        if version > STATE_VERSION:
            raise CommandError(
                f"{file} has format version {version}, from a newer oidobot; "
                f"this one reads {STATE_VERSION}. Upgrade oidobot. Nothing was changed."
            )
        if parts.pop("check") != digest(sorted_json(parts)):
            raise ValueError("its checksum does not match")
        state: State = load(State, parts)
        return state if version == STATE_VERSION else upgrade(state, parts, pages_of)
    except DAMAGE as error:
        raise CommandError(
            f"{file} is damaged ({type(error).__name__}: {error}), and is left as it is. "
            "Restore it from a backup, or move it aside and run again: counts and rests are "
            "then rebuilt from the request log, and events from the stored pages."
        ) from None


def upgrade(state: State, old: Json, pages_of: Callable[[str], PageCache]) -> State:
    """Turn format 1 into the present one. `state` has the parts that the two formats share."""
    reports = {
        source_id: upgraded_report(report, old["sources"][source_id], pages_of(source_id))
        for source_id, report in state.reports.items()
    }
    last_pass = max(unique(report.ended for report in reports.values()), default=None)
    if last_pass and "lost" not in old:  # the first release kept only the day of each last pass
        state = state._replace(last_run=datetime.fromisoformat(f"{last_pass}T23:59Z").timestamp())
    return state._replace(
        reports=reports,
        robots={
            source_id: known._replace(
                asked={**dict.fromkeys(known.copies, known.seen), **known.asked}
            )
            for source_id, known in state.robots.items()
        },
        concerts=upgraded_concerts(old, pages_of),
        lapses=[key for key, lapse in old.get("edits", {}).items() if lapse["lapsed"]],
        lost_on=old["ledger"]["day"] if old.get("lost") else None,
        built_at=max([state.written_at, *(change["at"] for change in state.changes)]),
    )


def upgraded_report(report: Report, old: Json, stored: PageCache) -> Report:
    # Give it a record of its last pass, so that mended settings can clear its state.
    if report.state == "empty" and not report.last_pass:
        urls = [page.url for page in last_listings(report, stored.pages.values())]
        report = report._replace(last_pass=PassRecord(urls, "", report.scope_hash))
    if report.state == "waiting" and report.ended:
        report = report._replace(waiting_since=report.waiting_since or report.since)
    return report._replace(lost_on=report.since) if old.get("lost_to_robots") else report


def upgraded_concerts(old: Json, pages_of: Callable[[str], PageCache]) -> dict[str, Concert]:
    """One record for each concert, from the three parts of format 1 that knew of it.

    Format 1 kept ids by source and page, histories and the last feed by id, and only a hash of
    each name. Its earlier releases lack some keys: the first has no histories at all.
    """
    concerts = map_values(upgraded_history, old.get("events", {}))
    feed = old.get("feed")
    for event_id, created, statement in upgraded_statements(old, pages_of):
        unrecorded = Concert(seen=statement.seen, first_seen=created[:10] or None)
        concert = concerts.get(event_id, unrecorded)
        concerts[event_id] = concert._replace(
            statements=(*concert.statements, statement),
            created=created,
            is_published=concert.is_published or (feed is None and statement.is_given),
        )
    for event_id, facts in (feed or {}).items():
        concert = concerts.get(event_id, Concert())
        concerts[event_id] = concert._replace(
            is_published=True, published=without(["pages"], facts)
        )
    return concerts


def upgraded_history(history: Json) -> Concert:
    concert: Concert = load(Concert, history)
    if day := history.get("previous_date"):
        concert = concert._replace(moves=[Move(history["moved_on"], day)])
    return concert._replace(published=without_blanks({"date": history.get("published_date")}))


def upgraded_statements(
    old: Json, pages_of: Callable[[str], PageCache]
) -> Iterator[tuple[str, str, Statement]]:
    """For each show in format 1: its id, when that was made, and what its source said of it."""

    @cache
    def stored_entries(source_id: str) -> dict[str, list[Entry]]:
        entries = flat(page.last_result.entries for page in pages_of(source_id).pages.values())
        return grouped(entries, lambda entry: hash_of_name(entry.name))

    for key, page in old["ids"].items():
        source_id, _, url = key.partition(" ")
        listings = flat(
            one.addresses for one in pages_of(source_id).pages.values() if one.is_listing
        )
        for show in page["shows"] + page.get("away", []):
            day, sitting, name_hash, created, event_id = show
            told = old.get("events", {}).get(event_id, {}).get("told", {})
            named = stored_entries(source_id).get(name_hash, [BLANK_ENTRY])
            that_day = [entry for entry in named if entry.date == day]
            times = [*told.get(f"time {source_id}", []), *(entry.time for entry in that_day)]
            statement = Statement(
                source=source_id,
                date=day,
                name_hash=name_hash,
                page_hash=hash_of_page(url),
                is_only_listed=url in ["", *listings],
                sitting=sitting,
                name=named[-1].name,
                time=sitting if sitting in times else None,
                end_date=first(entry.end_date for entry in that_day),
                venue=first(told.get(f"venue {source_id}", [])),
                city=first(told.get(f"city {source_id}", [])),
                addresses=unique([url, *listings]),
                seen=page["seen"],
                is_given=show in page["shows"],
                withdrawn_on="" if show in page["shows"] else LONG_AGO,
            )
            yield event_id, created, statement


def last_listings(report: Report, pages: Iterable[CachedPage]) -> list[CachedPage]:
    """The listings that a source's last pass asked for."""
    return [page for page in pages if page.is_listing and page.tried_day >= (report.ended or "")]


def dump_page(page: CachedPage) -> bytes:
    """A page's record, ending with a checksum. Damage may leave the JSON valid."""
    stored = dump(page)
    stored["tried"] = f"{stored.pop('tried_day', '')} {stored.pop('tried_at', '')}"
    text = to_json(stored).removesuffix("}").encode()
    return text + RECORD_CHECK + f'{digest(text)}"}}'.encode()


def load_page(data: bytes) -> CachedPage:
    """Read a page's record. One that an early release wrote has no checksum."""
    stored = json.loads(data)
    text, _, _ = data.rpartition(RECORD_CHECK)
    if "check" in stored and stored["check"] != digest(text):
        raise ValueError("its checksum does not match")
    stored["tried_day"], _, stored["tried_at"] = stored["tried"].partition(" ")
    page: CachedPage = load(CachedPage, stored)
    return page


def dump_visit(page: CachedPage, record_hash: str) -> bytes:
    """A line with a page's newest dates, for the record that has that hash, and their checksum."""
    dates = ",".join(getattr(page, name) for name in VISIT_FIELDS)
    return f"\n{record_hash} {digest(dates)} {dates}".encode()


def load_visits(data: bytes) -> dict[str, Json]:
    """The newest dates for each record, by the record's hash. A damaged line is skipped."""
    visits = {}
    for line in decode(data).splitlines():
        with suppress(ValueError):
            record_hash, check, dates = line.split()
            if check == digest(dates):
                visits[record_hash] = dict(zip(VISIT_FIELDS, dates.split(","), strict=True))
    return visits


# -- The folder


class PageCache:
    """One source's stored pages. Only one thread uses it at a time, so it has no lock.

    Each page has a file for its body and one for its record. Most visits to an event's page change
    only the record's dates. Those are appended to the file `visits`, which costs much less.
    """

    def __init__(self, folder: Path, is_read_only: bool) -> None:
        self.folder = folder
        self.is_read_only = is_read_only  # if so, pages are saved and removed only in memory
        self.pages: dict[str, CachedPage] = {}  # by URL
        self.record_hashes: dict[str, str] = {}  # of their files, by URL
        self.visits = folder / "visits"
        visits = load_visits(contents(self.visits) or b"")
        damaged = []
        for file in folder.glob("*.json"):
            try:
                record = file.read_bytes()
                record_hash = digest(record)
                page = load_page(record)._replace(**visits.get(record_hash, {}))
                self.pages[page.url] = page
                self.record_hashes[page.url] = record_hash
            except FileNotFoundError:
                # A pass that is under way has removed the file since it was listed.
                pass
            except DAMAGE:
                damaged.append(file)
        if damaged:
            others = f" (and {len(damaged) - 1} more)" if damaged[1:] else ""
            say(f"warning: the stored page {damaged[0]} is damaged{others}: a pass reads it anew")

    def page(self, url: str) -> CachedPage:
        return self.pages.get(url) or CachedPage(url)

    def file(self, url: str, suffix: str) -> Path:
        return self.folder / f"{digest(url)}{suffix}"

    def packed_body(self, page: CachedPage) -> bytes | None:
        """The stored body in gzip, unless it is missing or damaged."""
        packed = contents(self.file(page.url, ".gz"))
        return packed if packed and digest(packed) == page.file_hash else None

    def body(self, page: CachedPage) -> bytes | None:
        packed = self.packed_body(page)
        return packed and gzip.decompress(packed)

    def save(self, page: CachedPage, body: bytes | None = None) -> None:
        self.pages[page.url] = page if self.is_read_only else self.write(page, body)

    def write(self, page: CachedPage, body: bytes | None) -> CachedPage:
        """Write what has changed in a page, and return the page as it is stored.

        Nothing is synced. If a power cut damages a file, the page is asked for again.
        """
        dates = values_of(page, VISIT_FIELDS)
        is_only_visited = page.url in self.pages and page == self.pages[page.url]._replace(**dates)
        if is_only_visited and body is None and not page.lists_shows:
            with io.FileIO(self.visits, "a") as visits:
                visits.write(dump_visit(page, self.record_hashes[page.url]))
            return page
        if not self.pages:
            self.folder.mkdir(parents=True, exist_ok=True)
        if body is not None:
            packed = gzip.compress(body, compresslevel=1, mtime=0)
            write_file(self.file(page.url, ".gz"), packed, sync=False)
            page = page._replace(file_hash=digest(packed))
        record = dump_page(page)
        write_file(self.file(page.url, ".json"), record, sync=False)
        self.record_hashes[page.url] = digest(record)
        return page

    def keep(self, pages: Iterable[CachedPage]) -> None:
        """Save these pages, and delete all the others."""
        kept = {page.url: page for page in pages}
        for url in self.pages.keys() - kept.keys():
            del self.pages[url]
            if not self.is_read_only:
                self.file(url, ".json").unlink(missing_ok=True)
                self.file(url, ".gz").unlink(missing_ok=True)
        for url, page in kept.items():
            if page != self.pages[url]:
                self.save(page)

    def tidy(self) -> None:
        """Delete what belongs to no page: damaged records, old visits and what a kill left."""
        wanted = set(map(digest, self.pages))
        for name in os.listdir(self.folder):
            if name == self.visits.name:
                lines = (
                    dump_visit(one, self.record_hashes[url]) for url, one in self.pages.items()
                )
                write_file(self.visits, b"".join(lines))
            elif name.rpartition(".")[0] not in wanted:
                (self.folder / name).unlink(missing_ok=True)


class Store:
    """The state folder. Each step returns a new state, and only `save` replaces the stored one."""

    def __init__(
        self, folder: Path, settings: Settings, clock: Clock, lock: IO[str] | None = None
    ) -> None:
        self.folder = folder
        self.is_read_only = not lock
        self.settings = settings
        self.clock = clock
        self.file = folder / "state.json"
        self.caches: dict[str, PageCache] = {}
        self.is_new = not self.file.exists()
        self.state = State() if self.is_new else load_state(self.file, self.cache)
        self.ledger = Ledger(
            folder=folder / "log",
            saved=self.state.ledger,
            policy=settings.policy,
            clock=clock,
            lock_file=lock,
        )
        self.today = self.ledger.today()
        self.too_old = add_days(self.today, -settings.retention_days)  # this day has expired
        if self.is_new and any(folder.glob("pages/*/*.json")):
            self.state = State(lost_on=self.today)

    def save(self, state: State) -> None:
        self.state = state._replace(ledger=self.ledger.checkpoint())
        write_file(self.file, dump_state(self.state))

    def cache(self, source_id: str) -> PageCache:
        if source_id not in self.caches:
            self.caches[source_id] = PageCache(self.folder / "pages" / source_id, self.is_read_only)
        return self.caches[source_id]

    def robots_copies(self) -> dict[str, bytes]:
        """Each robots.txt as any source last saw it, by URL."""
        oldest_first = sorted(
            (day, url, known.copies[url])
            for known in self.state.robots.values()
            for url, day in known.asked.items()
        )
        return {url: data for _, url, data in oldest_first}

    def moment(self) -> str:
        return stamp(self.clock.now(), "microseconds")

    def is_clock_behind(self) -> bool:
        return self.clock.day(self.settings.zone) < self.today

    def log_from(self) -> str | None:
        """The first day for which the log has every request."""
        days = [self.state.log_from, *(file.stem for file in log_files(self.ledger.folder))]
        return min(unique(days), default=None)

    def expire(self) -> State:
        """Delete the pages and logs that are older than `retention_days`, and return the new state.

        Old records of concerts are deleted later, by `without_forgotten`. A build needs them first,
        to tell what has changed.
        """
        too_old = self.too_old
        log_from = max(self.log_from() or self.today, add_days(too_old, 1))
        state = without_expired(self.state, too_old, self.today, self.settings.watch)
        bodies: set[str] = set()
        for robots in state.robots.values():
            # A robots.txt keeps its validators at every address that it was read from.
            bodies.update(map(digest, robots.copies.values()))
        for folder in self.folder.glob("pages/*/"):
            stored = self.cache(folder.name)
            stored.keep(unexpired_pages(stored.pages.values(), too_old, self.settings.policy))
            for page in stored.pages.values():
                if page.route:
                    bodies.add(f"{page.body_hash} {page.route[-1]}")
            if not self.is_read_only:
                stored.tidy()
        if not self.is_read_only:
            self.ledger.forget(too_old, bodies)
        return state._replace(log_from=log_from)


def unexpired_pages(
    pages: Iterable[CachedPage], too_old: str, policy: Policy
) -> Iterator[CachedPage]:
    """The pages to keep: those that have not expired, and that `never` does not forbid."""
    for page in pages:
        last_confirmed = page.last_good_day or page.confirmed or page.tried_day
        is_forbidden = any(is_under(url, policy.never) for url in page.addresses)
        if last_confirmed > too_old and not is_forbidden:
            yield page._replace(held_over=seen_after(too_old, page.held_over))


def seen_after(day: str, records: Mapping[str, Any]) -> Json:
    return {key: record for key, record in records.items() if record.seen > day}


def without_expired(state: State, too_old: str, today: str, watched: Collection[str]) -> State:
    watch = {}
    for url, last in state.watch.items():
        if last.seen > too_old:
            watch[url] = last
        elif url in watched or days_between(last.visited, today) < WATCH_DAYS:
            # Keep the day of the visit, which says when the next one is due.
            watch[url] = last._replace(summary=None)
    robots = {}
    for source_id, known in state.robots.items():
        if asked := {url: day for url, day in known.asked.items() if day > too_old}:
            copies = {url: known.copies[url] for url in asked}
            robots[source_id] = RobotsCopies(known.seen, copies, asked)
    oldest_change = max(too_old, add_days(today, -CHANGE_DAYS))
    return state._replace(
        reports=seen_after(too_old, state.reports),
        changes=[change for change in state.changes if change["day"] > oldest_change],
        robots=robots,
        watch=watch,
        unsent=[unsent for unsent in state.unsent if unsent.day > too_old],
    )


def prepare_folder(store: Store) -> None:
    """Create what the state folder lacks. If its counts are new or rebuilt, say so."""
    log = store.ledger.folder
    if store.is_new:
        if log.exists():
            say(f"{store.file} is missing: rebuilding it from the request log and stored pages")
        else:
            say(
                f"Starting a new state folder, {store.folder}: "
                "counts and rests start from nothing here"
            )
        store.save(store.state._replace(log_from=store.log_from() or store.today))
    log.mkdir(exist_ok=True)


# == Entries
# From a source's cached pages to its entries. Nothing here requests or writes anything.

KEEP_DAYS = 7  # how long an event stays after a listing last gave it, while its source is broken
LINK_DEPTH = 3  # no page is further from a listing
FULL_LISTING = 5  # a listing with fewer shows than this has room for more

# -- What the listings say


def name_key(card: Entry) -> str:
    return f"{card.page} {fold(card.name)}"


def cards_by_show(cards: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Group cards by their link. Those with no link, or a shared one, are grouped by name too."""
    shows: dict[str, list[Entry]] = {}
    for url, linked in grouped(cards, attrgetter("page")).items():
        named = grouped(linked, name_key)
        shows |= {url: linked} if len(named) == 1 and linked[0].has_own_page else named
    return shows


def listed_shows(page: CachedPage) -> dict[str, ListedShow]:
    """The shows that a page listed when it was last good, keyed as in `cards_by_show`."""
    if not page.lists_shows:
        return {}
    seen = page.last_good_day
    links = {url: ListedShow(url, seen, is_followed=True) for url in page.last_result.pages}
    shows = dict(links)
    for key, cards in cards_by_show(page.last_result.entries).items():
        url = cards[0].page
        shows[key] = ListedShow(url, seen, tuple(cards), is_followed=url in links)
        if key != url:
            shows.pop(url, None)
    return shows


def recent_shows(page: CachedPage) -> dict[str, ListedShow]:
    """The shows that a page lists, and those that it listed in the last days."""
    return {**listed_shows(page), **page.held_over}


def newest_shows(listings: Iterable[Mapping[str, ListedShow]]) -> Iterator[ListedShow]:
    """The shows on some listings. For each show, only the listings that gave it last count."""
    shows: dict[str, ListedShow] = {}
    for listing in listings:
        for key, show in listing.items():
            known = shows.get(key)
            if not known or known.seen < show.seen:
                shows[key] = show
            elif known.seen == show.seen:
                shows[key] = ListedShow(
                    url=show.url,
                    seen=show.seen,
                    cards=known.cards + show.cards,
                    is_followed=known.is_followed or show.is_followed,
                )
    for linked in grouped(shows.values(), attrgetter("url")).values():
        # Only printed facts are hashed, so that a change of settings does not look like a new card.
        texts = {
            str([card.name, card.printed, card.venue, card.city, card.status])
            for card in flat(show.cards for show in linked)
        }
        cards_hash = digest("".join(sorted(texts))) if texts else ""
        shares_page = sum(bool(show.cards) for show in linked) > 1
        for show in linked:
            yield show._replace(cards_hash=cards_hash, shares_page=shares_page)


def is_recent(show: ListedShow, today: str) -> bool:
    return days_between(show.seen, today) <= KEEP_DAYS


# -- An archive whose dates have no years


def archive_limit(page: CachedPage) -> str:
    """If a listing runs newest first: the latest day that its next page may have without a year."""
    days = [card[0].first_day for card in dated_cards(page.last_result.entries)]
    steps = list(starmap(days_between, pairwise(days)))
    steps_back = sum(step < 0 for step in steps)
    out_of_place = sum(step > 0 for step in steps)
    is_newest_first = steps_back >= 2 and out_of_place <= steps_back // 10
    return add_days(days[-1], FAR_AHEAD_DAYS) if is_newest_first else ""


def with_years_until(limit: str, page: CachedPage) -> CachedPage:
    """A listing with each guessed year put back until its date is not after `limit`, if any."""
    if not limit:
        return page
    entries = []
    for entry in page.last_result.entries:
        is_guessed = entry.is_year_guessed
        while is_guessed and entry.first_day > limit:
            entry = a_year_earlier(entry)
        entries.append(entry)
    return page._replace(last_result=page.last_result._replace(entries=tuple(entries)))


def with_archive_years(
    pages: Mapping[str, CachedPage], starts: Iterable[str]
) -> dict[str, CachedPage]:
    """A source's pages, with each listing's years kept within the limit of the page before it."""
    pages = dict(pages)
    reached = [url for url in starts if url in pages]
    for url in reached:  # the list grows as the pagers are followed
        for following in pages[url].pager:
            if following in pages and following not in reached:
                reached.append(following)
                pages[following] = with_years_until(archive_limit(pages[url]), pages[following])
    return pages


# -- Reading a body

PROGRAM_HASH = digest(Path(__file__).read_bytes())


def open_cached(page: CachedPage, body: bytes, source: Source, zone: ZoneInfo, today: str) -> Page:
    return Page(
        url=without_tracking(page.route[-1]),
        body=body,
        source=source,
        today=page.downloaded,
        zone=zone,
        is_listing=page.is_listing,
        now=today,
    )


def with_earlier_dates(cards: Sequence[Entry], earlier: Sequence[Entry]) -> Iterator[Entry]:
    """One show's cards. A card whose own date is missing or unsure keeps its earlier date."""
    dated = [one for one in earlier if one.date]
    read_before = {one.printed for one in earlier if not one.notes.lost_after}
    for card in cards:
        # If its date can no longer be read, and no notice says why, the old one is only held.
        is_lost = not card.date and card.status in (None, "scheduled")
        never_had_one = is_lost and card.printed in read_before
        origins = [] if never_had_one else entries_that_date(card, cards, dated)
        for one in origins:
            yield card._replace(
                date=one.date,
                end_date=one.end_date,
                time=card.time if card.date else one.time,
                notes=Notes(lost_after=(one.notes.lost_after or one.notes.seen) if is_lost else ""),
            )
        if not origins:
            yield card


def entries_that_date(card: Entry, cards: Sequence[Entry], earlier: list[Entry]) -> list[Entry]:
    """The earlier entries whose dates a card keeps, if its own date is missing or unsure."""
    if not card.date:
        return replaced_by_notice(card, cards, earlier)
    if RELATIVE_DAY.match(fold(card.printed)):
        return stale_today(card, cards, earlier)
    return lingering(card, earlier) if card.is_year_guessed else []


def reworded(cards: Iterable[Entry], others: Iterable[Entry]) -> list[Entry]:
    """The cards whose date text none of the others has."""
    texts = {other.printed for other in others}
    return [card for card in cards if card.printed not in texts]


def replaced_by_notice(notice: Entry, cards: Sequence[Entry], earlier: list[Entry]) -> list[Entry]:
    """The earlier dates that a notice such as "Aplazado" has replaced.

    They are the show's former dates that none of its other cards prints.
    """
    own = [one for one in earlier if one.printed == notice.printed]
    new_dates = {card.date for card in reworded(cards, earlier)}
    if own and None in new_dates:
        # Another card has just lost its date too, and the other old dates are that card's.
        return own
    return own + [one for one in reworded(earlier, cards) if one.date not in new_dates]


def stale_today(card: Entry, cards: Sequence[Entry], earlier: Sequence[Entry]) -> list[Entry]:
    """The earlier entry whose date a "Hoy" card keeps, since a site may serve yesterday's page."""
    if re.search(rf"\b{ANY_MONTH}\b|\d/\d", fold(card.printed)):
        # The card prints a date beside its "Hoy", and that date counts.
        return []
    if any(one.date == card.date for one in reworded(earlier, cards)):
        return []
    unchanged = [one for one in earlier if one.printed == card.printed]
    day_before = [one for one in earlier if one.date == add_days(card.first_day, -1)]
    return (unchanged or day_before)[:1]


def redirects_home(page: CachedPage, starts: Iterable[str]) -> bool:
    """Whether a show's address now leads to its site's front page or listing."""
    final = page.route[-1]
    if page.is_listing or page_key(final) == page_key(page.url):
        return False
    is_front = re.fullmatch(r"(/[a-z]{2})?/?(index\.\w+|home|inicio)?", urlsplit(final).path)
    if is_front and not urlsplit(final).query and bare_host(final) == bare_host(page.url):
        return True
    return page_key(final) in map(page_key, starts)


def gives_nothing(page: CachedPage, result: Extraction) -> bool:
    """Whether a body gives nothing useful. An event's page needs its show; links are not enough."""
    if page.is_listing:
        return not (any(entry.date for entry in result.entries) or result.pages or page.is_index)
    had_show = any(not entry.has_own_page for entry in page.last_result.entries)
    names = {fold(entry.name) for entry in page.last_result.entries}
    if had_show:
        return all(one.has_own_page and fold(one.name) not in names for one in result.entries)
    return not (result.entries or (result.pages and not names))


def held_over(
    page: CachedPage, before: Mapping[str, ListedShow], unread_before: int, today: str
) -> dict[str, ListedShow]:
    """The shows that a listing had in the last days, and that have gone from it.

    `unread_before` is how many of its items could not be read the last time.
    """
    result = page.last_result
    listed = listed_shows(page)
    still_dated = dated_keys(result.entries, listed)
    # A full listing with no pager may only have room for its next shows.
    is_full = len(listed) >= max(FULL_LISTING, len(before)) and not page.pager
    end = max(map(first_day_of, listed.values())) if is_full else FAR_OFF
    new_days = [first_day_of(show) for key, show in listed.items() if key not in before]
    first_new_day = min(unique(new_days), default=FAR_OFF)
    held = {}
    for key, show in sorted({**before, **page.held_over}.items()):
        day = first_day_of(show)
        is_listed = still_dated & {key, name_key(show.cards[0])} if day else key in listed
        if is_listed or not is_recent(show, today):
            continue
        if key in page.held_over:  # it was already gone, so its cause only has to last
            may_be_unread = show.may_be_unread and (result.unread_items > 0 or end <= day)
        else:
            is_pushed_out = first_new_day < day and end <= day
            may_be_unread = is_pushed_out or result.unread_items > unread_before
        held[key] = show._replace(may_be_unread=may_be_unread)
    return held


def dated_keys(cards: Iterable[Entry], listed: Iterable[str]) -> set[str]:
    """The keys of the listed shows that have a date, as `cards_by_show` gives them and by name."""
    dated = [card for card in cards if card.date]
    return {*cards_by_show(dated).keys() & listed, *map(name_key, dated)}


def first_day_of(show: ListedShow) -> str:
    """The first date on a show's cards, or a blank if they have none."""
    return min(unique(card.date for card in show.cards), default="")


def is_cut(page: CachedPage) -> bool:
    """Whether a listing lacks the </html> that it had. A cut reply's headers may look complete."""
    had_end = page.last_end_day and days_between(page.last_end_day, page.confirmed) <= KEEP_DAYS
    return bool(had_end) and page.is_listing and not page.has_end and not page.fault


def is_not_there_yet(page: CachedPage, source: Source) -> bool:
    """Whether it is next year's listing, which a site may not have made yet."""
    next_years = [fill_years(url, page.tried_day) for url in source.start if "{next_year}" in url]
    return page.fault_status in MISSING and page.url in next_years


def page_warnings(page: CachedPage, source: Source) -> Iterator[str]:
    """The warnings about a page, from its last visit."""
    if page.fault:
        if not is_not_there_yet(page, source):
            yield f"{page.url}: {page.fault}"
        return
    for warning in page.warnings:
        yield f"{page.url}: {warning}"
    if is_cut(page):
        yield f"{page.url} lacks its </html> and may be cut, so missing shows are kept"
    if page.is_broken and not page.is_listing:
        yield f"{page.url} suddenly gives nothing, so its last known facts are kept"


# -- A card and its page


def has_own_date(entry: Entry) -> bool:
    return bool(entry.date) and not entry.notes.lost_after


def without_needless_dates(entries: list[Entry], of_show: Iterable[Entry]) -> list[Entry]:
    """Drop a date that is only remembered, if another page still prints a date for the show."""
    dating = {one.found_on for one in of_show if has_own_date(one)}
    return [
        one._replace(date=None, end_date=None, time=None).noting(lost_after="")
        if one.notes.lost_after and dating - {one.found_on}
        else one
        for one in entries
    ]


def combine(
    show: ListedShow, cards: list[Entry], entries: list[Entry], is_newer: bool
) -> list[Entry]:
    """The shows at one link, from its cards and its page's entries.

    `is_newer` says that the cards have changed since the page was read.
    """
    own, others = own_entries(show, entries)
    dated = [entry for entry in own if entry.date]
    if not cards or not own:
        return cards + own + others
    days = unique(card.date for card in cards)
    if dated and len(days) > 1 and max(entry.last_day for entry in dated) < min(days):
        # The page is older than all its cards, as when a series' page keeps its first date.
        return cards + others
    if is_newer:
        return overlay(cards, dated or own[:1]) + others
    if not dated:
        has_sittings = len({card.date for card in cards}) < len(cards)
        return overlay(on_dates(own[0], cards, keeps_times=has_sittings), cards) + others
    return with_untold_cards(overlay(dated, cards), cards) + others


def own_entries(show: ListedShow, entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """A page's entries for the cards' show, and its other shows. Advertised shows are left out."""
    here = entries_at(show.url, entries)
    own = here or entries
    if show.cards and (show.shares_page or not all_one_show(here)):
        title = Profile(min(show.cards, key=repr))
        own = [entry for entry in own if same_name(title, Profile(entry))]
    elif show.cards and not any(starmap(has_in_common, product(show.cards, own))):
        return [], []
    others = []
    if not show.shares_page:
        parts = filter(attrgetter("is_part"), entries)
        taken = set(own)
        others = [entry for entry in unique([*here, *parts]) if entry not in taken]
    return [entry._replace(page=show.url) for entry in own], others


def entries_at(url: str, entries: Iterable[Entry]) -> list[Entry]:
    """A page's entries that link nowhere else."""
    return [one for one in entries if not one.has_own_page or page_key(url) in addresses_of(one)]


def has_in_common(card: Entry, entry: Entry) -> bool:
    """Whether a card and its page share a date or a distinctive word, and so are of one show."""
    if not entry.name or (card.date and entry.date and card.overlaps(entry)):
        return True
    a = Profile(card)
    b = Profile(entry)
    page_words = b.words.union(*map(terms, entry.artists))
    return same_name(a, b) or bool(a.words & page_words - COMMON)


def with_untold_cards(shows: list[Entry], cards: Sequence[Entry]) -> list[Entry]:
    """A page's shows, plus the cards for dates that the page does not give.

    A page normally replaces its cards. But one that gives only one of their dates replaces only
    that card.
    """
    show = shows[0]
    nearest = nearest_in_time(show, cards)
    has_several_dates = len({(one.date, one.end_date) for one in shows}) > 1
    if has_several_dates or not nearest.spans(show.date):
        return shows
    # The page gives several sittings of one day, so it replaces that day's cards.
    if len(shows) > 1:
        return shows + [card for card in cards if not card.spans(show.date)]
    if nearest.date == show.date:
        show = show._replace(end_date=show.end_date or nearest.end_date)
    untold = []
    for card in cards:
        if show.end_date:
            is_told = card is nearest or show.spans(card.date)
        else:
            is_told = card is nearest and not card.end_date
        if not is_told:
            untold.append(card._replace(categories=unique(show.categories + card.categories)))
    return [*untold, show]


# -- Kept or dropped


UNFIT = {  # by `Entry.unfit`
    "not music": Drop("not music", "the page gives it a type that is not music"),
    "online": Drop("not music", "it is online only"),
    "abroad": Drop("abroad", "its place is not in Colombia"),
}


def why_unwanted(entry: Entry, source: Source) -> Drop | None:
    """Why an entry is no concert for the guide, whatever its date."""
    labels = unique(
        [entry.name, entry.url, *entry.categories, entry.notes.card_name, entry.notes.card_url]
    )
    labels = unique([*labels, *map(fold, labels)])
    if add_on := ADD_ON.search(fold(entry.name)) or ADD_ON.match(fold(entry.venue or "")):
        return Drop("not music", f"it is an add-on: {add_on[0].strip(' |:(-–')}")
    if TEST_RECORD.search(fold(entry.name)):
        return Drop("not music", "it is a seller's test record")
    if entry.end_date and is_programme(entry, source):
        return Drop("not music", "its title says that it is a period's programme")
    opening = first(title_parts(entry.name))
    if opening and NO_SHOW.fullmatch(fold(opening.text)):
        return Drop("not music", "its title says that the place is shut, hired out or busy")
    for pattern in source.exclude:
        if any_match([pattern], labels, re.IGNORECASE):
            return Drop("not music", f"exclude: {pattern}")
    if source.include and not any_match(source.include, labels, re.IGNORECASE):
        return Drop("not music", f"include: it matches none of {', '.join(source.include)}")
    return UNFIT.get(entry.unfit or "")


def is_programme(entry: Entry, source: Source) -> bool:
    """Whether a title only says "Programación de marzo" or the like, beside its place's name."""
    own_words = filterfalse(str.isdigit, title_terms(entry.name, entry))
    telling = set(own_words).difference(terms(source.name))
    names_months_concerts = "conciertos" in terms(entry.name) and telling.intersection(MONTHS)
    return bool(telling & PROGRAMME or names_months_concerts) and telling <= PERIOD_WORDS


def why_dropped(entry: Entry, source: Source, today: str) -> Drop | None:
    if not entry.name:
        return Drop("no date", "it has no name, so it only adds facts to its card")
    if not entry.date:
        return Drop("no date", f"no date can be read in {entry.printed[:80]!r}")
    unreadable = None
    if is_expired(entry, today):
        unreadable = Drop("no date", f"its date has been unreadable since {entry.notes.lost_after}")
    return why_past(entry, today) or why_unwanted(entry, source) or unreadable


def is_expired(entry: Entry, today: str) -> bool:
    """Whether an entry that can no longer be read has been held for as long as it may be."""
    return bool(entry.notes.lost_after) and days_between(entry.notes.lost_after, today) > KEEP_DAYS


def why_past(entry: Entry, today: str) -> Drop | None:
    return Drop("past", f"its last day was {entry.last_day}") if entry.last_day < today else None


def is_worth_reading(show: ListedShow, source: Source) -> bool:
    """Whether to read a show's page. If a card has no category, `include` is not applied yet."""
    if not show.is_followed:
        return False
    for card in show.cards:
        settings_used = source if card.categories else source._replace(include=())
        if not why_unwanted(locate(card, source, venues={}), settings_used):
            return True
    return not show.cards


class Row(NamedTuple):
    entry: Entry
    dropped: Drop | None

    @property
    def reason(self) -> str | None:
        return self.dropped.reason if self.dropped else None

    @property
    def may_come(self) -> bool:
        return self.reason in (None, "no date")


# -- A source's catalogue


@dataclass(frozen=True)
class Catalogue:
    """One source's cached pages at one moment, read with today's settings."""

    source: Source
    pages: Mapping[str, CachedPage]
    settings: Settings
    today: str

    def but(self, **changes: Any) -> Catalogue:
        """A copy with some changes.

        If nothing changes it returns itself, with its cached results.
        """
        changed = replace(self, **changes)
        return self if changed == self else changed

    @cached_property
    def starts(self) -> Sequence[str]:
        return self.source.start_urls(self.today)

    @cached_property
    def recipe_hash(self) -> str:
        """A hash of the settings that say how its pages are read."""
        how = attrgetter("extract", "start", "follow", "select", "page", "times")(self.source)
        return digest(f"{how} {self.settings.zone}")

    @cached_property
    def extractor_hash(self) -> str:
        return digest(PROGRAM_HASH + self.recipe_hash)

    @cached_property
    def earlier_cards(self) -> dict[str, list[Entry]]:
        cards: defaultdict[str, list[Entry]] = defaultdict(list)
        for page in self.pages.values():
            for key, own in cards_by_show(page.last_result.entries).items():
                cards[key] += [card.noting(seen=page.last_good_day) for card in own]
            for key, show in page.held_over.items():
                cards[key] += [card.noting(seen=show.seen) for card in show.cards]
        return cards

    def read(self, page: CachedPage, body: bytes, before: Mapping[str, ListedShow]) -> CachedPage:
        """Extract a page's body. If that gives nothing, the page keeps what it last gave."""
        read_error = ""
        try:
            result = self.extract(page, body)
        except PageError as error:
            read_error = str(error)
        except (MemoryError, etree.LxmlError):
            read_error = "there is not enough memory to read it"
        if read_error:
            result = Extraction(warnings=[read_error])
        extractor_hash = self.extractor_hash + (self.today if result.repeats else "")
        page = page._replace(
            # After an error the hash is left blank, so that the next build reads the body again.
            extractor_hash="" if read_error else extractor_hash,
            read_error=read_error,
            row_count=len(result.entries),
            warnings=result.warnings,
            pager=result.listings,
            is_index=bool(result.listings) and is_sitemap(body),
            has_end=any(body.rfind(end) >= 0 for end in (b"</html", b"</HTML", b"END:VCALENDAR")),
        )
        if gives_nothing(page, result):
            return page._replace(is_blank=True)
        dated = flat(
            with_earlier_dates(cards, self.earlier_of(key, cards[0]))
            for key, cards in cards_by_show(result.entries).items()
        )
        unread_before = page.last_result.unread_items
        page = page._replace(is_blank=False, last_result=result._replace(entries=dated))
        held = held_over(page, before, unread_before, self.today)
        return confirmed(page._replace(held_over=held))

    def extract(self, page: CachedPage, body: bytes) -> Extraction:
        if redirects_home(page, self.starts):
            warning = f"it redirects to {page.route[-1]}, which is not a show's page"
            return Extraction(warnings=[warning])
        return extract(open_cached(page, body, self.source, self.settings.zone, self.today))

    def earlier_of(self, key: str, card: Entry) -> list[Entry]:
        """A show's earlier cards. They may have been stored by link alone, or by link and name."""
        named = name_key(card)
        linked = self.earlier_cards[card.page] if card.has_own_page else []
        own = [one for one in linked if key == card.page or name_key(one) == named]
        return own or self.earlier_cards[named]

    @cached_property
    def listed(self) -> list[ListedShow]:
        """The shows that its listings have, or had in the last days."""
        listings = [recent_shows(page) for _, page in sorted(self.pages.items())]
        return [show for show in newest_shows(listings) if is_recent(show, self.today)]

    def entries_of(self, show: ListedShow) -> list[Entry]:
        """A listed show's entries, from its cards and its own page."""
        source_id = self.source.id
        cards = [
            one._replace(is_card=True).noting(source=source_id, seen=show.seen)
            for one in show.cards
        ]
        page = self.pages.get(show.url)
        if not (show.is_followed and page and page.last_good_day) or page.lists_shows:
            return without_needless_dates(cards, cards)
        entries = self.page_entries(page, show)
        both = cards + entries
        # They are sorted, so that the order of the listings does not matter.
        cards = sorted(without_needless_dates(cards, both), key=repr)
        cards = [card.noting(read=page.last_good_day) for card in without_repeats(cards)]
        is_newer = show.cards_hash != page.cards_hash
        shows = combine(show, cards, without_needless_dates(entries, both), is_newer)
        if any(map(has_own_date, both)):
            return shows
        lost_after = max((one.notes.lost_after for one in both), default="")
        return [one.noting(lost_after=lost_after) for one in shows]

    def page_entries(self, page: CachedPage, show: ListedShow) -> list[Entry]:
        """What a show's own page last gave, with the day that this was last confirmed."""
        read = page.last_good_day
        is_confirmed = not page.is_broken and (show.cards or self.source.revisit_days > 1)
        is_lost = page.is_broken and not any(map(has_own_date, show.cards))
        return [
            entry._replace(is_card=False).noting(
                source=self.source.id,
                seen=show.seen if is_confirmed else min(show.seen, read),
                read=read,
                lost_after=entry.notes.lost_after or (read if is_lost else ""),
            )
            for entry in page.last_result.entries
        ]

    def rows_of(self, shows: Iterable[ListedShow]) -> Iterator[Row]:
        for show in shows:
            spanish = self.pages[show.url].last_result.spanish if show.url in self.pages else ()
            original = first(url for url in spanish if page_key(url) in self.originals)
            translation = None
            if original:
                translation = Drop("not music", f"it is a translation of {original}")
            read_at = unique([show.url, *(card.found_on for card in show.cards)])
            addresses = unique(flat(self.addresses.get(url, ()) for url in read_at))
            for entry in self.entries_of(show):
                listed = entry.notes.lost_after or show.seen
                seen = min(entry.notes.seen, listed)
                entry = entry.noting(addresses=addresses, listed=listed, seen=seen)
                entry = complete(entry, self.source, self.settings)
                yield Row(entry, why_dropped(entry, self.source, self.today) or translation)

    @cached_property
    def addresses(self) -> dict[str, tuple[str, ...]]:
        """All the addresses that each stored page came through, by any one of them."""
        return {
            without_tracking(url): page.addresses
            for page in self.pages.values()
            for url in page.addresses
        }

    @cached_property
    def originals(self) -> set[str]:
        """The addresses of the listed pages that give a show and name no other Spanish version."""
        keys: set[str] = set()
        for page in filter(None, (self.pages.get(show.url) for show in self.listed)):
            if page.last_result.entries and not page.last_result.spanish:
                keys.update(map(page_key, page.addresses))
        return keys

    @cached_property
    def rows(self) -> list[Row]:
        return list(self.rows_of(self.listed))

    def count_events(self) -> int:
        return sum(not row.dropped for row in self.rows)


def confirmed(page: CachedPage) -> CachedPage:
    """Note that a page was good on the day that it was confirmed, unless its body gave nothing."""
    if page.is_blank:
        return page
    last_end_day = page.confirmed if page.has_end else page.last_end_day
    return page._replace(last_good_day=page.confirmed, last_end_day=last_end_day)


def catalogue_of(source: Source, store: Store) -> Catalogue:
    return Catalogue(
        source=source,
        pages=with_archive_years(store.cache(source.id).pages, source.start_urls(store.today)),
        settings=store.settings,
        today=store.today,
    )


# == The pass
# It records what it read and what stopped it, and is the only caller of the gate in the daily job.

NEAR_DAYS = 14  # the page of a show this close is read every day
# At least this many pages that are due by `revisit_days` are read a day. The others wait, which
# spreads the visits out.
REVISITS = 40
IDLE_PAGES = 3  # a pager ends after this many pages in a row add nothing
TROUBLE_SIGNS = 3  # a pass ends after this many server failures in a row
REFUSALS = 2  # a page is left alone after this many refusals in a row
ALONE_DAYS = 7  # how long it is left alone
STOP_SECONDS = 2  # after a signal to stop, a request under way gets this long to end
LOST_EVENTS = 3  # losing this many events to robots.txt in one pass is a problem
# glibc also reserves up to 64 MB of address space for each thread, hence MALLOC_ARENA_MAX=2.
THREAD_STACK_BYTES = 1024 * 1024  # the usual 8 MB for each source soon fills a `ulimit -v`
MAY_BE_SITEMAP = re.compile(r"sitemap|feed|rss|\.(xml|gz|txt)\b")
PARTICULARS = re.compile(r"""https?://\S+|(?<!\w)['"].*|\b(line|column|char) \d+""")
BAD_STATES = ("refused", "failed", "empty")
# This one thread extracts and stores every source's new pages. So only one page's tree is in memory
# at a time, and the sources' threads do not spend time competing for the interpreter.
PARSER = ThreadPoolExecutor(1)


def warn(source: Source, messages: Iterable[str]) -> None:
    """Print a source's warnings. Those that differ only in an address or a quotation are one."""
    for alike in grouped(unique(messages), partial(PARTICULARS.sub, "")).values():
        count = f" ({len(alike)} like this)" if len(alike) > 1 else ""
        say(f"{source.id}: warning: {alike[0]}{count}")


def scope_hash(source: Source) -> str:
    return digest(to_json([source.start, source.follow]))


# -- Which listing is next


class Trail(NamedTuple):
    """How a pager came to a listing."""

    idle_pages: int = 0  # how many pages in a row before it added nothing
    latest_date: str = ""  # the latest show date on the pages before it
    archive_limit: str = ""  # the `archive_limit` of the page before it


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

    def take(self, url: str) -> Trail:
        self.taken.add(url)
        return self.waiting.pop(url, Trail())

    def go_on_from(self, page: CachedPage, may_read: Callable[[str], bool]) -> None:
        trail = self.take(page.url)
        page = with_years_until(trail.archive_limit, page)
        shows = {} if page.is_blank else listed_shows(page)
        latest = ""
        has_news = False  # whether it adds a coming show, music or not, or a link with no date
        for key, show in shows.items():
            last_day = max((card.last_day for card in show.cards), default="")
            latest = max(latest, last_day)
            if key not in self.shows_seen:
                has_news |= last_day >= self.today if last_day else show.is_followed
        self.shows_seen.update(shows)
        if has_news or latest > trail.latest_date or page.is_index:
            trail = Trail(idle_pages=0, latest_date=max(latest, trail.latest_date))
        else:
            trail = trail._replace(idle_pages=trail.idle_pages + 1)
        for url in filter(may_read, page.pager):
            if url not in self.taken and url not in self.starts:
                self.waiting[url] = trail._replace(archive_limit=archive_limit(page))


# -- Which page is next


class Turn(NamedTuple):
    """Pages are read in this order: those never asked for, then the longest unasked."""

    is_doubtful: bool  # it has not answered well, and the last pass ended in a refusal
    tried_at: str
    position: int  # in the listings
    depth: int  # in links from a listing
    show: ListedShow


def may_rest(page: CachedPage, show: ListedShow, catalogue: Catalogue) -> bool:
    """Whether `revisit_days` applies: the cards are unchanged, and no show is near."""
    today = catalogue.today
    # Half of the retention, so that a resting page never expires.
    too_old = add_days(today, -(catalogue.settings.retention_days // 2))
    if catalogue.source.revisit_days == 1 or page.confirmed <= too_old or page.is_broken:
        return False
    dated = [entry for entry in catalogue.entries_of(show) if entry.date]
    horizon = add_days(today, NEAR_DAYS)
    is_near = any(today <= one.last_day and one.first_day <= horizon for one in dated)
    return bool(dated) and page.cards_hash == show.cards_hash and not is_near


def due_shows(shows: Iterable[ListedShow], catalogue: Catalogue) -> list[ListedShow]:
    """The shows whose pages are to be asked for today."""
    source = catalogue.source
    due = []
    rested = []
    resting = 0
    for show in shows:
        page = catalogue.pages.get(show.url) or CachedPage(show.url)
        if not source.may_read(show.url) or not is_worth_reading(show, source):
            continue
        is_refused = page.refusals >= REFUSALS and page.refused_cards_hash == show.cards_hash
        if may_rest(page, show, catalogue):
            resting += 1
            if not 0 <= days_between(page.confirmed, catalogue.today) < source.revisit_days:
                rested.append(show)
        elif not is_refused or days_between(page.tried_day, catalogue.today) >= ALONE_DAYS:
            due.append(show)
    rested.sort(key=lambda show: catalogue.pages[show.url].tried_at)
    return due + rested[: max(REVISITS, math.ceil(resting / source.revisit_days))]


# -- One source


class Pass:
    """One source's day: its listings, then the pages that they lead to."""

    def __init__(self, source: Source, store: Store, again: bool) -> None:
        self.source = source
        self.store = store
        self.again = again  # whether to read what was already read today
        self.today = store.today
        self.cache = store.cache(source.id)
        self.catalogue = catalogue_of(source, store)  # as it was before this pass
        self.report = store.state.reports.get(source.id, Report())
        self.robots = store.state.robots.get(source.id, RobotsCopies())
        self.is_cautious = self.report.state == "refused" and not self.report.was_cautious
        # A second pass on one day reads the pages in the same order as the first.
        if self.report.ended == self.today:
            self.is_cautious = self.report.was_cautious
        self.refused_hosts = {
            host: day
            for host, day in self.report.refused_hosts.items()
            if days_between(day, self.today) < ALONE_DAYS
        }
        self.listings = Listings(self.catalogue.starts, self.today)
        self.gate = Gate(
            store.ledger,
            role="bot",
            source=source.id,
            last_day=None if again else self.report.ended,
            robots_copies=store.robots_copies(),
            closed={
                host: f"{host} refused its robots.txt, and is left alone"
                for host in self.refused_hosts.keys() - set(map(host_of, self.listings.starts))
            },
        )
        self.listings_read: list[CachedPage] = []
        self.forbidden: list[Forbidden] = []  # the listings that may not be read
        self.forbidden_pages: list[Forbidden] = []  # the event pages that may not be read
        self.turns: list[Turn] = []  # a heap
        self.queued: set[str] = set()
        self.in_trouble: list[CachedPage] = []  # the pages that just failed, as they were before
        self.warnings: list[str] = []  # printed when it ends, so that like ones are printed once
        self.disk_fault: OSError | None = None
        self.has_ended = threading.Event()

    def run(self) -> None:
        """The whole work of this source's thread. A signal or a failing disk stops every source."""
        try:
            self.report = self.with_record(self.read_source())
            requests = self.store.ledger.counts[self.source.id]
            say(f"{self.source.id}: ended after {requests} request(s) today")
        except OSError as error:
            self.disk_fault = error
            self.store.clock.stopping.set()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            self.report = self.with_record(StopSource("failed", explain(error)))
        finally:
            self.has_ended.set()

    def read_source(self) -> StopSource:
        """Read the listings and then the pages. Returns what stopped it, which may be blank."""
        try:
            # An event page may lead to more listings, so the two kinds take turns.
            while self.turns or self.listings.due():
                if self.listings.due() and not (self.has_paged_enough() and self.has_new_page()):
                    self.visit_listings()
                else:
                    self.visit_page(self.turns[0])
        except StopSource as stop:
            return stop
        finally:
            self.remove_forbidden()
            warn(self.source, self.warnings)
        return StopSource(state="", message="")

    def has_paged_enough(self) -> bool:
        """Whether pagers have had half of the cap. Pages that were never read then go first."""
        return len(self.listings_read) - len(self.listings.starts) >= self.source.cap // 2

    def has_new_page(self) -> bool:
        """Whether a page that was never asked for is waiting."""
        return not all(turn.tried_at for turn in self.turns)

    def visit_listings(self) -> None:
        already_read = len(self.listings_read)
        while url := first(self.listings.due()):
            page = self.visit(url, is_listing=True, cards_hash="")
            if page:
                self.listings_read.append(page)
            if page and not page.fault:
                self.listings.go_on_from(page, self.source.may_read)
            else:
                self.listings.take(url)
            if self.has_paged_enough():
                break
        if new_listings := self.listings_read[already_read:]:
            self.queue_pages(new_listings, depth=1)

    def visit_page(self, turn: Turn) -> None:
        url = turn.show.url
        page = None
        if url not in self.listings.taken:
            page = self.visit(url, is_listing=False, cards_hash=turn.show.cards_hash)
        heapq.heappop(self.turns)
        if page and page.lists_shows and not page.is_broken:
            self.listings.go_on_from(page, self.source.may_read)
            if turn.depth < LINK_DEPTH:
                self.queue_pages([page], turn.depth + 1)

    def queue_pages(self, listings: Sequence[CachedPage], depth: int) -> None:
        listed = newest_shows(listed_shows(page) for page in listings if not page.is_broken)
        new = [show for show in listed if show.url not in self.queued]
        for show in due_shows(new, catalogue_of(self.source, self.store)):
            page = self.cache.page(show.url)
            if show.url not in self.queued and host_of(show.url) not in self.refused_hosts:
                turn = Turn(
                    is_doubtful=self.is_cautious and (page.is_broken or not page.confirmed),
                    tried_at=page.tried_at,
                    position=len(self.queued),
                    depth=depth,
                    show=show,
                )
                heapq.heappush(self.turns, turn)
            self.queued.add(show.url)
        self.queued.update(show.url for show in new)

    def visit(self, url: str, is_listing: bool, cards_hash: str) -> CachedPage | None:
        """Bring a page up to date, unless an interrupted pass did today.

        None if it is forbidden.
        """
        before = self.cache.page(url)
        if before.tried_day == self.today and before.is_listing == is_listing and not self.again:
            return before
        try:
            self.download(before, is_listing, cards_hash, self.today)
            self.in_trouble.clear()
        except Forbidden as error:
            (self.forbidden if is_listing else self.forbidden_pages).append(error)
            return None
        except PageError as error:
            self.watch_for_trouble(before._replace(is_listing=is_listing), error)
        self.warnings += page_warnings(self.cache.pages[url], self.source)
        return self.cache.pages[url]

    def watch_for_trouble(self, page: CachedPage, error: PageError) -> None:
        """End the pass if the server seems to be in trouble. A dead link is no sign of that."""
        if isinstance(error, NoAnswer) or error.status >= 500:
            self.in_trouble.append(page)
        elif error.status:
            self.in_trouble.clear()
        if len(self.in_trouble) == TROUBLE_SIGNS:
            is_old_news = all(one.is_broken and not one.is_listing for one in self.in_trouble)
            cause = f"{TROUBLE_SIGNS} failures in a row, last at {page.url}: {error}"
            raise StopSource("" if is_old_news else "failed", cause)

    def download(self, before: CachedPage, is_listing: bool, cards_hash: str, day: str) -> None:
        """Store a page as its site now gives it, or store why that failed and raise."""
        page = before._replace(
            is_listing=is_listing,
            tried_day=day,
            tried_at=self.store.moment(),
        )
        stored_hash = page.body_hash
        if stored_hash and not self.cache.packed_body(page):
            self.warnings.append(f"the stored copy of {page.url} is damaged, so it is read anew")
            stored_hash = ""
        try:
            reply = self.request(page, stored_hash)
        except GateError as error:
            is_stop = isinstance(error, StopSource) and (error.robots_host or not error.status)
            # The failure is this page's own, and not the whole source's, so store it.
            if not is_stop and not isinstance(error, Forbidden):
                failed = page._replace(
                    fault=clean(str(error)),
                    fault_status=error.status,
                    moved_to=error.url if isinstance(error, OffSite) else "",
                    refusals=page.refusals + 1 if error.status in REFUSED else 0,
                    refused_cards_hash=cards_hash,
                )
                self.cache.save(failed)
            raise
        route = (*reply.route, reply.url)
        page = page._replace(
            route=route,
            confirmed=self.today,
            fault="",
            fault_status=0,
            refusals=0,
        )
        body = None
        if reply.status != NOT_MODIFIED and reply.body_hash != stored_hash:
            body = reply.body
            page = page._replace(body_hash=reply.body_hash, downloaded=self.today)
        if body is None and route == before.route and is_listing == before.is_listing:
            self.save(page, cards_hash)
        else:
            PARSER.submit(self.extract_and_save, before, page, cards_hash, body).result()

    def extract_and_save(
        self, before: CachedPage, page: CachedPage, cards_hash: str, body: bytes | None
    ) -> None:
        """Extract a page again, from its new body or else from its stored one."""
        whole = self.cache.body(before) if body is None else body
        self.save(self.catalogue.read(page, whole or b"", listed_shows(before)), cards_hash, body)

    def save(self, page: CachedPage, cards_hash: str, body: bytes | None = None) -> None:
        if not page.is_broken:
            page = page._replace(cards_hash=cards_hash)
        self.cache.save(confirmed(page), body)

    def request(self, page: CachedPage, stored_hash: str) -> Reply:
        may_be_sitemap = page.is_listing and MAY_BE_SITEMAP.search(page.url)
        purpose = Purpose.SITEMAP if may_be_sitemap else Purpose.PAGE
        try:
            reply = self.gate.get(Request(page.url, purpose, stored_hash))
        except Forbidden as error:
            if error.url in page.addresses:
                raise
            # A new redirect to a forbidden address is only this page's failure.
            raise PageError(f"it redirects, and {error}") from None
        if len(reply.body) > PAGE_BYTES and not is_sitemap(reply.body):
            raise PageError(TOO_LARGE[PAGE_BYTES])
        return reply

    def remove_forbidden(self) -> None:
        """Delete the stored pages that are now forbidden.

        If that costs the source all its events, or several, the day is noted in its report.
        """
        never = self.store.settings.policy.never
        pages = {url: page for url, page in self.cache.pages.items() if not is_under(url, never)}
        kept = [page for page in pages.values() if not any(map(self.gate.forbids, page.addresses))]
        self.cache.keep(kept)
        if len(kept) < len(pages):
            reached = {}
            for page in kept:
                is_unreached = page.is_listing and page.url not in self.listings.taken
                if not (self.forbidden and is_unreached):
                    reached[page.url] = page
            before = self.catalogue.but(pages=pages).count_events()
            after = self.catalogue.but(pages=reached).count_events()
            if before - after >= min(LOST_EVENTS, before) > 0:
                self.report = self.report._replace(lost_on=self.today)

    def with_record(self, stop: StopSource) -> Report:
        """The source's report with what this pass read, and what stopped it."""
        unread = self.listings.due()
        if stop.robots_host and stop.status in REFUSED and not unread:
            # All the listings were read, so this host only has event pages. Leave it alone.
            self.refused_hosts[stop.robots_host] = self.today
        for host, cause in self.gate.closed.items():
            if host not in self.refused_hosts and stop.state not in BAD_STATES:
                stop = StopSource("failed", cause)
        warnings = list(self.unread_warnings())
        state = stop.state
        record = PassRecord(
            listings=[page.url for page in self.listings_read],
            ended_at=self.store.moment(),
            scope_hash=scope_hash(self.source),
            is_whole=not unread,
            is_starved=state == "capped" and (bool(unread) or self.has_new_page()),
            forbidden=list(map(str, self.forbidden)),
            warnings=warnings,
        )
        warn(self.source, warnings)
        if self.report.ended == self.today and unread and state not in BAD_STATES:
            if self.report.state in BAD_STATES:
                # Today's first pass found a problem, and this one did not read enough to clear it.
                return self.report
            record = self.report.last_pass or record
        return self.report._replace(
            seen=self.today,
            ended=self.today,
            last_pass=record._replace(stop=state, stop_cause=clean(str(stop))),
            was_cautious=self.is_cautious,
            refused_hosts=self.refused_hosts,
        )

    def unread_warnings(self) -> Iterator[str]:
        """Warnings about what robots.txt kept the pass from reading. `never` needs no warning."""
        never = self.store.settings.policy.never
        yield from (str(error) for error in self.forbidden if not is_under(error.url, never))
        if pages := [error for error in self.forbidden_pages if not is_under(error.url, never)]:
            yield f"{len(pages)} event page(s) are not read, as {pages[0]}"
        for url in self.gate.robots:
            if len(self.gate.robots_copies[url]) > ROBOTS_BYTES:
                yield f"only the first {ROBOTS_BYTES // 1024} KiB of {url} are read"

    def noted_in(self, state: State) -> State:
        """The state with the source's report, and its copies of robots.txt, as they are now."""
        asked = {**self.robots.asked, **dict.fromkeys(list(self.gate.robots), self.today)}
        robots = RobotsCopies(
            seen=self.today,
            copies={url: self.gate.robots_copies[url] for url in asked},
            asked=asked,
        )
        return state._replace(
            reports={**state.reports, self.source.id: self.report},
            robots={**state.robots, self.source.id: robots},
        )


def read_one_page(store: Store, source: Source, url: str) -> bool:
    """Read one event's page now, and return whether that worked.

    This does not count as today's pass.
    """
    reader = Pass(source, store, again=True)
    for show in reader.catalogue.listed:
        page = reader.cache.page(show.url)
        is_event_page = show.is_followed and not page.lists_shows
        if is_event_page and source.may_read(show.url) and is_at(page, url):
            break
    else:
        raise BadUsage(
            f"--page: {source.id}'s stored listings lead to no event page at {url}. "
            f"`why` shows the addresses, and `run --source {source.id}` reads the listings."
        )
    try:
        reader.download(page, is_listing=False, cards_hash=show.cards_hash, day=page.tried_day)
        page = reader.cache.pages[show.url]
    except GateError as error:
        say(f"{source.id}: {show.url} was not read: {error}")
        return False
    finally:
        reader.remove_forbidden()
        store.save(reader.noted_in(store.state))
    warn(source, [*reader.warnings, *page_warnings(page, source)])
    say(f"{source.id}: {show.url} was read" + (", and gives nothing" if page.is_blank else ""))
    return True


# -- All the sources, side by side


def run_passes(store: Store, sources: Iterable[Source], again: bool) -> None:
    """Run the sources' passes side by side.

    Their findings are saved as they go, so that a kill loses no new robots.txt rule.
    """
    passes = []
    for source in sources:
        if (one := Pass(source, store, again)).gate.is_due():
            passes.append(one)
        else:
            say(f"{source.id}: already read today; `--source {source.id}` reads it again")
    try:
        start_threads(passes)
        while not store.clock.stopping.is_set() and (running := still_running(passes, 0.5)):
            show_progress(running, store.ledger)
            save_passes(store, passes)
    except KeyboardInterrupt:
        store.clock.stopping.set()
    except Exception:
        store.clock.stopping.set()
        raise
    still_running(passes, STOP_SECONDS)
    if disk_fault := first(one.disk_fault for one in passes):
        raise disk_fault
    save_passes(store, passes)


def start_threads(passes: Iterable[Pass]) -> None:
    usual_size = threading.stack_size(THREAD_STACK_BYTES)
    try:
        for one in passes:
            threading.Thread(target=one.run, daemon=True).start()
    except RuntimeError:
        raise CommandError(
            "there is no room for a thread for each source: raise the limit on memory or "
            "processes, or set MALLOC_ARENA_MAX=2"
        ) from None
    finally:
        threading.stack_size(usual_size)


def still_running(passes: Iterable[Pass], seconds: float) -> list[Pass]:
    """Wait up to some seconds for them all to end."""
    until = time.monotonic() + seconds
    return [one for one in passes if not one.has_ended.wait(until - time.monotonic())]


def save_passes(store: Store, passes: Iterable[Pass]) -> None:
    state = store.state
    for one in passes:
        state = one.noted_in(state)
    if state != store.state:
        store.save(state)


def show_progress(running: Sequence[Pass], ledger: Ledger) -> None:
    if sys.stderr.isatty():
        counts = ", ".join(f"{one.source.id} {ledger.counts[one.source.id]}" for one in running)
        line = f"Reading (requests so far): {counts}"
        write_stderr(line[: shutil.get_terminal_size().columns - 1])


# == Withdrawn or held
# Which of a source's stored shows still stand. A show leaves at once if all of the source's
# listings were read well and none has it. Otherwise it is held for KEEP_DAYS after a listing last
# gave it. A listing was not read well if it failed, lost its </html>, fell silent or collapsed.
# Below, `held` has every stored show, and `current` only those that the last pass found listed.

COLLAPSE_SHOWS = 3  # listings have collapsed if they have lost over half, and at least this many


class Outcome(NamedTuple):
    """A source's state, and the reason for it."""

    state: str
    cause: str = ""
    remedy: str = ""  # what to do, if the usual advice for this state does not fit
    url: str = ""  # the listing to look at, if that is not the source's first


NOT_READ_YET = Outcome("waiting", "its listings have not been read yet", "`run` reads them.")


class Standing(NamedTuple):
    """Which of a source's stored shows still stand, after its last pass."""

    catalogue: Catalogue  # the shows that still stand, which the feed is made from
    held: Catalogue
    current: Catalogue
    fault: Outcome | None = None  # what was wrong with its listings
    is_read_well: bool = False  # if so, a show that no listing has was withdrawn


def standing_of(report: Report, catalogue: Catalogue) -> Standing:
    record = report.last_pass
    if not record or not report.ended:
        return Standing(catalogue, held=catalogue, current=catalogue)
    held = catalogue.but(today=report.ended)
    reached = reached_from_start(held)
    listings = listings_still_reached(record, held, reached)
    current = held.but(pages=without_withdrawn(held.pages, listings))
    is_whole = has_every_listing(record, held, reached)
    if record.is_whole and not is_whole and not listings:
        return Standing(catalogue, held, current, fault=NOT_READ_YET)
    failure = first(listing_failure(page, held) for page in listings)
    fault = failure or silence(listings, held, current)
    if not fault and is_whole and report.scope_hash in (None, scope_hash(held.source)):
        fault = collapse(held, current)
    if is_whole and not fault and not may_be_partial(listings, record, held):
        return Standing(current.but(today=catalogue.today), held, current, is_read_well=True)
    return Standing(catalogue, held, current, fault)


def listings_still_reached(
    record: PassRecord, held: Catalogue, reached: Collection[str]
) -> list[CachedPage]:
    """The listings of a pass that are still stored, and that `start` still leads to."""
    return [held.pages[url] for url in record.listings if url in reached and url in held.pages]


def has_every_listing(record: PassRecord, held: Catalogue, reached: set[str]) -> bool:
    """Whether a pass read all the listings, none is damaged since, and `start` has no new one."""
    damaged = reached.intersection(record.listings).difference(held.pages)
    new_starts = set(held.starts).difference(record.listings)
    has_new_start = new_starts and record.scope_hash != scope_hash(held.source)
    return record.is_whole and not damaged and not has_new_start


def may_be_partial(listings: Iterable[CachedPage], record: PassRecord, held: Catalogue) -> bool:
    """Whether a listing was cut short, or a later pass read some and was then interrupted."""
    later = (page.is_listing and page.tried_at > record.ended_at for page in held.pages.values())
    return any(later) or any(map(is_cut, listings))


def reached_from_start(catalogue: Catalogue) -> set[str]:
    """The addresses that the source's present `start` leads to, through pagers and links."""
    reached = set(catalogue.starts)
    waiting = list(reached)
    while waiting:
        if page := catalogue.pages.get(waiting.pop()):
            links = {*page.pager, *page.last_result.pages} - reached
            reached |= links
            waiting += links
    return reached


def without_withdrawn(
    pages: Mapping[str, CachedPage], listings: Sequence[CachedPage]
) -> dict[str, CachedPage]:
    """The pages without the shows that these listings no longer have."""
    reached = listing_urls(listings, pages)
    kept = {}
    for url, page in pages.items():
        if page.is_listing and page.is_broken and page.last_good_day:
            page = page._replace(last_result=Extraction(), last_good_day="")
        if url in reached or not page.lists_shows:
            unsure = {key: show for key, show in page.held_over.items() if show.may_be_unread}
            kept[url] = page._replace(held_over=unsure)
    return kept


def listing_urls(listings: Sequence[CachedPage], pages: Mapping[str, CachedPage]) -> set[str]:
    """The addresses of some listings, and of the pages behind them that work as listings too."""
    reached = {page.url for page in listings}
    leading = [page for page in listings if not page.is_broken]
    for _ in range(LINK_DEPTH):
        links = pages.keys() & flat(page.last_result.pages for page in leading)
        linked = [pages[url] for url in links]
        leading = [page for page in linked if page.lists_shows and not page.is_listing]
        reached.update(page.url for page in leading)
    return reached


def is_past_last_page(page: CachedPage, catalogue: Catalogue) -> bool:
    """Whether it is a next page that was never there. A pager's last page may keep its arrow."""
    if page.url in catalogue.starts or page.fault_status not in MISSING or page.last_good_day:
        return False
    return any(page.url in one.pager and not one.is_index for one in catalogue.pages.values())


def listing_failure(page: CachedPage, held: Catalogue) -> Outcome | None:
    cause = page.fault or page.read_error
    if not cause or is_not_there_yet(page, held.source) or is_past_last_page(page, held):
        return None
    remedy = ""
    if not page.fault:
        remedy = "It is tried again at each build. Ask its owner for a smaller or a valid file."
    elif page.moved_to:
        remedy = f"If it has moved, set `start` to {page.moved_to}"
    elif page.fault_status in MISSING and page.url in held.starts:
        remedy = "Find its new address on the site, and put that in `start`."
    elif page.fault_status in MISSING:
        remedy = "If this lasts, list it under `never`, or keep `next` or `follow` off that link."
    return Outcome("failed", f"the listing {page.url} failed: {cause}", remedy)


def silence(listings: Iterable[CachedPage], held: Catalogue, current: Catalogue) -> Outcome | None:
    """Find a listing that gives no show now, but last gave a coming one that no other has."""
    for listing in listings:
        had = shows_missing_from(listing, held.today)
        if not had or gives_shows(listing, held, had_cards=any(show.cards for show in had)):
            continue
        given = [row.entry for row in current.rows if has_own_date(row.entry)]
        own_pages = {entry.page for entry in given if not entry.is_card}
        named = {(entry.date, fold(entry.name)) for entry in given}
        for entry, dropped in held.rows_of(had):
            if not (dropped or entry.page in own_pages or (entry.date, fold(entry.name)) in named):
                cause = f"{listing.url} suddenly gives nothing: {rows_in([listing])}"
                return Outcome("empty", cause, url=listing.url)
    return None


def shows_missing_from(listing: CachedPage, today: str) -> list[ListedShow]:
    """The shows that a listing gave in the last days, and no longer gives with their dates."""
    shows = dict(listing.held_over)
    for key, show in listed_shows(listing).items():
        if any(card.notes.lost_after for card in show.cards):
            shows[key] = show
        elif listing.is_broken:
            shows.setdefault(key, show)
    return [show for show in newest_shows([shows]) if is_recent(show, today)]


def rows_in(pages: Iterable[CachedPage]) -> str:
    """Say what is on some pages that give no show."""
    count = sum(page.row_count for page in pages)
    return f"it has {count} row(s) with no date" if count else "no card or markup is found on it"


def gives_shows(listing: CachedPage, held: Catalogue, had_cards: bool) -> bool:
    """Whether a listing still gives shows. If it had cards, links alone may be just its menu."""
    if listing.is_broken:
        return False
    if any(map(has_own_date, listing.last_result.entries)) or listing.is_index:
        return True
    pages = [] if had_cards else map(held.pages.get, listing.last_result.pages)
    return any(not page or page.last_result.entries or page.lists_shows for page in pages)


def collapse(held: Catalogue, current: Catalogue) -> Outcome | None:
    """Listings that have lost over half of the source's shows at once."""
    if held is current and not any(row.entry.notes.lost_after for row in held.rows):
        return None
    listed = set(shows_after_today(current, has_own_date))
    count = len(listed.union(shows_after_today(held, lambda one: not is_expired(one, held.today))))
    if len(listed) < count / 2 and count - len(listed) >= COLLAPSE_SHOWS:
        return Outcome("empty", f"its listings give only {len(listed)} of its {count} shows")
    return None


def shows_after_today(catalogue: Catalogue, counts: Callable[[Entry], bool]) -> Iterator[object]:
    """The shows after today. A card with several dates counts once, and so does an unread page."""
    for show in catalogue.listed:
        entries = filter(counts, catalogue.entries_of(show))
        coming = [one for one in entries if one.last_day > catalogue.today]
        if coming:
            yield min((one.last_day, fold(one.name)) for one in coming)
        elif not show.cards and show.url not in catalogue.pages:
            yield show.url


# == Merge
# From every source's entries to one event for each concert, whatever order they come in. Entries
# of one day are one event if they share a PULEP code, or if their names match and their places do
# not conflict, and their times are near. In doubt both stay, and `review` shows them as twins.

NAME_MINUTES = 120  # how far apart two sellers' times may be, if the names match
CODE_MINUTES = 240  # how far apart they may be, if the PULEP codes match

Group = list[Profile]
Pair = tuple[Profile, Profile]


class Span(NamedTuple):
    """One range of days, as its sellers have it."""

    group: Group
    first_day: str  # its first day that is not past
    last_day: str
    days_lent: set[str]  # its days that have an event of their own


def merge(entries: Iterable[Entry], today: str) -> list[Event]:
    entries = sorted(set(entries), key=repr)
    shared = set(festival_codes(entries))
    profiles = [Profile(entry, is_code_telling=entry.pulep not in shared) for entry in entries]
    mark_ticket_links(profiles)
    singles = [profile for profile in profiles if not profile.entry.end_date]
    spans = list(spans_of([profile for profile in profiles if profile.entry.end_date], today))
    by_day = grouped(singles, attrgetter("entry.date"))
    events = flat(events_on(day, same_day, spans) for day, same_day in by_day.items())
    for span in spans:
        if len(span.days_lent) <= days_between(span.first_day, span.last_day):
            # The range stays an event, because one of its days has no event of its own.
            events.append(make_event(span.group, lenders=[]))
    return events


def spans_of(ranges: Group, today: str) -> Iterator[Span]:
    by_first_day = grouped(ranges, lambda one: first_coming_day(one.entry, today))
    for first_day, starting in by_first_day.items():
        for group in group_day(starting):
            last_day = max(profile.entry.last_day for profile in group)
            yield Span(group, first_day, last_day, days_lent=set())


def events_on(day: str, profiles: Group, spans: Iterable[Span]) -> Iterator[Event]:
    """One day's events. A range of the same show lends its links to them, and notes the day."""
    running: dict[Profile, Span] = {}
    for span in spans:
        if span.first_day <= day <= span.last_day:
            running |= dict.fromkeys(span.group, span)
    lending = grouped(matching_pairs([*profiles, *running]) if running else [], itemgetter(0))
    for group in group_day(profiles):
        lenders: Group = []
        for _, other in flat(lending.get(profile, []) for profile in group):
            if other in running and not are_kept_apart(group + lenders, running[other].group):
                running[other].days_lent.add(day)
                lenders += running[other].group
        yield make_event(group, [profile.entry for profile in lenders])


def first_coming_day(entry: Entry, today: str) -> str:
    return min(max(entry.first_day, today), entry.last_day)


def festival_codes(entries: Iterable[Entry]) -> Iterator[str]:
    """The PULEP codes that cover several shows, and so cannot identify one.

    One source gives such a code to shows with different names, which are not at one hall and time.
    """
    coded = (entry for entry in entries if entry.pulep)
    for (_, code), sharing in grouped(coded, attrgetter("source", "pulep")).items():
        if len(sharing) == 1:
            continue
        by_length = sorted(map(Profile, sharing), key=lambda profile: len(profile.words))
        has_other_name = not all(starmap(same_name, pairwise(by_length)))
        minutes = {(entry.date, entry.time) for entry in sharing}
        halls = unique(entry.venue for entry in sharing)
        is_one_sitting = len(minutes) == 1 and len(halls) <= 1 and sharing[0].time
        if has_other_name and not is_one_sitting:
            yield code


def mark_ticket_links(profiles: Group) -> None:
    """Give one code to a seller's show and to the entries of other sources that link to its page.

    The link says nothing where a source has two such entries that day, or the times are far apart.
    """
    owners = defaultdict(list)
    linking = defaultdict(list)
    for profile in profiles:
        entry = profile.entry
        links = entry.tickets
        if entry.notes.read or bare_host(entry.page) == bare_host(entry.found_on):
            for address in [] if entry.is_only_listed else addresses_of(entry):
                owners[address, entry.date].append(profile)
        else:
            links += (entry.url,)  # a card may lead straight to the seller
        for address in set(map(page_key, links)):
            linking[address, entry.date].append(profile)
    for key in sorted(owners.keys() & linking.keys()):
        for owner, other in product(sole_entries(owners[key]), sole_entries(linking[key])):
            is_near = minutes_apart(owner, other) <= NAME_MINUTES
            if is_near and owner.entry.source != other.entry.source:
                owner.codes += (owner.entry.page,)
                other.codes += (owner.entry.page,)


def sole_entries(profiles: Group) -> Group:
    """The entries that are their source's only one in a group."""
    by_source = grouped(profiles, attrgetter("entry.source"))
    return [own[0] for own in by_source.values() if len(own) == 1]


def are_kept_apart(group: Iterable[Profile], other: Iterable[Profile]) -> bool:
    """Whether an `apart` edit names an entry in each group."""
    kept_from = set(flat(profile.entry.notes.kept_from for profile in group))
    return bool(kept_from) and any(kept_from & addresses_of(profile.entry) for profile in other)


def make_event(group: Group, lenders: Sequence[Entry]) -> Event:
    """Make an event from one show's entries.

    An `add` edit's facts come first, then the newest entries', and last the artists in titles.
    """

    def name_order(profile: Profile) -> tuple[bool, bool, int, str]:
        name = profile.entry.name
        return not profile.artists, name.isupper(), len(name), repr(profile.entry)

    plainest_first = sorted(group, key=name_order) if len(group) > 1 else group
    entries = [profile.entry for profile in plainest_first]
    by_trust = grouped(entries, lambda entry: (entry.is_typed, entry.notes.seen))
    ranks = [by_trust[trust] for trust in sorted(by_trust, reverse=True)]
    ranks.append([profile.entry._replace(artists=profile.artists) for profile in plainest_first])
    choice = choose_facts(ranks)
    event = Event(
        facts=choice.facts._replace(status=choice.facts.status or "scheduled"),
        origins=choice.origins,
        entries=[profile.entry for profile in group],
        lenders=lenders,
    )
    if ranks[0][0].is_typed:
        return with_bad_news(event, stating("status", ranks[1:]))
    return event


def with_bad_news(event: Event, entries: Iterable[Entry]) -> Event:
    """An event that is cancelled or postponed if any of these entries is."""
    for entry in entries:
        is_graver = gravest([entry.status, event.facts.status]) != event.facts.status
        if entry.status in CALLED_OFF and is_graver:
            event = event.taking(["status"], entry)
    return event


# -- One day's entries


def group_day(profiles: Group) -> list[Group]:
    """Group one day's entries by show. Identical entries are compared only once."""
    if len(profiles) == 1:
        return [profiles]
    copies = {equals[0]: equals for equals in grouped(profiles, likeness).values()}
    groups = group_distinct(list(copies))
    return [flat(copies[profile] for profile in group) for group in groups]


def likeness(profile: Profile) -> tuple[object, ...]:
    entry = profile.entry
    title = profile.words if profile.words - COMMON else profile.name
    place = (profile.area, profile.venue, profile.is_known_venue)
    bill = (title, profile.title, profile.acts)
    codes = (entry.pulep, profile.codes)
    return entry.source, bill, place, entry.time, codes, entry.notes.kept_from


def group_distinct(profiles: Group) -> list[Group]:
    """Group entries by show. Those with one code join first, then the nearest in time.

    Entries with no time join last.
    """

    def doubt(pair: Pair) -> tuple[bool, int, bool]:
        a, b = pair
        return not same_code(a, b), minutes_apart(a, b), a.title != b.title

    pairs = sorted(matching_pairs(profiles), key=doubt)
    undecided = set(between_two_places(pairs))
    sure = [pair for pair in pairs if undecided.isdisjoint(pair) or same_code(*pair)]
    group_of = {profile: [profile] for profile in profiles}
    half_timed = []
    for a, b in sure:
        if (a.minutes is None) != (b.minutes is None):
            half_timed.append((a, b) if a.minutes is None else (b, a))
        elif group_of[a] is not group_of[b] and can_join(group_of[a], group_of[b]):
            group_of[a] += group_of[b]
            group_of.update(dict.fromkeys(group_of[b], group_of[a]))
    absorbed = join_sittings(half_timed, group_of)
    leaders = [profile for profile in profiles if group_of[profile][0] is profile]
    return [group_of[leader] for leader in leaders if leader not in absorbed]


def matching_pairs(profiles: Group) -> list[Pair]:
    """The pairs of entries that are one show. Only those that share a mark are compared."""
    pairs = ((profiles[n], profiles[m]) for n, m in sorted(pairs_sharing(map(marks_of, profiles))))
    return [pair for pair in pairs if same_show(*pair)]


def marks_of(profile: Profile) -> Iterable[object]:
    """What two entries of one show may share: a word, or a whole code, title, slot or act.

    Each is a mark by itself, with the venue, and with the time too, in case a crowd shares it.
    """
    wholes = unique([*profile.codes, profile.title, profile.slot, *profile.acts])
    names = [*profile.words, *(f"={whole}" for whole in wholes)]
    return product(names, [None, profile.venue, (profile.venue, profile.minutes)])


def minutes_apart(a: Profile, b: Profile) -> int:
    if a.minutes is None or b.minutes is None:
        return 0
    return abs(a.minutes - b.minutes)


def between_two_places(pairs: Sequence[Pair]) -> Iterator[Profile]:
    """The entries with no venue that fit shows in two places. They are merged with neither."""
    # For each entry, keep one match in each place.
    fits: defaultdict[Profile, dict[object, Profile]] = defaultdict(dict)
    for a, b in chain(pairs, map(reversed, pairs)):
        if not a.venue and minutes_apart(a, b) <= NAME_MINUTES:
            fits[a][b.area, b.venue] = b
    for profile, others in fits.items():
        if any(
            places_conflict(a, b) and not same_code(a, b)
            for a, b in combinations(others.values(), 2)
        ):
            yield profile


def can_join(group: Group, other: Group) -> bool:
    """Whether two groups are one show. Every entry of one must match every entry of the other.

    Two entries also match if entries that share their PULEP codes do.
    """
    if are_kept_apart(group, other):
        return False
    for a, b in product(group, other):
        leeway = CODE_MINUTES if same_code(a, b) else NAME_MINUTES
        if a.entry.source == b.entry.source:
            # If one source gives two times, those are two sittings.
            leeway = 0
        if differ(a.entry.pulep, b.entry.pulep) or minutes_apart(a, b) > leeway:
            return False
        ours = [one for one in group if one is a or same_code(one, a)]
        theirs = [one for one in other if one is b or same_code(one, b)]
        if not any(starmap(same_show, product(ours, theirs))):
            return False
    return True


def join_sittings(pairs: Iterable[Pair], group_of: Mapping[Profile, Group]) -> set[Profile]:
    """Add each group with no time to every sitting of its show.

    Returns the first entry of each group that was added.
    """
    added_to: dict[Profile, list[Profile]] = {}
    for untimed, timed in pairs:
        leader = group_of[untimed][0]
        sittings = added_to.get(leader, [])
        if any(group_of[timed] is group_of[sitting] for sitting in sittings):
            continue
        if any(not same_bill(timed, one) or places_conflict(timed, one) for one in sittings):
            continue
        if can_join(group_of[untimed], group_of[timed]):
            group_of[timed].extend(group_of[untimed])
            added_to[leader] = [*sittings, timed]
    return set(added_to)


# -- Links

LINK_FACTS = ("date", "time", "venue", "status")


def links_of(event: Event, settings: Settings) -> list[SellerLink]:
    """One link for each seller, its most direct one, in an order that favours no seller."""
    most_useful = sorted(
        event.entries,
        key=lambda one: (one.notes.seen, bool(one.time), one.status != "sold_out"),
        reverse=True,
    )
    own_pages: list[SellerLink] = []
    pointed_to: list[SellerLink] = []
    listings = []
    said: dict[str, Json] = {}  # by seller
    for entry in chain(most_useful, event.lenders):
        if entry.is_typed:
            own_pages += entry.notes.added_links
            continue
        source = settings.sources[entry.source]
        said.setdefault(source.name, values_of(entry, LINK_FACTS))
        url = entry.url if is_linkable(entry.url, settings) else entry.found_on
        is_listing = entry.is_card and url == entry.found_on
        if url == entry.found_on and (entry.is_from_file or (is_listing and source.reads_files)):
            url = source.home  # a file's own address may contain a secret key
        link = link_to(url, owner_of(url, source, settings) or source)
        if is_listing:
            listings.append(link)
        elif link.seller == source.name:
            own_pages.append(link)
        else:
            pointed_to.append(link)
        pointed_to += ticket_links(entry, source, settings)
    best: dict[str, SellerLink] = {}
    for link in own_pages + pointed_to + listings:
        if is_linkable(link.url, settings):
            link = link._replace(url=without_tracking(link.url), **said.get(link.seller, {}))
            best.setdefault(link.seller, link)
    return sorted(best.values(), key=lambda link: digest(f"{event.id} {link.seller}"))


def ticket_links(entry: Entry, source: Source, settings: Settings) -> list[SellerLink]:
    """The links to the other sellers that an entry points to."""
    links = (link_to(url, owner_of(url, source, settings)) for url in entry.tickets)
    return [link for link in links if link.seller != source.name]


def link_to(url: str, owner: Source | None) -> SellerLink:
    return SellerLink(owner.name, url, owner.id) if owner else SellerLink(bare_host(url), url)


def is_linkable(url: str, settings: Settings) -> bool:
    """Whether a link may be published. An internal address or one in `never_link` may not."""
    host = host_of(url)
    if is_under(url, settings.never_link):
        return False
    return not is_internal(host) or any(host in one.hosts for one in settings.sources.values())


@lru_cache(maxsize=1024)
def is_internal(host: str) -> bool:
    with suppress(ValueError):
        return not is_public(host)
    return "." not in host or bool(re.search(r"\.(local(host|domain)?|internal|lan|\d+)$", host))


def owner_of(url: str, finder: Source, settings: Settings) -> Source | None:
    """The source on whose hosts `url` is. The one that found the link comes first."""
    by_name = sorted(settings.sources.values(), key=attrgetter("name", "id"))
    return first(source for source in [finder, *by_name] if is_under(url, source.hosts))


# == Ids
# A concert keeps its id while its sites change out of step. Each of today's entries claims the id
# that it had, the events that claim one id are joined again, and then the ids are granted.

# -- Which concert an entry belonged to

FOLLOWED_FACTS = ("time", "venue", "city")  # besides the date, a change of these is news
KEPT_FACTS = (*FOLLOWED_FACTS, "artists", "pulep", "categories")  # a blank keeps the last value
ANOTHER_NIGHT = re.compile(
    r"\b(?:segunda|tercera|cuarta|quinta|\d(?:da|ra|ta|a)) (?:fecha|funcion|noche)"
    r"|(?:fecha|funcion) (?:adicional|extra|\d)\b"
)


class ShowKeys(NamedTuple):
    """The ways to recognise a source's show on a later day, the surest first.

    It is the same show if one of these keys is the same. A key is False if its rule does not apply.
    """

    unchanged: object
    new_time: object
    same_uid_and_name: object
    same_page_and_name: object  # the show is alone on its page, or the operator added it
    new_page: object
    new_page_and_time: object
    moved_in_order: object  # sittings that move together keep their order
    same_uid: object = False
    same_slot: object = False  # date, time and venue; one title must also contain the other
    new_name: object = False
    new_name_and_time: object = False
    same_page: object = False  # the show is alone on a page of its own


def statement_of(entry: Entry, sitting: str | None = None) -> Statement:
    return Statement(
        source=entry.source,
        date=entry.first_day,
        name_hash=hash_of_name(entry.name),
        page_hash=hash_of_page(entry.page),
        uid_hash=entry.uid and digest(entry.uid)[:12],
        is_only_listed=entry.is_typed or entry.is_only_listed,
        sitting=entry.time if entry.is_typed else entry.time or sitting,
        url="" if entry.is_only_listed else entry.page,
        addresses=entry.notes.addresses,
        seen=entry.notes.listed,
        **values_of(entry, ("name", "end_date", *KEPT_FACTS)),
    )


def show_key(statement: Statement) -> tuple[str, ...]:
    return statement.source, statement.page_hash, statement.name_hash, statement.date


def position_finder(
    statements: Iterable[Statement], key: Callable[[Statement], object]
) -> Callable[[Statement], tuple[int, int] | None]:
    """Make a function that gives a show's place among those that share a key with it: (2, 3).

    If the source still gives some of those shows, the others are not counted and have no place.
    """
    show_of = attrgetter("date", "time", "name_hash")
    places = {}
    for shared, sharing in grouped(statements, key).items():
        latest = list(filter(attrgetter("is_given"), sharing)) or sharing
        shows = unique(map(show_of, latest))
        for position, show in enumerate(shows, start=1):
            places[shared, show] = position, len(shows)
    return lambda statement: places.get((key(statement), show_of(statement)))


def identities(statements: Sequence[Statement], today: str) -> Iterator[ShowKeys]:
    """The keys of each of one source's shows, which come in date order."""
    coming = [statement for statement in statements if statement.last_day >= today]
    among_namesakes = position_finder(coming, attrgetter("place", "name_hash"))
    on_page = position_finder(statements, attrgetter("page_hash"))
    under_uid = position_finder(statements, attrgetter("uid_hash"))
    for show in statements:
        name = show.name_hash
        is_alone = on_page(show) == (1, 1)
        uid = under_uid(show) == (1, 1) and show.uid_hash
        position = among_namesakes(show)
        yield ShowKeys(
            unchanged=(show.place, show.date, show.sitting, name),
            new_time=(show.place, show.date, name),
            same_uid_and_name=uid and (uid, name),
            same_page_and_name=(is_alone or show.source == EDIT) and (show.page_hash, name),
            new_page=(show.date, show.sitting, name),
            new_page_and_time=(show.date, name),
            moved_in_order=position and (show.place, name, position),
            **renaming_keys(show, is_alone, uid, today),
        )


def renaming_keys(show: Statement, is_alone: bool, uid: object, today: str) -> Json:
    """The keys by which a show is recognised under a new name.

    Once it has passed, or has left a page of several, its id goes to no other name.
    """
    keys: Json = {}
    if show.is_given:
        keys["new_name"] = (show.place, show.date, show.sitting)
        keys["new_name_and_time"] = is_alone and show.source != EDIT and (show.page_hash, show.date)
    if show.last_day >= today and (show.is_given or is_alone or uid):
        keys["same_uid"] = uid
        keys["same_slot"] = (
            show.time and show.venue and (show.date, show.time, venue_terms(show.venue))
        )
        keys["same_page"] = is_alone and not show.is_only_listed and show.page_hash
    return keys


def matched(
    claims: Sequence[Claim], remembered: Sequence[tuple[str, Statement]], today: str
) -> Iterator[tuple[int, Claim]]:
    """Match one source's entries to its remembered statements, the surest matches first.

    Gives the position of each claim that has a match, and the claim with its id.
    """

    def keys_of(statements: Sequence[Statement]) -> dict[int, ShowKeys]:
        order = sorted(range(len(statements)), key=lambda n: show_order(statements[n]))
        return dict(zip(order, identities([statements[n] for n in order], today), strict=True))

    # The keys of the claims and of the remembered statements that have no match yet, by position.
    waiting = keys_of([claim.statement for claim in claims])
    free = keys_of([statement for _, statement in remembered])
    for doubt, rule in enumerate(ShowKeys._fields):
        if not waiting:
            return
        by_key = defaultdict(list)
        for known, keys in free.items():
            by_key[keys[doubt]].append(known)
        for n, keys in list(waiting.items()):
            entry = claims[n].entry
            candidates = by_key[keys[doubt]] if keys[doubt] else []
            for known in candidates[:CROWD]:
                event_id, before = remembered[known]
                if rule != "same_slot" or same_name(Profile(entry), profile_as(entry, before.name)):
                    candidates.remove(known)
                    del free[known], waiting[n]
                    yield n, claims[n]._replace(id=event_id, before=before, doubt=doubt)
                    break


def show_order(statement: Statement) -> tuple[bool, str, str]:
    return not statement.is_given, statement.date, statement.sitting or ""


def profile_as(entry: Entry, name: str) -> Profile:
    return Profile(entry._replace(name=name))


def with_claims(
    events: Sequence[Event], concerts: Mapping[str, Concert], settings: Settings, today: str
) -> list[Event]:
    """The events with a claim for each entry, which says what its source has changed."""
    remembered = defaultdict(list)
    for event_id, concert in concerts.items():
        for statement in concert.statements:
            remembered[statement.source].append((event_id, statement))
    claims = [
        Claim(entry, statement_of(entry, event.facts.time))
        for event in events
        for entry in event.entries
    ]
    for source_id, own in grouped(range(len(claims)), lambda n: claims[n].entry.source).items():
        for n, claim in matched([claims[n] for n in own], remembered[source_id], today):
            claims[own[n]] = with_news(claim, settings, today)
    in_order = iter(claims)
    return [event._replace(claims=list(islice(in_order, len(event.entries)))) for event in events]


# -- What a source has changed


def with_news(claim: Claim, settings: Settings, today: str) -> Claim:
    """A claim with the facts that its source has changed. A blank is no change."""

    def is_other(fact: str, value: str | None) -> bool:
        values = [value or "", getattr(now, fact)]
        return differ(*values) and differ(*(meaning(one, now.city, settings) for one in values))

    now = claim.statement
    before = claim.before or now
    news = ["date"] if is_other_day(before, now, today) else []
    news += [fact for fact in FOLLOWED_FACTS if is_other(fact, getattr(before, fact))]
    last_known = {
        fact: getattr(now, fact) or getattr(before, fact) for fact in ("url", *KEPT_FACTS)
    }
    if "date" in news:
        last_known["time"] = now.time  # the old time was for another day
    # A wrong clock may have written a future day.
    changed_on = map_values(
        lambda day: day if day <= today else add_days(today, -1), before.changed_on
    )
    replaced = dict(before.replaced)
    for fact in news:
        old = replaced.pop(fact, None)
        # The source has undone its last change. That does not overrule other sources.
        if old and not is_other(fact, old.value):
            changed_on[fact] = old.since
        else:
            replaced[fact] = OldValue(getattr(before, fact), since=changed_on.get(fact, ""))
            changed_on[fact] = today
    statement = now._replace(changed_on=without_blanks(changed_on), replaced=replaced, **last_known)
    return claim._replace(statement=statement, news=tuple(news))


def meaning(value: str, city: str | None, settings: Settings) -> tuple[str, ...]:
    """A key that is the same for all the spellings of a time, a venue or a city."""
    known = find_venue(value, city, settings.venues)
    return venue_terms(known.name if known else value)


def is_other_day(one: Entry | Statement, other: Entry | Statement, today: str) -> bool:
    """Whether two dates differ. A season that has only dropped its past days has not moved."""
    if one.date == other.date:
        return False
    earlier, later = sorted([one, other], key=attrgetter("date"))
    is_running = (earlier.date or "") < today <= earlier.last_day
    return not (is_running and (later.date or "") <= earlier.last_day)


def is_other_night(old_name: str, old_city: str | None, entry: Entry) -> bool:
    """Whether an entry with a new date is a "Segunda fecha", or a tour's next city."""
    old, new = (ANOTHER_NIGHT.findall(fold(name)) for name in (old_name, entry.name))
    return bool(new and new != old) or differ(area_of(old_city), area_of(entry.city))


def is_other_show(claim: Claim) -> bool:
    """Whether an entry has gone on to another night, or to a title that is wholly new."""
    before = claim.before or claim.statement
    if claim.has_moved and is_other_night(before.name, before.city, claim.entry):
        return True
    if before.name_hash == claim.statement.name_hash:
        return False
    new = Profile(claim.entry)
    old = profile_as(claim.entry, before.name)
    return not (same_name(new, old) or new.words & old.words - COMMON)


def is_over(concert: Concert, today: str) -> bool:
    """Whether all the dates that a concert was given have passed."""
    days = [statement.last_day for statement in concert.statements]
    return max([last_published_day(concert), *days]) < today


def has_taken_place(concert: Concert, today: str) -> bool:
    has_passed = "" < last_published_day(concert) < today
    return has_passed and concert.published.get("status") not in CALLED_OFF


def published_entry(concert: Concert) -> Entry:
    """A concert's facts as they were last published. Its name is blank if that was erased."""
    facts = without(["title", "sources"], concert.published)
    return BLANK_ENTRY._replace(**facts)


def last_published_day(concert: Concert) -> str:
    return str(concert.published.get("end_date") or concert.published.get("date", ""))


# -- One id for one concert, while its sites disagree


def with_late_claims(events: Iterable[Event], concerts: Mapping[str, Concert]) -> Iterator[Event]:
    """Let a new show claim the id of a concert that has moved away from its date.

    A source that first lists the concert on its old date is lagging, as after a press release.
    """
    published = [event_id for event_id, concert in concerts.items() if concert.is_published]
    moved_from = grouped(published, lambda event_id: concerts[event_id].previous_date)
    for event in events:
        is_new = not any(claim.id or claim.entry.is_typed for claim in event.claims)
        for event_id in moved_from.get(event.facts.date, []) if is_new else []:
            if same_show(Profile(event.facts), Profile(published_entry(concerts[event_id]))):
                claims = [
                    one._replace(id=event_id, doubt=len(ShowKeys._fields)) for one in event.claims
                ]
                event = event._replace(claims=claims)
        yield event


def rejoined(events: Sequence[Event], concerts: Mapping[str, Concert], today: str) -> list[Event]:
    """Join the events that claim one id: one of their sources has changed before the others."""
    rivals: defaultdict[str, dict[int, None]] = defaultdict(dict)  # the events, by the id claimed
    for n, event in enumerate(events):
        for claim in event.claims:
            is_own_edit = claim.entry.is_typed and claim.has_moved
            if claim.id and not is_own_edit and not is_other_show(claim):
                rivals[claim.id][n] = None
    standing = dict(enumerate(events))
    parts_of_event = {n: [n] for n in standing}  # a joined event is kept under its first part
    for event_id, claiming in rivals.items():
        for pair in combinations(claiming, 2):
            ours, theirs = (parts_of_event[n] for n in pair)
            if ours is theirs or is_over(concerts[event_id], today):
                continue
            kept = ours[0]
            other = theirs[0]
            if not must_part(standing[kept], standing[other]):
                standing[kept] = remade(standing[kept], standing.pop(other))
                ours += theirs
                parts_of_event |= dict.fromkeys(theirs, ours)
    return list(standing.values())


def must_part(a: Event, b: Event) -> bool:
    """Whether two events that claim one id are two concerts after all."""
    ours = {entry.source for entry in set(a.entries).difference(b.entries)}
    theirs = {entry.source for entry in set(b.entries).difference(a.entries)}
    if ours & theirs:
        return True  # one source has two shows
    if set(a.entries).intersection(b.lenders) or set(b.entries).intersection(a.lenders):
        # One is a range of days, and the other is one of those days.
        return True
    return are_told_apart(a, b)


def are_told_apart(a: Event, b: Event) -> bool:
    """Whether their PULEP codes, or an `apart` edit, say that two events are two concerts."""
    has_edit = are_kept_apart(map(Profile, a.entries), map(Profile, b.entries))
    return has_edit or differ(a.facts.pulep, b.facts.pulep)


def remade(*events: Event) -> Event:
    """One event from all the entries of some, by the usual rules for facts."""
    claims = flat(event.claims for event in events)
    entries = sorted({claim.entry for claim in claims}, key=repr)
    lenders = unique(flat(event.lenders for event in events))
    return make_event(list(map(Profile, entries)), lenders)._replace(claims=claims)


def hidden_ids(edits: Iterable[Edit]) -> set[str]:
    return {edit.event for edit in edits if edit.hide}


def with_ids(
    merged: Sequence[Event], concerts: Mapping[str, Concert], edits: Sequence[Edit], today: str
) -> dict[str, Event]:
    """Give each event the first id that it claims and that is free, else a new one.

    It absorbs the other ids that its entries held, unless another event has taken them.
    """
    hidden = hidden_ids(edits)
    waiting = dict(enumerate(merged))  # the events that have no id yet, by position
    events: dict[str, Event] = {}
    for claim, n in ranked_claims(merged, concerts, edits, today):
        if n not in waiting:
            continue
        if claim.id not in events:
            events[claim.id] = waiting.pop(n)
        elif claim.id in hidden:  # a hidden event does not split, or a part of it would be shown
            events[claim.id] = remade(events[claim.id], waiting.pop(n))
    for event in waiting.values():
        events[new_id(event.facts, events)] = event
    for event_id, event in events.items():
        absorbed = ids_held_by(event, concerts, today).difference(events)
        events[event_id] = event._replace(id=event_id, absorbed=list(absorbed))
    return events


def ids_held_by(event: Event, concerts: Mapping[str, Concert], today: str) -> set[str]:
    """The ids that an event's entries had until now, leaving out the weak claims."""
    return {one.id for one in event.claims if one.id and not is_weak(one, concerts[one.id], today)}


def ranked_claims(
    merged: Sequence[Event], concerts: Mapping[str, Concert], edits: Sequence[Edit], today: str
) -> list[tuple[Claim, int]]:
    """Each claim to an id, with its event's position, in the order in which they are granted.

    An id with a `set` comes first, a hidden one last, and otherwise the older. If two events claim
    one id, the less changed one gets it, or else the one that is still on its date.
    """
    corrected = {edit.event for edit in edits if edit.facts}
    hidden = hidden_ids(edits)

    def rank(claim: Claim) -> tuple[object, ...]:
        concert = concerts[claim.id]
        of_ids = (claim.id not in corrected, claim.id in hidden, concert.created, claim.id)
        of_events = (claim.doubt, claim.entry.date != concert.sellers_date)
        return is_weak(claim, concert, today), of_ids, of_events

    claims = [(claim, n) for n, event in enumerate(merged) for claim in event.claims if claim.id]
    return sorted(claims, key=lambda one: rank(one[0]))


def is_weak(claim: Claim, concert: Concert, today: str) -> bool:
    """Whether a claim only comes from a page that its site has reused for the next show."""
    return claim.has_moved and (is_other_show(claim) or is_over(concert, today))


def new_id(facts: Entry, taken: Collection[str]) -> str:
    event_id = digest(fold(f"{facts.date} {facts.time} {facts.name} {facts.venue} {facts.city}"))
    while event_id[:12] in taken:
        event_id = digest(event_id[:12])
    return event_id[:12]


# == Concerts over time
# The state has one record for each concert, with what each source last said of it. From that
# record come its date, time and venue while its sources disagree. All of it is pure.

# -- The latest change wins


def latest_changes(fact: str, statements: Iterable[Statement]) -> list[Statement]:
    """The statements of the sources that changed a fact most recently, the earliest value first."""
    standing = [one for one in statements if not one.withdrawn_on and one.source != EDIT]
    changed = [one for one in standing if getattr(one, fact) and one.changed_on.get(fact)]
    latest = highest(changed, lambda one: one.changed_on[fact])
    return sorted(latest, key=attrgetter(fact, "source"))


def as_entry(statement: Statement) -> Entry:
    """A statement's facts as an entry with no name and no link, to be the origin of a fact."""
    facts = values_of(statement, ("date", "end_date", *FOLLOWED_FACTS))
    return BLANK_ENTRY._replace(notes=Notes(statement.source, statement.seen), **facts)


def with_latest_changes(event: Event, set_date: str | None, today: str) -> Event:
    """An event with the date, time and venue of the source that changed each of them last."""
    dated = deciding_entry(event, set_date)
    if any(is_other_day(entry, dated, today) for entry in event.entries):
        event = on_date(event, dated, today)
    that_day = [one for one in event.concert.statements if not is_other_day(one, dated, today)]
    for fact in {"time", "venue"} - event.edited:
        latest = list(map(as_entry, latest_changes(fact, that_day)))
        if latest and all(contradicts(changed, event.facts, fact) for changed in latest):
            taken = [fact, "city"] if fact == "venue" and latest[0].city else [fact]
            event = event.taking(taken, latest[0])
    return event


def deciding_entry(event: Event, set_date: str | None) -> Entry:
    """The entry whose date counts. A source that gives another date is lagging.

    It has the operator's date, else the date that changed last, else the date of the last build.
    """
    by_date = {entry.date: entry for entry in event.entries}
    if set_date in by_date or "date" in event.edited:
        return by_date.get(set_date, event.facts)
    moved = first(map(as_entry, latest_changes("date", event.concert.statements)))
    return moved or by_date.get(event.concert.sellers_date, event.facts)


def contradicts(entry: Entry, facts: Entry, fact: str) -> bool:
    is_other = differ(getattr(entry, fact), getattr(facts, fact))
    return is_other and not (fact == "venue" and same_venue(Profile(entry), Profile(facts)))


def on_date(event: Event, dated: Entry, today: str) -> Event:
    """Move an event to a new date.

    An entry that still has the old date gives only its link, and the facts that the others lack.
    """
    current = [entry for entry in event.entries if not is_other_day(entry, dated, today)]
    lagging = [
        entry._replace(date=dated.date, end_date=None, time=None, status=None).noting(seen="")
        for entry in event.entries
        if entry not in current
    ]
    # The new date applies even if the source that gave it has no entry today.
    current = current or [dated.noting(site_names=event.facts.notes.site_names)]
    moved = make_event(list(map(Profile, current + lagging)), event.lenders)
    return event._replace(facts=moved.facts, origins=moved.origins)


def example_of(statement: Statement) -> Entry:
    """All that a statement has kept of its entry."""
    facts = values_of(statement, ("name", "url", *KEPT_FACTS))
    return as_entry(statement)._replace(**facts)


# -- What its sources differ on

CONFLICT_MINUTES = 60  # two sources' times may be this far apart, as one may give the doors'


def disputed_facts(event: Event, today: str) -> list[str]:
    """The facts on which two of an event's sources differ, and that no edit has settled."""
    if event.is_joined or len(event.sources) < 2:
        return []
    differing = set()
    for a, b in combinations(map(Profile, event.sellers_entries[:CROWD]), 2):
        if a.entry.source == b.entry.source:
            continue
        if is_other_day(a.entry, b.entry, today):
            differing.add("date")
        if minutes_apart(a, b) > CONFLICT_MINUTES:
            differing.add("time")
        if a.venue and b.venue and not same_venue(a, b):
            differing.add("venue")
    return sorted(differing - event.edited)


def versions_of(event: Event) -> list[tuple[str, Json]]:
    """Each source's id, with its values for the event's disputed facts, if it gives any."""
    versions = {
        entry.source: values
        for entry in event.sellers_entries
        if (values := without_blanks(values_of(entry, event.disputed)))
    }
    return sorted(versions.items(), key=lambda one: digest(f"{event.id} {one[0]}"))


# -- What is remembered


def without_texts(statement: Statement) -> Statement:
    """Erase a statement's texts. What is left still gives the show its id, and its new date."""
    texts = words("name venue city url artists pulep categories addresses replaced")
    return statement._replace(**{key: Statement._field_defaults[key] for key in texts})


def without_forbidden(concert: Concert, forbidden: set[str]) -> Concert:
    """A record without the texts of each statement that came from a forbidden address."""
    statements = []
    for statement in concert.statements:
        if forbidden.intersection(statement.addresses):
            # As if withdrawn long ago: its changes stop applying, and it raises no doubt.
            statement = without_texts(statement)._replace(withdrawn_on=LONG_AGO)
        statements.append(statement)
    return concert._replace(statements=statements)


def erased_ids(concerts: Mapping[str, Concert], forbidden: set[str]) -> set[str]:
    """The records that were published with what a forbidden page said, or may have been.

    When a show is merged, its old record keeps no statement that says which page it came from.
    """
    ids = set()
    sources = set()
    for event_id, concert in concerts.items():
        for statement in concert.statements:
            if forbidden.intersection(statement.addresses):
                ids.add(event_id)
                sources.add(statement.source)
    for event_id, concert in concerts.items():
        staying = map(attrgetter("source"), concert.statements)
        if sources.intersection(concert.published.get("sources", ())).difference(staying):
            ids.add(event_id)
    return ids


class Absence(NamedTuple):
    """Why a source gives no entry today for a coming show that it gave before.

    It is neither if the source is disabled, a setting drops the show, or its day has come.
    """

    is_withdrawn: bool = False
    is_lost: bool = False  # it could not be read, and is no longer held


def absences(standings: Iterable[Standing], today: str) -> Callable[[Statement], Absence]:
    """Make a function that says why a show is missing."""
    by_source = {standing.catalogue.source.id: standing for standing in standings}

    @cache
    def rows_of(source_id: str) -> dict[object, str | None]:
        """Why each row is dropped, by `show_key`. A link that gives no row is keyed by its hash."""
        catalogue = by_source[source_id].catalogue
        rowless = {show.url for show in catalogue.listed}
        rowless -= {row.entry.page for row in catalogue.rows}
        reasons: dict[object, str | None] = dict.fromkeys(map(hash_of_page, rowless), "no date")
        for row in catalogue.rows:
            reasons[show_key(statement_of(row.entry))] = row.reason
        return reasons

    def absence_of(statement: Statement) -> Absence:
        if (
            statement.withdrawn_on
            or statement.source not in by_source
            or statement.last_day < today
        ):
            return Absence()
        rows = rows_of(statement.source)
        for key in (show_key(statement), statement.page_hash):
            if key in rows:
                return Absence(is_lost=rows[key] == "no date")
        is_read_well = by_source[statement.source].is_read_well
        return Absence(
            is_withdrawn=is_read_well and statement.last_day > today,
            is_lost=not is_read_well or days_between(statement.seen, today) > KEEP_DAYS,
        )

    return absence_of


def with_statements(
    concerts: Mapping[str, Concert],
    events: Mapping[str, Event],
    absence_of: Callable[[Statement], Absence],
    today: str,
) -> tuple[dict[str, Concert], set[str]]:
    """The records with today's statements, and the sources that have lost a show.

    A record keeps the last statement of a source that no longer gives the show.
    """
    restated = {id(claim.before) for event in events.values() for claim in event.claims}
    records = {}
    losers = set()
    for event_id, concert in concerts.items():
        claims = events[event_id].claims if event_id in events else []
        statements = [claim.statement for claim in claims]
        giving = {statement.source for statement in statements}
        for statement in concert.statements:
            if id(statement) not in restated and statement.source not in giving:
                absence = absence_of(statement)
                if absence.is_lost and statement.is_given:
                    losers.add(statement.source)
                statements.append(not_given(statement, absence, today))
        records[event_id] = concert._replace(statements=statements)
    return records, losers


def not_given(statement: Statement, absence: Absence, today: str) -> Statement:
    """A statement whose source gives no entry today. Before its date, that ends its changes."""
    return statement._replace(
        is_given=False,
        withdrawn_on=today if absence.is_withdrawn else statement.withdrawn_on,
        changed_on={} if statement.last_day > today else statement.changed_on,
    )


# == Edits
# The operator's corrections: `add` and `apart` in merging, and later `same`, `set` and `hide`.

# If a seller changes the date, `set` edits of these facts stop applying.
DATED_FACTS = ("date", "time", "end_date", "status")
NO_MATCH = "it matches no coming event"


class Editor:
    """Applies the edits to one build, and notes those that do nothing."""

    def __init__(self, settings: Settings, state: State, today: str) -> None:
        self.settings = settings
        self.edits = settings.edits
        self.state = state
        self.today = today
        self.corrected: defaultdict[str, Json] = defaultdict(dict)  # the facts set, by id
        for edit in self.edits:
            self.corrected[edit.event] |= edit.facts
        self.lapses: set[str] = set()  # the corrections that have lapsed
        self.unused: dict[int, str] = {}  # why each edit does nothing, by its position
        self.events: dict[str, Event] = {}  # by id
        self.joined_to: dict[str, str] = {}  # the id that a `same` edit has joined each id to

    def has_lapsed(self, key: str, has_news: object = False) -> bool:
        """Whether a correction has lapsed. That is remembered for as long as its edit exists."""
        if has_news or key in self.state.lapses:
            self.lapses.add(key)
        return key in self.lapses

    # -- add and apart

    @cached_property
    def put_off(self) -> set[object]:
        """The `show_key` of each show that an edit has moved to a coming date."""
        ids = {
            event_id
            for event_id, facts in self.corrected.items()
            if max(facts.get("date") or "", facts.get("end_date") or "") >= self.today
        }
        for edit in self.edits:
            if edit.same and edit.same[0] in ids:
                ids.update(edit.same)
        concerts = filter(None, map(self.state.concerts.get, ids))
        return set(map(show_key, statements_in(concerts)))

    def is_wanted(self, row: Row) -> bool:
        """Whether a row is for the feed. A past one is, if a `set` has corrected its date."""
        if row.reason == "past" and self.put_off:
            return show_key(statement_of(row.entry)) in self.put_off
        return not row.dropped

    def merge(self, rows: Sequence[Row]) -> list[Event]:
        """Merge the rows and the added shows. An added show that its seller has moved lapses."""
        entries = [row.entry for row in rows if self.is_wanted(row)]
        entries += self.added_entries()
        concerts = self.state.concerts
        events = merge(entries, self.today)
        events = with_claims(events, concerts, self.settings, self.today)
        events = list(with_late_claims(events, concerts))
        events = rejoined(events, concerts, self.today)
        if moved := flat(map(moved_additions, events)):
            self.lapses.update(map(addition_key, moved))
            return self.merge(rows)
        addresses = set(flat(addresses_of(entry) for entry in entries if entry.notes.kept_from))
        for edit in self.edits:
            for url in edit.apart:
                if page_key(url) not in addresses:
                    self.unused[edit.position] = f"no coming show has the address {url}"
        return events

    def added_entries(self) -> Iterator[Entry]:
        for edit in self.edits:
            if not edit.added:
                continue
            added = edit.added.noting(listed=self.today)
            entry = complete(added, Source(EDIT), self.settings)
            if self.has_lapsed(addition_key(entry)):
                self.unused[edit.position] = "it has lapsed: its seller has moved the show"
            elif self.is_wanted(Row(entry, why_past(entry, self.today))):
                yield entry
            else:
                self.unused[edit.position] = "its date has passed"

    # -- same, set and hide

    def apply(self, events: Iterable[Event], records: Mapping[str, Concert]) -> list[Event]:
        """The events with their records and their final facts, in the feed's order."""
        for event in events:
            event = event._replace(concert=records[event.id])
            self.events[event.id] = with_latest_changes(event, self.set_date(event), self.today)
        for edit in filter(attrgetter("same"), self.edits):
            self.join(edit, records)
        sellers = dict(self.events)
        for edit in self.edits:
            self.correct(edit, sellers.get(edit.event))
        for event_id, event in self.events.items():
            facts = without_early_end(event.facts)
            said = sellers[event_id].facts
            self.events[event_id] = event._replace(
                facts=facts,
                dropped=why_past(facts, self.today),
                concert=event.concert._replace(sellers_date=said.date, sellers_status=said.status),
            )
        for edit in filter(attrgetter("event"), self.edits):
            self.check_and_hide(edit)
        return sorted(self.events.values(), key=feed_order)

    def join(self, edit: Edit, records: Mapping[str, Concert]) -> None:
        ids = unique(map(self.current_id, edit.same))
        kept_id = ids[0]
        listed = list(filter(None, map(self.events.get, ids)))
        if not listed:
            self.unused[edit.position] = NO_MATCH
            return
        together = [event for event in listed if event.facts.overlaps(listed[0].facts)]
        if len(together) < len(listed):
            self.unused[edit.position] = "it has lapsed: the sellers give them different dates"
        for event in together:
            del self.events[event.id]
            if event.id != kept_id:
                self.joined_to[event.id] = kept_id
        self.events[kept_id] = as_one(together)._replace(
            id=kept_id,
            absorbed=flat([event.id, *event.absorbed] for event in together),
            concert=records.get(kept_id, together[0].concert._replace(statements=())),
        )

    def current_id(self, event_id: str) -> str:
        while event_id in self.joined_to:
            event_id = self.joined_to[event_id]
        return event_id

    def check_and_hide(self, edit: Edit) -> None:
        """Note a `set` or a `hide` that matches no event, and apply a `hide` that does."""
        target = self.events.get(edit.event)
        if edit.event in self.joined_to:
            kept_id = self.current_id(edit.event)
            self.unused[edit.position] = f"`same` has joined its event to {kept_id}: use that id"
        elif not target or target.facts.last_day < self.today:
            self.unused[edit.position] = NO_MATCH
        elif edit.hide:
            self.events[target.id] = target._replace(dropped=Drop("hidden", edit.place))

    def correct(self, edit: Edit, sellers: Event | None) -> None:
        """Apply a `set`. `sellers` is its event as the sellers give it, if they still do."""
        lapsed = []
        for fact, value in edit.facts.items():
            has_news = sellers and self.has_news(sellers, fact, value)
            if self.has_lapsed(correction_key(edit.event, fact, value), has_news):
                lapsed.append(fact)
        if lapsed:
            self.unused[edit.position] = (
                f"its {', '.join(lapsed)} has lapsed: a seller has changed the show, or it has "
                "taken place. To set it again, take the edit out for one `run --offline`"
            )
        if event := self.events.get(edit.event):
            in_force = without(lapsed, edit.facts)
            typed = BLANK_ENTRY._replace(notes=Notes(EDIT), **in_force)
            self.events[event.id] = event.taking(in_force, typed)

    def set_date(self, event: Event) -> str | None:
        """The date that an edit gives an event, unless that has lapsed."""
        day: str | None = self.corrected[event.id].get("date")
        if not day:
            return None
        key = correction_key(event.id, "date", day)
        return None if self.has_lapsed(key, self.has_new_date(event)) else day

    def has_new_date(self, event: Event) -> bool:
        """Whether a seller has just moved an event, to a date other than one that is set.

        A seller that catches up with the concert's date, or falls back from it, has not moved it.
        """
        dates = {claim.entry.date for claim in seller_news(event, "date")}
        if set_date := self.corrected[event.id].get("date"):
            return bool(dates - {set_date})
        return bool(dates) and differ(event.facts.date, event.concert.sellers_date)

    def has_news(self, event: Event, fact: str, value: Any) -> bool:
        """Whether a seller has said something since the last build that makes a `set` lapse."""
        status = event.facts.status
        if (
            fact == "status"
            and status in CALLED_OFF
            and differ(event.concert.sellers_status, status)
        ):
            return True
        is_tied_to_date = fact in DATED_FACTS or has_taken_place(event.concert, self.today)
        if is_tied_to_date and self.has_new_date(event):
            return True
        spelling = partial(meaning, city=event.facts.city, settings=self.settings)
        changes = seller_news(event, fact) if fact in FOLLOWED_FACTS else []
        return any(spelling(getattr(one.entry, fact)) != spelling(value or "") for one in changes)


def seller_news(event: Event, fact: str) -> list[Claim]:
    """The claims of the sellers that have changed one of an event's facts since the last build."""
    return [claim for claim in event.claims if fact in claim.news and not claim.entry.is_typed]


def feed_order(event: Event) -> tuple[str | None, ...]:
    return event.facts.date, event.facts.time or "", event.facts.name, event.id


def correction_key(event_id: str, fact: str, value: Any) -> str:
    return digest(to_json([event_id, fact, value]))


def addition_key(entry: Entry) -> str:
    return digest(to_json([entry.name, entry.date, entry.time]))


def moved_additions(event: Event) -> Iterator[Entry]:
    """An event's added shows that are unchanged, while its seller has moved it to another day."""
    moved = [claim.entry for claim in event.claims if claim.has_moved]
    for claim in event.claims:
        is_unchanged = claim.entry.is_typed and claim.id and claim.doubt == 0
        if is_unchanged and not all(map(claim.entry.overlaps, moved)):
            yield claim.entry


def as_one(events: Sequence[Event]) -> Event:
    """Join events for a `same` edit. The first gives the facts, and the others fill its gaps."""
    whole = events[0]
    for other in events[1:]:
        choice = choose_facts([[whole.facts], [other.facts]])
        taken = {
            fact: origin
            for fact, origin in other.origins.items()
            if choice.origins.get(fact) is other.facts
        }
        whole = Event(
            choice.facts,
            origins={**whole.origins, **taken},
            entries=[*whole.entries, *other.entries],
            lenders=[*whole.lenders, *other.lenders],
            claims=[*whole.claims, *other.claims],
            is_joined=True,
        )
        whole = with_bad_news(whole, unique([other.origins.get("status")]))
    return whole


# == The feed
# From the sources' standing rows to the events, through Merge, Ids, Concerts over time and Edits.


class Feed(NamedTuple):
    events: Sequence[Event]  # sorted by date and time
    withheld: Sequence[Event]  # the events that an edit or a past date keeps out
    unused_edits: Mapping[int, str]  # why each edit does nothing, by its position
    losers: Collection[str]  # the sources that have lost a show because it could not be read
    erased: Collection[str]  # the ids of the concerts that came from a page that is now forbidden
    state: State  # with what to remember from now on


def make_feed(
    standings: Sequence[Standing], state: State, settings: Settings, today: str, forbidden: set[str]
) -> Feed:
    erased = erased_ids(state.concerts, forbidden)
    records = dict(state.concerts)
    for event_id in erased:
        records[event_id] = without_forbidden(records[event_id], forbidden)
    editor = Editor(settings, state._replace(concerts=records), today)
    merged = editor.merge(flat(standing.catalogue.rows for standing in standings))
    by_id = with_ids(merged, records, settings.edits, today)
    records = dict.fromkeys(by_id, new_record(state, today)) | records
    records, losers = with_statements(records, by_id, absences(standings, today), today)
    events = [finished(event, settings, today) for event in editor.apply(by_id.values(), records)]
    ids = {event.id for event in events}
    records |= {event.id: record_of(event, records, ids, today) for event in events}
    return Feed(
        events=with_one_spelling([event for event in events if not event.dropped], settings),
        withheld=[event for event in events if event.dropped],
        unused_edits=dict(sorted(editor.unused.items())),
        losers=losers,
        erased=erased,
        state=state._replace(concerts=records, lapses=sorted(editor.lapses)),
    )


def new_record(state: State, today: str) -> Concert:
    if state.lost_on and not state.concerts:
        return Concert()  # the state was lost, so a concert's age is not known
    return Concert(created=f"{today} {state.built_at}", first_seen=today, updated=today)


def finished(event: Event, settings: Settings, today: str) -> Event:
    return event._replace(
        links=links_of(event, settings),
        genres=genres_of(event.facts, settings.genres),
        disputed=disputed_facts(event, today),
    )


def record_of(event: Event, records: Mapping[str, Concert], ids: set[str], today: str) -> Concert:
    """A finished event's record. `ids` are those of all the events, which are no former ids."""
    former_ids = set(event.concert.former_ids)
    for other in event.absorbed:
        if records[other].is_published:
            former_ids.update([other, *records[other].former_ids])
    links = sorted((link.seller, link.url) for link in event.links)
    facts = list(values_of(event.facts, FACTS).values())
    return event.concert._replace(
        seen=today,
        facts_hash=digest(to_json([facts, links, *versions_of(event)])),
        former_ids=sorted(former_ids - ids),
    )


def with_one_spelling(events: Sequence[Event], settings: Settings) -> list[Event]:
    """Spell each artist and venue in one way across the feed.

    The settings' spelling is preferred, then one that is not in capitals, then one with accents.
    """
    names = set(flat([*event.facts.artists, event.facts.venue or ""] for event in events))
    worst_first = sorted(
        names, key=lambda name: (name.isupper(), name.isascii(), name), reverse=True
    )
    worst_first += [venue.name for venue in flat(settings.venues.values())]
    best = {fold(name): name for name in worst_first}
    respelled = []
    for event in events:
        facts = {
            "artists": unique(best[fold(name)] for name in event.facts.artists),
            "venue": best[fold(event.facts.venue or "")] or None,
        }
        respelled.append(event._replace(facts=event.facts._replace(**without(event.edited, facts))))
    return respelled


# == Changes
# Each concert's record is compared with the one before it, here and nowhere else. That gives
# `changes.json`, a run's summary and notice, `review`, `updated` and `previous_date`.

CHANGE_KINDS = ("gone", "changed", "new")  # the gravest first
NO_TITLE = "(name erased: its page may no longer be read, or has expired)"
TEXT_FACTS = ("name", "venue", "city", "artists")  # erased when their page is forbidden


def title_of(facts: Entry) -> str:
    return display_title(facts.name, facts.city, facts.venue or "", *facts.notes.site_names)


def moment_after(last: str, now: float) -> str:
    """The present moment, or just after the last one if the clock has been put back."""
    earliest = datetime.fromisoformat(last).timestamp() + 0.001 if last else 0
    return stamp(max(now, earliest), "microseconds")


def with_changes(before: State, feed: Feed, settings: Settings, today: str) -> Feed:
    """Mark each record as published or not, and add what that changed to the state's changes."""
    moment = before.built_at
    events = {event.id: event for event in feed.events}
    taken_down = taken_down_ids(feed, settings, today)
    reasons = gone_reasons(feed, today)
    concerts = {}
    news = []
    for event_id, concert in feed.state.concerts.items():
        old = before.concerts.get(event_id, Concert())
        concert = republished(old, concert, events.get(event_id), today, moment)
        if event_id in taken_down:
            concert = concert._replace(has_notice=False)
        concerts[event_id] = concert
        if change := compare(old, concert, reasons.get(event_id, {"reason": "withdrawn"}), today):
            news.append({"at": moment, "day": today, "id": event_id, **change})
    gone = {change["id"] for change in news if change["kind"] == "gone"}
    changes = [change for change in before.changes if change["id"] not in gone]
    if before.concerts or not before.lost_on:  # after a lost state, the last feed is unknown
        changes += sorted(news, key=itemgetter("date", "title"))
    return feed._replace(
        events=[event._replace(concert=concerts[event.id]) for event in feed.events],
        withheld=[event._replace(concert=concerts[event.id]) for event in feed.withheld],
        state=feed.state._replace(concerts=concerts, changes=changes),
    )


def gone_reasons(feed: Feed, today: str) -> dict[str, Json]:
    """Why each id is out of the feed, if it is hidden or merged."""
    reasons = {one.id: {"reason": "hidden"} for one in feed.withheld if one.facts.last_day >= today}
    for event in feed.events:
        former_ids = feed.state.concerts[event.id].former_ids
        reasons |= dict.fromkeys(former_ids, {"reason": "merged", "into": event.id})
    return reasons


def taken_down_ids(feed: Feed, settings: Settings, today: str) -> set[str]:
    """The records that an edit, a setting or robots.txt keeps out. Nothing may name them."""

    def is_allowed(statement: Statement) -> bool:
        source = settings.sources.get(statement.source)
        if not source:
            return statement.source == EDIT and statement.last_day < today
        return source.enabled and not why_unwanted(example_of(statement), source)

    passed = {event.id for event in feed.withheld if event.facts.last_day < today}
    ids = hidden_ids(settings.edits).union(feed.erased)
    for event_id in feed.state.concerts.keys() - map(attrgetter("id"), feed.events):
        statements = feed.state.concerts[event_id].statements
        is_kept_out = any(one.is_given for one in statements) and event_id not in passed
        if is_kept_out or not any(map(is_allowed, statements)):
            ids.add(event_id)
    return ids


def republished(
    old: Concert, new: Concert, event: Event | None, today: str, moment: str
) -> Concert:
    """Update a record with its event's published facts, and with the days that they changed."""
    if new.facts_hash != old.facts_hash:
        new = new._replace(changed_at=moment)
        if old.facts_hash:
            new = new._replace(updated=today, revision=old.revision + 1)
    if not event:
        was_named = (old.is_published or old.has_notice) and "title" in old.published
        return new._replace(is_published=False, has_notice=was_named)
    published = {
        **values_of(event.facts, FACTS),
        "artists": list(event.facts.artists),
        "title": title_of(event.facts),
        "sources": sorted(event.sources),
    }
    new = new._replace(is_published=True, has_notice=False, published=published)
    before = published_entry(old)
    if differ(before.date, event.facts.date):
        if is_other_night(before.name, before.city, event.facts) or has_taken_place(old, today):
            # This is another night under the same id, so nothing about it has changed.
            return new._replace(moves=(), old_values={})
        new = new._replace(moves=next_moves(old, event.facts, today))
    return new._replace(old_values=next_old_values(old.old_values, before, event.facts))


def next_moves(old: Concert, facts: Entry, today: str) -> Sequence[Move]:
    """A concert's last moves, once it is published with another date."""
    old_date = old.published["date"]
    if old_date < today and old.published.get("end_date") and facts.spans(last_published_day(old)):
        return old.moves  # a season has dropped its past days
    if old.previous_date == facts.date:
        return old.moves[:-1]  # the last move is undone
    if old.moves and old.moves[-1].day == today:
        return old.moves  # several moves on one day count as one
    return (*old.moves[-1:], Move(today, old_date))


def next_old_values(old_values: Mapping[str, str], before: Entry, facts: Entry) -> Json:
    """A concert's time and venue before their last change. One that is undone was no change."""
    values = dict(old_values)
    for fact in ("time", "venue"):
        if values.get(fact) == getattr(facts, fact):
            values.pop(fact, None)
        elif contradicts(before, facts, fact):
            values[fact] = getattr(before, fact)
    return values


def compare(old: Concert, new: Concert, why_gone: Json, today: str) -> Json | None:
    """Whether a concert is new, changed or gone. A date that passes is none of them."""
    was_listed = old.is_published and not has_taken_place(old, today)
    change = {key: new.published.get(key) for key in ("title", "date", "sources")}
    if not new.is_published:
        is_gone = old.is_published and last_published_day(old) >= today
        return change | {"kind": "gone", **why_gone} if is_gone else None
    if not was_listed:
        return change | {"kind": "new"}
    fields = {}
    for fact in filter(old.published.__contains__, FACTS):
        values = {"old": old.published[fact], "new": new.published[fact]}
        spelling = fold if fact in ("venue", "artists") else str  # a respelling is no change
        if spelling(str(values["old"])) != spelling(str(values["new"])):
            fields[fact] = values
    return change | {"kind": "changed", "fields": fields} if fields else None


def without_forgotten(feed: Feed, too_old: str) -> State:
    """The state without the expired records, and without what forbidden pages said (promise 9)."""
    concerts = {
        event_id: without_old_texts(concert, too_old, is_erased=event_id in feed.erased)
        for event_id, concert in seen_after(too_old, feed.state.concerts).items()
    }
    changes = []
    for change in feed.state.changes:
        concert = concerts.get(change["id"], Concert())
        if change["id"] in concerts and change["id"] not in feed.erased:
            changes.append(change)
        elif change["kind"] == "gone":
            changes.append(change | {"title": NO_TITLE})
        # Another page still gives the show, so the change takes that page's texts.
        elif concert.is_published:
            changes.append(with_present_texts(change, concert.published))
    return feed.state._replace(concerts=concerts, changes=changes)


def without_old_texts(concert: Concert, too_old: str, is_erased: bool) -> Concert:
    """A record without its expired statements (promise 15), or names that it may no longer keep."""
    statements = []
    for statement in concert.statements:
        if statement.is_given or statement.seen > too_old:
            statements.append(statement)
        # Keep its move, or a show that was brought forward would return on its old date.
        elif "date" in statement.changed_on:
            statements.append(without_texts(statement))
            is_erased = True
    if is_erased:
        concert = concert._replace(old_values={})
    if is_erased and not concert.is_published:
        published = without(["title", *TEXT_FACTS], concert.published)
        concert = concert._replace(published=published, has_notice=False)
    return concert._replace(statements=statements)


def with_present_texts(change: Json, published: Json) -> Json:
    """Replace a change's title, venue and artists with those that are now published."""
    change = change | {"title": published["title"]}
    for fact in change.get("fields", {}).keys() & TEXT_FACTS:
        blank: object = [] if fact == "artists" else None
        change["fields"] = {**change["fields"], fact: {"old": blank, "new": published[fact]}}
    return change


def public_change(change: Json) -> Json:
    """A change as `changes.json` has it. One that is gone is not named there."""
    private = ["sources", "title", "date"] if change["kind"] == "gone" else ["sources"]
    return without(private, change)


# == Reports
# Each source's state, the problems and the doubts. They decide nothing about the feed.

# -- A source's state. To learn why one is empty, start at `outcome_of`.

PATIENCE_DAYS = 7  # a source that has waited longer has failed
QUIET_DAYS = 45  # a source whose last show has passed is not empty for this long
REMEDIES = {
    "capped": "The rest is read tomorrow; if this lasts, raise `cap` or `revisit_days`.",
    "blocked": "Leave it, or ask its owner. In robots.txt, both the bot and `*` must be allowed.",
    "waiting": "The site asked for this pause by Retry-After or Crawl-delay. You need do nothing.",
    "refused": "It is tried again tomorrow; if this lasts, ask the site's owner or disable it.",
    "failed": "It is tried again tomorrow; `log {id}` shows what was asked.",
    "empty": "Try `mend {id}`, or see what is on the page: `extract --source {id} --url {url}`.",
}


def judge(report: Report, standing: Standing) -> Report:
    """A source's report, with the state that its last pass and today's settings give it."""
    source = standing.catalogue.source
    today = standing.catalogue.today
    never = standing.catalogue.settings.policy.never
    unread = report._replace(last_pass=None, lost_on=None)
    if not source.enabled:
        return in_state(unread, "disabled", source.note, today)
    if all(is_under(url, never) for url in standing.catalogue.starts):
        return in_state(unread, "blocked", "its listings are under `never`.", today)
    if report.state == "disabled" and not report.last_pass:
        return in_state(unread, Report().state, Report().detail, today)
    record = report.last_pass
    if not record:
        return report._replace(seen=today)
    outcome = outcome_of(record, standing.fault, report, standing.current)
    report = with_outcome(report, record, outcome, standing.current)
    if standing.is_read_well:
        report = report._replace(scope_hash=record.scope_hash)
    return in_state(report, outcome.state, detail_of(outcome, record, standing.held), today)


def in_state(report: Report, state: str, detail: str, today: str) -> Report:
    since = report.since if report.state == state and report.since else today
    return report._replace(
        state=state,
        detail=clean(detail),
        since=since,
        seen=today,
    )


def outcome_of(
    record: PassRecord, fault: Outcome | None, before: Report, current: Catalogue
) -> Outcome:
    """A source's state and its cause. The first test that applies decides."""
    if record.stop in BAD_STATES:
        return Outcome(record.stop, record.stop_cause)
    if fault:
        return fault
    since = waiting_since(before, record)
    if since and days_between(since, current.today) > PATIENCE_DAYS:
        cause = f"it has been waiting since {since}: {record.stop_cause}"
        return Outcome("failed", cause, remedy="Ask the site's owner, or disable it.")
    if record.stop:
        return Outcome(record.stop, record.stop_cause)
    if current.count_events():
        return Outcome("ok")
    if record.forbidden:
        return Outcome("blocked", record.forbidden[0])
    remembered = before.last_show if before.state != "empty" else None
    days = unique([last_show(current), remembered])
    if days and 0 < days_between(max(days), current.today) <= QUIET_DAYS:
        return Outcome("ok", "its last show has passed")
    return Outcome("empty", f"today's listings led to no event: {why_empty(current)}")


def why_empty(catalogue: Catalogue) -> str:
    """Whether a source's pages have no rows, rows with no date, or only rows that are left out."""
    drops = [row.dropped for row in catalogue.rows if row.dropped and row.reason != "no date"]
    if drop := first(drop for drop in drops if drop.reason != "past") or first(drops):
        return f"all {len(drops)} dated row(s) are left out, as by this rule: {drop.rule}"
    return rows_in(catalogue.pages.values())


def waiting_since(before: Report, record: PassRecord) -> str | None:
    return (before.waiting_since or before.ended) if record.stop == "waiting" else None


def last_show(catalogue: Catalogue) -> str | None:
    """The last day of the latest concert that is listed, past or coming."""
    entries = [row.entry for row in catalogue.rows]
    entries.sort(key=attrgetter("last_day"), reverse=True)
    return first(entry.last_day for entry in entries if not why_unwanted(entry, catalogue.source))


def with_outcome(
    before: Report, record: PassRecord, outcome: Outcome, current: Catalogue
) -> Report:
    """Update a report's dates. Judging the same pass twice gives the same dates."""
    is_good = outcome.state == "ok" or (outcome.state == "capped" and current.listed)
    return before._replace(
        last_ok=before.ended if is_good else before.last_ok,
        last_show=last_show(current) if current.count_events() else before.last_show,
        waiting_since=waiting_since(before, record),
        starved_since=(before.starved_since or before.ended) if record.is_starved else None,
    )


def detail_of(outcome: Outcome, record: PassRecord, catalogue: Catalogue) -> str:
    """A source's `detail`: the cause of its state, its pages' warnings, and what to do."""
    source = catalogue.source
    warnings = list(record.warnings)
    reached = reached_from_start(catalogue)
    for page in sorted(catalogue.pages.values(), key=attrgetter("tried_at")):
        was_in_pass = page.url in reached and (page.url in record.listings or not page.is_listing)
        if page.tried_day == catalogue.today and was_in_pass:
            warnings += page_warnings(page, source)
    cause = outcome.cause
    if warnings and outcome.state not in ("failed", "refused", "blocked"):
        cause = joined("; ", cause, f"{len(warnings)} warning(s), first: {warnings[0]}")
    url = outcome.url or catalogue.starts[0]
    remedy = outcome.remedy or REMEDIES.get(outcome.state, "").format(id=source.id, url=url)
    if CERTIFICATE_REMEDY in outcome.cause:
        remedy = ""  # the cause already says what to do, and waiting would not help
    return f"{cause}. {remedy}" if cause else remedy


# -- Problems

SILENCE_HOURS = 26  # this long without a daily run is a problem
STARVED_DAYS = 3
MOVED_EVENTS = 5  # a source that moves this many events at once, and over half, is a problem
MOVED_DAYS = 3  # how long it stays a problem
LOST_DAYS = 7  # after state.json was lost, a `hide` that matches nothing is a problem for this long
BAD_PAGES = 3  # this many unreadable event pages, and over half of a source's, are a problem


class Problem(NamedTuple):
    headline: str  # it has no text from a site, so a chat can safely show it
    detail: str  # the cause, and what to do
    source: str = ""

    @property
    def line(self) -> str:
        return f"{self.headline}: {self.detail}"


def installation_problems(feed: Feed, store: Store) -> Iterator[Problem]:
    """The problems that belong to no one source."""
    state = feed.state
    if store.is_clock_behind():
        log = store.ledger.folder
        remedy = f"set the clock, or if it is right remove the future days from {log}."
        yield Problem(f"the clock is behind the log, so it is still {store.today}", remedy)
    if store.settings.enabled and store.clock.now() - (state.last_run or 0) > SILENCE_HOURS * 3600:
        since = f"since {stamp(state.last_run)}" if state.last_run else "yet"
        remedy = "see `systemctl status oidobot.timer oidobot.service`, or start one with `run`."
        yield Problem(f"no daily run has finished {since}", remedy)
    if state.lost_on and days_between(state.lost_on, store.today) < LOST_DAYS:
        for edit in store.settings.edits:
            if edit.hide and edit.position in feed.unused_edits:
                yield Problem(
                    f"the `hide` in {edit.place} matches nothing since state.json was lost",
                    "its show may be published again under a new id. Find it with `why`.",
                )


def has_moved_most(claims: Sequence[Claim], today: str) -> bool:
    """Whether a source has just changed the date or time of over half of its known shows."""
    known = [claim for claim in claims if claim.before and claim.before.is_given]
    moved = 0
    for claim in known:
        is_coming = claim.before and claim.before.last_day >= today
        moved += bool(is_coming and {"date", "time"}.intersection(claim.news))
    return moved >= MOVED_EVENTS and moved > len(known) / 2


def source_problems(report: Report, catalogue: Catalogue) -> Iterator[Problem]:
    source = catalogue.source
    yield from pass_problems(report, source.id, catalogue.today)
    unreadable = [row for row in catalogue.rows if row.entry.notes.lost_after and row.may_come]
    if len(unreadable) >= BAD_PAGES:
        yield Problem(
            f"{source.id} still lists {len(unreadable)} shows whose dates it can no longer read",
            mend_hint(source, unreadable[0].entry.found_on),
        )
    yield from listing_problems(last_listings(report, catalogue.pages.values()), source)
    pages = list(coming_pages(catalogue))
    bad = [page for page in pages if page.is_broken or not page.last_result.entries]
    if len(bad) >= BAD_PAGES and len(bad) > len(pages) / 2:
        yield Problem(
            f"{len(bad)} of {source.id}'s {len(pages)} event pages fail or give nothing",
            f"`log {source.id}` shows what they answered. {mend_hint(source, bad[0].url)}",
        )
    yield from page_problems([page for page in pages if page.confirmed], source)


def pass_problems(report: Report, source_id: str, today: str) -> Iterator[Problem]:
    """The problems that a source's last passes have left in its report."""
    if report.state in BAD_STATES:
        yield Problem(f"{source_id} is {report.state}", report.detail)
    if report.lost_on and days_between(report.lost_on, today) < KEEP_DAYS:
        detail = report.detail
        if report.state != "blocked":
            detail += f" {REMEDIES['blocked']}"
        yield Problem(f"{source_id} lost events to robots.txt on {report.lost_on}", detail)
    if report.moved_on and days_between(report.moved_on, today) < MOVED_DAYS:
        yield Problem(
            f"{source_id} changed the date or time of most of its events on {report.moved_on}",
            f"see `review --source {source_id} --since {report.moved_on}`, and check its `times`.",
        )
    if report.starved_since and report.state == "capped":
        days = days_between(report.starved_since, report.ended or today) + 1
        if days >= STARVED_DAYS:
            yield Problem(
                f"{source_id} has been capped with pages unread for {days} days",
                "raise its `cap` or `revisit_days`, or narrow its `follow`.",
            )
    if report.expired_on == today:
        yield Problem(
            f"{source_id} has lost shows that it could no longer confirm",
            f"none was seen in the last {KEEP_DAYS} days. `review` names those that left the feed.",
        )


def mend_hint(source: Source, url: str) -> str:
    return REMEDIES["empty"].format(id=source.id, url=url)


def place_keys(source: Source) -> list[str]:
    """Which of `venue` and `city` the pages have to give, because the source has no default."""
    return [key for key in ("venue", "city") if not getattr(source, key)]


def count_matches(results: Iterable[Extraction]) -> Counter[str]:
    """How often each selector matched on some pages."""
    return sum((Counter(result.matches) for result in results), Counter())


def listing_problems(listings: Sequence[CachedPage], source: Source) -> Iterator[Problem]:
    """Problems with selectors that match nothing on a source's listings."""
    results = [listing.last_result for listing in listings]
    counts = count_matches(results)
    if has_dead_card(results):
        yield Problem(
            f"{source.id}'s `card` selector matches nothing",
            f"only the listings' markup is read. {mend_hint(source, listings[0].url)}",
        )
    for key in ["url", "category", *place_keys(source)]:
        if key in source.select and counts["card"] and not counts[key]:
            yield Problem(
                f"{source.id}'s `{key}` selector matches in none of its {counts['card']} cards",
                mend_hint(source, listings[0].url),
            )
    read = {listing.url for listing in listings}
    next_pages = (result.missed_pager for result in results)
    if missed := first(url for url in next_pages if url not in read):
        yield Problem(
            f"{source.id}'s `next` selector misses a listing's next page",
            f"{missed} is not read. Try `mend {source.id}`.",
        )
    yield from follow_problems(results, source)


def has_dead_card(listings: Sequence[Extraction]) -> bool:
    """Whether `card` matches on none of some listings, though their markup gives shows."""
    has_markup = any(one.entries and "card" in one.matches for one in listings)
    return has_markup and not count_matches(listings)["card"]


def card_links(cards: Iterable[Entry], source: Source) -> list[str]:
    """The pages that some cards lead to, and that their source may read."""
    return [card.page for card in cards if card.has_own_page and source.may_read(card.page)]


def follow_problems(listings: Sequence[Extraction], source: Source) -> Iterator[Problem]:
    link = first(card_links(flat(listing.entries for listing in listings), source))
    taken = flat(chain(listing.pages, listing.listings) for listing in listings)
    if source.follow and link and not any(is_followed(url, source) for url in taken):
        yield Problem(
            f"{source.id}'s `follow` matches no link",
            f"its cards lead to addresses such as {link}. Try `mend {source.id}`.",
        )


def coming_pages(catalogue: Catalogue) -> Iterator[CachedPage]:
    """The stored event pages of shows that are coming, or that have no date."""
    rows = grouped(catalogue.rows, attrgetter("entry.page"))
    for url in unique(show.url for show in catalogue.listed if show.is_followed):
        page = catalogue.pages.get(url)
        may_come = url not in rows or any(row.may_come for row in rows[url])
        if page and may_come and not page.lists_shows:
            yield page


def page_problems(read: Sequence[CachedPage], source: Source) -> Iterator[Problem]:
    """A problem with `page` selectors that match on none of the event pages that were read."""
    counts = count_matches(page.last_result for page in read if not page.is_blank)
    dead = [key for key in source.page if not counts[f"page.{key}"]]
    if len(dead) < len(source.page):  # if some match, a missing status or code is normal
        dead = [key for key in dead if key in ["date", *place_keys(source)]]
    if dead and read:
        names = "`, `".join(dead)
        yield Problem(
            f"{source.id}'s `page` selectors for `{names}` match on none of its {len(read)} pages",
            mend_hint(source, read[0].url),
        )


# -- Doubts


LASTING_DOUBTS = ("twins", "conflict", "unlisted")  # these are shown until they are settled


class Doubt(NamedTuple):
    kind: str
    events: Sequence[Event]
    text: str


def doubts(feed: Feed, state: State, since: str) -> Iterator[Doubt]:
    """What may be wrong in a feed. A fact that an edit has set raises no doubt."""
    yield from twins([event for event in feed.events if not event.facts.end_date])
    yield from filter(None, map(passed_date_doubt, feed.withheld))
    for event in feed.events:
        if event.disputed:
            yield conflict_doubt(event)
        for source_id in unlisted_by(event, state, since):
            text = f"{source_id} no longer lists it. If it is off, `set` its status or `hide` it"
            yield Doubt("unlisted", [event], text)
        if (event.facts.time or "24:00") < "06:00" and "time" not in event.edited:
            yield Doubt("hour", [event], "it starts before dawn")
        if not event.facts.venue and "venue" not in event.edited:
            yield Doubt("venue", [event], "it has no venue")


def conflict_doubt(event: Event) -> Doubt:
    said = (f"{source} says {' '.join(values.values())}" for source, values in versions_of(event))
    facts = " and ".join(event.disputed)
    text = f"its sources differ in {facts} ({'; '.join(said)}). Settle it with `set`"
    return Doubt("conflict", [event], text)


def passed_date_doubt(event: Event) -> Doubt | None:
    """A doubt about a concert whose latest date has passed, while a source lists a later one."""
    today = event.concert.seen
    coming = [entry for entry in event.entries if entry.last_day >= today]
    if not coming or event.facts.last_day >= today or "date" in event.edited:
        return None
    later = ", ".join(f"{entry.source} says {entry.date}" for entry in coming)
    mover = event.origins["date"].source
    text = f"it left the feed when {mover}'s date passed, but {later}. `set` the true date"
    return Doubt("conflict", [event], text)


def unlisted_by(event: Event, state: State, since: str) -> list[str]:
    """The healthy sources that have withdrawn an event since a day, while others still have it."""
    if "status" in event.edited:
        return []
    records = filter(None, map(state.concerts.get, [event.id, *event.concert.former_ids]))
    sources = set()
    for statement in statements_in(records):
        is_healthy = state.reports.get(statement.source, Report()).state in ("ok", "capped")
        if is_healthy and statement.withdrawn_on >= since:
            sources.add(statement.source)
    return sorted(sources - event.sources)


def twins(events: Sequence[Event]) -> Iterator[Doubt]:
    """The pairs of events from different sources that look like one concert."""
    profiles = [Profile(event.facts) for event in events]
    pairs = pairs_sharing(map(marks_of_its_day, profiles))
    for alike in alike_on_two_days(events, profiles):
        pairs.update(combinations(alike[:CROWD], 2))
    for n, m in sorted(pairs):
        a = events[n]
        b = events[m]
        if (
            places_conflict(profiles[n], profiles[m])
            or a.sources & b.sources
            or are_told_apart(a, b)
        ):
            continue
        is_one_day = a.facts.date == b.facts.date
        remedy = "Join them with `same`" if is_one_day else "`hide` the one with the wrong date"
        yield Doubt("twins", [a, b], f"one concert? {remedy}, or keep them `apart`")


def marks_of_its_day(profile: Profile) -> list[object]:
    """What an event may share with its twin of the same day: a word, an act, or hall and minute."""
    slot = profile.venue and profile.entry.time and (profile.venue, profile.minutes)
    marks = unique([*(profile.words - COMMON - profile.numbers), *profile.acts, slot])
    return [(profile.entry.date, mark) for mark in marks]


def alike_on_two_days(events: Sequence[Event], profiles: Sequence[Profile]) -> Iterator[list[int]]:
    """The positions of events with one title and hall, unless a source gives two of their dates."""
    in_halls = (n for n, profile in enumerate(profiles) if profile.venue)
    for alike in grouped(in_halls, lambda n: (profiles[n].title, profiles[n].venue)).values():
        given = {(source, events[n].facts.date) for n in alike for source in events[n].sources}
        if len(given) == len(dict(given)):  # each source has one date
            yield alike


def doubts_to_review(
    build: Build, changes: Iterable[Json], since: str, sources: Collection[str] = ()
) -> Iterator[Doubt]:
    """The doubts about some sources' events.

    If no source is named: the lasting doubts, and those about events that have changed.
    """
    changed = {change["id"] for change in changes if change["day"] >= since}
    for doubt in doubts(build.feed, build.state, since):
        if sources:
            is_wanted = any(event.sources.intersection(sources) for event in doubt.events)
        else:
            is_wanted = doubt.kind in LASTING_DOUBTS or doubt.events[0].id in changed
        if is_wanted:
            yield doubt


# -- All the reports

# A start address like this is a file's, even if the source has the wrong extractor.
FILE_ADDRESS = r"\b(ics|ical|json)\b"


class Build(NamedTuple):
    """A feed, with the state to save and all that there is to report."""

    feed: Feed
    catalogues: Mapping[str, Catalogue]  # of the enabled sources, less what was withdrawn
    state: State  # the state to save
    problems: Sequence[Problem]
    status: Json  # as `status.json` has it

    @property
    def news(self) -> list[Json]:
        """This build's changes, and those of earlier builds whose outputs were never written."""
        return [change for change in self.state.changes if change["at"] > self.state.written_at]


def public_status(build: Build, settings: Settings) -> Json:
    """The status as it is published. A calendar's or a JSON reply's address is cut to its host."""

    def masked(text: str, source_id: str) -> str:
        source = settings.sources.get(source_id, Source())
        is_secret = source.reads_files or any_match([FILE_ADDRESS], source.start)
        return re.sub(r"https?://([^/\s`]+)[^\s`]*", r"\1", text) if is_secret else text

    statuses = build.status["sources"]
    return build.status | {
        "problems": [masked(problem.line, problem.source) for problem in build.problems],
        "sources": [
            status | {"detail": masked(status["detail"], status["id"])} for status in statuses
        ],
    }


def with_reports(feed: Feed, standings: Mapping[str, Standing], store: Store) -> Build:
    events = Counter(flat(event.sources for event in feed.events))
    every_claim = flat(event.claims for event in chain(feed.events, feed.withheld))
    claims = grouped(every_claim, attrgetter("entry.source"))
    reports = dict(feed.state.reports)
    problems = list(installation_problems(feed, store))
    catalogues = {}
    sources = []
    for source in store.settings.sources.values():
        catalogue = standings[source.id].catalogue
        report = judge(reports.get(source.id, Report()), standings[source.id])
        is_same_recipe = report.recipe_hash in (None, catalogue.recipe_hash)
        if is_same_recipe and has_moved_most(claims.get(source.id, []), store.today):
            report = report._replace(moved_on=store.today)
        if source.id in feed.losers:
            report = report._replace(expired_on=store.today)
        report = report._replace(events=events[source.id], recipe_hash=catalogue.recipe_hash)
        reports[source.id] = report
        rows = []
        if source.enabled:
            catalogues[source.id] = catalogue
            rows = catalogue.rows
            problems += [
                one._replace(source=source.id) for one in source_problems(report, catalogue)
            ]
        sources.append(
            {
                "id": source.id,
                "state": report.state,
                "detail": report.detail,
                "requests": store.ledger.counts[source.id],
                "cap": source.cap,
                "events": report.events,
                "dropped": sum(row.reason not in (None, "past") for row in rows),
                "last_ok": report.last_ok,
                "since": report.since or None,
            }
        )
    status = {
        "ok": not problems,
        "problems": [problem.line for problem in problems],
        "sources": sources,
        "unused_edits": list(feed.unused_edits),
    }
    return Build(
        feed=feed,
        catalogues=catalogues,
        state=feed.state._replace(reports=reports),
        problems=problems,
        status=status,
    )


# == Templates
# The text of the files that are written: HTML, CSS, JavaScript and the rest. Outputs fills them in.

# -- Calendars

CALENDAR = (
    f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//oidobot//{__version__}//ES\r\n"
    "{}END:VCALENDAR\r\n"
)
TIME_ZONE = (
    "BEGIN:VTIMEZONE\r\nTZID:{0}\r\nBEGIN:STANDARD\r\nDTSTART:19700101T000000\r\n"
    "TZOFFSETFROM:{1:%z}\r\nTZOFFSETTO:{1:%z}\r\nEND:STANDARD\r\nEND:VTIMEZONE\r\n"
)

# -- What the web pages share

PAGE = Template("""<!doctype html>
<!-- Made by oidobot -->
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
FOOTER = Template("""<footer>
<p>No vendemos boletas ni preferimos ninguna boletería: confirme los datos antes de comprar.</p>
$contact
<p><a href="${root}bot.html">Cómo leemos las agendas</a></p>
</footer>""")
CONCERT_STYLE = """
footer a, nav a { display: inline-flex; align-items: center; min-height: 2.75rem }
.badge {
  display: inline-block; padding: .05rem .45rem; border-radius: 1rem;
  font: 600 .8rem/1.4 system-ui, sans-serif; vertical-align: middle;
}
main .alert, li.concert p.alert {
  margin: .3rem 0; padding: .3rem .6rem; color: var(--ink); background: var(--tint);
  border-left: 3px solid var(--accent);
}
.badge.sold_out { color: var(--ink); border: 1px solid }
.badge.postponed { color: var(--ink); border: 1px dashed; border-radius: 0 }
.badge.cancelled { color: var(--paper); background: var(--ink); border-radius: 0 }
.concert.cancelled :is(.title, .clock) { color: var(--soft); text-decoration: line-through }
input, select, button {
  min-height: 2.75rem; padding: 0 .6rem; font: inherit;
  color: inherit; background: var(--paper); border: 1px solid var(--edge); border-radius: .4rem;
}
footer { margin-top: 2.5rem; font-size: .9rem; color: var(--soft) }
footer p { margin: .25rem 0 }"""

# -- One concert's page, and the pages for old links

# The saved concerts stay in the browser. Each has its title, and its date, time and venue as they
# were when it was saved, so that the list can say what has changed.
SHARED_SCRIPT = """
function savedConcerts() {
  try {
    return JSON.parse(localStorage.getItem("guardados")) ?? {};
  } catch {
    return {};
  }
}

function storeConcerts(saved) {
  try {
    localStorage.setItem("guardados", JSON.stringify(saved));
  } catch {
    alert("Este navegador no permite guardar conciertos.");
  }
}

// `element` is a concert's row or its page.
function toggleSaved(element) {
  const saved = savedConcerts();
  const { id, when } = element.dataset;
  if (saved[id]) delete saved[id];
  else saved[id] = { title: element.querySelector(".title").textContent, when };
  storeConcerts(saved);
}

async function share(url, notice) {
  if (navigator.share) return navigator.share({ title: document.title, url }).catch(() => {});
  const copied = await navigator.clipboard?.writeText(url).then(() => true, () => false);
  notice.textContent = copied ? "Enlace copiado." : "Envíe " + url;
}
"""
CONCERT = Template("""<h1><span class="title">$title</span> $status</h1>
<p class="day">$day</p>$old_date<p class="clock">$clock</p>$old_time<p>$place</p>$old_venue
$dispute$details
<p class="links">$links</p>""")
CONCERT_PAGE_STYLE = (
    CONCERT_STYLE
    + """
h1 { margin: .5rem 0 1rem; font-size: 1.75rem }
main:first-child { margin-top: 2.75rem }
main p { margin: .3rem 0 0; font-size: 1.1rem }
main a { display: inline-flex; align-items: center; min-width: 2.75rem; min-height: 2.75rem }
.day { color: var(--accent); font-weight: 700 }
main:not(.postponed) .clock { font-weight: 600 }
main .place { color: inherit }
main ul { margin: 0; padding: 0; list-style: none }
main li a { padding: .3rem 0 }
main .links { display: flex; flex-wrap: wrap; gap: .5rem; margin: 1.25rem 0 .5rem }
main button { margin-bottom: .5rem }
.links a, main button {
  width: 100%; justify-content: center; text-align: center; font-size: 1.1rem;
}
.links a { padding: .3rem .6rem; border: 1px solid; border-radius: .4rem; font-weight: 600 }
.links .quiet { color: var(--soft); font-weight: 400 }
@media (min-width: 36rem) { .links a, main button { width: auto; min-width: 14rem } }"""
)
CONCERT_PAGE = Template("""<nav><a href="../index.html#c-$id">← $name</a></nav>
<main class="concert $status" data-id="$id" data-when="$when">
$concert
<button type="button" hidden></button>
<button type="button" hidden>Compartir</button>
<p id="shared" role="status"></p>
<noscript><p>Para compartirlo, envíe la dirección de esta página.</p></noscript>
$other_dates
</main>
$footer
<script type="application/ld+json">$markup</script>
<script>$script
const main = document.querySelector("main");
const [saveButton, shareButton] = main.querySelectorAll("button");
function showSaved() {
  saveButton.textContent = savedConcerts()[main.dataset.id] ? "★ Quitar de guardados" : "☆ Guardar";
}
saveButton.addEventListener("click", () => {
  toggleSaved(main);
  showSaved();
});
shareButton.addEventListener("click", () => {
  share(location.href.split(/[?#]/)[0], document.getElementById("shared"));
});
addEventListener("pageshow", showSaved);
showSaved();
saveButton.hidden = shareButton.hidden = false;
try {
  document.querySelector("nav a").search = sessionStorage.getItem("filtros") ?? "";
} catch {}  // the browser may forbid storage
</script>""")
FORMER_PAGE = Template("""<nav><a href="../index.html">← $name</a></nav>
<main>
<h1>Este concierto está en otra página</h1>
<p>Aparecía dos veces en la agenda, así que lo unimos en una sola página. Ahora figura como
<b>$title</b>. $status</p>
<p>$facts</p>
<p class="links"><a href="$id.html">Ver el concierto</a></p>
</main>""")
LEFT_PAGE = Template("""<nav><a href="../index.html">← $name</a></nav>
<main>
<h1>$title</h1>
<p class="alert">$notice</p>
<p>Estaba anunciado así: $facts</p>$later
<p class="links"><a href="../index.html">Ver la agenda</a></p>
</main>""")
ASK_THE_SELLER = "Si tiene boletas, consulte con quien se las vendió."
LEFT_NOTICES = {
    "cancelled": f"Este concierto fue cancelado y ya no está en la agenda. {ASK_THE_SELLER}",
    "postponed": "Este concierto fue aplazado y ya no está en la agenda. Su nueva fecha está por "
    f"confirmar. {ASK_THE_SELLER}",
    "passed": "La fecha de este concierto ya pasó.",
    "unlisted": "Este concierto ya no aparece en las agendas que consultamos, y no sabemos si "
    f"sigue en pie. {ASK_THE_SELLER}",
}
MISSING_PAGE = Template("""<main>
<h1>No encontramos esta página</h1>
<p>Si buscaba un concierto, ya no tenemos datos de él. Si tiene boletas, consulte con quien se las
vendió.</p>
<p class="links"><a href="$guide">Ver la agenda de $name</a></p>
</main>""")

# -- The guide

GUIDE_DESCRIPTION = (
    "Guía gratuita de música en vivo en Colombia: cada concierto con su fecha, su lugar y el "
    "enlace a todas sus boleterías."
)
ROW = Template("""$opening<h3><a class="title" href="events/$id.html">$title</a> $status</h3>
<p class="$day_class">$day</p><p class="clock">$clock</p>
<p class="fact">$facts</p>$dispute$news<p class="links">$links</p></li>""")
SECTION = "<section {}><h2>{}</h2><ul>\n{}\n</ul></section>"
CALENDAR_ITEM = Template("""<li><a href="$path.ics">$area</a> &nbsp;
<a href="$path.ics" class="subscribe" hidden
aria-label="Suscribirse: $area">Suscribirse</a></li>""")
GUIDE = Template("""<header>
<h1>$name</h1>
<p>Música en vivo en Colombia. Actualizada el $made.</p>
<p id="stale" class="notice" hidden>Esta agenda lleva días sin actualizarse: puede haber
cambios.</p>
<details>
<summary>Llévela a su calendario</summary>
<p>Suscríbase, y los cambios le llegarán solos. En Google Calendar, copie el enlace de una ciudad y
péguelo en «Otros calendarios», «Desde URL».</p>
<ul>
$calendars
</ul>
</details>
</header>
<form id="filters" role="search" hidden>
<input type="search" name="q" aria-label="Buscar" placeholder="Artista, género o lugar">
<label><input type="checkbox" id="onlyNew">Lo nuevo</label>
<div id="choices">
<select name="ciudad" aria-label="Ciudad">
<option value="">Ciudad</option>
$areas
</select>
<select name="fecha" aria-label="Fecha">
<option value="">Fecha</option>
<option value="hoy">Hoy</option>
<option value="manana">Mañana</option>
<option value="finde">Fin de semana</option>
<option value="semana">Próximos 7 días</option>
<option value="quincena">Próximas 2 semanas</option>
<option value="mes">Próximos 30 días</option>
<option value="dia">Elegir un día</option>
<option value="otra" hidden>La del enlace</option>
</select>
<input type="date" name="dia" aria-label="Día" hidden>
<select name="genero" aria-label="Género">
<option value="">Género</option>
$genres
<option value="ninguno">Sin género</option>
</select>
<select name="lugar" aria-label="Lugar"></select>
</div>
<input type="hidden" name="desde">
<input type="hidden" name="hasta">
<input type="hidden" name="lista">
</form>
<main data-made="$today" data-zone="$zone">
<div id="summary"><p id="count" role="status">$count</p><a id="saved" hidden></a></div>
<div id="list" class="notice" hidden><p></p><ul></ul>
<button type="button">Enviar la lista</button><button type="button">Ver toda la agenda</button>
<span aria-live="polite"></span>
</div>
<p id="gone" class="notice" hidden>El concierto de ese enlace ya no está en la agenda.</p>
<p id="days" class="notice" hidden></p>
<p id="near" class="notice" hidden></p>
<div id="new" class="notice" hidden><p></p>
<select name="nuevo" form="filters" aria-label="Periodo de lo nuevo">
<option data-days="$new_days">Últimos $new_days días</option>
<option data-days="7">Últimos 7 días</option>
<option data-days="3">Últimos 3 días</option>
<option data-days="1">Último día</option>
<option id="linkedSince" hidden>El del enlace</option>
</select>
</div>
<div id="genre" class="notice" hidden>
<p></p><button type="button">Ver los que no tienen</button>
</div>
<div id="venue" class="notice" hidden>
<p></p><button type="button">Ver todos los lugares</button>
</div>
<div id="none" class="notice" hidden><p></p></div>
$days
</main>
$footer
<script>$script</script>""")
GUIDE_STYLE = (
    CONCERT_STYLE
    + """
header p, #count { margin: .25rem 0; color: var(--soft) }
summary { padding: .7rem 0; cursor: pointer; color: var(--accent) }
details li a { display: inline-block; min-width: 2.75rem; padding: .7rem 0 }
.notice { margin: .5rem 0; padding: .5rem .8rem; background: var(--tint); color: var(--ink) }
div.notice { display: flex; flex-wrap: wrap; align-items: center; gap: .3rem .6rem }
.notice p { flex: 1 1 9rem; margin: 0 }
#none p, #list > :not(button) { flex-basis: 100% }
#list ul { margin: 0; padding-left: 1.2rem }
#list li button { margin-left: .3rem; border: 0; background: none; text-decoration: underline }
#summary { display: flex; align-items: center; justify-content: space-between; min-height: 2.75rem }
#count { flex: none }
#saved { padding: .7rem 0 .7rem .5rem; font-size: .9rem; text-align: right }
.star {
  position: absolute; top: 0; right: -.6rem; width: 2.75rem; padding: 0; border: 0;
  font-size: 1.35rem; color: var(--soft); background: none; cursor: pointer;
}
.star[aria-pressed=true] { color: var(--accent) }
form {
  position: sticky; top: 0; z-index: 3; display: flex; flex-wrap: wrap; gap: 0 .4rem;
  margin: 0 -1rem .5rem; padding: .5rem 1rem .2rem;
  background: var(--paper); border-bottom: 1px solid var(--line);
}
@media (max-height: 30rem) { form { position: static } }
[type=search] { flex: 1 1 8rem; width: 0; text-overflow: ellipsis }
form label { display: flex; align-items: center; gap: .3rem; min-height: 2.75rem; cursor: pointer }
[type=checkbox] { width: 1.5rem; min-height: 1.5rem; margin: 0; accent-color: var(--accent) }
::placeholder { color: var(--soft) }
/* On a phone the choices fit one row until long ones are chosen, and then take a second. */
#choices {
  display: flex; flex: 1 0 100%; flex-wrap: wrap; gap: .3rem; min-width: 0; padding: .35rem 0;
}
#choices > * { flex: 1 0 auto; max-width: 100%; padding: 0 .1rem; field-sizing: content }
#choices select { font-size: .9rem }
#choices [name=lugar] { max-width: 14rem }
section h2 {
  position: sticky; top: var(--bar, 0); z-index: 2; margin: .9rem -.5rem 0; padding: .3rem .5rem;
  font-size: 1rem; background: var(--paper); border-bottom: 2px solid;
}
/* A long guide lays out only the days that are in sight, so that a search stays instant. */
.long section {
  margin: 0 -1rem; padding: 0 1rem; content-visibility: auto; contain-intrinsic-size: auto 40rem;
}
section ul { margin: 0; padding: 0; list-style: none }
li.concert {
  position: relative; padding: .55rem 2.2rem .55rem 0; font-size: .875rem;
  border-bottom: 1px solid var(--line);
}
li.concert h3 { margin: 0; font-size: 1rem; line-height: 1.3 }
li.concert p { margin: 0; color: var(--soft) }
/* A link reaches to its row's edge, to be easier to tap, and never over the text beside it. */
li.concert a { display: inline-block; min-width: 2.75rem }
li.concert .title { margin-top: -.55rem; padding-top: .55rem }
li.concert .links a { margin-bottom: -.55rem; padding: .15rem 0 .55rem }
li.concert a:focus-visible { outline-offset: 0 }
li.concert .title { color: var(--ink); text-decoration-color: var(--edge) }
li.concert .clock { display: inline; margin-right: .5rem; color: var(--ink); font-weight: 600 }
li.concert .fact { display: inline }
li.concert .links { display: flex; flex-wrap: wrap; gap: .55rem 1rem; font-weight: 600 }
li.concert .news { color: var(--accent) }
li.concert .moved { font-weight: 600 }
li.concert .day { display: none; color: var(--accent); font-weight: 700 }
li.concert:is(.chosen, :target, :has(:target)) {
  background: var(--tint); box-shadow: 0 0 0 .5rem var(--tint);
}
li.concert:is(.chosen, :target, :has(:target)) .day { display: block }
li.concert, li.concert > span { scroll-margin-top: 2.5rem }
.back:not(:focus) { position: absolute; clip-path: inset(50%) }
.back { margin-top: .3rem; white-space: nowrap }
@media (min-width: 36rem) {
  li.concert { padding-left: 7.5rem }
  li.concert .clock { position: absolute; left: 0; top: .55rem; width: 7rem; font-size: .95rem }
}"""
)
GUIDE_SCRIPT = r"""
const form = document.forms[0];
const main = document.querySelector("main");
const SEARCHED = ".title, .fact";  // and not the sellers' names or the days
const NEXT_SHOWS = 5;  // where the chosen days have none
const HEADING_ROOM = 40;  // pixels under the filters, where the day's heading stays
const LONG_GUIDE = 1000;  // rows
const NO_GENRE = "ninguno";
const NO_VENUE = "lugar-por-confirmar";
const FILLER = `a al con de del el en la las los para por y banda boletas concierto conciertos
  entradas gira grupo musica orquesta show tour vivo`.split(/\s+/);
const byId = (id) => document.getElementById(id);

const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = (text) => fold(text).match(/[\p{L}\p{N}]+/gu) ?? [];
const slug = (text) => wordsOf(text).join("-");
const unpunctuated = (text) => text.replace(/[^\p{L}\p{M}\p{N}\s]/gu, "");

// A row is one concert on one day. "AC/DC" is found as "ac dc" and as "acdc".
const rows = [...main.querySelectorAll("li.concert")].map((element) => {
  const section = element.closest("section");
  const facts = [...element.querySelectorAll(SEARCHED)].map((fact) => fact.textContent);
  const text = [...facts, element.dataset.also].join(" ");
  const wordList = wordsOf(`${text} ${unpunctuated(text)}`);
  const from = element.dataset.from ?? section.dataset.day;
  return {
    element,
    section,
    from,
    to: element.dataset.to ?? from,
    id: element.dataset.id,
    title: facts[0],
    area: element.dataset.area,
    venue: slug(element.dataset.venue),
    genres: element.dataset.genres?.split(" ") ?? [NO_GENRE],
    newOn: element.dataset.news ?? "",
    wordList,
    words: ` ${wordList.join(" ")} `,
  };
});
const vocabulary = [...new Set(rows.flatMap((row) => row.wordList))];

function today() {
  return new Date().toLocaleDateString("sv", { timeZone: main.dataset.zone });
}

function addDays(day, count) {
  return new Date(Date.parse(day) + count * 86400000).toISOString().slice(0, 10);
}

// Not 0202, as a year stands while it is being typed.
function isDay(text) {
  return /^2\d{3}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
}

function spelled(day) {
  const parts = { weekday: "long", day: "numeric", month: "long", timeZone: "UTC" };
  return new Date(day).toLocaleDateString("es-CO", parts).replace(",", "");
}

// The days that a choice means today. They go in the address, so that a link keeps them.
function daysMeant(choice) {
  const now = today();
  const sunday = addDays(now, (7 - new Date(now).getUTCDay()) % 7);
  const choices = {
    hoy: [now, now],
    manana: [addDays(now, 1), addDays(now, 1)],
    finde: [addDays(sunday, -2), sunday],
    semana: [now, addDays(now, 6)],
    quincena: [now, addDays(now, 13)],
    mes: [now, addDays(now, 29)],
  };
  return choices[choice] ?? ["", ""];
}

function chosenDays() {
  const day = form.fecha.value === "dia" && isDay(form.dia.value) ? form.dia.value : "";
  return { first: day || form.desde.value, last: day || form.hasta.value || "9999" };
}

// A word may be the start of one. A number of one or two digits has to be whole.
function hasWords(row, words) {
  const has = (word) => row.words.includes(/^\d\d?$/.test(word) ? ` ${word} ` : ` ${word}`);
  return words.every(has) || has(words.join(""));
}

// How many letters were added, lost, changed or swapped, if `typed` was meant to be `word`.
function slips(typed, word) {
  let twoBack = [];
  let last = Array.from({ length: word.length + 1 }, (_, n) => n);
  for (let i = 1; i <= typed.length; i++) {
    const line = [i];
    for (let j = 1; j <= word.length; j++) {
      const isSwap = i > 1 && typed[i - 1] === word[j - 2] && typed[i - 2] === word[j - 1];
      const changed = last[j - 1] + (typed[i - 1] === word[j - 1] ? 0 : 1);
      const swapped = isSwap ? twoBack[j - 2] + 1 : Infinity;
      line[j] = Math.min(last[j] + 1, line[j - 1] + 1, changed, swapped);
    }
    [twoBack, last] = [last, line];
  }
  return last[word.length];
}

// The guide's words that are nearest to a typed one. Short words and numbers must be exact.
function nearWords(typed) {
  const allowed = typed.length < 5 || /\d/.test(typed) ? 0 : typed.length < 8 ? 1 : 2;
  const counts = allowed ? vocabulary.map((word) => slips(typed, word)) : [];
  const fewest = counts.reduce((a, b) => Math.min(a, b), allowed);
  return new Set(vocabulary.filter((_, n) => counts[n] === fewest));
}

function withoutFiller(words) {
  const telling = words.filter((word) => !FILLER.includes(word));
  return telling.length ? telling : words;
}

// A test for the rows that have, or nearly have, the most of some words. That must be over half.
function nearly(typed, among) {
  const words = withoutFiller(typed);
  const near = words.map((word) =>
    among.some((row) => hasWords(row, [word])) ? new Set() : nearWords(word));
  const score = (row) => words.filter((word, n) =>
    hasWords(row, [word]) || row.wordList.some((own) => near[n].has(own))).length;
  const best = among.reduce((most, row) => Math.max(most, score(row)), 0);
  return (row) => best > words.length / 2 && score(row) === best;
}

// The venues of the chosen area. One that a link names stays, though it has no concert.
function listVenues(chosen) {
  const area = form.ciudad.value;
  const now = today();
  const here = rows.filter((row) => row.to >= now && (!area || row.area === area));
  const names = new Map(here.map((row) => [row.venue, row.element.dataset.venue]));
  if (chosen && !names.has(slug(chosen))) names.set(slug(chosen), chosen);
  const sorted = [...names.values()].sort(new Intl.Collator("es").compare);
  const options = sorted.map((name) => new Option(name));
  form.lugar.replaceChildren(new Option("Lugar", ""), ...options);
  form.lugar.value = names.get(slug(chosen)) ?? "";
}

function linkedRow() {
  const id = byId(location.hash.slice(1))?.closest("li")?.dataset.id;  // a former id's too
  const own = rows.filter((row) => row.id === id);
  return own.find((row) => row.to >= today()) ?? own[0];
}

// A long season stands under its first day. Where that is not shown, it stands apart.
function withoutRepeats(fitting) {
  const dated = new Set(fitting.filter((row) => row.from === row.to).map((row) => row.id));
  return fitting.filter((row) => row.from === row.to || !dated.has(row.id));
}

function countOf(some) {
  return new Set(some.map((row) => row.id)).size;
}

function say(element, text) {
  element.hidden = !text;
  (element.querySelector("p") ?? element).textContent = text || "";
}

// The filters in use. Each has a test for a row, its words in a message, and the label of the
// button that lifts it.
function filtersInUse(isSought) {
  const { first, last } = chosenDays();
  const hasPassed = last < today();
  const chosen = (select) => select.selectedOptions[0].text;
  const genre = form.genero.value;
  const venue = slug(form.lugar.value);
  const venueWords = withoutFiller(wordsOf(form.lugar.value));
  const listed = listedIds();
  const filters = [
    {
      control: form.lista,
      isUsed: listed.length,
      fits: (row) => listed.includes(row.id),
      phrase: "de esta lista",
      lift: "Ver toda la agenda",
    },
    {
      control: form.onlyNew,
      isUsed: form.onlyNew.checked,
      fits: (row) => row.newOn >= form.nuevo.value,
      phrase: "con novedades",
      lift: "Quitar «Lo nuevo»",
    },
    {
      control: form.genero,
      isUsed: genre,
      fits: (row) => row.genres.includes(genre),
      phrase: genre === NO_GENRE ? "sin género" : `de ${chosen(form.genero).toLowerCase()}`,
      lift: "Ver todos los géneros",
    },
    {
      control: form.q,
      isUsed: form.q.value.trim(),
      fits: isSought,
      phrase: `para «${form.q.value.trim()}»`,
      lift: "Quitar la búsqueda",
    },
    {
      control: form.fecha,
      isUsed: first,
      fits: (row) => !hasPassed && row.from <= last && row.to >= first,
      phrase: "esos días",
      lift: "Ver todas las fechas",
    },
    {
      control: form.lugar,
      isUsed: venue,
      fits: (row) => row.venue === venue || (row.venue === NO_VENUE && hasWords(row, venueWords)),
      phrase: venue === NO_VENUE ? "con el lugar por confirmar" : `en ${form.lugar.value}`,
      lift: "Ver otros lugares",
    },
    {
      control: form.ciudad,
      isUsed: form.ciudad.value,
      fits: (row) => row.area === form.ciudad.value,
      phrase: `en ${chosen(form.ciudad)}`,
      lift: "Ver todo el país",
    },
  ];
  return filters.filter((filter) => filter.isUsed);
}

function show() {
  const now = today();
  const { first, last } = chosenDays();
  const coming = rows.filter((row) => row.to >= now);
  const words = wordsOf(form.q.value);
  const isExact = coming.some((row) => hasWords(row, words));
  const filters = filtersInUse(isExact ? (row) => hasWords(row, words) : nearly(words, coming));
  const fittingWithout = (control) => coming.filter((row) =>
    filters.every((filter) => filter.control === control || filter.fits(row)));
  const onAnyDay = fittingWithout(form.fecha);
  const later = withoutRepeats(onAnyDay.filter((row) => row.to > last));
  const next = (later.length ? later : withoutRepeats(onAnyDay)).slice(0, NEXT_SHOWS);
  const linked = linkedRow();
  const counted = [...withoutRepeats(fittingWithout(null)), ...(linked ? [linked] : [])];
  showRows(new Set(counted.length ? counted : next), linked);

  byId("count").textContent = concerts(countOf(counted));
  byId("gone").hidden = Boolean(linked) || !location.hash.startsWith("#c-");
  byId("stale").hidden = addDays(main.dataset.made, 1) >= now;
  form.dia.hidden = form.fecha.value !== "dia";
  say(byId("venue"), venueNotice(fittingWithout(form.lugar), counted));
  say(byId("days"), daysNotice(first, last));
  const typed = form.q.value.trim();
  const nearNotice = `Nada coincide exactamente con «${typed}». Esto es lo más parecido.`;
  say(byId("near"), !isExact && onAnyDay.length && nearNotice);
  const since = spelled(form.nuevo.value);
  const newNotice = `Agregados, con nueva fecha, aplazados o cancelados desde el ${since}.`;
  say(byId("new"), form.onlyNew.checked && newNotice);
  say(byId("genre"), genreNotice(fittingWithout(form.genero)));
  sayWhyNone(counted.length ? [] : filters, fittingWithout);
  showSaved();
  try {
    sessionStorage.setItem("filtros", location.search);  // for the way back from a concert's page
  } catch {}  // the browser may forbid storage
}

function showRows(shown, linked) {
  const sections = new Set([...shown].map((row) => row.section));
  for (const row of rows) {
    row.element.toggleAttribute("hidden", !shown.has(row));
    row.element.classList.toggle("chosen", row === linked);
    row.section.toggleAttribute("hidden", !sections.has(row.section));
  }
}

function concerts(count) {
  return count === 1 ? "1 concierto" : `${count} conciertos`;
}

function venueNotice(atAnyVenue, counted) {
  if (!form.lugar.value || !counted.length) return "";
  if (slug(form.lugar.value) === NO_VENUE) return "Solo los que tienen el lugar por confirmar.";
  const unplaced = atAnyVenue.filter((row) => row.venue === NO_VENUE);
  const count = countOf(unplaced.filter((row) => !counted.includes(row)));
  const others = count ? ` Además, hay ${concerts(count)} con el lugar por confirmar.` : "";
  return `Solo en ${form.lugar.value}.${others}`;
}

function genreNotice(ofAnyGenre) {
  const count = countOf(ofAnyGenre.filter((row) => row.genres[0] === NO_GENRE));
  if (!count || ["", NO_GENRE].includes(form.genero.value)) return "";
  return `Además, ${concerts(count)} no ${count === 1 ? "tiene" : "tienen"} género asignado.`;
}

// Name the filters that leave nothing, and offer to lift each one that would leave something.
function sayWhyNone(filters, fittingWithout) {
  const sentences = [`No hay conciertos ${filters.map((filter) => filter.phrase).join(" ")}.`];
  const buttons = [];
  for (const { control, lift } of filters) {
    const found = fittingWithout(control);
    if (!found.length) continue;
    buttons.push(newButton(`${lift} (${countOf(found)})`, () => liftFilter(control)));
    if (control === form.fecha) sentences.push("Abajo están los próximos.");
    if (control === form.ciudad && form.q.value.trim()) sentences.push(datesElsewhere(found));
  }
  if (!buttons.length) buttons.push(newButton("Quitar los filtros", liftAllFilters));
  say(byId("none"), filters.length && sentences.join(" "));
  byId("none").replaceChildren(byId("none").firstElementChild, ...buttons);
}

function datesElsewhere(found) {
  const areas = [...form.ciudad.options].filter(({ value }) =>
    value && found.some((row) => row.area === value));
  const where = new Intl.ListFormat("es").format(areas.map((option) => option.text));
  return `Sí hay ${countOf(found) === 1 ? "una fecha" : "fechas"} en ${where || "otra parte"}.`;
}

function newButton(text, onClick) {
  const button = Object.assign(document.createElement("button"), { textContent: text });
  button.addEventListener("click", onClick);
  return button;
}

function liftFilter(control) {
  if (control === form.onlyNew) control.checked = false;
  else control.value = "";
  writeAddress(control);
  (control === form.lista ? form.ciudad : control).focus();
}

function liftAllFilters() {
  history.pushState(null, "", location.pathname);
  readAddress();
  form.ciudad.focus();
}

// The id that a concert has now, if it was merged into another.
function presentId(id) {
  return byId(`c-${id}`)?.closest("li").dataset.id ?? id;
}

function listedIds() {
  return (form.lista.value.match(/[0-9a-f]{12}/g) ?? []).map(presentId);
}

function rowOf(id) {
  return rows.find((row) => row.id === id && row.to >= today());
}

// What has become of a concert. `saved` is how it was when this reader saved it, if they did.
function newsOf(id, saved) {
  const element = rowOf(id)?.element;
  const before = saved?.when.split("|") ?? [];
  if (!element) return `${saved ? `era el ${spelled(before[0])} y ` : ""}ya no está en la agenda`;
  if (element.matches(".cancelled")) return "fue cancelado";
  if (element.matches(".postponed")) return "fue aplazado";
  const now = element.dataset.when.split("|");
  const changed = ["fecha", "hora", "lugar"].filter((_, n) =>
    before[n] && now[n] && fold(before[n]) !== fold(now[n]));
  return changed.length ? `cambió de ${new Intl.ListFormat("es").format(changed)}` : "";
}

function newsItem(id, saved) {
  const news = newsOf(id, saved);
  if (!news) return [];
  const link = Object.assign(document.createElement("a"), { href: `events/${id}.html` });
  link.textContent = rowOf(id)?.title ?? saved?.title ?? "Un concierto";
  const item = document.createElement("li");
  item.append(link, ` ${news}.`);
  if (saved && !rowOf(id)) item.append(newButton("Quitar", () => forget(id)));
  return [item];
}

function toggleStar(row) {
  const isInOwnList = listedIds().length && listedIds().every((id) => id in savedConcerts());
  if (isInOwnList) return forget(row.id);
  toggleSaved(row.element);
  showSaved();
}

// Take a concert off the reader's own list, which is open.
function forget(id) {
  const saved = savedConcerts();
  delete saved[id];
  storeConcerts(saved);
  form.lista.value = listedIds().filter((other) => other !== id).join("-");
  writeAddress(null);
  form.ciudad.focus();
}

// The stars, the link to the saved concerts, and what there is to say of the list that is open.
function showSaved() {
  const saved = savedConcerts();
  for (const row of rows) {
    const isSaved = String(row.id in saved);
    if (row.star.getAttribute("aria-pressed") === isSaved) continue;
    row.star.setAttribute("aria-pressed", isSaved);
    row.star.textContent = row.id in saved ? "★" : "☆";
  }
  const ids = Object.keys(saved);
  const coming = ids.filter((id) => rowOf(id) || saved[id].when >= today());
  const hasNews = coming.some((id) => newsOf(id, saved[id]));
  byId("saved").hidden = !ids.length;
  byId("saved").href = `?lista=${ids.join("-")}`;
  byId("saved").textContent = `★ Guardados (${ids.length})${hasNews ? ": cambios" : ""}`;
  const listed = listedIds();
  const whose = listed.every((id) => id in saved)
    ? "Sus conciertos guardados. Quedan solo en este navegador."
    : "Una lista de conciertos. Toque ☆ para guardar los que quiera.";
  say(byId("list"), listed.length && whose);
  const items = listed.flatMap((id) => newsItem(id, saved[id]));
  byId("list").querySelector("ul").replaceChildren(...items);
}

function daysNotice(first, last) {
  if (!first) return "";
  const days = `del ${spelled(first)}` + (first === last ? "" : ` al ${spelled(last)}`);
  if (last < today()) return `La agenda ${days} ya pasó.`;
  return form.fecha.value === "otra" ? `Este enlace muestra la agenda ${days}.` : "";
}

// On a low screen the filters scroll away, and cover nothing.
function barHeight() {
  return getComputedStyle(form).position === "sticky" ? form.offsetHeight : 0;
}

function scrollUnderBar(element) {
  scrollBy(0, element.getBoundingClientRect().top - barHeight() - HEADING_ROOM);
}

// A choice that a link names stays a choice, though its last concert has passed.
function choose(select, name) {
  const value = slug(name ?? "");
  if (![...select.options].some((option) => option.value === value)) {
    select.add(new Option(name, value));
  }
  select.value = value;
}

function readAddress() {
  const filters = new URLSearchParams(location.search);
  choose(form.ciudad, filters.get("ciudad"));
  choose(form.genero, filters.get("genero"));
  listVenues(filters.get("lugar") ?? "");
  for (const name of ["q", "fecha", "dia", "lista"]) form[name].value = filters.get(name) ?? "";
  const since = filters.get("nuevo");
  form.onlyNew.checked = since !== null;
  byId("linkedSince").value = isDay(since) ? since : form.nuevo.options[0].value;
  form.nuevo.value = byId("linkedSince").value;
  const meant = daysMeant(form.fecha.value);
  const sent = [filters.get("desde"), filters.get("hasta")];
  const days = sent.every(isDay) ? sent : meant;
  [form.desde.value, form.hasta.value] = days;
  if (String(days) !== String(meant)) form.fecha.value = "otra";
  else if (form.fecha.selectedIndex < 0 || form.fecha.value === "otra") form.fecha.value = "";
  show();
  const linked = linkedRow();
  if (linked) scrollUnderBar(linked.element);
}

// Each finished choice is a step in the browser's history: not each key that led to it.
let unfinished = null;
let isUsingKeys = false;
function writeAddress(control) {
  if (control === form.fecha) [form.desde.value, form.hasta.value] = daysMeant(control.value);
  if (control === form.ciudad) {
    const isHere = (row) => row.venue === slug(form.lugar.value) && row.area === control.value;
    listVenues(!control.value || rows.some(isHere) ? form.lugar.value : "");
  }
  const filters = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (!form.onlyNew.checked) {
    form.nuevo.selectedIndex = 0;
    filters.delete("nuevo");
  }
  if (form.fecha.value !== "dia" || !isDay(form.dia.value)) filters.delete("dia");
  const lacksDay = control === form.dia && !new URLSearchParams(location.search).has("dia");
  const address = location.pathname + (String(filters) && `?${filters}`);
  const goesOn = lacksDay || (control && control === unfinished);
  history[goesOn ? "replaceState" : "pushState"](null, "", address);
  unfinished = control === form.q || (isUsingKeys && control !== form.onlyNew) ? control : null;
  show();
  if (main.getBoundingClientRect().top < form.offsetHeight) scrollUnderBar(main);
}

function finishChoice() {
  unfinished = null;
  isUsingKeys = false;
}

function backToFilters() {
  form.q.focus({ preventScroll: barHeight() > 0 });
}

addEventListener("input", (event) => writeAddress(event.target));
addEventListener("keydown", (event) => {
  isUsingKeys = true;
  if (event.key === "Escape" && !event.target.form) backToFilters();
});
addEventListener("focusout", finishChoice);
addEventListener("pointerdown", finishChoice);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  form.q.blur();  // which closes a phone's keyboard
});
byId("venue").querySelector("button").addEventListener("click", () => liftFilter(form.lugar));
byId("genre").querySelector("button").addEventListener("click", () => {
  form.genero.value = NO_GENRE;
  writeAddress(null);
  form.genero.focus();
});
const [sendList, closeList] = byId("list").querySelectorAll("button");
sendList.addEventListener("click", () => share(location.href, byId("list").querySelector("span")));
closeList.addEventListener("click", () => liftFilter(form.lista));
for (const row of rows) {
  row.star = row.element.appendChild(newButton("", () => toggleStar(row)));
  row.star.className = "star";
  row.star.setAttribute("aria-label", `Guardar: ${row.title}`);
}
const lastSaved = Object.entries(savedConcerts());
if (lastSaved.some(([id]) => presentId(id) !== id)) {
  storeConcerts(Object.fromEntries(lastSaved.map(([id, facts]) => [presentId(id), facts])));
}
for (const section of main.querySelectorAll("section")) {
  section.appendChild(newButton("Volver a los filtros (Esc)", backToFilters)).className = "back";
}
new ResizeObserver(() => {
  main.style.setProperty("--bar", `${barHeight()}px`);
}).observe(form);
main.addEventListener("focusin", ({ target }) => {
  const isUnderBar = target.getBoundingClientRect().top < barHeight() + HEADING_ROOM;
  if (isUnderBar && target.matches(":focus-visible")) scrollUnderBar(target);
});
addEventListener("popstate", () => {
  finishChoice();
  setTimeout(readAddress);  // after the browser has restored its own scroll and form
});
addEventListener("pageshow", readAddress);
for (const link of document.querySelectorAll(".subscribe")) {
  link.href = link.href.replace(/^https?:/, "webcal:");
  link.hidden = false;
}
// The address holds the first day of what is new, so that a link shows the same concerts later.
for (const option of form.nuevo.querySelectorAll("[data-days]")) {
  option.value = addDays(main.dataset.made, 1 - option.dataset.days);
}
main.classList.toggle("long", rows.length > LONG_GUIDE);
form.hidden = false;
readAddress();
"""

# -- For search engines

SITEMAP = """<?xml version="1.0" encoding="UTF-8"?>
<!-- Made by oidobot -->
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
{}</urlset>
"""
ROBOTS_TXT = """# Made by oidobot
User-agent: *
Disallow:

Sitemap: {}
"""

# -- The bot's own page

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
<h2>Cómo comprobarlo</h2>
<p>En <a href="bot.txt">bot.txt</a> está el código que hace cada solicitud, tomado del programa en
ejecución. Al comienzo están las promesas, en inglés, cada una con las funciones que la cumplen. La
elección de enlaces y el borrado de lo leído están en el resto del programa, que no aparece
allí.</p>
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
<p>La visita diaria pide las páginas comprimidas y solo si cambiaron. Tras un 401 o un 403 no
vuelve a ese sitio por el resto del día. Estas son las agendas que visita:</p>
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
NoNewPrivileges=yes
PrivateTmp=yes
PrivateDevices=yes
PrivateUsers=yes
ProtectClock=yes
ProtectHostname=yes
ProtectControlGroups=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
RemoveIPC=yes
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
MemoryDenyWriteExecute=yes
""")
TIMER = Template("""[Unit]
Description=oidobot $job, daily

[Timer]
OnCalendar=*-*-* $time:00 UTC

[Install]
WantedBy=timers.target
""")  # not `Persistent`, so that a missed pass does not run at an unannounced hour

# == Outputs

STATUS_LABELS = {"sold_out": "Agotado", "postponed": "Aplazado", "cancelled": "Cancelado"}
NO_TIME = "Hora por confirmar"
NO_PLACE = "Lugar por confirmar"
NOT_INDEXED = '<meta name="robots" content="noindex">'
OWN_FILE = re.compile(rb"(PRODID:-//|(<!--|#) Made by )oidobot")  # marks the program's files


def json_lines(value: Json) -> str:
    """JSON with each event, or each change, on a line of its own."""
    return re.sub(r'(?=\{"(id|at)": )', "\n", to_json(value)) + "\n"


def write_public(file: Path, text: str, sync: bool = True) -> None:
    """Write a file if it has changed. If a power cut damages it, the next run writes it again."""
    data = text.encode()
    if contents(file) != data:
        write_file(file, data, 0o644, sync)


def make_public_folder(folder: Path) -> None:
    if not folder.exists():
        make_public_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)  # whatever the umask, the web server has to get in


def is_own(file: Path) -> bool:
    """Whether the program wrote a file, and so may replace or remove it."""
    return bool(OWN_FILE.search(contents(file) or b"", 0, 200))


def write_if_own(file: Path, text: str | None) -> None:
    """Write a file, or remove it if there is no text. One that a person put there is left alone."""
    if text and (is_own(file) or not file.exists()):
        write_public(file, text)
    elif is_own(file):
        file.unlink()


def guide_address(settings: Settings, path: str = "") -> str | None:
    """The guide's public address, which is the folder of the bot's own page."""
    return settings.identity.url and urljoin(settings.identity.url, f"./{path}")


def page_address(event: Event, settings: Settings) -> str | None:
    return guide_address(settings, f"events/{event.id}.html")


@lru_cache(maxsize=4096)
def plain_name(name: str | None) -> str:
    """A name for a file or a filter. One with no letter or digit of ASCII is blank."""
    runs = re.findall("[a-z0-9]+", fold(name or ""))
    return "-".join(runs)[:60].rstrip("-")


def area_key(facts: Entry) -> str:
    return plain_name(area_name(facts.city))


def site_name(settings: Settings) -> str:
    return settings.identity.name or settings.policy.robots_name("bot")


def headline(facts: Entry) -> str:
    """A show's title, after "Cancelado: " or the like. It is for places that can show no badge."""
    return joined(": ", STATUS_LABELS.get(facts.status or ""), title_of(facts))


@cache
def spanish_day(day: str) -> str:
    when = date.fromisoformat(day)
    return f"{WEEKDAY_NAMES[when.weekday()]} {day_and_month(day)} de {when.year}"


def day_and_month(day: str) -> str:
    when = date.fromisoformat(day)
    return f"{when.day} de {MONTH_NAMES[when.month - 1]}"


def spanish_time(clock: str | None) -> str:
    if not clock:
        return NO_TIME
    hour, minute = clock.split(":")
    half = "a" if int(hour) < 12 else "p"
    return f"{int(hour) % 12 or 12}:{minute}\xa0{half}.\xa0m."


def dispute_notice(event: Event, settings: Settings) -> str | None:
    """One sentence that says what each source gives for an event's disputed facts."""
    if not event.disputed:
        return None
    sellers = defaultdict(list)  # by what they say
    for source_id, values in versions_of(event):
        phrases = [DISPUTE_PHRASES[fact](value) for fact, value in values.items()]
        sellers[" ".join(phrases)].append(settings.sources[source_id].name)
    claims = [f"según {' y '.join(names)}, es {said}" for said, names in sellers.items()]
    return f"Confirme antes de comprar: {'; '.join(claims)}".rstrip(".") + "."


def at_time(clock: str) -> str:
    return re.sub("^a las 1:", "a la 1:", f"a las {spanish_time(clock)}")


DISPUTE_PHRASES: dict[str, Callable[[str], str]] = {
    "date": lambda day: f"el {spanish_day(day)}",
    "time": at_time,
    "venue": "en {}".format,
}

# -- JSON


def billboard(entry: Entry) -> Json:
    """The facts that are published of a show."""
    return {**values_of(entry, FACTS), "title": title_of(entry), "area": area_name(entry.city)}


def feed_fields(event: Event) -> Json:
    return {
        "id": event.id,
        **billboard(event.facts),
        "genres": event.genres,
        **values_of(event.concert, ["first_seen", "updated", "previous_date", "former_ids"]),
        "disputed": event.disputed,
        "links": [link._asdict() for link in event.links],
    }


# -- Calendars

CALENDAR_STATUS = {"cancelled": "CANCELLED", "postponed": "TENTATIVE"}
CALENDAR_PIECE = re.compile(rb".{1,74}(?![\x80-\xbf])")  # never cut inside a character
SHOW_LENGTH = timedelta(hours=2)  # sellers give no end, and a calendar would show no length


def publish_calendars(
    events: Sequence[Event], blocks: Mapping[str, str], settings: Settings, folder: Path
) -> None:
    """Write a calendar of everything, and one for each area.

    An area's calendar remains when it has no shows, so that subscriptions keep working.
    """
    zone = settings.zone
    moment = datetime(2000, 1, 1, tzinfo=zone)
    no_events = TIME_ZONE.format(zone.key, moment)  # a calendar must have a component

    def write(path: str, area: str | None, chosen: Iterable[Event]) -> None:
        name = calendar_text(joined(": ", site_name(settings), area))
        heading = calendar_line(f"X-WR-CALNAME:{name}")
        heading += calendar_line("REFRESH-INTERVAL;VALUE=DURATION:PT12H")
        body = "".join(blocks[event.id] for event in chosen) or no_events
        write_public(folder / f"{path}.ics", CALENDAR.format(heading + body))

    make_public_folder(folder / "calendars")
    write("events", area=None, chosen=events)
    areas = grouped(events, lambda event: area_key(event.facts))
    for key in unique(areas):
        city = areas[key][0].facts.city
        write(f"calendars/{key}", area_name(city), areas[key])
    for file in folder.glob("calendars/*.ics"):
        if file.stem not in areas and is_own(file):
            city = file.stem.replace("-", " ").title()
            write(f"calendars/{file.stem}", area_name(city), [])


def calendar_block(event: Event, settings: Settings) -> str:
    facts = event.facts
    changed_at = re.sub(r"[-:]|\.\d+", "", event.concert.changed_at)
    notes = [
        dispute_notice(event, settings),
        f"Hora: {spanish_time(facts.time)}" if facts.time else NO_TIME,
        f"Artistas: {', '.join(facts.artists)}" if facts.artists else None,
        facts.pulep and f"PULEP: {facts.pulep}",
    ]
    properties = {
        "UID": f"{event.id}@oidobot",
        "DTSTAMP": changed_at,
        "LAST-MODIFIED": changed_at,
        "SEQUENCE": str(event.concert.revision),
        **calendar_times(facts, settings.zone),
        "SUMMARY": calendar_text(headline(facts)),
        "LOCATION": calendar_text(joined(", ", facts.venue, facts.city)),
        "DESCRIPTION": calendar_text(
            joined("\n", *notes, *(f"{one.seller}: {one.url}" for one in event.links))
        ),
        "URL": page_address(event, settings) or first(link.url for link in event.links),
        "STATUS": CALENDAR_STATUS.get(facts.status or "", "CONFIRMED"),
    }
    lines = [f"{name}:{value}" for name, value in properties.items() if value]
    return "".join(map(calendar_line, ["BEGIN:VEVENT", *lines, "END:VEVENT"]))


def start_of(facts: Entry, zone: ZoneInfo) -> datetime:
    return datetime.fromisoformat(f"{facts.date}T{facts.time or '00:00'}").replace(tzinfo=zone)


def calendar_times(facts: Entry, zone: ZoneInfo) -> dict[str, str]:
    start = start_of(facts, zone)
    if facts.time and not facts.end_date:
        start = start.astimezone(UTC)
        return {
            "DTSTART": f"{start:%Y%m%dT%H%M%SZ}",
            "DTEND": f"{start + SHOW_LENGTH:%Y%m%dT%H%M%SZ}",
        }
    day_after = add_days(facts.last_day, 1)
    return {
        "DTSTART;VALUE=DATE": f"{start:%Y%m%d}",
        "DTEND;VALUE=DATE": day_after.replace("-", ""),
        "TRANSP": "TRANSPARENT",  # a whole day does not mark its reader as busy
    }


def calendar_text(text: str) -> str:
    return re.sub(r"[\\;,]", r"\\\g<0>", text).replace("\n", "\\n")


def calendar_line(line: str) -> str:
    """A calendar's line, folded so that no piece is over 75 bytes."""
    return b"\r\n ".join(CALENDAR_PIECE.findall(line.encode())).decode() + "\r\n"


# -- What the web pages share


def escaped(**texts: str) -> dict[str, str]:
    """Plain texts as HTML, by their names in a template."""
    return map_values(html.escape, texts)


def web_page(
    title: str, description: str, body: str, head: str = "", style: str = CONCERT_PAGE_STYLE
) -> str:
    texts = escaped(title=title, description=description)
    return PAGE.substitute(**texts, body=body, head=head, style=style)


def own_address_tags(address: str | None) -> str:
    """The tags in which a page names its public address, if that is known."""
    if not address:
        return ""
    link = start_tag("link", rel="canonical", href=address)
    return link + start_tag("meta", property="og:url", content=address)


def tag(name: str, text: str | None, **attributes: str | None) -> str:
    """An element around plain text, or nothing if there is none. `data_id` is `data-id`."""
    if not text:
        return ""
    return f"{start_tag(name, **attributes)}{html.escape(text)}</{name}>"


def start_tag(name: str, /, **attributes: str | None) -> str:
    written = ""
    for key, value in attributes.items():
        if value:
            attribute = key.strip("_").replace("_", "-")
            written += f' {attribute}="{html.escape(value)}"'
    return f"<{name}{written}>"


CONTACT = re.compile(r"([\w.+-]+@|https?://)?[\w-]+(\.[\w-]+)+(/[!-'*-~]*)?", re.ASCII)


def contact_link(contact: str | None, subject: str = "") -> str:
    if not contact or not CONTACT.fullmatch(contact):
        return html.escape(contact or "la dirección que aparece en su agente de usuario")
    is_email = "@" in contact.split("/")[0]
    href = f"mailto:{contact}" if is_email else typed_url(contact)
    if subject:
        href += f"{'&' if '?' in href else '?'}subject={quote(subject)}"
    return tag("a", contact, href=href)


# -- One concert, as a row of the guide and as a page of its own

SCHEMA_STATUS = {"cancelled": "EventCancelled", "postponed": "EventPostponed"}
OTHER_DATES = 8  # a concert's page links to at most this many


def footer(settings: Settings, root: str, subject: str = "") -> str:
    contact = settings.identity.contact
    line = f"<p>¿Vio un error? Escriba a {contact_link(contact, subject)}</p>" if contact else ""
    return FOOTER.substitute(contact=line, root=root)


def day_text(facts: Entry) -> str:
    if facts.status == "postponed":
        return "Nueva fecha por confirmar"
    day = spanish_day(facts.first_day)
    return f"Del {day} al {spanish_day(facts.end_date)}" if facts.end_date else day.capitalize()


def shared_parts(event: Event, settings: Settings) -> dict[str, str]:
    """The pieces of HTML that a concert's row and its page both have."""
    facts = event.facts
    clock = spanish_time(facts.time)
    return {
        "id": event.id,
        "title": html.escape(title_of(facts)),
        "status": tag(
            "span", STATUS_LABELS.get(facts.status or ""), class_=f"badge {facts.status}"
        ),
        "day": day_text(facts),
        "clock": f"Empieza: {clock}" if facts.end_date and facts.time else clock,
        "dispute": tag("p", dispute_notice(event, settings), class_="alert"),
    }


def seller_links(event: Event, label: str = "{}") -> str:
    links = (tag("a", label.format(seller_label(one, event)), href=one.url) for one in event.links)
    return " ".join(links)


def seller_label(link: SellerLink, event: Event) -> str:
    """A seller's name, marked if that seller has sold out while another still sells."""
    is_alone = link.status == "sold_out" and event.facts.status == "scheduled"
    return f"{link.seller} (agotado)" if is_alone and "status" not in event.edited else link.seller


def saved_facts(facts: Entry) -> str:
    """What a reader's browser keeps of a saved concert, to tell later whether it has changed."""
    return f"{facts.date}|{facts.time or ''}|{facts.venue or ''}"


def more_facts(event: Event) -> list[str | None]:
    """The artists that its title does not name, its genres and its PULEP code."""
    facts = event.facts
    title = artist_key(title_of(facts))
    guests = [name for name in facts.artists if artist_key(name) not in title]
    genres = ", ".join(event.genres)
    return [", ".join(guests), genres.capitalize(), facts.pulep and f"PULEP {facts.pulep}"]


def previous_day(event: Event) -> str | None:
    previous = event.concert.previous_date
    return previous and f"Fecha anterior: {spanish_day(previous)}"


def when_and_where(facts: Entry) -> str:
    clock = None if facts.status == "postponed" else facts.time
    return joined(" · ", day_text(facts), clock and spanish_time(clock), facts.venue, facts.city)


def page_about(event: Event, body: str, settings: Settings) -> str:
    """A whole page around some HTML, with the title and the address of an event's own page."""
    return web_page(
        title=headline(event.facts),
        description=when_and_where(event.facts),
        body=body,
        head=own_address_tags(page_address(event, settings)),
    )


def bill_keys(facts: Entry) -> list[object]:
    """What a concert shares with its other dates: an artist, or else its title and its hall."""
    return [*map(artist_key, facts.artists), (artist_key(title_of(facts)), facts.venue)]


def other_dates(event: Event, by_bill: Mapping[object, Sequence[Event]]) -> str:
    """A list of links to the next other concerts of an event's artists, if they have any."""
    others: dict[str, Event] = {}
    for key in bill_keys(event.facts):
        others |= {one.id: one for one in by_bill.get(key, [])[: OTHER_DATES + 1]}
    others.pop(event.id, None)
    items = ""
    for other in sorted(others.values(), key=feed_order)[:OTHER_DATES]:
        label = f"{headline(other.facts)} · {when_and_where(other.facts)}"
        items += f"<li>{tag('a', label, href=f'{other.id}.html')}</li>"
    return items and f"<h2>Otras fechas</h2><ul>{items}</ul>"


def concert_page(event: Event, other_dates: str, settings: Settings) -> str:
    facts = event.facts
    parts = shared_parts(event, settings)
    if facts.status in CALLED_OFF:
        parts["links"] = seller_links(event, "Más información en {}")
    else:
        calendar = tag("a", "Agendar", href=f"{event.id}.ics", class_="quiet")
        parts["links"] = f"{seller_links(event, 'Boletas e información en {}')} {calendar}"
    if facts.status == "postponed":
        parts["clock"] = f"Estaba anunciado para el {spanish_day(facts.date or '')}."
    place = joined(" · ", facts.venue or NO_PLACE, facts.city)
    at_venue = f"../index.html?lugar={quote(facts.venue or '')}&ciudad={area_key(facts)}"
    old_time, old_venue = map(event.concert.old_values.get, ["time", "venue"])
    concert = CONCERT.substitute(
        **parts,
        place=tag("a", place, href=at_venue, class_="place") if facts.venue else tag("span", place),
        old_date=tag("p", previous_day(event), class_="alert"),
        old_time=tag("p", old_time and f"Hora anterior: {spanish_time(old_time)}", class_="alert"),
        old_venue=tag("p", old_venue and f"Lugar anterior: {old_venue}", class_="alert"),
        details="".join(tag("p", text) for text in more_facts(event)),
    )
    body = CONCERT_PAGE.substitute(
        **escaped(name=site_name(settings), when=saved_facts(facts)),
        id=event.id,
        status=facts.status,
        script=SHARED_SCRIPT,
        concert=concert,
        other_dates=other_dates,
        footer=footer(settings, root="../", subject=f"Error en «{title_of(facts)}» ({event.id})"),
        markup=to_json(music_event(event, settings.zone)).replace("<", "\\u003c"),
    )
    return page_about(event, body, settings)


def former_page(event: Event, settings: Settings) -> str:
    """The page at the id of an event that was merged into this one."""
    body = FORMER_PAGE.substitute(
        **shared_parts(event, settings),
        **escaped(name=site_name(settings), facts=when_and_where(event.facts)),
    )
    return page_about(event, body, settings)


def left_page(concert: Concert, settings: Settings, today: str) -> str:
    """The page of a concert that has passed, or that its sources no longer list."""
    facts = published_entry(concert)
    was_withdrawn = all(one.withdrawn_on for one in concert.statements)
    cause = "passed" if facts.last_day < today and not was_withdrawn else "unlisted"
    notice = LEFT_NOTICES.get(facts.status or "", LEFT_NOTICES[cause])
    later = ""
    for statement in concert.statements:
        if statement.is_given and statement.date >= today and statement.source != EDIT:
            seller = settings.sources[statement.source].name
            later += tag("p", f"{seller} todavía lo anuncia para el {spanish_day(statement.date)}.")
    title = concert.published["title"]
    body = LEFT_PAGE.substitute(
        **escaped(
            name=site_name(settings),
            title=title,
            facts=when_and_where(facts._replace(status=None)),
        ),
        notice=notice,
        later=later,
    )
    return web_page(title, notice, body, head=NOT_INDEXED)


def missing_page(settings: Settings) -> str:
    """The 404 page. The server gives it at any depth, so its link cannot be a relative one."""
    texts = escaped(guide=guide_address(settings) or "/", name=site_name(settings))
    return web_page("Página no encontrada", GUIDE_DESCRIPTION, MISSING_PAGE.substitute(texts))


def music_event(event: Event, zone: ZoneInfo) -> Json:
    """An event as schema.org markup, with only the facts that are known."""

    def thing(kind: str, **properties: Any) -> Json:
        return {"@type": kind, **without_blanks(properties)}

    facts = event.facts
    stock = "https://schema.org/SoldOut" if facts.status == "sold_out" else None
    previous_date = None if facts.status in CALLED_OFF else event.concert.previous_date
    status = SCHEMA_STATUS.get(
        facts.status or "", "EventRescheduled" if previous_date else "EventScheduled"
    )
    address = thing("PostalAddress", addressLocality=facts.city, addressCountry="CO")
    return {"@context": "https://schema.org"} | thing(
        "MusicEvent",
        name=title_of(facts),
        startDate=start_of(facts, zone).isoformat() if facts.time else facts.date,
        endDate=facts.end_date,
        eventStatus=f"https://schema.org/{status}",
        previousStartDate=previous_date,
        location=(facts.venue or facts.city) and thing("Place", name=facts.venue, address=address),
        performer=[thing("PerformingGroup", name=name) for name in facts.artists],
        identifier=facts.pulep and f"PULEP {facts.pulep}",
        offers=[thing("Offer", url=link.url, availability=stock) for link in event.links],
    )


def publish_concerts(build: Build, blocks: Mapping[str, str], store: Store, folder: Path) -> None:
    """Write each concert's files, and remove those that the program no longer makes."""
    make_public_folder(folder)
    stale = set(os.listdir(folder))
    for name, text in concert_files(build, blocks, store.settings, store.today):
        write_public(folder / name, text, sync=False)
        stale.discard(name)
    for name in stale:
        write_if_own(folder / name, text=None)


def concert_files(
    build: Build, blocks: Mapping[str, str], settings: Settings, today: str
) -> Iterator[tuple[str, str]]:
    """The name and text of a page and a calendar for each event, and of a page for each old id."""
    former_ids = set(flat(concert.former_ids for concert in build.state.concerts.values()))
    for event_id, concert in build.state.concerts.items():
        if concert.has_notice and event_id not in former_ids:
            for own_id in [event_id, *concert.former_ids]:
                yield f"{own_id}.html", left_page(concert, settings, today)
    by_bill = defaultdict(list)
    for event in build.feed.events:
        for key in bill_keys(event.facts):
            by_bill[key].append(event)
    for event in build.feed.events:
        yield f"{event.id}.html", concert_page(event, other_dates(event, by_bill), settings)
        yield f"{event.id}.ics", CALENDAR.format(blocks[event.id])
        for former_id in event.concert.former_ids:
            yield f"{former_id}.html", former_page(event, settings)


def publish_for_search_engines(
    events: Sequence[Event], settings: Settings, today: str, folder: Path
) -> None:
    """The sitemap, and a robots.txt that names it. Both need the guide's address."""
    address = guide_address(settings)
    changed = {address: today}
    for event in events:
        changed[page_address(event, settings)] = (
            event.concert.updated or event.concert.changed_at[:10]
        )
    urls = "".join(
        f"<url>{tag('loc', url)}{tag('lastmod', day)}</url>\n" for url, day in changed.items()
    )
    write_if_own(folder / "sitemap.xml", address and SITEMAP.format(urls))
    write_if_own(folder / "robots.txt", address and ROBOTS_TXT.format(f"{address}sitemap.xml"))


# -- The guide

NEW_DAYS = 14  # a concert that was added or moved is news for this long
FESTIVAL_DAYS = 14  # a range up to this long is listed under each of its days


class Guide:
    """A section for each day, with a row for each concert."""

    def __init__(self, build: Build, settings: Settings, today: str) -> None:
        self.events = build.feed.events
        self.settings = settings
        self.today = today
        self.aliases = {venue.name: venue.aliases for venue in flat(settings.venues.values())}
        days = (concert.first_seen or "" for concert in build.state.concerts.values())
        # The first day's events are not marked as new, because all of them would be.
        self.first_day = min(days, default="")
        self.status_days = {  # the day that each event's status last changed
            change["id"]: change["day"]
            for change in build.state.changes
            if "status" in change.get("fields", {})
        }

    def page(self) -> str:
        name = site_name(self.settings)
        areas = {area_key(event.facts): area_name(event.facts.city) for event in self.events}
        calendars = [CALENDAR_ITEM.substitute(area="Todo el país", path="events")]
        options = []
        for key in sorted(unique(areas)):
            area = html.escape(areas[key] or "")
            calendars.append(CALENDAR_ITEM.substitute(area=area, path=f"calendars/{key}"))
            options.append(tag("option", areas[key], value=key))
        genres = [
            tag("option", genre.capitalize(), value=plain_name(genre))
            for genre in self.settings.genres
            if any(genre in event.genres for event in self.events)
        ]
        body = GUIDE.substitute(
            **escaped(name=name, zone=self.settings.zone.key),
            genres="\n".join(genres),
            new_days=NEW_DAYS,
            made=spanish_day(self.today),
            today=self.today,
            calendars="\n".join(calendars),
            areas="\n".join(options),
            count="1 concierto" if len(self.events) == 1 else f"{len(self.events)} conciertos",
            days="\n".join(self.sections()) or "<p>Por ahora no hay conciertos.</p>",
            footer=footer(self.settings, root=""),
            script=SHARED_SCRIPT + GUIDE_SCRIPT,
        )
        return web_page(
            title=f"{name}: agenda de conciertos",
            description=GUIDE_DESCRIPTION,
            body=body,
            head=own_address_tags(guide_address(self.settings)),
            style=GUIDE_STYLE,
        )

    def sections(self) -> Iterator[str]:
        rows = defaultdict(list)
        seasons = []
        for event in self.events:
            first_day = first_coming_day(event.facts, self.today)
            length = days_between(first_day, event.facts.last_day) + 1
            rows[first_day].append(self.row(event, id=f"c-{event.id}"))
            if length > FESTIVAL_DAYS:
                seasons.append(self.row(event, data_from=first_day, data_to=event.facts.last_day))
            else:
                for n in range(1, length):
                    rows[add_days(first_day, n)].append(self.row(event))
            for day, clock in self.disputed_days(event).items():
                rows[day].append(self.row(event, clock=spanish_time(clock)))
        if seasons:
            yield SECTION.format("hidden", "En temporada", "\n".join(seasons))
        for day in sorted(rows):
            heading = spanish_day(day).capitalize()
            yield SECTION.format(f'data-day="{day}"', heading, "\n".join(rows[day]))

    def disputed_days(self, event: Event) -> Json:
        """The coming dates that some of an event's sources give in place of its own, with times."""
        entries = event.entries if "date" in event.disputed else []
        return {
            entry.first_day: entry.time
            for entry in entries
            if entry.first_day >= self.today and not event.facts.spans(entry.date)
        }

    def last_news(self, event: Event) -> tuple[str, str]:
        """The day that an event was last added, moved or called off, and which of those it was."""
        news = [(event.concert.first_seen or "", "Agregado")]
        news += [(move.day, "Cambió de fecha") for move in event.concert.moves]
        if event.facts.status in CALLED_OFF:
            label = f"Figura como {STATUS_LABELS[event.facts.status].lower()} desde"
            news.append((self.status_days.get(event.id, ""), label))
        return max(news)

    def row(self, event: Event, clock: str = "", **attributes: str) -> str:
        facts = event.facts
        day, label = self.last_news(event)
        is_news = day > max(self.first_day, add_days(self.today, -NEW_DAYS))
        news = f"{label} el {day_and_month(day)}" if is_news else None
        opening = start_tag(
            "li",
            class_=f"concert {facts.status}",
            data_id=event.id,
            data_when=saved_facts(facts),
            data_area=area_key(facts),
            data_venue=facts.venue or NO_PLACE,
            data_genres=" ".join(map(plain_name, event.genres)),
            data_news=day if day > self.first_day else None,
            data_also=joined(" ", *self.aliases.get(facts.venue or "", ()), area_name(facts.city)),
            **attributes,
        )
        if "id" in attributes:  # only one of a concert's rows has its anchors
            for former_id in event.concert.former_ids:
                opening += f'<span id="c-{former_id}"></span>'
        parts = shared_parts(event, self.settings)
        if clock:
            parts["clock"] = clock
        return ROW.substitute(
            parts,
            opening=opening,
            links=seller_links(event),
            day_class="range" if facts.end_date else "day",
            facts=html.escape(
                joined(" · ", facts.venue or NO_PLACE, facts.city, *more_facts(event))
            ),
            news=tag(
                "p",
                joined(". ", news, previous_day(event)),
                class_="news moved" if event.concert.moves else "news",
            ),
        )


# -- The bot's own page. It is made from the settings and the code's own limits.


def bot_page(settings: Settings, statuses: Sequence[Json], today: str) -> str:
    identity = settings.identity
    items = []
    for status in statuses:
        source = settings.sources[status["id"]]
        never = settings.policy.never
        visited = [host for host in source.hosts if not is_under(f"//{host}", never)]
        hosts = html.escape(", ".join(unique(host.removeprefix("www.") for host in visited)))
        pace = f"pausa de {source.delay:g}\xa0s y máximo {source.cap} solicitudes al día"
        if status["state"] not in ("disabled", "blocked"):
            items.append(f"<li>{tag('b', source.name)} ({hosts}): {pace}.</li>")
    facts = map_values(lambda fact: html.escape(str(fact)), bot_facts(settings, today))
    facts["sources"] = "\n".join(items)
    facts["contact"] = contact_link(identity.contact)
    own_link = tag("a", identity.url, href=identity.url)
    facts["address"] = f" La dirección de esta página es {own_link}." if own_link else ""
    passages = WITH_SOURCES if settings.enabled else WITHOUT_SOURCES
    facts |= map_values(lambda text: Template(text).substitute(facts), passages)
    body = BOT.substitute(facts)
    name = settings.policy.robots_name("bot")
    description = f"Qué lee {name}, a qué ritmo, y cómo frenarlo o bloquearlo."
    return web_page(name, description, body, own_address_tags(identity.url), style="")


def bot_facts(settings: Settings, today: str) -> Json:
    """What the bot's page says, from the settings and the code's own limits."""
    identity = settings.identity
    policy = settings.policy
    start = datetime.fromisoformat(f"{today}T{identity.schedule}Z").astimezone(policy.zone)
    origin = joined(", ", *identity.addresses, policy.bind, identity.location)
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


def systemd_units(settings: Settings, config: Path, state: Path, out: Path) -> dict[str, str]:
    """A service and a timer for the pass, and a pair for `watch`, which reads only what is due."""
    file = Path(__file__).resolve()
    # Python compiles a script at every start. An installed module is compiled once, by pip.
    is_installed = file.with_name(INSTALLED_SETTINGS).exists()
    program = ["-P", "-m", file.stem] if is_installed else [str(file)]
    options = ["--config", config, "--state", state, "--out", out]
    paths = [sys.executable, file, config, state, out, sys.base_prefix]
    needs_home = any(str(path).startswith(("/home/", "/root/")) for path in paths)
    start = datetime.strptime(settings.identity.schedule, "%H:%M")
    units = {}
    for name, job in (("oidobot", "run"), ("oidobot-watch", "watch")):
        units[f"{name}.timer"] = TIMER.substitute(job=job, time=f"{start:%H:%M}")
        units[f"{name}.service"] = SERVICE.substitute(
            job=job,
            command=unit_words(sys.executable, *program, job, *options).replace("$", "$$"),
            seconds=SOURCE_SECONDS + 3600,
            folders=unit_words(state, out),
            home="read-only" if needs_home else "yes",
        )
        start += timedelta(hours=3)  # after the pass
    return units


def unit_words(*parts: object) -> str:
    """Words of a unit file, quoted where they need it."""
    quoted = (
        word if re.fullmatch(r"[\w/.%-]+", word) else to_json(word) for word in map(str, parts)
    )
    return " ".join(quoted).replace("%", "%%")


# -- All the files

PART_ONE = Path(__file__).read_bytes().partition(b"\n# PART II.")[0].decode()


def publish(store: Store, build: Build, folder: Path) -> None:
    """Write every output. The feed is last, so that it is never newer than the other files."""
    events = build.feed.events
    settings = store.settings
    head = {"version": 1, "generated": stamp(store.clock.now())}
    blocks = {event.id: calendar_block(event, settings) for event in events}
    publish_calendars(events, blocks, settings, folder)
    publish_concerts(build, blocks, store, folder / "events")
    publish_for_search_engines(events, settings, store.today, folder)
    write_if_own(folder / "404.html", missing_page(settings))
    changes = list(map(public_change, build.state.changes))
    feed = {"timezone": settings.zone.key, "events": list(map(feed_fields, events))}
    files = {
        "index.html": Guide(build, settings, store.today).page(),
        "bot.html": bot_page(settings, build.status["sources"], store.today),
        "bot.txt": PART_ONE,
        "changes.json": json_lines(head | {"changes": changes}),
        "status.json": to_json(head | public_status(build, settings), indent=1) + "\n",
        "events.json": json_lines(head | feed),
    }
    for name, text in files.items():
        write_public(folder / name, text)


# == The daily job


def daily_job(store: Store, sources: Sequence[Source], is_plain: bool, out: Path) -> Build:
    """Read some sources, and then write the feed of all of them.

    `is_plain` says that this is the daily run, and not one with `--source` or `--offline`.
    """
    reread_outdated(store, quiet=sources)
    run_passes(store, sources, again=not is_plain)
    state = store.expire()
    if is_plain and not store.clock.stopping.is_set():
        state = state._replace(last_run=store.clock.now())
    build = build_feed(store, state)
    for source_id, catalogue in build.catalogues.items():
        store.cache(source_id).keep(catalogue.pages.values())
    # Save before publishing, so that a kill while publishing loses no change.
    store.save(build.state._replace(last_run=store.state.last_run))
    publish(store, build, out)
    store.save(build.state._replace(written_at=build.state.built_at))
    store.clock.stop_if_asked()
    return build


def build_feed(store: Store, state: State) -> Build:
    """From the stored pages and the state to the feed and its reports. It writes nothing."""
    standings = {}
    for source in store.settings.sources.values():
        report = state.reports.get(source.id, Report())
        standings[source.id] = standing_of(report, catalogue_of(source, store))
    enabled = [standings[source.id] for source in store.settings.enabled]
    state = state._replace(built_at=moment_after(state.built_at, store.clock.now()))
    forbidden = forbidden_addresses(state, store)
    feed = make_feed(enabled, state, store.settings, store.today, forbidden)
    feed = with_changes(state, feed, store.settings, store.today)
    feed = feed._replace(state=without_forgotten(feed, store.too_old))
    return with_reports(feed, standings, store)


def forbidden_addresses(state: State, store: Store) -> set[str]:
    """The addresses in the concerts' records that `never` or a source's robots.txt now forbids."""
    policy = store.settings.policy
    statements = statements_in(state.concerts.values())
    forbidden = set()
    for source_id, own in grouped(statements, attrgetter("source")).items():
        copies = state.robots.get(source_id, RobotsCopies()).copies
        remembered = set(flat(statement.addresses for statement in own))
        stored = flat(page.addresses for page in store.cache(source_id).pages.values())
        for site, urls in grouped(remembered.difference(stored), robots_address).items():
            rules = read_robots(copies.get(site, b""), policy.robots_name("bot"))
            forbidden |= {
                url for url in urls if is_under(url, policy.never) or rules.objection(url)
            }
    return forbidden


def reread_outdated(store: Store, quiet: Collection[Source] = ()) -> None:
    """Extract again the stored pages that an older program or other settings read last.

    Pages with repeating shows are extracted again each day. The warnings of the `quiet` sources are
    not printed, because their pass will print them.
    """
    for source in store.settings.enabled:
        stored = store.cache(source.id)
        catalogue = catalogue_of(source, store)
        warnings: list[str] = []
        for page in catalogue.pages.values():
            is_current = page.extractor_hash.removesuffix(store.today) == catalogue.extractor_hash
            if is_current or not page.body_hash:
                continue
            if (body := stored.body(page)) is None:
                warnings.append(f"the stored copy of {page.url} is damaged: a pass reads it anew")
            else:
                stored.save(catalogue.read(page, body, before={}))
                warnings += page_warnings(stored.pages[page.url], source)
        if source not in quiet:
            warn(source, warnings)


def dry_build(store: Store, warns: bool = False) -> Build:
    """What `run --offline` would build, with nothing written."""
    reread_outdated(store, quiet=[] if warns else store.settings.enabled)
    return build_feed(store, store.expire())


# == The search for cards
# `suggest` and `mend` share this search and the next. Neither makes a request.

# -- The paths that a person would write

UNFIT_CLASS = re.compile(
    r"""\d{3} | \d[a-z]+\d | ^(css|sc|jsx|svelte|astro)- | [^\w-] | ^_          # generated
    | (?=[a-z]*[A-Z][A-Za-z]*\d) ^\w{5,7}$ | ^(?=([a-z]+[A-Z]+){2}) [A-Za-z]{5,6}$
    | ^(is-|has-)? (active|current|first|last|odd|even|visible|hidden|loaded)$  # a passing state
    | ^(category|tag)-""",
    re.VERBOSE,
)
MODULE_CLASS = re.compile(  # a name that lasts, then a hash: Card_title__a1B2c
    r"(?P<stem>[A-Za-z][\w-]*__)(?=.*[\d_-])(?=.*[A-Z])[\w-]{5}"
)
LAYOUT_CLASS = re.compile(  # in a path
    r"'(col|row|grid|flex|d|[mp][trblxyse]?|[wh]|text|font|bg|gap|align|justify|clearfix)[-']"
)
NAMING_ATTRIBUTES = ("itemprop", "data-testid", "data-hook")
FIELD_ATTRIBUTE = re.compile(
    r"alt|datetime|content|title|data-[\w-]*(date|start|time|day|fecha)[\w-]*"
)
POSITIONS = 8  # a card with more elements of one tag has a list, so none is picked by position
FIELD_ELEMENTS = 30  # an element with more descendants than this is not a field
CARD_ELEMENTS = 500  # and one with more than this is not a card


def size_of(element: Element, most: int) -> int:
    return len(list(islice(element.iter(), most)))


@lru_cache(maxsize=65_536)
def steps_to(element: Element) -> list[str]:
    """The XPath steps for an element: its tag, by itself or with one thing that names it."""
    tag_name = element.tag
    if not re.fullmatch(r"[^\W\d][\w.-]*", tag_name):
        return []
    steps = [tag_name]
    for name in element.get("class", "").split():
        if module := MODULE_CLASS.fullmatch(name):
            steps.append(f"{tag_name}[contains(@class, '{module['stem']}')]")
        elif not UNFIT_CLASS.search(name):
            steps.append(f"{tag_name}[has-class('{name}')]")
    for attribute in NAMING_ATTRIBUTES:
        value = element.get(attribute, "")
        if re.fullmatch(r"[A-Za-z_-]+", value):
            steps.append(f"{tag_name}[@{attribute}='{value}']")
    return steps


def steps_by_parent(element: Element) -> Iterator[str]:
    parent = element.getparent()
    if parent is not None and steps_to(element):
        for step in steps_to(parent):
            yield f"{step}/{element.tag}"


def paths_to(element: Element) -> Iterator[str]:
    """The paths to an element and others like it: by its name, its parent's or its child's."""
    for step in chain(steps_to(element), steps_by_parent(element)):
        yield f"//{step}"
    if len(steps_to(element)) == 1:
        for child in element.iterchildren("a", "img", "time", "h2", "h3", "h4"):
            yield f"//{element.tag}[{child.tag}]"


def plainness(path: str) -> float:
    """A score for how long a path will last. A meaningful class beats a tag, layout or position."""
    score = -len(path) / 1000 - path.startswith("(")
    if "'" in path:
        score += -0.5 if LAYOUT_CLASS.search(path) else 0.5
    return score


def field_paths(cards: Sequence[Element]) -> list[str]:
    """The paths that lead from most of the cards to something, the plainest first."""
    counts: Counter[str] = Counter()
    for card in cards[:: max(1, len(cards) // 12)]:
        counts.update(set(paths_in(card)))
    usual = sorted(path for path, count in counts.items() if count >= counts["."] / 2)
    return sorted(usual, key=plainness, reverse=True)


def paths_in(card: Element, is_wanted: Callable[[Element], object] = steps_to) -> Iterator[str]:
    """The paths from a card to the wanted elements in it, and to their attributes."""
    yield "."
    yield from parts_of(card)
    by_tag = grouped(filter(steps_to, card.iterdescendants()), attrgetter("tag"))
    for tag_name, elements in by_tag.items():
        for position, element in enumerate(elements, start=1):
            if not is_wanted(element):
                continue
            paths = [f".//{step}" for step in steps_to(element)]
            if 1 < len(elements) <= POSITIONS:  # a table's cell is known only by its position
                paths.append(f"(.//{tag_name})[{position}]")
            yield from paths
            yield from map("/".join, product(paths, parts_of(element)))
            if not element.get("class") and element.getparent() is not card:
                yield from (f".//{step}" for step in steps_by_parent(element))


def parts_of(element: Element) -> Iterator[str]:
    """The steps to its attributes that may be a field, and to its own text beside children."""
    for name, value in element.items():
        if FIELD_ATTRIBUTE.fullmatch(str(name)) or (name == "href" and ISO_DAY.search(str(value))):
            yield f"@{name!s}"
    if len(element) and has_match(element, "text()"):
        yield "text()"


# -- The name and the date of some cards

DATE_LENGTH = 160
SAMPLE_CARDS = 40  # a long list is judged by this many of its cards
RUN_CARDS = 10  # they are taken in runs of this many, to show what neighbours share
EXAMPLES = 12  # this many known shows are enough to search by
EXAMPLE_WEIGHT = 3  # how much more a field counts if it gives the examples' names or dates
NOT_DATE_HINT = re.compile(rf"{END_LABEL.pattern}|\b(end|fin)\b|created|updated|publish|modified")
DATE_HINT = re.compile("(?i)date|fecha|time|when|datum")
NAME_HINT = re.compile(r"(?i)\bh[1-6]\b|tit(le|ul|ol|el)|name|nombre|head|summary")
NOT_NAME_HINT = re.compile(
    r"(?i)sub|desc|excerpt|categor|genre|venue|locat|lugar|price|precio|btn|button|@[\w-]+$"
)
TIME_OR_PRICE = re.compile(r"\b\d\d?:\d\d\b|[$€£] ?\d|\d ?[$€£]")
DAY_ALONE = re.compile(rf"({ANY_WEEKDAY}\W*)?[0-3]?\d(\W*{ANY_WEEKDAY})?\W?")
MONTH_ALONE = re.compile(rf"{ANY_MONTH}\W*((del? )?20\d\d)?")
MAY_BE_DATE = re.compile(rf"\d[-/.]\d|\d{{8}}|(?<![a-z]){ANY_MONTH}\b|^\W*(hoy|manana|esta noche)")
IN_POP_UP = """ancestor-or-self::*[self::dialog or @role='dialog' or has-class('modal')
    or self::select or self::datalist]"""
NEIGHBOURS = "preceding-sibling::*[1] | following-sibling::*[1] | ../following-sibling::*[1]"


def is_same_name(example: Entry, name: str) -> bool:
    """Whether a name contains an example's name. An example with no name fits any."""
    return artist_key(example.name) in artist_key(name)


def worth(example: Entry, name: str, shows: Sequence[When | Entry]) -> float:
    """How well a row gives an example again: 0 if it does not, and 1 if it does in full."""
    dated = [show for show in shows if example.date in (None, show.date)]
    if not dated or not is_same_name(example, name):
        return 0
    lacks = float(artist_key(example.name) not in ("", artist_key(name)))
    if example.end_date:
        lacks += all(show.end_date != example.end_date for show in dated)
    times = {show.time for show in dated}
    if example.time and example.time not in times:
        lacks += 0.2 if None in times else 1.2  # another time is worse than none
    return 1 - lacks / 5


class Field(NamedTuple):
    path: str
    values: Sequence[Any]  # for each card
    quality: float  # how much the values look like names or dates: about 1 at best


def all_letters(element: Element) -> str:
    """An element's text and its labels as `artist_key` spells them, to look for a name in."""
    labels = find(element, ".//@alt | .//@title | .//@content")
    return artist_key(" ".join([text_of(element), *labels]))


def best_fields(fields: Iterable[Field]) -> list[Field]:
    """The few best fields. Of those that give the same values, only the first is kept."""

    def merit(one: Field) -> float:
        return one.quality * sum(map(bool, one.values)) + plainness(one.path) / 100

    best: list[Field] = []
    for one in sorted(fields, key=merit, reverse=True):
        if merit(one) > 0.5 and all(one.values != other.values for other in best):
            best.append(one)
    return best[:4]


def date_likeness(text: str, shows: Sequence[When]) -> float:
    """A score for a date text. The best has a year, a time and little else."""
    # A time that no show has taken may be that of the doors.
    has_spare_time = len(re.findall(r"(?<!\S)\d\d?:\d\d", text)) > len(shows)
    has_time = any(show.time for show in shows) and not has_spare_time
    details = has_time + (not shows[0].is_year_guessed)
    wordiness = min(0.3, len(text) / len(shows) / 700)
    return 1 - wordiness + details / 20


def name_likeness(text: str, has_date: bool) -> float:
    """A score for a name. The best is short, and is no city, hall, price, date or time."""
    telling = [word for word in terms(text) if word not in MONTHS and word not in WEEKDAYS]
    letters = "".join(filter(str.isalpha, telling))
    if len(letters) < 3 or fold(text) in CITIES:
        return 0.1
    has_other_fact = has_date or telling[0] in HALL_WORDS or TIME_OR_PRICE.search(text)
    return 0.4 if has_other_fact or len(text) > 120 else 1


class CardFinder:
    """Looks for the repeated element that has a date and a name. It reads each text once."""

    def __init__(self, page: Page, root: Element, examples: Sequence[Entry]) -> None:
        self.page = page
        self.root = root
        self.examples = examples[:: math.ceil(len(examples) / EXAMPLES) or 1]
        self.find = cache(find)
        self.text = cache(text_of)
        self.shows = cache(self.read_shows)
        self.letters = cache(all_letters)

    def read_shows(self, text: str) -> list[When]:
        may_be_date = len(text) <= DATE_TEXT_LENGTH and MAY_BE_DATE.search(fold(text))
        return self.page.read_dates(text) if may_be_date else []

    def is_date(self, text: str) -> bool:
        return len(text) <= DATE_LENGTH and bool(self.shows(text))

    def short_text(self, element: Element) -> str:
        if element.tag in UNSEEN_TAGS or size_of(element, FIELD_ELEMENTS) == FIELD_ELEMENTS:
            return ""
        return fold(self.text(element, " "))

    def texts(self, card: Element, path: str, between: str = " ") -> tuple[str, ...]:
        if path.endswith("text()"):
            return unique([first_text(card, path)])
        return unique(self.text(match, between) for match in self.find(card, path))

    def column(self, cards: Iterable[Element], path: str, gap: str = " ") -> list[str]:
        """What a path selects in each card, with `gap` between its matches."""
        return [gap.join(self.texts(card, path)) for card in cards]

    def select(self) -> dict[str, str] | None:
        """The best `card`, `name` and `date`."""
        best = None
        best_score = 0.0
        most_per_card = 1.2 * (EXAMPLE_WEIGHT**2 if self.examples else 1)
        for cards, path in sorted(self.card_paths().items(), key=lambda one: -len(one[0])):
            if len(cards) * most_per_card < best_score:
                break
            step = math.ceil(len(cards) / SAMPLE_CARDS)
            spread = [card for n, card in enumerate(cards) if n // RUN_CARDS % step == 0]
            named = list(self.named_cards(cards))
            if self.examples and not named:
                continue
            sample = list(dict.fromkeys([*spread, *named]))
            paths = field_paths(sample)
            dates = self.dates(sample, paths)
            names = best_fields(self.name_field(sample, one) for one in paths) if dates else []
            scale = len(cards) / len(spread) * self.fullness(sample)
            for name, when in product(names, dates):
                pairs = list(zip(name.values, when.values, strict=True))
                score = self.score(path, pairs[: len(spread)]) * self.share_of_examples(pairs)
                score *= scale * name.quality * when.quality
                if score > best_score:
                    best = {
                        "card": path,
                        "name": name.path,
                        "date": when.path,
                    }
                    best_score = score
        return best

    def card_paths(self) -> dict[tuple[Element, ...], str]:
        """Each set of elements near a date that may be the cards, with its plainest path."""
        near: set[Element] = set()
        is_below_month = False
        for element in self.root.iter():
            text = self.short_text(element)
            is_below_month |= bool(MONTH_ALONE.fullmatch(text))
            attributes = (first_text(element, part) for part in parts_of(element))
            is_day = is_below_month and DAY_ALONE.fullmatch(text)
            if is_day or any(map(self.is_date, [text, *attributes])):
                near.update(islice(element.iterancestors(), 8))
                for sibling in [element, *find(element, NEIGHBOURS)]:
                    near.update([sibling, *sibling])
        paths = sorted(set(flat(map(paths_to, near))))
        paths.sort(key=plainness, reverse=True)
        by_cards = grouped(paths, lambda path: tuple(find(self.root, path)))
        return {cards: same[0] for cards, same in by_cards.items() if are_cards(cards)}

    def named_cards(self, cards: Sequence[Element]) -> Iterator[Element]:
        """The cards that contain an example's name."""
        for example in self.examples:
            letters = artist_key(example.name)
            yield from [card for card in cards if letters in self.letters(card)][:SAMPLE_CARDS]

    def fullness(self, cards: Sequence[Element]) -> float:
        """A score of up to 1, for how many of the examples' links and facts the cards contain."""
        letters = " ".join(map(self.letters, cards))
        links = set(flat(self.page.links("ancestor::a/@href | .", card) for card in cards))
        are_present = [example.url in links for example in self.examples if example.url]
        for example in self.examples:
            facts = unique([example.venue, example.city, *example.categories])
            are_present += [artist_key(fact) in letters for fact in facts]
        return 0.7 + 0.3 * mean(are_present)

    def dates(self, cards: Sequence[Element], paths: list[str]) -> list[Field]:
        """The best date fields. If most cards have none, dates in pieces or outside are tried."""

        def mostly(pattern: re.Pattern[str], path: str) -> bool:
            printed = map(fold, self.column(cards, path))
            return mean(bool(pattern.fullmatch(text)) for text in printed) > 0.5

        fields = [self.date_field(cards, path) for path in paths]
        has_range = any(example.end_date for example in self.examples)
        for path in paths if has_range else filter(DATE_HINT.search, paths):
            if max(len(find(card, path)) for card in cards) == 2:  # perhaps a start and an end
                both = f"concat(({path})[1], ' hasta ', ({path})[2])"
                fields.append(self.date_field(cards, both))
        most_dated = max(sum(map(bool, one.values)) for one in fields)
        if most_dated < len(cards) / 2 and not is_data(cards[0]):
            for day in filter(partial(mostly, DAY_ALONE), paths):
                months = paths + self.outer_paths(cards, MONTH_ALONE.fullmatch)
                for month in filter(partial(mostly, MONTH_ALONE), months):
                    fields.append(self.date_field(cards, f"concat({day}, ' ', {month})"))
            for path in self.outer_paths(cards, self.is_date):
                fields.append(self.heading_field(cards, path))
        return best_fields(fields)

    def outer_paths(
        self, cards: Sequence[Element], is_wanted: Callable[[str], object]
    ) -> list[str]:
        """The paths to a text that stands outside the cards: above, beside or around them."""
        paths: set[str] = set()
        for card in (cards[0], cards[len(cards) // 2]):
            axes: dict[Element, str] = {}
            for axis in ("preceding", "preceding-sibling", "following-sibling"):
                axes |= dict.fromkeys(find(card, f"{axis}::*[position() <= 12]"), axis)
            for element, axis in axes.items():
                if is_wanted(self.short_text(element)):
                    paths.add(f"{axis}::{max(steps_to(element), key=plainness, default='*')}[1]")
            for element in islice(card.iterancestors(), 4):
                for part, step in product(parts_of(element), steps_to(element)):
                    if is_wanted(fold(first_text(element, part))):
                        paths.add(f"ancestor::{step}[1]/{part}")
        return sorted(paths)

    def date_field(self, cards: Sequence[Element], path: str) -> Field:
        printed = self.column(cards, path)
        dated = {text: self.shows(text) for text in printed if self.shows(text)}
        quality = mean(starmap(date_likeness, dated.items()))
        day_counts = [len({show.date for show in own}) for own in dated.values()]
        if day_counts.count(2) > len(dated) / 2:  # two dates in most cards: a start and an end
            quality *= 0.9
        if not DATE_HINT.search(path):
            quality *= 0.9
        days = {shows[0].date for shows in dated.values()}
        if NOT_DATE_HINT.search(path) or len(days) == 1:
            quality /= 2
        if any(map(UNIX_TIME.fullmatch, dated)):  # sites often count these in their own time zone
            quality *= 0.8
        given = {show.date for show in flat(dated.values())}
        quality *= self.weight(example.date in given for example in self.examples)
        return Field(path, list(map(self.shows, printed)), quality)

    def weight(self, are_given: Iterable[bool]) -> float:
        """How much more a field counts for the share of the examples that it gives."""
        return 1 + (EXAMPLE_WEIGHT - 1) * mean(are_given)

    def heading_field(self, cards: Sequence[Element], path: str) -> Field:
        """A date field outside the cards, such as a day's heading.

        It must be equally near to each card, and contain none. Cards that share one heading count
        as little more than one show, because they may be that show's paragraphs.
        """
        dates = self.date_field(cards, path)
        headings = set()
        depths = []
        for card in cards:
            for heading in self.find(card, path.partition("/")[0]):
                headings.add(heading)
                depths.append(len(set(heading.iterancestors()).difference(card.iterancestors())))
        inside = flat(heading.iter() for heading in headings)
        contains_cards = not path.startswith("ancestor") and set(cards).intersection(inside)
        if len(headings) < 2 or contains_cards:
            return dates._replace(quality=0)
        near_share = depths.count(min(depths)) / len(cards)
        own_share = 0.8 * len(headings) / len(cards) + 0.1
        return dates._replace(quality=dates.quality * near_share**2 * own_share)

    def name_field(self, cards: Sequence[Element], path: str) -> Field:
        names = [first(self.texts(card, path, between="")) or "" for card in cards]
        given = list(filter(None, names))
        quality = mean(name_likeness(name, self.is_date(name)) for name in given)
        quality /= mean(self.pieces(card, path) for card in cards[:RUN_CARDS]) ** 0.25
        most_alike = max(Counter(given).values(), default=1)
        repeats = (most_alike - 1) / max(1, len(given) - 1)
        quality *= 1 - 0.95 * repeats**2  # a show may have several nights, but all say "Comprar"
        if not NAME_HINT.search(path):
            quality *= 0.75
        has_label = ":" in os.path.commonprefix(given)  # as in "Evento: "
        if NOT_NAME_HINT.search(path) or has_label:
            quality /= 2
        letters = set(map(artist_key, given))
        quality *= self.weight(artist_key(example.name) in letters for example in self.examples)
        return Field(path, names, quality)

    def pieces(self, card: Element, path: str) -> int:
        """How many separate texts a path selects. A name should be only one."""
        matches = only(Element, self.find(card, path))
        inside = flat(match.iter() for match in matches)
        blocks = [one for one in inside if one in matches or one.tag not in INLINE_TAGS]
        glued = sum(self.text(one) != self.text(one, " ") for one in matches)  # "Luna<b>Gira</b>"
        return len(unique(map(self.text, blocks))) + glued or 1

    def score(self, card_path: str, cards: Sequence[tuple[str, list[When]]]) -> float:
        """About how many shows some names and dates give. With no example, two must be coming."""
        pairs = list(filter(all, cards))
        listed = {(name, shows[0].date) for name, shows in pairs}
        named = {name for name, _ in pairs}
        today = self.page.today
        coming = {name for name, shows in pairs if (shows[-1].end_date or shows[-1].date) > today}
        if not pairs or (len(coming) < 2 and not self.examples):
            return 0
        score = (len(named) + len(listed)) / 2
        nights = max(Counter(name for name, _ in listed).values())
        days = {day for _, day in listed}
        if nights == len(days) >= len(listed) / 3 and len(named) > 2:
            score /= 2  # a name that stands beside the others on every date is a button's text
        score *= math.sqrt(len(pairs) / len(cards))  # the share of cards that have both
        if "'" not in card_path:  # a bare tag also selects the site's news, whose dates are past
            score *= max(0.1, len(coming) / len(named))
        return score * (1 + plainness(card_path) / 10)

    def share_of_examples(self, cards: Sequence[tuple[str, list[When]]]) -> float:
        """A score of up to 1, for how well some names and dates give the examples again."""
        if not self.examples:
            return 1
        pairs = [pair for pair in cards if any(is_same_name(one, pair[0]) for one in self.examples)]
        given = mean(max((worth(one, *pair) for pair in pairs), default=0) for one in self.examples)
        # If a known show gets an unknown date, the path may have found a false date in its card.
        dated = mean(any(worth(one, *pair) for one in self.examples) for pair in pairs if pair[1])
        return given**3 * dated


def are_cards(elements: Sequence[Element]) -> bool:
    every = set(elements)
    inner = sum(not every.isdisjoint(element.iterancestors()) for element in elements)
    is_small = mean(size_of(element, CARD_ELEMENTS) for element in elements) < CARD_ELEMENTS
    if any(has_match(element, IN_POP_UP) for element in elements):
        # A dialog repeats its card, perhaps wrongly, and a form's options are no shows.
        return False
    return len(elements) > 1 and is_small and inner <= len(elements) / 10


# == The search for fields
# Given the cards, the paths to their links, times, venues and other facts.

FIELD_HINTS = {  # in a path
    "category": re.compile(r"categor|genre|genero"),
    "city": re.compile(r"(?i)(?<!opa)city|ciudad"),
    "venue": re.compile(r"venue|lugar|location(?!/)|location/name|\bsala\b|recinto|escenario"),
}
SHORT_NAME = re.compile(r"(?=.*[^\W\d]).{3,80}")
SELLS_TICKETS = re.compile(r"(?i)\b(compra|boleta|boleter|entrada|ticket|tiquete|buy)")
VENUE_WORDS = 10  # a hall's name has no more words than this
CATEGORY_WORDS = NO_ACT | words("infantil familiar comedia humor exposicion circo literatura otros")
NOT_VENUE_HINT = re.compile(r"categor|genre|genero|\b(cat|tag)s?\b|address|direccion|label")
LABELS = 3  # a card has no more statuses or categories than this


class Sample(NamedTuple):
    """A card or an event's page, with its known show. If none is known, the example is blank."""

    element: Element
    example: Entry = BLANK_ENTRY


class LinkMerit(NamedTuple):
    """How well a path gives the cards' links. The first count matters most."""

    known: int  # how many of the known shows' links it gives
    on_site: int  # how many different links it gives, or 0 if any leads off the site


class FieldFinder:
    """Looks for the path to a fact: by its known values, or else by what the texts look like."""

    def __init__(self, finder: CardFinder, samples: Sequence[Sample], settings: Settings) -> None:
        self.finder = finder
        self.page = finder.page
        self.samples = samples
        self.settings = settings
        self.values = cache(self.read_values)

    def read_values(self, key: str, text: str) -> Sequence[object]:
        """What a text would give as a field, in a form that can be compared."""
        match key:
            case "date":
                return [show.date for show in self.finder.shows(text)]
            case "time":
                return clock_times(find_hours(date_tokens(text, "offset", self.page.zone)))
            case "venue":
                return [meaning(text, city=None, settings=self.settings)]
            case "artists":
                return list(map(artist_key, listed_names([text])))
            case "pulep":
                return [pulep_in_field(text)]
        return [read_city(text) or fold(text)]

    def is_known(self, key: str) -> bool:
        return any(known_texts(sample.example, key) for sample in self.samples)

    def gives(self, key: str, text: str, example: Entry) -> bool:
        """Whether a text gives an example's value, or looks right where none is known."""
        if not 0 < len(text) <= DATE_LENGTH:
            return False
        if known := known_texts(example, key):
            values = self.values(key, text)
            is_plain = key != "time" or len(values) == 1  # two times would give two shows
            return is_plain and any(self.values(key, one)[0] in values for one in known)
        return self.looks_like(key, text)

    def looks_like(self, key: str, text: str) -> bool:
        is_label = len(text.split()) <= LABEL_WORDS and not self.finder.is_date(text)
        match key:
            case "venue":
                known = find_venue(text, city=None, venues=self.settings.venues)
                return bool(known) or is_hall(text)
            case "city" if is_label:
                return bool(read_city(text)) and len(venue_terms(text)) <= 2
            case "status" if is_label:
                return bool(title_status(f"- {text}"))
            case "category" if is_label:
                patterns = [*self.page.source.include, *self.page.source.exclude]
                return any_match(patterns, [text, fold(text)], re.IGNORECASE)
        return False

    def count(self, key: str, path: str) -> float:
        """In how many of the samples a path gives the field."""
        count = 0.0
        for element, example in self.samples:
            found = self.finder.texts(element, path)
            if element.getparent() is not None and key in ("time", "date", "artists"):
                # On a card, all the matches for these fields are read as one text.
                found = (" , ".join(found),)
            elif key not in ("status", "category"):
                found = found[:1]
            elif len(found) > LABELS and "'" not in path:
                # A path that selects this many texts is selecting other fields too.
                continue
            count += any(self.gives(key, text, example) for text in found)
            # Between equals, the better path gives the very text that is known, and nothing else.
            count += 0.01 * (key != "time" and not set(found).isdisjoint(known_texts(example, key)))
            count -= 0.001 * len(found[1:])
        return count

    def path(self, key: str, old: str | None, taken: Collection[str] = ()) -> str | None:
        """The plainest path that gives a field most often. The old one wins a tie."""
        paths: set[str] = set()
        for sample in self.samples if key == "status" else self.samples[:EXAMPLES]:
            paths.update(paths_in(sample.element, partial(self.has_field, key, sample.example)))
        others = sorted(sorted(paths.difference([".", *taken])), key=plainness, reverse=True)
        return self.best_path(key, [old, *others])

    def best_path(self, key: str, paths: Iterable[str | None]) -> str | None:
        """The first of some paths that gives a field most often, if that is often enough."""
        counts = {path: self.count(key, path) for path in unique(paths)}
        best = max(counts, key=counts.__getitem__, default=None)
        least = 0.5 if key == "status" else len(self.samples) / 4
        return best if best and counts[best] >= least else None

    def has_field(self, key: str, example: Entry, element: Element) -> bool:
        parts = [first_text(element, part) for part in parts_of(element)]
        own = self.finder.text(element, " ") if self.finder.short_text(element) else ""
        return any(self.gives(key, text, example) for text in [own, *parts])

    def texts(self, path: str) -> list[str]:
        """What a path selects in each sample, joined as when a card is read."""
        return self.finder.column(map(attrgetter("element"), self.samples), path, " , ")

    def is_alive(self, path: str | None) -> bool:
        return any(has_match(sample.element, path or NOTHING) for sample in self.samples)

    def hinted_path(self, key: str, paths: Iterable[str]) -> str | None:
        """The first path whose class names a field, and whose texts could be that field."""
        for path in filter(FIELD_HINTS[key].search, paths):
            found = unique(self.texts(path))
            if found and all(map(SHORT_NAME.fullmatch, found)) and "/@" not in path:
                return path
        return None

    def guessed_path(self, key: str, old: str | None, paths: Sequence[str]) -> str | None:
        """The path to a field with no known value: by what it holds, or else by its class."""
        if key == "venue":
            paths = list(filter(self.may_give_venues, paths))
        by_content = self.best_path(key, [old, *paths])
        if by_content or self.is_alive(old):
            return by_content or old
        return self.hinted_path(key, paths) if key in FIELD_HINTS else None

    def may_give_venues(self, path: str) -> bool:
        """Whether nearly all that a path gives may be a hall, and is no city, price or date."""
        found = unique(first_text(sample.element, path) for sample in self.samples)
        share = mean(may_be_venue(text) for text in found if not is_no_venue(text))
        return share > 0.8 and not NOT_VENUE_HINT.search(path)

    def status_path(self, old: str | None, taken: Collection[str]) -> str | None:
        """The path to a status in data or in an attribute. One in a card's text is a badge."""
        path = self.path("status", old, taken)
        if path and (is_data(self.samples[0].element) or "/@" in path):
            return path
        return old if self.is_alive(old) else None

    def page_path(self, key: str, old: str | None) -> str | None:
        """The path to a fact on the event pages. The old one stays if none is better."""
        path = self.tickets_path() if key == "tickets" else self.path(key, old)
        if path == old or (self.is_alive(old) and (key == "tickets" or not path)):
            return old
        if path:
            return re.sub(r"\.//|descendant-or-self::", "//", path)
        # Keep a status selector, because on some days no page has a status.
        return old if key == "status" else None

    def time_path(self, date_path: str, paths: Iterable[str], old: str | None) -> str | None:
        """The path to the cards' times, unless their dates give those as well."""
        if self.is_known("time"):
            path = self.path("time", old, taken=[date_path])
            is_better = self.count("time", path or NOTHING) > self.count("time", date_path)
            return path if is_better or path == old else None
        shows = map(self.finder.shows, self.texts(date_path))
        if mean(any(show.time for show in own) for own in shows) > 0.5:
            return None
        return self.guessed_time_path(date_path, paths)

    def guessed_time_path(self, date_path: str, paths: Iterable[str]) -> str | None:
        """The path whose times are most surely the start. None if two as sure disagree."""
        dates = self.texts(date_path)
        timed = (path for path in paths if mean(map(is_time_field, self.texts(path))) > 0.6)
        options = grouped(timed, lambda path: tuple(map(self.start_time, dates, self.texts(path))))
        fitting = (
            times
            for times, same in options.items()
            if mean(map(bool, times)) > 0.5 and not any(map(NOT_DATE_HINT.search, same))
        )
        surest = highest(fitting, lambda times: self.sureness(options[times]))
        if not surest or any(any(map(differ, surest[0], times)) for times in surest):
            return None
        return options[surest[0]][0]

    def sureness(self, paths: Iterable[str]) -> StartSureness:
        """Judge a time by the texts of the paths that give it. A class name is a label too."""
        labelled = [kinds_of(date_tokens(f"{path} {first(self.texts(path))}")) for path in paths]
        if any(DOORS in kinds and kinds.count(TIME) == 1 for kinds in labelled):
            return StartSureness.DOORS
        if any(SHOWTIME in kinds or kinds.count(TIME) > 1 for kinds in labelled):
            return StartSureness.SHOW
        return StartSureness.UNLABELLED

    def start_time(self, day: str, hour: str) -> str | None:
        """The one time that a card gives, if it is read with these texts for its date and time."""
        times = unique(show.time for show in self.page.read_dates(day, hour=hour))
        return times[0] if len(times) == 1 else None

    def tickets_path(self) -> str | None:
        """The path to links that lead off the site and say that they sell tickets."""
        for anchor in flat(sample.element.iter("a") for sample in self.samples):
            sells = SELLS_TICKETS.search(text_of(anchor))
            link = first(self.page.links("@href", anchor))
            if sells and link and not is_under(link, [bare_host(self.page.url)]):
                return f"descendant-or-self::a[contains(., '{sells[0]}')]/@href"
        return None

    def link_options(self, name_path: str, paths: Sequence[str]) -> list[str]:
        """The paths that may lead to a card's link, in HTML or in data."""
        card, example = self.samples[0]
        if not is_data(card):
            host = bare_host(self.page.url)
            return [
                f"{name_path}/descendant-or-self::a/@href",
                f"{name_path}/ancestor::a/@href",
                "@href",
                ".//a/@href",
                "ancestor::a/@href",
                *(f"{path}/@href" for path in paths if re.search(r"/a(\)?\[[^/]*\])?$", path)),
                f".//a[not(contains(@href, '//')) or contains(@href, '{host}/')]/@href",
            ]
        options = [path for path in paths if re.search(r"(?i)/(url|link|href)$", path)]
        for path in paths:  # data may give only the last part of an address
            slug = first_text(card, path)
            start, _, end = urlsplit(example.url).path.rpartition(slug or "/")
            if start and slug and end in ("", "/") and "'" not in start:
                options.append(f"concat('{start}', {path}, '{end}')")
        return options

    def link_merit(self, path: str) -> LinkMerit:
        found = unique(first(self.page.links(path, sample.element)) for sample in self.samples)
        known = {page_key(sample.example.url) for sample in self.samples}
        is_on_site = all(is_under(url, [bare_host(self.page.url)]) for url in found)
        return LinkMerit(
            known=len(known.intersection(map(page_key, found))),
            on_site=len(found) if is_on_site else 0,
        )

    def link_path(self, name_path: str, paths: Sequence[str], old: str | None) -> str | None:
        """The shortest path to the known links, or else to most cards' own links on the site.

        The old path stays if it gives as many known links as any other.
        """
        options = sorted(self.link_options(name_path, paths), key=len)
        merits = {path: self.link_merit(path) for path in unique([old, *options])}
        if not merits:
            return None
        best = max(merits, key=merits.__getitem__)
        if old and merits[old].known >= max(1, merits[best].known):
            return old
        return best if merits[best].known or merits[best].on_site > 1 else None


def is_time_field(text: str) -> bool:
    """Whether a text has a time, a span or the doors' and the show's times, and little else.

    It may repeat the day in words. A machine's date and time may be in any zone.
    """
    kinds = kinds_of(date_tokens(text))
    is_for_machines = ISO_DAY.search(text) or UNIX_TIME.fullmatch(text)
    if kinds.count(UNKNOWN) > 1 or kinds.count(MONTH) > 1 or is_for_machines:
        return False
    starts = re.sub(f"(?<={TIME})[{DASH}{UNTIL}{END}]{TIME}", "", kinds).count(TIME)
    return starts == 1 or (starts == 2 and DOORS in kinds)


class StartSureness(IntEnum):
    """How sure it is that a time is the show's start. The higher, the surer."""

    DOORS = 0  # a text calls it the doors' time
    UNLABELLED = 1
    SHOW = 2  # a text calls it the show's time, or it was picked out of two


def is_hall(text: str) -> bool:
    """Whether a text is a hall's name by its shape: "Sala Ceiba", but not "Teatro infantil"."""
    opening, *rest = terms(text) or [""]
    return opening in HALL_WORDS and bool(rest) and is_capitalised(text) and may_be_venue(text)


def may_be_venue(text: str) -> bool:
    """Whether a text may be a hall's name alone, and is no other fact, address or sentence."""
    own_words = set(terms(text))
    is_other_fact = TIME_OR_PRICE.search(text) or own_words <= CATEGORY_WORDS
    has_address = re.search(rf"{STREET}|\d{{5}}", f" {fold(text)}")
    return len(own_words) <= VENUE_WORDS and not (is_other_fact or has_address)


def known_texts(example: Entry, key: str) -> Sequence[str]:
    """An example's known values for a selector's key."""
    value = example.categories if key == "category" else getattr(example, key)
    return value if isinstance(value, tuple) else unique([value])


def card_samples(finder: CardFinder, select: Json, examples: Sequence[Entry]) -> list[Sample]:
    """The cards, each with its known show. Those that have one come first."""
    by_date = grouped(examples, attrgetter("date"))
    elements = only(Element, find(finder.root, select["card"]))
    tidy_cards(elements, select["name"])
    samples = []
    for card in elements:
        name = first_text(card, select["name"])
        shows = finder.shows(" ".join(finder.texts(card, select["date"])))
        that_day = by_date.get(shows[0].date, []) if shows else []
        own = [example for example in that_day if is_same_name(example, name)]
        samples.append(Sample(card, own[0]) if len(own) == 1 else Sample(card))
    return sorted(samples, key=lambda sample: not sample.example.name)


def more_selectors(
    finder: CardFinder, select: Json, old: Json, examples: Sequence[Entry], settings: Settings
) -> Json:
    """The paths to the cards' other fields. Each of the `old` ones stays if it still serves."""
    every = card_samples(finder, select, examples)
    samples = every[:SAMPLE_CARDS]
    if not samples:
        return {}
    samples = [one for one in samples if one.example.time or one.example.venue] or samples
    fields = FieldFinder(finder, samples, settings)
    usual_paths = field_paths([one.element for one in samples])
    paths = [path for path in usual_paths if path not in (*select.values(), ".")]
    more = {
        "url": fields.link_path(select["name"], paths, old.get("url")),
        "time": fields.time_path(select["date"], paths, old.get("time")),
    }
    for key in ("venue", "city", "artists", "category"):
        if fields.is_known(key):
            more[key] = fields.path(key, old.get(key), taken=select.values())
        else:
            more[key] = fields.guessed_path(key, old.get(key), paths)
    # Few cards have a status, so all the cards are searched for one.
    all_cards = FieldFinder(finder, every, settings)
    more["status"] = all_cards.status_path(old.get("status"), taken=select.values())
    is_selling = fields.is_alive(old.get("tickets"))
    more["tickets"] = old["tickets"] if is_selling else fields.tickets_path()
    return more


# == extract and suggest
# For whoever adds a source: what a page gives, and the settings that would read it.

# -- extract


def preview(page: Page, settings: Settings, today: str) -> Json:
    """What the pass would make of a page."""
    source = page.source
    result = extract(page)
    entries = (complete(entry, source, settings) for entry in result.entries)
    rows = (Row(entry, why_dropped(entry, source, today)) for entry in entries)
    shows = listed_shows(CachedPage(page.url, is_listing=True, last_result=result)).values()
    links = unique([*result.listings, *(one.url for one in shows if is_worth_reading(one, source))])
    return {
        "events": [row_fields(row, settings) for row in rows],
        "follow": [url for url in links if source.may_read(url) or not source.id],
        "warnings": result.warnings,
        "matches": result.matches,
    }


def row_fields(row: Row, settings: Settings) -> Json:
    """A row as the source tools show it."""
    entry = row.entry
    shown = entry._replace(artists=Profile(entry).artists, status=entry.status or "scheduled")
    return {
        **billboard(shown),
        "genres": genres_of(shown, settings.genres),
        "url": entry.url,
        "printed": entry.printed,
        "categories": entry.categories,
        **drop_fields(row.dropped),
    }


# -- suggest

CALENDAR_LINKS = "//*[@type='text/calendar' or contains(@href, '.ics') or contains(@href, 'ical=')]"
SITE_NAME = "//meta[@property='og:site_name']/@content"
FIRST_CAP = 20  # enough for robots.txt, a listing and its pager
ASSIGNMENT = re.compile(r"""(?P<variable>[\w$.]{3,60}) \s*=\s* [\[{]+ \s* \"\w""", re.VERBOSE)


def entries_by(how: Json, page: Page) -> list[Entry]:
    """The dated entries that a page gives with other settings."""
    source = page.source._replace(**how)
    trial = replace(page, source=source, repeats=Counter(), warnings=[], matches={})
    return [entry for entry in extract(trial).entries if entry.date]


def count_given(examples: Iterable[Entry], entries: Iterable[Entry]) -> int:
    """How many examples some entries give again, by name and date."""
    by_date = grouped(entries, attrgetter("date"))
    by_date[None] = flat(by_date.values())
    return sum(
        any(is_same_name(example, entry.name) for entry in by_date.get(example.date, []))
        for example in examples
    )


def as_cards(select: Json) -> Json:
    """The settings that read a listing with some selectors."""
    return {"extract": "cards", "select": without_blanks(select)}


def suggest(page: Page, examples: Sequence[Entry], settings: Settings) -> Json | None:
    """How to read a listing: by its markup or as a calendar, unless cards give clearly more.

    `examples` are shows that it lists. The selectors of the page's source stay where they serve.
    """

    def shows_of(how: Json) -> int:
        entries = entries_by(how, page)
        if examples and not count_given(examples, entries):
            return 0
        return len({(one.name, one.date) for one in entries if one.last_day >= page.today})

    if is_calendar(page.body):
        return {"extract": "ical"}
    how = {"extract": "tribe" if page.is_file and "rest_url" in page.text else "schema"}
    marked_up = shows_of(how)
    by_cards = suggest_cards(page, examples, settings)
    if marked_up and (not by_cards or shows_of(by_cards) < 1.5 * marked_up + 2):
        return how
    return by_cards


def suggest_cards(page: Page, examples: Sequence[Entry], settings: Settings) -> Json | None:
    """How to read a listing by its cards, in its HTML or else in its data."""
    # A show that was typed for `suggest` has no source, and is not a known one.
    has_known_show = any(example.source for example in examples)
    for json_path in ["."] if page.is_file else ["", *unique(json_paths(page.root))]:
        root = json_root(page, json_path) if json_path else page.root
        finder = CardFinder(page, root, examples)
        if select := finder.select():
            select = with_old_selectors({"json": json_path, **select}, page)
            if not has_known_show and not json_path:
                select = widened(select, finder)
            select |= more_selectors(finder, select, dict(page.source.select), examples, settings)
            return as_cards(select)
    return None


def with_old_selectors(select: Json, page: Page) -> Json:
    """Put back each old `card`, `name` or `date` path that gives the same rows as the new one."""
    old = page.source.select
    if not old:
        return select
    rows = rows_by(select, page)
    for key in ("card", "name", "date"):
        with_old = select | {key: old[key]}
        if with_old != select and rows_by(with_old, page) == rows:
            select = with_old
    return select


def widened(select: Json, finder: CardFinder) -> Json:
    """Selectors for the cards' boxes, if they give the same rows.

    A show's hall or hour often stands beside the block that has its name and date.
    """
    selected = partial(finder.find, finder.root)
    cards = [card for card in selected(select["card"]) if has_match(card, select["name"])]
    boxes = boxes_of(cards)
    if boxes == cards:
        return select
    upwards = (select["card"] + "/.." * height for height in (1, 2, 3))
    options = [*sorted(paths_to(boxes[-1]), key=plainness, reverse=True), *upwards]
    options.sort(key=lambda path: len(selected(path)))
    wide = select | {"card": first(path for path in options if set(boxes) <= set(selected(path)))}
    paths = field_paths(boxes)
    for key in ("name", "date"):
        texts = finder.column(cards, select[key])
        wide[key] = first(
            one for one in [select[key], *paths] if finder.column(boxes, one) == texts
        )
    if not all(map(wide.get, ["card", "name", "date"])):
        return select
    return wide if rows_by(wide, finder.page) == rows_by(select, finder.page) else select


def rows_by(select: Json, page: Page) -> list[object]:
    """The names, dates and times that some selectors give."""
    entries = entries_by(as_cards(select), page)
    return list(map(attrgetter("name", "date", "time", "end_date"), entries))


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


def follow_for(links: Iterable[str]) -> Json:
    """A `follow` setting for what some links begin with, unless they begin with nothing."""
    paths = [link.removeprefix(site_of(link)).rstrip("/") for link in links]
    start = re.sub(r"[^/=]*$", "", os.path.commonprefix(paths))
    return {"follow": [re.sub(r"[.?*+$()\[\]]", r"\\\g<0>", start)]} if len(start) > 1 else {}


def export_settings(page: Page) -> Json:
    """The settings that an export of The Events Calendar needs.

    Its zones are WordPress's and not the hall's, and only an event's page tells of a cancellation.
    """
    pages = unique(one.page for one in entries_by({"extract": "ical"}, page) if one.has_own_page)
    links = [url for url in pages if bare_host(url) == bare_host(page.url)]
    return {
        "times": "local",
        **follow_for(links),
        "cap": max(EXPORT_EVENTS, len(links)) + FIRST_CAP,
    }


def new_source(page: Page, how: Json, settings: Settings) -> Json:
    host = bare_host(page.url)
    label = "sala"
    if re.search("[a-z]", host):
        label = re.sub(r"\W", "", host.split(".")[0])[:50] or label
    source_id = label
    number = 1
    while source_id in settings.sources:
        number += 1
        source_id = f"{label}{number}"
    name = first_text(page.root, SITE_NAME)[:80]
    return {
        "id": source_id,
        "name": name or host,
        "start": [page.url],
        **how,
        "cap": FIRST_CAP,
        **(export_settings(page) if is_tribe_export(page) else {}),
    }


# == mend
# A site's layout changes more often than its shows do. So the shows that a source last gave are
# the examples that new selectors must read again.

FOUND_SHOWS = 3  # a mend must read this many known shows again, or all if there are fewer
WRONG_SHARE = 1 / 5  # of the shows that it finds by name, at most this share may read wrong
MEND_PAGES = 8  # this many of a source's event pages are enough to search by
SHELL_LENGTH = 500  # a page with less text than this has no agenda in its HTML
CHALLENGE = re.compile(
    r"captcha|challenge|just a moment|un momento|waiting.?room|sala de espera|fila virtual|queue"
    r"|checking your browser|verif\w+ (that )?(you|que)|access denied|acceso denegado"
)
JSON_GAP = re.compile(r"[\s,:]*")


class Mend(NamedTuple):
    """What `mend` has to say of one source."""

    id: str
    source: Json | None  # as it would stand in the settings, or None if no mend was found
    known: int  # how many of its coming shows it was checked against
    found: int = 0  # how many of those it reads again
    changed: Sequence[str] = ()  # the keys, such as `select.date`
    cause: str | None = None  # why none was found
    events: Sequence[Json] = ()  # its listings' rows
    rows: Sequence[Row] = ()  # all its rows, with what its stored event pages add to them
    old: Json = {}  # the source's settings before and after, by those keys
    new: Json = {}
    news: Sequence[Json] = ()  # what the feed would gain, lose and change


class Mender:
    """Works out one source's mend from its stored pages. It changes no file."""

    def __init__(self, source: Source, store: Store, build: Build) -> None:
        self.source = source
        self.store = store
        self.settings = store.settings
        self.problems = [one for one in build.problems if one.source == source.id]
        self.report = build.state.reports[source.id]
        self.stored = store.cache(source.id).pages
        self.listings = last_listings(self.report, self.stored.values())
        self.examples = known_shows(build.state, source.id, store.today)

    def opened(self, pages: Iterable[CachedPage], source: Source) -> Iterator[Page]:
        """Those of some stored pages that have a good body, to be read with a source's settings."""
        for stored in pages:
            if not stored.fault and (body := self.store.cache(source.id).body(stored)):
                yield open_cached(stored, body, source, self.settings.zone, self.store.today)

    def mend(self, typed: Json) -> Mend:
        """Work out the mend, and try it. `typed` is the source as the settings file has it."""
        changes = self.listing_changes()
        changes |= self.follow_changes(self.source._replace(**changes)) | self.page_changes()
        taken_out = changes.keys() - without_blanks(changes).keys()
        mended = without(taken_out, typed | changes)
        old = by_dotted_key(typed)
        new = by_dotted_key(mended)
        changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        failed = Mend(self.source.id, source=None, known=len(self.examples))
        if self.problems and not changed:
            return failed._replace(cause=self.cause() or self.why_nothing_helps())
        mend = self.trial(mended)._replace(changed=changed, old=old, new=new)
        if changed and (fault := self.fault_in(mend)):
            return failed._replace(found=mend.found, cause=self.cause() or fault)
        return mend

    def why_nothing_helps(self) -> str:
        if any(listing.is_blank for listing in self.listings):
            return "its page still names the known shows, but no selectors give their dates."
        return f"{self.problems[0].headline}, and no selector helps. `status` says more."

    def trial(self, mended: Json) -> Mend:
        """Build the feed with a source's new settings, and write nothing."""
        [source] = read_sources([SOURCE(mended, "the mend")], self.settings.exclude).values()
        settings = self.settings._replace(sources={**self.settings.sources, source.id: source})
        store = Store(self.store.folder, settings, self.store.clock)
        news = [change for change in dry_build(store).news if source.id in change["sources"]]
        rows = standing_of(self.report, catalogue_of(source, store)).current.rows
        previews = (
            preview(page, settings, store.today) for page in self.opened(self.listings, source)
        )
        return Mend(
            id=source.id,
            source=mended,
            known=len(self.examples),
            found=count_given(self.examples, filter(has_own_date, (row.entry for row in rows))),
            events=flat(one["events"] for one in previews),
            rows=rows,
            news=news,
        )

    def fault_in(self, mend: Mend) -> str | None:
        """Why the rows that a mend gives cannot be trusted, if they cannot."""
        rows = [row for row in mend.rows if has_own_date(row.entry)]
        if mend.found < min(FOUND_SHOWS, mend.known):
            return f"the best selectors read only {mend.found} of its {mend.known} known shows."
        if all(row.dropped for row in rows):
            return "the best selectors give no row that the feed would keep."
        if self.has_buttons([row.entry for row in rows]):
            return "the best selectors also take a button beside each known show for a show."
        by_name = grouped(rows, lambda row: artist_key(row.entry.name))
        verdicts = []
        for example in self.examples:
            named = by_name.get(artist_key(example.name))
            if named := named or [row for row in rows if is_same_name(example, row.entry.name)]:
                verdicts.append(any(self.agrees(example, row) for row in named))
        if (wrong := verdicts.count(False)) > WRONG_SHARE * len(verdicts):
            return (
                f"with the best selectors, {wrong} of the {len(verdicts)} known shows on the page "
                "would get another date, time or venue, or be left out."
            )
        return None

    def has_buttons(self, entries: Sequence[Entry]) -> bool:
        """Whether most known shows get a second row at their link, under a name that is new.

        Rows with no link may be other shows of that day, so they count only if they share a name.
        """
        known_names = {artist_key(example.name) for example in self.examples}
        places = grouped(entries, attrgetter("page", "date")).values()
        names = [{artist_key(entry.name): entry for entry in sharing} for sharing in places]
        known_places = [here for here in names if here.keys() & known_names]
        extras: Counter[object] = Counter()
        for here in known_places:
            extras.update({here[name].has_own_page or name for name in here.keys() - known_names})
        return max(extras.values(), default=0) > len(known_places) / 2

    def agrees(self, example: Entry, row: Row) -> bool:
        entry = row.entry
        halls = (meaning(one.venue or "", one.city, self.settings) for one in (example, entry))
        has_other_place = differ(*halls) or differ(area_of(example.city), area_of(entry.city))
        has_other_date = is_other_day(example, entry, self.store.today)
        return not (
            row.dropped or has_other_date or differ(example.time, entry.time) or has_other_place
        )

    def listing_changes(self) -> Json:
        """New `extract` and `select`, if the present ones miss known shows or match no card."""
        page = self.worst_listing()
        if not page:
            return {}
        named = self.examples_named_on(page)
        entries = entries_by({}, page)
        to_beat = count_given(named, entries)  # new settings must give more known shows than this
        is_read = to_beat == len(named) and any(one.last_day >= self.store.today for one in entries)
        if has_dead_card([listing.last_result for listing in self.listings]):
            # The markup gave those shows, so new settings only have to give as many.
            to_beat -= 1
        elif is_read or (self.examples and not named):
            return self.field_changes(page, named)
        how = suggest(page, named, self.settings)
        if not how or (named and count_given(named, entries_by(how, page)) <= to_beat):
            return self.field_changes(page, named)
        if "select" not in how:
            return {"select": {}} | how
        how["select"] |= self.pager(page)
        # A seller's own function stays, because it still reads the event pages.
        return how if self.source.extract in GENERIC_EXTRACTORS else without(["extract"], how)

    def examples_named_on(self, page: Page) -> list[Entry]:
        letters = all_letters(page.root) + page_data_letters(page)
        return [one for one in self.examples if artist_key(one.name) in letters]

    def worst_listing(self) -> Page | None:
        """The listing that names the most known shows which it no longer gives, or else at all."""

        def rank(page: Page) -> tuple[int, int]:
            named = self.examples_named_on(page)
            return len(named) - count_given(named, entries_by({}, page)), len(named)

        blank_first = sorted(self.listings, key=attrgetter("is_blank"), reverse=True)
        return max(self.opened(blank_first, self.source), key=rank, default=None)

    def field_changes(self, page: Page, examples: Sequence[Entry]) -> Json:
        """A new `select` for a listing whose cards, names and dates still read right."""
        old = dict(self.source.select)
        root = json_root(page, old["json"]) if "json" in old else page.root
        finder = CardFinder(page, root, examples)
        more = more_selectors(finder, old, old, examples, self.settings) if old else {}
        if not more:
            return {}
        select = without(["next"], old) | self.pager(page)
        cards = find(root, old["card"])
        wanted = old.keys() | self.lost_facts(examples)
        for key, path in more.items():
            is_alive = any(has_match(card, old.get(key, NOTHING)) for card in cards)
            if path and key in wanted:
                select[key] = path
            # Keep those two selectors, because on some days no card has a status or tickets.
            elif not is_alive and key not in ("status", "tickets"):
                select.pop(key, None)
        return {"select": select}

    def lost_facts(self, examples: Iterable[Entry]) -> Iterator[str]:
        """Which of time, venue and city some known shows had, and now lack."""
        rows = reversed(catalogue_of(self.source, self.store).rows)
        given = {row.entry.name: row.entry for row in rows}
        for example, fact in product(examples, FOLLOWED_FACTS):
            if getattr(example, fact) and not getattr(given.get(example.name, example), fact):
                yield fact

    def pager(self, page: Page) -> Json:
        """The old `next`, if it still finds a link. Without one, the usual pager is followed."""
        old = self.source.select.get("next")
        is_missing = next_page(page) and not page.links(old or NOTHING)
        return {"next": old} if old and not is_missing else {}

    def follow_changes(self, source: Source) -> Json:
        """A `follow` that matches none of the cards' links becomes what those links begin with."""
        if not source.follow:
            return {}
        entries = flat(entries_by({}, page) for page in self.opened(self.listings, source))
        links = card_links(entries, source)
        return {} if any(is_followed(link, source) for link in links) else follow_for(links)

    def page_changes(self) -> Json:
        """New `page` selectors, from the event pages of the known shows."""
        known = [(self.stored[one.url], one) for one in self.examples if one.url in self.stored]
        old_selectors: Json = dict(self.source.page)
        if any(stored.is_blank and stored.last_good_day for stored, _ in known):
            # The pages have lost their markup, so look for the facts that it gave.
            old_selectors = dict.fromkeys(["time", "venue"]) | old_selectors
        pages: list[Page] = []
        samples = []
        for stored, example in known if old_selectors else []:
            if len(pages) < MEND_PAGES and (page := first(self.opened([stored], self.source))):
                drop_hidden_statuses(page.root)
                pages.append(page)
                samples.append(Sample(page.root, example))
        if not pages:
            return {}
        fields = FieldFinder(CardFinder(pages[0], pages[0].root, []), samples, self.settings)
        selectors = {key: fields.page_path(key, old) for key, old in old_selectors.items()}
        return {"page": without_blanks(selectors)}

    def cause(self) -> str | None:
        """What the source's first page that fails or gives nothing seems to be."""
        event_pages = (self.stored.get(example.url) for example in self.examples)
        pages = chain(self.listings, filter(None, event_pages))
        stored = first(page for page in pages if page.fault or page.is_blank)
        if not stored:
            return None
        if stored.moved_to:
            return f"{stored.url} redirects to {stored.moved_to}. If it has moved, change `start`."
        page = first(self.opened([stored], self.source))
        if not page:
            return f"{stored.url} could not be read: {stored.fault or 'it is empty'}."
        diagnosis = self.diagnosis(page, stored.url)
        return diagnosis and f"{stored.url} {diagnosis}"

    def diagnosis(self, page: Page, asked_url: str) -> str | None:
        """What is wrong with a page that was read and gives nothing."""
        text = text_of(page.root)
        if len(text) < 4 * SHELL_LENGTH and CHALLENGE.search(fold(text)):
            return "seems to be a waiting room or a challenge. Try again tomorrow."
        if page_key(page.url) != page_key(asked_url):
            return f"redirects to {page.url}, which lacks the known shows."
        if len(text) < SHELL_LENGTH and find(page.root, "//script") and not page_data_letters(page):
            return "seems to be a shell that scripts fill, and the bot runs none."
        if not self.examples_named_on(page):
            lacking = "none of the known shows" if self.examples else "no agenda"
            return f"has {lacking}. Look at it with `extract --body`."
        if not page.is_listing:
            return "has no markup. Give the source a `page`, or take `follow` out."
        return None


def page_data_letters(page: Page) -> str:
    """`all_letters` of the data that a page has as JSON."""
    paths = ["."] if page.is_file else [JSON_LD, *unique(json_paths(page.root))]
    return "".join(all_letters(json_root(page, path)) for path in paths)


def known_shows(state: State, source_id: str, today: str) -> list[Entry]:
    """The coming shows that a source last gave, each with the last known value of its facts."""
    shows = []
    for statement in statements_in(state.concerts.values()):
        # A show that went after days unseen may only have become unreadable.
        is_off = "" < statement.withdrawn_on <= add_days(statement.seen or today, KEEP_DAYS)
        is_coming = statement.last_day >= today and not is_off
        if statement.source == source_id and statement.name and is_coming:
            shows.append(example_of(statement))
    return sorted(set(shows), key=lambda show: (show.date, repr(show)))


def by_dotted_key(typed: Json) -> Json:
    """A source's settings with each selector under a key of its own, such as `select.date`."""
    values = without(["select", "page"], typed)
    for group in ("select", "page"):
        for key, path in (typed.get(group) or {}).items():
            values[f"{group}.{key}"] = path
    return values


def save_sources(file: Path, sources: Iterable[Json]) -> None:
    """Replace some sources in the settings file. All the other text stays as it was typed."""
    data = file.read_bytes()
    codec = json.detect_encoding(data)
    text = data.decode(codec, "surrogateescape")
    for source in sources:
        members = json_items(text, text.index("{"))  # each key, and then its value
        start = {key.value: next(members).start for key in members}["sources"]
        [old] = [item for item in json_items(text, start) if item.value["id"] == source["id"]]
        is_on_one_line = "\n" not in text[old.start : old.end]
        is_unicode = text == decode(text.encode(codec, "surrogateescape"))
        new = json.dumps(source, ensure_ascii=not is_unicode, indent=None if is_on_one_line else 2)
        # Indent the new lines as the line of the source's closing brace is indented.
        line_start = re.findall(r"\r?\n[ \t]*", "\n" + text[: old.end])[-1]
        text = text[: old.start] + new.replace("\n", line_start) + text[old.end :]
    data = text.encode(codec, "surrogateescape")
    parse_settings(typed_settings(data))
    before = file.stat()
    try:
        write_file(file, data, before.st_mode & 0o7777, owner=(before.st_uid, before.st_gid))
    except OSError as error:
        raise CommandError(
            f"cannot replace {file}: {error.strerror}. It is unchanged. Run `mend` as its owner."
        ) from None


class JsonItem(NamedTuple):
    value: Any
    start: int
    end: int


def json_items(text: str, opening: int) -> Iterator[JsonItem]:
    """The items of the list, or the keys and values of the object, that opens at a position."""
    end = opening + 1
    while (gap := JSON_GAP.match(text, end)) and text[gap.end()] not in "]}":
        value, end = json.JSONDecoder().raw_decode(text, gap.end())
        yield JsonItem(value, gap.end(), end)


# == Why
# What became of a show, told from the same build as the feed.

EVENT_REFERENCE = re.compile(r"(?:^|\bc-|events/)([0-9a-f]{12})\b")  # an id, or the guide's link


def stored_events(store: Store, build: Build) -> Iterator[Event]:
    """The feed's events, then each stored entry that is in none, as an event that was dropped."""
    events = [*build.feed.events, *build.feed.withheld]
    yield from events
    used = set(flat(event.all_entries for event in events))
    for folder in sorted(store.folder.glob("pages/*/")):
        for entry, drop in unique(left_out(folder.name, store, build)):
            if entry not in used:
                yield choose_facts([[entry]])._replace(dropped=drop)


def left_out(source_id: str, store: Store, build: Build) -> Iterator[Row]:
    """A source's rows that were dropped, and those on stored pages that no listing has."""
    source = store.settings.sources.get(source_id)
    stored = catalogue_of(source or Source(source_id), store)
    current = build.catalogues.get(source_id)
    why = Drop("withdrawn", f"no listing of {source_id} has it any more")
    if current:
        yield from filter(attrgetter("dropped"), current.rows)
    elif source:
        why = Drop("disabled", f"{source_id} has `enabled: false`")
    else:
        why = Drop("disabled", f"{source_id} is not in `sources`")
    listings = []
    for page in stored.pages.values():
        own = {page.url: ListedShow(page.url, page.last_good_day, is_followed=True)}
        listings.append(recent_shows(page) if page.lists_shows else own)
    listed = {show.url for show in current.listed} if current else set()
    for row in stored.rows_of(show for show in newest_shows(listings) if show.url not in listed):
        yield row if current and row.reason == "past" else Row(row.entry, why)


def has_had_id(event: Event, event_id: str, state: State) -> bool:
    """Whether an id is an event's, a former one, or that of a record with one of its shows."""
    shows = {show_key(statement_of(entry)) for entry in event.entries}
    recorded = map(show_key, state.concerts.get(event_id, Concert()).statements)
    return event_id in (event.id, *event.concert.former_ids) or not shows.isdisjoint(recorded)


def is_sought(text: str, event: Event, state: State) -> bool:
    """Whether `text` is an event's id, address or date, or words of its names or its venue."""
    entries = event.all_entries
    if (match := EVENT_REFERENCE.search(text)) and has_had_id(event, match[1], state):
        return True
    if ISO_DAY.fullmatch(text):
        return bool(event.facts.date) and event.facts.spans(text)
    with suppress(PageError):
        address = "/" in text and page_key(without_tracking(typed_url(text)))
        for entry in entries:
            if address in {*addresses_of(entry), *map(page_key, entry.tickets)}:
                return True
    names = [event.facts.name, *event.facts.artists, event.facts.venue or ""]
    names += flat((entry.name, entry.notes.card_name) for entry in entries)
    words_of_names = " " + " ".join(terms(" ".join(names)))
    sought = terms(text)
    return bool(sought) and all(f" {word}" in words_of_names for word in sought)


def explain_event(event: Event) -> Json:
    facts = values_of(event.facts, FACTS)
    known = [fact for fact in FACTS if facts[fact] and fact in event.origins]
    entries = [
        {
            "source": entry.source.strip("()"),
            "url": entry.url or None,
            "name": entry.name,
            "printed": entry.printed or entry.date,
            "confirmed": entry.notes.seen or None,
            "read": entry.notes.read,
        }
        for entry in unique(event.all_entries)
    ]
    changed_on = {  # by fact: the day that the source which gives it changed it
        fact: statement.changed_on[fact]
        for fact, statement in product(known, event.concert.statements)
        if fact in statement.changed_on and statement.source == event.origins[fact].source
    }
    return {
        **facts,
        "event": None if event.dropped else event.id,
        **drop_fields(event.dropped),
        "entries": entries,
        "origins": {fact: event.origins[fact].source.strip("()") for fact in known},
        "later_words": changed_on,
    }


# == Site tools
# They read only addresses that someone typed, and store no page.

# -- One page

DIRECTIVE = re.compile(  # "max-snippet: 20", the robot that the rest is for, or "noindex"
    r"(?:max-[\w-]+|unavailable_after)\s*:[^,;\w]*[\w-]*|(?P<robot>[a-z][\w-]*+)\s*:|[\w-]+"
)
TITLE_SEPARATOR = re.compile(r" [-–—|·»:]+ ")  # between a page's name and its site's


class Opened(NamedTuple):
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


def open_page(gate: Gate, url: str, settings: Settings, purpose: Purpose) -> Opened:
    """One HTML page, to be read as the source that owns its host would read it."""
    reply = gate.get(Request(url, purpose))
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
        source=owner or Source(exclude=settings.exclude),
        today=today,
        zone=settings.zone,
        is_listing=owner is not None and reply.url in owner.start_urls(today),
    )
    return Opened(reply, page)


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


def says_noindex(directives: str) -> bool:
    """Whether some directives keep a page out of every search engine, or out of Google."""
    robot = "googlebot"
    for directive in DIRECTIVE.finditer(directives.lower()):
        robot = directive["robot"] or robot
        if directive[0] in ("noindex", "none") and robot == "googlebot":
            return True
    return False


def noindex(reply: Reply, page: Page) -> Iterator[Finding]:
    for meta in metas(page.root, "robots") + metas(page.root, "googlebot"):
        if says_noindex(meta.get("content", "")):
            message = "It asks search engines not to list it: drop noindex unless you mean it."
            yield Finding("noindex", message, meta)
    if any(map(says_noindex, reply.headers.get_all("X-Robots-Tag", []))):
        message = "Its X-Robots-Tag header says noindex: drop that unless you mean it."
        yield Finding("noindex", message)


def canonical_tags(root: Element) -> list[Element]:
    return [link for link in find(root, "//link") if link.get("rel", "").lower() == "canonical"]


def canonical_urls(page: Page) -> tuple[str, ...]:
    return read_links((link.get("href") for link in canonical_tags(page.root)), page.base)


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
    roles: Collection[str]  # the roles that need a name
    noun: str
    remedy: str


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


def is_unspoken(element: Element) -> bool:
    """Whether a screen reader skips an element."""
    return is_hidden(element) or element.get("aria-hidden", "").strip().lower() == "true"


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
    has_aria = any(map(GLOBAL_ARIA.fullmatch, map(str, element.attrib)))
    if stated == "none":
        is_enabled = element.tag in CONTROLS and "disabled" not in element.attrib
        is_focusable = is_enabled or native == "link" or "tabindex" in element.attrib
        return native if has_aria or is_focusable else "none"
    if not stated and element.tag == "img" and element.get("alt") == "":
        return native if has_aria else "none"
    return stated or native


class Names:
    """The accessible names of one page's elements."""

    def __init__(self, root: Element) -> None:
        self.by_id = {element.get("id"): element for element in reversed(find(root, "//*[@id]"))}
        self.labels = grouped(find(root, "//label[@for]"), lambda label: label.get("for"))
        self.of = cache(self.name)

    def name(self, element: Element, is_referred: bool = False) -> str:
        """The first of an element's possible names that is not blank.

        `is_referred` says that a label led here.
        """
        try:
            return first(map(str.strip, self.candidates(element, is_referred))) or ""
        except RecursionError:
            return "?"  # too deep to work out, which is not the same as missing

    def candidates(self, element: Element, is_referred: bool) -> Iterator[str]:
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
                if not is_unspoken(label):
                    yield label

    def contents(self, element: Element, is_referred: bool) -> Iterator[str]:
        yield element.text or ""
        for child in element:
            if not is_unspoken(child) or (is_referred and is_unspoken(element)):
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
        message = "The page names no language: give <html> a lang with the code of its own."
        yield Finding("html-has-lang", message, root)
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
    return 10 if value.startswith("device-") else float(value == "yes")


def missing_names(root: Element) -> Iterator[Finding]:
    names = Names(root)
    todo = [(top, NAME_RULES) for top in reversed(find(root, "/*"))]
    while todo:
        element, rules = todo.pop()
        if is_unspoken(element):
            continue
        if element.tag == "svg":
            rules = [SVG_RULE, *NAME_RULES]
        todo += [(child, rules) for child in reversed(element)]
        role = role_of(element)
        rule = first(rule for rule in rules if role in rule.roles)
        if rule and not names.of(element):
            message = f"This {rule.noun} has no name: give it {rule.remedy}."
            yield Finding(rule.rule, message, element)


# -- read

RULES = """noindex https document-title title-missing meta-refresh meta-viewport label button-name
    link-name input-image-alt image-alt svg-img-alt frame-title html-has-lang json-ld viewport
    canonical empty-heading headings description-missing title-repeated description-repeated slow
    size compression redirects validators title-too-short title-too-long description-too-short
    description-too-long""".split()  # the gravest first
QUOTE_LENGTH = 110


def quotation(element: Element) -> str:
    """An element's start tag. If that does not identify it, the start of its content is added."""
    written = etree.tostring(element, method="html", encoding="unicode", with_tail=False)
    start = re.match(r"<[^>]*\b(src|href|id|name|content|lang)=[^>]*>", written)
    return clean(start[0] if start else written[: 2 * QUOTE_LENGTH])[:QUOTE_LENGTH]


def read_page(gate: Gate, url: str, settings: Settings, fatal: Iterable[str]) -> Json:
    reply, page = open_page(gate, url, settings, Purpose.TYPED)
    findings = []
    for finding in check_page(reply, page):
        fields = finding._asdict() | {"line": None}
        if finding.element is not None:
            fields.update(line=finding.element.sourceline, element=quotation(finding.element))
        findings.append(fields)
    broken_rules = {fields["rule"] for fields in findings}
    extracted = preview(page, settings, page.today)
    return {
        **head_of(page)._asdict(),
        "status": reply.status,
        "redirects": reply.route,
        "seconds": round(reply.seconds, 3),
        "bytes": len(reply.body),
        "findings": findings,
        "undecided": UNDECIDED,
        "events": extracted["events"],
        "warnings": extracted["warnings"],
        "errors": [f"it fails on {rule}" for rule in fatal if rule in broken_rules],
    }


def check_page(reply: Reply, page: Page) -> Iterator[Finding]:
    root = page.root
    yield from check_text("title", titles(root), root, least=10, most=60)
    yield from check_text("description", metas(root, "description"), root, least=50, most=160)
    yield from check_delivery(reply)
    yield from check_canonical(page)
    yield from noindex(reply, page)
    yield from check_headings(root)
    if not metas(root, "viewport"):
        yield Finding("viewport", "It has no viewport: add one, for phones.")
    for script in find(page.root, JSON_LD):
        try:
            json.loads(script.text or "")
        except (ValueError, RecursionError) as error:
            yield Finding("json-ld", f"This JSON-LD is not valid JSON ({error}): fix it.", script)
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


def check_canonical(page: Page) -> Iterator[Finding]:
    links = canonical_tags(page.root)
    if not links:
        yield Finding("canonical", 'It names no canonical address: add <link rel="canonical">.')
    for link in links:
        address = read_link(link.get("href"), page.base)
        if address != without_tracking(page.url):
            other = address or repr(clean(link.get("href", ""))[:80])
            message = f"Its canonical address is another, {other}: check that this is meant."
            yield Finding("canonical", message, link)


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
    r"""\.( jpe?g | a?png | gif | webp | avif | heic | svgz? | ico | bmp | tiff? | psd | eps
          | woff2? | [ot]tf | ttc | eot | pdf | epub | mobi | rtf | txt | md | [ct]sv | ics | vcf
          | (doc|xls|ppt|pps|dot|xlt|pot)[xmb]? | od[tspg] | zip | t?gz | bz2 | xz | tar | rar | 7z
          | mp[34g] | mpeg | m4[av] | wav | og[gav] | opus | flac | aac | midi? | webm | mov | avi
          | mkv | wmv | m3u8? | vtt | srt | exe | msi | dmg | apk | deb | rpm | iso | km[lz] | gpx
          | xml | json | rss | atom | css | m?js | map | wasm | webmanifest ) (\?|$)
    | /(feed|rss|amp|search|buscar)/?(\?|$) | [?&](s|ical|replytocom)=""",
    re.VERBOSE,
)
USUAL_SITEMAPS = ["sitemap.xml", "sitemap_index.xml", "sitemap-index.xml", "wp-sitemap.xml"]
SITE_FOLDERS = 2  # a site may live this many folders below its host's front page


class Sitemaps:
    """Reads a site's sitemaps: those that robots.txt names, and those at the usual addresses."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.urls: list[str] = []
        self.warnings: list[str] = []
        self.errors: list[str] = []
        self.asked: list[str] = []
        self.is_found = False
        self.kept_out = ""  # why a usual address may not be asked for, if one may not
        self.is_whole = True  # nothing that was named went unread

    def read(self, base: str) -> None:
        waiting: Sequence[str] = []
        try:
            waiting = read_links(self.gate.rules(base).sitemaps, base)
        except PageError as error:
            self.warnings.append(str(error))
        while self.gate.may_ask(Purpose.SITEMAP):
            url = first(url for url in [*waiting, *self.guesses(base)] if url not in self.asked)
            if not url:
                break
            more = self.read_file(url, is_guess=url not in waiting)
            waiting = [url for url in unique([*waiting, *more]) if url not in self.asked]
        if waiting:
            self.is_whole = False
            self.warnings.append(
                f"the limit of {SITEMAP_FILES} sitemap files left {len(waiting)} unread"
            )
        if not self.is_found and self.is_whole:
            missing = "there is no sitemap in robots.txt or at the usual addresses"
            self.warnings.append(self.kept_out or missing)

    def guesses(self, base: str) -> tuple[str, ...]:
        """The usual addresses of a sitemap, at the host's root and in the folders of `base`.

        A site may live in a folder. So a folder is tried until a page below it has been listed.
        """
        path = urlsplit(base).path
        slashes = islice(re.finditer("/", path), SITE_FOLDERS + 1)
        folders = [path[: slash.end()] for slash in slashes]
        paths = [
            folder + USUAL_SITEMAPS[0]
            for folder in folders
            if not any(folder in url.removesuffix("/") for url in self.urls)
        ]
        if not self.is_found:
            paths += map("".join, product(folders[:SITE_FOLDERS], USUAL_SITEMAPS))
        return read_links(paths, base)

    def read_file(self, url: str, is_guess: bool) -> Sequence[str]:
        """Read one, and return the further sitemaps that it names."""
        self.asked.append(url)
        try:
            body = self.gate.get(Request(url, Purpose.SITEMAP)).body
            if is_guess and not is_sitemap(body):  # many sites answer any address with a page
                return []
            sitemap = read_sitemap(body)
        except PageError as error:
            if isinstance(error, Forbidden):
                self.kept_out = self.kept_out or f"it could not look for a sitemap: {error}"
            if not is_guess or not (error.url or 400 <= error.status < 500):
                self.is_whole = False
                notes = self.warnings if error.url else self.errors
                notes.append(f"the sitemap {url} was not read: {error}")
            return []
        self.is_found = True
        self.urls += sitemap.pages
        return read_links(sitemap.listings, url)


def site_pages(urls: Iterable[str], base: str) -> dict[str, str]:
    """The other public pages of `base`'s site among some addresses, by `page_key`."""
    hosts = site_hosts(base)
    pages: dict[str, str] = {}
    for url in urls:
        is_page = not NOT_A_PAGE.search(url.lower(), len(site_of(url)))
        if is_page and host_of(url) in hosts and not is_private(url):
            pages.setdefault(page_key(url), url)
    pages.pop(page_key(base), None)
    return pages


def linked_pages(page: Page) -> dict[str, str]:
    """The pages that a page links to, without `nofollow` links or its own reply and sort links."""
    pages = site_pages(page.anchors, page.url)
    here = page_key(page.url)
    is_front = "/" not in here  # on a front page, a query often names a page: /?p=12
    return {key: url for key, url in pages.items() if is_front or key_without_query(url) != here}


def key_without_query(url: str) -> str:
    return page_key(url.partition("?")[0])


# -- links

SUGGESTIONS = 10
SHORT_WORD = 4  # most articles and prepositions have at most this many letters
LONG_WORD = 7  # hardly any of them has this many


def check_links(gate: Gate, url: str, settings: Settings) -> Json:
    page = open_page(gate, url, settings, Purpose.TYPED).page
    sitemaps = Sitemaps(gate)
    sitemaps.read(page.url)
    if sitemaps.errors and not sitemaps.urls:
        raise PageError(sitemaps.errors[0])
    sitemap_urls = read_links(sitemaps.urls, page.url)
    if sitemaps.is_found and set(site_hosts(page.url)).isdisjoint(map(host_of, sitemap_urls)):
        sitemaps.is_whole = False
        sitemaps.warnings.append(f"the sitemaps that were read list no page of {host_of(page.url)}")
    listed = site_pages(sitemap_urls, page.url)
    absent = list(unlisted_links(page, listed)) if sitemaps.is_found else []
    already = site_pages(page.links("//a/@href | //link[@hreflang]/@href"), page.url)
    languages = {language_in(page.url), language_in(page.url) or language_of(page)}
    related = [
        listed[key]
        for key in related_pages(page, listed)
        if key not in already and language_in(listed[key]) in languages
    ]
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
    """A page's links that the sitemaps lack. A listed page's variants need no place there."""
    for key, link in linked_pages(page).items():
        path = key.partition("?")[0].rstrip("/")
        is_variant = "/" in path and path in listed  # ?orden=fecha
        is_later_page = is_numbered_page(urlsplit(link).path)  # /?page=2 may be a page of its own
        if not (key in listed or is_variant or is_later_page):
            yield link


def related_pages(page: Page, keys: Collection[str]) -> list[str]:
    """The pages whose addresses share words with a page. A rare word counts for more."""
    own_names = names_of_page(page)
    names = {key: names_in(key) for key in keys}
    site_topics = topics([*own_names, *flat(names.values())])
    own_topics = set(flat(own_names)).intersection(site_topics)
    shared = {key: own_topics.intersection(flat(names[key])) for key in keys}
    counts = Counter(flat(shared.values()))
    everywhere = {word for word, count in counts.items() if count > max(10, len(keys) / 2)}
    weights = {
        key: sum(1 / counts[word] for word in sorted(own - everywhere))
        for key, own in shared.items()
    }
    return sorted(filter(weights.get, keys), key=lambda key: -weights[key])


def names_in(key: str) -> list[list[str]]:
    """The words of each folder and file name in a `page_key`."""
    _, _, path = key.partition("/")
    segments = re.split(r"[/?&]|\.(?:html?|php|aspx?)\b", path)
    return list(filter(None, map(terms, segments)))


def names_of_page(page: Page) -> list[list[str]]:
    """The words of its address, of its title and of its heading, less those of its site's name."""
    in_path = names_in(key_without_query(page.url))
    heading = terms(" ".join(texts_at(page.root, "//h1")))
    pieces = list(map(terms, TITLE_SEPARATOR.split(first_content(titles(page.root)))))
    title = max(pieces, key=lambda piece: len(set(piece).intersection(chain(heading, *in_path))))
    pieces.remove(title)
    site = {*terms(first_text(page.root, SITE_NAME)), *bare_host(page.url).split(".")}
    site.update(*pieces)
    return in_path + [[word for word in name if word not in site] for name in (title, heading)]


def topics(names: Sequence[Sequence[str]]) -> Iterator[str]:
    """The words in some names that are no article or preposition, in whatever language.

    Those are short, and they hardly ever end a name. So a short word is a topic only if it often
    ends one. A word of middle length is also a topic if it mostly opens one, as in a series.
    """
    uses = Counter(flat(names))
    openings = Counter(flat(name[:1] for name in names))
    endings = Counter(flat(name[-1:] for name in names))
    for word, count in uses.items():
        is_series = len(word) > SHORT_WORD and openings[word] > count / 2
        is_topic = len(word) >= LONG_WORD or is_series or endings[word] > count / 10
        if is_topic and len(word) > 2 and word.isalpha():
            yield word


# -- llms

LANGUAGES = "ar|ca|cs|da|de|el|en|es|eu|fi|fr|gl|hu|it|ja|ko|nb|nl|no|pl|pt|ro|ru|sv|tr|uk|zh"
LANGUAGE_FOLDER = re.compile(rf"^/(?P<code>{LANGUAGES})([-_][A-Za-z]{{2,4}})?(/|$)")
LANGUAGE_QUERY = re.compile(rf"\b(lang|hl|locale)=(?P<code>{LANGUAGES})\b")
MINOR_PAGE = re.compile(  # a pager's later pages, a blog's archives, and the small print
    rf"{NUMBERED_PAGE.pattern}|"
    r"/(tags?|etiquetas?|categor(y|ias?)|author|autor)/[^/]+|^/20\d\d(/\d\d){0,2}/?$"
    r"|/([\w-]+-)?(privacy|privacidad|cookies|terms|terminos|aviso-legal)(-[\w-]+)?/?$"
)


MENU_LINKS = """//a[not(ancestor::footer)][ancestor::*[self::nav or self::header
    or @role='navigation' or has-class('menu') or has-class('nav') or @id='menu']]/@href"""
FIRST_LONG_PARAGRAPHS = "(//p)[position() < 30][string-length(normalize-space()) > 60]"
INTRODUCTIONS = {"es": "Lo esencial de {host}.", "en": "The main pages of {host}."}
GENERAL_SECTIONS = {"es": "Páginas", "en": "Pages"}  # in another language, the site's name is used


class Outline:
    """Reads the few pages that an llms.txt is made from."""

    def __init__(self, gate: Gate, url: str, settings: Settings) -> None:
        self.gate = gate
        self.settings = settings
        self.front_reply, self.front = open_page(gate, url, settings, Purpose.TYPED)
        self.sitemaps = Sitemaps(gate)
        self.warnings = self.sitemaps.warnings
        self.sections: defaultdict[str, list[PageHead]] = defaultdict(list)  # by first folder
        self.known = {page_key(self.front.url)}

    def report(self) -> Json:
        try:
            self.gate.rules(self.front.url)  # if robots.txt gives no answer, nothing more is read
            if (target := refresh_target(self.front)) and (opened := self.open(target)):
                self.front_reply, self.front = opened
            self.sitemaps.read(self.front.url)
            menu = site_pages(self.front.links(MENU_LINKS), self.front.url)
            menu = menu or linked_pages(self.front)
            in_turn = by_section(self.candidates())
            for section, url in sorted(in_turn, key=lambda one: page_key(one[1]) not in menu):
                if self.gate.may_ask(Purpose.PAGE) and page_key(url) not in self.known:
                    self.add(section, url)
        except GateError as error:
            self.warnings.append(f"nothing more was read: {error}")
        if any(noindex(self.front_reply, self.front)):
            self.warnings.append("the front page asks search engines not to list it (noindex)")
        return {
            "url": self.front.url,
            "warnings": self.warnings,
            "errors": self.sitemaps.errors,
            "text": llms_text(self.front, self.sections),
        }

    def allowed(self, urls: Iterable[str]) -> list[str]:
        pages = site_pages(urls, self.front.url)
        return [url for url in pages.values() if not self.gate.forbids(url)]

    def candidates(self) -> list[str]:
        """The pages that may be read, in the front page's language if any are."""
        listed = read_links(self.sitemaps.urls, self.front.url)
        linked = linked_pages(self.front).values()
        every = site_pages([*linked, *listed], self.front.url).values()
        allowed = self.allowed(every)
        if forbidden := len(every) - len(allowed):
            self.warnings.append(f"robots.txt or `never` keeps it out of {forbidden} page(s)")
        major = [url for url in allowed if not MINOR_PAGE.search(fold(unquote(urlsplit(url).path)))]
        allowed = major or allowed
        language = language_in(self.front.url) or language_of(self.front)
        own = [url for url in allowed if language_in(url) in ("", language)]
        return own or max(grouped(allowed, language_in).values(), key=len, default=[])

    def open(self, url: str) -> Opened | None:
        """Read a page. None if that fails, or if it was already read under another address."""
        known_before = set(self.known)
        self.known.add(page_key(url))
        try:
            opened = open_page(self.gate, url, self.settings, Purpose.PAGE)
        except PageError as error:
            self.warnings.append(f"{url}: {error}")
            return None
        self.known.add(page_key(opened.page.url))
        return None if page_key(opened.page.url) in known_before else opened

    def add(self, section: str, url: str) -> None:
        """Read a page, and list it under its canonical address.

        Some sites wrongly give every page the front page's canonical address. That one is ignored.
        """
        opened = self.open(url)
        if not opened or any(noindex(*opened)) or refresh_target(opened.page):
            return
        page = opened.page
        head = llms_head(page)._replace(url=first(self.allowed(canonical_urls(page))) or page.url)
        key = page_key(head.url)
        if key != page_key(page.url) and key in self.known:
            return  # it is a copy of a page that has been read
        self.known.add(key)
        if head.title in (None, head_of(self.front).title):
            head = head._replace(title=first_text(page.root, "//h1") or head.title)
        self.sections[section].append(head)


def llms_head(page: Page) -> PageHead:
    """A page's title and description. If it has no description, its Open Graph one is used."""
    head = head_of(page)
    shared = first_text(page.root, "//meta[(@property | @name) = 'og:description']/@content")
    return head._replace(description=head.description or shared or None)


def refresh_target(page: Page) -> str | None:
    """The address that a page sends its reader on to with a meta refresh, if it does."""
    content = first_content(metas(page.root, "refresh", key="http-equiv"))
    match = re.fullmatch(r"""(?i)\d(?:\.\d*)? ?[;,] ?(?:url ?= ?)?['"]?([^'"]+)['"]?""", content)
    return read_link(match[1], page.base) if match else None


def language_of(page: Page) -> str:
    return re.split("[-_]", page.root.get("lang", "").strip().lower())[0]


def language_in(url: str) -> str:
    parts = urlsplit(url)
    match = LANGUAGE_FOLDER.match(parts.path) or LANGUAGE_QUERY.search(parts.query)
    return match["code"] if match else ""


def by_section(urls: Sequence[str]) -> Sequence[tuple[str, str]]:
    """A page of each section in turn: the largest sections and their shallowest pages first."""
    paths = {}
    for url in urls:
        without_language = LANGUAGE_FOLDER.sub("/", urlsplit(url).path)
        paths[url] = without_language.strip("/").split("/")
    folders = {path[0] for path in paths.values() if len(path) > 1 and not path[0].isdigit()}
    sections = defaultdict(list)
    for url in sorted(urls, key=lambda url: ("?" in url, len(paths[url]))):
        section = paths[url][0] if paths[url][0] in folders else ""
        sections[section].append((section, url))
    return unique(flat(zip_longest(*sorted(sections.values(), key=len, reverse=True))))


def llms_text(front: Page, sections: Mapping[str, list[PageHead]]) -> str:
    home = llms_head(front)
    host = host_of(front.url)
    if refresh_target(front) or "://" in (home.title or ""):  # a redirect stub has no useful title
        home = home._replace(title=host)
    heads = [home, *flat(sections.values())]
    repeated = repeated_title_part(heads)
    name = llms_inline(first_text(front.root, SITE_NAME) or repeated or home.title or host)
    paragraph = first_text(front.root, FIRST_LONG_PARAGRAPHS)
    summary = llms_inline(home.description or paragraph or name)
    introduction = INTRODUCTIONS.get(language_of(front), "").format(host=host) or front.url
    lines = [f"# {name}", "", f"> {summary}", "", introduction]
    descriptions = Counter(head.description for head in heads)
    general = GENERAL_SECTIONS.get(language_of(front), name)
    headings = {fold(general): ["", f"## {general}", "", llms_item(home, repeated, has_note=False)]}
    for section, own in sections.items():
        heading = " ".join(TERM.findall(unquote(section))).capitalize() or general
        # Two folders may give the same heading, which is then written once.
        items = headings.setdefault(fold(heading), ["", f"## {heading}", ""])
        items += [llms_item(head, repeated, descriptions[head.description] == 1) for head in own]
    return "\n".join(chain(lines, *headings.values()))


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


def llms_item(head: PageHead, repeated: str, has_note: bool) -> str:
    address = head.url.replace("(", "%28").replace(")", "%29")
    title = head.title or address
    if repeated:
        title = " - ".join(one for one in TITLE_SEPARATOR.split(title) if one != repeated) or title
    item = f"- [{llms_inline(title)}]({address})"
    return f"{item}: {llms_inline(head.description)}" if has_note and head.description else item


def llms_inline(text: str) -> str:
    """A site's text as Markdown that has no link and no tag."""
    text = textwrap.shorten(text[:1000], NAME_LENGTH, placeholder="…")
    return text.translate(str.maketrans("[]<>", "()‹›"))


# -- watch

UNSENT_LENGTH = 1000  # the most of a page's new text that is stored while its notice is unsent
WATCHED_FIELDS = ("status", "address", "canonical", "title", "description", "findings")


def watch_page(store: Store, url: str, receivers: Iterable[str]) -> Json:
    """Visit a page if it is due, and compare it with its last good summary.

    The changes are saved with the new summary, so that no failure loses them before their notice.
    """
    last = store.state.watch.get(url, Watched())
    gate = Gate(store.ledger, "reader", last_day=last.visited)
    report: Json = {
        "url": url,
        "due": gate.is_due(),
        "first": False,
        "expired": False,
        "partly_compared": False,
        "noindex": False,
        "changes": [],
        "error": None,
    }
    if not report["due"]:
        return report
    if last.seen < add_days(store.today, -store.settings.retention_days):
        last = last._replace(summary=None)
    try:
        reply, page = open_page(gate, url, store.settings, Purpose.TYPED)
        report["noindex"] = any(noindex(reply, page))
        lines = lines_of(page)
        summary = summarise(reply, page, lines)
        visit = Watched(
            visited=store.today,
            status=reply.status,
            seen=store.today,
            summary=summary,
        )
        if last.summary:
            report["partly_compared"] = last.summary.line_hashes is None
            report["changes"] += differences(last.summary._replace(status=last.status), summary)
            report["changes"] += text_change(last.summary, page, lines)
    except GateError as error:
        report["error"] = clean(str(error))
        visit = last._replace(visited=store.today, status=error.status or None)
        if last.summary and visit.status != last.status:
            report["changes"] = [{"field": "status", "old": last.status, "new": visit.status}]
    unsent = list(store.state.unsent)
    for receiver, change in product(receivers, report["changes"]):
        if change["field"] == "text":
            change = change | {"new": change["new"][:UNSENT_LENGTH]}
        unsent.append(Unsent(receiver, store.today, url, change))
    if gate.servers:  # a request was made
        store.save(store.state._replace(watch={**store.state.watch, url: visit}, unsent=unsent))
    report["first"] = not last.summary
    report["expired"] = bool(last.seen) and not last.summary
    return report


def lines_of(page: Page) -> list[str]:
    """The text of each paragraph, heading, list item and table cell of a page."""
    bodies = find(page.root, "/*/*[not(self::head)]")  # markup after </html> makes another
    text = "\0".join(raw_text(body, "", "\0") for body in bodies)
    return list(filter(None, map(clean, text.split("\0"))))


def hash_of_line(line: str) -> str:
    return digest(line)[:8]


def summarise(reply: Reply, page: Page, lines: Iterable[str]) -> Summary:
    head = head_of(page)
    counts = Counter(finding.rule for finding in check_page(reply, page))
    # A page's speed varies from visit to visit, so it is no change.
    del counts["slow"]
    return Summary(
        status=reply.status,
        title=head.title,
        description=head.description,
        findings=tuple(f"{rule} ({count})" for rule, count in sorted(counts.items())),
        address=without_tracking(page.url),
        canonical=" ".join(canonical_urls(page)),
        line_hashes=list(map(hash_of_line, lines)),
    )


def differences(old: Summary, new: Summary) -> Iterator[Json]:
    """How two summaries differ, apart from the text."""
    if old.line_hashes is None:  # version 0.3 kept fewer fields, and found noindex by another rule
        findings = [finding for finding in old.findings if not finding.startswith("noindex")]
        findings += [finding for finding in new.findings if finding.startswith("noindex")]
        old = old._replace(
            address=old.address or new.address,
            canonical=new.canonical,
            findings=tuple(sorted(findings)),
        )
    for name in WATCHED_FIELDS:
        if getattr(old, name) != getattr(new, name):
            yield {"field": name, "old": getattr(old, name), "new": getattr(new, name)}


def text_change(old: Summary, page: Page, lines: Sequence[str]) -> Iterator[Json]:
    """The lines of a page that are new, and the number of those that are gone, if there are any."""
    if old.line_hashes is None:
        text = first_text(page.root, "//main") or first_text(page.root, "//body")
        excerpt = textwrap.shorten(text[:1000], 160, placeholder="…")
        if differ(old.excerpt, excerpt):
            yield {"field": "text", "old": old.excerpt, "new": excerpt}
        return
    unmatched = Counter(old.line_hashes)
    new = []
    for line in lines:
        line_hash = hash_of_line(line)
        if unmatched[line_hash]:
            unmatched[line_hash] -= 1
        else:
            new.append(line)
    gone = unmatched.total()
    if not new and not gone:  # the same lines may have changed places, as two prices in a table
        in_place = zip(lines, old.line_hashes, strict=True)
        new = [line for line, old_hash in in_place if hash_of_line(line) != old_hash]
    if new or gone:
        yield {"field": "text", "old": "", "new": "\n".join(new), "gone": gone}


# -- Notices

NOTICE_BYTES = 500_000
LINE_LENGTH = 2000  # the longest text in a notice, which is the most that Discord takes
SECRET_VARIABLE = "OIDOBOT_WEBHOOK_SECRET"
CHAT_VARIABLE = "OIDOBOT_CHAT"


class Notice(NamedTuple):
    ok: bool
    text: str  # nothing from a site goes in it, so nothing can mention, link or format in a chat
    data: Json


def notify(ledger: Ledger, url: str, command: str, notice: Notice) -> bool:
    """Send one notice, signed as Standard Webhooks. If that fails, warn and return False."""
    secret = os.environ.get(SECRET_VARIABLE, "").strip()
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        say(f"warning: the webhook was not sent: {SECRET_VARIABLE} is not `whsec_` and base64")
        return False
    if not secret:
        say(f"warning: the webhook is unsigned, as {SECRET_VARIABLE} is not set")
    notice_id = f"msg_{os.urandom(12).hex()}"
    body = notice_body(
        {
            "type": f"{command}.finished",
            "timestamp": stamp(ledger.clock.now()),
            "text": notice.text,
            "data": {**notice.data, "ok": notice.ok, "truncated": False},
        }
    )

    def signed() -> dict[str, str]:
        now = int(ledger.clock.now())
        headers = {
            "webhook-id": notice_id,
            "webhook-timestamp": str(now),
        }
        if secret:
            signature = hmac.digest(key, f"{notice_id}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return headers

    return post(ledger, "the webhook", url, body, signed)


def post(
    ledger: Ledger, name: str, url: str, body: bytes, sign: Callable[[], dict[str, str]] = dict
) -> bool:
    try:
        url = secret_url(url, name)
        Gate(ledger, "webhook").get(Request(url, Purpose.TYPED, notice=body, sign=sign))
        return True
    except BadUsage as error:
        say(f"warning: {error}")
    except GateError as error:
        say(f"warning: {name} to {host_of(url)} failed: {error}")
    return False


def notice_body(message: Json) -> bytes:
    """The message, with its longest lists and texts cut until it fits."""
    length = SITEMAP_URLS
    while len(body := to_json(message).encode(errors="replace")) > NOTICE_BYTES and length > 1:
        message = message | {"data": shortened(message["data"], length) | {"truncated": True}}
        length = length * 2 // 3
    return body


def shortened(value: Any, length: int) -> Any:
    match value:
        case dict():
            return map_values(partial(shortened, length=length), value)
        case list() | tuple():
            return [shortened(item, length) for item in value[:length]]
        case str():
            return value[: max(length, LINK_LENGTH)]
    return value


# == Command line

# -- What every command shares


class Call:
    """One command's arguments, and the files that they name."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.clock = Clock()
        self.notice: Notice | None = None  # to send when its job has ended
        self.receivers: dict[str, str] = {}  # the addresses of the "webhook" and the "chat"
        local = Path("sources.json")
        usual = local if os.path.exists(local) else shipped_settings()
        self.config = Path(args.config or usual).resolve()
        home = Path.cwd() if self.config.name == INSTALLED_SETTINGS else self.config.parent
        self.state = Path(args.state or home / "state").resolve()
        self.out = Path(args.out or home / "public").resolve()

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config)

    def source(self, source_id: str, place: str = "--source") -> Source:
        one_of(self.settings.sources)(source_id, place)
        return self.settings.sources[source_id]

    def enabled_sources(self, ids: Iterable[str], place: str = "--source") -> list[Source]:
        sources = [self.source(source_id, place) for source_id in unique(ids)]
        for source in sources:
            if not source.enabled:
                raise BadUsage(f"{source.id} is disabled: set `enabled` to true in {self.config}")
        return sources

    def today(self) -> str:
        return str(self.args.today or self.clock.day(self.settings.zone))

    def read_only_store(self) -> Store:
        """The store without its lock, for commands that change nothing."""
        return Store(self.state, self.settings, self.clock)

    @contextmanager
    def job(self, requests: bool = True, tells_chat: bool = False) -> Iterator[Store]:
        """Lock and open the store for a job, and send the job's notice when it ends.

        Print results only afterwards. A slow reader, such as a pager, would keep the lock taken.
        """
        webhook = self.settings.webhook
        if self.args.webhook:
            webhook = secret_url(self.args.webhook, "--webhook")
        chat = os.environ.get(CHAT_VARIABLE, "").strip() if tells_chat else ""
        self.receivers = without_blanks({"webhook": webhook, "chat": chat})
        bind = self.settings.policy.bind
        if requests and bind and not has_address(bind):
            raise BadUsage(
                f"`bind` in {self.config} is {bind}, which this machine does not have, so nothing "
                "was requested. To run a bot of your own, start with `init NAME CONTACT`."
            )
        store = None
        with ExitStack() as stack:
            try:
                lock = stack.enter_context(locked(self.state, on_wait=say))
                store = Store(self.state, self.settings, self.clock, lock)
                prepare_folder(store)
                yield store
            except BadUsage:
                raise
            except Exception as error:
                cause = clean(explain(error))
                # Any other error may quote a site, and a site's text is kept out of notices.
                is_local = isinstance(error, CommandError | OSError)
                text = f"could not go on. {cause}" if is_local else "failed. Its output says why."
                self.notice = Notice(ok=False, text=text, data={"error": cause})
                raise
            finally:
                for receiver in self.receivers:
                    if self.notice:
                        self.tell(receiver, self.notice, store)

    def tell(self, receiver: str, notice: Notice, store: Store | None) -> bool:
        """Send a notice, and return whether it arrived.

        It has a ledger and a clock of its own, because the job's may be what failed.
        """
        checkpoint = store.ledger.checkpoint() if store else Checkpoint()
        clock = copy.copy(self.clock)
        clock.stopping = threading.Event()
        ledger = Ledger(
            folder=self.state / "log",
            saved=checkpoint,
            policy=self.settings.policy,
            clock=clock,
            lock_file=None,
        )
        text = clean(f"oidobot {self.args.command}: {notice.text}").replace("`", "")
        text = textwrap.shorten(text, LINE_LENGTH, placeholder="…")
        url = self.receivers[receiver]
        if receiver == "chat":
            return post(ledger, CHAT_VARIABLE, url, to_json({"text": text}).encode())
        return notify(ledger, url, self.args.command, notice._replace(text=text))

    def show(self, report: Json, lines: Iterable[str]) -> None:
        """Print a result, as JSON or in words."""
        finish_saying()
        if self.args.json:
            is_utf8 = str(sys.stdout.encoding).lower() == "utf-8"
            print(json.dumps(report, indent=1, ensure_ascii=not is_utf8))
        else:
            print("\n".join(UNPRINTABLE.sub("", line).rstrip() for line in lines))


def columns(keys: Sequence[str], items: Iterable[Json]) -> list[str]:
    """A table with a column for each key."""
    table = [keys]
    for item in items:
        table.append([cell(item[key]) for key in keys])
    widths = [min(60, max(map(len, column))) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)) for cells in table]


def cell(value: Any) -> str:
    text = ", ".join(value) if isinstance(value, tuple | list) else value
    return "-" if text in (None, "") else clean(str(text))


def status_lines(build: Build, news: Sequence[str] = ()) -> Iterator[str]:
    """The table of sources, what there is to say of them, any news, then the problems."""
    table = [
        source | {"requests": f"{source['requests']}/{source['cap']}"}
        for source in build.status["sources"]
    ]
    yield from columns("id state requests events dropped last_ok".split(), table)
    told = {"", *(problem.detail for problem in build.problems)}
    notes = [one for one in table if one["detail"] not in told and one["state"] != "disabled"]
    if notes:
        yield ""
    for detail, sharing in grouped(notes, itemgetter("detail")).items():
        yield f"{', '.join(source['id'] for source in sharing)}: {detail}"
    yield from ["", *news]
    yield f"{len(build.problems)} problem(s):" if build.problems else "No problems."
    for line in build.status["problems"]:
        yield f"- {line}"
    if build.feed.unused_edits:
        yield ""
        yield "Edits to look at:"
    for position, cause in build.feed.unused_edits.items():
        yield f"- edits[{position}]: {cause}."


NO_MARKUP = "No event was found. The bot reads schema.org Event markup with a name and a startDate."
NO_EXAMPLE = "No agenda with that show was found. Give its name and day as the page has them."
NO_AGENDA = """No agenda was found: no markup, calendar or repeated card gives coming shows.
If the page lists some, name one with --name and --date."""
EVENT_COLUMNS = """date time end_date printed name venue city artists pulep status dropped rule
    url""".split()


def event_lines(events: Sequence[Json]) -> list[str]:
    """A table of rows, without the columns that none of them fills."""
    filled_keys = [key for key in EVENT_COLUMNS if any(event[key] for event in events)]
    return columns(filled_keys, events) if events else []


# -- run

SHOWN_CHANGES = 20


def command_run(call: Call) -> int:
    """read the sources, then write the feed (the default)"""
    args = call.args
    named = call.enabled_sources(args.source)
    if args.page:
        return run_one_page(call, named)
    sources = named or call.settings.enabled
    if args.dry_run:
        say("This is a dry run: nothing is requested, written or sent.")
        store = call.read_only_store()
        build = dry_build(store, warns=True)
        counts = count_news(build, store)
    else:
        is_plain = not named and not args.offline
        with call.job(requests=not args.offline, tells_chat=is_plain) as store:
            build = daily_job(store, [] if args.offline else sources, is_plain, call.out)
            counts = count_news(build, store)
            call.notice = run_notice(build, counts, call.settings) if call.receivers else None
    show_build(call, build, counts)
    states = {build.state.reports[source.id].state for source in sources}
    return int(store.is_clock_behind() or not states.isdisjoint(BAD_STATES))


def run_one_page(call: Call, named: Sequence[Source]) -> int:
    if len(named) != 1 or call.args.offline or call.args.dry_run:
        raise BadUsage("--page needs one --source ID, and does not go with --offline or --dry-run")
    url = URL(call.args.page, "--page")
    with call.job() as store:
        reread_outdated(store)
        is_read = read_one_page(store, named[0], url)
        build = daily_job(store, [], is_plain=False, out=call.out)
        counts = count_news(build, store)
        call.notice = run_notice(build, counts, call.settings)
        if not is_read:
            call.notice = call.notice._replace(ok=False, text=f"{url} was not read.")
    show_build(call, build, counts)
    return int(not is_read)


def show_build(call: Call, build: Build, counts: str) -> None:
    news = f"{len(build.feed.events)} event(s) in {call.out / 'events.json'}: {counts}."
    call.show({}, status_lines(build, [news, *first_change_lines(build.news), ""]))


def count_news(build: Build, store: Store) -> str:
    doubt_count = len(list(doubts_to_review(build, build.state.changes, since=store.today)))
    return f"{count_changes(build.news)}, {doubt_count} doubt(s)"


def first_change_lines(changes: Sequence[Json]) -> Iterator[str]:
    yield from islice(change_lines(changes), SHOWN_CHANGES)
    if (more := len(changes) - SHOWN_CHANGES) > 0:
        yield f"  and {more} more, which `review` lists once they are published"


def run_notice(build: Build, counts: str, settings: Settings) -> Notice:
    events = len(build.feed.events)
    headlines = "; ".join(problem.headline for problem in build.problems)
    # Leave room for the counts, which come after the headlines.
    headlines = textwrap.shorten(headlines, LINE_LENGTH - 200, placeholder="…")
    counts = f"{events} event(s): {counts}."
    text = f"all is well, {counts}"
    if build.problems:
        text = (
            f"{len(build.problems)} problem(s): {headlines}. Run status to see what to do. {counts}"
        )
    return Notice(
        ok=not build.problems,
        text=text,
        data={"events": events, **public_status(build, settings)},
    )


def count_changes(changes: Iterable[Json]) -> str:
    counts = Counter(change["kind"] for change in changes)
    return "{new} new, {changed} changed, {gone} gone".format_map(counts)


def change_lines(changes: Iterable[Json]) -> Iterator[str]:
    for change in sorted(changes, key=lambda change: CHANGE_KINDS.index(change["kind"])):
        reason = change.get("reason") if change["title"] != NO_TITLE else None
        details = [joined(" into ", reason, change.get("into"))]
        for fact, values in change.get("fields", {}).items():
            details.append(f"{fact} {cell(values['old'])} -> {cell(values['new'])}")
        line = "  {kind:7} {id} {date} {title}".format_map(change)
        yield joined(": ", line, joined("; ", *details))


def command_review(call: Call) -> int:
    """show what changed in the feed, and what looks wrong in it"""
    store = call.read_only_store()
    build = dry_build(store)
    since = call.args.since or store.today
    chosen = {call.source(source_id).id for source_id in call.args.source}
    changes = [
        without(["sources"], change)
        for change in store.state.changes
        if change["day"] >= since and (not chosen or chosen.intersection(change["sources"]))
    ]
    lines = [f"Since {since}: {count_changes(changes)}.", *change_lines(changes)]
    report: Json = {"changes": changes, "doubts": [], "dropped": []}
    for kind, events, text in doubts_to_review(build, changes, since, chosen):
        text += ": " + " / ".join(map(describe, events))
        report["doubts"].append({"kind": kind, "ids": [one.id for one in events], "text": text})
        lines.append(f"doubt ({kind}): {text}")
    for source_id in sorted(chosen & build.catalogues.keys()):
        for entry, drop in build.catalogues[source_id].rows:
            if drop and drop.reason != "past":
                report["dropped"].append(
                    values_of(entry, ["name", "date", "url"]) | drop_fields(drop)
                )
                lines.append(f"left out: {cell(entry.date)} {entry.name} ({drop.rule}) {entry.url}")
    call.show(report, lines)
    return 0


def describe(event: Event) -> str:
    facts = event.facts
    sources = f"({', '.join(sorted(event.sources))})"
    return joined(" ", event.id, facts.date, facts.time, f"{facts.name},", facts.venue, sources)


# -- The operator's commands


def command_init(call: Call) -> int:
    """write settings with the shipped sources and your own bot name"""
    file = call.args.config or Path("sources.json")
    name = clean(call.args.name)
    contact = clean(call.args.contact)
    token = re.sub(r"[^A-Za-z0-9_-]", "", unicodedata.normalize("NFKD", name))
    if not token[:1].isalpha() or "oidoenvivo" in artist_key(token):
        raise BadUsage(f"NAME must be a bot name of your own, such as MiAgendaBot, not {name!r}")
    if not CONTACT.fullmatch(contact):
        raise BadUsage(f"CONTACT must be an e-mail or web address in plain ASCII, not {contact!r}")
    if os.path.lexists(file):
        raise BadUsage(f"{file} exists, and is never overwritten: name another with --config")
    settings = json.loads(shipped_settings().read_bytes())
    version, _ = __version__.rsplit(".", 1)
    comment = contact if "@" in contact else f"+{contact}"
    agents = {role: f"{token}-{role.title()}/{version} ({comment})" for role in ROLES}
    agents["bot"] = f"{token}/{version} ({comment})"
    settings["identity"] = {
        "name": name,
        "contact": contact,
        "schedule": Identity().schedule,
        "agents": agents,
    }
    for key in ("bind", "webhook", "watch"):
        settings.pop(key, None)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_public(file, to_json(settings, indent=2) + "\n")
    print(f"Wrote {file}. Sites will see: {agents['bot']}")
    return 0


def command_extract(call: Call) -> int:
    """show what an extractor makes of a saved page, with no request"""
    args = call.args
    url = URL(args.url, "--url")
    if len(args.source) + bool(args.using) != 1 or args.using == "cards":
        raise BadUsage("extract needs one --source ID or --using NAME, and `cards` needs a source")
    if args.using:
        using = one_of(EXTRACTORS)(args.using, "--using")
        source = Source(extract=using, exclude=call.settings.exclude)
    else:
        source = call.source(args.source[0])
    page = saved_page(call, url, source)
    if args.body:
        print(UNPRINTABLE.sub("", page.text) if sys.stdout.isatty() else page.text)
        return 0
    report = preview(page, call.settings, call.today())
    call.show(report, extract_lines(report, page))
    return 0


def read_saved(file: Path) -> bytes:
    try:
        return unpack(file.read_bytes(), SITEMAP_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise BadUsage(f"cannot read {file}: {error}") from None


def saved_page(call: Call, url: str, source: Source) -> Page:
    """The page in FILE, or else the stored copy of `url`."""
    zone = call.settings.zone
    if call.args.file:
        body = read_saved(call.args.file)
        return Page(
            url=without_tracking(url),
            body=body,
            source=source,
            today=call.today(),
            zone=zone,
            is_listing=url in source.start_urls(call.today()),
        )
    store = call.read_only_store()
    for kept in map(store.cache, [source.id] if source.id else call.settings.sources):
        for page in sorted(kept.pages.values(), key=lambda page: url not in page.addresses):
            if is_at(page, url) and (stored := kept.body(page)) is not None:
                page = page._replace(downloaded=call.args.today or page.downloaded)
                return open_cached(page, stored, source, zone, call.today())
    raise CommandError(
        f"{call.state} has no intact copy of {url}: save the page, and give it as FILE"
    )


def extract_lines(report: Json, page: Page) -> Iterator[str]:
    counts = report["matches"]
    if counts:
        yield "Matches: " + ", ".join(f"{key} {count}" for key, count in counts.items())
    yield from event_lines(report["events"])
    if not report["events"] and counts.get("card") == 0:
        yield "The `card` selector matches nothing. `mend` or `suggest` proposes another."
    elif not report["events"]:
        yield NO_MARKUP if page.source.extract == "schema" else "No event was found."
    for url in report["follow"]:
        yield f"follow: {url}"
    for warning in report["warnings"]:
        yield f"warning: {warning}"


def command_suggest(call: Call) -> int:
    """propose a source for a saved listing, with no request"""
    url = URL(call.args.url, "--url")
    page = replace(saved_page(call, url, Source()), is_listing=True)
    example = BLANK_ENTRY._replace(name=call.args.name or "", date=call.args.date)
    examples = [example] if example.name or example.date else []
    how = suggest(page, examples, call.settings)
    if not how:
        lines = [NO_EXAMPLE if examples else NO_AGENDA]
        for link in page.links(CALENDAR_LINKS)[:1]:
            lines.append(f"It links to a calendar, which may serve as a source: {link}")
        call.show({"source": None, "events": []}, lines)
        return 1
    source = new_source(page, how, call.settings)
    proposed = read_sources([source], call.settings.exclude)[source["id"]]
    events = preview(replace(page, source=proposed), call.settings, call.today())["events"]
    lines = [*to_json(source, indent=2).splitlines(), "", *event_lines(events)]
    call.show({"source": source, "events": events}, lines)
    return 0


def command_mend(call: Call) -> int:
    """work out new selectors for a source whose site has changed, with no request"""
    named = call.enabled_sources(call.args.ids, "ID")
    mends = list(find_mends(named, call.read_only_store(), call.config))
    lines: list[str] = []
    to_save = []
    for mend in mends:
        lines += mend_lines(mend, call.settings, is_named=bool(named))
        if mend.source and mend.changed and (mend.known or named):
            to_save.append(mend.source)
    saved = ", ".join(source["id"] for source in to_save)
    if to_save and call.args.write:
        save_sources(call.config, to_save)
        lines.append(f"Saved {saved} in {call.config}. `run --offline` now publishes the result.")
    elif to_save:
        lines.append(f"Nothing was changed. Add --write to save {saved}.")
    report = {"mends": [without(["rows", "old", "new", "news"], mend._asdict()) for mend in mends]}
    call.show(report, lines or ["No source has a problem. To see one's rows, give its id."])
    return int(not all(mend.source for mend in mends))


def find_mends(named: Sequence[Source], store: Store, config: Path) -> Iterator[Mend]:
    """A mend for each named source, or else for each that has a problem."""
    build = dry_build(store)
    ailing = {problem.source for problem in build.problems}
    typed = {one["id"]: one for one in typed_settings(config.read_bytes())["sources"]}
    for source in named or [one for one in store.settings.enabled if one.id in ailing]:
        yield Mender(source, store, build).mend(typed[source.id])


def mend_lines(mend: Mend, settings: Settings, is_named: bool) -> Iterator[str]:
    if not mend.source:
        yield from [f"{mend.id}: no mend was found: {mend.cause}", ""]
        return
    yield f"{mend.id}:" if mend.changed else f"{mend.id}: it needs no mend."
    for key in mend.changed:
        yield f"  {key}"
        yield f"    old: {cell(mend.old.get(key))}"
        yield f"    new: {cell(mend.new.get(key) or 'taken out: no path gives it')}"
    if mend.changed and mend.known:
        yield f"It reads {mend.found} of its {mend.known} known shows again."
    elif mend.changed:
        yield f"This is a guess that no known show checks, so only `mend {mend.id} --write` "
        yield "saves it. Compare these rows with the site first:"
    news = mend.news
    if is_named or not mend.known:
        yield from checking_lines(mend.rows, settings)
        # The new events are among the rows above, so they are not listed again.
        news = [change for change in news if change["kind"] != "new"]
    if mend.changed:
        yield f"The feed would have {count_changes(mend.news)}."
        yield from first_change_lines(news)
    yield ""


def checking_lines(rows: Iterable[Row], settings: Settings) -> list[str]:
    """Every row once, to compare with the site, and how many have each fact that may be missed."""
    distinct = {str(row_fields(row, settings)): row for row in rows}.values()
    entries = [row.entry for row in distinct]
    times = sum(bool(entry.time) for entry in entries)
    venues = sum(bool(entry.venue) for entry in entries)
    links = sum(not entry.is_only_listed for entry in entries)
    counts = (
        f"{len(entries)} row(s): {times} with a time, {venues} with a venue, {links} with a link."
    )
    return [*event_lines([row_fields(row, settings) for row in distinct]), counts]


def command_why(call: Call) -> int:
    """say why a show is in the feed or not, and where each fact came from"""
    text = " ".join(call.args.text).strip()
    store = call.read_only_store()
    build = dry_build(store)
    matches = [
        explain_event(one)
        for one in stored_events(store, build)
        if is_sought(text, one, build.state)
    ]
    if matches:
        _, *lines = flat(map(why_lines, matches))  # drop the blank first line
        call.show({"matches": matches}, lines)
        return 0
    ailing = [source for source in build.status["sources"] if source["state"] != "ok"]
    lines = [f"Nothing that is stored fits {clean(text)!r}."]
    lines += map("{id} is {state}: {detail}".format_map, ailing)
    call.show({"matches": [], "sources": ailing}, lines)
    return 1


def why_lines(match: Json) -> Iterator[str]:
    yield ""
    yield match["name"]
    if match["dropped"]:
        yield f"  left out  {match['dropped']} ({match['rule']})"
    else:
        yield f"  id        {match['event']}"
    for fact, origin in match["origins"].items():
        if fact != "name":
            day = match["later_words"].get(fact)
            later = f", which changed it on {day}" if day else ""
            yield f"  {fact:8}  {cell(match[fact]):20}  from {origin}{later}"
    for entry in match["entries"]:
        yield f"  {entry['source']:8}  {entry['url'] or ''}"
        days = f", listed {entry['confirmed']}" if entry["confirmed"] else ""
        days += f", page read {entry['read']}" if entry["read"] else ""
        yield f"{'':12}{entry['name']!r}, dated {entry['printed']!r}{days}"


def command_status(call: Call) -> int:
    """check the settings, and show how each source is doing and what the problems are"""
    build = dry_build(call.read_only_store())
    if not call.args.config and not os.path.exists("sources.json"):
        say(f"This folder has no sources.json, so the shipped {call.config} was read. See `init`.")
    call.show(build.status, [f"{call.config} is valid.", "", *status_lines(build)])
    return int(call.args.check and bool(build.problems))


def command_log(call: Call) -> int:
    """list every request made to a host and those below it, or for a source"""
    name = call.args.host
    host = "" if name in call.settings.sources else HOST(name, "HOST").removeprefix("www.")
    files = log_files(call.state / "log")
    days = [file.stem for file in files]
    first_day = first(days)
    with suppress(CommandError):  # a complaint is answered even if state.json is damaged
        first_day = call.read_only_store().log_from()
    if not first_day:
        raise CommandError(f"{call.state} has no request log, so it cannot say what was asked")
    last_day = max([call.clock.day(call.settings.zone), *days])
    covers = f"The log covers {first_day} to {last_day}."
    day = call.args.date
    if day and not first_day <= day <= last_day:
        raise CommandError(f"what was asked on {day} is not known. {covers}")
    requests = logged_requests([file for file in files if day in (None, file.stem)], host, name)
    lines = columns("time role status bytes url fault".split(), requests)
    if not requests:
        lines = [f"It has no request for {host or name}" + (f" on {day}." if day else ".")]
    call.show({"requests": requests, "from": first_day, "to": last_day}, [covers, *lines])
    return 0


def logged_requests(files: Iterable[Path], host: str, source_id: str) -> list[Json]:
    """Each request to a host or for a source, with its reply where one was logged."""
    requests = []
    unanswered: dict[str, Json] = {}
    for entry in flat(map(read_log, files)):
        is_to_host = host and (host in entry.server or is_under(entry.url, [host]))
        if entry.role and (is_to_host or entry.source == source_id):
            unanswered[entry.url] = {
                "time": stamp(entry.time),
                "role": entry.role,
                "source": entry.source,
                "url": urljoin(entry.url, "/") if entry.role == "webhook" else entry.url,
                "status": None,
                "bytes": None,
                "fault": "no reply was logged",
            }
            requests.append(unanswered[entry.url])
        elif entry.status is not None and entry.url in unanswered:
            request = unanswered.pop(entry.url)
            request.update(
                status=entry.status or None,
                bytes=entry.bytes,
                fault=entry.fault or None,
            )
    return requests


def command_robots(call: Call) -> int:
    """say what a saved robots.txt lets the bot ask for, with no request"""
    policy = call.settings.policy
    data = read_saved(call.args.robots)
    if is_page_without_rules(data):
        say(f"warning: {call.args.robots} is an HTML page, so the rules last seen would still bind")
    rules = {role: read_robots(data, policy.robots_name(role)) for role in ROBOTS_ROLES}
    urls = []
    lines = []
    for typed in call.args.urls:
        url = URL(typed, "URL")
        verdicts = {role: verdict(url, role, rules[role], policy) for role in ROBOTS_ROLES}
        urls.append({"url": url, **verdicts})
        lines.append(url)
        for role, one in verdicts.items():
            answer = "no: {rule}" if one["rule"] else "yes, with {rest:g} s of rest"
            lines.append(f"  {policy.robots_name(role)}: {answer.format_map(one)}")
    lines.append("A page is read only if the bot's group and `*` both allow it.")
    call.show({"urls": urls}, lines)
    return int(not all(one["bot"]["allowed"] for one in urls))


def verdict(url: str, role: str, rules: Rules, policy: Policy) -> Json:
    """What the gate would say of an address on the site that it is reading."""
    is_typed = role == "check" and url == urljoin(url, "/")  # the llms.txt tool's front page
    rule = None
    try:
        check_address(url, Purpose.TYPED if is_typed else Purpose.PAGE, [host_of(url)], policy)
        if not is_typed:
            rules.check(url)
    except PageError as error:
        rule = clean(str(error))
    return {
        "allowed": not rule,
        "rule": rule,
        "rest": max(least_rest(host_of(url), policy), rules.delay),
    }


def command_systemd(call: Call) -> int:
    """write systemd services and timers for this installation"""
    units = systemd_units(call.settings, call.config, call.state, call.out)
    call.args.dir.mkdir(parents=True, exist_ok=True)
    for name, text in units.items():
        write_public(call.args.dir / name, text)
        print(call.args.dir / name)
    say(f"They run as the user oidobot, who must own {call.state} and {call.out}.")
    return 0


# -- The site tools' commands

SHOWN_ELEMENTS = 25  # for one piece of advice
WATCH_NEWS = {
    "changes": "changed",
    "noindex": "noindex",
    "expired": "not compared",
    "partly_compared": "compared only in part",
    "error": "failed",
}
LINK_HEADINGS = {
    "unchecked": "Links that may be in a sitemap that was not read:",
    "not_in_sitemap": "Links on the page that the sitemaps lack:",
    "suggestions": "Related pages that it does not link to:",
}
Tool = Callable[[Gate, str, Settings], Json]


def run_tool(call: Call, role: str, tool: Tool, lines: Callable[[Json], Iterable[str]]) -> int:
    """Run a site tool on the typed address. `lines` puts its report into words."""
    url = URL(call.args.url, "URL")
    with call.job() as store:
        store.save(store.expire())
        gate = Gate(store.ledger, role, robots_copies=store.robots_copies())
        try:
            report = tool(gate, url, call.settings)
        except GateError as error:
            raise PageError(f"{url}: {error}") from None
        errors = report["errors"]
        text = f"{url} was read, with {len(errors)} error(s)." if errors else f"{url} was read."
        call.notice = Notice(ok=not errors, text=text, data=report)
    call.show(report, lines(report))
    for warning in report["warnings"]:
        say(f"warning: {warning}")
    for fault in errors:
        say(f"error: {fault}")
    return 1 if errors else 0


def command_read(call: Call) -> int:
    """read one page: title, description, site check, accessibility and events"""
    typed = flat(rules.split(",") for rules in call.args.fail_on)
    fatal = unique(one_of(RULES)(rule.strip(), "--fail-on") for rule in typed)
    return run_tool(call, "reader", partial(read_page, fatal=fatal), read_lines)


def read_lines(page: Json) -> Iterator[str]:
    yield "{url}: HTTP {status}, {bytes:,} bytes, {seconds} s".format_map(page)
    yield f"Title: {page['title'] or '(none)'}"
    yield f"Description: {page['description'] or '(none)'}"
    yield ""
    yield from list(finding_lines(page["findings"])) or ["No findings.", ""]
    yield UNDECIDED
    yield ""
    yield from event_lines(page["events"]) or [NO_MARKUP]


def finding_lines(findings: Sequence[Json]) -> Iterator[str]:
    """By rule, the gravest first, with each piece of advice once."""
    by_rule = grouped(findings, itemgetter("rule"))
    for rule in sorted(by_rule, key=RULES.index):
        yield f"{rule} ({len(by_rule[rule])})"
        for message, alike in grouped(by_rule[rule], itemgetter("message")).items():
            yield f"  {message}"
            places = [one for one in alike if not re.match("(?i)<html|$", one["element"] or "")]
            yield from map("    line {line}: {element}".format_map, places[:SHOWN_ELEMENTS])
            if len(places) > SHOWN_ELEMENTS:
                yield f"    and {len(places) - SHOWN_ELEMENTS} more, which --json lists"
        yield ""


def command_links(call: Call) -> int:
    """compare a page's internal links with the site's sitemaps"""
    return run_tool(call, "reader", check_links, links_lines)


def links_lines(report: Json) -> Iterator[str]:
    if not report["sitemap"]:
        yield "No sitemap with pages was read, so there is nothing to compare the links with."
        return
    yield f"The sitemaps list {len(report['sitemap']):,} URL(s)."
    for key in ("unchecked" if report["unchecked"] else "not_in_sitemap", "suggestions"):
        yield f"\n{LINK_HEADINGS[key]}"
        for url in report[key] or ["(none)"]:
            yield f"  {url}"


def command_llms(call: Call) -> int:
    """print an llms.txt for a site"""
    return run_tool(
        call,
        "check",
        lambda *job: Outline(*job).report(),
        lambda report: [report["text"]],
    )


def command_watch(call: Call) -> int:
    """read the `watch` pages that are due, and report what changed"""
    settings = call.settings
    if settings.watch and settings.retention_days < WATCH_DAYS:
        say(f"warning: `retention_days` is under {WATCH_DAYS}, so there will be nothing to compare")
    with call.job(requests=bool(settings.watch), tells_chat=True) as store:
        earlier = store.state.unsent
        pages = [watch_page(store, url, call.receivers) for url in settings.watch]
        store.save(store.expire())
        for receiver in call.receivers:
            notice = watch_notice(pages, [one for one in earlier if one.receiver == receiver])
            if notice and call.tell(receiver, notice, store):
                unsent = [one for one in store.state.unsent if one.receiver != receiver]
                store.save(store.state._replace(unsent=unsent))
    lines = flat(map(watch_lines, pages))
    call.show({"pages": pages}, lines or ["`watch` lists no page."])
    return int(any(page["error"] for page in pages))


def watch_notice(visited: Sequence[Json], unsent: Sequence[Unsent]) -> Notice | None:
    """The notice of today's visits, with the changes that earlier notices failed to bring."""
    pages = []
    for page in visited:
        earlier = [one.change for one in unsent if one.url == page["url"]]
        pages.append(page | {"changes": earlier + page["changes"]})
    if not any(page["due"] or page["changes"] for page in pages):
        return None
    news = []
    for key, label in WATCH_NEWS.items():
        if count := sum(bool(page[key]) for page in pages):
            news.append(f"{count} {label}")
    visits = sum(page["due"] for page in pages)
    text = f"{visits} page(s) visited: {', '.join(news) or 'no change'}."
    if unsent:
        text += f" This includes the changes of {unsent[0].day}, whose notice failed."
    return Notice(
        ok=not any(page["error"] for page in pages),
        text=text,
        data={"pages": pages},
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
    if page["partly_compared"]:
        yield "  An earlier version stored its summary, so most of its text could not be compared."
    if page["noindex"]:
        yield "  It asks search engines not to list it (noindex)."
    yield from flat(map(page_change_lines, page["changes"]))


def page_change_lines(change: Json) -> Iterator[str]:
    old = change["old"]
    new = change["new"]
    if change["field"] == "findings":
        yield from (f"  no longer: {finding}" for finding in old if finding not in new)
        yield from (f"  now: {finding}" for finding in new if finding not in old)
    elif "gone" in change:
        yield f"  text: {len(new.splitlines())} new or moved line(s), {change['gone']} gone"
        yield from (f"    + {line}" for line in new.splitlines())
    else:
        yield f"  {change['field']}: {to_json(old)} -> {to_json(new)}"


# -- Arguments


def typed_day(text: str) -> str:
    with suppress(ValueError):
        if read_day(text):
            return text
    raise argparse.ArgumentTypeError(f"write a real day, as in 2027-03-05, not {text!r}")


VALUE_TYPES = {"FILE": Path, "DIR": Path, "DATE": typed_day}  # any other value is a text


def flag(help: str) -> Json:
    return {"action": "store_true", "help": help}


def takes(metavar: str, help: str, **more: Any) -> Json:
    return {"metavar": metavar, "help": help, "type": VALUE_TYPES.get(metavar), **more}


ARGUMENTS = {
    "--config": takes("FILE", "./sources.json, else the shipped one"),
    "--state": takes("DIR", "state/ beside the settings"),
    "--out": takes("DIR", "public/ beside the settings"),
    "--json": flag("print one JSON object"),
    "--webhook": takes("URL", "send a notice there when the job has ended"),
    "--source": takes("ID", "only this source", action="append", default=[]),
    "--offline": flag("rebuild from stored pages, with no request"),
    "--dry-run": flag("print what --offline would, and write nothing"),
    "--write": flag("save the mends in the settings file"),
    "--page": takes("URL", "only this event page of that source, now"),
    "--fail-on": takes("RULE", "exit 1 on this rule", action="append", default=[]),
    "--check": flag("exit 1 if there is a problem"),
    "--url": takes("URL", "the address of the page", required=True),
    "--using": takes("NAME", f"or this extractor: {', '.join(EXTRACTORS)}"),
    "--today": takes("DATE", "the day that it was saved"),
    "--date": takes("DATE", "that day, as in 2027-03-05"),
    "--since": takes("DATE", "the first day; today, if none"),
    "--name": takes("TEXT", "the name of one show that the page lists"),
    "--body": flag("print the page itself"),
    "file": takes("FILE", "else the stored copy", nargs="?"),
    "dir": takes("DIR", "such as /etc/systemd/system"),
    "name": takes("NAME", "your bot's name, as robots.txt would name it"),
    "contact": takes("CONTACT", "an e-mail or web address for site owners"),
    "host": takes("HOST", "a host name or a source's id"),
    "text": takes("TEXT", "an id, a URL, a date, or words of a name or a venue", nargs="+"),
    "ids": takes("ID", "else each source that has a problem", nargs="*"),
    "url": takes("URL", "the address to read"),
    "robots": takes("FILE", "a saved robots.txt"),
    "urls": takes("URL", "addresses on its site", nargs="+"),
}
COMMANDS = {  # each one's arguments; `command_why` is the command `why`
    command_run: "--source --page --offline --dry-run --webhook",
    command_init: "name contact",
    command_extract: "file --url --source --using --today --body --json",
    command_suggest: "file --url --name --date --today --json",
    command_mend: "ids --write --json",
    command_review: "--since --source --json",
    command_why: "text --json",
    command_status: "--check --json",
    command_log: "host --date --json",
    command_robots: "robots urls --json",
    command_systemd: "dir",
    command_read: "url --fail-on --json --webhook",
    command_links: "url --json --webhook",
    command_llms: "url --webhook",
    command_watch: "--json --webhook",
}


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse the command line. The command may come after the options, or be left out."""
    parser = argparse.ArgumentParser(
        "oidobot",
        description="A polite crawler of concert agendas.",
        epilog="Exit status: 0 fine, 1 a source or job failed, 2 bad usage or settings.",
    )
    parser.add_argument("--version", action="version", version=f"oidobot {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for function, arguments in COMMANDS.items():
        name = function.__name__.removeprefix("command_")
        subparser = subparsers.add_parser(name, help=function.__doc__, description=function.__doc__)
        subparser.set_defaults(function=function, json=False)
        for argument in f"{arguments} --config --state --out".split():
            subparser.add_argument(argument, **ARGUMENTS[argument])
    for position, (before, word) in enumerate(pairwise(["", *argv])):
        if word in ("-h", "--help", "--version"):
            return parser.parse_args([word])
        is_value = before.startswith("--") and "metavar" in ARGUMENTS.get(before, ())
        if word.startswith("-") or is_value:
            continue
        if word not in subparsers.choices:
            parser.error(f"unknown command {word!r}; {suggestion_for(word, subparsers.choices)}")
        return parser.parse_args([word, *argv[:position], *argv[position + 1 :]])
    return parser.parse_args(["run", *argv])


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = parse_arguments(sys.argv[1:] if argv is None else argv)
    # A build makes many records and few cycles, so the collector's usual pace only costs time.
    gc.set_threshold(50_000, 20, 100)
    gc.freeze()  # the collector never needs to look at what the imports made
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = int(args.function(Call(args)))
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
