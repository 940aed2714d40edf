"""The sites and edits behind `format_1_edits_state`, as release b8ab1f8 read them.

The folder was written by running this file beside that release's oidobot.py. Never write it anew
with a later program: it stands for what operators have on their disks.
"""

from bots import ROOT
from markup import CARDS, card, cards, document, index, json_ld, node, show
from sites import Site

from upgrade.releases import freezing, start_sites, stock

FOLDER = ROOT / "tests" / "upgrade" / "format_1_edits_state"
PORT = 8472
NAMES = ["sala", "taquilla", "bar", "teatro"]
ADDRESSES = {f"{name}.test": [f"127.33.0.{n}"] for n, name in enumerate(NAMES, 1)}
LAST_DAY = 3


def pages_on(day):
    """The hall moves a show, the bar cancels one in its date's place, and the theatre collapses."""
    shows = [
        node("Luna Brava", f"2027-06-09T{20 if day else 19}:00", url="/x/luna"),
        node("Marea Alta", f"2027-06-{10 if day < 2 else 17}T20:00", url="/x/marea"),
        node("Risas del Puerto", "2027-06-11T20:00", url="/x/risas"),
        node("Cuarteto Yarumo", "2027-06-12T20:00", url="/x/yarumo"),
    ]
    nights = [
        card("Dúo Guadua", "Cancelado" if day >= 2 else "9 de abril"),
        card("Trío Sur", "1 de febrero"),  # it lingers, and by the last day is over 30 days past
        card("Los Guácharos en vivo" if day else "Los Guácharos", "10 de abril"),
    ]
    if day >= 1:
        nights.append(card("Niebla Fina", "11 de abril"))
    season = [card(f"Coro Ceiba {n}", f"{n}/5/2027", f"/x/{n}") for n in range(1, 7)]
    return {
        "sala": {"/": document(json_ld(shows))},
        "taquilla": {"/": index("/e/1"), "/e/1": show("YRMO | NOCHE VERDE", "2027-06-12T20:00")},
        "bar": {"/": cards(*nights, f"<!-- {day} -->")},
        "teatro": {"/": cards(*season[: 6 if day < 2 else 1])},
    }


def edits_for(events):
    ids = {event["name"]: event["id"] for event in events}
    return [
        {"event": ids["Luna Brava"], "set": {"time": "21:00", "venue": "Casa Roble"}},
        {"event": ids["Marea Alta"], "set": {"time": "18:00"}},
        {"event": ids["Risas del Puerto"], "hide": True},
        {"same": [ids["Cuarteto Yarumo"], ids["YRMO | NOCHE VERDE"]]},
        {"add": {"name": "Río Quieto", "date": "2027-04-20"}},
    ]


def main():
    with freezing(FOLDER, ADDRESSES) as bot:
        sites = start_sites(lambda **where: Site(now=bot.clock.now, **where), ADDRESSES, PORT)
        sources = []
        for name, site in sites.items():
            how = CARDS if name in ("bar", "teatro") else {}
            sources.append(site.source(name, start=[f"http://{name}.test:{PORT}/"], **how))
        bot.configure(*sources)
        for day in range(LAST_DAY + 1):
            stock(sites, pages_on(day))
            bot.run(day=day)
            if day == 1:
                bot.configure(*sources, edits=edits_for(bot.events))
                bot.run("--offline")


if __name__ == "__main__":
    main()
