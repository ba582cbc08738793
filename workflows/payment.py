"""A payment: get the buyer a way to pay, find out whether they did, and close what they did not."""

from daozhang.model.cases import Reason
from daozhang.model.standing import AttemptStanding, Call, Finding, PaymentStanding, Step
from daozhang.model.states import AttemptState, Kind, PaymentState
from daozhang.model.timing import nth_gap
from daozhang.workflows.flow import Flow, said

_ENDING = (AttemptState.CLOSING, AttemptState.CANCELLING)
_COMING = {
    AttemptState.CREATING: "Create the order at the channel",
    AttemptState.OPEN: "Ask whether the buyer has paid",
    AttemptState.PAYING: "Ask whether the buyer has entered the password",
    AttemptState.CLOSING: "Query, then close if unpaid",
    AttemptState.CANCELLING: "Query, then cancel again",
    AttemptState.ABANDONED: "Ask whether an abandoned attempt has appeared",
}


class PaymentFlow(Flow[PaymentStanding]):
    kind = Kind.PAYMENT
    standing_type = PaymentStanding

    async def run(self) -> None:
        await self.step(Step.READ)
        while await self.has_work():
            due, attempt = self._most_urgent()
            pending = self.record.headline.state == PaymentState.PENDING
            if pending and self.record.expires_at <= max(due, self.now()):
                if await self.rest_until(self.record.expires_at, "Close the order at its expiry"):
                    await self.step(Step.BEGIN_CLOSING, until=self.record.expires_at)
            elif attempt is None:
                if await self.rest_until(due, "Wait for a caller or an operator"):
                    await self.step(Step.READ)
            elif await self.rest_until(due, _COMING.get(attempt.state, "Query again")):
                match attempt.state:
                    case AttemptState.CREATING if not attempt.barcode:
                        await self._create_checkout(attempt)
                    case AttemptState.CREATING | AttemptState.PAYING:
                        await self._charge_at_till(attempt)
                    case _:
                        await self._query_then_close(attempt)

    async def _create_checkout(self, attempt: AttemptStanding) -> None:
        """The same number and parameters, a bounded number of times; then query; then a case."""
        if attempt.needs_new_number:
            await self.step(Step.RENUMBER, attempt=attempt.ordinal)
        elif attempt.may_create and attempt.recheck_at is None:
            await self.call(Call.CREATE_CHECKOUT, attempt)
            self.inbox.answer()
        else:
            await self._query_then_close(attempt)

    async def _charge_at_till(self, attempt: AttemptStanding) -> None:
        """Charge; on no clear answer query; not found, charge again; out of time, cancel."""
        if attempt.tries == 0 and attempt.may_create:
            await self.call(Call.CHARGE_BARCODE, attempt)
            self.inbox.answer()
        else:
            await self.call(Call.QUERY_PAYMENT, attempt)
            queried = self._attempt(attempt.ordinal)
            if queried and queried.finding is not Finding.UNANSWERED:
                await self._act_on_unfinished_charge(queried)
        await self._escalate_if_overdue(attempt.ordinal)

    async def _act_on_unfinished_charge(self, attempt: AttemptStanding) -> None:
        waited = self.now() - (attempt.first_sent_at or self.now())
        time_is_up = waited >= self.timing.till_wait and self._has_tried(attempt)
        if attempt.state in _ENDING or time_is_up:
            await self._end(attempt)
        elif attempt.finding is Finding.NOT_FOUND and attempt.may_create:
            await self.call(Call.CHARGE_BARCODE, attempt)

    async def _query_then_close(self, attempt: AttemptStanding) -> None:
        """Paid is paid and closed is closed. Only what the query shows unpaid is closed, and
        any answer to that but success leads back to the query."""
        await self.call(Call.QUERY_PAYMENT, attempt)
        queried = self._attempt(attempt.ordinal)
        if queried and queried.state in _ENDING and queried.finding is not Finding.UNANSWERED:
            await self._end(queried)
        await self._escalate_if_overdue(attempt.ordinal)

    async def _end(self, attempt: AttemptStanding) -> None:
        if attempt.may_cancel:
            await self.call(Call.CANCEL_PAYMENT, attempt)
        elif attempt.finding is Finding.FOUND:
            await self.call(Call.CLOSE_PAYMENT, attempt)

    async def _escalate_if_overdue(self, ordinal: int) -> None:
        attempt = self._attempt(ordinal)
        if attempt is None or attempt.escalated or not self._has_tried(attempt):
            return
        overdue = self.now() >= attempt.since + self.timing.retry_for
        match attempt.state:
            case AttemptState.CREATING if not attempt.barcode:
                if overdue or attempt.tries >= self.timing.create_tries:
                    await self.escalate(Reason.CREATE_UNKNOWN, attempt)
            case AttemptState.CREATING | AttemptState.PAYING if overdue:
                await self.escalate(Reason.TILL_UNKNOWN, attempt)
            case AttemptState.CLOSING | AttemptState.CANCELLING if overdue:
                await self.escalate(Reason.CLOSE_UNKNOWN, attempt)
            case AttemptState.ABANDONED if overdue:
                if self.now() >= attempt.watch_until + self.timing.retry_for:
                    await self.escalate(Reason.CLOSE_UNKNOWN, attempt)

    def _has_tried(self, attempt: AttemptStanding) -> bool:
        return attempt.calls >= self.timing.tries_before_case

    def _attempt(self, ordinal: int) -> AttemptStanding | None:
        return next((a for a in self.record.attempts if a.ordinal == ordinal), None)

    def _most_urgent(self) -> tuple[float, AttemptStanding | None]:
        """The attempt whose turn comes first. Among those already due, the buyer's own."""
        now = self.now()
        turns = [(max(now, self.or_recheck(self._due(a), a)), a) for a in self.record.attempts]
        idle: tuple[float, AttemptStanding | None] = (now + self.timing.final_gap_max, None)
        return min(reversed(turns), key=lambda turn: turn[0], default=idle)

    def _due(self, attempt: AttemptStanding) -> float:
        timing, last = self.timing, attempt.called_at
        if attempt.escalated:
            longest = timing.slow_gap_max if self.record.cases else timing.final_gap_max
            return last + self.jittered(timing.slow(last - attempt.since, longest))
        match attempt.state:
            case AttemptState.OPEN:
                return self.record.plan_at + nth_gap(timing.payment_gaps, self.record.plan_step)
            case AttemptState.PAYING:
                return last + timing.till_gap
            case AttemptState.ABANDONED if last < attempt.watch_until:
                gap = nth_gap(timing.payment_gaps, attempt.calls)
                return min(max(last, attempt.since) + gap, attempt.watch_until)
            case AttemptState.CREATING if not attempt.barcode:
                at_once = attempt.needs_new_number or attempt.tries == attempt.calls == 0
                tries = max(attempt.tries, attempt.calls)
                return 0 if at_once else last + self.jittered(timing.back_off(tries))
        # After a request with no clear answer the first query follows at once.
        if attempt.calls == 0 or (attempt.finding is Finding.SENT and attempt.calls <= 2):
            return 0
        return last + self.jittered(timing.back_off(attempt.calls // 2))

    def known(self) -> list[str]:
        return [f"Attempt {a.ordinal} is {a.state}; {said(a)}" for a in self.record.attempts]
