"""Paying money out: refunds and transfers."""

from daozhang.channels.base import Frozen
from daozhang.ledger.rows import Payout
from daozhang.model.requests import RefundRequest, TransferRequest
from daozhang.model.states import Kind, Ref
from daozhang.model.views import Refund, Transfer
from daozhang.rules import presenting, refunds, retries, transfers
from daozhang.rules.change import Change
from daozhang.service.calls import Calls
from daozhang.service.core import Core


async def next_request(core: Core, payout: Payout) -> tuple[str, Frozen]:
    """The number and the request that a payout's next attempt would have."""
    account = core.context.account(payout.account)
    number = account.number_for(payout.kind, payout.id, len(payout.attempts) + 1)
    if payout.kind is Kind.REFUND:
        return number, await core.read(lambda change: refunds.freeze(change, payout, number))
    request = TransferRequest.model_validate(payout.terms)
    return number, await account.channel.freeze_transfer(number, request)


class Payouts:
    def __init__(self, core: Core, calls: Calls) -> None:
        self._core = core
        self._calls = calls

    async def _read(self, ref: Ref) -> Payout:
        return await self._core.read(lambda change: change.payout(ref))

    async def retry_record(self, ref: Ref, operator: str | None = None) -> Payout:
        """Query the failed number once more, then send again: anew only if it is proved dead."""
        seen = await self._read(ref)
        if not retries.needs_retry(seen):
            return seen
        asked_at = self._core.clock()
        await self._calls.query(ref, seen.current.ordinal)
        number, request = await next_request(self._core, seen)

        def retry(change: Change) -> Payout:
            payout = retries.retry(change, seen, asked_at, number, request)
            source = "operator" if operator else "state"
            change.note(payout, source, "retry", "done", attempt=payout.current, operator=operator)
            return payout

        return await self._core.change(retry)


class Refunds(Payouts):
    async def create(self, request: RefundRequest) -> Refund:
        """Returns once the refund is stored and its amount reserved. Safe to repeat."""
        refund = await self._core.change(lambda change: refunds.request_refund(change, request))
        return presenting.refund_view(refund)

    async def get(self, refund_id: str) -> Refund:
        return presenting.refund_view(await self._read(Ref(Kind.REFUND, refund_id)))

    async def retry(self, refund_id: str) -> Refund:
        return presenting.refund_view(await self.retry_record(Ref(Kind.REFUND, refund_id)))


class Transfers(Payouts):
    async def create(self, request: TransferRequest) -> Transfer:
        """Returns once the transfer is stored. Safe to repeat."""
        account = self._core.context.account(request.account)
        transfer = await self._core.read(lambda change: transfers.find_repeat(change, request))
        if transfer is None:
            number = account.number_for(Kind.TRANSFER, request.id, 1)
            frozen = await account.channel.freeze_transfer(number, request)
            transfer = await self._core.change(
                lambda change: transfers.request_transfer(change, request, frozen)
            )
        return presenting.transfer_view(transfer)

    async def get(self, transfer_id: str) -> Transfer:
        return presenting.transfer_view(await self._read(Ref(Kind.TRANSFER, transfer_id)))

    async def cancel(self, transfer_id: str) -> Transfer:
        """After the first send this only asks the channel, and the payee may get there first."""
        transfer = await self._core.change(lambda c: transfers.request_cancel(c, transfer_id))
        return presenting.transfer_view(transfer)

    async def retry(self, transfer_id: str) -> Transfer:
        return presenting.transfer_view(await self.retry_record(Ref(Kind.TRANSFER, transfer_id)))
