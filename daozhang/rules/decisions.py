"""Operators' commands. A forced result is a proposal until a fresh query leaves it standing."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from daozhang.ledger.rows import Payment, PaymentAttempt, Payout, Record
from daozhang.model.cases import SELF_CLOSING, Reason
from daozhang.model.outcomes import Cause, PayoutStatus, Refused
from daozhang.model.requests import Resolution, Text
from daozhang.model.standing import OUTCOMES, Command, Finding, resolve_example
from daozhang.model.states import AttemptState, PaymentState, PayoutState
from daozhang.rules import attempts, holds, payouts, refunds, sends, trades
from daozhang.rules.change import Change

REFUSED, WAITING, DONE = "refused", "waiting", "done"
_CAN_LOSE_MONEY = ("paid", "failed")


@dataclass(frozen=True)
class Operator:
    name: str
    authenticated: bool = True  # The name in a signal is typed text, and approves nothing.


class _SignalledResolution(Resolution):
    operator: Text


def answer(
    change: Change, record: Record, command: str, by: str, result: str, why: str, **detail: Any
) -> None:
    """Journal a command. The summary is shown in Temporal UI, so it holds none of its text."""
    record.last_command = f"{command} {result}: {why}"
    change.note(record, "operator", command, result, operator=by, why=why, **detail)


def last_answer(record: Record) -> tuple[str, str]:
    """The result of the latest command, and its explanation."""
    head, _, why = (record.last_command or "").partition(": ")
    return head.rpartition(" ")[2], why


def obey_signal(change: Change, record: Record, command: Command) -> None:
    if command.name == "recheck":
        recheck(change, record, Operator("signal", authenticated=False))
    elif command.name != "resolve":
        why = "the signals are resolve and recheck"
        answer(change, record, "signal", "signal", REFUSED, why, signal=command.name)
    else:
        try:
            resolution = _SignalledResolution.model_validate_json(command.payload)
        except ValidationError:
            why = f"send one JSON object such as {resolve_example(record.kind)}"
            answer(change, record, "resolve", "signal", REFUSED, why, payload=command.payload)
        else:
            resolve(change, record, resolution, Operator(resolution.operator, authenticated=False))


def recheck(change: Change, record: Record, by: Operator) -> None:
    ask_channel(change, record)
    answer(change, record, "recheck", by.name, DONE, "the channel is asked again")


def ask_channel(change: Change, record: Record) -> None:
    """Owe a query for every number that could still tell us something."""
    if isinstance(record, Payout):
        sends.ask_again(record.current, change.now)
        return
    for attempt in [a for a in record.attempts if a.is_watched] or record.attempts:
        attempt.recheck_at = change.now


def approvals_needed(change: Change, outcome: str) -> int:
    return change.context.settings.ops.approvals if outcome in _CAN_LOSE_MONEY else 0


def resolve(change: Change, record: Record, resolution: Resolution, by: Operator) -> None:
    outcome, reason = resolution.outcome, resolution.reason

    def reply(result: str, why: str) -> None:
        answer(change, record, "resolve", by.name, result, why, asked=outcome, reason=reason)

    if outcome not in OUTCOMES[record.kind]:
        reply(REFUSED, f"a {record.kind} is resolved as {' or '.join(OUTCOMES[record.kind])}")
    elif record.proposal and record.proposal["outcome"] != outcome:
        reply(REFUSED, f"{record.proposal['outcome']} is already proposed; reject that first")
    elif outcome == record.state:
        if by.authenticated:
            _close_disputes(change, record, by.name, reason)
        reply(DONE, f"it is already {outcome}")
    elif record.state == PayoutState.AWAITING_APPROVAL:  # So `approve` has only one meaning.
        reply(REFUSED, "nothing was sent; approve or reject the transfer instead")
    else:
        record.proposal = record.proposal or {
            "outcome": outcome,
            "reason": reason,
            "proposed_by": by.name,
            "proposed_at": change.now,
            "approved_by": [],
        }
        _second(change, record, by)
        reply(WAITING, "the channel is asked first")


def approve(change: Change, record: Record, by: Operator) -> None:
    if record.proposal:
        _second(change, record, by)
        answer(change, record, "approve", by.name, WAITING, "the channel is asked first")
    elif isinstance(record, Payout) and record.state is PayoutState.AWAITING_APPROVAL:
        payouts.move(change, record, PayoutState.CREATED)
        answer(change, record, "approve", by.name, DONE, "the transfer will be sent")
    else:
        answer(change, record, "approve", by.name, REFUSED, "nothing awaits approval")


def _second(change: Change, record: Record, by: Operator) -> None:
    proposal = record.proposal or {}
    approvers = {*proposal["approved_by"], *([by.name] if by.authenticated else [])}
    record.proposal = proposal | {"approved_by": sorted(approvers), "waits_for": None}
    ask_channel(change, record)


def reject(change: Change, record: Record, by: Operator, reason: str) -> None:
    if record.proposal:
        record.proposal, result, why = None, DONE, "the proposal is withdrawn"
    elif record.vet_at is not None:
        result, why = REFUSED, "it may have been sent before the ledger was restored"
    elif isinstance(record, Payout) and record.state is PayoutState.AWAITING_APPROVAL:
        payouts.move(change, record, PayoutState.CANCELLED)
        result, why = DONE, "the transfer is cancelled"
    else:
        result, why = REFUSED, "nothing awaits approval"
    answer(change, record, "reject", by.name, result, why, reason=reason)


def weigh_proposal(change: Change, record: Record) -> None:
    """Refuse, apply or keep a proposal, by what the channel last said."""
    proposal = record.proposal
    if proposal is None:
        return
    outcome, by = proposal["outcome"], proposal["proposed_by"]

    def conclude(result: str, why: str) -> None:
        record.proposal = None
        answer(change, record, "resolve", by, result, why, **proposal)

    def wait(why: str) -> None:
        if proposal["waits_for"] != why:
            record.proposal = proposal | {"waits_for": why}
            answer(change, record, "resolve", by, WAITING, why)
        change.open_case(record, Reason.AWAITING_OPERATOR, f"{outcome} is proposed.", **proposal)

    if outcome == record.state:
        return conclude(DONE, f"the channel confirms that it is {outcome}")
    for case in record.cases:  # Forcing closes these, so the proposer must have known of them.
        if case.opened_at > proposal["proposed_at"] and case.reason not in SELF_CLOSING:
            return conclude(REFUSED, f"a {case.reason} case has opened since; read it first")
    if any(a.recheck_at is not None and a.recheck_at <= change.now for a in record.attempts):
        return None
    if objection := _objection(change, record, outcome):
        return conclude(REFUSED, objection)
    missing = approvals_needed(change, outcome) - len(proposal["approved_by"])
    if missing > 0:
        return wait(f"{missing} more signed-in operator(s) must approve {outcome}")
    if outcome in _CAN_LOSE_MONEY and record.vet_at is not None and record.vet_tries == 0:
        return wait("approved, but the ledger was restored; it is decided after the queries")
    if outcome in _CAN_LOSE_MONEY and (noisy := _with_sends_outstanding(record)):
        for attempt in noisy:
            sends.ask_again(attempt, attempt.quiet_at)
        return wait("approved, but a request may still land; it is decided once none can")
    _close_disputes(change, record, by, proposal["reason"])
    record.forced = True
    if isinstance(record, Payment):
        _force_payment(change, record, PaymentState(outcome))
    else:
        _force_payout(change, record, PayoutState(outcome))
    return conclude(DONE, f"forced to {outcome}")


def _with_sends_outstanding(record: Record) -> list[Any]:
    relevant = [record.current] if isinstance(record, Payout) else record.attempts
    return [
        attempt
        for attempt in relevant
        if attempt.sends and not attempt.queried_quiet and getattr(attempt, "is_watched", True)
    ]


def _objection(change: Change, record: Record, outcome: str) -> str | None:
    if isinstance(record, Payout):
        return _payout_objection(change, record, outcome)
    if record.state is PaymentState.PAID:
        return "the channel shows it paid" if record.paid_attempt else None
    if outcome == "closed":
        return None
    if not record.attempts or record.attempts[-1].cancel_at:
        return "it was cancelled, so any money on it goes back to the buyer"
    if record.state is PaymentState.CLOSED and not trades.accepts_late_money(
        change, record, record.account
    ):
        return "it is closed, and late money on it is refunded"
    may_be_paid = record.attempt_with_odd_money or any(map(_is_unanswered, record.attempts))
    return None if may_be_paid else "the channel shows it unpaid"


def _is_unanswered(attempt: PaymentAttempt) -> bool:
    return attempt.is_watched and attempt.finding is Finding.UNANSWERED and not attempt.cancel_at


def _payout_objection(change: Change, payout: Payout, outcome: str) -> str | None:
    attempt = payout.current
    if payout.is_final and not payout.forced:
        return f"the channel shows that it {payout.state}"
    if outcome == "succeeded" and payout.state is PayoutState.CREATED and payout.vet_at is None:
        return "nothing was sent"
    if attempt.finding is Finding.NOT_FOUND:
        if holds.absence_proves_nothing(change, payout):
            return None
        lagging = change.now < (payout.doubt_since or change.now) + change.timing.horizon
        if attempt.status is None or not lagging:
            return "the channel has no record of it" if outcome == "succeeded" else None
    elif attempt.finding is not Finding.FOUND:
        return None
    if attempt.status is PayoutStatus.TO_MERCHANT:
        return None
    if outcome == "failed" and attempt.status in payouts.DEAD:
        return None
    if outcome == "succeeded" and payouts.is_listed_without_status(payout):
        return None
    return f"the channel shows it as {attempt.status}"


def _close_disputes(change: Change, record: Record, by: str, reason: str) -> None:
    for case in [case for case in record.cases if case.reason not in SELF_CLOSING]:
        change.close_case(case, record, by[:64], reason)


def _force_payment(change: Change, payment: Payment, state: PaymentState) -> None:
    was_forced_paid = payment.state is PaymentState.PAID
    for attempt in payment.attempts:
        if attempt.is_live:
            attempts.enter(change, attempt, AttemptState.ABANDONED)
    change.move(payment, state, overrule=was_forced_paid)


def _force_payout(change: Change, payout: Payout, state: PayoutState) -> None:
    attempt = payout.current
    channel_is_done = attempt.disputed or attempt.status is PayoutStatus.TO_MERCHANT
    payout.watch_until = None if channel_is_done else change.now + change.timing.forced_watch
    payouts.move(change, payout, state, overrule=payout.is_final)
    if state is PayoutState.FAILED:
        payout.failure = sends.refusal_json(Refused(Cause.OTHER, "FORCED", "failed by operators"))
        refunds.report_automatic_failure(change, payout)
