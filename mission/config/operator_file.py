"""The operator's TOML file: policy, pools, agents, mounts and secrets."""

import os
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from mission.config.agent_presets import PRESETS, Delivery
from mission.config.providers import PROVIDERS
from mission.domain.fleet import AutoApply, NamedCapability, Policy
from mission.domain.hosts import Network
from mission.domain.network import Url
from mission.domain.text import suggestion
from mission.domain.values import (
    NAME,
    NAME_REMEDY,
    Authority,
    Count,
    Frozen,
    Many,
    Text,
    error_message,
    lowered,
    pasted_space,
    valid_name,
)
from mission.errors import Refused

# Masking anything shorter would riddle the logs with holes, and so give the secret away.
SHORTEST_SECRET = 4
MOST_LINES_SEARCHED = 500


def _relative_to_file(path: Path, info: ValidationInfo) -> Path:
    return Path(os.path.normpath((info.context or Path.cwd()) / path.expanduser()))


HostPath = Annotated[Path, AfterValidator(_relative_to_file)]
Name = Annotated[str, AfterValidator(valid_name)]


class Secret(Frozen):
    env: str | None = None
    file: HostPath | None = None

    @model_validator(mode="after")
    def _check_one_source(self) -> "Secret":
        if (self.env is None) == (self.file is None):
            raise ValueError("give exactly one of `env` and `file`")
        return self

    def read(self, name: str, environment: Mapping[str, str] = os.environ) -> str:
        try:
            value = self.file.read_text("utf-8-sig").strip() if self.file else environment[self.env or ""]
        except KeyError:
            raise Refused(f"the secret {name} comes from ${self.env}, which is not set here") from None
        except (OSError, UnicodeError) as error:
            raise Refused(f"the secret {name} can't be read from {self.file}: {error}") from None
        if len(value) < SHORTEST_SECRET:
            raise Refused(f"the secret {name} is under {SHORTEST_SECRET} characters, too short to mask in logs")
        return value


def _split_words(given: object) -> object:
    return shlex.split(given) if isinstance(given, str) else given


def _resolve_program(words: list[str], info: ValidationInfo) -> list[str]:
    return [str(_relative_to_file(Path(words[0]), info)), *words[1:]] if words and "/" in words[0] else words


Words = Annotated[list[str], BeforeValidator(_split_words)]


class Agent(Frozen):
    preset: Annotated[str, BeforeValidator(lowered)] | None = None
    # With a preset, this stands in for its program.
    command: Annotated[Words, AfterValidator(_resolve_program)] = []
    args: Words = []
    prompt: Annotated[Delivery, BeforeValidator(lowered)] | None = None
    model: Text | None = None
    env: dict[Name, str] = {}
    secrets: Many[str] = []
    mounts: Many[HostPath] = []
    network: Network | None = None
    gateway: bool | None = None

    @property
    def uses_gateway(self) -> bool:
        return bool(self.preset) if self.gateway is None else self.gateway

    @property
    def _has_provider(self) -> bool:
        """Whether it has a key or an address that the gateway can use."""
        providers = [PROVIDERS[name] for name in PRESETS[self.preset or ""].providers]
        known = {name for provider in providers for name in (*provider.keys, *provider.url_variables)}
        has_address = any("://" in text for text in [*self.args, *self.env.values()])
        return self.uses_gateway and (has_address or not known.isdisjoint([*self.secrets, *self.env]))

    @model_validator(mode="after")
    def _check_runnable(self) -> "Agent":
        if self.preset is None and not self.command:
            raise ValueError(f"give a `command`, or one of these as `preset`: {', '.join(PRESETS)}")
        if self.preset and self.preset not in PRESETS:
            remedy = suggestion(self.preset, PRESETS, f"the presets are {', '.join(PRESETS)}")
            raise ValueError(f"there is no preset `{self.preset}`; {remedy}")
        if self.preset and self.prompt:
            raise ValueError("a preset has its own way to take the prompt; take `prompt` out")
        if self.preset and self.network is None and not self._has_provider:
            keys = [key for name in PRESETS[self.preset].providers for key in PROVIDERS[name].keys[:1]]
            by_key = f"list its key, such as {' or '.join(keys)}, in `secrets`, or " if self.uses_gateway else ""
            raise ValueError(f"it has to reach its provider; {by_key}give it `network = [HOST]` or `network = true`")
        return self


class Pool(Frozen):
    agent: str | None = None
    agents: Many[str] = []
    repositories: Many[HostPath] = []
    capabilities: Many[NamedCapability] = []
    authority: Authority | None = None
    concurrency: Count | None = None
    limit: Count | None = None
    plugins: Many[HostPath] = []
    mounts: Many[HostPath] = []
    devices: Many[HostPath] = []
    secrets: Many[str] = []

    @property
    def agent_names(self) -> list[str]:
        """Its agents. The first does the tasks that name none."""
        return list(dict.fromkeys(filter(None, [self.agent, *self.agents])))

    @classmethod
    def from_flags(cls, name: str, flags: dict[str, object]) -> "Pool":
        if not NAME.fullmatch(name):
            raise Refused(f"--pool: {NAME_REMEDY}")
        try:
            return cls.model_validate(flags)
        except ValidationError as error:
            problem = error.errors()[0]
            raise Refused(f"{problem['loc'][0]}: {error_message(problem)}") from None


class Verifier(Frozen):
    capabilities: Many[NamedCapability] = []
    concurrency: Annotated[Count, Field(le=4096)] | None = None


class Limits(Frozen):
    """The limits on each command in a sandbox, together with all that it starts."""

    # With none, most of the host's.
    memory: Annotated[ByteSize, Field(ge=2**20)] | None = None
    processes: Annotated[Count, Field(ge=4)] = 4096


class Webhook(Frozen):
    url: Url
    # The name of the secret that signs each notice.
    secret: str


class Config(Frozen):
    policy: Policy = Policy()
    mounts: Many[HostPath] = []
    pools: dict[Name, Pool] = {}
    verifier: Verifier = Verifier()
    agents: dict[Name, Agent] = {}
    secrets: dict[Name, Secret] = {}
    limits: Limits = Limits()
    webhook: Webhook | None = None

    @model_validator(mode="after")
    def _check_references(self) -> "Config":
        given = {f"pools.{name}": pool.secrets for name, pool in self.pools.items()}
        given |= {f"agents.{name}": agent.secrets for name, agent in self.agents.items()}
        given |= {"webhook": [self.webhook.secret]} if self.webhook else {}
        for owner, secrets in given.items():
            for secret in set(secrets) - self.secrets.keys():
                remedy = suggestion(secret, self.secrets, "declare it under [secrets]")
                raise ValueError(f"{owner} is given `{secret}`, which is not a secret; {remedy}")
        for pool in self.pools.values():
            for name in pool.agent_names:
                self.agent(name)
        return self

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            remedy = suggestion(name, self.agents, f"declare it under [agents.{name}] in the MISSION_CONFIG file")
            raise Refused(f"there is no agent `{name}`; {remedy}")
        return self.agents[name]

    def read(self, secrets: list[str]) -> dict[str, str]:
        return {name: self.secrets[name].read(name) for name in secrets}

    @classmethod
    def load(cls, path: Path | None) -> "Config":
        if path is None:
            return cls()
        try:
            text = path.read_text("utf-8-sig")
            return cls.model_validate(tomllib.loads(text), context=path.parent)
        except OSError as error:
            raise Refused(f"the operator's file (MISSION_CONFIG) {path} can't be read: {error.strerror}") from None
        except UnicodeError:
            raise Refused(f"{path} is not UTF-8; save it as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise Refused("; ".join(filter(None, [f"{path} is not TOML: {error}", pasted_space(text)]))) from None
        except RecursionError:
            raise Refused(f"{path} nests too deep; flatten it") from None
        except ValidationError as error:
            raise Refused("\n".join(_explain(item, path, text) for item in error.errors())) from None


def _explain(item: ErrorDetails, path: Path, text: str) -> str:
    place, problem = item["loc"], error_message(item)
    if item["type"] == "extra_forbidden":
        tables: dict[str, type[Frozen]] = {"policy": Policy, "pools": Pool, "secrets": Secret, "agents": Agent}
        tables |= {"auto_apply": AutoApply, "webhook": Webhook, "limits": Limits, "verifier": Verifier}
        owner = "auto_apply" if place[:-1] == ("policy", "auto_apply") else place[0]
        known = tables.get(str(owner), Config).model_fields
        problem = f"unknown key; {suggestion(str(place[-1]), known, 'use ' + ', '.join(known))}"
    position = ":".join(map(str, filter(None, [path, _line_of(text, place)])))
    return ": ".join(filter(None, [position, ".".join(map(str, place)), problem]))


def _line_of(text: str, place: tuple[str | int, ...]) -> int | None:
    """Find a key's line, which tomllib doesn't keep, by parsing ever longer starts of the file."""
    lines, keys = text.split("\n"), list(takewhile(lambda part: isinstance(part, str), place))
    for number in range(1, min(len(lines), MOST_LINES_SEARCHED) + 1) if keys else ():
        with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
            found = tomllib.loads("\n".join(lines[:number]))
            for key in keys:
                found = found[str(key)]
            return number
    return None
