"""Pools, authority, secrets and the order in which work is claimed."""

import json
import signal
import socket
from itertools import accumulate

from mission.domain.fleet import Contract, Offer
from mission.domain.jobs import Job, MissionContext
from mission.domain.mission_file import Specification, Task
from mission.domain.plans import Request
from tests.support.missions import first_failure, graph, simple
from tests.support.waiting import eventually
from workers.adapters.attempt import refusal


def blockers(status):
    return [(each.missing, each.name) for each in status.blockers]


def test_a_task_blocks_on_a_capability_and_moves_once_a_pool_has_it(fleet):
    fleet.start_all()
    tasks = {
        "needs": {"run": "echo 1 > needs", "requires": ["GPU"]},
        "plugin": {"uses": "train"},
        "mentions": {"run": "echo train on the gpu > mentions"},
    }
    fleet.file(graph(tasks))
    ran = fleet.cli("run", "mission.yaml", "--json", code=3)
    status = json.loads(ran.stdout)
    assert [(each["task"], each["missing"], each["name"]) for each in status["blockers"]] == [
        ("needs", "capability", "gpu"),
        ("plugin", "capability", "gpu"),
    ]
    assert status["tasks"]["mentions"]["status"] == "done"
    fleet.start(*status["blockers"][0]["remedy"].split()[1:])
    assert [task.pool for task in fleet.wait_for_outcome(status["id"]).tasks.values()] == ["gpu", "gpu", "default"]
    assert any(line.startswith("gpu") and "present" in line for line in fleet.cli("workers").stdout.splitlines())


def test_the_mission_the_policy_and_the_pool_all_have_to_allow_the_authority(fleet):
    fleet.write({"strict.toml": '\ufeff[policy]\r\nauthority = "Communicate"\r\n'})
    strict = fleet.launch("scheduler", MISSION_CONFIG=fleet.folder / "strict.toml")
    fleet.wait_until_registered(strict, fleet.launch("verifier"), fleet.launch("worker", "--authority", "create"))
    deploying = {"ship": {"uses": "deploy"}}
    low, high = fleet.submit(graph(deploying)), fleet.submit(graph(deploying, {"authority": "deploy"}))

    def reason(mission_id):
        return [(each.missing, each.name, each.detail) for each in fleet.client.status(mission_id).blockers]

    eventually(lambda: reason(low) == [("authority", "deploy", "the mission allows `propose` at most")])
    eventually(lambda: reason(high) == [("authority", "deploy", "the policy allows `communicate` at most")])
    strict.process.terminate()
    assert strict.process.wait() == 0
    fleet.start("scheduler")
    eventually(lambda: reason(high) == [("authority", "deploy", "the pool allows `create` at most")])
    fleet.start("worker", "--pool", "release")
    eventually(lambda: blockers(fleet.client.status(high)) == [("approval", "ship")])
    fleet.client.approve(high, "ship")
    assert fleet.wait(high).outcome == "verified"


def test_the_worker_checks_again_before_it_runs(fleet):
    fleet.write({"lax.toml": '[policy]\napproval_from = "never"'})
    lax = {"MISSION_CONFIG": fleet.folder / "lax.toml"}
    _, _, trusting = fleet.start_all("--pool", "lax", **lax)
    trusting.signal_all(signal.SIGSTOP)
    fleet.sql("UPDATE mission.members SET present_until = now() + interval '1 hour'")
    mission_id = fleet.submit(graph({"work": {"uses": "deploy"}}, {"authority": "deploy"}))
    fleet.wait_for_task(mission_id, "claimed")
    fleet.start("worker", "--pool", "wary", "--capability", "other", "--authority", "analyze")
    fleet.sql("UPDATE mission.members SET slots = 4")
    ((token,),) = fleet.sql("SELECT token FROM mission.attempts")
    ((contract,),) = fleet.sql("SELECT contract FROM mission.members WHERE contract ->> 'pool' = 'wary'")
    fleet.send("execute", Contract(**contract).queue, {mission_id: [token]}, False)
    assert "the worker refused to run it: the task needs `deploy`" in first_failure(fleet.wait(mission_id))[2]


def test_a_worker_objects_to_an_unapproved_task_that_its_own_policy_guards():
    pool = Contract(pool="p", adapters={"run": Offer(authority="analyze")})
    site = MissionContext("id", 1, None, Request(specification=Specification(objective="a test", authority="modify")))
    job = Job("token", "work", Task(run="true", authority="modify"), 1, "modify", False, {}, "", site)
    assert refusal(job, pool) == "the task has not been approved"


def test_a_secret_reaches_only_its_pool_and_is_masked(fleet):
    config = """
        mounts = ["tools"]
        [secrets]
        TOKEN = {env = "VAULT_TOKEN"}
        [pools.trusted]
        capabilities = "vault"
        secrets = ["TOKEN"]
    """
    fleet.write({"../mission.toml": config, "../tools/bin/greet": "#!/bin/sh\necho hello"})
    (fleet.folder.parent / "tools/bin/greet").chmod(0o755)
    given = {"MISSION_CONFIG": fleet.folder.parent / "mission.toml", "VAULT_TOKEN": "hunter2-xyzzy"}
    fleet.start_all(**given)
    fleet.start("worker", "--pool", "trusted", **given)
    show = (
        'greet; printf "[${TOKEN:0:4}"; sleep 0.7; echo "${TOKEN:4}] ${#TOKEN} $VAULT_TOKEN"; echo "$TOKEN" > out.txt'
    )
    plain = fleet.run(simple(show, [{"run": "true"}]))
    trusted = fleet.run(simple(show, [{"run": 'test -z "$TOKEN"; cat out.txt'}], requires="vault"))
    raised = fleet.run(simple(uses="raise", requires="vault"))
    assert (plain.tasks["work"].pool, trusted.outcome) == ("default", "verified")
    assert fleet.cli("logs", plain.id, "work", "--raw").stdout == "hello\n[] 0 \n"
    assert fleet.cli("logs", trusted.id, "work", "--raw").stdout == "hello\n[***] 13 \n"
    assert first_failure(raised)[2].endswith("***")
    assert "a child saw ***" in fleet.cli("logs", raised.id, "work").stdout
    assert "xyzzy" not in str(fleet.sql("SELECT body FROM mission.events"))
    assert not any("xyzzy" in role.log.read_text() for role in fleet.roles)


def test_what_is_private_stays_hidden_under_a_mount_and_the_network_is_opt_in(fleet):
    shown = fleet.folder.parent
    config = f'mounts = ["{shown}"]\n[policy]\napproval_from = "never"'
    fleet.write({"../mission.toml": config, "../public": "ok", "answers": "42"})
    fleet.start_all(MISSION_CONFIG=shown / "mission.toml")
    look = f"""
        cd '{shown}'; test -z "$(find project home -mindepth 1)"; test ! -s mission.toml
        test ! -S '{fleet.redis_home.sockets}/redis.sock'; cd -; cp '{shown}/public' out.txt
    """
    assert fleet.run(simple(look)).outcome == "verified"

    with socket.create_server(("127.0.0.1", 0)) as server:
        call = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}; echo ok > out.txt"
        outcomes = [
            fleet.run(simple(call, top={"authority": "communicate"}, network=on)).outcome for on in (False, True)
        ]
    assert outcomes == ["task_failed", "verified"]


def test_a_bad_config_is_refused_with_its_remedy(fleet):
    for text, words in [
        ("[pools.a]\ncapabilites = []", "did you mean `capabilities`?"),
        ("[pools.a]\nsecrets = ['NOPE']", "not a secret"),
        ("[pools.default]\nsecrets = 'S'\n[secrets]\nS = {env = 'UNSET_HERE'}", "$UNSET_HERE, which is not set"),
        ("[policy", "line 1"),
    ]:
        fleet.write({"bad.toml": text + "\n"})
        assert words in fleet.cli("worker", code=2, MISSION_CONFIG="bad.toml").stderr


def test_priority_comes_first_and_then_missions_take_turns(fleet, tmp_path):
    calls = tmp_path / "calls"

    def mission(label, count, **task):
        noting = {"uses": "write", "with": {"calls": str(calls), "as": label}, **task}
        # With this authority each goes alone, so a turn is one task and not a batch of them.
        noting |= (creating := {"authority": "create"})
        return fleet.submit(graph({f"t{number}": noting for number in range(count)}, creating))

    ids = [mission("big", 12), mission("small", 3), mission("urgent", 2, priority=5)]
    fleet.wait_until_registered(fleet.launch("verifier"), fleet.launch("worker", "--concurrency", 1))
    fleet.start("scheduler")
    assert {fleet.wait(each).outcome for each in ids} == {"verified"}
    order = calls.read_text().split()
    assert order[:2] == ["urgent", "urgent"]
    assert "small" not in order[11:]


def test_a_pools_limit_holds_over_all_its_workers(fleet):
    fleet.start_all("--limit", 2)
    fleet.start("worker", "--limit", 2)
    status = fleet.run(graph({f"t{n}": {"uses": "write", "with": {"seconds": 0.3}} for n in range(10)}))
    steps = {"mission/task-started": 1, "mission/task-reported": -1}
    assert max(accumulate(steps.get(event["type"], 0) for event in fleet.client.events(status.id))) == 2


def test_only_verified_missions_teach_and_scores_order_the_pools(fleet):
    fleet.start_all("--pool", "a", "--capability", "a")
    fleet.start("worker", "--pool", "b", "--capability", "b")

    def scores():
        return {
            each["pool"]: round(each["score"], 2)
            for each in json.loads(fleet.cli("workers", "--json").stdout)["scores"]
        }

    assert fleet.run(simple(requires="a", top={"checks": [{"run": "false"}]})).outcome == "objective_failed"
    assert scores() == {}
    fleet.run(simple(requires="b"))
    assert fleet.run(simple()).tasks["work"].pool == "b"
    assert scores() == {"b": 2}
    fleet.sql("UPDATE mission.scores SET at = at - interval '60 days'")
    fleet.run(simple(requires="a"))
    assert scores() == {"a": 1, "b": 0.5}
    assert fleet.run(simple()).tasks["work"].pool == "a"
    assert "SCORE" in fleet.cli("workers").stdout
