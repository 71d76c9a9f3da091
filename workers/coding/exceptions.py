"""Applies `exceptions`: fails a change that alters what it is judged by, or leaves that to the operator."""

from collections.abc import Sequence

from mission.domain.check_kinds.check_kind import evidence
from mission.domain.records import Evidence
from mission.domain.text import first_few
from workers.context import BaseJobContext

MOST_NAMED = 20
# An operator can't decide on more than can be read.
MOST_ASKED = 200


def conclude(
    context: BaseJobContext, faults: Sequence[str], altered: Sequence[str] = (), others: Sequence[str] = ()
) -> Evidence:
    """Fail on any fault, and on each exception that may not be asked about. Else pass, with the exceptions."""
    repository = context.mission.request.specification.repository
    assert repository
    setting = repository.exceptions if context.step and context.step.may_ask else "fail"
    refused = [*(altered if setting == "fail" else ()), *(others if setting != "ask" else ())]
    if not (lines := [*faults, *refused]):
        if len(asked := [*dict.fromkeys([*altered, *others])]) <= MOST_ASKED:
            return evidence("passed", exceptions=asked)
        lines = [f"there are over {MOST_ASKED} exceptions; split the change, or name its files in `allow`", *asked]
    remedy = ["With `exceptions: ask`, the operator could accept this."] if refused and not faults else []
    return evidence("failed", "\n".join([*first_few(lines, MOST_NAMED), *remedy]))
