"""Kill real passes at 100 random moments: no cap is exceeded, no file torn, no change lost."""

import gzip
import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from bots import Bot, midday_zone
from markup import programme
from sites import Site

KILLS_A_TRIAL, CAP = 5, 9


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
    sites = [Site(programme(CAP, f"Grupo{n}")) for n in range(3)]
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
    changes = json.loads((bot.public / "changes.json").read_bytes())["changes"]
    told = sorted((change["id"], change["kind"]) for change in changes)
    if told != sorted((event["id"], "new") for event in bot.events):
        faults.append(f"a change is lost or told twice: {told}")
    for site in sites:
        faults += [f"over the cap: {site.paths}"] if len(site.log) > CAP else []
        faults += [f"a short rest: {site.rests}"] if min(site.rests) < 1 else []
        site.close()
    return killed, faults


def in_a_new_folder(seed):
    with tempfile.TemporaryDirectory() as folder:
        return trial(folder, seed)


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(in_a_new_folder, range(100 // KILLS_A_TRIAL)))
    faults = [fault for _, found in results for fault in found]
    print(*faults, f"{sum(kills for kills, _ in results)} kills, {len(faults)} faults", sep="\n")
    raise SystemExit(bool(faults))
