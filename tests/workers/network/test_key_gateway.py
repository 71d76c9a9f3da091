"""The gateway that holds an agent's key, counts its calls and keeps it to the budget."""

import json

import pytest

from mission.config.agent_presets import PRESETS
from mission.config.operator_file import Agent
from tests.support.agents import KEY, equip, reply, write_script
from tests.support.missions import first_failure, simple
from tests.support.services import Response, api_error
from tests.support.waiting import eventually
from workers.network import key_gateway, routes
from workers.network.reply_usage import APIS, ReplyCounter

CALL, DONE = "call /v1/messages", "echo ok > out.txt"


def task(line, budget=None, **keys):
    return simple(agent=f"$ {line}", top={"budget": budget or {}}, **keys)


def answers(service, *given):
    left = list(given)
    service.routes["/v1/messages"] = lambda _: left.pop(0) if len(left) > 1 else left[0]


def evidence(memory, status, label):
    found = memory.events(status.id, "task-verified", "work")[-1]["evidence"]
    return next(item["output"] for item in found if item["label"] == label)


@pytest.mark.parametrize("table", [{}, {"network": True}, {"network": ["example.org"]}])
def test_the_provider_gets_the_key_and_the_agent_holds_only_a_stand_in(memory, service, table):
    equip(memory, service.url, **table)
    answers(service, Response(401, f"bad key {KEY}", [("x-said", KEY)]), reply())
    search = 'cat /proc/[0-9]*/{environ,cmdline}; find "$HOME" "$TMPDIR" . -type f ! -name seen -exec cat {} +'
    status = memory.run(task(f"({CALL}; {CALL}; {search}) > seen 2>&1; {DONE}", outputs=["out.txt", "seen"]))
    seen = memory.output(status.id, "seen", "work")
    assert status.outcome == "verified" and "401 bad key ***" in seen and "ANTHROPIC_API_KEY=mission-" in seen
    assert KEY not in seen
    assert [(each.headers["x-api-key"], each.headers["x-note"][:8]) for each in service.requests] == [
        (KEY, "mission-")
    ] * 2
    assert (status.tokens, status.usd) == (120, pytest.approx(0.0006)) and "counted" in evidence(
        memory, status, "the agent"
    )


def test_the_key_goes_only_with_a_call_to_a_model(memory, service):
    equip(memory, service.url)
    paths = ["/v1/messages/batches", "/v1/files", "/../other/v1/messages", "/v1/messages/../files", "@evil/v1/messages"]
    status = memory.run(task("; ".join(f"call {path}" for path in paths), attempts=1))
    assert not service.requests and "refused POST /v1/files" in evidence(memory, status, "the worker said")


def test_an_agent_is_stopped_once_the_budget_is_spent_whatever_it_says_of_itself(memory, service, monkeypatch):
    monkeypatch.setattr(key_gateway, "GRACE_SECONDS", 0.2)
    equip(memory, service.url)
    answers(service, reply(170_000))
    claim = json.dumps({"type": "result", "total_cost_usd": 0, "modelUsage": {}})
    status = memory.run(task(f"echo '{claim}'; {CALL}; sleep 600", {"tokens": 1000}, attempts=1))
    assert (status.outcome, status.tokens, status.tasks["work"].attempts) == ("budget_exhausted", 170_000, 1)


def test_work_that_is_finished_by_the_reply_that_spends_the_budget_counts(memory, service):
    equip(memory, service.url)
    answers(service, reply(2000))
    assert memory.run(task(f"{CALL}; {DONE}", {"tokens": 1000})).outcome == "verified"


@pytest.mark.parametrize("budget", [{"tokens": 2500}, {"usd": 0.008}])
def test_a_call_that_would_not_fit_is_not_made_and_a_larger_budget_goes_on(memory, service, budget):
    equip(memory, service.url)
    answers(service, reply(1000))
    status = memory.run(task(f"for n in 1 2 3; do {CALL} claude-sonnet-4-5 4000 || exit; done; {DONE}", budget))
    assert (status.outcome, status.tokens, len(service.requests)) == ("budget_exhausted", 2000, 2)
    assert "a call to the model needs over" in status.reason
    memory.client.retry(status.id, budget={key: 10 * value for key, value in budget.items()})
    assert memory.wait(status.id).outcome == "verified"


def test_dollars_cannot_be_kept_for_a_model_with_no_price(memory, service):
    equip(memory, service.url)
    status = memory.run(task(f"{CALL} home-made; {DONE}", {"usd": 1}, attempts=1))
    assert "`home-made` has no known price" in first_failure(status)[2] and not service.requests


def test_an_agent_that_reports_tokens_and_no_price_gets_no_more_work_under_a_budget_in_dollars(memory):
    equip(memory, preset=None)
    said = "echo '" + json.dumps({"type": "usage", "tokens": 11_000_000}) + "'"
    status = memory.run(task(f"{said}; exit 1", {"usd": 0.01}))
    assert (status.outcome, status.tasks["work"].attempts) == ("budget_exhausted", 1) and "no price" in status.reason
    status = memory.run(task(f"{said}; {DONE}", {"usd": 0.01}))
    assert status.outcome == "verified" and "11,000,000 tokens and no price" in status.tasks["work"].warning
    twice = task(f"{said}; {DONE}", {"usd": 0.01}, needs=["first"])
    twice["tasks"]["first"] = {"agent": f"$ {said}; touch first", "outputs": ["first"]}
    status = memory.run(twice)
    assert (status.outcome, status.spent, status.tokens) == ("budget_exhausted", "usd", 11_000_000)


@pytest.mark.parametrize("ending", ["|| exit 1", "|| exit 0", "|| sleep 600"])
def test_a_rate_limit_is_waited_out_and_costs_no_attempt(memory, service, monkeypatch, ending):
    monkeypatch.setattr(key_gateway, "GRACE_SECONDS", 0.2)
    equip(memory, service.url)
    answers(service, api_error(429, "rate_limit_error", [("Retry-After", "1800")]), reply())
    status = memory.run(task(f"{CALL} {ending}; {DONE}", attempts=1))
    (deferred,) = memory.events(status.id, "deferred")
    assert (status.outcome, deferred["outage"]["retry_seconds"], status.tasks["work"].attempts) == ("verified", 1800, 1)


def test_a_short_outage_in_mid_work_never_reaches_the_agent(memory, service):
    equip(memory, service.url)
    answers(service, reply(), api_error(529, "overloaded_error"), reply())
    status = memory.run(task(f"{CALL} && {CALL} && {DONE}", attempts=1))
    assert (status.outcome, status.tokens, memory.events(status.id, "deferred")) == ("verified", 240, [])


@pytest.mark.parametrize("error", [(500, "api_error"), (429, "insufficient_quota"), (429, "Request too large")])
def test_an_error_that_no_wait_would_mend_fails_the_attempt_even_on_exit_code_0(memory, service, error):
    equip(memory, service.url)
    answers(service, api_error(*error))
    status = memory.run(task(f"{CALL}; exit 0", attempts=1))
    assert status.outcome == "task_failed" and error[1] in first_failure(status)[2]


def test_agents_share_the_budget_while_they_run_and_a_cancelled_one_is_still_paid_for(fleet, service):
    answers(service, reply(600))
    config = f"""
        secrets.ANTHROPIC_API_KEY = {{env = "KEY"}}
        pools.default.agent = "mine"
        [agents.mine]
        preset = "claude-code"
        command = "{write_script(fleet.folder.parent)}"
        secrets = ["ANTHROPIC_API_KEY"]
        env.ANTHROPIC_BASE_URL = "{service.url}"
    """
    fleet.write({"../mission.toml": config})
    fleet.start_all(MISSION_CONFIG=str(fleet.folder.parent / "mission.toml"), KEY=f"{KEY}\r")
    mission = task(f"while {CALL}; do :; done", {"tokens": 2000}, needs=["gate"])
    mission["tasks"] |= {
        "slow": {"agent": f"$ {CALL}; sleep 600", "outputs": ["slow"]},
        "gate": {"run": "touch gate", "outputs": ["gate"], "approval": True},
    }
    mission_id = fleet.submit(mission)
    eventually(lambda: fleet.events(mission_id, "task-metered", "slow"))
    fleet.client.approve(mission_id, "gate")
    eventually(lambda: fleet.events(mission_id, "task-verified", "work"))
    fleet.client.cancel(mission_id)
    assert (fleet.client.status(mission_id).tokens, len(service.requests)) == (2400, 4)
    assert service.requests[0].headers["x-api-key"] == KEY
    fleet.cli("audit", mission_id)


def stream(*events):
    return "".join(f"event: e\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events) + "data: [DONE]\n\n"


START = {"message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 990, "output_tokens": 1}}}
TEXT = {"delta": {"text": "x" * 300}}


@pytest.mark.parametrize(
    ("name", "body", "tokens"),
    [
        ("messages", stream(START, TEXT, {"usage": {"output_tokens": 70, "input_tokens": None}}), 1070),
        ("messages", stream(START, TEXT), 1100),
        ("responses", stream(TEXT, {"response": {"usage": {"input_tokens": 9, "output_tokens": 3}}}), 12),
        ("chat/completions", json.dumps({"usage": {"prompt_tokens": 9, "completion_tokens": 3}}, indent=1), 12),
        ("chat/completions", stream({"choices": [{"delta": {"content": "x" * 30}}], "usage": None}), 211),
        (
            "models/m:generateContent",
            json.dumps([{"usageMetadata": {"promptTokenCount": 9, "thoughtsTokenCount": 3}}]),
            12,
        ),
        ("messages", json.dumps({"usage": {"input_tokens": "many"}}), 201),
        ("messages", json.dumps({"usage": {"input_tokens": -5, "output_tokens": -5}}), 201),
    ],
)
def test_a_reply_is_counted_in_any_pieces_and_estimated_where_it_has_no_count(name, body, tokens):
    meter = ReplyCounter(next(api for api in APIS if api.path.fullmatch(name)), "m", 600, body.startswith("event"))
    for start in range(0, len(body), 7):
        meter.feed(body[start : start + 7].encode())
    assert meter.finish().tokens == tokens


def routed(preset, secrets, **table):
    return routes.route(Agent(preset=preset, secrets=list(secrets), **table), PRESETS[preset], secrets)


def test_each_key_has_only_its_own_providers_address_and_those_that_the_operator_wrote():
    keys = {"ANTHROPIC_API_KEY": "aaaa", "OPENAI_API_KEY": "oooo", "OTHER": "xxxx"}
    found = routed("aider", keys, args=["--openai-api-base", "http://own/v1", "--read", "http://page"])
    assert [(each.url, list(each.keys)) for each in found.routes] == [
        ("https://api.anthropic.com", ["ANTHROPIC_API_KEY"]),
        ("https://api.openai.com/v1", ["OPENAI_API_KEY"]),
        ("http://own/v1", ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"]),
    ]
    assert found.args == ["--openai-api-base", "<gateway>/2", "--read", "http://page"]


def test_a_login_that_the_gateway_cannot_carry_is_left_alone():
    vertex = routed("gemini-cli", {"GOOGLE_API_KEY": "gggg"}, network=True, env={"GOOGLE_GENAI_USE_VERTEXAI": "true"})
    assert not vertex.routes and "selectedType" not in str(vertex.home)
    direct = routed("gemini-cli", {"GEMINI_API_KEY": "gggg"}, network=True, gateway=False)
    assert (direct.routes, direct.environment) == ([], {"GEMINI_API_KEY": "gggg"}) and "selectedType" in str(
        direct.home
    )


def test_with_resume_neither_a_rate_limit_nor_a_spent_budget_loses_the_work(memory, service):
    equip(memory, service.url)
    answers(service, api_error(429, "rate_limit_error", [("Retry-After", "90")]), reply(2000))
    line = f"echo again >> out.txt; {CALL} || exit; test $MISSION_ATTEMPT = 2 || {CALL} || exit; echo ok >> out.txt"
    status = memory.run(task(line, {"tokens": 1000}, resume=True))
    assert status.outcome == "budget_exhausted"
    memory.client.retry(status.id, budget={"tokens": 10_000})
    assert memory.wait(status.id).outcome == "verified" and memory.output(status.id) == "again\n" * 3 + "ok\n"


def test_an_agent_whose_key_is_turned_down_is_not_left_to_try_it_for_minutes(memory, service, monkeypatch):
    monkeypatch.setattr(key_gateway, "GRACE_SECONDS", 0.2)
    equip(memory, service.url)
    answers(service, api_error(401, "authentication_error"))
    assert "check the agent's key" in first_failure(memory.run(task(f"{CALL}; sleep 600", attempts=1)))[2]


def test_a_model_with_no_price_is_named_in_the_status(memory, service):
    equip(memory, service.url)
    answers(service, {"usage": {"input_tokens": 5, "output_tokens": 5}})
    turned = memory.run(task(f"{CALL} home-made || {CALL}; {DONE}", {"usd": 1}))
    assert turned.outcome == "verified" and "a call was refused" in turned.tasks["work"].warning
    unpriced = memory.run(task(f"{CALL} home-made; {CALL}; {DONE}"))
    assert unpriced.usd > 0 and "`home-made` has no known price" in unpriced.tasks["work"].warning
