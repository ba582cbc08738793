"""Puts names, times and amounts that a spreadsheet rewrote back as the channels write them.

What cannot be restored for certain is returned unchanged, for the row check to refuse.
"""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

# WeChat Pay puts a backtick before each value and Alipay a tab after it, to keep ids text.
PADDING = "`\t\r \u00a0\u3000"

TIME_PATTERN = (
    r"(\d{1,4}) ?[-/.年] ?(\d{1,2}) ?[-/.月] ?(\d{1,4})日?[ T]*(上午|下午)? ?"
    r"(\d{1,2})[:时](\d\d)分?(?::?(\d\d)秒?(?:\.\d+)?)? ?([AP]M)?"
)
_TIME = re.compile(TIME_PATTERN, re.ASCII)
_SERIAL_TIME = re.compile(r"[3-6]\d{4}\.\d+", re.ASCII)
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_AMOUNT = re.compile(
    r"(?P<before>[-+(]?) ?[¥$]? ?(?P<inner>-?)"
    r"(?P<digits>(?:[1-9]\d{0,2}(?:[, ]\d{3}){1,4}|\d{1,15})(?:\.\d{0,20})?) ?元?(?P<after>\)?)",
    re.ASCII,
)


def plain(cell: str) -> str:
    """A cell without padding, and with full-width brackets, colons and digits made narrow."""
    return unicodedata.normalize("NFKC", cell).strip(PADDING + "\ufeff")


def column_name(cell: str) -> str:
    return "".join(plain(cell).split()).upper()


@lru_cache(maxsize=4096)
def respell_time(cell: str) -> str:
    text = plain(cell)
    if _SERIAL_TIME.fullmatch(text):
        moment = _SERIAL_EPOCH + timedelta(seconds=round(float(text) * 86400))
        return f"{moment:%Y-%m-%d %H:%M:%S}"
    match = _TIME.fullmatch(text.upper())
    if not match:
        return cell
    first, middle, last, half_before, hour, minute, second, half_after = match.groups()
    if len(first) == 4:
        year, month, day = first, int(middle), int(last)
    else:
        year, (month, day) = last, sorted((int(first), int(middle)))
        if len(year) != 4 or month < day <= 12:  # 01/02/2026 is one of two days.
            return cell
    hours = int(hour)
    if half := half_before or half_after:
        hours = hours % 12 + (12 if half in ("PM", "下午") else 0)
    return f"{year}-{month:02}-{day:02} {hours:02}:{minute}:{second or '00'}"


def parse_amount(cell: str) -> Decimal | None:
    match = _AMOUNT.fullmatch(plain(cell).replace("\u2212", "-"))
    if not match or (match["before"] == "(") != bool(match["after"]):
        return None
    amount = Decimal(match["digits"].replace(",", "").replace(" ", ""))
    return -amount if match["before"] in ("-", "(") or match["inner"] else amount


@lru_cache(maxsize=4096)
def respell_amount(cell: str) -> str:
    if plain(cell) in ("-", "¥-", "¥ -"):  # Zero, in a spreadsheet's accounting format.
        return "0"
    amount = parse_amount(cell)
    return cell if amount is None else f"{amount:f}"
