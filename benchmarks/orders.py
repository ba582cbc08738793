"""Paid orders a second, and checkout latency, beside the textbook design and the floor."""

import asyncio
import time
from random import Random

import uvloop

from benchmarks.rig import Rig, alternating, cpu_seconds, in_parallel, new_id, open_rig, percentile
from benchmarks.textbook import start_with_update

ORDERS = 300
BUYERS = 32
IDLE_RATE = 2.0
LATENCY_SECONDS = 12


async def _bare_order(rig: Rig) -> None:
    id = new_id()
    await start_with_update(rig.temporal, "Floor", id)
    await rig.temporal.get_workflow_handle(id).signal("notified")


async def throughput(system: str, ledger_url: str | None = None) -> dict[str, float]:
    """The clock stops when the merchant has heard of every order and every workflow has ended."""
    async with open_rig(ledger_url) as rig:
        await rig.start("textbook" if system == "floor" else system)
        job = (lambda _: _bare_order(rig)) if system == "floor" else rig.paid_order
        await rig.workflows_finish()
        cpu = {name: cpu_seconds(pid) for name, pid in rig.pids.items()}
        began, own = time.perf_counter(), time.process_time()
        await in_parallel(ORDERS, BUYERS, job)
        await rig.workflows_finish()
        seconds = time.perf_counter() - began
        spent = {name: cpu_seconds(pid) - cpu[name] for name, pid in rig.pids.items()}
        spent["rig"] = time.process_time() - own
    return {"orders/s": ORDERS / seconds} | {f"{n} ms": 1000 * s / ORDERS for n, s in spent.items()}


async def checkout_latencies(rig: Rig, rate: float, seconds: float) -> list[float]:
    """Orders arrive at random at `rate`, however slowly they are answered, and each is paid."""
    dice, orders = Random(0), []
    due = time.perf_counter()
    for index in range(int(rate * seconds)):
        due += dice.expovariate(rate)
        await asyncio.sleep(due - time.perf_counter())
        orders.append(asyncio.create_task(rig.paid_order(index)))
    return await asyncio.gather(*orders)


async def latency(system: str, half_load: float) -> dict[str, float]:
    figures = {}
    async with open_rig() as rig:
        await rig.start(system)
        for name, rate in (("idle", IDLE_RATE), ("half load", half_load)):
            took = await checkout_latencies(rig, rate, LATENCY_SECONDS)
            figures[f"{name} p50 ms"] = 1000 * percentile(took, 0.5)
            figures[f"{name} p99 ms"] = 1000 * percentile(took, 0.99)
    return figures


async def measure(rounds: int) -> dict[str, dict[str, float]]:
    rates = await alternating(rounds, ("daozhang", "textbook", "floor"), throughput)
    half_load = rates["textbook"]["orders/s"] / 2
    waits = await alternating(rounds, ("daozhang", "textbook"), lambda s: latency(s, half_load))
    return {name: figures | waits.get(name, {}) for name, figures in rates.items()}


def main(rounds: int = 3) -> dict[str, dict[str, float]]:
    return uvloop.run(measure(rounds))
