"""`mend` and `--dry-run`: a site changes its layout, and no selector is typed."""

import json
import os
from datetime import datetime

import pytest
from bots import pick
from markup import SELECT, card, cards, document, json_ld, node, show, tuboleta_card, tuboleta_page
from sites import Answer, moved

NAMES = "Luna Brava|Niebla Fina|Los Guácharos|Rita Salcedo|Trío Ceiba|Humo Azul|Río Manso".split(
    "|"
)
HALLS = ["Sala Ceiba", "Casa Roble", "Bodega Manglar"]
SHOWS = [
    {
        "n": n,
        "name": name,
        "day": 10 + n,
        "hour": 19 + n % 3,
        "venue": HALLS[n % 3],
        "kind": "Teatro" if n == 3 else "Música",
        "badge": "<em class='aviso'>Cancelado</em>" if n == 5 else "",
    }
    for n, name in enumerate(NAMES)
]
FACTS = "id name date time venue status links"
REDESIGNS = {
    "classes that say nothing, with the sale's day and the doors first": (
        "<div class='p'><i class='a'>{kind}</i><i class='b'>1{n}/02/2029</i><a href='/x/{n}'>"
        "<i class='c'>{name}</i><i class='d'>Gira {n}</i></a><i class='e'>{day}/06/2029</i>"
        "<i class='f'>18:00</i><i class='g'>{hour}:00</i><i class='h'>{venue}</i>{badge}</div>"
    ),
    "a table": (
        "<table><tr><td>{venue}</td><td>{kind}</td><td><a href='/x/{n}'>{name}</a></td>"
        "<td>{day} de junio de 2029, {hour}:00</td><td>{badge}</td></tr></table>"
    ),
    "a heading for each day": (
        "<h2>{day} de junio de 2029</h2><section class='show'><a href='/x/{n}'><h4>{name}</h4></a>"
        "<span>{hour}:00</span><p class='en'>{venue}</p><u>{kind}</u>{badge}</section>"
    ),
}


def listing(row, shows=SHOWS):
    return document(
        "<nav><a href='/'>Inicio</a></nav>" + "".join(row.format(**one) for one in shows)
    )


def old_listing(folder="/x/"):
    row = card("{name}", "{day}/6/2029 {hour}:00", folder + "{n}", "{venue}", "{badge}", "{kind}")
    return listing(row)


class Hall:
    """One source, read on its first day."""

    def __init__(self, bot, serve, pages=(), settings=(), **source):
        self.bot, self.site = bot, serve({"/": old_listing(), **dict(pages)})
        usual = {"extract": "cards", "select": SELECT, "follow": [], "include": ["música"]}
        bot.configure(self.site.source(**usual | source), **dict(settings)).run()
        self.before = pick(bot.events, FACTS)

    def changes_to(self, page, pages=()):
        self.site.pages |= {"/": page, **dict(pages)}
        return self.bot.run(day=1)

    def mend(self, *args):
        asked = len(self.site.log)
        result = self.bot.run("mend", *args, "--json")
        assert len(self.site.log) == asked
        [mend] = result.json["mends"]
        assert result.status == (mend["source"] is None)
        return mend

    def mended(self, *again):
        """The keys that a saved mend has changed. The feed is then as it was, and all is well."""
        mend = self.mend("--write")
        assert json.loads(self.bot.config.read_bytes())["sources"] == [mend["source"]], mend
        self.bot.run(*again or ["--offline"])
        assert pick(self.bot.events, FACTS) == self.before and self.bot.problems == []
        return mend["changed"]


@pytest.fixture
def hall(bot, serve):
    return lambda *args, **source: Hall(bot, serve, *args, **source)


def files(bot):
    return {file: file.read_bytes() for file in bot.folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("design", REDESIGNS)
def test_a_redesign_costs_no_fact_and_no_id(hall, design):
    one = hall()
    assert "`mend sala`" in one.changes_to(listing(REDESIGNS[design])).out
    assert "select.card" in one.mended()


def test_it_shows_its_evidence_and_changes_no_file(bot, hall):
    one = hall()
    new = SHOWS[0] | {"n": 9, "name": "Viento Seco", "day": 25}
    one.changes_to(listing(REDESIGNS["a table"], [*SHOWS[1:], new]))
    before = files(bot)
    said = bot.run("mend").out
    assert "old: //article" in said and "5 of its 6 known shows" in said
    assert "1 new, 0 changed, 1 gone" in said and "Viento Seco" in said
    assert pick([one.mend()], "known found") == [(6, 5)] and files(bot) == before


@pytest.mark.parametrize(
    ("tag", "key"), [("address", "venue"), ("i", "category"), ("time", "date"), ("h3", "name")]
)
def test_only_the_dead_selector_changes(hall, tag, key):
    one = hall()
    page = old_listing().replace(f"<{tag}>", "<div class='otro'>").replace(f"</{tag}>", "</div>")
    one.changes_to(page)
    assert one.mended() == [f"select.{key}"]


def test_a_dead_status_selector_needs_no_mend_for_a_badge(bot, hall):
    one = hall()
    one.changes_to(old_listing().replace("<b>", "<div>").replace("</b>", "</div>"))
    assert one.mend("sala")["changed"] == [] and pick(bot.events, FACTS) == one.before


def test_a_dead_status_selector_is_told_by_what_the_cards_hold(bot, hall):
    one = hall()
    one.changes_to(old_listing().replace("<b><em class='aviso'>Cancelado", "<img alt=Cancelado>"))
    assert one.mend("sala", "--write")["changed"] == ["select.status"]
    bot.run("--offline")
    assert pick(bot.events, FACTS) == one.before


def test_shows_that_moved_into_data_or_markup(bot, hall):
    one = hall(include=[])
    rows = [
        {
            "t": s["name"],
            "w": f"2029-06-{s['day']}T{s['hour']}:00",
            "slug": f"s{s['n']}",
            "p": s["venue"],
            "e": "Cancelado" if s["badge"] else "",
        }
        for s in SHOWS
    ]
    one.changes_to(old_listing("/x/s"))
    one.before = pick(bot.events, "id name date time venue links")
    one.site.pages["/"] = (
        f"<script id='d' type='application/json'>{json.dumps({'l': rows})}</script>"
    )
    bot.run(day=2)
    assert "select.json" in one.mend("--write")["changed"]
    bot.run("--offline")
    assert pick(bot.events, "id name date time venue links") == one.before


def test_links_that_moved_mend_follow(bot, hall):
    def pages(folder):
        return {
            f"{folder}{s['n']}": show(s["name"], f"2029-06-{s['day']}", s["venue"]) for s in SHOWS
        }

    one = hall(pages("/x/"), follow=["/x/"])
    one.changes_to(old_listing("/agenda/evento/"), pages("/agenda/evento/"))
    mend = one.mend()
    assert mend["changed"] == ["follow"] and mend["source"]["follow"] == ["/agenda/evento/"]


def test_an_event_pages_selector_is_mended_too(hall):
    def pages(row):
        return {
            f"/x/{s['n']}": document(f"{row}<footer>Sala Ceiba</footer>".format(**s)) for s in SHOWS
        }

    select = {key: path for key, path in SELECT.items() if key != "venue"}
    one = hall(pages("<dd>{venue}</dd>"), select=select, follow=["/x/"], page={"venue": "//dd"})
    plain = old_listing().replace("address>", "template>")
    one.changes_to(plain, pages("<p class='nota'>Llegue</p><p class='aqui'>{venue}</p>"))
    assert one.mended() == ["page.venue"]


def test_event_pages_that_lose_their_markup_get_selectors(hall):
    plain = listing(card("{name}", "{day}/6/2029", "/x/{n}", "", "{badge}", "{kind}"))
    marked = {
        f"/x/{s['n']}": show(s["name"], f"2029-06-{s['day']}T{s['hour']}:00", s["venue"])
        for s in SHOWS
    }
    one = hall(marked | {"/": plain}, follow=["/x/"])
    page = "<h1>{name}</h1><p class='hora'>{hour}:00</p><p class='aqui'>{venue}</p>"
    one.changes_to(plain, {f"/x/{s['n']}": document(page.format(**s)) for s in SHOWS})
    assert one.mended() == ["page.time", "page.venue"]


def test_a_sellers_own_function_keeps_its_event_pages(bot, serve):
    days = [datetime(2027, 4, 10 + n, 20) for n in range(4)]
    shows = list(zip(NAMES, days, strict=False))
    site = serve(
        {
            f"/x/{n}": tuboleta_page(name, "Sala Ceiba", "Cali", "", day)
            for n, (name, day) in enumerate(shows)
        }
    )
    rows = [
        tuboleta_card(name, f"/x/{n}", "Sala Ceiba", "Cali", day)
        for n, (name, day) in enumerate(shows)
    ]
    site.pages["/"] = cards(*rows[:3])
    bot.configure(site.source(extract="tuboleta", follow=[])).run()
    row = "<li><a href='/x/{}'><h2>{}</h2></a><span>{:%d/%m/%Y}</span></li>"
    site.pages["/"] = cards(*(row.format(n, *one) for n, one in enumerate(shows)))
    bot.run(day=1)
    assert bot.run("mend", "--write", "--json").json["mends"][0]["source"]["extract"] == "tuboleta"
    bot.run("--source", "sala")
    assert pick(bot.events, "name time") == [(name, "20:00") for name in NAMES[:4]]


def test_a_first_days_guess_is_saved_only_for_a_source_that_is_named(bot, hall):
    page = listing(REDESIGNS["a table"])
    one = hall({"/": page}, {"venues": [{"name": HALLS[0]}]})
    before = bot.config.read_bytes()
    assert "no known show checks" in bot.run("mend", "--write").out
    assert bot.config.read_bytes() == before and one.mend("sala", "--write")["known"] == 0
    bot.run("--offline")
    music = [s for s in SHOWS if s["kind"] == "Música"]
    assert pick(bot.events, "name venue") == pick(music, "name venue")
    assert [event["status"] for event in bot.events].count("cancelled") == 1


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (document("<h1>Sala de espera</h1><script></script>"), "waiting room"),
        (document("<div id='root'></div><script src='/app.js'></script>"), "shell"),
        (moved("https://otro.example/agenda"), "https://otro.example/agenda"),
        (listing("<p><b>Noticia {n} del mes</b> <i>{day}/6/2029</i></p>"), "none of the known"),
        (listing("<p><b>{name}</b> <i>{day}/7/2029</i></p>"), "give their dates"),
        (listing(REDESIGNS["a table"].replace("{hour}", "15")), "another date, time or venue"),
        (listing(REDESIGNS["a table"], SHOWS[:2]), "only 2 of its 6 known shows"),
        (Answer(500), "could not be read: HTTP 500"),
    ],
)
def test_no_mend_is_better_than_a_wrong_one(bot, hall, page, cause):
    one = hall()
    one.changes_to(page)
    before = files(bot)
    mend = one.mend("--write")
    assert mend["source"] is None and cause in mend["cause"] and files(bot) == before


def test_a_source_that_reads_well_needs_nothing(bot, hall):
    assert hall().mend("sala")["changed"] == []
    assert bot.run("mend", "--json").json == {"mends": []} and bot.run("mend", "otra").status == 2


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_rest_of_the_file_keeps_its_bytes_its_mode_and_its_owner(bot, hall, codec):
    one = hall()
    typed = json.loads(bot.config.read_bytes())
    head = '{ "exclude": [ "sources" ],\r\n' + json.dumps(typed | {"sources": []})[1:-3] + "[\r\n"
    head += '  {"id": "otra", "name": "Café {Ñapa}", "start": ["https://b.example/"],\r\n'
    head += '   "enabled": false, "extract": "schema", "cap": 5},\r\n  '
    source = json.dumps(typed["sources"][0], indent=1, ensure_ascii=False).replace("\n", "\r\n  ")
    tail = "\r\n ]   }\r\n"
    bot.config.write_bytes((head + source + tail).encode(codec))
    bot.config.chmod(0o640)
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(bot.config, *owner)
    one.changes_to(listing(REDESIGNS["a table"]))
    mend = one.mend("--write")
    text = bot.config.read_bytes().decode(codec)
    assert text.startswith(head) and text.endswith(tail) and "\n" not in text.replace("\r\n", "")
    assert json.loads(text)["sources"][1] == mend["source"]
    after = bot.config.stat()
    assert (after.st_mode & 0o777, after.st_uid, after.st_gid) == (0o640, *owner)


def test_a_dry_run_prints_what_offline_would_and_changes_nothing(bot, serve):
    site, hook = serve({"/": document(json_ld([node("Sol"), node("Mar", "2029-07-01")]))}), serve()
    bot.configure(site.source()).run()
    bot.configure(site.source(), exclude=["mar"], webhook=hook.url)
    before = files(bot)
    dry = bot.run("--dry-run")
    assert "Mar: withdrawn" in dry.out and files(bot) == before and hook.log == []
    assert dry.out == bot.run("--offline").out and len(site.log) == 2


def test_a_button_beside_each_show_is_never_saved_as_a_show(bot, hall):
    one = hall(include=[])
    link = "<a href='/y/2029-06-{{day}}'>{}</a>"
    one.changes_to(listing(f"<p>{link.format('{name}')}{link.format('Detalles {n}')}</p>"))
    one.mend("--write")
    bot.run("--offline")
    assert bot.names == sorted(NAMES)


def many_shows(row):
    shows = [{"name": f"Velada {n:02}x", "day": 1 + n, "n": n} for n in range(25)]
    return listing(row, shows), [show["name"] for show in shows]


@pytest.mark.parametrize("args", [[], ["sala"]])
def test_a_guess_shows_every_row_once(bot, hall, args):
    page, names = many_shows("<div class=ev><h2>{name}</h2><p>{day}/6/2029, 8 pm</p></div>")
    hall({"/": page}, include=[])
    printed = bot.run("mend", *args).out
    assert [printed.count(name) for name in names] == [1] * 25
    assert "25 row(s): 25 with a time, 0 with a venue, 0 with a link." in printed


def test_a_named_source_shows_its_rows_with_what_its_pages_add(bot, hall):
    page, names = many_shows(card("{name}", "{day}/6/2029", "/e/{n}"))
    pages = {"/": page, "/e/0": show(names[0], "2029-06-01T20:00")}
    hall(pages, include=[], follow=["/e/0"], venue="Sala Ceiba")
    printed = bot.run("mend", "sala").out
    assert "it needs no mend" in printed and all(name in printed for name in names)
    assert "25 row(s): 1 with a time, 25 with a venue, 25 with a link." in printed


@pytest.mark.parametrize("pager", ["", "<a rel=next href='/page/2/'>Siguiente</a>"])
def test_a_dead_card_behind_markup_is_a_problem_that_a_mend_ends(bot, hall, pager):
    nodes = [node(one["name"], f"2029-06-{one['day']}", url=f"/x/{one['n']}") for one in SHOWS]
    one = hall({"/": document(json_ld(nodes) + pager)}, include=[])
    assert len(one.before) == 7 and "`card` selector matches nothing" in bot.problems[0]
    assert "extract" in one.mended()


def test_new_shows_on_the_known_shows_days_are_no_buttons(bot, hall):
    one = hall(include=[])
    more = [show | {"name": f"Velada {show['n']}x"} for show in SHOWS]
    one.changes_to(listing("<div class=e><h2>{name}</h2><p>{day}/6/2029</p></div>", SHOWS + more))
    assert len(one.mend()["events"]) == 14
