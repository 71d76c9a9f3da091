"""Gives `setup` and environments the host's registry settings, and takes their credentials out of what is left."""

import base64
import os
import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from workers.folders import delete_inside
from workers.network.host_settings import certificate_paths, certificate_variables
from workers.patched_repo import TreeError

OFFLINE_HINT = "\nIt had no network; `setup_network = true` under [policy] gives it that."
# Nothing under a home folder, which is where tokens are kept.
FILES = tuple(map(Path, ("/etc/pip.conf", "/etc/xdg/pip", "/etc/npmrc", "/etc/maven/settings.xml")))
VARIABLES = re.compile(
    r"(PIP|UV)_(\w*INDEX(_URL)?|TRUSTED_HOST)|NPM_CONFIG_REGISTRY|GO(NO)?(PROXY|SUMDB)|(HTTPS?|ALL|NO)_PROXY",
    re.IGNORECASE,
)
# As pip and npm name a file of certificates.
CERTIFICATE_SETTING = re.compile(r"""^[ \t]*(?:cert|cafile)[ \t]*[=:][ \t"']*(/.*?)["' \t\r]*$""", re.MULTILINE)
URL_LOGIN = re.compile(r"(?:(?<=http)|(?<=https)|(?<=socks5)|(?<=socks5h))://([^/@\s]+)@")
SECRET_SETTING = re.compile(
    r"<(?:password|passphrase)>(.*?)</(?:password|passphrase)>"
    r"|^[^\s<]*[ \t]*\w*(?:_auth|token|password|authident)[ \t]*[=:][ \t]*(\S+).*$",
    re.IGNORECASE | re.MULTILINE,
)
# A shorter password may be a word that dependencies hold too, so it is removed only from URLs and settings.
SHORTEST_DISTINCT = 12
# In HOME: the files that hold only credentials, and those that hold other settings too.
CREDENTIAL_FILES = (
    *(".netrc", ".git-credentials", ".config/git/credentials", ".pypirc", ".ssh", ".aws", ".docker/config.json"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".config/pypoetry/auth.toml", ".local/share/uv/credentials"),
    *(".m2/settings-security.xml", ".gem/credentials", ".config/composer/auth.json", ".config/gh"),
)
SETTINGS_FILES = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".m2/settings.xml", ".gradle/gradle.properties"),
    *(".cargo/config.toml", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".config/go/env"),
    ".gitconfig",
)


def host_variables() -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if VARIABLES.fullmatch(name)}
    return own | certificate_variables(os.environ)


def host_paths() -> list[Path]:
    """List the files of settings, and the certificates that they or the variables name."""
    named = [Path(path) for text in _host_settings() for path in CERTIFICATE_SETTING.findall(text)]
    return [*FILES, *certificate_paths(certificate_variables(os.environ)), *named]


def _host_settings() -> Iterator[str]:
    """Yield the text of each variable and file that `setup` is given."""
    yield from host_variables().values()
    for file in (file for place in FILES for file in (place, *place.glob("*"))):
        with suppress(OSError):
            yield os.fsdecode(file.read_bytes())


def known_credentials(command: str, online: bool) -> list[str]:
    """List the logins and passwords that `setup` is given, in each form that a tool may write, longest first."""
    settings = "\n".join(_host_settings()) if online else ""
    passwords = [(element or value).strip("\"'") for element, value in SECRET_SETTING.findall(settings)]
    found: set[str] = set()
    for login in URL_LOGIN.findall(f"{command}\n{settings}"):
        found.update(f"{each}@" for each in (login, unquote(login)) if ":" in login)
        password = login.partition(":")[2] or login
        passwords += [password, unquote(password)]
        passwords += [base64.b64encode(os.fsencode(unquote(login))).decode()] if ":" in login else []
    found.update(each for each in passwords if len(each) >= SHORTEST_DISTINCT and not each.startswith("$"))
    return sorted((each for each in found if each.isprintable()), key=len, reverse=True)


def remove_credentials(root: Path, credentials: Collection[str]) -> None:
    """Take credentials out of `root`'s folders `home` and `work`. A binary file that holds one is deleted."""
    for path in CREDENTIAL_FILES:
        delete_inside(root, f"home/{path}")
    for file in (root.resolve() / "home" / path for path in SETTINGS_FILES):
        if file.is_file() and file.resolve() == file:
            _rewrite(file, os.fsencode(SECRET_SETTING.sub("", URL_LOGIN.sub("://", os.fsdecode(file.read_bytes())))))
    remove_from_files(root, ["home", "work"], credentials)


def remove_from_files(root: Path, folders: list[str], credentials: Collection[str]) -> None:
    if not credentials:
        return
    # On its input, since anyone on the host can read a process's arguments.
    search = ["grep", "-rlFZ", "--devices=skip", "-f", "-", *folders]
    wanted = os.fsencode("\n".join(credentials))
    found = subprocess.run(search, cwd=root, input=wanted, capture_output=True, env={"LC_ALL": "C"})
    if found.returncode > 1:
        raise TreeError(
            f"what was installed could not be searched for passwords: {found.stderr.decode(errors='replace')}"
        )
    for path in os.fsdecode(found.stdout).split("\0")[:-1]:
        data = (root / path).read_bytes()
        for credential in credentials:
            data = data.replace(os.fsencode(credential), b"")
        if b"\0" in data:
            delete_inside(root, path)
        else:
            _rewrite(root / path, data)


def _rewrite(file: Path, data: bytes) -> None:
    file.chmod(file.stat().st_mode | 0o200)
    file.write_bytes(data)
