"""`mission ask`, and the probe that keeps a model from marking its own work."""

import json
import os
import pty

import pytest

from mission.domain.mission_file import Budget
from mission.errors import Invalid
from mission.llm import short_draft
from mission.llm.writers import ModelWriter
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


def short(python="len(lines)", shell="wc -l < notes.txt", output="n.txt"):
    entry = {"quote": "Count the lines", "input": "notes.txt", "python": python, "shell": shell, "output": output}
    return {"results": [entry]}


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


def test_a_short_draft_goes_back_until_its_two_ways_agree(asker, model):
    model.script(short("len(text)"), short("lines[9]"), short())
    asker.cli("ask", REQUEST, "--input", "notes.txt", "--yes", "--out", "got")
    assert (asker.folder / "got/n.txt").read_text() == "2\n"
    assert (
        "they print different results" in model.prompts[1] and "23" not in model.prompts[1].partition("Its faults")[2]
    )
    assert "IndexError" in model.prompts[2]
    sent = json.loads(model.requests[0].body)["response_format"]["json_schema"]
    assert sent["strict"] and sent["schema"]["properties"]["results"]["items"]["properties"]["input"]["enum"] == [
        "notes.txt"
    ]


def test_a_short_draft_that_disagrees_is_kept_with_a_warning_and_is_not_verified(asker, model):
    model.script(short("1 +"), short("len(text)"), short(shell="cat n.txt"))
    asked = asker.cli("ask", REQUEST, "--input", "notes.txt", "--yes", code=1)
    assert "not valid Python" in asked.stderr and "would pass with an empty output" in asked.stderr
    assert "it is likely to fail" in asked.stderr and "objective_failed" in asked.stdout


def test_a_model_that_needs_more_gets_the_whole_form_and_all_its_drafts(asker, model):
    model.script({"results": []}, "no", "no", draft())
    asker.cli("ask", REQUEST, "--input", "notes.txt")
    assert '"fetch"' not in model.prompts[0] and all('"fetch"' in prompt for prompt in model.prompts[1:])


@pytest.mark.parametrize(
    ("python", "shell", "output"),
    [
        ("text.title()", "sed 's/\\b./\\u&/g' notes.txt", "notes.txt"),
        ("n = len(lines); print(n * 2)", "echo 4", "n"),
        ("for line in lines: print(line[0])", "cut -c1 notes.txt", "n"),
        ("lines = (re.sub('[{}e]', '', line) for line in lines)", "tr -d e < notes.txt # no e", "a b/it's.txt"),
    ],
)
def test_a_short_draft_stands_for_a_mission_that_runs(memory, python, shell, output):
    drafted = short_draft.expand(short(python, shell, output)["results"], ["notes.txt"])
    mission = {"objective": REQUEST, "inputs": ["notes.txt"], **drafted}
    assert memory.run(mission, {"notes.txt": "first line\nsecond line\n"}).outcome == "verified"


@pytest.mark.parametrize("entries", [None, "text", [{"quote": "q"}], short("")["results"]])
def test_what_is_no_short_draft_is_refused(entries):
    with pytest.raises(Invalid):
        short_draft.expand(entries, ["notes.txt"])


def test_a_local_model_starts_at_a_low_temperature_if_it_takes_one(model, monkeypatch):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, model.environment[name])
    model.script(api_error(400, "temperature is not supported"), short())
    writer = ModelWriter("openai-chat:local", Budget(), print)
    assert [json.loads(writer.write("JSON", "Count", short_draft.schema([]))) for _ in "12"] == [short()] * 2
    assert [json.loads(request.body).get("temperature") for request in model.requests] == [0.2, None, None]


def test_drafting_keeps_to_the_budget(asker, model):
    model.script(api_error(429, "rate_limit_exceeded", [("Retry-After", 30)]))
    assert "--budget tokens=N" in asker.cli("ask", REQUEST, "--budget", "tokens=200", code=1).stderr
    assert "waiting" not in asker.cli("ask", REQUEST, "--budget", "time=20", code=None).stderr
    assert len(model.requests) == 1


def test_with_no_model_an_installed_agent_drafts_under_the_same_rules(isolated, tmp_path):
    greedy, fine = (json.dumps(each | {"author": "person"}) for each in (draft(authority="deploy"), draft()))
    (claude := tmp_path / "claude").write_text(f"""#!/bin/bash
        test "$1" = --version && echo 1.2.3 && exit
        prompt=$(cat); grep -q 'first line' notes.txt; grep -q French <<< "$prompt" || exit 7
        case $prompt in *'is above the'*) printf %s '{fine}';; *) printf %s '{greedy}';; esac > mission-draft.json
    """)
    claude.chmod(0o755)
    kept = {name: value for name, value in isolated.env.items() if name.startswith(("MISSION_", "XDG_", "HOME"))}
    isolated.env = kept | {"PATH": f"{tmp_path}:{os.defpath}", "ANTHROPIC_API_KEY": "a-test-key"}
    isolated.write({"sub/notes.txt": "first line\nsecond line\n"})
    asked = isolated.cli("ask", REQUEST, "--input", "sub/notes.txt", "--save", "sub/m.yaml", "--yes", "--out", "got")
    assert (isolated.folder / "got/n.txt").read_text() == "2\n" and "checks written by a model" in asked.stdout
    assert "# Drafted by claude-code 1.2.3" in asked.stdout and "warning: no deliverable" in asked.stderr
    assert asked.stderr.count("warning") == asked.stderr.count("was refused") == 1
    assert "gave no draft (exited with code 7" in isolated.cli("ask", "Other", "--agent", "claude", code=1).stderr
    assert "is not installed" in isolated.cli("ask", REQUEST, "--agent", "codex", code=2).stderr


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
