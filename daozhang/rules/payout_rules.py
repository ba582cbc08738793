"""What the shared rules ask of each kind of payout. The answers are in `payout_kinds.py`."""

from collections.abc import Mapping
from typing import Any

from daozhang.channels.base import Capabilities, Frozen
from daozhang.ledger.rows import Payment, Payout, PayoutAttempt
from daozhang.model.cases import FOR_REFUSAL, Reason
from daozhang.model.commands import Reply
from daozhang.model.messages import Message, message
from daozhang.model.money import to_yuan
from daozhang.model.outcomes import Cause, PayoutReport
from daozhang.model.states import PayoutState
from daozhang.rules import attempts
from daozhang.rules.transaction import LedgerTransaction


class PayoutRules:
    """The rules of one payout's kind, in one transaction. These defaults ask for nothing."""

    failure_cases: tuple[Reason, ...] = ()  # What `after_failure` opens; a retry or success closes.
    has_windows = False  # See `windows`.
    may_be_a_refund_to_the_channel = False  # So that news of a refund may carry its number.
    case_for_refusal: Mapping[Cause, Reason] = FOR_REFUSAL | {Cause.UNSETTLED: Reason.NOT_SETTLED}

    def __init__(self, tx: LedgerTransaction, payout: Payout) -> None:
        self.tx, self.payout = tx, payout

    @staticmethod
    def needless_in(tx: LedgerTransaction, order: Payment) -> list[Payout]:
        """The order's unsent payouts of this kind whose purpose has gone. They are cancelled."""
        return []

    @staticmethod
    def advance_order(tx: LedgerTransaction, order: Payment) -> None:
        """Make the payouts of this kind that are now due, and set the order's `payouts_due_at`."""

    @staticmethod
    def stake(payout: Payout) -> dict[str, Any]:
        """The fields of its `Stake` that depend on the kind."""
        return {}

    @staticmethod
    def against_cancelling(payout: Payout) -> Message | None:
        """Why one operator may not cancel it, though it has never left."""
        return None

    @staticmethod
    def against_settling_elsewhere(payout: Payout) -> Reply | None:
        """Why no other payment can stand in for it."""
        return None

    def reserve(self, sign: int) -> None:
        """Add it, as it now stands, to whatever totals it counts in; or take it out of them."""

    def made_elsewhere(self) -> Message:
        """Why one that daozhang did not make is never sent."""
        return message("it was made in the merchant portal")

    def hold(self) -> Message | None:
        """What else must happen before it is sent."""
        return None

    def take_turn(self) -> bool:
        """Whether a send may go now, as far as other payouts are concerned."""
        return True

    def end_turn(self) -> None:
        """A send has had its answer."""

    def may_have_come_too_soon(self) -> bool:
        """Whether its send may have broken the channel's spacing, though it waited its turn."""
        return False

    def windows(self, capabilities: Capabilities) -> tuple[float | None, float | None]:
        """For how long after the first send the channel takes a resend, and answers a query."""
        return None, None

    def compare(self, report: PayoutReport) -> Message | None:
        """What a report says that is not this payout's, if anything."""
        ours = report.amount_fen in (None, self.payout.amount_fen)
        return None if ours else message("{yuan} yuan", yuan=to_yuan(report.amount_fen or 0))

    def take_in(self, report: PayoutReport) -> None:
        """A report that matches has come."""

    def is_listed_without_status(self) -> bool:
        """Whether the channel has it and will never say that it succeeded."""
        return False

    def may_bounce(self) -> bool:
        return False

    def ending(self, state: PayoutState) -> PayoutState:
        """The state in which it ends, where its current number has ended in `state`."""
        return state

    def after_failure(self) -> None:
        """It has just ended unpaid."""

    def take_in_failure(self) -> None:
        """The channel has said why it ended unpaid, which people may have forced before."""

    def against_counting_as_paid(self) -> Reply | None:
        """A failure has given its reservation back, and another payout may have taken it."""
        return None

    def is_repaid_at_channel(self) -> bool:
        """Whether the money that settled it is already counted, as a record of its own."""
        return False

    def freeze(self, number: str) -> Frozen:
        """The request of its next attempt. A transfer's may need the network, so is not here."""
        raise NotImplementedError

    def add_attempt(self, number: str, request: Frozen) -> PayoutAttempt:
        """The successor of a number that is dead."""
        owner = self.payout.current.merchant_number
        return attempts.add_payout_attempt(self.tx, self.payout, owner, number, request)

    def lock_for_retry(self) -> None:
        """Take any lock that comes before the payout's own."""

    def admit_retry(self) -> PayoutState:
        """The state in which a retry begins. Raises where a limit forbids one."""
        return PayoutState.CREATED
