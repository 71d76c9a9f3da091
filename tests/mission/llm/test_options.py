"""A model task's `with`, against a scripted provider."""

import json

import pytest

from mission import Invalid
from mission.domain.model_options import ModelOptions
from mission.llm.gateway import Gateway
from tests.support.missions import fan_out, first_failure, simple
from tests.support.services import api_error

SCHEMA = {"type": "object", "properties": {"word": {"enum": ["ok"]}}, "required": ["word"]}


def asking(top=None, **options):
    return simple(model="Say it", top=top, **{"with": options})


def test_the_options_reach_the_provider_and_the_reply_is_held_to_the_schema(model_project, model):
    model.script({"word": "not ok"}, {"word": "ok"})
    status = model_project.run(asking(model="gpt-4o-mini", temperature=0, max_tokens=50, schema=SCHEMA))
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 2)
    sent = json.loads(model.requests[0].body)
    assert (sent["model"], sent["temperature"], sent["max_completion_tokens"]) == ("gpt-4o-mini", 0, 50)
    assert sent["response_format"]["json_schema"]["schema"]["properties"] == SCHEMA["properties"]
    assert "does not match `with.schema`:\n$.word" in model.prompts[1]
    # Twice 100 tokens in and 20 out, at gpt-4o-mini's $0.15 and $0.60 a million.
    assert status.usd == pytest.approx(0.000054)


def test_a_model_that_the_worker_cannot_call_or_price_is_named(model_project, model):
    status = model_project.run(asking(model="anthropic:claude-sonnet-5-5"))
    assert "ANTHROPIC_API_KEY" in (why := first_failure(status)[2]) and "`requires`" in why
    model_project.file(asking({"budget": {"usd": 1}}, model="mine"))
    assert "`openai-chat:mine` has no known price" in model_project.cli("run", "mission.yaml", code=2).stderr
    by_item = fan_out(["mine"], None, top={"budget": {"usd": 1}}, model="Say it", attempts=1)
    by_item["tasks"]["work"]["with"] = {"model": "{{ item }}"}
    assert "has no known price" in first_failure(model_project.run(by_item), "work.mine")[2] and not model.requests


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"Model": "x"}, "did you mean `model`?"),
        ({"model": "openai:"}, "can't be a model's name"),
        ({"model": ["x"]}, "with.model"),
        ({"temperature": 9}, "less than or equal to 2"),
        ({"max_tokens": 0}, "with.max_tokens"),
        ({"schema": "schema.json"}, "with.schema"),
        ({"schema": {"type": "text"}}, "not a JSON Schema"),
        ({"schema": {"$ref": "other.json"}}, "not a JSON Schema"),
    ],
)
def test_bad_options_are_refused(memory, options, fault):
    with pytest.raises(Invalid) as invalid:
        memory.submit(asking(**options))
    assert fault in str(invalid.value)


def test_an_option_from_an_item_is_judged_for_its_member(memory):
    memory.script_model("ok")
    mission = fan_out([1, 7], None, model="Say it", attempts=1, **{"with": {"temperature": "{{ item }}"}})
    status = memory.run(mission)
    assert status.tasks["work.1"].status == "done" and "`with.temperature`" in first_failure(status, "work.7")[2]


def test_outputs_are_taken_only_for_the_same_options(memory):
    model = memory.script_model("ok")
    first = memory.run(asking(model="a:one", temperature=0))
    for options, calls in ({"temperature": 0}, 1), ({"temperature": 1}, 2), ({"temperature": 0, "model": "a:two"}, 3):
        memory.file(asking(**{"model": "a:one", **options}))
        memory.wait(memory.client.submit(memory.folder / "mission.yaml", reuse_from=first.id))
        assert len(model.prompts) == calls


def test_a_draft_that_chooses_a_model_waits_for_the_operator(memory):
    model = memory.script_model("ok")
    status = memory.run(asking({"author": "model"}, model="a:dear"))
    assert "`work` chooses its model" in status.blockers[0].detail and not model.prompts


@pytest.mark.parametrize(
    ("name", "schema", "refusals", "formats"),
    [
        ("openai-chat:local", SCHEMA, 2, ["json_schema", "json_object", None]),
        ("openai-chat:local", {"type": "array"}, 0, [None]),
        ("openai-chat:local", {"type": "object", "properties": {"any": {"type": "object"}}}, 0, ["json_object"]),
        ("anthropic:claude-sonnet-5-5", SCHEMA, 0, ["json_schema"]),
        ("anthropic:a-new-model", SCHEMA, 0, [None]),
    ],
)
def test_a_schema_is_sent_only_where_it_can_be_kept(model, monkeypatch, name, schema, refusals, formats):
    for provider, address in ("OPENAI", f"{model.url}/v1"), ("ANTHROPIC", model.url):
        monkeypatch.setenv(f"{provider}_BASE_URL", address)
        monkeypatch.setenv(f"{provider}_API_KEY", "a-test-key")
    model.script(*[api_error(400, "this response_format is unavailable")] * refusals, "{}")
    assert Gateway(name).call("JSON", "Say it", 30, False, options=ModelOptions(schema=schema)).text == "{}"
    bodies = [json.loads(request.body) for request in model.requests]
    sent = [each.get("response_format") or each.get("output_config", {}).get("format") or {} for each in bodies]
    assert [each.get("type") for each in sent] == formats
