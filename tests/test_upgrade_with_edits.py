"""A state folder written by the second release, with held shows and edits, opens whole."""

import json
import shutil

import pytest
import second_release
from bots import pick
from second_release import FOLDER, LAST_DAY

FACTS = "id name date time end_date venue city artists pulep status first_seen updated links"


def released(name):
    return json.loads((FOLDER / f"{name}.json").read_bytes())


@pytest.fixture
def upgraded(bot):
    shutil.copytree(FOLDER / "state", bot.state)
    shutil.copy(FOLDER / "sources.json", bot.config)
    bot.clock.set(LAST_DAY, 1)
    return bot


def test_the_feed_and_the_status_are_what_the_release_wrote(upgraded):
    assert upgraded.run("--offline").status == 1
    assert pick(upgraded.events, FACTS) == pick(released("events")["events"], FACTS)
    status = upgraded.run("status", "--json").json
    fields = "id state detail requests events last_ok since"
    assert pick(status["sources"], fields) == pick(released("status")["sources"], fields)
    assert status["unused_edits"] == [1]


def test_what_the_release_remembered_goes_on(upgraded, serve, dns):
    dns |= second_release.ADDRESSES
    sites = second_release.start_sites(serve)
    second_release.stock(sites, LAST_DAY + 1)
    before = released("events")["events"]
    assert upgraded.run(day=LAST_DAY + 1).status == 1
    assert pick(upgraded.events, FACTS) == pick(before, FACTS)

    assert upgraded.run(day=9).status == 0
    lost = {event["name"] for event in before} - set(upgraded.names)
    assert lost == {f"Coro Ceiba {n}" for n in range(2, 7)}
    assert "Trío Sur" not in upgraded.names and "Risas del Puerto" not in upgraded.names
