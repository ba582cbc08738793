"""Writes the files that settings refer to, readable by their owner alone."""

import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w
from cryptography.fernet import Fernet

# Two operators, since the riskiest decisions need two.
STARTING_TOKENS = {
    "checkout": "checkout",
    "payout": "payout",
    "ops": "ops",
    "ops2": "ops",
    "finance": "finance",
}
_KEY_FILES = {"api_v3_key": "api_v3_key.txt"}


def write_private(path: Path, text: str) -> None:
    """Replace the file in one step, so that no reader sees half of it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)


def new_token() -> str:
    return f"dz_{secrets.token_urlsafe(32)}"


def ensure_ledger_key(directory: Path) -> Path:
    """A key that is there already may have sealed a ledger, so it stays."""
    path = directory / "secrets" / "ledger.key"
    if not path.exists():
        write_private(path, Fernet.generate_key().decode())
    return path


def sandbox_accounts(accounts: dict[str, dict[str, Any]], directory: Path) -> str:
    """The sandbox's two plain accounts as TOML, with their keys moved to files."""
    text = ""
    for name in ("wechat", "alipay"):
        text += f"\n[accounts.{name}]\n"
        for field, value in accounts[name].items():
            if field in _KEY_FILES or str(value).startswith("-----BEGIN"):
                file = f"secrets/sandbox-{name}/{_KEY_FILES.get(field, f'{field}.pem')}"
                write_private(directory / file, value)
                value = {"file": file}
            text += f"{field} = {toml_value(value)}\n"
    return text


def toml_value(value: str | dict[str, str]) -> str:
    if isinstance(value, dict):
        pairs = (tomli_w.dumps({key: item}).strip() for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return tomli_w.dumps({"": value}).partition(" = ")[2].strip()


def token_table(name: str, sha256: str, roles: Sequence[str], permissions: Sequence[str]) -> str:
    grants = {"roles": roles, "permissions": permissions}
    lines = [f"[tokens.{toml_value(name) if '.' in name else name}]", f'sha256 = "{sha256}"']
    lines += [f"{k} = [{', '.join(map(toml_value, v))}]" for k, v in grants.items() if v]
    return "\n" + "\n".join(lines) + "\n"
