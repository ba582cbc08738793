"""The sandbox on a TCP port."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from daozhang.sandbox.sandbox import Sandbox
from daozhang.sandbox.transport import LONGEST_HANG
from daozhang.sandbox.wire import Request, Response


@asynccontextmanager
async def serve(sandbox: Sandbox, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Yields the sandbox's URL, which becomes its `base_url`. Port 0 takes a free one."""

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        reply = sandbox.handle(Request(request.method, request.raw_path, request.headers, body))
        if sandbox.latency and not request.path.startswith("/_sandbox"):
            await asyncio.sleep(sandbox.latency)
        if isinstance(reply, Response):
            return web.Response(status=reply.status, headers=reply.headers, body=reply.body)
        if reply == "hang":
            await asyncio.sleep(LONGEST_HANG)
        # The operation is known only once the request is read, so a refusal is a reset too.
        if request.transport:
            request.transport.abort()
        return web.Response()

    server = web.Server(answer, access_log=None, handler_cancellation=True)
    runner = web.ServerRunner(server, shutdown_timeout=0.05)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
        name = f"[{host}]" if ":" in host else host
        sandbox.base_url = f"http://{name}:{runner.addresses[0][1]}"
        yield sandbox.base_url
    finally:
        await runner.cleanup()
