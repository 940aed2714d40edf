"""The sites behind `format_1_ids_state`, and the four days on which release e105dda read them.

The folder was written by running this file beside that release's oidobot.py. Never write it anew
with a later program: it stands for what operators have on their disks.
"""

from bots import ROOT
from markup import CARDS, card, cards, document, index, json_ld, node, show
from sites import Answer, Site, moved

from upgrade.releases import freezing, start_sites, stock

FOLDER = ROOT / "tests" / "upgrade" / "format_1_ids_state"
PORT = 8471
NAMES = ["sala", "taquilla", "caida", "cerrada", "ocupada", "lenta"]
ADDRESSES = {f"{name}.test": [f"127.32.0.{n}"] for n, name in enumerate(NAMES, 1)}
LAST_DAY = 3
MORE = '<a class="more" href="/2">Más</a>'


def url(name, path="/"):
    return f"http://{name}.test:{PORT}{path}"


def pages_on(day):
    """Each site's pages. Things go wrong on the last two days."""
    luna = "Luna Brava" if day < 2 else "Luna Brava: Gira Ceniza"
    sittings = [node("Cuarteto Yarumo", f"2027-06-12T{hour}:00") for hour in (17, 20)]
    first_page = [card("Dúo Guadua", "5 Mar", "/x/1"), card("Niebla Fina", "7/7/2027", "/x/2")]
    pages = {
        "sala": {
            "/": cards(
                card(luna, "9/6/2027", "/e/luna"), card("Cuarteto Yarumo", "12/6/2027", "/e/yarumo")
            ),
            "/e/luna": moved("/e/luna-brava"),
            "/e/luna-brava": show(luna, "2027-06-09T20:00", body="PULEP LBR101"),
            "/e/yarumo": document(json_ld(sittings)),
            "/mia": document("<h1>Hola</h1>", "<title>Antes</title>"),
        },
        "taquilla": {
            "/": index("/e/1"),
            "/e/1": show("LUNA BRAVA EN CONCIERTO", "2027-06-09T19:30", performer="Luna Brava"),
        },
        "caida": {
            "/": cards(*first_page, MORE),
            "/2": cards(card("Río Quieto", "8/8/2027", "/x/3", status="Agotado")),
        },
        "cerrada": {"/": show("Trío Sur", "2027-09-09T20:00")},
        "ocupada": {"/": show("Marea Alta", "2027-10-10T20:00")},
        "lenta": {
            "/robots.txt": "User-agent: *\nCrawl-delay: 7\nDisallow: /e/no\n",
            "/": index("/e/si", "/e/no"),
            "/e/si": show("Los Guácharos", "2027-11-11", endDate="2027-11-13"),
        },
    }
    if day >= 2:
        pages["caida"] = {"/": cards(first_page[0], MORE), "/2": Answer(500)}
    if day >= LAST_DAY:
        pages["cerrada"]["/"] = Answer(403)
        pages["ocupada"]["/"] = Answer(429, headers={"Retry-After": str(5 * 86400)})
    return pages


def main():
    with freezing(FOLDER, ADDRESSES) as bot:
        sites = start_sites(lambda **where: Site(now=bot.clock.now, **where), ADDRESSES, PORT)
        sources = [
            sites[name].source(
                name, start=[url(name)], **CARDS if name in ("sala", "caida") else {}
            )
            for name in NAMES
        ]
        bot.configure(*sources, watch=[url("sala", "/mia"), url("sala", "/perdida")])
        for day in range(LAST_DAY + 1):
            stock(sites, pages_on(day))
            bot.run(day=day)
            bot.run("watch")


if __name__ == "__main__":
    main()
