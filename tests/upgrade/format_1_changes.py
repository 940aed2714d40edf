"""The sites and edits behind `format_1_changes_state`, as release 1a9e8d9 read them.

The folder was written by running this file beside that release's oidobot.py. Never write it anew
with a later program: it stands for what operators have on their disks.
"""

from bots import ROOT
from markup import calendar, document, json_ld, node
from sites import Answer, Site

from upgrade.releases import freezing, start_sites, stock

FOLDER = ROOT / "tests" / "upgrade" / "format_1_changes_state"
PORT = 8473
NAMES = ["sala", "taquilla", "bar", "ocupada"]
ADDRESSES = {f"{name}.test": [f"127.34.0.{n}"] for n, name in enumerate(NAMES, 1)}
CALENDAR = "/privado-CLAVE/bar.ics"
LAST_DAY = 3


def shows_on(day):
    """The hall's shows and the seller's. Both have the first."""
    luna = node("Luna Brava", "2027-06-09T20:00", url="/x/luna")
    hall = [
        luna,
        node("Marea Alta", f"2027-06-{10 if day < 2 else 17}T20:00", url="/x/marea"),
        node("Risas del Puerto", f"2027-06-11T{20 if day else 19}:00", url="/x/risas"),
        node("Cuarteto Yarumo", "2027-06-12T20:00", url="/x/yarumo"),
        node("Dúo Guadua", "2027-03-02T20:00", "Patio Nogal", url="/x/guadua"),
    ]
    if day < 2:
        hall.append(node("Trío Sur", "2027-06-13T20:00", url="/x/sur"))
    return hall, [luna, node("YRMO | NOCHE VERDE", "2027-06-12T20:00", url="/x/yrmo")]


def pages_on(day):
    hall, seller = shows_on(day)
    own_page = document("<p>Abono: 80.000 pesos</p>", "<title>Nuestra sala</title>")
    night = ["UID:7", "SUMMARY:Niebla Fina", "DTSTART:20270409T210000", "LOCATION:Casa Roble"]
    return {
        "sala": {"/": document(json_ld(hall)), "/mia": own_page},
        "taquilla": {"/": document(json_ld(seller))},
        "bar": {CALENDAR: calendar(night)},
        "ocupada": {"/": Answer(429, headers={"Retry-After": str(6 * 86400)})},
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
            path, how = (CALENDAR, "ical") if name == "bar" else ("/", "schema")
            start = [f"http://{name}.test:{PORT}{path}"]
            sources.append(site.source(name, start=start, extract=how, follow=[]))
        watch = [f"http://sala.test:{PORT}/mia"]
        bot.configure(*sources, watch=watch)
        for day in range(LAST_DAY + 1):
            stock(sites, pages_on(day))
            bot.run(day=day)
            if day == 1:
                bot.configure(*sources, watch=watch, edits=edits_for(bot.events))
                bot.run("--offline")
                bot.run("watch")


if __name__ == "__main__":
    main()
