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
    until = f"UNTIL=202704{chance.randint(10, 28)}T{chance.choice(['005959', '045959'])}Z"
    parts += chance.choice([[], [f"COUNT={chance.randint(1, 120)}"], [until]])
    zone = chance.choice(["America/Bogota", "America/New_York"])
    skipped = datetime(2027, 3, chance.randint(1, 31), 20)
    return [
        *JAM[:2],
        f"DTSTART;TZID={zone}:{start:%Y%m%dT%H%M%S}",
        f"RRULE:{';'.join(parts)}",
        f"EXDATE;TZID={zone}:{skipped:%Y%m%dT%H%M%S}",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_recurring_ical_events_package(bot, seed):
    chance, nights = random.Random(seed), 0
    for _ in range(60):
        text = calendar(seeded_event(chance))
        events = recurring_ical_events.of(icalendar.Calendar.from_ical(text))
        starts = [
            one.start.astimezone(BOGOTA) for one in events.between(TODAY, TODAY + timedelta(91))
        ]
        assert coming(bot, text) == sorted((f"{one:%F}", f"{one:%R}") for one in starts), text
        nights += len(starts)
    assert nights > 200


def test_a_moved_night_a_listed_one_and_a_huge_count(bot):
    moved = ["UID:jam", "SUMMARY:Jam", "RECURRENCE-ID:20270305T010000Z", "DTSTART:20270305T210000"]
    rule = ["RRULE:FREQ=WEEKLY;UNTIL=20270311", "RDATE;VALUE=PERIOD:20270801T190000/PT2H"]
    assert coming(bot, calendar(JAM + rule, moved)) == [
        ("2027-03-05", "21:00"),
        ("2027-03-11", "20:00"),
        ("2027-08-01", "19:00"),
    ]
    assert len(coming(bot, calendar([*JAM, "RRULE:FREQ=DAILY;COUNT=999999999999"]))) == 91


@pytest.mark.parametrize(
    "rule", ["FREQ=YEARLY", "FREQ=MONTHLY;BYDAY=TH;BYSETPOS=1", "FREQ=DAILY;INTERVAL=0"]
)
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
    text = calendar(*([f"SUMMARY:Banda {n}", "DTSTART:20400601"] for n in range(count)))
    text = text.replace("VERSION:2.0", "PRODID:-//Sala - ECPv6.15//EN")
    assert bool(bot.extract(text, "--using", "ical")["warnings"]) == is_cut
