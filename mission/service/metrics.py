"""Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from mission.domain.records import Outcome
from mission.ledger import aggregates, membership
from mission.ledger.connection import Ledger

HISTOGRAMS = {
    "queue": "From a task's claim to its start.",
    "attempt": "From a task's claim to its verdict.",
    "duration": "From a mission's submission to its first end.",
}


def render(ledger: Ledger) -> bytes:
    """Return the metrics in Prometheus's text format."""
    return generate_latest(SimpleNamespace(collect=lambda: _collect(ledger)))


def _collect(ledger: Ledger) -> Iterator[Metric]:
    with ledger.transaction(snapshot=True) as session:
        attempts = Counter(aggregates.attempt_counts(session))
        missions = Counter(aggregates.mission_counts(session))
        backlog, unsent = aggregates.task_counts(session), aggregates.unsent_notices(session)
        counters = aggregates.counters(session)
        present = [member for member in membership.members(session) if member.present]
    backlog |= {status: attempts[status] for status in ("claimed", "running", "reported")}
    yield _gauge("backlog_tasks", "Tasks of open missions that are yet to be judged.", "state", backlog)
    states = {state: missions[state] for state in ("created", "running", "blocked", *get_args(Outcome))}
    yield _gauge("missions", "Missions by outcome, or by status until they have one.", "state", states)
    slots: Counter[str] = Counter()
    for member in present:
        slots.update({member.contract.pool: member.slots} if member.contract else {})
    yield _gauge("slots", "The slots of the workers that are present.", "pool", slots)
    roles = {role: sum(each.role == role for each in present) for role in ("scheduler", "verifier", "worker")}
    yield _gauge("processes", "The fleet's processes that are present.", "role", roles)
    yield GaugeMetricFamily("mission_webhooks_unsent", "Notices that were tried and not yet received.", unsent)
    verdicts = CounterMetricFamily("mission_verdicts", "Verdicts on tasks.", labels=["result"])
    for result in ("passed", "failed"):
        verdicts.add_metric([result], counters[result])
    yield verdicts
    yield CounterMetricFamily("mission_lease_losses", "Attempts whose worker fell silent.", counters["lost"])
    for span, meaning in HISTOGRAMS.items():
        buckets = [(bound, counters[f"{span} {bound}"]) for bound in aggregates.BUCKETS]
        yield HistogramMetricFamily(f"mission_{span}_seconds", meaning, buckets, counters[f"{span} sum"])


def _gauge(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(f"mission_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
