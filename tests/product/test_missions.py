"""What a mission file means, run on the local stack."""

import ast
import hashlib
import json
import os

import pytest

from mission import Check, Deliverable, Invalid, Mission, Refused, Task, WaitTimeout
from tests.support.missions import first_failure, graph, simple
from tests.support.system import sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually

LIST = "find . -type f | sort | xargs"


def test_each_folder_holds_only_what_it_should(project):
    mission = {
        "objective": "see",
        "inputs": ["in"],
        "fixtures": ["fixture"],
        "deliverables": {
            "first": {"file": "a", "checks": [{"run": LIST}]},
            "last": {"file": "out/c", "reads": ["first"], "checks": [{"run": LIST}]},
        },
        "checks": [{"run": LIST}],
        "tasks": {
            "a": {"run": "touch a stray", "outputs": ["a"]},
            "b": {"run": "mkdir b; touch b/1", "outputs": ["b/"], "needs": ["a"]},
            "c": {
                "run": f"seen=$({LIST}); echo $seen > out/c; touch side",
                "needs": ["b"],
                "files": ["own"],
                "outputs": ["out/c", "side"],
                "checks": [{"run": LIST}],
            },
        },
    }
    status = project.run(mission, {"in": "", "fixture": "", "own": "", "unnamed": ""})
    assert project.output(status.id, "out/c") == "./b/1 ./in ./own\n"
    tasks_check = project.events(status.id, "task-verified", "c")[0]["evidence"][1]
    assert tasks_check["output"] == "./b/1 ./fixture ./in ./out/c ./own ./side"
    assert status.deliverables["first"].checks[0].output == "./a ./fixture ./in"
    assert status.deliverables["last"].checks[0].output == "./a ./fixture ./in ./out/c"
    assert status.checks[0].output == "./a ./fixture ./in ./out/c"


def test_run_bits_and_large_files_arrive_whole(project):
    data = os.urandom(9 * 2**20 + 17)
    project.write({"tool": "#!/bin/sh\nmkdir site; cp data site/copy; cp tool site/; : > site/empty", "data": data})
    (project.folder / "tool").chmod(0o755)
    mission = {
        "objective": "copy",
        "inputs": ["data"],
        "deliverables": {"site": {"file": "site/", "checks": [{"run": "cmp data site/copy; test -x site/tool"}]}},
        "tasks": {"work": {"run": "./tool", "files": ["tool"], "outputs": ["site/"]}},
    }
    status = project.run(mission)
    copy, empty, tool = sorted(project.client.result(status.id, project.folder / "got"))
    assert (copy.read_bytes() == data, empty.read_bytes(), os.access(tool, os.X_OK)) == (True, b"", True)
    produced = project.events(status.id, "task-reported")[0]["report"]["outputs"]
    assert produced["site/copy"]["sha256"] == hashlib.sha256(data).hexdigest()


def test_inputs_are_those_of_intake(project):
    mission_id = project.submit(simple("cp in out.txt", top={"inputs": ["in"]}, approval=True), {"in": "ok"})
    project.wait(mission_id)
    project.write({"in": "changed"})
    project.client.approve(mission_id, "work")
    assert project.wait(mission_id).outcome == "verified"


def test_independent_tasks_run_at_once(project, tmp_path):
    calls, gate = tmp_path / "calls", tmp_path / "gate"
    waiting = {"uses": "write", "with": {"calls": str(calls), "gate": str(gate)}}
    mission_id = project.submit(graph(dict.fromkeys("abcd", waiting)))
    eventually(lambda: calls.exists() and len(calls.read_text().split()) == 4)
    assert {task.status for task in project.client.status(mission_id).tasks.values()} == {"running"}
    gate.touch()
    assert project.wait(mission_id).outcome == "verified"


def test_a_failed_check_feeds_the_next_attempt(project):
    work = 'test "$MISSION_TASK" = work; echo "attempt $MISSION_ATTEMPT:" | cat - "$MISSION_FEEDBACK" > out.txt'
    check = {"run": "grep -q 'use [m]etres' out.txt || { echo use metre's'; exit 1; }"}
    status = project.run(simple(work, [check], attempts=3))
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 2)
    assert project.output(status.id).startswith("attempt 2:\nAttempt 1 failed.")


def test_a_plugin_gets_typed_parameters_its_attempt_and_feedback(project):
    status = project.run("""
objective: echo
deliverables: {result: {file: out.txt, checks: {contains: ", 2, "}}}
tasks:
  work: {uses: echo, attempts: 2, outputs: out.txt, with: {n: 3, on: true, text: "3", list: [1.5, null]}}
""")
    params, attempt, feedback = ast.literal_eval(project.output(status.id))
    assert (params, attempt) == ({"n": 3, "on": True, "text": "3", "list": [1.5, None]}, 2)
    assert "does not contain" in feedback


CONTENT = [
    ({"contains": "a\nb"}, b"\xef\xbb\xbfa\r\nb\r\n", None),
    ({"contains": "a"}, "a".encode("utf-16"), "not UTF-8"),
    ({"matches": r"^total: \d+$"}, b"x\r\ntotal: 12\r\n", None),
    ({"matches": "(a+)+$"}, b"a" * 100_000 + b"!", "nothing in it matches"),
    ({"json_schema": {"required": ["n"]}}, b'\xef\xbb\xbf{"n": 1}', None),
    ({"json_schema": {"required": ["n"]}}, b"{}", '"n" is a required property'),
    ({"json_schema": {"type": "number", "maximum": 1}}, b"NaN", "not JSON"),
    ({"json_schema": {}}, b"", "not JSON"),
    ({"sections": ["Findings", "Method"]}, b"# FINDINGS\r\n## One\r\ntext\r\n\r\n*Method*\r\n---\r\n- x", None),
    ({"sections": ["A"]}, b"# A\n<!-- later -->\n## Under\n# B\ntext", "`A` is empty"),
    ({"sections": ["A"]}, b"```\n# A\ntext\n```", "`A` is missing"),
    ({"plugin": "says_ok"}, b"ok", None),
    ({"plugin": "says_ok"}, b"no", "it does not say ok"),
    ({"plugin": "returns", "with": {"value": 1}}, b"", "it returned 1, not True"),
    ({"plugin": "returns", "with": {"value": "True"}}, b"", "not True"),
]


@pytest.mark.parametrize(("check", "content", "fault"), CONTENT, ids=range(len(CONTENT)))
def test_checks_on_content(project, check, content, fault):
    status = project.run(simple("cp given out.txt", [check], files=["given"]), {"given": content})
    assert status.outcome == ("objective_failed" if fault else "verified")
    if fault:
        assert first_failure(status)[1] == "failed"
        assert fault in first_failure(status)[2]


def test_reproducible_vetoes_other_bytes(project):
    status = project.run(simple("echo ok $RANDOM$RANDOM > out.txt", [{"contains": "ok"}, {"reproducible": True}]))
    assert first_failure(status) == ("reproducible", "failed", "run again, it gave other bytes in out.txt")


def test_a_check_on_the_whole_has_the_last_word(project):
    status = project.run(
        graph({"a": {"run": "echo 1 > a"}, "b": {"run": "echo 2 > b"}}, {"checks": [{"run": "cmp a b"}]})
    )
    assert (status.status, status.outcome) == ("failed", "objective_failed")
    assert {task.status for task in status.tasks.values()} == {"done"}
    assert "differ" in status.checks[0].output
    assert len(project.events(status.id, "evaluated")) == 1


def test_a_tasks_own_failed_check_is_task_failed(project):
    mission = simple()
    mission["tasks"]["work"]["checks"] = [{"contains": "more"}]
    assert project.run(mission).outcome == "task_failed"


def test_an_effect_is_a_deliverable_with_no_file(project):
    mission = {
        "objective": "an effect",
        "deliverables": {"done": {"checks": [{"plugin": "returns"}]}},
        "tasks": {"work": {"run": "true", "delivers": ["done"]}},
    }
    assert project.run(mission).deliverables["done"].status == "verified"


@pytest.mark.parametrize("kind", ["run", "uses"])
@pytest.mark.parametrize("ending", ["timeout", "cancel"])
def test_no_process_of_a_task_outlives_a_timeout_or_a_cancel(project, kind, ending):
    mark = unique_sleep_argument()
    task = {"run": f"(setsid sleep {mark} &); trap '' TERM; sleep {mark}"}
    if kind == "uses":
        task = {"uses": "spawn", "with": {"mark": mark, "seconds": 600}}
    mission_id = project.submit(simple(**task, timeout=3 if ending == "timeout" else 600))
    eventually(lambda: sleep_processes(mark))
    if ending == "cancel":
        project.cli("cancel", mission_id[:8])
    status = project.wait(mission_id)
    assert status.outcome == {"timeout": "task_failed", "cancel": "cancelled"}[ending]
    eventually(lambda: not sleep_processes(mark))


def test_cancelled_and_completed_are_final(project):
    cancelled, completed = project.submit(simple(approval=True)), project.run(simple()).id
    project.client.cancel(cancelled)
    project.client.cancel(cancelled)
    assert project.client.status(cancelled).tasks["work"].status == "cancelled"
    for change in (lambda: project.client.retry(cancelled), lambda: project.client.cancel(completed)):
        with pytest.raises(Refused, match="final"):
            change()


def test_any_bytes_are_stored_and_shown_as_text(project):
    noise = r"printf 'a\0b\377\033[2Jc'"
    status = project.run(simple(f"{noise} | tee out.txt", [{"run": f"{noise}; exit 1"}]))
    assert first_failure(status)[2].startswith("a\0b\\xff\x1b[2Jc")
    assert status.outcome == "objective_failed"
    assert (
        project.cli("logs", status.id, "work", "--raw").stdout.encode(errors="surrogateescape") == b"a\0b\xff\x1b[2Jc"
    )
    for command in (["status", status.id], ["logs", status.id, "work"]):
        assert r"a\x00b\xff\x1b[2Jc" in project.cli(*command).stdout
    raised = project.run(simple(uses="raise"))
    assert "nul \0 and half a character" in first_failure(raised)[2]
    asked = project.run(simple(f'{noise} > "$MISSION_BLOCKED"'))
    assert asked.blockers[0].name.startswith("a\0b")
    for each in (status, raised, asked):
        project.cli("audit", each.id)


def test_a_flood_of_output_keeps_its_start_and_end(project):
    status = project.run(simple("echo first; head -c 30000000 /dev/zero | tr '\\0' x; echo last; echo ok > out.txt"))
    log = project.cli("logs", status.id, "work", "--raw").stdout
    assert (log[:6], log[-5:], "bytes left out" in log, len(log) < 9_000_000) == ("first\n", "last\n", True, True)


def test_the_client_takes_a_dict_or_the_typed_model(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write({"in": "ok"})
    typed = Mission(
        objective="typed",
        inputs=["in"],
        deliverables={"result": Deliverable(file="out.txt", checks=[Check(plugin="returns", params={"value": True})])},
        tasks={"work": Task(run="cp in out.txt", outputs=["out.txt"], timeout="1h30m")},
    )
    for given in (typed, simple("cp in out.txt", top={"inputs": ["in"]})):
        assert project.wait(project.client.submit(given)).outcome == "verified"
    with pytest.raises(Invalid) as refusal:
        project.client.submit(simple(needs=["wrok"]))
    assert refusal.value.faults[0].remedy == "did you mean `work`?"


def test_a_wait_that_times_out_leaves_the_mission_running(project):
    mission_id = project.submit(simple("sleep 600"))
    with pytest.raises(WaitTimeout):
        project.client.wait(mission_id, timeout=0.1)
    assert project.client.status(mission_id).status == "running"
    project.client.cancel(mission_id)


def test_the_same_key_gives_the_same_mission(project):
    project.file(simple())
    key = f"key {project.folder}"
    racing = [project.spawn("submit", "mission.yaml", "--key", key) for _ in range(3)]
    printed = {process.communicate()[0] for process in racing}
    assert len(printed) == 1
    project.file(simple("echo ok, but other > out.txt"))
    assert printed.pop().strip() in project.cli("submit", "mission.yaml", "--key", key, code=2).stderr


def test_json_has_the_promised_keys(project):
    project.file(simple())
    status = json.loads(project.cli("run", "mission.yaml", "--json", "--out", "got").stdout)
    assert (status["status"], status["outcome"], status["revision"], status["blockers"]) == (
        "completed",
        "verified",
        1,
        [],
    )
    assert status["tasks"]["work"].items() >= {"status": "done", "attempts": 1, "pool": "default"}.items()
    assert (project.folder / "got/out.txt").read_text() == "ok\n"
    events = [json.loads(line) for line in project.cli("events", status["id"], "--json").stdout.splitlines()]
    assert [(event["seq"], event["type"].removeprefix("mission/"), event.get("task")) for event in events] == [
        (1, "created", None),
        (2, "plan-committed", None),
        (3, "task-claimed", "work"),
        (4, "task-started", "work"),
        (5, "task-reported", "work"),
        (6, "task-verified", "work"),
        (7, "evaluation-requested", None),
        (8, "evaluated", None),
    ]
    assert events[5]["passed"] is True
    assert status["id"] in project.cli("list").stdout
    assert "no mission" in project.cli("status", "nothing%", code=2).stderr
