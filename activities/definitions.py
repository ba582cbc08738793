"""One named Temporal activity per channel operation and ledger step."""

from collections.abc import Awaitable, Callable

from temporalio import activity
from temporalio.exceptions import ApplicationError

from daozhang.activities.handlers import perform
from daozhang.model.errors import Problem
from daozhang.model.standing import NO_SUCH_RECORD, Call, Step, Target
from daozhang.rules.standings import AnyStanding
from daozhang.service.daozhang import Daozhang

Activity = Callable[[Target], Awaitable[AnyStanding]]


def channel_activities(service: Daozhang) -> list[Activity]:
    return [_define(service, call) for call in Call]


def ledger_activities(service: Daozhang) -> list[Activity]:
    return [_define(service, step) for step in Step]


def _define(service: Daozhang, name: Call | Step) -> Activity:
    @activity.defn(name=name.value)
    async def run(target: Target) -> AnyStanding:
        try:
            return await perform(service, name, target)
        except Problem as problem:
            if problem.code != "not_found":
                raise
            raise ApplicationError(
                problem.detail, type=NO_SUCH_RECORD, non_retryable=True
            ) from None

    return run
