"""Bare Celery, which keeps no ledger. Each wide layer is a chord, and so a barrier."""

import json
import os
import sys
import uuid

import workload
from celery import Celery, chain, chord

app = Celery("bench", broker=os.environ["BENCH_SERVER"], backend=os.environ["BENCH_SERVER"])
app.conf.update(task_default_queue="work", task_acks_late=True, task_reject_on_worker_lost=True)
app.conf.update(worker_prefetch_multiplier=64, worker_enable_remote_control=False)
step = app.task(name="step")(workload.step)


@app.task(name="go_on", bind=True)
def mark_started(self, key, depth):
    if depth < len(layers := json.loads(app.backend.client.get(key))):
        self.replace(stretch(key, layers, depth))


def stretch(key, layers, first):
    """Up to the next wide layer and no further, as each message of a chord carries all that comes after it."""
    parts = []
    for depth in range(first, len(layers)):
        checked = [step.si(name) | step.si(f"{name}?").set(queue="check") for name in layers[depth]]
        if len(checked) > 1:
            return chain(*parts, chord(checked, mark_started.si(key, depth + 1)))
        parts += checked
    return chain(*parts)


def run(graph):
    key, layers = uuid.uuid4().hex, workload.layers(graph)
    app.backend.client.set(key, json.dumps(layers))
    app.AsyncResult(stretch(key, layers, 0).apply_async().id).get(interval=0.01)


if __name__ == "__main__":
    if sys.argv[1] == "client":
        workload.serve(run)
    else:
        quiet = ["--loglevel=WARNING", "--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.worker_main(["worker", f"--hostname={sys.argv[1]}", "--queues=work,check", "--concurrency=1", *quiet])
