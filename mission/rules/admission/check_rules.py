"""Whether each check can run where it stands."""

from collections.abc import Iterator, Mapping

import re2

from mission.domain.mission_file import CHECK_KINDS, Check, Specification, Task
from mission.domain.paths import escapes, only_file, within, without_slash
from mission.errors import Fault, Place
from mission.rules import graph

SYMPTOM: Place = ("symptom",)
SYMPTOMS = ("run", "http", "cases", "plugin", "contains", "matches", "json_schema", "sections")


def faults(specification: Specification, tasks: Mapping[str, Task]) -> Iterator[Fault]:
    shared = [*specification.inputs, *specification.fixtures, *(["./"] if specification.repository else [])]
    files = {name: deliverable.file for name, deliverable in specification.deliverables.items() if deliverable.file}
    makers = graph.covers(specification, tasks)

    def judge(owner: Place, checks: list[Check], own: list[str], seen: list[str], task: Task | None) -> Iterator[Fault]:
        for index, check in enumerate(checks):
            place = owner if owner == SYMPTOM else (*owner, "checks", index)
            if len(check.kinds) != 1:
                problem = (
                    f"it has {' and '.join(f'`{kind}`' for kind in check.kinds)}" if check.kinds else "it is empty"
                )
                yield Fault(place, problem, f"give each check, on its own `-` line, one of {', '.join(CHECK_KINDS)}")
                continue
            if owner == SYMPTOM and (check.hidden or check.kind not in SYMPTOMS):
                yield Fault(place, "this can't be a symptom", f"use one of {', '.join(SYMPTOMS)}, and don't hide it")
                continue
            if check.citations and not owner:
                yield Fault(place, "no task consumed sources for the whole", "put it on a deliverable or a task")
            yield from _content(place, check, specification)
            yield from _file(place, check, own, [*own, *seen, *shared])
            if check.reproducible and (not owner or (task and (not task.run or task.network))):
                remedy = "put it on a `run` task without `network`, or on that task's deliverable"
                yield Fault(place, "there is no command here that the verifier may run again", remedy)

    yield from judge(SYMPTOM, [specification.symptom] if specification.symptom else [], [], [], None)
    yield from judge((), specification.checks, list(files.values()), [], None)
    for name, deliverable in specification.deliverables.items():
        own = [deliverable.file] if deliverable.file else []
        read = [files[other] for other in deliverable.reads if other in files]
        yield from judge(("deliverables", name), deliverable.checks, own, read, tasks.get(makers.get(name, "")))
    hidden = {check.cases.file for check in specification.all_checks if check.cases and check.hidden}
    for name, task in tasks.items():
        for index, check in enumerate(task.checks):
            if check.cases and check.cases.file in hidden:
                problem = f"`{check.cases.file}` holds hidden cases, which this would give away"
                yield Fault(("tasks", name, "checks", index, "cases", "file"), problem, "use another file")
        if task.checks:
            needed = [path for need in task.needs if need in tasks for path in tasks[need].outputs]
            yield from judge(("tasks", name), task.checks, task.outputs, [*task.files, *needed], task)


def _file(place: Place, check: Check, own: list[str], seen: list[str]) -> Iterator[Fault]:
    if check.file is None:
        if check.reads_a_file and only_file(own) is None:
            yield Fault(place, "it isn't clear which file this reads", "name one with `file:`")
    elif escapes(check.file):
        yield Fault((*place, "file"), f"`{check.file}` leaves the mission's folder", "name a file inside it")
    elif not (check.reads_a_file or check.plugin or check.confirm or check.review):
        yield Fault((*place, "file"), f"`file` does nothing on a `{check.kind}` check", "take it out")
    elif check.reads_a_file and check.file.endswith("/"):
        yield Fault((*place, "file"), f"`{check.file}` is a folder", "name one file in it")
    elif not any(within(check.file, path) for path in seen):
        remedy = f"it sees only {', '.join(f'`{path}`' for path in seen[:8]) or 'an empty folder'}"
        yield Fault((*place, "file"), f"`{check.file}` is not in this check's folder", remedy)


def _content(place: Place, check: Check, specification: Specification) -> Iterator[Fault]:
    if check.params and not check.plugin:
        yield Fault((*place, "with"), "`with` is for `plugin` checks", "take it out")
    if False in (check.reproducible, check.citations):
        yield Fault(place, f"`{check.kind}: false` checks nothing", "take it out")
    if check.cases and not any(within(check.cases.file, without_slash(path)) for path in specification.fixtures):
        yield Fault((*place, "cases", "file"), f"`{check.cases.file}` is not a fixture", "add it to `fixtures`")
    if check.matches:
        options = re2.Options()
        options.log_errors = False
        try:
            re2.compile(check.matches, options)
        except re2.error as error:
            problem = f"this is not a regular expression: {error.args[0].decode(errors='replace')}"
            yield Fault((*place, "matches"), problem, "use RE2's syntax, which has no lookaround or backreference")
    if check.json_schema is not None:
        # Loaded here because it is slow to import, and most commands never meet a schema.
        from jsonschema import Draft202012Validator, SchemaError, validators

        try:
            if not isinstance(check.json_schema.get("$schema", ""), str):
                raise SchemaError("`$schema` has to be text")
            validators.validator_for(check.json_schema, Draft202012Validator).check_schema(check.json_schema)
        except SchemaError as error:
            where = (*place, "json_schema", *error.path)
            yield Fault(where, f"this is not a JSON Schema: {error.message}", "mend the schema")
