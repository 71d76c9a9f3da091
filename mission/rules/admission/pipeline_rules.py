"""Admission rules for parameters, `env`, and the part of the inputs that a task sees."""

import re
from collections.abc import Iterator, Mapping

from mission.domain import templates, variables
from mission.domain.mission_file import Specification, Task
from mission.domain.network import check_url
from mission.domain.paths import select
from mission.domain.plans import Request, Step
from mission.domain.text import suggestion
from mission.errors import Fault, Place
from mission.rules.rule_set import Draft, Plan

# What a task lets itself and its own checks see.
VIEW_KEYS = ("env", "environment", "inputs", "only_params")


def parameters(draft: Draft) -> Iterator[Fault]:
    """Each parameter has a value, and a variable of its own that can hold it."""
    params, taken = draft.specification.params, dict[str, str]()
    for name, value in params.items():
        place, variable = ("params", name), variables.variable_name("PARAM", name)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,99}", name):
            yield Fault(place, f"`{name}` can't be a parameter's name", "use ASCII letters, digits, `_` and `-`")
        elif taken.setdefault(variable, name) != name:
            yield Fault(place, f"`{name}` and `{taken[variable]}` would both be ${variable}", "rename one")
        elif value is None:
            yield Fault(place, f"`{name}` has no value", f"give it with `-p {name}=VALUE`, or write a default")
        elif problem := variables.unfit(templates.as_text(value)):
            yield Fault(place, f"`{name}` {problem}", "put it in a file among the `inputs`")
    yield from _too_much(("params",), variables.of_params(params))
    for name, task in draft.tasks.items():
        for index, wanted in enumerate(task.only_params or ()):
            if wanted not in params:
                remedy = suggestion(wanted, params, "`only_params` takes names from `params`")
                yield Fault(("tasks", name, "only_params", index), f"there is no parameter `{wanted}`", remedy)


def env(draft: Draft) -> Iterator[Fault]:
    """`env` sets none of Mission's own variables, nor an agent's."""
    yield from _env(("env",), draft.specification)
    for name, task in draft.tasks.items():
        if task.env:
            yield from _env(("tasks", name, "env"), task)


def _env(place: Place, owner: Specification | Task) -> Iterator[Fault]:
    for_agent = isinstance(owner, Task) and owner.kind.requires == "agent"
    for name, value in owner.env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name):
            yield Fault((*place, name), f"`{name}` can't be a variable's name", "use ASCII letters, digits and `_`")
        elif variables.RESERVED.fullmatch(name):
            yield Fault((*place, name), f"Mission sets `{name}` itself", "take it out, or `export` it in the command")
        elif for_agent and variables.is_agents_own(name):
            remedy = "the operator can set it in `env` under [agents.NAME]"
            yield Fault((*place, name), f"`{name}` is one of an agent's own variables", remedy)
        elif problem := variables.unfit(value):
            yield Fault((*place, name), f"`{name}` {problem}", "put it in a file")
    yield from _too_much(place, owner.env)


def _too_much(place: Place, given: Mapping[str, str]) -> Iterator[Fault]:
    if sum(len(f"{name}={value}".encode(errors="replace")) for name, value in given.items()) > variables.MOST_BYTES:
        yield Fault(place, f"these come to over {variables.MOST_BYTES:,} bytes", "put the data in a file")


def resume(draft: Draft) -> Iterator[Fault]:
    """Only work that is shown its folder's files can go on from them."""
    for name, task in draft.tasks.items():
        if task.resume and task.kind.requires is None:
            yield Fault(("tasks", name, "resume"), f"`{task.kind.key}` has no work to go on from", "take it out")


def urls(draft: Draft) -> Iterator[Fault]:
    """A URL whose placeholders are not replaced is a URL as it stands."""
    owners: list[tuple[Place, list[str]]] = [(("deliverables",), draft.specification.urls)]
    owners += [(("tasks", name), task.urls) for name, task in draft.tasks.items() if not task.each]
    for place, url in ((place, url) for place, own in owners for url in own if "{{" in url):
        try:
            check_url(url)
        except ValueError:
            remedy = "`item` and `index` need `each`, and a parameter has to be declared under `params`"
            yield Fault(place, f"nothing replaces the placeholder in `{url[:200]}`", remedy)


def task_inputs(request: Request, plan: Plan) -> Iterator[Fault]:
    """Each entry of a task's `inputs` selects some of the mission's."""
    found: set[str] = set()
    for name, planned in plan.items():
        for index, path in enumerate(planned.task.inputs or ()):
            if path in found or (planned.task.each and templates.ITEM.search(path)):
                continue
            if isinstance(planned, Step) and (
                path in (planned.selected or ()) or (planned.member and path in planned.files)
            ):
                continue
            if select(request.inputs, path):
                found.add(path)
            else:
                remedy = suggestion(path, request.inputs, "add it to the `inputs` at the top, or to its `files`")
                yield Fault(("tasks", name, "inputs", index), f"`{path}` is not among the mission's inputs", remedy)


def no_later_keys(draft: Draft) -> Iterator[Fault]:
    """Under the first version of the rules, a plan uses none of the keys that it has no rule for."""
    for name, task in draft.tasks.items() if draft.rules_version == 1 else ():
        if task.params and task.kind.prompted:
            problem = "this mission was created by a release in which `with` was only for plugins"
            yield Fault(("tasks", name, "with"), problem, "submit the file as a new mission")
        if isinstance(task.network, list):
            problem = "this mission was created by a release in which `network` named no hosts"
            yield Fault(("tasks", name, "network"), problem, "submit the file as a new mission")
        for key in (*VIEW_KEYS, "each", "tolerate", "keep", "reuse", *(["resume"] if task.resume else [])):
            if getattr(task, key) not in (None, {}):
                problem = f"this mission was created by a release that had no `{key}`"
                yield Fault(("tasks", name, key), problem, "submit the file as a new mission")


def changed_views(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """A task's checks still see the same variables and inputs."""
    for name, before in old.items():
        if before.task.checks and name in new:
            changed = (key for key in VIEW_KEYS if getattr(before.task, key) != getattr(new[name].task, key))
            yield from (f"`{name}` changes the `{key}` that its checks get" for key in changed)
