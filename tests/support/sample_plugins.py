"""The plugins that the tests' workers and verifiers load."""

import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from mission import adapter, check


def _gate(params):
    """Note the call in the file `calls`, then wait until the file `gate` exists."""
    if "calls" in params:
        with Path(params["calls"]).open("a") as calls:
            calls.write(f"{params.get('as', os.getpid())}\n")
    while "gate" in params and not Path(params["gate"]).exists():
        time.sleep(0.02)
    time.sleep(params.get("seconds", 0))


@adapter("write", authority="analyze")
def write(task):
    _gate(task.params)
    if "kills" in task.params:
        die(task)
    (task.folder / task.params.get("file", task.id)).write_text(task.params.get("text", "ok"))
    return "written"


@adapter("create", authority="create")
@adapter("deploy", authority="deploy")
def deploy(task):
    write(task)


@adapter("train", authority="analyze", capabilities=["GPU"])
def train(task):
    write(task)


@adapter("echo", authority="analyze")
async def echo(task):
    (task.folder / "out.txt").write_text(repr((task.params, task.attempt, task.feedback)))


@adapter("raise", authority="analyze")
def write_then_raise(task):
    (task.folder / "out.txt").write_text("ok")
    subprocess.run(["echo", "a child saw", *task.secrets.values()])
    logging.warning("a library saw %s", task.secrets)
    if task.params.get("exit"):
        sys.exit(0)
    raise RuntimeError("nul \0 and half a character \udcff " + task.secrets.get("TOKEN", ""))


@adapter("spawn", authority="analyze")
def spawn(task):
    subprocess.Popen(["sh", "-c", f"sleep {task.params['mark']} &"], start_new_session=True).wait()
    _gate(task.params)
    (task.folder / "out.txt").write_text("ok")


@adapter("stubborn", authority="analyze")
def stubborn(task):
    try:
        time.sleep(600)
    except BaseException:
        (task.folder / "out.txt").write_text("ok")


@adapter("die", authority="analyze")
@check("die")
def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


@check("returns")
def returns(subject):
    _gate(subject.params)
    return subject.params.get("value", True)


@check("needs_a_library")
def needs_a_library(subject):
    import no_such_library

    return no_such_library.judge(subject)


@check("is_a_number")
def is_a_number(subject):
    return float(subject.file.read_text()) >= 0


@check("says_ok")
def says_ok(subject):
    assert subject.file.read_text().strip() == "ok", "it does not say ok"
    return True


@adapter("litter", authority="analyze")
@check("litter")
def litter(given):
    folder, leave = given.folder, given.params.get("leave")
    assert list(folder.parent.rglob("*")) == [folder] and folder.stat().st_mode & 0o700 == 0o700
    if leave == "mode":
        folder.chmod(0o500)
    elif leave:
        (folder.parent if leave == "beside" else folder).joinpath("litter").touch()
    return True
