"""What the reader is told while sellers disagree."""

import lxml.html
import pytest
from bots import pick
from markup import node
from towns import Town, luna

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
