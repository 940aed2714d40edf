"""What shows only over several days: resting pages, notices, shared links and edits that slip."""

import pytest
from bots import pick
from markup import CARDS, card, cards, document, index, json_ld, node, programme, show, sitemap
from sites import Answer

CHAT = "https://chat.example/573000000000"
MORE = '<a class="more" href="/2">Más</a>'
ACTS = "Norte Ceiba Fuego Lluvia Cobre Niebla".split()


def nights(url=None):
    return [card(f"Banda {act}", f"{n}/6/2029", url or f"/x/{n}") for n, act in enumerate(ACTS, 1)]


def luna(day=12, hour=20, venue="Sala Ceiba"):
    return document(json_ld(node("Luna Brava", f"2029-06-{day}T{hour}:00", venue, url="/x")))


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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (nights(), [nights()[0], *(one.replace("/6/2029", "") for one in nights()[1:])]),
        (nights(CHAT), nights(CHAT)[:1]),
        (
            nights(CHAT),
            [nights(CHAT)[0], *(one.replace("/6/2029", "") for one in nights(CHAT)[1:])],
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
    site = serve({"/": cards(*nights(CHAT)[:4], MORE), "/2": cards(*nights(CHAT)[4:])})
    bot.configure(site.source(**CARDS)).run()
    site.pages["/2"] = second_page
    assert bot.run(day=1).status == 1 and len(bot.events) == 6


def test_a_page_that_two_cards_share_improves_only_its_own(bot, serve):
    listing = cards(card("Luna Brava", "9/6/2029", "/e/1"), card("Yarumo", "9/6/2029", "/e/1"))
    site = serve({"/": listing, "/e/1": show("Luna Brava")})
    bot.configure(site.source(**CARDS)).run()
    assert pick(bot.events, "name time") == [("Yarumo", None), ("Luna Brava", "20:00")]
    assert site.paths.count("/e/1") == 1


@pytest.mark.parametrize("url", ["/x/luna", None])
def test_each_notice_takes_only_its_own_night(bot, serve, url):
    site = serve()
    bot.configure(site.source(**CARDS))
    texts = ["1/6/2029", "2/6/2029", "3/6/2029"]
    for day, notice in enumerate([texts[2], "Cancelado", "Agotado", texts[2]]):
        texts[day - 1] = notice
        site.pages["/"] = cards(*(card("Luna Brava", text, url) for text in texts), f"<!--{day}-->")
        bot.run(day=day)
    assert [event["status"] for event in bot.events] == ["cancelled", "sold_out", "scheduled"]


def test_a_setting_that_breaks_or_mends_a_source_shows_at_once(bot, serve):
    site = serve({"/": cards(*nights())})
    bot.configure(site.source(**CARDS)).run()
    broken = CARDS | {"select": CARDS["select"] | {"card": "//li"}}
    assert bot.configure(site.source(**broken)).run("--offline").status == 1
    assert (bot.report()["state"], len(bot.events)) == ("empty", 6)
    assert bot.configure(site.source(**CARDS), exclude=["banda"]).run("--offline").status == 1
    assert bot.configure(site.source(**CARDS)).run("--offline").status == 0


def test_a_pass_that_was_interrupted_withdraws_nothing(bot, serve):
    site = serve({"/": cards(*nights()[:4], MORE), "/2": cards(*nights()[4:])})
    bot.configure(site.source(**CARDS)).run()
    site.pages |= {"/": cards(*nights()[:3], MORE), "/2": lambda _: bot.clock.stopping.set()}
    bot.run(day=1)
    bot.run("--offline")
    assert len(bot.events) == 6


@pytest.fixture
def sellers(bot, serve):
    """Two sellers of one show, and a way to edit it."""
    sites = serve({"/": luna()}), serve({"/": luna()})
    sources = [site.source(id) for site, id in zip(sites, "ab", strict=True)]
    bot.configure(*sources).run()
    event_id = bot.events[0]["id"]
    return *sites, lambda **edit: bot.configure(*sources, edits=[{"event": event_id, **edit}])


def test_a_hidden_show_does_not_split(bot, sellers):
    a, b, edit = sellers
    edit(hide=True)
    for day, site in enumerate([a, b], start=1):
        site.pages["/"] = luna(19)
        bot.run(day=day)
        assert bot.events == []


def test_a_corrected_date_is_one_event_also_when_a_seller_names_a_third(bot, sellers):
    a, b, edit = sellers
    edit(set={"date": "2029-06-19"})
    a.pages["/"] = luna(19)
    bot.run(day=1)
    assert [(one["date"], len(one["links"])) for one in bot.events] == [("2029-06-19", 2)]
    b.pages["/"] = luna(26)
    bot.run(day=2)
    assert [one["date"] for one in bot.events] == ["2029-06-26"]


@pytest.mark.parametrize(
    ("pages", "venue"),
    [
        ([luna(venue="Teatro Cedro")], "Teatro Cedro"),
        ([luna(venue=""), luna()], "Casa Roble"),
        ([luna(venue="SALA CEIBA")], "Casa Roble"),
        ([luna(venue="Casa Roble")], "Casa Roble"),
        ([luna(venue="Casa Roble"), luna(venue="Teatro Cedro")], "Teatro Cedro"),
        ([Answer(500), luna()], "Casa Roble"),
    ],
)
def test_a_set_venue_ends_only_when_a_seller_names_another(bot, sellers, pages, venue):
    a, b, edit = sellers
    edit(set={"venue": "Casa Roble"})
    for day, page in enumerate(pages, start=1):
        a.pages["/"] = b.pages["/"] = page
        bot.run(day=day)
    assert [event["venue"] for event in bot.events] == [venue]


def test_a_page_that_failed_once_gets_its_turn_under_the_cap(bot, serve):
    site = serve(programme(4) | {"/e/0": Answer(502)})
    bot.configure(site.source(cap=5)).run()
    site.pages |= programme(4)
    bot.run(day=1)
    assert len(bot.events) == 4


def test_a_maintenance_page_does_not_make_a_sitemap_look_cut(bot, serve):
    site = serve(programme(2))
    bot.configure(site.source())
    for day, page in enumerate([sitemap("/e/0", "/e/1"), document("Ya volvemos"), sitemap("/e/0")]):
        site.pages["/"] = page
        bot.run(day=day)
    assert bot.names == ["Grupo 0"]
