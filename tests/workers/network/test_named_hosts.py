"""`network: [HOST]`: the sandbox reaches those hosts, through the runtime's proxy, and nothing else."""

import base64
import socket
import ssl
import threading
from dataclasses import replace

import pytest

from mission.domain import hosts
from mission.domain.fleet import Policy
from mission.domain.mission_file import Task
from mission.domain.plans import PlannedTask
from mission.errors import Invalid
from mission.rules.admission.weakening import added_hosts
from tests.support.agents import equip, reply
from tests.support.certificates import self_signed
from tests.support.missions import first_failure, simple
from tests.support.services import HttpService

GET = """\
import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, b"posted" if "post" in url else None, timeout=20).read().decode())
    except OSError as error:
        print("failed:", error)
"""


def getting(memory, network, *urls):
    roles = memory.client.roles
    roles.policy, roles.pool = Policy(approval_from="never"), roles.pool.model_copy(update={"approval_from": "never"})
    mission = simple(
        f"{{ python3 get.py {' '.join(urls)}; env; }} > out.txt", [{"run": "true"}], network=network, files=["get.py"]
    )
    status = memory.run(mission | {"authority": "communicate"}, {"get.py": GET})
    return status, memory.output(status.id).splitlines()


def shown(memory, status):
    return {
        item["label"]: item.get("output") for item in memory.events(status.id, "task-verified", "work")[-1]["evidence"]
    }


def allow(memory, *names):
    roles = memory.client.roles
    roles.worker_context = replace(roles.worker_context, allowed_hosts=names)


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """An HTTPS service for `localhost`, under a certificate that only the host's own variable vouches for."""
    certificate, key = self_signed(tmp_path / "tls")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with HttpService(tls=context) as service:
        service.routes["/"], service.url = "secure", f"https://localhost:{service.server_port}"
        yield service


def test_only_the_named_hosts_are_reached_and_the_others_are_recorded(memory, service):
    service.routes |= {"/": "named", "/post": lambda request: request.body}
    with HttpService() as other:
        urls = [service.url, f"{service.url}/post", other.url, "https://unlisted.invalid/"]
        status, got = getting(memory, [service.url.removeprefix("http://")], *urls)
        direct = f"python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {other.server_port}))'"
        around = memory.run(simple(direct, network=["127.0.0.1"], top={"authority": "communicate"}))
        assert not other.requests and "exited with code 1" in first_failure(around)[2]
    assert got[:2] == ["named", "posted"] and "403" in got[2] and "403" in got[3]
    assert "proxy-authorization" not in service.requests[0].headers
    assert shown(memory, status)["refused hosts"] == f"127.0.0.1:{other.server_port}, unlisted.invalid:443"
    assert status.tasks["work"].refused_hosts[1] == "unlisted.invalid:443"
    assert "mission: refused unlisted.invalid:443" in shown(memory, status)["the worker said"]


def test_a_name_at_a_private_address_has_to_be_allowed_and_the_hosts_certificates_hold(memory, secure):
    status, _ = getting(memory, ["LocalHost."], secure.url)
    assert not secure.requests and "add localhost to MISSION_ALLOW_HOSTS" in shown(memory, status)["the worker said"]
    allow(memory, "localhost")
    assert getting(memory, ["localhost"], secure.url)[1][0] == getting(memory, True, secure.url)[1][0] == "secure"


def test_the_gateway_trusts_the_hosts_certificates_and_no_others(memory, secure, monkeypatch):
    equip(memory, secure.url)
    secure.routes["/v1/messages"] = reply()
    mission = simple(agent="$ call /v1/messages && echo ok > out.txt", attempts=1)
    assert memory.run(mission).outcome == "verified"
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "CERTIFICATE_VERIFY_FAILED" in first_failure(memory.run(mission))[2]


@pytest.mark.parametrize("network", [["*.far.invalid"], True])
def test_the_hosts_own_proxy_is_used_and_its_login_stays_outside(memory, monkeypatch, network):
    heads = []

    def serve():
        for _ in range(2):
            with listener.accept()[0] as client:
                heads.append(client.recv(4096).decode())
                client.sendall(
                    b"HTTP/1.1 200 OK\r\n" + b"Content-Length: 3\r\n\r\nfar" * ("GET" in heads[-1]) + b"\r\n"
                )

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:s3cret@127.0.0.1:{listener.getsockname()[1]}")
        _, got = getting(memory, network, "http://a.far.invalid/x", "https://b.far.invalid/")
    assert [head.split()[:2] for head in heads] == [["GET", "http://a.far.invalid/x"], ["CONNECT", "b.far.invalid:443"]]
    assert all(base64.b64encode(b"me:s3cret").decode() in head for head in heads)
    assert got[0] == "far" and "https_proxy=" in str(got) and "s3cret" not in str(got)


def test_a_task_can_only_narrow_its_agents_hosts(memory, service):
    with HttpService() as other:
        named, unnamed = (each.url.removeprefix("http://") for each in (service, other))
        equip(memory, preset=None, network=[named])
        prompt = f"$ python3 get.py {service.url} {other.url}; echo ok > out.txt"
        for keys, count in (
            ({}, 1),
            ({"network": [unnamed]}, 1),
            ({"network": []}, 1),
            ({"network": ["127.0.0.1"]}, 2),
        ):
            assert memory.run(simple(agent=prompt, files=["get.py"], **keys), {"get.py": GET}).outcome == "verified"
            assert (len(service.requests), other.requests) == (count, [])


@pytest.mark.parametrize(
    ("mission", "told"),
    [
        (simple(network=["pypi.org"]), "needs `communicate`"),
        (simple(network=["https://pypi.org/simple"]), "no `https://` and no path"),
        (simple(network=["*"]), "is not a host"),
        (simple(network=["0x7f.1"]), "is not a host"),
        (simple(network="ture"), "write `true`, `false`, or a list"),
        (simple(agent="Do it", network=True), "can only narrow"),
        (simple(model="Do it", network=["pypi.org"]), "is for `run` and `agent`"),
    ],
)
def test_a_bad_list_is_refused(memory, mission, told):
    with pytest.raises(Invalid, match=told):
        memory.submit(mission)


def test_hosts_are_read_as_people_type_them_and_matched_by_whole_labels():
    typed = [" PyPI.org. ", "pypi.org", "bücher.example:0443", "::1", "[::1]:80", "*.Example.org"]
    listed = Task(run="true", network=typed).network
    assert listed == ["pypi.org", "xn--bcher-kva.example:443", "[::1]", "[::1]:80", "*.example.org"]
    assert [Task(run="true", network=each).network for each in ("yes", "pypi.org")] == [True, ["pypi.org"]]
    tried = ["a.b.example.org", "example.org", "badexample.org", "a.pypi.org", "pypi.org.evil.org", "::1"]
    assert [host for host in tried if hosts.covers(listed, host, 443)] == ["a.b.example.org", "::1"]
    assert hosts.narrowed(["*.a.org:443", "b.org"], ["x.a.org", "*.org:80"]) == ["x.a.org:443", "b.org:80"]


def test_an_untrusted_plan_that_adds_a_host_waits(memory):
    def waits(old, new, kind="run"):
        plans = ({"work": PlannedTask(task=Task(**{kind: "x"}, network=each))} for each in (old, new))
        return bool(list(added_hosts(*plans, set())))

    assert waits(False, ["a.org"]) and waits(["a.org"], ["*.org"]) and waits(["a.org:443"], ["a.org"])
    assert waits(["a.org"], True) and waits(["a.org"], False, "agent") and waits([], ["a.org"], "agent")
    assert not (waits(["*.org"], ["a.org"]) or waits(True, ["a.org"]) or waits(False, ["a.org"], "agent"))
    status = memory.run(simple(network=["a.org"], top={"authority": "communicate", "author": "model"}))
    assert "`work` adds the hosts a.org" in status.blockers[0].detail
    memory.client.approve(status.id, plan=True)
    assert "network: a.org" in memory.wait(status.id).blockers[0].detail
    memory.client.cancel(status.id)
