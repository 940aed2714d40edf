"""No event leaves the feed because something could not be read, unless a problem says so."""

import json

import pytest
from bots import pick
from markup import (
    CARDS,
    band_cards,
    calendar,
    card,
    cards,
    document,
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

ACTS = "Norte Ceiba Fuego Lluvia Cobre Niebla Arena Cedro".split()
CHAT = "https://chat.example/573000000000"


def nights(lost=0, url="/x/{}", name="Banda {}"):
    """Eight cards, of which the first few have lost their dates."""
    return cards(
        *(
            card(name.format(act), "Muy pronto" if n <= lost else f"{n}/6/2029", url.format(n))
            for n, act in enumerate(ACTS, 1)
        )
    )


def days(bot, *numbers):
    """The number of events on each of some days, and whether all is well then."""
    seen = []
    for day in numbers:
        bot.run(day=day)
        seen.append((len(bot.events), json.loads((bot.public / "status.json").read_bytes())["ok"]))
    return seen


@pytest.mark.parametrize(
    "how",
    [{}, {"url": "/"}, {"url": CHAT}, {"url": "/x/1", "name": "Luna Brava"}],
    ids=["own links", "no links", "one link", "nights of one show"],
)
def test_a_card_that_loses_its_date_is_held_and_its_last_day_is_a_problem(bot, serve, how):
    site = serve({"/": nights(**how)})
    bot.configure(site.source(follow=[], **CARDS)).run()
    site.pages["/"] = nights(1, **how)
    assert days(bot, 1, 7, 8, 9) == [(8, True), (8, True), (7, False), (7, True)]
    assert "unreadable since 2027-03-01" in bot.run("why", "2029-06-01").out


def test_three_unreadable_cards_are_a_problem_until_they_are_read_again(bot, serve):
    site = serve({"/": nights()})
    bot.configure(site.source(follow=[], **CARDS)).run()
    before = pick(bot.events, "id")
    site.pages["/"] = nights(3)
    assert days(bot, 1, 8, 20) == [(8, False), (5, False), (5, False)]
    site.pages["/"] = nights()
    assert days(bot, 21) == [(8, True)] and pick(bot.events, "id") == before


def test_a_card_that_loses_its_date_takes_its_pages(bot, serve):
    site = serve({"/": nights(url="/e/{}"), "/e/1": show("Banda Norte", "2029-06-01")})
    site.pages |= {f"/e/{n}": show(f"Banda {ACTS[n - 1]}", f"2029-06-0{n}") for n in range(2, 9)}
    bot.configure(site.source(**CARDS)).run()
    site.pages |= {"/": nights(4, "/e/{}"), "/e/1": show("Banda Norte", "2029-05-01")}
    assert days(bot, 1, 9) == [(8, True)] * 2 and bot.events[0]["date"] == "2029-05-01"


def test_a_teaser_that_never_had_a_date_keeps_no_old_one(bot, serve):
    teaser = card("Luna Brava", "Ver más", "/x/1")
    site = serve({"/": cards(teaser, card("Luna Brava", "1/6/2029", "/x/1"))})
    bot.configure(site.source(follow=[], **CARDS)).run()
    site.pages["/"] = cards(teaser, card("Luna Brava", "2/6/2029", "/x/1"))
    assert days(bot, 1) == [(1, True)] and bot.events[0]["date"] == "2029-06-02"


@pytest.mark.parametrize("page", [Answer(410), document("Sin datos"), show("Grupo 0", "pronto")])
def test_a_show_whose_page_is_gone_leaves_after_a_week_though_its_link_lingers(bot, serve, page):
    site = serve(programme(3))
    bot.configure(site.source()).run()
    site.pages["/e/0"] = page
    assert days(bot, 1, 7, 8, 9) == [(3, True), (3, True), (2, False), (2, True)]


def test_a_show_in_an_item_that_can_no_longer_be_read_is_held(bot, serve):
    def listing(*numbers, broken=""):
        blocks = [json_ld(node(f"Grupo {n}", f"2029-06-0{n}", url=f"/x/{n}")) for n in numbers]
        return document("".join(blocks) + broken)

    site = serve({"/": listing(1, 2, 3, 4)})
    bot.configure(site.source(follow=[])).run()
    broken = '<script type="application/ld+json">{"name": </script>'
    site.pages["/"] = listing(2, 3, 4, broken=broken)
    assert days(bot, 1) == [(4, True)]
    site.pages["/"] = listing(3, 4, broken=broken)  # the second is withdrawn
    assert days(bot, 2, 8, 9) == [(3, True), (2, False), (2, True)]


def next_shows(*numbers, pager=""):
    return cards(*(card(f"Grupo {n}", f"{n}/6/2029", f"/x/{n}") for n in numbers), pager)


@pytest.mark.parametrize(
    ("before", "after", "is_held"),
    [
        (next_shows(2, 3, 4, 5, 9), next_shows(1, 2, 3, 4, 5), True),
        (next_shows(2, 3, 4, 5, 9), next_shows(2, 3, 4, 5, 8), True),
        (next_shows(2, 3, 4, 5, 9), next_shows(2, 3, 4, 5, 10), False),
        (next_shows(2, 3, 4, 9, 10), next_shows(1, 2, 3, 4, 10), False),
        (next_shows(2, 3, 4, 5, 6, 9), next_shows(1, 2, 3, 4, 5), False),
        (next_shows(2, 3, 4, 9), next_shows(1, 2, 3, 4), False),
        (next_shows(2, 3, 4, 5, 9), next_shows(1, 2, 3, 4, 5, pager=more_link(2)), False),
    ],
)
def test_a_last_show_that_an_earlier_one_pushes_out_is_held(bot, serve, before, after, is_held):
    site = serve({"/": before, "/2": cards()})
    bot.configure(site.source(follow=[], **CARDS)).run()
    site.pages["/"] = after
    for day in (1, 2):
        assert bot.run(day=day).status == 0 and ("Grupo 9" in bot.names) == is_held
    site.pages["/"] = next_shows(2, 3, 4, 5, 11)  # it now reaches past that show's day
    bot.run(day=3)
    assert "Grupo 9" not in bot.names


def test_a_cut_export_withdraws_only_the_shows_before_its_cut(bot, serve):
    def export(*numbers):
        events = (
            [f"UID:{n}", f"SUMMARY:Grupo {n}", f"DTSTART:2029{1 + n // 20:02}{1 + n % 20:02}"]
            for n in numbers
        )
        return calendar(*events).replace("VERSION", "PRODID:-//Sala - ECPv6//ES\r\nVERSION")

    site = serve({"/": export(*range(2, 32))})
    bot.configure(site.source(extract="ical")).run()
    site.pages["/"] = export(0, 1, *range(3, 31))
    assert days(bot, 1) == [(31, True)] and "Grupo 31" in bot.names and "Grupo 2" not in bot.names
    assert days(bot, 8) == [(30, False)]


@pytest.mark.parametrize("retention", [45, 5])
def test_the_day_that_a_waiting_source_loses_its_events_is_not_well(bot, serve, retention):
    site = serve({"/": nights()})
    bot.configure(site.source(follow=[], **CARDS), retention_days=retention).run()
    site.pages["/"] = Answer(503, headers={"Retry-After": str(30 * 86400)})
    seen = days(bot, *range(1, 9))
    assert [is_well for count, is_well in seen if not count][0] is False


@pytest.mark.parametrize("lost", ["/", "/e/0"])
def test_a_damaged_page_record_loses_no_show_in_silence(bot, serve, lost):
    site = serve(programme(2))
    bot.configure(site.source()).run()
    for file in bot.state.glob("pages/sala/*.json"):
        if json.loads(file.read_bytes())["url"] == site.url + lost:
            file.write_text("{")
    assert "has lost shows" in bot.run("--offline").out
    assert days(bot, 1) == [(2, True)]


def test_a_dead_listing_stops_being_a_problem_once_it_is_out_of_start(bot, serve):
    site = serve({"/": nights(), "/nuevo": nights()})

    def source(*paths):
        return site.source(start=[site.url + path for path in paths], follow=[], **CARDS)

    assert bot.configure(source("/", "/viejo")).run().status == 1
    assert bot.configure(source("/")).run("--offline").status == 0 and bot.problems == []
    bot.configure(source("/nuevo")).run("--offline")
    assert (bot.report()["state"], len(bot.events)) == ("waiting", 8)


@pytest.mark.parametrize(("rules", "status"), [(54, 0), (600, 1)])
def test_a_page_whose_repeats_give_too_many_nights_is_refused_by_name(bot, serve, rules, status):
    start = ["DTSTART:20270101T200000", "RRULE:FREQ=DAILY"]
    daily = [[f"UID:{n}", f"SUMMARY:Ensayo {n}", *start] for n in range(rules)]
    site = serve({"/": calendar(*daily), "/otro": calendar(["SUMMARY:Sol", "DTSTART:20290601"])})
    starts = [f"{site.url}/", f"{site.url}/otro"]
    bot.configure(site.source(extract="ical", start=starts, exclude=["ensayo"]))
    for day in (0, 1):
        assert bot.run(day=day).status == status and bot.names == ["Sol"]
        assert ("5,000 nights" in str(bot.problems)) == bool(status)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (index("/x"), "no card or markup"),
        (nights(8), "8 row(s) with no date"),
        (nights(), "include"),
    ],
)
def test_an_empty_source_says_what_its_page_has(bot, serve, page, cause):
    bot.configure(serve({"/": page}).source(include=["concierto"], follow=[], **CARDS)).run()
    assert bot.report()["state"] == "empty" and cause in bot.report()["detail"]


BROKEN = {
    "only its menu": (cards(index("/e/0")), "empty"),
    "half rendered": (cards(*group_cards(2, "e")), "empty"),
    "cut": (cards(*group_cards(5, "e")).removesuffix("</html>"), "ok"),
    "maintenance": (moved("/cerrado"), "failed"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_listing_withdraws_nothing_for_seven_days(bot, serve, kind):
    listing, state = BROKEN[kind]
    site = serve(
        {"/": cards(*group_cards(6, "e")), "/robots.txt": "User-agent: *\nDisallow: /cerrado"}
    )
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
        site.pages["/"] = cards(*group_cards(count))
        assert bot.run(day=day).status == (count != kept) and len(bot.events) == kept


def test_a_show_that_moved_up_from_a_last_page_can_be_withdrawn(bot, serve):
    site = serve({"/": cards(*group_cards(2), more_link(2)), "/2": cards(group_cards(3)[2])})
    bot.configure(site.source(**CARDS)).run()
    for day, count in (1, 3), (2, 2):
        site.pages |= {"/": cards(*group_cards(count), more_link(2)), "/2": cards()}
        assert bot.run(day=day).status == 0 and len(bot.events) == count


def test_new_addresses_and_a_new_start_are_no_collapse(bot, serve):
    site = serve({"/": cards(*group_cards(8)), "/otra": cards(*group_cards(1))})
    bot.configure(site.source(**CARDS)).run()
    site.pages["/"] = cards(*group_cards(7, "nuevo"))
    assert bot.run(day=1).status == 0 and len(bot.events) == 7
    assert bot.configure(site.source(**CARDS, start=[f"{site.url}/otra"])).run(day=2).status == 0
    assert bot.names == ["Grupo 0"]


def test_an_event_page_that_loses_its_show_keeps_it_whatever_its_links(bot, serve):
    site = serve(programme(2))
    bot.configure(site.source()).run()
    site.pages["/e/0"] = index("/e/1", "/e/otro")
    assert "gives nothing" in bot.run(day=1).err
    assert bot.names == ["Grupo 0", "Grupo 1"] and "/e/otro" not in site.paths


def test_a_section_that_the_cap_leaves_unread_keeps_its_shows(bot, serve):
    site = serve(programme(5))
    site.pages |= {"/e/junio": site.pages["/"], "/": index("/e/junio")}
    bot.configure(site.source()).run()
    assert bot.configure(site.source(cap=2)).run(day=1).status == 0 and len(bot.events) == 5


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            band_cards(),
            [band_cards()[0], *(one.replace("/6/2029", "") for one in band_cards()[1:])],
        ),
        (band_cards(CHAT), band_cards(CHAT)[:1]),
        (
            band_cards(CHAT),
            [band_cards(CHAT)[0], *(one.replace("/6/2029", "") for one in band_cards(CHAT)[1:])],
        ),
    ],
    ids=["dates are lost", "cards with one link are lost", "both"],
)
def test_a_collapse_holds_the_shows_for_a_week(bot, serve, before, after):
    site = serve({"/": cards(*before)})
    bot.configure(site.source(**CARDS)).run()
    site.pages["/"] = cards(*after)
    assert bot.run(day=1).status == 1 and len(bot.events) == 6
    assert bot.run(day=8).status == 0 and bot.names == ["Banda Norte"]


@pytest.mark.parametrize("second_page", [Answer(500), cards()])
def test_cards_with_one_link_on_a_page_that_breaks_are_held(bot, serve, second_page):
    site = serve(
        {"/": cards(*band_cards(CHAT)[:4], more_link(2)), "/2": cards(*band_cards(CHAT)[4:])}
    )
    bot.configure(site.source(**CARDS)).run()
    site.pages["/2"] = second_page
    assert bot.run(day=1).status == 1 and len(bot.events) == 6


def test_a_pass_that_was_interrupted_withdraws_nothing(bot, serve):
    site = serve({"/": cards(*band_cards()[:4], more_link(2)), "/2": cards(*band_cards()[4:])})
    bot.configure(site.source(**CARDS)).run()
    site.pages |= {
        "/": cards(*band_cards()[:3], more_link(2)),
        "/2": lambda _: bot.clock.stopping.set(),
    }
    bot.run(day=1)
    bot.run("--offline")
    assert len(bot.events) == 6


def test_a_maintenance_page_does_not_make_a_sitemap_look_cut(bot, serve):
    site = serve(programme(2))
    bot.configure(site.source())
    for day, page in enumerate([sitemap("/e/0", "/e/1"), document("Ya volvemos"), sitemap("/e/0")]):
        site.pages["/"] = page
        bot.run(day=day)
    assert bot.names == ["Grupo 0"]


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
    site = serve({"/": cards(a, b, more_link(2)), "/2": cards(c)})
    bot.configure(site.source(**CARDS)).run()
    for day, second, state in (1, Answer(500), "failed"), (2, cards(), "empty"):
        site.pages |= {"/": cards(a, more_link(2)), "/2": second}
        bot.run(day=day)
        assert bot.names == ["Mar", "Río", "Sol"] and bot.report()["state"] == state
    site.pages["/"] = cards(a)
    bot.run(day=3)
    assert bot.names == ["Sol"]


def test_a_last_page_that_empties_as_its_shows_move_up_is_no_fault(bot, serve):
    a, b, c = (card(name, "5/6/2029", f"/{name}") for name in ("Sol", "Mar", "Río"))
    site = serve({"/": cards(a, b, more_link(2)), "/2": cards(c)})
    bot.configure(site.source(**CARDS)).run()
    site.pages |= {"/": cards(b, c, more_link(2)), "/2": cards()}
    assert bot.run(day=1).status == 0 and bot.names == ["Mar", "Río"]


def test_shows_that_go_during_a_long_stop_are_a_problem(bot, serve):
    site = serve({"/": cards(*group_cards(8))})
    bot.configure(site.source(follow=[], **CARDS)).run()
    site.pages["/"] = cards(*group_cards(1))
    assert days(bot, 9, 10) == [(1, False), (1, True)]
