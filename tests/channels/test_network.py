"""What was sent and what was not, on real loopback sockets."""

import asyncio
import contextlib
import socket
import zlib

import httpx
import pytest

from daozhang.channels import http
from daozhang.model.outcomes import NotSent, Unknown
from daozhang.sandbox import serve
from tests.channels.rig import kind, order, outcome

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
HANG = object()


@pytest.fixture
async def transport():
    async with http.network_transport() as transport:
        yield transport


@contextlib.asynccontextmanager
async def server(*answers, together=1):
    """Gives each request the next answer, and hangs up after any but OK."""
    seen, writers, script, crowd = [], [], iter(answers), asyncio.Barrier(together)

    async def talk(reader, writer):
        writers.append(writer)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            answer = OK
            while answer is OK or answer is HANG:
                seen.append(await reader.readuntil(b"\r\n\r\n"))
                await crowd.wait()
                if (answer := next(script)) is not HANG:
                    writer.write(answer)
        writer.close()

    async with await asyncio.start_server(talk, "127.0.0.1", 0, backlog=200) as listener:
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", seen
        for writer in writers:
            writer.close()


def send(transport, url, method="GET", deadline=10):
    return http.send(transport, method, url, {}, b"", until=http.from_now(deadline), max_bytes=1000)


async def test_a_refused_connection_is_not_sent(transport):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert await send(transport, url) == NotSent("CONNECT_FAILED")


async def test_a_handshake_that_never_ends_is_not_sent(transport):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        assert await send(transport, url, deadline=1) == NotSent("CONNECT_TIMEOUT")


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("answer", [b"", OK[:-1], b"nonsense\r\n\r\n"], ids=["none", "cut", "junk"])
async def test_a_broken_connection_is_unknown_and_never_resent(transport, method, answer):
    async with server(OK, answer, OK) as (url, seen):
        assert (await send(transport, url, method)).body == b"ok"
        assert isinstance(await send(transport, url, method), Unknown)
    assert len(seen) == 2


async def test_silence_ends_at_the_deadline(transport):
    async with server(OK, HANG) as (url, _):
        await send(transport, url)
        assert await send(transport, url, deadline=0.1) == Unknown("TIMEOUT")


async def test_a_redirect_is_not_followed(transport):
    moved = b"HTTP/1.1 307 Moved\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n"
    async with server(moved, OK) as (url, _):
        assert (await send(transport, url, "POST")).status == 307


async def test_a_reply_is_unpacked_and_bounded(transport):
    def deflated(size):
        head = b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\nConnection: close\r\n\r\n"
        return head + zlib.compress(bytes(size))

    async with server(deflated(1000), deflated(1001)) as (url, _):
        assert (await send(transport, url)).body == bytes(1000)
        assert (await send(transport, url)).code == "REPLY_TOO_LARGE"


async def test_no_request_waits_for_a_free_connection(transport):
    async with server(*[OK] * 150, together=150) as (url, _):
        replies = await asyncio.gather(*(send(transport, url) for _ in range(150)))
    assert {reply.status for reply in replies} == {200}


@pytest.mark.parametrize("account", ["wechat_certificates", "alipay"])
async def test_a_payment_and_its_bill_over_a_socket(rig, transport, account):
    async with serve(rig.sandbox) as url:
        rig.transport = transport
        channel = rig.channel(account, base_url=url)
        assert (await outcome(channel.query_payment(await rig.paid(channel)))).status == "paid"
        assert (await outcome(channel.fetch_bill("trade", rig.sandbox.end_day()))).files


@pytest.mark.parametrize(
    ("error", "first", "hosts"),
    [
        (httpx.ConnectError, "Trade", ["sandbox", "backup", "backup"]),
        (httpx.ReadTimeout, "Unknown", ["sandbox", "backup"]),
    ],
)
async def test_the_backup_host_takes_over_without_a_second_send(script, error, first, hosts):
    channel = script.channel("wechat", backup_url="http://backup.invalid")
    script.wechat_says(script.wechat_paid())
    healthy = script.reply

    def primary_is_down(request):
        if request.url.host == "sandbox.invalid":
            raise error("down")
        return healthy(request)

    script.reply = primary_is_down
    results = [kind(await outcome(channel.query_payment(order(channel)))) for _ in range(2)]
    assert results == [first, "Trade"]
    script.time.now += 301
    script.wechat_says(script.wechat_paid())
    await channel.query_payment(order(channel))
    assert [r.url.host.removesuffix(".invalid") for r in script.requests] == [*hosts, "sandbox"]
