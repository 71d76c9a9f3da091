"""Every kind of page, judged by axe-core. Those that need a group, a change or a schedule are in `test_results.py`."""

from tests.support.browser import assert_accessible
from tests.support.missions import simple


def test_no_kind_of_page_has_a_serious_fault(page, project, web):
    verified = project.run(simple()).id
    mission = simple("echo no > out.txt; echo it went wrong", attempts=1)
    mission["tasks"]["gate"] = {"run": "touch x", "outputs": "x", "approval": True}
    waiting = project.run(mission).id
    for path in (
        "",
        "fleet",
        "schedules",
        "missing",
        f"missions/{verified}",
        f"missions/{waiting}",
        f"missions/{waiting}/tasks/work",
    ):
        page.goto(f"{web.url}/{path}")
        assert_accessible(page)
    page.context.clear_cookies()
    page.goto(web.url)
    assert_accessible(page)
    project.client.cancel(waiting)
