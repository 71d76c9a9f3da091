"""The manual's examples are run, and its reference is held against the code."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import mission
from mission.cli.main import COMMANDS
from mission.config.agent_presets import PRESETS
from mission.config.operator_file import Agent, Config
from mission.domain import events
from mission.domain.mission_file import Check, Deliverable, Mission, Repository, Task
from mission.mcp.tools import TOOLS
from tests.support.paths import MISSION, ROOT
from tests.support.repositories import init_repository


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_mission_runs(project):
    project.file(*blocks("README.md", "yaml"))
    project.cli("run", "mission.yaml", "--out", "out")
    assert (project.folder / "out/total.txt").read_text() == "5050\n"


def test_the_readmes_commands_run(project):
    """But for those of `make`, which is how CI got here."""
    shutil.copytree(ROOT / "examples", project.folder / "examples", ignore=shutil.ignore_patterns("repository"))
    demo = re.search(r"\ndemo:.*\n\t\S+(mission .*)", (ROOT / "Makefile").read_text())[1]
    lines = [line for line in blocks("README.md", "sh")[0].splitlines() if not line.startswith(("make", ". "))]
    env = project.env | {"PATH": f"{Path(MISSION).parent}:{project.env['PATH']}"}
    codes = [subprocess.run(line, shell=True, cwd=project.folder, env=env).returncode for line in (demo, *lines)]
    assert codes == [0, 1, 0, 0] and (project.folder / "out/weather/chart.svg").exists()


def test_every_link_leads_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
    for page in pages:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if heading else [""]
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], page.name


def test_the_references_mission_is_valid(project):
    shutil.copytree(ROOT / "examples/false-success", project.folder, dirs_exist_ok=True)
    project.file(*blocks("docs/mission-file.md", "yaml"))
    assert "is valid" in project.cli("validate", "mission.yaml").stdout


def test_the_python_pages_examples_run(isolated):
    program, plugins, test = blocks("docs/python.md", "python")
    shutil.copytree(ROOT / "examples", isolated.folder / "examples")
    isolated.file(*blocks("docs/python.md", "yaml"), {"plugins.py": plugins, "program.py": program})
    subprocess.run([sys.executable, "-c", test], cwd=isolated.folder, env=isolated.env, check=True)
    isolated.env["MISSION_PLUGINS"] = "plugins.py"
    isolated.cli("run", "mission.yaml")
    assert isolated.python("program.py").startswith("verified")


def test_the_operators_example_file_loads(tmp_path):
    (tmp_path / "mission.toml").write_text(*blocks("docs/deployment.md", "toml"))
    assert Config.load(tmp_path / "mission.toml").pools["release"].plugins == [tmp_path / "release.py"]
    (tmp_path / "mission.toml").write_text(*blocks("docs/web.md", "toml"))
    assert Config.load(tmp_path / "mission.toml").webhook.secret == "HOOK"


def test_the_coding_and_agents_pages_examples_are_valid(project):
    init_repository(project)
    project.cli("validate", project.file(*blocks("docs/coding.md", "yaml")))
    for text in blocks("docs/agents.md", "toml"):
        project.write({"mission.toml": text})
        assert Config.load(project.folder / "mission.toml").agents


def test_the_models_and_intents_pages_examples_are_valid(project):
    for text in (*blocks("docs/models.md", "yaml"), *blocks("docs/intents.md", "yaml")):
        project.cli("validate", project.file(text, {"notes.txt": ""}))


def test_the_pipelines_pages_examples_run(memory):
    shutil.copytree(ROOT / "examples/weather/data", memory.folder / "data")
    yearly, grouped = blocks("docs/pipelines.md", "yaml")[:2]
    assert memory.output(memory.run(yearly, params={"year": 2015}).id, "days-2015.txt") == "365\n"
    assert memory.output(memory.run(grouped).id, "days.txt") == "2012 366\n2013 365\n2014 365\n2015 365\n"


def test_a_new_kind_is_one_file_and_one_line(isolated, tmp_path):
    """The contributing page's steps are followed in a copy of the source, which the real command then runs."""
    copy = tmp_path / "copy"
    for package in ("mission", "tests/support"):
        shutil.copytree(ROOT / package, copy / package)
    for code in blocks("docs/contributing.md", "python"):
        if path := re.match(r"# (\S+\.py)\n", code):
            (copy / path[1]).parent.mkdir(parents=True, exist_ok=True)
            (copy / path[1]).write_text(code)
    for kinds, line in zip(("check_kinds", "task_kinds"), blocks("docs/contributing.md", "text"), strict=True):
        registry = copy / "mission/domain" / kinds / "__init__.py"
        registry.write_text(registry.read_text().replace("REGISTERED = (\n", f"REGISTERED = (\n{line}"))
    isolated.env |= {"PYTHONPATH": str(copy), "PYTEST_ADDOPTS": "--disable-plugin-autoload"}

    def mission_command(*arguments):
        return subprocess.run(
            [MISSION, *arguments], cwd=isolated.folder, env=isolated.env, capture_output=True, text=True
        )

    asked = {
        "both": {"file": "both", "checks": [{"min_lines": 3}]},
        "long": {"file": "long", "checks": {"min_lines": 9}},
    }
    tasks = {"both": {"concat": ["a", "b"], "outputs": "both"}, "long": {"concat": "a", "outputs": "long"}}
    isolated.file(
        {"objective": "o", "inputs": ["a", "b"], "deliverables": asked, "tasks": tasks}, {"a": "1\n2\n", "b": "3\n"}
    )
    done = mission_command("run", "mission.yaml")
    assert done.returncode == 1, done.stderr
    assert "both: verified" in done.stdout and "it has 2 lines, and needs 9" in done.stdout
    shutil.copy(ROOT / "tests/conftest.py", copy / "tests")
    pytest = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'inner'}", "tests/mission/domain"]
    assert "1 passed" in subprocess.run(pytest, cwd=copy, env=isolated.env, capture_output=True, text=True).stdout


def test_every_public_name_is_documented():
    keys = [
        field.alias or name
        for model in (Mission, Deliverable, Task, Check)
        for name, field in model.model_fields.items()
    ]
    commands = [command.__name__.rstrip("_") for command in COMMANDS]
    methods = [name for name in vars(mission.Client) if not name.startswith("_")]
    for page, names in [
        ("mission-file", keys),
        ("commands", [*commands, *(name.removeprefix("mission/") for name in events.TYPES)]),
        ("models", TOOLS),
        ("coding", Repository.model_fields),
        ("agents", [*Agent.model_fields, *PRESETS]),
        ("python", [*methods, *mission.__all__]),
    ]:
        text = (ROOT / f"docs/{page}.md").read_text()
        assert [name for name in names if not re.search(rf"(`@?|import ){name}\b", text)] == []
