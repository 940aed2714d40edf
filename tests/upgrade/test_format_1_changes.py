"""A state folder written by release 1a9e8d9, with changes, moves and edits, opens whole."""

import pytest
from bots import pick, released
from markup import document, json_ld

from upgrade import format_1_changes
from upgrade.format_1_changes import FOLDER, LAST_DAY, shows_on
from upgrade.releases import FACTS, reopen_sites, revisions


@pytest.fixture
def upgraded(bot):
    return bot.inherit(FOLDER, LAST_DAY)


@pytest.fixture
def sites(serve, dns):
    return reopen_sites(format_1_changes, LAST_DAY, serve, dns)


def test_every_output_is_what_the_release_wrote(upgraded):
    assert "0 new, 0 changed, 0 gone, 0 doubt(s)" in upgraded.run("--offline").out
    before = released(FOLDER, "events")["events"]
    assert pick(upgraded.events, FACTS) == pick(before, FACTS)
    # The first event is the calendar's, whose link has changed.
    assert pick(upgraded.events[1:], "updated") == pick(before[1:], "updated")
    assert upgraded.changes == released(FOLDER, "changes")["changes"]
    assert revisions(upgraded.public)[3:] == revisions(FOLDER)[3:]
    status = upgraded.run("status", "--json").json
    fields = "id state requests events last_ok since"
    assert pick(status["sources"], fields) == pick(released(FOLDER, "status")["sources"], fields)
    assert status["unused_edits"] == [1]


def test_what_the_sites_change_after_the_upgrade_is_news(upgraded, sites):
    hall, seller = shows_on(LAST_DAY)
    seller[0] = seller[0] | {"startDate": "2027-07-09T20:00"}
    hall[2] |= {"name": "Risas del Puerto en vivo", "url": "/y/risas"}  # which is hidden
    sites["sala"].pages["/"] = document(json_ld(hall))
    sites["taquilla"].pages["/"] = document(json_ld(seller))
    assert "0 new, 1 changed, 0 gone, 1 doubt(s)" in upgraded.run(day=LAST_DAY + 1).out
    [luna] = [event for event in upgraded.events if event["name"] == "Luna Brava"]
    assert pick([luna], "date previous_date venue") == [
        ("2027-07-09", "2027-06-09", "Teatro Cedro")
    ]
    assert sites["ocupada"].log == []

    sites["sala"].pages["/mia"] = sites["sala"].pages["/mia"].replace("Nuestra sala", "Otra salita")
    [page] = upgraded.run("watch", "--json", day=31).json["pages"]
    assert page["changes"] == [{"field": "title", "old": "Nuestra sala", "new": "Otra salita"}]


def test_a_watched_page_that_is_as_the_release_saw_it_has_no_change(upgraded, sites):
    [page] = upgraded.run("watch", "--json", day=31).json["pages"]
    assert page["changes"] == [] and page["partly_compared"]
    sites["sala"].pages["/mia"] += "<p>Cerramos en abril.</p>"
    assert "+ Cerramos en abril." in upgraded.run("watch", day=61).out


def test_a_stop_erases_what_the_release_kept(upgraded):
    upgraded.config.write_text(upgraded.config.read_text()[:-1] + ', "never": ["sala.test"]}')
    upgraded.run("--offline")
    assert upgraded.files_with("Guadua", "Nogal", "Marea", "Risas", "Sur", "Cuarteto") == []


def test_the_key_of_a_calendar_that_the_release_published_is_gone(upgraded):
    for packed in upgraded.state.glob("pages/bar/*.gz"):
        packed.unlink()  # so that its entries stay as the release stored them
    upgraded.run("--offline")
    assert upgraded.events[0]["links"][0]["url"] == "http://bar.test:8473/"
    assert upgraded.files_with("CLAVE", folder=upgraded.public) == []
