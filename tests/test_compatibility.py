"""What each release made and promised still holds. Nothing under `released/` is ever changed to make these pass."""

import json

import pytest
import surface
from harness import ROOT

RELEASES = sorted(path for path in (ROOT / "tests/released").iterdir() if (path / "missions").is_dir())

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def still_says(then, now):
    """Keys may be added, and what is meant for people may be put another way."""
    if isinstance(then, dict):
        worded = ("remedy", "reason", "detail", "label")
        return all(key in now and (key in worded or still_says(value, now[key])) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(still_says, then, now))
    return then == now


@each_release
def test_all_that_was_promised_is_still_there(release):
    promised, now = set((release / "surface.txt").read_text().splitlines()), set(surface.lines())
    assert sorted(promised - now) == []
    owners = {line.partition(":")[0] for line in promised}
    assert [line for line in now - promised if line.endswith("required") and line.partition(":")[0] in owners] == []


@each_release
def test_its_mission_files_and_bundle_open(release, project):
    for file in (release / "missions").glob("*.yaml"):
        assert "is valid" in project.cli("validate", file).stdout
    assert "verified" in project.cli("audit", "--bundle", release / "bundle.zip").stdout


@each_release
def test_its_ledger_opens_whole_and_its_missions_go_on(release, fleet):
    fleet.sql("DROP SCHEMA mission CASCADE")
    fleet.sql((release / "ledger.sql").read_text())
    fleet.cli("migrate", MISSION_DATABASE_URL=fleet.url())
    printed = json.loads((release / "printed.json").read_text())
    for command, then in printed.items():
        assert still_says(then, json.loads(fleet.cli(*command.split()).stdout)), command
    fleet.start_all()
    (waiting,) = (each["id"] for each in printed["list --json"] if each["status"] == "blocked")
    fleet.client.approve(waiting, "copy", printed[f"status {waiting} --json"]["blockers"][0]["digest"])
    assert fleet.wait(waiting).outcome == "verified"
    assert fleet.output(waiting, "copy.txt") == "The sky is blue.\n"
    for each in printed["list --json"]:
        assert "clean" in fleet.cli("audit", each["id"]).stdout
        fleet.cli("report", each["id"], "--out", "report.html")
