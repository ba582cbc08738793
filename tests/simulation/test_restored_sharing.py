"""What a restore loses of a shared order is found by a query, or is a case about that money."""

import pytest

from daozhang.model.cases import Reason
from daozhang.model.clock import DAY
from daozhang.model.states import Kind, Ref
from daozhang.sandbox import Switches
from tests.simulation import accidents, staff
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT
from tests.simulation.shared_orders import (
    IDS,
    PLAN,
    bind,
    books,
    both_channels,
    finish,
    frozen_order,
    later,
    lines,
    plan,
    refund,
    share,
    take_back,
    totals,
)
from tests.simulation.telling import keeps_the_promises, open_cases, refusal_of, resolve
from tests.simulation.world import simulate


async def unverified(world):
    """The most that the order's one open case says may have been shared, and taken back."""
    world.allowed_cases.add(Reason.SHARING_UNVERIFIED)
    [case] = await world.service.queries.cases(reason=Reason.SHARING_UNVERIFIED)
    return case.evidence["shared_fen"], case.evidence["returned_fen"]


async def returns(world):
    payouts = (await world.claims()).payouts
    return [one for one in payouts if one.kind is Kind.SHARE_RETURN]


async def found_refunded(world, backup, account, outcome, sharing):
    await later()
    await accidents.restore(world, backup)
    await bind(world.service, account)
    scene, stated_fen = ("qr", 10_000) if account == "wechat" else ("web", None)
    await act.create(world, account, scene, amount_fen=10_000, sharing=sharing)
    await later()
    await act.force(world, PAYMENT, outcome, refunded_fen=stated_fen)
    await later()


async def forgotten_and_refunded(world, account, outcome):
    backup = world.ledger.backup()
    await frozen_order(world, account, **plan(shop=1000))
    await later()
    await refund(world, 10_000)
    await found_refunded(world, backup, account, outcome, plan(shop=1000))


@both_channels
@pytest.mark.parametrize(("outcome", "most_fen"), [("paid", 1000), ("closed", 3000)])
def test_the_plan_of_a_forgotten_order_that_is_found_refunded_is_a_case(account, outcome, most_fen):
    async def script(world):
        await forgotten_and_refunded(world, account, outcome)
        await act.force(world, PAYMENT, outcome)  # Deciding on the order says nothing of shares.
        assert await unverified(world) == (most_fen, most_fen)

    keeps_the_promises(script)


def test_a_lost_plan_counts_a_refund_that_is_taken_for_the_portals_until_it_is_repeated():
    async def script(world):
        backup, sharing = world.ledger.backup(), plan(after=600, shop=1000)
        await frozen_order(world, "wechat", **sharing)
        await refund(world, 3000)
        await later()
        await accidents.restore(world, backup)
        await bind(world.service, "wechat")
        await act.create(world, "wechat", "qr", amount_fen=10_000, sharing=sharing)
        await staff.reconcile(world)
        await act.force(world, PAYMENT, "paid")
        await later()
        await refund(world, 3000)
        await later()

        assert (await world.service.payments.get(PAYMENT.id)).sharing.shared_fen == 700

    keeps_the_promises(script)


def test_such_a_case_is_opened_once_and_excuses_nothing_when_closed():
    async def script(world):
        await forgotten_and_refunded(world, "alipay", "paid")
        [case] = await world.service.queries.cases()
        await world.service.operations.close_case(case.id, "an", "booked")
        await finish(world)

    assert [str(one) for one in simulate(script).violations] == [
        f"P8 payment/{PAYMENT.id}: says shared_fen = 0, and 1000 fen moved"
    ]


def test_a_plan_that_was_given_up_before_the_backup_is_no_case():
    async def script(world):
        await frozen_order(world, **plan(600, shop=1000))
        await finish(world)
        await accidents.restore(world, world.ledger.backup())
        await refund(world, 10_000)
        await later()
        assert await open_cases(world) == []

    keeps_the_promises(script)


def test_a_lost_plan_is_found_after_its_30_days_and_nobody_is_told_to_pay_it_again():
    async def script(world):
        await frozen_order(world, **plan(600, shop=1000))
        backup = world.ledger.backup()
        await later(31 * DAY)
        await accidents.restore(world, backup)
        await later()
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


async def restored_after(world, account, *requests):
    await frozen_order(world, account)
    await share(world, shop=1000)
    await finish(world)
    backup = world.ledger.backup()
    for request in requests:
        await request()
        await later()
    await accidents.restore(world, backup)


@pytest.mark.parametrize("listed_under", ["share", "refund"])
def test_a_repeated_alipay_refunds_return_has_the_amount_that_alipay_confirms(listed_under):
    async def script(world):
        await restored_after(world, "alipay", lambda: refund(world, 3000, return_shares=True))
        await refund(world, 3000, return_shares=True)
        await later()
        assert await totals(world) == ("finished", 1000, 300, 0)

    keeps_the_promises(script, switches=Switches(alipay_lists_returns_under=listed_under))


@pytest.mark.parametrize("listed_under", ["share", "refund"])
def test_an_alipay_return_is_never_recorded_with_an_amount_that_was_only_worked_out(listed_under):
    """It took the 200 that a forgotten return had left, and its repeat works out 500."""

    async def script(world):
        await restored_after(
            world,
            "alipay",
            lambda: take_back(world, 800),
            lambda: refund(world, 5000, return_shares=True),
        )
        await refund(world, 5000, return_shares=True)
        await later()
        [made] = await returns(world)
        if listed_under == "refund":
            assert (made.state, made.amount_fen) == ("succeeded", 200)
        else:
            world.allowed_cases.add(Reason.MISMATCH)
            assert (made.state, made.case_reasons) == ("created", (Reason.MISMATCH,))
            assert await unverified(world) == (0, 1000)
        await take_back(world, 800)
        await later()
        assert (await totals(world))[2] == (1000 if listed_under == "refund" else 800)
        assert len(books(world)) == 4

    keeps_the_promises(script, switches=Switches(alipay_lists_returns_under=listed_under))


@both_channels
def test_the_returns_of_a_refund_that_only_a_bill_shows_are_a_case_until_it_is_repeated(account):
    async def script(world):
        await restored_after(world, account, lambda: refund(world, 3000, return_shares=True))
        await staff.reconcile(world)
        await later()
        assert await unverified(world) == (0, 1000)
        await refund(world, 3000, return_shares=True)
        await later()
        assert await totals(world) == ("finished", 1000, 300, 0)
        assert await open_cases(world) == []

    keeps_the_promises(script)


@both_channels
def test_the_returns_of_a_refund_that_cannot_be_repeated_are_a_case(account):
    async def script(world):
        backup = world.ledger.backup()
        await frozen_order(world, account)
        await share(world, shop=1000)
        await finish(world)
        await refund(world, 10_000, return_shares=True)
        await found_refunded(world, backup, account, "paid", {})
        await share(world, shop=1000)
        await later()
        repeat = refund(world, 10_000, return_shares=True)
        assert await refusal_of(repeat) == "exceeds_refundable"
        assert await unverified(world) == (0, 1000)

    keeps_the_promises(script)


def test_a_return_is_found_though_refunds_have_since_closed_its_alipay_trade():
    async def script(world):
        await restored_after(
            world, "alipay", lambda: take_back(world, 400), lambda: refund(world, 10_000)
        )
        await refund(world, 10_000)
        await later()
        await take_back(world, 400)
        await later()
        assert await totals(world) == ("finished", 1000, 400, 0)

    keeps_the_promises(script)


def test_a_return_that_is_repeated_before_its_share_is_found_is_told_to_come_again():
    async def script(world):
        await frozen_order(world)
        backup = world.ledger.backup()
        await share(world, shop=1000)
        await finish(world)
        await take_back(world, 400)
        await later()
        await accidents.restore(world, backup)
        await share(world, shop=1000)
        assert await refusal_of(take_back(world, 400)) == "attempt_unresolved"
        await finish(world)
        await take_back(world, 400)
        await later()
        assert await totals(world) == ("finished", 1000, 400, 0)

    keeps_the_promises(script)


def test_an_unfreezing_that_a_restore_stopped_cannot_be_settled_elsewhere():
    async def script(world):
        await frozen_order(world)
        await world.service.shares.finish(PAYMENT.id)
        await accidents.restore(world, world.ledger.backup())
        await later()
        unfreezing = Ref(Kind.SHARE, f"finish/{PAYMENT.id}/1")
        assert await refusal_of(resolve(world, unfreezing, "settled_elsewhere")) == "stays_frozen"
        await world.service.operations.retry(unfreezing, "an")
        await finish(world)

    keeps_the_promises(script)


@both_channels
def test_a_lost_plan_is_found_with_fewer_lines_than_it_would_now_have(account):
    async def script(world):
        await frozen_order(world, account, **plan(600, hq=1, shop=1000))
        backup = world.ledger.backup()
        await refund(world, 9000)
        await later()
        await accidents.restore(world, backup)
        await refund(world, 9000)
        await later()
        assert await lines(world, PLAN.id) == ("succeeded", {"shop": "succeeded"})
        assert await totals(world) == ("finished", 100, 0, 0)

    keeps_the_promises(script)


async def plan_recalled_after_its_refund(world, account):
    """It ran before the refund, and is worked out again after it."""
    backup, terms = world.ledger.backup(), plan(hq=1, shop=1000)
    await frozen_order(world, account, **terms)
    await later()
    await refund(world, 9000)
    await later()
    await accidents.restore(world, backup)
    await bind(world.service, account)
    await act.create(world, account, "web", amount_fen=10_000, sharing=terms)
    assert await act.reaches(world, PAYMENT, "paid")
    await refund(world, 9000)
    await later()


def test_a_lost_plan_is_found_with_a_line_that_would_now_come_to_nothing():
    async def script(world):
        await plan_recalled_after_its_refund(world, "alipay")
        assert await totals(world) == ("finished", 1001, 0, 0)

    keeps_the_promises(script)


def test_a_lost_plan_whose_lines_alipay_shows_under_other_ids_is_a_case_for_all_of_it():
    async def script(world):
        world.allowed_cases.add(Reason.MISMATCH)
        await plan_recalled_after_its_refund(world, "alipay")
        assert await unverified(world) == (1001, 1001)

    keeps_the_promises(script, switches=Switches(alipay_share_query_echoes_id=False))


def test_a_lost_plan_that_waits_for_a_stopped_refund_is_a_case_until_it_is_found():
    async def script(world):
        operations = world.service.operations
        await frozen_order(world, **plan(600, shop=1000))
        await operations.set_paused("wechat", True, "an")
        asked = await refund(world, 5000)
        backup = world.ledger.backup()
        await operations.cancel(asked.ref, "an")
        await operations.set_paused("wechat", False, "an")
        await later()
        await accidents.restore(world, backup)
        await operations.set_paused("wechat", False, "an")
        await later()
        assert await unverified(world) == (1000, 1000)
        await act.force(world, asked.ref, "failed")
        await later()
        assert await totals(world) == ("finished", 1000, 0, 0)
        assert await open_cases(world) == []

    keeps_the_promises(script)


def test_a_return_that_alipay_has_not_shown_helps_to_confirm_no_other():
    """Of 7 fen the second refund took 6. The repeats work out 2 for the first, and 4 for it."""

    async def script(world):
        await frozen_order(world, "alipay")
        backup = world.ledger.backup()
        await refund(world, 3000, return_shares=True)
        await later()
        await share(world, shop=7)
        await later()
        await refund(world, 6000, "R2", return_shares=True)
        await later()
        await accidents.restore(world, backup)
        await share(world, shop=7)
        await finish(world)
        world.sandbox.add_fault("alipay", "refund_query", "busy")
        await refund(world, 3000, return_shares=True)
        await refund(world, 6000, "R2", return_shares=True)
        absent, made = sorted(await returns(world), key=lambda one: one.terms["refund_id"])
        world.sandbox.clear_faults()
        world.sandbox.add_fault("alipay", "refund_query", "busy", number=absent.current.number)
        await later()
        world.sandbox.clear_faults()
        await later()
        world.allowed_cases.add(Reason.MISMATCH)
        assert (absent.amount_fen, made.amount_fen) == (2, 4)
        assert await unverified(world) == (0, 7)

    keeps_the_promises(script)


def test_a_refund_that_was_repaid_in_the_portal_hides_no_lost_refund_and_its_returns():
    async def script(world):
        await frozen_order(world, "alipay", "qr")
        world.sandbox.add_fault("alipay", "refund", "error", code="ACQ.TRADE_HAS_FINISHED", times=1)
        failed = await refund(world, 5000)
        await later()
        await act.force(world, failed.ref, "settled_elsewhere")
        world.sandbox.portal_refund(PAYMENT.id, 5000)
        await staff.reconcile(world)
        await share(world, shop=1000)
        await finish(world)
        backup = world.ledger.backup()
        await refund(world, 5000, "R2")
        await later()
        await accidents.restore(world, backup)
        await world.service.calls.query(PAYMENT, 1)
        await later()

        assert await unverified(world) == (0, 1000)

    keeps_the_promises(script)


def test_a_lost_plan_that_had_failed_is_found_with_the_amounts_that_it_had():
    async def script(world):
        world.allowed_cases |= {Reason.SHARING_FAILED, Reason.FROZEN_TOO_LONG}
        await frozen_order(world, **plan(600, shop=1000))
        backup = world.ledger.backup()
        world.sandbox.add_fault("wechat", "notify", "drop")
        world.sandbox.set_share_result("fail", None, IDS["wechat"]["shop"])
        await refund(world, 3000)
        await later()
        await accidents.restore(world, backup)
        await later()
        await refund(world, 3000)

        found = await world.service.shares.get(PLAN.id)
        assert (found.state, found.amount_fen) == ("failed", 700)

    keeps_the_promises(script)
