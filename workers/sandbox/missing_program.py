"""Says how to get a program that a command didn't find: which paths to mount, or that the host lacks it too."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from workers.sandbox.host_view import SYSTEM, SYSTEM_PATH

# A folder with one of these is an environment, whose programs work only with all of it.
ENVIRONMENT_MARKS = ("conda-meta", "pyvenv.cfg")
ASK_SECONDS = 10


def mount_hint(output: bytes) -> str:
    """If the output says "command not found", return advice on that command."""
    missing = re.findall(rb"([\w.+-]+): command not found", output[-4000:])
    if not missing:
        return ""
    name = missing[-1].decode()
    if (program := _locate(name)) is None:
        remedy = "check its spelling, install it there, or list its package in `environment`"
        return f"\n`{name}` is not on this worker's PATH either; {remedy}\n"
    needed = _mounts_for(program)
    # A mount also puts a folder on the PATH, even one that is shown anyway.
    for_path = [] if str(program.parent) in (*SYSTEM_PATH, str(Path(sys.executable).parent)) else needed[:1]
    if not (mounts := [str(each) for each in needed if each in for_path or not _is_always_shown(each)]):
        return f"\n`{name}` is in the sandbox, at {program}, but was not on the command's PATH\n"
    line = f"mounts = {json.dumps(mounts, ensure_ascii=False)}"
    return f"\n`{name}` is outside the sandbox. To mount it, put this in the MISSION_CONFIG file: {line}\n"


def _locate(name: str) -> Path | None:
    """Find a program on the host. A version manager's shim only starts one that lies elsewhere, so ask for that."""
    if not (found := shutil.which(name)):
        return None
    program = Path(found).absolute()
    if (manager := _manager_of(program)) is None:
        return program
    with suppress(OSError, subprocess.SubprocessError):
        ask = [manager, "which", name]
        said = subprocess.run(ask, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=ASK_SECONDS).stdout
        if (real := Path(os.fsdecode(said).strip())).is_absolute() and real.is_file():
            return real
    return None


def _manager_of(program: Path) -> str | None:
    """Return the program that manages this one: rustup, Volta, or one such as pyenv, rbenv, asdf or mise."""
    for name in ("rustup", "volta"):
        beside = program.with_name(name)
        if beside.exists() and (program.samefile(beside) or program.resolve().name == f"{name}-shim"):
            return str(beside)
    if program.parent.name != "shims":
        return None
    root = program.parents[1]
    name = root.name.removeprefix(".")
    return shutil.which(name, path=root / "bin") or name


def _mounts_for(program: Path) -> list[Path]:
    """List what a program needs. The first is the one that puts it on the PATH."""
    real = program.resolve()
    own, target = _installation(program), _installation(real)
    # What is linked from the same installation, as a global npm package is, needs no more than that.
    is_inside = real.is_relative_to(own.parent.resolve() / own.name if own == program else own.resolve())
    mounts = [own] if is_inside else [own, target]
    if own == program and target != real and (target / "bin" / program.name).exists():
        mounts = [target]
    for mount in list(mounts):
        with suppress(OSError):
            settings = (mount / "pyvenv.cfg").read_text(errors="replace")
            mounts += (Path(home).parent for home in re.findall(r"^home *= *(/.+?)\s*$", settings, re.MULTILINE))
    return list(dict.fromkeys(mounts))


def _installation(program: Path) -> Path:
    """Return the folder that a program was installed with, or the program alone if that folder holds much else."""
    for folder in program.parents:
        if any((folder / mark).exists() for mark in ENVIRONMENT_MARKS) and not _is_personal(folder):
            return folder
    folder = program.parents[1] if program.parent.name in ("bin", "sbin") else program.parent
    return program if _is_personal(folder) else folder


def _is_personal(folder: Path) -> bool:
    """Whether a folder is, or holds, the home or a part of it in which credentials are kept."""
    home = Path.home()
    return len(folder.parts) < 3 or folder in (home, *home.parents, home / ".local", home / ".cargo")


def _is_always_shown(path: Path) -> bool:
    return any(path.is_relative_to(each) for each in (*SYSTEM, sys.prefix, sys.base_prefix))
