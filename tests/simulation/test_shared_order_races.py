"""What a shared order reports after the sequences that are easiest to get wrong."""

import pytest

from daozhang.model.cases import Reason
from daozhang.model.clock import DAY
from daozhang.model.errors import Problem
from daozhang.model.states import Kind, Ref
from daozhang.sandbox import Switches
from tests.simulation import accidents, staff
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT
from tests.simulation.shared_orders import (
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
    still_frozen_fen,
    take_back,
    totals,
)
from tests.simulation.telling import keeps_the_promises, open_cases, refusal_of


@pytest.mark.parametrize("listed_under", ["share", "refund"])
def test_what_alipay_takes_from_a_receiver_of_two_shares_is_counted_once(listed_under):
    async def script(world):
        await frozen_order(world, "alipay", "qr")
        await share(world, "S1", shop=1000)
        await share(world, "S2", shop=400)
        await later()
        await refund(world, 5000)
        await finish(world)
        assert (await totals(world))[1:3] == (1400, 700)

    keeps_the_promises(script, switches=Switches(alipay_lists_returns_under=listed_under))


@both_channels
@pytest.mark.parametrize("repeat", [finish, lambda world: refund(world, 10_000)])
def test_a_plan_that_a_restore_forgot_is_found_whatever_is_asked_first(account, repeat):
    async def script(world):
        tenth = [{"receiver": "shop", "basis_points": 1000}]
        await frozen_order(world, account, lines=tenth, after=600)
        backup = world.ledger.backup()
        await later()
        await accidents.restore(world, backup)
        await repeat(world)
        await later()
        assert (await totals(world))[:2] == ("finished", 1000)

    keeps_the_promises(script)


def test_a_portal_refund_takes_back_from_a_share_that_was_still_unknown():
    async def script(world):
        await frozen_order(world, "alipay", "qr")
        world.sandbox.add_fault("alipay", "share_query", "busy")
        await share(world, shop=1000)
        await later(120)
        world.sandbox.portal_refund(PAYMENT.id, 2000)
        await later(120)
        world.sandbox.clear_faults()
        await finish(world)
        assert (await totals(world))[1:3] == (1000, 200)

    keeps_the_promises(script)


def test_a_plan_that_fell_due_before_a_restore_is_left_to_an_operator():
    async def script(world):
        world.allowed_cases |= {Reason.PAYOUT_STOPPED, Reason.FROZEN_TOO_LONG}
        await frozen_order(world, lines=[{"receiver": "shop", "basis_points": 1000}], after=600)
        backup = world.ledger.backup()
        await world.service.operations.set_paused("wechat", True, "an")
        await later()
        await accidents.restore(world, backup)
        await later()
        await refund(world, 5000)
        await later()
        assert books(world) == [("refund", None, 5000)]
        assert await open_cases(world) == [Reason.PAYOUT_STOPPED]

    keeps_the_promises(script)


@both_channels
def test_a_forgotten_share_is_found_though_its_order_has_since_been_finished(account):
    async def script(world):
        await frozen_order(world, account)
        backup = world.ledger.backup()
        await share(world, shop=1000)
        await finish(world)
        await accidents.restore(world, backup)
        await finish(world)
        await share(world, shop=1000)
        await later()
        assert await totals(world) == ("finished", 1000, 0, 0)
        assert books(world) == [("share", "shop", 1000)]

    keeps_the_promises(script)


def test_a_repeated_refund_takes_shares_back_only_once_a_lost_plan_is_found():
    async def script(world):
        backup = world.ledger.backup()
        terms = plan(shop=1000)
        await frozen_order(world, **terms)
        await later(300)
        world.sandbox.add_fault("wechat", "refund", "refuse_connection")
        await refund(world, 3000, return_shares=True)
        await later(100)
        world.sandbox.clear_faults()
        await accidents.restore(world, backup)
        await bind(world.service, "wechat")
        await act.create(world, "wechat", "qr", amount_fen=10_000, sharing=terms)
        assert await act.reaches(world, PAYMENT, "paid")
        with pytest.raises(Problem, match="restored from a backup"):
            await refund(world, 3000, return_shares=True)
        await later()
        await refund(world, 3000, return_shares=True)
        await later()
        assert (await totals(world))[1:3] == (1000, 300)

    keeps_the_promises(script)


def test_alipay_takes_nothing_back_from_an_order_that_is_wholly_refunded():
    async def script(world):
        await frozen_order(world, "alipay")
        await share(world, shop=1000)
        await finish(world)
        await refund(world, 10_000)
        await later()
        with pytest.raises(Problem) as refused:
            await take_back(world, 1000)
        assert refused.value.code == "exceeds_returnable"

    keeps_the_promises(script)


def test_a_refund_that_a_restore_gave_two_ids_takes_shares_back_once():
    async def script(world):
        await frozen_order(world, "alipay", "qr")
        await share(world, shop=1000)
        await finish(world)
        backup = world.ledger.backup()
        world.sandbox.add_fault("alipay", "notify", "delay", times=1, delay=120)
        await refund(world, 5000)
        await later(30)
        await accidents.restore(world, backup)
        await later()
        assert (await totals(world))[2] == 500
        await refund(world, 5000)
        await later()
        assert (await totals(world))[2] == 500

    keeps_the_promises(script, switches=Switches(alipay_lists_returns_under="refund"))


def test_a_take_back_ends_where_an_earlier_one_has_counted_it():
    async def script(world):
        await frozen_order(world, "alipay", "qr")
        await share(world, shop=1000)
        await finish(world)
        world.sandbox.add_fault("alipay", "share_query", "busy")
        await refund(world, 3000)
        await later(10)
        world.sandbox.add_fault("alipay", "refund", "drop_after_commit")
        world.sandbox.add_fault("alipay", "refund_query", "busy")
        await refund(world, 6000, "R2")
        await later(10)
        world.sandbox.clear_faults()
        world.sandbox.add_fault("alipay", "refund_query", "busy")
        await later(600)
        world.sandbox.clear_faults()
        await later(7200)
        assert (await totals(world))[2] == 900
        assert await open_cases(world) == []

    keeps_the_promises(script)


@pytest.mark.parametrize("scene", ["web", "qr"])
@pytest.mark.parametrize("overtakes", [True, False])
def test_a_portal_refund_and_a_share_under_way_move_in_one_order_or_the_other(scene, overtakes):
    async def script(world):
        await frozen_order(world, "alipay", scene)
        await later(60)
        await share(world, shop=1000)
        await later(2)
        world.sandbox.portal_refund(PAYMENT.id)
        await staff.reconcile(world)
        await later()
        taken_fen = 1000 * (scene == "qr" and not overtakes)
        assert await totals(world) == ("finished", 0 if overtakes else 1000, taken_fen, 0)
        assert (await lines(world))[0] == ("failed" if overtakes else "succeeded")
        assert books(world)[-1] == ("refund", None, 10_000) and not still_frozen_fen(world)

    keeps_the_promises(script, switches=Switches(refund_overtakes_share=overtakes))


def test_a_refund_does_not_wait_for_a_return_that_alipay_lists_and_never_confirms():
    async def script(world):
        world.allowed_cases.add(Reason.PAYOUT_UNKNOWN)
        await frozen_order(world, "alipay", **plan(shop=1000))
        await later()
        await refund(world, 10_000, return_shares=True)
        await later()
        assert books(world)[1:] == [("share_return", "shop", 1000), ("refund", None, 10_000)]
        assert await open_cases(world) == [Reason.PAYOUT_UNKNOWN]

    mute = Switches(alipay_refund_query_has_status=False, alipay_return_changes_fund=False)
    keeps_the_promises(script, switches=mute)


@pytest.mark.parametrize("listed_under", ["share", "refund"])
def test_what_alipay_takes_back_is_found_though_a_refund_has_its_shares_id(listed_under):
    async def script(world):
        await frozen_order(world, "alipay", "qr")
        await share(world, "SAME", shop=1000)
        await finish(world)
        for id, returned_fen in (("R1", 200), ("SAME", 400)):
            await refund(world, 2000, id)
            await later()
            assert (await totals(world))[2] == returned_fen

    keeps_the_promises(script, switches=Switches(alipay_lists_returns_under=listed_under))


@both_channels
def test_a_failed_plan_needs_nobody_once_its_order_proves_wholly_refunded(account):
    async def script(world):
        await frozen_order(world, account, **plan(600, shop=1000))
        world.sandbox.add_fault(account, "notify", "drop")
        world.sandbox.portal_refund(PAYMENT.id)
        await later()
        assert await open_cases(world) == [Reason.SHARING_FAILED]
        await staff.reconcile(world)
        await later()
        assert await open_cases(world) == []

    keeps_the_promises(script)


def test_what_a_restore_lost_is_found_however_late_and_in_whatever_order_it_is_repeated():
    async def script(world):
        await frozen_order(world)
        backup = world.ledger.backup()
        await share(world, shop=1000)
        await finish(world)
        await refund(world, 5000, return_shares=True)
        await later()
        await accidents.restore(world, backup)
        await finish(world)
        await staff.reconcile(world)
        await later(2 * DAY)
        await share(world, shop=1000)
        await later()
        await refund(world, 5000, return_shares=True)
        await later()
        assert await totals(world) == ("finished", 1000, 500, 0)

    keeps_the_promises(script)


def test_nothing_is_expected_back_of_a_share_that_followed_a_refund_before_a_restore():
    async def script(world):
        await frozen_order(world, "alipay", "qr")
        backup = world.ledger.backup()
        await refund(world, 3000)
        await share(world, shop=1000)
        await later()
        await accidents.restore(world, backup)
        await share(world, shop=1000)
        await later()
        await refund(world, 3000)
        await finish(world)
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


def test_a_refund_takes_shares_back_though_another_share_awaits_an_operator():
    async def script(world):
        world.allowed_cases |= {Reason.PAYOUT_STOPPED, Reason.FROZEN_TOO_LONG}
        await frozen_order(world, **plan(600, hq=500))
        await share(world, shop=1000)
        await later(300)
        await accidents.restore(world, world.ledger.backup())
        await later()
        assert await open_cases(world) == [Reason.PAYOUT_STOPPED]
        await refund(world, 5000, return_shares=True)
        await later()
        assert books(world)[1:] == [("share_return", "shop", 500), ("refund", None, 5000)]

    keeps_the_promises(script)


@pytest.mark.parametrize("listed_under", ["share", "refund"])
def test_what_came_back_with_a_refund_known_only_by_its_total_is_found_or_is_a_case(listed_under):
    async def script(world):
        backup = world.ledger.backup()
        await frozen_order(world, "alipay", "qr")
        await share(world, shop=1000)
        await refund(world, 10_000)
        await later()
        await accidents.restore(world, backup)
        await bind(world.service, "alipay")
        await act.create(world, "alipay", "qr", amount_fen=10_000, sharing={})
        await later()
        await act.force(world, PAYMENT, "paid")
        await share(world, shop=1000)
        await later()
        shown = listed_under == "share"
        assert await totals(world) == ("finished", 1000, 1000 * shown, 0)
        assert await open_cases(world) == [Reason.PAYOUT_UNKNOWN] * (not shown)
        world.allowed_cases.add(Reason.PAYOUT_UNKNOWN)

    keeps_the_promises(script, switches=Switches(alipay_lists_returns_under=listed_under))


def test_a_repeated_refund_takes_nothing_back_of_a_share_that_came_after_it():
    async def script(world):
        await frozen_order(world)
        backup = world.ledger.backup()
        await refund(world, 3000, return_shares=True)
        await share(world, shop=1000)
        await later()
        await accidents.restore(world, backup)
        await share(world, shop=1000)
        await later()
        await refund(world, 3000, return_shares=True)
        await finish(world)
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


@pytest.mark.parametrize("ending", [finish, lambda world: refund(world, 10_000)])
def test_nothing_ends_a_forgotten_orders_sharing_before_its_plan_is_looked_for(ending):
    async def script(world):
        backup = world.ledger.backup()
        await frozen_order(world, **plan(shop=1000))
        await later()
        await accidents.restore(world, backup)
        await bind(world.service, "wechat")
        await act.create(world, "wechat", "qr", amount_fen=10_000, sharing=plan(shop=1000))
        assert await act.reaches(world, PAYMENT, "paid")
        assert await refusal_of(ending(world)) == "attempt_unresolved"
        await later()
        await ending(world)
        assert (await totals(world))[1] == 1000

    keeps_the_promises(script)


def test_a_refund_that_waits_for_an_operator_is_not_said_to_be_refused_as_frozen():
    async def script(world):
        world.allowed_cases.add(Reason.CONTRADICTED)
        await frozen_order(world)
        await share(world, "S1", shop=1000)
        await later(61)
        await refund(world, 10_000)
        assert await act.reaches(world, Ref(Kind.REFUND, "R1"), "submitting", "unknown")
        world.sandbox.add_fault("wechat", "refund_query", "server_error")
        await act.force(world, Ref(Kind.REFUND, "R1"), "succeeded")
        world.sandbox.clear_faults()
        await later()

        cases = (await world.claims()).open_cases
        assert [case.reason for case in cases] == [Reason.CONTRADICTED]

    keeps_the_promises(script, switches=Switches(wechat_refuses_full_refund_while_frozen=True))


def test_a_share_that_waits_for_its_turn_behind_a_refund_does_not_keep_asking():
    async def script(world):
        await frozen_order(world)
        await later()
        await refund(world, 3000)
        await later(1)
        await share(world, shop=1000)
        await finish(world)

    assert keeps_the_promises(script).reached["share: send_share"] < 10


def test_an_unfreezing_goes_once_people_release_the_refund_that_it_waited_for():
    async def script(world):
        await frozen_order(world)
        world.sandbox.add_fault("wechat", "refund", "drop_before_commit", times=1)
        await refund(world, 3000)
        await later(2)
        await act.force(world, Ref(Kind.REFUND, "R1"), "failed", operators=["an"])
        await world.service.shares.finish(PAYMENT.id)
        await later(2 * DAY)
        assert Reason.QUEUED_TOO_LONG in await open_cases(world)

        await act.force(world, Ref(Kind.REFUND, "R1"), "failed", operators=["bo"])
        await finish(world)

    assert not keeps_the_promises(script).open_cases


def test_a_plan_is_not_held_to_a_figure_that_operators_gave_after_it_was_made():
    async def script(world):
        world.sandbox.add_fault("wechat", "notify", "drop", number="PORTAL1")
        await frozen_order(world, **plan(shop=1000))
        await later()
        world.sandbox.portal_refund(PAYMENT.id, 4000, "PORTAL1")
        await act.force(world, PAYMENT, "paid", refunded_fen=4000)
        await later()

        assert (await world.service.payments.get(PAYMENT.id)).refunded_fen == 4000
        assert (await totals(world))[1] == 1000

    keeps_the_promises(script)
