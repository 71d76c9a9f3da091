"""The providers whose keys the gateway keeps outside an agent's sandbox."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    url: str
    # The variables in which agents look for its credential, and for another address than its own.
    keys: tuple[str, ...]
    url_variables: tuple[str, ...]


PROVIDERS = {
    "anthropic": Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
    ),
    "openai": Provider(
        "https://api.openai.com/v1", ("OPENAI_API_KEY", "CODEX_API_KEY"), ("OPENAI_BASE_URL", "OPENAI_API_BASE")
    ),
    "google": Provider(
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
    ),
}
