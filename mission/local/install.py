"""`python -m mission.local.install PACKAGE PREFIX`: one conda-forge package, with all that it needs."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def fetch(package: str, prefix: Path) -> None:
    downloads = prefix.with_name("downloads")
    gateway = Gateway(cache_dir=downloads / "index")
    records = await solve(["conda-forge"], [package], gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    # A prefix can't be moved into place, so this is what tells a whole one from an interrupted one.
    (prefix / "complete").touch()


if __name__ == "__main__":
    # A plain exit won't do. Rattler's threads can't be joined, and abort the process if they call into Python while it
    # shuts down: https://github.com/PyO3/pyo3-async-runtimes/issues/40
    try:
        asyncio.run(fetch(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        print(*str(error).split(), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
