"""The vocabulary of the named simulations."""

import asyncio

from daozhang.model.cases import Reason
from daozhang.model.clock import HOUR
from daozhang.model.errors import Problem
from daozhang.model.outcomes import Answer
from daozhang.model.requests import Resolution
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT, TRANSFER
from tests.simulation.flows import REFUND, paid
from tests.simulation.world import simulate

FRANCHISE = ("wechat_partner", "alipay_isv", "wechat_partner_2", "alipay_isv_2")


def keeps_the_promises(script, **how):
    result = simulate(script, **how)
    assert not result.violations, result.story
    return result


async def paid_order(world, account="wechat"):
    await paid(world, account)
    await act.reaches(world, PAYMENT, "paid")


def answer_with(world, account, method, outcome):
    """Have a channel say what the sandbox never would. Returns the way to stop it."""

    async def answer(_):
        return Answer(outcome)

    channel = world.service.runtime.context.accounts[account].channel
    setattr(channel, method, answer)
    return lambda: delattr(channel, method)


async def refusal_of(request):
    """Its code; or for an operator's command, the reason."""
    try:
        await request
    except Problem as problem:
        return problem.extra.get("reason", problem.code)
    raise AssertionError("the request was not refused")


def resolve(world, ref, outcome, operator="an", refunded_fen=None):
    resolution = Resolution(outcome=outcome, reason="x", refunded_fen=refunded_fen)
    return world.service.operations.resolve(ref, resolution, operator)


async def partly_refunded_unseen(world):
    """10.00 is paid, its callback is lost, and 3.00 is refunded in the portal before any query."""
    world.sandbox.add_fault("wechat", "notify", "drop", number=PAYMENT.id)
    act.buyer(world, "pay", await act.create(world, "wechat", "qr"))
    world.sandbox.portal_refund(PAYMENT.id, 300)
    await asyncio.sleep(HOUR)


async def unknown_transfer(world, fault="drop_before_commit", amount_fen=8800):
    """Alipay stays silent about it until the faults are cleared."""
    for operation, name in (("transfer", fault), ("transfer_query", "busy"), ("notify", "drop")):
        world.sandbox.add_fault("alipay", operation, name)
    if (await act.transfer(world, "alipay", amount_fen=amount_fen)).state == "awaiting_approval":
        await world.service.operations.approve(TRANSFER, "an")
    await asyncio.sleep(HOUR)


async def contradicted_transfer(world):
    """An operator says that it succeeded, and the channel then has no record of it."""
    await unknown_transfer(world)
    await resolve(world, TRANSFER, "succeeded")
    world.sandbox.clear_faults()
    await asyncio.sleep(HOUR)
    [case] = await world.service.queries.cases(reason=Reason.CONTRADICTED)
    return case


async def abnormal_refund(world):
    world.allowed_cases.add(Reason.REFUND_ABNORMAL)
    await paid_order(world)
    world.sandbox.set_refund_result("abnormal")
    await act.refund(world, REFUND.id, 300)
    await asyncio.sleep(HOUR)


async def closed_refund(world):
    await paid_order(world)
    world.sandbox.set_refund_result("closed", REFUND.id)
    await act.refund(world, REFUND.id, 300)


async def open_cases(world):
    return [case.reason for case in await world.service.queries.cases()]


def moved(world):
    return [(movement.kind, movement.amount_fen) for movement in world.sandbox.books().movements]


async def totals(world):
    payment = await world.service.payments.get(PAYMENT.id)
    return payment.state, payment.refunded_fen, payment.refundable_fen
