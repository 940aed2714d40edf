"""Take out each line that keeps a promise, and see that the promise's own test then fails."""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MUTATIONS = [  # the promise, the code that keeps it, and what stands there instead
    (1, "self.policy.agents[self.role],", 'self.policy.agents["bot"],'),
    (2, "'POST' if notice else 'GET'", "'POST'"),
    (2, ' or "@" in parts.netloc', ""),
    (3, "stack.enter_context(turn)", "pass"),
    (3, "self.clock.sleep(wait)", "break"),
    (3, "dict.fromkeys([host, *addresses])", "[host]"),
    (3, "self.policy.delays.get(host, 0), ", ""),
    (3, "fcntl.flock(lock, fcntl.LOCK_EX)", "pass"),
    (4, "rest = max(rest, retry_after(reply.headers, ledger.clock.now()))", "pass"),
    (4, "range(TRIES)", "range(9)"),
    (4, 'dict(saved.get("rests", {}))', "{}"),
    (5, "len(route) == ROLES[self.role].redirects", "False"),
    (5, "self.check(url, errand.kind)", "route or self.check(url, errand.kind)"),
    (6, "if not (excepted or is_public(address)):", "if False:"),
    (6, "connect(*addresses)", "connect(parts.hostname)"),
    (6, "(policy.bind, 0) if policy.bind else None", "None"),
    (7, "if is_under(url, self.policy.never):", "if False:"),
    (8, 'report["ended"] = store.today', "pass"),
    (8, "self.clock.now(), self.zone", "self.clock.now(), UTC"),
    (9, "not self.rules(url).allow(url)", "not self.rules(url)"),
    (9, "all(group.can_fetch", "any(group.can_fetch"),
    (9, ", self.crawl_delays.get(host, 0)\n", "\n"),
    (9, "any(map(self.gate.forbids, [page.url, *page.route]))", "False"),
    (10, "400 <= failure.status < 500", "True"),
    (10, "reply.status not in (200, 203, 204, 304)", "False"),
    (11, "ledger.counts[self.source] >= self.cap", "False"),
    (11, "line = line[log.write(line) :]", "break"),
    (12, "if self.source in ledger.refused:", "if False:"),
    (12, "reply.status in (401, 403) and", "False and"),
    (13, '**self.ledger.validators.get(f"{errand.held} {url}", {}),', ""),
    (13, '"Accept-Encoding": "gzip",', ""),
    (14, 'kind != "typed" and is_private(url)', "False"),
    (14, 'kind == "page" and host_of(url) not in self.hosts', "False"),
    (15, "(page.good or page.confirmed or page.tried[:10]) <= oldest", "False"),
    (15, "if file.stem <= oldest", "if False"),
    (15, 'if visit["seen"] > oldest else None', ""),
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
