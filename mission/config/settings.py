"""The `MISSION_*` variables."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import AfterValidator, Field, PrivateAttr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mission.errors import Refused


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MISSION_", env_ignore_empty=True, frozen=True)

    database_url: str | None = None
    broker_url: str | None = None
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("mission"))
    plugins: Annotated[list[Path], NoDecode] = []
    config: Path | None = None
    model: Annotated[str, AfterValidator(str.strip)] | None = None
    allow_hosts: Annotated[list[str], NoDecode] = []
    web_token: str | None = Field(default=None, repr=False)
    lease_seconds: float = Field(default=30, ge=0.5, le=86400)
    idle_seconds: float = Field(default=300, gt=0)

    _environment: dict[str, str] = PrivateAttr(default_factory=lambda: dict(os.environ))

    @property
    def environment(self) -> dict[str, str]:
        """The environment that gives a child process these settings, even if `os.environ` has changed since."""
        return {name: value for name, value in self._environment.items() if not name.startswith("PG")} | {
            "MISSION_PLUGINS": os.pathsep.join(map(str, self.plugins)),
            "MISSION_CONFIG": str(self.config or ""),
            "MISSION_ALLOW_HOSTS": ",".join(self.allow_hosts),
            "MISSION_LEASE_SECONDS": str(self.lease_seconds),
        }

    @field_validator("plugins", mode="before")
    @classmethod
    def _parse_plugins(cls, value: object) -> object:
        if isinstance(value, str):
            return [Path(part).expanduser().resolve() for part in value.split(os.pathsep) if part]
        return value

    @field_validator("allow_hosts", mode="before")
    @classmethod
    def _parse_hosts(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        if re.search(r"[/*@]", value):
            raise ValueError("list hosts as `name` or `name:port`, with commas between and no scheme, path or `*`")
        return re.sub(r"[][,]", lambda found: " " * (found[0] == ","), value.lower()).split()

    @field_validator("web_token", mode="before")
    @classmethod
    def _check_token(cls, value: object) -> object:
        if isinstance(value, str) and not re.fullmatch("[!-~]+", value := value.strip()):
            raise ValueError("use ASCII letters, digits and marks, with no spaces")
        return value

    @field_validator("home", "config")
    @classmethod
    def _resolve_path(cls, value: Path | None) -> Path | None:
        return value and value.expanduser().resolve()

    @classmethod
    def load(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            problems = (
                f"MISSION_{str(item['loc'][0]).upper()}: {item['msg'].removeprefix('Value error, ')}"
                for item in error.errors()
            )
            raise Refused("\n".join(problems)) from None

    def urls(self) -> tuple[str, str]:
        if not self.database_url or not self.broker_url:
            raise Refused("a role needs MISSION_DATABASE_URL and MISSION_BROKER_URL; for one machine use `mission up`")
        return self.database_url, self.broker_url


def provider_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables by which model providers are told a key or an address."""
    return {name: value for name, value in sorted(environment.items()) if name.endswith(("_API_KEY", "_BASE_URL"))}
