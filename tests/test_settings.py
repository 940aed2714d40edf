import json

import pytest
from bots import AGENTS
from markup import SELECT, programme

SOURCE = {
    "id": "sala",
    "name": "Sala",
    "start": ["https://sala.example/"],
    "extract": "schema",
    "cap": 5,
}


def source(**changes):
    return {"sources": [SOURCE | changes]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"timezon": "UTC"}, "unknown key 'timezon'; did you mean 'timezone'?"),
        ({"timezone": "Bogota"}, "timezone must be a time zone"),
        ({"identity": {}}, "identity lacks 'agents'"),
        ({"identity": {"agents": AGENTS | {"bot": "A\r\nB: c"}}}, "identity.agents.bot must be"),
        ({"allow_networks": ["10.0.0.0/8"]}, "allow_networks[0] must be a loopback range"),
        ({"allow_networks": ["126.0.0.0/7"]}, "allow_networks[0] must be a loopback range"),
        ({"never": "sala.example"}, "never must be a list"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"sources": [SOURCE, SOURCE]}, "sources[1]: the id 'sala' is repeated"),
        (source(dealy=3), "sources[0] (sala): unknown key 'dealy'; did you mean 'delay'?"),
        (source(delay=0.5), "sources[0] (sala).delay must be a number of seconds from 1"),
        (source(cap=True), ".cap must be a whole number"),
        (source(cap="5"), ".cap must be a whole number"),
        (source(id="../x"), ".id must be"),
        (source(extract="shema"), "did you mean 'schema'?"),
        (source(extract="cards"), "needs `select`"),
        (source(follow=["("]), ".follow[0] must be a regular expression"),
        (source(start=[]), "not empty"),
        (source(start=["ftp://sala.example/"]), ".start[0] must be an http(s) address"),
        (source(start=["https://sala.example/{año}"]), "only {year} and {next_year}"),
        (source(select=SELECT | {"card": "//a["}), ".select.card must be an XPath"),
        (source(select=SELECT | {"card": "//a[hasclass('x')]"}), "hasclass is unknown"),
        (source(select=SELECT | {"name": "b[$x]"}), "$x is unknown"),
    ],
)
def test_bad_settings_name_the_place_and_the_mend(bot, change, message):
    bot.config.write_text(json.dumps({"identity": {"agents": AGENTS}, "sources": [], **change}))
    result = bot.run()
    assert result.status == 2 and message in result.err and not bot.state.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"a": 1,\nb}', "line 2"), ("", "not valid JSON"), ('{"a": 1, "a": 2}', "twice")],
)
def test_a_file_that_is_not_json(bot, text, message):
    bot.config.write_text(text)
    result = bot.run("status")
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_settings_as_people_save_them(bot, serve, encoding):
    bot.configure(serve(programme(1)).source(name="Teatro “Colón”"))
    text = json.dumps(json.loads(bot.config.read_text()), ensure_ascii=False, indent=2)
    bot.config.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    bot.run()
    assert bot.events[0]["links"][0]["seller"] == "Teatro “Colón”"


@pytest.mark.parametrize(
    "path",
    ["node()[1]", "normalize-space(.//b/text())", "a[not(@x) and (b or c)]", "ancestor::a[last()]"],
)
def test_ordinary_xpath_is_accepted(bot, path):
    assert bot.configure(SOURCE | {"select": SELECT | {"name": path}}).run("status").status == 0
