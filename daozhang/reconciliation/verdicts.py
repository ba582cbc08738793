"""What one bill line means, given what the ledger holds under its number."""

from enum import Enum
from typing import NamedTuple

from daozhang.ledger.books import BILLED, Books, Entry
from daozhang.model.outcomes import PayoutStatus
from daozhang.model.reconciliation import Result
from daozhang.model.states import AttemptState, Kind
from daozhang.reconciliation.subject import Identity, Subject

_GIVEN_BACK = (PayoutStatus.FAILED, PayoutStatus.CANCELLED, PayoutStatus.RETURNED)


class Line(NamedTuple):
    line: int
    kind: str
    number: str | None
    payment_number: str | None
    channel_id: str | None
    amount_fen: int
    settled_fen: int
    fee_millifen: int
    at: float
    refund_status: str | None
    copy: int  # How many earlier lines have the same numbers.

    @property
    def identity(self) -> Identity:
        return self.kind, self.number, self.payment_number


class Fine(Enum):
    AGREED = "agreed"
    OTHERS = "others"


class LineVerdict(NamedTuple):
    line: Line
    result: Result | Fine
    entry: Entry | None = None  # What the line is about; or its payment, for a refund we lack.
    recheck: bool = False  # It agrees, but with a result that deserves another query.

    @property
    def is_of_entry(self) -> bool:
        """Whether the line stands for the entry's own movement of money."""
        return self.entry is not None and self.entry.kind == self.line.kind

    @property
    def is_closed_refund(self) -> bool:
        ended = self.is_of_entry and self.entry is not None and self.entry.status in _GIVEN_BACK
        said = self.line.refund_status
        return self.line.kind == "refund" and (said == "FAIL" or (ended and said != "SUCCESS"))


def numbers_of(lines: list[Line]) -> list[str | None]:
    return [number for line in lines for number in (line.number, line.payment_number)]


def judge(subject: Subject, books: Books, line: Line) -> LineVerdict:
    if line.kind == "refund_return":
        result = Result.DUPLICATE_LINE if line.copy else Fine.OTHERS
        return LineVerdict(line, result, books.refund(line.number))
    verdict = _JUDGES[line.kind](subject, books, line)
    before_cut_over = line.at < (subject.managed_from or 0) and _is_imported(verdict.entry)
    uncounted = verdict.result is Result.REFUNDED_ELSEWHERE
    if verdict.result is Fine.OTHERS or (before_cut_over and not uncounted):
        return LineVerdict(line, Fine.OTHERS)
    return LineVerdict(line, Result.DUPLICATE_LINE, verdict.entry) if line.copy else verdict


def is_from_a_stranger(subject: Subject, verdict: LineVerdict) -> bool:
    """Alipay books money that somebody sends us as it does a transfer that came back."""
    line = verdict.line
    if line.kind != "transfer_return" or verdict.entry:
        return False
    theirs = subject.is_another_systems(line.number or "", line.at)
    return subject.account.channel.name == "alipay" and not theirs


def _is_imported(entry: Entry | None) -> bool:
    return entry is not None and entry.imported


def _unknown_number(subject: Subject, line: Line) -> LineVerdict:
    numbers = (line.number or "", line.payment_number or "")
    theirs = any(subject.is_another_systems(number, line.at) for number in numbers)
    return LineVerdict(line, Fine.OTHERS if theirs else Result.ONLY_IN_BILL)


def _payment(subject: Subject, books: Books, line: Line) -> LineVerdict:
    payment = books.find(Kind.PAYMENT, line.number)
    if payment is None:
        return _unknown_number(subject, line)
    if payment.amount_fen != line.amount_fen:
        return LineVerdict(line, Result.AMOUNT_MISMATCH, payment)
    if payment.at is not None:
        return LineVerdict(line, Fine.AGREED, payment)
    if payment.cancelled:  # A cancel that succeeds need not say whether it gave money back.
        return LineVerdict(line, Fine.AGREED, payment, recheck=True)
    return LineVerdict(line, Result.MISSED, payment)


def _money_back(subject: Subject, books: Books, line: Line) -> LineVerdict:
    refund = books.find(Kind.REFUND, line.number, line.payment_number)
    if refund and line.kind == "refund":
        return _payout(line, refund)
    payment = books.find(Kind.PAYMENT, line.payment_number)
    if payment is None:
        if any(account.may_refund_old_trades(line.at) for account in subject.sharers):
            return LineVerdict(line, Fine.OTHERS)
        return _unknown_number(subject, line)
    # A restore may have lost our cancel, but the channel has then shown what it did.
    is_cancel = line.number == line.payment_number
    our_cancel = is_cancel and (payment.cancelled or (payment.forced and payment.fully_refunded))
    counted_at_import = payment.imported and line.at < (payment.stated_at or 0)
    proved_back = payment.status is AttemptState.REVERSED and not payment.may_have_unlisted_refunds
    if our_cancel or counted_at_import or proved_back:
        return LineVerdict(line, Fine.AGREED, payment)
    return LineVerdict(line, Result.REFUNDED_ELSEWHERE, payment)


def _transfer(subject: Subject, books: Books, line: Line) -> LineVerdict:
    transfer = books.find(Kind.TRANSFER, line.number)
    if line.kind == "transfer":
        return _payout(line, transfer) if transfer else _unknown_number(subject, line)
    if transfer is None:  # Somebody sent us money, or another system's transfer came back.
        return LineVerdict(line, Fine.OTHERS)
    if transfer.amount_fen != line.amount_fen:
        return LineVerdict(line, Result.AMOUNT_MISMATCH, transfer)
    return LineVerdict(
        line, Fine.AGREED if transfer.status in _GIVEN_BACK else Result.MISSED, transfer
    )


def _payout(line: Line, payout: Entry) -> LineVerdict:
    if payout.amount_fen != line.amount_fen:
        return LineVerdict(line, Result.AMOUNT_MISMATCH, payout)
    if payout.status in BILLED:
        return LineVerdict(line, Fine.AGREED, payout, recheck=payout.forced)
    if payout.status in _GIVEN_BACK and line.refund_status != "SUCCESS":
        # A bill keeps the debit of a refund that closed, or of a transfer that nobody accepted.
        return LineVerdict(line, Fine.AGREED, payout, recheck=True)
    return LineVerdict(line, Result.MISSED, payout)


def _sharing(subject: Subject, books: Books, line: Line) -> LineVerdict:
    part = books.find(Kind(line.kind), line.number, line.payment_number)
    if part is None:
        # WeChat Pay's line names no order, so on a shared account it may well be the other's.
        shared = any(account.settings.foreign_prefixes for account in subject.sharers)
        older = any(account.may_share_old_trades(line.at) for account in subject.sharers)
        if older or (shared and line.payment_number is None):
            return LineVerdict(line, Fine.OTHERS)
        return _unknown_number(subject, line)
    if part.amount_fen != line.amount_fen:
        return LineVerdict(line, Result.AMOUNT_MISMATCH, part)
    return LineVerdict(line, Fine.AGREED if part.must_be_billed else Result.MISSED, part)


_JUDGES = {
    "payment": _payment,
    "refund": _money_back,
    "reversal": _money_back,
    "transfer": _transfer,
    "transfer_return": _transfer,
    "share": _sharing,
    "share_return": _sharing,
}
