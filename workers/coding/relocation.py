"""Makes what `setup` left in one folder work in another, for a sandbox that shows each folder at its real path.

Those paths all have one length, so one can replace another byte for byte, in a binary file too. A path that is
compressed or hashed is missed. It then leads nowhere, as the first folder is gone.
"""

import mmap
import os
import posixpath
import subprocess
from pathlib import Path

from mission.system.git import nul_terminated
from workers.patched_repo import TreeError
from workers.sandbox.interface import Unsupported

# Otherwise these tools name a virtualenv after a hash of the project's path. They use one in `.venv` unasked.
VARIABLES = {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "PIPENV_VENV_IN_PROJECT": "1"}
# In HOME.
FOUND_BY_A_HASH = (
    *(".cache/pypoetry/virtualenvs/*/pyvenv.cfg", ".local/share/virtualenvs/*/pyvenv.cfg"),
    ".local/share/hatch/env/virtual/*/*/*/pyvenv.cfg",
)


def record(root: Path, setup: Path) -> None:
    """Note in `setup` which files and links in the folder `root` hold that folder's path."""
    if hashed := next((path for pattern in FOUND_BY_A_HASH for path in (root / "home").glob(pattern)), None):
        made = f"`setup` made the virtualenv `~/{hashed.parent.relative_to(root / 'home')}`"
        why = "Its tool finds it by the project's path, which under Landlock differs in each run"
        raise Unsupported(f"{made}. {why}, so have it made in the project's own folder")
    # Go checks each of these against its hash, and misses those that were built from another path.
    skipped = ["--exclude-dir=go-build", "--devices=skip"]
    files = _list(root, ["grep", "-rlFZ", *skipped, "-e", str(root), "work", "home"], most_code=1)
    links = _list(root, ["find", "work", "home", "-type", "l", "-lname", f"*{root}*", "-print0"], most_code=0)
    # Every bytecode file names its source, and Python mends that as it loads one.
    needed = [path for path in files if (source := _source_of(path)) is None or source in files]
    (setup / "mentions").write_bytes(nul_terminated([str(root), *sorted(needed), *links]))


def _list(root: Path, command: list[str], most_code: int) -> set[str]:
    found = subprocess.run(command, cwd=root, capture_output=True, env={"LC_ALL": "C"})
    if not 0 <= found.returncode <= most_code:
        raise TreeError(f"what `setup` made could not be read: {found.stderr.decode(errors='replace')[:500]}")
    return set(os.fsdecode(found.stdout).split("\0")[:-1])


def _source_of(path: str) -> str | None:
    folder, _, name = path.rpartition("/__pycache__/")
    return posixpath.join(folder, f"{name.partition('.')[0]}.py") if folder and name.endswith(".pyc") else None


def is_needed(setup: Path) -> bool:
    return (setup / "mentions").exists()


def apply(setup: Path, root: Path) -> None:
    """Rewrite a fresh copy of what `setup` made, keeping each file's mode and time."""
    old, *paths = (setup / "mentions").read_bytes().split(b"\0")[:-1]
    if len(new := bytes(root)) != len(old):
        raise Unsupported(f"under Landlock, what `setup` made in {os.fsdecode(old)} can't be moved to {root}")
    for path in map(os.fsdecode, paths):
        # What `setup` did to a tracked file is dropped, and the base's own version may be there already.
        is_tracked = path.startswith("work/") and not os.path.lexists(setup / path)
        if is_tracked or not os.path.lexists(file := root / path):
            continue
        status = file.lstat()
        if file.is_symlink():
            _relink(file, os.fsdecode(bytes(file.readlink()).replace(old, new)))
        else:
            file.chmod(0o600)
            _replace_in(file, old, new)
            file.chmod(status.st_mode)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _relink(link: Path, target: str) -> None:
    folder = link.parent.stat()
    link.unlink()
    link.symlink_to(target)
    os.utime(link.parent, ns=(folder.st_atime_ns, folder.st_mtime_ns))


def _replace_in(file: Path, old: bytes, new: bytes) -> None:
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as content:
        at = 0
        while (at := content.find(old, at)) >= 0:
            at += os.pwrite(opened.fileno(), new, at)
