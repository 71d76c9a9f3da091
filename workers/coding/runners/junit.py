"""Reads JUnit XML, in the dialects of the tools that write it."""

import codecs
import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from workers.coding.runners.report_files import unreadable
from workers.coding.runners.suite_run import EVERYTHING, EXPECTED_FAILURE, WHOLE_FILE, Case, Outcome, SuiteRun
from workers.coding.runners.tree_files import TreeFiles

NAME = "junit"
# Tools write these as they are or as references, and XML allows neither.
ILLEGAL = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]|6553[45]);|&#x0*(?i:[0-8bcef]|1[0-9a-f]|d[89a-f][0-9a-f]{2}|fff[ef]);"
)
# What Node's reporter gives every test as its `classname`.
NODE_CLASSNAME = "test"
JAVASCRIPT_FILE = re.compile(r"\.[cm]?[jt]sx?$")
GO_TEST = re.compile(r"(Test|Example|Fuzz|Benchmark)\S*")
GO_UNBUILT = ("[build failed]", "[setup failed]")


def parse_junit(reports: Iterable[bytes], paths: frozenset[str], work_inside: Path) -> SuiteRun:
    """Read the reports of a run on a tree with these paths. One that is broken cuts the run short."""
    run, files = SuiteRun([NAME]), TreeFiles(paths, work_inside)
    for report in reports:
        try:
            found = list(_testcases(ElementTree.fromstring(ILLEGAL.sub("\ufffd", _decoded(report))), ()))
        except (ElementTree.ParseError, LookupError, RecursionError, ValueError) as error:
            run.cut_short = unreadable(error)
            continue
        cases = []
        for element, around in found:
            case = _case(element, around, files)
            if unloaded := _unloaded(element, case):
                run.unloaded.update([unloaded])
            else:
                cases.append(case)
        run.cases += _without_reruns(cases)
    return run


def _decoded(report: bytes) -> str:
    if report.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return report.decode("utf-16", errors="replace")
    declared = re.match(rb"""<\?xml[^>]*encoding=["']([\w-]+)""", report)
    return report.decode(declared[1].decode() if declared else "utf-8-sig", errors="replace")


def _testcases(element: Element, around: tuple[Element, ...]) -> Iterator[tuple[Element, tuple[Element, ...]]]:
    """Yield each test with the suites around it. Node's reporter puts some outside any."""
    # pytest lists a test that was interrupted with no name and no failure.
    if element.tag == "testcase" and (element.get("name") or element.get("classname") or len(element)):
        yield element, around
    for child in element:
        yield from _testcases(child, (*around, element) if element.tag == "testsuite" else around)


def _case(element: Element, around: tuple[Element, ...], files: TreeFiles) -> Case:
    classname, name = element.get("classname", ""), element.get("name", "")
    outcome, message = _result(element)
    retried = outcome == "passed" and any(child.tag in ("flakyFailure", "flakyError") for child in element)
    written = next(filter(None, (each.get("file") or each.get("filepath") for each in (element, *around[::-1]))), "")
    case = Case(
        file=files.find(written),
        suites=(),
        name=name.strip(),
        outcome=outcome,
        message=message,
        prefix=classname.strip(),
        retried=retried,
        junit_id=".".join(filter(None, [classname, name])),
    )
    return _placed(case, tuple(suite.get("name", "") for suite in around), files)


def _result(element: Element) -> tuple[Outcome, str]:
    failures = [child for child in element if child.tag in ("failure", "error")]
    skips = element.findall("skipped")
    message = next(((each.get("message") or each.text or "").strip() for each in [*failures, *skips]), "")
    # Node lists the failure of a `todo` test, which doesn't fail its run.
    kinds = {each.get("type") for each in skips}
    if failures and "todo" not in kinds:
        return "failed", message
    if failures or "pytest.xfail" in kinds:
        return "skipped", EXPECTED_FAILURE
    return "skipped" if skips or element.get("status") in ("notrun", "disabled", "skipped") else "passed", message


def _placed(case: Case, suites: tuple[str, ...], files: TreeFiles) -> Case:
    """Fill in the file and the suites, which each dialect keeps in another place."""
    if case.message in ("collection failure", "collection skipped"):
        module = case.name if case.name.startswith(case.prefix) else f"{case.prefix}.{case.name}"
        file, _, classes = files.find_dotted(module)
        return replace(case, file=file or module.replace(".", "/"), suites=classes, name=WHOLE_FILE, prefix="")
    if case.prefix in ("", NODE_CLASSNAME):
        if not suites and JAVASCRIPT_FILE.search(case.name) and (file := files.find(case.name)):
            return replace(case, file=file, name=WHOLE_FILE)
        return replace(case, suites=suites)
    if JAVASCRIPT_FILE.search(case.prefix) and (file := files.find(case.prefix)):
        *describes, name = [WHOLE_FILE] if case.name == case.prefix else case.name.split(" > ")
        return replace(case, file=file, suites=tuple(describes), name=name)
    file, module, classes = files.find_dotted(case.prefix)
    if file and case.prefix != case.name:
        return replace(case, file=file, suites=classes, prefix=module, file_is_guessed=file != case.file)
    is_go = not case.file and (case.name in GO_UNBUILT or GO_TEST.fullmatch(case.name))
    # The outermost suite stands for the run or the file, and jest-junit names it after whichever test comes first.
    inner = tuple(suite for suite in suites[1:] if suite != case.prefix)
    return replace(case, suites=inner, unit=case.prefix if is_go else "")


def _unloaded(element: Element, case: Case) -> tuple[str, str] | None:
    """Return the file or unit and its error, if this is no test but a failure to load one."""
    if case.outcome != "failed" or case.name not in (WHOLE_FILE, *GO_UNBUILT):
        return None
    details = "".join(element.itertext()).strip()
    if case.name in GO_UNBUILT:
        return case.prefix or EVERYTHING, re.sub(r"(?<=\.go):\d+(:\d+)?", "", details) or case.message
    raised = re.findall(r"^E +([\w.]+: .*)", details, re.MULTILINE)
    return case.file or EVERYTHING, raised[-1] if raised else case.message


def _without_reruns(cases: list[Case]) -> list[Case]:
    """Make one case of a test that is listed as failed, and then as passed."""
    kept: dict[int, Case] = {}
    failures: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, case in enumerate(cases):
        key = (case.file, case.suites, case.junit_id)
        # JavaScript's runners list no reruns, and let two tests have one name.
        is_javascript = case.prefix in (NODE_CLASSNAME, case.name) or JAVASCRIPT_FILE.search(case.file or case.prefix)
        if case.outcome == "failed" and not is_javascript:
            failures[key].append(index)
        earlier = failures.pop(key, []) if case.outcome == "passed" else []
        for each in earlier:
            del kept[each]
        kept[index] = replace(case, retried=True) if earlier else case
    return list(kept.values())


def merged(hooked: SuiteRun, report: SuiteRun) -> SuiteRun:
    """Add to what the hooks saw whatever else the report holds, and give each of their cases its id in the report."""
    cases = list(hooked.cases)
    places: dict[str, list[int]] = defaultdict(list)
    for index, case in enumerate(cases):
        places[_title(case)].append(index)
    further = []
    for case in report.cases:
        same = [index for index in places[_title(case)] if case.file in ("", cases[index].file)]
        if case.outcome == "failed":
            same = [index for index in same if cases[index].outcome == "failed" or cases[index].retried]
        if not same:
            further.append(case)
        elif unnamed := [index for index in same if not cases[index].junit_id]:
            index = next((each for each in unnamed if cases[each].name == case.name), unnamed[0])
            cases[index] = replace(cases[index], junit_id=case.junit_id)
    beyond = SuiteRun(cases=further, unloaded={k: v for k, v in report.unloaded.items() if k not in hooked.unloaded})
    return SuiteRun(
        runners=[*hooked.runners, *(report.runners if further or beyond.unloaded or not hooked.runners else ())],
        cases=[*cases, *further],
        unloaded=hooked.unloaded | beyond.unloaded,
        cut_short=hooked.cut_short or report.cut_short,
        exit_code=hooked.exit_code or (report.exit_code if beyond.has_failures else 0),
    )


def _title(case: Case) -> str:
    """Join the suites and the name without their punctuation, since each writer joins and escapes them its own way."""
    return re.sub(r"[\W_]+", "", html.unescape("".join([*case.suites, case.name])))
