"""Each concert's own page, the sitemap, and the files that the program may remove."""

import json

import pytest
from bots import AGENTS
from lxml import html
from markup import CARDS, card, cards

NAME = """Marea </script><img src=x> "Alta" <!-- $title {0}"""


@pytest.fixture
def publish(bot, serve):
    site = serve({"/": cards(card(NAME, "9/6/2029", "/x/1"), card("Sol", "3/3/2027", "/x/2"))})

    def run(day=0, **identity):
        bot.configure(site.source(**CARDS), identity={"agents": AGENTS, **identity}).run(day=day)
        return [bot.public / f"events/{event['id']}.html" for event in bot.events]

    return run


def test_a_seller_s_text_stays_text_and_only_what_is_known_is_marked_up(bot, publish):
    page = html.parse(publish()[-1])
    markup = json.loads(page.xpath("string(//script[@type])"))
    assert page.xpath("string(//h1/span)") == markup["name"] == NAME and not page.xpath("//img")
    assert page.xpath("//meta[@property='og:title']/@content") == [NAME]
    assert set(markup) == {"@context", "@type", "name", "startDate", "eventStatus", "offers"}
    assert "Hora por confirmar" in (bot.public / "events.ics").read_text(encoding="utf-8")


def test_a_quiet_day_rewrites_no_concert_and_removes_only_the_program_s_files(bot, publish):
    passing, staying = publish()
    foreign = bot.public / "events/0123456789ab.html"
    foreign.write_text("<p>Hecha a mano</p>")
    inode = staying.stat().st_ino
    assert publish(day=3) == [staying] and staying.stat().st_ino == inode
    assert foreign.exists() and not passing.exists() and not passing.with_suffix(".ics").exists()


def test_the_sitemap_needs_an_address_and_replaces_no_other(bot, publish):
    sitemap = bot.public / "sitemap.xml"
    pages = publish(url="https://guia.example/vivo/bot")
    addresses = [f"https://guia.example/vivo/events/{page.name}" for page in pages]
    assert html.parse(sitemap).xpath("//loc/text()") == ["https://guia.example/vivo/", *addresses]
    assert html.parse(pages[0]).xpath("//link[@rel='canonical']/@href") == addresses[:1]
    publish()
    assert not sitemap.exists()
    sitemap.write_text("<urlset/>")
    publish(url="https://guia.example/vivo/bot")
    assert sitemap.read_text() == "<urlset/>"


def test_an_empty_calendar_has_a_time_zone(bot):
    bot.run("--offline")
    assert b"BEGIN:VTIMEZONE\r\nTZID:America/Bogota\r\n" in (bot.public / "events.ics").read_bytes()
