"""Beijing time and yuan, as both channels write them."""

from datetime import date, datetime, time, timedelta, timezone

BEIJING = timezone(timedelta(hours=8))
MINUTE = 60
HOUR = 3600
DAY = 86400


def beijing(at: float) -> datetime:
    return datetime.fromtimestamp(at, BEIJING)


def rfc3339(at: float) -> str:
    return beijing(at).isoformat(timespec="seconds")


def wall_time(at: float) -> str:
    return beijing(at).strftime("%Y-%m-%d %H:%M:%S")


def start_of(day: date) -> float:
    return datetime.combine(day, time(), BEIJING).timestamp()


def until_midnight(at: float) -> float:
    return start_of(beijing(at).date()) + DAY - at


def yuan(fen: int) -> str:
    return f"{'-' if fen < 0 else ''}{abs(fen) // 100}.{abs(fen) % 100:02}"


def share(amount_fen: int, part: int, whole: int) -> int:
    """amount × part ÷ whole, rounded half up."""
    return (2 * amount_fen * part + whole) // (2 * whole)
