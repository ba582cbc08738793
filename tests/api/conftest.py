import pytest

from tests.api.serving import serving


@pytest.fixture
async def api(stack):
    async with serving(stack) as api:
        yield api
