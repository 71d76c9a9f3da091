"""Deciding in a real browser: what an approval shows, what a click is bound to, and what is kept of it."""

import os
from contextlib import chdir, closing, contextmanager, suppress
from unittest import mock

import pytest
from playwright.sync_api import expect

from mission.domain.fleet import Contract, FleetMember
from mission.errors import Refused
from mission.service import Service
from mission.web import render
from tests.support.browser import PHONE, assert_accessible
from tests.support.missions import ASKS, fan_out, graph, plan, simple, unplanned
from tests.support.repositories import FIX, change, git, init_repository, with_suite
from tests.support.waiting import eventually
from tests.support.web import WebClient

DEPLOY = 'set -eu\n\tcat "regions.txt"\necho ok > out.txt\n'
# As Markdown, this is shown as nothing.
UNSEEN = "[a]: $(reboot)"
GATE = {"run": "true", "approval": True, "checks": {"run": "test -e ok"}}
CENTRED_BOX = "link => (link.scrollIntoView({block: 'center'}), link.getBoundingClientRect().toJSON())"
CLICK_REJECT_ON_ARRIVAL = """addEventListener("DOMContentLoaded", () => {
    const button = document.querySelector("[value=reject]");
    Object.assign(button.style, {position: "fixed", left: "%(x)dpx", top: "%(y)dpx", width: "200px", height: "50px"});
    button.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1}));
})"""


@pytest.fixture
def show(page, project, web):
    """Open a mission's page. Whatever still waits when the test ends is cancelled."""
    shown = []

    def show(mission_id):
        shown.append(mission_id)
        page.goto(f"{web.url}/missions/{mission_id}")
        return mission_id

    yield show
    for mission_id in shown:
        if not project.client.status(mission_id).outcome:
            # It may end in between.
            with suppress(Refused):
                project.client.cancel(mission_id)


@contextmanager
def mcp_client(project, **variables):
    """The service as an MCP client in the project's folder has it."""
    environment = mock.patch.dict(os.environ, project.env | variables, clear=True)
    with environment, chdir(project.folder), closing(Service("mcp")) as service:
        yield service


def propose(project, mission_id, tasks, files=None):
    project.write(files or {})
    with mcp_client(project) as service:
        service.propose(mission_id, tasks, 2)


def decided(project, mission_id):
    return [(each.action, each.task) for each in project.client.status(mission_id).decisions]


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def test_an_approval_shows_its_script_and_every_input_and_is_given_by_keyboard(page, project, show):
    inputs = {f"data/{n:02}.txt": f"row {n}" for n in range(25)} | {"regions.txt": "eu-west"}
    top = {"inputs": ["data/", "regions.txt"], "params": {"stage": "production"}}
    mission = simple("sh deploy.sh", top=top, files=["deploy.sh", "more.md"], approval=True)
    mission_id = show(project.run(mission, {"deploy.sh": DEPLOY, "more.md": UNSEEN, **inputs}).id)
    card = page.locator("#waiting article")
    for text in ("run: sh deploy.sh", 'cat "regions.txt"', UNSEEN, "STAGE=production", "1 to 20 of 26 files"):
        expect(card).to_contain_text(text, use_inner_text=True)
    assert_accessible(page)
    card.get_by_role("link", name="Next 6").press("Enter")
    card.locator("summary", has_text="regions.txt").press("Enter")
    expect(card).to_contain_text("eu-west", use_inner_text=True)

    page.get_by_label("Reason to reject or approve").focus()
    page.keyboard.type("read it\nall")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("verified")
    expect(page.locator("#verdict")).to_be_focused()
    assert [(each.action, each.reason) for each in project.client.status(mission_id).decisions] == [
        ("approve", "read it\nall")
    ]


def test_a_second_click_approves_nothing_else_and_is_no_error(page, project, show):
    mission = graph({name: {"run": f"echo 1 > {name}", "approval": True} for name in ("first", "second", "third")})
    mission_id = project.submit(mission)
    eventually(lambda: len(project.client.status(mission_id).blockers) == 3)
    show(mission_id)
    first, second = (page.locator("#waiting article", has_text=f"echo 1 > {name}") for name in ("first", "second"))
    place, box = second.bounding_box(), button(first, "Approve").bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.dblclick(*spot)
    expect(first.locator(".outcome")).to_contain_text("approved first")
    page.mouse.click(*spot)
    expect(page.locator("#task-first")).to_contain_text("done")
    assert second.bounding_box() == place and decided(project, mission_id) == [("approve", "first")]
    expect(page.locator("#problem")).to_be_hidden()

    # What someone else decides stays in its place too.
    second.get_by_label("Reason").fill("half a thought")
    project.client.reject(mission_id, "second", "not today")
    expect(second.locator(".outcome")).to_contain_text("rejected second")
    expect(second.locator(".outcome")).to_contain_text("not recorded: half a thought")
    assert_accessible(page)
    button(first, "Hide").click()
    expect(page.locator("#waiting article")).to_have_count(2)


def test_a_button_that_comes_under_a_resting_pointer_takes_no_click(page, project, show):
    mission_id = show(project.run(graph({"gate": GATE})).id)
    # The update brings the title back, which pushes the button to where the pointer is.
    click_after_shift = """async ([x, y]) => {
        document.getElementById("title").remove();
        document.dispatchEvent(new PointerEvent("pointermove", {clientX: x, clientY: y}));
        version = "";
        await refresh();
        const click = new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1});
        document.elementFromPoint(x, y).dispatchEvent(click);
    }"""
    box = button(page, "Approve").bounding_box()
    page.evaluate(click_after_shift, [box["x"] + 9, box["y"] + 9])
    expect(page.locator("#problem")).to_contain_text("nothing was done")
    assert decided(project, mission_id) == []


def test_turning_a_cards_pages_keeps_the_reason_and_decides_nothing(page, project, show):
    files = {f"lib/{n:02}.sh": "true" for n in range(12)} | {"run.sh": "echo the script"}
    mission_id = show(project.run(simple("sh run.sh", files=["lib/", "run.sh"], approval=True), files).id)
    expect(page.locator("#waiting .file").first).to_contain_text("echo the script")
    page.get_by_label("Reason").fill("half read")
    # Wherever the link is, the next page has Reject there.
    box = (link := page.get_by_role("link", name="Next 2")).evaluate(CENTRED_BOX)
    page.add_init_script(CLICK_REJECT_ON_ARRIVAL % box)
    link.click()
    expect(page.locator("#problem")).to_contain_text("nothing was done")
    expect(page.get_by_label("Reason")).to_have_value("half read")
    assert decided(project, mission_id) == []


def test_a_plan_shows_as_a_difference_and_a_stale_page_decides_nothing(page, project, show):
    mission = simple("sh make.sh", files=["make.sh"], approval=True)
    mission["tasks"] |= {"same": GATE, "old": GATE}
    mission_id = project.run(mission, {"make.sh": "echo one\necho two\n"}).id
    tasks = plan("sh make.sh --fast", files=["make.sh"])["tasks"] | {"same": GATE}
    tasks["extra"] = {"run": "sh extra.sh", "outputs": "x", "files": ["extra.sh"]}
    propose(project, mission_id, tasks, {"make.sh": "echo one\necho three\n", "extra.sh": 'echo "brand new"\n'})
    show(mission_id)
    card = page.locator("#waiting article", has_text="sh extra.sh")
    expect(card.locator("del")).to_contain_text(["run: sh make.sh", "approval: true", "echo two", "run: true"])
    expect(card.locator("ins")).to_contain_text(["run: sh make.sh --fast", "echo three", "run: sh extra.sh"])
    for text in ("work loses its approval", 'echo "brand new"', "1 changed, 1 dropped, 1 new, 1 unchanged"):
        expect(card).to_contain_text(text, use_inner_text=True)
    assert_accessible(page)

    page.route(page.url, lambda route: route.abort())
    expect(page.locator("#connection")).not_to_have_text("Live")
    propose(project, mission_id, plan("echo newer")["tasks"])
    button(card, "Reject").click()
    expect(page.locator("#problem")).to_contain_text("not what you saw")
    expect(page.locator("#problem code")).to_have_text(f"mission status {mission_id}")
    assert decided(project, mission_id) == []

    page.unroute(page.url)
    expect(card).to_contain_text("Out of date: the plan")
    expect(button(card, "Reject")).to_have_count(0)
    expect(page.locator("#waiting article").last).to_contain_text("echo newer")


def test_a_slow_action_stays_readable_and_a_failed_one_can_be_sent_again_at_once(page, project, show):
    mission_id = show(project.run(graph({"gate": GATE})).id)
    unanswered = []
    page.route(lambda url: mission_id in url, lambda route: unanswered.append(route))
    with page.expect_request("**/approve"):
        button(page, "Approve").press("Enter")
    expect(page.locator("form[aria-busy]")).to_have_count(1)
    assert_accessible(page)

    next(route for route in unanswered if route.request.method == "POST").abort()
    expect(page.locator("#problem")).to_contain_text("It is safe to try again")
    page.route("**/approve", lambda route: route.continue_())
    with page.expect_response("**/approve") as second:
        button(page, "Approve").press("Enter")
    assert second.value.ok
    assert len(decided(project, mission_id)) == 1
    for route in unanswered:
        if route.request.method == "GET":
            route.abort()


def test_each_decision_and_each_refusal_stays_on_the_page_and_in_the_report(page, project, show):
    many = "mkdir out; for n in $(seq 70); do echo $n > out/$n; done"
    mission = simple(ASKS + many, [{"contains": "metres"}], outputs=["out.txt", "out/"], attempts=2)
    mission["tasks"]["work"]["checks"] = [{"confirm": "Is this right?"}]
    page.set_viewport_size(PHONE)
    mission_id = show(project.run(mission).id)
    page.get_by_label("Your answer").fill("metres")
    button(page, "Answer").click()
    card = page.locator("#waiting .asking", has_text="work waits for your confirmation")
    expect(card).to_contain_text("1 to 20 of 71 files")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    card.get_by_label("Reason").fill("too <b>short</b>")
    button(card, "Reject").press("Enter")
    expect(page.locator("#waiting .settled")).to_have_count(2)
    button(card, "Approve").press("Enter")
    expect(page.locator("#verdict")).to_contain_text("verified")
    assert_accessible(page)

    who = project.client.status(mission_id).decisions[0].by
    project.cli("report", mission_id, "--out", "report.html")
    for address in (page.url, (project.folder / "report.html").as_uri()):
        page.goto(address)
        rows = page.locator("#decisions li")
        expect(rows).to_contain_text([f"{who} {did} work" for did in ("approved", "rejected", "answered")])
        expect(rows.locator("q")).to_have_text(["too <b>short</b>", "metres"])
        expect(rows.last).to_contain_text("Which unit?")
        expect(rows.locator("time")).to_have_count(3)
        expect(page.locator("#refused")).to_contain_text("too <b>short</b>", use_inner_text=True)
    expect(page.locator("#refused")).to_contain_text("Is this right?")


def test_a_merge_is_approved_on_its_diff_and_its_exceptions(page, project, show):
    base = init_repository(project)
    alters = "sed -i 's/2 \\* a/3 * a/' src/calc.py; sed -i 's/== 8/== 12/' tests/test_calc.py"
    show(project.run(with_suite(f"{FIX}; {alters}", apply="merge", prove="new-tests", exceptions="ask")).id)
    for heading in ("Exceptions that you accept", "Exceptions that were accepted"):
        card = page.locator("#waiting .asking", has_text=heading)
        expect(card.locator(".caution")).to_contain_text("test_double")
        expect(card.locator(".change")).to_contain_text("return a + b", use_inner_text=True)
        assert git(project, "rev-parse", "main") == base
        assert_accessible(page)
        button(card, "Approve").press("Enter")
    expect(page.locator("#verdict")).to_contain_text("verified")
    expect(page.locator("#verdict")).to_contain_text("An operator passed 1 of its checks. Every other check passed")
    assert "a + b" in git(project, "show", "main:src/calc.py")


def test_a_models_plan_and_its_environment_are_read_before_they_run(browser, model_project, model):
    model.script(plan("echo ok > out.txt; echo by the model", environment={"pip": ["left-pad==1.0"]}))
    mission = simple(top={"replan": True})
    mission["tasks"]["work"]["checks"] = {"contains": "more"}
    status = model_project.run(mission)
    with WebClient(model_project) as web, browser.page(web.url, web.token) as page:
        page.locator("#inbox").locator(f"a[href$='{status.id}']").click()
        card = page.locator("#waiting .asking")
        expect(card.locator(".caution")).to_contain_text("loses its check contains: more")
        expect(card.locator("ins").first).to_contain_text("echo by the model")
        button(card, "Approve").press("Enter")
        expect(card).to_contain_text("Build an environment that no person wrote")
        expect(card).to_contain_text("left-pad==1.0")
        expect(page.locator("#revisions")).to_contain_text("planned by a model")
        expect(page.locator("#cost")).to_contain_text(f"{status.usd:.4f}")
        assert status.usd > 0
        page.once("dialog", lambda dialog: dialog.accept("no such package"))
        button(page, "Cancel").click()
        expect(page.locator("#decisions li").first).to_contain_text("no such package")


def test_a_spent_budget_has_the_terminals_next_steps_and_a_retry_that_works(page, project, show):
    mission = simple("test -s $MISSION_FEEDBACK && echo ok > out.txt", top={"budget": {"attempts": 1}})
    mission_id = show(project.run(mission).id)
    printed = project.cli("status", mission_id, code=None).stdout
    commands = page.locator("#next .command").all_text_contents()
    assert commands == [line.partition(":")[2].strip() for line in printed.splitlines()[-len(commands) :]]
    assert f"mission retry {mission_id} --budget attempts=N" in commands
    expect(button(page, "Retry")).to_have_count(0)
    assert_accessible(page)
    page.get_by_label("Attempts, up from 1").fill("5")
    button(page, "Retry with a larger budget").dblclick()
    expect(page.locator("#decisions")).to_contain_text("attempts=5")
    expect(page.locator("#problem")).to_be_hidden()
    assert decided(project, mission_id) == [("retry", None)]


def test_every_other_kind_of_wait_has_its_card_on_the_pages_and_in_the_report(project, web):
    def pages(mission_id, task=None):
        paths = ["/missions/{}", "/api/missions/{}/report", *([f"/missions/{{}}/tasks/{task}"] if task else [])]
        return [web.get(path.format(mission_id)).raise_for_status().text for path in paths]

    weak = simple("seq 9 > out.txt", [{"matches": "."}], {"challenge": "100%"})
    kinds = {
        "The whole result waits for ": (simple(top={"checks": [{"confirm": "All well?"}]}), None),
        "Challenge: ": (weak, None),
        "mission worker --pool tpu": (simple(requires=["tpu"]), "work"),
        "<dt>Item</dt><dd><code>south": (fan_out(["north", "south"], approval=True), "work.south"),
    }
    for text, mission_id, task in [(text, project.submit(each), task) for text, (each, task) in kinds.items()]:
        assert project.wait(mission_id).blockers
        assert all(text in html.partition('id="waiting"')[2] for html in pages(mission_id, task)), text
        project.client.cancel(mission_id)

    mission = simple("false", top={"budget": {"attempts": 2}}, needs="first")
    mission["tasks"]["first"] = {"run": "touch x", "outputs": "x"}
    mission_id = project.run(mission).id
    assert "Retry with a larger budget, and redo this" in pages(mission_id, "first")[2]
    propose(project, mission_id, plan(idempotent=True)["tasks"])
    live = pages(mission_id)[0]
    assert "no room for this plan" in live and 'value="reject"' in live and 'value="approve"' not in live
    with pytest.raises(Refused, match="--budget attempts=N"):
        project.client.approve(mission_id, plan=True)
    project.client.cancel(mission_id)


def test_a_viewer_reads_what_waits_and_has_no_button(browser, project, web):
    waiting = project.run(simple("sh deploy.sh", files=["deploy.sh"], approval=True), {"deploy.sh": DEPLOY}).id
    failed = project.run(simple("false", attempts=1)).id
    token = project.cli("token", "add", f"viewer-{waiting}", "--role", "viewer").stdout.strip()
    with browser.page(web.url, token) as page:
        for mission_id, text in ((waiting, 'cat "regions.txt"'), (failed, f"mission retry {failed}")):
            page.goto(f"{web.url}/missions/{mission_id}")
            expect(page.locator("main")).to_contain_text(text)
            expect(page.locator("form[data-post]")).to_have_count(0)
    project.client.cancel(waiting)


def test_a_plans_card_shows_the_missions_variables_and_a_script_that_is_an_input(project, web):
    top = {"inputs": ["go.sh", "rows.txt"], "env": {"STAGE": "production"}, "authority": "communicate"}
    project.write({"go.sh": "true\n\0\necho from an input", "rows.txt": "1"})
    with mcp_client(project) as service:
        mission_id = service.submit(unplanned(**top))
        service.propose(mission_id, plan("sh ./go.sh", network=["example.invalid"])["tasks"], 1)
    card = web.get(f"/missions/{mission_id}").text.partition('id="waiting"')[2].partition("</article>")[0]
    project.client.cancel(mission_id)
    assert all(text in card for text in ("STAGE=production", "echo from an input", "rows.txt"))


def test_an_operator_reads_a_committed_script_as_the_task_will_find_it(project, web):
    init_repository(project, {"src/go.sh": "echo <committed>\n", "key.txt": "a fixture", "other.txt": "not named"})
    command = "cd src; sh $STEP.sh; cat key.txt"
    mission = change(command, top={"fixtures": ["key.txt"]}, approval=True, needs="first", env={"STEP": "go"})
    mission["tasks"]["first"] = {"run": "echo 'echo patched' >> src/go.sh", "edits": ["src/"]}
    mission_id = project.run(mission).id
    token = project.client._service.tokens.add(f"viewer-{mission_id}", "viewer")
    shown = web.get(f"/missions/{mission_id}").text
    screened = web.get(f"/missions/{mission_id}", headers={"Authorization": f"Bearer {token}"}).text
    project.client.cancel(mission_id)
    assert "echo &lt;committed&gt;\necho patched\n" in shown
    assert "a fixture" not in shown and "not named" not in shown
    assert command in screened and "Only an operator is shown the repository" in screened


def test_states_and_slots_are_in_a_readers_words(page, project, web, show):
    verified = project.run(simple(top={"objective": "in plain words"})).id
    page.goto(f"{web.url}/?q=plain+words")
    page.get_by_label("State").select_option(label="verified")
    button(page, "Search").click()
    page.wait_for_url("**status=completed*")
    expect(page.locator(f"#row-{verified} .state")).to_contain_text("verified")

    project.wait_for_task(mission_id := project.submit(simple("sleep 600")), "running")
    project.client.cancel(mission_id)
    show(mission_id)
    expect(page.locator("#timeline").get_by_title("whatever this attempt reports is ignored")).to_contain_text(
        "called off"
    )
    expect(page.locator("#next")).to_contain_text(f"--from {mission_id}")

    stopping = FleetMember(id="w", role="worker", slots=0, contract=(pool := Contract(pool="default", adapters={})))
    fleet = {"members": [stopping], "pools": [pool], "busy": {"w": 1}, "flower": ""}
    page.route("**/fleet", lambda route: route.fulfill(body=render.page("fleet", fleet), content_type="text/html"))
    page.goto(f"{web.url}/fleet")
    expect(page.locator("#pools h3")).to_contain_text("1 running, and no slot free")


def test_many_failures_and_waiting_tasks_are_all_within_reach(page, project, show):
    mission = graph({"gate": GATE})
    mission["tasks"] |= {f"wait{n:02}": GATE for n in range(24)}
    mission["tasks"] |= {f"fail{n:02}": {"run": "false", "attempts": 1, "outputs": f"{n}"} for n in range(25)}
    show(project.run(mission).id)
    for section, last in (("#waiting", "wait23"), ("#failures", "fail24")):
        expect(page.locator(section)).to_contain_text("1 to 20 of 25")
        page.locator(section).get_by_role("link", name="Next 5").click()
        expect(page.locator(f"{section} article").last).to_contain_text(last)
    expect(page.locator("#waiting")).to_contain_text("21 to 25 of 25")


def test_missions_with_no_plan_are_all_listed_and_offer_only_what_can_work(browser, fleet):
    fleet.write({"asks.toml": "[policy]\napprove_plans = true\n"})
    ids = [fleet.submit(unplanned(objective=f"number {n}")) for n in range(25)]
    with mcp_client(fleet, MISSION_CONFIG="asks.toml") as service:
        for mission_id in ids:
            service.propose(mission_id, plan()["tasks"], 1)
    with WebClient(fleet) as web, browser.page(web.url, web.token) as page:
        expect(page.locator("#inbox")).to_contain_text("1 to 20 of 25 missions")
        page.get_by_role("link", name="Next 5").click()
        page.locator("#inbox").get_by_role("link", name="number 24").click()

        page.get_by_label("Reason").fill("start smaller")
        with fleet.without_ledger():
            button(page, "Reject").click()
            expect(page.locator("#problem")).to_contain_text("It is safe to try again")
            assert_accessible(page)
        expect(page.locator("#connection")).to_have_text("Live")
        button(page, "Reject").click()
        expect(page.locator("#decisions q")).to_have_text("start smaller")
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#waiting .asking")).to_contain_text(f"mission replan {ids[-1]} FILE")
        expect(page.locator("main form[data-post] button")).to_have_text(["Cancel"])
