import csv
import gzip
import hashlib
import io
import zipfile
from datetime import date

import pytest

DAY = date(2026, 3, 1)


async def wechat_bill(shop, query=f"tradebill?bill_date={DAY}"):
    """Rows and summary, by column name; or the error's code."""
    link = (await shop.call(f"/v3/bill/{query}&tar_type=GZIP")).json()
    if "code" in link:
        return link["code"]
    download = await shop.call(link["download_url"].removeprefix(shop.table["base_url"]))
    data = gzip.decompress(download.content)
    assert hashlib.sha1(data).hexdigest() == link["hash_value"]
    header, *rows, totals_header, totals = data.decode("utf-8-sig").splitlines()

    def named(names, line):
        return dict(zip(names.split(","), line[1:].split(",`"), strict=True))

    return [named(header, row) for row in rows], named(totals_header, totals)


async def alipay_link(shop, kind):
    return await shop.call(
        "data.dataservice.bill.downloadurl.query", bill_type=kind, bill_date=str(DAY)
    )


async def alipay_bill(shop, kind):
    download = await shop.http.get((await alipay_link(shop, kind))["bill_download_url"])
    archive = zipfile.ZipFile(io.BytesIO(download.content), metadata_encoding="gbk")
    assert not any(member.flag_bits & 0x800 for member in archive.infolist())
    [name] = [name for name in archive.namelist() if name.endswith("明细.csv")]
    lines = archive.read(name).decode("gbk").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return [{k: v.strip() for k, v in row.items()} for row in rows], lines[-3:-1]


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


async def test_a_wechat_bill_is_ready_at_nine_and_splits_at_midnight(sandbox, wechat, clock):
    sandbox.pay(await wechat.qr(description="茶,点心"), coupon_fen=100)
    await wechat.refund()
    await wechat.barcode(sandbox.issue_barcode("wechat"), "ORDER2")
    await wechat.end("reverse", "ORDER2")
    await wechat.qr("ORDER3")
    assert await wechat_bill(wechat) == "INVALID_REQUEST"
    clock.now += 12 * 3600
    sandbox.pay_order("ORDER3")
    assert await wechat_bill(wechat) == "STATEMENT_CREATING"
    clock.now += 9 * 3600
    rows, totals = await wechat_bill(wechat)
    assert columns(
        rows, "交易状态", "订单金额", "应结订单金额", "申请退款金额", "退款金额", "手续费"
    ) == [
        ("SUCCESS", "10.00", "9.00", "0.00", "0.00", "0.05"),
        ("REFUND", "0.00", "0.00", "3.00", "2.70", "-0.02"),
        ("SUCCESS", "10.00", "10.00", "0.00", "0.00", "0.06"),
        ("REVOKED", "0.00", "0.00", "10.00", "10.00", "-0.06"),
    ]
    assert (len(rows[0]), rows[0]["商品名称"]) == (27, "茶\\ 点心")
    assert (totals["总交易单数"], totals["手续费总金额"]) == ("4", "0.03")
    assert await wechat_bill(wechat, "tradebill?bill_date=2026-02-28") == "NO_STATEMENT_EXIST"
    for kind, width in (("SUCCESS", 20), ("REFUND", 29)):
        rows, _ = await wechat_bill(wechat, f"tradebill?bill_date={DAY}&bill_type={kind}")
        assert [len(row) for row in rows] == [width, width]


async def test_a_locked_transfer_is_in_the_fund_flow_though_nobody_was_paid(sandbox, wechat):
    sandbox.set_balance("wechat", 10_000)
    for number in ("Waiting", "Expired"):
        await wechat.transfer(number)
    sandbox.expire_transfer("Expired")
    sandbox.end_day()
    rows, _ = await wechat_bill(wechat, f"fundflowbill?bill_date={DAY}&account_type=OPERATION")
    assert columns(rows, "业务凭证号", "收支类型", "账户结余(元)") == [
        ("Waiting", "支出", "95.00"),
        ("Expired", "支出", "90.00"),
        ("Expired", "收入", "95.00"),
    ]
    assert sandbox.books().movements == []


async def test_alipay_bills_hold_refunds_fees_and_transfers(sandbox, alipay, clock):
    sandbox.set_balance("alipay", 0)
    sandbox.pay(await alipay.qr(subject='茶,"点心"'))
    sandbox.portal_refund("ORDER1", 300, "R1")
    await alipay.transfer()
    sandbox.end_day()
    rows, footer = await alipay_bill(alipay, "trade")
    assert columns(
        rows, "业务类型", "商品名称", "订单金额（元）", "服务费（元）", "退款批次号/请求号"
    ) == [
        ("交易", '茶,"点心"', "10.00", "-0.06", ""),
        ("退款", '茶,"点心"', "-3.00", "0.02", "R1"),
    ]
    assert footer[1] == "#退款合计：1笔，商家实收退款共-3.00元，商家优惠退款共0.00元"
    rows, _ = await alipay_bill(alipay, "signcustomer")
    assert [row["账户余额（元）"] for row in rows] == ["10.00", "9.94", "6.94", "6.96", "1.96"]
    assert columns(rows[-1:], "业务类型", "商户订单号") == [("转账", "T1")]
    url = (await alipay_link(alipay, "trade"))["bill_download_url"]
    clock.now += 31
    assert not (await alipay.http.get(url)).content.startswith(b"PK")


@pytest.mark.parametrize("name", ["wechat", "alipay"])
async def test_planted_differences_change_the_bill_and_not_the_books(sandbox, account, clock, name):
    clock.now += 86400
    for number in "ABC":
        sandbox.seed_trade(name, number, 1000, days_ago=1)
    for change, number in (("drop", "A"), ("duplicate", "B"), ("amount", "C"), ("foreign", "D")):
        sandbox.plant(name, DAY, change, number, amount_fen=1)
    shop = account(name)
    rows, _ = await (wechat_bill(shop) if name == "wechat" else alipay_bill(shop, "trade"))
    amount = "订单金额" if name == "wechat" else "订单金额（元）"
    assert columns(rows, "商户订单号", amount) == [
        ("B", "10.00"),
        ("B", "10.00"),
        ("C", "0.01"),
        ("D", "0.01"),
    ]
    assert [movement.number for movement in sandbox.books().movements] == list("ABC")
