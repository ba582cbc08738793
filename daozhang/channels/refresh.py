"""Fetching keys on demand, where whoever sends us a callback can cause the demand."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable

from daozhang.channels.http import from_now
from daozhang.model.clock import Clock

KEY_DEADLINE = 3.0  # Leaves time to answer a callback within its 5 seconds.


class Refresher:
    """Runs one fetch at a time, and at most one in each `gap` seconds."""

    def __init__(self, clock: Clock, gap: float) -> None:
        self._clock = clock
        self._gap = gap
        self._lock = asyncio.Lock()
        self._tried_at = -math.inf

    @property
    def age(self) -> float:
        """Seconds since the last try. A clock that was set back must not block the next."""
        return abs(self._clock() - self._tried_at)

    async def run(self, fetch: Callable[[float], Awaitable[object]], until: float) -> None:
        """Fetch, or wait for the fetch under way. The caller then looks for its key again."""
        until = min(until, from_now(KEY_DEADLINE))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(until), self._lock:
                if self.age >= self._gap:
                    self._tried_at = self._clock()
                    await fetch(until)
