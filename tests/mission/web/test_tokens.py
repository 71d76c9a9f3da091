"""Named tokens from their making to their removal, and signing in and acting when the way is not plain."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psycopg
import pytest
from playwright.sync_api import expect

from mission.ledger import privileges
from tests.support.certificates import self_signed
from tests.support.missions import simple
from tests.support.tls_proxy import tls_proxy
from tests.support.waiting import TIMEOUT_SECONDS, eventually
from tests.support.web import WebClient


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_a_removal_ends_a_token_its_cookie_and_its_stream(web, project):
    (token,) = project.cli("token", "add", "Desk", "--role", "viewer").stdout.splitlines()
    assert "already" in project.cli("token", "add", "desk", "--role", "operator", code=2).stderr
    assert "one of viewer, submitter, operator" in project.cli("token", "add", "bo", "--role", "admin", code=2).stderr
    listed = project.cli("token", "list", "--json").stdout
    assert {each["name"]: each["role"] for each in json.loads(listed)}["desk"] == "viewer"
    assert token not in listed and "sha256" not in listed
    at = f"/api/missions/{project.run(simple(approval=True)).id}"
    with httpx2.Client(base_url=web.url, timeout=TIMEOUT_SECONDS) as browser:
        browser.get(f"/?token={token}")
        (cookie,) = browser.cookies.values()
        assert token not in cookie and browser.get(at).status_code == 200
        with browser.stream("GET", f"{at}/events") as stream:
            lines = stream.iter_lines()
            next(line for line in lines if "task-blocked" in line)
            project.cli("token", "remove", "desk")
            web.post(f"{at}/cancel")
            assert "cancelled" not in "".join(lines)
        project.client._service.tokens.add("desk", "operator")
        assert [browser.get(at).status_code, web.get(at, headers=bearer(token)).status_code] == [401, 401]
    project.client._service.tokens.remove("desk")
    assert "there is no token `desk`" in project.cli("token", "remove", "desk", code=2).stderr


def test_only_the_operators_database_role_reaches_the_hashes(fleet):
    token = fleet.client._service.tokens.add("desk", "operator")
    assert fleet.sql("SELECT sha256 FROM mission.tokens") == [(hashlib.sha256(token.encode()).hexdigest(),)]
    insert = "INSERT INTO mission.tokens VALUES ('x', 'operator', 'x', 'x', now())"
    statements = [insert, "TABLE mission.tokens", "DELETE FROM mission.tokens", "UPDATE mission.tokens SET name = 'x'"]
    for role in privileges.EVENTS.keys() - {"operator"}:
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                fleet.sql(statement, user=f"mission_{role}")


def test_behind_tls_a_browser_signs_in_approves_and_signs_out(browser, web, project, tmp_path):
    token = project.client._service.tokens.add("on-call", "operator")
    mission_id = project.run(simple(approval=True)).id
    with tls_proxy(web.url, *self_signed(tmp_path / "tls")) as url, browser.page(url, ignore_https_errors=True) as page:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("banner")).to_contain_text("on-call")
        assert [(each["secure"], each["httpOnly"]) for each in page.context.cookies()] == [(True, True)]
        page.goto(f"{url}/missions/{mission_id}")
        page.get_by_role("button", name="Approve").click()
        assert project.wait_for_outcome(mission_id).decisions[0].by == "on-call"
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        assert page.context.cookies() == []


def test_an_action_that_postgres_leaves_gets_503_and_is_safe_to_repeat(fleet, postgres):
    named = bearer(fleet.client._service.tokens.add("desk", "operator"))
    status = fleet.client.status(fleet.submit(simple()))
    ((database,),) = fleet.sql("SELECT current_database()")
    with WebClient(fleet) as web, psycopg.connect(postgres.url("postgres", "postgres"), autocommit=True) as admin:

        def retry(headers=named):
            body = {"seen": status.seq, "reason": "again"}
            return web.post(f"/api/missions/{status.id}/retry", json=body, headers=headers)

        with psycopg.connect(fleet.url()) as holder, ThreadPoolExecutor() as pool:
            holder.execute("SELECT FROM mission.missions FOR UPDATE")
            under_way = pool.submit(retry)
            waits = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"
            eventually(lambda: admin.execute(waits, [database]).fetchall())
            admin.execute(f'ALTER DATABASE "{database}" ALLOW_CONNECTIONS false')
            clients = "pg_stat_activity WHERE datname = %s AND usename = 'mission_operator'"
            admin.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {clients}", [database])
            replies = [under_way.result(), retry(), retry({})]
            admin.execute(f'ALTER DATABASE "{database}" ALLOW_CONNECTIONS true')
        assert [reply.status_code for reply in replies] == [503] * 3
        assert "can't reach Postgres" in replies[0].json()["error"]
        first, second = retry().json(), retry().json()
    assert first == second
    assert [(each["action"], each["by"], each["revision"]) for each in first["decisions"]] == [("retry", "desk", 2)]
