"""A state folder written by the first release, which every later one has to open whole."""

import shutil

from bots import ROOT, pick
from markup import CARDS

URL = "http://127.0.0.1:8471/"


def test_format_version_1(bot):
    shutil.copytree(ROOT / "tests" / "state_v1", bot.state)
    source = {"id": "sala", "name": "Sala", "start": [URL], "follow": ["/e/"], "cap": 9, **CARDS}
    bot.configure(source, watch=[URL + "mia"])
    assert "already read today" in bot.run(day=1, hours=1).err
    assert pick(bot.events, "id name time pulep") == [
        ("f6065e938cf7", "Luna Brava", "20:00", "ABC123")
    ]
    assert pick([bot.report()], "state requests since") == [("ok", 3, "2027-03-01")]
    assert len(bot.run("log", URL, "--json").json["requests"]) == 7
    assert "not due" in bot.run("watch").out
