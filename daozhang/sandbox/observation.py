"""The controls that set faults and read the truth."""

from dataclasses import dataclass, replace

from daozhang.sandbox import buyer as wallet
from daozhang.sandbox.accounts import Channel
from daozhang.sandbox.faults import Fault, FaultName, FaultRule, LoggedRequest, Operation
from daozhang.sandbox.records import (
    Movement,
    Order,
    OrderStatus,
    Refund,
    Transfer,
)
from daozhang.sandbox.routes import route
from daozhang.sandbox.wire import SandboxError
from daozhang.sandbox.world import World


@dataclass(frozen=True)
class Books:
    movements: list[Movement]


@dataclass(frozen=True)
class FaultReport:
    rules: list[FaultRule]
    rate: float
    injected: int
    injected_by_fault: dict[str, int]


class Observation:
    def __init__(self, world: World) -> None:
        self._world = world

    # Faults

    @route("POST", "faults")
    def add_fault(
        self,
        channel: Channel,
        operation: Operation,
        fault: FaultName,
        times: int | None = None,
        number: str | None = None,
        code: str | None = None,
        delay: float = 60,
    ) -> None:
        """Without `times` it lasts until cleared."""
        rule = FaultRule(channel, operation, Fault(fault, code, delay), times, number)
        self._world.faults.add(rule)

    @route("DELETE", "faults")
    def clear_faults(self) -> None:
        """Remove every rule and stop random faults."""
        self._world.faults.rules.clear()
        self._world.faults.rate = 0

    @route("POST")
    def set_fault_rate(self, rate: float) -> None:
        """This share of requests and callbacks meets a transient fault, chosen at random."""
        if not 0 <= rate <= 1:
            raise SandboxError(422, "rate: must be from 0 to 1")
        self._world.faults.rate = rate

    @route("GET")
    def faults(self) -> FaultReport:
        faults = self._world.faults
        rules = [replace(rule) for rule in faults.rules]
        return FaultReport(rules, faults.rate, faults.injected.total(), dict(faults.injected))

    # The truth

    @route("GET")
    def requests(
        self, operation: Operation | None = None, number: str | None = None
    ) -> list[LoggedRequest]:
        """From the latest 10,000 authenticated requests and callback deliveries, oldest first."""
        log = self._world.faults.log
        return [r for r in log if operation in (None, r.operation) and number in (None, r.number)]

    @route("GET")
    def books(self) -> Books:
        return Books(list(self._world.store.movements))

    @route("GET")
    def orders(self, number: str | None = None) -> list[OrderStatus]:
        return [self._status(order) for order in self._world.store.select(Order, number)]

    @route("GET")
    def refunds(self, number: str | None = None) -> list[Refund]:
        return [replace(self._world.current(r)) for r in self._world.store.select(Refund, number)]

    @route("GET")
    def transfers(self, number: str | None = None) -> list[Transfer]:
        return [replace(self._world.current(t)) for t in self._world.store.select(Transfer, number)]

    def _status(self, order: Order) -> OrderStatus:
        order = self._world.current(order)
        return OrderStatus(**vars(order), payable=wallet.payable(self._world, order))
