import base64
import json
import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.missions import simple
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
