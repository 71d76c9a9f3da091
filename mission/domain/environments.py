"""The packages that commands run with: as a mission file declares them, and as a verifier has resolved them."""

import posixpath
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from mission.domain.values import FileModel, Many, RelativePath, Text

Tool = Literal["pip", "uv", "conda"]

TOOLS: tuple[Tool, ...] = ("pip", "uv", "conda")
FORMS = "`{pip: LIST or requirements.txt}`, `{uv: uv.lock}` or `{conda: LIST or environment.yml}`"
FILE_NAME = re.compile(r"(?!-)[^:=<>@]+\.(txt|in|toml|lock|ya?ml)", re.IGNORECASE)


class Environment(FileModel):
    """The packages that commands run with. It has exactly one of these: a list of packages, or a file."""

    pip: Many[Text] | None = None
    uv: RelativePath | None = None
    conda: Many[Text] | None = None

    @property
    def tool(self) -> Tool:
        return next((tool for tool in TOOLS if getattr(self, tool) is not None), "pip")

    @property
    def entries(self) -> list[str]:
        return [self.uv] if self.uv else self.pip or self.conda or []

    @property
    def file(self) -> str | None:
        """The file that lists the packages, unless the entries do."""
        is_file = self.uv or (len(self.entries) == 1 and FILE_NAME.fullmatch(self.entries[0]))
        return posixpath.normpath(self.entries[0]) if is_file else None

    @property
    def paths(self) -> list[str]:
        """The files that it can't be resolved without."""
        beside = [posixpath.join(posixpath.dirname(self.uv), "pyproject.toml")] if self.uv else []
        return [self.file, *beside] if self.file else []

    def __str__(self) -> str:
        return f"{self.tool}: {', '.join(self.entries) or 'no packages'}"


def _with_a_tool(given: Any) -> Any:
    if given is None or isinstance(given, Environment):
        return given
    if not (isinstance(given, dict) and any(str(key).lower() in TOOLS for key in given)):
        raise ValueError(f"write {FORMS}; plain variables go in `env`")
    return given


Declared = Annotated[Environment | None, BeforeValidator(_with_a_tool)]


def possible_paths(text: str, folder: str = "") -> Iterator[str]:
    """Yield each word of a list of packages as a path, both from `folder` and from the top."""
    for word in re.findall(r"[^\s\"'=@,;\[\]]+", re.sub(r"(^|\s)#.*", "", text)):
        for start in dict.fromkeys([folder, ""]):
            yield posixpath.normpath(posixpath.join(start, word.removeprefix("file:")))
