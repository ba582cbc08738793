"""What follows for a frozen order from its payouts and the time. It runs before every commit.

It runs the plan, unfreezes the rest, calls a person, and says when the order must next be seen.
"""

from daozhang.channels.sharing import MAY_HAVE_FEWER_LINES
from daozhang.ledger.rows import Payment, Payout
from daozhang.model.cases import Reason
from daozhang.model.clock import DAY, in_beijing
from daozhang.model.errors import Problem
from daozhang.model.messages import Message, message
from daozhang.model.outcomes import PayoutStatus
from daozhang.model.requests import ShareLineRequest
from daozhang.model.states import Kind, PayoutState, SharingOrigin, SharingState
from daozhang.rules import (
    expected_returns,
    lost_sharing,
    outside_refunds,
    plans,
    share_lines,
    shares,
)
from daozhang.rules.frozen_orders import FrozenTrade, is_only_vouched_for, is_refused_as_frozen
from daozhang.rules.transaction import LedgerTransaction

_WARN_BEFORE = 4 * DAY  # At the latest, however patient the settings are.


def request_finish(tx: LedgerTransaction, payment_key: str) -> Payment:
    """Shares that are under way end first. Failed lines, and a plan not yet run, are given up."""
    recall_plan(tx, payment_key)
    trade = FrozenTrade.of_order(tx, tx.payment(payment_key))
    trade.require_plan_recalled()
    if trade.state is SharingState.FROZEN:
        trade.payment.sharing = trade.terms | {"finish_wanted": True}
        tx.note(trade.payment, "state", "finish_sharing", "done")
    for share in trade.shares():
        for case in [case for case in share.cases if case.reason is Reason.SHARING_FAILED]:
            tx.close_case(case, share, tx.context.requested_by, message("It was given up."))
    return trade.payment


def recall_plan(tx: LedgerTransaction, payment_key: str) -> None:
    """A plan that was due before a restore may have run, so its share comes before any request.

    Else a repeated refund or finish could leave it nothing, and nobody would ask the channel.
    """
    payment = tx.find_payment(payment_key)
    paid = payment.paying_attempt if payment and payment.sharing else None
    if payment and paid and FrozenTrade(tx, paid).may_have_lost_plan:
        follow_up(tx, payment)


def follow_up(tx: LedgerTransaction, payment: Payment) -> None:
    stored, held, times = payment.sharing or {}, [], list[float]()
    totals: dict[str, object] = {}
    for paid in [attempt for attempt in payment.attempts if attempt.holds_money]:
        if paid.account not in tx.context.accounts:  # Its workflow finds a worker that has it.
            if (stored.get("due_at") or 0) <= tx.now and stored["state"] != SharingState.FINISHED:
                payment.sharing = stored | {"due_at": tx.now + tx.timing.slow_gap}
            return
        steps = _Steps(FrozenTrade(tx, paid))
        steps.take()
        held += steps.held(stored["held"])
        times += steps.times
        totals |= _totals(steps.trade) if steps.trade.pays_the_order else {}
    due_at = min((at for at in times if at > tx.now), default=None)
    payment.sharing = stored | totals | {"held": held, "due_at": due_at}
    if tx.restored_at:
        lost_sharing.review(tx, payment, stored)


def _totals(trade: FrozenTrade) -> dict[str, object]:
    returned = (r for r in trade.payouts(Kind.SHARE_RETURN) if r.state is PayoutState.SUCCEEDED)
    return {
        "state": trade.state,
        "shared_fen": sum(map(share_lines.shared_fen, trade.shares())),
        "returned_fen": sum(one.amount_fen for one in returned),
        "shareable_fen": trade.shareable_fen(),
    }


class _Steps:
    def __init__(self, trade: FrozenTrade) -> None:
        self.trade, self.tx, self.payment = trade, trade.tx, trade.payment
        self.limits = trade.account.channel.sharing
        self.times: list[float] = []  # At each, something may have to be done.

    def _has_come(self, at: float) -> bool:
        self.times.append(at)
        return self.tx.now >= at

    def take(self) -> None:
        trade = self.trade
        self._expect_returns_of_forced_refunds()
        expected_returns.expect_taken_back_by_nameless_refunds(trade)
        obstacle = None
        try:
            if trade.awaits_plan:
                self._run_plan()
            if self._must_unfreeze():
                self._unfreeze()
        except Problem as problem:
            obstacle = problem.detail
        if trade.pays_the_order:
            self._report_on_order(obstacle)
        for refund in trade.payouts(Kind.REFUND):
            self._report_if_blocked(refund)

    def _expect_returns_of_forced_refunds(self) -> None:
        """Where Alipay lists a refund with no status, only operators ever say that it succeeded."""
        for refund in self.trade.payouts(Kind.REFUND):
            listed = refund.current.status is PayoutStatus.ACCEPTED
            if listed and refund.state is PayoutState.SUCCEEDED:
                expected_returns.expect_taken_back(self.tx, refund, paid_by=refund.finished_at)

    @property
    def _plan_at(self) -> float:
        return self.trade.after_payment(self.trade.terms["after"])

    def _plan_may_run(self) -> bool:
        return self._has_come(self._plan_at) and not (
            plans.waits_for(self.trade) or self._has_lapsed()
        )

    def _before_lapse(self, seconds: float) -> float:
        return self.trade.after_payment(self.limits.frozen_for - seconds)

    def _has_lapsed(self) -> bool:
        return self._has_come(self._before_lapse(0))

    def _run_plan(self) -> None:
        trade = self.trade
        last_call = self._has_come(self._before_lapse(plans.LAST_CALL_BEFORE))
        if last_call and not self._has_lapsed() and (lines := plans.payable_lines_of(trade)):
            left_out = [line for line in plans.lines_of(trade) if line not in lines]
            self._share_by_plan(lines)
            if left_out:
                plans.report_unshared(trade, left_out)
        elif self._plan_may_run() and (lines := plans.lines_of(trade)):
            self._share_by_plan(lines)
        elif self._has_lapsed() and trade.may_have_lost_plan:
            # It is looked for, or people would be told to pay its receivers again.
            lines = plans.payable_lines_of(trade)
            if lines and lines == plans.lines_of(trade):
                self._share_by_plan(lines)

    def _share_by_plan(self, lines: list[ShareLineRequest]) -> None:
        share = self._add(f"plan/{self.payment.callers_id}", SharingOrigin.PLAN, lines)
        # The ledger may have forgotten a refund, or that people gave the plan up.
        paid_before = self.trade.after_payment(0) <= self.tx.restored_at
        share.stopped = paid_before and self.tx.was_restored_since(self._plan_at)
        if share.stopped:
            share.current.request = share.current.request | {MAY_HAVE_FEWER_LINES: True}

    def _add(self, id: str, origin: SharingOrigin, lines: list[ShareLineRequest]) -> Payout:
        trade, payment = self.trade, self.payment
        terms = shares.with_parties(trade, lines)
        share = shares.add(trade, payment.key_beside(id), origin, terms, True, payment.metadata)
        if self.tx.was_restored_since(trade.paid.paid_at):  # It may have been made before.
            share.restore_check_at = share.restore_check_at or self.tx.now
        return share

    def _must_unfreeze(self) -> bool:
        trade = self.trade
        if trade.state is SharingState.FINISHED or trade.made_for(SharingOrigin.FINISH):
            return False
        if any(map(is_refused_as_frozen, trade.payouts(Kind.REFUND))) and not trade.owed(
            by_any_share=True
        ):
            return True
        if not all(share.is_final for share in trade.shares()):
            return False
        if self._was_repaid_elsewhere():
            return True
        if not trade.pays_the_order:
            return False
        # A share that the channel may yet deny would have nothing left to be paid from.
        if trade.terms["finish_wanted"] and not any(map(is_only_vouched_for, trade.shares())):
            return True
        if self._has_lapsed():  # The request then only proves that the channel has unfrozen it.
            return True
        plan = trade.made_for(SharingOrigin.PLAN)
        planned = plan is not None or (trade.awaits_plan and self._plan_may_run())
        asked = any(s.terms["finish"] and s.state is PayoutState.SUCCEEDED for s in trade.shares())
        return (planned or asked) and not trade.owed(by_any_share=False)

    def _was_repaid_elsewhere(self) -> bool:
        """Then nothing is left to share, and no refund will release the money."""
        elsewhere = any(refund.settled_elsewhere for refund in self.trade.payouts(Kind.REFUND))
        return elsewhere and not outside_refunds.held_fen(self.tx, self.trade.paid)

    def _unfreeze(self) -> None:
        trade = self.trade
        lapsed = trade.awaits_plan and self._has_lapsed()
        lost = plans.lines_of(trade) if lapsed else []
        ends = [share.finished_at or 0 for share in trade.shares()]
        id = f"finish/{self.payment.callers_id}/{trade.paid.ordinal}"
        unfreezing = self._add(id, SharingOrigin.FINISH, [])
        if lost or (lapsed and plans.waits_for(trade)):
            plans.report_unshared(trade, lost)
        wait = self.tx.context.scale(self.limits.unfreeze_after_share)
        unfreezing.not_before = max(unfreezing.not_before, max(ends, default=0) + wait)

    def _report_on_order(self, obstacle: str | None) -> None:
        tx, trade, payment = self.tx, self.trade, self.payment
        if obstacle:
            detail = message("Nothing is sent, since {why}.", why=obstacle)
            tx.open_case(payment, Reason.PLAN_BLOCKED, detail)
            since = next(c.opened_at for c in payment.cases if c.reason is Reason.PLAN_BLOCKED)
            self.times.append(tx.now + tx.timing.slow(tx.now - since))
            self.times.append(trade.terms.get("due_at") or 0)  # No commit puts that try off.
        else:
            tx.close_cases(payment, Reason.PLAN_BLOCKED)
        if trade.state is SharingState.FINISHED:
            tx.close_cases(payment, Reason.FROZEN_TOO_LONG)
            for share in trade.shares() if trade.is_refunded else ():  # Nothing is owed of nothing.
                tx.close_cases(share, Reason.SHARING_FAILED)
            if unfreezing := trade.made_for(SharingOrigin.FINISH):
                tx.close_cases(unfreezing, Reason.SHARING_FAILED)
            return
        usual = trade.after_payment(0) + tx.timing.frozen_patience
        patient = max(usual, self._plan_at + tx.timing.queue_patience)
        if self._has_come(min(patient, self._before_lapse(_WARN_BEFORE))):
            tx.open_case(payment, Reason.FROZEN_TOO_LONG, self._why_frozen(obstacle))

    def _why_frozen(self, obstacle: str | None) -> Message:
        trade = self.trade
        why = trade.owed(by_any_share=True)
        if trade.awaits_plan and (cause := obstacle or plans.waits_for(trade)):
            why = message("its plan has not shared, since {why}", why=cause)
        if why is None:
            return message("What is left of it has not been unfrozen.")
        end = f"{in_beijing(self._before_lapse(0)):%Y-%m-%d %H:%M}"
        return message("Nothing can be shared after {time}, and {why}.", time=end, why=why)

    def _report_if_blocked(self, refund: Payout) -> None:
        """At once where it waits for a share that is owed; else if its wait does not soon end."""
        trade, tx = self.trade, self.tx
        refused = is_refused_as_frozen(refund)
        why = None if refund.state is PayoutState.AWAITING_APPROVAL else trade.hold_on(refund)
        # One that waits for an operator has not been sent again since that refusal.
        if refused and not (why or refund.stopped):
            why = message("the channel still refuses it for frozen money")
        if why is None:
            tx.close_cases(refund, Reason.REFUND_BLOCKED)
            return
        owed = trade.owed(by_any_share=True) if refused else None
        ending = owed is not None and all(share.is_final for share in trade.shares())
        if ending or self._has_come(refund.queued_at + tx.timing.blocked_refund_patience):
            detail = message("Nothing is sent, since {why}.", why=owed or why)
            tx.open_case(refund, Reason.REFUND_BLOCKED, detail)

    def held(self, before: list[str]) -> list[str]:
        """The payouts that wait for others. Any that no longer does is woken."""
        held = []
        for payout in self.trade.payouts():
            name = payout.ref.workflow_id
            if self.trade.hold_on(payout):
                held.append(name)
            elif name in before:
                self.tx.wake(payout)
        return held
