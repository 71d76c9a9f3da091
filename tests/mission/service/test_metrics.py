from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mission.ledger.connection import Ledger
from mission.service import metrics
from tests.support.missions import simple


def counters(fleet):
    with closing(Ledger(fleet.url("mission_operator"))) as ledger:
        families = text_string_to_metric_families(metrics.render(ledger).decode())
    samples = (sample for family in families if family.type != "gauge" for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_neither_a_retry_nor_a_prune_lowers_a_counter(fleet):
    _, _, worker = fleet.start_all()
    fleet.run(simple())
    failed = fleet.run(simple("false", attempts=1)).id
    worker.kill()
    before = counters(fleet)
    assert [before["mission_verdicts_total", result] for result in ("passed", "failed")] == [1, 1]
    assert before["mission_duration_seconds_count",] == 2
    fleet.client.retry(failed)
    assert counters(fleet) == pytest.approx(before)
    for _ in range(2):
        assert "deleted missions: 1" in fleet.cli("prune", "--older-than", "0.001s").stdout
        assert counters(fleet) == pytest.approx(before)
        if fleet.sql("SELECT FROM mission.missions"):
            fleet.client.cancel(failed)
