"""The signed queries that a bill prompts. A line never changes the ledger; their answers do."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from daozhang.channels.base import Channel, RefundOrder
from daozhang.ledger.books import Books, Entry
from daozhang.ledger.rows import Case
from daozhang.model.cases import Reason
from daozhang.model.errors import Problem
from daozhang.model.messages import message
from daozhang.model.outcomes import Answer, NotFound, PayoutReport, Trade
from daozhang.model.reconciliation import Result
from daozhang.model.snapshots import LastResult
from daozhang.model.states import Kind
from daozhang.reconciliation.subject import Subject
from daozhang.reconciliation.verdicts import Line, LineVerdict
from daozhang.rules import notices, payment_results
from daozhang.rules.transaction import LedgerTransaction
from daozhang.service.calls import QUERIES, journal_call
from daozhang.service.daozhang import Daozhang

T = TypeVar("T")

AT_ONCE = 50
_TRIES = 3
_SILENCES_BEFORE_GIVING_UP = 16
_FOR_EVIDENCE_ONLY = 200  # Queries per bill that can repair nothing.


class Heard(NamedTuple):
    note: str = ""
    answered: bool = True
    case_id: str | None = None  # The case that this number already has.


async def each(items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
    """Do `work` on every item, `AT_ONCE` at a time. The first error stops the rest."""
    queue = iter(items)

    async def take_turns() -> None:
        for item in queue:
            await work(item)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(AT_ONCE):
                tasks.create_task(take_turns())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


class BillQueries:
    """The queries of one run over one bill."""

    def __init__(self, service: Daozhang, subject: Subject) -> None:
        self._runtime = service.runtime
        self._calls = service.calls
        self._subject = subject
        self._silences = 0
        self._evidence_left = _FOR_EVIDENCE_ONLY

    def may_seek_evidence(self) -> bool:
        self._evidence_left -= 1
        return self._evidence_left >= 0

    async def about_line(self, verdict: LineVerdict) -> Heard:
        line, entry = verdict.line, verdict.entry
        if entry is None:
            return await self._patiently(partial(self._ask_unknown, line, line.amount_fen))
        if line.kind == "refund" and entry.kind is Kind.PAYMENT:
            if entry.may_have_unlisted_refunds:
                return await self._patiently(partial(self._ask_unknown, line, entry.amount_fen))
            heard = await self.about_entry(entry)  # A refund needs its payment recorded first.
            entry = await self._reread(entry)
            if entry.may_have_unlisted_refunds:
                return await self.about_line(verdict._replace(entry=entry))
            return heard
        if verdict.result is Result.MISSED:
            await self._runtime.write(partial(self._note_line, line, entry))
        return await self.about_entry(entry)

    def _note_line(self, line: Line, entry: Entry, tx: LedgerTransaction) -> None:
        """So that the record's journal shows why it is about to change."""
        where: dict[str, Any] = {"day": self._subject.day.isoformat(), "line": line.line}
        outcome = f"lists_the_{line.kind}"
        # An order of the first release may have moved on to another merchant's account.
        about = tx.find_record(entry.ref) or self._subject.account.name
        tx.note(about, "bill", "bill", outcome, number=line.number, **where)

    async def about_entry(self, entry: Entry) -> Heard:
        return await self._patiently(partial(self._ask_known, entry))

    async def _patiently(self, ask: Callable[[], Awaitable[Heard]]) -> Heard:
        heard = Heard(message("Not queried, since the channel was not answering."), answered=False)
        for tries in range(_TRIES):
            if self._silences >= _SILENCES_BEFORE_GIVING_UP:
                break
            if tries:
                await asyncio.sleep(self._runtime.timing.back_off(tries))
            heard = await ask()
            if heard.answered:
                break
        self._silences = 0 if heard.answered else self._silences + 1
        return heard

    async def _reread(self, entry: Entry) -> Entry:
        merchant_number = self._subject.merchant_number
        books = await self._runtime.ledger.read(
            lambda sql: Books(sql, merchant_number, [entry.number])
        )
        return books.find(entry.kind, entry.number, entry.payment_number) or entry

    async def _ask_known(self, entry: Entry) -> Heard:
        await self._calls.query(entry.ref, entry.ordinal)
        entry = await self._reread(entry)
        if entry.disputed:
            case_id = await self._runtime.read(partial(_mismatch_case, entry))
            return Heard(message("A query shows other details than the ledger."), case_id=case_id)
        if entry.last_result is LastResult.FOUND:
            return Heard(message("A query says {status}.", status=entry.code))
        if entry.last_result is LastResult.NOT_FOUND:
            return self._nothing_found(entry.kind, entry.at)
        return _silence(entry.code)

    async def _ask_unknown(self, line: Line, paid_fen: int) -> Heard:
        account = self._subject.account
        kind = Kind.PAYMENT if line.kind == "reversal" else Kind(line.kind)
        try:
            ask = _lookup(account.channel, kind, line, paid_fen)
        except Problem as problem:
            return Heard(message("It cannot be queried: {why}.", why=problem.detail))
        answer = await self._runtime.limits.call(account.name, QUERIES[kind], ask)
        found, number = answer.outcome, line.number or ""

        def record(tx: LedgerTransaction) -> Case | None:
            owner = None
            # A stranger is left to the bill's one case, where a notice would open one of its own.
            if isinstance(found, Trade | PayoutReport) and _concerns_us(tx, found):
                owner = notices.record_notice(tx, account, found)
            about = owner or account.name
            journal_call(tx, about, QUERIES[kind], answer, source="bill", number=number)
            key = payment_results.unknown_number_key(kind, account.channel.merchant_number, number)
            return tx.find_account_case(key)

        case = await self._runtime.write(record)
        if isinstance(found, Trade | PayoutReport):
            note = message("A query says {status}.", status=found.status)
            return Heard(note, case_id=case.id if case else None)
        if isinstance(found, NotFound):
            return self._nothing_found(kind, line.at)
        return _silence(getattr(found, "code", None))

    def _nothing_found(self, kind: Kind, at: float | None) -> Heard:
        window = self._subject.account.channel.capabilities.transfer_query_window
        age = self._runtime.clock() - at if at else 0
        if kind is Kind.TRANSFER and window and age >= self._runtime.context.scale(window):
            note = message(
                "It is past the channel's query window, so the bill is the only evidence."
            )
            return Heard(note)
        return Heard(message("A query finds nothing under this number."))


def _silence(code: str | None) -> Heard:
    return Heard(message("A query got no answer ({code}).", code=code), answered=False)


def _lookup(
    channel: Channel, kind: Kind, line: Line, paid_fen: int
) -> Callable[[Channel], Awaitable[Answer[Any]]]:
    number = line.number or ""
    match kind:
        case Kind.PAYMENT:
            trade = channel.freeze_lookup(number)
            return lambda channel: channel.query_payment(trade)
        case Kind.REFUND:
            paid = channel.freeze_lookup(line.payment_number)
            refund = channel.freeze_refund(
                RefundOrder(number, line.amount_fen, paid_fen, None, paid)
            )
            return lambda channel: channel.query_refund(refund)
        case Kind.TRANSFER:
            transfer = channel.freeze_transfer_lookup(number)
            return lambda channel: channel.query_transfer(transfer)
    raise ValueError(f"a {kind} cannot be looked up by its number alone")


def _concerns_us(tx: LedgerTransaction, notice: Trade | PayoutReport) -> bool:
    kind, number = Kind.PAYMENT if isinstance(notice, Trade) else notice.kind, notice.number
    if isinstance(notice, PayoutReport) and kind is Kind.REFUND:  # It is ours if its payment is.
        kind, number = Kind.PAYMENT, notice.payment_number or ""
    return tx.owner_of(kind, notice.merchant_number, number) is not None


def _mismatch_case(entry: Entry, tx: LedgerTransaction) -> str | None:
    found = tx.store.find(Case, record_id=entry.record_id, kind=entry.kind, reason=Reason.MISMATCH)
    return max(found, key=lambda case: case.opened_at).id if found else None
