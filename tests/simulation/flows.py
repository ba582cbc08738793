"""Short scripts, one for each way through the product, for the exhaustive search."""

import asyncio

from daozhang.model.cases import Reason
from daozhang.model.requests import ImportRequest
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT, REFUND, TRANSFER
from tests.simulation.faults import NoFaults
from tests.simulation.sharing_flows import SHARING_FLOWS


def allow_for_switches(world):
    """Where the channel's answer is itself misleading, only a person can tell."""
    if world.switches.alipay_unpaid_close_has_pay_date:
        world.allowed_cases.add(Reason.REFUNDED_BEFORE_SEEN)
    if not world.switches.alipay_refund_query_has_status:
        world.allowed_cases.add(Reason.PAYOUT_UNKNOWN)


async def paid(world, account):
    payment = await act.create(world, account, "qr")
    if act.buyer(world, "pay", payment):
        act.expect(world, PAYMENT, "paid")


async def closed(world, account):
    act.buyer(world, "scan", await act.create(world, account, "qr"))
    await act.close(world)


async def paid_late(world):
    payment = await act.create(world, "alipay", "h5")
    await act.close(world)
    act.buyer(world, "pay", payment)


async def switched(world):
    first = await act.create(world, "alipay", "qr")
    second = await act.create(world, "wechat", "qr")
    too_late = act.peek(world, PAYMENT) == "closed"  # A stall has outlasted the order.
    if act.buyer(world, "pay", second) | act.buyer(world, "pay", first):
        act.expect(world, PAYMENT, "closed" if too_late else "paid")


async def barcode(world, account, behaviour):
    code = world.sandbox.issue_barcode(account, behaviour)
    await act.create(world, account, "barcode", auth_code=code)


async def _paid_without_faults(world, account):
    faults, world.faults = world.faults, NoFaults()
    await paid(world, account)
    await act.reaches(world, PAYMENT, "paid")
    await asyncio.sleep(1)
    world.faults = faults


async def refunded(world, account):
    await _paid_without_faults(world, account)
    await act.refund(world, REFUND.id, 300)
    if world.switches.alipay_refund_query_has_status:
        act.expect(world, REFUND, "succeeded")


async def refund_closed_and_retried(world):
    await _paid_without_faults(world, "wechat")
    world.sandbox.set_refund_result("closed", REFUND.id)
    await act.refund(world, REFUND.id, 300)
    await act.reaches(world, REFUND, "failed")
    await act.retry(world, REFUND)
    act.expect(world, REFUND, "succeeded")


async def transferred(world, account):
    await act.transfer(world, account)
    if account == "wechat":
        await act.payee_confirms(world)
    act.expect(world, TRANSFER, "succeeded")


async def transfer_refused(world):
    world.sandbox.set_payee("2088000000000042", exists=False)
    await act.transfer(world, "alipay")
    act.expect(world, TRANSFER, "failed")


async def transfer_refused_once(world):
    """A request is refused for good, which says nothing of an earlier one that is on its way."""
    world.sandbox.add_fault("alipay", "transfer", "error", times=1, code="PAYEE_NOT_EXIST")
    await act.transfer(world, "alipay")
    act.expect(world, TRANSFER, "failed", "succeeded")


async def number_taken(world):
    """Another system once used the same number, for another amount."""
    world.sandbox.seed_trade("wechat", PAYMENT.id, 1)
    world.allowed_cases.add(Reason.MISMATCH)
    await act.create(world, "wechat", "qr")


async def imported(world, account):
    """An order of the old system, partly refunded there, is taken over and refunded further."""
    world.sandbox.seed_trade(account, "OLD0001", act.AMOUNT_FEN, refunded_fen=200)
    request = ImportRequest(id=PAYMENT.id, account=account, number="OLD0001", refunded_fen=200)
    await act.ask(world, "the shop imports", lambda: world.service.payments.import_paid(request))
    await act.refund(world, REFUND.id, 800)
    if world.switches.alipay_refund_query_has_status:
        act.expect(world, REFUND, "succeeded")


async def transfer_cancelled(world):
    await act.transfer(world, "wechat")
    await act.reaches(world, TRANSFER, "awaiting_payee")
    await act.cancel(world)
    act.expect(world, TRANSFER, "cancelled", "succeeded")


def _flow(script, *arguments):
    async def flow(world):
        allow_for_switches(world)
        await script(world, *arguments)

    return " ".join([script.__name__, *arguments]), flow


FLOWS = dict(
    [
        *(
            _flow(script, account)
            for script in (paid, closed, refunded, transferred, imported)
            for account in ("wechat", "alipay")
        ),
        _flow(barcode, "alipay", "pays"),
        _flow(barcode, "wechat", "password"),
        *map(_flow, (paid_late, switched, refund_closed_and_retried)),
        *map(_flow, (transfer_refused, transfer_refused_once, transfer_cancelled, number_taken)),
        *(_flow(*flow) for flow in SHARING_FLOWS),
    ]
)
