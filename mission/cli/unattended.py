"""What `run` and `wait` do for a CI job: write a JUnit report, and leave no mission running."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mission.cli.output_file import write_file
from mission.service import Service
from mission.views import junit


@contextmanager
def unattended(service: Service, mission_id: str, cancel_on_exit: bool, report: Path | None) -> Iterator[None]:
    with ExitStack() as on_exit:
        if report:
            on_exit.callback(_write_report, service, mission_id, report)
        if cancel_on_exit:
            # Windows has no SIGHUP.
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                signal.signal(number, lambda number, _: sys.exit(128 + number))
            on_exit.enter_context(service.cancelling_on_exit(mission_id))
        if report:
            # Now too, so that a job which is killed can't leave an earlier run's report.
            _write_report(service, mission_id, report)
        yield


def _write_report(service: Service, mission_id: str, path: Path) -> None:
    document = junit.report(service.read.retry_while_unavailable(lambda: service.read.status(mission_id)))
    write_file(path, document, f"try `mission wait {mission_id} --junit FILE`")
