"""Sorts what a check runs into its own code, and what the work supplies."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from mission.domain.paths import with_parents, within
from mission.domain.records import Files
from workers.bash.syntax import Script
from workers.checks.python_source import PythonSource
from workers.coding import command_paths
from workers.context import BaseJobContext

LARGEST_SCRIPT_BYTES = 2**20
MOST_SCRIPTS = 50
# What lets the work bring a program or a module under a name that the plan doesn't show.
UNPACKS = re.compile(r"\b(install|eval|tar|unzip|tarfile|zipfile|make|build)\b|\.(whl|zip)\b|PATH=")
SOURCED = re.compile(r"(?:^|[\s;&|(])(?:source|\.) +[\"']?([^\s\"';]+)")


class OwnCode:
    """A check's command, and the given files that it, those files or its output name."""

    def __init__(self, context: BaseJobContext, command: str, printed: str) -> None:
        self._context, self.command, self.printed = context, command, printed
        request, step = context.mission.request, context.step
        self.inputs = request.inputs
        given = {*request.inputs, *request.fixtures, *(step.files if step else ())}
        self.files: Files = {path: blob for path, blob in context.files.items() if path in given}
        deliverables = (each.file for each in request.specification.deliverables.values() if each.file)
        self._work = {*deliverables, *(step.outputs if step else ()), *(context.files.keys() - given)}
        self._is_change = bool(request.specification.changes)

    @cached_property
    def texts(self) -> dict[str, str]:
        found: dict[str, str] = {}
        waiting = [self.command, re.sub(r"/\S{0,200}?/work/", "", self.printed)]
        while waiting and len(found) < MOST_SCRIPTS:
            names = command_paths.named_paths(waiting.pop(0))
            for path in sorted(command_paths.resolve(names, self.command, self.files) - {*found}):
                if self.files[path].size <= LARGEST_SCRIPT_BYTES:
                    data = self._context.worker.scratch.fetch(self.files[path]).read_bytes()
                    if path.endswith((".py", ".sh", ".bash")) or data.startswith(b"#!"):
                        found[path] = data.decode("utf-8-sig", errors="replace")
                        waiting.append(found[path])
        return found

    @cached_property
    def scripts(self) -> dict[str, Script]:
        """Its shell scripts, by their paths. The command has the empty one."""
        texts = {path: text for path, text in self.texts.items() if path.endswith("sh") or re.match("#!.*sh\\b", text)}
        return {path: Script(text) for path, text in {"": self.command, **texts}.items()}

    @cached_property
    def python(self) -> list[PythonSource]:
        files = ((path, text) for path, text in self.texts.items() if path.endswith(".py") or re.match("#!.*py", text))
        inline = (("", text) for script in self.scripts.values() for text in script.inline_python)
        return [PythonSource(name, text) for name, text in (*files, *inline)]

    def own_path(self, name: str) -> str | None:
        """Return the given file that a message calls `name`."""
        return next(
            iter(command_paths.resolve([re.sub(r"^/\S{0,200}?/work/", "", name)], self.command, self.files)), None
        )

    @property
    def _all_texts(self) -> Iterator[str]:
        yield from (self.command, *self.texts.values())

    def mentions(self, word: str) -> bool:
        return any(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w.-])", text) for text in self._all_texts)

    @property
    def _unpacks(self) -> bool:
        return any(map(UNPACKS.search, self._all_texts))

    @property
    def work_may_bring_programs(self) -> bool:
        sourced = (name for script in self.scripts.values() for name in SOURCED.findall(script.source.decode()))
        return self._unpacks or not all(map(self.own_path, sourced))

    def work_may_bring_module(self, name: str) -> bool:
        stems = {posixpath.basename(each).partition(".")[0] for path in self._work for each in with_parents(path)}
        return self._is_change or self._unpacks or name in stems or any(path.endswith("/") for path in self._work)

    def work_may_bring_file(self, path: str) -> bool:
        """Whether the work could have made it, or have had an earlier command of the check make it."""
        path = posixpath.normpath(path)
        if self._is_change or any(within(path, each) for each in self._work):
            return True
        among_given = any(posixpath.dirname(path) == posixpath.dirname(each) != "" for each in self.files)
        first = [word for pipeline in self.scripts[""].pipelines[:1] for word in pipeline.stages[0].words[:3]]
        return not (among_given or path in map(posixpath.normpath, first))
