"""The part of matching that grows with the bill. It blocks, and importing it loads polars.

Nearly every line meets exactly one settled record of the same day and amount. Those are paired
here, a column at a time, and only what is left is looked at line by line.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa

from daozhang.bills import Bill, BillKind, Totals
from daozhang.bills.bill import LINE_SCHEMA
from daozhang.model.reconciliation import BillType
from daozhang.model.states import Kind
from daozhang.reconciliation import books
from daozhang.reconciliation.subject import BATCH, BOTH_SIDES, Sides, Subject
from daozhang.reconciliation.verdicts import Line
from daozhang.rules.context import Account

Settled = dict[Kind, pl.DataFrame]

_SETTLED_SCHEMA = {"number": pl.String, "payment_number": pl.String, "amount_fen": pl.Int64}
_IS_TRANSFER = pl.col("kind").is_in(["transfer", "transfer_return"])
_FIRST_SIDE = {BillType.TRADE: pl.col("kind") == "payment", BillType.FUNDS: _IS_TRANSFER}
_IDENTITY = ("kind", "number", "payment_number")


def is_of(account: Account) -> pl.Expr:
    """A service provider's bill may list all its sub-merchants."""
    sub_merchant_id = getattr(account.settings, "sub_mch_id", None)
    return pl.col("sub_merchant_id").eq_missing(pl.lit(sub_merchant_id, pl.String))


def type_of(bill: Bill) -> BillType:
    return BillType.TRADE if bill.kind is BillKind.TRADE else BillType.FUNDS


def sides_of(bill: Bill) -> Sides:
    """What a file vouches for when it comes alone."""
    if bill.kind is BillKind.TRADE:
        return Sides(bill.lists_payments, bill.lists_refunds)
    if bill.kind is BillKind.FUND_FLOW:
        # A file does not say which of WeChat's balances it is for. Only one pays transfers.
        has_transfers = bill.lines.select(_IS_TRANSFER.any()).item()
        has_trades = bill.totals.payments + bill.totals.refunds > 0
        return Sides(has_transfers, has_trades or not has_transfers)
    return BOTH_SIDES


def combine(bill_type: BillType, parts: Sequence[tuple[Bill, Sides]]) -> pl.DataFrame:
    first = _FIRST_SIDE[bill_type]
    frames = [
        bill.lines if all(sides) else bill.lines.filter(first if sides.first else ~first)
        for bill, sides in parts
    ]
    return pl.concat(frames or [pl.DataFrame(schema=LINE_SCHEMA)], rechunk=False)


def read_settled(sql: sa.Connection, subject: Subject) -> Settled:
    settled = {}
    for kind in books.kinds_listed(subject.bill, BOTH_SIDES):
        slices = [pl.DataFrame(schema=_SETTLED_SCHEMA)]
        for text, count in books.settled_as_csv(sql, subject, kind):
            rows = pl.read_csv(
                text.encode(), has_header=False, schema=_SETTLED_SCHEMA, quote_char=None
            )
            if rows.height != count:
                raise RuntimeError("the database cut a result short; raise its max_allowed_packet")
            slices.append(rows)
        settled[kind] = pl.concat(slices, rechunk=False)
    return settled


@dataclass(frozen=True)
class Pairing:
    figures: dict[str, Any]  # The totals, and the lines that were paired or set aside.
    unpaired: pl.DataFrame
    unlisted: dict[Kind, list[str]]  # The numbers of settled records that no line has.

    def unpaired_lines(self) -> Iterator[list[Line]]:
        for rows in self.unpaired.iter_slices(BATCH):
            yield list(map(Line._make, rows.iter_rows()))


def pair(subject: Subject, lines: pl.DataFrame, sides: Sides, settled: Settled) -> Pairing:
    is_own = is_of(subject.account)
    own = lines.select(_IS_TRANSFER if subject.bill is BillType.FUNDS else is_own).to_series()
    paired = pl.repeat(False, lines.height, eager=True)
    unmatched = {}
    for kind, records in settled.items():
        pairs = _pairs(lines, own & (lines["kind"] == kind.value), records)
        paired.scatter(pairs["line_index"], True)
        met = pl.repeat(False, records.height, eager=True).scatter(pairs["record_index"], True)
        unmatched[kind] = records.filter(~met)

    copy = pl.when(pl.col("number").is_not_null()).then(pl.int_range(pl.len()).over(_IDENTITY))
    unpaired = lines.filter(own & ~paired).with_columns(copy=copy.otherwise(0))
    unlisted = {
        kind: unmatched[kind]
        .join(unpaired.filter(kind=kind.value), _IDENTITY[1:], "anti", nulls_equal=True)["number"]
        .sort()
        .to_list()
        for kind in books.kinds_listed(subject.bill, sides)
    }
    figures = asdict(Totals.of(lines)) | {
        "fee_millifen": lines["fee_millifen"].sum(),
        "agreed": paired.sum(),
        "agreed_fen": lines["settled_fen"].filter(paired).sum(),
        "others": (~own).sum(),
        "others_fen": lines["settled_fen"].filter(~own).sum(),
    }
    return Pairing(figures, unpaired.select(Line._fields), unlisted)


def _pairs(lines: pl.DataFrame, among: pl.Series, records: pl.DataFrame) -> pl.DataFrame:
    """The positions of each record and the one line that has its number, where the two agree.

    Sorted hashes find the candidates in a fraction of a join's memory. Then the text is compared.
    """

    def hashes(frame: pl.DataFrame, index: str) -> pl.DataFrame:
        return frame.select(hash=pl.col("number").hash()).with_row_index(index)

    ours = hashes(records, "record_index").sort("hash")
    pairs = hashes(lines, "line_index").filter(among).sort("hash")
    hash = pl.col("hash")
    pairs = pairs.filter(hash.ne_missing(hash.shift(1)) & hash.ne_missing(hash.shift(-1)))
    pairs = pairs.join_asof(ours, on="hash").drop("hash").drop_nulls().sort("line_index")
    agree = pl.repeat(True, pairs.height, eager=True)
    for name in _SETTLED_SCHEMA:
        billed = lines[name].gather(pairs["line_index"])
        agree &= billed.eq_missing(records[name].gather(pairs["record_index"]))
    return pairs.filter(agree)
