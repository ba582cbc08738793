"""The ledger's side of a comparison: what it holds under a number, and what a bill must list."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import Any, NamedTuple

import sqlalchemy as sa

from daozhang.ledger.rows import NOT_YET
from daozhang.ledger.schema import payment_attempts, payments, payout_attempts, payouts
from daozhang.model.clock import DAY, MINUTE, start_of_day
from daozhang.model.outcomes import PayoutStatus
from daozhang.model.reconciliation import day_of
from daozhang.model.snapshots import LastResult
from daozhang.model.states import SHARING_KINDS, AttemptOrigin, AttemptState, Kind, Ref

MIDNIGHT_MARGIN = 10 * MINUTE  # How far a bill's time for something may be from the ledger's.
_SLICE_ROWS = 20_000

# A refund is billed once accepted. A transfer may be billed only once the payee has it.
BILLED = (
    PayoutStatus.PROCESSING,
    PayoutStatus.AWAITING_PAYEE,
    PayoutStatus.ABNORMAL,
    PayoutStatus.TO_MERCHANT,
    PayoutStatus.SUCCEEDED,
)

_trade, _payout = payment_attempts.c, payout_attempts.c
_TRADES = payment_attempts.join(payments, payments.c.id == _trade.record_id)
_PAYOUTS = payout_attempts.join(
    payouts, (payouts.c.kind == _payout.kind) & (payouts.c.id == _payout.record_id)
).outerjoin(
    payment_attempts,
    (_trade.kind == Kind.PAYMENT)
    & (_trade.record_id == payouts.c.payment_id)
    & (_trade.ordinal == payouts.c.payment_attempt),
)


class Entry(NamedTuple):
    """One attempt, with as much of its record as a comparison needs."""

    kind: Kind
    merchant_number: str
    number: str
    record_id: str
    ordinal: int
    channel_id: str | None
    disputed: bool
    last_result: LastResult
    code: str | None
    amount_fen: int
    forced: bool
    created_at: float
    store: str | None
    status: AttemptState | PayoutStatus | None
    at: float | None  # When it was paid, or first sent.
    until: float | None  # By when its last send had landed.
    payment_number: str | None
    cancelled: bool
    imported: bool
    stated_at: float | None
    fully_refunded: bool

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.record_id)

    @property
    def may_have_unlisted_refunds(self) -> bool:
        holds_money = self.status in (AttemptState.PAID, AttemptState.PARTLY_REFUNDED)
        return holds_money or self.stated_at is not None

    @property
    def must_be_billed(self) -> bool:
        match self.kind:
            case Kind.PAYMENT:
                return self.status is AttemptState.PAID
            case Kind.REFUND:
                return self.status in BILLED
            case _:
                return self.status is PayoutStatus.SUCCEEDED

    @property
    def may_yet_be_billed(self) -> bool:
        return self.status in BILLED and not self.must_be_billed

    def billed_between(self, payee_confirms_within: float) -> tuple[float, float]:
        at = self.at or self.created_at
        latest = max(at, self.until or 0)
        if self.kind is Kind.TRANSFER:
            latest += payee_confirms_within
        return at - MIDNIGHT_MARGIN, latest + MIDNIGHT_MARGIN


def _entries(attempts: sa.Table, records: sa.Table, source: sa.FromClause, *more: Any) -> Any:
    of_attempt = (attempts.c[name] for name in Entry._fields[:9])
    of_record = (records.c[name] for name in Entry._fields[9:13])
    return sa.select(*of_attempt, *of_record, *more).select_from(source)


_TRADE_ENTRIES = _entries(
    payment_attempts,
    payments,
    _TRADES,
    *(_trade.state, _trade.paid_at, sa.null(), sa.null()),
    *(_trade.cancel_at.is_not(None), _trade.origin == AttemptOrigin.IMPORT, _trade.stated_at),
    _trade.fully_refunded,
)
_PAYOUT_ENTRIES = _entries(
    payout_attempts,
    payouts,
    _PAYOUTS,
    *(_payout.status, _payout.first_sent_at, _payout.in_flight_until, _trade.number),
    *(sa.false(), sa.false(), sa.null(), sa.false()),
)


_OF_SHARING = (
    _PAYOUT_ENTRIES.add_columns(payouts.c.finished_at, payouts.c.terms, _payout.lines)
    .where(payouts.c.kind.in_(SHARING_KINDS), payouts.c.amount_fen > 0)
    .where(_trade.merchant_number == sa.bindparam("merchant_number"))
)
_SHARING_LASTS = 40 * DAY  # From a request to its money: an order's 30 days, and some to spare.


def _parts(sql: sa.Connection, statement: Any, **values: Any) -> Iterator[Entry]:
    """A return, or one line of a share, under its attempt's number and a slash and its receiver."""
    for *columns, finished_at, terms, lines in sql.execute(statement, values):
        whole = Entry._make(columns)
        mark = whole.merchant_number.removeprefix(values["merchant_number"]).lstrip("/")
        whole = whole._replace(merchant_number=values["merchant_number"])
        if whole.kind is Kind.SHARE_RETURN:  # Those that one refund took back share its number.
            at = whole.at or (whole.created_at if mark else None)
            number = f"{whole.number}/{mark or terms['receiver']}"
            yield whole._replace(number=number, at=at, until=finished_at)
        for line in terms.get("lines", ()):
            if (said := lines.get(line["receiver"])) is not None:
                yield whole._replace(
                    number=f"{whole.number}/{line['receiver']}",
                    amount_fen=line["amount_fen"],
                    channel_id=said.get("channel_id"),
                    status=said.get("status") and PayoutStatus(said["status"]),
                    at=said.get("at") or whole.at,
                    until=None if said.get("at") else finished_at or NOT_YET,
                )


def shared_around(sql: sa.Connection, merchant_number: str, day: date) -> list[Entry]:
    """The parts of shares and returns that may have moved on this day, or on one beside it."""
    start, row = start_of_day(day) - DAY, payouts.c
    alive = _OF_SHARING.where(
        row.created_at.between(start - _SHARING_LASTS, start + 3 * DAY),
        row.finished_at.is_(None) | (row.finished_at >= start),
    )
    return [part for part in _parts(sql, alive, merchant_number=merchant_number) if part.at]


_NUMBERS: sa.BindParameter[Any] = sa.bindparam("numbers", expanding=True)
_BY_NUMBER = (
    _TRADE_ENTRIES.where(_trade.number.in_(_NUMBERS)),
    _PAYOUT_ENTRIES.where(_payout.number.in_(_NUMBERS)),
)


class Books:
    """What one merchant's ledger holds under a batch of numbers."""

    def __init__(
        self, sql: sa.Connection, merchant_number: str, numbers: Collection[str | None]
    ) -> None:
        self._merchant = merchant_number
        asked = {number for number in numbers if number}
        wanted = {"numbers": sorted(asked)}
        self._entries = {
            (entry.kind, entry.merchant_number, entry.number): entry
            for statement in _BY_NUMBER
            for entry in map(Entry._make, sql.execute(statement, wanted))
        }
        if wholes := sorted({n.partition("/")[0] for n in asked if "/" in n}):
            statement = _OF_SHARING.where(_payout.number.in_(wholes))
            for part in _parts(sql, statement, merchant_number=merchant_number):
                if part.number in asked:
                    self._entries[part.kind, merchant_number, part.number] = part

    def own(self, kind: Kind) -> list[Entry]:
        """The entries whose numbers are of the ledger's own making, or imported."""
        found = (
            e
            for e in self._entries.values()
            if (e.kind, e.merchant_number) == (kind, self._merchant)
        )
        return sorted(found, key=lambda entry: entry.number)

    def refund(self, number: str | None) -> Entry | None:
        """For a line that does not name the refund's payment."""
        return self._entries.get((Kind.REFUND, self._merchant, number or ""))

    def find(self, kind: Kind, number: str | None, of_payment: str | None = None) -> Entry | None:
        """Alipay's refund numbers are unique only within a trade, so a refund names its payment."""
        own = self._entries.get((kind, self._merchant, number or ""))
        if own and own.payment_number == of_payment:
            return own
        return self._entries.get((kind, f"{self._merchant}/{of_payment}", number or ""))


def _numbers(attempts: sa.Table, merchant_number: str) -> sa.Select[Any]:
    """With those of refunds that were made elsewhere, which are kept under their trade."""
    owner = attempts.c.merchant_number
    of_trade = owner == sa.literal(merchant_number) + "/" + _trade.number
    if attempts is payment_attempts:
        return sa.select(_trade.number).where(owner == merchant_number)
    own = (owner == merchant_number) | of_trade
    return sa.select(_payout.number).select_from(_PAYOUTS).where(own)


def lengths_of_zero_led(sql: sa.Connection, merchant_number: str) -> set[int]:
    lengths: set[int] = set()
    for attempts in (payment_attempts, payout_attempts):
        number = attempts.c.number
        led = _numbers(attempts, merchant_number).where(number >= "0", number < "1")
        lengths.update(sql.scalars(led.with_only_columns(sa.func.length(number)).distinct()))
    return lengths


def numbers_held(sql: sa.Connection, merchant_number: str, among: Collection[str]) -> Iterator[str]:
    for attempts in (payment_attempts, payout_attempts):
        yield from sql.scalars(
            _numbers(attempts, merchant_number).where(attempts.c.number.in_(among))
        )


def _cell(text: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    return sa.func.coalesce("\t" + text, "\t")


def _settled(merchant_number: str, kind: Kind) -> tuple[sa.Select[Any], sa.ColumnElement[float]]:
    """The merchant's money that the channel has confirmed, and the column that dates it."""
    if kind is Kind.PAYMENT:
        row = _trade.number + "\t\t" + sa.cast(_trade.amount_fen, sa.String) + _cell(_trade.store)
        own = (_trade.merchant_number == merchant_number) & (_trade.state == AttemptState.PAID)
        return sa.select(row).where(own), _trade.paid_at
    amount = sa.cast(payouts.c.amount_fen, sa.String)
    row = _payout.number + _cell(_trade.number) + "\t" + amount + _cell(payouts.c.store)
    own = (_payout.merchant_number == merchant_number) & (_payout.kind == kind)
    confirmed = _payout.status.in_(BILLED) & ~payouts.c.forced & (payouts.c.amount_fen > 0)
    return sa.select(row).select_from(_PAYOUTS).where(own, confirmed), _payout.first_sent_at


def any_settled(sql: sa.Connection, merchant_number: str, day: date, kinds: list[Kind]) -> bool:
    start = start_of_day(day)
    for kind in kinds:
        rows, at = _settled(merchant_number, kind)
        if sql.scalar(rows.where(at >= start, at < start + DAY).limit(1)):
            return True
    return False


def open_refunds(sql: sa.Connection, merchant_number: str, day: date) -> int:
    """How many of the day's refunds are billed and may yet close."""
    start, sent_at = start_of_day(day), _payout.first_sent_at
    under_way = _payout.status.in_([PayoutStatus.PROCESSING, PayoutStatus.ABNORMAL])
    own = (_payout.merchant_number == merchant_number) & (_payout.kind == Kind.REFUND)
    found = sa.select(sa.func.count()).where(
        own, under_way, sent_at >= start, sent_at < start + DAY
    )
    return sql.execute(found).scalar_one()


def settled_as_csv(
    sql: sa.Connection, merchant_number: str, day: date, kind: Kind
) -> Iterator[tuple[str, int]]:
    """The day's number, payment's number, fen and store, in slices, each with its count of rows.

    The database joins the text, since a Python object for each row costs more than all the
    matching and holds the interpreter's lock. No number or store holds a tab.
    """
    if sql.dialect.name in ("mysql", "mariadb"):
        sql.exec_driver_sql("SET SESSION group_concat_max_len = 1073741824")
    rows, at = _settled(merchant_number, kind)
    joined = sa.func.aggregate_strings(rows.selected_columns[0], "\n")
    as_text = rows.with_only_columns(joined, sa.func.count())
    attempts = payment_attempts if kind is Kind.PAYMENT else payout_attempts
    times = sa.select(at).where(attempts.c.merchant_number == merchant_number).order_by(at)
    start = start_of_day(day)
    midnight = start + DAY
    while start < midnight:
        further = times.where(at > start, at < midnight).offset(_SLICE_ROWS).limit(1)
        end = sql.scalar(further) or midnight
        text, count = sql.execute(as_text.where(at >= start, at < end)).one()
        if count:
            yield text, count
        start = end


def first_days(sql: sa.Connection, account: str, earliest: date) -> list[date]:
    """The days of the account's first payment and first payout, from about `earliest` on."""
    start = start_of_day(earliest) - DAY
    firsts = (
        sql.scalar(
            sa.select(at).where(at.table.c.account == account, at >= start).order_by(at).limit(1)
        )
        for at in (payments.c.created_at, payouts.c.queued_at)
    )
    return [day_of(first - MIDNIGHT_MARGIN) for first in firsts if first]


def first_money_at(sql: sa.Connection, merchant_number: str) -> float | None:
    firsts = [
        sql.scalar(sa.select(sa.func.min(at)).filter_by(merchant_number=merchant_number))
        for at in (_trade.paid_at, _payout.first_sent_at)
    ]
    return min(filter(None, firsts), default=None)
