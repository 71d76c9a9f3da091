"""Runs the checks for one verdict, and returns their evidence. A check that can't be run is an error, never a pass."""

import copy
import posixpath
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import IO, Any

from mission.artifacts import CorruptArtifact
from mission.domain import change
from mission.domain.check_kinds.check_kind import (
    COULD_NOT_START,
    LARGEST_TEXT_BYTES,
    CommandResult,
    evidence,
    read_at_most,
)
from mission.domain.jobs import CheckJob, VerificationJob
from mission.domain.outages import HostFault, OutageError
from mission.domain.paths import escapes
from mission.domain.records import Evidence, Report
from mission.domain.values import format_duration
from mission.llm.provider_errors import ModelCallFailed
from mission.plugins import Subject
from mission.system.git import GitError
from workers import plugin_host
from workers.adapters.attempt import run_attempt
from workers.checks import base_tests, broken, proof
from workers.checks.own_code import OwnCode
from workers.coding import applying, patch_guard, tester, worktree
from workers.context import BaseJobContext, WorkerContext
from workers.disk_watch import DiskFilled
from workers.environments.installer import BuildFailed
from workers.folders import Folder
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import Log, excerpt, readable
from workers.patched_repo import Overlay, TreeError
from workers.sandbox.interface import Unsupported
from workers.sandbox.missing_program import mount_hint

FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 2
MOST_OUTPUT_BYTES = 16_000
MOST_SEARCHED_BYTES = 2**17
RUN_COMMANDS_IN_OTHER_CONTEXTS = ("tests", "shown", "challenge", "environment")
# What a check's own code may add to its evidence.
FACTS = (
    *("changed", "tests", "proof", "observation", "usage", "always_shown", "challenge"),
    *("hidden", "broken", "lock", "shortfall"),
)


class VerifierContext(BaseJobContext):
    """Implements `CheckContext`. Each check gets a fresh folder, made from stored bytes alone."""

    verifies = True

    def __init__(self, job: VerificationJob, check_job: CheckJob, worker: WorkerContext, stop: StopSignal) -> None:
        super().__init__(worker, Log(worker.masked), stop, ExitStack())
        self.job, self.check_job, self.step, self.required = job, check_job, job.step, check_job.required
        self.mission, self.sources, self.outputs = job.mission, job.sources, job.outputs
        self.files, self.patches, self.file = dict(check_job.files), check_job.patches, self.required.file
        self.seconds, self.approved_setups = self.required.check.seconds, job.approved_setups
        self.environment = check_job.environment
        # What the verdict's other checks have found so far.
        self.earlier: Sequence[Evidence] = ()

    def open_sealed_file(self) -> IO[bytes] | None:
        sealed = self.check_job.sealed_file
        return self.worker.scratch.fetch(sealed).open("rb") if sealed else None

    def _folder(self, sandboxed: bool) -> Folder:
        return self.cleanup.enter_context(worktree.checked_out(self, sandboxed))[0]

    @cached_property
    def _folder_and_deadline(self) -> tuple[Folder, float]:
        """All of a check's commands share one folder and one timeout."""
        self.cleanup.enter_context(self.built_environment())
        return self._folder(sandboxed=True), time.monotonic() + self.seconds

    def run_command(self, command: str, stdin: bytes | None = None, capture_bytes: int = 0) -> CommandResult:
        (folder, deadline), stdout, stderr = self._folder_and_deadline, bytearray(), Log(self.worker.masked)
        options: dict[str, Any] = {"seconds": deadline - time.monotonic(), "variables": self.check_job.variables}
        options["environment"] = {"MISSION_FAILED": self.failures_path(folder, self.job.failures)}
        if capture_bytes:
            options["stdout"] = lambda data: stdout.extend(data[: capture_bytes - len(stdout)])
            options["stderr"] = stderr.write
        with nullcontext() if stdin is None else tempfile.TemporaryFile(dir=self.worker.scratch.root) as source:
            if source:
                source.write(stdin or b"")
                source.seek(0)
            code = self.run_sandboxed(command, folder, stdin=source, is_check=True, **options)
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
            return broken.is_broken(f"the verifier has no check `{name}`; add its file to MISSION_PLUGINS there")
        work, params = self._folder(sandboxed=False).work, copy.deepcopy(self.required.check.params)
        subject = Subject(work, params, work / self.file if self.file else None)
        try:
            answer = plugin_host.call(self.worker.plugins.checks[name], subject, self.output, self.stop, self.seconds)
        except plugin_host.PluginError as error:
            code, scratch = OwnCode(self, "", ""), self.worker.scratch.root
            return broken.judge_plugin(error.__context__ or error, code, scratch, self.required.inverted)
        if answer is None and self.required.inverted:
            return evidence("error", f"it returned nothing. {broken.HOW_TO_SHOW}")
        return evidence("passed") if answer is True else evidence("failed", f"it returned {answer!r}, not True")

    def rerun_task(self) -> Report:
        job = self.job.job
        assert job
        # From a clean folder, or a task that resumes would be handed the bytes that it has to make again.
        job = replace(job, task=job.task.model_copy(update={"timeout": self.seconds}), prior=None)
        with run_attempt(job, replace(self.worker, secrets={}), Log(), self.stop, {}) as report:
            if report.outage:
                raise OutageError(report.outage)
            self.has_run_commands = bool(report.sandbox)
            return report

    def source_names(self) -> list[str]:
        return [*(source.observation.url for source in self.sources), *self.mission.request.inputs]

    def source_text(self, name: str) -> str | None:
        from workers import page_text

        for source in self.sources:
            seen = source.observation
            if name.partition("#")[0] in (url.partition("#")[0] for url in (seen.url, seen.final_url) if url):
                return self.visible_text(self.worker.scratch.fetch(source.blob).read_bytes(), seen.content_type)
        if not (name and name.isprintable()) or escapes(posixpath.normpath(name)):
            return None
        # The patches are left out, or a task could write the words that it then quotes.
        if (file := self.open_file(name, as_given=True)) is None:
            return None
        with file:
            return self.visible_text(bytes(read_at_most(file, LARGEST_TEXT_BYTES)), page_text.type_of(name))


def run_checks(job: VerificationJob, worker: WorkerContext, stop: StopSignal) -> list[Evidence]:
    """Run the checks stage by stage. Raises OutageError if a model or the host fails: there is no verdict yet."""
    if not (job.check_jobs or job.outputs):
        return []
    disk_mishap = worker.scratch.watch()
    try:
        found = _run_stages(job, worker, stop)
    except HostFault:
        # A check that has filled the disk can keep its own next command from starting.
        if not isinstance(disk_mishap(), DiskFilled):
            raise
        found = []
    # Even a pass says nothing then, as a check may pass because its command failed.
    if isinstance(mishap := disk_mishap(), HostFault):
        mishap.usage += [item.usage for item in found if item.usage]
        raise mishap
    if mishap and not any(item.result == "error" for item in found):
        found.append(Evidence(kind="check", label="disk", result="error", output=str(mishap)))
    return found


def _run_stages(job: VerificationJob, worker: WorkerContext, stop: StopSignal) -> list[Evidence]:
    tree = None
    try:
        for blob in job.outputs.values():
            # The store itself has to have what is reused and what is delivered, whatever this host has cached.
            if not job.step or (job.is_reused and worker.scratch.has_cached(blob)):
                worker.scratch.check_stored(blob)
            else:
                worker.scratch.fetch(blob)
        if job.check_jobs and job.mission.request.base:
            with VerifierContext(job, job.check_jobs[0], worker, stop).repo() as repo:
                tree = repo.tree
    except (CorruptArtifact, OSError, GitError, TreeError) as error:
        return [Evidence(kind="check", label="stored bytes", result="error", output=readable(str(error)))]
    found: list[Evidence] = []
    gates = {each.required.key for each in job.check_jobs if each.required.gate}
    try:
        for stage in sorted({each.required.order for each in job.check_jobs}):
            if not any(item.against or (item.key in gates and not item.result) for item in found):
                for check_job in (each for each in job.check_jobs if each.required.order == stage):
                    # One at a time, as each holds its own files and up to 8 MB of output.
                    context = VerifierContext(job, check_job, worker, stop)
                    context.earlier = found
                    found.append(run_check(context, run_required))
    except OutageError as error:
        error.usage += [item.usage for item in found if item.usage]
        raise
    return [item.model_copy(update={"tree": tree}) for item in found] if tree else found


def run_check(context: VerifierContext, code: Callable[[VerifierContext], Evidence]) -> Evidence:
    """Run one check. Its key, label and kind come from the required check, whatever its code returns."""
    required = context.required
    try:
        with context.cleanup:
            found = _unless_broken(context, code(context))
    except TimedOut:
        found = evidence("error", f"timed out after {format_duration(context.seconds)}")
    except OutageError:
        raise
    except BuildFailed as error:
        found = evidence("error", f"its environment is missing, as {error}", broken=True)
    except Unsupported as error:
        found = evidence("error", f"the verifier's sandbox can't run it, as {error}", broken=True)
    except ModelCallFailed as error:
        found = evidence("error", str(error), usage=error.usage, shortfall=error.shortfall)
    except Exception as error:
        found = evidence("error", f"it could not be run: {error or type(error).__name__}")
    result = found.result
    if required.inverted and result in ("passed", "failed"):
        result = "passed" if result == "failed" else "failed"
    printed = excerpt(context.output.finish(), context.worker.masked, MOST_OUTPUT_BYTES)
    why = readable(found.output, context.worker.masked, MOST_OUTPUT_BYTES if required.built_in else 4000)
    labelled = required.evidence(result, f"{printed}\n{why}".strip())
    facts = {name: value for name in FACTS if (value := getattr(found, name))}
    if context.has_run_commands or required.built_in in RUN_COMMANDS_IN_OTHER_CONTEXTS:
        facts["sandbox"] = context.worker.sandbox.name
    if found.exceptions:
        facts["exceptions"] = [readable(each, context.worker.masked) for each in found.exceptions]
    return labelled.model_copy(update=facts) if facts else labelled


def run_check_now(context: VerifierContext, code: Callable[[VerifierContext], Evidence]) -> Evidence:
    """As `run_check`, for a caller that can't wait for this host to recover."""
    try:
        return run_check(context, code)
    except OutageError as error:
        return context.required.evidence("error", f"it could not be run: {error}")


def _unless_broken(context: VerifierContext, found: Evidence) -> Evidence:
    script, printed = context.required.check.kind.script, readable(context.output.finish(), most=MOST_SEARCHED_BYTES)
    if not (script and printed):
        return found
    return broken.judge_command(
        found, OwnCode(context, script, printed), context.run_command, context.required.inverted
    )


def _run_on(context: VerifierContext, check_job: CheckJob, overlay: Overlay | None) -> Evidence:
    """Run a check as it is, on the patched tree under an overlay, or with None on the base."""
    if overlay is None:
        check_job = replace(check_job, files=change.without_patches(dict(check_job.files)), patches={})
    other = VerifierContext(context.job, check_job, context.worker, context.stop)
    other.overlay = overlay or {}
    return run_check(other, lambda each: each.required.check.kind.run(each))


def run_required(context: VerifierContext) -> Evidence:
    """The code of a required check, for `run_check`."""
    required, kind = context.required, context.required.check.kind
    if required.built_in:
        return BUILT_IN_CHECKS[required.built_in](context)
    found = kind.run(context)
    if found.result != "passed" or not (kind.runs_code and context.patches):
        return found
    label = "a hidden check" if required.check.hidden else f"the check `{kind.label}`"
    with context.repo() as repo:
        split = base_tests.CheckSplit(context.job, required, repo)
        again = base_tests.judge(context, split, label, partial(_run_on, context, context.check_job))
    return again if again.against else found.model_copy(update={"exceptions": again.exceptions})


def _check_exceptions(context: VerifierContext) -> Evidence:
    own = (each for item in context.earlier for each in item.exceptions)
    found = list(dict.fromkeys([*context.job.exceptions, *own]))
    return evidence(None, "\n".join(found), exceptions=found) if found else evidence("passed")


def _challenge(context: VerifierContext) -> Evidence:
    # It runs its checks through this module, and so can't be imported at the top.
    from workers.checks.challenge import scoring

    return scoring.check(context)


def _environment(context: VerifierContext) -> Evidence:
    from workers.checks import environment

    return environment.check(context)


# The code of each check that the rules add, by its `built_in` name.
BUILT_IN_CHECKS: dict[str, Callable[[VerifierContext], Evidence]] = {
    "guard": patch_guard.check_patch,
    "setup": patch_guard.check_setup,
    "tests": tester.check_tests,
    "exceptions": _check_exceptions,
    "shown": lambda context: proof.check_effect(context, context.job, partial(_run_on, context)),
    "applied": applying.check_applied,
    "challenge": _challenge,
    "environment": _environment,
}
