"""Reads what Mission's own hooks write: a file for each process, with a line of JSON for each event as it happens."""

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
    # The same in both of a test's records. One that is only reported at its end needs none.
    key: str = ""
    case: Case


class Unloaded(BaseModel):
    event: Literal["unloaded"]
    unit: str
    error: str


class Finished(BaseModel):
    event: Literal["finished"]
    cut_short: str | None = None
    # The runner's code, if the failures made it exit so and the hook could not prevent that.
    exit_code: int = 0


Record = Started | Test | Unloaded | Finished
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="event")])


def install_hooks(folders: RunFolders, *names: str) -> None:
    """Copy hooks into the runner's folder, and make the folder for their records beside them."""
    (folders.own / RECORDS).mkdir()
    for name in names:
        (folders.own / name).write_bytes((resources.files(__package__) / "hooks" / name).read_bytes())


def read_records(folders: RunFolders) -> SuiteRun | None:
    run = SuiteRun()
    for data in read_reports(folders.own, RECORDS).values():
        _add_process(run, data)
    return run if run != SuiteRun() else None


def _add_process(run: SuiteRun, data: bytes) -> None:
    running: dict[str, Case] = {}
    unfinished = cut_short = None
    # A process that was killed may have written a part of its last line.
    for line in data.split(b"\n")[:-1]:
        try:
            record = RECORD.validate_json(line)
        except ValidationError:
            cut_short = unreadable("a line is not a record of a test")
            continue
        match record:
            case Started(runner=runner):
                unfinished = runner
                run.runners += [] if runner in run.runners else [runner]
            case Test(event="begun"):
                running[record.key] = record.case
            case Test():
                running.pop(record.key, None)
                run.cases.append(record.case)
            case Unloaded():
                run.unloaded[record.unit] = record.error
            case Finished():
                unfinished, cut_short = None, cut_short or record.cut_short
                run.exit_code = run.exit_code or record.exit_code
    if running:
        run.cases += [replace(case, outcome="failed", message="it began and never ended") for case in running.values()]
        cut_short = cut_short or f"stopped in the middle of `{list(running.values())[-1].name}`"
        run.exit_code = 1
    if unfinished:
        cut_short = cut_short or f"ended before {unfinished} had finished"
    run.cut_short = run.cut_short or cut_short
