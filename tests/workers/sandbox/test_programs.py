"""Real programs do a small piece of their usual work in a task's sandbox, with no setting made for them."""

import ctypes
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from mission.local import programs
from mission.system.linux import die_with_parent
from tests.support.missions import simple
from tests.support.operator_settings import configure
from tests.support.packages import wheel
from tests.support.sandboxes import KINDS, require
from tests.support.system import optional_program


class Row(NamedTuple):
    # The program that has to be installed, if not every machine has it.
    needs: str | None
    script: str
    files: dict[str, str | bytes] = {}
    refuses_root: bool = False


def another_users_archive():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        member = tarfile.TarInfo("theirs/run")
        member.uid, member.gid, member.mode, member.size = 4321, 4321, 0o755, 8
        archive.addfile(member, io.BytesIO(b"echo ran"))
    return data.getvalue()


JAVA = """
import java.net.*;
import java.nio.file.*;

public class Main {
    public static void main(String[] words) throws Exception {
        Files.writeString(Path.of(System.getProperty("user.home"), "kept"), "");
        Files.createTempFile("any", null);
        javax.net.ssl.SSLContext.getDefault();
        InetAddress.getLocalHost();
    }
}
"""
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>g</groupId><artifactId>a</artifactId><version>1</version></project>"""
NODE_TEST = """
require("node:test")("a server", async () => {
  const server = require("http").createServer((_, reply) => reply.end(require("dependency")));
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const reply = await fetch(`http://127.0.0.1:${server.address().port}`, { headers: { connection: "close" } });
  require("assert").equal(await reply.text(), "installed");
  require("os").userInfo(), server.close();
});
"""
POOL = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.shared_memory import SharedMemory

if __name__ == "__main__":
    for method in multiprocessing.get_all_start_methods():
        with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            assert sum(pool.map(abs, [-1, -2])) == 3
    with multiprocessing.Manager() as manager:
        assert list(manager.list("a")) == ["a"]
    SharedMemory(create=True, size=1).unlink()
"""
POSTGRES_SUITE = """
import subprocess, tempfile, unittest
import psycopg

class Database(unittest.TestCase):
    def test_a_query(self):
        data = tempfile.mkdtemp()
        subprocess.run(["initdb", "--no-sync", data], check=True)
        subprocess.run(["pg_ctl", "-D", data, "-o", f"-F -k {data} -p 54329", "start"], check=True)
        self.addCleanup(subprocess.run, ["pg_ctl", "-D", data, "stop"], check=True)
        for host in (data, "localhost"):
            with psycopg.connect(host=host, port=54329, dbname="postgres") as connection:
                self.assertEqual(connection.execute("SELECT 1 + 1").fetchone(), (2,))
"""
WHEEL_NAME, WHEEL = wheel("1.0")
TABLE = {
    "Java": Row("javac", "java Main.java; test -e ~/kept", {"Main.java": JAVA}),
    "Maven": Row("mvn", "mvn --offline --batch-mode validate | grep 'BUILD SUCCESS'", {"pom.xml": POM}),
    "Node and npm": Row(
        "npm",
        "npm install --offline --no-audit ./dependency; npm test",
        {
            "package.json": '{"scripts": {"test": "node --test server.test.js"}}',
            "server.test.js": NODE_TEST,
            "dependency/package.json": '{"name": "dependency", "version": "1.0.0"}',
            "dependency/index.js": 'module.exports = "installed";',
        },
    ),
    "uv": Row(None, "uv init --bare; uv add ./*.whl; uv run tiny | grep 'tiny 1.0'", {WHEEL_NAME: WHEEL}),
    "Go": Row(
        "go", "go mod init tiny; go run . 2>&1 | grep ran", {"main.go": 'package main\nfunc main() { println("ran") }'}
    ),
    "Cargo": Row("cargo", "cargo init --name tiny; cargo run | grep 'Hello, world'"),
    "R": Row(
        "Rscript",
        "Rscript plot.R; test -s plot.png",
        {"plot.R": 'stopifnot(parallel::mclapply(1:2, sqrt)[[1]] == 1); png("plot.png"); plot(1:3); dev.off()'},
    ),
    "tar": Row(None, "tar xzf a.tgz; cp -a theirs ours; ours/run | grep ran", {"a.tgz": another_users_archive()}),
    "git": Row(
        None,
        "git init a; git -C a -c user.name=A -c user.email=a@example.com commit --allow-empty -m first"
        "; git clone a b; git -C b gc; git -C b log | grep first",
    ),
    "a process pool": Row(None, "python pool.py", {"pool.py": POOL}),
    "headless Chromium": Row(
        "chromium",
        "chromium --headless --dump-dom page.html | grep '<p>42'",
        {"page.html": "<script>document.write('<p>' + 6 * 7)</script>"},
    ),
    "a suite that starts Postgres": Row(
        "postgres", "python -m unittest", {"test_database.py": POSTGRES_SUITE}, refuses_root=True
    ),
    "lscpu": Row("lscpu", "lscpu | grep 'Core(s) per'"),
}
# The guarantees list these differences.
UNDER_LANDLOCK = {
    "headless Chromium": TABLE["headless Chromium"]._replace(
        script="chromium --headless --no-sandbox --dump-dom page.html | grep '<p>42'"
    )
}
CLONE_NEWUSER = 0x10000000


def become_ordinary_user():
    """Have root's process take itself for another user, who owns what root does."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWUSER) == 0
    for name, text in {"uid_map": "1000 0 1", "setgroups": "deny", "gid_map": "1000 0 1"}.items():
        Path("/proc/self", name).write_text(text)
    die_with_parent()


def mounts_for(program):
    """Return what an operator would mount for a program that isn't in the system's folders."""
    if program == "postgres":
        return [programs.ensure("postgres").parents[1]]
    real = Path(optional_program(program)).resolve()
    if program == "cargo":
        return [subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()]
    prefix = next((each.parents[1] for each in real.parents if each.name == "node_modules"), real.parents[1])
    return [] if real.is_relative_to("/usr") else [prefix]


def run(project, row):
    inputs = {"inputs": list(row.files)} if row.files else {}
    status = project.run(simple(f"{row.script}; echo ok > out.txt", top=inputs), row.files)
    assert status.outcome == "verified", "\n".join(item.output for item in status.tasks["work"].evidence)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", TABLE)
def test_a_real_program_works(request, name, kind):
    require(kind)
    row = UNDER_LANDLOCK.get(name, TABLE[name]) if kind == "landlock" else TABLE[name]
    mounts = mounts_for(row.needs) if row.needs else []
    if kind == "landlock" and row.refuses_root and not os.getuid():
        # Under Landlock a root worker's commands are root, so this takes a worker that isn't.
        # A socket's path has to be short.
        request.addfinalizer(partial(shutil.rmtree, folder := tempfile.mkdtemp(dir="/var/tmp")))
        project = request.getfixturevalue("fleet")
        project.write({"mission.toml": f"mounts = {json.dumps(mounts, default=str)}"})
        own = {"MISSION_SANDBOX": kind, "MISSION_CONFIG": project.folder / "mission.toml", "TMPDIR": folder}
        worker = project.launch("worker", preexec_fn=become_ordinary_user, **own)
        project.wait_until_registered(project.launch("scheduler"), project.launch("verifier"), worker)
    else:
        project = request.getfixturevalue("memory")
        project.roles.sandbox = kind
        configure(project, mounts=mounts)
    run(project, row)
