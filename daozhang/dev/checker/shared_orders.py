"""The promises for an order that is shared: its limits, its plan, its totals, its frozen rest."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction

from daozhang.dev.checker.evidence import Claims, Findings, Truth, key_of
from daozhang.dev.checker.people import Decisions
from daozhang.dev.checker.shares import UNPAID, Line
from daozhang.ledger import rows
from daozhang.ledger.history import Event
from daozhang.model.cases import Reason
from daozhang.model.clock import DAY
from daozhang.model.states import Kind
from daozhang.sandbox import Movement

_CAP = Fraction(30, 100)
_FEE = Fraction(6, 1000)
_WHOLE_SECONDS = 2  # The ledger knows the time of a payment no better.
_WARNED_BY = 28 / 30  # Of the time for which money stays frozen.


@dataclass(frozen=True)
class SharedOrder:
    payment: rows.Payment
    paid: rows.PaymentAttempt
    payouts: list[rows.Payout]
    lines: list[Line]  # Of its shares and its returns.
    moved: list[Movement]  # Its shares, returns and refunds, in the order of the books.

    @property
    def name(self) -> str:
        return self.payment.ref.workflow_id

    @property
    def has_cases(self) -> bool:
        return any(record.cases for record in (self.payment, *self.payouts))

    def moved_fen(self, kind: Kind) -> int:
        return sum(movement.amount_fen for movement in self.moved if movement.kind == kind)


def read_orders(truth: Truth, claims: Claims, lines: list[Line]) -> list[SharedOrder]:
    by_payment = defaultdict(list)
    for line in lines:
        by_payment[line.payout.payment_id].append(line)
    return [
        SharedOrder(
            payment,
            paid,
            claims.payouts_of(paid),
            by_payment[payment.id],
            truth.out_of[key_of(paid)],
        )
        for payment in claims.payments
        if payment.sharing and (paid := payment.paying_attempt)
    ]


def stay_within_their_money(orders: list[SharedOrder]) -> Findings:
    """A refund may follow a share at the merchant's own cost; a share never takes refunded money.

    The channel refuses some of these, so what the ledger promised is held to them too.
    """
    for order in orders:
        amount_fen, out_fen, held_fen = order.payment.amount_fen, 0, Counter[str | None]()
        for movement in order.moved:
            comes_back = movement.kind in ("share_return", "reversal")
            change_fen = -movement.amount_fen if comes_back else movement.amount_fen
            out_fen += change_fen
            held_fen[movement.payee] += change_fen
            if movement.kind == "share" and out_fen > amount_fen:
                yield order.name, f"shares, less returns, plus refunds came to {out_fen} fen"
            if movement.kind == "share_return" and held_fen[movement.payee] < 0:
                yield order.name, f"{movement.payee} gave back more than it was given"
        promised = Counter[tuple[Kind, str]]()
        for line in order.lines:
            if line.state not in UNPAID and not line.payout.has_case(Reason.CONTRADICTED):
                promised[line.payout.kind, line.payee] += line.amount_fen
        promised_fen = sum(fen for (kind, _), fen in promised.items() if kind is Kind.SHARE)
        if (most_fen := max(promised_fen, order.moved_fen(Kind.SHARE))) > amount_fen * _CAP:
            yield order.name, f"shares {most_fen} fen, which is over the cap"


def report_what_moved(truth: Truth, orders: list[SharedOrder], decisions: Decisions) -> Findings:
    for order in orders:
        said, payment = order.payment.sharing or {}, order.payment
        for kind, field in ((Kind.SHARE, "shared_fen"), (Kind.SHARE_RETURN, "returned_fen")):
            lines = [line for line in order.lines if line.payout.kind is kind]
            in_doubt_fen = sum(line.amount_fen for line in lines if line.is_in_doubt)
            vouched_fen = sum(x.amount_fen for x in lines if decisions.vouch_for(x.payout))
            over_fen = said[field] - (moved_fen := order.moved_fen(kind))
            if kind is Kind.SHARE_RETURN and _may_hide_returns(order):
                in_doubt_fen = max(in_doubt_fen, -over_fen)
            unseen_fen = in_doubt_fen + _unverified_fen(payment, field)
            if not -unseen_fen <= over_fen <= in_doubt_fen + vouched_fen:
                yield order.name, f"says {field} = {said[field]}, and {moved_fen} fen moved"
        freeze = truth.freezes.get(key_of(order.paid))
        room_fen = payment.amount_fen * _CAP - said["shared_fen"]
        if freeze and not order.has_cases:
            room_fen = min(room_fen, freeze.left_fen)
        if said["shareable_fen"] > max(room_fen, 0):
            yield order.name, f"offers {said['shareable_fen']} fen, and {room_fen} can be shared"


def _unverified_fen(payment: rows.Payment, field: str) -> int:
    """How much more than this total an open case says may have moved before a restore."""
    cases = (case for case in payment.cases if case.reason is Reason.SHARING_UNVERIFIED)
    return sum(case.evidence[field] for case in cases)


def _may_hide_returns(order: SharedOrder) -> bool:
    """A refund that is itself in doubt may have taken shares back with it."""
    return order.payment.has_case(Reason.REFUND_UNKNOWN, Reason.REFUNDED_BEFORE_SEEN) or any(
        p.kind is Kind.REFUND and p.cases and not p.is_final for p in order.payouts
    )


def end_unfrozen_or_with_a_case(truth: Truth, claims: Claims) -> Findings:
    attempts = {key_of(a): (p, a) for p in claims.payments for a in p.attempts}
    for key, freeze in truth.freezes.items():
        if key not in attempts:  # P2 wants a case about all of its money.
            continue
        payment, attempt = attempts[key]
        own = {payment.ref, *(payout.ref for payout in claims.payouts_of(attempt))}
        cases = [case for case in claims.cases if (case.kind, case.record_id) in own]
        name, said = payment.ref.workflow_id, (payment.sharing or {}).get("state")
        if freeze.left_fen and not any(case.closed_at is None for case in cases):
            yield name, f"is {said}, and {freeze.left_fen} fen are frozen with no case"
        if freeze.state == "EXPIRED" and truth.kept_fen(key):
            began = truth.movements[key][0].at
            in_time = began + (freeze.changed_at - began) * _WARNED_BY
            if not any(case.opened_at <= in_time for case in cases):
                yield name, "stayed frozen until the channel gave up, and nobody was told in time"


def plans_make_and_lose_no_fen(claims: Claims, orders: list[SharedOrder]) -> Findings:
    """A plan gives out all that is due and fits, and each line has its part of that to a fen."""
    for order in orders:
        lines = [line for line in order.lines if line.payout.terms["origin"] == "plan"]
        if not lines:
            continue
        amount_fen, (made, _) = order.payment.amount_fen, lines[0].history[0]
        refunded_fen, shared_fen = _promised_before(claims, order, made)
        left_fen = amount_fen - refunded_fen
        due = {
            line["receiver"]: line["amount_fen"]
            or Fraction(left_fen * line["basis_points"], 10_000)
            for line in (order.payment.sharing or {})["lines"]
        }
        frozen_fen = left_fen - math.floor(left_fen * _FEE + Fraction(1, 2))
        room_fen = min(frozen_fen, math.floor(amount_fen * _CAP)) - shared_fen
        fits_fen = min(math.floor(left_fen * _CAP), room_fen)
        due_fen = Fraction(sum(due.values()))
        given = Counter({line.receiver: line.amount_fen for line in lines})
        was_found = claims.restores and lines[0].payout.attempts[0].status is not None
        if was_found and given.total() != made.data["amount_fen"]:
            continue  # It ran before a restore, on a history that is lost. P1 checks its amounts.
        names, unshared_fen = _left_to_people(claims, order)
        if given.total() != (total_fen := min(math.floor(due_fen), fits_fen) - unshared_fen):
            yield order.name, f"its plan gives out {given.total()} fen, not {total_fen}"
        shrunk = fits_fen / due_fen if math.floor(due_fen) > fits_fen else 1
        for receiver in sorted({*due, *given}):
            exact = 0 if receiver in names else due.get(receiver, 0) * shrunk
            if abs(given[receiver] - exact) >= 1:
                yield order.name, f"its plan gives {receiver} {given[receiver]} of {float(exact)}"


def _left_to_people(claims: Claims, order: SharedOrder) -> tuple[list[str], int]:
    """The receivers whom a case says that the plan has not paid, and what they are owed."""
    for case in claims.cases:
        if (case.reason, case.record_id) == (Reason.PLAN_LAPSED, order.payment.id):
            return case.evidence["receivers"], case.evidence["unshared_fen"] or 0
    return [], 0


def no_plan_lapses_unsaid(truth: Truth, claims: Claims, orders: list[SharedOrder]) -> Findings:
    """A plan that had not run when the 30 days ended leaves a case that names it."""
    for order in orders:
        said, freeze = order.payment.sharing or {}, truth.freezes.get(key_of(order.paid))
        if not freeze or said["finish_wanted"]:
            continue
        lasted = freeze.changed_at - freeze.created_at
        if freeze.state != "EXPIRED" and lasted < 30 * DAY - _WHOLE_SECONDS:
            continue
        in_time = (p for p in order.payouts if p.created_at < freeze.changed_at - _WHOLE_SECONDS)
        ran = any(payout.terms.get("origin") in ("plan", "finish") for payout in in_time)
        left_fen = order.payment.amount_fen - order.moved_fen(Kind.REFUND)
        is_due = any(
            x["amount_fen"] or left_fen * x["basis_points"] >= 10_000 for x in said["lines"]
        )
        if left_fen and is_due and not (ran or _left_to_people(claims, order)[0]):
            yield order.name, "its plan lapsed, and no case says so"


def _under_the_portals_name(claims: Claims, payout: rows.Payout) -> list[Event]:
    """After a restore, a refund is taken for the portal's until its caller repeats it."""
    numbers = {attempt.number for attempt in payout.attempts}
    return [
        event
        for ref, events in claims.history.items()
        if ref.kind is payout.kind is Kind.REFUND and ref not in claims.records
        for event in events
        if event.merchant == payout.merchant and event.data["number"] in numbers
    ]


def _promised_before(claims: Claims, order: SharedOrder, made: Event) -> tuple[int, int]:
    """The order's refunds and its shares, as the merchant had been told of them by then."""
    had_a_figure = (order.paid.stated_at or 0) <= made.at
    fen = Counter({Kind.REFUND: order.paid.stated_refund_fen if had_a_figure else 0})
    for payout in order.payouts:
        events = [*_under_the_portals_name(claims, payout), *claims.history[payout.ref]]
        told = [event.data for event in events if event.position < made.position]
        if had_a_figure and payout.was_stated and not told:  # It was then part of that figure.
            fen[payout.kind] += payout.amount_fen
        for part in told[-1].get("lines", told[-1:]) if told else ():
            fen[payout.kind] += 0 if part["state"] in UNPAID else part["amount_fen"]
    return fen[Kind.REFUND], fen[Kind.SHARE]
