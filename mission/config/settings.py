"""The `MISSION_*` variables."""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mission.domain.values import error_message
from mission.errors import Refused


def _split_paths(text: str) -> list[str]:
    return [path for path in text.split(os.pathsep) if path]


def _split_hosts(text: str) -> list[str]:
    if re.search(r"[/*@]", text):
        raise ValueError("list hosts as `name` or `name:port`, with commas between and no scheme, path or `*`")
    return re.sub(r"[][]", "", text.lower()).replace(",", " ").split()


def _lower_case(text: str) -> str | None:
    return text.strip().lower() or None


def _valid_token(text: str) -> str:
    if not re.fullmatch("[!-~]+", text):
        raise ValueError("use ASCII letters, digits and marks, with no spaces")
    return text


def _store_address(text: str) -> str:
    """Return one spelling of the address, since the ledger compares it with the one that an object was stored at."""
    scheme, _, place = text.strip().partition("://")
    if scheme.lower() == "s3" and re.fullmatch(r"[\w.-]{3,255}(/[^?#\s]*)?", place, re.ASCII):
        return f"s3://{place.rstrip('/')}"
    if scheme.lower() == "file" and place.startswith("/") and place.strip("/"):
        return f"file:///{posixpath.normpath(place).lstrip('/')}"
    raise ValueError("write `s3://bucket/prefix` or `file:///folder`; S3's server and keys go in the AWS_* variables")


def _default_config() -> Path | None:
    path = platformdirs.user_config_path("mission") / "config.toml"
    # A broken link has to be refused, or the policy behind it would be skipped.
    return path if os.path.lexists(path) else None


ResolvedPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Stripped = Annotated[str, AfterValidator(str.strip)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MISSION_", env_ignore_empty=True, frozen=True, validate_default=False)

    database_url: str | None = None
    broker_url: str | None = None
    artifacts: Annotated[str, AfterValidator(_store_address)] | None = None
    home: ResolvedPath = Field(default_factory=lambda: platformdirs.user_data_path("mission"), validate_default=True)
    plugins: Annotated[list[ResolvedPath], NoDecode, BeforeValidator(_split_paths)] = []
    config: ResolvedPath | None = Field(default_factory=_default_config, validate_default=True)
    # With None, the first of the two that starts. There is no value for no sandbox.
    sandbox: Annotated[Literal["bubblewrap", "landlock"] | None, BeforeValidator(_lower_case)] = None
    model: Stripped | None = None
    allow_hosts: Annotated[list[str], NoDecode, BeforeValidator(_split_hosts)] = []
    web_token: Annotated[Stripped, AfterValidator(_valid_token)] | None = Field(default=None, repr=False)
    lease_seconds: float = Field(default=30.0, ge=0.5, le=86400)
    idle_seconds: float = Field(default=300.0, gt=0)

    _environment: dict[str, str] = PrivateAttr(default_factory=lambda: dict(os.environ))

    @property
    def environment(self) -> dict[str, str]:
        """The environment that gives a child process these settings, even if `os.environ` has changed since."""
        return {name: value for name, value in self._environment.items() if not name.startswith("PG")} | {
            "MISSION_PLUGINS": os.pathsep.join(map(str, self.plugins)),
            "MISSION_CONFIG": str(self.config or ""),
            "MISSION_ALLOW_HOSTS": ",".join(self.allow_hosts),
            "MISSION_SANDBOX": self.sandbox or "",
            "MISSION_ARTIFACTS": self.artifacts or "",
            "MISSION_LEASE_SECONDS": str(self.lease_seconds),
        }

    @classmethod
    def load(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            problems = (f"MISSION_{str(item['loc'][0]).upper()}: {error_message(item)}" for item in error.errors())
            raise Refused("\n".join(problems)) from None

    def urls(self) -> tuple[str, str]:
        if not self.database_url or not self.broker_url:
            raise Refused("a role needs MISSION_DATABASE_URL and MISSION_BROKER_URL; for one machine use `mission up`")
        return self.database_url, self.broker_url


def provider_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables by which model providers are told a key or an address."""
    return {name: value for name, value in sorted(environment.items()) if name.endswith(("_API_KEY", "_BASE_URL"))}
