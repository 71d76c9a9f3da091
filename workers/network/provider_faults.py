"""Tells a provider's outage, which an agent waits out, from an error that no wait would mend."""

import re
import ssl

import httpx2 as httpx

from mission.llm.provider_errors import LONGEST_RETRY_SECONDS, OVER_THE_RATE_LIMIT
from mission.system.retry_after import retry_after_seconds

# A plain 500 is not among them, as it may be one request's own. 529 is Anthropic's for being overloaded.
OUTAGE_STATUSES = (408, 429, 502, 503, 504, 529)
BAD_KEY_STATUSES = (401, 402, 403)
# OpenAI gives a 429 for these too.
LASTING = ("insufficient_quota", OVER_THE_RATE_LIMIT)
# In the error with which a stream ends.
OVERLOADED = re.compile(r"overloaded|rate_limit|RESOURCE_EXHAUSTED|UNAVAILABLE")


def is_outage(response: httpx.Response, body: str) -> bool:
    passes = response.status_code in OUTAGE_STATUSES or (response.is_server_error and "retry-after" in response.headers)
    return passes and not any(words in body for words in LASTING)


def is_in_the_settings(error: BaseException | None) -> bool:
    """Whether a request can't be sent for a cause such as a bad certificate, or a key that no header can hold."""
    if isinstance(error, ssl.SSLCertVerificationError | httpx.LocalProtocolError | httpx.UnsupportedProtocol):
        return True
    return error is not None and is_in_the_settings(error.__cause__ or error.__context__)


def retry_seconds(response: httpx.Response) -> float:
    return retry_after_seconds(response.headers.get("retry-after", ""), LONGEST_RETRY_SECONDS)
