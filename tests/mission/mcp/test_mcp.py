"""`mission mcp`, driven by the SDK's own client."""

import json
from contextlib import ExitStack, contextmanager
from functools import partial

import jsonschema
import pytest
from anyio.from_thread import start_blocking_portal

from tests.support.missions import first_failure, simple
from tests.support.paths import MISSION
from tests.support.repositories import init_repository
from tests.support.waiting import eventually
from tests.support.web import WebClient


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def raw(self, tool, **arguments):
        result = self.portal.call(partial(self.client.call_tool, f"mission_{tool}", arguments))
        # Claude Code's cap is 25,000 tokens, and a token has at least one byte.
        assert len(result.content[0].text.encode()) < 25_000
        return result

    def __call__(self, tool, **arguments):
        jsonschema.validate(arguments, self.tools[f"mission_{tool}"].input_schema)
        result = self.raw(tool, **arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refused(self, tool, **arguments):
        result = self.raw(tool, **arguments)
        assert result.is_error
        return result.content[0].text

    def settled(self, mission_id):
        return eventually(lambda: (status := self("status", id=mission_id))["status"] != "running" and status)


@contextmanager
def connected(project):
    # The SDK takes seconds to import, which every pytest-xdist worker would spend while it collects.
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=MISSION, args=["mcp"], cwd=project.folder, env=project.env)
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        yield Agent(portal, stack.enter_context(portal.wrap_async_context_manager(Client(server))))


@pytest.fixture
def agent(model_project):
    with connected(model_project) as agent:
        yield agent


def specification(**more):
    return {key: value for key, value in simple(**more).items() if key != "tasks"}


def test_seven_tasks_go_from_create_to_completed_each_started_once(model_project, agent, model):
    assert set(agent.tools) == {f"mission_{name}" for name in ("create", "plan", "status", "result", "cancel")}
    model_project.write(
        {"numbers.txt": "1\n2\n3\n4\n", "add.py": "import sys; print(sum(int(open(f).read()) for f in sys.argv[1:]))"}
    )
    created = agent(
        "create", specification=specification(checks=[{"matches": "^30$"}], top={"inputs": ["numbers.txt"]})
    )
    assert (created["status"], created["revision"], created["author"]) == ("created", 0, "mcp")
    assert "has not ended" in agent.refused("result", id=created["id"])
    tasks = {
        f"s{n}": {"run": f"echo $(($(sed -n {n}p numbers.txt) ** 2)) > s{n}", "outputs": [f"s{n}"]} for n in range(1, 5)
    }
    for name, needs in {"left": ["s1", "s2"], "right": ["s3", "s4"], "out.txt": ["left", "right"]}.items():
        tasks[name] = {
            "run": f"python3 add.py {' '.join(needs)} > {name}",
            "files": ["add.py"],
            "needs": needs,
            "outputs": [name],
        }
    faults = agent.refused(
        "plan", id=created["id"], revision=1, tasks={"a": {"run": "true", "need": ["b"], "outputs": ["x"]}}
    )
    assert all(words in faults for words in ("did you mean `needs`?", "there is no task `b`", "is not covered"))
    assert "the next is 1" in agent.refused("plan", id=created["id"], revision=2, tasks=tasks)
    agent("plan", id=created["id"], revision=1, tasks=tasks)
    assert agent.settled(created["id"])["status"] == "completed"
    assert sorted(event["task"] for event in model_project.events(created["id"], "task-started")) == sorted(tasks)
    result = agent("result", id=created["id"])
    assert (result["outcome"], result["deliverables"]["result"]["files"]["out.txt"]["text"]) == ("verified", "30\n")
    assert "written by an MCP client" in model_project.cli("status", created["id"]).stdout and model.requests == []
    model_project.cli("audit", created["id"])


def test_weak_checks_and_ways_out_of_the_folder_are_refused(model_project, agent, service):
    (model_project.folder.parent / "outside").write_text("private")
    (model_project.folder / "link").symlink_to("../outside")
    model_project.write({"in": ""})
    for given, why in [
        (
            specification(checks=[{"run": "test -e out.txt"}], top={"author": "person"}),
            "would pass with an empty output",
        ),
        (specification(checks=[{"plugin": "made-up"}]), "could not be run"),
        (specification(top={"inputs": ["../outside"]}), "leaves the mission's folder"),
        (specification(top={"fixtures": ["link"]}), "a link that leaves"),
        (specification(top={"repository": {"path": ".."}}), "leaves the server's working folder"),
        (specification(top={"repository": {"path": "~no-such-user"}}), "git can't read"),
        (specification(checks=[{"contains": "ok", "file": "in"}], top={"inputs": ["in"]}), "with an empty output"),
        (simple(), "send them with mission_plan"),
        ("mission.yaml", "is an object"),
    ]:
        assert why in agent.refused("create", specification=given)
    assert "id: Field required" in agent.refused("status") and "no tool" in agent.refused("approve", id="1")
    mission_id = agent("create", specification=specification())["id"]
    assert "leaves the mission's folder" in agent.refused(
        "plan", id=mission_id, revision=1, tasks=simple(files=["../outside"])["tasks"]
    )
    agent("plan", id=mission_id, revision=1, tasks=simple(fetch=f"{service.url}/")["tasks"])
    assert "private address" in agent.settled(mission_id)["tasks"]["work"]["feedback"] and not service.requests
    chosen = simple(model="Say it", **{"with": {"model": "a:dear"}})["tasks"]
    assert "chooses its model" in agent("plan", id=mission_id, revision=2, tasks=chosen)["blockers"][0]["detail"]


def test_every_reply_fits_and_the_rest_can_be_read(model_project, agent):
    def pages(tool, key, **arguments):
        offset = 0
        while offset is not None:
            page = agent(tool, id=mission_id, offset=offset, **arguments)
            offset = page["next_offset"]
            yield page[key]

    text = 'ok "雨"\t\x01\n' * 5000
    model_project.write({"long.txt": text})
    given = specification(top={"inputs": ["long.txt"]})
    given["deliverables"]["many"] = {"file": "many/", "checks": [{"run": "test -s many/1"}]}
    mission_id = agent("create", specification=given)["id"]
    faulty = {f"t{n}": {"run": "true", "needs": ["none"]} for n in range(300)}
    assert "and more" in agent.refused("plan", id=mission_id, revision=1, tasks=faulty)

    tasks = {f"t{n}": {"run": "true", "needs": ["work"], "outputs": [f"t{n}"]} for n in range(300)}
    work = simple("cat long.txt; exit 1", outputs=["out.txt", "many/"])["tasks"]
    agent("plan", id=mission_id, revision=1, tasks=tasks | work)
    status = agent.settled(mission_id)
    assert ["tasks"] in status["shortened"] and "exited with code 1" in status["tasks"]["work"]["feedback"]
    assert sum(map(len, pages("status", "value", part=["tasks"]))) == 301
    assert "did you mean `tasks`?" in agent.refused("status", id=mission_id, part=["task"])

    work["work"]["run"] = "cp long.txt out.txt; mkdir -p many; for n in $(seq 300); do echo $n > many/$n; done"
    agent("plan", id=mission_id, revision=2, tasks=work)
    agent.settled(mission_id)
    delivered = agent("result", id=mission_id)["deliverables"]
    start = delivered["result"]["files"]["out.txt"]
    assert start["text"] and text.encode()[: start["next_offset"]].decode() == start["text"] and not start["whole"]
    assert "".join(pages("result", "text", file="out.txt")) == text
    listed = pages("result", "value", part=["deliverables", "many", "files"])
    assert sum(map(len, listed)) == delivered["many"]["file_count"] == 300
    assert agent("result", id=mission_id, file="many/300")["text"] == "300\n"
    assert "no deliverable has the file" in agent.refused("result", id=mission_id, file="long.txt")


def test_a_client_sees_nothing_hidden_and_cannot_weaken_a_persons_plan(model_project, agent):
    init_repository(model_project)
    hidden = {"run": "cat key; cmp key out.txt # UNSEEN", "hidden": True}
    mission = simple(checks=[hidden], approval=True, top={"fixtures": "key", "repository": {}})
    mission["deliverables"]["fix"] = {}
    mission["tasks"]["work"] |= {
        "edits": ["src/"],
        "delivers": ["fix"],
        "run": "echo no > out.txt; echo '#' >> src/calc.py",
    }
    mission_id = model_project.run(mission, {"key": "swordfish"}).id
    model_project.client.approve(mission_id, "work")
    assert "swordfish" in first_failure(model_project.wait(mission_id))[2]
    shown = [agent.settled(mission_id), agent("result", id=mission_id)]
    assert "A hidden check failed" in shown[0]["tasks"]["work"]["feedback"]

    peeking = {"work": mission["tasks"]["work"] | {"files": ["mission.yaml"]}}
    assert "takes no new file" in agent.refused("plan", id=mission_id, revision=2, tasks=peeking)
    bolder = {"work": mission["tasks"]["work"] | {"approval": False, "edits": ["src/calc.py", "tests/"]}}
    shown.append(waiting := agent("plan", id=mission_id, revision=2, tasks=bolder))
    reasons = waiting["blockers"][0]["detail"].splitlines()[:4]
    assert reasons == [
        "`work` loses its approval",
        "`work` is new or changed, and could get round the approval of `work`",
        "`work` widens `edits` to `tests/`",
        "revision 2, as proposed:",
    ]
    assert (waiting["status"], waiting["revision"]) == ("blocked", 1)
    assert not any(word in json.dumps(shown) for word in ("swordfish", "UNSEEN"))
    assert agent("cancel", id=mission_id)["outcome"] == "cancelled"
    model_project.cli("audit", mission_id)


def test_a_server_whose_variables_name_no_policy_keeps_the_operators(isolated):
    isolated.write({"strict.toml": "[policy]\napprove_plans = true"})
    isolated.file(simple())
    isolated.cli("run", "mission.yaml", MISSION_CONFIG="strict.toml")
    with WebClient(isolated) as web:
        submitted = web.post("/api/missions", json=simple()).raise_for_status().json()["id"]
        eventually(lambda: web.get(f"/api/missions/{submitted}").json()["outcome"])
    with connected(isolated) as agent:
        created = agent("create", specification=specification())
        waiting = agent("plan", id=created["id"], revision=1, tasks=simple()["tasks"])
    assert (waiting["revision"], waiting["blockers"][0]["missing"]) == (0, "approval")
