"""Redis's lists in memory, under the real `Broker`, which takes this for its Celery app."""

import json
from collections import defaultdict
from contextlib import nullcontext
from functools import partial

from redis import RedisError

from mission.broker import Broker
from tests.support.simulation.kernel import Condition, Process


class MemoryRedis:
    """`strikes(kind)` says whether a fault of that kind happens now."""

    def __init__(self, kernel, random, strikes):
        self._kernel, self._random, self._strikes = kernel, random, strikes
        self.queues, self.down_until = defaultdict(list), 0
        self._arrived, self._network = Condition(kernel), Process("the network")
        self.producer_pool = self.channel = self.client = self
        self.broker = Broker.__new__(Broker)
        self.broker.app, self.broker.check = self, lambda: self.broker.depth("")

    def acquire(self, block):
        return nullcontext(self)

    def llen(self, queue):
        self._round_trip()
        return len(self.queues[queue])

    def publish(self, body, queue, headers, **_):
        self._round_trip()
        push = partial(self._push, queue, (headers["task"], json.loads(json.dumps(body[0]))))
        if self._strikes("message dropped"):
            return
        if self._strikes("message repeated"):
            self._kernel.spawn(self._network, push, after=self._random.choice([0, 0, 0.02, 1, 10]))
        if self._strikes("message delayed"):
            self._kernel.spawn(self._network, push, after=self._random.uniform(0.1, 10))
        else:
            push()

    def _push(self, queue, message):
        waiting = self.queues[queue]
        overtakes = waiting and self._strikes("message reordered")
        waiting.insert(self._random.randrange(len(waiting)) if overtakes else len(waiting), message)
        self._arrived.notify_all()

    def receive(self, queues):
        """Wait for a message on any of the queues, and return its task's name and arguments."""
        self._arrived.wait_for(lambda: any(self.queues[queue] for queue in queues))
        return self.queues[self._random.choice([queue for queue in queues if self.queues[queue]])].pop(0)

    def restart(self, seconds):
        self.queues.clear()
        self.down_until = max(self.down_until, self._kernel.now + seconds)

    def _round_trip(self):
        self._kernel.sleep(0.001 * self._random.random())
        if self._kernel.now < self.down_until:
            raise RedisError("it is down")
