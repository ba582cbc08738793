"""The port of a workflow body, on Temporal."""

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import cast

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, FailureError

from daozhang.model.standing import NO_SUCH_RECORD, Call, Headline, Step, Target, channel_queue
from daozhang.model.states import ChannelName
from daozhang.model.timing import Timing
from daozhang.workflows.port import CallLost, S
from daozhang.workflows.search import search_attributes

# The workflow decides what follows an unknown outcome, and that is a query, not a repeat.
_ONCE = RetryPolicy(maximum_attempts=1)
_UNTIL_IT_WORKS = RetryPolicy(timedelta(seconds=0.5), maximum_interval=timedelta(seconds=30))
_STEP_TIMEOUT = timedelta(seconds=60)
_SHORTEST_TIMER = 0.001
_LONG_HISTORY = 1000  # Events. Far below the server's limit, so that replays stay quick.


class TemporalPort:
    def __init__(self, timing: Timing) -> None:
        self._call_timeout = timedelta(seconds=timing.call_timeout)

    def now(self) -> float:
        return workflow.time()

    def random(self) -> float:
        return workflow.random().random()

    async def step(self, step: Step, target: Target, answer: type[S]) -> S:
        try:
            standing = await workflow.execute_local_activity(
                step.value,
                target,
                result_type=answer,
                start_to_close_timeout=_STEP_TIMEOUT,
                retry_policy=_UNTIL_IT_WORKS,
            )
        except ActivityError as error:
            if isinstance(error.cause, ApplicationError) and error.cause.type == NO_SUCH_RECORD:
                raise error.cause from None
            raise
        return cast(S, standing)

    async def call(self, call: Call, target: Target, channel: ChannelName, answer: type[S]) -> S:
        summary = f"{call.replace('_', ' ').capitalize()} at {channel}, attempt {target.attempt}"
        try:
            if call is Call.CREATE_CHECKOUT:  # It moves no money, and a buyer is waiting for it.
                standing = await workflow.execute_local_activity(
                    call.value,
                    target,
                    result_type=answer,
                    start_to_close_timeout=self._call_timeout,
                    retry_policy=_ONCE,
                    summary=summary,
                )
            else:
                standing = await workflow.execute_activity(
                    call.value,
                    target,
                    result_type=answer,
                    task_queue=channel_queue(workflow.info().task_queue, channel),
                    start_to_close_timeout=self._call_timeout,
                    retry_policy=_ONCE,
                    summary=summary,
                )
        except FailureError as error:
            if (
                isinstance(error.cause, CancelledError)
                and workflow.cancellation_reason() is not None
            ):
                raise
            raise CallLost from error
        return cast(S, standing)

    async def wait(self, until: Callable[[], bool], seconds: float, label: str) -> None:
        if until():
            return
        with contextlib.suppress(TimeoutError):
            timeout = max(seconds, _SHORTEST_TIMER)
            await workflow.wait_condition(until, timeout=timeout, timeout_summary=label)

    def show(self, headline: Headline, details: str) -> None:
        workflow.set_current_details(details)
        current = workflow.info().typed_search_attributes
        pairs = search_attributes(headline)
        if updates := [p.key.value_set(p.value) for p in pairs if current.get(p.key) != p.value]:
            workflow.upsert_search_attributes(updates)

    def history_is_long(self) -> bool:
        info = workflow.info()
        return info.is_continue_as_new_suggested() or (
            info.get_current_history_length() > _LONG_HISTORY
        )
