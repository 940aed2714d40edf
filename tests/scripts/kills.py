"""Kill real passes at 100 random moments, and upgrades of a released state at 50.

No cap may be exceeded, no file torn, and no id or change lost.
"""

import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from bots import ROOT, Bot, QuickClock, midday_zone, pick, released
from markup import NEXT_YEAR, programme
from sites import Site
from upgrade import format_1_changes

KILLS_A_TRIAL, CAP = 5, 9
KEPT = "id name date time venue first_seen previous_date former_ids"
OFFLINE_BUILD = """
import sys, oidobot
oidobot.Clock.now = lambda self: float(sys.argv[2])
print("ready", flush=True)
oidobot.main(["--offline", "--config", sys.argv[1]])
"""


def torn_files(bot):
    checks = {".json": json.loads, ".gz": gzip.decompress}
    checks[".html"] = lambda data: data.index(b"</html>")
    checks[".ics"] = lambda data: data.index(b"END:VCALENDAR")
    for file in bot.folder.rglob("*"):
        try:
            if file.suffix in checks:
                checks[file.suffix](file.read_bytes())
        except (ValueError, OSError, EOFError):
            yield f"torn: {file}"


def trial(folder, seed):
    """One installation, killed several times and then left to finish. Returns kills and faults."""
    chance, faults, killed = random.Random(seed), [], 0
    sites = [Site(programme(CAP, f"Grupo{n}", NEXT_YEAR)) for n in range(3)]
    sources = [site.source(f"s{n}", cap=CAP) for n, site in enumerate(sites)]
    bot = Bot(folder).configure(*sources, timezone=midday_zone())
    while killed < KILLS_A_TRIAL:
        asked = sum(len(site.log) for site in sites)
        process = bot.spawn(*chance.choice([[], ["--source", "s0", "--source", "s1"]]))
        if chance.random() < 0.5:
            time.sleep(chance.uniform(0, 3))
        else:  # just after a request, or as the outputs are written, is when files change
            while process.poll() is None and sum(len(site.log) for site in sites) == asked:
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.03))
        process.kill()
        process.communicate()
        killed += process.returncode < 0
        faults += torn_files(bot)
    last = bot.spawn()
    errors = last.communicate(timeout=120)[1]
    faults += [f"the last run failed: {errors}"] if last.returncode else []
    told = sorted(pick(bot.changes, "id kind"))
    if told != sorted((event["id"], "new") for event in bot.events):
        faults.append(f"a change is lost or told twice: {told}")
    for site in sites:
        faults += [f"over the cap: {site.paths}"] if len(site.log) > CAP else []
        faults += [f"a short rest: {site.rests}"] if min(site.rests) < 1 else []
        site.close()
    return killed, faults


def upgrade_trial(folder, seed):
    """A released state, whose first build is killed several times. Returns kills and faults."""
    chance, faults, killed = random.Random(seed), [], 0
    frozen = format_1_changes.FOLDER
    while killed < KILLS_A_TRIAL:
        bot = Bot(tempfile.mkdtemp(dir=folder), QuickClock()).inherit(
            frozen, format_1_changes.LAST_DAY
        )
        command = [sys.executable, "-c", OFFLINE_BUILD, bot.config, str(bot.clock.now())]
        process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)
        process.stdout.readline()
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        process.communicate()
        killed += process.returncode < 0
        faults += torn_files(bot)
        bot.run("--offline")
        if pick(bot.events, KEPT) != pick(released(frozen, "events")["events"], KEPT):
            faults.append(f"the feed has changed: {bot.events}")
        if bot.changes != released(frozen, "changes")["changes"]:
            faults.append(f"a change is lost or added: {bot.changes}")
    return killed, faults


def in_a_new_folder(job):
    function, seed = job
    with tempfile.TemporaryDirectory() as folder:
        return function(folder, seed)


if __name__ == "__main__":
    jobs = [(trial, seed) for seed in range(100 // KILLS_A_TRIAL)]
    jobs += [(upgrade_trial, seed) for seed in range(50 // KILLS_A_TRIAL)]
    with ProcessPoolExecutor(2) as pool:
        results = list(pool.map(in_a_new_folder, jobs))
    faults = [fault for _, found in results for fault in found]
    print(*faults, f"{sum(kills for kills, _ in results)} kills, {len(faults)} faults", sep="\n")
    raise SystemExit(bool(faults))
