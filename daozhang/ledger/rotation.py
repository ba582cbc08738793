"""Re-encrypts every sealed column under the first of the ledger's keys, beside live traffic."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa
from cryptography.fernet import Fernet, InvalidToken

from daozhang.ledger import schema
from daozhang.ledger.columns import KEYRINGS, SealedJson
from daozhang.ledger.database import Ledger


@dataclass
class Progress:
    column: str
    checked: int = 0
    rotated: int = 0
    unreadable: int = 0  # No key decrypts them. They are left as they are.


def sealed_columns() -> list[sa.Column[Any]]:
    tables = schema.metadata.sorted_tables
    return [c for table in tables for c in table.c if isinstance(c.type, SealedJson)]


async def rotate(ledger: Ledger, first_key: str, batch: int = 200) -> AsyncIterator[Progress]:
    """Yields a column's running totals after each batch. Safe to interrupt and to repeat."""
    newest, keyring = Fernet(first_key), KEYRINGS[ledger.engine.dialect]
    for column in sealed_columns():
        progress = Progress(f"{column.table.name}.{column.name}")
        after: Sequence[Any] | None = None
        while page := await ledger.read(partial(_page, column, after, batch)):
            swaps = []
            for *key, old in page:
                if old is not None and not _is_under(newest, old):
                    try:
                        swaps.append((key, old, keyring.rotate(old).decode()))
                    except InvalidToken:
                        progress.unreadable += 1
            if swaps:
                await ledger.transact(partial(_swap, column, swaps))
            progress.checked += len(page)
            progress.rotated += len(swaps)
            after = page[-1][:-1]
            yield progress


def _is_under(key: Fernet, token: str) -> bool:
    try:
        key.extract_timestamp(token)  # Checks the signature.
    except InvalidToken:
        return False
    return True


def _raw(column: sa.Column[Any]) -> sa.ColumnElement[str]:
    return sa.type_coerce(column, sa.Text)


def _page(
    column: sa.Column[Any], after: Sequence[Any] | None, batch: int, sql: sa.Connection
) -> Sequence[Sequence[Any]]:
    key = list(column.table.primary_key)
    query = sa.select(*key, _raw(column)).order_by(*key).limit(batch)
    if after is None:
        return sql.execute(query).all()
    beyond: sa.ColumnElement[bool] = sa.tuple_(*key) > tuple(after)
    if sql.dialect.name == "mysql":  # It seeks in an index only if the comparison is spelt out.
        beyond = sa.or_(
            *(
                sa.and_(*(key[i] == after[i] for i in range(n)), key[n] > after[n])
                for n in range(len(key))
            )
        )
    return sql.execute(query.where(beyond)).all()


def _swap(
    column: sa.Column[Any], swaps: list[tuple[list[Any], str, str]], sql: sa.Connection
) -> None:
    """A value that changed since it was read is newer than ours, and is left alone."""
    key = list(column.table.primary_key)
    statement = (
        column.table.update()
        .where(*(part == sa.bindparam(f"key_{n}") for n, part in enumerate(key)))
        .where(_raw(column) == sa.bindparam("old"))
        .values({column: sa.bindparam("new", type_=sa.Text)})
    )
    sql.execute(
        statement,
        [
            {"old": old, "new": new} | {f"key_{n}": value for n, value in enumerate(values)}
            for values, old, new in swaps
        ],
    )
