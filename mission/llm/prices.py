"""Refuses a budget in dollars that a mission's models can't be held to."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from mission.domain.fleet import LanguageModel
from mission.domain.mission_file import Specification, Task
from mission.domain.model_options import ModelOptions
from mission.errors import Refused
from mission.llm.gateway import UNPRICED, Gateway


def require_prices(
    specification: Specification, tasks: list[Task] | None, defaults: Iterable[LanguageModel | None]
) -> None:
    """Refuse a model that the mission will call and that has no price. `tasks` is None if it is yet to be planned."""
    for model in _models(specification, tasks, dict.fromkeys(filter(None, defaults))):
        if not model.priced:
            raise Refused(UNPRICED.format(model.name))


def _models(
    specification: Specification, tasks: list[Task] | None, defaults: Iterable[LanguageModel]
) -> Iterator[LanguageModel]:
    named = {str(task.params.get("model") or "") for task in tasks or () if task.kind.requires == "model"}
    checks = [*specification.all_checks, *(check for task in tasks or () for check in task.checks)]
    consults = tasks is None or specification.decider or specification.replan
    if consults or "" in named or any(check.kind.calls_model for check in checks):
        yield from defaults
    # A name with an item in it, or one whose key only the workers have, is held to its price when it is called.
    plain = (ModelOptions(model=name) for name in named if name and "{{" not in name)
    for name in sorted({options.model_name(default.name) for options in plain for default in defaults}):
        with suppress(Refused):
            yield Gateway(name).model
