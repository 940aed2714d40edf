"""What a pass reads, and what it keeps from day to day."""

import gzip
from datetime import date, timedelta

import pytest
from bots import pick
from markup import (
    CARDS,
    SELECT,
    card,
    cards,
    document,
    index,
    json_ld,
    node,
    programme,
    show,
    sitemap,
)
from sites import Answer

MORE = '<a class="more" href="/2">Más</a>'


def test_listings_then_unread_then_the_longest_unasked_failed_or_not(bot, serve):
    site = serve(programme(4) | {"/e/0": Answer(500)})
    bot.configure(site.source(cap=5)).run()
    site.pages |= {"/": index("/e/0", "/e/2", "/e/1", "/?page=2"), "/?page=2": index("/e/3")}
    site.log.clear()
    bot.configure(site.source(follow=["/e/", "page="])).run(day=1)
    assert site.paths == ["/robots.txt", "/", "/?page=2", "/e/3", "/e/0", "/e/1", "/e/2"]


def test_an_event_page_leads_nowhere_but_a_section_does(bot, serve):
    site = serve({"/": index("/e/junio"), "/e/junio": index("/e/0")})
    site.pages["/e/0"] = show("Grupo", body=index("/e/viejo"))
    bot.configure(site.source()).run()
    bot.run(day=1)
    assert site.paths == ["/robots.txt", "/", "/e/junio", "/e/0"] * 2 and bot.names == ["Grupo"]


def test_a_sitemap_as_the_start(bot, serve):
    site = serve(programme(2))
    urls = [f"{site.url}{path}" for path in ("/e/0", "/e/1", "/otra")]
    site.pages["/sitemap.xml"] = sitemap(f"{site.url}/a.xml.gz", tag="sitemap")
    site.pages["/a.xml.gz"] = gzip.compress(sitemap(*urls).encode())
    bot.configure(site.source(start=[f"{site.url}/sitemap.xml"])).run()
    assert bot.names == ["Grupo 0", "Grupo 1"] and "/otra" not in site.paths


def test_next_year_s_page_may_be_missing(bot, serve):
    site = serve({"/2027": show("Grupo")})
    result = bot.configure(
        site.source(start=[site.url + "/{year}", site.url + "/{next_year}"])
    ).run()
    assert site.paths[1:] == ["/2027", "/2028"] and result.status == 0 and "warn" not in result.err


def test_a_withdrawn_event_leaves_at_once_even_under_the_cap(bot, serve):
    site = serve(programme(3))
    bot.configure(site.source()).run()
    site.pages["/"] = index("/e/0", "/e/1")
    bot.configure(site.source(cap=2)).run(day=1)
    assert bot.names == ["Grupo 0", "Grupo 1"] and bot.report()["state"] == "capped"


@pytest.mark.parametrize(
    ("answer", "state"), [(Answer(500), "failed"), (Answer(403), "refused"), (document(), "empty")]
)
def test_a_broken_source_keeps_its_events_seven_days(bot, serve, answer, state):
    site, other = serve(programme(1)), serve(programme(1, "Otro"))
    bot.configure(site.source(), other.source("otra")).run()
    site.pages["/"] = answer
    for day in (1, 7):
        assert bot.run(day=day).status == 1 and bot.names == ["Grupo 0", "Otro 0"]
    assert pick([bot.report()], "state since last_ok") == [(state, "2027-03-02", "2027-03-01")]
    assert site.paths.count("/e/0") == 1
    bot.run(day=8)
    assert bot.names == ["Otro 0"]


def test_nothing_is_withdrawn_while_one_listing_is_broken(bot, serve):
    a, b, c = (card(name, "5/6/2029", f"/{name}") for name in ("Sol", "Mar", "Río"))
    site = serve({"/": cards(a, b, MORE), "/2": cards(c)})
    bot.configure(site.source(**CARDS)).run()
    for day, second, state in (1, Answer(500), "failed"), (2, cards(), "empty"):
        site.pages |= {"/": cards(a, MORE), "/2": second}
        bot.run(day=day)
        assert bot.names == ["Mar", "Río", "Sol"] and bot.report()["state"] == state
    site.pages["/"] = cards(a)
    bot.run(day=3)
    assert bot.names == ["Sol"]


def test_a_page_withdrawn_since_this_morning_is_not_requested(bot, serve):
    site = serve(programme(2))
    bot.configure(site.source()).run()
    site.pages["/"] = index("/e/1")
    bot.run("--source", "sala")
    assert site.paths[4:] == ["/robots.txt", "/", "/e/1"] and bot.names == ["Grupo 1"]


def test_a_last_page_that_empties_as_its_shows_move_up_is_no_fault(bot, serve):
    a, b, c = (card(name, "5/6/2029", f"/{name}") for name in ("Sol", "Mar", "Río"))
    site = serve({"/": cards(a, b, MORE), "/2": cards(c)})
    bot.configure(site.source(**CARDS)).run()
    site.pages |= {"/": cards(b, c, MORE), "/2": cards()}
    assert bot.run(day=1).status == 0 and bot.names == ["Mar", "Río"]


def test_one_source_by_hand_leaves_the_others_and_a_disabled_one_leaves_the_feed(bot, serve):
    site, other = serve(programme(1)), serve(programme(1, "Otro"))
    bot.configure(site.source(), other.source("otra")).run()
    bot.run("--source", "sala")
    assert (len(site.log), len(other.log), len(bot.events)) == (6, 3, 2)
    bot.configure(site.source(), other.source("otra", enabled=False)).run()
    assert bot.names == ["Grupo 0"] and bot.report("otra")["state"] == "disabled"


def test_a_changed_setting_applies_with_no_download(bot, serve):
    site = serve({"/": cards(card("Grupo", "2029-06-09T20:00Z"))})
    bot.configure(site.source(extract="cards", select=SELECT | {"card": "//li"})).run()
    assert bot.report()["state"] == "empty"
    assert (
        bot.configure(site.source(**CARDS, times="local", city="Cali")).run("--offline").status == 0
    )
    assert pick(bot.events, "time city") == [("20:00", "Cali")] and len(site.log) == 2
    stored = bot.run("extract", "--url", site.url, "--source", "sala", "--json").json
    assert pick(stored["events"], "name") == [("Grupo",)]


def test_never_empties_the_store_with_no_request(bot, serve):
    site = serve(programme(1))
    bot.configure(site.source()).run()
    bot.configure(site.source(), never=[site.address]).run("--offline")
    assert bot.events == [] and list(bot.state.rglob("*.gz")) == []


def test_an_unchanged_page_is_not_parsed_again_and_its_warning_stands(bot, serve, monkeypatch):
    site = serve({"/": show("Grupo", body=json_ld(node("Otro", "pronto")))})
    assert "cannot read the date" in bot.configure(site.source()).run().err
    monkeypatch.setattr("lxml.etree.fromstring", None)
    assert "cannot read the date" in bot.run(day=1).err and bot.names == ["Grupo"]
    assert "cannot read the date" in bot.report()["detail"]


def test_a_lingering_card_keeps_its_first_year(bot, serve):
    site = serve({"/": cards(card("Sol", "5 Mar", "/sol"))})
    bot.configure(site.source(**CARDS)).run()
    for day in (30, 60):
        site.pages["/"] = cards(
            card("Sol", "5 Mar", "/sol"), card(f"Mar {day}", "5 Mar", f"/{day}")
        )
        bot.run(day=day)
    assert pick(bot.events, "name date") == [("Mar 60", "2028-03-05")]


@pytest.fixture
def carded(bot, serve):
    def read(listing, page):
        site = serve({"/": cards(listing), "/e/0": page})
        bot.configure(site.source(**CARDS)).run()
        return site

    return read


def test_a_page_replaces_its_card_and_inherits_but_bad_news_stands(bot, carded):
    page = show("Luna Brava", venue="", eventStatus="EventScheduled")
    carded(card("Luna", "8/6/2029", "/e/0", "Sala Guadua", "Agotado"), page)
    assert pick(bot.events, "name date time venue status") == [
        ("Luna Brava", "2029-06-09", "20:00", "Sala Guadua", "sold_out")
    ]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("9 y 10 de junio de 2029", [("2029-06-09", "20:00", None), ("2029-06-10", None, None)]),
        ("9 al 11 de junio de 2029", [("2029-06-09", "20:00", "2029-06-11")]),
        ("9/6/2029 5 y 8 pm", [("2029-06-09", "17:00", None), ("2029-06-09", "20:00", None)]),
        ("pronto", [("2029-06-09", "20:00", None)]),
    ],
)
def test_a_page_with_one_of_a_card_s_dates_improves_only_that(bot, carded, when, expected):
    carded(card("Luna", when, "/e/0"), show("Luna"))
    assert pick(bot.events, "date time end_date") == expected


def test_a_page_s_range_replaces_the_days_that_it_covers(bot, carded):
    carded(card("Luna", "9, 10 y 20 de junio de 2029", "/e/0"), show("Luna", endDate="2029-06-10"))
    assert pick(bot.events, "date end_date") == [("2029-06-09", "2029-06-10"), ("2029-06-20", None)]


def test_a_show_on_two_listings_is_one_card(bot, serve):
    site = serve({"/b": cards(card("LUNA", "9/6/2029", "/e/0")), "/e/0": show("Luna Brava")})
    site.pages["/a"] = cards(card("Luna", "9 de junio de 2029", "/e/0"))
    bot.configure(site.source(**CARDS, start=[f"{site.url}/b", f"{site.url}/a"])).run()
    assert pick(bot.events, "name time") == [("Luna Brava", "20:00")] and len(site.log) == 4


def test_a_changed_card_wins_until_its_page_is_read(bot, carded):
    site = carded(card("Luna", "9/6/2029", "/e/0"), show("Luna", body="PULEP ABC123"))
    [before] = bot.events
    site.pages |= {"/": cards(card("Luna", "7/7/2029", "/e/0")), "/e/0": Answer(500)}
    bot.run(day=1)
    assert pick(bot.events, "id date time pulep") == [(before["id"], "2029-07-07", None, "ABC123")]
    site.pages["/e/0"] = show("Luna", "2029-07-08T21:00")
    bot.run(day=2)
    assert pick(bot.events, "id date time") == [(before["id"], "2029-07-08", "21:00")]


@pytest.mark.parametrize(
    "page",
    [
        cards(card("Otro", "1/1/2030", "/e/9")),
        document(json_ld([node("Luna"), node("Otro", url="/e/9")])),
    ],
)
def test_the_shows_that_a_page_advertises_are_not_its_own(bot, carded, page):
    site = carded(card("Luna", "9/6/2029", "/e/0"), page)
    assert pick(bot.events, "name date") == [("Luna", "2029-06-09")] and len(site.log) == 3


def test_the_page_of_an_excluded_card_is_not_requested(bot, serve):
    listing = cards(
        card("Sol", "9/6/2029", "/e/0", category="MÚSICA"),
        card("Ja", "9/6/2029", "/e/1", category="Cine"),
    )
    site = serve({"/": listing, "/e/0": show("Sol")})
    bot.configure(site.source(**CARDS, include=["musica"])).run()
    assert site.paths[2:] == ["/e/0"] and bot.names == ["Sol"]


def test_a_steady_day_asks_for_little(bot, serve):
    days = [date(2027, 3, 20) + timedelta(n * 365 // 300) for n in range(300)]
    site = serve({f"/e/{n}": show(f"Grupo {n}", str(day)) for n, day in enumerate(days)})
    bot.configure(site.source(**CARDS, cap=400, revisit_days=7))
    titles, asked = [f"Grupo {n}" for n in range(300)], []
    for today in range(15):
        changed = range(today % 20, 300, 20)
        for n in changed:
            titles[n] += "!"
        site.pages["/"] = cards(*(card(titles[n], days[n], f"/e/{n}") for n in range(300)))
        site.log.clear()
        bot.run(day=today)
        asked.append(set(site.paths))
        assert asked[-1] >= {f"/e/{n}" for n in changed}
    print("requests by day:", [len(paths) for paths in asked])
    assert max(map(len, asked[1:])) <= 0.3 * len(asked[0])
    assert "/e/0" in asked[6] and "/e/299" not in set.union(*asked[1:7])
    assert set.union(*asked[1:]) == asked[0]
