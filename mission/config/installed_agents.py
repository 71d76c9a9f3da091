"""Finds an agent with no table written for it: a preset's program on the PATH, with its keys in the environment."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from mission.config.agent_presets import PRESETS
from mission.config.operator_file import Agent, Config, Secret
from mission.config.providers import PROVIDERS
from mission.domain.text import suggestion
from mission.errors import Refused

# Keys that are one program's own, and so are given to no other.
OWN_KEYS = {
    "CLAUDE_CODE_OAUTH_TOKEN": "claude-code",
    "ANTHROPIC_AUTH_TOKEN": "claude-code",
    "CODEX_API_KEY": "codex",
    "GOOGLE_GENERATIVE_AI_API_KEY": "opencode",
}
SUBSCRIPTIONS = {"claude-code": "; for a subscription, `claude setup-token` prints a CLAUDE_CODE_OAUTH_TOKEN"}


def choose(config: Config, environment: Mapping[str, str], given: str | None) -> str:
    """Name the agent that is meant by a table's, a preset's or a program's name, or by none. Tables come first."""
    if given is None:
        pool = config.pools.get("default")
        return next(iter([*(pool.agent_names if pool else []), *config.agents]), None) or _first_usable(environment)
    if given in config.agents:
        return given
    presets = {word: name for name, preset in PRESETS.items() for word in (preset.program, name)}
    if (preset := presets.get(given.strip().lower())) is None:
        known = f"use one of {', '.join([*config.agents, *PRESETS])}, or declare it in the operator's file"
        raise Refused(f"there is no agent `{given}`; {suggestion(given, [*config.agents, *presets], known)}")
    return next((name for name, table in config.agents.items() if table.preset == preset), preset)


def declaring(config: Config, environment: Mapping[str, str], name: str) -> Config:
    """Return a configuration that has this agent's table: the operator's, or else one made for an installed preset."""
    if name in config.agents or name not in PRESETS:
        config.agent(name)
        return config
    if (program := _program(name, environment)) is None:
        raise Refused(f"the agent `{name}` is not installed: there is no `{PRESETS[name].program}` on the PATH")
    if not (given := _given_keys(name, environment)):
        raise Refused(_no_key(name))
    # Only one provider's: with several, OpenCode may pick a model that isn't meant for code.
    provider = next(each for each in PROVIDERS.values() if given[0] in each.keys)
    keys = [key for key in given if key in provider.keys]
    addresses = {each: environment[each] for each in provider.url_variables if environment.get(each)}
    table = Agent(preset=name, command=[program], secrets=keys, env=addresses)
    return Config(agents={name: table}, secrets={key: Secret(env=key) for key in keys})


def describe(config: Config, environment: Mapping[str, str], name: str) -> str:
    """Say where an agent comes from. It shows no variable's value, as even an address may hold a password."""
    table = declaring(config, environment, name).agent(name)
    if name in config.agents:
        return "the operator's file"
    return f"found: {table.command[0]}, with {', '.join([*table.secrets, *table.env])}"


def _first_usable(environment: Mapping[str, str]) -> str:
    installed = [name for name in PRESETS if _program(name, environment)]
    if not installed:
        programs = ", ".join(preset.program for preset in PRESETS.values())
        remedy = "install one, or declare your own under [agents.NAME] in the operator's file"
        raise Refused(f"no agent is installed: none of {programs} is on the PATH; {remedy}")
    if usable := [name for name in installed if _given_keys(name, environment)]:
        return usable[0]
    raise Refused("\n".join(map(_no_key, installed)))


def _program(name: str, environment: Mapping[str, str]) -> str | None:
    # A relative folder would let the repository that the user is in supply the program.
    folders = [each for each in environment.get("PATH", os.defpath).split(os.pathsep) if Path(each).is_absolute()]
    return shutil.which(PRESETS[name].program, path=os.pathsep.join(folders))


def _keys(name: str) -> list[str]:
    return [key for each in PRESETS[name].providers for key in PROVIDERS[each].keys if OWN_KEYS.get(key, name) == name]


def _given_keys(name: str, environment: Mapping[str, str]) -> list[str]:
    return [key for key in _keys(name) if environment.get(key, "").strip()]


def _no_key(name: str) -> str:
    problem = f"the agent `{name}` has no key, and a login in your home folder is not in its sandbox"
    return f"{problem}; set {' or '.join(_keys(name))}{SUBSCRIPTIONS.get(name, '')}"
