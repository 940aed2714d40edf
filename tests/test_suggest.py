"""`suggest` on invented listings, each saved on 1 March 2027."""

import json

import pytest
from bots import pick
from markup import calendar, document, json_ld, node

NAMES = ["Marea Alta", "Los Yarumos", "Niebla Fina", "Cuarteto Nogal"]
SHOWS = [(name, f"2027-03-{12 + n}") for n, name in enumerate(NAMES)]
NEWS = "".join(
    f'<div class="nota"><h4><a href="/n/{n}">Noticia {n}</a></h4><span>{n}/2/2027</span></div>'
    for n in range(1, 9)
)
MENU = '<nav><a href="/">Inicio</a><a href="/a">Agenda</a></nav>'


def listing(row, around="{}"):
    """The shows, between a menu and a longer list of the site's news."""
    rows = (row.format(name=name, day=day[-2:], n=n) for n, (name, day) in enumerate(SHOWS))
    return document(f"{MENU}<main>{around.format(''.join(rows))}</main><aside>{NEWS}</aside>")


@pytest.fixture
def suggest(bot):
    def run(page, *args):
        (bot.folder / "page").write_text(page, encoding="utf-8")
        where = "--url", "https://www.sala.example/agenda", "--today", "2027-03-01"
        return bot.run("suggest", bot.folder / "page", *where, *args)

    return run


def test_its_selectors_are_those_a_person_would_write(bot, suggest):
    page = listing(
        '<div class="col-4 css-1x9k2 post-10{n} evento">'
        '<h3 class="titulo"><a href="/x/{n}">{name}</a>'
        '</h3><p class="fecha">{day} de marzo</p><p class="hora">8:00 p. m.</p>'
        '<p class="lugar">Sala Ceiba</p><a class="btn" href="/boletas">Comprar</a></div>'
    )
    bot.configure(
        {"id": "sala", "name": "S", "start": ["https://a.example/"], "extract": "ical", "cap": 1}
    )
    found = suggest(page, "--json").json
    assert found["source"]["select"] == {
        "card": "//div[has-class('evento')]",
        "name": ".//h3[has-class('titulo')]",
        "date": ".//p[has-class('fecha')]",
        "url": ".//a/@href",
        "time": ".//p[has-class('hora')]",
        "venue": ".//p[has-class('lugar')]",
    }
    assert found["source"]["id"] == "sala2" and pick(found["events"], "name date") == SHOWS
    pasted = json.loads(suggest(page).out.split("\n\n")[0])
    assert pasted == found["source"] and bot.configure(pasted).run("status").status == 0


ROWS = [{"title": name, "start": f"{day}T20:00", "end": "2027-04-01"} for name, day in SHOWS]
LAYOUTS = {
    "a table": listing("<table><tr><td>{day}/03/2027</td><td><b>{name}</b></td></tr></table>"),
    "an attribute": listing('<a class="show" data-date="2027-03-{day}" href="/{n}">{name}</a>'),
    "a heading for each day": listing("<h2>{day} de marzo</h2><div class='show'>{name}</div>"),
    "a date in pieces": listing("<li><i><b>{day}</b><b>MAR</b></i><h4>{name}</h4></li>"),
    "bare cells": listing(
        "<tr><td>{day}/03/2027</td><td>{name}</td><td>Sala Ceiba</td></tr>", "<table>{}</table>"
    ),
    "a heading for the month": listing(
        "<div class='show'><b>Día</b> <i>{day}</i><h3>{name}</h3></div>", "<h2>Marzo 2027</h2>{}"
    ),
    "no element around a show": listing("<h3>{name}</h3><p>{day} de marzo</p><p>Con {n} más</p>"),
    "a name with no element": listing("<p><b>{day} de marzo</b> – {name}</p>"),
    "labels": listing("<div><p><b>Evento:</b> {name}</p><p><b>Día:</b> {day}/3/2027</p></div>"),
    "a date in the link": listing("<li><a href='/e/2027-03-{day}/'>{name}</a></li>"),
    "a show's paragraphs": listing(
        "<div><p>{day} de marzo</p><h3>{name}</h3><p>Con Sol {n}</p><p>Y Río {n}</p></div>"
    ),
    "a variable": f"<script>window.DATA = {json.dumps({'events': ROWS})};</script>",
    "data in an attribute": f"<div data-page='{json.dumps({'events': ROWS})}'></div>",
    "JSON": json.dumps({"events": ROWS}),
    "a script": f'<script id="d" type="application/json">{json.dumps({"events": ROWS})}</script>',
    "markup": document(json_ld([node(name, day) for name, day in SHOWS])),
    "a calendar": calendar(*([f"SUMMARY:{name}", f"DTSTART:{day}"] for name, day in SHOWS)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout(suggest, layout):
    assert pick(suggest(LAYOUTS[layout], "--json").json["events"], "name date") == SHOWS


@pytest.mark.parametrize(
    ("attribute", "name"),
    [
        ("class='Card_{}__a1B2c'", ".//p[contains(@class, 'Card_title__')]"),
        ("class='_1a2b3' data-testid='{}'", ".//p[@data-testid='title']"),
        ("class='kJhGf'", "(.//p)[2]"),
    ],
)
def test_a_position_is_the_last_resort_among_generated_names(suggest, attribute, name):
    when, title = attribute.format("when"), attribute.format("title")
    page = listing(f"<li><p {when}>{{day}} de marzo</p><p {title}>{{name}}</p></li>")
    found = suggest(page, "--json").json
    assert found["source"]["select"]["name"] == name
    assert pick(found["events"], "name date") == SHOWS


def test_a_day_s_section_is_not_taken_for_one_card(suggest):
    page = listing(
        "<section><h2>{day} de marzo</h2><ul><li class='show'>{name}</li></ul></section>"
    ).replace("Alta</li>", "Alta</li><li class='show'>Río Claro</li>")
    rows = pick(suggest(page, "--json").json["events"], "name date")
    assert rows == [SHOWS[0], ("Río Claro", "2027-03-12"), *SHOWS[1:]]


def test_markup_is_preferred_unless_cards_give_clearly_more(suggest):
    page = LAYOUTS["a date in pieces"]
    extractors = [
        suggest(page + json_ld([node(*show) for show in SHOWS[:count]]), "--json").json["source"][
            "extract"
        ]
        for count in (1, 3)
    ]
    assert extractors == ["cards", "schema"]


def test_one_example_settles_which_parts_are_meant(suggest):
    page = listing(
        "<li><h3>Ciclo {n} del mes</h3><em>{name}</em><b>{n}1/3/2027</b><i>{day}/3/2027</i></li>"
    )
    found = suggest(page, "--json", "--name", "niebla fina", "--date", "2027-03-14").json
    assert pick(found["events"], "name date") == SHOWS
    assert suggest(page, "--name", "Nadie").status == 1


@pytest.mark.parametrize(
    "page", ["", "%PDF", listing("<li><h3>{name}</h3><p>{day}/01/2027</p></li>")]
)
def test_a_page_with_no_agenda(suggest, page):
    result = suggest(page + '<a href="/a.ics">Calendario</a>')
    assert result.status == 1 and "No agenda" in result.out and "/a.ics" in result.out
    assert suggest(page, "--json").json == {"source": None, "events": []}


@pytest.mark.parametrize(
    ("row", "time"),
    [
        ("<li><h3>{name}<span>Gira Norte</span></h3><p>{day}/3/2027</p></li>", None),
        (
            "<li><h3>{name}</h3><p>{day}/3/2027</p><i class='puertas'><b>19:00</b> Puertas</i>"
            "<i class='inicio'><b>20:30</b> Inicio</i></li>",
            "20:30",
        ),
        ("<li><h3>{name}</h3><p>{day}/3/2027</p><b>19:00</b><i>20:30</i></li>", None),
        (
            "<li data-date='18049{n}0000'><time datetime='2027-03-{day}T20:00'>Ver</time>"
            "<h3>{name}</h3></li>",
            "20:00",
        ),
        (
            "<li><div class='fila'><h3>{name}</h3><p>{day}/3/2027</p></div><div class='modal'>"
            "<div class='fila'><h3>{name}</h3><p>{n}1/3/2027</p></div></div></li>",
            None,
        ),
    ],
    ids=["a subtitle", "the doors", "two bare hours", "a timestamp", "a pop-up's false date"],
)
def test_what_stands_beside_a_name_or_a_time_is_left_out(suggest, row, time):
    found = suggest(listing(row), "--json").json["events"]
    assert pick(found, "name date time") == [(*show, time) for show in SHOWS]


@pytest.mark.parametrize("beside", ["desde $5{n}.000", "Sala {n}a Norte"])
def test_a_name_that_repeats_comes_before_a_price_or_a_hall(suggest, beside):
    row = "<li><h3>{name}</h3><p>{day}/3/2027</p><span>" + beside + "</span></li>"
    names = [*NAMES, *["Trío Ceiba"] * 6]
    page = "".join(row.format(name=name, day=10 + n, n=n) for n, name in enumerate(names))
    assert [event["name"] for event in suggest(document(page), "--json").json["events"]] == names


def test_suggest_takes_only_the_site_s_links_for_pages_and_a_seller_s_for_tickets(bot):
    row = '<article><h3>{0}</h3><p>{1}/6/2029</p><a href="https://perfil.example/{1}">Oír</a>'
    row += '<a href="https://taquilla.example/{1}">Comprar boletas</a></article>'
    file = bot.folder / "page.html"
    file.write_text(
        "".join(row.format(name, n) for n, name in enumerate(["Sol Alto", "Río Claro"], 1))
    )
    select = bot.run("suggest", file, "--url", "sala.example", "--json").json["source"]["select"]
    assert "url" not in select and "Compra" in select["tickets"]


def test_a_form_s_options_are_no_agenda(suggest):
    options = "".join(f"<option>Visita {name} (del {day})</option>" for name, day in SHOWS)
    assert suggest(document(f"<form><select class=hora>{options}</select></form>")).status == 1


def guessed(suggest, row, fields):
    return pick(suggest(listing(row), "--json").json["events"], fields)


@pytest.mark.parametrize("box", ["<div class=ficha>{}</div>", "<div><div>{}</div></div>"])
def test_a_guess_looks_in_the_card_s_whole_box(suggest, box):
    beside = "<header><i class=lugar>Casa Roble</i><i class=hora>8:30 p. m.</i></header>"
    row = box.format(beside + "<div class=evento><h3>{name}</h3><p>{day} de marzo</p></div>")
    assert guessed(suggest, row, "name date time venue") == [
        (*show, "20:30", "Casa Roble") for show in SHOWS
    ]


PLAIN = "<div class=evento><h3>{{name}}</h3><p class=fecha>{{day}} de marzo de 2027</p>{}</div>"


@pytest.mark.parametrize(
    ("more", "venue"),
    [
        ("<p>Sala Roble</p>", "Sala Roble"),
        ("<p class=venue>La Pascasia</p>", "La Pascasia"),
        ("<p class=venue>Apertura de la sala: 19:30</p>", None),
        ("<p class=lugar>Bono de apoyo $20.000</p>", None),
        ("<p class=lugar>Concierto</p>", None),
        ("<p class=categoria-sala>Vinilos</p>", None),
        ("<p>Teatro infantil</p>", None),
        (
            "<p class=venue><b class=venue-name>La Pascasia</b> <i>Carrera 42 # 46-46</i></p>",
            "La Pascasia",
        ),
    ],
)
def test_a_guessed_venue_is_a_hall_and_nothing_else(suggest, more, venue):
    assert guessed(suggest, PLAIN.format(more), "venue") == [(venue,)] * 4


@pytest.mark.parametrize(
    ("more", "time"),
    [
        ("<p>8:00 pm a 11:00 pm</p>", "20:00"),
        ("<p><i class=a>20:00</i> - <i class=b>23:00</i></p>", "20:00"),
        ("<p><i class=a>8:00 pm</i> <i class=b>Apertura de puertas: 7:00 pm</i></p>", "20:00"),
        ("<p>Puertas 7 pm / Concierto 8 pm</p>", "20:00"),
        ("<p class=a>19:00</p><p class=b>20:00</p>", None),
        ("<p class=hora-end>23:00</p>", None),
        ("<p>1 de febrero de 2027, 10:15</p>", None),
    ],
)
def test_a_guessed_time_is_the_start_or_none(suggest, more, time):
    assert guessed(suggest, PLAIN.format(more), "time") == [(time,)] * 4


def test_the_events_calendar_s_export_is_read_as_local_and_with_its_pages(suggest):
    events = (
        [f"SUMMARY:{name}", f"DTSTART;TZID=UTC:2027031{n}T200000", f"URL:/evento/{n}/"]
        for n, name in enumerate(NAMES)
    )
    export = calendar(*events).replace("VERSION", "PRODID:-//Sala - ECPv6.15//ES\r\nVERSION")
    proposal = suggest(export, "--json").json
    assert pick(proposal["events"], "time") == [("20:00",)] * 4
    assert pick([proposal["source"]], "times follow cap") == [("local", ["/evento/"], 50)]
