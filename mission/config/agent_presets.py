"""The command-line agents that an operator can name, and how each is run with no one at its terminal."""

from dataclasses import dataclass, field
from typing import Literal

Delivery = Literal["stdin", "argument", "file"]


@dataclass(frozen=True)
class Preset:
    program: str
    # Mission's sandbox confines it, so each agent's own questions and its own sandbox are turned off.
    flags: str
    # These turn off its telemetry and its updates.
    environment: dict[str, str] = field(default_factory=dict)
    prompt: Delivery = "stdin"
    prompt_flag: str = ""
    # Files for its empty home.
    home: dict[str, str] = field(default_factory=dict)


PRESETS = {
    "claude-code": Preset(
        "claude",
        "--print --output-format stream-json --verbose --dangerously-skip-permissions --no-session-persistence",
        # It won't skip its questions as root unless it is told that it is in a sandbox.
        {"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
    ),
    "codex": Preset(
        "codex",
        "exec --json --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check --ephemeral"
        " --config analytics.enabled=false --config check_for_update_on_startup=false",
    ),
    "gemini-cli": Preset(
        "gemini",
        "--approval-mode yolo --skip-trust --output-format stream-json",
        home={
            ".gemini/settings.json": '{"privacy": {"usageStatisticsEnabled": false},'
            ' "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},'
            ' "security": {"auth": {"selectedType": "gemini-api-key"}}}'
        },
    ),
    "opencode": Preset(
        "opencode",
        "run --format json --auto",
        {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"},
    ),
    "aider": Preset(
        "aider",
        "--yes-always --no-auto-commits --no-dirty-commits --no-gitignore --no-check-update --no-analytics"
        " --no-show-release-notes --no-show-model-warnings --no-detect-urls --no-pretty --no-stream --no-fancy-input",
        {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        prompt="file",
        prompt_flag="--message-file",
    ),
}
