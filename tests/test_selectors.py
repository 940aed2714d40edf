"""What settings alone can read: an event's page, JSON, artists. And what `extract` says of it."""

import json
from urllib.parse import quote

import pytest
from bots import pick
from markup import CARDS, SELECT, card, cards, document, json_ld, node, programme, show

PAGE = {key: f"//*[has-class('{key}')]" for key in "date time venue artists pulep status".split()}


def fields(**texts):
    return "".join(f'<p class="{key}">{text}</p>' for key, text in texts.items())


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (fields(time="8 pm", venue="Ceiba"), [("09", "20:00", "Ceiba"), ("10", "20:00", "Ceiba")]),
        (
            fields(time="Sábado 5 y 8 pm"),
            [("09", "17:00", "A"), ("09", "20:00", "A"), ("10", None, "A")],
        ),
        (fields(time="10 de junio de 2029, 6 pm"), [("09", None, "A"), ("10", "18:00", "A")]),
        (
            fields(venue="Ceiba") + fields(venue="Otra"),
            [("09", None, "Ceiba"), ("10", None, "Ceiba")],
        ),
        (
            fields(date="9/6/2029", time="7 pm", venue="Ceiba") + json_ld(node("Sol", venue="B")),
            [("09", "20:00", "Ceiba"), ("10", None, "A")],
        ),
        (card("Otro", "1/1/2030", "/e/9", "B"), [("09", None, "A"), ("10", None, "A")]),
    ],
)
def test_an_event_s_page_improves_its_card(bot, serve, body, expected):
    listing = cards(card("Sol", "9 y 10 de junio de 2029", "/e/0", "A"))
    bot.configure(serve({"/": listing, "/e/0": document(body)}).source(**CARDS, page=PAGE)).run()
    assert [(one["date"][-2:], one["time"], one["venue"]) for one in bot.events] == expected
    assert set(bot.names) == {"Sol"}


def test_a_page_s_artists_code_and_visible_status(bot, serve):
    body = '<p class="status" hidden>Cancelado</p>'
    body += fields(artists="Artistas: Sol, Mar y Río", pulep="abc 123", status="Agotado")
    site = serve({"/": cards(card("Gala", "9/6/2029", "/e/0")), "/e/0": body})
    bot.configure(site.source(**CARDS, page=PAGE)).run()
    assert pick(bot.events, "artists pulep status") == [
        (["Sol", "Mar", "Río"], "ABC123", "sold_out")
    ]


def test_page_selectors_that_match_nowhere_are_a_problem_until_they_are_mended(bot, serve):
    site = serve(programme(1))
    bot.configure(site.source(page={"venue": "//dd"})).run()
    assert "`page` selectors for `venue` match on none" in bot.problems[0]
    assert bot.configure(site.source(page={"venue": "//html/@lang"})).problems == []
    assert "needs `follow`" in bot.configure(site.source(page=PAGE, follow=[])).run().err


ROWS = [
    {"@name": "Sol &amp; Mar", "2nd day": 1875744000000, "a": ["Sol", "Mar"], "link": "/x"},
    {"@name": "Río", "2nd day": 1875747600, "a": None},
]
JSON = {"name": "_name", "date": "_2nd_day", "artists": "a", "url": "link"}


@pytest.mark.parametrize(
    ("page", "where"),
    [
        (json.dumps(ROWS), {"json": ".", "card": "item"}),
        (
            f"<script>window.x = {json.dumps({'shows': ROWS})};</script>",
            {"json": "//script", "card": "//shows"},
        ),
    ],
)
def test_selectors_over_json(bot, serve, page, where):
    site = serve({"/": page})
    bot.configure(site.source(extract="cards", select=JSON | where)).run()
    assert pick(bot.events, "name date time artists") == [
        ("Sol & Mar", "2029-06-09", "19:00", ["Sol", "Mar"]),
        ("Río", "2029-06-09", "20:00", []),
    ]
    assert bot.events[0]["links"][0]["url"] == f"{site.url}/x"
    site.pages["/"] = page[:40] + "</script>"
    assert "is broken" in bot.run(day=1).err and len(bot.events) == 2


def test_extract_shows_the_matches_the_printed_date_the_rule_and_the_body(bot, serve):
    page = cards(card("Sol", "9 de junio de 2029", category="Teatro"), card("Mar", "pronto", "/x"))
    site = serve({"/": page})
    bot.configure(site.source(**CARDS, exclude=["^teatro$"])).run()
    asked = "extract", "--source", "sala", "--url", site.url
    shown = bot.run(*asked).out
    assert "card 2, name 2, date 2, url 1" in shown and "9 de junio de 2029" in shown
    assert "exclude: ^teatro$" in shown and bot.run(*asked, "--body").out == page + "\n"
    bot.configure(site.source(extract="cards", select=SELECT | {"card": "//li"}))
    assert "`card` selector matches nothing" in bot.run(*asked).out and len(site.log) == 2


STRUCK = [
    ("<span style='text-decoration:line-through'>12/3/2027</span> 23/4/2027", "2027-04-23", None),
    ("13/3/2027, <del>7:00 p. m.</del> 9:00 p. m.", "2027-03-13", "21:00"),
    ("21 de marzo de 2027 <s>1 de marzo de 2027</s>", "2027-03-21", None),
    ("<del>12/3/2027</del> <del>7 pm</del> 23/4/2027", "2027-04-23", None),
    ("<del>12/3/2027</del> 23/4/2027, 8 pm", "2027-04-23", "20:00"),
    ("<del>12/3/2027, 8 pm</del>", "2027-03-12", "20:00"),
]


@pytest.mark.parametrize(("text", "day", "time"), STRUCK)
def test_what_is_struck_out_gives_way_on_a_card_and_on_a_page(bot, serve, text, day, time):
    pages = {"/e/1": document(f"<dd>{text}</dd>")}
    site = serve({"/": cards(card("Sol", text), card("Mar", "1/3/2027", "/e/1")), **pages})
    bot.configure(site.source(page={"date": "//dd"}, **CARDS)).run()
    assert pick(bot.events, "date time") == [(day, time)] * 2


def test_a_struck_element_that_the_selector_matches_gives_way(bot, serve):
    times = '<del><time datetime="2027-03-12"></time></del><time datetime="2027-04-23"></time>'
    site = serve({"/": cards(card("Mar", "1/3/2027", "/e/1")), "/e/1": document(times)})
    bot.configure(site.source(page={"date": "//time/@datetime"}, **CARDS)).run()
    assert pick(bot.events, "date") == [("2027-04-23",)]


@pytest.mark.parametrize(
    ("when", "url", "day"),
    [
        ("12 de marzo de 2072", "/x", None),
        ("18 de noviembre de 2029", "/x", "2029-11-18"),
        ("15 de marzo", "/2024/02/sol/", "2024-03-15"),
        ("15 de marzo", "/2026/12/sol/", "2027-03-15"),
        ("15 de marzo de 2027", "/2020/02/sol/", "2027-03-15"),
    ],
)
def test_a_year_far_ahead_is_a_slip_and_an_old_post_has_its_own(bot, serve, when, url, day):
    bot.configure(serve().source(**CARDS))
    found = bot.extract(cards(card("Sol", when, url)), "--source", "sala")["events"]
    assert pick(found, "date") == [(day,)]


def test_a_link_inside_a_redirector_is_that_link(bot, serve):
    def wrapped(url):
        return f"https://l.red.example/l.php?u={quote(url, safe='')}&h=1"

    own = "/salir?url=https://boletas.example/1"
    links = [wrapped(wrapped("https://taquilla.example/e?id=7")), wrapped("https://vieja.example/")]
    page = show("Sol", url=own, offers=[{"url": link} for link in links])
    site = serve({"/": page})
    bot.configure(site.source(follow=[]), never_link=["vieja.example"]).run()
    urls = {link["url"] for link in bot.events[0]["links"]}
    assert urls == {site.url + own, "https://taquilla.example/e?id=7"}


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
def test_a_hidden_badge_is_no_status_but_a_hidden_card_counts(kept_facts, badge, status):
    page = f"<div hidden><article hidden><h3>Sol</h3><time>5/6/2029</time>{badge}</article></div>"
    assert kept_facts(page, "status", select=SELECT | {"status": ".//b | .//@alt"}) == [(status,)]


def test_a_date_that_is_struck_out_gives_way(kept_facts):
    page = cards(card("Sol", "<s>5 de junio</s> 9 de julio de 2029"))
    assert kept_facts(page, "date") == [("2029-07-09",)]


def test_a_hidden_link_keeps_its_address(kept_facts):
    page = "<article><h3>Sol</h3><time>5/6/2029</time><a hidden href='/e/1'>Comprar</a></article>"
    assert kept_facts(page, "url") == [("https://sala.example/e/1",)]


def test_cards_without_their_end_tag_keep_their_own_dates(kept_facts):
    rows = "".join(f"<div><h3>Grupo {n}</h3><p><time>{n}/6/2029</time>" for n in range(1, 30))
    select = SELECT | {"card": "//div", "name": ".//h3", "date": ".//time"}
    expected = [(f"Grupo {n}", f"2029-06-{n:02}") for n in range(1, 30)]
    assert kept_facts(rows, "name date", select=select) == expected


def test_cloudflare_s_mask_is_no_text_and_no_link(kept_rows):
    mask = '<a href="/cdn-cgi/l/email-protection" data-cfemail="5a">[email&#160;protected]</a>'
    page = f'<article><h3>Sol {mask}</h3><time>5/6/2029</time>{mask}<a href="/x">Ver</a></article>'
    assert pick(kept_rows(page), "name url") == [("Sol", "https://sala.example/x")]


@pytest.mark.parametrize(
    ("text", "is_venue"),
    [
        ("Apertura Puertas: 19:30 pm", False),
        ("8 p. m.", False),
        ("Desde $50.000", False),
        ("Entrada libre hasta completar aforo", False),
        ("Puertas 19h30", False),
        ("Cover 20 mil", False),
        ("Sábado 9 de junio", False),
        ("Parque 20 de Julio", True),
        ("Las 3 Marías", True),
        ("La Puerta", True),
        ("Teatro Libre", True),
    ],
)
def test_a_time_a_price_or_a_date_is_no_venue(kept_facts, text, is_venue):
    page = cards(card("Luna Brava", "9/6/2029", venue=text))
    assert kept_facts(page, "venue", venue="Sala Ceiba") == [(text if is_venue else "Sala Ceiba",)]


@pytest.mark.parametrize(
    ("second", "venue"), [("Casa Roble - Pasto", None), ("Sala Ceiba", "Sala Ceiba")]
)
def test_a_card_with_several_dates_and_different_places_gives_no_place(kept_facts, second, venue):
    stop = f"<time>10/6/2029</time><address>{second}</address></article>"
    page = cards(card("Luna Brava", "9/6/2029", venue="Sala Ceiba").replace("</article>", stop))
    assert kept_facts(page, "venue city") == [(venue, None)] * 2
