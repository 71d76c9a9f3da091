"""Resolving and building environments, who may choose one, and what happens when one can't be had."""

import base64
import hashlib
import json
import os
import textwrap
from dataclasses import replace

import pytest

from mission.errors import Invalid
from mission.intake.submission import Intake
from mission.rules.lifecycle import operator_commands
from tests.support.missions import fan_out, first_failure, plan, simple
from tests.support.packages import conda_channel, local_wheel, publish, wheel
from tests.support.repositories import init_repository
from tests.support.services import Response
from workers.environments import index_settings

TINY = {"environment": {"pip": ["tiny"]}}
SAME = [{"run": "tiny | cmp - out.txt"}]
PASSWORD = "a-long-and-secret-password"


@pytest.fixture(autouse=True)
def index(service, monkeypatch):
    """The host's only registry. It asks for a password."""
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "HTTP_", "ALL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(index_settings, "PIP_FILES", ())
    monkeypatch.setenv("PIP_INDEX_URL", service.url.replace("//", f"//user:{PASSWORD}@") + "/simple")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", service.url.replace("//", f"//user:{PASSWORD}@"))
    login, answer = f"Basic {base64.b64encode(f'user:{PASSWORD}'.encode()).decode()}", service.answer
    service.answer = lambda request: answer(request) if request.headers.get("authorization") == login else Response(401)
    publish(service, "1.0")
    return service


def locks(memory, status):
    verdicts = memory.events(status.id, "task-verified")
    return [item["lock"] for event in verdicts for item in event["evidence"] if "lock" in item]


def has_no_password(memory, status):
    built = [path for path in (memory.client.home / "environments").rglob("*") if path.is_file()]
    texts = [json.dumps(memory.client.events(status.id)).encode(), *(path.read_bytes() for path in built)]
    return not any(PASSWORD.encode() in text for text in texts)


def set_network(memory, online):
    memory.roles.verifier_context = replace(memory.roles.verifier_context, setup_network=online)


def test_it_is_resolved_once_and_built_once_and_is_read_only(memory, index):
    publish(index, "3.0", "top", requires=["tiny"])
    run = "tiny > out.txt; python -c 'import top, tiny'; if touch $VIRTUAL_ENV/bin/new; then exit 1; fi"
    status = memory.run(simple(f"{run}; exit 1", SAME, {"environment": {"pip": "top"}}))
    assert status.tasks["environment"].status == "done", first_failure(status, "environment")[2]
    assert status.outcome == "task_failed" and has_no_password(memory, status)
    (lock,) = locks(memory, status)
    assert lock["packages"] == {"tiny": "1.0", "top": "3.0"} and index.url not in json.dumps(lock)

    publish(index, "2.0")
    index.requests.clear()
    memory.client.replan(status.id, plan(run))
    assert memory.wait(status.id).outcome == "verified"
    assert (memory.output(status.id), index.requests) == ("tiny 1.0\n", [])


def test_a_task_runs_again_only_if_resolving_again_gives_other_versions(memory, index):
    status = memory.run(simple("tiny > out.txt", [{"matches": "."}], TINY | {"checks": [{"contains": "2.0"}]}))
    for outcome, attempts in [("objective_failed", 1), ("verified", 2)]:
        memory.client.retry(status.id, ["environment"])
        status = memory.wait(status.id)
        assert (status.outcome, status.tasks["work"].attempts) == (outcome, attempts)
        publish(index, "2.0")


def test_outputs_are_reused_only_under_the_same_versions(memory, index):
    mission = simple("tiny > out.txt", [{"matches": "."}], TINY | {"reuse": True})
    first = memory.run(mission)
    assert memory.run(mission).tasks["work"].reused_from == first.id
    publish(index, "2.0")
    assert memory.output(memory.run(mission).id) == "tiny 2.0\n"


def test_a_tasks_own_reaches_its_members_and_its_checks_but_never_the_specifications(memory):
    own, files = local_wheel("2.0")
    task = {"environment": own, "files": "wheels/", "checks": [{"run": "tiny | grep 2.0"}]}
    wanted = [{"run": "tiny | grep 1.0 && grep 2.0 out/b"}]
    status = memory.run(fan_out(["a", "b"], 'tiny > "out/$MISSION_ITEM"', wanted, TINY, **task), files)
    assert status.outcome == "verified"
    assert sorted(lock["packages"]["tiny"] for lock in locks(memory, status)) == ["1.0", "2.0"]


def test_a_requirements_file_needs_no_listing_and_local_wheels_no_network(memory, index):
    set_network(memory, False)
    name, data = wheel("4.0")
    files = {"env/all.txt": "# ours\r\n\r\n-r base.txt\r\n".encode("utf-16"), "env/base.txt": "\ufeff-f wheels\ntiny"}
    top = {"environment": {"pip": "env/all.txt"}, "inputs": ["env/base.txt", "env/wheels/", "data.csv"]}
    status = memory.run(simple("tiny > out.txt", SAME, top), files | {f"env/wheels/{name}": data, "data.csv": ""})
    assert (memory.output(status.id), index.requests) == ("tiny 4.0\n", [])
    assert list(locks(memory, status)[0]["files"]) == [f"env/wheels/{name}"]


def test_a_uv_lock_gives_its_own_versions(memory):
    name, data = wheel("0.5")
    lock = f"""\
        version = 1
        requires-python = ">=3.11"
        [[package]]
        name = "ours"
        version = "1"
        source = {{ virtual = "." }}
        dependencies = [{{ name = "tiny" }}]
        [[package]]
        name = "tiny"
        version = "0.5"
        source = {{ path = "{name}" }}
        wheels = [{{ filename = "{name}", hash = "sha256:{hashlib.sha256(data).hexdigest()}" }}]
    """
    project = '[project]\nname = "ours"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["tiny"]\n'
    files = {"uv.lock": textwrap.dedent(lock), "pyproject.toml": project, name: data}
    status = memory.run(simple("tiny > out.txt", SAME, {"environment": {"uv": "uv.lock"}, "inputs": name}), files)
    assert memory.output(status.id) == "tiny 0.5\n"


def test_condas_packages_come_from_the_hosts_mirror_and_are_activated(memory, index):
    index.routes |= conda_channel("/ours", "7")
    files = {"environment.yml": "name: x\nchannels: [ours, nodefaults]\ndependencies:\n  - tiny\n"}
    status = memory.run(simple("tiny > out.txt", SAME, {"environment": {"conda": "environment.yml"}}), files)
    assert memory.output(status.id) == "tiny 7\n" and has_no_password(memory, status)
    assert index.url not in json.dumps(locks(memory, status))


def test_build_code_runs_in_the_sandbox_and_sees_only_its_own_files(memory, tmp_path):
    backend = f"import os\nprint('SAW', sorted(os.listdir('..'))[-1], os.path.exists({str(tmp_path)!r}))\nexit(1)\n"
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"ours/backend.py": backend, "ours/pyproject.toml": project, "private.csv": ""}
    status = memory.run(simple(top={"environment": {"pip": "./ours"}, "inputs": ["ours/", "private.csv"]}), files)
    assert "SAW ours False" in first_failure(status, "environment")[2]


def test_a_missing_package_costs_no_attempt_and_no_replan(memory, index):
    model = memory.script_model(plan())
    status = memory.run(simple(top={"environment": {"pip": ["tiny", "tyni"]}, "replan": True}))
    assert (status.outcome, status.tasks["work"].attempts, model.prompts) == ("task_failed", 0, [])
    assert "`environment` could not be built" in status.reason and has_no_password(memory, status)
    assert all(words in first_failure(status, "environment")[2] for words in ("tyni", "Look at each package's name"))


def test_a_task_that_lacks_a_module_is_told_of_environments(memory):
    said = memory.run(simple("python3 -Sc 'import tiny'")).tasks["work"].evidence[0].output
    assert said.endswith("list it in `environment: {pip: [...]}`.")


def test_a_wheel_that_changes_in_the_hosts_folder_is_built_again(memory, monkeypatch, tmp_path):
    (folder := tmp_path / "wheels").mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    set_network(memory, False)
    publish_as = wheel("1.0")[0]
    for printed in ("before", "after"):
        (folder / publish_as).write_bytes(wheel("1.0", prints=printed)[1])
        assert memory.output(memory.run(simple("tiny > out.txt", SAME, TINY)).id) == f"{printed}\n"


def test_a_worker_that_cant_build_it_asks_and_no_group_tolerates_that(memory, index, tmp_path):
    worker = memory.roles.worker_context
    memory.roles.worker_context = replace(worker, setup_network=False, environments=[tmp_path / "another host"])
    status = memory.run(fan_out(["a"], top=TINY, tolerate=1))
    assert (status.status, status.tolerated) == ("blocked", 0) and "setup_network = true" in status.blockers[0].name

    memory.roles.worker_context = replace(worker, environments=[tmp_path / "another host"])
    index.routes["/files/tiny-1.0-py3-none-any.whl"], honest = wheel("1.0", requires=["other"])[1], dict(index.routes)
    memory.client.retry(status.id)
    assert "Hash mismatch" in memory.wait(status.id).blockers[0].name and not any((tmp_path / "another host").iterdir())

    index.routes |= honest
    memory.client.retry(status.id)
    assert memory.wait(status.id).outcome == "verified"


def test_a_verifier_that_cant_build_it_passes_nothing_and_repeats_no_work(memory, tmp_path):
    status = memory.run(simple(checks=[{"run": "true"}], top=TINY, approval=True, attempts=3))
    verifier = memory.roles.verifier_context
    memory.roles.verifier_context = replace(verifier, setup_network=False, environments=[tmp_path / "another host"])
    memory.client.approve(status.id, "work")
    work = (status := memory.wait(status.id)).tasks["work"]
    assert (work.attempts, work.stopped_by) == (1, "broken") and "environment is missing" in first_failure(status)[2]


def test_a_repositorys_setup_and_checks_run_in_it(memory):
    init_repository(memory)
    top = TINY | {"repository": {"setup": "tiny > built"}}
    assert memory.run(simple("cp built out.txt", SAME, top)).outcome == "verified"


def test_an_untrusted_one_waits_for_approval_has_no_network_by_default_and_is_then_probed(memory, index):
    status = memory.run(simple("tiny > out.txt", [{"run": "tiny"}], TINY | {"author": "model"}))
    (blocker,) = status.blockers
    assert (blocker.task, blocker.missing) == ("environment", "approval") and "pip: tiny" in blocker.detail
    memory.client.approve(status.id, "environment")
    assert "setup_network = true" in first_failure(memory.wait(status.id), "environment")[2] and not index.requests

    set_network(memory, True)
    memory.client.retry(status.id)
    assert memory.wait(status.id).blockers and not index.requests
    memory.client.approve(status.id, "environment")
    assert "no check of `result` is shown to fail" in first_failure(memory.wait(status.id), "environment")[2]


def propose(memory, status, **tasks):
    with (
        memory.missions[status.id].change() as state,
        Intake(memory.client.home, stored=state.request, folder=memory.folder).read({"tasks": tasks}) as given,
    ):
        memory.client.store.put(given.paths())
        adopted = operator_commands.adopt_untrusted(state, given.plan, "mcp")
        operator_commands.propose(state, adopted, state.mission.revision + 1, "mcp", "a client", policy_asks=False)
    return memory.wait(status.id)


def test_an_untrusted_plan_keeps_a_persons_environment_and_waits_to_change_or_add_one(memory, index):
    work = {"run": "exit 1", "outputs": "out.txt", "environment": {"pip": "r.txt"}, "checks": [{"run": "tiny"}]}
    status = memory.run(simple(top={"tasks": {"work": work}}), {"r.txt": "tiny"})
    index.requests.clear()
    assert propose(memory, status, work=work | {"run": "exit 2"}).outcome == "task_failed"
    assert "changes the `environment`" in propose(memory, status, work=work | TINY).blockers[0].detail
    new = {"run": "tiny > new", "outputs": "new", **TINY}
    assert propose(memory, status, work=work, new=new).blockers[0].task.startswith("environment-")
    memory.write({"r.txt": "tiny==6"})
    assert "changes the files of the `environment`" in propose(memory, status, work=work).blockers[0].detail
    assert not index.requests


@pytest.mark.parametrize(
    ("environment", "said"),
    [
        ({"TZ": "UTC"}, "plain variables go in `env`"),
        (["pandas"], "write `{pip: LIST"),
        ({"pip": ["a"], "conda": ["b"]}, "it has both `pip` and `conda`"),
        ({"pip": "requirements.txt"}, "there is no file `requirements.txt`"),
        ({"pip": "../requirements.txt"}, "there is no file `../requirements.txt`"),
        ({"pip": "out.txt"}, "`out.txt` is an output of `work`"),
        ({"pip": ["a", "r.txt"]}, "give the file alone"),
        ({"pip": ["a @ https://me:secret@host.invalid/a.whl"]}, "holds a password"),
        ({"pip": ["{{ item }}"]}, "placeholder"),
        ({"uv": "poetry.lock"}, "is not a uv.lock"),
        ({"uv": "uv.lock"}, "there is no file `pyproject.toml`"),
    ],
)
def test_a_bad_one_is_refused(memory, environment, said):
    with pytest.raises(Invalid, match=said):
        memory.submit(simple(top={"environment": environment}), {"uv.lock": ""})


@pytest.mark.parametrize(
    ("environment", "said"), [({"conda": "e.yml"}, "is not an environment.yml"), ({"uv": "uv.lock"}, "with `uv lock`")]
)
def test_a_file_of_another_kind_is_named(memory, environment, said):
    files = dict.fromkeys(["e.yml", "uv.lock", "pyproject.toml"], "pandas\n")
    assert said in first_failure(memory.run(simple(top={"environment": environment}), files), "environment")[2]
