"""A state folder written by release e105dda, with ids and no histories, opens whole."""

import json

import pytest
from bots import pick, released, without_link_sources

from upgrade import format_1_ids
from upgrade.format_1_ids import FOLDER, LAST_DAY, url
from upgrade.releases import reopen_sites

FACTS = "id name date time end_date venue city pulep status links"


@pytest.fixture
def upgraded(bot):
    return bot.inherit(FOLDER, LAST_DAY)


def test_the_feed_and_the_reports_are_what_the_release_wrote(upgraded):
    assert upgraded.run().err.count("already read today") == 6
    assert len(upgraded.events) == 9
    assert pick(without_link_sources(upgraded.events), FACTS) == pick(
        released(FOLDER, "events")["events"], FACTS
    )
    assert set(pick(upgraded.events, "first_seen updated")) == {("2027-03-01", None)}
    fields = "id state requests events last_ok since"
    reports = upgraded.run("status", "--json").json["sources"]
    assert pick(reports, fields) == pick(released(FOLDER, "status")["sources"], fields)


def test_a_record_with_no_checksum_is_damaged_if_an_entry_lacks_its_page(upgraded):
    records = sorted(upgraded.state.glob("pages/*/*.json"))
    record = next(file for file in records if b'"found_on"' in file.read_bytes())
    record.write_bytes(record.read_bytes().replace(b'"found_on"', b'"found_xn"'))
    assert f"{record} is damaged" in upgraded.run("status").err


def test_the_log_of_every_day_is_read(upgraded):
    requests = upgraded.run("log", "cerrada.test", "--json").json["requests"]
    assert [one["status"] for one in requests] == [200, 200, 304, 304, 304, 304, 304, 403]


def test_the_upgraded_state_means_the_same_once_it_is_saved(upgraded):
    questions = [("status",), ("why", "2027-03-05"), ("log", "sala"), ("review",)]
    answers = [upgraded.run(*question, "--json").json for question in questions]
    upgraded.run("--offline")
    assert json.loads((upgraded.state / "state.json").read_bytes())["version"] == 2
    assert [upgraded.run(*question, "--json").json for question in questions] == answers


def test_what_the_sites_asked_of_the_release_still_binds(upgraded, serve, dns):
    sites = reopen_sites(format_1_ids, LAST_DAY, serve, dns)
    upgraded.run("--source", "cerrada", "--source", "ocupada")
    assert sites["cerrada"].log == sites["ocupada"].log == []

    upgraded.run(day=LAST_DAY + 1)
    assert pick(without_link_sources(upgraded.events), FACTS) == pick(
        released(FOLDER, "events")["events"], FACTS
    )
    assert [request.status for request in sites["sala"].log] == [304, 304, 302, 304, 304]
    assert sites["lenta"].paths == ["/robots.txt", "/", "/e/si"] and min(sites["lenta"].rests) >= 7
    assert sites["ocupada"].log == []

    upgraded.run(day=9)
    assert "Niebla Fina" not in upgraded.names and "Río Quieto" not in upgraded.names
    assert upgraded.run("watch").out.count("not due") == 2
    sites["sala"].pages["/mia"] = sites["sala"].pages["/mia"].replace("Antes", "Ahora")
    page = upgraded.run("watch", "--json", day=30).json["pages"][0]
    assert page["url"] == url("sala", "/mia")
    assert page["changes"] == [{"field": "title", "old": "Antes", "new": "Ahora"}]  # no address


def test_shows_that_pass_before_the_first_build_get_no_page(upgraded):
    assert "0 event(s)" in upgraded.run("--offline", day=LAST_DAY + 30).out
    assert list(upgraded.public.glob("events/*")) == []
