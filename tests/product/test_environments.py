"""Environments, as a user meets them on a real stack."""

import json

from tests.support.missions import simple
from tests.support.packages import local_wheel
from tests.support.paths import SUPPORT


def test_two_environments_serve_one_stack_and_every_command_that_runs_a_check(project):
    ids = {}
    for version in ("1.0", "2.0"):
        environment, files = local_wheel(version)
        top = {"environment": environment, "inputs": "wheels/"}
        ids[version] = project.submit(simple("tiny > out.txt", [{"run": "tiny | cmp - out.txt"}], top), files)
    for version, mission_id in ids.items():
        assert project.wait(mission_id).outcome == "verified"
        assert project.output(mission_id) == f"tiny {version}\n"

    views = [["why", ids["1.0"], "result"], ["export", ids["1.0"], "--out", "b.zip"], ["audit", "--bundle", "b.zip"]]
    why, _, audited = project.python(SUPPORT / "run_commands.py", json.dumps(views)).splitlines()
    assert "environment: tiny 1.0, on Python" in why and "environment: tiny 1.0, on Python" in audited
    assert project.cli("shell", ids["1.0"], "work", "--check", "1", "--", "tiny").stdout == "tiny 1.0\n"
    assert json.loads(project.cli("challenge", ids["2.0"], "--json").stdout)["deliverables"]["result"]["caught"] >= 5
    weak = project.file(simple(checks=[{"run": "tiny"}], top=top))
    assert "would pass with an empty output" in project.cli("validate", weak, "--probe", code=None).stderr
