"""URLs and the hosts in them, and what HTTP tasks and checks get back."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from mission.domain.records import Observation
from mission.domain.templates import masked, origin_length
from mission.domain.values import Text

PORTS = {"http": 80, "https": 443}
LONGEST_URL = 8000
REDIRECTS = (301, 302, 303, 307, 308)


def check_url(url: str) -> str:
    """Return the URL, or raise ValueError if a mission may not name it."""
    url = url.strip()
    if len(url) > LONGEST_URL or re.search(r"[\x00-\x20\x7f\\]", url):
        raise ValueError(
            f"a URL has up to {LONGEST_URL} characters, and no spaces or backslashes; write a space as %20"
        )
    parts = urlsplit(url)
    if parts.scheme not in PORTS or not parts.hostname or parts.port == 0:
        raise ValueError("write a URL that starts with `https://` or `http://` and names a host")
    if parts.username is not None:
        raise ValueError("take the login out, as the ledger would keep it; an `http` task can send a secret header")
    return url


def endpoint_of(url: str) -> str:
    """Return the URL's `host:port`."""
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port or PORTS[parts.scheme]}"


def endpoints(urls: Iterable[str]) -> set[str]:
    """List each `host:port`, but none that a placeholder has a part in."""
    return {endpoint_of(url) for url in urls if "{{" not in url or not has_open_origin(url)}


def has_open_origin(url: str) -> bool:
    """Whether a placeholder stands in a URL's scheme, host or port."""
    return masked(origin := url[: origin_length(url)]) != origin


def _url_or_template(url: str) -> str:
    """Check a URL as far as its placeholders allow. It is checked again once they are replaced."""
    if "{{" not in (url := url.strip()):
        return check_url(url)
    if not has_open_origin(url):
        check_url(masked(url))
    return url


def find_urls(text: str) -> list[str]:
    """Find the URLs in a sentence."""
    found = []
    for candidate in re.findall(r"""(?i)https?://[^\s"'<>`]+""", text):
        with suppress(ValueError):
            found.append(check_url(candidate.rstrip(".,;:!?)")))
    return found


Url = Annotated[Text, AfterValidator(_url_or_template)]
Status = Annotated[int, Field(ge=200, le=599)]


class Unreachable(Exception):
    """The host gave no answer: it is unknown, refuses the connection or drops it."""


class RequestRefused(Exception):
    """The exchange was not allowed, or went past a limit. That says nothing of the service's health."""


class Response(NamedTuple):
    status: int
    body: bytes
    observation: Observation
    location: str | None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300
