"""What a ledger that was restored from a backup must not get wrong."""

import asyncio
import itertools

import pytest

from daozhang.model.cases import Reason
from daozhang.model.clock import DAY, HOUR
from daozhang.model.reconciliation import day_of
from tests.simulation import accidents, staff
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT, TRANSFER
from tests.simulation.flows import REFUND
from tests.simulation.telling import (
    closed_refund,
    keeps_the_promises,
    moved,
    open_cases,
    paid_order,
)
from tests.simulation.world import EPOCH, settings_for


def test_closing_an_order_that_the_ledger_forgot_does_not_call_it_closed():
    async def script(world):
        backup = world.ledger.backup()
        await paid_order(world)
        await accidents.restore(world, backup)

        assert not await act.close(world)
        assert world.reached["answer attempt_unresolved"]
        await act.repeat_requests(world)

    keeps_the_promises(script)


def test_a_forgotten_code_that_is_paid_after_the_first_queries_is_still_found():
    async def script(world):
        await act.create(world, "wechat", "qr", expires_in=1800)
        backup = world.ledger.backup()
        forgotten = await act.create(world, "alipay", "qr", expires_in=1800)
        await accidents.restore(world, backup)
        await asyncio.sleep(700)
        world.sandbox.add_fault("alipay", "notify", "drop")

        assert act.buyer(world, "pay", forgotten)
        act.expect(world, PAYMENT, "paid")

    keeps_the_promises(script)


def test_a_forgotten_retry_whose_callback_comes_first_is_counted_once():
    async def script(world):
        await closed_refund(world)
        await act.reaches(world, REFUND, "failed")
        await asyncio.sleep(100)
        backup = world.ledger.backup()
        world.sandbox.add_fault("wechat", "notify", "delay", times=1, delay=200)
        await act.retry(world, REFUND)
        await asyncio.sleep(90)

        await accidents.restore(world, backup)
        await asyncio.sleep(3 * HOUR)

        assert (await world.service.payments.get(PAYMENT.id)).refunded_fen == 300

    keeps_the_promises(script)


def test_the_repeats_of_several_days_transfers_are_not_refused_by_one_days_cap():
    async def script(world):
        backup = world.ledger.backup()
        await act.transfer(world, "alipay", id="PAYOUT0000")
        await asyncio.sleep(DAY)
        await act.transfer(world, "alipay")
        await asyncio.sleep(100)
        await accidents.restore(world, backup)

        await act.transfer(world, "alipay", id="PAYOUT0000")
        assert (await act.transfer(world, "alipay")).state == "awaiting_approval"

        assert await act.reaches(world, TRANSFER, "succeeded")
        assert moved(world) == [("transfer", 8800)] * 2

    keeps_the_promises(script, settings=settings_for(("alipay",), transfer_daily_max_fen=10_000))


def test_a_forgotten_replacement_that_the_old_order_now_keeps_out_is_a_case():
    async def script(world):
        world.allowed_cases.add(Reason.UNKNOWN_NUMBER)
        old = await act.create(world, "alipay", "h5")
        backup = world.ledger.backup()
        new = await act.create(world, "wechat", "qr", id="ORDER0002", replaces=PAYMENT.id)
        assert act.buyer(world, "pay", new)
        await asyncio.sleep(1)
        await accidents.restore(world, backup)
        assert act.buyer(world, "pay", old)

        await act.repeat_requests(world)

        assert await open_cases(world) == [Reason.UNKNOWN_NUMBER]

    keeps_the_promises(script)


@pytest.mark.parametrize("account", ["wechat", "alipay"])
def test_a_refund_that_a_lagging_query_hid_is_found_after_the_horizon(account):
    async def script(world):
        reason = Reason.REFUND_UNKNOWN if account == "wechat" else Reason.REFUNDED_BEFORE_SEEN
        world.allowed_cases.add(reason)
        backup = world.ledger.backup()
        await paid_order(world, account)
        await act.refund(world, REFUND.id, 1000)
        await asyncio.sleep(30)
        await accidents.restore(world, backup)
        world.sandbox.add_fault(account, "query", "stale_query", times=1)

        assert (await act.create(world, account, "qr")).state == "paid"
        await asyncio.sleep(HOUR)

        assert await open_cases(world) == [reason]

    keeps_the_promises(script)


def test_a_payment_is_found_beyond_several_codes_that_nobody_scanned():
    async def script(world):
        await act.create(world, "alipay", "qr", expires_in=1800)
        backup = world.ledger.backup()
        for _ in range(6):
            latest = await act.create(world, "alipay", "qr", expires_in=1800, renew=True)
        assert len(latest.attempts) == 7
        assert act.buyer(world, "pay", latest)
        await asyncio.sleep(1)

        await accidents.restore(world, backup)

        act.expect(world, PAYMENT, "paid")

    keeps_the_promises(script)


def test_money_on_a_doubted_replacement_opens_a_case_though_the_doubt_was_closed():
    async def script(world):
        world.allowed_cases.add(Reason.UNKNOWN_NUMBER)
        old = await act.create(world, "alipay", "h5")
        backup = world.ledger.backup()
        new = await act.create(world, "wechat", "qr", id="ORDER0002", replaces=PAYMENT.id)
        await accidents.restore(world, backup)
        assert act.buyer(world, "pay", old)
        await act.create(world, "wechat", "qr", id="ORDER0002", replaces=PAYMENT.id)
        [doubt] = await world.service.queries.cases()
        await world.spawn(world.service.operations.close_case(doubt.id, "an", "it is unpaid"))

        assert act.buyer(world, "pay", new)
        await asyncio.sleep(5)

        assert await open_cases(world) == [Reason.UNKNOWN_NUMBER]

    keeps_the_promises(script)


def test_orders_paid_after_a_restore_raise_no_doubts():
    async def script(world):
        await accidents.restore(world, world.ledger.backup())
        early = await act.create(world, "wechat", "qr", id="ORDER0000")
        await asyncio.sleep(5)
        assert act.buyer(world, "pay", early)
        await asyncio.sleep(5)
        world.sandbox.add_fault("wechat", "notify", "drop")
        world.sandbox.portal_refund("ORDER0000", 100)
        await asyncio.sleep(HOUR)

        await paid_order(world)
        assert not await act.create(world, "wechat", "qr", id="ORDER0002", replaces=PAYMENT.id)

        assert await open_cases(world) == []
        await staff.reconcile(world)

    keeps_the_promises(script)


def test_a_check_ends_though_the_channel_never_answers_a_whole_round():
    async def script(world):
        await act.create(world, "wechat", "qr")
        await accidents.restore(world, world.ledger.backup())
        every_fifth = itertools.cycle([None] * 4 + ["busy"])
        world.sandbox.set_fault_hook(lambda request: next(every_fifth))
        await asyncio.sleep(HOUR)

        assert act.peek(world, PAYMENT, "restore_check_at") is None
        assert act.peek(world, PAYMENT) == "closed"

    keeps_the_promises(script)


@pytest.mark.parametrize("round_begins", [-0.02, 600])
def test_a_number_that_was_absent_is_asked_about_again_once_its_code_has_expired(round_begins):
    async def script(world):
        await act.create(world, "wechat", "qr", expires_in=3000)
        backup = world.ledger.backup()
        forgotten = await act.create(world, "alipay", "qr", expires_in=3000)
        await accidents.restore(world, backup)
        world.sandbox.add_fault("wechat", "query", "busy")
        world.sandbox.add_fault("alipay", "notify", "drop")
        await asyncio.sleep(1200)
        assert act.buyer(world, "pay", forgotten)
        margin = world.timing.horizon + world.timing.expiry_margin
        last_look = act.peek(world, PAYMENT, "expires_at") + margin
        await asyncio.sleep(last_look + round_begins - world.clock())

        world.sandbox.clear_faults()
        world.ledger.sqlite.execute("UPDATE payments SET restore_check_at = 1")
        await world.service.restore.check(PAYMENT)

        act.expect(world, PAYMENT, "paid")

    keeps_the_promises(script)


@pytest.mark.parametrize("outcome", ["paid", "closed"])
def test_the_bill_agrees_with_a_cancel_that_the_ledger_forgot_and_operators_have_seen(outcome):
    async def script(world):
        code = world.sandbox.issue_barcode("alipay", "password")
        world.sandbox.add_fault("alipay", "notify", "drop")
        await act.create(world, "alipay", "barcode", auth_code=code)
        backup = world.ledger.backup()
        world.sandbox.add_fault("alipay", "cancel", "refuse_connection")
        cancelling = asyncio.Event()
        world.sandbox.set_fault_hook(
            lambda r: cancelling.set() if r.operation == "cancel" else None
        )
        await cancelling.wait()
        world.sandbox.pay_order(PAYMENT.id)  # The buyer is a moment too late.
        world.sandbox.clear_faults()
        await asyncio.sleep(HOUR)
        assert moved(world) == [("payment", 1000), ("reversal", 1000)]
        await accidents.restore(world, backup)
        await asyncio.sleep(HOUR)
        await act.force(world, PAYMENT, outcome)
        await asyncio.sleep(DAY)

        await staff.reconcile_day(world, "alipay", day_of(EPOCH))

    assert not keeps_the_promises(script).open_cases


def test_a_failure_whose_retry_the_ledger_forgot_is_overturned_and_was_true_when_told():
    async def script(world):
        world.allowed_cases |= {Reason.CONTRADICTED, Reason.TRANSFERS_REFUSED}
        world.sandbox.restrict_transfers("wechat", "ip")
        await act.transfer(world, "wechat")
        assert await act.reaches(world, TRANSFER, "failed")
        backup = world.ledger.backup()
        world.sandbox.restrict_transfers("wechat", None)
        await act.retry(world, TRANSFER)
        await act.payee_confirms(world)
        await asyncio.sleep(60)

        await accidents.restore(world, backup)

        act.expect(world, TRANSFER, "succeeded")

    keeps_the_promises(script)
