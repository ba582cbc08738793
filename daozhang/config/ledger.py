"""Where the ledger is, and the keys that seal its sensitive fields."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import sqlalchemy as sa
from cryptography.fernet import Fernet
from pydantic import AfterValidator, Field, PositiveInt, SecretStr, ValidationInfo

from daozhang.config.values import Secret, Section, locate

# The ways to begin a URL, with the module that drives each and the extra that installs it.
_DRIVERS = {
    **dict.fromkeys(("postgres", "postgresql", "postgresql+psycopg"), ("psycopg", "postgres")),
    **dict.fromkeys(("mysql", "mariadb", "mysql+pymysql", "mariadb+pymysql"), ("pymysql", "mysql")),
}
_FORMS = (
    "write postgresql://user:password@host/database, mysql://user:password@host/database "
    "or sqlite:///ledger.db"
)


def _usable_url(secret: SecretStr, info: ValidationInfo) -> SecretStr:
    try:
        url = sa.make_url(secret.get_secret_value())
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(f"is not a database URL; {_FORMS}") from None
    if url.drivername == "sqlite":
        return _anchored(url, info)
    if url.drivername not in _DRIVERS:
        raise ValueError(f"{url.drivername} is not supported; {_FORMS}")
    if "@" in (url.host or ""):
        raise ValueError("has an @ in its password; write that as %40")
    if not url.database:
        raise ValueError(f"names no database; {_FORMS}")
    module, extra = _DRIVERS[url.drivername]
    if not find_spec(module):
        raise ValueError(f"needs {module}; install daozhang with its extra, daozhang[{extra}]")
    return secret


def _anchored(url: sa.URL, info: ValidationInfo) -> SecretStr:
    """Left relative, the path would give each working directory a ledger of its own."""
    if url.host:
        raise ValueError("needs three slashes before a relative path and four before a full one")
    if url.database in (None, "", ":memory:"):
        return SecretStr("sqlite://")
    path: Path = locate(url.database, info).absolute()
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist; create it")
    return SecretStr(url.set(database=str(path)).render_as_string())


def _usable_key(key: SecretStr) -> SecretStr:
    try:
        Fernet(key.get_secret_value())
    except ValueError:
        raise ValueError("is not 32 bytes in base64; `daozhang new-key` makes one") from None
    return key


class LedgerSettings(Section):
    url: Annotated[Secret, AfterValidator(_usable_url)]
    # The first encrypts; any decrypts.
    keys: Annotated[list[Annotated[Secret, AfterValidator(_usable_key)]], Field(min_length=1)]
    pool_size: PositiveInt = 8

    @property
    def in_memory(self) -> bool:
        return self.url.get_secret_value() == "sqlite://"
