"""read, links, llms, watch and webhooks."""

import base64
import gzip
import json
import re
import time
from urllib.parse import quote

import pytest
from bots import pick
from llms_txt import parse_llms_file
from markup import document, index, json_ld, node, sitemap
from sites import Answer, moved
from standardwebhooks import Webhook

import oidobot


def page(title, body="", description="Música en vivo."):
    return document(
        body, f'<title>{title}</title><meta name="description" content="{description}">'
    )


def test_read_asks_for_one_page_and_reports_on_it(bot, serve):
    body = '<h2>A</h2>\n<h4>B</h4><img src="/a.png"><title>Otro</title>'
    body += '<meta name="robots" content="noindex">'
    body += (
        json_ld(node("Luna Brava", "2020-01-01"))
        + '<script type="application/ld+json">{,}</script>'
    )
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /", "/A%C3%B1o%20x": page("Sala", body)})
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


def test_read_groups_its_findings_and_quotes_each_element_as_it_is_written(bot, serve):
    images = ["<IMG class=a src='/a.png?x=1&amp;y'>", '<img src="/b.png">']
    body = f'<!-- <img> --><script>"<img>"</script>{"".join(images)}<button></button><p>Fin</p>'
    body += (
        '<meta name="robots" content="noindex"><link rel="canonical" href="https://otro.example/">'
    )
    site = serve({"/": page("Sala", body)})
    shown = bot.run("read", site.url).out
    assert (
        shown.index("noindex (1)") < shown.index("image-alt (2)") < shown.index("title-too-short")
    )
    assert shown.count("This image has no name") == 1 and "another, https://otro.example/" in shown
    findings = bot.run("read", site.url, "--json").json["findings"]
    quoted = [one["element"] for one in findings if one["element"]]
    assert quoted[-3:-1] == images and all(text in site.pages["/"] for text in quoted)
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


A, B = "https://a.example/x?a=1&b=2", "https://a.example/año"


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
    result = bot.run("links", serve({"/": page("Sala"), "/sitemap.xml": text()}).url)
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
    site = serve({"/jazz/festival": page("Festival de jazz en Pasto", body)})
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
    site, other = serve({"/": page("Sala")}), serve()
    files = {f"/{n}.xml": sitemap(f"{site.url}/p/{n}") for n in range(30)}
    named = [f"{other.url}/0.xml", *(site.url + path for path in ["/sitemap.xml", *files])]
    site.pages |= {"/sitemap.xml": sitemap(*named, tag="sitemap"), **files}
    result = bot.run("links", site.url, "--json")
    assert "limit of 10 sitemap files" in result.err and "another site" in result.err
    assert len(result.json["sitemap"]) == 8 and other.log == []


def test_links_blames_no_link_on_a_site_with_no_sitemap(bot, serve):
    site = serve({"/": page("Sala", index("/a")), "/sitemap.xml": page("No está")})
    result = bot.run("links", site.url)
    assert result.status == 0 and "no sitemap" in result.err and f"{site.url}/a" not in result.out


def test_links_gives_only_advice_that_is_true(bot, serve):
    body = index("/horas/?replytocom=1", "/blog?page=2", "/guia/index.html", "/suelta")
    site = serve(
        {"/horas/": page("Teatro Ceiba | Horas", body + '<a rel="nofollow" href="/x">X</a>')}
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


def test_llms_spends_no_page_on_archives_small_print_or_copies(bot, serve):
    minor = ["/feed/", "/tag/rock/", "/author/ana/", "/2027/02/", "/politica-de-privacidad/"]
    canonical = '<link rel="canonical" href="{}">'
    pages = {
        "/": page("Sala", index(*minor, "/copia", "/agenda", "/contacto")),
        "/copia": page("Agenda", canonical.format("/agenda")),
        "/contacto": page("Contacto", canonical.format("/")),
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
        {path: page(f"[{path}]") for path in paths} | {"/": page("Sala Ceiba", index("/login"))}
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
        return page(f"{title} | Klitløbet", body, **more).replace('lang="es"', 'lang="da"')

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
    site = serve({"/": page("Sala", index("/a")), "/robots.txt": robots})
    result = bot.run("llms", site.url)
    assert site.paths == ["/", "/robots.txt"] and parse_llms_file(result.out).title == "Sala"


def test_watch_reports_old_beside_new_and_survives_a_failed_visit(bot, serve):
    site = serve({"/": page("Antes")})
    bot.configure(watch=[site.url], retention_days=60)
    assert "first visit" in bot.run("watch").out and "not due" in bot.run("watch", day=29).out
    site.pages["/"] = Answer(500)
    failed = bot.run("watch", day=30)
    assert failed.status == 1 and "status: 200 -> 500" in failed.out
    site.pages["/"] = page("Ahora", "<img>")
    [report] = bot.run("watch", "--json", day=60).json["pages"]
    assert pick(report["changes"][:2], "field old new") == [
        ("status", 500, 200),
        ("title", "Antes", "Ahora"),
    ]
    assert "image-alt (1)" in report["changes"][2]["new"] and len(site.log) == 3


def prices(*lines):
    return page("Sala", "<main>Clases de tiple</main>" + "".join(f"<p>{one}</p>" for one in lines))


@pytest.mark.parametrize(
    ("after", "new", "gone"),
    [
        (prices("Tiple", "$990.000", "Bandola", "$60.000"), "$990.000", 1),
        (prices("Tiple", "$80.000"), "", 2),
        (prices("Tiple", "$80.000", "Bandola", "$60.000", "$80.000"), "$80.000", 0),
        (prices("Tiple", "$60.000", "Bandola", "$80.000"), "$60.000\n$80.000", 0),
    ],
    ids=["changed", "removed", "repeated", "swapped"],
)
def test_watch_shows_new_lines_and_counts_those_that_are_gone(bot, serve, after, new, gone):
    site = serve({"/": prices("Tiple", "$80.000", "Bandola", "$60.000")})
    bot.configure(watch=[site.url]).run("watch")
    site.pages["/"] = after
    [report] = bot.run("watch", "--json", day=30).json["pages"]
    assert report["changes"] == [{"field": "text", "old": "", "new": new, "gone": gone}]
    assert bot.files_with("Bandola", "Clases") == []


def test_watch_takes_new_markup_around_the_same_text_for_no_change(bot, serve):
    site = serve({"/": prices("Tiple y bandola")})
    bot.configure(watch=[site.url]).run("watch")
    site.pages["/"] = prices("\n Tiple <b>y</b>\n bandola<script>nonce = 7</script>")
    assert bot.run("watch", day=30).out.endswith(": no change\n")


def test_watch_tells_of_a_new_canonical_address(bot, serve):
    site = serve({"/": page("Sala", '<link rel="canonical" href="https://uno.example/">')})
    bot.configure(watch=[site.url]).run("watch")
    site.pages["/"] = site.pages["/"].replace("uno", "otro")
    assert '"https://uno.example/" -> "https://otro.example/"' in bot.run("watch", day=30).out


def test_a_change_whose_notice_failed_reaches_each_receiver_once(bot, serve, monkeypatch):
    site, hook, chat = serve({"/": page("Antes")}), serve(), serve({"/": Answer(204)})
    monkeypatch.setenv("OIDOBOT_CHAT", chat.url)
    bot.configure(watch=[site.url], webhook=hook.url).run("watch")
    site.pages["/"] = page("Luego")
    bot.run("watch", day=30)
    hook.pages["/"] = Answer(204)
    bot.run("watch", day=31)
    bot.run("watch", day=32)
    assert [notice.status for notice in hook.log] == [404, 404, 204]
    assert b"Luego" in hook.log[-1].body and b"whose notice failed" in hook.log[-1].body
    assert len(chat.log) == len(site.log) == 2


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
    body = page("Sala", f'<meta name="{name}" content="{directives}">')
    site = serve({"/": Answer(200, body, {name: directives})})
    assert bot.run("read", site.url, "--fail-on", "noindex").status == is_noindex


@pytest.mark.parametrize("has_own_sitemap", [False, True])
def test_links_finds_the_sitemap_of_a_site_in_a_folder(bot, serve, has_own_sitemap):
    site = serve({"/coro/notas/una": page("Una", '<a href="../">Coro</a><a href="dos">Dos</a>')})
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
    site = serve({f"/{quote(own)}": page(own.replace("-", " "))})
    names = [own, related, *unrelated.split()]
    site.pages["/sitemap.xml"] = sitemap(*(f"{site.url}/{quote(name)}" for name in names))
    report = bot.run("links", f"{site.url}/{own}", "--json").json
    assert report["suggestions"] == [f"{site.url}/{quote(related)}"]


def test_llms_takes_the_menu_s_pages_first(bot, serve):
    deep = [f"/{folder}/{n}" for folder in "abcdefgh" for n in range(3)]
    site = serve({path: page(path) for path in [*deep, "/equipo", "/contacto"]})
    links = "".join(f'<a href="{path}">Ver</a>' for path in deep)
    menu = '<nav><a href="/equipo">Equipo</a><a href="/contacto">Contacto</a></nav>'
    site.pages["/"] = page("Sala", links + menu)
    outline = bot.run("llms", site.url).out
    assert "/equipo" in outline and "/contacto" in outline


def test_llms_says_that_robots_txt_kept_it_out(bot, serve):
    site = serve(
        {"/": page("Sala", '<a href="/a">A</a>'), "/robots.txt": "User-agent: *\nDisallow: /"}
    )
    said = bot.run("llms", site.url).err
    assert "robots.txt forbids" in said and "out of 1 page" in said and "no sitemap" not in said


def test_watch_prints_only_the_findings_that_changed_and_tells_of_noindex_at_once(bot, serve):
    site = serve({"/": page("Sala", '<meta name="robots" content="noindex">')})
    assert "noindex" in bot.configure(watch=[site.url]).run("watch").out
    site.pages["/"] = page("Sala", "<img>")
    lines = bot.run("watch", day=30).out.splitlines()
    assert lines[1:] == ["  no longer: noindex (1)", "  now: image-alt (1)"]


def test_watch_says_when_it_cannot_compare_and_sends_no_notice_with_nothing_due(bot, serve):
    site, hook = serve({"/": page("Sala")}), serve({"/": Answer(204)})
    bot.configure(watch=[site.url], retention_days=14, webhook=hook.url)
    results = [bot.run("watch", day=day) for day in (0, 15, 29, 30)]
    assert "retention_days" in results[0].err and "last summary was older" in results[-1].out
    assert len(site.log) == len(hook.log) == 2


def test_a_large_notice_is_cut_and_each_try_has_its_own_time(bot, serve):
    answers = [Answer(204), Answer(503, headers={"Retry-After": "40"})]
    site, hook = serve({"/": page("Sala")}), serve({"/": lambda _: answers.pop()})
    site.pages["/sitemap.xml"] = sitemap(*(f"{site.url}/una-pagina/{n}" for n in range(20_000)))
    assert (
        len(bot.run("links", site.url, "--json", "--webhook", hook.url).json["sitemap"]) == 20_000
    )
    first, second = (int(notice.headers["webhook-timestamp"]) for notice in hook.log)
    data = json.loads(hook.log[1].body)["data"]
    assert second - first >= 40 and len(hook.log[1].body) <= 500_000
    assert data["truncated"] and data["sitemap"][0].endswith("/0")


@pytest.mark.parametrize("command", ["run", "read", "links", "llms", "watch"])
def test_every_job_sends_a_notice_that_verifies(bot, serve, monkeypatch, command):
    secret = "whsec_" + base64.b64encode(b"una clave de prueba larga").decode()
    monkeypatch.setenv("OIDOBOT_WEBHOOK_SECRET", secret)
    site, hook = serve({"/": page("Sala")}), serve({"/": Answer(204)})
    bot.configure(watch=[site.url], webhook=hook.url)
    bot.clock.origin = time.time() - time.monotonic()
    bot.run(command, *[site.url] * (command not in ("run", "watch")))
    [notice] = hook.log
    verified = Webhook(secret).verify(notice.body, dict(notice.headers))
    assert (
        notice.method == "POST" and verified["type"] == f"{command}.finished" and verified["data"]
    )


@pytest.mark.parametrize(
    ("answer", "tries"), [(Answer(500), 1), (moved("/b"), 1), (Answer(503), 3)]
)
def test_a_failed_notice_never_costs_the_result(bot, serve, answer, tries):
    site, hook = serve({"/": page("Sala")}), serve({"/": answer})
    result = bot.run("read", site.url, "--json", "--webhook", hook.url)
    assert (result.status, result.json["title"], len(hook.log)) == (0, "Sala", tries)
    assert "unsigned" in result.err and "failed" in result.err
    assert len({notice.headers["webhook-id"] for notice in hook.log}) == 1


def test_a_failed_job_sends_its_error_and_a_bad_secret_sends_nothing(bot, serve, monkeypatch):
    site, hook = serve(), serve({"/": Answer(204)})
    bot.run("read", site.url, "--webhook", hook.url)
    assert "404" in json.loads(hook.log[0].body)["data"]["error"]
    monkeypatch.setenv("OIDOBOT_WEBHOOK_SECRET", "no es base64")
    assert "not sent" in bot.run("--webhook", hook.url).err and len(hook.log) == 1
