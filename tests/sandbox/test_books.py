"""Whatever happens, under any switches, the books agree with the state of every record."""

from collections import Counter
from contextlib import suppress
from dataclasses import fields
from random import Random
from typing import get_args

import pytest

from daozhang.sandbox import SandboxError, Switches


def random_switches(seed):
    random = Random(seed)
    return {f.name: random.choice(get_args(f.type) or (False, True)) for f in fields(Switches)}


def owed(sandbox):
    """What each record's state says has moved."""
    paid = [o for o in sandbox.orders() if o.paid_at and not o.reversed]
    refunded = [r for r in sandbox.refunds() if r.state != "CLOSED" and not r.to_merchant]
    sent = [t for t in sandbox.transfers() if t.state == "SUCCESS"]
    return Counter({record.channel_id: record.amount_fen for record in paid + refunded + sent})


@pytest.mark.parametrize("switches", [random_switches(seed) for seed in range(8)])
async def test_the_books_net_out_to_the_records(sandbox, wechat, alipay, clock, switches):
    random = Random(str(switches))
    pick = random.choice
    calls = [
        lambda n: wechat.order(n),
        lambda n: wechat.barcode(sandbox.issue_barcode("wechat", pick(["pays", "password"])), n),
        lambda n: wechat.end(pick(["close", "reverse"]), n),
        lambda n: wechat.refund(pick(["R1", "R2"]) + n, 500, n),
        lambda n: wechat.transfer(n),
        lambda n: wechat.transfer_query(n, cancel=random.random() < 0.3),
        lambda n: alipay.call("trade.precreate", **alipay.sale(n)),
        lambda n: alipay.barcode(sandbox.issue_barcode("alipay", pick(["pays", "declines"])), n),
        lambda n: alipay.call(pick(["trade.close", "trade.cancel", "trade.query"]), out_trade_no=n),
        lambda n: alipay.transfer(n, card=True),
    ]
    controls = [
        lambda n: sandbox.pay_order(n, pick(["wechat", "alipay"])),
        lambda n: sandbox.portal_refund(n, 500, account=pick(["wechat", "alipay"])),
        lambda n: sandbox.confirm(n, "wechat"),
        lambda n: sandbox.set_refund_result(pick(["success", "closed", "abnormal", "to_merchant"])),
        lambda n: sandbox.set_transfer_result(pick(["success", "fail", "bounce", "processing"])),
        lambda n: sandbox.set_balance(pick(["wechat", "alipay"]), pick([0, 10**6, 10**6])),
    ]
    for step in range(250):
        number = f"ORDER{step // 25}"
        if random.random() < 0.1:
            sandbox.add_fault("wechat", pick(["refund", "transfer"]), "rate_limit", times=1)
        with suppress(SandboxError):
            await pick(calls)(number)
            pick(controls)(number)
        clock.now += pick([0, 1, 30, 4000])

    expected, net = owed(sandbox), Counter()
    for movement in sandbox.books().movements:
        net[movement.channel_id] += (
            -movement.amount_fen if movement.reverses else movement.amount_fen
        )
    assert net == expected
    assert len(expected) > 3
