"""Caps, approval and the pause switch."""

import asyncio

from daozhang.model.errors import Problem
from tests.stories.telling import (
    case_opens,
    cases_ever,
    events,
    finished,
    more,
    on_both,
    recorded,
    ref,
    refused,
    shows,
    story,
)

pytestmark = story()


@story(accounts=on_both(transfer_max_fen=10_000, transfer_daily_max_fen=20_000))
async def test_transfers_over_a_cap_are_refused_even_when_they_come_at_once(stack):
    with refused("over_limit"):
        await stack.transfer(amount_fen=10_001)
    assert await events(stack) == []

    answers = await asyncio.gather(
        *(stack.transfer(amount_fen=10_000) for _ in range(10)), return_exceptions=True
    )

    assert [a.code for a in answers if isinstance(a, Problem)] == ["over_limit"] * 8
    for transfer in (a for a in answers if not isinstance(a, Problem)):
        await stack.reaches(transfer, "succeeded")
        assert (await stack.transfer(transfer.id, amount_fen=10_000)).state == "succeeded"
    assert stack.movements() == [("transfer", 10_000)] * 2


async def test_over_200_yuan_waits_for_an_operator(stack):
    approved, rejected, cancelled = [await stack.transfer(amount_fen=20_001) for _ in range(3)]
    await stack.reaches(await stack.transfer(amount_fen=20_000), "succeeded")
    assert (await stack.read(approved)).state == "awaiting_approval"
    assert stack.movements() == [("transfer", 20_000)]

    await stack.service.operations.approve(ref(approved), "li")
    await stack.service.operations.reject(ref(rejected), "li", "not ours")
    await stack.service.transfers.cancel(cancelled.id)

    ends = [(await finished(stack, t))["state"] for t in (approved, rejected, cancelled)]
    assert ends == ["succeeded", "cancelled", "cancelled"]
    with refused("command_refused"):
        await stack.service.operations.approve(ref(rejected), "wang")
    with refused("not_retryable"):
        await stack.service.transfers.retry(rejected.id)
    assert stack.movements() == [("transfer", 20_000), ("transfer", 20_001)]


async def test_a_pause_stops_sends_and_never_queries(stack):
    payment = await stack.paid_payment("alipay")
    stack.sandbox.set_transfer_result("processing")
    under_way = await stack.reaches(await stack.transfer(amount_fen=100), "processing")

    await stack.service.operations.set_paused("alipay", True, "li")
    queued = [await stack.transfer(amount_fen=200), await stack.refund(payment, 300)]
    stack.sandbox.set_transfer_result("success")

    await stack.reaches(under_way, "succeeded")
    for payout in queued:
        await shows(stack, payout, "the account is paused")
    assert stack.movements() == [("payment", 1000), ("transfer", 100)]

    await stack.service.operations.set_paused("alipay", False, "li")
    for payout in queued:
        await stack.reaches(payout, "succeeded")
    assert sorted(stack.movements()[2:]) == [("refund", 300), ("transfer", 200)]


@story(queue_patience=0.01)
async def test_a_transfer_that_waits_too_long_is_a_case(stack):
    transfer = await case_opens(stack, await stack.transfer(amount_fen=30_000), "queued_too_long")

    await stack.service.operations.approve(ref(transfer), "li")

    assert (await stack.reaches(transfer, "succeeded")).case is None


@story(transfer_gaps=(0.001,), tries_before_case=1)
async def test_rechecking_a_transfer_that_was_never_sent_raises_no_doubt(stack):
    transfer = await stack.transfer(amount_fen=30_000)
    await shows(stack, transfer, "it awaits approval")

    await stack.workflow(transfer).signal("recheck")
    await shows(stack, transfer, "last call: not found")
    await stack.workflow(transfer).signal("recheck")
    await recorded(stack, transfer, "query_transfer", 2)
    await stack.service.operations.approve(ref(transfer), "li")

    await finished(stack, transfer)
    assert await cases_ever(stack) == []
    assert stack.movements() == [("transfer", 30_000)]


@story(speed=60, horizon=0.05)
async def test_a_transfer_cancelled_while_the_balance_is_short_pays_nothing(stack):
    stack.sandbox.set_balance("wechat", 0)
    transfer = await case_opens(stack, await stack.transfer(account="wechat"), "balance_short")

    await stack.service.transfers.cancel(transfer.id)
    await more(stack, "transfer_query")
    stack.sandbox.set_balance("wechat", 10_000)

    await stack.reaches(transfer, "cancelled")
    assert stack.movements() == []
