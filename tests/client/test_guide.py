"""The examples in docs/integrating.md and the READMEs, run."""

import asyncio
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import tomli_w

from tests.api.serving import token, with_tokens
from tests.support.stack import new_id

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "integrating.md").read_text()
PREFIX = new_id("G")[:8]

pytestmark = with_tokens()


def examples(language, page=GUIDE, prefix=PREFIX):
    """Each id gets a prefix, since all tests share one Temporal namespace."""
    guide = re.sub(r"\b(order|refund|commission)-\d", rf"{prefix}\g<0>", page)
    return re.findall(rf"^```{language}\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)


async def run(api, directory, *command):
    """What the command prints, while a buyer pays every WeChat code that it shows."""
    env = os.environ | {
        "DAOZHANG_URL": api.url,
        "DAOZHANG_TOKEN": token("checkout"),
        "DAOZHANG_PAYOUT_TOKEN": token("payout"),
        "PYTHONUNBUFFERED": "1",
        "no_proxy": "*",
    }
    process = await asyncio.create_subprocess_exec(
        *command, cwd=directory, env=env, stdout=asyncio.subprocess.PIPE
    )
    printed = ""
    async for line in process.stdout:
        printed += line.decode()
        for code_url in re.findall(r'weixin://[^"\s]+', line.decode()):
            api.stack.sandbox.pay({"kind": "qr", "code_url": code_url})
    assert await process.wait() == 0, printed
    return printed


async def test_the_python_examples_run(api, tmp_path):
    checkout, *rest = examples("python")
    assert len(checkout.splitlines()) <= 10
    (tmp_path / "daozhang.toml").write_text(tomli_w.dumps(api.stack.table))
    (tmp_path / "guide.py").write_text("\n".join([checkout, *rest]))

    printed = await run(api, tmp_path, sys.executable, "guide.py")

    words = [line for line in printed.splitlines() if line.isidentifier()]
    assert words == ["paid", "succeeded", "succeeded", "already_paid", "paid", "paid"]
    assert api.stack.movements() == [
        ("payment", 1800),
        ("refund", 600),
        ("transfer", 8800),
        ("payment", 2500),
    ]
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        assert shop.execute("SELECT * FROM shipments").fetchall() == [(f"{PREFIX}order-1001",)]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_the_curl_examples_run(api, tmp_path):
    printed = await run(api, tmp_path, "sh", "-ec", "\n".join(examples("sh")))

    assert '"type":"payment.paid"' in printed
    refund = await api.stack.service.refunds.get(f"{PREFIX}refund-2001-a")
    await api.stack.reaches(refund, "succeeded")
    assert api.stack.movements() == [("payment", 1800), ("refund", 600)]


@pytest.mark.parametrize("readme", ["README.md", "README.zh-CN.md"])
async def test_the_readmes_checkout_runs(api, tmp_path, readme):
    (checkout,) = examples("python", (ROOT / readme).read_text(), prefix=new_id("G")[:8])
    assert len(checkout.splitlines()) <= 10

    printed = await run(api, tmp_path, sys.executable, "-c", checkout)

    assert printed.split()[-1] == "paid"
    assert api.stack.movements() == [("payment", 1800)]
