"""The sites and edits behind `format_2_disputes_state`, as release 2099fe0 read them.

The folder was written by running this file beside that release's oidobot.py. Never write it anew
with a later program: it stands for what operators have on their disks.
"""

from bots import ROOT
from markup import CARDS, card, cards, document, json_ld, node, show
from sites import Answer, Site

from upgrade.releases import freezing, start_sites, stock

FOLDER = ROOT / "tests" / "upgrade" / "format_2_disputes_state"
PORT = 8474
NAMES = ["sala", "taquilla", "caida"]
ADDRESSES = {f"{name}.test": [f"127.35.0.{n}"] for n, name in enumerate(NAMES, 1)}
LAST_DAY = 3


def shows_on(day):
    """The hall's shows and the seller's. The hall moves the first, and the seller lags."""
    hall = [
        node("Luna Brava", f"2027-{'06' if day < 2 else '07'}-09T20:00", url="/x/luna"),
        node("Marea Alta", f"2027-06-{10 if day < 2 else 17}T20:00", url="/x/marea"),
        node("Risas del Puerto", "2027-06-11T19:00", url="/x/risas"),
        node("Cuarteto Yarumo", "2027-06-12T20:00", url="/x/yarumo"),
        node("Dúo Guadua", "2027-03-02T20:00", "Patio Nogal", url="/x/guadua"),
    ]
    if day < 2:
        hall.append(node("Trío Sur", "2027-06-13T20:00", url="/x/sur"))
    seller = [
        node("Luna Brava", "2027-06-09T20:00", url="/x/luna"),
        node("YRMO | NOCHE VERDE", "2027-06-12T20:00", url="/x/yrmo"),
    ]
    return hall, seller


def pages_on(day):
    hall, seller = shows_on(day)
    listing = cards(card("Niebla Fina", "9 de abril", "/e/niebla", "Casa Roble", "", "Música"))
    return {
        "sala": {"/": document(json_ld(hall))},
        "taquilla": {"/": document(json_ld(seller))},
        "caida": {
            "/": listing if day < 3 else Answer(500),
            "/e/niebla": show("Niebla Fina", "2027-04-09T21:00", "Casa Roble"),
        },
    }


def edits_for(events):
    ids = {event["name"]: event["id"] for event in events}
    return [
        {"event": ids["Luna Brava"], "set": {"venue": "Teatro Cedro"}},
        {"event": ids["Marea Alta"], "set": {"time": "18:00"}},
        {"event": ids["Risas del Puerto"], "hide": True},
        {"same": [ids["Cuarteto Yarumo"], ids["YRMO | NOCHE VERDE"]]},
        {"add": {"name": "Río Quieto", "date": "2027-04-20"}},
    ]


def main():
    outputs = ("events.json", "status.json", "changes.json", "events.ics")
    with freezing(FOLDER, ADDRESSES, outputs) as bot:
        sites = start_sites(lambda **where: Site(now=bot.clock.now, **where), ADDRESSES, PORT)
        sources = []
        for name, site in sites.items():
            how = CARDS if name == "caida" else {"follow": []}
            sources.append(site.source(name, start=[f"http://{name}.test:{PORT}/"], **how))
        bot.configure(*sources)
        for day in range(LAST_DAY + 1):
            stock(sites, pages_on(day))
            bot.run(day=day)
            if day == 1:
                bot.configure(*sources, edits=edits_for(bot.events)).run("--offline")


if __name__ == "__main__":
    main()
