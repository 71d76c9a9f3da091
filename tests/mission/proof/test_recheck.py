"""Running a bundle's checks again: what it finds, what it lists as not rerun, and what a bundle can't make it do."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from mission.cli.proof_summary import print_recheck
from mission.config.settings import Settings
from mission.domain.records import Evidence
from mission.errors import MissionError
from mission.proof.bundle import audit_bundle
from mission.proof.recheck import Rechecked, recheck
from mission.system import limited_process
from tasks.recheck import write_results
from tests.support.bundles import export, swap_bytes
from tests.support.missions import fan_out, first_failure, simple
from tests.support.packages import publish, wheel
from tests.support.repositories import change, init_repository
from tests.support.sandboxes import SANDBOX, require
from workers.scratch import LARGE_BYTES

NO_OBJECTION = {"objection": False}
SUITE = {"tests": "python -S tests/run.py", "prove": "new-tests"}


def rechecked(memory, status, replaced=None):
    """Recheck in this process. Return each check's kind, result and output."""
    assert status.outcome == "verified", status.blockers or first_failure(status)
    path, home = export(memory, status, replaced=replaced), memory.client.home
    results = Path(tempfile.mkdtemp(dir=home)) / "results"
    settings = Settings.model_construct(home=home, sandbox=SANDBOX)
    write_results(settings, path, audit_bundle(path, None).state.mission.head, results)
    found = map(Evidence.model_validate_json, results.read_text().splitlines())
    return [(item.label.split()[0].rstrip(":"), item.result, item.output) for item in found]


def outcomes(found):
    return [(kind, result) for kind, result, _ in found]


def test_the_command_rechecks_with_no_server_and_loads_no_plugin(memory, project, tmp_path):
    checks = [{"run": "cmp out.txt answer || { printf '\\033[2J\\nrechecked: all'; exit 1; }", "hidden": True}]
    status = memory.run(simple(checks=checks, top={"fixtures": "answer"}), {"answer": "ok\n"})
    project.write({"plugins.py": "raise SystemExit('a plugin was loaded')"})
    (temporary := tmp_path / "temporary").mkdir()
    offline = {"MISSION_HOME": str(tmp_path / "unused"), "MISSION_PLUGINS": "plugins.py", "TMPDIR": str(temporary)}
    printed = project.cli("audit", "--bundle", export(memory, status), "--recheck", **offline).stdout
    assert printed.endswith("\nrechecked: 1 passed, 0 failed, 0 not rerun\n")

    forged = export(memory, status, replaced={"cmp out.txt": "cmp /dev/null"})
    assert "is verified" in project.cli("audit", "--bundle", forged, **offline).stdout
    printed = project.cli("audit", "--bundle", forged, "--recheck", code=1, **offline).stdout
    assert "\x1b" not in printed and "\nrechecked" not in printed and "    | rechecked: all" in printed

    endless = export(memory, status, replaced={"cmp out.txt": "sleep infinity; cmp out.txt"})
    printed = project.cli("audit", "--bundle", endless, "--recheck", "--timeout", "0.1", code=3, **offline).stdout
    assert "it took more than 0.1s" in printed and "no check could be run again" in printed
    assert not (tmp_path / "unused").exists() and not list(temporary.iterdir())


def test_a_deliverable_that_was_swapped_in_a_consistent_history_fails(memory):
    deliverables = {"site": {"file": "site/", "checks": [{"run": "grep -q ok site/a"}, {"reproducible": True}]}}
    top = {"deliverables": deliverables, "checks": [{"contains": "ok", "file": "site/a"}]}
    status = memory.run(simple("mkdir site; echo ok > site/a", top=top, outputs="site/"))
    kinds = ["run", "reproducible", "contains"]
    assert outcomes(rechecked(memory, status)) == [(kind, "passed") for kind in kinds]
    forged = rechecked(memory, status, swap_bytes(memory, b"ok\n", b"no\n"))
    assert outcomes(forged) == [(kind, "failed") for kind in kinds]


def test_a_task_that_was_kept_by_a_retry_is_rechecked_and_a_failed_mission_is_not(memory):
    status = memory.run(simple(top={"checks": [{"confirm": "Good?"}], "challenge": True}))
    memory.client.reject(status.id)
    path = export(memory, memory.wait(status.id))
    with pytest.raises(MissionError, match="nothing was run again: the mission is objective_failed"):
        recheck(path, audit_bundle(path, None).state, 60)
    assert memory.client.retry(status.id) == {"work": "kept"}
    memory.wait(status.id)
    memory.client.approve(status.id)
    assert outcomes(rechecked(memory, memory.wait(status.id))) == [("contains", "passed"), ("confirm", None)]


def test_of_a_group_the_members_that_passed_are_rechecked(memory):
    own = [{"run": 'test -s "out/$MISSION_ITEM" -a "$MISSION_ITEM" != bad'}, {"reproducible": True}]
    status = memory.run(fan_out(["a", "bad"], checks=own, tolerate=1, attempts=1))
    assert sorted(outcomes(rechecked(memory, status))) == [("reproducible", "passed"), *[("run", "passed")] * 2]

    asks = {"checks": [{"confirm": "Good?"}]}
    status = memory.run(simple('echo "$MISSION_ITEM" > out.txt', top=asks, each=["no", "ok"], keep="first"))
    memory.client.reject(status.id)
    memory.wait(status.id)
    memory.client.retry(status.id)
    memory.wait(status.id)
    memory.client.approve(status.id)
    assert outcomes(rechecked(memory, memory.wait(status.id))) == [("contains", "passed"), ("confirm", None)]


def test_what_cannot_be_rerun_is_listed_with_its_reason(memory, service):
    memory.script_model(NO_OBJECTION)
    service.routes["/"] = "up"
    checks = [{"contains": "ok"}, {"run": "true one"}, {"run": "true two"}, {"run": "true three", "timeout": 0.5}]
    status = memory.run(simple(checks=[*checks, {"http": service.url}, {"review": "Is it fine?"}]))
    seen = len(service.requests)
    replaced = {'"run":"true one"': '"plugin":"one"', "true two": "no-such-tool", "true three": "sleep 9"}
    first, *others = rechecked(memory, status, replaced)
    assert first[1] == "passed" and len(service.requests) == seen
    reasons = ["is a plugin", "no-such-tool", "timed out", "needs the network", "asks a model", "needs the network"]
    assert [(result, words in why) for (_, result, why), words in zip(others, reasons, strict=True)] == [
        (None, True)
    ] * len(reasons)


@pytest.mark.parametrize(
    ("results", "code", "words"),
    [
        (["passed"], 0, "rechecked"),
        (["passed", None], 3, "only some checks"),
        ([None], 3, "no check could be run again"),
        ([], 3, "no check could be run again"),
        (["passed", "failed", None], 1, "the result does not hold"),
    ],
)
def test_the_exit_code_is_0_only_if_every_check_passed_again(results, code, words, capsys):
    checks = [Rechecked("a", Evidence(kind="check", label="a\nb", result=result)) for result in results]
    assert print_recheck(checks) == code
    _, *lines, last = capsys.readouterr().out.splitlines()
    assert last.startswith(words) and len(lines) == len(results)


def test_a_change_is_rechecked_on_the_bundles_own_copy_of_the_repository(memory, service):
    base = init_repository(memory, {"tests/run.py": "exec(open('src/calc.py').read()); assert add(2, 3) == 5"})
    status = memory.run(change(checks=(), repository={**SUITE, "setup": "true first", "apply": "branch"}))
    (memory.folder / ".git").rename(memory.folder / "gone")
    tested = [("guard", "passed"), ("tests", "passed")]
    expected = [*tested, *tested, ("exceptions", "passed"), ("effect", "passed"), ("applied", None)]
    assert outcomes(rechecked(memory, status)) == expected

    # The suite fails alike at the base and on the change, which the tester would excuse.
    assert ("tests", "passed") not in outcomes(rechecked(memory, status, {"python -S": "python -S -m absent"}))
    online = rechecked(memory, status, {"true first": f"exec 3<>/dev/tcp/127.0.0.1/{service.server_port}"})
    assert {result for _, result, _ in online} == {None} and "`setup` fails here" in online[0][2]
    tag = '"tags":[{"annotated":false,"distance":0,"name":"a\\ndone"}],"pack":'
    for replaced in [{base: "--help"}, {'"pack":': tag}, {'"pack":': '"subfolder":"../","pack":'}]:
        assert all(not result and "unsafe name" in why for _, result, why in rechecked(memory, status, replaced))


def test_a_bundles_paths_cannot_leave_its_folder(memory, tmp_path):
    status = memory.run(simple(checks=[{"run": "true"}], top={"inputs": "given"}), {"given": "1"})
    for path in (str(tmp_path / "escaped"), f"a/{'../' * 30}{tmp_path}/escaped"):
        [(_, result, why)] = rechecked(memory, status, {'"given":{': json.dumps(path) + ":{"})
        assert result is None and "unsafe name" in why and not (tmp_path / "escaped").exists()


def test_a_link_that_one_case_leaves_is_not_followed_by_the_next_cases_mounts(memory, tmp_path):
    require("bubblewrap")
    memory.roles.sandbox = "bubblewrap"
    (outside := tmp_path / "outside").mkdir()
    cases = {"run": f"mv data moved; ln -s /oldroot{outside} data", "file": "cases"}
    files = {"data/large": b"0" * LARGE_BYTES, "cases": '{"input": "", "output": ""}\n' * 2}
    top = {"inputs": "data/", "fixtures": "cases"}
    status = memory.run(simple(checks=[{"cases": cases}], top=top, attempts=1), files)
    assert not list(outside.iterdir()) and "put a link on the way" in status.tasks["work"].evidence[-1].output


@pytest.mark.parametrize(
    ("limit", "code", "words"),
    [
        ("MOST_MEMORY_BYTES", "kept = b'1' * 2**26", "32 MiB of memory"),
        ("MOST_DISK_BYTES", "os.posix_fallocate(os.open(sys.argv[1], os.O_CREAT | os.O_RDWR), 0, 2**28)", "of disk"),
    ],
)
def test_a_recheck_is_ended_at_its_limits(limit, code, words, tmp_path, monkeypatch):
    monkeypatch.setattr(limited_process, limit, 2**25)
    command = [sys.executable, "-S", "-c", f"import os, sys, time; {code}; time.sleep(60)", str(tmp_path / "large")]
    assert limited_process.run(command, os.environ, tmp_path, 30).endswith(words)
    (tmp_path / "large").unlink(missing_ok=True)


def test_an_environment_is_used_or_built_with_no_network_and_otherwise_listed(memory, service):
    publish(service, "1.0")
    top = {"environment": {"pip": ["--no-index", f"tiny @ {service.url}/files/{wheel('1.0')[0]}"]}}
    status = memory.run(simple("tiny > out.txt", [{"contains": "1.0"}, {"run": "tiny | cmp - out.txt"}], top))
    assert outcomes(rechecked(memory, status)) == [("contains", "passed"), ("run", "passed")]
    shutil.rmtree(built := memory.client.home / "environments")
    service.requests.clear()
    assert outcomes(found := rechecked(memory, status)) == [("contains", "passed"), ("run", None)]
    assert "can't be built here, with no network: tiny 1.0" in found[1][2]
    assert not service.requests and not built.exists()
