import pytest
from markup import index, programme, show
from sites import Answer, moved

from oidobot import ROBOTS_BYTES, normalise, read_robots


def allows(text, path="/priv"):
    rules = read_robots(text if isinstance(text, bytes) else text.encode(), "Oido2Bot")
    return not rules.objection(normalise(f"https://sala.example{path}"))


@pytest.mark.parametrize(
    "text",
    [
        "User-agent: oido2bot/0.3\nDisallow: /priv",
        "User-agent: Otro, Oido2Bot\nDisallow: /priv",
        "User-agent: Oido2Bot\nAllow: /\n\nUser-agent: *\nDisallow: /priv",
        "User-agent: *\nAllow: /\n\nUser-agent: Oido2Bot\nDisallow: /priv",
        "User-agent: Oido2Bot\nContent-Signal: no\nUser-agent: x\nDisallow: /priv",
        "User-agent: *\nDisallow: /a\nUser-agent: x\nAllow: /\nUser-agent: *\nDisallow: /priv",
        "user agent *\rdissallow /priv # no",
        b"\xef\xbbUser-agent: *\nDisallow: /priv",
        "User-agent: *\r\nDisallow: /priv".encode("utf-16"),
        "User-agent: x\n" * 2000 + "User-agent: *\n" + "Disallow: /priv\n" * 2000,
    ],
    ids=lambda text: repr(text[:50]),
)
def test_a_rule_that_binds(text):
    assert not allows(text) and not allows(text, "/a/../priv") and allows(text, "/pub")


@pytest.mark.parametrize("agent", ["bot", "Oido", "Oido2", "Oido2Bot-News"])
def test_a_group_for_another_name(agent):
    assert allows(f"User-agent: {agent}\nDisallow: /")


@pytest.mark.parametrize(
    ("rules", "path", "allowed"),
    [
        ("Allow: /*?page=\nDisallow: /eventos/", "/eventos/?page=2", False),
        ("Disallow: /*?page=\nAllow: /eventos/", "/eventos/?page=2", True),
        ("Disallow: /a\nAllow: /a", "/a", True),
        ("Disallow: /\nAllow: /a/index.html", "/a/", True),
        ("Disallow:", "/a", True),
    ],
)
def test_the_longest_rule_as_written_wins(rules, path, allowed):
    assert allows(f"User-agent: *\n{rules}", path) == allowed


def test_a_challenge_lifts_no_rules_but_a_404_does(bot, serve):
    site = serve(programme(1) | {"/robots.txt": "User-agent: *\nDisallow: /e/0"})
    bot.configure(site.source()).run()
    site.pages["/robots.txt"] = "<!doctype html><title>Un momento</title>"
    for day in (1, 40, 80):
        bot.run(day=day)
    assert "/e/0" not in site.paths
    site.pages["/robots.txt"] = Answer(404)
    bot.run(day=81)
    assert bot.names == ["Grupo 0"]


def test_the_last_crawl_delay_binds_robots_txt_even_without_the_state_file(bot, serve):
    site = serve(programme(1) | {"/robots.txt": "User-agent: *\nCrawl-delay: 30"})
    bot.configure(site.source()).run()
    site.pages["/robots.txt"] = lambda _: None
    for _ in range(2):
        (bot.state / "state.json").unlink()
        bot.run("--source", "sala")
    assert site.paths[3:] == ["/robots.txt"] * 2 and min(site.rests) >= 30


def test_a_rule_in_windows_1252():
    assert not allows("User-agent: *\nDisallow: /año".encode("cp1252"), "/año")


def test_a_long_file_is_cut_at_a_line_end():
    text = "User-agent: *\nDisallow: /\n".ljust(ROBOTS_BYTES - 9, "#") + "\nAllow: /only-this\n"
    assert not allows(text)


@pytest.mark.parametrize(
    ("lines", "seconds"),
    [
        ("Crawl-delay: 2,5", 2.5),
        ("Crawl-delay: 500ms", 0.5),
        ("Crawl-delay: 1500 milliseconds", 1.5),
        ("Crawl-delay: 2 min", 120),
        ("Crawl-delay: 9\nCrawl-delay: 3", 9),
        ("Crawl-delay: nan\nCrawl-delay: -4\nRequest-rate: 0/5", 0),
        ("Request-rate: 2/1m\nCrawl-delay: 1", 30),
        ("Disallow:\nUser-agent: x\nCrawl-delay: 9", 0),
    ],
)
def test_the_pace_asked_for(lines, seconds):
    assert read_robots(f"User-agent: *\n{lines}".encode(), "Oido2Bot").delay == seconds


def test_a_crawl_delay_cannot_hurry_the_bot(bot, serve):
    site = serve(programme(1) | {"/robots.txt": "User-agent: *\nCrawl-delay: 0.1"})
    bot.configure(site.source(delay=3)).run()
    assert min(site.rests) >= 3


def test_an_endless_crawl_delay_ends_the_pass_until_it_is_mended(bot, serve):
    site = serve(programme(1) | {"/robots.txt": "User-agent: *\nCrawl-delay: 999999999"})
    assert bot.configure(site.source()).run().status == 0
    assert site.paths == ["/robots.txt"] and bot.report()["state"] == "waiting"
    site.pages["/robots.txt"] = Answer(404)
    bot.run(day=2)
    assert bot.names == ["Grupo 0"]


def test_a_source_gets_two_hours(bot, serve):
    site = serve(programme(20) | {"/robots.txt": "User-agent: *\nCrawl-delay: 590"})
    bot.configure(site.source()).run()
    assert len(site.log) == 13 and "2 hours" in bot.report()["detail"]


def test_robots_txt_may_live_on_another_host_and_binds_after_a_304(bot, serve):
    other = serve({"/r": "User-agent: *\nDisallow: /e/0"})
    site = serve(programme(2) | {"/robots.txt": moved(f"{other.url}/r")})
    bot.configure(site.source()).run()
    bot.run(day=1)
    assert site.paths == ["/robots.txt", "/", "/e/1"] * 2
    assert [request.status for request in other.log] == [200, 304]


def test_each_host_of_a_source_has_its_own_rules(bot, serve):
    other = serve({"/robots.txt": Answer(500), "/e/0": show("Lejano")})
    site = serve(programme(1) | {"/": index(f"{other.url}/e/0", "/e/0")})
    bot.configure(site.source(hosts=[other.address])).run()
    assert other.paths == ["/robots.txt"] and bot.names == ["Grupo 0"]
    assert bot.report()["state"] == "failed"


def ask_robots(bot, rules, *paths, **settings):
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
    status, (page, front, free) = ask_robots(bot, rules.encode(encoding), "/cde", "/", "/e")
    assert status == 1 and page["bot"]["rule"].endswith('"Disallow: /cd*" under "User-agent: *"')
    assert (front["bot"]["allowed"], front["check"]["allowed"]) == (False, True)
    assert free["bot"] == {"allowed": True, "rule": None, "rest": 7}
    assert free["check"]["rest"] == 1


def test_robots_counts_never_and_purchases(bot):
    status, urls = ask_robots(bot, "", "/carrito", "/socios/1", never=["sala.example/socios"])
    assert status == 1 and "purchase" in urls[0]["bot"]["rule"]
    assert "`never`" in urls[1]["check"]["rule"]
    assert bot.run("robots", bot.folder / "falta.txt", "sala.example").status == 2
