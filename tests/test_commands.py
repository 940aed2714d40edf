import json
import os
import pty
import shutil
import subprocess
import sys
import time

import pytest
from bots import ROOT, pick, shipped
from markup import programme, show
from sites import Answer

import oidobot


def test_help_and_version(bot):
    names = "run init extract suggest mend review why status log robots systemd read links llms"
    assert {*names.split(), "watch"} <= set(bot.run("--help").out.split())
    assert "--offline" in bot.run("run", "--help").out
    assert bot.run("--version").out == f"oidobot {oidobot.__version__}\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["stauts"], "did you mean 'status'?"),
        (["--source", "slaa"], "did you mean 'sala'?"),
        (["--webhook", "ftp://x.example"], "--webhook must be"),
        (["log", "x.example", "--date", "5/3/2027"], "2027-03-05"),
        (["extract", "--url", "x.example"], "--source ID or --using NAME"),
        (["extract", "none.html", "--url", "x.example", "--using", "schema"], "cannot read"),
        (["extract", "--url", "x.example", "--using", "tirbe"], "did you mean 'tribe'?"),
    ],
)
def test_bad_usage(bot, serve, args, message):
    site = serve()
    result = bot.configure(site.source()).run(*args)
    assert result.status == 2 and message in result.err and site.log == []


def test_a_bind_that_the_machine_lacks_stops_only_requests(bot, serve):
    site = serve(programme(1))
    bot.configure(site.source(), bind="192.0.2.1")
    for args in ([], ["read", site.url]):
        result = bot.run(*args)
        assert result.status == 2 and "init" in result.err
    assert bot.run("status").status == bot.run("--offline").status == 0 and site.log == []


def test_init_keeps_the_sources_and_nothing_of_the_identity(bot):
    assert bot.run("init", "Guía Sonora", "hola@guia.example").status == 2
    bot.config.unlink()
    assert bot.run("init", "Guía Sonora", "sin contacto").status == 2
    assert bot.run("init", "Guía Sonora", "hola@guia.example").status == 0
    text = bot.config.read_text(encoding="utf-8")
    agents = json.loads(text)["identity"]["agents"]
    assert agents["bot"] == "GuiaSonora/0.5 (hola@guia.example)" and len(set(agents.values())) == 4
    assert json.loads(text)["sources"] == shipped()["sources"]
    bot.run("--offline")
    text += "".join(file.read_text(encoding="utf-8") for file in bot.public.rglob("*.*"))
    for trace in ("oidoenvivo", "do en vivo", "santana", "tecnocratica", "104.225", '"bind"'):
        assert trace not in text.lower()


def test_status_and_log_answer_a_complaint(bot, serve):
    site, other = serve(programme(2) | {"/e/1": Answer(403)}), serve(programme(1))
    bot.configure(site.source(), other.source("otra")).run()
    bot.run("read", site.url, day=1)
    status = bot.run("--json", "status", day=1).json["sources"]
    assert pick(status, "id state requests events") == [
        ("sala", "refused", 0, 1),
        ("otra", "ok", 0, 1),
    ]
    assert "/e/1 answered 403. It is tried again tomorrow" in bot.run("status").out
    requests = bot.run("log", site.url, "--json").json["requests"]
    assert pick(requests, "url status bytes") == [
        (site.url + r.path, r.status, r.size) for r in site.log
    ]
    assert pick(
        bot.run("log", site.address, "--date", "2027-03-02", "--json").json["requests"], "role"
    ) == [("reader",)]


def test_progress_on_a_terminal_and_plain_lines_elsewhere(bot, serve):
    bot.configure(serve({"/": show("Grupo")}, now=time.monotonic).source())
    reader, terminal = pty.openpty()
    bot.spawn(stderr=terminal).communicate(timeout=60)
    assert b"\r\x1b[KReading (requests so far): sala" in os.read(reader, 9999)
    assert (
        bot.spawn("--source", "sala").communicate(timeout=60)[1]
        == "sala: ended after 4 request(s) today\n"
    )


def test_systemd_units(bot, tmp_path):
    folder = tmp_path / "units"
    assert bot.run("systemd", folder, "--out", tmp_path / "a b%").status == 0
    assert "OnCalendar=*-*-* 11:15:00 UTC" in (folder / "oidobot.timer").read_text()
    assert "Persistent" not in (folder / "oidobot.timer").read_text()
    service = (folder / "oidobot-watch.service").read_text()
    assert " watch --config " in service and f'--out "{tmp_path}/a b%%"' in service
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    verify = subprocess.run(["systemd-analyze", "verify", *folder.iterdir()], capture_output=True)
    assert verify.returncode == 0 and b"oidobot" not in verify.stderr
    for unit in folder.glob("*.service"):
        security = ["systemd-analyze", "security", "--offline=true", "--threshold=20", unit]
        assert subprocess.run(security, capture_output=True).returncode == 0


def test_a_wheel_finds_its_shipped_sources_and_runs_a_pass(bot, serve, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "lib", "zip")
    (home := tmp_path / "home").mkdir()

    def installed(*args):
        command, path = (
            [sys.executable, "-m", "oidobot", *args],
            {"PYTHONPATH": str(tmp_path / "lib")},
        )
        return subprocess.run(
            command, cwd=home, env=path, capture_output=True, text=True, check=True
        )

    status = installed("status")
    assert "tuboleta" in status.stdout and list(home.iterdir()) == []
    assert "no sources.json, so the shipped" in status.stderr
    installed("init", "OtroBot", "https://otro.example/bot")
    assert "OtroBot" in (home / "sources.json").read_text(encoding="utf-8")
    bot.configure(serve({"/": show("Grupo")}).source())
    installed("--config", bot.config)
    assert bot.names == ["Grupo"]
    installed("systemd", home)
    assert (
        f"ExecStart={sys.executable} -P -m oidobot run " in (home / "oidobot.service").read_text()
    )


def test_the_demo_shows_one_concert_with_two_sellers():
    demo = subprocess.run(
        [sys.executable, "-m", "scripts.demo"], cwd=ROOT / "tests", capture_output=True, text=True
    )
    assert demo.returncode == 0 and "No problems." in demo.stdout, demo.stderr + demo.stdout
    feed = demo.stdout.split("The feed:")[1]
    [line] = [line for line in feed.splitlines() if "Luna Brava" in line.title()]
    assert "Boletas Ceiba" in line and "Taquilla Guadua" in line
    shutil.rmtree(demo.stdout.split("Everything is in ")[1].strip())
