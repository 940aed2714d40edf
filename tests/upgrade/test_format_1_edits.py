"""A state folder written by release b8ab1f8, with held shows and edits, opens whole."""

import pytest
from bots import pick, released, without_link_sources

from upgrade import format_1_edits
from upgrade.format_1_edits import FOLDER, LAST_DAY
from upgrade.releases import reopen_sites

FACTS = "id name date time end_date venue city artists pulep status first_seen updated links"


def facts_of(events):
    """Less the artist of one title, which the release only guessed, and its `updated`."""
    guessed = {"artists": [], "updated": None}
    events = without_link_sources(events)
    return pick([one | guessed if "en vivo" in one["name"] else one for one in events], FACTS)


@pytest.fixture
def upgraded(bot):
    return bot.inherit(FOLDER, LAST_DAY)


def test_the_feed_and_the_status_are_what_the_release_wrote(upgraded):
    assert upgraded.run("--offline").status == 1
    assert facts_of(upgraded.events) == facts_of(released(FOLDER, "events")["events"])
    status = upgraded.run("status", "--json").json
    fields = "id state requests events last_ok since"
    assert pick(status["sources"], fields) == pick(released(FOLDER, "status")["sources"], fields)
    assert status["sources"][3]["detail"].startswith("its listings give only 1 of its 6 shows.")
    assert status["unused_edits"] == [1]


def test_what_the_release_remembered_goes_on(upgraded, serve, dns):
    reopen_sites(format_1_edits, LAST_DAY + 1, serve, dns)
    before = released(FOLDER, "events")["events"]
    assert upgraded.run(day=LAST_DAY + 1).status == 1
    assert facts_of(upgraded.events) == facts_of(before)

    assert upgraded.run(day=9).status == 0
    lost = {event["name"] for event in before} - set(upgraded.names)
    assert lost == {f"Coro Ceiba {n}" for n in range(2, 7)}
    assert "Trío Sur" not in upgraded.names and "Risas del Puerto" not in upgraded.names


def test_an_upgrade_or_a_lost_state_calls_nothing_new(bot, upgraded):
    bot.run("--offline")
    assert bot.changes == [] and [len(event["former_ids"]) for event in bot.events].count(1) == 1
    (bot.state / "state.json").unlink()
    bot.run("--offline")
    assert bot.changes == [] and bot.events
