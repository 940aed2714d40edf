"""One concert while its sites change out of step: the latest word, the doubts, and false moves."""

import random
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby

import pytest
from bots import pick
from markup import CARDS, calendar, card, cards, document, json_ld, node
from towns import DOWN, OTHERS, Town, luna


@pytest.fixture
def town(bot, serve):
    return Town(bot, serve)


@pytest.mark.parametrize(
    ("news", "facts"),
    [
        (luna("07-01"), ("2027-07-01", "20:00", "Sala Ceiba")),
        (luna("05-01", 21), ("2027-05-01", "21:00", "Sala Ceiba")),
        (luna(hour=23), ("2027-06-09", "23:00", "Sala Ceiba")),
        (luna(venue="Casa Roble"), ("2027-06-09", "20:00", "Casa Roble")),
    ],
)
def test_the_latest_word_wins_and_is_a_conflict_until_the_sites_agree(town, news, facts):
    [event] = town.next(a=[luna()], b=[luna()])
    for changed, doubts in ({"b": [news]}, ["conflict"]), ({}, ["conflict"]), ({"a": [news]}, []):
        [now] = town.next(**changed)
        assert pick([now], "id date time venue") == [(event["id"], *facts)]
        assert len(now["links"]) == 2 and town.doubts == doubts


def test_why_and_review_name_the_source_and_an_edit_settles_the_conflict(town):
    [event] = town.next(a=[luna()], b=[luna()])
    town.next(b=[luna("07-01")])
    assert "from b, which changed it on 2027-03-02" in town.bot.run("why", "luna").out
    assert "says 2027-06-09; " in town.bot.run("review").out
    assert pick(town.edit({"event": event["id"], "set": {"date": "2027-06-09"}}), "date") == [
        ("2027-06-09",)
    ]
    assert town.doubts == [] and town.next()[0]["date"] == "2027-06-09"
    assert town.next(a=[luna("07-01")])[0]["date"] == "2027-07-01", "now both say so"


def test_a_seller_that_catches_up_ends_no_edit(town):
    town.next(a=[luna()], b=[luna()])
    [event] = town.next(a=[luna("07-01")])
    town.edit({"event": event["id"], "set": {"time": "21:00"}})
    assert town.next(b=[luna("07-01")])[0]["time"] == "21:00"


def test_of_two_moves_on_one_day_the_earlier_date_wins_and_then_the_later_word(town):
    town.next(a=[luna()], b=[luna()], c=[luna()])
    assert pick(town.next(a=[luna("08-01")], b=[luna("07-01")]), "date") == [("2027-07-01",)]
    assert pick(town.next(c=[luna("09-01")]), "date") == [("2027-09-01",)]


def test_the_old_date_gives_only_what_the_new_one_lacks(town):
    old = luna(eventStatus="EventPostponed", description="PULEP ABC123")
    town.next(a=[old], b=[old])
    moved = town.next(a=[node("Luna Brava", "2027-07-01", None, url="/x/luna")])
    facts = pick(moved, "time status venue pulep")
    assert facts == [(None, "scheduled", "Sala Ceiba", "ABC123")]


@pytest.mark.parametrize(
    ("absence", "day", "doubts"),
    [
        ("withdrawn", "2027-06-09", ["unlisted"]),
        ("down", "2027-06-09", []),
        ("disabled", "2027-06-09", []),
    ],
)
def test_a_word_ends_when_its_source_stops_giving_the_show(town, absence, day, doubts):
    town.next(a=[luna()], b=[luna()])
    town.next(a=[luna("07-01")])
    town.disabled = "a" if absence == "disabled" else ""
    events = town.next(day=12, a=DOWN if absence == "down" else [])
    assert pick(events, "date time") == [(day, "20:00")] and town.doubts == doubts
    town.next()
    assert town.doubts == []


def test_a_show_that_was_brought_forward_does_not_come_back(town):
    town.next(a=[luna()], b=[luna()])
    town.next(a=[luna("03-04")])
    assert town.next(day=4, a=[]) == town.next(day=40) == town.next(day=70) == []


def test_a_show_taken_off_on_its_day_is_no_doubt(town):
    town.next(a=[luna("03-02")], b=[luna("03-02")])
    assert len(town.next(a=[])) == 1 and town.doubts == []


@pytest.mark.parametrize(
    "pages",
    [
        {"a": [luna("07-01")], "b": [luna(), luna("07-01")]},
        {"a": [luna("07-01", name="Niebla Fina")]},
        {"a": [luna("07-01", description="PULEP XYZ789")]},
    ],
    ids=["one source gives both", "another show's title", "another code"],
)
def test_what_parts_a_concert(town, pages):
    first = luna(description="PULEP ABC123")
    [event] = town.next(a=[first], b=[first])
    stays, other = town.next(**pages)
    assert (stays["id"], other["date"], town.doubts) == (event["id"], "2027-07-01", [])


def test_a_page_that_goes_on_to_another_sellers_show_takes_no_id_from_it(town):
    town.next(a=[luna()])
    _, niebla = town.next(b=[luna("07-01", name="Niebla Fina")])
    events = town.next(a=[luna("07-01", name="Niebla Fina")])
    assert pick(events, "id former_ids") == [(niebla["id"], [])]


@pytest.mark.parametrize(("hours", "count"), [([20], 1), ([23], 2), ([19, 21], 3)])
def test_a_hall_that_links_to_a_sellers_page_has_that_show(town, hours, count):
    link = {"url": f"{town.sites['a'].url}/x/luna"}
    nights = [
        luna(hour=hour, name=f"Aniversario {hour}", url=f"/{hour}", offers=link) for hour in hours
    ]
    assert len(town.next(a=[luna()], b=nights)) == count


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([luna()], [luna(name="Luna Brava: Gira Norte", url="/y")]),
        ([luna()], [luna(hour=21, url="/y")]),
        ([luna(hour=17), luna(hour=21)], [luna("07-01", 17), luna("07-01", 21)]),
        ([luna(), luna("06-10")], [luna("07-01"), luna("07-02")]),
        ([luna(url="/")], [luna("07-01", url="/")]),
    ],
)
def test_a_hidden_show_stays_hidden(town, before, after):
    hidden, *others = town.next(a=before)
    town.edit({"event": hidden["id"], "hide": True})
    assert pick(town.next(a=after), "id") == pick(others, "id")


def test_a_calendars_entry_keeps_its_id_by_its_uid(bot, serve):
    site = serve()
    bot.configure(site.source(extract="ical"))
    ids = []
    for day, (name, start) in enumerate([("Luna Brava", "20270609"), ("Ceniza", "20270701")]):
        night = ["UID:7", f"SUMMARY:{name}", f"DTSTART:{start}"]
        site.pages["/"] = calendar(night, ["UID:8", "SUMMARY:Sol", "DTSTART:20280101"])
        bot.run(day=day)
        ids.append(bot.events[0]["id"])
    assert ids[0] == ids[1]


def test_a_hide_that_a_lost_state_undoes_is_a_problem_for_a_week(town):
    town.next(a=[luna()])
    [event] = town.next(a=[luna(hour=21)])
    town.edit({"event": event["id"], "hide": True})
    (town.bot.state / "state.json").unlink()
    for day, count in (2, 1), (8, 1), (9, 0):
        town.next(day=day)
        assert ["`hide` in edits[0]" in problem for problem in town.bot.problems] == [True] * count


@pytest.mark.parametrize(
    ("before", "after", "previous"),
    [
        (luna("03-02"), luna("03-09"), None),
        (luna("03-01", endDate="2027-03-20"), luna("03-04", endDate="2027-03-20"), None),
        (luna("03-01", endDate="2027-03-04"), luna("03-04"), None),
        (luna("03-02", eventStatus="EventPostponed"), luna("03-09"), "2027-03-02"),
        (luna("03-05", endDate="2027-03-20"), luna("03-06", endDate="2027-03-20"), "2027-03-05"),
    ],
)
def test_only_a_show_that_has_moved_has_a_previous_date(town, before, after, previous):
    town.next(a=[before], b=[before])
    assert pick(town.next(day=3, a=[after]), "previous_date") == [(previous,)]


def test_moves_on_one_day_count_as_one_or_none(town):
    town.next(a=[luna()])
    [event] = town.next(a=[luna("07-01")])
    town.next()
    edits = [[{"event": event["id"], "set": {"date": day}}] for day in ("2027-08-01", "2027-09-01")]
    seen = [town.edit(*own)[0]["previous_date"] for own in [*edits, []]]
    assert seen == ["2027-07-01", "2027-07-01", "2027-06-09"]


def test_a_wrong_clock_that_is_put_back_loses_no_change_and_no_word(town):
    town.next(a=[luna()], b=[luna()])
    town.next(day=20, a=[luna("07-01")])
    (town.bot.state / "log" / "2027-03-21.jsonl").unlink()
    town.sites["b"].pages["/"] = document(json_ld([luna("08-01"), *OTHERS]))
    assert "1 changed" in town.bot.run(day=2).out and town.bot.events[0]["date"] == "2027-08-01"
    moments = [change["at"] for change in town.bot.changes]
    assert moments == sorted(moments) and "0 changed" in town.bot.run("--offline").out


def test_a_show_that_went_during_a_long_stop_is_gone_and_a_hidden_one_stays_hidden(town):
    went, hidden = town.next(a=[luna(), luna("06-10", name="Ceniza", url="/y")])
    town.next(a=[luna(), luna("06-11", name="Ceniza", url="/y")])
    town.edit({"event": hidden["id"], "hide": True})
    assert town.next(day=60, a=[luna("06-11", name="Ceniza", url="/y")]) == []
    assert pick(town.bot.changes, "id kind") == [(went["id"], "gone")]


# -- Three sellers, each lagging by its own number of days

LAGS = {"a": 0, "b": 2, "c": 5}
HALLS = ["Sala Ceiba", "Casa Roble", "Teatro Cedro"]


@dataclass(frozen=True)
class Truth:
    day: date
    sellers: str
    changed: int  # the last day that it was announced or changed
    hour: int = 20
    hall: str = HALLS[0]

    @property
    def facts(self):
        return {"date": str(self.day), "time": f"{self.hour}:00", "venue": self.hall}


def next_truths(truths, chance, day, today):
    """A show changes only once all its sellers have heard of it, and of its last change."""
    truths = dict(truths)
    for _ in range(20 if day == 0 else chance.randrange(2)):
        when = today + timedelta(chance.randrange(25, 60))
        truths[len(truths)] = Truth(when, chance.choice(["abc", "ab", "bc", "ac", "b"]), day)
    settled = [
        n for n, one in truths.items() if one.changed < day - 9 and one.day > today + timedelta(12)
    ]
    for n in chance.sample(settled, min(len(settled), chance.randrange(3))):
        one = truths[n]
        news = [
            {"day": one.day + timedelta(chance.choice([-3, 1, 7, 20]))},
            {"day": one.day + timedelta(14), "hour": chance.choice([15, 22])},
            {"hour": 35 - one.hour},
            {"hall": chance.choice(HALLS)},
            {"sellers": one.sellers[1:]},
        ]
        truths[n] = replace(one, changed=day, **chance.choice(news))
    return truths


def listing_of(seller, truths):
    """Seller c's cards have no links, so only their names tell its shows again."""
    return cards(
        *(
            card(f"Yarumo {n}", f"{one.day} {one.hour}:00", seller != "c" and f"/x/{n}", one.hall)
            for n, one in truths.items()
            if seller in one.sellers
        )
    )


def replay(feed, changes):
    """Bring a copy of the feed up to date, as a program that follows changes.json would."""
    for change in changes:
        if change["kind"] == "gone":
            del feed[change["id"]]
        elif change["kind"] == "new":
            feed[change["id"]] = {"date": change["date"]}
        for fact, values in change.get("fields", {}).items():
            assert feed[change["id"]].get(fact, values["old"]) == values["old"]
            feed[change["id"]][fact] = values["new"]


@pytest.mark.parametrize("seed", range(3))
def test_lagging_sellers_with_moves_withdrawals_outages_and_edits(bot, serve, seed):
    chance = random.Random(seed)
    sites = {seller: serve() for seller in LAGS}
    sources = [site.source(seller, follow=[], **CARDS) for seller, site in sites.items()]
    history, edits, ids, hidden, copy, told = [{}], [], {}, set(), {}, ""
    for day in range(70):
        today = date(2027, 3, 1) + timedelta(day)
        history.append(next_truths(history[-1], chance, day, today))
        for seller, site in sites.items():
            is_down = day % 11 in (8, 9) and seller == "abc"[day // 11 % 3]
            known = history[max(1, day + 1 - LAGS[seller])]
            site.pages["/"] = DOWN if is_down else listing_of(seller, known)
        if day % 6 == 5:
            taken_down, corrected = chance.sample(sorted(ids), 2)
            hidden.add(taken_down)
            edits.append({"event": ids[taken_down], "hide": True})
            edits.append({"event": ids[corrected], "set": {"artists": ["Ana Sol"]}})
        bot.configure(*sources, edits=edits).run(day=day)

        shown = {int(event["name"].split()[1]): event for event in bot.events}
        assert len(shown) == len(bot.events), "a show stands twice"
        assert hidden.isdisjoint(shown), "a hidden show has returned"
        for n, event in shown.items():
            assert ids.setdefault(n, event["id"]) == event["id"], "an id is lost"
        for n, one in history[-1].items():
            is_known = one.sellers and one.changed <= day - min(map(LAGS.get, one.sellers)) - 2
            if is_known and one.day >= today and n not in hidden:
                for fact, value in one.facts.items():
                    # A change that goes back to an old value wins only once all have made it.
                    values = [then[n].facts[fact] for then in history if n in then]
                    is_back = value in [old for old, _ in groupby(values)][:-1]
                    assert shown[n][fact] == value or (is_back and fact in shown[n]["disputed"])

        replay(copy, [change for change in bot.changes if change["at"] > told])
        told = bot.changes[-1]["at"]
        feed = {event["id"]: event for event in bot.events}
        assert {key for key, facts in copy.items() if facts["date"] >= str(today)} == set(feed)
        assert all(copy[key].items() <= event.items() for key, event in feed.items())


def in_city(day, city):
    return luna(day, location={"name": f"Sala de {city}", "address": {"addressLocality": city}})


@pytest.mark.parametrize(
    "night", [luna("06-10", name="Luna - 2da fecha"), in_city("06-10", "Cali")]
)
@pytest.mark.parametrize("others", [[in_city("06-09", "Bogotá")], []])
def test_a_page_that_goes_on_to_another_night_has_not_moved_the_first(town, night, others):
    [event] = town.next(a=[in_city("06-09", "Bogotá")], b=others)
    events = town.next(a=[night])
    assert pick(events, "date previous_date") == [
        *[("2027-06-09", None)] * len(others),
        ("2027-06-10", None),
    ]
    assert events[0]["id"] == event["id"]


@pytest.mark.parametrize("news", [luna("07-01"), luna(hour=23), luna(venue="Casa Roble")])
def test_a_source_that_falls_back_only_takes_its_own_word_back(town, news):
    first = town.next(a=[luna()], b=[luna()])
    moved = town.next(a=[news], b=[news])
    assert pick(town.next(a=[luna()]), "date time venue") == pick(moved, "date time venue")
    assert town.doubts == ["conflict"]
    assert pick(town.next(b=[luna()]), "date time venue") == pick(first, "date time venue")


def test_a_source_that_takes_its_second_move_back_keeps_its_first(town):
    town.next(a=[luna()], b=[luna()])
    for day in ("07-01", "08-01", "07-01"):
        assert pick(town.next(a=[luna(day)]), "date") == [(f"2027-{day}",)]


@pytest.mark.parametrize(
    ("shows", "dates"),
    [
        ([luna()], ["07-01"]),
        ([luna(venue="Casa Roble")], ["06-09", "07-01"]),
        ([luna(name="Niebla Fina")], ["06-09", "07-01"]),
        ([luna(), luna("07-01", url="/x/2")], ["06-09", "07-01"]),
    ],
)
def test_a_source_that_first_lists_a_show_on_its_old_date_is_lagging(town, shows, dates):
    [event] = town.next(a=[luna()])
    town.next(a=[luna("07-01")])
    for events in town.next(b=shows), town.next():
        assert [one["date"][5:] for one in events] == dates and events[-1]["id"] == event["id"]


def test_one_title_and_hall_on_two_dates_is_a_doubt_that_an_edit_or_a_source_ends(town):
    events = town.next(a=[luna()], b=[luna("07-01")])
    assert town.doubts == ["twins"] and "`hide`" in town.bot.run("review").out
    apart = {"apart": [event["links"][0]["url"] for event in events]}
    for edit, count in ({"event": events[0]["id"], "hide": True}, 1), (apart, 2):
        assert len(town.edit(edit)) == count and town.doubts == []
    town.edit()
    assert len(town.next(a=[luna(), luna("08-01", url="/x/2")])) == 3 and town.doubts == []


@pytest.mark.parametrize(("true_day", "count"), [("2027-06-09", 1), ("2027-03-03", 0)])
def test_a_doubt_stays_when_the_latest_date_passes_and_a_source_has_a_later(town, true_day, count):
    [event] = town.next(a=[luna()], b=[luna()])
    town.next(a=[luna("03-03")])
    assert town.next(day=5) == [] and town.doubts == ["conflict"]
    assert "b says 2027-06-09" in town.bot.run("review").out
    assert len(town.edit({"event": event["id"], "set": {"date": true_day}})) == count
    assert town.doubts == []


def test_a_move_that_is_undone_on_a_later_day_was_none(town):
    town.next(a=[luna()])
    town.next(a=[luna("09-06")])
    [event] = town.next(day=4, a=[luna()])
    page = (town.bot.public / f"events/{event['id']}.html").read_text("utf-8")
    assert event["previous_date"] is None and "EventScheduled" in page


def test_a_seller_that_has_the_date_which_was_set_is_heard(town):
    [event] = town.next(a=[luna()], b=[luna()])
    town.next(a=[luna("09-06")])
    town.edit({"event": event["id"], "set": {"date": "2027-06-09"}})
    cancelled = town.next(b=[luna(eventStatus="EventCancelled")])
    assert pick(cancelled, "date status") == [("2027-06-09", "cancelled")]


def test_a_set_outlasts_a_seller_that_comes_round_to_its_date(town):
    [event] = town.next(a=[luna()])
    facts = {"date": "2027-07-01", "time": "21:00", "status": "cancelled"}
    town.edit({"event": event["id"], "set": facts})
    assert pick(town.next(a=[luna("07-01")]), "date time status") == [tuple(facts.values())]


def test_a_set_ends_with_its_night_and_can_be_set_again(town):
    [event] = town.next(a=[luna("03-04")])
    edit = {"event": event["id"], "set": {"artists": ["Ana Sol"], "pulep": "ABC123"}}
    town.edit(edit)
    assert pick(town.next(day=6, a=[luna("04-04")]), "artists pulep") == [([], None)]
    assert "taken place. To set it again" in town.bot.run("status").out
    town.edit()
    assert pick(town.edit(edit), "artists") == [(["Ana Sol"],)]


def test_a_stop_erases_what_a_site_said_before_its_show_was_merged(town):
    town.next(a=[luna()], b=[luna(name="Noche Yarumo", venue="Patio Yarumo")])
    assert len(town.next(b=[luna()])) == 1 and town.bot.files_with("Yarumo")
    sources = [site.source(seller, follow=[]) for seller, site in town.sites.items()]
    town.bot.configure(*sources, never=[town.sites["b"].url + "/"]).run("--offline")
    assert town.bot.files_with("Yarumo") == []


@pytest.mark.parametrize("day", ["03-04", "08-19"])
def test_what_a_site_said_of_a_moved_show_expires_like_the_rest(town, day):
    own = {"name": "Luna Brava - Gira Yarumo", "url": "/x/yarumo"}
    town.next(a=[luna("08-12", **own)], b=[luna("08-12")])
    town.next(a=[luna(day, **own)])
    town.next(day=4, a=[])
    town.next(day=30)
    assert len(town.next(day=60)) == (day == "08-19")
    assert town.bot.files_with("yarumo", "Yarumo") == []
