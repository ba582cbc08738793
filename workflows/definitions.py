"""The Temporal workflows: each record's flow, with the messages that it takes."""

from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from daozhang.model.standing import (
    READY_UPDATE,
    WAKE_SIGNAL,
    WORKFLOW_TYPES,
    Headline,
    WorkflowInput,
)
from daozhang.model.states import Kind
from daozhang.workflows.flow import Flow
from daozhang.workflows.inbox import Inbox
from daozhang.workflows.payment import PaymentFlow
from daozhang.workflows.payout import RefundFlow, TransferFlow
from daozhang.workflows.temporal_port import TemporalPort

FLOWS: dict[Kind, type[Flow[Any]]] = {
    Kind.PAYMENT: PaymentFlow,
    Kind.REFUND: RefundFlow,
    Kind.TRANSFER: TransferFlow,
}


class RecordWorkflow:
    """Signals take any payloads at all, since one that did not fit would stall the workflow."""

    def __init__(self) -> None:
        self._inbox = Inbox()

    async def _follow(self, kind: Kind, given: WorkflowInput) -> Headline:
        port = TemporalPort(given.timing)
        flow = FLOWS[kind](port, self._inbox, given)
        await flow.run()
        headline: Headline = flow.record.headline
        port.show(headline, f"{headline.summary} is **{headline.state}**.")
        self._inbox.close()
        await workflow.wait_condition(workflow.all_handlers_finished)
        if not flow.is_settled:
            workflow.continue_as_new(given)
        return headline

    @workflow.signal(
        description='Force a result: {"outcome": "...", "operator": "...", "reason": "..."}'
    )
    def resolve(self, *payloads: Any) -> None:
        self._inbox.command("resolve", payloads[0] if len(payloads) == 1 else payloads)

    @workflow.signal(description="Query the channel now. Takes no data.")
    def recheck(self, *_: Any) -> None:
        self._inbox.command("recheck")

    @workflow.signal(name=WAKE_SIGNAL, description="Sent by daozhang: the ledger has news.")
    def wake(self, *_: Any) -> None:
        self._inbox.knock()

    @workflow.signal(dynamic=True)
    def misspelt(self, name: str, _: Sequence[RawValue]) -> None:
        self._inbox.command(name)

    @workflow.update(name=READY_UPDATE, description="Sent by daozhang: a caller is waiting.")
    async def ready(self, *_: Any) -> None:
        ticket = self._inbox.knock()
        await workflow.wait_condition(lambda: self._inbox.has_answered(ticket))


@workflow.defn(name=WORKFLOW_TYPES[Kind.PAYMENT])
class PaymentWorkflow(RecordWorkflow):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Headline:
        return await self._follow(Kind.PAYMENT, given)


@workflow.defn(name=WORKFLOW_TYPES[Kind.REFUND])
class RefundWorkflow(RecordWorkflow):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Headline:
        return await self._follow(Kind.REFUND, given)


@workflow.defn(name=WORKFLOW_TYPES[Kind.TRANSFER])
class TransferWorkflow(RecordWorkflow):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Headline:
        return await self._follow(Kind.TRANSFER, given)


WORKFLOWS = [PaymentWorkflow, RefundWorkflow, TransferWorkflow]
