import io
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mission.domain.check_kinds.check_kind import CheckContext, CheckKind, Placement, evidence
from mission.domain.paths import within
from mission.domain.records import Evidence
from mission.domain.values import FileModel, RelativePath, Text
from mission.errors import Fault, Place

SPARE_OUTPUT_BYTES = 2**20
REMEDY = 'give it a line such as {"input": "2 3", "output": "5"} for each case, in UTF-8'


class Cases(FileModel):
    run: Text
    file: RelativePath


class CasesCheck(CheckKind[Cases]):
    """`cases: {run, file}` gives the command each case's input, and passes if it prints each case's output."""

    key = "cases"
    runs_code = True

    @property
    def label(self) -> str:
        return f"cases: {self.value.run} on {self.value.file}"

    @property
    def script(self) -> str:
        return self.value.run

    @property
    def sealed_file(self) -> str:
        return self.value.file

    def faults(self, where: Placement) -> Iterator[Fault]:
        if not any(within(self.value.file, path) for path in where.specification.fixtures):
            problem = f"`{self.value.file}` is not a fixture"
            yield Fault((*where.place, self.key, "file"), problem, "add it to `fixtures`")

    def sealed_file_faults(self, place: Place, lines: Iterable[str] | None) -> Iterator[Fault]:
        if lines is None:
            yield Fault((*place, self.key, "file"), f"there is no file `{self.value.file}` among the fixtures", REMEDY)
            return
        try:
            sum(1 for _ in parse(lines))
        except ValueError as error:
            yield Fault((*place, self.key, "file"), f"`{self.value.file}` can't be used: {error}", REMEDY)

    def run(self, context: CheckContext) -> Evidence:
        if (source := context.open_sealed_file()) is None:
            return evidence("error", f"`{self.value.file}` is not among the fixtures")
        count = 0
        with io.TextIOWrapper(source, "utf-8-sig") as lines:
            for case in parse(lines):
                count += 1
                if failure := self._run_case(case, context):
                    return failure
        return evidence("passed", f"{count} of {count} cases")

    def _run_case(self, case: "Case", context: CheckContext) -> Evidence | None:
        # The answer is compared outside the sandbox, where the code under test can't reach the comparison.
        most = 2 * len(case.output.encode(errors="replace")) + SPARE_OUTPUT_BYTES
        code, stdout, stderr = context.run_command(self.value.run, case.input.encode(errors="replace"), most)
        answer = stdout.decode("utf-8-sig", errors="surrogateescape").replace("\r\n", "\n").strip()
        if not code and len(stdout) < most and answer == case.output.replace("\r\n", "\n").strip():
            return None
        context.log(stderr)
        where = f"the case on line {case.line}, with the input {case.input[:500]!r}"
        if code:
            failure = context.command_failed(code)
            return evidence(failure.result, f"{where}: {failure.output}")
        return evidence("failed", f"{where}: expected {case.output.strip()[:500]!r}, got {answer[:500]!r}")


class Case(NamedTuple):
    line: int
    input: str
    output: str


def parse(lines: Iterable[str]) -> Iterator[Case]:
    """Read a `cases` file. Raises ValueError at the first line that isn't a case, or if there are none."""
    found = False
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            # A number is compared as it was typed: `1.50` is not `1.5`.
            case = json.loads(line, parse_int=str, parse_float=str)
        except (json.JSONDecodeError, RecursionError) as error:
            why = getattr(error, "msg", "it nests too deep")
            raise ValueError(f"line {number} is not JSON ({why}); give each case one line and no comma") from None
        if not isinstance(case, dict) or not all(isinstance(case.get(key), str) for key in ("input", "output")):
            raise ValueError(f"line {number} needs an `input` and an `output`, each text or a number")
        found = True
        yield Case(number, case["input"], case["output"])
    if not found:
        raise ValueError("it holds no cases")
