import asyncio
from random import Random

import httpx
import pytest
from cryptography.exceptions import InvalidSignature

from daozhang.sandbox import Fault, Sandbox, SandboxError
from tests.sandbox.merchants import Clock, Inbox, merchant, moved, shared_keys


@pytest.mark.parametrize(
    ("fault", "raised", "paid"),
    [
        ("refuse_connection", httpx.ConnectError, False),
        ("drop_before_commit", httpx.ReadError, False),
        ("drop_after_commit", httpx.ReadError, True),
        ("hang", httpx.ReadTimeout, False),
        ("bad_signature", InvalidSignature, True),
    ],
)
async def test_a_lost_answer_says_nothing_about_the_money(
    sandbox, alipay, http, fault, raised, paid
):
    http.timeout = 0.01
    sandbox.add_fault("alipay", "transfer", fault, times=1)
    with pytest.raises(raised):
        await alipay.transfer()
    assert bool(moved(sandbox)) is paid
    await alipay.transfer()
    assert moved(sandbox) == [("transfer", 500)]
    assert [request.fault for request in sandbox.requests(number="T1")] == [fault, None]


@pytest.mark.parametrize(
    ("fault", "status", "ordered"),
    [
        ("server_error", 502, False),
        ("server_error_after_commit", 502, True),
        ("busy", 500, False),
        ("busy_after_commit", 500, True),
        ("rate_limit", 429, False),
    ],
)
async def test_an_error_says_nothing_about_the_order(sandbox, wechat, fault, status, ordered):
    sandbox.add_fault("wechat", "create", fault, number="ORDER1")
    assert (await wechat.order()).status_code == status
    assert bool(sandbox.orders()) is ordered
    assert (await wechat.order("ORDER2")).status_code == 200


async def test_alipay_says_busy_in_several_signed_ways(sandbox, alipay):
    sandbox.add_fault("alipay", "transfer", "busy_after_commit")
    answers = [await alipay.transfer() for _ in range(20)]
    assert {(a["code"], a["sub_msg"]) for a in answers} == {
        ("20000", "系统繁忙"),
        ("40004", "系统繁忙"),
    }
    assert moved(sandbox) == [("transfer", 500)]
    assert sandbox.faults().injected == 20


@pytest.mark.parametrize("speed", [1000])
async def test_a_late_request_lands_after_its_connection_is_gone(sandbox, alipay, inbox):
    sandbox.set_app_gateway("alipay", "http://shop.invalid/gateway")
    sandbox.set_fault_hook(
        lambda request: Fault("commit_late") if request.operation == "transfer" else None
    )
    with pytest.raises(httpx.ReadError):
        await alipay.transfer()
    assert moved(sandbox) == []
    await inbox.next()
    assert moved(sandbox) == [("transfer", 500)]


async def test_a_stale_query_lags_only_for_a_while(sandbox, wechat, clock):
    sandbox.pay(await wechat.qr())
    sandbox.add_fault("wechat", "query", "stale_query")
    stale = (await wechat.query()).json()
    assert (stale["trade_state"], stale.get("transaction_id")) == ("NOTPAY", None)
    clock.now += 240
    assert await wechat.state() == "SUCCESS"


async def test_the_buyer_pays_between_query_and_close(sandbox, wechat):
    await wechat.qr()
    sandbox.add_fault("wechat", "close", "pay_before_close")
    assert await wechat.state() == "NOTPAY"
    assert (await wechat.end()).json()["code"] == "ORDERPAID"


@pytest.mark.parametrize(
    "rule",
    [
        {"operation": "query", "fault": "drop"},
        {"operation": "notify", "fault": "hang"},
        {"operation": "refund", "fault": "error"},
        {"operation": "refund", "fault": "commit_late", "delay": 600},
    ],
)
async def test_a_fault_that_cannot_apply_is_refused(sandbox, rule):
    with pytest.raises(SandboxError):
        sandbox.add_fault("wechat", **rule)


@pytest.mark.parametrize("speed", [100_000])
async def test_a_callback_comes_again_until_it_is_acknowledged(sandbox, wechat, inbox):
    sandbox.add_fault("wechat", "notify", "drop", times=2)
    sandbox.add_fault("wechat", "notify", "bad_signature", times=1)
    inbox.refusals = 1
    sandbox.pay(await wechat.qr())
    assert (await inbox.next()).headers["wechatpay-signature"].startswith("WECHATPAY/SIGNTEST/")
    assert wechat.callback(await inbox.next())["trade_state"] == "SUCCESS"
    assert [r.fault for r in sandbox.requests("notify")] == ["drop", "drop", "bad_signature", None]


async def test_a_repeated_callback_comes_three_times(sandbox, alipay, inbox):
    sandbox.add_fault("alipay", "notify", "repeat")
    sandbox.pay(await alipay.qr())
    assert len({alipay.callback(await inbox.next())["notify_id"] for _ in range(3)}) == 1


async def run_with_random_faults(seed):
    clock = Clock()
    sandbox = Sandbox(shared_keys(), clock=clock, random=Random(seed), callback_transport=Inbox())
    http = httpx.AsyncClient(
        transport=sandbox.transport(), base_url=sandbox.base_url, timeout=0.001
    )
    async with sandbox, http:
        sandbox.set_fault_rate(0.2)
        shop = merchant(sandbox, http, "wechat", clock)
        await asyncio.gather(*(shop.order(f"ORDER{n}") for n in range(100)), return_exceptions=True)
        return sandbox.requests(), sandbox.orders()


async def test_random_faults_repeat_from_the_seed():
    requests, orders = await run_with_random_faults(7)
    assert 10 < sum(request.fault is not None for request in requests) < 30
    assert (requests, orders) == await run_with_random_faults(7)
    assert requests != (await run_with_random_faults(8))[0]
