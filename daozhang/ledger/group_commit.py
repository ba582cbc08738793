"""On SQLite, writes that wait together share one turn at the lock and one sync to disk."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

T = TypeVar("T")
Work = Callable[[sa.Connection], T]

_LARGEST_GROUP = 32  # Other processes wait for the lock meanwhile.


class GroupCommit:
    """Each write still succeeds or fails by itself, and none is answered before the commit."""

    def __init__(self, writer: Executor, transact: Callable[[Work[Any]], Any]) -> None:
        self._writer = writer
        self._transact = transact
        self._waiting: deque[tuple[Work[Any], Future[Any]]] = deque()

    def submit(self, work: Work[T]) -> Future[T]:
        answer: Future[T] = Future()
        self._waiting.append((work, answer))
        self._writer.submit(self._commit_next_group)
        return answer

    def _commit_next_group(self) -> None:
        taken = (self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_GROUP)))
        group = {answer: work for work, answer in taken if answer.set_running_or_notify_cancel()}
        if not group:
            return
        run = _alone if len(group) == 1 else _beside_others
        try:
            endings = self._transact(lambda sql: [run(sql, *write) for write in group.items()])
        except Exception as error:
            endings = [partial(answer.set_exception, error) for answer in group]
        for tell in endings:
            tell()


def _alone(sql: sa.Connection, answer: Future[T], work: Work[T]) -> Callable[[], None]:
    return partial(answer.set_result, work(sql))


def _beside_others(sql: sa.Connection, answer: Future[T], work: Work[T]) -> Callable[[], None]:
    sql.exec_driver_sql("SAVEPOINT write")
    try:
        tell = _alone(sql, answer, work)
    except sa.exc.OperationalError:
        raise  # The database itself is in trouble, which concerns the whole group.
    except Exception as error:
        sql.exec_driver_sql("ROLLBACK TO write")
        tell = partial(answer.set_exception, error)
    sql.exec_driver_sql("RELEASE write")
    return tell
