import secrets
import shutil
import signal

import psycopg
import pytest

from mission.ledger import privileges, schema_version
from mission.ledger.connection import Ledger
from mission.local import control
from mission.local.home import Home
from mission.local.servers import Postgres
from tests.support.fleet import Fleet
from tests.support.paths import PLUGINS
from tests.support.project import ModelProject, Project
from tests.support.services import HttpService, ScriptedModel
from tests.support.web import WebClient

# A shell starts a background job with Ctrl-C ignored, and every command under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _stack_settings(tmp_path_factory):
    """One local stack, started by whichever test first needs it."""
    home = tmp_path_factory.mktemp("stack")
    yield {"MISSION_HOME": home, "MISSION_PLUGINS": PLUGINS, "MISSION_LEASE_SECONDS": 10}
    control.stop(Home(home))


shared_settings = pytest.fixture(_stack_settings, scope="session", name="shared_settings")
model_settings = pytest.fixture(_stack_settings, scope="session", name="model_settings")


@pytest.fixture
def project(tmp_path, shared_settings):
    project = Project(tmp_path / "a project", **shared_settings)
    yield project
    project.close()


@pytest.fixture(scope="module")
def web(tmp_path_factory, shared_settings):
    """`mission web`, on the stack that `project` uses."""
    with WebClient(Project(tmp_path_factory.mktemp("server's folder"), **shared_settings)) as web:
        yield web


@pytest.fixture(scope="session")
def model_server(tmp_path_factory):
    with ScriptedModel(tmp_path_factory.mktemp("empty home")) as server:
        yield server


@pytest.fixture
def model(model_server):
    model_server.script()
    return model_server


@pytest.fixture
def model_project(tmp_path, model, model_settings):
    """As `project`, on a second stack that has a model."""
    project = ModelProject(tmp_path / "a project", model, **model_settings)
    yield project
    project.close()


@pytest.fixture
def service():
    with HttpService() as server:
        yield server


@pytest.fixture
def isolated(tmp_path):
    """A project with a local stack of its own, not yet started, at a path too long for a socket."""
    home = tmp_path / ("a long, long home " * 6).strip()
    project = Project(tmp_path / "a project", MISSION_HOME=home)
    project.home = Home(home)
    yield project
    project.close()
    control.stop(project.home)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("server"))
    home.make()
    home_server = {"server": Postgres(home)}
    with psycopg.connect(home.database_url("postgres"), autocommit=True) as connection:
        connection.execute("CREATE DATABASE migrated")
    ledger = Ledger(home.database_url("postgres").replace("/postgres?", "/migrated?"))
    schema_version.migrate(ledger)
    privileges.install(ledger, dict.fromkeys(privileges.EVENTS, "unused"))
    ledger.close()
    yield home, home_server
    home_server["server"].ask_to_stop()
    home_server["server"].stop(30)
    shutil.rmtree(home.sockets, ignore_errors=True)


@pytest.fixture
def fleet(tmp_path, postgres):
    """No role is running yet."""
    home, name = postgres[0], f"test_{secrets.token_hex(4)}"
    with psycopg.connect(home.database_url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE migrated")
    fleet = Fleet(tmp_path, home, name)
    yield fleet
    fleet.close()
