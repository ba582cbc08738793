import json
from pathlib import Path
from random import Random

import pytest

from daozhang.sandbox import Sandbox, SandboxKeys
from tests.channels.rig import Rig, Script, Time

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"


@pytest.fixture(scope="session")
def keys():
    return SandboxKeys.generate()


@pytest.fixture
async def rig(keys):
    """Clients on the sandbox, whose callbacks are kept for the test to read."""
    rig = Rig(keys, Time())
    sandbox = Sandbox(keys, clock=rig.time, random=Random(1), callback_transport=rig.inbox)
    async with sandbox:
        rig.sandbox, rig.transport = sandbox, sandbox.transport()
        yield rig


@pytest.fixture
def script(keys):
    """Clients on a channel that says whatever the test has it sign."""
    return Script(keys, Time())


@pytest.fixture
def sample():
    if not SAMPLES.is_dir():
        pytest.skip(f"the public samples are not at {SAMPLES}")

    def read(name):
        text = (SAMPLES / name).read_bytes().decode()
        return json.loads(text) if name.endswith(".json") else text

    return read
