"""Instants are float epoch seconds. Both channels keep their calendar in Beijing time."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone

Clock = Callable[[], float]

BEIJING = timezone(timedelta(hours=8))

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def in_beijing(instant: float) -> datetime:
    return datetime.fromtimestamp(instant, BEIJING)


def start_of_day(day: date) -> float:
    return datetime.combine(day, time.min, BEIJING).timestamp()
