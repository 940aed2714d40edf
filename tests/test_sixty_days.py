"""Two months of two sellers that add, change, cancel and withdraw shows, go down and refuse."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta

from bots import AGENTS
from markup import CARDS, card, cards, index, show
from sites import Answer

CAP = 40
TROUBLES = [
    Answer(500),
    Answer(403),
    Answer(429, headers={"Retry-After": "30"}),
    "",
    lambda _: None,
]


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
    while len(concerts) < 14:
        day = today + timedelta(chance.randrange(30))
        concerts.append(Concert(next(number), day, chance.choice(["a", "b", "ab"])))
    moved, renamed, later, cancelled, withdrawn = chance.sample(concerts, 5)
    moved.day += timedelta(2)
    renamed.title, later.hour = " en concierto", 21
    cancelled.cancelled |= chance.random() < 0.3
    concerts.remove(withdrawn)


def stock(site, seller, concerts):
    own = {f"/e/{one.number}": one for one in concerts if seller in one.sellers}
    listing = cards(*(card(one.name, one.day, path) for path, one in own.items()))
    site.pages = {path: one.page() for path, one in own.items()}
    site.pages["/"] = (listing if seller == "a" else index(*own)) + index(
        "/e/privado", "/e/x/checkout"
    )
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /e/privado"
    site.log.clear()


def check_promises(site):
    assert site.paths[0] == "/robots.txt" and len(site.log) <= CAP
    assert min(site.rests, default=2) >= 2 and not {"/e/privado", "/e/x/checkout"} & set(site.paths)
    assert {request.headers["User-Agent"] for request in site.log} == {AGENTS["bot"]}
    assert 403 not in [request.status for request in site.log[:-1]]
    assert all(
        rest >= 30 for one, rest in zip(site.log, site.rests, strict=False) if one.status == 429
    )
    assert max(Counter(site.paths).values()) <= 3


def test_sixty_days(bot, serve):
    chance, number, concerts = random.Random(7), iter(range(10_000)), []
    sites = {"a": serve(), "b": serve()}
    sources = (
        sites["a"].source("a", cap=CAP, delay=2, **CARDS),
        sites["b"].source("b", cap=CAP, delay=2),
    )
    bot.configure(*sources, retention_days=14)
    ids, sizes, healthy_days = {}, [], 0
    for day in range(60):
        change(concerts, chance, date(2027, 3, 1) + timedelta(day), number)
        for seller, site in sites.items():
            stock(site, seller, concerts)
        if healthy := day % 3 != 2:
            healthy_days += 1
        else:
            site = sites[chance.choice("ab")]
            site.pages[chance.choice(["/", "/", *site.pages][:4])] = TROUBLES[day // 3 % 5]
        before = {event["id"] for event in bot.events} if day else set()
        result = bot.run(day=day)
        asked = [len(site.log) for site in sites.values()]
        bot.run(day=day, hours=6)
        assert asked == [len(site.log) for site in sites.values()]
        for site in sites.values():
            check_promises(site)
        feed = {event["id"]: event for event in bot.events}
        assert all(ids[one.number] in feed for one in concerts if ids.get(one.number) in before)
        if healthy:
            truth = [
                (c.name, str(c.day), f"{c.hour}:00", c.cancelled, len(c.sellers)) for c in concerts
            ]
            found = [
                (e["name"], e["date"], e["time"], e["status"] == "cancelled", len(e["links"]))
                for e in bot.events
            ]
            assert result.status == 0 and sorted(found) == sorted(truth)
            for id, event in feed.items():
                assert ids.setdefault(int(event["name"].split()[1]), id) == id
        sizes.append(sum(file.stat().st_size for file in bot.state.rglob("*") if file.is_file()))
    assert healthy_days == 40 and len(set(ids.values())) == len(ids) > 60
    assert max(sizes[40:]) < 1.15 * max(sizes[20:40])
