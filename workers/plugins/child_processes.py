"""Kills the processes that a plugin starts. A command needs none of this: its tree dies with its sandbox."""

import os
import secrets
import subprocess
from contextlib import suppress

import psutil

from mission.system.linux import adopt_orphans

# Waits until the pipe closes, which is when this process has died in any way, then ends all that bear the mark.
KILLER = """exec 3<&0
(read -r _ <&3; for round in 1 2 3; do
  for file in $(grep -lsxz "MISSION_SLOT=$0" /proc/[0-9]*/environ); do pid=${file#/proc/}; kill -9 "${pid%/*}"; done
done) >/dev/null 2>&1 &"""


def start_orphan_killer() -> None:
    """Start a process that kills this one's descendants when it dies. Call it once in each slot that runs plugins."""
    mark = secrets.token_hex(8)
    reader, _held_until_death = os.pipe()
    subprocess.run(["/bin/sh", "-c", KILLER, mark], stdin=reader, env={"PATH": os.defpath}, start_new_session=True)
    os.close(reader)
    os.environ["MISSION_SLOT"] = mark
    # Only now, so that the killer is no child of this process.
    adopt_orphans()


def kill_child_processes() -> None:
    while _has_children():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                try:
                    process.kill()
                except psutil.AccessDenied:
                    return
        with suppress(ChildProcessError):
            os.wait()


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
