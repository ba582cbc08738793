"""Which open cases fail a run. Escalating everything must not pass."""

from itertools import permutations

from daozhang.model.cases import Reason

_HOLDS = (Reason.AWAITING_OPERATOR, Reason.CONTRADICTED, Reason.PAYOUT_STOPPED)
_ENDED_BY_A_SEND = (Reason.PAYOUT_UNKNOWN, Reason.BALANCE_SHORT, Reason.NOT_SETTLED)
_WAITS = (Reason.QUEUED_TOO_LONG, Reason.REFUND_BLOCKED)


def needless_cases(claims, allowed, paused_accounts):
    """All but the `allowed`, and those that last only since people have yet to act."""
    held = {case.record_id for case in claims.open_cases if case.reason in _HOLDS}
    held |= {payout.id for payout in claims.payouts if payout.account in paused_accounts}
    kept_frozen = {payout.payment_id for payout in claims.payouts if payout.cases}
    behind = _behind(claims, held)
    return [
        case
        for case in claims.open_cases
        if case.reason not in allowed
        and not (case.reason in _ENDED_BY_A_SEND and case.record_id in held)
        and not (case.reason is Reason.FROZEN_TOO_LONG and case.record_id in kept_frozen)
        and not (case.reason in _WAITS and case.record_id in behind)
    ]


def _behind(claims, held):
    """The payouts that wait for another of their order, which has one that is held."""
    waiting = {name for p in claims.payments for name in (p.sharing or {}).get("held", ())}
    return {
        payout.id
        for payout, other in permutations(claims.payouts, 2)
        if payout.payment_id == other.payment_id
        and other.id in held
        and payout.ref.workflow_id in waiting
    }
