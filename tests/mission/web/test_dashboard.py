"""The pages, in a real browser."""

import re
import shlex
import zipfile

from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.missions import graph, simple

MARKUP = """"'></pre></title><img src=x onerror="document.title='ran'"><script>document.title='ran'</script>{{7*7}}"""
NOTE_FIRST_THEME = """new MutationObserver(() => {
    if (document.body) window.firstTheme ??= document.documentElement.dataset.theme ?? "";
}).observe(document, {childList: true, subtree: true})"""


def test_the_token_signs_a_browser_in(browser, web):
    with browser.page(web.url) as page:
        page.get_by_label("Token").fill(web.token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("Missions")


def test_a_mission_is_watched_approved_inspected_and_downloaded(page, project, service):
    service.routes["/gate"] = "shut"
    wait = f"until python3 -c \"import urllib.request as r; assert r.urlopen('{service.url}/gate').read() == b'open'\""
    mission = simple(
        "cat draft.txt > out.txt; echo all done",
        [{"run": "grep ok out.txt && echo the check looked"}],
        {"objective": "Publish the draft", "authority": "communicate"},
        needs="draft",
    )
    work = f"echo first words; {wait} 2>/dev/null; do sleep 0.2; done; echo last words; echo ok > draft.txt"
    mission["tasks"]["draft"] = {"run": work, "network": True, "outputs": "draft.txt"}
    project.submit(mission)
    page.locator("#inbox").get_by_role("link", name="Publish the draft").click()
    page.get_by_role("button", name="Approve").press("Enter")
    expect(page.locator(".node", has_text="draft")).to_contain_text("running")

    page.locator(".node", has_text="draft").click()
    expect(page.locator(".log")).to_have_text("first words")
    service.routes["/gate"] = "open"
    expect(page.locator(".log")).to_contain_text("last words")
    page.locator("#plan").get_by_role("link", name="work").click()
    expect(page.locator(".said")).to_contain_text("all done")
    expect(page.locator(".found pre")).to_be_hidden()
    page.locator(".found summary").click()
    expect(page.locator(".found pre")).to_contain_text("the check looked", use_inner_text=True)

    page.get_by_role("link", name="Publish the draft").click()
    expect(page.locator("#verdict")).to_contain_text("verified")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download result").click()
    assert zipfile.ZipFile(download.value.path()).read("out.txt") == b"ok\n"


def test_on_a_phone_one_can_answer_reject_retry_and_cancel(page, project, web):
    asks = 'grep -q blue "$MISSION_FEEDBACK" && echo ok > out.txt || echo "Which colour?" > "$MISSION_BLOCKED"'
    mission = simple(asks, [{"confirm": "Is this right?"}])
    mission["tasks"]["other"] = {"run": "echo x > x", "outputs": "x", "approval": True}
    mission_id = project.submit(mission)
    page.set_viewport_size(PHONE)
    page.goto(f"{web.url}/missions/{mission_id}")
    page.get_by_label("Your answer").fill("blue")
    expect(page.get_by_text("other waits for approval")).to_be_visible()
    project.client.approve(mission_id, "other")
    expect(page.locator("#task-other")).to_contain_text("done")
    expect(page.get_by_label("Your answer")).to_be_focused()
    page.get_by_role("button", name="Answer").click()

    expect(page.locator("#waiting .file pre")).to_have_text("ok")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_label("Reason to reject").fill("too short")
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#deliverables")).to_contain_text("too short")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#revisions")).to_contain_text("Kept: other")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#verdict")).to_contain_text("cancelled")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_label("light and dark").click()
    page.add_init_script(NOTE_FIRST_THEME)
    page.get_by_role("link", name="Fleet").click()
    expect(page.locator("#pools")).to_contain_text("slots in use")
    expect(page.locator("body")).not_to_have_css("background-color", light)
    assert page.evaluate("firstTheme") == "dark"


def test_markup_stays_text_on_every_page_and_in_the_report(page, project, web):
    name = MARKUP.replace("/", "|")
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>top.document.title="ran"</script></svg>'
    files = {"a.html": MARKUP, "a.svg": svg, "a.json": '["<b>"]', "a.diff": f"+{MARKUP}", name: "\x1b[2J\u202eevil"}
    files["a.md"] = f"# Title\n\n{MARKUP} [x](javascript:alert(1)) ![y](http://127.0.0.1:1/y)\n\n|a|\n|-:|\n|1|"
    writes = [f"printf %s {shlex.quote(text)} > out/{shlex.quote(path)}" for path, text in files.items()]
    say = f"echo {shlex.quote(MARKUP)}"
    status = project.run(
        {
            "objective": MARKUP,
            "deliverables": {"all": {"description": MARKUP, "file": "out/", "checks": [{"run": say}]}},
            "tasks": {"work": {"run": "; ".join([say, "mkdir out", *writes]), "outputs": "out/"}},
        }
    )
    asking = project.run(simple(f'{say} > "$MISSION_BLOCKED"'))
    project.cli("report", status.id, "--out", "sent/report.html")
    shows_files = [f"{web.url}/missions/{status.id}{end}" for end in ("", "/tasks/work")]
    shows_files.append((project.folder / "sent/report.html").as_uri())
    for url in [web.url, f"{web.url}/missions/{asking.id}", *shows_files]:
        page.goto(url)
        text = page.locator("main").text_content()
        assert MARKUP in text and page.title() != "ran"
        assert page.locator("main :is(script, b, [onerror], [href^=javascript], img:not([src^=data]))").count() == 0
        if url in shows_files:
            assert name in text and r"\x1b[2J\u202eevil" in text and '[\n  "<b>"\n]' in text
            assert page.locator(".markdown h4").text_content() == "Title"
            assert page.locator(".added").text_content() == f"+{MARKUP}\n"
            assert page.locator("main img").evaluate("image => image.naturalWidth") == 9
    assert page.locator("script, link, form, a[href^='/']").count() == 0
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"


def test_a_large_graph_is_drawn_and_a_larger_is_counted(page, project, web):
    for size, drawn in ((1000, 1001), (2000, 0)):
        mission = graph({"gate": {"run": "true", "approval": True}})
        mission["tasks"] |= {f"part{n}": {"run": "true", "needs": "gate", "outputs": f"{n}"} for n in range(size)}
        mission_id = project.wait(project.submit(mission)).id
        page.goto(f"{web.url}/missions/{mission_id}")
        assert page.locator(".node").count() == drawn
        expect(page.locator("#graph tr", has_text="part*")).to_contain_text(re.compile(f"pending {size:,}"))
        expect(page.get_by_role("button", name="Approve")).to_be_visible()
        page.get_by_label("Task name").fill("part999")
        page.keyboard.press("Enter")
        page.locator("#tasks").get_by_role("link", name="part999").click()
        expect(page.locator("#attempts")).to_contain_text("It has not started")
        project.client.cancel(mission_id)
