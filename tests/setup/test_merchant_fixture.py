import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

SUITE = """
from pathlib import Path

def test_an_order_is_paid_though_its_callback_is_lost(daozhang):
    daozhang.sandbox.add_fault("wechat", "notify", "drop")
    order = dict(id=daozhang.new_id(), account="wechat", scene="qr", amount_fen=500, subject="Tea")
    while not daozhang.client.create_payment(**order).checkout:
        pass
    assert daozhang.pay(order["id"]).state == "paid"
    assert [m.amount_fen for m in daozhang.sandbox.books().movements] == [500]

def test_faults_end_with_their_test(daozhang):
    assert daozhang.sandbox.faults().rules == []
    assert daozhang.clients["ops"].list_cases() == []
    Path("url").write_text(daozhang.url)
"""


def test_a_merchants_suite_gets_a_stack_that_ends_with_it(tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["daozhang.testing"]')
    (tmp_path / "test_shop.py").write_text(SUITE)
    options = ["--disable-plugin-autoload", "--basetemp", "work"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert "2 passed" in result.stdout, result.stdout + result.stderr
    port = urlsplit((tmp_path / "url").read_text()).port
    for offset in range(4):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port + offset))
