"""A proposed plan as its difference from the plan in force."""

import difflib
from collections.abc import Callable
from typing import Literal, NamedTuple

from mission.domain.plans import PlannedTask
from mission.domain.records import Blob, Files
from mission.domain.values import canonical
from mission.rules.rule_set import Plan
from mission.views import yaml_text
from mission.views.named_paths import NamedPaths, with_variables

# Finding the shortest difference takes quadratic time.
MOST_LINES_COMPARED = 2000
LARGEST_COMPARED_BYTES = 2**16
MOST_FILES_COMPARED = 10


class TaskDifference(NamedTuple):
    name: str
    before: PlannedTask | None
    after: PlannedTask | None

    @property
    def change(self) -> Literal["new", "changed", "dropped", "unchanged"]:
        if not (self.before and self.after):
            return "new" if self.after else "dropped"
        same = canonical([self.before.task, self.before.files]) == canonical([self.after.task, self.after.files])
        return "unchanged" if same else "changed"

    @property
    def files(self) -> Files:
        return self.after.files if self.after else {}

    @property
    def named_and_other_files(self) -> tuple[Files, Files]:
        """Its files, with those that its command names apart, as many others could bury them."""
        task = self.after and self.after.task
        named = NamedPaths(with_variables(task.kind.label, task.env) if task else ())
        own = {path: blob for path, blob in self.files.items() if path in named}
        return own, {path: blob for path, blob in self.files.items() if path not in own}

    def definition(self) -> str:
        """Write all the task's keys, each line marked as added, removed or kept."""
        old, new = (yaml_text.of_task(each.task) if each else "" for each in (self.before, self.after))
        return _marked(old, new)

    def changed_files(self, read: Callable[[Blob], bytes]) -> dict[str, str]:
        """Write in the same way the first small text files that keep their paths and get other bytes."""
        earlier, found = self.before.files if self.before else {}, {}
        changed = [path for path, blob in sorted(self.files.items()) if earlier.get(path, blob) != blob]
        for path in changed[:MOST_FILES_COMPARED]:
            old, blob = earlier[path], self.files[path]
            if max(old.size, blob.size) <= LARGEST_COMPARED_BYTES:
                texts = [read(each).decode(errors="backslashreplace") for each in (old, blob)]
                if not any("\0" in text for text in texts):
                    found[path] = _marked(*texts)
        return found


def compare(before: Plan, after: Plan) -> list[TaskDifference]:
    """List every task of either plan. Those that differ come first."""
    tasks = [TaskDifference(name, before.get(name), after.get(name)) for name in dict.fromkeys([*after, *before])]
    return sorted(tasks, key=lambda each: each.change == "unchanged")


def _marked(before: str, after: str) -> str:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    if max(len(old), len(new)) > MOST_LINES_COMPARED:
        return "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    lines: list[str] = []
    for tag, old_start, old_stop, start, stop in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lines += (f"{' ' if tag == 'equal' else '-'}{line}" for line in old[old_start:old_stop])
        lines += (f"+{line}" for line in new[start:stop] if tag != "equal")
    return "\n".join(lines)
