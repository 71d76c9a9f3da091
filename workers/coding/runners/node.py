"""`node --test`, jest and vitest, which report through the hooks that `hooks/preload.cjs` loads into Node."""

import json
import shlex
import shutil
from collections.abc import Mapping

from workers.coding.runners.hook_records import install_hooks, read_records
from workers.coding.runners.runner import RunFolders, Runner
from workers.coding.runners.suite_run import SuiteRun

HOOKS = ("preload.cjs", "records.cjs", "node_test.cjs", "jest.cjs", "vitest.cjs", "vitest_loader.mjs")
# Many projects set NODE_OPTIONS themselves, as jest needs for ES modules.
SHIM = """\
#!/bin/sh
case "$NODE_OPTIONS" in
  *{option}*) ;;
  *) [ -n "$MISSION_INSIDE_TESTS" ] || export NODE_OPTIONS={option}" $NODE_OPTIONS" ;;
esac
exec "$(PATH=${{PATH#*{bin}:}}; command -v node || echo {node})" "$@"
"""


class Node(Runner):
    name = "node"

    def prepare(self, folders: RunFolders) -> Mapping[str, str]:
        install_hooks(folders, *HOOKS)
        option = f"--require={folders.own_inside / HOOKS[0]}"
        settings = {"work": str(folders.work_inside), "option": option}
        (folders.own / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
        # Tests may look for Node to decide whether to skip, so there is no shim where there is no Node.
        if node := shutil.which("node", path=folders.search_path):
            words = {"option": option, "bin": str(folders.own_inside / "bin"), "node": node}
            (shim := folders.own / "bin/node").parent.mkdir()
            shim.write_text(SHIM.format_map({key: shlex.quote(word) for key, word in words.items()}), encoding="utf-8")
            shim.chmod(0o755)
        return {"NODE_OPTIONS": option}

    def read(self, folders: RunFolders) -> SuiteRun | None:
        return read_records(folders)
