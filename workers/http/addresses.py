"""Decides which addresses a request may go to, so that a mission's URL is no way into its worker's network."""

import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from mission.domain.network import endpoint_of

# These carry an IPv4 address in their last 32 bits, and are routed to it.
NAT64 = IPv6Network("64:ff9b::/96")


class Forbidden(Exception):
    """The host is private and not allowed, so no request was sent."""


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast
    inner = IPv4Address(int(address) & 0xFFFFFFFF) if address in NAT64 else address.ipv4_mapped or address.sixtofour
    if inner:
        return is_public(inner)
    return address.is_global and not (address.is_multicast or address.is_site_local or address.is_reserved)


def resolve(url: str, ascii_host: str, allowed: Collection[str]) -> list[str]:
    """Return the addresses to connect to. The name is looked up once, so it can't change after being checked."""
    found = list(
        dict.fromkeys(str(info[4][0]) for info in socket.getaddrinfo(ascii_host, None, type=socket.SOCK_STREAM))
    )
    endpoint = endpoint_of(url)
    host = endpoint.rpartition(":")[0]
    private = [address for address in found if not is_public(ip_address(address))]
    if private and host not in allowed and endpoint not in allowed:
        place = host if host == private[0] else f"{host}, at {private[0]},"
        raise Forbidden(f"{place} is a private address; to allow it, add {host} to MISSION_ALLOW_HOSTS")
    return found
