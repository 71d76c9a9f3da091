"""The compose file and its image, on a real Docker. `make containers` runs these, and nothing else does."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys

import httpx2
import pytest

from tests.support.missions import simple
from tests.support.paths import ROOT
from tests.support.system import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not os.environ.get("CONTAINERS"), reason="run `make containers`, which needs Docker")

UP = "up --wait --scale worker=3"
# Long enough for three health checks to fail.
HEALTH_SECONDS = 300
# Names each thing that it can reach, of those that a command must not.
PROBE = """
    if grep -qs MISSION_DATABASE_URL /proc/*/environ; then echo password; fi
    if ls /home/mission/.local/share/mission >/dev/null 2>&1; then echo home; fi
    if (: > /dev/tcp/{address}/5432) 2>/dev/null; then echo ledger; fi
    echo end
"""


class Compose:
    """A copy of the checkout, with a project's name, passwords and ports that no other fleet has."""

    def __init__(self, folder):
        self.folder, self.name = folder, f"mission-test-{secrets.token_hex(4)}"
        shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".venv", ".git", ".env", "*.override.y*ml", "out"))
        subprocess.run(["make", "--silent", ".env", f"PYTHON={sys.executable}"], cwd=folder, check=True)
        self.settings = dict(line.split("=") for line in (folder / ".env").read_text().split())
        self.settings |= {"WEB_PORT": str(free_port()), "FLOWER_PORT": str(free_port())}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("COMPOSE_")}
        self.env |= self.settings | {"COMPOSE_PROJECT_NAME": self.name}

    def docker(self, *arguments, code=0):
        options = {"cwd": self.folder, "env": self.env, "stdin": subprocess.DEVNULL}
        done = subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=1800, **options)
        assert code in (None, done.returncode), f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def __call__(self, words, code=0):
        return self.docker("compose", *words.split(), code=code)

    def cli(self, words, code=0):
        return self(f"run --rm cli {words}", code)

    def submit(self, mission):
        (self.folder / "test.yaml").write_text(json.dumps(mission))
        return self.cli("submit test.yaml").strip()

    def inspect(self, container):
        return json.loads(self.docker("inspect", container))[0]

    def worker_that_runs(self, command):
        return next((each for each in self("ps --quiet worker").split() if command in self.docker("top", each)), None)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    compose = Compose(tmp_path_factory.mktemp("containers") / "checkout")
    compose("ls")
    try:
        compose(UP)
        yield compose
    finally:
        print(compose("logs --tail 20", code=None))
        compose("down --volumes --remove-orphans --timeout 1", code=None)
        compose.docker("image", "rm", f"{compose.name}-fleet", code=None)


@pytest.fixture
def compose(started):
    """The fleet, whole and healthy again after the last test."""
    started(UP)
    yield started
    print(started("logs --tail 20"))


def test_the_fleet_verifies_the_weather_and_shows_it_in_the_dashboard_and_flower(compose):
    members = json.loads(compose.cli("workers --json"))["members"]
    assert sorted(each["role"] for each in members if each["present"]) == ["scheduler", "verifier", *["worker"] * 3]
    assert "\nverified\n" in compose.cli("run examples/weather/mission.yaml --out out")
    assert (compose.folder / "out/chart.svg").stat().st_uid == os.getuid()
    assert "objective_failed" in compose.cli("run examples/false-success/mission.yaml", code=1)

    web, flower = (f"http://127.0.0.1:{compose.settings[name]}" for name in ("WEB_PORT", "FLOWER_PORT"))
    with httpx2.Client(trust_env=False, follow_redirects=True) as browser:
        assert (browser.get(f"{web}/api/missions").status_code, browser.get(flower).status_code) == (401, 401)
        page = browser.get(web, params={"token": compose.settings["WEB_PASSWORD"]}).text
        assert "rain and temperature" in page and "verified" in page
        assert flower in browser.get(f"{web}/fleet").text
        browser.auth = ("operator", compose.settings["FLOWER_PASSWORD"])
        eventually(lambda: all(each["id"] in browser.get(flower).text for each in members if each["pool"]))
        assert browser.get(f"{flower}/api/tasks", params={"taskname": "mission.execute"}).json()


def test_a_command_gets_no_password_and_no_ledger_under_dockers_own_confinement(compose):
    for container in compose("ps --quiet worker verifier").split():
        host = compose.inspect(container)["HostConfig"]
        assert (host["SecurityOpt"], host["Privileged"], host["CapAdd"]) == (["no-new-privileges"], False, None)
    (network,) = compose.inspect(compose("ps --quiet postgres").strip())["NetworkSettings"]["Networks"].values()
    probe = PROBE.format(address=network["IPAddress"])
    assert compose.docker("exec", container, "bash", "-c", probe).split() == ["password", "home", "ledger", "end"]
    checks = [{"run": 'test "$(cat out.txt)" = end'}, {"run": f'test "$({probe})" = end'}]
    compose.cli(f"wait {compose.submit(simple(f'({probe}) > out.txt', checks))}")


def test_a_task_whose_container_is_killed_is_done_by_another(compose):
    mission_id = compose.submit(simple('[ "$MISSION_ATTEMPT" != 1 ] || sleep 600; echo ok > out.txt'))
    killed = eventually(lambda: compose.worker_that_runs("sleep 600"))
    compose.docker("kill", killed)
    assert "\nverified\n" in compose.cli(f"wait {mission_id} --timeout 180")
    events = [json.loads(line) for line in compose.cli(f"events {mission_id} --json").splitlines()]
    hosts = [event["worker"].partition("@")[2] for event in events if event["type"] == "mission/task-started"]
    assert [killed.startswith(host) for host in hosts] == [True, False]
    compose.cli(f"audit {mission_id}")


def test_a_stopped_fleet_finishes_its_tasks_and_keeps_its_ledger(compose):
    mission_id = compose.submit(simple("sleep 20; echo ok > out.txt"))
    eventually(lambda: compose.worker_that_runs("sleep 20"))
    compose("down")
    compose(UP)
    assert "out.txt (1 try)" in compose.cli(f"wait {mission_id} --timeout 180")


def test_the_cli_works_for_a_user_whom_the_image_does_not_know(compose):
    compose.folder.chmod(0o755)
    assert "is valid" in compose("run --rm --user 4321:4321 cli validate examples/weather/mission.yaml --probe")


def test_a_worker_or_a_verifier_that_cannot_sandbox_is_unhealthy(compose):
    """Docker's defaults refuse bubblewrap."""
    forced = "run --detach --no-deps --env MISSION_SANDBOX=bubblewrap"
    containers = [compose(f"{forced} {role}").strip() for role in ("worker", "verifier")]
    try:
        for container in containers:
            eventually(
                lambda each=container: compose.inspect(each)["State"]["Health"]["Status"] != "starting", HEALTH_SECONDS
            )
            found = compose.inspect(container)
            assert found["State"]["Health"]["Status"] == "unhealthy"
            assert re.search(rf"@{found['Config']['Hostname']} +present", compose.cli("workers"))
    finally:
        compose.docker("rm", "--force", *containers)
