"""`python tests/released/record.py FOLDER` stores what this version makes, for every later one to open.

FOLDER has to hold the mission files, in `missions/`. Run it once for a release, and never change what it wrote.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mission import Client
from mission.local import control, programs
from mission.local.home import Home

MISSION = Path(sys.executable).with_name("mission")


def printed(*arguments):
    return subprocess.check_output([MISSION, *map(str, arguments)], text=True)


def record(target, home):
    with Client() as client:
        printed("init", "code")
        ids = {"code": client.wait(client.submit("mission.yaml")).id}
        ids |= {name: client.wait(client.submit(f"missions/{name}.yaml")).id for name in ("eventful", "waiting")}
        client.answer(ids["eventful"], "ask", "blue")
        client.wait(ids["eventful"])
        client.reject(ids["eventful"], "write", "once more")
        client.wait(ids["eventful"])
        client.retry(ids["eventful"])
        client.wait(ids["eventful"])
        client.approve(ids["eventful"], "write")
        assert client.wait(ids["eventful"]).outcome == client.status(ids["code"]).outcome == "verified"
        ids["cancelled"] = client.submit("missions/waiting.yaml")
        client.cancel(ids["cancelled"])
        printed("export", ids["eventful"], "--out", target / "bundle.zip")
        said = {f"status {each} --json": printed("status", each, "--json") for each in ids.values()}
        said |= {"list --json": printed("list", "--json")}
        (target / "printed.json").write_text(json.dumps({key: json.loads(text) for key, text in said.items()}) + "\n")
        options = ["--schema=mission", "--no-owner", "--no-privileges", "--inserts", "--exclude-table-data=*.members"]
        pg_dump = programs.ensure("postgres").with_name("pg_dump")
        dump = subprocess.check_output([pg_dump, *options, home.database_url("postgres")], text=True)
    # Without its comments and the commands meant for psql.
    kept = (line for line in dump.splitlines(keepends=True) if line.strip() and not line.startswith(("--", "\\")))
    (target / "ledger.sql").write_text("".join(kept))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(target / "missions", Path(folder, "project/missions"))
        os.chdir(Path(folder, "project"))
        os.environ["MISSION_HOME"] = f"{folder}/home"
        try:
            record(target, Home(Path(folder, "home")))
        finally:
            control.stop(Home(Path(folder, "home")))
