"""What passes between a transport, the sandbox and its two gateways."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    """Path and query string, exactly as sent."""
    headers: Mapping[str, str]
    """Case-insensitive."""
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


Silence = Literal["refuse", "drop", "hang"]
"""The ways to give no response."""


class Refusal(Exception):
    """A channel's error answer. `extra` goes into the body beside the code."""

    def __init__(self, code: str, message: str, **extra: Any) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.extra = extra


class SandboxError(Exception):
    """A control that could not be carried out, with the HTTP status that says why."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def present(**fields: Any) -> dict[str, Any]:
    """Neither channel sends null: a field with no value is left out."""
    return {name: value for name, value in fields.items() if value is not None}
