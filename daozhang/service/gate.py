"""Every call to a channel passes here, from a worker or from the API."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from daozhang.channels.base import Channel
from daozhang.model.outcomes import Answer, NotSent
from daozhang.rules.context import Context

T = TypeVar("T")

# Past this an account is not answering, and more calls would only take others' worker slots.
MAX_IN_FLIGHT = 250


class Gate:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._in_flight: Counter[str] = Counter()

    async def call(
        self, account: str, operation: str, ask: Callable[[Channel], Awaitable[Answer[T]]]
    ) -> Answer[T | NotSent]:
        if account not in self._context.accounts:
            return Answer(NotSent("ACCOUNT_NOT_CONFIGURED"))
        if self._in_flight[account] >= MAX_IN_FLIGHT:
            return Answer(NotSent("TOO_MANY_IN_FLIGHT"))
        self._in_flight[account] += 1
        try:
            return await ask(self._context.accounts[account].channel)
        finally:
            self._in_flight[account] -= 1
