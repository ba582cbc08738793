from random import Random

import httpx
import pytest

from daozhang.sandbox import Sandbox, Switches
from tests.sandbox.merchants import Clock, Inbox, merchant, shared_keys


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def switches():
    """Tests override this, and `speed`, by parametrizing them."""
    return {}


@pytest.fixture
def speed():
    return 1


@pytest.fixture
async def sandbox(clock, inbox, switches, speed):
    async with Sandbox(
        shared_keys(),
        clock=clock,
        random=Random(1),
        speed=speed,
        switches=Switches(**switches),
        callback_transport=inbox,
    ) as sandbox:
        yield sandbox


@pytest.fixture
async def http(sandbox):
    async with httpx.AsyncClient(transport=sandbox.transport(), base_url=sandbox.base_url) as http:
        yield http


@pytest.fixture
def account(sandbox, http, clock):
    return lambda name: merchant(sandbox, http, name, clock)


@pytest.fixture
def wechat(account):
    return account("wechat")


@pytest.fixture
def alipay(account):
    return account("alipay")
