"""Signed and verified queries per CPU second, beside the Python SDKs, with 200 in flight.

Each client runs in a process of its own. The sandbox answers from this one, after 100 ms.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from random import SystemRandom
from typing import Any

import uvloop
from pydantic import TypeAdapter

from benchmarks.rig import alternating, in_parallel, keys
from daozhang.channels.build import build_channel
from daozhang.channels.http import network_transport
from daozhang.config.accounts import AnyAccountSettings
from daozhang.model.outcomes import Trade
from daozhang.sandbox import Sandbox, serve
from tests.outside_clients.test_python_clients import alipay_client, wechat_client

CALLS, IN_FLIGHT, LATENCY = 600, 200, 0.1
NUMBER = "BENCHMARK0001"
CLIENTS = {
    "daozhang, WeChat": "wechat",
    "wechatpayv3, threads": "wechat",
    "wechatpayv3, async": "wechat",
    "daozhang, Alipay": "alipay_public_key",
    "python-alipay-sdk, threads": "alipay_public_key",
}

Query = Callable[[], Awaitable[bool]]


async def _ours(table: dict[str, Any]) -> Query:
    channel = build_channel(
        TypeAdapter(AnyAccountSettings).validate_python(table),
        notify_url="https://shop.example/notify",
        transport=network_transport(),
        clock=time.time,
        random=SystemRandom(),
        deadline=60,
    )

    async def query() -> bool:
        return isinstance(
            (await channel.query_payment(channel.freeze_lookup(NUMBER))).outcome, Trade
        )

    return query


def _in_threads(call: Callable[[], bool]) -> Query:
    threads = ThreadPoolExecutor(IN_FLIGHT)
    return lambda: asyncio.get_running_loop().run_in_executor(threads, call)


async def _wechatpayv3_async(table: dict[str, Any]) -> Query:
    from wechatpayv3.async_ import AsyncWeChatPay

    client = await wechat_client(table, AsyncWeChatPay).__aenter__()

    async def query() -> bool:
        return bool((await client.query(out_trade_no=NUMBER))[0] == 200)

    return query


async def _query_of(name: str, table: dict[str, Any]) -> Query:
    if name.startswith("daozhang"):
        return await _ours(table)
    if name == "wechatpayv3, async":
        return await _wechatpayv3_async(table)
    if name == "wechatpayv3, threads":
        wechat = wechat_client(table)
        return _in_threads(lambda: wechat.query(out_trade_no=NUMBER)[0] == 200)
    alipay = alipay_client(table)
    return _in_threads(lambda: alipay.api_alipay_trade_query(NUMBER)["code"] == "10000")


async def _run_client(name: str, table: dict[str, Any]) -> None:
    query = await _query_of(name, table)
    await in_parallel(IN_FLIGHT, IN_FLIGHT, lambda _: query())
    began = time.process_time()
    if not all(await in_parallel(CALLS, IN_FLIGHT, lambda _: query())):
        raise RuntimeError(f"{name} did not get its answers")
    print(CALLS / (time.process_time() - began), flush=True)
    os._exit(0)  # The clients leave threads and connections open.


async def measure(rounds: int) -> dict[str, dict[str, float]]:
    async with Sandbox(keys(), latency=LATENCY) as sandbox, serve(sandbox) as url:
        tables = keys().account_settings(url)
        for account in set(CLIENTS.values()):
            sandbox.seed_trade(account, NUMBER, 100)

        async def one(name: str) -> dict[str, float]:
            pipe = asyncio.subprocess.PIPE
            client = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", __spec__.name, name),
                stdin=pipe,
                stdout=pipe,
                env=os.environ | {"no_proxy": "127.0.0.1"},
            )
            printed, _ = await client.communicate(json.dumps(tables[CLIENTS[name]]).encode())
            return {"calls per CPU s": float(printed)}

        return await alternating(rounds, list(CLIENTS), one)


def main(rounds: int = 3) -> dict[str, dict[str, float]]:
    return uvloop.run(measure(rounds))


if __name__ == "__main__":
    uvloop.run(_run_client(sys.argv[1], json.load(sys.stdin)))
