"""Trying things on this machine with no server, for `mission doctor` and for probing checks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mission.artifacts import Local
from mission.config import Config
from mission.model.records import Evidence, Request
from mission.settings import Settings
from tasks.equipment import equip, sandbox_fault
from workers import probing
from workers.bench import Bench
from workers.scratch import remove


@contextmanager
def _bench(settings: Settings, sources: Mapping[str, Path]) -> Iterator[Bench]:
    bench = equip(settings, Config.load(settings.config), Local(sources), local=not settings.database_url)
    try:
        yield bench
    finally:
        remove(bench.scratch.root)


def doctor(settings: Settings) -> dict[str, object]:
    """What a worker would find here."""
    with _bench(settings, {}) as bench:
        plugins = bench.plugins
        return {"sandbox": sandbox_fault(bench), "adapters": [*plugins.adapters], "checks": [*plugins.checks]}


def probe(settings: Settings, order: dict[str, Any]) -> list[Evidence]:
    with _bench(settings, {sha256: Path(path) for sha256, path in order["sources"].items()}) as bench:
        return list(probing.probe(Request.model_validate(order["request"]), bench, order["hurried"]))
