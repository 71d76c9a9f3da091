"""A worker's implementation of `TaskContext`."""

import copy
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from mission.artifacts import describe
from mission.domain import change, hosts
from mission.domain.jobs import Job
from mission.domain.network import Response
from mission.domain.paths import without_folders
from mission.domain.records import EMPTY, Blob, Files, Report
from mission.domain.variables import is_agents_own
from mission.plugins import Work
from mission.system.git import GitError
from workers import outputs, plugin_host
from workers.adapters.agent_run import AgentRun
from workers.coding import prior_patch, worktree
from workers.context import BaseJobContext, WorkerContext
from workers.folders import Folder
from workers.interrupt import Interrupted, StopSignal, TimedOut
from workers.network import host_settings, routes
from workers.output_log import Log, mask_secrets
from workers.patched_repo import TreeError
from workers.sandbox.interface import Proxy


class AttemptContext(BaseJobContext):
    def __init__(self, job: Job, worker: WorkerContext, output: Log, stop: StopSignal, cleanup: ExitStack) -> None:
        super().__init__(worker, output, stop, cleanup)
        self.job, self.mission, self.patches, self.sources = job, job.mission, job.patches, job.sources
        self.files = change.without_patches(job.files) if job.patches else job.files
        self.seconds, self.secrets, self.approved_setups = job.task.timeout, worker.secrets, job.approved_setups
        self.environment = job.environment
        # What the attempt has made so far, and where each blob is until the folders are removed.
        self.outputs: Files = {}
        self.paths: dict[Blob, Path] = {}
        self.agent_run: AgentRun | None = None
        self.refused_hosts: list[str] = []
        self._is_collected = False
        self._written: dict[str, bytes] = {}
        self._workspace: tuple[Folder, worktree.Worktree | None] | None = None

    def run_agent(self) -> Report:
        agent = self.worker.agent
        assert agent
        if shortfall := self.mission.unpriced.get(agent.name):
            return Report(error=f"it was not started, as {shortfall.reason}", shortfall=shortfall)
        folder = self._folder(sandboxed=True)
        run = self.agent_run = AgentRun(agent, self.job, self.output, self.stop, self.worker)
        agent.write_files(folder, self.job.briefing, run.routing.home)
        command = routes.expanded(agent.command(folder, run.routing.args))
        try:
            return run.report(self.run_command(command, run.network, run))
        except Interrupted as interruption:
            is_waiting = run.gateway and run.gateway.outage
            if self.stop.requested or (isinstance(interruption, TimedOut) and not is_waiting):
                raise
            return run.report(None)

    def run_command(self, command: str, network: bool | list[str] = False, run: AgentRun | None = None) -> int:
        folder, job = self._folder(sandboxed=True), self.job
        (folder.root / "feedback").write_text(job.feedback, encoding="utf-8")
        root = self.worker.sandbox.path_of(folder)
        environment = {
            **self.secrets,
            **(run.environment | {"MISSION_PROMPT": f"{root}/prompt"} if run else {}),
            "MISSION_TASK": job.name,
            "MISSION_ATTEMPT": str(job.attempt),
            "MISSION_FEEDBACK": f"{root}/feedback",
            "MISSION_BLOCKED": f"{root}/blocked",
            "MISSION_FAILED": self.failures_path(folder, job.failures),
            # Without this, what a script prints would reach `logs --follow` only when it ends.
            "PYTHONUNBUFFERED": "1",
        }
        plain = {name: value for name, value in job.variables.items() if not (run and is_agents_own(name))}
        sandbox = (run.agent if run else self.worker).sandbox
        if network and (certificates := host_settings.certificate_variables(os.environ)):
            sandbox = sandbox.with_mounts(data=[*sandbox.view.data, *host_settings.certificate_paths(certificates)])
            plain = certificates | plain
        options: dict[str, Any] = {"network": network is True, "proxy": self._proxy(network, run)}
        options |= {"stop": run.stop} if run else {}
        return self.run_sandboxed(command, folder, sandbox, environment=environment, variables=plain, **options)

    def _proxy(self, network: bool | list[str], run: AgentRun | None) -> Proxy | None:
        outside = run.host_environment if run else os.environ
        if not ((run and run.gateway) or (network and (network is not True or host_settings.has_http_proxy(outside)))):
            return None
        from workers.network import proxy

        private = [*self.allowed_hosts, *hosts.addresses(run.agent.table.network if run else None)]
        made = proxy.Proxy(network, private, outside, self.output.note, run.gateway if run else None)
        self.refused_hosts = made.refused
        return made

    def call_plugin(self, name: str) -> None:
        folder, job = self._folder(sandboxed=False), self.job
        params, blocked = copy.deepcopy(job.task.params), folder.root / "blocked"
        work = Work(folder.work, params, job.attempt, job.feedback, job.name, blocked, dict(self.secrets))
        returned = plugin_host.call(self.worker.plugins.adapters[name], work, self.output, self.stop, self.seconds)
        if isinstance(returned, str):
            print(returned, file=self.output.as_text())

    def write_output(self, path: str, data: bytes) -> None:
        # It goes to disk after the work, so that a full disk can't lose the report's usage or receipt.
        self._written[path] = data

    def mask(self, data: bytes) -> bytes:
        return mask_secrets(data, self.worker.masked)

    def http_send(self, method: str, url: str, headers: Mapping[str, str], content: bytes | None) -> Response:
        from workers import http_client

        with self.time_limit():
            return http_client.send(method, url, self.allowed_hosts, headers, content)

    def runtime_snapshot(self) -> tuple[datetime, dict[str, object]]:
        assert self.worker.snapshot
        with self.time_limit():
            return self.worker.snapshot()

    def _folder(self, sandboxed: bool) -> Folder:
        """Lay out the attempt's folder when it is first needed."""
        if self._workspace is None:
            declared = self.job.task.outputs
            workspace = worktree.checked_out(self, sandboxed, cleared=declared, may_install=True)
            folder, tree = self.cleanup.enter_context(workspace)
            for path in declared:
                (folder.work / path).parent.mkdir(parents=True, exist_ok=True)
            self._add_prior_work(folder, tree)
            self._workspace = folder, tree
        return self._workspace[0]

    def _add_prior_work(self, folder: Folder, tree: worktree.Worktree | None) -> None:
        """Add what the job starts from, and add to its feedback whatever could not be put back as it was."""
        if (job := self.job).prior is None:
            return
        notes = "".join(f"{note}\n" for note in prior_patch.lay_out(self, job, tree)) if job.patch and tree else ""
        if notes:
            self.log(notes.encode())
            self.job = replace(job, feedback=job.feedback + notes, briefing=f"{job.briefing}\n{notes}")
        # As copies, since a mounted file can't be written.
        self.worker.scratch.add_files(folder, job.prior.declared_by(job.task), sandboxed=False)

    def question(self) -> bytes:
        """Return what the work has asked the operator, if anything."""
        return outputs.read_question(self._workspace[0].root / "blocked") if self._workspace else b""

    def collect_outputs(self, failed: bool) -> None:
        """Take what the work wrote, and the declared outputs and the patch from its folder if it had one."""
        self._is_collected = True
        self.outputs |= {path: self.stage_bytes(data) for path, data in self._written.items()}
        if self._workspace is None:
            return
        folder, tree = self._workspace
        collected = outputs.collect(folder.work, self.job.task.outputs)
        self.outputs |= collected
        self.paths |= {blob: folder.work / path for path, blob in without_folders(collected).items()}
        if EMPTY in collected.values():
            self.stage_bytes(b"")
        if self.job.patch and tree:
            # After a failure the patch is only there to be looked at, and the failure is what has to be reported.
            with suppress(*([TreeError] if failed else [])):
                worktree.capture_patch(tree, folder.work, file := self.spare_path(), self.worker.known_secrets)
                self.outputs[self.job.patch] = self.stage(file)

    def collect_unfinished(self) -> None:
        """Take what the work left though it didn't reach its end, if a later attempt or mission may go on from it."""
        if (self.job.task.resume or self.job.patch) and not self._is_collected:
            with suppress(outputs.BadOutput, GitError, OSError):
                self.collect_outputs(failed=True)

    def hand_back_tree(self) -> None:
        """Set the outputs aside, so that a batch's next attempt can have the same tree while they wait to be stored."""
        if self._workspace and (folder := self._workspace[0]).hand_back:
            with suppress(OSError):
                for number, (blob, path) in enumerate(list(self.paths.items())):
                    if path.is_relative_to(folder.work):
                        os.link(path, aside := self._spare_folder / f"output-{number}", follow_symlinks=False)
                        self.paths[blob] = aside
                folder.hand_back()

    def spare_path(self) -> Path:
        """Name a new file outside the attempt's folder, in which the work could have left a link under any name."""
        return self._spare_folder / str(len(list(self._spare_folder.iterdir())))

    @cached_property
    def _spare_folder(self) -> Path:
        return self.cleanup.enter_context(self.worker.scratch.folder({}, sandboxed=False)).work

    def stage_bytes(self, data: bytes) -> Blob:
        (file := self.spare_path()).write_bytes(data)
        return self.stage(file)

    def stage(self, path: Path) -> Blob:
        """Hash a file, and note it for upload with the report."""
        self.paths[blob := describe(path)] = path
        return blob
