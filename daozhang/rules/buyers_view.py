"""An order as its buyer may see it at one moment."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

from daozhang.ledger import rows
from daozhang.model.merchants import DEFAULT_MERCHANT, qualified
from daozhang.model.states import (
    AttemptState,
    ChannelName,
    PaymentState,
    PayoutState,
    RefundOrigin,
    Scene,
)
from daozhang.model.views import Payment
from daozhang.rules import attempts, offers, presenting
from daozhang.rules.context import Account, Context
from daozhang.rules.transaction import LedgerTransaction

Obstacle = Literal[
    "doubt",  # Money may have been taken: a barcode is being charged, or people must decide.
    "ending",  # The latest attempt is being queried and closed, to make way for another.
    "silence",  # The channel has answered none of the latest attempt's creates.
]


@dataclass(frozen=True)
class MoneyBack:
    wallet: ChannelName
    amount_fen: int | None  # None where the channel does not say.
    progress: Literal["coming", "returned", "stuck"]
    cause: RefundOrigin | None = None  # Given where daozhang itself gives a payment back.


@dataclass(frozen=True)
class Order:
    payment: Payment
    seconds_left: float
    stands_for: float  # Seconds until time alone changes it.
    wallets: dict[ChannelName, Account]  # Empty unless the buyer may pay now.
    ways: list[dict[str, Any]]  # Of its attempts, latest first; then the shop's own.
    obstacle: Obstacle | None
    money_back: list[MoneyBack]
    is_settled: bool  # It is final, no attempt can still be paid, and no refund is on its way.
    merchant_name: str | None

    @property
    def qualified_id(self) -> str:
        return qualified(self.payment.merchant, self.payment.id)

    @property
    def stamp(self) -> str:
        """Changes when a page that was drawn from this order is out of date."""
        payment = self.payment
        facts = (
            *(payment.state, [attempt.state for attempt in payment.attempts], payment.checkout),
            *(self.seconds_left > 0, list(self.wallets), self.obstacle, self.money_back),
            self.is_settled,
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    @property
    def return_url(self) -> str | None:
        """The merchant's own, which outlives the attempts that the cashier makes."""
        urls = (way.get("return_url") for way in self.ways if not self.is_cashiers(way))
        return next(filter(None, urls), None)

    def is_cashiers(self, way: dict[str, Any]) -> bool:
        return (way.get("return_url") or "").startswith(self.payment.cashier_url)

    @property
    def seller(self) -> str:
        """Without a name, the site that the buyer came from says the most."""
        return self.merchant_name or _host(self.return_url) or _host(self.payment.cashier_url)

    @property
    def jsapi_way(self) -> dict[str, Any] | None:
        """The shop's own. An openid holds for one app, so a mini-program's is no use here."""
        account = self.wallets.get(ChannelName.WECHAT)
        for way in self.ways:
            fits = account and way["account"] == account.name and (way["payer"] or {}).get("openid")
            in_an_app = way["scene"] in (Scene.MINI_PROGRAM, Scene.APP)
            if fits and not (in_an_app or self.is_cashiers(way)):
                return way | {"scene": Scene.JSAPI}
        return None


def payer_id_in(way: dict[str, Any]) -> str | None:
    payer = way["payer"] or {}
    return payer.get("buyer_id") or payer.get("openid")


def is_for_address(way: dict[str, Any], address: str | None) -> bool:
    """Alipay's page has the buyer's address in its URL, and WeChat's works from no other."""
    own = (way["payer"] or {}).get("ip") if way["scene"] in (Scene.H5, Scene.WEB) else None
    return not own or bool(address and ip_address(own) == ip_address(address))


def _host(url: str | None) -> str:
    try:
        return urlsplit(url or "").hostname or ""
    except ValueError:  # A return_url is only checked for its scheme and characters.
        return ""


def order(tx: LedgerTransaction, payment: rows.Payment) -> Order:
    obstacle = _obstacle(tx, payment)
    is_open = payment.state is PaymentState.PENDING and tx.now < payment.expires_at
    money_back = [one for attempt in payment.attempts for one in _money_back(tx, payment, attempt)]
    coming = any(one.progress == "coming" for one in money_back)
    lapses_at = payment.latest_attempt.checkout_expires_at if payment.latest_attempt else None
    ahead = [at - tx.now for at in (payment.expires_at, lapses_at) if at and at > tx.now]
    return Order(
        payment=presenting.payment_view(tx.context, payment, tx.now),
        seconds_left=payment.expires_at - tx.now,
        stands_for=min(ahead, default=math.inf),
        wallets=_wallets(tx, payment) if is_open and obstacle in (None, "silence") else {},
        ways=[way for way in (*(a.way for a in reversed(payment.attempts)), payment.way) if way],
        obstacle=obstacle,
        money_back=money_back,
        is_settled=payment.is_final and not (payment.is_watched or coming),
        merchant_name=merchant_name(tx.context, payment.merchant),
    )


def _obstacle(tx: LedgerTransaction, payment: rows.Payment) -> Obstacle | None:
    if payment.proposal or attempts.is_held(payment) or payment.account not in tx.context.accounts:
        return "doubt"
    if latest := payment.latest_attempt:
        if latest.state.is_undecided(latest.scene):
            return "doubt" if latest.is_barcode else "ending"
        # One with a case is given back a try now and then, which must not make the page flicker.
        tries = latest.tries + latest.escalated
        if latest.state is AttemptState.CREATING and tries >= tx.timing.create_tries:
            return "silence"
    return None


def _wallets(tx: LedgerTransaction, payment: rows.Payment) -> dict[ChannelName, Account]:
    used = [payment.way["account"]] if payment.way else []
    used += [attempt.account for attempt in payment.attempts]
    return offers.wallets(tx.context, payment.merchant, payment.details or {}, used)


def merchant_name(context: Context, merchant: str) -> str | None:
    names = (account.settings.display_name for account in context.accounts_of(merchant))
    return next(filter(None, names), None if merchant == DEFAULT_MERCHANT else merchant)


def _money_back(
    tx: LedgerTransaction, payment: rows.Payment, attempt: rows.PaymentAttempt
) -> Iterator[MoneyBack]:
    if attempt is payment.paying_attempt:
        yield from _refunds_of_the_order(tx, payment, attempt)
    elif attempt.paid_at is not None:
        undecided = attempt.is_partly_refunded and payment.has_case_about(attempt)
        if not undecided:  # Or operators may yet let it pay the order.
            yield _surplus(attempt, tx.refunds_of(attempt))


def _refunds_of_the_order(
    tx: LedgerTransaction, payment: rows.Payment, paid: rows.PaymentAttempt
) -> Iterator[MoneyBack]:
    if paid.refund_unknown:
        yield MoneyBack(paid.channel, None, "returned")
    elif refunded_fen := presenting.refunded_fen(payment):
        yield MoneyBack(paid.channel, refunded_fen, "returned")
    if payment.reserved_fen > payment.refunded_fen:
        coming = [refund.amount_fen for refund in tx.refunds_of(paid) if _is_coming(refund)]
        if coming:
            yield MoneyBack(paid.channel, sum(coming), "coming")


def _surplus(attempt: rows.PaymentAttempt, refunds: list[rows.Payout]) -> MoneyBack:
    """A payment that does not pay the order: all of it goes back."""
    automatic = (
        r.origin for r in refunds if r.origin in (RefundOrigin.DUPLICATE, RefundOrigin.LATE)
    )
    cause = None if attempt.cancel_at else next(automatic, None)
    counted = (refund for refund in refunds if refund.is_reserved)
    succeeded_fen = sum(r.amount_fen for r in counted if r.state is PayoutState.SUCCEEDED)
    all_back = attempt.fully_refunded or attempt.state is AttemptState.REVERSED
    if all_back or succeeded_fen + attempt.stated_refund_fen >= attempt.amount_fen:
        return MoneyBack(attempt.channel, attempt.amount_fen, "returned", cause)
    coming = attempt.is_watched or any(map(_is_coming, refunds))
    return MoneyBack(attempt.channel, attempt.amount_fen, "coming" if coming else "stuck", cause)


def _is_coming(refund: rows.Payout) -> bool:
    """One that people have stopped, or have yet to approve, is not promised to the buyer."""
    return not (refund.is_final or refund.stopped or refund.state is PayoutState.AWAITING_APPROVAL)
