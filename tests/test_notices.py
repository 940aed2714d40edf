"""Webhooks and chat lines."""

import base64
import json
import time

import pytest
from markup import sitemap, titled
from sites import Answer, moved
from standardwebhooks import Webhook

SECRET = "/hooks/T0KEN"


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


def test_a_large_notice_is_cut_and_each_try_has_its_own_time(bot, serve):
    answers = [Answer(204), Answer(503, headers={"Retry-After": "40"})]
    site, hook = serve({"/": titled("Sala")}), serve({"/": lambda _: answers.pop()})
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
    site, hook = serve({"/": titled("Sala")}), serve({"/": Answer(204)})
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
    site, hook = serve({"/": titled("Sala")}), serve({"/": answer})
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
