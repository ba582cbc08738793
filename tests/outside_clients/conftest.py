"""Other people's clients against the sandbox, so that it is not checked only by its own authors."""

import pytest

from daozhang.sandbox import Sandbox, serve
from tests.sandbox.merchants import Inbox, shared_keys


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
async def sandbox(inbox, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with Sandbox(shared_keys(), callback_transport=inbox) as sandbox, serve(sandbox):
        yield sandbox


@pytest.fixture
def tables(sandbox):
    return sandbox.keys.account_settings(sandbox.base_url)
