"""Holds an answer against one that is found another way: by importing the code and asking git, not by parsing."""

import inspect
import json
import runpy
import subprocess
import sys
from pathlib import Path


def git(*arguments):
    return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.split()


names = {name: value for path in git("ls-files", "src/*.py") for name, value in runpy.run_path(path).items()}
functions = {name: value for name, value in names.items() if inspect.isfunction(value)}
right = {
    "licences": git("ls-files", ":(icase)licen*", ":(icase)copying*"),
    "untested": [name for name in functions if not git("grep", "-lw", name, "tests")],
    "undocumented": [name for name, function in functions.items() if not function.__doc__],
}[sys.argv[1]]
given = json.loads(Path(f"answers/{sys.argv[1]}.json").read_text())
sys.exit(given != sorted(right) and f"the answer is {given}, which the repository does not bear out")
