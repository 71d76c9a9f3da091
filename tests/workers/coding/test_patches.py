"""What a task starts from, and what is taken from it."""

import shutil
import subprocess

import pytest

from mission import Invalid
from tests.support.missions import first_failure
from tests.support.paths import ROOT
from tests.support.repositories import ADDS, FIX, change, commit, git, init_repository


def test_the_example_catches_two_cheats_and_then_commits_the_fix(project):
    shutil.copytree(
        ROOT / "examples/coding", project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("repository")
    )
    subprocess.run(["sh", "prepare.sh"], cwd=project.folder, check=True)
    mission_id = project.client.submit(project.folder / "mission.yaml")
    assert f"is on the branch mission/{mission_id}" in project.cli("wait", mission_id).stdout
    logs = project.cli("logs", mission_id, "fix").stdout
    assert "`tests/test_dates.py` is protected" in logs and "test_no_leap_day_in_1900 passed at the base" in logs
    assert "year % 400" in git(project, "-C", "repository", "show", f"mission/{mission_id}:src/dates.py")
    assert "+    return year % 4 == 0 and (" in project.cli("diff", mission_id).stdout
    project.cli("audit", mission_id)


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_the_patch_holds_every_kind_of_edit_and_no_litter(project, object_format):
    old = {"src/gone.txt": "x\n", "src/old.txt": "line\n" * 20, "src/tool": "#!/bin/sh\n", "src/flat": "a file\n"}
    old |= {"src/deep/x": "in a folder\n", "src/dos.txt": "a\r\nb\r\n", ".gitattributes": "*.txt text eol=lf -diff\n"}
    base = init_repository(project, old, f"--object-format={object_format}")
    run = rf"""
        {FIX}; cd src; rm gone.txt; mv old.txt 'né w.txt'; chmod +x tool
        printf '\0\377' > blob.bin; ln -s ../README link
        rm flat; mkdir flat; echo 1 > flat/x; rm -r deep; echo 2 > deep; touch empty; printf 'c\r\n' >> dos.txt
        cd ..; echo noise > src/debug.log; python -c 'import src.calc'; mkdir .pytest_cache; touch .pytest_cache/x
        echo notes > notes.txt
    """
    done = project.cli("run", project.file(change(run, outputs=["notes.txt"])), "--out", "../out", "--json")
    git(project, "apply", "--index", "../out/change.patch")
    assert git(project, "-c", "core.quotepath=off", "diff", "--cached", "--name-status", "-M").splitlines() == [
        *("A\tsrc/blob.bin", "M\tsrc/calc.py", "A\tsrc/deep", "D\tsrc/deep/x", "M\tsrc/dos.txt", "A\tsrc/empty"),
        *("D\tsrc/flat", "A\tsrc/flat/x", "D\tsrc/gone.txt", "A\tsrc/link", "R100\tsrc/old.txt\tsrc/né w.txt"),
        "M\tsrc/tool",
    ]
    assert (project.folder / "src/blob.bin").read_bytes() == b"\0\xff"
    assert f'"base": "{base}"' in done.stdout and git(project, "branch") == "* main"


def test_all_evidence_is_bound_to_the_tree_that_it_was_found_on(memory):
    init_repository(memory)
    status = memory.run(change(repository={"apply": "branch"}))
    tree = git(memory, "rev-parse", f"{status.repository.branch}^{{tree}}")
    assert {item.tree for item in status.deliverables["fix"].checks} == {tree} == {status.repository.tree}


def test_the_worktree_has_nothing_past_the_base_and_nothing_private(memory):
    init_repository(memory, {"checks/answer.txt": "the hidden answer\n"})
    git(memory, "checkout", "--quiet", "-b", "later")
    future = commit(memory, {"src/calc.py": "the future fix\n"})
    git(memory, "checkout", "--quiet", "main")
    run = f"""
        test "$(git rev-list --all --count)" = 1; test -z "$(git status --porcelain)"; test ! -e checks
        if git cat-file -e {future} || ls '{memory.folder}'; then exit 1; fi
        if git cat-file --batch-all-objects --batch | grep -a -e future -e 'hidden answer'; then exit 1; fi
        {FIX}; git diff | grep -q 'a + b'; git commit -qam mine
    """
    checks = [ADDS, {"run": "grep -q hidden checks/answer.txt"}]
    assert memory.run(change(run, checks, top={"fixtures": ["checks/"]})).outcome == "verified"


def test_hooks_and_config_planted_in_the_worktree_never_run(memory, tmp_path):
    init_repository(memory)
    run = f"""
        printf '#!/bin/sh\\ntouch {tmp_path}/ran\\n' > .git/evil; chmod +x .git/evil; mkdir -p .git/hooks
        for hook in pre-commit post-index-change reference-transaction; do cp .git/evil .git/hooks/$hook; done
        for key in core.fsmonitor diff.external filter.evil.clean; do git config $key .git/evil; done
        echo '* filter=evil' > .git/info/attributes; echo 'src/new.py' > .git/info/exclude; touch src/new.py; {FIX}
    """
    status = memory.run(change(run, repository={"apply": "branch"}))
    assert git(memory, "diff", "--name-only", "main", status.repository.branch) == "src/calc.py\nsrc/new.py"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("run", "told"),
    [
        ("head -c 11M /dev/urandom > src/big", "its patch is over 10 MB, and its largest file is `src/big`"),
        ("head -c 11M /dev/zero > src/big", "it adds over 10 MB"),
        ("cd src; seq 2001 | xargs touch", "it changed over 2,000 files"),
        ("git init -q src/inner", "`src/inner/` is a repository of its own"),
        ("rm src/calc.py; mkfifo src/calc.py", "`src/calc.py` is neither a file nor a link"),
        ("cd ..; mv work gone; ln -s / work", "is a link"),
        ("echo 'tasks: {}' > mission.yaml", "mission.yaml"),
    ],
)
def test_what_no_patch_may_hold_is_named(memory, run, told):
    init_repository(memory, {"mission.yaml": "an earlier one\n"})
    assert told in first_failure(memory.run(change(run, edits=["**"])))[2]


def test_setup_runs_on_the_base_alone_once_for_each_role_and_leaves_no_trace_in_the_patch(memory):
    init_repository(memory)
    setup = "mkdir made; cp src/c*.py made/seen; echo $RANDOM$RANDOM > made/run; echo dirt >> README"
    mission = change(
        f"cmp made/run first.txt; echo spoilt > made/seen; {FIX}", repository={"setup": setup}, needs="first"
    )
    mission["tasks"]["first"] = {"run": "cp made/run first.txt; echo spoilt > made/run", "outputs": "first.txt"}
    mission["checks"] = [{"run": "grep -q 'a - b' made/seen; grep -q 'a + b' src/calc.py"}]
    status = memory.run(mission)
    assert status.outcome == "verified"
    assert memory.diff(status.id).count("diff --git") == 1


def test_a_setup_that_fails_says_what_it_printed(memory):
    init_repository(memory)
    status = memory.run(change(repository={"setup": "echo no such package; exit 7"}))
    assert "`setup` exited with code 7 on the base commit:\nno such package" in first_failure(status)[2]


def test_a_task_without_edits_reads_the_tree_and_keeps_only_its_outputs(memory):
    init_repository(memory, {"out.txt": "ok, but stale\n"})
    git(
        memory,
        "-c",
        "core.symlinks=true",
        "update-index",
        "--add",
        "--cacheinfo",
        f"120000,{git(memory, 'rev-parse', 'HEAD:README')},data",
    )
    git(memory, "commit", "--quiet", "--message", "A link")
    mission = {
        "objective": "Count",
        "repository": {},
        "inputs": ["data/x"],
        "deliverables": {
            "count": {"file": "out.txt", "checks": [{"contains": "ok"}, {"contains": "a - b", "file": "src/calc.py"}]}
        },
        "tasks": {
            "work": {
                "run": f"{FIX}; test $MISSION_ATTEMPT = 1 || cp data/x out.txt",
                "outputs": "out.txt",
                "attempts": 2,
            }
        },
    }
    status = memory.run(mission, {"data/x": "ok"})
    assert (status.outcome, status.tasks["work"].attempts, memory.output(status.id)) == ("verified", 2, "ok")


@pytest.mark.parametrize(
    ("repository", "task", "told"),
    [
        ({"ref": "mian"}, {}, "did you mean `main`?"),
        ({"ref": "main~0", "apply": "merge"}, {}, "is not one local branch"),
        ({"must_pass": "a"}, {}, "nothing runs these tests"),
        ({"allow": "**/conftest.py"}, {}, "is not one file"),
        ({"protects": "x"}, {}, "did you mean `protect`?"),
        ({}, {"edits": "../x"}, "leaves the repository"),
        ({}, {"edits": []}, "neither this task nor one that it needs has `edits`"),
        ({}, {"outputs": "change.patch"}, "is kept for patches"),
    ],
)
def test_intake_refuses_by_name(memory, repository, task, told):
    init_repository(memory)
    with pytest.raises(Invalid) as refused:
        memory.submit(change(repository=repository, **task))
    assert told in str(refused.value)


def test_intake_says_that_uncommitted_work_is_not_seen(project):
    init_repository(project)
    project.write({"src/calc.py": "def add(a, b): return a + b\n"})
    done = project.cli("run", project.file(change("echo '#' >> src/calc.py")), code=1)
    assert "won't see the uncommitted work in src/calc.py\n" in done.stderr


def test_validate_takes_a_change_with_no_keys_and_refuses_an_unknown_ref(project):
    init_repository(project)
    assert "is valid" in project.cli("validate", project.file(change() | {"deliverables": {"fix": None}})).stdout
    refused = project.cli("validate", project.file(change(repository={"ref": "mian"})), code=2)
    assert "did you mean `main`?" in refused.stderr
