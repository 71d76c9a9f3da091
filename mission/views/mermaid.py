"""A task graph as Mermaid text."""

from mission.rules.state import State
from mission.views.status import build_status

COLOURS = {"done": "#12703d", "failed": "#b42328", "blocked": "#8a5300"}
COLOURS |= dict.fromkeys(["claimed", "running", "reported"], "#1d55c9")


def flowchart(state: State) -> str:
    tasks = build_status(state).tasks
    # Numbered, since a task may be called `end`, or anything else that Mermaid keeps for itself.
    node = {name: f"t{number}" for number, name in enumerate(tasks)}
    lines = ["flowchart LR"]
    for name, task in tasks.items():
        # In a label, Mermaid reads underscores at the ends of a word as Markdown.
        label = name.replace("_", "#95;") if name.startswith("_") else name
        lines.append(f'  {node[name]}["{label}: {task.status}"]' + f":::{task.status}" * (task.status in COLOURS))
    lines += [f"  {node[need]} --> {node[step.id]}" for step in state.steps(tasks) for need in step.after]
    coloured = sorted({task.status for task in tasks.values()} & COLOURS.keys())
    return "\n".join([*lines, *(f"  classDef {status} fill:{COLOURS[status]},color:#fff" for status in coloured)])
