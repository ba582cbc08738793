"""Mistakes that real integrations make, planted one at a time. The checker must catch each."""

from dataclasses import replace

import pytest

from daozhang.ledger.store import Store
from daozhang.model.cases import Reason
from daozhang.model.outcomes import NotFound, Trade, TradeStatus, Unknown
from daozhang.model.standing import Call
from daozhang.model.states import AttemptState, Kind, PayoutState
from daozhang.rules import attempts, decisions, payouts, refunds, sends, trades
from daozhang.service.calls import OPERATIONS
from daozhang.workers.sweep import Sweep
from daozhang.workflows.payment import PaymentFlow
from tests.simulation import actors as act
from tests.simulation.actors import TRANSFER
from tests.simulation.search import SEARCHES, explore, run_plan
from tests.simulation.world import simulate

MISTAKES = []


def mistake(flow, promise):
    def register(plant):
        MISTAKES.append(pytest.param(plant, flow, promise, id=plant.__name__))
        return plant

    return register


def after(patch, call, outcome_type, extra):
    """Do `extra(change, record, attempt, outcome)` as well, when `call` has such an outcome."""
    operation = OPERATIONS[call]

    def record(change, record, attempt, ticket, outcome):
        operation.record(change, record, attempt, ticket, outcome)
        if isinstance(outcome, outcome_type):
            extra(change, record, attempt, outcome)

    patch.setitem(OPERATIONS, call, replace(operation, record=record))


def fail(change, payout, *_):
    if not payout.is_final:
        payouts.move(change, payout, PayoutState.FAILED)


def call_it_closed(change, payment, attempt, _):
    if attempt.state in (AttemptState.CLOSING, AttemptState.ABANDONED):
        attempts.enter(change, attempt, AttemptState.CLOSED)


@mistake("transferred alipay", "P4")
def timeout_means_failed(patch):
    after(patch, Call.SEND_TRANSFER, Unknown, fail)


@mistake("transferred alipay", "P4")
def transfer_not_found_means_failed(patch):
    after(patch, Call.QUERY_TRANSFER, NotFound, fail)


@mistake("refunded alipay", "P1")
def new_number_on_retry(patch):
    def renumber(change, refund, attempt, _):
        number = change.context.account(refund.account).number_for(Kind.REFUND, refund.id, 2)
        request = refunds.freeze(change, refund, number)
        refunds.add_payout_attempt(change, refund, attempt.merchant, number, request)

    after(patch, Call.SEND_REFUND, Unknown, renumber)


@mistake("transfer_refused_once", "P4")
def no_send_intent(patch):
    def forget(change, attempt, sequence, outcome):
        attempt.quiet_at = 0

    patch.setattr(sends, "answer_intent", forget)


@mistake("paid_late", "P4")
def close_without_query(patch):
    async def just_close(flow, attempt):
        await flow.call(Call.CLOSE_PAYMENT, attempt)

    patch.setattr(PaymentFlow, "_query_then_close", just_close)
    after(patch, Call.CLOSE_PAYMENT, (NotFound, Trade), call_it_closed)


@mistake("closed wechat", "P4")
def closed_after_a_failed_close(patch):
    after(patch, Call.CLOSE_PAYMENT, Unknown, call_it_closed)


@mistake("paid_late", "P4")
def trade_not_found_means_closed(patch):
    after(patch, Call.QUERY_PAYMENT, NotFound, call_it_closed)


@mistake("number_taken", "P3")
def no_amount_check(patch):
    patch.setattr(trades, "_has_our_amount", lambda *_: True)


@mistake("closed alipay", "P3")
def a_query_that_works_means_paid(patch):
    def pay(change, payment, attempt, trade):
        trades.record_trade(change, payment, attempt, replace(trade, status=TradeStatus.PAID))

    after(patch, Call.QUERY_PAYMENT, Trade, pay)


@mistake("paid_late", "P2")
def a_late_payment_is_ignored(patch):
    patch.setattr(refunds, "add_automatic_refund", lambda *_: None)


@mistake("switched", "P5")
def a_second_payment_is_kept(patch):
    patch.setattr(refunds, "add_automatic_refund", lambda *_: None)


@mistake("paid wechat", "P5")
def a_repeated_callback_is_a_new_payment(patch):
    patch.setattr(trades, "_MONEY_IS_SETTLED", ())


@mistake("transferred alipay", "P6")
def no_sweep(patch):
    async def nothing(_):
        return False

    patch.setattr(Sweep, "wake_overdue", nothing)


@mistake("refunded alipay", "P7")
def only_the_first_event_of_a_kind_is_written(patch):
    append = Store.append_events
    patch.setattr(
        Store,
        "append_events",
        lambda store, events: append(store, [e for e in events if e.data["version"] == 1]),
    )


@mistake("transferred alipay", "escalation")
def every_timeout_is_left_to_a_person(patch):
    def escalate(change, payout, *_):
        change.open_case(payout, Reason.MISMATCH, "somebody should look")

    after(patch, Call.SEND_TRANSFER, Unknown, escalate)


@pytest.mark.parametrize(("plant", "flow", "promise"), MISTAKES)
def test_the_checker_catches(plant, flow, promise, monkeypatch):
    plant(monkeypatch)
    exposing = next(
        plan
        for plan, result in explore(flow, 0, (), *SEARCHES["single"])
        if any(violation.promise == promise for violation in result.violations)
    )

    monkeypatch.undo()
    assert run_plan(flow, exposing, 0)[0].violations == []


def test_the_checker_catches_a_failure_forced_by_one_operator(monkeypatch):
    async def one_operator_gives_up(world):
        world.allowed_cases.add(Reason.AWAITING_OPERATOR)
        await world.service.operations.set_paused("alipay", True, "an")
        await act.transfer(world, "alipay")
        await act.force(world, TRANSFER, "failed", operators=["an"])

    assert simulate(one_operator_gives_up).violations == []
    monkeypatch.setattr(decisions, "approvals_needed", lambda *_: 1)

    assert [v.promise for v in simulate(one_operator_gives_up).violations] == ["P3"]
