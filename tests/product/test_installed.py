"""The wheel, away from the checkout and as a user who isn't root, through the tutorial."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mission.local.servers import as_user
from tests.support.paths import ROOT
from tests.support.waiting import TIMEOUT_SECONDS

SIGN_IN = """
import sys, urllib.request as r
print(r.build_opener(r.HTTPCookieProcessor).open(sys.argv[1]).read(), end=" ")
print(r.urlopen(sys.argv[1].split("?")[0] + "static/live.js").status)
"""


def installed(folder):
    """A virtualenv with the wheel in it, which borrows the libraries of this one and can't see the checkout."""
    source, place = folder / "source", folder / "venv"
    for name in ("mission", "scheduler", "tasks", "workers"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, source], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", place], check=True)
    subprocess.run([*pip, "--python", place / "bin/python", "install", "--no-deps", *folder.glob("*.whl")], check=True)
    (packages,) = place.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parent.parent))
    assert (packages / "mission/py.typed").exists()
    shutil.rmtree(source)
    return place / "bin"


@pytest.mark.slow
def test_the_wheel_runs_the_tutorial_the_dashboard_and_the_migrations(first_use, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    first_use.write({"invoice.yaml": re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1], "sign_in.py": SIGN_IN})
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    looks = 'python3 sign_in.py "$(mission up --detach | grep -o "http.*")"; mission migrate'
    script = script.replace("mission down", f"{looks}; mission down") + "python3 -c 'import mission; print(mission)'"
    env = first_use.env | {"PATH": f"{installed(tmp_path)}:{first_use.env['PATH']}"}
    command = as_user(["bash", "-e", "-c", script])
    done = subprocess.run(
        command, cwd=first_use.folder, env=env, capture_output=True, text=True, timeout=3 * TIMEOUT_SECONDS
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for words in (
        "exit code 1",
        "garden has 5 hours in the timesheet, not 3",
        "the checks still pass when `.roof` is dropped",
        "passed  challenge: the checks catch 100% of the damaged copies",
        "exit code 3",
        "the ledger is at schema",
    ):
        assert words in done.stdout
    assert (
        re.search(r"Bill the hours at 80 each.*</html>.* 200", done.stdout) and "site-packages/mission" in done.stdout
    )
    assert (first_use.folder / "out/invoice.txt").read_text() == "1440\n"
    assert "Bill the hours" in (first_use.folder / "report.html").read_text()
