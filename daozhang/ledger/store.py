"""Loads rows in one transaction, and writes back what changed."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

import sqlalchemy as sa

from daozhang.ledger import fees
from daozhang.ledger.history import Event, JournalEntry
from daozhang.ledger.receivers import Receiver
from daozhang.ledger.rows import (
    Attempt,
    Case,
    Owned,
    Payment,
    PaymentAttempt,
    Payout,
    PayoutAttempt,
    Record,
    Send,
)
from daozhang.ledger.schema import TABLES, feed_head, payout_attempts, payouts
from daozhang.ledger.switches import AccountSwitch, TransferFault
from daozhang.model.errors import NoSuchRecord
from daozhang.model.merchants import EVERYTHING, Scope
from daozhang.model.states import Kind, ReceiverState, Ref

R = TypeVar("R")

_LOCK_HEAD = sa.select(feed_head.c.position).with_for_update()
_MOVE_HEAD = feed_head.update()
_INSERT = {row: table.insert() for row, table in TABLES.items()}
_TALLIES = {row: {f.name for f in fields(row) if f.metadata.get("tally")} for row in TABLES}


class Store:
    """Statements are built once and cached, since building one costs more than running it.

    Every row is loaded here, so here is where one outside the caller's scope ceases to exist.
    """

    def __init__(self, connection: sa.Connection, scope: Scope = EVERYTHING) -> None:
        self.connection = connection
        self.scope = scope
        self._loaded: dict[Any, dict[str, Any] | None] = {}

    def find(self, row_type: type[R], *, lock: bool = False, **equal: Any) -> list[R]:
        """The rows whose columns equal the given values, in key order."""
        return self.select(row_type, _select(TABLES[row_type], tuple(equal), lock), equal)

    def get(self, row_type: type[R], *, lock: bool = False, **equal: Any) -> R | None:
        return next(iter(self.find(row_type, lock=lock, **equal)), None)

    def lock_or_add(self, row_type: type[R], **key: Any) -> R:
        return self.get(row_type, lock=True, **key) or self.add(row_type(**key))

    def get_of_anyone(self, row_type: type[R], *, lock: bool = False, **equal: Any) -> R | None:
        """For the rules' own bookkeeping. What it finds must not reach the caller."""
        unscoped = Store(self.connection)
        unscoped._loaded = self._loaded
        return unscoped.get(row_type, lock=lock, **equal)

    def select(
        self, row_type: type[R], statement: sa.Executable, values: dict[str, Any] | None = None
    ) -> list[R]:
        names = _names(TABLES[row_type])
        found = []
        for values_read in self.connection.execute(statement, values).all():
            stored = dict(zip(names, values_read, strict=True))
            row = row_type(**stored)
            if isinstance(row, Owned) and not self.scope.covers(row.merchant, row.store):
                continue
            self._loaded[row] = stored
            found.append(row)
        return found

    def add(self, row: R) -> R:
        self._loaded[row] = None
        return row

    def delete(self, row: Any) -> None:
        del self._loaded[row]
        table = TABLES[type(row)]
        self.connection.execute(table.delete().where(*_has_key(table)), _key_of(row))

    def changes(self, row: Any) -> dict[str, Any]:
        """The columns that differ from what is stored: all of them for a new row."""
        stored, current = self._loaded[row], vars(row)
        if stored is None:
            return {name: current[name] for name in _names(TABLES[type(row)])}
        if stored.items() <= current.items():  # As most rows are, and this is far quicker.
            return {}
        return {name: current[name] for name, old in stored.items() if current[name] != old}

    def has_news(self, row: Any) -> bool:
        """Whether more than its tallies have changed."""
        return not self.changes(row).keys() <= _TALLIES[type(row)]

    def flush(self) -> None:
        """Rows that change alike are written by one statement."""
        writes: dict[tuple[sa.Executable, tuple[str, ...]], list[dict[str, Any]]] = {}
        for row, stored in self._loaded.items():
            changes = self.changes(row)
            if stored is None:
                writes.setdefault((_INSERT[type(row)], ()), []).append(changes)
            elif changes:
                alike = (_update(TABLES[type(row)]), tuple(changes))
                writes.setdefault(alike, []).append(changes | _key_of(row))
            if changes:
                self._loaded[row] = (stored or {}) | changes
        for (statement, _), values in writes.items():
            self.connection.execute(statement, values)

    def append_journal(self, entries: Iterable[JournalEntry]) -> None:
        if values := [{k: v for k, v in vars(entry).items() if k != "id"} for entry in entries]:
            self.connection.execute(_INSERT[JournalEntry], values)

    def append_events(self, new_events: list[Event]) -> None:
        """Call this last: the feed stays locked until commit, so positions follow commit order."""
        if not new_events:
            return
        position = self.connection.execute(_LOCK_HEAD).scalar_one()
        for event in new_events:
            # Positions keep up with the clock, so those given out after a restore from backup
            # are beyond every cursor that a reader got before it.
            position = event.position = max(position + 1, int(event.at * 1_000_000))
        self.connection.execute(_MOVE_HEAD, {"position": position})
        self.connection.execute(_INSERT[Event], [vars(event) for event in new_events])


@cache
def _names(table: sa.Table) -> tuple[str, ...]:
    # Interned, since a constructor matches forty keywords several times as fast by identity.
    return tuple(sys.intern(str(column.name)) for column in table.c)


@cache
def _key_names(table: sa.Table) -> tuple[str, ...]:
    return tuple(table.primary_key.columns.keys())


@cache
def _select(table: sa.Table, names: tuple[str, ...], lock: bool) -> sa.Executable:
    equal = (table.c[name] == sa.bindparam(name) for name in names)
    statement = table.select().where(*equal).order_by(*table.primary_key)
    return statement.with_for_update() if lock else statement


@cache
def _update(table: sa.Table) -> sa.Executable:
    return table.update().where(*_has_key(table))


def _has_key(table: sa.Table) -> list[sa.ColumnElement[bool]]:
    return [column == sa.bindparam(f"key_{column.name}") for column in table.primary_key]


def _key_of(row: Any) -> dict[str, Any]:
    return {f"key_{name}": getattr(row, name) for name in _key_names(TABLES[type(row)])}


_PAYMENT_OF = sa.select(payouts.c.payment_id).where(
    payouts.c.kind == sa.bindparam("kind"), payouts.c.id == sa.bindparam("id")
)
_PAYOUTS_OF = sa.select(payouts.c.kind, payouts.c.id).where(
    payouts.c.payment_id == sa.bindparam("id")
)
_BY_AGE = attrgetter("created_at", "kind", "id")
_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)
_TRANSFERS = (
    payouts.select()
    .where(payouts.c.kind == Kind.TRANSFER, payouts.c.id.in_(_KEYS))
    .order_by(payouts.c.id)
)
_THEIR_ATTEMPTS = (
    payout_attempts.select()
    .where(payout_attempts.c.kind == Kind.TRANSFER, payout_attempts.c.record_id.in_(_KEYS))
    .order_by(*payout_attempts.primary_key)
)


class Records:
    """Whole records, locked as they are loaded: an account, then a payment, then its payouts."""

    def __init__(self, connection: sa.Connection, scope: Scope, *, lock: bool) -> None:
        self.store = Store(connection, scope)
        self.lock = lock
        self._records: dict[Ref, Record] = {}
        self._with_payouts: set[str] = set()
        self._paused: dict[str, bool] = {}
        self._bound: dict[tuple[str, str], Receiver | None] = {}
        self._sends: dict[Attempt, list[Send]] = {}
        self._faults: dict[str, TransferFault] = {}

    def find_payment(self, payment_id: str) -> Payment | None:
        record = self._records.get(Ref(Kind.PAYMENT, payment_id))
        if isinstance(record, Payment):
            return record
        payment = self.store.get(Payment, lock=self.lock, id=payment_id)
        if payment:
            payment.attempts = self.store.find(
                PaymentAttempt, kind=Kind.PAYMENT, record_id=payment_id
            )
            fees.fill_in(self.store.connection, [payment])
            self._keep(payment)
        return payment

    def find_payout(self, ref: Ref) -> Payout | None:
        record = self._records.get(ref)
        if isinstance(record, Payout):
            return record
        if ref.kind is not Kind.TRANSFER and self.lock:
            payment_id = self.payment_of(ref)
            if payment_id is None or self.find_payment(payment_id) is None:
                return None
        return self._load_payout(ref)

    def _load_payout(self, ref: Ref) -> Payout | None:
        payout = self.store.get(Payout, lock=self.lock, kind=ref.kind, id=ref.id)
        if payout:
            payout.attempts = self.store.find(PayoutAttempt, kind=ref.kind, record_id=ref.id)
            self._keep(payout)
        return payout

    def find_transfers(self, keys: Sequence[str]) -> list[Payout]:
        """Those that exist, in the order given. They are locked in the order of their keys."""
        wanted = {"keys": [key for key in keys if Ref(Kind.TRANSFER, key) not in self._records]}
        statement = _TRANSFERS.with_for_update() if self.lock else _TRANSFERS
        found = {one.id: one for one in self.store.select(Payout, statement, wanted)}
        for attempt in self.store.select(PayoutAttempt, _THEIR_ATTEMPTS, {"keys": list(found)}):
            found[attempt.record_id].attempts.append(attempt)
        for transfer in found.values():
            self._keep(transfer)
        loaded = (self._records.get(Ref(Kind.TRANSFER, key)) for key in keys)
        return [record for record in loaded if isinstance(record, Payout)]

    def payment_of(self, payout: Ref) -> str | None:
        payment_id: str | None = self.store.connection.scalar(_PAYMENT_OF, payout._asdict())
        return payment_id

    def trade_of(self, payout: Payout) -> PaymentAttempt:
        return self.payment(str(payout.payment_id)).attempts[(payout.payment_attempt or 1) - 1]

    def payouts_of(self, paid: PaymentAttempt, *kinds: Kind) -> list[Payout]:
        """A trade's of the given kinds, or of all, oldest first."""
        if paid.record_id not in self._with_payouts:
            self._with_payouts.add(paid.record_id)
            self._load_payouts_of(paid.record_id)
        own = [
            record
            for record in self._records.values()
            if isinstance(record, Payout)
            and (not kinds or record.kind in kinds)
            and (record.payment_id, record.payment_attempt) == (paid.record_id, paid.ordinal)
        ]
        own.sort(key=_BY_AGE)
        return own

    def _load_payouts_of(self, payment_id: str) -> None:
        if self.lock and self.find_payment(payment_id) is None:
            return
        for kind, key in self.store.connection.execute(_PAYOUTS_OF, {"id": payment_id}).all():
            if Ref(kind, key) not in self._records:
                self._load_payout(Ref(kind, key))

    def refunds_of(self, paid: PaymentAttempt) -> list[Payout]:
        return self.payouts_of(paid, Kind.REFUND)

    def bound_receiver(self, account: str, name: str) -> Receiver | None:
        """A store's token may name the receivers of its account, though they are no store's."""
        if (account, name) not in self._bound:
            self._bound[account, name] = Store(self.store.connection).get(
                Receiver, account=account, name=name, state=ReceiverState.BOUND
            )
        return self._bound[account, name]

    def sends_of(self, attempt: Attempt) -> list[Send]:
        if attempt not in self._sends:
            self._sends[attempt] = self.store.find(
                Send, kind=attempt.kind, record_id=attempt.record_id, ordinal=attempt.ordinal
            )
        return self._sends[attempt]

    def transfer_fault(self, account: str) -> TransferFault:
        """Locked after the account's transfers, and before its case."""
        if account not in self._faults:
            self._faults[account] = self.store.lock_or_add(TransferFault, account=account)
        return self._faults[account]

    def peek_at_transfer_fault(self, account: str) -> TransferFault | None:
        return Store(self.store.connection).get(TransferFault, account=account)

    def is_paused(self, account: str) -> bool:
        if account not in self._paused:
            switch = Store(self.store.connection).get(AccountSwitch, account=account)
            self._paused[account] = bool(switch and switch.paused)
        return self._paused[account]

    def payment(self, payment_id: str) -> Payment:
        if payment := self.find_payment(payment_id):
            return payment
        raise NoSuchRecord(Kind.PAYMENT, payment_id)

    def payout(self, ref: Ref) -> Payout:
        if payout := self.find_payout(ref):
            return payout
        raise NoSuchRecord(*ref)

    def find_record(self, ref: Ref) -> Record | None:
        return self.find_payment(ref.id) if ref.kind is Kind.PAYMENT else self.find_payout(ref)

    def record(self, ref: Ref) -> Record:
        return self.payment(ref.id) if ref.kind is Kind.PAYMENT else self.payout(ref)

    def owner_of(self, kind: Kind, merchant_number: str, number: str) -> Attempt | None:
        """Which record and attempt has this number. Load that record to change anything."""
        row_type: type[Attempt] = PaymentAttempt if kind is Kind.PAYMENT else PayoutAttempt
        unlocked = Store(self.store.connection)
        return unlocked.get(row_type, number=number, merchant_number=merchant_number, kind=kind)

    def _keep(self, record: Record) -> None:
        self._records[record.ref] = record
        if record.open_cases:
            cases = self.store.find(Case, record_id=record.id, kind=record.kind)
            record.cases = sorted(
                (case for case in cases if case.closed_at is None), key=lambda c: c.opened_at
            )

    def forget(self, payout: Payout) -> None:
        for row in (payout, *payout.attempts):
            self.store.delete(row)
        del self._records[payout.ref]

    def records(self) -> Iterator[Record]:
        """Every record of this transaction, those that join it meanwhile included."""
        done = 0
        while joined := list(self._records.values())[done:]:
            for record in joined:
                if self._records.get(record.ref) is record:  # Unless it was forgotten meanwhile.
                    done += 1
                    yield record
