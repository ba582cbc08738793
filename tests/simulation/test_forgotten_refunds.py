"""Refunds that a restore lost, and that operators then counted in a figure."""

import asyncio

import pytest

from daozhang.model.cases import Reason
from daozhang.model.clock import DAY, HOUR
from daozhang.model.reconciliation import day_of
from tests.simulation import accidents, staff
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT
from tests.simulation.flows import REFUND
from tests.simulation.telling import (
    closed_refund,
    keeps_the_promises,
    moved,
    open_cases,
    paid_order,
    refusal_of,
    resolve,
    totals,
)
from tests.simulation.world import EPOCH


@pytest.mark.parametrize("repeated_after", [0, 2 * DAY])
def test_a_forgotten_refund_leaves_the_operators_figure_once_though_it_changes_its_name(
    repeated_after,
):
    async def script(world):
        await asyncio.sleep(7 * HOUR)
        backup = world.ledger.backup()
        await paid_order(world)
        await act.refund(world, REFUND.id, 300)
        await asyncio.sleep(2 * HOUR)  # The next refund is in another day's bill.
        world.sandbox.add_fault("wechat", "notify", "drop")
        world.sandbox.portal_refund(PAYMENT.id, 200)
        await asyncio.sleep(60)
        await accidents.restore(world, backup)
        await act.create(world, "wechat", "qr")
        await asyncio.sleep(HOUR)
        await act.force(world, PAYMENT, "paid", refunded_fen=500)
        await asyncio.sleep(10 * HOUR)
        await staff.reconcile_day(world, "wechat", day_of(EPOCH))
        await asyncio.sleep(repeated_after)

        await act.refund(world, REFUND.id, 300)
        await asyncio.sleep(HOUR)

        assert await totals(world) == ("paid", 500, 500)
        assert (await world.claims()).records[REFUND].was_stated

    keeps_the_promises(script)


async def forgotten_while_refunded(world, *refunds):
    """Each refund is an id, an amount and how it ends. The order is then found again."""
    backup = world.ledger.backup()
    await paid_order(world)
    for refund_id, amount_fen, result in refunds:
        world.sandbox.set_refund_result(result, refund_id)
        await act.refund(world, refund_id, amount_fen)
        await asyncio.sleep(600)
    world.expectations.clear()
    await accidents.restore(world, backup)
    await act.create(world, "wechat", "qr")
    await asyncio.sleep(HOUR)


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("to_merchant", Reason.REFUND_TO_MERCHANT),
        ("abnormal", Reason.REFUND_ABNORMAL),
        ("closed", Reason.AUTO_REFUND_FAILED),
        ("success", None),
    ],
)
def test_the_bill_finds_that_a_refund_for_which_an_order_was_closed_missed_the_buyer(
    result, reason
):
    async def script(world):
        world.allowed_cases.add(reason)
        await forgotten_while_refunded(world, (REFUND.id, 1000, result))
        await act.force(world, PAYMENT, "closed", refunded_fen=1000)

        await staff.reconcile(world)
        await asyncio.sleep(HOUR)

        assert await open_cases(world) == ([reason] if reason else [])

    keeps_the_promises(script)


def test_a_buyer_whose_refund_elsewhere_has_failed_is_repaid_on_the_portals_new_total():
    async def script(world):
        await forgotten_while_refunded(world, (REFUND.id, 1000, "closed"))
        await act.force(world, PAYMENT, "closed", refunded_fen=1000)
        await staff.reconcile(world)
        await asyncio.sleep(HOUR)

        await staff.work_on_cases(world)
        await asyncio.sleep(HOUR)

        assert moved(world)[-2:] == [("reversal", 1000), ("refund", 1000)]

    assert not keeps_the_promises(script).open_cases


def test_a_new_total_repays_the_trade_whose_refund_failed_though_another_pays_the_order():
    async def script(world):
        backup = world.ledger.backup()
        await closed_refund(world)
        await asyncio.sleep(600)
        await accidents.restore(world, backup)
        assert act.buyer(world, "pay", await act.create(world, "alipay", "qr"))
        await asyncio.sleep(2 * HOUR)
        await act.force(world, PAYMENT, "paid", refunded_fen=300)
        await staff.reconcile(world)
        await asyncio.sleep(HOUR)

        await staff.work_on_cases(world)
        await asyncio.sleep(HOUR)

        assert moved(world)[-2:] == [("refund", 700), ("refund", 300)]
        assert await totals(world) == ("paid", 0, 1000)

    assert not keeps_the_promises(script).open_cases


def test_a_failed_automatic_refund_is_not_paid_once_a_new_total_has_returned_everything():
    async def script(world):
        await forgotten_while_refunded(world, (REFUND.id, 300, "closed"))
        world.sandbox.set_refund_result("closed")
        await act.force(world, PAYMENT, "closed", refunded_fen=300)
        await staff.reconcile(world)
        await asyncio.sleep(HOUR)
        [failed] = (one.ref for one in (await world.claims()).payouts if one.origin == "late")
        world.sandbox.set_refund_result("success")

        await act.force(world, PAYMENT, "closed", refunded_fen=0)
        await asyncio.sleep(HOUR)

        assert moved(world)[-1] == ("refund", 1000)
        settling = resolve(world, failed, "settled_elsewhere")
        assert await refusal_of(settling) == "exceeds_refundable"
        assert await refusal_of(world.service.operations.retry(failed, "an")) == "not_retryable"

    assert not keeps_the_promises(script).open_cases


@pytest.mark.parametrize("then", [staff.work_on_cases, staff.reconcile])
def test_a_refund_that_failed_and_was_made_again_the_next_day_is_not_repaid(then):
    async def script(world):
        await asyncio.sleep(8 * HOUR - 300)
        refunds = (REFUND.id, 1000, "closed"), ("AGAIN1", 1000, "success")
        await forgotten_while_refunded(world, *refunds)
        await act.force(world, PAYMENT, "closed", refunded_fen=1000)
        await asyncio.sleep(10 * HOUR)
        await staff.reconcile_day(world, "wechat", day_of(EPOCH))
        await asyncio.sleep(HOUR)
        [case] = await world.service.queries.cases()
        assert "Repay nothing by hand" in case.detail

        await then(world)
        await asyncio.sleep(HOUR)

        assert [kind for kind, _ in moved(world)] == ["payment", "refund", "reversal", "refund"]

    assert not keeps_the_promises(script).open_cases


def test_a_failed_refund_that_the_operators_figure_cannot_hold_is_not_taken_from_it():
    async def script(world):
        await forgotten_while_refunded(
            world, (REFUND.id, 600, "closed"), ("OTHER1", 300, "success")
        )
        await act.force(world, PAYMENT, "paid", refunded_fen=300)

        await act.refund(world, REFUND.id, 600)
        await asyncio.sleep(HOUR)

        assert await totals(world) == ("paid", 300, 700)

    keeps_the_promises(script)
