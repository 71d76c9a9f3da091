"""Parameters, `env`, globs, and the part of them that a task sees."""

import json

import pytest

from mission import Invalid
from mission.domain.mission_file import Specification, Task
from mission.intake.submission import Intake
from mission.rules.lifecycle import operator_commands
from mission.rules.versions import V1
from tests.support.missions import plan, simple

YEARLY = """
objective: Rain in {{ params.year }}
params: {year: 2012, zip: 01234, note: null}
deliverables:
  result: {file: "{{ params.year }}.txt", checks: [{run: 'grep -q "^$MISSION_PARAM_YEAR" *.txt'}]}
tasks:
  work:
    run: echo "$MISSION_PARAM_YEAR $MISSION_PARAM_ZIP $MISSION_PARAM_NOTE" > "$MISSION_PARAM_YEAR.txt"
    outputs: ["{{ params.year }}.txt"]
"""


def read(memory, source, files=None, **params):
    with Intake(memory.client.home).read(memory.file(source, files), params) as given:
        return given


def test_a_parameter_reaches_paths_commands_checks_and_views_as_text(project):
    note = "$(touch x) {{ params.zip }}"
    done = project.cli("run", project.file(YEARLY), "-p", "year=2015", "-p", f"note={note}", "--out", "out", "--json")
    status = json.loads(done.stdout)
    assert (status["objective"], status["params"]) == ("Rain in 2015", {"year": 2015, "zip": "01234", "note": note})
    assert (project.folder / "out/2015.txt").read_text() == f"2015 01234 {note}\n"
    assert "year=2015" in done.stderr and "year=2015" in project.cli("list").stdout
    assert "give it with `-p note=VALUE`" in project.cli("validate", "mission.yaml", code=2).stderr
    assert "did you mean `year`" in project.cli("submit", "mission.yaml", "-p", "yaer=1", code=2).stderr


def test_a_replan_keeps_the_values_and_replaces_nothing_twice(memory):
    source = simple("exit 1", top={"params": {"a": "x", "b": "y"}, "objective": "{{ params.a }}"})
    status = memory.run(source, params={"a": "{{ params.b }}"})
    memory.client.replan(status.id, memory.file(source))
    memory.client.replan(status.id, memory.file(plan('echo "ok $A" > out.txt', env={"A": "{{ params.a }}"})))
    assert memory.wait(status.id).objective == "{{ params.b }}"
    assert memory.output(status.id) == "ok {{ params.b }}\n"


def test_a_value_is_written_as_its_place_needs(memory):
    source = simple(checks=[{"matches": "^{{ params.q }}$"}], fetch="{{ params.site }}/a?q={{ params.q }}")
    source["params"] = {"site": "http://example.org:81", "q": "a&b c.", "n": [1]}
    source["tasks"]["json"] = {"uses": "p", "with": {"run": "{{ params.n }}", "t": "n={{params.n}}"}, "outputs": "o"}
    given = read(memory, source, n="[2, 3]")
    assert given.plan["work"].task.fetch == "http://example.org:81/a?q=a%26b%20c."
    assert given.plan["json"].task.params == {"run": [2, 3], "t": "n=[2, 3]"}
    assert given.request.specification.deliverables["result"].checks[0].matches == r"^a&b c\.$"


def test_a_file_with_no_params_keeps_its_braces(memory):
    assert memory.output(memory.run(simple("echo 'ok {{ params.a }}' > out.txt")).id) == "ok {{ params.a }}\n"


@pytest.mark.parametrize(
    ("source", "told"),
    [
        (simple("echo {{ params.a }}", top={"params": {"a": 1}}), 'write "$MISSION_PARAM_A"'),
        (simple(files="{{ params.b }}", top={"params": {"a": 1}}), "there is no parameter `b`"),
        (simple(outputs=["out.txt", "{{ params.a }}"], top={"params": {"a": "../x"}}), "leaves the mission's folder"),
        (simple(top={"params": {"a-b": 1, "a_b": 2}}), "would both be $MISSION_PARAM_A_B"),
        (simple(top={"params": {"a": "x" * 100_001}}), "is over 100,000 bytes"),
        (simple(top={"params": ["a"]}), "write each as `name: value`"),
        (simple(only_params="a"), "there is no parameter `a`"),
        (simple(fetch="http://example.org/{{ item }}"), "nothing replaces the placeholder"),
        (simple(env={"MISSION_TASK": "x"}), "Mission sets `MISSION_TASK` itself"),
        (simple(top={"env": {"PATH": "x"}}), "Mission sets `PATH` itself"),
        (simple(env={"A=B": "x"}), "can't be a variable's name"),
        (simple(agent="Do it", env={"ANTHROPIC_BASE_URL": "x"}), "one of an agent's own variables"),
        (simple(inputs="data.csv"), "`data.csv` is not among the mission's inputs"),
        (simple(top={"inputs": "*.csv"}), "`*.csv` matches no file"),
        (simple(deps="x"), "did you mean `needs`?"),
        ("objective: {{ params.a }}", "mission.yaml:1: this reads as a mapping, and not as text; YAML takes `{{`"),
        ("objective: o\ninputs: [a, d/{{ params.a }}.csv]", 'as in "d/{{ params.a }}.csv"'),
    ],
)
def test_a_fault_has_its_remedy(memory, source, told):
    with pytest.raises(Invalid) as refused:
        read(memory, source)
    assert told in str(refused.value)


def test_what_a_task_sets_or_leaves_out_reaches_its_own_checks_and_not_the_specifications(memory):
    shown = "echo ok $A $B ${MISSION_PARAM_P:-} $MISSION_PARAM_Q *.csv"
    source = simple(f"{shown} > out.txt", [{"run": shown}], env={"B": True}, inputs="a*", only_params="q")
    source |= {"params": {"p": 1, "q": 2}, "env": {"A": "a", "B": "b"}, "inputs": "*.csv"}
    source["tasks"]["work"]["checks"] = [{"run": f'test "$({shown})" = "$(cat out.txt)"'}]
    status = memory.run(source, {"a.csv": "", "b.csv": ""})
    assert memory.output(status.id) == "ok a true 2 a.csv\n"
    assert status.deliverables["result"].checks[0].output == "ok a b 1 2 a.csv b.csv"


def test_a_variable_takes_effect_only_inside_the_sandbox(memory):
    status = memory.run(simple("exit 1", env={"LD_DEBUG": "libs"}))
    (attempt,) = memory.missions[status.id].attempts(None)
    log = memory.client.store[attempt.report.log.sha256].decode()
    assert "initialize program: bash" in log and "bwrap" not in log


def test_globs_match_as_in_a_shell_and_a_path_that_exists_is_literal(memory):
    names = ["d/a.csv", "d/e/b.csv", "d/key.csv", "d/.h.csv", "d/__pycache__/c.csv", "x[1].py", "x1.py", "s/t.py"]
    source = simple(files=["x[1].py", "s/*.py"], top={"inputs": ["d/**/*.csv"], "fixtures": "d/k*"})
    given = read(memory, source, dict.fromkeys(names, ""))
    assert (list(given.request.inputs), list(given.request.fixtures)) == (["d/a.csv", "d/e/b.csv"], ["d/key.csv"])
    assert list(given.plan["work"].files) == ["x[1].py", "s/t.py"]


@pytest.mark.parametrize("change", [{"env": {"SKIP": "1"}}, {"inputs": []}, {"only_params": []}])
@pytest.mark.parametrize("checks", [[], [{"run": "true"}]])
def test_an_untrusted_plan_waits_if_it_changes_what_a_tasks_checks_get(memory, change, checks):
    source = simple()
    source["tasks"]["work"]["checks"] = checks
    mission = memory.missions[memory.submit(source)]
    source["tasks"]["work"] |= change
    with mission.change() as state:
        operator_commands.propose(state, read(memory, source).plan, 2, "mcp", "client", policy_asks=False)
    assert mission.row.revision == (1 if checks else 2)


def test_a_mission_under_the_first_rules_takes_no_key_that_they_cannot_judge():
    source = simple(env={"A": "a"})
    tasks = {"work": Task.model_validate(source.pop("tasks")["work"])}
    (fault,) = V1.faults(Specification.model_validate(source), tasks)
    assert "a release that had no `env`" in fault.problem
