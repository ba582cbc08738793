"""The ledger, the channels and the workflow starter, joined."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa
import structlog

from daozhang.ledger.database import Ledger
from daozhang.ledger.rows import Record
from daozhang.model.cases import Reason
from daozhang.model.standing import Headline
from daozhang.model.states import Ref
from daozhang.rules import presenting, settling, standings
from daozhang.rules.change import Change
from daozhang.rules.context import Context
from daozhang.rules.standings import AnyStanding
from daozhang.service.gate import Gate
from daozhang.service.news import News

T = TypeVar("T")
R = TypeVar("R")

log = structlog.get_logger()


class StarterUnavailable(Exception):
    """Temporal did not take the request."""


class Starter(Protocol):
    """Reaches a record's workflow, starting it if none is running."""

    async def wake(self, record: Headline, *, replace: bool = False) -> None:
        """With `replace`, end whatever run there is and start a new one."""

    async def catch_up(self, record: Headline) -> None:
        """Return once the workflow has read the record and done what was due at once."""


class Core:
    def __init__(self, context: Context, ledger: Ledger, starter: Starter) -> None:
        self.context = context
        self.timing = context.timing
        self.clock = context.clock
        self.ledger = ledger
        self.starter = starter
        self.gate = Gate(context, ledger)
        self.news = News()
        self._background: dict[asyncio.Task[None], None] = {}

    async def read(self, work: Callable[[Change], T]) -> T:
        return await self.ledger.read(lambda sql: work(Change(sql, self.context, lock=False)))

    async def change(self, work: Callable[[Change], T], *, wake: bool = True) -> T:
        """Commit `work`, then wake the workflows that it concerns. Rows come back as saved."""
        return await self._commit(work, lambda _, result: result, None, wake)

    async def step(
        self, ref: Ref, work: Callable[[Change, Any], object], *, by_workflow: bool = True
    ) -> AnyStanding:
        """Commit `work` on one record, and say where that leaves it."""

        def apply(change: Change) -> Record:
            record = change.record(ref)
            work(change, record)
            if by_workflow:
                record.missed_checks = 0
                change.close_cases(record, Reason.WORKFLOW_STALLED)
            return record

        return await self._commit(apply, standings.standing, ref if by_workflow else None, True)

    async def _commit(
        self,
        work: Callable[[Change], T],
        report: Callable[[Change, T], R],
        run_by: Ref | None,
        wake: bool,
    ) -> R:
        def transaction(connection: sa.Connection) -> tuple[R, list[Headline], set[Ref]]:
            change = Change(connection, self.context, lock=True)
            result = work(change)
            for record in change.records():
                settling.settle(change, record)
            to_wake = change.save(run_by)
            return report(change, result), list(map(presenting.headline, to_wake)), change.news

        result, to_wake, changed = await self.ledger.transact(transaction)
        self.news.tell(changed)
        for headline in to_wake if wake else ():
            self.in_background(self.starter.wake(headline))
        return result

    def in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something whose loss the sweep makes good, without making the caller wait."""
        task = asyncio.create_task(work)
        self._background[task] = None
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self._background[task]
        error = None if task.cancelled() else task.exception()
        if isinstance(error, StarterUnavailable):
            log.warning("workflow_not_reached", error=str(error))
        elif error:
            log.error("background_task_failed", exc_info=error)

    async def drain(self, seconds: float) -> None:
        """Let background work finish for a moment, then drop it."""
        if self._background:
            await asyncio.wait(list(self._background), timeout=seconds)
        left = list(self._background)
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
