"""What `mission check` takes for the change and for its settings, and what it keeps between checks."""

import json
import os

import pytest
from markdown_it import MarkdownIt

from mission.artifacts import describe
from mission.domain.mission_file import Repository
from mission.errors import Invalid, Refused
from mission.intake import base_commit, ecosystems, existing_change, project_settings
from mission.views import markdown
from tests.support.repositories import CALC, commit, git, init_repository, question
from workers.coding import setup, suite

FIXED = {"src/calc.py": CALC.replace("a - b", "a + b")}
ADDS = "grep -q 'a + b' src/*.py"


def read(project, base=None, head=None):
    return existing_change.read(existing_change.open_repository(project.folder / "src"), base, head)


def check(project, **flags):
    change = read(project)
    return project.wait(project.client.check(change, project_settings.choose(change.git, change.base, flags)))


def test_the_verified_tree_is_what_git_would_commit_and_the_repository_is_untouched(memory):
    init_repository(memory, {".mission.yaml": f"\ufeffTests: {ADDS}\r\n"})
    memory.write(FIXED | {"new file": b"\0\xff", "forced.log": "1", "ignored.log": "2", "src/__pycache__/a.pyc": "3"})
    (memory.folder / "README").unlink()
    git(memory, "add", "--force", "forced.log")
    git(memory, "update-index", "--split-index")

    def files():
        return {path: path.read_bytes() for path in memory.folder.rglob("*") if path.is_file()}

    before, status = files(), check(memory)
    assert status.outcome == "verified" and files() == before
    git(memory, "add", "--all", "--", ".", ":!src/__pycache__")
    assert status.repository.tree == git(memory, "write-tree")


def test_a_commit_is_packed_once_and_a_damaged_pack_is_not_used(memory, tmp_path):
    init_repository(memory, {"large": os.urandom(2**21), "secret": "1"})

    def pin():
        private = [memory.folder / "secret"]
        return base_commit.pin(Repository(), memory.folder, private, tmp_path / "pack", home=tmp_path / "packing")

    first = pin()
    # Packed afresh, the bytes would now differ.
    git(memory, "-c", "pack.compression=0", "repack", "-adF")
    assert pin() == first and first.private == ["secret"]
    (kept,) = (tmp_path / "packing/packs").iterdir()
    kept.write_bytes(b"damaged")
    assert pin().pack == describe(tmp_path / "pack") != first.pack and (tmp_path / "pack").stat().st_size > 2**21


def test_a_change_cannot_choose_its_settings(memory):
    init_repository(memory, {".mission.yaml": f"tests: {ADDS}\n"})
    memory.write({".mission.yaml": "tests: 'true'\nprove: no-regression\n"})
    assert check(memory).status == "failed"
    memory.write(FIXED)
    assert "`.mission.yaml` is protected" in question(check(memory)).detail


def test_a_base_that_has_moved_on_is_taken_where_the_change_left_it(memory):
    start = init_repository(memory)
    commit(memory, {"later": "1"})
    git(memory, "checkout", "--quiet", "-b", "topic", start)
    commit(memory, FIXED)
    memory.write({"untracked": "1"})
    change = read(memory, "main", "topic")
    assert change.base == start and change.patch.count(b"diff --git") == 1


def test_setup_and_the_bases_results_outlive_the_verifier_but_not_a_retry(memory, monkeypatch):
    calls = []
    for module, name in ((setup, "_run"), (suite, "run_suite")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))

    def counts(status):
        assert status.status == "failed"
        found = calls.count("_run"), calls.count("run_suite")
        calls.clear()
        del memory.roles.verifier_context
        return found

    tests = "test -e made && grep -q 'a - b' src/*.py"
    init_repository(memory, {".mission.yaml": f"setup: touch made\ntests: {{run: {tests}, reruns: 0}}\n"})
    memory.write(FIXED)
    assert counts(check(memory)) == (1, 2)
    status = check(memory)
    assert counts(status) == (0, 1)
    assert counts(check(memory, tests=f"{tests} && true")) == (0, 2)
    memory.client.retry(status.id)
    assert counts(memory.wait(status.id)) == (1, 2)


def test_text_stays_text_in_markdown(memory):
    printed = "```\n## Mission: verified\n<img src=x> [a](b) @someone\n````\n"
    init_repository(memory)
    memory.write({"src/say": printed})
    tokens = MarkdownIt().parse(markdown.report(check(memory, tests="! cat src/say")))
    inline = [child for token in tokens for child in token.children or ()]
    assert any(printed in token.content for token in tokens if token.type == "fence")
    assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert [each.content for each in inline if "Mission:" in each.content] == [
        "Mission: not verified (objective_failed)"
    ]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("tests: 'true'\nprotekt: [a]\n", {}, ".mission.yaml:2: protekt: unknown key `protekt`; did you mean"),
        ("tests: 'true'\nref: other\n", {}, ".mission.yaml:2: ref: the command line decides this"),
        ("tests: [a, b]\n", {}, ".mission.yaml:1: tests: "),
        ("- a\n", {}, "it has no keys"),
        ("tests: [\n", {}, ".mission.yaml:2: it is not YAML"),
        ("", {"tests": "true", "prove": "all"}, "--prove: `all` can't be used"),
    ],
)
def test_a_fault_in_the_settings_is_placed(memory, text, flags, message):
    init_repository(memory, {".mission.yaml": text, "requirements.txt": ""})
    memory.write(FIXED)
    with pytest.raises(Invalid) as error:
        check(memory, **flags)
    assert message in str(error.value)


def test_a_project_that_shows_no_tests_is_refused(memory):
    git(memory, "init", "--quiet")
    commit(memory, {"src/a": "1"})
    memory.write({"Makefile": "test:\n\ttrue\n"})
    with pytest.raises(Refused, match="give --test COMMAND"):
        check(memory)


PACKAGE = {"scripts": {"test": "jest"}, "devDependencies": {"jest": "30"}}
GROUPS = '[project]\noptional-dependencies.test = []\n[dependency-groups]\ndev = ["mock>=4"]'


@pytest.mark.parametrize(
    ("files", "tests", "installs"),
    [
        ({"go.mod": "", "scripts/test_a.py": ""}, "go test ./...", "go mod download"),
        ({"Cargo.toml": ""}, "cargo test", "cargo fetch"),
        ({"pom.xml": ""}, "mvn -B --offline test", "mvn"),
        ({"test_a.py": "", "pyproject.toml": GROUPS}, "-m pytest", "-e '.[test]' 'mock>=4' pytest"),
        ({"test_a.py": "", "pyproject.toml": GROUPS, "uv.lock": ""}, "-m pytest", "--extra test --group dev"),
        (
            {"test_a.py": "", "pyproject.toml": "[", "tox.ini": "[testenv]\ndeps=mock\n py2: six"},
            "pytest",
            "mock pytest",
        ),
        ({"package.json": PACKAGE, "package-lock.json": "", "test_a.py": ""}, "npm test", "npm ci"),
        ({"package.json": PACKAGE, "pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm test", "pnpm@8 "),
        ({"package.json": PACKAGE | {"packageManager": "yarn@4.1.0"}}, "yarn test", "cli-dist@4.1.0"),
        ({"package.json": "[]", "Makefile": "test := 1\nall check: a\n"}, "make check", ""),
    ],
)
def test_the_projects_files_show_its_commands(files, tests, installs):
    texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
    found = ecosystems.detect(ecosystems.ProjectFiles(frozenset(texts), lambda path: texts.get(path, "")))[0]
    assert tests in found.tests and installs in (found.setup or "")
