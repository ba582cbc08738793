"""A checkout's first try, or a send, when its process or its way to the ledger stalls."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from daozhang.ledger.database import LedgerUnavailable
from daozhang.ledger.urgency import PURPOSE, Purpose, for_a_caller
from daozhang.model.clock import MINUTE
from daozhang.model.errors import Problem
from daozhang.model.requests import PaymentRequest
from tests.simulation import actors as act
from tests.simulation.actors import PAYMENT, TRANSFER
from tests.simulation.telling import keeps_the_promises

ORDER = PaymentRequest(id=PAYMENT.id, account="wechat", scene="qr", amount_fen=100, subject="绿茶")
SEND_INTENT = ("send_transfer", 0)


def stall_the_buyers(monkeypatch, owner, name, purpose):
    real = getattr(owner, name)

    async def stalled(*args, **how):
        if PURPOSE.get() is purpose:
            await asyncio.sleep(MINUTE)
        return await real(*args, **how)

    monkeypatch.setattr(owner, name, stalled)


@pytest.mark.parametrize("stalled", ["request", "answer"])
def test_a_late_first_try_leaves_the_workflows_code_on_show(monkeypatch, stalled):
    async def script(world):
        payments, limits = world.service.payments, world.service.runtime.limits
        if stalled == "request":
            stall_the_buyers(monkeypatch, limits, "call", Purpose.BUYER)
        else:
            stall_the_buyers(monkeypatch, world.ledger, "transact", Purpose.BUYERS_ANSWER)
        assert (await payments.create(ORDER)).checkout is None
        await asyncio.sleep(MINUTE / 2)
        shown = (await payments.get(ORDER.id)).checkout
        creates = len(world.sandbox.requests("create"))

        await asyncio.sleep(MINUTE)

        assert shown and (await payments.get(ORDER.id)).checkout == shown
        assert len(world.sandbox.requests("create")) == creates

    keeps_the_promises(script)


def test_a_checkout_that_is_shed_counts_as_one_with_no_code(monkeypatch):
    def failed():
        labels = {"account": "wechat", "outcome": "failed"}
        return REGISTRY.get_sample_value("daozhang_checkouts_total", labels) or 0

    async def script(world):
        before = failed()
        monkeypatch.setattr(world.ledger._overload, "sheds", lambda waited: True)
        with pytest.raises(LedgerUnavailable, match="too many buyers"):
            await world.service.payments.create(ORDER)
        assert failed() == before + 1

    keeps_the_promises(script)


def test_the_lease_of_a_rate_limit_is_no_write_of_the_caller_who_began_it():
    async def script(world):
        with pytest.raises(LedgerUnavailable) as refusal, for_a_caller():
            await world.service.runtime.limits.pace("alipay", "send_transfer")
            raise LedgerUnavailable
        assert not refusal.value.may_be_stored

    keeps_the_promises(script)


def test_a_transfer_that_a_frozen_worker_holds_cannot_be_cancelled_though_it_never_leaves():
    async def script(world):
        world.stall = lambda: 90
        transfers, stalls = world.service.transfers, iter(["stall_after_commit"])
        world.faults.choose = lambda _, at, __: next(stalls, None) if at == SEND_INTENT else None
        world.sandbox.add_fault("alipay", "transfer_query", "busy")
        await act.transfer(world, "alipay")
        await act.reaches(world, TRANSFER, "unknown")

        assert not await act.cancel(world)
        with pytest.raises(Problem, match="may have been sent"):
            await transfers.cancel(TRANSFER.id)

        await asyncio.sleep(2 * MINUTE)
        assert not world.sandbox.requests("transfer")
        world.sandbox.clear_faults()

    keeps_the_promises(script)
