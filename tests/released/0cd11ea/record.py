"""Record what commit 0cd11ea stores. It was run once, at that commit, and what it wrote is never changed.

    PYTHONPATH=tests python tests/released/0cd11ea/record.py

It runs each file of `missions/` on a fleet of real processes, and kills the roles while some are half run. It writes
the ledger, a bundle of each mission, what the commands printed, the public surface, and the repository's history.
"""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from harness import ROOT, Fleet, eventually
from services import ScriptedModel, refusal

from mission.ledger import roles, schema
from mission.ledger.connection import Ledger
from mission.local import programs
from mission.local.home import Home
from mission.local.servers import Postgres

HERE = Path(__file__).parent.resolve()
# The ledger stores the repository's path, so a test that applies a change has to put the repository here again.
FOLDER = Path("/tmp/mission-0cd11ea")
HOLDS = FOLDER / "holds"
RUN_TESTS = """\
from src.calc import add, double

results = {"test_add": add(2, 3) == 5, "test_double": double(4) == 8}
cases = (f'<testcase classname="calc" name="{name}">{"" if ok else "<failure/>"}</testcase>' for name, ok in results.items())
with open("junit.xml", "w") as report:
    report.write(f"<testsuite>{''.join(cases)}</testsuite>")
raise SystemExit(not all(results.values()))
"""  # noqa: E501
CALCULATOR = {
    "README": "A calculator.\n",
    "run_tests.py": RUN_TESTS,
    "src/__init__.py": "",
    "src/calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n",
    "src/limits.py": "MOST = 9\n",
}
PLAN = {
    "tasks": {
        "read": {"run": "cp notes.txt read.txt", "outputs": ["read.txt"]},
        "copy": {"run": "cp read.txt copy.txt", "needs": ["read"], "outputs": ["copy.txt"]},
    }
}


def reply(prompt):
    if "after an outage" in prompt:
        return refusal(503, "down", [("Retry-After", 60)])
    if "Copy a note" in prompt:
        return PLAN
    return "Hello, reader." if "Have a model greet" not in prompt or "order" not in prompt else {"order": ["second"]}


def make_repository(fleet):
    def git(*arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", *who, *arguments], cwd=fleet.folder / "calculator", env=fleet.env)

    fleet.write({f"calculator/{name}": text for name, text in CALCULATOR.items()})
    git("init", "--quiet", "--initial-branch=main")
    git("add", ".")
    git("commit", "--quiet", "--message", "Add a calculator")
    (HERE / "calculator.fast-export").write_bytes(git("fast-export", "main"))


def run_until_they_end_or_wait(fleet):
    names = ["verified", "failed", "exhausted", "replanned", "diagnosis", "modelled", "branch", "approval", "confirm"]
    names += ["answer", "capability", "proposal", "merge", "spent-unjudged", "spent-unreviewed"]
    ids = {name: fleet.client.submit(fleet.folder / f"{name}.yaml") for name in names}
    ids["cancelled"] = fleet.client.submit(fleet.folder / "approval.yaml")
    for each in ids.values():
        fleet.wait(each)
    assert fleet.client.status(ids["verified"]).outcome == "verified"
    fleet.client.cancel(ids["cancelled"])
    fleet.client.replan(ids["replanned"], PLAN)
    fleet.wait(ids["replanned"])
    # Alone, so that its tasks are quick enough to be batched.
    ids["batches"] = fleet.wait(fleet.client.submit(fleet.folder / "batches.yaml")).id
    assert any(event.get("cut") for event in fleet.events(ids["batches"], "task-released"))
    return ids


def freeze(fleet, ids, scheduler, verifier, worker):
    """Kill the roles one by one. A dead worker counts as present for a lease, so tasks are still claimed for it."""
    for name in ("running", "reported"):
        (HOLDS / name).touch()
    spare = fleet.start("worker", "--capability", "spare", "--concurrency", 2)
    ids["half-run"] = fleet.client.submit(fleet.folder / "half-run.yaml")
    for name in ("running", "reported"):
        fleet.reaches(ids["half-run"], "running", name)
    ids["deferred"] = fleet.client.submit(fleet.folder / "deferred.yaml")
    eventually(lambda: fleet.events(ids["deferred"], "deferred"))

    verifier.kill()
    gates = {"half-run": "gate", "batches": "gate", "spent-unreviewed": "document"}
    for name, task in gates.items():
        fleet.client.approve(ids[name], task)
        fleet.reaches(ids[name], "reported", task)
    verifier = fleet.launch("verifier")
    worker.kill()
    for name, task in {"half-run": "claimed", "batches": "d3", "spent-unreviewed": "combined-review"}.items():
        fleet.reaches(ids[name], "claimed", task)
    verifier.kill()

    ids["unplanned"] = fleet.client.submit(fleet.folder / "unplanned.yaml")
    fleet.client.approve(ids["spent-unjudged"], "document")
    (HOLDS / "reported").unlink()
    fleet.reaches(ids["spent-unjudged"], "reported", "document")
    scheduler.kill()
    fleet.reaches(ids["half-run"], "reported", "reported")
    spare.kill()


def write(fleet, ids):
    def export(name):
        fleet.cli("export", ids[name], "--out", HERE / f"bundles/{name}.zip")

    commands = [*(f"status {each} --json" for each in ids.values()), "list --json"]
    (HERE / "bundles").mkdir(exist_ok=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(export, ids))
        printed = list(pool.map(lambda command: json.loads(fleet.cli(*command.split()).stdout), commands))
    (HERE / "printed.json").write_text(json.dumps(dict(zip(commands, printed, strict=True))) + "\n")
    (HERE / "ids.json").write_text(json.dumps(ids, indent=1) + "\n")
    (HERE / "surface.txt").write_bytes(subprocess.check_output([sys.executable, ROOT / "tests/surface.py"]))
    options = ["--schema=mission", "--no-owner", "--no-privileges", "--inserts", "--exclude-table-data=*.members"]
    pg_dump = programs.ensure("postgres").with_name("pg_dump")
    dump = subprocess.check_output([pg_dump, *options, fleet.url()], text=True)
    # Without its comments and the commands meant for psql.
    kept = (line for line in dump.splitlines(keepends=True) if line.strip() and not line.startswith(("--", "\\")))
    (HERE / "ledger.sql").write_text("".join(kept))


def record(home, model):
    with psycopg.connect(home.database_url("postgres"), autocommit=True) as connection:
        connection.execute("CREATE DATABASE recorded")
    fleet = Fleet(FOLDER, home, "recorded", lease_seconds=30)
    try:
        ledger = Ledger(fleet.url())
        schema.migrate(ledger)
        roles.install(ledger, dict.fromkeys(roles.EVENTS, "unused"))
        ledger.close()
        shutil.copytree(HERE / "missions", fleet.folder, dirs_exist_ok=True)
        fleet.env = model.environment | {name: value for name, value in fleet.env.items() if "MISSION_" in name}
        fleet.env |= {"MISSION_PLUGINS": str(fleet.folder / "plugins.py"), "RECORDER_HOLDS": str(HOLDS)}
        make_repository(fleet)
        model.script(reply)
        started = fleet.start_all("--repository", fleet.folder, "--concurrency", 4)
        ids = run_until_they_end_or_wait(fleet)
        freeze(fleet, ids, *started)
        write(fleet, ids)
    finally:
        fleet.close()


if __name__ == "__main__":
    FOLDER.mkdir()
    HOLDS.mkdir()
    home = Home(FOLDER / "server")
    home.make()
    server = Postgres(home)
    try:
        with ScriptedModel(FOLDER / "empty") as model:
            record(home, model)
    finally:
        server.ask_to_stop()
        server.stop(30)
        shutil.rmtree(FOLDER)
