"""What a token may do. A role is a preset of permissions."""

import hashlib
from enum import StrEnum


class Permission(StrEnum):
    PAYMENTS_READ = "payments:read"
    PAYMENTS_WRITE = "payments:write"
    REFUNDS_READ = "refunds:read"
    REFUNDS_WRITE = "refunds:write"
    TRANSFERS_READ = "transfers:read"
    TRANSFERS_WRITE = "transfers:write"
    CASES_READ = "cases:read"
    OPERATE = "operate"
    RECONCILE = "reconcile"


class Role(StrEnum):
    TILL = "till"
    CHECKOUT = "checkout"
    PAYOUT = "payout"
    OPS = "ops"
    FINANCE = "finance"


_TAKE_PAYMENTS = frozenset({Permission.PAYMENTS_READ, Permission.PAYMENTS_WRITE})
_READ_EVERYTHING = frozenset(p for p in Permission if p.endswith(":read"))

ROLES: dict[Role, frozenset[Permission]] = {
    Role.TILL: _TAKE_PAYMENTS,
    Role.CHECKOUT: _TAKE_PAYMENTS | {Permission.REFUNDS_READ, Permission.REFUNDS_WRITE},
    Role.PAYOUT: frozenset({Permission.TRANSFERS_READ, Permission.TRANSFERS_WRITE}),
    Role.OPS: _READ_EVERYTHING | {Permission.OPERATE, Permission.RECONCILE},
    Role.FINANCE: _READ_EVERYTHING | {Permission.RECONCILE},
}


def hash_token(token: str) -> str:
    """Tokens are long and random, so a plain hash is enough to store them."""
    return hashlib.sha256(token.encode()).hexdigest()
