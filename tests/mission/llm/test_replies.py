"""What becomes of a reply that ends early, or has something around its answer."""

import json
from datetime import datetime
from itertools import pairwise

import pytest

from mission import Refused
from mission.domain.records import Outage, Usage
from mission.llm.gateway import NO_MODEL, Gateway
from mission.llm.provider_errors import ModelCallFailed, ProviderDown
from mission.llm.reply_text import THOUGHT_TAGS, without_fence, without_thought
from tests.support.missions import simple
from tests.support.services import Response, api_error, completion

CHAT, RESPONSES, ANTHROPIC, GOOGLE = "openai-chat:gpt-4o", "openai:gpt-4o", "anthropic:claude-x", "google:gemini-x"
HALF = "It is ok to say that the"
STRIPS_THOUGHTS = 'import re\ns = re.sub(r"<think>.*?</think>", "", s)\n'


def stream(*ending, cut=0, headers=()):
    """Anthropic's events for half a sentence, and then these."""
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [
        {"type": "message_start", "message": message | {"usage": {"input_tokens": 100, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": HALF}},
        *ending,
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response(200, text[: len(text) - cut], [("Content-Type", "text/event-stream"), *headers])


def stopped(reason):
    return stream({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}})


def response(status, reason=None):
    content = [{"type": "output_text", "text": HALF, "annotations": []}]
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]
    body = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": output, "status": status}
    return Response(200, body | {"incomplete_details": reason and {"reason": reason}})


def candidate(reason):
    said = {"content": {"role": "model", "parts": [{"text": HALF}]}, "finishReason": reason}
    return Response(200, {"candidates": [said], "modelVersion": "m"})


@pytest.fixture
def call(model, monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "GOOGLE"):
        monkeypatch.setenv(f"{provider}_API_KEY", "a-test-key")
    for variable in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(variable, model.url)
    monkeypatch.setattr(model, "prompt", lambda request: "")

    def call(name, reply):
        model.script(reply)
        return Gateway(name).call("Do it.", "Say it.", 60, priced=False)

    return call


def test_only_a_reply_that_came_to_its_own_end_is_an_answer(call):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    endings = {
        "answer": [
            *((CHAT, completion(HALF, finish)) for finish in ("stop", "eos_token", None)),
            *((RESPONSES, response(status)) for status in ("completed", None)),
            (ANTHROPIC, stopped("end_turn")),
            (GOOGLE, candidate("STOP")),
        ],
        "outage": [
            *((CHAT, completion(HALF, finish)) for finish in ("abort", "error", "insufficient_system_resource")),
            *((RESPONSES, response(status)) for status in ("in_progress", "cancelled")),
            (ANTHROPIC, stream()),
            (ANTHROPIC, stream({"type": "content_block_stop", "index": 0}, {"type": "message_stop"})),
            (ANTHROPIC, stream({"type": "content_block_stop", "index": 0}, cut=9)),
            (ANTHROPIC, stream(headers=[("Content-Length", 9999)])),
            (ANTHROPIC, stream(overloaded)),
            (ANTHROPIC, stopped("pause_turn")),
            (GOOGLE, candidate(None)),
        ],
        "failure": [
            *((CHAT, completion(HALF, finish)) for finish in ("content_filter", "tool_calls", "a_new_reason")),
            (CHAT, completion("<think>It is ok to")),
            *((RESPONSES, response("incomplete", reason)) for reason in ("max_output_tokens", "max_messages", None)),
            *((ANTHROPIC, stopped(reason)) for reason in ("max_tokens", "refusal", "a_new_reason")),
            *((GOOGLE, candidate(reason)) for reason in ("MAX_TOKENS", "OTHER")),
        ],
    }

    def ending(name, reply):
        try:
            return "answer", call(name, reply).usage.tokens > 0
        except ProviderDown as down:
            return "outage", sum(usage.tokens for usage in down.usage) > 0
        except ModelCallFailed as failure:
            return "failure", failure.usage is not None

    for expected, cases in endings.items():
        assert [ending(*case) for case in cases] == [(expected, True)] * len(cases)
    for reply in (stream(), stream(overloaded)):
        with pytest.raises(ProviderDown) as down:
            call(ANTHROPIC, reply)
        # The 100 that the provider counted, and one for every three bytes that it sent.
        assert down.value.usage[0].tokens == 109


@pytest.mark.parametrize(
    ("name", "reply", "why"),
    [
        (CHAT, api_error(429, "Request too large for gpt-4o on tokens per min"), "refused the request"),
        (CHAT, Response(200, {"result": "ok"}), "not in the protocol"),
        (RESPONSES, Response(200, {"result": "ok"}), "not in the protocol"),
    ],
)
def test_an_error_that_no_wait_would_mend_is_no_outage(call, name, reply, why):
    with pytest.raises(ModelCallFailed, match=why):
        call(name, reply)


@pytest.mark.parametrize("reply", [api_error(500, "down"), Response(200, {"error": {"message": "busy", "code": 502}})])
def test_an_error_that_every_request_gets_is_an_outage(call, reply):
    with pytest.raises(ProviderDown):
        call(CHAT, reply)


@pytest.mark.filterwarnings("error")
def test_the_model_that_is_suggested_has_a_price_and_is_not_retired(call):
    name = NO_MODEL.split("`")[1]
    assert Gateway(name).model.priced and call(name, "ok").text == "ok"


def test_a_passing_server_error_costs_only_its_probe(call, model):
    model.script(api_error(500, "oops"), "OK", "ok")
    reply = Gateway(CHAT).call("Do it.", "Say it.", 60, priced=False)
    assert (reply.text, reply.usage.tokens, reply.usage.usd) == ("ok", 240, pytest.approx(0.0009))


def test_a_key_is_trimmed_and_one_that_no_header_can_hold_is_refused(call, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-test-key\r")
    monkeypatch.setenv("UNRELATED_API_KEY", "two\nlines")
    assert call(CHAT, "ok").text == "ok" and model.requests[0].headers["authorization"] == "Bearer a-test-key"
    monkeypatch.setenv("OPENAI_API_KEY", "“a-test-key”")
    with pytest.raises(Refused, match="OPENAI_API_KEY holds"):
        Gateway(CHAT)


def test_a_reply_that_breaks_off_is_paid_for_and_costs_no_attempt(model_project, model):
    fine, cut = {"objection": False}, completion(HALF, "abort")
    model.script(cut, f"<think>Fine.</think>\n```python\n{STRIPS_THOUGHTS}```", cut, fine)
    status = model_project.run(simple(model="Say it", attempts=1, checks=[{"contains": "re"}, {"review": "Good?"}]))
    assert (status.outcome, status.tasks["work"].attempts, status.tokens) == ("verified", 1, 480)
    assert model_project.output(status.id) == STRIPS_THOUGHTS
    model_project.cli("audit", status.id)


def test_replies_that_keep_breaking_off_are_tried_less_often_until_the_budget_is_spent(memory):
    memory.script_model(ProviderDown(Outage(reason="it broke off"), Usage(provider="scripted", tokens=100)))
    status = memory.run(simple(model="Say it", top={"budget": {"tokens": 700}}))
    assert (status.outcome, status.tokens, status.tasks["work"].attempts) == ("budget_exhausted", 700, 0)
    times = [datetime.fromisoformat(event["at"]) for event in memory.events(status.id, "deferred")]
    waits = [later - earlier for earlier, later in pairwise(times)]
    assert waits[-1] > 2 * waits[0]


@pytest.mark.parametrize(
    "answer",
    [
        STRIPS_THOUGHTS,
        'answer = text.split("</think>")[-1]\n',
        "END = r'done.</think>ok'\n",
        'SAMPLE = """\nhm\n</think>\nok\n"""\n',
        "Its output:\n\n```\nhm\n</think>\nok\n```\n",
        "A thought ends with </think> and a line break, or with `</think>`.\n",
        "# Format\n\n<think>\nhm\n</think>\nok\n",
        "sed s,.*?</think>,, log\n",
        "    indented\n",
    ],
)
def test_only_a_leading_thought_is_dropped(answer):
    thoughts = ["", "<think>hm</think>\n\n", '\n<think>Match "</think>" here.\n</think>\n', "It's easy.\n</think>\n\n"]
    assert [without_thought(thought + answer, THOUGHT_TAGS, True) for thought in thoughts] == [answer] * 4


def test_a_thought_may_end_in_the_line_of_its_answer():
    for reply in ("<think>hm</think> ok", "Let's see.</think>ok", "hm</think>ok"):
        assert without_thought(reply, THOUGHT_TAGS, True) == "ok"
    assert without_thought("hm</think>ok", THOUGHT_TAGS, False) == "hm</think>ok"


@pytest.mark.parametrize(
    ("opening", "body", "closing"),
    [
        ("```markdown\n", "# Use\n\n```sh\nmake\n```\n\nDone.\n", "```\n"),
        ("```md\n", "```\nmake\n```\n", "```"),
        ("\n``` Markdown\r\n", "1. Run:\r\n   ```sh\r\n   make\r\n   ```\r\n", "```\r\n"),
        ("```\n", "# Use\n```sh\nmake\n```\n", "```"),
        ("````markdown\n", "```\nunclosed\n", "````"),
        ("```markdown\n", "````md\n```sh\nmake\n```\n````\n", "```"),
        ("~~~markdown\n", "```sh\nmake\n```\n", "~~~"),
        ('```python title="a.py"\n', 'FENCE = "```"\n', "```"),
    ],
)
def test_a_fence_around_the_whole_reply_is_removed(opening, body, closing):
    assert without_fence(opening + body + closing) == body


@pytest.mark.parametrize(
    "reply",
    [
        "```sh\nmake\n```\n\nThen:\n\n```sh\nmake test\n```\n",
        "```\nmake\n```\nThen:\n```\nmake test\n```\n",
        "```markdown\n# One\n```\nOr:\n```markdown\n# Two\n```\n",
        "```markdown\n# Use\n```sh\nmake\n```\n",
        "Run:\n```sh\nmake\n```\n",
    ],
)
def test_a_reply_that_is_not_one_block_keeps_its_fences(reply):
    assert without_fence(reply) == reply
