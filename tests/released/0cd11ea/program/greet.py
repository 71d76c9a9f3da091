"""A user's program, written against the Python API of commit 0cd11ea. Its roles have to load `plugins.py`."""

from pathlib import Path

from plugins import is_loud, shout

from mission import Check, Client, Deliverable, Invalid, Mission, MissionError, Refused, Task, Unavailable, WaitTimeout
from mission.testing import call_adapter, call_check


def raised(kind, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"{function.__name__} raised no {kind.__name__}")


def try_the_plugins():
    done = call_adapter(shout, {"text": "hi"}, files={"in": "x"}, attempt=2, feedback="louder", secrets={"KEY": "k"})
    assert done.files == {"in": b"x", "loud.txt": b"HI"} and done.question is None
    assert done.returned == "task, attempt 2, feedback 'louder', secrets ['KEY']"
    assert call_adapter(shout).question == "What shall I shout?"
    assert call_check(is_loud, {"length": 2}, files=done.files, file="loud.txt")
    assert not call_check(is_loud, files={"loud.txt": "hi"})


def read_the_keys_back():
    checks = {"run": "true", "contains": "a", "matches": "a+", "json_schema": {"type": "object"}, "sections": ["A"]}
    checks |= {"citations": True, "reproducible": True, "review": "Polite.", "plugin": "is_loud", "confirm": "Right?"}
    doers = {"run": "true", "agent": "Do it.", "model": "Say it.", "fetch": "https://example.com/"}
    doers |= {"inspect": "runtime", "uses": "shout"}
    for kind, keys in ((Check, checks), (Task, doers)):
        for key, value in keys.items():
            made = kind(**{key: value})
            assert isinstance(made, kind)
            assert {other: getattr(made, other) for other in keys} == dict.fromkeys(keys) | {key: value}

    cases = Check(cases={"run": "sh double.sh", "file": "cases.jsonl"}, hidden=True, timeout="90s")
    assert (cases.cases.run, cases.cases.file, cases.hidden, cases.timeout) == ("sh double.sh", "cases.jsonl", True, 90)
    probe = Check(http={"url": "https://example.com/", "contains": "Hello"})
    assert (probe.http.url, probe.http.contains, probe.cases) == ("https://example.com/", "Hello", None)
    assert (probe.params, probe.file, probe.hidden) == ({}, None, False)
    request = Task(http={"method": "PUT", "url": "https://example.com/"}, authority="deploy", idempotent=True)
    assert (request.http.method, request.authority, request.idempotent) == ("PUT", "deploy", True)
    assert (request.timeout, request.priority, request.network, request.approval) == (3600, 0, False, False)
    for key in ("needs", "files", "outputs", "checks", "delivers", "edits", "requires", "accept"):
        assert getattr(request, key) == []


def greeting():
    loud = Check(plugin="is_loud", params={"length": 5})
    mission = Mission(
        objective="Say hello, loudly",
        budget={"attempts": 5},
        deliverables={"greeting": Deliverable(description="A greeting", file="loud.txt", checks=[loud])},
        checks=[Check(contains="HELLO", file="loud.txt")],
        tasks={"greet": Task(uses="shout", params={"text": "hi"}, outputs="loud.txt", attempts=1, approval=True)},
    )
    deliverable, task = mission.deliverables["greeting"], mission.tasks["greet"]
    assert (mission.objective, mission.budget.attempts, mission.inputs) == ("Say hello, loudly", 5, [])
    assert (deliverable.description, deliverable.file, deliverable.reads) == ("A greeting", "loud.txt", [])
    assert (deliverable.checks[0].plugin, deliverable.checks[0].params) == ("is_loud", {"length": 5})
    assert (mission.checks[0].contains, mission.checks[0].file) == ("HELLO", "loud.txt")
    assert (task.uses, task.params, task.outputs, task.attempts) == ("shout", {"text": "hi"}, ["loud.txt"], 1)
    return mission


def run(client, mission):
    fault = raised(Invalid, client.submit, {"objective": "Nothing", "deliverables": {}}).faults[0]
    assert fault.problem and all(hasattr(fault, name) for name in ("file", "line", "remedy"))
    mission_id = client.submit(mission, key="greeting")
    assert client.submit(mission, key="greeting") == mission_id

    (blocker,) = client.wait(mission_id, timeout=90).blockers
    assert (blocker.task, blocker.missing, blocker.plan) == ("greet", "approval", False)
    raised(Refused, client.approve, mission_id, "greet", digest="0123")
    client.approve(mission_id, "greet", digest=blocker.digest)
    assert client.wait(mission_id, timeout=90).outcome == "objective_failed"
    raised(MissionError, client.result, mission_id, "out")

    plan = {"tasks": {"greet": {"uses": "shout", "with": {"text": "hello"}, "outputs": ["loud.txt"]}}}
    assert list(client.replan(mission_id, plan, revision=2)) == ["greet"]
    status = client.wait(mission_id[:8], timeout=90)
    assert (status.outcome, status.revision, status.tasks["greet"].attempts) == ("verified", 2, 2)
    assert [check.result for check in status.deliverables["greeting"].checks] == ["passed"]
    assert [event["seq"] for event in client.events(mission_id, after=1)][:2] == [2, 3]
    assert client.result(mission_id, "out") == [Path("out/loud.txt")]


if __name__ == "__main__":
    assert all(issubclass(kind, MissionError) for kind in (Invalid, Refused, Unavailable, WaitTimeout))
    try_the_plugins()
    read_the_keys_back()
    with Client() as client:
        run(client, greeting())
    print(Path("out/loud.txt").read_text())
