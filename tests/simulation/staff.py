"""Finance and on-call, who come by once the faults have stopped and do as the manual says."""

import asyncio

from daozhang.dev.checker.evidence import Truth, key_of
from daozhang.model.cases import Reason
from daozhang.model.merchants import id_in
from daozhang.model.reconciliation import BillType, day_of, ready_at
from daozhang.model.requests import RefundRedirection
from daozhang.model.states import Kind, Ref
from daozhang.reconciliation.reconciler import Reconciler
from tests.simulation import actors as act

AFTER_OUTSIDE_REFUNDS = {
    Reason.REFUNDED_BEFORE_SEEN,
    Reason.REFUND_UNKNOWN,
    Reason.AUTO_REFUND_FAILED,
}
CARD = {"bank_type": "ICBC_DEBIT", "account": "6222020200112233445", "name": "张三"}
_ROUNDS = 3


async def tidy_up(world, *, follow_the_runbook):
    """A refund in the portal may be in no callback and no query, so its day is reconciled."""
    world.faults.wind_down(world)
    await world.settle()
    chores = [reconcile] if await _has_outside_refunds(world) else []
    if not chores and len(world.merchants) > 1 and world.random.random() < 0.3:
        chores.append(reconcile)
    if chores and not world.switches.alipay_refund_query_has_status:
        world.allowed_cases.add(Reason.BILL_MISSED)  # No query ever confirms the bill's refund.
    chores += [work_on_cases] * _ROUNDS if follow_the_runbook else []
    world.random.shuffle(chores)
    for chore in chores:
        if await chore(world):
            await world.settle()


async def _has_outside_refunds(world):
    refunds = {("refund", refund.account, refund.number) for refund in world.sandbox.refunds()}
    if not refunds:
        return False
    return bool(refunds - {key_of(a) for p in (await world.claims()).payouts for a in p.attempts})


async def _inline(work):
    return work()


async def reconcile(world):
    refunds = world.sandbox.refunds()
    bills = {(day_of(refund.created_at), refund.account) for refund in refunds}
    if len(world.merchants) > 1:
        bills |= {(day_of(o.paid_at), o.account) for o in world.sandbox.orders() if o.paid_at}
    if not (bills := sorted(bills)):
        return False
    await asyncio.sleep(max(0, ready_at(bills[-1][0]) + 60 - world.clock()))
    for day, account in bills:
        await reconcile_day(world, account, day)
    return True


async def reconcile_day(world, account, day):
    world.note(f"finance reconciles {account} for {day}")
    world.reached["reconciled"] += 1
    finance = world.of(world.accounts[account].merchant)
    await Reconciler(finance.service, offload=_inline).reconcile_bill(account, day, BillType.TRADE)


async def work_on_cases(world):
    cases = [case for case in (await world.claims()).open_cases if case.kind]
    for case in cases:
        if step := _RUNBOOK.get(case.reason):
            world.reached[f"runbook: {case.reason}"] += 1
            await step(world.of(case.merchant), case, Ref(case.kind, case.record_id))
    return bool(cases)


async def _close(world, case):
    close = world.service.operations.close_case
    return await act.ask(world, f"an closes {case.reason}", lambda: close(case.id, "an", "done"))


def _portal_total(world, number):
    return sum(
        refund.amount_fen
        for refund in world.sandbox.refunds()
        if refund.payment_number == number and refund.account in world.accounts
        if refund.state != "CLOSED"
    )


async def _decide_on_refunded_order(world, case, ref):
    if world.random.random() < 0.3 and await _close(world, case):  # The least effort first.
        return
    portal_fen = _portal_total(world, case.number)
    for outcome in world.random.sample(("paid", "closed"), 2):
        for refunded_fen in (None, portal_fen):
            if not (await world.service.queries.case(case.id)).closed_at:
                await act.force(world, ref, outcome, refunded_fen=refunded_fen)


async def _pay_by_other_means(world, ref):
    """Only where the portal shows that the channel has not paid it, and never will."""
    payout = (await world.claims()).records[ref]
    truth = Truth.at(world.sandbox)
    dead = payout.is_final or payout.current.status in (None, "to_merchant")
    if not dead or any(truth.net_count[key_of(attempt)] for attempt in payout.attempts):
        return False
    world.note(f"{ref.id} is paid by other means")
    world.paid_by_other_means.add(ref)
    return True


async def _end_unpaid_payout(world, case, ref):
    """Send it again, or pay by other means and say so; and a caller may try its luck too."""
    unfreezes = id_in(ref.id).startswith("finish/")  # Only the channel can do that.
    if unfreezes or (ref not in world.paid_by_other_means and world.random.random() < 0.5):
        retry = world.service.operations.retry
        if await act.ask(world, f"an retries {ref.id}", lambda: retry(ref, "an")):
            return await act.payee_confirms(world) if ref.kind is Kind.TRANSFER else None
    if not unfreezes and await _pay_by_other_means(world, ref):
        if world.random.random() < 0.5:
            await _close(world, case)
            await act.retry(world, ref)
            await asyncio.sleep(100)
        await act.force(world, ref, "settled_elsewhere")
    return None


async def _repay_buyer(world, case, ref):
    refund = (await world.claims()).records[ref]
    if refund.origin != "portal":
        return await _end_unpaid_payout(world, case, ref)
    order = (await world.claims()).records[Ref(Kind.PAYMENT, refund.payment_id)]
    portal_fen = _portal_total(world, order.attempts[refund.payment_attempt - 1].number)
    return await act.force(world, order.ref, order.state.value, refunded_fen=portal_fen)


async def _mend_contradiction(world, case, ref):
    if ref.kind is not Kind.PAYMENT and act.peek(world, ref) != "succeeded":
        await _end_unpaid_payout(world, case, ref)
    await _close(world, case)


async def redirect_to_card(world, ref):
    ref = world.own(ref)
    operations, to_card = world.service.operations, RefundRedirection(to="buyer_card", card=CARD)
    proposed = await act.ask(
        world, "an redirects", lambda: operations.redirect_refund(id_in(ref.id), to_card, "an")
    )
    if proposed:
        await act.ask(
            world, "bo approves", lambda: operations.approve(ref, "bo", proposed.proposal)
        )


_RUNBOOK = {
    Reason.REFUNDED_BEFORE_SEEN: _decide_on_refunded_order,
    Reason.REFUND_UNKNOWN: _decide_on_refunded_order,
    Reason.CONTRADICTED: _mend_contradiction,
    Reason.PAYOUT_STOPPED: _end_unpaid_payout,
    Reason.AUTO_REFUND_FAILED: _repay_buyer,
    Reason.REFUND_TO_MERCHANT: _end_unpaid_payout,
    Reason.REFUND_ABNORMAL: lambda world, _, ref: redirect_to_card(world, ref),
}
