"""The two sides that the checker compares: what the channels did, and what daozhang says."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from daozhang.ledger import history, rows, switches
from daozhang.ledger.database import Connection
from daozhang.ledger.store import Store
from daozhang.model.merchants import DEFAULT_MERCHANT
from daozhang.model.states import SHARING_KINDS, Kind, Ref
from daozhang.sandbox import Movement, OrderStatus, Sandbox
from daozhang.sandbox.accounts import MERCHANTS
from daozhang.sandbox.records import Freeze

MoneyKey = tuple[str, str, str]  # Kind, account and number.
Findings = Iterator[tuple[str, str]]  # Each names a record, and what is wrong with it.
CLOCK_SLACK = 0.001
_UNPAID_ORDER = ("NOTPAY", "USERPAYING", "WAIT_BUYER_PAY", "NOT_EXIST")


@dataclass
class Truth:
    """The sandbox's books and orders."""

    movements: dict[MoneyKey, list[Movement]] = field(default_factory=lambda: defaultdict(list))
    net_count: Counter[MoneyKey] = field(default_factory=Counter)  # Net of reversals.
    refunded_fen: Counter[MoneyKey] = field(default_factory=Counter)  # By payment.
    out_of: dict[MoneyKey, list[Movement]] = field(default_factory=lambda: defaultdict(list))
    freezes: dict[MoneyKey, Freeze] = field(default_factory=dict)  # These two by payment too.
    orders: dict[MoneyKey, OrderStatus] = field(default_factory=dict)
    asked_at: dict[MoneyKey, list[float]] = field(default_factory=lambda: defaultdict(list))
    paid_by_other_means: set[Ref] = field(default_factory=set)  # While the channel had not paid.

    @classmethod
    def at(cls, sandbox: Sandbox) -> "Truth":
        freezes = {("payment", f.account, f.number): f for f in sandbox.freezes()}
        truth = replace(cls.of(sandbox.books().movements, sandbox.orders()), freezes=freezes)
        for request in sandbox.requests():
            key = (request.operation, request.account, request.number or "")
            truth.asked_at[key].append(request.at)
        return truth

    @classmethod
    def of(cls, movements: Iterable[Movement], orders: Iterable[OrderStatus]) -> "Truth":
        truth = cls(orders={("payment", o.account, o.number): o for o in orders})
        for movement in movements:
            kind, sign = (movement.reverses, -1) if movement.reverses else (movement.kind, 1)
            key = (kind, movement.account, movement.number)
            truth.net_count[key] += sign
            if sign > 0:
                truth.movements[key].append(movement)
            if movement.payment_number:
                truth.out_of["payment", movement.account, movement.payment_number].append(movement)
            if kind == "refund":
                trade = truth.movements[key][0].payment_number or ""
                truth.refunded_fen["payment", movement.account, trade] += sign * movement.amount_fen
        return truth

    def was_payable(self, payment: MoneyKey, at: float) -> bool:
        order = self.orders.get(payment)
        if order is None or order.blocked or not order.created_at <= at < order.expires_at:
            return False
        return order.state in _UNPAID_ORDER or (order.paid_at is None and order.changed_at > at)

    def kept_fen(self, payment: MoneyKey) -> int:
        """What the merchant still holds of the money paid under this number."""
        if not self.net_count[payment]:
            return 0
        return self.movements[payment][0].amount_fen - self.refunded_fen[payment]


def key_of(attempt: rows.Attempt) -> MoneyKey:
    return (attempt.kind.value, attempt.account, attempt.number)


@dataclass
class Claims:
    """The whole ledger, read in one go."""

    records: dict[Ref, rows.Record]
    cases: list[rows.Case]
    events: list[history.Event]
    operator_entries: list[history.JournalEntry]
    state_entries: list[history.JournalEntry]
    sends: dict[Ref, list[rows.Send]]
    merchants: dict[str, str]  # By account, as the settings named them at a start.

    @classmethod
    def read(cls, connection: Connection) -> "Claims":
        store = Store(connection)
        payments = {payment.id: payment for payment in store.find(rows.Payment)}
        payouts = {payout.ref: payout for payout in store.find(rows.Payout)}
        for attempt in store.find(rows.PaymentAttempt):
            payments[attempt.record_id].attempts.append(attempt)
        for sending in store.find(rows.PayoutAttempt):
            payouts[Ref(sending.kind, sending.record_id)].attempts.append(sending)
        records: dict[Ref, rows.Record] = {p.ref: p for p in payments.values()}
        records |= payouts
        cases = store.find(rows.Case)
        for case in cases:
            if case.closed_at is None and case.kind and case.record_id:
                records[Ref(case.kind, case.record_id)].cases.append(case)
        sends: dict[Ref, list[rows.Send]] = defaultdict(list)
        for send in store.find(rows.Send):
            sends[Ref(send.kind, send.record_id)].append(send)
        return cls(
            records,
            cases,
            store.find(history.Event),
            store.find(history.JournalEntry, source="operator"),
            store.find(history.JournalEntry, source="state"),
            sends,
            {s.account: s.merchant for s in store.find(switches.AccountSwitch) if s.merchant},
        )

    def merchant_of(self, account: str) -> str:
        return self.merchants.get(account) or MERCHANTS.get(account, DEFAULT_MERCHANT)

    @property
    def payments(self) -> list[rows.Payment]:
        return [record for record in self.records.values() if isinstance(record, rows.Payment)]

    @property
    def payouts(self) -> list[rows.Payout]:
        return [record for record in self.records.values() if isinstance(record, rows.Payout)]

    @property
    def refunds_and_transfers(self) -> list[rows.Payout]:
        return [payout for payout in self.payouts if payout.kind not in SHARING_KINDS]

    @property
    def shares_and_returns(self) -> list[rows.Payout]:
        return [payout for payout in self.payouts if payout.kind in SHARING_KINDS]

    @property
    def open_cases(self) -> list[rows.Case]:
        return [case for case in self.cases if case.closed_at is None]

    @cached_property
    def _by_trade(self) -> dict[tuple[str | None, int | None], list[rows.Payout]]:
        payouts = defaultdict(list)
        for payout in self.payouts:
            payouts[payout.payment_id, payout.payment_attempt].append(payout)
        return payouts

    def payouts_of(self, attempt: rows.PaymentAttempt) -> list[rows.Payout]:
        return self._by_trade[attempt.record_id, attempt.ordinal]

    def refunds_of(self, attempt: rows.PaymentAttempt) -> list[rows.Payout]:
        return [payout for payout in self.payouts_of(attempt) if payout.kind is Kind.REFUND]

    @cached_property
    def restores(self) -> list[float]:
        return [entry.at for entry in self.operator_entries if entry.name == "recover"]

    def commands(self) -> Iterator[tuple[Ref, history.JournalEntry]]:
        for entry in self.operator_entries:
            if entry.kind and entry.record_id:
                yield Ref(entry.kind, entry.record_id), entry

    @cached_property
    def history(self) -> dict[Ref, list[history.Event]]:
        histories: dict[Ref, list[history.Event]] = defaultdict(list)
        for event in self.events:
            if not event.type.startswith("case.") and event.record_id:
                histories[Ref(Kind(event.subject), event.record_id)].append(event)
        return histories


def lost_retries(truth: Truth, claims: Claims, payout: rows.Record, after: float) -> list[float]:
    """When the channel was sent a failed payout again, by a ledger that was then restored."""
    restored_at = max(claims.restores, default=0)
    if any(after < send.sent_at < restored_at for send in claims.sends[payout.ref]):
        return []  # The ledger has that send, so it must have the retry too.
    asked = (at for attempt in payout.attempts for at in truth.asked_at[key_of(attempt)])
    return [at for at in asked if after < at < restored_at]
