"""A show's card and its own page: how they are combined, and what is left out."""

import pytest
from bots import pick
from markup import CARDS, card, cards, document, index, json_ld, node, show
from sites import Answer, moved


def test_a_page_that_two_cards_share_improves_only_its_own(bot, serve):
    listing = cards(card("Luna Brava", "9/6/2029", "/e/1"), card("Yarumo", "9/6/2029", "/e/1"))
    site = serve({"/": listing, "/e/1": show("Luna Brava")})
    bot.configure(site.source(**CARDS)).run()
    assert pick(bot.events, "name time") == [("Yarumo", None), ("Luna Brava", "20:00")]
    assert site.paths.count("/e/1") == 1


@pytest.mark.parametrize("url", ["/x/luna", None])
def test_each_notice_takes_only_its_own_night(bot, serve, url):
    site = serve()
    bot.configure(site.source(**CARDS))
    texts = ["1/6/2029", "2/6/2029", "3/6/2029"]
    for day, notice in enumerate([texts[2], "Cancelado", "Agotado", texts[2]]):
        texts[day - 1] = notice
        site.pages["/"] = cards(*(card("Luna Brava", text, url) for text in texts), f"<!--{day}-->")
        bot.run(day=day)
    assert [event["status"] for event in bot.events] == ["cancelled", "sold_out", "scheduled"]


def seen_by_day(bot, serve, *texts):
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
    assert seen_by_day(bot, serve, *texts) == seen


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
def test_what_is_no_concert_here(kept_facts, more):
    page = document(json_ld([node("Sol") | more, node("Prueba")]))
    assert kept_facts(page, "name", {"exclude": ["\brisas\b"]}, venue="Sala Ceiba") == [("Prueba",)]


@pytest.mark.parametrize("page", [moved("/"), show("Festival del Río", "2029-08-01")])
def test_a_page_about_another_show_gives_its_card_nothing(bot, serve, page):
    site = serve({"/agenda": cards(card("Sol", "9/6/2029", "/e/0")), "/e/0": page})
    site.pages["/"] = show("Festival del Río")
    bot.configure(site.source(**CARDS, start=[f"{site.url}/agenda"])).run()
    assert pick(bot.events, "name date venue") == [("Sol", "2029-06-09", None)]


def test_a_night_that_is_shut_is_no_concert(kept_rows):
    names = ["Cerrado por evento privado", "Busy", "Fiesta privada - 9 pm", "Circuito Cerrado"]
    assert pick(kept_rows(cards(*(card(name, "5/6/2029") for name in names))), "name") == [
        (names[-1],)
    ]


def test_a_translation_is_no_second_concert_if_the_source_has_the_spanish_page(bot, serve):
    def page(name, spanish):
        return document(
            head=f'<link rel="alternate" hreflang="es-CO" href="{spanish}">' + json_ld(node(name))
        )

    pages = {"/e/noche": page("Noche", "/e/noche/"), "/e/night": page("Night", "/e/noche")}
    pages["/e/owls"] = page("Owls", "/e/buhos")
    bot.configure(serve({"/": index(*pages), **pages}).source()).run()
    assert bot.names == ["Noche", "Owls"] and "translation" in bot.run("why", "night").out


def test_a_lingering_card_keeps_its_first_year(bot, serve):
    site = serve({"/": cards(card("Sol", "5 Mar", "/sol"))})
    bot.configure(site.source(**CARDS)).run()
    for day in (30, 60):
        site.pages["/"] = cards(
            card("Sol", "5 Mar", "/sol"), card(f"Mar {day}", "5 Mar", f"/{day}")
        )
        bot.run(day=day)
    assert pick(bot.events, "name date") == [("Mar 60", "2028-03-05")]


@pytest.fixture
def carded(bot, serve):
    def read(listing, page):
        site = serve({"/": cards(listing), "/e/0": page})
        bot.configure(site.source(**CARDS)).run()
        return site

    return read


def test_a_page_replaces_its_card_and_inherits_but_bad_news_stands(bot, carded):
    page = show("Luna Brava", venue="", eventStatus="EventScheduled")
    carded(card("Luna", "8/6/2029", "/e/0", "Sala Guadua", "Agotado"), page)
    assert pick(bot.events, "name date time venue status") == [
        ("Luna Brava", "2029-06-09", "20:00", "Sala Guadua", "sold_out")
    ]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("9 y 10 de junio de 2029", [("2029-06-09", "20:00", None), ("2029-06-10", None, None)]),
        ("9 al 11 de junio de 2029", [("2029-06-09", "20:00", "2029-06-11")]),
        ("9/6/2029 5 y 8 pm", [("2029-06-09", "17:00", None), ("2029-06-09", "20:00", None)]),
        ("pronto", [("2029-06-09", "20:00", None)]),
        ("16 y 23 de junio de 2029", [("2029-06-16", None, None), ("2029-06-23", None, None)]),
    ],
)
def test_a_page_with_one_of_a_card_s_dates_improves_only_that(bot, carded, when, expected):
    carded(card("Luna", when, "/e/0"), show("Luna"))
    assert pick(bot.events, "date time end_date") == expected


def test_a_page_s_range_replaces_the_days_that_it_covers(bot, carded):
    carded(card("Luna", "9, 10 y 20 de junio de 2029", "/e/0"), show("Luna", endDate="2029-06-10"))
    assert pick(bot.events, "date end_date") == [("2029-06-09", "2029-06-10"), ("2029-06-20", None)]


def test_a_show_on_two_listings_is_one_card(bot, serve):
    site = serve({"/b": cards(card("LUNA", "9/6/2029", "/e/0")), "/e/0": show("Luna Brava")})
    site.pages["/a"] = cards(card("Luna", "9 de junio de 2029", "/e/0"))
    bot.configure(site.source(**CARDS, start=[f"{site.url}/b", f"{site.url}/a"])).run()
    assert pick(bot.events, "name time") == [("Luna Brava", "20:00")] and len(site.log) == 4


def test_a_changed_card_wins_until_its_page_is_read(bot, carded):
    site = carded(card("Luna", "9/6/2029", "/e/0"), show("Luna", body="PULEP ABC123"))
    [before] = bot.events
    site.pages |= {"/": cards(card("Luna", "7/7/2029", "/e/0")), "/e/0": Answer(500)}
    bot.run(day=1)
    assert pick(bot.events, "id date time pulep") == [(before["id"], "2029-07-07", None, "ABC123")]
    site.pages["/e/0"] = show("Luna", "2029-07-08T21:00")
    bot.run(day=2)
    assert pick(bot.events, "id date time") == [(before["id"], "2029-07-08", "21:00")]


@pytest.mark.parametrize(
    "page",
    [
        cards(card("Otro", "1/1/2030", "/e/9")),
        document(json_ld([node("Luna"), node("Otro", url="/e/9")])),
    ],
)
def test_the_shows_that_a_page_advertises_are_not_its_own(bot, carded, page):
    site = carded(card("Luna", "9/6/2029", "/e/0"), page)
    assert pick(bot.events, "name date") == [("Luna", "2029-06-09")] and len(site.log) == 3
