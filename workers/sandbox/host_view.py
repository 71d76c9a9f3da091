"""What a sandbox sees of its host: the system, the running Python and the operator's mounts, all read-only."""

import errno
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Not all of /etc, where a worker that runs as root could read the host's keys and passwords.
ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "passwd", "group", "nsswitch.conf", "os-release"),
    *("localtime", "timezone", "fonts", "mime.types", "protocols", "services", "hosts", "resolv.conf"),
    *("ssl/certs", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/ca-trust", "crypto-policies"),
    *("java-*", "python3*", "perl", "R", "ImageMagick-*", "texmf", "matplotlibrc"),
)
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


class View:
    def __init__(self, mounts: Iterable[Path], private: Iterable[Path], data: Iterable[Path] = ()) -> None:
        """`data` is shown as mounts are, and isn't put on the PATH."""
        self._mounts = mounts = list(mounts)
        self._private = list(private)
        self._links = {Path(name): Path(name).readlink() for name in SYSTEM if Path(name).is_symlink()}
        given = [Path(sys.prefix), Path(sys.base_prefix), *mounts, *data]
        wanted = [
            *(Path(name) for name in SYSTEM if Path(name) not in self._links),
            *(path for name in ETC for path in Path("/etc").glob(name)),
            *(path for each in given for path in (each, each.resolve())),
        ]
        # Each place in the sandbox, with the real place that shows there.
        self._shown: dict[Path, Path] = {}
        for path in sorted(set(wanted)):
            if path.exists() and not self._covers(path):
                self._shown[path] = path.resolve()
        # Each mount slows a launch, so these many small ones are shown as one copy.
        self.copied = [place for place in self._shown if place.is_relative_to("/etc") and place not in given]
        # A virtualenv's Python may be a chain of links that passes through folders which aren't shown.
        hop = Path(sys.executable)
        while hop.is_symlink():
            hop = Path(os.path.normpath(hop.parent / hop.readlink()))
            if not self._covers(hop):
                self._links[hop] = Path(sys.executable).resolve()
        tools = [
            mount / "bin" if (mount / "bin").is_dir() else mount if mount.is_dir() else mount.parent for mount in mounts
        ]
        self.path = os.pathsep.join(dict.fromkeys(map(str, [Path(sys.executable).parent, *tools, *SYSTEM_PATH])))

    def showing(self, mounts: Iterable[Path], data: Iterable[Path]) -> "View":
        return View([*mounts, *self._mounts], self._private, data)

    def _covers(self, path: Path) -> bool:
        return any(path.is_relative_to(place) for place in (*self._shown, *self._links))

    def version(self) -> str:
        """It changes when one of `copied` does, such as the name servers. What is deeper is seen after a restart."""
        return str(hash(tuple(place.exists() and place.stat().st_ctime_ns for place in self.copied)))

    def copy(self, into: Path) -> None:
        (into / "etc").mkdir()
        sources = [place for place in self.copied if place.exists()]
        command: list[str | Path] = ["/bin/cp", "-RH", "--parents", *sources, into]
        said = subprocess.run(command, capture_output=True, text=True, env={"LC_ALL": "C"}).stderr if sources else ""
        # What it may not read, a command couldn't have read either.
        if faults := [line for line in said.splitlines() if not line.endswith("Permission denied")]:
            raise OSError(errno.EIO, faults[0])

    def arguments(self, private: Iterable[str], copy: Path) -> Iterator[str]:
        """bubblewrap's options. What is private stays hidden even where it lies under something shown."""
        copied = set(self.copied)
        steps = [(at, 0, ["--ro-bind", str(real), str(at)]) for at, real in self._shown.items() if at not in copied]
        # Writable only until the mounts under it have their places.
        steps += [(Path("/etc"), 0, ["--bind", f"{copy}/etc", "/etc"])] if copied else []
        steps += [(place, 0, ["--symlink", str(target), str(place)]) for place, target in self._links.items()]
        hidden: list[Path] = []
        for secret in sorted(Path(os.path.realpath(path)) for path in [*map(str, self._private), *private]):
            for place, real in self._shown.items():
                inside = place / secret.relative_to(real) if secret.parts[: len(real.parts)] == real.parts else None
                if inside and os.access(secret, os.F_OK) and not any(inside.is_relative_to(each) for each in hidden):
                    hidden.append(inside)
                    cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", "/dev/null"]
                    steps.append((inside, 1, [*cover, str(inside)]))
        # The Python may itself lie in a hidden folder, as a project's virtualenv does.
        for python in {Path(sys.prefix), Path(sys.base_prefix)}:
            if any(each in python.parents for each in hidden):
                steps.append((python, 0, ["--ro-bind", str(python), str(python)]))
        for _, _, options in sorted(steps):
            yield from options
        yield from ["--remount-ro", "/etc"] if copied else []
