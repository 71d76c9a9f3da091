"""No background thread dies unseen."""

import re

import pytest

from tests.support.paths import ROOT
from tests.support.project import Project

FAILS = """
import time
from mission.system.threads import start_vital
start_vital("doomed", lambda: 1 / 0)
time.sleep(60)
"""


def test_a_vital_thread_that_fails_ends_its_process(tmp_path):
    (project := Project(tmp_path)).write({"fails.py": FAILS})
    with pytest.raises(AssertionError, match=r"(?s)`doomed` failed, so its process ends.*ZeroDivisionError"):
        project.python("fails.py")


def test_no_role_starts_any_other_thread():
    files = [file for package in ("tasks", "scheduler", "workers") for file in (ROOT / package).rglob("*.py")]
    # These run beside one command, as programs of their own, and end with it.
    files = [file for file in files if not {"shims", "landlock"} & {*file.relative_to(ROOT).parts}]
    assert [file.name for file in files if re.search(r"\b(Thread|Timer)\(", file.read_text())] == []
