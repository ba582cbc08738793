"""Who is signed in to the console."""

from dataclasses import dataclass

from daozhang.ledger.columns import Json, Key


@dataclass(kw_only=True, eq=False)
class ConsoleSession:
    """Holds only hashes, so that reading the ledger signs nobody in."""

    cookie_sha256: Key
    token_proof: Key  # Of the token's hash and the cookie together.
    token_name: Key
    expires_at: float
    notice: Json | None = None  # What the last action came to, until the next page shows it.
