"""Reading a channel's message without trusting its shape."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeVar

from daozhang.model.clock import BEIJING
from daozhang.model.money import MAX_AMOUNT_FEN, to_fen

T = TypeVar("T")
Fields = Mapping[str, Any]

_MAX_ID_LENGTH = 128
_CODE = re.compile(r"[A-Za-z0-9_.-]{1,64}")

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Unreadable(Exception):
    """A message that proves nothing: it is incomplete, or about something else."""

    def __init__(self, detail: str, code: str = "UNREADABLE") -> None:
        super().__init__(detail)
        self.code = code


def json_object(source: bytes | str) -> dict[str, Any]:
    try:
        value = json.loads(source)
    except (ValueError, RecursionError):
        raise Unreadable("the message is not JSON") from None
    if not isinstance(value, dict):
        raise Unreadable("the message is not a JSON object")
    return value


def present(**fields: Any) -> dict[str, Any]:
    """Neither channel takes a null or an empty parameter."""
    return {name: value for name, value in fields.items() if value}


def section(fields: Fields, name: str) -> Fields:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


def optional(fields: Fields, name: str, max_length: int = _MAX_ID_LENGTH) -> str | None:
    value = fields.get(name)
    if value is None or value == "":
        return None
    if not (isinstance(value, str) and len(value) <= max_length and value.isprintable()):
        raise Unreadable(f"{name} is malformed")
    return value


def required(fields: Fields, name: str, max_length: int = _MAX_ID_LENGTH) -> str:
    value = optional(fields, name, max_length)
    if value is None:
        raise Unreadable(f"{name} is missing")
    return value


def code_in(fields: Fields, name: str) -> str:
    """An error code, or "" where there is none that is fit to store."""
    value = fields.get(name)
    return value if isinstance(value, str) and _CODE.fullmatch(value) else ""


def one_of(fields: Fields, name: str, meanings: Mapping[str, T]) -> T:
    value = required(fields, name)
    if value not in meanings:
        raise Unreadable(f"{name} is {value}, which has no known meaning", "UNLISTED_STATE")
    return meanings[value]


def expect(fields: Fields, name: str, asked: str | None) -> None:
    """Where a field is echoed, it must be what we asked about."""
    if asked is not None and optional(fields, name) not in (None, asked):
        raise Unreadable(f"the message is about another {name}", "MISMATCH")


def fen(fields: Fields, name: str) -> int | None:
    value = fields.get(name)
    if value is not None and not (type(value) is int and 0 <= value <= MAX_AMOUNT_FEN):
        raise Unreadable(f"{name} is not an amount")
    return value


def yuan(fields: Fields, name: str) -> int | None:
    """An amount that the message gives in yuan, as fen."""
    value = optional(fields, name)
    try:
        return None if value is None else to_fen(value)
    except ValueError:
        raise Unreadable(f"{name} is not an amount") from None


def instant(fields: Fields, name: str) -> float | None:
    """A time with no zone is Beijing time. A garbled time must not hide the money beside it."""
    try:
        moment = datetime.fromisoformat(fields[name])
    except (KeyError, TypeError, ValueError):
        return None
    if not 2000 <= moment.year < 3000:
        return None
    return moment.replace(tzinfo=moment.tzinfo or BEIJING).timestamp()
