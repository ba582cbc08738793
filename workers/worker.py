"""The worker: workflows on one task queue, each channel's calls on its own, and the sweep."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from daozhang.activities.definitions import channel_activities, ledger_activities
from daozhang.model.standing import channel_queue
from daozhang.model.states import ChannelName
from daozhang.service.daozhang import Daozhang
from daozhang.workers.sweep import Sweep
from daozhang.workflows.definitions import WORKFLOWS

_SLOTS = 1000  # More than the gate lets any one account hold, so a silent channel blocks no other.
_CACHED_WORKFLOWS = 2000


def temporal_workers(service: Daozhang, client: Client) -> list[Worker]:
    task_queue = service.settings.temporal.task_queue
    let_calls_finish = timedelta(seconds=service.core.timing.call_timeout)
    workflows = Worker(
        client,
        task_queue=task_queue,
        workflows=WORKFLOWS,
        activities=[*ledger_activities(service), *channel_activities(service)],
        no_remote_activities=True,
        # Workflow code may import only the model, and its histories are replayed in the tests.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=_CACHED_WORKFLOWS,
        max_concurrent_workflow_tasks=_SLOTS,
        max_concurrent_local_activities=_SLOTS,
        # A dead worker's workflows wait this long before another takes them over.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=let_calls_finish,
    )
    channels = [
        Worker(
            client,
            task_queue=channel_queue(task_queue, channel),
            activities=channel_activities(service),
            graceful_shutdown_timeout=let_calls_finish,
        )
        for channel in ChannelName
    ]
    return [workflows, *channels]


@asynccontextmanager
async def run_worker(service: Daozhang, client: Client) -> AsyncIterator[None]:
    """Work until the block ends, then let the channel calls in flight finish."""
    workers = temporal_workers(service, client)
    async with asyncio.TaskGroup() as tasks:
        for worker in workers:
            tasks.create_task(worker.run())
        loops = [tasks.create_task(Sweep(service).run())]
        try:
            yield
        finally:
            for loop in loops:
                loop.cancel()
            await asyncio.gather(*(worker.shutdown() for worker in workers))
