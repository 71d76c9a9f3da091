"""The faults. Some come at random times, and some just where a role is in the middle of a step."""

from collections import Counter
from functools import partial

from mission.errors import Unavailable
from tests.support.simulation.kernel import Process
from tests.support.simulation.roles import Role

MESSAGE_FAULTS = ("message dropped", "message repeated", "message delayed", "message reordered")
PROCESS_FAULTS = ("role killed", "slot killed", "role paused", "slot paused")
SERVER_FAULTS = ("Redis restarted", "Postgres crashed", "clock jumped")
KINDS = (*MESSAGE_FAULTS, *PROCESS_FAULTS, *SERVER_FAULTS, "commit's answer lost")
# These give no reason to take a running attempt from its worker.
HARMLESS = {*MESSAGE_FAULTS, *SERVER_FAULTS}
# How likely each kind is to strike, at each place where it may.
CHANCES = {
    "message": 0.04,
    "work": 0.01,
    "commit": 0.002,
    "committed": 0.002,
    "idle": 0.001,
    "lock": 0.02,
    "timer": 0.04,
}


class Faults:
    """`count` has those that struck while a mission was open."""

    def __init__(self, world):
        self._world, self._random, self.count, self.are_on = world, world.random, Counter(), True
        # Each history has its own mix, as some bugs show only where one thing happens often or another never does.
        self._weights = {kind: world.random.choice([0, 0.5, 1, 3]) for kind in KINDS}
        if world.chance(0.25):
            self._weights |= dict.fromkeys({*KINDS} - HARMLESS, 0)
        self._weights["message reordered"] *= 4
        self._process = Process("the faults")
        world.kernel.spawn(self._process, self._strike_at_random)

    def strikes(self, kind, place="message"):
        if self.are_on and self._world.chance(CHANCES[place] * self._weights[kind]) and self._world.is_busy():
            self.count[kind] += 1
            self._world.note(f"{kind}, at {self._world.kernel.process.name}'s {place}")
            return True
        return False

    def may_strike(self, place):
        """Perhaps kill or pause the process that calls this, or cut its connection."""
        process = self._world.kernel.process
        if self.are_on and process.role != "operator":
            self._strike_role(self._world.role_of(process), process, place)
        if place == "committed" and self.strikes("commit's answer lost", "work"):
            raise Unavailable("can't reach Postgres")

    def _strike_at_random(self):
        world, random = self._world, self._random
        while self.are_on:
            world.kernel.sleep(random.uniform(0, 2))
            role = random.choice([role for role in world.roles if role.processes[0].alive])
            self._strike_role(role, random.choice([each for each in role.processes if each.alive]), "timer")
            if self.strikes("Redis restarted", "timer"):
                world.redis.restart(random.choice([0, self._while()]))
            if world.ledger.can_crash and self.strikes("Postgres crashed", "timer"):
                world.ledger.crash(self._while())
            if self.strikes("clock jumped", "timer"):
                world.kernel.jumped += random.choice([-60, -5, -0.5, 0.5, world.lease_seconds, 60, 3600])

    def _while(self):
        """Choose a time, which may be too short for anyone to notice or so long that a role counts as gone."""
        return self._world.lease_seconds * self._random.choice([0.02, 0.3, 1.2, 1.2, 3]) * self._random.uniform(1, 1.2)

    def _strike_role(self, role, process, place):
        is_slot = process is not role.processes[0]
        if self.strikes("role killed", place):
            self._kill(role.processes)
            Role(self._world, role.member, after=self._while())
        elif is_slot and self.strikes("slot killed", place):
            self._kill([process])
            role.start_slot(process.index)
        elif self.strikes("role paused", place):
            self._pause(role.processes)
        elif is_slot and self.strikes("slot paused", place):
            self._pause([process])

    def _kill(self, processes):
        for process in processes:
            self._world.kernel.kill(process)
            self._world.ledger.disconnect(process)

    def _pause(self, processes):
        world, seconds = self._world, self._while()
        for process in (each for each in processes if each.alive):
            process.paused_until = max(process.paused_until, world.kernel.now + seconds)
            # Postgres ends a transaction that has stalled for two leases.
            if seconds > 2 * world.lease_seconds:
                world.kernel.spawn(self._process, partial(world.ledger.disconnect, process), 2 * world.lease_seconds)
