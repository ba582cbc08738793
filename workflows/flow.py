"""What every workflow body shares: reading the ledger, calling a channel, resting, obeying."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic

from daozhang.model.cases import Reason
from daozhang.model.standing import Call, Progress, Step, Target, Vetting, WorkflowInput
from daozhang.model.states import Kind
from daozhang.workflows.details import details
from daozhang.workflows.inbox import Inbox
from daozhang.workflows.port import CallLost, Port, S


class Flow(ABC, Generic[S]):
    """A flow remembers nothing that the ledger does not, so any run can take over from any other.

    Each activity answers with where the record then stands, and only one is in flight at a time.
    """

    kind: ClassVar[Kind]
    standing_type: type[S]
    record: S

    def __init__(self, port: Port, inbox: Inbox, given: WorkflowInput) -> None:
        self.port = port
        self.inbox = inbox
        self.id = given.id
        self.timing = given.timing

    @abstractmethod
    async def run(self) -> None:
        """Returns when the record is settled, or when this run should continue as a new one."""

    @abstractmethod
    def known(self) -> list[str]:
        """What the channel has said so far, for people."""

    @property
    def is_settled(self) -> bool:
        return self.record.next_check_at is None

    def now(self) -> float:
        """By the workers' clock, which wrote every time in the ledger, and not by Temporal's."""
        return self.record.at + (self.port.now() - self._read_at)

    def _remember(self, record: S) -> None:
        self.record, self._read_at = record, self.port.now()

    async def has_work(self) -> bool:
        while self.inbox.commands:
            await self.step(Step.OBEY, command=self.inbox.commands.popleft())
        if self.is_settled and self.inbox.has_news:
            await self.step(Step.READ)
            return await self.has_work()
        return not (self.is_settled or self.port.history_is_long())

    async def step(self, step: Step, **arguments: Any) -> None:
        self.inbox.about_to_read()
        target = Target(self.kind, self.id, **arguments)
        self._remember(await self.port.step(step, target, self.standing_type))

    async def call(self, call: Call, attempt: Progress | Vetting) -> None:
        self.inbox.about_to_read()
        target = Target(self.kind, self.id, attempt.ordinal)
        try:
            self._remember(await self.port.call(call, target, attempt.channel, self.standing_type))
        except CallLost:  # It says nothing about the money: the outcome is unknown.
            await self.step(Step.NOTE_LOST_CALL, attempt=attempt.ordinal, call=call)

    async def escalate(self, reason: Reason, attempt: Progress) -> None:
        version = self.record.headline.version
        await self.step(Step.ESCALATE, attempt=attempt.ordinal, reason=reason, version=version)

    async def rest_until(self, due: float, coming: str) -> bool:
        """Wait on a durable timer. False means that something came first, so think again."""
        vetting = self.record.vetting
        if vetting is None or vetting.at > max(due, self.now()):
            return await self._rest_until(due, coming)
        if await self._rest_until(vetting.at, "Query for what the restored ledger has forgotten"):
            await self.call(Call.VET, vetting)
        return False

    async def _rest_until(self, due: float, coming: str) -> bool:
        version = self.record.headline.version
        self.port.show(self.record.headline, details(self.record, self.known(), coming, due))
        if due <= self.now():
            return True
        if due + self.timing.grace > (self.record.next_check_at or 0):
            await self.step(Step.PARK, until=due, version=version)
            if self.record.headline.version != version:
                return False
        self.inbox.answer()
        await self.port.wait(lambda: self.inbox.has_news, due - self.now(), coming)
        if not self.inbox.has_news:
            return True
        if not self.inbox.commands:
            await self.step(Step.READ)
        return False

    def jittered(self, gap: float) -> float:
        """Spread retries out, so that a channel that comes back is not met by all at once."""
        return gap * (1 + self.port.random() / 4)

    def or_recheck(self, due: float, attempt: Progress) -> float:
        if attempt.recheck_at is None:
            return due
        return min(due, max(attempt.recheck_at, attempt.called_at + self.timing.retry_gap))


def said(attempt: Progress) -> str:
    answer = f" (`{attempt.code}`)" if attempt.code and attempt.code.isidentifier() else ""
    return f"last call: {attempt.finding.replace('_', ' ')}{answer}."
