from collections.abc import Iterator

import re2

from mission.domain.check_kinds.check_kind import CheckContext, Placement, TextCheck, how_it_starts
from mission.domain.values import Text
from mission.errors import Fault


class Matches(TextCheck[Text]):
    """`matches: PATTERN` passes if it is found in the file. RE2 takes linear time, whatever a worker has written."""

    key = "matches"
    guide = "a regular expression."

    def faults(self, where: Placement) -> Iterator[Fault]:
        options = re2.Options()
        options.log_errors = False
        try:
            re2.compile(self.value, options)
        except re2.error as error:
            problem = f"this is not a regular expression: {error.args[0].decode(errors='replace')}"
            yield Fault((*where.place, self.key), problem, "use RE2's syntax, which has no lookaround or backreference")

    def problem(self, text: str, context: CheckContext) -> str | None:
        found = re2.search(f"(?m){self.value}", text)
        return None if found else f"nothing in it matches {self.value!r}; {how_it_starts(text)}"
