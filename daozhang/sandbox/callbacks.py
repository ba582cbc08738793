"""Delivers callbacks until the merchant acknowledges them or the schedule ends."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import httpx

from daozhang.sandbox.accounts import Account
from daozhang.sandbox.faults import Faults, LoggedRequest

_ANSWER_SECONDS = 5
_CONNECTIONS = 20
_PLACEHOLDER_HOSTS = (".example", ".invalid", ".example.com", ".example.org", ".example.net")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Callback:
    account: Account
    number: str | None
    url: str
    gaps: Sequence[float]
    render: Callable[[bool], tuple[dict[str, str], bytes]]
    """Headers and body, signed afresh; wrongly signed when given True."""
    acknowledged: Callable[[httpx.Response], bool]


class Courier:
    def __init__(
        self,
        faults: Faults,
        clock: Callable[[], float],
        speed: float,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        self._faults = faults
        self._clock = clock
        self._speed = speed
        self._transport = transport
        self._network: httpx.AsyncBaseTransport | None = None
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        # A dict, not a set: shutting down in a fixed order keeps simulations repeatable.
        self._tasks: dict[asyncio.Task[None], None] = {}

    def send(self, callback: Callback) -> None:
        task = asyncio.create_task(self._deliver(callback))
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._network:
            await self._network.aclose()

    async def _deliver(self, callback: Callback) -> None:
        for gap in (0, *callback.gaps):
            await asyncio.sleep(gap / self._speed)
            account = callback.account
            fault = self._faults.decide(
                LoggedRequest(
                    self._clock(), account.channel, account.name, "notify", callback.number
                )
            )
            name = fault.name if fault else None
            if name == "drop":
                continue
            if fault and name == "delay":
                await asyncio.sleep(fault.delay / self._speed)
            if name == "repeat":
                await asyncio.gather(self._post(callback), self._post(callback))
            if await self._post(callback, spoiled=name == "bad_signature"):
                return

    async def _post(self, callback: Callback, *, spoiled: bool = False) -> bool:
        try:
            async with self._slots, asyncio.timeout(_ANSWER_SECONDS):
                headers, body = callback.render(spoiled)
                request = httpx.Request("POST", callback.url, headers=headers, content=body)
                response = await self._route(request).handle_async_request(request)
                try:
                    await response.aread()
                finally:
                    await response.aclose()
        except Exception as error:  # An in-process merchant can raise anything.
            _log.debug("callback to %s failed: %r", callback.url, error)
            return False
        return callback.acknowledged(response)

    def _route(self, request: httpx.Request) -> httpx.AsyncBaseTransport:
        if self._transport:
            return self._transport
        if f".{request.url.host}".endswith(_PLACEHOLDER_HOSTS):
            raise httpx.ConnectError("a placeholder host is nobody's server")
        self._network = self._network or httpx.AsyncHTTPTransport()
        return self._network
