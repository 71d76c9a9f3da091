"""The checks behind `mission doctor`. None of them starts a server."""

from collections.abc import Callable, Iterator

from mission.broker import Broker
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.fleet import VERIFY_QUEUE, FleetMember, fleet_problems
from mission.errors import MissionError
from mission.ledger import large_artifacts, membership, schema_version
from mission.ledger.connection import Ledger
from mission.ledger.object_stores import HOME_FOLDER, Stores
from mission.llm.gateway import Gateway
from mission.local import control, programs
from mission.local.home import Home, of_ledger
from mission.system import namespaces, platforms, role_processes

NO_SANDBOX = "none, as this is not Linux; this machine can only be a client of a fleet"
NOT_INSTALLED = "not installed; the first command will fetch it from conda-forge"


def checks() -> Iterator[tuple[str, Callable[[], str]]]:
    """Yield each check with its name. A check returns what it found, or raises a MissionError with the remedy."""
    settings = Settings.load()
    yield "config", lambda: _config(settings)
    yield "sandbox", lambda: _sandbox(settings) if platforms.is_linux() else NO_SANDBOX
    if name := settings.model:
        yield "model", lambda: _model(name)
    if settings.database_url:
        yield "postgres", lambda: _ledger(settings)
        yield "redis", lambda: _broker(settings)
        yield "artifacts", lambda: _artifacts(settings, settings.database_url)
        return
    if platforms.is_linux():
        yield "postgres", lambda: str(programs.find("postgres", Home(settings.home).postgres_major()) or NOT_INSTALLED)
        yield "redis", lambda: str(programs.find("redis-server") or NOT_INSTALLED)
    yield "stack", lambda: _stack(Home(settings.home))
    if platforms.is_linux():
        yield "artifacts", lambda: _local_artifacts(settings)


def _config(settings: Settings) -> str:
    policy = Config.load(settings.config).policy
    source = settings.config or "no file"
    return f"{source}; authority up to `{policy.authority}`, approval from `{policy.approval_from}`"


def _model(name: str) -> str:
    return f"{name}, {'with a' if Gateway(name).model.priced else 'with no'} known price; it was not called"


def _sandbox(settings: Settings) -> str:
    found = role_processes.run_once("doctor", settings.environment)
    name, fault = found["sandbox"]["name"], found["sandbox"]["fault"]
    if fault:
        Home(settings.home).require_room()
        raise MissionError(f"no command can run, as {name} can't start: {fault}{_way_to_bubblewrap(settings)}")
    plugins = "".join(f"; {kind}: {', '.join(found[kind])}" for kind in ("adapters", "checks") if found[kind])
    if name == "bubblewrap":
        return f"{programs.find('bwrap')} runs commands{plugins}"
    better = "bubblewrap would be better: it starts commands sooner, and gives each its own paths and network"
    return f"Landlock runs commands{plugins}\n{better}{_way_to_bubblewrap(settings)}"


def _way_to_bubblewrap(settings: Settings) -> str:
    unset = ["unset MISSION_SANDBOX"] if settings.sandbox == "landlock" else []
    if not (program := programs.find("bwrap")):
        return "\n".join(["", "install the package `bubblewrap`, and run this again", *unset])
    if not (fault := namespaces.bubblewrap_fault(program)):
        return "\n".join(["", *unset]) if unset else ""
    lines = [f"bubblewrap needs user namespaces ({fault}). To allow them:", namespaces.remedy(), *unset, "mission down"]
    return "\n".join(["", *lines])


def _ledger(settings: Settings) -> str:
    members = _able_members(Ledger(settings.database_url or ""))
    present = {member.role for member in members if member.present}
    absent = [f"`mission {role}`" for role in ("scheduler", "verifier", "worker") if role not in present]
    warning = f"; no work will finish until you start {', '.join(absent)}" if absent else ""
    return f"schema {schema_version.REVISION}{warning}"


def _able_members(ledger: Ledger) -> list[FleetMember]:
    """List the members. Raise if the ledger can't be written to, a member can't work, or a role has fallen silent."""
    with ledger.transaction() as session:
        schema_version.require_current(session)
        members = membership.members(session)
    ledger.require_writable()
    silent = {member.role for member in members} - {member.role for member in members if member.present}
    if silent or any(member.standing == "faulty" for member in members):
        raise MissionError("\n".join(fleet_problems(members)))
    return members


def _broker(settings: Settings) -> str:
    (broker := Broker(settings.urls()[1])).check()
    return f"{broker.depth(VERIFY_QUEUE)} messages wait for a verifier"


def _artifacts(settings: Settings, database_url: str | None) -> str:
    """Check that the store is the ledger's and can be read. With no URL, the ledger isn't asked."""
    stores, sample = Stores(settings.artifacts, of_ledger(settings)), None
    if database_url:
        with Ledger(database_url, home=of_ledger(settings), store=settings.artifacts).transaction() as session:
            schema_version.require_current(session)
            large_artifacts.require_same_store(session)
            sample = large_artifacts.one_in_named_store(session)
    if not settings.artifacts:
        return f"those over 1 MB go to {settings.home / HOME_FOLDER}" if stores else "all are kept in Postgres"
    # The same address may lead to another server, or to a folder that this host doesn't share.
    name = sample.name if sample and large_artifacts.NAME.fullmatch(sample.name) else None
    if stores[settings.artifacts].size(name or large_artifacts.new_name("0" * 64)) is None and name:
        remedy = "check that the address leads to the same place here as on the other hosts, or restore the object"
        raise MissionError(f"{settings.artifacts} lacks {name}, which the ledger lists; {remedy}")
    return f"those over 1 MB go to {settings.artifacts}, which can be read; nothing was written"


def _local_artifacts(settings: Settings) -> str:
    home = Home(settings.home)
    if not control.inspect(home):
        return _artifacts(settings, None)
    found, used = _artifacts(settings, home.database_url("mission_operator")), home.last_used().get("MISSION_ARTIFACTS")
    if used and used != settings.artifacts:
        found += f"\nthe stack that is running has {used} instead; run `mission down` to start again with yours"
    return found


def _stack(home: Home) -> str:
    home.require_room()
    stack = control.inspect(home)
    if stack:
        _able_members(Ledger(home.database_url("mission_operator")))
    running = ", ".join(f"{name} {pid}" for name, pid in stack.pids.items()) if stack else "not running"
    return f"{home.root}; {running}"
