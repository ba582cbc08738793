"""Today's workflows take over from the recorded ones, so that a deploy strands no money."""

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.workflow import NondeterminismError

from daozhang.model.standing import Call
from daozhang.service.temporal import DATA_CONVERTER
from daozhang.workflows.definitions import WORKFLOWS
from daozhang.workflows.payment import PaymentFlow
from tests.replay.record import BRANCHES, HISTORIES


async def replay(name):
    replayer = Replayer(
        workflows=WORKFLOWS,
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=DATA_CONVERTER,
    )
    text = (HISTORIES / f"{name}.json").read_text()
    await replayer.replay_workflow(WorkflowHistory.from_json(name, text))


@pytest.mark.parametrize("name", BRANCHES)
async def test_a_recorded_history_replays(name):
    await replay(name)


async def test_a_workflow_that_closes_without_a_query_does_not_replay(monkeypatch):
    async def close_at_once(flow, attempt):
        await flow.call(Call.CLOSE_PAYMENT, attempt)

    monkeypatch.setattr(PaymentFlow, "_query_then_close", close_at_once)

    with pytest.raises(NondeterminismError):
        await replay("payment_expired")
