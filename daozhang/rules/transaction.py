"""One ledger transaction: lock the rows, move their state, journal it, write the events."""

import hashlib
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from daozhang.ledger import folding, search
from daozhang.ledger.database import Connection
from daozhang.ledger.history import Event, JournalEntry
from daozhang.ledger.rows import Attempt, Case, Payment, Payout, Record
from daozhang.ledger.store import Records, Store
from daozhang.ledger.switches import Recovery
from daozhang.model.cases import Reason
from daozhang.model.commands import Operator, Reply
from daozhang.model.errors import NoSuchRecord, Problem
from daozhang.model.merchants import EVERYTHING, NO_MERCHANT
from daozhang.model.messages import Message, message, to_json
from daozhang.model.outcomes import Exchange
from daozhang.model.states import PaymentState, PayoutState, Ref, may_move
from daozhang.rules import waking
from daozhang.rules.context import Context

_KEY_LENGTH = 191
Renderer = Callable[[Context, Record | Case, float], BaseModel]


class IllegalMove(Exception):
    """A defect: the rules tried a move that the transition table forbids. Nothing is saved."""


class LedgerTransaction(Records):
    def __init__(self, connection: Connection, context: Context, *, lock: bool) -> None:
        super().__init__(connection, context.scope, lock=lock)
        self.context = context
        self.timing = context.timing
        self.now = context.clock()
        self.changed: set[Ref] = set()
        self._announced: dict[Ref, dict[str, Any]] = {}
        self._journal: list[JournalEntry] = []
        self._events: list[tuple[Event, Record | Case, dict[str, Any]]] = []
        self._moved: set[Record | Case] = set()
        self._for_the_sweep: dict[Ref, float] = {}

    def _keep(self, record: Record) -> None:
        super()._keep(record)
        self._announced[record.ref] = _claim(record)

    def recent_recovery(self) -> Recovery | None:
        """While there is one, an id that the ledger lacks may have been used before a restore."""
        recovery = self._recovery
        return recovery if recovery and self.now < recovery.until else None

    @property
    def restored_at(self) -> float:
        return self._recovery.began_at if self._recovery else 0

    def was_restored_since(self, at: float | None) -> bool:
        recovery = self._recovery
        return recovery is not None and (at or 0) <= recovery.in_flight_until

    @cached_property
    def _recovery(self) -> Recovery | None:
        return Store(self.store.connection).get(Recovery, id=1)

    def is_another_stores(self, ref: Ref) -> bool:
        """Whether a record that the caller cannot see has this id."""
        if self.context.scope.stores is None or self.find_record(ref):
            return False
        return bool(search.keys_held(self.store.connection, EVERYTHING, ref.kind, [ref.id]))

    def add(self, record: Record, *, announce: bool = True) -> None:
        if not self.context.scope.has_merchant(record.merchant):
            raise NoSuchRecord(*record.ref)
        if self.is_another_stores(record.ref):
            detail = message("the id {id!r} is not free; use a new one", id=record.callers_id)
            raise Problem("conflict", detail, field="id")
        if record.is_final:
            record.finished_at = self.now
        self._records[record.ref] = self.store.add(record)
        self._announced[record.ref] = _claim(record)
        if recovery := self.recent_recovery():
            record.version = recovery.first_version
            record.restore_check_at = (
                None if record.is_final else max(self.now, recovery.in_flight_until)
            )
        if announce:
            self._announce(record, None)

    def move(
        self, record: Record, state: PaymentState | PayoutState, *, overrule: bool = False
    ) -> None:
        """The only place where a record's state changes. `overrule` undoes a forced state."""
        old = record.state
        if state == old:
            return
        if not may_move(old, state, forced=overrule):
            raise IllegalMove(f"{record.ref.workflow_id} cannot go from {old} to {state}")
        if isinstance(record, Payment):
            record.state = PaymentState(state)
        else:
            record.state = PayoutState(state)
        record.finished_at = self.now if record.is_final else None
        self._announce(record, old)

    def _announce(self, record: Record, old: str | None, name: str | None = None) -> None:
        name = name or record.state
        record.version += 1
        self.note(record, "state", name, "forced" if record.forced else "", was=old)
        self._announced[record.ref] = _claim(record)
        at_that_moment = {"version": record.version, "finished_at": record.finished_at}
        at_that_moment |= _claim(record)
        self._emit(f"{record.kind}.{name}", record, at_that_moment)

    def _emit(self, event_type: str, about: Record | Case, fields: dict[str, Any]) -> None:
        record_id = about.record_id if isinstance(about, Case) else about.id
        subject = about.kind or "case"
        event = Event(at=self.now, type=event_type, subject=subject, record_id=record_id, data={})
        event.merchant, event.store = about.merchant, about.store
        self._events.append((event, about, fields))
        self._moved.add(about)

    def wake(self, record: Record) -> None:
        """Make sure that the record's workflow looks at it again."""
        self.changed.add(record.ref)

    def leave_to_sweep(self, record: Record, at: float) -> None:
        """Have its workflow woken at that time, and not by this commit."""
        self._for_the_sweep[record.ref] = at

    def open_case(
        self, record: Record, reason: Reason, detail: Message, /, **evidence: Any
    ) -> None:
        """A record has one open case for each reason and number.

        What is at stake is the `channel_fen` of the evidence, or else the record's amount.
        """
        number = evidence.get("number")
        if any((case.reason, case.number) == (reason, number) for case in record.cases):
            return
        case = Case(
            id=f"case_{self.context.token(64)}",
            reason=reason,
            kind=record.kind,
            record_id=record.id,
            merchant=record.merchant,
            store=record.store,
            account=record.account,
            amount_fen=evidence.get("channel_fen") or record.amount_fen,
            detail=detail,
            evidence=evidence,
            opened_at=self.now,
        )
        record.cases.append(self.store.add(case))
        self._case_changed(case, record)

    def open_account_case(
        self,
        key: str,
        reason: Reason,
        account: str,
        amount_fen: int,
        detail: Message,
        /,
        **evidence: Any,
    ) -> Case:
        """A case about no record. One `key` opens one case, ever."""
        if case := self.find_account_case(key):
            return case
        owner = self.context.accounts.get(account)
        case = Case(
            id=_account_case_id(key),
            reason=reason,
            kind=None,
            record_id=None,
            merchant=owner.merchant if owner else NO_MERCHANT,
            account=account,
            amount_fen=amount_fen,
            detail=detail,
            evidence=evidence,
            opened_at=self.now,
        )
        self._case_changed(self.store.add(case), None)
        return case

    def find_account_case(self, key: str) -> Case | None:
        return self.store.get_of_anyone(Case, lock=self.lock, id=_account_case_id(key))

    def close_case(
        self, case: Case, record: Record | None, by: str | None = None, note: str | None = None
    ) -> None:
        if case.closed_at is not None:
            return
        case.closed_at, case.closed_by, case.closing_note = self.now, by, note
        if record:
            record.cases.remove(case)
        self._case_changed(case, record)

    def close_cases(self, record: Record, *reasons: Reason) -> None:
        for case in [case for case in record.cases if case.reason in reasons]:
            self.close_case(case, record)

    def _case_changed(self, case: Case, record: Record | None) -> None:
        event_type = "case.opened" if case.closed_at is None else "case.closed"
        self._emit(event_type, copy(case), {})
        self.note(record or case.account, "state", event_type, case.reason, case=case.id)
        if record:
            record.open_cases = len(record.cases)
            self.wake(record)

    def note(
        self,
        about: Record | str,
        source: str,
        name: str,
        outcome: str,
        /,
        *,
        attempt: Attempt | None = None,
        number: str | None = None,
        exchange: Exchange | None = None,
        code: str | None = None,
        **detail: Any,
    ) -> None:
        """Append to the journal, about a record or else about an account."""
        record = None if isinstance(about, str) else about
        account = about if isinstance(about, str) else (attempt or about).account
        if self.context.requested_by:
            detail["requested_by"] = self.context.requested_by
        if exchange:
            detail |= {"request": exchange.request, "response": exchange.response}
        self._journal.append(
            JournalEntry(
                at=self.now,
                kind=record.kind if record else None,
                record_id=record.id if record else None,
                account=account,
                source=source,
                name=name,
                number=as_key(attempt.number if attempt else number),
                outcome=outcome,
                code=as_key(code or (exchange.code if exchange else None)),
                request_id=as_key(exchange.request_id) if exchange else None,
                detail=detail,
            )
        )

    def answer(
        self, record: Record, command: str, by: Operator, said: Reply, /, **detail: Any
    ) -> Reply:
        """Journal a command with its answer, which Temporal UI then shows."""
        record.last_command = f"{command} {said.result}: {said.text}"
        detail |= {"operator": by.name, "why": said.text, "params": said.params}
        detail["why_message"] = to_json(said.text)
        if not by.verified:
            detail["unverified"] = True
        self.note(record, "operator", command, said.result, code=said.code, **detail)
        return said

    def save(self, run_by: Ref | None, render: Renderer) -> list[Record]:
        """Write everything, and return the records whose workflows must be woken.

        `run_by` is the record whose own workflow made this change, and so sees its result.
        """
        for record in self.records():
            if _claim(record) != self._announced[record.ref]:  # With no change of state.
                self._announce(record, record.state, _name_of_news(record))
        to_wake = [record for record in self.records() if self._schedule(record, run_by)]
        if len(self._journal) == 1 and folding.fold(self.store, self._journal[0]):
            self._journal.clear()
        self.store.flush()
        self.store.append_journal(self._journal)
        for event, about, fields in self._events:
            view = render(self.context, _as_it_stood(about, fields), self.now)
            event.data = view.model_dump(mode="json")
        self.store.append_events([event for event, *_ in self._events])
        return to_wake

    def _schedule(self, record: Record, run_by: Ref | None) -> bool:
        if any(map(self.store.has_news, (record, *record.attempts))):
            self.wake(record)
        news = record.ref in self.changed
        if news and record not in self._moved:
            record.version += 1
        timing, now = self.timing, self.now
        if record.ref == run_by:
            if not waking.has_work_left(record):
                record.next_check_at = None
            elif "next_check_at" not in self.store.changes(record):
                # For an order at rest this saves its workflow the step of saying so.
                rested = waking.rests_until(record, timing) + timing.grace
                record.next_check_at = max(now + timing.lease, rested)
        elif news and (record.next_check_at is not None or waking.has_work_left(record)):
            delay = timing.lease if waking.can_wait(record, timing, now) else timing.grace
            record.next_check_at = self._for_the_sweep.get(record.ref, now + delay)
            return record.ref not in self._for_the_sweep
        return False


def _claim(record: Record) -> dict[str, Any]:
    """What the merchant must hear of whenever it changes."""
    claim = {"state": record.state, "forced": record.forced}
    if isinstance(record, Payout):
        claim["settled_elsewhere"] = record.settled_elsewhere
    return claim


def _as_it_stood(about: Record | Case, fields: dict[str, Any]) -> Record | Case:
    """It may have moved on in the same transaction, and a view derives much from its state."""
    earlier = copy(about)
    vars(earlier).update(fields)
    if isinstance(earlier, Payout) and not earlier.is_final:
        earlier.failure = None
    return earlier


def _name_of_news(record: Record) -> str:
    if record.forced:
        return record.state
    return "contradicted" if record.has_case(Reason.CONTRADICTED) else "confirmed"


def as_key(text: str | None) -> str | None:
    """A channel's text, cut to what an indexed column holds."""
    return text.replace("\x00", "")[:_KEY_LENGTH] if text else None


def _account_case_id(key: str) -> str:
    return f"case_{hashlib.sha256(key.encode()).hexdigest()[:24]}"
