"""Faults that the simulation, the chaos run or a review once found in the product."""

import asyncio

from daozhang.model.cases import Reason
from daozhang.model.clock import HOUR
from tests.simulation import actors as act
from tests.simulation.actors import TRANSFER
from tests.simulation.flows import REFUND, paid
from tests.simulation.world import simulate


def keeps_the_promises(script, **how):
    result = simulate(script, **how)
    assert not result.violations, result.story
    return result


async def paid_order(world, account="wechat"):
    await paid(world, account)
    await act.reaches(world, act.PAYMENT, "paid")


def test_a_refund_that_went_to_the_merchant_is_not_unknown_after_a_few_failed_queries():
    async def script(world):
        world.allowed_cases.add(Reason.REFUND_TO_MERCHANT)
        await paid_order(world)
        world.sandbox.set_refund_result("to_merchant")
        await act.refund(world, REFUND.id, 300)
        await asyncio.sleep(100)
        world.sandbox.add_fault("wechat", "refund_query", "server_error", times=3)
        await asyncio.sleep(HOUR)

    assert keeps_the_promises(script).open_cases == {"refund_to_merchant": 1}


def test_an_event_is_marked_forced_only_if_its_own_state_was():
    async def script(world):
        world.allowed_cases.add(Reason.CONTRADICTED)
        world.sandbox.add_fault("alipay", "transfer", "refuse_connection")
        world.sandbox.add_fault("alipay", "transfer_query", "server_error")
        await act.transfer(world, "alipay")
        await act.reaches(world, TRANSFER, "submitting")
        await act.force(world, TRANSFER, "succeeded", operators=["an"])  # Unknown, then forced.
        world.sandbox.clear_faults()

    assert keeps_the_promises(script).open_cases == {"contradicted": 1}
