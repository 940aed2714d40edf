"""The `llms` command."""

import re

import pytest
from llms_txt import parse_llms_file
from markup import index, page_in, sitemap, titled
from sites import Answer


def test_llms_has_each_heading_once_and_takes_open_graph_s_description(bot, serve):
    shared = '<meta property="og:description" content="Five puppet plays.">'
    paths = ["/pages/a", "/pages/b", "/our-work/a", "/our_work/b"]
    site = serve(
        {"/": page_in("Shop", index(*paths), shared, "en"), **{one: page_in(one) for one in paths}}
    )
    lines = bot.run("llms", site.url).out.splitlines()
    assert [line for line in lines if line.startswith("## ")] == ["## Pages", "## Our work"]
    assert "> Five puppet plays." in lines and sum(line.startswith("- [") for line in lines) == 5


def test_llms_spends_no_page_on_archives_small_print_or_copies(bot, serve):
    minor = ["/feed/", "/tag/rock/", "/author/ana/", "/2027/02/", "/politica-de-privacidad/"]
    canonical = '<link rel="canonical" href="{}">'
    pages = {
        "/": titled("Sala", index(*minor, "/copia", "/agenda", "/contacto")),
        "/copia": titled("Agenda", canonical.format("/agenda")),
        "/contacto": titled("Contacto", canonical.format("/")),
    }
    site = serve(pages)
    listed = re.findall(rf"\({site.url}(.*?)\)", bot.run("llms", site.url).out)
    assert listed == ["/", "/agenda", "/contacto"] and not set(minor) & set(site.paths)


def test_llms_covers_the_sections_in_eight_pages(bot, serve):
    paths = [f"/es/blog/{n}" for n in range(20)] + [
        "/es/agenda/a(1)",
        "/es/salas/b",
        "/es/contacto",
    ]
    site = serve(
        {path: titled(f"[{path}]") for path in paths} | {"/": titled("Sala Ceiba", index("/login"))}
    )
    site.pages["/sitemap.xml"] = sitemap(*(site.url + path for path in paths))
    site.pages["/robots.txt"] = "User-agent: Prueba-Check\nDisallow: /es/blog/0\nCrawl-delay: 3"
    parsed = parse_llms_file(bot.run("llms", site.url).out)
    assert (parsed.title, parsed.summary) == ("Sala Ceiba", "Música en vivo.")
    assert {name: len(items) for name, items in parsed.sections.items()} == {
        "Páginas": 2,
        "Blog": 4,
        "Agenda": 1,
        "Salas": 1,
    }
    assert parsed.sections["Agenda"][0].url == f"{site.url}/es/agenda/a%281%29"
    assert len(site.log) == 10 and "/es/blog/0" not in site.paths and min(site.rests[1:]) >= 3


def test_llms_writes_a_file_that_can_be_published_as_it_is(bot, serve):
    def danish(title, body="", **more):
        return titled(f"{title} | Klitløbet", body, **more).replace('lang="es"', 'lang="da"')

    paths = ["/da/rute/", "/da/rute/index.html", "/da/arkiv", "/da/tider", "/en/route/", "/en/"]
    site = serve({"/": '<title>…</title><meta http-equiv="refresh" content="0; url=/da/">'})
    site.pages |= {path: danish("Rute") for path in paths} | {"/da/": danish("Hjem", index(*paths))}
    site.pages["/da/arkiv"] = Answer(200, danish("Arkiv"), {"X-Robots-Tag": "noindex"})
    site.pages["/da/tider"] = danish("<Tider>", description="Alle tider.")
    assert bot.run("llms", site.url).out.replace(site.url, "").splitlines() == [
        *["# Klitløbet", "", "> Música en vivo.", "", "/da/", "", "## Klitløbet", ""],
        *["- [Hjem](/da/)", "- [Rute](/da/rute/)", "- [‹Tider›](/da/tider): Alle tider."],
    ]
    assert not [path for path in site.paths if path.startswith("/en") or "index.html" in path]


@pytest.mark.parametrize("robots", ["User-agent: *\nDisallow: /", Answer(500), Answer(403)])
def test_llms_reads_only_the_front_page_of_a_closed_site(bot, serve, robots):
    site = serve({"/": titled("Sala", index("/a")), "/robots.txt": robots})
    result = bot.run("llms", site.url)
    assert site.paths == ["/", "/robots.txt"] and parse_llms_file(result.out).title == "Sala"


def test_llms_takes_the_menu_s_pages_first(bot, serve):
    deep = [f"/{folder}/{n}" for folder in "abcdefgh" for n in range(3)]
    site = serve({path: titled(path) for path in [*deep, "/equipo", "/contacto"]})
    links = "".join(f'<a href="{path}">Ver</a>' for path in deep)
    menu = '<nav><a href="/equipo">Equipo</a><a href="/contacto">Contacto</a></nav>'
    site.pages["/"] = titled("Sala", links + menu)
    outline = bot.run("llms", site.url).out
    assert "/equipo" in outline and "/contacto" in outline


def test_llms_says_that_robots_txt_kept_it_out(bot, serve):
    site = serve(
        {"/": titled("Sala", '<a href="/a">A</a>'), "/robots.txt": "User-agent: *\nDisallow: /"}
    )
    said = bot.run("llms", site.url).err
    assert "robots.txt forbids" in said and "out of 1 page" in said and "no sitemap" not in said
