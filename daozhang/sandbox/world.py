"""What both gateways share: time, chance, records and timers."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from daozhang.sandbox.accounts import ACCOUNTS, Account
from daozhang.sandbox.callbacks import Courier
from daozhang.sandbox.faults import Faults
from daozhang.sandbox.keys import SandboxKeys
from daozhang.sandbox.records import (
    BarcodeBehaviour,
    Freeze,
    Order,
    Record,
    Refund,
    Scene,
    Share,
    ShareLine,
    ShareReturn,
    Transfer,
)
from daozhang.sandbox.store import R, Store
from daozhang.sandbox.switches import Switches
from daozhang.sandbox.units import DAY, beijing

_SHORTEST_LIFETIME = 5
_GRACE_AT_THE_CASHIER = 30
_SHARING_PREFIXES = {Freeze: "3900", Share: "3000", ShareLine: "3601", ShareReturn: "3100"}
_ID_PREFIXES: dict[str, dict[type, str]] = {
    "wechat": {Order: "4200", Refund: "5030", Transfer: "1330", **_SHARING_PREFIXES},
    "alipay": {Order: "2200", Refund: "2300", Transfer: "1100", **_SHARING_PREFIXES},
}


@dataclass
class World:
    keys: SandboxKeys
    clock: Callable[[], float]
    random: Random
    speed: float
    switches: Switches
    base_url: str
    faults: Faults
    courier: Courier
    step: Callable[["World", Record], None]
    """Moves a record on when it falls due."""
    store: Store = field(default_factory=Store)
    downloads: dict[str, tuple[str, float, bytes]] = field(default_factory=dict)
    """By token: whose file it is, when the link lapses, and its content."""
    calls_this_second: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)
    """By signer and operation: the business second, and the calls in it."""
    _timers: dict[object, asyncio.TimerHandle] = field(default_factory=dict)

    def after(self, business_seconds: float, start: float | None = None) -> float:
        return (self.clock() if start is None else start) + business_seconds / self.speed

    def within(self, business_seconds: float, start: float | None) -> bool:
        return start is not None and self.clock() < self.after(business_seconds, start)

    def older_than_days(self, days: int, order: Order) -> bool:
        """A seeded trade's age is real time, which speed must not multiply."""
        age = self.clock() - (order.paid_at or order.created_at)
        return age * (1 if order.seeded else self.speed) > days * DAY

    def lapses_at(self, business_seconds: float) -> float:
        """At any speed, a link or code lives long enough for a real request to use it."""
        return max(self.after(business_seconds), self.clock() + _SHORTEST_LIFETIME)

    def token(self, length: int = 32) -> str:
        return f"{self.random.getrandbits(4 * length):0{length}x}"

    def nonce(self) -> str:
        return self.token()

    def setting(self, *name: str, default: Any = None) -> Any:
        return self.store.settings.get("/".join(name), default)

    def remember(self, *name: str, value: object) -> None:
        self.store.remember("/".join(name), value)

    def chosen_result(self, kind: str, number: str) -> str:
        return str(self.setting(kind, number) or self.setting(kind, "", default="success"))

    def new(self, kind: type[R], account: Account, **fields: Any) -> R:
        """A record that is not saved yet, with a 28-digit channel id."""
        now = self.clock()
        serial = f"{self.random.randrange(10**7):07}{len(self.store.by_channel_id):09}"
        day, prefix = f"{beijing(now):%Y%m%d}", _ID_PREFIXES[account.channel][kind]
        head = prefix + day if account.channel == "wechat" else day + prefix
        return kind(
            channel=account.channel,
            account=account.name,
            channel_id=head + serial,
            created_at=now,
            changed_at=now,
            **{"app_id": account.app_id, **fields},
        )

    def placeholder(self, account: Account, number: str, state: str, scene: Scene) -> Order:
        """An order, not saved yet, that blocks a number which was closed before it existed."""
        empty = {"amount_fen": 0, "expires_at": self.clock(), "blocked": True}
        return self.new(Order, account, number=number, state=state, scene=scene, **empty)

    def find(self, kind: type[R], account: Account, number: str, scope: str = "") -> R | None:
        record = self.store.get(kind, account.name, number, scope)
        return self.current(record) if record else None

    def find_by_id(self, kind: type[R], account: Account, channel_id: str) -> R | None:
        record = self.store.by_channel_id.get(channel_id)
        if isinstance(record, kind) and record.account == account.name:
            return self.current(record)
        return None

    def number_of(self, channel_id: object) -> str | None:
        record = self.store.by_channel_id.get(str(channel_id))
        return record.number if record else None

    def order_of(self, part: Refund | Share | ShareLine | ShareReturn) -> Order:
        order = self.find(Order, ACCOUNTS[part.account], part.payment_number)
        assert order
        return order

    def current(self, record: R) -> R:
        """The record, after any step that is overdue by the clock."""
        if record.due_at is not None and record.due_at <= self.clock():
            self._fall_due(record)
        return record

    def move(self, record: Record, state: str, *, due_at: float | None = None) -> None:
        if state != record.state:
            record.previous_state, record.state = record.state, state
            record.changed_at = self.clock()
        record.due_at = due_at
        self.store.save(record)
        self.arm(record)

    def arm(self, record: Record) -> None:
        if timer := self._timers.pop(record.channel_id, None):
            timer.cancel()
        # WeChat announces nothing when an order lapses, so the next lookup can do that step.
        silent = isinstance(record, Order) and record.channel == "wechat"
        if record.due_at is not None and not silent:
            self._timers[record.channel_id] = asyncio.get_running_loop().call_later(
                record.due_at - self.clock(), self._fall_due, record
            )

    def later(self, business_seconds: float, action: Callable[[], object]) -> None:
        def run() -> None:
            del self._timers[run]
            action()

        loop = asyncio.get_running_loop()
        self._timers[run] = loop.call_later(business_seconds / self.speed, run)

    def stop_timers(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()

    def pay_deadline(self, order: Order) -> float:
        at_the_cashier = self.switches.pays_past_expiry and order.opened_at is not None
        return self.after(_GRACE_AT_THE_CASHIER if at_the_cashier else 0, order.expires_at)

    def use_barcode(self, account: Account, code: str, number: str) -> BarcodeBehaviour | None:
        """None if the code is unknown, has lapsed or has served another order."""
        barcode = self.setting("barcode", account.channel, code)
        user = f"{account.name}/{number}"
        if not barcode or barcode["lapses_at"] <= self.clock() or barcode.get("by", user) != user:
            return None
        self.remember("barcode", account.channel, code, value={**barcode, "by": user})
        behaviour: BarcodeBehaviour = barcode["behaviour"]
        return behaviour

    def offer_download(self, account: Account, content: bytes, business_seconds: float) -> str:
        now = self.clock()
        self.downloads = {key: link for key, link in self.downloads.items() if link[1] > now}
        token = self.token()
        self.downloads[token] = (account.signer, self.lapses_at(business_seconds), content)
        return token

    def _fall_due(self, record: Record) -> None:
        due_at, record.due_at = record.due_at, None
        self.arm(record)
        self.step(self, record)
        record.changed_at = min(record.changed_at, due_at or record.changed_at)


def digest(*parameters: object) -> str:
    """Key order is free on both channels, so it makes no difference here."""
    return hashlib.sha256(json.dumps(parameters, sort_keys=True).encode()).hexdigest()[:32]
