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
    group_cards,
    index,
    json_ld,
    more_link,
    node,
    programme,
    show,
    sitemap,
)
from sites import Answer, moved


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


def test_a_page_withdrawn_since_this_morning_is_not_requested(bot, serve):
    site = serve(programme(2))
    bot.configure(site.source()).run()
    site.pages["/"] = index("/e/1")
    bot.run("--source", "sala")
    assert site.paths[4:] == ["/robots.txt", "/", "/e/1"] and bot.names == ["Grupo 1"]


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


@pytest.mark.parametrize(
    ("months", "last_read"),
    [
        ({0: "1/3/2029", 3: "1/6/2029"}, 6),
        ({0: "1/3/2029", 4: "1/6/2029"}, 3),
        ({n: f"{n + 1}/1/2020" for n in range(6)}, 8),
        ({n: f"{20 - n}/1/2020" for n in range(20)}, 3),
    ],
    ids=["empty months", "three empty months", "a season from its start", "an archive"],
)
@pytest.mark.parametrize("named_pages", [1, 5])
def test_a_pager_ends_after_three_pages_that_add_nothing(
    bot, serve, months, last_read, named_pages
):
    site = serve()
    for n in range(30):
        shows = card(f"Grupo {n}", months[n], f"/x/{n}") if n in months else ""
        pager = (more_link(n + step) for step in range(1, named_pages + 1))
        site.pages[f"/{n}"] = cards(shows, *pager)
    bot.configure(site.source(**CARDS, start=[f"{site.url}/0"])).run()
    assert site.paths[1:] == [f"/{n}" for n in range(last_read + 1)]


def test_no_page_is_over_three_links_from_a_listing(bot, serve):
    archive = {f"/e/viejo{n}": index(f"/e/viejo{n + 1}") for n in range(9)}
    site = serve(programme(1) | archive | {"/": index("/e/viejo0", "/e/0")})
    bot.configure(site.source()).run()
    assert site.paths[2:] == ["/e/viejo0", "/e/0", "/e/viejo1", "/e/viejo2"]


def test_dead_links_are_no_sign_of_trouble_and_old_trouble_is_no_failure(bot, serve):
    site = serve(programme(9) | {f"/e/{n}": Answer(404) for n in range(3)})
    assert bot.configure(site.source()).run().status == 0 and len(bot.events) == 6
    site.pages |= {f"/e/{n}": Answer(502) for n in range(6, 9)}
    assert bot.run(day=1).status == 1 and site.paths[-1] == "/e/8"
    assert bot.run(day=2).status == 0 and len(bot.events) == 6


def asked_by_day(bot, site, days):
    asked = []
    for day in days:
        site.log.clear()
        bot.run(day=day)
        asked.append(" ".join(site.paths[2:]).replace("/e/", ""))
    return asked


def test_a_page_refused_twice_is_left_alone_until_its_card_changes(bot, serve):
    site = serve({"/": cards(*group_cards(1, "e")), "/e/0": Answer(403)})
    bot.configure(site.source(**CARDS))
    assert asked_by_day(bot, site, [0, 1, 2, 7, 8, 9]) == ["0", "0", "", "", "0", ""]
    site.pages["/"] = cards(card("Grupo 0", "2/6/2029", "/e/0"))
    assert asked_by_day(bot, site, [10]) == ["0"]


def test_after_a_refusal_trusted_pages_go_first_every_other_day(bot, serve):
    site = serve(programme(1))
    bot.configure(site.source()).run()
    hidden = {f"/e/{name}": Answer(403) for name in "wxyz"}
    site.pages |= hidden | {"/": index("/e/0", *hidden)}
    assert asked_by_day(bot, site, [1]) == ["w"] and bot.run("--source", "sala").status == 1
    assert asked_by_day(bot, site, [2, 3, 4]) == ["0 x", "y", "0 z"]


def test_a_host_that_refuses_robots_txt_is_left_alone_behind_a_redirect_too(bot, serve):
    shop = serve({"/robots.txt": Answer(403)})
    site = serve(programme(2) | {"/e/0": moved(f"{shop.url}/e/0")})
    bot.configure(site.source(hosts=[shop.address]))
    statuses = [bot.run(day=day).status for day in (0, 1, 6)]
    assert (statuses, len(shop.log), bot.names) == ([1, 0, 0], 1, ["Grupo 1"])
    bot.run(day=7)
    assert len(shop.log) == 2


def test_a_spanish_pager_is_followed_by_a_pattern_with_its_accent(bot, serve):
    site = serve({"/": show("Sol", url="/x", body=index("/página/2/"))})
    site.pages["/p%C3%A1gina/2/"] = show("Mar", url="/y")
    bot.configure(site.source(follow=["/página/"])).run()
    assert bot.names == ["Mar", "Sol"]


def test_a_resting_page_is_as_fresh_as_its_listing(bot, serve):
    resting = serve({"/": index("/e/1"), "/e/1": show("Luna Brava", eventStatus="EventCancelled")})
    daily = serve({"/": show("Luna Brava", eventStatus="EventScheduled")})
    bot.configure(resting.source("a", revisit_days=7), daily.source("b"))
    for day in range(3):
        bot.run(day=day)
        assert pick(bot.events, "status updated") == [("cancelled", "2027-03-01")]
    assert resting.paths.count("/e/1") == 1


def test_a_page_rests_at_most_half_of_the_retention(bot, serve):
    site = serve(programme(1))
    bot.configure(site.source(revisit_days=30), retention_days=6)
    for day in range(7):
        bot.run(day=day)
    assert site.paths.count("/e/0") == 3 and len(bot.events) == 1


def test_a_page_that_failed_once_gets_its_turn_under_the_cap(bot, serve):
    site = serve(programme(4) | {"/e/0": Answer(502)})
    bot.configure(site.source(cap=5)).run()
    site.pages |= programme(4)
    bot.run(day=1)
    assert len(bot.events) == 4


BANDS = [card(f"Banda {act}", f"{n}/6/2029", f"/x/{n}") for n, act in enumerate("ABCDE", start=1)]


@pytest.mark.parametrize(
    ("start", "link", "following"),
    [
        ("/", '<a rel="next" href="/mas">Más</a>', "/mas"),
        ("/", '<a href="/?page=2">3</a><a href="/?page=1">2</a>', "/?page=1"),
        ("/agenda/", '<a href="p%C3%A1gina/2/">2</a>', "/agenda/p%C3%A1gina/2/"),
        ("/?a=b&paged=2", '<a href="?a=b&paged=3">3</a>', "/?a=b&paged=3"),
        ("/?page=2", '<a href="/?page=1">1</a>', None),
        ("/", '<a href="/noticias?page=2">2</a>', None),
        ("/", '<a rel="next nofollow" href="/?page=2">2</a>', None),
    ],
)
def test_a_listings_next_page_is_read_with_no_setting(bot, serve, start, link, following):
    site = serve({start: cards(BANDS[0], link), following: cards(*BANDS[1:])})
    select = {key: path for key, path in SELECT.items() if key != "next"}
    bot.configure(site.source(start=[site.url + start], extract="cards", select=select, follow=[]))
    for day in (0, 1):  # on the second, the listings answer 304
        site.log.clear()
        bot.run(day=day)
        assert site.paths[2:] == [following] * bool(following) and bot.problems == []
        assert len(bot.events) == (len(BANDS) if following else 1)


def yearless_pager(days):
    """Pages of four cards, some days from the first day of the tests."""
    days = [date(2027, 3, 1) + timedelta(n) for n in days]
    rows = [card(f"Grupo {n}", f"{day:%d/%m}", f"/x/{n}") for n, day in enumerate(days)]
    pages = (cards(*rows[n : n + 4], more_link(n // 4 + 1)) for n in range(0, len(rows), 4))
    return {f"/{n or ''}": page for n, page in enumerate(pages)}


def test_an_archive_with_no_years_gives_no_coming_show(bot, serve):
    site = serve(yearless_pager([40, 26, 12, 5, *range(-40, -500, -10)]))
    bot.configure(site.source(follow=[], **CARDS))
    for day in (0, 1):
        assert bot.run(day=day).status == 0 and bot.names == [f"Grupo {n}" for n in range(4)]
    assert "/3" in site.paths and "/4" not in site.paths
    bot.configure(site.source(follow=["/otra/"], **CARDS)).run("--offline")
    assert len(bot.events) == 4


def test_a_pager_in_date_order_keeps_its_far_shows(bot, serve):
    site = serve(yearless_pager([5, 12, 26, 40, 250, 260, 270, 280]) | {"/2": cards()})
    bot.configure(site.source(follow=[], **CARDS)).run()
    assert len(bot.events) == 8


def test_an_endless_pager_leaves_half_of_the_cap_to_pages_that_were_never_read(bot, serve):
    pages = programme(40)
    for n in range(40):
        pages[f"/page/{n + 1}/" if n else "/"] = index(f"/e/{n}", f"/page/{n + 2}/")
    site = serve(pages)
    bot.configure(site.source(cap=12)).run()
    assert sum("page" in path for path in site.paths) == 6 and len(bot.events) == 4
    assert bot.report()["state"] == "capped"


def test_a_pager_goes_on_past_half_of_the_cap_once_no_new_page_waits(bot, serve):
    rows = group_cards(9)
    site = serve({f"/{n or ''}": cards(rows[n], more_link(n + 1) * (n < 8)) for n in range(9)})
    bot.configure(site.source(cap=10, **CARDS)).run()
    assert len(bot.events) == 9


def test_a_next_page_that_never_gave_a_show_may_be_missing(bot, serve):
    site = serve({"/": cards(*group_cards(3), more_link(2))})
    assert bot.configure(site.source(follow=[], **CARDS)).run().status == 0
    site.pages["/2"] = cards(card("Luna Brava", "9/6/2029"))
    assert bot.run(day=1).status == 0
    del site.pages["/2"]
    assert bot.run(day=2).status == 1 and len(bot.events) == 4


def test_a_sitemap_that_an_index_names_may_not_be_missing(bot, serve):
    site = serve(programme(2))
    site.pages["/"] = sitemap(f"{site.url}/a.xml", f"{site.url}/b.xml", tag="sitemap")
    site.pages["/a.xml"] = sitemap(f"{site.url}/e/0")
    assert bot.configure(site.source()).run().status == 1 and len(bot.events) == 1
