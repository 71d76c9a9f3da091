"""What helps a new user and a plugin's author."""

import json

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from mission import adapter, check
from mission.cli.commands.submitting import KINDS
from mission.testing import call_adapter, call_check
from tests.support.paths import ROOT


@pytest.mark.parametrize("kind", KINDS)
def test_a_starter_runs_as_it_is_and_overwrites_nothing(project, kind):
    project.cli("init", kind.title())
    assert project.wait(project.client.submit(project.folder / "mission.yaml")).outcome == "verified"
    project.write({"mission.yaml": "mine"})
    assert "would overwrite" in project.cli("init", kind, code=2).stderr
    assert (project.folder / "mission.yaml").read_text() == "mine"


def test_the_schema_takes_every_example_and_finds_mistakes(project):
    schema = json.loads(project.cli("schema").stdout)
    Draft202012Validator.check_schema(schema)
    validator, files = Draft202012Validator(schema), [*ROOT.glob("examples/*/mission.yaml")]
    for file in [*files, *ROOT.glob("mission/starters/*/mission.yaml"), *ROOT.glob("tests/released/*/missions/*.yaml")]:
        validator.validate(YAML(typ="safe").load(file))
    for wrong in ({"need": "a"}, {"attempts": 0}, {"authority": "all"}, {"checks": [{"contain": "x"}]}):
        assert not validator.is_valid({"objective": "x", "tasks": {"a": {"run": "true", **wrong}}})


def test_a_shell_completes_commands(project):
    asking = {"_MISSION_COMPLETE": "complete_bash", "COMP_WORDS": "mission rep", "COMP_CWORD": "1"}
    assert sorted(project.cli(**asking).stdout.split()) == ["replan", "report"]


def test_a_plugin_is_called_with_no_server():
    @adapter("join", authority="analyze")
    async def join(task):
        if not task.feedback:
            task.blocked.write_text("With what?\n")
        (task.folder / "out").write_text(task.feedback.join([(task.folder / "in/a").read_text(), task.params["end"]]))

    assert call_adapter(join, {"end": "b"}, files={"in/a": "a"}).question == "With what?"
    done = call_adapter(join, {"end": "b"}, files={"in/a": "a"}, feedback="+")
    assert (done.files["out"], done.question) == (b"a+b", None)
    with pytest.raises(FileNotFoundError):
        call_adapter(join)

    says = check("says")(lambda subject: json.loads(subject.file.read_text()))
    assert [call_check(says, files={"a": text}) for text in ("true", "1", "not JSON")] == [True, False, False]
