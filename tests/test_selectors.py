"""What settings alone can read: an event's page, JSON, artists. And what `extract` says of it."""

import json

import pytest
from bots import pick
from markup import CARDS, SELECT, card, cards, document, json_ld, node, programme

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
        (fields(time="10 de junio de 2040, 6 pm"), [("09", None, "A"), ("10", "18:00", "A")]),
        (
            fields(venue="Ceiba") + fields(venue="Otra"),
            [("09", None, "Ceiba"), ("10", None, "Ceiba")],
        ),
        (
            fields(date="9/6/2040", time="7 pm", venue="Ceiba") + json_ld(node("Sol", venue="B")),
            [("09", "20:00", "Ceiba"), ("10", None, "A")],
        ),
        (card("Otro", "1/1/2041", "/e/9", "B"), [("09", None, "A"), ("10", None, "A")]),
    ],
)
def test_an_event_s_page_improves_its_card(bot, serve, body, expected):
    listing = cards(card("Sol", "9 y 10 de junio de 2040", "/e/0", "A"))
    bot.configure(serve({"/": listing, "/e/0": document(body)}).source(**CARDS, page=PAGE)).run()
    assert [(one["date"][-2:], one["time"], one["venue"]) for one in bot.events] == expected
    assert set(bot.names) == {"Sol"}


def test_a_page_s_artists_code_and_visible_status(bot, serve):
    body = '<p class="status" hidden>Cancelado</p>'
    body += fields(artists="Artistas: Sol, Mar y Río", pulep="abc 123", status="Agotado")
    site = serve({"/": cards(card("Gala", "9/6/2040", "/e/0")), "/e/0": body})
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
    {"@name": "Sol &amp; Mar", "2nd day": 2222899200000, "a": ["Sol", "Mar"], "link": "/x"},
    {"@name": "Río", "2nd day": 2222902800, "a": None},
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
        ("Sol & Mar", "2040-06-09", "19:00", ["Sol", "Mar"]),
        ("Río", "2040-06-09", "20:00", []),
    ]
    assert bot.events[0]["links"][0]["url"] == f"{site.url}/x"
    site.pages["/"] = page[:40] + "</script>"
    assert "is broken" in bot.run(day=1).err and len(bot.events) == 2


def test_extract_shows_the_matches_the_printed_date_the_rule_and_the_body(bot, serve):
    page = cards(card("Sol", "9 de junio de 2040", category="Teatro"), card("Mar", "pronto", "/x"))
    site = serve({"/": page})
    bot.configure(site.source(**CARDS, exclude=["^teatro$"])).run()
    asked = "extract", "--source", "sala", "--url", site.url
    shown = bot.run(*asked).out
    assert "card 2, name 2, date 2, url 1" in shown and "9 de junio de 2040" in shown
    assert "exclude: ^teatro$" in shown and bot.run(*asked, "--body").out == page + "\n"
    bot.configure(site.source(extract="cards", select=SELECT | {"card": "//li"}))
    assert "`card` selector matches nothing" in bot.run(*asked).out and len(site.log) == 2
