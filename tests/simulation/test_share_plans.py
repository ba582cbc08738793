"""Plans, frozen money that nobody shares, and refunds of shared orders."""

from fractions import Fraction
from random import Random

import pytest

from daozhang.model.cases import Reason
from daozhang.model.clock import DAY, HOUR
from daozhang.model.lists import PageQuery
from daozhang.rules.frozen_orders import apportion
from daozhang.sandbox import Switches
from tests.simulation import accidents
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT
from tests.simulation.shared_orders import (
    PLAN,
    REFUNDS_NEED_UNFREEZING,
    TENTH,
    bind,
    books,
    both_channels,
    finish,
    frozen_order,
    later,
    refund,
    share,
    still_frozen_fen,
    take_back,
    totals,
)
from tests.simulation.telling import keeps_the_promises, open_cases, refusal_of

WEEK = int(7 * DAY)


def test_rounding_makes_and_loses_no_fen():
    assert apportion([Fraction(10, 3)] * 3, 100) == [4, 3, 3]
    assert apportion([Fraction(5), Fraction(19, 10), Fraction(19, 10)], 100) == [5, 2, 1]
    assert apportion([Fraction(300), Fraction(100)], 10) == [8, 2]
    random = Random(1)
    for _ in range(500):
        quotas = [Fraction(random.randint(1, 10**6), 10**4) for _ in range(random.randint(1, 9))]
        most = random.randint(0, 600)
        amounts = apportion(quotas, most)
        assert sum(amounts) == min(int(sum(quotas)), most)
        assert all(0 <= fen < quota + 1 for fen, quota in zip(amounts, quotas, strict=True))


@both_channels
def test_a_plan_shares_what_refunds_leave_and_outlives_temporal(account):
    async def script(world):
        plan = [*TENTH, {"receiver": "hq", "basis_points": 555}]
        plan.append({"receiver": "guide", "amount_fen": 200})
        await frozen_order(world, account, lines=plan, after=WEEK)
        assert await totals(world) == ("frozen", 0, 0, 3000 - 1755)
        await refund(world, 3333)
        await later(DAY)
        world.temporal.wipe()
        await later(6 * DAY - HOUR)
        assert books(world) == [("refund", None, 3333)]
        await later(2 * HOUR)
        shared = [("share", "shop", 666), ("share", "hq", 370), ("share", "guide", 200)]
        assert books(world)[1:] == shared
        assert await totals(world) == ("finished", 1236, 0, 0) and not still_frozen_fen(world)

    keeps_the_promises(script)


def test_a_plan_waits_for_a_refund_that_may_yet_fail():
    async def script(world):
        await frozen_order(world, lines=TENTH, after=600)
        await world.service.operations.set_paused("wechat", True, "an")
        asked = await refund(world, 5000)
        await later()
        await world.service.operations.cancel(asked.ref, "an")
        await world.service.operations.set_paused("wechat", False, "an")
        await later()
        assert books(world) == [("share", "shop", 1000)]

    keeps_the_promises(script)


def test_a_plan_that_cannot_be_kept_is_refused_with_its_order():
    async def script(world):
        await bind(world.service, "wechat", "shop")
        for line in ({"receiver": "hq", "amount_fen": 1}, TENTH[0] | {"basis_points": 3010}):
            assert await act.create(world, "wechat", "qr", sharing={"lines": [line]}) is None
        assert await refusal_of(world.service.payments.get(PAYMENT.id)) == "not_found"

    reached = keeps_the_promises(script).reached
    assert reached["answer invalid_request"] == reached["answer exceeds_shareable"] == 1


def test_a_plan_whose_receiver_is_gone_is_a_case_until_it_is_back():
    async def script(world):
        await frozen_order(world, lines=TENTH, after=600)
        await world.service.receivers.remove("wechat", "shop", "an")
        await later()
        assert await open_cases(world) == [Reason.PLAN_BLOCKED]
        await bind(world.service, "wechat")
        await later()
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


@both_channels
def test_a_plan_that_ran_before_a_restore_does_not_pay_again(account):
    async def script(world):
        await frozen_order(world, account, lines=TENTH, after=600)
        backup = world.ledger.backup()
        await later()
        await accidents.restore(world, backup)
        await later(2 * HOUR)
        assert books(world) == [("share", "shop", 1000)]
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


@both_channels
def test_money_that_nobody_shares_is_a_case_ten_days_before_the_channel_unfreezes_it(account):
    async def script(world):
        await frozen_order(world, account)
        await later(20 * DAY - HOUR)
        assert await open_cases(world) == []
        await later(2 * HOUR)
        assert await open_cases(world) == [Reason.FROZEN_TOO_LONG]
        await later(10 * DAY)
        assert await totals(world) == ("finished", 0, 0, 0)

    keeps_the_promises(script)


@both_channels
def test_a_refund_that_frozen_money_blocks_unfreezes_first(account):
    async def script(world):
        await frozen_order(world, account)
        world.sandbox.set_balance(account, 1200)
        await share(world, shop=1000)
        await refund(world, 10_000)
        await later()
        assert books(world) == [("share", "shop", 1000), ("refund", None, 10_000)]
        assert len(world.sandbox.requests("unfreeze")) == 1

    keeps_the_promises(script, switches=REFUNDS_NEED_UNFREEZING)


@both_channels
def test_a_full_refund_does_not_wait_for_a_plan_that_it_leaves_nothing(account):
    async def script(world):
        await frozen_order(world, account, lines=TENTH, after=WEEK)
        world.sandbox.set_balance(account, 100)
        await refund(world, 10_000)
        await later()
        assert books(world) == [("refund", None, 10_000)]
        assert await totals(world) == ("finished", 0, 0, 0)

    keeps_the_promises(script, switches=REFUNDS_NEED_UNFREEZING)


def test_a_refund_does_not_give_up_a_share_that_is_owed():
    async def script(world):
        await frozen_order(world, "alipay", lines=TENTH, after=int(DAY))
        world.sandbox.set_balance("alipay", 0)
        await refund(world, 4000)
        await later(300)
        [case] = await world.service.queries.cases()
        assert case.reason == Reason.REFUND_BLOCKED and "plan" in case.detail
        await later(DAY + HOUR)
        assert books(world) == [("share", "shop", 600), ("refund", None, 4000)]

    keeps_the_promises(script, switches=REFUNDS_NEED_UNFREEZING)


def test_a_refund_says_which_share_it_waits_for():
    async def script(world):
        await frozen_order(world)
        world.sandbox.set_settled(PAYMENT.id, False)
        await share(world, shop=1000)
        await later(300)
        await refund(world, 500, "small")
        large = await refund(world, 9000)
        await later()
        assert (await world.service.queries.dossier(large.ref)).hold == "share S1 comes first"
        assert await open_cases(world) == [Reason.REFUND_BLOCKED]
        assert books(world) == [("refund", None, 500)]
        world.sandbox.set_settled(PAYMENT.id)
        await later(2 * HOUR)
        assert books(world)[1:] == [("share", "shop", 1000), ("refund", None, 9000)]

    keeps_the_promises(script)


@both_channels
def test_refunds_take_their_part_of_each_share_back_first(account):
    async def script(world):
        await frozen_order(world, account, lines=[*TENTH, {"receiver": "guide", "amount_fen": 30}])
        await later()
        await refund(world, 3333, return_shares=True)
        await refund(world, 3333, return_shares=True)
        assert await refusal_of(refund(world, 3333)) == "conflict"
        await later()
        await refund(world, 6667, "R2", return_shares=True)
        await later()
        of_shop = [(kind, fen) for kind, name, fen in books(world)[2:] if name != "guide"]
        back = "share_return"
        assert of_shop == [(back, 333), ("refund", 3333), (back, 667), ("refund", 6667)]
        assert (await totals(world))[2] == (1000 if account == "wechat" else 1030)

    keeps_the_promises(script)


@pytest.mark.parametrize("listed_under", ["share", "refund"])
@pytest.mark.parametrize("rounds_down", [True, False])
def test_what_alipay_takes_back_by_itself_is_recorded_as_it_says(listed_under, rounds_down):
    async def script(world):
        await frozen_order(world, "alipay", "qr", lines=TENTH)
        await later()
        assert await refusal_of(take_back(world, 1, share_id=PLAN.id)) == "invalid_request"
        await refund(world, 3337, return_shares=True)
        await refund(world, 1116, "R2")
        await later()
        taken_fen = sum(fen for kind, _, fen in books(world) if kind == "share_return")
        assert taken_fen and (await totals(world))[2] == taken_fen
        returns = (await world.service.lists.share_returns(PageQuery())).items
        assert {(one.origin, one.refund_id) for one in returns} == {
            ("channel", "R1"),
            ("channel", "R2"),
        }
        assert not world.sandbox.requests("share_return")

    switches = Switches(
        alipay_lists_returns_under=listed_under, alipay_takes_back_rounding_down=rounds_down
    )
    keeps_the_promises(script, switches=switches)


@pytest.mark.parametrize("takes_back", [True, False])
def test_a_mini_programs_refund_may_or_may_not_take_shares_back(takes_back):
    async def script(world):
        await frozen_order(world, "alipay", "mini_program", lines=TENTH)
        await later()
        await refund(world, 5000)
        await later()
        assert await totals(world) == ("finished", 1000, 500 * takes_back, 0)

    keeps_the_promises(script, switches=Switches(alipay_mini_program_takes_shares_back=takes_back))


def test_a_second_payment_of_a_frozen_order_is_unfrozen_and_refunded():
    async def script(world):
        await bind(world.service, "wechat")
        first = await act.create(world, "alipay", "web", amount_fen=10_000, sharing={})
        second = await act.create(world, "wechat", "qr", amount_fen=10_000)
        world.sandbox.set_balance("alipay", 100)
        assert act.buyer(world, "pay", second) and await act.reaches(world, PAYMENT, "paid")
        assert act.buyer(world, "pay", first)
        await later()
        assert books(world) == [("refund", None, 10_000)]
        assert await totals(world) == ("frozen", 0, 0, 3000)
        await share(world, shop=1000)
        await finish(world)
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script, switches=REFUNDS_NEED_UNFREEZING)


def test_a_plan_that_is_blocked_as_its_refund_ends_goes_soon_after_its_receiver_is_back():
    async def script(world):
        await frozen_order(world, lines=TENTH, after=60)
        world.sandbox.add_fault("wechat", "refund", "busy")
        await refund(world, 3000)
        await world.service.receivers.remove("wechat", "shop", "an")
        await later(300)
        world.sandbox.clear_faults()
        await later(900)
        assert await open_cases(world) == [Reason.PLAN_BLOCKED]

        await bind(world.service, "wechat", "shop")
        await later()

        assert (await totals(world))[:2] == ("finished", 700)

    keeps_the_promises(script)
