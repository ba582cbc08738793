"""What every request passes: the token check, the body's size limit, and the last catch."""

import traceback
from collections.abc import Mapping
from dataclasses import dataclass

import structlog
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from daozhang.api.problems import problem_response
from daozhang.config.settings import TokenSettings
from daozhang.model.access import Permission, hash_token
from daozhang.model.errors import Problem

MAX_BODY_BYTES = 64 * 1024
PROTECTED_PREFIX = "/v1/"

CALLER_KEY = "daozhang.caller"
MAX_BODY_KEY = "daozhang.max_body_bytes"

log = structlog.get_logger()


@dataclass(frozen=True)
class TokenHolder:
    name: str
    permissions: frozenset[Permission]


class Tokens:
    def __init__(self, settings: Mapping[str, TokenSettings]) -> None:
        self._by_hash = {
            token.sha256: TokenHolder(name, token.granted) for name, token in settings.items()
        }

    def holder_of(self, token: str) -> TokenHolder | None:
        """Only a hash is compared, so the time taken says nothing about a real token."""
        return self._by_hash.get(hash_token(token)) if token else None


class Guard:
    """Nothing under /v1 is reached without a token, whichever router it came from."""

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app = app
        self._tokens = tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        caller = self._tokens.holder_of(token.strip()) if scheme.lower() == "bearer" else None
        if caller is None and scope["path"].startswith(PROTECTED_PREFIX):
            return await problem_response(unauthorized())(scope, receive, send)
        scope[CALLER_KEY] = caller
        scope[MAX_BODY_KEY] = MAX_BODY_BYTES
        answering = False

        async def send_noting_start(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        try:
            await self._app(scope, _limited(scope, headers, receive), send_noting_start)
        except ClientDisconnect:
            pass
        except Exception:
            # The route's pattern and a plain traceback: paths and local variables hold secrets.
            route = getattr(scope.get("route"), "path", None)
            log.error("request_failed", route=route, traceback=traceback.format_exc())
            if not answering:
                detail = "the outcome is not known; repeat the request with the same id"
                await problem_response(Problem("internal_error", detail))(scope, receive, send)


def unauthorized() -> Problem:
    return Problem("unauthorized", "send a valid token as `Authorization: Bearer TOKEN`")


def _limited(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    """The limit is looked up when the body is read, by when the route has set its own."""
    received = 0

    def check(size: int) -> None:
        if size > scope[MAX_BODY_KEY]:
            # FastAPI lets only this type of exception out of its own reading of a body.
            raise HTTPException(413, f"body: larger than {scope[MAX_BODY_KEY]} bytes")

    async def receive_within_limit() -> Message:
        nonlocal received
        check(int(headers.get("content-length", 0)))
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return receive_within_limit
