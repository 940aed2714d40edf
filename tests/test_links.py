"""The `links` command, and sitemaps."""

import gzip
from urllib.parse import quote

import pytest
from markup import index, page_in, sitemap, titled

import oidobot

A, B = "https://a.example/x?a=1&b=2", "https://a.example/año"


def test_links_takes_no_file_for_a_page(bot, serve):
    files = ["/favicon.ico", "/a.WOFF2?v=1", "/precios.xlsx", "/plan.odt", "/site.webmanifest"]
    site = serve({"/": index(*files, "/ana.maria", "/a.php"), "/sitemap.xml": sitemap("/")})
    found = bot.run("links", site.url, "--json").json["not_in_sitemap"]
    assert found == [f"{site.url}/ana.maria", f"{site.url}/a.php"]


@pytest.mark.parametrize(("folder", "lang"), [("", "es"), ("/en", "en")])
def test_links_suggests_no_translation(bot, serve, folder, lang):
    twin = '<link rel="alternate" hreflang="fr" href="/curso-un">'
    paths = [f"{own}/curso-{n}" for own in ("", "/en", "/de") for n in ("uno", "dos")]
    site = serve({f"{folder}/curso-uno": page_in("Curso", head=twin, lang=lang)})
    site.pages["/sitemap.xml"] = sitemap(*paths, "/curso-un")
    found = bot.run("links", f"{site.url}{folder}/curso-uno", "--json").json["suggestions"]
    assert found == [f"{site.url}{folder}/curso-dos"]


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff\n <?xml version='1.0'?><!-- x -->{sitemap(A, B)}",
        sitemap(f"<![CDATA[{A}]]>", f" {B} ").replace(
            "</url>", "<image><loc>/i</loc></image></url>"
        ),
        sitemap(A, B).encode("utf-16"),
        f"<?xml version='1.0' encoding='ISO-8859-1'?>{sitemap(A, B)}".encode("latin-1"),
        f"{A}\r\n\r\n{B}",
        f"<rss><channel><link>/no</link><item><link>{A}</link></item><item><link>{B}</link></item></channel></rss>",
        f'<feed><entry><link rel="edit" href="/no"/><link href="{A}"/></entry>'
        f'<entry><link href="{B}"/></entry></feed>',
    ],
    ids=["bare ampersand", "CDATA and images", "UTF-16", "Latin-1", "text", "RSS", "Atom"],
)
def test_every_form_of_sitemap(text):
    found = oidobot.read_sitemap(text.encode() if isinstance(text, str) else text)
    assert (found.pages, found.listings) == ([A, B], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda: sitemap(A, B)[:-20], "not well-formed"),
        (lambda: '<!DOCTYPE u [<!ENTITY a "b">]>' + sitemap("&a;"), "DOCTYPE"),
        (lambda: sitemap(*[A] * 50_001), "50,000"),
        (lambda: gzip.compress(sitemap(A).encode() + b" " * 50 * 2**20, 1), "50 MiB"),
    ],
)
def test_a_bad_sitemap_gets_one_line(bot, serve, text, cause):
    bot.run("--offline")
    result = bot.run("links", serve({"/": titled("Sala"), "/sitemap.xml": text()}).url)
    assert (result.status, result.err.count("\n")) == (1, 1) and cause in result.err


def test_links_holds_a_page_against_the_sitemaps(bot, serve):
    body = index(
        "/jazz/historia/#arriba",
        "/suelta",
        "/foto.jpg",
        "/login",
        "https://otro.example/",
        "mailto:a@b",
    )
    site = serve({"/jazz/festival": titled("Festival de jazz en Pasto", body)})
    urls = [
        site.url + path for path in ("/salsa", "/jazz/historia", "/jazz/clubes", "/pasto/festival")
    ]
    site.pages["/robots.txt"] = f"User-agent: *\nDisallow: /\nSitemap: {site.url}/m.gz"
    site.pages["/m.gz"] = gzip.compress(sitemap(*urls).encode())
    report = bot.run("links", f"{site.url}/jazz/festival", "--json").json
    assert (report["sitemap"], report["not_in_sitemap"]) == (urls, [f"{site.url}/suelta"])
    assert report["suggestions"] == [urls[3], urls[2]]
    assert len(site.log) == 3 and min(site.rests) >= 1


def test_links_says_when_it_reaches_its_limit_and_stays_on_the_site(bot, serve):
    site, other = serve({"/": titled("Sala")}), serve()
    files = {f"/{n}.xml": sitemap(f"{site.url}/p/{n}") for n in range(30)}
    named = [f"{other.url}/0.xml", *(site.url + path for path in ["/sitemap.xml", *files])]
    site.pages |= {"/sitemap.xml": sitemap(*named, tag="sitemap"), **files}
    result = bot.run("links", site.url, "--json")
    assert "limit of 10 sitemap files" in result.err and "another site" in result.err
    assert len(result.json["sitemap"]) == 8 and other.log == []


def test_links_blames_no_link_on_a_site_with_no_sitemap(bot, serve):
    site = serve({"/": titled("Sala", index("/a")), "/sitemap.xml": titled("No está")})
    result = bot.run("links", site.url)
    assert result.status == 0 and "no sitemap" in result.err and f"{site.url}/a" not in result.out


def test_links_gives_only_advice_that_is_true(bot, serve):
    body = index("/horas/?replytocom=1", "/blog?page=2", "/guia/index.html", "/suelta")
    site = serve(
        {"/horas/": titled("Teatro Ceiba | Horas", body + '<a rel="nofollow" href="/x">X</a>')}
    )
    urls = [site.url + path for path in ("/blog", "/guia/", "/horas/verano", "/trabaje-en-ceiba")]
    site.pages["/sitemap_index.xml"] = sitemap(f"{site.url}/m.xml", tag="sitemap")
    site.pages["/m.xml"] = sitemap(*urls)
    report = bot.run("links", f"{site.url}/horas/", "--json").json
    assert (report["not_in_sitemap"], report["suggestions"]) == ([f"{site.url}/suelta"], [urls[2]])
    site.pages["/robots.txt"] = "Sitemap: https://otro.example/m.xml"
    result = bot.run("links", f"{site.url}/horas/", "--json")
    assert result.status == 0 and "another site" in result.err
    assert (result.json["not_in_sitemap"], result.json["unchecked"]) == ([], [f"{site.url}/suelta"])


def test_links_blames_no_feed_file_search_or_pager(bot, serve):
    links = index("/feed/", "/a.css?v=2", "/?s=sol", "/agenda/page/2/", "/sol/amp/", "/suelta")
    site = serve({"/": links, "/sitemap.xml": sitemap("/")})
    assert bot.run("links", site.url, "--json").json["not_in_sitemap"] == [f"{site.url}/suelta"]


def test_links_blames_no_link_where_the_sitemap_is_another_site_s(bot, serve):
    site = serve({"/": index("/a"), "/sitemap.xml": sitemap("https://otra.example/a")})
    report = bot.run("links", site.url, "--json").json
    assert (report["not_in_sitemap"], report["unchecked"]) == ([], [f"{site.url}/a"])
    assert "list no page of" in report["warnings"][0]


@pytest.mark.parametrize("has_own_sitemap", [False, True])
def test_links_finds_the_sitemap_of_a_site_in_a_folder(bot, serve, has_own_sitemap):
    site = serve({"/coro/notas/una": titled("Una", '<a href="../">Coro</a><a href="dos">Dos</a>')})
    site.pages["/coro/sitemap.xml"] = sitemap(f"{site.url}/coro/", f"{site.url}/coro/notas/una")
    if has_own_sitemap:
        site.pages["/sitemap.xml"] = sitemap(f"{site.url}/", f"{site.url}/coro/")
    report = bot.run("links", f"{site.url}/coro/notas/una", "--json").json
    assert report["not_in_sitemap"] == [f"{site.url}/coro/notas/dos"]


@pytest.mark.parametrize(
    ("own", "related", "unrelated"),
    [
        ("den-lille-smedje-med-esse", "en-ny-smedje", "den-nye-politik suppe-med-porrer"),
        ("une-chanson-pour-le-jazz", "atelier-jazz", "soupe-pour-tous une-histoire"),
        ("charla-sobre-el-tiple", "clases-de-tiple.html", "nota-sobre-precios"),
        ("урок-для-скрипки", "струны-для-скрипки", "суп-для-детей"),
    ],
)
def test_links_suggests_no_page_for_an_article_or_a_preposition(
    bot, serve, own, related, unrelated
):
    site = serve({f"/{quote(own)}": titled(own.replace("-", " "))})
    names = [own, related, *unrelated.split()]
    site.pages["/sitemap.xml"] = sitemap(*(f"{site.url}/{quote(name)}" for name in names))
    report = bot.run("links", f"{site.url}/{own}", "--json").json
    assert report["suggestions"] == [f"{site.url}/{quote(related)}"]


def test_links_in_words(bot, serve):
    site = serve({"/curso-piano": page_in("Curso de piano", '<a href="/suelta">Suelta</a>')})
    assert "No sitemap with pages" in bot.run("links", f"{site.url}/curso-piano").out
    site.pages["/sitemap.xml"] = sitemap("/curso-piano", "/recital-piano")
    assert bot.run("links", f"{site.url}/curso-piano").out.splitlines() == [
        "The sitemaps list 2 URL(s).",
        "",
        "Links on the page that the sitemaps lack:",
        f"  {site.url}/suelta",
        "",
        "Related pages that it does not link to:",
        f"  {site.url}/recital-piano",
    ]
