"""What a pass costs, beside Scrapy and as the catalogue grows. It needs Linux's /proc.

benchmark.py [scrapy] [events] [date] [changes] [stored] [sitemap] [mend]
"""

import functools
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

from bots import ROOT, Bot, midday_zone
from markup import CARDS, NEXT_YEAR, card, cards, document, index, json_ld, node, programme, sitemap
from sites import Site

SERVERS, PAGES, LATENCY = 20, 15, 0.1
FLOOR = (PAGES + 2) * LATENCY + (PAGES + 1) * 1.0  # every answer and every rest of one server
CODES = itertools.count()
SCRATCH = tempfile.TemporaryDirectory()


def new_bot(*sources):
    return Bot(tempfile.mkdtemp(dir=SCRATCH.name)).configure(*sources, timezone=midday_zone())


def measure(*command):
    """Wall seconds, processor seconds and peak megabytes of a Python process."""
    began, peak = time.monotonic(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *command], **quiet)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        marks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max([peak, *map(int, marks)])
        time.sleep(0.01)
    process.returncode = ended[1]
    assert process.returncode == 0, command
    return time.monotonic() - began, ended[2].ru_utime + ended[2].ru_stime, peak / 1024


@functools.cache
def installed():
    """The program as the timer runs it: installed by pip, which compiles it once."""
    folder = Path(SCRATCH.name, "installed")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, ROOT]
    subprocess.run(pip, check=True, capture_output=True)
    return Path(shutil.copy(folder / "bin/oidobot", folder / "start.py"))  # beside the module


def oidobot(bot, *args):
    return measure(installed(), *args, "--config", bot.config)


def padded(pages, kilobytes):
    """The pages with the clutter of real ones: many small blocks, then a PULEP code."""
    chance, words = (
        random.Random(0),
        "noche gira sala boleta fila entrada aforo puerta tarima".split(),
    )
    block = (
        '<li class="item n{0}"><a href="/otro/{0}"><img src="/{0}.png" alt=""></a><p>{1}</p></li>'
    )
    blocks = (
        block.format(n, " ".join(chance.choices(words, k=25))) for n in range(kilobytes * 43 // 10)
    )
    clutter = "".join(blocks)
    return {
        path: page.replace("</body>", f"{clutter}<p>PULEP: ABC{next(CODES):03}</p></body>")
        for path, page in pages.items()
    }


def two_days(program):
    sites = [
        Site(padded(programme(PAGES, f"Grupo{n}", NEXT_YEAR), 120), latency=LATENCY)
        for n in range(SERVERS)
    ]
    bot, days = new_bot(*(site.source(f"s{n}") for n, site in enumerate(sites))), []
    for again in ([], [f"--source=s{n}" for n in range(SERVERS)]):
        if program == "oidobot":
            wall, processor, peak = oidobot(bot, *again)
            found = bot.events
        else:
            wall, processor, peak = measure(Path(__file__).with_name("scrapy_peer.py"), bot.folder)
            found = json.loads((bot.folder / "items.json").read_text())
        assert len(found) == SERVERS * PAGES
        rest = min(min(site.rests) for site in sites)
        sent = sum(request.size for site in sites for request in site.log) / 1e6
        days.append((wall / FLOOR, rest, processor, peak, sent))
        for site in sites:
            site.log.clear()
        time.sleep(2)
    return days


def scrapy():
    installed()
    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(two_days, ["oidobot", "scrapy"])
    print(f"{'':28}{'oidobot':>9}{'Scrapy':>9}{'ratio':>7}")
    for day in (0, 1):
        names = (
            "wall / floor",
            "shortest rest, s",
            "processor, s",
            "peak memory, MB",
            "downloaded, MB",
        )
        for name, one, other in zip(names, ours[day], theirs[day], strict=True):
            ratio = f"{one / other:7.2f}" if other else ""
            print(f"day {day + 1}: {name:21}{one:9.3f}{other:9.3f}{ratio}")


def catalogue(count):
    """Two sellers with the same shows, 500 to a listing."""
    days = [date.today() + timedelta(2 + n % 360) for n in range(count)]
    sources = []
    for seller, title in ("a", "Yarumo {}"), ("b", "YARUMO {} | CENIZA TOUR"):
        shows = [
            node(title.format(n), f"{day}T20:00", f"Sala {n % 40}", url=f"/show/{n}")
            for n, day in enumerate(days)
        ]
        site = Site({f"/{n}": document(json_ld(shows[n : n + 500])) for n in range(0, count, 500)})
        sources.append(site.source(seller, start=[f"{site.url}/{n}" for n in range(0, count, 500)]))
    return sources


def events():
    costs = []
    for count in (2_000, 20_000):
        sources = catalogue(count)
        bot, site = new_bot(*sources), Site({})
        costs.append(oidobot(bot)[1])
        assert len(bot.events) == count
        print(f"{count:6} events from two sellers: {costs[-1]:.1f} s of processor time")
        site.pages |= programme(30, year=NEXT_YEAR)
        bot.configure(*sources, site.source(), timezone=midday_zone())
        oidobot(bot, "--source=sala")
        late = sorted(site.rests)[len(site.rests) // 2] - 1
        print(
            f"{'':7}with that state, a request leaves {late * 1000:.1f} ms after its rest (median)"
        )
    print(f"ten times the events cost {costs[1] / costs[0]:.1f} times as much")


def one_date():
    """Cards of one name on one date: all copies, and each at a venue of its own."""
    for label, venue in ("copies", "Sala"), ("venues", "Sala {}"):
        for count in (1_000, 10_000):
            rows = [
                card("Yarumo", f"9/6/{NEXT_YEAR}", f"/x/{n}", venue.format(n)) for n in range(count)
            ]
            bot = new_bot(Site({"/": cards(*rows)}).source(**CARDS))
            seconds = oidobot(bot)[1]
            print(f"{count:6} {label} on one date: {len(bot.events)} event(s), {seconds:.1f} s")


def changes():
    """A build in which every event has changed, and the doubts about them all."""
    for count in (500, 5_000):
        sources = catalogue(count)
        bot = new_bot(*sources)
        oidobot(bot)
        bot.configure(*(source | {"times": "utc"} for source in sources), timezone=midday_zone())
        build, review = oidobot(bot, "--offline")[1], oidobot(bot, "review")[1]
        print(f"{count:6} changed events: build {build:.1f} s, review {review:.1f} s")


def stored():
    for count in (2, 20):
        sites = [Site(padded(programme(count, f"Grupo{n}", NEXT_YEAR), 1000)) for n in range(2)]
        bot = new_bot(*(site.source(f"s{n}") for n, site in enumerate(sites)))
        print(f"{2 * count + 2:3} stored pages of 1 MB: peak memory {oidobot(bot)[2]:.0f} MB")


def mend():
    """A listing whose every tag and class has changed. Each card has 3 kB of clutter."""
    clutter = "".join(
        f'<li class="red r{n}"><a href="/red/{n}">Compartir</a></li>' for n in range(56)
    )
    row = (
        '<div class="pieza"><a href="/x/{0}"><span class="uno">Yarumo {0}</span></a>'
        '<span class="dos">{1:%d/%m/%Y}, 8:00 pm</span><span class="tres">Sala {2}</span>'
        "<ul>{3}</ul></div>"
    )
    for count in (300, 1200):
        shows = [(n, date.today() + timedelta(2 + n % 300), n % 9) for n in range(count)]
        before = (
            card(f"Yarumo {n}", f"{day} 20:00", f"/x/{n}", f"Sala {m}") for n, day, m in shows
        )
        site = Site({"/": cards(*before)})
        bot = new_bot(site.source(follow=[], **CARDS))
        oidobot(bot)
        site.pages["/"] = page = document("".join(row.format(*show, clutter) for show in shows))
        bot.spawn("--source", "sala").communicate()
        wall = oidobot(bot, "mend", "--write")[0]
        oidobot(bot, "--offline")
        assert len(bot.events) == count and all(event["venue"] for event in bot.events)
        print(f"`mend` of {count} cards in {len(page) / 1e6:.1f} MB: {wall:.1f} s")


def large_sitemap():
    site = Site({"/": index("/suelta")})
    urls = (f"{site.url}/agenda/concierto-de-la-temporada-{n}" for n in range(50_000))
    site.pages["/sitemap.xml"] = sitemap(*urls)
    wall, _, peak = oidobot(new_bot(), "links", site.url, "--json")
    print(f"`links` on a sitemap of 50,000 URLs: {wall:.1f} s with 2 s of rest, {peak:.0f} MB")


if __name__ == "__main__":
    parts = {
        "scrapy": scrapy,
        "events": events,
        "date": one_date,
        "changes": changes,
        "stored": stored,
        "sitemap": large_sitemap,
        "mend": mend,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
