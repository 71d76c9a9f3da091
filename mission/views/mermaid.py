"""A task graph as Mermaid text."""

from collections.abc import Iterator

from mission.rules.state import State
from mission.views.status import build_status

COLOURS = {"done": "#12703d", "failed": "#b42328", "blocked": "#8a5300"}
COLOURS |= dict.fromkeys(["claimed", "running", "reported"], "#1d55c9")


def flowchart(state: State) -> Iterator[str]:
    tasks = build_status(state).tasks
    # Numbered, since a task may be called `end`, or anything else that Mermaid keeps for itself.
    node = {name: f"t{number}" for number, name in enumerate(tasks)}
    yield "flowchart LR"
    for name, task in tasks.items():
        # In a label, Mermaid reads underscores at the ends of a word as Markdown.
        label = name.replace("_", "#95;") if name.startswith("_") else name
        yield f'  {node[name]}["{label}: {task.status}"]' + f":::{task.status}" * (task.status in COLOURS)
    for step in state.steps(tasks):
        yield from (f"  {node[need]} --> {node[step.id]}" for need in step.after)
    for status in sorted({task.status for task in tasks.values()} & COLOURS.keys()):
        yield f"  classDef {status} fill:{COLOURS[status]},color:#fff"
