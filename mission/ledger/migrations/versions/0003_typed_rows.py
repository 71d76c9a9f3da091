"""Give a column of its own to what was told from nulls, names and text, and compile the stored steps again."""

import json
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

from mission.domain.plans import PlannedTask, Request
from mission.domain.values import canonical
from mission.rules.versions import V1

revision = "0003"
down_revision = "0002"

COLUMNS = """
    SET LOCAL search_path = mission;
    ALTER TABLE missions ADD rules_version integer NOT NULL DEFAULT 1, ADD closing json NOT NULL DEFAULT '[]';
    ALTER TABLE missions ALTER rules_version DROP DEFAULT, ALTER closing DROP DEFAULT;
    ALTER TABLE tasks ADD batchable boolean NOT NULL DEFAULT false;
    ALTER TABLE tasks ALTER batchable DROP DEFAULT;
    UPDATE tasks SET batchable = true, demand = replace(demand, :joins, '') WHERE strpos(demand, :joins) > 0;
    ALTER TABLE attempts RENAME takes TO verifier_epoch;
    ALTER TABLE attempts RENAME excused TO epoch_floor;
    ALTER TABLE attempts ADD kind text NOT NULL DEFAULT 'work', ADD not_before timestamptz;
    UPDATE attempts SET kind = coalesce(adapter, 'evaluation'), adapter = NULL WHERE task IS NULL;
    UPDATE attempts SET verifier_epoch = 1, epoch_floor = 1 WHERE kind IN ('planner', 'decider') AND verifier_epoch = 0;
    ALTER TABLE attempts ALTER kind DROP DEFAULT,
        ADD CONSTRAINT attempts_kind CHECK (kind IN ('work', 'evaluation', 'planner', 'decider')),
        ADD CONSTRAINT work_has_task CHECK ((kind = 'work') = (task IS NOT NULL))
"""
# Documents are searched as text and changed in Python, as Postgres won't look inside one that holds a NUL.
HELD_BACK = "SELECT id, CAST(planning AS text) FROM missions WHERE strpos(CAST(planning AS text), '\"setback\"') > 0"
WITH_INSERTED_STEPS = """
    SELECT m.id, m.revision, CAST(request AS text), (
        SELECT body FROM events WHERE mission_id = m.id AND type = 'mission/plan-committed' ORDER BY seq DESC LIMIT 1
    ) FROM missions m JOIN requests ON mission_id = m.id WHERE EXISTS (
        SELECT FROM tasks t WHERE t.mission_id = m.id AND t.id IN ('symptom', 'combined-review'))
"""
STEPS = "SELECT id, CAST(step AS text) FROM steps WHERE (mission_id, revision) = (:id, :revision)"
SET_STEP = "UPDATE steps SET step = CAST(:step AS json) WHERE (mission_id, revision, id) = (:id, :revision, :name)"


def upgrade() -> None:
    def run(statement: str, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
        return op.get_bind().execute(sa.text(statement), values)

    for statement in COLUMNS.split(";"):
        run(statement, joins=',"joins":true')
    for mission_id, text in run(HELD_BACK).all():
        planning = {"pending_failure" if key == "setback" else key: value for key, value in json.loads(text).items()}
        run("UPDATE missions SET planning = CAST(:it AS json) WHERE id = :id", it=json.dumps(planning), id=mission_id)
    for mission_id, number, request, event in run(WITH_INSERTED_STEPS).all():
        try:
            plan = _plan(dict(run(STEPS, id=mission_id, revision=number).tuples().all()), event)
            steps = V1.compile(mission_id, Request.model_validate(json.loads(request)), plan)
        except (ValueError, LookupError):
            # A mission with an unreadable row could never finish. It must not keep the rest from opening.
            continue
        for step in steps.values():
            run(SET_STEP, step=canonical(step), id=mission_id, revision=number, name=step.id)
        closing = json.dumps([step.id for step in steps.values() if step.closing])
        run("UPDATE missions SET closing = CAST(:it AS json) WHERE id = :id", it=closing, id=mission_id)


def _plan(steps: dict[str, str], event: str | None) -> dict[str, PlannedTask]:
    """Read a plan back from its steps. Only its event has their order, and damage to that is for the audit to find."""
    with suppress(ValueError, LookupError, TypeError):
        steps = {name: steps[name] for name, _ in json.loads(event or "")["tasks"]} | steps
    rows = (json.loads(text) for text in steps.values())
    return {row["id"]: PlannedTask.model_validate(row, extra="ignore") for row in rows if not row.get("inserted")}
