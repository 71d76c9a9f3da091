"""A verifier's implementation of `CheckContext`. Each check gets a fresh folder, made from stored bytes alone."""

import copy
import posixpath
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import IO, Any

from mission.domain.check_kinds.check_kind import COULD_NOT_START, LARGEST_TEXT_BYTES, CommandResult, evidence
from mission.domain.jobs import CheckJob, VerificationJob
from mission.domain.paths import escapes
from mission.domain.records import Evidence, Report
from mission.plugins import Subject
from workers.adapters.attempt import run_attempt
from workers.coding import worktree
from workers.context import WorkerContext
from workers.interrupt import StopSignal, TimedOut
from workers.job_context import BaseJobContext
from workers.output_log import Log
from workers.plugins import loader
from workers.sandbox.host_view import mount_hint
from workers.scratch import Folder

FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 2


class VerifierContext(BaseJobContext):
    def __init__(self, job: VerificationJob, check_job: CheckJob, worker: WorkerContext, stop: StopSignal) -> None:
        super().__init__(worker, Log(worker.masked), stop, ExitStack())
        self.job, self.step, self.required, self._sealed = job, job.step, check_job.required, check_job.sealed_file
        self.mission, self.sources, self.outputs = job.mission, job.sources, job.outputs
        self.files, self.patches, self.file = check_job.files, check_job.patches, self.required.file
        self.seconds = self.required.check.seconds

    def open_sealed_file(self) -> IO[bytes] | None:
        return self.worker.scratch.fetch(self._sealed).open("rb") if self._sealed else None

    def _folder(self, sandboxed: bool) -> Folder:
        return self.cleanup.enter_context(worktree.checked_out(self, sandboxed))[0]

    @cached_property
    def _folder_and_deadline(self) -> tuple[Folder, float]:
        """All of a check's commands share one folder and one timeout."""
        return self._folder(sandboxed=True), time.monotonic() + self.seconds

    def run_command(self, command: str, stdin: bytes | None = None, capture_bytes: int = 0) -> CommandResult:
        (folder, deadline), stdout, stderr = self._folder_and_deadline, bytearray(), Log(self.worker.masked)
        options: dict[str, Any] = {"seconds": deadline - time.monotonic()}
        if capture_bytes:
            options |= {
                "stdout": lambda data: stdout.extend(data[: capture_bytes - len(stdout)]),
                "stderr": stderr.write,
            }
        with nullcontext() if stdin is None else tempfile.TemporaryFile(dir=self.worker.scratch.root) as source:
            if source:
                source.write(stdin or b"")
                source.seek(0)
            code = self.run_sandboxed(command, folder, stdin=source, **options)
        return CommandResult(code, bytes(stdout), stderr.finish())

    def command_failed(self, exit_code: int) -> Evidence:
        if exit_code in COULD_NOT_START:
            return evidence("error", f"it could not start (exit code {exit_code}){mount_hint(self.output.finish())}")
        return evidence("failed", f"exited with code {exit_code}")

    def poll(self, attempt: Callable[[], Evidence]) -> Evidence:
        last: Evidence | None = None
        pause_seconds = FIRST_POLL_SECONDS
        try:
            with self.time_limit():
                while (last := attempt()).result == "failed":
                    time.sleep(pause_seconds)
                    pause_seconds = min(2 * pause_seconds, LONGEST_POLL_SECONDS)
        except TimedOut:
            if last is None:
                raise
        return last

    def call_plugin(self, name: str) -> Evidence:
        if name not in self.worker.plugins.checks:
            return evidence("error", f"the verifier has no check `{name}`; add its file to MISSION_PLUGINS there")
        work, params = self._folder(sandboxed=False).work, copy.deepcopy(self.required.check.params)
        subject = Subject(work, params, work / self.file if self.file else None)
        try:
            answer = loader.call(self.worker.plugins.checks[name], subject, self.output, self.stop, self.seconds)
        except loader.PluginError:
            # Its traceback, which ends with the reason, is in the log.
            return evidence("failed")
        return evidence("passed") if answer is True else evidence("failed", f"it returned {answer!r}, not True")

    def rerun_task(self) -> Report:
        job = self.job.job
        assert job
        job = replace(job, task=job.task.model_copy(update={"timeout": self.seconds}))
        with run_attempt(job, replace(self.worker, secrets={}), Log(), self.stop, {}) as report:
            return report

    def source_names(self) -> list[str]:
        return [*(source.observation.url for source in self.sources), *self.mission.request.inputs]

    def source_text(self, name: str) -> str | None:
        from workers.http import page_text

        for source in self.sources:
            seen = source.observation
            if name.partition("#")[0] in (url.partition("#")[0] for url in (seen.url, seen.final_url) if url):
                return page_text.text(self.worker.scratch.fetch(source.blob).read_bytes(), seen.content_type)
        if not (name and name.isprintable()) or escapes(posixpath.normpath(name)):
            return None
        # The patches are left out, or a task could write the words that it then quotes.
        if (file := self.open_file(name, as_given=True)) is None:
            return None
        with file:
            return page_text.text(file.read(LARGEST_TEXT_BYTES), page_text.type_of(name))
