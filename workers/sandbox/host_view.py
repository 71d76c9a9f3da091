"""What a sandbox shows of its host, all read-only: the system, the running Python and the operator's mounts."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mission.domain.outages import HostFault

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
SETTINGS = Path("/etc")
# Not all of /etc, where a worker that runs as root could read the host's keys and passwords.
ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "passwd", "group", "nsswitch.conf", "os-release"),
    *("localtime", "timezone", "fonts", "mime.types", "protocols", "services", "hosts", "resolv.conf"),
    *("ssl/certs", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/ca-trust", "crypto-policies"),
    *("ssl/cert.pem", "ssl/ca-bundle.pem", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/java"),
    *("debian_version", "host.conf", "gai.conf", "locale.alias", "papersize", "terminfo", "groff", "X11/rgb.txt"),
    *("chromium.d", "chromium/chromium.conf", "OpenCL/vendors", "vulkan", "glvnd", "xml", "sgml", "java"),
    *("java-*", "python3*", "perl", "R", "ImageMagick-*", "texmf", "matplotlibrc"),
    *("maven/m2.conf", "maven/logging", "maven/toolchains.xml", "maven/settings-debian.xml"),
)
ETC_FOLDERS = sorted({name.rpartition("/")[0] for name in ETC})
# Of /sys, only the processors and the memory. The rest has the firmware's tables, and the host's addresses and serials.
HARDWARE = ("/sys/devices/system",)
# What a device's libraries look it up in.
HARDWARE_WITH_DEVICES = ("/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/module")
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


@dataclass(frozen=True)
class HostView:
    mounts: Sequence[Path]
    # Host paths that stay hidden even where they lie under something shown.
    private: Sequence[Path]
    # Both map a path in the sandbox: to the host path that shows there, and to a symbolic link's target.
    shown: dict[Path, Path]
    links: dict[Path, Path]
    # Those of `shown` that are the system's own settings in /etc.
    etc: list[Path]
    search_path: str
    data: Sequence[Path]
    # Where each of `mounts` led when the view was built.
    targets: list[Path]
    # As the operator names them, and the files that those stood for when the view was built. They can be written to.
    device_patterns: Sequence[Path]
    devices: list[Path]
    built_from: list[object]

    @classmethod
    def of(
        cls, mounts: Sequence[Path], private: Sequence[Path], data: Sequence[Path] = (), devices: Sequence[Path] = ()
    ) -> "HostView":
        """Build the view of this host. `data` is shown as `mounts` are, but doesn't join the PATH."""
        state = _state(mounts, devices)
        links = {Path(name): Path(name).readlink() for name in SYSTEM if Path(name).is_symlink()}
        shown: dict[Path, Path] = {}

        def is_visible(path: Path) -> bool:
            return any(place in shown or place in links for place in (path, *path.parents))

        given = [Path(sys.prefix), Path(sys.base_prefix), *mounts, *data]
        settings = [path for name in ETC for path in SETTINGS.glob(name)]
        hardware = HARDWARE_WITH_DEVICES if devices else HARDWARE
        for path in sorted({*map(Path, SYSTEM + hardware), *settings, *given, *(each.resolve() for each in given)}):
            if path.exists() and not is_visible(path):
                shown[path] = path.resolve()
        # A virtualenv's Python may be a chain of links that passes through folders which aren't shown.
        hop = Path(sys.executable)
        while hop.is_symlink():
            hop = Path(os.path.normpath(hop.parent / hop.readlink()))
            if not is_visible(hop):
                links[hop] = Path(sys.executable).resolve()
        etc = [place for place in shown if place.is_relative_to(SETTINGS) and place not in given]
        tools = [each / "bin" if (each / "bin").is_dir() else each if each.is_dir() else each.parent for each in mounts]
        search_path = os.pathsep.join(dict.fromkeys(map(str, [Path(sys.executable).parent, *tools, *SYSTEM_PATH])))
        targets = [each.resolve() for each in mounts]
        files = sorted({file for pattern in devices for file in device_files(pattern)})
        return cls(mounts, private, shown, links, etc, search_path, data, targets, devices, files, state)

    def with_mounts(self, tools: Iterable[Path], data: Iterable[Path]) -> "HostView":
        return self.of([*tools, *self.mounts], self.private, list(data), self.device_patterns)

    def current(self) -> "HostView":
        """Build the view again if the host has changed, as when a package is installed or a mount's link is moved."""
        is_same = self.built_from == _state(self.mounts, self.device_patterns)
        return self if is_same else self.of(self.mounts, self.private, self.data, self.device_patterns)

    def require_whole(self) -> None:
        """Raise HostFault if something that the operator gives is gone, as a disk or a driver may be for a while."""
        gone = [each for each in self.mounts if not each.exists()]
        if gone := gone or [each for each in self.device_patterns if not device_files(each)]:
            raise HostFault(f"{gone[0]} is gone from its host; put it back, or mend MISSION_CONFIG", before_work=True)

    def hidden(self, also_private: Iterable[str]) -> dict[Path, Path]:
        """Map each path in the sandbox that has to be covered to the private host path that would show there."""
        found: dict[Path, Path] = {}
        secrets = (os.path.realpath(path) for path in [*map(str, self.private), *also_private])
        for secret in sorted(Path(each) for each in secrets if f"{each}/".startswith(self._shown_prefixes)):
            for place, real in self.shown.items():
                inside = place / secret.relative_to(real) if secret.parts[: len(real.parts)] == real.parts else None
                if inside and os.access(secret, os.F_OK) and not any(inside.is_relative_to(each) for each in found):
                    found[inside] = secret
        return found

    @cached_property
    def _shown_prefixes(self) -> tuple[str, ...]:
        """Every command asks what is hidden, and text is far quicker to compare than paths."""
        return tuple(f"{str(real).rstrip('/')}/" for real in self.shown.values())


def device_files(pattern: Path) -> list[Path]:
    """List the devices that a path or a glob names. A folder stands for those that are directly in it."""
    matches = [pattern] if pattern.exists() else sorted(Path("/").glob(str(pattern.relative_to("/"))))
    files = (file for match in matches for file in (sorted(match.glob("*")) if match.is_dir() else [match]))
    return [file for file in files if file.is_char_device() or file.is_block_device()]


def _state(mounts: Sequence[Path], devices: Sequence[Path]) -> list[object]:
    """Describe what a view follows from, at a cost that each command can bear."""
    changed: list[object] = []
    for folder in ETC_FOLDERS:
        with suppress(OSError):
            changed.append(os.stat(f"{SETTINGS}/{folder}").st_ctime_ns)  # noqa: PTH116
    return [changed, [each.exists() and each.resolve() for each in mounts], list(map(device_files, devices))]
