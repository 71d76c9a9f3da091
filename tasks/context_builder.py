"""Builds a worker's or a verifier's context from the operator's settings."""

import logging
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from mission import artifacts
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.outages import HostFault
from mission.errors import MissionError, Refused
from mission.ledger import database_url
from mission.local import programs
from mission.system.namespaces import bubblewrap_fault
from workers.agents import InstalledAgent, find_agent
from workers.context import WorkerContext
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import Log, readable
from workers.plugin_host import Plugins
from workers.sandbox.bubblewrap import Bubblewrap
from workers.sandbox.host_view import HostView, device_files
from workers.sandbox.interface import Command, NoSandbox
from workers.sandbox.landlock.sandbox import Landlock, folders_parent, make_folders_parent
from workers.scratch import Scratch

SELF_TEST_SECONDS = 30
S3_FILES = ("~/.aws", "~/.aws/credentials", "~/.aws/config", "~/.boto", "/etc/boto.cfg")
S3_FILE_VARIABLES = (
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"),
    *("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)

log = logging.getLogger(__name__)


def build_context(
    settings: Settings,
    config: Config,
    store: artifacts.Store,
    plugins: Sequence[Path] = (),
    mounts: Sequence[Path] = (),
    secrets: Mapping[str, str] = {},
    local: bool = False,
    devices: Sequence[Path] = (),
) -> WorkerContext:
    loaded = Plugins([*settings.plugins, *plugins])
    parent = make_folders_parent() if uses_landlock(settings) else settings.home / "scratch"
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = Scratch(parent, store)
    except OSError as error:
        remedy = "set MISSION_HOME to a folder that is yours"
        raise Refused(f"can't write in {settings.home}: {error.strerror}; {remedy}") from None
    sandbox = build_sandbox(settings, config, scratch, mounts, devices)
    hosts = tuple(settings.allow_hosts)
    network, caches = config.policy.setup_network, [environments_folder(settings)]
    return WorkerContext(
        scratch, sandbox, loaded, secrets, local, network, hosts, environments=caches, kept=settings.home / "bases"
    )


def environments_folder(settings: Settings) -> Path:
    """Return where all of this host's roles keep the environments that they have built."""
    return settings.home / "environments"


@cache
def _find_bubblewrap() -> Path | None:
    try:
        return programs.ensure("bwrap")
    except MissionError as error:
        log.warning("%s", error)
        return None


def uses_landlock(settings: Settings) -> bool:
    """Unless MISSION_SANDBOX chooses, that is so only where bubblewrap can't start."""
    return settings.sandbox == "landlock" if settings.sandbox else bool(bubblewrap_fault(_find_bubblewrap()))


def build_sandbox(
    settings: Settings, config: Config, scratch: Scratch, mounts: Sequence[Path] = (), devices: Sequence[Path] = ()
) -> Bubblewrap | Landlock:
    mounts = [*mounts, *config.mounts]
    for mount in mounts:
        if not mount.exists():
            raise Refused(f"the mount {mount} does not exist; mend `mounts` in {settings.config}")
    for pattern in devices:
        if not device_files(pattern):
            raise Refused(f"there is no device at {pattern}; load its driver, or mend `devices` in {settings.config}")
    view = HostView.of(mounts, _private_paths(settings, config), devices=devices)
    if uses_landlock(settings):
        if devices:
            remedy = "`mission doctor` says how to allow bubblewrap, which can"
            raise Refused(f"the Landlock sandbox can't pass a pool's `devices`; {remedy}")
        return Landlock(view, config.limits)
    return Bubblewrap(_find_bubblewrap(), view, scratch, config.limits)


def load_agent(context: WorkerContext, config: Config, name: str) -> InstalledAgent:
    """Find an agent. For a preset, run `--version` to show that it works in the sandbox."""
    table = config.agent(name)
    agent = find_agent(name, table, context.sandbox, config.read(table.secrets))
    if not table.preset:
        return agent
    command, output = shlex.join([*agent.argv, "--version"]), Log()
    try:
        code = _self_test(context, command, output, agent)
    except TimedOut:
        raise Refused(f"the agent `{name}` can't be run: `{command}` hangs in the sandbox") from None
    printed = readable(output.finish())
    if code:
        remedy = f"add what it lacks to `mounts` under [agents.{name}]"
        raise Refused(f"the agent `{name}` can't be run in the sandbox; {remedy}. It printed:\n{printed}")
    versions = re.findall(r"\d+\.\d+[\w.+-]*", printed.rpartition("\n")[2])
    return replace(agent, version=versions[0] if versions else None)


def find_sandbox_fault(context: WorkerContext) -> str | None:
    """Run a command, and return why it failed, if it did."""
    output = Log()
    try:
        return readable(output.finish()) if _self_test(context, "true", output) else None
    except (HostFault, NoSandbox, TimedOut) as error:
        return readable(output.finish()) or str(error) or "it hangs"


def lasting_sandbox_fault(context: WorkerContext) -> str | None:
    """As `find_sandbox_fault`, but raise HostFault for a full disk: a role keeps this answer for its whole life."""
    if not find_sandbox_fault(context):
        return None
    context.scratch.require_ready()
    return find_sandbox_fault(context)


def restore_sandbox(context: WorkerContext) -> None:
    """Fetch bubblewrap again if it has gone, as when the user's cache is cleaned. Raise HostFault if that fails."""
    sandbox = context.sandbox
    if isinstance(sandbox, Bubblewrap) and sandbox.program and not sandbox.program.exists():
        try:
            sandbox.program = programs.ensure("bwrap")
        except MissionError as error:
            raise HostFault(f"{sandbox.program} is gone, and Mission {error}") from None


def _self_test(context: WorkerContext, script: str, output: Log, agent: InstalledAgent | None = None) -> int:
    """Run a command that belongs to no mission, and return its exit code."""
    with context.scratch.folder({}, sandboxed=True) as folder:
        if agent:
            agent.write_files(folder, "")
        environment = agent.preset.environment if agent else {}
        stop, seconds = StopSignal(), SELF_TEST_SECONDS
        command = Command(script, folder, stop, seconds, output.write, private=(), environment=environment)
        return (agent or context).sandbox.run(command)


def _private_paths(settings: Settings, config: Config) -> list[Path]:
    """List what no sandbox may see, wherever it lies."""
    hosts = database_url.hosts(settings.database_url or "")
    broker = urlsplit(settings.broker_url or "")
    sockets = [*hosts, *([] if broker.hostname else [broker.path]), "/run/postgresql"]
    files = [settings.config, *settings.plugins, *(secret.file for secret in config.secrets.values())]
    folders = [settings.home, folders_parent(), *(Path(path) for path in sockets if path.startswith("/"))]
    return [*folders, *filter(None, files), *_store_paths(settings.artifacts or "")]


def _store_paths(address: str) -> list[Path]:
    """List the artifact store's folder, or the files in which the S3 client looks for credentials."""
    if not address.startswith("s3://"):
        return [Path(address.removeprefix("file://"))] if address else []
    named = filter(None, map(os.environ.get, S3_FILE_VARIABLES))
    return [Path(os.path.expanduser(os.path.expandvars(path))) for path in (*S3_FILES, *named)]  # noqa: PTH111
