"""Pages that would lead a guide to publish a wrong fact."""

import random

import pytest
from bots import pick
from markup import CARDS, SELECT, card, cards, document, json_ld, node, show
from sites import moved

VENUES = [
    {"name": "Sala de Conciertos del Museo Nogal", "city": "Cali"},
    {"name": "Teatro Guadua", "city": "Cali", "aliases": ["El Guadual"]},
    {"name": "Sala Ceiba", "city": "Cali"},
]


@pytest.fixture
def read(bot):
    def kept(page, fields, settings=(), **source):
        usual = {"id": "s", "name": "S", "start": ["https://sala.example/p"], "cap": 1, **CARDS}
        bot.configure(usual | source, **dict(settings))
        events = bot.extract(page, "--source", "s")["events"]
        return pick([event for event in events if not event["dropped"]], fields)

    return kept


@pytest.mark.parametrize(
    ("badge", "status"),
    [
        ("<b hidden>Cancelado</b>", "scheduled"),
        ('<b><i style="display: none">Cancelado</i>Agotado</b>', "sold_out"),
        ('<p class="d-none"><b>Cancelado</b></p>', "scheduled"),
        ('<b class="w-condition-invisible">Agotado</b>', "scheduled"),
        ('<b class="hidden"><svg></svg> Cancelado</b>', "scheduled"),
        ("<b hidden>Agotado\x0c al 100%</b>", "scheduled"),
        ('<p hidden><img alt="Agotado"></p>', "scheduled"),
        ("<template><b>Cancelado</b></template>", "scheduled"),
        ("<b>Agotado</b><b hidden>Comprar</b>", "sold_out"),
        ('<b class="hidden md:table-cell">Agotado</b>', "sold_out"),
        ('<b class="d-none d-md-block">Cancelado</b>', "cancelled"),
        ('<b class="hidden lg:inline">Agotado</b>', "sold_out"),
    ],
)
def test_a_hidden_badge_is_no_status_but_a_hidden_card_counts(read, badge, status):
    page = f"<div hidden><article hidden><h3>Sol</h3><time>5/6/2029</time>{badge}</article></div>"
    assert read(page, "status", select=SELECT | {"status": ".//b | .//@alt"}) == [(status,)]


@pytest.mark.parametrize(
    ("when", "statuses"),
    [
        ("5/6/2029 CANCELADO", ["cancelled"]),
        ("5/6/2029. Aplazado, nueva fecha por confirmar", ["postponed"]),
        ("Aplazado para el 5/6/2029", ["scheduled"]),
        ("Aplazado del 5 de mayo al 5 de junio de 2029", ["scheduled"]),
        ("5/6/2029 <span hidden><i></i>Cancelado</span>", ["scheduled"]),
        ("<del>5/6/2029</del> Cancelado", ["cancelled"]),
        ("5/6/2029 (agotado) y 6/6/2029", ["scheduled"] * 2),
    ],
)
def test_a_notice_in_the_date_s_field(read, when, statuses):
    assert read(cards(card("Sol", when)), "status") == [(status,) for status in statuses]


def test_a_date_that_is_struck_out_gives_way(read):
    page = cards(card("Sol", "<s>5 de junio</s> 9 de julio de 2029"))
    assert read(page, "date") == [("2029-07-09",)]


def test_a_hidden_link_keeps_its_address(read):
    page = "<article><h3>Sol</h3><time>5/6/2029</time><a hidden href='/e/1'>Comprar</a></article>"
    assert read(page, "url") == [("https://sala.example/e/1",)]


@pytest.mark.parametrize(
    ("name", "printed", "venues"),
    [
        ("Sol", "Lugar: Sala Nogal", ["Sala Nogal"]),
        ("Sol", "Lugar por confirmar", ["Sala Ceiba"]),
        ("Sol", "undefined", ["Sala Ceiba"]),
        ("Sol", "Sala Nogal y online", ["Sala Nogal y online"]),
        ("Sol", "La Línea", ["La Línea"]),
        ("Sol", "Transmisión en vivo por Facebook", []),
        ("Sol", "https://us02.zoom.us/j/1", []),
        ("Sol (Concierto en línea)", "", []),
        ("Sol - Streaming", "Sala Nogal", ["Sala Nogal"]),
        ("Virtual", "", ["Sala Ceiba"]),
        ("Sol - Cartagena, España", "", []),
    ],
)
def test_what_stands_in_a_hall_s_place(read, name, printed, venues):
    page = cards(card(name, "5/6/2029", venue=printed))
    assert read(page, "venue", venue="Sala Ceiba") == [(venue,) for venue in venues]


@pytest.mark.parametrize(
    ("address", "city"),
    [
        ({"addressLocality": "Guatapé, Antioquia"}, "Guatapé"),
        ({"addressLocality": "Chapinero", "addressRegion": "Bogotá D.C."}, "Bogotá"),
        ({"addressLocality": "Chía", "addressRegion": "Bogotá"}, "Chía"),
        ({"addressLocality": "Colombia"}, None),
    ],
)
def test_what_stands_in_a_city_s_place(read, address, city):
    assert read(show("Sol", location={"name": "Sala", "address": address}), "city") == [(city,)]


SELLER = {"@type": "Organization", "name": "Guadua"}


@pytest.mark.parametrize(
    ("name", "more", "artists"),
    [
        ("Luna y Sol", {"performer": "Luna y Sol"}, ["Luna y Sol"]),
        ("Festival del Río", {"performer": "Festival del Río"}, []),
        ("Yarumo en concierto", {"performer": "Yarumo en concierto"}, ["Yarumo"]),
        ("Ceniza", {"performer": SELLER, "organizer": SELLER}, []),
        ("Guadua", {"performer": SELLER, "organizer": SELLER}, ["Guadua"]),
        ("Tributo a Luna Brava", {"performer": ["Luna Brava", "Yarumo"]}, ["Yarumo"]),
        ("Ceniza", {"performer": ["Y muchos más", "Various Artists", "DJ residente", "-"]}, []),
    ],
)
def test_a_performer_who_does_not_perform(read, name, more, artists):
    assert read(show(name, **more), "artists") == [(artists,)]


def days(bot, serve, *texts):
    """What one card gives on each day. The page changes every day."""
    site, seen = serve(), []
    bot.configure(site.source(**CARDS))
    for day, text in enumerate(texts):
        site.pages["/"] = cards(card("Sol", text, "/x"), card("Mar", "5/6/2029", "/y"), str(day))
        bot.run(day=day)
        seen.append(" ".join(f"{one['date'][5:]} {one['status']}" for one in bot.events[:-1]))
    return [facts.removesuffix(" scheduled") for facts in seen]


@pytest.mark.parametrize(
    ("texts", "seen"),
    [
        (["3/3/2027", "Mañana", "Hoy", "Hoy"], ["03-03", "03-03", "03-03", ""]),
        (["Mañana", "Mañana", "Mañana"], ["03-02", "03-02", ""]),
        (["1/3/2027", "Hoy"], ["03-01", ""]),
        (["9/3/2027", "Hoy"], ["03-09", "03-02"]),
        (["9/3/2027", "CANCELADO", "CANCELADO"], ["03-09", *["03-09 cancelled"] * 2]),
    ],
)
def test_a_card_whose_date_gives_way(bot, serve, texts, seen):
    assert days(bot, serve, *texts) == seen


@pytest.mark.parametrize(
    ("printed", "coming"),
    [
        ("3 Nov,21 Dic,9 Ene,13 Feb,6 Mar,2 Abr", ["2027-03-06", "2027-04-02"]),
        ("2 Abr,6 Mar,13 Feb,9 Ene,21 Dic", ["2027-04-02", "2027-03-06"]),
        ("20 Oct,6 Mar,2 Abr,9 Abr", ["2027-10-20", "2027-03-06", "2027-04-02", "2027-04-09"]),
        ("9 Ene,6 Mar,2 Abr", ["2028-01-09", "2027-03-06", "2027-04-02"]),
        ("9/1/2028,6 Mar,2 Abr,9 Abr", ["2028-01-09", "2027-03-06", "2027-04-02", "2027-04-09"]),
    ],
)
def test_past_shows_at_a_listing_s_early_end(read, printed, coming):
    rows = (card(f"Grupo {n}", day) for n, day in enumerate(printed.split(",")))
    assert read(cards(*rows), "date") == [(day,) for day in coming]


def test_cards_without_their_end_tag_keep_their_own_dates(read):
    rows = "".join(f"<div><h3>Grupo {n}</h3><p><time>{n}/6/2029</time>" for n in range(1, 30))
    select = SELECT | {"card": "//div", "name": ".//h3", "date": ".//time"}
    expected = [(f"Grupo {n}", f"2029-06-{n:02}") for n in range(1, 30)]
    assert read(rows, "name date", select=select) == expected


@pytest.mark.parametrize(
    ("name", "printed", "venue", "city"),
    [
        ("Sol", "Museo Nogal, Sala de conciertos", VENUES[0]["name"], "Cali"),
        ("Sol", "El Guadual (Feria 2029)", "Teatro Guadua", "Cali"),
        ("Sol", "Teatro Guadua - Sala Alterna", "Teatro Guadua - Sala Alterna", None),
        ("Sol", "Teatro Guadua | Sala Ceiba", "Teatro Guadua | Sala Ceiba", None),
        ("Sol en Neiva", "Teatro Guadua", "Teatro Guadua", "Neiva"),
        ("Sol - Yumbo - Agotado", "el guadual", "Teatro Guadua", "Cali"),
        ("Sol - Se traslada al Teatro Guadua", "Sala Ceiba", None, None),
        ("Sol - Se traslada de la Sala Ceiba a El Guadual", "Sala Ceiba", None, None),
        ("Sol (cambio de lugar: El Guadual)", "Teatro Guadua", "Teatro Guadua", "Cali"),
    ],
)
def test_the_hall_and_the_city(read, name, printed, venue, city):
    page = cards(card(name, "5/6/2029", venue=printed))
    assert read(page, "venue city", {"venues": VENUES}) == [(venue, city)]


@pytest.mark.parametrize(
    "more",
    [
        {"eventAttendanceMode": "https://schema.org/OnlineEventAttendanceMode"},
        {"location": {"@type": "VirtualLocation", "url": "https://sala.example/"}},
        {"location": "Evento virtual"},
        {"location": {"name": "Sala", "address": "Muelle 4, Cartagena, España"}},
        {"location": {"address": {"addressLocality": "Armenia (El Salvador)"}}},
        {"name": "[TEST] Sol"},
        {"name": "Sol - no comprar"},
        {"name": "Risas"},
    ],
)
def test_what_is_no_concert_here(read, more):
    page = document(json_ld([node("Sol") | more, node("Prueba")]))
    assert read(page, "name", {"exclude": ["\brisas\b"]}, venue="Sala Ceiba") == [("Prueba",)]


def test_what_a_whole_passes_on_to_its_parts(read):
    whole = {"performer": ["Sol", "Invitado especial"], "offers": {"availability": "SoldOut"}}
    parts = [node("Guadua"), node("Cierre", "2029-06-10")]
    assert read(show("Guadua", subEvent=parts, **whole), "name artists status") == [
        ("Guadua", ["Sol"], "sold_out"),
        ("Cierre", [], "scheduled"),
    ]
    season = node("Temporada", eventStatus="EventPostponed")
    page = show("D\\'Aquí", superEvent=season, body="PULEP ABC123")
    assert read(page, "name status pulep") == [("D'Aquí", "postponed", "ABC123")]


def test_a_schedule_carries_dates(read):
    schedule = [{"startDate": f"2029-06-0{n}", "startTime": "20:00:00"} for n in (1, 2)]
    page = show("Sol", None, eventSchedule=schedule)
    assert read(page, "date time") == [("2029-06-01", "20:00"), ("2029-06-02", "20:00")]


def test_known_artists_name_bare_titles_and_set_the_spelling(read):
    names = ["NIEBLA FINA", "Rock a la Niebla - Cali", "Tributo a Niebla Fina", "Bajo niebla fina"]
    page = cards(*(card(name, "5/6/2029") for name in names))
    assert read(page, "artists", {"artists": ["Niebla Fina", "Rock a la Niebla"]}) == [
        (["Niebla Fina"],),
        (["Rock a la Niebla"],),
        ([],),
        ([],),
    ]


@pytest.mark.parametrize("page", [moved("/"), show("Festival del Río", "2029-08-01")])
def test_a_page_about_another_show_gives_its_card_nothing(bot, serve, page):
    site = serve({"/agenda": cards(card("Sol", "9/6/2029", "/e/0")), "/e/0": page})
    site.pages["/"] = show("Festival del Río")
    bot.configure(site.source(**CARDS, start=[f"{site.url}/agenda"])).run()
    assert pick(bot.events, "name date venue") == [("Sol", "2029-06-09", None)]


@pytest.mark.parametrize("seed", range(8))
def test_the_feed_depends_on_the_order_of_no_source_and_no_card(bot, serve, tmp_path, seed):
    chance = random.Random(seed)

    def any_card():
        name = chance.choice(["Luna Brava", "LUNA BRAVA | GIRA", "Luna Barva", "Yarumo - Cali"])
        when = chance.choice(["5/6/2029", "5/6/2029 8 pm", "5/6/2029 6 pm", "5 al 6/6/2029"])
        url = chance.choice([None, "/x", "/y", "/e/0", "/e/1"])
        hall = chance.choice(["", "Sala Ceiba", "El Guadual"])
        return card(name, when, url, hall, chance.choice(["", "", "Agotado", "Cancelado"]))

    pages = {"/e/0": show("Luna Brava", "2029-06-05T20:00"), "/e/1": show("Yarumo", "2029-06-06")}
    rows = {serve(pages): [any_card() for _ in range(8)] for _ in range(3)}
    sources = [site.source(f"s{n}", **CARDS) for n, site in enumerate(rows)]
    feeds = []
    for attempt in range(3):
        for site, own in rows.items():
            site.pages["/"] = cards(*chance.sample(own, len(own)))
        bot.configure(*chance.sample(sources, 3), venues=VENUES)
        bot.run("--state", tmp_path / f"state{attempt}")
        feeds.append(bot.events)
    assert feeds[0] == feeds[1] == feeds[2] != []
