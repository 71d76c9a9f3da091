"""DBOS: a workflow that enqueues a child workflow for each step, with every poll made short."""

import os
import signal
import sys

import workload
from dbos import DBOS, DBOSClient

POLL_SECONDS = 0.01


@DBOS.workflow(name="step")
def step(name):
    workload.step(name)


@DBOS.workflow(name="steps")
def steps(planned):
    # Waiting in the plan's order reads each result once. Waiting for whichever is first would poll them all.
    open_steps = {}
    for name, queue, needs in planned:
        for handle in [open_steps.pop(need) for need in needs if need in open_steps]:
            handle.get_result(polling_interval_sec=POLL_SECONDS)
        open_steps[name] = DBOS.enqueue_workflow(queue, step, name)
    for handle in open_steps.values():
        handle.get_result(polling_interval_sec=POLL_SECONDS)


def work(url: str, role: str) -> None:
    settings = {"name": "bench", "application_version": "1", "log_level": "WARNING", "enable_otlp": False}
    DBOS(config=settings | {"system_database_url": url, "executor_id": role})
    DBOS.listen_queues(["graphs"] if role == "first" else ["work", "check"])
    DBOS.launch()
    for queue in ("graphs", "work", "check"):
        DBOS.register_queue(queue, polling_interval_sec=POLL_SECONDS * (2 if queue == "graphs" else 1))
    print("ready", flush=True)
    signal.pause()


if __name__ == "__main__":
    if sys.argv[1] != "client":
        work(os.environ["BENCH_SERVER"], sys.argv[1])
    client = DBOSClient(system_database_url=os.environ["BENCH_SERVER"])
    options = {"workflow_name": "steps", "queue_name": "graphs"}
    workload.serve(
        lambda g: client.enqueue(options, workload.steps(g)).get_result(polling_interval_sec=2 * POLL_SECONDS)
    )
