"""`mission --help`."""

import subprocess
import sys

from tests.support.paths import ROOT


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "mission", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"celery", "fastapi", "psycopg", "pydantic", "sqlalchemy"}


def test_work_that_needs_no_ledger_imports_no_sqlalchemy():
    modules = "mission.intake.weak_checks, mission.llm.gateway, mission.proof.audit, tasks.diagnostics"
    command = [sys.executable, "-c", f"import sys, {modules}; print('sqlalchemy' in sys.modules)"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout == "False\n"
