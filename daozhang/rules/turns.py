"""The channels want the requests that move one trade's money sent one by one, and spaced apart."""

from collections.abc import Callable

from daozhang.channels.base import Channel
from daozhang.ledger.rows import Payout
from daozhang.model.states import PayoutState
from daozhang.rules.transaction import LedgerTransaction

_MIN_SPACING = 0.1  # In real time, so that payouts waiting their turn do not spin.
_UNANSWERED = (PayoutState.SUBMITTING, PayoutState.UNKNOWN)
Spacing = Callable[[Channel], float]


def gap_for(tx: LedgerTransaction, spacing: float) -> float:
    return max(tx.context.scale(spacing), _MIN_SPACING)


def _name_of(payout: Payout) -> str:
    return f"{payout.kind}/{payout.current.number}"


def take(tx: LedgerTransaction, payout: Payout, spacing: Spacing) -> bool:
    paid, channel = tx.trade_of(payout), tx.context.account(payout.account).channel
    gap = gap_for(tx, spacing(channel))
    if paid.refund_busy_with != _name_of(payout) and tx.now < paid.refund_busy_until:
        # A call in flight books the trade for its whole deadline, but mostly ends far sooner.
        free_at_best = paid.refund_busy_until - tx.timing.call_timeout
        next_look = max(free_at_best, tx.now + max(gap, (tx.now - free_at_best) / 2))
        payout.not_before = min(paid.refund_busy_until, next_look)
        return False
    paid.refund_busy_with = _name_of(payout)
    paid.refund_busy_until = tx.now + tx.timing.call_timeout + gap
    return True


def end(tx: LedgerTransaction, payout: Payout, spacing: Spacing) -> None:
    paid, account = tx.trade_of(payout), tx.context.accounts.get(payout.account)
    if account and paid.refund_busy_with == _name_of(payout):
        paid.refund_busy_until = tx.now + gap_for(tx, spacing(account.channel))


def may_have_been_cut_in_on(tx: LedgerTransaction, payout: Payout, spacing: Spacing) -> bool:
    """Whether another's unanswered request may have landed late, just before this one's."""
    account = tx.context.accounts.get(payout.account)
    since = tx.now - gap_for(tx, spacing(account.channel) if account else 0)
    return any(
        other.state in _UNANSWERED or (other.finished_at or 0) >= since
        for other in tx.payouts_of(tx.trade_of(payout))
        if other is not payout and tx.now < other.current.in_flight_until
    )
