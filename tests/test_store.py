"""The machine misbehaves: the cap holds, the old feed stays whole, the message says what to do."""

import errno
import fcntl
import json
import os
import signal
import subprocess
import threading
import time

import pytest
from bots import midday_zone
from markup import CARDS, NEXT_YEAR, cards, document, group_cards, json_ld, node, programme, show
from scripts import kills
from sites import Answer

import oidobot


@pytest.fixture
def site(bot, serve):
    """A source whose first pass has used up its cap."""
    site = serve(programme(4))
    bot.configure(site.source(cap=5)).run()
    assert len(site.log) == 5 and len(bot.events) == 3
    return site


def test_a_new_state_folder_is_announced_once(bot):
    assert "new state folder" in bot.run().err and "new state folder" not in bot.run().err


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:99],
        lambda _: "",
        lambda _: "[]",
        lambda text: text.replace('"sala": 5', '"sala": 1'),
    ],
)
def test_a_damaged_state_file_is_left_alone(bot, site, damage):
    file, feed = bot.state / "state.json", bot.events
    file.write_text(text := damage(file.read_text()))
    result = bot.run("--source", "sala")
    assert result.status == 1 and "move it aside" in result.err
    assert (file.read_text(), len(site.log), bot.events) == (text, 5, feed)


def test_a_missing_state_file_is_rebuilt(bot, site):
    feed = bot.events
    (bot.state / "state.json").unlink()
    assert "rebuilding" in bot.run().err and len(site.log) == 5
    assert bot.events == [event | {"first_seen": None, "updated": None} for event in feed]
    bot.run(day=1)
    assert site.log[6].status == 304 and bot.events[-1]["first_seen"] == "2027-03-02"


def test_a_long_rest_outlives_the_state_file(bot, serve):
    site = serve({"/": Answer(429, headers={"Retry-After": "400000"})})
    bot.configure(site.source()).run()
    (bot.state / "state.json").unlink()
    bot.run(day=3)
    assert len(site.log) == 2


def test_state_from_a_newer_version(bot, site):
    (bot.state / "state.json").write_text('{"version": 3}')
    result = bot.run(day=1)
    assert result.status == 1 and "Upgrade" in result.err and len(site.log) == 5
    assert (bot.state / "state.json").read_text() == '{"version": 3}'


def test_a_torn_log_line(bot, serve):
    site = serve(programme(1))
    bot.configure(site.source(cap=5)).run()
    with next(bot.state.glob("log/*")).open("a") as log:
        log.write('{"time": "2027-03-')
    bot.run("--source", "sala")
    (bot.state / "state.json").unlink()
    bot.run("--source", "sala")
    assert len(site.log) == len(bot.run("log", site.address, "--json").json["requests"]) == 5


def test_a_clock_set_back(bot, site):
    feed, result = bot.events, bot.run("--source", "sala", day=-3)
    assert result.status == 1 and "set the clock" in result.out
    assert (len(site.log), bot.events) == (5, feed)


def test_a_clock_set_back_an_hour_still_rests(bot, serve):
    site = serve({"/": show("Grupo")})
    bot.run("read", site.url, day=0, hours=1)
    bot.clock.set(0)
    began = bot.clock.now()
    assert bot.run("read", site.url).status == 0 and 1 <= site.log[1].began - began < 60


def test_a_process_whose_clock_is_a_little_ahead_still_rests_in_full(bot, serve):
    site = serve({"/": show("Grupo")})
    bot.run("read", site.url)
    bot.clock.origin += 0.4
    assert bot.run("read", site.url).status == 0
    assert site.rests[0] - 0.4 >= 1


def test_a_damaged_body_is_downloaded_again(bot, site):
    for file in bot.state.rglob("*.gz"):
        file.write_bytes(file.read_bytes()[:30])
    bot.configure(site.source(times="local"))
    assert "damaged" in bot.run("--offline").err and len(bot.events) == 3
    bot.run(day=1)
    assert [request.status for request in site.log[6:]] == [200] * 5 and len(bot.events) == 4


@pytest.mark.parametrize("damage", ["", "{", "[]", "null", '{"url": 1}', "one letter"])
def test_a_damaged_record_costs_only_its_page(bot, site, damage):
    [file] = [one for one in bot.state.glob("pages/*/*.json") if "Grupo 1" in one.read_text()]
    file.write_text(file.read_text().replace("-06-", "-0x-") if damage == "one letter" else damage)
    result = bot.run("--offline")
    assert result.status == 0 and file.name in result.err and bot.names == ["Grupo 0", "Grupo 2"]
    assert bot.configure(site.source()).run(day=1).status == 0 and len(bot.events) == 4


def test_a_full_disk_is_told_by_a_notice(bot, site, serve):
    hook = serve({"/": Answer(204)})
    (bot.state / "log" / "2027-03-02.jsonl").symlink_to(bot.folder / "nowhere" / "log")
    bot.run("--webhook", hook.url, day=1)
    notice = json.loads(hook.log[0].body)
    assert notice["data"]["ok"] is False and "disk space" in notice["text"]


def test_a_disk_that_fills_during_a_pass_is_told_too(bot, site, serve, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    hook = serve({"/": Answer(204)})
    monkeypatch.setattr(os, "fsync", full)
    assert bot.run("--webhook", hook.url, day=1).status == 1 and len(site.log) == 5
    assert os.strerror(errno.ENOSPC) in json.loads(hook.log[0].body)["text"]


def test_a_reader_who_stops_reading_holds_no_lock(bot, serve):
    site = serve({"/": document(json_ld(node("Grupo", "pronto")))})
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))  # which fills the pipe
    stalled = bot.configure(site.source()).spawn(stderr=writing)
    os.close(writing)
    while not site.log:
        time.sleep(0.01)
    assert bot.spawn("--offline", stderr=subprocess.DEVNULL).communicate(timeout=60)[0]
    assert stalled.poll() is None
    with open(reading, "rb") as errors:
        assert b"warning" in errors.read() and stalled.communicate(timeout=60)[0]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("writes_left", range(10))
def test_a_disk_that_fails_at_any_write(bot, site, monkeypatch, code, writes_left):
    feed, real, left = bot.events, os.replace, iter(range(writes_left))

    def replace(*paths):
        if next(left, None) is None:
            raise OSError(code, os.strerror(code))
        real(*paths)

    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", replace)
        result = bot.run(day=1)
    assert result.status == 1 and os.strerror(code) in result.err and "run again" in result.err
    assert bot.events == feed and list(bot.folder.rglob("*.tmp")) == []
    assert bot.run().status == 0 and len(site.log) <= 10 and len(bot.events) >= 3


def test_no_request_leaves_unless_it_can_be_logged(bot, site):
    (bot.state / "log" / "2027-03-02.jsonl").symlink_to(bot.folder / "nowhere" / "log")
    assert bot.run(day=1).status == 1 and len(site.log) == 5


def test_a_crash_in_one_source_stops_no_other(bot, serve, dns, monkeypatch, capsys):
    dns["rota.test"] = lambda: 1 / 0
    monkeypatch.setattr(oidobot, "Clock", lambda: bot.clock)
    broken = serve().source("a", start=["http://rota.test/"])
    bot.configure(broken, serve(programme(1)).source("b"))
    assert oidobot.main(["--config", str(bot.config)]) == 1
    assert bot.names == ["Grupo 0"] and "ZeroDivisionError" in capsys.readouterr().out


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_keeps_what_was_read_and_the_next_run_resumes(bot, serve, number):
    hanging, over = threading.Event(), threading.Event()

    def hang(_):
        hanging.set()
        over.wait(60)

    site = serve(programme(2, year=NEXT_YEAR) | {"/e/1": hang}, now=time.monotonic)
    process = bot.configure(site.source(), timeout=600, timezone=midday_zone()).spawn()
    assert hanging.wait(60)
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    over.set()
    if number != signal.SIGKILL:
        assert process.returncode == 1 and bot.names == ["Grupo 0"]
    site.pages |= programme(2, year=NEXT_YEAR)
    bot.spawn().communicate(timeout=60)
    assert site.paths[4:] == ["/robots.txt", "/e/1"]
    assert bot.names == ["Grupo 0", "Grupo 1"] and min(site.rests) >= 1
    assert json.loads((bot.state / "state.json").read_text())["version"] == 2


def test_kills_at_random_moments(tmp_path):
    assert kills.trial(tmp_path, seed=1) == (kills.KILLS_A_TRIAL, [])


def test_kills_during_an_upgrade(tmp_path):
    assert kills.upgrade_trial(tmp_path, seed=1) == (kills.KILLS_A_TRIAL, [])


def test_a_confirmed_page_keeps_its_record_and_its_visit_is_remembered(bot, serve):
    site = serve(programme(3))
    bot.configure(site.source(), retention_days=5).run(day=0)
    records = [file for file in bot.state.glob("pages/*/*.json") if "/e/" in file.read_text()[:60]]
    inodes = [file.stat().st_ino for file in records]
    for day in range(1, 9):
        bot.run(day=day)
    assert [file.stat().st_ino for file in records] == inodes and len(inodes) == 3
    assert [request.status for request in site.log[-3:]] == [304] * 3
    assert (
        bot.run("why", "Grupo 1", "--json").json["matches"][0]["entries"][0]["read"] == "2027-03-09"
    )
    assert len((bot.state / "pages/sala/visits").read_text().split("\n")) <= 5


@pytest.mark.parametrize("damage", [b"", b"\0\xff" * 50, "2027-03", "2027-99"], ids=range(4))
def test_damaged_visits_cost_no_event(bot, serve, damage):
    site = serve(programme(3))
    bot.configure(site.source()).run(day=0)
    bot.run(day=20)
    visits = bot.state / "pages/sala/visits"
    whole = visits.read_bytes()
    if isinstance(damage, str):
        damage = whole.replace(b"2027-03", damage.encode())[:-3]
    visits.write_bytes(damage)
    assert bot.run("--offline").status == 0 and len(bot.events) == 3


def test_a_held_date_that_was_stored_among_an_entry_s_facts_still_runs_out(bot, serve):
    site = serve({"/": cards(*group_cards(6))})
    bot.configure(site.source(follow=[], **CARDS)).run()
    site.pages["/"] = site.pages["/"].replace("1/6/2029", "pronto")
    bot.run(day=1)
    [file] = bot.state.glob("pages/sala/*.json")
    record = json.loads(file.read_bytes())
    del record["check"]
    for entry in record["gave"]["entries"]:
        entry |= entry.pop("notes")
    file.write_text(json.dumps(record))
    bot.run(day=7)
    assert len(bot.events) == 6
    bot.run(day=8)
    assert len(bot.events) == 5
