"""`mission check`, as a command, a CI step and Claude Code's hook."""

import json
import re
import shlex
import subprocess
from datetime import UTC, datetime

from tests.support.paths import ROOT
from tests.support.repositories import CALC, commit, git, init_repository
from tests.support.waiting import TIMEOUT_SECONDS

FIXED = {"src/calc.py": CALC.replace("a - b", "a + b")}
SETTINGS = {".mission.yaml": "tests: {run: grep -q 'a + b' src/*.py || ! echo it subtracts, reruns: 0}\n"}


def hook(project, **event):
    process = project.spawn("check", "--hook", "claude", stdin=subprocess.PIPE)
    event = {"session_id": str(project.folder), "hook_event_name": "Stop", "cwd": str(project.folder), **event}
    printed, errors = process.communicate(json.dumps(event), timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, errors
    return json.loads(printed or "{}")


def test_the_workflows_command_verifies_a_commit_and_an_empty_change_is_refused(project):
    init_repository(project, SETTINGS)
    commit(project, FIXED)
    command = re.search(r"- run: mission (check .*)", (ROOT / "docs/check.md").read_text())[1]
    done = project.cli(*shlex.split(command.replace("$GITHUB_STEP_SUMMARY", "summary.md")), "--json")
    status, summary = json.loads(done.stdout), project.folder / "summary.md"
    assert "src/*.py || ! echo it subtracts  (.mission.yaml)" in done.stderr
    assert summary.read_text().startswith("## Mission: verified\n")
    project.cli("audit", status["id"])
    project.cli("report", status["id"], "--out", "../again.md")
    assert (project.folder / "../again.md").read_text() == summary.read_text()

    assert "there is no change" in project.cli("check", "--markdown", "summary.md", code=2).stderr
    assert summary.read_text().startswith("## Mission: not verified\n")


def test_the_hook_sends_the_agent_back_but_not_for_ever(project):
    init_repository(project, SETTINGS)
    project.write({"notes": "the user's own"})
    assert hook(project, hook_event_name="SessionStart") == {}
    assert "not verified: the agent has changed nothing" in hook(project)["systemMessage"]

    commit(project, {"README": "Done.\n", ".gitignore": ""})
    assert hook(project, hook_event_name="SessionStart") == {}
    reply = hook(project)
    assert reply["decision"] == "block" and "it subtracts" in reply["reason"]
    reply = hook(project, stop_hook_active=True)
    assert "decision" not in reply and reply["systemMessage"].startswith("mission check: not verified")

    assert hook(project)["decision"] == "block"
    for number, decision in enumerate(["block", "block", None]):
        # The guard refuses this, which costs no run of the tests.
        (project.folder / f"link{number}").symlink_to("/outside")
        assert (reply := hook(project, stop_hook_active=True)).get("decision") == decision
    assert "not verified" in reply["systemMessage"]

    git(project, "clean", "--force", "--quiet")
    project.write(FIXED)
    assert hook(project)["systemMessage"].startswith("mission check: verified")


def test_with_no_record_of_the_start_the_hook_finds_it_in_the_reflog(project, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    init_repository(project, {".mission.yaml": "tests: [\n"})
    start = commit(project, {"README": "Before the agent.\n"})
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    commit(project, {"README": "By the agent.\n"})
    project.write({"README": "Before the agent.\n"})
    transcript = project.folder / "../transcript.jsonl"
    transcript.write_text("{}\n" + json.dumps({"timestamp": datetime(2021, 1, 1, tzinfo=UTC).isoformat()}))
    assert hook(project, transcript_path=str(transcript))["systemMessage"].endswith(f"against {start[:12]}")
    # A refusal's exit code would send the agent back at every stop.
    project.write(FIXED)
    assert "not verified, as it can't be checked" in hook(project)["systemMessage"]


def test_the_agent_is_not_sent_back_for_a_setup_that_fails_at_the_base(project):
    init_repository(project, {".mission.yaml": "setup: exit 7\ntests: 'true'\n"})
    project.write(FIXED)
    reply = hook(project)
    assert "decision" not in reply and "`setup` exited with code 7 on the base" in reply["systemMessage"]
    done = project.cli("check", code=1)
    assert "could not be checked: it could not be run: `setup` exited with code 7" in done.stdout + done.stderr
    assert "mend the change" not in done.stdout and "--setup CMD" in done.stdout
