"""A mission's status as a JUnit XML report, for a CI service to show."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mission.domain.records import Evidence
from mission.domain.text import one_line, safe
from mission.views.status import Status, TaskView

COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def report(status: Status) -> bytes:
    """Make a case of the outcome, of each task and of each check. The first fails unless the mission is verified."""
    suite = Element("testsuite", name=_text(one_line(status.objective)), id=status.id)
    waiting = "\n".join(blocker.remedy for blocker in status.blockers)
    ending = None if status.outcome == "verified" else "failure"
    _add_case(suite, "mission", "verified", ending, status.outcome or status.status, status.reason or waiting)
    for name, task in status.tasks.items():
        case = _add_task(suite, name, task, tolerated=ending is None)
        case.set("time", str(task.seconds or 0))
    for name, deliverable in status.deliverables.items():
        for check in deliverable.checks:
            _add_check(suite, f"deliverables.{name}", check)
    for check in status.checks:
        _add_check(suite, "checks", check)
    suite.set("tests", str(len(suite)))
    for attribute, tag in COUNTED.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    (root := Element("testsuites")).append(suite)
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document


def _add_task(suite: Element, name: str, task: TaskView, tolerated: bool) -> Element:
    if task.status != "failed":
        return _add_case(suite, "tasks", name, None if task.status == "done" else "skipped", task.status)
    shown = [item for item in task.evidence if not item.hidden and (item.against or item.kind == "statement")]
    details = "\n".join([*(f"{item.label}\n{item.plain_output}" for item in shown), task.hint or ""])
    return _add_case(suite, "tasks", name, "skipped" if tolerated else "failure", "failed", details)


def _add_check(suite: Element, classname: str, check: Evidence) -> None:
    tag = {"passed": None, "failed": "failure", "error": "error", None: "skipped"}[check.result]
    # A CI's pages are often in reach of the agent that does the work.
    label, output = (f"a hidden check ({check.key})", "") if check.hidden else (check.label, check.plain_output)
    _add_case(suite, classname, label, tag, check.result or "not run", output)


def _add_case(suite: Element, classname: str, name: str, tag: str | None, message: str, details: str = "") -> Element:
    case = SubElement(suite, "testcase", classname=_text(classname), name=_text(one_line(name, 200)))
    if tag:
        SubElement(case, tag, message=message).text = _text(details)
    elif details:
        SubElement(case, "system-out").text = _text(details)
    return case


def _text(text: str) -> str:
    """Escape all that XML 1.0 can't hold."""
    return safe(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
