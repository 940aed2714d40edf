"""The `ical` extractor."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import icalendar
import pytest
from bots import pick
from hypothesis import given
from hypothesis import strategies as st
from markup import calendar, show

import oidobot

LUNA = ["SUMMARY:Ñu\\, en vivo", "DTSTART:20290610T000000Z", "LOCATION:Sala Ceiba\\, Cra 4\\, Cali"]
CLEAN = calendar(LUNA)


def read(bot, text, fields):
    found = bot.extract(text, "--using", "ical")
    return pick(found["events"], fields), found["warnings"]


def starting(line):
    return CLEAN.replace("DTSTART:20290610T000000Z", line)


SAVED = {
    "clean": CLEAN,
    "line feeds": CLEAN.replace("\r\n", "\n"),
    "carriage returns": CLEAN.replace("\r\n", "\r").replace("en vivo", "en\r  vivo"),
    "blank lines": "\r\n" + CLEAN.replace("\r\n", "\r\n\r\n"),
    "a BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("en vivo", "en\r\n  vivo").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "a fold inside a letter": CLEAN.encode().replace(b"\xc3", b"\xc3\r\n\t"),
    "lower case": CLEAN.replace("SUMMARY", "summary").replace("BEGIN:VEVENT", "begin:vevent"),
    "parameters": CLEAN.replace("LOCATION", 'LOCATION;LANGUAGE=es;ALTREP="http://a.example/;x"'),
    "Outlook's zone": starting('DTSTART;TZID="(UTC-05:00) Bogota, Lima":20290609T190000'),
    "a zone without quotes": starting("DTSTART;TZID=(UTC-05:00) Bogota:20290609T190000"),
    "another zone": starting("DTSTART;TZID=Europe/Madrid:20290610T020000"),
    "a path for a zone": starting("DTSTART;TZID=../../etc:20290609T190000"),
    "no zone": starting("DTSTART:20290609T190000"),
    "an alarm": calendar([*LUNA, "BEGIN:VALARM", "STATUS:CANCELLED", "END:VALARM"]),
    "no END": CLEAN.replace("END:VEVENT\r\n", ""),
    "an overnight duration": calendar([*LUNA, "DURATION:PT9H"]),
    "an end that is none": calendar([*LUNA, "DTEND:nunca"]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_calendar_as_it_is_really_saved(bot, way):
    events, warnings = read(bot, SAVED[way], "name date time end_date venue city status")
    assert events == [
        ("Ñu, en vivo", "2029-06-09", "19:00", None, "Sala Ceiba", "Cali", "scheduled")
    ]
    assert warnings == []


@pytest.mark.parametrize(
    ("more", "dates"),
    [
        ([], ["2029-06-09"]),
        (["EXDATE;TZID=America/Bogota:20290616T190000,20290609T190000"], []),
        (["EXDATE;VALUE=DATE:20290609"], []),
        (["EXDATE:20290617T000000Z"], ["2029-06-09"]),
    ],
)
def test_an_unread_rule_gives_its_first_date_and_a_warning(bot, more, dates):
    events, [warning] = read(bot, calendar([*LUNA, "RRULE:FREQ=YEARLY", *more]), "date")
    assert events == [(day,) for day in dates] and "repeats" in warning


def test_whole_days_written_as_midnights_end_the_day_before(bot):
    days = [
        f"DT{key};TZID=America/Bogota:202906{day}T000000"
        for key, day in (("START", 10), ("END", 12))
    ]
    events, _ = read(bot, calendar(["SUMMARY:Sol", *days]), "date time end_date")
    assert events == [("2029-06-10", None, "2029-06-11")]


@pytest.mark.parametrize(
    ("link", "dropped"), [("https://zoom.us/j/1", "not music"), ("https://maps.example/1", None)]
)
def test_a_link_for_a_location(bot, link, dropped):
    text = calendar(["SUMMARY:Sol", "DTSTART:20290609", f"LOCATION:{link}"])
    assert read(bot, text, "dropped")[0] == [(dropped,)]


def test_a_first_date_that_was_moved(bot):
    change = ["UID:1", "SUMMARY:Ñu", "RECURRENCE-ID:20290610T000000Z", "DTSTART:20290611T000000Z"]
    text = calendar([*LUNA, "UID:1", "RRULE:FREQ=YEARLY"], change)
    assert read(bot, text, "date")[0] == [("2029-06-10",)]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (calendar(["SUMMARY:Sol", "DTSTART:20291345"], LUNA), "cannot read an item"),
        (calendar(["SUMMARY:Sol"], LUNA), "has no start"),
        (calendar(["SUMMARY:Sol", "DTSTART:20290609", "CLASS:PRIVATE"], LUNA), "private"),
        (calendar(LUNA, ["SUMMARY:Sol", "DTSTART:2029"]).split("2029\r\n")[0], "cut short"),
    ],
)
def test_a_bad_event_costs_only_itself(bot, text, warning):
    events, warnings = read(bot, text, "name")
    assert events == [("Ñu, en vivo",)] and warning in warnings[0]


def test_an_event_s_page_reads_as_schema_and_a_page_in_the_calendar_s_place_warns(bot, serve):
    site = serve({"/e/0": show("Ñu", "2029-06-09T19:00", performer="Ñu")})
    site.pages["/"] = calendar([*LUNA, "URL:/e/0"])
    bot.configure(site.source(extract="ical")).run()
    assert pick(bot.events, "artists city") == [(["Ñu"], "Cali")]
    site.pages["/"] = "<html>Un momento</html>"
    assert "not an iCalendar" in bot.run(day=1).err and len(bot.events) == 1


BOGOTA = ZoneInfo("America/Bogota")
STARTS = st.datetimes(datetime(2027, 1, 1), datetime(2030, 1, 1)).map(
    lambda one: one.replace(hour=15)
)
ZONES = st.sampled_from([UTC, BOGOTA, ZoneInfo("Europe/Madrid")])


@given(
    st.text("añ€ ,;:\"'x", min_size=1, max_size=200).filter(str.strip),
    STARTS,
    ZONES,
    st.integers(0, 5),
)
def test_it_agrees_with_the_icalendar_package(name, start, zone, days):
    event = icalendar.Event()
    event.add("summary", name)
    event.add("dtstart", start.date() if days else start.replace(tzinfo=zone))
    if days:
        event.add("dtend", start.date() + timedelta(days))
    written = icalendar.Calendar()
    written.add_component(event)
    [theirs] = icalendar.Calendar.from_ical(written.to_ical()).walk("VEVENT")
    source = oidobot.Source(extract="ical")
    page = oidobot.Page(
        "https://sala.example/", written.to_ical(), source, str(start.date()), BOGOTA
    )
    [ours] = oidobot.extract(page).entries
    assert ours.name == " ".join(theirs["SUMMARY"].split())
    if days:
        assert (ours.date, ours.last_day) == (str(theirs.start), str(theirs.end - timedelta(1)))
    else:
        assert f"{ours.date} {ours.time}" == f"{theirs.start.astimezone(BOGOTA):%F %R}"


@pytest.mark.parametrize(
    ("location", "venue", "city"),
    [
        (r"Cra. 7 #22-47\, Bogotá\, Colombia", None, "Bogotá"),
        (r"Calle 10 5-32\, Cali", None, "Cali"),
        (r"Sala Ceiba (Calle 10 # 5-32\, Cali\, Colombia)", "Sala Ceiba", "Cali"),
        ("Calle 13 Bar", "Calle 13 Bar", None),
    ],
)
def test_a_street_address_is_no_hall(bot, location, venue, city):
    text = calendar(["SUMMARY:Sol", "DTSTART:20270601", f"LOCATION:{location}"])
    assert pick(bot.extract(text, "--using", "ical")["events"], "venue city") == [(venue, city)]
