"""A shop that used wechatpayv3 and python-alipay-sdk moves in, as docs/going-live.md says."""

import asyncio
import hashlib
import json
import time
from asyncio import to_thread

import pytest
import tomlkit
from typer.testing import CliRunner

from daozhang.cli.main import app
from daozhang.model.clock import in_beijing
from daozhang.model.errors import Problem
from daozhang.model.reconciliation import day_of
from tests.outside_clients.test_python_clients import alipay_client, ok, wechat_client
from tests.support.stack import merged, new_id, running_stack

WALLETS = ["wechat", "alipay"]


class OldSystem:
    def __init__(self, sandbox, tables):
        self.sandbox = sandbox
        self.wechat, self.alipay = wechat_client(tables["wechat"]), alipay_client(tables["alipay"])

    async def sell(self, wallet, number):
        if wallet == "wechat":
            await ok(self.wechat.pay, "茶", number, {"total": 1000})
        else:
            await to_thread(self.alipay.api_alipay_trade_precreate, "茶", number, 10.0)
        self.sandbox.pay_order(number)

    async def refund(self, wallet, number):
        if wallet == "wechat":
            amount = {"refund": 300, "total": 1000, "currency": "CNY"}
            await ok(self.wechat.refund, f"R{number}", amount, out_trade_no=number)
            self.sandbox.set_refund_result("success", f"R{number}")
        else:
            refund = self.alipay.api_alipay_trade_refund
            await to_thread(refund, "3.00", number, out_request_no=f"R{number}")


@pytest.fixture
def daozhang(tmp_path, monkeypatch):
    """Runs a command. It has an event loop of its own, so it gets a thread and no signals."""
    for module in ("reconcile", "import_", "settling"):
        monkeypatch.setattr(f"daozhang.cli.{module}.run", asyncio.run)

    async def command(*words, status=0):
        words = [*map(str, words), "--config", str(tmp_path / "daozhang.toml")]
        result = await to_thread(CliRunner().invoke, app, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    return command


async def test_a_shop_moves_in(ledger_url, temporal_server, tmp_path, daozhang, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    cut_over = in_beijing(time.time() + 3600)
    accounts = {wallet: {"managed_from": cut_over} for wallet in WALLETS}
    async with running_stack(
        ledger_url, temporal_server.address, only=WALLETS, accounts=accounts
    ) as stack:
        sandbox, service, first_day = stack.sandbox, stack.service, day_of(time.time())
        old = OldSystem(sandbox, stack.table["accounts"])
        stack.callbacks.holding = True  # They go to the old system.
        numbers = {wallet: [new_id("OLD") for _ in range(3)] for wallet in WALLETS}
        for wallet, (plain, refunded, left_behind) in numbers.items():
            for number in (plain, refunded, left_behind):
                await old.sell(wallet, number)
            await old.refund(wallet, refunded)
        stack.callbacks.holding = False

        # The cut-over, on a whole second, since bills keep no finer time.
        await asyncio.sleep(1.01 - time.time() % 1)
        moved = {wallet: {"managed_from": in_beijing(int(time.time()))} for wallet in WALLETS}
        table = merged(stack.table, {"accounts": moved})
        (tmp_path / "daozhang.toml").write_text(tomlkit.dumps(table))

        for wallet, (plain, refunded, left_behind) in numbers.items():
            files = []
            for day in {first_day, day_of(time.time())}:
                channel = service.runtime.context.account(wallet).channel
                for content in (
                    await channel.fetch_bill("trade", sandbox.end_day(day))
                ).outcome.files:
                    files.append(tmp_path / f"{wallet}-{day}")
                    files[-1].write_bytes(content)
            sandbox.add_fault(wallet, "query", "server_error", number=left_behind)
            told = await daozhang("import", *files, *files, "--account", wallet, status=1)
            assert "Imported 2 orders, with 3.00 yuan already refunded" in told
            assert (
                f"1 refused, since the channel did not say whether it is paid (HTTP_502): "
                f"{left_behind}" in told
            )
            again = json.loads(await daozhang("import", *files, "-a", wallet, "--json", status=1))
            assert (again["imported"], again["already_here"]) == (0, 2)
            sandbox.clear_faults()

            payment = await service.payments.get(refunded)
            assert (payment.state, payment.refundable_fen) == ("paid", 700)
            await stack.reaches(await stack.refund(payment, 200), "succeeded")
            await old.refund(wallet, left_behind)
            await stack.paid_payment(wallet)
            assert (await service.payments.get(plain)).refundable_fen == 1000

        last_day = sandbox.end_day()
        period = ("--day", first_day, "--to", last_day)
        report = json.loads(await daozhang("reconcile", *period, "--json"))
        assert [
            (total["account"], total["payments"], total["refunds"], total["agreed"])
            for total in report["totals"]
            if total["bill"] == "trade"
        ] == [("wechat", 4, 3, 4), ("alipay", 4, 3, 4)]
        assert not any(bill["differences"] or bill["repaired"] for bill in report["bills"])
        assert await service.queries.cases() == []

        assert "40.00" in await daozhang("report", *period)
        await daozhang("report", "--month", f"{last_day:%Y-%m}", "--out", tmp_path / "month.csv")
        assert f"{last_day},wechat," in (tmp_path / "month.csv").read_text("utf-8-sig")
        # This older copy of the day's bill lacks what was sold after it was saved.
        with monkeypatch.context() as container:  # Its uid has no name.
            for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
                container.delenv(name, raising=False)
            container.setattr("os.getuid", lambda: 987_654)
            said = await daozhang("reconcile", files[-1], "--account", "alipay")
        assert "only here, refund" in said and "uploaded by cli:uid-987654" in said

        where = ("alipay", last_day)
        await daozhang("bill", "settle", *where, "--note", "an old copy", status=2)
        said = await daozhang("bill", "settle", *where, "--result", "only_here", "--note", "old")
        assert "settled: only here, refund" in said
        sha256 = hashlib.sha256(files[-1].read_bytes()).hexdigest()
        assert "only here" not in await daozhang("bill", "withdraw", *where, sha256)
        said = await daozhang("reconcile", files[-1], "--account", "alipay", "--preview")
        assert f"daozhang bill use alipay {last_day} {sha256}" in said and "only here" not in said
        assert "only here" in await daozhang("bill", "use", *where, sha256)
        with pytest.raises(Problem, match="may yet make"):
            await daozhang("bill", "waive", *where, "trade", "--note", "none")
