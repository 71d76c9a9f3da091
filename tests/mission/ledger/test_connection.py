"""Transactions and the connection pool."""

import os
from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlmodel import func, select

from mission import Refused, Unavailable
from mission.ledger import unit_of_work
from mission.ledger.connection import Ledger
from mission.ledger.tables import Artifacts

DROP_CONNECTIONS = """
    SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""


@pytest.fixture
def ledger(fleet):
    with closing(Ledger(fleet.url())) as ledger:
        yield ledger


def backend_pid(ledger):
    with ledger.transaction() as session:
        return session.scalar(select(func.pg_backend_pid()))


def scans_tables(session):
    return session.scalar(select(func.current_setting("enable_seqscan"))) == "on"


def add_with_the_orm(session):
    session.add(Artifacts(sha256="a", size=2**40))
    session.flush()


def add_on_the_hot_path(session):
    session.exec_tuned("INSERT INTO mission.artifacts VALUES ('a', %s)", [2**40])


@pytest.mark.parametrize("add", [add_with_the_orm, add_on_the_hot_path])
def test_an_error_rolls_back_unless_the_transaction_commits_on_error(ledger, fleet, add):
    for error in (Refused, ValueError, KeyboardInterrupt):
        with pytest.raises(error), ledger.transaction() as session:
            add(session)
            raise error("no")
        # The next transaction on that connection must not commit it either.
        backend_pid(ledger)
        assert fleet.sql("SELECT sha256, size FROM mission.artifacts") == []
    with pytest.raises(ValueError), ledger.transaction(commit_on_error=True) as session:
        add(session)
        raise ValueError
    assert fleet.sql("SELECT sha256, size FROM mission.artifacts") == [("a", 2**40)]


def test_only_a_transaction_on_the_hot_path_avoids_table_scans(ledger):
    with ledger.transaction() as session:
        assert scans_tables(session)
        session.try_lock("dispatch")
        assert not scans_tables(session)
    with ledger.transaction() as session:
        unit_of_work.UnitOfWork(session).open(["absent"], lock=True)
        assert not scans_tables(session)
    with ledger.transaction(snapshot=True) as session:
        unit_of_work.UnitOfWork(session).open(["absent"])
        assert scans_tables(session)
        session.tune()
        assert not scans_tables(session)


def test_pooled_connections_that_the_server_dropped_are_replaced(ledger, fleet):
    with ledger.transaction(), ledger.transaction():
        pass
    assert len(fleet.sql(DROP_CONNECTIONS)) == 2
    with ledger.transaction() as first, ledger.transaction() as second:
        assert [first.try_lock("dispatch"), scans_tables(second)] == [True, True]


@pytest.mark.parametrize("add", [add_with_the_orm, add_on_the_hot_path])
def test_a_connection_lost_before_the_commit_is_an_outage(ledger, fleet, add):
    with pytest.raises(Unavailable, match="can't reach Postgres"), ledger.transaction() as session:
        add(session)
        fleet.sql(DROP_CONNECTIONS)
    with ledger.transaction() as session:
        assert session.exec(select(Artifacts)).all() == []


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_neither_uses_nor_closes_its_parents_connection(ledger):
    parents = backend_pid(ledger)
    if (child := os.fork()) == 0:
        code = 1
        try:
            own = backend_pid(ledger)
            ledger.close()
            code = int(own == parents)
        finally:
            os._exit(code)
    assert (os.waitpid(child, 0)[1], backend_pid(ledger)) == (0, parents)


def test_variables_that_are_meant_for_another_server_do_not_reach_a_local_one(fleet, monkeypatch):
    others = {"PGHOSTADDR": "no-address", "PGOPTIONS": "-c default_transaction_read_only=on", "PGDATESTYLE": "German"}
    others |= {"PGCHANNELBINDING": "require", "PGGSSENCMODE": "require", "PGTARGETSESSIONATTRS": "standby"}
    with monkeypatch.context() as patch, closing(Ledger(fleet.url())) as ledger:
        for name, value in others.items():
            patch.setenv(name, value)
        ledger.require_writable()
        with ledger.transaction() as session:
            assert session.scalar(select(func.now())).tzinfo


def test_a_transaction_that_the_server_timed_out_is_an_outage(ledger):
    # Raised by its code, as `transaction_timeout` came with Postgres 17.
    with pytest.raises(Unavailable), ledger.transaction() as session:
        session.driver.execute("DO $$ BEGIN RAISE SQLSTATE '25P04'; END $$")


def test_the_host_that_answered_is_tried_first_from_then_on(fleet, monkeypatch):
    folder, tried = conninfo_to_dict(fleet.url())["host"], []
    connect = psycopg.Connection.connect.__func__

    def record(cls, **options):
        tried.append(options["host"])
        return connect(cls, **options)

    url = make_conninfo(fleet.url(), host=f"/lost,{folder}", port="1,5432", target_session_attrs="read-write")
    with monkeypatch.context() as patch, closing(Ledger(url)) as ledger:
        patch.setattr(psycopg.Connection, "connect", classmethod(record))
        with ledger.transaction(), ledger.transaction():
            assert tried == [f"/lost,{folder}", f"{folder},/lost"]


def test_each_of_several_hosts_gives_its_own_reason(fleet):
    folder = conninfo_to_dict(fleet.url())["host"]
    with pytest.raises(Unavailable, match=r'"stranger" does not exist.*/lost'):
        Ledger(make_conninfo(fleet.url(), host=f"{folder},/lost", user="stranger")).require_writable()
