"""The host's settings for package registries, as uv and rattler take them. uv reads none of pip's own."""

import configparser
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from workers import registries
from workers.sandbox.host_view import HostView

PIP_FILES = (Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"))
UV_FILE = Path("/etc/uv/uv.toml")
CONDA_ALIAS = "CONDA_CHANNEL_ALIAS"


@dataclass(frozen=True)
class IndexSettings:
    variables: dict[str, str]
    # The files and folders that they name, which the sandbox has to show.
    paths: list[Path]
    credentials: list[str]


def read(view: HostView, online: bool) -> IndexSettings:
    """Without the network, give only the folders of packages that are on this host."""
    pip, variables = _of_pip(), registries.host_variables()
    links = [*filter(None, os.environ.get("UV_FIND_LINKS", "").split(",")), *pip.get("find-links", "").split()]
    links = [link for link in links if (path.exists() if (path := _on_disk(link)) else online and "://" in link)]
    if not online:
        variables = {"UV_FIND_LINKS": ",".join(links)} if links else {}
        return IndexSettings(variables, list(filter(None, map(_on_disk, links))), [])
    # An index on disk may link to files anywhere, so an extra one counts only where the operator has mounted it.
    extras = [url for url in pip.get("extra-index-url", "").split() if _is_reachable(url, view)]
    has_index = variables.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}
    translated = {
        "UV_DEFAULT_INDEX": "" if has_index else pip.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": " ".join(extras),
        # This is how pip chooses among its indexes.
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extras else "",
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "SSL_CERT_FILE": pip.get("cert", ""),
        "PIP_NO_INDEX": pip.get("no-index", ""),
        CONDA_ALIAS: os.environ.get(CONDA_ALIAS, ""),
    }
    variables = {name: value for name, value in (translated | variables).items() if value}
    named = [variables.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "SSL_CERT_FILE", CONDA_ALIAS)]
    paths = [*registries.host_paths(), UV_FILE, *filter(None, map(_on_disk, [*links, *named]))]
    texts = [*variables.values(), *([UV_FILE.read_text(errors="replace")] if os.access(UV_FILE, os.R_OK) else [])]
    return IndexSettings(variables, paths, registries.known_credentials("\n".join(texts), online))


def _of_pip() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        parser.read(PIP_FILES, encoding="utf-8")
    given = [each for section in ("global", "install") if section in parser for each in parser.items(section)]
    given += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_") and value]
    return {name.replace("_", "-"): value for name, value in given}


def _on_disk(place: str) -> Path | None:
    if place.startswith("file:"):
        return Path(unquote(urlsplit(place).path))
    return Path(place) if place.startswith("/") else None


def _is_reachable(url: str, view: HostView) -> bool:
    path = _on_disk(url)
    return path is None or (path.exists() and any(path.is_relative_to(each) for each in view.shown))
