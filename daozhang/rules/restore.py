"""After a restore from backup, the ledger has forgotten requests that the channels remember.

Every record that this could touch is checked: once the horizon has passed, its current and next
numbers are queried. Until then nothing about it is sent, failed, cancelled, retried or closed.
"""

from dataclasses import dataclass

from daozhang.channels.base import Frozen
from daozhang.ledger import due
from daozhang.ledger.rows import Payment, PaymentAttempt, Payout, Record
from daozhang.ledger.switches import Recovery
from daozhang.model.cases import Reason
from daozhang.model.messages import message
from daozhang.model.outcomes import PayoutReport, Trade, TradeStatus
from daozhang.model.requests import PaymentRequest
from daozhang.model.snapshots import LastResult
from daozhang.model.states import (
    FAILED_PAYOUT_STATES,
    AttemptOrigin,
    Kind,
    PaymentState,
    PayoutState,
    RefundOrigin,
)
from daozhang.rules import attempts, numbering, payment_results, payouts, refunds, sends
from daozhang.rules.payout_kinds import rules_of
from daozhang.rules.transaction import LedgerTransaction

# An Alipay attempt that nobody opened leaves no trace, so one gap does not end the search.
_PAYMENT_LOOKAHEAD = 3
_ENDED_AFTER_PAYING = (TradeStatus.REFUNDED, TradeStatus.REVERSED, TradeStatus.CLOSED)


@dataclass(frozen=True)
class Recovering:
    payments: int
    payouts: int
    in_flight_until: float
    until: float


@dataclass(frozen=True)
class Look:
    """The rounds of queries about one order, in which a number need be found absent only once."""

    payment_id: str
    restored_at: float
    is_last: bool


def begin(tx: LedgerTransaction, window: float) -> Recovering:
    """Mark what was unfinished at the backup, and whatever is created within `window`."""
    recovery = tx.store.lock_or_add(Recovery, id=1)
    recovery.began_at = tx.now
    recovery.in_flight_until = tx.now + tx.timing.call_timeout + tx.timing.horizon
    recovery.until = recovery.in_flight_until + window
    counts = due.mark_restored(tx.store.connection, recovery)
    tx.note("", "operator", "recover", "done", payments=counts[0], payouts=counts[1])
    return Recovering(*counts, recovery.in_flight_until, recovery.until)


def forgotten_payment_numbers(
    tx: LedgerTransaction, payment: Payment, reach: int
) -> list[tuple[str, str]]:
    """Each (account, number) that an attempt up to a little past `reach` could have had.

    The paying one is among them while it has no refund, since a lagging query may have hidden one.
    """
    sure = [a for a in payment.attempts if not _may_hide_refund(tx, payment, a)]
    known = {(attempt.merchant_number, attempt.number) for attempt in sure}
    more_gaps = _is_of_the_crash(tx, payment)  # Trouble makes them, and these orders are few.
    reach += attempts.LOOKAHEAD_AT_THE_CRASH if more_gaps else _PAYMENT_LOOKAHEAD
    candidates = {
        (account.channel.merchant_number, number): (account.name, number)
        for ordinal in range(1, min(reach, attempts.MAX_ATTEMPTS) + 1)
        for account in tx.context.accounts_of(payment.merchant)
        for number in numbering.possible_numbers(
            tx.context, account, Kind.PAYMENT, payment.id, ordinal
        )
    }
    return [candidate for key, candidate in candidates.items() if key not in known]


def _is_of_the_crash(tx: LedgerTransaction, payment: Payment) -> bool:
    """Whether it was open at the backup, or was created or repeated right after the restore."""
    recovery = tx.recent_recovery()
    return recovery is not None and payment.created_at < recovery.in_flight_until


def _was_paid_before(tx: LedgerTransaction, attempt: PaymentAttempt) -> bool:
    recovery = tx.recent_recovery() if attempt.paid_at else None
    return bool(recovery and attempt.paid_at and attempt.paid_at <= recovery.began_at)


def _may_hide_refund(tx: LedgerTransaction, payment: Payment, attempt: PaymentAttempt) -> bool:
    untouched = attempt is payment.paying_attempt and not (payment.reserved_fen or payment.forced)
    return untouched and _was_paid_before(tx, attempt)


def adopt_trade(tx: LedgerTransaction, payment: Payment, account_name: str, trade: Trade) -> None:
    for paid in payment.attempts:
        is_its = (paid.merchant_number, paid.number) == (trade.merchant_number, trade.number)
        gone_back = is_its and trade.status in _ENDED_AFTER_PAYING
        if gone_back and _may_hide_refund(tx, payment, paid):
            payment_results.record_trade(tx, payment, paid, trade)
            if paid.fully_refunded:
                payment_results.report_unseen_refund(tx, payment, paid)
    if trade.status is TradeStatus.CLOSED or tx.owner_of(
        Kind.PAYMENT, trade.merchant_number, trade.number
    ):
        return
    account = tx.context.account(account_name)
    attempt = attempts.add_found_attempt(tx, payment, account, trade.number, AttemptOrigin.RESTORE)
    payment_results.record_trade(tx, payment, attempt, trade)


def adopt_retry(
    tx: LedgerTransaction, payout: Payout, request: Frozen, report: PayoutReport
) -> None:
    """The next number exists, so the current one was proved dead and retried."""
    if any(attempt.number == report.number for attempt in payout.attempts):
        return
    payout.current.dead = True
    if payout.kind is Kind.REFUND:
        refunds.take_over_from_portal(tx, payout, report.number)
    attempt = rules_of(tx, payout).add_attempt(report.number, request)
    attempt.first_sent_at, attempt.last_result = tx.now, LastResult.SENT
    payout.retries += 1
    payout.forced, payout.watch_until = False, None
    if payout.state in FAILED_PAYOUT_STATES:
        payouts.move(tx, payout, PayoutState.CREATED)
    payouts.record_report(tx, payout, attempt, report)


def other_first_number(tx: LedgerTransaction, payout: Payout) -> str | None:
    """What a refund that was asked for again after the restore may have been sent under before."""
    attempt, account = payout.current, tx.context.account(payout.account)
    if attempt.ordinal > 1 or attempt.status or payout.origin is RefundOrigin.PORTAL:
        return None
    possible = numbering.possible_numbers(tx.context, account, payout.kind, payout.id, 1)
    free = (n for n in possible if not tx.owner_of(payout.kind, attempt.merchant_number, n))
    return None if attempt.first_sent_at else next(free, None)


def adopt_first_number(
    tx: LedgerTransaction, refund: Payout, request: Frozen, report: PayoutReport
) -> None:
    """Nothing has left under the number that it has now, so it takes back the one that it had."""
    if report.number != other_first_number(tx, refund):
        return
    refunds.take_over_from_portal(tx, refund, report.number)
    attempt = refund.current
    attempt.number, attempt.request = report.number, request
    attempt.first_sent_at, attempt.last_result = tx.now, LastResult.SENT
    payouts.record_report(tx, refund, attempt, report)


def doubt_replacement(tx: LedgerTransaction, request: PaymentRequest) -> None:
    """Money on the old order keeps its replacement out, which may have been paid all the same."""
    account = tx.context.account(request.account)
    old = tx.find_payment(account.key_for(str(request.replaces)))
    if old is None or not (old.state is PaymentState.PAID or attempts.is_held(old)):
        return
    paid_before = any(_was_paid_before(tx, attempt) for attempt in old.attempts)
    replacement = tx.find_payment(account.key_for(request.id))
    if replacement or not (paid_before or _is_of_the_crash(tx, old)):
        return
    number, *later = (
        number
        for ordinal in range(1, 2 + _PAYMENT_LOOKAHEAD)
        for number in numbering.possible_numbers(
            tx.context, account, Kind.PAYMENT, request.id, ordinal
        )
    )
    tx.open_account_case(
        payment_results.doubted_number_key(account.channel.merchant_number, number),
        Reason.UNKNOWN_NUMBER,
        account.name,
        request.amount_fen,
        message(
            "{id} may have replaced {old} before the restore, and may be paid.",
            id=request.id,
            old=request.replaces,
        ),
        kind=Kind.PAYMENT,
        number=number,
        later_numbers=later,
    )


def _last_look(tx: LedgerTransaction, record: Record) -> float:
    """A forgotten Alipay code leaves no trace until it is scanned, and works until its expiry."""
    if isinstance(record, Payment) and _is_of_the_crash(tx, record):
        return record.expires_at + tx.timing.horizon + tx.timing.expiry_margin
    return 0


def current_look(tx: LedgerTransaction, payment: Payment) -> Look:
    return Look(payment.id, tx.restored_at, is_last=tx.now >= _last_look(tx, payment))


def conclude(tx: LedgerTransaction, record: Record, *, all_answered: bool) -> None:
    if record.restore_check_at is None:
        return
    if all_answered:
        last_look = _last_look(tx, record)
        record.restore_check_at = last_look if last_look > tx.now else None
        record.restore_check_tries = 0
        tx.close_cases(record, Reason.RECOVERY_UNKNOWN)
        if isinstance(record, Payout) and not record.is_final:
            sends.ask_channel(record, tx.now)  # What was put off can now be decided.
        return
    record.restore_check_tries += 1
    timing = tx.timing
    record.restore_check_at = tx.now + min(  # Never long, since everything else waits for it.
        timing.retry_gap * 2 ** min(record.restore_check_tries, 16), 2 * timing.retry_for
    )
    if record.restore_check_at - tx.now >= timing.retry_for / 2:
        detail = message("A channel has not said what happened to this id before the restore.")
        tx.open_case(record, Reason.RECOVERY_UNKNOWN, detail)
