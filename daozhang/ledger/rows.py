"""The rows of records. A JSON value is replaced, never changed in place, or it is not saved."""

import hashlib
from dataclasses import asdict, dataclass, field
from typing import ClassVar, TypeVar

from daozhang.ledger.columns import (
    Digest,
    Json,
    Key,
    LongSealed,
    Merchant,
    Sealed,
    SealedSentence,
    SealedText,
    Sentence,
)
from daozhang.model.cases import Reason
from daozhang.model.commands import Proposal
from daozhang.model.errors import Problem
from daozhang.model.merchants import DEFAULT_MERCHANT, id_in, key_of, merchant_in
from daozhang.model.messages import message
from daozhang.model.outcomes import Cause, PayoutStatus
from daozhang.model.snapshots import LastResult
from daozhang.model.states import (
    FAILED_PAYOUT_STATES,
    FINAL_PAYMENT_STATES,
    FINAL_PAYOUT_STATES,
    UNPAID_PAYOUT_STATES,
    AttemptOrigin,
    AttemptState,
    ChannelName,
    Kind,
    PaymentState,
    PayoutKind,
    PayoutState,
    Ref,
    RefundOrigin,
    Scene,
)
from daozhang.model.timing import Timing

NOT_YET = 1e11  # Later than any instant, and unlike NULL it falls in one range of an index.


T = TypeVar("T")


def tally(default: T) -> T:
    """A counter or timestamp that changes with every call. Any other change wakes the workflow."""
    return field(default=default, metadata={"tally": True})


def cashier_hash(token: str) -> str:
    """A token is 128 random bits, so its hash needs no key, and outlives every rotation."""
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass(kw_only=True, eq=False)
class Owned:
    """A row that only its merchant's and its store's tokens may know of."""

    merchant: Merchant = DEFAULT_MERCHANT
    store: Key | None = None


@dataclass(kw_only=True, eq=False)
class Case(Owned):
    id: Key
    reason: Reason
    kind: Kind | None
    record_id: Key | None
    account: Key
    amount_fen: int
    detail: Sentence
    evidence: LongSealed
    opened_at: float
    closed_at: float | None = None
    closed_by: Key | None = None
    closing_note: SealedSentence | None = None

    @property
    def number(self) -> str | None:
        """The channel number that it is about, if it is about one."""
        return self.evidence.get("number")


@dataclass(kw_only=True, eq=False)
class Attempt:
    """One number at one channel."""

    kind: Kind
    record_id: Key
    ordinal: int
    account: Key
    channel: ChannelName
    merchant_number: Key
    number: Key
    request: Sealed  # Frozen before the first send.
    channel_id: Key | None = None
    refusal: Json | None = None
    disputed: bool = False  # The channel's record under this number differs from ours.

    sends: int = tally(0)
    first_sent_at: float | None = tally(None)
    in_flight_until: float = tally(0)  # From then on no send is outstanding.

    last_result: LastResult = tally(LastResult.NONE)
    code: Key | None = tally(None)
    since: float
    calls: int = tally(0)
    called_at: float = tally(0)
    recheck_at: float | None = None  # A query must begin at or after this time.
    queried_after_sends: bool = tally(False)  # The latest query began with no send outstanding.

    @property
    def refusal_cause(self) -> Cause | None:
        return Cause(self.refusal["cause"]) if self.refusal else None


@dataclass(kw_only=True, eq=False)
class PaymentAttempt(Attempt):
    state: AttemptState
    origin: AttemptOrigin = AttemptOrigin.CALLER
    scene: Scene | None  # Not known of one that was found at the channel.
    way: Sealed
    amount_fen: int  # The payment's, which never changes.
    store: Key | None = None  # The payment's too, so that a day's figures need only an index.
    expires_at: float
    tries: int = tally(0)  # Creates since a caller last asked for one.
    number_used: Key | None = None  # The code by which the channel said so.
    number_used_words: Json | None = None  # The `message` and `field` that came with that code.
    reached_buyer: bool = False  # A credential was issued or a barcode was sent.
    seen: bool = tally(False)  # The channel has shown that the trade exists.
    escalated: bool = False
    checkout: Sealed | None = None
    checkout_expires_at: float | None = None
    cancel_at: float | None = None
    cancel_refused: bool = False
    fully_refunded: bool = False  # The channel says that all of it has gone back.
    refund_unknown: bool = False  # It says that some has, and nobody has said how much.
    stated_refund_fen: int = 0  # Refunds that people vouched for, and that have no record here.
    stated_at: float | None = None  # Their total held every refund made before this.
    paid_at: float | None = None
    payer_id: SealedText | None = None
    payer_paid_fen: int | None = None
    funding: LongSealed | None = None  # The buyer's bank and coupons.
    refund_busy_until: float = tally(0)
    refund_busy_with: Key | None = tally(None)
    next_refund_slot: float = tally(0)

    @property
    def is_barcode(self) -> bool:
        return self.scene is Scene.BARCODE

    @property
    def is_partly_refunded(self) -> bool:
        return self.state is AttemptState.PARTLY_REFUNDED

    @property
    def holds_money(self) -> bool:
        return self.state is AttemptState.PAID or self.is_partly_refunded

    @property
    def may_have_unlisted_refunds(self) -> bool:
        """Also where only people say that it has all gone back: such a refund may yet fail."""
        return self.holds_money or self.stated_at is not None

    @property
    def is_live(self) -> bool:
        return self.state.is_live

    @property
    def is_watched(self) -> bool:
        return self.is_live or self.state is AttemptState.ABANDONED


@dataclass(kw_only=True, eq=False)
class PayoutAttempt(Attempt):
    status: PayoutStatus | None = None  # As the channel last reported it.
    dead: bool = False  # A query proved that this number will never pay.
    confirmation: Sealed | None = None
    redirection: Sealed | None = None  # Where operators would send an abnormal refund, frozen.
    redirecting: bool = False  # They have agreed on it, and the channel has yet to act.
    payer_refund_fen: int | None = None
    lines: Json | None = None  # A share's under this number, by receiver: see `share_lines.py`.

    @property
    def is_unfunded(self) -> bool:
        return self.status in (None, PayoutStatus.ACCEPTED)

    @property
    def lacks_confirmation(self) -> bool:
        """WeChat gives the payee's package only in its answer to a send."""
        return self.status is PayoutStatus.AWAITING_PAYEE and not self.confirmation


@dataclass(kw_only=True, eq=False)
class RecordBase(Owned):
    id: Key  # Its key, which holds its merchant and the caller's id.
    account: Key
    amount_fen: int
    metadata: LongSealed
    requested_by: Key | None = None
    created_at: float
    finished_at: float | None = None
    version: int = 0
    next_check_at: float | None = tally(None)
    missed_checks: int = tally(0)  # Wakes by the sweep since its workflow's last step.
    open_cases: int = 0
    forced: bool = False
    proposal: LongSealed | None = None
    last_command: str | None = None
    restore_check_at: float | None = None  # When to query for what a restored ledger forgot.
    restore_check_tries: int = 0
    erased: LongSealed | None = None  # Digests of what was erased: see `rules/scrubbing.py`.
    cases: list[Case] = field(init=False, default_factory=list)  # The open ones.

    def __post_init__(self) -> None:
        self.merchant = merchant_in(self.id)

    @property
    def callers_id(self) -> str:
        return id_in(self.id)

    def key_beside(self, record_id: str) -> str:
        """The key of another id of the same merchant."""
        return key_of(self.merchant, record_id)

    @property
    def case_reasons(self) -> tuple[Reason, ...]:
        return tuple(case.reason for case in self.cases)

    def has_case(self, *reasons: Reason) -> bool:
        return any(case.reason in reasons for case in self.cases)

    def has_case_about(self, attempt: Attempt) -> bool:
        return any(case.number == attempt.number for case in self.cases)

    @property
    def pending_proposal(self) -> Proposal | None:
        return Proposal.stored_as(self.proposal) if self.proposal else None

    @pending_proposal.setter
    def pending_proposal(self, proposal: Proposal | None) -> None:
        self.proposal = asdict(proposal) if proposal else None


@dataclass(kw_only=True, eq=False)
class Payment(RecordBase):
    kind: ClassVar[Kind] = Kind.PAYMENT

    state: PaymentState
    subject: SealedText
    expires_at: float
    cashier_token: SealedText
    cashier_hash: Digest = ""  # By which a link finds it.
    paid_attempt: int | None = None
    reserved_fen: int = 0  # Refunds that succeeded or may yet.
    refunded_fen: int = 0
    replaces: Key | None = None  # These two are callers' ids, not keys.
    replaced_by: Key | None = None
    polls_from: float = tally(0)  # When its schedule of queries began.
    poll_at: float | None = tally(None)  # The next of those that the sweep makes.
    refreshed_at: float = tally(0)
    restore_check_reach: int = 0  # How many forgotten numbers turned up.
    details: LongSealed | None = None  # Those of `OrderDetails` that it has.
    way: Sealed | None = None  # The shop's, where it left the choice to the buyer.
    sharing: LongSealed | None = None  # See `rules/frozen_orders.py`.
    attempts: list[PaymentAttempt] = field(init=False, default_factory=list)
    fee_millifen: int | None = field(init=False, default=None)  # From `fees.py`.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cashier_hash = self.cashier_hash or cashier_hash(self.cashier_token)

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.id)

    @property
    def is_final(self) -> bool:
        return self.state in FINAL_PAYMENT_STATES

    @property
    def is_watched(self) -> bool:
        return any(attempt.is_watched for attempt in self.attempts)

    def closes_at(self, timing: Timing) -> float:
        """At its expiry; or earlier, at the last query that `close_after_polls` allows."""
        if not (timing.close_after_polls and self.polls_from):
            return self.expires_at
        at = self.polls_from
        for _ in range(timing.close_after_polls):
            at = timing.next_poll(self.polls_from, at)
        return min(at, self.expires_at)

    @property
    def was_closed_unseen(self) -> bool:
        """Whether its id was closed before any request to create it had come."""
        return not self.account

    @property
    def latest_attempt(self) -> PaymentAttempt | None:
        """An order that was left to the cashier has none until the buyer chooses."""
        return self.attempts[-1] if self.attempts else None

    @property
    def paying_attempt(self) -> PaymentAttempt | None:
        return self.attempts[self.paid_attempt - 1] if self.paid_attempt else None

    def require_paid(self) -> PaymentAttempt:
        if self.paying_attempt is None:
            id = self.callers_id
            detail = message("the channel has not confirmed any money for payment {id!r}", id=id)
            raise Problem("payment_not_paid", detail, field="payment_id")
        return self.paying_attempt

    @property
    def payouts_due_at(self) -> float | None:
        """When time alone may next call for a payout of this order, or for a case about one."""
        return self.sharing.get("due_at") if self.sharing else None

    @property
    def disputed_attempt(self) -> PaymentAttempt | None:
        """The latest with money that only operators can count: another amount, or refunded.

        Money that had all gone back before the buyer tried again is not what they could mean.
        """
        for attempt in reversed(self.attempts):
            refunded = attempt.is_partly_refunded or attempt.state is AttemptState.REVERSED
            odd = attempt.disputed or refunded
            superseded = attempt.fully_refunded and attempt is not self.attempts[-1]
            if odd and not (attempt.cancel_at or superseded):
                return attempt
        return None

    @property
    def refundable_fen(self) -> int:
        paid = self.paying_attempt
        if paid is None or paid.fully_refunded or paid.disputed or paid.refund_unknown:
            return 0
        return max(0, self.amount_fen - self.reserved_fen)


@dataclass(kw_only=True, eq=False)
class Payout(RecordBase):
    """A refund, a transfer, a share or a share's return."""

    kind: PayoutKind
    state: PayoutState
    terms: Sealed  # The caller's request.
    queued_at: float  # When it was created or last retried.
    left_at: float = NOT_YET  # When its money left. Until then it counts against each day's cap.
    retries: int = 0
    failure: Json | None = None
    not_before: float = tally(0)
    unknown_since: float | None = tally(None)
    unknown_count: int = tally(0)
    watch_until: float | None = None
    cancel_wanted: bool = False
    stopped: bool = False  # By people, or by a restore. Only an operator starts it again.
    settled_elsewhere: bool = False
    repaid_by: Key | None = None  # The portal's refund that settled it, and counts in its place.
    was_stated: bool = False  # It was first counted in its payment's `stated_refund_fen`.
    payment_id: Key | None = None
    payment_attempt: int | None = None
    origin: RefundOrigin | None = None
    batch_id: Key | None = None  # The caller's id, not a key.
    account_case: Key | None = None  # The id of the latest case of its account that counted it.
    waits_on_account: bool = False  # It is being resent, and that case stands for one of its own.
    attempts: list[PayoutAttempt] = field(init=False, default_factory=list)

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.id)

    @property
    def is_final(self) -> bool:
        return self.state in FINAL_PAYOUT_STATES

    @property
    def is_watched(self) -> bool:
        return self.watch_until is not None

    @property
    def current(self) -> PayoutAttempt:
        return self.attempts[-1]

    @property
    def case_reasons(self) -> tuple[Reason, ...]:
        """Those of its own open cases, and of its account's while it waits on that."""
        shared = [Reason.TRANSFERS_REFUSED] if self.waits_on_account else []
        return (*super().case_reasons, *shared)

    @property
    def is_reserved(self) -> bool:
        """Whether it succeeded or may yet, and no refund in the portal counts in its place."""
        return self.state not in UNPAID_PAYOUT_STATES and not self.repaid_by

    @property
    def is_unsent(self) -> bool:
        """Whether no request under its current number can have left."""
        untouched = self.current.first_sent_at is None and self.current.status is None
        return untouched and not self.is_final and self.origin is not RefundOrigin.PORTAL

    @property
    def may_be_retried(self) -> bool:
        """The same request cannot do better after a fault in its payee or its parameters."""
        if self.origin is RefundOrigin.PORTAL:
            return False
        if self.erased and self.kind is not Kind.REFUND:  # Its payee may be gone.
            return False
        if self.state in FAILED_PAYOUT_STATES and self.failure:
            return not Cause(self.failure["cause"]).forbids_retry
        return self.stopped and not self.is_final and self.state != PayoutState.AWAITING_APPROVAL

    @property
    def may_be_retried_by_caller(self) -> bool:
        own = self.origin in (None, RefundOrigin.CALLER)
        # Until a restore is checked, it may have been retried and paid: no new id is safe.
        stopped = self.stopped and self.restore_check_at is None
        return own and self.may_be_retried and not stopped


Record = Payment | Payout


@dataclass(kw_only=True, eq=False)
class Batch(Owned):
    """Transfers that were asked for together. All its state is theirs."""

    id: Key  # Its key, as a record's.
    members: Json  # Their `ids`, in the caller's order.
    requested_by: Key | None
    created_at: float
    approval: Key | None = None  # The latest `pending_approval` that was approved.
    approved_by: Key | None = None
    transfers: list[Payout] = field(init=False, default_factory=list)


@dataclass(kw_only=True, eq=False)
class Send:
    """The intent to move money, committed before the request leaves."""

    kind: Kind
    record_id: Key
    ordinal: int
    sequence: int
    operation: Key
    sent_at: float
    in_flight_until: float  # It is outstanding until then.
    outcome: Key | None = None
