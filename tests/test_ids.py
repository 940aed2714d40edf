"""An event's id lasts for as long as its show does, and goes to no other."""

from collections import Counter

import pytest
from markup import CARDS, card, cards, document, index, json_ld, node, show

MORE = '<a class="more" href="/2">Más</a>'


def listing(*nodes):
    return document(json_ld(list(nodes)))


@pytest.fixture
def ids(bot, serve):
    """Each day's ids in the feed's order, from each day's pages at sellers a and b."""

    def run(*days, **how):
        sites = [serve(), serve()]
        bot.configure(*(site.source(id, **how) for id, site in zip("ab", sites, strict=True)))
        feeds = []
        for day, pages in enumerate(days):
            for site, own in zip(sites, [*pages, listing()], strict=False):
                site.pages |= own if isinstance(own, dict) else {"/": own}
            bot.run(day=day)
            feeds.append([event["id"] for event in bot.events])
        return feeds

    return run


def test_an_id_survives_a_new_title_seller_and_date(ids):
    first, moved = node("Luna Brava", url="/x"), node("Ceniza", "2029-07-01", url="/x")
    feeds = ids([listing(first)], [listing(moved)], [listing(moved), listing(moved)])
    assert feeds == [feeds[0]] * 3 and len(feeds[0]) == 1


@pytest.mark.parametrize("spelling", ["/x/luna/", "/x/luna/index.html", "/x/lun%61?utm_source=a"])
def test_an_id_survives_another_spelling_of_its_address(ids, spelling):
    before, after = ids(
        [listing(node("Luna Brava", url="/x/luna"))],
        [listing(node("Ceniza", "2029-07-01", url=spelling))],
    )
    assert before == after


@pytest.mark.parametrize(("name", "is_kept"), [("Ceniza", False), ("Luna Brava", True)])
def test_a_past_show_s_id_goes_to_no_other_name(bot, serve, name, is_kept):
    site = serve({"/": index("/e/0"), "/e/0": show("Luna Brava", "2027-03-02")})
    bot.configure(site.source()).run()
    [before] = bot.events
    site.pages["/e/0"] = show(name)
    bot.run(day=3)
    assert (bot.events[0]["id"] == before["id"]) == is_kept


def test_events_on_one_page_are_told_apart(ids):
    first, second, third = (node("Luna Brava", f"2029-06-0{n}") for n in (5, 6, 7))
    before, after = ids([listing(first, second)], [listing(second | {"name": "Ceniza"}, third)])
    assert after[0] == before[1] and after[1] not in before


def test_the_older_id_stays_and_only_one_half_keeps_it(ids):
    luna, ceniza = listing(node("Luna Brava", url="/x")), listing(node("Ceniza", url="/x"))
    [old], both, [joined], split = ids(
        [listing(), ceniza], [luna, ceniza], [luna, luna], [luna, ceniza]
    )
    assert joined == old and len(set(both)) == len(set(split)) == 2 and old in split


@pytest.mark.parametrize(("name", "is_kept"), [("Luna Brava", True), ("Risas", False)])
def test_a_withdrawn_show_s_id_waits_for_its_own_name(ids, name, is_kept):
    other = node("Yarumo", "2029-07-01")
    first, _, _, last = ids(
        [listing(node("Luna Brava", "2029-06-05T19:00"), other)],
        [listing(node("Luna Brava", "2029-06-05T20:00"), other)],
        [listing(other)],
        [listing(node(name, "2029-06-05T20:00"), other)],
    )
    assert (last[0] == first[0]) == is_kept


def test_a_card_with_no_link_keeps_its_id_when_it_is_retitled_on_another_page(ids):
    sol, mar, rio = (card(name, f"{n}/6/2029") for n, name in enumerate(["Sol", "Mar", "Río"], 1))
    before, after = ids(
        [{"/": cards(sol, MORE), "/2": cards(mar, rio)}],
        [{"/": cards(sol, mar.replace("Mar", "Marea Alta"), MORE), "/2": cards(rio)}],
        **CARDS,
    )
    assert before == after and len(after) == 3


def test_no_seller_is_first_more_often(bot, serve):
    page = listing(*(node(f"Grupo {n}", url=f"/x/{n}") for n in range(600)))
    bot.configure(*(serve({"/": page}).source(id) for id in "abc")).run()
    firsts = Counter(event["links"][0]["seller"] for event in bot.events)
    assert len(bot.events) == 600 and all(160 < firsts[seller] < 240 for seller in "ABC")
