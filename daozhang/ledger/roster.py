"""Which workers are running, and the accounts that each has."""

from collections.abc import Set

import sqlalchemy as sa

from daozhang.ledger.schema import account_switches, cases, workers
from daozhang.model.cases import Reason
from daozhang.model.states import Kind, Ref

_PINNED = sa.select(account_switches.c.account).where(account_switches.c.merchant.is_not(None))
_PINNED_FOR = _PINNED.where(account_switches.c.merchant == sa.bindparam("merchant"))
_ALIVE = (
    sa.select(workers.c.task_queue, workers.c.accounts)
    .where(workers.c.alive_until > sa.bindparam("now"))
    .order_by(workers.c.alive_until.desc())
)


def enter(sql: sa.Connection, task_queue: str, accounts: Set[str], until: float) -> None:
    leave(sql, task_queue)
    names = {"names": sorted(accounts)}
    sql.execute(workers.insert().values(task_queue=task_queue, accounts=names, alive_until=until))


def stay(sql: sa.Connection, task_queue: str, until: float) -> bool:
    """False if its entry has gone."""
    mine = workers.update().where(workers.c.task_queue == task_queue)
    return bool(sql.execute(mine.values(alive_until=until)).rowcount)


def leave(sql: sa.Connection, task_queue: str) -> None:
    sql.execute(workers.delete().where(workers.c.task_queue == task_queue))


def forget_dead(sql: sa.Connection, now: float) -> None:
    sql.execute(workers.delete().where(workers.c.alive_until <= now))


def worker_with(sql: sa.Connection, accounts: Set[str], now: float) -> str | None:
    """The task queue of a worker that has them all: the one that was heard from last."""
    found = sql.execute(_ALIVE, {"now": now}).all()
    return next((queue for queue, held in found if accounts <= set(held["names"])), None)


def ever_pinned(sql: sa.Connection) -> list[str]:
    """Every account that any process has had."""
    return list(sql.scalars(_PINNED))


def served_for(sql: sa.Connection, merchant: str, now: float) -> set[str]:
    """The merchant's accounts that some running worker has."""
    its = set(sql.scalars(_PINNED_FOR, {"merchant": merchant}))
    return its & {name for _, held in sql.execute(_ALIVE, {"now": now}) for name in held["names"]}


def waiting_for(sql: sa.Connection, accounts: Set[str]) -> list[Ref]:
    """The records of these accounts that have a case for want of a worker."""
    waiting = sa.select(cases.c.kind, cases.c.record_id, cases.c.account).where(
        cases.c.closed_at.is_(None), cases.c.reason == Reason.ACCOUNT_MISSING
    )
    return [Ref(Kind(kind), id) for kind, id, name in sql.execute(waiting) if name in accounts]
