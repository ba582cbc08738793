"""The product and the sandbox in one process on a virtual clock. A run repeats from its seed."""

import asyncio
import contextlib
import contextvars
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from random import Random

import httpx
import structlog.testing

from daozhang.config.settings import parse_settings
from daozhang.dev.checker.evidence import Claims, Truth
from daozhang.dev.checker.promises import Violation, check
from daozhang.ledger.database import LedgerUnavailable
from daozhang.model.access import Permission, Principal
from daozhang.model.cases import Reason
from daozhang.model.clock import DAY, HOUR
from daozhang.model.merchants import Scope, id_in, key_of
from daozhang.model.states import Ref
from daozhang.sandbox import Sandbox, Switches
from daozhang.sandbox.accounts import ACCOUNTS
from daozhang.service.daozhang import Daozhang, build_context
from daozhang.temporal.starter import StarterUnavailable
from daozhang.workers.sweep import TICK, Sweep
from tests.sandbox.merchants import shared_keys
from tests.simulation import virtual_time
from tests.simulation.faults import NoFaults
from tests.simulation.ledger import GENERATION, the_ledger
from tests.simulation.open_cases import needless_cases
from tests.simulation.story import tell
from tests.simulation.temporal import Temporal
from tests.support.stack import LEDGER_KEY, merged

EPOCH = 1_800_000_000.0  # 16:00 in Beijing, on a day within the life of the sandbox's certificates.
SANDBOX_URL = "http://sandbox"
_SETTLE_WITHIN = 40 * DAY
_CLOSE_WITH_AN_ANSWER = {Reason.PAYOUT_UNKNOWN, Reason.CLOSE_UNKNOWN}
_SELF_CLOSING_WITHIN = 2 * HOUR
_EARLIEST = """SELECT (SELECT min(next_check_at) FROM payments),
    (SELECT min(next_check_at) FROM payouts), (SELECT min(poll_at) FROM payments)"""


@dataclass
class Result:
    violations: list
    story: str
    reached: Counter
    open_cases: Counter


@cache
def settings_for(accounts, **changes):
    """`changes` apply to every account."""
    tables = shared_keys().account_settings(SANDBOX_URL)
    return parse_settings(
        {
            "public_url": "https://pay.shop.example",
            "ledger": {"url": "sqlite://", "keys": [LEDGER_KEY]},
            "accounts": {name: merged(tables[name], _known(name, changes)) for name in accounts},
        }
    )


def _known(account, changes):
    alipay_only = ("transfer_method",)
    if "transfer_method" in changes and not ACCOUNTS[account].certificate_mode:
        changes = changes | {"transfer_method": "legacy"}  # The other needs certificates.
    return {
        k: v for k, v in changes.items() if account.startswith("alipay") or k not in alipay_only
    }


class MerchantsWorld:
    """The world as one merchant's people see it, through a token for that merchant alone."""

    def __init__(self, world, merchant):
        token = Principal(f"{merchant}-shop", frozenset(Permission), Scope(frozenset({merchant})))
        vars(self).update(
            whole=world,
            merchant=merchant,
            service=world.service.acting_as(token),
            accounts={n: a for n, a in world.accounts.items() if a.merchant == merchant},
        )

    def __getattr__(self, name):
        return getattr(self.whole, name)

    def __setattr__(self, name, value):
        setattr(self.whole, name, value)

    def own(self, ref):
        """Scripts name records by their ids, which every merchant uses."""
        return Ref(ref.kind, key_of(self.merchant, id_in(ref.id)))

    def note(self, text):
        self.whole.note(f"[{self.merchant}] {text}")


class World(httpx.AsyncBaseTransport):
    """It is also the network over which the sandbox's callbacks arrive."""

    merchant = None  # Its callers have no token.

    def __init__(self, seed, settings, switches, faults):
        self.loop = asyncio.get_running_loop()
        self.random = Random(seed)
        self.faults, self.tape = faults, faults.tape
        self.reached = Counter()
        self.notes = []  # What buyers, callers, operators and accidents did.
        self.allowed_cases = set()
        self.has_uncloseable_order = False
        self.expectations = []
        self.failures = []
        self.committed = asyncio.Event()
        self.answers = []  # All that callers were told.
        self.paid_by_other_means = set()
        self.generation = 0
        self.recovering = None
        self.requests = {}  # Each merchant's latest of each id, to repeat after a restore.
        self.set_ups, self.last_words = defaultdict(list), defaultdict(list)  # Before, after.
        self.ledger_down_until = 0.0
        self.tasks = {}
        self.switches = switches
        self.sandbox = Sandbox(
            shared_keys(),
            clock=self.clock,
            random=Random(seed),
            switches=switches,
            callback_transport=self,
            base_url=SANDBOX_URL,
            latency=0.05,
        )
        self.sandbox.set_fault_hook(lambda request: self.faults.at_request(self, request))
        for name in settings.accounts:
            if name.startswith("alipay"):
                self.sandbox.set_app_gateway(name, f"{settings.public_url}/notify/{name}")
        self.ledger = the_ledger()
        self.ledger.clear()
        self.ledger.world = self
        self.temporal = Temporal(self)
        context = build_context(settings, self.sandbox.transport(), self.clock, Random(seed))
        self.timing = context.timing
        self.service = Daozhang(context, self.ledger, self.temporal)
        self.accounts = settings.accounts
        self.merchants = sorted(context.merchants)

    def of(self, merchant):
        return MerchantsWorld(self, merchant)

    def own(self, ref):
        return ref

    def clock(self):
        return EPOCH + self.loop.time()

    def note(self, text):
        self.notes.append((self.clock(), text))

    def stall(self):
        """How long a frozen process stays frozen: past its timeout, or past the horizon too."""
        return self.random.choice((20, 90, 700, 1500))

    def join_generation(self):
        """The calling script outlives a restore, as people do."""
        GENERATION.set(self.generation)

    def spawn(self, coroutine):
        context = contextvars.Context()
        context.run(GENERATION.set, self.generation)
        task = self.loop.create_task(coroutine, context=context)
        self.tasks[task] = None
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task):
        del self.tasks[task]
        if not task.cancelled() and task.exception():
            self.failures.append(task.exception())

    async def handle_async_request(self, request):
        account, body = request.url.path.rpartition("/")[2], await request.aread()
        answer = await self.spawn(
            self.service.notifications.receive(account, request.headers, body)
        )
        return httpx.Response(answer.status, content=answer.body)

    def _earliest(self):
        """When the sweep must next wake a record, and when it must next poll an order."""
        *checks, poll_at = self.ledger.sqlite.execute(_EARLIEST).fetchone()
        return min(filter(None, checks), default=None), poll_at

    async def sweep(self):
        """The real sweep, called only when it has something to find, since idle ticks are dear."""
        sweep, generation = Sweep(self.service), self.generation
        while True:
            if generation != self.generation:  # A restore has stopped its process, tasks and all.
                for releasing in sweep._releasing.values():
                    releasing.cancel()
                generation = self.generation
            self.join_generation()
            now = self.clock()
            check_at, poll_at = self._earliest()
            try:
                if check_at and check_at <= now:
                    await sweep.wake_overdue()
                if poll_at and poll_at <= now:
                    await sweep.poll_unpaid()
            except (LedgerUnavailable, StarterUnavailable):
                await asyncio.sleep(10)
            # What stays overdue is looked at less and less often.
            due_in = min(t - now for t in (check_at, poll_at, now + DAY) if t)
            longest = 20 + self.loop.time() / 2
            self.committed.clear()
            await asyncio.sleep(TICK)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(abs(due_in), longest) - TICK):
                    await self.committed.wait()

    def _is_at_rest(self, calm_for):
        """Nothing is left but cases, and any that should close itself has had time to."""
        ask = self.ledger.sqlite.execute
        for table in ("payments", "payouts"):
            if ask(f"SELECT 1 FROM {table} WHERE next_check_at > 0 AND NOT open_cases").fetchone():
                return False
        reasons = {reason for (reason,) in ask("SELECT reason FROM cases WHERE closed_at IS NULL")}
        lasting = self.allowed_cases - _CLOSE_WITH_AN_ANSWER
        return not self.temporal.activities and (
            reasons <= lasting or calm_for > _SELF_CLOSING_WITHIN
        )

    async def settle(self):
        calm_since = self.clock()
        while not self.failures and self.clock() - calm_since < _SETTLE_WITHIN:
            await asyncio.sleep(30 + (self.clock() - calm_since) / 4)
            if self._is_at_rest(self.clock() - calm_since):
                await asyncio.sleep(self.timing.horizon)  # Late requests and callbacks land.
                if self._is_at_rest(self.clock() - calm_since):
                    return

    async def claims(self):
        return await self.ledger.read(Claims.read)

    async def verdict(self):
        claims = await self.claims()
        truth = Truth.at(self.sandbox)
        truth.paid_by_other_means = self.paid_by_other_means
        violations = check(truth, claims, answers=self.answers)
        violations += [Violation("crash", type(e).__name__, str(e)) for e in self.failures]
        paused = self.ledger.sqlite.execute("SELECT account FROM account_switches WHERE paused")
        violations += [
            Violation("escalation", case.record_id or "", f"{case.reason} is open: {case.detail}")
            for case in needless_cases(claims, self.allowed_cases, {name for (name,) in paused})
        ]
        violations += [
            Violation("outcome", "", wish) for wish, holds in self.expectations if not holds(claims)
        ]
        self.reached.update(
            event.data["reason"] if event.type == "case.opened" else event.type
            for event in claims.events
        )
        self.reached.update(
            {f"fault {k}": n for k, n in self.sandbox.faults().injected_by_fault.items()}
        )
        return violations, Counter(case.reason.value for case in claims.open_cases)


def simulate(script, seed=0, *, settings=None, switches=None, faults=None, story=False):
    """Play `script(world)`, let the faults stop and the work end, and check the promises."""

    async def play():
        world = World(
            seed,
            settings or settings_for(("wechat", "alipay")),
            switches or Switches(),
            faults or NoFaults(),
        )
        async with world.sandbox:
            world.spawn(world.sweep())
            await asyncio.wait([world.spawn(script(world))])
            world.faults.wind_down(world)
            await world.settle()
            violations, open_cases = await world.verdict()
            told = await tell(world, EPOCH, violations) if violations or story else ""
        return Result(violations, told, world.reached, open_cases)

    with structlog.testing.capture_logs() as logs:
        result = virtual_time.run(play())
    errors = [log["exc_info"] for log in logs if log["log_level"] == "error"]
    result.violations += [
        Violation("crash", type(error).__name__, str(error))
        for error in errors
        if not isinstance(error, LedgerUnavailable)
    ]
    return result
