"""What a restore may have lost of a shared order, and no query will find. A case names it.

A channel is asked only by number, and a share or a return is looked up only once it is a record.
An order's `sharing` keeps under `unverified` the amounts that its latest such case gave.
"""

from daozhang.ledger.rows import Payment, PaymentAttempt
from daozhang.model.cases import Reason
from daozhang.model.messages import message
from daozhang.model.money import to_yuan
from daozhang.model.states import (
    Kind,
    PaymentState,
    PayoutState,
    RefundOrigin,
    SharingOrigin,
    SharingState,
)
from daozhang.rules import outside_refunds, share_returns
from daozhang.rules.frozen_orders import FrozenTrade
from daozhang.rules.share_lines import Line, lines_of
from daozhang.rules.transaction import LedgerTransaction


def review(tx: LedgerTransaction, payment: Payment, stored: dict[str, object]) -> None:
    """`stored` is the order's `sharing` from before this transaction's steps."""
    trades = [FrozenTrade(tx, a) for a in payment.attempts if _may_have_been_shared(tx, a)]
    if not trades:
        return
    sharing = payment.sharing or {}
    told = sharing.get("unverified") or {"shared_fen": 0, "returned_fen": 0}
    shared_fen = max(_lost_shares_fen(t, stored["state"], told["shared_fen"]) for t in trades)
    lines = [line for trade in trades for line in _lines_with_lost_returns(trade)]
    doubt = {
        "shared_fen": shared_fen,
        "returned_fen": shared_fen + sum(line.amount_fen for line in lines),
    }
    has_grown = any(doubt[name] > told[name] for name in doubt)
    if has_grown or not doubt["returned_fen"]:
        tx.close_cases(payment, Reason.SHARING_UNVERIFIED)
        payment.sharing = sharing | {"unverified": doubt} if doubt != told else sharing
    if has_grown:
        detail = message(
            "Before the restore, up to {shared} yuan more of {number} may have been shared, "
            "and up to {returned} yuan more taken back.",
            number=", ".join(trade.paid.channel_id or trade.paid.number for trade in trades),
            shared=to_yuan(doubt["shared_fen"]),
            returned=to_yuan(doubt["returned_fen"]),
        )
        shares = sorted({line.attempt.number for line in lines})
        tx.open_case(payment, Reason.SHARING_UNVERIFIED, detail, share_numbers=shares, **doubt)


def _may_have_been_shared(tx: LedgerTransaction, paid: PaymentAttempt) -> bool:
    if not paid.paid_at or paid.cancel_at or paid.account not in tx.context.accounts:
        return False
    trade = FrozenTrade(tx, paid)
    return trade.after_payment(trade.account.channel.sharing.settles_after) <= tx.restored_at


def _lost_shares_fen(trade: FrozenTrade, state_before: object, told_fen: int) -> int:
    """The most that shares which nobody is looking for, or can read, may have paid."""
    payment, restored_at = trade.payment, trade.tx.restored_at
    if payment.state is PaymentState.CLOSED:  # It may have been paid, and takes no repeat.
        return trade.cap_fen if (payment.finished_at or 0) >= restored_at else told_fen
    if not trade.pays_the_order or trade.after_payment(trade.terms["after"]) > restored_at:
        return told_fen
    if plan := trade.made_for(SharingOrigin.PLAN):
        unread = plan.current.disputed or plan.has_case(Reason.RECOVERY_UNKNOWN)
        return trade.most_planned_fen if unread and plan.created_at >= restored_at else 0
    if trade.state is SharingState.FROZEN:
        lost = _waits_for_a_person(trade)
    else:
        lost = state_before in (SharingState.UNPAID, SharingState.FROZEN)
    return max(told_fen, trade.most_planned_fen if lost else 0)


def _waits_for_a_person(trade: FrozenTrade) -> bool:
    return any(record.cases for record in (trade.payment, *trade.payouts(Kind.REFUND)))


def _lines_with_lost_returns(trade: FrozenTrade) -> list[Line]:
    paid = (line for share in trade.shares() for line in lines_of(share) if line.is_paid)
    earlier = (line for line in paid if trade.tx.was_restored_since(line.said["at"]))
    return [line for line in earlier if _may_have_lost_returns(trade, line)]


def _may_have_lost_returns(trade: FrozenTrade, line: Line) -> bool:
    """A refund's returns are numbered by its id, so only its repeat can have them looked up."""
    tx, paid = trade.tx, trade.paid
    returns = share_returns.all_returns_of_line(tx, line)
    if any(one.current.disputed and one.created_at >= tx.restored_at for one in returns):
        return True
    refunds = trade.payouts(Kind.REFUND)
    unlisted = paid.fully_refunded and outside_refunds.listed_fen(tx, paid) < paid.amount_fen
    if not share_returns.goes_back_with_a_request(trade, line):
        all_is_back = unlisted and share_returns.comes_back_by_itself(trade)
        listed_fen = sum(one.amount_fen for one in returns if one.is_reserved)
        return all_is_back and listed_fen < line.amount_fen
    if sum(r.amount_fen for r in returns if r.state is PayoutState.SUCCEEDED) >= line.amount_fen:
        return False
    stated = paid.stated_refund_fen > 0 and (paid.stated_at or 0) >= tx.restored_at
    asked_for = {one.terms["refund_id"] for one in returns if not one.origin}
    return (unlisted or stated) or any(
        one.origin is RefundOrigin.PORTAL  # It may be a caller's that nobody has repeated.
        or (one.terms.get("return_shares") and one.callers_id not in asked_for)
        for one in refunds
        if one.created_at >= tx.restored_at
    )
