"""`mission ask`, and the probe that keeps a model from marking its own work."""

import os
import pty

import pytest

from tests.support.missions import simple
from tests.support.services import api_error

REQUEST = "Count the lines of notes.txt, and translate it into French"
COUNTS = {"run": 'test "$(cat n.txt)" = 2'}


def draft(checks=(COUNTS,), quote="count the lines of notes.txt", task=None, **top):
    return {
        "deliverables": {"lines": {"quote": quote, "file": "n.txt", "checks": list(checks)}},
        "tasks": {"count": {"run": "set -u\nwc -l < notes.txt > n.txt\n", "outputs": ["n.txt"], **(task or {})}},
        **top,
    }


@pytest.fixture
def asker(model_project):
    model_project.write({"notes.txt": "first line\nsecond line\n", "private.txt": "not named"})
    return model_project


def test_a_draft_is_shown_and_saved_and_nothing_runs(asker, model):
    asker.write({"mission.yaml": "mine"})
    model.script(
        api_error(503, "down"), draft(inputs=["private.txt"], objective="Less", budget={"hidden": 99}, replan=True)
    )
    before = len(asker.cli("list").stdout.splitlines())
    asked = asker.cli("ask", REQUEST, "--input", "notes.txt")
    saved = (asker.folder / "mission-2.yaml").read_text()
    assert saved in asked.stdout and (asker.folder / "mission.yaml").read_text() == "mine"
    for line in (f"objective: {REQUEST}", "intent: produce", "targets: []", "freshness: current", "authority: propose"):
        assert line in saved.splitlines()
    assert not any(word in saved for word in ("private.txt", "budget", "replan"))
    assert "| and translate it into French\n" in asked.stderr and len(asker.cli("list").stdout.splitlines()) == before
    assert "first line" in model.prompts[1] and "uses write" in model.prompts[1] and "not named" not in model.prompts[1]
    assert "checks written by a model" in asker.cli("run", "mission-2.yaml").stdout


def test_a_draft_with_weak_checks_goes_back_and_yes_runs_the_one_that_passes(asker, model):
    model.script(
        draft([{"run": "test -f n.txt"}]), draft(quote="Do as you like", task={"agent": "x", "run": None}), draft()
    )
    asked = asker.cli("ask", REQUEST, "--input", "notes.txt", "--yes", "--out", "got")
    assert (asker.folder / "got/n.txt").read_text() == "2\n" and "360 tokens" in asked.stdout
    assert "would pass with an empty output" in model.prompts[1]
    assert "not in the request" in model.prompts[2] and "no worker can do `agent`" in model.prompts[2]


def test_a_draft_cannot_raise_its_authority(asker, model):
    model.script(draft(authority="deploy"), draft(task={"network": True}), draft(authority="propose"))
    asked = asker.cli("ask", REQUEST, "--input", "notes.txt", "--authority", "Analyze", "--yes", code=1)
    assert asked.stderr.count("above the") == len(model.requests) == 3
    assert not (asker.folder / "mission.yaml").exists()


@pytest.mark.parametrize(("typed", "ran"), [(b"y\n", True), (b"\n", False)])
def test_on_a_terminal_it_asks_first(asker, model, typed, ran):
    model.script(draft())
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = asker.spawn("ask", REQUEST, "--input", "notes.txt", "--out", "got", **streams)
    os.close(terminal)
    with pytest.raises(OSError, match="Input/output"):
        while os.read(keyboard, 4096):
            pass
    os.close(keyboard)
    assert (process.wait(), (asker.folder / "got").exists()) == (0, ran)


def test_bad_arguments_cost_no_call(asker, model):
    assert "did you mean `notes.txt`?" in asker.cli("ask", REQUEST, "--input", "note.txt", code=2).stderr
    assert "MISSION_MODEL" in asker.cli("ask", REQUEST, code=2, MISSION_MODEL="").stderr
    assert "--authority is one of" in asker.cli("ask", REQUEST, "--authority", "root", code=2).stderr
    assert model.requests == []


def test_of_several_bad_arguments_the_first_is_reported(asker):
    faults = [
        (["--authority", "root"], "--authority is one of"),
        (["--save", "notes.txt"], "--save takes a new YAML file"),
        (["--input", "note.txt"], "`note.txt` does not exist"),
        (["--repository", "."], "is not the top folder of a git repository"),
        (["--budget", "attempts"], "--budget takes KEY=VALUE"),
    ]
    for first, (_, message) in enumerate(faults):
        words = [word for flag, _ in faults[first:] for word in flag]
        assert message in asker.cli("ask", REQUEST, *words, code=2).stderr
    assert "no model is set" in asker.cli("ask", REQUEST, "--save", "notes.txt", code=2, MISSION_MODEL="").stderr


def test_validate_warns_of_checks_that_pass_on_nothing(project, service):
    service.routes["/"] = "up"
    mission = simple(checks=[{"run": "test -f out.txt"}, {"matches": ".*"}, {"run": "no-such-program"}])
    mission["deliverables"] |= {
        "mixed": {"file": "out.txt", "checks": [{"run": "! grep -q x out.txt"}, {"run": "cmp out.txt key"}]},
        "folder": {"file": "site/", "checks": [{"run": "ls site/*"}]},
        "already": {"checks": [{"http": f"{service.url}/"}]},
        "effect": {"checks": [{"http": f"{service.url}/new"}]},
    }
    mission["tasks"]["work"] |= {"outputs": ["out.txt", "site/"], "delivers": ["already", "effect"]}
    project.file(mission | {"fixtures": "key"}, {"key": "ok\n"})
    assert project.cli("validate", "mission.yaml").stderr == ""
    warnings = project.cli("validate", "mission.yaml", "--probe").stderr
    assert [line.split(".")[2] for line in warnings.splitlines() if line.startswith("warning")] == [
        "already",
        "folder",
        "result",
        "mixed",
    ]
    assert "`run: ! grep -q x out.txt` passes on an empty output" in warnings and "cmp" not in warnings
    project.file(simple(checks=[{"run": "true"}], top={"author": "model"}))
    assert "would pass with an empty output" in project.cli("submit", "mission.yaml", code=2).stderr
