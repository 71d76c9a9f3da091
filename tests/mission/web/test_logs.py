"""A task's log and a check's output, in a real browser."""

import signal

from playwright.sync_api import expect

from tests.support.browser import PHONE, assert_accessible
from tests.support.missions import simple
from tests.support.web import WebClient

# Runs each command that the test serves, in turn, until one exits.
DRIVEN = """
import sys, time, urllib.request
done = ""
while True:
    if (command := urllib.request.urlopen(sys.argv[1]).read().decode()) != done:
        exec(done := command)
    time.sleep(0.1)
"""
NOISY = r"""seq -f 'line %g' 100; printf '\033[32mgreen <b>\033[0m\n'; printf '\r%s%%' $(seq 900) done; echo
echo the real cause"""


def top_of(locator):
    return round(locator.bounding_box()["y"])


def test_a_live_log_shows_its_newest_lines_and_holds_still_for_a_reader(page, project, web, service):
    def say(command):
        service.routes["/next"] = command

    def lines(word, count):
        say(f"print(''.join(f'{word} {{n}} ' + '.' * 80 + '\\n' for n in range({count})) + '{word} ends')")

    lines("first", 900)
    mission = simple(f"python3 -u driven.py {service.url}/next", files="driven.py", network=True, attempts=1)
    mission_id = project.wait(project.submit(mission | {"authority": "communicate"}, {"driven.py": DRIVEN})).id
    project.client.approve(mission_id, "work")
    with (project.folder / "followed").open("w") as file:
        follower = project.spawn("logs", mission_id, "work", "--follow", stdout=file.fileno())
    page.goto(f"{web.url}/missions/{mission_id}/tasks/work")
    log = page.locator(".log")
    expect(log.get_by_text("first ends")).to_be_in_viewport()

    read = log.get_by_text("first 880 ")
    read.evaluate("line => getSelection().selectAllChildren(line)")
    place = top_of(read)
    lines("second", 900)
    expect(log).to_contain_text("second ends")
    expect(page.get_by_text("Paused")).to_be_visible()
    assert (top_of(read), page.evaluate("getSelection().toString()")[:10]) == (place, "first 880 ")

    page.evaluate("getSelection().removeAllRanges()")
    page.get_by_role("button", name="Go to the end").press("Enter")
    expect(page.get_by_text("Following")).to_be_visible()
    lines("flood", 120_000)
    expect(log.get_by_text("flood ends")).to_be_in_viewport()
    say("print('a bar at 10%', end='')")
    expect(log.get_by_text("a bar at 10%")).to_be_in_viewport()

    read = log.get_by_text("flood ends")
    read.evaluate("line => getSelection().selectAllChildren(line)")
    place = top_of(read)
    say("print('\\ra bar at 99%'); sys.exit(3)")
    expect(page.locator("#verdict")).to_contain_text("failed")
    expect(log).to_contain_text("flood ends\na bar at 99%")
    assert (top_of(read), page.evaluate("getSelection().toString()").strip()) == (place, "flood ends")

    count = page.locator("[data-part=count]")
    page.get_by_label("Search the log").fill("D 7 .")
    for number, line in (("1 of 2", "second 7 ."), ("2 of 2", "flood 7 .")):
        page.keyboard.press("Enter")
        expect(count).to_have_text(number)
        expect(log.get_by_text(line)).to_be_in_viewport()
    page.get_by_role("button", name="Earlier lines").press("Enter")
    expect(log).to_contain_text("first 99 ")
    page.get_by_role("button", name="Later lines").press("Enter")
    expect(log).to_contain_text("flood 900 ")
    page.get_by_label("Search the log").fill("absent")
    page.keyboard.press("Enter")
    expect(count).to_have_text("No line has that")

    assert follower.wait(60) == 0
    followed = (project.folder / "followed").read_text()
    assert followed.count("flood ends\n") == 1 and "bytes left out]" in followed and "a bar at 99%\n" in followed


def test_a_failure_shows_its_end_first_in_colour_and_with_no_escapes(page, project, web):
    mission = simple(f"{NOISY}; exit 1", attempts=1)
    mission["tasks"]["checked"] = {"run": "true", "checks": [{"run": "sh noisy.sh; exit 1"}], "attempts": 1}
    mission_id = project.run(mission | {"inputs": "noisy.sh"}, {"noisy.sh": NOISY}).id
    page.set_viewport_size(PHONE)
    for path, boxes in (("", ("#failed-work .printed", "#failed-checked .printed")), ("/tasks/work", (".log",))):
        page.goto(f"{web.url}/missions/{mission_id}{path}")
        for box in map(page.locator, boxes):
            expect(box).to_contain_text("line 100\ngreen <b>\ndone%\nthe real cause")
            box.scroll_into_view_if_needed()
            expect(box.locator(".sgr-32")).to_be_in_viewport()
            colour = "element => getComputedStyle(element).color"
            assert box.locator(".sgr-32").evaluate(colour) != box.evaluate(colour)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert_accessible(page)
    height = page.locator(".log").bounding_box()["height"]
    page.get_by_label("Enlarge").press("Space")
    assert page.locator(".log").bounding_box()["height"] > height
    for command in (["status", mission_id], ["logs", mission_id, "work"], ["logs", mission_id, "checked"]):
        printed = project.cli(*command).stdout
        assert "green <b>" in printed and "done%" in printed and "x1b" not in printed and "\\r" not in printed


def test_a_page_whose_server_hangs_or_is_gone_says_so(browser, project):
    with WebClient(project) as web, browser.page(web.url, web.token) as page:
        connection = page.locator("#connection")
        expect(connection).to_have_text("Live")
        web.process.send_signal(signal.SIGSTOP)
        try:
            expect(connection).to_have_text("Out of date")
        finally:
            web.process.send_signal(signal.SIGCONT)
        expect(connection).to_have_text("Live")
        expect(page.locator("#offline")).to_be_hidden()
        web.process.terminate()
        expect(page.get_by_text("The server does not answer. This page is as it was at")).to_be_in_viewport()
