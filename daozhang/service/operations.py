"""Operators' commands, with an authenticated name and a direct answer."""

from collections.abc import Callable
from functools import partial

from daozhang.ledger import rows, schema
from daozhang.model.cases import SELF_CLOSING
from daozhang.model.errors import Problem, invalid
from daozhang.model.requests import RefundRedirection, Resolution
from daozhang.model.states import FINAL_PAYOUT_STATES, Kind, Ref
from daozhang.model.views import AccountStatus, Case, Verdict
from daozhang.rules import decisions, presenting, redirects, transfers
from daozhang.rules.change import Change
from daozhang.rules.decisions import Operator
from daozhang.service.calls import Calls, Operation
from daozhang.service.core import Core
from daozhang.service.payouts import Payouts


class Operations:
    """A command that is refused raises `command_refused`, and is journalled like any other."""

    def __init__(self, core: Core, calls: Calls) -> None:
        self._core = core
        self._calls = calls

    async def recheck(self, ref: Ref, operator: str) -> Verdict:
        return await self._obey(ref, lambda c, r: decisions.recheck(c, r, Operator(operator)))

    async def resolve(self, ref: Ref, resolution: Resolution, operator: str) -> Verdict:
        """Query, then force a result unless the channel contradicts it or approvals are missing."""
        by = Operator(operator)
        return await self._obey(ref, lambda c, r: decisions.resolve(c, r, resolution, by))

    async def approve(self, ref: Ref, operator: str) -> Verdict:
        """Agree to a proposed result, or release a transfer that is over the threshold."""
        return await self._obey(ref, lambda c, r: decisions.approve(c, r, Operator(operator)))

    async def reject(self, ref: Ref, operator: str, reason: str = "") -> Verdict:
        by = Operator(operator)
        return await self._obey(ref, lambda c, r: decisions.reject(c, r, by, reason))

    async def _obey(self, ref: Ref, command: Callable[[Change, rows.Record], None]) -> Verdict:
        def submit(change: Change) -> rows.Record:
            record = change.record(ref)
            command(change, record)
            return record

        return await self._conclude(await self._core.change(submit))

    async def _read(self, ref: Ref) -> rows.Record:
        return await self._core.read(lambda change: change.record(ref))

    async def _conclude(self, record: rows.Record) -> Verdict:
        """Make the queries that the record's latest command asks for, and give its answer."""
        if decisions.last_answer(record)[0] != decisions.REFUSED:
            await self._calls.query_owed(record)
            record = await self._read(record.ref)
        result, why = decisions.last_answer(record)
        if result == decisions.REFUSED:
            raise Problem("command_refused", why)
        return self._verdict(record, why, waiting=result == decisions.WAITING)

    def _verdict(self, record: rows.Record, detail: str, *, waiting: bool = False) -> Verdict:
        view = presenting.record_view(self._core.context, record, self._core.clock())
        return Verdict(result="waiting" if waiting else "done", detail=detail, record=view)

    async def retry(self, ref: Ref, operator: str) -> Verdict:
        if ref.kind is Kind.PAYMENT:
            raise invalid("kind", "only a refund or a transfer can be retried")
        try:
            payout = await Payouts(self._core, self._calls).retry_record(ref, operator)
        except Problem as problem:
            await self._note_refusal(ref, "retry", operator, problem.detail)
            raise
        return self._verdict(payout, f"it is {payout.state} under {payout.current.number}")

    async def _note_refusal(self, ref: Ref, command: str, operator: str, why: str) -> None:
        await self._core.change(
            lambda c: decisions.answer(c, c.record(ref), command, operator, decisions.REFUSED, why)
        )

    async def redirect_refund(
        self, refund_id: str, redirection: RefundRedirection, operator: str
    ) -> Verdict:
        """Send an abnormal WeChat refund to the buyer's card, or back to the merchant."""
        ref = Ref(Kind.REFUND, refund_id)
        if (redirection.to == "buyer_card") != (redirection.card is not None):
            raise invalid("card", "is needed for buyer_card, and only for that")

        redirect = Operation(
            "redirect_refund",
            "redirect_refund",
            partial(redirects.record, operator),
            partial(redirects.intend, redirection.to, operator),
            moves_money=True,
            more_arguments=lambda attempt: (attempt.channel_id, redirection),
        )
        ordinal = (await self._read(ref)).attempts[-1].ordinal
        await self._calls.perform(redirect, ref, ordinal, by_workflow=False)
        return await self._conclude(await self._read(ref))

    async def close_case(self, case_id: str, operator: str, note: str) -> Case:
        def close(change: Change) -> rows.Case:
            case = change.store.get(rows.Case, id=case_id)
            if case is None:
                raise Problem("not_found", f"there is no case {case_id!r}")
            if case.closed_at is None and case.reason in SELF_CLOSING:
                detail = f"a {case.reason} case closes itself; resolve its record instead"
                raise Problem("command_refused", detail)
            record = None
            if case.kind and case.record_id and case.closed_at is None:
                record = change.record(Ref(case.kind, case.record_id))
                locked = next((c for c in record.cases if c.id == case_id), None)
            else:
                locked = change.store.get(rows.Case, lock=True, id=case_id)
            if locked:
                change.close_case(locked, record, operator, note)
                about = record or case.account
                change.note(about, "operator", "close_case", "done", operator=operator, note=note)
            return locked or case

        return presenting.case_view(await self._core.change(close))

    async def set_paused(self, account_name: str, paused: bool, operator: str) -> AccountStatus:
        """A pause stops every refund and transfer of the account from being sent. Queries go on."""
        account = self._core.context.account(account_name)
        table = schema.payouts

        def switch(change: Change) -> None:
            transfers.lock_account(change, account.name).paused = paused
            command = "pause" if paused else "resume"
            change.note(account.name, "operator", command, "done", operator=operator)
            if not paused:  # The sweep then wakes them, at its own pace.
                change.store.connection.execute(
                    table.update()
                    .where(table.c.next_check_at.is_not(None), table.c.account == account.name)
                    .where(table.c.state.not_in(sorted(FINAL_PAYOUT_STATES)))
                    .values(next_check_at=change.now, version=table.c.version + 1)
                )

        await self._core.change(switch)
        return AccountStatus(name=account.name, channel=account.channel.name, paused=paused)
