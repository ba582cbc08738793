"""A process's metrics, health and readiness, on a port apart from the public one."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, Metric, generate_latest
from prometheus_client.registry import Collector
from temporalio.client import Client

from daozhang.service import health, meters, temporal
from daozhang.service.core import Core
from daozhang.service.gauges import gauge, ledger_gauges

log = structlog.get_logger()

Role = Literal["api", "worker"]


@dataclass(eq=False)
class _Scrape(Collector):
    gauges: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return [*REGISTRY.collect(), *self.gauges]


@dataclass(frozen=True)
class _Pages:
    core: Core
    client: Client
    role: Role

    async def metrics(self, _: web.Request) -> web.Response:
        """The process's own counts are still served while the database is down."""
        stored, temporal_up = await asyncio.gather(
            health.read_if_up(self.core, lambda change: list(ledger_gauges(change))),
            health.temporal_is_up(self.client),
        )
        reachable = gauge(
            "reachable",
            "1 if this process got an answer from it just now.",
            ("part",),
            {("ledger",): stored is not None, ("temporal",): temporal_up},
        )
        role = gauge("process", "1 for each running process.", ("role",), {(self.role,): 1})
        body = generate_latest(_Scrape([reachable, role, *(stored or ())]))
        return web.Response(body=body, headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})

    async def alive(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(self, _: web.Request) -> web.Response:
        parts = {"ledger": await health.ledger_is_up(self.core)}
        if self.role == "worker":  # The API must go on taking callbacks without Temporal.
            parts["temporal"] = await health.temporal_is_up(self.client)
        return web.json_response(parts, status=200 if all(parts.values()) else 503)


@asynccontextmanager
async def serve_monitoring(core: Core, role: Role) -> AsyncIterator[None]:
    """A port that is taken is logged, and is no reason to stop taking payments."""
    settings = core.context.settings
    host = settings.monitoring.host
    port = settings.monitoring.api_port if role == "api" else settings.monitoring.worker_port
    meters.start_at_zero(settings)
    pages = _Pages(core, await temporal.connect(settings.temporal, lazy=True), role)
    app = web.Application()
    app.router.add_get("/metrics", pages.metrics)
    app.router.add_get("/healthz", pages.alive)
    app.router.add_get("/readyz", pages.ready)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            fix = f"give this process its own monitoring.{role}_port"
            log.warning("metrics_not_served", port=port, error=str(error), fix=fix)
        yield
    finally:
        await runner.cleanup()
