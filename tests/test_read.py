"""The `read` command."""

import pytest
from bots import pick
from markup import json_ld, node, page_in, titled
from sites import Answer, moved


def test_read_names_no_language_for_a_page_and_the_setting_for_a_local_build(bot, serve):
    site = serve({"/": page_in("Håndbog", lang="")})
    assert "html-has-lang" in (said := bot.run("read", site.url).out) and 'lang="es"' not in said
    assert "allow_networks" in bot.configure(allow_networks=[]).run("read", site.url).err


def test_read_asks_for_one_page_and_reports_on_it(bot, serve):
    body = '<h2>A</h2>\n<h4>B</h4><img src="/a.png"><title>Otro</title>'
    body += '<meta name="robots" content="noindex">'
    body += (
        json_ld(node("Luna Brava", "2020-01-01"))
        + '<script type="application/ld+json">{,}</script>'
    )
    site = serve(
        {"/robots.txt": "User-agent: *\nDisallow: /", "/A%C3%B1o%20x": titled("Sala", body)}
    )
    report = bot.run("read", f" {site.address}:{site.port}/Año x ", "--json").json
    assert len(site.log) == 1 and (report["title"], report["description"]) == (
        "Sala",
        "Música en vivo.",
    )
    rules = "title-too-short title-repeated description-too-short https canonical noindex headings"
    rules += " headings viewport json-ld image-alt"
    assert [one["rule"] for one in report["findings"]] == rules.split()
    assert pick(report["events"], "name dropped") == [("Luna Brava", "past")]
    assert "contrast" in bot.run("read", report["url"]).out


def test_read_groups_its_findings_and_quotes_each_element(bot, serve):
    images = ["<IMG class=a src='/a.png?x=1&amp;y'>", '<img src="/b.png">']
    body = f'<!-- <img> --><script>"<img>"</script>{"".join(images)}<button></button><p>Fin</p>'
    body += (
        '<meta name="robots" content="noindex"><link rel="canonical" href="https://otro.example/">'
    )
    site = serve({"/": titled("Sala", body)})
    shown = bot.run("read", site.url).out
    assert (
        shown.index("noindex (1)") < shown.index("image-alt (2)") < shown.index("title-too-short")
    )
    assert shown.count("This image has no name") == 1 and "another, https://otro.example/" in shown
    findings = bot.run("read", site.url, "--json").json["findings"]
    quoted = [one["element"] for one in findings if one["element"]]
    assert quoted[-3:-1] == ['<img class="a" src="/a.png?x=1&amp;y">', images[1]]
    rules = "label", "label,image-alt", "imag-alt"
    assert [bot.run("read", site.url, "--fail-on", rule).status for rule in rules] == [0, 1, 2]


@pytest.mark.parametrize("command", ["read", "links", "llms"])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"%PDF-1.7", "a PDF"),
        (Answer(200, "x", {"Content-Type": "image/png"}), "image/png"),
        (Answer(404), "404"),
        (Answer(403), "403"),
        (moved("/"), "redirects"),
    ],
)
def test_a_bad_page_gets_one_line(bot, serve, command, answer, cause):
    bot.run("--offline")
    result = bot.run(command, serve({"/": answer}).url)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1) and cause in result.err


@pytest.mark.parametrize(
    ("name", "directives", "is_noindex"),
    [
        ("robots", "index, max-image-preview: none", False),
        ("robots", "max-snippet:-1, NOINDEX", True),
        ("robots", "max-image-preview:large noindex", True),
        ("robots", "nonoindex", False),
        ("Googlebot", "none", True),
        ("X-Robots-Tag", "googlebot: noindex", True),
        ("X-Robots-Tag", "otherbot: noindex", False),
        ("X-Robots-Tag", "unavailable_after: 25 Jun 2030 15:00:00 PST, noindex", True),
    ],
)
def test_noindex_is_found_by_whole_directives(bot, serve, name, directives, is_noindex):
    body = titled("Sala", f'<meta name="{name}" content="{directives}">')
    site = serve({"/": Answer(200, body, {name: directives})})
    assert bot.run("read", site.url, "--fail-on", "noindex").status == is_noindex
