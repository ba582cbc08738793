"""The promises, stated over the sandbox's books, the ledger and the events.

Call it once the work has had time to end. It shares no logic with the rules that it checks, and
reads every event, so a claim that was wrong for a moment counts even if it was later put right.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from daozhang.dev.checker import shared_orders, shares
from daozhang.dev.checker.answers import Answer, answers_were_true
from daozhang.dev.checker.evidence import (
    CLOCK_SLACK,
    Claims,
    Findings,
    MoneyKey,
    Truth,
    key_of,
    lost_retries,
)
from daozhang.dev.checker.holdings import orders_report_what_is_held
from daozhang.dev.checker.merchants import merchants_are_apart
from daozhang.dev.checker.people import Decisions, only_people_restart
from daozhang.dev.checker.refused_transfers import one_case_speaks_for_an_account
from daozhang.ledger import history, rows
from daozhang.model.cases import Reason
from daozhang.model.states import SHARING_KINDS, Kind, Ref

_AUTOMATIC = ("duplicate", "late")
_UNPAID = ("failed", "cancelled", "returned")


@dataclass(frozen=True)
class Violation:
    promise: str
    subject: str
    detail: str

    def __str__(self) -> str:
        return f"{self.promise} {self.subject}: {self.detail}"


def check(
    truth: Truth,
    claims: Claims,
    *,
    approvals: int = 2,
    heard: Collection[int] | None = None,
    answers: Iterable[Answer] = (),
) -> list[Violation]:
    """`heard` is the positions of the events that reached the merchant, where that is known."""
    decisions, answers = Decisions(claims, approvals), list(answers)
    checker = _Checker(truth, claims, decisions)
    lines = shares.read_lines(truth, claims)
    orders = shared_orders.read_orders(truth, claims, lines)
    findings = (
        ("P1", checker.nothing_is_paid_out_twice()),
        ("P1", shares.each_moves_money_once(lines)),
        ("P2", checker.no_payment_is_lost()),
        ("P3", checker.nothing_is_paid_without_proof()),
        ("P3", only_people_restart(claims)),
        ("P3", shares.none_succeeds_without_proof(lines, decisions)),
        ("P4", checker.unknown_is_never_failed()),
        ("P4", shares.none_that_was_paid_is_failed(truth, claims, lines)),
        ("P5", checker.a_buyer_is_charged_once()),
        ("P5", shared_orders.stay_within_their_money(orders)),
        ("P5", shared_orders.plans_make_and_lose_no_fen(claims, orders)),
        ("P6", checker.nothing_is_forgotten()),
        ("P6", one_case_speaks_for_an_account(claims)),
        ("P6", shared_orders.end_unfrozen_or_with_a_case(truth, claims)),
        ("P6", shared_orders.no_plan_lapses_unsaid(truth, claims, orders)),
        ("P7", checker.the_merchant_hears(heard)),
        ("P8", orders_report_what_is_held(truth, claims, decisions)),
        ("P8", answers_were_true(truth, claims, answers)),
        ("P8", shares.shares_are_their_lines(claims)),
        ("P8", shared_orders.report_what_moved(truth, orders, decisions)),
        ("P9", merchants_are_apart(truth, claims, answers)),
    )
    return [Violation(p, *finding) for p, found in findings for finding in found]


def _is_proved_and_undisputed(payout: rows.Payout) -> bool:
    return payout.state == "succeeded" and not (payout.forced or payout.cases)


class _Checker:
    def __init__(self, truth: Truth, claims: Claims, decisions: Decisions) -> None:
        self.truth, self.claims, self.decisions = truth, claims, decisions
        self.history = claims.history
        self.owners = {key_of(a): r for r in claims.records.values() for a in r.attempts}
        # Money under a number that no record has can only be looked into, and its case closed.
        seen = [c for c in claims.cases if c.kind is None and (c.closed_at is None or c.closed_by)]
        self.strays = {
            (case.merchant, number)
            for case in seen
            for number in (case.evidence.get("number"), *case.evidence.get("later_numbers", ()))
        }

    def _is_stray(self, account: str, number: str) -> bool:
        return (self.claims.merchant_of(account), number) in self.strays

    def _times_paid(self, payout: rows.Payout) -> int:
        return sum(self.truth.net_count[key_of(attempt)] for attempt in payout.attempts)

    def nothing_is_paid_out_twice(self) -> Findings:
        for payout in self.claims.refunds_and_transfers:
            elsewhere = payout.ref in self.truth.paid_by_other_means
            if (times := self._times_paid(payout) + elsewhere) > 1:
                yield payout.ref.workflow_id, f"was paid {times} times"
            for movement in (m for a in payout.attempts for m in self.truth.movements[key_of(a)]):
                if movement.amount_fen != payout.amount_fen and not self._is_disputed(payout):
                    yield payout.ref.workflow_id, f"moved {movement.amount_fen} fen"
        for key, count in self.truth.net_count.items():
            ours = not key[2].startswith("PORTAL")
            unknown = key not in self.owners and not self._is_stray(*key[1:])
            if key[0] != "payment" and count and ours and unknown and not self._is_counted(key):
                yield "/".join(key), "was paid under a number that the ledger does not have"

    def _is_disputed(self, payout: rows.Payout) -> bool:
        decided = self.decisions.agreed_on(payout.ref, "succeeded", "failed", "settled_elsewhere")
        return payout.has_case(Reason.MISMATCH) or (payout.current.disputed and decided)

    def _is_counted(self, refund: MoneyKey) -> bool:
        """Whether it is out of a known trade, which P8 holds to its exact balance."""
        trade = self.truth.movements[refund][0].payment_number or ""
        return self._is_stray(refund[1], trade) or ("payment", refund[1], trade) in self.owners

    def no_payment_is_lost(self) -> Findings:
        for key in [key for key in self.truth.net_count if key[0] == "payment"]:
            payment = self.owners.get(key)
            if not self.truth.kept_fen(key):
                continue
            if not isinstance(payment, rows.Payment):
                if not self._is_stray(*key[1:]):
                    yield "/".join(key), "was taken, and the ledger knows nothing of it"
            elif not self._accounts_for(payment, key):
                yield payment.ref.workflow_id, f"is {payment.state}, and {key[2]} was taken"

    def _accounts_for(self, payment: rows.Payment, key: MoneyKey) -> bool:
        """Whether the money is anybody's concern at all. P8 says how much of it must be."""
        attempt = next(a for a in payment.attempts if key_of(a) == key)
        if payment.cases or (payment.state == "paid" and attempt is payment.paying_attempt):
            return True
        if attempt.disputed:
            return self.decisions.agreed_on(payment.ref, "paid", "closed")
        return any(r.cases or self.decisions.vouch_for(r) for r in self.claims.refunds_of(attempt))

    def nothing_is_paid_without_proof(self) -> Findings:
        for ref, events in self.history.items():
            for event in events:
                state = event.data["state"]
                if event.data["forced"]:
                    if not self._was_decided(ref, event):
                        yield ref.workflow_id, f"was forced to {state} without its approvals"
                elif ref.kind in SHARING_KINDS:
                    continue
                elif state in ("paid", "succeeded") and not self._had_moved(ref, event):
                    yield ref.workflow_id, f"was called {state} when no such money had moved"
        for payout in self.claims.refunds_and_transfers:
            for_good = payout.state == "succeeded" and not (payout.is_watched or payout.cases)
            if for_good and not (self._times_paid(payout) or self.decisions.vouch_for(payout)):
                yield payout.ref.workflow_id, "is succeeded for good, unpaid and unapproved"

    def _was_decided(self, ref: Ref, event: history.Event) -> bool:
        state = event.data["state"]
        if event.data.get("settled_elsewhere"):
            return self.decisions.agreed_on(ref, "settled_elsewhere", "succeeded")
        if state in ("paid", "failed"):
            return self.decisions.agreed_on(ref, state)
        return self.decisions.made(ref, state)

    def _had_moved(self, ref: Ref, event: history.Event) -> bool:
        if ref.kind is Kind.PAYMENT:
            paid = event.data["paid"]
            keys = [("payment", paid["account"], paid["number"])] if paid else []
        else:
            keys = self._keys(ref, event)
        return any(
            movement.amount_fen == event.data["amount_fen"]
            and movement.at <= event.at + CLOCK_SLACK
            for key in keys
            for movement in self.truth.movements[key]
        )

    def _keys(self, ref: Ref, event: history.Event) -> list[MoneyKey]:
        numbers = [*event.data["earlier_numbers"], event.data["number"]]
        return [(ref.kind.value, event.data["account"], number) for number in numbers]

    def unknown_is_never_failed(self) -> Findings:
        for ref, events in self.history.items():
            if ref.kind in (Kind.PAYMENT, *SHARING_KINDS):
                continue
            for index, event in enumerate(events):
                if event.data["state"] in _UNPAID and not event.data["forced"]:
                    retries = [e.at for e in events[index:] if e.data["state"] == "created"]
                    if payout := self.claims.records.get(ref):
                        retries += lost_retries(self.truth, self.claims, payout, event.at)
                    if self._was_paid(self._keys(ref, event), before=min(retries, default=None)):
                        yield ref.workflow_id, f"was called {event.data['state']}, and was paid"
        for payout in self.claims.refunds_and_transfers:
            if payout.state in _UNPAID and self._times_paid(payout) and not payout.cases:
                yield payout.ref.workflow_id, f"is {payout.state}, and was paid"
        for payment in self.claims.payments:
            yield from self._closed_before_it_was(payment)

    def _was_paid(self, keys: list[MoneyKey], before: float | None) -> bool:
        return any(
            self.truth.net_count[key] and (before is None or movement.at < before)
            for key in keys
            for movement in self.truth.movements[key]
        )

    def _closed_before_it_was(self, payment: rows.Payment) -> Findings:
        called_closed = {key_of(a): a.since for a in payment.attempts if a.state == "closed"}
        for event in reversed(self.history[payment.ref]):
            for shown in event.data["attempts"]:
                if shown["state"] == "closed":
                    called_closed["payment", shown["account"], shown["number"]] = event.at
        reached_buyer = {key_of(attempt) for attempt in payment.attempts if attempt.reached_buyer}
        disputed = {key_of(attempt) for attempt in payment.attempts if attempt.disputed}
        for key, at in called_closed.items():
            if key in disputed:  # The money under that number is not this order's.
                continue
            if self.truth.net_count[key] and not self._was_refunded_unseen(payment, key):
                yield payment.ref.workflow_id, f"{key[2]} was called closed, and was paid"
            elif key in reached_buyer and self.truth.was_payable(key, at + CLOCK_SLACK):
                yield payment.ref.workflow_id, f"{key[2]} was called closed while still payable"

    def _was_refunded_unseen(self, payment: rows.Payment, key: MoneyKey) -> bool:
        """Alipay may show a trade that was paid and refunded elsewhere as simply closed."""
        refunded_by_us = any(
            refund.origin != "portal"
            for attempt in payment.attempts
            if key_of(attempt) == key
            for refund in self.claims.refunds_of(attempt)
        )
        return not self.truth.kept_fen(key) and not refunded_by_us

    def a_buyer_is_charged_once(self) -> Findings:
        for payment in self.claims.payments:
            name = payment.ref.workflow_id
            kept = [a for a in payment.attempts if self.truth.kept_fen(key_of(a)) > 0]
            if len(kept) > 1 and not all(self._accounts_for(payment, key_of(a)) for a in kept):
                yield name, f"the buyer was charged {len(kept)} times"
            proved = [e for e in self.history[payment.ref] if not e.data["forced"]]
            if sum(event.type == "payment.paid" for event in proved) > 1:
                yield name, "was announced as paid twice"
            if any(self.truth.kept_fen(key_of(attempt)) < 0 for attempt in payment.attempts):
                yield name, "more was refunded than was paid"
            for attempt in payment.attempts:
                own = (r for r in self.claims.refunds_of(attempt) if r.origin in _AUTOMATIC)
                if sum(r.amount_fen for r in own if r.state == "succeeded") > payment.amount_fen:
                    yield name, f"says that more of {attempt.number} was returned than was paid"
            paying = payment.paying_attempt
            refunds = self.claims.refunds_of(paying) if paying else []
            if paying and paying.cancel_at:
                yield name, "was paid by an attempt that was being cancelled"
            if any(refund.origin in _AUTOMATIC for refund in refunds):
                yield name, "the payment that paid the order was refunded as a second one"
            succeeded = sum(
                r.amount_fen for r in refunds if r.state == "succeeded" and not r.repaid_by
            )
            if paying and payment.refunded_fen != succeeded + paying.stated_refund_fen:
                yield name, f"says {payment.refunded_fen} fen refunded, its refunds {succeeded}"
            proved_fen = sum(r.amount_fen for r in refunds if _is_proved_and_undisputed(r))
            if paying and proved_fen > self.truth.refunded_fen[key_of(paying)]:
                yield name, f"its refunds claim {proved_fen} fen, more than went back"

    def nothing_is_forgotten(self) -> Findings:
        for record in self.claims.records.values():
            if not record.is_final and not record.case_reasons:
                yield record.ref.workflow_id, f"is still {record.state}, with no case"
            if record.next_check_at is None and (record.case_reasons or record.is_watched):
                yield record.ref.workflow_id, "has work left and no next check"

    def the_merchant_hears(self, heard: Collection[int] | None) -> Findings:
        journalled = Counter(
            Ref(entry.kind, entry.record_id)
            for entry in self.claims.state_entries
            if entry.kind and entry.record_id and "was" in entry.detail
        )
        for ref, record in self.claims.records.items():
            events = self.history[ref]
            imported = isinstance(record, rows.Payment) and record.attempts and not record.subject
            if not imported and (not events or events[-1].data["state"] != record.state):
                yield ref.workflow_id, f"is {record.state}, and no event says so"
            if events and events[-1].data["forced"] != record.forced:
                yield ref.workflow_id, "is no longer forced, and no event says so"
            if len(events) != journalled[ref]:
                yield ref.workflow_id, f"has {journalled[ref]} changes and {len(events)} events"
            versions = [event.data["version"] for event in events]
            if versions != sorted(set(versions)):
                yield ref.workflow_id, f"its events have the versions {versions}"
        announced = {e.data["id"] for e in self.claims.events if e.type == "case.opened"}
        for case in self.claims.cases:
            if case.id not in announced:
                yield case.id, "was opened with no event"
        for event in self.claims.events if heard is not None else ():
            if event.position not in (heard or ()):
                yield f"evt_{event.position}", f"{event.type} never reached the merchant"
