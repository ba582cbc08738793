"""Taking payments."""

import asyncio
import math
from functools import partial

from daozhang.ledger import rows
from daozhang.ledger.errors import LedgerUnavailable
from daozhang.ledger.urgency import for_a_buyer, for_a_caller
from daozhang.model.errors import NoSuchRecord, Problem
from daozhang.model.merchants import merchant_in
from daozhang.model.outcomes import Cause, NotFound, Refused, Trade, code_of
from daozhang.model.requests import ImportRequest, PaymentRequest
from daozhang.model.states import AttemptState, Kind, PaymentState, Scene
from daozhang.model.views import Payment
from daozhang.rules import attempts, payment_requests, presenting, restore, tills
from daozhang.rules.payment_requests import Placement
from daozhang.rules.transaction import LedgerTransaction
from daozhang.service.calls import (
    CREATE_CHECKOUT,
    Calls,
    PaymentCall,
    attempt_at,
    journal_call,
    prepare,
)
from daozhang.service.checkouts import serve_checkout
from daozhang.service.listeners import check_wait
from daozhang.service.payment_status import PaymentStatus
from daozhang.service.runtime import Runtime, ambiguous

ANSWER_WITHIN = 4.5  # Seconds that a caller is kept waiting for a slow channel or Temporal.


class Payments:
    def __init__(self, runtime: Runtime, calls: Calls) -> None:
        self._runtime = runtime
        self._calls = calls
        self._clock = runtime.clock
        self.status = PaymentStatus(runtime, calls)

    async def create(self, request: PaymentRequest) -> Payment:
        """Create a payment, repeat it, or switch it to another way to pay. Safe to repeat.

        If the channel is slow, the payment comes back with its attempt still `creating`.
        """
        with for_a_caller(), for_a_buyer():
            return await self._create(request)

    async def _create(self, request: PaymentRequest) -> Payment:
        if request.store is None and (store := self._runtime.context.scope.only_store):
            request = request.model_copy(update={"store": store})
        if not request.account:
            account = await self._runtime.read(partial(tills.account_for, request=request))
            request = request.model_copy(update={"account": account})
        try:
            return await serve_checkout(self._runtime, request, self._place(request))
        except Problem:
            if request.replaces:
                await self._runtime.write(partial(restore.doubt_replacement, request=request))
            raise

    async def _place(self, request: PaymentRequest) -> Payment:
        self._runtime.ledger.shed_if_overloaded()
        give_up_at = self._clock() + ANSWER_WITHIN
        while True:
            placed, first_try = await self._runtime.write(
                partial(_place_and_prepare, request=request), wake=request.scene is Scene.CASHIER
            )
            payment = placed.payment
            if placed.ordinal == payment_requests.NO_ATTEMPT:
                return self._view(payment)
            try:
                if first_try:
                    # It outlives a caller whose time runs out, and needs no Temporal.
                    trying = self._runtime.in_background(self._calls.make(first_try))
                    await asyncio.wait([trying], timeout=give_up_at - self._clock())
                    payment = trying.result() if trying.done() else payment
                payment = await self._follow(payment, placed.ordinal, give_up_at)
            except LedgerUnavailable:
                if placed.ordinal is None:
                    raise
                return self._view(payment)  # It is stored, so a refusal would not be true.
            out_of_time = self._clock() >= give_up_at
            if placed.ordinal is not None:
                request = request.model_copy(update={"renew": False})
                if _is_answered(payment, placed.ordinal, request) or out_of_time:
                    return self._view(payment)
            elif out_of_time and _is_awaited(payment, None):
                raise payment_requests.unresolved(payment)

    async def _follow(
        self, payment: rows.Payment, ordinal: int | None, give_up_at: float
    ) -> rows.Payment:
        """Have the workflow act, and wait until it has or time is up."""
        if not _is_awaited(payment, ordinal):
            return payment  # Any lesser news is left to the sweep.
        with self._runtime.listeners.about(payment.ref) as listener:
            catching_up = self._runtime.starter.catch_up(presenting.summary(payment))
            self._runtime.in_background(catching_up).add_done_callback(listener.tell)
            while _is_awaited(payment, ordinal) and (left := give_up_at - self._clock()) > 0:
                await listener.wait(left)
                payment = await self.status.read(payment.id)
        return payment

    async def get(self, payment_id: str, *, refresh: bool = False, wait: float = 0) -> Payment:
        """Read a payment. `refresh` asks the channel first; `wait` goes on until it is final."""
        check_wait(wait)
        if wait:
            return self._view(await self.status.until_final(payment_id, wait))
        give_up_at = self._clock() + ANSWER_WITHIN
        ref = await self._runtime.locate(Kind.PAYMENT, payment_id)
        reading = self.status.refreshed(ref, give_up_at) if refresh else self.status.read(ref.id)
        return self._view(await reading)

    async def front_end_returned(self, payment_id: str) -> Payment:
        """The wallet told the front end "success" or "error". That is no evidence, so ask."""
        ref = await self._runtime.locate(Kind.PAYMENT, payment_id)

        def restart_polls(tx: LedgerTransaction) -> None:
            payment = tx.payment(ref.id)
            if payment.state is PaymentState.PENDING and payment.polls_from:
                payment.polls_from = tx.now

        await self._runtime.write(restart_polls)
        return await self.get(payment_id, refresh=True)

    async def close(self, payment_id: str) -> Payment:
        """Stop a payment. The answer is `closed`, `paid`, or `closing` if that is not known yet."""
        give_up_at = self._clock() + ANSWER_WITHIN
        key = await self._key_to_close(payment_id)
        payment = await self._runtime.write(lambda tx: payment_requests.request_close(tx, key))
        if not self._runtime.context.scope.covers(payment.merchant, payment.store):
            # To a store, an id that is now blocked looks like another store's.
            raise NoSuchRecord(Kind.PAYMENT, key)
        return self._view(await self._follow(payment, None, give_up_at))

    async def _key_to_close(self, payment_id: str) -> str:
        """Even an unknown id is closed, so it must be plain whose it would be."""
        context = self._runtime.context
        keys = context.keys_for(payment_id)
        if len(keys) > 1:
            possible = [key for key in keys if merchant_in(key) in context.merchants]
            keys = await self._runtime.holders(Kind.PAYMENT, keys) or possible
        if len(keys) > 1:
            raise ambiguous(payment_id, keys)
        if not context.scope.has_merchant(merchant_in(keys[0])):
            raise NoSuchRecord(Kind.PAYMENT, payment_id)
        return keys[0]

    async def import_paid(
        self, request: ImportRequest, *, refunds_as_of: float = math.inf
    ) -> Payment:
        """Take over an order that another system took, once a signed query shows it paid."""
        account = self._runtime.context.whole_account(request.account)
        by_number = account.channel.freeze_lookup(request.number)
        by_id = account.channel.freeze_lookup(request.number, channel_id=request.channel_id)
        if known := await self._runtime.read(lambda c: payment_requests.find_imported(c, request)):
            return self._view(known)
        ask = partial(self._runtime.limits.call, request.account, "query_payment")
        answer = await ask(lambda channel: channel.query_payment(by_number))
        if by_id != by_number and not isinstance(answer.outcome, Trade):
            answer = await ask(lambda channel: channel.query_payment(by_id))
        trade = answer.outcome
        if not isinstance(trade, Trade | NotFound):
            detail = f"the channel did not say whether {request.number} is paid ({code_of(trade)})"
            if isinstance(trade, Refused) and trade.cause is Cause.CONFIGURATION:
                detail += "; run doctor, or give the channel_id of an order with an odd number"
            raise Problem("unavailable", detail, retry_after=5)
        if isinstance(trade, NotFound) or not (trade.status.shows_money and trade.amount_fen):
            found = "no such trade" if isinstance(trade, NotFound) else f"it {trade.status}"
            raise Problem(
                "not_paid", f"{request.number}: the channel shows {found}", field="number"
            )

        def store(tx: LedgerTransaction) -> rows.Payment:
            payment = payment_requests.import_paid(tx, request, trade, min(refunds_as_of, tx.now))
            journal_call(tx, payment, "import_payment", answer, number=request.number)
            return payment

        return self._view(await self._runtime.write(store))

    def _view(self, payment: rows.Payment) -> Payment:
        return presenting.payment_view(self._runtime.context, payment, self._clock())


def _place_and_prepare(
    tx: LedgerTransaction, request: PaymentRequest
) -> tuple[Placement, PaymentCall | None]:
    placed = payment_requests.place(tx, request)
    attempt = attempt_at(placed.payment.attempts, placed.ordinal or 0)
    if attempt and attempts.claim_first_try(tx, placed.payment, attempt):
        return placed, prepare(tx, placed.payment, attempt, CREATE_CHECKOUT)
    return placed, None


def _is_awaited(payment: rows.Payment, ordinal: int | None) -> bool:
    """Whether the workflow still owes the answer: about this attempt, or else about all of them."""
    if payment.is_final:
        return False
    if ordinal is None:
        return payment.state is PaymentState.CLOSING or any(a.is_live for a in payment.attempts)
    attempt = payment.attempts[ordinal - 1]
    if presenting.is_rejected(attempt):
        return False
    return attempt.state in (AttemptState.CREATING, AttemptState.CLOSING)


def _is_answered(payment: rows.Payment, ordinal: int, request: PaymentRequest) -> bool:
    """False where the attempt or the order has ended, or is about to. Raises for a refusal."""
    if payment.state is PaymentState.PAID:
        return True
    attempt = payment.attempts[ordinal - 1]
    if presenting.is_rejected(attempt):
        raise _rejected(attempt)
    if attempt.is_barcode:
        return True
    if payment.state is not PaymentState.PENDING:
        return False
    if not payment_requests.is_same_way(payment.attempts[-1], request):
        raise payment_requests.unresolved(payment)  # Another request has taken the order over.
    return attempt.state is AttemptState.OPEN


def _rejected(attempt: rows.PaymentAttempt) -> Problem:
    refusal = attempt.refusal or {}
    who = "daozhang" if attempt.is_barcode and not attempt.reached_buyer else attempt.channel
    return Problem(
        "channel_rejected",
        f"{who} refused the payment: {refusal['code']} {refusal['message']}".strip(),
        field=refusal["field"],
        channel_code=refusal["code"],
    )
