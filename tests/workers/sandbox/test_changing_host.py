"""The host changes or fails under a running worker and verifier, and no task pays for that with an attempt."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from mission.rules.lifecycle import attempt_commands
from tests.support.missions import first_failure, simple
from tests.support.operator_settings import configure
from tests.support.sandboxes import KINDS, require
from tests.support.system import sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually
from workers.sandbox import host_view


@pytest.fixture(params=KINDS)
def either(request, memory):
    require(request.param)
    memory.roles.sandbox = request.param
    return memory


@pytest.fixture
def bubblewrap(memory):
    require("bubblewrap")
    memory.roles.sandbox = "bubblewrap"
    return memory


def mend_when_deferred(monkeypatch, mend):
    """Return the outages so far. After the second, the host is mended."""
    outages, defer = [], attempt_commands.defer

    def defer_and_mend(state, token, epoch, outage, usage=()):
        defer(state, token, epoch, outage, usage)
        outages.append(state.mission.outage)
        assert len(outages) < 5, outage
        if len(outages) == 2:
            mend()

    monkeypatch.setattr(attempt_commands, "defer", defer_and_mend)
    return outages


def passed_at_once(status):
    return (status.outcome, status.tasks["work"].attempts) == ("verified", 1)


def test_a_mount_that_is_gone_for_a_while_is_waited_for(either, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    (disk / "data").write_text("ok")
    configure(either, mounts=[disk])
    away = disk.rename(tmp_path / "away")
    outages = mend_when_deferred(monkeypatch, lambda: away.rename(disk))
    assert passed_at_once(either.run(simple(f"cat {disk}/data > out.txt", attempts=1)))
    assert len(outages) == 2 and f"{disk} is gone" in outages[0]


@pytest.mark.parametrize("check", [{"run": "grep ok out.txt"}, {"reproducible": True}])
def test_a_verifier_whose_sandbox_fails_gives_no_verdict(bubblewrap, tmp_path, monkeypatch, check):
    roles, program = bubblewrap.roles, tmp_path / "bwrap"
    real = roles.verifier_context.sandbox
    program.write_text("#!/bin/sh\necho no namespace is left; exit 1")
    program.chmod(0o755)
    roles.verifier_context = replace(roles.verifier_context, sandbox=replace(real, program=program))
    outages = mend_when_deferred(monkeypatch, lambda: program.write_text(f'#!/bin/sh\nexec {real.program} "$@"'))
    status = bubblewrap.run(simple(checks=[{"contains": "ok"}, check], attempts=1))
    assert passed_at_once(status) and len(bubblewrap.events(status.id, "task-started")) == 1
    assert len(outages) == 2 and "the sandbox could not start (no namespace is left)" in outages[0]


def test_a_sandbox_that_is_killed_from_outside_runs_again(bubblewrap, tmp_path):
    (flags := tmp_path / "flags").mkdir()
    configure(bubblewrap, mounts=[flags])
    mark = unique_sleep_argument()

    def kill():
        (sleeper,) = eventually(lambda: sleep_processes(mark))
        (flags / "killed").touch()
        os.kill(next(each.pid for each in sleeper.parents() if each.name() == "bwrap"), signal.SIGKILL)

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill)
        status = bubblewrap.run(simple(f"test -e {flags}/killed || sleep {mark}; echo ok > out.txt", attempts=1))
        killing.result()
    (event,) = bubblewrap.events(status.id, "deferred")
    assert passed_at_once(status) and event["outage"]["cut_off"]


def test_work_that_keeps_its_own_check_from_starting_fails(either, monkeypatch):
    mend_when_deferred(monkeypatch, lambda: None)
    check = {"cases": {"run": "bash out.txt", "file": "cases.jsonl"}}
    work = """echo 'echo ok; rm -r "$PWD"' > out.txt"""
    status = either.run(
        simple(work, [check], {"fixtures": "cases.jsonl"}, attempts=1),
        {"cases.jsonl": '{"input": "", "output": "ok"}\n' * 2},
    )
    assert not either.events(status.id, "deferred")
    assert first_failure(status)[1] == "error" and "could not start" in first_failure(status)[2]


def test_a_file_that_vanishes_while_the_settings_are_copied_stops_nothing(bubblewrap, monkeypatch):
    """To cp, a file that was there a moment ago is the same as one that it is given and that never was."""
    run, vanished = subprocess.run, []

    def copy_one_more(command, **options):
        if command[0] == "/bin/cp":
            vanished.append("/etc/alternatives/awk.dpkg-tmp")
            command = [*command[:-1], vanished[-1], command[-1]]
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", copy_one_more)
    mend_when_deferred(monkeypatch, lambda: None)
    assert passed_at_once(bubblewrap.run(simple("""awk 'BEGIN { print "ok" }' > out.txt"""))) and vanished


def test_the_settings_of_a_package_that_is_installed_later_are_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(host_view, "SETTINGS", tmp_path)
    view = host_view.HostView.of([], [])
    wanted = [tmp_path / name for name in ("R", "maven/m2.conf", "pki/tls/cert.pem", "ssl/cert.pem")]
    for path in [*wanted, tmp_path / "maven/settings.xml", tmp_path / "pki/tls/private", tmp_path / "shadow"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert (view.etc, view.current().etc) == ([], wanted)
