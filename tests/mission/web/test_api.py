"""The HTTP API, and what guards it."""

import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx2
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.missions import graph, simple
from tests.support.waiting import eventually
from tests.support.web import WebClient

SECRET_OBJECTIVE = {"objective": "the plans for Friday"}
ASKS = 'grep -q blue "$MISSION_FEEDBACK" && echo ok > out.txt || echo "Which colour?" > "$MISSION_BLOCKED"'


def streamed(web, mission_id, **headers):
    with web.stream("GET", f"/api/missions/{mission_id}/events", headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        for line in response.iter_lines():
            if line.startswith("id: "):
                number = int(line[4:])
            elif line.startswith("data: "):
                event = json.loads(line[6:])
                assert event["seq"] == number
                yield event


def test_an_upload_runs_and_its_result_comes_back(web, project):
    mission = simple("./tools/make.sh > out.txt", top={"inputs": ["données/"]}, files=["tools/make.sh"])
    parts = [
        ("mission", ("m.yaml", "\ufeff" + json.dumps(mission, indent=1).replace("\n", "\r\n"))),
        ("files", ("données/a b.txt", "ok\n")),
        ("executables", ("tools/make.sh", "#!/bin/sh\ncat données/*")),
    ]
    made = web.post("/api/missions?key=once", files=parts)
    assert made.status_code == 201, made.text
    mission_id = made.json()["id"]
    assert web.post("/api/missions?key=once", files=parts).json()["id"] == mission_id
    assert list(streamed(web, mission_id)) == list(project.client.events(mission_id))
    status = web.get(f"/api/missions/{mission_id[:10]}").json()
    assert status == json.loads(project.cli("status", mission_id, "--json").stdout)
    assert status["outcome"] == "verified"
    assert zipfile.ZipFile(io.BytesIO(web.get(f"/api/missions/{mission_id}/result").content)).read("out.txt") == b"ok\n"


def test_an_upload_reads_no_path_on_the_server(web):
    web.project.write({"private.txt": "ok", "mission.yaml": simple()})
    private = web.project.folder / "private.txt"
    for path in ("private.txt", str(private), f"../../{private}"):
        for mission in (simple(top={"inputs": [path]}), simple(top={"fixtures": [path]}), simple(files=[path])):
            refused = web.post("/api/missions", json=mission)
            assert refused.status_code == 422 and "mission-upload" not in refused.text
    assert web.post("/api/missions", json=str(web.project.folder / "mission.yaml")).status_code == 422
    refused = web.post("/api/missions", json=simple(top={"repository": {"path": str(web.project.folder)}}))
    assert "can't name a path on the server" in refused.json()["error"]
    for name in ("../beside", str(private), "a/../../b", "x" * 300):
        refused = web.post("/api/missions", files=[("mission", json.dumps(simple())), ("files", (name, "no"))])
        assert refused.status_code == 422
    assert private.read_text() == "ok"


def test_a_stream_follows_the_operators_actions_and_resumes(web, project):
    mission_id = web.post("/api/missions", json=simple(ASKS, approval=True)).json()["id"]
    at = f"/api/missions/{mission_id}"
    blocked = next(event for event in streamed(web, mission_id) if event["type"] == "mission/task-blocked")
    assert web.get(f"{at}/result").status_code == 409
    assert web.post(f"{at}/approve", json={"task": "work", "digest": "0000"}).status_code == 409
    assert "name a task that is: `work`" in web.post(f"{at}/approve", json={}).text
    assert "Content-Type" in web.post(f"{at}/approve", data={"task": "work"}).text
    assert web.post(f"{at}/approve", json={"task": "other"}).status_code == 404
    assert web.post(f"{at}/reject", json={"task": "work"}).json()["outcome"] == "task_failed"
    assert [web.post(f"{at}/retry", json={"revision": 2}).status_code for _ in range(2)] == [200, 409]
    rest = []
    for event in streamed(web, mission_id, **{"Last-Event-ID": str(blocked["seq"])}):
        rest.append(event)
        if event["type"] == "mission/task-blocked":
            web.post(f"{at}/approve", json={"task": "work", "digest": event["blocker"]["digest"]}).raise_for_status()
        if event["type"] == "mission/task-asked":
            stale = web.post(f"{at}/answer", json={"task": "work", "text": "yes", "question": "An earlier one?"})
            assert "asks something else" in stale.json()["error"]
            web.post(f"{at}/answer", json={"task": "work", "text": "blue"}).raise_for_status()
    assert [event["seq"] for event in rest] == list(range(blocked["seq"] + 1, rest[-1]["seq"] + 1))
    assert rest[-1]["evaluation"]["outcome"] == "verified"
    assert project.events(mission_id, "approved")[0]["by"].endswith("(web)")
    assert web.get(f"{at}/events", headers={"Last-Event-ID": str(rest[-1]["seq"])}).status_code == 204


def test_missions_are_searched_and_paged(web, project):
    ids = [project.submit(simple(approval=True, top={"objective": f"Page 100% of {n}"})) for n in range(5)]
    assert web.post(f"/api/missions/{ids[1]}/cancel").json()["status"] == "cancelled"
    found, before = [], ""
    while before is not None:
        page = web.get("/api/missions", params={"q": "page 100%", "limit": 2, "before": before}).json()
        found, before = [*found, [each["id"] for each in page["missions"]]], page["next"]
    assert found == [ids[:2:-1], ids[2:0:-1], ids[:1]]
    for search, wanted in [({"q": "100%", "status": "cancelled"}, ids[1:2]), ({"q": ids[2][:9]}, ids[2:3])]:
        assert [each["id"] for each in web.get("/api/missions", params=search).json()["missions"]] == wanted
    assert web.get("/api/missions", params={"q": "page_100"}).json()["missions"] == []


def test_without_the_token_no_route_tells_of_a_mission(web, project):
    status = project.run(simple(top=SECRET_OBJECTIVE))
    sha256 = project.events(status.id, "task-reported")[0]["report"]["outputs"]["out.txt"]["sha256"]
    document = web.anonymous("GET", "/openapi.json").json()
    routes = [(method, path) for path, methods in document["paths"].items() for method in methods]
    routes += [("get", path) for path in ("/", "/fleet", "/missions/{mission_id}", "/missions/{mission_id}/tasks/work")]
    routes += [("get", "/static/../api/missions"), ("get", "/static/%2e%2e/templates/base.html")]
    wrong = [{}, {"Authorization": "Bearer"}, {"Authorization": f"Bearer {web.token}x"}, {"Cookie": "mission="}]
    for method, path in routes:
        for headers in wrong if path != "/healthz" else []:
            real, unreal = (
                web.anonymous(method, path.format(mission_id=name, task="work", sha256=sha256), headers=headers)
                for name in (status.id, "0" * 16)
            )
            assert (real.status_code, real.text) == (401, unreal.text), path
            assert "Friday" not in real.text
    assert web.anonymous("GET", f"/api/missions?token={web.token}").status_code == 401
    assert web.anonymous("GET", "/?token=wrong").status_code == 401
    assert web.anonymous("GET", "/healthz").json() == {"status": "ok"}


def test_only_this_host_and_origin_may_act_and_never_by_get(web, project):
    mission_id = project.submit(simple(approval=True))
    cancel = f"/api/missions/{mission_id}/cancel"
    signed = web.anonymous("GET", f"//elsewhere.test/?token={web.token}")
    assert signed.headers["location"] == "/elsewhere.test/"
    cookie = signed.headers["set-cookie"]
    assert "HttpOnly" in cookie and web.token not in cookie
    cookie = {"Cookie": cookie.partition(";")[0]}
    assert web.get(cancel).status_code == 405
    assert web.post(cancel, headers={"Host": "rebound.test"}).status_code == 400
    for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": f"{web.url}.test"}):
        assert web.anonymous("POST", cancel, headers=cookie | origin).status_code == 403
    assert web.post(cancel, headers={"Origin": "http://other.test"}).status_code == 403
    assert project.client.status(mission_id).outcome is None
    web.cookies.clear()
    assert web.anonymous("POST", cancel, headers=cookie | {"Origin": web.url}).json()["outcome"] == "cancelled"
    policy = web.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    listening = [each.laddr.ip for each in psutil.Process(web.process.pid).net_connections() if each.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_a_request_past_its_limit_is_refused(web, project):
    answer = f"/api/missions/{project.submit(simple(approval=True))}/answer"
    body = json.dumps({"task": "work", "text": "x" * 2**20}).encode()
    for content in (body, iter([body])):
        refused = web.post(answer, content=content, headers={"Content-Type": "application/json"})
        assert (refused.status_code, refused.json()["error"]) == (413, "a request here has 1 MB at most")


def test_an_artifact_is_only_ever_a_download_and_only_its_own_missions(web, project):
    status = project.run(simple("echo '<script>ok</script>' | tee out.txt"))
    sha256 = project.events(status.id, "task-reported")[0]["report"]["outputs"]["out.txt"]["sha256"]
    got = web.get(f"/api/missions/{status.id}/artifacts/{sha256}", params={"name": 'a"\r\nx: y.html'})
    assert got.text == "<script>ok</script>\n" == web.get(f"/api/missions/{status.id}/tasks/work/log").text
    assert got.headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%0D%0Ax%3A%20y.html"
    assert (got.headers["content-type"], got.headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert got.headers["content-security-policy"].startswith("sandbox")
    assert web.get(f"/api/missions/{project.submit(simple(approval=True))}/artifacts/{sha256}").status_code == 404


def test_schemathesis_finds_no_server_error(web, project, tmp_path):
    ended = [project.run(simple(run)).id for run in ("echo ok > out.txt", "false")]
    # Most requests go to real missions, or all would end at a 404. An open mission's stream never closes.
    (tmp_path / "schemathesis.toml").write_text(
        f"[dictionaries.ids]\nvalues = {ended}\n[dictionaries.tasks]\nvalues = ['work']\n[parameters]\n"
        "mission_id = {dictionary = 'ids', probability = 0.9}\ntask = {dictionary = 'tasks', probability = 0.5}\n"
    )
    options = ["--checks=not_a_server_error", "--max-examples=10", "--seed=1", "--phases=coverage,fuzzing"]
    options += ["--header", f"Authorization: Bearer {web.token}", "--exclude-path-regex=/events$", "--no-color"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{web.url}/openapi.json", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and re.search(r"\d{3,} generated", done.stdout), done.stdout + done.stderr
    for last in ("-1", "x", "9" * 30):
        assert web.get(f"/api/missions/{ended[0]}/events", headers={"Last-Event-ID": last}).status_code == 422


def test_metrics_count_the_backlog_verdicts_losses_and_latency(fleet):
    worker = fleet.start_all()[-1]
    fleet.run(graph({"good": {"run": "echo x > good"}, "bad": {"run": "false"}}))
    waiting = fleet.submit(graph({"first": {"run": "sleep 600"}, "second": {"run": "true", "needs": "first"}}))
    fleet.wait_for_task(waiting, "running", "first")
    worker.kill()
    eventually(lambda: fleet.client.status(waiting).status == "blocked")
    with WebClient(fleet) as web:
        families = text_string_to_metric_families(web.get("/metrics").text)
        assert "needs the adapter" in web.get("/").text and "No worker is present" in web.get("/fleet").text
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    wanted = {
        ("mission_backlog_tasks", "blocked"): 1,
        ("mission_backlog_tasks", "pending"): 1,
        ("mission_verdicts_total", "passed"): 1,
        ("mission_verdicts_total", "failed"): 1,
        ("mission_lease_losses_total",): 1,
        ("mission_missions", "task_failed"): 1,
        ("mission_queue_seconds_count",): 3,
        ("mission_attempt_seconds_bucket", "3600.0"): 2,
    }
    assert {key: found[key] for key in wanted} == wanted


def test_up_prints_a_dashboard_that_lasts_as_long_as_the_stack(isolated):
    link = isolated.cli("up", "--detach").stdout.split()[-1]
    with httpx2.Client(follow_redirects=True) as browser:
        assert "There are no missions yet" in browser.get(link).text
        assert isolated.cli("up", "--detach").stdout.split()[-1] == link
        assert "can't listen" in isolated.cli("web", "--port", httpx2.URL(link).port, code=2).stderr
        isolated.cli("down")
        with pytest.raises(httpx2.TransportError):
            browser.get(link)


def test_graph_prints_mermaid(project):
    status = project.run(graph({"end": {"run": "echo x > end"}, "b": {"run": "false", "needs": "end"}}))
    lines = [line.strip() for line in project.cli("graph", status.id).stdout.splitlines()]
    assert lines[:4] == ["flowchart LR", 't0["end: done"]:::done', 't1["b: failed"]:::failed', "t0 --> t1"]
