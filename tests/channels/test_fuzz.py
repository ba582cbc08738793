"""Seeded damage to replies and callbacks: nothing raises, and nothing false is believed."""

import json
from random import Random

import httpx
import pytest

from daozhang.channels.base import BadNotification
from daozhang.model.outcomes import Trade, Unknown
from tests.channels.rig import (
    ALIPAY_PAID,
    ORDER,
    REFUND,
    TRANSFER,
    operations,
    order,
    outcome,
)


def damaged(random, data):
    at = random.randrange(len(data))
    piece = random.choice([b"", b"{", b'"', b"\\", b"&", b"%", b"\xff", b"9", b"[" * 3000])
    return data[:at] + piece + data[at + random.choice([0, 1, 1, 20]) :]


def twisted(random, fields):
    """Genuinely signed, but not as documented."""
    odd = [
        None,
        "",
        [],
        {},
        [{}],
        -1,
        1.5,
        True,
        10**30,
        "\x00",
        "x" * 300,
        "0001-01-01",
        {"total": []},
    ]
    return fields | {name: random.choice(odd) for name in random.sample(sorted(fields), 2)}


@pytest.mark.parametrize("account", ["wechat", "alipay_public_key"])
async def test_a_damaged_callback_is_refused_or_unchanged(script, account):
    channel, random = script.channel(account), Random(7)
    headers, body = (
        script.wechat_callback(script.wechat_paid())
        if account == "wechat"
        else script.alipay_callback(subject="测试")
    )
    genuine = await outcome(channel.read_notification(headers, body))
    script.reply = lambda request: httpx.Response(500)
    for _ in range(600):
        attempt = headers, damaged(random, body)
        if headers and random.random() < 0.5:
            name = random.choice(sorted(headers))
            spoiled = damaged(random, headers[name].encode()).decode("latin-1")
            attempt = headers | {name: spoiled}, body
        try:
            assert await outcome(channel.read_notification(*attempt)) == genuine
        except BadNotification:
            continue


async def test_a_damaged_alipay_reply_is_unknown_or_unchanged(script):
    channel, random = script.channel("alipay_public_key"), Random(7)
    trade = order(channel)
    script.alipay_says(ALIPAY_PAID)
    genuine = await outcome(channel.query_payment(trade))
    script.alipay_says(ALIPAY_PAID, rewrite=lambda body: damaged(random, body))
    for _ in range(300):
        result = await outcome(channel.query_payment(trade))
        assert result == genuine or isinstance(result, Unknown)


@pytest.mark.parametrize("account", ["wechat", "alipay_public_key"])
async def test_a_signed_message_of_any_shape_never_raises_or_invents_an_amount(script, account):
    channel, random = script.channel(account), Random(7)
    calls = await operations(channel)
    payout = {"out_refund_no": REFUND, "out_request_no": REFUND, "status": "FAIL", "state": "FAIL"}
    payout |= {"out_bill_no": TRANSFER, "out_biz_no": "", "fail_reason": "x", "action": "close"}
    for _ in range(30):
        if account == "wechat":
            fields = twisted(random, script.wechat_paid() | payout | {"detail": {}})
            script.wechat_says(fields, random.choice([200, 200, 400]))
        else:
            script.alipay_says(twisted(random, ALIPAY_PAID | payout | {"code": "10000"}))
        for call in calls.values():
            answer = await call()
            assert "\\u0000" not in json.dumps(answer.exchange.response, allow_nan=False)
            if isinstance(answer.outcome, Trade) and answer.outcome.status == "paid":
                assert (answer.outcome.number, answer.outcome.amount_fen) == (ORDER, 1990)
