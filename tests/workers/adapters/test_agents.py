"""The `agent` adapter, with a script as the operator's agent."""

import json

import pytest

from mission.config.operator_file import Agent, Config
from mission.errors import Refused
from tests.support.missions import first_failure, simple
from tests.support.repositories import ADDS, FIX, change, init_repository
from workers.agents import InstalledAgent, read_transcript

# It waits for the end of its input, as some real ones do, and then runs the lines of its prompt that start with `$ `.
SCRIPT = """#!/bin/bash
cat > $HOME/input
case $# in 0) prompt=$(cat $HOME/input);; *) prompt=$(cat "$1" 2>/dev/null || echo "$1");; esac
echo '{"type": "usage", "model": "m1", "tokens": 1200, "usd": 0.25}'
eval "$(echo "$prompt" | sed -n 's/^\\$ //p')"
"""
CONFIG = """
    secrets.KEY = {env = "AGENT_KEY"}
    pools.default.agent = "mine"
    [agents.mine]
    command = "tools/my\\\\ agent"
    secrets = ["KEY"]
    env = {COLOUR = "blue"}
"""


def equip(project, more=""):
    project.write({"../mission.toml": CONFIG + more, "../tools/my agent": SCRIPT})
    (project.folder.parent / "tools/my agent").chmod(0o755)
    return {"MISSION_CONFIG": str(project.folder.parent / "mission.toml"), "AGENT_KEY": "the-agents-key"}


def plain(agent, checks=({"contains": "ok"},), **task):
    return simple(checks=checks, agent=agent, **task)


def test_an_agent_gets_an_end_of_input_and_its_exit_code_proves_nothing(fleet):
    init_repository(fleet)
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("verifier"))
    for delivery in ("stdin", "argument", "file"):
        worker = fleet.start("worker", **equip(fleet, f"prompt = '{delivery}'"))
        status = fleet.run(change(agent="$ echo 'API error 529. All done!'; exit 0", attempts=1))
        assert status.outcome == "objective_failed" and "the patch is empty" in first_failure(status)[2]
        assert "All done!" in status.tasks["work"].evidence[0].output
        worker.process.terminate()
        worker.process.wait()


def test_an_agent_is_briefed_retried_accounted_for_and_keeps_its_key_to_itself(fleet):
    init_repository(fleet)
    fleet.start_all(**equip(fleet))

    checks = [ADDS, {"run": "true # the hidden one", "hidden": True}]
    prompt = f"Mend it.\n$ cp $MISSION_PROMPT told; echo $KEY $COLOUR; env; test $MISSION_ATTEMPT = 1 || {FIX}"
    status = fleet.run(change(checks=checks, agent=prompt, outputs="told"))
    assert (status.outcome, status.tokens, status.usd) == ("verified", 2400, 0.5)
    told, logs = fleet.output(status.id, "told", "work"), fleet.cli("logs", status.id, "work").stdout
    for words in (
        "Mend it.",
        "Make addition add",
        "2 + 3 is 5",
        ADDS["run"],
        "src/",
        "the patch is empty",
        "MISSION_BLOCKED",
    ):
        assert words in told
    assert "hidden" not in told and "*** blue" in logs and "(mine, m1, 1,200 tokens, $0.2500)" in logs
    assert "MISSION_DATABASE_URL" not in logs and "MISSION_BROKER_URL" not in logs
    taken = fleet.run(change(agent=prompt, outputs="told"), reuse_from=status.id)
    assert (taken.outcome, taken.tasks["work"].reused_from, taken.tokens) == ("verified", status.id, 0)

    status = fleet.run(change(agent=f"$ {FIX}; echo $KEY > src/key", attempts=1))
    assert first_failure(status)[2] == "`src/key` holds the secret KEY, so its patch was not stored"
    assert fleet.run(simple('test -z "$KEY"; echo ok > out.txt')).outcome == "verified"

    offline = "test $(grep -c : /proc/net/dev) = 1"
    status = fleet.run(
        plain(f"$ {offline} && grep ^The.operator $MISSION_PROMPT > out.txt || echo 'Which?' > $MISSION_BLOCKED")
    )
    assert [(each.missing, each.name) for each in status.blockers] == [("information", "Which?")]
    fleet.client.answer(status.id, "work", "the ok one")
    assert fleet.wait_for_outcome(status.id).outcome == "verified"


def test_with_no_agent_the_task_blocks_and_the_remedy_works(isolated):
    done = isolated.cli("run", isolated.file(plain("$ echo ok > out.txt")), "--json", code=3)
    status = json.loads(done.stdout)
    assert [(each["missing"], each["name"]) for each in status["blockers"]] == [("adapter", "agent")]
    variables = equip(isolated)
    isolated.cli("wait", status["id"], **variables)


def test_a_worker_whose_agent_is_not_installed_says_so(fleet):
    fleet.write({"../mission.toml": "[agents.a]\ncommand = 'no-such-agent --yes'"})
    worker = fleet.launch("worker", "--agent", "a", MISSION_CONFIG=fleet.folder.parent / "mission.toml")
    assert worker.process.wait() == 2 and "there is no executable `no-such-agent`" in worker.log.read_text()


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[agents.a]\npreset = 'claude_code'\nnetwork = true", "did you mean `claude-code`?"),
        ("[agents.a]\npreset = 'Codex'", "list its key, such as OPENAI_API_KEY"),
        ("[agents.a]\nmodel = 'm'", "give a `command`"),
        ("[agents.a]\ncommand = 'a'\nsecret = 'K'", "did you mean `secrets`?"),
        ("[agents.a]\ncommand = 'a'\nsecrets = 'K'", "which is not a secret"),
        ("[pools.default]\nagent = 'a'", "there is no agent `a`"),
    ],
)
def test_a_mistake_in_an_agents_table_is_named(tmp_path, text, told):
    (tmp_path / "mission.toml").write_text(text)
    with pytest.raises(Refused) as refusal:
        Config.load(tmp_path / "mission.toml")
    assert told in str(refusal.value)


STEP = {"cost": 0.25, "tokens": {"input": 4, "output": 1, "reasoning": 0, "cache": {"read": 1, "write": 0}}}


@pytest.mark.parametrize(
    ("preset", "lines", "expected"),
    [
        (
            "claude-code",
            [{"type": "result", "total_cost_usd": 0.5, "modelUsage": {"m": {"inputTokens": 9, "outputTokens": 3}}}],
            ("m", 12, 0.5),
        ),
        (
            "claude-code",
            [{"type": "assistant", "message": {"id": "a", "usage": {"input_tokens": 9}}}] * 2,
            (None, 9, None),
        ),
        ("codex", [{"type": "turn.completed", "usage": {"input_tokens": 9, "output_tokens": 3}}], (None, 12, None)),
        (
            "gemini-cli",
            [{"type": "init", "model": "m"}, {"type": "result", "stats": {"total_tokens": 12}}],
            ("m", 12, None),
        ),
        ("opencode", [{"type": "step_finish", "part": STEP}] * 2, (None, 12, 0.5)),
        (
            "aider",
            ["Model: m with diff", "Tokens: 1.2k sent, 30 received. Cost: $0.1 message, $0.5 session."],
            ("m", 1230, 0.5),
        ),
        (None, [{"type": "usage", "tokens": -5}], (None, None, None)),
        (
            "codex",
            ['{"type": "turn.completed", "usage": [', {"type": "turn.completed", "usage": 1}],
            (None, None, None),
        ),
    ],
)
def test_usage_is_read_where_an_agent_gives_it_and_nonsense_is_passed_over(preset, lines, expected):
    agent = InstalledAgent(
        "a", Agent(preset=preset, command="a", network=True) if preset else Agent(command="a"), ["a"], None, {}
    )
    printed = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in ["a warning", *lines])
    usage, _ = read_transcript(agent, printed.encode())
    assert (usage.model, usage.tokens, usage.usd) == expected
