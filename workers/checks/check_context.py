"""Running one check on stored bytes in a fresh folder. A check that can't be run is an error, and never a pass."""

import copy
import io
import posixpath
import tempfile
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import IO

from mission.domain import cases
from mission.domain.jobs import CheckJob, VerificationJob
from mission.domain.mission_file import Cases, Check
from mission.domain.paths import escapes, under
from mission.domain.records import Files
from mission.plugins import Subject
from workers import content
from workers.adapters.attempt import perform
from workers.coding import revision, worktree
from workers.context import WorkerContext
from workers.finding import Finding
from workers.interrupt import StopSignal
from workers.output_log import Log
from workers.plugins import loader
from workers.sandbox.host_view import mount_hint
from workers.scratch import Folder

LARGEST_TEXT_BYTES = 256 * 2**20
SPARE_OUTPUT_BYTES = 2**20
# The shell's own codes for a command that it could not find or could not execute.
COULD_NOT_START = (126, 127)


@dataclass(frozen=True)
class Checker:
    context: WorkerContext
    review: VerificationJob
    check_job: CheckJob
    log: Log
    stop: StopSignal

    @property
    def check(self) -> Check:
        return self.check_job.required.check

    def run(self) -> Finding:
        if self.check.run:
            return self._command(self.check.run)
        if self.check.cases:
            return self._cases(self.check.cases)
        if self.check.http:
            # These two are loaded when first used, as most missions have neither.
            from workers.http.probe import probe

            return probe(self.check.http, self.context.hosts(self.review.site), self.check.seconds, self.stop)
        if self.check.review:
            from workers import asking

            with self.stop.after(self.check.seconds + 1):
                return asking.review(self.review, self.check_job, self.context)
        if self.check.plugin:
            return self._plugin(self.check.plugin)
        return self._reproducible() if self.check.reproducible else self._content()

    def _folder(self, sandboxed: bool = True) -> AbstractContextManager[tuple[Folder, object]]:
        return worktree.laid(self.context, self.review.site, self.check_job.files, self.stop, sandboxed)

    def _command(self, command: str) -> Finding:
        with self._folder() as (folder, _):
            code = self.context.sandbox.run(
                command,
                folder,
                private=self.review.site.private,
                stop=self.stop,
                seconds=self.check.seconds,
                stdout=self.log.write,
            )
        return self._exit(code) if code else Finding("passed")

    def _exit(self, code: int) -> Finding:
        if code in COULD_NOT_START:
            return Finding("error", f"it could not start (exit code {code}){mount_hint(self.log.finish())}")
        return Finding("failed", f"exited with code {code}")

    def _cases(self, given: Cases) -> Finding:
        if self.check_job.cases is None:
            return Finding("error", f"`{given.file}` is not among the fixtures")
        deadline, count = time.monotonic() + self.check.seconds, 0
        with (
            self.context.scratch.fetch(self.check_job.cases).open(encoding="utf-8-sig") as lines,
            self._folder() as (folder, _),
        ):
            for case in cases.parse(lines):
                count += 1
                if finding := self._case(given.run, case, folder, deadline - time.monotonic()):
                    return finding
        return Finding("passed", f"{count} of {count} cases")

    def _case(self, command: str, case: cases.Case, folder: Folder, seconds: float) -> Finding | None:
        """The answer is compared out here, where the code under test can't reach the comparison."""
        printed, complaints = bytearray(), Log(self.context.masked)
        most = 2 * len(case.output.encode(errors="replace")) + SPARE_OUTPUT_BYTES
        with tempfile.TemporaryFile(dir=self.context.scratch.root) as stdin:
            stdin.write(case.input.encode(errors="replace"))
            stdin.seek(0)
            code = self.context.sandbox.run(
                command,
                folder,
                private=self.review.site.private,
                stop=self.stop,
                seconds=seconds,
                stdin=stdin,
                stdout=lambda data: printed.extend(data[: most - len(printed)]),
                stderr=complaints.write,
            )
        answer = printed.decode("utf-8-sig", errors="surrogateescape").replace("\r\n", "\n").strip()
        if not code and len(printed) < most and answer == case.output.replace("\r\n", "\n").strip():
            return None
        self.log.write(complaints.finish())
        where = f"the case on line {case.line}, with the input {case.input[:500]!r}"
        if code:
            ending = self._exit(code)
            return Finding(ending.result, f"{where}: {ending.why}")
        return Finding("failed", f"{where}: expected {case.output.strip()[:500]!r}, got {answer[:500]!r}")

    def _plugin(self, name: str) -> Finding:
        if name not in self.context.plugins.checks:
            return Finding("error", f"the verifier has no check `{name}`; add its file to MISSION_PLUGINS there")
        file = self.check_job.required.file
        with self._folder(sandboxed=False) as (folder, _):
            subject = Subject(folder.work, copy.deepcopy(self.check.params), folder.work / file if file else None)
            try:
                answer = loader.call(
                    self.context.plugins.checks[name], subject, self.log, self.stop, self.check.seconds
                )
            except loader.Raised:
                # Its traceback, which ends with the reason, is in the log.
                return Finding("failed")
        return Finding("passed") if answer is True else Finding("failed", f"it returned {answer!r}, not True")

    def _reproducible(self) -> Finding:
        job = self.review.job
        assert job
        job = replace(job, task=job.task.model_copy(update={"timeout": self.check.seconds}))
        with perform(job, replace(self.context, secrets={}), Log(), self.stop) as again:
            report = again.report
        if report.error or report.exit_code:
            why = report.error or f"exited with code {report.exit_code}"
            could_not_run = report.exit_code is None or report.exit_code in COULD_NOT_START
            return Finding("error" if could_not_run else "failed", f"{report.statement}\nrun again, it {why}")
        first, second = (
            under(files, self.check_job.required.file or ".") for files in (self.review.outputs, report.outputs)
        )
        differing = sorted(path for path in first.keys() | second.keys() if first.get(path) != second.get(path))
        if differing:
            return Finding("failed", f"run again, it gave other bytes in {', '.join(differing[:10])}")
        return Finding("passed")

    def _content(self) -> Finding:
        check, file = self.check, self.check_job.required.file or ""
        if (source := self._open(file, self.check_job.files)) is None:
            return Finding("failed", f"there is no file `{file}`")
        with source:
            data = source.read(LARGEST_TEXT_BYTES + 1)
        if len(data) > LARGEST_TEXT_BYTES:
            return Finding("error", f"`{file}` is over {LARGEST_TEXT_BYTES // 2**20} MB; use a `run` check")
        try:
            text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        except UnicodeDecodeError as error:
            return Finding("failed", f"`{file}` is not UTF-8 text: {error.reason} at byte {error.start}")
        with self.stop.after(check.seconds):
            if check.json_schema is not None:
                fault = content.json_schema(text, check.json_schema)
            elif check.sections:
                fault = content.sections(text, check.sections)
            elif check.matches:
                fault = content.matches(text, check.matches)
            elif check.contains:
                fault = content.contains(text, check.contains)
            elif check.citations:
                fault = self._citations(text)
            else:
                return Finding("error", f"this verifier can't run `{check.kind}`")
        return Finding("passed") if fault is None else Finding("failed", fault)

    def _citations(self, document: str) -> str | None:
        from workers import citations
        from workers.http import page_text

        inputs, observed = self.review.site.request.inputs, self.review.sources

        def text(name: str) -> str | None:
            for source in observed:
                seen = source.observation
                if name.partition("#")[0] in (url.partition("#")[0] for url in (seen.url, seen.final_url) if url):
                    return page_text.text(self.context.scratch.fetch(source.blob).read_bytes(), seen.content_type)
            # Without the patches, or a task could write the words that it then quotes.
            if (
                not (name and name.isprintable())
                or escapes(posixpath.normpath(name))
                or not (file := self._open(name, inputs))
            ):
                return None
            with file:
                return page_text.text(file.read(LARGEST_TEXT_BYTES), page_text.type_of(name))

        return citations.faults(document, text, [*(source.observation.url for source in observed), *inputs])

    def _open(self, file: str, files: Files) -> IO[bytes] | None:
        """One of these files, or else of the repository's with the patches among them applied."""
        if blob := files.get(file):
            return self.context.scratch.fetch(blob).open("rb")
        if (base := self.review.site.request.base) is None or file in base.private:
            return None
        with revision.opened(self.context.scratch, base, files, self.stop) as at:
            entry = next(iter(at.git.fields("ls-tree", "-z", at.tree, "--", file)), "")
            facts = [*entry.partition("\t")[0].split(), entry.partition("\t")[2]]
            return io.BytesIO(at.read(facts[2])) if facts[0].startswith("100") and facts[3:] == [file] else None
