"""Cancelling a transfer: here while no request can have left, and after that at the channel."""

from daozhang.ledger.rows import Payout, PayoutAttempt
from daozhang.model.errors import Problem
from daozhang.model.messages import message
from daozhang.model.states import Kind, PayoutState, Ref
from daozhang.rules import payouts, sends
from daozhang.rules.transaction import LedgerTransaction


def request_cancel(tx: LedgerTransaction, transfer_id: str) -> Payout:
    transfer = tx.payout(Ref(Kind.TRANSFER, transfer_id))
    if transfer.state is PayoutState.CANCELLED:
        return transfer
    if transfer.is_final or not _may_be_cancelled(tx, transfer):
        raise not_cancellable(transfer)
    transfer.cancel_wanted, transfer.current.calls = True, 0
    if transfer.current.first_sent_at is not None:
        sends.ask_again(transfer.current, tx.now)
    return transfer


def not_cancellable(transfer: Payout) -> Problem:
    id = transfer.callers_id
    detail = message(
        "transfer {id!r} may have been sent, and this channel cannot cancel one", id=id
    )
    if transfer.is_final:
        detail = message("transfer {id!r} has {state}", id=id, state=transfer.state)
    return Problem("not_cancellable", detail)


def _may_be_cancelled(tx: LedgerTransaction, transfer: Payout) -> bool:
    account = tx.context.accounts.get(transfer.account)
    if account is None or account.channel.capabilities.cancels_transfers:
        return True  # Without the account, the wish stands until a worker that has it decides.
    return transfer.current.status is None and sends.may_yet_be_unsent(tx, transfer.current)


def pursue(tx: LedgerTransaction, transfer: Payout) -> None:
    """A wish to cancel stands until it is known whether a request has left."""
    if not transfer.cancel_wanted or transfer.is_final:
        return
    if transfer.is_unsent and transfer.restore_check_at is None:
        payouts.move(tx, transfer, PayoutState.CANCELLED)
    else:
        transfer.cancel_wanted = _may_be_cancelled(tx, transfer)


def is_wanted(_: LedgerTransaction, transfer: Payout, attempt: PayoutAttempt) -> bool:
    return transfer.cancel_wanted and attempt is transfer.current and not transfer.is_final
