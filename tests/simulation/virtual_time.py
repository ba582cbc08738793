"""An event loop whose clock jumps to the next timer instead of waiting for it."""

import asyncio


class Deadlock(Exception):
    """Every task is waiting, and no timer is left to wake one."""


class _Jump:
    """Stands where a real loop has its selector."""

    def __init__(self):
        self.now = 0.0

    def select(self, timeout):
        if timeout is None:
            raise Deadlock
        self.now += timeout
        return ()


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector = _Jump()
        self._clock_resolution = 1e-6  # A float that has counted days cannot take finer steps.

    def time(self):
        return self._selector.now

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)
