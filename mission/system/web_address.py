"""Where the dashboard listens, and the link that signs a browser in."""

import secrets
import socket

from mission.errors import Refused

LOOPBACK = "127.0.0.1"
PORT = 8700


def listen(host: str, port: int | None) -> socket.socket:
    """Open a listening socket. With no port, take the default one, or else any that is free."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, PORT if port is None else port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        if port is None:
            return listen(host, 0)
        why = getattr(error, "strerror", None) or error
        raise Refused(f"can't listen on {host}: {why}; choose another --host or --port") from None


def token_and_link(host: str, port: int, given_token: str | None) -> tuple[str, str]:
    """Make a token unless one is given. One that the operator chose stays out of the link, and so out of the logs."""
    token = given_token or secrets.token_urlsafe(24)
    name = LOOPBACK if host in ("", "0.0.0.0") else "[::1]" if host == "::" else f"[{host}]" if ":" in host else host
    return token, f"http://{name}:{port}/" + ("" if given_token else f"?token={token}")
