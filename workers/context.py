"""The resources of one worker or verifier, and the implementation of `JobContext` that checks and tasks share."""

import copy
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any, Self

from mission.domain.jobs import CitableSource, MissionContext, Patches, Recorder
from mission.domain.model_options import DEFAULT_OPTIONS, ModelOptions
from mission.domain.network import Response
from mission.domain.paths import globs, without_folders
from mission.domain.plans import Request, Step
from mission.domain.records import Files, Lock, Usage
from mission.llm.gateway import LARGEST_PROMPT_BYTES, NO_MODEL, Gateway, Reply
from mission.llm.metering import Meter
from mission.llm.provider_errors import ModelCallFailed
from workers import pdf_text
from workers.agents import InstalledAgent
from workers.bash import pipes
from workers.environments import building
from workers.environments.installer import Host
from workers.folders import Folder, make_room
from workers.interrupt import StopSignal
from workers.output_log import Log
from workers.patched_repo import Edit, Overlay, PatchedRepo, open_patched
from workers.plugin_host import Plugins
from workers.sandbox.host_stamps import HostStamps
from workers.sandbox.interface import Command, Sandbox
from workers.scratch import Scratch


@dataclass(frozen=True)
class WorkerContext:
    scratch: Scratch
    sandbox: Sandbox
    plugins: Plugins
    # A worker gives these to its tasks. A verifier masks them, and refuses a patch that holds one.
    secrets: Mapping[str, str]
    # On the local stack, the person who writes a mission is the operator too.
    local: bool = False
    setup_network: bool | None = None
    allowed_hosts: tuple[str, ...] = ()
    # The one that does the task in hand, and all that a task may name.
    agent: InstalledAgent | None = None
    agents: Mapping[str, InstalledAgent] = field(default_factory=dict)
    gateway: Gateway | None = None
    # For the attempt in hand, if its mission has a budget of tokens or dollars.
    meter: Meter = field(default_factory=Meter)
    record_usage: Recorder = lambda usage: None
    # The runtime's own state, and the time at which it was so.
    snapshot: Callable[[], tuple[datetime, dict[str, object]]] | None = None
    host_stamps: HostStamps = field(default_factory=HostStamps)
    # The folders in which built environments are looked for. A new one goes in the last.
    environments: Sequence[Path] = ()
    # Where a verifier keeps what it has made of a base, from one `mission check` to the next.
    kept: Path | None = None

    def installs_online(self, request: Request, by_person: bool) -> bool:
        """Whether `setup` and an environment's build have the network."""
        if request.policy and request.policy.setup_network is False:
            return False
        return self.local and by_person if self.setup_network is None else self.setup_network

    @property
    def known_secrets(self) -> dict[str, str]:
        agents = filter(None, [*self.agents.values(), self.agent])
        return {**self.secrets, **{name: value for agent in agents for name, value in agent.secrets.items()}}

    @property
    def masked(self) -> list[str]:
        return list(self.known_secrets.values())


class BaseJobContext:
    verifies = False
    mission: MissionContext
    files: Files
    patches: Patches
    sources: Sequence[CitableSource]
    seconds: float
    # What its commands run in.
    environment: Lock | None = None
    # For a check on one attempt, the step that it belongs to.
    step: Step | None = None
    # The trees on which the operator has let `setup` run.
    approved_setups: Sequence[Patches] = ()
    # Put over the patched tree, to pair one side's tests with the other side's source.
    overlay: Overlay = MappingProxyType({})
    has_run_commands = False

    def __init__(self, worker: WorkerContext, output: Log, stop: StopSignal, cleanup: ExitStack) -> None:
        self.worker, self.output, self.stop, self.cleanup = worker, output, stop, cleanup

    def with_tree(self, files: Files, patches: Patches, overlay: Overlay) -> Self:
        """Copy the context, with other files and an empty log."""
        other = copy.copy(self)
        other.files, other.patches, other.overlay, other.output = files, patches, overlay, Log(self.worker.masked)
        return other

    def log(self, data: bytes) -> None:
        self.output.write(data)

    def time_limit(self, grace_seconds: float = 0) -> AbstractContextManager[None]:
        return self.stop.time_limit(self.seconds + grace_seconds)

    @contextmanager
    def repo(self, patches: Patches | None = None, work: Path | None = None) -> Iterator[PatchedRepo]:
        """Open the repository's base commit with some patches applied, by default the job's own and its overlay."""
        base, applied = self.mission.request.base, self.patches if patches is None else patches
        assert base
        overlay = self.overlay if patches is None else {}
        with open_patched(self.worker.scratch, base, applied, self.stop, work, overlay) as repo:
            yield repo

    def setup_edits(self, patches: Patches) -> list[Edit]:
        """List what some patches do to the files of `setup.again_if`."""
        repository = self.mission.request.specification.repository
        if not (patches and repository and repository.again_if):
            return []
        watched = globs(repository.again_if)
        with self.repo(patches) as repo:
            return [edit for edit in repo.edits(repo.base_tree) if any(map(watched.match_file, edit.paths))]

    @property
    def setup_patches(self) -> Patches:
        """The patches on which `setup` runs: approved ones that leave the files of `again_if` as the job's own do."""
        wanted = self.setup_edits(self.patches) if self.approved_setups else []
        return next((each for each in self.approved_setups if wanted and self.setup_edits(each) == wanted), {})

    def run_sandboxed(
        self, command: str, folder: Folder, sandbox: Sandbox | None = None, is_check: bool = False, **options: Any
    ) -> int:
        """Call `Sandbox.run`. Unless `options` say otherwise, it has the job's timeout and prints to the job's log."""
        command, self.has_run_commands = pipes.mended(command, is_check), True
        options = {
            "stop": self.stop,
            "seconds": self.seconds,
            "stdout": self.log,
            "private": self.mission.private,
            **options,
        }
        with self.built_environment() as built:
            if built:
                options |= {"prefix": built.prefix, "variables": built.variables | options.get("variables", {})}
            return (sandbox or self.worker.sandbox).run(Command(command, folder, **options))

    def built_environment(self) -> AbstractContextManager[building.Built | None]:
        """Hold the job's environment, after building it if this host lacks it. Raises BuildFailed."""
        lock = self.environment
        return building.built(self.builder(lock.by_person), lock) if lock else nullcontext()

    def builder(self, by_person: bool) -> Host:
        worker, online = self.worker, self.worker.installs_online(self.mission.request, by_person)
        return Host(worker.scratch, worker.sandbox, worker.environments, online, self.stop, self.mission.private)

    def failures_path(self, folder: Folder, failures: str) -> str:
        """Write the file of tolerated failures, and return where a command finds it."""
        if not failures:
            return "/dev/null"
        # An earlier command in this folder may have left a link there.
        make_room(folder.root, "failed")
        (folder.root / "failed").write_text(failures, encoding="utf-8")
        return f"{self.worker.sandbox.path_of(folder)}/failed"

    def open_file(self, path: str, as_given: bool = False) -> IO[bytes] | None:
        """With `as_given`, only the mission's inputs and the unpatched repository count."""
        if blob := (self.mission.request.inputs if as_given else self.files).get(path):
            return self.worker.scratch.fetch(blob).open("rb")
        if (base := self.mission.request.base) is None or path in base.private:
            return None
        with self.repo({} if as_given else None) as repo:
            return None if (data := repo.read_file(path)) is None else io.BytesIO(data)

    @property
    def allowed_hosts(self) -> tuple[str, ...]:
        """The private hosts that the job's requests may reach."""
        return (*self.worker.allowed_hosts, *(self.mission.hosts if self.worker.local else ()))

    def http_get(self, url: str, follow: bool = True) -> Response:
        # Libraries are imported on first use, so that a worker which runs only commands carries none of them.
        from workers import http_client

        with self.time_limit():
            return http_client.get(url, self.allowed_hosts, follow)

    def ask_model(
        self,
        instructions: str,
        files: Files,
        prompt: str,
        as_json: bool = False,
        options: ModelOptions = DEFAULT_OPTIONS,
    ) -> tuple[str, Usage]:
        if self.worker.gateway is None:
            raise ModelCallFailed(NO_MODEL)
        gateway = self.worker.gateway.chosen(options)
        with self.time_limit():
            prompt = self._as_prompt(files) + prompt

        def send() -> Reply:
            # The gateway's own limit has to come first, as its message says more.
            with self.time_limit(grace_seconds=1):
                return gateway.call(instructions, prompt, self.seconds, self.mission.priced, as_json, options)

        estimate = partial(gateway.estimate, instructions + prompt, options.max_tokens)
        reply = self.worker.meter.call(estimate, send, self.stop.pause)
        return reply.text, reply.usage

    def visible_text(self, data: bytes, content_type: str) -> str:
        """Return the words of a page, a PDF or a text file. Raises ValueError if it has none that can be read."""
        from workers import page_text

        if pdf_text.is_pdf(data, content_type):
            worker = self.worker
            return pdf_text.text(data, worker.sandbox, worker.scratch, self.stop, self.seconds, self.mission.private)
        return page_text.text(data, content_type)

    def _as_prompt(self, files: Files) -> str:
        """Show files to a model. A fetched page goes by its URL and as its visible text, since that may be cited."""
        observed = {source.path: source.observation for source in self.sources}
        parts, room = [], LARGEST_PROMPT_BYTES
        for path, blob in sorted(without_folders(files).items()):
            seen = observed.get(path)
            if blob.size > (pdf_text.LARGEST_PDF_BYTES if seen or path.lower().endswith(".pdf") else room) or room < 0:
                limit = f"{LARGEST_PROMPT_BYTES // 2**20} MB"
                raise ModelCallFailed(f"with `{path}` the prompt is over {limit}; give it less to read")
            try:
                data = self.worker.scratch.fetch(blob).read_bytes()
                text = self.visible_text(data, seen.content_type if seen else "text/plain")
            except ValueError as error:
                text = f"(left out, as {error})"
            room -= len(text)
            parts.append(f'<file source="{seen.url if seen else path}">\n{text.rstrip()}\n</file>\n\n')
        return "".join(parts)
