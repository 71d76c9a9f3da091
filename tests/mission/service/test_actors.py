"""What each channel's actor is trusted with. All of this is decided before any server is reached."""

from contextlib import closing

import pytest

from mission import Invalid, Refused
from mission.service import Service
from tests.support.missions import simple


@pytest.fixture(autouse=True)
def no_servers(monkeypatch, tmp_path):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("MISSION_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MISSION_DATABASE_URL", f"postgresql:///none?host={tmp_path}")


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("approve", ["work"]), ("reject", ["work"]), ("answer", ["work", "yes"]), ("retry", []), ("replan", [{}])],
)
def test_an_mcp_client_cannot_act_as_the_operator(method, arguments):
    with closing(Service("mcp")) as service, pytest.raises(Refused, match="only the operator"):
        getattr(service, method)("abc", *arguments)


@pytest.mark.parametrize(
    ("channel", "problem"),
    [
        ("local", "git can't read"),
        ("web", "an upload can't name a path on the server"),
        ("mcp", "leaves the server's working folder"),
    ],
)
def test_the_channel_decides_which_repositories_a_mission_may_name(channel, problem):
    with closing(Service(channel)) as service, pytest.raises(Invalid, match=problem):
        service.submit(simple(top={"repository": {"path": "../elsewhere"}}))
