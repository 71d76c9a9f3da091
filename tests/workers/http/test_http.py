"""Fetching, citing, calling and probing. Every address here is one of the test's own, on loopback."""

import gzip
import hashlib
import json
import ssl
import subprocess
import threading
from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from mission.domain.mission_file import Check
from tests.support.missions import first_failure, simple
from tests.support.services import HttpService, Response
from tests.support.system import free_port
from workers import http_client, page_text

PAGE = """<title>Bridges</title><script>var x = "the bridge fell"</script><!-- it was never built -->
<p>The <b>Forth</b>&nbsp;Bridge opened in\n 1890 &amp; is 2.5 km long.</p><p hidden>It is made of glass.</p>
<div style="DISPLAY: none">It floats.</div><p>It&rsquo;s <a title="painted gold">unsafe</a> to climb.</p>"""


def research(service, writer):
    tasks = {
        "read": {"fetch": f"{service.url}/old", "outputs": ["page"]},
        "aside": {"fetch": f"{service.url}/aside", "outputs": ["aside"]},
        "work": {**writer, "needs": ["read"], "outputs": ["out.txt"]},
    }
    service.routes |= {"/old": Response(301, "", [("Location", "/bridge")]), "/bridge": PAGE, "/aside": "Other words"}
    return simple(checks=[{"citations": True}], top={"tasks": tasks, "inputs": "notes.txt", "fixtures": "key"})


def test_each_false_footnote_is_named_until_the_model_quotes_truly(model_project, model, service):
    true = [
        f'{service.url}/old "Forth Bridge opened in 1890 & is"',
        f'{service.url}/bridge#top "it\'s unsafe"',
        'notes.txt "my notes"',
    ]
    false = [
        f'{service.url}/never "Forth"',
        f'{service.url}/old "opened in 1990"',
        f'{service.url}/aside "Other words"',
        'key "the key"',
    ]

    def report(notes):
        return "".join(f"A claim.[^{n}]\n\n[^{n}]: {note}\n\n" for n, note in enumerate(notes, 1))

    model.script(report(true + false), "It is well known.", report(true))
    status = model_project.run(
        research(service, {"model": "Write it up"}), {"notes.txt": "These are my notes", "key": "the key"}
    )
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 3)
    assert "The Forth Bridge opened" in model.prompts[0] and "the bridge fell" not in model.prompts[0]
    told = [line for line in model.prompts[1].splitlines() if line.startswith("[^")]
    assert [line[:16] for line in told] == [
        "[^4] cites http:",
        "[^5] quotes word",
        "[^6] cites http:",
        "[^7] cites key, ",
    ]
    assert "it cites nothing" in model.prompts[2]
    seen = status.tasks["read"].observation
    assert (seen.url, seen.final_url, seen.status) == (f"{service.url}/old", f"{service.url}/bridge", 200)
    assert seen.sha256 == hashlib.sha256(PAGE.encode()).hexdigest() and status.created_at < seen.at < status.ended_at
    model_project.cli("audit", status.id)


@pytest.mark.parametrize(
    ("document", "fault"),
    [
        *(
            (f'[^1]: p "{words}"', "quotes words that are not")
            for words in ("the bridge fell", "never built", "made of glass")
        ),
        *(
            (f'[^1]: p "{words}"', "quotes words that are not")
            for words in ("It floats", "painted gold", "safe to climb", "5 km")
        ),
        ('[^1]: p "..."', "quotes no words"),
        ("[^1]: p", "is not a source and a quote"),
        ('[^1]: p "Forth" and it collapsed', "is not a source and a quote"),
        ('A[^1] B[^2]\n\n[^1]: p "Forth"', "[^2] has no footnote"),
        ('[^1]: p "Forth"\n[^1]: q "Forth"', "[^1] cites q"),
        ('> - [^1]: q "Forth"', "[^1] cites q"),
        ('```\n[^1]: p "Forth"\n```\n<!--\n[^2]: p "Forth"\n-->', "cites nothing"),
        ("A[^a]\n\n[^a]: <p>, \u201cThe Forth bridge\n    opened\u201d.", None),
        ('A[^1]\n\n[^1]: [Bridges](p) "2.5 km long. It\u2019s"', None),
    ],
)
def test_quotes_match_only_whole_words_of_the_visible_text(document, fault):
    sources = {"p": page_text.text(PAGE.encode(), "text/html; charset=utf-8")}
    context = SimpleNamespace(source_text=sources.get, source_names=lambda: list(sources))
    found = Check(citations=True).kind.problem(document, context)
    assert fault in found if fault else found is None


def test_a_quote_is_checked_again_when_its_page_moves(project, service):
    mission = research(service, {"run": f"""echo '[^1]: {service.url}/old "Forth"' > out.txt"""})
    mission["checks"] = [{"contains": "more"}]
    mission_id = project.run(mission, {"notes.txt": "", "key": ""}).id
    mission["tasks"]["read"]["fetch"] = f"{service.url}/bridge"
    project.client.replan(mission_id, {"tasks": mission["tasks"]})
    assert "[^1] cites" in first_failure(project.wait(mission_id))[2]


def test_only_public_addresses_are_public():
    private = "127.0.0.2 10.1.2.3 172.16.0.1 192.168.0.1 169.254.169.254 100.100.100.200 0.0.0.0 224.0.0.1 :: ::1"
    private += " fe80::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1::"
    public = "8.8.8.8 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808"
    assert [each for each in f"{private} {public}".split() if http_client.is_public(ip_address(each))] == public.split()


def test_a_private_address_is_refused_also_after_a_redirect(project, service):
    with HttpService() as inner:
        inner.routes["/"] = "ok"
        for host in ("127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"):
            service.routes["/"] = Response(302, "", [("Location", f"http://{host}:{inner.server_port}/")])
            assert "MISSION_ALLOW_HOSTS" in first_failure(project.run(simple(fetch=f"{service.url}/")))[2]
        status = project.run(simple(checks=[{"http": f"{service.url}/"}]))
        assert (first_failure(status)[1], inner.requests) == ("error", [])


def test_a_fetch_has_limits(project, service):
    never = threading.Event()
    service.routes = {
        "/loop": Response(302, "", [("Location", "/loop")]),
        "/file": Response(302, "", [("Location", "file:///etc/passwd")]),
        "/bomb": Response(200, gzip.compress(bytes(65 * 2**20), 1), [("Content-Encoding", "gzip")]),
        "/slow": lambda _: never.wait(30),
        "/broken": Response(500, "ok, it broke"),
    }
    faults = {
        "/loop": "more than 5 times",
        "/file": "can't be followed",
        "/bomb": "more than 64 MB",
        "/broken": "gave 500",
    }
    missions = {project.submit(simple(fetch=service.url + path)): why for path, why in faults.items()}
    missions[project.submit(simple(fetch=f"{service.url}/slow", timeout=1))] = "timed out after 1s"
    for mission_id, why in missions.items():
        assert why in first_failure(project.wait(mission_id))[2]
    never.set()
    assert project.run(simple(fetch=f"{service.url}/broken", accept=500)).tasks["work"].observation.status == 500


def test_a_certificate_is_checked_against_the_name_and_not_the_address(tmp_path, monkeypatch, service):
    pem = tmp_path / "localhost.pem"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, "-keyout", pem, "-out", pem], check=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    service.socket, service.routes["/"] = context.wrap_socket(service.socket, server_side=True), "ok"
    port, allowed = service.server_port, ["localhost", "127.0.0.1"]
    with pytest.raises(http_client.Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        http_client.get(f"https://localhost:{port}/", allowed)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert http_client.get(f"https://localhost:{port}/", allowed).body == b"ok"
    assert service.requests[0].headers["host"] == f"localhost:{port}"
    with pytest.raises(http_client.Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        http_client.get(f"https://127.0.0.1:{port}/", allowed)


def operation(service, url=None, **task):
    probe = {"http": {"url": url or f"{service.url}/version", "status": 200, "contains": "v2"}, "timeout": 1}
    call = {"url": f"{service.url}/deploy", "json": {"version": 2}} | task.pop("http", {})
    return {
        "objective": "Deploy",
        "authority": "communicate",
        "deliverables": {"live": {"checks": [probe]}},
        "tasks": {"work": {"http": call, "delivers": "live", **task}},
    }


def approved(project, mission_id):
    while (status := project.wait(mission_id)).status == "blocked":
        project.client.approve(mission_id, "work")
    return status


def test_the_verifiers_own_probe_decides_whether_a_service_is_deployed(project, service):
    service.routes = {"/deploy": "Deployed v2!", "/version": "v1"}
    lied = project.run(operation(service))
    assert '{"version":2}' in lied.blockers[0].detail and not service.requests
    down = project.submit(operation(service, f"http://127.0.0.1:{free_port()}/"))
    for mission_id, why in ((lied.id, "does not contain 'v2'"), (down, "can't be reached")):
        status = approved(project, mission_id)
        (check,) = status.deliverables["live"].checks
        assert (status.outcome, check.kind, check.result) == (
            "objective_failed",
            "observation",
            "failed",
        ) and why in check.output

    answers = iter(["v1", "v1", "v2", "v2"])
    service.routes["/version"] = lambda _: next(answers, "v1")
    mission = operation(service)
    mission["deliverables"]["live"]["checks"][0]["timeout"] = 30
    assert approved(project, project.submit(mission)).outcome == "verified" and next(answers, None) is None


def test_a_live_check_that_has_lapsed_by_the_evaluation_fails(project, service):
    answers = iter(["v2"])
    service.routes = {"/deploy": "", "/version": lambda _: next(answers, "rolled back")}
    status = approved(project, project.submit(operation(service) | {"freshness": "live"}))
    live = status.deliverables["live"]
    assert (status.outcome, status.tasks["work"].status, live.status) == ("objective_failed", "done", "failed")
    assert "`live` no longer holds" in status.reason and "rolled back" in live.checks[0].output
    project.cli("audit", status.id)


def test_a_fleet_needs_the_host_allowed_and_a_call_keeps_its_key_and_its_secret(fleet, service):
    config = '[policy]\napproval_from = "never"\n[secrets]\nTOKEN = {env = "T"}\n[pools.default]\nsecrets = ["TOKEN"]'
    fleet.write({"../mission.toml": config})
    allowed = f"example.com, 127.0.0.1:{service.server_port}"
    fleet.start_all(MISSION_CONFIG=fleet.folder.parent / "mission.toml", T="hunter22", MISSION_ALLOW_HOSTS=allowed)
    with HttpService() as other:
        assert "private address" in first_failure(fleet.run(operation(other)))[2] and not other.requests
    answers = iter([Response(500), Response(307, "", [("Location", "/elsewhere")])])
    service.routes = {"/deploy": lambda seen: next(answers, seen.headers["authorization"]), "/version": "v2"}
    headers = {"Authorization": {"secret": "TOKEN", "prefix": "Bearer "}, "X-Count": 3}
    mission = operation(service, http={"method": "put", "headers": headers}, attempts=3, outputs="receipt")
    mission_id = fleet.run(mission | {"checks": [{"run": "false"}]}).id
    fleet.client.retry(mission_id, redo="work")
    fleet.wait(mission_id)
    calls = [seen for seen in service.requests if seen.path != "/version"]
    assert {(seen.method, seen.path, seen.body, seen.headers["x-count"]) for seen in calls} == {
        ("PUT", "/deploy", b'{"version": 2}', "3")
    }
    *tries, redone = (seen.headers["idempotency-key"] for seen in calls)
    assert (len(tries), len(set(tries))) == (3, 1) and redone not in tries
    assert (
        calls[0].headers["authorization"] == "Bearer hunter22"
        and fleet.output(mission_id, "receipt", "work") == "Bearer ***"
    )
    assert (
        "hunter22"
        not in json.dumps(list(fleet.client.events(mission_id))) + fleet.cli("logs", mission_id, "work").stdout
    )
