"""Calls a language model. It leaves waiting out an outage to its caller."""

import asyncio
import os
import secrets
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from mission.config.settings import provider_settings
from mission.domain.fleet import LanguageModel
from mission.domain.model_options import DEFAULT_OPTIONS, ModelOptions
from mission.domain.records import Cost, Estimate, Outage, Usage
from mission.domain.text import storable
from mission.domain.values import digest
from mission.errors import Refused
from mission.llm import output_modes
from mission.llm.metering import least_tokens
from mission.llm.provider_errors import ModelCallFailed, ProviderDown, classify
from mission.llm.reply_text import THOUGHT_TAGS, without_fence, without_thought

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import StreamedResponse
    from pydantic_ai.usage import RequestUsage

LARGEST_PROMPT_BYTES = 4 * 2**20
# Where a server doesn't count tokens. Prose has about four bytes to one, so this errs toward spending the budget.
BYTES_PER_TOKEN = 3
# What is held for a reply that has no `max_tokens`.
LIKELY_REPLY_TOKENS = 4000
# A request that gets this many server errors, while the provider answers others in between, is itself at fault.
MOST_SERVER_ERRORS = 3
PROBE = "Reply with the word OK."
# The least that OpenAI's Responses API takes.
PROBE_TOKENS = 16
INSTALL = "install Mission with its extra, as in `pip install '.[models]'`"
NO_MODEL = "no model is set; name one in MISSION_MODEL, such as `anthropic:claude-sonnet-5-5`"
UNPRICED = "`budget.usd` can't be kept, as `{}` has no known price; use `budget.tokens`"
# Providers' own words for why a reply ended, where Pydantic AI passes them on as unknown or as any other error.
FINISHED = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete"}
PROVIDER_FAULTS = {"abort", "cancelled", "error", "failed", "insufficient_system_resource", "network_error"}


class Reply(NamedTuple):
    text: str
    usage: Usage


class _Request(NamedTuple):
    instructions: str
    prompt: str
    mode: output_modes.Mode
    options: ModelOptions
    seconds: float
    # On the monotonic clock.
    deadline: float

    @property
    def size(self) -> int:
        return len(self.instructions.encode()) + len(self.prompt.encode())


class Gateway:
    def __init__(self, name: str, setting: str = "MISSION_MODEL") -> None:
        """Refuse a name that can't be used here, without calling it. `setting` is where the name was given."""
        try:
            # These are an optional extra, and slow to load.
            from pydantic_ai.exceptions import UserError
            from pydantic_ai.models import infer_model
            from pydantic_ai.usage import RequestUsage
        except ImportError:
            raise Refused(f"MISSION_MODEL is set, and Pydantic AI is missing; {INSTALL}") from None
        # A file of variables with CRLF leaves white space on each, which no header can hold.
        os.environ.update({variable: value.strip() for variable, value in provider_settings(os.environ).items()})
        try:
            model = infer_model(name)
        except (UserError, ImportError, ValueError) as error:
            raise Refused(f"{setting} is `{name}`, which can't be used as `provider:model`: {error}") from None
        self._provider, self._name = model.system, model.model_name
        _require_plain_key(self._provider)
        self._thought_tags = dict.fromkeys([THOUGHT_TAGS, model.profile.get("thinking_tags", THOUGHT_TAGS)])
        self._takes_schemas = bool(model.profile.get("supports_json_schema_output"))
        self.model = LanguageModel(name=name, priced=self._price(RequestUsage(input_tokens=1)) is not None)

    def chosen(self, options: ModelOptions) -> "Gateway":
        """Return the gateway to the model that a task has chosen. Raises ModelCallFailed if it can't be used here."""
        if (name := options.model_name(self.model.name)) == self.model.name:
            return self
        try:
            return Gateway(name, "`with.model`")
        except Refused as error:
            remedy = "Give this worker that provider's key, or use `requires` to send the task to a pool that has it"
            if "Unknown" in str(error):
                remedy = f"If its own name has a `:`, put its provider first: `{self.model.name.split(':')[0]}:{name}`"
            raise ModelCallFailed(f"{error}\n{remedy}") from None

    def estimate(self, text: str, max_tokens: int | None = None) -> Estimate:
        """Estimate a call whose instructions and prompt are `text`."""
        from pydantic_ai.usage import RequestUsage

        def cost(sent: int, received: int) -> Cost:
            usd = self._price(RequestUsage(input_tokens=sent, output_tokens=received))
            return Cost(tokens=sent + received, usd=usd or 0)

        least = least_tokens(text)
        likely = max(least, len(text.encode(errors="replace")) // BYTES_PER_TOKEN)
        return Estimate(least=cost(least, 0), likely=cost(likely, max_tokens or LIKELY_REPLY_TOKENS))

    def call(
        self,
        instructions: str,
        prompt: str,
        seconds: float,
        priced: bool,
        as_json: bool = False,
        options: ModelOptions = DEFAULT_OPTIONS,
    ) -> Reply:
        """Return a whole reply, without what is around its answer. Raises ProviderDown or ModelCallFailed."""
        if priced and not self.model.priced:
            raise ModelCallFailed(UNPRICED.format(self.model.name))
        mode = output_modes.strictest(as_json, options.reply_schema, self._takes_schemas)
        request = _Request(storable(instructions), storable(prompt), mode, options, seconds, time.monotonic() + seconds)
        if request.size > LARGEST_PROMPT_BYTES:
            raise ModelCallFailed(f"the prompt is over {LARGEST_PROMPT_BYTES // 2**20} MB; give the model less to read")
        probes: list[Usage] = []
        try:
            text, usage = self._reply(*self._send_with_retries(request, probes))
        except ProviderDown as down:
            down.usage = [_total([*down.usage, *probes])] if probes else down.usage
            raise
        except ModelCallFailed as failure:
            failure.usage = _total([*filter(None, [failure.usage]), *probes]) if probes else failure.usage
            raise
        return Reply(text, _total([usage, *probes]))

    def _send_with_retries(self, request: _Request, probes: list[Usage]) -> tuple["ModelResponse", Usage]:
        """Send a request until it is answered, or its fault is known. What the probes use is added to `probes`."""
        while True:
            try:
                return self._send(request)
            except ModelCallFailed as failure:
                if failure.usage or not (mode := output_modes.after_refusal(request.mode, str(failure))):
                    raise
                request = request._replace(mode=mode)
            except ProviderDown as down:
                if not down.may_be_own:
                    raise
                if len(probes) + 1 == MOST_SERVER_ERRORS:
                    raise ModelCallFailed(f"the provider answers other requests, and not this one: {down}") from None
                brief = ModelOptions(max_tokens=PROBE_TOKENS)
                probe = request._replace(instructions=PROBE, prompt=PROBE, mode="text", options=brief)
                try:
                    probes.append(self._send(probe)[1])
                except (ProviderDown, ModelCallFailed):
                    raise down from None

    def _send(self, request: _Request) -> tuple["ModelResponse", Usage]:
        streams: list[StreamedResponse] = []

        def used_so_far() -> Usage | None:
            return self._usage(streams[0].get(), request) if streams else None

        try:
            response = asyncio.run(self._request(request, streams))
        except TimeoutError:
            raise ModelCallFailed(f"the model gave no reply in {request.seconds:g}s", used_so_far()) from None
        except Exception as error:
            raise classify(error, used_so_far()) from None
        return response, self._usage(response, request)

    def _reply(self, response: "ModelResponse", usage: Usage) -> Reply:
        _require_whole(response, usage)
        text = storable(response.text or "")
        for tags in self._thought_tags:
            text = without_thought(text, tags, may_lack_opening=tags == THOUGHT_TAGS and not response.thinking)
        if not (text := without_fence(text)).strip():
            raise ModelCallFailed("the model's reply is empty, or is only a thought", usage)
        return Reply(text, usage)

    async def _request(self, request: _Request, streams: list["StreamedResponse"]) -> "ModelResponse":
        """Make the request. If it is streamed, its stream is put in `streams`, to be paid for however it ends."""
        from pydantic_ai.direct import model_request, model_request_stream
        from pydantic_ai.messages import ModelRequest
        from pydantic_ai.models import infer_model

        # A fresh client each time, as one can't outlive its event loop or cross a fork.
        async with asyncio.timeout(request.deadline - time.monotonic()), infer_model(self.model.name) as model:
            # The library would cut a thought's tags out wherever they stand, so it is given ones that no reply holds.
            model.profile["thinking_tags"] = (f"<{secrets.token_hex()}>", "</>")
            messages = [ModelRequest.user_text_prompt(request.prompt, instructions=request.instructions)]
            chosen = request.options.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
            options: dict[str, Any] = {
                # The client's own timeout would pass for an outage, and a slow model be paid for again and again.
                "model_settings": {"max_retries": 0, "timeout": request.seconds + 1, **chosen},
                "model_request_parameters": output_modes.parameters(request.mode, request.options.reply_schema),
                "instrument": False,
            }
            # For these the library would stream in any case, and lose the count of a stream that breaks.
            if model.system != "anthropic" and not model.profile.get("openai_responses_requires_streaming"):
                return await model_request(model, messages, **options)
            async with model_request_stream(model, messages, **options) as stream:
                streams.append(stream)
                async for _ in stream:
                    pass
            return stream.get()

    def _usage(self, response: "ModelResponse", request: _Request) -> Usage:
        from pydantic_ai.usage import RequestUsage

        used = response.usage
        sizes = (request.size, len(f"{response.thinking or ''}{response.text or ''}".encode(errors="replace")))
        sent, received = (size // BYTES_PER_TOKEN + 1 for size in sizes)
        if not used.total_tokens:
            used = RequestUsage(input_tokens=sent, output_tokens=received)
        elif response.state == "incomplete":
            # A stream counts its output only at its end.
            used = used + RequestUsage(output_tokens=max(received - used.output_tokens, 0))
        usd = self._price(used) if used.cost is None else float(used.cost)
        prompt_sha256 = digest([request.instructions, request.prompt])
        return Usage(
            provider=self._provider, model=self._name, prompt_sha256=prompt_sha256, tokens=used.total_tokens, usd=usd
        )

    def _price(self, used: "RequestUsage") -> float | None:
        from genai_prices import calc_price

        try:
            return float(calc_price(used, self._name, provider_id=self._provider).total_price)
        except LookupError:
            return None


def _require_plain_key(provider: str) -> None:
    """Refuse a key that no header can hold. The client would report that as a failure to connect."""
    for name in ("GOOGLE_API_KEY", "GEMINI_API_KEY") if "google" in provider else (f"{provider.upper()}_API_KEY",):
        if not ((key := os.environ.get(name, "")).isascii() and key.isprintable()):
            raise Refused(f"{name} holds a line break or a character that is not ASCII; copy the key again")


def _total(usages: list[Usage]) -> Usage:
    """Add the later calls' tokens and cost to the first one's."""
    usd = None if usages[0].usd is None else sum(each.usd or 0 for each in usages)
    return usages[0].model_copy(update={"tokens": sum(each.tokens or 0 for each in usages), "usd": usd})


def _require_whole(response: "ModelResponse", usage: Usage) -> None:
    """Raise unless the model came to its own end. An ending that isn't known to be that is taken for an early one."""
    said = str((response.provider_details or {}).get("finish_reason") or "").lower()
    reason = response.finish_reason or said
    # Servers that copy OpenAI's API may give no reason in a whole reply. Any other gives none only until it has one.
    unfinished = response.state != "complete" or not (reason or response.provider_name == "openai")
    if unfinished or said in PROVIDER_FAULTS:
        why = f" ({storable(said[:100])})" if said else ""
        raise ProviderDown(Outage(reason=f"the model's reply broke off before its end{why}"), usage)
    if reason and reason not in FINISHED:
        raise ModelCallFailed(f"the model's reply was cut short ({storable(reason[:100])})", usage)
