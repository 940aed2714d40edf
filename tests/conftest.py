import ipaddress
import socket

import pytest
from bots import Bot, QuickClock, pick
from hypothesis import HealthCheck, settings
from markup import CARDS
from sites import Site

QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=150, **QUIET)
settings.register_profile("long", derandomize=False, max_examples=40_000, **QUIET)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """Names resolve only as a test says, and only to loopback. A function may give the answers."""
    names, real = {}, socket.getaddrinfo

    def look_up(host, *args, **options):
        answers = names.get(host, [host])
        answers = answers() if callable(answers) else answers
        try:
            assert all(ipaddress.ip_address(answer).is_loopback for answer in answers)
        except ValueError:
            raise socket.gaierror(socket.EAI_NONAME, "unknown in the tests") from None
        return [found for answer in answers for found in real(answer, *args, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.delenv("OIDOBOT_WEBHOOK_SECRET", raising=False)
    monkeypatch.delenv("OIDOBOT_CHAT", raising=False)
    return names


@pytest.fixture
def bot(tmp_path):
    return Bot(tmp_path, QuickClock())


@pytest.fixture
def serve(bot):
    sites = []

    def start(pages=(), **options):
        sites.append(Site(pages, **{"now": bot.clock.now, **options}))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture
def kept_facts(bot):
    """A function that gives some fields of each row that the feed would keep from a page."""

    def kept(page, fields, settings=(), **source):
        usual = {"id": "s", "name": "S", "start": ["https://sala.example/p"], "cap": 1, **CARDS}
        bot.configure(usual | source, **dict(settings))
        events = bot.extract(page, "--source", "s")["events"]
        return pick([event for event in events if not event["dropped"]], fields)

    return kept


@pytest.fixture
def kept_rows(bot, serve):
    """A function that gives the whole rows, as on 1 February 2027."""

    def read(page, **settings):
        bot.configure(serve().source(**CARDS | settings))
        found = bot.extract(page, "--source", "sala", "--today", "2027-02-01")["events"]
        return [one for one in found if not one["dropped"]]

    return read
