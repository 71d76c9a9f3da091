"""The examples that aren't code changes, by the commands in their READMEs."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.paths import ROOT
from tests.support.system import free_port
from tests.support.waiting import eventually


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def example(project):
    """Runs one on a free port, and gives the status of its mission."""

    def run(name):
        port, folder = free_port(), project.folder / "examples" / name
        shutil.copytree(ROOT / "examples", folder.parent, ignore=shutil.ignore_patterns("repository", "__pycache__"))
        for file in filter(lambda path: path.is_file(), folder.iterdir()):
            file.write_text(re.sub(r"\b830[12]\b", str(port), file.read_text()))
        *before, last = re.search(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1].splitlines()
        for words in map(shlex.split, before):
            if words[-1] == "&":
                server = servers.enter_context(subprocess.Popen([sys.executable, *words[1:-1]], cwd=project.folder))
                servers.callback(server.kill)
                eventually(lambda: listens(port))
            else:
                subprocess.run(words, cwd=project.folder, check=True)
        return json.loads(project.cli(*shlex.split(last)[1:], "--json", code=None).stdout)

    with ExitStack() as servers:
        yield run


def test_rain_is_valid(memory):
    """Running it takes a package index."""
    mission_id = memory.client.submit(ROOT / "examples/rain/mission.yaml", {"wet_mm": "10"})
    assert "at least 10 mm" in memory.client.status(mission_id).objective


def test_research(example, project):
    status = example("research")
    assert (status["outcome"], status["tasks"]["write"]["attempts"]) == ("verified", 2)
    assert "600 requests a minute" in (project.folder / "out/research/brief.md").read_text()


def test_audit(example, project):
    assert example("audit")["outcome"] == "verified"
    answers = {file.stem: json.loads(file.read_text()) for file in (project.folder / "out/audit/answers").iterdir()}
    assert answers == {"licences": [], "untested": ["is_leap"], "undocumented": ["is_leap", "parse"]}


def test_runtime_health(example, project):
    assert example("runtime-health")["outcome"] == "verified"
    assert (project.folder / "out/health/health.md").read_text().startswith("# Healthy")


def test_diagnosis(example, project):
    assert example("diagnosis")["outcome"] == "verified"
    assert json.loads((project.folder / "out/diagnosis/cause.json").read_text())["line"] == 4


def test_operation(example, project):
    status = example("operation")
    project.cli(*status["blockers"][0]["remedy"].split()[1:])
    assert project.wait(status["id"]).outcome == "verified"
