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
    method: str  # Of the channel.
    record: Callable[[Change, Any, Any, Ticket, Any], None]
    allowed: Callable[[Change, Any, Any], bool] = lambda *_: True
    moves_money: bool = False  # Then `allowed` is decided under the row lock, with the intent.


OPERATIONS = {
    Call.CREATE_CHECKOUT: Operation("create_payment", trades.record_create, attempts.may_create),
    Call.CHARGE_BARCODE: Operation(
        "create_payment", trades.record_create, trades.intend_charge, True
    ),
    Call.QUERY_PAYMENT: Operation("query_payment", trades.record_query),
    Call.CLOSE_PAYMENT: Operation("close_payment", trades.record_close, trades.may_close),
    Call.CANCEL_PAYMENT: Operation(
        "cancel_payment", trades.record_cancel, trades.intend_cancel, True
    ),
    Call.SEND_REFUND: Operation("send_refund", payouts.record_send, payouts.intend_send, True),
    Call.QUERY_REFUND: Operation("query_refund", payouts.record_query),
    Call.SEND_TRANSFER: Operation("send_transfer", payouts.record_send, payouts.intend_send, True),
    Call.QUERY_TRANSFER: Operation("query_transfer", payouts.record_query),
    Call.CANCEL_TRANSFER: Operation(
        "cancel_transfer", payouts.record_side_call, payouts.may_cancel
    ),
}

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
        """Safe to repeat and to overlap: the ledger decides whether the call may go."""
        operation = OPERATIONS[call]
        cleared: list[tuple[Attempt, Ticket, bool]] = []

        def begin(change: Change, record: Record) -> None:
            cleared.clear()
            attempt = attempt_of(record, ordinal)
            if attempt and operation.allowed(change, record, attempt):
                if operation.moves_money:
                    sends.commit_intent(change, attempt, call)
                urgent = call not in QUERIES.values() or _is_waited_for(change, record, attempt)
                cleared.append((attempt, ticket_for(change, attempt), urgent))

        if operation.moves_money:
            await self._core.step(ref, begin, by_workflow=by_workflow)
        else:
            await self._core.read(lambda change: begin(change, change.record(ref)))
        if not cleared:
            return await self._core.step(ref, lambda *_: None, by_workflow=by_workflow)
        asked, ticket, urgent = cleared[0]
        answer = await self._ask(call, asked, ticket, urgent)

        def finish(change: Change, record: Record) -> None:
            attempt = attempt_of(record, ordinal)
            if attempt and attempt.number == asked.number:
                if operation.moves_money:
                    sends.answer_intent(change, attempt, ticket.sends, answer.outcome)
                _record(change, record, attempt, call, ticket, answer, by_workflow)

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
        self, call: Call, attempt: Attempt, ticket: Ticket, urgent: bool
    ) -> Answer[Outcome]:
        operation, timing = OPERATIONS[call], self._core.timing
        must_leave_by = ticket.began + timing.call_timeout - timing.deadline

        async def ask(channel: Channel) -> Answer[Outcome]:
            if operation.moves_money and self._core.clock() > must_leave_by:
                # This process stalled. The request could now land after its intent has lapsed.
                return Answer(NotSent("INTENT_LAPSED"))
            answer: Answer[Outcome] = await getattr(channel, operation.method)(attempt.request)
            return answer

        return await self._core.gate.call(attempt.account, call, ask, urgent=urgent)

    async def note_lost(self, call: Call, ref: Ref, ordinal: int) -> AnyStanding:
        """The activity crashed or timed out, so the call may or may not have been made."""
        answer = Answer(Unknown("ACTIVITY_LOST"))

        def finish(change: Change, record: Record) -> None:
            if attempt := attempt_of(record, ordinal):
                _record(change, record, attempt, call, ticket_for(change, attempt), answer, True)

        return await self._core.step(ref, finish)


def _record(
    change: Change,
    record: Record,
    attempt: Attempt,
    call: Call,
    ticket: Ticket,
    answer: Answer[Any],
    by_workflow: bool,
) -> None:
    journal_call(change, record, call, answer, attempt=attempt)
    OPERATIONS[call].record(change, record, attempt, ticket, answer.outcome)
    is_open = isinstance(attempt, PaymentAttempt) and attempt.state is AttemptState.OPEN
    if by_workflow and call is Call.QUERY_PAYMENT and is_open and isinstance(record, Payment):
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
