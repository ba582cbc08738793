"""A record that its own day's bill lacks may be in another day's, so days are weighed together."""

from collections.abc import Sequence
from datetime import date

import sqlalchemy as sa

from daozhang.ledger.bills import BillDifference
from daozhang.ledger.schema import bill_days, bill_differences, crossings
from daozhang.ledger.store import Store
from daozhang.model.reconciliation import DifferenceState, Result, day_of, days_between
from daozhang.model.states import Kind
from daozhang.reconciliation.books import Books, Entry
from daozhang.reconciliation.subject import Subject


def missing(
    sql: sa.Connection, subject: Subject, kind: Kind, numbers: Sequence[str]
) -> list[tuple[Entry, DifferenceState]]:
    """Of records that the subject lacks, those that no other day's bill has listed either.

    One is awaited for as long as a bill that could hold it has not been checked.
    """
    listed_elsewhere = set(
        sql.scalars(
            sa.select(crossings.c.number).where(
                crossings.c.number.in_(numbers),
                crossings.c.merchant == subject.merchant,
                crossings.c.kind == kind,
            )
        )
    )
    lists = bill_days.c.lists_second_side if kind is Kind.REFUND else bill_days.c.lists_first_side
    of_merchant = (bill_days.c.merchant == subject.merchant) & (bill_days.c.bill == subject.bill)
    checked = sql.scalars(sa.select(bill_days.c.day).where(of_merchant, lists))
    checked_days = {subject.day, *map(date.fromisoformat, checked)}
    found = []
    for entry in Books(sql, subject.merchant, set(numbers) - listed_elsewhere).own(kind):
        if entry.at is None or entry.at < (subject.managed_from or 0):
            continue
        possible_days = days_between(*map(day_of, entry.billed_between))
        if entry.must_be_billed and checked_days.issuperset(possible_days):
            found.append((entry, DifferenceState.OPEN))
        elif entry.must_be_billed or entry.may_yet_be_billed:
            found.append((entry, DifferenceState.AWAITED))
    return found


def to_weigh_again(sql: sa.Connection, subject: Subject) -> list[BillDifference]:
    """The missing records that the subject's bill may have settled, whichever day they are of."""
    column = bill_differences.c
    unsettled = bill_differences.select().where(
        column.merchant == subject.merchant,
        column.bill == subject.bill,
        column.result == Result.ONLY_HERE,
    )
    listed = sa.select(crossings.c.number).where(subject.rows_of(crossings))
    again = (column.state == DifferenceState.AWAITED) | column.number.in_(listed)
    return Store(sql).select(BillDifference, unsettled.where(again))
