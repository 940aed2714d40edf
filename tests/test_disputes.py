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


def text_of(town, name):
    return " ".join(lxml.html.parse(town.bot.public / name).find("body").text_content().split())


def texts_about(town, event):
    """The guide, the concert's page and its calendar entry."""
    entry = (town.bot.public / f"events/{event['id']}.ics").read_text("utf-8")
    entry = entry.replace("\n ", "").replace("\\", "").replace("\xa0", " ")
    return text_of(town, "index.html"), text_of(town, f"events/{event['id']}.html"), entry


def test_the_row_the_page_and_the_calendar_say_who_gives_what_until_an_edit_settles_it(town):
    town.next(a=[luna()], b=[luna()], c=[luna()])
    [event] = town.next(a=[luna(hour=13, venue="Casa <3 Roble")])
    for text in texts_about(town, event):
        assert "Confirme antes de comprar: según" in text
        assert "según A, es a la 1:00 p. m. en Casa <3 Roble" in text
        assert "según B y C, es a las 8:00 p. m. en Sala Ceiba" in text.replace("C y B", "B y C")
    [event] = town.edit({"event": event["id"], "set": {"time": "20:00", "venue": "Sala Ceiba"}})
    assert event["disputed"] == [] and "según" not in "".join(texts_about(town, event))


def test_a_disputed_concert_stands_under_each_of_its_dates_and_counts_once(town):
    town.next(a=[luna()], b=[luna()])
    [event] = town.next(a=[luna("07-01", 18)])
    guide = lxml.html.parse(town.bot.public / "index.html")
    clocks = guide.xpath(f"//li[@data-id='{event['id']}']/p[@class='clock']/text()")
    assert [clock[:4] for clock in clocks] == ["8:00", "6:00"]
    days = guide.xpath(f"//section[.//li[@data-id='{event['id']}']]/@data-day")
    assert (
        days == ["2027-06-09", "2027-07-01"] and guide.xpath("string(//*[@id='count'])")[0] == "5"
    )


def test_a_seller_that_has_sold_out_is_marked_while_another_sells(town):
    [event] = town.next(a=[luna(offers=SOLD_OUT)], b=[luna(offers={"availability": "InStock"})])
    for text in texts_about(town, event)[:2]:
        assert "A (agotado)" in text and "B (agotado)" not in text


def test_an_added_show_is_no_party_to_a_dispute(town):
    added = {"add": {"name": "Luna Brava", "date": "2027-06-09", "venue": "Sala Ceiba"}}
    town.next(a=[luna()], b=[luna()])
    town.edit(added)
    [event] = town.next(a=[luna(hour=23)])
    assert event["disputed"] == ["time"] and "(edit)" not in "".join(texts_about(town, event))
