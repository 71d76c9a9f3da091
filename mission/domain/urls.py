"""The URLs that a mission names, and the hosts in them."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

PORTS = {"http": 80, "https": 443}
LONGEST_URL = 8000


def checked(url: str) -> str:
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


def endpoint(url: str) -> str:
    """Return the URL's `host:port`."""
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port or PORTS[parts.scheme]}"


def endpoints(urls: Iterable[str]) -> set[str]:
    return set(map(endpoint, urls))


def mentioned(text: str) -> list[str]:
    """Find the URLs in a sentence."""
    found = []
    for candidate in re.findall(r"""(?i)https?://[^\s"'<>`]+""", text):
        try:
            found.append(checked(candidate.rstrip(".,;:!?)")))
        except ValueError:
            continue
    return found
