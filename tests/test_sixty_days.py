"""Two months of two sellers that add, change, cancel and withdraw shows, and have bad days."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, timedelta

import pytest
from bots import AGENTS
from markup import CARDS, card, cards, index, show
from sites import Answer, moved

CAP = 40
MENU = '<a href="/e/privado">Socios</a><a href="/e/x/checkout">Pagar</a>'
MENU += '<a rel="nofollow" href="/e/agendar">Agendar</a>'
OFF_LIMITS = {"/e/privado", "/e/x/checkout", "/e/agendar"}
BROKEN_LISTINGS = {
    "down": Answer(500),
    "refused": Answer(403),
    "busy": Answer(429, headers={"Retry-After": "30"}),
    "blank": "",
    "no answer": lambda _: None,
    "maintenance": moved("/e/privado"),
    "only its menu": cards(MENU),
}
ALARMING = [*BROKEN_LISTINGS, "half rendered", "robots down"]
HARMLESS = ["cut", "dead links", "challenge", "sessions", "a page down"]


@dataclass
class Concert:
    number: int
    day: date
    sellers: str
    hour: int = 20
    title: str = ""
    cancelled: bool = False

    @property
    def name(self):
        return f"Yarumo {self.number}{self.title}"

    def page(self):
        status = "EventCancelled" if self.cancelled else "EventScheduled"
        return show(self.name, f"{self.day}T{self.hour}:00", eventStatus=status)


def change(concerts, chance, today, number):
    concerts[:] = [one for one in concerts if one.day >= today]
    for seller in "ab":
        while sum(seller in one.sellers for one in concerts) < 12:
            day = today + timedelta(chance.randrange(10, 40))
            concerts.append(Concert(next(number), day, chance.choice([seller, seller, "ab"])))
    postponed, renamed, later, cancelled, withdrawn = chance.sample(concerts, 5)
    postponed.day += timedelta(2)
    renamed.title, later.hour = " en concierto", 21
    cancelled.cancelled |= chance.random() < 0.3
    concerts.remove(withdrawn)


def stock(site, seller, concerts, fault):
    """Put a seller's day on its site. Returns the concerts that its listing gives."""
    own = [one for one in concerts if seller in one.sellers]
    listed = {"half rendered": own[:1], "cut": own[:-2]}.get(fault, own)
    session = ";jsessionid=A7" if fault == "sessions" else ""
    paths = [f"/e/{one.number}{session}" for one in listed]
    rows = [card(one.name, one.day, path) for one, path in zip(listed, paths, strict=True)]
    dead_links = index("/e/a", "/e/b", "/e/c") if fault == "dead links" else ""
    listing = cards(*rows if seller == "a" else [index(*paths)], MENU, dead_links)
    site.pages = {f"/e/{one.number}": one.page() for one in own}
    site.pages["/"] = listing.replace("</html>", "") if fault == "cut" else listing
    site.pages["/"] = BROKEN_LISTINGS.get(fault, site.pages["/"])
    robots = {"challenge": "<html>Un momento</html>", "robots down": Answer(500)}
    site.pages["/robots.txt"] = robots.get(fault, "User-agent: *\nDisallow: /e/privado")
    if fault == "a page down":
        site.pages[paths[0]] = Answer(502)
    site.log.clear()
    return [] if fault in [*BROKEN_LISTINGS, "robots down"] else listed


def check_promises(site):
    assert site.paths[0] == "/robots.txt" and len(site.log) <= CAP
    assert min(site.rests, default=2) >= 2 and not OFF_LIMITS & set(site.paths)
    assert {request.headers["User-Agent"] for request in site.log} == {AGENTS["bot"]}
    assert 403 not in [request.status for request in site.log[:-1]]
    assert all(
        rest >= 30 for one, rest in zip(site.log, site.rests, strict=False) if one.status == 429
    )
    assert max(Counter(site.paths).values()) <= 3 and "jsessionid" not in str(site.paths)


def draw_faults(chance):
    """A seller's fault on each day: spells of up to three days, and one outage of ten."""
    faults = [None]
    while len(faults) < 60:
        faults += [chance.choice(ALARMING + HARMLESS)] * chance.randint(1, 3)
        faults += [None] * chance.randint(2, 6)
    start = chance.choice([day for day in range(20, 45) if not faults[day - 1]])
    faults[start : start + 11] = ["down"] * 10 + [None]
    return faults


@pytest.mark.parametrize("seed", range(4))
def test_sixty_days(bot, serve, seed):
    chance, number, concerts = random.Random(seed), itertools.count(), []
    sites = {"a": serve(), "b": serve()}
    faults = {seller: draw_faults(chance) for seller in sites}
    sources = (
        sites["a"].source("a", cap=CAP, delay=2, **CARDS),
        sites["b"].source("b", cap=CAP, delay=2),
    )
    bot.configure(*sources, retention_days=14)
    last_listed, ids, sizes, before = {}, {}, [], set()
    for day in range(60):
        today = date(2027, 3, 1) + timedelta(day)
        change(concerts, chance, today, number)
        for seller, site in sites.items():
            for one in stock(site, seller, concerts, faults[seller][day]):
                last_listed[seller, one.number] = day
        result = bot.run(day=day)
        asked = [len(site.log) for site in sites.values()]
        bot.run(day=day, hours=6)
        assert asked == [len(site.log) for site in sites.values()]
        for site in sites.values():
            check_promises(site)

        shown = {
            (link["seller"].lower(), int(event["name"].split()[1]))
            for event in bot.events
            for link in event["links"]
        }
        assert all(day - last_listed[link] <= 7 for link in shown), "a concert lingers"
        on_sale = {(s, one.number) for one in concerts for s in one.sellers if is_far(one, today)}
        owed = {link for link in on_sale & before if day - last_listed[link] <= 7}
        assert owed <= shown, "a concert is lost"
        before = shown
        in_trouble = [seller for seller in sites if faults[seller][day] in ALARMING]
        assert sorted({problem[0] for problem in bot.problems}) == in_trouble
        assert result.status == bool(in_trouble)

        if not any(faults[seller][day] for seller in sites):
            assert sorted(map(facts_of, bot.events)) == sorted(map(truth_of, concerts))
            for event in bot.events:
                assert ids.setdefault(event["name"].split()[1], event["id"]) == event["id"]
        sizes.append(sum(file.stat().st_size for file in bot.state.rglob("*") if file.is_file()))
    assert max(sizes[40:]) < 1.5 * max(sizes[14:40])


def is_far(concert, today):
    """A show that was put off during an outage passes on the date that the bot last saw."""
    return concert.day >= today + timedelta(4)


def facts_of(event):
    is_cancelled = event["status"] == "cancelled"
    return event["name"], event["date"], event["time"], is_cancelled, len(event["links"])


def truth_of(one):
    return one.name, str(one.day), f"{one.hour}:00", one.cancelled, len(one.sellers)


def test_sixty_days_of_lagging_sellers_a_shared_link_and_edits(bot, serve):
    """Seller b hears of each change a day after a, and a bar's cards all lead to one chat."""
    chance, numbers = random.Random(7), itertools.count()
    sites = {seller: serve() for seller in ("a", "b", "bar")}
    sources = [site.source(seller, **CARDS) for seller, site in sites.items()]
    concerts, yesterday, edits, ids, hidden, halls = [], [], [], {}, set(), {}
    for day in range(60):
        today = date(2027, 3, 1) + timedelta(day)
        concerts = [replace(one) for one in concerts if one.day >= today]
        while len(concerts) < 24:
            number = next(numbers)
            when = today + timedelta(chance.randrange(10, 40))
            concerts.append(Concert(number, when, "ab" if number % 2 else "bar"))
        far = [one for one in concerts if one.number in ids and is_far(one, today)]
        if far and day % 3 == 0:
            moved, taken_down, rehoused = chance.sample(
                [one for one in far if one.sellers == "ab"], 3
            )
            moved.day += timedelta(2)
            hidden.add(taken_down.number)
            halls[rehoused.number] = "Casa Roble"
            edits.append({"event": ids[taken_down.number], "hide": True})
            edits.append({"event": ids[rehoused.number], "set": {"venue": "Casa Roble"}})
            chance.choice([one for one in far if one.sellers == "bar"]).cancelled = True
        is_half_rendered = day % 10 == 5
        nights = [one for one in concerts if one.sellers == "bar"]
        sites["a"].pages["/"] = own_listing(concerts)
        sites["b"].pages["/"] = own_listing(yesterday or concerts)
        sites["bar"].pages["/"] = cards(*map(chat_card, nights[: 1 if is_half_rendered else None]))
        yesterday = concerts

        assert bot.configure(*sources, edits=edits).run(day=day).status == is_half_rendered
        shown = [(int(event["name"].split()[1]), event) for event in bot.events]
        assert hidden.isdisjoint(number for number, _ in shown), "a hidden show is public"
        if day % 3 == 0 or is_half_rendered:
            continue  # the sellers disagree, or the bar's new nights are not known yet
        truth = [one for one in concerts if one.number not in hidden]
        assert sorted(
            (number, event["date"], event["venue"], event["status"] == "cancelled")
            for number, event in shown
        ) == [
            (one.number, str(one.day), halls.get(one.number, "Sala Ceiba"), one.cancelled)
            for one in truth
        ]
        for number, event in shown:
            assert ids.setdefault(number, event["id"]) == event["id"]


def own_listing(concerts):
    sold = (one for one in concerts if one.sellers == "ab")
    return cards(*(card(one.name, one.day, f"/x/{one.number}", "Sala Ceiba") for one in sold))


def chat_card(one):
    when = "Cancelado" if one.cancelled else one.day
    return card(one.name, when, "https://chat.example/573000000000", "Sala Ceiba")
