"""Reads what Mission's own hooks write: a file for each process, with a line of JSON for each event as it happens."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import resources
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from workers.coding.runners.report_files import read_reports, unreadable
from workers.coding.runners.runner import RunFolders
from workers.coding.runners.suite_run import Case, SuiteRun

RECORDS = "records/"


class Started(BaseModel):
    event: Literal["started"]
    runner: str


class Test(BaseModel):
    """The start or the end of a test."""

    event: Literal["begun", "ended"]
    # It replaces the process's earlier record with the same key.
    key: str = ""
    # If set, it is provisional, and counts only if no process has settled this.
    until: str | None = None
    case: Case


class Settled(BaseModel):
    """The final results of a file have been recorded."""

    event: Literal["settled"]
    until: str


class Unloaded(BaseModel):
    event: Literal["unloaded"]
    unit: str
    error: str


class Finished(BaseModel):
    event: Literal["finished"]
    cut_short: str | None = None
    # The runner's code, if the failures made it exit so and the hook could not prevent that.
    exit_code: int = 0


Record = Started | Test | Settled | Unloaded | Finished
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="event")])


def install_hooks(folders: RunFolders, *names: str) -> None:
    """Copy hooks into the runner's folder, and make the folder for their records beside them."""
    (folders.own / RECORDS).mkdir()
    for name in names:
        (folders.own / name).write_bytes((resources.files(__package__) / "hooks" / name).read_bytes())


def read_records(folders: RunFolders) -> SuiteRun | None:
    run = SuiteRun()
    processes = [list(_parse(data)) for data in read_reports(folders.own, RECORDS).values()]
    settled = {record.until for records in processes for record in records if isinstance(record, Settled)}
    for records in processes:
        _add_process(run, [each for each in records if not (isinstance(each, Test) and each.until in settled)])
    return run if run != SuiteRun() else None


def _parse(data: bytes) -> Iterator[Record | None]:
    # A process that was killed may have written a part of its last line.
    for line in data.split(b"\n")[:-1]:
        try:
            yield RECORD.validate_json(line)
        except ValidationError:
            yield None
            return


def _add_process(run: SuiteRun, records: list[Record | None]) -> None:
    tests: dict[str | int, Test] = {}
    unfinished = cut_short = None
    for index, record in enumerate(records):
        match record:
            case Started(runner=runner):
                unfinished = runner
                run.runners += [] if runner in run.runners else [runner]
            case Test():
                tests[record.key or index] = record
            case Unloaded():
                run.unloaded.setdefault(record.unit, record.error)
            case Finished():
                unfinished, cut_short = None, cut_short or record.cut_short
                run.exit_code = run.exit_code or record.exit_code
            case None:
                cut_short = unreadable("a line is not a record of a test")
    for test in tests.values():
        if test.event == "ended":
            run.cases.append(test.case)
        else:
            run.cases.append(replace(test.case, outcome="failed", message="it began and never ended"))
            cut_short, run.exit_code = f"stopped in the middle of `{test.case.name}`", 1
    run.cut_short = run.cut_short or cut_short or (unfinished and f"ended before {unfinished} had finished")
