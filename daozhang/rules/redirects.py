"""An operator sends an abnormal WeChat refund to the buyer's card, or back to the merchant."""

from daozhang.ledger.rows import Payout, PayoutAttempt
from daozhang.model.outcomes import PayoutOutcome, PayoutReport, PayoutStatus, Refused
from daozhang.rules import decisions, holds, payouts
from daozhang.rules.change import Change
from daozhang.rules.decisions import DONE, REFUSED, WAITING
from daozhang.rules.sends import Ticket


def intend(to: str, operator: str, change: Change, refund: Payout, attempt: PayoutAttempt) -> bool:
    objection = _objection(change, refund, attempt)
    result = REFUSED if objection else WAITING
    decisions.answer(change, refund, "redirect", operator, result, objection or to)
    return objection is None


def _objection(change: Change, refund: Payout, attempt: PayoutAttempt) -> str | None:
    abnormal = attempt.status is PayoutStatus.ABNORMAL and attempt.channel_id is not None
    if attempt is not refund.current or not abnormal:
        return "only a refund that the channel reports as abnormal can be redirected"
    hold = holds.hold_on_money(change, refund)
    return hold and f"nothing is sent, since {hold}"


def record(
    operator: str,
    change: Change,
    refund: Payout,
    attempt: PayoutAttempt,
    ticket: Ticket,
    outcome: PayoutOutcome,
) -> None:
    payouts.record_side_call(change, refund, attempt, ticket, outcome)
    decisions.ask_channel(change, refund)
    if isinstance(outcome, Refused):
        result, why = REFUSED, f"the channel answered {outcome.code}"
    elif isinstance(outcome, PayoutReport):
        result, why = DONE, "the channel accepted it"
    else:
        result, why = WAITING, "no answer; repeat it if the refund stays abnormal"
    decisions.answer(change, refund, "redirect", operator, result, why)
