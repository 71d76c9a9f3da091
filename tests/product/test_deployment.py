"""The ways in which a fleet is really laid out: compose's commands, a pooler, Flower, and separate networks."""

import base64
import json
import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing, suppress
from urllib.parse import urlsplit

import httpx2
import psutil
import psycopg
import pytest

from mission.local import programs
from mission.local.servers import as_user
from tests.support.fleet import Fleet
from tests.support.missions import graph, simple
from tests.support.paths import MISSION, ROOT, SUPPORT
from tests.support.system import free_port, optional_program
from tests.support.waiting import eventually


def get(url, login=None):
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None, ""


def connects(url):
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True


@pytest.mark.slow
def test_composes_own_commands_and_passwords_run_a_mission(fleet):
    compose = [optional_program("docker-compose"), "--profile", "cli", "config", "--format", "json"]
    for name in ("docker-compose.yml", "Dockerfile", "Makefile"):
        shutil.copy(ROOT / name, fleet.folder)
    assert b"run make .env" in subprocess.run(compose, cwd=fleet.folder, capture_output=True).stderr
    subprocess.run(["make", ".env", f"PYTHON={sys.executable}"], cwd=fleet.folder, check=True)
    services = json.loads(subprocess.check_output(compose, cwd=fleet.folder))["services"]
    assert {name: port["host_ip"] for name, each in services.items() for port in each.get("ports", [])} == {
        "flower": "127.0.0.1",
        "web": "127.0.0.1",
    }
    assert {name for name, each in services.items() if "healthcheck" not in each} == {"migrate", "cli"}
    named = json.loads(subprocess.check_output(compose, cwd=fleet.folder, env=fleet.env | {"ARTIFACTS": "s3://a-b"}))
    stores = {name: each["environment"].get("MISSION_ARTIFACTS") for name, each in named["services"].items()}
    assert {name for name, store in stores.items() if store == "s3://a-b"} == {"verifier", "worker", "web", "cli"}

    # Servers on loopback that ask for compose's passwords stand where its containers would.
    ports = {name: free_port() for name in ("postgres", "redis", "flower", "web")}
    postgres, data = programs.ensure("postgres"), fleet.folder.parent / "data"
    fleet.write({"password": services["postgres"]["environment"]["POSTGRES_PASSWORD"]})
    initdb = [
        postgres.with_name("initdb"),
        "-N",
        "-D",
        data,
        "-U",
        "postgres",
        "-A",
        "scram-sha-256",
        "--locale=C",
        "-E",
        "UTF8",
    ]
    subprocess.run(as_user([*initdb, "--pwfile", fleet.folder / "password"]), check=True, capture_output=True)
    listening = ["-h", "127.0.0.1", "-p", str(ports["postgres"]), "-k", "", *services["postgres"]["command"][1:]]
    fleet.launch_program("postgres", as_user([postgres, "-D", data, *listening]))
    listening = ["--bind", "127.0.0.1", "--port", str(ports["redis"])]
    fleet.launch_program("redis", [programs.ensure("redis-server"), *services["redis"]["command"][1:], *listening])

    def environment(service):
        text = json.dumps(services[service]["environment"]).replace("5432/mission", "5432/postgres")
        text = text.replace("@postgres:5432", f"@127.0.0.1:{ports['postgres']}")
        return fleet.env | json.loads(text.replace("@redis:6379", f"@127.0.0.1:{ports['redis']}"))

    def arguments(service):
        program, *words = services[service]["command"]
        assert program == "mission"
        swaps = {"0.0.0.0": "127.0.0.1", "5555": str(ports["flower"]), "8700": str(ports["web"])}
        return [swaps.get(word, word) for word in words]

    eventually(lambda: connects(environment("migrate")["MISSION_DATABASE_URL"]))
    fleet.cli(*arguments("migrate"), **environment("migrate"))

    def healthy(service, **variables):
        command = services[service]["healthcheck"]["test"][1].replace("$$", "$").replace("mission ", f"{MISSION} ")
        return subprocess.run(command, shell=True, env=environment(service) | variables).returncode == 0

    assert not healthy("scheduler")
    fleet.write({"broken/bwrap": "#!/bin/sh\nexit 1\n"})
    (fleet.folder / "broken/bwrap").chmod(0o755)
    no_sandbox = {"MISSION_SANDBOX": "bubblewrap", "PATH": f"{fleet.folder / 'broken'}:{fleet.env['PATH']}"}
    fleet.launch_command("broken", [*arguments("worker"), "--pool", "broken"], environment("worker") | no_sandbox)
    for service in ("scheduler", "verifier", "flower", "web"):
        fleet.launch_command(service, arguments(service), environment(service))
    eventually(lambda: fleet.cli("workers", **environment("cli")).stdout.count("present") == 3)
    assert not healthy("worker") and not healthy("verifier", **no_sandbox)
    fleet.launch_command("worker", arguments("worker"), environment("worker"))
    eventually(lambda: fleet.cli("workers", **environment("cli")).stdout.count("present") == 4)
    assert all(map(healthy, ("scheduler", "verifier", "worker")))
    fleet.cli("run", ROOT / "examples/weather/mission.yaml", **environment("cli"))

    web = f"http://127.0.0.1:{ports['web']}"
    eventually(lambda: get(f"{web}/healthz")[0] == 200)
    listed = httpx2.get(
        f"{web}/api/missions", headers={"Authorization": f"Bearer {environment('web')['MISSION_WEB_TOKEN']}"}
    )
    assert [each["outcome"] for each in listed.json()["missions"]] == ["verified"]
    flower = f"http://127.0.0.1:{ports['flower']}"
    eventually(lambda: get(f"{flower}/healthcheck")[0] == 200)
    assert (get(flower)[0], get(flower, environment("flower")["FLOWER_BASIC_AUTH"])[0]) == (401, 200)
    url = environment("cli")["MISSION_DATABASE_URL"]
    wrong = fleet.cli("list", code=4, MISSION_DATABASE_URL=url.replace(urlsplit(url).password, "wrong"))
    assert "password authentication failed" in wrong.stderr


def test_a_fleet_works_behind_a_pooler_in_transaction_mode(fleet, postgres):
    pooled = fleet.redis_home.sockets
    users = ("postgres", "mission_operator", "mission_worker", "mission_verifier", "mission_scheduler")
    settings = f"""[databases]
* = host={postgres.home.sockets}
[pgbouncer]
unix_socket_dir = {pooled}
listen_port = 5432
auth_type = trust
auth_file = {fleet.folder / "users"}
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""
    fleet.write({"pgbouncer.ini": settings, "users": "".join(f'"{user}" ""\n' for user in users)})
    fleet.launch_program("pgbouncer", as_user([optional_program("pgbouncer"), fleet.folder / "pgbouncer.ini"]))
    direct = fleet.url
    fleet.url = lambda user="postgres": direct(user).replace(str(postgres.home.sockets), str(pooled))
    fleet.env["MISSION_DATABASE_URL"] = fleet.url("mission_operator")
    eventually(lambda: connects(fleet.url()))
    fleet.cli("migrate", MISSION_DATABASE_URL=fleet.url())
    roles = [*fleet.start_all("--concurrency", 4), fleet.start("scheduler")]
    status = fleet.run(graph({f"t{n}": {"uses": "write"} for n in range(30)}))
    assert status.outcome == "verified"
    fleet.cli("audit", status.id)
    assert {json.loads(line)["level"] for role in roles for line in role.log.read_text().splitlines()} == {"info"}


def test_flower_is_on_loopback_and_capped_and_shows_workers_queues_and_tasks(fleet):
    assert "FLOWER_BASIC_AUTH" in fleet.cli("flower", "--host", "0.0.0.0", code=2).stderr
    _, verifier, worker = fleet.start_all("--pool", "big", "--capability", "gpu")
    port = free_port()
    flower = fleet.launch("flower", "--port", port, FLOWER_UNAUTHENTICATED_API="true")
    site = f"http://127.0.0.1:{port}"
    eventually(lambda: get(f"{site}/healthcheck")[0] == 200)
    listening = [each.laddr for each in psutil.Process(flower.process.pid).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", port)]
    eventually(lambda: all(role.name in get(f"{site}/api/workers?refresh=1")[1] for role in (worker, verifier)))
    assert "pool.big.gpu." in get(f"{site}/api/queues/length")[1]
    assert get(f"{site}/broker")[0] == 200
    eventually(lambda: fleet.run(simple()) and "mission.execute" in get(f"{site}/api/tasks")[1])


@pytest.mark.skipif(os.getuid() != 0, reason="only root can join network namespaces with veth pairs")
@pytest.mark.slow
def test_workers_on_separate_networks_share_no_folder_and_one_that_is_cut_off_changes_nothing(
    fleet, postgres, tmp_path_factory
):
    ip = optional_program("ip")

    def namespace(name, command):
        holder = fleet.launch_program(name, ["unshare", "--net", *command])
        eventually(lambda: "listening" in holder.log.read_text())
        return holder.process.pid

    def inside(pid, words):
        subprocess.run(["nsenter", "--net", "--target", str(pid), ip, *words.split()], check=True)

    sockets = [f"5432={postgres.home.sockets}/.s.PGSQL.5432", f"6379={fleet.redis_home.sockets}/redis.sock"]
    hub = namespace("hub", [sys.executable, SUPPORT / "relay.py", *sockets])
    workers = {}
    for number, name in enumerate(["east", "west"]):
        host = namespace(name, ["sh", "-c", "echo listening; exec sleep 600"])
        inside(hub, f"link add {name} type veth peer name eth0 netns {host}")
        for pid, device, last in ((hub, name, 1), (host, "eth0", 2)):
            inside(pid, f"address add 10.99.{number}.{last}/24 dev {device}")
            inside(pid, f"link set {device} up")
        # An empty disk of its own over every folder of the tests.
        private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && cd / && exec "$@"']
        workers[name] = fleet.launch(
            *("worker", "--pool", name, "--capability", name),
            prefix=["nsenter", "--net", "--target", str(host), *private, tmp_path_factory.getbasetemp()],
            MISSION_DATABASE_URL=fleet.url("mission_worker").replace(str(postgres.home.sockets), f"10.99.{number}.1"),
            MISSION_BROKER_URL=f"redis://10.99.{number}.1:6379/0",
        )
    fleet.wait_until_registered(*workers.values(), fleet.launch("scheduler"), fleet.launch("verifier"))

    tasks = {
        "a": {"run": "cp in a", "requires": "east"},
        "b": {"run": "cp a b", "requires": "west", "needs": "a"},
        "c": {"run": "sleep 3; echo $(cat b) $MISSION_ATTEMPT > c", "needs": "b"},
    }
    mission_id = fleet.submit(graph(tasks, {"inputs": "in"}), {"in": "carried"})
    fleet.wait_for_task(mission_id, "running", "c")
    cut = fleet.client.status(mission_id).tasks["c"].pool
    inside(hub, f"link set {cut} down")
    status = fleet.wait_for_outcome(mission_id)
    assert (status.outcome, status.tasks["c"].pool != cut) == ("verified", True)
    history = list(fleet.client.events(mission_id))
    inside(hub, f"link set {cut} up")
    eventually(lambda: "no longer wanted" in workers[cut].log.read_text())
    assert (list(fleet.client.events(mission_id)), fleet.output(mission_id, "c")) == (history, "carried 2\n")
    assert fleet.wait_for_outcome(fleet.submit(simple(requires=cut))).outcome == "verified"
    fleet.cli("audit", mission_id)


def test_a_backup_is_restored_as_the_manual_says_and_its_missions_go_on(fleet, postgres, tmp_path):
    roles = fleet.start_all()
    waiting = fleet.run(graph({"a": {"run": "echo 1 > a"}, "b": {"run": "cp a b", "needs": ["a"], "approval": True}}))
    tools, dump = programs.ensure("postgres").parent, tmp_path / "dump"
    subprocess.run([tools / "pg_dump", "--schema=mission", "-Fc", "-f", dump, fleet.url()], check=True)
    for role in roles:
        role.kill()

    name = f"restored_{waiting.id}".replace("-", "_")
    fleet.sql(f"CREATE DATABASE {name}")
    with closing(Fleet(tmp_path / "new", postgres, name)) as new:
        subprocess.run([tools / "pg_restore", "--no-owner", "--no-privileges", "-d", new.url(), dump], check=True)
        new.cli("migrate", MISSION_DATABASE_URL=new.url())
        new.start_all()
        new.cli("approve", waiting.id, "b")
        status = new.wait_for_outcome(waiting.id)
        assert (status.outcome, status.tasks["a"].attempts, new.output(status.id, "b")) == ("verified", 1, "1\n")
        new.cli("audit", status.id)
