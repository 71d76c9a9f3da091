"""pytest, which reports through the plugin in `hooks/pytest_plugin.py`.

The plugin is loaded by a `conftest.py` above the tree. That needs nothing of the command's Python or its PYTHONPATH,
and unlike `-p` it breaks no run in which it can't be found.
"""

import shlex
from collections.abc import Mapping

from workers.coding.runners.hook_records import install_hooks, read_records
from workers.coding.runners.runner import RunFolders, Runner
from workers.coding.runners.suite_run import SuiteRun

PLUGIN = "pytest_plugin.py"
# Any Python can run this, and one that is too old for the plugin goes on without it.
CONFTEST = """\
try:
    _plugin = {{"__name__": "mission_pytest_plugin", "__file__": {plugin!r}}}
    with open({plugin!r}) as _source:
        exec(compile(_source.read(), {plugin!r}, "exec"), _plugin)
    pytest_plugin_registered = _plugin["loader"](__name__, {work!r}, {options!r})
except Exception:
    pass
"""


class Pytest(Runner):
    name = "pytest"

    def prepare(self, folders: RunFolders) -> Mapping[str, str]:
        install_hooks(folders, PLUGIN)
        # Without the first, one module that can't be imported would hide every other test.
        options = shlex.join(["--continue-on-collection-errors", f"--confcutdir={folders.work_inside.parent}"])
        conftest = CONFTEST.format(
            plugin=str(folders.own_inside / PLUGIN), work=str(folders.work_inside), options=options
        )
        (folders.work.parent / "conftest.py").write_text(conftest, encoding="utf-8")
        return {"PYTEST_ADDOPTS": options}

    def read(self, folders: RunFolders) -> SuiteRun | None:
        return read_records(folders)
