"""A real pass over three invented sites on loopback, in the markup of real sellers."""

import tempfile
from datetime import datetime, timedelta

import markup
from bots import Bot
from markup import document
from sites import Answer, Site


def evening(days, hour=20):
    return (datetime.now() + timedelta(days)).replace(hour=hour, minute=0, second=0, microsecond=0)


def first_seller():
    shows = {
        "/es/eventos/luna": (
            "LUNA BRAVA | GIRA CENIZA",
            "Sala Ceiba",
            "Cali",
            "LBR101",
            evening(20),
        ),
        "/es/eventos/yarumo": (
            "Cuarteto Yarumo",
            "Casa Roble",
            "Bogotá",
            "YAR202",
            evening(9, 17),
            evening(9),
        ),
        "/es/eventos/cerrado": ("DÚO FRAILEJÓN", "Casa Roble", "Bogotá", "FRA303", evening(41)),
    }
    cards = [markup.tuboleta_card(s[0], path, s[1], s[2], s[4]) for path, s in shows.items()]
    pages = {path: markup.tuboleta_page(*facts) for path, facts in shows.items()}
    rules = "User-agent: *\nDisallow: /es/eventos/cerrado\n"
    return Site({"/": document("".join(cards)), "/robots.txt": rules, **pages})


def second_seller():
    when = f"{evening(20):%d/%m/%Y}"
    cards = markup.latiquetera_card("Luna Brava en Cali", "/event/luna", when, "Cali, VAC")
    cards += markup.latiquetera_card("Risas", "/event/risas", when, "Cali, VAC", "Stand-Up Comedy")
    dates = [(f"{when}, 08:00 pm", "LBR101", False)]
    page = markup.latiquetera_page(
        "Luna Brava en Cali", evening(20).isoformat(), "Sala Ceiba", dates
    )
    return Site({"/": document(cards), "/event/luna": page, "/robots.txt": Answer(404)})


def venue():
    page = markup.show(
        "Los Guácharos", evening(30).isoformat(), "Teatro del Páramo", eventStatus="EventCancelled"
    )
    busy = [Answer(429, headers={"Retry-After": "3"})]
    return Site(
        {"/": markup.index("/e/1", "/e/1/checkout"), "/e/1": lambda _: busy.pop() if busy else page}
    )


def main():
    sites = {
        "Boletas Ceiba": first_seller(),
        "Taquilla Guadua": second_seller(),
        "Teatro del Páramo": venue(),
    }
    ids, extractors = ["ceiba", "guadua", "paramo"], ["tuboleta", "latiquetera", "schema"]
    sources = [
        site.source(id, name=name, extract=extractor, follow=["/e/"] * (extractor == "schema"))
        for (name, site), id, extractor in zip(sites.items(), ids, extractors, strict=True)
    ]
    bot = Bot(tempfile.mkdtemp(prefix="oidobot-demo-")).configure(*sources)
    print("Reading three invented sites on loopback.\n", flush=True)
    status = bot.spawn(stdout=None, stderr=None).wait()
    for name, site in sites.items():
        print(f"\nWhat {name} saw:")
        for request, rest in zip(site.log, [None, *site.rests], strict=True):
            after = f"after {rest:.2f} s of rest" if rest else request.headers["User-Agent"]
            print(f"  {request.method} {request.path:20} {request.status}  {after}")
    print("\nThe feed:")
    for event in bot.events:
        sellers = " + ".join(link["seller"] for link in event["links"])
        when = f"{event['date']} {event['time'] or '':5}"
        print(f"  {when}  {event['name']:22} {event['status']:10} {sellers}")
    print(f"\nOpen {(bot.public / 'index.html').as_uri()}\nEverything is in {bot.folder}")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
