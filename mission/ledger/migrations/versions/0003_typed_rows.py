"""Give a column of its own to what was told from nulls, names and text, and compile the stored steps again."""

import json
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
    SELECT DISTINCT m.id, m.revision FROM missions m JOIN tasks t ON (t.mission_id, t.revision) = (m.id, m.revision)
    WHERE t.id IN ('symptom', 'combined-review')
"""
REQUEST_AND_PLAN = """
    SELECT CAST(request AS text), body FROM requests JOIN events USING (mission_id)
    WHERE mission_id = :id AND type = 'mission/plan-committed' ORDER BY seq DESC LIMIT 1
"""
SET_STEP = "UPDATE steps SET step = CAST(:step AS json) WHERE (mission_id, revision, id) = (:id, :revision, :name)"


def upgrade() -> None:
    def run(statement: str, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
        return op.get_bind().execute(sa.text(statement), values)

    for statement in COLUMNS.split(";"):
        run(statement, joins=',"joins":true')
    for mission_id, text in run(HELD_BACK).all():
        planning = {"pending_failure" if key == "setback" else key: value for key, value in json.loads(text).items()}
        run("UPDATE missions SET planning = CAST(:it AS json) WHERE id = :id", it=json.dumps(planning), id=mission_id)
    for mission_id, number in run(WITH_INSERTED_STEPS).all():
        try:
            request, body = map(json.loads, run(REQUEST_AND_PLAN, id=mission_id).first() or ())
            plan = {name: PlannedTask.model_validate(planned) for name, planned in body["tasks"]}
            steps = V1.compile(mission_id, Request.model_validate(request), plan)
        except (ValueError, LookupError):
            # One damaged mission must not keep the rest from opening. Its audit names the damage.
            continue
        for step in steps.values():
            run(SET_STEP, step=canonical(step), id=mission_id, revision=number, name=step.id)
        closing = json.dumps([step.id for step in steps.values() if step.closing])
        run("UPDATE missions SET closing = CAST(:it AS json) WHERE id = :id", it=closing, id=mission_id)
