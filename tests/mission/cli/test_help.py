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
