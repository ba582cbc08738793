"""The sandbox as an httpx transport, with no socket in between."""

import asyncio
from collections.abc import Callable

import httpx

from daozhang.sandbox.wire import Request, Response, Silence

LONGEST_HANG = 600


class InProcessTransport(httpx.AsyncBaseTransport):
    def __init__(self, handle: Callable[[Request], Response | Silence], latency: float) -> None:
        self._handle = handle
        self._latency = latency

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body = await request.aread()
        await asyncio.sleep(0)  # Other tasks run while a real request travels.
        target = request.url.raw_path.decode()
        answer = self._handle(Request(request.method, target, request.headers, body))
        await asyncio.sleep(self._latency)
        if isinstance(answer, Response):
            return httpx.Response(answer.status, headers=answer.headers, content=answer.body)
        if answer == "refuse":
            raise httpx.ConnectError("connection refused", request=request)
        if answer == "drop":
            raise httpx.ReadError("connection reset", request=request)
        await asyncio.sleep(request.extensions.get("timeout", {}).get("read") or LONGEST_HANG)
        raise httpx.ReadTimeout("no answer", request=request)
