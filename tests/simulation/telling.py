"""The vocabulary of the named simulations."""

from daozhang.model.errors import Problem
from daozhang.model.outcomes import Answer
from daozhang.model.requests import Resolution
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT
from tests.simulation.flows import REFUND, paid
from tests.simulation.world import simulate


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

    channel = world.service.core.context.accounts[account].channel
    setattr(channel, method, answer)
    return lambda: delattr(channel, method)


async def refusal_of(request):
    try:
        await request
    except Problem as problem:
        return problem.code
    raise AssertionError("the request was not refused")


def resolve(world, ref, outcome, operator="an"):
    return world.service.operations.resolve(ref, Resolution(outcome=outcome, reason="x"), operator)


async def closed_refund(world):
    await paid_order(world)
    world.sandbox.set_refund_result("closed", REFUND.id)
    await act.refund(world, REFUND.id, 300)


async def open_cases(world):
    return [case.reason for case in await world.service.inquiries.cases()]


def moved(world):
    return [(movement.kind, movement.amount_fen) for movement in world.sandbox.books().movements]
