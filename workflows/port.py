"""All that a workflow body asks of its runtime, so that it also runs on a virtual clock."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from daozhang.model.standing import Call, Headline, Standing, Step, Target
from daozhang.model.states import ChannelName

S = TypeVar("S", bound=Standing)


class CallLost(Exception):
    """The activity crashed or timed out. The channel may have been called all the same."""


class Port(Protocol):
    def now(self) -> float: ...

    def random(self) -> float: ...

    async def step(self, step: Step, target: Target, answer: type[S]) -> S:
        """Run a ledger step, trying until the ledger answers."""

    async def call(self, call: Call, target: Target, channel: ChannelName, answer: type[S]) -> S:
        """Run a channel call once. Raises `CallLost`."""

    async def wait(self, until: Callable[[], bool], seconds: float, label: str) -> None:
        """A durable timer that ends early once `until` holds."""

    def show(self, headline: Headline, details: str) -> None: ...

    def history_is_long(self) -> bool: ...
