"""Keeps what a verifier has made of a base commit on its disk, for later checks of other changes to that commit."""

from contextlib import AbstractContextManager
from pathlib import Path

from mission.domain.values import digest
from workers.context import BaseJobContext
from workers.folder_cache import Build, cached_folder


def host_key(context: BaseJobContext) -> str | None:
    """Hash the base and all that this host adds to it. Return None if nothing may be kept for this job."""
    mission, worker = context.mission, context.worker
    request, base = mission.request, mission.request.base
    # A later revision comes of `mission retry`, which starts afresh.
    if not (base and worker.kept and context.verifies and request.existing_change and mission.revision == 1):
        return None
    stamp = worker.host_stamps.for_mission(mission.id, worker.sandbox.view, mission.private)
    seen = [base.commit, base.private, base.subfolder, base.tags, base.linked_tree, request.variables]
    online, lock = worker.installs_online(request, request.author == "person"), mission.environment
    sandbox = [worker.sandbox.name, str(worker.scratch.root.parent)]
    return stamp and digest([*seen, stamp, online, lock and lock.key, sandbox])


def cached(context: BaseJobContext, kind: str, key: str, build: Build, most: int) -> AbstractContextManager[Path]:
    """As `Scratch.cached`, but where it may, in a folder that outlives this process."""
    if context.worker.kept and (host := host_key(context)):
        return cached_folder(context.worker.kept / kind / digest([host, key]), build, context.stop, most)
    return context.worker.scratch.cached(kind, key, build, context.stop, most)
