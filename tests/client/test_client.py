"""The Python client against the real API."""

import asyncio
import subprocess
import sys
from decimal import Decimal

import httpx
import pytest

from daozhang.client import AsyncClient, Client, Payment, Problem
from daozhang.model.requests import Payee
from tests.api.serving import order, payout, token, with_tokens
from tests.support.stack import new_id, until


class LosesFirstAnswers(httpx.HTTPTransport):
    """Every write reaches the API, but the first answer to each is lost."""

    def __init__(self):
        super().__init__(verify=False)
        self.seen = set()

    def handle_request(self, request):
        response = super().handle_request(request)
        if request.method == "POST" and request.content not in self.seen:
            self.seen.add(request.content)
            response.close()
            raise httpx.ReadTimeout("lost")
        return response


@with_tokens()
async def test_the_sync_client_loses_answers_and_still_moves_money_once(api):
    shop = Client(api.url, token("checkout"), transport=LosesFirstAnswers())
    payouts = Client(f"{api.url}/", token("payout"), transport=LosesFirstAnswers())
    body = order(id=new_id("a:b|c*d@"), account="alipay", metadata={"cart": [1, 2]})
    payment = await asyncio.to_thread(shop.create_payment, **body)
    assert isinstance(payment, Payment)
    api.stack.pay(payment)

    def carry_on():
        assert shop.wait_for_payment(payment.id).metadata == {"cart": [1, 2]}
        refund = shop.create_refund(id=new_id("R"), payment_id=payment.id, amount_fen=300)
        transfer = payouts.create_transfer(**payout(payee=Payee(id="2088000000000042")))
        assert shop.wait_for_refund(refund.id).state == "succeeded"
        assert payouts.wait_for_transfer(transfer.id).state == "succeeded"

        feed = shop.events()
        types = [event.type for event in feed]
        assert (types.count("payment.paid"), types.count("refund.succeeded")) == (1, 1)
        assert list(shop.events(feed.cursor)) == []
        with pytest.raises(Problem) as refused:
            shop.create_payment(**order(amount_fen=Decimal("9.99")))
        assert (refused.value.code, refused.value.field) == ("invalid_request", "amount_fen")

    with shop, payouts:
        await asyncio.to_thread(carry_on)
    assert sorted(api.stack.movements()) == [("payment", 1000), ("refund", 300), ("transfer", 8800)]


@with_tokens(timing={"till_wait": 3600})
async def test_the_async_client_follows_a_barcode_imports_closes_and_cancels(api):
    sandbox = api.stack.sandbox
    async with (
        AsyncClient(api.url, token("checkout")) as shop,
        AsyncClient(api.url, token("payout")) as payouts,
    ):

        async def first_paid():
            async for event in shop.events(follow=True):
                if event.type == "payment.paid":
                    return event.data["id"]

        listening = asyncio.create_task(first_paid())
        payer = {"auth_code": sandbox.issue_barcode("alipay", "password")}
        body = order(account="alipay", scene="barcode", payer=payer)
        charging = asyncio.create_task(shop.create_payment(**body))
        await until(lambda: sandbox.requests(operation="query"))
        assert not charging.done()
        sandbox.pay_order(body["id"])
        assert (await charging).state == "paid"
        assert await listening == body["id"]

        old = new_id("OLD")
        with pytest.raises(Problem, match="not_paid"):
            await shop.import_payment(id=old, account="wechat", number=old)
        sandbox.seed_trade("wechat", old, 700)
        imported = await shop.import_payment(id=old, account="wechat", number=old)
        assert imported.refundable_fen == 700

        unpaid = await shop.create_payment(**order())
        assert (await shop.wait_for_payment(unpaid.id, timeout=0.1)).state == "pending"
        await shop.close_payment(unpaid.id)
        assert (await shop.wait_for_payment(unpaid.id)).state == "closed"

        gift = await payouts.create_transfer(**payout(account="wechat", payee={"id": "o-payee-1"}))
        assert (await payouts.wait_for_transfer(gift.id, or_payee=True)).confirmation["package"]
        await payouts.cancel_transfer(gift.id)
        assert (await payouts.wait_for_transfer(gift.id)).state == "cancelled"
        with pytest.raises(Problem, match="not_retryable"):
            await payouts.retry_transfer(gift.id)
        with pytest.raises(Problem, match="not_found"):
            await shop.retry_refund("auto/nothing/1")


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("daozhang.client", {"temporalio", "sqlalchemy", "fastapi", "cryptography"}),
        ("daozhang.cli.ops", {"temporalio", "sqlalchemy", "httpx", "pydantic"}),
    ],
)
def test_importing_loads_nothing_heavy(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert module in loaded
    assert not unwanted & set(loaded)
