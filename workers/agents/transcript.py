"""Reads what an agent says of its own run. It is for the record: no verdict depends on it."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mission.domain.records import Usage
from workers.agents.installation import InstalledAgent
from workers.output_log import readable

Facts = dict[str, Any]
SCALES = {"": 1, "k": 1000, "M": 10**6}


def read(agent: InstalledAgent, printed: bytes) -> tuple[Usage, str | None]:
    """Return the agent's usage and its last message."""
    known = Usage(agent=agent.name, version=agent.version, model=agent.table.model)
    # An agent's format may change, or be forged by the code that it runs.
    with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        facts = READERS.get(agent.table.preset or "", _usage_line)(printed.decode(errors="replace"))
        said = facts.pop("message", None)
        facts["model"] = facts.get("model") and readable(facts["model"], most=200)
        given = {key: value for key, value in facts.items() if value is not None}
        return Usage.model_validate(known.model_dump() | given), readable(said, most=2000) if said else None
    return known, None


def _events(text: str, kind: str) -> list[Facts]:
    events = []
    for line in text.split("\n"):
        with suppress(json.JSONDecodeError):
            if line.startswith("{") and kind in line and (event := json.loads(line)).get("type") == kind:
                events.append(event)
    return events


def _usage_line(text: str) -> Facts:
    last = _events(text, "usage")[-1]
    return {key: last.get(key) for key in ("model", "tokens", "usd")}


def _claude_code(text: str) -> Facts:
    result = _events(text, "result")[-1]
    kinds = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    tokens = sum(used.get(kind, 0) for used in result["modelUsage"].values() for kind in kinds)
    models = ", ".join(result["modelUsage"]) or None
    return {"model": models, "tokens": tokens, "usd": result["total_cost_usd"], "message": result.get("result")}


def _codex(text: str) -> Facts:
    turns = [event["usage"] for event in _events(text, "turn.completed")]
    said = [each["item"]["text"] for each in _events(text, "item.completed") if each["item"]["type"] == "agent_message"]
    return {"tokens": turns[-1]["input_tokens"] + turns[-1]["output_tokens"], "message": said[-1] if said else None}


def _gemini_cli(text: str) -> Facts:
    said = "".join(event["content"] for event in _events(text, "message") if event["role"] == "assistant")
    tokens = _events(text, "result")[-1]["stats"]["total_tokens"]
    return {"model": _events(text, "init")[0]["model"], "tokens": tokens, "message": said}


def _opencode(text: str) -> Facts:
    steps = [event["part"] for event in _events(text, "step_finish")]
    if not steps:
        return {}
    counts = [step["tokens"] for step in steps]
    tokens = sum(each["input"] + each["output"] + each["reasoning"] + sum(each["cache"].values()) for each in counts)
    said = [event["part"]["text"] for event in _events(text, "text")]
    return {"tokens": tokens, "usd": sum(step["cost"] for step in steps), "message": said[-1] if said else None}


def _aider(text: str) -> Facts:
    """Parse Aider's text for people, whose counts are rounded. It has no other format."""
    counts = re.findall(r"([\d.]{1,12})([kM]?) (?:sent|received)\b", "".join(re.findall(r"(?m)^Tokens: .*", text)))
    costs, model = re.findall(r"\$([\d.]{1,20})\s+session", text), re.search(r"(?m)^(?:Main m|M)odel: (\S+)", text)
    return {
        "model": model and model[1],
        "tokens": round(sum(float(count) * SCALES[unit] for count, unit in counts)) if counts else None,
        "usd": float(costs[-1]) if costs else None,
    }


READERS: dict[str, Callable[[str], Facts]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini-cli": _gemini_cli,
    "opencode": _opencode,
    "aider": _aider,
}
