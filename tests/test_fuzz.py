"""No input makes one of the project's own parsers raise, or give something malformed."""

import json
import re
from contextlib import suppress
from datetime import date
from email.message import Message
from zoneinfo import ZoneInfo

from bots import pick, shipped
from hypothesis import given
from hypothesis import strategies as st
from markup import document, json_ld

import oidobot

ZONE = ZoneInfo("America/Bogota")


def soup(pieces):
    """Texts made of a format's own pieces, which get much further than random characters do."""
    piece = st.sampled_from([*pieces.split("¦"), " ", "\n"])
    return st.lists(piece | piece | piece | st.text(max_size=3), max_size=25).map("".join)


KEYS = (
    "@type @id @value name startDate endDate location address offers url subEvent performer value"
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.sampled_from(["Event", "#a", "2027-03-05", "", "x"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=20,
)


@given(soup("http://¦https:¦//¦/¦.¦..¦%¦%2e¦%2F¦a¦ñ¦。¦:¦80¦@¦[¦]¦::1¦?¦#¦\\¦xn--¦\0¦;"))
def test_urls(text):
    with suppress(oidobot.PageError):
        oidobot.typed_url(text)
    if url := oidobot.read_link(text, "https://sala.example/a/b"):
        assert re.fullmatch(r"https?://[^/@]+/[!-~]*", url) and oidobot.normalise(url) == url
        assert url == oidobot.without_tracking(oidobot.normalise(text, "https://sala.example/a/b"))
        assert oidobot.is_private(oidobot.normalise("/login/../Cart/1", url))
        assert oidobot.read_robots(b"User-agent: *\nDisallow: /", "a").objection(url)


@given(
    soup("User-agent:¦*¦Bot¦Disallow:¦Allow:¦/¦$¦%¦//[¦Crawl-delay:¦Request-rate:¦1¦0¦.¦#"),
    st.binary(max_size=4),
)
def test_robots(text, start):
    rules = oidobot.read_robots(start + text.encode(), "Bot")
    assert rules.delay >= 0 and not rules.objection("https://sala.example/robots.txt")
    closing = b"\nUser-agent: *\nDisallow: /" + b"x" * 200
    rules = oidobot.read_robots(f"#...\n{text}".encode() + closing, "Bot")
    assert rules.objection("https://sala.example/" + "x" * 200 + "//[a")


@given(*[soup("Mon,¦01¦Mar¦2027¦99999999999¦10:00:00¦GMT¦+9999¦-¦.¦²¦0")] * 2)
def test_retry_after(value, server_date):
    headers = Message()
    headers["Retry-After"], headers["Date"] = value, server_date
    assert 0 <= oidobot.retry_after(headers, 1.8e9) <= 1e10


@given(soup('{¦}¦[¦]¦"¦"a"¦:¦,¦;¦\\¦\\u¦/*¦*/¦//¦<!--¦&quot;¦1¦null'))
def test_json_repair(text):
    with suppress(ValueError):
        assert isinstance(oidobot.read_json_ld(text), list)


@given(JSON, st.text())
def test_json_repair_leaves_good_values_alone(value, text):
    whole = json.dumps({"a": value, "b": text.replace("<!--", "")})
    assert json.dumps(oidobot.read_json_ld(whole[:-1] + ",}")[0]) == whole


@given(st.lists(st.dictionaries(st.sampled_from(KEYS.split()), JSON), max_size=3))
def test_any_json_ld_maps_without_an_error(bot, nodes):
    page = document(json_ld([{"name": "A", **node, "@type": "Event"} for node in nodes]))
    assert not [warning for warning in bot.extract(page)["warnings"] if "an item" in warning]


DATES = "1¦5¦12¦31¦00¦2027¦0000¦9999¦mar¦feb¦de¦y¦al¦hasta¦entre¦vie¦pm¦m¦h¦:¦/¦-¦.¦,¦T¦Z¦+¦a las "
DATES += "¦ocho¦puertas¦show¦preventa¦nueva¦2027-03-05¦5 de marzo¦ 8 pm¦ - ¦ y ¦29 feb¦T23:59-14:00"
DATES += "¦aplazado del ¦ para el ¦boletas desde el ¦ . ¦20271399¦plaza 20 de julio"


@given(soup(DATES), soup(DATES), st.sampled_from(["offset", "local", "utc", "none"]))
def test_dates(text, hour, times):
    for show in oidobot.read_dates(text, date(2027, 3, 1), ZONE, times, hour):
        assert date.fromisoformat(show.date) and (show.end_date or "9") > show.date
        assert re.fullmatch(r"([01]\d|2[0-3]):[0-5]\d|None", str(show.time))


TITLES = "LUNA¦Sol¦ | ¦ - ¦ en ¦Cali¦(¦)¦Colombia¦, ¦ y ¦tour¦PULEP¦ABC123¦AGOTADO¦ﬃ¦İ¦́¦Cra 4"
TITLES += "¦3. ¦ l ¦ / ¦piano¦: ¦CANCELADO ¦online¦ and "


@given(soup(TITLES))
def test_titles(title):
    assert set(oidobot.display_title(title, None)) <= set(title)
    assert bool(oidobot.display_title(title, "Cali")) == bool(title)
    assert oidobot.title_status(title) in (None, "cancelled", "postponed", "sold_out")
    assert re.fullmatch("[A-Z]{3}[0-9]{3}|None", str(oidobot.read_pulep(title)))


@given(soup(TITLES), st.sampled_from([" en concierto", " | Gira Ceniza", " (Perú)", ", piano"]))
def test_an_act_is_found_whatever_follows_its_billing(rest, billing):
    title = f"Marea Alta{billing} | {rest}"
    artists = oidobot.title_artists(title)
    assert artists[0] == "Marea Alta" and all(name and name in title for name in artists)


ICS = "BEGIN:VEVENT\n¦END:VEVENT\n¦\nSUMMARY:a¦\nDTSTART¦\nDTEND¦\nDURATION:P¦9D¦T1H¦;TZID=¦UTC¦/"
ICS += '¦"¦:¦,¦20270305¦T2359¦00Z¦00010101¦99991231¦\nRRULE:¦\nEXDATE¦\nLOCATION:¦\\¦\r'
ICS += "¦BEGIN:VALARM\n¦(UTC-05:00)¦T0000"


@given(soup(ICS))
def test_calendars(bot, text):
    good = "BEGIN:VEVENT\nSUMMARY:Sol\nDTSTART:20270305\nEND:VEVENT\nEND:VCALENDAR"
    body = f"BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:b\nDTSTART{text}\nX:\n{good}"
    events = bot.extract(body, "--using", "ical", "--today", "2027-03-01")["events"]
    assert pick(events, "name date")[-1] == ("Sol", "2027-03-05")


@given(st.recursive(JSON | st.text(), lambda inner: st.dictionaries(st.text(), inner, max_size=3)))
def test_any_json_reads_as_elements(value):
    root = oidobot.json_as_elements([{"a": value, "b": "Sol"}])
    assert oidobot.texts_at(root, "b") == ["Sol"]


HTML = "<li>¦</li>¦<p class='¦a¦A_b__x1Y2z¦\"¦'>¦<x:y>¦<h3>¦</h3>¦Sol¦Mar¦<b>¦</b>¦<td>"
HTML += "¦<h2>junio 2029</h2>¦<i>5</i>¦5/6/2029¦6/6/2029¦<a href=/¦>¦<i data-date=¦<p data-hook="
HTML += "¦<p>Sol</p><p>5/6/2029</p>"


@given(soup(HTML), soup(HTML))
def test_what_suggest_proposes_is_valid(bot, inside, around):
    """Two good cards make sure that there is an agenda, whatever stands in and after them."""
    rows = [("Sol Brava", "5/6/2029"), ("Río Quieto", "7/6/2029")]
    page = "".join(
        f"<div class='show'><h3>{name}</h3><time>{day}</time></div>" for name, day in rows
    )
    file = bot.folder / "page.html"
    file.write_text(f"<main>{page}{page.replace('</div>', inside + '</div>')}</main>{around}")
    hint = "--name", "Sol Brava", "--date", "2029-06-05"
    found = bot.configure().run("suggest", file, "--url", "https://sala.example/", "--json", *hint)
    assert "2029-06-05" in [event["date"] for event in found.json["events"]]
    assert bot.configure(found.json["source"]).run("status").status == 0


XML = "<urlset>¦</urlset>¦<url>¦</url>¦<loc>¦</loc>¦https://a.example/"
XML += "¦&¦&#0;¦<![CDATA[¦]]>¦<?xml ¦?>¦<!--¦-->"


@given(
    st.sampled_from(["", "<urlset>", "http://"]), soup(XML), st.sampled_from(["utf-8", "utf-16"])
)
def test_sitemaps(start, text, encoding):
    with suppress(oidobot.PageError):
        pages = oidobot.read_sitemap((start + text).encode(encoding)).pages
        assert all(url == oidobot.clean(url) for url in pages)


@given(st.data(), JSON | soup("//a¦[¦(¦)¦has-class(¦{year}¦{¦https://¦127.0.0.0/8¦../¦\0¦*"))
def test_settings(data, value):
    settings = shipped()
    settings["sources"], holder = settings["sources"][3:5], settings
    while True:
        key = data.draw(
            st.sampled_from(list(holder if isinstance(holder, dict) else range(len(holder))))
        )
        if not isinstance(holder[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
            break
        holder = holder[key]
    holder[key] = value
    try:
        assert oidobot.parse_settings(settings)
    except oidobot.BadUsage as error:
        assert re.search("must be|unknown|lacks|needs|repeated", str(error))
