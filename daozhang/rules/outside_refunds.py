"""Refunds that daozhang did not make, and what the channel therefore still holds of a payment.

A channel may say that a trade was refunded without saying how much. That amount is never taken
as 0: it stays unknown, with a case, until a query confirms the refund or people state the total.
"""

from daozhang.ledger.rows import Payment, PaymentAttempt, Payout
from daozhang.model.cases import Reason
from daozhang.model.commands import Proposal, Reply, reply
from daozhang.model.messages import message
from daozhang.model.outcomes import PayoutReport, PayoutStatus
from daozhang.model.states import UNPAID_PAYOUT_STATES, AttemptState, RefundOrigin
from daozhang.rules import attempts, refunds
from daozhang.rules.transaction import LedgerTransaction


def listed_fen(tx: LedgerTransaction, paid: PaymentAttempt) -> int:
    """The refunds of this trade that are records of their own, and succeeded or may yet."""
    return sum(refund.amount_fen for refund in tx.refunds_of(paid) if refund.is_reserved)


def held_fen(tx: LedgerTransaction, paid: PaymentAttempt) -> int:
    """What the channel holds of a trade, beyond any refund that is on its way."""
    if paid.fully_refunded:
        return 0
    return max(0, paid.amount_fen - paid.stated_refund_fen - listed_fen(tx, paid))


def note_unexplained(tx: LedgerTransaction, paid: PaymentAttempt) -> None:
    """The channel says that something was refunded. Is there any refund that it could mean?"""
    explained = paid.stated_at is not None or any(
        _may_have_left(refund) or any(attempt.status for attempt in refund.attempts)
        for refund in tx.refunds_of(paid)
    )
    paid.refund_unknown = not (explained or paid.fully_refunded)


def state_total(
    tx: LedgerTransaction, payment: Payment, paid: PaymentAttempt, total_fen: int, as_of: float
) -> None:
    """Take the word of an importer or of operators for all that had been refunded by `as_of`."""
    _restate(payment, paid, total_fen - _left_fen(tx, paid))
    paid.stated_at, paid.refund_unknown = as_of, False


def _may_have_left(refund: Payout) -> bool:
    """Whether nobody knows yet if the channel has taken it."""
    untold = refund.current.status is None and not (refund.is_final and not refund.forced)
    return untold and (not refund.is_unsent or refund.restore_check_at is not None)


def _left_fen(tx: LedgerTransaction, paid: PaymentAttempt) -> int:
    """The listed refunds that the channel has taken, and that the portal's total thus includes."""
    taken = (r for r in tx.refunds_of(paid) if r.current.status not in (None, PayoutStatus.FAILED))
    return sum(refund.amount_fen for refund in taken)


def _restate(payment: Payment, paid: PaymentAttempt, stated_fen: int) -> None:
    if paid is payment.paying_attempt:
        payment.reserved_fen += stated_fen - paid.stated_refund_fen
        payment.refunded_fen += stated_fen - paid.stated_refund_fen
    paid.stated_refund_fen = stated_fen


def objection(tx: LedgerTransaction, payment: Payment, proposal: Proposal) -> Reply | None:
    """Whether a result lacks the figure that it needs, or has one that cannot be."""
    paid = _subject_of_figure(tx, payment)
    if proposal.refunded_fen is None:
        lacking = paid is not None and paid.refund_unknown
        return reply("needs_refunded_fen", number=paid.number) if paid and lacking else None
    if paid is None:
        return reply("refunded_fen_not_needed")
    for refund in tx.refunds_of(paid):  # Nobody could say whether the figure includes it.
        sent_since = (refund.current.first_sent_at or 0) > proposal.proposed_at
        if sent_since or (_may_have_left(refund) and not refund.is_final):
            return reply("refund_in_flight", id=refund.callers_id)
    least, most = _left_fen(tx, paid), paid.amount_fen
    if not least <= proposal.refunded_fen <= most:
        return reply("refunded_fen_out_of_range", least=least, most=most)
    return None


def changes_figure(tx: LedgerTransaction, payment: Payment, proposal: Proposal) -> bool:
    """False for no figure, and for the repeat of one that has been accepted."""
    if proposal.refunded_fen is None:
        return False
    paid = _subject_of_figure(tx, payment)
    if paid is None or paid.stated_at is None:
        return True
    if _has_failed_elsewhere(tx, paid):
        return True  # Even the same figure now leaves a rest to refund.
    return proposal.refunded_fen != paid.stated_refund_fen + _left_fen(tx, paid)


def _has_failed_elsewhere(tx: LedgerTransaction, paid: PaymentAttempt) -> bool:
    """Whether a refund that people's figure may have counted on has left the buyer owed."""
    listed = tx.refunds_of(paid) if paid.stated_at else ()
    return any(one.origin is RefundOrigin.PORTAL and is_owed(tx, one) for one in listed)


def _subject_of_figure(tx: LedgerTransaction, payment: Payment) -> PaymentAttempt | None:
    """An amount that is missing comes first, and one that would be corrected last."""
    candidates = (
        *(attempt for attempt in payment.attempts if attempt.refund_unknown),
        *(attempt for attempt in payment.attempts if attempt.is_partly_refunded),
        *(attempt for attempt in payment.attempts if _has_failed_elsewhere(tx, attempt)),
        *([payment.paying_attempt] if payment.paying_attempt else ()),
        *(attempt for attempt in payment.attempts if attempt.stated_at),
    )
    return next(iter(candidates), None)


def accept_operators_figure(tx: LedgerTransaction, payment: Payment, proposal: Proposal) -> None:
    paid = _subject_of_figure(tx, payment)
    if paid is None or proposal.refunded_fen is None:
        return
    state_total(tx, payment, paid, proposal.refunded_fen, proposal.proposed_at)
    was_decided = not paid.is_partly_refunded and paid is not payment.paying_attempt
    if was_decided and held_fen(tx, paid):  # An earlier figure was too high.
        refund_the_rest(tx, payment, paid)


def take_in(tx: LedgerTransaction, refund: Payout, report: PayoutReport) -> None:
    """The channel has reported on a refund, which may be one that was counted without a name."""
    payment, paid = tx.payment(str(refund.payment_id)), tx.trade_of(refund)
    if refund.origin is RefundOrigin.PORTAL and report.at:
        refund.left_at = min(refund.left_at, report.at)  # Its bill may come a day later.
    recovery = tx.recent_recovery() if paid.stated_at or paid.refund_unknown else None
    if refund.origin is RefundOrigin.PORTAL:
        made_by = tx.now
    elif recovery and report.at and report.at < recovery.began_at:  # Ours, and forgotten.
        made_by = recovery.began_at
    else:
        return
    paid.refund_unknown = False
    if report.status is PayoutStatus.FAILED and refund.amount_fen > paid.stated_refund_fen:
        return  # It had already failed when people gave their figure.
    if report.at and report.at < min(paid.stated_at or 0, made_by) < refund.created_at:
        if not refund.was_stated:
            _restate(payment, paid, max(0, paid.stated_refund_fen - refund.amount_fen))
        refund.was_stated = True


def count_as_payer(tx: LedgerTransaction, payment: Payment, paid: PaymentAttempt) -> None:
    """Operators have let money that was already refunded, in part or whole, pay the order."""
    attempts.enter(tx, paid, AttemptState.PAID)
    payment.paid_attempt, payment.account = paid.ordinal, paid.account
    payment.reserved_fen = payment.refunded_fen = paid.stated_refund_fen
    for refund in tx.refunds_of(paid):
        refunds.reserve(tx, refund, +1)


def refund_the_rest(tx: LedgerTransaction, payment: Payment, paid: PaymentAttempt) -> None:
    """An order does not keep money that does not pay it."""
    rest_fen = held_fen(tx, paid)
    attempts.enter(tx, paid, AttemptState.PAID if rest_fen else AttemptState.REVERSED)
    if rest_fen:
        refunds.add_automatic_refund(tx, payment, paid, rest_fen)


def is_owed(tx: LedgerTransaction, refund: Payout) -> bool:
    """Whether a refund has failed that was to return money which does not pay the order."""
    if refund.payment_id is None or refund.state not in UNPAID_PAYOUT_STATES:
        return False
    paid = tx.trade_of(refund)
    pays = paid is tx.payment(paid.record_id).paying_attempt
    return not (pays or paid.is_partly_refunded) and held_fen(tx, paid) > 0


def report_if_owed(tx: LedgerTransaction, refund: Payout) -> None:
    if not is_owed(tx, refund):
        return
    detail = message("The buyer is still owed a {origin} payment.", origin=refund.origin)
    if refund.origin is RefundOrigin.PORTAL:  # It may have been made again, on another day's bill.
        detail = message(
            "A refund that was made elsewhere has failed. Repay nothing by hand: resolve its "
            "order again as it stands, with the total of the trade's refunds that have not failed."
        )
    tx.open_case(refund, Reason.AUTO_REFUND_FAILED, detail, failure=refund.failure)


def is_superseded(tx: LedgerTransaction, refund: Payout) -> bool:
    """Whether it failed, and a new figure or the refund made for it has left nothing to return."""
    paid = tx.trade_of(refund)
    pays = paid is tx.payment(paid.record_id).paying_attempt
    failed = refund.state in UNPAID_PAYOUT_STATES
    return failed and paid.stated_at is not None and not (pays or held_fen(tx, paid))


def close_superseded_cases(tx: LedgerTransaction, payment: Payment) -> None:
    for paid in (attempt for attempt in payment.attempts if attempt.stated_at):
        for refund in tx.refunds_of(paid):
            if is_superseded(tx, refund):
                tx.close_cases(refund, Reason.AUTO_REFUND_FAILED)
