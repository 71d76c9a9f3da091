"""Every registered kind of check and of task is well formed. A new kind is tested here without being listed."""

import inspect
import pkgutil
from importlib import import_module

import pytest
from pydantic import TypeAdapter

from mission import Invalid
from mission.domain import check_kinds, task_kinds
from mission.domain.check_kinds.check_kind import CheckKind, TextCheck
from mission.domain.mission_file import Check, Task
from mission.domain.task_kinds.task_kind import TaskKind
from mission.domain.values import LEVELS
from mission.intake.editor_schema import editor_schema
from mission.llm import guide
from tests.support.missions import simple

CHECKS, TASKS = check_kinds.CHECK_KINDS, task_kinds.TASK_KINDS
KINDS = [
    *(pytest.param(Check, kind, id=f"check {key}") for key, kind in CHECKS.items()),
    *(pytest.param(Task, kind, id=f"task {key}") for key, kind in TASKS.items()),
]
BASES = {Check: CheckKind, Task: TaskKind}
OPTIONS = {Check: {"file", "with"}, Task: {"with", "network", "accept", "edits"}}


@pytest.mark.parametrize(
    ("package", "base", "kinds"),
    [(check_kinds, CheckKind, CHECKS), (task_kinds, TaskKind, TASKS)],
    ids=["check", "task"],
)
def test_each_kind_has_its_own_module_and_key_and_is_registered(package, base, kinds):
    modules = [import_module(f"{package.__name__}.{each.name}") for each in pkgutil.iter_modules(package.__path__)]
    classes = {found for module in modules for _, found in inspect.getmembers(module, inspect.isclass)}
    assert {found for found in classes if issubclass(found, base) and found.key} == set(kinds.values())
    assert len({kind.__module__ for kind in kinds.values()}) == len(kinds) == len(package.REGISTERED)


@pytest.mark.parametrize(("model", "kind"), KINDS)
def test_a_kind_is_well_formed(model, kind):
    assert issubclass(kind, BASES[model]) and kind.__doc__
    assert kind.key.isidentifier() and kind.key.islower()
    # The keys that every check or task has are declared in the model itself, and a kind's must not shadow one.
    assert kind.key not in {*inspect.get_annotations(model), *OPTIONS[model]}
    assert set(kind.options) <= OPTIONS[model]
    assert TypeAdapter(kind.shape).json_schema()


@pytest.mark.parametrize("kind", CHECKS.values(), ids=CHECKS)
def test_a_kind_of_check_runs_or_asks_the_operator(kind):
    if issubclass(kind, TextCheck):
        assert kind.problem is not TextCheck.problem or kind.run is not TextCheck.run
    else:
        assert kind.run is not CheckKind.run or kind.question is not CheckKind.question
    assert "file" in kind.options or not kind.reads_file
    assert not (kind.calls_model and kind.counts), "no model passes anything"


@pytest.mark.parametrize("kind", TASKS.values(), ids=TASKS)
def test_a_kind_of_task_runs_with_a_known_authority(kind):
    assert kind.run is not TaskKind.run and kind.authority in LEVELS
    assert not (kind.batchable and kind.requires in ("agent", "model")), "a batch may run twice, and be paid for twice"


@pytest.mark.parametrize(("model", "kind"), KINDS)
def test_a_kind_is_in_the_json_schema_and_in_what_a_model_is_told(model, kind):
    assert kind.key in editor_schema()["$defs"][model.__name__]["properties"]
    assert (f'- "{kind.key}": ' in (guide.CHECKS if model is Check else guide.PLAN)) == bool(kind.guide)


@pytest.mark.parametrize("value", [{"run": "cat"}, {"run": "cat", "file": {"a": 1}}])
def test_a_fault_inside_a_kinds_value_is_the_only_one_reported(memory, value):
    with pytest.raises(Invalid) as refused:
        memory.submit(simple(checks=[{"contains": "ok"}, {"cases": value}]))
    assert [fault.place for fault in refused.value.faults] == [("deliverables", "result", "checks", 1, "cases", "file")]
