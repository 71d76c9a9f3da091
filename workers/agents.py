"""Finds the operator's command-line agents, builds their commands for the sandbox, and reads what they print."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mission.config.agent_presets import PRESETS, Preset
from mission.config.operator_file import Agent
from mission.domain.records import Usage
from mission.errors import Refused
from workers.folders import Folder, make_room
from workers.output_log import readable
from workers.sandbox.interface import Sandbox

Facts = dict[str, Any]
# As a briefing names it, which is written before it is known what sandbox will run.
QUESTION_FILE = "/run/mission/blocked"
SCALES = {"": 1, "k": 1000, "M": 10**6}


@dataclass(frozen=True)
class InstalledAgent:
    name: str
    table: Agent
    # With the program by its full path, which holds in the sandbox too.
    argv: list[str]
    sandbox: Sandbox
    secrets: Mapping[str, str]
    version: str | None = None

    @property
    def preset(self) -> Preset:
        return PRESETS.get(self.table.preset or "") or Preset(self.argv[0], "", prompt=self.table.prompt or "stdin")

    def command(self, folder: Folder, args: list[str]) -> str:
        """Return the shell command. Its input always ends, as some agents wait for that even when given a prompt."""
        file = shlex.quote(str(self.sandbox.path_of(folder) / "prompt"))
        model = ["--model", self.table.model] if self.table.preset and self.table.model else []
        argv = [*self.argv, *shlex.split(self.preset.flags), *model, *args]
        prompt = {"stdin": f"< {file}", "argument": f'"$(< {file})"', "file": file}[self.preset.prompt]
        return f"{shlex.join(argv)} {self.preset.prompt_flag} {prompt}"

    def write_files(self, folder: Folder, briefing: str, home: Mapping[str, str] | None = None) -> None:
        """Write the prompt, and the agent's settings in the home folder."""
        if QUESTION_FILE in briefing:
            briefing = briefing.replace(QUESTION_FILE, f"{self.sandbox.path_of(folder)}/blocked")
        files = {"prompt": briefing} | {f"home/{path}": text for path, text in (home or self.preset.home).items()}
        for path, text in files.items():
            # `setup` may have left a link there.
            make_room(folder.root, path)
            (folder.root / path).parent.mkdir(parents=True, exist_ok=True)
            (folder.root / path).write_text(text, encoding="utf-8", errors="backslashreplace")


def find_agent(name: str, table: Agent, sandbox: Sandbox, secrets: Mapping[str, str]) -> InstalledAgent:
    """Locate the agent's program, and give it a sandbox that shows the program."""
    program, *rest = table.command or [PRESETS[table.preset or ""].program]
    for mount in table.mounts:
        if not mount.exists():
            raise Refused(f"the mount {mount} does not exist; mend `mounts` under [agents.{name}]")
    found = shutil.which(program, path=sandbox.with_mounts(table.mounts).view.search_path) or shutil.which(program)
    if found is None:
        remedy = f"install it, or give its path as `command` under [agents.{name}]"
        raise Refused(f"the agent `{name}` can't be run: there is no executable `{program}` here; {remedy}")
    real = Path(found).resolve()
    # A virtualenv's Python is a link, and works as that virtualenv's only when called by the link.
    called = Path(found).absolute() if (Path(found).parent.parent / "pyvenv.cfg").exists() else real
    # nvm and its like keep Node outside the system's folders.
    node = shutil.which("node") if "node_modules" in called.parts else None
    extra = [Path(node).resolve()] if node and not shutil.which("node", path=sandbox.view.search_path) else []
    mounts = [*table.mounts, *extra]
    return InstalledAgent(name, table, [str(called), *rest], sandbox.with_mounts(mounts, _needed_by(called)), secrets)


def _needed_by(program: Path) -> Iterator[Path]:
    """Yield a program and what npm, pipx or uv installed beside it. Anything else takes a line in `mounts`."""
    yield program
    if packages := [folder for folder in program.parents if folder.name == "node_modules"]:
        yield packages[-1]
    if (settings := program.parent.parent / "pyvenv.cfg").exists():
        yield settings.parent
        lines = (line.partition("=") for line in settings.read_text().splitlines())
        yield from (Path(value.strip()).parent for key, _, value in lines if key.strip() == "home")


def read_transcript(agent: InstalledAgent, printed: bytes) -> tuple[Usage, str | None]:
    """Return the agent's usage and its last message, as it reports them. No verdict depends on either."""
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
    if not (results := _events(text, "result")):
        # It was cut off. Each part of one reply repeats that reply's count.
        replies = {event["message"]["id"]: event["message"] for event in _events(text, "assistant")}.values()
        counts = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        return {"tokens": sum(reply["usage"].get(kind) or 0 for reply in replies for kind in counts) or None}
    result = results[-1]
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
