"""A verifier's Celery task: judge reported attempts or a whole mission."""

import logging
from functools import partial

from mission.errors import MissionError
from mission.ledger import store
from mission.llm.gateway import Down
from mission.model.jobs import Consultation, Review
from mission.model.records import Evidence
from mission.rules import attempts
from mission.rules.state import State
from scheduler.coordinator import Coordinator
from tasks.consult import consult
from tasks.runtime import Runtime, patiently
from tasks.turns import Turn, Turns
from workers.bench import Bench
from workers.examine import examine
from workers.interrupt import Halted

log = logging.getLogger(__name__)


class Verifier:
    def __init__(self, runtime: Runtime, bench: Bench, coordinator: Coordinator) -> None:
        self._runtime, self._bench, self._coordinator = runtime, bench, coordinator

    def verify(self, mission_id: str, tokens: list[str]) -> None:
        name, lease_seconds = self._runtime.name, self._runtime.lease_seconds
        try:
            take = partial(attempts.take, tokens=tokens, verifier=name, lease_seconds=lease_seconds)
            if (taken := store.leased(self._runtime.ledger, mission_id, tokens, take)) is None:
                taken = self._coordinator.judge(mission_id, take)
            if brief := [each for each in taken if isinstance(each, Review) and each.brief]:
                self._review(brief)
            for each in taken:
                if isinstance(each, Consultation) or not each.brief:
                    self._attend(each)
        except Halted:
            log.info("verification stopped, as it is no longer wanted", extra={"mission": mission_id})
        except MissionError as error:
            log.warning("verification left to the scheduler: %s", error, extra={"mission": mission_id})

    def _attend(self, taken: Review | Consultation) -> None:
        try:
            if isinstance(taken, Review):
                self._review([taken])
            else:
                consult(self._runtime, self._bench.gateway, taken)
                self._coordinator.advance_if_able()
        except Down as error:
            defer = partial(attempts.defer, token=taken.token, take=taken.take, outage=error.outage, usage=error.usage)
            patiently(partial(self._coordinator.judge, taken.site.mission, defer))

    def _review(self, reviews: list[Review]) -> None:
        turns = [Turn(review.token, partial(examine, review, self._bench), review.take) for review in reviews]
        takes = {review.token: review.take for review in reviews}
        Turns(self._runtime, turns, partial(self._judge, reviews[0].site.mission, takes), reviews[0].brief).run()

    def _judge(
        self,
        mission_id: str,
        takes: dict[str, int],
        findings: dict[str, list[Evidence]],
        going_on: str | None,
        rest: list[str],
    ) -> None:
        def rule(state: State) -> None:
            state.gather([each.task for each in state.attempts(takes, with_work=True) if each.task], dependents=True)
            for token, found in findings.items():
                attempts.judge(state, token, takes[token], found, self._runtime.name)
            if going_on:
                kept = {token: takes[token] for token in (going_on, *rest)}
                attempts.check_on(state, going_on, kept, self._runtime.lease_seconds)

        self._coordinator.judge(mission_id, rule)
