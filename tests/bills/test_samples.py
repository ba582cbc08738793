"""Bills that other people published give the results published with them."""

from pathlib import Path

import pytest

from daozhang.bills import BillError, parse_bill, read_bill

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason=f"no sample bills in {SAMPLES}")


@pytest.mark.parametrize(
    ("name", "day", "expected"),
    [
        ("alipay/trade_detail_2019", "2019-09-16", (10, 6, 6, 4, 4, 0)),
        ("wechat/trade_all_legacy_2014", "2014-11-10", (2, 2, 2, 0, 0, 0)),
        ("wechat/trade_all_official", "2019-02-19", (45, 31, 47, 14, 14, 8)),
        ("wechat/trade_refund_2021", "2021-02-01", (2, 0, 0, 2, 2, 0)),
        ("wechat/trade_success_2021", "2021-02-01", (1, 1, 1, 0, 0, 0)),
    ],
)
def test_a_whole_bill_gives_its_published_totals(name, day, expected):
    bill = read_bill(SAMPLES / f"{name}.csv")
    totals = bill.totals
    paid = (totals.payments, totals.paid_settled_fen)
    refunded = (totals.refunds, totals.refunded_settled_fen)
    assert (totals.rows, *paid, *refunded, totals.fee_fen) == expected
    assert (bill.channel, bill.kind, bill.period) == (name.split("/")[0], "trade", day)
    assert bill.lists_payments == ("refund" not in name)
    assert bill.lists_refunds == ("success" not in name)


@pytest.mark.parametrize(
    ("name", "expected", "complaint"),
    [
        ("alipay/account_detail_2012_excerpt", (3, 377800, 0), "is 18 but the rows give 3"),
        ("wechat/fundflow_2021_row_missing", (2, 0, 2), "is 3 but the rows give 2"),
    ],
)
def test_an_excerpt_parses_and_is_then_refused(name, expected, complaint):
    totals = parse_bill(SAMPLES / f"{name}.csv").totals
    assert (totals.rows, totals.in_fen, totals.out_fen) == expected
    with pytest.raises(BillError, match=complaint):
        read_bill(SAMPLES / f"{name}.csv")
