"""Refunds that daozhang did not make: an amount that is not known is never taken as 0."""

import asyncio
from datetime import UTC, datetime

import pytest

from daozhang.model.cases import Reason
from daozhang.model.clock import DAY, HOUR
from daozhang.model.errors import Problem
from daozhang.model.outcomes import PayoutReport, PayoutStatus
from daozhang.model.requests import ImportRequest
from daozhang.model.states import Kind
from daozhang.rules import notices
from daozhang.sandbox import Switches
from tests.simulation import actors as act
from tests.simulation import staff
from tests.simulation.actors import PAYMENT
from tests.simulation.flows import REFUND
from tests.simulation.telling import (
    closed_refund,
    keeps_the_promises,
    moved,
    open_cases,
    paid_order,
    partly_refunded_unseen,
    refusal_of,
    resolve,
    totals,
)
from tests.simulation.world import EPOCH, settings_for


def imported(world, account, **fields):
    request = ImportRequest(id=PAYMENT.id, account=account, number="OLD0001", **fields)
    return world.service.payments.import_paid(request)


def test_closing_a_partly_refunded_order_refunds_the_rest():
    async def script(world):
        await partly_refunded_unseen(world)
        assert await refusal_of(resolve(world, PAYMENT, "closed")) == "needs_refunded_fen"
        [case] = await world.service.queries.cases()
        closing = world.service.operations.close_case(case.id, "an", "seen")
        assert await refusal_of(closing) == "money_at_stake"

        first = await resolve(world, PAYMENT, "closed", refunded_fen=300)
        assert (first.code, first.record.state) == ("needs_approvals", "closing")
        await world.service.operations.approve(PAYMENT, "bo", first.proposal)
        await asyncio.sleep(HOUR)

        assert await totals(world) == ("closed", 0, 0)
        assert moved(world) == [("payment", 1000), ("refund", 300), ("refund", 700)]

    assert not keeps_the_promises(script).open_cases


def test_a_day_does_not_agree_until_its_refund_is_recorded_and_then_one_operator_may_close():
    async def script(world):
        await partly_refunded_unseen(world)
        await staff.reconcile(world)
        [refund] = await world.service.queries.refunds_of(PAYMENT.id)
        assert (refund.state, refund.amount_fen) == ("succeeded", 300)
        assert await open_cases(world) == [Reason.REFUNDED_BEFORE_SEEN]

        assert (await resolve(world, PAYMENT, "closed")).result == "done"
        await asyncio.sleep(HOUR)

        assert moved(world)[-1] == ("refund", 700)

    assert not keeps_the_promises(script).open_cases


@pytest.mark.parametrize("stated_fen", [300, 100])
def test_an_order_resolved_paid_counts_its_refund_once_and_the_bill_corrects_a_low_figure(
    stated_fen,
):
    async def script(world):
        await partly_refunded_unseen(world)
        assert await refusal_of(resolve(world, PAYMENT, "paid")) == "needs_refunded_fen"
        too_much = resolve(world, PAYMENT, "paid", refunded_fen=1001)
        assert await refusal_of(too_much) == "refunded_fen_out_of_range"

        await act.force(world, PAYMENT, "paid", refunded_fen=stated_fen)
        assert await totals(world) == ("paid", stated_fen, 1000 - stated_fen)

        await staff.reconcile(world)
        assert await totals(world) == ("paid", 300, 700)

    assert not keeps_the_promises(script).open_cases


def test_repeating_an_accepted_figure_proposes_nothing():
    async def script(world):
        await partly_refunded_unseen(world)
        await act.force(world, PAYMENT, "paid", refunded_fen=300)

        assert (await resolve(world, PAYMENT, "paid", refunded_fen=300)).code == "already"

    assert not keeps_the_promises(script).open_cases


def test_an_approval_is_for_the_figure_that_was_proposed():
    async def script(world):
        await partly_refunded_unseen(world)
        await resolve(world, PAYMENT, "closed", refunded_fen=300)
        other = resolve(world, PAYMENT, "closed", "bo", refunded_fen=1000)
        assert await refusal_of(other) == "other_proposal"
        await resolve(world, PAYMENT, "closed", "bo", refunded_fen=300)

    assert not keeps_the_promises(script).open_cases


def test_a_paid_order_that_shows_a_refund_of_unknown_amount_takes_no_more_until_the_bill():
    async def script(world):
        await paid_order(world)
        world.sandbox.portal_refund(PAYMENT.id, 300)
        await world.service.operations.recheck(PAYMENT, "an")
        assert await open_cases(world) == [Reason.REFUND_UNKNOWN]
        assert not await act.refund(world, REFUND.id, 300)

        await staff.reconcile(world)

        assert await totals(world) == ("paid", 300, 700)

    assert not keeps_the_promises(script).open_cases


@pytest.mark.parametrize("account", ["wechat", "alipay"])
def test_an_import_asks_for_an_amount_that_the_channel_does_not_give(account):
    async def script(world):
        world.sandbox.seed_trade(account, "OLD0001", 1000, refunded_fen=300)
        assert await refusal_of(imported(world, account)) == "invalid_request"
        await imported(world, account, refunded_fen=300)
        assert await totals(world) == ("paid", 300, 700)

    keeps_the_promises(script)


def test_an_import_that_denies_a_refund_which_the_channel_shows_is_a_case():
    async def script(world):
        world.sandbox.seed_trade("wechat", "OLD0001", 1000, refunded_fen=300)
        payment = await imported(world, "wechat", refunded_fen=0)
        assert (payment.case.reason, payment.refundable_fen) == (Reason.REFUND_UNKNOWN, 0)

        await act.force(world, PAYMENT, "paid", refunded_fen=300)

        assert await totals(world) == ("paid", 300, 700)

    assert not keeps_the_promises(script).open_cases


def test_each_disputed_attempt_of_an_order_has_its_own_case_and_its_own_refund():
    async def script(world):
        world.sandbox.add_fault("alipay", "notify", "drop", times=1)
        world.sandbox.add_fault("alipay", "query", "error", code="ACQ.TRADE_NOT_EXIST")
        first = await act.create(world, "alipay", "h5")
        second = await act.create(world, "wechat", "qr")
        world.sandbox.add_fault("wechat", "notify", "drop")
        for payment in (second, first):
            assert act.buyer(world, "pay", payment)
            world.sandbox.portal_refund(payment.attempts[-1].number, 300)
        await asyncio.sleep(10)
        assert await open_cases(world) == [Reason.REFUNDED_BEFORE_SEEN] * 2
        world.sandbox.clear_faults()

        await act.force(world, PAYMENT, "closed", refunded_fen=300)
        await asyncio.sleep(HOUR)

        assert moved(world).count(("refund", 700)) == 2

    switches = Switches(alipay_notifies_every_change=True)
    assert not keeps_the_promises(script, switches=switches).open_cases


@pytest.mark.parametrize(("days_since_cut_over", "cases"), [(300, 0), (400, 1)])
def test_the_old_system_is_excused_only_while_its_trades_can_be_refunded(
    days_since_cut_over, cases
):
    async def script(world):
        world.allowed_cases.add(Reason.UNKNOWN_NUMBER)
        account = world.service.runtime.context.account("wechat")
        where = (account.channel.merchant_number, Kind.REFUND, "OLDREFUND1")
        report = PayoutReport(*where, PayoutStatus.SUCCEEDED, 300, payment_number="OLD1", at=EPOCH)
        await world.service.runtime.write(lambda c: notices.record_notice(c, account, report))

    cut_over = datetime.fromtimestamp(EPOCH - days_since_cut_over * DAY, UTC)
    settings = settings_for(("wechat",), managed_from=cut_over)
    assert keeps_the_promises(script, settings=settings).open_cases.total() == cases


@pytest.mark.parametrize("outcome", ["closed", "paid"])
def test_a_figure_is_refused_while_nobody_knows_whether_it_holds_a_listed_refund(outcome):
    async def script(world):
        world.sandbox.add_fault("alipay", "notify", "drop", times=1)
        world.sandbox.add_fault("alipay", "refund_query", "busy")
        assert act.buyer(world, "pay", await act.create(world, "alipay", "h5"))
        world.sandbox.portal_refund(PAYMENT.id, 300)
        await asyncio.sleep(10)
        stating = resolve(world, PAYMENT, outcome, refunded_fen=300)
        assert await refusal_of(stating) == "refund_in_flight"

        world.sandbox.clear_faults()
        await asyncio.sleep(HOUR)
        await act.force(world, PAYMENT, outcome, refunded_fen=300)

    switches = Switches(alipay_notifies_every_change=True)
    assert not keeps_the_promises(script, switches=switches).open_cases


def test_a_figure_is_refused_once_another_refund_has_been_sent_since_it_was_proposed():
    async def script(world):
        world.sandbox.seed_trade("alipay", "OLD0001", 1000, refunded_fen=300)
        await imported(world, "alipay", refunded_fen=0)
        proposed = await resolve(world, PAYMENT, "paid", refunded_fen=300)
        await act.refund(world, REFUND.id, 200)
        await act.reaches(world, REFUND, "succeeded")

        approving = world.service.operations.approve(PAYMENT, "bo", proposed.proposal)
        assert await refusal_of(approving) in ("refund_in_flight", "proposal_changed")
        await asyncio.sleep(5)
        await act.force(world, PAYMENT, "paid", refunded_fen=500)

        assert await totals(world) == ("paid", 500, 500)

    keeps_the_promises(script)


def test_the_portals_total_does_not_include_a_refund_that_was_settled_elsewhere():
    async def script(world):
        await closed_refund(world)
        await act.reaches(world, REFUND, "failed")
        await act.force(world, REFUND, "settled_elsewhere")
        world.sandbox.portal_refund(PAYMENT.id, 400)

        await act.force(world, PAYMENT, "paid", refunded_fen=400)

        assert await totals(world) == ("paid", 700, 300)

    keeps_the_promises(script)


@pytest.mark.parametrize("amount_fen", [300, 1000])
@pytest.mark.parametrize("settled_first", [True, False])
def test_a_refund_that_is_repaid_in_the_portal_counts_once(settled_first, amount_fen):
    async def script(world):
        await paid_order(world)
        world.sandbox.set_refund_result("closed", REFUND.id)
        await act.refund(world, REFUND.id, amount_fen)
        await act.reaches(world, REFUND, "failed")
        await asyncio.sleep(HOUR)
        if settled_first:
            await act.force(world, REFUND, "settled_elsewhere")
        world.sandbox.portal_refund(PAYMENT.id, amount_fen)
        await staff.reconcile(world)
        if not settled_first:
            await act.force(world, REFUND, "settled_elsewhere")

        assert (await world.service.refunds.get(REFUND.id)).settled_elsewhere
        assert await totals(world) == ("paid", amount_fen, 1000 - amount_fen)

    assert not keeps_the_promises(script).open_cases


def test_an_earlier_refund_in_the_portal_repays_nothing_though_its_bill_comes_later():
    async def script(world):
        await paid_order(world)
        world.sandbox.portal_refund(PAYMENT.id, 300)
        await asyncio.sleep(120)
        world.sandbox.set_refund_result("closed", REFUND.id)
        await act.refund(world, REFUND.id, 300)
        await act.reaches(world, REFUND, "failed")
        await act.force(world, REFUND, "settled_elsewhere")

        await staff.reconcile(world)

        assert await totals(world) == ("paid", 600, 400)

    keeps_the_promises(script)


@pytest.mark.parametrize("before", ["imported with none", "ours was refused"])
def test_a_refund_that_nothing_in_the_ledger_explains_is_not_taken_as_none(before):
    async def script(world):
        if before == "imported with none":
            world.sandbox.seed_trade("wechat", "OLD0001", 1000)
            await imported(world, "wechat")
        else:
            await paid_order(world)
            world.sandbox.add_fault("wechat", "refund", "error", code="USER_ACCOUNT_ABNORMAL")
            await act.refund(world, REFUND.id, 300)
            assert await act.reaches(world, REFUND, "failed")
        world.sandbox.portal_refund(world.sandbox.orders()[0].number, 300)

        await world.service.operations.recheck(PAYMENT, "an")

        assert await open_cases(world) == [Reason.REFUND_UNKNOWN]
        await staff.reconcile(world)

    keeps_the_promises(script)


def test_a_figure_that_was_too_high_is_corrected_after_closing():
    async def script(world):
        await partly_refunded_unseen(world)
        await act.force(world, PAYMENT, "closed", refunded_fen=700)  # The rest, by mistake.
        await asyncio.sleep(HOUR)

        await act.force(world, PAYMENT, "closed", refunded_fen=600)  # As the portal now shows.
        await asyncio.sleep(HOUR)

        assert moved(world)[1:] == [("refund", 300), ("refund", 300), ("refund", 400)]

    keeps_the_promises(script)


def test_an_import_whose_number_wechat_will_not_look_up_asks_for_its_channel_id():
    async def script(world):
        world.sandbox.seed_trade("wechat", "2019.1/7", 1000)
        world.sandbox.add_fault("wechat", "query", "error", code="PARAM_ERROR", times=2)
        request = ImportRequest(id=PAYMENT.id, account="wechat", number="2019.1/7")

        with pytest.raises(Problem, match=r"\(PARAM_ERROR\).* give the channel_id"):
            await world.service.payments.import_paid(request)

        [order] = world.sandbox.orders()
        by_id = request.model_copy(update={"channel_id": order.channel_id})
        assert (await world.service.payments.import_paid(by_id)).state == "paid"

    keeps_the_promises(script)
