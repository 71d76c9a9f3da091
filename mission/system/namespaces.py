"""Whether bubblewrap may make its namespaces on this host, and how to let it."""

import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

PROBE = ("--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/true")
PROBE_SECONDS = 30
# Docker's and Podman's.
SIGNS_OF_A_CONTAINER = (".dockerenv", "run/.containerenv")
IN_A_CONTAINER = """\
# start the container with these, which turn off much of its own confinement:
--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"""
# For the system's copy, since whoever can replace a file with such a profile gets its rights.
APPARMOR_PROFILE = """\
sudo apt-get install bubblewrap
echo 'abi <abi/4.0>, profile mission-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/mission-bwrap
sudo apparmor_parser --replace /etc/apparmor.d/mission-bwrap"""  # noqa: E501
# Each forbids user namespaces while it is 0.
SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}


@cache
def bubblewrap_fault(program: Path | None) -> str | None:
    """Say why bubblewrap can't run a command, if it can't."""
    if program is None:
        return "bubblewrap is not installed"
    try:
        done = subprocess.run([program, *PROBE], capture_output=True, text=True, env={}, timeout=PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.strip() or f"bubblewrap exited with code {done.returncode}") if done.returncode else None


def remedy(root: Path = Path("/")) -> str:
    """Return the lines that allow user namespaces, for whichever obstacles the host at `root` shows."""

    def setting(name: str) -> str | None:
        with suppress(OSError):
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        return None

    lines = [IN_A_CONTAINER] if any((root / sign).exists() for sign in SIGNS_OF_A_CONTAINER) else []
    if not lines and setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        lines.append(APPARMOR_PROFILE)
    if off := [f"{name}={value}" for name, value in SWITCHES.items() if setting(name) == "0"]:
        lines.append(f"printf '%s\\n' {' '.join(off)} | sudo tee /etc/sysctl.d/60-mission.conf\nsudo sysctl --system")
    return "\n".join(
        lines or ["# run Mission outside whatever sandbox it is in; if that is a container,", IN_A_CONTAINER]
    )
