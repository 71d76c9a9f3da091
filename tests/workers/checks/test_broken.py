"""A broken check is no pass and no symptom, and the work isn't run again for it. Bad work still is."""

import pytest

from tests.support.missions import first_failure, plan, simple

FILES = {
    "checks/typo.sh": "grpe -q ok out.txt\nexit 0\n",
    "checks/unclosed.sh": "if true; then\n",
    "checks/name.py": "print(totl)\n",
    "checks/late.py": "import json\njson.load(open('out.txt'))\nprint(totl)\n",
    "checks/library.py": "import no_such_library\n",
    "checks/syntax.py": "def (\n",
    "checks/last.py": "for line in open('out.txt'):\n    last = line\nprint(last)\n",
    "checks/cases": '{"input": "", "output": "ok"}\n',
}
TOP = {"fixtures": "checks/"}


@pytest.mark.parametrize(
    ("check", "why"),
    [
        ("grpe -q ok out.txt", "no command `grpe`"),
        ("! grpe -q ERROR out.txt 2>/dev/null", "no command `grpe`"),
        ('test -z "$(cat out.txt | grpe ERROR)"', "no command `grpe`"),
        ("timeout 5 grpe ok out.txt", "no command `grpe`"),
        ("sh checks/typo.sh", "no command `grpe`"),
        ({"cases": {"run": "pyhton3 out.txt", "file": "checks/cases"}}, "no command `pyhton3`"),
        ("grep -q 'ok out.txt", "its command has a syntax error"),
        ("bash checks/unclosed.sh", "`checks/unclosed.sh` has a syntax error"),
        ("checks/typo.sh", "not executable"),
        ("python3 chek.py", "no file `chek.py`"),
        ("python3 checks/name.py", "`checks/name.py` uses `totl`"),
        ("python3 - <<'END'\nprint(totl)\nEND", "uses `totl`"),
        ("python3 -c 'import os; os.exists(1)'", "`os.exists`"),
        ("! python3 checks/library.py", "can't import `no_such_library`"),
        ("python3 checks/syntax.py", "has a syntax error"),
        ("python3 -m pytset", "no module `pytset`"),
        ({"plugin": "absent"}, "no check `absent`"),
    ],
)
def test_the_work_runs_once_and_the_check_is_named(memory, check, why):
    check = {"run": check} if isinstance(check, str) else check
    status = memory.run(simple(checks=[check], top=TOP, attempts=3), FILES)
    label, result, output = first_failure(status)
    assert (status.status, status.tasks["work"].attempts, result) == ("failed", 1, "error")
    assert why in output and " ".join(label.split()) in status.reason


@pytest.mark.parametrize(
    ("check", "bad", "good"),
    [
        ("./out.txt", "touch out.txt", "echo true > out.txt; chmod +x out.txt"),
        ("bash out.txt", "echo grpe > out.txt", "touch out.txt"),
        ("grep -q ok out.txt || die", "touch out.txt", "echo ok > out.txt"),
        ("bash out.txt", "echo 'if' > out.txt", "touch out.txt"),
        ("source out.txt; greet", "touch out.txt", "echo 'greet() { :; }' > out.txt"),
        ("sh out.txt && ./made", "touch out.txt", "echo 'cp /bin/true made' > out.txt"),
        ("python3 out.txt", "echo 'import no_such_library' > out.txt", "touch out.txt"),
        (
            "python3 -c 'import os; exit(os.system(\"sh out.txt\") > 0)'",
            "echo 'echo No module named os; false' > out.txt",
            "touch out.txt",
        ),
        ("python3 checks/last.py", "touch out.txt", "echo 1 > out.txt"),
        ("python3 -c 'exec(open(\"out.txt\").read()); f'", "touch out.txt", "echo f=1 > out.txt"),
        (
            "sh out.txt",
            "echo 'echo bash: line 1: sh: command not found; echo bash: -c: line 1: syntax error; exit 127' > out.txt",
            "touch out.txt",
        ),
    ],
)
def test_bad_work_gets_its_retry_and_its_feedback(memory, check, bad, good):
    work = f'if grep -qF "Attempt 1 failed" "$MISSION_FEEDBACK"; then {good}; else {bad}; fi'
    status = memory.run(simple(work, [{"run": check}], TOP, attempts=2), FILES)
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 2)


def test_a_check_may_fall_back_on_another_program(memory):
    assert memory.run(simple(checks=[{"run": "no-such-tool out.txt || grep ok out.txt"}])).outcome == "verified"


def test_no_model_is_asked_to_plan_round_a_broken_check_and_a_hidden_one_stays_hidden(memory):
    model = memory.script_model(plan())
    status = memory.run(simple(checks=[{"run": "grpe UNSEEN", "hidden": True}], top={"replan": True}))
    assert model.prompts == [] and "no plan can mend" in status.reason and "UNSEEN" not in status.reason
    assert list(memory.missions[status.id].row.hidden_failures.values()) == [1]


def diagnosis(symptom):
    return simple(top={"intent": "diagnose", "symptom": symptom, "inputs": "app.py"})


@pytest.mark.parametrize(
    ("symptom", "source", "shows"),
    [
        ("python3 app.py", "import no_such_library", False),
        ("python3 app.py", "def (", False),
        ("python3 ap.py", "", False),
        ("python3 app.py | grpe ok | grep ok", "", False),
        ("python3 -c 'totl'", "", False),
        ("python3 app.py", "print(totl)", True),
        ("! python3 app.py 2>&1 | grep -q ModuleNotFoundError", "import no_such_library", True),
    ],
)
def test_a_symptom_that_never_ran_is_not_reproduced(memory, symptom, source, shows):
    status = memory.run(diagnosis({"run": symptom}), {"app.py": source})
    assert status.reason == (None if shows else "the symptom could not be checked")


def test_plugins_that_break(project):
    for name, reason in (
        ("needs_a_library", "the symptom could not be checked"),
        ("is_a_number", "the symptom could not be checked"),
        ("says_ok", None),
    ):
        assert project.run(diagnosis({"plugin": name, "file": "app.py"}), {"app.py": "no"}).reason == reason
    assert project.run(simple(checks=[{"plugin": "is_a_number"}], attempts=2)).tasks["work"].attempts == 2
    project.file(simple(checks=[{"plugin": "needs_a_library"}], attempts=3))
    shown = project.cli("run", "mission.yaml", code=1).stdout
    assert "(1 try)" in shown and "a check is broken (`plugin: needs_a_library`)" in shown


def test_the_probe_warns_of_checks_that_always_crash(project):
    checks = [
        {"run": "python3 checks/late.py"},
        {"run": "python3 -c 'open(\"otu.txt\")'"},
        {"run": "python3 checks/last.py"},
    ]
    mission = simple(checks=checks, top=TOP | {"checks": [{"run": "python3 checks/name.py"}]})
    mission["tasks"]["work"]["checks"] = [{"run": "grpe ok out.txt"}]
    project.file(mission, FILES)
    warned = project.cli("validate", "mission.yaml", "--probe").stderr
    assert all(
        each in warned for each in ("`checks/late.py` uses", "`checks/name.py` uses", "tasks.work.checks", "otu.txt")
    )
    assert "last.py" not in warned


@pytest.mark.parametrize(
    ("check", "attempts"),
    [
        ("! grep -E '(ok' out.txt", 1),
        ("! grep --quite ok out.txt", 1),
        ("test -z \"$(awk '/ok/ {print' out.txt)\"", 1),
        ('test "$(python3 -c "import nump")" = "$(python3 -c "pritn(1)")"', 1),
        ('test -z "$(python3 bad_rwos.py out.txt)"', 2),
        ("! grep -q ok uot.txt", 2),
        ('if [ "$(cat out.txt)" -gt 0 ]; then exit 1; fi', 2),
    ],
)
def test_a_command_that_never_did_its_test_is_no_pass(memory, check, attempts):
    status = memory.run(simple(checks=[{"run": check}], attempts=2))
    assert (first_failure(status)[1], status.tasks["work"].attempts) == ("error", attempts)
