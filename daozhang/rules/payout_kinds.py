"""All that the shared rules for payouts need to know about each kind."""

from dataclasses import replace
from typing import Any

from daozhang.channels.base import Capabilities, Channel, Frozen
from daozhang.ledger.rows import Payment, Payout, PayoutAttempt
from daozhang.model.cases import FOR_TRANSFER_REFUSAL, Reason
from daozhang.model.commands import Reply, reply
from daozhang.model.errors import Problem, invalid
from daozhang.model.messages import Message, message
from daozhang.model.outcomes import Cause, PayoutReport, PayoutStatus
from daozhang.model.requests import RefundRequest
from daozhang.model.states import Kind, PayoutState, RefundOrigin, SharingOrigin
from daozhang.rules import (
    account_faults,
    expected_returns,
    outside_refunds,
    refund_limits,
    refunds,
    repayments,
    share_returns,
    shares,
    sharing_steps,
    transfers,
    turns,
)
from daozhang.rules.frozen_orders import FrozenTrade, unbound_among
from daozhang.rules.payout_rules import PayoutRules
from daozhang.rules.scrubbing import as_erased
from daozhang.rules.transaction import LedgerTransaction


class TradeRules(PayoutRules):
    """For what moves the money of one trade."""

    @property
    def trade(self) -> FrozenTrade:
        return FrozenTrade(self.tx, self.tx.trade_of(self.payout))

    @property
    def is_of_frozen_order(self) -> bool:
        return self.tx.payment(str(self.payout.payment_id)).sharing is not None

    def hold(self) -> Message | None:
        return self.trade.hold_on(self.payout) if self.is_of_frozen_order else None

    @staticmethod
    def spacing(channel: Channel) -> float:
        """How long after its request the trade takes no other."""
        return channel.sharing.spacing

    def take_turn(self) -> bool:
        return turns.take(self.tx, self.payout, self.spacing)

    def end_turn(self) -> None:
        turns.end(self.tx, self.payout, self.spacing)

    def may_have_come_too_soon(self) -> bool:
        return turns.may_have_been_cut_in_on(self.tx, self.payout, self.spacing)


class RefundRules(TradeRules):
    failure_cases = (Reason.AUTO_REFUND_FAILED,)
    may_be_a_refund_to_the_channel = True

    @staticmethod
    def request(tx: LedgerTransaction, payment_key: str, request: RefundRequest) -> Payout:
        refund_limits.lock(tx)  # It comes before the order's lock.
        sharing_steps.recall_plan(tx, payment_key)
        return refunds.request_refund(tx, payment_key, request)

    @staticmethod
    def advance_order(tx: LedgerTransaction, order: Payment) -> None:
        repayments.match(tx, order)
        outside_refunds.close_superseded_cases(tx, order)

    @staticmethod
    def stake(payout: Payout) -> dict[str, Any]:
        return {"purpose": payout.terms.get("reason")}

    @staticmethod
    def against_cancelling(payout: Payout) -> Message | None:
        if payout.origin not in (None, RefundOrigin.CALLER):
            return message("the buyer is owed this second or late payment")
        if payout.stopped and payout.state is not PayoutState.AWAITING_APPROVAL:
            return message("the buyer may have been repaid another way")
        return None

    @staticmethod
    def spacing(channel: Channel) -> float:
        return channel.capabilities.refund_spacing

    def freeze(self, number: str) -> Frozen:
        return refunds.freeze(self.tx, self.payout, number)

    def reserve(self, sign: int) -> None:
        refunds.reserve(self.tx, self.payout, sign)

    def against_counting_as_paid(self) -> Reply | None:
        payment = self.tx.payment(str(self.payout.payment_id))
        counts = self.payout.payment_attempt == payment.paid_attempt
        if counts and self.payout.amount_fen > payment.refundable_fen:
            return reply("exceeds_refundable", refundable_fen=payment.refundable_fen)
        if outside_refunds.is_superseded(self.tx, self.payout):
            return reply("exceeds_refundable", refundable_fen=0)
        return None

    def is_repaid_at_channel(self) -> bool:
        return repayments.has_unclaimed_twin(self.tx, self.payout)

    def compare(self, report: PayoutReport) -> Message | None:
        refunds.adopt_portal_amount(self.tx, self.payout, report)
        trade = self.tx.trade_of(self.payout).number
        ours = report.payment_number in (None, trade)
        other = None if ours else message("the trade {number}", number=report.payment_number)
        return super().compare(report) or other

    def take_in(self, report: PayoutReport) -> None:
        outside_refunds.take_in(self.tx, self.payout, report)
        is_news = self.payout.current.status is not PayoutStatus.SUCCEEDED
        if report.status is PayoutStatus.SUCCEEDED and is_news and self.is_of_frozen_order:
            expected_returns.expect_taken_back(self.tx, self.payout)

    def is_listed_without_status(self) -> bool:
        return self.payout.current.status is PayoutStatus.ACCEPTED  # Alipay's older answer.

    def after_failure(self) -> None:
        outside_refunds.report_if_owed(self.tx, self.payout)

    def lock_for_retry(self) -> None:
        refund_limits.lock(self.tx)

    def admit_retry(self) -> PayoutState:
        if outside_refunds.is_superseded(self.tx, self.payout):
            raise Problem("not_retryable", message("other refunds return all of its trade"))
        if self.payout.origin is RefundOrigin.CALLER:
            payment = self.tx.payment(str(self.payout.payment_id))
            refunds.require_refundable(payment, self.payout.amount_fen)
            paid = self.tx.trade_of(self.payout)
            refund_limits.require_within_caps(self.tx, paid, self.payout.amount_fen)
            if refund_limits.is_over_threshold(self.tx, paid, self.payout.amount_fen):
                return PayoutState.AWAITING_APPROVAL  # Others may have gone since it failed.
        return PayoutState.CREATED


class TransferRules(PayoutRules):
    case_for_refusal = FOR_TRANSFER_REFUSAL
    has_windows = True

    @staticmethod
    def stake(payout: Payout) -> dict[str, Any]:
        terms = transfers.masked_terms(payout)
        return {"payee": terms["payee"], "purpose": terms["remark"]}

    def windows(self, capabilities: Capabilities) -> tuple[float | None, float | None]:
        return capabilities.transfer_resend_window, capabilities.transfer_query_window

    def compare(self, report: PayoutReport) -> Message | None:
        payee_id = as_erased(self.payout, report.payee_id)
        ours = payee_id in (None, transfers.request_of(self.payout).payee.id)
        return super().compare(report) or (None if ours else message("another payee"))

    def take_in(self, report: PayoutReport) -> None:
        account_faults.note_report(self.tx, self.payout, report)

    def take_in_failure(self) -> None:
        account_faults.note_failure(self.tx, self.payout)

    def may_bounce(self) -> bool:
        channel = self.tx.context.account(self.payout.account).channel
        return channel.may_bounce(self.payout.current.request)

    def lock_for_retry(self) -> None:
        transfers.lock_account(self.tx, self.payout.account)

    def admit_retry(self) -> PayoutState:
        account, amount_fen = self.tx.context.account(self.payout.account), self.payout.amount_fen
        transfers.require_within_caps(self.tx, account, amount_fen)
        never_left = not any(attempt.first_sent_at for attempt in self.payout.attempts)
        large = amount_fen > account.settings.transfer_approval_above_fen
        large |= self.payout.batch_id is not None  # Its batch may never have been approved.
        return PayoutState.AWAITING_APPROVAL if large and never_left else PayoutState.CREATED


class ShareRules(TradeRules):
    failure_cases = (Reason.SHARING_FAILED,)

    @staticmethod
    def advance_order(tx: LedgerTransaction, order: Payment) -> None:
        if order.sharing:
            sharing_steps.follow_up(tx, order)

    @staticmethod
    def stake(payout: Payout) -> dict[str, Any]:
        """Once some lines are paid, a decision about the share moves only the others."""
        lines = shares.lines_to_retry(payout) or payout.terms["lines"]
        payee = ", ".join(line["receiver"] for line in lines) or payout.account
        return {"payee": payee, "amount_fen": sum(line["amount_fen"] for line in lines)}

    @staticmethod
    def against_cancelling(payout: Payout) -> Message | None:
        unfreezes = payout.terms["origin"] == SharingOrigin.FINISH
        return message("its order's money would stay frozen") if unfreezes else None

    @staticmethod
    def against_settling_elsewhere(payout: Payout) -> Reply | None:
        return reply("stays_frozen") if payout.terms["origin"] == SharingOrigin.FINISH else None

    def freeze(self, number: str) -> Frozen:
        """Only for a query. Alipay's about an unfreezing would find one under any number."""
        return shares.freeze_next(self.tx, self.payout, number) if self.payout.amount_fen else {}

    def add_attempt(self, number: str, request: Frozen) -> PayoutAttempt:
        return shares.add_next_attempt(self.tx, self.payout, number)

    def hold(self) -> Message | None:
        attempt = self.payout.current
        names = (attempt.lines or ()) if attempt.is_unfunded else ()
        return unbound_among(self.tx, attempt.account, names) or super().hold()

    def end_turn(self) -> None:
        super().end_turn()
        tx, attempt = self.tx, self.payout.current
        if attempt.refusal_cause is Cause.UNSETTLED:  # That may last for days.
            self.payout.not_before = tx.now + tx.timing.slow(tx.now - attempt.since)

    def compare(self, report: PayoutReport) -> Message | None:
        shares.adopt_planned_amounts(self.tx, self.payout, report)
        return shares.difference(self.payout, report)

    def take_in(self, report: PayoutReport) -> None:
        shares.take_in(self.tx, self.payout, report)
        expected_returns.expect_taken_back_unseen(self.tx, self.payout)

    def ending(self, state: PayoutState) -> PayoutState:
        return shares.ending(self.payout, state)

    def after_failure(self) -> None:
        shares.after_failure(self.tx, self.payout)

    def admit_retry(self) -> PayoutState:
        if lines := shares.lines_to_retry(self.payout):
            self.trade.admit(sum(line["amount_fen"] for line in lines))
            names = (line["receiver"] for line in lines)
            if detail := unbound_among(self.tx, self.payout.account, names):
                raise invalid("lines", detail)
        elif self.payout.amount_fen:
            raise Problem("not_retryable", message("none of its lines can be sent again"))
        return PayoutState.CREATED


class ShareReturnRules(TradeRules):
    failure_cases = (Reason.SHARING_FAILED,)
    may_be_a_refund_to_the_channel = True  # To Alipay it is a refund of nothing.

    @staticmethod
    def needless_in(tx: LedgerTransaction, order: Payment) -> list[Payout]:
        paid = order.paying_attempt if order.sharing else None
        return share_returns.that_no_refund_awaits(tx, paid) if paid else []

    @staticmethod
    def stake(payout: Payout) -> dict[str, Any]:
        return {"payee": payout.account}

    def freeze(self, number: str) -> Frozen:
        if self.payout.origin:
            return {}  # The channel made it, so it has no other number.
        line = share_returns.line_of(self.tx, self.payout)
        return share_returns.freeze(self.tx, line, number, self.payout.amount_fen)

    def is_listed_without_status(self) -> bool:
        account = self.tx.context.accounts.get(self.payout.account)
        as_refund = account is not None and account.channel.sharing.returns_are_refunds
        return as_refund and self.payout.current.status is PayoutStatus.ACCEPTED

    def made_elsewhere(self) -> Message:
        return message("the channel made it by itself")

    def compare(self, report: PayoutReport) -> Message | None:
        shown_fen = report.lines[0].amount_fen if report.lines else None
        if report.lines and shown_fen is None:
            borne_out = share_returns.is_borne_out(
                self.tx, self.payout, report.lines[0].returned_fen
            )
            return None if borne_out else message("a return whose amount it does not give")
        share_returns.adopt_amount(self.tx, self.payout, shown_fen)
        return super().compare(replace(report, amount_fen=shown_fen))

    def after_failure(self) -> None:
        if self.payout.terms["origin"] == SharingOrigin.REFUND:
            shares.report_failure(self.tx, self.payout)

    def against_counting_as_paid(self) -> Reply | None:
        try:
            self.admit_retry()
        except Problem as problem:
            return (
                reply("not_retried", why=problem.detail) if problem.field == "amount_fen" else None
            )
        return None

    def admit_retry(self) -> PayoutState:
        line = share_returns.line_of(self.tx, self.payout)
        share_returns.admit(self.tx, line, self.payout.amount_fen)
        return PayoutState.CREATED


KINDS: dict[Kind, type[PayoutRules]] = {
    Kind.REFUND: RefundRules,
    Kind.TRANSFER: TransferRules,
    Kind.SHARE: ShareRules,
    Kind.SHARE_RETURN: ShareReturnRules,
}


def rules_of(tx: LedgerTransaction, payout: Payout) -> PayoutRules:
    return KINDS[payout.kind](tx, payout)
