"""Runs a `tests` command on a few files, in the real sandbox."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from pydantic import TypeAdapter

from mission.config.operator_file import Limits
from mission.domain import mission_file
from tests.support.sandboxes import SANDBOX, worker_context
from workers.coding.runners.running import run_suite
from workers.coding.runners.suite_run import SuiteRun
from workers.context import BaseJobContext
from workers.interrupt import StopSignal
from workers.output_log import Log


def run_tests(command, files, mounts=(), limits=None, **keys):
    """Return the run. `keys` are those of `tests`."""
    with _job(mounts, limits or Limits()) as context, context.worker.scratch.folder({}, sandboxed=True) as folder:
        for path, content in files.items():
            (place := folder.work / path).parent.mkdir(parents=True, exist_ok=True)
            place.write_text(content)
        run = run_suite(context, mission_file.Tests(run=command, **keys), folder, frozenset(files))
    adapter = TypeAdapter(SuiteRun)
    assert adapter.validate_json(adapter.dump_json(run)) == run
    return run


def outcomes(run):
    """Map `file::suite::name` to its outcome."""
    return {"::".join([case.file, *case.suites, case.name]): case.outcome for case in run.cases}


def named(run, name):
    (case,) = (case for case in run.cases if case.name == name)
    return case


@contextmanager
def _job(mounts, limits):
    with tempfile.TemporaryDirectory() as home, ExitStack() as cleanup:
        context = BaseJobContext(worker_context(Path(home), SANDBOX, mounts, limits), Log(), StopSignal(), cleanup)
        request = SimpleNamespace(variables={})
        context.mission, context.seconds = SimpleNamespace(private=[], request=request), 60
        yield context
