"""The advice for "command not found" is followed as it is printed, and then the command has to work."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.missions import simple
from tests.support.operator_settings import configure
from workers.sandbox.missing_program import mount_hint

SAYS_OK = "#!/bin/sh\necho ok\n"
# `@` stands for the home folder. Each has the folder on the PATH, the files, the links, and the mounts to be advised.
LAYOUTS = {
    "unpacked": ("kit/bin", {"kit/bin/tool": "#!/bin/sh\ncat @/kit/text", "kit/text": "ok"}, {}, ["kit"]),
    "alone in the home": ("bin", {"bin/tool": SAYS_OK}, {}, ["bin/tool"]),
    "pyenv": (
        ".pyenv/shims",
        {
            ".pyenv/shims/tool": "#!/bin/sh\nexec @/.pyenv/bin/pyenv exec tool",
            ".pyenv/bin/pyenv": '#!/bin/sh\necho "@/.pyenv/versions/3/bin/$2"',
            ".pyenv/versions/3/bin/tool": SAYS_OK,
        },
        {},
        [".pyenv/versions/3"],
    ),
    "rustup": (
        ".cargo/bin",
        {".cargo/bin/rustup": '#!/bin/sh\necho "@/.rustup/stable/bin/$2"', ".rustup/stable/bin/tool": SAYS_OK},
        {".cargo/bin/tool": ".cargo/bin/rustup"},
        [".rustup/stable"],
    ),
    "conda's R": (
        "r/bin",
        {"r/lib/R/bin/tool": "#!/bin/sh\ncat @/r/lib/text", "r/lib/text": "ok", "r/conda-meta/history": ""},
        {"r/bin/tool": "r/lib/R/bin/tool"},
        ["r"],
    ),
    "pipx": (
        ".local/bin",
        {
            ".local/venvs/tool/bin/tool": "#!/bin/sh\nexec @/python/bin/python",
            ".local/venvs/tool/pyvenv.cfg": "home = @/python/bin\n",
            "python/bin/python": SAYS_OK,
        },
        {".local/bin/tool": ".local/venvs/tool/bin/tool"},
        [".local/venvs/tool", "python"],
    ),
    "linked under another name": (
        "bin",
        {"kit/start.sh": "#!/bin/sh\ncat @/kit/text", "kit/text": "ok"},
        {"bin/tool": "kit/start.sh"},
        ["bin/tool", "kit"],
    ),
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    home = tmp_path / "user"

    def install(on_path, files, links):
        for path in [*files, *links]:
            (home / path).parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            (home / path).write_text(text.replace("@", str(home)))
            (home / path).chmod(0o755)
        for path, target in links.items():
            (home / path).symlink_to(home / target)
        monkeypatch.setattr(Path, "home", lambda: home)
        monkeypatch.setenv("PATH", str(home / on_path), prepend=os.pathsep)
        return home

    return install


def advice(memory, run):
    return memory.run(simple(run)).tasks["work"].evidence[0].output


@pytest.mark.parametrize("on_path, files, links, wanted", LAYOUTS.values(), ids=LAYOUTS)
def test_the_advised_mounts_are_enough_and_no_more(memory, install, on_path, files, links, wanted):
    home = install(on_path, files, links)
    mounts = json.loads(re.search(r"mounts = (.*)", advice(memory, "tool"))[1])
    assert mounts == [str(home / each) for each in wanted]
    configure(memory, mounts=mounts)
    assert memory.run(simple("tool > out.txt")).outcome == "verified"


def test_no_mount_is_advised_where_none_would_help(memory, install, monkeypatch):
    install(".pyenv/shims", {".pyenv/shims/stale": SAYS_OK, ".pyenv/bin/pyenv": "#!/bin/sh\nexit 127"}, {})
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for run, words in [("grpe", "check its spelling"), ("stale", "install it"), ("PATH=.; ls", "is in the sandbox")]:
        assert words in (said := advice(memory, run)) and "mounts" not in said


def test_a_folder_that_is_shown_and_not_on_the_path_is_mounted_for_that(install, monkeypatch):
    home = install("python/bin", {"python/bin/tool": SAYS_OK}, {})
    monkeypatch.setattr(sys, "base_prefix", str(home / "python"))
    assert f'mounts = ["{home}/python"]' in mount_hint(b"bash: tool: command not found")
