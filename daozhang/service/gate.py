"""Every call to a channel passes here, from a worker or from the API."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from daozhang.channels.base import Channel
from daozhang.config.limits import PUBLISHED_LIMITS
from daozhang.ledger.database import Ledger
from daozhang.model.outcomes import Answer, NotSent, Refused, Unknown
from daozhang.rules.context import Account, Context
from daozhang.rules.sends import outcome_name
from daozhang.service.meters import CALLS_HELD_BACK, CHANNEL_CALLS
from daozhang.service.permits import POLLS_PART, Permits

T = TypeVar("T")

SLOTS_PER_CHANNEL = 500  # Calls in flight in one process. One account can take half at most.
_TIMEOUTS = ("TIMEOUT", "CONNECT_TIMEOUT")
_TIMEOUTS_WHEN_SILENT = 5
_POLLS_WHEN_SILENT = 10  # Enough to notice that it is back.


class Gate:
    def __init__(self, context: Context, ledger: Ledger) -> None:
        self._context = context
        self._ledger = ledger
        self._permits: dict[tuple[str, str], Permits | None] = {}
        self._by_channel: Counter[str] = Counter()
        self._by_account: Counter[str] = Counter()
        self._by_operation: Counter[tuple[str, str]] = Counter()
        self._timeouts_in_a_row: Counter[tuple[str, str]] = Counter()

    async def call(
        self,
        account: str,
        operation: str,
        ask: Callable[[Channel], Awaitable[Answer[T]]],
        *,
        urgent: bool = True,
    ) -> Answer[T | NotSent]:
        """Make the call within the account's limits, or answer `NotSent` within 2 seconds.

        A call that is not `urgent` is a poll that nobody waits for, and gives way to the others.
        """
        key = (account, operation)
        target = self._context.accounts.get(account)
        if target is None:
            return _held_back(key, "ACCOUNT_NOT_CONFIGURED")
        if not self._has_slot(target, key, urgent):
            return _held_back(key, "TOO_MANY_IN_FLIGHT")
        began = self._context.clock()
        self._occupy(target, key, 1)
        try:
            permits = self._permits_for(target, key)
            if permits and not await permits.take(urgent=urgent):
                return _held_back(key, "RATE_LIMITED")
            answer = await ask(target.channel)
        finally:
            self._occupy(target, key, -1)
        outcome = answer.outcome
        timed_out = isinstance(outcome, NotSent | Unknown) and outcome.code in _TIMEOUTS
        self._timeouts_in_a_row[key] = self._timeouts_in_a_row[key] + 1 if timed_out else 0
        name = outcome_name(outcome) if isinstance(outcome, NotSent | Unknown | Refused) else "ok"
        CHANNEL_CALLS.labels(*key, name).observe(self._context.clock() - began)
        return answer

    def _has_slot(self, account: Account, key: tuple[str, str], urgent: bool) -> bool:
        """An account holds no more slots than it leaves free, however many others are silent."""
        free = SLOTS_PER_CHANNEL - self._by_channel[account.channel.name]
        if urgent:
            return self._by_account[account.name] < free
        if self._timeouts_in_a_row[key] >= _TIMEOUTS_WHEN_SILENT:
            return self._by_operation[key] < min(_POLLS_WHEN_SILENT, free)
        return self._by_account[account.name] < free * POLLS_PART

    def _occupy(self, account: Account, key: tuple[str, str], slots: int) -> None:
        self._by_channel[account.channel.name] += slots
        self._by_account[account.name] += slots
        self._by_operation[key] += slots

    def _permits_for(self, account: Account, key: tuple[str, str]) -> Permits | None:
        if key not in self._permits:
            speed = self._context.settings.speed
            published = PUBLISHED_LIMITS[account.channel.name].items()
            limits: dict[str, int] = {name: int(limit * speed) for name, limit in published}
            limits.update(account.settings.calls_per_second.items())
            limit = limits.get(key[1])
            permits = (
                Permits(self._context, self._ledger, *key, limit)
                if limit and self._ledger
                else None
            )
            self._permits[key] = permits
        return self._permits[key]


def _held_back(key: tuple[str, str], code: str) -> Answer[NotSent]:
    CALLS_HELD_BACK.labels(*key, code).inc()
    return Answer(NotSent(code))
