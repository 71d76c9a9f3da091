"""Holds each call to a model against the budget before it is made."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from mission.domain.records import Cost, Estimate, Shortfall, Usage
from mission.llm.provider_errors import ModelCallFailed, OverBudget, ProviderDown

if TYPE_CHECKING:
    from mission.llm.gateway import Reply

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 1
# Tokenizers first cut a text into words, groups of digits, runs of marks and runs of space. No token spans two.
PIECE = re.compile(r"(?:[^\w\n]|_)?[^\W\d_]+(?:'[a-z]+)?|\d{1,3}| ?(?:[^\s\w]|_)+\n*|\s+")
LETTER = re.compile(r"[^\W\d_]")
# For scripts with no spaces, and for encoded data. English has about four.
MOST_LETTERS_PER_TOKEN = 6

# Notes what one attempt has used, and asks to make a call. See `rules.budget.hold`.
Hold = Callable[[Cost, Estimate | None], Shortfall | bool]


def least_tokens(text: str) -> int:
    """Count a text's tokens too low for any common tokenizer."""
    return max(PIECE.subn("", text)[1], LETTER.subn("", text)[1] // MOST_LETTERS_PER_TOKEN)


class Meter:
    """Keeps the account of one attempt's calls. Without `hold`, there is no budget to keep."""

    def __init__(self, hold: Hold | None = None) -> None:
        self.hold, self._used = hold, Cost()

    def call(
        self, estimate: Callable[[], Estimate], send: Callable[[], "Reply"], pause: Callable[[float], None] | None
    ) -> "Reply":
        """Send a call once the budget has room for it. Raises OverBudget if it never will.

        While other calls hold that room, this calls `pause` with some seconds. With no `pause`, the call fails.
        """
        if self.hold is None:
            return send()
        wanted, seconds = estimate(), FIRST_PAUSE_SECONDS
        while not (answer := self.hold(self._used, wanted)):
            if pause is None:
                raise ModelCallFailed("other calls hold what is left of the budget")
            pause(seconds)
            seconds = min(2 * seconds, LONGEST_PAUSE_SECONDS)
        if isinstance(answer, Shortfall):
            raise OverBudget(answer)
        try:
            reply = send()
        except ProviderDown as down:
            self._paid(self.hold, *down.usage)
            raise
        except ModelCallFailed as failure:
            self._paid(self.hold, failure.usage)
            raise
        self._paid(self.hold, reply.usage)
        return reply

    def _paid(self, hold: Hold, *usages: Usage | None) -> None:
        self._used = Cost.total([self._used, *usages])
        hold(self._used, None)
