"""What a worker and a supervisor say to each other, as a line of JSON each."""

from typing import NamedTuple


class Launch(NamedTuple):
    """A command and all that it may use. Each path but those of `links` is a real one."""

    script: str
    variables: dict[str, str]
    # The command's own folder. It is the first of `writable`.
    root: str
    writable: list[str]
    readable: list[str]
    # Under something readable, and yet not to be seen.
    hidden: list[str]
    # Symbolic links by which the command knows readable paths.
    links: list[str]
    # The text that the command finds in place of a file's own.
    replaced: dict[str, str]
    network: bool
    # The one port of the host's 127.0.0.1 that it can reach without the network.
    proxy_port: int | None
