"""Mission as it is installed, away from the checkout and as a user who isn't root, through the tutorial."""

import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

from mission.local.servers import as_user
from tests.support.paths import ROOT
from tests.support.waiting import TIMEOUT_SECONDS

# This needs the package registries. It builds the wheel too, and so takes the place of the wheel's own test.
FROM_GIT = bool(os.environ.get("INSTALL_FROM_GIT"))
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


def shell(script, wrap=list, **options):
    # `timeout` ends the script's children too.
    command = wrap(["timeout", str(3 * TIMEOUT_SECONDS), "bash", "-e", "-c", script])
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow_the_tutorial(folder, run):
    """Run its commands with `run`, and also the dashboard and the migrations."""
    page = (ROOT / "docs/tutorial.md").read_text()
    (folder / "invoice.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    (folder / "sign_in.py").write_text(SIGN_IN)
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    looks = 'python3 sign_in.py "$(mission up --detach | grep -o "http.*")"; mission migrate'
    script = script.replace("mission down", f"{looks}; mission down") + "python3 -c 'import mission; print(mission)'"
    printed = run(f"trap 'mission down' ERR; {script}", cwd=folder)
    for words in (
        "exit code 1",
        "garden has 5 hours in the timesheet, not 3",
        "the checks still pass when `.roof` is dropped",
        "passed  challenge: the checks catch 100% of the damaged copies",
        "exit code 3",
        "the ledger is at schema",
    ):
        assert words in printed
    assert re.search(r"Bill the hours at 80 each.*</html>.* 200", printed) and "site-packages/mission" in printed
    assert (folder / "out/invoice.txt").read_text() == "1440\n"
    assert "Bill the hours" in (folder / "report.html").read_text()


@pytest.mark.skipif(FROM_GIT, reason="the install from a git URL covers it")
@pytest.mark.slow
def test_the_wheel_runs_the_tutorial(first_use, tmp_path):
    env = first_use.env | {"PATH": f"{installed(tmp_path)}:{first_use.env['PATH']}"}
    follow_the_tutorial(first_use.folder, partial(shell, wrap=as_user, env=env))


@pytest.fixture
def new_user():
    """An empty home, and a function that runs a script there. For root, it runs that as nobody."""
    with tempfile.TemporaryDirectory() as name:
        home, root = Path(name), os.getuid() == 0
        user = pwd.getpwnam("nobody") if root else pwd.getpwuid(os.getuid())
        env = {name: value for name, value in os.environ.items() if not name.startswith(("MISSION_", "XDG_", "PYTHON"))}
        # If this Python is in root's home, the search goes on to the system's.
        programs = f"{sys.base_prefix}/bin:/usr/bin:/bin:/usr/local/bin"
        env |= {"HOME": name, "USER": user.pw_name, "LOGNAME": user.pw_name, "PATH": f"{home}/venv/bin:{programs}"}
        ids = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if root else {}

        def run(script, cwd=home):
            if root:
                subprocess.run(["chown", "-R", f"{user.pw_uid}:{user.pw_gid}", home], check=True)
            return shell(script, cwd=cwd, env=env, **ids)

        yield home, run


@pytest.mark.skipif(not FROM_GIT, reason="it needs the package registries; .ci/run sets INSTALL_FROM_GIT")
@pytest.mark.slow
def test_a_new_user_installs_from_a_git_url_and_runs_the_tutorial(new_user):
    home, run = new_user
    # A new repository, as this one may be shallow. With git 2.39, pip's partial clone of such a one forks without end.
    subprocess.run(["git", "init", "--quiet", "--bare", home / "mission.git"], check=True)
    git = ["git", "--git-dir", home / "mission.git", "--work-tree", ROOT, "-c", "user.name=A", "-c", "user.email=a@b"]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "-m", "All"], cwd=ROOT, check=True)
    shutil.copy(ROOT / "constraints.txt", home)
    (home / "tutorial").mkdir()
    run("""
        test "$(id -u)" != 0
        python3 -m venv venv
        venv/bin/pip install --quiet --no-compile --constraint constraints.txt "git+file://$HOME/mission.git"
        rm -rf mission.git
    """)
    follow_the_tutorial(home / "tutorial", run)
