"""Each kind of record, end to end, on each database."""

import pytest

from tests.support.databases import ALL_DATABASES


@pytest.mark.parametrize("database", ALL_DATABASES)
async def test_money_comes_in_and_goes_out_on_both_channels(stack):
    for account in ("wechat", "alipay"):
        payment = await stack.paid_payment(account)
        await stack.reaches(await stack.refund(payment, 300), "succeeded")
        payment = await stack.read(payment)
        assert (payment.refunded_fen, payment.refundable_fen) == (300, 700)

        transfer = await stack.transfer(account=account)
        if account == "wechat":
            await stack.reaches(transfer, "awaiting_payee")
            stack.sandbox.confirm(transfer.number)
        await stack.reaches(transfer, "succeeded")
        assert (await stack.workflow(transfer).result())["state"] == "succeeded"

    assert stack.movements() == [("payment", 1000), ("refund", 300), ("transfer", 8800)] * 2


@pytest.mark.parametrize("account", ["wechat", "alipay"])
async def test_an_order_that_nobody_pays_is_closed(stack, account):
    payment = await stack.create(account=account)

    assert (await stack.service.payments.close(payment.id)).state in ("closing", "closed")
    await stack.reaches(payment, "closed")
    assert stack.movements() == []
