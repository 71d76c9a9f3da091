"""The process behind `mission audit --recheck`. It has no server, plugin, secret or model, and gives no network."""

from pathlib import Path

from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.values import canonical
from mission.proof.bundle import open_bundle
from mission.system.linux import die_with_parent
from tasks.context_builder import build_sandbox, environments_folder
from workers.checks.rechecking import recheck
from workers.context import WorkerContext
from workers.plugin_host import Plugins
from workers.scratch import Scratch


def run_recheck(settings: Settings, bundle: str, head: str, results: str) -> None:
    die_with_parent()
    write_results(settings, Path(bundle), head, Path(results))


def write_results(settings: Settings, bundle: Path, head: str, results: Path) -> None:
    """Add a line to `results` for each check as it ends, and work in that file's folder."""
    with open_bundle(bundle, head) as opened, results.open("a") as file:
        scratch = Scratch(results.with_name("scratch"), opened.store)
        sandbox = build_sandbox(settings, Config.load(settings.config), scratch)
        sandbox.foreign = True
        # It may use an environment that this host has already, and leaves none behind.
        caches = [environments_folder(settings), scratch.root / "environments"]
        worker = WorkerContext(scratch, sandbox, Plugins([]), {}, setup_network=False, environments=caches)
        for evidence in recheck(opened.state, worker):
            print(canonical(evidence), file=file, flush=True)
