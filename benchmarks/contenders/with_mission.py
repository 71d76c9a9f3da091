"""Mission, by its public API and with its default settings. This file is also the plugin."""

import time

import workload

from mission import Client, adapter, check


@adapter("step", authority="analyze")
def work(task):
    workload.step(task.id)
    if "seconds" in task.params:
        time.sleep(task.params["seconds"])


@check("step")
def verify(subject):
    workload.step(f"{subject.params['of']}?")
    return True


def mission(graph: workload.Graph) -> dict:
    """The last task's check is the one deliverable's."""
    tasks = {
        name: {"uses": "step", "needs": needs, "checks": [{"plugin": "step", "with": {"of": name}}]}
        for name, needs in graph.items()
    }
    last = tasks[next(reversed(tasks))]
    last["delivers"] = ["result"]
    return {"objective": "A benchmark", "deliverables": {"result": {"checks": last.pop("checks")}}, "tasks": tasks}


def run(client: Client, graph: workload.Graph) -> None:
    status = client.wait(client.submit(mission(graph)))
    assert status.outcome == "verified", status.reason or status.blockers


if __name__ == "__main__":
    with Client() as client:
        workload.serve(lambda graph: run(client, graph))
