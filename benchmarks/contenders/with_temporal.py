"""Temporal: one workflow, which starts each activity as soon as its needs are done."""

import asyncio
import os
import sys
import uuid
from datetime import timedelta

import workload
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@activity.defn
async def step(name: str) -> None:
    workload.step(name)


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, steps: list) -> None:
        async def after_its_needs(name: str, queue: str, needs: list[str]) -> None:
            await asyncio.gather(*(running[need] for need in needs))
            await workflow.execute_activity(step, name, task_queue=queue, start_to_close_timeout=timedelta(minutes=5))

        running = {each[0]: asyncio.create_task(after_its_needs(*each)) for each in steps}
        await asyncio.gather(*running.values())


async def work(client: Client, role: str) -> None:
    if role == "first":
        # Its sandbox guards against mistakes in workflow code, and takes time.
        await Worker(client, task_queue="graphs", workflows=[Steps], workflow_runner=UnsandboxedWorkflowRunner()).run()
    await asyncio.gather(*(Worker(client, task_queue=queue, activities=[step]).run() for queue in ("work", "check")))


if __name__ == "__main__":
    with asyncio.Runner() as loop:
        client = loop.run(Client.connect(os.environ["BENCH_SERVER"]))
        if sys.argv[1] != "client":
            loop.run(work(client, sys.argv[1]))
        workload.serve(
            lambda graph: loop.run(
                client.execute_workflow(Steps.run, workload.steps(graph), id=uuid.uuid4().hex, task_queue="graphs")
            )
        )
