"""Audits, diagnoses and what each intent refuses."""

import json

import pytest

from mission import Invalid
from tests.support.missions import graph, simple

ANSWERED = [{"matches": "^(yes|no)$"}]
URL = "http://example.com/"


def audit(tasks, **top):
    deliverables = {name: {"file": name, "checks": ANSWERED} for name in ("licence", "tests", "secrets")}
    return {
        "objective": "Audit",
        "intent": "assess",
        "inputs": "app.py",
        "deliverables": deliverables,
        "tasks": tasks,
        **top,
    }


def each(last):
    runs = {"licence": "echo yes > licence", "tests": "echo no > tests", "secrets": last}
    return {name: {"run": run, "outputs": name} for name, run in runs.items()}


def all_in_one(last):
    return {"look": {"run": f"echo yes | tee licence tests; {last}", "outputs": ["licence", "tests", "secrets"]}}


@pytest.mark.parametrize("shape", [each, all_in_one])
@pytest.mark.parametrize("last", ["echo 'Looks fine overall' > secrets", "true"])
def test_an_audit_that_answers_two_of_three_names_the_third(memory, shape, last):
    status = memory.run(audit(shape(last)), {"app.py": ""})
    assert status.outcome == "objective_failed" and status.reason.endswith("the deliverable `secrets` did not pass")
    assert [name for name, each in status.deliverables.items() if each.status == "failed"] == ["secrets"]


GUESSES = {name: {"model": "Guess", "outputs": name} for name in ("licence", "tests", "secrets")}
EFFECT = {"objective": "Fix", "tasks": {"work": {"run": "true", "delivers": "fixed"}}}
REFUSED = [
    (audit(GUESSES), "`licence` has no inspection behind it"),
    (audit(each("true"), inputs=[]), "`tests` has no inspection behind it"),
    (
        audit(each("true") | {"idle": {"fetch": URL, "outputs": "x"}}, targets="service"),
        "rests on an inspection of the service",
    ),
    (audit(each("true"), targets=["project", "runtime"]), "rests on an inspection of the runtime"),
    (audit(each("true"), targets="repository"), "there is no repository to inspect"),
    (audit(each("true"), authority="modify"), "has `analyze` at most"),
    (
        audit(each("true") | {"restart": {"http": {"url": URL}, "outputs": "x"}}),
        "changes nothing, so take the task out",
    ),
    (simple(network=True, top={"intent": "Explain"}), "changes nothing"),
    (simple(top={"intent": "diagnose"}), "has to reproduce its symptom"),
    (simple(top={"symptom": {"run": "false"}}), "only a diagnosis has a symptom"),
    (simple(top={"intent": "diagnose", "symptom": {"review": "Is it bad?"}}), "can't be a symptom"),
    (
        graph({"symptom": {"run": "true"}}, {"intent": "diagnose", "symptom": {"run": "false"}}),
        "a task that Mission adds",
    ),
    (simple(top={"intent": "change"}), "a receipt proves none"),
    (EFFECT | {"deliverables": {"fixed": {"checks": {"run": "true"}}}}, "these checks see only stored files"),
    (simple(top={"freshness": "live"}), "needs an `http` check"),
]


@pytest.mark.parametrize(("mission", "why"), REFUSED)
def test_what_an_intent_refuses(memory, mission, why):
    with pytest.raises(Invalid) as refusal:
        memory.submit(mission, {"app.py": ""})
    assert why in str(refusal.value)


def test_an_audit_of_the_runtime_rests_on_a_snapshot(project):
    tasks = {
        "look": {"inspect": "runtime", "outputs": "now.json"},
        "work": {"run": "cp now.json out.txt", "needs": "look", "outputs": "out.txt"},
    }
    status = project.run(
        simple(checks=[{"contains": "pools"}], top={"intent": "assess", "targets": "runtime", "tasks": tasks})
    )
    seen = json.loads(project.output(status.id))
    assert seen["roles"] == {"scheduler": 1, "verifier": 1, "worker": 1} and seen["pools"][0]["running"] >= 1
    assert seen["missions"]["newest"][0]["id"] == status.id and "a test" not in json.dumps(seen)
    assert status.tasks["look"].observation.url == "runtime"


@pytest.mark.parametrize(
    ("symptom", "reason"),
    [
        ({"run": "python3 app.py"}, None),
        ({"run": "true"}, "the symptom did not show"),
        ({"run": "no-such-program"}, "the symptom could not be checked"),
        ({"run": "sleep 60", "timeout": 0.5}, "the symptom could not be checked"),
    ],
)
def test_a_diagnosis_counts_only_once_its_symptom_is_seen(project, symptom, reason):
    status = project.run(
        simple(top={"intent": "diagnose", "inputs": "app.py", "symptom": symptom}), {"app.py": "1 / 0"}
    )
    assert (status.outcome, status.reason) == ("objective_failed" if reason else "verified", reason)
    assert status.tasks["work"].attempts == (0 if reason else 1)
    assert reason or "ZeroDivisionError" in status.checks[0].output
    project.cli("audit", status.id)
