"""Half-broken sites: what is read first, and what is taken as withdrawn."""

import pytest
from markup import CARDS, SELECT, card, cards, document, index, programme, show
from sites import Answer, moved


def rows(count, folder="x"):
    return [card(f"Grupo {n}", f"{n + 1}/6/2029", f"/{folder}/{n}") for n in range(count)]


def more(number):
    return f'<a class="more" href="/{number}">Más</a>'


BROKEN = {
    "only its menu": (cards(index("/e/0")), "empty"),
    "half rendered": (cards(*rows(2, "e")), "empty"),
    "cut": (cards(*rows(5, "e")).removesuffix("</html>"), "ok"),
    "maintenance": (moved("/cerrado"), "failed"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_listing_withdraws_nothing_for_seven_days(bot, serve, kind):
    listing, state = BROKEN[kind]
    site = serve({"/": cards(*rows(6, "e")), "/robots.txt": "User-agent: *\nDisallow: /cerrado"})
    site.pages |= {f"/e/{n}": show(f"Grupo {n}", f"2029-06-0{n + 1}") for n in range(6)}
    bot.configure(site.source(**CARDS)).run()
    site.pages["/"] = listing
    for day in (1, 7):
        bot.run(day=day)
        bot.run("--offline")
        assert (len(bot.events), bot.report()["state"]) == (6, state)
    bot.run(day=8)
    assert "Grupo 5" not in bot.names and "/cerrado" not in site.paths


def test_a_listing_that_recovers_withdraws_what_it_then_lacks(bot, serve):
    site = serve()
    bot.configure(site.source(**CARDS))
    for day, (count, kept) in enumerate([(8, 8), (1, 8), (7, 7), (4, 4), (2, 2)]):
        site.pages["/"] = cards(*rows(count))
        assert bot.run(day=day).status == (count != kept) and len(bot.events) == kept


def test_a_show_that_moved_up_from_a_last_page_can_be_withdrawn(bot, serve):
    site = serve({"/": cards(*rows(2), more(2)), "/2": cards(rows(3)[2])})
    bot.configure(site.source(**CARDS)).run()
    for day, count in (1, 3), (2, 2):
        site.pages |= {"/": cards(*rows(count), more(2)), "/2": cards()}
        assert bot.run(day=day).status == 0 and len(bot.events) == count


def test_new_addresses_and_a_new_start_are_no_collapse(bot, serve):
    site = serve({"/": cards(*rows(8)), "/otra": cards(*rows(1))})
    bot.configure(site.source(**CARDS)).run()
    site.pages["/"] = cards(*rows(7, "nuevo"))
    assert bot.run(day=1).status == 0 and len(bot.events) == 7
    assert bot.configure(site.source(**CARDS, start=[f"{site.url}/otra"])).run(day=2).status == 0
    assert bot.names == ["Grupo 0"]


def test_an_event_page_that_loses_its_show_keeps_it_whatever_its_links(bot, serve):
    site = serve(programme(2))
    bot.configure(site.source()).run()
    site.pages["/e/0"] = index("/e/1", "/e/otro")
    assert "gives nothing" in bot.run(day=1).err
    assert bot.names == ["Grupo 0", "Grupo 1"] and "/e/otro" not in site.paths


def test_a_second_run_with_the_cap_used_up_hides_no_trouble(bot, serve):
    site = serve({"/": document()})
    bot.configure(site.source(cap=2)).run()
    assert bot.run("--source", "sala").status == 1 and bot.report()["state"] == "empty"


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
        pager = (more(n + step) for step in range(1, named_pages + 1))
        site.pages[f"/{n}"] = cards(shows, *pager)
    bot.configure(site.source(**CARDS, start=[f"{site.url}/0"])).run()
    assert site.paths[1:] == [f"/{n}" for n in range(last_read + 1)]


def test_no_page_is_over_three_links_from_a_listing(bot, serve):
    archive = {f"/e/viejo{n}": index(f"/e/viejo{n + 1}") for n in range(9)}
    site = serve(programme(1) | archive | {"/": index("/e/viejo0", "/e/0")})
    bot.configure(site.source()).run()
    assert site.paths[2:] == ["/e/viejo0", "/e/0", "/e/viejo1", "/e/viejo2"]


def test_a_section_that_the_cap_leaves_unread_keeps_its_shows(bot, serve):
    site = serve(programme(5))
    site.pages |= {"/e/junio": site.pages["/"], "/": index("/e/junio")}
    bot.configure(site.source()).run()
    assert bot.configure(site.source(cap=2)).run(day=1).status == 0 and len(bot.events) == 5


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
    site = serve({"/": cards(*rows(1, "e")), "/e/0": Answer(403)})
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


@pytest.mark.parametrize(
    ("page", "warning"),
    [
        (cards(card("Sol", "5/6/2029"), "<div>" * 3000), "rest of the page is lost"),
        (cards(card("Sol", "5/6/2029", venue="x" * 4_000_000)), "venue 'xxx"),
        (cards(card("Sol" * 200, "5/6/2029")), "cut at 300"),
        (cards(card("Sol", "5/6/2029 " + "x " * 2000)), "date text"),
        (cards(card("Sol", "5/6/2029", "/x" * 2000)), "link of over"),
        (show("Sol", body="<p itemscope>" + '<b itemprop="name">a' * 1000), "only 100 values"),
        (show("Sol", body='<b itemprop="a" itemscope>' * 20), "nested over 8"),
        (show("Sol", performer=[f"Grupo {n}" for n in range(999)]), "first 200 artists"),
    ],
    ids=range(8),
)
def test_what_is_cut_for_its_size_gets_a_warning(bot, serve, page, warning):
    site = serve({"/": page})
    assert warning in bot.configure(site.source(extract="cards", select=SELECT)).run().err
    assert len(bot.events) == 1 and len(str(bot.events)) < 5000


def test_a_pager_s_dead_link_does_not_blame_start(bot, serve):
    site = serve({"/": cards(card("Sol", "5/6/2029"), '<a class="more" href="/p2">Más</a>')})
    bot.configure(site.source(**CARDS)).run()
    problem = bot.problems[0]
    assert "/p2" in problem and "`next`" in problem and "`start`" not in problem
