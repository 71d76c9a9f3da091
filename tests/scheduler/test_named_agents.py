"""A task's `with: {agent: NAME}`: who may write it, and which pool and agent then get the task."""

import pytest

from mission.domain.mission_file import Specification, Task
from mission.domain.plans import PlannedTask
from mission.domain.records import Blob
from mission.errors import Invalid
from mission.rules.admission.weakening import chosen_agents_and_models
from mission.rules.versions import V1
from tests.support.missions import simple
from tests.support.waiting import eventually

CONFIG = """
    secrets.KEY = {env = "AGENT_KEY"}
    pools.default.agents = ["a", "b"]
    agents.a.command = "sh -c 'echo ok a > out.txt'"
    agents.b = {command = "sh -c 'echo ok b $KEY > out.txt; echo $KEY'", secrets = "KEY"}
    agents.c.command = "sh -c 'echo ok c $KEY > out.txt'"
"""


def by(name, **task):
    return simple(agent="Do it", **{"with": {"agent": name}}, **task)


def test_a_task_goes_only_to_a_pool_that_has_its_agent(fleet):
    fleet.write({"../mission.toml": CONFIG})
    settings = {"MISSION_CONFIG": str(fleet.folder.parent / "mission.toml"), "AGENT_KEY": "the-key"}
    fleet.start_all(**settings)
    assert fleet.output(fleet.run(simple(agent="Do it")).id, "out.txt") == "ok a\n"
    named = fleet.run(by("b"))
    assert fleet.output(named.id, "out.txt") == "ok b the-key\n"
    assert "the-key" not in fleet.cli("logs", named.id, "work").stdout
    assert fleet.run(by("b"), reuse_from=named.id).tasks["work"].reused_from == named.id
    assert fleet.output(fleet.run(by("a"), reuse_from=named.id).id, "out.txt") == "ok a\n"

    racing = fleet.submit(by("{{ item }}", each=["c"], keep="first"))
    (blocker,) = eventually(lambda: fleet.client.status(racing).blockers)
    assert (blocker.task, blocker.missing, blocker.name) == ("work.c", "adapter", "agent c")
    assert "[agents.c]" in blocker.remedy
    fleet.start("worker", "--pool", "other", "--agent", "b", "--agent", "c", **settings)
    assert fleet.wait_for_outcome(racing).tasks["work.c"].pool == "other"
    assert fleet.output(racing, "out.txt") == "ok c\n"


LISTER = {"list": {"run": "echo a > names", "outputs": ["names"]}}
FROM_A_TASK = by("{{ item }}", each={"from": "names"}, keep="first", needs=["list"])


@pytest.mark.parametrize(
    ("mission", "told"),
    [
        (by(["a", "b"]), "can't be an agent's name"),
        (by(""), "can't be an agent's name"),
        (by("{{ item }}", each=["a", "b; c"], keep="first"), "can't be an agent's name"),
        (by(None), "can't be an agent's name"),
        (by("{{ item }}"), "can't be an agent's name"),
        (simple(agent="Do it", **{"with": {"model": "m"}}), "has no key `model`"),
        (simple(**{"with": {"agent": "a"}}), "`with` is for"),
        (FROM_A_TASK | {"tasks": LISTER | FROM_A_TASK["tasks"]}, "a task's output can't stand in `with`"),
    ],
)
def test_a_bad_choice_is_refused(memory, mission, told):
    with pytest.raises(Invalid, match=told):
        memory.submit(mission)


def test_a_mission_of_the_first_rules_names_no_agent():
    source = by("a")
    tasks = {"work": Task.model_validate(source.pop("tasks")["work"])}
    (fault,) = V1.faults(Specification.model_validate(source), tasks)
    assert "only for plugins" in fault.problem


def test_a_models_first_plan_that_names_an_agent_waits(memory):
    status = memory.run(by("a") | {"author": "model"})
    assert status.blockers[0].plan and '`work` chooses its agent: "a"' in status.blockers[0].detail
    memory.client.approve(status.id, plan=True)
    assert memory.wait(status.id).blockers[0].name == "agent a"


def planned(kind, chosen=None, prompt="Do it", listing="0", **task):
    given = {kind: prompt, "with": {kind: chosen} if chosen else {}, **task}
    return {"work": PlannedTask(task=Task.model_validate(given), files={"names": Blob(sha256=listing, size=1)})}


@pytest.mark.parametrize("kind", ["agent", "model"])
def test_every_way_to_change_the_choice_waits(kind):
    def waits(old, new):
        return bool(list(chosen_agents_and_models(old, new, set())))

    none, a, listed = planned(kind), planned(kind, "a"), planned(kind, "{{ item }}", each=["a"])
    read = planned(kind, "{{ item }}", each={"from": "names"})
    assert waits({}, a) and waits(none, a) and waits(a, none) and waits(a, planned(kind, "b"))
    assert waits(listed, planned(kind, "{{ item }}", each=["b"]))
    assert waits(read, planned(kind, "{{ item }}", listing="1", each={"from": "names"}))
    assert not (waits({}, none) or waits(listed, listed) or waits(read, read) or waits(a, {}))
    assert not waits(a, planned(kind, "a", "Do it better", each=["x"]))
