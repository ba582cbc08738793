import os

import pytest

from tests.browser.driving import find_chromium, running_chromium
from tests.console.conftest import pages  # noqa: F401


@pytest.fixture
async def chromium():
    if (executable := find_chromium()) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    async with running_chromium(executable) as chromium:
        yield chromium
