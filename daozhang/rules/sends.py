"""The bookkeeping of calls: the intent before a send, and what a query may be taken to prove."""

from dataclasses import dataclass

from daozhang.ledger.rows import Attempt, Send
from daozhang.model.outcomes import (
    Cause,
    NotFound,
    NotSent,
    NumberUsed,
    Outcome,
    PayoutReport,
    PayoutStatus,
    Refused,
    Trade,
    Unknown,
)
from daozhang.model.standing import Finding
from daozhang.model.states import Kind
from daozhang.rules.change import Change, as_key


@dataclass(frozen=True)
class Ticket:
    """How an attempt stood when a call about it began."""

    began: float
    sends: int
    quiet: bool  # No send was outstanding.
    seen: bool  # The trade was known to exist.


def commit_intent(change: Change, attempt: Attempt, operation: str) -> None:
    """Record that a request which moves money is about to leave."""
    attempt.sends += 1
    quiet_at = change.now + change.timing.call_timeout + change.timing.horizon
    change.store.add(
        Send(
            kind=attempt.kind,
            record_id=attempt.record_id,
            ordinal=attempt.ordinal,
            sequence=attempt.sends,
            operation=operation,
            sent_at=change.now,
            quiet_at=quiet_at,
        )
    )
    attempt.first_sent_at = attempt.first_sent_at or change.now
    attempt.quiet_at = max(attempt.quiet_at, quiet_at)
    attempt.queried_quiet = False
    attempt.finding = Finding.SENT
    attempt.called_at = change.now


def answer_intent(change: Change, attempt: Attempt, sequence: int, outcome: Outcome) -> None:
    sends = change.store.find(
        Send, kind=attempt.kind, record_id=attempt.record_id, ordinal=attempt.ordinal
    )
    for send in sends:
        if send.sequence == sequence:
            send.outcome = outcome_name(outcome)
            linger = 0 if _is_definite(outcome, sequence) else change.timing.horizon
            send.quiet_at = min(send.quiet_at, change.now + linger)
    attempt.quiet_at = max((send.quiet_at for send in sends), default=0)
    if attempt.kind is not Kind.PAYMENT and all(send.outcome == "not_sent" for send in sends):
        attempt.first_sent_at = None  # The channel's windows have not begun.


def _is_definite(outcome: Outcome, sequence: int) -> bool:
    match outcome:
        case Unknown() | NumberUsed():
            return False
        case Refused(cause=cause):
            # A refusal for balance, quota or rate may have left a record that queries miss so far.
            return cause.is_final or cause is Cause.CONFIGURATION
        case PayoutReport(status=PayoutStatus.PROCESSING):
            # A lagging query could still show the failure that an earlier send left.
            return sequence == 1
    return True


def note_call(change: Change, attempt: Attempt, outcome: Outcome) -> None:
    """Count a call that is not a query. Unless nothing left, a query comes next."""
    _count(change, attempt, outcome)
    attempt.finding = Finding.NOT_SENT if isinstance(outcome, NotSent) else Finding.SENT


def note_query(change: Change, attempt: Attempt, ticket: Ticket, outcome: Outcome) -> None:
    _count(change, attempt, outcome)
    if attempt.recheck_at is not None and ticket.began >= attempt.recheck_at:
        attempt.recheck_at = None
    overtaken = attempt.sends != ticket.sends
    attempt.queried_quiet = ticket.quiet and not overtaken
    if overtaken:
        return
    if isinstance(outcome, Trade | PayoutReport):
        attempt.finding = Finding.FOUND
    else:
        attempt.finding = Finding.NOT_FOUND if isinstance(outcome, NotFound) else Finding.UNANSWERED


def _count(change: Change, attempt: Attempt, outcome: Outcome) -> None:
    attempt.calls += 1
    attempt.called_at = change.now
    attempt.code = as_key(getattr(outcome, "code", None) or getattr(outcome, "status", None))


def ask_again(attempt: Attempt, at: float) -> None:
    """Have a query begin at `at`, or earlier if one is already owed."""
    attempt.recheck_at = at if attempt.recheck_at is None else min(attempt.recheck_at, at)


def refusal_json(refusal: Refused) -> dict[str, str | None]:
    return {
        "cause": refusal.cause.value,
        "code": refusal.code,
        "message": refusal.message,
        "field": refusal.field,
    }


_OUTCOME_NAMES = {NotSent: "not_sent", NotFound: "not_found", NumberUsed: "number_used"}


def outcome_name(outcome: object) -> str:
    if isinstance(outcome, Trade | PayoutReport):
        return outcome.status.value
    return _OUTCOME_NAMES.get(type(outcome), type(outcome).__name__.lower())
