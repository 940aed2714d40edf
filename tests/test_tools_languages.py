"""The site tools on sites in several languages, with files, or that move."""

import pytest
from markup import document, index, sitemap
from sites import moved


def page(title, body="", head="", lang="es"):
    return document(body, f"<title>{title}</title>{head}").replace('"es"', f'"{lang}"')


def test_read_names_no_language_for_a_page_and_the_setting_for_a_local_build(bot, serve):
    site = serve({"/": page("Håndbog", lang="")})
    assert "html-has-lang" in (said := bot.run("read", site.url).out) and 'lang="es"' not in said
    assert "allow_networks" in bot.configure(allow_networks=[]).run("read", site.url).err


def test_links_takes_no_file_for_a_page(bot, serve):
    files = ["/favicon.ico", "/a.WOFF2?v=1", "/precios.xlsx", "/plan.odt", "/site.webmanifest"]
    site = serve({"/": index(*files, "/ana.maria", "/a.php"), "/sitemap.xml": sitemap("/")})
    found = bot.run("links", site.url, "--json").json["not_in_sitemap"]
    assert found == [f"{site.url}/ana.maria", f"{site.url}/a.php"]


@pytest.mark.parametrize(("folder", "lang"), [("", "es"), ("/en", "en")])
def test_links_suggests_no_translation(bot, serve, folder, lang):
    twin = '<link rel="alternate" hreflang="fr" href="/curso-un">'
    paths = [f"{own}/curso-{n}" for own in ("", "/en", "/de") for n in ("uno", "dos")]
    site = serve({f"{folder}/curso-uno": page("Curso", head=twin, lang=lang)})
    site.pages["/sitemap.xml"] = sitemap(*paths, "/curso-un")
    found = bot.run("links", f"{site.url}{folder}/curso-uno", "--json").json["suggestions"]
    assert found == [f"{site.url}{folder}/curso-dos"]


def test_llms_has_each_heading_once_and_takes_open_graph_s_description(bot, serve):
    shared = '<meta property="og:description" content="Five puppet plays.">'
    paths = ["/pages/a", "/pages/b", "/our-work/a", "/our_work/b"]
    site = serve(
        {"/": page("Shop", index(*paths), shared, "en"), **{one: page(one) for one in paths}}
    )
    lines = bot.run("llms", site.url).out.splitlines()
    assert [line for line in lines if line.startswith("## ")] == ["## Pages", "## Our work"]
    assert "> Five puppet plays." in lines and sum(line.startswith("- [") for line in lines) == 5


def test_watch_notices_that_a_page_leads_elsewhere(bot, serve):
    site = serve({"/": moved("/es/"), "/es/": page("Portada"), "/pruebas/": page("Portada")})
    bot.configure(watch=[site.url]).run("watch")
    site.pages["/"] = moved("/pruebas/")
    [change] = bot.run("watch", "--json", day=30).json["pages"][0]["changes"]
    assert change == {"field": "address", "old": f"{site.url}/es/", "new": f"{site.url}/pruebas/"}
