"""What every extract function shares: the limits on what one page may give."""

import pytest
from markup import SELECT, card, cards, show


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
