"""One event for each concert, with every seller."""

import random
from collections import Counter

import pytest
from bots import AGENTS, pick
from hypothesis import given
from hypothesis import strategies as st
from markup import CARDS, card, cards, show

from oidobot import Entry, Notes, links_of, merge, parse_settings, title_artists

TODAY = "2027-03-01"


def settings(order="abc", **more):
    usual = {"extract": "schema", "cap": 1}
    sources = [
        {"id": id, "name": id.upper(), "start": [f"https://{id}.example/"], **usual} for id in order
    ]
    return parse_settings({"identity": {"agents": AGENTS}, "sources": sources, **more})


def entry(source, name="Luna Brava", time="20:00", path="e", **facts):
    url = f"https://{source}.example/{path}"
    usual = {"date": "2027-06-05", "venue": "Sala Ceiba", "page": url, "url": url}
    notes = {fact: facts.pop(fact) for fact in facts.keys() & Notes._fields}
    notes = {"seen": TODAY, "title_artists": title_artists(name)} | notes
    return Entry(name, found_on=url, time=time, notes=Notes(source, **notes), **usual | facts)


def merged(*entries, using=None):
    """Each event's facts and links, from the two pure functions that make them."""
    using, events = using or settings(), []
    for event in merge(entries, TODAY):
        links = [{"seller": one.seller, "url": one.url} for one in sorted(links_of(event, using))]
        events.append(event.facts._asdict() | {"links": links})
    return sorted(events, key=lambda one: (one["date"], one["time"] or "", one["name"]))


def shape(*entries):
    return [
        (one["time"], "".join(link["seller"] for link in one["links"])) for one in merged(*entries)
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"name": "LUNA BRAVA EN CONCIERTO - 5 DE JUNIO", "time": "22:00"}),
        ({}, {"name": "LunaBrava", "venue": "SALA CEIBA - Cra 4 # 2-10"}),
        ({}, {"name": "Luna Brava - Preventa Banco Guadua", "time": None}),
        ({"venue": None}, {"name": "Luna Brava Ceniza World Tour"}),
        ({"name": "Ceniza", "artists": ("Luna Brava",)}, {}),
        ({"city": "Sabaneta"}, {"city": "Medellín"}),
        (
            {"pulep": "ABC123"},
            {"name": "Otro", "venue": "Otra", "time": "16:00", "pulep": "ABC123"},
        ),
    ],
)
def test_one_concert(one, other):
    assert [sellers for _, sellers in shape(entry("a", **one), entry("b", **other))] == ["AB"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"time": "22:01"}),
        ({}, {"date": "2027-06-06"}),
        ({}, {"venue": "Sala Guadua"}),
        ({"city": "Cali"}, {"city": "Pasto"}),
        ({}, {"name": "Tributo a Luna Brava"}),
        ({}, {"name": "Luna Nueva"}),
        ({"name": "Luna", "venue": None}, {}),
        ({"name": "Rock al Río"}, {"name": "Salsa al Río"}),
        ({"name": "Yarumo 2000"}, {"name": "Yarumo 2010"}),
        ({"name": "Ciclo Nogal: Piano"}, {"name": "Ciclo Nogal: Violín"}),
        ({"name": "Yarumo - Primera función"}, {"name": "Yarumo - Segunda función"}),
        ({"name": "Grupo A"}, {"name": "Grupo B"}),
        ({"name": "Noche de jazz"}, {"name": "Noche de jazz: Yarumo"}),
        ({"name": "LUNA BRAVA | DÍA 1"}, {"name": "LUNA BRAVA | DÍA 2"}),
        ({"name": "FESTIVAL GUADUA | SOL"}, {"name": "FESTIVAL GUADUA | MAR"}),
        ({"pulep": "ABC123"}, {"pulep": "ABC124"}),
        ({"pulep": "ABC123"}, {"pulep": "ABC123", "time": "15:59"}),
    ],
)
def test_two_concerts(one, other):
    assert sorted(sellers for _, sellers in shape(entry("a", **one), entry("b", **other))) == [
        "A",
        "B",
    ]


def test_sittings_stay_apart_and_other_sellers_join_them():
    sittings = entry("a", time="18:00", pulep="ABC123"), entry("a", time="20:00", pulep="ABC123")
    others = entry("b", time="19:30"), entry("c", time=None)
    assert shape(*sittings, *others) == [("18:00", "AC"), ("19:30", "ABC")]


@pytest.mark.parametrize(
    ("name", "other", "count"),
    [
        ("Navidad Filarmónica", "Navidad Filarmónica - Orquesta del Valle", 1),
        ("Los Yarumos del Sur", "LOS YARUOMS DEL SUR", 1),
        ("Luna Brava + Yarumo", "Guadua + Luna Brava", 1),
        ("Trío Sur", "Trío Sol", 2),
        ("Sesiones del Río 5", "Sesiones del Río 6", 2),
    ],
)
def test_one_known_hall_and_minute_needs_less(name, other, count):
    def events(time):
        hall = {"is_known_venue": True}
        return merged(entry("a", name, **hall), entry("b", other, time, **hall))

    assert (len(events("20:00")), len(events("20:30"))) == (count, 2)


def test_a_festival_s_code_joins_nothing_but_one_show_s_two_tickets_are_one():
    code = {"pulep": "FES123"}
    concerts = entry("a", "Yarumo", "17:00", "y", **code), entry("a", "Guadua", **code)
    assert sorted(shape(*concerts, entry("b", "Nogal", **code))) == [
        ("17:00", "A"),
        ("20:00", "A"),
        ("20:00", "B"),
    ]
    assert (
        len(merged(entry("a", "Palco Yarumo", path="p", **code), entry("a", "Gira", **code))) == 1
    )


def test_a_crowd_of_one_name_still_pairs_by_venue():
    entries = [entry(id, venue=f"Sala {n}", path=n) for id in "ab" for n in range(300)]
    assert [len(event["links"]) for event in merged(*entries)] == [2] * 300


def test_a_crowd_with_one_word_does_not_hide_the_show_that_has_it_as_its_name():
    crowd = [entry("c", f"Yarumo {n}", path=n) for n in range(200)]
    pair = entry("a", "Yarumo"), entry("b", "YARUMO")
    events = merged(*crowd, *pair)
    assert Counter(len(event["links"]) for event in events) == {1: 200, 2: 1}


def test_no_link_to_an_internal_address():
    tickets = "http://192.168.1.20/b", "http://intranet/b", "http://[::1]/b", "http://a.local/b"
    [event] = merged(entry("a", url="http://localhost:3000/e", tickets=tickets))
    assert event["links"] == [{"seller": "A", "url": "https://a.example/e"}]


def test_a_vague_entry_joins_no_two_concerts():
    places = entry("a"), entry("b", venue="Sala Guadua")
    assert len(shape(*places, entry("c", venue=None))) == 3
    stages = entry("a", "Guadua: Sol"), entry("b", "Guadua: Mar")
    assert len(shape(*stages, entry("c", "Guadua"))) == 2


def test_a_range_lends_its_link_and_stays_until_every_day_has_an_event():
    span = entry("a", time=None, end_date="2027-06-06")
    first, second = entry("b"), entry("b", date="2027-06-06")
    assert shape(span, first) == [(None, "A"), ("20:00", "AB")]
    assert shape(span, first, second) == [("20:00", "AB")] * 2


@pytest.mark.parametrize(
    ("one", "other", "status"),
    [
        ("cancelled", "postponed", "cancelled"),
        ("scheduled", "postponed", "postponed"),
        ("sold_out", "scheduled", "scheduled"),
        ("sold_out", None, "sold_out"),
    ],
)
def test_status_where_sellers_differ(one, other, status):
    assert merged(entry("a", status=one), entry("b", status=other))[0]["status"] == status


def test_a_kept_entry_gives_only_its_link_and_what_is_lacking():
    old = entry("a", "Luna", "19:00", seen="2027-02-27", status="postponed", pulep="ABC123")
    [event] = merged(old, entry("b", status="scheduled"))
    assert pick([event], "name time status pulep") == [
        ("Luna Brava", "20:00", "scheduled", "ABC123")
    ]
    assert len(event["links"]) == 2


def test_a_venue_s_pointers_to_sellers():
    tickets = "https://tienda.b.example/1", "https://www.otro.example/1", "https://viejo.example/1"
    venue = entry("a", tickets=(*tickets, "https://a.example/boletas"))
    using = settings(never_link=["viejo.example"])
    links = {one["seller"]: one["url"] for one in merged(venue, using=using)[0]["links"]}
    assert links == {"A": "https://a.example/e", "B": tickets[0], "otro.example": tickets[1]}
    assert {"seller": "B", "url": "https://b.example/e"} in merged(venue, entry("b"))[0]["links"]


def test_a_thousand_shows_on_one_day_each_find_their_twin():
    events = merged(*(entry(id, f"Sol {n}", path=n) for id in "ab" for n in range(1000)))
    assert [len(event["links"]) for event in events] == [2] * 1000


ENTRIES = st.builds(
    entry,
    st.sampled_from("abc"),
    st.sampled_from(["Luna Brava", "LUNA BRAVA | CENIZA TOUR", "Ceniza", "Luna"]),
    st.sampled_from([None, "18:00", "19:00", "20:00", "23:00"]),
    st.sampled_from("xyz"),
    venue=st.sampled_from([None, "Sala Ceiba", "Sala Guadua"]),
    pulep=st.sampled_from([None, None, "ABC123", "DEF456"]),
    status=st.sampled_from([None, "sold_out", "scheduled", "cancelled"]),
    end_date=st.sampled_from([None, None, None, "2027-06-06"]),
    seen=st.sampled_from(["2027-02-28", "2027-03-01"]),
)


@given(st.lists(ENTRIES, max_size=9), st.randoms(), st.permutations("abc"))
def test_the_feed_is_the_same_in_any_order_and_loses_no_seller_or_code(entries, chance, order):
    feed = merged(*entries)
    assert merged(*chance.sample(entries, len(entries)), using=settings(order)) == feed
    sellers = {link["seller"].lower() for event in feed for link in event["links"]}
    assert sellers == {one.source for one in entries}
    assert {one.pulep for one in entries} - {None} == {event["pulep"] for event in feed} - {None}


VENUES = [
    {"name": "Sala de Conciertos del Museo Nogal", "city": "Cali"},
    {"name": "Teatro Guadua", "city": "Cali", "aliases": ["El Guadual"]},
    {"name": "Sala Ceiba", "city": "Cali"},
]


@pytest.mark.parametrize("seed", range(8))
def test_the_feed_depends_on_the_order_of_no_source_and_no_card(bot, serve, tmp_path, seed):
    chance = random.Random(seed)

    def any_card():
        name = chance.choice(["Luna Brava", "LUNA BRAVA | GIRA", "Luna Barva", "Yarumo - Cali"])
        when = chance.choice(["5/6/2029", "5/6/2029 8 pm", "5/6/2029 6 pm", "5 al 6/6/2029"])
        url = chance.choice([None, "/x", "/y", "/e/0", "/e/1"])
        hall = chance.choice(["", "Sala Ceiba", "El Guadual"])
        return card(name, when, url, hall, chance.choice(["", "", "Agotado", "Cancelado"]))

    pages = {"/e/0": show("Luna Brava", "2029-06-05T20:00"), "/e/1": show("Yarumo", "2029-06-06")}
    rows = {serve(pages): [any_card() for _ in range(8)] for _ in range(3)}
    sources = [site.source(f"s{n}", **CARDS) for n, site in enumerate(rows)]
    feeds = []
    for attempt in range(3):
        for site, own in rows.items():
            site.pages["/"] = cards(*chance.sample(own, len(own)))
        bot.configure(*chance.sample(sources, 3), venues=VENUES)
        bot.run("--state", tmp_path / f"state{attempt}")
        feeds.append(bot.events)
    assert feeds[0] == feeds[1] == feeds[2] != []


def test_kinds_of_ticket_are_one_concert_that_none_of_them_sells_out(bot, serve):
    kinds = ["Entrada general", "Palco x 10 personas", "Abono 2 días", "Preventa"]
    shop = [
        card(f"Marea Alta - {kind}", "5/6/2029", f"/x/{kind}", status="Agotado") for kind in kinds
    ]
    shop.append(card("Combo Totumo | Segunda fecha", "5/6/2029", "/x/combo", status="Agotado"))
    bot.configure(serve({"/": cards(*shop)}).source(**CARDS)).run()
    assert pick(bot.events, "title status") == [
        ("Combo Totumo", "sold_out"),
        ("Marea Alta", "scheduled"),
    ]


def test_one_spelling_across_the_feed_but_for_an_edit_s(bot, serve):
    spellings = [
        ("ANA GARCÍA", "SALÓN DEL RÍO"),
        ("Ana García", "Salón del Río"),
        ("Ana Garcia", "Salon del Rio"),
    ]
    sources = [
        serve({"/": show("Canciones", f"2029-06-0{n}", venue, performer=artist)}).source(f"s{n}")
        for n, (artist, venue) in enumerate(spellings, start=1)
    ]
    bot.configure(*sources).run()
    assert pick(bot.events, "artists venue") == [(["Ana García"], "Salón del Río")] * 3
    edit = {"event": bot.events[0]["id"], "set": {"venue": "salón del río"}}
    assert "0 changed" in bot.configure(*sources, edits=[edit]).run("--offline").out
    assert [event["venue"] for event in bot.events][:2] == ["salón del río", "Salón del Río"]


@pytest.mark.parametrize("cut", ["Los Guácharos del Pár…", "Los Guácharos...", "Los Gu […]"])
def test_a_cut_title_joins_the_one_that_it_begins_and_gives_way_to_it(cut):
    whole = "Luna Brava + Los Guácharos del Páramo"
    [event] = merged(entry("a", f"Luna Brava + {cut}"), entry("b", whole))
    assert (event["name"], event["artists"]) == (whole, ("Luna Brava", "Los Guácharos del Páramo"))
    assert set(title_artists(f"Luna Brava + {cut}")) <= {"Luna Brava"}


@pytest.mark.parametrize("cut", ["Lu…", "La…"])
def test_a_cut_title_joins_no_other_show_of_its_festival(cut):
    names = (f"Festival Ceniza Viva: {act}" for act in (cut, "Marea Alta"))
    assert len(merged(*map(entry, "ab", names))) == 2
