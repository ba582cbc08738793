"""The HTTP route of each control."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

ROUTES: dict[str, tuple[str, str]] = {}
"""The HTTP method and path of each control, by its name."""


def route(method: str, path: str | None = None) -> Callable[[F], F]:
    def register(control: F) -> F:
        ROUTES[control.__name__] = (method, f"/_sandbox/{path or control.__name__}")
        return control

    return register
