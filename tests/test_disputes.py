"""What the reader is told while sellers disagree."""

import lxml.html
import pytest
from bots import pick
from markup import node
from towns import DOWN, Town, luna

SOLD_OUT = {"availability": "https://schema.org/SoldOut"}


@pytest.fixture
def town(bot, serve):
    return Town(bot, serve)


def said(event, fields):
    return pick(sorted(event["links"], key=lambda link: link["source"] or "~"), fields)


def test_each_link_has_its_own_seller_s_facts(town):
    on_sale = {"availability": "InStock", "url": "https://boletas.example/1"}
    untimed = node("Luna Brava", "2027-06-09", None, url="/x/luna", offers=on_sale)
    [event] = town.next(a=[luna(offers=SOLD_OUT)], b=[untimed])
    assert said(event, "date time venue status") == [
        ("2027-06-09", "20:00", "Sala Ceiba", "sold_out"),
        ("2027-06-09", None, None, "scheduled"),
        (None, None, None, None),
    ]


@pytest.mark.parametrize(
    ("news", "disputed"),
    [
        (luna("07-01"), ["date"]),
        (luna(hour=21), []),
        (luna(hour=22, venue="Casa Roble"), ["time", "venue"]),
    ],
)
def test_a_fact_is_disputed_until_the_sellers_agree(town, news, disputed):
    town.next(a=[luna()], b=[luna()])
    assert town.next(a=[news])[0]["disputed"] == disputed
    assert town.next(b=DOWN)[0]["disputed"] == disputed
    assert town.next(b=[news])[0]["disputed"] == []
