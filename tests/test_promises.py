"""One test for each numbered promise, judged by what the site received."""

import gzip
import time

import pytest
from bots import AGENTS, pick
from markup import CARDS, card, cards, document, index, json_ld, node, programme, show
from sites import Answer, moved


def test_promise_01_each_role_sends_its_own_user_agent(bot, serve):
    site, hook = serve(programme(1) | {"/e/0": moved("/e/x")}), serve({"/": Answer(204)})
    bot.configure(site.source())
    for role, args in ("bot", []), ("reader", ["links", site.url]), ("check", ["llms", site.url]):
        site.log.clear()
        bot.run(*args, "--webhook", hook.url)
        assert {request.headers["User-Agent"] for request in site.log} == {AGENTS[role]}
        assert {request.headers.keys()[0] for request in site.log + hook.log} == {"Host"}
    assert [request.headers["User-Agent"] for request in hook.log] == [AGENTS["webhook"]] * 3


def test_promise_02_it_only_reads(bot, serve):
    site = serve(programme(2))
    secret = f"http://ana:clave@{site.address}:{site.port}/e/1"
    form = '<form action="/e/form" method="post"></form>'
    site.pages["/"] = Answer(200, index("/e/0", secret) + form, {"Set-Cookie": "a=1"})
    bot.configure(site.source()).run()
    assert site.paths == ["/robots.txt", "/", "/e/0"]
    assert {(request.method, request.body) for request in site.log} == {("GET", b"")}
    sent = {name for request in site.log for name in request.headers}
    assert sent == {"Host", "User-Agent", "Accept", "Accept-Encoding", "Connection"}


def test_promise_03_one_request_at_a_time_and_a_rest(bot, serve, dns):
    site = serve(programme(2), latency=0.03)
    dns["a.test"] = dns["b.test"] = [site.address]
    first = site.source("a", start=[f"http://a.test:{site.port}/"], delay=5)
    second = site.source("b", start=[f"http://b.test:{site.port}/"])
    bot.configure(first, second).run()
    assert len(site.log) == 8 and min(site.rests) >= 1
    del site.log[:-1]
    for _ in range(2):  # other runs, in another role
        bot.run("read", f"http://a.test:{site.port}/")
    assert len(site.log) == 3 and min(site.rests) >= 5


def test_promise_03_two_processes_share_one_pace(bot, serve):
    site = serve({"/": show("Grupo")}, now=time.monotonic, latency=0.3)
    bot.configure(site.source())
    processes = [bot.spawn("--source", "sala") for _ in range(2)]
    said = "".join(process.communicate(timeout=60)[1] for process in processes)
    assert len(site.log) == 4 and min(site.rests) >= 1
    assert "Waiting for the lock" in said


def test_promise_04_a_busy_server_rests_and_is_tried_twice_more(bot, serve):
    answers = [Answer(429, headers={"Retry-After": "40"}), Answer(503), Answer(429)]
    site = serve(programme(2) | {"/e/0": lambda _: answers.pop(0) if answers else Answer(429)})
    assert bot.configure(site.source()).run().status == 1
    assert site.paths == ["/robots.txt", "/", "/e/0", "/e/0", "/e/0"]
    assert site.rests[2] >= 40 and site.rests[3] >= 10

    site.log.clear()
    site.pages["/"] = Answer(503, headers={"Retry-After": str(60 * 3600)})
    bot.run(day=1)
    bot.run(day=2)
    bot.run("read", site.url, day=3)
    assert site.paths == ["/robots.txt", "/"] and bot.report()["state"] == "waiting"
    bot.run(day=4)
    assert len(site.log) == 4


def test_promise_05_three_redirects_each_checked(bot, serve):
    hops = {f"/e/{n}": moved(f"/e/{n + 1}") for n in range(9)}
    site = serve({"/": index("/e/0", "/e/x"), **hops, "/e/x": moved("/cerrado")})
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /cerrado"
    bot.configure(site.source()).run()
    assert site.paths == ["/robots.txt", "/", "/e/0", "/e/1", "/e/2", "/e/3", "/e/x"]


def test_promise_06_no_internal_address_no_proxy_and_its_own_source(bot, serve, dns, monkeypatch):
    site, proxy = serve({"/": document()}), serve()
    inside = serve({"/": document()}, port=site.port)
    site.pages["/adentro"] = moved(inside.url)
    answers = [[site.address], [inside.address]]
    dns["mixto.test"] = [site.address, inside.address]
    dns["cambia.test"] = lambda: answers.pop(0)
    monkeypatch.setenv("http_proxy", proxy.url)
    bot.configure(allow_networks=[site.address], bind="127.0.0.9")
    assert bot.run("read", f"{site.url}/adentro").status == 1
    assert bot.run("read", f"http://mixto.test:{site.port}/").status == 1
    assert bot.run("read", f"http://cambia.test:{site.port}/").status == 0
    assert [(one.path, one.peer) for one in site.log] == [
        (p, "127.0.0.9") for p in ("/adentro", "/")
    ]
    assert inside.log == proxy.log == []


def test_promise_07_nothing_under_never(bot, serve, dns):
    site, other = serve(programme(2)), serve(programme(1))
    dns["www.fuera.test"] = [other.address]
    url = f"http://www.fuera.test:{other.port}/"
    sources = site.source(), other.source("otra", start=[url])
    bot.configure(*sources, never=["fuera.test", f"{site.url}/e/1"]).run()
    bot.run("read", url)
    bot.run("--offline", "--webhook", url)
    assert site.paths == ["/robots.txt", "/", "/e/0"] and other.log == []
    assert bot.report("otra")["state"] == "blocked"


def test_promise_08_once_a_day(bot, serve):
    site = serve(programme(5) | {f"/e/{n}": Answer(500) for n in range(3)})
    bot.configure(site.source()).run(day=0)
    bot.run(day=0, hours=17)  # tomorrow in UTC, 23:15 in Bogotá
    assert len(site.log) == 5
    bot.run(day=0, hours=18)
    assert site.paths[5:9] == ["/robots.txt", "/", "/e/3", "/e/4"]


def test_promise_09_robots_txt_first_and_both_groups(bot, serve):
    site = serve(programme(3))
    bot.configure(site.source()).run()
    site.log.clear()
    rules = "User-agent: *\nDisallow: /e/0\nCrawl-delay: 4\n\nUser-agent: pruebabot\nDisallow: /e/1"
    site.pages["/robots.txt"] = rules
    bot.run(day=1)
    assert site.paths == ["/robots.txt", "/", "/e/2"] and min(site.rests) >= 4
    assert bot.names == ["Grupo 2"]
    assert not any(b"Grupo 0" in file.read_bytes() for file in bot.state.rglob("*.json"))
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /e/"
    bot.configure(site.source(cap=1)).run(day=2)  # a page that is not reached leaves too
    assert bot.names == []


@pytest.mark.parametrize(
    "answer",
    [*map(Answer, (206, 304, 401, 403, 408, 429, 500)), moved("/robots.txt"), lambda _: None],
)
def test_promise_10_an_unclear_robots_txt_closes_the_site(bot, serve, answer):
    site = serve(programme(1) | {"/robots.txt": answer})
    result = bot.configure(site.source(start=[f"{site.url}/", f"{site.url}/e/0"])).run()
    assert set(site.paths) == {"/robots.txt"} and len(site.log) <= 4
    assert result.status == 1


def test_promise_11_the_daily_cap_is_logged_before_it_is_spent(bot, serve):
    logged = []

    def peek(_):
        logged.append(b"/e/0" in b"".join(map(type(bot.state).read_bytes, bot.state.glob("log/*"))))
        return moved("/e/1")

    site = serve(programme(6) | {"/e/0": peek})
    bot.configure(site.source(cap=5)).run()
    (bot.state / "state.json").unlink()
    bot.run("--source", "sala")
    assert len(site.log) == 5 and logged == [True]
    assert bot.report()["state"] == "capped"


@pytest.mark.parametrize("status", [401, 403])
def test_promise_12_a_refusal_stops_the_source_for_the_day(bot, serve, status):
    site = serve(programme(2) | {"/e/0": Answer(status)})
    bot.configure(site.source()).run()
    bot.run("--source", "sala")
    assert site.paths == ["/robots.txt", "/", "/e/0"]
    bot.run(day=1)
    assert site.paths[3:] == ["/robots.txt", "/", "/e/1", "/e/0"]
    assert bot.report()["state"] == "refused"


def test_promise_13_conditional_and_compressed(bot, serve):
    packed = Answer(200, gzip.compress(show("Grupo").encode()), {"Content-Encoding": "gzip"})
    site = serve({"/": index("/e/0"), "/e/0": moved("/e/1"), "/e/1": packed})
    bot.configure(site.source()).run()
    bot.run(day=1)
    assert {request.headers["Accept-Encoding"] for request in site.log} == {"gzip"}
    assert [request.status for request in site.log[4:]] == [304, 304, 302, 304]
    assert site.log[-1].headers["If-Modified-Since"] == "Tue, 05 Jan 2027 10:00:00 GMT"
    assert bot.names == ["Grupo"]


def test_promise_14_its_own_hosts_and_no_sign_in_or_purchase(bot, serve, dns):
    site, other = serve(programme(2)), serve(programme(1))
    dns["a.checkout.test"] = [other.address]
    closed = ["/Login.php", "/x/iniciar-sesión", "/%63art/1", "/e/0?a=1&add-to-cart=2", "/queue/"]
    closed += [f"{other.url}/e/0", f"http://a.checkout.test:{other.port}/"]
    hops = {f"/e/r{n}": moved(url) for n, url in enumerate(closed)}
    good = {f"/e/cartagena{n}": show(f"Grupo {n}") for n in range(len(hops))}
    order = [path for pair in zip(hops, good, strict=True) for path in pair]
    site.pages |= {"/": index(*closed, *order), **hops, **good}
    bot.configure(site.source(follow=["."], hosts=["a.checkout.test"])).run()
    assert site.paths == ["/robots.txt", "/", *order] and other.log == []


def test_promise_14_no_nofollow_link_and_no_session_id(bot, serve):
    marked = (
        '<a rel="noopener NoFollow" href="/e/0">Agendar</a><a rel="nofollow" href="/e/1">Ir</a>'
    )
    sessions = "PHPSESSID=b2&amp;amp;CAKEPHP=c3&session_id=4d"
    links = index("/e/1;jsessionid=A1.n1", f"/e/2?{sessions}", "/e/3?sid=7&sessionId=8")
    site = serve(programme(3) | {"/": marked + links})
    bot.configure(site.source()).run()
    assert site.paths[2:] == ["/e/1", "/e/2", "/e/3?sid=7&sessionId=8"]


def test_promise_14_no_pager_marked_nofollow(bot, serve):
    site = serve(
        {"/": cards(card("Sol", "5/6/2029"), '<a class="more" rel="nofollow" href="/2">2</a>')}
    )
    bot.configure(site.source(**CARDS)).run()
    assert site.paths == ["/robots.txt", "/"] and bot.names == ["Sol"]


def test_promise_15_an_old_address_is_forgotten(bot, serve):
    site = serve()
    bot.configure(site.source())
    for day in (0, 40, 80):
        site.pages |= {"/": index(f"/e/dia{day}x"), f"/e/dia{day}x": show("Grupo")}
        bot.run(day=day)
    assert not [file for file in bot.state.rglob("*.*") if b"dia0x" in file.read_bytes()]


def test_promise_15_what_was_read_is_deleted(bot, serve):
    site = serve(programme(1) | {"/mia": document("secreto", "<title>Título vigilado</title>")})
    bot.configure(site.source(), watch=[f"{site.url}/mia"], retention_days=10).run(day=0)
    bot.run("watch")
    assert len(list(bot.state.rglob("*.gz"))) == 2  # the tools store no page
    bot.configure(retention_days=10).run(day=9)
    assert len(list(bot.state.rglob("*.gz"))) == 2
    bot.run(day=10)
    assert sorted(file.name for file in bot.state.rglob("*.*")) == ["state.json"]
    assert "vigilado" not in (bot.state / "state.json").read_text()
    site.log.clear()
    bot.configure(site.source()).run(day=11)
    assert [request.status for request in site.log] == [200, 200, 200]


@pytest.mark.parametrize("stop", ["never", "robots.txt"])
def test_promise_09_nothing_that_only_a_forbidden_site_said_is_kept(bot, serve, stop):
    """Not of a past show, a withdrawn one, or one that another seller gives in other words."""
    theirs = [
        node("Dúo Guadua", "2027-03-02", "Patio Nogal", url="/x/1"),
        node("Trío Sur", "2029-06-01", "Casa Roble", url="/x/2"),
        node("Luna Brava en vivo", venue="Sala Yarumo", url="/x/3"),
    ]
    site = serve({"/": document(json_ld(theirs))})
    other = serve({"/": show("Luna Brava | Gira Norte", venue=None)})
    sources = site.source("a"), other.source("b")
    bot.configure(*sources).run()
    site.pages["/"] = document(json_ld(theirs[2]))
    bot.run(day=3)
    [before] = bot.events
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /"
    bot.configure(*sources, never=[site.address] if stop == "never" else []).run(day=4)
    assert bot.files_with("Guadua", "Nogal", "Sur", "Roble", "Yarumo", "Brava en") == []
    assert pick(bot.events, "id venue") == [(before["id"], None)]


@pytest.mark.parametrize("agent", ["PruebaBot (+https://prueba.example/)", "PruebaBot(hola@a.co)"])
def test_promise_09_an_agent_with_no_version_has_its_group(bot, serve, agent):
    site = serve(programme(1) | {"/robots.txt": "User-agent: PruebaBot\nDisallow: /"})
    bot.configure(site.source(), identity={"agents": AGENTS | {"bot": agent}}).run()
    assert site.paths == ["/robots.txt"]


@pytest.mark.parametrize("status", [400, 402, 404, 410, 451])
def test_promise_10_only_a_missing_robots_txt_lifts_a_block(bot, serve, status):
    site = serve(programme(1) | {"/robots.txt": "User-agent: *\nDisallow: /"})
    bot.configure(site.source()).run()
    site.pages["/robots.txt"] = Answer(status)
    bot.configure(site.source("nueva")).run(day=1)
    assert ("/" in site.paths) == (status in (404, 410))


def test_promise_12_a_refusal_stops_every_source_on_that_host(bot, serve):
    site = serve({"/a": Answer(403), "/b": Answer(403), **programme(1)})
    bot.configure(*(site.source(id, start=[f"{site.url}/{id}"]) for id in "ab")).run()
    assert [request.status for request in site.log].index(403) == len(site.log) - 1
    site.log.clear()
    (bot.state / "state.json").unlink()  # as after a kill, only the log knows
    assert bot.configure(site.source("nueva")).run().status == 1 and site.log == []
    assert bot.run(day=1).status == 0


@pytest.mark.parametrize(
    "area", ["/acceder", "/inicio-de-sesion/", "/carrito-de-compras/", "/pagos/1", "/fila-virtual/"]
)
def test_promise_14_no_redirect_into_a_spanish_sign_in_cart_or_queue(bot, serve, area):
    own = f"/e/los-{area.strip('/')}"
    site = serve({"/": index("/e/0", own), "/e/0": moved(area), own: show("Luna Brava")})
    bot.configure(site.source()).run()
    assert site.paths == ["/robots.txt", "/", "/e/0", own]


def test_promise_12_a_refusal_by_one_host_stops_the_source_on_its_others(bot, serve):
    other = serve({"/e/0": Answer(403)})
    site = serve({"/": index(f"{other.url}/e/0")})
    bot.configure(site.source(hosts=[other.address])).run()
    bot.run("--source", "sala")
    assert site.paths == ["/robots.txt", "/"] and other.paths == ["/robots.txt", "/e/0"]
