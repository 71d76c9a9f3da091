"""A user's plugin file."""

from mission import Subject, Work, adapter, check


@adapter("shout", authority="analyze", capabilities=[])
def shout(task: Work):
    if "text" not in task.params:
        task.blocked.write_text("What shall I shout?")
        return None
    (task.folder / "loud.txt").write_text(task.params["text"].upper())
    return f"{task.id}, attempt {task.attempt}, feedback {task.feedback!r}, secrets {sorted(task.secrets)}"


@check("is_loud")
async def is_loud(subject: Subject):
    assert subject.file == subject.folder / "loud.txt"
    text = subject.file.read_text()
    return text.isupper() and len(text) >= subject.params.get("length", 0)
