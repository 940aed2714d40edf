"""Take out each line that keeps a promise, and see that the promise's own test then fails."""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MUTATIONS = [  # the promise, the code that keeps it, and what stands there instead
    (1, "self.policy.agents[self.role],", 'self.policy.agents["bot"],'),
    (1, 'message.add_unredirected_header("Host", message.host)', "pass"),
    (2, "(request.url, headers=headers)", '(request.url, b"x", headers)'),
    (2, ' or "@" in parts.netloc', ""),
    (3, "stack.enter_context(lock)", "pass"),
    (3, "ledger.clock.sleep(wait)", "break"),
    (3, "dict.fromkeys([host, *addresses])", "[host]"),
    (3, "max([MIN_REST, *delays])", "MIN_REST"),
    (3, "fcntl.flock(lock, fcntl.LOCK_EX)", "pass"),
    (4, "rest = max(rest, retry_after(reply.headers, self.clock.now()))", "pass"),
    (4, "range(TRIES)", "range(9)"),
    (4, "dict(saved.rests)", "{}"),
    (5, "len(route) == REDIRECTS", "False"),
    (5, "self.rules(url).check(url)", "route or self.rules(url).check(url)"),
    (6, "if not (is_excepted or is_public(str(ip))):", "if False:"),
    (6, "self.connect(self.addresses,", "self.connect([parts.hostname],"),
    (6, "(bind, 0) if bind else None", "None"),
    (7, "if is_under(url, policy.never):", "if False:"),
    (8, "1 if self.source else WATCH_DAYS", "0"),
    (8, "self.now(), zone", "self.now(), UTC"),
    (9, "self.rules(url).check(url)", "self.rules(url)"),
    (9, "for group in self.groups)", "for group in self.groups[:1])"),
    (9, "self.bounds.delay, crawl_delay)", "self.bounds.delay)"),
    (9, "any(map(self.gate.forbids, page.addresses))", "False"),
    (9, "without_texts(statement)._replace(withdrawn_on=LONG_AGO)", "statement"),
    (9, "ids.add(event_id)\n                sources", "sources"),
    (9, 're.split(r"[ /(;,]", self.agents[role])', 'self.agents[role].split("/")'),
    (10, "if not 400 <= error.status < 500 or", "if False or"),
    (10, " or error.status == TIMED_OUT", ""),
    (10, "if error.status in MISSING:", "if True:"),
    (10, "            robots_copies=store.robots_copies(),", ""),
    (10, "reply.status not in (200, 203, 204, NOT_MODIFIED)", "False"),
    (11, "ledger.counts[self.source] >= self.bounds.cap", "False"),
    (11, "line = line[log.write(line) :]", "break"),
    (12, "if self.source in ledger.refused:", "if False:"),
    (12, "reply.status in REFUSED and", "False and"),
    (12, "if self.source and (refusal :=", "if False and (refusal :="),
    (12, 'self.refused[f"host {bare_host(entry.url)}"] = answer', "pass"),
    (13, "**self.ledger.conditions(request.stored_hash, request.url),", ""),
    (13, '"Accept-Encoding": "gzip",', ""),
    (14, "purpose is not Purpose.TYPED and is_private(url)", "False"),
    (14, "and host_of(url) not in hosts:", "and False:"),
    (14, "/descendant::a[not({NOFOLLOW})]", "//a"),
    (14, "if url not in page.nofollow_links and url != page.url", "if url != page.url"),
    (14, "acceder ingresar", "ingresar"),
    (14, 'SESSION_IN_PATH.sub("", address)', "address"),
    (15, "last_confirmed > too_old", "True"),
    (15, "if file.stem <= last_day", "if False"),
    (15, "if last.seen > too_old", "if True"),
]


def is_caught(mutation):
    promise, code, instead = mutation
    text = (ROOT / "oidobot.py").read_text(encoding="utf-8")
    assert text.count(code) == 1, f"{code!r} stands {text.count(code)} times"
    compile(text := text.replace(code, instead), "oidobot.py", "exec")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "tests", f"{folder}/tests", ignore=shutil.ignore_patterns("__*"))
        Path(folder, "oidobot.py").write_text(text, encoding="utf-8")
        command = [sys.executable, "-m", "pytest", "tests/test_promises.py", f"-k_{promise:02}_"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 1


if __name__ == "__main__":
    assert not is_caught((1, "TRIES = 3", "TRIES = 3")), "the tests fail with nothing taken out"
    with ThreadPoolExecutor(2) as pool:
        results = zip(MUTATIONS, pool.map(is_caught, MUTATIONS), strict=True)
        missed = [mutation for mutation, caught in results if not caught]
    print(*missed, f"{len(MUTATIONS) - len(missed)} of {len(MUTATIONS)} caught", sep="\n")
    sys.exit(bool(missed))
