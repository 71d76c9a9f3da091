"""Tries each deliverable's damaged copies side by side, and counts those on which a check is seen to fail."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from mission.domain.challenge import Challenge, Miss, Score
from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import ChallengeJob, ChallengeTarget
from mission.domain.outages import StoreFault
from mission.domain.records import Blob, Evidence
from mission.domain.text import safe
from mission.rules.verification import challenge
from workers.checks.challenge import changes
from workers.checks.challenge.trials import Copy, Trial, TrialResult
from workers.checks.verification import VerifierContext
from workers.coding import split
from workers.context import WorkerContext
from workers.damage import files
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import readable

LEAST_COPIES = 5
MOST_AT_ONCE = 8
# A deliverable gets its share of the time that is left, or this much if that is more.
LEAST_SECONDS = 120
CHOOSING_SECONDS = 60
OUT_OF_TIME = "the time for the challenge ran out"


class NoFigure(Exception):
    """The argument follows the words "no figure, as"."""


@dataclass
class DamagedCopy:
    """A damaged copy, with what each check that has been run made of it."""

    copy: Copy
    change: str
    lines: str | None = None
    is_hunk: bool = False
    outcomes: list[tuple[Trial, TrialResult]] = field(default_factory=list)

    @property
    def is_caught(self) -> bool:
        return any(trial.judged(found).failed for trial, found in self.outcomes)

    @property
    def counts(self) -> bool:
        """An altered line that doesn't even compile is no mistake that a test could have missed."""
        return self.is_hunk or not any(trial.does_not_build(found) for trial, found in self.outcomes)

    @property
    def error(self) -> str | None:
        errors = ((trial, trial.judged(found).error) for trial, found in self.outcomes)
        return next((f"{trial.label}: {error}" for trial, error in errors if error), None)

    def as_miss(self, clean: Callable[[str], str]) -> Miss:
        lines, error = self.lines, self.error
        return Miss(change=clean(self.change), lines=lines and clean(lines), error=error and clean(error))

    def try_on(self, trials: list[Trial], deadline: float) -> bool:
        """Run the checks until one fails. Return False, and run none, if the time is up."""
        if trials and not self.is_caught and time.monotonic() > deadline:
            return False
        for trial in trials:
            if not self.is_caught:
                self.outcomes.append((trial, trial.run(self.copy)))
        return True


def check(context: VerifierContext) -> Evidence:
    """Run the challenge as one of a verdict's checks. It never fails: below the share it is left to the operator."""
    job, request = context.job.challenge, context.mission.request
    assert job
    found, share = run(job, context.worker, context.stop), challenge.share(request.specification)
    if not share or found.reaches(share):
        return evidence("passed", found.figure, challenge=found, hidden=job.hidden)
    short = ", ".join(name for name, score in found.deliverables.items() if not score.reaches(share))
    return evidence(None, found.figure + f"; below {share}: {short}" * bool(short), challenge=found, hidden=job.hidden)


def run(job: ChallengeJob, worker: WorkerContext, stop: StopSignal) -> Challenge:
    """Anything but the store's outage costs a deliverable its figure, and never fails the work."""
    scores, end = dict[str, Score](), time.monotonic() + job.seconds
    for index, target in enumerate(job.targets):
        now = time.monotonic()
        deadline = min(end, now + max((end - now) / (len(job.targets) - index), LEAST_SECONDS))
        try:
            score = _score(target, worker, stop, deadline)
        except StoreFault:
            raise
        except (Exception, TimedOut) as error:
            problem = str(error) if isinstance(error, NoFigure) else f"it could not be damaged: {error!r}"
            score = Score(problem=_clean(worker, problem), left_out=target.left_out)
        scores |= dict.fromkeys(target.names, score)
    return Challenge(deliverables=scores)


def _score(target: ChallengeTarget, worker: WorkerContext, stop: StopSignal, deadline: float) -> Score:
    if not (trials := [Trial(job, worker, stop) for job in target.checks]):
        raise NoFigure("none of its checks can be run on a copy")
    if time.monotonic() > deadline:
        raise NoFigure(OUT_OF_TIME)
    _require_pass(trials, deadline)
    with stop.time_limit(CHOOSING_SECONDS):
        copies, untried, left_out = _of_files(target, worker) if target.file else _of_change(trials)
    if not copies:
        raise NoFigure("it has nothing to damage" if target.file else "the change touches only tests")
    started = _try_all(copies, trials, deadline)
    # A host that broke halfway, or a check that fails by chance, would otherwise seem to catch copies.
    _require_pass([trial for trial in trials if trial.is_sandboxed])
    if len(started) < min(len(copies), LEAST_COPIES):
        raise NoFigure(OUT_OF_TIME)
    if not target.file:
        _count_hangs(started)
    tried, clean = [each for each in started if each.counts], partial(_clean, worker)
    missed = [each for each in tried if not each.is_caught]
    hunks = [each.is_caught for each in tried if each.is_hunk]
    return Score(
        tried=len(tried),
        caught=len(tried) - len(missed),
        missed=[each.as_miss(clean) for each in missed],
        untried=untried + len(copies) - len(started),
        left_out=[*target.left_out, *map(clean, left_out)],
        hunks=None if target.file else len(hunks),
        hunks_held=None if target.file else sum(hunks),
    )


def _clean(worker: WorkerContext, text: str) -> str:
    return safe(readable(text, worker.masked, 1000))


def _require_pass(trials: list[Trial], deadline: float | None = None) -> None:
    for trial in trials:
        if problem := trial.run_undamaged(trial.seconds if deadline is None else max(deadline - time.monotonic(), 1)):
            raise NoFigure(OUT_OF_TIME if deadline and time.monotonic() > deadline else problem)


def _try_all(copies: list[DamagedCopy], trials: list[Trial], deadline: float) -> list[DamagedCopy]:
    """Try the copies, and return those that there was time for."""
    quick = [trial for trial in trials if not trial.is_sandboxed]
    sandboxed = sorted((trial for trial in trials if trial.is_sandboxed), key=lambda trial: trial.took)
    pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_AT_ONCE), "challenge")
    try:
        begun = takewhile(lambda each: each.try_on(quick, deadline), copies)
        futures = [pool.submit(each.try_on, sandboxed, deadline) for each in begun]
        # None counts after the first that ran out of time, or those that a quick check caught would raise the figure.
        return copies[: len(list(takewhile(Future.result, futures)))]
    except KeyboardInterrupt:
        trials[0].stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _count_hangs(copies: list[DamagedCopy]) -> None:
    """Count damaged code that never ends as caught, but only if the undamaged code took under half that time."""
    for each in copies:
        each.outcomes = [
            (trial, TrialResult(failed=True) if 2 * trial.took < found.timed_out_after else found)
            for trial, found in each.outcomes
        ]


def _of_files(target: ChallengeTarget, worker: WorkerContext) -> tuple[list[DamagedCopy], int, list[str]]:
    def read(blob: Blob, offset: int, most_bytes: int) -> bytes:
        with worker.scratch.fetch(blob).open("rb") as file:
            file.seek(offset)
            return file.read(most_bytes)

    found = files.damages(target.file or "", target.files, read)
    return [DamagedCopy(Copy(damage), damage.change) for damage in found], 0, []


def _of_change(trials: list[Trial]) -> tuple[list[DamagedCopy], int, list[str]]:
    context = trials[0].context({}, {}, CHOOSING_SECONDS)
    request = context.mission.request
    tests = request.specification.repository and request.specification.repository.tests
    commands = [*(trial.required.check.kind.command for trial in trials), *([tests.run] if tests else [])]
    with context.repo() as repo:
        known = {path for trial in trials for path in trial.test_files if not path.endswith(".rs")}
        known.update(*(split.own_files(repo, command)[0] for command in commands if command))
        trees, untried, left_out = changes.damages(split.Split(request, repo, known))
    return [DamagedCopy(Copy(overlay=t.overlay), t.change, t.lines, t.is_hunk) for t in trees], untried, left_out
