"""Each preset's real program, in a network namespace that holds only a scripted model. `make presets` installs them."""

import os
import shutil
import sys

import pytest

from mission.config.agent_presets import PRESETS
from tests.support.paths import SUPPORT
from tests.support.repositories import change, git, init_repository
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
def test_the_real_agents_edit_is_verified_and_applied(fleet, tmp_path, preset):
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
    assert report["usage"]["version"] and model in report["usage"]["model"] and status.tokens >= 120
    assert preset == "aider" or report["statement"] == "Addition now adds."

    status = fleet.run(change(**task | {"agent": "OUTAGE"}))
    assert status.status == "failed" and "timed out" not in fleet.cli("status", status.id).stdout
