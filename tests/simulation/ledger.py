"""The real ledger in memory, where a process can die or stall around any transaction."""

import asyncio
import contextvars
from dataclasses import dataclass
from functools import cache

from daozhang.ledger import migrate
from daozhang.ledger.database import Ledger, LedgerUnavailable
from tests.simulation.direct_sql import DirectConnection
from tests.simulation.temporal import ACTIVITY, Crash
from tests.support.stack import LEDGER_KEY

# A restore stops every process, so work begun before it may not touch the restored ledger.
GENERATION = contextvars.ContextVar("generation", default=0)


@dataclass(frozen=True)
class _Transactions:
    """The one connection is never contended, so nothing here waits for a lock or tries again."""

    ledger: "SimulatedLedger"
    sql: DirectConnection
    writes: bool

    def run(self, job):
        world = self.ledger.world
        if world.tape:
            return world.tape.run(world, self.sql, job.work)
        return self.sql.transact(job.work)


class SimulatedLedger(Ledger):
    def __init__(self):
        super().__init__("sqlite://?cached_statements=2000", [LEDGER_KEY], inline=True)
        with self.engine.begin() as connection:
            migrate.upgrade(connection)
        direct = DirectConnection(self.engine.connect())
        self._writes, self._reads = (_Transactions(self, direct, w) for w in (True, False))
        self.sqlite = direct.sqlite
        tables = self.sqlite.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._tables = [name for (name,) in tables]
        self._empty = self.backup()
        self.world = None

    def backup(self):
        return {t: self.sqlite.execute(f"SELECT * FROM {t}").fetchall() for t in self._tables}

    def restore(self, backup):
        """Row by row, since SQLite's own way has it prepare every statement again."""
        for table, rows in backup.items():
            self.sqlite.execute(f"DELETE FROM {table}")
            for row in rows:
                places = ", ".join("?" * len(row))
                self.sqlite.execute(f"INSERT INTO {table} VALUES ({places})", row)

    def clear(self):
        self.restore(self._empty)

    async def transact(self, work):
        world, generation = self.world, self.world.generation
        fault = world.faults.at_transaction(world, ACTIVITY.get())
        await asyncio.sleep(world.stall() if fault == "stall_before_commit" else 0.001)
        if fault == "crash_before_commit" or GENERATION.get() != world.generation:
            raise Crash
        stopped = world.recovering not in (None, asyncio.current_task())
        if stopped or world.clock() < world.ledger_down_until:
            raise LedgerUnavailable("the database is down")
        result = await super().transact(work)
        world.committed.set()
        if fault == "stall_after_commit":
            await asyncio.sleep(world.stall())
        if fault == "crash_after_commit" or generation != world.generation:
            raise Crash
        return result


the_ledger = cache(SimulatedLedger)
