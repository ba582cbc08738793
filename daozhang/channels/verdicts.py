"""The shape of a channel's table of error codes."""

from collections.abc import Callable, Mapping
from typing import Any

from daozhang.model.outcomes import Cause, Refused, Unknown

Verdict = Cause | Callable[[str], object]
"""The cause of a refusal, or what makes the outcome from the code."""

Table = Mapping[str, Verdict]


def rows(*groups: tuple[Verdict, str]) -> dict[str, Verdict]:
    """A table from verdicts, each with its codes between spaces. A later row wins."""
    return {code: verdict for verdict, codes in groups for code in codes.split()}


def outcome_of(verdict: Verdict | None, code: str, message: str, field: str | None = None) -> Any:
    """No verdict means an unlisted code, which says nothing about the money."""
    if verdict is None or verdict is Unknown:
        return Unknown(code, message)
    if isinstance(verdict, Cause):
        return Refused(verdict, code, message, field)
    return verdict(code)


def failure(verdict: Verdict | None, code: str, message: str = "") -> Refused:
    """Why a payout finally failed. A rate limit or a wrong setting is no cause once it is over."""
    if isinstance(verdict, Cause) and verdict not in (Cause.THROTTLE, Cause.CONFIGURATION):
        return Refused(verdict, code, message)
    return Refused(Cause.OTHER, code, message)
