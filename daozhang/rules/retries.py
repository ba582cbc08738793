"""An explicit retry of a failed payout. A new number needs proof that the old one is dead."""

from daozhang.channels.base import Frozen
from daozhang.ledger.rows import NOT_YET, Payout
from daozhang.model.cases import Reason
from daozhang.model.errors import Problem
from daozhang.model.outcomes import PayoutStatus
from daozhang.model.standing import Finding
from daozhang.model.states import Kind, PayoutState, RefundOrigin
from daozhang.rules import holds, payouts, presenting, refunds, transfers
from daozhang.rules.change import Change


def needs_retry(payout: Payout) -> bool:
    """False for the repeat of a retry that has begun. Raises where there can be none."""
    if presenting.may_be_retried(payout):
        return True
    if payout.origin is RefundOrigin.PORTAL:
        why = "it was made in the merchant portal"
    elif payout.state is PayoutState.FAILED and payout.failure:
        why = f"it failed with {payout.failure['code']}, which the same request cannot cure"
    elif payout.retries:
        return False
    else:
        why = f"it is {payout.state}, not failed"
    raise Problem("not_retryable", f"{payout.kind} {payout.id!r} cannot be retried: {why}")


def _objection(change: Change, payout: Payout) -> str | None:
    attempt = payout.current
    if payout.has_case(Reason.CONTRADICTED):
        return "an operator must first close its contradicted case"
    if attempt.status is PayoutStatus.TO_MERCHANT:
        return "the channel has already returned the money to the merchant"
    if attempt.dead and holds.absence_proves_nothing(change, payout):
        return f"the channel no longer answers about {attempt.number}"
    if not attempt.dead and holds.is_past_resending(change, payout):
        return f"the channel no longer takes {attempt.number}, and has not shown that it failed"
    return None


def retry(change: Change, seen: Payout, asked_at: float, number: str, request: Frozen) -> Payout:
    """Retry the failure seen in `seen`: under `number` if a query since `asked_at` allows it."""
    account = change.context.account(seen.account)
    if seen.kind is Kind.TRANSFER:
        transfers.lock_account(change, account.name)
    payout = change.payout(seen.ref)
    if payout.retries != seen.retries or not needs_retry(payout):
        return payout  # Another retry of the same failure came first.
    attempt = payout.current
    if objection := _objection(change, payout):
        raise Problem(
            "not_retryable", f"{payout.kind} {payout.id!r} cannot be retried: {objection}"
        )
    just_found = attempt.called_at >= asked_at and attempt.finding is Finding.FOUND
    confirmed = just_found and attempt.code in payouts.DEAD
    in_doubt = payout.proposal or attempt.disputed or payout.vet_at is not None
    if in_doubt or (attempt.dead and not confirmed):
        detail = f"the channel has not confirmed just now that {attempt.number} failed"
        raise Problem("attempt_unresolved", detail, retry_after=10)

    if payout.kind is Kind.TRANSFER:
        transfers.require_within_caps(change, account, payout.amount_fen)
    elif payout.origin is RefundOrigin.CALLER:
        refunds.require_refundable(change.payment(str(payout.payment_id)), payout.amount_fen)
    if not attempt.dead:
        attempt.refusal, attempt.finding, attempt.calls = None, Finding.NONE, 0
        attempt.since = change.now
    else:
        refunds.add_payout_attempt(change, payout, attempt.merchant, number, request)
    payout.retries += 1
    payout.queued_at, payout.left_at = change.now, NOT_YET
    payout.forced, payout.watch_until, payout.cancel_wanted = False, None, False
    change.close_cases(payout, Reason.AUTO_REFUND_FAILED)
    unapproved = (
        payout.kind is Kind.TRANSFER
        and payout.amount_fen > account.settings.transfer_approval_above_fen
        and not any(earlier.sends for earlier in payout.attempts)
    )
    payouts.move(
        change, payout, PayoutState.AWAITING_APPROVAL if unapproved else PayoutState.CREATED
    )
    return payout
