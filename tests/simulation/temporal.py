"""Temporal's part on the virtual clock. The workflow bodies and activities are the real ones."""

import asyncio
import contextlib
import contextvars
import itertools

from daozhang.activities.handlers import perform
from daozhang.ledger.database import LedgerUnavailable
from daozhang.model.errors import Problem
from daozhang.model.standing import Call, WorkflowInput
from daozhang.service.core import StarterUnavailable
from daozhang.workflows.definitions import FLOWS
from daozhang.workflows.inbox import Inbox
from daozhang.workflows.port import CallLost

ACTIVITY = contextvars.ContextVar("activity", default=None)
_LONG_HISTORY = 60  # Activities. Short, so that runs often continue as new.
_MOST_OVERLAPS = 3  # Each run can cause more, so that without a limit they multiply.
_SPIN = 200  # Activities of one record within a minute.


class Crash(LedgerUnavailable):
    """The process died here. Whoever asked for the work sees only that it did not finish."""


class NoSuchRecord(Exception):
    pass


class Run:
    """One workflow run, and the port that its body uses."""

    def __init__(self, temporal, ref):
        self.temporal, self.world, self.ref = temporal, temporal.world, ref
        self.inbox = Inbox()
        self.changed = asyncio.Event()
        self.activities = 0
        self.task = self.world.spawn(self._live())

    async def _live(self):
        await asyncio.sleep(0.005)
        try:
            while True:
                given = WorkflowInput(self.ref.id, self.world.timing)
                flow = FLOWS[self.ref.kind](self, self.inbox, given)
                self.activities = 0
                await flow.run()
                if flow.is_settled:
                    return
                self.world.reached["continued as new"] += 1
        except NoSuchRecord:
            self.world.reached["no such record"] += 1
        finally:
            self.inbox.close()
            self.changed.set()

    def now(self):
        return self.world.clock()

    def random(self):
        return self.world.random.random()

    def show(self, headline, details):
        pass

    def history_is_long(self):
        return self.activities > _LONG_HISTORY

    async def wait(self, until, seconds, label):
        self.changed.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(max(seconds, 0.001)):
                await self.until(until)

    async def until(self, condition):
        while not condition():
            self.changed.clear()
            await self.changed.wait()

    async def step(self, step, target, answer):
        for tries in itertools.count():
            with contextlib.suppress(CallLost):
                return await self._activity(step, target, timeout=60)
            await asyncio.sleep(min(0.5 * 2 ** min(tries, 8), 30))

    async def call(self, call, target, channel, answer):
        timeout = self.world.timing.call_timeout
        try:
            return await self._activity(call, target, timeout)
        except CallLost as lost:
            if isinstance(lost.__cause__, Crash):
                await asyncio.sleep(timeout)  # A dead worker is noticed only by the timeout.
                if call is Call.CREATE_CHECKOUT:  # A local activity just runs again.
                    return await self.call(call, target, channel, answer)
            raise

    async def _activity(self, name, target, timeout):
        self.changed.set()
        self.activities += 1
        self.temporal.count(self.ref, name)
        # Neither a timeout nor the end of the run stops an activity: it lives on as a zombie.
        task = self.world.spawn(self._perform(name, target))
        await asyncio.wait([task], timeout=timeout)
        result = task.result() if task.done() else TimeoutError()
        if isinstance(result, Problem):
            raise NoSuchRecord
        if isinstance(result, Exception):
            raise CallLost from result
        return result

    async def _perform(self, name, target):
        ACTIVITY.set((self.ref, name, itertools.count()))
        self.temporal.activities += 1
        try:
            return await perform(self.world.service, name, target)
        except LedgerUnavailable as error:
            return error
        except Problem as problem:
            if problem.code == "not_found":
                return problem
            if problem.code == "unavailable":
                return Crash()
            raise
        finally:
            self.temporal.activities -= 1


class Temporal:
    """The service's workflow starter, and what operators and accidents can do to runs."""

    def __init__(self, world):
        self.world = world
        self.runs = {}
        self.down_until = 0.0
        self.overlaps = 0
        self.activities = 0  # In flight, zombies included.
        self._recent = {}

    def count(self, ref, name):
        self.world.reached[f"{ref.kind}: {name}"] += 1
        minute = self.world.clock() // 60
        seen = self._recent.get(ref, (minute, 0))
        self._recent[ref] = (minute, seen[1] + 1 if seen[0] == minute else 1)
        assert self._recent[ref][1] < _SPIN, f"{ref.workflow_id} is spinning on {name}"

    def running(self, ref):
        run = self.runs.get(ref)
        return run if run and not run.task.done() else None

    async def _reach(self, ref):
        await asyncio.sleep(0.005)
        if self.world.clock() < self.down_until:
            raise StarterUnavailable("Temporal is down")
        run = self.runs[ref] = self.running(ref) or Run(self, ref)
        ticket = run.inbox.knock()
        run.changed.set()
        return run, ticket

    async def wake(self, record, *, replace=False):
        if replace and self.world.clock() >= self.down_until:
            self.terminate(record.ref)
        await self._reach(record.ref)

    async def catch_up(self, record):
        run, ticket = await self._reach(record.ref)
        await run.until(lambda: run.inbox.has_answered(ticket) or run.task.done())

    def signal(self, ref, name, payload=None):
        if run := self.running(ref):
            run.inbox.command(name, payload)
            run.changed.set()

    def terminate(self, ref):
        if run := self.running(ref):
            run.task.cancel()
            del self.runs[ref]

    def overlap(self, ref):
        """Start a second run beside the first, which goes on unreachable."""
        self.overlaps += 1
        if self.overlaps <= _MOST_OVERLAPS:
            self.runs[ref] = Run(self, ref)

    def wipe(self, seconds_down=0.0):
        for ref in list(self.runs):
            self.terminate(ref)
        self.down_until = self.world.clock() + seconds_down
