"""An installation of the bot in a folder, and a clock on which rests take no time."""

import gzip
import io
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from unittest.mock import patch

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import oidobot  # noqa: E402

FIRST_DAY = datetime(2027, 3, 1, 11, 15, tzinfo=UTC)  # a Monday
AGENTS = {
    "bot": "PruebaBot/1.0 (agenda de prueba; +https://prueba.example/bot)",
    "reader": "Prueba-Reader/1.0",
    "check": "Prueba-Check/1.0",
    "webhook": "Prueba-Webhook/1.0",
}


class QuickClock(oidobot.Clock):
    """Sleeping moves the clock on at once. Sites read it too, so they see every rest in full."""

    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()
        self.set(0)

    def set(self, day, hours=0):
        self.origin = FIRST_DAY.timestamp() + (day * 24 + hours) * 3600 - time.monotonic()

    def sleep(self, seconds):
        super().sleep(0)
        with self.lock:
            self.origin += seconds


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Bot:
    def __init__(self, folder, clock=None):
        self.folder, self.clock = Path(folder), clock
        self.config = self.folder / "sources.json"
        self.state, self.public = self.folder / "state", self.folder / "public"
        self.configure()

    def configure(self, *sources, **settings):
        usual = {"identity": {"agents": AGENTS}, "allow_networks": ["127.0.0.0/8"]}
        self.config.write_text(json.dumps({**usual, "sources": sources, **settings}))
        return self

    def inherit(self, folder, day):
        """Take over the state and settings that a release left there, an hour after its pass."""
        shutil.copytree(folder / "state", self.state)
        shutil.copy(folder / "sources.json", self.config)
        self.clock.set(day, 1)
        return self

    def run(self, *args, day=None, hours=0):
        """Run a command in this process, on the quick clock. Without `day`, time goes on."""
        if day is not None:
            self.clock.set(day, hours)
        self.clock.stopping.clear()
        out, err = io.StringIO(), io.StringIO()
        quick = patch.object(oidobot, "Clock", lambda: self.clock)
        with quick, redirect_stdout(out), redirect_stderr(err):
            try:
                status = oidobot.main([*map(str, args), "--config", str(self.config)])
            except SystemExit as stop:
                status = stop.code
        assert "unexpected" not in out.getvalue() + err.getvalue(), err.getvalue() + out.getvalue()
        return Result(status, out.getvalue(), err.getvalue())

    def spawn(self, *args, **options):
        """Start a command as a process of its own, on the real clock."""
        command = [sys.executable, ROOT / "oidobot.py", *args, "--config", self.config]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A background job ignores Ctrl-C, and its children would inherit that.
        heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(command, preexec_fn=heed_ctrl_c, **pipes | options)

    def extract(self, page, *args, url="https://sala.example/p"):
        file = self.folder / "saved.html"
        file.write_bytes(page.encode() if isinstance(page, str) else page)
        return self.run(
            "extract", file, "--url", url, "--json", *args or ["--using", "schema"]
        ).json

    @property
    def events(self):
        return json.loads((self.public / "events.json").read_bytes())["events"]

    @property
    def names(self):
        return sorted(event["name"] for event in self.events)

    @property
    def problems(self):
        return self.run("status", "--json").json["problems"]

    @property
    def changes(self):
        return json.loads((self.public / "changes.json").read_bytes())["changes"]

    def files_with(self, *texts, folder=None):
        """The files in the state and the outputs that hold any of some texts, packed or not."""
        found = []
        for file in folder.rglob("*") if folder else self.folder.glob("*/**/*"):
            data = file.read_bytes() if file.is_file() else b""
            data = gzip.decompress(data) if file.suffix == ".gz" else data
            found += [(file.name, text) for text in texts if text.encode() in data]
        return found

    def report(self, source="sala"):
        reports = json.loads((self.public / "status.json").read_bytes())["sources"]
        return next(report for report in reports if report["id"] == source)


def midday_zone():
    """A time zone in which no new day begins while a test runs on the real clock."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


def released(folder, name):
    """An output that a release wrote."""
    return json.loads((folder / f"{name}.json").read_bytes())


def without_link_sources(events):
    """No release gave its links a `source`."""
    return [
        event | {"links": [{"seller": one["seller"], "url": one["url"]} for one in event["links"]]}
        for event in events
    ]


def shipped():
    return json.loads((ROOT / "sources.json").read_bytes())


def pick(events, fields):
    return [tuple(event[name] for name in fields.split()) for event in events]
