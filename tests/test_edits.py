"""The operator's corrections, followed over several days."""

import pytest
from bots import pick
from markup import document, json_ld, node
from sites import Answer

CANCELLED = {"eventStatus": "EventCancelled"}


class Desk:
    """Two one-page sellers. Each also lists a show of its own, so that it is never empty."""

    def __init__(self, bot, serve):
        self.bot, self.sites = bot, {"a": serve(), "b": serve()}
        self.day, self.edits = -1, []

    def sell(self, **shows):
        """The next day's pass, with these sellers' shows. Returns the events."""
        for seller, site in self.sites.items():
            rows = [row | {"url": f"/x/{n}"} for n, row in enumerate(shows.get(seller, []))]
            site.pages["/"] = document(json_ld([*rows, node(f"Fijo {seller}", "2030-01-01")]))
        self.day += 1
        return self.run(day=self.day)

    def edit(self, *edits):
        self.edits = edits
        return self.run("--offline")

    def run(self, *args, **when):
        sources = [site.source(seller, follow=[]) for seller, site in self.sites.items()]
        result = self.bot.configure(*sources, edits=self.edits).run(*args, **when)
        assert result.status == 0, result.err
        return [event for event in self.bot.events if not event["name"].startswith("Fijo")]

    @property
    def unused(self):
        return self.bot.run("status", "--json").json["unused_edits"]


@pytest.fixture
def desk(bot, serve):
    return Desk(bot, serve)


def luna(day="2027-06-09", name="Luna Brava", **more):
    return node(name, f"{day}T20:00", **more)


def test_a_set_outlasts_a_new_title_and_a_withdrawal_but_not_a_new_date(desk):
    [event] = desk.sell(a=[luna()])
    facts = {"name": "<b>Luna</b>", "time": "21:00", "venue": None, "artists": ["Sol"]}
    desk.edit({"event": event["id"], "set": facts})
    assert pick(desk.sell(a=[luna(name="Ceniza")]), " ".join(facts)) == [tuple(facts.values())]
    assert desk.sell() == [] and desk.unused == [0]
    assert pick(desk.sell(a=[luna()]), "id time") == [(event["id"], "21:00")] and desk.unused == []
    for day in ("2027-07-01", "2027-06-09"):
        assert pick(desk.sell(a=[luna(day)]), "name date time") == [("<b>Luna</b>", day, "20:00")]
    assert desk.unused == [0] and "its time has lapsed" in desk.bot.run("status").out
    assert "<b>Luna" not in (desk.bot.public / "index.html").read_text(encoding="utf-8")
    assert pick(desk.edit(), "name venue") == [("Luna Brava", "Sala Ceiba")]


def test_a_set_status_beats_old_news_and_not_new(desk):
    [event] = desk.sell(a=[luna(**CANCELLED)])
    desk.edit({"event": event["id"], "set": {"status": "sold_out", "time": "21:00"}})
    days = [desk.sell(a=[luna(**news)]) for news in (CANCELLED, {}, CANCELLED, {})]
    assert [one["status"] for [one] in days] == ["sold_out", "sold_out", "cancelled", "scheduled"]
    assert days[-1][0]["time"] == "21:00"


def test_news_that_comes_with_the_edit_s_first_pass_counts(desk):
    [event] = desk.sell(a=[luna()])
    desk.edits = [{"event": event["id"], "set": {"status": "sold_out"}}]
    assert desk.sell(a=[luna(**CANCELLED)])[0]["status"] == "cancelled"


@pytest.mark.parametrize("end", [{}, {"endDate": "2027-03-03"}])
def test_an_event_stays_until_its_corrected_date(desk, end):
    shows = [luna("2027-03-02", **end)]
    [event] = desk.sell(a=shows)
    desk.edit({"event": event["id"], "set": {"date": "2027-03-05"}})
    days = [pick(desk.sell(a=shows), "id date end_date") for _ in range(5)]
    assert days == [[(event["id"], "2027-03-05", None)]] * 4 + [[]] and desk.unused == [0]


def test_a_hide_outlasts_every_change_and_can_be_undone(desk):
    [event] = desk.sell(a=[luna()])
    desk.edit({"event": event["id"], "hide": True}, {"event": event["id"], "set": {"city": "Cali"}})
    moved = luna("2027-07-01", "Ceniza", **CANCELLED)
    assert desk.sell(a=[moved]) == desk.sell() == desk.sell(a=[moved], b=[moved]) == []
    [match] = desk.bot.run("why", "ceniza", "--json").json["matches"]
    assert pick([match], "event dropped rule") == [(None, "hidden", "edits[0]")]
    assert not [file for file in desk.bot.public.rglob("*.*") if b"Ceniza" in file.read_bytes()]
    assert pick(desk.edit(), "id") == [(event["id"],)]


@pytest.mark.parametrize("edited", ["set", "hide"])
def test_the_id_that_stays_when_an_edited_event_is_merged_and_split(desk, edited):
    [older] = desk.sell(a=[luna()])
    apart = {"a": [luna()], "b": [luna(name="Yarumo")]}
    _, newer = desk.sell(**apart)
    edits = {"set": {"event": newer["id"], "set": {"city": "Cali"}}}
    desk.edit(edits.get(edited, {"event": older["id"], "hide": True}))
    assert pick(desk.sell(a=[luna()], b=[luna()]), "id") == [(newer["id"],)]
    desk.edits = []
    assert [event["id"] for event in desk.sell(**apart)].count(newer["id"]) == 1


def test_same_over_a_cancellation_a_withdrawal_and_a_move(desk):
    other = node("Yarumo", "2027-06-09", description="PULEP ABC123")
    one, two = sorted(desk.sell(a=[luna()], b=[other]), key=lambda event: event["name"])
    [event] = desk.edit({"same": [one["id"], two["id"]]})
    assert pick([event], "id name pulep") == [(one["id"], "Luna Brava", "ABC123")]
    assert len(event["links"]) == 2
    assert pick(desk.sell(a=[luna()], b=[other | CANCELLED]), "status") == [("cancelled",)]
    assert pick(desk.sell(b=[other]), "id name") == [(one["id"], "Yarumo")]
    moved = desk.sell(a=[luna("2027-05-01")], b=[other])
    assert pick(moved, "id") == [(one["id"],), (two["id"],)] and desk.unused == [0]


def test_edits_that_meet_on_one_event(desk):
    ids = [one["id"] for one in desk.sell(a=[luna(), luna(name="Sol")], b=[luna(name="Yarumo")])]
    sets = [{"event": ids[0], "set": {"time": time}} for time in ("18:00", "19:00")]
    events = desk.edit(*sets, {"same": ids[:2]}, {"same": ids[1:]})
    assert pick(events, "id time") == [(ids[0], "19:00")] and desk.unused == []
    assert pick(desk.edit(), "id") == [(id,) for id in ids]


def test_apart_holds_through_a_third_entry_and_a_new_title(desk):
    [event] = desk.sell(a=[luna(), luna(name="LUNA BRAVA EN VIVO")], b=[luna()])
    events = desk.edit({"apart": [f"{site.url}/x/0" for site in desk.sites.values()]})
    assert len(events) == 2 and event["id"] in str(events)
    renamed = [luna(name="Ceniza")]
    assert [len(one["links"]) for one in desk.sell(a=renamed, b=renamed)] == [1, 1]
    assert len(desk.sell(a=renamed)) == 1 and desk.unused == [0]


def test_apart_keeps_a_range_from_lending_its_link_to_one_night(desk):
    season = node("Luna Brava", "2027-06-09", endDate="2027-06-12")
    events = desk.sell(a=[season], b=[luna(), luna("2027-06-10")])
    assert [len(event["links"]) for event in events] == [1, 2, 2]
    events = desk.edit({"apart": [f"{site.url}/x/0" for site in desk.sites.values()]})
    assert [len(event["links"]) for event in events] == [1, 1, 2] and desk.unused == []


ADDED = {"name": "Luna Brava", "date": "2027-06-09", "time": "21:00"}


def test_an_added_show_is_listed_cancelled_withdrawn_and_moved(desk):
    desk.sell()
    link = {"seller": "Taquilla", "url": "https://taquilla.example/"}
    [event] = desk.edit({"add": ADDED | {"links": [link], "status": "scheduled"}})
    [listed] = desk.sell(a=[luna(**CANCELLED)])
    assert pick([listed], "id time status") == [(event["id"], "21:00", "cancelled")]
    unsaid = dict.fromkeys(["source", "date", "time", "venue", "status"])
    assert len(listed["links"]) == 2 and desk.sell()[0]["links"] == [link | unsaid]
    for _ in range(2):
        moved = desk.sell(a=[luna("2027-07-01")])
        assert pick(moved, "id date time") == [(event["id"], "2027-07-01", "20:00")]
    assert desk.sell() == [] and desk.unused == [0]


def test_an_added_show_keeps_its_id_while_its_name_or_its_date_and_time_stay(desk):
    desk.sell()
    other = {"add": {"name": "Yarumo", "date": "2028-01-01"}}
    versions = [ADDED, ADDED | {"name": "Sol"}, {"name": "Sol", "date": "2027-08-08"}]
    versions.append({"name": "Mar", "date": "2027-08-09"})
    ids = [desk.edit(other, {"add": version})[0]["id"] for version in versions]
    assert ids[0] == ids[1] == ids[2] != ids[3]


def test_edits_need_no_seller_to_be_up(desk):
    [event] = desk.sell(a=[luna()])
    desk.sites["a"].pages["/"] = Answer(500)
    assert desk.bot.run(day=1).status == 1
    desk.bot.configure(desk.sites["a"].source("a"), edits=[{"event": event["id"], "hide": True}])
    desk.bot.run("--offline")
    assert desk.bot.names == ["Fijo a"]


ID = "0123456789ab"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"event": ID, "set": {"hora": "20:00"}}, "edits[0].set: unknown key 'hora'"),
        ({"event": ID, "set": {"date": "2027-02-30"}}, "edits[0].set.date must be a day"),
        ({"event": ID, "set": {"name": None}}, "edits[0].set.name must be a text"),
        ({"event": ID, "set": {"status": "agotado"}}, "sold_out"),
        ({"event": ID, "set": {}}, "edits[0].set is empty"),
        ({"event": "Luna", "hide": True}, "as `why` shows it"),
        ({"hide": True}, "`event` goes with"),
        ({"event": ID}, "needs just one of"),
        ({"same": [ID, ID]}, "two different ids"),
        ({"apart": ["https://a.example/"]}, "two different addresses"),
        ({"add": {"name": "Sol"}}, "lacks 'date'"),
        (
            {"add": ADDED | {"links": [{"seller": "A", "url": "javascript:x"}]}},
            "url must be an http",
        ),
    ],
)
def test_a_wrong_edit_names_its_place_and_the_mend(bot, edit, message):
    result = bot.configure(edits=[edit]).run()
    assert result.status == 2 and message in result.err and "edits[0]" in result.err


def test_an_edit_on_an_id_that_same_has_joined_is_told_the_id_to_use(desk):
    kept, joined = (event["id"] for event in desk.sell(a=[luna()], b=[luna(name="Ceniza")]))
    desk.edit({"same": [kept, joined]}, {"event": joined, "hide": True})
    assert desk.unused == [1] and f"to {kept}: use that id" in desk.bot.run("status").out


def test_apart_takes_addresses_as_a_browser_shows_them(desk):
    [event] = desk.sell(a=[luna()], b=[luna()])
    one, other = (link["url"] for link in event["links"])
    assert len(desk.edit({"apart": [f"{one}?utm_source=chat", f"{other}#boletas"]})) == 2


def test_a_corrected_city_joins_its_area(desk):
    [event] = desk.sell(a=[luna()])
    events = desk.edit({"event": event["id"], "set": {"city": "bogota d.c."}})
    assert pick(events, "city area") == [("Bogotá", "Bogotá")]


def luna_page(day=12, hour=20, venue="Sala Ceiba"):
    return document(json_ld(node("Luna Brava", f"2029-06-{day}T{hour}:00", venue, url="/x")))


@pytest.fixture
def two_sellers(bot, serve):
    """Two sellers of one show, and a way to edit it."""
    sites = serve({"/": luna_page()}), serve({"/": luna_page()})
    sources = [site.source(id) for site, id in zip(sites, "ab", strict=True)]
    bot.configure(*sources).run()
    event_id = bot.events[0]["id"]
    return *sites, lambda **edit: bot.configure(*sources, edits=[{"event": event_id, **edit}])


def test_a_hidden_show_does_not_split(bot, two_sellers):
    a, b, edit = two_sellers
    edit(hide=True)
    for day, site in enumerate([a, b], start=1):
        site.pages["/"] = luna_page(19)
        bot.run(day=day)
        assert bot.events == []


def test_a_hidden_show_stays_one_when_its_sellers_give_two_codes(desk):
    [event] = desk.sell(a=[luna()], b=[luna()])
    assert desk.edit({"event": event["id"], "hide": True}) == []
    assert (
        desk.sell(a=[luna(description="PULEP ABC123")], b=[luna(description="PULEP XYZ789")]) == []
    )
    assert sorted(pick(desk.edit(), "pulep")) == [("ABC123",), ("XYZ789",)]


def test_a_corrected_date_is_one_event_also_when_a_seller_names_a_third(bot, two_sellers):
    a, b, edit = two_sellers
    edit(set={"date": "2029-06-19"})
    a.pages["/"] = luna_page(19)
    bot.run(day=1)
    assert [(one["date"], len(one["links"])) for one in bot.events] == [("2029-06-19", 2)]
    b.pages["/"] = luna_page(26)
    bot.run(day=2)
    assert [one["date"] for one in bot.events] == ["2029-06-26"]


@pytest.mark.parametrize(
    ("pages", "venue"),
    [
        ([luna_page(venue="Teatro Cedro")], "Teatro Cedro"),
        ([luna_page(venue=""), luna_page()], "Casa Roble"),
        ([luna_page(venue="SALA CEIBA")], "Casa Roble"),
        ([luna_page(venue="Casa Roble")], "Casa Roble"),
        ([luna_page(venue="Casa Roble"), luna_page(venue="Teatro Cedro")], "Teatro Cedro"),
        ([Answer(500), luna_page()], "Casa Roble"),
    ],
)
def test_a_set_venue_ends_only_when_a_seller_names_another(bot, two_sellers, pages, venue):
    a, b, edit = two_sellers
    edit(set={"venue": "Casa Roble"})
    for day, page in enumerate(pages, start=1):
        a.pages["/"] = b.pages["/"] = page
        bot.run(day=day)
    assert [event["venue"] for event in bot.events] == [venue]


def test_a_code_field_with_two_codes_is_refused(bot):
    show = {"name": "Luna Brava", "date": "2027-04-09", "pulep": "ABC123 PULEP XYZ999"}
    result = bot.configure(edits=[{"add": show}]).run("status")
    assert result.status == 2 and "edits[0].add.pulep" in result.err
