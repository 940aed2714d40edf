"""`why`, and reading one page again."""

import pytest
from bots import pick
from markup import CARDS, card, cards, index, programme, show
from sites import Answer, moved


def why(bot, text):
    return bot.run("why", text, "--json").json["matches"]


def test_why_tells_each_way_of_being_left_out(bot, serve):
    rows = [card("Sol Uno", "1/1/2020"), card("Sol Dos", "pronto"), card("Sol Risas", "1/1/2029")]
    rows.append(card("Luna", "1/1/2029"))
    site = serve(
        {"/": cards(*rows, card("Sol Tres", "9/6/2029", "/e/0")), "/e/0": show("Sol Tres")}
    )
    other = serve({"/": show("Sol Cuatro")})
    bot.configure(site.source(**CARDS), other.source("otra")).run()
    [withdrawn] = [event["id"] for event in bot.events if event["name"] == "Sol Tres"]
    site.pages["/"] = cards(*rows)
    bot.run(day=1)
    bot.configure(site.source(**CARDS), other.source("otra", enabled=False), exclude=["risas"])
    assert sorted(pick(why(bot, "SOL"), "name dropped")) == [
        ("Sol Cuatro", "disabled"),
        ("Sol Dos", "no date"),
        ("Sol Risas", "not music"),
        ("Sol Tres", "withdrawn"),
        ("Sol Uno", "past"),
    ]
    assert "exclude: risas" in bot.run("why", "sol", "risas").out
    assert pick(why(bot, withdrawn), "name") == [("Sol Tres",)]
    nothing = bot.run("why", "nadie")
    assert nothing.status == 1 and "otra is disabled" in nothing.out


def test_why_names_each_fact_s_source_by_id_address_or_words(bot, serve):
    one = serve({"/": index("/e/0"), "/e/0": show("Luna Brava", "2029-06-09", body="PULEP ABC123")})
    other = serve({"/": show("LUNA BRAVA")})
    bot.configure(one.source("a"), other.source("b")).run()
    [event] = bot.events
    for text in (event["id"], f"{one.url}/e/0?utm_source=chat", "brava lún"):
        [match] = why(bot, text)
        assert match["event"] == event["id"] and pick(match["entries"], "source") == [
            ("b",),
            ("a",),
        ]
        assert (match["origins"]["time"], match["origins"]["pulep"]) == ("b", "a")
    assert len(one.log) + len(other.log) == 5


def test_why_finds_a_withdrawn_show_by_its_id(bot, serve):
    site = serve(programme(3))
    bot.configure(site.source()).run()
    gone = bot.events[0]
    site.pages["/"] = index("/e/1", "/e/2")
    bot.run(day=1)
    assert pick(why(bot, gone["id"]), "name dropped") == [(gone["name"], "withdrawn")]


@pytest.fixture
def site(bot, serve):
    site = serve(programme(2) | {"/e/1": moved("/e/uno"), "/e/uno": show("Otro")})
    bot.configure(site.source(revisit_days=7)).run()
    site.log.clear()
    return site


def test_one_page_is_read_now_and_the_day_s_pass_is_still_owed(bot, site):
    site.pages["/e/uno"] = show("Otro", eventStatus="EventCancelled")
    assert bot.run("--source", "sala", "--page", f"{site.url}/e/uno", day=1).status == 0
    assert (
        site.paths == ["/robots.txt", "/e/1", "/e/uno"] and bot.events[1]["status"] == "cancelled"
    )
    assert bot.report()["last_ok"] == "2027-03-01"
    bot.run()
    assert site.paths[3:] == ["/robots.txt", "/"]


@pytest.mark.parametrize("path", ["/", "/e/suelta"])
def test_only_a_listed_event_page_can_be_asked_for(bot, site, path):
    assert bot.run("--source", "sala", "--page", site.url + path).status == 2
    assert bot.run("--page", f"{site.url}/e/0").status == 2 and site.log == []


@pytest.mark.parametrize(
    ("change", "asked", "kept"),
    [({"/e/0": Answer(403)}, 2, 2), ({"/robots.txt": "User-agent: *\nDisallow: /e/0"}, 1, 1)],
)
def test_the_promises_bind_one_page_too(bot, site, change, asked, kept):
    site.pages |= change
    assert bot.run("--source", "sala", "--page", f"{site.url}/e/0").status == 1
    assert (len(site.log), len(bot.events), bot.report()["state"]) == (asked, kept, "ok")
