"""Reads the reports that a suite wrote. Untrusted code made them, so no link is followed and their size is bounded."""

from pathlib import Path

from mission.domain.paths import without_folders
from workers import outputs

LARGEST_REPORT_BYTES = 128 * 2**20


def read_reports(folder: Path, place: str, suffix: str = "") -> dict[str, bytes]:
    """Read the file at `place`, or those with this suffix under it if it ends in a slash. Raises BadOutput."""
    written = without_folders(outputs.collect(folder, [place]))
    reports = {path: blob for path, blob in written.items() if path == place or path.endswith(suffix)}
    if sum(blob.size for blob in reports.values()) > LARGEST_REPORT_BYTES:
        raise outputs.BadOutput(f"it is over {LARGEST_REPORT_BYTES // 2**20} MB")
    return {path: (folder / path).read_bytes() for path in sorted(reports)}


def unreadable(error: object) -> str:
    """Word a fault in a report for `SuiteRun.cut_short`."""
    return f"left a report that can't be read: {error}"
