"""One channel call and the recording of its outcome. No transaction spans the call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from daozhang.channels.base import Channel
from daozhang.ledger.rows import Attempt, Payment, PaymentAttempt, Record
from daozhang.model.outcomes import Answer, NotSent, Outcome, Unknown
from daozhang.model.standing import Call
from daozhang.model.states import AttemptState, Kind, Ref
from daozhang.rules import attempts, payouts, sends, trades
from daozhang.rules.change import Change
from daozhang.rules.sends import Ticket
from daozhang.rules.standings import AnyStanding
from daozhang.service.core import Core


@dataclass(frozen=True)
class Operation:
    name: str  # In the journal, the limits and the metrics.
    method: str  # Of the channel. It is given the frozen request.
    record: Callable[[Change, Any, Any, Ticket, Any], None]
    allowed: Callable[[Change, Any, Any], bool] = lambda *_: True
    moves_money: bool = False  # Then `allowed` is decided under the row lock, with the intent.
    more_arguments: Callable[[Attempt], tuple[Any, ...]] = lambda _: ()


_OF_WORKFLOWS = (
    Operation(Call.CREATE_CHECKOUT, "create_payment", trades.record_create, attempts.may_create),
    Operation(
        Call.CHARGE_BARCODE, "create_payment", trades.record_create, trades.intend_charge, True
    ),
    Operation(Call.QUERY_PAYMENT, "query_payment", trades.record_query),
    Operation(Call.CLOSE_PAYMENT, "close_payment", trades.record_close, trades.may_close),
    Operation(
        Call.CANCEL_PAYMENT, "cancel_payment", trades.record_cancel, trades.intend_cancel, True
    ),
    Operation(Call.SEND_REFUND, "send_refund", payouts.record_send, payouts.intend_send, True),
    Operation(Call.QUERY_REFUND, "query_refund", payouts.record_query),
    Operation(Call.SEND_TRANSFER, "send_transfer", payouts.record_send, payouts.intend_send, True),
    Operation(Call.QUERY_TRANSFER, "query_transfer", payouts.record_query),
    Operation(
        Call.CANCEL_TRANSFER, "cancel_transfer", payouts.record_side_call, payouts.may_cancel
    ),
)
OPERATIONS = {operation.name: operation for operation in _OF_WORKFLOWS}

QUERIES = {
    Kind.PAYMENT: Call.QUERY_PAYMENT,
    Kind.REFUND: Call.QUERY_REFUND,
    Kind.TRANSFER: Call.QUERY_TRANSFER,
}


def attempt_of(record: Record, ordinal: int) -> Attempt | None:
    """None where a restore from backup has taken away an attempt that a workflow remembers."""
    return record.attempts[ordinal - 1] if 0 < ordinal <= len(record.attempts) else None


def ticket_for(change: Change, attempt: Attempt) -> Ticket:
    seen = isinstance(attempt, PaymentAttempt) and attempt.seen
    return Ticket(change.now, attempt.sends, change.now >= attempt.quiet_at, seen)


def _is_waited_for(change: Change, record: Record, attempt: Attempt) -> bool:
    """Whether a buyer, a caller or an operator is waiting on this query, unlike a routine poll."""
    if attempt.recheck_at is not None:
        return True
    if not (isinstance(record, Payment) and isinstance(attempt, PaymentAttempt)):
        return False
    watched = change.now - record.refreshed_at < change.timing.call_timeout
    in_the_way = attempt.is_live and attempt.state is not AttemptState.OPEN
    return watched or (in_the_way and not attempt.escalated)


class Calls:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def make(self, call: Call, ref: Ref, ordinal: int, *, by_workflow: bool) -> AnyStanding:
        return await self.perform(OPERATIONS[call], ref, ordinal, by_workflow=by_workflow)

    async def perform(
        self, operation: Operation, ref: Ref, ordinal: int, *, by_workflow: bool
    ) -> AnyStanding:
        """Safe to repeat and to overlap: the ledger decides whether the call may go."""
        cleared: list[tuple[Attempt, Ticket, bool]] = []

        def begin(change: Change, record: Record) -> None:
            cleared.clear()
            attempt = attempt_of(record, ordinal)
            if attempt and operation.allowed(change, record, attempt):
                if operation.moves_money:
                    sends.commit_intent(change, attempt, operation.name)
                is_query = operation.name in QUERIES.values()
                urgent = not is_query or _is_waited_for(change, record, attempt)
                cleared.append((attempt, ticket_for(change, attempt), urgent))

        if operation.moves_money:
            standing = await self._core.step(ref, begin, by_workflow=by_workflow)
            if not cleared:
                return standing
        else:
            await self._core.read(lambda change: begin(change, change.record(ref)))
            if not cleared:
                return await self._core.step(ref, lambda *_: None, by_workflow=by_workflow)
        asked, ticket, urgent = cleared[0]
        answer = await self._ask(operation, asked, ticket, urgent)

        def finish(change: Change, record: Record) -> None:
            attempt = attempt_of(record, ordinal)
            if attempt and attempt.number == asked.number:
                if operation.moves_money:
                    sends.answer_intent(change, attempt, ticket.sends, answer.outcome)
                _record(change, record, attempt, operation, ticket, answer, by_workflow)

        return await self._core.step(ref, finish, by_workflow=by_workflow)

    async def query(self, ref: Ref, ordinal: int) -> AnyStanding:
        """Query from outside the record's workflow, which is woken if there is news."""
        return await self.make(QUERIES[ref.kind], ref, ordinal, by_workflow=False)

    async def query_owed(self, record: Record) -> None:
        """Make the queries that a command has just asked for."""
        for attempt in record.attempts:
            if attempt.recheck_at is not None:
                await self.query(record.ref, attempt.ordinal)

    async def _ask(
        self, operation: Operation, attempt: Attempt, ticket: Ticket, urgent: bool
    ) -> Answer[Outcome]:
        timing = self._core.timing
        must_leave_by = ticket.began + timing.call_timeout - timing.deadline

        async def ask(channel: Channel) -> Answer[Outcome]:
            if operation.moves_money and self._core.clock() > must_leave_by:
                # This process stalled. The request could now land after its intent has lapsed.
                return Answer(NotSent("INTENT_LAPSED"))
            arguments = (attempt.request, *operation.more_arguments(attempt))
            answer: Answer[Outcome] = await getattr(channel, operation.method)(*arguments)
            return answer

        return await self._core.gate.call(attempt.account, operation.name, ask, urgent=urgent)

    async def note_lost(self, call: Call, ref: Ref, ordinal: int) -> AnyStanding:
        """The activity crashed or timed out, so the call may or may not have been made."""
        answer = Answer(Unknown("ACTIVITY_LOST"))

        def finish(change: Change, record: Record) -> None:
            if attempt := attempt_of(record, ordinal):
                ticket = ticket_for(change, attempt)
                _record(change, record, attempt, OPERATIONS[call], ticket, answer, True)

        return await self._core.step(ref, finish)


def _record(
    change: Change,
    record: Record,
    attempt: Attempt,
    operation: Operation,
    ticket: Ticket,
    answer: Answer[Any],
    by_workflow: bool,
) -> None:
    journal_call(change, record, operation.name, answer, attempt=attempt)
    operation.record(change, record, attempt, ticket, answer.outcome)
    is_open = isinstance(attempt, PaymentAttempt) and attempt.state is AttemptState.OPEN
    is_planned = by_workflow and operation.name == Call.QUERY_PAYMENT
    if is_planned and is_open and isinstance(record, Payment):
        record.plan_at, record.plan_step = change.now, record.plan_step + 1


def journal_call(
    change: Change,
    about: Record | str,
    name: str,
    answer: Answer[Any],
    *,
    source: str = "call",
    attempt: Attempt | None = None,
    number: str | None = None,
) -> None:
    change.note(
        about,
        source,
        name,
        sends.outcome_name(answer.outcome),
        attempt=attempt,
        number=number,
        exchange=answer.exchange,
        code=getattr(answer.outcome, "code", None),
    )
