"""`python record.py` stores what this version makes, for every later one to open. It is run once, for the release."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mission import Client
from mission.local import control, programs
from mission.local.home import Home

HERE = Path(__file__).resolve().parent
MISSION = Path(sys.executable).with_name("mission")


def printed(*arguments, **options):
    return subprocess.check_output([MISSION, *map(str, arguments)], text=True, **options)


def verified(*arguments, **options):
    return json.loads(printed(*arguments, "--json", **options))["id"]


def record_decisions(client):
    eventful = client.wait(client.submit("missions/eventful.yaml")).id
    client.answer(eventful, "ask", "blue")
    client.wait(eventful)
    client.reject(eventful, "write", "once more")
    client.wait(eventful)
    client.retry(eventful)
    client.wait(eventful)
    printed("approve", eventful, "write", "--reason", "It is right.")
    assert client.wait(eventful).outcome == "verified"
    client.cancel(cancelled := client.submit("missions/waiting.yaml"))
    waiting = (client.wait(client.submit(f"missions/{name}.yaml")).id for name in ("waiting", "half-expanded"))
    return [eventful, cancelled, *waiting]


def record_check():
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", "calculator"], check=True)
    with (HERE / "calculator.fast-export").open() as history:
        subprocess.run("git fast-import --quiet && git reset -q --hard", shell=True, cwd="calculator", stdin=history)
    source = Path("calculator/src/calc.py")
    source.write_text(source.read_text().replace("a - b", "a + b"))
    return verified("check", "--test", "python3 run_tests.py", cwd="calculator")


def export_signed(mission_id):
    key, encoding = Ed25519PrivateKey.generate(), serialization.Encoding
    Path("key").write_bytes(
        key.private_bytes(encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    )
    (HERE / "key.pub").write_bytes(key.public_key().public_bytes(encoding.OpenSSH, serialization.PublicFormat.OpenSSH))
    printed("export", mission_id, "--out", HERE / "bundle.zip", "--sign", "key")


def record(home):
    with Client() as client:
        ids = [*record_decisions(client), record_check(), verified("run", "missions/race.yaml")]
        # The second takes the first one's outputs.
        ids += [verified("run", "missions/pipeline.yaml", "-p", "most=3") for _ in range(2)]
        export_signed(ids[-1])
        printed("schedule", "add", "yearly", "missions/race.yaml", "--cron", "0 6 1 7 *", "--timezone", "Europe/Berlin")
        printed("schedule", "pause", "yearly")
        printed("token", "add", "reader", "--role", "viewer")
        commands = [*(f"status {each}" for each in ids), "list", "schedule list", "token list"]
        said = {f"{command} --json": json.loads(printed(*command.split(), "--json")) for command in commands}
        (HERE / "printed.json").write_text(json.dumps(said) + "\n")
        options = ["--schema=mission", "--no-owner", "--no-privileges", "--inserts", "--exclude-table-data=*.members"]
        pg_dump = programs.ensure("postgres").with_name("pg_dump")
        dump = subprocess.check_output([pg_dump, *options, home.database_url("postgres")], text=True)
    # Without its comments and the commands meant for psql.
    kept = (line for line in dump.splitlines(keepends=True) if line.strip() and not line.startswith(("--", "\\")))
    (HERE / "ledger.sql").write_text("".join(kept))
    surface = subprocess.check_output([sys.executable, "-m", "tests.support.surface"], cwd=HERE.parents[2])
    (HERE / "surface.txt").write_bytes(surface)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE / "missions", Path(folder, "project/missions"))
        os.chdir(Path(folder, "project"))
        os.environ["MISSION_HOME"] = f"{folder}/home"
        try:
            record(Home(Path(folder, "home")))
        finally:
            control.stop(Home(Path(folder, "home")))
