"""What each role may do, and what it is never shown."""

import hashlib
import io
import json
import os
import secrets
import zipfile
from contextlib import closing, contextmanager
from unittest import mock

import httpx2
import pytest
from fastapi.routing import iter_route_contexts

from mission.domain.people import ROLES, Actor
from mission.service import Service
from mission.web import app, roles
from tests.support.missions import simple, unplanned
from tests.support.waiting import TIMEOUT_SECONDS

ID = "/api/missions/{mission_id}"
# As the table in docs/web.md has it. None needs no token.
LEAST_ROLES = {
    "GET /healthz": None,
    "GET /openapi.json": None,
    "GET /static": None,
    "GET /": "viewer",
    "GET /fleet": "viewer",
    "GET /schedules": "viewer",
    "GET /schedules/{name}": "viewer",
    "GET /metrics": "viewer",
    "GET /missions/{mission_id}": "viewer",
    "GET /missions/{mission_id}/tasks/{name}": "viewer",
    "GET /missions/{mission_id}/tasks/{task}/logs/{token}": "viewer",
    "GET /missions/{mission_id}/tasks/{task}/logs/{token}/matches": "viewer",
    "GET /missions/{mission_id}/files/{sha256}": "viewer",
    "GET /api/missions": "viewer",
    f"GET {ID}": "viewer",
    f"GET {ID}/events": "viewer",
    f"GET {ID}/result": "viewer",
    f"GET {ID}/report": "viewer",
    f"GET {ID}/tasks/{{task}}/log": "viewer",
    f"GET {ID}/artifacts/{{sha256}}": "viewer",
    "POST /api/missions": "submitter",
    f"POST {ID}/cancel": "submitter",
    f"POST {ID}/approve": "operator",
    f"POST {ID}/reject": "operator",
    f"POST {ID}/answer": "operator",
    f"POST {ID}/retry": "operator",
}
MARKER = "zanzibar"
FIXTURES = {f"{MARKER}-name.txt": f"{MARKER}-content\n", "expected.txt": "ok\n"}


@pytest.fixture(scope="module")
def people(web):
    """A client for each role, with its token's name as `name`."""
    clients = {}
    for role in ROLES:
        token = web.project.client._service.tokens.add(name := f"{role}-{secrets.token_hex(3)}", role)
        headers = {"Authorization": f"Bearer {token}"}
        clients[role] = httpx2.Client(base_url=web.url, headers=headers, timeout=TIMEOUT_SECONDS)
        clients[role].name = name
    yield clients
    for client in clients.values():
        client.close()


@contextmanager
def application():
    with closing(Service("web")) as service:
        yield app.application(service, None)


def routes():
    with application() as made:
        found = iter_route_contexts(made.routes)
        return [f"{method} {route.path}" for route in found for method in (route.methods or {"GET"}) - {"HEAD"}]


def address(route, mission_id, task="work", sha256="0" * 64, token="none"):
    method, path = route.split()
    path = path.format(mission_id=mission_id, name=task, task=task, sha256=sha256, token=token)
    return method, path.replace("/static", "/static/style.css").replace("/matches", "/matches?q=ok")


def test_every_route_takes_the_role_that_the_table_says(web, project, people):
    assert sorted(routes()) == sorted(LEAST_ROLES), "say here and in docs/web.md who may use the new route"
    # It is final, so an action that gets through changes nothing.
    ended = people["submitter"].post("/api/missions", json=simple(approval=True)).json()["id"]
    project.client.cancel(ended)
    for route, least in LEAST_ROLES.items():
        assert web.anonymous(*address(route, ended)).status_code == (401 if least else 200), route
        for role, client in people.items():
            allowed = ROLES.index(role) >= ROLES.index(least or "viewer")
            code = client.request(*address(route, ended), json={}).status_code
            assert code in ((200, 404, 409, 422) if allowed else (403,)), (route, role, code)


def test_an_unknown_address_says_where_to_go(web):
    assert "lists the missions" in web.get("/missions/").text


def test_a_route_that_names_no_role_is_an_operators():
    with application() as made:
        made.get("/later/{name}")(lambda name: name)
        scope = {"type": "http", "method": "GET", "headers": []}
        assert [roles.least_role(made.routes, scope | {"path": at}) for at in ("/later/x", "/")] == [
            "operator",
            "viewer",
        ]


def test_only_an_operator_sees_a_hidden_check_or_a_fixture(project, people):
    def hidden(ending):
        return {"run": f"echo {MARKER}-$((6 * 7)); cat *-name.txt; {ending}", "hidden": True}

    def source(*last, **top):
        mission = simple(checks=[{"contains": "ok"}, *last], top={"fixtures": list(FIXTURES), **top}, attempts=1)
        mission["tasks"]["work"]["checks"] = [hidden("true")]
        return mission

    def ids():
        yield project.run(
            source(hidden("cmp out.txt expected.txt"), challenge=True, checks=[hidden("true")]), FIXTURES
        ).id
        yield project.run(source(hidden("false")), FIXTURES).id
        confirming = project.run(source({"confirm": f"Is it {MARKER}?", "hidden": True}), FIXTURES).id
        yield confirming
        with mock.patch.dict(os.environ, project.env, clear=True), closing(Service("mcp")) as mcp:
            mcp.propose(confirming, simple(priority=1, allow_empty=True)["tasks"], 2)
        yield confirming
        project.client.cancel(confirming)
        yield confirming

    fixture, output = (hashlib.sha256(text.encode()).hexdigest() for text in FIXTURES.values())
    reading = [route for route in routes() if route.startswith("GET")]
    for mission_id in ids():
        status = project.client.status(mission_id)
        named = {"sha256": fixture, "token": project.events(mission_id, "task-started")[0]["token"]}
        for role, client in people.items():
            # A stream stays open until its mission ends.
            asked = [route for route in reading if status.outcome or not route.endswith("/events")]
            replies = {route: client.request(*address(route, mission_id, **named)) for route in asked}
            assert {reply.status_code for reply in replies.values()} <= {200, 404, 409}, role
            told = {route for route, reply in replies.items() if MARKER in reply.text or fixture in reply.text}
            if role == "operator":
                assert told >= {f"GET {ID}", f"GET {ID}/artifacts/{{sha256}}", "GET /missions/{mission_id}"}
                continue
            # The refusal repeats the hash that was asked for.
            assert told == {route for route in reading if route.endswith("{sha256}")}, (role, status.outcome)
            assert all(replies[each].status_code == 404 and MARKER not in replies[each].text for each in told)
            assert all(reply.is_success for route, reply in replies.items() if "/log" in route)
            shown = replies[f"GET {ID}"].json()["deliverables"]["result"]["checks"]
            assert [item["result"] for item in shown] == [item.result for item in status.deliverables["result"].checks]
            assert client.get(f"/api/missions/{mission_id}/artifacts/{output}").text == "ok\n"
            if status.outcome == "verified":
                assert zipfile.ZipFile(io.BytesIO(replies[f"GET {ID}/result"].content)).namelist() == ["out.txt"]
                traced = project.client._service.acting_for(Actor("someone", role)).read
                assert MARKER not in json.dumps(traced.provenance(mission_id, "result"))
        # Reading for others has left the operator's own view whole.
        assert MARKER in people["operator"].get(f"/api/missions/{mission_id}").text


def test_a_submitters_mission_is_not_trusted_as_a_persons(project, people):
    submitter, operator = people["submitter"], people["operator"]
    weak = submitter.post("/api/missions", json=simple(checks=[{"run": "true"}]))
    assert weak.status_code == 422 and "would pass with an empty output" in weak.text
    for_a_model = submitter.post("/api/missions", json=unplanned())
    assert for_a_model.status_code == 409 and "needs `tasks`" in for_a_model.text
    reaching = simple(
        top={"author": "person", "authority": "communicate"}, network=["example.invalid"], authority="communicate"
    )
    own = submitter.post("/api/missions", json=reaching).raise_for_status().json()
    assert (own["author"], own["submitter"]) == ("submitter", submitter.name)
    (waiting,) = own["blockers"]
    assert waiting["plan"] and "adds the hosts example.invalid" in waiting["detail"]
    assert f"written by a submitter, {submitter.name}" in project.cli("status", own["id"], code=None).stdout

    others = operator.post("/api/missions", json=simple(checks=[{"confirm": "Good?"}])).json()["id"]
    assert project.wait(others).author == "person"
    assert submitter.get(f"/api/missions/{others}").json()["blockers"][0]["name"] == "Good?"
    assert submitter.post(f"/api/missions/{others}/cancel").status_code == 403
    for client, mission_id in ((submitter, own["id"]), (operator, others)):
        (decision,) = client.post(f"/api/missions/{mission_id}/cancel", json={"reason": "enough"}).json()["decisions"]
        assert (decision["action"], decision["by"], decision["reason"]) == ("cancel", client.name, "enough")
