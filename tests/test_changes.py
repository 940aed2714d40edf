"""What changed in the feed, what looks wrong in it, and how the operator hears of both."""

import json
import shutil
from types import SimpleNamespace

import pytest
from bots import pick
from markup import CARDS, card, cards, document, json_ld, node, show
from sites import Answer

ACTS = "Norte Ceiba Fuego Lluvia Cobre Niebla Arena Cedro".split()


def gig(n, hour=20, **more):
    return node(f"Trío {ACTS[n]}", f"2029-06-0{n + 1}T{hour}:00", url=f"/x/{n}") | more


@pytest.fixture
def guide(bot, serve):
    """Two sellers. `run` takes each one's shows, and the settings."""
    sites = serve(), serve()

    def run(*shows, day=0, args=(), **settings):
        for site, own in zip(sites, shows, strict=False):
            site.pages["/"] = document(json_ld(own))
        sources = [
            site.source(id, follow=[]) for site, id, _ in zip(sites, "ab", shows, strict=False)
        ]
        return bot.configure(*sources, **settings).run(*args, day=day)

    return SimpleNamespace(
        run=run, sites=sites, id=lambda name: dict(pick(bot.events, "name id"))[name]
    )


def test_a_run_tells_what_is_gone_changed_and_new_once(bot, guide):
    guide.run([gig(0), gig(1)])
    said = guide.run([gig(0, 21), gig(2)], day=1).out
    assert "1 new, 1 changed, 1 gone" in said
    assert said.index("Ceiba: withdrawn") < said.index("time 20:00 -> 21:00") < said.index("Fuego")
    assert "0 new, 0 changed, 0 gone" in bot.run("--offline").out
    assert sorted(one["kind"] for one in bot.changes) == ["changed", "gone", "new", "new"]
    assert "Ceiba" not in str(bot.changes) and "Ceiba" in bot.run("review").out
    guide.run([gig(0, 21), gig(2)], day=31)
    assert bot.changes == []


def test_a_merge_leaves_its_id_and_a_move_its_date(bot, guide):
    shows = [gig(0)], [gig(0, name="Noche Verde")]
    guide.run(*shows)
    kept, lost = guide.id("Trío Norte"), guide.id("Noche Verde")
    guide.run(*shows, day=1, edits=[{"same": [kept, lost]}])
    assert pick(bot.changes[-1:], "id reason into") == [(lost, "merged", kept)]
    assert pick(bot.events, "former_ids previous_date") == [([lost], None)]
    guide.run([gig(0, startDate="2029-07-01")], shows[1], day=2)
    assert pick(bot.events, "former_ids previous_date") == [([], None), ([], "2029-06-01")]


def test_sellers_that_come_to_agree_merge_two_ids(bot, guide):
    guide.run([gig(0)], [gig(0, name="Noche Verde")])
    ids = {event["id"] for event in bot.events}
    guide.run([gig(0)], [gig(0)], day=1)
    [event] = bot.events
    assert {event["id"], *event["former_ids"]} == ids
    assert bot.run("why", f"https://guia.example/#c-{event['former_ids'][0]}").status == 0


def test_a_feed_that_could_not_be_written_loses_no_change_and_is_no_run(bot, guide):
    guide.run([gig(0)])
    shutil.rmtree(bot.public)
    bot.public.write_text("in the way")
    assert guide.run([gig(0, 21)], day=1).status == 1
    assert bot.run("status", "--check", day=1, hours=3).status == 1
    bot.public.unlink()
    assert "0 new, 1 changed" in bot.run().out
    assert [one["kind"] for one in bot.changes] == ["new", "changed"]


@pytest.mark.parametrize(("moved", "is_problem"), [(5, True), (4, False)])
def test_a_source_that_moves_most_of_its_events(bot, guide, moved, is_problem):
    guide.run([gig(n) for n in range(8)])
    for day, expected in (1, is_problem), (3, is_problem), (4, False):
        guide.run([gig(n, 15 if n < moved else 20) for n in range(8)], day=day)
        assert bool(bot.problems) == expected


def test_a_setting_that_moves_every_event_is_no_problem(bot, serve):
    site = serve({"/": document(json_ld([gig(n) for n in range(8)]))})
    bot.configure(site.source(follow=[])).run()
    site.pages["/"] += " "
    assert "8 changed" in bot.configure(site.source(times="utc", follow=[])).run(day=1).out
    assert bot.problems == []


def test_a_clock_behind_the_log_is_a_problem(bot, guide):
    guide.run([gig(0)], day=9)
    assert "the clock is behind" in guide.run([gig(0)], day=2).out
    assert bot.run("status", "--check").status == 1


def test_review_doubts_twins_dawn_and_no_venue_until_an_edit_settles_them(bot, guide):
    shows = [gig(0), gig(1, "03"), gig(2, location=None)], [gig(0, name="Noche Verde"), gig(3)]
    guide.run(*shows)
    doubts = bot.run("review", "--json").json["doubts"]
    assert [(one["kind"], len(one["ids"])) for one in doubts] == [
        ("twins", 2),
        ("hour", 1),
        ("venue", 1),
    ]
    edits = [{"apart": [f"{site.url}/x/0" for site in guide.sites]}]
    edits.append({"event": guide.id("Trío Ceiba"), "set": {"time": "03:00"}})
    edits.append({"event": guide.id("Trío Fuego"), "set": {"venue": None}})
    assert guide.run(*shows, args=["review", "--json"], edits=edits).json["doubts"] == []
    assert guide.run(*shows, day=1, args=["review"], edits=edits).out.count("\n") == 1
    doubts = guide.run(*shows, day=1, args=["review", "--json"]).json["doubts"]
    assert [one["kind"] for one in doubts] == ["twins"], "only these last until they are settled"


def test_review_of_one_source_has_its_dropped_rows(bot, guide):
    guide.run([gig(0, "03"), gig(1)], [gig(2, "03")], exclude=["ceiba"])
    report = bot.run("review", "--source", "a", "--json", day=1).json
    assert (report["changes"], len(report["doubts"])) == ([], 1)
    assert pick(report["dropped"], "name rule") == [("Trío Ceiba", "exclude: ceiba")]


def test_a_chat_gets_one_line_with_nothing_of_a_seller_s(bot, guide, serve, monkeypatch):
    chat = serve({"/T0KEN": Answer(200)})
    monkeypatch.setenv("OIDOBOT_CHAT", f"{chat.url}/T0KEN")
    guide.run([gig(0, name="<!channel>")])
    bot.run("--offline")
    [request] = chat.log
    line = "oidobot run: all is well, 1 event(s): 1 new, 0 changed, 0 gone, 0 doubt(s)."
    assert json.loads(request.body) == {"text": line} and "webhook-id" not in request.headers
    monkeypatch.setenv("OIDOBOT_CHAT", "ftp://a.example/T0KEN")
    result = bot.run(day=1)
    assert result.status == 0 and "OIDOBOT_CHAT" in result.err and "T0KEN" not in result.err


def test_why_takes_a_date_or_a_venue_and_says_when_a_page_was_read(bot, serve):
    listing = cards(card("Luna Brava", "9/6/2029", "/e/1"), card("Yarumo", "10/6/2029"))
    site = serve({"/": listing, "/e/1": show("Luna Brava")})
    bot.configure(site.source(revisit_days=7, **CARDS)).run()
    bot.run(day=3)
    for text, read in ("sala ceiba", "2027-03-01"), ("2029-06-10", None):
        [match] = bot.run("why", text, "--json").json["matches"]
        assert pick(match["entries"], "confirmed read") == [("2027-03-04", read)]
