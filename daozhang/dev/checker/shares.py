"""The promises for each line of a share, and for each return."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from daozhang.dev.checker.evidence import CLOCK_SLACK, Claims, Findings, Truth, key_of, lost_retries
from daozhang.dev.checker.people import Decisions
from daozhang.ledger import history, rows
from daozhang.model.cases import Reason
from daozhang.model.states import Kind, Ref
from daozhang.rules.scrubbing import as_erased
from daozhang.sandbox import Movement

UNPAID = ("failed", "cancelled")


@dataclass(frozen=True)
class Line:
    """Money between the merchant and one receiver. A return is a single line."""

    payout: rows.Payout
    receiver: str
    payee: str  # The receiver's id at the channel.
    amount_fen: int
    moved: list[Movement]
    history: list[tuple[history.Event, str]]  # The state in which each event showed it.

    @property
    def name(self) -> str:
        return f"{self.payout.ref.workflow_id} ({self.receiver})"

    @property
    def state(self) -> str:
        return self.history[-1][1]

    @property
    def is_automatic(self) -> bool:
        """The channel took it back with a refund, so only the order's totals can vouch for it."""
        return bool(self.payout.terms["origin"] == "channel")

    @property
    def is_in_doubt(self) -> bool:
        payout = self.payout
        return payout.has_case(Reason.MISMATCH) or bool(payout.cases and not payout.is_final)


def read_lines(truth: Truth, claims: Claims) -> list[Line]:
    history, lines = claims.history, []
    for payout in claims.shares_and_returns:
        moved = [m for attempt in payout.attempts for m in truth.movements[key_of(attempt)]]
        for receiver, payee, amount_fen in _terms_of(claims, payout):
            shown = [(event, _state_in(event.data, receiver)) for event in history[payout.ref]]
            own = [m for m in moved if payee in (m.payee, as_erased(payout, m.payee))]
            lines.append(Line(payout, receiver, payee, amount_fen, own, shown))
    return lines


def _terms_of(claims: Claims, payout: rows.Payout) -> list[tuple[str, str, int]]:
    if payout.kind is Kind.SHARE:
        return [(x["receiver"], x["party"]["id"], x["amount_fen"]) for x in payout.terms["lines"]]
    share = claims.records[Ref(Kind.SHARE, payout.key_beside(payout.terms["share_id"]))]
    assert isinstance(share, rows.Payout)
    return [
        (receiver, payee, payout.amount_fen)
        for receiver, payee, _ in _terms_of(claims, share)
        if receiver == payout.terms["receiver"]
    ]


def _state_in(shown: dict[str, Any], receiver: str) -> str:
    own = (line for line in shown.get("lines", ()) if line["receiver"] == receiver)
    return str(next(own, shown)["state"])


def each_moves_money_once(lines: list[Line]) -> Findings:
    for line in (line for line in lines if not line.is_automatic):
        if len(line.moved) > 1:
            yield line.name, f"was paid {len(line.moved)} times"
        for movement in line.moved:
            if movement.amount_fen != line.amount_fen and not line.payout.current.disputed:
                yield line.name, f"moved {movement.amount_fen} fen"
    planned = Counter(
        (line.payout.payment_id, line.payee)
        for line in lines
        if line.moved and line.payout.terms["origin"] == "plan"
    )
    for (payment_id, payee), times in planned.items():
        if times > 1:
            yield f"payment/{payment_id}", f"its plan paid {payee} {times} times"


def none_succeeds_without_proof(lines: list[Line], decisions: Decisions) -> Findings:
    for line in (line for line in lines if not line.is_automatic):
        payout = line.payout
        for event, state in line.history:
            moved = any(movement.at <= event.at + CLOCK_SLACK for movement in line.moved)
            if state == "succeeded" and not (moved or event.data["forced"]):
                yield line.name, "was called succeeded when no such money had moved"
                break
        for_good = line.state == "succeeded" and not (payout.is_watched or payout.cases)
        if for_good and not (line.moved or decisions.vouch_for(payout)):
            yield line.name, "is succeeded for good, unpaid and unapproved"


def none_that_was_paid_is_failed(truth: Truth, claims: Claims, lines: list[Line]) -> Findings:
    for line in (line for line in lines if line.moved and not line.is_automatic):
        paid_at = min(movement.at for movement in line.moved)
        for event, state in line.history:
            retried = any(s == "created" and event.at <= e.at < paid_at for e, s in line.history)
            retried |= any(
                at <= paid_at for at in lost_retries(truth, claims, line.payout, event.at)
            )
            if state in UNPAID and not (event.data["forced"] or retried):
                yield line.name, f"was called {state}, and was paid"
        if line.state in UNPAID and not line.payout.cases:
            yield line.name, f"is {line.state}, and was paid"


def shares_are_their_lines(claims: Claims) -> Findings:
    """In every event, a share's state and total are those of its lines."""
    for event in (e for e in claims.events if e.type.startswith("share.") and e.data["lines"]):
        shown, lines = event.data, event.data["lines"]
        paid = [line["amount_fen"] for line in lines if line["state"] == "succeeded"]
        fits = {
            "succeeded": len(paid) == len(lines),
            "partly_succeeded": 0 < len(paid) < len(lines),
            **dict.fromkeys(UNPAID, not paid),
        }
        name = f"share/{event.record_id}"
        if not fits.get(shown["state"], True):
            yield name, f"was {shown['state']} with {len(paid)} of {len(lines)} lines paid"
        if (shown["shared_fen"], shown["amount_fen"]) != (
            sum(paid),
            sum(line["amount_fen"] for line in lines),
        ):
            yield name, f"at version {shown['version']} its totals were not those of its lines"
