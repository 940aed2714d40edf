"""The `watch` command."""

import pytest
from bots import pick
from markup import page_in, titled
from sites import Answer, moved


def test_watch_notices_that_a_page_leads_elsewhere(bot, serve):
    site = serve({"/": moved("/es/"), "/es/": page_in("Portada"), "/pruebas/": page_in("Portada")})
    bot.configure(watch=[site.url]).run("watch")
    site.pages["/"] = moved("/pruebas/")
    [change] = bot.run("watch", "--json", day=30).json["pages"][0]["changes"]
    assert change == {"field": "address", "old": f"{site.url}/es/", "new": f"{site.url}/pruebas/"}


def test_watch_reports_old_beside_new_and_survives_a_failed_visit(bot, serve):
    site = serve({"/": titled("Antes")})
    bot.configure(watch=[site.url], retention_days=60)
    assert "first visit" in bot.run("watch").out and "not due" in bot.run("watch", day=29).out
    site.pages["/"] = Answer(500)
    failed = bot.run("watch", day=30)
    assert failed.status == 1 and "status: 200 -> 500" in failed.out
    site.pages["/"] = titled("Ahora", "<img>")
    [report] = bot.run("watch", "--json", day=60).json["pages"]
    assert pick(report["changes"][:2], "field old new") == [
        ("status", 500, 200),
        ("title", "Antes", "Ahora"),
    ]
    assert "image-alt (1)" in report["changes"][2]["new"] and len(site.log) == 3


def prices(*lines):
    return titled(
        "Sala", "<main>Clases de tiple</main>" + "".join(f"<p>{one}</p>" for one in lines)
    )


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
    site = serve({"/": titled("Sala", '<link rel="canonical" href="https://uno.example/">')})
    bot.configure(watch=[site.url]).run("watch")
    site.pages["/"] = site.pages["/"].replace("uno", "otro")
    assert '"https://uno.example/" -> "https://otro.example/"' in bot.run("watch", day=30).out


def test_a_change_whose_notice_failed_reaches_each_receiver_once(bot, serve, monkeypatch):
    site, hook, chat = serve({"/": titled("Antes")}), serve(), serve({"/": Answer(204)})
    monkeypatch.setenv("OIDOBOT_CHAT", chat.url)
    bot.configure(watch=[site.url], webhook=hook.url).run("watch")
    site.pages["/"] = titled("Luego")
    bot.run("watch", day=30)
    hook.pages["/"] = Answer(204)
    bot.run("watch", day=31)
    bot.run("watch", day=32)
    assert [notice.status for notice in hook.log] == [404, 404, 204]
    assert b"Luego" in hook.log[-1].body and b"whose notice failed" in hook.log[-1].body
    assert len(chat.log) == len(site.log) == 2


def test_watch_prints_only_the_findings_that_changed_and_tells_of_noindex_at_once(bot, serve):
    site = serve({"/": titled("Sala", '<meta name="robots" content="noindex">')})
    assert "noindex" in bot.configure(watch=[site.url]).run("watch").out
    site.pages["/"] = titled("Sala", "<img>")
    lines = bot.run("watch", day=30).out.splitlines()
    assert lines[1:] == ["  no longer: noindex (1)", "  now: image-alt (1)"]


def test_watch_says_when_it_cannot_compare_and_sends_no_notice_with_nothing_due(bot, serve):
    site, hook = serve({"/": titled("Sala")}), serve({"/": Answer(204)})
    bot.configure(watch=[site.url], retention_days=14, webhook=hook.url)
    results = [bot.run("watch", day=day) for day in (0, 15, 29, 30)]
    assert "retention_days" in results[0].err and "last summary was older" in results[-1].out
    assert len(site.log) == len(hook.log) == 2
