"""What the operator is told: states, problems, notices and the log."""

import json

import pytest
from markup import CARDS, SELECT, card, cards, document, index, programme, show
from sites import Answer, moved


def test_a_timer_that_stops_is_a_problem_that_only_a_plain_run_mends(bot, serve):
    bot.configure(serve(programme(1)).source()).run()
    assert bot.run("status", "--check", day=1, hours=1).status == 0
    bot.run("--source", "sala", day=1, hours=3)
    bot.run("--offline")
    assert bot.run("status", "--check").status == 1 and "systemctl" in bot.problems[0]
    assert "No problems" in bot.run().out and bot.problems == []
    assert bot.configure().run("status", "--check", day=9).status == 0


def test_status_writes_nothing_and_judges_the_settings_as_they_are(bot, serve):
    site = serve({"/": cards(card("Sol", "5/6/2040"))})
    bot.configure(site.source(extract="cards", select=SELECT | {"card": "//li"})).run()
    files = {file: file.read_bytes() for file in bot.state.rglob("*.*")}
    assert bot.problems[0].startswith("sala is empty")
    assert bot.configure(site.source(**CARDS)).run("status", "--json").json["sources"][0]["events"]
    assert bot.configure(site.source(), never=[site.address]).problems == []
    assert files == {file: file.read_bytes() for file in bot.state.rglob("*.*")}


def test_a_source_that_has_waited_over_seven_days_has_failed(bot, serve):
    site = serve({"/": Answer(429, headers={"Retry-After": str(20 * 86400)})})
    bot.configure(site.source())
    assert [bot.run(day=day).status for day in (0, 7, 8, 9)] == [0, 0, 1, 1]
    assert "waiting since 2027-03-01" in bot.problems[0] and len(site.log) == 2


@pytest.mark.parametrize("afterwards", [show("Sol", "2027-03-02"), document("Sin eventos")])
def test_a_source_whose_last_show_has_passed_stays_ok_for_45_days(bot, serve, afterwards):
    site = serve({"/": show("Sol", "2027-03-02")})
    bot.configure(site.source()).run()
    site.pages["/"] = afterwards
    assert [bot.run(day=day).status for day in (2, 20, 46, 47, 48)] == [0, 0, 0, 1, 1]


def test_a_block_is_a_problem_for_seven_days_if_it_took_events(bot, serve):
    closed = {"/robots.txt": "User-agent: *\nDisallow: /"}
    site = serve(programme(1))
    bot.configure(site.source(), serve(closed).source("nueva")).run()
    site.pages |= closed
    for day, count in (1, 1), (7, 1), (8, 0):
        assert bot.run(day=day).status == 0 and len(bot.problems) == count
    assert "Sala" not in (bot.public / "bot.html").read_text(encoding="utf-8")


def test_a_cap_that_leaves_new_pages_unread_three_days_running(bot, serve):
    bot.configure(serve(programme(4)).source(cap=3))
    counts = []
    for day in range(5):
        bot.run(day=day)
        bot.run("--source", "sala")
        counts.append(len(bot.problems))
    assert counts == [0, 0, 1, 0, 0] and bot.report()["state"] == "capped"


@pytest.mark.parametrize(("bad", "count"), [(2, 0), (3, 1)])
@pytest.mark.parametrize("answer", [Answer(404), document("Sin datos")])
def test_event_pages_that_mostly_fail_or_give_nothing(bot, serve, bad, count, answer):
    site = serve(programme(bad + 1) | {f"/e/{n}": answer for n in range(bad)})
    assert bot.configure(site.source()).run().status == 0 and len(bot.problems) == count


@pytest.mark.parametrize(
    ("key", "default", "count"), [("url", {}, 1), ("venue", {}, 1), ("venue", {"venue": "Sala"}, 0)]
)
def test_a_selector_that_matches_in_no_card(bot, serve, key, default, count):
    site = serve({"/": cards(card("Sol", "5/6/2040", "/x"))})
    bot.configure(site.source(extract="cards", select=SELECT | {key: "dd"}, **default)).run()
    assert [f"`{key}`" in problem for problem in bot.problems] == [True] * count


def test_the_notice_names_the_problem_and_quotes_no_site(bot, serve):
    hook = serve({"/": Answer(204)})
    site = serve({"/": moved("https://otro.example/@channel")})
    bot.configure(site.source(), webhook=hook.url).run()
    bot.run("read", site.url)
    (bot.state / "state.json").write_text("{")
    bot.run()
    moving, reading, damaged = (json.loads(request.body) for request in hook.log)
    assert "sala is failed" in moving["text"] and "state.json is damaged" in damaged["text"]
    assert "set `start` to https://otro.example/@channel" in moving["data"]["problems"][0]
    assert "otro" not in moving["text"] + reading["text"]
    assert [notice["data"]["ok"] for notice in (moving, reading, damaged)] == [False] * 3


def test_the_log_says_what_it_covers_and_denies_nothing_else(bot, serve):
    assert bot.run("log", "sala.example").status == 1
    bot.configure(serve({"/": index()}).source(), retention_days=5).run(day=0)
    bot.run(day=10)
    assert "covers 2027-03-07 to 2027-03-11" in bot.run("log", "sala").out
    days = ["2027-03-01", "2027-03-06", "2027-03-07", "2027-03-11", "2027-03-12"]
    assert [bot.run("log", "sala", "--date", day).status for day in days] == [1, 1, 0, 0, 1]
    (bot.state / "state.json").write_text("{")
    assert len(bot.run("log", "sala", "--json").json["requests"]) == 2
