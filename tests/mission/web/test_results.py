"""Groups, races, reuse, parameters, schedules, tests, challenges and agents, on the pages and in the report."""

import secrets
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, assert_accessible
from tests.support.fleet import Fleet
from tests.support.missions import fan_out, simple
from tests.support.repositories import FIX, change, commit, init_repository, with_suite
from tests.support.services import HttpService
from tests.support.waiting import eventually
from tests.support.web import WebClient

MARKUP = "<b>bold</b>"
AGENT = """#!/bin/bash
[ "$1" = --version ] && exec echo 1.0
eval "$(sed -n 's/^\\$ //p' "$MISSION_PROMPT")"
"""
USES = """echo '{"type": "usage", "model": "small", "tokens": 1200, "usd": 0.02}'"""
OLD_TESTS = """
import pytest


@pytest.mark.skip(reason="needs a printer")
@pytest.mark.parametrize("page", range(150))
def test_prints(page):
    pass
"""
NEW_TEST = r"from src.calc import add\ndef test_negative():\n    assert add(-1, 1) == 0\n"


@pytest.fixture(scope="module")
def hosts():
    with HttpService() as allowed, HttpService() as other:
        yield allowed, other


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres, hosts):
    """One fleet for the module, with an agent that runs the lines of its prompt that start with `$ `."""
    folder = tmp_path_factory.mktemp("results")
    with postgres.new_database() as database, closing(Fleet(folder, postgres, database, lease_seconds=30)) as fleet:
        fleet.start_all("--concurrency", 3, MISSION_CONFIG=write_config(folder, hosts[0]))
        yield fleet


def write_config(folder, allowed):
    (folder / "agent").write_text(AGENT)
    (folder / "agent").chmod(0o755)
    table = f'command = "./agent"\nprompt = "file"\nnetwork = ["127.0.0.1:{allowed.server_port}"]'
    (folder / "mission.toml").write_text(f'pools.default.agent = "mine"\n[agents.mine]\n{table}\n')
    return folder / "mission.toml"


@pytest.fixture(scope="module")
def web(fleet):
    with WebClient(fleet) as web:
        yield web


def views(page, web, mission_id):
    """Open a mission's report and then its page, and check that each fits a phone and is accessible."""
    (report := web.project.folder.parent / "report.html").write_text(web.get(f"/api/missions/{mission_id}/report").text)
    page.set_viewport_size(PHONE)
    for url in (report.as_uri(), f"{web.url}/missions/{mission_id}"):
        page.goto(url)
        yield
        assert page.locator("main b").count() == 0
    assert_fits(page)


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert_accessible(page)


def tolerating():
    work = 'test "$MISSION_ITEM" != 57 && echo "$MISSION_ITEM" > "out/$MISSION_ITEM"'
    top = {"params": {"year": 2012, "note": MARKUP}, "reuse": True}
    return fan_out(list(range(60)), work, top=top, tolerate=2, attempts=1)


def test_a_group_is_one_node_that_opens_to_its_members_and_reuse_leads_to_its_source(page, web, fleet):
    first = fleet.run(tolerating()).id
    second = fleet.run(tolerating()).id
    for _ in views(page, web, second):
        expect(page.locator(".node")).to_contain_text("59 of 60 done, 1 tolerated")
        expect(page.locator("#group-work")).to_contain_text("Up to 2 may fail")
        expect(page.locator("#task-work\\.57")).to_contain_text("tolerated")
        expect(page.locator("#params div")).to_have_text([f"note{MARKUP}", "year2012"])
        expect(page.locator("#reused")).to_contain_text(f"59 tasks have outputs from mission {first}")
    page.get_by_role("link", name="1 tolerated", exact=True).press("Enter")
    expect(page.locator("#members li")).to_contain_text(["exited with code 1"])
    page.go_back()
    page.locator(".node").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#members li")).to_have_count(50)
    expect(page.locator("#members")).to_contain_text("1 to 50 of 60 members")
    page.get_by_role("link", name="Next 10").press("Enter")
    expect(page.locator("#members li")).to_have_count(10)
    assert_fits(page)
    page.get_by_role("link", name="work.59").press("Enter")
    page.locator(".origin").get_by_role("link", name=first).press("Enter")
    expect(page.locator("article:target")).to_contain_text("Attempt 1")
    assert f"/missions/{first}/tasks/work.59#" in page.url


def test_a_large_group_is_drawn_and_read_a_page_at_a_time(page, web, fleet):
    mission = fan_out(list(range(1600)), approval=True)
    mission["tasks"]["after"] = {"run": "touch x", "outputs": "x", "needs": "work"}
    page.goto(f"{web.url}/missions/{(waiting := fleet.submit(mission))}")
    expect(page.locator(".node")).to_contain_text(["0 of 1,600 done", "after"])
    page.locator(".node").first.click()
    page.get_by_label("Member name").fill("159")
    page.keyboard.press("Enter")
    expect(page.locator("#members li")).to_have_count(12)
    fleet.client.cancel(waiting)


def racing(allowed, other):
    def get(service):
        return f"python3 -c 'import urllib.request as r; r.urlopen(\"{service.url}/\")' 2>/dev/null"

    script = f"""{USES}; case "$MISSION_ITEM" in
        wrong) {get(other)}; echo no > out.txt;;
        slow) sleep 600;;
        right) {get(allowed)} && echo ok > out.txt;; esac"""
    return simple(agent="$ " + " ".join(script.split("\n")), each=["slow", "wrong", "right"], keep="first", attempts=1)


def test_a_race_shows_who_won_and_what_each_agent_cost_and_was_refused(page, web, fleet, hosts):
    allowed, other = hosts

    def others_are_ahead():
        tasks = fleet.client.status("last").tasks
        return (tasks["work.slow"].status, tasks["work.wrong"].status) == ("running", "failed")

    allowed.routes["/"] = lambda _: eventually(others_are_ahead) and "open"
    status = fleet.run(racing(allowed, other))
    assert status.outcome == "verified" and not other.requests
    for _ in views(page, web, status.id):
        expect(page.locator(".node")).to_contain_text("a race of 3")
        slow, wrong, right = page.locator("#group-work li").all()
        expect(slow).to_contain_text("It was stopped at work, as work.right won")
        expect(slow).to_contain_text("cost unknown")
        expect(wrong).to_contain_text("contains: ok")
        expect(page.locator("#failures")).to_contain_text("contains: ok")
        expect(right).to_contain_text("won")
        expect(right).to_contain_text("$0.0200")
        used = page.locator("#usage li", has_text="work.wrong")
        expect(used).to_contain_text("$0.0200 for 1,200 tokens")
        expect(used.locator(".hosts code")).to_have_text(f"127.0.0.1:{other.server_port}")
        expect(page.locator("#cost")).to_contain_text(f"{status.usd:.4f}")
    assert status.usd >= 0.04


def changing(project):
    init_repository(project, {"tests/test_old.py": OLD_TESTS})
    return with_suite(f"{FIX}; printf '{NEW_TEST}' > tests/test_new.py", prove="new-tests")


def test_the_tests_red_and_green_stand_beside_the_diff(page, web, fleet):
    for _ in views(page, web, fleet.run(changing(fleet)).id):
        expect(page.locator("#prove")).to_contain_text("prove: new-tests")
        expect(page.locator("#tests dd")).to_contain_text(
            ["1 passed 2 failed 150 skipped", "3 passed 1 failed 150 skipped"]
        )
        expect(page.locator("#diff")).to_contain_text("+    return a + b")
        for finding, names in {
            "proof": ["test_negative", "test_add"],
            "mended": ["test_add"],
            "added": ["test_negative"],
            "failing": ["test_never_worked"],
        }.items():
            listed = page.locator(f"#tests [data-finding={finding}] li")
            expect(listed).to_contain_text(names)
            assert listed.count() == len(names)
        expect(page.locator("#tests [data-finding=skipped] li", has_text="needs a printer")).to_have_count(150)
    unproved = fleet.run(change(checks=[{"run": "test -f README"}])).id
    fleet.client.approve(unproved, "combined-review")
    assert fleet.wait_for_outcome(unproved).outcome == "verified"
    commit(fleet, {"later": "text"})
    fleet.cli("rebase", unproved, code=None)
    page.goto(f"{web.url}/missions/last")
    page.locator("#predecessor").get_by_role("link", name=unproved).press("Enter")
    expect(page.locator("#verdict")).to_contain_text("verified")
    expect(page.locator("#prove")).to_contain_text("left it to the operator")


def challenged(*checks):
    return simple("printf 'ok\\none\\ntwo\\n' > out.txt", [{"contains": "ok"}, *checks], {"challenge": True})


def test_a_challenges_misses_are_listed_unless_they_tell_of_a_hidden_check(page, web, fleet):
    status = fleet.run(challenged({"contains": "one", "hidden": True}))
    missed = [each.change.replace("`", "") for each in status.challenge.deliverables["result"].missed]
    for _ in views(page, web, status.id):
        expect(page.locator(".challenge li")).to_contain_text(missed)
    token = fleet.client._service.tokens.add(f"viewer-{secrets.token_hex(3)}", "viewer")
    page.context.clear_cookies()
    page.goto(f"{web.url}/?token={token}")
    page.goto(f"{web.url}/missions/{status.id}")
    expect(page.locator(".challenge")).to_contain_text("Only an operator sees what was missed")
    assert missed and not any(each in page.locator("main").text_content() for each in missed)


def test_a_schedule_and_its_runs_lead_to_each_other(page, web, fleet):
    schedules = fleet.client._service.schedules
    file = fleet.file(simple(top={"objective": f"Nightly {MARKUP}", "params": {"who": None}}))
    # 29 February, in a year when that is a Sunday.
    schedules.add("nightly", file, "0 6 */28 2 SUN#5", "Europe/Paris", {"who": "team"}, False)
    fleet.sql("UPDATE mission.schedules SET next_at = %s", datetime.now(UTC) - timedelta(seconds=5))
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Schedules").press("Enter")
    expect(page.locator("#schedule-nightly li")).to_contain_text("verified")
    expect(page.locator("#schedule-nightly")).to_contain_text(f"Nightly {MARKUP}")
    assert_fits(page)
    page.locator("#schedule-nightly li a").press("Enter")
    page.locator("#title").get_by_role("link", name="nightly").press("Enter")
    expect(page.locator("#params")).to_contain_text("team")
    schedules.pause("nightly")
    expect(page.locator("#verdict")).to_contain_text("paused")
    assert_fits(page)
    page.get_by_role("link", name="All its missions").press("Enter")
    expect(page.locator("#all tbody tr")).to_have_count(1)
    schedules.remove("nightly")
    page.locator("#all tbody a").press("Enter")
    expect(page.locator("#title")).to_contain_text("nightly (removed)")
    assert web.get("/schedules/nightly").status_code == 404
