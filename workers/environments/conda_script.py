"""`python conda_script.py solve|install JOB.json` calls rattler. It runs in the sandbox, with none of Mission's code.

A record names its channel as the user did, so that it holds nothing of one host's mirror or its password.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler

KEPT = ("name", "version", "build", "build_number", "subdir", "noarch", "depends", "python_site_packages_path", "size")
CACHE = Path.home() / "rattler"


def _channel(name: str) -> rattler.Channel:
    if name.startswith("."):
        return rattler.Channel(Path(name).resolve().as_uri())
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    return rattler.Channel(name, rattler.ChannelConfig(f"{alias.rstrip('/')}/") if alias else None)


async def _solve(job: dict[str, Any]) -> None:
    channels = {name: _channel(name) for name in job["channels"]}
    parts = (package.rpartition("::") for package in job["packages"])
    specs = [f"{channels[channel].base_url}::{package}" if channel else package for channel, _, package in parts]
    gateway, virtual = rattler.Gateway(cache_dir=CACHE / "index"), rattler.VirtualPackage.detect()
    pinned = []
    for record in await rattler.solve(list(channels.values()), specs, gateway=gateway, virtual_packages=virtual):
        known = json.loads(record.to_json())
        place = known["url"].rpartition("@")[2]
        name = max(channels, key=lambda each: place.startswith(channels[each].base_url.rpartition("@")[2]))
        pinned.append({key: known[key] for key in (*KEPT, "sha256", "fn") if key in known} | {"channel": name})
    print(json.dumps(sorted(pinned, key=lambda each: each["name"])), flush=True)


async def _install(job: dict[str, Any]) -> None:
    records = []
    for pinned in job["records"]:
        if pinned["subdir"] not in ("noarch", here := str(rattler.Subdir.current())):
            raise ValueError(f"it was resolved for {pinned['subdir']}, and this host is {here}")
        sha256 = bytes.fromhex(pinned["sha256"]) if "sha256" in pinned else None
        fields = {key: pinned[key] for key in KEPT if key in pinned}
        fields["build"] = rattler.BuildString(pinned["build"])
        record = rattler.PackageRecord(**fields, sha256=sha256)
        channel = _channel(pinned["channel"]).base_url
        url = f"{channel.rstrip('/')}/{pinned['subdir']}/{pinned['fn']}"
        records.append(rattler.RepoDataRecord(record, pinned["fn"], url, channel))
    await rattler.install(records, job["prefix"], CACHE / "packages", execute_link_scripts=True, show_progress=False)


if __name__ == "__main__":
    # Rattler's threads abort the process if they call into Python while it shuts down, so there is no plain exit.
    try:
        asyncio.run({"solve": _solve, "install": _install}[sys.argv[1]](json.loads(Path(sys.argv[2]).read_text())))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
