"""Tells a provider's outage, which is waited out, from an error that no wait would mend."""

import os

from pydantic import ValidationError

from mission.config.settings import provider_settings
from mission.domain.outages import OutageError
from mission.domain.records import Outage, Shortfall, Usage
from mission.domain.text import storable
from mission.errors import MissionError

LONGEST_RETRY_SECONDS = 3600
# How OpenAI starts a 429 for a request that is over a whole minute's allowance.
OVER_THE_RATE_LIMIT = "Request too large"
NOT_THE_PROTOCOL = "the server's reply is not in the protocol that MISSION_MODEL names; check that, and its address"


class ProviderDown(OutageError):
    """The provider gave no whole answer, and may later."""

    def __init__(self, outage: Outage, usage: Usage | None = None, may_be_own: bool = False) -> None:
        super().__init__(outage, usage)
        # Whether the provider may be failing on this request alone.
        self.may_be_own = may_be_own


class ModelCallFailed(MissionError):
    """A call that waiting would not mend. It has a `usage` if it was paid for."""

    shortfall: Shortfall | None = None

    def __init__(self, problem: str, usage: Usage | None = None) -> None:
        super().__init__(problem)
        self.usage = usage


class OverBudget(ModelCallFailed):
    """A call that was not made, as the budget can't pay for it."""

    def __init__(self, shortfall: Shortfall) -> None:
        super().__init__(shortfall.reason)
        self.shortfall, self.key = shortfall, shortfall.key


def classify(error: Exception, used: Usage | None) -> ProviderDown | ModelCallFailed:
    """Turn what a request raised into one of the two."""
    from pydantic_ai import exceptions as faults

    if isinstance(error, faults.ModelRequestRejectedError | faults.ModelQuotaExceededError) or (
        isinstance(error, faults.ModelRateLimitError) and OVER_THE_RATE_LIMIT in str(error)
    ):
        return ModelCallFailed(f"the provider refused the request: {_masked(error)}")
    if isinstance(error, faults.ModelAPIError) and not _is_in_another_protocol(error):
        wait_seconds = min(max(error.retry_after or 0, 0), LONGEST_RETRY_SECONDS)
        outage = Outage(reason=f"no answer from the model: {_masked(error)}", retry_seconds=wait_seconds)
        return ProviderDown(outage, used, isinstance(error, faults.ModelServerError) and not (wait_seconds or used))
    if _is_in_another_protocol(error) or not isinstance(error, faults.AgentRunError | faults.UserError):
        # The clients take a reply's shape on trust, so one of another shape can raise anything.
        return ModelCallFailed(f"{NOT_THE_PROTOCOL}: {type(error).__name__}: {_masked(error)}", used)
    return ModelCallFailed(f"the model's reply can't be used: {_masked(error)}", used)


def _is_in_another_protocol(error: Exception) -> bool:
    """Whether a reply is JSON of the wrong shape. Some routers report an outage that way, under `error`."""
    cause = error.__cause__
    if not isinstance(cause, ValidationError):
        return False
    return "error" not in (body if isinstance(body := getattr(error, "body", None), dict) else {})


def _masked(error: Exception) -> str:
    """Return an error's text with keys masked, as a provider may repeat the key that it turns down."""
    text = str(error)
    for name, value in provider_settings(os.environ).items():
        text = text.replace(value, "***") if value and name.endswith("_KEY") else text
    return storable(text[:1000])
