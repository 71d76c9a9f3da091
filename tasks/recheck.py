"""The process behind `mission audit --recheck`. It has no server, plugin, secret or model, and gives no network."""

from pathlib import Path

from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.values import canonical
from mission.proof.bundle import open_bundle
from mission.system.linux import die_with_parent
from tasks.context_builder import build_sandbox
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
        for evidence in recheck(opened.state, WorkerContext(scratch, sandbox, Plugins([]), {}, setup_network=False)):
            print(canonical(evidence), file=file, flush=True)
