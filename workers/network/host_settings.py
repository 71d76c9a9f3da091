"""The proxy and the certificates that a worker's host is set up with."""

import os
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from mission.domain.hosts import endpoint

# Each names a file of certificates, except for the last, which names folders.
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "NPM_CONFIG_CAFILE", "npm_config_cafile", "SSL_CERT_DIR"),
)
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Map `http`, `https`, `all` and `no` to their variables. Lower case wins, as it does for curl and Python."""
    given = ((scheme, f"{scheme}_proxy") for scheme in ("http", "https", "all", "no"))
    found = {scheme: environment.get(name, environment.get(name.upper(), "")).strip() for scheme, name in given}
    return {scheme: value for scheme, value in found.items() if value}


def has_http_proxy(environment: Mapping[str, str]) -> bool:
    """Whether there is a proxy that Mission's own can pass requests on to. It speaks no SOCKS."""
    urls = [url for scheme, url in proxy_settings(environment).items() if scheme != "no"]
    return any("://" not in url or url.startswith(("http://", "https://")) for url in urls)


def proxy_for(settings: Mapping[str, str], scheme: str, host: str, port: int) -> str | None:
    """Return the URL of the proxy that a request goes through, if any."""
    url = settings.get(scheme) or settings.get("all")
    if not url or host in LOOPBACK:
        return None
    if urllib.request.proxy_bypass_environment(endpoint(host, port), settings):  # type: ignore[attr-defined]
        return None
    return url if "://" in url else f"http://{url}"


def certificate_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return those that name something which exists."""
    given = {name: environment.get(name, "") for name in CERTIFICATE_VARIABLES}
    return {name: value for name, value in given.items() if certificate_paths({name: value})}


def certificate_paths(variables: Mapping[str, str]) -> list[Path]:
    paths = (Path(path) for value in variables.values() for path in value.split(os.pathsep))
    return [path for path in dict.fromkeys(paths) if path.is_absolute() and path.exists()]
