"""Finding a mission or a task, in a list or in the graph."""

from playwright.sync_api import expect

from tests.support.browser import assert_accessible
from tests.support.missions import graph, simple


def test_a_search_ignores_case_accents_and_order_and_shows_its_results(page, project, web):
    objective = "Vérifier les ÉCRITURES (C++) de l'Hauptstraße, ОТЧЁТ 報告"
    waiting = [project.submit(simple(approval=True, top={"objective": text})) for text in [objective, *"abcdefghij"]]
    page.reload()
    page.get_by_label("Objective or id").fill("écritures")
    page.keyboard.press("Enter")
    expect(page.locator("#all tbody tr")).to_have_count(1)
    expect(page.locator("#all").get_by_role("link", name=objective)).to_be_in_viewport()

    def found(text):
        return [each["id"] for each in web.get("/api/missions", params={"q": text}).json()["missions"]]

    for text in ("ecritures  VERIFIER", "e\u0301critures", "(c++)", "HAUPTSTRASSE", "отчёт 報", waiting[0][:9].upper()):
        assert found(text) == waiting[:1], text
    for text in ("écritures absent", "écr.tures", "[\\", "ss" * 250, "😀"):
        assert not found(text), text
    for each in waiting:
        project.client.cancel(each)


def test_the_tasks_of_a_wide_layer_have_their_names(page, project, web):
    names = [f"convert-the-{n}th-region-to-parquet" for n in range(30)]
    tasks = {"gate": {"run": "true", "approval": True}} | {name: {"run": "true", "needs": "gate"} for name in names}
    mission_id = project.submit(graph(tasks))
    page.goto(f"{web.url}/missions/{mission_id}")
    assert sorted(page.locator(".node .name").all_text_contents()) == sorted(tasks)
    right = "(node, part) => node.querySelector(part).getBoundingClientRect().right"
    node = page.locator(".node", has_text=names[-1])
    assert node.evaluate(right, ".name") < node.evaluate(right, "rect")
    assert_accessible(page)
    page.get_by_label("Task name").fill("PARQUET 29th")
    page.keyboard.press("Enter")
    expect(page.locator("#tasks tbody a")).to_have_text([names[-1]])
    project.client.cancel(mission_id)
