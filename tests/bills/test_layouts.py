"""WeChat Pay's trade layouts, and the short way through rows that are still as it served them."""

import pytest

from daozhang.bills import BillError, read_bill, table, unpack
from tests.bills.made import WECHAT_HEADER, wechat_fund_flow, wechat_trade

ALL = WECHAT_HEADER.split(",")
OLDER_NAMES = {"应结订单金额": "总金额", "代金券金额": "企业红包金额"}


@pytest.mark.parametrize(
    ("width", "states", "columns", "paid_fen", "refunded_fen"),
    [
        (20, ["SUCCESS"], [name for name in ALL if "退款" not in name], 123479, 0),
        (24, ["SUCCESS", "REFUND"], ALL[:24], 123079, 1990),
        (27, ["SUCCESS", "REFUND"], ALL, 123479, 2000),
        (29, ["REFUND"], [*ALL[:14], "退款申请时间", "退款成功时间", *ALL[14:]], 0, 2000),
    ],
)
def test_each_layout_is_read_by_header_name(width, states, columns, paid_fen, refunded_fen):
    rows = [dict(zip(ALL, row.split(","), strict=True)) for row in wechat_trade().splitlines()[1:5]]
    rows = [row for row in rows if row["交易状态"][1:] in states]
    fees = sum(float(row["手续费"][1:]) for row in rows)
    lines = [
        [OLDER_NAMES.get(name, name) for name in columns] if width == 24 else columns,
        *([row.get(name, row["交易时间"]) for name in columns] for row in rows),
        ["总交易单数", "手续费总金额"],
        [f"`{len(rows)}.0", f"`{fees:.5f}"],
    ]
    text = "".join(",".join(cells) + "\r\n" for cells in lines)
    totals = read_bill(text.encode()).totals
    assert (len(columns), totals.paid_fen, totals.refunded_fen) == (width, paid_fen, refunded_fen)
    with pytest.raises(BillError, match="Unknown layout"):
        read_bill(text.replace("商户订单号", "单号", 1).encode())


@pytest.fixture
def short_ways(monkeypatch):
    """Makes blocks small, and lists for each whether it went the short way."""
    taken, as_served = [], table.Table._as_served

    def noting(*arguments):
        values = as_served(*arguments)
        taken.append(values is not None)
        return values

    monkeypatch.setattr(unpack, "HEAD_BYTES", 800)
    monkeypatch.setattr(unpack, "BLOCK_BYTES", 400)
    monkeypatch.setattr(table.Table, "_as_served", noting)
    return taken


@pytest.mark.parametrize(
    "text", [wechat_trade(copies=3), wechat_fund_flow()], ids=["trade", "funds"]
)
def test_rows_as_served_mean_the_same_as_without_their_backticks(text, short_ways):
    served = read_bill(text.encode(), encoding="utf-8")
    assert any(short_ways)
    short_ways.clear()
    assert served.lines.equals(read_bill(text.replace("`", "").encode(), encoding="utf-8").lines)
    assert not any(short_ways)


@pytest.mark.parametrize("amount", ["x", "", "0.291", "NaN"])
def test_a_bad_amount_among_rows_as_served_is_refused_with_its_line(amount, short_ways):
    lines = wechat_trade(copies=3).splitlines(keepends=True)
    lines[7] = lines[7].replace("`0.29", f"`{amount}", 1)
    with pytest.raises(BillError, match="Line 8: 应结订单金额"):
        read_bill("".join(lines).encode(), encoding="utf-8")
