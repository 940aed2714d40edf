"""Each concert's own page, the sitemap, and the files that the program may remove."""

import json
from urllib.parse import unquote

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
    assert foreign.exists() and not passing.with_suffix(".ics").exists()
    assert publish(day=50) == [staying] and foreign.exists() and not passing.exists()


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


def test_search_engines_get_a_day_for_each_page_and_a_robots_txt_that_replaces_none(bot, publish):
    robots = bot.public / "robots.txt"
    publish(url="https://guia.example/bot")
    publish(day=1, url="https://guia.example/bot")
    days = html.parse(bot.public / "sitemap.xml").xpath("//lastmod/text()")
    assert days == ["2027-03-02", "2027-03-01", "2027-03-01"]
    assert "Sitemap: https://guia.example/sitemap.xml\n" in robots.read_text()
    publish(day=1)
    assert not robots.exists()
    robots.write_text("User-agent: *\nDisallow: /privado\n")
    publish(day=1, url="https://guia.example/bot")
    assert "privado" in robots.read_text()


@pytest.mark.parametrize(
    ("identity", "guide"),
    [({}, "/"), ({"url": "https://guia.example/vivo/bot"}, "https://guia.example/vivo/")],
)
def test_the_page_for_a_missing_address_leads_to_the_guide_from_any_depth(
    bot, publish, identity, guide
):
    publish(**identity)
    assert html.parse(bot.public / "404.html").xpath("//a/@href") == [guide]


def test_a_moved_show_is_marked_up_as_rescheduled_in_its_country(bot, serve):
    site = serve({"/": cards(card("Sol", "9/6/2027", "/x/1"))})
    bot.configure(site.source(**CARDS, city="Cali")).run(day=0)
    site.pages["/"] = cards(card("Sol", "16/6/2027", "/x/1"))
    bot.run(day=1)
    page = html.parse(bot.public / f"events/{bot.events[0]['id']}.html")
    markup = json.loads(page.xpath("string(//script[@type])"))
    assert markup["eventStatus"] == "https://schema.org/EventRescheduled"
    assert markup["previousStartDate"] == "2027-06-09"
    assert markup["location"]["address"]["addressCountry"] == "CO"


def test_only_a_whole_day_entry_leaves_its_reader_free(bot, serve):
    site = serve({"/": cards(card("Sol", "9/6/2027", "/x/1"), card("Mar", "10/6/2027 8 pm"))})
    bot.configure(site.source(**CARDS)).run()
    entries = [(bot.public / f"events/{event['id']}.ics").read_text() for event in bot.events]
    assert ["TRANSP:TRANSPARENT" in entry for entry in entries] == [True, False]


def test_a_calendar_entry_links_to_the_concert_s_page(publish):
    page = publish(url="https://guia.example/bot")[0]
    assert f"\nURL:https://guia.example/events/{page.name}\n" in page.with_suffix(".ics").read_text(
        "utf-8"
    )


def test_the_mail_about_an_error_names_the_concert(publish):
    page = publish(contact="hola@guia.example")[0]
    [href] = html.parse(page).xpath("//a[starts-with(@href, 'mailto:')]/@href")
    assert unquote(href) == f"mailto:hola@guia.example?subject=Error en «Sol» ({page.stem})"
