"""A run goes as its parent in a search did, until its last fault. That much is played back.

Only transactions are: the workflows, the channels and the sandbox do everything again.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class _Done:
    at: float
    result: Any
    writes: list
    dice: tuple  # The service's, which a transaction throws for ids.


class Tape:
    """The transactions of one run. `is_behind` says that it has not yet left its parent's path."""

    def __init__(self, parent, is_behind):
        self._done = []
        self._parent, self._is_behind = parent, is_behind

    def run(self, world, sql, work):
        dice, now = world.service.runtime.context.random, world.clock()
        done = self._parent and self._is_behind() and self._parent._done[len(self._done)]
        if done:
            assert done.at == now, "the run has left its parent's path with no fault"
            sql.write_again(done.writes)
            dice.setstate(done.dice)
            self._done.append(done)
            return done.result
        self._done.append(None)  # One that raises, or whose writes are not all known, runs again.
        result, writes = sql.transact_noting_writes(work)
        if writes is not None:
            self._done[-1] = _Done(now, result, writes, dice.getstate())
        return result
