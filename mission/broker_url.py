"""Reads MISSION_BROKER_URL into the settings that Kombu needs, and refuses what it would misread."""

import re
import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from mission.domain.text import suggestion
from mission.errors import Refused

USUAL_FORM = "redis://:password@host:6379/0"
SENTINEL_FORM = "sentinel://:password@host1:26379/0;sentinel://host2:26379?master_name=NAME"
NO_CLUSTER = (
    "Redis Cluster is not supported, as a role waits on several queues in one command; use one server, or Sentinel"
)
TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
TLS_KEYS = (*TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname", "ssl_ca_data", "ssl_password", "ssl_ciphers")
# Kombu passes any other key on to a function that doesn't take it, or that has it already.
CONNECTION_KEYS = ("connect_timeout", "credential_provider", "heartbeat")
SOCKET_KEYS = ("db", "virtual_host", "credential_provider", "client_name")
NUMBER_FORMS = {"db": "[0-9]+", "virtual_host": "/?[0-9]+", "heartbeat": r"[0-9]*\.?[0-9]+"}
SENTINEL_KEYS = ("master_name", "sentinel_username", "sentinel_password")
TIMEOUTS = {"socket_timeout": 10, "socket_connect_timeout": 5, "socket_keepalive": True}
# A sentinel that is silent is passed over for the next.
SENTINEL_TIMEOUTS = TIMEOUTS | {"socket_timeout": 2, "socket_connect_timeout": 2}


class BrokerAddress(NamedTuple):
    url: str
    # For `broker_use_ssl` and `broker_transport_options`.
    tls: dict[str, Any] | None
    options: dict[str, Any]


def parse(url: str) -> BrokerAddress:
    url = url.strip()
    if url.startswith(("unix://", "redis+socket://")):
        return _socket(url.partition("://")[2])
    servers = [_split(each.strip()) for each in url.split(";") if each.strip()]
    schemes = {server.scheme for server in servers}
    if any("cluster" in scheme for scheme in schemes):
        raise _refusal(NO_CLUSTER)
    if len(schemes) != 1 or not schemes <= {"redis", "rediss", "sentinel", "sentinels"}:
        raise Refused(f"MISSION_BROKER_URL has to look like {USUAL_FORM}, or {SENTINEL_FORM}")
    query = {key: value for server in servers for key, value in parse_qsl(server.query)}
    is_sentinel = servers[0].scheme.startswith("sentinel")
    _require_known(query, (*TLS_KEYS, *(SENTINEL_KEYS if is_sentinel else CONNECTION_KEYS)))
    uses_tls = schemes <= {"rediss", "sentinels"} or any(key in TLS_KEYS for key in query)
    tls = _tls(query) if uses_tls else None
    if is_sentinel:
        return _sentinel(servers, query, tls)
    # A URL's own TLS settings would take the place of all the others.
    rest = urlencode({key: value for key, value in query.items() if key not in TLS_KEYS})
    return BrokerAddress(";".join(each._replace(query=rest).geturl() for each in servers), tls, TIMEOUTS)


def _socket(address: str) -> BrokerAddress:
    path, _, settings = address.partition("?")
    query = dict(parse_qsl(settings))
    _require_known(query, SOCKET_KEYS)
    if "db" in query:
        # This is Redis's own name for it, which Kombu would pass over for database 0.
        query["virtual_host"] = query.pop("db")
    return BrokerAddress(f"redis+socket://{path}?{urlencode(query)}".removesuffix("?"), None, TIMEOUTS)


def _require_known(query: dict[str, str], known: tuple[str, ...]) -> None:
    for key, value in sorted(query.items()):
        if key == "password":
            raise _refusal("its password goes before the address, as `:password@`")
        if key not in known:
            raise _refusal(f"it has no setting `{key}`; {suggestion(key, known, 'take it out')}")
        if key in NUMBER_FORMS and not re.fullmatch(NUMBER_FORMS[key], value):
            raise _refusal(f"`{key}` has to be a number")


def _split(url: str) -> SplitResult:
    try:
        server = urlsplit(url)
        _ = server.port, int(server.path.strip("/") or 0)
    except ValueError:
        remedy = f"write it as {USUAL_FORM}, with any `/`, `;`, `?` or `#` in the password percent-encoded"
        raise _refusal(f"its port and its database have to be numbers; {remedy}") from None
    # An empty host means this machine, and would be dropped with its slashes.
    return server if server.netloc else server._replace(netloc="127.0.0.1")


def _tls(query: dict[str, str]) -> dict[str, Any]:
    """Verify the certificate and its name unless the URL says not to. Left to itself, Kombu verifies nothing."""
    for key in TLS_FILES:
        if key in query and not Path(query[key]).exists():
            raise _refusal(f"`{key}` names {query[key]}, which is not there")
    wanted = query.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if wanted not in ("required", "optional", "none"):
        raise _refusal("`ssl_cert_reqs` is `required` or `none`")
    return {key: query[key] for key in TLS_KEYS if key in query} | {
        "ssl_cert_reqs": ssl.CERT_NONE if wanted == "none" else ssl.CERT_REQUIRED,
        "ssl_check_hostname": wanted != "none" and query.get("ssl_check_hostname", "").lower() != "false",
    }


def _sentinel(servers: list[SplitResult], query: dict[str, str], tls: dict[str, Any] | None) -> BrokerAddress:
    if "master_name" not in query:
        raise _refusal(f"name the master that the sentinels watch, as in {SENTINEL_FORM}")
    # Kombu takes the master's login and database from whichever URL it tried last, so each needs them.
    login = next((f"{each.netloc.rpartition('@')[0]}@" for each in servers if "@" in each.netloc), "")
    database = next((each.path for each in servers if each.path.strip("/")), "")
    url = ";".join(f"sentinel://{login}{each.netloc.rpartition('@')[2]}{database}" for each in servers)
    own_login = {key: query.get(f"sentinel_{key}") for key in ("username", "password")}
    to_sentinels = SENTINEL_TIMEOUTS | own_login | (tls | {"ssl": True} if tls else {})
    return BrokerAddress(url, tls, TIMEOUTS | {"master_name": query["master_name"], "sentinel_kwargs": to_sentinels})


def _refusal(problem: str) -> Refused:
    return Refused(f"MISSION_BROKER_URL: {problem}")
