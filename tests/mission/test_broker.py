"""The sorts of Redis that a fleet can have, and those that are refused."""

from contextlib import closing

import pytest
import redis

from mission.broker import Broker
from mission.errors import Refused, Unavailable
from tests.support.certificates import self_signed
from tests.support.missions import simple
from tests.support.redis_servers import RedisServers, free_port
from tests.support.waiting import eventually


@pytest.fixture
def servers(tmp_path):
    with closing(RedisServers(tmp_path)) as servers:
        yield servers


def check(url):
    with closing(Broker(url)) as broker:
        broker.check()
        return broker.depth("verify")


def test_tls_verifies_the_certificate_and_its_name(servers, tmp_path):
    authority, _ = tls = self_signed(tmp_path / "tls")
    port = servers.start(tls=tls)
    assert check(f"rediss://localhost:{port}/0?ssl_ca_certs={authority}") == 0
    with pytest.raises(Refused, match=r"self.signed.*ssl_ca_certs"):
        check(f"rediss://localhost:{port}/0")
    with pytest.raises(Refused, match="mismatch"):
        check(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={authority}")
    with closing(Broker(f"rediss://localhost:{port}")) as unchecked, pytest.raises(Unavailable, match="certificate"):
        unchecked.depth("verify")
    assert check(f"rediss://127.0.0.1:{port}?ssl_ca_certs={authority}&ssl_check_hostname=false") == 0
    assert check(f"rediss://127.0.0.1:{port}?ssl_cert_reqs=CERT_NONE") == 0


def test_sentinels_and_their_master_are_verified_too(servers, tmp_path):
    authority, _ = tls = self_signed(tmp_path / "tls")
    named = ["sentinel resolve-hostnames yes", "sentinel announce-hostnames yes"]
    master = servers.start(tls=tls)
    watching = [f"sentinel monitor {name} {host} {master} 1" for name, host in [("a", "localhost"), ("b", "127.0.0.1")]]
    url = f"sentinels://localhost:{servers.start(*named, *watching, tls=tls, sentinel=True)}?master_name="
    assert check(f"{url}a&ssl_ca_certs={authority}") == 0
    for unverified in (f"{url}a", f"{url}b&ssl_ca_certs={authority}"):
        with pytest.raises(Refused, match="certificate"):
            check(unverified)


@pytest.mark.slow
def test_a_fleet_follows_its_sentinels_through_a_failover(fleet, servers, tmp_path):
    secured = ["requirepass p@ss", "masterauth p@ss"]
    first = servers.start(*secured)
    second = servers.start(*secured, f"replicaof 127.0.0.1 {first}")
    eventually(lambda: redis.Redis(port=second, password="p@ss").info()["master_link_status"] == "up")
    watch = [f"sentinel monitor main 127.0.0.1 {first} 1", "sentinel auth-pass main p@ss", "requirepass own"]
    port = servers.start(*watch, "sentinel down-after-milliseconds main 1500", sentinel=True)
    sentinel = redis.Redis(port=port, password="own")
    # The first sentinel is down.
    sentinels = f"sentinel://:p%40ss@127.0.0.1:{free_port()}/3;sentinel://127.0.0.1:{port}"
    fleet.env["MISSION_BROKER_URL"] = f"{sentinels}?master_name=main&sentinel_password=own"
    roles = fleet.start_all()
    assert fleet.run(simple()).outcome == "verified"

    held = fleet.submit(simple(uses="write", **{"with": {"file": "out.txt", "gate": str(tmp_path / "gate")}}))
    fleet.wait_for_task(held, "running")
    eventually(lambda: sentinel.sentinel_slaves("main"))
    servers.kill(first)
    during = fleet.submit(simple())
    (tmp_path / "gate").touch()
    assert [fleet.wait_for_outcome(each).outcome for each in (held, during)] == ["verified"] * 2
    assert sentinel.sentinel_masters()["main"]["port"] == second
    assert redis.Redis(port=second, password="p@ss").info("keyspace").keys() == {"db3"}
    assert len(fleet.events(held, "task-started")) == 1
    assert all(role.process.poll() is None for role in roles)
    assert "wait for a verifier" in fleet.cli("doctor").stdout


def test_a_cluster_is_refused_by_doctor_and_by_a_role(fleet, servers):
    port = servers.start("cluster-enabled yes", f"cluster-port {free_port()}")
    redis.Redis(port=port).execute_command("CLUSTER", "ADDSLOTS", *range(16384))
    url = {"MISSION_BROKER_URL": f"redis://127.0.0.1:{port}/0"}
    assert "Redis Cluster is not supported" in fleet.cli("doctor", code=2, **url).stdout
    verifier = fleet.launch("verifier", **url)
    assert verifier.process.wait(60) == 2
    assert "Redis Cluster is not supported" in verifier.log.read_text()
    with pytest.raises(Refused, match="Cluster"):
        check(f"redis://127.0.0.1:{port}/1")


def test_a_replica_and_a_sentinel_are_not_taken_for_a_master(servers):
    master = servers.start()
    with pytest.raises(Unavailable, match="replica"):
        check(f"redis://127.0.0.1:{servers.start(f'replicaof 127.0.0.1 {master}')}")
    with pytest.raises(Refused, match="sentinel://"):
        check(f"redis://127.0.0.1:{servers.start(sentinel=True)}")


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("rediscluster://127.0.0.1", "Cluster is not supported"),
        ("amqp://127.0.0.1", "has to look like"),
        ("rediss://127.0.0.1;redis://127.0.0.1", "has to look like"),
        ("sentinel://127.0.0.1:26379", "master_name"),
        ("redis://:secret/word@127.0.0.1:6379/0", "percent-encoded"),
        ("redis://127.0.0.1/first", "numbers"),
        ("rediss://127.0.0.1?ssl_ca_cert=ca.pem", "ssl_ca_certs"),
        ("rediss://127.0.0.1?ssl_ca_certs=/no/ca.pem", "not there"),
        ("redis://127.0.0.1?password=secret", "before the address"),
        ("redis://127.0.0.1?virtual_host=1", "no setting"),
        ("redis://127.0.0.1?heartbeat=on", "number"),
        ("unix:///no/redis.sock?database=1", "no setting"),
        ("unix:///no/redis.sock?db=first", "number"),
        ("rediss://127.0.0.1?ssl_cert_reqs=yes", "`required` or `none`"),
    ],
)
def test_a_url_that_would_be_misread_is_refused(url, reason):
    with pytest.raises(Refused, match=reason) as refusal:
        Broker(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.slow
def test_a_fleet_follows_one_address_to_the_new_master(fleet, servers, tmp_path):
    """A managed Redis moves its name, and the old master stays up as a replica with its clients still connected."""
    old, new = (servers.start(f"unixsocket {tmp_path}/{name}") for name in "ab")
    (address := tmp_path / "r").symlink_to("a")
    fleet.env["MISSION_BROKER_URL"] = f"unix://{address}"
    roles = fleet.start_all()
    assert fleet.run(simple()).outcome == "verified"
    address.unlink()
    address.symlink_to("b")
    redis.Redis(port=old).replicaof("127.0.0.1", new)
    assert fleet.run(simple("echo ok again > out.txt")).outcome == "verified"
    assert all(role.process.poll() is None for role in roles)


def test_a_sender_leaves_a_master_that_became_a_replica(servers, tmp_path):
    old, new = (servers.start(f"unixsocket {tmp_path}/{name}") for name in "ab")
    (address := tmp_path / "r").symlink_to("a")
    with closing(Broker(f"unix://{address}")) as broker:
        broker.request_dispatch()
        address.unlink()
        address.symlink_to("b")
        redis.Redis(port=old).replicaof("127.0.0.1", new)
        for _ in range(2):
            broker.wake_verifier()
        assert redis.Redis(port=new).llen("verify") == 1


def test_a_server_that_answers_but_cannot_carry_the_work_is_a_fault(servers):
    users = ["user keys on >p ~* +@all", "user both on >p ~* &* +@all -@admin"]
    port = servers.start("acl-pubsub-default resetchannels", *users)
    with pytest.raises(Unavailable, match="keys and channels"):
        check(f"redis://keys:p@127.0.0.1:{port}")
    assert check(f"redis://both:p@127.0.0.1:{port}") == 0
    assert redis.Redis(port=port).keys() == []
    redis.Redis(port=port).config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match="out of memory"):
        check(f"redis://127.0.0.1:{port}")


@pytest.mark.parametrize("key", ["db", "virtual_host"])
def test_a_sockets_url_names_its_database(servers, tmp_path, key):
    port = servers.start(f"unixsocket {tmp_path}/r")
    with closing(Broker(f"unix://{tmp_path}/r?{key}=3")) as broker:
        broker.wake_verifier()
    assert redis.Redis(port=port).info("keyspace").keys() == {"db3"}
