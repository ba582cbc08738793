"""The queries that check a record after a restore from backup."""

import asyncio
from dataclasses import replace
from functools import lru_cache

from daozhang.ledger.rows import Payment, Payout
from daozhang.model.outcomes import Answer, NotFound, NotSent, PayoutReport, Trade, TradeOutcome
from daozhang.model.snapshots import AttemptRef, Call, LastResult
from daozhang.model.states import Ref, RefundOrigin
from daozhang.rules import missing_accounts, refunds, restore
from daozhang.rules.presenting import AnySnapshot
from daozhang.rules.transaction import LedgerTransaction
from daozhang.service.calls import PAYOUT_QUERIES, Calls, journal_call
from daozhang.service.payouts import next_request
from daozhang.service.runtime import Runtime, hand_over_if_lacking

_MOST_LOOKS_KEPT = 10_000


class Restore:
    def __init__(self, runtime: Runtime, calls: Calls) -> None:
        self._runtime = runtime
        self._calls = calls
        # Else a round would count only if a struggling channel answered all of its dozens at once.
        self._absent_in = lru_cache(_MOST_LOOKS_KEPT)(lambda _look: set[tuple[str, str]]())

    async def begin(self, window: float) -> restore.Recovering:
        """Run this on the restored ledger before any worker or API process starts."""
        return await self._runtime.write(lambda tx: restore.begin(tx, window))

    async def check(self, ref: Ref) -> AnySnapshot:
        """One round of queries. It moves no money, and a round that finds something is repeated."""
        await self._runtime.read(lambda tx: hand_over_if_lacking(tx, tx.record(ref)))
        record = await self._runtime.read(lambda tx: tx.record(ref))
        if record.restore_check_at is None or record.restore_check_at > self._runtime.clock():
            return await self._runtime.step(ref, lambda *_: None)
        if isinstance(record, Payment):
            return await self._check_payment(record)
        return await self._check_payout(record)

    async def _check_payment(self, seen: Payment) -> AnySnapshot:
        reach = len(seen.attempts) + seen.restore_check_reach
        look, possible = await self._runtime.read(
            lambda tx: (
                restore.current_look(tx, seen),
                restore.forgotten_payment_numbers(tx, seen, reach),
            )
        )
        absent = self._absent_in(look)
        numbers = [candidate for candidate in possible if candidate not in absent]
        answers = await asyncio.gather(*(self._look_up(*candidate) for candidate in numbers))
        absent.update(
            candidate
            for candidate, answer in zip(numbers, answers, strict=True)
            if isinstance(answer.outcome, NotFound)
        )

        def record(tx: LedgerTransaction, _: object) -> None:
            payment = tx.payment(seen.id)
            for (account, number), answer in zip(numbers, answers, strict=True):
                journal_call(tx, payment, Call.QUERY_FORGOTTEN_NUMBERS, answer, number=number)
                if isinstance(answer.outcome, Trade):
                    restore.adopt_trade(tx, payment, account, answer.outcome)
            found = sum(isinstance(answer.outcome, Trade) for answer in answers)
            if found > payment.restore_check_reach:
                payment.restore_check_reach = found  # Look further, at once.
            elif look == restore.current_look(tx, payment):  # Else its last look is now due.
                answered = all(isinstance(a.outcome, Trade | NotFound) for a in answers)
                answered &= not missing_accounts.unsearchable(tx, payment)
                restore.conclude(tx, payment, all_answered=answered)

        return await self._runtime.step(seen.ref, record)

    async def _look_up(self, account: str, number: str) -> Answer[TradeOutcome | NotSent]:
        return await self._runtime.limits.call(
            account, "query_payment", lambda c: c.query_payment(c.freeze_lookup(number))
        )

    async def _check_payout(self, seen: Payout) -> AnySnapshot:
        query = PAYOUT_QUERIES[seen.kind]
        other = await self._runtime.read(lambda tx: restore.other_first_number(tx, seen))
        if other and (snapshot := await self._check_other_number(seen, other)):
            return snapshot
        number, request = await next_request(self._runtime, seen)
        successor = replace(seen.current, number=number, request=request)
        _, answer = await asyncio.gather(
            self._calls.about_payout(AttemptRef(seen.kind, seen.id, seen.current.ordinal), query),
            self._runtime.limits.call(seen.account, query.name, lambda c: query.ask(c, successor)),
        )

        def record(tx: LedgerTransaction, _: object) -> None:
            payout = tx.payout(seen.ref)
            journal_call(tx, payout, Call.QUERY_FORGOTTEN_NUMBERS, answer, number=number)
            outcome = answer.outcome
            current = payout.current.last_result in (LastResult.FOUND, LastResult.NOT_FOUND)
            may_adopt = current or payout.current.disputed
            ours = payout.origin is not RefundOrigin.PORTAL
            # What a retry carried depends on what the channel says of the number before it.
            if isinstance(outcome, PayoutReport) and ours and may_adopt:
                restore.adopt_retry(tx, payout, request, outcome)
                return
            answered = current and isinstance(outcome, NotFound)
            restore.conclude(tx, payout, all_answered=answered or payout.current.disputed)

        return await self._runtime.step(seen.ref, record)

    async def _check_other_number(self, seen: Payout, number: str) -> AnySnapshot | None:
        """None if the channel has nothing under it. Anything else ends the round."""
        query = PAYOUT_QUERIES[seen.kind]
        request = await self._runtime.read(lambda tx: refunds.freeze(tx, seen, number))
        other = replace(seen.current, number=number, request=request)
        answer = await self._runtime.limits.call(
            seen.account, query.name, lambda c: query.ask(c, other)
        )

        def record(tx: LedgerTransaction, _: object) -> None:
            refund = tx.payout(seen.ref)
            journal_call(tx, refund, Call.QUERY_FORGOTTEN_NUMBERS, answer, number=number)
            if isinstance(answer.outcome, PayoutReport):
                restore.adopt_first_number(tx, refund, request, answer.outcome)
            elif not isinstance(answer.outcome, NotFound):
                restore.conclude(tx, refund, all_answered=False)

        snapshot = await self._runtime.step(seen.ref, record)
        return None if isinstance(answer.outcome, NotFound) else snapshot
