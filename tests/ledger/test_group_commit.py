"""Writes that share a commit on SQLite still succeed or fail one by one."""

import asyncio
import threading
from contextlib import asynccontextmanager, closing

import pytest
import sqlalchemy as sa

from daozhang.ledger.database import Ledger, LedgerUnavailable
from tests.support.stack import LEDGER_KEY


@pytest.fixture
async def ledger(tmp_path):
    with closing(Ledger(f"sqlite:///{tmp_path}/ledger.db", [LEDGER_KEY])) as ledger:
        await ledger.transact(lambda sql: sql.exec_driver_sql("CREATE TABLE kept (n INTEGER)"))
        yield ledger


def keep(number, then="SELECT 1"):
    def work(sql):
        sql.exec_driver_sql("INSERT INTO kept VALUES (?)", (number,))
        sql.exec_driver_sql(then)
        return 1 // number

    return work


async def kept(ledger):
    return await ledger.read(lambda sql: sql.scalars(sa.text("SELECT n FROM kept")).all())


@asynccontextmanager
async def queued(ledger, *works):
    """The writer is busy during the block, so that `works` wait together."""
    busy, free = threading.Event(), threading.Event()
    first = asyncio.create_task(ledger.transact(lambda _: (busy.set(), free.wait())))
    await asyncio.to_thread(busy.wait)
    writes = [asyncio.create_task(ledger.transact(work)) for work in works]
    await asyncio.sleep(0)
    try:
        yield writes
    finally:
        free.set()
    await asyncio.wait([first, *writes])


async def test_a_write_that_fails_leaves_nothing_and_spares_the_others(ledger):
    commits = []
    sa.event.listen(ledger.engine, "commit", commits.append)

    async with queued(ledger, keep(1), keep(0), keep(2)) as (before, failing, after):
        pass

    assert len(commits) == 2
    assert (before.result(), type(failing.exception()), after.result()) == (1, ZeroDivisionError, 0)
    assert await kept(ledger) == [1, 2]


async def test_trouble_in_the_database_is_told_to_the_whole_group(ledger):
    async with queued(ledger, keep(1), keep(2, then="ROLLBACK"), keep(3)) as writes:
        pass

    assert [type(write.exception()) for write in writes] == [LedgerUnavailable] * 3
    assert await kept(ledger) == []


async def test_a_write_that_is_cancelled_while_it_waits_is_not_made(ledger):
    async with queued(ledger, keep(1), keep(2)) as (cancelled, _):
        cancelled.cancel()
        await asyncio.wait([cancelled])

    assert await kept(ledger) == [2]
