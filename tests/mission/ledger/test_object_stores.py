"""Large artifacts in a folder and on a real S3 server: outages, damage, pruning and what a sandbox sees."""

import hashlib
import json
import os
import socket
import subprocess
from contextlib import closing, suppress
from datetime import timedelta

import pytest

from mission import Refused
from mission.artifacts import CorruptArtifact, describe
from mission.config.settings import Settings
from mission.domain.outages import StoreFault
from mission.ledger import object_stores, pruning
from mission.ledger.connection import Ledger
from mission.local import control
from mission.local.home import Home
from mission.system.linux import die_with_parent
from tests.support.missions import simple
from tests.support.system import free_port, optional_program
from tests.support.waiting import eventually

BIG = "head -c 9000000 /dev/zero > out.txt"
IS_BIG = [{"run": "test $(wc -c < out.txt) = 9000000"}]
NOW = timedelta(0)


class Folder:
    def __init__(self, root):
        self.folder = root / "objects"
        self.folder.mkdir()
        self.env = {"MISSION_ARTIFACTS": f"file://{self.folder}"}
        self.mistyped = f"file://{root}/object"

    def stop(self):
        self.folder.rename(self.folder.with_name("away"))

    def start(self):
        self.folder.with_name("away").rename(self.folder)


class Minio:
    mistyped = "s3://buckte/some/prefix"

    def __init__(self, root):
        self.root, self.port = root / "minio", free_port()
        (self.root / "bucket").mkdir(parents=True)
        self.env = {
            "MISSION_ARTIFACTS": "s3://bucket/some/prefix",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": "key-of-the-store",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
            "no_proxy": "127.0.0.1",
        }
        self.start()

    def start(self):
        env = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "key-of-the-store", "HOME": str(self.root.parent)}
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        command = [optional_program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.root]
        self.process = subprocess.Popen(command, env=env, preexec_fn=die_with_parent)
        eventually(self._is_ready)

    def _is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
            return b" 200 " in connection.recv(20)
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(params=[Folder, Minio])
def server(request, tmp_path, monkeypatch):
    made = request.param(tmp_path)
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    made.address = made.env["MISSION_ARTIFACTS"]
    yield made
    made.stop()


def add(ledger, path):
    with ledger.transaction() as session:
        ledger.artifacts.add(session, {(blob := describe(path)): path})
    return blob


def names(fleet):
    return [name for (name,) in fleet.sql("SELECT name FROM mission.objects")]


def test_objects_are_checked_repaired_and_pruned(fleet, server, tmp_path):
    with closing(Ledger(fleet.url("mission_operator"), store=server.address)) as ledger:
        plain, store = Ledger(fleet.url("mission_operator")), ledger.stores.for_new
        (old := tmp_path / "old").write_bytes(os.urandom(2**21))
        (new := tmp_path / "new").write_bytes(data := os.urandom(9_000_000))
        mistyped = Ledger(fleet.url(), store=server.mistyped)
        with closing(mistyped), pytest.raises(StoreFault, match="can't use the artifact store"):
            add(mistyped, new)
        in_postgres, blob = add(plain, old), add(ledger, new)
        assert add(ledger, old) == in_postgres and b"".join(ledger.artifacts.read(in_postgres)) == old.read_bytes()
        assert fleet.sql("SELECT DISTINCT sha256 FROM mission.chunks") == [(in_postgres.sha256,)]
        (name,) = names(fleet)

        for damage in (lambda: store.delete([name]), lambda: store.write(name, len(data), [data[::-1]])):
            damage()
            with pytest.raises(CorruptArtifact, match=f"restore {server.address}/{name}"):
                b"".join(ledger.artifacts.read(blob))
            add(ledger, new)
            assert b"".join(ledger.artifacts.read(blob)) == data

        for other, said in ((plain, "is not set"), (Ledger(fleet.url(), store="file:///other"), "is file:///other")):
            with pytest.raises(StoreFault, match=f"is in {server.address}, but MISSION_ARTIFACTS {said} here"):
                b"".join(other.artifacts.read(blob))
            with pytest.raises(StoreFault, match=f"keeps its large artifacts in {server.address}, but .* {said} here"):
                add(other, old)

        # A prune that can't reach the store leaves the object for one that can, and a new copy is not that object.
        pruning.prune(plain, NOW)
        with ledger.transaction() as session:
            ledger.artifacts.add(session, {blob: new})
            assert not pruning._delete_objects(ledger, store, blob.sha256[0])
        assert pruning._delete_objects(ledger, store, blob.sha256[0])
        assert store.size(name) is None and b"".join(ledger.artifacts.read(blob)) == data

        # Neither a file that has changed nor an upload that is rolled back leaves anything after a prune.
        changed = describe(old)
        old.write_bytes(os.urandom(2**21))
        with pytest.raises(Refused, match="changed while"), ledger.transaction() as session:
            ledger.artifacts.add(session, {changed: old})
        with pytest.raises(Refused, match="late"), ledger.transaction() as session:
            ledger.artifacts.add(session, {describe(old): old})
            raise Refused("late")
        assert sorted(store.size(each) or 0 for each in names(fleet)) == [0, 2**21, len(data)]
        before = names(fleet)
        pruning.prune(ledger, NOW)
        assert not names(fleet) and not any(store.size(each) for each in before)


def test_a_mission_waits_out_an_outage_and_never_passes_on_a_damaged_object(fleet, server, tmp_path):
    fleet.start_all(**server.env)
    server.stop()
    mission_id = fleet.submit(simple(BIG, IS_BIG, attempts=1))
    eventually(lambda: "can't use the artifact store" in fleet.cli("status", mission_id, code=None).stdout)
    assert not fleet.sql("SELECT 1 FROM mission.artifacts WHERE size > 1000000")
    server.start()
    fleet.cli("wait", mission_id, **server.env)
    assert fleet.sql("SELECT coalesce(sum(length(data)), 0) < 10000 FROM mission.chunks") == [(True,)]
    fleet.cli("prune", **server.env)
    fleet.cli("audit", mission_id, **server.env)
    assert "MISSION_ARTIFACTS is not set" in fleet.cli("audit", mission_id, code=4, MISSION_ARTIFACTS="").stderr
    assert f"go to {server.address}" in fleet.cli("doctor", **server.env).stdout
    assert "MISSION_ARTIFACTS is not set" in fleet.cli("doctor", code=4, MISSION_ARTIFACTS="").stdout

    (name,) = names(fleet)
    assert name.startswith(hashlib.sha256(bytes(9_000_000)).hexdigest())
    object_stores.at(server.address).write(name, 9_000_000, [b"x" * 9_000_000])
    assert "does not match its hash" in fleet.cli("audit", mission_id, code=1, **server.env).stderr
    object_stores.at(server.address).delete([name])
    assert f"lacks {name}" in fleet.cli("doctor", code=1, **server.env).stdout


def test_a_verifier_without_the_store_says_so_and_another_reads_a_groups_items_from_it(fleet, tmp_path):
    env = Folder(tmp_path).env
    _, lacking, _ = fleet.wait_until_registered(
        fleet.launch("scheduler"), fleet.launch("verifier"), fleet.launch("worker", **env)
    )
    mission = simple(each={"from": "items.json"}, needs=["list"], outputs=["{{ item }}.txt"])
    mission["tasks"]["list"] = {"run": "printf '[\"out\"%2000000s]' '' > items.json", "outputs": ["items.json"]}
    mission["tasks"]["last"] = {"needs": ["work"], "run": "cp out.txt last.txt", "outputs": ["last.txt"]}
    mission["deliverables"]["result"]["file"] = "last.txt"
    mission_id = fleet.submit(mission)
    eventually(lambda: "MISSION_ARTIFACTS is not set" in fleet.cli("status", mission_id, code=None).stdout)
    eventually(lambda: "faulty" in fleet.cli("workers").stdout)
    lacking.kill()
    assert "keeps its large artifacts in file://" in fleet.cli("worker", code=2).stderr
    fleet.start("verifier", **env)
    fleet.cli("wait", mission_id)
    assert len(names(fleet)) == 1


def test_the_local_stack_keeps_objects_in_its_home_which_may_be_old_or_moved(isolated):
    home, moved = isolated.home, Home(isolated.home.root.with_name("moved"))
    isolated.write({"old": os.urandom(2**21), "config.toml": f'mounts = ["{home.root.parent}"]'})
    isolated.env["MISSION_CONFIG"] = str(isolated.folder / "config.toml")
    isolated.cli("list")
    with closing(Ledger(home.database_url("mission_operator"))) as before_stores:
        add(before_stores, isolated.folder / "old")
    (shown := home.root.with_name("shown")).touch()
    is_hidden = {"run": f"test -e {shown} && ! cat '{home.root}'/artifacts/*"}
    isolated.file(
        simple("cat old old > out.txt", [{"run": "cat old old | cmp out.txt"}, is_hidden], top={"inputs": "old"})
    )
    mission_id = json.loads(isolated.cli("run", "mission.yaml", "--json").stdout)["id"]
    assert [path.stat().st_size for path in (home.root / "artifacts").iterdir()] == [2**22]

    isolated.cli("down")
    home.root.rename(moved.root)
    # A store that is named later takes the new objects, and the home's are still read and pruned.
    there = {"MISSION_HOME": str(moved.root), **Folder(isolated.folder).env}
    try:
        isolated.cli("wait", mission_id, **there)
        isolated.cli("audit", mission_id, **there)
        other = there | {"MISSION_ARTIFACTS": ""}
        assert f"running has {there['MISSION_ARTIFACTS']} instead" in isolated.cli("doctor", **other).stdout
        isolated.cli("prune", "--older-than", "0s", **there)
    finally:
        control.stop(moved)
    assert not any((moved.root / "artifacts").iterdir())


def test_outputs_that_only_a_cache_still_has_are_made_again(fleet, tmp_path):
    fleet.start_all(**(store := Folder(tmp_path)).env)
    mission = simple("wc -c < big > size; echo ok > out.txt", needs="big", top={"reuse": True})
    mission["tasks"]["big"] = {"run": "head -c 2M /dev/zero > big", "outputs": "big"}
    fleet.run(mission)
    next(store.folder.iterdir()).unlink()
    status = fleet.run(mission)
    assert (status.outcome, status.tasks["big"].reused_from) == ("verified", None)
    fleet.cli("audit", status.id, **store.env)


@pytest.mark.parametrize("kind", ["file", "s3"])
def test_no_sandbox_sees_the_store_or_its_credentials(fleet, tmp_path, kind):
    (shown := tmp_path / "shown").mkdir()
    (shown / "store").mkdir()
    (shown / "open").write_text("ok")
    (shown / "store" / "private").write_text("private")
    (config := tmp_path / "config.toml").write_text(f'mounts = ["{shown}"]')
    variables = {"MISSION_CONFIG": config, "MISSION_ARTIFACTS": f"file://{shown}/store"}
    if kind == "s3":
        variables |= {"MISSION_ARTIFACTS": "s3://bucket", "AWS_SHARED_CREDENTIALS_FILE": shown / "store" / "private"}
    unused = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_EC2_METADATA_DISABLED": "true"}
    fleet.start_all(**variables, **unused, AWS_SECRET_ACCESS_KEY="private")
    run = f"! grep -qs private {shown}/store/private && ! env | grep -q AWS_ && cp {shown}/open out.txt"
    fleet.cli("wait", fleet.submit(simple(run, attempts=1)))


def test_an_address_has_one_spelling(monkeypatch):
    for given, address in ((" S3://bucket/a/ ", "s3://bucket/a"), ("file:///srv//a/", "file:///srv/a")):
        monkeypatch.setenv("MISSION_ARTIFACTS", given)
        assert Settings.load().artifacts == address
    for given in ("/srv/a", "file://srv/a", "s3://", "s3://key:secret@bucket", "https://bucket"):
        monkeypatch.setenv("MISSION_ARTIFACTS", given)
        with pytest.raises(Refused, match="MISSION_ARTIFACTS: write `s3://bucket/prefix`"):
            Settings.load()
