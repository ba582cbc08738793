"""What is particular to refunds: the amount reserved on the payment, spacing, and origins."""

import hashlib
from typing import Any

from daozhang.channels.base import Frozen, RefundOrder
from daozhang.ledger.rows import Payment, PaymentAttempt, Payout
from daozhang.model.cases import Reason
from daozhang.model.errors import NoSuchRecord, Problem, invalid
from daozhang.model.merchants import id_in, key_of, merchant_in
from daozhang.model.messages import message
from daozhang.model.money import to_yuan
from daozhang.model.outcomes import PayoutReport
from daozhang.model.requests import RefundRequest
from daozhang.model.snapshots import LastResult
from daozhang.model.states import (
    Kind,
    PaymentState,
    PayoutState,
    Ref,
    RefundOrigin,
)
from daozhang.rules import numbering, refund_limits, share_returns, turns
from daozhang.rules.attempts import add_payout_attempt, payout_of_trade
from daozhang.rules.frozen_orders import FrozenTrade
from daozhang.rules.repeats import require_same
from daozhang.rules.transaction import LedgerTransaction

_AUTOMATIC_REASONS = {RefundOrigin.DUPLICATE: "重复支付退款", RefundOrigin.LATE: "订单已关闭退款"}


def reserve(tx: LedgerTransaction, refund: Payout, sign: int) -> None:
    if not refund.is_reserved:
        return
    payment = tx.payment(str(refund.payment_id))
    if refund.payment_attempt == payment.paid_attempt:
        payment.reserved_fen += sign * refund.amount_fen
        if refund.state is PayoutState.SUCCEEDED:
            payment.refunded_fen += sign * refund.amount_fen


def require_refundable(payment: Payment, amount_fen: int) -> None:
    if amount_fen > payment.refundable_fen:
        id, left = payment.callers_id, to_yuan(payment.refundable_fen)
        detail = message("payment {id!r} has {amount} yuan left to refund", id=id, amount=left)
        if payment.has_case(Reason.REFUND_UNKNOWN):
            detail = message(
                "payment {id!r} has a refund of unknown amount, "
                "and none can be added until its case has closed",
                id=id,
            )
        raise Problem(
            "exceeds_refundable", detail, field="amount_fen", refundable_fen=payment.refundable_fen
        )


def admit(tx: LedgerTransaction, payment: Payment, amount_fen: int) -> bool:
    """Whether a new refund must wait for approval. Raises for one that cannot be made."""
    paid = payment.require_paid()
    require_refundable(payment, amount_fen)
    return refund_limits.admit(tx, paid, amount_fen)


def request_refund(tx: LedgerTransaction, payment_key: str, request: RefundRequest) -> Payout:
    refund_limits.lock(tx)
    payment, key = tx.find_payment(payment_key), key_of(merchant_in(payment_key), request.id)
    if refund := tx.find_payout(Ref(Kind.REFUND, key)):
        require_same(
            refund,
            payment_id=(refund.payment_id, payment_key),
            amount_fen=(refund.amount_fen, request.amount_fen),
            reason=(refund.terms["reason"], request.reason),
            return_shares=(refund.terms.get("return_shares", False), request.return_shares),
            metadata=(refund.metadata, request.metadata or refund.metadata),
        )
        return refund
    if payment is None:
        raise invalid("payment_id", NoSuchRecord(Kind.PAYMENT, request.payment_id).detail)
    paid = payment.require_paid()
    if payment.sharing and request.amount_fen == payment.refundable_fen:
        FrozenTrade(tx, paid).require_plan_recalled()
    number = _first_number(tx, paid, key)
    reclaimed = _reclaim_from_portal(tx, paid, number, key, request.amount_fen)
    held = not reclaimed and admit(tx, payment, request.amount_fen)
    refund = _add_refund(
        tx,
        paid,
        RefundOrigin.CALLER,
        number,
        id=key,
        state=PayoutState.AWAITING_APPROVAL if held else PayoutState.CREATED,
        requested_by=tx.context.requested_by,
        amount_fen=request.amount_fen,
        metadata=request.metadata or {},
        terms={"reason": request.reason, "return_shares": request.return_shares},
    )
    if reclaimed:
        _inherit_from(reclaimed, refund)
        # It has left, so nobody may take it for unsent before the channel is asked.
        refund.restore_check_at = refund.restore_check_at or tx.now
    if request.return_shares and payment.sharing:
        share_returns.take_back_before(tx, refund)
    return refund


def id_as_seen(tx: LedgerTransaction, payment: Payment) -> str:
    """For a person's refund. Whoever saw the order with the same refunds gets the same id."""
    earlier = tx.refunds_of(payment.paying_attempt) if payment.paying_attempt else []
    seen = (payment.id, float(payment.created_at), sorted(one.id for one in earlier))
    return f"console-{hashlib.sha256(repr(seen).encode()).hexdigest()[:20]}"


def is_repeat_as_seen(tx: LedgerTransaction, payment_key: str, request: RefundRequest) -> bool:
    """Raises if the order has gained any other refund since its page gave out this id."""
    payment = tx.payment(payment_key)
    if refund := tx.find_payout(Ref(Kind.REFUND, payment.key_beside(request.id))):
        if (refund.amount_fen, refund.terms["reason"]) == (request.amount_fen, request.reason):
            return True
    elif request.id == id_as_seen(tx, payment):
        return False
    detail = message("this order was refunded after you opened it, so nothing was done")
    raise Problem("conflict", detail)


def _first_number(tx: LedgerTransaction, paid: PaymentAttempt, key: str) -> str:
    """One that the channel has already reported for this trade, if a restore lost its refund."""
    account = tx.context.account(paid.account)
    possible = numbering.possible_numbers(tx.context, account, Kind.REFUND, key, 1)
    for number in possible if len(possible) > 1 else ():
        if tx.find_payout(Ref(Kind.REFUND, _portal_id(paid, number))):
            return number
    return numbering.choose(tx, account, Kind.REFUND, key, 1)


def _reclaim_from_portal(
    tx: LedgerTransaction, paid: PaymentAttempt, number: str, refund_id: str, amount_fen: int
) -> Payout | None:
    """After a restore from backup, a refund of ours may have been taken for one from the portal.

    Returns that record, which is now gone.
    """
    twin = tx.find_payout(Ref(Kind.REFUND, _portal_id(paid, number)))
    if twin is None:
        return None
    if twin.current.status is not None:
        require_same(twin, amount_fen=(twin.amount_fen, amount_fen))
    reserve(tx, twin, -1)
    tx.close_cases(twin, *Reason)
    tx.note(twin, "state", "reclaimed", refund_id)
    tx.refunds_of(paid)  # One that it was taken to repay must join this transaction.
    tx.forget(twin)
    return twin


def take_over_from_portal(tx: LedgerTransaction, refund: Payout, number: str) -> None:
    if twin := _reclaim_from_portal(tx, tx.trade_of(refund), number, refund.id, refund.amount_fen):
        _inherit_from(twin, refund)


def _inherit_from(twin: Payout, refund: Payout) -> None:
    refund.was_stated |= twin.was_stated  # Else it would leave the operators' figure twice.


def add_automatic_refund(
    tx: LedgerTransaction, payment: Payment, paid: PaymentAttempt, amount_fen: int
) -> None:
    second = payment.state is PaymentState.PAID
    origin = RefundOrigin.DUPLICATE if second else RefundOrigin.LATE
    earlier = (
        sum(r.origin in _AUTOMATIC_REASONS for r in tx.refunds_of(paid)) if paid.stated_at else 0
    )
    suffix = f"/{earlier + 1}" if earlier else ""
    key = payment.key_beside(f"auto/{payment.callers_id}/{paid.ordinal}{suffix}")
    _add_refund(
        tx,
        paid,
        origin,
        _first_number(tx, paid, key),
        id=key,
        state=PayoutState.CREATED,
        amount_fen=amount_fen,
        metadata=payment.metadata,
        terms={"reason": _AUTOMATIC_REASONS[origin]},
    )


def _portal_id(paid: PaymentAttempt, number: str) -> str:
    return key_of(merchant_in(paid.record_id), f"portal/{id_in(paid.record_id)}/{number}")


def portal_refund(
    tx: LedgerTransaction, paid: PaymentAttempt, number: str, amount_fen: int
) -> Payout:
    """A refund made elsewhere. Its amount is provisional until the channel reports on it."""
    refund_id = _portal_id(paid, number)
    return tx.find_payout(Ref(Kind.REFUND, refund_id)) or _add_refund(
        tx,
        paid,
        RefundOrigin.PORTAL,
        number,
        id=refund_id,
        state=PayoutState.UNKNOWN,
        amount_fen=amount_fen,
        metadata={},
        terms={"reason": None},
    )


def adopt_portal_amount(tx: LedgerTransaction, refund: Payout, report: PayoutReport) -> None:
    if refund.origin is RefundOrigin.PORTAL and refund.current.status is None:
        reserve(tx, refund, -1)
        refund.amount_fen = report.amount_fen or refund.amount_fen
        reserve(tx, refund, +1)


def _add_refund(
    tx: LedgerTransaction,
    paid: PaymentAttempt,
    origin: RefundOrigin,
    number: str,
    **fields: Any,
) -> Payout:
    refund = payout_of_trade(tx, paid, kind=Kind.REFUND, origin=origin, **fields)
    tx.add(refund)
    reserve(tx, refund, +1)
    if origin is not RefundOrigin.PORTAL:
        account = tx.context.account(refund.account)
        if numbering.shares_numbers(tx.context, account) and tx.was_restored_since(paid.paid_at):
            # However late this repeat comes, it may have had its other number before.
            refund.restore_check_at = refund.restore_check_at or tx.now
        add_payout_attempt(tx, refund, paid.merchant_number, number, freeze(tx, refund, number))
        refund.not_before = max(tx.now, paid.next_refund_slot)
        gap = turns.gap_for(tx, account.channel.capabilities.refund_spacing)
        paid.next_refund_slot = refund.not_before + gap
    else:
        # Alipay's refund numbers are unique only within a trade, and these are not of our making.
        merchant_number = f"{paid.merchant_number}/{paid.number}"
        frozen = freeze(tx, refund, number)
        attempt = add_payout_attempt(tx, refund, merchant_number, number, frozen)
        attempt.last_result = LastResult.SENT
    return refund


def freeze(tx: LedgerTransaction, refund: Payout, number: str) -> Frozen:
    paid = tx.trade_of(refund)
    reason, shared = refund.terms["reason"], bool(tx.payment(paid.record_id).sharing)
    order = RefundOrder(number, refund.amount_fen, paid.amount_fen, reason, paid.request, shared)
    return tx.context.account(refund.account).channel.freeze_refund(order)
