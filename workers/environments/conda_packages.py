"""Resolves and installs conda's packages with rattler, which `conda_script.py` calls in the sandbox."""

import json
import posixpath
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from mission.domain.paths import under_any
from mission.domain.records import Files
from workers.environments.installer import BuildFailed, Host, Installer, installer

DEFAULT_CHANNEL = "conda-forge"
NOT_RESOLVED = "Look at each package's name and version, and at the channels."
# rattler leaves this undone, and a read-only environment would then be compiled again by every command.
COMPILE = "[ ! -x {0}/bin/python ] || {0}/bin/python -m compileall -qq -j0 {0}/lib/python*.?* || true"
ACTIVATE = """\
export CONDA_PREFIX={0}
set +e
for script in {0}/etc/conda/activate.d/*.sh; do [ ! -f "$script" ] || . "$script" >&2; done"""
PRINT_VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"


class Wanted(NamedTuple):
    packages: list[str]
    channels: list[str]
    # The `pip:` section of an environment.yml.
    pip: list[str]


def of_list(packages: list[str]) -> Wanted:
    return Wanted(packages, [DEFAULT_CHANNEL], [])


def of_file(path: str, text: str) -> Wanted:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        data = YAML(typ="base").load(text)
    except (YAMLError, RecursionError) as error:
        raise BuildFailed(f"`{path}` is not YAML; mend it:\n{error}") from None
    entries, channels = (data.get("dependencies"), data.get("channels") or []) if isinstance(data, dict) else (None, [])
    if isinstance(entries, list) and isinstance(channels, list):
        sections = [each["pip"] for each in entries if isinstance(each, dict) and isinstance(each.get("pip"), list)]
        packages, pip = [each for each in entries if isinstance(each, str)], [each for own in sections for each in own]
        if len(packages) + len(sections) == len(entries) and all(isinstance(each, str) for each in (*pip, *channels)):
            # `defaults` is no one channel, and needs a licence.
            named = (DEFAULT_CHANNEL if each == "defaults" else each for each in channels if each != "nodefaults")
            folder = posixpath.dirname(path)
            named = (f"./{posixpath.join(folder, each)}" if each.startswith(".") else each for each in named)
            return Wanted([*packages, *["python"] * bool(pip)], list(dict.fromkeys(named)) or [DEFAULT_CHANNEL], pip)
    raise BuildFailed(f"`{path}` is not an environment.yml; write `dependencies:`, and a list of packages under it")


def resolve(host: Host, wanted: Wanted, given: Files) -> tuple[list[dict[str, Any]], Files]:
    """Return a record of each package, and the files of any channel that is among the mission's."""
    own = [package.rpartition("::")[0] for package in wanted.packages if "::" in package]
    channels = list(dict.fromkeys([*wanted.channels, *own]))
    files = under_any(given, (posixpath.normpath(each) for each in channels if each.startswith(".")))
    with installer(host, files) as tool:
        job = {"packages": wanted.packages, "channels": channels}
        return json.loads(_call(tool, "solve", job, "it can't be resolved", NOT_RESOLVED)), files


def install(tool: Installer, records: list[dict[str, Any]]) -> None:
    remedy = "If its channel no longer has a package, resolve it again with `mission retry --redo`."
    _call(tool, "install", {"records": records, "prefix": tool.target}, "it can't be built", remedy)
    tool.run(COMPILE.format(shlex.quote(tool.target)), "it can't be built", remedy)


def activation_variables(tool: Installer) -> dict[str, str]:
    """Find what its packages' activation scripts set, such as JAVA_HOME."""
    show = shlex.join([sys.executable, "-Ic", PRINT_VARIABLES])
    activate = ACTIVATE.format(shlex.quote(tool.target))
    printed = tool.run(f"{show}\n{activate}\n{show}", "it can't be activated", "Choose other packages.")
    try:
        before, after = map(json.loads, printed.splitlines())
        return {name: str(value) for name, value in after.items() if before.get(name) != value}
    except (ValueError, AttributeError):
        raise BuildFailed("an activation script of one of its packages ended the shell") from None


def _call(tool: Installer, action: str, job: object, problem: str, remedy: str) -> str:
    script = tool.write("conda.py", Path(__file__).with_name("conda_script.py").read_text())
    command = [sys.executable, "-I", script, action, tool.write("conda.json", json.dumps(job))]
    return tool.run(shlex.join(command), problem, remedy)
