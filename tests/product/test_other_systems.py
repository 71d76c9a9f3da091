"""Away from Linux, Mission is a client. These tests show only that it uses nothing of Linux's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mission.errors import Refused
from mission.system.linux import die_with_parent
from mission.system.platforms import require_linux
from tests.support.missions import fan_out, simple

pytestmark = pytest.mark.xdist_group("other systems")
TESTS = Path(__file__).parents[1]
BUNDLE = TESTS / "released/0.1.0/bundle.zip"


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    """Of all programs it has only git. Windows lacks all that macOS lacks, so it stands for both."""
    home = tmp_path_factory.mktemp("windows")
    (home / "git").symlink_to(shutil.which("git"))
    env = {"PATH": home, "HOME": home, "USERNAME": "someone", "MISSION_HOME": home / "mission"}
    command = [sys.executable, "-P", TESTS / "support/other_system.py", "win32"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, preexec_fn=die_with_parent, **pipes) as process:

        def mission(folder, *words, code=0, **variables):
            request = {"folder": folder, "words": words, "variables": variables}
            print(json.dumps(request, default=os.fspath), file=process.stdin, flush=True)
            exit_code, printed = json.loads(process.stdout.readline())
            assert exit_code == code and "Traceback" not in printed, printed
            return printed

        yield mission
        process.kill()


def test_the_commands_that_need_no_server_work(windows, tmp_path):
    assert "validate" in windows(tmp_path, "--help")
    assert "deliverables" in json.loads(windows(tmp_path, "schema"))["properties"]
    assert "wrote project" in windows(tmp_path, "init", "code")
    assert "is valid" in windows(tmp_path, "validate", "mission.yaml")
    assert "agree" in windows(tmp_path, "audit", "--bundle", BUNDLE)


def test_the_commands_that_need_linux_say_so_and_name_the_way_there(windows, tmp_path):
    windows(tmp_path, "init")
    for words, what in [
        (["run", "mission.yaml"], "the local stack"),
        (["up"], "the local stack"),
        (["down"], "the local stack"),
        (["doctor"], "the local stack"),
        (["worker"], "`mission worker`"),
        (["ask", "anything"], "the sandbox"),
        (["validate", "mission.yaml", "--probe"], "the sandbox"),
        (["audit", "--bundle", BUNDLE, "--recheck"], "the sandbox"),
    ]:
        assert f"{what} needs Linux, and this is Windows; run it in WSL 2" in windows(tmp_path, *words, code=2)


def test_macos_is_not_sent_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(Refused, match=r"this is macOS; run it with Docker Compose or in a Linux VM$"):
        require_linux("the sandbox")


def test_it_is_a_client_of_a_fleet(windows, fleet):
    fleet.start_all()
    urls = {name: fleet.env[name] for name in ("MISSION_DATABASE_URL", "MISSION_BROKER_URL")}

    def mission(*words, code=0):
        return windows(fleet.folder, *words, code=code, **urls)

    fleet.write({"waits.yaml": simple(approval=True, top={"inputs": "data/*"}), "data/a": "a"})
    mission("run", "waits.yaml", code=3)
    mission("approve", "last", "work")
    mission("wait", "last", "--cancel-on-exit", "--out", "out", "--junit", "report.xml")
    assert (fleet.folder / "out/out.txt").read_text() == "ok\n"
    assert "verified" in mission("status", "last")
    assert "agree" in mission("audit", "last")
    assert "wrote" in mission("export", "last", "--out", "bundle.zip")
    assert "only be a client" in mission("doctor")
    assert "the sandbox needs Linux" in mission("shell", "last", "work", code=2)

    fleet.write(
        {"names.yaml": fan_out(["a"], r"mkdir -p out/a; touch 'out/a/..\..\..\up'", outputs=["out/{{ item }}/"])}
    )
    assert "Windows can't hold" in mission("run", "names.yaml", "--out", "names", code=2)
    assert not (fleet.folder / "names").exists()
