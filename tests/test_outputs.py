import json
import os
from datetime import UTC, date, datetime

import icalendar
import pytest
from bots import AGENTS, ROOT, shipped
from lxml import html
from markup import document, json_ld, node

HOSTILE = 'Ñ<script>alert("x")</script>; a,b\\c $days \x1b[2J\u202e\r\nEND:VEVENT ' + "ñ" * 60
SHOWN = 'Ñ<script>alert("x")</script>; a,b\\c $days [2J END:VEVENT ' + "ñ" * 60


@pytest.fixture
def published(bot, serve):
    place = {"name": "<q>Sala</q>", "address": {"addressLocality": '"><q>'}}
    shows = [
        node(
            HOSTILE + "\ud800", location=place, url="javascript:alert(1)", offers={"url": "data:,x"}
        ),
        node("Guadua", "2029-06-01", endDate="2029-06-03", eventStatus="EventCancelled"),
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
    fields = "id name title date time end_date venue city area artists pulep status"
    fields += " genres first_seen updated previous_date former_ids disputed links"
    assert set(feed["events"][1]) == set(fields.split())
    link = {"seller": "Sala", "source": "sala", "url": published[0].url + "/"}
    said = {"date": "2029-06-09", "time": "20:00", "venue": "<q>Sala</q>", "status": None}
    assert feed["events"][1]["links"] == [link | said]


def test_the_terminal_gets_no_control_character(bot, published):
    shown = published[1].out + published[1].err + bot.run("read", published[0].url).out
    assert "alert" in shown and shown.replace("\n", "").isprintable()


def test_the_web_server_can_read_every_output(bot, published):
    paths = [bot.public, *bot.public.rglob("*")]
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in paths} == {
        (True, 0o755),
        (False, 0o644),
    }
    assert [file.name for file in bot.public.glob("calendars/*")] == ["q.ics"]


def test_the_calendar(bot, published):
    data = (bot.public / "events.ics").read_bytes()
    lines = data.split(b"\r\n")
    assert lines[-1] == b"" and all(len(line) <= 75 and b"\n" not in line for line in lines)
    assert all(line.decode() for line in lines[:-1]) and rb"\; a\,b\\c" in data
    span, timed = icalendar.Calendar.from_ical(data).walk("VEVENT")
    assert (span["DTSTART"].dt, span["DTEND"].dt) == (date(2029, 6, 1), date(2029, 6, 4))
    assert (span["STATUS"], timed["SUMMARY"]) == ("CANCELLED", SHOWN)
    assert span["SUMMARY"] == "Cancelado: Guadua" and "8:00" in timed["DESCRIPTION"]
    assert timed["DTEND"].dt == datetime(2029, 6, 10, 3, tzinfo=UTC)
    assert timed["DTSTART"].dt == datetime(2029, 6, 10, 1, tzinfo=UTC)
    assert timed["UID"] == bot.events[1]["id"] + "@oidobot"


def test_the_reader_s_page(bot, published):
    page = html.parse(bot.public / "index.html")
    days = ["Viernes 1", "Sábado 2", "Domingo 3", "Sábado 9"]
    assert page.xpath("//h2/text()") == [f"{day} de junio de 2029" for day in days]
    assert page.xpath("//*[@class='title']/text()") == [*["Guadua"] * 3, SHOWN]
    assert page.xpath("//li/@id") == [f"c-{event['id']}" for event in bot.events]
    assert page.xpath("//p[@class='fact']/text()")[-1] == '<q>Sala</q> · "><q>'
    assert len(page.xpath("//script")) == 1 and not page.xpath("//@src | //link | //b | //i")


def in_city(city, name="Sol", start="2027-03-05T20:00", **more):
    return node(
        name, start, url=f"/{name}", location={"address": {"addressLocality": city}}, **more
    )


def entries(file):
    return icalendar.Calendar.from_ical(file.read_bytes()).walk("VEVENT")


def test_a_change_is_dated_and_updates_the_calendars_in_place(bot, serve):
    site, other, seen = serve(), in_city("Cali", "Mar"), []
    bot.configure(site.source(follow=[]))
    cancelled = in_city("Sabaneta", eventStatus="EventCancelled")
    for day, shows in enumerate([[in_city("Sabaneta")], [cancelled], [], [cancelled]]):
        site.pages["/"] = document(json_ld([*shows, other]))
        bot.run(day=day)
        for event in bot.events[1:]:
            [entry] = entries(bot.public / "calendars" / "medellin.ics")
            assert entries(bot.public / "events" / f"{event['id']}.ics") == [entry]
            stamp = str(entry["LAST-MODIFIED"].dt.date())
            seen.append((event["first_seen"], event["updated"], entry["SEQUENCE"], stamp))
        assert len(list(bot.public.glob("events/*.ics"))) == len(bot.events)
    first, second = "2027-03-01", "2027-03-02"
    assert seen == [(first, first, 0, first), *[(first, second, 1, second)] * 2]


def test_each_area_s_calendar_is_named_safely_and_outlives_its_last_show(bot, serve):
    cities = ["San José", "SAN  JOSE!", "../../x", "東京", "a" * 99]
    site = serve({"/": json_ld([in_city(city, f"Grupo {n}") for n, city in enumerate(cities)])})
    bot.configure(site.source(follow=[])).run()
    folder = bot.public / "calendars"
    counts = {file.stem: len(entries(file)) for file in folder.iterdir()}
    assert counts == {"san-jose": 2, "x": 1, "a" * 60: 1} and len(bot.events) == 5
    (folder / "ajeno.ics").write_text("de otro")
    bot.run(day=9)
    assert (
        entries(folder / "san-jose.ics") == [] and (folder / "ajeno.ics").read_text() == "de otro"
    )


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
    facts += ["7\xa0s y máximo 321", "12 días", "User-agent: OidoEnVivo-Check\nDisallow: /"]
    assert [fact for fact in facts if fact not in text] == [] and "Ticketshop" not in text
    links = html.parse(bot.public / "bot.html").xpath("//a/@href")
    assert links == ["index.html", who["url"], "bot.txt", f"mailto:{who['contact']}"]


def test_the_bot_s_page_with_no_sources_describes_the_tools_alone(bot):
    bot.run("--offline")
    text = (bot.public / "bot.html").read_text(encoding="utf-8")
    assert AGENTS["check"] in text and "diaria" not in text and "conciertos" not in text


@pytest.mark.parametrize("name", ["index.html", "bot.html"])
def test_both_pages_pass_the_accessibility_check(bot, published, serve, name):
    site = serve({"/": (bot.public / name).read_bytes()})
    report = bot.run("read", site.url, "--json").json
    assert report["title"].startswith(AGENTS["bot"].split("/")[0])
    assert [one for one in report["findings"] if "has no name" in one["message"]] == []


def test_the_bot_s_page_leads_to_part_one(bot):
    bot.run("--offline")
    shown = (bot.public / "bot.txt").read_text(encoding="utf-8")
    assert (ROOT / "oidobot.py").read_text(encoding="utf-8").startswith(shown)
    assert "END OF PART I" in shown[-250:]
    assert 'href="bot.txt"' in (bot.public / "bot.html").read_text(encoding="utf-8")
