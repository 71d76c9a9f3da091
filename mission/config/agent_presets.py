"""The command-line agents that an operator can name, and how each is run with no one at its terminal."""

import json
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
    # The providers that it can reach through the gateway. Each has the variable from which it takes that provider's
    # address, and what it expects after the provider's usual one.
    providers: dict[str, tuple[str, str]] = field(default_factory=dict)
    # For a program that reads no such variable: more arguments and files, if it is given that provider.
    provider_flags: dict[str, str] = field(default_factory=dict)
    provider_home: dict[str, dict[str, str]] = field(default_factory=dict)
    # Files that replace those of `home` if it logs in with GEMINI_API_KEY.
    key_home: dict[str, str] = field(default_factory=dict)
    # A provider's usual variable for its key, and the one that this program reads.
    key_aliases: dict[str, str] = field(default_factory=dict)


GEMINI_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
# Without this, another address for its provider would make it look for another kind of login.
GEMINI_KEY_LOGIN = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
OPENCODE_GOOGLE = {"provider": {"google": {"options": {"baseURL": "{env:GOOGLE_GEMINI_BASE_URL}"}}}}

PRESETS = {
    "claude-code": Preset(
        "claude",
        "--print --output-format stream-json --verbose --dangerously-skip-permissions --no-session-persistence",
        # It won't skip its questions as root unless it is told that it is in a sandbox.
        {"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
        providers={"anthropic": ("ANTHROPIC_BASE_URL", "")},
    ),
    "codex": Preset(
        "codex",
        "exec --json --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check --ephemeral"
        " --config analytics.enabled=false --config check_for_update_on_startup=false",
        providers={"openai": ("OPENAI_BASE_URL", "")},
        provider_flags={"openai": "--config openai_base_url={url} --config features.plugins=false"},
        key_aliases={"OPENAI_API_KEY": "CODEX_API_KEY"},
    ),
    "gemini-cli": Preset(
        "gemini",
        "--approval-mode yolo --skip-trust --output-format stream-json",
        home={".gemini/settings.json": json.dumps(GEMINI_SETTINGS)},
        providers={"google": ("GOOGLE_GEMINI_BASE_URL", "")},
        key_home={".gemini/settings.json": json.dumps(GEMINI_SETTINGS | GEMINI_KEY_LOGIN)},
    ),
    "opencode": Preset(
        "opencode",
        "run --format json --auto",
        {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"},
        providers={
            "anthropic": ("ANTHROPIC_BASE_URL", "/v1"),
            "openai": ("OPENAI_BASE_URL", ""),
            "google": ("GOOGLE_GEMINI_BASE_URL", "/v1beta"),
        },
        provider_home={"google": {".config/opencode/opencode.json": json.dumps(OPENCODE_GOOGLE)}},
        key_aliases={"GEMINI_API_KEY": "GOOGLE_GENERATIVE_AI_API_KEY"},
    ),
    "aider": Preset(
        "aider",
        "--yes-always --no-auto-commits --no-dirty-commits --no-gitignore --no-check-update --no-analytics"
        " --no-show-release-notes --no-show-model-warnings --no-detect-urls --no-pretty --no-stream --no-fancy-input",
        {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        prompt="file",
        prompt_flag="--message-file",
        providers={
            "anthropic": ("ANTHROPIC_API_BASE", ""),
            "openai": ("OPENAI_API_BASE", ""),
            "google": ("GEMINI_API_BASE", "/v1beta"),
        },
    ),
}
