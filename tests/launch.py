"""Set up a virtual environment and run one of the project's jobs in it.

python3 tests/launch.py JOB [ARG ...]
JOB is demo, test, browser, lint, kills, mutations, fuzz or benchmark.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JOBS = {  # the group of packages in pyproject.toml, then the arguments for each run of Python
    "demo": ("demo", ["-m scripts.demo"]),
    # The tests of one frozen release share fixed addresses, so they must not run side by side.
    "test": ("test", ["-m pytest -q -n 4 --dist loadfile"]),
    "browser": ("browser", ["-m pytest -q tests/browser.py"]),
    "lint": (
        "lint",
        ["-m ruff check .", "-m ruff format --check .", "-m mypy --strict oidobot.py"],
    ),
    "kills": ("demo", ["-m scripts.kills"]),
    "mutations": ("test", ["-m scripts.mutations"]),
    "fuzz": ("test", ["-m pytest -q -n 2 --hypothesis-profile=long tests/test_fuzz.py"]),
    "benchmark": ("benchmark", ["-m scripts.benchmark"]),
}


def prepare(group):
    import tomllib  # here, so that an older Python gets as far as being told

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = project["project"]["dependencies"] + project["dependency-groups"][group]
    folder = Path(os.environ.get("OIDOBOT_VENV", ROOT / ".venv"))
    python, done = folder / "bin" / "python", folder / f"installed-{group}"
    if not (python.exists() and done.exists() and done.read_text() == " ".join(packages)):
        print(f"Installing {', '.join(packages)} in {folder}", flush=True)
        if subprocess.call([sys.executable, "-m", "venv", folder]):
            sys.exit("Python's venv module is needed; on Debian, install python3-venv.")
        pip = [python, "-m", "pip", "install", "--disable-pip-version-check", *packages]
        result = subprocess.run(pip, capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"The packages could not be installed:\n{result.stderr}")
        done.write_text(" ".join(packages))
    return python


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Python 3.11 or newer is needed.")
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    group, steps = JOBS[sys.argv[1]]
    python = prepare(group)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    for step in steps:
        command = [python, *step.split(), *sys.argv[2:]]
        if status := subprocess.call(command, cwd=ROOT, env=environment):
            sys.exit(status)
