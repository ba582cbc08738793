"""Verified messages that name only a number: callbacks, and the queries that a bill prompts."""

from daozhang.ledger.rows import Attempt, Payment, PaymentAttempt, Payout, Record
from daozhang.model.cases import Reason
from daozhang.model.messages import message
from daozhang.model.outcomes import Nudge, PayoutReport, PayoutStatus, Trade, TradeStatus
from daozhang.model.states import Kind, Ref
from daozhang.rules import outside_refunds, payment_results, payouts, refunds, sends
from daozhang.rules.context import Account
from daozhang.rules.payout_kinds import KINDS
from daozhang.rules.transaction import LedgerTransaction

Notice = Trade | PayoutReport | Nudge


class NotOurMerchant(Exception):
    """The message is genuine, but about a sub-merchant that this account has never been."""


def record_notice(tx: LedgerTransaction, account: Account, notice: Notice) -> Record | None:
    """Apply a message to the record that owns its number, and return that record."""
    match notice:
        case Trade():
            record: Record | None = _record_trade(tx, notice)
        case PayoutReport(kind=Kind.REFUND):
            record = _record_refund(tx, account, notice)
        case _:
            record = _record_payout(tx, notice)
    if record is None:
        if notice.merchant_number != account.channel.merchant_number:
            raise NotOurMerchant("the message is for another merchant")
        _record_unknown_number(tx, account, notice)
    return record


def _payment_of(
    tx: LedgerTransaction, merchant_number: str, number: str
) -> tuple[Payment, PaymentAttempt] | None:
    owner = tx.owner_of(Kind.PAYMENT, merchant_number, number)
    if owner is None:
        return None
    payment = tx.payment(owner.record_id)
    return payment, payment.attempts[owner.ordinal - 1]


def _payout_of(tx: LedgerTransaction, owner: Attempt) -> Payout:
    return tx.payout(Ref(owner.kind, owner.record_id))


def _record_trade(tx: LedgerTransaction, trade: Trade) -> Payment | None:
    found = _payment_of(tx, trade.merchant_number, trade.number)
    if found is None:
        return None
    payment, attempt = found
    payment_results.record_trade(tx, payment, attempt, trade)
    if trade.refund_number and attempt.holds_money:
        _follow_refund_news(tx, payment, attempt, trade.refund_number, trade.refunded_fen or 0)
    return payment


def _follow_refund_news(
    tx: LedgerTransaction,
    payment: Payment,
    paid: PaymentAttempt,
    number: str,
    total_refunded_fen: int,
) -> None:
    """Alipay names the refund but gives only the trade's total, so the refund is queried."""
    kinds = (kind for kind, rules in KINDS.items() if rules.may_be_a_refund_to_the_channel)
    owner = next(filter(None, (tx.owner_of(k, paid.merchant_number, number) for k in kinds)), None)
    # Only this payment is locked, so another payment's refund of the same number is left alone.
    if owner and tx.payment_of(Ref(owner.kind, owner.record_id)) == payment.id:
        refund = _payout_of(tx, owner)
    else:
        explained_fen = paid.stated_refund_fen + outside_refunds.listed_fen(tx, paid)
        unexplained_fen = max(0, total_refunded_fen - explained_fen)
        refund = refunds.portal_refund(tx, paid, number, unexplained_fen)
    if refund.current.status is not PayoutStatus.SUCCEEDED:
        sends.ask_again(refund.current, tx.now)


def _record_refund(tx: LedgerTransaction, account: Account, report: PayoutReport) -> Record | None:
    owner = tx.owner_of(Kind.REFUND, report.merchant_number, report.number)
    found = _payment_of(tx, report.merchant_number, report.payment_number or "")
    if owner and (found is None or tx.payment_of(Ref(owner.kind, owner.record_id)) == found[0].id):
        refund = _payout_of(tx, owner)
        payouts.record_report(tx, refund, refund.attempts[owner.ordinal - 1], report)
        return refund
    if found is None:
        return None
    payment, paid = found
    if not paid.may_have_unlisted_refunds:
        paid.recheck_at = tx.now  # The query will show money that is already refunded.
        return payment
    refund = refunds.portal_refund(tx, paid, report.number, report.amount_fen or 0)
    is_new = refund.current.status is None
    payouts.record_report(tx, refund, refund.current, report)
    if is_new and paid.stated_refund_fen and not refund.was_stated:
        sends.ask_again(refund.current, tx.now)  # Only a query says when it was made.
    return refund


def _record_payout(tx: LedgerTransaction, notice: PayoutReport | Nudge) -> Payout | None:
    owner = tx.owner_of(notice.kind, notice.merchant_number, notice.number)
    if owner is None:
        return None
    payout = _payout_of(tx, owner)
    attempt = payout.attempts[owner.ordinal - 1]
    if isinstance(notice, PayoutReport):
        payouts.record_report(tx, payout, attempt, notice)
    elif attempt is payout.current:
        sends.ask_again(attempt, tx.now)
    return payout


def _record_unknown_number(tx: LedgerTransaction, account: Account, notice: Notice) -> None:
    """Money under a number that the ledger lacks is a case, unless it is another system's."""
    match notice:
        case Trade(status=TradeStatus.PAID | TradeStatus.REFUNDED):
            kind, at, numbers = Kind.PAYMENT, notice.paid_at, [notice.number]
        case PayoutReport(status=PayoutStatus.SUCCEEDED):
            kind, at = notice.kind, notice.at
            numbers = [notice.number, notice.payment_number or ""]
            if kind is Kind.REFUND and account.may_refund_old_trades(at or tx.now):
                return
        case _:
            return
    if any(account.is_another_systems(number, at) for number in numbers):
        return
    tx.open_account_case(
        payment_results.unknown_number_key(kind, notice.merchant_number, notice.number),
        Reason.UNKNOWN_NUMBER,
        account.name,
        notice.amount_fen or 0,
        message(
            "The channel reports a {kind} under {number}, which is not in the ledger.",
            kind=kind,
            number=notice.number,
        ),
        kind=kind,
        number=notice.number,
        channel_id=notice.channel_id,
    )
