import base64
import json
import subprocess
import threading
from contextlib import closing

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from mission.ledger.connection import Ledger
from scheduler.webhook import Sender
from tests.support.missions import simple
from tests.support.paths import ROOT
from tests.support.services import Response
from tests.support.waiting import eventually

SECRET = "whsec_" + base64.b64encode(b"a secret of some length!").decode()


def hooked(fleet, service):
    text = f'[webhook]\nurl = "{service.url}/hook"\nsecret = "hook"\n[secrets]\nhook = {{env = "HOOK_SECRET"}}\n'
    fleet.write({"mission.toml": text})
    return {"MISSION_CONFIG": fleet.folder / "mission.toml", "HOOK_SECRET": SECRET}


def test_it_is_told_of_a_block_and_an_end_signed_and_until_it_answers(fleet, service):
    answers = [Response(500), Response(302, "", [("Location", "/elsewhere")])]
    service.routes["/hook"] = lambda _: answers.pop(0) if answers else ""
    fleet.wait_until_registered(fleet.launch("worker"), fleet.launch("verifier"))
    fleet.start("scheduler", **hooked(fleet, service))
    mission_id = fleet.submit(simple(approval=True))
    eventually(lambda: len(service.requests) == 3)
    fleet.client.approve(mission_id, "work")
    eventually(lambda: len(service.requests) == 4 and not fleet.sql("SELECT FROM mission.notices"))

    told = [Webhook(SECRET).verify(seen.body, seen.headers) for seen in service.requests]
    assert [each["type"] for each in told] == [*["mission.blocked"] * 3, "mission.ended"]
    assert len({seen.headers["webhook-id"] for seen in service.requests}) == 2
    assert [(each["task"], each["missing"]) for each in told[0]["data"]["blockers"]] == [("work", "approval")]
    assert (told[-1]["data"]["id"], told[-1]["data"]["outcome"]) == (mission_id, "verified")
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(
            service.requests[-1].body.replace(b"verified", b"cancelled"), service.requests[-1].headers
        )


def test_a_notice_outlasts_the_scheduler_that_was_sending_it(fleet, service):
    crashed = threading.Event()
    service.routes["/hook"] = lambda _: crashed.wait() and ""
    fleet.client.cancel(fleet.submit(simple()))
    first = fleet.start("scheduler", **hooked(fleet, service))
    eventually(lambda: service.requests)
    first.kill()
    crashed.set()
    # As if the dead sender's lease had run out.
    assert fleet.sql("UPDATE mission.notices SET due = now()") == 1
    fleet.start("scheduler", **hooked(fleet, service))
    eventually(lambda: not fleet.sql("SELECT FROM mission.notices"))
    assert [json.loads(seen.body)["data"]["outcome"] for seen in service.requests] == ["cancelled"] * 2


def test_with_no_webhook_only_notices_that_no_one_tried_are_dropped(fleet):
    for _ in range(2):
        fleet.client.cancel(tried := fleet.submit(simple()))
    fleet.sql("UPDATE mission.notices SET due = now() - interval '1 hour', tries = (mission_id = %s)::int", tried)
    fleet.start("scheduler")
    eventually(lambda: fleet.sql("SELECT mission_id FROM mission.notices") == [(tried,)])


def test_a_mission_that_waits_for_its_first_plan_is_news(fleet):
    fleet.start("verifier")
    mission_id = fleet.wait(fleet.submit({key: value for key, value in simple().items() if key != "tasks"})).id
    assert fleet.sql("SELECT mission_id, status FROM mission.notices") == [(mission_id, "created")]


@pytest.fixture
def sender(fleet, service):
    """A sender with a plain secret, and two notices that are due."""
    for _ in range(2):
        fleet.client.cancel(fleet.submit(simple()))
    with closing(Ledger(fleet.url("mission_scheduler"))) as ledger:
        yield Sender(ledger, f"{service.url}/hook", "a plain sécret")


def test_the_documented_command_gives_a_plain_secret_to_the_reference_library(sender, service):
    service.routes["/hook"] = ""
    assert sender.send_next()
    command = next(line for line in (ROOT / "docs/web.md").read_text().splitlines() if line.startswith("printf"))
    secret = subprocess.check_output(["sh", "-c", command], env={"HOOK_SECRET": "a plain sécret"}, text=True)
    (seen,) = service.requests
    assert Webhook(secret.strip()).verify(seen.body, seen.headers)["type"] == "mission.ended"


@pytest.mark.parametrize("wait", ["900", "Fri, 01 Jan 2100 00:00:00 GMT", None])
def test_a_receiver_that_asks_for_a_pause_or_is_gone_is_left_alone(fleet, sender, service, wait):
    service.routes["/hook"] = Response(429, "", [("Retry-After", wait)]) if wait else Response(410)
    assert [sender.send_next(), sender.send_next(), len(service.requests)] == [True, False, 1]
    waits = "SELECT due BETWEEN now() + '10 min' AND now() + '1 hour' FROM mission.notices ORDER BY tries"
    assert fleet.sql(waits) == [(False,), (bool(wait),)]
