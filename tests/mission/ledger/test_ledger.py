"""The schema and its migrations, what Postgres itself refuses, and pruning."""

import secrets
from datetime import timedelta

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import CheckConstraint

from mission import Refused
from mission.ledger import bulk_writer, tables
from mission.ledger.connection import Ledger
from tests.support.missions import simple

DENIED = psycopg.errors.InsufficientPrivilege
ADD_EVENT = "INSERT INTO mission.events VALUES (%s, 999, %s, 1, now(), NULL, '{}', 'x')"


def test_the_migrations_give_the_declared_schema(fleet):
    with Ledger(fleet.url()).transaction() as session:
        connection = session.connection()
        options = {"include_schemas": True, "version_table_schema": "mission"}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.Base.metadata) == []
    declared = [c for table in tables.Base.metadata.tables.values() for c in table.constraints]
    made = fleet.sql("SELECT conname FROM pg_constraint WHERE contype = 'c' AND connamespace = 'mission'::regnamespace")
    assert {name for (name,) in made} == {c.name for c in declared if isinstance(c, CheckConstraint)}
    stored_as_json = fleet.sql("SELECT table_name, column_name FROM information_schema.columns WHERE udt_name = 'json'")
    assert {(table, name) for table, names in bulk_writer.DOCUMENTS.items() for name in names} == set(stored_as_json)


def test_constraints_refuse_impossible_states(fleet):
    fleet.submit(simple())
    for change in ("missions SET status = 'completed'", "tasks SET status = 'done'", "tasks SET status = 'fine'"):
        with pytest.raises(psycopg.errors.CheckViolation):
            fleet.sql(f"UPDATE mission.{change}")


def test_postgres_refuses_a_worker_a_verdict_a_plan_or_an_approval(fleet):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker"))
    mission_id = fleet.submit(simple("sleep 600"))
    fleet.wait_for_task(mission_id, "running")
    for kind in ("task-verified", "evaluated", "plan-committed", "approved"):
        with pytest.raises(DENIED):
            fleet.sql(ADD_EVENT, mission_id, f"mission/{kind}", user="mission_worker")
    for statement in (
        "UPDATE mission.attempts SET status = 'passed'",
        "UPDATE mission.attempts SET evidence = '[]'",
        "UPDATE mission.tasks SET approved = 'x'",
        "UPDATE mission.missions SET outcome = 'verified'",
        "UPDATE mission.steps SET step = '{}'",
        "UPDATE mission.chunks SET data = ''",
        "UPDATE mission.members SET role = 'scheduler'",
    ):
        with pytest.raises(DENIED):
            fleet.sql(statement, user="mission_worker")
    refusal = fleet.cli("cancel", mission_id, code=2, MISSION_DATABASE_URL=fleet.url("mission_worker"))
    assert "Postgres refuses this" in refusal.stderr
    for role in ("scheduler", "operator"):
        with pytest.raises(DENIED):
            fleet.sql(ADD_EVENT, mission_id, "mission/task-verified", user=f"mission_{role}")
    for role in ("worker", "scheduler", "verifier", "operator"):
        for statement in ("UPDATE mission.events SET body = ''", "DELETE FROM mission.events"):
            with pytest.raises(DENIED):
                fleet.sql(statement, user=f"mission_{role}")


def test_a_role_stops_at_a_schema_that_is_not_its_own(fleet):
    running = fleet.start_all()
    fleet.sql("UPDATE mission.alembic_version SET version_num = '9999'")
    for role in running:
        assert (role.process.wait(), "newer than this release's" in role.log.read_text()) == (2, True)
    assert "upgrade Mission" in fleet.cli("migrate", code=2, MISSION_DATABASE_URL=fleet.url()).stderr
    fleet.sql("UPDATE mission.alembic_version SET version_num = '0000'")
    assert "older than this release's" in fleet.cli("worker", code=2).stderr
    fleet.sql("DROP SCHEMA mission CASCADE")
    assert "run `mission migrate`" in fleet.cli("list", code=2).stderr
    fleet.env["MISSION_DATABASE_URL"] = fleet.url()
    assert [process.wait() for process in [fleet.spawn("migrate"), fleet.spawn("migrate")]] == [0, 0]
    fleet.cli("list", MISSION_DATABASE_URL=fleet.url("mission_operator"))


def test_an_unreachable_server_is_one_plain_message(fleet):
    nowhere = f"postgresql://someone:hunter2@/db?host={fleet.folder}"
    said = fleet.cli("list", code=4, MISSION_DATABASE_URL=nowhere).stderr
    assert ("can't reach Postgres" in said, said.count("\n"), "hunter2" in said) == (True, 1, False)
    assert "has to look like" in fleet.cli("list", code=2, MISSION_DATABASE_URL="mysql://x").stderr


def test_prune_takes_old_missions_and_what_only_they_held(fleet):
    fleet.start_all()
    top = {"inputs": ["shared"]}
    old = fleet.run(simple("echo ok old > out.txt", top=top), {"shared": "both"})
    recent, waiting = fleet.run(simple(top=top)), fleet.run(simple(approval=True))
    fleet.sql("UPDATE mission.missions SET ended_at = ended_at - interval '40 days' WHERE id = %s", old.id)
    assert "would delete missions: 1, artifacts: 1 " in fleet.cli("prune", "--dry-run").stdout
    assert "deleted missions: 1, artifacts: 1 " in fleet.cli("prune").stdout
    fleet.cli("status", old.id, code=2)
    fleet.cli("audit", recent.id)
    fleet.cli("prune", "--older-than", "0")
    assert fleet.sql("SELECT id FROM mission.missions") == [(waiting.id,)]
    assert fleet.sql("SELECT count(*) FROM mission.chunks") == [(0,)]


def test_the_servers_time_zone_and_limits_do_not_reach_the_rules(fleet):
    ledger = Ledger(fleet.url() + "&options=-cTimeZone%3DAmerica/New_York")
    with ledger.transaction() as session:
        assert session.driver.execute("SELECT now()").fetchone()[0].utcoffset() == timedelta(0)
    with pytest.raises(Refused, match="limits"), ledger.transaction() as session:
        session.driver.execute("SELECT repeat('xx', 1000000000)")
    with pytest.raises(Refused, match="over 2000 characters"):
        fleet.submit(simple(requires=[secrets.token_hex(50) for _ in range(40)]))
