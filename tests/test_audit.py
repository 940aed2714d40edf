"""What a site owner can verify, and what the operator is told of pages that were not read."""

import ssl

import pytest
import trustme
from bots import ROOT
from markup import CARDS, SELECT, card, cards, programme
from sites import Answer

import oidobot

ROWS = [card(f"Banda {act}", f"{n}/6/2029", f"/x/{n}") for n, act in enumerate("ABCDE", start=1)]
SECRET = "/hooks/T0KEN"


def ask(bot, rules, *paths, **settings):
    file = bot.folder / "robots.txt"
    file.write_bytes(rules if isinstance(rules, bytes) else rules.encode())
    urls = [f"sala.example{path}" for path in paths]
    result = bot.configure(**settings).run("robots", file, *urls, "--json")
    assert not bot.state.exists()
    return result.status, result.json["urls"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_robots_quotes_the_group_and_the_line_that_decide(bot, encoding):
    rules = "User-agent: PruebaBot\r\nAllow: /\r\nCrawl-delay: 7\r\n\r\n"
    rules += "User-agent: *\r\nDisallow: /ab*\r\nDisallow: /cd* # y\r\nDisallow: /$\r\n"
    status, (page, front, free) = ask(bot, rules.encode(encoding), "/cde", "/", "/e")
    assert status == 1 and page["bot"]["rule"].endswith('"Disallow: /cd*" under "User-agent: *"')
    assert (front["bot"]["allowed"], front["check"]["allowed"]) == (False, True)
    assert free["bot"] == {"allowed": True, "rule": None, "rest": 7}
    assert free["check"]["rest"] == 1


def test_robots_counts_never_and_purchases(bot):
    status, urls = ask(bot, "", "/carrito", "/socios/1", never=["sala.example/socios"])
    assert status == 1 and "purchase" in urls[0]["bot"]["rule"]
    assert "`never`" in urls[1]["check"]["rule"]
    assert bot.run("robots", bot.folder / "falta.txt", "sala.example").status == 2


def test_what_robots_txt_keeps_from_a_pass_is_told_each_day(bot, serve):
    site = serve(
        programme(4) | {"/robots.txt": "User-agent: *\nDisallow: /*?\nDisallow: /e/\nAllow: /e/0"}
    )
    bot.configure(site.source(start=[site.url, f"{site.url}/?p=2"]))
    for day in (0, 1):
        result = bot.run(day=day)
        assert '/?p=2, by "Disallow: /*?"' in bot.report()["detail"]
        assert "3 event page(s) are not read" in result.err and bot.problems == []


@pytest.mark.parametrize(
    ("start", "link", "following"),
    [
        ("/", '<a rel="next" href="/mas">Más</a>', "/mas"),
        ("/", '<a href="/?page=2">3</a><a href="/?page=1">2</a>', "/?page=1"),
        ("/agenda/", '<a href="p%C3%A1gina/2/">2</a>', "/agenda/p%C3%A1gina/2/"),
        ("/?a=b&paged=2", '<a href="?a=b&paged=3">3</a>', "/?a=b&paged=3"),
        ("/?page=2", '<a href="/?page=1">1</a>', None),
        ("/", '<a href="/noticias?page=2">2</a>', None),
        ("/", '<a rel="next nofollow" href="/?page=2">2</a>', None),
    ],
)
def test_a_listings_next_page_is_read_with_no_setting(bot, serve, start, link, following):
    site = serve({start: cards(ROWS[0], link), following: cards(*ROWS[1:])})
    select = {key: path for key, path in SELECT.items() if key != "next"}
    bot.configure(site.source(start=[site.url + start], extract="cards", select=select, follow=[]))
    for day in (0, 1):  # on the second, the listings answer 304
        site.log.clear()
        bot.run(day=day)
        assert site.paths[2:] == [following] * bool(following) and bot.problems == []
        assert len(bot.events) == (len(ROWS) if following else 1)


def test_a_next_selector_that_misses_the_next_page_is_a_problem(bot, serve):
    site = serve({"/": cards(*ROWS, '<a rel="next" href="/mas">Más</a>')})
    bot.configure(site.source(follow=[], **CARDS)).run()
    assert ["`next`" in problem for problem in bot.problems] == [True]


@pytest.mark.parametrize(("kept", "is_problem"), [(2, True), (3, False)])
def test_three_events_lost_to_robots_txt_are_a_problem_for_a_week(bot, serve, kept, is_problem):
    more = '<a class="more" href="/{}">Más</a>'.format
    pages = {"/": cards(*ROWS[:kept], more(2)), "/2": cards(ROWS[kept], more(3))}
    site = serve(pages | {"/3": cards(*ROWS[kept + 1 :])})
    bot.configure(site.source(follow=[], **CARDS)).run()
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /2"
    for day, expected in (1, is_problem), (7, is_problem), (8, False):
        bot.run(day=day)
        assert (len(bot.events), bool(bot.problems)) == (kept, expected)


def test_a_missing_intermediate_is_named_with_its_mend(bot, serve, dns, monkeypatch):
    root, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    leaf = root.create_child_ca().issue_cert("sala.test")
    with trustme.Blob(
        leaf.private_key_pem.bytes() + leaf.cert_chain_pems[0].bytes()
    ).tempfile() as file:
        context.load_cert_chain(file)
    trusting = ssl.create_default_context(cadata=root.cert_pem.bytes().decode())
    monkeypatch.setattr(oidobot, "tls", lambda: trusting)
    site = serve(programme(1), tls=context)
    dns["sala.test"] = [site.address]
    bot.configure(site.source(start=[f"https://sala.test:{site.port}/"])).run()
    assert "SSL_CERT_FILE" in bot.report()["detail"] and "tomorrow" not in bot.report()["detail"]


def test_only_the_host_of_a_webhook_is_logged_or_printed(bot, serve):
    hook = serve({SECRET: Answer(429)})
    said = [bot.configure(webhook=hook.url + SECRET).run(), bot.run("log", hook.address)]
    said.append(bot.configure(webhook=hook.url + SECRET, never=[hook.address]).run())
    said.append(bot.run("--webhook", f"ftp://a.example{SECRET}"))
    for typed in (f"https://ana:x@a.example{SECRET}", [SECRET]):
        said.append(bot.configure(webhook=typed).run())
    assert len(hook.log) == 3 and [one.status for one in said[3:]] == [2, 2, 2]
    assert "T0KEN" not in str(said)
    assert not [file for file in bot.state.rglob("*.*") if b"T0KEN" in file.read_bytes()]


def test_the_bot_s_page_leads_to_part_one(bot):
    bot.run("--offline")
    shown = (bot.public / "bot.txt").read_text(encoding="utf-8")
    assert (ROOT / "oidobot.py").read_text(encoding="utf-8").startswith(shown)
    assert "END OF PART I" in shown[-250:]
    assert 'href="bot.txt"' in (bot.public / "bot.html").read_text(encoding="utf-8")
