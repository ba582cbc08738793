import pytest

from tests.production.rig import receiving


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver
