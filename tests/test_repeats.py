"""Shows that repeat: by a calendar's rule, a schema.org schedule or a printed range."""

import random
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import icalendar
import pytest
import recurring_ical_events
from bots import pick
from markup import CARDS, calendar, card, cards, show

TODAY = date(2027, 3, 1)  # a Monday
BOGOTA = ZoneInfo("America/Bogota")
CODES = "MO TU WE TH FR SA SU".split()
JAM = ["UID:jam", "SUMMARY:Jam", "DTSTART;TZID=America/Bogota:20261105T200000"]


def coming(bot, page, *how):
    found = bot.extract(page, *how or ["--using", "ical"], "--today", TODAY)["events"]
    return sorted(pick([one for one in found if not one["dropped"]], "date time"))


def seeded_event(chance):
    start = datetime(2027, 2, 28, 20) - timedelta(chance.randrange(400))
    frequency = chance.choice(["DAILY", "WEEKLY", "MONTHLY"])
    parts = [f"FREQ={frequency}", f"INTERVAL={chance.choice([1, 1, 2, 3])}"]
    ordinal = chance.choice(["", "1", "2", "-1", "5"]) if frequency == "MONTHLY" else ""
    days = ",".join(ordinal + code for code in chance.sample(CODES, chance.randint(1, 3)))
    month_days = f"BYMONTHDAY={chance.choice(['1,15', '31', '-1'])}"
    parts += chance.choice([[], [f"BYDAY={days}"], [month_days] if frequency != "WEEKLY" else []])
    if frequency == "MONTHLY" and not ordinal and len(parts) == 3 and chance.random() < 0.7:
        parts.append(f"BYSETPOS={chance.choice(['1', '-1', '2,-2', '3'])}")
    until = f"UNTIL=202704{chance.randint(10, 28)}T{chance.choice(['005959', '045959'])}Z"
    parts += chance.choice([[], [f"COUNT={chance.randint(1, 120)}"], [until]])
    zone = chance.choice(["America/Bogota", "America/New_York"])
    skipped = datetime(2027, 3, chance.randint(1, 31), 20)
    if chance.random() < 0.25:  # a series of whole days, which has no time to end at
        rule = ";".join(part for part in parts if part != until)
        days = [f"DTSTART;VALUE=DATE:{start:%Y%m%d}", f"EXDATE;VALUE=DATE:{skipped:%Y%m%d}"]
        return [*JAM[:2], *days, f"RRULE:{rule}"]
    return [
        *JAM[:2],
        f"DTSTART;TZID={zone}:{start:%Y%m%dT%H%M%S}",
        f"RRULE:{';'.join(parts)}",
        f"EXDATE;TZID={zone}:{skipped:%Y%m%dT%H%M%S}",
    ]


def day_and_time(start):
    if isinstance(start, datetime):
        return f"{start.astimezone(BOGOTA):%F}", f"{start.astimezone(BOGOTA):%R}"
    return str(start), None


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_recurring_ical_events_package(bot, seed):
    chance, nights, positions = random.Random(seed), 0, 0
    for _ in range(120):
        text = calendar(seeded_event(chance))
        events = recurring_ical_events.of(icalendar.Calendar.from_ical(text))
        starts = [one.start for one in events.between(TODAY, TODAY + timedelta(91))]
        assert coming(bot, text) == sorted(map(day_and_time, starts)), text
        positions += "BYSETPOS" in text
        nights += len(starts)
    assert nights > 400 and positions > 2


def test_a_moved_night_a_listed_one_and_a_huge_count(bot):
    moved = ["UID:jam", "SUMMARY:Jam", "RECURRENCE-ID:20270305T010000Z", "DTSTART:20270305T210000"]
    rule = ["RRULE:FREQ=WEEKLY;UNTIL=20270311", "RDATE;VALUE=PERIOD:20270801T190000/PT2H"]
    assert coming(bot, calendar(JAM + rule, moved)) == [
        ("2027-03-05", "21:00"),
        ("2027-03-11", "20:00"),
        ("2027-08-01", "19:00"),
    ]
    assert len(coming(bot, calendar([*JAM, "RRULE:FREQ=DAILY;COUNT=999999999999"]))) == 91


@pytest.mark.parametrize("rule", ["FREQ=YEARLY", "FREQ=MONTHLY;BYMONTH=3", "FREQ=DAILY;INTERVAL=0"])
def test_another_rule_gives_its_first_date_and_a_warning(bot, rule):
    found = bot.extract(calendar([*JAM, f"RRULE:{rule}"]), "--using", "ical")
    assert (
        pick(found["events"], "date") == [("2026-11-05",)] and "first date" in found["warnings"][0]
    )


def test_the_horizon_moves_under_a_304_and_the_series_page_takes_no_night(bot, serve):
    site = serve({"/e/jam": show("Jam", "2026-11-05T20:00")})
    site.pages["/"] = calendar([*JAM, "RRULE:FREQ=WEEKLY", f"URL:{site.url}/e/jam"])
    bot.configure(site.source(extract="ical")).run()
    before = pick(bot.events, "date id")
    assert "1 new, 0 changed, 0 gone" in bot.run(day=7).out and site.log[-2].status == 304
    assert len(before) == 13 and pick(bot.events, "date id")[:-1] == before[1:]


def test_a_weekly_schedule_beats_the_event_s_own_start(bot):
    schedule = {"byDay": ["https://schema.org/Friday", "Saturday"], "repeatFrequency": "P2W"}
    schedule |= {"endDate": "2027-03-20", "startTime": "21:00", "exceptDate": "2027-03-06"}
    page = show("Jam", "2027-03-01T10:00", eventSchedule=schedule)
    assert coming(bot, page, "--using", "schema") == [
        (f"2027-03-{day}", "21:00") for day in ("05", "19", "20")
    ]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("Todos los jueves, del 4 al 18 de marzo, 8 pm", [4, 11, 18]),
        ("Del 1 al 14 de marzo de 2027, todos los viernes y sábados 8 pm", [5, 6, 12, 13]),
        ("Cada domingo del 1 de febrero al 15 de marzo, 8 pm", [7, 14]),
    ],
)
def test_a_printed_range_on_some_weekdays(bot, serve, text, days):
    bot.configure(serve().source(**CARDS))
    found = coming(bot, cards(card("Jam", text)), "--source", "sala")
    assert found == [(f"2027-03-{day:02}", "20:00") for day in days]


@pytest.mark.parametrize(("count", "is_cut"), [(29, False), (30, True)])
def test_an_export_of_thirty_events_is_said_to_be_cut(bot, count, is_cut):
    text = calendar(*([f"SUMMARY:Banda {n}", "DTSTART:20290601"] for n in range(count)))
    text = text.replace("VERSION:2.0", "PRODID:-//Sala - ECPv6.15//EN")
    assert bool(bot.extract(text, "--using", "ical")["warnings"]) == is_cut


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("Todos los jueves del 4 al 25 de marzo, excepto el 18 de marzo", [4, 11, 25]),
        ("Todos los jueves del 4 al 25 de marzo (salvo los días 11 y 18)", [4, 25]),
        ("Todos los jueves y viernes del 4 al 12 de marzo. Cerrado los viernes", [4, 11]),
        ("4, 5, 6 y 7 de marzo, menos el sábado 6", [4, 5, 7]),
        ("4, 5, 6 y 7 de marzo. No hay función del 5 al 6 de marzo", [4, 7]),
        ("4, 5, 6 y 7 de marzo, excepto sábados y domingos", [4, 5]),
        ("Del 4 al 14 de marzo (excepto el 8 de marzo)", [4]),
        ("Del 4 al 14 de marzo, 8 pm. Cerrado todos los lunes", [4]),
        ("Cerrado todos los lunes, 12 de marzo", [12]),
        ("Lunes cerrado. 12 de marzo", [12]),
        ("8 de marzo. Cerrado los lunes", [8]),
        ("20 y 30 de marzo, llegue al menos 30 minutos antes", [20, 30]),
    ],
)
def test_the_days_that_a_text_takes_out_are_no_shows(bot, serve, text, days):
    bot.configure(serve().source(**CARDS))
    found = coming(bot, cards(card("Jam", text)), "--source", "sala")
    assert [day for day, _ in found] == [f"2027-03-{day:02}" for day in days]


OUTLOOK = "TZID=SA Pacific Standard Time"
WHOLE_DAYS = [*JAM[:2], "DTSTART;VALUE=DATE:20270312", "RRULE:FREQ=WEEKLY;COUNT=3"]


@pytest.mark.parametrize(
    ("events", "days"),
    [
        ([[*WHOLE_DAYS, f"EXDATE;{OUTLOOK}:20270319T000000"]], [12, 26]),
        ([[*WHOLE_DAYS, "EXDATE:20270319T000000Z"]], [12, 26]),
        (
            [
                WHOLE_DAYS,
                [*JAM[:2], f"RECURRENCE-ID;{OUTLOOK}:20270319T000000", "DTSTART:20270320"],
            ],
            [12, 20, 26],
        ),
        ([[*JAM[:2], "DTSTART:20270319", "SEQUENCE:10"], [*WHOLE_DAYS, "SEQUENCE:9"]], [19]),
        ([[*JAM[:2], "DTSTART:20270312"], [*JAM[:2], "DTSTART:20270319"]], [12, 19]),
        ([[*WHOLE_DAYS[:3], "RRULE:FREQ=WEEKLY;BYDAY=MO,FR;BYSETPOS=-1;COUNT=2"]], [12, 19]),
    ],
)
def test_a_calendars_exceptions_and_versions(bot, events, days):
    assert coming(bot, calendar(*events)) == [(f"2027-03-{day}", None) for day in days]


@pytest.mark.parametrize(
    ("start", "more", "nights"),
    [
        ("2027-03-05T01:00:00Z", {"startDate": "2027-03-04"}, ["04", "11"]),
        ("2027-03-05T01:00:00Z", {}, ["04", "11"]),
        (None, {"startDate": "2027-03-01", "startTime": "01:00:00Z"}, ["04", "11"]),
        ("2027-03-04T20:00", {"endDate": "2027-3-11"}, ["04", "11"]),
        ("2027-03-04T20:00", {"exceptDate": "2027-03-12T01:00:00Z"}, ["04"]),
        (None, {"startDate": "2027-03-01", "repeatFrequency": "P1M", "byDay": "2FR"}, []),
        ("2027-03-04T20:00", {"repeatFrequency": "P1M", "exceptDate": "2027-03-04"}, []),
    ],
)
def test_a_schedules_days_are_local_and_its_opening_is_no_show(bot, start, more, nights):
    schedule = {"byDay": "Thursday", "endDate": "2027-03-11"} | more
    found = coming(bot, show("Jam", start, eventSchedule=schedule), "--using", "schema")
    assert found == [(f"2027-03-{night}", "20:00") for night in nights]


@pytest.mark.parametrize("notice", ["Suspende", "se suspenden las funciones del"])
def test_a_suspended_day_is_no_show(kept_rows, notice):
    page = cards(card("Jam", f"2, 9, 16 y 23 de abril de 2027 ({notice} 9 y 16 de abril)"))
    assert pick(kept_rows(page), "date") == [("2027-04-02",), ("2027-04-23",)]


def nights_by(kept_rows, start, rule):
    page = calendar(["SUMMARY:Jam", start, f"RRULE:FREQ=WEEKLY;{rule}"])
    return [row["date"][5:] for row in kept_rows(page, extract="ical")]


@pytest.mark.parametrize(
    ("week_start", "days"),
    [("SU", ["02-07", "02-11", "02-21", "02-25"]), ("MO", ["02-07", "02-18", "02-21", "03-04"])],
)
def test_a_fortnight_is_counted_from_wkst(kept_rows, week_start, days):
    rule = f"INTERVAL=2;COUNT=4;BYDAY=SU,TH;WKST={week_start}"
    assert nights_by(kept_rows, "DTSTART:20270207T200000", rule) == days


@pytest.mark.parametrize(
    ("until", "count"), [("18T000000Z", 3), ("18T235959Z", 3), ("18T045959Z", 2)]
)
def test_a_whole_day_series_has_the_day_of_a_timed_until(kept_rows, until, count):
    assert len(nights_by(kept_rows, "DTSTART;VALUE=DATE:20270204", f"UNTIL=202702{until}")) == count
