"""Runs the repository's `setup` command once, and keeps what it made."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mission.domain.paths import without_slash
from mission.domain.values import digest
from mission.system.git import nul_terminated
from workers.coding.checkout import check_out
from workers.context import BaseJobContext
from workers.interrupt import TimedOut
from workers.output_log import Log, readable
from workers.patched_repo import TreeError
from workers.sandbox.host_view import mount_hint

MOST_SETUPS_KEPT = 8
SETUP_SECONDS = 3600
# How this host reaches its package registries. Nothing under a home folder, which is where tokens are kept.
REGISTRY_FILES = ("/etc/pip.conf", "/etc/xdg/pip", "/etc/npmrc")
REGISTRY_VARIABLES = re.compile(
    r"(PIP|UV)_(\w*INDEX(_URL)?|CERT|TRUSTED_HOST)|NPM_CONFIG_REGISTRY|GOPROXY|(HTTPS?|NO)_PROXY"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS",
    re.IGNORECASE,
)


@contextmanager
def cached_setup(context: BaseJobContext) -> Iterator[Path | None]:
    """Yield the folder that holds what `setup` made. A verifier runs it for itself, and trusts no worker's copy."""
    base, repository = context.mission.request.base, context.mission.request.specification.repository
    if not (base and repository and (command := repository.setup_command)):
        yield None
        return
    key, build = digest([base.commit, base.private, command]), partial(_run_setup, context, command)
    with context.worker.scratch.cached("setups", key, build, context.stop, MOST_SETUPS_KEPT) as setup:
        yield setup


def setup_paths(setup: Path | None) -> list[str]:
    """List the files and folders that `setup` made."""
    return os.fsdecode((setup / "products").read_bytes()).split("\0")[:-1] if setup else []


def _run_setup(context: BaseJobContext, command: str, setup: Path) -> None:
    """Run `setup` on the base commit, and move the files that it made into the cache."""
    worker, by_person = context.worker, context.mission.request.author == "person"
    online = worker.local and by_person if worker.setup_network is None else worker.setup_network
    environment = {name: value for name, value in os.environ.items() if online and REGISTRY_VARIABLES.fullmatch(name)}
    passwords = re.findall(r"://([^/@\s]+)@", " ".join(environment.values()))
    log = Log([*passwords, *worker.masked])
    sandbox = worker.sandbox.with_mounts(data=map(Path, REGISTRY_FILES if online else ()))
    options = {"stdout": log.write, "environment": environment, "network": online}
    with worker.scratch.folder({}, sandboxed=True) as folder, context.repo({}, folder.work) as repo:
        check_out(repo, folder.work)
        try:
            code = context.run_sandboxed(command, folder, sandbox, seconds=SETUP_SECONDS, **options)
        except TimedOut:
            raise TreeError(f"`setup` did not end in an hour:\n{readable(log.finish(), most=2000)}") from None
        if code or folder.work.is_symlink():
            offline = "" if online else "\nIt had no network; `setup_network = true` under [policy] gives it that."
            printed = readable(log.finish(), most=2000) + mount_hint(log.finish())
            raise TreeError(f"`setup` exited with code {code} on the base commit:\n{printed}{offline}")
        others = map(without_slash, repo.git.fields("ls-files", "--others", "--directory", "-z"))
        # Bytecode of the base's sources could be taken for that of the patched ones.
        kept = [path for path in others if path.rpartition("/")[2] != "__pycache__"]
        (setup / "work").mkdir()
        for path in kept:
            (setup / "work" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder.work / path).rename(setup / "work" / path)
        (setup / "products").write_bytes(nul_terminated(kept))
