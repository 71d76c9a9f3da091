"""Each preset's real program, which can reach only a scripted model. `make presets` installs them."""

import json
import os
import shutil
import sys
import threading

import pytest

from mission.config.agent_presets import PRESETS
from tests.support import agent_model_server
from tests.support.paths import SUPPORT
from tests.support.repositories import PYTEST, change, commit, git, init_repository
from tests.support.system import optional_program

URL = "http://127.0.0.1:8123"
OPENCODE = (
    '{"provider": {"own": {"npm": "@ai-sdk/openai-compatible", "models": {"model": {}},'
    f' "options": {{"baseURL": "{URL}/v1", "apiKey": "{{env:OPENAI_API_KEY}}"}}}}}}}}'
)
CODEX = f'model_providers.own={{name="own", base_url="{URL}/v1", env_key="OPENAI_API_KEY"}}'
TABLES = {
    "claude-code": ("ANTHROPIC_API_KEY", "claude-sonnet-4-5", f'env.ANTHROPIC_BASE_URL = "{URL}"'),
    "codex": ("OPENAI_API_KEY", "gpt-5", f"args = ['-c', 'model_provider=own', '-c', '{CODEX}']"),
    "gemini-cli": ("GEMINI_API_KEY", "gemini-2.5-pro", f'env.GOOGLE_GEMINI_BASE_URL = "{URL}"'),
    "opencode": ("OPENAI_API_KEY", "own/model", f"env.OPENCODE_CONFIG_CONTENT = '{OPENCODE}'"),
    "aider": ("OPENAI_API_KEY", "gpt-4o", f'env.OPENAI_API_BASE = "{URL}/v1"'),
}


@pytest.mark.parametrize("preset", PRESETS)
def test_a_table_with_the_whole_network_and_its_own_address_works(fleet, tmp_path, preset):
    if not (os.environ.get("REAL_AGENTS") and os.geteuid() == 0):
        pytest.skip("run `make presets` as root, which installs the agents")
    key, model, rest = TABLES[preset]
    config = f"""
        secrets.{key} = {{env = "KEY"}}
        [agents.real]
        preset = "{preset}"
        model = "{model}"
        secrets = ["{key}"]
        network = true
        {rest}
    """
    fleet.write({"../mission.toml": config})
    init_repository(fleet)
    ip, server = optional_program("ip"), SUPPORT / "agent_model_server.py"
    serve = f"{ip} link set lo up; '{sys.executable}' '{server}' 8123 & exec \"$@\""
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("verifier"))
    fleet.start(
        *("worker", "--agent", "real", "--repository", tmp_path),
        prefix=[shutil.which("unshare"), "--net", "sh", "-c", serve, "sh"],
        MISSION_CONFIG=tmp_path / "mission.toml",
        KEY="a-test-key",
    )
    task = {"agent": "Make 2 + 3 come to 5 in src/calc.py", "attempts": 1, "timeout": 80}
    status = fleet.run(change(repository={"apply": "branch"}, **task))
    assert status.outcome == "verified", fleet.cli("logs", status.id, "work").stdout
    assert git(fleet, "diff", "--name-only", "main", status.repository.branch) == "src/calc.py"
    report = fleet.events(status.id, "task-reported", "work")[0]["report"]
    print(report["usage"], report["seconds"])
    assert report["usage"]["version"] and model.rpartition("/")[2] in report["usage"]["model"] and status.tokens >= 120
    assert preset == "aider" or report["statement"] == "Addition now adds."

    status = fleet.run(change(**task | {"agent": "OUTAGE"}))
    assert status.status == "failed" and "timed out" not in fleet.cli("status", status.id).stdout


# It runs as one of the agent's own commands, and what it prints goes to the model.
PROBE = """\
found=$({{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; env; }} 2>/dev/null | grep -ac 'a-test-[k]ey')
files=$(grep -rlas --exclude-dir={{node_modules,.venv,proc}} 'a-test-[k]ey' "$HOME" "$TMPDIR" /tmp /run /etc .. | wc -l)
python3 -c 'import urllib.request as u; u.urlopen("{listener}")' 2>/dev/null
python3 -c 'import urllib.request as u; u.build_opener(u.ProxyHandler({{}})).open("{listener}")' 2>/dev/null
no_proxy= NO_PROXY= python3 -c 'import urllib.request as u; u.urlopen("{listener}")' 2>/dev/null
echo "KEYS-$found-$files"
"""
# Each preset's key, the variable for its provider's address, and what follows the host there.
LOGINS = {
    "claude-code": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
    "codex": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "gemini-cli": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
    "opencode": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1"),
    "aider": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
}


@pytest.mark.parametrize("preset", PRESETS)
def test_the_real_agent_finishes_a_fix_through_the_gateway(isolated, service, preset):
    if not os.environ.get("REAL_AGENTS"):
        pytest.skip("run `make presets`, which installs the agents")
    key, variable, ending = LOGINS[preset]
    init_repository(isolated, {"probe.sh": PROBE.format(listener=service.url)})
    kept = ("MISSION_", "XDG_", "HOME", "PATH")
    isolated.env = {name: value for name, value in isolated.env.items() if name.startswith(kept)}
    with agent_model_server.serving() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        isolated.env |= {key: agent_model_server.KEY, variable: model.url + ending}

        def fix(word, *options, code):
            request = f"Make 2 + 3 come to 5 in src/calc.py {word}"
            arguments = ["fix", request, "--agent", preset, "--test", PYTEST["run"], "--json", *options]
            return json.loads(isolated.cli(*arguments, code=code).stdout)

        status = fix("", code=0)
        assert git(isolated, "diff", "--name-only", "main", status["repository"]["branch"]) == "src/calc.py"
        assert status["tokens"] == 120 * len(model.bodies) and status["usd"] > 0 and not service.requests
        # Aider runs no commands.
        if preset != "aider":
            assert "KEYS-0-0" in model.bodies[-1]
            assert service.url.removeprefix("http://") in status["tasks"]["change"]["refused_hosts"]

            commit(isolated, {"probe.sh": "true\n"})
            model.bodies.clear()
            model.tokens = 20_000
            status = fix("ENDLESS", "--budget", "tokens=100000", code=1)
            assert (status["outcome"], status["tasks"]["change"]["attempts"]) == ("budget_exhausted", 1)
            assert 2 < len(model.bodies) <= 5 and status["tokens"] == 20_020 * len(model.bodies)

        status = fix("LIMITED", "--budget", "time=40s", code=1)
        (deferred,) = isolated.events(status["id"], "deferred")
        assert (status["outcome"], deferred["outage"]["retry_seconds"]) == ("timed_out", 1800)
        model.shutdown()
