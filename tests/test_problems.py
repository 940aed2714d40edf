"""What the operator is told: states, problems, notices and the log."""

import json
import ssl

import pytest
import trustme
from markup import (
    CARDS,
    SELECT,
    band_cards,
    calendar,
    card,
    cards,
    document,
    index,
    programme,
    show,
)
from sites import Answer, moved

import oidobot


def test_a_timer_that_stops_is_a_problem_that_only_a_plain_run_mends(bot, serve):
    bot.configure(serve(programme(1)).source()).run()
    assert bot.run("status", "--check", day=1, hours=1).status == 0
    bot.run("--source", "sala", day=1, hours=3)
    bot.run("--offline")
    assert bot.run("status", "--check").status == 1 and "systemctl" in bot.problems[0]
    assert "No problems" in bot.run().out and bot.problems == []
    assert bot.configure().run("status", "--check", day=9).status == 0


def test_status_writes_nothing_and_judges_the_settings_as_they_are(bot, serve):
    site = serve({"/": cards(card("Sol", "5/6/2029"))})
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
    site = serve({"/": cards(card("Sol", "5/6/2029", "/x"))})
    bot.configure(
        site.source(extract="cards", select=SELECT | {key: "dd"}, follow=[], **default)
    ).run()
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


@pytest.mark.parametrize(("follow", "count"), [(["/eventos/"], 1), (["/x"], 0), ([], 0)])
def test_a_follow_that_matches_no_link(bot, serve, follow, count):
    site = serve({"/": cards(card("Sol", "5/6/2029", "/x")), "/x": show("Sol", "2029-06-05")})
    bot.configure(site.source(follow=follow, **CARDS)).run()
    assert ["`follow`" in problem for problem in bot.problems] == [True] * count


@pytest.mark.parametrize(("key", "count"), [("venue", 1), ("date", 1), ("status", 0)])
def test_a_page_selector_that_matches_nowhere_beside_one_that_does(bot, serve, key, count):
    site = serve({"/": index("/e/1"), "/e/1": show("Sol", body="<i>Jazz</i>")})
    bot.configure(site.source(page={"category": "//i", key: "//dd"})).run()
    assert [f"`{key}`" in problem for problem in bot.problems] == [True] * count


def test_like_warnings_are_printed_once_with_their_number(bot, serve):
    pages = {f"/e/{n}": show(f"L'Eco {n}", f"pronto ({'x' * n})") for n in range(5)}
    site = serve({"/": index(*pages, "/e/no"), **pages})
    for settings in {}, {"times": "utc"}:  # which reads the stored pages anew before the pass
        said = bot.configure(site.source(**settings)).run("--source", "sala").err
        assert said.count("warning:") == 2 and "(5 like this)" in said and "HTTP 404" in said


def test_the_chats_line_is_cut_before_its_counts(bot, serve, monkeypatch):
    chat, site = serve({"/": Answer(204)}), serve()
    monkeypatch.setenv("OIDOBOT_CHAT", chat.url)
    bot.configure(*(site.source(f"{'teatro' * 10}{n}") for n in range(40))).run()
    text = json.loads(chat.log[0].body)["text"]
    assert 1500 < len(text) <= 2000 and text.endswith("0 doubt(s).")


SHOWS_AS_JSON = {
    "extract": "cards",
    "select": {"json": ".", "card": "item", "name": "n", "date": "d"},
}


@pytest.mark.parametrize(
    ("body", "how"),
    [
        (calendar(["SUMMARY:Sol", "DTSTART:20290605"]), {"extract": "ical"}),
        ('[{"n": "Sol", "d": "2029-06-05"}]', SHOWS_AS_JSON),
        ('{"events": [{"title": "Sol", "start_date": "2029-06-05"}]}', {"extract": "tribe"}),
    ],
)
def test_the_address_of_a_calendar_or_a_json_reply_is_never_published(bot, serve, body, how):
    site = serve({"/a?k=CLAVE": moved("/CLAVE/b"), "/CLAVE/b": body})
    source = site.source(start=[f"{site.url}/a?k=CLAVE"], **how)
    bot.configure(source).run()
    assert bot.events[0]["links"][0]["url"] == f"{site.url}/"
    for day, answer in enumerate([Answer(500), "", moved("https://otro.example/CLAVE")], start=1):
        site.pages["/CLAVE/b"] = answer
        result = bot.configure(source | {"home": "https://sala.example/agenda"}).run(day=day)
        assert result.status == 1 and "CLAVE" in result.out
        assert bot.events[0]["links"][0]["url"] == "https://sala.example/agenda"
        assert bot.files_with("CLAVE", folder=bot.public) == []


def test_a_second_run_with_the_cap_used_up_hides_no_trouble(bot, serve):
    site = serve({"/": document()})
    bot.configure(site.source(cap=2)).run()
    assert bot.run("--source", "sala").status == 1 and bot.report()["state"] == "empty"


def test_a_pager_s_dead_link_does_not_blame_start(bot, serve):
    site = serve({"/": cards(card("Sol", "5/6/2029"), '<a class="more" href="/p2">Más</a>')})
    site.pages["/p2"] = cards(card("Luna", "6/6/2029"))
    bot.configure(site.source(**CARDS)).run()
    del site.pages["/p2"]
    bot.run(day=1)
    problem = bot.problems[0]
    assert "/p2" in problem and "`next`" in problem and "`start`" not in problem


def test_a_setting_that_breaks_or_mends_a_source_shows_at_once(bot, serve):
    site = serve({"/": cards(*band_cards())})
    bot.configure(site.source(**CARDS)).run()
    broken = CARDS | {"select": CARDS["select"] | {"card": "//li"}}
    assert bot.configure(site.source(**broken)).run("--offline").status == 1
    assert (bot.report()["state"], len(bot.events)) == ("empty", 6)
    assert bot.configure(site.source(**CARDS), exclude=["banda"]).run("--offline").status == 1
    assert bot.configure(site.source(**CARDS)).run("--offline").status == 0


BANDS = [card(f"Banda {act}", f"{n}/6/2029", f"/x/{n}") for n, act in enumerate("ABCDE", start=1)]


def test_what_robots_txt_keeps_from_a_pass_is_told_each_day(bot, serve):
    site = serve(
        programme(4) | {"/robots.txt": "User-agent: *\nDisallow: /*?\nDisallow: /e/\nAllow: /e/0"}
    )
    bot.configure(site.source(start=[site.url, f"{site.url}/?p=2"]))
    for day in (0, 1):
        result = bot.run(day=day)
        assert '/?p=2, by "Disallow: /*?"' in bot.report()["detail"]
        assert "3 event page(s) are not read" in result.err and bot.problems == []


def test_a_next_selector_that_misses_the_next_page_is_a_problem(bot, serve):
    site = serve({"/": cards(*BANDS, '<a rel="next" href="/mas">Más</a>')})
    bot.configure(site.source(follow=[], **CARDS)).run()
    assert ["`next`" in problem for problem in bot.problems] == [True]


@pytest.mark.parametrize(("kept", "is_problem"), [(2, True), (3, False)])
def test_three_events_lost_to_robots_txt_are_a_problem_for_a_week(bot, serve, kept, is_problem):
    more = '<a class="more" href="/{}">Más</a>'.format
    pages = {"/": cards(*BANDS[:kept], more(2)), "/2": cards(BANDS[kept], more(3))}
    site = serve(pages | {"/3": cards(*BANDS[kept + 1 :])})
    bot.configure(site.source(follow=[], **CARDS)).run()
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /2"
    for day, expected in (1, is_problem), (7, is_problem), (8, False):
        bot.run(day=day)
        assert (len(bot.events), bool(bot.problems)) == (kept, expected)


def test_a_missing_intermediate_is_named_with_its_mend(bot, serve, dns, monkeypatch):
    root, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    leaf = root.create_child_ca().issue_cert("sala.test")
    with trustme.Blob(
        leaf.private_key_pem.bytes() + leaf.cert_chain_pems[0].bytes()
    ).tempfile() as file:
        context.load_cert_chain(file)
    trusting = ssl.create_default_context(cadata=root.cert_pem.bytes().decode())
    monkeypatch.setattr(oidobot, "tls", lambda: trusting)
    site = serve(programme(1), tls=context)
    dns["sala.test"] = [site.address]
    bot.configure(site.source(start=[f"https://sala.test:{site.port}/"])).run()
    assert "SSL_CERT_FILE" in bot.report()["detail"] and "tomorrow" not in bot.report()["detail"]
