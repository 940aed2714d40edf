import json
import os
from datetime import UTC, date, datetime

import icalendar
import pytest
from bots import AGENTS, shipped
from lxml import html
from markup import document, json_ld, node

HOSTILE = 'Ñ<script>alert("x")</script>; a,b\\c $days \x1b[2J\u202e\r\nEND:VEVENT ' + "ñ" * 60
SHOWN = 'Ñ<script>alert("x")</script>; a,b\\c $days [2J END:VEVENT ' + "ñ" * 60


@pytest.fixture
def published(bot, serve):
    place = {"name": "<i>Sala</i>", "address": {"addressLocality": '"><b>'}}
    shows = [
        node(
            HOSTILE + "\ud800", location=place, url="javascript:alert(1)", offers={"url": "data:,x"}
        ),
        node("Guadua", "2040-06-01", endDate="2040-06-03", eventStatus="EventCancelled"),
        node(HOSTILE, "\x1b]0;x\x07"),
    ]
    site, mask = serve({"/": document(json_ld(shows))}), os.umask(0o077)
    try:
        yield site, bot.configure(site.source()).run()
    finally:
        os.umask(mask)


def test_the_feed(bot, published):
    feed = json.loads((bot.public / "events.json").read_bytes())
    assert (feed["version"], feed["timezone"]) == (1, "America/Bogota")
    assert feed["generated"].startswith("2027-03-01T11:15:") and feed["generated"].endswith("Z")
    assert [event["name"] for event in feed["events"]] == ["Guadua", SHOWN]
    fields = "id name title date time end_date venue city artists pulep status links"
    assert list(feed["events"][1]) == fields.split()
    assert feed["events"][1]["links"] == [{"seller": "Sala", "url": published[0].url + "/"}]


def test_the_terminal_gets_no_control_character(bot, published):
    shown = published[1].out + published[1].err + bot.run("read", published[0].url).out
    assert "alert" in shown and shown.replace("\n", "").isprintable()


def test_the_web_server_can_read_every_output(bot, published):
    modes = {file.name: file.stat().st_mode & 0o777 for file in bot.public.iterdir()}
    names = "events.json", "status.json", "events.ics", "index.html", "bot.html"
    assert modes == dict.fromkeys(names, 0o644) and bot.public.stat().st_mode & 0o777 == 0o755


def test_the_calendar(bot, published):
    data = (bot.public / "events.ics").read_bytes()
    lines = data.split(b"\r\n")
    assert lines[-1] == b"" and all(len(line) <= 75 and b"\n" not in line for line in lines)
    assert all(line.decode() for line in lines[:-1]) and rb"\; a\,b\\c" in data
    span, timed = icalendar.Calendar.from_ical(data).walk("VEVENT")
    assert (span["DTSTART"].dt, span["DTEND"].dt) == (date(2040, 6, 1), date(2040, 6, 4))
    assert (span["STATUS"], timed["SUMMARY"]) == ("CANCELLED", SHOWN)
    assert timed["DTSTART"].dt == datetime(2040, 6, 10, 1, tzinfo=UTC)
    assert timed["UID"] == bot.events[1]["id"] + "@oidobot"


def test_the_reader_s_page(bot, published):
    page = html.parse(bot.public / "index.html")
    assert page.xpath("//h2/text()") == ["Viernes 1 de junio de 2040", "Sábado 9 de junio de 2040"]
    assert page.xpath("//h3/text()") == ["Guadua ", SHOWN] and page.xpath("//mark/text()") == [
        "Cancelado"
    ]
    assert page.xpath("//li/p/text()")[1] == '8:00\xa0p.\xa0m. · <i>Sala</i> · "><b>'
    assert len(page.xpath("//script")) == 1 and not page.xpath("//@src | //link | //b | //i")


def test_the_bot_s_page_follows_the_settings(bot):
    settings = shipped() | {"retention_days": 12}
    settings["sources"][0] |= {"delay": 7, "cap": 321}
    bot.config.write_text(json.dumps(settings))
    bot.run("--offline")
    text = html.parse(bot.public / "bot.html").getroot().text_content()
    who = settings["identity"]
    facts = [
        *who["agents"].values(),
        who["operator"],
        who["contact"],
        "104.225.221.7",
        "11:15 UTC",
        "06:15",
    ]
    facts += ["7\xa0s321", "12 días", "User-agent: OidoEnVivo-Check\nDisallow: /"]
    assert [fact for fact in facts if fact not in text] == [] and "Ticketshop" not in text


@pytest.mark.parametrize("name", ["index.html", "bot.html"])
def test_both_pages_pass_the_accessibility_check(bot, published, serve, name):
    site = serve({"/": (bot.public / name).read_bytes()})
    report = bot.run("read", site.url, "--json").json
    assert report["title"] == AGENTS["bot"].split("/")[0]
    assert [one for one in report["findings"] if "has no name" in one["message"]] == []
