"""Taking a share back: at a caller's request, before a refund, or by the channel's own doing."""

import hashlib
from typing import Any

from daozhang.channels.base import Frozen
from daozhang.channels.sharing import ReturnOrder
from daozhang.ledger.rows import PaymentAttempt, Payout
from daozhang.model.errors import NoSuchRecord, Problem, invalid
from daozhang.model.merchants import id_in, key_of, merchant_in
from daozhang.model.messages import message
from daozhang.model.money import to_yuan
from daozhang.model.outcomes import PayoutStatus
from daozhang.model.requests import ShareReturnRequest
from daozhang.model.states import (
    UNPAID_PAYOUT_STATES,
    Kind,
    PayoutState,
    Ref,
    SharingOrigin,
)
from daozhang.rules import attempts, numbering, shares
from daozhang.rules.frozen_orders import FrozenTrade
from daozhang.rules.repeats import require_same
from daozhang.rules.scrubbing import is_erased
from daozhang.rules.share_lines import Line, lines_of
from daozhang.rules.transaction import LedgerTransaction


def request_return(tx: LedgerTransaction, share_key: str, request: ShareReturnRequest) -> Payout:
    share = tx.find_payout(Ref(Kind.SHARE, share_key))
    key = key_of(merchant_in(share_key), request.id)
    if known := tx.find_payout(Ref(Kind.SHARE_RETURN, key)):
        require_same(
            known,
            share_id=(known.terms["share_id"], id_in(share_key)),
            receiver=(known.terms["receiver"], request.receiver),
            amount_fen=(known.amount_fen, request.amount_fen),
            metadata=(known.metadata, request.metadata or known.metadata),
        )
        return known
    if share is None:
        raise invalid("share_id", NoSuchRecord(Kind.SHARE, request.share_id).detail)
    line = _line(share, request.receiver)
    fits = _fits(tx, line, request.amount_fen)
    made = _add(tx, line, key, request.amount_fen, request.metadata or {})
    if not fits:
        made.stopped, made.restore_check_at = True, made.restore_check_at or tx.now
    return made


def _fits(tx: LedgerTransaction, line: Line, amount_fen: int) -> bool:
    """Raises where it does not, unless it may have been made before a restore, as a share does."""
    try:
        admit(tx, line, amount_fen)
    except Problem:
        if line.share.restore_check_at is not None:
            raise _not_ended(line.share.callers_id, "share_id") from None
        possible = line.is_paid and amount_fen <= line.amount_fen
        if not (possible and not is_erased(line.party["id"]) and _may_be_repeated(tx, line)):
            raise
        return False
    return True


def _may_be_repeated(tx: LedgerTransaction, line: Line) -> bool:
    trade = FrozenTrade(tx, tx.trade_of(line.share))
    return trade.may_see_repeats and tx.was_restored_since(line.said["at"])


def _line(share: Payout, receiver: str) -> Line:
    for line in lines_of(share):
        if line.receiver == receiver:
            return line
    detail = message("share {id!r} has no line for {name!r}", id=share.callers_id, name=receiver)
    raise invalid("receiver", detail)


def line_of(tx: LedgerTransaction, share_return: Payout) -> Line:
    share = tx.payout(Ref(Kind.SHARE, share_return.key_beside(share_return.terms["share_id"])))
    return _line(share, share_return.terms["receiver"])


def _returns_of(tx: LedgerTransaction, share: Payout) -> list[Payout]:
    returns = tx.payouts_of(tx.trade_of(share), Kind.SHARE_RETURN)
    return [one for one in returns if one.terms["share_id"] == share.callers_id]


def all_returns_of_line(tx: LedgerTransaction, line: Line) -> list[Payout]:
    return [one for one in _returns_of(tx, line.share) if one.terms["receiver"] == line.receiver]


def returns_of_line(tx: LedgerTransaction, line: Line) -> list[Payout]:
    """Those that have succeeded or may yet."""
    return [one for one in all_returns_of_line(tx, line) if one.state not in UNPAID_PAYOUT_STATES]


def _untaken_fen(tx: LedgerTransaction, line: Line) -> int:
    """Nothing, until the channel has paid the line and finished the request that carried it."""
    finished = line.share.is_final or line.attempt is not line.share.current
    taken_fen = sum(one.amount_fen for one in returns_of_line(tx, line))
    may = line.is_paid and finished and not is_erased(line.party["id"])
    return max(0, line.amount_fen - taken_fen) if may else 0


def _returnable_fen(tx: LedgerTransaction, line: Line) -> int:
    """Alipay's return is a refund call, which a trade that its refunds have closed refuses."""
    trade = FrozenTrade(tx, tx.trade_of(line.share))
    closed = trade.account.channel.sharing.returns_are_refunds and trade.is_refunded
    return 0 if closed else _untaken_fen(tx, line)


def admit(tx: LedgerTransaction, line: Line, amount_fen: int) -> None:
    if amount_fen > (left_fen := _returnable_fen(tx, line)):
        detail = message(
            "{name!r} has {amount} yuan of share {id!r} that can be taken back",
            name=line.receiver,
            amount=to_yuan(left_fen),
            id=line.share.callers_id,
        )
        raise Problem("exceeds_returnable", detail, field="amount_fen", returnable_fen=left_fen)
    _require_within_limits(tx, line)


def _require_within_limits(tx: LedgerTransaction, line: Line) -> None:
    limits = tx.context.account(line.share.account).channel.sharing
    if limits.return_window and tx.now > line.said["at"] + tx.context.scale(limits.return_window):
        raise Problem(
            "over_limit", message("it is too old for the channel to take back"), field="share_id"
        )
    counted = [r for r in _returns_of(tx, line.share) if r.current.status or not r.is_final]
    if limits.max_returns and len(counted) >= limits.max_returns:
        detail = message("the channel takes {count} returns of one share", count=limits.max_returns)
        raise Problem("over_limit", detail, field="share_id")


def freeze(tx: LedgerTransaction, line: Line, number: str, amount_fen: int) -> Frozen:
    order = ReturnOrder(
        number, line.attempt.request, shares.line_order(line.party, amount_fen, None)
    )
    return tx.context.account(line.share.account).channel.freeze_return(order)


def draft(
    tx: LedgerTransaction, line: Line, origin: SharingOrigin, refund: Payout | None, **fields: Any
) -> Payout:
    terms = {"origin": origin, "share_id": line.share.callers_id, "receiver": line.receiver}
    return attempts.payout_of_trade(
        tx,
        tx.trade_of(line.share),
        kind=Kind.SHARE_RETURN,
        terms=terms | {"refund_id": refund.callers_id if refund else None},
        **fields,
    )


def _add(
    tx: LedgerTransaction,
    line: Line,
    key: str,
    amount_fen: int,
    metadata: dict[str, Any],
    refund: Payout | None = None,
) -> Payout:
    number = numbering.choose(tx, tx.context.account(line.share.account), Kind.SHARE_RETURN, key, 1)
    request = freeze(tx, line, number, amount_fen)
    share_return = draft(
        tx,
        line,
        SharingOrigin.REFUND if refund else SharingOrigin.CALLER,
        refund,
        id=key,
        state=PayoutState.CREATED,
        requested_by=tx.context.requested_by,
        amount_fen=amount_fen,
        metadata=metadata,
    )
    tx.add(share_return)
    if _may_be_repeated(tx, line):
        share_return.restore_check_at = share_return.restore_check_at or tx.now
        if refund and tx.context.account(line.share.account).channel.sharing.returns_are_refunds:
            request = request | {"amount_lookup": lookup_for(number, line)}
    attempts.add_payout_attempt(tx, share_return, line.attempt.merchant_number, number, request)
    return share_return


def mark_of(refund_name: str, line: Line) -> str:
    about = f"{refund_name}\n{line.share.callers_id}\n{line.receiver}"
    return hashlib.sha256(about.encode()).hexdigest()[:20]


def lookup_for(number: str, line: Line) -> Frozen:
    """How to ask what the refund call of this number took back of the line."""
    share, receiver_id = line.attempt.request, line.party["id"]
    return {"refund": {"number": number}, "share": share, "receiver_id": receiver_id}


def adopt_amount(tx: LedgerTransaction, share_return: Payout, shown_fen: int | None) -> None:
    """A refund's return from before a restore went by a history that the ledger may have lost."""
    attempt, worked_out = share_return.current, share_return.terms["origin"] == SharingOrigin.REFUND
    if shown_fen and worked_out and share_return.is_unsent and share_return.restore_check_at:
        share_return.amount_fen = shown_fen
        attempt.request = freeze(tx, line_of(tx, share_return), attempt.number, shown_fen)


def is_borne_out(tx: LedgerTransaction, share_return: Payout, total_fen: int | None) -> bool:
    """Whether all that has come back of its line confirms the amount that was worked out for it.

    A line that is all back confirms nothing: it would add up too were another return forgotten.
    """
    line = line_of(tx, share_return)
    shown = (one for one in returns_of_line(tx, line) if one is share_return or one.current.status)
    return total_fen == sum(one.amount_fen for one in shown) != line.amount_fen


def _part_fen(tx: LedgerTransaction, line: Line) -> int:
    """What the line still owes to the refunds that take shares back.

    Their part is of what the order had left when it was shared. It is counted from their total, so
    that rounding loses nothing, and what a failed refund took is not taken again.
    """
    share, paid = line.share, tx.trade_of(line.share)
    refunds = [one for one in tx.refunds_of(paid) if one.state not in UNPAID_PAYOUT_STATES]
    counted = (one for one in refunds if one.is_reserved)
    gone_fen = sum(one.amount_fen for one in counted if one.created_at <= share.created_at)
    gone_fen += paid.stated_refund_fen if (paid.stated_at or 0) <= share.created_at else 0
    asking = {
        one.callers_id: one.amount_fen
        for one in refunds
        if one.created_at > share.created_at and one.terms.get("return_shares")
    }
    due_fen = line.amount_fen * sum(asking.values()) // max(paid.amount_fen - gone_fen, 1)
    taken_fen = sum(
        one.amount_fen
        for one in _returns_of(tx, share)
        if (one.terms["origin"], one.terms["receiver"]) == (SharingOrigin.REFUND, line.receiver)
        and (one.state not in UNPAID_PAYOUT_STATES or one.terms["refund_id"] in asking)
    )
    return max(0, min(due_fen - taken_fen, _untaken_fen(tx, line)))


def _not_ended(share_id: str, field: str) -> Problem:
    detail = message("share {id!r} cannot be taken back until it ends", id=share_id)
    return Problem("attempt_unresolved", detail, field=field, retry_after=10)


def comes_back_by_itself(trade: FrozenTrade) -> bool:
    return trade.account.channel.takes_shares_back(trade.paid.request) == "with_refunds"


def goes_back_with_a_request(trade: FrozenTrade, line: Line) -> bool:
    may = line.party["type"] == "merchant" or trade.account.channel.sharing.returns_from_persons
    return may and not comes_back_by_itself(trade)


def take_back_before(tx: LedgerTransaction, refund: Payout) -> None:
    """Give a new refund a return for each line that the channel lets us take back."""
    trade = FrozenTrade(tx, tx.trade_of(refund))
    if comes_back_by_itself(trade):
        return
    trade.require_plan_recalled()
    for share in trade.shares():
        left_to_people = share.stopped and share.is_unsent and share.restore_check_at is None
        if not (share.is_final or left_to_people):
            raise _not_ended(share.callers_id, "return_shares")
        for line in lines_of(share):
            if goes_back_with_a_request(trade, line) and (amount_fen := _part_fen(tx, line)):
                _require_within_limits(tx, line)
                mark = mark_of(refund.callers_id, line)
                key = refund.key_beside(f"back/{trade.payment.callers_id}/{mark}")
                made = _add(tx, line, key, amount_fen, refund.metadata, refund)
                made.restore_check_at = made.restore_check_at or refund.restore_check_at


def that_no_refund_awaits(tx: LedgerTransaction, paid: PaymentAttempt) -> list[Payout]:
    """The unsent ones of a refund that is cancelled, or went without them before a restore."""
    gone = {
        one.callers_id
        for one in tx.refunds_of(paid)
        if one.state is PayoutState.CANCELLED
        or (one.current.status is PayoutStatus.SUCCEEDED and one.current.first_sent_at is None)
    }
    unsent = (one for one in tx.payouts_of(paid, Kind.SHARE_RETURN) if one.is_unsent)
    absent = (one for one in unsent if not (one.restore_check_at or one.current.disputed))
    return [one for one in absent if one.terms["refund_id"] in gone]
