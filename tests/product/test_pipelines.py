"""Groups, as a user meets them on a real stack."""

import json
import re

from tests.support.missions import fan_out
from tests.support.paths import SUPPORT

REVIEWS = """\
objective: Label every review
inputs: [reviews.csv]
deliverables:
  labels:
    file: labels/
    checks:
      - run: test $(( $(ls labels | wc -l) + $(wc -l < "$MISSION_FAILED") )) = 200
tasks:
  label:
    each: {from: reviews.csv}
    tolerate: 5%
    attempts: 1
    model: "Reply with one word, good or poor, for this review: {{ item.text }}"
    outputs: ["labels/{{ item.id }}.txt"]
    checks: [{matches: "^(good|poor)$"}]
"""
BAD = {7, 40, 41, 99, 150, 199}


def test_200_model_tasks_of_which_6_fail_end_verified_and_every_view_says_so(model_project, model):
    project = model_project
    model.script(lambda prompt: "I can't say" if "garbled" in prompt else "good")
    rows = "".join(f"r{n},{'garbled' if n in BAD else 'fine'} review {n}\n" for n in range(200))
    file = project.file(REVIEWS, {"reviews.csv": f"id,text\n{rows}"})
    mission_id = project.client.submit(file)
    status = project.client.wait(mission_id, 600)
    assert (status.outcome, status.tolerated, len(model.prompts)) == ("verified", 6, 200)
    assert {name for name, task in status.tasks.items() if task.tolerated} == {f"label.r{n}" for n in BAD}
    assert {len(re.findall(r"review \d+", prompt)) for prompt in model.prompts} == {1}

    views = [
        ["wait", mission_id, "--out", "out"],
        ["status", mission_id],
        ["status", mission_id, "--json"],
        ["list"],
        ["why", mission_id, "labels"],
        ["graph", mission_id],
        ["export", mission_id, "--out", "bundle.zip"],
        ["audit", "--bundle", "bundle.zip"],
    ]
    printed = project.python(
        SUPPORT / "run_commands.py", json.dumps([*views, ["report", mission_id, "--out", "p.html"]])
    )
    for view, text in zip(views, printed.splitlines(), strict=False):
        assert "6 tolerated" in text, view
    assert "6 tolerated" in (project.folder / "p.html").read_text()
    assert {path.stem for path in (project.folder / "out/labels").iterdir()} == {f"r{n}" for n in {*range(200)} - BAD}


def test_a_group_is_one_line_and_one_approval_and_its_result_is_every_members(project, web):
    done = project.cli("run", project.file(fan_out(["a", "b", "c"], approval=True)), code=3)
    mission_id = done.stderr.split()[1]
    assert f"to approve all 3 members of work that wait: mission approve {mission_id} work" in done.stdout
    assert 'item: "a"' in done.stdout
    project.cli("approve", mission_id, "work")
    assert project.wait(mission_id).outcome == "verified"
    shown = project.cli("status", mission_id).stdout
    assert "work  done  [####################] 3 of 3 done" in shown and "work.a" not in shown
    assert "approved 3 members of work" in shown
    assert "3 of 3 done" in web.get(f"/missions/{mission_id}/tasks/work").text
    assert "<dt>Item 1</dt><dd><code>b</code>" in web.get(f"/missions/{mission_id}/tasks/work.b").text
    assert [path.name for path in project.client.result(mission_id, project.folder / "o", "work")] == ["a", "b", "c"]
