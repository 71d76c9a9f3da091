"""Reads what a call to a model used from the provider's reply, whole or streamed, and prices it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import genai_prices

from mission.llm.gateway import BYTES_PER_TOKEN

# A reply that is not streamed, or one event of a stream.
LARGEST_MESSAGE_BYTES = 64 * 2**20
# An image costs far fewer tokens than its bytes would as text.
ENCODED = re.compile(rb"[A-Za-z0-9+/]{4000,}")
TOKENS_PER_IMAGE = 1500
# The keys under which a reply has the text that the model wrote.
WRITTEN = {"text", "content", "delta", "thinking", "partial_json", "arguments", "reasoning_content", "reasoning"}


class Api(NamedTuple):
    """One kind of request, by the end of its path. The other two are its names in `genai-prices`."""

    path: re.Pattern[str]
    provider: str
    flavor: str


APIS = (
    Api(re.compile(r"messages"), "anthropic", "default"),
    Api(re.compile(r"responses(/compact)?"), "openai", "responses"),
    Api(re.compile(r"(chat/)?completions"), "openai", "chat"),
    Api(re.compile(r"embeddings"), "openai", "embeddings"),
    Api(
        re.compile(r"models/(?P<model>[\w.-]+):(generateContent|streamGenerateContent|embedContent)"),
        "google",
        "default",
    ),
)


class CallUsage(NamedTuple):
    """What one call used."""

    provider: str
    model: str
    tokens: int
    # None if its model has no known price.
    usd: float | None
    # Of its request.
    tokens_per_byte: float


def text_size(body: bytes) -> int:
    """Return a request's size, with each image counted as the text that costs as much."""
    return len(ENCODED.sub(b"." * BYTES_PER_TOKEN * TOKENS_PER_IMAGE, body))


def price(used: genai_prices.Usage, *models: str) -> float | None:
    """Price a call by the first of the names that is known. A router puts its provider's name before the model's."""
    for model in filter(None, models):
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(used, model.rpartition("/")[2]).total_price)
    return None


@dataclass
class ReplyCounter:
    """Is fed one reply as it passes."""

    api: Api
    # The model that was asked for, and the size of the request.
    model: str
    size: int
    is_stream: bool = False
    # The error that a stream ended in, if any.
    error: str | None = None
    _pending: bytearray = field(default_factory=bytearray)
    _counts: dict[str, Any] = field(default_factory=dict)
    _served_by: str = ""
    _written_bytes: int = 0
    _is_final: bool = False

    def feed(self, chunk: bytes) -> None:
        self._pending += chunk
        if self.is_stream and b"\n" in chunk:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._read(line[5:]) if line.startswith(b"data:") else None
        if len(self._pending) > LARGEST_MESSAGE_BYTES:
            self._written_bytes += len(self._pending)
            self._pending.clear()

    def _read(self, text: bytes | bytearray) -> None:
        with suppress(ValueError, RecursionError):
            parsed = json.loads(text)
            for event in parsed if isinstance(parsed, list) else [parsed]:
                if isinstance(event, dict):
                    self._take(event)
                    self._written_bytes += _written(event)

    def _take(self, event: dict[str, Any]) -> None:
        # Anthropic's first event and OpenAI's last hold the whole reply. A later count replaces an earlier one.
        for holder in (event.get("message"), event.get("response"), event):
            if isinstance(holder, dict):
                counts = holder.get("usage") or holder.get("usageMetadata")
                self._counts |= {k: v for k, v in counts.items() if v} if isinstance(counts, dict) else {}
                self._is_final |= bool(counts) and holder is not event.get("message")
                self._served_by = str(holder.get("model") or holder.get("modelVersion") or self._served_by)
                self.error = json.dumps(holder["error"]) if holder.get("error") else self.error

    def finish(self) -> CallUsage:
        """Return what the call used. What the reply doesn't count is estimated from its size."""
        self._read(self._pending.removeprefix(b"data:"))
        used, written = self._counted(), self._written_bytes // BYTES_PER_TOKEN
        if not used.input_tokens:
            used = genai_prices.Usage(
                input_tokens=self.size // BYTES_PER_TOKEN + 1, output_tokens=used.output_tokens or written
            )
        elif not self._is_final:
            # Anthropic's stream counts its output only at its end.
            used = used + genai_prices.Usage(output_tokens=max(written - (used.output_tokens or 0), 0))
        sent = int(used.input_tokens or 0)
        tokens, usd = sent + int(used.output_tokens or 0), price(used, self._served_by, self.model)
        # No tokenizer makes more than a token of a byte. A higher count has another cause, such as a stored history.
        return CallUsage(self.api.provider, self.model, tokens, usd, min(sent / max(self.size, 1), 1))

    def _counted(self) -> genai_prices.Usage:
        required = dict.fromkeys(("input_tokens", "output_tokens", "prompt_tokens", "completion_tokens"), 0)
        body = dict.fromkeys(("usage", "usageMetadata"), required | self._counts)
        with suppress(ValueError, TypeError, LookupError):
            return genai_prices.extract_usage(body, provider_id=self.api.provider, api_flavor=self.api.flavor).usage
        return genai_prices.Usage()


def _written(value: object, key: str = "") -> int:
    if isinstance(value, dict):
        return sum(_written(each, name) for name, each in value.items())
    if isinstance(value, list):
        return sum(_written(each, key) for each in value)
    return len(value.encode(errors="replace")) if isinstance(value, str) and key in WRITTEN else 0
