"""Runs the ledger's SQL straight on SQLite, since SQLAlchemy's bookkeeping costs more than it does.

SQLAlchemy still writes each statement, and the columns' own types still convert each value.
"""

from collections import defaultdict, namedtuple
from functools import lru_cache
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from sqlalchemy.engine.result import IteratorResult, SimpleResultMetaData
from sqlalchemy.sql.util import find_tables


def _refuse(*_, **__):
    raise AssertionError("a stored value was changed in place, so the change would not be saved")


class _StoredDict(dict):
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self):
        return dict, (dict(self),)


class _StoredList(list):
    __setitem__ = __delitem__ = __iadd__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self):
        return list, (list(self),)


def _read_only(value):
    if type(value) is dict:
        return _StoredDict({name: _read_only(part) for name, part in value.items()})
    return _StoredList(map(_read_only, value)) if type(value) is list else value


def _decoder(column, dialect):
    """A row is read many times for each write, so a value is decrypted and parsed once."""
    decode = column.type.dialect_impl(dialect).result_processor(dialect, None)
    return decode and lru_cache(maxsize=256)(lambda stored: _read_only(decode(stored)))


class _Rows:
    def __init__(self, names, rows):
        self._names, self._rows = names, rows

    def all(self):
        return list(self._rows)

    def __iter__(self):
        return iter(self._rows)

    def __getattr__(self, name):
        return getattr(IteratorResult(SimpleResultMetaData(self._names), iter(self)), name)


class _Compiled:
    def __init__(self, statement, given_names, dialect):
        compiled = statement.compile(dialect=dialect, column_keys=list(given_names))
        self.text = compiled.string
        found = find_tables(statement, check_columns=True, include_crud=True)
        self.table, *other_tables = {table.name for table in found if table is not None} or [None]
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup]
        has_its_values = all(name in given_names or not bind.required for name, bind in binds)
        self.goes_directly = has_its_values and not (other_tables or compiled.post_compile_params)
        self._binds = [
            (name, bind.value, bind.type.dialect_impl(dialect).bind_processor(dialect))
            for name, bind in binds
        ]
        columns = statement.exported_columns
        self._names = columns.keys()
        self._row = namedtuple("Row", self._names, rename=True)
        decoders = enumerate(_decoder(column, dialect) for column in columns)
        self._decoders = [(at, decode) for at, decode in decoders if decode]

    def parameters(self, given):
        return [
            encode(given.get(name, fixed)) if encode else given.get(name, fixed)
            for name, fixed, encode in self._binds
        ]

    def rows(self, cursor):
        rows = []
        for stored in cursor:
            values = list(stored)
            for at, decode in self._decoders:
                values[at] = decode(values[at])
            rows.append(tuple.__new__(self._row, values))
        return _Rows(self._names, rows)


class DirectConnection:
    """A statement that is built once and run often goes directly; any other, through SQLAlchemy."""

    def __init__(self, connection):
        self._connection = connection
        self.sqlite = connection.connection.driver_connection
        self._forms = WeakKeyDictionary()
        self._read = defaultdict(dict)  # By table, what was read since it was last written.
        self._changes_seen = None
        self._writes = []

    def _forget_reads(self):
        self._read.clear()
        self._changes_seen = self.sqlite.total_changes

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def _compiled(self, statement, names):
        forms = self._forms.get(statement)
        if forms is None:
            self._forms[statement] = {}
            return None
        if names not in forms:
            is_plain = isinstance(statement, sa.Select | sa.Insert | sa.Update)
            forms[names] = is_plain and _Compiled(statement, names, self._connection.dialect)
        return forms[names]

    def execute(self, statement, values=None, **options):
        each = values if isinstance(values, list) else [values or {}]
        compiled = each and not options and self._compiled(statement, tuple(each[0]))
        if not (compiled and compiled.goes_directly):
            return self._connection.execute(statement, values, **options)
        if self._changes_seen != self.sqlite.total_changes:  # Something has written past this.
            self._forget_reads()
        if statement.is_select:
            return self._select(compiled, compiled.parameters(each[0]))
        parameters = [*map(compiled.parameters, each)]
        cursor = self.sqlite.executemany(compiled.text, parameters)
        self._writes.append((compiled.text, parameters, cursor.rowcount))
        self._read.pop(compiled.table, None)
        self._changes_seen = self.sqlite.total_changes
        return cursor

    def _select(self, compiled, parameters):
        known, key = self._read[compiled.table], (compiled, *parameters)
        if key not in known:
            known[key] = compiled.rows(self.sqlite.execute(compiled.text, parameters))
        return known[key]

    def transact_noting_writes(self, work):
        """The result of `work`, and its writes if they all went directly."""
        changes_before = self.sqlite.total_changes
        result = self.transact(work)
        noted = sum(changes for *_, changes in self._writes)
        return result, self._writes if changes_before + noted == self.sqlite.total_changes else None

    def write_again(self, writes):
        for text, parameters, _ in writes:
            self.sqlite.executemany(text, parameters)

    def scalars(self, statement, values=None):
        return _Rows(None, [row[0] for row in self.execute(statement, values)])

    def scalar(self, statement, values=None):
        return next(iter(self.scalars(statement, values)), None)

    def transact(self, work):
        self._writes = []
        self.sqlite.execute("BEGIN")
        try:
            result = work(self)
        except BaseException:
            self.sqlite.rollback()
            self._forget_reads()
            raise
        self.sqlite.commit()
        return result
