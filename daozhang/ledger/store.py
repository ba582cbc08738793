"""Loads rows in one transaction, and writes back what changed."""

import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa

from daozhang.ledger.rows import Event, JournalEntry
from daozhang.ledger.schema import TABLES, events, feed_head, journal

R = TypeVar("R")

_LOCK_HEAD = sa.select(feed_head.c.position).with_for_update()
_MOVE_HEAD = feed_head.update()
_APPEND_EVENTS = events.insert()
_APPEND_JOURNAL = journal.insert()


class Store:
    """Statements are built once and cached, since building one costs more than running it."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._loaded: dict[Any, dict[str, Any] | None] = {}

    def find(self, row_type: type[R], *, lock: bool = False, **equal: Any) -> list[R]:
        """The rows whose columns equal the given values, in key order."""
        return self.select(row_type, _select(TABLES[row_type], tuple(equal), lock), equal)

    def get(self, row_type: type[R], *, lock: bool = False, **equal: Any) -> R | None:
        return next(iter(self.find(row_type, lock=lock, **equal)), None)

    def select(
        self, row_type: type[R], statement: sa.Executable, values: dict[str, Any] | None = None
    ) -> list[R]:
        names = _names(TABLES[row_type])
        found = []
        for values_read in self.connection.execute(statement, values).all():
            stored = dict(zip(names, values_read, strict=True))
            row = row_type(**stored)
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
        return {name: current[name] for name, old in stored.items() if current[name] != old}

    def flush(self) -> None:
        for row, stored in self._loaded.items():
            changes = self.changes(row)
            if stored is None:
                self.connection.execute(_insert(TABLES[type(row)]), changes)
            elif changes:
                self.connection.execute(_update(TABLES[type(row)]), changes | _key_of(row))
            self._loaded[row] = (stored or {}) | changes

    def append_journal(self, entries: Iterable[JournalEntry]) -> None:
        if values := [{k: v for k, v in vars(entry).items() if k != "id"} for entry in entries]:
            self.connection.execute(_APPEND_JOURNAL, values)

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
        self.connection.execute(_APPEND_EVENTS, [vars(event) for event in new_events])


@cache
def _names(table: sa.Table) -> tuple[str, ...]:
    # Interned, since a constructor matches forty keywords several times as fast by identity.
    return tuple(sys.intern(str(column.name)) for column in table.c)


@cache
def _key_names(table: sa.Table) -> tuple[str, ...]:
    return tuple(table.primary_key.columns.keys())


@cache
def _select(table: sa.Table, names: tuple[str, ...], lock: bool) -> sa.Executable:
    statement = (
        table.select()
        .where(*(table.c[name] == sa.bindparam(name) for name in names))
        .order_by(*table.primary_key)
    )
    return statement.with_for_update() if lock else statement


@cache
def _insert(table: sa.Table) -> sa.Executable:
    return table.insert()


@cache
def _update(table: sa.Table) -> sa.Executable:
    return table.update().where(*_has_key(table))


def _has_key(table: sa.Table) -> list[sa.ColumnElement[bool]]:
    return [column == sa.bindparam(f"key_{column.name}") for column in table.primary_key]


def _key_of(row: Any) -> dict[str, Any]:
    return {f"key_{name}": getattr(row, name) for name in _key_names(TABLES[type(row)])}
