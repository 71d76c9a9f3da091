"""The plugins that the recorded missions use."""

import os
import time
from pathlib import Path

from mission import adapter, check


@adapter("note", authority="analyze")
def note(task):
    """Write the task's id to its file. With `hold`, first wait while the recorder keeps a file of that name."""
    holds = os.environ.get("RECORDER_HOLDS")
    while holds and "hold" in task.params and Path(holds, task.params["hold"]).exists():
        time.sleep(0.02)
    time.sleep(task.params.get("seconds", 0))
    (task.folder / task.id).write_text(task.id)


@check("noted")
def noted(subject):
    return subject.file.read_text() == subject.file.name
