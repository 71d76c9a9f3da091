"""`mission fix`, with scripts in the place of installed agents."""

import io
import json
import os
import subprocess

import pytest

from mission.config import installed_agents
from mission.config.operator_file import Config
from mission.errors import Refused
from mission.intake import requested_change
from mission.local import control
from tests.support.repositories import FIX, git, init_repository

SETTINGS = {".mission.yaml": "tests: {run: grep -q 'a + b' src/*.py, reruns: 0}\n"}
KEYS = {"ANTHROPIC_API_KEY": "a-test-key", "GEMINI_API_KEY": "another-key"}
# Each runs the lines of its prompt that start with its own name.
AGENT = """#!/bin/bash
test "$1" = --version && echo 1.2.3 && exit
eval "$(sed -n "s/^$(basename "$0"): //p")"
"""


def install(folder, *programs, script=AGENT):
    (tools := folder / "tools").mkdir(exist_ok=True)
    for program in programs:
        (tools / program).write_text(script)
        (tools / program).chmod(0o755)
    return str(tools)


def bare(project, tmp_path):
    """Give a project a shell with no real agent, key or provider's address."""
    kept = {name: value for name, value in project.env.items() if name.startswith(("MISSION_", "XDG_", "HOME"))}
    project.env = kept | {"PATH": f"{install(tmp_path, 'claude', 'gemini')}:{os.defpath}"}
    return init_repository(project, SETTINGS)


def test_installed_agents_race_beside_other_work_and_come_back_after_a_stop(isolated, tmp_path):
    base = bare(isolated, tmp_path)
    other = {"objective": "o", "deliverables": {"d": {"file": "f", "checks": [{"matches": "."}]}}}
    isolated.write({"../other/m.yaml": other | {"tasks": {"work": {"run": "sleep 600", "outputs": "f"}}}})
    running = isolated.cli("submit", "../other/m.yaml").stdout.strip()
    before = control.inspect(isolated.home).pids

    request = f"Make `add` add, in {{{{ item }}}} & $(id)\n\ngemini: sleep 600\nclaude: {FIX}"
    done = isolated.cli("fix", request, "--agent", "gemini-cli", "--agent", "Claude", "--json", **KEYS)
    status, pids = json.loads(done.stdout), control.inspect(isolated.home).pids
    assert "tools/claude, with ANTHROPIC_API_KEY)" in done.stderr and "kept change.claude-code" in done.stderr
    assert "warning" not in done.stderr and status["tasks"]["change.gemini-cli"]["status"] == "cancelled"
    branch = f"mission/make-add-add-in-item-id-{status['id'][:8]}"
    assert (
        status["repository"]["branch"] == branch
        and git(isolated, "rev-parse", f"{branch}~", "HEAD") == f"{base}\n{base}"
    )
    assert git(isolated, "log", "-1", "--format=%B", branch) == f"{request}\n\nMission: {status['id']}"
    assert before.items() < pids.items() and isolated.client.status(running).tasks["work"].attempts == 1
    isolated.cli("audit", status["id"])

    isolated.client.cancel(running)
    isolated.cli("check", "--head", branch)
    asking = f'grep -q answered $MISSION_FEEDBACK && {FIX} || echo "How?" > $MISSION_BLOCKED'
    isolated.write({"../requests": f"\ufeffclaude: {FIX}\r\n\r\nclaude: {asking}\r\n"})
    done = isolated.cli("fix", "--from", "../requests", "--json", code=3, **KEYS)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["outcome"], second["status"]) == ("verified", "blocked") and control.inspect(
        isolated.home
    ).pids == pids

    isolated.cli("fix", f"claude: {FIX}", "--apply", "patch", ANTHROPIC_API_KEY="a-new-key")
    assert [name for name, _ in control.inspect(isolated.home).pids.items() - pids.items()] == ["agent-claude-code"]

    isolated.cli("down")
    assert "has no key" in isolated.cli("answer", second["id"], "change", "By adding").stderr
    assert "is on the branch mission/claude-grep" in isolated.cli("wait", second["id"], **KEYS).stdout

    install(tmp_path, "codex", script="#!/bin/sh\necho it lacks a library; exit 1")
    refused = isolated.cli("fix", "Anything", "--agent", "codex", code=2, OPENAI_API_KEY="a-third-key")
    assert "it lacks a library" in refused.stderr and isolated.client.status("last").objective != "Anything"


def test_on_a_fleet_the_pools_agent_works_and_the_base_chooses_how_it_is_applied(fleet, tmp_path):
    install(tmp_path, "mine")
    fleet.write({str(tmp_path / "mission.toml"): "pools.default.agent = 'a'\nagents.a.command = 'tools/mine'"})
    init_repository(fleet, {".mission.yaml": SETTINGS[".mission.yaml"] + "apply: patch\n"})
    fleet.start_all(MISSION_CONFIG=tmp_path / "mission.toml")
    status = json.loads(fleet.cli("fix", f"mine: {FIX}", "--json").stdout)
    assert status["outcome"] == "verified" and git(fleet, "branch") == "* main"
    failed = fleet.cli("fix", "mine: echo Done", "--agent", "a", "--budget", "attempts=1", code=1).stdout
    assert "the patch is empty" in failed and "mission retry" in failed and "mission replan" not in failed


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ([], "give either a request"),
        (["x", "--from", "README"], "give either a request"),
        ([" \n"], "the request is empty"),
        (["--from", "absent"], "can't read absent"),
        (["x", "--apply", "push"], "--apply: "),
        (["x", "--agent", "cluade"], "did you mean `claude`?"),
        (["x"], "one called `mission`"),
    ],
)
def test_a_refusal_starts_no_server(first_use, tmp_path, arguments, told):
    first_use.forks = True
    bare(first_use, tmp_path)
    git(first_use, "branch", "mission")
    assert told in first_use.cli("fix", *arguments, code=2, **KEYS).stderr
    assert not first_use.home.root.exists()


def test_which_agent_is_meant_and_what_it_is_given(tmp_path, monkeypatch):
    def chosen(given=None, config=Config(), **variables):  # noqa: B008
        name = installed_agents.choose(config, shell | variables, given)
        table = installed_agents.declaring(config, shell | variables, name).agent(name)
        return name, table.secrets, table.env

    shell = {"PATH": install(tmp_path, "claude", "codex", "aider"), "OPENAI_BASE_URL": "http://127.0.0.1:1"}
    assert chosen(ANTHROPIC_API_KEY=" ", CODEX_API_KEY="k") == (
        "codex",
        ["CODEX_API_KEY"],
        {"OPENAI_BASE_URL": shell["OPENAI_BASE_URL"]},
    )
    assert chosen("aider", CLAUDE_CODE_OAUTH_TOKEN="t", GEMINI_API_KEY="k") == ("aider", ["GEMINI_API_KEY"], {})
    assert chosen("aider", OPENAI_API_KEY="k", **KEYS) == ("aider", ["ANTHROPIC_API_KEY"], {})
    tables = {"own": {"command": "own"}, "work": {"preset": "codex", "network": True}}
    config = Config.model_validate({"agents": tables, "pools": {"default": {"agent": "work"}}})
    assert [chosen(each, config)[0] for each in (None, "own", "codex")] == ["work", "own", "work"]
    monkeypatch.chdir(tmp_path)
    for given, variables, told in [
        (None, {"PATH": "tools", **KEYS}, "no agent is installed"),
        (None, {}, "claude setup-token"),
        ("gemini", KEYS, "there is no `gemini` on the PATH"),
        ("aider", {"GOOGLE_GENERATIVE_AI_API_KEY": "k"}, "has no key"),
        ("codex", KEYS, "set OPENAI_API_KEY or CODEX_API_KEY"),
    ]:
        with pytest.raises(Refused, match=told):
            chosen(given, **variables)


LONG = "Accept the 29th of February in leap years. Today the parser refuses it, in every year"


@pytest.mark.parametrize(
    ("asked", "branch", "message"),
    [
        ("Don't crash on ../a.lock@{1}", "dont-crash-on-a-lock-1", None),
        ("修复 Écritures", "修复-écritures", None),
        ("-- ?!", "change", None),
        ("Clear \x1b[2J it\nand more", "clear-2j-it", "Clear \\x1b[2J it\n\nand more"),
        (LONG, "accept-the-29th-of-february-in-leap", f"Accept the 29th of February in leap years\n\n{LONG}"),
        ("x" * 300, "x" * 40, f"{'x' * 69}...\n\n{'x' * 300}"),
    ],
)
def test_names_follow_the_request(asked, branch, message):
    names = requested_change.names(asked)
    assert (names.branch, names.message) == (branch, message or asked)
    subprocess.run(["git", "check-ref-format", f"refs/heads/mission/{names.branch}-0"], check=True)


@pytest.mark.parametrize(
    ("data", "told"),
    [
        (b" \r\n", "has no request"),
        ("Mend it".encode("utf-16"), "line 1 of list is not UTF-8"),
        (b"a\ncaf\xe9", "line 2 of list is not UTF-8"),
        (b"a\n" * 101, "over 100 requests"),
        (b"a" * 50_001, "over 50,000 characters"),
        (b"\n" * 2**21, "over 1 MB"),
    ],
    ids=range(6),
)
def test_a_file_of_requests_that_cant_be_used_is_refused(data, told):
    with pytest.raises(Refused, match=told):
        requested_change.read_requests(io.BytesIO(data), "list")
