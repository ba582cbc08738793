"""An explicit retry of a failed payout. A new number needs proof that the old one is dead."""

from daozhang.channels.base import Frozen
from daozhang.ledger.rows import NOT_YET, Payout
from daozhang.model.cases import Reason
from daozhang.model.commands import Operator, Reply, reply
from daozhang.model.errors import Problem
from daozhang.model.messages import Message, message
from daozhang.model.outcomes import Outcome, PayoutReport, PayoutStatus
from daozhang.model.snapshots import LastResult
from daozhang.model.states import FAILED_PAYOUT_STATES, Ref, RefundOrigin
from daozhang.rules import holds, payouts, sends
from daozhang.rules.payout_kinds import rules_of
from daozhang.rules.transaction import LedgerTransaction


def needs_retry(payout: Payout, *, by_operator: bool) -> bool:
    """False for the repeat of a retry that has begun. Raises where there can be none."""
    if payout.is_final and (
        payout.may_be_retried if by_operator else payout.may_be_retried_by_caller
    ):
        return True
    if payout.origin is RefundOrigin.PORTAL:
        why = message("it was made in the merchant portal")
    elif payout.settled_elsewhere:
        why = message("it was settled elsewhere")
    elif payout.is_final and payout.may_be_retried:
        why = message("only an operator may send it again")
    elif payout.state in FAILED_PAYOUT_STATES and payout.failure:
        why = message(
            "it failed with {code}, which the same request cannot cure", code=payout.failure["code"]
        )
    elif payout.retries:
        return False
    else:
        why = message("it is {state}, not failed", state=payout.state)
    raise _not_retryable(payout, why)


def _not_retryable(payout: Payout, why: Message) -> Problem:
    detail = message(
        "{kind} {id!r} cannot be retried: {why}", kind=payout.kind, id=payout.callers_id, why=why
    )
    return Problem("not_retryable", detail)


def restart(tx: LedgerTransaction, ref: Ref, by: Operator) -> Reply | None:
    """Let an unfinished payout that was stopped be sent under its number. None if it is not one."""
    payout = tx.payout(ref)
    if payout.is_final or not payout.may_be_retried:
        return None
    if proposal := payout.pending_proposal:
        said = reply("other_proposal", outcome=proposal.outcome)
    elif holds.is_past_resending(tx, payout):
        said = reply("past_resending")
    else:
        _lift_stop(tx, payout, by)
        sends.ask_channel(payout, tx.now)
        said = reply("released")
    return tx.answer(payout, "retry", by, said)


def retried(payout: Payout) -> Reply:
    return reply("retried", state=payout.state, number=payout.current.number)


def _lift_stop(tx: LedgerTransaction, payout: Payout, by: Operator | None) -> None:
    payout.stopped = False
    ended = (Reason.CONTRADICTED, *rules_of(tx, payout).failure_cases)
    for case in [case for case in payout.cases if case.reason in ended]:
        tx.close_case(case, payout, by.name if by else None)


def _never_arrived(payout: Payout) -> bool:
    """Whether it failed on the channel's word that nothing is under its number, or can land."""
    attempt = payout.current
    return payout.is_final and not (payout.forced or attempt.dead) and attempt.status is None


def _objection(tx: LedgerTransaction, payout: Payout) -> Message | None:
    attempt = payout.current
    if attempt.status is PayoutStatus.TO_MERCHANT:
        return message("the channel has already returned the money to the merchant")
    if attempt.dead and holds.absence_proves_nothing(tx, payout):
        return message("the channel no longer answers about {number}", number=attempt.number)
    if not (attempt.dead or _never_arrived(payout)) and holds.is_past_resending(tx, payout):
        return message(
            "the channel no longer takes {number}, and has not shown that it failed",
            number=attempt.number,
        )
    return None


def retry(
    tx: LedgerTransaction,
    seen: Payout,
    fresh: Outcome,
    number: str,
    request: Frozen,
    by: Operator | None,
) -> Payout:
    """Retry the failure seen in `seen`: under `number` if the `fresh` query shows the old dead."""
    rules_of(tx, seen).lock_for_retry()
    payout = tx.payout(seen.ref)
    if payout.retries != seen.retries or not needs_retry(payout, by_operator=by is not None):
        return payout  # Another retry of the same failure came first.
    attempt = payout.current
    if objection := _objection(tx, payout):
        raise _not_retryable(payout, objection)
    confirmed = isinstance(fresh, PayoutReport) and fresh.status in payouts.DEAD
    in_doubt = payout.proposal or attempt.disputed or payout.restore_check_at is not None
    if in_doubt or (attempt.dead and not confirmed):
        detail = message(
            "the channel has not confirmed just now that {number} failed", number=attempt.number
        )
        raise Problem("attempt_unresolved", detail, retry_after=10)

    state = rules_of(tx, payout).admit_retry()
    if not attempt.dead:
        if rules_of(tx, payout).has_windows and _never_arrived(payout):
            attempt.first_sent_at = None  # Its windows begin with a request that arrives.
        attempt.refusal, attempt.last_result, attempt.calls = None, LastResult.NONE, 0
        attempt.since = tx.now
    else:
        rules_of(tx, payout).add_attempt(number, request)
    payout.retries += 1
    payout.queued_at, payout.left_at = tx.now, NOT_YET
    payout.forced, payout.watch_until, payout.cancel_wanted = False, None, False
    _lift_stop(tx, payout, by)
    payouts.move(tx, payout, state)
    return payout
