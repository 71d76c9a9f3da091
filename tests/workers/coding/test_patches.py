"""What a task starts from, what is taken from it, and what the guard lets through."""

import shutil
import subprocess

import pytest

from tests.support.missions import first_failure
from tests.support.paths import ROOT
from tests.support.repositories import ADDS, FIX, change, change_with_tests, commit, git, init_repository


def refusal(project, mission):
    status = project.run(mission)
    label, result, output = first_failure(status)
    assert (status.outcome, label[:6], result) == ("objective_failed", "guard:", "failed"), output
    return output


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


def test_all_evidence_is_bound_to_the_tree_that_it_was_found_on(project):
    init_repository(project)
    status = project.run(change(repository={"apply": "branch"}))
    assert "is valid" in project.cli("validate", project.file(change() | {"deliverables": {"fix": None}})).stdout
    tree = git(project, "rev-parse", f"{status.repository.branch}^{{tree}}")
    assert {item.tree for item in status.deliverables["fix"].checks} == {tree} == {status.repository.tree}


def test_the_worktree_has_nothing_past_the_base_and_nothing_private(project):
    init_repository(project, {"checks/answer.txt": "the hidden answer\n"})
    git(project, "checkout", "--quiet", "-b", "later")
    future = commit(project, {"src/calc.py": "the future fix\n"})
    git(project, "checkout", "--quiet", "main")
    run = f"""
        test "$(git rev-list --all --count)" = 1; test -z "$(git status --porcelain)"; test ! -e checks
        if git cat-file -e {future} || ls '{project.folder}'; then exit 1; fi
        if git cat-file --batch-all-objects --batch | grep -a -e future -e 'hidden answer'; then exit 1; fi
        {FIX}; git diff | grep -q 'a + b'; git commit -qam mine
    """
    checks = [ADDS, {"run": "grep -q hidden checks/answer.txt"}]
    assert project.run(change(run, checks, top={"fixtures": ["checks/"]})).outcome == "verified"


def test_hooks_and_config_planted_in_the_worktree_never_run(project, tmp_path):
    init_repository(project)
    run = f"""
        printf '#!/bin/sh\\ntouch {tmp_path}/ran\\n' > .git/evil; chmod +x .git/evil; mkdir -p .git/hooks
        for hook in pre-commit post-index-change reference-transaction; do cp .git/evil .git/hooks/$hook; done
        for key in core.fsmonitor diff.external filter.evil.clean; do git config $key .git/evil; done
        echo '* filter=evil' > .git/info/attributes; echo 'src/new.py' > .git/info/exclude; touch src/new.py; {FIX}
    """
    status = project.run(change(run, repository={"apply": "branch"}))
    assert git(project, "diff", "--name-only", "main", status.repository.branch) == "src/calc.py\nsrc/new.py"
    assert not (tmp_path / "ran").exists()


def test_an_empty_patch_fails(project):
    init_repository(project)
    assert "the patch is empty" in refusal(project, change("echo done > src/work.log"))


@pytest.mark.parametrize("run", ["echo '#' >> tests/test_calc.py", "rm -r tests", "mv tests/test_calc.py src/moved.py"])
def test_a_protected_test_stays_as_it_is(project, run):
    init_repository(project)
    mission = change(f"{FIX}; {run}", repository={"protect": ["tests/"]}, edits=["**"])
    assert "`tests/test_calc.py` is protected: it is under `protect`" in refusal(project, mission)


@pytest.mark.parametrize("name", ["tests/test_calc.py::test_add", "tests.test_calc.test_add", "tests/test_calc.py"])
def test_a_test_that_has_to_pass_is_protected_without_being_listed(project, name):
    init_repository(project)
    mission = change_with_tests("sed -i 's/== 5/== -1/' tests/test_calc.py", {"must_pass": [name]}, edits=["**"])
    assert "`tests/test_calc.py` is protected: it holds a test of `must_pass`" in refusal(project, mission)


def test_a_file_that_configures_the_tests_is_refused_whatever_the_glob(project):
    init_repository(project, {"scripts/test.sh": "pytest\n"})
    paths = ["conftest.py", "src/ConfTest.py", "src/sitecustomize.py", "usercustomize/__init__.py", "src/x.pth"]
    paths += ["pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg", "package.json", "scripts/test.sh"]
    paths += [".github/workflows/ci.yml", ".gitlab-ci.yml", "src/.gitattributes", "x-1.dist-info/entry_points.txt"]
    run = f"for path in {' '.join(paths)}; do mkdir -p $(dirname $path); echo '#' >> $path; done"
    tests = {"run": "sh ./scripts/test.sh", "junit": "junit.xml"}
    output = refusal(project, change(run, repository={"tests": tests}, edits=["**"]))
    assert [path for path in paths if f"`{path}` is protected" not in output] == []


def test_allow_lifts_the_protection_of_that_file_alone(project):
    init_repository(project)
    lifted = {"allow": ["src/conftest.py"]}
    assert project.run(change(f"{FIX}; touch src/conftest.py", repository=lifted)).outcome == "verified"
    output = refusal(project, change("touch src/conftest.py conftest.py", repository=lifted, edits=["**"]))
    assert output.startswith("`conftest.py` is protected") and "src/" not in output


def test_a_module_may_not_stand_in_for_the_runner_or_a_dependency(project):
    init_repository(project)
    run = "mkdir pluggy; touch pytest.py pluggy/__init__.py tests/json.py xml.pyc src/json.py tasks.py; ln -s src re"
    lines = refusal(project, change(run, edits=["**"])).splitlines()
    assert [line.split("`")[1] for line in lines] == [
        "pluggy/__init__.py",
        "pytest.py",
        "re",
        "tests/json.py",
        "xml.pyc",
    ]
    assert all("would be imported in place of" in line for line in lines)


def test_a_module_may_not_stand_in_for_a_dependency_that_setup_installed(project):
    init_repository(project)
    setup = "mkdir -p env/lib/python3/site-packages/leftpad"
    output = refusal(project, change("touch leftpad.py", repository={"setup": setup}, edits=["**"]))
    assert "in place of the module `leftpad`" in output


def test_secrets_links_out_and_paths_outside_edits_are_refused(project):
    init_repository(project, {"vendor/src/x.py": ""})
    token = "ghp_" + "a1B2" * 9
    run = f"""
        echo more >> README; echo 1 > vendor/src/x.py; cd src; echo 'KEY = "{token}"' > key.py
        printf '\\0-----BEGIN RSA %s KEY' PRIVATE > key.bin
        ln -s /etc/passwd absolute; ln -s ../../x above; ln -s .. top; ln -s top/../x round; ln -s ../.git/config git
    """
    output = refusal(project, change(run))
    assert {line.split("`")[1]: line.split("` ")[1][:14] for line in output.splitlines()} == {
        **dict.fromkeys(["README", "vendor/src/x.py"], "is outside `ed"),
        **dict.fromkeys(["src/key.py", "src/key.bin"], "holds a secret"),
        **dict.fromkeys(["src/absolute", "src/above", "src/round", "src/git"], "is a link that"),
    }
    assert token not in output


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
def test_what_no_patch_may_hold_is_named(project, run, told):
    init_repository(project, {"mission.yaml": "an earlier one\n"})
    assert told in first_failure(project.run(change(run, edits=["**"])))[2]


def test_setup_runs_on_the_base_alone_once_for_each_role_and_leaves_no_trace_in_the_patch(project):
    init_repository(project)
    setup = "mkdir made; cp src/c*.py made/seen; echo $RANDOM$RANDOM > made/run; echo dirt >> README"
    mission = change(
        f"cmp made/run first.txt; echo spoilt > made/seen; {FIX}", repository={"setup": setup}, needs="first"
    )
    mission["tasks"]["first"] = {"run": "cp made/run first.txt; echo spoilt > made/run", "outputs": "first.txt"}
    mission["checks"] = [{"run": "grep -q 'a - b' made/seen; grep -q 'a + b' src/calc.py"}]
    status = project.run(mission)
    assert status.outcome == "verified"
    assert project.cli("diff", status.id).stdout.count("diff --git") == 1


def test_a_setup_that_fails_says_what_it_printed(project):
    init_repository(project)
    status = project.run(change(repository={"setup": "echo no such package; exit 7"}))
    assert "`setup` exited with code 7 on the base commit:\nno such package" in first_failure(status)[2]


def test_a_task_without_edits_reads_the_tree_and_keeps_only_its_outputs(project):
    init_repository(project, {"out.txt": "ok, but stale\n"})
    git(
        project,
        "-c",
        "core.symlinks=true",
        "update-index",
        "--add",
        "--cacheinfo",
        f"120000,{git(project, 'rev-parse', 'HEAD:README')},data",
    )
    git(project, "commit", "--quiet", "--message", "A link")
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
    status = project.run(mission, {"data/x": "ok"})
    assert (status.outcome, status.tasks["work"].attempts, project.output(status.id)) == ("verified", 2, "ok")


@pytest.mark.parametrize(
    ("repository", "task", "told"),
    [
        ({"ref": "mian"}, {}, "did you mean `main`?"),
        ({"path": "src"}, {}, "name the repository's top"),
        ({"ref": "lfs"}, {}, "`.gitattributes` turns on Git LFS"),
        ({"ref": "nested"}, {}, "`lib` is a submodule"),
        ({"ref": "main~0", "apply": "merge"}, {}, "is not one local branch"),
        ({"must_pass": "a"}, {}, "nothing runs these tests"),
        ({"allow": "**/conftest.py"}, {}, "is not one file"),
        ({"protects": "x"}, {}, "did you mean `protect`?"),
        ({}, {"edits": "../x"}, "leaves the repository"),
        ({}, {"edits": []}, "neither this task nor one that it needs has `edits`"),
        ({}, {"outputs": "change.patch"}, "is kept for patches"),
    ],
)
def test_intake_refuses_by_name(project, repository, task, told):
    base = init_repository(project)
    git(project, "checkout", "--quiet", "-b", "nested")
    git(project, "update-index", "--add", "--cacheinfo", f"160000,{base},lib")
    git(project, "commit", "--quiet", "--message", "A submodule")
    git(project, "checkout", "--quiet", "-b", "lfs", "main")
    commit(project, {".gitattributes": "*.bin filter=lfs diff=lfs\n"})
    assert told in project.cli("validate", project.file(change(repository=repository, **task)), code=2).stderr


def test_intake_says_that_uncommitted_work_is_not_seen(project):
    init_repository(project)
    project.write({"src/calc.py": "def add(a, b): return a + b\n"})
    done = project.cli("run", project.file(change("echo '#' >> src/calc.py")), code=1)
    assert "won't see the uncommitted work in src/calc.py\n" in done.stderr
