"""What a concert's page says after something has happened to the concert."""

import lxml.html
import pytest
from markup import node
from towns import Town, luna


@pytest.fixture
def town(bot, serve):
    return Town(bot, serve)


def page_of(town, event):
    return lxml.html.parse(town.bot.public / f"events/{event['id']}.html")


def text_of(town, event):
    return " ".join(page_of(town, event).find("body/main").text_content().split())


def is_named(town):
    return bool(town.bot.files_with("Luna", folder=town.bot.public / "events"))


def test_a_withdrawn_concert_s_page_says_so_also_after_its_date(town):
    [event] = town.next(a=[luna("03-09")])
    for day in (1, 12):
        town.next(day=day, a=[])
        text = text_of(town, event)
        assert "Luna Brava" in text and "ya no aparece" in text and "9 de marzo" in text
    assert page_of(town, event).xpath("//meta[@name='robots']/@content") == ["noindex"]


@pytest.mark.parametrize(
    ("status", "notice"),
    [("Scheduled", "ya pasó"), ("Postponed", "por confirmar"), ("Cancelled", "fue cancelado")],
)
def test_the_morning_after(town, status, notice):
    [event] = town.next(a=[luna("03-02", eventStatus=f"Event{status}")])
    town.next(day=2)
    assert notice in text_of(town, event)
    assert ("ya pasó" in text_of(town, event)) == (status == "Scheduled")


def test_a_passed_concert_s_page_has_the_later_date_that_a_source_lists(town):
    [event] = town.next(a=[luna()], b=[luna()])
    town.next(a=[luna("03-03")])
    town.next(day=4)
    assert "B todavía lo anuncia para el miércoles 9 de junio" in text_of(town, event)


@pytest.mark.parametrize("has_left", [False, True])
@pytest.mark.parametrize("how", ["hide", "disable", "exclude", "never"])
def test_what_was_taken_down_on_purpose_has_no_page_even_when_that_is_undone(town, how, has_left):
    [event] = town.next(a=[luna("03-03")])
    town.next(a=[] if has_left else [luna("03-03")])
    assert is_named(town)
    settings = {
        "hide": {"edits": [{"event": event["id"], "hide": True}]},
        "exclude": {"exclude": ["luna"]},
        "never": {"never": [town.sites["a"].url + "/"]},
    }
    source = town.sites["a"].source("a", follow=[], enabled=how != "disable")
    town.bot.configure(source, **settings.get(how, {})).run("--offline")
    assert not is_named(town)
    town.next(day=5)
    assert not is_named(town)


def test_an_added_show_whose_edit_is_deleted_has_no_page(town):
    town.next()
    town.edit({"add": {"name": "Luna Brava", "date": "2027-06-09"}})
    town.edit()
    assert not is_named(town)


def test_the_parts_of_a_hidden_concert_have_no_page(town):
    ids = [event["id"] for event in town.next(a=[luna()], b=[luna(name="Noche de Luna Verde 2")])]
    town.edit({"same": ids}, {"event": ids[0], "hide": True})
    assert not is_named(town)


def test_a_postponed_concert_s_old_date_does_not_read_as_its_new_one(town):
    [event] = town.next(a=[luna(eventStatus="EventPostponed")])
    page = page_of(town, event)
    assert page.xpath("//p[@class='day']/text()") == ["Nueva fecha por confirmar"]
    assert "Estaba anunciado para el miércoles 9 de junio" in text_of(town, event)
    assert "junio" not in page.xpath("string(//meta[@property='og:description']/@content)")


def notices_on(town, event):
    return [
        text.replace("\xa0", " ")
        for text in page_of(town, event).xpath("//*[@class='alert']/text()")
    ]


def test_a_changed_fact_has_its_old_value_beside_it_until_it_is_undone(town):
    [event] = town.next(a=[luna()])
    town.next(a=[luna("06-10", 18, venue="Casa Roble")])
    town.next(day=40)
    assert notices_on(town, event) == [
        "Fecha anterior: miércoles 9 de junio de 2027",
        "Hora anterior: 8:00 p. m.",
        "Lugar anterior: Sala Ceiba",
    ]
    town.next(a=[luna()])
    assert notices_on(town, event) == []


def test_the_next_night_of_a_series_has_no_old_values(town):
    [event] = town.next(a=[luna("03-03")])
    town.next(a=[luna("03-03", 18)])
    town.next(day=4, a=[luna("04-03", 21, venue="Casa Roble")])
    assert notices_on(town, event) == []


def test_a_merged_concert_s_page_has_the_status_and_outlasts_the_date(town):
    kept, former = town.next(a=[luna("03-03")], b=[luna("03-03", name="YRMO")])
    town.edit(
        {"same": [kept["id"], former["id"]]}, {"event": kept["id"], "set": {"status": "cancelled"}}
    )
    assert "otra página" in text_of(town, former) and "Cancelado" in text_of(town, former)
    town.next(day=4)
    assert "fue cancelado" in text_of(town, former)


def test_a_page_links_to_its_artists_other_dates(town):
    act = {"performer": {"name": "Ana Sol"}}
    shows = [
        luna(**act),
        luna("07-01", name="Velada", url="/x/2", **act),
        luna("08-01", url="/x/3"),
    ]
    first, second, third = town.next(a=shows)
    for event, others in (first, [second, third]), (second, [first]), (third, [first]):
        assert page_of(town, event).xpath("//li/a/@href") == [f"{one['id']}.html" for one in others]
    assert "Velada · Jueves 1 de julio" in text_of(town, first)


@pytest.mark.parametrize(
    ("status", "label"),
    [("Scheduled", "Boletas e información en A"), ("Cancelled", "Más información en A")],
)
def test_a_seller_s_button_says_what_it_is_for(town, status, label):
    [event] = town.next(a=[luna(eventStatus=f"Event{status}")])
    assert page_of(town, event).xpath("string(//p[@class='links']/a)") == label


def test_an_unknown_hall_is_to_be_confirmed(town):
    [event] = town.next(a=[node("Luna Brava", "2027-06-09", None)])
    assert "Lugar por confirmar" in text_of(town, event)
