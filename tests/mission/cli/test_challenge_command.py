"""`mission challenge`, and the views of a recorded challenge."""

import json
import re

from tests.support.missions import simple
from tests.support.paths import ROOT


def test_it_says_what_gets_through_and_changes_nothing(project):
    status = project.run(simple(checks=[{"run": "grep -q ok out.txt"}]))
    before = list(project.client.events(status.id))
    score = json.loads(project.cli("challenge", status.id, "--json", code=1).stdout)["deliverables"]["result"]
    assert score["tried"] == score["caught"] + len(score["missed"]) >= 5
    assert "`ok` becomes `not ok` on line 1" in [miss["change"] for miss in score["missed"]]
    assert list(project.client.events(status.id)) == before and project.client.status(status.id) == status
    failed = project.run(simple("exit 1"))
    assert "only a verified mission" in project.cli("challenge", failed.id, code=2).stderr


def test_the_weather_examples_checks_catch_every_copy(project):
    status = project.wait(project.client.submit(ROOT / "examples/weather/mission.yaml"))
    assert project.cli("challenge", status.id).stdout.count("(100%)") == 3


def test_every_view_has_the_figure_beside_the_author(project):
    status = project.run(simple("echo '<b>ok' > out.txt", top={"challenge": True}))
    project.cli("report", status.id, "--out", "report.html")
    page = (project.folder / "report.html").read_text()
    as_text = re.sub("</?code>", "`", page).replace("The checks still", "the checks still")
    for view in (as_text, project.cli("status", status.id).stdout, project.cli("why", status.id, "result").stdout):
        assert f"written by a person (challenge: {status.challenge.figure})" in view
        assert "the checks still pass when `ok` becomes `not ok`" in view
    assert "<b>ok" not in page
    project.cli("audit", status.id)
