"""A verifier's Celery task: judge reported attempts or a whole mission."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from mission.errors import MissionError
from mission.ledger import leases
from mission.ledger.store import Books, Tokens, among
from mission.llm.gateway import Down
from mission.model.jobs import Consultation, Review
from mission.model.records import Evidence
from mission.rules import attempts, batching, handover
from scheduler.coordinator import Coordinator
from tasks.consult import consult
from tasks.runtime import Runtime, patiently
from tasks.turns import Turn, Turns
from workers.bench import Bench
from workers.examine import examine
from workers.interrupt import Halt, Halted

# For each mission, its tokens with the number of this verifier's take.
Takes = Mapping[str, Mapping[str, int]]

log = logging.getLogger(__name__)


class Verifier:
    def __init__(self, runtime: Runtime, bench: Bench, coordinator: Coordinator) -> None:
        self._runtime, self._bench, self._coordinator = runtime, bench, coordinator

    def verify(self, tokens: Tokens | None = None) -> None:
        """Those named, or else the fresh reports that have gathered since a verifier last looked."""
        runtime, takes = self._runtime, dict[str, dict[str, int]]()
        try:
            with runtime.ledger.transaction(durable=False) as connection:
                brief_seconds = attempts.brief_lease_seconds(runtime.lease_seconds)
                try:
                    taken = leases.take_reports(connection, tokens, runtime.lease_seconds, brief_seconds)
                    errands = [(attempt, handover.errand(state, attempt)) for state, attempt in taken]
                except Exception:
                    # With the take kept, each goes alone next time. One that can't be read would else stop them all.
                    connection.commit()
                    raise
            for state, attempt in taken:
                takes.setdefault(state.mission.id, {})[attempt.token] = attempt.takes
            if tokens is None and len(taken) == batching.LARGEST_BATCH:
                runtime.broker.ring()
            turns = [Turn(each.token, partial(self._examine, errand), each.takes) for each, errand in errands]
            if errands and isinstance(asked := errands[0][1], Consultation):
                self._consult(asked)
            elif turns:
                Turns(runtime, turns, partial(self._judge, takes), brief=len(turns) > 1).run()
            time.sleep(batching.pause_seconds([attempt.report for _, attempt in taken]))
        except Halted:
            log.info("verification stopped, as it is no longer wanted", extra={"mission": " ".join(takes)})
        except MissionError as error:
            log.warning("verification left to the scheduler: %s", error, extra={"mission": " ".join(takes)})

    def _consult(self, asked: Consultation) -> None:
        try:
            consult(self._runtime, self._bench.gateway, asked)
        except Down as down:
            patiently(
                partial(self._judge, {asked.site.mission: {asked.token: asked.take}}, {asked.token: down}, None, [])
            )
        else:
            self._coordinator.advance_if_able()

    def _examine(self, errand: Review | Consultation | None, halt: Halt) -> list[Evidence] | Down:
        try:
            return examine(errand, self._bench, halt) if isinstance(errand, Review) else []
        except Down as down:
            return down

    def _judge(
        self, takes: Takes, findings: Mapping[str, list[Evidence] | Down], going_on: str | None, rest: list[str]
    ) -> None:
        def rule(books: Books) -> None:
            held = books.lock_attempts(among(takes, {*findings, going_on, *rest}), with_work=True)
            steps = [(state, step) for state, _ in held for step in state.step_rows.values()]
            books.gather(((state, name) for state, step in steps for name in step.dependents), steps=False)
            for state, _ in held:
                for token, take in takes[state.mission.id].items():
                    if isinstance(found := findings.get(token), Down):
                        attempts.defer(state, token, take, found.outage, found.usage)
                    elif found is not None:
                        attempts.judge(state, token, take, found, self._runtime.name)
                    elif token == going_on:
                        attempts.check_on(state, token, take, self._runtime.lease_seconds)
                    elif token in rest:
                        attempts.send_on(state, token, take)

        self._coordinator.judge(rule)
