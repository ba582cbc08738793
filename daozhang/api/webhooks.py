"""Operators' routes for webhook endpoints. The endpoints themselves come from the settings."""

from fastapi import Response

from daozhang.api.routing import AnyId, Caller, Service, answer, needs, new_router
from daozhang.model.access import Permission
from daozhang.model.webhooks import Replay, Replayed, WebhookList

router = new_router("webhooks")


@router.get("/v1/webhooks", openapi_extra=needs(Permission.CASES_READ), response_model=WebhookList)
async def list_webhooks(service: Service) -> Response:
    return answer(WebhookList(webhooks=await service.webhooks.statuses()))


@router.post(
    "/v1/webhooks/{name}/replay", openapi_extra=needs(Permission.OPERATE), response_model=Replayed
)
async def replay_webhooks(name: AnyId, body: Replay, service: Service, caller: Caller) -> Response:
    """Send events to the endpoint again, up to 1,000 a request."""
    return answer(await service.webhooks.replay(name, body, caller.name))
