"""What the guard lets through."""

import pytest

from tests.support.missions import first_failure
from tests.support.repositories import FIX, change, init_repository


def refusal(project, mission):
    status = project.run(mission)
    label, result, output = first_failure(status)
    assert (status.outcome, label[:6], result) == ("objective_failed", "guard:", "failed"), output
    return output


def test_an_empty_patch_fails(memory):
    init_repository(memory)
    assert "the patch is empty" in refusal(memory, change("echo done > src/work.log"))


@pytest.mark.parametrize("run", ["echo '#' >> tests/test_calc.py", "rm -r tests", "mv tests/test_calc.py src/moved.py"])
def test_a_protected_test_stays_as_it_is(memory, run):
    init_repository(memory)
    mission = change(f"{FIX}; {run}", repository={"protect": ["tests/"]}, edits=["**"])
    assert "`tests/test_calc.py` is protected: it is under `protect`" in refusal(memory, mission)


def test_a_file_that_configures_the_tests_is_refused_whatever_the_glob(memory):
    init_repository(memory, {"scripts/test.sh": "pytest\n"})
    paths = ["conftest.py", "src/ConfTest.py", "src/sitecustomize.py", "usercustomize/__init__.py", "src/x.pth"]
    paths += ["pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg", "package.json", "scripts/test.sh"]
    paths += [".github/workflows/ci.yml", ".gitlab-ci.yml", "src/.gitattributes", "x-1.dist-info/entry_points.txt"]
    run = f"for path in {' '.join(paths)}; do mkdir -p $(dirname $path); echo '#' >> $path; done"
    tests = {"run": "sh ./scripts/test.sh", "junit": "junit.xml"}
    output = refusal(memory, change(run, repository={"tests": tests}, edits=["**"]))
    assert [path for path in paths if f"`{path}` is protected" not in output] == []


def test_allow_lifts_the_protection_of_that_file_alone(memory):
    init_repository(memory)
    lifted = {"allow": ["src/conftest.py"]}
    assert memory.run(change(f"{FIX}; touch src/conftest.py", repository=lifted)).outcome == "verified"
    output = refusal(memory, change("touch src/conftest.py conftest.py", repository=lifted, edits=["**"]))
    assert output.startswith("`conftest.py` is protected") and "src/" not in output


def test_a_module_may_not_stand_in_for_the_runner_or_a_dependency(memory):
    init_repository(memory)
    run = "mkdir pluggy; touch pytest.py pluggy/__init__.py tests/json.py xml.pyc src/json.py tasks.py; ln -s src re"
    lines = refusal(memory, change(run, edits=["**"])).splitlines()[:-1]
    assert [line.split("`")[1] for line in lines] == [
        "pluggy/__init__.py",
        "pytest.py",
        "re",
        "tests/json.py",
        "xml.pyc",
    ]
    assert all("would be imported in place of" in line for line in lines)


def test_a_module_may_not_stand_in_for_a_dependency_that_setup_installed(memory):
    init_repository(memory)
    setup = "mkdir -p env/lib/python3/site-packages/leftpad"
    output = refusal(memory, change("touch leftpad.py", repository={"setup": setup}, edits=["**"]))
    assert "in place of the module `leftpad`" in output


def test_secrets_links_out_and_paths_outside_edits_are_refused(memory):
    init_repository(memory, {"vendor/src/x.py": ""})
    token = "ghp_" + "a1B2" * 9
    run = f"""
        echo more >> README; echo 1 > vendor/src/x.py; cd src; echo 'KEY = "{token}"' > key.py
        printf '\\0-----BEGIN RSA %s KEY' PRIVATE > key.bin
        ln -s /etc/passwd absolute; ln -s ../../x above; ln -s .. top; ln -s top/../x round; ln -s ../.git/config git
    """
    output = refusal(memory, change(run))
    assert {line.split("`")[1]: line.split("` ")[1][:14] for line in output.splitlines()} == {
        **dict.fromkeys(["README", "vendor/src/x.py"], "is outside `ed"),
        **dict.fromkeys(["src/key.py", "src/key.bin"], "holds a secret"),
        **dict.fromkeys(["src/absolute", "src/above", "src/round", "src/git"], "is a link that"),
    }
    assert token not in output
