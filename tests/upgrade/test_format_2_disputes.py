"""A state folder written by release 2099fe0, with a move, edits and a held show, opens whole."""

import pytest
from bots import pick, released
from markup import document, json_ld

from upgrade import format_2_disputes
from upgrade.format_2_disputes import FOLDER, LAST_DAY, shows_on
from upgrade.releases import FACTS, reopen_sites, revisions


@pytest.fixture
def upgraded(bot):
    return bot.inherit(FOLDER, LAST_DAY)


@pytest.fixture
def sites(serve, dns):
    return reopen_sites(format_2_disputes, LAST_DAY, serve, dns)


def test_every_output_is_what_the_release_wrote(upgraded):
    assert "0 new, 0 changed, 0 gone, 1 doubt(s)" in upgraded.run("--offline").out
    before = released(FOLDER, "events")["events"]
    assert pick(upgraded.events, FACTS) == pick(before, FACTS)
    # The last event is disputed, so its calendar entry has more to say.
    assert pick(upgraded.events[:-1], "updated") == pick(before[:-1], "updated")
    assert revisions(upgraded.public)[:-3] == revisions(FOLDER)[:-3]
    assert upgraded.changes == released(FOLDER, "changes")["changes"]
    status = upgraded.run("status", "--json").json
    fields = "id state requests events last_ok since"
    assert pick(status["sources"], fields) == pick(released(FOLDER, "status")["sources"], fields)
    assert status["unused_edits"] == [1]


def test_the_lagging_seller_catches_up_and_the_held_show_stays(upgraded, sites):
    _, seller = shows_on(LAST_DAY)
    seller[0] |= {"startDate": "2027-07-09T20:00"}
    sites["taquilla"].pages["/"] = document(json_ld(seller))
    assert "0 new, 0 changed, 0 gone, 0 doubt(s)" in upgraded.run(day=LAST_DAY + 1).out
    assert pick(upgraded.events, FACTS) == pick(released(FOLDER, "events")["events"], FACTS)
    assert [request.status for request in sites["sala"].log] == [304, 304]


def test_a_concert_that_left_under_the_release_gets_no_page(upgraded):
    upgraded.run("--offline")
    assert upgraded.files_with("Trío Sur", "Dúo Guadua", folder=upgraded.public / "events") == []
