"""P8, for callers: each answer showed one committed state, and what it promised came true."""

from dataclasses import dataclass

from daozhang.dev.checker.evidence import Claims, Findings, Truth, key_of
from daozhang.ledger import history, rows
from daozhang.model import views
from daozhang.model.states import Ref

_NEVER_PAYS = ("rejected", "closed", "cancelling")


@dataclass(frozen=True)
class Answer:
    """What a caller was told about a record: how it stands, or the code of a refusal."""

    at: float
    ref: Ref
    told: views.AnyRecord | str
    merchant: str | None = None  # The one that the caller spoke for, if it was only one.

    @classmethod
    def showing(
        cls,
        at: float,
        record: views.AnyRecord,
        merchant: str | None = None,
    ) -> "Answer":
        return cls(at, record.ref, record, merchant)


def answers_were_true(truth: Truth, claims: Claims, answers: list[Answer]) -> Findings:
    history = claims.history
    restored_at = max(claims.restores, default=0)  # Earlier ones were of a ledger that is gone.
    for answer in (answer for answer in answers if answer.at > restored_at):
        name, told, record = answer.ref.workflow_id, answer.told, claims.records.get(answer.ref)
        if isinstance(told, str):
            if told == "not_cancellable" and _could_be_cancelled(claims, history, answer):
                yield name, "was said to be sent when no request for it had left"
            continue
        committed = [e.data for e in history[answer.ref] if e.data["version"] <= told.version]
        if committed and committed[-1]["state"] != told.state:
            yield name, f"was shown {told.state} at version {told.version}, which it was not"
        if isinstance(told, views.Payment) and isinstance(record, rows.Payment):
            yield from ((name, fault) for fault in _faults_of_payment(truth, record, told))


def _could_be_cancelled(
    claims: Claims, history: dict[Ref, list[history.Event]], answer: Answer
) -> bool:
    states = {event.data["state"] for event in history[answer.ref] if event.at <= answer.at}
    sends = [send for send in claims.sends[answer.ref] if send.sent_at <= answer.at]
    # A worker that froze with a send in hand says only afterwards that it never left.
    was_lost = "unknown" in states and any(send.in_flight_until > answer.at for send in sends)
    never_left = all(send.outcome == "not_sent" for send in sends)
    return never_left and not (was_lost or states & {"failed", "succeeded"})


def _faults_of_payment(truth: Truth, payment: rows.Payment, told: views.Payment) -> list[str]:
    faults = []
    if (told.paid is not None) != (told.state == "paid") and not told.forced:
        faults.append(f"was shown {told.state} with paid = {told.paid}")
    for shown, attempt in zip(told.attempts, payment.attempts, strict=False):
        pays = attempt is payment.paying_attempt and not payment.forced
        if pays and shown.state == "paid" and told.state != "paid":
            faults.append(f"was shown {told.state} beside the attempt that had paid it")
        if pays and attempt.is_barcode and shown.state in _NEVER_PAYS:
            faults.append(f"the till was told {shown.state}, and that scan paid the order")
        if shown.reason == "NOT_SENT_IN_TIME" and truth.movements[key_of(attempt)]:
            faults.append("the till was told that the scan was never sent, and it was charged")
    return faults
