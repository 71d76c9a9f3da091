"""The hosts that `network` names: `example.org`, `example.org:443`, `*.example.org`, or an address."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

MOST_HOSTS = 1000
ENTRY = re.compile(r"(?P<wild>\*\.)?(?P<host>\[[^\]]+\]|[^:\[\]]+)(?::(?P<port>[0-9]{1,5}))?")
NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z_][a-z0-9_-]{0,62}")
REMEDY = "write a host such as `pypi.org`, `example.org:443` or `*.example.org`, with no `https://` and no path"
BOOLEAN = TypeAdapter(bool)


def canonical_host(host: str) -> str:
    """Return the one spelling of a name or an address. Raises ValueError if it is neither."""
    with suppress(ValueError):
        return str(ip_address(host.removeprefix("[").removesuffix("]")))
    name = host.removesuffix(".").encode("idna").decode().lower()
    if len(name) > 253 or not NAME.fullmatch(name):
        raise ValueError(REMEDY)
    return name


def is_address(host: str) -> bool:
    return not NAME.fullmatch(host)


def endpoint(host: str, port: int | str) -> str:
    return f"{_bracketed(host)}:{port}"


def split(entry: str) -> tuple[str, int | None]:
    """Return the host and the port of a checked entry."""
    found = ENTRY.fullmatch(entry)
    assert found
    return f"{found['wild'] or ''}{found['host'].strip('[]')}", int(found["port"]) if found["port"] else None


def _entry(given: object) -> str:
    text = given.strip() if isinstance(given, str) else ""
    found = ENTRY.fullmatch(text) or ENTRY.fullmatch(f"[{text}]")
    try:
        host = canonical_host(found["host"] if found else "")
    except ValueError:
        raise ValueError(f"`{str(given)[:100]}` is not a host; {REMEDY}") from None
    assert found
    if (found["wild"] and is_address(host)) or (found["port"] and not 0 < int(found["port"]) < 2**16):
        raise ValueError(f"`{text}` is not a host; {REMEDY}")
    written = f"{found['wild'] or ''}{_bracketed(host)}"
    return f"{written}:{int(found['port'])}" if found["port"] else written


def _network(given: Any) -> bool | list[str]:
    with suppress(ValidationError):
        return BOOLEAN.validate_python(given)
    listed = given if isinstance(given, list | tuple) else [given]
    if len(listed) > MOST_HOSTS:
        raise ValueError(f"it names more than {MOST_HOSTS:,} hosts; use `*.example.org` for many under one name")
    if isinstance(given, str) and not re.search("[.:]|^localhost$", given):
        raise ValueError("write `true`, `false`, or a list of hosts such as `[pypi.org]`")
    return list(dict.fromkeys(map(_entry, listed)))


# All that its host can reach, nothing, or these hosts.
Network = Annotated[bool | list[str], BeforeValidator(_network)]


def covers(entries: Iterable[str], host: str, port: int | None) -> bool:
    """Whether one of the entries takes in a canonical host, or all that another entry does."""
    return any(
        own_port in (None, port) and (own == host or (own.startswith("*.") and host.endswith(own[1:])))
        for own, own_port in map(split, entries)
    )


def narrowed(wide: bool | list[str], narrow: list[str]) -> list[str]:
    """List what both allow."""
    if isinstance(wide, bool):
        return narrow if wide else []
    both = []
    for host, port in map(split, narrow):
        for other, other_port in map(split, wide):
            shared = next((a for a, b in ((host, other), (other, host)) if covers([_bracketed(b)], a, None)), None)
            if shared and (port == other_port or None in (port, other_port)):
                both.append(endpoint(shared, own) if (own := port or other_port) else _bracketed(shared))
    return list(dict.fromkeys(both))


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def addresses(network: bool | list[str] | None) -> list[str]:
    """List the entries that are addresses, as MISSION_ALLOW_HOSTS would have them. Naming one is allowing it."""
    entries = map(split, network if isinstance(network, list) else [])
    return [f"{host}:{port}" if port else host for host, port in entries if host[0] != "*" and is_address(host)]
