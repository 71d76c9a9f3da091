"""The fixtures. Take the first of these that will do:

- `memory` runs missions in the test's own process, with the real rules, sandbox and git, and no server.
- `box` runs a bare command in each kind of sandbox.
- `project` or `model_project` runs missions on a local stack that many tests share.
- `fleet` has a ledger and a broker of its own, and the test starts and kills each role.
- `isolated` has a local stack of its own. That takes seconds to start, so it is for tests of the stack itself.
"""

import os
import signal
from contextlib import closing, contextmanager

import pytest

from mission.local import control
from mission.local.home import Home
from tests.support.fleet import Fleet
from tests.support.forking import preload_model_libraries
from tests.support.memory_project import MemoryProject
from tests.support.paths import PLUGINS
from tests.support.postgres import PostgresServer, copy_cluster, make_cluster
from tests.support.project import ModelProject, Project
from tests.support.sandboxes import KINDS, Box, require
from tests.support.services import HttpService, ScriptedModel
from tests.support.web import WebClient

# A shell starts a background job with Ctrl-C ignored, and every command under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Many container images set this, and every process under test would then compile an edited module again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The developer's own operator's file must not reach the tests.
os.environ["XDG_CONFIG_HOME"] = "/nonexistent"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Put the slow tests first, and a shared stack's tests on few pytest-xdist workers, as each starts its own."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
        if "model" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("model"))
        elif "shared_settings" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("mission" if item.nodeid.startswith("tests/mission/") else "rest"))


@pytest.fixture
def memory(tmp_path):
    """A project with no server. Each of its missions is audited when the test ends."""
    with closing(MemoryProject(tmp_path / "a project", tmp_path / "home")) as project:
        yield project


@pytest.fixture(params=KINDS)
def box(request, tmp_path):
    """Each kind of sandbox in turn, whatever MISSION_SANDBOX says."""
    require(request.param)
    return Box(request.param, tmp_path)


@pytest.fixture(scope="session")
def empty_cluster(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("cluster"))
    make_cluster(home)
    return home


@contextmanager
def stack_settings(folder, empty_cluster):
    """Yield the variables of a local stack in `folder`, and stop that stack afterwards."""
    copy_cluster(empty_cluster, home := Home(folder))
    try:
        yield {"MISSION_HOME": folder, "MISSION_PLUGINS": PLUGINS, "MISSION_LEASE_SECONDS": 10}
    finally:
        control.stop(home)


@pytest.fixture(scope="session")
def shared_settings(tmp_path_factory, empty_cluster):
    """The real executable starts this stack, so most tests run on roles that were started as a user's are."""
    with stack_settings(tmp_path_factory.mktemp("stack"), empty_cluster) as settings:
        starter = Project(tmp_path_factory.mktemp("starter"), **settings)
        starter.forks = False
        starter.cli("list")
        yield settings


@pytest.fixture(scope="session")
def model_settings(tmp_path_factory, empty_cluster, model_server):
    with stack_settings(tmp_path_factory.mktemp("stack"), empty_cluster) as settings:
        ModelProject(tmp_path_factory.mktemp("starter"), model_server, **settings).cli("list")
        yield settings


@pytest.fixture
def project(tmp_path, shared_settings):
    """A folder of the test's own, on the shared local stack."""
    with closing(Project(tmp_path / "a project", **shared_settings)) as project:
        yield project


@pytest.fixture(scope="session")
def web(tmp_path_factory, shared_settings):
    """`mission web`, on the stack that `project` uses."""
    with WebClient(Project(tmp_path_factory.mktemp("server's folder"), **shared_settings)) as web:
        yield web


@pytest.fixture(scope="session")
def model_server(tmp_path_factory):
    preload_model_libraries()
    with ScriptedModel(tmp_path_factory.mktemp("empty home")) as server:
        yield server


@pytest.fixture
def model(model_server):
    """The scripted model, with no replies and no requests yet."""
    model_server.script()
    return model_server


@pytest.fixture
def model_project(tmp_path, model, model_settings):
    """As `project`, on a second shared stack that has `model` as its model."""
    with closing(ModelProject(tmp_path / "a project", model, **model_settings)) as project:
        yield project


@pytest.fixture
def service():
    with HttpService() as server:
        yield server


@pytest.fixture
def first_use(tmp_path):
    """A project whose MISSION_HOME doesn't exist yet, at a path too long for a socket. It runs the real executable."""
    home = Home(tmp_path / ("a long, long home " * 6).strip())
    with closing(Project(tmp_path / "a project", MISSION_HOME=home.root)) as project:
        project.home, project.forks = home, False
        yield project
    control.stop(home)


@pytest.fixture
def isolated(first_use, empty_cluster):
    """As `first_use`, with initdb already done and with commands forked. Its local stack isn't running yet."""
    copy_cluster(empty_cluster, first_use.home)
    first_use.forks = True
    return first_use


@pytest.fixture(scope="session")
def postgres(tmp_path_factory, empty_cluster):
    home = Home(tmp_path_factory.mktemp("server"))
    copy_cluster(empty_cluster, home)
    with closing(PostgresServer(home)) as server:
        yield server


@pytest.fixture
def fleet(tmp_path, postgres):
    """A ledger and a broker of the test's own. No role is running yet."""
    with postgres.new_database() as database, closing(Fleet(tmp_path, postgres, database)) as fleet:
        yield fleet
