"""Installs a shim for a build tool, and reads back the calls that it recorded."""

import posixpath
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from workers.coding.runners import shims
from workers.coding.runners.report_files import read_reports
from workers.coding.runners.runner import RunFolders
from workers.coding.runners.shims.recording import CALLS
from workers.coding.runners.suite_run import EVERYTHING, SuiteRun
from workers.outputs import BadOutput

COLOUR = re.compile(r"\x1b(?:\[[0-9;]*m|\(B)")
NEVER_ENDED = "it began and never ended"


@dataclass(frozen=True)
class ToolCall:
    # Where the tool ran, from the tree's top.
    directory: str
    lines: list[str]
    # None if it was killed.
    exit_code: int | None
    # All that the shim wrote, by its path in the call's folder.
    files: dict[str, bytes]


def has_file(folders: RunFolders, *names: str) -> bool:
    # The first test is only to save time in a large repository.
    return any(path.endswith(names) and posixpath.basename(path) in names for path in folders.paths)


def install_shim(folders: RunFolders, name: str) -> str:
    """Copy a shim into the runner's folder, and return the command that starts it."""
    (folders.own / "shims").mkdir()
    for file in ("__init__.py", "recording.py", f"{name}.py"):
        (folders.own / "shims" / file).write_bytes((resources.files(shims) / file).read_bytes())
    start = f"import sys; sys.path.append(sys.argv[1]); from shims.{name} import main; main(sys.argv[2:])"
    return shlex.join([sys.executable, "-I", "-S", "-c", start, str(folders.own_inside)])


def install_on_path(folders: RunFolders, name: str) -> None:
    (folders.own / "bin").mkdir()
    write_program(folders.own / "bin" / name, f'#!/bin/sh\nexec {install_shim(folders, name)} "$@"\n')


def write_program(path: Path, script: str) -> None:
    path.write_text(script, encoding="utf-8")
    path.chmod(0o755)


def read_calls(folders: RunFolders, runner: str, parse: Callable[[ToolCall], SuiteRun]) -> SuiteRun | None:
    """Join the results of every call. A shim hides the tool's exit code, so one that no failure explains is told."""
    written: dict[str, dict[str, bytes]] = defaultdict(dict)
    for path, data in read_reports(folders.own, f"{CALLS}/").items():
        folder, _, file = path.removeprefix(f"{CALLS}/").partition("/")
        written[folder][file] = data
    run = SuiteRun([runner])
    for files in written.values():
        code = files.get("exit_code", b"")
        call = ToolCall(
            directory=in_tree(folders, files.get("directory", b"").decode(errors="replace")),
            lines=COLOUR.sub("", files.get("output", b"").decode(errors="replace")).split("\n"),
            exit_code=int(code) if re.fullmatch(rb"\d{1,3}", code) else None,
            files=files,
        )
        part = parse(call)
        if call.exit_code is None:
            part.cut_short = part.cut_short or f"ended before {runner} had finished"
        elif call.exit_code and not part.has_failures:
            part.cut_short = part.cut_short or f"had {runner} exit with code {call.exit_code}, though no test failed"
        run.cases += part.cases
        run.unloaded |= part.unloaded
        run.cut_short = run.cut_short or part.cut_short
        run.exit_code = run.exit_code or part.exit_code or (call.exit_code or 0 if EVERYTHING in part.unloaded else 0)
    return run if written else None


def in_tree(folders: RunFolders, path_inside: str) -> str:
    return posixpath.relpath(posixpath.join("/", path_inside), folders.work_inside)


def read_source(folders: RunFolders, path: str) -> bytes:
    """Read a file of the tree as the run left it. It is empty if it is no longer a plain file."""
    try:
        return read_reports(folders.work, path).get(path, b"") if path in folders.paths else b""
    except BadOutput:
        return b""
