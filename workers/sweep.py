"""The sweep: wakes whatever is overdue and polls young unpaid orders, by the ledger alone.

Both read an index of due times, so their cost follows the rows that are due, not the table.
Any number of workers may sweep at once: each claims a row before it acts.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import sqlalchemy as sa
import structlog

from daozhang.ledger import schema
from daozhang.ledger.database import LedgerUnavailable
from daozhang.model.standing import Headline
from daozhang.model.states import AttemptState, Kind, PaymentState, Ref
from daozhang.rules import attempts, presenting
from daozhang.rules.change import Change
from daozhang.service.core import StarterUnavailable
from daozhang.service.daozhang import Daozhang

log = structlog.get_logger()

TICK = 0.5
_WAKE_BATCH = 50
_POLLS_IN_FLIGHT = 200

_NOW = sa.bindparam("now", type_=sa.Double)
_payments, _payouts = schema.payments.c, schema.payouts.c
_OVERDUE = [
    sa.select(kind, table.id)
    .where(table.next_check_at <= _NOW)
    .order_by(table.next_check_at)
    .limit(_WAKE_BATCH)
    for kind, table in ((sa.literal(Kind.PAYMENT.value), _payments), (_payouts.kind, _payouts))
]
_TO_POLL = (
    sa.select(_payments.id)
    .where(_payments.poll_at <= _NOW)
    .order_by(_payments.poll_at)
    .limit(sa.bindparam("room"))
)


class Sweep:
    def __init__(self, service: Daozhang) -> None:
        self._service = service
        self._core = service.core
        self._polling: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as loops:
            loops.create_task(keep_doing(self.wake_overdue, TICK))
            loops.create_task(keep_doing(self.poll_unpaid, TICK))

    async def wake_overdue(self) -> bool:
        """Restart or wake the workflow of each overdue record. True if there may be more."""

        def overdue(connection: sa.Connection) -> list[Ref]:
            now = {"now": self._core.clock()}
            found = (row for query in _OVERDUE for row in connection.execute(query, now))
            return [Ref(Kind(kind), record_id) for kind, record_id in found]

        refs = await self._core.ledger.read(overdue)
        results = await asyncio.gather(*map(self._wake, refs), return_exceptions=True)
        for error in (result for result in results if isinstance(result, BaseException)):
            raise error
        return len(refs) >= _WAKE_BATCH

    async def _wake(self, ref: Ref) -> None:
        def claim(change: Change) -> Headline | None:
            record = change.record(ref)
            if record.next_check_at is None or record.next_check_at > change.now:
                return None
            record.next_check_at = change.now + change.timing.lease
            return presenting.headline(record)

        if headline := await self._core.change(claim):
            await self._core.starter.wake(headline)

    async def poll_unpaid(self) -> bool:
        """Start a query for each young unpaid order that is due. A slow one delays no other."""
        room = _POLLS_IN_FLIGHT - len(self._polling)
        values = {"now": self._core.clock(), "room": _POLLS_IN_FLIGHT}
        due = await self._core.ledger.read(
            lambda sql: sql.execute(_TO_POLL, values).scalars().all()
        )
        for payment_id in [p for p in due if p not in self._polling][:room]:
            self._polling.add(payment_id)
            self._core.in_background(self._poll(payment_id))
        return False

    async def _poll(self, payment_id: str) -> None:
        try:
            if ordinal := await self._core.change(partial(_claim_poll, payment_id=payment_id)):
                await self._service.calls.query(Ref(Kind.PAYMENT, payment_id), ordinal)
        finally:
            self._polling.remove(payment_id)


def _claim_poll(change: Change, payment_id: str) -> int | None:
    payment, timing = change.payment(payment_id), change.timing
    if payment.poll_at is None or payment.poll_at > change.now:
        return None
    attempt = payment.attempts[-1]
    payment.polls += 1
    young = change.now + timing.poll_gap <= attempt.since + timing.poll_for + TICK
    payment.poll_at = change.now + timing.poll_gap if young else None
    if timing.close_after_polls and payment.polls >= timing.close_after_polls:
        attempts.begin_closing(change, payment)  # The workflow's query before closing is the last.
    is_open = payment.state is PaymentState.PENDING and attempt.state is AttemptState.OPEN
    return attempt.ordinal if is_open else None


async def keep_doing(work: Callable[[], Awaitable[bool]], gap: float) -> None:
    """Run `work` for ever: again at once while it says there is more, else after `gap`."""
    while True:
        more = False
        try:
            more = await work()
        except (LedgerUnavailable, StarterUnavailable) as error:
            log.warning("loop_waiting", loop=work.__name__, error=str(error))
        except Exception:
            log.exception("loop_failed", loop=work.__name__)
        await asyncio.sleep(0 if more else gap)
