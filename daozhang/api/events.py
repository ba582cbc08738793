"""The route for the event feed."""

from typing import Annotated

from fastapi import Query, Response

from daozhang.api.routing import Caller, Service, answer, needs, new_router
from daozhang.model.access import Permission
from daozhang.model.errors import Problem
from daozhang.model.views import EventPage
from daozhang.service.events import MAX_PAGE

router = new_router("events")

_READ_WITH = {
    "payment": Permission.PAYMENTS_READ,
    "refund": Permission.REFUNDS_READ,
    "transfer": Permission.TRANSFERS_READ,
    "case": Permission.CASES_READ,
}


@router.get("/v1/events", openapi_extra=needs(), response_model=EventPage)
async def list_events(
    service: Service,
    caller: Caller,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
) -> Response:
    """The events of whatever the token may read, in commit order. Pass `next` as `after`."""
    subjects = [name for name, needed in _READ_WITH.items() if needed in caller.permissions]
    if not subjects:
        raise Problem("forbidden", f"token {caller.name!r} may read no kind of record")
    return answer(await service.events.page(after, limit=limit, subjects=subjects))
