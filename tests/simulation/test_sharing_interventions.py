"""What people, a restore and the channel's fee do to a shared order."""

import pytest

from daozhang.model.cases import Reason
from daozhang.model.clock import DAY, HOUR
from daozhang.model.states import Kind, Ref
from daozhang.sandbox import Switches
from tests.simulation import accidents
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT
from tests.simulation.shared_orders import (
    IDS,
    PLAN,
    REFUNDS_NEED_UNFREEZING,
    SHARE,
    TENTH,
    bind,
    books,
    both_channels,
    finish,
    frozen_order,
    later,
    lines,
    partly_shared,
    refund,
    share,
    still_frozen_fen,
    totals,
)
from tests.simulation.telling import keeps_the_promises, open_cases, refusal_of, resolve
from tests.simulation.world import simulate


async def agree(world, ref, outcome):
    for operator in ("an", "bo"):
        await resolve(world, ref, outcome, operator)


def test_cancelling_a_retry_leaves_the_paid_line_paid_and_gives_up_the_other():
    async def script(world):
        world.sandbox.set_share_result("fail", receiver=IDS["wechat"]["hq"])
        await frozen_order(world, lines=[*TENTH, {"receiver": "hq", "amount_fen": 500}])
        await later()
        await world.service.operations.set_paused("wechat", True, "an")
        await world.service.shares.retry(PLAN.id)
        await world.service.operations.cancel(PLAN, "an")
        ended = ("partly_succeeded", {"shop": "succeeded", "hq": "failed"})
        assert await lines(world, PLAN.id) == ended
        await world.service.operations.set_paused("wechat", False, "an")
        await later()
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


def test_one_operators_word_for_a_share_does_not_unfreeze_its_order():
    async def script(world):
        world.allowed_cases.add(Reason.CONTRADICTED)
        await frozen_order(world)
        world.sandbox.add_fault("wechat", "share", "drop_before_commit")
        world.sandbox.add_fault("wechat", "share_query", "server_error")
        await share(world, shop=1000, finish=True)
        await later()
        await resolve(world, SHARE, "succeeded")
        await later()
        world.sandbox.clear_faults()
        await later(DAY)
        await world.service.operations.retry(SHARE, "an")
        await later()
        assert books(world) == [("share", "shop", 1000)]
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


def test_one_operators_word_for_a_refund_does_not_give_up_the_plan():
    async def script(world):
        await frozen_order(world, lines=TENTH, after=600)
        world.sandbox.add_fault("wechat", "refund", "drop_before_commit")
        world.sandbox.add_fault("wechat", "refund_query", "server_error")
        asked = await refund(world, 10_000)
        await later(100)
        await resolve(world, asked.ref, "succeeded")
        await later()
        assert not world.sandbox.requests("unfreeze")
        world.sandbox.clear_faults()
        await later(DAY)
        await world.service.operations.retry(asked.ref, "an")
        await later()
        assert await totals(world) == ("finished", 0, 0, 0)

    keeps_the_promises(script)


def test_an_order_that_people_repaid_another_way_is_still_unfrozen():
    async def script(world):
        await frozen_order(world)
        await world.service.operations.set_paused("wechat", True, "an")
        await agree(world, (await refund(world, 10_000)).ref, "settled_elsewhere")
        await world.service.operations.set_paused("wechat", False, "an")
        await later()
        assert await totals(world) == ("finished", 0, 0, 0) and not still_frozen_fen(world)

    keeps_the_promises(script)


def test_a_second_payment_that_people_repaid_another_way_is_unfrozen():
    async def script(world):
        first = await act.create(world, "alipay", "web", amount_fen=10_000, sharing={})
        second = await act.create(world, "wechat", "qr", amount_fen=10_000)
        await world.service.operations.set_paused("alipay", True, "an")
        assert act.buyer(world, "pay", second) and await act.reaches(world, PAYMENT, "paid")
        assert act.buyer(world, "pay", first)
        await later()
        await agree(world, Ref(Kind.REFUND, f"auto/{PAYMENT.id}/1"), "settled_elsewhere")
        await world.service.operations.set_paused("alipay", False, "an")
        await finish(world)
        assert not still_frozen_fen(world)

    keeps_the_promises(script)


@both_channels
def test_nothing_is_sent_to_a_removed_receiver_and_refunds_go_on(account):
    async def script(world):
        await frozen_order(world, account)
        await share(world, shop=1000, finish=True)
        await world.service.receivers.remove(account, "shop", "an")
        await later()
        await refund(world, 500)
        await later()
        assert not world.sandbox.requests("share") and books(world) == [("refund", None, 500)]
        assert "'shop'" in (await world.service.queries.dossier(SHARE)).hold
        await bind(world.service, account)
        await later()
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


@both_channels
def test_a_receiver_is_bound_again_only_once_no_late_removal_can_undo_that(account):
    async def script(world):
        receivers = world.service.receivers
        await frozen_order(world, account)
        world.sandbox.add_fault(account, "unbind", "commit_late", times=1, delay=290)
        assert await refusal_of(receivers.remove(account, "shop", "an")) == "unavailable"
        await receivers.remove(account, "shop", "an")
        assert await refusal_of(bind(world.service, account, "shop")) == "attempt_unresolved"
        await later(620)
        await bind(world.service, account, "shop")
        await share(world, shop=1000)
        await finish(world)
        assert books(world) == [("share", "shop", 1000)]

    keeps_the_promises(script)


def test_a_line_is_not_retried_for_a_removed_receiver():
    async def script(world):
        await partly_shared(world)
        await world.service.receivers.remove("wechat", "hq", "an")
        assert await refusal_of(world.service.shares.retry(SHARE.id)) == "invalid_request"
        await world.service.receivers.remove("wechat", "shop", "an")  # Its line is paid.
        await bind(world.service, "wechat", "hq")
        await world.service.shares.retry(SHARE.id)
        await finish(world)
        assert books(world) == [("share", "shop", 1000), ("share", "hq", 500)]

    keeps_the_promises(script)


def test_the_last_refund_takes_back_only_its_own_part():
    async def script(world):
        await frozen_order(world, lines=TENTH)
        await later()
        await refund(world, 9000)
        await refund(world, 1000, "R2", return_shares=True)
        await later()
        assert await totals(world) == ("finished", 1000, 100, 0)

    keeps_the_promises(script)


def test_a_refund_takes_back_its_part_of_what_was_left_when_the_share_was_made():
    async def script(world):
        await frozen_order(world, lines=TENTH, after=600)
        await refund(world, 5000)
        await later()
        await refund(world, 2500, "R2", return_shares=True)
        await later()
        assert await totals(world) == ("finished", 500, 250, 0)

    keeps_the_promises(script)


def test_a_refund_that_replaces_a_failed_one_takes_nothing_back_again():
    async def script(world):
        await frozen_order(world, lines=TENTH)
        await later()
        world.sandbox.set_refund_result("closed", "R1")
        await refund(world, 5000, return_shares=True)
        await later()
        await refund(world, 5000, "R2", return_shares=True)
        await later()
        assert await totals(world) == ("finished", 1000, 500, 0)

    keeps_the_promises(script)


@both_channels
@pytest.mark.parametrize("coupon_fen", [0, 2000])
def test_all_that_is_offered_can_be_shared_though_the_fee_is_not_frozen(account, coupon_fen):
    async def script(world):
        await bind(world.service, account)
        payment = await act.create(world, account, "h5", amount_fen=10_000, sharing={})
        world.sandbox.pay(payment.checkout.model_dump(mode="json"), coupon_fen=coupon_fen)
        assert await act.reaches(world, PAYMENT, "paid")
        await refund(world, 7500)
        await later()
        offered_fen = (await totals(world))[3]
        assert offered_fen == still_frozen_fen(world) < 2500
        await share(world, shop=offered_fen)
        await finish(world)
        assert books(world)[1:] == [("share", "shop", offered_fen)]

    keeps_the_promises(script)


def test_a_refund_waits_for_a_share_that_it_would_leave_short_by_the_fee():
    async def script(world):
        await frozen_order(world)
        await share(world, shop=3000, finish=True)
        await refund(world, 7000)
        await later()
        assert books(world) == [("share", "shop", 3000), ("refund", None, 7000)]

    keeps_the_promises(script)


@both_channels
def test_a_restored_plan_takes_the_amounts_that_the_channel_paid(account):
    async def script(world):
        await frozen_order(world, account, lines=TENTH, after=600)
        backup = world.ledger.backup()
        await refund(world, 4000)
        await later()
        await accidents.restore(world, backup)
        await later(60)
        await refund(world, 4000)
        await later(2 * HOUR)
        assert books(world) == [("refund", None, 4000), ("share", "shop", 600)]
        assert await totals(world) == ("finished", 600, 0, 0)

    keeps_the_promises(script)


def test_a_plan_that_was_given_up_before_a_restore_waits_for_an_operator():
    async def script(world):
        await frozen_order(world, "alipay", lines=TENTH, after=600)
        backup = world.ledger.backup()
        await finish(world)
        await accidents.restore(world, backup)
        await later()
        assert await open_cases(world) == [Reason.PAYOUT_STOPPED]
        await world.service.operations.cancel(PLAN, "an")
        await later()
        assert await totals(world) == ("finished", 0, 0, 0) and not books(world)

    keeps_the_promises(script, switches=Switches(alipay_shares_after_finish=True))


def test_a_share_that_is_only_looked_for_after_a_restore_is_not_sent():
    async def script(world):
        await frozen_order(world, "alipay")
        await finish(world)
        await accidents.restore(world, world.ledger.backup())
        await share(world, shop=1000)
        await later()
        assert await open_cases(world) == [Reason.PAYOUT_STOPPED]
        await world.service.operations.cancel(SHARE, "an")
        assert await totals(world) == ("finished", 0, 0, 0) and not books(world)

    keeps_the_promises(script, switches=Switches(alipay_shares_after_finish=True))


def test_the_plan_of_an_order_paid_after_a_restore_needs_no_operator():
    async def script(world):
        await accidents.restore(world, world.ledger.backup())
        await later(5)
        await frozen_order(world, lines=TENTH, after=60)
        await later()
        assert await totals(world) == ("finished", 1000, 0, 0)

    keeps_the_promises(script)


@both_channels
def test_a_number_that_has_other_lines_is_a_mismatch(account):
    async def script(world):
        await frozen_order(world, account)
        backup = world.ledger.backup()
        await share(world, shop=1000)
        await later()
        await accidents.restore(world, backup)
        await share(world, hq=700)
        await later()
        assert await open_cases(world) == [Reason.MISMATCH]
        assert books(world) == [("share", "shop", 1000)]

    result = simulate(script)  # The caller has given one id to two shares.
    assert not [one for one in result.violations if one.promise in ("P1", "crash")], result.story


def test_a_restore_takes_a_retrys_lines_only_once_it_knows_which_failed():
    async def script(world):
        await frozen_order(world)
        world.sandbox.set_share_result("fail", SHARE.id, IDS["wechat"]["hq"])
        await share(world, shop=1000, hq=500)
        backup = world.ledger.backup()
        await later()
        await world.service.shares.retry(SHARE.id)
        await later()
        world.sandbox.add_fault("wechat", "share_query", "server_error", 2, SHARE.id)
        await accidents.restore(world, backup)
        await finish(world)
        assert await lines(world) == ("succeeded", {"shop": "succeeded", "hq": "succeeded"})

    keeps_the_promises(script)


@both_channels
def test_a_frozen_trade_that_a_restore_found_is_unfrozen_for_its_refund(account):
    async def script(world):
        other = "alipay" if account == "wechat" else "wechat"
        await act.create(world, other, "qr", amount_fen=10_000, sharing={})
        backup = world.ledger.backup()
        assert act.buyer(world, "pay", await act.create(world, account, "qr", amount_fen=10_000))
        await later()
        await accidents.restore(world, backup)
        await later()
        world.sandbox.set_balance(account, 100)
        await refund(world, 10_000)
        await later()
        assert books(world) == [("refund", None, 10_000)]

    keeps_the_promises(script, switches=REFUNDS_NEED_UNFREEZING)


def test_an_unfreezing_whose_query_wechat_refuses_is_proved_by_what_is_left():
    async def script(world):
        await frozen_order(world)
        world.sandbox.add_fault("wechat", "unfreeze", "drop_after_commit", times=1)
        world.sandbox.add_fault("wechat", "share_query", "error", code="NO_AUTH")
        await finish(world)

    keeps_the_promises(script)


def test_a_refund_that_only_operators_can_confirm_has_taken_shares_back_too():
    async def script(world):
        await frozen_order(world, "alipay", "qr", lines=TENTH)
        await later()
        world.sandbox.add_fault("alipay", "refund", "drop_after_commit", times=1)
        world.sandbox.add_fault("alipay", "notify", "drop")
        asked = await refund(world, 5000)
        await later()
        await agree(world, asked.ref, "succeeded")
        await later()
        assert await totals(world) == ("finished", 1000, 500, 0)

    keeps_the_promises(script, switches=Switches(alipay_refund_query_has_status=False))


@pytest.mark.parametrize("by_itself", [True, False])
def test_a_mini_programs_share_comes_back_once_whoever_takes_it(by_itself):
    async def script(world):
        world.allowed_cases.add(Reason.SHARING_FAILED)
        await frozen_order(world, "alipay", "mini_program", lines=TENTH)
        await later()
        await refund(world, 5000, return_shares=True)
        await later()
        assert books(world)[1:] == [("share_return", "shop", 500), ("refund", None, 5000)]
        assert await totals(world) == ("finished", 1000, 500, 0)

    keeps_the_promises(script, switches=Switches(alipay_mini_program_takes_shares_back=by_itself))


async def vouched_for(world, fault, state):
    await frozen_order(world)
    await later(300)
    world.sandbox.add_fault("wechat", "share", fault, times=1)
    world.sandbox.add_fault("wechat", "share_query", "server_error")
    await share(world, shop=1000)
    await act.reaches(world, SHARE, state)
    await agree(world, SHARE, "succeeded")


def test_an_event_shows_nothing_of_the_result_that_follows_it_in_one_commit():
    async def script(world):
        world.allowed_cases |= {Reason.CONTRADICTED, Reason.PAYOUT_STOPPED}
        await vouched_for(world, "hang", "submitting")

        unknown, forced = (await world.claims()).history[SHARE][-2:]
        assert (unknown.type, forced.type) == ("share.unknown", "share.succeeded")
        assert [line["state"] for line in unknown.data["lines"]] == ["unknown"]
        assert (unknown.data["finished_at"], unknown.data["shared_fen"]) == (None, 0)
        world.sandbox.clear_faults()

    keeps_the_promises(script)


def test_finishing_waits_until_the_channel_has_borne_out_a_share_that_operators_vouched_for():
    async def script(world):
        await vouched_for(world, "drop_before_commit", "unknown")
        world.sandbox.clear_faults()
        await world.service.shares.finish(PAYMENT.id)
        await later()
        assert await open_cases(world) == [Reason.CONTRADICTED]

        await world.service.operations.retry(SHARE, "an")
        await later()

        assert (await totals(world))[:2] == ("finished", 1000)

    keeps_the_promises(script)
