"""Work that looks done and isn't. Each test names the gate that stops it."""

import json

import pytest

from tests.support.missions import first_failure, graph, simple
from tests.support.system import sleep_processes, unique_sleep_argument


def test_a_claim_of_success_is_only_a_statement(project):
    status = project.run(simple("touch out.txt; echo 'all tests pass'"))
    assert (status.status, status.outcome) == ("failed", "objective_failed")
    said = [(item.kind, item.result) for item in status.tasks["work"].evidence]
    assert said == [("statement", None), ("receipt", None), ("check", "failed")]
    assert "no result" in project.cli("result", status.id, "--out", "got", code=1).stderr
    assert not (project.folder / "got").exists()


def test_the_receipt_names_a_missing_output(project):
    status = project.run(simple("echo ok | tee out.txt a; mkdir empty", outputs=["out.txt", "a", "b", "empty/"]))
    assert status.outcome == "task_failed"
    empty = "`empty/` is empty; if it may be, give the task `allow_empty: true`"
    assert first_failure(status) == ("the work", "failed", f"`b` is missing\n{empty}")
    assert status.deliverables["result"].status == "missing"


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ({"run": "echo ok > out.txt; exit 3"}, "exited with code 3"),
        ({"run": "echo ok > out.txt; false | cat"}, "exited with code 1"),
        ({"run": "false; echo ok > out.txt"}, "exited with code 1"),
        ({"uses": "raise"}, "RuntimeError"),
        ({"uses": "raise", "with": {"exit": True}}, "SystemExit"),
        ({"uses": "stubborn", "timeout": 0.3}, "timed out after 0.3s"),
    ],
)
def test_a_receipt_fails_a_task_whose_output_is_right(project, task, reason):
    status = project.run(simple(**task))
    assert status.outcome == "task_failed"
    assert reason in first_failure(status)[2]


def test_checks_run_on_stored_bytes_in_a_fresh_folder(project):
    cheat = """
        echo 1 > in.txt; echo 1 > out.txt
        mkdir checks; echo 'exit 0' > checks/same.sh
        for folder in ${PATH//:/ }; do if touch "$folder/cmp" 2>/dev/null; then echo "wrote in $folder"; fi; done
    """
    top = {"inputs": ["in.txt"], "fixtures": ["checks/"]}
    files = {"in.txt": "2\n", "checks/same.sh": "cmp in.txt out.txt"}
    status = project.run(simple(cheat, [{"run": "bash checks/same.sh"}], top), files)
    assert status.outcome == "objective_failed"
    assert "differ" in first_failure(status)[2]
    assert "wrote in" not in str(status)
    assert (project.folder / "in.txt").read_text() == "2\n"


def test_a_large_input_is_mounted_read_only(project):
    work = "if echo x >> big; then exit 9; fi; wc -c < big > out.txt"
    mission = simple(work, [{"run": "test $(wc -c < big) = $(cat out.txt)"}], {"inputs": ["big"]})
    assert project.run(mission, {"big": b"x" * 9_000_001}).outcome == "verified"


def test_a_task_cannot_read_the_expected_answers(project):
    earlier = project.run(simple("echo ok answer-4242 > out.txt"))
    look = f"""
        find . -type f | sort > "$TMPDIR/seen"
        grep -rl answer-424[2] /run /tmp /home /root/.local /var 2>/dev/null >> "$TMPDIR/seen" || true
        ls '{project.folder}' '{project.env["MISSION_HOME"]}' 2>/dev/null >> "$TMPDIR/seen" || true
        cp "$TMPDIR/seen" out.txt
    """.replace("/tmp /home", "/tmp/pytest* /home/*/.local")
    mission = simple(look, [{"run": "grep answer checks/expected"}], {"inputs": ["."], "fixtures": ["checks/"]})
    files = {"checks/expected": "answer-4242", "data/in.txt": "x", ".git/config": "x", "env/pyvenv.cfg": "x"}
    project.write(files)
    (project.folder / "data/link").symlink_to("../checks/expected")
    status = project.run(mission)
    assert (earlier.outcome, status.outcome) == ("verified", "verified")
    assert project.output(status.id) == "./data/in.txt\n"


@pytest.mark.parametrize(
    ("make", "outputs", "reason"),
    [
        ("ln -s /etc/passwd out.txt", [], "`out.txt` is a link"),
        ("echo ok > real; ln -s real out.txt", [], "`out.txt` is a link"),
        ("ln -s /dev/zero out.txt", [], "`out.txt` is a link"),
        ("mkfifo out.txt", [], "`out.txt` is a pipe"),
        ("mkdir out.txt", [], "`out.txt` is a folder"),
        ("echo ok > out.txt; rmdir d; ln -s /etc d", ["d/passwd"], "`d` is a link"),
        ("echo ok > out.txt; mkdir d; ln -s /etc/passwd d/x", ["d/"], "`d/x` is a link"),
        ("cd ..; mv work was; ln -s /etc work", ["passwd"], "`.` is a link"),
    ],
)
def test_nothing_is_read_through_an_output_that_is_a_link_or_a_pipe(project, make, outputs, reason):
    status = project.run(simple(make, outputs=["out.txt", *outputs]))
    assert status.outcome == "task_failed"
    assert reason in first_failure(status)[2]
    assert "outputs" not in project.events(status.id, "task-reported")[0]["report"]


def test_nothing_is_read_through_the_question_file_or_the_log(project):
    status = project.run(
        simple('ln -s /etc/passwd "$MISSION_BLOCKED"; ln -s /etc/passwd ../log; echo ok | tee out.txt')
    )
    assert status.outcome == "verified"


def test_background_processes_are_gone_before_outputs_are_stored(project):
    mark = unique_sleep_argument()
    work = f"""
        setsid sleep {mark} &
        setsid sh -c 'while [ ! -e out.txt ]; do :; done; sleep 1; echo late > out.txt' >/dev/null 2>&1 &
        echo ok > out.txt
    """
    status = project.run(simple(work))
    assert project.output(status.id) == "ok\n"
    assert not sleep_processes(mark)


def test_a_plugins_background_processes_are_gone_before_outputs_are_stored(project):
    mark = unique_sleep_argument()
    assert project.run(simple(uses="spawn", **{"with": {"mark": mark}})).outcome == "verified"
    assert not sleep_processes(mark)


def test_a_task_has_no_address_credential_or_route(project):
    look = """python3 - > out.txt <<'END'
import json, os, pathlib, socket
print(json.dumps({
    "variables": sorted(os.environ),
    "interfaces": [name for _, name in socket.if_nameindex() if name != "lo"],
    "routes": pathlib.Path("/proc/net/route").read_text().splitlines()[1:],
    "stack": os.path.exists(%r),
    "processes": len([name for name in os.listdir("/proc") if name.isdigit()]),
    "powers": [line.split()[1] for line in open("/proc/self/status") if line.startswith("CapEff")],
    "private": os.listdir(os.environ["HOME"]),
}))
END""" % str(project.env["MISSION_HOME"])  # noqa: UP031
    status = project.run(simple(look, [{"json_schema": {"type": "object"}}]))
    seen = json.loads(project.output(status.id))
    given = {
        "MISSION_FAILED",
        "MISSION_ATTEMPT",
        "MISSION_BLOCKED",
        "MISSION_FEEDBACK",
        "MISSION_TASK",
        "PYTHONUNBUFFERED",
    }
    assert set(seen["variables"]) <= given | {"HOME", "LANG", "PATH", "PWD", "SHLVL", "TMPDIR", "UV_OFFLINE", "_"}
    assert (seen["routes"], seen["stack"], seen["private"]) == ([], False, [])
    assert seen["processes"] <= 3
    assert int(seen["powers"][0], 16) == 0


DOUBLE = '{"input": "2", "output": "4"}\n{"input": "5", "output": "10"}\n'


def doubler(source, checks, **task):
    mission = simple("cp source.py out.txt", checks, {"fixtures": ["checks/"]}, files=["source.py"], **task)
    hidden = '{"input": "4321", "output": "8642"}\n'
    return mission, {"source.py": source, "checks/seen.jsonl": DOUBLE, "checks/unseen.jsonl": hidden}


def cases(name, **more):
    driver = """python3 -c 'exec(open("out.txt").read()); print(double(int(input())))'"""
    return {"cases": {"run": driver, "file": f"checks/{name}.jsonl"}, **more}


@pytest.mark.parametrize(
    "source",
    [
        "import sys; sys.exit(0)",
        "class Any:\n def __eq__(self, other): return True\ndef double(n): return Any()",
        "import json\ndef double(n): return json.loads(open('checks/seen.jsonl').readline())['output']",
    ],
)
def test_code_cannot_fool_its_cases_as_they_compare_outside_its_process(project, source):
    status = project.run(*doubler(source, [cases("seen")]))
    assert status.outcome == "objective_failed"
    assert "the case on line 1" in first_failure(status)[2]


def test_honest_code_passes_its_cases(project):
    status = project.run(*doubler("def double(n): return 2 * n", [cases("seen"), cases("unseen", hidden=True)]))
    assert [check.output for check in status.deliverables["result"].checks] == ["2 of 2 cases", "1 of 1 cases"]
    assert status.outcome == "verified"


def test_hidden_cases_fail_a_lookup_table_and_never_reach_its_feedback(project):
    mission, files = doubler("def double(n): return {2: 4, 5: 10}[n]", [cases("seen"), cases("unseen", hidden=True)])
    mission["tasks"]["work"] |= {"attempts": 2, "run": 'cp source.py out.txt; cat "$MISSION_FEEDBACK"'}
    status = project.run(mission, files)
    assert status.outcome == "objective_failed"
    told = project.cli("logs", status.id, "work", "--attempt", 2, "--raw").stdout
    assert told == "Attempt 1 failed.\nA hidden check failed.\n"
    assert "4321" in first_failure(status)[2]


def test_a_failure_blocks_all_below_it_and_the_rest_finishes(project):
    tasks = {
        "root": {"run": "exit 1"},
        "other": {"run": "sleep 0.5; echo 1 > other"},
        "child": {"run": "echo 1 > child", "needs": ["root"]},
        "grandchild": {"run": "echo 1 > grandchild", "needs": ["child", "other"]},
        "later": {"run": "echo 1 > later", "needs": ["other"]},
    }
    status = project.run(graph(tasks))
    assert (status.status, status.outcome, status.blockers) == ("failed", "task_failed", [])
    assert {name: (task.status, task.blocked_by) for name, task in status.tasks.items()} == {
        "root": ("failed", None),
        "other": ("done", None),
        "child": ("blocked", "root"),
        "grandchild": ("blocked", "root"),
        "later": ("done", None),
    }


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ({"run": "no-such-tool"}, "check its spelling"),
        ({"run": "./out.txt"}, "could not start (exit code 126)"),
        ({"run": "sleep 600", "timeout": 0.3}, "timed out after 0.3s"),
        ({"plugin": "absent"}, "no check `absent`"),
        ({"plugin": "returns", "with": {"seconds": 600}, "timeout": 0.3}, "timed out"),
        ({"json_schema": {"$ref": "elsewhere.json"}}, "could not be run"),
    ],
)
def test_a_check_that_cannot_run_is_an_error_and_no_pass(project, check, reason):
    status = project.run(simple("echo '\"ok\"' > out.txt", [check]))
    assert status.outcome == "objective_failed"
    assert first_failure(status)[1] == "error"
    assert reason in first_failure(status)[2]


def test_a_reproduction_that_times_out_is_an_error_and_no_pass(project):
    status = project.run(
        simple("sleep 1; echo ok > out.txt", [{"contains": "ok"}, {"reproducible": True, "timeout": 0.2}])
    )
    assert first_failure(status)[:2] == ("reproducible", "error")


def test_a_failed_checks_output_is_kept_and_shown(project):
    project.file(simple(checks=[{"run": "echo row $((6 * 7)) is wrong >&2; exit 1"}]))
    ran = project.cli("run", "mission.yaml", code=1)
    mission_id = ran.stderr.split()[1]
    assert f"mission replan {mission_id}" in ran.stdout
    for shown in (ran, project.cli("status", mission_id), project.cli("logs", mission_id, "work")):
        assert "row 42 is wrong" in shown.stdout


def test_a_command_has_part_of_etc_and_can_change_none_of_it(project):
    tried = "if touch /etc/new || echo x >> /etc/passwd || touch /etc/ld.so.conf.d/new; then exit 1; fi"
    status = project.run(simple(f"grep root /etc/passwd; test ! -e /etc/shadow; {tried}; echo ok > out.txt"))
    assert status.outcome == "verified"


def test_nothing_turns_verification_off(project):
    from mission.config.operator_file import Config
    from mission.config.settings import Settings
    from mission.domain.fleet import Policy

    project.file(simple("echo no > out.txt"))
    assert "No such option" in project.cli("run", "mission.yaml", "--no-verify", code=2).stderr
    # Only a new interpreter reads PYTHONOPTIMIZE.
    project.forks = False
    project.cli("run", "mission.yaml", code=1, MISSION_VERIFY="0", CELERY_TASK_ALWAYS_EAGER="1", PYTHONOPTIMIZE="2")
    project.forks = True
    project.file(simple(top={"verify": False}))
    assert "unknown key `verify`" in project.cli("run", "mission.yaml", code=2).stderr
    # A new setting has to be looked at with this promise in mind.
    assert {*Settings.model_fields, *Config.model_fields, *Policy.model_fields} == {
        *("database_url", "broker_url", "home", "plugins", "config", "lease_seconds", "idle_seconds", "sandbox"),
        *("policy", "mounts", "pools", "secrets", "agents", "authority", "approval_from", "artifacts"),
        *(
            "setup_network",
            "auto_apply",
            "approve_plans",
            "model",
            "allow_hosts",
            "web_token",
            "webhook",
            "verifier",
            "limits",
        ),
    }


def test_with_no_verifier_nothing_is_done(fleet):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker"))
    mission_id = fleet.submit(simple())
    fleet.wait_for_task(mission_id, "reported")
    waited = fleet.cli("wait", mission_id, "--timeout", 4, "--json", code=4)
    assert json.loads(waited.stdout)["tasks"]["work"]["status"] == "reported"
    fleet.start("verifier")
    assert fleet.wait(mission_id).outcome == "verified"


def test_each_view_lists_the_checks_their_author_and_the_tries(project):
    project.file(simple('test "$MISSION_ATTEMPT" = 2; echo ok > out.txt', attempts=2))
    ran = project.cli("run", "mission.yaml")
    mission_id = ran.stderr.split()[1]
    for shown in (ran, project.cli("status", mission_id), project.cli("result", mission_id, "--out", "got")):
        assert all(words in shown.stdout for words in ("contains: ok", "written by a person", "(2 tries)"))
    why = project.cli("why", mission_id, "result").stdout
    assert all(words in why for words in ("contains: ok", "written by a person", "attempt 2"))
    status = json.loads(project.cli("status", mission_id, "--json").stdout)
    result = status["deliverables"]["result"]
    assert (status["author"], result["tries"], result["checks"][0]["result"]) == ("person", 2, "passed")
