"""The `MISSION_*` variables."""

import os
from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mission.errors import Refused


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MISSION_", env_ignore_empty=True, frozen=True)

    database_url: str | None = None
    broker_url: str | None = None
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("mission"))
    plugins: Annotated[list[Path], NoDecode] = []
    config: Path | None = None
    lease_seconds: float = Field(default=30, ge=0.5, le=86400)
    idle_seconds: float = Field(default=300, gt=0)

    @field_validator("plugins", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if isinstance(value, str):
            return [Path(part).expanduser().resolve() for part in value.split(os.pathsep) if part]
        return value

    @field_validator("home", "config")
    @classmethod
    def _absolute(cls, value: Path | None) -> Path | None:
        return value and value.expanduser().resolve()

    @classmethod
    def load(cls) -> "Settings":
        try:
            settings = cls()
        except ValidationError as error:
            problems = (f"MISSION_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors())
            raise Refused("\n".join(problems)) from None
        return settings

    def urls(self) -> tuple[str, str]:
        """For a role, which never starts servers of its own."""
        if not self.database_url or not self.broker_url:
            raise Refused("a role needs MISSION_DATABASE_URL and MISSION_BROKER_URL; for one machine use `mission up`")
        return self.database_url, self.broker_url
