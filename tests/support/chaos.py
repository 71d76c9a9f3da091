"""A fleet on three hosts of its own, and the faults that can strike it.

One host has Postgres and Redis. Each of the others has a scheduler, a verifier and a worker.
"""

import signal
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from mission.local import programs
from mission.local.servers import accepts_connections
from tests.support.fleet import Fleet, RoleProcess
from tests.support.fragile_postgres import FragilePostgres
from tests.support.hosts import HAS_NETWORKS, host
from tests.support.waiting import eventually

LEASE_SECONDS = 2
ROLES = ("scheduler", "verifier", "worker")
ROLE_DISK_MEGABYTES = 64


@contextmanager
def chaotic_fleet(folder, empty_cluster, dice, ledger_megabytes):
    with ExitStack() as stack:
        hub = stack.enter_context(host(folder / "hub", ledger_megabytes))
        hosts = [stack.enter_context(host(folder / name, ROLE_DISK_MEGABYTES)) for name in ("east", "west")]
        postgres = stack.enter_context(closing(FragilePostgres(hub, folder / "server", empty_cluster)))
        fleet = stack.enter_context(closing(Fleet(folder, postgres, "postgres", LEASE_SECONDS)))
        yield Chaos(fleet, postgres, hub, hosts, dice)


class Chaos:
    def __init__(self, fleet, postgres, hub, hosts, dice):
        self.fleet, self.dice, self._postgres, self._hub, self._hosts = fleet, dice, postgres, hub, hosts
        self._addresses = [hub.link(each, number) if HAS_NETWORKS else None for number, each in enumerate(hosts)]
        # For each fault that lasts: when it ends, and what ends it.
        self._spells = {}
        fleet.redis.stop(0)
        self._redis = self._start_redis()
        self._roles = {(role, number): self._launch(role, number) for role in ROLES for number in range(len(hosts))}
        fleet.wait_until_registered(*self._roles.values())
        self._faults = {
            **{f"kill a {role}": partial(self._kill, role) for role in ROLES},
            **{f"freeze a {role}": partial(self._freeze, role) for role in ROLES},
            "wipe Redis": lambda _: fleet.redis_client.flushall(),
            "restart Redis": self._restart_redis,
            "crash Postgres": lambda _: postgres.crash(),
            "fail over": self._fail_over,
            "turn read-only": self._turn_read_only,
            "fill the ledger's disk": self._fill_ledgers_disk,
            "fill a host's disk": self._fill_hosts_disk,
            "put the clock on": lambda _: postgres.move_clock(dice.randrange(60, 3600)),
            "put the clock back": lambda _: postgres.move_clock(-dice.randrange(5, 20)),
            "suspend every host": self._suspend,
            **({"cut a host off": self._cut_off} if HAS_NETWORKS else {}),
        }
        self.kinds = list(self._faults)

    def strike(self, kind):
        self._faults[kind](self.dice.randrange(len(self._hosts)))

    def tend(self):
        """End the faults whose time is up, and do what an operator's process manager would."""
        self._end(*(key for key, (until, _) in self._spells.items() if time.monotonic() > until))
        self._postgres.revive()
        for key, role in self._roles.items():
            if role.process.poll() is not None:
                # Only a role that was killed, or that started without its ledger or its disk, may have ended.
                assert role.process.returncode in (-signal.SIGKILL, 4), role.log.read_text()
                self._roles[key] = self._launch(*key)

    @property
    def is_calm(self):
        return not self._spells

    def all_are_able(self):
        able = [each.id for each in self.fleet.client._service.read.fleet().members if each.standing == "present"]
        return all(any(f"-{role.process.pid}-" in name for name in able) for role in self._roles.values())

    def _launch(self, role, number):
        own, address = self._hosts[number], self._addresses[number]
        variables = {"MISSION_HOME": own.folder}
        variables["MISSION_DATABASE_URL"] = self._postgres.url(user=f"mission_{role}", address=address)
        variables |= {"MISSION_BROKER_URL": f"redis://{address}:6379/0"} if address else {}
        slots = () if role == "scheduler" else ("--concurrency", 2)
        return self.fleet.launch(role, *slots, preexec_fn=own.enter, **variables)

    def _start_redis(self):
        (address := self.fleet.redis_home.sockets / "redis.sock").unlink(missing_ok=True)
        port = ["--port", "6379", "--protected-mode", "no"] if self._hub.network else ["--port", "0"]
        command = [programs.ensure("redis-server"), *port, "--unixsocket", address, "--save", "", "--hz", "2"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=self._hub.enter)
        self.fleet.roles.append(RoleProcess(process, None))
        eventually(lambda: accepts_connections(str(address)))
        return self.fleet.roles[-1]

    def _for_a_while(self, key, undo, most_leases=3):
        self._spells[key] = time.monotonic() + self.dice.uniform(0.5, most_leases * LEASE_SECONDS), undo

    def _end(self, *keys):
        # The ledger's settings can't be changed while its disk is full.
        for key in sorted({*keys} & self._spells.keys(), key=lambda key: key != "ledger's disk"):
            if key != "read-only" or "ledger's disk" not in self._spells:
                self._spells.pop(key)[1]()

    def _kill(self, role, number):
        self._roles[role, number].kill()

    def _freeze(self, role, number):
        (frozen := self._roles[role, number]).signal_all(signal.SIGSTOP)
        self._for_a_while(frozen, partial(frozen.signal_all, signal.SIGCONT))

    def _restart_redis(self, _):
        self._redis.kill()
        self._redis = self._start_redis()

    def _fail_over(self, _):
        self._end("ledger's disk", "read-only")
        self._postgres.fail_over(meanwhile=partial(time.sleep, self.dice.uniform(0, LEASE_SECONDS / 2)))

    def _turn_read_only(self, _):
        self._end("ledger's disk")
        self._postgres.set_read_only(True)
        self._for_a_while("read-only", partial(self._postgres.set_read_only, False), most_leases=1.5)

    def _fill_ledgers_disk(self, _):
        self._hub.disk.fill(0)
        self._for_a_while("ledger's disk", self._hub.disk.free, most_leases=1.5)

    def _fill_hosts_disk(self, number):
        (disk := self._hosts[number].disk).fill(0)
        self._for_a_while(disk, disk.free)

    def _suspend(self, _):
        """As a laptop does: everything stops, and goes on much later by the clock."""
        awake = [
            self._postgres.server,
            self._redis,
            *(each for each in self._roles.values() if each not in self._spells),
        ]
        for each in awake:
            each.signal_all(signal.SIGSTOP)
        self._postgres.move_clock(self.dice.randrange(60, 86400))
        for each in awake:
            each.signal_all(signal.SIGCONT)

    def _cut_off(self, number):
        self._hub.ip(f"link set link{number} down")
        self._for_a_while(number, partial(self._hub.ip, f"link set link{number} up"))
