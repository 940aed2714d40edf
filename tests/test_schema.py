import html
import json

import pytest
from bots import pick
from markup import document, json_ld, node, show

WHOLE = json.dumps(node("Luna Brava"))


def block(text):
    return document(head=f'<script type="application/LD+JSON; charset=utf-8">{text}</script>')


def microdata(name, start, more=""):
    return (
        f'<div itemscope itemtype="https://schema.org/Event">'
        f'<a itemprop="name" href="/x">{name}</a>'
        f'<time itemprop=" startDate " datetime="{start}">pronto</time>{more}</div>'
    )


@pytest.mark.parametrize(
    "text",
    [
        WHOLE.replace("}", ",}"),
        WHOLE.replace(', "startDate"', ',, "startDate"'),
        WHOLE.replace(', "startDate"', '; "startDate"'),
        WHOLE.replace(', "startDate"', '\n "startDate"'),
        WHOLE.replace(', "startDate"', ', // cuándo\n /* x */ "startDate"'),
        WHOLE.replace("Luna Brava", "Luna\n\tBrava\\\x08"),
        WHOLE.replace('"name"', '"description": "dice "hola, sol" y d\\\'un", "name"', 1),
        WHOLE.replace('"name"', '"image": , "name"', 1),
        f"//<![CDATA[\n{WHOLE}\n//]]>",
        f"<!-- {WHOLE} -->",
        f"{WHOLE}; }} basura",
        f'{{"@type": "WebSite"}}{WHOLE}',
        html.escape(WHOLE),
        f'{{"@graph": [[{{"@type": "ItemList", "itemListElement": [{{"item": {WHOLE}}}]}}]]}}',
    ],
)
def test_json_as_sites_serve_it(bot, text):
    found = bot.extract(block(text))
    assert pick(found["events"], "name date time venue") == [
        ("Luna Brava", "2029-06-09", "20:00", "Sala Ceiba")
    ]


@pytest.mark.parametrize("bad", ['{"name": [', "[" * 5000, '{"@type": "Event", "startDate": 5}'])
def test_one_bad_block_costs_only_itself(bot, bad):
    found = bot.extract(block(bad) + block("") + show("Luna Brava"))
    assert pick(found["events"], "name") == [("Luna Brava",)] and len(found["warnings"]) == 1


def test_an_unreadable_date_is_quoted(bot):
    found = bot.extract(show("Luna Brava", "cuando escampe"))
    assert found["events"][0]["date"] is None and "'cuando escampe'" in found["warnings"][0]


def test_references_and_every_field(bot):
    address = {"addressLocality": "BOGOTA D.C.", "addressCountry": {"name": "Colombia"}}
    event = node(
        {"@value": "Sol &amp;amp; R&reggae"}, location={"@id": "#sala"}, url="/e?utm_x=1&a=2"
    )
    event |= {"performer": ["#sol", {"name": "Artista"}], "description": "<b>PULEP</b>: abc123"}
    event |= {"offers": [{"availability": "https://schema.org/SoldOut"}], "endDate": "2029-06-11"}
    others = [
        {"@id": "#sala", "name": "Sala Ceiba", "address": address},
        {"@id": "#sol", "name": "Sol"},
    ]
    assert bot.extract(document(json_ld(event) + json_ld({"@graph": others})))["events"] == [
        {"name": "Sol & R&reggae", "date": "2029-06-09", "time": "20:00", "end_date": "2029-06-11"}
        | {
            "title": "Sol & R&reggae",
            "venue": "Sala Ceiba",
            "city": "Bogotá",
            "area": "Bogotá",
            "artists": ["Sol"],
            "genres": [],
            "pulep": "ABC123",
        }
        | {"status": "sold_out", "url": "https://sala.example/e?a=2", "dropped": None}
        | {
            "printed": "2029-06-09T20:00:00-05:00 2029-06-11",
            "categories": ["MusicEvent"],
            "rule": None,
        }
    ]


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ({"eventStatus": "https://schema.org/EventCancelled"}, "cancelled"),
        ({"eventStatus": {"@id": "schema:EventPostponed"}}, "postponed"),
        ({"eventStatus": "EventRescheduled"}, "scheduled"),
        ({"offers": [{"availability": "SoldOut"}, {"availability": "InStock"}]}, "scheduled"),
        ({"offers": [{"availability": "SoldOut"}, {"price": 1}]}, "scheduled"),
        ({"offers": {"offers": [{"availability": "SoldOut"}]}}, "sold_out"),
        ({"description": "Cancelado", "body": "<p>AGOTADO</p>"}, "scheduled"),
    ],
)
def test_status(bot, more, status):
    assert bot.extract(show("Luna Brava", **more))["events"][0]["status"] == status


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2029-06-09T21:00", "2029-06-10T05:59", ("21:00", None)),
        ("2029-06-09", "2029-06-10T23:00", (None, "2029-06-10")),
        ("2029-06-09T21:00", "2029-01-01", ("21:00", None)),
        ("2029-06-09T21:00", "nunca", ("21:00", None)),
    ],
)
def test_the_end(bot, start, end, expected):
    assert pick(bot.extract(show("A", start, endDate=end))["events"], "time end_date") == [expected]


def test_sub_events_inherit_from_their_series(bot):
    parts = [{"@type": "Event", "startDate": day} for day in ("2029-06-09", "2029-07-09")]
    series = node("Luna Brava", endDate="2029-07-09", subEvent=parts)
    assert pick(bot.extract(document(json_ld(series)))["events"], "name date end_date venue") == [
        ("Luna Brava", day, None, "Sala Ceiba") for day in ("2029-06-09", "2029-07-09")
    ]


def test_microdata_goes_through_the_same_mapper(bot):
    place = '<p itemscope itemtype="http://schema.org/Place"><b itemprop="name">Sala Ceiba</b></p>'
    sold = '<p itemprop="offers" itemscope><link itemprop="availability" href="x/SoldOut"></p>'
    found = bot.extract(document(microdata("Luna <i>Brava</i>", "2029-06-09 20:00", place + sold)))
    assert pick(found["events"], "name time venue status") == [
        ("Luna Brava", "20:00", "Sala Ceiba", "sold_out")
    ]


def test_an_event_marked_up_twice_counts_once_and_another_sitting_stays(bot):
    twice = json_ld(node("Luna Brava, Sala Ceiba")) * 2
    sittings = microdata("Luna Brava", "2029-06-09T17:00") + microdata(
        "Luna Brava", "2029-06-09T20:00"
    )
    assert pick(bot.extract(document(sittings, twice))["events"], "time") == [
        ("20:00",),
        ("17:00",),
    ]


def test_a_page_s_pulep_belongs_only_to_its_one_show(bot):
    text = "<p>PULEP</p><p>ABC123</p><script>PULEP: XYZ999</script>"
    assert pick(bot.extract(show("A", body=text))["events"], "pulep") == [("ABC123",)]
    both = document(text, json_ld([node("A"), node("B")]))
    assert pick(bot.extract(both)["events"], "pulep") == [(None,), (None,)]


def test_markup_is_found_wherever_it_stands(bot):
    head = json_ld(node("Sol", url="a")) + '<base href="https://base.example/">'
    late = "<p>ñ</p><script>x</script>" + json_ld(node("Mar", url="b")) + "<p>ld+json</p>"
    assert pick(bot.extract(document("<p>x</p>", head))["events"], "url") == [
        ("https://base.example/a",)
    ]
    assert pick(bot.extract(document(late, head))["events"], "name") == [("Sol",), ("Mar",)]


def test_the_gravest_of_several_statuses_counts(bot):
    page = show("Sol", eventStatus=["EventRescheduled", "https://schema.org/EventCancelled"])
    assert bot.extract(page)["events"][0]["status"] == "cancelled"


SELLER = {"@type": "Organization", "name": "Guadua"}


@pytest.mark.parametrize(
    ("name", "more", "artists"),
    [
        ("Luna y Sol", {"performer": "Luna y Sol"}, ["Luna y Sol"]),
        ("Festival del Río", {"performer": "Festival del Río"}, []),
        ("Yarumo en concierto", {"performer": "Yarumo en concierto"}, ["Yarumo"]),
        ("Ceniza", {"performer": SELLER, "organizer": SELLER}, []),
        ("Guadua", {"performer": SELLER, "organizer": SELLER}, ["Guadua"]),
        ("Tributo a Luna Brava", {"performer": ["Luna Brava", "Yarumo"]}, ["Yarumo"]),
        ("Ceniza", {"performer": ["Y muchos más", "Various Artists", "DJ residente", "-"]}, []),
    ],
)
def test_a_performer_who_does_not_perform(kept_facts, name, more, artists):
    assert kept_facts(show(name, **more), "artists") == [(artists,)]


def test_what_a_whole_passes_on_to_its_parts(kept_facts):
    whole = {"performer": ["Sol", "Invitado especial"], "offers": {"availability": "SoldOut"}}
    parts = [node("Guadua"), node("Cierre", "2029-06-10")]
    assert kept_facts(show("Guadua", subEvent=parts, **whole), "name artists status") == [
        ("Guadua", ["Sol"], "sold_out"),
        ("Cierre", [], "scheduled"),
    ]
    season = node("Temporada", eventStatus="EventPostponed")
    page = show("D\\'Aquí", superEvent=season, body="PULEP ABC123")
    assert kept_facts(page, "name status pulep") == [("D'Aquí", "postponed", "ABC123")]


def test_a_schedule_carries_dates(kept_facts):
    schedule = [{"startDate": f"2029-06-0{n}", "startTime": "20:00:00"} for n in (1, 2)]
    page = show("Sol", None, eventSchedule=schedule)
    assert kept_facts(page, "date time") == [("2029-06-01", "20:00"), ("2029-06-02", "20:00")]
